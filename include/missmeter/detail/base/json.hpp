#pragma once

// Writes and reads JSON, off the program's heap.
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/text.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// Where the white space goes in one object or array.
enum class json_layout : std::uint8_t {
    indented,  // a line for each member, indented by its depth
    lines,     // a line for each member, with no indent
    padded,    // { "a": 1, "b": 2 }
    tight,     // {"a": 1, "b": 2}
};

// The text of an object or an array, which is complete after each addition.
class json_text {
  public:
    const own_string& text() const noexcept { return text_; }

  protected:
    json_text(const char* brackets, json_layout layout) : text_(brackets), layout_(layout) {
        if (layout == json_layout::lines) text_.insert(1, "\n");
    }

    void add_item(std::string_view key, std::string_view value) {
        const char* const before[] = {"\n  ", "\n", " ", end_ == 1 ? "" : " "};
        const char* const after[] = {"\n", "\n", " ", ""};
        const char closer = text_.back();
        text_.resize(end_);
        append(text_, {end_ == 1 ? "" : ",", before[static_cast<std::size_t>(layout_)], key});
        while (layout_ == json_layout::indented && value.find('\n') != value.npos)
            append(text_, {take_until(value, '\n'), "\n  "});
        end_ = text_.append(value).size();
        append(text_, {after[static_cast<std::size_t>(layout_)], closer});
    }

    own_string text_;
    std::size_t end_ = 1;  // of the last item
    json_layout layout_;
};

// The value of a JSON member or a CSV field. It only refers to its text, as a string_view does, so it must be
// used in the expression that makes it.
class json_value {
  public:
    json_value() = default;  // null
    json_value(bool value) noexcept : text_(value ? "true" : "false") {}
    template <std::integral Number>
    json_value(Number value) noexcept {
        write(widened(value));
    }
    json_value(double value) noexcept {
        if (is_finite(value)) write(value);
    }
    template <string_like Text>
    json_value(const Text& text) noexcept : text_(text), is_string_(true) {}
    json_value(const char* text) noexcept : text_(text != nullptr ? text : ""), is_string_(text != nullptr) {}
    json_value(const json_text& nested) noexcept : text_(nested.text()) {}
    template <class T>
    json_value(const std::optional<T>& value) noexcept
        : json_value(value ? json_value(*value) : json_value()) {}

    // A value that is JSON already; null if it is empty.
    static json_value verbatim(std::string_view json) noexcept {
        json_value value;
        value.text_ = json;
        return value;
    }

    bool is_empty_or_zero() const noexcept { return text_.empty() && (digits_[0] == '\0' || csv() == "0"); }
    own_string csv() const { return is_string_ ? csv_field(text_) : joined({text_, digits_}); }
    own_string json() const {
        if (is_string_) return joined({"\"", escaped(text_, escaping::json), "\""});
        return text_.empty() && digits_[0] == '\0' ? "null" : csv();
    }

  private:
    void write(auto number) noexcept { std::to_chars(digits_, std::end(digits_), number); }

    std::string_view text_{};
    bool is_string_ = false;
    char digits_[31] = {};
};

inline json_value null_unless(bool is_known, const json_value& value) {
    return is_known ? value : json_value();
}
// For a text that is empty, or a number that is 0, where it is unknown.
inline json_value or_null(const json_value& value) { return null_unless(!value.is_empty_or_zero(), value); }

struct json_member {
    std::string_view key;
    json_value value;
};
using json_members = std::initializer_list<json_member>;

class json_object : public json_text {
  public:
    json_object() : json_text("{}", json_layout::indented) {}
    explicit json_object(json_members members, json_layout layout = json_layout::indented)
        : json_text("{}", layout) {
        add(members);
    }

    json_object& add(json_members members) {
        for (const auto& [key, value] : members) add_item(json_value(key).json().append(": "), value.json());
        return *this;
    }
    // As a whole file.
    own_string document() const { return joined({text_, "\n"}); }
};

