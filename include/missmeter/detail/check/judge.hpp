#pragma once

// What a check finds, the rules that hold one count to one budget of limits, and the words of a verdict.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/run_state.hpp>

#include <charconv>
#include <cmath>
#include <compare>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// One count, held to one limit or baseline: a row of the summary.
struct judged_count {
    const baseline_request* baseline = nullptr;  // null for a limit
    unsigned occurrence = 0;                     // the earlier checks with that baseline's name
    own_string event{};
    count measured{};
    std::optional<double> reference{};  // the stored count, or the limit as a count
    own_string limit{};                 // "l1d_misses <= 5000"
    outcome result = outcome::passed;
    const char* word = "passed";
    std::size_t recorded_at = 0;  // where the judgement's text says that the count was recorded, or 0
    // With MISSMETER_EXPLAIN, on one row of a baseline that regressed: what grew, and the line that grew
    // most.
    own_string grew{};
    own_string grew_in{};
    std::uint32_t grew_at = 0;
    own_string page{};    // the file that draws the same
    bool decides = true;  // otherwise the row is only shown, and its result is not the check's
};

// One check, and what it has found so far.
struct judgement {
    const call_site& site;
    const reading& measured;
    const budget_switches switches =
        budget_switches::from_environment(*site.test != '\0' && !measured.simulated());

    outcome result = outcome::passed;
    own_string text{};
    own_string remarks{};
    own_vector<judged_count> comparisons{};
    cause last_cause{};  // why the machine gave no count for the latest comparison

    engine_kind engine() const noexcept { return data_of(measured).from.engine; }
    bool applies(const budget_data& limits) const noexcept {
        if (engine() == engine_kind::none) return true;
        return measured.simulated() ? limits.on_model : limits.on_hardware;
    }
    bool skipped() const noexcept {
        return result == outcome::excused ||
               (result == outcome::unmeasured && switches.skip_unmeasured && !switches.never_skip);
    }

    void add(outcome found, std::string_view account) {
        result = std::max(result, found);
        add_paragraph(text, account);
    }
    void add_row(judged_count row, std::string_view account) {
        add(row.decides ? row.result : outcome::passed, account);
        comparisons.push_back(std::move(row));
    }

    // Whether the machine gave no count, for the same cause as with the count before.
    bool repeats_cause(const count& next, outcome found) {
        const bool lacking = next.absent() && found == outcome::unmeasured;
        const cause now = lacking ? data_of(next).missing : cause();
        return std::exchange(last_cause, now) == now && lacking;
    }
};

inline const char* engine_name(engine_kind engine) noexcept {
    if (engine == engine_kind::none) return "none";
    return engine == engine_kind::simulated ? "simulated" : "hardware";
}

// The rules that hold one count to one budget. A pass needs exact numbers on both sides. A failure needs only
// proof, which a lower bound gives when it stands on the side that is too large.

enum class side : std::uint8_t { lower, upper };

struct finding {
    outcome result = outcome::passed;
    own_string why{};           // the mistake in the budget, or what is wrong with a number
    side broken = side::upper;  // only when failed
    bool straddles = false;     // some repeats would have given the other verdict
};

inline std::uint64_t seen(const count& measured) noexcept { return data_of(measured).value; }

// What the number of a bound is multiplied by to give a count.
inline double scale_of(const budget_data& limits, const bound& end) noexcept {
    return end.baseline ? static_cast<double>(seen(*end.baseline)) : limits.items.value_or(1);
}

// Divides, because 29 / 100.0 is the literal 0.29 while 0.29 * 100 falls short of 29.
inline bool within(std::uint64_t value, double scale, const bound& end, side which) noexcept {
    const auto real = static_cast<double>(value);
    const std::partial_ordering order = scale > 0 ? divided(real, scale) <=> end.number : real <=> 0.0;
    if (std::is_eq(order)) return !end.strict;
    return which == side::upper ? std::is_lt(order) : std::is_gt(order);
}

inline own_string mistake_in(const budget_data& limits, const count& measured) {
    if (limits.items && !(is_finite(*limits.items) && *limits.items > 0)) {
        return "the number of items must be finite and above zero";
    }
    for (const std::optional<bound>& end : {limits.lower, limits.upper}) {
        if (!end) continue;
        if (!is_finite(end->number) || end->number < 0) return "a limit must be finite and not negative";
        if (!end->baseline) continue;
        const count_data& ours = data_of(measured);
        const count_data& theirs = data_of(*end->baseline);
        if (!comparable(ours.source, theirs.source)) return cause(reasons::different_sources).own_text();
        const bool both_counted = !measured.absent() && !end->baseline->absent();
        if (both_counted && ours.counted == theirs.counted && ours.mode != theirs.mode) {
            return joined(
                {"the count is of ", describe(ours.mode), ", and its baseline of ", describe(theirs.mode)});
        }
    }
    const bound low = limits.lower.value_or(bound{});
    if (limits.upper && !limits.upper->baseline && !low.baseline) {
        const double high = limits.upper->number;
        if (low.strict || limits.upper->strict ? low.number >= high : low.number > high) {
            return "no count can meet these limits";
        }
    }
    return {};
}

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

