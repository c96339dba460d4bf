#pragma once

#include <missmeter/sim/vectors.hpp>

#include <cstring>

namespace missmeter::detail::sim {

inline constexpr unsigned repeat_distance = 4;

#ifdef __x86_64__

// A lookup of what one of the four before it asked for is a sure hit, given four ways. It can go if it
// repeats the very last, or if nothing but sure hits follow until its number comes again.
MISSMETER_DETAIL_AVX2 inline void drop_repeats(lookups& lines, scratch& work) noexcept {
    using eight_choices [[gnu::may_alias]] = word;
    auto* const chosen = reinterpret_cast<eight_choices*>(work.chosen);
    const word blocks = lines.count / 64;
    for (word block = 0; block < blocks; ++block) {
        // Bit i of same2 says that lookup i is for the line of the second before it.
        word same1 = 0, same2 = 0, same3 = 0, same4 = 0;
        const std::uint32_t* const first = lines.numbers + 64 * block;
#pragma GCC unroll 8
        for (int at = 56; at >= 0; at -= 8) {
            const ints line = MISSMETER_DETAIL_INTS(first + at);
            same1 = same1 << lanes | MISSMETER_DETAIL_SIGNS(line == MISSMETER_DETAIL_INTS(first + at - 1));
            same2 = same2 << lanes | MISSMETER_DETAIL_SIGNS(line == MISSMETER_DETAIL_INTS(first + at - 2));
            same3 = same3 << lanes | MISSMETER_DETAIL_SIGNS(line == MISSMETER_DETAIL_INTS(first + at - 3));
            same4 = same4 << lanes | MISSMETER_DETAIL_SIGNS(line == MISSMETER_DETAIL_INTS(first + at - 4));
        }
        const word sure = same1 | same2 | same3 | same4;
        const word after_three = sure >> 3U & (same4 & ~same1) >> 4U;
        const word after_two = sure >> 2U & ((same3 & ~same1) >> 3U | after_three);
        const word superseded = sure >> 1U & ((same2 & ~same1) >> 2U | after_two);
        chosen[block] = ~(same1 | (sure & superseded));
    }
    chosen[blocks] = ~word{0};
    sift(lines, work.chosen);
}

// Loops come back to the same few lines and pages again and again. This drops lookups that would hit in the
// first level and leave it as it would be anyway. It only saves time: the counts are the same without.
class repeat_filter {
  public:
    // Numbers that share a set agree in `set_bits`.
    explicit repeat_filter(std::uint32_t set_bits) noexcept : class_bits_(set_bits % classes) {}

    void forget() noexcept { std::memset(latest_, 0, sizeof latest_); }

    // The levels that `wanted` is bound for have four ways or more.
    MISSMETER_DETAIL_HOT void drop_near(lookups& wanted, scratch& work) noexcept {
        if (!has_avx2() || near_.rests()) return;
        const unsigned before = wanted.count;
        drop_repeats(wanted, work);
        near_.judge(before, wanted.count, 8);
    }

    // Drops each lookup of what its set saw last.
    MISSMETER_DETAIL_HOT void drop_latest(lookups& wanted, scratch& work) noexcept {
        if (!has_avx2() || far_.rests()) return;
        const unsigned before = wanted.count;
        compare_with_latest(wanted, work);
        if (far_.judge(before, wanted.count, 4)) forget();
    }

  private:
    static constexpr std::uint32_t classes = 256;

    // Where a step finds little, it rests for some batches.
    class pace {
      public:
        MISSMETER_DETAIL_HOT bool rests() noexcept { return rest_ != 0 && --rest_ != 0; }
        // True if it begins a rest: less than one in `worth` was dropped.
        MISSMETER_DETAIL_HOT bool judge(unsigned before, unsigned after, unsigned worth) noexcept {
            if ((before - after) * worth < before) rest_ = 12;
            return rest_ != 0;
        }

      private:
        unsigned rest_ = 0;
    };

    MISSMETER_DETAIL_AVX2 void compare_with_latest(lookups& wanted, scratch& work) noexcept {
        const word count = wanted.count;
        const word class_bits = class_bits_;
#pragma GCC unroll 8
        for (word i = 0; i != count; ++i) {
            const std::uint32_t number = wanted.numbers[i];
            work.found[i] = latest_[number & class_bits];
            latest_[number & class_bits] = number;
        }
        for (word at = 0; at < count; at += lanes) {
            const ints same =
                MISSMETER_DETAIL_INTS(wanted.numbers + at) == MISSMETER_DETAIL_INTS(work.found + at);
            work.chosen[at / lanes] = static_cast<unsigned char>(~MISSMETER_DETAIL_SIGNS(same));
        }
        sift(wanted, work.chosen);
    }

    std::uint32_t latest_[classes] = {};
    std::uint32_t class_bits_;
    pace near_, far_;
};

#else

// Without vectors, a lookup costs no more than filtering it would.
struct repeat_filter {
    explicit repeat_filter(std::uint32_t /*set_bits*/) noexcept {}
    static void forget() noexcept {}
    static void drop_near(lookups& /*wanted*/, scratch& /*work*/) noexcept {}
    static void drop_latest(lookups& /*wanted*/, scratch& /*work*/) noexcept {}
};

#endif

}  // namespace missmeter::detail::sim
