#pragma once

#include <missmeter/detail/base/build.hpp>

// What the checks need to hear from a runner that forks a process for each test case.
namespace missmeter::detail {

// The runner calls these three: before it forks, after each case, and last. Only a whole run may prune.
void begin_test_run();
void take_over_checks();
void end_test_run(bool every_case_ran_and_passed);

void note_case_process();
// Counts from a process that was meant for all cases belong to a set-up of their own.
void note_shared_process();
// This is set where the cases share a process only by circumstance.
inline bool (*other_cases_have_run)() = nullptr;

// Prints the fault, and makes the process exit with 1.
void fail_test_run(std::string_view fault);

}  // namespace missmeter::detail
