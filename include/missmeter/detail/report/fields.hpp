#pragma once

// Results for other tools: JSON, CSV and folded stacks. Within a version of the schema, fields are only ever
// added.
#include <missmeter/detail/base/json.hpp>
#include <missmeter/detail/report/result.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline constexpr int report_schema_version = 1;

// The same fields as a JSON object and as a line of CSV.
struct field_list {
    json_object json{};
    own_string headings{}, values{};  // each ends in a newline

    field_list& add(json_members fields) {
        json.add(fields);
        for (const auto& [key, value] : fields) {
            if (!headings.empty()) headings.back() = values.back() = ',';
            append(headings, {key, "\n"});
            append(values, {value.csv(), "\n"});
        }
        return *this;
    }
};

inline void add_fields(field_list& out, const result& whole, std::size_t id) {
    const char* const engines[] = {nullptr, "hardware", "simulated"};
    const call_figures calls = whole.calls.value_or(call_figures{});
    const bool has_calls = whole.calls.has_value();
    const bool by_measure = whole.run.runs != 0;
    out.add({{"id", id},
             {"parent", whole.parent},
             {"name", whole.name},
             {"engine", engines[static_cast<std::size_t>(whole.from.engine)]},
             {"source", description_of(whole.from)},
             {"covers", null_unless(whole.from.engine != engine_kind::none, threads_covered_by(whole.from))},
             {"items", whole.items},
             {"calls", null_unless(has_calls, calls.all)},
             {"uncounted_calls", null_unless(has_calls, calls.uncounted)},
             {"skipped_calls", null_unless(has_calls, calls.skipped)},
             {"recursive_calls", null_unless(has_calls, calls.recursive)},
             {"start", null_unless(by_measure, whole.run.start == start::cold ? "cold" : "warm")},
             {"passes", null_unless(by_measure, whole.run.passes)},
             {"page_faults", whole.page_faults}});
}

// A partial count goes in `at_least` and never in `value`.
inline void add_fields(field_list& out, const event_figures& figures) {
    const char* const states[] = {"absent", "partial", "complete"};
    const count& n = figures.total;
    const count_data& data = data_of(n);
    const bool repeated = n.runs() > 1;
    const count self = figures.self.value_or(count{});
    out.add(
        {{"event", null_unless(data_of(data.counted).kind != event_kind::derived, name_with_mode(n.event()))},
         {"state", states[static_cast<std::size_t>(data.state)]},
         {"value", figure_of(n)},
         {"at_least", null_unless(n.partial(), data.value)},
         {"coverage", figure_of(n.coverage())},
         {"narrowed", n.narrowed()},
         {"self", figure_of(self)},
         {"self_cause", null_unless(figures.self && !self, data_of(self).missing.id())},
         {"per_item", figures.per_item},
         {"per_1000_instructions", figures.per_1000_instructions},
         {"miss_ratio", figures.miss_ratio},
         {"miss_ratio_of", null_unless(figures.miss_ratio.has_value(), figures.accesses_name())},
         {"runs", null_unless(repeated, n.runs())},
         {"run_min", null_unless(repeated, figure_of(n.min()))},
         {"run_max", null_unless(repeated, figure_of(n.max()))},
         {"floor", figure_of(n.floor())},
         {"counted_calls", figures.counted_calls},
         {"per_call", figures.per_call},
         {"call_min", figures.call_min},
         {"call_p50", figures.call_p50},
         {"call_p99", figures.call_p99},
         {"call_max", figures.call_max},
         {"meaning", null_unless(!n.absent(), description_of(n))},
         {"cause", null_unless(!n, data.missing.id())},
         {"why", null_unless(!n, data.missing.what())},
         {"fix", null_unless(!n, data.missing.fix())}});
}

// Fields that came after the first ones. In CSV they follow those, so that every column keeps its place.
inline void add_later_fields(field_list& out, const result& whole) {
    out.add({{"thread_name", or_null(whole.thread_name)}});
}
inline void add_later_fields(field_list& out, const event_figures& figures) {
    out.add({{"call_p999", figures.call_p999}, {"call_max_at_most", figures.call_max_at_most}});
}

