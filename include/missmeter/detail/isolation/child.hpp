#pragma once

#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/base/os/run_self.hpp>
#include <missmeter/detail/region/report_request.hpp>

#if MISSMETER_DETAIL_TRACES

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// How the leader starts a child, and hears from it.
namespace missmeter::detail::isolation {

// Its value is the descriptor of the shared file, a space, and the key of the case. A lister's key is empty.
inline constexpr const char* assignment_variable = "MISSMETER_DETAIL_CASE";

// The start of the shared file. An exit status alone would not show that the case ran, or ran to its end.
struct case_progress {
    bool begun = false;
    bool ended = false;
    bool skipped = false;
    int failures = 0;
};

struct child_report {
    os::child_ending ending;
    case_progress progress;
    std::vector<std::string> words;  // a lister's answer, which follows in the file
};

// Each child would overwrite the last one's report of its regions, if MISSMETER_REPORT names one file. This
// is then the value that puts the process id in the file's name.
[[nodiscard]] inline std::optional<std::string> report_for_each_process() {
    const std::string_view value = trimmed(os::trusted_variable("MISSMETER_REPORT"));
    const std::string_view path = parse_report_request(value).value_or(report_request{}).path;
    if (path.empty() || path.starts_with("/dev/") || path.find("%p") != std::string_view::npos)
        return std::nullopt;
    return std::string(value).insert(format_of_file(path) ? value.rfind('.') : value.size(), ".%p");
}

class child_launcher {
  public:
    child_launcher(std::string_view tunables, std::span<const std::string> variables_to_drop) {
        // The user's own tunables come last, and so win.
        const std::string_view own = os::trusted_variable("GLIBC_TUNABLES");
        std::string all(own.starts_with(tunables) ? own : tunables);
        if (!own.starts_with(tunables) && !own.empty()) all.append(":").append(own);
        inherits_settings_ = all == own && !os::trusted_variable("LD_BIND_NOW").empty();

        for (const std::string& name : variables_to_drop) drop(name);
        drop("GLIBC_TUNABLES");
        drop("LD_BIND_NOW");
        environment_.push_back("GLIBC_TUNABLES=" + all);
        // Without this, the first call of a function would pay for looking it up.
        environment_.emplace_back("LD_BIND_NOW=1");
    }

    [[nodiscard]] child_report run(const std::string& key, std::span<const std::string> arguments) const {
        const os::inherited_file shared(sizeof(case_progress));
        if (!shared || command_.empty()) return {};
        std::vector<std::string> command = command_;
        command.insert(command.end(), arguments.begin(), arguments.end());
        std::vector<std::string> environment = environment_;
        for (std::string& each : environment) {
            if (report_ && each.starts_with("MISSMETER_REPORT=")) each = "MISSMETER_REPORT=" + *report_;
        }
        environment.push_back(assignment_variable + ("=" + std::to_string(shared.descriptor())) + " " + key);

        child_report report{os::run_self(command, environment), {}, {}};
        const std::string bytes = shared.contents();
        if (bytes.size() < sizeof(case_progress)) return report;
        std::memcpy(&report.progress, bytes.data(), sizeof(case_progress));
        report.words = os::split_at_zeros(std::string_view(bytes).substr(sizeof(case_progress)));
        return report;
    }

    // Replaces this process with one that has a child's settings of glibc, unless it has them. Returns on
    // failure.
    void restart() const {
        if (inherits_settings_) return;
        std::vector<std::string> environment = environment_;
        environment.push_back(std::string(assignment_variable) + "=");
        if (!command_.empty()) os::replace_with_self(command_, environment);
    }

  private:
    void drop(const std::string& name) {
        std::erase_if(environment_, [&](const std::string& each) { return each.starts_with(name + "="); });
    }

    std::vector<std::string> command_ = os::own_command();
    std::vector<std::string> environment_ = os::own_environment();
    std::optional<std::string> report_ = report_for_each_process();
    bool inherits_settings_ = false;
};

}  // namespace missmeter::detail::isolation

#endif
