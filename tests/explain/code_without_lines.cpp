#include "sampled_code.hpp"

#include <unistd.h>

void touch_pages_without_lines(char* start, std::size_t pages) {
    const auto size = static_cast<std::size_t>(getpagesize());
    for (; pages != 0; --pages, start += size) *static_cast<volatile char*>(start) = 1;
}
