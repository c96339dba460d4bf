#pragma once

#include <missmeter/detail/values/blank_reading.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace missmeter::detail {

inline constexpr int max_repeats = 10'000;

namespace reasons {
inline constexpr reason bad_repeats{"bad_repeats",
                                    "the region was not run, as .repeats must be from 1 to 10,000",
                                    "Correct the option.", origin::program};
}

// Folds the runs of one region into one reading. Each count is the median of the runs that counted it
// completely, and keeps their extremes; with no such run it is the one that saw most.
class repeats {
  public:
    explicit repeats(std::size_t runs) noexcept : runs_(runs) {}

    void add(const reading& run) noexcept {
        reading_data& so_far = data_of(folded_);
        if (so_far.run.runs == 0) {
            folded_ = run;
            if (runs_ > 1) values_.reset(new (std::nothrow) std::uint64_t[runs_ * run.size()]);
        }
        if (++so_far.run.runs > 1) so_far.split = {};
        so_far.miss_log = data_of(run).miss_log;
        so_far.run.page_faults = std::max(so_far.run.page_faults, data_of(run).run.page_faults);
        so_far.run.copied_by_kernel =
            std::max(so_far.run.copied_by_kernel, data_of(run).run.copied_by_kernel);
        for (std::size_t i = 0; i < run.size() && i < so_far.counts.size() && values_ != nullptr; ++i) {
            const count_data& seen = data_of(run.begin()[i]);
            count_data& best = data_of(so_far.counts[i]);
            if (seen.state == count_state::complete) {
                values_[i * runs_ + complete_[i]++] = seen.value;
                caveats_[i] |= seen.caveats;
            }
            // A partial run is a lower bound: one above every complete run must still widen the spread.
            if (seen.value > highest_[i]) highest_[i] = seen.value;
            if (seen.state > best.state || (seen.state == best.state && seen.value > best.value)) best = seen;
        }
    }

    [[nodiscard]] reading result() noexcept {
        if (runs_ > 1 && values_ == nullptr) make_absent(folded_, reasons::out_of_memory);
        for (std::size_t i = 0; i < folded_.size(); ++i) {
            if (complete_[i] == 0) continue;
            std::uint64_t* const values = &values_[i * runs_];
            std::sort(values, values + complete_[i]);
            count_data& median = data_of(data_of(folded_).counts[i]);
            median.runs = complete_[i];
            median.min = values[0];
            median.value = values[complete_[i] / 2];
            median.max = highest_[i];
            median.caveats = caveats_[i];
            // One run that counted proves the counter.
            if (median.max != 0) median.set_caveat(caveat::unproven_zero, false);
            median.split_known = false;
        }
        return folded_;
    }

  private:
    std::size_t runs_;
    reading folded_;
    std::unique_ptr<std::uint64_t[]> values_;  // a row of runs_ for each event
    std::uint32_t complete_[max_events] = {};
    std::uint64_t highest_[max_events] = {};
    caveat_set caveats_[max_events];  // on a hybrid CPU, they depend on where a run took place
};

// The events that a further pass could count.
[[nodiscard]] inline event_list crowded_out(const reading& result) noexcept {
    event_list events;
    for (const count& each : result) {
        if (data_of(each).missing.is(reasons::no_free_counter)) events.push_back(each.event());
    }
    return events;
}

}  // namespace missmeter::detail
