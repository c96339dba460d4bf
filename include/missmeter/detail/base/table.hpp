#pragma once

// Coloured text and aligned tables, for a terminal.
#include <missmeter/detail/base/json.hpp>
#include <missmeter/detail/base/os/process.hpp>

#include <ostream>

#ifndef MISSMETER_DISABLE
#include <iostream>
#endif

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

enum class colour : bool { off, on };
enum class style : std::uint8_t { plain, heading, faint, warning, bar };

inline colour colour_for(std::FILE* file) noexcept {
    const char* const terminal = std::getenv("TERM");
    const bool dumb = terminal != nullptr && std::string_view(terminal) == "dumb";
    return colour{std::getenv("NO_COLOR") == nullptr && !dumb && os::is_terminal(file)};
}

inline own_string styled(std::string_view text, style look, colour use) {
    if (use == colour::off || look == style::plain || text.empty()) return own_string(text);
    const char* const codes[] = {"", "\x1b[1m", "\x1b[2m", "\x1b[1;33m", "\x1b[36m"};
    return joined({codes[static_cast<std::size_t>(look)], text, "\x1b[0m"});
}

// Ignores the stream's locale and flags, and uses up its width as any other << does.
inline std::ostream& write_text(std::ostream& out, std::string_view text) {
    out.width(0);
    return out.write(text.data(), static_cast<std::streamsize>(text.size()));
}

inline namespace MISSMETER_DETAIL_STREAMS {

inline colour colour_of([[maybe_unused]] std::ostream& out) {
#ifndef MISSMETER_DISABLE
    std::FILE* const file = &out == &std::cout                         ? stdout
                            : &out == &std::cerr || &out == &std::clog ? stderr
                                                                       : nullptr;
    // A standard stream that was redirected to a string or a file has a position. A terminal has none.
    if (file != nullptr && colour_for(file) == colour::on && out.tellp() < 0) return colour::on;
#endif
    return colour::off;
}

}  // namespace MISSMETER_DETAIL_STREAMS

inline constexpr std::size_t screen_width = 120;

// Aligned columns under a row of headings. Every cell is made printable, so it may hold any text.
//     table.row().left("event", name).right("count", grouped(n));
// Each row gives the same columns in the same order, but may stop early. A column is left out if all its
// cells are empty, and so are the headings if all are blank.
class text_table {
  public:
    using shortener = own_string (*)(const own_string& text, std::size_t width);

    text_table& row() noexcept {
        ++rows_;
        next_ = 0;
        return *this;
    }
    text_table& left(std::string_view heading, std::string_view text, style look = style::plain) {
        return add(heading, align::left, text, look);
    }
    text_table& right(std::string_view heading, std::string_view text, style look = style::plain) {
        return add(heading, align::right, text, look);
    }
    // `share` is from 0 to 1. ASCII, because terminals disagree on the width of block characters.
    text_table& bar(double share, std::size_t width) {
        const auto halves = static_cast<std::size_t>(2 * share * static_cast<double>(width));
        return left("", own_string((halves + 1) / 2, '#'), style::bar);
    }
    // A column that is cut to the room that the screen has left, or left out.
    void last(std::string_view heading, std::string_view text, shortener shorten = elided) {
        left(heading, text).columns_[next_ - 1].shorten = shorten;
    }

    std::size_t size() const noexcept { return rows_; }

    // Each line ends in a newline, and none in a space.
    own_string text(colour use = colour::off) const {
        layout made{text_list(rows_ + 1), own_vector<std::size_t>(rows_ + 1)};
        for (const column& each : columns_) add_to(made, each, use);
        own_string out;
        for (std::size_t i = made.lines[0].empty() ? 1 : 0; made.end != 0 && i <= rows_; ++i)
            append(out, {made.lines[i], "\n"});
        return out;
    }

  private:
    // A longer cell is shown whole, and pushes only its own row aside.
    static constexpr std::size_t widest_column = 160;
    static constexpr std::size_t narrowest_last_column = 12;

    enum class align : bool { left, right };
    struct cell {
        own_string text{};
        style look = style::plain;
    };
    struct column {
        own_string heading;
        align side;
        own_vector<cell> cells;  // the heading first
        shortener shorten = nullptr;
    };
    struct layout {
        text_list lines;
        own_vector<std::size_t> widths;  // of those
        std::size_t end = 0;             // of the last column
    };

    text_table& add(std::string_view heading, align side, std::string_view text, style look) {
        if (next_ == columns_.size())
            columns_.push_back({heading, side, {{trimmed(heading).empty() ? "" : heading, style::heading}}});
        own_vector<cell>& cells = columns_[next_++].cells;
        cells.resize(rows_ + 1);
        cells.back() = {text, look};
        return *this;
    }

    static void add_to(layout& made, column shown, colour use) {
        const std::size_t used = *std::max_element(made.widths.begin(), made.widths.end()) + 2;
        if (shown.shorten != nullptr && used + narrowest_last_column > screen_width) return;
        std::size_t width = 0;
        bool has_text = false;
        for (cell& each : shown.cells) {
            const bool is_heading = &each == shown.cells.data();
            if (shown.shorten != nullptr && !is_heading)
                each.text = shown.shorten(each.text, screen_width - used);
            each.text = escaped(each.text);
            width = std::min(std::max(width, display_width(each.text)), widest_column);
            has_text = has_text || (!is_heading && !each.text.empty());
        }
        if (!has_text) return;
        // A column with no heading belongs to the one before, and sits closer to it.
        const std::size_t begin = made.end + (made.end == 0 ? 0 : shown.heading.empty() ? 1 : 2);
        made.end = begin + width;
        for (std::size_t i = 0; i < shown.cells.size(); ++i) {
            const auto& [text, look] = shown.cells[i];
            if (text.empty()) continue;
            const std::size_t own_width = display_width(text), written = made.widths[i];
            const std::size_t wanted =
                shown.side == align::left ? begin : made.end - std::min(own_width, width);
            const std::size_t at = std::max(wanted, written + (written != 0 ? 1 : 0));
            made.lines[i].append(at - written, ' ').append(styled(text, look, use));
            made.widths[i] = at + own_width;
        }
    }

    own_vector<column> columns_;
    std::size_t next_ = 0;
    std::size_t rows_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
