#pragma once

// What tables of figures are made of: numbers in their own unit, rows, and footnotes.
#include <missmeter/event.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/report/result.hpp>

#include <charconv>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// "1,235", "12.35", "0.125", "0.00098": as rounded(), but with no exponent for a small number.
inline own_string decimal_text(double value) {
    if (value >= 0.9995 && value < 1) return rounded(1);
    if (value <= 0 || value >= 0.001) return rounded(value);
    const own_string scientific = rounded(value);
    const int exponent = std::stoi(own_string(scientific.substr(scientific.find('e') + 1)));
    return formatted_number(value, std::chars_format::fixed, 1 - exponent);
}

// "0.25 ns", "114 ns", "12.3 us", "2.50 ms", "1,200 s"
inline own_string duration_text(double in_nanoseconds) {
    if (in_nanoseconds < 1) return decimal_text(in_nanoseconds) + " ns";
    double amount = in_nanoseconds;
    for (const char* unit : {" ns", " us", " ms", " s"}) {
        const int decimals = amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0;
        if (amount < 999.5) return formatted_number(amount, std::chars_format::fixed, decimals) + unit;
        amount /= 1000;
    }
    return rounded(in_nanoseconds / 1e9) + " s";
}

inline own_string amount_text(std::uint64_t value, const event& of) {
    return is_time(data_of(of)) ? duration_text(static_cast<double>(value)) : grouped(value);
}
inline own_string amount_text(double value, const event& of) {
    return is_time(data_of(of)) ? duration_text(value) : decimal_text(value);
}

// "+12.5%", "-63.0%", "41x less". Beyond a factor of ten, percentages are hard to tell apart.
inline own_string change_text(double before, double after) {
    if (before == after) return "same";
    if (before == 0) return "from 0";
    if (after == 0) return "to 0";
    const bool grew = after > before;
    const double factor = grew ? after / before : before / after;
    if (factor >= 1000) return rounded(factor) + (grew ? "x more" : "x less");
    if (factor >= 10)
        return formatted_number(factor, std::chars_format::fixed, 0) + (grew ? "x more" : "x less");
    const double share = (grew ? after - before : before - after) / before;
    return formatted_number(100 * share, std::chars_format::fixed, 1).insert(0, 1, grew ? '+' : '-') + '%';
}

struct shown_figure {
    own_string text{};   // empty where the figure does not apply
    real_figure size{};  // for a bar: only a true value has one
};

inline shown_figure show(const whole_figure& value, const event& of = event{event_data{}}) {
    return value ? shown_figure{amount_text(*value, of), static_cast<double>(*value)} : shown_figure{};
}
inline shown_figure show(const real_figure& value, const event& of = event{event_data{}}) {
    return value ? shown_figure{amount_text(*value, of), value} : shown_figure{};
}
inline shown_figure show(const count& n) {
    if (n.partial()) return {own_string(">= ").append(amount_text(n.at_least(), n.event()))};
    return n ? show(figure_of(n), n.event()) : shown_figure{"-"};
}

inline bool names_misses(const own_string& event_name) noexcept {
    return event_name.find("misses") != std::string::npos;
}

// "partial, 40.0% counted"
inline own_string describe_coverage(const count& n) {
    const real_figure share = figure_of(n.coverage());
    if (!share) return "partial";
    return own_string("partial, ")
        .append(percent(*share))
        .append(data_of(n).covered_by_calls ? " of calls" : " counted");
}

// "partial, 40.0% counted; narrowed"
inline own_string labels_of(const count& n) {
    const own_string state = n.absent() ? "not counted" : n.partial() ? describe_coverage(n) : "";
    const own_string caveats = labels_of(caveats_of(n));
    return joined({state, state.empty() || caveats.empty() ? "" : "; ", caveats});
}

enum class figure_kind : std::uint8_t {
    total,
    estimate,
    self,
    per_item,
    per_call,
    call_min,
    call_p50,
    call_p99,
    call_p999,
    call_max,
    spread,
    floor,
    per_1000_instructions,
    miss_ratio,
    coverage,
};

inline const char* heading_of(figure_kind kind) noexcept {
    const char* const headings[] = {
        "count", "estimate", "self",   "per item", "per call",        "min",        "p50",     "p99",
        "p99.9", "max",      "spread", "floor",    "per 1,000 instr", "miss ratio", "coverage"};
    return headings[static_cast<std::size_t>(kind)];
}

