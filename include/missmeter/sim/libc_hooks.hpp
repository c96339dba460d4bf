#pragma once

// libc is not instrumented, so the linker sends calls of the routines that move or scan memory here. Each
// runs the real one, and then records what that had to touch. cmake/simulated.cmake lists the same names.

#include <missmeter/sim/routine.hpp>

namespace missmeter::detail::sim {
extern "C" {

// clang-format off
MISSMETER_DETAIL_WRAP(void*, memcpy, (void* to, const void* from, word n), (to, from, n), call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, memmove, (void* to, const void* from, word n), (to, from, n), call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, mempcpy, (void* to, const void* from, word n), (to, from, n),
                      call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, memset, (void* to, int c, word n), (to, c, n), call.fills_once(to, n))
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
MISSMETER_DETAIL_PRECEDE(void, bzero, (void* to, word n), (to, n), routine{caller}.writes(to, n))
MISSMETER_DETAIL_PRECEDE(void, bcopy, (const void* from, void* to, word n), (from, to, n),
                         routine{caller}.copies(to, from, n))

MISSMETER_DETAIL_WRAP(word, strlen, (const char* s), (s), call.reads(s, result + 1))
MISSMETER_DETAIL_WRAP(word, strnlen, (const char* s, word n), (s, n), call.reads(s, result < n ? result + 1 : n))
MISSMETER_DETAIL_WRAP(char*, strchr, (const char* s, int c), (s, c), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strchrnul, (const char* s, int c), (s, c), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strrchr, (const char* s, int c), (s, c), call.searches_text(s, nullptr))
MISSMETER_DETAIL_WRAP(char*, strstr, (const char* s, const char* part), (s, part),
                      call.searches_text(part, nullptr), call.searches_text(s, result))
MISSMETER_DETAIL_WRAP(char*, strcasestr, (const char* s, const char* part), (s, part),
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
MISSMETER_DETAIL_WRAP(int, strcoll, (const char* a, const char* b), (a, b),
                      call.compares_text(a, b, routine::unlimited))
MISSMETER_DETAIL_WRAP(int, strcasecmp, (const char* a, const char* b), (a, b),
                      call.compares_text(a, b, routine::unlimited, 'a' - 'A'))
MISSMETER_DETAIL_WRAP(int, strncasecmp, (const char* a, const char* b, word n), (a, b, n),
                      call.compares_text(a, b, n, 'a' - 'A'))
MISSMETER_DETAIL_WRAP(char*, strcpy, (char* to, const char* from), (to, from), call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, stpcpy, (char* to, const char* from), (to, from), call.copies_text(to, from))
MISSMETER_DETAIL_WRAP(char*, strncpy, (char* to, const char* from, word n), (to, from, n),
                      call.copies_and_pads(to, from, n))
MISSMETER_DETAIL_WRAP(char*, stpncpy, (char* to, const char* from, word n), (to, from, n),
                      call.copies_and_pads(to, from, n))
MISSMETER_DETAIL_WRAP(char*, strcat, (char* to, const char* from), (to, from),
                      call.appends(to, from, routine::unlimited))
MISSMETER_DETAIL_WRAP(char*, strncat, (char* to, const char* from, word n), (to, from, n), call.appends(to, from, n))
MISSMETER_DETAIL_WRAP(char*, strdup, (const char* s), (s), if (result != nullptr) call.copies_text(result, s))
MISSMETER_DETAIL_WRAP(char*, strndup, (const char* s, word n), (s, n),
                      if (result != nullptr) call.copies_text(result, s))
MISSMETER_DETAIL_WRAP(char*, strtok, (char* s, const char* set), (s, set), call.cuts_token(result))
MISSMETER_DETAIL_WRAP(char*, strtok_r, (char* s, const char* set, char** rest), (s, set, rest), call.cuts_token(result))
MISSMETER_DETAIL_WRAP(char*, strsep, (char** rest, const char* set), (rest, set), call.cuts_token(result))

MISSMETER_DETAIL_WRAP(long, strtol, (const char* s, char** end, int base), (s, end, base), call.parses(s, end))
MISSMETER_DETAIL_WRAP(long, strtoll, (const char* s, char** end, int base), (s, end, base), call.parses(s, end))
MISSMETER_DETAIL_WRAP(word, strtoul, (const char* s, char** end, int base), (s, end, base), call.parses(s, end))
MISSMETER_DETAIL_WRAP(word, strtoull, (const char* s, char** end, int base), (s, end, base), call.parses(s, end))
MISSMETER_DETAIL_WRAP(float, strtof, (const char* s, char** end), (s, end), call.parses(s, end))
MISSMETER_DETAIL_WRAP(double, strtod, (const char* s, char** end), (s, end), call.parses(s, end))

MISSMETER_DETAIL_PRECEDE(void, qsort, (void* s, word count, word size, void* order), (s, count, size, order),
                         routine{caller}.sorts(s, count * size))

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

MISSMETER_DETAIL_PRECEDE(int, pthread_mutex_lock, (void* mutex), (mutex), record_word(mutex, store_bit, caller))
MISSMETER_DETAIL_PRECEDE(int, pthread_mutex_unlock, (void* mutex), (mutex), record_word(mutex, store_bit, caller))

// What only glibc has, mostly for _FORTIFY_SOURCE.
#if __has_include(<gnu/libc-version.h>)
MISSMETER_DETAIL_WRAP(void*, rawmemchr, (const void* s, int c), (s, c), call.searches(s, result, 0))
MISSMETER_DETAIL_WRAP(char*, __stpncpy_chk, (char* to, const char* from, word n, word room), (to, from, n, room),
                      call.copies_and_pads(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __memcpy_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __memmove_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __mempcpy_chk, (void* to, const void* from, word n, word room), (to, from, n, room),
                      call.copies_once(to, from, n))
MISSMETER_DETAIL_WRAP(void*, __memset_chk, (void* to, int c, word n, word room), (to, c, n, room),
                      call.fills_once(to, n))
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
