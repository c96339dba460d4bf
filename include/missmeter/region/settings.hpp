#pragma once

#include <missmeter/region/build.hpp>

#if MISSMETER_DETAIL_REGIONS

#include <missmeter/events.hpp>
#include <missmeter/os/surroundings.hpp>
#include <missmeter/region/report_request.hpp>
#include <missmeter/report/escape.hpp>

#include <cstddef>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace missmeter::detail {

// Whoever sets a variable has asked to hear of it.
inline void complain_of(const char* variable, std::string_view problem) {
    std::fprintf(stderr, "missmeter: %s: %s\n", variable, printable(problem, true).c_str());
}

// What the environment asks of regions. Modules with different standard libraries share it, so it is plain.
struct region_settings {
    event_list events = headline_events();
    bool bad_events = false;
    report_format format = report_format::none;
    report_sink sink = report_sink::standard_error;
    char directory[4097] = {};  // as it was then, if the path is relative
    char path[4096] = {};

    void read_environment() {
        read_events(without_blanks(os::trusted_variable("MISSMETER_EVENTS")));
        read_report(os::trusted_variable("MISSMETER_REPORT"));
    }

  private:
    void read_events(std::string_view text) {
        if (text.empty()) return;
        const parsed_events parsed = parse_events(text);
        bad_events = !parsed;
        events = bad_events ? event_list{} : parsed.events();
        if (bad_events)
            complain_of("MISSMETER_EVENTS", parsed.error() + "\n  Regions will count their calls only.");
    }

    void read_report(std::string_view text) {
        const std::optional<report_request> request = parse_report_request(text);
        if (!request || request->path.size() >= sizeof path) {
            const char* const problem = request ? "...' is too long for a path." : "' is not understood.";
            complain_of("MISSMETER_REPORT",
                        std::string(1, '\'')
                            .append(printable(text.substr(0, 80)))
                            .append(problem)
                            .append("\n  Give text, json or csv, then optionally :stdout, :stderr or :PATH."
                                    " The table will go to standard error."));
            format = report_format::text;
            return;
        }
        format = request->format;
        sink = request->sink;
        request->path.copy(path, sizeof path - 1);
        if (sink == report_sink::file && path[0] != '/')
            os::working_directory().copy(directory, sizeof directory - 1);
    }
};

}  // namespace missmeter::detail

#endif
