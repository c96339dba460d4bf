#pragma once

// What a check finds, the rules that hold one count to one budget of limits, and the words of a verdict. Its
// numbers have no separators, so that they can be pasted into a test.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/check/run_state.hpp>

#include <cmath>
#include <list>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

template <class T>
using own_list = std::list<T, own_allocator<T>>;

inline std::uint64_t seen(const count& measured) noexcept { return data_of(measured).value; }

// The caveats that say that some kinds of access were not counted.
inline caveat_set left_out_of(const count& measured) noexcept {
    caveat_set found;
    for (const caveat each : {caveat::narrowed, caveat::cheaper_event}) {
        if (measured.caveats().has(each)) found |= each;
    }
    return found;
}

// Whether the count has all that its event stands for on this CPU.
inline bool is_exact(const count& measured) noexcept {
    const caveat_set caveats = measured.caveats();
    return measured.complete() && !caveats.has(caveat::unproven_zero) && !caveats.has(caveat::shared_work);
}

// Why the true number may be higher than this one; empty if it is exact.
inline own_string doubt_about(const count& measured, bool accept_narrowed) {
    if (!is_exact(measured)) return why_of(measured);
    if (left_out_of(measured).empty() || accept_narrowed) return {};
    return joined(
        {why_of(measured),
         "\n  If what it leaves out does not matter here, wrap the budget in mm::accept_narrowed."});
}

// Whether the count would be missing on every machine, so that a skip would hide a broken test for good.
inline bool misused(const count& measured) {
    return measured.absent() && data_of(measured).missing.kind()->lies_in == origin::program;
}

namespace wording {

// Whole numbers in full, others to so many significant digits.
inline own_string figure(double value, int digits = 4) {
    const bool in_full = is_finite(value) && std::abs(value) < 1e18 &&
                         (value == std::floor(value) || value >= std::pow(10, digits));
    return in_full ? with_decimals(value, 0) : formatted_number(value, std::chars_format::general, digits);
}

// "+3.1%". Only no change reads as zero.
inline own_string signed_percent(double percent) {
    if (percent == 0) return "0%";
    const double size = std::abs(percent);
    return joined({percent > 0 ? "+" : "-", size < 0.1 ? figure(size, 1) : with_decimals(size, 1), "%"});
}

inline own_string amount_of(const count& measured) {
    return joined(
        {measured.partial() ? "at least " : "", seen(measured), measured.narrowed() ? " (loads only)" : ""});
}

// Empty after one run.
inline own_string spread_of(const count& measured) {
    return text_if(measured.runs() > 1, {"min ", seen(measured.min()), ", median ", seen(measured), ", max ",
                                         seen(measured.max()), " in ", measured.runs(), " runs"});
}

}  // namespace wording

// One count, held to one limit or baseline: a paragraph of the verdict, and a row of the summary.
struct judged_count {
    count measured;
    own_string event;
    const baseline_request* baseline = nullptr;  // null for a limit
    own_string limit;                            // "l1d_misses <= 5000"
    std::optional<double> reference;             // the stored count, or the limit as a count
    std::size_t occurrence = 0;                  // the earlier times that the run came by its check
    outcome result = outcome::passed;
    const char* word = "passed";
    bool decides = true;      // otherwise the row is only shown, and its result is not the check's
    bool remarkable = false;  // it is a pass that is worth showing
    own_string lines;         // those of its paragraph, after the first
    // With MISSMETER_EXPLAIN, on one row of a baseline that regressed: what grew, and the file that draws it.
    own_string grew, page;

    // The word defaults to the one for a count that could not be judged.
    void set(outcome found, const char* as = nullptr) noexcept {
        result = found;
        word = as != nullptr ? as : found == outcome::invalid ? "invalid" : "unmeasured";
    }

