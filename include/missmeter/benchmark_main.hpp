#pragma once

// A main for Google Benchmark 1.7 or later, which counts each benchmark on the model and holds it to a
// baseline. The benchmarks need no edit.
#include <missmeter/benchmark.hpp>
#include <missmeter/budget.hpp>

namespace missmeter {

struct benchmark_options {
    event_list events{cycles, instructions, l1d_misses, l2_misses, llc_misses, dtlb_misses};
    // A benchmark is about time, so its cycles decide. The deciding event is counted even if it is not
    // listed.
    baseline_options baseline{.decided_by = cycles};
    group_options group{};
};

inline namespace MISSMETER_DETAIL_BUILD {

// Takes the place of benchmark::RunSpecifiedBenchmarks, and returns the status for main: 1 if a check failed,
// 77 if one was skipped, and otherwise 0. Without a baseline file it checks nothing, and only adds counters.
[[nodiscard]] inline int run_benchmarks(const benchmark_options& options = {},
                                        const detail::caller_build& build = MISSMETER_DETAIL_CALLER_BUILD,
                                        const char* file = __builtin_FILE(),
                                        std::uint32_t line = __builtin_LINE());

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter

// Takes the place of BENCHMARK_MAIN. Its arguments, if any, initialise the benchmark_options.
#define MISSMETER_BENCHMARK_MAIN(...)                                                                \
    int main(int count, char** arguments) {                                                          \
        ::benchmark::Initialize(&count, arguments);                                                  \
        if (::benchmark::ReportUnrecognizedArguments(count, arguments)) return 1;                    \
        const int status = ::missmeter::run_benchmarks(::missmeter::benchmark_options{__VA_ARGS__}); \
        ::benchmark::Shutdown();                                                                     \
        return status;                                                                               \
    }                                                                                                \
    static_assert(true)

#include <missmeter/detail/isolation/benchmark_listener.hpp>
