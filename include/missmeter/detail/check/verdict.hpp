#pragma once

// The definitions of budget.hpp and test_run.hpp: one check from its budgets to its verdict.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/check/baseline_check.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/session.hpp>
#include <missmeter/detail/check/summary.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <mutex>
#include <ostream>

namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

inline void judge_limits(const budget_data& limits, judgement& all) {
    // A mistake in a budget for the other engine must not wait for a machine that has it.
    const count measured = all.applies(limits) ? all.measured[limits.counted] : count{};
    finding found = judge(limits, measured);
    if (!all.applies(limits) && found.result != outcome::invalid) return;

    if (all.repeats_cause(measured, found.result)) found.why = "the same";
    const own_string account = wording::account_of(limits, measured, found);
    all.add_row({.event = name_with_mode(limits.counted),
                 .measured = measured,
                 .reference = deciding_limit(limits, found),
                 .limit = wording::statement_of(limits),
                 .result = found.result,
                 .word = wording::name_of(found)},
                account);
    if (found.result != outcome::passed) return;
    if (found.straddles) add_paragraph(all.remarks, account);
    if (all.switches.report_slack) add_paragraph(all.remarks, wording::slack_in(limits, measured));
}

inline void add_circumstances(judgement& all) {
    add_paragraph(all.text, wording::circumstances_of(all.measured, all.result == outcome::failed));
    const procedure& run = data_of(all.measured).run;
    const count llc_lines = all.measured[llc_misses];
    if (is_large_copy(run, llc_lines)) {
        const own_string note = joined({"kernel copy: ", cause(reasons::kernel_copy).own_text(),
                                        "\n  They copied ", run.copied_by_kernel, " bytes."});
        add_paragraph(all.text, note);
        add_paragraph(all.remarks, note);
    }
    if (!suggests_first_touch(run.page_faults, llc_lines)) return;
    const own_string note = joined({"first touch: ", cause(reasons::first_touch).own_text(), "\n  It took ",
                                    run.page_faults, " page faults."});
    add_paragraph(all.text, note);
    // On hardware, unwritten pages all share one page of zeros, so the pass itself is in doubt.
    if (!all.measured.simulated()) add_paragraph(all.remarks, note);
}

// A fault of the check as a whole. It gets a row, as the summary must not show only the check's passes.
inline void add_fault(outcome result, std::string_view text, judgement& all) {
    all.add_row({.result = result, .word = result == outcome::invalid ? "invalid" : "unmeasured"}, text);
}

inline void explain_failure(const judgement& all) {
    if (all.site.explain == nullptr || !all.measured.simulated()) return;
    const judged_count* const grown = grown_in(all);
    if (grown != nullptr) {
        return os::print(stdout, {"missmeter: what grew since the baseline \"",
                                  escaped(grown->baseline->name), "\" was recorded:\n", grown->grew});
    }
    for (const judged_count& each : all.comparisons) {
        if (each.result == outcome::failed && each.decides)
            return os::print(stdout, {"missmeter: ", all.site.explain(all.measured, each.measured.event())});
    }
}

MISSMETER_DETAIL_INLINE const std::string& lazy_text::string() const {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (copy_.size() != text_.size()) copy_ = view();
    return copy_;
}

MISSMETER_DETAIL_INLINE bool has_baseline_file(const caller_build& site) {
    return *site.baselines != '\0' || !value_of("MISSMETER_BASELINES").empty();
}

MISSMETER_DETAIL_INLINE verdict check_at(const call_site& site, const reading& result,
                                         std::span<const budget> budgets) {
    judgement all{site, result};
    for (const budget& each : budgets) {
        const budget_data& asked = data_of(each);
        (asked.stored.judge != nullptr ? asked.stored.judge : judge_limits)(asked, all);
    }
    if (budgets.empty()) {
        add_fault(outcome::invalid, "invalid check: it has no budget.", all);
    } else if (all.text.empty()) {
        add_fault(outcome::misused,
                  "unmeasured: every budget here is for the other engine.\n"
                  "  Add one for this engine, or make the check depend on reading::simulated().",
                  all);
    }
    add_circumstances(all);
    if (!all.switches.mistake.empty()) add_fault(outcome::invalid, all.switches.mistake, all);
#if MISSMETER_DETAIL_LINUX
    session::turn().state.finish_check(all);
#endif

    // What the model cannot measure is better fixed than skipped.
    if (all.result == outcome::unmeasured && !all.skipped() && !result.simulated()) {
        add_paragraph(
            all.text,
            all.switches.never_skip
                ? "MISSMETER_NEVER_SKIP is set, so an unmeasured budget fails."
                : "An unmeasured budget fails. To skip it instead, set MISSMETER_SKIP_UNMEASURED=1.");
    }
    if (all.result != outcome::passed && !all.skipped()) annotate(all);
    if (all.switches.explain) explain_failure(all);
    return verdict{{all.result, all.skipped(), result.simulated(), lazy_text(std::move(all.text)),
                    lazy_text(std::move(all.remarks))}};
}

#if MISSMETER_DETAIL_LINUX

MISSMETER_DETAIL_INLINE std::uint64_t stored_iterations(std::string_view name, const call_site& site) {
    const session::turn turn;
    const own_string path = baseline_path(site, turn.state.run);
    if (path.empty()) return 0;
    baseline_file& file = baseline_store::of(turn.state).file_at(path);
    return file.refresh().empty() ? iterations_in(file.contents(), name) : 0;
}

MISSMETER_DETAIL_INLINE void begin_test_run() { session::turn().state.run.begin(); }
MISSMETER_DETAIL_INLINE void note_case_process() { session::turn().state.run.in_case_process = true; }
MISSMETER_DETAIL_INLINE void note_shared_process() { session::turn().state.run.cases_share_process = true; }
MISSMETER_DETAIL_INLINE void fail_test_run(std::string_view fault) { session::turn().state.complain(fault); }

MISSMETER_DETAIL_INLINE void take_over_checks() {
    const session::turn turn;
    // The runner writes what its cases recorded, though it may have made no check itself.
    baseline_store::of(turn.state);
    turn.state.take_over();
}

MISSMETER_DETAIL_INLINE void end_test_run(bool every_case_ran_and_passed) {
    session::turn().state.finish_run(every_case_ran_and_passed ? nullptr
                                                               : "not every test case ran and passed");
}

#endif

}  // namespace detail

MISSMETER_DETAIL_INLINE budget within_baseline(std::string_view name, baseline_options options,
                                               detail::profiler* profiles) {
#if MISSMETER_DETAIL_LINUX
    const detail::session::turn turn;
    // One byte too many is enough to refuse the name.
    name = detail::baseline_store::of(turn.state)
               .lasting_copy(name.substr(0, detail::baseline_format::longest_name + 1));
#else
    name = {};
#endif
    return budget{
        {.counted = event{detail::event_data{}},
         .stored = {name, options.tolerance, detail::judge_baseline, profiles, options.decided_by}}};
}

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const verdict& shown) {
    return out << detail::data_of(shown).text.view();
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
