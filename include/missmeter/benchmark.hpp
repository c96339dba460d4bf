#pragma once

// Misses per iteration as user counters of Google Benchmark, for one loop. benchmark_main.hpp counts them
// all.
#include <missmeter/version.hpp>

#include <benchmark/benchmark.h>

#include <missmeter/budget.hpp>
#include <missmeter/missmeter.hpp>

namespace missmeter {
namespace detail {

// Google Benchmark has no macro for an #error to test, so this template gives the one error instead.
template <class State>
[[nodiscard]] int thread_count(const State& state) {
    constexpr bool recent = requires { state.threads(); };
    static_assert(recent, "missmeter needs Google Benchmark 1.6 or later");
    if constexpr (recent) return state.threads();
    return 1;
}

// A column's name is all that every output format keeps beside its number, so what the machine makes of the
// event goes there. What happened in one run does not, as the runs of a benchmark must share their columns.
[[nodiscard]] inline std::string counter_name(const count& measured) {
    std::string name = to_string(measured.event());
    if (measured.simulated()) name += "/simulated";
    if (measured.narrowed()) name += "/narrowed";
    if (measured.caveats().has(caveat::cheaper_event)) name += "/cheaper";
    return name;
}

inline void add_to_label(std::string& label, const std::string& more) {
    label += (label.empty() || more.empty() ? "" : "; ") + more;
}

// Calls add(name, count for each iteration), and returns what the benchmark's label must say of them.
template <class Add>
[[nodiscard]] std::string for_each_counter(const reading& result, std::int64_t iterations, int threads,
                                           const Add& add) {
    std::string missing;
    std::string label;
    cause first_cause = result.size() == 0 ? cause(*data_of(result).unlisted) : cause();
    for (const count& each : result) {
        const count_data& data = data_of(each);
        if (each.complete() && !each.caveats().has(caveat::unproven_zero)) {
            add(counter_name(each), static_cast<double>(data.value) / static_cast<double>(iterations));
            if (each.caveats().has(caveat::shared_work) && threads == 1)
                label = "shared work: other threads' part was not counted";
            continue;
        }
        // Threads' counters are summed, and there one that is left out would act as a 0.
        if (threads > 1) add(counter_name(each), not_a_number());
        missing += (missing.empty() ? "" : ", ") + to_string(each.event());
        if (!first_cause) first_cause = data.missing ? data.missing : cause(reasons::unproven_zero);
    }
    if (first_cause)
        add_to_label(label, (missing.empty() ? "misses" : missing) + " not counted: " + first_cause.what());
    return label;
}

inline void add_counters(::benchmark::State& state, const reading& result, std::int64_t iterations = 0) {
    std::string label = result.simulated() ? "SIMULATED: ignore the times" : "";
    const auto add = [&state](const std::string& name, double value) {
        state.counters[name] = {value, ::benchmark::Counter::kAvgThreads};
    };
    add_to_label(label, for_each_counter(result, iterations != 0 ? iterations : state.iterations(),
                                         thread_count(state), add));
    if (!label.empty()) state.SetLabel(label);
}

// While benchmark_main.hpp counts a benchmark, a counted_loop in it is a plain one.
inline bool main_counts_benchmark = false;

inline namespace MISSMETER_DETAIL_BUILD {

// Counts laps of a benchmark's loop, less their pauses. The model's caches stay warm from lap to lap.
class lap_counter {
  public:
    lap_counter(const event_list& events, const group_options& options) noexcept
        : asked_(events.size()), counters_(with_instructions(events), options) {}

    void start() {
        running_.reset();
        sums_ = tally();
        has_paused_ = false;
        // An assignment would copy the snapshot after the count has begun.
        ::new (static_cast<void*>(&start_)) snapshot(counters_.now());
        resume();
    }
    void pause() noexcept {
        running_.reset();
        has_paused_ = true;
    }
    void resume() noexcept { running_.emplace(counters_, sums_); }

    [[nodiscard]] reading stop() noexcept {
        running_.reset();
        const reading whole = counters_.since(start_);
        const count work = whole[instructions];
        instructions_ = data_of(work).value;
        reading result = has_paused_ ? sums_.total() : whole;
        data_of(result).miss_log = data_of(whole).miss_log;
        data_of(result).counts.truncate(std::min(asked_, result.size()));
        return result;
    }

    // A few short iterations would touch only a sample of their data, and say nothing of the steady state. So
    // the model's laps grow until one has this much work, which unlike a time is the same on every run.
    [[nodiscard]] bool was_long_enough(std::int64_t iterations, std::uint64_t times = 1) const noexcept {
        return std::max(instructions_, static_cast<std::uint64_t>(iterations)) >= times * 2'000'000;
    }

  private:
    [[nodiscard]] static event_list with_instructions(event_list events) noexcept {
        if (MISSMETER_DETAIL_TRACES && !events.empty() && events.size() < max_events)
            events.push_back(instructions);
        return events;
    }

    std::size_t asked_;
    group counters_;
    snapshot start_;
    tally sums_;
    std::optional<scope> running_;
    std::uint64_t instructions_ = 0;  // of the latest lap, with its pauses
    bool has_paused_ = false;
};

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

// for (auto _ : mm::counted_loop{state}) counts that loop alone. An event that was not counted gets no
// counter, and the benchmark's label says why. The model counts a fixed number of warm iterations, so there
// the body may run more often than Google Benchmark asks.
class [[nodiscard]] counted_loop {
  public:
    MISSMETER_DETAIL_EDGE explicit counted_loop(::benchmark::State& state,
                                                const event_list& events = headline_events(),
                                                const group_options& options = {}) noexcept
        : counted_loop(detail::untraced(), state, events, options) {}
    counted_loop(const counted_loop&) = delete;
    counted_loop& operator=(const counted_loop&) = delete;
    ~counted_loop() {
        if (has_counted_) detail::add_counters(state_, counted_, lap_);
    }

    // State::end() is what starts the timer, after it has waited for the other threads.
    [[nodiscard]] auto begin() {
        static_cast<void>(state_.end());
        return iterator{0, this};
    }
    [[nodiscard]] auto end() { return iterator{0, this}; }

    // Call these in place of State::PauseTiming and ResumeTiming, to leave set-up out of the counts too.
    void pause() {
        if (laps_) laps_->pause();
        state_.PauseTiming();
    }
    void resume() {
        state_.ResumeTiming();
        if (laps_) laps_->resume();
    }

  private:
    struct iterator {
        mutable std::int64_t left;  // in this lap
        counted_loop* loop;

        auto operator*() const { return ::benchmark::State::StateIterator::value_type(); }
        iterator& operator++() {
            --left;
            return *this;
        }
        MISSMETER_DETAIL_HOT bool operator!=(const iterator& /*last*/) const {
            if (left != 0) [[likely]]
                return true;
            left = loop->next_lap();
            // This uses up the state's own iterations, and stops its timer.
            while (left == 0 && loop->state_.KeepRunningBatch(loop->state_.max_iterations)) continue;
            return left != 0;
        }
    };

    counted_loop(const detail::untraced& /*bookkeeping*/, ::benchmark::State& state, const event_list& events,
                 const group_options& options) noexcept
        : state_(state) {
        if (!detail::main_counts_benchmark) laps_.emplace(events, options);
    }

    // Returns the number of iterations to run next, or 0 at the end.
    MISSMETER_DETAIL_EDGE std::int64_t next_lap() {
        [[maybe_unused]] const detail::untraced bookkeeping;
        const bool on_model = laps_ && MISSMETER_DETAIL_TRACES;
        if (laps_ && lap_ != 0) {
            counted_ = laps_->stop();
            // The first lap only warms the model.
            has_counted_ = !on_model || counted_.size() == 0 || (lap_ > 1 && laps_->was_long_enough(lap_));
            if (has_counted_) laps_.reset();
        }
        // A state that was skipped has no iterations left.
        if (state_.iterations() != 0) return 0;
        std::int64_t next =
            std::max<std::int64_t>(static_cast<std::int64_t>(state_.max_iterations) - done_, 0);
        if (laps_ && on_model) next = done_ + 1;
        done_ += next;
        if (!laps_) return next;
        lap_ = next;
        laps_->start();
        return next;
    }

    ::benchmark::State& state_;
    std::optional<detail::lap_counter> laps_;  // until a lap has been counted
    reading counted_;
    std::int64_t lap_ = 0;  // the iterations of the latest counted lap
    std::int64_t done_ = 0;
    bool has_counted_ = false;
};

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter
