#pragma once

#include <missmeter/detail/os/signals.hpp>

#if MISSMETER_DETAIL_LINUX

#include <pthread.h>
#include <unwind.h>

#include <cstdint>

// Finds what may interrupt a traced thread or inspect it: signals, cancellation and sanitizers.
namespace missmeter::detail::os {

[[nodiscard]] inline bool cancels_asynchronously() noexcept {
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
[[nodiscard]] inline unwind_result unwind_to(const call_site& earlier) noexcept {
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
    const signal_set blocked = change_blocked(SIG_BLOCK, all_signals);
    _Unwind_Backtrace(visit, &state);
    change_blocked(SIG_SETMASK, blocked);
    return state.found;
}

// Intel's CET or Arm's GCS.
[[nodiscard]] inline bool has_shadow_stack() noexcept {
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
[[nodiscard]] inline const char* linked_sanitizer() noexcept {
    if (address_sanitizer != nullptr || hardware_address_sanitizer != nullptr) return "AddressSanitizer";
    if (thread_sanitizer != nullptr) return "ThreadSanitizer";
    return memory_sanitizer != nullptr ? "MemorySanitizer" : nullptr;
}

}  // namespace missmeter::detail::os

#endif
