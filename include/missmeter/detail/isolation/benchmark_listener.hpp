#pragma once

// Defines run_benchmarks. Each benchmark first runs on the model, in a process of its own, and is checked
// there. Then Google Benchmark times them all natively, as it always does, and its rows get the counts.
#include <missmeter/benchmark_main.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/isolation/isolation.hpp>

#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <vector>

// Google Benchmark exports its flags, but declares them in no header that it installs.
// NOLINTBEGIN(readability-identifier-naming)
namespace benchmark {

extern bool FLAGS_benchmark_list_tests;
extern std::string FLAGS_benchmark_out;
extern std::int32_t FLAGS_benchmark_repetitions;
extern double FLAGS_benchmark_min_warmup_time;
[[gnu::weak]] extern bool FLAGS_benchmark_dry_run;  // from 1.9.1

// It is a number of seconds before 1.8, and a string since.
template <class Type>
Type& missmeter_min_time_flag() {
    extern Type FLAGS_benchmark_min_time;
    return FLAGS_benchmark_min_time;
}

}  // namespace benchmark
// NOLINTEND(readability-identifier-naming)

namespace missmeter::detail {

namespace reasons {
inline constexpr reason benchmark_off_model{"benchmark_off_model", "benchmarks are gated only on the model",
                                            "Link missmeter::simulated, or give ENGINES simulated."};
inline constexpr reason benchmark_unfinished{
    "benchmark_unfinished", "the model did not see the benchmark's loop come to its end",
    "Correct the benchmark's error, and build Google Benchmark without link-time optimisation.",
    origin::program};
inline constexpr reason benchmark_error{"benchmark_error", "the benchmark reported an error after its loop",
                                        "Correct that error.", origin::program};
inline constexpr reason benchmark_namesake{"benchmark_namesake", "another benchmark has the same name",
                                           "Give each a name of its own.", origin::program};
}  // namespace reasons

// Prints a verdict that is worth it, off the standard output, which may hold JSON. Returns its exit status.
inline int check_benchmark(std::string_view name, const reading& result, std::int64_t iterations,
                           const benchmark_options& options, const call_site& site, profiler* profiles) {
    if (!has_baseline_file(site)) return 0;
    budget held = within_baseline(name, options.baseline, profiles);
    data_of(held).stored.iterations = static_cast<std::uint64_t>(iterations);
    const verdict found = check_at(site, result, {&held, 1});
    const std::string_view text = (found ? data_of(found).remarks : data_of(found).text).view();
    if (!text.empty()) os::print(stderr, {text, "\n"});
    return found.exit_status();
}

inline reading reading_that_lacks(const reason& why) noexcept {
    reading result;
    data_of(result).unlisted = &why;
    return result;
}

#if MISSMETER_DETAIL_TRACES

namespace isolation {

template <class State>
concept has_skip_messages = requires(const State& state) {
    state.skipped();
};

template <class State>
bool is_skipped(const State& state) {
    if constexpr (has_skip_messages<State>) return state.skipped();
    return state.error_occurred();
}

// Empty if the run has none.
template <class Run>
std::string_view skip_message_of(const Run& run) {
    if constexpr (requires { run.skip_message; }) {
        return run.skip_message;
    } else {
        return run.error_message;
    }
}

// While it lives, a variable has another value.
template <class Type>
class overridden {
  public:
    overridden(Type& variable, std::type_identity_t<Type> value)
        : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
    overridden(const overridden&) = delete;
    ~overridden() { variable_ = std::move(before_); }

  private:
    Type& variable_;
    Type before_;
};

struct silent_reporter : ::benchmark::BenchmarkReporter {
    silent_reporter() {
        SetOutputStream(&text);
        SetErrorStream(&errors);
    }
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& /*runs*/) override {}

    std::ostringstream text;
    std::ostringstream errors;
    overridden<std::string> no_file{::benchmark::FLAGS_benchmark_out, ""};
};

// State's members by their symbols, as two are private.
void start_loop(::benchmark::State& state) asm("_ZN9benchmark5State16StartKeepRunningEv");
void finish_loop(::benchmark::State& state) asm("_ZN9benchmark5State17FinishKeepRunningEv");
void pause_timing(::benchmark::State& state) asm("_ZN9benchmark5State11PauseTimingEv");
void resume_timing(::benchmark::State& state) asm("_ZN9benchmark5State12ResumeTimingEv");

// Runs one benchmark on the model. The tracer leads its calls of those four members here. Google Benchmark's
// profiler hooks would see no pause, and would count the library's own barriers and clocks.
//
// The timer is kept from running, so Google Benchmark tries 1, 10, 100 iterations and so on, until an error
// ends the repetition. The next repetition has the same number, finds the caches warm, and is the one that
// counts.
class benchmark_on_model final : silent_reporter {
  public:
    // With 0 for `wanted`, the benchmark's work decides how many iterations are counted.
    benchmark_on_model(const benchmark_options& options, std::int64_t wanted)
        : options_(options), wanted_(wanted) {}

