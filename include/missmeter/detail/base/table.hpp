#pragma once

// The forms that reports take: coloured text, aligned tables, and JSON.
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <vector>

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

enum class align : bool { left, right };

struct cell {
    own_string text{};
    style look = style::plain;
};

// `share` is from 0 to 1. ASCII, because terminals disagree on the width of block characters.
inline cell bar(double share, std::size_t width) {
    const auto halves = static_cast<std::size_t>(2 * share * static_cast<double>(width));
    return {own_string((halves + 1) / 2, '#'), style::bar};
}

// Aligned columns under a row of headings. Every cell is made printable, so it may hold any text.
class text_table {
  public:
    // A column is left out if all its cells are empty.
    void add_column(std::string_view heading, align side, std::vector<cell> cells) {
        if (std::all_of(cells.begin(), cells.end(), [](const cell& each) { return each.text.empty(); }))
            return;
        cells.insert(cells.begin(), {own_string(heading), style::heading});
        std::size_t width = 0;
        for (cell& each : cells) {
            each.text = escaped(each.text);
            width = std::max(width, display_width(each.text));
        }
        rows_ = std::max(rows_, cells.size());
        // A column with no heading belongs to the one before, and sits closer to it.
        const std::size_t gap = columns_.empty() ? 0 : heading.empty() ? 1 : 2;
        columns_.push_back({std::move(cells), side, gap, std::min(width, widest_column)});
    }

    // Each line ends in a newline, and none in a space.
    own_string text(colour use = colour::off) const {
        own_string out;
        for (std::size_t row = 0; row < rows_; ++row) {
            std::size_t end = 0;
            std::size_t written = 0;
            for (const column& each : columns_) {
                const std::size_t begin = end + each.gap;
                end = begin + each.width;
                if (row >= each.cells.size() || each.cells[row].text.empty()) continue;
                const cell& shown = each.cells[row];
                const std::size_t width = display_width(shown.text);
                const std::size_t wanted =
                    each.side == align::left ? begin : end - std::min(width, each.width);
                const std::size_t at = std::max(wanted, written + (written != 0 ? 1 : 0));
                out.append(at - written, ' ').append(styled(shown.text, shown.look, use));
                written = at + width;
            }
            out += '\n';
        }
        return out;
    }

  private:
    // A longer cell is shown whole, and pushes only its own row aside.
    static constexpr std::size_t widest_column = 160;

    struct column {
        std::vector<cell> cells;
        align side;
        std::size_t gap;
        std::size_t width;
    };

    std::vector<column> columns_;
    std::size_t rows_ = 0;
};

// One value of a JSON member or a CSV field.
class scalar {
  public:
    scalar() = default;  // null
    scalar(bool value) : scalar(value ? "true" : "false", false) {}
    template <std::integral T>
    scalar(T value) : scalar(decimal(value), false) {}
    scalar(double value) : scalar(is_finite(value) ? formatted_number(value) : "", false) {}
    scalar(std::string_view text) : scalar(text, true) {}
    scalar(const std::string& text) : scalar(text, true) {}
    scalar(const own_string& text) : scalar(text, true) {}
    scalar(const char* text) : scalar(text != nullptr ? text : "", text != nullptr) {}
    template <class T>
    scalar(const std::optional<T>& value) : scalar(value ? scalar(*value) : scalar()) {}

    // A value that is JSON already; null if it is empty.
    static scalar verbatim(std::string_view json) { return {json, false}; }

    own_string json() const {
        if (is_text_) return joined({"\"", escaped(text_, escaping::json), "\""});
        return text_.empty() ? "null" : text_;
    }
    own_string csv() const { return is_text_ ? csv_field(text_) : own_string(text_); }

  private:
    scalar(std::string_view text, bool is_text) : text_(text), is_text_(is_text) {}

    own_string text_;
    bool is_text_ = false;
};

// Where the white space goes in one object or array.
enum class json_layout : std::uint8_t {
    indented,  // a line for each member, indented by its depth
    lines,     // a line for each member, with no indent
    padded,    // { "a": 1, "b": 2 }
    tight,     // {"a": 1, "b": 2}
};

// JSON whose top level is an object. Inside an array, keys are ignored.
class json_writer {
  public:
    json_writer() : json_writer(json_layout::indented) {}
    explicit json_writer(json_layout layout) { open('{', '}', layout); }

    void add(std::string_view key, const scalar& value) {
        begin_member(key);
        append(text_, {value.json()});
    }
    void open_object(const scalar& key = "", json_layout layout = json_layout::indented) {
        begin_member(key);
        open('{', '}', layout);
    }
    void open_array(std::string_view key, json_layout layout = json_layout::indented) {
        begin_member(key);
        open('[', ']', layout);
    }
    void close() {
        const level closed = levels_.back();
        levels_.pop_back();
        if (!empty_ || closed.layout == json_layout::lines) add_space(closed.layout);
        text_ += closed.closer;
        empty_ = false;
    }

    // These close whatever is open. The first stays off the program's heap, and adds no newline.
    const own_string& closed() {
        while (!levels_.empty()) close();
        return text_;
    }
    std::string finish() { return joined({closed(), "\n"}); }

  private:
    struct level {
        char closer;
        json_layout layout;
    };

    void open(char opener, char closer, json_layout layout) {
        text_ += opener;
        levels_.push_back({closer, layout});
        empty_ = true;
    }
    void begin_member(const scalar& key) {
        const level inside = levels_.back();
        if (!std::exchange(empty_, false)) append(text_, {inside.layout == json_layout::tight ? ", " : ","});
        add_space(inside.layout);
        if (inside.closer == '}') append(text_, {key.json(), ": "});
    }
    void add_space(json_layout layout) {
        if (layout != json_layout::tight) text_ += layout == json_layout::padded ? ' ' : '\n';
        if (layout == json_layout::indented) text_.append(2 * levels_.size(), ' ');
    }

    own_string text_;
    own_vector<level> levels_;
    bool empty_ = true;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
