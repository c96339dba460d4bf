#pragma once

#include <missmeter/api/cache_model.hpp>
#include <missmeter/detail/sim/model/lookup.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// The bits of an outcome. A cache that the model leaves out misses whenever it is reached.
namespace outcome {
inline constexpr unsigned eviction = 1U;  // is_eviction holds, so it missed no cache
inline constexpr unsigned l1d_miss = 1U << 1U;
inline constexpr unsigned l2_miss = 1U << 2U;
inline constexpr unsigned llc_miss = 1U << 3U;
inline constexpr unsigned l1_dtlb_miss = 1U << 4U;
inline constexpr unsigned dtlb_miss = 1U << 5U;
inline constexpr unsigned write_back = 1U << 6U;  // only if the group counts memory_writes
inline constexpr unsigned streaming = 1U << 7U;   // an L1 miss that a prefetcher would have foreseen
}  // namespace outcome

// How many of the three caches, from the first, lie before the last one that the model has.
[[nodiscard]] inline unsigned inner_caches(const cache_model& shape) noexcept {
    return shape.llc.size.value != 0 ? 2 : shape.l2.size.value != 0 ? 1 : 0;
}
inline constexpr unsigned all_caches = 3;
// How many caches, from the first, an eviction takes its line out of.
[[nodiscard]] MISSMETER_DETAIL_HOT inline unsigned caches_left_by(packed_access eviction,
                                                                  unsigned inner) noexcept {
    if (is_streaming_store(eviction) || is(line_operation::flush, eviction)) return all_caches;
    return is(line_operation::demote, eviction) ? inner : 0;
}

// Returns a bit for each stage that a prefetch or a line_operation came to, in place of a load.
[[nodiscard]] MISSMETER_DETAIL_HOT inline unsigned prefetched_stages(packed_access access, unsigned result,
                                                                     bool prefetchers) noexcept {
    if ((access & (prefetch_bit | store_bit)) == prefetch_bit) return (result & ~outcome::streaming) | 1U;
    const bool hidden = prefetchers && (result & outcome::streaming) != 0 && (access & store_bit) == 0;
    return hidden ? result & (outcome::l1d_miss | outcome::l2_miss | outcome::llc_miss) : 0;
}

// Calls visit(word index) for each outcome that has one of these bits, which leave out the highest.
template <class Visit>
MISSMETER_DETAIL_HOT inline void for_each_with(unsigned bits, const std::uint8_t* outcomes, word count,
                                               Visit visit) noexcept {
    constexpr word ones = 0x0101010101010101, low_bits = 0x7f * ones;
    for (word first = 0; first < count; first += 8) {
        word eight = 0;
        __builtin_memcpy(&eight, outcomes + first, sizeof eight);
        for (eight = ((eight & bits * ones) + low_bits) & ~low_bits; eight != 0; eight &= eight - 1) {
            const word at = first + static_cast<word>(__builtin_ctzll(eight)) / 8;
            if (at < count) visit(at);
        }
    }
}

// Accesses, each cut to lie in one line, as parallel arrays.
struct line_accesses {
    const packed_access* accesses;  // at their real addresses
    const std::uint16_t* wholes;    // where each was in the batch, which has its site and its stack
    const std::uint32_t* lines;     // the model's line numbers; modulo the number of sets, they give the set
    const std::uint32_t* pages;     // the model's page numbers
    const std::uint8_t* outcomes;   // may be read in whole words
    unsigned count;
    access_batch batch;
};

// Receives every access of a measured region, in order and in batches. Its own accesses are not modelled.
struct observer {
    void (*see)(void* context, const line_accesses& batch) = nullptr;
    void* context = nullptr;
    // These may be null. They are told of what now stands for other memory, as lru_sets::forget is.
    void (*forget_lines)(void* context, number_range lines) = nullptr;
    void (*forget_pages)(void* context, number_range pages) = nullptr;
};

}  // namespace missmeter::detail::sim
