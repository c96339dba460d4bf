#pragma once

#include <missmeter/perf/open_group.hpp>
#include <missmeter/perf/sampler.hpp>
#include <missmeter/perf/sweep.hpp>

#if MISSMETER_DETAIL_LINUX

#include <new>
#include <utility>

namespace missmeter::detail::perf {

// The hardware engine. measure/idle_engine.hpp describes its members.
class engine {
  public:
    struct mark {
        std::uint64_t group = 0;
        sample lanes[max_lanes];
    };
    struct backstage {};
    static constexpr bool idle = false;

    engine(const request& what, const group_options& how) noexcept {
        const os::owner caller = os::owner::calling_thread();
        state_ = caller.exists() ? new (std::nothrow) state : nullptr;
        if (state_ == nullptr) {
            without_state_ = &reasons::out_of_memory;
            return;
        }
        open_group(state_->group, what, how, caller);
        hot_.owner = caller;
        hot_.id = caller.new_serial();
        find_short_cut();
    }
    engine(engine&& other) noexcept { swap(other); }
    engine& operator=(engine&& other) noexcept {
        engine(std::move(other)).swap(*this);
        return *this;
    }
    ~engine() { delete state_; }

    [[nodiscard]] MISSMETER_DETAIL_HOT std::uint64_t id() const noexcept { return hot_.id; }
    [[nodiscard]] bool usable_here() const noexcept { return hot_.owner.is_this_thread(); }
    [[nodiscard]] const reading& blank() const noexcept {
        if (state_ != nullptr) return state_->group.blank;
        static const reading moved_from = empty_reading(reasons::moved_from);
        static const reading out_of_memory = empty_reading(reasons::out_of_memory);
        return without_state_ == &reasons::moved_from ? moved_from : out_of_memory;
    }

    [[nodiscard]] read_path path() const noexcept {
        if (!counts_anything()) return read_path::none;
        if (!state_->reads_directly()) return read_path::read;
        return state_->group.first_core_lane == 0 ? read_path::direct : read_path::mixed;
    }
    [[nodiscard]] cause why_not_direct() const noexcept {
        if (counts_anything())
            return path() == read_path::mixed ? reasons::software_events : state_->group.why_not_direct;
        return blank().size() != 0 ? data_of(*blank().begin()).missing : *data_of(blank()).unlisted;
    }

    [[gnu::noinline]] void begin(mark& start) noexcept { begin(start, why_not_readable(), true); }
    [[nodiscard]] reading since(const mark& start) noexcept {
        reading result;
        mark end;
        finish(start, end, result);
        return result;
    }
    // since() and begin() in one, with nothing lost between the two regions.
    [[nodiscard]] reading lap(mark& start) noexcept {
        reading result;
        mark end;
        // A hybrid CPU's lanes must be sampled in nested order, and paused counters must be claimed again.
        if (finish(start, end, result) && state_->watches_others() && state_->group.core_lanes() < 2) {
            start = end;
        } else {
            begin(start);
        }
        return result;
    }

