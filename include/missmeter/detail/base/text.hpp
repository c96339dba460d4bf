#pragma once

// Text: joining and splitting it, numbers that read the same in every locale, UTF-8, and escapes.
#include <missmeter/detail/base/os/own_memory.hpp>

#include <charconv>
#include <clocale>
#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <cwchar>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// Two types of whole number compile faster than ten.
template <std::integral Number>
constexpr auto widened(Number value) noexcept {
    static_assert(!std::is_same_v<Number, char> && !std::is_same_v<Number, bool>);
    return std::conditional_t<std::is_signed_v<Number>, long long, unsigned long long>{value};
}

// A part for append or joined: text, a character or a whole number. It allocates nothing.
class text_part {
  public:
    template <string_like Text>
    text_part(const Text& text) noexcept : text_(text) {}
    text_part(const char* text) noexcept : text_(text) {}
    text_part(char letter) noexcept : text_(digits_, 1), digits_{letter} {}
    template <std::integral Number>
    text_part(Number value) noexcept {
        write(widened(value));
    }
    text_part(const text_part&) = delete;
    std::string_view text() const noexcept { return text_; }

  private:
    void write(auto value) noexcept {
        text_ = {digits_, std::to_chars(digits_, std::end(digits_), value).ptr};
    }

    std::string_view text_;
    char digits_[20];
};

// One call compiles faster than a chain of operator+.
inline void append(own_string& text, std::initializer_list<text_part> parts) {
    for (const text_part& part : parts) text += part.text();
}

inline own_string joined(std::initializer_list<text_part> parts) {
    own_string text;
    append(text, parts);
    return text;
}

inline own_string text_if(bool applies, std::initializer_list<text_part> parts) {
    return applies ? joined(parts) : own_string();
}

// Adds an item to a list. An empty item is left out.
inline void add_item(own_string& list, std::string_view separator, std::string_view item) {
    if (!item.empty()) append(list, {list.empty() ? "" : separator, item});
}

inline void add_paragraph(own_string& text, std::string_view more) { add_item(text, "\n", more); }

// The items that are not empty, with the separator between them.
inline own_string separated(std::string_view separator, std::initializer_list<text_part> items) {
    own_string list;
    for (const text_part& item : items) add_item(list, separator, item.text());
    return list;
}

// "1,000 (narrowed)". An empty remark is left out.
inline own_string with_remark(std::string_view text, std::string_view remark) {
    return joined({text, text_if(!remark.empty(), {" (", remark, ")"})});
}

inline own_string replaced(std::string_view text, std::string_view part, std::string_view by) {
    own_string out;
    for (std::size_t at = 0; (at = text.find(part)) != text.npos; text.remove_prefix(at + part.size()))
        append(out, {text.substr(0, at), by});
    return joined({out, text});
}

// Removes the text up to the first separator, and that too, and returns the text.
inline std::string_view take_until(std::string_view& text, char separator) noexcept {
    const std::string_view first = text.substr(0, text.find(separator));
    text.remove_prefix(first.size() + (first.size() < text.size() ? 1 : 0));
    return first;
}

constexpr std::string_view trimmed(std::string_view text) noexcept {
    constexpr std::string_view spaces = " \t\n\v\f\r";
    text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
    return text.substr(0, text.find_last_not_of(spaces) + 1);
}

inline own_string decimal(const text_part& number) { return number.text(); }

// The format is that of std::to_chars.
template <class... Format>
own_string formatted_number(double value, Format... format) {
    char text[336];  // the largest double has 309 digits
    return {text,
            static_cast<std::size_t>(std::to_chars(text, text + sizeof text, value, format...).ptr - text)};
}

// "1,234,567"
inline own_string grouped(std::uint64_t value) {
    own_string text = decimal(value);
    for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
    return text;
}

// "1 call", "2,000 calls"
inline own_string quantity(std::uint64_t value, const char* noun) {
    return joined({grouped(value), " ", noun, value == 1 ? "" : "s"});
}

using text_list = own_vector<own_string>;

