#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/measure/bracket.hpp>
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
    static reading blank() noexcept { return empty_reading(why); }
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
    [[nodiscard]] static const reason* leave(const mark& /*start*/, differences& /*counted*/) noexcept {
        return &why;
    }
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

#if !MISSMETER_DETAIL_COUNTS
using chosen_engine = idle_engine;
using trial_engine = idle_engine;
#elif MISSMETER_DETAIL_TRACES
using chosen_engine = sim::engine;
using trial_engine = sim::engine;
#else
using chosen_engine = perf::engine;
using trial_engine = perf::trial_engine;
#endif

// A class, so that the public headers can declare it.
#if MISSMETER_DETAIL_HAS_PMU
struct engine final : chosen_engine {
    MISSMETER_DETAIL_COLD engine(const request& what, const group_options& how) noexcept
        : chosen_engine(what, how),
          force_read_(how.force_read),
          needs_turns_(how.covers == this_thread && waiting_for_a_counter(blank()) != 0) {}
    engine(const engine&) = delete;
    engine& operator=(const engine&) = delete;
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the base only has the same name
    ~engine() { delete turns_; }

    // Only a thread's own counters can be handed on between calls.
    bool needs_turns() const noexcept { return needs_turns_; }
    // What scopes and regions use in place of this engine; null if they need nothing else. The first call
    // opens the turns, so a group that has no scope never pays for them.
    turns* in_turns() noexcept {
        if (!needs_turns_ || !usable_here()) return nullptr;
        if (turns_ == nullptr) turns_ = new (std::nothrow) turns(blank(), {.force_read = force_read_});
        return turns_ != nullptr && turns_->size() != 0 ? turns_ : nullptr;
    }
    // For the end of a call that began in a turn. Any thread may try that.
    turns& open_turns() const noexcept { return *turns_; }

  private:
    const bool force_read_;
    const bool needs_turns_;
    turns* turns_ = nullptr;
};
#else
struct engine final : chosen_engine {
    using chosen_engine::chosen_engine;
};
#endif

static_assert(sizeof(engine::mark) <= sizeof(snapshot_data::mark));

MISSMETER_DETAIL_HOT inline engine::mark& mark_in(snapshot_data& start) noexcept {
    return *std::launder(static_cast<engine::mark*>(static_cast<void*>(start.mark)));
}
MISSMETER_DETAIL_HOT inline const engine::mark& mark_in(const snapshot_data& start) noexcept {
    return *std::launder(static_cast<const engine::mark*>(static_cast<const void*>(start.mark)));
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

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail
