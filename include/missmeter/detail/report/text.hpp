#pragma once

// Results as tables for people, and the functions that print a report.
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/fields.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// What a table may show of each event, in the order of its columns or rows.
enum class figure_kind : std::uint8_t {
    total,
    coverage,
    estimate,
    per_item,
    per_call,
    min,
    p50,
    p99,
    p999,
    max,
    spread,
    floor,
    per_1000_instructions,
    miss_ratio,
    self
};

constexpr figure_kind next(figure_kind kind) noexcept {
    return static_cast<figure_kind>(static_cast<int>(kind) + 1);
}

inline const char* heading_of(figure_kind kind) noexcept {
    const char* const headings[] = {
        "count", "coverage", "estimate", "per item", "per call",        "min",        "p50", "p99",
        "p99.9", "max",      "spread",   "floor",    "per 1,000 instr", "miss ratio", "self"};
    return headings[static_cast<std::size_t>(kind)];
}

inline shown_figure show(figure_kind kind, const result& whole, const event_figures& figures) {
    const count& n = figures.total;
    const event e = n.event();
    switch (kind) {
        case figure_kind::coverage: return {coverage_text(n)};
        case figure_kind::estimate:
            // Turns make every total partial. Other gaps are scaled only if the program asks.
            if (!n.estimate() || !data_of(n).missing.is(reasons::takes_turns)) return {};
            return {amount_text(static_cast<std::uint64_t>(n.estimate().value()), e)};
        case figure_kind::per_item:
            // A call is one item unless the scope says otherwise, and that needs no second column.
            return whole.calls && whole.items == whole.calls->all ? shown_figure{}
                                                                  : show(figures.per_item, e);
        case figure_kind::per_call: return show(figures.per_call, e);
        // NOLINTNEXTLINE(bugprone-branch-clone): each shows another member
        case figure_kind::min: return show(figures.call_min, e);
        case figure_kind::p50: return show(figures.call_p50, e);
        case figure_kind::p99: return show(figures.call_p99, e);
        case figure_kind::p999: return show(figures.call_p999, e);
        case figure_kind::max:
            if (figures.call_max_at_most) return {joined({"<= ", amount_text(*figures.call_max_at_most, e)})};
            return show(figures.call_max, e);
        case figure_kind::spread:
            return {text_if(n.runs() > 1, {show(n.min()).text, " to ", show(n.max()).text})};
        case figure_kind::floor: return n.floor() > 0 ? show(n.floor()) : shown_figure{};
        case figure_kind::per_1000_instructions: return show(figures.per_1000_instructions);
        case figure_kind::miss_ratio:
            return {figures.miss_ratio
                        ? joined({percent(*figures.miss_ratio), " of ", figures.accesses_name()})
                        : ""};
        case figure_kind::self: return figures.self ? show(*figures.self) : shown_figure{};
        case figure_kind::total: break;
    }
    return show(n);
}

inline bool names_misses(const event& e) { return name_with_mode(e).find("misses") != std::string::npos; }

// One result: a row for each event, and a column for each kind of figure.
inline own_string single_table(const result& whole, colour use) {
    // Bars compare misses with misses; beside instructions or nanoseconds they would all vanish.
    const auto misses_of = [](const count& n) {
        return names_misses(n.event()) ? show(n).size.value_or(0) : 0;
    };
    double most = 0;
    for (const event_figures& figures : whole.events) most = std::max(most, misses_of(figures.total));

    text_table table;
    for (const event_figures& figures : whole.events) {
        const count& n = figures.total;
        table.row()
            .left("event", name_with_mode(n.event()))
            .right(whole.simulated() ? "simulated" : "count", show(n).text);
        if (most != 0 && whole.events.size() > 1) table.bar(misses_of(n) / most, 10);
        for (auto kind = figure_kind::estimate; kind < figure_kind::miss_ratio; kind = next(kind))
            table.right(heading_of(kind), show(kind, whole, figures).text);
        table.left("miss ratio", show(figure_kind::miss_ratio, whole, figures).text)
            .left("notes", labels_of(n), style::warning);
    }
    return table.text(use);
}

