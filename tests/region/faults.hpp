#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

// Exactly `pages` page faults, which any kernel can count.
__attribute__((no_sanitize("address", "thread"))) inline void fault(std::size_t pages) {
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    void* const memory =
        ::mmap(nullptr, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ::madvise(memory, pages * page, MADV_NOHUGEPAGE);
    for (std::size_t i = 0; i < pages; ++i) static_cast<volatile char*>(memory)[i * page] = 1;
    ::munmap(memory, pages * page);
}
