#pragma once

#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/measure/call_sums.hpp>
#include <missmeter/detail/perf/engine.hpp>

#include <bit>

// Scopes and regions over more events than there are counters. The kernel would rotate the counters in
// mid-call and leave every count partial. Here they change between calls, so each call is counted exactly,
// for some of the events.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason turn_ended{
    "turn_ended", "the counters passed to other events during a call, as there are too few for all",
    "Ask for fewer events, or measure no call that has very many measured calls within it."};
}

// The events of a blank reading that another set of counters could count.
MISSMETER_DETAIL_COLD inline event_set waiting_for_a_counter(const reading& blank) noexcept {
    event_set events = 0;
    for (std::size_t i = 0; i < blank.size(); ++i) {
        if (data_of(blank.begin()[i]).missing.is(reasons::no_free_counter)) events |= event_set{1} << i;
    }
    return events;
}

// Says whether a thread may change turns, which costs every call that is open on it. So turns change between
// its outermost calls, unless one of those is so long that the calls within it would never have their turn.
class open_calls {
  public:
    static open_calls& on_this_thread() noexcept {
        static thread_local open_calls calls;
        return calls;
    }

    bool allow_a_change() const noexcept { return owner_ == nullptr || within_ >= patience_; }
    // After a change, no call that was open has anything more to lose.
    void forget() noexcept { owner_ = nullptr; }
    void forget_those_of(const void* owner) noexcept {
        if (owner_ == owner) forget();
    }

    // Returns a number for an outermost call, and otherwise 0.
    std::uint64_t begin(const void* owner) noexcept {
        ++within_;
        if (owner_ != nullptr) return 0;
        owner_ = owner;
        within_ = 0;
        return ++outermost_;
    }
    void end(std::uint64_t call) noexcept {
        if (call == outermost_) {
            forget();
        } else if (call != 0) {
            // The call was interrupted and yet has ended, so more like it may come. Wait longer for those.
            patience_ = std::min(patience_ * 4, std::uint64_t{1} << 40U);
        }
    }

  private:
    const void* owner_ = nullptr;  // of the outermost call; null if none is open
    std::uint64_t outermost_ = 0;
    std::uint64_t within_ = 0;  // the calls that have begun inside that one
    std::uint64_t patience_ = 32;
};

// An engine for each turn. All have the same events in the same order, and count as many of them as fit.
class turns {
  public:
    // Opens the turns on the calling thread. Each event gets its best recipe, as it need not share one pass.
    MISSMETER_DETAIL_COLD turns(const reading& crowded, const group_options& how) noexcept : blank_(crowded) {
        auto* const what =
            new (std::nothrow) request{{}, data_of(crowded).group_mode, narrowing::last_resort};
        if (what == nullptr) return;
        for (const count& each : crowded) what->events.push_back(each.event());
        what->first = ~event_set{0};
        while (what->first != 0 && add_turn(*what, how)) what->first = waiting_for_a_counter(blank_);
        delete what;
        for (turn& each : turns_) each.missed = events_missed_by(*each.counters);
    }
    turns(const turns&) = delete;
    turns& operator=(const turns&) = delete;
    MISSMETER_DETAIL_COLD ~turns() {
        for (const turn& each : turns_) delete each.counters;
    }

    std::size_t size() const noexcept { return turns_.size(); }
    // An event is planned if any turn counts it.
    const reading& blank() const noexcept { return blank_; }

    // Begins a call that will be added to `sums`, in a turn that keeps their events level.
    [[gnu::noinline]] void enter(const call_sums& sums, perf::engine::mark& start, call_turn& call) noexcept {
        open_calls& others = open_calls::on_this_thread();
        follow_other_groups();
        if (const std::size_t next = others.allow_a_change() ? turn_for(sums) : current_; next != current_) {
            current_ = next;
            ++changes_;
            changed_at_ = os::read_clock_unfenced();
            others.forget();
        }
        call = {static_cast<std::uint32_t>(current_), turns_[current_].missed, changes_, others.begin(this)};
        turns_[current_].counters->enter(start);  // which takes the PMU from the last turn
    }

