#pragma once

#include <missmeter/budget/switches.hpp>
#include <missmeter/budget/wording.hpp>

#include <algorithm>
#include <array>
#include <ostream>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

namespace missmeter {
namespace detail {

// What CTest's SKIP_RETURN_CODE, Automake and Meson take for a skip.
inline constexpr int skip_exit_status = 77;

struct verdict_data {
    outcome result = outcome::passed;
    bool skipped = false;
    std::string text{};
    std::string remarks{};
};

}  // namespace detail

// The result of check(): exactly one of passed, failed and unmeasured. Only a pass is true.
class [[nodiscard]] verdict {
  public:
    explicit verdict(detail::verdict_data data) noexcept : data_(std::move(data)) {}

    explicit operator bool() const noexcept { return passed(); }
    [[nodiscard]] bool passed() const noexcept { return data_.result == detail::outcome::passed; }
    // A limit was broken, or a budget makes no sense.
    [[nodiscard]] bool failed() const noexcept { return data_.result >= detail::outcome::failed; }
    [[nodiscard]] bool unmeasured() const noexcept { return !passed() && !failed(); }
    // Unmeasured, and the user chose to skip such checks. Any other unmeasured check must fail its test.
    [[nodiscard]] bool skipped() const noexcept { return data_.skipped; }
    // For main() to return: 0 if passed, 77 if skipped, and otherwise 1.
    [[nodiscard]] int exit_status() const noexcept {
        if (passed()) return 0;
        return skipped() ? detail::skip_exit_status : 1;
    }

    // Each budget with its count, and how the reading was taken.
    [[nodiscard]] const std::string& text() const noexcept { return data_.text; }
    // What is worth showing even after a pass: runs that straddle a limit, first touch, slack. Often empty.
    [[nodiscard]] const std::string& remarks() const noexcept { return data_.remarks; }

    friend std::ostream& operator<<(std::ostream& out, const verdict& shown) { return out << shown.text(); }

  private:
    detail::verdict_data data_;
};

namespace detail {

inline void add_paragraph(std::string& text, const std::string& more) {
    if (!more.empty()) text.append(text.empty() ? "" : "\n").append(more);
}

inline void add_finding(verdict_data& all, outcome result, const std::string& text) {
    all.result = std::max(all.result, result);
    add_paragraph(all.text, text);
}

[[nodiscard]] inline bool applies(const budget_data& limits, const reading& result) noexcept {
    if (data_of(result).from.engine == engine_kind::none) return true;
    return result.simulated() ? limits.on_model : limits.on_hardware;
}

[[nodiscard]] inline verdict_data judge_all(const reading& result, std::span<const budget> budgets,
                                            bool report_slack) {
    verdict_data all;
    std::string last_cause;
    for (const budget& each : budgets) {
        const budget_data& limits = data_of(each);
        // A mistake in a budget for the other engine must not wait for a machine that has it.
        const count measured = applies(limits, result) ? result[limits.counted] : count{};
        finding found = judge(limits, measured);
        if (!applies(limits, result) && found.result != outcome::invalid) continue;

        if (measured.absent() && found.result == outcome::unmeasured) {
            const std::string text = data_of(measured).missing.text();
            if (std::exchange(last_cause, text) == text) found.why = "the same";
        } else {
            last_cause.clear();
        }
        const std::string account = wording::account_of(limits, measured, found);
        add_finding(all, found.result, account);
        if (found.result != outcome::passed) continue;
        if (found.straddles) add_paragraph(all.remarks, account);
        if (report_slack) add_paragraph(all.remarks, wording::slack_in(limits, measured));
    }
    if (budgets.empty()) {
        add_finding(all, outcome::invalid, "invalid check: it has no budget.");
    } else if (all.text.empty()) {
        add_finding(all, outcome::misused,
                    "unmeasured: every budget here is for the other engine.\n"
                    "  Add one for this engine, or make the check depend on reading::simulated().");
    }
    return all;
}

}  // namespace detail

// Holds a reading to each budget. The verdict is the worst: failed, then unmeasured, then passed.
inline verdict check(const reading& result, std::span<const budget> budgets) {
    using detail::outcome;
    const auto switches = detail::budget_switches::from_environment();
    detail::verdict_data all = detail::judge_all(result, budgets, switches.report_slack);
    detail::add_paragraph(all.text, detail::wording::circumstances_of(result, all.result == outcome::failed));

    if (const std::string note = detail::wording::first_touch_in(result); !note.empty()) {
        detail::add_paragraph(all.text, "note: " + note);
        // On hardware, unwritten pages all share one page of zeros, so the pass itself is in doubt.
        if (!result.simulated()) detail::add_paragraph(all.remarks, note);
    }

    if (!switches.mistake.empty()) detail::add_finding(all, outcome::invalid, switches.mistake);
    const bool may_skip = all.result == outcome::unmeasured;
    all.skipped = may_skip && switches.skip_unmeasured && !switches.never_skip;
    // What the model cannot measure is better fixed than skipped.
    if (may_skip && !all.skipped && !result.simulated()) {
        all.text +=
            switches.never_skip
                ? "\nMISSMETER_NEVER_SKIP is set, so an unmeasured budget fails."
                : "\nAn unmeasured budget fails. To skip it instead, set MISSMETER_SKIP_UNMEASURED=1.";
    }
    return verdict{std::move(all)};
}

template <class... Budgets>
requires(!(std::is_convertible_v<const Budgets&, std::span<const budget>> || ...)) verdict
    check(const reading& result, const Budgets&... budgets) {
    static_assert((std::is_base_of_v<budget, Budgets> && ...),
                  "a budget compares an event, not a count: mm::l1d_misses <= 5000");
    const std::array<budget, sizeof...(Budgets)> list{budgets...};
    return check(result, std::span<const budget>(list));
}

}  // namespace missmeter
