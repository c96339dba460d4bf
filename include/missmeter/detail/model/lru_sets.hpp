#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/model/totals.hpp>

#include <atomic>

// One level of cache or TLB, with LRU replacement. Each AVX2 loop has a scalar version with the same counts.
namespace missmeter::detail::sim {

// The answer is kept, as cpuid traps in a guest. __builtin_cpu_supports does not link with GCC's LTO and
// gold.
MISSMETER_DETAIL_PER_MODULE inline bool has_avx2() noexcept {
    static constinit std::atomic<int> answer = -1;
    if (answer.load(std::memory_order_relaxed) < 0) answer = os::runs_avx2_and_bmi2() ? 1 : 0;
    return answer.load(std::memory_order_relaxed) != 0;
}

inline constexpr unsigned lanes = 8;  // the 32-bit numbers in a vector of AVX2
using four_numbers [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = std::uint32_t;

// Requests to one level, in order.
struct lookups {
    static constexpr unsigned room = line_accesses::capacity + line_accesses::slack;
    static constexpr std::uint32_t for_store = 1U << 31U;

    alignas(32) std::uint32_t numbers[room];  // of lines or pages; never 0
    std::uint32_t origins[room];              // for_store and, if `detailed`, the index of the access
    std::uint32_t found[room];                // one pass of a level leaves these two for the next
    std::uint32_t offsets[room];
    unsigned count;
    unsigned stores;
    bool detailed;  // without details or stores, the origins are left stale

    MISSMETER_DETAIL_HOT void set(word at, std::uint32_t number, packed_access access, word index) noexcept {
        numbers[at] = number;
        origins[at] = static_cast<std::uint32_t>((access & store_bit) << 24U | index);
    }

    MISSMETER_DETAIL_OPTIMISED void count_stores() noexcept {
        *reinterpret_cast<four_numbers*>(origins + count) = four_numbers{};
        four_numbers sums{};
        for (unsigned at = 0; at < count; at += 4)
            sums += *reinterpret_cast<const four_numbers*>(origins + at) >> 31U;
        stores = sums[0] + sums[1] + sums[2] + sums[3];
    }
};

#ifdef __x86_64__

#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2,bmi,bmi2,popcnt")]] MISSMETER_DETAIL_OPTIMISED

using ints [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = int;
using floats [[gnu::vector_size(32)]] = float;

// These are macros because unoptimised Clang copies the arguments of even an inlined function.
#define MISSMETER_DETAIL_INTS(place) (*reinterpret_cast<const ints*>(place))
#define MISSMETER_DETAIL_SIGNS(vector) \
    static_cast<unsigned>(__builtin_ia32_movmskps256(reinterpret_cast<floats>(vector)))

// For each choice among the values in a vector, the permutation of lanes that moves those to the front.
template <unsigned Values>
alignas(32) inline constexpr auto chosen_first = [] {
    struct {
        int of[1U << Values][lanes];
    } table{};
    for (unsigned choice = 0; choice < 1U << Values; ++choice) {
        for (unsigned lane = 0, kept = 0; lane < lanes; ++lane) {
            if ((choice >> lane * Values / lanes & 1U) != 0)
                table.of[choice][kept++] = static_cast<int>(lane);
        }
    }
    return table;
}();

#endif

// Each set is a row of numbers, the most recently used first, padded with zeros to whole vectors. A zero may
// also stand in any way.
class lru_sets {
  public:
    lru_sets() = default;
    // The storage is zeroed, and aligned to 32 bytes. Without it, the level only tells its size and set_bits.
    explicit lru_sets(const tlb_level& shape, void* storage = nullptr) noexcept
        : rows_(static_cast<std::uint32_t*>(storage)),
          sets_(shape.entries == 0 ? 0 : shape.entries / shape.ways),
          ways_(shape.ways) {}

    word storage_size() const noexcept { return offset_of_row(sets_) * sizeof *rows_; }
    MISSMETER_DETAIL_HOT bool empty() const noexcept { return sets_ == 0; }
    // Numbers in the same set agree in these bits.
    std::uint32_t set_bits() const noexcept { return (sets_ & (0 - sets_)) - 1; }

    // Looks up one. The level must not be empty.
    MISSMETER_DETAIL_HOT bool misses(std::uint32_t number) const noexcept {
        std::uint32_t* slot = row_for(number);
        if (*slot == number) return false;
        std::uint32_t moving = number;
        for (const std::uint32_t* const end = slot + ways_; slot != end; ++slot) {
            const std::uint32_t held = *slot;
            *slot = moving;
            if (held == number) return false;
            moving = held;
        }
        return true;
    }

    // Looks up each in turn, and keeps only those that missed. An empty level keeps them all.
    MISSMETER_DETAIL_OPTIMISED void keep_misses(lookups& wanted) const noexcept {
        if (sets_ == 0) return;
#ifdef __x86_64__
        if (ways_ <= 2 * lanes && has_avx2())
            return ways_ <= lanes ? keep_vector_misses<1>(wanted) : keep_vector_misses<2>(wanted);
#endif
        const lru_sets level = *this;  // a copy can stay in registers
        unsigned missed = 0;
        for (unsigned i = 0, count = wanted.count; i != count; ++i) {
            if (!level.misses(wanted.numbers[i])) continue;
            wanted.origins[missed] = wanted.origins[i];
            wanted.numbers[missed++] = wanted.numbers[i];
        }
        wanted.count = missed;
        if (wanted.stores != 0) wanted.count_stores();
    }

    MISSMETER_DETAIL_HOT bool holds(std::uint32_t number) const noexcept {
        if (sets_ == 0) return false;
        const std::uint32_t* const row = row_for(number);
        four_numbers found{};
        for (word at = 0; at < ways_; at += 4)
            found |= *reinterpret_cast<const four_numbers*>(row + at) == number;
        using two_words [[gnu::vector_size(16)]] = word;
        return (reinterpret_cast<two_words>(found)[0] | reinterpret_cast<two_words>(found)[1]) != 0;
    }

    // Frees the number's way, which is then the next to be filled.
    MISSMETER_DETAIL_OPTIMISED void evict(std::uint32_t number) const noexcept {
        if (!holds(number)) return;
        std::uint32_t* const row = row_for(number);
        *std::remove(row, row + ways_, number) = 0;
    }

    // The numbers now stand for other memory. Their ways are not freed: as on a CPU, the old lines stay until
    // they age out. So it makes no difference to any other line when this is called.
    MISSMETER_DETAIL_OPTIMISED void forget(number_range stale) const noexcept {
        const lru_sets level = *this;
        for (std::uint32_t i = 0, sets = stale.sets_among(sets_); i != sets; ++i) {
            std::uint32_t* const row = level.row_for(stale.first + i);
            for (word at = 0; at < level.ways_; at += 4) {
                four_numbers& numbers = *reinterpret_cast<four_numbers*>(row + at);
                numbers &= numbers - stale.first > stale.last - stale.first;
            }
        }
    }

  private:
    // Wide rows are followed by an unused one after this many. That keeps a stride that conflicts in the
    // model from conflicting in the machine's own caches.
    static constexpr word sets_per_gap = 64;

    MISSMETER_DETAIL_HOT word offset_of_row(word set) const noexcept {
        return ways_ <= lanes ? set * lanes
                              : (set + set / sets_per_gap) * ((ways_ + lanes - 1) / lanes * lanes);
    }
    MISSMETER_DETAIL_HOT std::uint32_t* row_for(std::uint32_t number) const noexcept {
        return rows_ + offset_of_row((sets_ & (sets_ - 1)) == 0 ? number & (sets_ - 1) : number % sets_);
    }

#ifdef __x86_64__
    // No loop that reads a table also stores to an address that depends on what it read: the CPU would make
    // each read wait for the one before. So these find the rows, then mark the misses, and then compact them.
    template <unsigned Vectors>
    MISSMETER_DETAIL_AVX2 void keep_vector_misses(lookups& wanted) const noexcept {
        const word count = wanted.count;
        const std::uint32_t sets = sets_;
        const bool power_of_two = (sets & (sets - 1)) == 0;
        for (word i = 0; !power_of_two && i != count; ++i) wanted.offsets[i] = wanted.numbers[i] % sets;
        const std::uint32_t* const from = power_of_two ? wanted.numbers : wanted.offsets;
#pragma GCC unroll 2
        for (word at = 0; at < count; at += lanes) {
            const ints set =
                MISSMETER_DETAIL_INTS(from + at) & (power_of_two ? static_cast<int>(sets - 1) : -1);
            // They count in words, by which an address can be scaled.
            *reinterpret_cast<ints*>(wanted.offsets + at) =
                Vectors == 1 ? set << 2 : (set + (set >> __builtin_ctz(sets_per_gap))) << 3;
        }
        for (word done = 0, stretch = 16; done != count;) {
            const word hit = look_up_until_hit<Vectors>(wanted, done);
            if (hit - done == count) return;
            // While runs of misses are short, look for the next run less and less often.
            stretch = hit - done < 16 ? 4 * stretch : 16;
            for (; done < hit; done += lanes) *reinterpret_cast<ints*>(wanted.found + done) = ints{};
            done = count - hit < stretch ? count : hit + stretch;
            look_up_all<Vectors>(wanted, hit, done);
        }
        compact(wanted);
    }

    // Row n moves the first n lanes back by one, and brings the last lane to the front.
    alignas(32) static constexpr int moves[lanes][lanes] = {
        {7, 1, 2, 3, 4, 5, 6, 7}, {7, 0, 2, 3, 4, 5, 6, 7}, {7, 0, 1, 3, 4, 5, 6, 7},
        {7, 0, 1, 2, 4, 5, 6, 7}, {7, 0, 1, 2, 3, 5, 6, 7}, {7, 0, 1, 2, 3, 4, 6, 7},
        {7, 0, 1, 2, 3, 4, 5, 7}, {7, 0, 1, 2, 3, 4, 5, 6}};

#define MISSMETER_DETAIL_MOVED(row, move, first)                                                    \
    reinterpret_cast<ints>(                                                                         \
        __builtin_ia32_blendps256(reinterpret_cast<floats>(__builtin_ia32_permvarsi256(row, move)), \
                                  reinterpret_cast<floats>(first), 1))

    // Performs lookups up to the first hit, and returns its index. In a run of misses the branch is
    // predicted, so lookups overlap. While they stay in one row, that stays in registers.
    template <unsigned Vectors>
    MISSMETER_DETAIL_AVX2 word look_up_until_hit(const lookups& wanted, word at) const noexcept {
        word* const rows = reinterpret_cast<word*>(rows_);
        const ints move_all = MISSMETER_DETAIL_INTS(moves[lanes - 1]);
        const ints move_last = MISSMETER_DETAIL_INTS(moves[(ways_ - 1) % lanes]);
        const ints* latest = nullptr;
        ints front{}, back{};
        const word count = wanted.count;
#pragma GCC unroll 4
        for (; at != count; ++at) {
            ints* const row = reinterpret_cast<ints*>(rows + wanted.offsets[at]);
            if (__builtin_expect(row != latest, 1)) {
                latest = row;
                front = row[0];
                back = row[Vectors - 1];
            }
            const ints number = ints{} + static_cast<int>(wanted.numbers[at]);
            if (MISSMETER_DETAIL_SIGNS((front == number) | (back == number)) != 0) break;
            if constexpr (Vectors == 1) {
                row[0] = back = front = MISSMETER_DETAIL_MOVED(front, move_last, number);
            } else {
                const ints carried = __builtin_ia32_permvarsi256(front, move_all);
                row[1] = back = MISSMETER_DETAIL_MOVED(back, move_last, carried);
                row[0] = front = MISSMETER_DETAIL_MOVED(front, move_all, number);
            }
        }
        return at;
    }

    // Leaves 0 in `found` for a miss. It has no branch on where, or whether, a number is found, as that
    // cannot be predicted.
    template <unsigned Vectors>
    MISSMETER_DETAIL_AVX2 void look_up_all(lookups& wanted, word first, word end) const noexcept {
        word* const rows = reinterpret_cast<word*>(rows_);
        const unsigned last_way = 1U << (ways_ - 1);
#pragma GCC unroll 4
        for (word i = first; i != end; ++i) {
            ints* const row = reinterpret_cast<ints*>(rows + wanted.offsets[i]);
            const ints number = ints{} + static_cast<int>(wanted.numbers[i]);
            const ints front = row[0];
            unsigned ways = MISSMETER_DETAIL_SIGNS(front == number);
            if constexpr (Vectors == 2) ways |= MISSMETER_DETAIL_SIGNS(row[1] == number) << lanes;
            wanted.found[i] = ways;
            const auto vacated = static_cast<unsigned>(__builtin_ctz(ways | last_way));
            if constexpr (Vectors == 1) {
                row[0] = MISSMETER_DETAIL_MOVED(front, MISSMETER_DETAIL_INTS(moves[vacated]), number);
            } else {
                const ints last = ints{} + static_cast<int>(vacated);
                const ints move_all = MISSMETER_DETAIL_INTS(moves[lanes - 1]);
                const ints back =
                    MISSMETER_DETAIL_MOVED(row[1], move_all, __builtin_ia32_permvarsi256(front, move_all));
                const ints moved = MISSMETER_DETAIL_MOVED(front, move_all, number);
                row[0] = ints{0, 1, 2, 3, 4, 5, 6, 7} > last ? front : moved;
                row[1] = ints{8, 9, 10, 11, 12, 13, 14, 15} > last ? row[1] : back;
            }
        }
    }

#undef MISSMETER_DETAIL_MOVED

    // Keeps the lookups that were not found.
    MISSMETER_DETAIL_AVX2 static void compact(lookups& wanted) noexcept {
        const word count = wanted.count;
        const bool with_origins = wanted.stores != 0 || wanted.detailed;
        *reinterpret_cast<ints*>(wanted.found + count) = ints{} + 1;
        word kept = 0;
        unsigned stores = 0;
        for (word at = 0; at < count; at += lanes) {
            const unsigned choice = MISSMETER_DETAIL_SIGNS(MISSMETER_DETAIL_INTS(wanted.found + at) == 0);
            const ints order = MISSMETER_DETAIL_INTS(chosen_first<lanes>.of[choice]);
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
#endif

    std::uint32_t* rows_ = nullptr;
    std::uint32_t sets_ = 0;
    std::uint32_t ways_ = 0;
};

}  // namespace missmeter::detail::sim
