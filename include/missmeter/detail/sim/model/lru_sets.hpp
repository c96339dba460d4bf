#pragma once

#include <missmeter/api/cache_model.hpp>
#include <missmeter/detail/sim/model/vector_rows.hpp>

#include <algorithm>
#include <cstdint>

namespace missmeter::detail::sim {

// One level of cache or TLB.
class lru_sets {
  public:
    [[nodiscard]] static constexpr word storage_size(const tlb_level& shape) noexcept {
        return row_of(sets_of(shape), shape.ways) * row_length(shape.ways) * sizeof(std::uint32_t);
    }
    // Numbers in the same set agree in these bits.
    [[nodiscard]] static constexpr std::uint32_t set_bits(const tlb_level& shape) noexcept {
        return (sets_of(shape) & (0 - sets_of(shape))) - 1;
    }

    lru_sets() = default;
    // The storage is zeroed, and aligned to 32 bytes.
    lru_sets(void* storage, const tlb_level& shape) noexcept
        : layout_{static_cast<std::uint32_t*>(storage), sets_of(shape), shape.ways} {}

    // Looks up each in turn, and keeps only those that missed.
    MISSMETER_DETAIL_HOT void keep_misses(lookups& wanted, [[maybe_unused]] scratch& work) const noexcept {
        if (layout_.sets == 0) return;
#ifdef __x86_64__
        if (layout_.ways <= 2 * lanes && has_avx2())
            return (layout_.ways <= lanes ? keep_vector_misses<1> : keep_vector_misses<2>)(layout_, wanted,
                                                                                           work);
#endif
        way_by_way(wanted);
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT bool holds(std::uint32_t number) const noexcept {
        if (layout_.sets == 0) return false;
        const std::uint32_t* const row = row_for(layout_, number);
        four found{};
        for (word at = 0; at < layout_.ways; at += lanes) {
            const four* const halves = reinterpret_cast<const four*>(row + at);
            found |= (halves[0] == number) | (halves[1] == number);
        }
        using two [[gnu::vector_size(16)]] = word;
        return (reinterpret_cast<two>(found)[0] | reinterpret_cast<two>(found)[1]) != 0;
    }

    // Frees the number's way, which is then the next to be filled.
    MISSMETER_DETAIL_OPTIMISED void evict(std::uint32_t number) const noexcept {
        if (!holds(number)) return;
        std::uint32_t* const row = row_for(layout_, number);
        *std::remove(row, row + layout_.ways, number) = 0;
    }

    // The numbers now stand for other memory. Their ways are not freed: as on a CPU, the old lines stay until
    // they age out. So it makes no difference to any other line when this is called.
    MISSMETER_DETAIL_OPTIMISED void forget(number_range stale) const noexcept {
        const set_layout layout = layout_;
        for (std::uint32_t i = 0, sets = stale.sets_among(layout.sets); i != sets; ++i) {
            std::uint32_t* const row = row_for(layout, stale.first + i);
            for (word at = 0; at < layout.ways; at += 4) {
                four& numbers = *reinterpret_cast<four*>(row + at);
                numbers &= numbers - stale.first > stale.last - stale.first;
            }
        }
    }

  private:
    using four [[gnu::vector_size(16), gnu::may_alias]] = std::uint32_t;

    static constexpr std::uint32_t sets_of(const tlb_level& shape) noexcept {
        return shape.entries == 0 ? 0 : shape.entries / shape.ways;
    }
    MISSMETER_DETAIL_HOT static constexpr word row_of(word set, word ways) noexcept {
        return ways > lanes ? set + set / sets_per_gap : set;
    }
    MISSMETER_DETAIL_HOT static constexpr word row_length(word ways) noexcept {
        return (ways + lanes - 1) / lanes * lanes;
    }

    MISSMETER_DETAIL_HOT static std::uint32_t* row_for(const set_layout& layout,
                                                       std::uint32_t number) noexcept {
        const word set =
            (layout.sets & (layout.sets - 1)) == 0 ? number & (layout.sets - 1) : number % layout.sets;
        return layout.rows + row_of(set, layout.ways) * row_length(layout.ways);
    }

    MISSMETER_DETAIL_OPTIMISED void way_by_way(lookups& wanted) const noexcept {
        const set_layout layout = layout_;
        const unsigned count = wanted.count;
        unsigned missed = 0, stores = 0;
        for (unsigned i = 0; i < count; ++i) {
            const std::uint32_t number = wanted.numbers[i];
            std::uint32_t* slot = row_for(layout, number);
            const std::uint32_t* const end = slot + layout.ways;
            std::uint32_t moving = number;
            do {
                const std::uint32_t held = *slot;
                *slot++ = moving;
                moving = held;
            } while (moving != number && slot != end);
            if (moving == number) continue;
            stores += wanted.origins[i] / lookups::for_store;
            wanted.origins[missed] = wanted.origins[i];
            wanted.numbers[missed++] = number;
        }
        wanted.count = missed;
        if (wanted.stores != 0) wanted.stores = stores;
    }

    set_layout layout_;
};

}  // namespace missmeter::detail::sim
