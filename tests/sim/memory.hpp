#pragma once

#include <doctest/doctest.h>

#include <core/helpers.hpp>
#include <missmeter/budget.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/engine.hpp>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

using core_test::holds_in_child;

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

inline bool may_pass_a_budget(const mm::reading& counted) {
    return mm::check(counted, mm::l1d_misses <= 1e15).passed();
}

// A region whose count is known: it misses the L1 once a line.
class sweep {
  public:
    static constexpr std::uint64_t lines = 16'384;

    void operator()() const { load_every(memory_.data(), 64, lines); }
    [[nodiscard]] bool counts_right() const { return is_about(mm::measure(*this), 1); }

    // With room for the calls around the sweeps.
    [[nodiscard]] static bool is_about(const mm::reading& counted, std::uint64_t sweeps) {
        return may_pass_a_budget(counted) && counted[mm::l1d_misses] >= sweeps * lines &&
               counted[mm::l1d_misses] <= sweeps * lines + 1500;
    }

  private:
    buffer memory_{mm::mib(1)};
};
