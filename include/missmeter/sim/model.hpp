#pragma once

#include <missmeter/sim/front_end.hpp>
#include <missmeter/sim/lru_sets.hpp>
#include <missmeter/sim/seen_pages.hpp>
#include <missmeter/sim/totals.hpp>

#include <cstring>

namespace missmeter::detail::sim {

// The caches and TLBs of one group. A level is looked up only when the one before it missed, and a miss fills
// every level that it passed. No level evicts from another, so each can take a whole batch in turn.
class model {
  public:
    // A bit for each line number. Only the part that stands for memory in use is ever touched.
    static constexpr std::size_t dirty_bits_size = std::size_t{1} << 29U;

    [[nodiscard]] static std::size_t storage_size(const cache_model& shape) noexcept {
        word slots = 0;
        for (const tlb_level& level : levels_of(shape).at) slots += lru_sets::slots_for(level);
        return slots * sizeof(std::uint32_t);
    }

    // The storage is zeroed. Without dirty_bits, write-backs are not counted.
    model(const cache_model& shape, std::uint32_t* storage, word* dirty_bits) noexcept
        : storage_(storage),
          storage_size_(storage_size(shape)),
          dirty_bits_(dirty_bits),
          small_pages_(shape.page_size.value == seen_pages::page_size),
          front_(front_end_for(shape)) {
        lru_sets* next = levels_;
        for (const tlb_level& level : levels_of(shape).at) {
            *next++ = lru_sets(storage, level);
            storage += lru_sets::slots_for(level);
        }
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT const totals& counted() const noexcept { return totals_; }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool overflowed() const noexcept {
        return front_.addresses().overflowed();
    }

    // Beyond the first cache, only the levels that lead to a stage named here are run. For before the first
    // access.
    void run_up_to(stage wanted) noexcept {
        if (wanted == dirtied) wanted = past_llc;
        stage& last = wanted <= past_llc ? last_cache_ : last_tlb_;
        if (last < wanted) last = wanted;
    }

    void observe(const observer& watcher) noexcept { observer_ = watcher; }
    [[nodiscard]] bool observed() const noexcept { return observer_.see != nullptr; }

    // The dirty bits can stay: a line's next access fetches it, which makes it clean.
    void empty() noexcept {
        if (totals_.at[issued][0] + totals_.at[issued][1] == 0) return;
        std::memset(storage_, 0, storage_size_);
        front_.forget();
        report_pages_afresh();
    }

    // callers runs beside batch, and is read only if there is an observer. seen may be null.
    MISSMETER_DETAIL_UNINSTRUMENTED void run(const packed_access* batch, const void* const* callers,
                                             unsigned count, seen_pages* seen) noexcept {
        const bool detailed = dirty_bits_ != nullptr || observer_.see != nullptr;
        if (seen != nullptr && seen->generation() != reported_generation_) {
            reported_generation_ = seen->generation();
            report_pages_afresh();
        }
        const unsigned step = front_.most_at_once();
        for (unsigned done = 0; done < count; done += step) {
            const unsigned part = count - done < step ? count - done : step;
            front_.take(batch + done, detailed ? callers + done : nullptr, part, made_, work_);
            if (seen != nullptr) report_pages(batch + done, part, *seen);
            add(issued, made_.accesses, made_.stores);
            descend(past_l1d, last_cache_, made_.lines, detailed);
            descend(past_l1_dtlb, last_tlb_, made_.pages, detailed);
            if (dirty_bits_ != nullptr) count_write_backs();
            if (observer_.see != nullptr) observer_.see(observer_.context, made_.details);
        }
    }

  private:
    static constexpr std::uint32_t reported_count = 8192;

    struct level_shapes {
        tlb_level at[past_tlbs];  // in the order of the stages that they lead to
    };
    static level_shapes levels_of(const cache_model& shape) noexcept {
        const auto in_lines = [&shape](const cache_level& level) {
            return tlb_level{static_cast<std::uint32_t>(level.size.value / shape.line_size.value),
                             level.ways};
        };
        return {{in_lines(shape.l1d), in_lines(shape.l2), in_lines(shape.llc), shape.l1_dtlb, shape.l2_tlb}};
    }

    static front_end front_end_for(const cache_model& shape) noexcept {
        const tlb_level cache = levels_of(shape).at[0];
        const tlb_level tlb = shape.l1_dtlb.entries != 0 ? shape.l1_dtlb : shape.l2_tlb;
        return {shape, lru_sets::set_bits(cache), lru_sets::set_bits(tlb),
                cache.ways < tlb.ways ? cache.ways : tlb.ways};
    }

    // Until this is called, run() does not add a page to `seen` again.
    void report_pages_afresh() noexcept {
        front_.forget_pages();
        std::memset(reported_, 0, sizeof reported_);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void report_pages(const packed_access* batch, unsigned count,
                                                      seen_pages& seen) noexcept {
        for (unsigned i = 0; !small_pages_ && i < count; ++i) seen.add(batch[i] >> address_shift);
        const std::uint32_t* const end = made_.pages.numbers + (small_pages_ ? made_.pages.count : 0);
#pragma GCC unroll 4
        for (const std::uint32_t* page = made_.pages.numbers; page != end; ++page) {
            if (__builtin_expect(reported_[*page % reported_count] == *page, 1)) continue;
            reported_[*page % reported_count] = *page;
            seen.add(front_.addresses().restore(*page * seen_pages::page_size));
        }
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void descend(unsigned first, unsigned last, lookups& wanted,
                                                 bool detailed) noexcept {
        for (unsigned reached = first; reached <= last && wanted.count != 0; ++reached) {
            levels_[reached - 1].keep_misses(wanted, work_);
            for (unsigned i = 0, missed = detailed ? wanted.count : 0; i < missed; ++i)
                made_.outcomes[wanted.origins[i] % lookups::for_store] |=
                    static_cast<std::uint8_t>(1U << reached);
            add(reached, wanted.count, wanted.stores);
        }
    }

    // A line is written back once for each time that it turns dirty, so that is when it is counted.
    MISSMETER_DETAIL_HOT void count_write_backs() noexcept {
        for (unsigned i = 0; i < made_.details.count; ++i) {
            word& bits = dirty_bits_[made_.all_lines[i] / 64];
            const word bit = word{1} << made_.all_lines[i] % 64;
            if ((made_.outcomes[i] & outcome::llc_miss) != 0) bits &= ~bit;
            if ((made_.details.accesses[i] & store_bit) == 0 || (bits & bit) != 0) continue;
            bits |= bit;
            made_.outcomes[i] |= outcome::write_back;
            add(dirtied, 1, 1);
        }
    }

    MISSMETER_DETAIL_HOT void add(unsigned reached, word accesses, word stores) noexcept {
        totals_.at[reached][0] += accesses - stores;
        totals_.at[reached][1] += stores;
    }

    lru_sets levels_[past_tlbs];
    stage last_cache_ = past_l1d;
    stage last_tlb_ = issued;
    totals totals_{};
    observer observer_;
    std::uint32_t* storage_;
    std::size_t storage_size_;
    word* dirty_bits_;
    bool small_pages_;
    front_end front_;
    word reported_generation_ = 0;
    std::uint32_t reported_[reported_count] = {};
    requests made_{};
    scratch work_{};
};

}  // namespace missmeter::detail::sim
