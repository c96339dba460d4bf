#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/baseline_file.hpp>
#include <missmeter/detail/check/judge.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>

namespace missmeter::detail {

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

}  // namespace missmeter::detail

// A record of the summary is a JSON object on one line. Processes merge those lines, and every format is made
// from them.
namespace missmeter::detail::summary {

// What the records of one check share.
struct origin {
    own_string id;  // the same in a later run
    unsigned occurrence;
    std::string_view test;
    const char* engine;
    own_string name;
    std::string_view file;
    std::uint32_t line;
    bool skipped;
};

[[nodiscard]] inline own_string id_of(std::string_view identity) {
    std::uint64_t hash = 0xcbf29ce484222325U;  // FNV-1a
    for (const char each : identity) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3U;
    char text[16];
    return {text, std::to_chars(text, text + sizeof text, hash, 16).ptr};
}

[[nodiscard]] inline own_string json_number(std::optional<double> value, int decimals) {
    char text[340];
    if (!value || !is_finite(*value)) return "null";
    own_string digits(
        text, std::to_chars(text, text + sizeof text, *value, std::chars_format::fixed, decimals).ptr);
    digits.erase(digits.find_last_not_of('0') + 1);
    if (digits.back() == '.') digits.pop_back();
    return digits;
}

[[nodiscard]] inline const char* outcome_name(outcome result, bool skipped) noexcept {
    switch (result) {
        case outcome::passed: return "passed";
        case outcome::failed: return "failed";
        case outcome::invalid: return "invalid";
        default: return skipped ? "skipped" : "unmeasured";
    }
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string record_of(const origin& from, const comparison& row) {
    own_string record = "{";
    const auto add = [&record](const char* key, std::string_view value) {
        append(record, {record.size() > 1 ? ", \"" : " \"", key, "\": ", value});
    };
    const auto add_text = [&add](const char* key, std::string_view text) {
        add(key, joined({"\"", escaped(text, escaping::json), "\""}));
    };
    const auto add_count = [&add](const char* key, bool known, const count& value) {
        add(key, known ? std::string_view(decimal(data_of(value).value)) : "null");
    };
    const count& now = row.measured;
    const bool exact = now.complete() && !now.caveats().has(caveat::unproven_zero) &&
                       !now.caveats().has(caveat::shared_work);
    std::optional<double> change;
    if (exact && row.reference && (*row.reference > 0 || now == 0)) {
        const double gap = static_cast<double>(data_of(now).value) - *row.reference;
        change = gap == 0 ? 0 : 100 * gap / *row.reference;
    }

    add_text("name", from.name);
    add_text("event", row.event);
    add_text("test", from.test);
    add_text("engine", from.engine);
    add("baseline", json_number(row.baseline != nullptr ? row.reference : std::nullopt, 1));
    add("tolerance", row.baseline != nullptr ? json_number(row.baseline->tolerance, 9) : "null");
    add("budget",
        row.baseline != nullptr ? "null" : joined({"\"", escaped(row.limit, escaping::json), "\""}));
    add("limit", json_number(row.baseline != nullptr ? std::nullopt : row.reference, 3));
    add_count("now", exact, now);
    add_count("min", exact, now.min());
    add_count("max", exact, now.max());
    add_count("at_least", !exact && !now.absent(), now);
    add("narrowed", now.narrowed() || now.caveats().has(caveat::cheaper_event) ? "true" : "false");
    add("change_percent", json_number(change, 6));
    add_text("verdict", row.word);
    add_text("outcome", outcome_name(row.result, from.skipped));
    add_text("file", from.file);
    add("line", decimal(from.line));
    add_text("id", from.id);
    add("occurrence", decimal(from.occurrence));
    return record += " }";
}

// A member as it is written, but for the quotes around a string. Empty for null. A key cannot be mistaken for
// part of a string, where a quote has a backslash before it.
[[nodiscard]] inline std::string_view member(std::string_view record, const char* key) {
    const own_string start = joined({" \"", key, "\": "});
    const std::size_t found = record.find(start);
    if (found == record.npos) return {};
    const std::string_view rest = record.substr(found + start.size());
    if (!rest.starts_with('"'))
        return rest.starts_with("null") ? "" : rest.substr(0, rest.find_first_of(", "));
    std::size_t end = 1;
    while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2U : 1U;
    return rest.substr(1, end - 1);
}

// 0 for null. strtod would follow the locale, and libc++ long had no from_chars for a double.
[[nodiscard]] inline double number_in(std::string_view text) noexcept {
    double digits = 0;
    double scale = 1;
    bool fraction = false;
    for (const char each : text) {
        fraction = fraction || each == '.';
        if (each < '0' || each > '9') continue;
        digits = 10 * digits + (each - '0');
        if (fraction) scale *= 10;
    }
    return (text.starts_with('-') ? -digits : digits) / scale;
}

using records = own_vector<std::string_view>;

inline constexpr std::string_view table_start = "<!-- missmeter summary -->";
inline constexpr std::string_view table_end = "<!-- end of missmeter summary -->";
inline constexpr std::string_view json_start =
    "{\"format\": \"missmeter summary\", \"version\": 1, \"checks\": [\n";
inline constexpr std::string_view worst_first[] = {"failed", "invalid", "unmeasured", "skipped", "passed"};

[[nodiscard]] inline std::size_t rank_of(std::string_view record) {
    const auto* const found =
        std::find(std::begin(worst_first), std::end(worst_first) - 1, member(record, "outcome"));
    return static_cast<std::size_t>(found - std::begin(worst_first));
}

MISSMETER_DETAIL_COLD inline void sort_worst_first(records& all) {
    struct ranked {
        std::size_t rank;
        double change;
        std::string_view record;
    };
    own_vector<ranked> order;
    for (const std::string_view record : all) {
        const std::size_t rank = rank_of(record);
        const std::string_view percent = member(record, "change_percent");
        // A count that failed against zero has no percentage, and one below a lower limit has a negative one.
        const double failed_by = percent.empty() ? 1e300 : std::abs(number_in(percent));
        order.push_back({rank, rank == 0 ? failed_by : number_in(percent), record});
    }
    std::sort(order.begin(), order.end(), [](const ranked& a, const ranked& b) {
        if (a.rank != b.rank) return a.rank < b.rank;
        return a.change != b.change ? a.change > b.change : a.record < b.record;
    });
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = order[i].record;
}

// The inside of a JSON string as the text of a cell. Control characters stay spelled out.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string cell_of(std::string_view json) {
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
            append(cell, {"&#", decimal(int{each}), ";"});
        } else {
            cell += each;
        }
    }
    // GitHub finds mentions, issue numbers and emoji after it has read the Markdown, but not in code.
    const bool enlivened = json.find_first_of("@#") != json.npos || json.find(':') != json.rfind(':');
    return enlivened ? joined({"<code>", cell, "</code>"}) : cell;
}

