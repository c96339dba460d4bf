#pragma once

#include <missmeter/sim/tap.hpp>

// Defines what the linker calls in place of a library's routine: the real one, and then a record of its work.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MISSMETER_DETAIL_WRAP(type, name, parameters, arguments, ...) \
    type __real_##name parameters noexcept;                           \
    MISSMETER_DETAIL_HOOK type __wrap_##name parameters noexcept {    \
        type result = __real_##name arguments;                        \
        if (listening()) {                                            \
            const routine call{__builtin_return_address(0)};          \
            __VA_ARGS__;                                              \
            MISSMETER_DETAIL_AT_REST();                               \
        }                                                             \
        return result;                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

// For a routine that changes what it walks: records first.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MISSMETER_DETAIL_PRECEDE(type, name, parameters, arguments, ...) \
    type __real_##name parameters noexcept;                              \
    MISSMETER_DETAIL_HOOK type __wrap_##name parameters noexcept {       \
        if (listening()) {                                               \
            const void* const caller = __builtin_return_address(0);      \
            __VA_ARGS__;                                                 \
        }                                                                \
        return __real_##name arguments;                                  \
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

    // GCC reports what mempcpy, some _chk routines and a large assignment will touch, and then makes the
    // call.
    [[nodiscard]] MISSMETER_DETAIL_HOT static bool was_announced(const void* to, word size) noexcept {
        const bool announced =
            the_tap.last_store == to && the_tap.last_store_size == size && the_tap.after_last == the_tap.next;
        the_tap.last_store = nullptr;
        return announced;
    }
    MISSMETER_DETAIL_UNINSTRUMENTED void fills_once(const void* to, word size) const noexcept {
        if (!was_announced(to, size)) writes(to, size);
    }
    MISSMETER_DETAIL_UNINSTRUMENTED void copies_once(const void* to, const void* from,
                                                     word size) const noexcept {
        if (!was_announced(to, size)) return copies(to, from, size);
        if (the_tap.last_load != from) reads(from, size);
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

    MISSMETER_DETAIL_UNINSTRUMENTED void cuts_token(const char* token) const noexcept {
        if (token == nullptr) return;
        const word size = size_of(token);
        reads(token, size);
        writes(token + size - 1, 1);
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void parses(const char* number, char* const* end) const noexcept {
        searches(number, end != nullptr ? *end : number, 0);
    }

    // How qsort moves the items is its secret. That matters once they and its copy outgrow a first cache.
    MISSMETER_DETAIL_UNINSTRUMENTED void sorts(const void* items, word size) const noexcept {
        writes(items, size);
        if (size > 16'384) the_tap.sorted_unseen += size;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void appends(const char* to, const char* from,
                                                 word limit) const noexcept {
        const word added = __real_strnlen(from, limit);
        const word before = size_of(to) - 1 - added;
        reads(to, before);
        copies(to + before, from, added + 1);
    }
};

}  // namespace missmeter::detail::sim
