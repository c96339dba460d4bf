#pragma once

#include <missmeter/detail/check/baseline_file.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/session.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>

// The rules that hold one count to its stored count.
namespace missmeter::detail {

// How far a count may move. A few misses are a large share of a tiny count, and are not worth a failure.
[[nodiscard]] inline std::uint64_t margin_of(std::uint64_t stored, double tolerance,
                                             bool simulated) noexcept {
    if (tolerance == 0) return 0;
    // The last factor undoes rounding: 0.29 * 100 falls short of 29.
    const double share = std::min(static_cast<double>(stored) * tolerance * (1 + 1e-15), 1e19);
    return std::max<std::uint64_t>(static_cast<std::uint64_t>(share), simulated ? 4 : 16);
}

// "+31 (+3.1%)"
[[nodiscard]] inline own_string change_from(std::uint64_t before, std::uint64_t now) {
    if (now == before) return "none";
    own_string text =
        now > before ? joined({"+", decimal(now - before)}) : joined({"-", decimal(before - now)});
    if (before == 0) return text;
    const double ratio = static_cast<double>(now) / static_cast<double>(before);
    return joined({text, " (", wording::signed_percent(100 * (ratio - 1)), ")"});
}

// Sets the row's result, and returns the lines of its account. `doubt` says why the count may be too low, and
// so can prove only a regression. `remarkable` is set for a pass that is worth showing.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string hold_to_stored(
    const baseline_format::stored_count& stored, const own_string& doubt, comparison& row, bool& remarkable) {
    using wording::whole;
    const count& measured = row.measured;
    const std::uint64_t now = seen(measured);
    const double tolerance = row.baseline->tolerance;
    const std::uint64_t margin = margin_of(stored.median, tolerance, measured.simulated());
    const std::uint64_t spread =
        measured.simulated() || stored.max < stored.median ? 0 : stored.max - stored.median;
    const std::uint64_t rise = now > stored.median ? now - stored.median : 0;
    row.reference = static_cast<double>(stored.median);

    own_string baseline = whole(stored.median);
    if (!measured.simulated() && stored.min != stored.max)
        append(baseline, {", of runs from ", decimal(stored.min), " to ", decimal(stored.max)});
    own_string text =
        wording::row("baseline", baseline) + wording::row("measured", wording::amount_of(measured));
    if (doubt.empty() || rise != 0) text += wording::row("change", change_from(stored.median, now));
    if (measured.runs() > 1) text += wording::row("spread", wording::spread_of(measured));

    if (rise > std::max(margin, spread)) {
        row.result = outcome::failed;
        row.word = "regressed";
        text +=
            wording::row("allowed", joined({decimal(stored.median + std::max(margin, spread)),
                                            ", at a tolerance of ", wording::figure(100 * tolerance), "%"}));
        text += wording::row("event", description_of(measured));
        if (!doubt.empty()) text += wording::row("caveat", doubt);
    } else if (!doubt.empty()) {
        row.result = outcome::unmeasured;
        row.word = "unmeasured";
        text += wording::row("cause", doubt);
    } else if (rise > margin) {
        remarkable = true;
        text += wording::row("noise", "this is beyond the tolerance, but within the recorded runs");
    } else if (now < stored.median && stored.median - now > margin &&
               (measured.simulated() || now < stored.min)) {
        remarkable = true;
        row.word = "improved";
    }
    return text;
}

}  // namespace missmeter::detail

#if MISSMETER_DETAIL_LINUX

#include <string_view>
#include <utility>