class json_array : public json_text {
  public:
    explicit json_array(json_layout layout = json_layout::indented) : json_text("[]", layout) {}
    // Of numbers or texts.
    template <class Items>
    json_array(const Items& items, json_layout layout) : json_array(layout) {
        for (const auto& each : items) add(each);
    }
    // Of value_of(item) for each item. That returns an object, a text or a number, and never a json_value.
    template <class Items, class ValueOf>
    json_array(const Items& items, const ValueOf& value_of, json_layout layout = json_layout::indented)
        : json_array(layout) {
        for (const auto& each : items) add(value_of(each));
    }

    void add(const json_value& value) { add_item("", value.json()); }
};

// A value that was read. The first fault is kept with its line, and from then on every value reads as empty,
// so a caller checks once, at the end.
class json_input {
  public:
    struct document {
        std::string_view text;
        own_string fault{};  // "12: this is not a whole number"
    };

    // `whole` must outlive the value.
    explicit json_input(document& whole) : whole_(&whole), source_(whole.text) {
        if (source_.starts_with("\xef\xbb\xbf")) source_.remove_prefix(3);
        const std::string_view rest = trimmed(parse(source_, 0));
        if (!rest.empty()) fail_at(rest, "there is more text after the end");
    }

    // As the document spells it.
    std::string_view source() const noexcept { return source_; }
    // Returns whether all is well so far.
    bool require(bool holds, std::string_view otherwise) const {
        if (!holds) fail_at(source_, otherwise);
        return whole_->fault.empty();
    }

    std::span<const json_input> items() const {
        return {items_.data(), require(source_.starts_with('['), "this is not an array") ? items_.size() : 0};
    }
    // Null if the object has no such member.
    const json_input* find(std::string_view key) const {
        if (!require(source_.starts_with('{'), "this is not an object")) return nullptr;
        for (std::size_t i = 0; i < items_.size(); i += 2) {
            if (items_[i].source_.substr(1, items_[i].source_.size() - 2) == key) return &items_[i + 1];
        }
        return nullptr;
    }
    const json_input& operator[](std::string_view key) const {
        if (const json_input* const found = find(key)) return *found;
        fail_at(source_, joined({"this object lacks \"", key, "\""}));
        return *this;
    }

    std::uint64_t whole_number(std::uint64_t most = UINT64_MAX) const {
        std::uint64_t found = 0;
        const char* const end = source_.data() + source_.size();
        const auto [stop, error] = std::from_chars(source_.data(), end, found);
        if (found > most) fail_at(source_, joined({"this number is above ", most}));
        return require(error == std::errc{} && stop == end, "this is not a whole number") ? found : 0;
    }
    bool boolean() const {
        return source_ != "false" && require(source_ == "true", "this is neither true nor false");
    }
    own_string text() const {
        own_string out;
        if (require(source_.starts_with('"'), "this is not a string")) parse_string(source_.substr(1), out);
        return out;
    }

  private:
    static constexpr unsigned deepest = 64;

    void fail_at(std::string_view place, std::string_view what) const {
        if (!whole_->fault.empty()) return;
        whole_->fault = joined({1 + std::count(whole_->text.data(), place.data(), '\n'), ": ", what});
    }
    void fail_to_find(std::string_view rest, const char* what) const {
        fail_at(rest, rest.empty() ? "the file is cut off here" : joined({what, " was expected"}));
    }

    static void skip_spaces(std::string_view& rest) noexcept {
        while (!rest.empty() && is_space(rest[0])) rest.remove_prefix(1);
    }
    static bool take(std::string_view& rest, char wanted) noexcept {
        skip_spaces(rest);
        const bool found = rest.starts_with(wanted);
        if (found) rest.remove_prefix(1);
        return found;
    }

