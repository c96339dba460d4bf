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

// Folds the runs of one region into one reading. Each count is the median of the runs that counted it
// completely, and keeps their extremes; with no such run it is the one that saw most.
class repeats {
  public:
    explicit repeats(std::size_t runs) noexcept : runs_(runs) {}
    repeats(const repeats&) = delete;
    repeats& operator=(const repeats&) = delete;
    ~repeats() { delete[] values_; }

    void add(const reading& run) noexcept {
        reading_data& so_far = data_of(folded_);
        if (so_far.run.runs == 0) {
            folded_ = run;
            if (runs_ > 1) values_ = new (std::nothrow) std::uint64_t[runs_ * run.size()];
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

    reading result() noexcept {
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
    for (const count& each : result) {
        if (data_of(each).missing.is(reasons::no_free_counter)) events.push_back(each.event());
    }
    return events;
}

inline void add_pass(reading& result, const reading& pass) noexcept {
    reading_data& data = data_of(result);
    ++data.run.passes;
    for (count& each : data.counts) {
        if (data_of(each).missing.is(reasons::no_free_counter)) each = pass[each.event()];
    }
}

inline namespace MISSMETER_DETAIL_BUILD {

#ifdef MISSMETER_DISABLE

inline void begin_scope(scope_data& /*call*/, const group_data& /*group*/, tally_store* /*store*/,
                        std::uint64_t /*items*/) noexcept {}
inline void end_scope(scope_data& /*call*/) noexcept {}

#else

// This is apart from find_slot, whose stack frame a reading would make large.
MISSMETER_DETAIL_COLD inline tally_slot* slot_without_engine(const scope_data& call) noexcept {
    return call.store->slot_for(group_id::none, empty_reading(why_no_engine(*call.group)));
}

// Null if this call is not to be measured.
// With `in_turns`, that is the shape of the call, which then has no short cut.
inline tally_slot* find_slot(scope_data& call, const reading* in_turns) noexcept {
    call.skipped_in = nullptr;
    if (call.store == nullptr) return nullptr;
    const engine* const counters = engine_of(*call.group);
    tally_slot* const slot =
        counters != nullptr
            ? call.store->slot_for(call.group->id, in_turns != nullptr ? *in_turns : counters->blank())
            : slot_without_engine(call);
    if (slot == nullptr) return nullptr;
    if (slot->calls_to_skip != 0) {
        --slot->calls_to_skip;
        call.skipped_in = slot;
        return nullptr;
    }
    slot->calls_to_skip = call.store->options().sample_every - 1;
    // Only the group's own thread may open this short cut, because a slot has one writer.
    if (slot->calls_to_skip == 0 && counters != nullptr && counters->usable_here() && in_turns == nullptr)
        slot->open_short_cut(call.group->id);
    return slot;
}

#if MISSMETER_DETAIL_HAS_PMU

inline void begin_scope_in_turn(scope_data& call, turns& counters) noexcept {
    call.slot = find_slot(call, &counters.blank());
    call.start.group = call.slot != nullptr ? group_id::taking_turns : group_id::none;
    call.turns_of = call.group->id;
    if (call.slot != nullptr) counters.enter(call.slot->sums, mark_in(call.start), call.turn);
}

[[gnu::noinline]] inline void end_scope_in_turn(const scope_data& call) noexcept {
    differences counted;
    const reason* why = engine_of(*call.group)->open_turns().leave(mark_in(call.start), call.turn, counted);
    if (why == nullptr && !call.slot->sums.make_room_for_turns()) why = &reasons::out_of_memory;
    if (why != nullptr) return call.store->uncounted.add(*why, call.items);
    call.slot->sums.add_turn(counted, call.items, call.turn.missed, [] {});
}

#endif

[[gnu::noinline]] inline void begin_scope_slowly(scope_data& call) noexcept {
#if MISSMETER_DETAIL_HAS_PMU
    if (engine* const crowded = engine_of(*call.group)) {
        if (turns* const counters = crowded->in_turns()) return begin_scope_in_turn(call, *counters);
    }
#endif
    call.slot = find_slot(call, nullptr);
    engine* const counters = call.slot != nullptr ? engine_of(*call.group) : nullptr;
    call.start.group = counters != nullptr ? call.group->id : group_id::none;
    if (counters != nullptr) counters->enter(mark_in(call.start));
}

MISSMETER_DETAIL_INLINE void begin_scope(scope_data& call, const group_data& group, tally_store* store,
                                         std::uint64_t items) noexcept {
    const group_id id = group.id;
    engine* const counters = engine_of(group);
    call.group = &group;
    call.store = store;
    call.items = items;
    if (store == nullptr || !store->first().is_short_cut_for(id)) [[unlikely]]
        return begin_scope_slowly(call);
    call.slot = &store->first();
    call.start.group = id;
#if MISSMETER_DETAIL_HAS_PMU
    if (counters->try_to_enter(mark_in(call.start))) [[likely]]
        return;
#endif
    counters->enter(mark_in(call.start));
}

// For a call that the group's own engine did not begin.
[[gnu::noinline]] inline void end_other_scope(const scope_data& call) noexcept {
#if MISSMETER_DETAIL_HAS_PMU
    if (call.start.group == group_id::taking_turns && call.turns_of == call.group->id)
        return end_scope_in_turn(call);
#endif
    if (call.store == nullptr) return;
    if (call.slot != nullptr) {
        call.store->uncounted.add(
            engine_of(*call.group) != nullptr ? reasons::moved_from : why_no_engine(*call.group), call.items);
    } else if (call.skipped_in == nullptr) {
        call.store->uncounted.add(reasons::out_of_memory, call.items);
    } else if (call.skipped_in->writer != calling_writer()) {
        call.store->uncounted.add(reasons::foreign_thread, call.items);
    } else {
        call.skipped_in->sums.skip_call(call.items);
    }
}

[[gnu::noinline]] inline void end_scope_slowly(scope_data& call) noexcept {
    engine& counters = *engine_of(*call.group);
    differences counted;
    if (const reason* const why = counters.leave(mark_in(call.start), counted)) [[unlikely]]
        return call.store->uncounted.add(*why, call.items);
    call.slot->sums.add_call(counted, call.items);
    call.slot->sums.note_shared_work(counters.shared_work());
}

// Every call in here is a tail call, so that the fast path need not save registers.
MISSMETER_DETAIL_INLINE void end_scope(scope_data& call) noexcept {
    if (call.start.group != call.group->id) [[unlikely]]
        return end_other_scope(call);
#if MISSMETER_DETAIL_HAS_PMU
    {
        differences counted;
        if (engine_of(*call.group)->try_to_leave(mark_in(call.start), counted)) [[likely]]
            return call.slot->sums.add_call(counted, call.items);
    }
#endif
    end_scope_slowly(call);
}

#endif

// This runs the code around a bracket once, so that its page faults are not counted in the user's first
// region.
MISSMETER_DETAIL_COLD inline void rehearse(const group& counters) noexcept {
    delete new (std::nothrow) reading(counters.since(counters.now()));
#if MISSMETER_DETAIL_HAS_PMU
    if (engine_of(data_of(counters))->needs_turns()) return;  // a scope would open them
#endif
    auto* const store = new (std::nothrow) tally_store({});
    for (int call = 0; call < 2; ++call) {
        scope_data scope;
        begin_scope(scope, data_of(counters), store, 0);
        end_scope(scope);
    }
    delete store;
}

template <class Events>
void open([[maybe_unused]] group& counters, [[maybe_unused]] const Events& events,
          [[maybe_unused]] const group_options& options) noexcept {
#if MISSMETER_DETAIL_COUNTS
    group_data& data = data_of(counters);
    data = {new (std::nothrow) engine(request{events, mode_of(options)}, options), group_id::without_engine,
            &reasons::out_of_memory};
    if (data.counters == nullptr) return;
    data.id = group_id{os::owner::calling_thread().new_serial()};
    if constexpr (!MISSMETER_DETAIL_TRACES) rehearse(counters);
#endif
}

// For a snapshot of another group. With `restart`, that becomes one of this group.
MISSMETER_DETAIL_COLD inline reading refusal_by(const group_data& group, snapshot_data* restart) noexcept {
    reading result = engine_of(group)->blank();
    make_absent(result, reasons::foreign_snapshot);
    if (restart != nullptr) {
        restart->group = group.id;
        engine_of(group)->begin(mark_in(*restart));
    }
    return result;
}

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
    std::size_t asked = options.allow_passes || options.repeats > 1 ? events.size() : 0;
    for (event_list rest = crowded_out(result); !rest.empty() && rest.size() < asked;
         rest = crowded_out(result)) {
        asked = rest.size();
        add_pass(result, run_pass(rest, options, region));
    }
    return result;
}

MISSMETER_DETAIL_INLINE reading measure_region(const event_list& events, const measure_options& options,
                                               region_ref region) {
    if (options.repeats >= 1 && options.repeats <= max_repeats) return run_passes(events, options, region);
    return refused_reading(events, mode_of({.kernel = options.kernel}), reasons::bad_repeats);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

namespace missmeter {
inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group() noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, headline_events(), {});
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group(std::initializer_list<event> events,
                                                           const group_options& options) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, events, options);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE group::group(const event_list& events,
                                                           const group_options& options) noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::open(*this, events, options);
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
    detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return detail::empty_reading(why_no_engine(data_));
    if (start.data_.group != data_.id) return refusal_by(data_, nullptr);
    return counters->since_call(mark_in(start.data_));
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE snapshot group::now() const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    snapshot start;
    start.data_.group = data_.id;
    if (detail::engine* const counters = engine_of(data_)) counters->begin(mark_in(start.data_));
    return start;
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE reading group::since(const snapshot& start) const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return detail::empty_reading(why_no_engine(data_));
    if (start.data_.group != data_.id) return refusal_by(data_, nullptr);
    return counters->since(mark_in(start.data_));
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE reading group::lap(snapshot& start) const noexcept {
    [[maybe_unused]] const detail::untraced bookkeeping;
    detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return detail::empty_reading(why_no_engine(data_));
    if (start.data_.group != data_.id) return refusal_by(data_, &start.data_);
    return counters->lap(mark_in(start.data_));
}

MISSMETER_DETAIL_INLINE group::operator bool() const noexcept {
    const detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return false;
    const reading& blank = counters->blank();
    return detail::data_of(blank).lists_all_events() &&
           std::all_of(blank.begin(), blank.end(), detail::is_planned);
}

MISSMETER_DETAIL_INLINE bool group::counts(const event& e) const noexcept {
    const detail::engine* const counters = engine_of(data_);
    return counters != nullptr && detail::is_planned(counters->blank()[e]);
}

MISSMETER_DETAIL_INLINE std::string group::why() const {
    const detail::engine* const counters = engine_of(data_);
    if (counters == nullptr) return detail::cause(why_no_engine(data_)).text();
    const reading& blank = counters->blank();
    const count* const gap = std::find_if_not(blank.begin(), blank.end(), detail::is_planned);
    if (gap != blank.end()) return gap->why();
    return *this ? std::string() : detail::cause(*detail::data_of(blank).unlisted).text();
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
