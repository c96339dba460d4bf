#pragma once

// What the adapters for test frameworks share.
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <atomic>
#include <cstdio>

namespace missmeter::detail {

inline std::atomic<bool> a_check_skipped{false};

template <int Status>
bool exit_as_skipped_instead_of() noexcept {
    return os::replace_exit_status<Status, skip_exit_status>(
        "missmeter: SKIPPED: nothing failed, but a budget was not measured (exit status 77)\n");
}

struct assertion {
    enum class action : std::uint8_t { pass, skip, fail };
    action to_take;
    std::string message;  // empty for a pass with nothing to remark
};

// Every framework exits with 0 after some skips, which CTest would show as a pass. So a check skips only once
// the process is sure to exit with the status of a skip.
inline assertion assertion_for(const char* file, int line, const char* source_text, const verdict& found) {
    if (found.passed()) {
        const std::string_view remarks = data_of(found).remarks.view();
        if (!data_of(found).simulated) return {assertion::action::pass, std::string(remarks)};
        // A framework would allocate for the message, and so move the data of the next measurement.
        if (!remarks.empty()) os::print(stdout, {file, ":", decimal(line), ": ", remarks, "\n"});
        return {assertion::action::pass, {}};
    }
    const std::string message = std::string(source_text) + "\n" + found.text();
    if (!found.skipped()) return {assertion::action::fail, message};
    if (exit_as_skipped_instead_of<0>()) {
        a_check_skipped = true;
        return {assertion::action::skip, "skipped: " + message};
    }
    return {assertion::action::fail, message + "\nIt fails after all: a skip needs glibc's on_exit."};
}

}  // namespace missmeter::detail

// The on_ arguments are macros that report a message through the framework. They expand where the user
// wrote the check, so that the framework sees that file and line.
#define MISSMETER_DETAIL_ASSERT(source_text, on_pass, on_skip, on_fail, ...)                      \
    do {                                                                                          \
        const auto missmeter_assertion = ::missmeter::detail::assertion_for(                      \
            __FILE__, __LINE__, source_text, ::missmeter::check(__VA_ARGS__));                    \
        if (missmeter_assertion.to_take == ::missmeter::detail::assertion::action::pass) {        \
            on_pass(missmeter_assertion.message);                                                 \
        } else if (missmeter_assertion.to_take == ::missmeter::detail::assertion::action::skip) { \
            on_skip(missmeter_assertion.message);                                                 \
        } else {                                                                                  \
            on_fail(missmeter_assertion.message);                                                 \
        }                                                                                         \
    } while (false)
