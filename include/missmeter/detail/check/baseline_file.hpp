#pragma once

// Baseline files, which docs/baselines.md describes: their text, the key of a count, and rewriting them.
#include <missmeter/budget.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/run_state.hpp>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include <array>
#include <cerrno>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD
namespace baseline_format {

inline constexpr std::string_view header_start = "missmeter baselines, version ";
inline constexpr std::uint64_t version = 1;
inline constexpr std::size_t largest_file = std::size_t{256} << 20U;
inline constexpr std::size_t longest_name = 4096;
inline constexpr std::string_view separator = " | ";

// The fields of a line. Those before `median` are its key.
namespace field {
enum index : std::uint8_t {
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
}

using fields = std::array<std::string_view, field::total>;

struct stored_count {
    std::uint64_t median = 0;
    std::uint64_t min = 0;
    std::uint64_t max = 0;
    std::string_view c_library{};  // "glibc 2.36", or empty if that is not known
};

struct entry {
    std::string_view key;  // with a separator after each field, so that lines sort as their keys do
    std::string_view text;
    std::size_t line = 0;
};

inline own_string in_quotes(std::string_view text) {
    return joined({"\"", escaped(text, escaping::field), "\""});
}

inline fields fields_of(std::string_view text) noexcept {
    fields found;
    for (std::string_view& each : found) each = trimmed(take_until(text, '|'));
    return found;
}

// The key up to that field, without it.
inline std::string_view key_before(std::string_view text, field::index stop) noexcept {
    std::size_t size = 0;
    for (unsigned i = 0; i < stop; ++i) size = text.find('|', size) + 2;
    return text.substr(0, size);
}

// The test's field may end with the C library. That is no condition, as it moves few counts, but it explains
// some.
inline constexpr std::string_view before_c_library = " with ";

inline std::string_view quoted_test_in(const fields& line) noexcept {
    return line[field::test].substr(0, line[field::test].rfind('"') + 1);
}

inline own_string line_of(std::string_view key, const stored_count& value, std::string_view test) {
    return joined({key, value.median, separator, value.min, "..", value.max, separator, in_quotes(test),
                   value.c_library.empty() ? "" : before_c_library, value.c_library, separator, "end"});
}

inline std::optional<stored_count> count_in(const fields& line) noexcept {
    const std::string_view range = line[field::range];
    const std::size_t dots = range.find("..");
    if (dots == range.npos) return std::nullopt;
    const auto median = whole_number_in(line[field::median]);
    const auto min = whole_number_in(range.substr(0, dots));
    const auto max = whole_number_in(range.substr(dots + 2));
    if (!median || !min || !max) return std::nullopt;
    const std::string_view rest = line[field::test].substr(quoted_test_in(line).size());
    return stored_count{*median, *min, *max,
                        rest.starts_with(before_c_library) ? rest.substr(before_c_library.size()) : ""};
}

// A file's entries, sorted by key. They point into this object.
class contents {
  public:
    contents() = default;
    contents(const contents&) = delete;
    contents& operator=(const contents&) = delete;
    ~contents() = default;

    // Returns "<line>: <what is wrong>", or nothing.
    own_string parse(own_string text) {
        text_ = std::move(text);
        entries_.clear();
        respaced_.clear();
        std::string_view rest = text_;
        if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
        line_end_ = rest.substr(0, rest.find('\n')).ends_with('\r') ? "\r\n" : "\n";
        bool has_header = false;
        for (std::size_t number = 1; !rest.empty(); ++number) {
            const std::string_view line = trimmed(take_until(rest, '\n'));
            if (line.empty()) continue;
            const char* const fault = fault_in(line, number, has_header);
            if (fault != nullptr) return joined({number, ": ", fault});
        }
        return sort();
    }

    std::span<const entry> entries() const noexcept { return entries_; }

    std::span<const entry> starting_with(std::string_view start) const noexcept {
        const auto first = std::partition_point(entries_.begin(), entries_.end(),
                                                [start](const entry& each) { return each.key < start; });
        auto last = first;
        while (last != entries_.end() && last->key.starts_with(start)) ++last;
        return {first, last};
    }

