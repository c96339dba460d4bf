#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace events_test {

// docs/cpus.md must hold `text` between the two markers of this name. MISSMETER_UPDATE_DOCS=1 puts it there.
inline void check_generated(const std::string& name, const std::string& text) {
    std::ostringstream content;
    content << std::ifstream(CPUS_PAGE).rdbuf();
    std::string page = content.str();
    const std::string marker = "<!-- generated: " + name + " -->\n";
    REQUIRE(page.find(marker) != std::string::npos);
    const std::size_t start = page.find(marker) + marker.size();
    const std::size_t end = page.find("<!-- end -->", start);
    REQUIRE(end != std::string::npos);

    if (std::getenv("MISSMETER_UPDATE_DOCS") != nullptr) {
        std::ofstream(CPUS_PAGE) << page.replace(start, end - start, text);
        return;
    }
    const bool current = page.substr(start, end - start) == text;
    CHECK_MESSAGE(current, name,
                  " in docs/cpus.md is out of date: run this test with MISSMETER_UPDATE_DOCS=1");
}

}  // namespace events_test