// "a, b and 3 more"
template <class Texts>
own_string listed(const Texts& names, std::size_t most = SIZE_MAX) {
    own_string text;
    for (std::size_t i = 0; i < names.size() && i < most; ++i) append(text, {i != 0 ? ", " : "", names[i]});
    if (names.size() > most) append(text, {" and ", grouped(names.size() - most), " more"});
    return text;
}

// Returns where the item is.
template <class List>
std::size_t add_once(List& list, const typename List::value_type& item) {
    std::size_t index = 0;
    while (index < list.size() && !(list[index] == item)) ++index;
    if (index == list.size()) list.push_back(item);
    return index;
}

// "12.30"
inline own_string with_decimals(double value, int decimals) {
    return formatted_number(value, std::chars_format::fixed, decimals);
}

// For people: "1,235", "12.35", "0.125", "0.0020", "3.1e-05". Only zero reads as "0".
inline own_string rounded(double value) {
    if (value == 0) return "0";
    if (value < 0.001 || value >= 1e18) return formatted_number(value, std::chars_format::scientific, 1);
    if (value < 999.995) return with_decimals(value, value < 0.01 ? 4 : value < 1 ? 3 : 2);
    return grouped(std::strtoull(with_decimals(value, 0).c_str(), nullptr, 10));
}

// "12.5%". A share that is not quite none, or not quite all, never reads as if it were.
inline own_string percent(double share) {
    if (share > 0 && share < 0.001) return "<0.1%";
    if (share < 1 && share > 0.999) return ">99.9%";
    return joined({with_decimals(100 * share, 1), "%"});
}

// Of UTF-8, which text is taken to be whatever the locale. mbrtowc would follow the locale.
struct character {
    std::string_view bytes;  // a single byte if it is not valid
    char32_t code = 0;
    bool valid = false;
};

// Removes the first character from a text that is not empty.
constexpr character take_character(std::string_view& text) noexcept {
    const auto lead = static_cast<unsigned char>(text[0]);
    const std::size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    bool valid = lead >= 0xc2 && lead <= 0xf4 && text.size() >= size;
    char32_t code = lead & (0x7fU >> size);
    for (std::size_t i = 1; valid && i < size; ++i) {
        valid = (text[i] & 0xc0) == 0x80;
        code = code << 6U | (static_cast<char32_t>(text[i]) & 0x3fU);
    }
    const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
    valid = valid && !overlong && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    const character first{{text.data(), valid ? size : 1}, valid ? code : lead, valid || lead < 0x80};
    text.remove_prefix(first.bytes.size());
    return first;
}

template <class Visit>
void for_each_character(std::string_view text, Visit&& visit) {
    while (!text.empty()) visit(take_character(text));
}

