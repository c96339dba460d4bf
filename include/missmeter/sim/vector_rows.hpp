#pragma once

#include <missmeter/sim/tap.hpp>

#include <cstdint>

// LRU sets of up to 16 ways, searched and reordered with AVX2. lru_sets.hpp has the plain form of the same.
namespace missmeter::detail::sim {

// A request to one level: a packed access at the model's address. Shifted right, it is a line or page number,
// which fits in 32 bits and is never 0.
using lookup = packed_access;

struct set_layout {
    std::uint32_t* slots = nullptr;
    std::uint32_t sets = 0;
    std::uint32_t ways = 0;
    word number_shift = 0;
};

inline constexpr unsigned lanes = 8;

// An unused row after this many keeps a stride that conflicts in the model from conflicting in the machine's
// own caches.
inline constexpr word sets_per_gap = 64;

#ifdef __x86_64__

[[nodiscard]] MISSMETER_DETAIL_HOT inline bool has_avx2() noexcept {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2,bmi,bmi2")]]

using ints [[gnu::vector_size(32), gnu::may_alias]] = int;
using floats [[gnu::vector_size(32)]] = float;

// Row n moves the first n lanes back by one, and brings the last to the front.
inline constexpr ints moves[lanes] = {
    {7, 1, 2, 3, 4, 5, 6, 7}, {7, 0, 2, 3, 4, 5, 6, 7}, {7, 0, 1, 3, 4, 5, 6, 7}, {7, 0, 1, 2, 4, 5, 6, 7},
    {7, 0, 1, 2, 3, 5, 6, 7}, {7, 0, 1, 2, 3, 4, 6, 7}, {7, 0, 1, 2, 3, 4, 5, 7}, {7, 0, 1, 2, 3, 4, 5, 6}};

// Macros, as Clang copies the arguments of even an inlined function when it does not optimise.
#define MISSMETER_DETAIL_MATCHES(row, number) \
    static_cast<unsigned>(__builtin_ia32_movmskps256(reinterpret_cast<floats>((row) == (number))))
#define MISSMETER_DETAIL_WITH_FIRST(row, first) \
    reinterpret_cast<ints>(                     \
        __builtin_ia32_blendps256(reinterpret_cast<floats>(row), reinterpret_cast<floats>(first), 1))

// Goes from `wanted` to `end`, copying the misses to `missed`. UntilHit stops at the first hit instead: in a
// run of misses, that branch lets the next lookup start early. Otherwise there is no branch on where, or
// whether, the number is found, as that cannot be predicted. Slots past the last way hold what fell out.
template <unsigned Vectors, bool PowerOfTwo, bool UntilHit>
MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED const lookup* look_up_rows(const set_layout& level,
                                                                                 const lookup* wanted,
                                                                                 const lookup* end,
                                                                                 lookup*& missed) noexcept {
    const word number_shift = level.number_shift;
    const std::uint32_t sets = level.sets;
    const unsigned last_way = 1U << (level.ways - 1);
    const unsigned all_ways = 2 * last_way - 1;
    ints* const rows = reinterpret_cast<ints*>(level.slots);
    const ints move_all = moves[lanes - 1];
    lookup* next = missed;
    for (; wanted != end; ++wanted) {
        const lookup each = *wanted;
        const auto scalar = static_cast<std::uint32_t>(each >> number_shift);
        const word set = PowerOfTwo ? scalar & (sets - 1) : scalar % sets;
        ints* const row = rows + (set + set / sets_per_gap) * Vectors;
        const ints number = ints{} + static_cast<int>(scalar);
        const ints front = row[0];
        unsigned found = MISSMETER_DETAIL_MATCHES(front, number);
        if constexpr (Vectors == 2) found |= MISSMETER_DETAIL_MATCHES(row[1], number) << lanes;
        if constexpr (UntilHit) {
            if ((found & all_ways) != 0) break;
            const ints moved = __builtin_ia32_permvarsi256(front, move_all);
            row[0] = MISSMETER_DETAIL_WITH_FIRST(moved, number);
            if constexpr (Vectors == 2)
                row[1] = MISSMETER_DETAIL_WITH_FIRST(__builtin_ia32_permvarsi256(row[1], move_all), moved);
            *next++ = each;
        } else {
            const int vacated = __builtin_ctz(found | last_way);
            if constexpr (Vectors == 1) {
                row[0] = MISSMETER_DETAIL_WITH_FIRST(
                    __builtin_ia32_permvarsi256(front, moves[static_cast<unsigned>(vacated)]), number);
            } else {
                const ints last = ints{} + vacated;
                const ints moved = __builtin_ia32_permvarsi256(front, move_all);
                const ints back =
                    MISSMETER_DETAIL_WITH_FIRST(__builtin_ia32_permvarsi256(row[1], move_all), moved);
                row[0] =
                    ints{0, 1, 2, 3, 4, 5, 6, 7} > last ? front : MISSMETER_DETAIL_WITH_FIRST(moved, number);
                row[1] = ints{8, 9, 10, 11, 12, 13, 14, 15} > last ? row[1] : back;
            }
            *next = each;
            next += (found & all_ways) == 0 ? 1 : 0;
        }
    }
    missed = next;
    return wanted;
}

#undef MISSMETER_DETAIL_WITH_FIRST
#undef MISSMETER_DETAIL_MATCHES

template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_UNINSTRUMENTED unsigned keep_vector_misses(const set_layout& level, lookup* lookups,
                                                            unsigned count) noexcept {
    const lookup* const end = lookups + count;
    lookup* missed = lookups;
    for (const lookup* wanted = lookups; wanted != end;) {
        wanted = look_up_rows<Vectors, PowerOfTwo, true>(level, wanted, end, missed);
        wanted = look_up_rows<Vectors, PowerOfTwo, false>(level, wanted,
                                                          end - wanted < 256 ? end : wanted + 256, missed);
    }
    return static_cast<unsigned>(missed - lookups);
}

#endif

}  // namespace missmeter::detail::sim
