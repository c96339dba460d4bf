#pragma once

// Checks against stored counts: the key of a count, the rules, and recording.
#include <missmeter/detail/check/baseline_file.hpp>
#include <missmeter/detail/check/test_run.hpp>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

#if MISSMETER_DETAIL_LINUX

// The one that the program runs with, which need not be the one that it was built with.
inline own_string running_c_library() {
#ifdef __GLIBC__
    return joined({"glibc ", ::gnu_get_libc_version()});
#else
    return {};
#endif
}

// "+31 (+3.1%)"
inline own_string change_from(std::uint64_t before, std::uint64_t now) {
    if (now == before) return "none";
    const own_string text = now > before ? joined({"+", now - before}) : joined({"-", before - now});
    const double ratio = static_cast<double>(now) / static_cast<double>(std::max<std::uint64_t>(before, 1));
    return joined({text, text_if(before != 0, {" (", wording::signed_percent(100 * (ratio - 1)), ")"})});
}

inline own_string shell_word(std::string_view text) {
    bool is_plain = !text.empty();
    for (const char each : text)
        is_plain =
            is_plain && (is_letter_or_digit(each) || std::string_view("+,-./:_=").find(each) != text.npos);
    return is_plain ? joined({text}) : joined({"'", replaced(escaped(text), "'", "'\\''"), "'"});
}

// missmeter-compare sets this in both of its runs: the names whose rise is accepted, each between newlines.
inline std::string_view accepted_names() noexcept { return value_of("MISSMETER_DETAIL_ACCEPTED"); }
inline bool compares_commits() noexcept { return !accepted_names().empty(); }

// Empty if there is none. missmeter-compare names a folder, as tests with files of their own may share names.
inline own_string baseline_path(const call_site& site, session& state) {
    const std::string_view chosen = value_of("MISSMETER_BASELINES");
    if (compares_commits()) return joined({chosen, "/", id_of(state.test_at(site)), ".txt"});
    return os::absolute(chosen.empty() ? site.baselines : chosen);
}

inline constexpr std::string_view after_iterations = " warm iterations";

// The fewest that the name has in any entry, or 0.
inline std::uint64_t iterations_in(const baseline_file& file, std::string_view name) {
    std::uint64_t fewest = 0;
    for (const auto& each :
         file.entries.starting_with(joined({in_quotes(name), baseline_entry::separator}))) {
        const std::string_view region = baseline_entry(each.first).fields[baseline_entry::region];
        const auto found = whole_number_in(region.substr(0, region.find(after_iterations)));
        if (found && (fewest == 0 || *found < fewest)) fewest = *found;
    }
    return fewest;
}

// Holds each count of a reading to one named baseline, or records it.
class baseline_check {
  public:
    baseline_check(session& state, const budget_data& asked, judgement& all)
        : state_(state), asked_(asked.stored), all_(all), accepts_narrowed_(asked.accepts_narrowed) {}

    void run() {
        if (const own_string fault = prepare(); !fault.empty()) {
            refuse(new_row({}), outcome::invalid, fault);
            conclude();
            if (path_.empty()) advise("Or record into a file with: ");
            return;
        }
        for (const count& measured : all_.measured) check(measured);
        if (raises_entry_ && has_profiles()) keep_profile();
        // The events that did not fit in the reading, or the reason why it has none.
        if (!asked_.decided_by && !data_.lists_all_events()) check(count{{.missing = *data_.unlisted}});
        if (asked_.decided_by && index_of_decider() == all_.measured.size())
            check(all_.measured[*asked_.decided_by]);

        if (compares_commits()) {
            all_.note(text_if(lacks_entry_ || regressed_,
                              {"If the change is meant, add this line to the message of a commit:\n",
                               "Missmeter-Accept: ", name_}));
        } else if (lacks_entry_) {
            advise("Record the baseline with: ");
            if (has_other_conditions_ && !all_.skipped())
                all_.note("Or skip what is not comparable, with MISSMETER_SKIP_NOT_COMPARABLE=1.");
        } else if (regressed_) {
            advise("If the change is meant, record it with: ");
        } else if (improved_) {
            advise("The baseline can be lowered: ", true);
        }
    }

  private:
    using entry = baseline_entry;

