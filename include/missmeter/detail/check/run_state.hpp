#pragma once

// How a test is being run: what its environment asks for, and what its checks know of each other. A run is
// one process, or a runner and the processes that it forks for its cases.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <map>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

template <class Value>
using own_map = std::map<own_string, Value, std::less<>, own_allocator<std::pair<const own_string, Value>>>;

// Absent unless the whole text is digits.
inline std::optional<std::uint64_t> whole_number_in(std::string_view text) noexcept {
    std::uint64_t value = 0;
    const char* const last = text.data() + text.size();
    const auto result = std::from_chars(text.data(), last, value);
    if (result.ec != std::errc{} || result.ptr != last) return std::nullopt;
    return value;
}

// Empty if the variable is not set.
inline std::string_view value_of(const char* variable) noexcept {
    const char* const value = std::getenv(variable);
    return value != nullptr ? value : "";
}

// What the environment asks of every check.
struct budget_switches {
    bool skip_unmeasured = false;
    bool never_skip = false;
    bool skip_not_comparable = false;
    bool report_slack = false;
    bool explain = false;
    bool record = false;
    bool prune = false;
    own_string mistake{};  // names a variable that is neither on nor off

    // A hardware program of missmeter_add_test skips under CTest, even in the tests that discovery adds.
    static budget_switches from_environment([[maybe_unused]] bool is_hardware_test) {
        budget_switches set;
        constexpr const char* skip = "MISSMETER_SKIP_UNMEASURED";
        set.skip_unmeasured = set.read(skip);
#if MISSMETER_DETAIL_LINUX
        if (is_hardware_test && value_of(skip).empty()) set.skip_unmeasured = os::started_by_ctest();
#endif
        set.never_skip = set.read("MISSMETER_NEVER_SKIP");
        set.skip_not_comparable = set.read("MISSMETER_SKIP_NOT_COMPARABLE");
        set.report_slack = set.read("MISSMETER_REPORT_SLACK");
        set.explain = set.read("MISSMETER_EXPLAIN");
        constexpr const char* update = "MISSMETER_UPDATE_BASELINES";
        constexpr std::string_view prune_word = "prune";
        const std::string_view word = trimmed(value_of(update));
        set.prune =
            std::equal(word.begin(), word.end(), prune_word.begin(), prune_word.end(),
                       [](char typed, char lower) { return typed == lower || typed == lower - 'a' + 'A'; });
        set.record = set.prune || set.read(update, ", or prune");
        return set;
    }

  private:
    bool read(const char* variable, const char* other_values = "") {
        const os::switch_state state = os::read_switch(variable);
        if (state == os::switch_state::mistaken)
            mistake = joined({variable, " ", os::switch_rule, other_values, "."});
        return state == os::switch_state::on;
    }
};

#if MISSMETER_DETAIL_LINUX

inline own_string absolute(std::string_view path) {
    if (path.empty() || path.starts_with('/')) return own_string(path);
    return joined({os::working_directory(), "/", path});
}

// Who claimed each key first, and how often it was claimed. Processes can share this through a log, which
// holds each key and owner with a null after it. A record with no key is a message to the runner.
class claims {
  public:
    struct claim {
        own_string first_owner;
        unsigned times = 0;
    };

    // The descriptor is that of the log, open for appending.
    void share_through(int descriptor) noexcept {
        log_ = descriptor;
        inode_ = os::inode_of(log_);
    }
    int descriptor() const noexcept { return log_; }

    const claim& add(std::string_view key, std::string_view owner = {}) {
        // A test may have closed the descriptor, and opened a file of its own.
        if (log_ >= 0 && os::inode_of(log_) != inode_) note(EBADF);
        if (log_ >= 0 && error_ == 0) {
            const os::file_lock lock(log_);
            read_news();
            const own_string record = joined({key, null, owner, null});
            note(os::write_all(log_, record));
            read_so_far_ += record.size();
        }
        return remember(key, owner);
    }

    void post(std::string_view message) { add({}, message); }
    // In the order of their posting, each with a null after it.
    own_string take_messages() {
        catch_up();
        return std::exchange(messages_, {});
    }

