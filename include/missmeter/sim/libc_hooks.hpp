#pragma once

// libc is not instrumented, so the linker sends calls of the routines that move or scan memory here. Each
// runs the real one, and then records what that had to touch. cmake/simulated.cmake lists the same names.

#include <missmeter/sim/tap.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MISSMETER_DETAIL_WRAP(type, name, parameters, arguments, ...) \
    type __real_##name parameters noexcept;                           \
    MISSMETER_DETAIL_HOOK type __wrap_##name parameters noexcept {    \
        type result = __real_##name arguments;                        \
        if (listening()) {                                            \
            const routine call{__builtin_return_address(0)};          \
            __VA_ARGS__;                                              \
        }                                                             \
        return result;                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

namespace missmeter::detail::sim {

extern "C" word __real_strnlen(const char*, word) noexcept;

// What one call of a routine touches.
struct routine {
    const void* caller;

    static constexpr word unlimited = ~word{0} / 2;

    MISSMETER_DETAIL_HOT void reads(const void* start, word size) const noexcept {
        record_range(start, size, load_bit, caller);
    }
    MISSMETER_DETAIL_HOT void writes(const void* start, word size) const noexcept {
        record_range(start, size, store_bit, caller);
    }

    // Up to and including `found`, or all of it if that is null.
    MISSMETER_DETAIL_HOT void searches(const void* start, const void* found, word size) const noexcept {
        reads(start,
              found != nullptr ? reinterpret_cast<word>(found) - reinterpret_cast<word>(start) + 1 : size);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void copies(const void* to, const void* from, word size) const noexcept {
        if (reinterpret_cast<word>(to) - reinterpret_cast<word>(from) >= size)
            return record_pair(from, to, size, store_bit, caller);
        // The target starts inside the source, so the copy runs backwards.
        while (size != 0) {
            const word in_piece = (reinterpret_cast<word>(to) + size - 1) % piece_size + 1;
            const word part = in_piece < size ? in_piece : size;
            size -= part;
            record_pair(static_cast<const char*>(from) + size, static_cast<const char*>(to) + size, part,
                        store_bit, caller);
        }
    }

    // A comparison ends with the first vector in which the two differ.
    MISSMETER_DETAIL_UNINSTRUMENTED void compares(const void* a, const void* b, word size,
                                                  bool equal) const noexcept {
        using any_word [[gnu::may_alias, gnu::aligned(1)]] = word;
        constexpr word vector = 32;
        word alike = equal ? size : 0;
        for (; alike + vector < size; alike += vector) {
            const auto* const x = reinterpret_cast<const any_word*>(static_cast<const char*>(a) + alike);
            const auto* const y = reinterpret_cast<const any_word*>(static_cast<const char*>(b) + alike);
            if (((x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3])) != 0) break;
        }
        record_pair(a, b, alike + vector < size ? alike + vector : size, load_bit, caller);
    }

