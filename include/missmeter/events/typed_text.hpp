#pragma once

#include <missmeter/events/spelling.hpp>

#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>

namespace missmeter::detail {

[[nodiscard]] constexpr std::string_view without_outer_spaces(std::string_view text) noexcept {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

// The user's text for a message: short, and with nothing that a terminal would act on.
[[nodiscard]] inline std::string shown_safely(std::string_view text) {
    constexpr std::size_t most = 100;
    std::string shown = "\"";
    for (const char c : without_outer_spaces(text).substr(0, most)) {
        char piece[8];
        std::snprintf(piece, sizeof piece, c >= ' ' && c <= '~' ? "%c" : "\\x%02x",
                      static_cast<unsigned char>(c));
        shown += piece;
    }
    return shown + (without_outer_spaces(text).size() > most ? "...\"" : "\"");
}

}  // namespace missmeter::detail
