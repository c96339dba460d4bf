#pragma once

#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/measure/call_sums.hpp>
#include <missmeter/detail/perf/engine.hpp>

// Scopes and regions over more events than there are counters. The kernel would rotate the counters in
// mid-call and leave every count partial. Here they change between calls, so each call is counted exactly,
// for some of the events.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason turn_ended{
    "turn_ended", "the counters passed to other events during a call, as there are too few for all",
    "Ask for fewer events, or measure no call that has very many measured calls within it."};
}

MISSMETER_DETAIL_BEGIN_COLD

// The events of a blank reading that another set of counters could count.
inline event_set waiting_for_a_counter(const reading& blank) noexcept {
    event_set events = 0;
    for (std::size_t i = 0; i < blank.size(); ++i) {
        if (counts_of(blank)[i].missing.is(reasons::no_free_counter)) events |= event_set{1} << i;
    }
    return events;
}

// An engine for each turn. All have the same events in the same order, and count as many of them as fit.
struct turn_list {
    struct turn {
        perf::engine* counters = nullptr;
        event_set own = 0;  // the events that it was opened for
        event_set missed = 0;
    };

    // Opens the turns on the calling thread. Each event gets its best recipe, as it need not share one pass.
    turn_list(const reading& crowded, const group_options& how) noexcept
        : blank(crowded), what{{}, data_of(crowded).group_mode, narrowing::last_resort, ~event_set{0}} {
        for (const count& each : crowded) what.events.push_back(each.event());
        while (what.first != 0 && add_turn(how)) what.first = waiting_for_a_counter(blank);
        for (turn& each : turns) {
            for (std::size_t i = 0; i < blank.size(); ++i) {
                const count_data& wanted = counts_of(blank)[i];
                const count_data& opened = counts_of(each.counters->blank())[i];
                if (wanted.planned != opened.planned || wanted.shares[0].defined != opened.shares[0].defined)
                    each.missed |= event_set{1} << i;
            }
        }
    }
    turn_list(const turn_list&) = delete;
    ~turn_list() {
        for (const turn& each : turns) delete each.counters;
    }

    // False if the new engine counts none of the events that are still waiting.
    bool add_turn(const group_options& how) noexcept {
        turn added{new (std::nothrow) perf::engine(what, how)};
        for (std::size_t i = 0; added.counters != nullptr && i < added.counters->blank().size(); ++i) {
            if (!has_event(what.first, i)) continue;
            counts_of(blank)[i] = counts_of(added.counters->blank())[i];
            if (counts_of(blank)[i].planned) added.own |= event_set{1} << i;
        }
        if (added.own != 0 && turns.push_back(added)) return true;
        delete added.counters;
        return false;
    }

    bounded_vector<turn, max_events> turns;
    reading blank;  // an event is planned if any turn counts it
    request what;
};

MISSMETER_DETAIL_END_COLD

// Says whether a thread may change turns, which costs every call that is open on it. So turns change between
// its outermost calls, unless one of those is so long that the calls within it would never have their turn.
struct open_calls {
    const void* owner = nullptr;  // of the outermost call; null if none is open that has anything to lose
    std::uint64_t outermost = 0;
    std::uint64_t within = 0;  // the calls that have begun inside that one
    std::uint64_t patience = 32;

    bool allow_a_change() const noexcept { return owner == nullptr || within >= patience; }

    // Returns a number for an outermost call, and otherwise 0.
    std::uint64_t begin(const void* caller) noexcept {
        ++within;
        if (owner != nullptr) return 0;
        owner = caller;
        within = 0;
        return ++outermost;
    }
    void end(std::uint64_t call) noexcept {
        if (call == outermost) owner = nullptr;
        // The call was interrupted and yet has ended, so more like it may come. Wait longer for those.
        if (call != outermost && call != 0) patience = std::min(patience * 4, std::uint64_t{1} << 40U);
    }
};

inline constinit thread_local open_calls the_open_calls;

// The hardware engine, with turns for the scopes and regions that need them.
class turn_taking_engine : public perf::engine {
  public:
    struct mark : perf::engine::mark {
        const turn_list::turn* turn;
        std::uint64_t changes;  // of turn, before the call
        std::uint64_t number;   // from open_calls
    };

