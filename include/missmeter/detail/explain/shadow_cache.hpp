#pragma once

#include <missmeter/detail/sim/sites/arena.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
#include <utility>

namespace missmeter::detail::on_model {

using sim::arena;
using sim::word;

// A fully associative LRU cache. A miss that it shares with the real one of its size is not a conflict. It
// has no tags: each line keeps the number of its latest entry, and is cached while that still points back.
class shadow_cache {
  public:
    shadow_cache(arena& memory, word capacity) noexcept
        : entries_(memory.take<entry>(capacity + 1)), capacity_(static_cast<std::uint32_t>(capacity)) {}

    [[nodiscard]] MISSMETER_DETAIL_HOT bool exists() const noexcept { return capacity_ != 0; }

    MISSMETER_DETAIL_HOT void prepare_for(std::uint32_t place) const noexcept {
        __builtin_prefetch(entries_ + place);
    }

    // Returns true on a hit.
    MISSMETER_DETAIL_HOT bool touch(std::uint32_t& place) noexcept {
        entry* const entries = entries_;
        const std::uint32_t at = place;
        if (entries[at].place != &place) {
            admit(place);
            return false;
        }
        if (at == newest_) return true;
        const entry moved = entries[at];
        entries[moved.older].newer = moved.newer;
        entries[moved.newer].older = moved.older;
        link_as_newest(at);
        return true;
    }

    // Frees the line's entry. To leave that to age out, as sim::lru_sets::forget does, set the place to 0.
    MISSMETER_DETAIL_HOT void evict(std::uint32_t& place) noexcept {
        if (entries_[place].place != &place) return;
        touch(place);
        newest_ = entries_[std::exchange(place, 0)].older;
    }

  private:
    // The entries form a ring, so the oldest is the one "newer" than the newest.
    struct entry {
        std::uint32_t older;
        std::uint32_t newer;
        std::uint32_t* place;
    };

    MISSMETER_DETAIL_HOT void link_as_newest(std::uint32_t at) noexcept {
        entry* const entries = entries_;
        const std::uint32_t newest = newest_;
        const std::uint32_t oldest = entries[newest].newer;
        entries[at].older = newest;
        entries[at].newer = oldest;
        entries[oldest].older = at;
        entries[newest].newer = at;
        newest_ = at;
    }

    MISSMETER_DETAIL_HOT void admit(std::uint32_t& place) noexcept {
        if (used_ == capacity_) {
            newest_ = entries_[newest_].newer;
        } else if (++used_ == 1) {
            newest_ = entries_[1].older = entries_[1].newer = 1;
        } else {
            link_as_newest(used_);
        }
        entries_[newest_].place = &place;
        place = newest_;
    }

    entry* entries_;
    std::uint32_t capacity_;
    std::uint32_t used_ = 0;
    std::uint32_t newest_ = 0;
};

}  // namespace missmeter::detail::on_model

#endif
