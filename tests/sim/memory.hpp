#pragma once

#include <doctest/doctest.h>

#include <missmeter/missmeter.hpp>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

namespace mm = missmeter;

// Bytes that are resident, and aligned to a huge page.
class buffer {
  public:
    explicit buffer(mm::bytes size, char fill = 1)
        : start_(static_cast<char*>(
              std::aligned_alloc(mm::mib(2).value, (size.value / mm::mib(2).value + 1) * mm::mib(2).value))) {
        std::memset(start_, fill, size.value);
    }
    ~buffer() { std::free(start_); }
    buffer(const buffer&) = delete;
    buffer& operator=(const buffer&) = delete;

    [[nodiscard]] char* data() const { return start_; }

  private:
    char* start_;
};

// Loads `count` bytes that are `stride` apart, `rounds` times over.
[[gnu::noinline]] inline void load_every(const volatile char* start, std::uint64_t stride,
                                         std::uint64_t count, int rounds = 1) {
    for (int round = 0; round < rounds; ++round) {
        for (std::uint64_t i = 0; i < count; ++i) mm::keep(+start[i * stride]);
    }
}

[[gnu::noinline]] inline void store_every(volatile char* start, std::uint64_t stride, std::uint64_t count) {
    for (std::uint64_t i = 0; i < count; ++i) start[i * stride] = 2;
}

// A region also reads what it captured, which costs a few misses.
inline void check_about(const mm::count& counted, std::uint64_t expected) {
    CAPTURE(to_string(counted.event()));
    CHECK(counted.value() >= expected);
    CHECK(counted.value() <= expected + expected / 200 + 8);
}

inline bool says(const mm::count& counted, const char* text) {
    return counted.why().find(text) != std::string::npos;
}

// Whether a budget may pass on it.
inline bool audited(const mm::count& counted) {
    return counted.complete() && !mm::detail::data_of(counted).unaudited;
}