// Characters that act on a terminal, break a line, or reorder the text around them.
constexpr bool is_control(char32_t code) noexcept {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

// The cells that a terminal gives to a printable character: 1 where that is unknown.
inline std::size_t display_width([[maybe_unused]] char32_t code) noexcept {
#if MISSMETER_DETAIL_LINUX
    if (code < 0x300) return 1;  // so that Latin text loads no locale
    // wcwidth follows the locale, so this thread borrows one for the call. If there is none, it keeps its
    // own.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(utf8);
    const int width = wcwidth(static_cast<wchar_t>(code));
    uselocale(before);
    if (width >= 0) return static_cast<std::size_t>(width);
#endif
    return 1;
}

inline std::size_t display_width(std::string_view text) noexcept {
    std::size_t width = 0;
    while (!text.empty()) width += display_width(take_character(text).code);
    return width;
}

// Leaves out the middle: a name is known by its start, and told from its neighbours by its end.
inline own_string elided(const own_string& text, std::size_t width) {
    if (text.size() <= width) return text;
    const auto is_within_character = [&text](std::size_t at) {
        return (static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80;
    };
    std::size_t head = (width - 3) / 2, tail = text.size() - (width - 3 - head);
    while (head != 0 && is_within_character(head)) --head;
    while (is_within_character(tail)) ++tail;
    return text.substr(0, head).append("...").append(text, tail);
}

// The places that users' text is made safe for. Each passes on valid UTF-8, and spells out anything else, and
// any control character, as in C.
enum class escaping : std::uint8_t {
    one_line,  // of a terminal
    lines,     // the same, but that newlines stay
    json,      // the inside of a string. JSON cannot hold a byte that is not UTF-8, so that becomes U+FFFD
    field,     // between bars: no two texts get the same spelling, and none holds a bar
};

// How one character is spelled, with no allocation.
class escaped_code {
  public:
    escaped_code(const character& each, escaping rule) noexcept {
        const bool in_json = rule == escaping::json, in_field = rule == escaping::field;
        if (each.code == '\n') {
            std::string_view(rule == escaping::lines ? "\n" : "\\n").copy(text_, 2);
        } else if (!each.valid || is_control(each.code) || (each.code == '|' && in_field)) {
            const unsigned code = !each.valid && in_json ? U'\xfffd' : each.code;
            std::snprintf(text_, sizeof text_, each.bytes.size() == 1 && !in_json ? "\\x%02x" : "\\u%04x",
                          code);
        } else {
            const bool needs_backslash = (in_json || in_field) && (each.code == '"' || each.code == '\\');
            each.bytes.copy(needs_backslash ? text_ + 1 : text_, 4);
        }
    }

    std::string_view text() const noexcept { return text_; }

  private:
    char text_[16] = "\\";
};

inline own_string escaped(std::string_view text, escaping rule = escaping::one_line) {
    own_string out;
    for (;;) {
        // Most text needs no escape, and is copied in runs.
        const auto is_plain = [](char c) { return c >= ' ' && c < '|' && c != '"' && c != '\\'; };
        const auto plain =
            static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), is_plain) - text.begin());
        out += text.substr(0, plain);
        text.remove_prefix(plain);
        if (text.empty()) return out;
        out += escaped_code(take_character(text), rule).text();
    }
}

// What the user typed, for an error message: short, printable and in quotes.
inline own_string quotation_of(std::string_view typed) {
    constexpr std::size_t most = 100;
    const std::string_view text = trimmed(typed);
    return joined({"\"", escaped(text.substr(0, most)), text.size() > most ? "...\"" : "\""});
}

// An RFC 4180 field. An apostrophe goes before what a spreadsheet would run as a formula.
inline own_string csv_field(std::string_view text) {
    const own_string shown = escaped(text, escaping::lines);
    const bool quoted = shown.find_first_of("\",;\n ") != std::string::npos;
    const std::size_t first = shown.find_first_not_of(" \n");
    const bool is_formula = first != shown.npos && first == shown.find_first_of("=+-@");
    return joined(
        {quoted ? "\"" : "", is_formula ? "'" : "", replaced(shown, "\"", "\"\""), quoted ? "\"" : ""});
}

constexpr bool is_space(char c) noexcept { return c == ' ' || (c >= '\t' && c <= '\r'); }

// A name in lower case and without spaces, - or _, for lenient matching. Every real name fits the capacity.
class folded_name {
  public:
    static constexpr std::size_t capacity = 255;

    constexpr explicit folded_name(std::string_view name) noexcept {
        for (const char c : name) {
            if (is_space(c) || c == '-' || c == '_' || size_ == capacity) continue;
            text_[size_++] = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
        }
    }

    constexpr std::string_view text() const noexcept { return {text_, size_}; }
    constexpr bool is(std::string_view name) const noexcept { return text() == folded_name(name).text(); }

    // Returns the Levenshtein distance.
    std::size_t distance_to(std::string_view name) const noexcept {
        const folded_name other(name);
        std::size_t costs[capacity + 1];
        for (std::size_t j = 0; j <= size_; ++j) costs[j] = j;
        for (std::size_t i = 0; i < other.size_; ++i) {
            std::size_t diagonal = costs[0]++;
            for (std::size_t j = 0; j < size_; ++j) {
                const std::size_t changed = diagonal + (text_[j] == other.text_[i] ? 0 : 1);
                const std::size_t moved = std::min(costs[j], costs[j + 1]) + 1;
                diagonal = std::exchange(costs[j + 1], std::min(changed, moved));
            }
        }
        return costs[size_];
    }

  private:
    char text_[capacity] = {};
    std::size_t size_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
