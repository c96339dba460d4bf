#pragma once

// What a run tells CI: annotations of failed checks, and the summary of MISSMETER_SUMMARY. Processes share
// the summary's rows as JSON objects of one line each, and every format is made from the rows that are read
// back.
#include <missmeter/detail/base/json.hpp>
#include <missmeter/detail/check/judge.hpp>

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

// GitHub Actions shows a line of output that begins with ::error beside the source line that it names.
inline void annotate(const judgement& all) {
    if (value_of("GITHUB_ACTIONS") != "true") return;
    const auto encoded = [](std::string_view text) {
        return replaced(replaced(replaced(text, "%", "%25"), "\r", "%0D"), "\n", "%0A");
    };
    const own_string file = encoded(path_in_workspace(all.blamed_file));
    // The test may have left a line unfinished.
    os::print(stdout, {joined({"\n::error file=", replaced(replaced(file, ":", "%3A"), ",", "%2C"),
                               ",line=", all.blamed_line,
                               ",title=missmeter::", all.grown != nullptr ? encoded(all.grown->grew) : "",
                               encoded(all.text), "\n"})});
}

#if MISSMETER_DETAIL_LINUX

namespace summary {

// Worst first.
enum status : std::uint8_t { failed, invalid, unmeasured, skipped, passed, shown };
inline constexpr std::string_view status_names[] = {"failed",  "invalid", "unmeasured",
                                                    "skipped", "passed",  "shown"};

inline status status_of(const judged_count& row, const judgement& all) noexcept {
    if (!row.decides) return shown;
    if (row.result == outcome::passed) return passed;
    if (row.result >= outcome::failed) return row.result == outcome::failed ? failed : invalid;
    return all.skipped() ? skipped : unmeasured;
}

// With no zeros at the end. Empty unless the value is known and finite.
inline own_string number_text(bool is_known, double value, int decimals) {
    if (!is_known || !is_finite(value)) return {};
    own_string digits = with_decimals(value, decimals);
    digits.erase(digits.find_last_not_of('0') + 1);
    if (digits.back() == '.') digits.pop_back();
    return digits;
}

// Limits have no name, so `place` is the id of where their check stands.
inline own_string json_of(const judged_count& row, const judgement& all, std::string_view test,
                          const own_string& place) {
    const baseline_request* const stored = row.baseline;
    const bool is_limit = stored == nullptr;
    const std::string_view file = path_in_workspace(all.site.file);
    const own_string name =
        is_limit ? joined({file.substr(file.rfind('/') + 1), ":", all.site.line}) : joined({stored->name});

    const count& now = row.measured;
    const bool exact = is_exact(now);
    const double reference = row.reference.value_or(0), gap = static_cast<double>(seen(now)) - reference;
    const bool has_change = exact && row.reference && (reference > 0 || seen(now) == 0);

    constexpr auto number = json_value::verbatim;
    json_object json(
        {{"name", joined({name, text_if(row.occurrence != 0, {" (", row.occurrence + 1, ")"})})},
         {"event", row.event},
         {"test", test},
         {"engine", all.engine_name()},
         {"baseline", number(number_text(!is_limit && row.reference, reference, 1))},
         {"tolerance", number(is_limit ? "" : number_text(true, stored->tolerance, 9))},
         {"budget", null_unless(is_limit, row.limit)},
         {"limit", number(number_text(is_limit && row.reference, reference, 3))},
         {"now", null_unless(exact, seen(now))},
         {"min", null_unless(exact, seen(now.min()))},
         {"max", null_unless(exact, seen(now.max()))},
         {"at_least", null_unless(!exact && !now.absent(), seen(now))},
         {"narrowed", !left_out_of(now).empty()},
         {"change_percent", number(number_text(has_change, reference > 0 ? 100 * gap / reference : 0, 6))},
         {"verdict", row.word},
         {"outcome", status_names[status_of(row, all)]},
         {"file", file},
         {"line", all.site.line},
         {"id", is_limit ? place : id_of(joined({"baseline ", all.engine_name(), test, "/", name}))},
         {"occurrence", row.occurrence}},
        json_layout::padded);
    if (!is_limit && stored->iterations != 0) json.add({{"iterations", stored->iterations}});
    if (!row.grew.empty()) json.add({{"grew", row.grew}});
    if (!row.page.empty()) json.add({{"page", row.page}});
    return json.text();
}

// A row of this process or another, read from its JSON. It refers to that text.
struct stored_row {
    explicit stored_row(std::string_view json) : document{json} {
        const own_string name = (*this)["outcome"], percent = (*this)["change_percent"];
        while (result != shown && status_names[result] != name) result = static_cast<status>(result + 1);
        // libc++ long had no from_chars for a double, and strtod's decimal point is the locale's. So it gets
        // 125e-2.
        std::string_view decimals = percent;
        const std::string_view whole = take_until(decimals, '.');
        if (!whole.empty())
            change = std::strtod(joined({whole, decimals, "e-", decimals.size()}).c_str(), nullptr);
    }
    stored_row(const stored_row&) = delete;

