#pragma once

#include <missmeter/report/unicode.hpp>

#include <cstdio>
#include <string>
#include <string_view>

// Users' text, made safe for each place that a report puts it.
namespace missmeter::detail {

inline void append_escaped_code(std::string& out, char32_t code, bool as_byte) {
    char text[16];
    std::snprintf(text, sizeof text, as_byte ? "\\x%02x" : "\\u%04x", static_cast<unsigned>(code));
    out += text;
}

// For a terminal: one line of valid UTF-8, with anything else spelt out as in C.
[[nodiscard]] inline std::string printable(std::string_view text, bool keep_newlines = false) {
    std::string out;
    for_each_character(text, [&](const character& each) {
        if (each.code == '\n') {
            out += keep_newlines ? "\n" : "\\n";
        } else if (!each.valid || is_control(each.code)) {
            append_escaped_code(out, each.code, each.bytes.size() == 1);
        } else {
            out += each.bytes;
        }
    });
    return out;
}

// With its quotes. JSON cannot hold a byte that is not UTF-8, so that becomes U+FFFD.
[[nodiscard]] inline std::string json_string(std::string_view text) {
    std::string out(1, '"');
    for_each_character(text, [&out](const character& each) {
        if (each.code == '\n') {
            out += "\\n";
        } else if (!each.valid || is_control(each.code)) {
            append_escaped_code(out, each.valid ? each.code : U'\xfffd', false);
        } else {
            if (each.code == '"' || each.code == '\\') out += '\\';
            out += each.bytes;
        }
    });
    return out += '"';
}

// An RFC 4180 field. An apostrophe goes before what a spreadsheet would run as a formula.
[[nodiscard]] inline std::string csv_field(std::string_view text) {
    const std::string shown = printable(text, true);
    const bool quoted = shown.find_first_of("\",;\n ") != std::string::npos;
    const std::size_t first = shown.find_first_not_of(" \n");
    std::string out(quoted ? 1 : 0, '"');
    if (first != std::string::npos && first == shown.find_first_of("=+-@")) out += '\'';
    for (const char each : shown) out.append(each == '"' ? 2 : 1, each);
    return out.append(quoted ? 1 : 0, '"');
}

}  // namespace missmeter::detail
