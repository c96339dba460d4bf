#pragma once

// Finds the kind of each miss on the model, and how much of each cache line was used.
#include <missmeter/detail/explain/data_uses.hpp>

namespace missmeter::detail::on_model {

// A fully associative LRU cache. A miss that it shares with the real one of its size is not a conflict. It
// has no tags: each line keeps the number of its latest entry, and is cached while that still points back.
class shadow_cache {
  public:
    shadow_cache(arena& memory, word capacity) noexcept
        : entries_(memory.take<entry>(capacity + 1)), newest_(static_cast<std::uint32_t>(capacity)) {
        for (std::uint32_t i = 1; entries_ != nullptr && i <= newest_; ++i)
            entries_[i] = {i != 1 ? i - 1 : newest_, i != newest_ ? i + 1 : 1, nullptr};
    }

    MISSMETER_DETAIL_HOT bool exists() const noexcept { return newest_ != 0; }
    MISSMETER_DETAIL_HOT void prefetch(std::uint32_t place) const noexcept {
        __builtin_prefetch(entries_ + place);
    }

    // Returns true on a hit.
    MISSMETER_DETAIL_HOT bool touch(std::uint32_t& place) noexcept {
        entry* const entries = entries_;
        const std::uint32_t at = place, newest = newest_;
        if (entries[at].place != &place) {
            newest_ = place = entries[newest].newer;
            entries[newest_].place = &place;
            return false;
        }
        if (at == newest) return true;
        const entry moved = entries[at];
        entries[moved.older].newer = moved.newer;
        entries[moved.newer].older = moved.older;
        const std::uint32_t oldest = entries[newest].newer;
        entries[at].older = newest;
        entries[at].newer = oldest;
        newest_ = entries[oldest].older = entries[newest].newer = at;
        return true;
    }

    // Frees the line's entry. To leave that to age out, as sim::lru_sets::forget does, set the place to 0.
    MISSMETER_DETAIL_HOT void evict(std::uint32_t& place) noexcept {
        if (entries_[place].place != &place) return;
        touch(place);
        newest_ = entries_[std::exchange(place, 0)].older;
    }

  private:
    // The entries from 1 on form a ring, so the oldest is the one "newer" than the newest.
    struct entry {
        std::uint32_t older;
        std::uint32_t newer;
        std::uint32_t* place;
    };

    entry* entries_;
    std::uint32_t newest_;
};

// Attributes each miss to its instruction, and classifies it as compulsory, capacity or conflict.
class classifier {
  public:
    struct verdict {
        sim::site* by;
        bool is_conflict;  // in the last cache that it missed
    };

    // The shape must be valid. Besides the headline events, it attributes the chosen one.
    classifier(sim::miss_log& log, const cache_model& shape, const data_uses& data,
               const sim::selection& chosen) noexcept
        : shape_(shape),
          sites_(log.sites),
          data_(data),
          chosen_(chosen),
          scratch_(log.memory.take<part_scratch>(1)),
          lines_(log.memory),
          pages_(log.memory),
          caches_{{log.memory, shape.l1d.size.value / shape.line_size.value},
                  {log.memory, shape.l2.size.value / shape.line_size.value},
                  {log.memory, shape.llc.size.value / shape.line_size.value}},
          tlb_(log.memory, shape.l2_tlb.entries != 0 ? shape.l2_tlb.entries : shape.l1_dtlb.entries) {}

    // The work is split into short loops, so that the CPU can overlap the cache misses of many accesses.
    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& part) noexcept {
        if (!lines_.find_all(part, scratch_->lines)) return;
        grain_shift_ == 0 ? follow_lines<false>(part) : follow_lines<true>(part);
        const bool hits_too = tlb_sees_all_ || (has_chosen_ && chosen_.stage == sim::issued);
        part.for_each_with(
            0x7f, [&](word at) __attribute__((always_inline)) { blame(part, at); }, hits_too);
    }

    // The next miss of each is compulsory.
    void forget_lines(sim::number_range stale) noexcept {
        lines_.for_each(
            [](word, line_record& line) {
                line = {line.used, line.fetcher, sim::all_caches, {}};
            },
            stale);
    }
    void forget_pages(sim::number_range stale) noexcept {
        pages_.for_each([](word /*number*/, page_record& page) { page = {}; }, stale);
    }

