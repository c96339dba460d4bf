#pragma once

// When the checks of one process write their files: as they go, at the end of a run, and at exit.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/run_state.hpp>
#include <missmeter/detail/check/summary.hpp>

#if MISSMETER_DETAIL_LINUX

#include <bit>
#include <cstdio>
#include <mutex>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

class session;

// What a session needs of the baseline files. It is abstract, so that a program without baselines compiles
// none of their code.
class baseline_writer {
  public:
    virtual std::size_t entries() const noexcept = 0;
    // Returns what went wrong, or nothing.
    virtual own_string flush() = 0;
    // Takes a message in which a case's process names a file, and perhaps a line to record in it.
    virtual void take_over(std::string_view message, const run_state& run) = 0;
    // Drops the entries that the run shows to be stale.
    virtual void prune(session& state) = 0;

  protected:
    ~baseline_writer() = default;
};

class session {
    static inline constinit std::mutex mutex;

  public:
    // One thread's use of the session.
    struct turn {
        os::errno_keeper errno_kept{};
        os::no_cancellation held{};
        std::lock_guard<std::mutex> lock{mutex};
        session& state = instance();
    };

    run_state run;
    baseline_writer* baselines = nullptr;

    // Gives a check's comparisons to the summary, and writes what is due. Failing to is a failure of the
    // check.
    void finish_check(judgement& all) {
        last_checker_ = os::process_id();
        os::last_step = finish_process;
        // The baselines come first, so that nothing says "recorded" of what was not.
        const bool due = is_due();
        own_string fault = due ? flush_baselines() : own_string();
        const bool unwritten = !fault.empty();
        for (auto each = all.comparisons.rbegin(); unwritten && each != all.comparisons.rend(); ++each) {
            if (each->recorded_at != 0) all.text.insert(each->recorded_at, "not ");
        }
        add_paragraph(fault, summary_.add(all, unwritten, run));
        if (due && !run.in_case_process) add_paragraph(fault, summary_.flush(false));
        if (!fault.empty()) all.add(outcome::invalid, joined({fault, "."}));
    }

    // For a runner, after a case. Its next cases inherit the files as it has read them, and so neither read
    // nor write a whole file each.
    void take_over() {
        const own_string messages = run.log().take_messages();
        if (messages.empty()) return;
        last_checker_ = os::process_id();
        os::last_step = finish_process;
        for (std::string_view rest = messages; !rest.empty();) {
            const std::string_view each = take_until(rest, '\0');
            if (each.starts_with(run_state::summary_row)) {
                complain(summary_.add_row(each.substr(run_state::summary_row.size())));
            } else {
                baselines->take_over(each.substr(run_state::baseline_line.size()), run);
            }
        }
        if (is_due()) flush(false);
    }

    // `incomplete` says why the run cannot tell which entries are stale, or is null.
    void finish_run(const char* incomplete) {
        os::last_step = finish_process;
        flush(true);
        run_finished_ = true;
        if (!wants_pruning()) return;
        if (run.log().has(run_state::a_baseline_was_left)) incomplete = "a baseline could not be recorded";
        if (run.log().error() != 0) incomplete = "the log of this run could not be read";
        if (incomplete != nullptr)
            return os::print(stderr, {"missmeter: nothing was pruned: ", incomplete, ".\n"});
        baselines->prune(*this);
    }

    // For a fault that no check is there to report. An empty one is none.
    void complain(std::string_view fault) {
        if (fault.empty()) return;
        os::print(stderr, {"missmeter: ", fault, ".\n"});
        exit_fails_ = true;
        os::last_step = finish_process;
    }

  private:
    static session& instance() {
        // It is never destroyed, since a check may run in a static destructor.
        static auto* const only = ::new (os::allocate_own(sizeof(session))) session;
        return *only;
    }

    // Writing after every check would take quadratic time. A disabled build has no last step.
    bool is_due() noexcept {
        ++checks_;
        const std::size_t entries = baselines != nullptr ? baselines->entries() : 0;
        const bool cheap = checks_ <= 100 && checks_ * entries <= 500'000;
        return cheap || write_failed_ || std::has_single_bit(checks_) || !MISSMETER_DETAIL_COUNTS;
    }

    bool wants_pruning() { return baselines != nullptr && run.log().has(run_state::recorded); }

    own_string flush_baselines() {
        own_string fault = baselines != nullptr ? baselines->flush() : own_string();
        write_failed_ = !fault.empty();
        if (write_failed_) run.log().add(run_state::a_baseline_was_left);
        return fault;
    }

    void flush(bool run_ends) {
        complain(flush_baselines());
        complain(summary_.flush(run_ends));
    }

    static void finish_process() {
        const turn now;
        session& state = now.state;
        // A child of fork leaves its parent's work to the parent.
        if (state.last_checker_ == os::process_id()) state.flush(state.first_process_ == os::process_id());
        bool waits = false;
        if (state.first_process_ == os::process_id() && !state.run_finished_) {
            waits = !state.exit_fails_ && state.wants_pruning() &&
                    os::ask_for_exit_status<finish_run_of_one_process>();
            if (!waits)
                state.finish_run(state.exit_fails_ ? "a file could not be written"
                                                   : "without glibc, only MISSMETER_ISOLATED can prune");
        }
        // The writer's code may be in a shared library that is being unloaded.
        if (!waits) state.baselines = nullptr;
        os::last_step = nullptr;
        if (state.exit_fails_) os::exit_as_failed();
    }

    static void finish_run_of_one_process(int exit_status) {
        const turn now;
        const char* incomplete = nullptr;
        if (!os::program_arguments().empty() || !value_of("GTEST_FILTER").empty() ||
            !value_of("GTEST_TOTAL_SHARDS").empty() || !value_of("TESTBRIDGE_TEST_ONLY").empty())
            incomplete = "the program has arguments or a filter, so some tests may not have run";
        if (exit_status != 0) incomplete = "the program's exit status is not 0";
        now.state.finish_run(incomplete);
        if (now.state.exit_fails_) os::exit_as_failed();
    }

    summary::collector summary_;
    std::uint64_t checks_ = 0;
    long first_process_ = os::process_id();
    long last_checker_ = 0;
    bool run_finished_ = false;
    bool exit_fails_ = false;
    bool write_failed_ = false;  // the next check then finds out at once whether it was recorded
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail

#endif