    // A file with these sorted lines. Git merges changes to neighbours only if another line lies between.
    own_string text_with(std::span<const std::string_view> lines) const {
        own_string text = joined({header_start, version, line_end_});
        std::string_view group;
        for (const std::string_view line : lines) {
            if (group.empty() || !line.starts_with(group)) {
                group = key_before(line, field::event);
                text += line_end_;
            }
            append(text, {line, line_end_});
        }
        return text;
    }

  private:
    const char* fault_in(std::string_view line, std::size_t number, bool& has_header) {
        for (const char* marker : {"<<<<<<<", "|||||||", "=======", ">>>>>>>"}) {
            if (line.starts_with(marker))
                return "this is a conflict marker. Finish the merge with either side, then record again";
        }
        if (!line.starts_with(header_start)) {
            if (has_header) return add(line, number);
            return "this is not a baseline file in UTF-8, which begins \"missmeter baselines, version 1\"";
        }
        has_header = true;
        const std::uint64_t found = whole_number_in(line.substr(header_start.size())).value_or(0);
        if (found == 0) return "the version is not valid";
        return found > version ? "the file has a newer version than this missmeter reads. Upgrade missmeter"
                               : nullptr;
    }

    const char* add(std::string_view line, std::size_t number) {
        const fields found = fields_of(line);
        if (!line.starts_with('"')) return "this is not an entry, which begins with a name in quotes";
        if (found[field::end] != "end" || found[field::end].end() != line.end()) {
            if (line.ends_with(" end"))
                return "this entry has too few or too many fields. Restore it, or delete it";
            return found[field::end].starts_with("end")
                       ? "there is more text after \"| end\". Delete that text"
                       : "this line is cut off: it lacks \"| end\". Restore it, or delete it";
        }
        if (!count_in(found))
            return "a count here is not a whole number of plain digits. Restore the line, or delete it";

        bool evenly_spaced = true;
        for (std::size_t i = 1; i < found.size(); ++i)
            evenly_spaced =
                evenly_spaced && std::string_view(found[i - 1].end(), found[i].begin()) == separator;
        if (!evenly_spaced) {
            own_string even;
            for (const std::string_view each : found) append(even, {even.empty() ? "" : separator, each});
            line = respaced_.try_emplace(std::move(even)).first->first;
        }
        entries_.push_back({key_before(line, field::median), line, number});
        return nullptr;
    }

    // A merge can leave lines out of order, or there twice.
    own_string sort() {
        const auto before = [](const entry& a, const entry& b) { return a.text < b.text; };
        if (!std::is_sorted(entries_.begin(), entries_.end(), before))
            std::sort(entries_.begin(), entries_.end(), before);
        std::size_t kept = 0;
        for (const entry& each : entries_) {
            if (kept == 0 || entries_[kept - 1].key != each.key) {
                entries_[kept++] = each;
            } else if (const entry& other = entries_[kept - 1]; other.text != each.text) {
                return joined({std::max(each.line, other.line), ": line ", std::min(each.line, other.line),
                               " has the same name, conditions and event. Delete one of the two"});
            }
        }
        entries_.resize(kept);
        return {};
    }

