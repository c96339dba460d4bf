#pragma once

#include <missmeter/detail/budget/annotation.hpp>
#include <missmeter/detail/budget/baseline_file.hpp>
#include <missmeter/detail/budget/run_state.hpp>
#include <missmeter/detail/budget/summary_file.hpp>
#include <missmeter/detail/os/last_step.hpp>
#include <missmeter/detail/os/process.hpp>
#include <missmeter/detail/os/surroundings.hpp>

#if MISSMETER_DETAIL_LINUX

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

namespace missmeter::detail {

[[nodiscard]] inline own_string absolute(std::string_view path) {
    if (path.empty() || path.starts_with('/')) return own_string(path);
    return joined({os::working_directory(), "/", path});
}

// What the checks of one process keep: its baseline files, and what it has yet to write.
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
    bool filtered = false;
    bool cases_share_process = false;

    // The copy lasts as long as the process, so that a budget needs no destructor.
    [[nodiscard]] std::string_view lasting_copy(std::string_view name) {
        return names_.try_emplace(own_string(name)).first->first;
    }

    [[nodiscard]] std::string_view test_at(const call_site& site) {
        if (*site.test != '\0') return site.test;
        if (program_.empty()) program_ = os::program_path();
        return std::string_view(program_).substr(program_.rfind('/') + 1);
    }

    [[nodiscard]] baseline_file& file_at(const own_string& path) {
        return files_.try_emplace(path, path).first->second;
    }

    // Gives a check's comparisons to the summary, and writes what is due. Returns what went wrong, or
    // nothing.
    [[nodiscard]] own_string finish_check(judgement& all, bool skipped, engine_kind engine,
                                          const call_site& site) {
        last_checker_ = os::process_id();
        os::last_step = finish_process;
        // The baselines come first, so that nothing says "recorded" of what was not.
        const bool due = is_due();
        own_string fault = due ? write_baselines() : own_string();
        if (!fault.empty()) all.retract_recordings();
        if (const own_string path = absolute(value_of("MISSMETER_SUMMARY")); !path.empty())
            add_to_summary(path, all, skipped, !fault.empty(), engine, site);
        if (due) add_paragraph(fault, write_summaries());
        return fault;
    }

    void begin_run() {
        run.begin();
        checks_ = 0;
    }

    // `incomplete` says why the run cannot tell which entries are stale, or is null.
    MISSMETER_DETAIL_COLD void finish_run(const char* incomplete) {
        os::last_step = finish_process;
        complain(write_baselines());
        complain(write_summaries());
        print_table_to_stream();
        if (!run.log().has(run_state::recorded)) return;
        if (filtered) incomplete = "the tests were filtered";
        if (run.log().has(run_state::a_baseline_was_left)) incomplete = "a baseline could not be recorded";
        if (run.log().error() != 0) incomplete = "the log of this run could not be read";
        if (incomplete != nullptr)
            return os::print(stderr, {"missmeter: nothing was pruned: ", incomplete, ".\n"});
        prune();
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
        std::size_t entries = 0;
        for (const auto& [path, file] : files_) entries += file.contents().entries().size();
        const bool cheap = checks_ <= 100 && checks_ * entries <= 500'000;
        return cheap || write_failed_ || std::has_single_bit(checks_) || !MISSMETER_DETAIL_COUNTS;
    }

    own_string write_baselines() {
        own_string faults;
        for (auto& [path, file] : files_) add_paragraph(faults, file.write());
        write_failed_ = !faults.empty();
        if (write_failed_) run.log().add(run_state::a_baseline_was_left);
        return faults;
    }

    own_string write_summaries() {
        own_string faults;
        for (const auto& [path, records] : std::exchange(records_, {}))
            add_paragraph(faults, summary::write(path, records));
        return faults;
    }

