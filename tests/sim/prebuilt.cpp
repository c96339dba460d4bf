#include "prebuilt.hpp"

#include <sys/mman.h>

#include <cstring>

long prebuilt_sum(const char* start, std::size_t size) {
    long sum = 0;
    for (std::size_t i = 0; i < size; i += 64) sum += start[i];
    return sum;
}

void prebuilt_scratch(std::size_t size) {
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    std::memset(memory, 1, size);
    munmap(memory, size);
}
