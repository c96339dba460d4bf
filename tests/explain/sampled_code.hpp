#pragma once

#include <cstddef>
#include <cstdint>

// Each of these does its work on one line, whose number it returns.
unsigned touch_pages(char* start, std::size_t pages);
unsigned fill_through_the_library(std::uint64_t* place);
unsigned write_often(volatile std::uint64_t* place, std::uint64_t times);

// In a shared library that has no debug information.
void touch_pages_without_lines(char* start, std::size_t pages);
