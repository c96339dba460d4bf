#pragma once

// Catch2's header comes first.
#include <missmeter/detail/isolation/isolation.hpp>

#ifdef MISSMETER_ISOLATED

#if MISSMETER_DETAIL_CATCH_3 && !defined(CATCH_AMALGAMATED_HPP_INCLUDED)
#include <catch2/benchmark/catch_benchmark.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/catch_version_macros.hpp>
#include <catch2/internal/catch_run_context.hpp>
#include <catch2/internal/catch_test_case_registry_impl.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#endif

#include <iostream>
#include <list>
#include <sstream>
#include <vector>

namespace missmeter::detail::isolation {

#if MISSMETER_DETAIL_CATCH_3
using catch2_base = Catch::EventListenerBase;
using catch2_reporter = Catch::IEventListener;
using catch2_test = Catch::TestCaseHandle;
using catch2_text = Catch::StringRef;
using catch2_answer = void;
#define MISSMETER_DETAIL_CATCH_PREFERENCES m_preferences

inline Catch::IEventListenerPtr& reporter_of_run();

// An explicit instantiation may name a private member.
template <auto Member>
struct catch2_access {
    friend Catch::IEventListenerPtr& reporter_of_run() {
        return static_cast<Catch::RunContext&>(Catch::getResultCapture()).*Member;
    }
};
template struct catch2_access<&Catch::RunContext::m_reporter>;
#else
using catch2_base = Catch::TestEventListenerBase;
using catch2_reporter = Catch::IStreamingReporter;
using catch2_test = Catch::TestCase;
using catch2_text = const std::string&;
using catch2_answer = bool;
#define MISSMETER_DETAIL_CATCH_PREFERENCES m_reporterPrefs

inline Catch::IStreamingReporterPtr& reporter_of_run() {
    // How RunContext begins. This version declares it only where it is implemented.
    struct context {
        void* bases[2];
        Catch::TestRunInfo run;
        void* pointers[3];
        Catch::Option<Catch::AssertionResult> last_result;
        Catch::IConfigPtr config;
        Catch::Totals totals;
        Catch::IStreamingReporterPtr reporter;
    };
    context& found = reinterpret_cast<context&>(Catch::getResultCapture());
    if (found.config != Catch::getCurrentContext().getConfig()) give_up_on_reporters();
    return found.reporter;
}
#endif

// While a case runs, this takes the place of the reporter through which Catch2 reaches all the others.
class catch2_stand_in final : public catch2_base {
  public:
    using catch2_base::catch2_base;

    role fork_case(const Catch::TestCaseInfo& test) {
        if (part_ == role::runner) reporter_ = install(active = this);
        // Catch2 asks before each pass whether to capture the output.
        MISSMETER_DETAIL_CATCH_PREFERENCES = reporter_->getPreferences();
        part_ = enter_case();
        if (part_ == role::running_case) warm_up();
        if (part_ != role::runner) return part_;

        test_ = &test;
        sections_.assign(1, {test.lineInfo, test.name});
        pass_ = 0;
        const std::string mishap = replay_case(test.name);
        if (mishap.empty() || test_ == nullptr) return part_;
        add_assertion({"", test.lineInfo, "", {}}, Catch::ResultWas::FatalErrorCondition, "", mishap.c_str());
        Catch::Totals failed;
        failed.assertions.failed = failed.testCases.failed = 1;
        while (!sections_.empty()) end_section(failed.assertions, 0, false);
        for (const bool of_case : {false, true}) report_end(of_case, failed, "", "", false);
        return part_;
    }

    void sectionStarting(const Catch::SectionInfo& section) override {
        call_in_runner(
            [](auto... info) { reporter().sectionStarting(active->sections_.emplace_back(info...)); },
            section.lineInfo, section.name);
        // What Catch2 has allocated to get here depends on the other sections, and on its filters.
        if (part_ == role::running_case) settle_memory();
    }
    void sectionEnded(const Catch::SectionStats& section) override {
        call_in_runner([](auto... stats) { end_section(stats...); }, section.assertions,
                       section.durationInSeconds, section.missingAssertions);
    }

