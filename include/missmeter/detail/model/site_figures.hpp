#pragma once

// The figures of one place in a program, from the model's site up to a line, a function or a buffer, and the
// tables by which an explanation shows them. A new figure needs an index, and the code that counts it.
#include <missmeter/detail/base/build.hpp>

#include <array>

namespace missmeter::detail {

// On the model, an explanation counts the headline events, then these.
inline constexpr std::size_t cycles_column = 4;
inline constexpr std::size_t stalls_column = 5;
inline constexpr std::size_t chosen_column = 6;  // the user's event, unless it is one of the others
inline constexpr std::size_t max_explained_events = chosen_column + 1;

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

    static miss_figures without_kinds(std::uint64_t count) noexcept {
        miss_figures made;
        made.of[unclassified] = count;
        return made;
    }
    std::uint64_t count() const noexcept {
        return of[compulsory] + of[capacity] + of[conflict] + of[unclassified];
    }
};

struct site_figures {
    enum index : std::uint8_t {
        bytes_fetched,  // into L1
        bytes_used,
        bytes_of_nodes,     // of those fetched, by a standard map, set or list; set by the ranking
        bursts_begun,       // misses that no prefetcher foresaw, and whose next line missed soon after
        unused_prefetches,  // lines that a prefetch instruction fetched, and that nothing used
        // The rest are in cycles.
        waiting,             // by its misses, each on its own
        waiting_by_overlap,  // the same, with each multiplied by the misses that were in flight
        // These six add up to the stalls. access_pattern defines them.
        chase_stalls,
        scattered_stalls,
        burst_stalls,
        stream_stalls,
        conflict_stalls,
        late_prefetch_stalls,
        page_walk_stalls,  // a part of those six
        size
    };
    miss_figures events[max_explained_events] = {};  // in the order of the explanation's totals
    std::uint64_t of[size] = {};

    static site_figures of_samples(std::uint64_t samples) noexcept {
        return {{miss_figures::without_kinds(samples)}};
    }

    using event_counts = std::array<std::uint64_t, max_explained_events>;
    event_counts counts() const noexcept {
        event_counts all{};
        for (std::size_t i = 0; i < all.size(); ++i) all[i] = events[i].count();
        return all;
    }
    bool empty() const noexcept { return counts() == event_counts{}; }

    site_figures& operator+=(const site_figures& more) noexcept {
        for (std::size_t i = 0; i < max_explained_events; ++i) {
            for (std::size_t j = 0; j < miss_figures::size; ++j) events[i].of[j] += more.events[i].of[j];
        }
        for (std::size_t i = 0; i < size; ++i) of[i] += more.of[i];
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
    site_figures::index part;
    site_figures::index whole;
    const char* key;
    const char* heading;  // of the text's column, which shows a percentage; null for no column
};
inline constexpr site_ratio line_use_ratio{site_figures::bytes_used, site_figures::bytes_fetched, "line_use",
                                           "line use"};
inline constexpr site_ratio overlap_ratio{site_figures::waiting_by_overlap, site_figures::waiting, "overlap",
                                          nullptr};
inline constexpr site_ratio site_ratios[] = {line_use_ratio, overlap_ratio};

// The bytes of a cache line that were used are kept as a mask of 64 bits.
constexpr std::uint64_t bytes_per_bit(std::uint64_t line_size) noexcept {
    return line_size > 64 ? line_size / 64 : 1;
}

}  // namespace missmeter::detail
