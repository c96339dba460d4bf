#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/run_self.hpp>
#include <missmeter/detail/check/test_run.hpp>
#include <missmeter/detail/isolation/isolation.hpp>
#include <missmeter/detail/isolation/junit_report.hpp>
#include <missmeter/detail/isolation/results.hpp>

#if MISSMETER_DETAIL_TRACES

#include <missmeter/detail/trace/edge.hpp>

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace missmeter::detail::isolation {

struct process_state {
    const char* assignment = nullptr;  // the value of the variable, if it was set
    bool assigned = false;
    bool settles_memory = false;
    int answers_on = -1;                // in a lister
    case_progress* progress = nullptr;  // in a case_runner, until its case has ended
};
inline constinit process_state this_process;

[[nodiscard]] inline bool has_baselines(program_settings program) noexcept {
    return program.has_baseline_file || !os::trusted_variable("MISSMETER_BASELINES").empty();
}

[[nodiscard]] inline const char* text_of(obstacle_kind obstacle) noexcept {
    switch (obstacle) {
        case obstacle_kind::one_report: return "they share a report";
        case obstacle_kind::no_child: return "the program could not be started again for one case";
        case obstacle_kind::debugger: return "a debugger is attached";
        case obstacle_kind::unmatched_filter: return "a filter matches none of them";
        case obstacle_kind::invalid_filter: return "a filter is invalid";
        case obstacle_kind::none: break;
    }
    return "";
}

// Without baselines, the suite then runs just as it would without missmeter_add_test.
inline void share_this_process(program_settings program, const suite& selected, obstacle_kind why) {
    if (selected.leaves_some_out) note_filtered_run();
    if (!has_baselines(program)) return;
    // The variable is set, though empty, after such a restart.
    if (why == obstacle_kind::one_report && this_process.assignment == nullptr)
        child_launcher(program.tunables, {}).restart();
    this_process.settles_memory = true;
    note_shared_process();
    os::print(stderr, {"missmeter: the test cases run in one process, because ", text_of(why),
                       ". Their counts cannot be compared with those of a process each.\n"});
}

// Returns false if there is to be no other round. It adds nothing if the very first child does not reach its
// case.
[[nodiscard]] inline bool run_round(program_settings program, const suite& selected, results& all,
                                    junit_report& junit) {
    const child_launcher launcher(program.tunables, selected.variables_to_drop);
    for (const test_case& each : selected.cases) {
        const child_report child = launcher.run(each.key, each.arguments);
        if (!child.progress.begun && all.cases() == 0) return false;
        junit.take(each.name, all.add(each.name, child));
        if (selected.stop_after > 0 && all.failures() >= selected.stop_after) return false;
    }
    return true;
}

MISSMETER_DETAIL_INLINE bool note_assignment() noexcept {
    this_process.assignment = std::getenv(assignment_variable);
    // A case may start this program too.
    return ::unsetenv(assignment_variable) == 0;
}

MISSMETER_DETAIL_INLINE assignment take_assignment() {
    if (std::exchange(this_process.assigned, true)) return {};
    const std::string value = this_process.assignment != nullptr ? this_process.assignment : "";
    if (value.empty()) return {role::leader};
    os::die_with_parent();

    const int descriptor = std::atoi(value.c_str());
    std::string key = value.substr(value.find(' ') + 1);
    if (key.empty()) {
        this_process.answers_on = descriptor;
        return {role::lister};
    }
    this_process.progress =
        static_cast<case_progress*>(os::map_inherited_file(descriptor, sizeof(case_progress)));
    if (this_process.progress == nullptr) give_up();
    this_process.settles_memory = true;
    return {role::case_runner, std::move(key)};
}

MISSMETER_DETAIL_INLINE std::vector<std::string> option_values(
    std::initializer_list<std::string_view> names) {
    const std::vector<std::string> command = os::own_command();
    std::vector<std::string> values;
    for (std::size_t i = 1; i < command.size(); ++i) {
        const std::size_t end = command[i].find_first_of("=:");
        if (std::find(names.begin(), names.end(), command[i].substr(0, end)) == names.end()) continue;
        if (end != std::string::npos) {
            values.push_back(command[i].substr(end + 1));
        } else if (i + 1 < command.size()) {
            values.push_back(command[i + 1]);
        }
    }
    return values;
}

MISSMETER_DETAIL_INLINE std::optional<std::vector<std::string>> ask_lister(program_settings program) {
    child_report child = child_launcher(program.tunables, {}).run("", {});
    if (child.ending.status != 0 || child.words.empty()) return std::nullopt;
    return std::move(child.words);
}

MISSMETER_DETAIL_INLINE void lead(program_settings program, const suite& selected) {
    // Breakpoints would not be hit in a child.
    if (os::is_being_debugged()) return share_this_process(program, selected, obstacle_kind::debugger);
    const bool gathers = has_baselines(program) && selected.obstacle == obstacle_kind::one_report &&
                         !selected.junit_file.empty() && !os::is_stream(own_string(selected.junit_file));
    if (selected.obstacle != obstacle_kind::none && !gathers)
        return share_this_process(program, selected, selected.obstacle);
    // Only baselines are worth splitting a report of regions for.
    if (report_for_each_process() && !has_baselines(program))
        return share_this_process(program, selected, obstacle_kind::one_report);
    if (selected.cases.empty() || selected.repeats == 0) return note_filtered_run();

    results all(selected.status_of_skip);
    junit_report junit(gathers ? selected.junit_file : "");
    bool a_check_failed = false;
    bool goes_on = true;
    for (int left = selected.repeats; goes_on && left != 0; left -= left > 0 ? 1 : 0) {
        begin_test_run();
        goes_on = run_round(program, selected, all, junit);
        a_check_failed = a_check_failed || a_check_failed_in_test_run();
        end_test_run(goes_on && all.all_passed() && !selected.leaves_some_out);
    }
    if (all.cases() == 0) return share_this_process(program, selected, obstacle_kind::no_child);
    os::print(stdout, {all.closing_line()});
    if (const own_string fault = junit.finish(); !fault.empty()) {
        os::print(stderr, {"missmeter: ", fault, ".\n"});
        std::exit(1);
    }

    if (!all.any_failed() || a_check_failed || has_baselines(program)) std::exit(all.exit_status());
    os::print(stdout, {"missmeter: a case failed on its own, and may depend on another. "
                       "Running them all again, in one process.\n"});
    share_this_process(program, selected, obstacle_kind::none);
}

MISSMETER_DETAIL_INLINE void answer_leader(const std::vector<std::string>& words) {
    std::string text;
    for (const std::string& each : words) text.append(each.c_str(), each.size() + 1);
    std::_Exit(os::write_all(this_process.answers_on, text) == 0 ? 0 : 1);
}

MISSMETER_DETAIL_INLINE void give_up() noexcept { std::_Exit(1); }

MISSMETER_DETAIL_INLINE void settle_memory() noexcept {
    if (!this_process.settles_memory || os::linked_sanitizer() != nullptr) return;
    sim::address_layout& marks = sim::the_process().marks;
    // A case that calls one more function of a shared library moves the slots of all the others.
    marks.uncounted_slots = os::program_offset_table();
    os::start_fresh_heap(marks.heap);
}

MISSMETER_DETAIL_INLINE void begin_case() noexcept {
    if (this_process.progress != nullptr) this_process.progress->begun = true;
    settle_memory();
}

MISSMETER_DETAIL_INLINE void end_case(case_result result) noexcept {
    if (case_progress* const progress = std::exchange(this_process.progress, nullptr))
        *progress = {progress->begun, true, result.skipped, result.failures};
}

}  // namespace missmeter::detail::isolation

#endif
