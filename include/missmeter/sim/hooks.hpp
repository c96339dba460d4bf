#pragma once

// All that instrumented code needs in order to link. missmeter::simulated has the compiler include this in
// every C++ file, so a library or a program need not include missmeter itself.

#include <missmeter/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX

#include <missmeter/sim/allocator_hooks.hpp>
#include <missmeter/sim/libc_hooks.hpp>
#include <missmeter/sim/libstdcxx_hooks.hpp>
#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {
extern "C" {

#define MISSMETER_DETAIL_ACCESS_HOOK(name, kind, size)                                                  \
    [[gnu::aligned(64)]] MISSMETER_DETAIL_HOOK void name(void* address) noexcept {                      \
        MISSMETER_DETAIL_RECORD(reinterpret_cast<word>(address) << address_shift | (kind) | ((size)-1), \
                                __builtin_return_address(0), MISSMETER_DETAIL_AT_REST());               \
    }
#define MISSMETER_DETAIL_ACCESS_HOOKS(size)                                   \
    MISSMETER_DETAIL_ACCESS_HOOK(__asan_load##size##_noabort, load_bit, size) \
    MISSMETER_DETAIL_ACCESS_HOOK(__asan_store##size##_noabort, store_bit, size)

MISSMETER_DETAIL_ACCESS_HOOKS(1)
MISSMETER_DETAIL_ACCESS_HOOKS(2)
MISSMETER_DETAIL_ACCESS_HOOKS(4)
MISSMETER_DETAIL_ACCESS_HOOKS(8)
MISSMETER_DETAIL_ACCESS_HOOKS(16)

// A long access is never at rest: it may be the second half of a copy that has yet to happen.
MISSMETER_DETAIL_HOOK void __asan_loadN_noabort(void* address, long size) noexcept {
    if (!listening()) return;
    if (size <= 256) MISSMETER_DETAIL_AT_REST();
    if (the_tap.after_last != the_tap.next) the_tap.last_store = nullptr;
    record_range(address, static_cast<word>(size), load_bit, __builtin_return_address(0));
    the_tap.last_load = address;
    the_tap.after_last = the_tap.next;
}
MISSMETER_DETAIL_HOOK void __asan_storeN_noabort(void* address, long size) noexcept {
    if (!listening()) return;
    if (size <= 256) MISSMETER_DETAIL_AT_REST();
    if (the_tap.after_last != the_tap.next) the_tap.last_load = nullptr;
    record_range(address, static_cast<word>(size), store_bit, __builtin_return_address(0));
    the_tap.after_last = the_tap.next;
    the_tap.last_store = address;
    the_tap.last_store_size = static_cast<word>(size);
}

MISSMETER_DETAIL_HOOK void __asan_handle_no_return() noexcept {}
MISSMETER_DETAIL_HOOK void __asan_before_dynamic_init(const void* /*file*/) noexcept {}
MISSMETER_DETAIL_HOOK void __asan_after_dynamic_init() noexcept {}

// The kernel starts the stack at an offset that depends on chance and on the environment's size. Moving it
// to a page boundary before main puts every local variable in the same cache set on every run.
int __real___libc_start_main(void*, void*, void*, void*, void*, void*, void*);
MISSMETER_DETAIL_HOOK __attribute__((no_stack_protector)) int __wrap___libc_start_main(void* a, void* b,
                                                                                       void* c, void* d,
                                                                                       void* e, void* f,
                                                                                       void* g) {
    void* const padding = __builtin_alloca(reinterpret_cast<word>(__builtin_frame_address(0)) % 4096 + 16);
    asm volatile("" : : "r"(padding) : "memory");
    const int status = __real___libc_start_main(a, b, c, d, e, f, g);
    asm volatile("" : : "r"(padding) : "memory");
    return status;
}
}
}  // namespace missmeter::detail::sim

#endif
