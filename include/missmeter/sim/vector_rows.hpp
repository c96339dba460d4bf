#pragma once

#include <missmeter/sim/vectors.hpp>

#ifdef __x86_64__

// LRU sets of up to 16 ways, searched and reordered with AVX2. lru_sets.hpp has the plain form of the same.
namespace missmeter::detail::sim {

// Row n moves the first n lanes back by one, and brings the last lane to the front.
alignas(32) inline constexpr int moves[lanes][lanes] = {
    {7, 1, 2, 3, 4, 5, 6, 7}, {7, 0, 2, 3, 4, 5, 6, 7}, {7, 0, 1, 3, 4, 5, 6, 7}, {7, 0, 1, 2, 4, 5, 6, 7},
    {7, 0, 1, 2, 3, 5, 6, 7}, {7, 0, 1, 2, 3, 4, 6, 7}, {7, 0, 1, 2, 3, 4, 5, 7}, {7, 0, 1, 2, 3, 4, 5, 6}};

#define MISSMETER_DETAIL_MOVED(row, move, first)                                                    \
    reinterpret_cast<ints>(                                                                         \
        __builtin_ia32_blendps256(reinterpret_cast<floats>(__builtin_ia32_permvarsi256(row, move)), \
                                  reinterpret_cast<floats>(first), 1))
#define MISSMETER_DETAIL_ROW_OF(number)                                    \
    const word set = PowerOfTwo ? (number) & (sets - 1) : (number) % sets; \
    ints* const row = rows + (Vectors == 1 ? set : 2 * (set + set / sets_per_gap))

// Returns the first hit, not yet looked up. In a run of misses the branch lets each lookup start early.
template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_AVX2 const std::uint32_t* look_up_until_hit(const set_layout& level,
                                                             const std::uint32_t* wanted,
                                                             const std::uint32_t* end) noexcept {
    const std::uint32_t sets = level.sets;
    ints* const rows = reinterpret_cast<ints*>(level.slots);
    const ints move_all = MISSMETER_DETAIL_INTS(moves[lanes - 1]);
    const ints move_last = MISSMETER_DETAIL_INTS(moves[(level.ways - 1) % lanes]);
    while (wanted != end) {
        MISSMETER_DETAIL_ROW_OF(*wanted);
        ints front = row[0];
        ints back = row[Vectors - 1];
        // A stride that conflicts stays with one row, which is then kept in registers.
        do {
            const ints number = ints{} + static_cast<int>(*wanted);
            if (MISSMETER_DETAIL_SIGNS((front == number) | (back == number)) != 0) return wanted;
            if constexpr (Vectors == 1) {
                row[0] = back = front = MISSMETER_DETAIL_MOVED(front, move_last, number);
            } else {
                row[1] = back =
                    MISSMETER_DETAIL_MOVED(back, move_last, __builtin_ia32_permvarsi256(front, move_all));
                row[0] = front = MISSMETER_DETAIL_MOVED(front, move_all, number);
            }
        } while (++wanted != end && PowerOfTwo && (*wanted & (sets - 1)) == set);
    }
    return end;
}

// Leaves 0 in `found` for a miss. It has no branch on where, or whether, a number is found, as that cannot be
// predicted.
template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_AVX2 void look_up_all(const set_layout& level, const std::uint32_t* wanted, word count,
                                       std::uint32_t* found) noexcept {
    const std::uint32_t sets = level.sets;
    const unsigned last_way = 1U << (level.ways - 1);
    ints* const rows = reinterpret_cast<ints*>(level.slots);
    // A second load is cheaper than moving the first to a vector register.
    const std::uint32_t* again = wanted;
    asm("" : "+r"(again));
#pragma GCC unroll 4
    for (word i = 0; i != count; ++i) {
        MISSMETER_DETAIL_ROW_OF(wanted[i]);
        const ints number = ints{} + static_cast<int>(again[i]);
        const ints front = row[0];
        unsigned ways = MISSMETER_DETAIL_SIGNS(front == number);
        if constexpr (Vectors == 2) ways |= MISSMETER_DETAIL_SIGNS(row[1] == number) << lanes;
        found[i] = ways;
        const auto vacated = static_cast<unsigned>(__builtin_ctz(ways | last_way));
        if constexpr (Vectors == 1) {
            row[0] = MISSMETER_DETAIL_MOVED(front, MISSMETER_DETAIL_INTS(moves[vacated]), number);
        } else {
            const ints last = ints{} + static_cast<int>(vacated);
            const ints move_all = MISSMETER_DETAIL_INTS(moves[lanes - 1]);
            const ints back =
                MISSMETER_DETAIL_MOVED(row[1], move_all, __builtin_ia32_permvarsi256(front, move_all));
            row[0] =
                ints{0, 1, 2, 3, 4, 5, 6, 7} > last ? front : MISSMETER_DETAIL_MOVED(front, move_all, number);
            row[1] = ints{8, 9, 10, 11, 12, 13, 14, 15} > last ? row[1] : back;
        }
    }
}

#undef MISSMETER_DETAIL_ROW_OF
#undef MISSMETER_DETAIL_MOVED

template <unsigned Vectors, bool PowerOfTwo>
MISSMETER_DETAIL_AVX2 void keep_vector_misses(const set_layout& level, lookups& wanted,
                                              scratch& work) noexcept {
    const word count = wanted.count;
    word stretch = 16;
    for (word done = 0; done != count;) {
        const auto hit = static_cast<word>(
            look_up_until_hit<Vectors, PowerOfTwo>(level, wanted.numbers + done, wanted.numbers + count) -
            wanted.numbers);
        if (hit - done == count) return;
        // Where runs of misses are short, it looks for one ever less often.
        stretch = hit - done < 16 ? 4 * stretch : 16;
        for (; done < hit; done += lanes) *reinterpret_cast<ints*>(work.found + done) = ints{};
        done = count - hit < stretch ? count : hit + stretch;
        look_up_all<Vectors, PowerOfTwo>(level, wanted.numbers + hit, done - hit, work.found + hit);
    }
    for (word at = 0; at < count; at += lanes)
        work.chosen[at / lanes] =
            static_cast<unsigned char>(MISSMETER_DETAIL_SIGNS(MISSMETER_DETAIL_INTS(work.found + at) == 0));
    sift(wanted, work.chosen);
}

}  // namespace missmeter::detail::sim

#endif
