#pragma once

// Results as text for people, and the functions that print and export a report.
#include <missmeter/report.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/fields.hpp>
#include <missmeter/detail/report/result.hpp>

#include <map>
#include <ostream>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// A row in a table of several results: one kind of figure of one result, with a column for each event.
struct figure_row {
    const result* whole;
    figure_kind kind;

    shown_figure of(const event& e) const {
        const event_figures* const figures = whole->find(e);
        if (figures == nullptr) return {};
        // Among several results, the largest call goes with the percentiles.
        if (kind == figure_kind::call_max && !figures->call_p50) return {};
        // One level's misses as a share of another's would mislead here: it rises as the other gets better.
        if (kind == figure_kind::miss_ratio && figures->missed && names_misses(figures->missed->of))
            return {};
        return show(kind, *whole, *figures);
    }

    bool has_any_of(std::span<const event> events) const {
        return std::any_of(events.begin(), events.end(),
                           [this](const event& e) { return !of(e).text.empty(); });
    }
};

// The events that some result counted.
inline std::vector<event> counted_events(const std::vector<result>& results) {
    std::vector<event> events;
    for (const result& whole : results) {
        for (const event_figures& figures : whole.events) {
            if (!figures.total.absent()) add_once(events, figures.total.event());
        }
    }
    return events;
}

inline own_string indented_name(const result& whole) {
    return own_string(2 * whole.depth, ' ').append(whole.name.empty() ? "(unnamed)" : whole.name);
}

// The title says so if all results are simulated. If only some are, each row does.
inline void add_name(row_writer& out, const own_string& title, const own_string& name, const result& whole,
                     const std::vector<result>& all) {
    std::size_t simulated = 0;
    for (const result& each : all) simulated += each.simulated() ? 1U : 0U;
    out.left(simulated == all.size() ? title + " (simulated)" : title, name);
    if (simulated == 0 || simulated == all.size()) return;
    out.add(
        "source", align::left,
        whole.simulated() ? cell{"simulated", style::warning} : cell{whole.events.empty() ? "" : "hardware"});
}

// A * points to a footnote.
inline void add_figure(row_writer& out, const figure_row& row, const event& e) {
    const event_figures* const figures = row.whole->find(e);
    const bool absent = figures == nullptr || figures->total.absent();
    const own_string shown = absent ? "-" : row.of(e).text;
    out.right(to_string(e), shown);
    out.add("", align::left,
            {!absent && !shown.empty() && !labels_of(figures->total).empty() ? "*" : "", style::warning});
}

// A bar for each row of that kind, and an empty cell for the others. Each source has its own scale.
inline std::vector<cell> bars_of(const std::vector<figure_row>& rows, const event& e, figure_kind kind,
                                 std::size_t width) {
    const auto size_in = [&](const figure_row& row) {
        return row.kind == kind ? row.of(e).size.value_or(0) : 0;
    };
    std::map<source_key, double> most;
    for (const figure_row& row : rows) {
        double& scale = most[key_of(row.whole->from)];
        scale = std::max(scale, size_in(row));
    }
    std::vector<cell> bars;
    bars.reserve(rows.size());
    for (const figure_row& row : rows) {
        const double size = size_in(row);
        bars.push_back(size > 0 ? bar(size / most[key_of(row.whole->from)], width) : cell{});
    }
    return bars;
}

// Each part has a row for its totals, and beneath that a row for each other figure that adds something.
inline std::vector<figure_row> rows_of_parts(const std::vector<result>& parts,
                                             const std::vector<event>& events) {
    std::vector<figure_row> rows;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        const result& whole = parts[i];
        const bool has_children = i + 1 < parts.size() && parts[i + 1].parent == i;
        // A total that leaves calls out is only a lower bound.
        const bool left_calls_out =
            std::any_of(whole.events.begin(), whole.events.end(),
                        [](const event_figures& each) { return each.total.partial(); });
        rows.push_back({&whole, figure_kind::total});
        for (const figure_kind kind :
             {figure_kind::estimate, figure_kind::per_item, figure_kind::per_call, figure_kind::call_p50,
              figure_kind::call_p99, figure_kind::call_p999, figure_kind::call_max, figure_kind::spread,
              figure_kind::per_1000_instructions, figure_kind::self}) {
            const figure_row row{&whole, kind};
            const bool is_needless = (kind == figure_kind::self && !has_children) ||
                                     (kind == figure_kind::per_call && !left_calls_out);
            if (!is_needless && row.has_any_of(events)) rows.push_back(row);
        }
    }
    return rows;
}

