#pragma once

// libc is not instrumented, so the linker sends calls of its memory routines here.

#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {
extern "C" {

void* __real_memcpy(void*, const void*, word) noexcept;
MISSMETER_DETAIL_HOOK void* __wrap_memcpy(void* to, const void* from, word size) noexcept {
    if (listening()) record_pair(from, to, size, store_bit, __builtin_return_address(0));
    return __real_memcpy(to, from, size);
}
void* __real_memmove(void*, const void*, word) noexcept;
MISSMETER_DETAIL_HOOK void* __wrap_memmove(void* to, const void* from, word size) noexcept {
    if (listening()) record_pair(from, to, size, store_bit, __builtin_return_address(0));
    return __real_memmove(to, from, size);
}
void* __real_memset(void*, int, word) noexcept;
MISSMETER_DETAIL_HOOK void* __wrap_memset(void* to, int byte, word size) noexcept {
    if (listening()) record_range(to, size, store_bit, __builtin_return_address(0));
    return __real_memset(to, byte, size);
}
}
}  // namespace missmeter::detail::sim
