#pragma once

// doctest's header comes first.
#include <missmeter/detail/isolation/isolation.hpp>

#ifdef MISSMETER_ISOLATED

#include <sstream>
#include <vector>

namespace missmeter::detail::isolation {

// While a case runs, its body is `enter`, and doctest's list of reporters holds only this.
class doctest_listener final : public doctest::IReporter {
  public:
    // The options begin the state of the run, which is not const to doctest.
    explicit doctest_listener(const doctest::ContextOptions& options)
        : run_(static_cast<doctest_state&>(const_cast<doctest::ContextOptions&>(options))) {}

    void test_run_start() override {
        if (begin_run()) active = this;
    }
    void test_run_end(const doctest::TestRunStats& totals) override {
        if (active != this) return;
        active = nullptr;
        end_run(totals.numTestCasesFailed == 0 && cases_ == totals.numTestCases,
                {"-sc", "--sc", "--subcase", "-dt-sc", "--dt-sc", "-dt-subcase", "--dt-subcase"});
    }

    void test_case_start(const doctest::TestCaseData& test) override {
        if (active != this) return;
        ++cases_;
        test_ = &static_cast<doctest::detail::TestCase&>(const_cast<doctest::TestCaseData&>(test));
        body_ = std::exchange(test_->m_test, enter);
    }
    void test_case_end(const doctest::CurrentTestCaseStats& /*totals*/) override {
        if (active != this) return;
        test_->m_test = body_;
        end_case();
    }

    void test_case_reenter(const doctest::TestCaseData& /*test*/) override {
        if (forwards_) call_in_runner([] { tell(&IReporter::test_case_reenter, *active->test_); });
    }
    void subcase_start(const doctest::SubcaseSignature& subcase) override {
        const auto start = [](auto... signature) {
            ++active->open_subcases_;
            tell(&IReporter::subcase_start, doctest::SubcaseSignature{signature...});
        };
        if (!forwards_) return;
        call_in_runner(start, text_of(subcase.m_name), subcase.m_file, subcase.m_line);
        settle_memory();  // what doctest has allocated to get here depends on its filters
    }
    void subcase_end() override {
        if (forwards_) call_in_runner([] { end_subcase(); });
    }

    void test_case_exception(const doctest::TestCaseException& thrown) override {
        if (!forwards_) return;
        if (thrown.is_crash) {
            // doctest goes on to end the run, and then raises the signal again, which the runner will see.
            active = nullptr;
            return send_calls(true);
        }
        std::string text = thrown.error_string.c_str();
        for (int i = get_num_stringified_contexts(); i-- > 0;)
            text.append("\n  logged: ").append(get_stringified_contexts()[i].c_str());
        call_in_runner([](const char* error) { fail(error, false); }, text);
    }

    void log_assert(const doctest::AssertData& made) override {
        if (!forwards_) return;
        const auto log = [](const char* contexts, const char* values, const char* exception, bool failed,
                            bool threw, bool threw_as, auto... assertion) {
            doctest::detail::ResultBuilder copy(assertion...);
            copy.m_decomp = *values != '\0' || failed ? values : copy.m_expr;
            copy.m_exception = exception;
            std::tie(copy.m_failed, copy.m_threw, copy.m_threw_as) = std::tie(failed, threw, threw_as);
            count_and_tell(copy.m_at, failed, contexts, &IReporter::log_assert, copy);
        };
        call_in_runner(log, made.m_failed ? active_contexts() : "", made.m_decomp.c_str(),
                       made.m_exception.c_str(), made.m_failed, made.m_threw, made.m_threw_as, made.m_at,
                       made.m_file, made.m_line, made.m_expr, made.m_exception_type,
                       text_of(made.m_exception_string));
        if (made.m_failed) send_calls();
    }