// `row` may have columns to go in front.
inline field_list csv_row(const result& whole, std::size_t id, const event_figures& figures,
                          field_list row = {}) {
    own_string notes;
    for (const note& each : caveats_of(figures.total)) add_item(notes, " ", each.id);
    for (const note& each : notes_of(whole)) add_item(notes, " ", each.id);
    add_fields(row.add({{"schema_version", report_schema_version}}), whole, id);
    add_fields(row, figures);
    add_later_fields(row.add({{"notes", notes}}), whole);
    add_later_fields(row, figures);
    return row;
}

inline json_array json_of(const note_list& notes) {
    return {notes, [](const note& each) { return json_object({{"id", each.id}, {"text", each.text}}); }};
}

inline json_object json_of(const event_figures& figures) {
    const count& n = figures.total;
    const json_array core_types(split_of(n), [&n](const share& part) {
        return json_object({{"name", part.cpu},
                            {"value", null_unless(n.complete(), part.value)},
                            {"at_least", null_unless(n.partial(), part.value)}});
    });
    field_list out;
    add_fields(out, figures);
    add_later_fields(out, figures);
    return out.json.add({{"notes", json_of(caveats_of(n))}, {"core_types", core_types}});
}

inline json_array json_of(std::span<const result> results) {
    json_array all;
    for (std::size_t id = 0; const result& whole : results) {
        field_list out;
        add_fields(out, whole, id++);
        add_later_fields(out, whole);
        all.add(out.json.add(
            {{"notes", json_of(notes_of(whole))},
             {"counts", json_array(whole.events, [](const event_figures& each) { return json_of(each); })},
             {"instructions_per_cycle", whole.instructions_per_cycle},
             {"threads", json_of(whole.threads)}}));
    }
    return all;
}

// A semicolon would end the frame, and tools take a last word that is a number for a second weight.
inline own_string region_frame(std::string_view name) {
    own_string frame = replaced(escaped(trimmed(name)), ";", "\\x3b");
    const std::size_t before_number = frame.find_last_not_of("0123456789.");
    if (before_number != std::string::npos && frame[before_number] == ' ') frame[before_number] = '_';
    return frame.empty() ? "(unnamed)" : frame;
}

inline bool can_weigh(const count& self) noexcept {
    return !self.absent() && !self.caveats().has(caveat::unproven_zero);
}

// Regions as the folded stacks that flame-graph tools read: "request;parse 1024". They are weighed by the
// first self count of that event, or of any.
inline own_string folded_regions(const std::vector<result>& regions, const std::optional<event>& wanted) {
    count first;
    for (const result& whole : regions) {
        for (const event_figures& each : whole.events) {
            if (!can_weigh(first) && each.self && (!wanted || each.total.event() == *wanted))
                first = *each.self;
        }
    }
    if (!can_weigh(first)) return {};
    text_list stacks;
    own_string out;
    for (const result& whole : regions) {
        const event_figures* const figures = whole.find(first.event());
        const count self = figures != nullptr ? figures->self.value_or(count{}) : count{};
        const own_string label =
            whole.thread_name.empty() ? whole.thread_label() : region_frame(whole.thread_label());
        const own_string thread = whole.from.thread != 0 ? joined({"thread ", label}) : "other threads";
        const own_string outer =
            whole.parent ? stacks[*whole.parent] : text_if(regions.front().is_one_threads_region(), {thread});
        // A frame's width may be only a lower bound, and its name is the one place to say so.
        stacks.push_back(separated(";", {outer, region_frame(whole.name).append(self ? "" : " (partial)")}));
        // Tools add up all lines, so they must be from one engine.
        if (can_weigh(self) && data_of(self).source == data_of(first).source)
            append(out, {stacks.back(), " ", self.at_least(), "\n"});
    }
    return out;
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::string to_json(const report& results) {
    return detail::json_object({{"schema", "missmeter.report"},
                                {"schema_version", detail::report_schema_version},
                                {"results", json_of(detail::data_of(results))}})
        .document();
}

MISSMETER_DETAIL_INLINE std::string to_csv(const report& results) {
    detail::own_string out = detail::csv_row({}, 0, {}).headings;
    for (std::size_t id = 0; const detail::result& whole : detail::data_of(results)) {
        for (const detail::event_figures& figures : whole.events) out += csv_row(whole, id, figures).values;
        // A result with no events still gets a line, to carry the cause.
        detail::event_figures none;
        if (whole.left_out) detail::data_of(none.total).set_absent(whole.left_out);
        if (whole.events.empty()) out += csv_row(whole, id, none).values;
        ++id;
    }
    return out;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
