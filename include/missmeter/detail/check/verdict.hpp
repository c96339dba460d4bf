#pragma once

// The definitions of budget.hpp and test_run.hpp: one check from its budgets to its verdict.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/check/baseline_check.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <mutex>
#include <ostream>

namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

// How and where the reading was taken.
inline void add_circumstances(judgement& all) {
    const procedure& run = data_of(all.measured).run;
    const source& from = data_of(all.measured).from;
    const bool simulated = all.measured.simulated();
    all.note(joined({"source: ", description_of(from)}));
    if (all.engine != engine_kind::none) {
        append(all.text, {"\nregion: ", threads_covered_by(from)});
        if (run.runs != 0) append(all.text, {run.start == start::cold ? ", cold" : ", warm", " start, "});
        if (run.runs != 0) all.text += run.runs == 1 ? "one run" : joined({run.runs, " runs"});
        if (run.passes > 1) append(all.text, {" in each of ", run.passes, " passes"});
        if (run.nothing_warmed)
            all.note(joined({"nothing warmed: ", cause(reasons::nothing_warmed).own_text()}));
        if (all.result == outcome::failed && !simulated && run.runs == 1)
            all.note("note: one run on hardware can be noise. With .repeats, the median decides.");
    }
    const count llc_lines = all.measured[llc_misses];
    if (is_large_copy(run, llc_lines)) {
        all.note(joined({"kernel copy: ", cause(reasons::kernel_copy).own_text(), "\n  They copied ",
                         run.copied_by_kernel, " bytes."}),
                 true);
    }
    // On hardware, unwritten pages all share one page of zeros, so the pass itself is in doubt.
    if (suggests_first_touch(run.page_faults, llc_lines)) {
        all.note(joined({"first touch: ", cause(reasons::first_touch).own_text(), "\n  It took ",
                         run.page_faults, " page faults."}),
                 !simulated);
    }
}

inline void explain_failure(const judgement& all) {
    if (all.site.explain == nullptr || !all.measured.simulated()) return;
    if (all.grown != nullptr) {
        return os::print(stdout, {"missmeter: what grew since the baseline \"",
                                  escaped(all.grown->baseline->name), "\" was recorded:\n", all.grown->grew});
    }
    for (const judged_count& each : all.rows) {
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
        asked.stored.judge != nullptr ? asked.stored.judge(asked, all) : limit_check(asked, all).run();
    }
    if (budgets.empty()) {
        all.add_fault(outcome::invalid, "invalid check: it has no budget.");
    } else if (all.text.empty()) {
        all.add_fault(outcome::misused,
                      "unmeasured: every budget here is for the other engine.\n"
                      "  Add one for this engine, or make the check depend on reading::simulated().");
    }
    add_circumstances(all);
    if (!all.switches.mistake.empty()) all.add_fault(outcome::invalid, all.switches.mistake);
#if MISSMETER_DETAIL_LINUX
    session::turn().state.finish_check(all);
#endif

    // What the model cannot measure is better fixed than skipped.
    if (all.result == outcome::unmeasured && !all.skipped() && !result.simulated()) {
        all.note(all.switches.never_skip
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
    const own_string path = baseline_path(site, turn.state);
    if (path.empty()) return 0;
    baseline_file& file = baseline_store::only().file_at(turn.state, path);
    return file.refresh().empty() ? iterations_in(file, name) : 0;
}

// A second run of the framework may use the names of the first again.
MISSMETER_DETAIL_INLINE void begin_test_run() {
    const session::turn turn;
    turn.state.log = {};
    turn.state.log = claims(os::make_inherited_file());
    turn.state.parent = os::identity_of_parent();
}

MISSMETER_DETAIL_INLINE void note_case_process() { session::turn().state.in_case_process = true; }
MISSMETER_DETAIL_INLINE void note_shared_process() { session::turn().state.cases_share_process = true; }
MISSMETER_DETAIL_INLINE void fail_test_run(std::string_view fault) { session::turn().state.complain(fault); }
MISSMETER_DETAIL_INLINE void take_over_checks() {
    session::turn().state.take_over(baseline_store::take_over);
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
    name = detail::baseline_store::only().names.add(name.substr(0, detail::longest_baseline_name + 1));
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
