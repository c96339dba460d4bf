#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/baseline_file.hpp>
#include <missmeter/detail/check/summary.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <string_view>

#if MISSMETER_DETAIL_LINUX

#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace missmeter::detail {

// Who claimed each key first, and how often it was claimed. Processes can share this through a log, which
// holds each key and owner with a null after it.
class claims {
  public:
    struct claim {
        own_string first_owner;
        unsigned times = 0;
    };

    // Forgets all claims. The descriptor is that of the log, open for appending, or -1.
    void start(int descriptor) {
        all_.clear();
        log_ = descriptor;
        read_so_far_ = 0;
        error_ = 0;
    }

    const claim& add(std::string_view key, std::string_view owner = {}) {
        if (log_ >= 0) {
            const os::file_lock lock(log_);
            read_news();
            constexpr std::string_view null("\0", 1);
            const own_string record = joined({key, null, owner, null});
            note(os::write_all(log_, record));
            read_so_far_ += record.size();
        }
        return remember(key, owner);
    }

    // Calls visit(std::string_view rest_of_key) for each key that has this start, in order.
    template <class Visit>
    void for_each(std::string_view start, Visit visit) {
        if (log_ >= 0) {
            const os::file_lock lock(log_);
            read_news();
        }
        for (auto at = all_.lower_bound(start); at != all_.end() && at->first.starts_with(start); ++at)
            visit(std::string_view(at->first).substr(start.size()));
    }

    [[nodiscard]] bool has(std::string_view start) {
        bool found = false;
        for_each(start, [&found](std::string_view) { found = true; });
        return found;
    }

    // The errno of the first failure to use the log, or 0.
    [[nodiscard]] int error() const noexcept { return error_; }
    void note(int error) noexcept {
        if (error_ == 0) error_ = error;
    }

  private:
    void read_news() {
        own_string news;
        note(os::read_rest(log_, read_so_far_, SIZE_MAX, news));
        read_so_far_ += news.size();
        for (std::string_view rest = news; !rest.empty();) {
            const std::string_view key = take_until(rest, '\0');
            remember(key, take_until(rest, '\0'));
        }
    }

    const claim& remember(std::string_view key, std::string_view owner) {
        claim& found = all_[own_string(key)];
        if (found.times++ == 0) found.first_owner = owner;
        return found;
    }

    own_map<claim> all_;
    int log_ = -1;
    std::size_t read_so_far_ = 0;
    int error_ = 0;
};

// What the checks of one run of a test know of each other. A run is one process, or a runner and its
// children.
class run_state {
  public:
    // The starts of the keys in the log.
    static constexpr const char* a_check_failed = "failed";
    static constexpr const char* a_baseline_was_left = "left";
    static constexpr const char* checked = "checked ";    // then what identifies a check
    static constexpr const char* recorded = "recorded ";  // then an entry's key, its test and its file
    static constexpr const char* summary_row = "row ";

    void begin() {
        end();
        owned_log_ = os::make_inherited_file();
        // The size of the environment moves a child's stack, so the value always has one length.
        own_string value = joined({decimal(owned_log_), " ", decimal(os::inode_of(owned_log_)), " ",
                                   os::identity_of_parent(), " "});
        value.resize(64, '.');
        ::setenv(variable, value.c_str(), 1);
        joined_.clear();
    }

    void end() noexcept {
        if (owned_log_ < 0) return;
        os::close_inherited_file(owned_log_);
        owned_log_ = -1;
        ::unsetenv(variable);
    }

    [[nodiscard]] static bool has_runner() noexcept { return !value_of(variable).empty(); }
    [[nodiscard]] static bool under_ctest() noexcept { return !value_of(ctest_variable).empty(); }

