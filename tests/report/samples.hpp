#pragma once

#include <missmeter/report.hpp>
#include <missmeter/detail/measure/tally_store.hpp>

#include <cstdint>
#include <initializer_list>
#include <utility>

// Results made by hand, so that every state can be reported on any machine.
namespace samples {

namespace mm = missmeter;
namespace detail = missmeter::detail;
using detail::traits;

inline constexpr detail::reason no_pmu{"no_pmu", "this guest has no PMU", "Enable the virtual PMU."};
inline constexpr detail::reason shared{"multiplexed", "the counters were shared", "Stop the other user."};

inline constexpr detail::definition all_loads{"ALL_LOADS", traits::loads | traits::retired};
inline constexpr detail::definition load_misses{"L1_MISS", traits::loads | traits::retired, nullptr, "X12"};
inline constexpr detail::definition l1_fills{"L1_FILLS", traits::loads | traits::stores | traits::prefetch};
inline constexpr detail::definition l2_fills{"L2_FILLS", traits::loads | traits::stores | traits::prefetch};
inline constexpr detail::definition trap{"REPLAYS", traits::loads | traits::trap, "counts each replay again"};

using values = std::initializer_list<std::pair<mm::event, std::uint64_t>>;

inline detail::count_data& edit(mm::reading& r, const mm::event& e) {
    return detail::data_of(detail::data_of(r).counts[detail::data_of(r).index_of(e)]);
}

inline mm::reading made_by(detail::engine_kind engine, values counts) {
    mm::event_list events;
    for (const auto& each : counts) events.push_back(each.first);
    mm::reading r;
    detail::make_blank(r, events, detail::privilege::user, {.engine = engine, .cpus = {"Big"}, .thread = 7});
    for (const auto& each : counts) edit(r, each.first).set_complete(each.second);
    return r;
}
inline mm::reading hardware(values counts) { return made_by(detail::engine_kind::hardware, counts); }
inline mm::reading simulated(values counts) { return made_by(detail::engine_kind::simulated, counts); }

inline void define(mm::reading& r, const mm::event& e, const detail::definition& defined) {
    edit(r, e).shares[0] = {"Big", &defined, 0};
}

inline void count_only_40_percent(mm::reading& r, const mm::event& e) {
    detail::count_data& data = edit(r, e);
    data.set_partial(data.value, shared);
    data.covered = 40;
    data.whole = 100;
}

inline mm::reading without_pmu() {
    mm::reading r =
        hardware({{mm::l1d_misses, 0}, {mm::l2_misses, 0}, {mm::llc_misses, 0}, {mm::dtlb_misses, 0}});
    detail::make_absent(r, no_pmu);
    return r;
}

// Each event is in another state.
inline mm::reading troubled() {
    mm::reading r = hardware({{mm::l1d_load_misses, 25'000},
                              {mm::l1d_loads, 200'000},
                              {mm::l2_misses, 4'321},
                              {mm::llc_misses, 1'000},
                              {mm::dtlb_misses, 0},
                              {mm::itlb_misses, 0},
                              {mm::raw(0x140), 99},
                              {mm::instructions, 2'000'000},
                              {mm::page_faults, 500}});
    define(r, mm::l1d_load_misses, load_misses);
    define(r, mm::l1d_loads, all_loads);
    define(r, mm::raw(0x140), trap);
    count_only_40_percent(r, mm::l2_misses);
    edit(r, mm::llc_misses).caveats |= mm::caveat::narrowed;
    edit(r, mm::dtlb_misses).caveats |= mm::caveat::unproven_zero;
    edit(r, mm::itlb_misses).set_absent(no_pmu);
    detail::count_data& split = edit(r, mm::instructions);
    split.shares[0] = {"Big", nullptr, 1'500'000};
    split.shares[1] = {"Little", nullptr, 500'000};
    split.split_known = true;
    return r;
}

inline mm::reading repeated() {
    mm::reading r = simulated({{mm::l1d_misses, 1'000}, {mm::l2_misses, 250}});
    detail::data_of(r).run = {.runs = 5, .passes = 1};
    detail::count_data& data = edit(r, mm::l1d_misses);
    data.runs = edit(r, mm::l2_misses).runs = 5;
    data.min = 990;
    data.max = 1'040;
    data.floor = 3;
    data.has_floor = true;
    return r;
}

// Three counted calls of 10 items, and one that was not counted.
inline mm::tally probes() {
    mm::tally sums{"probe", {.histogram = true}};
    detail::tally_store& store = *detail::data_of(sums);
    mm::reading shape = hardware({{mm::l1d_misses, 0}, {mm::instructions, 0}});
    for (const mm::count& each : shape) edit(shape, each.event()).planned = true;
    detail::tally_slot& slot = *store.slot_for(detail::group_id::none, detail::data_of(shape));
    for (const std::uint64_t misses : {10U, 20U, 30U}) {
        const detail::differences counted = {misses, 1'000};
        slot.sums.add_call(counted, 10);
    }
    store.uncounted.add(shared, 10);
    return sums;
}

// What version_1.json and version_1.csv hold.
inline mm::report one_of_each() {
    return mm::report{}
        .add("troubled", troubled(), 100)
        .add("repeated", repeated())
        .add(probes())
        .add(mm::tally{"idle"});
}

}  // namespace samples
