#pragma once

#include <missmeter/sim/lookup.hpp>

#ifdef __x86_64__

// LRU sets of up to 16 ways, searched and reordered with AVX2. lru_sets.hpp has the plain form of the same.
namespace missmeter::detail::sim {

using ints [[gnu::vector_size(32), gnu::may_alias]] = int;
using floats [[gnu::vector_size(32)]] = float;

// Row n moves the first n lanes back by one, and brings the last lane to the front.
inline constexpr ints moves[lanes] = {
    {7, 1, 2, 3, 4, 5, 6, 7}, {7, 0, 2, 3, 4, 5, 6, 7}, {7, 0, 1, 3, 4, 5, 6, 7}, {7, 0, 1, 2, 4, 5, 6, 7},
    {7, 0, 1, 2, 3, 5, 6, 7}, {7, 0, 1, 2, 3, 4, 6, 7}, {7, 0, 1, 2, 3, 4, 5, 7}, {7, 0, 1, 2, 3, 4, 5, 6}};

// Macros, as Clang copies the arguments of even an inlined function when it does not optimise.
#define MISSMETER_DETAIL_MATCHES(equal) \
    static_cast<unsigned>(__builtin_ia32_movmskps256(reinterpret_cast<floats>(equal)))
#define MISSMETER_DETAIL_WITH_FIRST(row, first) \
    reinterpret_cast<ints>(                     \
        __builtin_ia32_blendps256(reinterpret_cast<floats>(row), reinterpret_cast<floats>(first), 1))

// Goes from `wanted` to `end`, copies the misses to `missed`, and returns where those end. It has no branch
// on where, or whether, a number is found, as that cannot be predicted. With UntilHit it copies nothing, and
// returns the first hit. In a run of misses that branch lets the next lookup start early.
template <unsigned Vectors, bool PowerOfTwo, bool UntilHit>
MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED lookup* look_up_rows(const set_layout& level,
                                                                           lookup* wanted, const lookup* end,
                                                                           lookup* missed) noexcept {
    const std::uint32_t sets = level.sets;
    const unsigned last_way = 1U << (level.ways - 1);
    ints* const rows = reinterpret_cast<ints*>(level.slots);
    const ints move_all = moves[lanes - 1];
    const ints move_last = moves[(level.ways - 1) % lanes];
#pragma GCC unroll 2
    for (; wanted != end; ++wanted) {
        const word set = PowerOfTwo ? wanted->number & (sets - 1) : wanted->number % sets;
        ints* const row = rows + (Vectors == 1 ? set : 2 * (set + set / sets_per_gap));
        const ints number = ints{} + static_cast<int>(wanted->number);
        const ints front = row[0];
        unsigned found = MISSMETER_DETAIL_MATCHES(
            Vectors == 2 && UntilHit ? (front == number) | (row[1] == number) : front == number);
        if constexpr (Vectors == 2 && !UntilHit) found |= MISSMETER_DETAIL_MATCHES(row[1] == number) << lanes;
        if constexpr (UntilHit) {
            if (found != 0) break;
            const ints moved = __builtin_ia32_permvarsi256(front, Vectors == 1 ? move_last : move_all);
            row[0] = MISSMETER_DETAIL_WITH_FIRST(moved, number);
            if constexpr (Vectors == 2)
                row[1] = MISSMETER_DETAIL_WITH_FIRST(__builtin_ia32_permvarsi256(row[1], move_last), moved);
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
            *missed = *wanted;
            missed += found == 0 ? 1 : 0;
        }
    }
    return UntilHit ? wanted : missed;
}

#undef MISSMETER_DETAIL_WITH_FIRST
#undef MISSMETER_DETAIL_MATCHES

template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_UNINSTRUMENTED unsigned keep_vector_misses(const set_layout& level, lookup* lookups,
                                                            unsigned count) noexcept {
    constexpr long stretch = 96;
    const lookup* const end = lookups + count;
    lookup* missed = lookups;
    for (lookup* wanted = lookups; wanted != end;) {
        lookup* const hit = look_up_rows<Vectors, PowerOfTwo, true>(level, wanted, end, nullptr);
        if (missed == wanted) missed = wanted = hit;
        while (wanted != hit) *missed++ = *wanted++;
        wanted += end - hit < stretch ? end - hit : stretch;
        missed = look_up_rows<Vectors, PowerOfTwo, false>(level, hit, wanted, missed);
    }
    return static_cast<unsigned>(missed - lookups);
}

}  // namespace missmeter::detail::sim

#endif
