#include "modelled_code.hpp"

#include <missmeter/measure/keep.hpp>

#include <algorithm>
#include <cstring>
#include <numeric>

[[gnu::noinline]] char byte_load(const volatile char* place) { return *place; }
[[gnu::noinline]] std::uint64_t word_load(const volatile std::uint64_t* place) { return *place; }
[[gnu::noinline]] void word_store(volatile std::uint64_t* place) { *place = 1; }

[[gnu::no_sanitize_address]] void replay(char* base, const traced_access* begin, const traced_access* end) {
    for (; begin != end; ++begin) {
        auto* const word = reinterpret_cast<std::uint64_t*>(base + begin->offset);
        if (begin->kind == traced_access::byte_load) byte_load(base + begin->offset);
        if (begin->kind == traced_access::word_load) word_load(word);
        if (begin->kind == traced_access::word_store) word_store(word);
    }
}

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

void sort_in_the_library(std::vector<int>& numbers) { std::sort(numbers.begin(), numbers.end()); }
