#pragma once

// Baseline files, which docs/baselines.md describes: their lines, and reading and rewriting them.
#include <missmeter/detail/check/session.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline constexpr std::size_t longest_baseline_name = 4096;

inline own_string in_quotes(std::string_view text) {
    return joined({"\"", escaped(text, escaping::field), "\""});
}

// A line of a baseline file. It refers to its text.
struct baseline_entry {
    // Those before `median` are the key, which has a separator after each, so that lines sort as keys do.
    enum field : std::uint8_t {
        name,
        engine,
        architecture,
        compiler,
        optimisation,
        machine,
        region,
        event,
        meaning,
        median,
        range,
        test,
        end,
        total
    };
    static constexpr std::string_view separator = " | ";
    // The test's field may end with the C library. That is no condition, as it moves few counts, but it
    // explains some.
    static constexpr std::string_view before_c_library = " with ";

    explicit baseline_entry(std::string_view line) noexcept {
        for (std::string_view& each : fields) each = trimmed(take_until(line, '|'));
    }

    // The fields from `first` up to `last`, with their separators.
    std::string_view part(field first, field last) const noexcept {
        return {fields[first].data(), fields[last - 1].data() + fields[last - 1].size() + separator.size()};
    }
    std::string_view key() const noexcept { return part(name, median); }
    // Entries that differ only in their event have one profile, and stand together in the file.
    std::string_view group() const noexcept { return part(name, event); }

    std::string_view quoted_test() const noexcept {
        return fields[test].substr(0, fields[test].rfind('"') + 1);
    }
    // "glibc 2.36", or empty if that is not known.
    std::string_view c_library() const noexcept {
        const std::string_view rest = fields[test].substr(quoted_test().size());
        return rest.starts_with(before_c_library) ? rest.substr(before_c_library.size()) : "";
    }

    // Who recorded it: the test, and the part of the key that the build and the machine decide. A test
    // chooses the rest, a model's geometry too.
    own_string recorder() const {
        return joined({part(engine, fields[engine] == "simulated" ? machine : region), quoted_test(), "\n"});
    }

    // "<name>-<hash>", for a file that belongs to this entry.
    own_string file_name(std::string_view identity) const {
        own_string text = fields[name].substr(1, std::min<std::size_t>(fields[name].size() - 2, 64));
        for (char& each : text) each = is_letter_or_digit(each) ? each : '_';
        return joined({text, "-", id_of(identity)});
    }
    own_string profile_beside(std::string_view baselines) const {
        return joined({baselines, ".profiles/", file_name(group()), ".json"});
    }

    struct counts {
        std::uint64_t median, min, max;
    };
    std::optional<counts> stored() const noexcept {
        const std::size_t dots = fields[range].find("..");
        if (dots == std::string_view::npos) return std::nullopt;
        const auto middle = whole_number_in(fields[median]);
        const auto min = whole_number_in(fields[range].substr(0, dots));
        const auto max = whole_number_in(fields[range].substr(dots + 2));
        return middle && min && max ? std::optional(counts{*middle, *min, *max}) : std::nullopt;
    }

    std::string_view fields[total];
};

#if MISSMETER_DETAIL_LINUX

// A baseline file, and the lines that wait to be written to it. A function that returns a string gives what
// went wrong, or nothing.
class baseline_file {
  public:
    explicit baseline_file(const own_string& where) : path(where) {}

    const own_string path;
    text_map entries;  // by key: each line, evenly spaced, and its number

    // Reads the file if it has changed.
    const own_string& refresh() {
        if (version_ != os::version_of(path)) read();
        return fault_;
    }

    void record(std::string_view line) {
        const own_string key = baseline_entry(line).key();
        const own_string* const stored = entries.first_with(key);
        // Another C library alone is no reason to touch the file.
        const auto to_test = [](std::string_view text) { return text.substr(0, text.rfind('"')); };
        waiting_[key].text = line;
        if (stored != nullptr && to_test(*stored) == to_test(line)) waiting_.erase(key);
    }

    // Writes the waiting lines. With the claims of a whole run, it also drops the entries that one of the
    // run's tests, in the same build, once recorded and now did not.
    own_string write(const text_map* run) {
        const auto claimed = [&](const char* kind, std::string_view start) {
            return run != nullptr && run->first_with(joined({kind, path, "\n", start})) != nullptr;
        };
        const bool prunes = claimed(session::pruned, "");
        if (waiting_.empty() && !prunes) return {};
        text_map fresh, stale;
        fresh.swap(waiting_);
        os::file_replacement replacement(path);
        if (replacement.error() != 0) return file_fault("write", path, replacement.error());
        // Two writes in one tick of the clock can leave the same version, so only a new reading is safe.
        read();
        if (!fault_.empty()) return fault_;

        version_.reset();
        for (const auto& [key, line] : fresh) entries[key].text = line.text;
        for (const auto& [key, line] : entries) {
            if (prunes && !claimed(session::counted, key) &&
                claimed(session::pruned, baseline_entry(line.text).recorder()))
                stale.add(key);
        }
        for (const auto& each : stale) entries.erase(each.first);
        if (!fresh.empty() || !stale.empty()) {
            const own_string whole = text();
            if (whole.size() > largest) return too_large();
            if (const int error = replacement.commit(whole)) return file_fault("write", path, error);
        }
        for (const auto& each : stale) {
            const baseline_entry gone(each.first);
            if (entries.first_with(gone.group()) == nullptr) os::remove_file(gone.profile_beside(path));
        }
        if (prunes)
            os::print(stderr, {joined({"missmeter: pruned ", stale.size(),
                                       stale.size() == 1 ? " stale entry" : " stale entries", " from ",
                                       escaped(path), ".\n"})});
        return {};
    }

