#pragma once

#include <missmeter/detail/os/build.hpp>
#include <missmeter/detail/os/modules.hpp>
#include <missmeter/detail/sim/feed.hpp>
#include <missmeter/detail/sim/interposers.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
#include <utility>

namespace missmeter::detail::sim {

MISSMETER_DETAIL_PER_MODULE inline process& the_process() noexcept;

// These are never inlined, as a fiber may be on another thread from one call to the next.
[[gnu::noinline]] MISSMETER_DETAIL_INLINE library_entry enter_library(std::uintptr_t frame,
                                                                      std::uintptr_t returns_to) noexcept {
    const os::errno_keeper kept;
    return the_process().feed_of_this_thread().enter_library({frame, returns_to});
}
[[gnu::noinline]] MISSMETER_DETAIL_INLINE attach_function leave_library(library_entry entered) noexcept {
    const os::errno_keeper kept;
    return the_process().feed_of_this_thread().leave_library(entered);
}

MISSMETER_DETAIL_TRACED_EDGE MISSMETER_DETAIL_INLINE traced::traced() noexcept {
    const feed& own = the_process().feed_of_this_thread();
    outer_frame_ = own.entered_by().frame;
    outer_return_ = own.entered_by().returns_to;
    in_handler_ = own.in_handler();
    return_to_caller({!in_handler_, in_handler_});
}

MISSMETER_DETAIL_TRACED_EDGE MISSMETER_DETAIL_INLINE traced::~traced() {
    MISSMETER_DETAIL_LIBRARY_MARK();
    if (!in_handler_) static_cast<void>(enter_library(outer_frame_, outer_return_));
}

MISSMETER_DETAIL_TRACED_EDGE inline void end_thread(void* own) noexcept {
    const untraced bookkeeping;
    static_cast<feed*>(own)->end_thread();
}

MISSMETER_DETAIL_TRACED_EDGE inline thread_routine begin_following(thread_start* prepared) noexcept {
    const untraced bookkeeping;
    const os::errno_keeper kept;
    const thread_start start = *prepared;
    os::destroy_far(prepared);
    the_process().feed_of_this_thread().follow(the_process(), start);
    return start.runs;
}

// The first function of a followed thread.
MISSMETER_DETAIL_PER_MODULE inline void* run_followed(void* prepared) {
    const auto [function, argument] = begin_following(static_cast<thread_start*>(prepared));
    return function(argument);
}

MISSMETER_DETAIL_PER_MODULE inline process& the_process() noexcept {
    return os::shared_by_modules<process>(&os::anchor::model, [] {
        static constinit process own;
        os::keep_this_module_loaded();
        own.layout = process::current_layout;
        own.feed_of_this_thread = []() noexcept -> feed& {
            static constinit thread_local feed of_this_thread;
            return of_this_thread;
        };
        own.run_followed = run_followed;
        own.feed_to_end = os::thread_slot(end_thread);
        own.marks.note();
        interpose(own, std::make_index_sequence<trace::signal_handlers::capacity>());
        return &own;
    });
}

}  // namespace missmeter::detail::sim

#endif
