#pragma once

#include <doctest/doctest.h>

#include <budget/readings.hpp>
#include <budget/variable.hpp>
#include <missmeter/budget.hpp>
#include <missmeter/detail/check/test_run.hpp>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#define CHECK_SAYS(text, part) CHECK_MESSAGE((text).find(part) != std::string::npos, (text))
#define CHECK_LACKS(text, part) CHECK_MESSAGE((text).find(part) == std::string::npos, (text))

namespace mm = missmeter;

inline mm::reading modelled(std::uint64_t l1d) { return readings::of(l1d, readings::on_model); }

inline std::string text_in(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

inline void put(const std::string& path, std::string_view text) {
    // A new inode, as an editor or git would give, since the clock may not have moved.
    std::ofstream(path + ".new") << text;
    std::filesystem::rename(path + ".new", path);
}

inline std::string replaced(std::string text, std::string_view old, std::string_view with) {
    REQUIRE(text.find(old) != std::string::npos);
    for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
        text.replace(at, old.size(), with);
    return text;
}

// A folder with a baseline file. Each check here is a test run of its own, so that names can be used again.
struct scratch {
    std::string folder = make_folder();
    std::string file = folder + "/baselines.txt";
    variable chosen{"MISSMETER_BASELINES", file.c_str()};

    scratch() = default;
    scratch(const scratch&) = delete;
    ~scratch() {
        mm::detail::end_test_run(false);
        std::filesystem::remove_all(folder);
    }

    static mm::verdict check(const mm::reading& result, const mm::budget& budget = mm::within_baseline("a")) {
        mm::detail::begin_test_run();
        return mm::check(result, budget);
    }
    static mm::verdict record(const mm::reading& result,
                              const mm::budget& budget = mm::within_baseline("a")) {
        const variable recording("MISSMETER_UPDATE_BASELINES", "1");
        return check(result, budget);
    }

  private:
    static std::string make_folder() {
        std::string path = std::filesystem::temp_directory_path() / "missmeter-XXXXXX";
        REQUIRE(::mkdtemp(path.data()) != nullptr);
        return path;
    }
};