    MISSMETER_DETAIL_COLD turn_taking_engine(const request& what, const group_options& how) noexcept
        : perf::engine(what, how),
          force_read_(how.force_read),
          needs_turns_(how.covers == this_thread && waiting_for_a_counter(blank()) != 0) {}
    turn_taking_engine(const turn_taking_engine&) = delete;
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the base only has the same name
    MISSMETER_DETAIL_COLD ~turn_taking_engine() { delete list_; }

    // Only a thread's own counters can be handed on between calls.
    bool needs_turns() const noexcept { return needs_turns_; }
    // The blank reading of calls in turns, or null if there are no turns. The first call opens them, so a
    // group that has no scope never pays for them.
    const reading* open_turns() noexcept {
        if (!needs_turns_ || !usable_here()) return nullptr;
        if (list_ == nullptr) list_ = new (std::nothrow) turn_list(blank(), {.force_read = force_read_});
        return list_ != nullptr && !list_->turns.empty() ? &list_->blank : nullptr;
    }

    // Begins a call that will be added to `sums`, in a turn that keeps their events level. A caller that may
    // have dropped calls without leave_turn says when none of its own is open.
    [[gnu::noinline]] void enter_turn(mark& start, const call_sums& sums, bool none_is_open) noexcept {
        open_calls& others = the_open_calls;
        if (none_is_open && others.owner == this) others.owner = nullptr;
        // Groups with the same events share their counters, so another one may have changed the turn.
        const auto& turns = list_->turns;
        for (std::size_t i = 0; i < turns.size() && turns[current_].counters->is_paused(); ++i) {
            if (!turns[i].counters->is_paused()) current_ = i;
        }
        if (const std::size_t next = others.allow_a_change() ? turn_for(sums.live()) : current_;
            next != current_) {
            current_ = next;
            ++changes_;
            changed_at_ = os::read_clock_unfenced();
            others.owner = nullptr;
        }
        start.turn = &turns[current_];
        start.changes = changes_;
        start.number = others.begin(this);
        start.turn->counters->enter(start);  // which takes the PMU from the last turn
    }

    // As leave(). Any thread may try it.
    [[gnu::noinline]] const reason* leave_turn(const mark& start, call_sums& sums,
                                               differences& counted) noexcept {
        const reason* const why = start.turn->counters->leave(start, counted);
        if (!usable_here()) return why;
        the_open_calls.end(start.number);
        if (start.changes != changes_) return &reasons::turn_ended;
        for (event_set rest = start.turn->missed; rest != 0; rest &= rest - 1)
            counted[std::countr_zero(rest)] = 0;
        if (why == nullptr) sums.miss_events(start.turn->missed);
        return why;
    }

  private:
    // A change costs system calls, so the current turn may get ahead of the one that has missed most calls:
    // by a quarter of that one's calls, and by at most 512 calls or 10 ms.
    std::size_t turn_for(const call_totals& sums) const noexcept {
        const auto calls_missed_by = [&](std::size_t turn) {
            std::uint64_t most = 0;
            for (event_set rest = list_->turns[turn].own; rest != 0; rest &= rest - 1)
                most = std::max(most, sums.further[std::countr_zero(rest)].missed_calls.value);
            return most;
        };
        std::size_t behind = current_;
        const std::uint64_t missed_by_current = calls_missed_by(current_);
        std::uint64_t most_missed = missed_by_current;
        for (std::size_t i = 0; i < list_->turns.size(); ++i) {
            if (const std::uint64_t missed = calls_missed_by(i); missed > most_missed)
                behind = i, most_missed = missed;
        }
        const std::uint64_t served = sums.calls() - most_missed;
        const bool recent =
            os::read_clock_unfenced() - changed_at_ < 100 * os::ticks_within_100_microseconds();
        const std::uint64_t limit = std::min<std::uint64_t>(served / 4, recent ? 512 : 3);
        // The lead varies, so that the turns do not keep step with a loop.
        const std::uint64_t lead = limit - (served * 0x9e37'79b9'7f4a'7c15U >> 40U) % (limit / 2 + 1);
        return most_missed - missed_by_current > lead ? behind : current_;
    }

    const bool force_read_;
    const bool needs_turns_;
    turn_list* list_ = nullptr;
    std::size_t current_ = 0;
    std::uint64_t changes_ = 0;
    std::uint64_t changed_at_ = 0;
};

}  // namespace missmeter::detail
