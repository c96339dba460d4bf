#pragma once

#include <missmeter/detail/sim/model/first_tlb.hpp>

#include <bit>
#include <cstdint>
#include <cstring>

namespace missmeter::detail::sim {

// The lookups that a batch of accesses makes in the L1 cache and the second-level TLB.
struct requests {
    word accesses;  // one for each line that an access touches
    lookups lines;
    lookups pages;
    // The rest is filled only by take<true>, with an entry for each access.
    packed_access pieces[lookups::capacity];
    std::uint16_t wholes[lookups::capacity];  // the index in the batch of the access that it is a piece of
    std::uint32_t all_lines[lookups::capacity];
    std::uint32_t all_pages[lookups::capacity];
    std::uint8_t outcomes[lookups::capacity];

    [[nodiscard]] MISSMETER_DETAIL_OPTIMISED word stores() const noexcept {
        word sum = 0;
        for (word i = 0; i != accesses; ++i) sum += pieces[i] & store_bit;
        return sum / store_bit;
    }
};

// Takes accesses through the first TLB, and turns them into lookups of lines.
class front_end {
  public:
    // Lines that share a set of the first cache agree in `set_bits`.
    front_end(const cache_model& shape, std::uint32_t set_bits, const tlb_level& tlb, void* storage,
              word* touched, const landmarks& marks) noexcept
        : line_shift_(static_cast<word>(std::countr_zero(shape.line_size.value)) + address_shift),
          class_bits_(set_bits % classes),
          tlb_(shape, tlb, storage, touched, marks) {}

    [[nodiscard]] bool overflowed() const noexcept {
        return tlb_.addresses().overflowed() || tlb_.huge().overflowed();
    }
    [[nodiscard]] first_tlb& tlb() noexcept { return tlb_; }
    // The longest access spans two lines, or more if they are shorter than it is.
    [[nodiscard]] unsigned most_at_once() const noexcept {
        return lookups::capacity / (line_shift_ >= usual_line_shift ? 2 : 16);
    }

    // For when a line has left the first cache by other means than a lookup.
    void forget_latest_lines() noexcept { std::memset(latest_, 0, sizeof latest_); }
    void forget() noexcept {
        forget_latest_lines();
        tlb_.addresses().forget();
    }

    template <bool Detailed>
    MISSMETER_DETAIL_HOT void take(const access_batch& batch, requests& made) noexcept {
        made.pages.count = 0;
        made.lines.detailed = made.pages.detailed = Detailed;
        line_shift_ == usual_line_shift ? find_lines<Detailed, true>(batch, made)
                                        : find_lines<Detailed, false>(batch, made);
        if constexpr (!Detailed) unpack(made.lines);
        made.lines.count_stores();
        made.pages.count_stores();
    }

  private:
    static constexpr word usual_line_shift = 6 + address_shift;
    static constexpr std::uint32_t classes = 256;

    // Drops a lookup of the line that its set saw last, which would hit and change nothing. Stores limit the
    // loop's speed, so without details it stores one word an access, which unpack() splits later.
    template <bool Detailed, bool UsualLines>
    MISSMETER_DETAIL_OPTIMISED void find_lines(access_batch batch, requests& made) noexcept {
        const word line_shift = UsualLines ? usual_line_shift : line_shift_;
        const word within_line = (word{1} << line_shift) - 1;
        const word class_bits = class_bits_;
        word time = time_;
        word kept = 0;
        word place = 0;
        for (word at = 0, count = batch.count; at != count; ++at) {
            // An access that spans lines is cut at each line's end.
            for (packed_access access = batch.accesses[at];; ++place) {
                const first_tlb::way& page =
                    tlb_.look_up(access, time += first_tlb::tick, Detailed ? place : 0, made.pages);
                const packed_access moved = access + page.shift;
                const auto line = static_cast<std::uint32_t>(moved >> line_shift);
                const word line_end = access | within_line;
                const word last_byte = access + ((access & size_bits) << address_shift);
                if constexpr (Detailed) {
                    const word beyond = (last_byte >> address_shift) - (line_end >> address_shift);
                    made.pieces[place] = last_byte > line_end ? access - beyond : access;
                    made.wholes[place] = static_cast<std::uint16_t>(at);
                    made.all_pages[place] = static_cast<std::uint32_t>(page.number);
                    made.all_lines[place] = line;
                    made.lines.numbers[kept] = line;
                    made.lines.origins[kept] = lookups::origin_of(access, place);
                } else {
                    kept_[kept] = moved;
                }
                kept += latest_[line & class_bits] != line ? 1 : 0;
                latest_[line & class_bits] = line;
                if (__builtin_expect(last_byte <= line_end, 1)) break;
                access = (line_end + 1) | (access & (store_bit | prefetch_bit)) |
                         ((last_byte - line_end - 1) >> address_shift);
            }
            ++place;
        }
        made.lines.count = static_cast<unsigned>(kept);
        made.accesses = (time - time_) / first_tlb::tick;
        time_ = time;
        if constexpr (Detailed) std::memset(made.outcomes, 0, place);
    }

    MISSMETER_DETAIL_OPTIMISED void unpack(lookups& lines) const noexcept {
        using four_words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = word;
        using four [[gnu::vector_size(16), gnu::may_alias]] = std::uint32_t;
        const word line_shift = line_shift_;
        for (word at = 0, count = lines.count; at < count; at += 4) {
            const four_words& accesses = *reinterpret_cast<const four_words*>(kept_ + at);
            *reinterpret_cast<four*>(lines.numbers + at) =
                __builtin_convertvector(accesses >> line_shift, four);
            *reinterpret_cast<four*>(lines.origins + at) = __builtin_convertvector(accesses, four) << 24U;
        }
    }

    word line_shift_;  // turns a packed access into a line number
    std::uint32_t class_bits_;
    word time_ = 0;
    std::uint32_t latest_[classes] = {};
    packed_access kept_[lookups::capacity + 4] = {};
    first_tlb tlb_;
};

}  // namespace missmeter::detail::sim
