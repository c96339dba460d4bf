#pragma once

#include <missmeter/sim/tap.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// The 32-bit numbers in a vector.
inline constexpr unsigned lanes = 8;

// Requests to one level of cache or TLB, in order. Vectors may read and write a little past the last.
struct lookups {
    static constexpr unsigned capacity = 2 * batch_size;
    static constexpr std::uint32_t for_store = 1U << 31U;

    alignas(32) std::uint32_t zeros[lanes];   // what a look back from the first numbers finds
    std::uint32_t numbers[capacity + lanes];  // of lines or pages; never 0
    // for_store or not, plus, where there are details, the place of this one's.
    std::uint32_t origins[capacity + lanes];
    unsigned count;
    unsigned stores;
    bool detailed;  // without details or stores, the origins are left stale
};

// Each set is a row of numbers, the most recently used first, padded with zeros to whole vectors.
struct set_layout {
    std::uint32_t* slots = nullptr;
    std::uint32_t sets = 0;
    std::uint32_t ways = 0;
};

// Wide rows are followed by an unused one after this many. That keeps a stride that conflicts in the model
// from conflicting in the machine's own caches.
inline constexpr word sets_per_gap = 64;

}  // namespace missmeter::detail::sim
