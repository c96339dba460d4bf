#pragma once

#include <missmeter/event.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/report/result.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

// An event's figures in its own unit, written so that a column of them can be compared at a glance.
namespace missmeter::detail {

// "1,235", "12.35", "0.125", "0.00098": as rounded(), but with no exponent for a small number.
[[nodiscard]] inline std::string decimal_text(double value) {
    if (value >= 0.9995 && value < 1) return rounded(1);
    if (value <= 0 || value >= 0.001) return rounded(value);
    const std::string scientific = rounded(value);
    const int exponent = std::stoi(scientific.substr(scientific.find('e') + 1));
    return digits_of(value, std::chars_format::fixed, 1 - exponent);
}

// "0.25 ns", "114 ns", "12.3 us", "2.50 ms", "1,200 s"
[[nodiscard]] inline std::string duration_text(double in_nanoseconds) {
    if (in_nanoseconds < 1) return decimal_text(in_nanoseconds) + " ns";
    double amount = in_nanoseconds;
    for (const char* unit : {" ns", " us", " ms", " s"}) {
        const int decimals = amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0;
        if (amount < 999.5) return digits_of(amount, std::chars_format::fixed, decimals) + unit;
        amount /= 1000;
    }
    return rounded(in_nanoseconds / 1e9) + " s";
}

[[nodiscard]] inline std::string amount_text(std::uint64_t value, const event& of) {
    return is_time(data_of(of)) ? duration_text(static_cast<double>(value)) : grouped(value);
}
[[nodiscard]] inline std::string amount_text(double value, const event& of) {
    return is_time(data_of(of)) ? duration_text(value) : decimal_text(value);
}

// "+12.5%", "-63.0%", "41x less". Beyond a factor of ten, percentages are hard to tell apart.
[[nodiscard]] inline std::string change_text(double before, double after) {
    if (before == after) return "same";
    if (before == 0) return "from 0";
    if (after == 0) return "to 0";
    const bool grew = after > before;
    const double factor = grew ? after / before : before / after;
    if (factor >= 1000) return rounded(factor) + (grew ? "x more" : "x less");
    if (factor >= 10) return digits_of(factor, std::chars_format::fixed, 0) + (grew ? "x more" : "x less");
    const double share = (grew ? after - before : before - after) / before;
    return digits_of(100 * share, std::chars_format::fixed, 1).insert(0, 1, grew ? '+' : '-') + '%';
}

// The kinds of figure that a table can show for an event.

struct shown_figure {
    std::string text{};  // empty where the figure does not apply
    real_figure size{};  // for a bar: only a true value has one
};

[[nodiscard]] MISSMETER_DETAIL_COLD inline shown_figure show(const whole_figure& value,
                                                             const event& of = event{event_data{}}) {
    return value ? shown_figure{amount_text(*value, of), static_cast<double>(*value)} : shown_figure{};
}
[[nodiscard]] MISSMETER_DETAIL_COLD inline shown_figure show(const real_figure& value,
                                                             const event& of = event{event_data{}}) {
    return value ? shown_figure{amount_text(*value, of), value} : shown_figure{};
}
[[nodiscard]] MISSMETER_DETAIL_COLD inline shown_figure show(const count& n) {
    if (n.partial()) return {std::string(">= ").append(amount_text(n.at_least(), n.event()))};
    return n ? show(figure_of(n), n.event()) : shown_figure{"-"};
}

[[nodiscard]] inline bool names_misses(const std::string& event_name) noexcept {
    return event_name.find("misses") != std::string::npos;
}

// "partial, 40.0% counted"
[[nodiscard]] inline std::string describe_coverage(const count& n) {
    const real_figure share = figure_of(n.coverage());
    if (!share) return "partial";
    return std::string("partial, ")
        .append(percent(*share))
        .append(data_of(n).covered_by_calls ? " of calls" : " counted");
}

// "partial, 40.0% counted; narrowed"
[[nodiscard]] inline std::string labels_of(const count& n) {
    const std::string state = n.absent() ? "not counted" : n.partial() ? describe_coverage(n) : "";
    const std::string caveats = labels_of(caveats_of(n));
    return concat({state, state.empty() || caveats.empty() ? "" : "; ", caveats});
}

enum class figure_kind : std::uint8_t {
    total,
    self,
    per_item,
    per_call,
    call_min,
    call_p50,
    call_p99,
    call_max,
    spread,
    floor,
    per_1000_instructions,
    miss_ratio,
    coverage,
};

[[nodiscard]] inline const char* heading_of(figure_kind kind) noexcept {
    const char* const headings[] = {
        "count", "self",   "per item", "per call",        "min",        "p50",     "p99",
        "max",   "spread", "floor",    "per 1,000 instr", "miss ratio", "coverage"};
    return headings[static_cast<std::size_t>(kind)];
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline shown_figure show(figure_kind kind, const result& whole,
                                                             const event_figures& figures) {
    const count& n = figures.total;
    const event e = n.event();
    switch (kind) {
        case figure_kind::total: return show(n);
        case figure_kind::self: return figures.self ? show(*figures.self) : shown_figure{};
        case figure_kind::per_item:
            // A call is one item unless the scope says otherwise, and that needs no second column.
            return whole.calls && whole.items == whole.calls->all ? shown_figure{}
                                                                  : show(figures.per_item, e);
        case figure_kind::per_call: return show(figures.per_call, e);
        // NOLINTNEXTLINE(bugprone-branch-clone): each shows another member
        case figure_kind::call_min: return show(figures.call_min, e);
        case figure_kind::call_p50: return show(figures.call_p50, e);
        case figure_kind::call_p99: return show(figures.call_p99, e);
        case figure_kind::call_max: return show(figures.call_max, e);
        case figure_kind::spread:
            if (n.runs() < 2) return {};
            return {show(n.min()).text.append(" to ").append(show(n.max()).text)};
        case figure_kind::floor: return n.floor() > 0 ? show(n.floor()) : shown_figure{};
        case figure_kind::per_1000_instructions: return show(figures.per_1000_instructions);
        case figure_kind::miss_ratio:
            if (!figures.missed) return {};
            return {percent(figures.missed->share).append(" of ").append(figures.missed->of)};
        case figure_kind::coverage: return {n.partial() ? describe_coverage(n) : ""};
    }
    return {};
}

// Returns where the item is.
template <class T>
std::size_t add_once(std::vector<T>& list, const T& item) {
    const auto index = static_cast<std::size_t>(std::find(list.begin(), list.end(), item) - list.begin());
    if (index == list.size()) list.push_back(item);
    return index;
}

// "a, b and 3 more"
[[nodiscard]] inline std::string listed(const std::vector<std::string>& names,
                                        std::size_t most = max_events) {
    std::string text;
    for (std::size_t i = 0; i < names.size() && i < most; ++i)
        text.append(i != 0 ? ", " : "").append(names[i]);
    if (names.size() > most) text.append(" and ").append(grouped(names.size() - most)).append(" more");
    return text;
}

// Remarks under a table. Each text is printed once, after the events and results that it concerns.
class footnotes {
  public:
    explicit footnotes(std::size_t results) : results_(results) {}

    // A result's remarks must be added together.
    void add(const std::string& text, const result& whole, const std::string& event_name = {}) {
        const std::size_t index = add_once(texts_, text);
        subjects_.resize(texts_.size());
        std::vector<subject>& about = subjects_[index];
        if (about.empty() || about.back().whole != &whole) about.push_back({&whole, {}});
        if (!event_name.empty()) add_once(about.back().events, event_name);
    }

    [[nodiscard]] MISSMETER_DETAIL_COLD std::string text(style look, colour use) const {
        std::string out;
        for (std::size_t i = 0; i < texts_.size(); ++i) {
            const std::string about = describe(subjects_[i]);
            if (!about.empty()) {
                const bool fits = about.size() + std::min(texts_[i].find('\n'), texts_[i].size()) < 110;
                out.append(styled(printable(about) + ':', look, use)).append(fits ? " " : "\n  ");
            }
            out.append(printable(texts_[i], true)) += '\n';
        }
        return out;
    }

  private:
    struct subject {
        const result* whole;
        std::vector<std::string> events;
    };

    // "l2_misses, llc_misses in flat, nodes; dtlb_misses in tree". Results go unnamed if all are meant.
    [[nodiscard]] MISSMETER_DETAIL_COLD std::string describe(const std::vector<subject>& subjects) const {
        std::vector<std::string> event_lists;
        std::vector<std::vector<std::string>> names;
        for (const subject& each : subjects) {
            const std::size_t index = add_once(event_lists, listed(each.events));
            names.resize(event_lists.size());
            names[index].push_back(each.whole->name_in_notes());
        }
        std::string text;
        for (std::size_t i = 0; i < event_lists.size(); ++i) {
            text.append(i != 0 ? "; " : "").append(event_lists[i]);
            if (names[i].size() != results_)
                text.append(event_lists[i].empty() ? "" : " in ").append(listed(names[i], 4));
        }
        return text;
    }

    std::size_t results_;
    std::vector<std::string> texts_;
    std::vector<std::vector<subject>> subjects_;
};

// "Golden Cove 700, Gracemont 300"
[[nodiscard]] inline std::string describe_split(const count& total) {
    std::vector<std::string> parts;
    for (const core_type_part& part : split_of(total)) {
        parts.push_back(
            std::string(part.name).append(total.partial() ? " >= " : " ").append(grouped(part.value)));
    }
    return listed(parts);
}

// What the numbers mean, then what is wrong with them.
[[nodiscard]] inline std::string footnotes_of(const std::vector<result>& results, colour use) {
    footnotes meanings(results.size());
    footnotes warnings(results.size());
    for (const result& whole : results) {
        for (const event_figures& figures : whole.events) {
            const count& n = figures.total;
            const std::string name = to_string(n.event());
            for (const note& each : notes_of(n)) warnings.add(each.text, whole, name);
            if (n.absent()) continue;
            if (figures.self && figures.self->absent()) {
                warnings.add(note_of("no self count", data_of(*figures.self).missing).text, whole);
            }
            if (n && n.runs() < whole.run.runs) {
                warnings.add("only " + quantity(n.runs(), "run") + " counted it completely.", whole, name);
            }
            // The model's events are just what they are called. So are the kernel's, but their mode varies.
            if (means(n.event(), wall_time)) {
                meanings.add("elapsed time, waiting included", whole, name);
            } else if (!n.simulated()) {
                const std::string meaning = n.meaning();
                meanings.add(meaning.starts_with(name + ", ") ? describe(data_of(n).mode) : meaning, whole,
                             name);
            }
            if (const std::string split = describe_split(n); !split.empty()) {
                meanings.add("by core type: " + split, whole, name);
            }
        }
        for (const note& each : notes_of(whole)) warnings.add(each.text, whole);
    }
    return meanings.text(style::faint, use) + warnings.text(style::warning, use);
}

// What the tables of several results are made of: a row is one kind of figure of one result, and each event
// has a column.

struct figure_row {
    const result* whole;
    figure_kind kind;

    [[nodiscard]] shown_figure of(const event& e) const {
        const event_figures* const figures = whole->find(e);
        if (figures == nullptr) return {};
        // One level's misses as a share of another's would mislead here: it rises as the other gets better.
        if (kind == figure_kind::miss_ratio && figures->missed && names_misses(figures->missed->of))
            return {};
        return show(kind, *whole, *figures);
    }

    [[nodiscard]] bool has_any_of(std::span<const event> events) const {
        return std::any_of(events.begin(), events.end(),
                           [this](const event& e) { return !of(e).text.empty(); });
    }
};

// The events that some result counted.
[[nodiscard]] inline std::vector<event> counted_events(const std::vector<result>& results) {
    std::vector<event> events;
    for (const result& whole : results) {
        for (const event_figures& figures : whole.events) {
            if (!figures.total.absent()) add_once(events, figures.total.event());
        }
    }
    return events;
}

[[nodiscard]] inline std::string indented_name(const result& whole) {
    return std::string(2 * whole.depth, ' ').append(whole.name.empty() ? "(unnamed)" : whole.name);
}

class figure_table {
  public:
    explicit figure_table(std::vector<figure_row> rows) : rows_(std::move(rows)) {}

    template <class TextOf>
    void add_column(std::string_view heading, align side, TextOf text_of) {
        std::vector<cell> cells;
        cells.reserve(rows_.size());
        for (const figure_row& row : rows_) cells.push_back({text_of(row)});
        table_.add_column(heading, side, std::move(cells));
    }

    // The title says so if all results are simulated. If only some are, each row does.
    template <class NameOf>
    void add_names(std::string title, const std::vector<result>& all, NameOf name_of) {
        const auto simulated = static_cast<std::size_t>(
            std::count_if(all.begin(), all.end(), [](const result& whole) { return whole.simulated(); }));
        if (simulated == all.size()) title += " (simulated)";
        add_column(title, align::left, name_of);
        if (simulated != 0 && simulated != all.size()) add_engines();
    }

    // A * points to a footnote.
    MISSMETER_DETAIL_COLD void add_figures(const event& e) {
        std::vector<cell> numbers;
        std::vector<cell> marks;
        for (const figure_row& row : rows_) {
            const std::string shown = row.of(e).text;
            const event_figures* const figures = row.whole->find(e);
            const bool absent = figures == nullptr || figures->total.absent();
            numbers.push_back({absent ? "-" : shown});
            marks.push_back(
                {!shown.empty() && !absent && !labels_of(figures->total).empty() ? "*" : "", style::warning});
        }
        table_.add_column(to_string(e), align::right, std::move(numbers));
        table_.add_column("", align::left, std::move(marks));
    }

    // For the rows of that kind. Each source has its own scale.
    MISSMETER_DETAIL_COLD void add_bars(const event& e, figure_kind kind, std::size_t width) {
        const auto size_in = [&](const figure_row& row) {
            return row.kind == kind ? row.of(e).size.value_or(0) : 0;
        };
        std::map<source_key, double> most;
        for (const figure_row& row : rows_) {
            double& scale = most[key_of(row.whole->from)];
            scale = std::max(scale, size_in(row));
        }
        std::vector<cell> bars;
        bars.reserve(rows_.size());
        for (const figure_row& row : rows_) {
            const double size = size_in(row);
            bars.push_back(size > 0 ? bar(size / most[key_of(row.whole->from)], width) : cell{});
        }
        table_.add_column("", align::left, std::move(bars));
    }

    // These two are for the rows of that kind.
    void add_calls(figure_kind kind) {
        add_column("calls", align::right, [kind](const figure_row& row) {
            return row.kind == kind && row.whole->calls ? grouped(row.whole->calls->all) : std::string();
        });
    }
    void add_instructions_per_cycle(figure_kind kind) {
        add_column("instr/cycle", align::right, [kind](const figure_row& row) {
            return row.kind == kind ? show(row.whole->instructions_per_cycle).text : std::string();
        });
    }

    [[nodiscard]] std::string text(colour use) const { return table_.text(use); }

  private:
    MISSMETER_DETAIL_COLD void add_engines() {
        std::vector<cell> engines;
        engines.reserve(rows_.size());
        for (const figure_row& row : rows_) {
            engines.push_back(row.whole->simulated() ? cell{"simulated", style::warning}
                                                     : cell{row.whole->events.empty() ? "" : "hardware"});
        }
        table_.add_column("source", align::left, std::move(engines));
    }

    std::vector<figure_row> rows_;
    text_table table_;
};

}  // namespace missmeter::detail