    // Credits the lines that are still in use to the sites that fetched them, and returns how many lines and
    // pages were touched. The caches keep their contents, but those two start again from zero.
    std::pair<word, word> settle() noexcept {
        const int page_shift = std::countr_zero(shape_.page_size.value / shape_.line_size.value);
        word lines = 0, pages = 0, last_page = ~word{0};
        lines_.for_each([&](word number, line_record& line) {
            if (line.used == 0 && line.fetcher < first_site) return;
            credit(line, std::exchange(line.used, 0), false);
            line.fetcher = no_site;
            ++lines;
            if (std::exchange(last_page, number >> page_shift) != number >> page_shift) ++pages;
        });
        return {lines, pages};
    }

    // Returns null once memory has run out.
    MISSMETER_DETAIL_HOT sim::site* site_of(const sim::line_accesses& part, word at) noexcept {
        return sites_.find(part.batch, part.wholes[at], data_.owner_of(part, at));
    }
    // For an L1 miss of the latest part.
    MISSMETER_DETAIL_HOT verdict verdict_on(word at) const noexcept { return scratch_->verdicts[at]; }

  private:
    // A line's fetcher is one of these, or first_site plus the number of a site.
    static constexpr std::uint32_t never_fetched = 0, no_site = 1, first_site = 2;

    struct line_record {
        word used;  // a bit for each byte, or each 64th of the line, touched since it was fetched
        std::uint32_t fetcher : 30;     // that last brought it into L1
        std::uint32_t caches_left : 2;  // since then, by an eviction or an unmapping, from the first on
        std::uint32_t places[sim::all_caches];
    };
    struct page_record {
        std::uint32_t place;
        bool seen;
    };
    struct part_scratch {
        line_record* lines[sim::line_accesses::capacity];
        word used_before[sim::line_accesses::capacity];  // these three are set for L1 misses only
        bool shadow_hit[sim::line_accesses::capacity];
        verdict verdicts[sim::line_accesses::capacity];
    };

    MISSMETER_DETAIL_HOT static miss_figures::index kind_of(bool seen, bool shadow_hit) noexcept {
        return !seen        ? miss_figures::compulsory
               : shadow_hit ? miss_figures::conflict
                            : miss_figures::capacity;
    }

    template <bool LongLines>
    MISSMETER_DETAIL_OPTIMISED void follow_lines(const sim::line_accesses& part) noexcept {
        part_scratch& scratch = *scratch_;
        shadow_cache l1d = caches_[0];  // a copy can stay in registers
        const word line_size = shape_.line_size.value, grain_shift = LongLines ? grain_shift_ : 0;
        // The kernel's copies use no bytes, as prefetches do not.
        const word kernel_mark = part.batch.by_kernel ? sim::prefetch_bit : 0;
        for (word i = 0, count = part.count; i != count; ++i) {
            line_record& line = *scratch.lines[i];
            const sim::packed_access access = part.accesses[i];
            word bytes = sim::bytes_of(access, line_size, grain_shift);
            if (__builtin_expect(((access | kernel_mark) & sim::prefetch_bit) != 0, 0)) {
                if (sim::is_eviction(access)) {
                    if (sim::caches_left_by(access, inner_caches_) != 0) l1d.evict(line.places[0]);
                    continue;
                }
                // A line that the kernel brings back is still in the working set.
                bytes = part.batch.by_kernel ? line.used : 0;
            }
            const bool shadow_hit = l1d.touch(line.places[0]);
            if ((part.outcomes[i] & sim::outcome::l1d_miss) == 0) {
                line.used |= bytes;
                continue;
            }
            // A line is not used between its eviction and its next miss, so its use can be totalled here.
            scratch.used_before[i] = std::exchange(line.used, bytes);
            scratch.shadow_hit[i] = shadow_hit;
            caches_[1].prefetch(line.places[1]);
            caches_[2].prefetch(line.places[2]);
        }
        caches_[0] = l1d;
    }

    // Only a prefetch fetches a line without using it. That has still helped if the line is next wanted from
    // L2.
    MISSMETER_DETAIL_HOT void credit(const line_record& line, word used, bool wanted_from_l2) noexcept {
        if (line.fetcher < first_site) return;
        std::uint64_t* const figures = sites_.all()[line.fetcher - first_site]->figures.of;
        if (used == 0 && !wanted_from_l2) ++figures[site_figures::unused_prefetches];
        figures[site_figures::bytes_used] += sim::ones_in(used) << grain_shift_;
    }

