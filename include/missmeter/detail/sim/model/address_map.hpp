#pragma once

#include <missmeter/detail/sim/landmarks.hpp>

namespace missmeter::detail::sim {

// Turns real addresses, which differ from run to run, into the model's, which do not. The kernel moves the
// heap, the mappings, the stack and each loaded file as a whole. So the model moves each such area too, by
// whole pages, until the page touched first is at a fixed place. Distances within an area are kept, and with
// them its conflicts. Only the GiBs in use get addresses, so that a line's number fits in 32 bits.
class address_map {
  public:
    // Real addresses that move together, shifted as in a packed access.
    struct alignas(32) span {
        word begin;
        word size;
        word shift;
    };

    address_map(word line_size, word page_size, const landmarks& marks) noexcept
        : marks_(marks), page_size_(page_size), capacity_(line_size < 64 ? 4 * line_size - 2 : max_spans) {}

    // Makes a range an area of its own, as suits a new thread's stack and heap, whose places depend on what
    // other threads were mapping at the time. There can be two.
    void set_apart(const os::address_range& range) noexcept { apart_[apart_[0].end != 0 ? 1 : 0] = range; }

    void forget() noexcept {
        for (span& each : recent_) each = {};
        anchored_ = placed_ = 0;
    }

    // Whether the model has run out of addresses, so that distinct real ones may collide.
    [[nodiscard]] MISSMETER_DETAIL_HOT bool overflowed() const noexcept { return overflowed_; }

    // No address outside these has been accessed.
    [[nodiscard]] std::span<const span> placed() const noexcept { return {spans_, placed_}; }

    [[nodiscard]] MISSMETER_DETAIL_HOT const span& span_of(packed_access access) noexcept {
        const span* const guess = &recent_[(access >> 30U) % recent_count];
        return *(__builtin_expect(access - guess->begin < guess->size, 1) ? guess : find(access));
    }

  private:
    static constexpr word gib = word{1} << 30U;
    static constexpr word max_spans = 254;
    static constexpr word recent_count = 256;

    MISSMETER_DETAIL_OPTIMISED const span* find(packed_access access) noexcept {
        span& found = recent_[(access >> 30U) % recent_count];
        for (word i = 0; i < placed_; ++i) {
            if (access - spans_[i].begin < spans_[i].size) return &(found = spans_[i]);
        }
        const word address = access >> address_shift;
        // A prefetch may be of any number at all, and must not use up the model's addresses.
        const bool is_wild = (access & prefetch_bit) != 0 && !os::is_readable(address);
        if (!is_wild && placed_ != capacity_) return &(found = place(address));
        overflowed_ = overflowed_ || !is_wild;
        return &(found = {0, 0, (gib - address / 4096 * 4096) << address_shift});
    }

    span place(word address) noexcept {
        const area around = marks_.area_of(address, apart_);
        word known = 0;
        while (known < anchored_ && anchors_[known].area != around.origin) ++known;
        if (known == anchored_) {
            const word first_page = address - (address - around.origin) % page_size_;
            // The areas' first pages are staggered, or they would all compete for one set.
            const word pages_before = gib / 2 / page_size_ + 37 * anchored_;
            anchors_[anchored_++] = {around.origin, first_page - pages_before * page_size_};
        }
        const word offset = (address - anchors_[known].boundary) % gib;
        const word begin = address - around.begin < offset ? around.begin : address - offset;
        const word end = around.end - address < gib - offset ? around.end : address + (gib - offset);
        ++placed_;
        return spans_[placed_ - 1] = {begin << address_shift, (end - begin) << address_shift,
                                      (placed_ * gib + offset - address) << address_shift};
    }

    struct anchor {
        word area;      // its origin
        word boundary;  // a real address at which one of its GiBs begins
    };

    const landmarks& marks_;
    os::address_range apart_[2];
    word page_size_;
    word capacity_;
    word anchored_ = 0;
    word placed_ = 0;
    bool overflowed_ = false;
    anchor anchors_[max_spans] = {};
    span spans_[256] = {};
    span recent_[recent_count] = {};
};

}  // namespace missmeter::detail::sim
