#pragma once

#include <cstdlib>
#include <string>

namespace missmeter::detail {

// What the environment asks of every check.
struct budget_switches {
    bool skip_unmeasured = false;
    bool never_skip = false;
    bool report_slack = false;
    std::string mistake{};  // names a variable that is neither on nor off

    [[nodiscard]] static budget_switches from_environment() {
        budget_switches set;
        set.skip_unmeasured = set.read("MISSMETER_SKIP_UNMEASURED");
        set.never_skip = set.read("MISSMETER_NEVER_SKIP");
        set.report_slack = set.read("MISSMETER_REPORT_SLACK");
        return set;
    }

  private:
    bool read(const char* variable) {
        std::string word;
        for (const char* at = std::getenv(variable); at != nullptr && *at != '\0'; ++at) {
            if (static_cast<unsigned char>(*at) <= ' ') continue;
            word.push_back(*at >= 'A' && *at <= 'Z' ? static_cast<char>(*at - 'A' + 'a') : *at);
        }
        if (word == "1" || word == "on" || word == "yes" || word == "true") return true;
        if (!word.empty() && word != "0" && word != "off" && word != "no" && word != "false") {
            mistake = std::string(variable) + " must be 1, on, yes or true, or else 0, off, no or false.";
        }
        return false;
    }
};

}  // namespace missmeter::detail
