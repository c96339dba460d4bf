#pragma once

#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// glibc stacks small freed blocks by size, and merges them all with their neighbours at the next large malloc
// or free. That can be a third of a container's L1 misses, so this keeps the same stacks. All zeros is empty.
class fast_bins {
  public:
    // Of the entries: the rest are mapped when first used.
    static constexpr word resident = 4096;

    // Sizes here are glibc's: from one block's start to the next one's.
    MISSMETER_DETAIL_HOT void freed(const char* block, word size, const void* caller) noexcept {
        if (size >= merging_free) return merge(caller);
        if (size > largest || (spare_ == 0 && used_ == capacity)) return;
        const unsigned slot = spare_ != 0 ? spare_ : ++used_;
        spare_ = spare_ != 0 ? entries_[slot].below : 0;
        if (slot > deepest_) deepest_ = slot;
        entries_[slot] = {block, tops_[size / step]};
        tops_[size / step] = slot;
    }

    MISSMETER_DETAIL_HOT void allocated(word size, const void* caller) noexcept {
        if (size >= merging_malloc) return merge(caller);
        const unsigned slot = size <= largest ? tops_[size / step] : 0;
        if (slot == 0) return;
        tops_[size / step] = entries_[slot].below;
        entries_[slot].below = spare_;
        spare_ = slot;
    }

    void forget() noexcept {
        for (unsigned& top : tops_) top = 0;
        used_ = spare_ = 0;
    }

    // Changes whenever the stacks may have taken page faults of their own.
    [[nodiscard]] word growth() const noexcept { return deepest_ < resident ? 0 : deepest_; }

  private:
    static constexpr word step = 16;
    static constexpr word largest = 128;
    static constexpr word merging_malloc = 1024;
    static constexpr word merging_free = 65'536;
    static constexpr word capacity = (word{1} << 21U) - 1;

    struct entry {
        const char* block;
        unsigned below;
    };

    // Visits two neighbours on each side, taken to be of the block's own size. The first of them stands for
    // the blocks that a free neighbour is linked to, and makes this err towards too many misses.
    MISSMETER_DETAIL_UNINSTRUMENTED void merge(const void* caller) noexcept {
        if (used_ == 0) return;
        for (word size = 2 * step; size <= largest; size += step) {
            // Emptied as it goes: a call of memset would tell the audit that the real merge is over.
            for (unsigned& top = tops_[size / step]; top != 0; top = entries_[top].below) {
                const word start = reinterpret_cast<word>(entries_[top].block);
                for (word at = start - 2 * size; at <= start + 2 * size; at += size)
                    record_range(reinterpret_cast<const void*>(at - sizeof(word)), 3 * sizeof(word),
                                 store_bit, caller);
            }
        }
        used_ = spare_ = 0;
    }

    unsigned tops_[largest / step + 1];
    unsigned used_;
    unsigned spare_;  // the top of the stack of unused entries
    unsigned deepest_;
    entry entries_[capacity + 1];

  public:
    static constexpr word resident_size = 64 + resident * sizeof(entry);
};

}  // namespace missmeter::detail::sim