    // Returns why the check cannot be made, or nothing.
    own_string prepare() {
        if (all_.engine == engine_kind::none) return {};
        if (path_.empty())
            return "there is no baseline file. Give missmeter_add_test BASELINES <file>, or set "
                   "MISSMETER_BASELINES.";

        const own_string identity = joined({session::checked, all_.engine_name(), " ", name_, path_});
        const own_string place = joined({all_.site.file, ":", all_.site.line});
        const auto& [first_place, times] = state_.log.add(identity, place);
        occurrence_ = times - 1;
        if (state_.log.error != 0)
            return joined(
                {file_fault("use", "the log that this test's processes share", state_.log.error), "."});
        // Subcases, loops and repeats come by one check again.
        if (first_place != place) {
            return joined({"two checks have this name. The first is at ", escaped(first_place),
                           ".\nGive each check a name of its own."});
        }
        baseline_store& store = baseline_store::only();
        if (claims* const of_tests = all_.switches.record ? store.claims_of_tests(state_) : nullptr) {
            const own_string& first_test = of_tests->add(joined({state_.parent, identity}), test_).text;
            if (first_test != test_) {
                return joined({"two checks have this name. The other is in the test ", escaped(first_test),
                               ".\nGive each check a name of its own, or each test a file of its own."});
            }
        }
        file_ = &store.file_at(state_, path_);
        hand_over({});
        const own_string& fault = file_->refresh();
        state_.baseline_entries = file_->entries.size();
        return text_if(!fault.empty(), {fault, "."});
    }

    // The name, and all that a stored count depends on.
    own_string key_of(const count& measured, bool cases_share_process) const {
        // The core is in the key of no other count, whatever is counted beside it.
        source from = data_.from;
        from.uses_core = from.uses_core && uses_core(measured.event());
        const char* const warmth = data_.run.runs == 0              ? "group"
                                   : data_.run.start == start::cold ? "cold"
                                                                    : "warm";
        const own_string region =
            joined({asked_.iterations != 0 ? joined({asked_.iterations, after_iterations}) : warmth, ", ",
                    from.covers == this_thread ? "one thread" : threads_covered_by(from),
                    cases_share_process ? ", all cases in one process" : ""});
        // This leaves out the notes and errata of count::meaning(), whose wording may change.
        own_string meaning;
        for (const share& part : data_of(measured).shares) {
            if (part.defined != nullptr) add_item(meaning, " + ", part.defined->name);
        }
        // The privilege mode is part of the meaning, and so not of the event.
        append(meaning, {meaning.empty() ? "" : ", ", describe(data_of(measured).mode),
                         measured.narrowed() ? ", narrowed" : "",
                         measured.caveats().has(caveat::cheaper_event) ? ", cheaper event" : ""});

        own_string key = joined({name_, entry::separator});
        const auto add = [&key](std::initializer_list<text_part> fields) {
            for (const text_part& each : fields) {
                const std::string_view field = trimmed(each.text());
                append(key, {field.empty() ? "unknown" : escaped(field, escaping::field), entry::separator});
            }
        };
        add({all_.engine_name(), all_.site.architecture, all_.site.compiler, all_.site.optimisation,
             cpus_or_geometry_of(from), region, name_without_mode(data_of(data_of(measured).counted)),
             meaning});
        return key;
    }

    // How far a count may move. A few misses are a large share of a tiny count, and are not worth a failure.
    std::uint64_t margin_of(std::uint64_t stored) const noexcept {
        if (asked_.tolerance == 0) return 0;
        // The last factor undoes rounding: 0.29 * 100 falls short of 29.
        const double share = std::min(static_cast<double>(stored) * asked_.tolerance * (1 + 1e-15), 1e19);
        return std::max<std::uint64_t>(static_cast<std::uint64_t>(share), all_.measured.simulated() ? 4 : 16);
    }

