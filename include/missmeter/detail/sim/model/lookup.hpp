#pragma once

#include <missmeter/detail/os/address_range.hpp>
#include <missmeter/detail/sim/access.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// The 32-bit numbers in a vector.
inline constexpr unsigned lanes = 8;

// Requests to one level of cache or TLB, in order. Vectors may read and write a little past the last.
struct lookups {
    static constexpr unsigned capacity = 2048;
    static constexpr std::uint32_t for_store = 1U << 31U;

    alignas(32) std::uint32_t numbers[capacity + lanes];  // of lines or pages; never 0
    // The for_store bit and, if `detailed`, the index of the access in its batch.
    std::uint32_t origins[capacity + lanes];
    unsigned count;
    unsigned stores;
    bool detailed;  // without details or stores, the origins are left stale

    [[nodiscard]] MISSMETER_DETAIL_HOT static std::uint32_t origin_of(packed_access access,
                                                                      word place) noexcept {
        return static_cast<std::uint32_t>((access & store_bit) << 24U | place);
    }

    MISSMETER_DETAIL_HOT void count_stores() noexcept {
        using four [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = std::uint32_t;
        *reinterpret_cast<four*>(origins + count) = four{};
        four sums{};
        for (unsigned at = 0; at < count; at += 4)
            sums += *reinterpret_cast<const four*>(origins + at) >> 31U;
        stores = sums[0] + sums[1] + sums[2] + sums[3];
    }
};

// Numbers of lines or pages, from the first to the last.
struct number_range {
    std::uint32_t first;
    std::uint32_t last;

    // Those of some addresses, where a number is an address shifted right.
    [[nodiscard]] static number_range of(const os::address_range& range, word shift) noexcept {
        return {static_cast<std::uint32_t>(range.begin >> shift),
                static_cast<std::uint32_t>((range.end - 1) >> shift)};
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool holds(word number) const noexcept {
        return static_cast<std::uint32_t>(number) - first <= last - first;
    }
    // How many of a level's sets they fall into.
    [[nodiscard]] std::uint32_t sets_among(std::uint32_t sets) const noexcept {
        return last - first < sets ? last - first + 1 : sets;
    }
};

// Each set is a row of numbers, the most recently used first, padded with zeros to whole vectors. A zero
// may also stand in any way.
struct set_layout {
    std::uint32_t* rows = nullptr;
    std::uint32_t sets = 0;
    std::uint32_t ways = 0;
};

// Wide rows are followed by an unused one after this many. That keeps a stride that conflicts in the model
// from conflicting in the machine's own caches.
inline constexpr word sets_per_gap = 64;

}  // namespace missmeter::detail::sim
