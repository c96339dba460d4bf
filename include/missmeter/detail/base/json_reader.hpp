#pragma once

// Reads JSON in place, off the program's heap. The first fault is kept with its line, and from then on every
// value reads as empty, so a caller checks once, at the end.
#include <missmeter/detail/base/os/own_memory.hpp>
#include <missmeter/detail/base/text.hpp>

#include <charconv>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

class json_reader {
  public:
    // The text of one value, within the document.
    using value = std::string_view;

    // Checks the syntax of the whole document, which must outlive the reader.
    explicit json_reader(std::string_view document) : document_(document) {
        if (document.starts_with("\xef\xbb\xbf")) document.remove_prefix(3);
        root_ = take_value(document, 0);
        if (!trimmed(document).empty()) fail(trimmed(document), "there is more text after the end");
    }

    value root() const noexcept { return root_; }
    // "12: this is not a whole number", or empty.
    const own_string& fault() const noexcept { return fault_; }

    void fail(value at, std::string_view what) {
        if (!fault_.empty()) return;
        fault_ = joined({1 + std::count(document_.data(), at.data(), '\n'), ": ", what});
    }

    // Calls visit(value) for each item of an array.
    template <class Visit>
    void for_each(value array, const Visit& visit) {
        if (!open(array, '[', "this is not an array")) return;
        while (has_more(array)) visit(take_value(array, 0));
    }

    value member(value object, std::string_view key) {
        value rest = object;
        for (open(rest, '{', "this is not an object"); has_more(rest);) {
            const value name = take_value(rest, 0);
            take(rest, ':');
            const value found = take_value(rest, 0);
            if (name.substr(1, name.size() - 2) == key) return found;
        }
        fail(object, joined({"this object lacks \"", key, "\""}));
        return object.substr(0, 0);
    }

    std::uint64_t whole_number(value number, std::uint64_t most = UINT64_MAX) {
        std::uint64_t found = 0;
        const char* const end = number.data() + number.size();
        const auto result = std::from_chars(number.data(), end, found);
        if (result.ec != std::errc{} || result.ptr != end) fail(number, "this is not a whole number");
        if (found > most) fail(number, joined({"this number is above ", most}));
        return fault_.empty() ? found : 0;
    }

    bool boolean(value word) {
        if (word != "true" && word != "false") fail(word, "this is neither true nor false");
        return word == "true";
    }

    own_string text(value string) {
        own_string out;
        if (!open(string, '"', "this is not a string")) return out;
        for (string.remove_suffix(1); !string.empty();) {
            const char first = string[0];
            if (first == '\\') {
                append_utf8(out, take_escape(string));
            } else {
                out += first;
                string.remove_prefix(1);
            }
        }
        return out;
    }

  private:
    static constexpr unsigned deepest = 64;

    static void skip_spaces(std::string_view& rest) noexcept {
        while (!rest.empty() && is_space(rest[0])) rest.remove_prefix(1);
    }
    static bool take(std::string_view& rest, char wanted) noexcept {
        skip_spaces(rest);
        const bool found = rest.starts_with(wanted);
        if (found) rest.remove_prefix(1);
        return found;
    }
    bool open(std::string_view& rest, char opener, const char* otherwise) {
        if (!take(rest, opener)) fail(rest, otherwise);
        return fault_.empty();
    }
    // Within an array or object whose syntax is known to be right.
    bool has_more(std::string_view& rest) const noexcept {
        take(rest, ',');
        return fault_.empty() && rest.size() > 1;
    }
    void expect(std::string_view rest, bool found, const char* what) {
        if (!found) fail(rest, rest.empty() ? "the file is cut off here" : joined({what, " was expected"}));
    }

    // NOLINTNEXTLINE(misc-no-recursion): `deepest` bounds it
    value take_value(std::string_view& rest, unsigned depth) {
        skip_spaces(rest);
        const std::string_view start = rest;
        if (depth > deepest) {
            fail(rest, "this is nested too deeply");
        } else if (take(rest, '"')) {
            skip_string(rest);
        } else if (take(rest, '[') || take(rest, '{')) {
            const char closer = start[0] == '[' ? ']' : '}';
            for (bool is_first = true; fault_.empty() && !take(rest, closer); is_first = false) {
                if (!is_first) expect_mark(rest, ',', "a comma or a closing bracket");
                if (closer == '}') {
                    expect_mark(rest, '"', "a key in quotes");
                    skip_string(rest);
                    expect_mark(rest, ':', "a colon");
                }
                take_value(rest, depth + 1);
            }
        } else {
            const std::string_view word = rest.substr(0, rest.find_first_of(",]} \t\r\n"));
            expect(rest, word == "true" || word == "false" || word == "null" || is_number(word), "a value");
            rest.remove_prefix(word.size());
        }
        return start.substr(0, start.size() - rest.size());
    }

    void expect_mark(std::string_view& rest, char mark, const char* what) {
        const bool found = take(rest, mark);
        expect(rest, found, what);
    }

    static bool is_number(std::string_view word) noexcept {
        const auto take_digits = [&word] {
            const std::size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
            word.remove_prefix(digits);
            return digits;
        };
        take(word, '-');
        const std::size_t most_digits = word.starts_with('0') ? 1 : word.size();
        const std::size_t digits = take_digits();
        if (digits == 0 || digits > most_digits || (take(word, '.') && take_digits() == 0)) return false;
        if (!take(word, 'e') && !take(word, 'E')) return word.empty();
        if (!take(word, '-')) take(word, '+');
        return take_digits() != 0 && word.empty();
    }

    // From after the opening quote.
    void skip_string(std::string_view& rest) {
        while (fault_.empty() && !rest.starts_with('"')) {
            if (rest.empty() || static_cast<unsigned char>(rest[0]) < ' ')
                return expect(rest, false, "a closing quote");
            if (rest[0] == '\\') {
                take_escape(rest);
            } else {
                rest.remove_prefix(1);
            }
        }
        take(rest, '"');
    }

    // From the backslash. Returns the character that the escape stands for.
    std::uint32_t take_escape(std::string_view& rest) {
        const std::size_t letter = std::string_view("\"\\/bfnrt").find(rest.size() > 1 ? rest[1] : '\0');
        if (letter != rest.npos) {
            rest.remove_prefix(2);
            return static_cast<std::uint32_t>("\"\\/\b\f\n\r\t"[letter]);
        }
        const std::uint32_t code = take_code_unit(rest);
        if (code < 0xd800 || code > 0xdfff) return code;
        const bool is_pair = code < 0xdc00 && rest.starts_with("\\u");
        return is_pair ? 0x10000 + ((code & 0x3ffU) << 10U | (take_code_unit(rest) & 0x3ffU)) : 0xfffd;
    }

    std::uint32_t take_code_unit(std::string_view& rest) {
        std::uint32_t code = 0;
        const bool is_valid = rest.size() >= 6 && rest[1] == 'u' &&
                              std::from_chars(&rest[2], &rest[2] + 4, code, 16).ptr == &rest[2] + 4;
        expect(rest, is_valid, "an escape such as \\n or \\u00e9");
        rest.remove_prefix(is_valid ? 6 : rest.size());
        return code;
    }

    static void append_utf8(own_string& out, std::uint32_t code) {
        unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
        out += static_cast<char>(more == 0 ? code : 0xff80U >> more | code >> 6 * more);
        while (more-- > 0) out += static_cast<char>(0x80U | (code >> 6 * more & 0x3fU));
    }

    std::string_view document_;
    own_string fault_;
    value root_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
