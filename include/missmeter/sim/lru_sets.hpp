#pragma once

#include <missmeter/sim/vector_rows.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// One level of cache or TLB. Each set is a row of numbers, the most recently used first.
class lru_sets {
  public:
    [[nodiscard]] static constexpr word slots_for(word entries, word ways) noexcept {
        return entries == 0 ? 0 : row_of(entries / ways) * row_length(ways);
    }

    lru_sets() = default;
    // The storage is zeroed, aligned to 32 bytes, and has slots_for(entries, ways) numbers.
    lru_sets(std::uint32_t* storage, std::uint32_t entries, std::uint32_t ways, word number_shift) noexcept
        : layout_{storage, entries == 0 ? 0 : entries / ways, ways, number_shift} {}

    // Numbers in the same set agree in these bits.
    [[nodiscard]] std::uint32_t set_bits() const noexcept { return (layout_.sets & (0 - layout_.sets)) - 1; }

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
    MISSMETER_DETAIL_HOT static constexpr word row_of(word set) noexcept { return set + set / sets_per_gap; }
    MISSMETER_DETAIL_HOT static constexpr word row_length(word ways) noexcept {
        return (ways + lanes - 1) / lanes * lanes;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED unsigned way_by_way(lookup* lookups, unsigned count) const noexcept {
        const auto [slots, sets, ways, number_shift] = layout_;
        unsigned missed = 0;
        for (unsigned i = 0; i < count; ++i) {
            const auto number = static_cast<std::uint32_t>(lookups[i] >> number_shift);
            const word set = (sets & (sets - 1)) == 0 ? number & (sets - 1) : number % sets;
            std::uint32_t* slot = slots + row_of(set) * row_length(ways);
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
