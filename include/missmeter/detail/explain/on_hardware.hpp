#pragma once

// Profiles a region by sampling it.
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/perf/sampling.hpp>
#include <missmeter/detail/perf/trial_engine.hpp>

namespace missmeter::detail {

namespace reasons {
inline constexpr reason samples_missing{"samples_missing", "over 5% of the events counted led to no sample",
                                        "Use the exact count in totals(), or raise .period."};
inline constexpr reason stacks_ran_out{
    "stacks_ran_out", "no callers for the last {} samples: the ring for call stacks was full",
    "Raise .period, or .ring and `ulimit -l`."};
inline constexpr reason broken_stacks{
    "broken_stacks",
    "{} samples lack their outer callers: the stack is too deep to follow without frame pointers",
    "Compile with -fno-omit-frame-pointer, libraries too, or link missmeter::simulated."};
inline constexpr reason no_unwind_tables{"no_unwind_tables",
                                         "no callers for {} samples: the program has no unwind tables",
                                         "Compile with -fasynchronous-unwind-tables."};
inline constexpr reason samples_own_threads{
    "samples_own_threads", "mm::explain samples only this process, not whole CPUs",
    "Give .covers = mm::all_threads, or use `perf record -a`.", origin::program};
}  // namespace reasons

namespace on_hardware {
MISSMETER_DETAIL_BEGIN_COLD

// Whether a sample can name the instruction that caused the event. From Ice Lake on, PEBS takes any event and
// marks each sample as exact, but only an event that is counted at retirement belongs to the instruction that
// is sampled. A software event has no shares, and is exact.
inline bool can_be_precise(const count& sampled) noexcept {
    const event_data& e = data_of(data_of(sampled).counted);
    if (e.kind == event_kind::portable && meaning_of(sampled.event()) == meaning::instructions) return true;
    const auto& shares = data_of(sampled).shares;
    return std::all_of(std::begin(shares), std::end(shares), [](const share& part) {
        return part.cpu == nullptr ||
               (part.defined != nullptr && has(part.defined->includes, traits::retired));
    });
}

// A zero stands only if the event can be made to count.
template <class Region>
void verify_counters(count_data& zero, privilege mode) {
    perf::trial_engine counters({{zero.counted}, mode, narrowing::last_resort}, {});
    const auto nothing = [] {};
    reading probe = counters.trial(Region::to(nothing), start::warm);
    counters.verify_counters(probe);
    zero.set_caveat(caveat::unproven_zero, false);
    const cause& why = data_of(*probe.begin()).missing;
    if (probe.begin()->absent() || why.is(reasons::silent_part)) zero.set_absent(why);
}

// `entry` is an address in the function that called the region.
inline void add_samples(region_profile& profile, const perf::overflow_log& log, const buffer_map& buffers,
                        std::uint64_t entry, const cause& no_stacks) {
    perf::unwinder stacks(entry);
    // By stack and buffer.
    std::map<std::pair<std::vector<std::uint64_t>, std::size_t>, std::uint64_t> samples;
    std::uint64_t unrecorded = 0, broken = 0;
    for (const perf::overflow_sample& each : log.samples) {
        std::vector<std::uint64_t> stack{each.code};
        if (!each.stack) ++unrecorded;
        if (each.stack && !stacks.follow(each.code, *each.stack, stack)) ++broken;
        const std::size_t buffer = buffer_map::at(buffers.all(), each.data).buffer;
        ++samples[{std::move(stack), each.data != 0 ? buffer : buffer_map::no_address}];
    }
    for (const auto& [where, number] : samples)
        profile.sites.push_back({where.first, where.second, site_figures::of_samples(number)});

    // A few are always missing, such as those in the loader.
    const auto note = [&](std::uint64_t affected, const cause& why) {
        if (20 * affected > log.samples.size()) profile.caveats.push_back(why.with(grouped(affected)));
    };
    note(unrecorded, no_stacks ? no_stacks : reasons::stacks_ran_out);
    note(broken, stacks.has_tables() ? reasons::broken_stacks : reasons::no_unwind_tables);
}

// This must be called by the function that called the region.
[[MISSMETER_DETAIL_OPAQUE]] inline region_profile conclude(const perf::overflow_session& session,
                                                           const buffer_map& buffers) {
    region_profile profile;
    perf::overflow_log log;
    profile.totals = session.collect(log);
    profile.no_curve = reasons::needs_model;
    const count& total = *profile.totals.begin();
    if (total.absent()) return profile;

    add_samples(profile, log, buffers, reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) - 1,
                session.no_stacks);
    count estimate = total;
    const std::uint64_t estimated = data_of(estimate).value =
        (log.samples.size() + log.lost) * session.period;
    const std::uint64_t short_by = total.at_least() - std::min(total.at_least(), estimated);
    // Each counter ends part of the way to its next sample.
    if (short_by / session.counters() >= session.period) profile.unsampled = short_by;
    if (total && profile.unsampled > total.value() / 20)
        data_of(estimate).set_absent(reasons::samples_missing);
    const bool precise = !log.skid && can_be_precise(total);
    profile.sampling = {session.period, log.samples.size(), log.lost, log.throttles,
                        precise,        estimate.per(1)};
    return profile;
}
MISSMETER_DETAIL_END_COLD

template <class Region>
region_profile profile_of(const Region& region, const explain_options& options, const buffer_map& buffers) {
    const privilege mode = mode_of({.kernel = options.kernel});
    region_profile profile;
    options.set_up();
    {
        const perf::overflow_session session(options.event.value_or(default_event(false)), mode,
                                             options.covers,
                                             {options.period, options.ring, !buffers.empty()});
        perf::sweep other_data;
        const bool ready = options.start == start::warm || !session.uses_pmu() || other_data.run();
        region.rehearse();
        session.start();
        region();
        session.stop();
        profile = conclude(session, buffers);
        other_data.mark_lower_bounds(profile.totals);
        if (!ready) make_absent(profile.totals, reasons::out_of_memory);
    }
    count_data& total = counts_of(profile.totals)[0];
    if (total.caveats.has(caveat::unproven_zero) && !total.absent()) verify_counters<Region>(total, mode);
    if (total.absent()) profile.sampling.reset();
    return profile;
}

}  // namespace on_hardware
}  // namespace missmeter::detail
