#pragma once

#include <missmeter/doctor.hpp>
#include <missmeter/detail/doctor/self_test.hpp>
#include <missmeter/detail/events/planner.hpp>

#include <array>

// What the doctor finds, as plain data, and how it examines a machine or a table.
namespace missmeter::detail::doctor {
MISSMETER_DETAIL_BEGIN_COLD

// An event in one group.
struct event_setup {
    cause absent{};
    std::vector<share> events{};  // of an absent event, those that would have counted it
    caveat_set caveats{};         // where it was opened

    bool narrowed() const noexcept { return caveats.has(caveat::narrowed); }
    bool cheaper() const noexcept { return caveats.has(caveat::cheaper_event); }
    // Empty if the event has its full meaning.
    cause why_less() const noexcept {
        if (!narrowed() && !cheaper()) return {};
        return why_less_was_counted(caveats, narrowed() ? reasons::narrowed : reasons::cheaper_event);
    }
};

struct event_finding {
    event asked;
    event_setup alone{};
    std::optional<event_setup> together{};  // with the other events that decide the health
    cause table_lacks{};                    // why it would be absent even if the kernel refused nothing
};

struct core_finding {
    core_type kind;
    std::string cpus{};  // as the kernel lists them; empty for all
};

struct permission {
    const char* id;
    const char* label;
    cause refused;
};

struct host_findings {
    std::string cpu_name{};
    cpu_identity identity{};
    machine surveyed{};
    std::vector<core_finding> cores{};
    std::vector<std::string> pmus{};  // all that sysfs lists
    std::optional<long long> paranoid{};
    bool has_perfmon = false;
    bool has_seccomp_filter = false;
    std::vector<permission> permissions{};
};

// What it takes to read one group.
struct bracket_cost {
    event_list events;
    read_path path = read_path::none;
    cause why_not_direct{};
    std::optional<double> nanoseconds{};  // of an empty mm::scope
};

struct findings {
    source from{};
    std::optional<host_findings> host{};  // only for the hardware engine
    std::vector<bracket_cost> brackets{};
    std::vector<event_finding> events{};
    std::vector<core_result> self_test{};  // each has a result for each of `events`, in order
    missmeter::health health = health::unavailable;
    std::optional<event> culprit{};  // the first event that keeps the health from being good, and why
    cause why{};
};

struct table_findings {
    const cpu_table* table = nullptr;
    std::vector<event_finding> portable{};
    std::vector<event_finding> by_name{};
    std::vector<event_finding> generic{};
};

// The worst news decides: a wrong number, from any event, is worse than a missing one.
inline void decide_health(findings& found) {
    const auto blame = [&found](const event& e, const cause& why) {
        if (found.why || !why) return;
        found.culprit = e;
        found.why = why;
    };
    for (const core_result& core : found.self_test) {
        for (const event_result& test : core.events) {
            if (test.result == outcome::failed) blame(test.tested, test.why);
        }
    }
    const bool failed = bool{found.why};
    bool any_counts = false;
    for (std::size_t i = 0; i < found.events.size(); ++i) {
        if (!found.events[i].together) continue;
        const event& asked = found.events[i].asked;
        event_setup& setup = *found.events[i].together;
        cause not_passed;
        for (const core_result& core : found.self_test)
            not_passed = not_passed ? not_passed : core.events[i].why;
        // A zero is withheld until each of its counters has counted, which that of a prefetcher that is off
        // never does. Passing the self-test shows that the event counts all the same.
        if (setup.absent.is(reasons::never_counted) && !found.self_test.empty() && !not_passed)
            setup.absent = {};
        blame(asked, setup.absent);
        if (setup.caveats.has(caveat::stand_in)) blame(asked, setup.why_less());
        blame(asked, not_passed);
        any_counts = any_counts || !setup.absent;
    }
    found.health = failed        ? health::faulty
                   : !any_counts ? health::unavailable
                   : found.why   ? health::limited
                                 : health::good;
}

#if MISSMETER_DETAIL_LINUX

// Tries a software event, so that the answer holds whether or not there is a PMU.
inline cause refusal_of(privilege mode, const perf::place& where, const machine& host) noexcept {
    counter_spec counter = perf::any_software_counter;
    counter.mode = mode;
    const int error = perf::error_alone(counter, where);
    return error == 0 ? cause{} : perf::diagnose(error, counter, where, host);
}

// The CPU, its PMUs, and what this process may do with them.
inline host_findings examine_host() {
    host_findings found{.identity = ask_cpu().identity, .surveyed = survey_machine()};
    found.cpu_name = trimmed(os::small_file("/proc/cpuinfo").value_after("model name\t:"));
    for (const core_type& kind : found.surveyed.core_types) {
        const os::small_file cpus({pmu_directory, kind.pmu_name, "/cpus"});
        found.cores.push_back({kind, std::string(trimmed(cpus.text()))});
    }
    os::for_each_entry(pmu_directory, [&](const char* name) { found.pmus.emplace_back(name); });
    std::sort(found.pmus.begin(), found.pmus.end());

    if (const long long level = perf::paranoid_level(); level != perf::unknown_paranoid_level)
        found.paranoid = level;
    const os::small_file status("/proc/self/status");
    // CAP_PERFMON, or CAP_SYS_ADMIN, which includes it.
    constexpr std::uint64_t either = std::uint64_t{1} << 38U | std::uint64_t{1} << 21U;
    const own_string capabilities = status.value_after("CapEff:");
    found.has_perfmon = (std::strtoull(capabilities.c_str(), nullptr, 16) & either) != 0;
    found.has_seccomp_filter = os::thread_has_seccomp_filter() || status.value_after("\nSeccomp:\t") == "2";
    const machine& host = found.surveyed;
    found.permissions = {
        {"user_mode", "user mode", refusal_of(privilege::user, {}, host)},
        {"kernel_mode", "kernel mode", refusal_of(privilege::user_and_kernel, {}, host)},
        {"whole_cpus", "whole CPUs", refusal_of(privilege::user, {-1, os::current_cpu()}, host)}};
    return found;
}

#endif

inline event_list portable_events(meaning last = meaning::wall_time) noexcept {
    event_list events;
    for (std::size_t m = 0; m <= static_cast<std::size_t>(last); ++m)
        events.push_back(portable(static_cast<meaning>(m)));
    return events;
}

inline event_setup setup_of(const count& counted) {
    const count_data& data = data_of(counted);
    event_setup result{data.planned ? cause{} : data.missing, {}, data.caveats};
    for (const share& part : data.shares) {
        if (part.defined != nullptr) result.events.push_back(part);
    }
    return result;
}

inline event_setup planned_alone(const event& e, const machine& computer) {
    return setup_of(*make_plan({{e}}, computer, {}).blank.begin());
}

constexpr event event_of(perf_name name) noexcept {
    constexpr std::uint32_t cache_bit = 1U << 24U;
    const auto number = static_cast<std::uint32_t>(name);
    const event_kind kind = (number & cache_bit) != 0 ? event_kind::generic_cache : event_kind::generic;
    return event{{.kind = kind, .config = number & ~cache_bit}};
}

// A table as it works on bare metal, under a current kernel, with no watchdog.
inline table_findings examine_table(const cpu_table& table) {
    machine computer;
    computer.core_types.push_back(ideal_core(table));
    table_findings found{&table};

    const reading headline = make_plan({headline_events()}, computer, {}).blank;
    for (const event& e : portable_events(meaning::memory_stall_cycles)) {
        const std::size_t index = found.portable.size();
        found.portable.push_back({e, planned_alone(e, computer)});
        found.portable.back().table_lacks = found.portable.back().alone.absent;
        if (index < headline.size()) found.portable.back().together = setup_of(headline.begin()[index]);
    }
    table.for_each_row([&](const row& r) {
        if (r.is_hardware_event())
            found.by_name.push_back({r.as_event(), {.events = {{table.name, &r.defined}}}});
    });
    for (const block<generic_row>& rows : table.generic_blocks) {
        for (const generic_row& r : rows) {
            if (table.generic(r.name) == &r)
                found.generic.push_back({event_of(r.name), {.events = {{table.name, &r.defined}}}});
        }
    }
    return found;
}

inline namespace MISSMETER_DETAIL_BUILD {

// The median of some batches. Nothing unless every call was counted: one that is not costs less.
inline std::optional<double> time_empty_scope([[maybe_unused]] const group& counters) {
#if MISSMETER_DETAIL_LINUX
    constexpr int calls_per_batch = 100;
    std::array<nanoseconds, 15> batches{};
    tally calls;
    for (nanoseconds& batch : batches) {
        const nanoseconds start = os::monotonic_nanoseconds();
        for (int call = 0; call < calls_per_batch; ++call) const scope empty{counters, calls};
        batch = os::monotonic_nanoseconds() - start;
    }
    std::sort(batches.begin(), batches.end());
    const reading total = calls.total();
    if (std::any_of(total.begin(), total.end(), [](const count& each) { return each.complete(); }))
        return static_cast<double>(batches[batches.size() / 2]) / calls_per_batch;
#endif
    return {};
}

inline bracket_cost cost_of(const event_list& events, const group_options& how) {
    const group counters(events, how);
    const engine* const opened = engine_of(data_of(counters));
    if (opened == nullptr) return {events, read_path::none, why_no_engine(data_of(counters))};
    if (counters.path() == read_path::none) return {events, read_path::none, opened->why_not_direct()};
    bracket_cost cost{{}, counters.path(), opened->why_not_direct()};
    for (const count& each : opened->blank()) {
        if (is_planned(each)) cost.events.push_back(each.event());
    }
    cost.nanoseconds = time_empty_scope(counters);
    return cost;
}

// The events' own bracket, and the other one that a user of this machine may meet.
inline std::vector<bracket_cost> costs_of(const event_list& events, const cache_model& model) {
    std::vector<bracket_cost> costs{cost_of(events, {.model = model})};
    if (costs[0].path == read_path::direct) costs.push_back(cost_of(events, {.force_read = true}));
    if (costs[0].path == read_path::none) {
        const bracket_cost in_software = cost_of({page_faults}, {.model = model});
        if (in_software.path != read_path::none) costs.push_back(in_software);
    }
    return costs;
}

// With no events, all portable ones are listed, and the headline events decide the health.
inline findings examine(const event_list& asked, bool with_self_test, const cache_model& model) {
    const event_list listed = asked.empty() ? portable_events() : asked;
    const event_list deciding = asked.empty() ? headline_events() : asked;
    // This also finds an event that opens and never counts.
    const reading together = measure(deciding, {.model = model, .start = start::warm}, [] {});
    findings found{data_of(together).from};
    machine computer;
#if MISSMETER_DETAIL_LINUX
    if (found.from.engine == engine_kind::hardware) {
        found.host = examine_host();
        computer = found.host->surveyed;
        perf::drop_unreachable_core_types(computer, {});
    }
#endif
    for (const event& e : listed) {
        const engine alone({{e}}, {.model = model});
        event_finding finding{e, setup_of(alone.blank()[e])};
        if (finding.alone.absent && found.host) {
            const event_setup planned = planned_alone(e, computer);
            finding.alone.events = planned.events;
            finding.table_lacks = planned.absent;
        }
        if (std::find(deciding.begin(), deciding.end(), e) != deciding.end())
            finding.together = setup_of(together[e]);
        found.events.push_back(finding);
    }
    found.brackets = costs_of(deciding, model);
    if (with_self_test) found.self_test = self_test(listed, model);
    decide_health(found);
    if (asked.overflowed() && found.health == health::good) {
        found.health = health::limited;
        found.why = reasons::too_many_events;
    }
    return found;
}

}  // namespace MISSMETER_DETAIL_BUILD
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::doctor
