#pragma once

#include <missmeter/detail/base/text.hpp>

// The syntax of MISSMETER_REPORT.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

enum class report_format : std::uint8_t { none, text, json, csv };
enum class report_sink : std::uint8_t { standard_error, standard_output, file };

struct report_request {
    report_format format = report_format::none;
    report_sink sink = report_sink::standard_error;
    std::string_view path{};
};

// Whether `typed` is `word`, which is in lower case, in any case.
constexpr bool is_word(std::string_view typed, std::string_view word) noexcept {
    return std::equal(typed.begin(), typed.end(), word.begin(), word.end(),
                      [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

constexpr std::optional<report_format> format_named(std::string_view name) noexcept {
    if (is_word(name, "text") || is_word(name, "txt") || is_word(name, "table")) return report_format::text;
    if (is_word(name, "json")) return report_format::json;
    if (is_word(name, "csv")) return report_format::csv;
    return std::nullopt;
}

constexpr std::optional<report_format> format_of_file(std::string_view path) noexcept {
    const std::size_t dot = path.rfind('.');
    return dot == std::string_view::npos ? std::nullopt : format_named(path.substr(dot + 1));
}

// "FORMAT", "FORMAT:DESTINATION", a path whose extension names the format, or "off". Empty if it is none.
constexpr std::optional<report_request> parse_report_request(std::string_view text) noexcept {
    text = trimmed(text);
    if (text.empty() || is_word(text, "off")) return report_request{};
    const std::size_t separator = text.find_first_of(":=, ");
    const std::optional<report_format> format = format_named(text.substr(0, separator));
    if (!format) {
        // Only a format may stand before a colon.
        const std::optional<report_format> implied = format_of_file(text);
        if (!implied || text.find(':') < text.find('/')) return std::nullopt;
        return report_request{*implied, report_sink::file, text};
    }
    if (separator == std::string_view::npos) return report_request{*format};

    std::string_view destination = trimmed(text.substr(separator));
    if (destination.find_first_of(":=,") == 0) destination = trimmed(destination.substr(1));
    // There is one report, so a second format is an error. "./csv" names a file.
    if (destination.empty() || format_named(destination.substr(0, destination.find_first_of(":=,;"))))
        return std::nullopt;
    if (is_word(destination, "stderr")) return report_request{*format};
    if (is_word(destination, "stdout") || destination == "-")
        return report_request{*format, report_sink::standard_output};
    return report_request{*format, report_sink::file, destination};
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