inline bool straddles(const budget_data& limits, const count& measured, const bound& end,
                      side which) noexcept {
    const auto holds = [&](const count& ours, const count& theirs) {
        const double scale = end.baseline ? static_cast<double>(seen(theirs)) : scale_of(limits, end);
        return within(seen(ours), scale, end, which);
    };
    const count baseline = end.baseline.value_or(count{});
    return holds(measured.min(), baseline.max()) != holds(measured.max(), baseline.min());
}

inline finding judge(const budget_data& limits, const count& measured, const bound& end, side which) {
    // Part of an event says nothing about a baseline of all of it, nor the other way round.
    const bool unlike = end.baseline && end.baseline->event() == measured.event() && !measured.absent() &&
                        !end.baseline->absent() && left_out_of(*end.baseline) != left_out_of(measured);
    const bool accept = limits.accepts_narrowed && !unlike;
    const own_string ours = doubt_about(measured, accept);
    own_string theirs = end.baseline ? doubt_about(*end.baseline, accept) : own_string();
    if (!theirs.empty()) theirs = joined({"in the baseline, ", theirs});

    finding found{.why = ours.empty() ? theirs : ours, .broken = which};
    if (unlike && limits.accepts_narrowed)
        append(found.why, {"\n  That needs both readings to be narrowed alike."});
    const bool any_absent = measured.absent() || (end.baseline && end.baseline->absent());
    const bool smaller_side_is_exact = which == side::upper ? theirs.empty() : ours.empty();
    if (!any_absent && smaller_side_is_exact && !within(seen(measured), scale_of(limits, end), end, which)) {
        found.result = outcome::failed;
    } else if (misused(measured)) {
        found.result = outcome::misused;
    } else if (end.baseline && misused(*end.baseline)) {
        found = {outcome::misused, theirs};
    } else if (!found.why.empty()) {
        found.result = outcome::unmeasured;
    }
    found.straddles = found.why.empty() && straddles(limits, measured, end, which);
    return found;
}

// Repeats are judged by their median, which is what a count holds.
inline finding judge(const budget_data& limits, const count& measured) {
    if (own_string mistake = mistake_in(limits, measured); !mistake.empty()) {
        return {outcome::invalid, std::move(mistake)};
    }
    const finding low = limits.lower ? judge(limits, measured, *limits.lower, side::lower) : finding{};
    const finding high = limits.upper ? judge(limits, measured, *limits.upper, side::upper) : finding{};
    finding worst = low.result > high.result ? low : high;
    worst.straddles = low.straddles || high.straddles;
    return worst;
}

// The limit that was broken, or else the upper one, as a count. There is none if it rests on an inexact
// count.
inline std::optional<double> deciding_limit(const budget_data& limits, const finding& found) {
    const bool too_low = found.result == outcome::failed && found.broken == side::lower;
    const std::optional<bound>& end = too_low || !limits.upper ? limits.lower : limits.upper;
    if (!end || found.result == outcome::invalid || (end->baseline && !end->baseline->complete())) return {};
    return end->number * scale_of(limits, *end);
}

// The text of a verdict. Numbers have no separators, so that they can be pasted into a test.
namespace wording {

// Whole numbers in full, others to so many significant digits.
inline own_string figure(double value, int digits = 4) {
    const bool in_full = is_finite(value) && std::abs(value) < 1e18 &&
                         (value == std::floor(value) || value >= std::pow(10, digits));
    return in_full ? formatted_number(value, std::chars_format::fixed, 0)
                   : formatted_number(value, std::chars_format::general, digits);
}

// "+3.1%". Only no change reads as zero.
inline own_string signed_percent(double percent) {
    if (percent == 0) return "0%";
    const double size = std::abs(percent);
    return joined({percent > 0 ? "+" : "-",
                   size < 0.1 ? figure(size, 1) : formatted_number(size, std::chars_format::fixed, 1), "%"});
}

inline own_string limit_of(const budget_data& limits, const bound& end) {
    if (!end.baseline) return figure(end.number, 10);
    const event other = end.baseline->event();
    const bool named = other != limits.counted && data_of(other).kind != event_kind::derived;
    own_string text = end.number == 1 ? own_string() : figure(end.number);
    add_item(text, " * ", named ? name_with_mode(other) : "baseline");
    return text;
}

// "100 <= l1d_misses <= 5000"
inline own_string statement_of(const budget_data& limits) {
    own_string text = name_with_mode(limits.counted);
    if (limits.items) append(text, {".per(", figure(*limits.items, 6), ")"});
    if (limits.upper) append(text, {limits.upper->strict ? " < " : " <= ", limit_of(limits, *limits.upper)});
    if (!limits.lower) return text;
    const own_string low = limit_of(limits, *limits.lower);
    if (limits.upper) return joined({low, limits.lower->strict ? " < " : " <= ", text});
    return joined({text, limits.lower->strict ? " > " : " >= ", low});
}

// Adds a labelled line. Further lines of the value stay in its column.
inline void add_line(own_string& text, std::string_view label, std::string_view value) {
    constexpr std::string_view indent = "            ";
    append(text, {"\n  ", label, indent.substr(2 + label.size())});
    for (std::size_t end = value.find('\n'); end != value.npos; end = value.find('\n')) {
        append(text, {value.substr(0, end + 1), indent});
        value.remove_prefix(std::min(value.find_first_not_of(' ', end + 1), value.size()));
    }
    append(text, {value});
}

inline own_string amount_of(const count& measured) {
    return joined(
        {measured.partial() ? "at least " : "", seen(measured), measured.narrowed() ? " (loads only)" : ""});
}

inline own_string spread_of(const count& measured) {
    return joined({"min ", seen(measured.min()), ", median ", seen(measured), ", max ", seen(measured.max()),
                   " in ", measured.runs(), " runs"});
}

// "5000, exceeded by 1500 (30%)"
inline own_string distance_of(double value, double limit, side broken) {
    const double gap = std::abs(value - limit);
    own_string text =
        joined({figure(limit, 6), broken == side::upper ? ", exceeded by " : ", missed by ", figure(gap)});
    if (limit <= 0) return text;
    if (gap > limit) return joined({text, " (", figure(value / limit, 3), " times the limit)"});
    return joined({text, " (", figure(100 * gap / limit, 2), "%)"});
}

inline const char* name_of(const finding& found) noexcept {
    if (found.result == outcome::failed)
        return found.broken == side::upper ? "over budget" : "under its lower limit";
    if (found.result == outcome::invalid) return "invalid budget";
    return found.result == outcome::passed ? "passed" : "unmeasured";
}

inline own_string account_of(const budget_data& limits, const count& measured, const finding& found) {
    own_string text = joined({statement_of(limits), ": ", name_of(found)});
    if (found.result == outcome::invalid || measured.absent()) {
        add_line(text, "cause", found.why);
        return text;
    }

    const auto value = static_cast<double>(seen(measured));
    add_line(text, "measured", amount_of(measured));
    if (limits.items) append(text, {", or ", figure(value / *limits.items), " per item"});
    if (found.result == outcome::failed) {
        const bound& end = found.broken == side::upper ? *limits.upper : *limits.lower;
        add_line(text, "limit", distance_of(value, end.number * scale_of(limits, end), found.broken));
    }
    for (const std::optional<bound>& end : {limits.lower, limits.upper}) {
        if (!end || !end->baseline || end->baseline->absent()) continue;
        const count& baseline = *end->baseline;
        add_line(text, "baseline", baseline.runs() > 1 ? spread_of(baseline) : amount_of(baseline));
    }
    if (measured.runs() > 1) add_line(text, "spread", spread_of(measured));
    if (found.straddles) add_line(text, "noise", "the runs straddle the limit, and the median decided");
    if (found.result == outcome::passed && !found.straddles) return text;

    if (const count floor = measured.floor())
        add_line(text, "floor", joined({seen(floor), " for an empty region, not subtracted"}));
    add_line(text, "event", description_of(measured));
    if (!found.why.empty()) add_line(text, found.result == outcome::failed ? "caveat" : "cause", found.why);
    return text;
}

// A tighter upper limit to paste in; empty unless the present one is at least twice as high.
inline own_string slack_in(const budget_data& limits, const count& measured) {
    if (!limits.upper || scale_of(limits, *limits.upper) <= 0) return {};
    const auto worst = static_cast<double>(seen(measured.max()));
    const double with_margin = std::max(worst * (measured.simulated() ? 1.1 : 1.25), worst + 10);
    const double exact = with_margin / scale_of(limits, *limits.upper);
    const double second_digit = std::pow(10, std::floor(std::log10(exact)) - 1);

    budget_data tighter = limits;
    tighter.upper->number = std::ceil(exact / second_digit - 1e-9) * second_digit;
    if (limits.upper->number < 2 * tighter.upper->number) return {};
    return joined({statement_of(limits), " has slack: the count is ", amount_of(measured.max()), ". Try ",
                   statement_of(tighter)});
}

// How and where the reading was taken.
inline own_string circumstances_of(const reading& result, bool failed) {
    const procedure& run = data_of(result).run;
    const source& from = data_of(result).from;
    own_string text = joined({"source: ", description_of(from)});
    if (from.engine == engine_kind::none) return text;
    append(text, {"\nregion: ", threads_covered_by(from)});
    if (run.runs != 0) append(text, {run.start == start::cold ? ", cold" : ", warm", " start, "});
    if (run.runs == 1) append(text, {"one run"});
    if (run.runs > 1) append(text, {run.runs, " runs"});
    if (run.passes > 1) append(text, {" in each of ", run.passes, " passes"});
    if (run.nothing_warmed) append(text, {"\nnothing warmed: ", cause(reasons::nothing_warmed).own_text()});
    if (failed && !result.simulated() && run.runs == 1)
        add_paragraph(text, "note: one run on hardware can be noise. With .repeats, the median decides.");
    return text;
}

}  // namespace wording
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
