#pragma once

#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/output.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace missmeter::detail::isolation {

// Each child writes a JUnit report of its one case to the user's file. This gathers them into one. Every
// framework puts its suites in a <testsuites> element, and a suite's name may occur any number of times.
class junit_report {
  public:
    // With no path, it does nothing.
    explicit junit_report(std::string_view path) : path_(path) {
        if (!path_.empty()) empty_file();
    }

    // Takes what the last child wrote. `mishap` is empty unless that child failed.
    void take(std::string_view name, std::string_view mishap) {
        if (path_.empty()) return;
        own_string text;
        const std::string_view suites = os::read_whole(path_, SIZE_MAX, text) == 0 ? suites_in(text) : "";
        suites_ += suites;
        // After a crash or a call of exit, the framework has reported nothing.
        if (!mishap.empty() && suites.find("<failure") == suites.npos && suites.find("<error") == suites.npos)
            append(suites_,
                   {R"(<testsuite name="missmeter" tests="1" errors="1"><testcase name=")", attribute(name),
                    R"("><error message=")", attribute(mishap), "\"/></testcase></testsuite>\n"});
        empty_file();
    }

    // Writes the whole report. Returns what went wrong, or nothing.
    [[nodiscard]] own_string finish() const {
        if (path_.empty()) return {};
        const own_string text =
            joined({"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>", suites_, "</testsuites>\n"});
        return file_fault("write", path_, os::write_file(path_.c_str(), text));
    }

  private:
    static std::string_view suites_in(std::string_view report) noexcept {
        const std::size_t start = report.find('>', report.find("<testsuites"));
        const std::size_t end = report.rfind("</testsuites>");
        return end != report.npos && start < end ? report.substr(start + 1, end - start - 1) : "";
    }

    static own_string attribute(std::string_view text) {
        own_string out;
        for (const char& each : escaped(text)) {
            const bool is_markup = each == '&' || each == '<' || each == '"';
            out +=
                is_markup ? joined({"&#", decimal(static_cast<unsigned>(each)), ";"}) : own_string(1, each);
        }
        return out;
    }

    // An earlier report must not pass for the next child's.
    void empty_file() noexcept { static_cast<void>(os::write_file(path_.c_str(), "")); }

    own_string path_;
    own_string suites_;
};

}  // namespace missmeter::detail::isolation

#endif