    MISSMETER_DETAIL_COLD void add_to_summary(const own_string& path, const judgement& all, bool skipped,
                                              bool unwritten, engine_kind engine, const call_site& site) {
        const std::string_view file = path_in_workspace(site.file);
        const std::string_view test = test_at(site);
        // Limits have no name but their place. Without a runner, one place may serve many processes that
        // differ only in their arguments.
        const own_string place =
            summary::id_of(joined({"limits ", engine_name(engine), test, site.file, ":", decimal(site.line),
                                   " ", run_state::has_runner() ? "" : os::program_arguments()}));
        const unsigned earlier = run.log().add(joined({run_state::checked, place})).times - 1;
        const bool to_stream = os::is_stream(path);
        for (comparison row : all.comparisons) {
            summary::origin from{place,
                                 earlier,
                                 test,
                                 engine_name(engine),
                                 joined({file.substr(file.rfind('/') + 1), ":", decimal(site.line)}),
                                 file,
                                 site.line,
                                 skipped};
            if (row.baseline != nullptr) {
                from.name = row.baseline->name;
                from.id = summary::id_of(joined({"baseline ", engine_name(engine), test, "/", from.name}));
                from.occurrence = row.occurrence;
                if (unwritten) {
                    row.result = outcome::invalid;
                    row.word = "not recorded";
                }
            }
            if (from.occurrence != 0) append(from.name, {" (", decimal(from.occurrence + 1), ")"});
            own_string record = summary::record_of(from, row);
            if (to_stream) {
                run.log().add(joined({run_state::summary_row, record}));
            } else {
                records_[path].push_back(std::move(record));
            }
        }
    }

    // A stream cannot be rewritten, so it gets the table once, at the end of the run.
    void print_table_to_stream() {
        summary::records all;
        run.log().for_each(run_state::summary_row,
                           [&all](std::string_view record) { all.push_back(record); });
        const own_string path = absolute(value_of("MISSMETER_SUMMARY"));
        if (all.empty() || !os::is_stream(path)) return;
        summary::sort_worst_first(all);
        complain(file_fault("write", path,
                            os::append_to_stream(path, summary::markdown_of(all, SIZE_MAX) + "\n")));
    }

    void prune() {
        own_map<recorded_in_run> by_file;
        run.log().for_each(run_state::recorded, [&by_file](std::string_view rest) {
            const std::string_view key = take_until(rest, '\n');
            const std::string_view test = take_until(rest, '\n');
            by_file[own_string(rest)].add(key, test);
        });
        for (const auto& [path, recorded] : by_file) {
            std::size_t dropped = 0;
            const own_string fault = file_at(path).rewrite(recorded, dropped);
            complain(fault);
            if (!fault.empty()) continue;
            os::print(stderr, {joined({"missmeter: pruned ", decimal(dropped),
                                       dropped == 1 ? " stale entry" : " stale entries", " from ",
                                       printable<own_string>(path), ".\n"})});
        }
    }

    // For a fault that no check is there to report.
    void complain(const own_string& fault) {
        if (fault.empty()) return;
        os::print(stderr, {"missmeter: ", fault, ".\n"});
        exit_fails_ = true;
    }

    static void finish_process() {
        const turn now;
        session& state = now.state;
        // A child of fork leaves its parent's work to the parent.
        if (state.last_checker_ == os::process_id()) {
            state.complain(state.write_baselines());
            state.complain(state.write_summaries());
        }
        if (state.first_process_ == os::process_id() && !run_state::has_runner()) {
            const bool waits = !state.exit_fails_ && state.run.log().has(run_state::recorded) &&
                               os::ask_for_exit_status<finish_run_of_one_process>();
            if (!waits)
                state.finish_run(state.exit_fails_ ? "a file could not be written"
                                                   : "without glibc, only missmeter_add_test can prune");
        }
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

    own_map<bool> names_;
    own_map<baseline_file> files_;
    own_map<own_vector<own_string>> records_;  // for each summary, those that wait to be written
    own_string program_;
    std::uint64_t checks_ = 0;
    long first_process_ = os::process_id();
    long last_checker_ = 0;
    bool exit_fails_ = false;
    bool write_failed_ = false;  // the next check then finds out at once whether it was recorded
};

}  // namespace missmeter::detail

#endif