    // Each parse function returns the text that follows.
    // NOLINTNEXTLINE(misc-no-recursion): `deepest` bounds it
    std::string_view parse(std::string_view rest, unsigned depth) {
        skip_spaces(rest);
        source_ = rest;
        if (depth > deepest) {
            fail_at(rest, "this is nested too deeply");
        } else if (take(rest, '"')) {
            own_string unused;
            rest = parse_string(rest, unused);
        } else if (take(rest, '[') || take(rest, '{')) {
            const bool is_object = source_[0] == '{';
            while (whole_->fault.empty()) {
                const bool follows_key = is_object && items_.size() % 2 == 1;
                if (!follows_key && take(rest, is_object ? '}' : ']')) break;
                if (!items_.empty() && !take(rest, follows_key ? ':' : ','))
                    fail_to_find(rest, follows_key ? "a colon" : "a comma or a closing bracket");
                skip_spaces(rest);
                if (is_object && !follows_key && !rest.starts_with('"'))
                    fail_to_find(rest, "a key in quotes");
                items_.push_back(json_input(whole_));
                rest = items_.back().parse(rest, depth + 1);
            }
        } else {
            const std::string_view word = rest.substr(0, rest.find_first_of(",]} \t\r\n"));
            if (word != "true" && word != "false" && word != "null" && !is_number(word))
                fail_to_find(rest, "a value");
            rest.remove_prefix(word.size());
        }
        source_.remove_suffix(rest.size());
        return rest;
    }

    static bool is_number(std::string_view word) noexcept {
        const auto take_digits = [&word] {
            const std::size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
            word.remove_prefix(digits);
            return digits != 0;
        };
        take(word, '-');
        if (!(take(word, '0') || take_digits()) || (take(word, '.') && !take_digits())) return false;
        if (!take(word, 'e') && !take(word, 'E')) return word.empty();
        if (!take(word, '-')) take(word, '+');
        return take_digits() && word.empty();
    }

    // From after the opening quote.
    std::string_view parse_string(std::string_view rest, own_string& out) const {
        while (!rest.empty() && static_cast<unsigned char>(rest[0]) >= ' ') {
            const char first = rest[0];
            rest.remove_prefix(1);
            if (first == '"') return rest;
            if (first == '\\') {
                append_utf8(out, take_escape(rest));
            } else {
                out += first;
            }
        }
        fail_to_find(rest, "a closing quote");
        return rest;
    }

    // From after the backslash. Returns the character that the escape stands for.
    std::uint32_t take_escape(std::string_view& rest) const {
        const std::size_t letter = std::string_view("\"\\/bfnrt").find(rest.empty() ? '\0' : rest[0]);
        if (letter != rest.npos) {
            rest.remove_prefix(1);
            return static_cast<std::uint32_t>("\"\\/\b\f\n\r\t"[letter]);
        }
        const std::uint32_t code = take_code_unit(rest);
        if (code < 0xd800 || code > 0xdfff) return code;
        const bool is_pair = code < 0xdc00 && rest.starts_with("\\u") && take(rest, '\\');
        return is_pair ? 0x10000 + ((code & 0x3ffU) << 10U | (take_code_unit(rest) & 0x3ffU)) : 0xfffd;
    }
    std::uint32_t take_code_unit(std::string_view& rest) const {
        std::uint32_t code = 0;
        const bool is_valid = rest.size() >= 5 && rest[0] == 'u' &&
                              std::from_chars(&rest[1], &rest[1] + 4, code, 16).ptr == &rest[1] + 4;
        if (!is_valid) fail_to_find(rest, "an escape such as \\n or \\u00e9");
        rest.remove_prefix(is_valid ? 5 : rest.size());
        return code;
    }
    static void append_utf8(own_string& out, std::uint32_t code) {
        unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
        out += static_cast<char>(more == 0 ? code : 0xff80U >> more | code >> 6 * more);
        while (more-- > 0) out += static_cast<char>(0x80U | (code >> 6 * more & 0x3fU));
    }

    explicit json_input(document* whole) noexcept : whole_(whole) {}

    document* whole_;
    std::string_view source_{};
    own_vector<json_input> items_{};  // in an object, each value follows its key
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
