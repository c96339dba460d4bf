#pragma once

#include <cstddef>

// A library that is built without instrumentation.
long prebuilt_sum(const char* start, std::size_t size);
// Maps, fills and unmaps memory.
void prebuilt_scratch(std::size_t size);
