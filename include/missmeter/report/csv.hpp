#pragma once

#include <missmeter/report/fields.hpp>
#include <missmeter/report/report.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace missmeter {
namespace detail {

[[nodiscard]] inline std::vector<field> csv_row(const result& whole, std::size_t id,
                                                const event_figures& figures) {
    std::string notes;
    for (const std::vector<note>& list : {caveats_of(figures.total), notes_of(whole)}) {
        for (const note& each : list) notes.append(notes.empty() ? "" : " ").append(each.id);
    }
    std::vector<field> row = {{"schema_version", report_schema_version}};
    for (const std::vector<field>& part : {fields_of(whole, id), fields_of(figures)}) {
        row.insert(row.end(), part.begin(), part.end());
    }
    row.push_back({"notes", notes});
    return row;
}

inline void append_csv_line(std::string& out, const std::vector<field>& row, bool headings = false) {
    for (const field& each : row) out.append(headings ? each.key : each.value.csv()) += ',';
    out.back() = '\n';
}

}  // namespace detail

// A line of headings, then a line for each event of each result. Takes a reading or a tally too.
[[nodiscard]] inline std::string to_csv(const report& results) {
    std::string out;
    append_csv_line(out, detail::csv_row({}, 0, {}), true);
    std::size_t id = 0;
    for (const detail::result& whole : detail::data_of(results)) {
        for (const detail::event_figures& figures : whole.events)
            append_csv_line(out, csv_row(whole, id, figures));
        // A result with no events still gets a line, to carry the cause.
        if (whole.events.empty()) {
            detail::event_figures none;
            if (whole.left_out) detail::data_of(none.total).set_absent(whole.left_out);
            append_csv_line(out, csv_row(whole, id, none));
        }
        ++id;
    }
    return out;
}

}  // namespace missmeter
