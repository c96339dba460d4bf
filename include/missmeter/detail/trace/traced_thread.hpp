#pragma once

#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/follower.hpp>
#include <missmeter/detail/trace/process.hpp>
#include <missmeter/detail/trace/tracer.hpp>
#include <missmeter/detail/trace/untraced.hpp>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

// The state of one thread under the model, and the causes that say why a thread is not traced.
namespace missmeter::detail::sim {

inline cause why_not_traceable() noexcept {
    const os::switch_state turned_off = os::read_switch("MISSMETER_NO_TRACING");
    if (turned_off == os::switch_state::on) return reasons::tracing_off;
    if (turned_off == os::switch_state::mistaken)
        return cause(reasons::bad_tracing_switch).with(os::switch_rule);
    if (const char* const sanitizer = os::linked_sanitizer())
        return cause(reasons::sanitized).with(sanitizer);
    return os::has_shadow_stack() ? reasons::shadow_stack : cause{};
}

// Adds "libz.so.1+0x3f20", with the address that the file itself uses.
inline cause with_place(const cause& why, word pc) noexcept {
    char place[64];
    std::snprintf(place, sizeof place, "0x%" PRIx64 " (in no module)", pc);
    os::for_each_module([&](const os::loaded_module& each) {
        if (!each.range.holds(pc)) return;
        const char* const path = *each.path != '\0' ? each.path : program_invocation_name;
        const char* const slash = std::strrchr(path, '/');
        std::snprintf(place, sizeof place, "%.36s+0x%" PRIx64, slash != nullptr ? slash + 1 : path,
                      pc - each.bias);
    });
    return why.with(place);
}

// Adds an instruction as a disassembler shows it. On x86-64 its length is unknown, so five bytes are shown.
inline cause with_instruction(const cause& why, word first_bytes) noexcept {
    const auto part = [first_bytes](unsigned shift, word bits) {
        return static_cast<unsigned>(first_bytes >> shift & bits);
    };
    char text[32];
#ifdef __x86_64__
    std::snprintf(text, sizeof text, "%02x %02x %02x %02x %02x...", part(0, 0xff), part(8, 0xff),
                  part(16, 0xff), part(24, 0xff), part(32, 0xff));
#else
    std::snprintf(text, sizeof text, "%08x", part(0, 0xffffffff));
#endif
    return why.with(text);
}

inline cause cause_of(const trace::stop& stopped) noexcept {
    using kind = trace::stop::kind;
    switch (stopped.why) {
        case kind::unknown_instruction:
            return with_place(with_instruction(reasons::unknown_instruction, stopped.code), stopped.pc);
        case kind::restartable_sequence: return with_place(reasons::restartable_sequence, stopped.pc);
        case kind::no_code: return with_place(reasons::no_code, stopped.pc);
        case kind::redirected_by_handler: return with_place(reasons::redirected_by_handler, stopped.pc);
        case kind::too_many_handlers: return reasons::too_many_handlers;
        case kind::asynchronous_cancellation: return reasons::asynchronous_cancellation;
        case kind::system_call:
            return with_place(cause(reasons::unfollowed_call).with(static_cast<long long>(stopped.code)),
                              stopped.pc);
        case kind::none: break;
    }
    return {};
}

// One thread's tracer and the models that receive its accesses. The thread is traced while it has a model
// or is followed, except inside the library. Every member but enter_library must be called inside the
// library.
class traced_thread {
  public:
    struct gap_counts {
        word gaps = 0;                // the times that the thread has run natively when it should not have
        word escapes = 0;             // the gaps that a signal handler began
        word unfollowed_threads = 0;  // that the thread has started, which are no gaps of its own
    };

    library_entry enter_library(const os::call_site& call) noexcept {
        if (taken_ != nullptr && !taken_->process.is_this_process()) {
            taken_ = nullptr;
            follower_.forget_after_fork();
            release_models();
        }
        // If this is false, the library has called itself, or a signal handler has interrupted it or the
        // tracer.
        const bool as_planned = !in_library_ && (taken_ == nullptr || !tracer().attached());
        const os::unwind_result unwound = as_planned
                                              ? os::unwind_result::past_call
                                              : os::unwind_to(in_library_ ? entered_by_ : os::call_site{});
        const bool was_in_handler = std::exchange(in_handler_, unwound == os::unwind_result::through_handler);
        if (in_handler_ || (in_library_ && unwound == os::unwind_result::within_call))
            return {false, was_in_handler};
        in_library_ = true;
        entered_by_ = call;
        if (taken_ != nullptr) as_planned ? note_stop() : recover();
        if (follower_.is_followed()) pause();
        return {true, false};
    }
    // The caller must call what this returns, unless it is null.
    attach_function leave_library(const library_entry& entered) noexcept {
        in_handler_ = entered.was_in_handler;
        if (!entered.from_program) return nullptr;
        const attach_function attach = drop_closed_models() ? tracer().attach(needs()) : nullptr;
        follower_.set_untraced(attach != nullptr ? cause{}
                               : cancelled_      ? reasons::cancelled
                                                 : reasons::asynchronous_cancellation);
        follower_.set_drained(attach == nullptr);
        in_library_ = false;
        return attach;
    }
    // The outermost call of the library that is in progress.
    const os::call_site& entered_by() const noexcept { return entered_by_; }

