#pragma once

#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/text.hpp>

#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace missmeter::detail {

template <class String>
String filled_pattern(const char* pattern, const char*& field) {
    String text;
    fill_pattern(pattern, field, [&text](char next) { text.push_back(next); });
    return text;
}

// People search for ENOENT, and its strerror text, which is about files, would mislead them.
[[nodiscard]] inline const char* errno_name(int error) noexcept {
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

template <class String>
String cause::what_as() const {
    if (reason_ == nullptr) return {};
    const char* field = fields_;
    const String text = filled_pattern<String>(reason_->what, field);
    return call_ != nullptr ? concat<String>({text, " (", call_, ": ", errno_name(error_), ")"}) : text;
}

template <class String>
String cause::fix_as() const {
    if (reason_ == nullptr) return {};
    const char* field = fields_;
    filled_pattern<String>(reason_->what, field);
    return filled_pattern<String>(reason_->fix, field);
}

template <class String>
String cause::text_as() const {
    return reason_ != nullptr ? concat<String>({what_as<String>(), ".\n  ", fix_as<String>()}) : String();
}

MISSMETER_DETAIL_INLINE cause cause::with(std::string_view text) const noexcept {
    constexpr std::string_view ellipsis = "...";
    constexpr std::size_t last = sizeof fields_ - 2;  // the newline and the null follow
    cause result = *this;
    std::size_t end = std::strlen(fields_);
    if (end >= last) return result;

    std::size_t size = 0;
    for_each_printable_piece(text, [&size](std::string_view piece) { size += piece.size(); });
    const std::size_t limit = end + size <= last ? last : last - ellipsis.size();
    bool cut = false;
    for_each_printable_piece(text, [&](std::string_view piece) {
        cut = cut || end + piece.size() > limit;
        if (!cut) end += piece.copy(result.fields_ + end, piece.size());
    });
    if (cut) end += ellipsis.copy(result.fields_ + end, last - end);
    result.fields_[end] = '\n';
    return result;
}

MISSMETER_DETAIL_INLINE cause cause::with(long long number) const noexcept {
    char text[24];
    return with(std::string_view(text, std::to_chars(text, text + sizeof text, number).ptr));
}

MISSMETER_DETAIL_INLINE std::string cause::what() const { return what_as<std::string>(); }
MISSMETER_DETAIL_INLINE std::string cause::fix() const { return fix_as<std::string>(); }
MISSMETER_DETAIL_INLINE std::string cause::text() const { return text_as<std::string>(); }

MISSMETER_DETAIL_INLINE void cause::write_what(char* text, std::size_t size) const noexcept {
    const char* field = fields_;
    std::size_t length = 0;
    fill_pattern(reason_->what, field, [&](char next) {
        if (length + 1 < size) text[length++] = next;
    });
    text[length] = '\0';
}

}  // namespace missmeter::detail