    [[gnu::noinline]] void enter(mark& start) noexcept {
        start.group = hot_.id;
        if (hot_.direct != nullptr && hot_.owner.is_this_thread() &&
            hot_.direct->try_directly(start.lanes[0]))
            return;
        enter_slowly(start);
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT const reason* leave(const mark& start,
                                                           std::uint64_t* differences) noexcept {
        const sample& from = start.lanes[0];
        if (__builtin_expect(hot_.direct == nullptr || !hot_.owner.is_this_thread() ||
                                 !hot_.direct->read_directly(differences) ||
                                 hot_.direct->lost_directly() != from.lost || start.group != hot_.id,
                             0)) {
            return leave_slowly(start, differences);
        }
        std::uint64_t any = 0;
        for (std::size_t i = 0; i < hot_.size; ++i) any |= differences[i] -= from.totals.values[i];
        return (any & lane::ran_backwards) == 0 ? nullptr : &reasons::ran_backwards;
    }

    template <class Region>
    reading measure(Region& region) {
        mark start;
        begin(start);
        region();
        return since(start);
    }

    template <class Region>
    reading trial(Region& region, start caches) {
        reading floor;
        reading result;
        mark start;
        mark end;
        const bool is_cold = caches == start::warm || !has_core_lanes() || state_->evict.run();
        std::uint64_t faults_before = 0;
        std::uint64_t faults_after = 0;
        // The first bracket brings back the library's own code and data, and takes its stack's page faults.
        begin(start);
        finish(start, end, floor);
        result = floor;
        const bool faults_known = os::thread_page_faults(faults_before);
        if (has_core_lanes()) state_->note_time();
        begin(start);
        finish(start, end, floor);

        begin(start);
        region();
        finish(start, end, result, &start);

        procedure& run = data_of(result).run;
        run.faults_known = faults_known && os::thread_page_faults(faults_after);
        run.page_faults = run.faults_known ? faults_after - faults_before : 0;
        add_floor(result, floor);
        if (!is_cold) make_absent(result, reasons::out_of_memory);
        return result;
    }

    // After the last trial: a zero stands only if its counters can be made to count.
    MISSMETER_DETAIL_COLD void vouch_for(reading& result) noexcept {
        bool doubtful = false;
        for (const count& each : result) doubtful = doubtful || data_of(each).unproven_zero;
        if (!doubtful) return;
        mark now;
        begin(now);
        static_cast<void>(state_->evict.run());
        begin(now);
        for (std::size_t event = 0; event < result.size(); ++event) {
            count_data& zero = data_of(data_of(result).counts[event]);
            if (!std::exchange(zero.unproven_zero, false)) continue;
            for (std::size_t i = state_->group.first_core_lane; i < state_->group.lanes.size(); ++i) {
                if (!state_->lane_ran[i] || state_->group.lanes[i].is_proven(event, &now.lanes[i])) continue;
                zero.set_absent(reasons::never_counted);
            }
        }
    }

  private:
    struct state : sampler {
        sweep evict;
        bool lane_ran[max_lanes] = {};  // in any trial
    };

    // All that a scope on the fast path reads of the engine: one cache line.
    struct hot_fields {
        os::owner owner;
        std::uint64_t id = 1;
        // Set when the events are exactly one set's members, in order; `direct` if that is read directly too.
        counter_set* only = nullptr;
        counter_set* direct = nullptr;
        std::size_t size = 0;
    };

    void swap(engine& other) noexcept {
        std::swap(hot_, other.hot_);
        std::swap(state_, other.state_);
        std::swap(without_state_, other.without_state_);
    }

    void find_short_cut() noexcept {
        const open_counters& group = state_->group;
        if (group.lanes.size() != 1 || state_->watches_others()) return;
        counter_set& counters = group.lanes[0].set->counters;
        bool one_to_one = counters.members().size() == group.blank.size();
        for (std::size_t i = 0; i < group.blank.size(); ++i) {
            one_to_one = one_to_one && group.lanes[0].members[i] == 1U << i;
        }
        if (!one_to_one) return;
        hot_.only = &counters;
        hot_.direct = state_->reads_directly() ? &counters : nullptr;
        hot_.size = group.blank.size();
    }

    [[nodiscard]] bool counts_anything() const noexcept {
        return state_ != nullptr && !state_->group.lanes.empty();
    }
    [[nodiscard]] bool has_core_lanes() const noexcept {
        return state_ != nullptr && state_->group.core_lanes() != 0;
    }

    [[nodiscard]] const reason* why_not_owner() const noexcept {
        if (hot_.owner.is_this_thread()) return nullptr;
        if (state_ == nullptr) return without_state_;
        return hot_.owner.is_this_process() ? &reasons::foreign_thread : &reasons::forked;
    }
    // A group that watches other threads may be read from any of them.
    [[nodiscard]] const reason* why_not_readable() const noexcept {
        const reason* const why = why_not_owner();
        return why == &reasons::foreign_thread && state_->watches_others() ? nullptr : why;
    }

    void begin(mark& start, const reason* refused, bool timed) noexcept {
        start.group = hot_.id;
        if (refused == nullptr) return state_->begin(start.lanes, timed);
        for (sample& each : start.lanes) each.fail(*refused);
    }

    // Whether `end` was sampled. `untimed` is `start` again, if it may borrow the time that was noted before
    // it.
    [[gnu::noinline]] bool finish(const mark& start, mark& end, reading& result,
                                  mark* untimed = nullptr) noexcept {
        const reason* refused = why_not_readable();
        if (refused == nullptr && start.group != hot_.id) refused = &reasons::foreign_snapshot;
        if (refused == nullptr) state_->end(start.lanes, end.lanes, true);
        result = blank();
        if (refused != nullptr) {
            make_absent(result, *refused);
            return false;
        }
        end.group = hot_.id;
        if (untimed != nullptr) state_->lend_time(untimed->lanes);
        const region_coverage covered(state_->group, start.lanes, end.lanes);
        fill_reading(result, state_->group, covered, start.lanes, end.lanes);
        for (std::size_t i = 0; i < state_->group.lanes.size() && untimed != nullptr; ++i) {
            state_->lane_ran[i] = state_->lane_ran[i] || covered.lane_ran(i);
        }
        return true;
    }

    static void add_floor(reading& result, const reading& floor) noexcept {
        for (std::size_t i = 0; i < result.size(); ++i) {
            count_data& counted = data_of(data_of(result).counts[i]);
            counted.has_floor = floor.begin()[i].complete();
            counted.floor = data_of(floor.begin()[i]).value;
        }
    }

    [[gnu::noinline]] void enter_slowly(mark& start) noexcept {
        if (hot_.only != hot_.direct && hot_.owner.is_this_thread() && !hot_.only->is_paused()) {
            return hot_.only->take_by_system_call(start.lanes[0]);
        }
        begin(start, why_not_owner(), false);
    }

    [[nodiscard, gnu::noinline]] const reason* leave_slowly(const mark& start,
                                                            std::uint64_t* differences) noexcept {
        if (const reason* const refused = why_not_owner()) return refused;
        if (start.group != hot_.id) return &reasons::moved_from;
        mark end;
        if (hot_.only != hot_.direct) {
            hot_.only->take_by_system_call(end.lanes[0]);
        } else {
            state_->end(start.lanes, end.lanes, false);
        }
        return fill_differences(differences, state_->group, start.lanes, end.lanes);
    }

    hot_fields hot_;
    state* state_ = nullptr;
    const reason* without_state_ = &reasons::moved_from;
};

}  // namespace missmeter::detail::perf

#endif