// A row in a table of several results: one kind of figure of one result, with a column for each event.
struct figure_row {
    const result* whole;
    figure_kind kind;

    shown_figure of(const event& e) const {
        const event_figures* const figures = whole->find(e);
        // Among several results, the largest call goes with the percentiles.
        if (figures == nullptr || kind == figure_kind::min ||
            (kind == figure_kind::max && !figures->call_p50))
            return {};
        // One level's misses as a share of another's would mislead here: it rises as the other gets better.
        if (kind == figure_kind::miss_ratio && names_misses(figures->accesses)) return {};
        return show(kind, *whole, *figures);
    }

    bool has_any_of(std::span<const event> events) const {
        bool found = false;
        for (const event& e : events) found = found || !of(e).text.empty();
        return found;
    }

    // Empty unless both rows measure the same thing for the same amount of work.
    own_string change_since(const figure_row& first, const event& e) const {
        const real_figure before = first.of(e).size, after = of(e).size;
        const result& earlier = *first.whole;
        if (&earlier == whole || !before || !after) return {};
        const bool are_whole_runs = !earlier.items && !earlier.calls && !whole->items && !whole->calls;
        const bool same_work = kind == figure_kind::per_item || kind == figure_kind::per_call ||
                               (kind == figure_kind::total && are_whole_runs);
        const count &theirs = earlier.find(e)->total, &ours = whole->find(e)->total;
        const caveat_set either = theirs.caveats() | ours.caveats();
        const bool same_meaning =
            key_of(earlier.from) == key_of(whole->from) && earlier.from.covers == whole->from.covers &&
            data_of(theirs).mode == data_of(ours).mode && theirs.narrowed() == ours.narrowed() &&
            theirs.caveats().has(caveat::cheaper_event) == ours.caveats().has(caveat::cheaper_event);
        const bool is_sure = !either.has(caveat::unproven_zero) && !either.has(caveat::shared_work);
        return same_work && same_meaning && is_sure ? change_text(*before, *after) : "";
    }
};

// Several results, with a column for each event that one of them counted.
class results_table {
  public:
    results_table(const std::vector<result>& results, colour use) : results_(results), use_(use) {
        for (const result& whole : results) {
            simulated_ += whole.simulated() ? 1U : 0U;
            by_thread_ = by_thread_ || whole.is_one_threads_region();
            for (const event_figures& figures : whole.events) {
                if (!figures.total.absent()) add_once(events_, figures.total.event());
                needs_totals_ =
                    needs_totals_ || whole.calls || (!figures.per_item && !figures.total.absent());
            }
        }
    }

    // The parts of one program, such as its regions or its threads. Each has a row for its totals, and
    // beneath that a row for each other figure that adds something.
    own_string of_parts(std::string_view title) const {
        own_vector<figure_row> rows;
        for (std::size_t i = 0; i < results_.size(); ++i) {
            const bool has_children = i + 1 < results_.size() && results_[i + 1].parent == i;
            // A total that leaves calls out is only a lower bound.
            const bool left_calls_out = figure_row{&results_[i], figure_kind::coverage}.has_any_of(events_);
            rows.push_back({&results_[i], figure_kind::total});
            for (auto kind = figure_kind::estimate; kind <= figure_kind::self; kind = next(kind)) {
                const bool is_needless = kind == figure_kind::floor || kind == figure_kind::miss_ratio ||
                                         (kind == figure_kind::self && !has_children) ||
                                         (kind == figure_kind::per_call && !left_calls_out);
                const figure_row row{&results_[i], kind};
                if (!is_needless && row.has_any_of(events_)) rows.push_back(row);
            }
        }
        return text_of(title, rows, events_, role::parts);
    }