    // A process that is forked after this has none of the log left to read.
    void catch_up() {
        if (log_ < 0 || error_ != 0) return;
        const os::file_lock lock(log_);
        read_news();
    }

    // The rest of each key that has this start, in order.
    own_vector<std::string_view> keys_after(std::string_view start) {
        catch_up();
        own_vector<std::string_view> found;
        for (auto at = all_.lower_bound(start); at != all_.end() && at->first.starts_with(start); ++at)
            found.push_back(std::string_view(at->first).substr(start.size()));
        return found;
    }
    bool has(std::string_view start) { return !keys_after(start).empty(); }

    // The errno of the first failure to use the log, or 0.
    int error() const noexcept { return error_; }
    void note(int error) noexcept {
        if (error_ == 0) error_ = error;
    }

  private:
    static constexpr std::string_view null{"\0", 1};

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
        if (key.empty()) append(messages_, {owner, null});
        claim& found = all_[own_string(key)];
        if (found.times++ == 0) found.first_owner = owner;
        return found;
    }

    own_map<claim> all_;
    own_string messages_;
    int log_ = -1;
    std::uint64_t inode_ = 0;
    std::size_t read_so_far_ = 0;
    int error_ = 0;
};

class run_state {
  public:
    // The starts of the keys in the log.
    static constexpr const char* a_baseline_was_left = "left";
    static constexpr const char* checked = "checked ";    // then what identifies a check
    static constexpr const char* counted = "counted ";    // then an entry's key, its file and a pass's count
    static constexpr const char* recorded = "recorded ";  // then an entry's key, its test and its file
    // The starts of the messages.
    static constexpr std::string_view summary_row = "row ";
    static constexpr std::string_view baseline_line = "line ";  // then the line or nothing, and its file

    bool cases_share_process = false;
    bool in_case_process = false;  // which leaves the writing of files to the runner

    // For a runner. A second run of its framework may use the names of the first again.
    void begin() {
        if (log_.descriptor() >= 0) {
            os::close_inherited_file(log_.descriptor());
            log_ = {};
        }
        log_.share_through(os::make_inherited_file());
        if (log_.descriptor() < 0) log_.note(errno);
        parent_ = os::identity_of_parent();
    }

    // The process that started the test, such as ctest.
    own_string parent() const { return parent_.empty() ? os::identity_of_parent() : parent_; }

    // Those that may change what a case does, each followed by a null. A framework's do not.
    own_string arguments() const { return log_.descriptor() >= 0 ? own_string() : os::program_arguments(); }

    std::string_view test_at(const call_site& site) {
        if (*site.test != '\0') return site.test;
        if (program_.empty()) program_ = os::program_path();
        return std::string_view(program_).substr(program_.rfind('/') + 1);
    }

    claims& log() noexcept { return log_; }

  private:
    claims log_;
    own_string program_;
    own_string parent_;
};

// The claims of all the tests in one run of ctest, in a file that missmeter_add_test names.
class ctest_claims {
  public:
    static std::string_view path() noexcept { return value_of("MISSMETER_DETAIL_CLAIMS"); }

    // Returns the first test to make the claim. Outside ctest, that is the test itself.
    own_string add(const run_state& run, std::string_view key, std::string_view test) {
        if (path().empty()) return own_string(test);
        catch_up(run);
        return log_.add(joined({run_, key}), test).first_owner;
    }

    void catch_up(const run_state& run) {
        if (run_.empty() && !path().empty()) join(run);
        log_.catch_up();
    }

  private:
    // Empties a file that an earlier run left.
    void join(const run_state& run) {
        run_ = joined({run.parent(), " "});
        file_ = os::open_file(own_string(path()), O_RDWR | O_CREAT | O_APPEND);
        if (!file_) return;
        log_.share_through(file_.number());
        const os::file_lock lock(file_.number());
        own_string text;
        log_.note(os::read_rest(file_.number(), 0, SIZE_MAX, text));
        if (!text.starts_with(run_)) log_.note(os::make_empty(file_.number()));
    }

    own_string run_;  // begins each key
    os::open_file file_;
    claims log_;
};

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