    MISSMETER_DETAIL_HOT void blame(const sim::line_accesses& part, word at) noexcept {
        const unsigned went = part.outcomes[at];
        const sim::packed_access access = part.accesses[at];
        sim::site* const by = part.batch.by_kernel ? &kernel_ : site_of(part, at);
        if (by == nullptr) return;
        const bool prefetches = (access & sim::prefetch_bit) != 0 && (went & sim::outcome::eviction) == 0;
        const bool streaming = (went & sim::outcome::streaming) != 0 || prefetches;
        miss_figures::index kinds[sim::dirtied + 1] = {};

        if (tlb_sees_all_ ? tlb_.exists() : (went & sim::outcome::l1_dtlb_miss) != 0) {
            page_record* const page = pages_.find(part.pages[at]);
            if (page == nullptr) return;
            kinds[sim::past_tlbs] = kind_of(std::exchange(page->seen, true), tlb_.touch(page->place));
        }
        if ((went & sim::outcome::dtlb_miss) != 0)
            by->add_miss(sim::page_walks_column, kinds[sim::past_tlbs], streaming);

        line_record& line = *scratch_->lines[at];
        if ((went & sim::outcome::eviction) != 0) evict(line, sim::caches_left_by(access, inner_caches_));
        if ((went & sim::outcome::l1d_miss) != 0) {
            const unsigned new_to = line.fetcher == never_fetched ? sim::all_caches : line.caches_left;
            credit(line, scratch_->used_before[at], (went & sim::outcome::l2_miss) == 0 && !prefetches);
            line.fetcher = (by == &kernel_ ? no_site : first_site + by->number) % (1U << 30U);
            line.caches_left = 0;
            bool shadow_hit = scratch_->shadow_hit[at];
#pragma GCC unroll 3
            for (unsigned cache = 0; cache != sim::all_caches; ++cache) {
                const miss_figures::index kind = kinds[sim::past_l1d + cache] =
                    kind_of(cache >= new_to, shadow_hit);
                by->add_miss(cache, kind, streaming);
                scratch_->verdicts[at] = {by, kind == miss_figures::conflict};
                // A level that the model leaves out passes on the misses of the one before.
                const unsigned next = cache + 1;
                if (next != sim::all_caches && caches_[next].exists())
                    shadow_hit = caches_[next].touch(line.places[next]);
                if ((went & sim::outcome::l1d_miss << next) == 0) break;
            }
        }
        if (has_chosen_ && is_chosen(access, went))
            by->add_miss(chosen_column, kinds[chosen_.stage], streaming);
    }

    // follow_lines has seen to the first cache.
    MISSMETER_DETAIL_OPTIMISED void evict(line_record& line, unsigned caches_left) noexcept {
        for (unsigned cache = 1; cache < caches_left; ++cache) caches_[cache].evict(line.places[cache]);
        if (caches_left > line.caches_left) line.caches_left = caches_left & 3U;
    }

    MISSMETER_DETAIL_HOT bool is_chosen(sim::packed_access access, unsigned went) const noexcept {
        const unsigned stage = 1U << chosen_.stage;
        const bool prefetched = (sim::prefetched_stages(access, went, shape_.prefetch) & stage) != 0;
        const sim::agent by = (access & sim::store_bit) != 0 ? sim::by_store : sim::by_load;
        return ((went | 1U) & stage) != 0 && chosen_.agents[prefetched ? sim::by_prefetch : by];
    }

    cache_model shape_;
    site_table& sites_;
    const data_uses& data_;
    sim::selection chosen_;  // empty if it is a headline event
    bool has_chosen_ = chosen_ != sim::selection{} && chosen_.stage < sim::executed;
    bool tlb_sees_all_ = shape_.l2_tlb.entries == 0 || shape_.l1_dtlb.entries == 0;
    unsigned inner_caches_ = sim::inner_caches(shape_);
    word grain_shift_ = static_cast<word>(std::countr_zero(bytes_per_bit(shape_.line_size.value)));
    part_scratch* scratch_;
    sparse_table<line_record> lines_;
    sparse_table<page_record> pages_;
    shadow_cache caches_[sim::all_caches];
    shadow_cache tlb_;    // of the last level
    sim::site kernel_{};  // takes the misses of the kernel's copies, which are in no count
};

}  // namespace missmeter::detail::on_model
