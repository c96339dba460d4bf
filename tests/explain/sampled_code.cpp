#include "sampled_code.hpp"

#include <unistd.h>

#include <algorithm>

unsigned touch_pages(char* start, std::size_t pages) {
    const auto size = static_cast<std::size_t>(getpagesize());
    for (std::size_t i = 0; i < pages; ++i) static_cast<volatile char*>(start)[i * size] = 1;
    return __LINE__ - 1;
}

unsigned fill_through_the_library(std::uint64_t* place) {
    std::fill_n(place, 1, std::uint64_t{7});
    return __LINE__ - 1;
}

unsigned write_often(volatile std::uint64_t* place, std::uint64_t times) {
    do {
        *place = times;
    } while (--times != 0);
    return __LINE__ - 2;
}
