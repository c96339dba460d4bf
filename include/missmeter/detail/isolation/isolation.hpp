#pragma once

#include <missmeter/detail/base/build.hpp>

// missmeter_add_test defines MISSMETER_DETAIL_TUNABLES for its simulated program, as the GLIBC_TUNABLES that
// each test case is to run with.
#if MISSMETER_DETAIL_TRACES && defined(MISSMETER_DETAIL_TUNABLES)
#define MISSMETER_DETAIL_ISOLATES 1
#else
#define MISSMETER_DETAIL_ISOLATES 0
#endif

#if MISSMETER_DETAIL_TRACES

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Runs each test case in a process of its own, so that no count depends on the other cases. A listener for
// each framework calls this. The process that the user started is the leader: when its run starts, it runs
// the program again for each case, and exits. In such a child, the listener narrows the run to one case.
namespace missmeter::detail::isolation {

enum class role : std::uint8_t {
    leader,
    lister,       // a child that names the selected cases, where the framework hides them from the leader
    case_runner,  // a child that runs one case
    bystander     // the framework's later runs in any process, which are left as they are
};

struct assignment {
    role part = role::bystander;
    std::string key{};  // tells the listener of a case_runner which case to run
};

struct test_case {
    std::string name;
    std::string key;
    std::vector<std::string> arguments{};  // to add to the user's
};

// What missmeter_add_test said of the program. A compiled library is built without its macros.
struct program_settings {
    const char* tunables;
    bool has_baseline_file;
};

// Why the cases must share a process, if they must.
enum class obstacle_kind : std::uint8_t {
    none,
    one_report,
    no_child,
    debugger,
    unmatched_filter,
    invalid_filter
};

struct suite {
    std::vector<test_case> cases{};  // those selected, in order
    bool leaves_some_out = false;
    int repeats = 1;         // negative for no end
    int stop_after = 0;      // this many failures, or 0
    int status_of_skip = 0;  // how the framework exits when its only case was skipped
    std::vector<std::string> variables_to_drop{};
    obstacle_kind obstacle = obstacle_kind::none;
    std::string junit_file{};  // lifts the obstacle one_report, if that report is JUnit's and goes to a file
};

struct case_result {
    bool skipped = false;
    int failures = 0;
};

// This runs before main, which may change the environment. A child that missed its assignment would lead.
bool note_assignment() noexcept;

// A listener calls this once for each run of its framework.
[[nodiscard]] assignment take_assignment();

// The values of the options with these names, as in "-r xml" and "-r=xml".
[[nodiscard]] std::vector<std::string> option_values(std::initializer_list<std::string_view> names);

// The leader's. The first returns nothing if no child can be run. The second exits, unless the cases are to
// run in this process after all.
[[nodiscard]] std::optional<std::vector<std::string>> ask_lister(program_settings program);
void lead(program_settings program, const suite& selected);

// A child's. One that cannot narrow its run to the case gives up.
[[noreturn]] void answer_leader(const std::vector<std::string>& words);
[[noreturn]] void give_up() noexcept;

// For every process. A listener calls settle_memory before any of the user's code that a case depends on.
void settle_memory() noexcept;
void begin_case() noexcept;
void end_case(case_result result) noexcept;

}  // namespace missmeter::detail::isolation

#endif

#if MISSMETER_DETAIL_ISOLATES

namespace missmeter::detail::isolation {

#ifdef MISSMETER_DETAIL_BASELINES
inline constexpr program_settings this_program{MISSMETER_DETAIL_TUNABLES, true};
#else
inline constexpr program_settings this_program{MISSMETER_DETAIL_TUNABLES, false};
#endif

inline const bool assignment_noted = note_assignment();

}  // namespace missmeter::detail::isolation

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/isolation/isolation_impl.hpp>
#endif

#endif
