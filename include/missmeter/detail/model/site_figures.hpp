#pragma once

// The figures of one place in a program, from the model's site up to a line, a function or a buffer, and the
// tables by which an explanation shows them. A new figure needs a member, a row, and the code that counts it.
#include <array>
#include <cstddef>
#include <cstdint>

namespace missmeter::detail {

// The headline events, and the one that the user chose.
inline constexpr std::size_t max_explained_events = 5;

// One event at one place.
struct miss_figures {
    enum index : std::uint8_t {
        // The first four add up to the count. miss_kinds defines three of them.
        compulsory,
        capacity,
        conflict,
        unclassified,  // also samples, and events that are no misses
        // Those that a next-line or stride prefetcher would have foreseen, or the program itself prefetched.
        streaming,
        size
    };
    std::uint64_t of[size] = {};

    [[nodiscard]] static miss_figures without_kinds(std::uint64_t count) noexcept {
        miss_figures made;
        made.of[unclassified] = count;
        return made;
    }
    [[nodiscard]] std::uint64_t count() const noexcept {
        return of[compulsory] + of[capacity] + of[conflict] + of[unclassified];
    }
};

struct site_figures {
    miss_figures events[max_explained_events] = {};  // in the order of the explanation's totals
    std::uint64_t bytes_fetched = 0;                 // into L1
    std::uint64_t bytes_used = 0;
    std::uint64_t bytes_of_nodes = 0;  // of those fetched, by a standard map, set or list; set by the ranking

    [[nodiscard]] static site_figures of_samples(std::uint64_t samples) noexcept {
        return {{miss_figures::without_kinds(samples)}};
    }

    using event_counts = std::array<std::uint64_t, max_explained_events>;
    [[nodiscard]] event_counts counts() const noexcept {
        event_counts all{};
        for (std::size_t i = 0; i < all.size(); ++i) all[i] = events[i].count();
        return all;
    }
    [[nodiscard]] bool empty() const noexcept { return counts() == event_counts{}; }

    site_figures& operator+=(const site_figures& more) noexcept {
        for (std::size_t i = 0; i < max_explained_events; ++i) {
            for (std::size_t j = 0; j < miss_figures::size; ++j) events[i].of[j] += more.events[i].of[j];
        }
        bytes_fetched += more.bytes_fetched;
        bytes_used += more.bytes_used;
        bytes_of_nodes += more.bytes_of_nodes;
        return *this;
    }
};

// A part of each event's count. It is known where no miss is unclassified.
struct count_part {
    miss_figures::index index;
    const char* key;      // in JSON
    const char* heading;  // of the text's column, which shows a share of the count; null for no column
    bool in_callgrind;    // as an event whose name ends in the key
};
inline constexpr count_part count_parts[] = {
    {miss_figures::compulsory, "compulsory", nullptr, true},
    {miss_figures::capacity, "capacity", nullptr, true},
    {miss_figures::conflict, "conflict", nullptr, true},
    {miss_figures::streaming, "streaming", "streaming", false},
};

// A ratio for the place as a whole. It is known where the model's count of L1 misses is.
struct site_ratio {
    std::uint64_t site_figures::*part;
    std::uint64_t site_figures::*whole;
    const char* key;
    const char* heading;
};
inline constexpr site_ratio line_use_ratio{&site_figures::bytes_used, &site_figures::bytes_fetched,
                                           "line_use", "line use"};
inline constexpr site_ratio site_ratios[] = {line_use_ratio};

// The bytes of a cache line that were used are kept as a mask of 64 bits.
[[nodiscard]] constexpr std::uint64_t bytes_per_bit(std::uint64_t line_size) noexcept {
    return line_size > 64 ? line_size / 64 : 1;
}

}  // namespace missmeter::detail
