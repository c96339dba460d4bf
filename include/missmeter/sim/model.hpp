#pragma once

#include <missmeter/sim/address_map.hpp>
#include <missmeter/sim/lru_sets.hpp>
#include <missmeter/sim/totals.hpp>

#include <cstring>

namespace missmeter::detail::sim {

// The caches and TLBs of one group. A level is looked up only when the one before it missed, and a miss fills
// every level that it passed. No level evicts from another.
class model {
  public:
    [[nodiscard]] static std::size_t storage_size(const cache_model& shape) noexcept {
        const word lines =
            (shape.l1d.size.value + shape.l2.size.value + shape.llc.size.value) / shape.line_size.value;
        return (lines + shape.l1_dtlb.entries + shape.l2_tlb.entries) * sizeof(word);
    }

    // The storage is zeroed, and has storage_size(shape) bytes.
    model(const cache_model& shape, word* storage) noexcept
        : line_shift_(static_cast<unsigned>(__builtin_ctzll(shape.line_size.value))),
          page_shift_(static_cast<unsigned>(__builtin_ctzll(shape.page_size.value))),
          storage_(storage),
          storage_size_(storage_size(shape)),
          addresses_(shape.page_size.value) {
        const auto level = [&storage](word entries, word ways) {
            storage += entries;
            return lru_sets(storage - entries, entries, ways);
        };
        llc_ = level(shape.llc.size.value >> line_shift_, shape.llc.ways);
        l2_ = level(shape.l2.size.value >> line_shift_, shape.l2.ways);
        l1d_ = level(shape.l1d.size.value >> line_shift_, shape.l1d.ways);
        l1_dtlb_ = level(shape.l1_dtlb.entries, shape.l1_dtlb.ways);
        l2_tlb_ = level(shape.l2_tlb.entries, shape.l2_tlb.ways);
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT const totals& counted() const noexcept { return totals_; }

    void empty() noexcept {
        std::memset(storage_, 0, storage_size_);
        addresses_.forget();
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void run(const packed_access* batch, unsigned count) noexcept {
        for (const packed_access* access = batch; access != batch + count; ++access) {
            const word address = addresses_.translate(*access >> address_shift);
            const word store = (*access & store_bit) / store_bit;
            const word last = (address + (*access & size_bits)) >> line_shift_;
            for (word line = address >> line_shift_; line <= last; ++line) {
                ++totals_.at[issued][store];
                const word page = line >> (page_shift_ - line_shift_);
                if (passes(l1_dtlb_, page, past_l1_dtlb, store)) passes(l2_tlb_, page, past_tlbs, store);
                if (passes(l1d_, line, past_l1d, store) && passes(l2_, line, past_l2, store))
                    passes(llc_, line, past_llc, store);
            }
        }
    }

  private:
    MISSMETER_DETAIL_HOT bool passes(const lru_sets& level, word number, stage next, word store) noexcept {
        if (level.exists() && !level.misses(number)) return false;
        ++totals_.at[next][store];
        return true;
    }

    unsigned line_shift_;
    unsigned page_shift_;
    lru_sets l1d_, l2_, llc_, l1_dtlb_, l2_tlb_;
    totals totals_{};
    word* storage_;
    std::size_t storage_size_;
    address_map addresses_;
};

}  // namespace missmeter::detail::sim
