#pragma once

#include <missmeter/os/address_space.hpp>
#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// Addresses that tell the areas apart. They are noted before main, so that no allocation comes earlier.
struct landmarks {
    word heap;
    word mappings_end;  // 0 if unknown
    word stack;
};
MISSMETER_DETAIL_SHARED inline landmarks the_landmarks;

[[gnu::constructor(101), gnu::used]] inline void note_landmarks() noexcept {
    if (the_landmarks.stack != 0) return;
    the_landmarks = {os::program_break(), os::level_mappings(),
                     reinterpret_cast<word>(__builtin_frame_address(0))};
}

// Turns real addresses, which differ from run to run, into the model's, which do not. The kernel moves the
// heap, the mappings, the stack and each loaded file as a whole. So the model moves each such area too, by
// whole pages, until the page touched first is at a fixed place. Distances within an area are kept, and with
// them its conflicts.
class address_map {
  public:
    explicit address_map(word page_size) noexcept : page_size_(page_size) {
        constexpr word far = word{1} << 36U;  // beyond any growth of the heap or the stack, as a rule
        const landmarks& marks = the_landmarks;
        os::for_each_module([this](const os::address_range& module, const char* /*path*/) {
            if (count_ + 4 < max_areas) add(module.begin / grain * grain, module.end, module.begin);
        });
        const word stack_begin = marks.stack - (word{120} << 20U);  // the kernel leaves at least 128 MiB
        add(stack_begin, marks.stack + far, marks.stack);
        add(marks.heap > far ? marks.heap - far : 0, marks.heap + far, marks.heap);
        add(0, marks.mappings_end, marks.mappings_end);
        add(0, ~word{0}, 0);
    }

    void forget() noexcept {
        for (area& each : areas_) each.shift = 0;
        for (recent& each : recent_) each = {};
        placed_ = 0;
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT word translate(word address) noexcept {
        recent& known = recent_[address / grain % recent_count];
        if (__builtin_expect(known.last_byte != (address | (grain - 1)), 0)) {
            known.last_byte = address | (grain - 1);
            known.shift = shift_of(address);
        }
        return address + known.shift;
    }

  private:
    static constexpr word grain = 4096;
    static constexpr unsigned recent_count = 512;
    static constexpr unsigned max_areas = 120;

    struct area {
        word begin;
        word size;
        word origin;  // the model's pages are aligned to this
        word shift;   // 0 until touched
    };
    struct recent {
        word last_byte;
        word shift;
    };

    void add(word begin, word end, word origin) noexcept {
        if (end != ~word{0}) end = (end + grain - 1) / grain * grain;
        areas_[count_++] = {begin, end - begin, origin / grain * grain, 0};
    }

    MISSMETER_DETAIL_UNINSTRUMENTED word shift_of(word address) noexcept {
        area* found = areas_;
        while (address - found->begin >= found->size) ++found;
        if (found->shift == 0) {
            const word first_page = address - ((address - found->origin) & (page_size_ - 1));
            found->shift = (++placed_ << 56U) / 2 - first_page;
        }
        return found->shift;
    }

    word page_size_;
    word placed_ = 0;
    unsigned count_ = 0;
    area areas_[max_areas] = {};  // the first that holds an address counts
    recent recent_[recent_count] = {};
};

}  // namespace missmeter::detail::sim
