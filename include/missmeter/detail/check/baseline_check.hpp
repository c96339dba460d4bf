#pragma once

// Checks against stored counts: the rules, the files that a process has open, and recording.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/baseline_file.hpp>
#include <missmeter/detail/check/judge.hpp>
#include <missmeter/detail/check/run_state.hpp>
#include <missmeter/detail/check/session.hpp>
#include <missmeter/detail/check/summary.hpp>

#include <cstdio>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

#if MISSMETER_DETAIL_LINUX

// How far a count may move. A few misses are a large share of a tiny count, and are not worth a failure.
inline std::uint64_t margin_of(std::uint64_t stored, double tolerance, bool simulated) noexcept {
    if (tolerance == 0) return 0;
    // The last factor undoes rounding: 0.29 * 100 falls short of 29.
    const double share = std::min(static_cast<double>(stored) * tolerance * (1 + 1e-15), 1e19);
    return std::max<std::uint64_t>(static_cast<std::uint64_t>(share), simulated ? 4 : 16);
}

// "+31 (+3.1%)"
inline own_string change_from(std::uint64_t before, std::uint64_t now) {
    if (now == before) return "none";
    own_string text = now > before ? joined({"+", now - before}) : joined({"-", before - now});
    if (before == 0) return text;
    const double ratio = static_cast<double>(now) / static_cast<double>(before);
    return joined({text, " (", wording::signed_percent(100 * (ratio - 1)), ")"});
}

