#pragma once

#include <missmeter/events.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

// What the environment asks of regions.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

namespace reasons {
inline constexpr reason bad_events_variable{"bad_events_variable", "MISSMETER_EVENTS is not a list of events",
                                            "Correct it as the message on standard error says, or unset it."};
}

// Whoever sets a variable has asked to hear of it. The text must be printable.
inline void complain_of(const char* variable, std::string_view problem) noexcept {
    os::print(stderr, {"missmeter: ", variable, ": ", problem, "\n"});
}

enum class report_format : std::uint8_t { none, text, json, csv };

// Whether `typed` is `word`, which is in lower case, in any case and between any spaces.
inline bool is_word(std::string_view typed, std::string_view word) noexcept {
    typed = trimmed(typed);
    return std::equal(typed.begin(), typed.end(), word.begin(), word.end(),
                      [](char a, char b) { return (a | 0x20) == b; });
}

inline report_format format_named(std::string_view name) noexcept {
    if (is_word(name, "text") || is_word(name, "txt")) return report_format::text;
    if (is_word(name, "json")) return report_format::json;
    return is_word(name, "csv") ? report_format::csv : report_format::none;
}

// Modules with different standard libraries share these, so they are plain.
struct region_settings {
    event_list events;                // empty for the default ones
    const reason* refusal = nullptr;  // why no call is measured
    bool threads_apart = false;
    report_format format = report_format::none;
    bool to_standard_output = false;
    char path[4096] = {};       // empty for a stream
    char directory[4097] = {};  // as it was then, if the path is relative

    void read_environment() noexcept {
        const os::errno_keeper keeper;
        read_events(trimmed(os::trusted_variable("MISSMETER_EVENTS")));
        if (const std::string_view text = os::trusted_variable("MISSMETER_REPORT"); !read_report(text)) {
            format = report_format::text;
            try_to_read("MISSMETER_REPORT", [&] {
                complain_of("MISSMETER_REPORT",
                            joined({"'", escaped(text.substr(0, 80)),
                                    text.size() >= sizeof path ? "...' is too long for a path."
                                                               : "' is not understood.",
                                    "\n  Give one of text, json and csv, then optionally :stdout, :stderr or "
                                    ":PATH. The table will go to standard error."}));
            });
        }
        if (format == report_format::none) return;
        if (path[0] != '/') os::copy_working_directory(directory);
        const os::switch_state apart = os::read_switch("MISSMETER_REPORT_THREADS");
        threads_apart = apart == os::switch_state::on;
        if (apart == os::switch_state::mistaken) complain_of("MISSMETER_REPORT_THREADS", os::switch_rule);
    }

    // Takes "FORMAT", "FORMAT:DESTINATION" (or with "="), a path whose extension names the format, or "off".
    [[nodiscard]] bool read_report(std::string_view text) noexcept {
        text = trimmed(text);
        if (text.empty() || is_word(text, "off")) return true;
        const std::size_t separator = std::min(text.find_first_of(":="), text.size());
        format = format_named(text.substr(0, separator));
        std::string_view destination = trimmed(text.substr(std::min(separator + 1, text.size())));
        if (format == report_format::none) {
            // Only a format may stand before a colon.
            if (text.find(':') >= text.find('/')) format = format_named(text.substr(text.rfind('.') + 1));
            destination = text;
        }
        if (format == report_format::none || separator + 1 == text.size() || text.size() >= sizeof path)
            return false;
        // There is one report, so a second format is an error. "./csv" names a file.
        if (format_named(destination) != report_format::none) return false;
        to_standard_output = is_word(destination, "stdout") || destination == "-";
        if (!to_standard_output && !is_word(destination, "stderr")) destination.copy(path, sizeof path);
        return true;
    }

    event_list events_on(engine_kind engine) const noexcept {
        event_list chosen = events.empty() ? headline_events() : events;
        if (events.empty() && refusal == nullptr && engine == engine_kind::hardware)
            chosen.push_back(wall_time);
        return chosen;
    }

  private:
    // Runs work that handles the variable's text in strings. False, with a message, if there is no memory.
    template <class Work>
    static bool try_to_read(const char* variable, Work work) noexcept {
        // The parser lists the names of every table, and the heap grows in steps of 128 KiB.
        if (os::run_if_memory_allows(kib(512).value, work)) return true;
        complain_of(variable, "there was no memory to read it.");
        return false;
    }

    void read_events(std::string_view text) noexcept {
        const auto parse = [&] {
            const parsed_events parsed = parse_events(text);
            events = parsed.events();
            if (parsed) return;
            refusal = &reasons::bad_events_variable;
            complain_of("MISSMETER_EVENTS", joined({escaped(parsed.error(), escaping::lines),
                                                    "\n  Regions will count their calls only."}));
        };
        if (!text.empty() && !try_to_read("MISSMETER_EVENTS", parse)) refusal = &reasons::out_of_memory;
    }
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
