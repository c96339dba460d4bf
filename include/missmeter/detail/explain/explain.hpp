#pragma once

// mm::explain itself: checks the options, and has the engine of this build profile the region.
#include <missmeter/detail/explain/hints.hpp>
#include <missmeter/detail/measure/engine.hpp>

#if MISSMETER_DETAIL_TRACES
#include <missmeter/detail/explain/on_model.hpp>
#elif MISSMETER_DETAIL_COUNTS
#include <missmeter/detail/explain/on_hardware.hpp>
#endif

namespace missmeter::detail {

namespace reasons {
inline constexpr reason bad_period{"bad_period", "the period is not from 1 to 2^63 - 1",
                                   "Correct .period, or leave it out."};
inline constexpr reason bad_ring{"bad_ring", "the ring is larger than 1 GiB",
                                 "Lower .ring, and raise .period if samples are lost."};
}  // namespace reasons

// Empty if the options can be used.
inline cause fault_in(const explain_options& options) noexcept {
    if (options.period == 0U || options.period > std::uint64_t{INT64_MAX}) return reasons::bad_period;
    return options.ring.value > mib(1024).value ? reasons::bad_ring : cause{};
}

inline namespace MISSMETER_DETAIL_BUILD {

inline region_profile profile_of(region_ref region, const explain_options& options,
                                 [[maybe_unused]] const buffer_map& buffers) {
#if MISSMETER_DETAIL_TRACES
    const cause refused = fault_in(options);
    if (!refused) return on_model::profile_of(region, options, buffers);
#elif MISSMETER_DETAIL_COUNTS
    const bool own_threads = options.covers == this_thread || options.covers == all_threads;
    const cause refused = own_threads ? fault_in(options) : reasons::samples_own_threads;
    if (!refused) return on_hardware::profile_of(region, options, buffers);
#else
    const cause refused = engine::why;
#endif
    region_ref::to(options.set_up)();
    region();
    region_profile profile;
    profile.totals = refused_reading({options.event.value_or(default_event(MISSMETER_DETAIL_TRACES != 0))},
                                     mode_of({.kernel = options.kernel}), refused);
    return profile;
}

MISSMETER_DETAIL_INLINE explanation explain_region(const explain_options& options, region_ref region) {
    const buffer_map buffers(options.buffers);
    region_profile profile = profile_of(region, options, buffers);
    procedure& run = data_of(profile.totals).run;
    run.runs = run.passes = 1;
    run.start = options.start;
    run.nothing_warmed = profile.totals.simulated() && options.start == start::warm && !options.set_up;
    return explanation_of(std::move(profile), options, buffers);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail
