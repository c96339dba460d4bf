#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/text.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

namespace missmeter::detail {

template <class Value>
using own_map = std::map<own_string, Value, std::less<>, own_allocator<std::pair<const own_string, Value>>>;

// One count, held to one limit or baseline: a row of the summary.
struct comparison {
    const baseline_request* baseline = nullptr;  // null for a limit
    unsigned occurrence = 0;                     // the earlier checks with that baseline's name
    own_string event{};
    count measured{};
    std::optional<double> reference{};  // the stored count, or the limit as a count
    own_string limit{};                 // "l1d_misses <= 5000"
    outcome result = outcome::passed;
    const char* word = "passed";
};

// What a check has found so far.
struct judgement {
    outcome result = outcome::passed;
    own_string text{};
    own_string remarks{};
    own_vector<comparison> comparisons{};

    void add(outcome found, std::string_view account) {
        result = std::max(result, found);
        add_paragraph(text, account);
    }

    // For when the baseline file could not be written after all.
    void retract_recordings() {
        for (std::size_t at = 0; (at = text.find(": recorded\n", at)) != own_string::npos;)
            text.insert(at + 1, " not");
    }

    // Whether the machine gave no count, for the same cause as with the count before.
    [[nodiscard]] bool repeats_cause(const count& measured, outcome found) {
        const bool lacking = measured.absent() && found == outcome::unmeasured;
        const cause now = lacking ? data_of(measured).missing : cause();
        return std::exchange(last_cause_, now) == now && lacking;
    }
    void forget_cause() noexcept { last_cause_ = {}; }