    void log_message(const doctest::MessageData& made) override {
        if (!forwards_) return;
        const auto log = [](const char* contexts, auto... message) {
            const doctest::MessageData copy{message...};
            count_and_tell(copy.m_severity, true, contexts, &IReporter::log_message, copy);
        };
        call_in_runner(log, active_contexts(), made.m_string.c_str(), made.m_file, made.m_line,
                       made.m_severity);
        send_calls();
    }

    void report_query(const doctest::QueryData& /*listed*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

  private:
    static void enter() {
        if (forks_cases() && active->fork_case() != role::running_case) return;
        settle_memory();
        active->body_();
    }

    // The list lies further on in the state of the run, behind the nine kinds of filter.
    std::vector<IReporter*>& find_reporters() {
        struct lists {
            std::vector<std::vector<doctest::String>> filters;
            std::vector<IReporter*> reporters;
        };
        for (std::size_t offset = sizeof run_ / 8 * 8; offset < 65536; offset += 8) {
            auto& [filters, all] = *reinterpret_cast<lists*>(reinterpret_cast<char*>(&run_) + offset);
            if (filters.size() == 9 && all.size() < 64 && std::count(all.begin(), all.end(), this) == 1)
                return all;
        }
        give_up_on_reporters();
    }

    role fork_case() {
        std::vector<IReporter*>& reporters = find_reporters();
        all_ = std::exchange(reporters, {this});
        // doctest's stack of contexts is to be as large for the first case as after any reports.
        with_contexts(std::string(32, separator), [] {});
        const role part = enter_case();
        forwards_ = part != role::runner;
        // doctest would allocate to spell out the values of each assertion that passes.
        if (forwards_) run_.success = false;
        if (forwards_) return part;

        const std::string mishap = replay_case(test_->m_name);
        if (!mishap.empty()) fail(mishap.c_str(), true);
        while (open_subcases_ != 0) end_subcase();
        reporters = all_;
        return part;
    }

    // Each has a separator after it.
    static std::string active_contexts() {
        std::ostringstream text;
        for (int i = 0; i < get_num_active_contexts(); ++i, text << separator)
            get_active_contexts()[i]->stringify(&text);
        return text.str();
    }

    // Versions differ in the types of their texts.
    static const char* text_of(const char* text) { return text; }
    static const char* text_of(const auto& text) { return text.c_str(); }

    // The rest is the runner's.
    static void tell(auto event, const auto&... data) {
        for (IReporter* const each : active->all_) (each->*event)(data...);
    }

    static void with_contexts(std::string_view contexts, const auto& work) {
        if (contexts.empty()) return work();
        const auto write = [text = take_until(contexts, separator)](std::ostream* out) { *out << text; };
        const auto scope = doctest::detail::MakeContextScope(write);
        with_contexts(contexts, work);
    }

    static void count_and_tell(int kind, bool failed, const char* contexts, auto event, const auto& data) {
        doctest::detail::ResultBuilder counted(doctest::assertType::DT_CHECK, "", 0, "");
        counted.m_failed = failed;
        if ((kind & doctest::assertType::is_warn) == 0) static_cast<void>(counted.log());
        with_contexts(contexts, [&] { tell(event, data); });
    }

    static void fail(const char* error, bool is_crash) {
        active->run_.failure_flags |= doctest::TestCaseFailureReason::Exception;
        tell(&IReporter::test_case_exception, doctest::TestCaseException{error, is_crash});
    }

    static void end_subcase() {
        --active->open_subcases_;
        tell(&IReporter::subcase_end);
    }

    static constexpr char separator = '\x1e';
    static inline doctest_listener* active = nullptr;
    doctest_state& run_;
    std::vector<IReporter*> all_;  // the reporters that were in the list
    doctest::detail::TestCase* test_ = nullptr;
    void (*body_)() = nullptr;
    unsigned cases_ = 0;
    unsigned open_subcases_ = 0;
    bool forwards_ = false;
};

inline const int doctest_registration = doctest::registerReporter<doctest_listener>("missmeter", 0, false);

}  // namespace missmeter::detail::isolation

#endif
