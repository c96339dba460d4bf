#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/measure/call_sums.hpp>
#if MISSMETER_DETAIL_TRACES
#include <missmeter/detail/trace/engine.hpp>
#elif MISSMETER_DETAIL_COUNTS
#include <missmeter/detail/measure/turns.hpp>
#include <missmeter/detail/perf/trial_engine.hpp>
#endif

// The one place that picks an engine. Every engine has the members of idle_engine, which describes them.
namespace missmeter::detail {
inline namespace MISSMETER_DETAIL_BUILD {

// Runs regions and counts nothing. A real engine can be neither copied nor moved.
class idle_engine {
  public:
#ifdef MISSMETER_DISABLE
    static constexpr reason why{"disabled", "this code was built with MISSMETER_DISABLE",
                                "Build it without that macro."};
#else
    static constexpr reason why{"unsupported_platform", "counting is unavailable on this platform",
                                "Run on 64-bit Linux, on x86-64 or arm64."};
#endif

    // One end of a region. It is trivial, and means something only to the engine that wrote it.
    struct mark {};

    idle_engine(const request& /*what*/, const group_options& /*how*/) noexcept {}

    // Whether the calling thread may begin and end regions.
    static bool usable_here() noexcept { return false; }
    // It says which counts are planned, and why the others are not.
    static const reading& blank() noexcept {
        static const reading empty = empty_reading(why);
        return empty;
    }
    static read_path path() noexcept { return read_path::none; }
    static cause why_not_direct() noexcept { return why; }

    static void begin(mark& /*start*/) noexcept {}
    static reading since(const mark& /*start*/) noexcept { return blank(); }
    // The same after a callable, which a model must have seen all the work of.
    static reading since_call(const mark& /*start*/) noexcept { return blank(); }
    // since() and begin() in one, so that nothing falls between the two regions.
    static reading lap(mark& /*start*/) noexcept { return blank(); }

    // A scope's cheaper begin and since. leave returns why the call was not counted completely, or else
    // null, having stored a difference for each count of blank() (0 for those that are not planned).
    static void enter(mark& /*start*/) noexcept {}
    static const reason* leave(const mark& /*start*/, differences& /*counted*/) noexcept { return &why; }
    // After a call that was counted: why others may have done part of its work, or null.
    static const reason* shared_work() noexcept { return nullptr; }

    // Only a trial_engine has the rest. This brackets a call for mm::measure: it first makes the caches cold
    // if asked, and also reports the floor of each count and the region's page faults.
    template <class Region>
    static reading trial(const Region& region, start /*caches*/) {
        region();
        return blank();
    }
    // After the last trial: makes absent each zero that may come from a dead counter.
    static void verify_counters(reading& /*result*/) noexcept {}
};

// An engine is a class, so that the public headers can declare it.
#if MISSMETER_DETAIL_HAS_PMU
using trial_engine = perf::trial_engine;
struct engine final : turn_taking_engine {
    using turn_taking_engine::turn_taking_engine;
};
#else
#if MISSMETER_DETAIL_TRACES
using trial_engine = sim::engine;
#else
using trial_engine = idle_engine;
#endif
// Only hardware has a path that calls no function, or counters that run short.
struct engine final : trial_engine {
    using trial_engine::trial_engine;
    static bool try_to_enter(mark& /*start*/) noexcept { return false; }
    static bool try_to_leave(const mark& /*start*/, differences& /*counted*/) noexcept { return false; }
    static bool needs_turns() noexcept { return false; }
    static const reading* open_turns() noexcept { return nullptr; }
    static void enter_turn(mark& /*start*/, const call_sums& /*sums*/, bool /*none_is_open*/) noexcept {}
    static const reason* leave_turn(const mark&, call_sums&, differences&) noexcept { return nullptr; }
};
#endif

template <class Storage>
MISSMETER_DETAIL_HOT inline auto& mark_in(Storage& start) noexcept {
    static_assert(sizeof(engine::mark) <= sizeof(Storage));
    using mark = std::conditional_t<std::is_const_v<Storage>, const engine::mark, engine::mark>;
    return *std::launder(reinterpret_cast<mark*>(&start));
}

MISSMETER_DETAIL_HOT inline void enter_call(engine& counters, engine::mark& start) noexcept {
    if (!counters.try_to_enter(start)) [[unlikely]]
        counters.enter(start);
}

// Ends the call of a scope or a region. Returns why it was not counted; or else null, and `sums` then await
// it.
MISSMETER_DETAIL_HOT inline const reason* leave_call(engine& counters, const engine::mark& start,
                                                     bool in_turn, call_sums& sums,
                                                     differences& counted) noexcept {
    const reason* const why =
        in_turn ? counters.leave_turn(start, sums, counted) : counters.leave(start, counted);
    if (why == nullptr) sums.note_shared_work(counters.shared_work());
    return why;
}

// A group has no engine once it has been moved from, or in a build that counts nothing.
#if MISSMETER_DETAIL_COUNTS
inline constexpr group_data moved_from_group{nullptr, group_id::without_engine, &reasons::moved_from};
MISSMETER_DETAIL_HOT inline engine* engine_of(const group_data& group) noexcept { return group.counters; }
inline const reason& why_no_engine(const group_data& group) noexcept { return *group.why_none; }
#else
inline constexpr group_data moved_from_group{};
inline engine* engine_of(const group_data& /*group*/) noexcept { return nullptr; }
inline const reason& why_no_engine(const group_data& /*group*/) noexcept { return engine::why; }
#endif

MISSMETER_DETAIL_HOT inline void take(snapshot_data& start, const group_data& group) noexcept {
    if (engine_of(group) == nullptr) return;
    start.group = group.id;
    engine_of(group)->begin(mark_in(start.mark));
}
MISSMETER_DETAIL_HOT inline bool took(const group_data& group, const snapshot_data& start) noexcept {
    return MISSMETER_DETAIL_COUNTS && start.group == group.id;
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail
