#pragma once

// The words of a cause.
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/text.hpp>

#include <cerrno>
#include <cstdio>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// Passes each character of the pattern to `append`, with the next field in place of each {}. `field` points
// into text in which a newline ends each field, and is moved past those that were used.
template <class Append>
void fill_pattern(const char* pattern, const char*& field, Append append) {
    for (; *pattern != '\0'; ++pattern) {
        if (pattern[0] != '{' || pattern[1] != '}') {
            append(*pattern);
            continue;
        }
        ++pattern;
        while (*field != '\0' && *field != '\n') append(*field++);
        if (*field == '\n') ++field;
    }
}

inline own_string filled_pattern(const char* pattern, const char*& field) {
    own_string text;
    fill_pattern(pattern, field, [&text](char next) { text += next; });
    return text;
}

// People search for ENOENT, and its strerror text, which is about files, would mislead them.
inline const char* errno_name(int error) noexcept {
    switch (error) {
        case E2BIG: return "E2BIG";
        case EACCES: return "EACCES";
        case EBADF: return "EBADF";
        case EBUSY: return "EBUSY";
        case ECHILD: return "ECHILD";
        case EFAULT: return "EFAULT";
        case EINTR: return "EINTR";
        case EINVAL: return "EINVAL";
        case EMFILE: return "EMFILE";
        case ENFILE: return "ENFILE";
        case ENODEV: return "ENODEV";
        case ENOENT: return "ENOENT";
        case ENOMEM: return "ENOMEM";
        case ENOSPC: return "ENOSPC";
        case ENOSYS: return "ENOSYS";
        case ENXIO: return "ENXIO";
        case EOPNOTSUPP: return "EOPNOTSUPP";
        case EPERM: return "EPERM";
        case ESRCH: return "ESRCH";
#ifdef ENODATA
        case ENODATA: return "ENODATA";
#endif
        default: return std::strerror(error);
    }
}

MISSMETER_DETAIL_INLINE cause cause::with(std::string_view text) const noexcept {
    constexpr std::string_view ellipsis = "...";
    constexpr std::size_t last = sizeof fields_ - 2;  // the newline and the null follow
    cause result = *this;
    std::size_t end = std::strlen(fields_);
    if (end >= last) return result;

    std::size_t size = 0;
    for_each_character(text, [&size](const character& each) {
        size += escaped_code(each, escaping::one_line).text().size();
    });
    const std::size_t limit = end + size <= last ? last : last - ellipsis.size();
    bool cut = false;
    for_each_character(text, [&](const character& each) {
        const escaped_code spelling(each, escaping::one_line);
        const std::string_view piece = spelling.text();
        cut = cut || end + piece.size() > limit;
        if (!cut) end += piece.copy(result.fields_ + end, piece.size());
    });
    if (cut) end += ellipsis.copy(result.fields_ + end, last - end);
    result.fields_[end] = '\n';
    return result;
}

MISSMETER_DETAIL_INLINE cause cause::with(long long number) const noexcept {
    char digits[24];
    std::snprintf(digits, sizeof digits, "%lld", number);
    return with(digits);
}

MISSMETER_DETAIL_INLINE own_string cause::phrase(const char*& field) const {
    if (reason_ == nullptr) return {};
    own_string text = filled_pattern(reason_->what, field);
    if (call_ != nullptr) append(text, {" (", call_, ": ", errno_name(error_), ")"});
    return text;
}

MISSMETER_DETAIL_INLINE std::string cause::what() const {
    const char* field = fields_;
    return std::string(phrase(field));
}

MISSMETER_DETAIL_INLINE std::string cause::fix() const {
    if (reason_ == nullptr) return {};
    const char* field = fields_;
    static_cast<void>(phrase(field));
    return std::string(filled_pattern(reason_->fix, field));
}

MISSMETER_DETAIL_INLINE own_string cause::own_text() const {
    const char* field = fields_;
    own_string text = phrase(field);
    if (reason_ != nullptr) append(text, {".\n  ", filled_pattern(reason_->fix, field)});
    return text;
}

MISSMETER_DETAIL_INLINE std::string cause::text() const { return std::string(own_text()); }

MISSMETER_DETAIL_INLINE void cause::write_what(char* text, std::size_t size) const noexcept {
    const char* field = fields_;
    std::size_t length = 0;
    fill_pattern(reason_->what, field, [&](char next) {
        if (length + 1 < size) text[length++] = next;
    });
    text[length] = '\0';
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
