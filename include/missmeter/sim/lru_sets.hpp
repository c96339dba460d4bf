#pragma once

#include <missmeter/sim/vector_rows.hpp>
#include <missmeter/values/cache_model.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// One level of cache or TLB.
class lru_sets {
  public:
    [[nodiscard]] static constexpr word slots_for(const tlb_level& shape) noexcept {
        return row_of(sets_of(shape), shape.ways) * row_length(shape.ways);
    }
    // Numbers in the same set agree in these bits.
    [[nodiscard]] static constexpr std::uint32_t set_bits(const tlb_level& shape) noexcept {
        return (sets_of(shape) & (0 - sets_of(shape))) - 1;
    }

    lru_sets() = default;
    // The storage is zeroed, aligned to 32 bytes, and has slots_for(shape) numbers.
    lru_sets(std::uint32_t* storage, const tlb_level& shape) noexcept
        : layout_{storage, sets_of(shape), shape.ways} {}

    // Looks up each in turn, keeps only those that missed, and returns how many they are.
    MISSMETER_DETAIL_HOT unsigned keep_misses(lookup* lookups, unsigned count) const noexcept {
        if (layout_.sets == 0) return count;
#ifdef __x86_64__
        if (layout_.ways <= 2 * lanes && has_avx2()) {
            const bool narrow = layout_.ways <= lanes;
            const auto masking = narrow ? keep_vector_misses<1, true> : keep_vector_misses<2, true>;
            const auto dividing = narrow ? keep_vector_misses<1, false> : keep_vector_misses<2, false>;
            return ((layout_.sets & (layout_.sets - 1)) == 0 ? masking : dividing)(layout_, lookups, count);
        }
#endif
        return way_by_way(lookups, count);
    }

  private:
    static constexpr std::uint32_t sets_of(const tlb_level& shape) noexcept {
        return shape.entries == 0 ? 0 : shape.entries / shape.ways;
    }
    MISSMETER_DETAIL_HOT static constexpr word row_of(word set, word ways) noexcept {
        return ways > lanes ? set + set / sets_per_gap : set;
    }
    MISSMETER_DETAIL_HOT static constexpr word row_length(word ways) noexcept {
        return (ways + lanes - 1) / lanes * lanes;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED unsigned way_by_way(lookup* lookups, unsigned count) const noexcept {
        const auto [slots, sets, ways] = layout_;
        unsigned missed = 0;
        for (unsigned i = 0; i < count; ++i) {
            const std::uint32_t number = lookups[i].number;
            const word set = (sets & (sets - 1)) == 0 ? number & (sets - 1) : number % sets;
            std::uint32_t* slot = slots + row_of(set, ways) * row_length(ways);
            const std::uint32_t* const end = slot + ways;
            std::uint32_t moving = number;
            do {
                const std::uint32_t held = *slot;
                *slot++ = moving;
                moving = held;
            } while (moving != number && slot != end);
            if (moving != number) lookups[missed++] = lookups[i];
        }
        return missed;
    }

    set_layout layout_;
};

}  // namespace missmeter::detail::sim
