#pragma once

// Finds the kind of each miss on the model, and how much of each cache line was used.
#include <missmeter/detail/explain/data_uses.hpp>
#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/model/sites.hpp>

#include <bit>

namespace missmeter::detail::on_model {

using sim::arena;
using sim::site_table;
using sim::sparse_table;
using sim::word;

// A fully associative LRU cache. A miss that it shares with the real one of its size is not a conflict. It
// has no tags: each line keeps the number of its latest entry, and is cached while that still points back.
class shadow_cache {
  public:
    shadow_cache(arena& memory, word capacity) noexcept
        : entries_(memory.take<entry>(capacity + 1)), capacity_(static_cast<std::uint32_t>(capacity)) {}

    MISSMETER_DETAIL_HOT bool exists() const noexcept { return capacity_ != 0; }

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

MISSMETER_DETAIL_HOT inline word bits_from(word first, word last) noexcept {
    return ((word{2} << (last - first)) - 1) << first;
}

struct footprint {
    word lines = 0;
    word pages = 0;
};

// Attributes each miss to its instruction, and classifies it as compulsory, capacity or conflict.
class classifier {
  public:
    // The shape must be valid. Besides the headline events, it attributes the chosen one.
    classifier(arena& memory, const cache_model& shape, const data_uses& data,
               const sim::selection& chosen) noexcept
        : scratch_(memory.take<batch_scratch>(1)),
          sites_(memory),
          lines_(memory),
          pages_(memory),
          l1d_(memory, shape.l1d.size.value / shape.line_size.value),
          l2_(memory, shape.l2.size.value / shape.line_size.value),
          llc_(memory, shape.llc.size.value / shape.line_size.value),
          tlb_(memory, shape.l2_tlb.entries != 0 ? shape.l2_tlb.entries : shape.l1_dtlb.entries),
          data_(data),
          line_size_(shape.line_size.value),
          page_shift_(static_cast<word>(std::countr_zero(shape.page_size.value / line_size_))),
          grain_shift_(static_cast<word>(std::countr_zero(bytes_per_bit(line_size_)))),
          tlb_sees_all_(shape.l2_tlb.entries == 0 || shape.l1_dtlb.entries == 0),
          inner_caches_(sim::inner_caches(shape)),
          prefetchers_(shape.prefetch),
          chosen_(chosen) {}

    // The work is split into short loops, so that the CPU can overlap the cache misses of many accesses.
    MISSMETER_DETAIL_HOT void see(const sim::line_accesses& batch) noexcept {
        if (!lines_.find_all(batch.lines, batch.count, scratch_->lines)) return;
        line_size_ == 64 ? follow_lines<true>(batch) : follow_lines<false>(batch);
        blame_all(batch);
    }

    // The next miss of each is compulsory.
    void forget_lines(sim::number_range stale) noexcept {
        lines_.for_each(stale, [](word /*number*/, line_record& line) {
            line.in_l1d = line.in_l2 = line.in_llc = 0;
            line.caches_left = sim::all_caches;
        });
    }
    void forget_pages(sim::number_range stale) noexcept {
        pages_.for_each(stale, [](word /*number*/, page_record& page) { page = {}; });
    }

    // Credits the lines that are still in use to the sites that fetched them. The caches keep their contents,
    // but the footprint starts again from zero.
    footprint settle() noexcept {
        footprint touched;
        word last_page = ~word{0};
        lines_.for_each([&](word number, line_record& line) {
            if (line.used == 0 && line.fetcher < site_table::first) return;
            credit(line, std::exchange(line.used, 0), false);
            line.fetcher = site_table::set_up;
            ++touched.lines;
            touched.pages +=
                std::exchange(last_page, number >> page_shift_) != number >> page_shift_ ? 1U : 0U;
        });
        return touched;
    }

    site_table& sites() noexcept { return sites_; }

    // Returns site_table::none once memory has run out.
    MISSMETER_DETAIL_HOT std::uint32_t site_of(const sim::line_accesses& batch, word at) noexcept {
        return sites_.find(batch.batch, batch.wholes[at], data_.owner_of(batch, at));
    }

