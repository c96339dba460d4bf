// The main() of every doctest executable. Exit status: 0 passed, 1 failed or ran no case, 77 skipped.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <support/skip.hpp>

#include <atomic>
#include <iostream>

namespace {

constexpr int skip_status = 77;
std::atomic<bool> skipped{false};

}  // namespace

void support::note_skip(std::string_view reason) {
    std::cout << "skipped: " << reason << std::endl;
    skipped = true;
}

namespace {

bool ran_a_case = false;

struct case_watcher : doctest::IReporter {
    explicit case_watcher(const doctest::ContextOptions&) {}
    void test_case_start(const doctest::TestCaseData&) override { ran_a_case = true; }

    void report_query(const doctest::QueryData&) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats&) override {}
    void test_case_reenter(const doctest::TestCaseData&) override {}
    void test_case_end(const doctest::CurrentTestCaseStats&) override {}
    void test_case_exception(const doctest::TestCaseException&) override {}
    void subcase_start(const doctest::SubcaseSignature&) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData&) override {}
    void log_message(const doctest::MessageData&) override {}
    void test_case_skipped(const doctest::TestCaseData&) override {}
};

}  // namespace

int main(int argc, char** argv) {
    doctest::registerReporter<case_watcher>("case_watcher", 0, false);
    doctest::Context context{argc, argv};
    context.setOption("no-skip", true);  // doctest::skip would hide a case from CTest
    const int status = context.run();
    if (status != 0 || context.shouldExit()) return status;
    if (!ran_a_case) {
        std::cerr << "no test case ran\n";
        return 1;
    }
    return skipped ? skip_status : 0;
}