    catch2_answer assertionEnded(const Catch::AssertionStats& made) override {
        totals_ = made.totals;
        const auto add = [](const char* text, auto... info) {
            active->messages_.emplace_back(info...).message = text;
        };
        for (const Catch::MessageInfo& each : made.infoMessages)
            call_in_runner(add, each.message, text_of(each.macroName), each.lineInfo, each.type);
        const Catch::AssertionResultData& result = made.assertionResult.m_resultData;
        // To spell out the values of an assertion that passes would allocate.
        const bool passed = result.resultType == Catch::ResultWas::Ok;
        const Catch::AssertionInfo& info = made.assertionResult.m_info;
        call_in_runner([](auto type, auto values, auto text,
                          auto... parts) { add_assertion({parts...}, type, values, text); },
                       result.resultType, passed ? "" : result.reconstructExpression(), result.message,
                       text_of(info.macroName), info.lineInfo, text_of(info.capturedExpression),
                       info.resultDisposition);
        if (!passed) send_calls();
        return catch2_answer();
    }

#if MISSMETER_DETAIL_CATCH_3
    void testCasePartialStarting(const Catch::TestCaseInfo& /*test*/, std::uint64_t /*pass*/) override {
        call_in_runner([] { reporter().testCasePartialStarting(*active->test_, ++active->pass_); });
    }
    void testCasePartialEnded(const Catch::TestCaseStats& pass, std::uint64_t) override {
        send_end(false, pass);
    }
#endif
    void testCaseEnded(const Catch::TestCaseStats& test) override {
        send_end(true, test);
        if (!crashed_) end_case();
        if (part_ == role::runner) install(reporter_);
    }
    void testRunEnded(const Catch::TestRunStats& /*run*/) override {
        if (!crashed_) end_run(false);
    }
    // Catch2 goes on to end the run, and then raises the signal again, which the runner will see.
    void fatalErrorEncountered(Catch::StringRef /*signal*/) override {
        crashed_ = true;
        send_calls(true);
    }

#if MISSMETER_DETAIL_CATCH_3 || defined(CATCH_CONFIG_ENABLE_BENCHMARKING)
    void benchmarkFailed(catch2_text error) override {
        call_in_runner([](const char* copy) { reporter().benchmarkFailed(copy); }, std::string(error));
    }
    void benchmarkPreparing(catch2_text name) override {
        call_in_runner([](const char* copy) { reporter().benchmarkPreparing(copy); }, std::string(name));
    }
    void benchmarkStarting(const Catch::BenchmarkInfo& info) override {
        call_in_runner([](auto... parts) { reporter().benchmarkStarting(benchmark.info = {parts...}); },
                       info.name, info.estimatedDuration, info.iterations, info.samples, info.resamples,
                       info.clockResolution, info.clockCost);
    }
    void benchmarkEnded(const Catch::BenchmarkStats<>& made) override {
        for (const auto each : made.samples)
            call_in_runner([](auto time) { benchmark.samples.push_back(time); }, each);
        const auto end = [](auto... parts) {
            reporter().benchmarkEnded({benchmark.info, std::exchange(benchmark.samples, {}), parts...});
        };
        call_in_runner(end, made.mean, made.standardDeviation, made.outliers, made.outlierVariance);
    }
    static inline Catch::BenchmarkStats<> benchmark{};
#endif

  private:
    static std::string_view text_of(const Catch::StringRef& text) { return {text.begin(), text.size()}; }

    static catch2_reporter* install(catch2_reporter* next) {
        catch2_reporter* const former = reporter_of_run().release();
        reporter_of_run().reset(next);
        return former;
    }

    // Catch2 keeps buffers that grow with what it has reported. This makes them large enough for the case.
    void warm_up() const {
        const std::string filler(std::size_t{1} << 16U, ' ');
        Catch::ReusableStringStream streams[8];
        for (Catch::ReusableStringStream& each : streams) each << filler.substr(0, 4096);
        INTERNAL_CATCH_INFO("", "");
        if (!getPreferences().shouldRedirectStdOut || std::cout.rdbuf() == out_) return;
        for (std::ostream* const each : {&std::cout, &std::cerr})
            static_cast<std::stringbuf*>((*each << filler).rdbuf())->str({});
    }

    static void send_end(bool of_case, const Catch::TestCaseStats& stats) {
        call_in_runner([](auto... parts) { report_end(parts...); }, of_case, stats.totals, stats.stdOut,
                       stats.stdErr, stats.aborting);
    }

    // The rest is the runner's. What reporters print is not the case's output, for Catch2 to capture.
    static catch2_reporter& reporter() {
        std::cout.rdbuf(active->out_);
        std::cerr.rdbuf(active->error_);
        return *active->reporter_;
    }

    // Adds an assertion to Catch2's totals. Only the stand-in hears of it.
    static void count(Catch::ResultWas::OfType type, Catch::ResultDisposition::Flags kind = {}) {
        Catch::AssertionReaction ignored;
        Catch::getResultCapture().handleMessage({"", {"", 0}, "", kind}, type, std::string(), ignored);
    }

