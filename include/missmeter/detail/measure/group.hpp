#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/tally_store.hpp>

// Defines groups, scopes and mm::measure, on whichever engine the build has.
namespace missmeter::detail {

inline constexpr int max_repeats = 10'000;

namespace reasons {
inline constexpr reason bad_repeats{"bad_repeats",
                                    "the region was not run, as .repeats must be from 1 to 10,000",
                                    "Correct the option.", origin::program};
}

MISSMETER_DETAIL_BEGIN_COLD

// Folds the runs of one region into one reading. Each count is the median of the runs that counted it
// completely, and keeps their extremes; with no such run it is the one that saw most.
class repeats {
  public:
    explicit repeats(std::size_t runs) noexcept : runs_(runs) {}
    repeats(const repeats&) = delete;
    ~repeats() { delete[] values_; }

    void add(const reading& run) noexcept {
        reading_data& so_far = data_of(folded_);
        const reading_data& latest = data_of(run);
        if (so_far.run.runs == 0) {
            so_far = latest;
            if (runs_ > 1) values_ = new (std::nothrow) std::uint64_t[runs_ * run.size()];
        }
        if (++so_far.run.runs > 1) so_far.counts.threads = 0;
        so_far.miss_log = latest.miss_log;
        so_far.run.page_faults = std::max(so_far.run.page_faults, latest.run.page_faults);
        so_far.run.copied_by_kernel = std::max(so_far.run.copied_by_kernel, latest.run.copied_by_kernel);
        for (std::size_t i = 0; i < run.size() && i < folded_.size() && values_ != nullptr; ++i) {
            const count_data& seen = latest[i];
            count_data& best = so_far[i];
            if (seen.complete()) {
                values_[i * runs_ + complete_[i]++] = seen.value;
                caveats_[i] |= seen.caveats;
            }
            // A partial run is a lower bound: one above every complete run must still widen the spread.
            highest_[i] = std::max(highest_[i], seen.value);
            if (seen.state > best.state || (seen.state == best.state && seen.value > best.value)) best = seen;
        }
    }

    reading result() noexcept {
        if (runs_ > 1 && values_ == nullptr) make_absent(folded_, reasons::out_of_memory);
        for (std::size_t i = 0; i < folded_.size(); ++i) {
            if (complete_[i] == 0) continue;
            std::uint64_t* const values = &values_[i * runs_];
            std::sort(values, values + complete_[i]);
            count_data& median = counts_of(folded_)[i];
            median.runs = complete_[i];
            median.min = values[0];
            median.value = values[complete_[i] / 2];
            median.max = highest_[i];
            median.caveats = caveats_[i];
            // One complete run that counted proves the counter. A partial one may have had a silent part.
            if (values[complete_[i] - 1] != 0) median.set_caveat(caveat::unproven_zero, false);
            median.split_known = false;
        }
        return folded_;
    }