    own_string text_;
    own_map<bool> respaced_;
    own_vector<entry> entries_;
    std::string_view line_end_ = "\n";
};

}  // namespace baseline_format

// What a stored count depends on, as the fields of its key.

// The one that the program runs with, which need not be the one that it was built with.
inline own_string running_c_library() {
#ifdef __GLIBC__
    return joined({"glibc ", ::gnu_get_libc_version()});
#else
    return {};
#endif
}

inline constexpr std::string_view after_iterations = " warm iterations";

// The fewest that the name has in any entry, or 0.
inline std::uint64_t iterations_in(const baseline_format::contents& file, std::string_view name) {
    std::uint64_t fewest = 0;
    for (const baseline_format::entry& each :
         file.starting_with(joined({baseline_format::in_quotes(name), baseline_format::separator}))) {
        const std::string_view region = baseline_format::fields_of(each.key)[baseline_format::field::region];
        const auto found = whole_number_in(region.substr(0, region.find(after_iterations)));
        if (found && (fewest == 0 || *found < fewest)) fewest = *found;
    }
    return fewest;
}

inline own_string region_of(const reading_data& result, std::uint64_t iterations) {
    const bool one_thread = result.from.covers == this_thread;
    const char* const warmth = result.run.start == start::cold ? "cold" : "warm";
    const own_string start = iterations != 0        ? joined({iterations, after_iterations})
                             : result.run.runs == 0 ? "group"
                                                    : warmth;
    return joined({start, ", ", one_thread ? "one thread" : threads_covered_by(result.from)});
}

// This leaves out the notes and errata of count::meaning(), whose wording may change.
inline own_string lasting_meaning_of(const count& measured) {
    own_string text;
    for (const share& part : data_of(measured).shares) {
        if (part.defined != nullptr) add_item(text, " + ", part.defined->name);
    }
    append(text, {text.empty() ? "" : ", ", describe(data_of(measured).mode),
                  measured.narrowed() ? ", narrowed" : "",
                  measured.caveats().has(caveat::cheaper_event) ? ", cheaper event" : ""});
    return text;
}

inline own_string baseline_key(const baseline_request& asked, const reading& result, const count& measured,
                               const call_site& site, bool cases_share_process) {
    const reading_data& data = data_of(result);
    own_string key = joined({baseline_format::in_quotes(asked.name), baseline_format::separator});
    const auto add = [&key](std::string_view part) {
        part = trimmed(part);
        append(key, {part.empty() ? "unknown" : escaped(part, escaping::field), baseline_format::separator});
    };
    for (const char* part :
         {engine_name(data.from.engine), site.architecture, site.compiler, site.optimisation})
        add(part);
    // The core is in the key of no other count, whatever is counted beside it.
    source from = data.from;
    from.uses_core = from.uses_core && uses_core(data_of(measured).counted);
    add(cpus_or_geometry_of(from));
    add(joined({region_of(data, asked.iterations), cases_share_process ? ", all cases in one process" : ""}));
    // The privilege mode is part of the meaning.
    add(name_without_mode(data_of(data_of(measured).counted)));
    add(lasting_meaning_of(measured));
    return key;
}

struct nearest_entry {
    baseline_format::stored_count stored;
    own_string difference;  // a line for each field
};

// Of the entries for the key's event.
inline std::optional<nearest_entry> nearest_to(std::string_view key,
                                               std::span<const baseline_format::entry> namesakes) {
    namespace field = baseline_format::field;
    constexpr const char* labels[field::median] = {"name",     "engine",       "architecture",
                                                   "compiler", "optimisation", "CPU or geometry",
                                                   "region",   "event",        "event meaning"};
    const baseline_format::fields ours = baseline_format::fields_of(key);
    std::optional<nearest_entry> nearest;
    unsigned fewest = field::total;
    for (const baseline_format::entry& each : namesakes) {
        const baseline_format::fields theirs = baseline_format::fields_of(each.text);
        if (theirs[field::event] != ours[field::event]) continue;
        own_string text;
        unsigned unlike_fields = 0;
        for (unsigned i = 0; i < field::median; ++i) {
            if (theirs[i] == ours[i]) continue;
            ++unlike_fields;
            add_paragraph(text,
                          joined({labels[i], ": recorded with ", escaped(theirs[i]), "; now ", ours[i]}));
        }
        if (unlike_fields < fewest) {
            fewest = unlike_fields;
            nearest = {baseline_format::count_in(theirs).value_or(baseline_format::stored_count{}), text};
        }
    }
    return nearest;
}

// The part of a key that the build and the machine decide. A test chooses the rest, a model's geometry too.
inline std::string_view build_in(std::string_view key) noexcept {
    namespace field = baseline_format::field;
    const std::size_t name_size = baseline_format::key_before(key, field::engine).size();
    const bool simulated = key.substr(name_size).starts_with(engine_name(engine_kind::simulated));
    return baseline_format::key_before(key, simulated ? field::machine : field::region).substr(name_size);
}

#if MISSMETER_DETAIL_LINUX

// What a whole run recorded in one file.
class recorded_in_run {
  public:
    void add(std::string_view key, std::string_view quoted_test) {
        keys_[own_string(key)] = true;
        builds_and_tests_[joined({build_in(key), quoted_test})] = true;
    }

