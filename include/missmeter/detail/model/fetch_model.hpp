#pragma once

#include <missmeter/detail/model/address_map.hpp>
#include <missmeter/detail/model/lru_sets.hpp>
#include <missmeter/detail/model/totals.hpp>

#include <bit>

namespace missmeter::detail::sim {

// Counts instructions, and takes them through the L1I and a TLB as large as the last data TLB. It shares
// nothing with the data's levels, so asking for its events moves no other count.
class fetch_model {
  public:
    static std::size_t storage_size(const cache_model& shape) noexcept {
        return lru_sets::storage_size(cache_of(shape)) + lru_sets::storage_size(tlb_of(shape));
    }

    // The storage is zeroed, and aligned to 32 bytes.
    fetch_model(const cache_model& shape, const address_layout& marks, char* storage) noexcept
        : storage_(storage),
          storage_size_(storage_size(shape)),
          lines_{{storage, cache_of(shape)}, std::countr_zero(shape.line_size.value), past_l1i},
          pages_{{storage + lru_sets::storage_size(cache_of(shape)), tlb_of(shape)},
                 std::countr_zero(shape.page_size.value),
                 past_itlb},
          addresses_(shape.line_size.value, shape.page_size.value, marks) {}

    bool overflowed() const noexcept { return addresses_.overflowed(); }

    void observe(const observer& watcher) noexcept { observer_ = watcher; }

    void empty() noexcept {
        std::memset(storage_, 0, storage_size_);
        lines_.latest = pages_.latest = 0;
        addresses_.forget();
    }

    MISSMETER_DETAIL_OPTIMISED void run(const access_batch& batch, bool skips_threading,
                                        totals& counted) noexcept {
        const fetch *next = batch.fetches, *const end = next + batch.fetch_count;
        for (unsigned at = 0; batch.has_evictions && at != batch.count; ++at) {
            const packed_access access = batch.accesses[at];
            if (!is(line_operation::flush, access) && !is(line_operation::invalidate_code, access)) continue;
            const fetch* const first = next;
            while (next != end && next->accesses_before <= at) ++next;
            run(batch, first, next, skips_threading, counted);
            const word address = access >> address_shift;
            for_each_placed_part(
                addresses_, {address, address + 1}, [&](const os::address_range& part, word) {
                    lines_.sets.evict(static_cast<std::uint32_t>(part.begin >> lines_.shift));
                    lines_.latest = 0;
                });
        }
        run(batch, next, end, skips_threading, counted);
    }

    void forget_lines(const os::address_range& real) noexcept { forget(lines_, real); }
    void forget_pages(const os::address_range& real) noexcept { forget(pages_, real); }

  private:
    MISSMETER_DETAIL_OPTIMISED void run(const access_batch& batch, const fetch* each, const fetch* end,
                                        bool skips_threading, totals& counted) noexcept {
        for (; each != end; ++each) {
            if (skips_threading && each->threading) continue;
            counted.at[executed][by_load] += each->instructions;
            counted.at[branched][by_load] += each->branches;
            const packed_access real = each->address << address_shift;
            const word first = (real + addresses_.span_of(real).shift) >> address_shift;
            if (observer_.see_code_miss != nullptr) {
                for (level* const in : {&lines_, &pages_}) touch_and_show(*in, batch, *each, first, counted);
                continue;
            }
            touch(lines_, first, first + each->size - 1, counted);
            touch(pages_, first, first + each->size - 1, counted);
        }
        look_up(lines_, counted);
        look_up(pages_, counted);
    }

    struct level {
        lru_sets sets;
        int shift;  // turns an address into a number
        stage missed;
        word latest = 0;
        lookups pending{};
    };

    void forget(level& in, const os::address_range& real) noexcept {
        for_each_placed_part(addresses_, real, [&in](const os::address_range& part, word) {
            in.sets.forget(number_range::of(part, static_cast<word>(in.shift)));
            in.latest = 0;
        });
    }

    static tlb_level cache_of(const cache_model& shape) noexcept {
        return {static_cast<std::uint32_t>(shape.l1i.size.value / shape.line_size.value), shape.l1i.ways};
    }
    static tlb_level tlb_of(const cache_model& shape) noexcept {
        return shape.l2_tlb.entries != 0 ? shape.l2_tlb : shape.l1_dtlb;
    }

    MISSMETER_DETAIL_HOT void touch(level& in, word first, word last, totals& counted) noexcept {
        for (word number = first >> in.shift; number <= last >> in.shift; ++number) {
            if (number == in.latest) continue;
            in.latest = number;
            in.pending.numbers[in.pending.count++] = static_cast<std::uint32_t>(number);
            if (in.pending.count == lookups::capacity) look_up(in, counted);
        }
    }
    // Looks each up at once, to know which of them missed. `first` is the model's address of the block.
    MISSMETER_DETAIL_OPTIMISED void touch_and_show(level& in, const access_batch& batch, const fetch& block,
                                                   word first, totals& counted) noexcept {
        for (word at = first; at < first + block.size; at = ((at >> in.shift) + 1) << in.shift) {
            const word before = counted.at[in.missed][by_load];
            touch(in, at, at, counted);
            look_up(in, counted);
            if (counted.at[in.missed][by_load] != before)
                observer_.see_code_miss(observer_.context, batch, block, block.address + (at - first),
                                        in.missed);
        }
    }
    MISSMETER_DETAIL_OPTIMISED void look_up(level& in, totals& counted) noexcept {
        if (in.pending.count != 0) in.sets.keep_misses(in.pending, work_);
        counted.at[in.missed][by_load] += in.pending.count;
        in.pending.count = 0;
    }

    char* storage_;
    std::size_t storage_size_;
    level lines_;
    level pages_;
    address_map addresses_;
    scratch work_{};
    observer observer_;
};

}  // namespace missmeter::detail::sim