    void check(const count& measured) {
        judged_count& row = new_row(measured);
        const own_string doubt = doubt_about(measured, accepts_narrowed_);
        const bool can_look_up = !measured.absent() && file_ != nullptr;
        const own_string key = can_look_up ? key_of(measured, shared_) : "";
        const own_string* line = can_look_up ? file_->entries.first_with(key) : nullptr;
        if (can_look_up && line == nullptr && !all_.switches.record) line = held_however_cases_ran(measured);

        if (!can_look_up || (!doubt.empty() && (all_.switches.record || line == nullptr))) {
            const bool test_is_at_fault = misused(measured) || (file_ == nullptr && doubt.empty());
            const outcome result = test_is_at_fault ? outcome::misused : outcome::unmeasured;
            refuse(row, result, all_.repeats_cause(measured, result) ? "the same" : doubt);
            return conclude();
        }
        all_.last_cause = {};

        const std::uint64_t stored = line != nullptr ? entry(*line).stored()->median : 0;
        if (line != nullptr) row.reference = static_cast<double>(stored);
        if (all_.switches.record) {
            record(key, row);
            if (line != nullptr) row.add_line("change", {change_from(stored, seen(measured))});
        } else if (line != nullptr) {
            compare(entry(*line), doubt, row);
            if (row.result == outcome::failed && row.decides && has_profiles()) find_growth(stored, row);
        } else {
            explain_lack(key, row);
        }
        if (row.decides && row.result != outcome::passed && doubt.empty() && is_accepted()) {
            row.set(outcome::passed, "accepted");
            row.remarkable = true;
        }
        if (row.decides && row.result != outcome::passed && line == nullptr) lacks_entry_ = true;
        if (row.decides && row.result == outcome::failed) regressed_ = true;
        conclude();
    }

    // A filter can decide whether cases share a process. An entry that differs only in that condition can
    // pass a count. It cannot fail one, as the sharing may be the cause.
    const own_string* held_however_cases_ran(const count& measured) const {
        if (other_cases_have_run == nullptr) return nullptr;
        const own_string* const line = file_->entries.first_with(key_of(measured, !shared_));
        if (line == nullptr) return nullptr;
        const std::uint64_t stored = entry(*line).stored()->median;
        return seen(measured) <= stored + margin_of(stored) ? line : nullptr;
    }

    // `doubt` says why the count may be too low, and so can prove only a regression.
    void compare(const entry& line, const own_string& doubt, judged_count& row) {
        const count& measured = row.measured;
        const auto [stored, min, max] = *line.stored();
        const std::uint64_t now = seen(measured), margin = margin_of(stored);
        const std::uint64_t allowance =
            std::max(margin, measured.simulated() || max < stored ? 0 : max - stored);
        const std::uint64_t rise = now - std::min(now, stored), fall = stored - std::min(now, stored);

        row.add_line("baseline", {stored, text_if(!measured.simulated() && min != max,
                                                  {", of runs from ", min, " to ", max})});
        row.add_line("measured", {wording::amount_of(measured)});
        if (doubt.empty() || rise != 0) row.add_line("change", {change_from(stored, now)});
        row.add_line("spread", {wording::spread_of(measured)});

        if (rise > allowance && !row.decides) {
            row.set(outcome::failed, "rose");
            row.remarkable = true;
            row.add_line("decided", {"by ", name_with_mode(*asked_.decided_by)});
        } else if (rise > allowance) {
            row.set(outcome::failed, "regressed");
            row.add_line("allowed", {stored + allowance, ", at a tolerance of ",
                                     wording::figure(100 * asked_.tolerance), "%"});
            row.add_line("event", {description_of(measured)});
            row.add_line("caveat", {doubt});
            if (!line.c_library().empty() && line.c_library() != c_library_) {
                row.add_line("C library", {"recorded with ", escaped(line.c_library()), "; now ",
                                           c_library_.empty() ? "another" : c_library_,
                                           ", whose routines may count differently"});
            }
            if (shared_) row.add_line("note", {"all cases in one process, so another may have moved this"});
        } else if (!doubt.empty()) {
            refuse(row, outcome::unmeasured, doubt);
        } else if (!row.decides) {
            row.word = fall > margin ? "fell" : "steady";
        } else if (rise > margin) {
            row.remarkable = true;
            row.add_line("noise", {"this is beyond the tolerance, but within the recorded runs"});
        } else if (fall > margin && now < min) {
            improved_ = row.remarkable = true;
            row.word = "improved";
        }
    }

