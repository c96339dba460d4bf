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
            const bool of_lines = next - levels_ < past_llc;
            *next++ = lru_sets(storage, level.entries, level.ways,
                               (of_lines ? line_shift_ : page_shift_) + address_shift);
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
        const bool detailed = dirty_bits_ != nullptr || observer_.see != nullptr;
        const unsigned step = (detailed ? max_details : capacity) / (line_shift_ >= 5 ? 2 : 8);
        seen_ = page_shift_ == 12 ? seen : nullptr;
        for (unsigned done = 0; done < count; done += step) {
            const unsigned part = count - done < step ? count - done : step;
            if (detailed) {
                run_in_detail(batch + done, callers + done, part);
            } else {
                run_quickly(batch + done, part);
            }
            if (seen != nullptr && page_shift_ != 12) seen->add(batch + done, part, nullptr);
        }
    }

  private:
    static constexpr unsigned capacity = 2 * batch_size;  // line accesses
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

    // A level needs neither an access's size nor its offset in 8 bytes. Those ten bits can say which of
    // details_ it is.
    MISSMETER_DETAIL_HOT static lookup with_place(packed_access access, word place) noexcept {
        return (access & ~word{0x77f}) | place % 128 | place / 128 << address_shift;
    }
    MISSMETER_DETAIL_HOT static word place_of(lookup marked) noexcept {
        return marked % 128 + (marked >> address_shift) % 8 * 128;
    }
    static constexpr unsigned max_details = 1024;

    // How many lookups wait in lines_ and pages_.
    struct waiting {
        unsigned lines;
        unsigned pages;
    };

    MISSMETER_DETAIL_HOT void run_quickly(const packed_access* batch, unsigned count) noexcept {
#ifdef __x86_64__
        if (filters_repeats_ && has_avx2()) {
            const filtered_batch filtered = drop_repeats(batch, count, line_shift_, kept_);
            add(issued, count, filtered.stores);
            const waiting lookups = filtered.any_spans ? split<false>(kept_, nullptr, filtered.kept)
                                                       : issue(kept_, filtered.kept);
            return descend<false>(lookups, filtered.stores != 0);
        }
#endif
        count_issued(batch, count);
        descend<false>(split<false>(batch, nullptr, count), true);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void run_in_detail(const packed_access* batch, const void* const* callers,
                                                       unsigned count) noexcept {
        count_issued(batch, count);
        descend<true>(split<true>(batch, callers, count), true);
        if (dirty_bits_ != nullptr) count_write_backs(detailed_);
        if (observer_.see != nullptr) observer_.see(observer_.context, details_, detailed_);
    }

    MISSMETER_DETAIL_HOT void count_issued(const packed_access* batch, unsigned count) noexcept {
        word stores = 0;
        for (unsigned i = 0; i < count; ++i) stores += batch[i] & store_bit;
        add(issued, count, stores / store_bit);
    }

    // An access to the line, or the page, that its set saw last changes nothing there.
#define MISSMETER_DETAIL_ISSUE(access, request)                                           \
    if (const word line = (access) >> line_shift; last_line_[line & line_bits] != line) { \
        last_line_[line & line_bits] = line;                                              \
        *next_line++ = (request);                                                         \
    }                                                                                     \
    if (const word page = (access) >> page_shift; last_page_[page & page_bits] != page) { \
        last_page_[page & page_bits] = page;                                              \
        *next_page++ = (request);                                                         \
    }

#ifdef __x86_64__
    // For accesses that each lie in one line.
    MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED waiting issue(const packed_access* batch,
                                                                        unsigned count) noexcept {
        const word line_shift = line_shift_ + address_shift, page_shift = page_shift_ + address_shift;
        const word line_bits = line_bits_, page_bits = page_bits_;
        lookup *next_line = lines_, *next_page = pages_;
        for (const packed_access* const end = batch + count; batch != end; ++batch) {
            const packed_access access = addresses_.translate(*batch);
            MISSMETER_DETAIL_ISSUE(access, access)
        }
        return {static_cast<unsigned>(next_line - lines_), static_cast<unsigned>(next_page - pages_)};
    }
#endif

    // For any accesses. Counts as issued the further lines that they span.
    template <bool Detailed>
    MISSMETER_DETAIL_UNINSTRUMENTED waiting split(const packed_access* batch,
                                                  [[maybe_unused]] const void* const* callers,
                                                  unsigned count) noexcept {
        const word line_shift = line_shift_ + address_shift, page_shift = page_shift_ + address_shift;
        const word line_bits = line_bits_, page_bits = page_bits_;
        lookup *next_line = lines_, *next_page = pages_;
        word place = 0;
        for (const packed_access* at = batch; at != batch + count; ++at) {
            const packed_access first = addresses_.translate(*at);
            const packed_access last = first + ((first & size_bits) << address_shift);
            const word store = first / store_bit % 2;
            for (packed_access access = first;;) {
                MISSMETER_DETAIL_ISSUE(access, Detailed ? with_place(access, place) : access)
                const packed_access next = ((access >> line_shift) + 1) << line_shift | (first & store_bit);
                const bool more = (next >> line_shift) <= (last >> line_shift);
                if constexpr (Detailed) {
                    const word address = access >> address_shift;
                    const word end = more ? next >> address_shift : (last >> address_shift) + 1;
                    details_[place++] = {callers[at - batch],
                                         (*at >> address_shift) + address - (first >> address_shift),
                                         access >> line_shift,
                                         access >> page_shift,
                                         static_cast<std::uint32_t>(end - address),
                                         static_cast<std::uint32_t>(store)};
                }
                if (__builtin_expect(!more, 1)) break;
                add(issued, 1, store);
                access = next;
            }
        }
        detailed_ = static_cast<unsigned>(place);
        return {static_cast<unsigned>(next_line - lines_), static_cast<unsigned>(next_page - pages_)};
    }
#undef MISSMETER_DETAIL_ISSUE

    template <bool Detailed>
    MISSMETER_DETAIL_HOT void descend(waiting lookups, bool any_stores) noexcept {
        if (seen_ != nullptr) seen_->add(pages_, lookups.pages, &addresses_);
        descend<Detailed>(past_l1d, past_llc, lines_, lookups.lines, any_stores);
        descend<Detailed>(past_l1_dtlb, past_tlbs, pages_, lookups.pages, any_stores);
    }

    template <bool Detailed>
    MISSMETER_DETAIL_HOT void descend(unsigned first, unsigned last, lookup* lookups, unsigned count,
                                      bool any_stores) noexcept {
        word stores = 0;
        for (unsigned reached = first; reached <= last && count != 0; ++reached) {
            const unsigned missed = levels_[reached - 1].keep_misses(lookups, count);
            if (any_stores && (missed != count || reached == first)) {
                stores = 0;
                for (unsigned i = 0; i < missed; ++i) stores += lookups[i] & store_bit;
            }
            for (unsigned i = 0; Detailed && i < missed; ++i)
                details_[place_of(lookups[i])].outcome |= 1U << reached;
            count = missed;
            add(reached, count, stores / store_bit);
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
    seen_pages* seen_ = nullptr;
    unsigned detailed_ = 0;  // how many of details_ are in use
    line_access details_[max_details];
};

}  // namespace missmeter::detail::sim
