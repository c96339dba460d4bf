#pragma once

#include <missmeter/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace missmeter::detail::os {

inline constexpr std::uint64_t far_grain = std::uint64_t{2} << 20U;  // a huge page

// Like map_aside and all resident, but far from where the kernel puts the program's mappings, so that those
// stay where they would have been. `size` is a multiple of far_grain. Null on failure.
[[nodiscard]] inline void* map_far_aside(std::size_t size) noexcept {
    constexpr std::uint64_t terabyte = std::uint64_t{1} << 40U;
    static std::uint64_t used = 0;
    const std::uint64_t hint = 32 * terabyte + __atomic_fetch_add(&used, size, __ATOMIC_RELAXED) % terabyte;
    void* const memory = ::mmap(reinterpret_cast<void*>(hint), size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    for (const int advice : {MADV_RANDOM, MADV_DONTDUMP, MADV_HUGEPAGE}) ::madvise(memory, size, advice);
    constexpr int populate_write = 23;  // since Linux 5.14
    if (::madvise(memory, size, populate_write) != 0) std::memset(memory, 0, size);
    return memory;
}

}  // namespace missmeter::detail::os

#endif
