#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// Each of these does its work on one line, whose number it returns.
unsigned read_strided(const char* start, std::size_t count, std::size_t stride, int rounds);
unsigned sum_through_the_library(const std::vector<int>& numbers);
unsigned clear_through_libc(char* start, std::size_t size);

void sort_in_the_library(std::vector<int>& numbers);

// Small, so that the audit lets a whole trace be read unseen.
struct traced_access {
    static constexpr unsigned byte_load = 0, word_load = 1, word_store = 2;
    std::uint32_t offset : 30;
    std::uint32_t kind : 2;
};
// The model sees the accesses of the trace, one function for each kind, and not the reading of it.
void replay(char* base, const traced_access* begin, const traced_access* end);