// "  parse", "    (self)", "    (per item, of 6,400)"
inline own_string name_of_part(const figure_row& row) {
    if (row.kind == figure_kind::total) return indented_name(*row.whole);
    const own_string items = row.kind == figure_kind::per_item ? ", of " + show(row.whole->items).text : "";
    return joined({own_string(2 * row.whole->depth + 2, ' '), "(", heading_of(row.kind), items, ")"});
}

// The parts of one program, such as its regions or its threads, in one table.
inline own_string parts_table(const own_string& title, const std::vector<result>& parts, colour use) {
    constexpr std::size_t room_for_bars = 24;
    const std::vector<event> events = counted_events(parts);
    const std::vector<figure_row> rows = rows_of_parts(parts, events);
    std::vector<std::vector<cell>> bars;
    bars.reserve(events.size());
    for (const event& e : events)
        bars.push_back(
            bars_of(rows, e, figure_kind::total, std::min<std::size_t>(8, room_for_bars / events.size())));
    const bool by_thread = std::any_of(parts.begin(), parts.end(),
                                       [](const result& part) { return part.is_one_threads_region(); });

    row_writer out;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const result& whole = *rows[row].whole;
        const bool is_total = rows[row].kind == figure_kind::total;
        const own_string thread = whole.from.thread != 0 ? whole.thread_label() : "others";
        out.start();
        out.left("thread", by_thread && is_total && !whole.parent ? thread : "");
        add_name(out, title, name_of_part(rows[row]), whole, parts);
        out.right("calls", is_total && whole.calls ? grouped(whole.calls->all) : "");
        for (std::size_t i = 0; i < events.size(); ++i) {
            add_figure(out, rows[row], events[i]);
            out.add("", align::left, bars[i][row]);
            out.right("miss ratio",
                      is_total ? figure_row{&whole, figure_kind::miss_ratio}.of(events[i]).text : "");
        }
        out.right("instr/cycle", is_total ? show(whole.instructions_per_cycle).text : "");
    }
    return out.finish().text(use);
}

