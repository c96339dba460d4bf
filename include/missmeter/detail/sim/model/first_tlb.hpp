#pragma once

#include <missmeter/api/cache_model.hpp>
#include <missmeter/detail/sim/model/huge_pages.hpp>
#include <missmeter/detail/sim/model/lookup.hpp>
#include <missmeter/detail/sim/model/touched_pages.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace missmeter::detail::sim {

// The first TLB, which also finds the model's address for a real one. Nearly every lookup hits, so it is
// built for that: a table of hints leads to the way, and each way holds the time of its last use.
class first_tlb {
  public:
    struct way {
        word real_end;  // the highest packed access in the real 4 KiB page that was used last
        word shift;     // added to a real access, it gives the model's
        word used_at;
        word number;  // the model's page number
    };
    // Times are multiples of this, so that among_four can put a way's index in the low bits.
    static constexpr word tick = 4;

    [[nodiscard]] static word storage_size(const tlb_level& shape) noexcept {
        return shape.entries * sizeof(way);
    }

    // The storage is zeroed, and is emptied by zeroing it again.
    first_tlb(const cache_model& model, const tlb_level& shape, void* storage, word* touched,
              const landmarks& marks) noexcept
        : first_(static_cast<way*>(storage)),
          sets_(shape.entries / shape.ways),
          ways_(shape.ways),
          page_shift_(static_cast<word>(std::countr_zero(model.page_size.value)) + address_shift),
          addresses_(model.line_size.value, model.page_size.value, marks),
          touched_(touched) {
        std::fill_n(hints_, hint_count, first_);
    }

    [[nodiscard]] address_map& addresses() noexcept { return addresses_; }
    [[nodiscard]] const address_map& addresses() const noexcept { return addresses_; }

    [[nodiscard]] const huge_pages& huge() const noexcept { return huge_; }

    [[nodiscard]] touched_pages& touched() noexcept { return touched_; }

    // Until the first call, no page is huge.
    void take_huge_pages(huge_page_finder& finder) noexcept {
        const word version = finder.version();
        if (finder_ != nullptr && version == huge_version_) return;
        finder_ = &finder;
        huge_version_ = version;
        listed_at_ = finder.list_candidates(huge_);
        for (way* each = first_; each != first_ + word{sets_} * ways_; ++each) each->real_end = 0;
    }

    // Like lru_sets::forget, for some of the model's addresses, which are the real ones plus `shift`. It
    // calls visit(number_range) with their pages, both small and huge.
    template <class Visit>
    void forget(const os::address_range& stale, word shift, Visit visit) noexcept {
        const auto forget_pages = [&](number_range pages) {
            for (std::uint32_t i = 0, sets = pages.sets_among(sets_); i != sets; ++i) {
                for (way& each : std::span(first_ + word{(pages.first + i) % sets_} * ways_, ways_)) {
                    if (pages.holds(each.number)) each.number = each.real_end = 0;
                }
            }
            visit(pages);
        };
        forget_pages(number_range::of(stale, page_shift_ - address_shift));
        for (const huge_pages::entry& each : huge_.overlapping({stale.begin - shift, stale.end - shift})) {
            const word begin = each.range.begin + shift;
            if (each.page_size != 0)
                forget_pages(
                    {huge_number(each, std::max(stale.begin - shift, each.range.begin) + shift, begin),
                     huge_number(each, std::min(stale.end - shift, each.range.end) + shift - 1, begin)});
        }
    }

    // Returns the way that now holds the access's page. A miss is added to `misses`, with its place in the
    // batch.
    [[nodiscard]] MISSMETER_DETAIL_HOT const way& look_up(packed_access access, word time, word place,
                                                          lookups& misses) noexcept {
        way* found = hints_[(access >> 20U) % hint_count];
        if (__builtin_expect(found->real_end != (access | within_real_page), 0))
            found = search(access, place, misses);
        found->used_at = time;
        return *found;
    }

  private:
    static constexpr word within_real_page = (word{4096} << address_shift) - 1;
    static constexpr word hint_count = 512;

    MISSMETER_DETAIL_HOT way* search(packed_access access, word place, lookups& misses) noexcept {
        const word shift = addresses_.span_of(access).shift;
        touched_.add((access + shift) >> address_shift);
        const auto number =
            static_cast<std::uint32_t>(__builtin_expect(huge_.empty(), 1) ? (access + shift) >> page_shift_
                                                                          : page_number(access, shift));
        const word set =
            __builtin_expect((sets_ & (sets_ - 1)) == 0, 1) ? number & (sets_ - 1) : number % sets_;
        way* const found =
            ways_ == 4 ? among_four(first_ + set * 4, number) : among(first_ + set * ways_, number);
        if (found->number != number) {
            misses.numbers[misses.count] = number;
            misses.origins[misses.count++] = lookups::origin_of(access, place);
        }
        *found = {access | within_real_page, shift, 0, number};
        return hints_[(access >> 20U) % hint_count] = found;
    }

    MISSMETER_DETAIL_OPTIMISED word page_number(packed_access access, word shift) noexcept {
        const word address = access >> address_shift, moved = (access + shift) >> address_shift;
        std::span<const huge_pages::entry> within = huge_.overlapping({address, address + 1});
        if (!within.empty() && within[0].page_size == 0) {
            finder_->confirm(huge_, listed_at_);
            within = huge_.overlapping({address, address + 1});
        }
        if (within.empty() || within[0].page_size <= word{1} << (page_shift_ - address_shift))
            return (access + shift) >> page_shift_;
        return huge_number(within[0], moved, moved - (address - within[0].range.begin));
    }
    // Huge pages have numbers of their own, above those of the others. Both addresses are the model's.
    [[nodiscard]] static std::uint32_t huge_number(const huge_pages::entry& within, word address,
                                                   word its_begin) noexcept {
        const word start = address - (address - its_begin) % within.page_size;
        const auto size_shift = static_cast<word>(std::countr_zero(within.page_size));
        return static_cast<std::uint32_t>(size_shift << 26U | start >> size_shift);
    }

    // These two return the way that holds the page, or else the one that was used longest ago.
    [[nodiscard]] MISSMETER_DETAIL_HOT way* among(way* set, word number) const noexcept {
        way* oldest = set;
        word earliest = set->used_at;
        for (way* each = set; each != set + ways_; ++each) {
            if (each->number == number) return each;
            oldest = each->used_at < earliest ? each : oldest;
            earliest = each->used_at < earliest ? each->used_at : earliest;
        }
        return oldest;
    }
    // This does not branch on which way is the oldest, as that cannot be predicted.
    [[nodiscard]] MISSMETER_DETAIL_HOT static way* among_four(way* set, word number) noexcept {
#pragma GCC unroll 4
        for (way* each = set; each != set + 4; ++each) {
            if (__builtin_expect(each->number == number, 0)) return each;
        }
        const auto earlier = [](word a, word b) { return a < b ? a : b; };
        return set + earlier(earlier(set[0].used_at, set[1].used_at + 1),
                             earlier(set[2].used_at + 2, set[3].used_at + 3)) %
                         tick;
    }

    way* first_;
    std::uint32_t sets_;
    std::uint32_t ways_;
    word page_shift_;  // turns a packed access into a page number
    way* hints_[hint_count];
    address_map addresses_;
    touched_pages touched_;
    huge_page_finder* finder_ = nullptr;
    word huge_version_ = 0;
    word listed_at_ = 0;
    huge_pages huge_;
};

}  // namespace missmeter::detail::sim
