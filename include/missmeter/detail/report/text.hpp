#pragma once

#include <missmeter/report.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/fields.hpp>
#include <missmeter/detail/report/result.hpp>

#include <algorithm>
#include <cstddef>
#include <ostream>
#include <span>
#include <string>
#include <utility>
#include <vector>

// The parts of one program, such as its regions or its threads, in one table. Each has a row for its totals,
// and beneath that a row for each other figure that adds something.
namespace missmeter::detail {

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::vector<figure_row> rows_of_parts(
    const std::vector<result>& parts, const std::vector<event>& events) {
    std::vector<figure_row> rows;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        const result& whole = parts[i];
        const bool has_children = i + 1 < parts.size() && parts[i + 1].parent == i;
        // A total that leaves calls out is only a lower bound.
        const bool left_calls_out = whole.calls && whole.calls->uncounted + whole.calls->skipped != 0;
        rows.push_back({&whole, figure_kind::total});
        for (const figure_kind kind :
             {figure_kind::per_item, figure_kind::per_call, figure_kind::call_p50, figure_kind::call_p99,
              figure_kind::spread, figure_kind::per_1000_instructions, figure_kind::self}) {
            const figure_row row{&whole, kind};
            const bool is_needless = (kind == figure_kind::self && !has_children) ||
                                     (kind == figure_kind::per_call && !left_calls_out);
            if (!is_needless && row.has_any_of(events)) rows.push_back(row);
        }
    }
    return rows;
}