    // As an engine's. The events in call.missed have no difference.
    [[gnu::noinline]] const reason* leave(const perf::engine::mark& start, const call_turn& call,
                                          differences& counted) noexcept {
        perf::engine& counters = *turns_[call.index].counters;
        const reason* const why = counters.leave(start, counted);
        if (!counters.usable_here()) return why;
        open_calls::on_this_thread().end(call.number);
        for (event_set rest = call.missed; rest != 0; rest &= rest - 1) counted[std::countr_zero(rest)] = 0;
        return call.changes != changes_ ? &reasons::turn_ended : why;
    }

    // For a caller that has no call open, though it may have dropped some without leave().
    void forget_open_calls() const noexcept { open_calls::on_this_thread().forget_those_of(this); }

  private:
    struct turn {
        perf::engine* counters;
        event_set own;  // the events that it was opened for
        event_set missed;
    };

    // False if the new engine counts none of the events that are still waiting.
    MISSMETER_DETAIL_COLD bool add_turn(const request& what, const group_options& how) noexcept {
        turn added{new (std::nothrow) perf::engine(what, how), 0, 0};
        if (added.counters == nullptr) return false;
        const reading& opened = added.counters->blank();
        for (std::size_t i = 0; i < opened.size(); ++i) {
            if ((what.first >> i & 1U) == 0) continue;
            data_of(blank_).counts[i] = opened.begin()[i];
            if (is_planned(opened.begin()[i])) added.own |= event_set{1} << i;
        }
        if (added.own != 0 && turns_.push_back(added)) return true;
        delete added.counters;
        return false;
    }

    MISSMETER_DETAIL_COLD event_set events_missed_by(const perf::engine& counters) const noexcept {
        event_set missed = 0;
        for (std::size_t i = 0; i < blank_.size(); ++i) {
            const count_data& wanted = data_of(blank_.begin()[i]);
            const count_data& opened = data_of(counters.blank().begin()[i]);
            if (wanted.planned != opened.planned || wanted.shares[0].defined != opened.shares[0].defined)
                missed |= event_set{1} << i;
        }
        return missed;
    }

    // Groups with the same events share their counters, so another one may have changed the turn.
    void follow_other_groups() noexcept {
        for (std::size_t i = 0; i < turns_.size() && turns_[current_].counters->is_paused(); ++i) {
            if (!turns_[i].counters->is_paused()) current_ = i;
        }
    }

    // A change costs system calls, so the current turn may get ahead of the one that has missed most calls:
    // by a quarter of that one's calls, and by at most 512 calls or 10 ms.
    std::size_t turn_for(const call_sums& sums) const noexcept {
        std::size_t behind = current_;
        const std::uint64_t missed_by_current = sums.most_calls_missed_by(turns_[current_].own);
        std::uint64_t most_missed = missed_by_current;
        for (std::size_t i = 0; i < turns_.size(); ++i) {
            const std::uint64_t missed = sums.most_calls_missed_by(turns_[i].own);
            if (missed > most_missed) behind = i, most_missed = missed;
        }
        const std::uint64_t served = sums.calls() - most_missed;
        const bool recent =
            os::read_clock_unfenced() - changed_at_ < 100 * os::ticks_within_100_microseconds();
        const std::uint64_t limit = std::min<std::uint64_t>(served / 4, recent ? 512 : 3);
        // The lead varies, so that the turns do not keep step with a loop.
        const std::uint64_t lead = limit - (served * 0x9e37'79b9'7f4a'7c15U >> 40U) % (limit / 2 + 1);
        return most_missed - missed_by_current > lead ? behind : current_;
    }

    std::size_t current_ = 0;
    std::uint64_t changes_ = 0;
    std::uint64_t changed_at_ = 0;
    bounded_vector<turn, max_events> turns_;
    reading blank_;
};

}  // namespace missmeter::detail
