#pragma once

#include <missmeter/os/address_space.hpp>
#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// Addresses that the kernel chose at random. They are noted before main, ahead of the program's allocations.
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

// A stretch of addresses whose distances from `origin` are the same on every run.
struct area {
    word begin = 0;
    word end = (word{1} << 56U) - 1;
    word origin = 0;
};

// The stretch around `address` of a loaded file, the stack, the heap, or the mappings that the program made.
[[nodiscard]] inline area area_of(word address) noexcept {
    constexpr word page = 4096;
    constexpr word far = word{1} << 40U;
    area result;
    bool found = false;
    // Each claim takes what the earlier ones left.
    const auto claim = [&](word begin, word end, word origin) {
        if (found) return;
        begin = begin / page * page;
        end = (end + page - 1) / page * page;
        found = begin <= address && address < end;
        const word lower = found ? begin : (end <= address ? end : 0);
        const word upper = found ? end : (begin > address ? begin : result.end);
        if (lower > result.begin) result.begin = lower;
        if (upper < result.end) result.end = upper;
        if (found) result.origin = origin / page * page;
    };
    const landmarks& marks = the_landmarks;
    os::for_each_module([&](const os::address_range& module, const char* /*path*/) {
        claim(module.begin, module.end, module.begin);
    });
    claim(marks.stack - (word{120} << 20U), marks.stack + far,
          marks.stack);  // the kernel leaves 128 MiB free
    claim(marks.heap > far ? marks.heap - far : 0, marks.heap + far / 16, marks.heap);
    claim(0, marks.mappings_end, marks.mappings_end);
    return result;
}

}  // namespace missmeter::detail::sim
