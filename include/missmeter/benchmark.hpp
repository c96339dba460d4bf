#pragma once

// Misses per iteration as user counters of Google Benchmark.
#include <missmeter/version.hpp>

#include <benchmark/benchmark.h>

#include <missmeter/budget.hpp>
#include <missmeter/missmeter.hpp>

#include <new>
#include <string>
#include <utility>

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

// A column's name is all that every output format keeps beside its number, so the caveats go there.
[[nodiscard]] inline std::string counter_name(const count& measured, int threads) {
    std::string name = to_string(measured.event());
    if (measured.simulated()) name += "/simulated";
    if (measured.narrowed()) name += "/narrowed";
    if (measured.caveats().has(caveat::cheaper_event)) name += "/cheaper";
    // Several threads always wait for each other at the end, and their counters need one name to be summed.
    if (threads == 1 && measured.caveats().has(caveat::shared_work)) name += "/shared";
    return name;
}

inline void add_counters(::benchmark::State& state, const reading& result) {
    std::string missing;
    cause first_cause = result.size() == 0 ? cause(*data_of(result).unlisted) : cause();
    for (const count& each : result) {
        const count_data& data = data_of(each);
        const bool counted = each.complete() && !each.caveats().has(caveat::unproven_zero);
        // Threads' counters are summed, and there one that is left out would act as a 0.
        if (counted || thread_count(state) > 1) {
            const double value = counted ? static_cast<double>(data.value) : detail::not_a_number();
            state.counters[counter_name(each, thread_count(state))] = {value,
                                                                       ::benchmark::Counter::kAvgIterations};
        }
        if (counted) continue;
        missing += (missing.empty() ? "" : ", ") + to_string(each.event());
        if (!first_cause) first_cause = data.missing ? data.missing : cause(reasons::unproven_zero);
    }
    if (first_cause)
        state.SetLabel((missing.empty() ? "misses" : missing) + " not counted: " + first_cause.what());
}

// Adds a further stretch of one group's counting. A gap in either leaves the sum absent.
inline void add_stretch(reading& sum, const reading& more) noexcept {
    for (count& each : data_of(sum).counts) {
        const event counted = each.event();
        each = each + more[counted];
        data_of(each).counted = counted;
        if (data_of(each).value != 0) data_of(each).set_caveat(caveat::unproven_zero, false);
    }
}

}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

// for (auto _ : mm::counted_loop{state}) counts that loop alone. An event that was not counted gets no
// counter, and the benchmark's label says why.
class [[nodiscard]] counted_loop {
  public:
    explicit counted_loop(::benchmark::State& state, const event_list& events = headline_events(),
                          const group_options& options = {}) noexcept
        : state_(state), counters_(events, options) {}
    counted_loop(const counted_loop&) = delete;
    counted_loop& operator=(const counted_loop&) = delete;
    ~counted_loop() {
        stop();
        detail::add_counters(state_, counted_);
    }

    [[nodiscard]] auto begin() { return iterator{state_.begin(), this}; }
    // State::end() is what starts the timer, after it has waited for the other threads.
    [[nodiscard]] auto end() {
        const auto last = state_.end();
        start();
        return iterator{last, this};
    }

    // Call these in place of State::PauseTiming and ResumeTiming, to leave set-up out of the counts too.
    void pause() {
        stop();
        state_.PauseTiming();
    }
    void resume() {
        state_.ResumeTiming();
        start();
    }

  private:
    // It stops the count with the last iteration, as a loop that has a name lives on after that.
    struct iterator {
        ::benchmark::State::StateIterator at;
        counted_loop* loop;

        auto operator*() const { return *at; }
        iterator& operator++() {
            ++at;
            return *this;
        }
        bool operator!=(const iterator& last) const {
            if (at != last.at) return true;
            loop->stop();
            return false;
        }
    };

    void start() noexcept {
        running_ = true;
        // An assignment would copy the snapshot after the count has begun.
        ::new (static_cast<void*>(&start_)) snapshot(counters_.now());
    }
    void stop() noexcept {
        if (!running_) return;
        const reading stretch = counters_.since(start_);
        running_ = false;
        if (std::exchange(has_counted_, true)) return detail::add_stretch(counted_, stretch);
        counted_ = stretch;
    }

    ::benchmark::State& state_;
    group counters_;
    snapshot start_;
    reading counted_;
    bool running_ = false;
    bool has_counted_ = false;
};

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter
