#pragma once

// What tables of figures are made of: numbers in their own unit, and the remarks above and below them.
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/report/result.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// "1,235", "12.35", "0.125", "0.00098": as rounded(), but with no exponent for a small number.
inline own_string decimal_text(double value) {
    own_string text = rounded(value >= 0.9995 && value < 1 ? 1 : value);
    if (value <= 0 || value >= 0.001) return text;
    return with_decimals(value, 1 - static_cast<int>(std::strtol(&text[text.find('e') + 1], nullptr, 10)));
}

// "0.25 ns", "114 ns", "12.3 us", "2.50 ms", "1,200 s"
inline own_string duration_text(double in_nanoseconds) {
    if (in_nanoseconds < 1) return joined({decimal_text(in_nanoseconds), " ns"});
    double amount = in_nanoseconds;
    for (const char* unit : {" ns", " us", " ms", " s"}) {
        if (amount < 999.5)
            return joined({with_decimals(amount, amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0), unit});
        amount /= 1000;
    }
    return joined({rounded(in_nanoseconds / 1e9), " s"});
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
    if (before == 0 || after == 0) return before == 0 ? "from 0" : "to 0";
    const bool grew = after > before;
    const double factor = grew ? after / before : before / after;
    if (factor < 10)
        return joined({grew ? "+" : "", with_decimals(100 * ((after - before) / before), 1), "%"});
    return joined({factor < 1000 ? with_decimals(factor, 0) : rounded(factor), grew ? "x more" : "x less"});
}

struct shown_figure {
    own_string text{};   // empty where the figure does not apply
    real_figure size{};  // for a bar: only a true value has one
};

template <class Number>
shown_figure show(const std::optional<Number>& value, const event& of = event{event_data{}}) {
    return value ? shown_figure{amount_text(*value, of), value} : shown_figure{};
}
inline shown_figure show(const count& n) {
    if (n.partial()) return {joined({">= ", amount_text(n.at_least(), n.event())})};
    return n ? show(figure_of(n), n.event()) : shown_figure{"-"};
}

// "partial, 40.0% counted"; empty unless the count is partial.
inline own_string coverage_text(const count& n) {
    const real_figure share = figure_of(n.coverage());
    if (!n.partial() || !share) return n.partial() ? "partial" : "";
    return joined({"partial, ", percent(*share), data_of(n).covered_by_calls ? " of calls" : " counted"});
}

// "partial, 40.0% counted; narrowed"
inline own_string labels_of(const count& n) {
    return n.absent() ? "not counted" : separated("; ", {coverage_text(n), labels_of(caveats_of(n))});
}

// "1,234", ">= 494 (partial, 40.0% counted)", "not counted: this KVM guest has no PMU"
inline own_string text_of(const count& n) {
    if (n.absent()) return joined({"not counted: ", data_of(n).missing.what()});
    return with_remark(show(n).text, separated("; ", {n.simulated() ? "simulated" : "", labels_of(n)}));
}

inline own_string text_of(const ratio& r) {
    if (!r) return with_remark("no value", data_of(r).missing.what());
    return with_remark(rounded(r.value()), labels_of(notes_of(r.caveats())));
}

// Remarks on a table. Each text is printed once, after the events and results that it concerns.
class footnotes {
  public:
    // A result's remarks must be added together. An empty one is left out.
    void add(std::string_view text, const result& whole, std::string_view event_name = {}) {
        if (text.empty()) return;
        const std::size_t index = add_once(texts_, text);
        if (index == subjects_.size()) subjects_.emplace_back();
        own_vector<subject>& about = subjects_[index];
        if (about.empty() || about.back().whole != &whole) about.push_back({&whole, {}});
        if (!event_name.empty()) add_once(about.back().events, event_name);
    }

    // A remark on all of so many results does not name them.
    own_string text(std::size_t results, style look, colour use) const {
        own_string out;
        for (std::size_t i = 0; i < texts_.size(); ++i) {
            const own_string about = describe(subjects_[i], results);
            const bool fits = about.size() + std::min(texts_[i].find('\n'), texts_[i].size()) < 110;
            if (!about.empty())
                append(out, {styled(escaped(about).append(":"), look, use), fits ? " " : "\n  "});
            append(out, {escaped(texts_[i], escaping::lines), "\n"});
        }
        return out;
    }