    // While this is true, the models are in use by the code that a signal handler has interrupted.
    bool in_handler() const noexcept { return in_handler_; }

    // Returns null on failure.
    shared_model* open(process& shared, const model_plan& plan, cause& why) noexcept {
        why = in_handler_ ? reasons::in_signal_handler : taken_ == nullptr ? start_tracing(shared) : cause{};
        if (why) return nullptr;
        shared_model* const made = shared_model::make(plan, shared.marks);
        if (made == nullptr) {
            why = reasons::out_of_memory;
            return nullptr;
        }
        drain();
        // The program may have unmapped huge pages while it was not traced.
        shared.huge.outdate();
        made->next = models_;
        return models_ = made;
    }
    void release_models() noexcept {
        while (models_ != nullptr) std::exchange(models_, models_->next)->release();
    }

    // The first call of a thread that a group over all threads has started. If it fails, the groups find an
    // unfollowed thread.
    void follow(process& shared, const thread_start& start) noexcept {
        if (!start_tracing(shared)) follower_.begin(shared.threads, start);
        --shared.threads.in_between;
    }
    // For the destructor of the thread's key. A followed thread ends in the next round of those, so that the
    // program's own are counted.
    void end_thread() noexcept {
        if (follower_.is_followed() && !std::exchange(ending_, true) && process_->thread_key.set(this))
            return;
        const bool followed = follower_.is_followed();
        if (followed) follower_.end(process_->threads);
        release_models();
        drop_closed_models();
        if (followed) follower_.wait_until_joined(process_->threads);
    }

    // These need a model to be open.
    void drain() noexcept { tracer().deliver(); }
    trace::tracer& tracer() const noexcept { return *taken_->tracer; }
    const gap_counts& gaps_so_far() const noexcept { return counts_; }
    const cause& latest_gap() const noexcept { return latest_gap_; }

  private:
    cause start_tracing(process& shared) noexcept {
        if (const cause refused = why_not_traceable()) return refused;
        taken_ = shared.tracers.take(shared.marks);
        if (taken_ == nullptr)
            return errno == ENOMEM ? reasons::out_of_memory : reasons::no_executable_memory;
        process_ = &shared;
        if (const remapping_log* const log = shared.threads.remappings) remappings_seen_ = log->end();
        handovers_seen_ = tracer().interactions_so_far().handovers_beyond_threads;
        tracer().start({run_models, this, calls_system, called_system, runs_handler, stops, starts_thread,
                        releases_thread});
        // Unlike a thread_local's destructor, a key's runs after those of the thread's own groups.
        shared.thread_key.set(this);
        return {};
    }

    template <class Visit>
    void for_each_model(Visit visit) noexcept {
        for (shared_model* each = models_; each != nullptr; each = each->next) visit(each->model);
        follower_.for_each_model(visit);
    }
    // The same, after applying other threads' changes of the address space to each model.
    template <class Visit>
    void for_each_current_model(Visit visit) noexcept {
        const remapping_log* const log = process_->threads.remappings;
        const word first = std::exchange(remappings_seen_, log != nullptr ? log->end() : 0);
        for_each_model([&](model& each) {
            if (first != remappings_seen_ && each.covers_all_threads())
                log->for_each(first, remappings_seen_,
                              [&](os::memory_effect effect, const os::address_range& range) {
                                  each.apply(effect, range);
                              });
            each.take_huge_pages(process_->huge);
            visit(each);
        });
    }
    // The thread is about to run no code of the program's for a while.
    void pause() noexcept {
        drain();
        follower_.set_drained(true);
    }