[[nodiscard]] inline own_string table_row(std::string_view record) {
    const auto get = [record](const char* key) { return member(record, key); };
    own_string reference(get("baseline"));
    if (!get("limit").empty()) reference = joined({"limit ", get("limit")});
    own_string now(get("now"));
    if (!get("at_least").empty()) now = joined({"at least ", get("at_least")});
    if (get("narrowed") == "true") now += " (narrowed)";
    own_string change;
    if (!get("change_percent").empty()) {
        change = wording::signed_percent(number_in(get("change_percent")));
    } else if (!reference.empty() && !get("now").empty()) {
        change = joined({"+", get("now")});
    }
    const bool skipped = get("outcome") == "skipped";
    const char* const bold = skipped || get("outcome") == "passed" ? "" : "**";
    return joined({"| ",
                   cell_of(get("name")),
                   " | ",
                   cell_of(get("event")),
                   " | ",
                   reference,
                   " | ",
                   now,
                   " | ",
                   change,
                   " | ",
                   bold,
                   get("verdict"),
                   bold,
                   skipped ? " (skipped)" : "",
                   " | ",
                   cell_of(get("test")),
                   ".",
                   get("engine"),
                   " |\n"});
}

// From one marker to the other. Rows are left out once the text has `most` bytes.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string markdown_of(const records& sorted, std::size_t most) {
    std::size_t totals[std::size(worst_first)] = {};
    for (const std::string_view record : sorted) ++totals[rank_of(record)];
    own_string text = joined({table_start, "\n\nmissmeter"});
    const char* before = ": ";
    for (std::size_t rank = 0; rank < std::size(totals); ++rank) {
        if (totals[rank] != 0)
            append(text, {std::exchange(before, ", "), decimal(totals[rank]), " ", worst_first[rank]});
    }
    text +=
        ".\n\n| Name | Event | Baseline or limit | Now | Change | Verdict | Test "
        "|\n|---|---|--:|--:|--:|---|---|\n";
    std::size_t shown = 0;
    while (shown < sorted.size() && text.size() < most) text += table_row(sorted[shown++]);
    if (shown < sorted.size())
        append(text, {"\nThe last ", decimal(sorted.size() - shown), " rows did not fit.\n"});
    append(text, {"\n", table_end});
    return text;
}

[[nodiscard]] inline own_string json_of(const records& sorted) {
    own_string text(json_start);
    for (const std::string_view& record : sorted)
        append(text, {record, &record == &sorted.back() ? "\n" : ",\n"});
    return text += "]}\n";
}

