#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/model/access.hpp>

#include <atomic>

// One level of cache or TLB, with LRU replacement. Each AVX2 loop has a scalar version with the same counts.
//
// No loop that reads a table also stores to an address that depends on what it read: the CPU would make each
// read wait for the one before. So one loop marks the misses, and a second one compacts them.
namespace missmeter::detail::sim {

// The answer is kept, as cpuid traps in a guest. __builtin_cpu_supports does not link with GCC's LTO and
// gold.
MISSMETER_DETAIL_PER_MODULE inline bool has_avx2() noexcept {
    static constinit std::atomic<int> answer = -1;
    if (answer.load(std::memory_order_relaxed) < 0) answer = os::runs_avx2_and_bmi2() ? 1 : 0;
    return answer.load(std::memory_order_relaxed) != 0;
}

// What one pass over the lookups leaves for the next.
struct scratch {
    alignas(32) std::uint32_t found[lookups::capacity + lanes];
    alignas(32) std::uint32_t offsets[lookups::capacity + lanes];
    alignas(8) unsigned char chosen[lookups::capacity / lanes + 16];
};

#ifdef __x86_64__

#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2,bmi,bmi2,popcnt")]] MISSMETER_DETAIL_OPTIMISED

using ints [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = int;
using floats [[gnu::vector_size(32)]] = float;

// For each choice of lanes, their indices, four bits each.
inline constexpr auto chosen_lanes = [] {
    struct {
        std::uint32_t of[1U << lanes];
    } table{};
    for (unsigned choice = 0; choice < 1U << lanes; ++choice) {
        for (unsigned lane = lanes; lane-- != 0;) {
            if ((choice >> lane & 1U) != 0) table.of[choice] = table.of[choice] << 4U | lane;
        }
    }
    return table;
}();

// These are macros because unoptimised Clang copies the arguments of even an inlined function.
#define MISSMETER_DETAIL_INTS(place) (*reinterpret_cast<const ints*>(place))
#define MISSMETER_DETAIL_SIGNS(vector) \
    static_cast<unsigned>(__builtin_ia32_movmskps256(reinterpret_cast<floats>(vector)))

// Keeps the lookups whose bits are set in `chosen`, which this may change.
MISSMETER_DETAIL_AVX2 inline void compact(lookups& wanted, unsigned char* chosen) noexcept {
    const word count = wanted.count;
    const bool with_origins = wanted.stores != 0 || wanted.detailed;
    chosen[count / lanes] &= static_cast<unsigned char>((1U << count % lanes) - 1);
    word kept = 0;
    unsigned stores = 0;
#pragma GCC unroll 2
    for (word at = 0; at < count; at += lanes) {
        const unsigned choice = *chosen++;
        const ints order =
            (ints{} + static_cast<int>(chosen_lanes.of[choice])) >> ints{0, 4, 8, 12, 16, 20, 24, 28};
        *reinterpret_cast<ints*>(wanted.numbers + kept) =
            __builtin_ia32_permvarsi256(MISSMETER_DETAIL_INTS(wanted.numbers + at), order);
        if (with_origins) {
            const ints origins = MISSMETER_DETAIL_INTS(wanted.origins + at);
            *reinterpret_cast<ints*>(wanted.origins + kept) = __builtin_ia32_permvarsi256(origins, order);
            stores += static_cast<unsigned>(__builtin_popcount(choice & MISSMETER_DETAIL_SIGNS(origins)));
        }
        kept += static_cast<unsigned>(__builtin_popcount(choice));
    }
    wanted.count = static_cast<unsigned>(kept);
    wanted.stores = stores;
}

// Sets of up to 16 ways are searched and reordered with AVX2.

// Row n moves the first n lanes back by one, and brings the last lane to the front.
alignas(32) inline constexpr int moves[lanes][lanes] = {
    {7, 1, 2, 3, 4, 5, 6, 7}, {7, 0, 2, 3, 4, 5, 6, 7}, {7, 0, 1, 3, 4, 5, 6, 7}, {7, 0, 1, 2, 4, 5, 6, 7},
    {7, 0, 1, 2, 3, 5, 6, 7}, {7, 0, 1, 2, 3, 4, 6, 7}, {7, 0, 1, 2, 3, 4, 5, 7}, {7, 0, 1, 2, 3, 4, 5, 6}};

#define MISSMETER_DETAIL_MOVED(row, move, first)                                                    \
    reinterpret_cast<ints>(                                                                         \
        __builtin_ia32_blendps256(reinterpret_cast<floats>(__builtin_ia32_permvarsi256(row, move)), \
                                  reinterpret_cast<floats>(first), 1))
#define MISSMETER_DETAIL_ROW(i) (reinterpret_cast<ints*>(rows + offsets[i]))

// Where each lookup's row begins, counted in words.
template <unsigned Vectors>
MISSMETER_DETAIL_AVX2 void find_rows(word sets, const lookups& wanted, std::uint32_t* offsets) noexcept {
    const bool power_of_two = (sets & (sets - 1)) == 0;
    const word count = wanted.count;
    for (word i = 0; !power_of_two && i != count; ++i)
        offsets[i] = wanted.numbers[i] % static_cast<std::uint32_t>(sets);
    const std::uint32_t* const from = power_of_two ? wanted.numbers : offsets;
    const int bits = power_of_two ? static_cast<int>(sets - 1) : -1;
#pragma GCC unroll 2
    for (word at = 0; at < count; at += lanes) {
        const ints set = MISSMETER_DETAIL_INTS(from + at) & bits;
        *reinterpret_cast<ints*>(offsets + at) =
            Vectors == 1 ? set << 2 : (set + (set >> __builtin_ctz(sets_per_gap))) << 3;
    }
}

// Performs lookups up to the first hit, and returns its index. In a run of misses the branch is predicted, so
// lookups overlap. InOneRow keeps the row in registers, and also stops where the row changes.
template <unsigned Vectors, bool InOneRow>
MISSMETER_DETAIL_AVX2 word look_up_until_hit(const set_layout& level, const std::uint32_t* numbers,
                                             const std::uint32_t* offsets, word count) noexcept {
    word* const rows = reinterpret_cast<word*>(level.rows);
    const ints move_all = MISSMETER_DETAIL_INTS(moves[lanes - 1]);
    const ints move_last = MISSMETER_DETAIL_INTS(moves[(level.ways - 1) % lanes]);
    const std::uint32_t first = offsets[0];
    ints* row = MISSMETER_DETAIL_ROW(0);
    ints front = row[0];
    ints back = row[Vectors - 1];
    word i = 0;
#pragma GCC unroll 4
    for (; i != count; ++i) {
        if constexpr (InOneRow) {
            if (offsets[i] != first) break;
        } else {
            row = MISSMETER_DETAIL_ROW(i);
            front = row[0];
            back = row[Vectors - 1];
        }
        const ints number = ints{} + static_cast<int>(numbers[i]);
        if (MISSMETER_DETAIL_SIGNS((front == number) | (back == number)) != 0) break;
        if constexpr (Vectors == 1) {
            back = front = MISSMETER_DETAIL_MOVED(front, move_last, number);
        } else {
            back = MISSMETER_DETAIL_MOVED(back, move_last, __builtin_ia32_permvarsi256(front, move_all));
            front = MISSMETER_DETAIL_MOVED(front, move_all, number);
        }
        if constexpr (!InOneRow && Vectors == 2) row[1] = back;
        if constexpr (!InOneRow) row[0] = front;
    }
    if constexpr (InOneRow && Vectors == 2) row[1] = back;
    if constexpr (InOneRow) row[0] = front;
    return i;
}

// Leaves 0 in `found` for a miss. It has no branch on where, or whether, a number is found, as that cannot be
// predicted.
template <unsigned Vectors>
MISSMETER_DETAIL_AVX2 void look_up_all(const set_layout& level, const std::uint32_t* numbers,
                                       const std::uint32_t* offsets, word count,
                                       std::uint32_t* found) noexcept {
    word* const rows = reinterpret_cast<word*>(level.rows);
    const unsigned last_way = 1U << (level.ways - 1);
#pragma GCC unroll 4
    for (word i = 0; i != count; ++i) {
        ints* const row = MISSMETER_DETAIL_ROW(i);
        const ints number = ints{} + static_cast<int>(numbers[i]);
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

#undef MISSMETER_DETAIL_ROW
#undef MISSMETER_DETAIL_MOVED

template <unsigned Vectors>
MISSMETER_DETAIL_AVX2 void keep_vector_misses(const set_layout& level, lookups& wanted,
                                              scratch& work) noexcept {
    const word count = wanted.count;
    const std::uint32_t* const offsets = work.offsets;
    find_rows<Vectors>(level.sets, wanted, work.offsets);
    word stretch = 16;
    for (word done = 0; done != count;) {
        word hit = done;
        for (word run = 1; run != 0 && count - hit > 2 && offsets[hit] == offsets[hit + 1] &&
                           offsets[hit] == offsets[hit + 2];
             hit += run)
            run = look_up_until_hit<Vectors, true>(level, wanted.numbers + hit, offsets + hit, count - hit);
        if (hit != count)
            hit += look_up_until_hit<Vectors, false>(level, wanted.numbers + hit, offsets + hit, count - hit);
        if (hit - done == count) return;
        // While runs of misses are short, look for the next run less and less often.
        stretch = hit - done < 16 ? 4 * stretch : 16;
        for (; done < hit; done += lanes) *reinterpret_cast<ints*>(work.found + done) = ints{};
        done = count - hit < stretch ? count : hit + stretch;
        look_up_all<Vectors>(level, wanted.numbers + hit, offsets + hit, done - hit, work.found + hit);
    }
#pragma GCC unroll 4
    for (word at = 0; at < count; at += lanes)
        work.chosen[at / lanes] =
            static_cast<unsigned char>(MISSMETER_DETAIL_SIGNS(MISSMETER_DETAIL_INTS(work.found + at) == 0));
    compact(wanted, work.chosen);
}

#endif

class lru_sets {
  public:
    static constexpr word storage_size(const tlb_level& shape) noexcept {
        return row_of(sets_of(shape), shape.ways) * row_length(shape.ways) * sizeof(std::uint32_t);
    }
    // Numbers in the same set agree in these bits.
    static constexpr std::uint32_t set_bits(const tlb_level& shape) noexcept {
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

    MISSMETER_DETAIL_HOT bool holds(std::uint32_t number) const noexcept {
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
