#pragma once

#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// The real pages that instrumented code has touched, on any thread. Blocks of 2 MiB share the table by a
// hash, so a page may seem seen that was not, but never the reverse. All zeros is the empty set.
class seen_pages {
  public:
    static constexpr word page_size = 4096;
    static constexpr word block_size = word{1} << 21U;

    MISSMETER_DETAIL_HOT void add(word address) noexcept {
        const word index = index_of(address / page_size);
        const word bit = word{1} << address / page_size % 64;
        if ((__atomic_load_n(&bits_[index], __ATOMIC_RELAXED) & bit) != 0) return;
        __atomic_store_n(&ever_used_[index / words_per_block], true, __ATOMIC_RELAXED);
        __atomic_fetch_or(&bits_[index], bit, __ATOMIC_RELAXED);
        if ((__atomic_load_n(&set_aside_[index], __ATOMIC_RELAXED) & bit) == 0)
            __atomic_fetch_add(&size_, 1, __ATOMIC_RELAXED);
    }

    [[nodiscard]] word size() const noexcept { return __atomic_load_n(&size_, __ATOMIC_RELAXED); }
    // Changes whenever a page would have to be added again.
    [[nodiscard]] MISSMETER_DETAIL_HOT word generation() const noexcept {
        return __atomic_load_n(&generation_, __ATOMIC_ACQUIRE);
    }

    void clear() noexcept {
        if (__atomic_exchange_n(&size_, 0, __ATOMIC_RELAXED) != 0) turn_over(0);
        __atomic_fetch_add(&generation_, 1, __ATOMIC_RELEASE);
    }
    // The pages so far then count towards size(), and no longer for bytes_in().
    void set_aside() noexcept {
        turn_over(~word{0});
        __atomic_fetch_add(&generation_, 1, __ATOMIC_RELEASE);
    }

    // The bytes seen in a range, where one access stands for a whole `grain`: a power of two up to a block.
    [[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED word bytes_in(word begin, word end,
                                                                word grain) const noexcept {
        word grains = 0;
        word last_counted = ~word{0};
        for (word first = begin / page_size / 64 * 64; first < end / page_size; first += 64) {
            for (word bits = __atomic_load_n(&bits_[index_of(first)], __ATOMIC_RELAXED); bits != 0;
                 bits &= bits - 1) {
                const word address = (first + static_cast<word>(__builtin_ctzll(bits))) * page_size;
                if (address < begin || address >= end || (address & ~(grain - 1)) == last_counted) continue;
                last_counted = address & ~(grain - 1);
                ++grains;
            }
        }
        return grains * grain;
    }

  private:
    static constexpr word block_bits = 12;
    static constexpr word words_per_block = block_size / page_size / 64;

    MISSMETER_DETAIL_HOT static word index_of(word page) noexcept {
        const word block = page / 64 / words_per_block * 0x9e3779b97f4a7c15U >> (64 - block_bits);
        return block * words_per_block + page / 64 % words_per_block;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void turn_over(word kept) noexcept {
        for (word block = 0; block < word{1} << block_bits; ++block) {
            if (!__atomic_load_n(&ever_used_[block], __ATOMIC_RELAXED)) continue;
            for (word i = block * words_per_block; i < (block + 1) * words_per_block; ++i) {
                const word all = __atomic_load_n(&set_aside_[i], __ATOMIC_RELAXED) |
                                 __atomic_load_n(&bits_[i], __ATOMIC_RELAXED);
                __atomic_store_n(&set_aside_[i], all & kept, __ATOMIC_RELAXED);
                __atomic_store_n(&bits_[i], 0, __ATOMIC_RELAXED);
            }
        }
    }

    word size_;
    word generation_;
    bool ever_used_[word{1} << block_bits];
    word set_aside_[words_per_block << block_bits];
    word bits_[words_per_block << block_bits];
};

}  // namespace missmeter::detail::sim