    // A block for each kind of figure, with a row for each result that has one.
    own_string side_by_side() const {
        constexpr std::size_t events_a_block = 5;  // the headline events and time
        own_string out;
        for (auto kind = needs_totals_ ? figure_kind::total : figure_kind::per_item; kind < figure_kind::self;
             kind = next(kind)) {
            own_vector<event> events;
            for (const event& e : events_) {
                if (!rows_with(kind, {&e, 1}, false).empty()) events.push_back(e);
            }
            for (std::size_t i = 0; i < events.size(); i += events_a_block) {
                const auto some = std::span(events).subspan(i, std::min(events_a_block, events.size() - i));
                add_paragraph(
                    out, text_of(heading_of(kind),
                                 rows_with(kind, some, kind == figure_kind::total || !needs_totals_), some,
                                 out.empty() ? role::first_block : role::later_block));
            }
        }
        return !out.empty()
                   ? out
                   : text_of("count", rows_with(figure_kind::total, {}, true), {}, role::later_block);
    }

  private:
    enum class role : std::uint8_t { parts, first_block, later_block };

    own_vector<figure_row> rows_with(figure_kind kind, std::span<const event> events, bool names_all) const {
        own_vector<figure_row> rows;
        for (const result& whole : results_) {
            if (names_all || figure_row{&whole, kind}.has_any_of(events)) rows.push_back({&whole, kind});
        }
        return rows;
    }

    // Adds the length of each row's bar, from 0 to 1. Each source has its own scale.
    static void add_bars(own_vector<double>& bars, std::span<const figure_row> rows, const event& e,
                         role as) {
        const auto size_of = [&](const figure_row& row) {
            return row.kind == rows[0].kind ? row.of(e).size.value_or(0) : 0;
        };
        own_vector<source_key> sources;
        own_vector<double> scales(rows.size());
        bool has_changes = false;  // which say more, and there is no room for both
        for (const figure_row& row : rows) {
            double& scale = scales[add_once(sources, key_of(row.whole->from))];
            scale = std::max(scale, size_of(row));
            has_changes = has_changes || (as != role::parts && !row.change_since(rows[0], e).empty());
        }
        for (const figure_row& row : rows) {
            const double size = has_changes ? 0 : size_of(row);
            bars.push_back(size > 0 ? size / scales[add_once(sources, key_of(row.whole->from))] : 0);
        }
    }

    // "  parse", "    (self)", "    (per item, of 6,400)"
    static own_string name_of(const figure_row& row, bool is_beneath) {
        const result& whole = *row.whole;
        const own_string indent(2 * whole.depth, ' ');
        if (!is_beneath) return joined({indent, whole.shown_name()});
        return joined({indent, "  (", heading_of(row.kind),
                       text_if(row.kind == figure_kind::per_item, {", of ", show(whole.items).text}), ")"});
    }