    // A text without its escapes, or any other value as it is spelled. Empty for null.
    own_string operator[](std::string_view key) const {
        const json_input* const found = members.find(key);
        if (found == nullptr || found->source() == "null") return {};
        return found->source().starts_with('"') ? found->text() : own_string(found->source());
    }

    // A count that failed against zero has no percentage, and one below a lower limit has a negative one.
    double badness() const {
        return result == failed ? std::abs(change.value_or(1e300)) : change.value_or(0);
    }

    // The worse row comes first.
    bool operator<(const stored_row& other) const {
        if (result != other.result) return result < other.result;
        return badness() != other.badness() ? badness() > other.badness()
                                            : document.text < other.document.text;
    }

    json_input::document document;
    json_input members{document};
    status result = failed;
    std::optional<double> change;  // in percent
};

using rows = own_list<stored_row>;

// The new rows, and the old ones of other checks, sorted. Each has a line. A check's first occurrence begins
// a new run of it.
inline rows merged(std::string_view fresh, std::string_view old) {
    rows all;
    text_map rerun;
    while (!fresh.empty()) {
        const stored_row& row = all.emplace_back(take_until(fresh, '\n'));
        if (row["occurrence"] == "0") rerun.add(row["id"]);
    }
    while (!old.empty()) {
        const std::string_view line = take_until(old, '\n');
        const own_string id = all.emplace_back(line.substr(0, line.rfind('}') + 1))["id"];
        if (id.empty() || rerun.contains(id)) all.pop_back();
    }
    all.sort();
    return all;
}

inline constexpr std::string_view table_start = "<!-- missmeter summary -->";
inline constexpr std::string_view table_end = "<!-- end of missmeter summary -->";

inline own_string without_markup(std::string_view text) {
    return replaced(replaced(replaced(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

// Spells a text so that Markdown finds nothing in it.
inline own_string cell_of(std::string_view plain) {
    const own_string html = without_markup(escaped(plain));
    const std::string_view text = html;
    const auto in_word = [text](std::size_t at) { return at < text.size() && is_letter_or_digit(text[at]); };
    own_string cell;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char each = text[i];
        const bool links = text.substr(i).starts_with("://") || text.substr(0, i + 1).ends_with("www.");
        const bool is_markup = links || std::string_view("|\\`*[]~$").find(each) != text.npos ||
                               (each == '_' && !(in_word(i - 1) && in_word(i + 1)));
        is_markup ? append(cell, {"&#", int{each}, ";"}) : cell.push_back(each);
    }
    // GitHub finds mentions, issue numbers and emoji after it has read the Markdown, but not in code.
    const bool would_be_linked = text.find_first_of("@#") != text.npos || text.find(':') != text.rfind(':');
    return would_be_linked ? joined({"<code>", cell, "</code>"}) : cell;
}

inline own_string table_line_of(const stored_row& row) {
    const own_string limit = row["limit"], now = row["now"], at_least = row["at_least"];
    const own_string reference = limit.empty() ? row["baseline"] : joined({"limit ", limit});
    const own_string change = row.change ? wording::signed_percent(*row.change)
                                         : text_if(!reference.empty() && !now.empty(), {"+", now});
    const char* const bold = row.result < skipped ? "**" : "";
    own_string line =
        joined({"| ", cell_of(row["name"]), " | ", cell_of(row["event"]), " | ", reference, " | "});
    append(line, {now, at_least.empty() ? "" : "at least ", at_least,
                  row["narrowed"] == "true" ? " (narrowed)" : ""});
    append(line,
           {" | ", change, " | ", bold, row["verdict"], bold, row.result == skipped ? " (skipped)" : ""});
    return joined({line, " | ", cell_of(row["test"]), ".", row["engine"], " |\n"});
}

// From one marker to the other. Rows are left out once the text has `most` bytes.
inline own_string markdown_of(const rows& sorted, std::size_t most) {
    std::size_t totals[std::size(status_names)] = {}, left_out = sorted.size();
    for (const stored_row& row : sorted) ++totals[row.result];
    own_string counts;
    for (std::size_t i = 0; i < std::size(totals); ++i)
        add_item(counts, ", ", text_if(totals[i] != 0, {totals[i], " ", status_names[i]}));
    own_string text = joined({table_start, "\n\nmissmeter: ", counts,
                              ".\n\n| Name | Event | Baseline or limit | Now | Change | Verdict | Test |\n",
                              "|---|---|--:|--:|--:|---|---|\n"});
    for (auto row = sorted.begin(); left_out != 0 && text.size() < most; --left_out)
        text += table_line_of(*row++);
    if (left_out != 0) append(text, {"\nThe last ", left_out, " rows did not fit.\n"});
    for (const stored_row& row : sorted) {
        if (row["grew"].empty() || text.size() >= most) continue;
        // Inside <pre>, GitHub reads no Markdown.
        append(text, {"\nWhat grew in ", cell_of(row["name"]), ":\n\n<pre>\n", without_markup(row["grew"]),
                      "</pre>\n"});
    }
    return joined({text, "\n", table_end});
}

inline own_string json_of(const rows& sorted) {
    json_array checks(json_layout::lines);
    for (const stored_row& row : sorted) checks.add(json_value::verbatim(row.document.text));
    const json_object all({{"format", "missmeter summary"}, {"version", 1}, {"checks", checks}},
                          json_layout::tight);
    return all.document();
}

// Bencher Metric Format, version 0. It has no way to say that a count is missing, so those are left out.
inline own_string bencher_json_of(const rows& sorted) {
    constexpr auto verbatim = json_value::verbatim;
    text_map benchmarks;  // the members of each, with the worst row of each measure
    for (const stored_row& row : sorted) {
        if (row["now"].empty()) continue;
        json_object values({{"value", verbatim(row["now"])}}, json_layout::tight);
        if (row["min"] != row["max"])
            values.add({{"lower_value", verbatim(row["min"])}, {"upper_value", verbatim(row["max"])}});
        const own_string measure = joined({row["event"], row["narrowed"] == "true" ? "/narrowed" : ""});
        const own_string key = joined({json_value(measure).json(), ": "});
        own_string& members = benchmarks[joined({row["test"], ".", row["engine"], ": ", row["name"]})].text;
        if (members.find(joined({key, "{"})) == members.npos)
            add_item(members, ", ", joined({key, values.text()}));
    }
    json_object all({}, json_layout::lines);
    for (const auto& [name, members] : benchmarks)
        all.add({{name, verbatim(joined({"{", members.text, "}"}))}});
    return all.document();
}

// Where the marker is a whole line, at or after `from`.
inline std::size_t find_line(std::string_view text, std::string_view marker, std::size_t from) noexcept {
    std::size_t at = text.find(marker, from);
    while (at != text.npos && at != 0 && text[at - 1] != '\n') at = text.find(marker, at + 1);
    return at;
}

// Adds the rows to the table and to the two JSON files beside it. A stream gets only a table of these rows.
// Returns what went wrong, or nothing.
inline own_string write(const own_string& path, std::string_view fresh) {
    if (os::is_stream(path)) {
        const own_string whole = joined({markdown_of(merged(fresh, {}), SIZE_MAX), "\n"});
        return file_fault("write", path, os::replace_or_write(path, whole));
    }
    constexpr std::size_t largest_file = std::size_t{1} << 30U;
    // The table is replaced last, so that its lock guards all three files.
    os::file_replacement table(path);
    if (table.error() != 0) return file_fault("write", path, table.error());
    const own_string json_path = joined({path, ".json"}), bencher_path = joined({path, ".bmf.json"});
    own_string markdown, json;
    if (const int error = os::read_whole(path, largest_file, markdown))
        return file_fault("read", path, error);
    if (const int error = os::read_whole(json_path, largest_file, json))
        return file_fault("read", json_path, error);
    if (!json.empty() &&
        !json.starts_with("{\"format\": \"missmeter summary\", \"version\": 1, \"checks\": [\n"))
        return joined({escaped(json_path), " is in the way: it is not a summary that this missmeter wrote"});

    std::size_t end = find_line(markdown, table_end, find_line(markdown, table_start, 0));
    if (end == markdown.npos) {
        json.clear();
        if (!markdown.empty()) markdown += markdown.ends_with('\n') ? "\n" : "\n\n";
        end = markdown.append(table_start).size();
        append(markdown, {table_end, "\n"});
    }
    // The last start, since the text between an earlier one and this is not ours.
    const std::size_t start = markdown.rfind(table_start, end);
    const rows all = merged(fresh, json);
    // GitHub shows nothing of a step's summary that is over 1 MiB.
    const std::size_t most = path == value_of("GITHUB_STEP_SUMMARY") ? 900'000 : SIZE_MAX;
    markdown.replace(start, end + table_end.size() - start, markdown_of(all, most));

    if (const int error = os::file_replacement(json_path).commit(json_of(all)))
        return file_fault("write", json_path, error);
    if (const int error = os::file_replacement(bencher_path).commit(bencher_json_of(all)))
        return file_fault("write", bencher_path, error);
    return file_fault("write", path, table.commit(markdown));
}

}  // namespace summary

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
