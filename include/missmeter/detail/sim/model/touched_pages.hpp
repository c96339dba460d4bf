#pragma once

#include <missmeter/detail/sim/model/address_map.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>

// Finds what a model may hold of a range of real addresses.
namespace missmeter::detail::sim {

// Calls visit(const os::address_range&, word shift) for each part of the range that has addresses in the
// model. The part is in those addresses, which are the real ones plus `shift`.
template <class Visit>
void for_each_placed_part(const address_map& addresses, const os::address_range& real, Visit visit) noexcept {
    for (const address_map::span& each : addresses.placed()) {
        const word begin = std::max(real.begin, each.begin >> address_shift);
        const word end = std::min(real.end, (each.begin + each.size) >> address_shift);
        if (begin >= end) continue;
        const word shift = (((begin << address_shift) + each.shift) >> address_shift) - begin;
        visit(os::address_range{begin + shift, end + shift}, shift);
    }
}

// A bit for each 4 KiB of the model's addresses, so that unmapping costs time only for what was accessed.
class touched_pages {
  public:
    static constexpr word page = 4096;
    static constexpr std::size_t storage_size = std::size_t{1} << 23U;

    // The storage is zeroed, and aligned to a page. Only the part that stands for memory in use is touched.
    explicit touched_pages(word* storage) noexcept : bits_(storage) {}

    MISSMETER_DETAIL_HOT void add(word address) noexcept {
        const word number = address / page;
        if (__builtin_expect(!in_use_[number / per_block], 0)) start_block(number / per_block);
        bits_[number / 64] |= word{1} << number % 64;
    }

    // Calls visit(const os::address_range&) for each run of touched pages, cut to the range.
    template <class Visit>
    void for_each_run(const os::address_range& range, bool clear, Visit visit) noexcept {
        const word end = (range.end + page - 1) / page;
        for (word at = range.begin / page; (at = next_touched(at, end)) < end;) {
            const word first = at;
            for (; at != end && next_touched(at, at + 1) == at; ++at) {
                if (clear) bits_[at / 64] &= ~(word{1} << at % 64);
            }
            visit(os::address_range{std::max(first * page, range.begin), std::min(at * page, range.end)});
        }
    }

    // The page faults that the bits have cost the thread.
    [[nodiscard]] word own_faults() const noexcept { return own_faults_; }

  private:
    static constexpr word per_block = 8 * page;  // a block is a page of bits

    // Returns `end` or more if there is none.
    [[nodiscard]] word next_touched(word at, word end) const noexcept {
        while (at < end) {
            const bool in_use = in_use_[at / per_block];
            const word rest = in_use ? bits_[at / 64] >> at % 64 : 0;
            if (rest != 0) return at + static_cast<word>(std::countr_zero(rest));
            at = (at | ((in_use ? 64 : per_block) - 1)) + 1;
        }
        return at;
    }

    MISSMETER_DETAIL_COLD void start_block(word block) noexcept {
        word before = 0, after = 0;
        const bool known = os::thread_page_faults(before);
        static_cast<volatile word*>(bits_)[block * per_block / 64] = 0;
        if (known && os::thread_page_faults(after)) own_faults_ += after - before;
        in_use_[block] = true;
    }

    word* bits_;
    word own_faults_ = 0;
    bool in_use_[storage_size / page] = {};
};

}  // namespace missmeter::detail::sim
