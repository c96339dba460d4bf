#pragma once

// When the checks of one process write their files: as they go, at the end of a run, and at exit.
#include <missmeter/detail/check/summary.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

class session {
    static inline pthread_mutex_t mutex{};

  public:
    // One thread's use of the session.
    struct turn {
        os::errno_keeper errno_kept{};
        os::no_cancellation held{};
        os::mutex_lock lock{mutex};
        session& state = instance();
    };

    // The starts of the keys in the log.
    static constexpr const char* a_baseline_was_left = "left";
    static constexpr const char* checked = "checked ";  // then what identifies a check
    static constexpr const char* counted = "counted ";  // then a file, an entry's key and a pass's count
    static constexpr const char* pruned = "pruned ";  // then a file, and a build and a test that record there

    claims log;
    own_string parent;  // the identity of the process that started the test, such as ctest
    bool cases_share_process = false;
    bool in_case_process = false;  // which leaves the writing of files to the runner

    // Writes the waiting lines, and with the claims of a whole run, prunes. Returns what went wrong, or
    // nothing. It is a pointer, so that a program without baselines compiles none of their code.
    own_string (*write_baselines)(const text_map* run) = nullptr;
    std::size_t baseline_entries = 0;  // of the file that was used last

    std::string_view test_at(const call_site& site) {
        if (*site.test != '\0') return site.test;
        if (program_.empty()) program_ = os::program_path();
        return std::string_view(program_).substr(program_.rfind('/') + 1);
    }

    // Gives a check's rows to the summary, and writes what is due. Failing to is a failure of the check.
    void finish_check(judgement& all) {
        // The baselines come first, so that nothing says "recorded" of what was not.
        const bool due = is_due_after_check();
        own_string fault = due ? flush_baselines() : own_string();
        if (!fault.empty()) all.text = replaced(all.text, ": recorded\n", ": not recorded\n");
        for (judged_count& row : all.rows) {
            if (fault.empty() || row.baseline == nullptr) continue;
            row.set(outcome::invalid, "not recorded");
            row.decides = true;
        }
        add_paragraph(fault, summarise(all));
        if (due && !in_case_process) add_paragraph(fault, flush_summary(false));
        if (!fault.empty()) all.add(outcome::invalid, joined({fault, "."}));
    }

    // For a runner, after a case. Its next cases inherit the files as it has read them, and so neither read
    // nor write a whole file each. A message is a row of the summary, or else is for `take_baseline`.
    void take_over(void (*take_baseline)(session&, std::string_view message)) {
        const own_string messages = log.take_messages();
        for (std::string_view rest = messages; !rest.empty();) {
            const std::string_view each = take_until(rest, '\0');
            each.starts_with('{') ? complain(add_row(each)) : take_baseline(*this, each);
        }
        if (!messages.empty() && is_due_after_check()) flush(false);
    }

    // `incomplete` says why the run cannot tell which entries are stale, or is null.
    void finish_run(const char* incomplete) {
        os::last_step = finish_process;
        flush(true);
        run_finished_ = true;
        if (!wants_pruning()) return;
        if (log.all().contains(a_baseline_was_left)) incomplete = "a baseline could not be recorded";
        if (log.error != 0) incomplete = "the log of this run could not be read";
        if (incomplete == nullptr) return complain(write_baselines(&log.all()));
        os::print(stderr, {"missmeter: nothing was pruned: ", incomplete, ".\n"});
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
    bool is_due_after_check() noexcept {
        last_checker_ = os::process_id();
        os::last_step = finish_process;
        ++checks_;
        const bool cheap = checks_ <= 100 && checks_ * baseline_entries <= 500'000;
        const bool is_power_of_two = (checks_ & (checks_ - 1)) == 0;
        return cheap || write_failed_ || is_power_of_two || !MISSMETER_DETAIL_COUNTS;
    }

    bool wants_pruning() { return write_baselines != nullptr && log.all().first_with(pruned) != nullptr; }

    // Each function that returns a text gives what went wrong, or nothing.
    own_string summarise(judgement& all) {
        if (value_of("MISSMETER_SUMMARY").empty()) return {};
        const std::string_view test = test_at(all.site);
        // Without a runner, one place may serve many processes that differ only in their arguments.
        const own_string place =
            id_of(joined({"limits ", all.engine_name(), test, all.site.file, ":", all.site.line, " ",
                          log.is_shared() ? "" : os::program_arguments()}));
        const std::size_t earlier = log.add(joined({checked, place})).number - 1;
        own_string fault;
        for (judged_count& row : all.rows) {
            if (row.baseline == nullptr) row.occurrence = earlier;
            const own_string json = summary::json_of(row, all, test, place);
            in_case_process ? log.post(json) : add_paragraph(fault, add_row(json));
        }
        return fault;
    }

    own_string add_row(std::string_view json) {
        const own_string path = os::absolute(value_of("MISSMETER_SUMMARY"));
        own_string fault = path != summary_path_ ? flush_summary(true) : own_string();
        summary_path_ = path;
        if (!path.empty()) add_paragraph(waiting_rows_, json);
        return fault;
    }

    // A stream cannot be rewritten, so it gets the table only at the end of the run.
    own_string flush_summary(bool run_ends) {
        if (waiting_rows_.empty() || (!run_ends && os::is_stream(summary_path_))) return {};
        return summary::write(summary_path_, std::exchange(waiting_rows_, {}));
    }

    own_string flush_baselines() {
        own_string fault = write_baselines != nullptr ? write_baselines(nullptr) : own_string();
        write_failed_ = !fault.empty();
        if (write_failed_) log.add(a_baseline_was_left);
        return fault;
    }

    void flush(bool run_ends) {
        complain(flush_baselines());
        complain(flush_summary(run_ends));
    }

    static void finish_process() {
        const turn now;
        session& state = now.state;
        const bool is_first = state.first_process_ == os::process_id();
        // A child of fork leaves its parent's work to the parent.
        if (state.last_checker_ == os::process_id()) state.flush(is_first);
        const bool ends_run = is_first && !state.run_finished_;
        const bool waits = ends_run && !state.exit_fails_ && state.wants_pruning() &&
                           os::on_exit_with_status(finish_run_of_one_process);
        if (ends_run && !waits)
            state.finish_run(state.exit_fails_ ? "a file could not be written"
                                               : "without glibc, only MISSMETER_ISOLATED can prune");
        // The writer's code may be in a shared library that is being unloaded.
        if (!waits) state.write_baselines = nullptr;
        os::last_step = nullptr;
        if (state.exit_fails_) os::exit_as_failed();
    }

    static void finish_run_of_one_process(int exit_status, void* /*unused*/) {
        const turn now;
        const char* incomplete = nullptr;
        if (!os::program_arguments().empty() || !value_of("GTEST_FILTER").empty() ||
            !value_of("GTEST_TOTAL_SHARDS").empty() || !value_of("TESTBRIDGE_TEST_ONLY").empty())
            incomplete = "the program has arguments or a filter, so some tests may not have run";
        if (exit_status != 0) incomplete = "the program's exit status is not 0";
        now.state.finish_run(incomplete);
        if (now.state.exit_fails_) os::exit_as_failed();
    }

    own_string program_;
    own_string summary_path_;
    own_string waiting_rows_;  // a line for each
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
