#pragma once

// Results for other tools: the fields that JSON and CSV share, and folded stacks. Within a version of the
// schema, fields are only ever added.
#include <missmeter/report.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/report/result.hpp>

#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline constexpr int report_schema_version = 1;

struct field {
    const char* key;
    scalar value;
};

inline scalar only_if(bool known, const scalar& value) { return known ? value : scalar(); }

inline std::vector<field> fields_of(const result& whole, std::size_t id) {
    const char* const engines[] = {nullptr, "hardware", "simulated"};
    const call_figures calls = whole.calls.value_or(call_figures{});
    const bool has_calls = whole.calls.has_value();
    const bool by_measure = whole.run.runs != 0;
    return {{"id", id},
            {"parent", whole.parent},
            {"name", whole.name},
            {"engine", engines[static_cast<std::size_t>(whole.from.engine)]},
            {"source", describe(whole.from)},
            {"covers", only_if(whole.from.engine != engine_kind::none, describe_threads(whole.from))},
            {"items", whole.items},
            {"calls", only_if(has_calls, calls.all)},
            {"uncounted_calls", only_if(has_calls, calls.uncounted)},
            {"skipped_calls", only_if(has_calls, calls.skipped)},
            {"recursive_calls", only_if(has_calls, calls.recursive)},
            {"start", only_if(by_measure, whole.run.start == start::cold ? "cold" : "warm")},
            {"passes", only_if(by_measure, whole.run.passes)},
            {"page_faults", whole.page_faults}};
}

// A partial count goes in `at_least` and never in `value`.
inline std::vector<field> fields_of(const event_figures& figures) {
    const char* const states[] = {"absent", "partial", "complete"};
    const count& n = figures.total;
    const count_data& data = data_of(n);
    const bool named = data_of(data.counted).kind != event_kind::derived;
    const bool repeated = n.runs() > 1;
    const count self = figures.self.value_or(count{});
    const miss_ratio missed = figures.missed.value_or(miss_ratio{0, {}});
    return {{"event", only_if(named, to_string(n.event()))},
            {"state", states[static_cast<std::size_t>(data.state)]},
            {"value", figure_of(n)},
            {"at_least", only_if(n.partial(), data.value)},
            {"coverage", figure_of(n.coverage())},
            {"narrowed", n.narrowed()},
            {"self", figure_of(self)},
            {"self_cause", only_if(figures.self && !self, data_of(self).missing.id())},
            {"per_item", figures.per_item},
            {"per_1000_instructions", figures.per_1000_instructions},
            {"miss_ratio", only_if(figures.missed.has_value(), missed.share)},
            {"miss_ratio_of", only_if(figures.missed.has_value(), missed.of)},
            {"runs", only_if(repeated, n.runs())},
            {"run_min", only_if(repeated, figure_of(n.min()))},
            {"run_max", only_if(repeated, figure_of(n.max()))},
            {"floor", figure_of(n.floor())},
            {"counted_calls", figures.counted_calls},
            {"per_call", figures.per_call},
            {"call_min", figures.call_min},
            {"call_p50", figures.call_p50},
            {"call_p99", figures.call_p99},
            {"call_max", figures.call_max},
            {"meaning", only_if(!n.absent(), n.meaning())},
            {"cause", only_if(!n, data.missing.id())},
            {"why", only_if(!n, data.missing.what())},
            {"fix", only_if(!n, data.missing.fix())}};
}

// Fields that came after the first ones. In CSV they follow those, so that every column keeps its place.
inline std::vector<field> later_fields_of(const result& whole) {
    return {{"thread_name", only_if(!whole.thread_name.empty(), whole.thread_name)}};
}
inline std::vector<field> later_fields_of(const event_figures& figures) {
    return {{"call_p999", figures.call_p999}, {"call_max_at_most", figures.call_max_at_most}};
}

inline std::vector<field> csv_row(const result& whole, std::size_t id, const event_figures& figures) {
    std::string notes;
    for (const std::vector<note>& list : {caveats_of(figures.total), notes_of(whole)}) {
        for (const note& each : list) notes.append(notes.empty() ? "" : " ").append(each.id);
    }
    std::vector<field> row = {{"schema_version", report_schema_version}};
    for (const std::vector<field>& part : {fields_of(whole, id),
                                           fields_of(figures),
                                           {{"notes", notes}},
                                           later_fields_of(whole),
                                           later_fields_of(figures)}) {
        row.insert(row.end(), part.begin(), part.end());
    }
    return row;
}

