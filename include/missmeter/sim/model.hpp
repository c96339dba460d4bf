#pragma once

#include <missmeter/sim/address_map.hpp>
#include <missmeter/sim/lru_sets.hpp>
#include <missmeter/sim/repeat_filter.hpp>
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
        for (const tlb_level& level : levels_of(shape).at)
            slots += lru_sets::slots_for(level.entries, level.ways);
        return slots * sizeof(std::uint32_t);
    }

    // The storage is zeroed. Without dirty_bits, write-backs are not counted.
    model(const cache_model& shape, std::uint32_t* storage, word* dirty_bits) noexcept
        : line_shift_(static_cast<unsigned>(__builtin_ctzll(shape.line_size.value))),
          page_shift_(static_cast<unsigned>(__builtin_ctzll(shape.page_size.value))),
          storage_(storage),
          storage_size_(storage_size(shape)),
          dirty_bits_(dirty_bits),
          addresses_(shape.line_size.value, shape.page_size.value) {
        lru_sets* next = levels_;
        for (const tlb_level& level : levels_of(shape).at) {
            *next++ = lru_sets(storage, level.entries, level.ways);
            storage += lru_sets::slots_for(level.entries, level.ways);
        }
        line_bits_ = levels_[past_l1d - 1].set_bits() % classes;
        const bool two_tlbs = shape.l1_dtlb.entries != 0;
        page_bits_ = levels_[(two_tlbs ? past_l1_dtlb : past_tlbs) - 1].set_bits() % classes;
        filters_repeats_ = shape.l1d.ways >= repeat_distance &&
                           (two_tlbs ? shape.l1_dtlb : shape.l2_tlb).ways >= repeat_distance;
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT const totals& counted() const noexcept { return totals_; }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool overflowed() const noexcept { return addresses_.overflowed(); }

    void observe(const observer& watcher) noexcept { observer_ = watcher; }
    [[nodiscard]] bool observed() const noexcept { return observer_.see != nullptr; }

    // The dirty bits can stay: a line's next access fetches it, which makes it clean.
    void empty() noexcept {
        if (totals_.at[issued][0] + totals_.at[issued][1] == 0) return;
        std::memset(storage_, 0, storage_size_);
        std::memset(last_line_, 0, sizeof last_line_);
        report_pages_afresh();
        addresses_.forget();
    }

    // run() does not add a page to `seen` while it is the last of its TLB set.
    void report_pages_afresh() noexcept { std::memset(last_page_, 0, sizeof last_page_); }

    // callers runs beside batch, and is read only if there is an observer.
    MISSMETER_DETAIL_UNINSTRUMENTED void run(const packed_access* batch, const void* const* callers,
                                             unsigned count, seen_pages* seen) noexcept {
        // An access spans two lines at most, or else as many as a piece does.
        const unsigned step = line_shift_ >= 5 ? capacity / 2 : capacity / 8;
        for (unsigned done = 0; done < count; done += step) {
            const unsigned part = count - done < step ? count - done : step;
            if (dirty_bits_ != nullptr || observer_.see != nullptr) {
                run_in_detail(batch + done, callers + done, part);
            } else {
                run_quickly(batch + done, part);
            }
            if (seen != nullptr && page_shift_ == 12) seen->add(on_new_pages_, new_pages_);
            if (seen != nullptr && page_shift_ != 12) seen->add(batch + done, part);
        }
    }

  private:
    static constexpr unsigned capacity = 2048;  // line accesses
    static constexpr std::uint32_t classes = 256;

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

    MISSMETER_DETAIL_HOT void run_quickly(const packed_access* batch, unsigned count) noexcept {
#ifdef __x86_64__
        if (filters_repeats_ && has_avx2()) {
            word stores = 0;
            const unsigned kept = drop_repeats(batch, count, line_shift_, kept_, stores);
            add(issued, count - kept, stores);
            batch = kept_;
            count = kept;
        }
#endif
        if (line_shift_ == 6 && page_shift_ == 12) {
            run_part<false, true>(batch, nullptr, count);
        } else {
            run_part<false, false>(batch, nullptr, count);
        }
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void run_in_detail(const packed_access* batch, const void* const* callers,
                                                       unsigned count) noexcept {
        const unsigned accesses = run_part<true, false>(batch, callers, count);
        if (dirty_bits_ != nullptr) count_write_backs(accesses);
        if (observer_.see != nullptr) observer_.see(observer_.context, details_, accesses);
    }

    // An access to the line and the page that their sets saw last changes nothing. The rest go through the
    // levels. Returns the number of line accesses.
    template <bool Detailed, bool UsualSizes>
    MISSMETER_DETAIL_UNINSTRUMENTED unsigned run_part(const packed_access* batch,
                                                      [[maybe_unused]] const void* const* callers,
                                                      unsigned count) noexcept {
        const word line_shift = UsualSizes ? 6 : line_shift_;
        const word page_shift = UsualSizes ? 12 : page_shift_;
        const word line_bits = line_bits_;
        const word page_bits = page_bits_;
        lookup* next_line = lines_;
        word new_pages = 0;
        word accesses = 0;
        word stores = 0;
        for (const packed_access* at = batch; at != batch + count; ++at) {
            const packed_access access = *at;
            const word start = addresses_.translate(access >> address_shift);
            const word last = start + (access & size_bits);
            const word store = access / store_bit % 2;
            for (word first = start;;) {
                const word line = first >> line_shift;
                const word page = first >> page_shift;
                const word origin = (Detailed ? 2 * accesses + store : store) << origin_shift;
                if (last_line_[line & line_bits] != line)
                    *next_line++ = (last_line_[line & line_bits] = line) | origin;
                if (last_page_[page & page_bits] != page) {
                    on_new_pages_[new_pages] = access + ((first - start) << address_shift);
                    pages_[new_pages++] = (last_page_[page & page_bits] = page) | origin;
                }
                const word next = (line + 1) << line_shift;
                if constexpr (Detailed) {
                    details_[accesses] = {
                        callers[at - batch],
                        (access >> address_shift) + (first - start),
                        line,
                        page,
                        static_cast<std::uint32_t>((next <= last ? next : last + 1) - first),
                        static_cast<std::uint32_t>(store)};
                }
                ++accesses;
                stores += store;
                if (__builtin_expect(last < next, 1)) break;
                first = next;
            }
        }
        new_pages_ = static_cast<unsigned>(new_pages);
        add(issued, accesses, stores);
        descend<Detailed>(past_l1d, past_llc, lines_, static_cast<unsigned>(next_line - lines_), stores != 0);
        descend<Detailed>(past_l1_dtlb, past_tlbs, pages_, new_pages_, stores != 0);
        return static_cast<unsigned>(accesses);
    }

    template <bool Detailed>
    MISSMETER_DETAIL_HOT void descend(unsigned first, unsigned last, lookup* lookups, unsigned count,
                                      bool any_stores) noexcept {
        word stores = 0;
        for (unsigned reached = first; reached <= last && count != 0; ++reached) {
            const unsigned missed = levels_[reached - 1].keep_misses(lookups, count);
            if (any_stores && (missed != count || reached == first)) {
                stores = 0;
                for (unsigned i = 0; i < missed; ++i) stores += (lookups[i] >> origin_shift) % 2;
            }
            for (unsigned i = 0; Detailed && i < missed; ++i)
                details_[(lookups[i] >> origin_shift) / 2].outcome |= 1U << reached;
            count = missed;
            add(reached, count, stores);
        }
    }

    // A line is written back once for each time that it turns dirty, so that is when it is counted.
    MISSMETER_DETAIL_HOT void count_write_backs(unsigned count) noexcept {
        for (line_access* each = details_; each != details_ + count; ++each) {
            word& bits = dirty_bits_[each->line / 64];
            const word bit = word{1} << each->line % 64;
            if ((each->outcome & outcome::llc_miss) != 0) bits &= ~bit;
            if ((each->outcome & outcome::store) == 0 || (bits & bit) != 0) continue;
            bits |= bit;
            each->outcome |= outcome::write_back;
            add(dirtied, 1, 1);
        }
    }

    MISSMETER_DETAIL_HOT void add(unsigned reached, word accesses, word stores) noexcept {
        totals_.at[reached][0] += accesses - stores;
        totals_.at[reached][1] += stores;
    }

    unsigned line_shift_;
    unsigned page_shift_;
    std::uint32_t line_bits_;
    std::uint32_t page_bits_;
    lru_sets levels_[past_tlbs];
    totals totals_{};
    observer observer_;
    std::uint32_t* storage_;
    std::size_t storage_size_;
    word* dirty_bits_;
    address_map addresses_;
    word last_line_[classes] = {};
    word last_page_[classes] = {};
    bool filters_repeats_;
    packed_access kept_[capacity];
    lookup lines_[capacity];
    lookup pages_[capacity];
    packed_access on_new_pages_[capacity];  // the access behind each of pages_
    unsigned new_pages_ = 0;
    line_access details_[capacity];
};

}  // namespace missmeter::detail::sim
