#pragma once

// How a test is being run: what its environment asks for, and what its checks know of each other. A run is
// one process, or a runner and its children.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

namespace missmeter::detail {

template <class Value>
using own_map = std::map<own_string, Value, std::less<>, own_allocator<std::pair<const own_string, Value>>>;

// Absent unless the whole text is digits.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::optional<std::uint64_t> whole_number_in(
    std::string_view text) noexcept {
    std::uint64_t value = 0;
    const char* const last = text.data() + text.size();
    const auto result = std::from_chars(text.data(), last, value);
    if (result.ec != std::errc{} || result.ptr != last) return std::nullopt;
    return value;
}

// Empty if the variable is not set.
[[nodiscard]] inline std::string_view value_of(const char* variable) noexcept {
    const char* const value = std::getenv(variable);
    return value != nullptr ? value : "";
}

// What the environment asks of every check.
struct budget_switches {
    bool skip_unmeasured = false;
    bool never_skip = false;
    bool report_slack = false;
    bool explain = false;
    bool record = false;
    bool prune = false;
    own_string mistake{};  // names a variable that is neither on nor off

    [[nodiscard]] MISSMETER_DETAIL_COLD static budget_switches from_environment() {
        budget_switches set;
        set.skip_unmeasured = set.read("MISSMETER_SKIP_UNMEASURED");
        set.never_skip = set.read("MISSMETER_NEVER_SKIP");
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

[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string absolute(std::string_view path) {
    if (path.empty() || path.starts_with('/')) return own_string(path);
    return joined({os::working_directory(), "/", path});
}

// Who claimed each key first, and how often it was claimed. Processes can share this through a log, which
// holds each key and owner with a null after it.
class claims {
  public:
    struct claim {
        own_string first_owner;
        unsigned times = 0;
    };

    // Forgets all claims. The descriptor is that of the log, open for appending, or -1.
    MISSMETER_DETAIL_COLD void start(int descriptor) {
        all_.clear();
        log_ = descriptor;
        read_so_far_ = 0;
        error_ = 0;
    }

    MISSMETER_DETAIL_COLD const claim& add(std::string_view key, std::string_view owner = {}) {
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

    // The rest of each key that has this start, in order.
    [[nodiscard]] MISSMETER_DETAIL_COLD own_vector<std::string_view> keys_after(std::string_view start) {
        if (log_ >= 0) {
            const os::file_lock lock(log_);
            read_news();
        }
        own_vector<std::string_view> found;
        for (auto at = all_.lower_bound(start); at != all_.end() && at->first.starts_with(start); ++at)
            found.push_back(std::string_view(at->first).substr(start.size()));
        return found;
    }
    [[nodiscard]] bool has(std::string_view start) { return !keys_after(start).empty(); }

    // The errno of the first failure to use the log, or 0.
    [[nodiscard]] int error() const noexcept { return error_; }
    void note(int error) noexcept {
        if (error_ == 0) error_ = error;
    }

  private:
    MISSMETER_DETAIL_COLD void read_news() {
        own_string news;
        note(os::read_rest(log_, read_so_far_, SIZE_MAX, news));
        read_so_far_ += news.size();
        for (std::string_view rest = news; !rest.empty();) {
            const std::string_view key = take_until(rest, '\0');
            remember(key, take_until(rest, '\0'));
        }
    }

    MISSMETER_DETAIL_COLD const claim& remember(std::string_view key, std::string_view owner) {
        claim& found = all_[own_string(key)];
        if (found.times++ == 0) found.first_owner = owner;
        return found;
    }

    own_map<claim> all_;
    int log_ = -1;
    std::size_t read_so_far_ = 0;
    int error_ = 0;
};

class run_state {
  public:
    // The starts of the keys in the log.
    static constexpr const char* a_check_failed = "failed";
    static constexpr const char* a_baseline_was_left = "left";
    static constexpr const char* checked = "checked ";    // then what identifies a check
    static constexpr const char* recorded = "recorded ";  // then an entry's key, its test and its file
    static constexpr const char* summary_row = "row ";

    bool filtered = false;
    bool cases_share_process = false;

    // For a runner. Its children find the log through a variable: "<descriptor> <inode> <the runner's
    // parent>".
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

    // The process that started the test, such as ctest.
    [[nodiscard]] static own_string parent() {
        if (!has_runner()) return os::identity_of_parent();
        std::string_view value = value_of(variable);
        for (int skipped = 0; skipped < 2; ++skipped) value.remove_prefix(value.find(' ') + 1);
        return own_string(take_until(value, ' '));
    }

    // Those that the user gave, each followed by a null. A runner's children have others.
    [[nodiscard]] static own_string arguments() {
        return has_runner() ? own_string() : os::program_arguments();
    }

    [[nodiscard]] std::string_view test_at(const call_site& site) {
        if (*site.test != '\0') return site.test;
        if (program_.empty()) program_ = os::program_path();
        return std::string_view(program_).substr(program_.rfind('/') + 1);
    }

    [[nodiscard]] MISSMETER_DETAIL_COLD claims& log() {
        std::string_view value = value_of(variable);
        if (value == joined_) return log_;
        joined_ = value;
        const auto descriptor = whole_number_in(take_until(value, ' '));
        const bool inherited = descriptor && whole_number_in(take_until(value, ' ')) ==
                                                 os::inode_of(static_cast<int>(*descriptor));
        log_.start(inherited ? static_cast<int>(*descriptor) : -1);
        if (!inherited && has_runner()) log_.note(EBADF);
        return log_;
    }

  private:
    static constexpr const char* variable = "MISSMETER_DETAIL_TEST_RUN";

    int owned_log_ = -1;
    own_string joined_;  // the variable's value when log_ was started
    claims log_;
    own_string program_;
};

// The claims of all the tests in one run of ctest, in a file that missmeter_add_test names.
class ctest_claims {
  public:
    [[nodiscard]] static std::string_view path() noexcept { return value_of("MISSMETER_DETAIL_CLAIMS"); }

    // Returns the first test to make the claim. Outside ctest, that is the test itself.
    [[nodiscard]] own_string add(std::string_view key, std::string_view test) {
        if (path().empty()) return own_string(test);
        if (run_.empty()) join();
        return log_.add(joined({run_, key}), test).first_owner;
    }

  private:
    // Empties a file that an earlier run left.
    void join() {
        run_ = joined({run_state::parent(), " "});
        file_ = os::open_file(own_string(path()), O_RDWR | O_CREAT | O_APPEND);
        log_.start(file_.number());
        if (!file_) return;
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

}  // namespace missmeter::detail