  private:
    struct subject {
        const result* whole;
        text_list events;
    };

    // "l2_misses, llc_misses in flat, nodes; dtlb_misses in tree"
    static own_string describe(const own_vector<subject>& subjects, std::size_t results) {
        text_list event_lists;
        for (const subject& each : subjects) add_once(event_lists, listed(each.events));
        own_string text;
        for (const own_string& events : event_lists) {
            text_list names;
            for (const subject& each : subjects) {
                if (listed(each.events) == events) names.push_back(each.whole->name_in_notes());
            }
            add_item(text, "; ",
                     separated(" in ", {events, names.size() != results ? listed(names, 4) : ""}));
        }
        return text;
    }

    text_list texts_;
    own_vector<own_vector<subject>> subjects_;  // of each text
};

// "covers thread 4711 only, cold start, median of 5 runs"
inline own_string method_of(const result& whole) {
    const procedure& run = whole.run;
    return separated(", ",
                     {with_remark(joined({"covers ", threads_covered_by(whole.from)}), whole.thread_name),
                      text_if(run.runs != 0, {run.start == start::cold ? "cold" : "warm", " start"}),
                      text_if(run.runs > 1, {"median of ", quantity(run.runs, "run")}),
                      text_if(run.passes > 1, {"events counted in ", run.passes, " passes"})});
}

// What counted, and whose work.
inline own_string sources_of(const std::vector<result>& results, colour use) {
    footnotes sources, methods;
    std::size_t measured = 0;
    for (const result& whole : results) {
        if (whole.from.engine == engine_kind::none) continue;
        ++measured;
        const source& from = whole.from;
        sources.add(
            whole.simulated() ? joined({"SIMULATED: ", description_of(from.model)}) : description_of(from),
            whole);
        const bool has_thread_column = results.size() > 1 && whole.is_one_threads_region();
        methods.add(has_thread_column ? method_of({}) : method_of(whole), whole);
    }
    own_string text =
        joined({sources.text(measured, style::plain, use), methods.text(measured, style::plain, use)});
    if (text.starts_with("SIMULATED")) text.replace(0, 9, styled("SIMULATED", style::warning, use));
    return text;
}

// What the numbers mean, then what is wrong with them.
inline own_string footnotes_of(const std::vector<result>& results, colour use) {
    footnotes meanings, warnings;
    for (const result& whole : results) {
        for (const event_figures& figures : whole.events) {
            const count& n = figures.total;
            const own_string name = name_with_mode(n.event());
            if (!n)
                warnings.add(note_of(n.absent() ? "not counted" : "partly counted", data_of(n).missing).text,
                             whole, name);
            if (n.absent()) continue;
            for (const note& each : caveats_of(n)) warnings.add(each.text, whole, name);
            if (figures.self && figures.self->absent())
                warnings.add(note_of("no self count", data_of(*figures.self).missing).text, whole);
            if (n && n.runs() < whole.run.runs)
                warnings.add(joined({"only ", quantity(n.runs(), "run"), " counted it completely."}), whole,
                             name);

            // The model's events are just what they are called. So are the kernel's, but their mode varies.
            own_string meaning = n.simulated() ? "" : description_of(n);
            if (meaning.starts_with(joined({name, ", "}))) meaning.erase(0, name.size() + 2);
            meanings.add(means(n.event(), wall_time) ? "elapsed time, waiting included" : meaning, whole,
                         name);
            own_string split;
            for (const share& part : split_of(n))
                add_item(split, ", ", joined({part.cpu, n.partial() ? " >= " : " ", grouped(part.value)}));
            meanings.add(text_if(!split.empty(), {"by core type: ", split}), whole, name);
        }
        for (const note& each : notes_of(whole)) warnings.add(each.text, whole);
    }
    return joined({meanings.text(results.size(), style::faint, use),
                   warnings.text(results.size(), style::warning, use)});
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
