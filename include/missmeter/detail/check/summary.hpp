#pragma once

// What a run tells CI: annotations of failed checks, and the summary of MISSMETER_SUMMARY. Processes share
// the summary's rows as JSON objects of one line each, and every format is made from the rows that are read
// back.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/run_state.hpp>

#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iterator>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline std::string_view path_in_workspace(std::string_view path) noexcept {
    std::string_view workspace = value_of("GITHUB_WORKSPACE");
    if (workspace.ends_with('/')) workspace.remove_suffix(1);
    if (!workspace.empty() && path.starts_with(workspace) && path.substr(workspace.size()).starts_with('/'))
        path.remove_prefix(workspace.size() + 1);
    if (path.starts_with("./")) path.remove_prefix(2);
    return path;
}

inline own_string percent_encoded(std::string_view text, std::string_view reserved) {
    own_string out;
    for (const char each : text) {
        char code[4] = {each};
        if (reserved.find(each) != reserved.npos)
            std::snprintf(code, sizeof code, "%%%02X", static_cast<unsigned char>(each));
        out += code;
    }
    return out;
}

// The first row that says what grew, or null.
inline const judged_count* grown_in(const judgement& all) noexcept {
    for (const judged_count& each : all.comparisons) {
        if (!each.grew.empty()) return &each;
    }
    return nullptr;
}

// GitHub Actions shows a line of output that begins with ::error beside the source line that it names.
inline void annotate(const judgement& all) {
    if (value_of("GITHUB_ACTIONS") != "true") return;
    const judged_count* const grown = grown_in(all);
    const own_string failure = grown != nullptr ? joined({grown->grew, all.text}) : all.text;
    const bool has_line = grown != nullptr && grown->grew_at != 0;
    const std::string_view file = has_line ? std::string_view(grown->grew_in) : all.site.file;
    // The test may have left a line unfinished.
    os::print(stdout, {joined({"\n::error file=", percent_encoded(path_in_workspace(file), "%\r\n:,"),
                               ",line=", has_line ? grown->grew_at : all.site.line,
                               ",title=missmeter::", percent_encoded(failure, "%\r\n"), "\n"})});
}

#if MISSMETER_DETAIL_LINUX

