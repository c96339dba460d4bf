#pragma once

#include <missmeter/detail/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <cstring>

// Signals as the kernel has them. libc's own calls would leave its private signals out.
namespace missmeter::detail::os {

// The kernel's sigset_t, with a bit for each signal.
using signal_set = std::uint64_t;

inline constexpr int first_real_time_signal = 32, last_signal = 64;
inline constexpr signal_set all_signals = ~signal_set{0};

[[nodiscard]] constexpr signal_set set_of(int number) noexcept { return signal_set{1} << (number - 1); }

// The signals that an instruction can cause.
inline constexpr signal_set faults = set_of(SIGSEGV) | set_of(SIGBUS) | set_of(SIGILL) | set_of(SIGFPE);
inline constexpr signal_set asynchronous = ~(faults | set_of(SIGTRAP) | set_of(SIGSYS));

// The signal with which libc cancels a thread.
#ifdef __GLIBC__
inline constexpr signal_set cancellation = set_of(32);
#else
inline constexpr signal_set cancellation = set_of(33);
#endif

// The real-time signals that libc keeps for itself.
[[nodiscard]] inline signal_set libc_signals() noexcept {
    return set_of(SIGRTMIN) - set_of(first_real_time_signal);
}

// Returns what was blocked before.
inline signal_set change_blocked(int how, signal_set change) noexcept {
    signal_set before = 0;
    ::syscall(SYS_rt_sigprocmask, how, &change, &before, sizeof before);
    return before;
}

// Changes what will be blocked once the handler has returned, and returns what would have been.
inline signal_set change_blocked(ucontext_t& interrupted, signal_set block, signal_set unblock) noexcept {
    signal_set before = 0;
    std::memcpy(&before, &interrupted.uc_sigmask, sizeof before);
    const signal_set after = (before & ~unblock) | block;
    std::memcpy(&interrupted.uc_sigmask, &after, sizeof after);
    return before;
}

// The kernel's struct sigaction.
struct signal_action {
    std::uint64_t handler;
    std::uint64_t flags;
    std::uint64_t restorer;
    signal_set blocks;
    friend bool operator==(const signal_action&, const signal_action&) = default;
};

// Installs `wanted`, unless it is null, and returns the earlier action.
inline signal_action exchange_action(int number, const signal_action* wanted = nullptr) noexcept {
    signal_action before{};
    ::syscall(SYS_rt_sigaction, number, wanted, &before, sizeof(signal_set));
    return before;
}

// Sends the calling thread a signal that looks as `information` says. Returns false if the queue is full.
[[nodiscard]] inline bool raise_again(const siginfo_t& information) noexcept {
    return ::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), thread_id(), information.si_signo, &information) == 0;
}

}  // namespace missmeter::detail::os

#endif