  private:
    std::size_t runs_;
    reading folded_;
    std::uint64_t* values_ = nullptr;  // a row of runs_ for each event
    std::uint32_t complete_[max_events] = {};
    std::uint64_t highest_[max_events] = {};
    caveat_set caveats_[max_events];  // on a hybrid CPU, they depend on where a run took place
};

// The events that a further pass could count.
inline event_list crowded_out(const reading& result) noexcept {
    event_list events;
    for (const count_data& each : counts_of(result)) {
        if (each.missing.is(reasons::no_free_counter)) events.push_back(each.counted);
    }
    return events;
}

inline namespace MISSMETER_DETAIL_BUILD {

inline reading run_pass(const event_list& events, const measure_options& options, region_ref region) {
    const group_options how{options.kernel, options.force_read, options.covers, options.model};
    const bool more_passes = options.allow_passes || options.repeats > 1;
    trial_engine counters({events, mode_of(how), more_passes ? narrowing::last_resort : narrowing::allowed},
                          how);
    repeats runs(static_cast<std::size_t>(options.repeats));
    for (int run = 0; run < options.repeats; ++run) {
        if (options.set_up) region_ref::to(options.set_up)();
        runs.add(counters.trial(region, options.start));
    }
    reading result = runs.result();
    counters.verify_counters(result);
    return result;
}

inline reading run_passes(const event_list& events, const measure_options& options, region_ref region) {
    reading result = run_pass(events, options, region);
    procedure& run = data_of(result).run;
    run.passes = 1;
    run.start = options.start;
    run.nothing_warmed = result.simulated() && options.start == start::warm && !options.set_up;
    for (std::size_t asked = events.size(); options.allow_passes || options.repeats > 1; ++run.passes) {
        const event_list rest = crowded_out(result);
        if (rest.empty() || rest.size() >= std::exchange(asked, rest.size())) break;
        const reading pass = run_pass(rest, options, region);
        for (count& each : data_of(result).counts) {
            if (data_of(each).missing.is(reasons::no_free_counter)) each = pass[each.event()];
        }
    }
    return result;
}

MISSMETER_DETAIL_INLINE reading measure_region(const event_list& events, const measure_options& options,
                                               region_ref region) {
    if (options.repeats >= 1 && options.repeats <= max_repeats) return run_passes(events, options, region);
    return refused_reading(events, mode_of({.kernel = options.kernel}), reasons::bad_repeats);
}

#if MISSMETER_DETAIL_COUNTS
inline void open(group& counters, const request& what, const group_options& how) noexcept {
    group_data& data = data_of(counters);
    data = {new (std::nothrow) engine(what, how), group_id::without_engine, &reasons::out_of_memory};
    if (data.counters == nullptr) return;
    data.id = group_id{os::owner::calling_thread().new_serial()};
    if (MISSMETER_DETAIL_TRACES) return;

    // Run the code around a bracket once, so that its page faults are not counted in the user's first region.
    delete new (std::nothrow) reading(counters.since(counters.now()));
    if (data.counters->needs_turns()) return;  // a scope would open them
    auto* const store = new (std::nothrow) tally_store({});
    for (int call = 0; call < 2; ++call) {
        scope_data scope;
        begin_scope(scope, data, store, 0);
        end_scope(scope);
    }
    delete store;
}
#endif

// For a snapshot that the group's engine did not take. With `restart`, that becomes one of this group.
inline reading refusal_by(const group_data& group, snapshot_data* restart = nullptr) noexcept {
    const engine* const counters = engine_of(group);
    reading result = counters != nullptr ? counters->blank() : empty_reading(why_no_engine(group));
    make_absent(result, reasons::foreign_snapshot);
    if (restart != nullptr) take(*restart, group);
    return result;
}

// This is apart from begin_scope_slowly, whose stack frame a reading would make large.
MISSMETER_DETAIL_COLD inline tally_slot* slot_without_engine(const group_data& group,
                                                             tally_store& store) noexcept {
    const reading refusal = refusal_by(group);
    return store.slot_for(group_id::none, data_of(refusal));
}

}  // namespace MISSMETER_DETAIL_BUILD
MISSMETER_DETAIL_END_COLD

inline namespace MISSMETER_DETAIL_BUILD {

#if !MISSMETER_DETAIL_COUNTS
inline void open(group& /*counters*/, const request& /*what*/, const group_options& /*how*/) noexcept {}
#endif

#ifdef MISSMETER_DISABLE

inline void begin_scope(scope_data& /*call*/, const group_data& /*group*/, tally_store* /*store*/,
                        std::uint64_t /*items*/) noexcept {}
inline void end_scope(scope_data& /*call*/) noexcept {}

#else

// Marks a call that began in one of a group's turns, and not on its own counters.
inline group_id turn_of(group_id group) noexcept { return group_id{~static_cast<std::uint64_t>(group)}; }

[[gnu::noinline]] inline void begin_scope_slowly(scope_data& call) noexcept {
    call.start.group = group_id::none;
    if (call.store == nullptr) return;
    const group_id id = call.group->id;
    engine* const counters = engine_of(*call.group);
    const reading* const in_turns =
        counters != nullptr && counters->needs_turns() ? counters->open_turns() : nullptr;
    call.slot = counters != nullptr
                    ? call.store->slot_for(id, data_of(in_turns != nullptr ? *in_turns : counters->blank()))
                    : slot_without_engine(*call.group, *call.store);
    if (call.slot == nullptr) return;
    if (!call.slot->sums.is_due(call.store->options.sample_every)) {
        call.start.group = group_id::skipped_call;
    } else if (in_turns != nullptr) {
        call.start.group = turn_of(id);
        counters->enter_turn(mark_in(call.start.mark), call.slot->sums, false);
    } else if (counters != nullptr) {
        // Only the group's own thread may open the short cut, because a slot has one writer.
        if (call.store->options.sample_every == 1 && counters->usable_here())
            call.slot->short_cut.store(id, std::memory_order_relaxed);
        call.start.group = id;
        counters->enter(mark_in(call.start.mark));
    }
}

MISSMETER_DETAIL_INLINE void begin_scope(scope_data& call, const group_data& group, tally_store* store,
                                         std::uint64_t items) noexcept {
    const group_id id = group.id;
    engine* const counters = engine_of(group);
    call.group = &group;
    call.store = store;
    call.items = items;
    if (store == nullptr || store->first.short_cut.load(std::memory_order_relaxed) != id) [[unlikely]]
        return begin_scope_slowly(call);
    call.slot = &store->first;
    call.start.group = id;
    enter_call(*counters, mark_in(call.start.mark));
}

// For a call that the group's engine, if it has one by now, did not begin.
[[gnu::noinline]] inline void end_unmeasured_scope(const scope_data& call) noexcept {
    if (call.store == nullptr) return;
    const bool skipped = call.start.group == group_id::skipped_call;
    if (skipped && call.slot->writer == calling_writer()) return call.slot->sums.skip_call(call.items);
    const reason& why = call.slot == nullptr                ? reasons::out_of_memory
                        : skipped                           ? reasons::foreign_thread
                        : engine_of(*call.group) != nullptr ? reasons::moved_from
                                                            : why_no_engine(*call.group);
    call.store->uncounted.add(why, call.items);
}

// Returns the call if it was counted, and otherwise null. That spares end_scope a register to keep it in.
[[MISSMETER_DETAIL_OPAQUE]] inline const scope_data* leave_scope_slowly(const scope_data& call,
                                                                        differences& counted) noexcept {
    const bool in_turn = call.start.group != call.group->id;
    const reason* const why =
        leave_call(*engine_of(*call.group), mark_in(call.start.mark), in_turn, call.slot->sums, counted);
    if (why != nullptr) call.store->uncounted.add(*why, call.items);
    return why == nullptr ? &call : nullptr;
}

MISSMETER_DETAIL_INLINE void end_scope(scope_data& call) noexcept {
    differences counted;
    const scope_data* ended = &call;
    if (call.start.group != call.group->id ||
        !engine_of(*call.group)->try_to_leave(mark_in(call.start.mark), counted)) [[unlikely]] {
        if (call.start.group != call.group->id && call.start.group != turn_of(call.group->id))
            return end_unmeasured_scope(call);
        ended = leave_scope_slowly(call, counted);
        if (ended == nullptr) return;
    }
    ended->slot->sums.add_call(counted, ended->items);
}

#endif

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

namespace missmeter {
inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group() noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, {headline_events()}, {});
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group(std::initializer_list<event> events,
                                                           const group_options& options) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, {events, detail::mode_of(options)}, options);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group(const event_list& events,
                                                           const group_options& options) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, {events, detail::mode_of(options)}, options);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group(group&& other) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    data_ = std::exchange(other.data_, detail::moved_from_group);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group& group::operator=(group&& other) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    delete engine_of(std::exchange(data_, std::exchange(other.data_, detail::moved_from_group)));
    return *this;
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::~group() {
    [[maybe_unused]] const detail::untraced bookkeeping;
    delete engine_of(data_);
}

