#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/doctor/judgement.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/perf/survey.hpp>

// The self-test: runs the loops under the counters, on each kind of core.
namespace missmeter::detail::doctor {
inline namespace MISSMETER_DETAIL_BUILD {

#ifdef __OPTIMIZE__
inline constexpr bool optimised_build = true;
#else
inline constexpr bool optimised_build = false;
#endif

// The first run warms the caches, and the median drops it, or any other that was disturbed.
inline constexpr int runs_per_loop = 5;

// An engine and not mm::measure, which would hide the zeros of a dead counter.
template <class Arena>
MISSMETER_DETAIL_EDGE reading median_run(engine& counters, Arena& memory, test_loop which,
                                         const capacities& room) {
    [[maybe_unused]] const untraced bookkeeping;
    const auto once = [&] { memory.run(which, room); };
    const region_ref region = region_ref::to(once);
    repeats runs(runs_per_loop);
    for (int run = 0; run < runs_per_loop; ++run) {
        engine::mark start;
        counters.begin(start);
        region();
        runs.add(counters.since_call(start));
    }
    return runs.result();
}

// Counts a sum's parts apart, and runs loops until each has counted.
template <class Arena>
void test_parts(std::vector<sum_part>& parts, Arena& memory, const capacities& room) {
    if (parts.empty()) return;
    event_list apart;
    for (const sum_part& part : parts) apart.push_back(part.alone);
    engine counters({apart, privilege::user, narrowing::last_resort}, {});
    const auto has_counted = [](const sum_part& part) { return part.counted == true; };
    for (const test_loop which : all_loops) {
        if (obstacle_to(which, room) || std::all_of(parts.begin(), parts.end(), has_counted)) continue;
        const reading counted = median_run(counters, memory, which, room);
        for (sum_part& part : parts) {
            if (has_counted(part)) continue;
            const count seen = counted[part.alone];
            if (!seen) part.unseen = data_of(seen).missing;
            part.counted = data_of(seen).value != 0 ? true : part.unseen ? std::optional<bool>{} : false;
        }
    }
}

// Each event gets its full meaning, in as many groups as that takes. Memory is taken only if one opens.
template <class Arena>
void test_core(core_result& core, const cache_model& model) {
    event_list rest;
    for (const event_result& test : core.events) {
        if (subject_of(test.tested) != subject::untested) rest.push_back(test.tested);
    }
    std::optional<Arena> memory;
    for (std::size_t before = max_events + 1; !rest.empty() && rest.size() < before;) {
        engine counters({rest, privilege::user, narrowing::last_resort}, {.model = model});
        const reading blank = counters.blank();
        std::vector<event_result*> opened;
        for (event_result& test : core.events) {
            if (std::find(rest.begin(), rest.end(), test.tested) == rest.end()) continue;
            const count planned = blank[test.tested];
            test.why = is_planned(planned) ? cause{} : data_of(planned).missing;
            if (!test.why) opened.emplace_back(&test)->parts = parts_of(planned);
        }
        if (!opened.empty() && !memory) {
            core.room.memory = memory.emplace(core.room.memory).size();
            memory->populate();
        }
        for (const test_loop which : all_loops) {
            if (opened.empty() || obstacle_to(which, core.room)) continue;
            const reading counted = median_run(counters, *memory, which, core.room);
            for (event_result* const test : opened) {
                if (const auto made = check_of(counted[test->tested], which, core.room, optimised_build))
                    test->checks.push_back(*made);
            }
        }
        before = rest.size();
        rest = crowded_out(blank);
    }
    for (event_result& test : core.events) {
        if (test.why) continue;
        test_parts(test.parts, *memory, core.room);
        conclude(test, core);
    }
}

inline std::vector<event_result> untested(const event_list& events, const cause& why) {
    std::vector<event_result> tests;
    for (const event& e : events) tests.push_back({.tested = e, .why = why});
    return tests;
}

#if MISSMETER_DETAIL_COUNTS

// The CPU that the thread is on if it is of this kind, or else one that is, and that the thread may use.
inline int cpu_of(const core_type& kind) noexcept {
    int chosen = os::current_cpu();
    if (perf::has_any_cpu(kind, [&](int cpu) { return cpu == chosen; })) return chosen;
    const os::affinity allowed;
    static_cast<void>(perf::has_any_cpu(kind, [&](int cpu) { return allowed.allows(chosen = cpu); }));
    return chosen;
}

// One test for each kind of core that the thread may use. Tests put a fake in place of the arena.
template <class Arena = arena>
std::vector<core_result> self_test(const event_list& events, const cache_model& model = {}) {
#ifdef MISSMETER_SIMULATED
    core_result modelled{.room = capacities_of(model), .events = untested(events, reasons::no_known_answer)};
    test_core<Arena>(modelled, model);
    return {modelled};
#else
    std::vector<core_result> cores;
    machine host = survey_machine();
    perf::drop_unreachable_core_types(host, {});
    for (const core_type& kind : host.core_types) {
        const int cpu = cpu_of(kind);
        const os::pinned_to pinned(cpu);
        // On a uniform CPU, a migration only spoils one run.
        const bool can_test = pinned || host.core_types.size() == 1;
        const cause why = can_test ? reasons::no_known_answer : cause(reasons::cannot_pin).with(cpu);
        cores.push_back({kind.table->name, cpu, capacities_of(cpu, *kind.table), host.hypervisor != nullptr,
                         untested(events, why)});
        if (can_test) test_core<Arena>(cores.back(), model);
    }
    return cores;
#endif
}

#else

inline std::vector<core_result> self_test(const event_list& events, const cache_model& /*model*/ = {}) {
    return {{.core = "nothing", .events = untested(events, engine::why_not_direct())}};
}

#endif

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail::doctor
