#pragma once

#include <missmeter/options.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

// The syntax of MISSMETER_REPORT.
namespace missmeter::detail {

enum class report_format : std::uint8_t { none, text, json, csv };
enum class report_sink : std::uint8_t { standard_error, standard_output, file };

struct report_request {
    report_format format = report_format::none;
    report_sink sink = report_sink::standard_error;
    std::string_view path{};
};

// Whether `typed` is `word`, which is in lower case, in any case.
[[nodiscard]] constexpr bool is_word(std::string_view typed, std::string_view word) noexcept {
    return std::equal(typed.begin(), typed.end(), word.begin(), word.end(),
                      [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

[[nodiscard]] constexpr std::optional<report_format> format_named(std::string_view name) noexcept {
    if (is_word(name, "text") || is_word(name, "txt") || is_word(name, "table")) return report_format::text;
    if (is_word(name, "json")) return report_format::json;
    if (is_word(name, "csv")) return report_format::csv;
    return std::nullopt;
}

[[nodiscard]] constexpr std::optional<report_format> format_of_file(std::string_view path) noexcept {
    const std::size_t dot = path.rfind('.');
    return dot == std::string_view::npos ? std::nullopt : format_named(path.substr(dot + 1));
}

// Whether the text holds only words that MISSMETER_REPORT gives a meaning to.
[[nodiscard]] constexpr bool has_only_keywords(std::string_view text) noexcept {
    text = trimmed(text);
    const std::string_view word = text.substr(0, text.find_first_of(" +|"));
    if (!format_named(word) && !is_word(word, "stdout") && !is_word(word, "stderr") && !is_word(word, "off"))
        return false;
    return word.size() == text.size() || has_only_keywords(text.substr(word.size() + 1));
}

// Whether a path is really a request for further reports: "csv", "a.json,csv:b" or "a.json,b.csv".
[[nodiscard]] constexpr bool asks_for_more(std::string_view path) noexcept {
    for (;;) {
        const std::string_view item = path.substr(0, path.find_first_of(",;"));
        if (has_only_keywords(item.substr(0, item.find_first_of(":=")))) return true;
        if (item.size() == path.size()) return false;
        if (format_of_file(trimmed(item))) return true;
        path.remove_prefix(item.size() + 1);
    }
}

// "FORMAT", "FORMAT:DESTINATION", a path whose extension names the format, or "off". Empty if it is none.
[[nodiscard]] constexpr std::optional<report_request> parse_report_request(std::string_view text) noexcept {
    text = trimmed(text);
    if (text.empty() || is_word(text, "off")) return report_request{};
    const std::size_t separator = text.find_first_of(":=, ");
    const std::optional<report_format> format = format_named(text.substr(0, separator));
    if (!format) {
        // "jsno:out.json" is a slip, and not the name of a file.
        const std::optional<report_format> implied = format_of_file(text);
        if (!implied || text.find(':') < text.find('/') || asks_for_more(text)) return std::nullopt;
        return report_request{*implied, report_sink::file, text};
    }
    if (separator == std::string_view::npos) return report_request{*format};

    std::string_view destination = trimmed(text.substr(separator));
    if (destination.find_first_of(":=,") == 0) destination = trimmed(destination.substr(1));
    if (destination.empty()) return std::nullopt;
    if (is_word(destination, "stderr")) return report_request{*format};
    if (is_word(destination, "stdout") || destination == "-")
        return report_request{*format, report_sink::standard_output};
    if (asks_for_more(destination)) return std::nullopt;
    return report_request{*format, report_sink::file, destination};
}

}  // namespace missmeter::detail

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/events.hpp>
#include <missmeter/region_scope.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>

#include <cstdio>
#include <string>

namespace missmeter::detail {

// Whoever sets a variable has asked to hear of it. The text must be printable.
inline void complain_of(const char* variable, std::string_view problem) noexcept {
    os::print(stderr, {"missmeter: ", variable, ": ", problem, "\n"});
}

// What the environment asks of regions. Modules with different standard libraries share it, so it is plain.
struct region_settings {
    event_list events;  // as asked for
    bool events_given = false;
    bool threads_apart = false;
    const reason* refusal = nullptr;  // why no call is measured
    report_format format = report_format::none;
    report_sink sink = report_sink::standard_error;
    char directory[4097] = {};  // as it was then, if the path is relative
    char path[4096] = {};

    void read_environment() noexcept {
        const os::errno_keeper keeper;
        read_events(trimmed(os::trusted_variable("MISSMETER_EVENTS")));
        read_report(os::trusted_variable("MISSMETER_REPORT"));
        if (format == report_format::none) return;
        const os::switch_state apart = os::read_switch("MISSMETER_REPORT_THREADS");
        threads_apart = apart == os::switch_state::on;
        if (apart == os::switch_state::mistaken) complain_of("MISSMETER_REPORT_THREADS", os::switch_rule);
    }

    [[nodiscard]] event_list events_on(engine_kind engine) const noexcept {
        event_list chosen = events_given ? events : headline_events();
        if (!events_given && engine == engine_kind::hardware) chosen.push_back(wall_time);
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
        if (text.empty()) return;
        events_given = true;
        const bool read = try_to_read("MISSMETER_EVENTS", [&] {
            const parsed_events parsed = parse_events(text);
            if (parsed) {
                events = parsed.events();
                return;
            }
            refusal = &reasons::bad_events_variable;
            complain_of("MISSMETER_EVENTS",
                        printable(parsed.error(), true) + "\n  Regions will count their calls only.");
        });
        if (!read) refusal = &reasons::out_of_memory;
    }

    void read_report(std::string_view text) noexcept {
        const std::optional<report_request> request = parse_report_request(text);
        if (!request || request->path.size() >= sizeof path) {
            try_to_read("MISSMETER_REPORT", [&] {
                complain_of("MISSMETER_REPORT",
                            concat({"'", printable(text.substr(0, 80)),
                                    request ? "...' is too long for a path." : "' is not understood.",
                                    "\n  Give one of text, json and csv, then optionally :stdout, :stderr or "
                                    ":PATH. The table will go to standard error."}));
            });
            format = report_format::text;
            return;
        }
        format = request->format;
        sink = request->sink;
        request->path.copy(path, sizeof path - 1);
        if (sink == report_sink::file && path[0] != '/') os::copy_working_directory(directory);
    }
};

}  // namespace missmeter::detail

#endif
