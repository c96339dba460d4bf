#pragma once

#include <missmeter/report/fields.hpp>
#include <missmeter/report/report.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace missmeter {
namespace detail {

// Leaves the object open.
inline void open_record(json_writer& json, const std::vector<field>& fields, const std::vector<note>& notes) {
    json.open_object();
    for (const field& each : fields) json.add(each.key, each.value);
    json.open_array("notes");
    for (const note& each : notes) {
        json.open_object();
        json.add("id", each.id);
        json.add("text", each.text);
        json.close();
    }
    json.close();
}

inline void add_core_types(json_writer& json, const count& total) {
    json.open_array("core_types");
    for (const core_type_part& part : split_of(total)) {
        json.open_object();
        json.add("name", part.name);
        json.add("value", only_if(total.complete(), part.value));
        json.add("at_least", only_if(total.partial(), part.value));
        json.close();
    }
    json.close();
}

}  // namespace detail

// Takes a reading or a tally too.
[[nodiscard]] inline std::string to_json(const report& results) {
    detail::json_writer json;
    json.add("schema", "missmeter.report");
    json.add("schema_version", detail::report_schema_version);
    json.open_array("results");
    std::size_t id = 0;
    for (const detail::result& whole : detail::data_of(results)) {
        open_record(json, fields_of(whole, id++), notes_of(whole));
        json.open_array("counts");
        for (const detail::event_figures& figures : whole.events) {
            open_record(json, fields_of(figures), detail::caveats_of(figures.total));
            add_core_types(json, figures.total);
            json.close();
        }
        json.close();
        json.close();
    }
    return json.finish();
}

}  // namespace missmeter
