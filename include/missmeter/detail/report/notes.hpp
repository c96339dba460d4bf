#pragma once

#include <missmeter/detail/report/result.hpp>
#include <missmeter/detail/text/notes.hpp>
#include <missmeter/detail/text/numbers.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// What a reader must know before trusting a number.
namespace missmeter::detail {

// The caveats of a number that is there, whole or in part.
[[nodiscard]] inline std::vector<note> caveats_of(const count& n) {
    return notes_of(n.caveats(), std::span(data_of(n).shares, n.absent() ? 0 : max_core_types));
}

// The same, after the cause of any gap.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::vector<note> notes_of(const count& n) {
    std::vector<note> notes = caveats_of(n);
    if (!n.complete()) {
        notes.insert(notes.begin(),
                     note_of(n.absent() ? "not counted" : "partly counted", data_of(n).missing));
    }
    return notes;
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::vector<note> notes_of(const result& whole) {
    std::vector<note> notes;
    if (whole.left_out) notes.push_back(note_of("not counted", whole.left_out));
    const event_figures* const llc = whole.find(llc_misses);
    const count llc_lines = llc != nullptr ? llc->total : count{};
    if (whole.page_faults && suggests_first_touch(*whole.page_faults, llc_lines))
        notes.push_back(note_of("first touch", reasons::first_touch));
    if (is_large_copy(whole.run, llc_lines)) notes.push_back(note_of("kernel copy", reasons::kernel_copy));
    if (whole.run.nothing_warmed) notes.push_back(note_of("nothing warmed", reasons::nothing_warmed));
    return notes;
}

}  // namespace missmeter::detail