    // Adds a labelled line, unless the value is empty. Further lines of the value stay in its column.
    void add_line(std::string_view label, std::initializer_list<text_part> parts) {
        constexpr std::string_view indent = "\n            ";
        const own_string whole = joined(parts);
        if (whole.empty()) return;
        append(lines, {"\n  ", label, indent.substr(3 + label.size())});
        std::string_view rest = whole;
        while (rest.find('\n') != rest.npos) {
            append(lines, {take_until(rest, '\n'), indent});
            rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
        }
        lines += rest;
    }
};

// One check, and what it has found so far.
struct judgement {
    const call_site& site;
    const reading& measured;
    const engine_kind engine = data_of(measured).from.engine;
    const budget_switches switches{*site.test != '\0' && !measured.simulated()};

    outcome result = outcome::passed;
    own_string text{};
    own_string remarks{};
    own_list<judged_count> rows{};
    cause last_cause{};                   // why the machine gave no count for the latest row
    const judged_count* grown = nullptr;  // the first row that says what grew
    own_string blamed_file = site.file;   // the place that grew most, or else that of the check
    std::uint64_t blamed_line = site.line;

    const char* engine_name() const noexcept {
        return engine == engine_kind::none ? "none" : measured.simulated() ? "simulated" : "hardware";
    }
    bool applies(const budget_data& limits) const noexcept {
        return engine == engine_kind::none || (measured.simulated() ? limits.on_model : limits.on_hardware);
    }
    bool skipped() const noexcept {
        return result == outcome::excused ||
               (result == outcome::unmeasured && switches.skip_unmeasured && !switches.never_skip);
    }

    void add(outcome found, std::string_view paragraph, bool remarkable = false) {
        result = std::max(result, found);
        add_paragraph(text, paragraph);
        if (remarkable) add_paragraph(remarks, paragraph);
    }
    void note(std::string_view paragraph, bool remarkable = false) {
        add(outcome::passed, paragraph, remarkable);
    }
    // Takes the result and the paragraph of the last row.
    void conclude(std::string_view subject) {
        const judged_count& row = rows.back();
        add(row.decides ? row.result : outcome::passed, joined({subject, ": ", row.word, row.lines}),
            row.remarkable);
    }
    // A fault of the check as a whole. It gets a row, as the summary must not show only the check's passes.
    void add_fault(outcome found, std::string_view paragraph) {
        rows.emplace_back().set(found);
        add(found, paragraph);
    }

    // Whether the machine gave no count, for the same cause as with the count before.
    bool repeats_cause(const count& next, outcome found) {
        const bool lacking = next.absent() && found == outcome::unmeasured;
        const cause now = lacking ? data_of(next).missing : cause();
        return std::exchange(last_cause, now) == now && lacking;
    }
};

inline own_string limit_of(const budget_data& limits, const bound& end) {
    if (!end.baseline) return wording::figure(end.number, 10);
    const event other = end.baseline->event();
    const bool named = other != limits.counted && data_of(other).kind != event_kind::derived;
    return joined({text_if(end.number != 1, {wording::figure(end.number), " * "}),
                   named ? name_with_mode(other) : "baseline"});
}

// "100 <= l1d_misses <= 5000"
inline own_string statement_of(const budget_data& limits) {
    own_string text = name_with_mode(limits.counted);
    if (limits.items) append(text, {".per(", wording::figure(*limits.items, 6), ")"});
    if (limits.upper) append(text, {limits.upper->strict ? " < " : " <= ", limit_of(limits, *limits.upper)});
    if (!limits.lower) return text;
    const own_string low = limit_of(limits, *limits.lower);
    if (limits.upper) return joined({low, limits.lower->strict ? " < " : " <= ", text});
    return joined({text, limits.lower->strict ? " > " : " >= ", low});
}

// Holds one count to one budget of limits. A pass needs exact numbers on both sides. A failure needs only
// proof, which a lower bound gives when it stands on the side that is too large. Repeats are judged by their
// median, which is what a count holds.
class limit_check {
  public:
    limit_check(const budget_data& limits, judgement& all) : limits_(limits), all_(all) {}

