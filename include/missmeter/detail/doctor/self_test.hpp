#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/doctor/judgement.hpp>
#include <missmeter/detail/doctor/loops.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/perf/survey.hpp>

#include <vector>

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

// Adds the checks of each event that this group counts.
template <class Arena>
void test_group(engine& counters, Arena& memory, const capacities& room, std::vector<event_result>& all) {
    std::vector<event_result> tests;
    for (const count& each : counters.blank()) {
        if (is_planned(each)) tests.push_back({each.event(), parts_of(each)});
    }
    for (const test_loop which : all_loops) {
        if (tests.empty() || obstacle_to(which, room)) continue;
        const reading counted = median_run(counters, memory, which, room);
        for (event_result& test : tests) {
            if (const auto made = check_of(counted[test.tested], which, room, optimised_build))
                test.checks.push_back(*made);
        }
    }
    all.insert(all.end(), tests.begin(), tests.end());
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

inline void conclude(event_result& test, core_result& core) {
    const subject watched = subject_of(test.tested);
    const bool of_tlb = watched == subject::walks || watched == subject::l1_tlb_fills;
    const cause cramped = obstacle_to(of_tlb ? test_loop::page_stride : test_loop::beyond_llc, core.room);
    test.conclude(cramped ? cramped : reasons::no_known_answer,
                  core.in_a_guest ? reasons::in_a_guest : reasons::on_bare_metal);
    for (event_result& listed : core.events) {
        if (listed.tested == test.tested) listed = test;
    }
}

// Each event gets its full meaning, in as many groups as that takes. Memory is taken only if one opens.
template <class Arena>
void test_core(const event_list& events, const cache_model& model, core_result& core) {
    event_list rest;
    for (const event& e : events) {
        core.events.push_back({.tested = e, .why = reasons::no_known_answer});
        if (subject_of(e) != subject::untested) rest.push_back(e);
    }
    std::optional<Arena> memory;
    std::vector<event_result> tests;
    for (std::size_t before = max_events + 1; !rest.empty() && rest.size() < before;) {
        engine counters({rest, privilege::user, narrowing::last_resort}, {.model = model});
        const reading blank = counters.blank();
        bool any_open = false;
        for (event_result& test : core.events) {
            if (std::find(rest.begin(), rest.end(), test.tested) == rest.end()) continue;
            const count opened = blank[test.tested];
            test.why = is_planned(opened) ? cause{} : data_of(opened).missing;
            any_open = any_open || is_planned(opened);
        }
        if (any_open && !memory) {
            core.room.memory = memory.emplace(core.room.memory).size();
            memory->populate();
        }
        if (any_open) test_group(counters, *memory, core.room, tests);
        before = rest.size();
        rest = crowded_out(blank);
    }
    for (event_result& test : tests) {
        test_parts(test.parts, *memory, core.room);
        conclude(test, core);
    }
}

inline core_result untested(core_result core, const event_list& events, const cause& why) {
    for (const event& e : events) core.events.push_back({.tested = e, .why = why});
    return core;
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
    core_result modelled{.room = capacities_of(model)};
    test_core<Arena>(events, model, modelled);
    return {modelled};
#else
    std::vector<core_result> cores;
    machine host = survey_machine();
    perf::drop_unreachable_core_types(host, {});
    for (const core_type& kind : host.core_types) {
        const int cpu = cpu_of(kind);
        core_result core{kind.table->name, cpu, capacities_of(cpu, *kind.table), host.hypervisor != nullptr};
        // On a uniform CPU, a migration only spoils one run.
        if (const os::pinned_to pinned(cpu); pinned || host.core_types.size() == 1) {
            test_core<Arena>(events, model, core);
        } else {
            core = untested(core, events, cause(reasons::cannot_pin).with(cpu));
        }
        cores.push_back(core);
    }
    return cores;
#endif
}

#else

inline std::vector<core_result> self_test(const event_list& events, const cache_model& /*model*/ = {}) {
    return {untested({"nothing"}, events, engine::why_not_direct())};
}

#endif

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail::doctor
