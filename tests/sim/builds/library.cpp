#include "library.h"

#include <cstring>
#include <numeric>

long sum_in_cxx(const long* numbers, unsigned long count) {
    return std::accumulate(numbers, numbers + count, 0L);
}

const void* copy_to_static(const void* from, unsigned long size) {
    static char target[1 << 21];
    return std::memcpy(target, from, size);
}