inline shown_figure show(figure_kind kind, const result& whole, const event_figures& figures) {
    const count& n = figures.total;
    const event e = n.event();
    switch (kind) {
        case figure_kind::total: return show(n);
        case figure_kind::estimate: {
            // Turns make every total partial. Other gaps are scaled only if the program asks.
            const real_figure scaled = figure_of(n.estimate());
            if (!scaled || !data_of(n).missing.is(reasons::takes_turns)) return {};
            return {amount_text(static_cast<std::uint64_t>(*scaled), e)};
        }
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
        case figure_kind::call_p999: return show(figures.call_p999, e);
        case figure_kind::call_max:
            if (figures.call_max_at_most) return {"<= " + amount_text(*figures.call_max_at_most, e)};
            return show(figures.call_max, e);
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

// Remarks under a table. Each text is printed once, after the events and results that it concerns.
class footnotes {
  public:
    explicit footnotes(std::size_t results) : results_(results) {}

    // A result's remarks must be added together.
    void add(const own_string& text, const result& whole, const own_string& event_name = {}) {
        const std::size_t index = add_once(texts_, text);
        subjects_.resize(texts_.size());
        std::vector<subject>& about = subjects_[index];
        if (about.empty() || about.back().whole != &whole) about.push_back({&whole, {}});
        if (!event_name.empty()) add_once(about.back().events, event_name);
    }

    own_string text(style look, colour use) const {
        own_string out;
        for (std::size_t i = 0; i < texts_.size(); ++i) {
            const own_string about = describe(subjects_[i]);
            if (!about.empty()) {
                const bool fits = about.size() + std::min(texts_[i].find('\n'), texts_[i].size()) < 110;
                out.append(styled(escaped(about) + ':', look, use)).append(fits ? " " : "\n  ");
            }
            out.append(escaped(texts_[i], escaping::lines)) += '\n';
        }
        return out;
    }

  private:
    struct subject {
        const result* whole;
        std::vector<std::string> events;
    };

    // "l2_misses, llc_misses in flat, nodes; dtlb_misses in tree". Results go unnamed if all are meant.
    own_string describe(const std::vector<subject>& subjects) const {
        std::vector<std::string> event_lists;
        std::vector<std::vector<std::string>> names;
        for (const subject& each : subjects) {
            const std::size_t index = add_once(event_lists, listed(each.events));
            names.resize(event_lists.size());
            names[index].push_back(each.whole->name_in_notes());
        }
        own_string text;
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
inline own_string describe_split(const count& total) {
    std::vector<std::string> parts;
    for (const core_type_part& part : split_of(total)) {
        parts.push_back(joined({part.name, total.partial() ? " >= " : " ", grouped(part.value)}));
    }
    return listed(parts);
}

// What the numbers mean, then what is wrong with them.
inline own_string footnotes_of(const std::vector<result>& results, colour use) {
    footnotes meanings(results.size());
    footnotes warnings(results.size());
    for (const result& whole : results) {
        for (const event_figures& figures : whole.events) {
            const count& n = figures.total;
            const own_string name = to_string(n.event());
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
                const own_string meaning = n.meaning();
                meanings.add(meaning.starts_with(name + ", ") ? describe(data_of(n).mode) : meaning, whole,
                             name);
            }
            if (const own_string split = describe_split(n); !split.empty()) {
                meanings.add("by core type: " + split, whole, name);
            }
        }
        for (const note& each : notes_of(whole)) warnings.add(each.text, whole);
    }
    return meanings.text(style::faint, use) + warnings.text(style::warning, use);
}

// Fills a text_table a row at a time. Every row must give the same columns, in the same order.
class row_writer {
  public:
    void start() noexcept {
        ++rows_;
        next_ = 0;
    }
    void add(std::string_view heading, align side, cell value) {
        if (next_ == columns_.size()) columns_.push_back({own_string(heading), side, {}});
        columns_[next_++].cells.push_back(std::move(value));
    }
    void left(std::string_view heading, std::string_view text) {
        add(heading, align::left, {own_string(text)});
    }
    void right(std::string_view heading, std::string_view text) {
        add(heading, align::right, {own_string(text)});
    }

    std::size_t size() const noexcept { return rows_; }
    text_table finish() {
        text_table table;
        for (column& each : columns_) table.add_column(each.heading, each.side, std::move(each.cells));
        return table;
    }

  private:
    struct column {
        own_string heading;
        align side;
        std::vector<cell> cells;
    };

    std::vector<column> columns_;
    std::size_t next_ = 0;
    std::size_t rows_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