MISSMETER_DETAIL_INLINE reading group::run(detail::region_ref region) const {
    if constexpr (MISSMETER_DETAIL_COUNTS) region.rehearse();
    const snapshot start = now();
    region();
    // The region may have moved the group, or assigned to it.
    return took(data_, start.data_) ? engine_of(data_)->since_call(detail::mark_in(start.data_.mark))
                                    : refusal_by(data_);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE snapshot group::now() const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    snapshot start;
    take(start.data_, data_);
    return start;
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE reading group::since(const snapshot& start) const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    return took(data_, start.data_) ? engine_of(data_)->since(detail::mark_in(start.data_.mark))
                                    : refusal_by(data_);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE reading group::lap(snapshot& start) const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    return took(data_, start.data_) ? engine_of(data_)->lap(detail::mark_in(start.data_.mark))
                                    : refusal_by(data_, &start.data_);
}

MISSMETER_DETAIL_INLINE group::operator bool() const noexcept {
    const detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return false;
    bool all = detail::data_of(counters->blank()).lists_all_events();
    for (const count& each : counters->blank()) all &= detail::is_planned(each);
    return all;
}

MISSMETER_DETAIL_INLINE bool group::counts(const event& e) const noexcept {
    const detail::engine* const counters = engine_of(data_);
    return counters != nullptr && detail::is_planned(counters->blank()[e]);
}

MISSMETER_DETAIL_INLINE std::string group::why() const {
    const detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return detail::cause(why_no_engine(data_)).text();
    for (const count& each : counters->blank()) {
        if (!detail::is_planned(each)) return each.why();
    }
    return *this ? std::string() : detail::cause(*detail::data_of(counters->blank()).unlisted).text();
}

MISSMETER_DETAIL_INLINE read_path group::path() const noexcept {
    const detail::engine* const counters = engine_of(data_);
    return counters != nullptr ? counters->path() : read_path::none;
}

MISSMETER_DETAIL_INLINE std::string group::why_not_direct() const {
    const detail::engine* const counters = engine_of(data_);
    return (counters != nullptr ? counters->why_not_direct() : why_no_engine(data_)).text();
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter
