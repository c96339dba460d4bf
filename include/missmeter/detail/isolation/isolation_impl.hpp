#pragma once

#include <missmeter/detail/base/os/case_process.hpp>
#include <missmeter/detail/check/assertion.hpp>
#include <missmeter/detail/check/run_state.hpp>
#include <missmeter/detail/isolation/isolation.hpp>

#if MISSMETER_DETAIL_TRACES

#include <missmeter/detail/trace/edge.hpp>

#include <iostream>
#include <list>

namespace missmeter::detail::isolation {
MISSMETER_DETAIL_BEGIN_COLD

struct process_state {
    role part = role::runner;
    bool in_run = false;
    bool has_baselines = false;
    bool case_ended = false;
    std::optional<bool> forks;
    std::size_t jobs = 1;
    std::size_t cases_to_pass = 0;
    std::size_t times_settled = 0;         // for the present case
    std::list<os::case_process> children;  // for the present case and the next ones; in a child, itself alone
    text_map lasting_texts;
    std::optional<own_string> calls;  // not yet sent; absent in a process that sends none
    pthread_mutex_t calls_mutex{};
};

// It is never destroyed, as a child uses it last of all.
inline process_state& state() {
    static auto* const only = ::new (os::allocate_own(sizeof(process_state))) process_state;
    return *only;
}

inline void flush_output(std::FILE* only = nullptr) {
    std::cout.flush();
    std::fflush(only);
}

// Why the user needs the cases in the process that was started, or null.
inline const char* need_for_one_process() {
    constexpr const char* variable = "MISSMETER_ONE_PROCESS";
    const os::switch_state asked = os::read_switch(variable);
    if (asked == os::switch_state::mistaken) fail_test_run(joined({variable, " ", os::switch_rule}));
    if (asked == os::switch_state::on) return "MISSMETER_ONE_PROCESS is set";
    for (const char* rank : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK"}) {
        if (!value_of(rank).empty()) return "an MPI launcher started it";
    }
    if (os::is_being_debugged() || os::linked_sanitizer() != nullptr) return "it is being debugged";
    // Only baselines are worth splitting a report of regions for.
    return state().has_baselines || value_of("MISSMETER_REPORT").empty() ? nullptr : "they share a report";
}

MISSMETER_DETAIL_INLINE bool begin_run(const caller_build& program) {
    if (std::exchange(state().in_run, true)) return false;
    state().has_baselines = has_baseline_file(program);
    // Cases may share files, so they run side by side only on request.
    const std::string_view own = trimmed(value_of("MISSMETER_JOBS"));
    const auto jobs = whole_number_in(own.empty() ? value_of("CTEST_PARALLEL_LEVEL") : own).value_or(0);
    if (!own.empty() && jobs == 0) fail_test_run("MISSMETER_JOBS must be a whole number above 0");
    state().jobs = std::clamp<std::uint64_t>(jobs, 1, 256);
    begin_test_run();
    settle_memory();
    return true;
}

MISSMETER_DETAIL_INLINE bool forks_cases() {
    if (state().forks) return *state().forks;
    const char* why = need_for_one_process();
    if (why != nullptr) {
        note_shared_process();
    } else if (os::threads_prevent_fork()) {
        why = "it has started threads, which a forked process would lack";
        other_cases_have_run = [] { return true; };
    }
    if (why != nullptr && state().has_baselines)
        os::print(stderr, {"missmeter: the test cases run in one process, because ", why, ".\n"});
    return state().forks.emplace(why == nullptr);
}

inline int leave_case_process(int status) {
    send_calls(true);
    return state().case_ended ? 0 : status;
}

// Returns how it ended, if that was badly.
inline own_string remove_first_child() {
    own_string ending = state().children.front().wait();
    state().children.pop_front();
    return ending;
}

// A child greets the runner when it reaches its case. One that met the end of a repeat first is replaced.
inline void fork_children() {
    std::list<os::case_process>& all = state().children;
    const auto is_child_at = [&all](auto place) {
        state().cases_to_pass = static_cast<std::size_t>(std::distance(all.begin(), place));
        if (all.emplace(place)->is_this_process()) state().part = role::passing_through;
        return state().part != role::runner;
    };
    if (char greeting = 0; all.empty() || !all.front().receive(&greeting, 1)) {
        if (!all.empty()) remove_first_child();
        if (is_child_at(all.begin())) return;
        all.front().receive(&greeting, 1);
    }
    while (all.size() < state().jobs && !is_child_at(all.end())) continue;
}

MISSMETER_DETAIL_INLINE role enter_case() {
    process_state& now = state();
    flush_output();
    if (now.part == role::runner) fork_children();
    if (now.part != role::passing_through || now.cases_to_pass-- != 0) return now.part;

    now.children.remove_if([](const os::case_process& each) { return !each.is_this_process(); });
    now.children.front().send("!");
    now.calls.emplace();
    note_case_process();
    os::exit_without_parents_handlers<leave_case_process>();
    return now.part = role::running_case;
}

MISSMETER_DETAIL_INLINE std::string replay_case(std::string_view name) {
    const os::case_process& child = state().children.front();
    own_string calls;
    for (std::size_t size = 0; child.receive(&size, sizeof size);) {
        calls.resize(size);
        if (size == 0 || !child.receive(calls.data(), size)) break;
        for (std::string_view rest = calls; !rest.empty();)
            take_value<void (*)(std::string_view&)>(rest)(rest);
        flush_output();
        if (state().jobs == 1) child.send("!");
    }
    own_string mishap = remove_first_child();
    if (!std::exchange(state().case_ended, false) && mishap.empty()) mishap = "exited before its end";
    take_over_checks();
    if (mishap.empty()) return mishap;
    // This fails the run even if the case was allowed to fail, as it would have ended a single process.
    fail_test_run(joined({"the case \"", escaped(name), "\" ", mishap}));
    return joined({"the case ", mishap});
}

MISSMETER_DETAIL_INLINE void end_case() {
    state().times_settled = 0;
    if (state().part != role::running_case) return;
    if (a_check_skipped) call_in_runner([] { a_check_skipped = exit_as_skipped_instead_of<0>(); });
    call_in_runner([] { state().case_ended = true; });
    state().case_ended = true;
    std::exit(1);  // with 0, this process too would announce a skip
}

MISSMETER_DETAIL_INLINE void end_run(bool whole, std::initializer_list<std::string_view> options) {
    if (state().part != role::runner) std::_Exit(0);
    // After a run that stops early, the cases that have begun get to clean up.
    while (!state().children.empty()) remove_first_child();
    const own_string arguments = joined({'\0', os::program_arguments()});
    for (const std::string_view each : options) whole &= arguments.find(joined({'\0', each})) == each.npos;
    take_over_checks();
    end_test_run(whole);
    state().in_run = false;
}

MISSMETER_DETAIL_INLINE void settle_memory() noexcept {
    // Each time takes addresses for good, and a generator may enter a case a million times.
    if (os::linked_sanitizer() != nullptr || ++state().times_settled > 1000) return;
    sim::address_layout& marks = sim::the_process().marks;
    // A case that calls one more function of a shared library moves the slots of all the others.
    if (marks.uncounted_slots.end == 0) marks.uncounted_slots = os::program_offset_table();
    os::start_fresh_heap(marks.heap);
}

MISSMETER_DETAIL_INLINE const char* lasting_copy(std::string_view text) {
    return state().lasting_texts.add(text).data();
}

MISSMETER_DETAIL_END_COLD

// An assertion may stand in a region, which is not to count this. Returns whether the queue is full.
MISSMETER_DETAIL_EDGE inline bool add_to_queue(std::initializer_list<std::string_view> pieces) noexcept {
    [[maybe_unused]] const untraced bookkeeping;
    const os::mutex_lock lock(state().calls_mutex);
    if (!state().calls) return false;
    for (const std::string_view each : pieces) append(*state().calls, {piece_for(each.size()), each});
    return state().calls->size() > std::size_t{16} << 20U;
}

MISSMETER_DETAIL_INLINE void queue_call(std::initializer_list<std::string_view> pieces) noexcept {
    if (add_to_queue(pieces)) send_calls();
}

MISSMETER_DETAIL_INLINE void send_calls(bool no_more) noexcept {
    const os::errno_keeper errno_kept;
    flush_output(no_more ? nullptr : stdout);
    // A process that the case has forked reports nothing, as in a plain run.
    if (!state().calls || !state().children.front().is_this_process()) return;
    const os::case_process& self = state().children.front();
    const os::mutex_lock lock(state().calls_mutex);
    const own_string calls = std::exchange(*state().calls, {});
    if (!calls.empty()) self.send(joined({piece_for(calls.size()), calls}));
    if (char answer = 0; !calls.empty() && state().jobs == 1) self.receive(&answer, 1);
    // A process that the case has left running may keep the socket open, so a size of 0 marks the end.
    if (no_more) self.send(piece_for(std::size_t{0}));
    if (no_more) state().calls.reset();
}

}  // namespace missmeter::detail::isolation

#endif