namespace missmeter::detail {

[[nodiscard]] inline own_string shell_word(std::string_view text) {
    const auto plain = [](char each) {
        return (each >= '+' && each <= ':') || (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z') ||
               each == '_' || each == '=';
    };
    if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return own_string(text);
    own_string word = "'";
    for (const char& each : escaped(text)) word += each == '\'' ? "'\\''" : std::string_view(&each, 1);
    return word += '\'';
}

// Runs this test again, as it was run now, and records.
[[nodiscard]] MISSMETER_DETAIL_COLD inline own_string command_to_record(const call_site& site,
                                                                        engine_kind engine,
                                                                        const own_string& path) {
    own_string command = "MISSMETER_UPDATE_BASELINES=1 ";
    if (path.empty() || path != site.baselines)
        append(command, {"MISSMETER_BASELINES=", path.empty() ? "baselines.txt" : shell_word(path), " "});
    if (*site.test != '\0' && run_state::under_ctest()) {
        own_string pattern = "^";
        for (const char each : joined({site.test, ".", engine_name(engine)}))
            pattern.append(each == '.' || each == '+' ? "\\" : "").push_back(each);
        return joined({command, "ctest --test-dir ", shell_word(os::working_directory()), " -R ",
                       shell_word(pattern + "$")});
    }
    command += shell_word(os::program_path());
    const own_string arguments = run_state::has_runner() ? "" : os::program_arguments();
    for (std::string_view rest = arguments; !rest.empty();)
        append(command, {" ", shell_word(take_until(rest, '\0'))});
    return command;
}

// Holds each count of a reading to one named baseline, or records it.
class baseline_check {
  public:
    baseline_check(session& state, const budget_switches& switches, const call_site& site,
                   const reading& result, const budget_data& asked, judgement& all)
        : state_(state),
          switches_(switches),
          site_(site),
          result_(result),
          asked_(*asked.stored),
          accepts_narrowed_(asked.accepts_narrowed),
          all_(all) {}

    MISSMETER_DETAIL_COLD void run() {
        if (const own_string fault = prepare(); !fault.empty()) {
            conclude(row_for({}, outcome::invalid, "invalid"), wording::row("cause", fault));
            if (path_.empty()) advise("Or record into a file with: ");
            return;
        }
        for (const count& measured : result_) check(measured);
        // The events that did not fit in the reading, or the reason why it has none.
        if (!data_of(result_).lists_all_events()) check(count{{.missing = *data_of(result_).unlisted}});

        if (lacks_entry_) advise("Record the baseline with: ");
        if (regressed_ && !lacks_entry_) advise("If the change is meant, record it with: ");
        if (improved_ && !regressed_ && !lacks_entry_)
            add_paragraph(all_.remarks, advise("The baseline can be lowered: "));
    }

  private:
    // Returns why the check cannot be made, or nothing.
    own_string prepare() {
        if (engine_ == engine_kind::none) return {};
        if (path_.empty())
            return "there is no baseline file. Give missmeter_add_test BASELINES <file>, or set "
                   "MISSMETER_BASELINES.";

        const own_string identity = joined({run_state::checked, engine_name(engine_), " ", name_, path_});
        claims& log = state_.run.log();
        const claims::claim& claim = log.add(identity, joined({site_.file, ":", decimal(site_.line)}));
        occurrence_ = claim.times - 1;
        if (log.error() != 0)
            return file_fault("use", "the log that this test's processes share", log.error()) + ".";
        if (occurrence_ != 0) {
            return joined({"two checks have this name. The first is at ", escaped(claim.first_owner),
                           ".\nGive each check a name of its own."});
        }
        if (switches_.record) {
            const own_string first = state_.run.claim_in_ctest_run(identity, test_);
            if (first != test_) {
                return joined({"two checks have this name. The other is in the test ", escaped(first),
                               ".\nGive each check a name of its own, or each test a file of its own."});
            }
        }
        file_ = &state_.file_at(path_);
        const own_string& fault = file_->refresh();
        return fault.empty() ? fault : fault + ".";
    }

    void check(const count& measured) {
        comparison row = row_for(measured, outcome::passed, "passed");
        const own_string doubt = doubt_about(measured, accepts_narrowed_);
        const outcome if_doubted =
            misused(measured) || (file_ == nullptr && doubt.empty()) ? outcome::misused : outcome::unmeasured;
        const auto leave_unmeasured = [&] {
            const bool same = all_.repeats_cause(measured, if_doubted);
            conclude(row_for(measured, if_doubted, "unmeasured"),
                     wording::row("cause", same ? "the same" : doubt));
        };
        if (measured.absent() || file_ == nullptr) return leave_unmeasured();
        all_.forget_cause();

        const own_string key =
            baseline_key(asked_.name, result_, measured, site_, state_.cases_share_process);
        const auto found = file_->contents().starting_with(key);
        baseline_format::stored_count stored;
        const bool has_entry =
            !found.empty() && baseline_format::read_count(baseline_format::fields_of(found[0].text), stored);
        if (!doubt.empty() && (switches_.record || !has_entry)) return leave_unmeasured();

        own_string lines = wording::row("measured", wording::amount_of(measured));
        bool remarkable = false;
        if (switches_.record) {
            record(key, measured);
            row.word = "recorded";
            if (has_entry) {
                row.reference = static_cast<double>(stored.median);
                lines += wording::row("change", change_from(stored.median, seen(measured)));
            }
        } else if (has_entry) {
            lines = hold_to_stored(stored, doubt, row, remarkable);
            regressed_ = regressed_ || row.result == outcome::failed;
            improved_ = improved_ || std::string_view(row.word) == "improved";
        } else {
            const own_string difference =
                difference_from_nearest(key, file_->contents().starting_with(baseline_format::key_before(
                                                 key, baseline_format::field::engine)));
            // A file cannot hold every CPU that a test may meet, but the model is the same everywhere.
            row.result = result_.simulated() ? outcome::misused : outcome::unmeasured;
            row.word = difference.empty() ? "no baseline" : "not comparable";
            if (!difference.empty()) lines += wording::row("differs", difference);
            lacks_entry_ = true;
        }
        const own_string account = conclude(std::move(row), lines);
        if (remarkable) add_paragraph(all_.remarks, account);
    }

    void record(const own_string& key, const count& measured) {
        const std::uint64_t median = seen(measured);
        const bool exact = result_.simulated();
        file_->record(baseline_format::line_of(
            key, {median, exact ? median : seen(measured.min()), exact ? median : seen(measured.max())},
            test_));
        if (switches_.prune)
            state_.run.log().add(
                joined({run_state::recorded, key, "\n", baseline_format::in_quotes(test_), "\n", path_}));
    }

    [[nodiscard]] comparison row_for(const count& measured, outcome result, const char* word) const {
        const bool has_event = data_of(data_of(measured).counted).kind != event_kind::derived;
        return {.baseline = &asked_,
                .occurrence = occurrence_,
                .event = has_event ? wording::name_of(measured.event()) : "",
                .measured = measured,
                .result = result,
                .word = word};
    }

    own_string conclude(comparison row, const own_string& lines) {
        own_string account =
            joined({"baseline ", name_, row.event.empty() ? "" : ", ", row.event, ": ", row.word, lines});
        all_.add(row.result, account);
        if (switches_.prune && row.result != outcome::passed)
            state_.run.log().add(run_state::a_baseline_was_left);
        all_.comparisons.push_back(std::move(row));
        return account;
    }

    own_string advise(const char* lead) {
        own_string advice = lead + command_to_record(site_, engine_, path_);
        add_paragraph(all_.text, advice);
        return advice;
    }

    session& state_;
    const budget_switches& switches_;
    const call_site& site_;
    const reading& result_;
    const baseline_request& asked_;
    bool accepts_narrowed_;
    judgement& all_;

    engine_kind engine_ = data_of(result_).from.engine;
    own_string name_ = baseline_format::in_quotes(asked_.name);
    std::string_view test_ = state_.test_at(site_);
    own_string path_ =
        absolute(value_of("MISSMETER_BASELINES").empty() ? site_.baselines : value_of("MISSMETER_BASELINES"));
    baseline_file* file_ = nullptr;
    unsigned occurrence_ = 0;
    bool lacks_entry_ = false;
    bool regressed_ = false;
    bool improved_ = false;
};

}  // namespace missmeter::detail

#endif
