#pragma once

#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace missmeter::detail {

enum class colour : bool { off, on };
enum class style : std::uint8_t { plain, heading, faint, warning, bar };

[[nodiscard]] inline colour colour_for(std::FILE* file) noexcept {
    const char* const terminal = std::getenv("TERM");
    const bool dumb = terminal != nullptr && std::string_view(terminal) == "dumb";
    return colour{std::getenv("NO_COLOR") == nullptr && !dumb && os::is_terminal(file)};
}

[[nodiscard]] inline std::string styled(std::string_view text, style look, colour use) {
    if (use == colour::off || look == style::plain || text.empty()) return std::string(text);
    const char* const codes[] = {"", "\x1b[1m", "\x1b[2m", "\x1b[1;33m", "\x1b[36m"};
    return std::string(codes[static_cast<std::size_t>(look)]).append(text).append("\x1b[0m");
}

}  // namespace missmeter::detail

#ifndef MISSMETER_DISABLE
#include <iostream>
#endif

namespace missmeter::detail {

// Ignores the stream's locale and flags, and uses up its width as any other << does.
inline std::ostream& write_text(std::ostream& out, std::string_view text) {
    out.width(0);
    return out.write(text.data(), static_cast<std::streamsize>(text.size()));
}

inline namespace MISSMETER_DETAIL_STREAMS {

[[nodiscard]] inline colour colour_of([[maybe_unused]] std::ostream& out) {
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
    std::string text{};
    style look = style::plain;
};

// `share` is from 0 to 1. ASCII, because terminals disagree on the width of block characters.
[[nodiscard]] inline cell bar(double share, std::size_t width) {
    const auto halves = static_cast<std::size_t>(2 * share * static_cast<double>(width));
    return {std::string((halves + 1) / 2, '#'), style::bar};
}

// Aligned columns under a row of headings. Every cell is made printable, so it may hold any text.
class text_table {
  public:
    // A column is left out if all its cells are empty.
    MISSMETER_DETAIL_COLD void add_column(std::string_view heading, align side, std::vector<cell> cells) {
        if (std::all_of(cells.begin(), cells.end(), [](const cell& each) { return each.text.empty(); }))
            return;
        cells.insert(cells.begin(), {std::string(heading), style::heading});
        std::size_t width = 0;
        for (cell& each : cells) {
            each.text = printable(each.text);
            width = std::max(width, display_width(each.text));
        }
        rows_ = std::max(rows_, cells.size());
        // A column with no heading belongs to the one before, and sits closer to it.
        const std::size_t gap = columns_.empty() ? 0 : heading.empty() ? 1 : 2;
        columns_.push_back({std::move(cells), side, gap, std::min(width, widest_column)});
    }

    // Each line ends in a newline, and none in a space.
    [[nodiscard]] MISSMETER_DETAIL_COLD std::string text(colour use = colour::off) const {
        std::string out;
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
    scalar(bool value) : text_(value ? "true" : "false") {}
    template <std::integral T>
    scalar(T value) : text_(std::to_string(value)) {}
    scalar(double value) : text_(is_finite(value) ? digits_of(value) : "") {}
    scalar(std::string_view text) : text_(text), is_text_(true) {}
    scalar(const std::string& text) : scalar(std::string_view(text)) {}
    scalar(const char* text) : text_(text != nullptr ? text : ""), is_text_(text != nullptr) {}
    template <class T>
    scalar(const std::optional<T>& value) : scalar(value ? scalar(*value) : scalar()) {}

    [[nodiscard]] std::string json() const {
        return is_text_ ? json_string(text_) : text_.empty() ? "null" : text_;
    }
    [[nodiscard]] std::string csv() const { return is_text_ ? csv_field(text_) : text_; }

  private:
    std::string text_;
    bool is_text_ = false;
};

// Indented JSON whose top level is an object. Inside an array, keys are ignored.
class json_writer {
  public:
    void add(std::string_view key, const scalar& value) { start(key).append(value.json()); }
    void open_object(std::string_view key = {}) { open(key, '{', '}'); }
    void open_array(std::string_view key) { open(key, '[', ']'); }
    void close() {
        const char closer = closers_.back();
        closers_.pop_back();
        if (!empty_) new_line();
        text_ += closer;
        empty_ = false;
    }

    // Closes whatever is open.
    [[nodiscard]] std::string finish() {
        while (!closers_.empty()) close();
        return text_ + '\n';
    }

  private:
    void open(std::string_view key, char opener, char closer) {
        start(key) += opener;
        closers_ += closer;
        empty_ = true;
    }
    std::string& start(std::string_view key) {
        if (!empty_) text_ += ',';
        empty_ = false;
        new_line();
        return closers_.back() == '}' ? text_.append(json_string(key)).append(": ") : text_;
    }
    void new_line() { text_.append(1, '\n').append(2 * closers_.size(), ' '); }

    std::string text_ = "{";
    std::string closers_ = "}";
    bool empty_ = true;
};

}  // namespace missmeter::detail