    struct verdict {
        std::uint32_t site;
        bool is_conflict;  // in the last cache that it missed
    };
    // For an L1 miss of the latest batch.
    MISSMETER_DETAIL_HOT verdict verdict_on(word at) const noexcept { return scratch_->verdicts[at]; }

  private:
    struct line_record {
        word used;  // a bit for each byte, or each 64th of the line, touched since it was fetched
        std::uint32_t fetcher : 30;     // the site that last brought it into L1
        std::uint32_t caches_left : 2;  // since then, by an eviction or an unmapping, from the first on
        std::uint32_t in_l1d;
        std::uint32_t in_l2;
        std::uint32_t in_llc;
    };
    struct page_record {
        std::uint32_t in_tlb;
        bool seen;
    };

    MISSMETER_DETAIL_HOT static miss_figures::index kind_of(bool seen, bool shadow_hit) noexcept {
        return !seen        ? miss_figures::compulsory
               : shadow_hit ? miss_figures::conflict
                            : miss_figures::capacity;
    }

    struct batch_scratch {
        line_record* lines[sim::lookups::capacity];
        word used_before[sim::lookups::capacity];  // these three are set for L1 misses only
        bool shadow_hit[sim::lookups::capacity];
        verdict verdicts[sim::lookups::capacity];
    };

    template <bool UsualLines>
    MISSMETER_DETAIL_OPTIMISED void follow_lines(const sim::line_accesses& batch) noexcept {
        const sim::line_accesses in = batch;
        batch_scratch& scratch = *scratch_;
        shadow_cache l1d = l1d_;  // a copy can stay in registers
        const word offset_bits = UsualLines ? 63 : line_size_ - 1;
        const word grain_shift = UsualLines ? 0 : grain_shift_;
        // The kernel's copies use no bytes, as prefetches do not.
        const word kernel_mark = in.batch.by_kernel ? sim::prefetch_bit : 0;
        for (word i = 0; i != in.count; ++i) {
            line_record& line = *scratch.lines[i];
            const word first = in.accesses[i] >> sim::address_shift & offset_bits;
            const word last = first + (in.accesses[i] & sim::size_bits);
            word bytes = bits_from(first >> grain_shift, last >> grain_shift);
            if (__builtin_expect(((in.accesses[i] | kernel_mark) & sim::prefetch_bit) != 0, 0)) {
                bytes = 0;
                if (sim::is_eviction(in.accesses[i])) {
                    if (sim::caches_left_by(in.accesses[i], inner_caches_) != 0) l1d.evict(line.in_l1d);
                    continue;
                }
                // A line that the kernel brings back is still in the footprint.
                if (in.batch.by_kernel) bytes = line.used;
            }
            const bool shadow_hit = l1d.touch(line.in_l1d);
            if ((in.outcomes[i] & sim::outcome::l1d_miss) == 0) {
                line.used |= bytes;
                continue;
            }
            // A line is not used between its eviction and its next miss, so its use can be totalled here.
            scratch.used_before[i] = line.used;
            scratch.shadow_hit[i] = shadow_hit;
            line.used = bytes;
            l2_.prepare_for(line.in_l2);
            llc_.prepare_for(line.in_llc);
        }
        l1d_ = l1d;
    }

    MISSMETER_DETAIL_OPTIMISED void blame_all(const sim::line_accesses& batch) noexcept {
        const sim::line_accesses in = batch;
        const bool has_chosen = chosen_ != sim::selection{};
        if (has_chosen || tlb_sees_all_) {
            const bool hits_too = tlb_sees_all_ || chosen_.stage == sim::issued;
            for (word at = 0; at != in.count; ++at) {
                if (hits_too || in.outcomes[at] != 0) blame<true>(in, at);
            }
        } else {
            sim::for_each_with(
                0x7f, in.outcomes,
                in.count, [&](word at) __attribute__((always_inline)) { blame<false>(in, at); });
        }
    }

    // Only a prefetch fetches a line without using it. That has still helped if the line is next wanted from
    // L2.
    MISSMETER_DETAIL_HOT void credit(const line_record& line, word used, bool wanted_from_l2) noexcept {
        if (line.fetcher < site_table::first) return;
        if (used == 0 && !wanted_from_l2) ++sites_[line.fetcher].figures.of[site_figures::unused_prefetches];
        sites_[line.fetcher].figures.of[site_figures::bytes_used] += sim::ones_in(used) << grain_shift_;
    }