// Bencher Metric Format, version 0. It has no way to say that a count is missing, so those are left out.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string bencher_json_of(const records& all) {
    own_map<own_string> benchmarks;
    for (const std::string_view record : all) {
        const auto get = [record](const char* key) { return member(record, key); };
        if (get("now").empty()) continue;
        own_string& measures = benchmarks[joined({get("test"), ".", get("engine"), ": ", get("name")})];
        const own_string key =
            joined({"\"", get("event"), get("narrowed") == "true" ? "/narrowed" : "", "\": "});
        if (measures.find(key) != own_string::npos) continue;
        append(measures, {measures.empty() ? "" : ", ", key, "{\"value\": ", get("now")});
        if (get("min") != get("max"))
            append(measures, {", \"lower_value\": ", get("min"), ", \"upper_value\": ", get("max")});
        measures += '}';
    }
    own_string text = "{";
    for (const auto& [name, measures] : benchmarks)
        append(text, {text.size() > 1 ? "," : "", "\n\"", name, "\": {", measures, "}"});
    return text += "\n}\n";
}

}  // namespace missmeter::detail::summary

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::summary {

// Where the marker is a whole line, at or after `from`.
[[nodiscard]] inline std::size_t find_line(std::string_view text, std::string_view marker,
                                           std::size_t from) noexcept {
    std::size_t at = text.find(marker, from);
    while (at != text.npos && at != 0 && text[at - 1] != '\n') at = text.find(marker, at + 1);
    return at;
}

// The new records, and the old ones of other checks. A check's first occurrence begins a new run of it.
[[nodiscard]] inline records merged(std::string_view old_json, const own_vector<own_string>& fresh) {
    records all(fresh.begin(), fresh.end());
    own_map<bool> rerun;
    for (const std::string_view record : all) {
        if (member(record, "occurrence") == "0") rerun[own_string(member(record, "id"))] = true;
    }
    while (!old_json.empty()) {
        std::string_view record = take_until(old_json, '\n');
        if (record.ends_with(',')) record.remove_suffix(1);
        if (record.starts_with("{ ") && record.ends_with(" }") && !rerun.contains(member(record, "id")))
            all.push_back(record);
    }
    sort_worst_first(all);
    return all;
}

// Adds the records to the table and to the two JSON files beside it. Returns what went wrong, or nothing.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string write(const own_string& path,
                                                            const own_vector<own_string>& fresh) {
    constexpr std::size_t largest_file = std::size_t{1} << 30U;
    // The table is replaced last, so that its lock guards all three files.
    os::file_replacement table(path);
    if (table.error() != 0) return file_fault("write", path, table.error());
    const own_string json_path = path + ".json";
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
    const records all = merged(json, fresh);
    // GitHub shows nothing of a step's summary that is over 1 MiB.
    const std::size_t most = path == value_of("GITHUB_STEP_SUMMARY") ? 900'000 : SIZE_MAX;
    markdown.replace(start, end - start, markdown_of(all, most));

    const own_string bencher_path = path + ".bmf.json";
    if (const int error = os::file_replacement(json_path).commit(json_of(all)))
        return file_fault("write", json_path, error);
    if (const int error = os::file_replacement(bencher_path).commit(bencher_json_of(all)))
        return file_fault("write", bencher_path, error);
    return file_fault("write", path, table.commit(markdown));
}

}  // namespace missmeter::detail::summary

#endif

// GitHub Actions shows a line of output that begins with ::error beside the source line that it names.
namespace missmeter::detail {

[[nodiscard]] inline std::string_view path_in_workspace(std::string_view path) noexcept {
    std::string_view workspace = value_of("GITHUB_WORKSPACE");
    if (workspace.ends_with('/')) workspace.remove_suffix(1);
    if (!workspace.empty() && path.starts_with(workspace) && path.substr(workspace.size()).starts_with('/'))
        path.remove_prefix(workspace.size() + 1);
    if (path.starts_with("./")) path.remove_prefix(2);
    return path;
}

[[nodiscard]] inline own_string percent_encoded(std::string_view text, std::string_view reserved) {
    own_string out;
    for (const char each : text) {
        char code[4] = {each};
        if (reserved.find(each) != reserved.npos)
            std::snprintf(code, sizeof code, "%%%02X", static_cast<unsigned char>(each));
        out += code;
    }
    return out;
}

MISSMETER_DETAIL_COLD inline void annotate(const call_site& site, std::string_view failure) {
    if (value_of("GITHUB_ACTIONS") != "true") return;
    // The test may have left a line unfinished.
    os::print(stdout, {joined({"\n::error file=", percent_encoded(path_in_workspace(site.file), "%\r\n:,"),
                               ",line=", decimal(site.line),
                               ",title=missmeter::", percent_encoded(failure, "%\r\n"), "\n"})});
}

}  // namespace missmeter::detail
