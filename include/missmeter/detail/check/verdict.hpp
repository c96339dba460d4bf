#pragma once

#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/check/baseline_check.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/session.hpp>
#include <missmeter/detail/check/summary.hpp>

#include <cstdint>
#include <mutex>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace missmeter {
namespace detail {

[[nodiscard]] inline bool applies(const budget_data& limits, const reading& result) noexcept {
    if (data_of(result).from.engine == engine_kind::none) return true;
    return result.simulated() ? limits.on_model : limits.on_hardware;
}

MISSMETER_DETAIL_COLD inline void judge_limits(const reading& result, const budget_data& limits,
                                               bool report_slack, judgement& all) {
    // A mistake in a budget for the other engine must not wait for a machine that has it.
    const count measured = applies(limits, result) ? result[limits.counted] : count{};
    finding found = judge(limits, measured);
    if (!applies(limits, result) && found.result != outcome::invalid) return;

    if (all.repeats_cause(measured, found.result)) found.why = "the same";
    const own_string account = wording::account_of(limits, measured, found);
    all.add(found.result, account);
    all.comparisons.push_back({.event = wording::name_of(limits.counted),
                               .measured = measured,
                               .reference = deciding_limit(limits, found),
                               .limit = wording::statement_of(limits),
                               .result = found.result,
                               .word = wording::name_of(found)});
    if (found.result != outcome::passed) return;
    if (found.straddles) add_paragraph(all.remarks, account);
    if (report_slack) add_paragraph(all.remarks, wording::slack_in(limits, measured));
}

MISSMETER_DETAIL_COLD inline void judge_baseline(const reading& result, const budget_data& asked,
                                                 [[maybe_unused]] const budget_switches& switches,
                                                 [[maybe_unused]] const call_site& site, judgement& all) {
    const baseline_request& request = *asked.stored;
    own_string mistake;
    if (!is_finite(request.tolerance) || request.tolerance < 0)
        mistake = "the tolerance must be finite and not negative";
    if (request.name.size() > baseline_format::longest_name)
        mistake = joined({"a name holds at most ", decimal(baseline_format::longest_name), " bytes"});
    if (!mistake.empty()) {
        all.add(outcome::invalid,
                joined({"baseline ", baseline_format::in_quotes(request.name.substr(0, 100)), ": invalid",
                        wording::row("cause", mistake)}));
        all.comparisons.push_back({.baseline = &request, .result = outcome::invalid, .word = "invalid"});
    } else if (applies(asked, result)) {
#if MISSMETER_DETAIL_LINUX
        const session::turn turn;
        baseline_check(turn.state, switches, site, result, asked, all).run();
#else
        all.add(outcome::unmeasured, "unmeasured: baselines need Linux on x86-64 or arm64.");
#endif
    }
}

inline void add_circumstances(const reading& result, judgement& all) {
    add_paragraph(all.text, wording::circumstances_of(result, all.result == outcome::failed));
    if (const procedure& run = data_of(result).run; is_large_copy(run, result[llc_misses])) {
        const own_string note = joined({"kernel copy: ", cause(reasons::kernel_copy).own_text(),
                                        "\n  They copied ", decimal(run.copied_by_kernel), " bytes."});
        add_paragraph(all.text, note);
        add_paragraph(all.remarks, note);
    }
    const std::uint64_t faults = data_of(result).run.page_faults;
    if (!suggests_first_touch(faults, result[llc_misses])) return;
    const own_string note = joined({"first touch: ", cause(reasons::first_touch).own_text(), "\n  It took ",
                                    decimal(faults), " page faults."});
    add_paragraph(all.text, note);
    // On hardware, unwritten pages all share one page of zeros, so the pass itself is in doubt.
    if (!result.simulated()) add_paragraph(all.remarks, note);
}

// A fault of the check as a whole. The summary must not show only its passes.
inline void add_fault(outcome result, const char* word, std::string_view text, judgement& all) {
    all.add(result, text);
    all.comparisons.push_back({.result = result, .word = word});
}

// Passes the check on to the baseline file, the summary and the test's runner. Failing to is a failure.
inline void publish([[maybe_unused]] const reading& result, [[maybe_unused]] const call_site& site,
                    [[maybe_unused]] bool skipped, [[maybe_unused]] judgement& all) {
#if MISSMETER_DETAIL_LINUX
    const session::turn turn;
    const own_string fault = turn.state.finish_check(all, skipped, data_of(result).from.engine, site);
    if (!fault.empty()) all.add(outcome::invalid, fault + ".");
    if (all.result == outcome::failed) turn.state.run.log().add(run_state::a_check_failed);
#endif
}

inline void explain_failure(const call_site& site, const reading& result, const judgement& all) {
    if (site.explain == nullptr || !result.simulated()) return;
    for (const comparison& each : all.comparisons) {
        if (each.result == outcome::failed) return site.explain(result, each.measured.event());
    }
}

MISSMETER_DETAIL_INLINE const std::string& lazy_text::string() const {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (copy_.size() != text_.size()) copy_ = view();
    return copy_;
}

MISSMETER_DETAIL_INLINE verdict check_at(const call_site& site, const reading& result,
                                         std::span<const budget> budgets) {
    const auto switches = budget_switches::from_environment();
    judgement all;
    for (const budget& each : budgets) {
        const budget_data& asked = data_of(each);
        if (asked.stored) {
            judge_baseline(result, asked, switches, site, all);
        } else {
            judge_limits(result, asked, switches.report_slack, all);
        }
    }
    if (budgets.empty()) {
        add_fault(outcome::invalid, "invalid", "invalid check: it has no budget.", all);
    } else if (all.text.empty()) {
        add_fault(outcome::misused, "unmeasured",
                  "unmeasured: every budget here is for the other engine.\n"
                  "  Add one for this engine, or make the check depend on reading::simulated().",
                  all);
    }
    add_circumstances(result, all);
    if (!switches.mistake.empty()) add_fault(outcome::invalid, "invalid", switches.mistake, all);

    const auto skipped = [&] {
        return all.result == outcome::unmeasured && switches.skip_unmeasured && !switches.never_skip;
    };
    publish(result, site, skipped(), all);
    // What the model cannot measure is better fixed than skipped.
    if (all.result == outcome::unmeasured && !skipped() && !result.simulated()) {
        all.text +=
            switches.never_skip
                ? "\nMISSMETER_NEVER_SKIP is set, so an unmeasured budget fails."
                : "\nAn unmeasured budget fails. To skip it instead, set MISSMETER_SKIP_UNMEASURED=1.";
    }
    if (all.result != outcome::passed && !skipped()) annotate(site, all.text);
    if (switches.explain) explain_failure(site, result, all);
    return verdict{{all.result, skipped(), result.simulated(), lazy_text(std::move(all.text)),
                    lazy_text(std::move(all.remarks))}};
}

}  // namespace detail

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const verdict& shown) {
    return out << detail::data_of(shown).text.view();
}

}  // namespace missmeter