    void run() {
        finding found{outcome::invalid, mistake()};
        // A mistake in a budget for the other engine must not wait for a machine that has it.
        if (found.why.empty() && !all_.applies(limits_)) return;
        if (found.why.empty()) {
            const finding low = judge(lower_), high = judge(upper_);
            found = low.result > high.result ? low : high;
        }
        if (all_.repeats_cause(measured_, found.result)) found.why = "the same";

        judged_count& row = all_.rows.emplace_back();
        row.measured = measured_;
        row.event = name_with_mode(limits_.counted);
        row.limit = statement_of(limits_);
        if (found.result != outcome::passed) row.set(found.result, word_for(found));
        row.remarkable = found.result == outcome::passed && straddles_;
        const bound* const decider = found.broken != nullptr ? found.broken : upper_ ? upper_ : lower_;
        if (decider && found.result != outcome::invalid && (!decider->baseline || *decider->baseline))
            row.reference = decider->number * scale_of(*decider);
        account_for(found, row);
        all_.conclude(row.limit);
        if (found.result == outcome::passed && all_.switches.report_slack)
            add_paragraph(all_.remarks, slack());
    }

  private:
    struct finding {
        outcome result = outcome::passed;
        own_string why{};  // the mistake in the budget, or what is wrong with a number
        const bound* broken = nullptr;
    };

    // What the number of a bound is multiplied by to give a count.
    double scale_of(const bound& end) const noexcept {
        return end.baseline ? static_cast<double>(seen(*end.baseline)) : limits_.items.value_or(1);
    }

    // `theirs` stands for the bound's baseline, if it has one. This divides, because 29 / 100.0 is the
    // literal 0.29 while 0.29 * 100 falls short of 29.
    bool holds(const bound& end, const count& ours, const count& theirs) const noexcept {
        const double scale = end.baseline ? static_cast<double>(seen(theirs)) : scale_of(end);
        const auto total = static_cast<double>(seen(ours));
        const double value = scale > 0 ? divided(total, scale) : total, limit = scale > 0 ? end.number : 0;
        return value == limit ? !end.strict : (value < limit) == (&end == upper_);
    }

    own_string mistake() const {
        if (limits_.items && !(is_finite(*limits_.items) && *limits_.items > 0))
            return "the number of items must be finite and above zero";
        for (const bound* end : {lower_, upper_}) {
            if (end == nullptr) continue;
            if (!is_finite(end->number) || end->number < 0) return "a limit must be finite and not negative";
            if (!end->baseline) continue;
            const count_data &ours = data_of(measured_), &theirs = data_of(*end->baseline);
            if (!comparable(ours.source, theirs.source)) return cause(reasons::different_sources).own_text();
            const bool both_counted = !ours.absent() && !theirs.absent();
            if (both_counted && ours.counted == theirs.counted && ours.mode != theirs.mode)
                return joined({"the count is of ", describe(ours.mode), ", and its baseline of ",
                               describe(theirs.mode)});
        }
        const bound low = limits_.lower.value_or(bound{});
        if (upper_ == nullptr || upper_->baseline || low.baseline) return {};
        const bool can_be_met =
            low.strict || upper_->strict ? low.number < upper_->number : low.number <= upper_->number;
        return can_be_met ? "" : "no count can meet these limits";
    }

