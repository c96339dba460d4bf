#pragma once

#include <missmeter/sim/tap.hpp>

#include <cstdint>

// LRU sets of up to 16 ways, searched and reordered with AVX2. lru_sets.hpp has the plain form of the same.
namespace missmeter::detail::sim {

// A request to one level. The low half is a line or page number, and never 0. The high half is 1 for a store,
// plus twice the access's place in its batch where that is wanted.
using lookup = word;
inline constexpr word origin_shift = 32;

inline constexpr unsigned lanes = 8;

// The gaps keep a stride that conflicts in the model from conflicting in the machine's own caches.
[[nodiscard]] MISSMETER_DETAIL_HOT constexpr word row_of(word set) noexcept { return set + set / 64; }

#ifdef __x86_64__

[[nodiscard]] MISSMETER_DETAIL_HOT inline bool has_avx2() noexcept { return __builtin_cpu_supports("avx2"); }

#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2")]]

template <unsigned Vectors>
class vector_row {
  public:
    using ints [[gnu::vector_size(32), gnu::may_alias]] = int;
    using floats [[gnu::vector_size(32)]] = float;

    MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_HOT vector_row(std::uint32_t* slots, word set,
                                                          std::uint32_t number) noexcept
        : number_(ints{} + static_cast<int>(number)),
          row_(reinterpret_cast<ints*>(slots) + row_of(set) * Vectors) {}

    // A bit for each way that holds the number.
    [[nodiscard]] MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_HOT unsigned found() const noexcept {
        int ways = __builtin_ia32_movmskps256(reinterpret_cast<floats>(row_[0] == number_));
        if constexpr (Vectors == 2)
            ways |= __builtin_ia32_movmskps256(reinterpret_cast<floats>(row_[1] == number_)) << lanes;
        return static_cast<unsigned>(ways);
    }

    // Puts the number first, and moves the ways before `vacated` back by one.
    MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_HOT void push(int vacated) const noexcept {
        constexpr ints way = {0, 1, 2, 3, 4, 5, 6, 7};
        constexpr ints previous = {7, 0, 1, 2, 3, 4, 5, 6};
        const ints last = ints{} + vacated;
        const auto front = reinterpret_cast<floats>(__builtin_ia32_permvarsi256(row_[0], previous));
        row_[0] = way > last ? row_[0]
                             : reinterpret_cast<ints>(
                                   __builtin_ia32_blendps256(front, reinterpret_cast<floats>(number_), 1));
        if constexpr (Vectors == 2) {
            const auto back = reinterpret_cast<floats>(__builtin_ia32_permvarsi256(row_[1], previous));
            row_[1] = way + int{lanes} > last
                          ? row_[1]
                          : reinterpret_cast<ints>(__builtin_ia32_blendps256(back, front, 1));
        }
    }

  private:
    ints number_;
    ints* row_;
};

// In a run of misses, a branch lets the next lookup start early. Elsewhere there is no branch on where, or
// whether, the number is found, as that cannot be predicted. Slots past the last way hold what fell out.
template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED unsigned keep_vector_misses(
    std::uint32_t* slots, std::uint32_t sets, unsigned ways, lookup* lookups, unsigned count) noexcept {
    const unsigned last_way = 1U << (ways - 1);
    const unsigned all_ways = 2 * last_way - 1;
    const lookup* const end = lookups + count;
    lookup* missed = lookups;
    for (const lookup* wanted = lookups; wanted != end;) {
        for (; wanted != end; ++wanted) {
            const lookup each = *wanted;
            const auto number = static_cast<std::uint32_t>(each);
            const vector_row<Vectors> row(slots, PowerOfTwo ? number & (sets - 1) : number % sets, number);
            if ((row.found() & all_ways) != 0) break;
            row.push(Vectors * lanes);
            *missed++ = each;
        }
        for (const lookup* const stop = end - wanted < 128 ? end : wanted + 128; wanted != stop; ++wanted) {
            const lookup each = *wanted;
            const auto number = static_cast<std::uint32_t>(each);
            const vector_row<Vectors> row(slots, PowerOfTwo ? number & (sets - 1) : number % sets, number);
            const unsigned found = row.found();
            row.push(__builtin_ctz(found | last_way));
            *missed = each;
            missed += (found & all_ways) == 0 ? 1 : 0;
        }
    }
    return static_cast<unsigned>(missed - lookups);
}

#endif

}  // namespace missmeter::detail::sim