    // Whether one of the run's tests, in the same build, once recorded the entry and now did not.
    bool shows_stale(const baseline_format::entry& old) const {
        if (keys_.empty() || keys_.contains(old.key)) return false;
        const std::string_view test = baseline_format::quoted_test_in(baseline_format::fields_of(old.text));
        return builds_and_tests_.contains(joined({build_in(old.key), test}));
    }

  private:
    own_map<bool> keys_;
    own_map<bool> builds_and_tests_;
};

// A baseline file, and the lines that wait to be written to it. A function that returns a string gives what
// went wrong, or nothing.
class baseline_file {
  public:
    explicit baseline_file(own_string path) noexcept : path_(std::move(path)) {}

    // Reads the file if it has changed.
    const own_string& refresh() {
        if (version_ != os::version_of(path_)) read();
        return fault_;
    }

    const baseline_format::contents& contents() const noexcept { return contents_; }

    void record(const own_string& line) {
        const std::string_view key = baseline_format::key_before(line, baseline_format::field::median);
        const auto stored = contents_.starting_with(key);
        waiting_.erase(own_string(key));
        // Another C library alone is no reason to touch the file.
        const auto to_test = [](std::string_view text) { return text.substr(0, text.rfind('"')); };
        if (stored.empty() || to_test(stored[0].text) != to_test(line))
            waiting_.try_emplace(own_string(key), line);
    }

    own_string write() {
        own_vector<own_string> dropped;
        return waiting_.empty() ? own_string() : rewrite({}, dropped);
    }

    // Writes the waiting lines, and drops the entries that the run shows to be stale. Their keys go to
    // `dropped`.
    own_string rewrite(const recorded_in_run& run, own_vector<own_string>& dropped) {
        const own_map<own_string> fresh = std::exchange(waiting_, {});
        os::file_replacement replacement(path_);
        if (replacement.error() != 0) return file_fault("write", path_, replacement.error());
        // Two writes in one tick of the clock can leave the same version, so only a new reading is safe.
        read();
        if (!fault_.empty()) return fault_;

        own_vector<std::string_view> lines;
        auto next = fresh.begin();
        for (const baseline_format::entry& old : contents_.entries()) {
            bool replaced = false;
            for (; next != fresh.end() && old.key.compare(next->first) >= 0; ++next) {
                lines.push_back(next->second);
                replaced = next->first == old.key;
            }
            if (replaced) continue;
            if (run.shows_stale(old)) {
                dropped.emplace_back(old.key);
            } else {
                lines.push_back(old.text);
            }
        }
        for (; next != fresh.end(); ++next) lines.push_back(next->second);
        if (fresh.empty() && dropped.empty()) return {};

        const own_string text = contents_.text_with(lines);
        if (text.size() > baseline_format::largest_file) return too_large();
        version_.reset();
        return file_fault("write", path_, replacement.commit(text));
    }

  private:
    void read() {
        version_ = os::version_of(path_);
        own_string text;
        const int error = os::read_whole(path_, baseline_format::largest_file, text);
        fault_ = contents_.parse(std::move(text));
        if (error != 0) {
            fault_ = error == EFBIG ? too_large() : file_fault("read", path_, error);
            version_.reset();
        } else if (!fault_.empty()) {
            fault_ = joined({escaped(path_), ":", fault_});
        }
    }

    own_string too_large() const {
        return joined({escaped(path_), ": a baseline file holds at most ",
                       baseline_format::largest_file >> 20U, " MiB. Give each test its own"});
    }

    own_string path_;
    std::optional<os::file_version> version_;
    own_string fault_;
    baseline_format::contents contents_;
    own_map<own_string> waiting_;  // lines by key
};

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