// "  parse", "    (self)", "    (per item, of 6,400)"
[[nodiscard]] inline std::string name_of_part(const figure_row& row) {
    if (row.kind == figure_kind::total) return indented_name(*row.whole);
    const std::string items = row.kind == figure_kind::per_item ? ", of " + show(row.whole->items).text : "";
    return concat({std::string(2 * row.whole->depth + 2, ' '), "(", heading_of(row.kind), items, ")"});
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string parts_table(const std::string& title,
                                                                   const std::vector<result>& parts,
                                                                   colour use) {
    constexpr std::size_t room_for_bars = 24;
    const std::vector<event> events = counted_events(parts);
    figure_table table(rows_of_parts(parts, events));
    if (std::any_of(parts.begin(), parts.end(),
                    [](const result& part) { return part.is_one_threads_region(); })) {
        table.add_column("thread", align::left, [](const figure_row& row) {
            if (row.kind != figure_kind::total || row.whole->parent) return std::string();
            return row.whole->from.thread != 0 ? std::to_string(row.whole->from.thread) : "others";
        });
    }
    table.add_names(title, parts, name_of_part);
    table.add_calls(figure_kind::total);
    for (const event& e : events) {
        table.add_figures(e);
        table.add_bars(e, figure_kind::total, std::min<std::size_t>(8, room_for_bars / events.size()));
        table.add_column("miss ratio", align::right, [&e](const figure_row& row) {
            return row.kind == figure_kind::total ? figure_row{row.whole, figure_kind::miss_ratio}.of(e).text
                                                  : std::string();
        });
    }
    table.add_instructions_per_cycle(figure_kind::total);
    return table.text(use);
}

// Whether the figures of two rows measure the same thing for the same amount of work.
[[nodiscard]] inline bool can_compare(const figure_row& first, const figure_row& other, const event& e) {
    const auto is_whole_run = [](const result& whole) { return !whole.items && !whole.calls; };
    const bool same_work =
        first.kind == figure_kind::per_item || first.kind == figure_kind::per_call ||
        (first.kind == figure_kind::total && is_whole_run(*first.whole) && is_whole_run(*other.whole));
    const event_figures* const before = first.whole->find(e);
    const event_figures* const after = other.whole->find(e);
    if (!same_work || before == nullptr || after == nullptr) return false;
    const caveat_set ours = before->total.caveats();
    const caveat_set theirs = after->total.caveats();
    return key_of(first.whole->from) == key_of(other.whole->from) &&
           first.whole->from.covers == other.whole->from.covers &&
           data_of(before->total).mode == data_of(after->total).mode &&
           ours.has(caveat::narrowed) == theirs.has(caveat::narrowed) &&
           ours.has(caveat::cheaper_event) == theirs.has(caveat::cheaper_event) &&
           !(ours | theirs).has(caveat::unproven_zero) && !(ours | theirs).has(caveat::shared_work);
}

// Empty where the two cannot be compared.
[[nodiscard]] inline std::string change_between(const figure_row& first, const figure_row& other,
                                                const event& e) {
    const real_figure before = first.of(e).size;
    const real_figure after = other.of(e).size;
    if (first.whole == other.whole || !before || !after || !can_compare(first, other, e)) return {};
    return change_text(*before, *after);
}

// Several results: a block for each kind of figure, with a row for each result and a column for each event.
class side_by_side {
  public:
    side_by_side(const std::vector<result>& results, colour use)
        : results_(results), use_(use), events_(counted_events(results)) {
        for (const result& whole : results) {
            for (const event_figures& figures : whole.events)
                needs_totals_ =
                    needs_totals_ || whole.calls || (!figures.per_item && !figures.total.absent());
        }
    }

    [[nodiscard]] MISSMETER_DETAIL_COLD std::string text() const {
        if (events_.empty()) return block(figure_kind::total, {});
        std::string out;
        for (const figure_kind kind :
             {figure_kind::total, figure_kind::coverage, figure_kind::per_item, figure_kind::per_call,
              figure_kind::call_p50, figure_kind::call_p99, figure_kind::spread, figure_kind::floor,
              figure_kind::per_1000_instructions, figure_kind::miss_ratio}) {
            if (kind == figure_kind::total && !needs_totals_) continue;
            const std::vector<event> events = events_with(kind);
            for (std::size_t i = 0; i < events.size(); i += events_a_block) {
                if (!out.empty()) out += '\n';
                out += block(kind, std::span(events).subspan(i, std::min(events_a_block, events.size() - i)));
            }
        }
        return out;
    }

  private:
    static constexpr std::size_t events_a_block = 5;  // the headline events and time

    [[nodiscard]] MISSMETER_DETAIL_COLD std::vector<event> events_with(figure_kind kind) const {
        std::vector<event> events = events_;
        std::erase_if(events, [&](const event& e) {
            return std::all_of(results_.begin(), results_.end(), [&](const result& whole) {
                return figure_row{&whole, kind}.of(e).text.empty();
            });
        });
        return events;
    }

    // The results that have such a figure. The first block names every result.
    [[nodiscard]] std::vector<figure_row> rows_with(figure_kind kind, std::span<const event> events) const {
        std::vector<figure_row> rows;
        for (const result& whole : results_) {
            const figure_row row{&whole, kind};
            if (kind == figure_kind::total || !needs_totals_ || row.has_any_of(events)) rows.push_back(row);
        }
        return rows;
    }

    [[nodiscard]] MISSMETER_DETAIL_COLD std::string block(figure_kind kind,
                                                          std::span<const event> events) const {
        const std::vector<figure_row> rows = rows_with(kind, events);
        figure_table table(rows);
        table.add_names(heading_of(kind), results_,
                        [](const figure_row& row) { return indented_name(*row.whole); });
        if (kind == figure_kind::total) table.add_calls(kind);
        if (kind == figure_kind::per_item)
            table.add_column("items", align::right,
                             [](const figure_row& row) { return show(row.whole->items).text; });
        for (const event& e : events) {
            table.add_figures(e);
            // Bars say less than a change does, and there is no room for both.
            const auto change = [&](const figure_row& row) { return change_between(rows.front(), row, e); };
            if (std::any_of(rows.begin(), rows.end(),
                            [&](const figure_row& row) { return !change(row).empty(); })) {
                table.add_column("change", align::right, change);
            } else {
                table.add_bars(e, kind, 8);
            }
        }
        if (!events.empty() && events.front() == events_.front())
            table.add_instructions_per_cycle(needs_totals_ ? figure_kind::total : figure_kind::per_item);
        return table.text(use_);
    }

    const std::vector<result>& results_;
    colour use_;
    std::vector<event> events_;
    bool needs_totals_ = false;  // or else the figures per item say it all
};

// One result: a row for each event, and a column for each kind of figure.

// Bars compare misses with misses; beside instructions or nanoseconds they would all vanish.
[[nodiscard]] inline std::vector<cell> miss_bars(const result& whole) {
    const auto misses_of = [](const event_figures& figures) {
        return names_misses(to_string(figures.total.event())) ? show(figures.total).size.value_or(0) : 0;
    };
    double most = 0;
    for (const event_figures& figures : whole.events) most = std::max(most, misses_of(figures));
    std::vector<cell> bars;
    if (most == 0 || whole.events.size() < 2) return bars;
    for (const event_figures& figures : whole.events) bars.push_back(bar(misses_of(figures) / most, 10));
    return bars;
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string single_table(const result& whole, colour use) {
    text_table table;
    const auto add_column = [&](const char* heading, align side, style look, auto text_of) {
        std::vector<cell> cells;
        cells.reserve(whole.events.size());
        for (const event_figures& figures : whole.events) cells.push_back({text_of(figures), look});
        table.add_column(heading, side, std::move(cells));
    };
    add_column("event", align::left, style::plain,
               [](const event_figures& f) { return to_string(f.total.event()); });
    for (const figure_kind kind :
         {figure_kind::total, figure_kind::per_item, figure_kind::per_call, figure_kind::call_min,
          figure_kind::call_p50, figure_kind::call_p99, figure_kind::call_max, figure_kind::spread,
          figure_kind::floor, figure_kind::per_1000_instructions, figure_kind::miss_ratio}) {
        const bool is_total = kind == figure_kind::total;
        add_column(is_total && whole.simulated() ? "simulated" : heading_of(kind),
                   kind == figure_kind::miss_ratio ? align::left : align::right, style::plain,
                   [&](const event_figures& figures) { return show(kind, whole, figures).text; });
        if (is_total) table.add_column("", align::left, miss_bars(whole));
    }
    add_column("notes", align::left, style::warning,
               [](const event_figures& f) { return labels_of(f.total); });
    return table.text(use);
}

// Results as text for people.

// "1,234", ">= 494 (partial, 40.0% counted)", "not counted: this KVM guest has no PMU"
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string text_of(const count& n) {
    if (n.absent()) return "not counted: " + data_of(n).missing.what();
    std::string labels = labels_of(n);
    if (n.simulated()) labels = (labels.empty() ? "simulated" : "simulated; ") + labels;
    return show(n).text + (labels.empty() ? "" : " (" + labels + ")");
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string text_of(const ratio& r) {
    if (!r) return "no value (" + data_of(r).missing.what() + ")";
    const std::string labels = labels_of(notes_of(r.caveats()));
    return rounded(r.value()) + (labels.empty() ? "" : " (" + labels + ")");
}

// "thread 4711 only, cold start, median of 5 runs"
[[nodiscard]] inline std::string describe_method(const result& whole) {
    std::string text = describe_threads(whole.from);
    if (whole.run.runs != 0) text += whole.run.start == start::cold ? ", cold start" : ", warm start";
    if (whole.run.runs > 1) text += ", median of " + quantity(whole.run.runs, "run");
    if (whole.run.passes > 1) text += ", events counted in " + grouped(whole.run.passes) + " passes";
    return text;
}

// What a table of figures has no column for.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::vector<std::string> asides_of(const result& whole) {
    std::vector<std::string> asides;
    const call_figures calls = whole.calls.value_or(call_figures{});
    const bool counted_any = std::any_of(whole.events.begin(), whole.events.end(),
                                         [](const event_figures& each) { return !each.total.absent(); });
    if (calls.uncounted != 0 && counted_any)
        asides.push_back(quantity(calls.uncounted, "call") + " not counted");
    if (calls.skipped != 0) asides.push_back(quantity(calls.skipped, "call") + " skipped by sampling");
    if (calls.recursive != 0) asides.push_back(quantity(calls.recursive, "recursive call") + " within");
    if (whole.page_faults > 0U && whole.find(page_faults) == nullptr && !whole.simulated()) {
        asides.push_back(quantity(*whole.page_faults, "page fault"));
    }
    return asides;
}

// "probe: 1,000 calls, 64,000 items"
[[nodiscard]] inline std::string title_of(const result& whole, colour use) {
    std::vector<std::string> facts;
    if (whole.calls) facts.push_back(quantity(whole.calls->all, "call"));
    if (whole.items && !(whole.calls && whole.items == whole.calls->all))
        facts.push_back(quantity(*whole.items, "item"));
    for (const std::string& aside : asides_of(whole)) facts.push_back(aside);
    std::string title = styled(printable(whole.name), style::heading, use);
    title.append(title.empty() || facts.empty() ? "" : ": ").append(listed(facts));
    return title.empty() ? title : title + '\n';
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string sources_of(const std::vector<result>& results,
                                                                  colour use) {
    std::vector<const result*> measured;
    for (const result& whole : results) {
        if (whole.from.engine != engine_kind::none) measured.push_back(&whole);
    }
    footnotes sources(measured.size());
    for (const result* whole : measured) {
        sources.add(whole->simulated() ? "SIMULATED: " + describe(whole->from.model) : describe(whole->from),
                    *whole);
    }
    for (const result* whole : measured) {
        const bool has_thread_column = results.size() > 1 && whole->is_one_threads_region();
        sources.add("covers " + (has_thread_column ? describe_threads({}) : describe_method(*whole)), *whole);
    }
    std::string text = sources.text(style::plain, use);
    if (text.starts_with("SIMULATED")) text.replace(0, 9, styled("SIMULATED", style::warning, use));
    return text;
}

// Whole lines.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string text_of(const report& shown, colour use) {
    const std::vector<result>& results = data_of(shown);
    if (results.empty()) return "nothing measured\n";
    std::string text = sources_of(results, use);
    if (results.size() == 1) {
        text = title_of(results.front(), use) + text + single_table(results.front(), use);
        if (const real_figure pace = results.front().instructions_per_cycle)
            text += decimal_text(*pace) + " instructions a cycle\n";
    } else {
        text += results.front().is_region ? parts_table("region", results, use)
                                          : side_by_side(results, use).text();
        for (const result& whole : results) {
            const std::string asides = listed(asides_of(whole));
            if (!asides.empty()) text += printable(whole.name_in_notes()) + ": " + asides + '\n';
        }
    }
    for (const result& whole : results) {
        if (!whole.threads.empty())
            text += '\n' + parts_table(whole.name.empty() ? "by thread" : whole.name + ", by thread",
                                       whole.threads, use);
    }
    return text + footnotes_of(results, use);
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const event& e) {
    return detail::write_text(out, to_string(e));
}
MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const count& n) {
    return detail::write_text(out, detail::text_of(n));
}
MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const ratio& r) {
    return detail::write_text(out, detail::text_of(r));
}

inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const report& results) {
    return detail::write_text(out, detail::text_of(results, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS

MISSMETER_DETAIL_INLINE std::string to_json(const report& results) {
    detail::json_writer json;
    json.add("schema", "missmeter.report");
    json.add("schema_version", detail::report_schema_version);
    json.open_array("results");
    std::size_t id = 0;
    for (const detail::result& whole : detail::data_of(results)) add_result(json, whole, id++);
    return json.finish();
}

MISSMETER_DETAIL_INLINE std::string to_csv(const report& results) {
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