    template <bool MayBeChosen>
    MISSMETER_DETAIL_HOT void blame(const sim::line_accesses& batch, word at) noexcept {
        const unsigned outcome = batch.outcomes[at];
        const sim::packed_access access = batch.accesses[at];
        const std::uint32_t number = batch.batch.by_kernel ? site_table::set_up : site_of(batch, at);
        if (number == site_table::none) return;
        miss_figures::index kinds[sim::dirtied + 1] = {};

        if (tlb_sees_all_ ? tlb_.exists() : (outcome & sim::outcome::l1_dtlb_miss) != 0) {
            page_record* const page = pages_.find(batch.pages[at]);
            if (page == nullptr) return;
            kinds[sim::past_tlbs] = kind_of(page->seen, tlb_.touch(page->in_tlb));
            page->seen = true;
        }
        line_record& line = *scratch_->lines[at];
        if ((outcome & sim::outcome::eviction) != 0) evict(line, access);

        unsigned new_to = 0;  // how many caches, from the first, the line is new to
        bool shadow_hit = false;
        const auto kind_at = [&](sim::stage missed) __attribute__((always_inline)) {
            if (missed == sim::past_tlbs) return kinds[missed];
            if (missed == sim::past_l1d) {
                new_to = line.fetcher == site_table::none ? sim::all_caches : line.caches_left;
                credit(line, scratch_->used_before[at],
                       (outcome & sim::outcome::l2_miss) == 0 && (access & sim::prefetch_bit) == 0);
                line.fetcher = number % (1U << 30U);
                line.caches_left = 0;
                shadow_hit = scratch_->shadow_hit[at];
            }
            kinds[missed] = kind_of(new_to + sim::past_l1d <= missed, shadow_hit);
            scratch_->verdicts[at] = {number, kinds[missed] == miss_figures::conflict};
            // A level that the model leaves out passes on the misses of the one before.
            if (missed == sim::past_l1d && l2_.exists()) shadow_hit = l2_.touch(line.in_l2);
            if (missed == sim::past_l2 && llc_.exists()) shadow_hit = llc_.touch(line.in_llc);
            return kinds[missed];
        };
        const bool prefetches = (access & sim::prefetch_bit) != 0 && (outcome & sim::outcome::eviction) == 0;
        const bool streaming = (outcome & sim::outcome::streaming) != 0 || prefetches;
        sim::site& site = sites_[number];
        site.add_misses(outcome, streaming, kind_at);
        if (MayBeChosen && is_chosen(access, outcome))
            site.add(chosen_column, kinds[chosen_.stage], streaming);
    }

    // follow_lines has seen to the first cache.
    MISSMETER_DETAIL_OPTIMISED void evict(line_record& line, sim::packed_access eviction) noexcept {
        const unsigned left = sim::caches_left_by(eviction, inner_caches_);
        if (left >= 2) l2_.evict(line.in_l2);
        if (left >= 3) llc_.evict(line.in_llc);
        if (left > line.caches_left) line.caches_left = left & 3U;
    }

    MISSMETER_DETAIL_HOT bool is_chosen(sim::packed_access access, unsigned outcome) const noexcept {
        const unsigned stage = 1U << chosen_.stage;
        const sim::agent by = (sim::prefetched_stages(access, outcome, prefetchers_) & stage) != 0
                                  ? sim::by_prefetch
                              : (access & sim::store_bit) != 0 ? sim::by_store
                                                               : sim::by_load;
        return ((outcome | 1U) & stage) != 0 && chosen_.agents[by];
    }

    batch_scratch* scratch_;
    site_table sites_;
    sparse_table<line_record> lines_;
    sparse_table<page_record> pages_;
    shadow_cache l1d_;
    shadow_cache l2_;
    shadow_cache llc_;
    shadow_cache tlb_;  // of the last level
    const data_uses& data_;
    word line_size_;
    word page_shift_;  // turns a line number into a page number
    word grain_shift_;
    bool tlb_sees_all_;
    unsigned inner_caches_;
    bool prefetchers_;
    sim::selection chosen_;  // empty if it is a headline event
};

}  // namespace missmeter::detail::on_model