  private:
    static constexpr std::string_view header_start = "missmeter baselines, version ";
    static constexpr std::uint64_t newest_version = 1;
    static constexpr std::size_t largest = std::size_t{256} << 20U;

    // Git merges changes to neighbours only if another line lies between.
    own_string text() const {
        own_string all = joined({header_start, newest_version, line_end_});
        std::string_view group;
        for (const auto& [key, line] : entries) {
            const bool begins_group = group.empty() || !key.starts_with(group);
            if (begins_group) group = baseline_entry(key).group();
            append(all, {begins_group ? line_end_ : "", line.text, line_end_});
        }
        return all;
    }

    void read() {
        version_ = os::version_of(path);
        entries.clear();
        own_string whole;
        const int error = os::read_whole(path, largest, whole);
        if (error != 0) version_.reset();
        fault_ = error == EFBIG ? too_large() : file_fault("read", path, error);
        std::string_view rest = whole;
        if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
        line_end_ = rest.substr(0, rest.find('\n')).ends_with('\r') ? "\r\n" : "\n";
        has_header_ = false;
        for (std::size_t number = 1; !rest.empty() && fault_.empty(); ++number) {
            const std::string_view line = trimmed(take_until(rest, '\n'));
            const own_string fault = line.empty() ? "" : add_line(line, number);
            if (!fault.empty()) fault_ = joined({escaped(path), ":", number, ": ", fault});
        }
    }

    own_string add_line(std::string_view line, std::size_t number) {
        for (const char* marker : {"<<<<<<<", "|||||||", "=======", ">>>>>>>"}) {
            if (line.starts_with(marker))
                return "this is a conflict marker. Finish the merge with either side, then record again";
        }
        if (line.starts_with(header_start)) {
            has_header_ = true;
            const std::uint64_t version = whole_number_in(line.substr(header_start.size())).value_or(0);
            if (version <= newest_version) return version == 0 ? "the version is not valid" : "";
            return "the file has a newer version than this missmeter reads. Upgrade missmeter";
        }
        if (!has_header_)
            return "this is not a baseline file in UTF-8, which begins \"missmeter baselines, version 1\"";
        if (!line.starts_with('"')) return "this is not an entry, which begins with a name in quotes";

        const baseline_entry found(line);
        const std::string_view last = found.fields[found.end];
        if (last != "end" || last.end() != line.end()) {
            if (line.ends_with(" end"))
                return "this entry has too few or too many fields. Restore it, or delete it";
            return last.starts_with("end")
                       ? "there is more text after \"| end\". Delete that text"
                       : "this line is cut off: it lacks \"| end\". Restore it, or delete it";
        }
        if (!found.stored())
            return "a count here is not a whole number of plain digits. Restore the line, or delete it";

        own_string even;
        for (const std::string_view each : found.fields)
            append(even, {even.empty() ? "" : found.separator, each});
        // A merge can leave a line there twice.
        text_and_number& first = entries[baseline_entry(even).key()];
        if (first.number == 0) first = {even, number};
        if (first.text == even) return {};
        return joined(
            {"line ", first.number, " has the same name, conditions and event. Delete one of the two"});
    }

    own_string too_large() const {
        return joined({escaped(path), ": a baseline file holds at most ", largest >> 20U,
                       " MiB. Give each test its own"});
    }

    std::optional<os::file_version> version_;
    own_string fault_;
    bool has_header_ = false;
    std::string_view line_end_ = "\n";
    text_map waiting_;  // lines by key
};

// What this process keeps for its baselines. Only a thread that has the session's turn may use it.
class baseline_store {
  public:
    static baseline_store& only() {
        static auto* const store = ::new (os::allocate_own(sizeof(baseline_store))) baseline_store;
        return *store;
    }

    text_map names;  // last as long as the process, so that a budget needs no destructor

    // Also makes the session write and prune the files. The caller reports any fault of refresh().
    baseline_file& file_at(session& state, const own_string& path) {
        state.write_baselines = write_all;
        auto file = files_.begin();
        while (file != files_.end() && file->path != path) ++file;
        return file != files_.end() ? *file : files_.emplace_back(path);
    }

    // All the tests in one run of ctest share their claims, in a file that missmeter_add_test names.
    static std::string_view path_of_claims() noexcept { return value_of("MISSMETER_DETAIL_CLAIMS"); }

    // Null outside ctest. Each key must begin with the session's parent.
    claims* claims_of_tests(session& state) {
        if (path_of_claims().empty()) return nullptr;
        if (of_tests_) return &*of_tests_;
        if (state.parent.empty()) state.parent = os::identity_of_parent();
        os::open_file log(own_string(path_of_claims()).c_str(), O_RDWR | O_CREAT | O_APPEND);
        // An earlier run may have left its claims.
        if (log && os::clear_unless_it_begins(log, state.parent) != 0) log.close();
        return &of_tests_.emplace(std::move(log));
    }

    // For a runner. A case's process has sent a line to record or an empty one, and then the file's path.
    static void take_over(session& state, std::string_view message) {
        const std::string_view line = take_until(message, '\n');
        baseline_file& file = only().file_at(state, message);
        // The case has reported any fault.
        if (!file.refresh().empty()) return;
        state.baseline_entries = file.entries.size();
        if (line.empty()) return;
        file.record(line);
        if (claims* const of_tests = only().claims_of_tests(state)) of_tests->all();
    }

  private:
    static own_string write_all(const text_map* run) {
        own_string faults;
        for (baseline_file& each : only().files_) add_paragraph(faults, each.write(run));
        return faults;
    }

    own_list<baseline_file> files_;
    std::optional<claims> of_tests_;
};

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
