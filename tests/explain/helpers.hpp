#pragma once

#include <core/helpers.hpp>
#include <missmeter/explain.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/programs.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace explain_test {

using core_test::cause_of;
using core_test::mentions;

// Takes any callable, so that mm::explain is compiled once for all the tests.
[[gnu::noinline]] inline mm::explanation explained(const mm::explain_options& options,
                                                   const mm::detail::step& region) {
    return mm::explain(options, region);
}

// For a test to fill in by hand.
inline mm::detail::region_profile profile_without_sites(const mm::explain_options& options) {
    const mm::explanation nothing = explained(options, [] {});
    mm::detail::region_profile profile = mm::detail::data_of(nothing).profile;
    profile.caveats.clear();
    return profile;
}

inline std::string printed(const mm::explanation& shown) {
    std::ostringstream out;
    out << shown;
    return out.str();
}

inline const mm::hotspot& named(const std::vector<mm::hotspot>& spots, const std::string& name) {
    std::size_t index = 0;
    while (index < spots.size() && spots[index].name() != name) ++index;
    INFO("no hotspot is named ", name);
    return spots.at(index);
}

inline std::uint64_t samples_in(const std::vector<mm::hotspot>& spots) {
    std::uint64_t sum = 0;
    for (const mm::hotspot& each : spots) sum += each.samples().value();
    return sum;
}

// The sum of the folded stacks that hold this text.
inline std::uint64_t weight_in(const std::string& folded, const char* frames) {
    std::uint64_t sum = 0;
    std::istringstream lines(folded);
    for (std::string line; std::getline(lines, line);) {
        if (!line.empty() && mentions(line, frames)) sum += std::stoull(line.substr(line.rfind(' ')));
    }
    return sum;
}

inline std::string with_single_spaces(std::string text) {
    text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
               text.end());
    return text;
}

// A folder that lasts as long as a test.
class scratch_folder {
  public:
    scratch_folder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder() {
        for (const std::string& each : files_) unlink(each.c_str());
        rmdir(path_.c_str());
    }

    [[nodiscard]] const std::string& path() const { return path_; }
    std::string file(const std::string& name) { return files_.emplace_back(path_ + '/' + name); }
    std::string file(const std::string& name, const std::string& content) {
        std::ofstream(file(name)) << content;
        return files_.back();
    }

  private:
    std::string path_ = "/tmp/missmeter; $(a b) XXXXXX";
    std::vector<std::string> files_;
};

// What callgrind_annotate makes of an explanation, without the commas in its numbers. Empty if it is missing.
inline std::string annotated(const mm::explanation& shown, const char* events, bool inclusive = false) {
    const std::string tool = mm::detail::os::find_program("callgrind_annotate");
    if (tool.empty()) return {};
    scratch_folder folder;
    // Its warnings, such as for a line that it cannot parse, go to the standard error.
    std::string text = mm::detail::os::output_of(
                           {"/bin/sh", "-c", R"(cd /usr && "$0" "$@" 2>&1)", tool, "--threshold=100",
                            "--show-percs=no", inclusive ? "--inclusive=yes" : "--inclusive=no",
                            std::string("--show=") + events, folder.file("out", mm::to_callgrind(shown))},
                           "")
                           .value();
    std::erase(text, ',');
    CHECK_FALSE(mentions(text, "WARNING"));
    return text;
}

}  // namespace explain_test

#define NEEDS_SYMBOLIZER() \
    if (mm::detail::os::find_program("addr2line").empty()) MISSMETER_SKIP("addr2line is not installed")