    // These are the members of the tracer's sink.
    static void run_models(void* context, const access_batch& batch) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        access_batch stamped = batch;
        stamped.phase = self.follower_.current_phase();
        stamped.followed_stack = self.follower_.stack();
        self.for_each_current_model([&](model& each) { each.run(stamped); });
        self.follower_.note_delivery();
    }
    static void calls_system(void* context, const trace::system_call& call) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        if (call.number == SYS_brk) self.earlier_break_ = os::program_break();
        self.follower_.before_call(self.process_->threads, call);
    }
    static void runs_handler(void* context, bool running) noexcept {
        static_cast<traced_thread*>(context)->follower_.note_handler(running);
    }
    static void called_system(void* context, const trace::system_call& call) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        self.follow_memory(call);
        if (call.made_thread && !self.follower_.note_start(self.process_->threads)) {
            ++self.counts_.unfollowed_threads;
            self.follower_.note_gap(reasons::unfollowed_thread);
        }
        const word handovers = self.tracer().interactions_so_far().handovers_beyond_threads;
        if (std::exchange(self.handovers_seen_, handovers) != handovers)
            self.follower_.note_gap(reasons::shared_beyond_threads);
        self.follower_.set_drained(false);
    }
    static void stops(void* context) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        self.follower_.set_untraced(reasons::unfollowed_code_of_thread);
        self.pause();
    }
    static void starts_thread(void* context, word attributes, word& routine, word& argument) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        const thread_start* const start =
            self.follower_.prepare_start(self.process_->threads, attributes, routine, argument);
        if (start == nullptr) return;
        routine = reinterpret_cast<word>(self.process_->run_followed);
        argument = reinterpret_cast<word>(start);
    }
    static void releases_thread(void* context, word thread, bool joins) noexcept {
        traced_thread& self = *static_cast<traced_thread*>(context);
        self.follower_.release(self.process_->threads, thread, joins);
    }

    void follow_memory(const trace::system_call& call) noexcept {
        using enum os::memory_effect;
        huge_page_finder& huge = process_->huge;
        const os::finished_call finished{call.number, call.arguments, call.result, earlier_break_};
        finished.for_each_effect([&](os::memory_effect effect, const os::address_range& range) {
            // Which stacks libc maps, reuses or frees depends on scheduling.
            for_each_current_model([&](model& each) {
                if (!call.in_threading || !each.covers_all_threads()) each.apply(effect, range);
            });
            // An unmapped range may already be another thread's, so it is logged only when it is mapped
            // again.
            const bool tells_others =
                effect == mapped || effect == discarded || effect == reprotected || effect == overwritten;
            remapping_log* const log = process_->threads.remappings;
            if (tells_others && !call.in_threading && log != nullptr && log->open_groups != 0)
                log->add(effect, range);

            if (effect == mapped || effect == made_small) huge.withdraw(range);
            // A traced madvise may be malloc's. noting_madvise notes the program's own calls, where it
            // replaces libc's.
            if (effect == made_huge && (call.number != SYS_madvise || !huge.sees_requests()))
                huge.note_request(range);
        });
        if (call.number != SYS_mremap || call.result < 0) return;
        const auto moved_to = static_cast<word>(call.result);
        if (huge.withdraw({call.arguments[0], call.arguments[0] + call.arguments[1]}))
            huge.note_request({moved_to, moved_to + call.arguments[2]});
    }

    void note_stop() noexcept {
        const trace::stop stopped = tracer().take_stop();
        if (stopped.why == trace::stop::kind::none) return;
        ++counts_.gaps;
        latest_gap_ = cancelled_ ? reasons::cancelled : cause_of(stopped);
    }

    // Restores a valid state after a signal handler has jumped out of the tracer or the library.
    void recover() noexcept {
        cancelled_ = tracer().was_cancelled();
        tracer().recover();
        ++counts_.gaps;
        if (!cancelled_) ++counts_.escapes;
        latest_gap_ = cancelled_ ? reasons::cancelled : reasons::left_by_handler;
        follower_.recover(latest_gap_);
        // Empty the models, since the jump may have left one half updated.
        for_each_model([](model& each) { each.empty(); });
    }

    // Returns whether the thread is still to be traced.
    bool drop_closed_models() noexcept {
        for (shared_model** link = &models_; *link != nullptr;) {
            if ((*link)->is_shared()) {
                link = &(*link)->next;
            } else {
                std::exchange(*link, (*link)->next)->release();
            }
        }
        if (models_ != nullptr || follower_.is_followed()) return true;
        if (taken_ == nullptr) return false;
        tracer().finish();
        process_->tracers.give_back(*std::exchange(taken_, nullptr));
        return false;
    }

    recording needs() const noexcept {
        // A followed thread records everything, since a later group may need it.
        recording all =
            follower_.is_followed() ? recording{true, true, true, true, true} : recording{.calls_only = true};
        for (const shared_model* each = models_; each != nullptr; each = each->next)
            all |= each->model.needs();
        return all;
    }

    shared_model* models_ = nullptr;
    tracer_pool::entry* taken_ = nullptr;  // not null while there is a model
    bool in_library_ = false;
    bool in_handler_ = false;
    os::call_site entered_by_;
    gap_counts counts_;
    cause latest_gap_;
    process* process_ = nullptr;
    follower follower_;
    bool ending_ = false;
    bool cancelled_ = false;
    word remappings_seen_ = 0;
    word earlier_break_ = 0;
    word handovers_seen_ = 0;
};

}  // namespace missmeter::detail::sim
