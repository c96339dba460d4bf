#pragma once

#include <missmeter/detail/isolation/isolation.hpp>

// doctest's header comes first.
#if MISSMETER_DETAIL_ISOLATES && !defined(DOCTEST_CONFIG_DISABLE)

#include <cstdlib>
#include <string>
#include <vector>

namespace missmeter::detail::isolation {

// doctest tells a listener of the selected cases only when it lists them, so the leader asks a lister. A
// case's key is its number among those that pass the filters, and the seed of their order.
class doctest_listener final : public doctest::IReporter {
  public:
    // The options belong to a doctest::Context, which is not const, and has yet to act on them.
    explicit doctest_listener(const doctest::ContextOptions& options)
        : options_(const_cast<doctest::ContextOptions&>(options)),
          first_(options.first),
          last_(options.last),
          job_(only_lists(options) ? assignment{} : take_assignment()) {
        if (job_.part == role::lister) options_.list_test_cases = true;
        if (job_.part != role::case_runner) return;
        char* seed = nullptr;
        options_.first = options_.last = static_cast<unsigned>(std::strtoul(job_.key.c_str(), &seed, 10));
        options_.rand_seed = static_cast<unsigned>(std::strtoul(seed, nullptr, 10));
        leave_out_banners(options_);
    }

    void report_query(const doctest::QueryData& listed) override {
        if (job_.part != role::lister) return;
        std::vector<std::string> words{std::to_string(options_.rand_seed),
                                       std::to_string(listed.run_stats->numTestCases)};
        for (unsigned i = 0; i < listed.num_data; ++i) words.emplace_back(listed.data[i]->m_name);
        answer_leader(words);
    }

    void test_run_start() override {
        if (job_.part == role::leader) lead(this_program, selected_cases());
    }
    // main may run the same context again.
    void test_run_end(const doctest::TestRunStats& /*totals*/) override {
        options_.first = first_;
        options_.last = last_;
    }

    void test_case_start(const doctest::TestCaseData& /*test*/) override { begin_case(); }
    void test_case_end(const doctest::CurrentTestCaseStats& test) override {
        end_case({.failures = test.numAssertsFailedCurrentTest});
    }

    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*thrown*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}

  private:
    static bool only_lists(const doctest::ContextOptions& options) noexcept {
        return options.help || options.version || options.no_run || options.count ||
               options.list_test_cases || options.list_test_suites || options.list_reporters;
    }

    // Older versions lack the option.
    template <class Options>
    static void leave_out_banners(Options& options) noexcept {
        if constexpr (requires { options.minimal; }) options.minimal = true;
    }

    [[nodiscard]] suite selected_cases() const {
        suite selected{.leaves_some_out = true, .stop_after = options_.abort_after};
        const auto words = ask_lister(this_program);
        if (!words) {
            selected.obstacle = obstacle_kind::no_child;
            return selected;
        }
        const std::string& seed = words->at(0);
        const std::string& registered = words->at(1);
        unsigned number = first_ > 1 ? first_ : 1;
        for (auto name = words->begin() + 2; name != words->end(); ++name)
            selected.cases.push_back({*name, std::to_string(number++) + " " + seed});

        selected.leaves_some_out =
            std::to_string(selected.cases.size()) != registered ||
            !option_values({"-sc", "--subcase", "-sce", "--subcase-exclude", "-dt-sc", "--dt-sc",
                            "--dt-subcase", "-dt-sce", "--dt-sce", "--dt-subcase-exclude"})
                 .empty();
        if (options_.out.size() != 0) selected.obstacle = obstacle_kind::one_report;
        for (const std::string& reporter :
             option_values({"-r", "--reporters", "-dt-r", "--dt-r", "--dt-reporters"})) {
            if (reporter != "console") selected.obstacle = obstacle_kind::one_report;
            if (reporter == "junit") selected.junit_file = options_.out.c_str();
        }
        return selected;
    }

    doctest::ContextOptions& options_;
    unsigned first_;
    unsigned last_;
    assignment job_;
};

inline const int doctest_registration = doctest::registerReporter<doctest_listener>("missmeter", 0, false);

}  // namespace missmeter::detail::isolation

#endif