    // With its terminator.
    [[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED static word size_of(const char* text,
                                                                      word limit = unlimited) noexcept {
        const word length = __real_strnlen(text, limit);
        return length < limit ? length + 1 : limit;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void searches_text(const char* text, const char* found) const noexcept {
        searches(text, found, found != nullptr ? 0 : size_of(text));
    }

    // Setting `ignored` in both letters of a pair makes their case the same.
    MISSMETER_DETAIL_UNINSTRUMENTED void compares_text(const char* a, const char* b, word limit,
                                                       int ignored = 0) const noexcept {
        word alike = 0;
        while (alike < limit && a[alike] != '\0' && b[alike] != '\0' &&
               (a[alike] | ignored) == (b[alike] | ignored))
            ++alike;
        record_pair(a, b, alike < limit ? alike + 1 : limit, load_bit, caller);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void copies_text(const char* to, const char* from) const noexcept {
        copies(to, from, size_of(to));
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void copies_and_pads(const char* to, const char* from,
                                                         word size) const noexcept {
        const word copied = size_of(to, size);
        copies(to, from, copied);
        writes(to + copied, size - copied);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void appends(const char* to, const char* from,
                                                 word limit) const noexcept {
        const word added = __real_strnlen(from, limit);
        const word before = size_of(to) - 1 - added;
        reads(to, before);
        copies(to + before, from, added + 1);
    }
};

extern "C" {

// clang-format off
MISSMETER_DETAIL_WRAP(void*, memcpy, (void* to, const void* from, word n), (to, from, n), call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, memmove, (void* to, const void* from, word n), (to, from, n), call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, mempcpy, (void* to, const void* from, word n), (to, from, n), call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, memset, (void* to, int c, word n), (to, c, n), call.writes(to, n))
MISSMETER_DETAIL_WRAP(int, memcmp, (const void* a, const void* b, word n), (a, b, n),
                      call.compares(a, b, n, result == 0))
MISSMETER_DETAIL_WRAP(int, bcmp, (const void* a, const void* b, word n), (a, b, n),
                      call.compares(a, b, n, result == 0))
MISSMETER_DETAIL_WRAP(void*, memchr, (const void* s, int c, word n), (s, c, n), call.searches(s, result, n))
MISSMETER_DETAIL_WRAP(void*, memrchr, (const char* s, int c, word n), (s, c, n),
                      const char* const start = result != nullptr ? static_cast<char*>(result) : s;
                      call.reads(start, n - static_cast<word>(start - s)))
MISSMETER_DETAIL_WRAP(void*, memmem, (const void* s, word n, const void* part, word m), (s, n, part, m),
                      call.reads(part, m), call.searches(s, result, n))
MISSMETER_DETAIL_WRAP(char*, memccpy, (char* to, const void* from, int c, word n), (to, from, c, n),
                      call.copies(to, from, result != nullptr ? static_cast<word>(result - to) : n))

MISSMETER_DETAIL_WRAP(word, strlen, (const char* s), (s), call.reads(s, result + 1))
MISSMETER_DETAIL_WRAP(word, strnlen, (const char* s, word n), (s, n), call.reads(s, result < n ? result + 1 : n))
MISSMETER_DETAIL_WRAP(char*, strchr, (const char* s, int c), (s, c), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strchrnul, (const char* s, int c), (s, c), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strrchr, (const char* s, int c), (s, c), call.searches_text(s, nullptr))
MISSMETER_DETAIL_WRAP(char*, strstr, (const char* s, const char* part), (s, part),
                      call.searches_text(part, nullptr), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strpbrk, (const char* s, const char* set), (s, set),
                      call.searches_text(set, nullptr), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(word, strspn, (const char* s, const char* set), (s, set),
                      call.searches_text(set, nullptr), call.reads(s, result + 1))
MISSMETER_DETAIL_WRAP(word, strcspn, (const char* s, const char* set), (s, set),
                      call.searches_text(set, nullptr), call.reads(s, result + 1))
MISSMETER_DETAIL_WRAP(int, strcmp, (const char* a, const char* b), (a, b),
                      call.compares_text(a, b, routine::unlimited))
MISSMETER_DETAIL_WRAP(int, strncmp, (const char* a, const char* b, word n), (a, b, n), call.compares_text(a, b, n))
MISSMETER_DETAIL_WRAP(int, strcasecmp, (const char* a, const char* b), (a, b),
                      call.compares_text(a, b, routine::unlimited, 'a' - 'A'))
MISSMETER_DETAIL_WRAP(int, strncasecmp, (const char* a, const char* b, word n), (a, b, n),
                      call.compares_text(a, b, n, 'a' - 'A'))
MISSMETER_DETAIL_WRAP(char*, strcpy, (char* to, const char* from), (to, from), call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, stpcpy, (char* to, const char* from), (to, from), call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, strncpy, (char* to, const char* from, word n), (to, from, n),
                      call.copies_and_pads(to, from, n))
MISSMETER_DETAIL_WRAP(char*, strcat, (char* to, const char* from), (to, from),
                      call.appends(to, from, routine::unlimited))
MISSMETER_DETAIL_WRAP(char*, strncat, (char* to, const char* from, word n), (to, from, n), call.appends(to, from, n))
MISSMETER_DETAIL_WRAP(char*, strdup, (const char* s), (s), if (result != nullptr) call.copies_text(result, s))
MISSMETER_DETAIL_WRAP(char*, strndup, (const char* s, word n), (s, n),
                      if (result != nullptr) call.copies_text(result, s))

MISSMETER_DETAIL_WRAP(void*, wmemcpy, (void* to, const void* from, word n), (to, from, n),
                      call.copies(to, from, n * sizeof(wchar_t)))
MISSMETER_DETAIL_WRAP(void*, wmemmove, (void* to, const void* from, word n), (to, from, n),
                      call.copies(to, from, n * sizeof(wchar_t)))
MISSMETER_DETAIL_WRAP(void*, wmemset, (void* to, wchar_t c, word n), (to, c, n), call.writes(to, n * sizeof c))
MISSMETER_DETAIL_WRAP(int, wmemcmp, (const void* a, const void* b, word n), (a, b, n),
                      call.compares(a, b, n * sizeof(wchar_t), result == 0))
MISSMETER_DETAIL_WRAP(void*, wmemchr, (const void* s, wchar_t c, word n), (s, c, n),
                      call.searches(s, result, n * sizeof c))
MISSMETER_DETAIL_WRAP(word, wcslen, (const wchar_t* s), (s), call.reads(s, (result + 1) * sizeof *s))

// What _FORTIFY_SOURCE calls in glibc.
#if __has_include(<gnu/libc-version.h>)
MISSMETER_DETAIL_WRAP(void*, __memcpy_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __memmove_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __mempcpy_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __memset_chk, (void* to, int c, word n, word room), (to, c, n, room),
                      call.writes(to, n))
MISSMETER_DETAIL_WRAP(char*, __strcpy_chk, (char* to, const char* from, word room), (to, from, room),
                      call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, __stpcpy_chk, (char* to, const char* from, word room), (to, from, room),
                      call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, __strncpy_chk, (char* to, const char* from, word n, word room), (to, from, n, room),
                      call.copies_and_pads(to, from, n))
MISSMETER_DETAIL_WRAP(char*, __strcat_chk, (char* to, const char* from, word room), (to, from, room),
                      call.appends(to, from, routine::unlimited))
MISSMETER_DETAIL_WRAP(char*, __strncat_chk, (char* to, const char* from, word n, word room), (to, from, n, room),
                      call.appends(to, from, n))
#endif
// clang-format on
}

}  // namespace missmeter::detail::sim
