#pragma once

#include <missmeter/api/count.hpp>
#include <missmeter/api/event_list.hpp>
#include <missmeter/detail/values/source.hpp>

#include <cstddef>
#include <cstdint>

namespace missmeter::detail {

// How mm::measure ran the region. A group's own readings have runs == 0.
struct procedure {
    std::uint32_t runs = 0;  // of each pass
    std::uint32_t passes = 0;
    missmeter::start start = missmeter::start::cold;
    bool nothing_warmed = false;  // a warm start on the model with no set-up step: the first run was cold
    bool faults_known = false;
    std::uint64_t page_faults = 0;       // in the run that had most: a hint of first touch
    std::uint64_t copied_by_kernel = 0;  // bytes, likewise; a group's own readings on the model have it too
};

// Each thread's part of a reading. The values are never freed, so that a reading needs no destructor.
struct thread_split {
    const std::uint64_t* values = nullptr;  // a row for each thread: its id, then a value for each count
    std::size_t threads = 0;
};

struct reading_data {
    source from;
    privilege group_mode = privilege::user;
    const reason* unlisted = &reasons::never_measured;  // why any other event is absent
    procedure run;
    thread_split split;
    std::uint32_t miss_log =
        0;  // with MISSMETER_EXPLAIN, the model's serial number for where the misses were
    bounded_vector<count, max_events> counts;

    [[nodiscard]] bool lists_all_events() const noexcept {
        return !counts.empty() && !cause(*unlisted).is(reasons::too_many_events);
    }

    // counts.size() if the event is not here. In a user-mode group, e and e.user() are the same event.
    [[nodiscard]] std::size_t index_of(const event& wanted) const noexcept {
        const auto resolved = [this](const event& e) { return with_mode(e, mode_within(e, group_mode)); };
        std::size_t index = 0;
        while (index < counts.size() && resolved(counts[index].event()) != resolved(wanted)) ++index;
        return index;
    }
};

// Faults may be first touches once there are more than code and stack pages explain, and once their pages
// hold a tenth of the lines that missed the LLC.
[[nodiscard]] inline bool suggests_first_touch(std::uint64_t page_faults, const count& llc_lines) noexcept {
    constexpr std::uint64_t lines_a_page = 64;
    return page_faults >= 32 && page_faults * lines_a_page >= data_of(llc_lines).value / 10;
}

// A copy is held to the same bounds, by the pages that it would fill.
[[nodiscard]] inline bool is_large_copy(const procedure& run, const count& llc_lines) noexcept {
    return suggests_first_touch(run.copied_by_kernel / 4096, llc_lines);
}

}  // namespace missmeter::detail