    void record(const own_string& key, judged_count& row) {
        const count& measured = row.measured;
        const std::uint64_t now = seen(measured);
        entry::counts all{now, now, now};
        if (!measured.simulated()) all = {now, seen(measured.min()), seen(measured.max())};
        // Each pass will be held to this entry, so it takes the highest.
        const own_string passes = joined({session::counted, path_, "\n", key});
        const bool is_new = state_.log.add(joined({passes, now})).number == 1;
        for (const auto& each : state_.log.all().starting_with(passes)) {
            const std::uint64_t pass = whole_number_in(each.first.c_str() + passes.size()).value_or(now);
            all = {std::max(all.median, pass), std::min(all.min, pass), std::max(all.max, pass)};
        }
        row.remarkable = measured.simulated() && all.max - all.min > margin_of(all.max);
        if (row.remarkable)
            row.add_line("passes", {"they differ, and only the highest is held: ", all.median});
        raises_entry_ = raises_entry_ || (is_new && now == all.median);

        const own_string line = joined(
            {key, all.median, entry::separator, all.min, "..", all.max, entry::separator, in_quotes(test_),
             text_if(!c_library_.empty(), {entry::before_c_library, c_library_}), entry::separator, "end"});
        file_->record(line);
        hand_over(line);
        if (all_.switches.prune)
            state_.log.add(joined({session::pruned, path_, "\n", entry(line).recorder()}));
        recorded_ += count_in_profile(row, now);
        row.word = "recorded";
        row.add_line("measured", {wording::amount_of(measured)});
    }

    void hand_over(std::string_view line) {
        if (state_.in_case_process) state_.log.post(joined({line, "\n", path_}));
    }

    // Shows the entry of the same name and event that differs in the fewest conditions, if there is one.
    void explain_lack(const own_string& key, judged_count& row) {
        constexpr const char* labels[entry::median] = {"name",     "engine",       "architecture",
                                                       "compiler", "optimisation", "CPU or geometry",
                                                       "region",   "event",        "event meaning"};
        const entry ours(key);
        own_string nearest;  // a line for each field that differs
        std::uint64_t stored = 0;
        unsigned fewest = entry::total;
        for (const auto& each : file_->entries.starting_with(ours.part(entry::name, entry::engine))) {
            const entry theirs(each.second.text);
            own_string text;
            unsigned unlike = 0;
            for (unsigned i = 0; i < entry::median; ++i) {
                if (theirs.fields[i] == ours.fields[i]) continue;
                ++unlike;
                add_paragraph(text, joined({labels[i], ": recorded with ", escaped(theirs.fields[i]),
                                            "; now ", ours.fields[i]}));
            }
            if (unlike >= fewest || theirs.fields[entry::event] != ours.fields[entry::event]) continue;
            fewest = unlike;
            nearest = text;
            stored = theirs.stored()->median;
        }
        // A file cannot hold every CPU that a test may meet, but the model is the same everywhere.
        row.set(all_.measured.simulated() ? outcome::misused : outcome::unmeasured,
                compares_commits() ? "new" : "no baseline");
        if (nearest.empty() && compares_commits()) row.decides = false;
        if (!nearest.empty()) {
            has_other_conditions_ = true;
            row.set(all_.switches.skip_not_comparable ? outcome::excused : row.result, "not comparable");
            row.reference = static_cast<double>(stored);
            row.add_line("stored", {stored});
        }
        row.add_line("measured", {wording::amount_of(row.measured)});
        row.add_line("differs", {nearest});
    }

    // A trailer may give the name as it is, or in the quotes of a baseline file.
    bool is_accepted() const {
        const auto has = [](std::string_view name) {
            return !name.empty() && accepted_names().find(joined({"\n", name, "\n"})) != name.npos;
        };
        return has(asked_.name) || has(name_);
    }

    bool has_profiles() const noexcept {
        return all_.switches.explain && asked_.profiles != nullptr && all_.measured.simulated();
    }

    // The profile keeps the counts that were recorded with it, so that a stale one is never used.
    static own_string count_in_profile(const judged_count& row, std::uint64_t value) {
        return joined({" ", row.event, "=", value, " "});
    }

    // The counts stand without it, so a failure is only told.
    void keep_profile() {
        const own_string profile = entry(key_of(*all_.measured.begin(), shared_)).profile_beside(path_);
        const own_string fault = asked_.profiles({all_.measured, profile, recorded_, nullptr});
        if (!fault.empty()) os::print(stderr, {"missmeter: no profile was kept for ", name_, ": ", fault});
    }