// Whether the figures of two rows measure the same thing for the same amount of work.
inline bool can_compare(const figure_row& first, const figure_row& other, const event& e) {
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
inline own_string change_between(const figure_row& first, const figure_row& other, const event& e) {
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

    own_string text() const {
        if (events_.empty()) return block(figure_kind::total, {});
        own_string out;
        for (const figure_kind kind :
             {figure_kind::total, figure_kind::coverage, figure_kind::estimate, figure_kind::per_item,
              figure_kind::per_call, figure_kind::call_p50, figure_kind::call_p99, figure_kind::call_p999,
              figure_kind::call_max, figure_kind::spread, figure_kind::floor,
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

    std::vector<event> events_with(figure_kind kind) const {
        std::vector<event> events = events_;
        std::erase_if(events, [&](const event& e) {
            return std::all_of(results_.begin(), results_.end(), [&](const result& whole) {
                return figure_row{&whole, kind}.of(e).text.empty();
            });
        });
        return events;
    }

    // The results that have such a figure. The first block names every result.
    std::vector<figure_row> rows_with(figure_kind kind, std::span<const event> events) const {
        std::vector<figure_row> rows;
        for (const result& whole : results_) {
            const figure_row row{&whole, kind};
            if (kind == figure_kind::total || !needs_totals_ || row.has_any_of(events)) rows.push_back(row);
        }
        return rows;
    }

    own_string block(figure_kind kind, std::span<const event> events) const {
        const std::vector<figure_row> rows = rows_with(kind, events);
        // Bars say less than a change does, and there is no room for both.
        std::vector<std::vector<cell>> bars;
        for (const event& e : events) {
            const bool compares = std::any_of(rows.begin(), rows.end(), [&](const figure_row& row) {
                return !change_between(rows.front(), row, e).empty();
            });
            bars.push_back(compares ? std::vector<cell>(rows.size()) : bars_of(rows, e, kind, 8));
        }
        const bool is_first_block = !events.empty() && events.front() == events_.front() &&
                                    kind == (needs_totals_ ? figure_kind::total : figure_kind::per_item);
        row_writer out;
        for (std::size_t row = 0; row < rows.size(); ++row) {
            const result& whole = *rows[row].whole;
            out.start();
            add_name(out, heading_of(kind), indented_name(whole), whole, results_);
            if (kind == figure_kind::total) out.right("calls", whole.calls ? grouped(whole.calls->all) : "");
            if (kind == figure_kind::per_item) out.right("items", show(whole.items).text);
            for (std::size_t i = 0; i < events.size(); ++i) {
                add_figure(out, rows[row], events[i]);
                out.right("change", change_between(rows.front(), rows[row], events[i]));
                out.add("", align::left, bars[i][row]);
            }
            if (is_first_block) out.right("instr/cycle", show(whole.instructions_per_cycle).text);
        }
        return out.finish().text(use_);
    }

    const std::vector<result>& results_;
    colour use_;
    std::vector<event> events_;
    bool needs_totals_ = false;  // or else the figures per item say it all
};

// One result: a row for each event, and a column for each kind of figure.
inline own_string single_table(const result& whole, colour use) {
    // Bars compare misses with misses; beside instructions or nanoseconds they would all vanish.
    const auto misses_of = [](const count& n) {
        return names_misses(to_string(n.event())) ? show(n).size.value_or(0) : 0;
    };
    double most = 0;
    for (const event_figures& figures : whole.events) most = std::max(most, misses_of(figures.total));

    row_writer out;
    for (const event_figures& figures : whole.events) {
        const count& n = figures.total;
        out.start();
        out.left("event", to_string(n.event()));
        out.right(whole.simulated() ? "simulated" : heading_of(figure_kind::total), show(n).text);
        if (most != 0 && whole.events.size() > 1) out.add("", align::left, bar(misses_of(n) / most, 10));
        for (const figure_kind kind :
             {figure_kind::estimate, figure_kind::per_item, figure_kind::per_call, figure_kind::call_min,
              figure_kind::call_p50, figure_kind::call_p99, figure_kind::call_p999, figure_kind::call_max,
              figure_kind::spread, figure_kind::floor, figure_kind::per_1000_instructions})
            out.right(heading_of(kind), show(kind, whole, figures).text);
        out.left(heading_of(figure_kind::miss_ratio), show(figure_kind::miss_ratio, whole, figures).text);
        out.add("notes", align::left, {labels_of(n), style::warning});
    }
    return out.finish().text(use);
}

// "1,234", ">= 494 (partial, 40.0% counted)", "not counted: this KVM guest has no PMU"
inline own_string text_of(const count& n) {
    if (n.absent()) return "not counted: " + data_of(n).missing.what();
    own_string labels = labels_of(n);
    if (n.simulated()) labels = (labels.empty() ? "simulated" : "simulated; ") + labels;
    return show(n).text + (labels.empty() ? "" : " (" + labels + ")");
}

inline own_string text_of(const ratio& r) {
    if (!r) return "no value (" + data_of(r).missing.what() + ")";
    const own_string labels = labels_of(notes_of(r.caveats()));
    return rounded(r.value()) + (labels.empty() ? "" : " (" + labels + ")");
}

// "thread 4711 only, cold start, median of 5 runs"
inline own_string describe_method(const result& whole) {
    own_string text = describe_threads(whole.from);
    if (!whole.thread_name.empty()) text += " (" + whole.thread_name + ')';
    if (whole.run.runs != 0) text += whole.run.start == start::cold ? ", cold start" : ", warm start";
    if (whole.run.runs > 1) text += ", median of " + quantity(whole.run.runs, "run");
    if (whole.run.passes > 1) text += ", events counted in " + grouped(whole.run.passes) + " passes";
    return text;
}

// What a table of figures has no column for.
inline std::vector<std::string> asides_of(const result& whole) {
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
inline own_string title_of(const result& whole, colour use) {
    std::vector<std::string> facts;
    if (whole.calls) facts.push_back(quantity(whole.calls->all, "call"));
    if (whole.items && !(whole.calls && whole.items == whole.calls->all))
        facts.push_back(quantity(*whole.items, "item"));
    for (const std::string& aside : asides_of(whole)) facts.push_back(aside);
    own_string title = styled(escaped(whole.name), style::heading, use);
    title.append(title.empty() || facts.empty() ? "" : ": ").append(listed(facts));
    return title.empty() ? title : title + '\n';
}

inline own_string sources_of(const std::vector<result>& results, colour use) {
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
        sources.add(
            "covers " + (has_thread_column ? describe_threads({}) : std::string(describe_method(*whole))),
            *whole);
    }
    own_string text = sources.text(style::plain, use);
    if (text.starts_with("SIMULATED")) text.replace(0, 9, styled("SIMULATED", style::warning, use));
    return text;
}

// Whole lines.
inline own_string text_of(const report& shown, colour use) {
    const std::vector<result>& results = data_of(shown);
    if (results.empty()) return "nothing measured\n";
    own_string text = sources_of(results, use);
    if (results.size() == 1) {
        text = title_of(results.front(), use) + text + single_table(results.front(), use);
        if (const real_figure pace = results.front().instructions_per_cycle)
            text += decimal_text(*pace) + " instructions a cycle\n";
    } else {
        text += results.front().is_region ? parts_table("region", results, use)
                                          : side_by_side(results, use).text();
        for (const result& whole : results) {
            const own_string asides = listed(asides_of(whole));
            if (!asides.empty()) text += escaped(whole.name_in_notes()) + ": " + asides + '\n';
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

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