inline void append_csv_line(std::string& out, const std::vector<field>& row, bool headings = false) {
    for (const field& each : row) out.append(headings ? each.key : each.value.csv()) += ',';
    out.back() = '\n';
}

// Opens an object in an array, and leaves it open.
inline void open_fields(json_writer& json, const std::vector<field>& fields,
                        const std::vector<field>& later = {}) {
    json.open_object();
    for (const field& each : fields) json.add(each.key, each.value);
    for (const field& each : later) json.add(each.key, each.value);
}
inline void add_fields(json_writer& json, const std::vector<field>& fields) {
    open_fields(json, fields);
    json.close();
}

inline void add_notes(json_writer& json, const std::vector<note>& notes) {
    json.open_array("notes");
    for (const note& each : notes) add_fields(json, {{"id", each.id}, {"text", each.text}});
    json.close();
}

inline void add_result(json_writer& json, const result& whole, std::size_t id) {
    open_fields(json, fields_of(whole, id), later_fields_of(whole));
    add_notes(json, notes_of(whole));
    json.open_array("counts");
    for (const event_figures& figures : whole.events) {
        const count& n = figures.total;
        open_fields(json, fields_of(figures), later_fields_of(figures));
        add_notes(json, caveats_of(n));
        json.open_array("core_types");
        for (const auto& [name, value] : split_of(n)) {
            add_fields(json, {{"name", name},
                              {"value", only_if(n.complete(), value)},
                              {"at_least", only_if(n.partial(), value)}});
        }
        json.close();
        json.close();
    }
    json.close();
    json.add("instructions_per_cycle", whole.instructions_per_cycle);
    json.open_array("threads");
    for (std::size_t i = 0; i < whole.threads.size(); ++i) add_result(json, whole.threads[i], i);
    json.close();
    json.close();
}

// A semicolon would end the frame, and tools take a last word that is a number for a second weight.
inline std::string region_frame(std::string_view name) {
    std::string frame;
    for (const char each : escaped(trimmed(name)))
        frame.append(each == ';' ? std::string_view("\\x3b") : std::string_view(&each, 1));
    const std::size_t before_number = frame.find_last_not_of("0123456789.");
    if (before_number != std::string::npos && frame[before_number] == ' ') frame[before_number] = '_';
    return frame.empty() ? "(unnamed)" : frame;
}

inline bool can_weigh(const count& self) noexcept {
    return !self.absent() && !self.caveats().has(caveat::unproven_zero);
}

// The first self count of that event, or of any.
inline std::optional<count> first_weight(const std::vector<result>& regions,
                                         const std::optional<event>& wanted) {
    for (const result& whole : regions) {
        for (const event_figures& figures : whole.events) {
            if (figures.self && can_weigh(*figures.self) && (!wanted || figures.total.event() == *wanted))
                return figures.self;
        }
    }
    return std::nullopt;
}

// Regions as the folded stacks that flame-graph tools read: "request;parse 1024".
inline std::string folded_regions(const std::vector<result>& regions, const std::optional<event>& wanted) {
    const std::optional<count> first = first_weight(regions, wanted);
    if (!first) return {};
    const bool by_thread = regions.front().is_one_threads_region();
    std::vector<std::string> stacks;
    std::string out;
    for (const result& whole : regions) {
        const event_figures* const figures = whole.find(first->event());
        const count self = figures != nullptr ? figures->self.value_or(count{}) : count{};
        std::string stack;
        if (whole.parent) {
            stack = stacks[*whole.parent] + ';';
        } else if (by_thread) {
            stack = whole.from.thread != 0
                        ? "thread " +
                              (whole.thread_name.empty() ? whole.thread_label()
                                                         : region_frame(whole.thread_label())) +
                              ';'
                        : "other threads;";
        }
        // A frame's width is then only a lower bound, and its name is the one place to say so.
        stack.append(region_frame(whole.name)).append(self.complete() ? "" : " (partial)");
        // Tools add up all lines, so they must be from one engine.
        if (can_weigh(self) && data_of(self).source == data_of(*first).source)
            out.append(stack).append(" ").append(std::to_string(self.at_least())) += '\n';
        stacks.push_back(std::move(stack));
    }
    return out;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
