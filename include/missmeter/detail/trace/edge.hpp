#pragma once

#include <missmeter/detail/base/os/modules.hpp>
#include <missmeter/detail/trace/traced_thread.hpp>

// Every way into the model from outside: the wrappers of signal handlers, the functions that replace libc's,
// the entry to and exit from the library, and the start of a thread and of the process.
namespace missmeter::detail::sim {

// It is null until this module's constructors have run.
MISSMETER_DETAIL_PER_MODULE inline process* known_process() noexcept {
    return static_cast<process*>(missmeter_detail_anchor.model.load(std::memory_order_acquire));
}

// Returns the program's handler, if that is still to be called.
[[gnu::noinline]] MISSMETER_DETAIL_PER_MODULE inline trace::signal_function take_signal(
    std::size_t wrapper, int number, siginfo_t* information, void* context) {
    const process& shared = *known_process();
    trace::tracer* const tracer =
        information != nullptr && context != nullptr ? shared.own_tracer() : nullptr;
    if (tracer == nullptr) return shared.handlers.take(wrapper, number);
    const trace::signal taken{number, *information, *static_cast<ucontext_t*>(context)};
    if (tracer->defers(taken)) return nullptr;
    const trace::signal_function handler = shared.handlers.take(wrapper, number);
    const attach_function attach = tracer->follows(taken);
    if (attach == nullptr) return tracer->handles(taken, handler) ? nullptr : handler;
    attach();
    // A tail call would return too early.
    asm volatile("" ::: "memory");
    return handler;
}

// Where this ends in a tail call, the handler's backtrace has no frame of ours.
#ifdef __clang__
#define MISSMETER_DETAIL_TAIL_CALLS gnu::noinline
#else
#define MISSMETER_DETAIL_TAIL_CALLS gnu::noinline, gnu::optimize("O2")
#endif
[[MISSMETER_DETAIL_TAIL_CALLS]] MISSMETER_DETAIL_PER_MODULE inline void on_signal(int number,
                                                                                  siginfo_t* information,
                                                                                  void* context,
                                                                                  std::size_t wrapper) {
    if (const trace::signal_function handler = take_signal(wrapper, number, information, context))
        handler(number, information, context);
}
template <std::size_t Wrapper>
[[MISSMETER_DETAIL_TAIL_CALLS]] MISSMETER_DETAIL_PER_MODULE void signal_wrapper(int number,
                                                                                siginfo_t* information,
                                                                                void* context) {
    on_signal(number, information, context, Wrapper);
}
#undef MISSMETER_DETAIL_TAIL_CALLS

template <std::size_t... Wrappers>
MISSMETER_DETAIL_PER_MODULE auto signal_wrappers(std::index_sequence<Wrappers...> /*all*/) noexcept {
    return std::array<trace::signal_function, sizeof...(Wrappers)>{signal_wrapper<Wrappers>...};
}

// The tracer sees a traced thread's system calls for itself.
MISSMETER_DETAIL_PER_MODULE inline process* process_if_untraced() noexcept {
    process* const shared = known_process();
    return shared != nullptr && shared->own_tracer() == nullptr ? shared : nullptr;
}

// These replace the functions of libc by which a thread that is not traced can affect one that is.
#define MISSMETER_DETAIL_INTERPOSER [[gnu::used, gnu::visibility("default")]] inline

MISSMETER_DETAIL_INTERPOSER int protect(void* start, std::size_t size, int rights) noexcept asm("mprotect");
inline int protect(void* start, std::size_t size, int rights) noexcept {
    const word begin = trace::address_of(start);
    if (process* const shared = process_if_untraced()) shared->note_remapping({begin, begin + size});
    return os::protect(start, size, rights);
}

MISSMETER_DETAIL_PER_MODULE inline constinit os::huge_page_requests own_huge_page_requests;

// glibc's own malloc does not go through this.
MISSMETER_DETAIL_INTERPOSER int noting_madvise(void* memory, std::size_t size, int advice) noexcept
    asm("madvise");
inline int noting_madvise(void* memory, std::size_t size, int advice) noexcept {
    return own_huge_page_requests.advise(memory, size, advice);
}

#ifdef __GLIBC__

using plain_handler = void (*)(int);

// glibc has second names for these. A sanitizer's own versions come first.
int glibc_sigaction(int, const struct sigaction*, struct sigaction*) noexcept asm("__sigaction");
plain_handler glibc_signal(int, plain_handler) noexcept asm("bsd_signal");
[[gnu::weakref("__interceptor_sigaction")]] static int sanitized_sigaction(int, const struct sigaction*,
                                                                           struct sigaction*);
[[gnu::weakref("__interceptor_signal")]] static plain_handler sanitized_signal(int, plain_handler);

// Wrapping changes only an action's handler and flags.
inline os::signal_action from_libc(const struct sigaction& action) noexcept {
    return {reinterpret_cast<word>(action.sa_handler), static_cast<unsigned>(action.sa_flags), 0, 0};
}
inline void to_libc(const os::signal_action& changed, struct sigaction& action) noexcept {
    action.sa_handler = reinterpret_cast<plain_handler>(changed.handler);
    action.sa_flags = static_cast<int>(changed.flags);
}

MISSMETER_DETAIL_INTERPOSER int set_action(int number, const struct sigaction* wanted,
                                           struct sigaction* earlier) noexcept asm("sigaction");
inline int set_action(int number, const struct sigaction* wanted, struct sigaction* earlier) noexcept {
    if (sanitized_sigaction != nullptr) return sanitized_sigaction(number, wanted, earlier);
    process* const shared = known_process();
    if (shared == nullptr) return glibc_sigaction(number, wanted, earlier);
    trace::signal_handlers& handlers = shared->handlers;
    struct sigaction wrapped {};
    if (wanted != nullptr) to_libc(handlers.for_kernel(number, from_libc(*wanted)), wrapped = *wanted);
    if (glibc_sigaction(number, wanted != nullptr ? &wrapped : nullptr, earlier) != 0) return -1;
    if (earlier != nullptr) to_libc(handlers.for_program(from_libc(*earlier)), *earlier);
    // Tracing may have begun or ended meanwhile.
    if (wanted != nullptr && process_if_untraced() != nullptr) handlers.update(number);
    return 0;
}

MISSMETER_DETAIL_INTERPOSER plain_handler set_handler(int number, plain_handler wanted) noexcept
    asm("signal");
inline plain_handler set_handler(int number, plain_handler wanted) noexcept {
    if (sanitized_signal != nullptr) return sanitized_signal(number, wanted);
    const plain_handler earlier = glibc_signal(number, wanted);
    process* const shared = known_process();
    if (shared == nullptr || earlier == SIG_ERR) return earlier;
    shared->handlers.update(number);
    return reinterpret_cast<plain_handler>(
        shared->handlers.for_program({reinterpret_cast<word>(earlier), 0, 0, 0}).handler);
}

#endif
#undef MISSMETER_DETAIL_INTERPOSER

MISSMETER_DETAIL_PER_MODULE inline process& the_process() noexcept;

// These are never inlined, as a fiber may be on another thread from one call to the next.
[[gnu::noinline]] MISSMETER_DETAIL_INLINE library_entry enter_library(std::uintptr_t frame,
                                                                      std::uintptr_t returns_to) noexcept {
    const os::errno_keeper kept;
    return the_process().current_thread().enter_library({frame, returns_to});
}
[[gnu::noinline]] MISSMETER_DETAIL_INLINE attach_function leave_library(library_entry entered) noexcept {
    const os::errno_keeper kept;
    return the_process().current_thread().leave_library(entered);
}

MISSMETER_DETAIL_INLINE void redirect_function(std::uintptr_t from, std::uintptr_t to) noexcept {
    for (auto& each : the_process().redirections) {
        if (each.first == 0 || each.first == from) return static_cast<void>(each = {from, to});
    }
}

MISSMETER_DETAIL_TRACED_EDGE MISSMETER_DETAIL_INLINE traced::traced() noexcept {
    const traced_thread& own = the_process().current_thread();
    outer_frame_ = own.entered_by.frame;
    outer_return_ = own.entered_by.returns_to;
    in_handler_ = own.in_handler;
    return_to_caller({!in_handler_, in_handler_});
}

MISSMETER_DETAIL_TRACED_EDGE MISSMETER_DETAIL_INLINE traced::~traced() {
    MISSMETER_DETAIL_LIBRARY_MARK();
    if (!in_handler_) static_cast<void>(enter_library(outer_frame_, outer_return_));
}

MISSMETER_DETAIL_TRACED_EDGE inline void end_thread(void* own) noexcept {
    const untraced bookkeeping;
    static_cast<traced_thread*>(own)->end();
}

MISSMETER_DETAIL_TRACED_EDGE inline thread_routine begin_following(thread_record& prepared) noexcept {
    const untraced bookkeeping;
    const os::errno_keeper kept;
    const thread_routine runs = prepared.runs;
    the_process().current_thread().follow(the_process(), prepared);
    return runs;
}

// The first function of a followed thread.
MISSMETER_DETAIL_PER_MODULE inline void* run_followed(void* prepared) {
    const auto [function, argument] = begin_following(*static_cast<thread_record*>(prepared));
    return function(argument);
}

MISSMETER_DETAIL_COLD MISSMETER_DETAIL_PER_MODULE inline process* make_process() noexcept {
    // It has no destructor, as threads may be traced until the process ends.
    alignas(process) static char storage[sizeof(process)];
    process& made = *::new (storage) process;
    os::keep_this_module_loaded();
    made.current_thread = []() noexcept -> traced_thread& {
        static constinit thread_local traced_thread of_this_thread;
        return of_this_thread;
    };
    made.run_followed = run_followed;
    made.thread_key = os::thread_slot(end_thread);
    made.marks.note();
    made.handlers.wrappers = signal_wrappers(std::make_index_sequence<trace::signal_handlers::capacity>());
    // Only the executable's definitions come before libc's.
    made.patched.sees_every_change =
        made.marks.modules().front().code.holds(reinterpret_cast<word>(&on_signal));
    return &made;
}

MISSMETER_DETAIL_PER_MODULE inline process& the_process() noexcept {
    return os::shared_by_modules<process>(&os::anchor::model, make_process);
}

// C++ cannot name main. The reference is weak, as a shared library may be linked without one.
asm(".ifndef missmeter_detail_main\n"
    ".pushsection .data.rel.ro.missmeter_detail_main,\"awG\",%progbits,missmeter_detail_main,comdat\n"
    ".weakref missmeter_detail_weak_main, main\n"
    ".weak missmeter_detail_main\n"
    ".hidden missmeter_detail_main\n"
    ".balign 8\n"
    "missmeter_detail_main: .quad missmeter_detail_weak_main\n"
    ".popsection\n"
    ".endif");
extern "C" MISSMETER_DETAIL_PER_MODULE int (*const missmeter_detail_main)(int, char**, char**);

// The kernel starts the stack at an offset that depends on chance and on the environment's size. Calling main
// from a page boundary puts every local variable in the same cache set on every run.
//
// libc holds main's address while it runs the program's constructors. So one of those looks for it, in the
// registers and on the stack, and puts main_on_aligned_stack in its place.
MISSMETER_DETAIL_PER_MODULE inline int main_on_aligned_stack(int count, char** arguments,
                                                             char** environment) {
    void* const padding = __builtin_alloca(reinterpret_cast<word>(__builtin_frame_address(0)) % 4096 + 16);
    the_process().marks.stack = reinterpret_cast<word>(padding);
    const int status = missmeter_detail_main(count, arguments, environment);
    asm volatile("" : : "r"(padding) : "memory");
    return status;
}

MISSMETER_DETAIL_PER_MODULE inline bool leads_to_main(
    word address, [[maybe_unused]] const os::address_range& code) noexcept {
#ifdef __aarch64__
    // A program that is not position-independent starts with a stub: one hint, and a branch to main.
    if (address % 4 == 0 && code.holds(address) && code.holds(address + 4)) {
        const bool hint = (trace::read_at<std::uint32_t>(address) & 0xfffff01f) == 0xd503201f;
        const word distance = reinterpret_cast<word>(missmeter_detail_main) - (address + 4);
        if (hint && trace::read_at<std::uint32_t>(address + 4) == (0x14000000 | (distance >> 2U & 0x3ffffff)))
            return true;
    }
#endif
    // A test framework's main may be in a shared library.
    return address != 0 && address == reinterpret_cast<word>(missmeter_detail_main);
}

// Replaces main's address wherever it is saved in the callers' stack frames.
[[gnu::noinline]] MISSMETER_DETAIL_PER_MODULE inline void redirect_main(
    const address_layout& marks) noexcept {
    const os::address_range& code = marks.modules().front().code;
    const word first = reinterpret_cast<word>(__builtin_frame_address(0));
    const word last = os::above_first_frame();
    const auto replacement = reinterpret_cast<word>(&main_on_aligned_stack);
    if (!code.holds(replacement) || last - first > word{8} << 20U) return;
    for (word at = first; at + sizeof(word) < last; at += sizeof(word)) {
        volatile word& saved = *reinterpret_cast<word*>(at);
        if (leads_to_main(saved, code)) saved = replacement;
    }
}

[[gnu::constructor(101), gnu::used]] MISSMETER_DETAIL_PER_MODULE inline void start_up() noexcept {
    // Spill libc's callee-saved registers, so that redirect_main can change them on the stack.
    __builtin_unwind_init();
    static bool done = false;
    if (std::exchange(done, true) || os::linked_sanitizer() != nullptr) return;
    process& shared = the_process();
    // Only the executable's madvise is sure to come before libc's for every module.
    if (shared.marks.modules().front().range.holds(reinterpret_cast<word>(&own_huge_page_requests)) &&
        own_huge_page_requests.hears_madvise())
        shared.huge.listen_to(own_huge_page_requests);
    redirect_main(shared.marks);
    asm volatile("" ::: "memory");
}

}  // namespace missmeter::detail::sim
