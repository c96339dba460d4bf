#pragma once

#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// One level of cache or TLB: sets of line or page numbers, the most recently used first. No number is 0.
class lru_sets {
  public:
    lru_sets() = default;
    // The storage is zeroed, and has a word for each entry.
    lru_sets(word* storage, word entries, word ways) noexcept
        : slots_(storage), ways_(ways), sets_(entries == 0 ? 0 : entries / ways) {}

    [[nodiscard]] MISSMETER_DETAIL_HOT bool exists() const noexcept { return sets_ != 0; }

    [[nodiscard]] MISSMETER_DETAIL_HOT word* set_of(word number) const noexcept {
        return slots_ + ((sets_ & (sets_ - 1)) == 0 ? number & (sets_ - 1) : number % sets_) * ways_;
    }

    // Makes `number` the most recent of its set, and returns whether it was missing.
    [[nodiscard]] MISSMETER_DETAIL_HOT bool misses(word number) const noexcept {
        word* slot = set_of(number);
        word moving = number;
        for (word* const end = slot + ways_; slot != end; ++slot) {
            const word held = *slot;
            *slot = moving;
            if (held == number) return false;
            moving = held;
        }
        return true;
    }

  private:
    word* slots_ = nullptr;
    word ways_ = 0;
    word sets_ = 0;
};

}  // namespace missmeter::detail::sim
