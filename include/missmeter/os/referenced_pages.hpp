#pragma once

#include <missmeter/os/address_space.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>

#include <cstdlib>
#include <cstring>

// The kernel's record of which pages the process has touched.
namespace missmeter::detail::os {

// Zeroed memory that for_each_touched_mapping leaves out: two harmless hints mark it, and keep the kernel
// from merging it with the program's. The first `resident` bytes will cause no page fault. Null on failure.
[[nodiscard]] inline void* map_aside(std::size_t size, std::size_t resident) noexcept {
    void* const memory =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    ::madvise(memory, size, MADV_RANDOM);
    ::madvise(memory, size, MADV_DONTDUMP);
    constexpr int populate_write = 23;  // since Linux 5.14
    if (::madvise(memory, resident, populate_write) != 0) std::memset(memory, 0, resident);
    return memory;
}

}  // namespace missmeter::detail::os

#endif
