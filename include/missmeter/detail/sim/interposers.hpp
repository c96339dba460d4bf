#pragma once

#include <missmeter/detail/os/modules.hpp>
#include <missmeter/detail/sim/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <array>
#include <csignal>
#include <cstddef>
#include <utility>

// What the kernel and the program call in place of their own functions: the wrappers of signal handlers, and
// those functions of libc by which a thread that is not traced can affect one that is.
namespace missmeter::detail::sim {

// It is null until this module's constructors have run.
[[nodiscard]] MISSMETER_DETAIL_PER_MODULE inline process* known_process() noexcept {
    return static_cast<process*>(missmeter_detail_anchor.model.load(std::memory_order_acquire));
}

// Returns the program's handler, if that is still to be called.
[[gnu::noinline]] MISSMETER_DETAIL_PER_MODULE inline trace::signal_function take_signal(
    std::size_t wrapper, int number, siginfo_t* information, void* context) {
    tracer_pool& tracers = known_process()->tracers;
    const trace::signal_handlers::handler own = tracers.registry.handlers.behind(wrapper);
    trace::tracer* const tracer =
        information != nullptr && context != nullptr ? tracers.of_this_thread() : nullptr;
    if (tracer == nullptr) {
        if (own.runs_once) tracers.registry.handlers.reset(number);
        return own.function;
    }
    const trace::signal taken{number, *information, *static_cast<ucontext_t*>(context)};
    trace::tracer::attach_function attach = nullptr;
    {
        const os::errno_keeper kept;
        if (tracer->defers(taken)) return nullptr;
        if (own.runs_once) tracers.registry.handlers.reset(number);
        attach = tracer->follows(taken);
    }
    if (attach == nullptr) return tracer->handles(taken, own.function) ? nullptr : own.function;
    attach();
    // A tail call would return too early.
    asm volatile("" ::: "memory");
    return own.function;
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
MISSMETER_DETAIL_PER_MODULE void interpose(process& shared,
                                           std::index_sequence<Wrappers...> /*all*/) noexcept {
    shared.tracers.registry.handlers.wrappers = {signal_wrapper<Wrappers>...};
    // Only the executable's definitions come before libc's.
    shared.tracers.registry.patched.sees_every_change =
        shared.marks.modules().front().code.holds(reinterpret_cast<word>(&on_signal));
}

// The tracer sees a traced thread's system calls for itself.
[[nodiscard]] MISSMETER_DETAIL_PER_MODULE inline process* process_if_untraced() noexcept {
    process* const shared = known_process();
    return shared != nullptr && shared->tracers.of_this_thread() == nullptr ? shared : nullptr;
}

#define MISSMETER_DETAIL_INTERPOSER [[gnu::used, gnu::visibility("default")]] inline

MISSMETER_DETAIL_INTERPOSER int protect(void* start, std::size_t size, int rights) noexcept asm("mprotect");
inline int protect(void* start, std::size_t size, int rights) noexcept {
    const word begin = trace::address_of(start);
    if (process* const shared = process_if_untraced())
        shared->tracers.registry.note_remapping({begin, begin + size}, shared->marks);
    return static_cast<int>(::syscall(SYS_mprotect, start, size, rights));
}

#ifdef __GLIBC__

using plain_handler = void (*)(int);

// glibc has second names for these. A sanitizer's own versions come first.
int glibc_sigaction(int, const struct sigaction*, struct sigaction*) noexcept asm("__sigaction");
plain_handler glibc_signal(int, plain_handler) noexcept asm("bsd_signal");
[[gnu::weakref("__interceptor_sigaction")]] static int sanitized_sigaction(int, const struct sigaction*,
                                                                           struct sigaction*);
[[gnu::weakref("__interceptor_signal")]] static plain_handler sanitized_signal(int, plain_handler);

// Applies convert(os::signal_action) to libc's kind of action.
template <class Convert>
void convert_action(struct sigaction& action, Convert convert) noexcept {
    const os::signal_action converted = convert(os::signal_action{
        reinterpret_cast<word>(action.sa_handler), static_cast<unsigned>(action.sa_flags), 0, 0});
    action.sa_handler = reinterpret_cast<plain_handler>(converted.handler);
    action.sa_flags = static_cast<int>(converted.flags);
}

MISSMETER_DETAIL_INTERPOSER int set_action(int number, const struct sigaction* wanted,
                                           struct sigaction* earlier) noexcept asm("sigaction");
inline int set_action(int number, const struct sigaction* wanted, struct sigaction* earlier) noexcept {
    if (sanitized_sigaction != nullptr) return sanitized_sigaction(number, wanted, earlier);
    process* const shared = known_process();
    if (shared == nullptr) return glibc_sigaction(number, wanted, earlier);
    trace::signal_handlers& handlers = shared->tracers.registry.handlers;
    struct sigaction wrapped {};
    if (wanted != nullptr) {
        wrapped = *wanted;
        convert_action(wrapped,
                       [&](const os::signal_action& own) { return handlers.for_kernel(number, own); });
    }
    if (glibc_sigaction(number, wanted != nullptr ? &wrapped : nullptr, earlier) != 0) return -1;
    if (earlier != nullptr)
        convert_action(*earlier, [&](const os::signal_action& was) { return handlers.for_program(was); });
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
    trace::signal_handlers& handlers = shared->tracers.registry.handlers;
    handlers.update(number);
    return reinterpret_cast<plain_handler>(
        handlers.for_program({reinterpret_cast<word>(earlier), 0, 0, 0}).handler);
}

#endif
#undef MISSMETER_DETAIL_INTERPOSER

}  // namespace missmeter::detail::sim

#endif
