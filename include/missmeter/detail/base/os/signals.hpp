#pragma once

#include <missmeter/detail/base/os/threads.hpp>

#include <ucontext.h>
#include <unwind.h>

#include <csignal>

// What may interrupt a traced thread or inspect it: signals, cancellation and sanitizers. Signals are as the
// kernel has them, since libc's own calls would leave its private signals out.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// The kernel's sigset_t, with a bit for each signal.
using signal_set = std::uint64_t;

inline constexpr int first_real_time_signal = 32, last_signal = 64;
inline constexpr signal_set all_signals = ~signal_set{0};

constexpr signal_set set_of(int number) noexcept { return signal_set{1} << (number - 1); }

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
inline signal_set libc_signals() noexcept { return set_of(SIGRTMIN) - set_of(first_real_time_signal); }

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

// Blocks signals for its own lifetime.
struct blocking {
    signal_set these;
    signal_set before = change_blocked(SIG_BLOCK, these);
    ~blocking() { change_blocked(SIG_SETMASK, before); }
};

// No signal handler can jump away while this holds the process's mutex.
class uninterrupted_lock {
    blocking blocked_{asynchronous};
    process_lock locked_;
};

inline void read_alternate_stack(stack_t& into) noexcept { ::sigaltstack(nullptr, &into); }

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
inline bool raise_again(const siginfo_t& information) noexcept {
    return ::syscall(SYS_rt_tgsigqueueinfo, ::getpid(), thread_id(), information.si_signo, &information) == 0;
}

inline bool cancels_asynchronously() noexcept {
    int type = PTHREAD_CANCEL_DEFERRED;
    ::pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    if (type == PTHREAD_CANCEL_DEFERRED) return false;
    ::pthread_setcanceltype(type, &type);
    return true;
}

struct call_site {
    std::uintptr_t frame = ~std::uintptr_t{0};  // the caller's stack pointer
    std::uintptr_t returns_to = 0;
};

enum class unwind_result : std::uint8_t {
    within_call,  // or the frames cannot be unwound
    through_handler,
    past_call,  // a jump has left the call
};

// Unwinds the stack until it finds `earlier` or a signal frame.
inline unwind_result unwind_to(const call_site& earlier) noexcept {
    struct search {
        call_site wanted;
        unwind_result found = unwind_result::within_call;
    } state{earlier};
    const auto visit = [](_Unwind_Context* frame, void* context) {
        search& self = *static_cast<search*>(context);
        int interrupted = 0;
        const std::uintptr_t returns_to = _Unwind_GetIPInfo(frame, &interrupted);
        const std::uintptr_t stack_pointer = _Unwind_GetCFA(frame);
        // An arm64 address may have a signature in its top bits.
        const bool is_wanted =
            stack_pointer == self.wanted.frame && (returns_to ^ self.wanted.returns_to) << 16U == 0;
        if (stack_pointer >= self.wanted.frame) self.found = unwind_result::past_call;
        if (is_wanted) self.found = unwind_result::within_call;
        if (interrupted != 0) self.found = unwind_result::through_handler;
        return is_wanted || interrupted != 0 ? _URC_END_OF_STACK : _URC_NO_REASON;
    };
    // Block signals, since a handler may call this too and a static program's unwinder is not reentrant.
    const blocking meanwhile{all_signals};
    _Unwind_Backtrace(visit, &state);
    return state.found;
}

// Intel's CET or Arm's GCS.
inline bool has_shadow_stack() noexcept {
    std::uint64_t features = 0;
#ifdef __x86_64__
    constexpr long status = 0x5005;
    ::syscall(SYS_arch_prctl, status, &features);
#else
    constexpr long status = 74;
    ::syscall(SYS_prctl, status, &features, 0L, 0L, 0L);
#endif
    return (features & 1U) != 0;
}

[[gnu::weakref("__asan_init")]] static void address_sanitizer();
[[gnu::weakref("__hwasan_init")]] static void hardware_address_sanitizer();
[[gnu::weakref("__tsan_init")]] static void thread_sanitizer();
[[gnu::weakref("__msan_init")]] static void memory_sanitizer();

// Names the linked sanitizer that replaces the allocator and checks each access, or returns null.
inline const char* linked_sanitizer() noexcept {
    if (address_sanitizer != nullptr || hardware_address_sanitizer != nullptr) return "AddressSanitizer";
    if (thread_sanitizer != nullptr) return "ThreadSanitizer";
    return memory_sanitizer != nullptr ? "MemorySanitizer" : nullptr;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