namespace summary {

// Worst first.
enum class status : std::uint8_t { failed, invalid, unmeasured, skipped, passed, shown };
inline constexpr std::string_view status_names[] = {"failed",  "invalid", "unmeasured",
                                                    "skipped", "passed",  "shown"};

inline status status_of(const judged_count& row, bool skipped) noexcept {
    const outcome result = row.result;
    if (!row.decides) return status::shown;
    if (result == outcome::passed) return status::passed;
    if (result == outcome::failed) return status::failed;
    if (result == outcome::invalid) return status::invalid;
    return skipped ? status::skipped : status::unmeasured;
}

// One comparison, of this process or another. Its texts point into `json`, and keep their escapes.
struct row {
    std::string_view json;
    std::string_view id{};  // of its check; the same in a later run
    std::string_view name{};
    std::string_view event{};
    std::string_view test{};
    std::string_view engine{};
    std::string_view verdict{};
    std::string_view grew{};
    std::optional<double> baseline{};
    std::optional<double> limit{};
    std::optional<double> change_percent{};
    std::optional<std::uint64_t> now{};
    std::optional<std::uint64_t> min{};
    std::optional<std::uint64_t> max{};
    std::optional<std::uint64_t> at_least{};
    bool narrowed = false;
    bool first_occurrence = false;  // of its check in a run
    status result = status::passed;
};

using rows = own_vector<row>;

inline constexpr int baseline_decimals = 1;
inline constexpr int limit_decimals = 3;

// With no zeros at the end. Empty if there is no finite number.
inline own_string number_text(std::optional<double> value, int decimals) {
    if (!value || !is_finite(*value)) return {};
    own_string digits = formatted_number(*value, std::chars_format::fixed, decimals);
    digits.erase(digits.find_last_not_of('0') + 1);
    if (digits.back() == '.') digits.pop_back();
    return digits;
}

// libc++ long had no from_chars for a double, and strtod's decimal point is the locale's. So it gets 125e-2.
inline std::optional<double> number_in(std::string_view text) {
    if (text == "null") return std::nullopt;
    const std::string_view whole = take_until(text, '.');
    return std::strtod(joined({whole, text, "e-", text.size()}).c_str(), nullptr);
}

// Removes the next key or value from an object with no nesting, and returns it without its quotes.
inline std::string_view take_token(std::string_view& rest) noexcept {
    constexpr std::string_view punctuation = "{:, }";
    rest.remove_prefix(std::min(rest.find_first_not_of(punctuation), rest.size()));
    const bool quoted = rest.starts_with('"');
    if (quoted) rest.remove_prefix(1);
    std::size_t end = quoted ? 0 : rest.find_first_of(punctuation);
    while (quoted && end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2U : 1U;
    const std::string_view token = rest.substr(0, end);
    rest.remove_prefix(std::min(token.size() + 1, rest.size()));
    return token;
}

inline row row_in(std::string_view json) {
    row found{json};
    while (!json.empty()) {
        const std::string_view key = take_token(json);
        const std::string_view value = take_token(json);
        if (key == "id") found.id = value;
        if (key == "name") found.name = value;
        if (key == "event") found.event = value;
        if (key == "test") found.test = value;
        if (key == "engine") found.engine = value;
        if (key == "verdict") found.verdict = value;
        if (key == "grew") found.grew = value;
        if (key == "baseline") found.baseline = number_in(value);
        if (key == "limit") found.limit = number_in(value);
        if (key == "change_percent") found.change_percent = number_in(value);
        if (key == "now") found.now = whole_number_in(value);
        if (key == "min") found.min = whole_number_in(value);
        if (key == "max") found.max = whole_number_in(value);
        if (key == "at_least") found.at_least = whole_number_in(value);
        if (key == "narrowed") found.narrowed = value == "true";
        if (key == "occurrence") found.first_occurrence = value == "0";
        if (key == "outcome") {
            const auto* const name = std::find(status_names, std::end(status_names) - 1, value);
            found.result = static_cast<status>(name - status_names);
        }
    }
    return found;
}

inline own_string id_of(std::string_view identity) {
    std::uint64_t hash = 0xcbf29ce484222325U;  // FNV-1a
    for (const char each : identity) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3U;
    char text[16];
    return {text, std::to_chars(text, text + sizeof text, hash, 16).ptr};
}

// The row for one comparison of a check. Limits have no name, so `place` is the id of where the check stands.
inline own_string json_of(const judged_count& made, const judgement& all, std::string_view test,
                          std::string_view place) {
    const baseline_request* const stored = made.baseline;
    const char* const engine = engine_name(all.engine());
    const std::string_view file = path_in_workspace(all.site.file);
    own_string name = stored != nullptr ? joined({stored->name})
                                        : joined({file.substr(file.rfind('/') + 1), ":", all.site.line});
    const own_string id =
        stored != nullptr ? id_of(joined({"baseline ", engine, test, "/", name})) : joined({place});
    if (made.occurrence != 0) append(name, {" (", decimal(made.occurrence + 1), ")"});

    const count& now = made.measured;
    const bool exact = is_exact(now);
    std::optional<double> change;
    if (exact && made.reference && (*made.reference > 0 || seen(now) == 0)) {
        const double gap = static_cast<double>(seen(now)) - *made.reference;
        change = gap == 0 ? 0 : 100 * gap / *made.reference;
    }

    json_writer json(json_layout::padded);
    const auto add_text = [&json](const char* key, std::string_view text) { json.add(key, text); };
    const auto add_number = [&json](const char* key, std::optional<double> value, int decimals) {
        json.add(key, scalar::verbatim(number_text(value, decimals)));
    };
    const auto add_count = [&json](const char* key, bool known, std::uint64_t value) {
        json.add(key, known ? scalar(value) : scalar());
    };
    add_text("name", name);
    add_text("event", made.event);
    add_text("test", test);
    add_text("engine", engine);
    add_number("baseline", stored != nullptr ? made.reference : std::nullopt, baseline_decimals);
    add_number("tolerance", stored != nullptr ? std::optional(stored->tolerance) : std::nullopt, 9);
    json.add("budget", stored != nullptr ? nullptr : made.limit.c_str());
    add_number("limit", stored != nullptr ? std::nullopt : made.reference, limit_decimals);
    add_count("now", exact, seen(now));
    add_count("min", exact, seen(now.min()));
    add_count("max", exact, seen(now.max()));
    add_count("at_least", !exact && !now.absent(), seen(now));
    json.add("narrowed", !left_out_of(now).empty());
    add_number("change_percent", change, 6);
    add_text("verdict", made.word);
    add_text("outcome", status_names[static_cast<std::size_t>(status_of(made, all.skipped()))]);
    add_text("file", file);
    add_count("line", true, all.site.line);
    add_text("id", id);
    add_count("occurrence", true, made.occurrence);
    if (stored != nullptr && stored->iterations != 0) add_count("iterations", true, stored->iterations);
    if (!made.grew.empty()) add_text("grew", made.grew);
    if (!made.page.empty()) add_text("page", made.page);
    return json.closed();
}

inline bool is_worse(const row& a, const row& b) noexcept {
    const auto change_of = [](const row& each) {
        if (each.result != status::failed) return each.change_percent.value_or(0);
        // A count that failed against zero has no percentage, and one below a lower limit has a negative one.
        return std::abs(each.change_percent.value_or(1e300));
    };
    if (a.result != b.result) return a.result < b.result;
    return change_of(a) != change_of(b) ? change_of(a) > change_of(b) : a.json < b.json;
}

// A heap sort compiles to a fraction of the code of std::sort.
inline void sort_rows(rows& all, bool (*before)(const row&, const row&)) {
    std::make_heap(all.begin(), all.end(), before);
    std::sort_heap(all.begin(), all.end(), before);
}

inline constexpr std::string_view table_start = "<!-- missmeter summary -->";
inline constexpr std::string_view table_end = "<!-- end of missmeter summary -->";
inline constexpr std::string_view json_start =
    "{\"format\": \"missmeter summary\", \"version\": 1, \"checks\": [\n";

// The inside of a JSON string as the text of a cell. Control characters stay spelled out.
inline own_string cell_of(std::string_view json) {
    const auto in_word = [json](std::size_t at) {
        const char each = at < json.size() ? json[at] : ' ';
        return (each >= '0' && each <= '9') || (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
    };
    own_string cell;
    for (std::size_t i = 0; i < json.size(); ++i) {
        if (json.substr(i).starts_with("\\\"") || json.substr(i).starts_with("\\\\")) ++i;
        const char each = json[i];
        const bool links =
            json.substr(i).starts_with("://") || (each == '.' && json.substr(0, i).ends_with("www"));
        if (each == '<' || each == '>' || each == '&') {
            cell += each == '&' ? "&amp;" : each == '<' ? "&lt;" : "&gt;";
        } else if (links || std::string_view("|\\`*[]~$").find(each) != json.npos ||
                   (each == '_' && !(in_word(i - 1) && in_word(i + 1)))) {
            append(cell, {"&#", int{each}, ";"});
        } else {
            cell += each;
        }
    }
    // GitHub finds mentions, issue numbers and emoji after it has read the Markdown, but not in code.
    const bool would_be_linked = json.find_first_of("@#") != json.npos || json.find(':') != json.rfind(':');
    return would_be_linked ? joined({"<code>", cell, "</code>"}) : cell;
}

inline void add_table_row(own_string& text, const row& shown) {
    append(text, {"| ", cell_of(shown.name), " | ", cell_of(shown.event), " | ", shown.limit ? "limit " : "",
                  shown.limit ? number_text(shown.limit, limit_decimals)
                              : number_text(shown.baseline, baseline_decimals),
                  " | "});
    if (shown.now) append(text, {*shown.now});
    if (shown.at_least) append(text, {"at least ", *shown.at_least});
    append(text, {shown.narrowed ? " (narrowed) | " : " | "});
    if (shown.change_percent) {
        append(text, {wording::signed_percent(*shown.change_percent)});
    } else if ((shown.baseline || shown.limit) && shown.now) {
        append(text, {"+", *shown.now});
    }
    const char* const bold = shown.result < status::skipped ? "**" : "";
    append(text, {" | ", bold, shown.verdict, bold, shown.result == status::skipped ? " (skipped)" : ""});
    append(text, {" | ", cell_of(shown.test), ".", shown.engine, " |\n"});
}

// Inside <pre>, GitHub reads no Markdown.
inline void add_growth(own_string& text, const row& shown) {
    append(text, {"\nWhat grew in ", cell_of(shown.name), ":\n\n<pre>\n"});
    for (std::size_t i = 0; i < shown.grew.size(); ++i) {
        char each = shown.grew[i];
        // The text is printable, so its only escapes are of newlines, quotes and backslashes.
        if (each == '\\' && ++i < shown.grew.size()) each = shown.grew[i] == 'n' ? '\n' : shown.grew[i];
        text += each == '&'   ? "&amp;"
                : each == '<' ? "&lt;"
                : each == '>' ? "&gt;"
                              : std::string_view(&each, 1);
    }
    text += "</pre>\n";
}

// From one marker to the other. Rows are left out once the text has `most` bytes.
inline own_string markdown_of(const rows& sorted, std::size_t most) {
    std::size_t totals[std::size(status_names)] = {};
    for (const row& each : sorted) ++totals[static_cast<std::size_t>(each.result)];
    own_string text = joined({table_start, "\n\nmissmeter"});
    const char* before = ": ";
    for (std::size_t i = 0; i < std::size(totals); ++i) {
        if (totals[i] != 0) append(text, {std::exchange(before, ", "), totals[i], " ", status_names[i]});
    }
    append(text, {".\n\n| Name | Event | Baseline or limit | Now | Change | Verdict | Test |\n",
                  "|---|---|--:|--:|--:|---|---|\n"});
    std::size_t shown = 0;
    while (shown < sorted.size() && text.size() < most) add_table_row(text, sorted[shown++]);
    if (shown < sorted.size()) append(text, {"\nThe last ", sorted.size() - shown, " rows did not fit.\n"});
    for (const row& each : sorted) {
        if (!each.grew.empty() && text.size() < most) add_growth(text, each);
    }
    append(text, {"\n", table_end});
    return text;
}

inline own_string json_of(const rows& sorted) {
    json_writer json(json_layout::tight);
    json.add("format", "missmeter summary");
    json.add("version", 1);
    json.open_array("checks", json_layout::lines);
    for (const row& each : sorted) json.add({}, scalar::verbatim(each.json));
    return joined({json.closed(), "\n"});
}

inline own_string benchmark_of(const row& each) {
    return joined({each.test, ".", each.engine, ": ", each.name});
}

// Bencher Metric Format, version 0. It has no way to say that a count is missing, so those are left out.
inline own_string bencher_json_of(rows all) {
    sort_rows(all, [](const row& a, const row& b) {
        const int order = benchmark_of(a).compare(benchmark_of(b));
        return order != 0 ? order < 0 : is_worse(a, b);
    });
    json_writer json(json_layout::lines);
    own_string benchmark;
    own_map<bool> measures;  // of that benchmark
    for (const row& each : all) {
        if (!each.now) continue;
        if (benchmark != benchmark_of(each)) {
            if (!benchmark.empty()) json.close();
            benchmark = benchmark_of(each);
            measures.clear();
            json.open_object(scalar::verbatim(joined({"\"", benchmark, "\""})), json_layout::tight);
        }
        const own_string measure = joined({"\"", each.event, each.narrowed ? "/narrowed" : "", "\""});
        if (std::exchange(measures[own_string(measure)], true)) continue;
        json.open_object(scalar::verbatim(measure), json_layout::tight);
        json.add("value", each.now);
        if (each.min != each.max) {
            json.add("lower_value", each.min);
            json.add("upper_value", each.max);
        }
        json.close();
    }
    return joined({json.closed(), "\n"});
}

// Where the marker is a whole line, at or after `from`.
inline std::size_t find_line(std::string_view text, std::string_view marker, std::size_t from) noexcept {
    std::size_t at = text.find(marker, from);
    while (at != text.npos && at != 0 && text[at - 1] != '\n') at = text.find(marker, at + 1);
    return at;
}

// The new rows, a line each, and the old ones of other checks. A check's first occurrence begins a new run of
// it.
inline rows merged(std::string_view old_json, std::string_view fresh) {
    rows all;
    own_map<bool> rerun;
    while (!fresh.empty()) {
        all.push_back(row_in(take_until(fresh, '\n')));
        if (all.back().first_occurrence) rerun[own_string(all.back().id)] = true;
    }
    while (!old_json.empty()) {
        std::string_view line = take_until(old_json, '\n');
        if (line.ends_with(',')) line.remove_suffix(1);
        if (!line.starts_with("{ ") || !line.ends_with(" }")) continue;
        all.push_back(row_in(line));
        if (rerun.contains(all.back().id)) all.pop_back();
    }
    sort_rows(all, is_worse);
    return all;
}

// Adds the rows to the table and to the two JSON files beside it. Returns what went wrong, or nothing.
inline own_string write(const own_string& path, std::string_view fresh) {
    constexpr std::size_t largest_file = std::size_t{1} << 30U;
    // The table is replaced last, so that its lock guards all three files.
    os::file_replacement table(path);
    if (table.error() != 0) return file_fault("write", path, table.error());
    const own_string json_path = joined({path, ".json"});
    own_string markdown;
    own_string json;
    if (const int error = os::read_whole(path, largest_file, markdown))
        return file_fault("read", path, error);
    if (const int error = os::read_whole(json_path, largest_file, json))
        return file_fault("read", json_path, error);
    if (!json.empty() && !json.starts_with(json_start)) {
        return joined({escaped(json_path), " is in the way: it is not a summary that this missmeter wrote"});
    }

    std::size_t end = find_line(markdown, table_end, find_line(markdown, table_start, 0));
    std::size_t start = 0;
    if (end == own_string::npos) {
        json.clear();
        if (!markdown.empty()) markdown += markdown.ends_with('\n') ? "\n" : "\n\n";
        start = end = markdown.size();
        markdown += '\n';
    } else {
        // The last start, since the text between an earlier one and this is not ours.
        start = markdown.rfind(table_start, end);
        end += table_end.size();
    }
    const rows all = merged(json, fresh);
    // GitHub shows nothing of a step's summary that is over 1 MiB.
    const std::size_t most = path == value_of("GITHUB_STEP_SUMMARY") ? 900'000 : SIZE_MAX;
    markdown.replace(start, end - start, markdown_of(all, most));

    const own_string bencher_path = joined({path, ".bmf.json"});
    if (const int error = os::file_replacement(json_path).commit(json_of(all)))
        return file_fault("write", json_path, error);
    if (const int error = os::file_replacement(bencher_path).commit(bencher_json_of(all)))
        return file_fault("write", bencher_path, error);
    return file_fault("write", path, table.commit(markdown));
}

// The rows of this process, until they are written. Each function returns what went wrong, or nothing.
class collector {
  public:
    // `unwritten` says that the check's baselines could not be stored.
    own_string add(const judgement& all, bool unwritten, run_state& run) {
        if (asked_path().empty()) return {};
        own_string fault;
        const std::string_view test = run.test_at(all.site);
        // Without a runner, one place may serve many processes that differ only in their arguments.
        const own_string place = id_of(joined({"limits ", engine_name(all.engine()), test, all.site.file, ":",
                                               all.site.line, " ", run.arguments()}));
        const unsigned earlier = run.log().add(joined({run_state::checked, place})).times - 1;
        for (judged_count each : all.comparisons) {
            if (each.baseline == nullptr) {
                each.occurrence = earlier;
            } else if (unwritten) {
                each.result = outcome::invalid;
                each.word = "not recorded";
                each.decides = true;
            }
            const own_string json = json_of(each, all, test, place);
            if (run.in_case_process) {
                run.log().post(joined({run_state::summary_row, json}));
            } else {
                add_paragraph(fault, add_row(json));
            }
        }
        return fault;
    }

    own_string add_row(std::string_view json) {
        const own_string path = asked_path();
        own_string fault = path != path_ ? flush(true) : own_string();
        path_ = path;
        if (!path.empty()) add_paragraph(waiting_, json);
        return fault;
    }

    // A stream cannot be rewritten, so it gets the table only at the end of the run.
    own_string flush(bool run_ends) {
        if (waiting_.empty()) return {};
        if (!os::is_stream(path_)) return write(path_, std::exchange(waiting_, {}));
        if (!run_ends) return {};
        const own_string lines = std::exchange(waiting_, {});
        const own_string table = joined({markdown_of(merged({}, lines), SIZE_MAX), "\n"});
        return file_fault("write", path_, os::append_to_stream(path_, table));
    }

  private:
    static own_string asked_path() { return absolute(value_of("MISSMETER_SUMMARY")); }

    own_string path_;
    own_string waiting_;  // a line for each row
};

}  // namespace summary

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
