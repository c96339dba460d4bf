#pragma once

#include <missmeter/detail/isolation/isolation.hpp>

// GoogleTest's header comes first.
#if MISSMETER_DETAIL_ISOLATES

#include <string>

// Before 1.12, flags were plain variables.
#ifdef GTEST_FLAG_GET
#define MISSMETER_DETAIL_GTEST_FLAG(name) GTEST_FLAG_GET(name)
#define MISSMETER_DETAIL_GTEST_SET_FILTER(value) GTEST_FLAG_SET(filter, value)
#define MISSMETER_DETAIL_GTEST_FAILS_FAST GTEST_FLAG_GET(fail_fast)
#else
#define MISSMETER_DETAIL_GTEST_FLAG(name) ::testing::GTEST_FLAG(name)
#define MISSMETER_DETAIL_GTEST_SET_FILTER(value) ::testing::GTEST_FLAG(filter) = value
#define MISSMETER_DETAIL_GTEST_FAILS_FAST false
#endif

namespace missmeter::detail::isolation {

// GoogleTest selects its tests before it calls a listener, so a child gets a filter on its command line. The
// key is that filter.
class gtest_listener final : public testing::EmptyTestEventListener {
    void OnTestProgramStart(const testing::UnitTest& run) override {
        job_ = take_assignment();
        filter_ = MISSMETER_DETAIL_GTEST_FLAG(filter);
        // main may ignore its arguments, or set a filter of its own.
        if (job_.part == role::case_runner && (filter_ != job_.key || run.test_to_run_count() != 1))
            give_up();
    }

    // By now the tests are shuffled.
    void OnTestIterationStart(const testing::UnitTest& run, int iteration) override {
        if (job_.part == role::leader && iteration == 0) lead(this_program, selected_cases(run));
    }

    // Environments and suites set up their data before the test starts. Each test makes a copy of the filter,
    // whose length would move the heap.
    void OnEnvironmentsSetUpStart(const testing::UnitTest& /*run*/) override {
        MISSMETER_DETAIL_GTEST_SET_FILTER("*");
        settle_memory();
    }
    void OnTestIterationEnd(const testing::UnitTest& /*run*/, int /*iteration*/) override {
        MISSMETER_DETAIL_GTEST_SET_FILTER(filter_);
    }

    void OnTestStart(const testing::TestInfo& /*test*/) override { begin_case(); }
    // An environment that skips keeps the test from starting, so the whole run stands for it.
    void OnTestProgramEnd(const testing::UnitTest& run) override {
        const bool skipped = run.skipped_test_count() != 0 || run.ad_hoc_test_result().Skipped();
        end_case({.skipped = skipped, .failures = run.Failed() ? 1 : 0});
    }

    // A filter cannot quote its separators.
    static std::string filter_for(std::string name) {
        for (char& each : name) {
            if (each == ':' || each == '-' || each == '*') each = '?';
        }
        return name;
    }

    static suite selected_cases(const testing::UnitTest& run) {
        suite selected{.leaves_some_out = run.test_to_run_count() != run.total_test_count(),
                       .repeats = MISSMETER_DETAIL_GTEST_FLAG(repeat),
                       .stop_after = MISSMETER_DETAIL_GTEST_FAILS_FAST ? 1 : 0,
                       .variables_to_drop = {"GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX"}};
        const std::string output = MISSMETER_DETAIL_GTEST_FLAG(output);
        const bool streams = !MISSMETER_DETAIL_GTEST_FLAG(stream_result_to).empty();
        if (!output.empty() || streams) selected.obstacle = obstacle_kind::one_report;
        if (output == "xml" && !streams) selected.junit_file = "test_detail.xml";
        if (output.starts_with("xml:") && !output.ends_with('/') && !streams)
            selected.junit_file = output.substr(4);
        for (int i = 0; i < run.total_test_suite_count(); ++i) {
            const testing::TestSuite& tests = *run.GetTestSuite(i);
            for (int j = 0; j < tests.total_test_count(); ++j) {
                if (!tests.GetTestInfo(j)->should_run()) continue;
                const std::string name = std::string(tests.name()) + "." + tests.GetTestInfo(j)->name();
                const std::string filter = filter_for(name);
                selected.cases.push_back({name, filter, {"--gtest_filter=" + filter, "--gtest_repeat=1"}});
            }
        }
        return selected;
    }

    assignment job_;
    std::string filter_;
};

inline const bool gtest_registration = [] {
    testing::UnitTest::GetInstance()->listeners().Append(new gtest_listener);
    return true;
}();

}  // namespace missmeter::detail::isolation

#endif