    template <class State = ::benchmark::State>
    void run(std::string_view name) {
        using seconds = std::conditional_t<has_skip_messages<State>, std::string, double>;
        seconds never{};
        if constexpr (has_skip_messages<State>) {
            never = "1000000000s";
        } else {
            never = 1e9;
        }
        bool no_such_flag = false;
        bool* const dry_run = &::benchmark::FLAGS_benchmark_dry_run;
        const overridden<seconds> time(::benchmark::missmeter_min_time_flag<seconds>(), never);
        const overridden<double> warm_up(::benchmark::FLAGS_benchmark_min_warmup_time, 0);
        const overridden<std::int32_t> repetitions(::benchmark::FLAGS_benchmark_repetitions, 2);
        const overridden<bool> whole_run(dry_run != nullptr ? *dry_run : no_such_flag, false);
        const overridden<bool> plain_loops(main_counts_benchmark, true);
        const overridden<benchmark_on_model*> listening(active, this);

        std::string pattern = "^";
        for (const char each : name)
            pattern.append(std::string_view(".[\\()*+?{|^$").find(each) != name.npos ? "\\" : "") += each;
        ::benchmark::RunSpecifiedBenchmarks(this, pattern + "$");
    }

    reading result = reading_that_lacks(reasons::benchmark_unfinished);
    std::int64_t iterations = 0;
    bool opted_out = false;  // by State::SkipWithMessage

  private:
    // Google Benchmark has now searched the names of all the others, which must leave no trace.
    bool ReportContext(const Context& /*context*/) override {
        const auto redirect = [](auto* from, auto* to) {
            sim::redirect_function(reinterpret_cast<std::uintptr_t>(from),
                                   reinterpret_cast<std::uintptr_t>(to));
        };
        redirect(start_loop, on_start);
        redirect(finish_loop, on_finish);
        redirect(pause_timing, on_pause);
        redirect(resume_timing, on_resume);
        event_list events = options_.events;
        if (options_.baseline.decided_by) events.push_back(*options_.baseline.decided_by);
        settle_memory();
        laps_.emplace(events, options_.group);
        // Where the model counts nothing, no call comes here, and nothing would end the benchmark.
        laps_->start();
        const reading trial = laps_->stop();
        const bool is_traced = !std::all_of(trial.begin(), trial.end(), std::mem_fn(&count::absent));
        if (!is_traced) result = trial;
        return is_traced;
    }
    void ReportRuns(const std::vector<Run>& runs) override {
        const auto has_message = [](const auto& run) {
            if constexpr (requires { run.skipped; })
                return run.skipped == decltype(run.skipped)::SkippedWithMessage;
            return false;
        };
        opted_out = opted_out || std::any_of(runs.begin(), runs.end(), has_message);
        for (const Run& each : runs) {
            const std::string_view message = skip_message_of(each);
            if (!message.empty() && message != enough && result.size() != 0)
                result = reading_that_lacks(reasons::benchmark_error);
        }
    }

    // Of a benchmark's threads, the first is the one that is counted.
    static bool counts(const ::benchmark::State& state) {
        return state.thread_index() == 0 && active != nullptr && !is_skipped(state);
    }

    MISSMETER_DETAIL_EDGE static void on_start(::benchmark::State& state) {
        const untraced bookkeeping;
        start_loop(state);
        if (!counts(state)) return;
        pause_timing(state);
        if (!active->is_done_) active->result = reading_that_lacks(reasons::benchmark_unfinished);
        active->laps_->start();
    }
    MISSMETER_DETAIL_EDGE static void on_pause(::benchmark::State& state) {
        const untraced bookkeeping;
        counts(state) ? active->laps_->pause() : pause_timing(state);
    }
    MISSMETER_DETAIL_EDGE static void on_resume(::benchmark::State& state) {
        const untraced bookkeeping;
        counts(state) ? active->laps_->resume() : resume_timing(state);
    }
    MISSMETER_DETAIL_EDGE static void on_finish(::benchmark::State& state) {
        const untraced bookkeeping;
        counts(state) ? active->finish(state) : finish_loop(state);
    }

    void finish(::benchmark::State& state) {
        const reading lap = laps_->stop();
        resume_timing(state);
        finish_loop(state);
        // Google Benchmark's statistics would crash on two good repetitions that follow an error.
        if (is_done_) return state.SkipWithError(enough);
        result = lap;
        const std::int64_t before = std::exchange(iterations, state.iterations());
        is_done_ = iterations == before;
        if (is_done_) return;
        // The first lap may include work that is done only once. And a benchmark may have been rewritten
        // since its number was stored.
        const std::uint64_t times = wanted_ != 0 ? 200 : before == 0 ? 10 : 1;
        if ((wanted_ != 0 && iterations >= wanted_) || laps_->was_long_enough(iterations, times))
            state.SkipWithError(enough);
    }

