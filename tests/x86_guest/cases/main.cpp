// The main() of the guest's doctest programs. The library remembers what it learns about a machine, so each
// case gets a process of its own. A boot for each would take too long.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <support/skip.hpp>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

void support::note_skip(std::string_view reason) { FAIL_CHECK("nothing may skip in the guest: ", reason); }

namespace {

std::vector<std::string> selected_cases(int argc, char** argv) {
    std::stringstream listing;
    doctest::Context context{argc, argv};
    const char* const query = "--list-test-cases";
    context.applyCommandLine(1, &query);
    context.setCout(&listing);
    context.run();

    // The names lie between two rules.
    std::vector<std::string> names;
    int rules = 0;
    for (std::string line; std::getline(listing, line);) {
        if (line.starts_with("====")) {
            ++rules;
        } else if (rules == 1) {
            names.push_back(line);
        }
    }
    return names;
}

[[noreturn]] void run_case(int number, int argc, char** argv) {
    doctest::Context context{argc, argv};
    context.setOption("first", number);
    context.setOption("last", number);
    context.setOption("minimal", true);
    // Output would wake the process that relays it, whose work would then be in the totals.
    std::stringstream report;
    context.setCout(&report);
    const int status = context.run();
    std::cout << report.str() << std::flush;
    std::_Exit(status);
}

}  // namespace

int main(int argc, char** argv) {
    int number = 0;
    int failed = 0;
    for (const std::string& name : selected_cases(argc, argv)) {
        ++number;
        usleep(200'000);  // for the relay to finish; idle time costs the host nothing
        const pid_t child = fork();
        if (child == 0) run_case(number, argc, argv);
        int status = -1;
        if (child > 0) waitpid(child, &status, 0);
        if (status != 0) ++failed;
        std::cout << (status == 0 ? "ok     " : "FAILED ") << name;
        if (WIFSIGNALED(status)) std::cout << " (signal " << WTERMSIG(status) << ')';
        std::cout << std::endl;
    }
    if (number == 0) std::cout << "no test case ran\n";
    return number == 0 || failed != 0 ? 1 : 0;
}
