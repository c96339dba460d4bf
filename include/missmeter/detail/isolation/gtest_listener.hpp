#pragma once

// GoogleTest's header comes first.
#include <missmeter/detail/isolation/isolation.hpp>

#ifdef MISSMETER_ISOLATED

// Before 1.12, flags were plain variables.
#ifdef GTEST_FLAG_SET
#define MISSMETER_DETAIL_GTEST_SET GTEST_FLAG_SET
#else
#define MISSMETER_DETAIL_GTEST_SET(name, value) ::testing::GTEST_FLAG(name) = value
#endif

namespace missmeter::detail::isolation {

struct gtest_members {
    testing::internal::TestFactoryBase* const testing::TestInfo::*factory;
    void (*testing::TestSuite::*set_up)();
    void (*testing::TestSuite::*tear_down)();
    void (testing::TestResult::*add)(const testing::TestPartResult&);
    testing::TestEventListener* (testing::TestEventListeners::*repeater)();
};
inline gtest_members private_members() noexcept;

// An explicit instantiation may name private members.
template <auto... Members>
struct gtest_access {
    friend gtest_members private_members() noexcept { return {Members...}; }
};
template struct gtest_access<&testing::TestInfo::factory_, &testing::TestSuite::set_up_tc_,
                             &testing::TestSuite::tear_down_tc_, &testing::TestResult::AddTestPartResult,
                             &testing::TestEventListeners::repeater>;

// While a test runs, this is its factory. Each child sets up its suite, which so moves no other's counts.
class gtest_listener final : public testing::EmptyTestEventListener, testing::internal::TestFactoryBase {
    struct empty_test final : testing::Test {
        void TestBody() override {}
    };

    // GoogleTest declares this only where it is implemented.
    struct repeater : testing::TestEventListener {
        bool forwards;
        std::vector<testing::TestEventListener*> listeners;
    };

    void OnTestProgramStart(const testing::UnitTest& /*run*/) override { begin_run(); }
    // Environments allocate data that tests use.
    void OnEnvironmentsSetUpStart(const testing::UnitTest& /*run*/) override { settle_memory(); }

    void OnTestSuiteStart(const testing::TestSuite& suite) override { swap_fixtures(suite); }
    void OnTestSuiteEnd(const testing::TestSuite& suite) override { swap_fixtures(suite); }

    void OnTestStart(const testing::TestInfo& test) override {
        if (!forks_cases()) return settle_memory();
        swap_factory(test);
    }

    testing::Test* CreateTest() override {
        testing::UnitTest& run = *testing::UnitTest::GetInstance();
        part_ = enter_case();
        if (part_ == role::runner) {
            const testing::TestInfo& test = *run.current_test_info();
            const std::string mishap = replay_case(std::string(test.test_suite_name()) + "." + test.name());
            if (!mishap.empty())
                add_result(testing::TestPartResult::kFatalFailure, test.file(), test.line(), mishap.c_str());
        } else {
            auto& all = static_cast<repeater*>((run.listeners().*private_members().repeater)())->listeners;
            if (std::find(all.begin(), all.end(), this) == all.end()) give_up_on_reporters();
            all = {this};
        }
        if (part_ != role::running_case) return new empty_test;

        // Each test makes a copy of these, whose lengths would move the heap.
        MISSMETER_DETAIL_GTEST_SET(filter, "*");
        MISSMETER_DETAIL_GTEST_SET(output, "");
        MISSMETER_DETAIL_GTEST_SET(stream_result_to, "");
        settle_memory();
        if (set_up_ != nullptr) set_up_();
        settle_memory();
        return factory_->CreateTest();
    }

    void OnTestPartResult(const testing::TestPartResult& part) override {
        call_in_runner([](auto... parts) { add_result(parts...); }, part.type(),
                       part.file_name() != nullptr ? part.file_name() : "", part.line_number(),
                       part.message());
        if (!part.passed()) send_calls();
    }

    void OnTestEnd(const testing::TestInfo& test) override {
        if (factory_ != this) swap_factory(test);
        if (part_ == role::running_case && tear_down_ != nullptr) tear_down_();
        for (int i = 0; i < test.result()->test_property_count(); ++i) {
            const testing::TestProperty& each = test.result()->GetTestProperty(i);
            call_in_runner([](auto... pair) { testing::Test::RecordProperty(pair...); }, each.key(),
                           each.value());
        }
        end_case();
    }

    // Environments are the runner's to tear down, and to set up again.
    void OnEnvironmentsTearDownStart(const testing::UnitTest& run) override { OnTestIterationEnd(run, 0); }
    void OnTestIterationEnd(const testing::UnitTest& /*run*/, int /*iteration*/) override {
        if (part_ != role::runner) end_run(false);
    }
    void OnTestProgramEnd(const testing::UnitTest& run) override {
        end_run(run.Passed() && run.successful_test_count() == run.total_test_count());
    }

    // GoogleTest's own way would allocate for this thread, which a later child would then not have to do.
    static void add_result(testing::TestPartResult::Type type, const char* file, int line, const char* text) {
        testing::UnitTest& run = *testing::UnitTest::GetInstance();
        const testing::TestPartResult part(type, file, line, text);
        (const_cast<testing::TestResult*>(run.current_test_info()->result())->*private_members().add)(part);
        (run.listeners().*private_members().repeater)()->OnTestPartResult(part);
    }

    void swap_factory(const testing::TestInfo& test) {
        std::swap(const_cast<TestFactoryBase*&>(test.*private_members().factory), factory_);
    }
    void swap_fixtures(const testing::TestSuite& suite) {
        if (!forks_cases()) return;
        std::swap(const_cast<testing::TestSuite&>(suite).*private_members().set_up, set_up_);
        std::swap(const_cast<testing::TestSuite&>(suite).*private_members().tear_down, tear_down_);
    }

    role part_ = role::runner;
    TestFactoryBase* factory_ = this;
    void (*set_up_)() = nullptr;
    void (*tear_down_)() = nullptr;
};

inline const bool gtest_registration =
    (testing::UnitTest::GetInstance()->listeners().Append(new gtest_listener), true);

}  // namespace missmeter::detail::isolation

#endif