  private:
    cause last_cause_;
};

[[nodiscard]] inline const char* engine_name(engine_kind engine) noexcept {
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

[[nodiscard]] inline std::uint64_t seen(const count& measured) noexcept { return data_of(measured).value; }

// What the number of a bound is multiplied by to give a count.
[[nodiscard]] inline double scale_of(const budget_data& limits, const bound& end) noexcept {
    return end.baseline ? static_cast<double>(seen(*end.baseline)) : limits.items.value_or(1);
}

// Divides, because 29 / 100.0 is the literal 0.29 while 0.29 * 100 falls short of 29.
[[nodiscard]] inline bool within(std::uint64_t value, double scale, const bound& end, side which) noexcept {
    const auto real = static_cast<double>(value);
    const std::partial_ordering order = scale > 0 ? divided(real, scale) <=> end.number : real <=> 0.0;
    if (std::is_eq(order)) return !end.strict;
    return which == side::upper ? std::is_lt(order) : std::is_gt(order);
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string mistake_in(const budget_data& limits,
                                                                 const count& measured) {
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
            return own_string("the count is of ") + describe(ours.mode) + ", and its baseline of " +
                   describe(theirs.mode);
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
[[nodiscard]] inline caveat_set left_out_of(const count& measured) noexcept {
    caveat_set found;
    for (const caveat each : {caveat::narrowed, caveat::cheaper_event}) {
        if (measured.caveats().has(each)) found |= each;
    }
    return found;
}

// Why the true number may be higher than this one; empty if it is exact.
[[nodiscard]] inline own_string doubt_about(const count& measured, bool accept_narrowed) {
    const caveat_set caveats = measured.caveats();
    const bool inexact =
        !measured.complete() || caveats.has(caveat::unproven_zero) || caveats.has(caveat::shared_work);
    if (inexact) return why_of(measured);
    if (left_out_of(measured).empty() || accept_narrowed) return {};
    return why_of(measured) +
           "\n  If what it leaves out does not matter here, wrap the budget in mm::accept_narrowed.";
}

// Whether the count would be missing on every machine, so that a skip would hide a broken test for good.
[[nodiscard]] inline bool misused(const count& measured) {
    return measured.absent() && data_of(measured).missing.kind()->lies_in == origin::program;
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline bool straddles(const budget_data& limits, const count& measured,
                                                          const bound& end, side which) noexcept {
    const auto holds = [&](const count& ours, const count& theirs) {
        const double scale = end.baseline ? static_cast<double>(seen(theirs)) : scale_of(limits, end);
        return within(seen(ours), scale, end, which);
    };
    const count baseline = end.baseline.value_or(count{});
    return holds(measured.min(), baseline.max()) != holds(measured.max(), baseline.min());
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline finding judge(const budget_data& limits, const count& measured,
                                                         const bound& end, side which) {
    // Part of an event says nothing about a baseline of all of it, nor the other way round.
    const bool unlike = end.baseline && end.baseline->event() == measured.event() && !measured.absent() &&
                        !end.baseline->absent() && left_out_of(*end.baseline) != left_out_of(measured);
    const bool accept = limits.accepts_narrowed && !unlike;
    const own_string ours = doubt_about(measured, accept);
    own_string theirs = end.baseline ? doubt_about(*end.baseline, accept) : own_string();
    if (!theirs.empty()) theirs.insert(0, "in the baseline, ");

    finding found{.why = ours.empty() ? theirs : ours, .broken = which};
    if (unlike && limits.accepts_narrowed) found.why += "\n  That needs both readings to be narrowed alike.";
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
[[nodiscard]] MISSMETER_DETAIL_COLD inline finding judge(const budget_data& limits, const count& measured) {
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
[[nodiscard]] inline std::optional<double> deciding_limit(const budget_data& limits, const finding& found) {
    const bool too_low = found.result == outcome::failed && found.broken == side::lower;
    const std::optional<bound>& end = too_low || !limits.upper ? limits.lower : limits.upper;
    if (!end || found.result == outcome::invalid || (end->baseline && !end->baseline->complete())) return {};
    return end->number * scale_of(limits, *end);
}

}  // namespace missmeter::detail

// The text of a verdict. Numbers have no separators, so that they can be pasted into a test.
namespace missmeter::detail::wording {

[[nodiscard]] inline own_string whole(std::uint64_t value) { return joined({decimal(value)}); }

[[nodiscard]] inline own_string name_of(const event& e) { return name_with_mode(e); }

// Whole numbers in full, others to so many significant digits.
[[nodiscard]] inline own_string figure(double value, int digits = 4) {
    char text[32];
    const bool in_full = is_finite(value) && std::abs(value) < 1e18 &&
                         (value == std::floor(value) || value >= std::pow(10, digits));
    const auto end = in_full
                         ? std::to_chars(text, text + sizeof text, value, std::chars_format::fixed, 0)
                         : std::to_chars(text, text + sizeof text, value, std::chars_format::general, digits);
    return {text, end.ptr};
}

// "+3.1%". Only no change reads as zero.
[[nodiscard]] inline own_string signed_percent(double percent) {
    if (percent == 0) return "0%";
    const double size = std::abs(percent);
    char text[340];
    const auto end = std::to_chars(text, text + sizeof text, size, std::chars_format::fixed, 1);
    return joined({percent > 0 ? "+" : "-", size < 0.1 ? figure(size, 1) : own_string(text, end.ptr), "%"});
}

[[nodiscard]] inline own_string subject_of(const budget_data& limits) {
    const own_string name = name_of(limits.counted);
    return limits.items ? name + ".per(" + figure(*limits.items, 6) + ")" : name;
}

[[nodiscard]] inline own_string limit_of(const budget_data& limits, const bound& end) {
    if (!end.baseline) return figure(end.number, 10);
    const event other = end.baseline->event();
    const bool named = other != limits.counted && data_of(other).kind != event_kind::derived;
    const own_string baseline = named ? name_of(other) : "baseline";
    return end.number == 1 ? baseline : figure(end.number) + " * " + baseline;
}

// "100 <= l1d_misses <= 5000"
[[nodiscard]] inline own_string statement_of(const budget_data& limits) {
    own_string text = subject_of(limits);
    if (limits.upper) text += (limits.upper->strict ? " < " : " <= ") + limit_of(limits, *limits.upper);
    if (!limits.lower) return text;
    const own_string low = limit_of(limits, *limits.lower);
    if (limits.upper) return low + (limits.lower->strict ? " < " : " <= ") + text;
    return text + (limits.lower->strict ? " > " : " >= ") + low;
}

// A labelled line. Further lines of the value stay in its column.
[[nodiscard]] inline own_string row(std::string_view label, std::string_view value) {
    constexpr std::size_t column = 12;
    own_string text = own_string("\n  ").append(label);
    text.resize(1 + column, ' ');
    for (std::size_t end = value.find('\n'); end != value.npos; end = value.find('\n')) {
        text.append(value.substr(0, end + 1)).append(column, ' ');
        value.remove_prefix(std::min(value.find_first_not_of(' ', end + 1), value.size()));
    }
    return text.append(value);
}

[[nodiscard]] inline own_string amount_of(const count& measured) {
    return own_string(measured.partial() ? "at least " : "") + whole(seen(measured)) +
           (measured.narrowed() ? " (loads only)" : "");
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string spread_of(const count& measured) {
    return "min " + whole(seen(measured.min())) + ", median " + whole(seen(measured)) + ", max " +
           whole(seen(measured.max())) + " in " + whole(measured.runs()) + " runs";
}

// "5000, exceeded by 1500 (30%)"
[[nodiscard]] inline own_string distance_of(double value, double limit, side broken) {
    const double gap = std::abs(value - limit);
    own_string text =
        figure(limit, 6) + (broken == side::upper ? ", exceeded by " : ", missed by ") + figure(gap);
    if (limit <= 0) return text;
    if (gap > limit) return text + " (" + figure(value / limit, 3) + " times the limit)";
    return text + " (" + figure(100 * gap / limit, 2) + "%)";
}

[[nodiscard]] inline const char* name_of(const finding& found) noexcept {
    switch (found.result) {
        case outcome::passed: return "passed";
        case outcome::failed: return found.broken == side::upper ? "over budget" : "under its lower limit";
        case outcome::invalid: return "invalid budget";
        default: return "unmeasured";
    }
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string account_of(const budget_data& limits,
                                                                 const count& measured,
                                                                 const finding& found) {
    own_string text = statement_of(limits) + ": " + name_of(found);
    if (found.result == outcome::invalid || measured.absent()) return text + row("cause", found.why);

    const auto value = static_cast<double>(seen(measured));
    const own_string per_item = limits.items ? ", or " + figure(value / *limits.items) + " per item" : "";
    text += row("measured", amount_of(measured) + per_item);
    if (found.result == outcome::failed) {
        const bound& end = found.broken == side::upper ? *limits.upper : *limits.lower;
        text += row("limit", distance_of(value, end.number * scale_of(limits, end), found.broken));
    }
    for (const std::optional<bound>& end : {limits.lower, limits.upper}) {
        if (!end || !end->baseline || end->baseline->absent()) continue;
        const count& baseline = *end->baseline;
        text += row("baseline", baseline.runs() > 1 ? spread_of(baseline) : amount_of(baseline));
    }
    if (measured.runs() > 1) text += row("spread", spread_of(measured));
    if (found.straddles) text += row("noise", "the runs straddle the limit, and the median decided");
    if (found.result == outcome::passed && !found.straddles) return text;

    if (const count floor = measured.floor()) {
        text += row("floor", whole(seen(floor)) + " for an empty region, not subtracted");
    }
    text += row("event", description_of(measured));
    return found.why.empty() ? text
                             : text + row(found.result == outcome::failed ? "caveat" : "cause", found.why);
}

// A tighter upper limit to paste in; empty unless the present one is at least twice as high.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string slack_in(const budget_data& limits,
                                                               const count& measured) {
    if (!limits.upper || scale_of(limits, *limits.upper) <= 0) return {};
    const auto worst = static_cast<double>(seen(measured.max()));
    const double with_margin = std::max(worst * (measured.simulated() ? 1.1 : 1.25), worst + 10);
    const double exact = with_margin / scale_of(limits, *limits.upper);
    const double second_digit = std::pow(10, std::floor(std::log10(exact)) - 1);

    budget_data tighter = limits;
    tighter.upper->number = std::ceil(exact / second_digit - 1e-9) * second_digit;
    if (limits.upper->number < 2 * tighter.upper->number) return {};
    return statement_of(limits) + " has slack: the count is " + amount_of(measured.max()) + ". Try " +
           statement_of(tighter);
}

// How and where the reading was taken.
[[nodiscard]] inline own_string circumstances_of(const reading& result, bool failed) {
    const procedure& run = data_of(result).run;
    own_string text = "source: " + description_of(data_of(result).from);
    if (data_of(result).from.engine == engine_kind::none) return text;
    text += "\nregion: " + threads_covered_by(data_of(result).from);
    if (run.runs != 0) {
        text += run.start == start::cold ? ", cold start, " : ", warm start, ";
        text += run.runs == 1 ? "one run" : whole(run.runs) + " runs";
    }
    if (run.passes > 1) text += " in each of " + whole(run.passes) + " passes";
    if (run.nothing_warmed) text += "\nnothing warmed: " + cause(reasons::nothing_warmed).own_text();
    if (failed && !result.simulated() && run.runs == 1) {
        text += "\nnote: one run on hardware can be noise. With .repeats, the median decides.";
    }
    return text;
}

}  // namespace missmeter::detail::wording