inline own_string shell_word(std::string_view text) {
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
inline own_string command_to_record(const call_site& site, engine_kind engine, const own_string& path) {
    own_string command = "MISSMETER_UPDATE_BASELINES=1 ";
    if (path.empty() || path != site.baselines)
        append(command, {"MISSMETER_BASELINES=", path.empty() ? "baselines.txt" : shell_word(path), " "});
    if (*site.test != '\0' && !ctest_claims::path().empty()) {
        own_string pattern = "^";
        for (const char each : joined({site.test, ".", engine_name(engine)}))
            pattern.append(each == '.' || each == '+' ? "\\" : "").push_back(each);
        return joined({command, "ctest --test-dir ", shell_word(os::working_directory()), " -R ",
                       shell_word(joined({pattern, "$"}))});
    }
    command += shell_word(os::program_path());
    const own_string arguments = os::program_arguments();
    for (std::string_view rest = arguments; !rest.empty();)
        append(command, {" ", shell_word(take_until(rest, '\0'))});
    return command;
}

// missmeter-compare sets this in both of its runs: the names whose rise is accepted, each between newlines.
inline std::string_view accepted_names() noexcept { return value_of("MISSMETER_DETAIL_ACCEPTED"); }
inline bool compares_commits() noexcept { return !accepted_names().empty(); }

// Empty if there is none. missmeter-compare names a folder, as tests with files of their own may share names.
inline own_string baseline_path(const call_site& site, run_state& run) {
    const std::string_view chosen = value_of("MISSMETER_BASELINES");
    if (compares_commits()) return joined({chosen, "/", summary::id_of(run.test_at(site)), ".txt"});
    return absolute(chosen.empty() ? site.baselines : chosen);
}

// "<name>-<hash>", for a file that belongs to the entry with this key.
inline own_string file_name_for(std::string_view key, std::string_view identity) {
    const std::string_view quoted = baseline_format::fields_of(key)[baseline_format::field::name];
    own_string name(quoted.substr(1, std::min<std::size_t>(quoted.size() - 2, 64)));
    for (char& each : name) {
        const bool is_letter = (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
        if (!is_letter && (each < '0' || each > '9')) each = '_';
    }
    return joined({name, "-", summary::id_of(identity)});
}

// Keys that differ only in their event have one profile.
inline std::string_view key_of_profile(std::string_view key) noexcept {
    return baseline_format::key_before(key, baseline_format::field::event);
}

inline own_string profile_path(std::string_view baselines, std::string_view key) {
    return joined({baselines, ".profiles/", file_name_for(key, key_of_profile(key)), ".json"});
}

// The baseline files of this process. Only a thread that has the session's turn may use it.
class baseline_store final : public baseline_writer {
  public:
    // Also makes the session write and prune these files.
    static baseline_store& of(session& state) {
        static auto* const only = ::new (os::allocate_own(sizeof(baseline_store))) baseline_store;
        state.baselines = only;
        return *only;
    }

    ctest_claims other_tests;

    // The copy lasts as long as the process, so that a budget needs no destructor.
    std::string_view lasting_copy(std::string_view name) {
        return names_.try_emplace(own_string(name)).first->first;
    }

    baseline_file& file_at(const own_string& path) { return files_.try_emplace(path, path).first->second; }

    std::size_t entries() const noexcept override {
        std::size_t total = 0;
        for (const auto& [path, file] : files_) total += file.contents().entries().size();
        return total;
    }

    own_string flush() override {
        own_string faults;
        for (auto& [path, file] : files_) add_paragraph(faults, file.write());
        return faults;
    }

    void take_over(std::string_view message, const run_state& run) override {
        const std::string_view line = take_until(message, '\n');
        baseline_file& file = file_at(own_string(message));
        // The case has reported any fault.
        if (!file.refresh().empty() || line.empty()) return;
        file.record(own_string(line));
        other_tests.catch_up(run);
    }

    void prune(session& state) override {
        own_map<recorded_in_run> by_file;
        for (std::string_view rest : state.run.log().keys_after(run_state::recorded)) {
            const std::string_view key = take_until(rest, '\n');
            const std::string_view test = take_until(rest, '\n');
            by_file[own_string(rest)].add(key, test);
        }
        for (const auto& [path, recorded] : by_file) {
            own_vector<own_string> dropped;
            baseline_file& file = file_at(path);
            const own_string fault = file.rewrite(recorded, dropped);
            state.complain(fault);
            if (!fault.empty()) continue;
            for (const own_string& key : dropped) {
                if (file.refresh().empty() && file.contents().starting_with(key_of_profile(key)).empty())
                    os::remove_file(profile_path(path, key));
            }
            os::print(stderr, {joined({"missmeter: pruned ", dropped.size(),
                                       dropped.size() == 1 ? " stale entry" : " stale entries", " from ",
                                       escaped(path), ".\n"})});
        }
    }

  private:
    own_map<bool> names_;
    own_map<baseline_file> files_;
};

// Holds each count of a reading to one named baseline, or records it.
class baseline_check {
  public:
    baseline_check(session& state, const budget_data& asked, judgement& all)
        : run_(state.run), store_(baseline_store::of(state)), asked_(asked), all_(all) {
        if (asked.stored.decided_by) decider_ = all.measured[*asked.stored.decided_by].event();
    }

    void run() {
        if (const own_string fault = prepare(); !fault.empty()) {
            refuse({}, outcome::invalid, fault);
            if (path_.empty()) advise("Or record into a file with: ");
            return;
        }
        for (const count& measured : all_.measured) check(measured);
        if (raises_entry_ && has_profiles()) keep_profile();
        // The events that did not fit in the reading, or the reason why it has none.
        const reading_data& data = data_of(all_.measured);
        if (!decider_ && !data.lists_all_events()) check(count{{.missing = *data.unlisted}});
        if (decider_ && data.index_of(*decider_) == all_.measured.size()) check(all_.measured[*decider_]);

        if (compares_commits()) {
            if (lacks_entry_ || regressed_)
                add_paragraph(all_.text,
                              joined({"If the change is meant, add this line to the message of a commit:\n",
                                      "Missmeter-Accept: ", name_}));
        } else if (lacks_entry_) {
            advise("Record the baseline with: ");
            if (has_other_conditions_ && !all_.skipped())
                add_paragraph(all_.text,
                              "Or skip what is not comparable, with MISSMETER_SKIP_NOT_COMPARABLE=1.");
        } else if (regressed_) {
            advise("If the change is meant, record it with: ");
        } else if (improved_) {
            add_paragraph(all_.remarks, advise("The baseline can be lowered: "));
        }
    }

  private:
    // One count's row, while it is being judged.
    struct draft {
        judged_count row;
        own_string lines{};       // of its account
        bool remarkable = false;  // it is a pass that is worth showing
        bool recorded = false;
    };

    // Returns why the check cannot be made, or nothing.
    own_string prepare() {
        if (all_.engine() == engine_kind::none) return {};
        if (path_.empty())
            return "there is no baseline file. Give missmeter_add_test BASELINES <file>, or set "
                   "MISSMETER_BASELINES.";

        const own_string identity =
            joined({run_state::checked, engine_name(all_.engine()), " ", name_, path_});
        claims& log = run_.log();
        const own_string place = joined({all_.site.file, ":", all_.site.line});
        const claims::claim& claim = log.add(identity, place);
        occurrence_ = claim.times - 1;
        if (log.error() != 0)
            return joined({file_fault("use", "the log that this test's processes share", log.error()), "."});
        // Subcases, loops and repeats come by one check again.
        if (claim.first_owner != place) {
            return joined({"two checks have this name. The first is at ", escaped(claim.first_owner),
                           ".\nGive each check a name of its own."});
        }
        if (all_.switches.record) {
            const own_string first = store_.other_tests.add(run_, identity, test_);
            if (first != test_) {
                return joined({"two checks have this name. The other is in the test ", escaped(first),
                               ".\nGive each check a name of its own, or each test a file of its own."});
            }
        }
        file_ = &store_.file_at(path_);
        hand_over({});
        const own_string& fault = file_->refresh();
        return joined({fault, fault.empty() ? "" : "."});
    }

    void check(const count& measured) {
        const own_string doubt = doubt_about(measured, asked_.accepts_narrowed);
        if (measured.absent() || file_ == nullptr) return leave_unmeasured(measured, doubt);
        all_.last_cause = {};

        const own_string key = baseline_key(asked_.stored, all_.measured, measured, all_.site, shared_);
        std::optional<baseline_format::stored_count> stored = stored_under(key);
        if (!stored && !all_.switches.record) stored = held_however_cases_ran(measured);
        if (!doubt.empty() && (all_.switches.record || !stored)) return leave_unmeasured(measured, doubt);

        draft next = draft_for(measured);
        if (stored) next.row.reference = static_cast<double>(stored->median);
        if (all_.switches.record) {
            record(key, next);
            if (stored) wording::add_line(next.lines, "change", change_from(stored->median, seen(measured)));
        } else if (stored) {
            compare(*stored, doubt, next);
            if (next.row.result == outcome::failed && next.row.decides && has_profiles())
                find_growth(stored->median, next.row);
        } else {
            explain_lack(key, next);
        }
        if (next.row.decides && next.row.result != outcome::passed && doubt.empty() && is_accepted()) {
            next.row.result = outcome::passed;
            next.row.word = "accepted";
            next.remarkable = true;
        }
        if (next.row.decides && next.row.result != outcome::passed && !stored) lacks_entry_ = true;
        if (next.row.decides && next.row.result == outcome::failed) regressed_ = true;
        conclude(std::move(next));
    }

    std::optional<baseline_format::stored_count> stored_under(std::string_view key) const {
        const auto found = file_->contents().starting_with(key);
        if (found.empty()) return std::nullopt;
        return baseline_format::count_in(baseline_format::fields_of(found[0].text));
    }

    // A filter can decide whether cases share a process. An entry that differs only in that condition can
    // pass a count. It cannot fail one, as the sharing may be the cause.
    std::optional<baseline_format::stored_count> held_however_cases_ran(const count& measured) const {
        if (other_cases_have_run == nullptr) return std::nullopt;
        const auto other =
            stored_under(baseline_key(asked_.stored, all_.measured, measured, all_.site, !shared_));
        const bool holds =
            other &&
            seen(measured) <= other->median + margin_of(other->median, asked_.stored.tolerance, true);
        return holds ? other : std::nullopt;
    }

    // `doubt` says why the count may be too low, and so can prove only a regression.
    void compare(const baseline_format::stored_count& stored, const own_string& doubt, draft& next) {
        using wording::add_line;
        const count& measured = next.row.measured;
        const std::uint64_t now = seen(measured);
        const double tolerance = asked_.stored.tolerance;
        const std::uint64_t margin = margin_of(stored.median, tolerance, measured.simulated());
        const std::uint64_t spread =
            measured.simulated() || stored.max < stored.median ? 0 : stored.max - stored.median;
        const std::uint64_t rise = now > stored.median ? now - stored.median : 0;

        own_string& text = next.lines;
        add_line(text, "baseline", decimal(stored.median));
        if (!measured.simulated() && stored.min != stored.max)
            append(text, {", of runs from ", stored.min, " to ", stored.max});
        add_line(text, "measured", wording::amount_of(measured));
        if (doubt.empty() || rise != 0) add_line(text, "change", change_from(stored.median, now));
        if (measured.runs() > 1) add_line(text, "spread", wording::spread_of(measured));

        if (rise > std::max(margin, spread)) {
            next.row.result = outcome::failed;
            next.row.word = next.row.decides ? "regressed" : "rose";
            next.remarkable = !next.row.decides;
            if (!next.row.decides)
                return add_line(text, "decided", joined({"by ", name_with_mode(*asked_.stored.decided_by)}));
            add_line(text, "allowed", decimal(stored.median + std::max(margin, spread)));
            append(text, {", at a tolerance of ", wording::figure(100 * tolerance), "%"});
            add_line(text, "event", description_of(measured));
            if (!doubt.empty()) add_line(text, "caveat", doubt);
            if (!stored.c_library.empty() && stored.c_library != c_library_) {
                add_line(text, "C library",
                         joined({"recorded with ", escaped(stored.c_library), "; now ",
                                 c_library_.empty() ? "another" : c_library_,
                                 ", whose routines may count differently"}));
            }
            if (shared_) add_line(text, "note", "all cases in one process, so another may have moved this");
        } else if (!doubt.empty()) {
            next.row.result = outcome::unmeasured;
            next.row.word = "unmeasured";
            add_line(text, "cause", doubt);
        } else if (!next.row.decides) {
            next.row.word = now < stored.median && stored.median - now > margin ? "fell" : "steady";
        } else if (rise > margin) {
            next.remarkable = true;
            add_line(text, "noise", "this is beyond the tolerance, but within the recorded runs");
        } else if (now < stored.median && stored.median - now > margin && now < stored.min) {
            improved_ = next.remarkable = true;
            next.row.word = "improved";
        }
    }

    void record(const own_string& key, draft& next) {
        const count& measured = next.row.measured;
        const std::uint64_t median = seen(measured);
        baseline_format::stored_count all{median, median, median};
        if (!all_.measured.simulated()) all = {median, seen(measured.min()), seen(measured.max())};
        // Each pass will be held to this entry, so it takes the highest.
        const own_string passes = joined({run_state::counted, key, path_, "\n"});
        const bool is_new = run_.log().add(joined({passes, median})).times == 1;
        for (const std::string_view each : run_.log().keys_after(passes)) {
            const std::uint64_t pass = whole_number_in(each).value_or(median);
            all = {std::max(all.median, pass), std::min(all.min, pass), std::max(all.max, pass)};
        }
        if (measured.simulated() && all.max - all.min > margin_of(all.max, asked_.stored.tolerance, true)) {
            next.remarkable = true;
            wording::add_line(next.lines, "passes",
                              joined({"they differ, and only the highest is held: ", all.median}));
        }
        raises_entry_ = raises_entry_ || (is_new && median == all.median);
        all.c_library = c_library_;
        const own_string line = baseline_format::line_of(key, all, test_);
        file_->record(line);
        hand_over(line);
        if (all_.switches.prune)
            run_.log().add(
                joined({run_state::recorded, key, "\n", baseline_format::in_quotes(test_), "\n", path_}));
        recorded_ += count_in_profile(next.row, median);
        next.recorded = true;
        next.row.word = "recorded";
        wording::add_line(next.lines, "measured", wording::amount_of(measured));
    }

    bool has_profiles() const noexcept {
        return all_.switches.explain && asked_.stored.profiles != nullptr && all_.measured.simulated();
    }

    // The profile keeps the counts that were recorded with it, so that a stale one is never used.
    static own_string count_in_profile(const judged_count& row, std::uint64_t value) {
        return joined({" ", row.event, "=", value, " "});
    }

    // Empty unless the summary is a file, beside which the page can lie.
    own_string page_path() const {
        const own_string table = absolute(value_of("MISSMETER_SUMMARY"));
        if (table.empty() || os::is_stream(table)) return {};
        const own_string key = first_key();
        return joined({table, ".pages/", file_name_for(key, profile_path(path_, key)), ".html"});
    }

    own_string first_key() const {
        return baseline_key(asked_.stored, all_.measured, *all_.measured.begin(), all_.site, shared_);
    }

    // The counts stand without it, so a failure is only told.
    void keep_profile() {
        const own_string fault =
            asked_.stored.profiles({all_.measured, profile_path(path_, first_key()), recorded_, nullptr});
        if (!fault.empty()) os::print(stderr, {"missmeter: no profile was kept for ", name_, ": ", fault});
    }

    // For the first regressed event that the profile has.
    void find_growth(std::uint64_t stored, judged_count& row) {
        if (has_asked_profile_) return;
        const event failed = row.measured.event();
        const own_string page = page_path();
        const own_string answer = asked_.stored.profiles(
            {all_.measured, profile_path(path_, first_key()), count_in_profile(row, stored), &failed, page});
        has_asked_profile_ = !answer.empty();
        std::string_view rest = answer;
        const std::string_view text = take_until(rest, '\0');
        if (rest.empty()) return os::print(stdout, {text.empty() ? "" : "missmeter: ", text});
        row.grew = text;
        if (!page.empty() && os::exists(page)) row.page = page;
        row.grew_at = static_cast<std::uint32_t>(whole_number_in(take_until(rest, '\0')).value_or(0));
        row.grew_in = rest;
    }

    void hand_over(std::string_view line) {
        if (run_.in_case_process) run_.log().post(joined({run_state::baseline_line, line, "\n", path_}));
    }

    void explain_lack(const own_string& key, draft& next) {
        const std::string_view name = baseline_format::key_before(key, baseline_format::field::engine);
        const std::optional<nearest_entry> nearest = nearest_to(key, file_->contents().starting_with(name));
        // A file cannot hold every CPU that a test may meet, but the model is the same everywhere.
        next.row.result = all_.measured.simulated() ? outcome::misused : outcome::unmeasured;
        next.row.word = nearest ? "not comparable" : compares_commits() ? "new" : "no baseline";
        if (!nearest && compares_commits()) next.row.decides = false;
        if (nearest) {
            has_other_conditions_ = true;
            if (all_.switches.skip_not_comparable) next.row.result = outcome::excused;
            next.row.reference = static_cast<double>(nearest->stored.median);
            wording::add_line(next.lines, "stored", decimal(nearest->stored.median));
        }
        wording::add_line(next.lines, "measured", wording::amount_of(next.row.measured));
        if (nearest) wording::add_line(next.lines, "differs", nearest->difference);
    }

    // A trailer may give the name as it is, or in the quotes of a baseline file.
    bool is_accepted() const {
        const auto has = [](std::string_view name) {
            return !name.empty() && accepted_names().find(joined({"\n", name, "\n"})) != name.npos;
        };
        return has(asked_.stored.name) || has(name_);
    }

    void leave_unmeasured(const count& measured, std::string_view doubt) {
        const bool test_is_at_fault = misused(measured) || (file_ == nullptr && doubt.empty());
        const outcome result = test_is_at_fault ? outcome::misused : outcome::unmeasured;
        refuse(measured, result, all_.repeats_cause(measured, result) ? "the same" : doubt);
    }

    void refuse(const count& measured, outcome result, std::string_view why) {
        draft next = draft_for(measured);
        next.row.result = result;
        next.row.word = result == outcome::invalid ? "invalid" : "unmeasured";
        wording::add_line(next.lines, "cause", why);
        conclude(std::move(next));
    }

    draft draft_for(const count& measured) const {
        draft next{{.baseline = &asked_.stored, .occurrence = occurrence_, .measured = measured}};
        const event counted = measured.event();
        if (data_of(counted).kind != event_kind::derived) next.row.event = name_with_mode(counted);
        if (decider_ && !next.row.event.empty()) {
            const reading_data& data = data_of(all_.measured);
            next.row.decides = data.index_of(counted) == data.index_of(*decider_);
        }
        return next;
    }

    void conclude(draft next) {
        const own_string ending = joined({next.row.word, next.lines});
        const own_string account =
            joined({"baseline ", name_, next.row.event.empty() ? "" : ", ", next.row.event, ": ", ending});
        if (all_.switches.prune && next.row.result != outcome::passed)
            run_.log().add(run_state::a_baseline_was_left);
        all_.add_row(std::move(next.row), account);
        if (next.recorded) all_.comparisons.back().recorded_at = all_.text.size() - ending.size();
        if (next.remarkable) add_paragraph(all_.remarks, account);
    }

    own_string advise(const char* lead) {
        own_string advice = joined({lead, command_to_record(all_.site, all_.engine(), path_)});
        add_paragraph(all_.text, advice);
        return advice;
    }

    run_state& run_;
    baseline_store& store_;
    const budget_data& asked_;
    judgement& all_;

    own_string name_ = baseline_format::in_quotes(asked_.stored.name);
    std::string_view test_ = run_.test_at(all_.site);
    own_string path_ = baseline_path(all_.site, run_);
    own_string c_library_ = running_c_library();
    baseline_file* file_ = nullptr;
    std::optional<event> decider_;  // under the name that the reading has for it
    bool shared_ = run_.cases_share_process || (other_cases_have_run != nullptr && other_cases_have_run());
    unsigned occurrence_ = 0;
    own_string recorded_;  // the counts, as count_in_profile gives them
    bool raises_entry_ =
        false;  // a count is above those of the earlier passes, so this one's profile is kept
    bool has_asked_profile_ = false;
    bool lacks_entry_ = false;
    bool has_other_conditions_ = false;
    bool regressed_ = false;
    bool improved_ = false;
};

#endif

inline void judge_baseline(const budget_data& asked, judgement& all) {
    const baseline_request& request = asked.stored;
    own_string mistake;
    if (!is_finite(request.tolerance) || request.tolerance < 0)
        mistake = "the tolerance must be finite and not negative";
    if (request.name.size() > baseline_format::longest_name)
        mistake = joined({"a name holds at most ", baseline_format::longest_name, " bytes"});
    if (!mistake.empty()) {
        own_string account =
            joined({"baseline ", baseline_format::in_quotes(request.name.substr(0, 100)), ": invalid"});
        wording::add_line(account, "cause", mistake);
        all.add_row({.baseline = &request, .result = outcome::invalid, .word = "invalid"}, account);
    } else if (all.applies(asked)) {
#if MISSMETER_DETAIL_LINUX
        const session::turn turn;
        baseline_check(turn.state, asked, all).run();
#else
        all.add(outcome::unmeasured, "unmeasured: baselines need Linux on x86-64 or arm64.");
#endif
    }
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
