#include "modelled_code.hpp"

#include <missmeter/keep.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

unsigned read_strided(const char* start, std::size_t count, std::size_t stride, int rounds) {
    while (rounds-- > 0)
        for (std::size_t i = 0; i < count; ++i) missmeter::keep(start[i * stride] + 1);
    return __LINE__ - 1;
}

unsigned sum_through_the_library(const std::vector<int>& numbers) {
    missmeter::keep(std::accumulate(numbers.begin(), numbers.end(), 0));
    return __LINE__ - 1;
}

unsigned clear_through_libc(char* start, std::size_t size) {
    std::memset(start, 0, size);
    return __LINE__ - 1;
}

unsigned sort_through_libc(std::vector<int>& numbers) {
    const auto compare = [](const void* a, const void* b) { return std::memcmp(a, b, sizeof(int)); };
    std::qsort(numbers.data(), numbers.size(), sizeof(int), compare);
    return __LINE__ - 1;
}

void sort_in_the_library(std::vector<int>& numbers) { std::sort(numbers.begin(), numbers.end()); }
