#pragma once

// What the checks of a test run know of their environment, and of each other. A run is one process, or a
// runner and the processes that it forks for its cases.
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/text.hpp>

#include <map>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// Absent unless the whole text is digits.
inline std::optional<std::uint64_t> whole_number_in(std::string_view text) noexcept {
    std::uint64_t value = 0;
    const char* const last = text.data() + text.size();
    const auto result = std::from_chars(text.data(), last, value);
    if (result.ec != std::errc{} || result.ptr != last) return std::nullopt;
    return value;
}

constexpr bool is_letter_or_digit(char each) noexcept {
    return (each >= '0' && each <= '9') || (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
}

// A hash in hex that is the same in every run.
inline own_string id_of(std::string_view identity) {
    std::uint64_t hash = 0xcbf29ce484222325U;  // FNV-1a
    for (const char each : identity) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3U;
    char text[16];
    return {text, std::to_chars(text, text + sizeof text, hash, 16).ptr};
}

// Empty if the variable is not set.
inline std::string_view value_of(const char* variable) noexcept {
    const char* const value = std::getenv(variable);
    return value != nullptr ? value : "";
}

// What the environment asks of every check.
struct budget_switches {
    // A hardware program of missmeter_add_test skips under CTest, even in the tests that discovery adds.
    explicit budget_switches([[maybe_unused]] bool is_hardware_test) {
#if MISSMETER_DETAIL_LINUX
        if (is_hardware_test && value_of(skip).empty()) skip_unmeasured = os::started_by_ctest();
#endif
    }

    own_string mistake;  // names a variable that is neither on nor off
    bool skip_unmeasured = read(skip);
    bool never_skip = read("MISSMETER_NEVER_SKIP");
    bool skip_not_comparable = read("MISSMETER_SKIP_NOT_COMPARABLE");
    bool report_slack = read("MISSMETER_REPORT_SLACK");
    bool explain = read("MISSMETER_EXPLAIN");
    bool prune = folded_name(value_of(update)).text() == "prune";
    bool record = prune || read(update, ", or prune");

  private:
    static constexpr const char* skip = "MISSMETER_SKIP_UNMEASURED";
    static constexpr const char* update = "MISSMETER_UPDATE_BASELINES";

    bool read(const char* variable, const char* other_values = "") {
        const os::switch_state state = os::read_switch(variable);
        if (state == os::switch_state::mistaken)
            mistake = joined({variable, " ", os::switch_rule, other_values, "."});
        return state == os::switch_state::on;
    }
};

struct text_and_number {
    own_string text;
    std::size_t number = 0;
};

// This one type serves the checks as every set and map, since each further one is slow to compile.
struct text_map : std::map<own_string, text_and_number, std::less<std::string_view>,
                           own_allocator<std::pair<const own_string, text_and_number>>> {
    struct range {
        const_iterator first, last;

        const_iterator begin() const noexcept { return first; }
        const_iterator end() const noexcept { return last; }
    };

    range starting_with(const own_string& start) const {
        range found{lower_bound(start), {}};
        for (found.last = found.first; found.last != end() && found.last->first.starts_with(start);)
            ++found.last;
        return found;
    }
    // The text of the first key that has this start, or null.
    const own_string* first_with(const own_string& start) const {
        const auto found = lower_bound(start);
        return found != end() && found->first.starts_with(start) ? &found->second.text : nullptr;
    }
    // Returns the map's own copy of the key.
    std::string_view add(own_string key) { return try_emplace(std::move(key)).first->first; }
};

#if MISSMETER_DETAIL_LINUX

// Who claimed each key first, and how often it was claimed. Processes can share this through a log, which
// holds each key and owner with a null after it. A record with no key is a message to the runner.
class claims {
  public:
    claims() = default;
    // The log is open for appending.
    explicit claims(os::open_file log) noexcept : error(log ? 0 : errno), log_(std::move(log)) {}

    int error = 0;  // the errno of the first failure to use the log

    bool is_shared() const noexcept { return bool{log_}; }

    // Returns the first owner, and the number of claims.
    const text_and_number& add(std::string_view key, std::string_view owner = {}) {
        exchange(joined({key, '\0', owner, '\0'}));
        return remember(key, owner);
    }
    // A process that is forked after this has none of the log left to read.
    const text_map& all() {
        exchange({});
        return all_;
    }

    void post(std::string_view message) { add({}, message); }
    // In the order of their posting, each with a null after it.
    own_string take_messages() {
        exchange({});
        return std::exchange(messages_, {});
    }

  private:
    // Reads what other processes have added to the log, and adds the record.
    void exchange(std::string_view record) {
        // A test may have closed the descriptor, and opened a file of its own.
        if (log_ && error == 0 && os::inode_of(log_) != inode_) error = EBADF;
        if (!log_ || error != 0) return;
        own_string news;
        os::set_lock(log_, F_WRLCK);
        error = os::read_rest(log_.number(), read_so_far_, SIZE_MAX, news);
        if (error == 0 && !record.empty()) error = os::write_all(log_.number(), record);
        os::set_lock(log_, F_UNLCK);
        read_so_far_ += news.size() + record.size();
        for (std::string_view rest = news; !rest.empty();) {
            const std::string_view key = take_until(rest, '\0');
            remember(key, take_until(rest, '\0'));
        }
    }

    const text_and_number& remember(std::string_view key, std::string_view owner) {
        if (key.empty()) append(messages_, {owner, '\0'});
        text_and_number& found = all_[key];
        if (found.number++ == 0) found.text = owner;
        return found;
    }

    os::open_file log_;
    std::uint64_t inode_ = log_ ? os::inode_of(log_) : 0;
    std::size_t read_so_far_ = 0;
    text_map all_;
    own_string messages_;
};

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