    finding judge(const bound* end) {
        if (end == nullptr) return {};
        const count baseline = end->baseline.value_or(count{});
        const bool any_absent = measured_.absent() || (end->baseline && baseline.absent());
        // Part of an event says nothing about a baseline of all of it, nor the other way round.
        const bool unlike = end->baseline && !any_absent && baseline.event() == measured_.event() &&
                            left_out_of(baseline) != left_out_of(measured_);
        const bool accept = limits_.accepts_narrowed && !unlike;
        const own_string ours = doubt_about(measured_, accept);
        own_string theirs = end->baseline ? doubt_about(baseline, accept) : own_string();
        if (!theirs.empty()) theirs = joined({"in the baseline, ", theirs});

        own_string why = ours.empty() ? theirs : ours;
        if (unlike && limits_.accepts_narrowed) why += "\n  That needs both readings to be narrowed alike.";
        if (why.empty() &&
            holds(*end, measured_.min(), baseline.max()) != holds(*end, measured_.max(), baseline.min()))
            straddles_ = true;
        const bool smaller_side_is_exact = end == upper_ ? theirs.empty() : ours.empty();
        if (!any_absent && smaller_side_is_exact && !holds(*end, measured_, baseline))
            return {outcome::failed, why, end};
        if (misused(measured_)) return {outcome::misused, why};
        if (end->baseline && misused(baseline)) return {outcome::misused, theirs};
        return {why.empty() ? outcome::passed : outcome::unmeasured, why};
    }

    const char* word_for(const finding& found) const noexcept {
        if (found.broken != nullptr) return found.broken == upper_ ? "over budget" : "under its lower limit";
        return found.result == outcome::invalid ? "invalid budget" : "unmeasured";
    }

    void account_for(const finding& found, judged_count& row) const {
        using namespace wording;
        if (found.result == outcome::invalid || measured_.absent()) return row.add_line("cause", {found.why});

        const auto value = static_cast<double>(seen(measured_));
        row.add_line("measured", {amount_of(measured_)});
        if (limits_.items) append(row.lines, {", or ", figure(value / *limits_.items), " per item"});
        if (found.broken != nullptr) {
            // "5000, exceeded by 1500 (30%)"
            const double limit = found.broken->number * scale_of(*found.broken),
                         gap = std::abs(value - limit);
            row.add_line("limit", {figure(limit, 6),
                                   found.broken == upper_ ? ", exceeded by " : ", missed by ", figure(gap)});
            if (limit > 0 && gap > limit)
                append(row.lines, {" (", figure(value / limit, 3), " times the limit)"});
            if (limit > 0 && gap <= limit) append(row.lines, {" (", figure(100 * gap / limit, 2), "%)"});
        }
        for (const bound* end : {lower_, upper_}) {
            if (end == nullptr || !end->baseline || end->baseline->absent()) continue;
            const count& baseline = *end->baseline;
            row.add_line("baseline", {baseline.runs() > 1 ? spread_of(baseline) : amount_of(baseline)});
        }
        row.add_line("spread", {spread_of(measured_)});
        if (straddles_) row.add_line("noise", {"the runs straddle the limit, and the median decided"});
        if (found.result == outcome::passed && !straddles_) return;

        if (const count floor = measured_.floor())
            row.add_line("floor", {seen(floor), " for an empty region, not subtracted"});
        row.add_line("event", {description_of(measured_)});
        row.add_line(found.broken != nullptr ? "caveat" : "cause", {found.why});
    }

    // A tighter upper limit to paste in; empty unless the present one is at least twice as high.
    own_string slack() const {
        if (upper_ == nullptr || scale_of(*upper_) <= 0) return {};
        const auto worst = static_cast<double>(seen(measured_.max()));
        const double with_margin = std::max(worst * (measured_.simulated() ? 1.1 : 1.25), worst + 10);
        const double exact = with_margin / scale_of(*upper_);
        const double second_digit = std::pow(10, std::floor(std::log10(exact)) - 1);

        budget_data tighter = limits_;
        tighter.upper->number = std::ceil(exact / second_digit - 1e-9) * second_digit;
        return text_if(upper_->number >= 2 * tighter.upper->number,
                       {statement_of(limits_), " has slack: the count is ",
                        wording::amount_of(measured_.max()), ". Try ", statement_of(tighter)});
    }

    const budget_data& limits_;
    judgement& all_;
    const bound* lower_ = limits_.lower ? &*limits_.lower : nullptr;
    const bound* upper_ = limits_.upper ? &*limits_.upper : nullptr;
    count measured_ = all_.applies(limits_) ? all_.measured[limits_.counted] : count{};
    bool straddles_ = false;  // some repeats would have given the other verdict
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