    static constexpr const char* enough = "missmeter has counted enough";
    static inline benchmark_on_model* active = nullptr;
    const benchmark_options& options_;
    std::int64_t wanted_;
    std::optional<lap_counter> laps_;
    bool is_done_ = false;
};

// What a benchmark's process tells the runner.
struct benchmark_counts {
    ::benchmark::UserCounters counters;
    std::string label;
    int status = 0;
    unsigned with_this_name = 0;
};
using counts_by_benchmark = std::map<std::string, benchmark_counts>;

inline void count_benchmark(counts_by_benchmark::value_type& entry, const benchmark_options& options,
                            const call_site& site) {
    const auto& name = entry.first;
    benchmark_on_model counted(options, static_cast<std::int64_t>(stored_iterations(name, site)));
    if (entry.second.with_this_name == 1) {
        counted.run(name);
    } else {
        counted.result = reading_that_lacks(reasons::benchmark_namesake);
    }
    if (counted.opted_out) return;

    // The entry has the same address in the runner.
    const auto tell = [&entry](auto lambda, const auto&... values) {
        forks_cases() ? call_in_runner(lambda, &entry.second, values...) : lambda(&entry.second, values...);
    };
    const std::string label = for_each_counter(
        counted.result, counted.iterations, 1, [&](const std::string& counter, double value) {
            tell([](benchmark_counts* to, const char* key, double each) { to->counters[key] = each; },
                 counter.c_str(), value);
        });
    const int status = check_benchmark(name, counted.result, counted.iterations, options, site,
                                       MISSMETER_DETAIL_SITE_PROFILER);
    tell(
        [](benchmark_counts* to, const char* text, int found) {
            to->label = text;
            to->status = found;
        },
        label.c_str(), status);
}

// Adds the counts to each row on its way to the usual reporter.
class counts_reporter final : public ::benchmark::BenchmarkReporter {
  public:
    explicit counts_reporter(const counts_by_benchmark& all) : all_(all) {}

    bool ReportContext(const Context& context) override { return shown_->ReportContext(context); }
    void Finalize() override { shown_->Finalize(); }
    void ReportRuns(const std::vector<Run>& runs) override {
        // The reporter of --benchmark_out gets the same rows next.
        for (Run& each : const_cast<std::vector<Run>&>(runs)) {
            const auto found = all_.find(each.run_name.str());
            const std::string& statistic = each.aggregate_name;
            if (found == all_.end() || !(statistic.empty() || statistic == "mean" || statistic == "median"))
                continue;
            for (const auto& [name, value] : found->second.counters) each.counters[name] = value;
            add_to_label(each.report_label, found->second.label);
        }
        shown_->ReportRuns(runs);
    }

  private:
    const counts_by_benchmark& all_;
    decltype(::benchmark::CreateDefaultDisplayReporter()) shown_ =
        ::benchmark::CreateDefaultDisplayReporter();
};

inline counts_by_benchmark chosen_benchmarks() {
    silent_reporter listed;
    const overridden<bool> listing(::benchmark::FLAGS_benchmark_list_tests, true);
    ::benchmark::RunSpecifiedBenchmarks(&listed);
    counts_by_benchmark all;
    std::istringstream names(listed.text.str());
    for (std::string name; std::getline(names, name);) ++all[name].with_this_name;
    return all;
}

inline int count_and_time_benchmarks(const benchmark_options& options, const call_site& site) {
    const bool is_outermost = begin_run(site);
    counts_by_benchmark all = chosen_benchmarks();
    // A filter that matches nothing must not pass a gate.
    int status = all.empty() && has_baseline_file(site) ? 1 : 0;
    for (auto& each : all) {
        const role part = forks_cases() ? enter_case() : role::running_case;
        if (part == role::running_case) count_benchmark(each, options, site);
        if (part == role::runner && !replay_case(each.first).empty()) each.second.status = 1;
        end_case();
        if (status != 1 && each.second.status != 0) status = each.second.status;
    }
    const std::string filter = ::benchmark::GetBenchmarkFilter();
    if (is_outermost) end_run(status == 0 && (filter.empty() || filter == "." || filter == "all"));

    counts_reporter reporter(all);
    ::benchmark::RunSpecifiedBenchmarks(&reporter);
    return status;
}

}  // namespace isolation

#endif

}  // namespace missmeter::detail

namespace missmeter {
inline namespace MISSMETER_DETAIL_BUILD {

inline int run_benchmarks(const benchmark_options& options, const detail::caller_build& build,
                          const char* file, std::uint32_t line) {
    const bool only_lists = ::benchmark::FLAGS_benchmark_list_tests;
#if MISSMETER_DETAIL_TRACES
    if (!only_lists) return detail::isolation::count_and_time_benchmarks(options, {build, file, line});
#endif
    ::benchmark::RunSpecifiedBenchmarks();
    if (only_lists) return 0;
    const reading lacking = detail::reading_that_lacks(detail::reasons::benchmark_off_model);
    return detail::check_benchmark("all benchmarks", lacking, 0, options, {build, file, line}, nullptr);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY && MISSMETER_DETAIL_TRACES
#include <missmeter/detail/isolation/isolation_impl.hpp>
#endif