    [[nodiscard]] claims& log() {
        std::string_view value = value_of(variable);
        if (value == joined_) return log_;
        joined_ = value;
        std::uint64_t descriptor = 0;
        std::uint64_t inode = 0;
        const bool inherited = baseline_format::read_number(take_until(value, ' '), descriptor) &&
                               baseline_format::read_number(take_until(value, ' '), inode) &&
                               os::inode_of(static_cast<int>(descriptor)) == inode;
        log_.start(inherited ? static_cast<int>(descriptor) : -1);
        if (!inherited && has_runner()) log_.note(EBADF);
        return log_;
    }

    // Returns the first test of this run of ctest to make the claim. Outside ctest, that is the test itself.
    [[nodiscard]] own_string claim_in_ctest_run(std::string_view key, std::string_view test) {
        if (!under_ctest()) return own_string(test);
        if (ctest_run_.empty()) join_ctest_run();
        return ctest_log_.add(joined({ctest_run_, key}), test).first_owner;
    }

  private:
    static constexpr const char* variable = "MISSMETER_DETAIL_TEST_RUN";
    static constexpr const char* ctest_variable = "MISSMETER_DETAIL_CLAIMS";

    void join_ctest_run() {
        std::string_view value = value_of(variable);
        for (int skipped = 0; skipped < 2; ++skipped) value.remove_prefix(value.find(' ') + 1);
        ctest_run_ =
            joined({has_runner() ? own_string(take_until(value, ' ')) : os::identity_of_parent(), " "});
        ctest_file_ = os::open_file(own_string(value_of(ctest_variable)), O_RDWR | O_CREAT | O_APPEND);
        ctest_log_.start(ctest_file_.number());
        if (!ctest_file_) return;
        const os::file_lock lock(ctest_file_.number());
        own_string text;
        ctest_log_.note(os::read_rest(ctest_file_.number(), 0, SIZE_MAX, text));
        if (!text.starts_with(ctest_run_)) ctest_log_.note(os::make_empty(ctest_file_.number()));
    }

    int owned_log_ = -1;
    own_string joined_;  // the variable's value when log_ was started
    claims log_;
    own_string ctest_run_;
    os::open_file ctest_file_;
    claims ctest_log_;
};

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
                                       escaped(path), ".\n"})});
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

namespace missmeter {

MISSMETER_DETAIL_INLINE budget within_baseline(std::string_view name, baseline_options options) {
#if MISSMETER_DETAIL_LINUX
    const detail::session::turn turn;
    // One byte too many is enough to refuse the name.
    name = turn.state.lasting_copy(name.substr(0, detail::baseline_format::longest_name + 1));
#else
    name = {};
#endif
    return budget{{.counted = event{detail::event_data{}},
                   .stored = detail::baseline_request{name, options.tolerance}}};
}

}  // namespace missmeter

namespace missmeter::detail {

#if MISSMETER_DETAIL_LINUX

MISSMETER_DETAIL_INLINE void begin_test_run() {
    const session::turn turn;
    turn.state.begin_run();
}

MISSMETER_DETAIL_INLINE bool a_check_failed_in_test_run() {
    const session::turn turn;
    return turn.state.run.log().has(run_state::a_check_failed);
}

MISSMETER_DETAIL_INLINE void end_test_run(bool every_case_ran_and_passed) {
    const session::turn turn;
    turn.state.finish_run(every_case_ran_and_passed ? nullptr : "not every test case ran and passed");
    turn.state.run.end();
}

MISSMETER_DETAIL_INLINE void note_filtered_run() {
    const session::turn turn;
    turn.state.filtered = true;
}

MISSMETER_DETAIL_INLINE void note_shared_process() {
    const session::turn turn;
    turn.state.cases_share_process = true;
}

#else

MISSMETER_DETAIL_INLINE void begin_test_run() {}
MISSMETER_DETAIL_INLINE bool a_check_failed_in_test_run() { return false; }
MISSMETER_DETAIL_INLINE void end_test_run(bool) {}
MISSMETER_DETAIL_INLINE void note_filtered_run() {}
MISSMETER_DETAIL_INLINE void note_shared_process() {}

#endif

}  // namespace missmeter::detail