    own_string text_of(std::string_view title, std::span<const figure_row> rows,
                       std::span<const event> events, role as) const {
        constexpr std::size_t widest_bar = 8, room_for_bars = 24;
        const bool of_parts = as == role::parts, all_simulated = simulated_ == results_.size();
        own_vector<double> bars;
        for (const event& e : events) add_bars(bars, rows, e, as);

        text_table table;
        for (const figure_row& row : rows) {
            const result& whole = *row.whole;
            const bool is_total = row.kind == figure_kind::total, is_beneath = of_parts && !is_total;
            const own_string thread = whole.from.thread != 0 ? whole.thread_label() : "others";
            table.row().left("thread", text_if(by_thread_ && is_total && !whole.parent, {thread}));
            // The title says so if all results are simulated. If only some are, each row does.
            table.left(joined({title, all_simulated ? " (simulated)" : ""}), name_of(row, is_beneath));
            if (simulated_ != 0 && !all_simulated) {
                whole.simulated() ? table.left("source", "simulated", style::warning)
                                  : table.left("source", whole.events.empty() ? "" : "hardware");
            }
            table.right("calls", is_total && whole.calls ? grouped(whole.calls->all) : "");
            table.right("items",
                        row.kind == figure_kind::per_item && !of_parts ? show(whole.items).text : "");
            for (std::size_t bar = table.size() - 1; const event& e : events) {
                const event_figures* const figures = whole.find(e);
                const bool absent = figures == nullptr || figures->total.absent();
                const own_string shown = absent ? "-" : row.of(e).text;
                const bool has_footnote = !absent && !shown.empty() && !labels_of(figures->total).empty();
                table.right(name_with_mode(e), shown).left("", has_footnote ? "*" : "", style::warning);
                table.right("change", of_parts ? "" : row.change_since(rows[0], e));
                table.bar(bars[bar],
                          of_parts ? std::min(widest_bar, room_for_bars / events.size()) : widest_bar);
                table.right("miss ratio", of_parts && is_total
                                              ? figure_row{&whole, figure_kind::miss_ratio}.of(e).text
                                              : "");
                bar += rows.size();
            }
            if (as != role::later_block && !is_beneath)
                table.right("instr/cycle", show(whole.instructions_per_cycle).text);
        }
        return table.text(use_);
    }

    const std::vector<result>& results_;
    colour use_;
    own_vector<event> events_;
    std::size_t simulated_ = 0;  // results
    bool by_thread_ = false;
    bool needs_totals_ = false;  // or else the figures per item say it all
};

// What a table of figures has no column for.
inline own_string asides_of(const result& whole) {
    const call_figures calls = whole.calls.value_or(call_figures{});
    bool counted_any = false;
    for (const event_figures& each : whole.events) counted_any = counted_any || !each.total.absent();
    const std::uint64_t faults =
        whole.find(page_faults) != nullptr || whole.simulated() ? 0 : whole.page_faults.value_or(0);
    return separated(
        ", ",
        {text_if(calls.uncounted != 0 && counted_any, {quantity(calls.uncounted, "call"), " not counted"}),
         text_if(calls.skipped != 0, {quantity(calls.skipped, "call"), " skipped by sampling"}),
         text_if(calls.recursive != 0, {quantity(calls.recursive, "recursive call"), " within"}),
         text_if(faults != 0, {quantity(faults, "page fault")})});
}

// "probe: 1,000 calls, 64,000 items"
inline own_string title_of(const result& whole, colour use) {
    const bool has_items = whole.items && !(whole.calls && whole.items == whole.calls->all);
    const own_string facts =
        separated(", ", {whole.calls ? quantity(whole.calls->all, "call") : "",
                         has_items ? quantity(*whole.items, "item") : "", asides_of(whole)});
    const own_string title = separated(": ", {styled(escaped(whole.name), style::heading, use), facts});
    return text_if(!title.empty(), {title, "\n"});
}

// Whole lines.
inline own_string text_of(const report& shown, colour use) {
    const std::vector<result>& results = data_of(shown);
    if (results.empty()) return "nothing measured\n";
    const result& first = results.front();
    own_string text = sources_of(results, use);
    if (results.size() == 1) {
        text = joined({title_of(first, use), text, single_table(first, use)});
        if (first.instructions_per_cycle)
            append(text, {show(first.instructions_per_cycle).text, " instructions a cycle\n"});
    } else {
        const results_table table(results, use);
        text += first.is_region ? table.of_parts("region") : table.side_by_side();
        for (const result& whole : results) {
            const own_string asides = asides_of(whole);
            if (!asides.empty()) append(text, {escaped(whole.name_in_notes()), ": ", asides, "\n"});
        }
    }
    for (const result& whole : results) {
        if (whole.threads.empty()) continue;
        append(
            text,
            {"\n", results_table(whole.threads, use).of_parts(separated(", ", {whole.name, "by thread"}))});
    }
    return joined({text, footnotes_of(results, use)});
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const event& e) {
    return detail::write_text(out, detail::name_with_mode(e));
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
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