    static void add_assertion(const Catch::AssertionInfo& info, Catch::ResultWas::OfType type,
                              const char* values, const char* message) {
        count(type, info.resultDisposition);
        Catch::AssertionResultData result(type, Catch::LazyExpression(false));
        result.reconstructedExpression = values;
        result.message = message;
        Catch::AssertionStats made(Catch::AssertionResult(info, std::move(result)), {}, active->totals_);
        if (!active->messages_.empty()) made.infoMessages = std::exchange(active->messages_, {});
        reporter().assertionStarting(info);
        reporter().assertionEnded(made);
    }

    static void end_section(Catch::Counts assertions, double seconds, bool lacks_assertions) {
        Catch::SectionInfo& section = active->sections_.back();
        if (lacks_assertions) count(Catch::ResultWas::ExplicitFailure);
        reporter().sectionEnded({std::move(section), assertions, seconds, lacks_assertions});
        active->sections_.pop_back();
    }

    // Of the case, or of one pass through it.
    static void report_end(bool of_case, Catch::Totals totals, const char* out, const char* error,
                           bool aborting) {
        const Catch::TestCaseStats stats(*active->test_, totals, out, error, aborting);
#if MISSMETER_DETAIL_CATCH_3
        if (!of_case) reporter().testCasePartialEnded(stats, active->pass_);
#endif
        if (of_case) reporter().testCaseEnded(stats);
        if (of_case) active->test_ = nullptr;
    }

    static inline catch2_stand_in* active = nullptr;
    catch2_reporter* reporter_ = nullptr;
    std::streambuf* out_ = std::cout.rdbuf();
    std::streambuf* error_ = std::cerr.rdbuf();
    role part_ = role::runner;
    bool crashed_ = false;
    const Catch::TestCaseInfo* test_ = nullptr;  // until its end has been reported
    std::uint64_t pass_ = 0;
    std::vector<Catch::SectionInfo> sections_;  // those that are open
    std::vector<Catch::MessageInfo> messages_;  // for the next assertion
    Catch::Totals totals_;
};

// For one run, this gives each case a body that forks.
class catch2_listener final : public catch2_base {
  public:
    explicit catch2_listener(const auto& setup) : catch2_base(setup), stand_in_(setup) {
        // Catch2 then treats passing assertions alike, whatever the reporters want.
        MISSMETER_DETAIL_CATCH_PREFERENCES.shouldReportAllAssertions = true;
    }

    void testRunStarting(const Catch::TestRunInfo& /*run*/) override {
        if (begin_run()) originals_ = tests();
        for (std::size_t i = 0; i < originals_.size(); ++i) {
            const Catch::TestCaseInfo& info = originals_[i].getTestCaseInfo();
#if MISSMETER_DETAIL_CATCH_3
            tests()[i] = {const_cast<Catch::TestCaseInfo*>(&info),
                          &bodies_.emplace_back(*this, originals_[i])};
#else
            tests()[i] = {new body(*this, originals_[i]), Catch::TestCaseInfo(info)};
#endif
        }
    }

    void testCaseEnded(const Catch::TestCaseStats& /*test*/) override { end_case(); }

    void testRunEnded(const Catch::TestRunStats& run) override {
        std::copy(originals_.begin(), originals_.end(), tests().begin());
        end_run(run.totals.testCases.passed + run.totals.testCases.failedButOk == originals_.size(),
                {"-c", "--section", "-g", "--generator-index", "-p", "--path-filter"});
    }

  private:
    struct body final : Catch::ITestInvoker {
        body(catch2_listener& listener, const catch2_test& test) : owner(listener), original(test) {}

        void invoke() const override {
            if (forks_cases() && owner.stand_in_.fork_case(original.getTestCaseInfo()) != role::running_case)
                return;
            settle_memory();
#if CATCH_VERSION_MAJOR * 100 + CATCH_VERSION_MINOR >= 307
            // A persistent fixture belongs to the process that runs the case.
            if (!std::exchange(prepared, true)) original.prepareTestCase();
            original.invoke();
        }
        void tearDownTestCase() override {
            if (std::exchange(prepared, false)) original.tearDownTestCase();
#else
            original.invoke();
#endif
        }

        catch2_listener& owner;
        const catch2_test& original;
        mutable bool prepared = false;
    };

    // The list is not const to its owner.
    std::vector<catch2_test>& tests() const {
        return const_cast<std::vector<catch2_test>&>(Catch::getAllTestCasesSorted(*m_config));
    }

    catch2_stand_in stand_in_;
    std::vector<catch2_test> originals_;
    std::list<body> bodies_;
};

#if MISSMETER_DETAIL_CATCH_3
inline const Catch::ListenerRegistrar<catch2_listener> catch2_registration("missmeter isolation");
#else
inline const Catch::ListenerRegistrar<catch2_listener> catch2_registration;
#endif

}  // namespace missmeter::detail::isolation

#endif
