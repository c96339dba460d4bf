#pragma once

#include <missmeter/detail/base/build.hpp>

// For a runner that gives each test case a process of its own. Those must end by exit or by leaving main.
namespace missmeter::detail {

// The parent calls this before it starts its children, which inherit a descriptor and a variable. From then
// on a baseline's name may be checked once among them all.
void begin_test_run();

// Whether a check of this run, in any of its processes, found a count out of its bounds.
[[nodiscard]] bool a_check_failed_in_test_run();

// If pruning was asked for, this prunes or says why not. Another run may follow.
void end_test_run(bool every_case_ran_and_passed);

// Forbids pruning in this process.
void note_filtered_run();

// Says that the cases cannot have a process each. Their counts then belong to a set-up of their own.
void note_shared_process();

}  // namespace missmeter::detail

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/budget.hpp>
#endif