    // For the first regressed event that the profile has.
    void find_growth(std::uint64_t stored, judged_count& row) {
        if (has_asked_profile_) return;
        const own_string key = key_of(*all_.measured.begin(), shared_),
                         profile = entry(key).profile_beside(path_);
        // The page lies beside the summary, if that is a file.
        const own_string table = os::absolute(value_of("MISSMETER_SUMMARY"));
        const own_string page = text_if(!table.empty() && !os::is_stream(table),
                                        {table, ".pages/", entry(key).file_name(profile), ".html"});
        const event failed = row.measured.event();
        const own_string answer =
            asked_.profiles({all_.measured, profile, count_in_profile(row, stored), &failed, page});
        has_asked_profile_ = !answer.empty();
        std::string_view rest = answer;
        const std::string_view text = take_until(rest, '\0');
        if (rest.empty()) return os::print(stdout, {text.empty() ? "" : "missmeter: ", text});
        row.grew = text;
        if (os::exists(page)) row.page = page;
        if (all_.grown != nullptr) return;
        all_.grown = &row;
        if (const std::uint64_t line = whole_number_in(take_until(rest, '\0')).value_or(0)) {
            all_.blamed_line = line;
            all_.blamed_file = rest;
        }
    }

    // The reading may have the deciding event under another name.
    std::size_t index_of_decider() const { return data_.index_of(all_.measured[*asked_.decided_by].event()); }

    judged_count& new_row(const count& measured) {
        judged_count& row = all_.rows.emplace_back();
        row.measured = measured;
        row.baseline = &asked_;
        row.occurrence = occurrence_;
        const event counted = measured.event();
        if (data_of(counted).kind == event_kind::derived) return row;
        row.event = name_with_mode(counted);
        row.decides = !asked_.decided_by || data_.index_of(counted) == index_of_decider();
        return row;
    }

    static void refuse(judged_count& row, outcome result, std::string_view why) {
        row.set(result);
        row.add_line("cause", {why});
    }

    void conclude() {
        const judged_count& row = all_.rows.back();
        if (all_.switches.prune && row.result != outcome::passed)
            state_.log.add(session::a_baseline_was_left);
        all_.conclude(separated(", ", {joined({"baseline ", name_}), row.event}));
    }

    // Gives the command that runs this test again, as it was run now, and records.
    void advise(const char* lead, bool remarkable = false) {
        const call_site& site = all_.site;
        own_string text = joined({lead, "MISSMETER_UPDATE_BASELINES=1 "});
        if (path_.empty() || path_ != site.baselines)
            append(text, {"MISSMETER_BASELINES=", path_.empty() ? "baselines.txt" : shell_word(path_), " "});
        if (*site.test != '\0' && !baseline_store::path_of_claims().empty()) {
            const own_string pattern = joined({"^", site.test, ".", all_.engine_name(), "$"});
            append(text, {"ctest --test-dir ", shell_word(os::working_directory()), " -R ",
                          shell_word(replaced(replaced(pattern, ".", "\\."), "+", "\\+"))});
        } else {
            text += shell_word(os::program_path());
            const own_string arguments = os::program_arguments();
            for (std::string_view rest = arguments; !rest.empty();)
                append(text, {" ", shell_word(take_until(rest, '\0'))});
        }
        all_.note(text, remarkable);
    }

    session& state_;
    const baseline_request& asked_;
    judgement& all_;
    bool accepts_narrowed_;

    const reading_data& data_ = data_of(all_.measured);
    own_string name_ = in_quotes(asked_.name);
    std::string_view test_ = state_.test_at(all_.site);
    own_string path_ = baseline_path(all_.site, state_);
    own_string c_library_ = running_c_library();
    baseline_file* file_ = nullptr;
    bool shared_ = state_.cases_share_process || (other_cases_have_run != nullptr && other_cases_have_run());
    std::size_t occurrence_ = 0;
    own_string recorded_;        // the counts, as count_in_profile gives them
    bool raises_entry_ = false;  // a count is above those of the earlier passes, so this profile is kept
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
    if (request.name.size() > longest_baseline_name)
        mistake = joined({"a name holds at most ", longest_baseline_name, " bytes"});
    if (!mistake.empty()) {
        judged_count& row = all.rows.emplace_back();
        row.baseline = &request;
        row.set(outcome::invalid);
        row.add_line("cause", {mistake});
        all.conclude(joined({"baseline ", in_quotes(request.name.substr(0, 100))}));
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
