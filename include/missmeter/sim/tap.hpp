#pragma once

// Where instrumented code leaves its accesses. This is compiled into every instrumented file ahead of its
// first line, so it includes no system header: that would fix the file's feature macros.

#include <missmeter/os/platform.hpp>

// The model's code is optimised even in a Debug build, where the compiler allows that.
#if defined(__clang__)
#define MISSMETER_DETAIL_UNINSTRUMENTED [[gnu::noinline, gnu::no_sanitize_address]]
#elif defined(__OPTIMIZE__)
#define MISSMETER_DETAIL_UNINSTRUMENTED [[gnu::noipa, gnu::no_sanitize_address]]
#else
#define MISSMETER_DETAIL_UNINSTRUMENTED [[gnu::noipa, gnu::no_sanitize_address, gnu::optimize("O2")]]
#endif

// A function that instrumented code or the linker calls by name. Every file has a copy, and one survives.
#define MISSMETER_DETAIL_HOOK MISSMETER_DETAIL_UNINSTRUMENTED MISSMETER_DETAIL_SHARED [[gnu::used]] inline

namespace missmeter::detail::sim {

using word = __UINT64_TYPE__;

// One access in a word: the address, then a bit for a store, then 7 bits for the size less one.
using packed_access = word;
inline constexpr word store_bit = 0x80;
inline constexpr word load_bit = 0;
inline constexpr word size_bits = 0x7f;
inline constexpr word address_shift = 8;

// Accesses are modelled in batches, which keeps the hooks short and the model's loops hot.
inline constexpr unsigned batch_size = 1024;

class fast_bins;

struct tap {
    packed_access* next;
    packed_access* limit;  // null sends every access past it
    // Takes the place of `limit` for an observer, which needs each caller: batch_size words after its access.
    packed_access* observed_limit;
    // Null while nothing listens.
    void (*overflow)(packed_access access, const void* caller);
    // These two belong to the audit. The first is null unless it wants a call at rest.
    void (*checkpoint)();
    void (*remapped)(const void* start, word size);
    fast_bins* freed;    // there whenever something listens
    word sorted_unseen;  // bytes
    // The latest accesses of no fixed size, and where the batch stood after them.
    const void* last_load;
    const void* last_store;
    word last_store_size;
    const packed_access* after_last;
};

MISSMETER_DETAIL_SHARED inline __thread tap the_tap;
// A static program calls memcpy before it has thread-local storage.
MISSMETER_DETAIL_SHARED inline bool ever_listened;

// NOLINTBEGIN(bugprone-macro-parentheses)
// Macros, so that an unoptimised hook copies no arguments. `when_full` comes first if the batch is.
#define MISSMETER_DETAIL_RECORD(access, caller, when_full)                                               \
    do {                                                                                                 \
        packed_access* const slot = the_tap.next;                                                        \
        if (__builtin_expect(reinterpret_cast<word>(slot) < reinterpret_cast<word>(the_tap.limit), 1)) { \
            *slot = access;                                                                              \
            the_tap.next = slot + 1;                                                                     \
        } else if (reinterpret_cast<word>(slot) < reinterpret_cast<word>(the_tap.observed_limit)) {      \
            *slot = access;                                                                              \
            *reinterpret_cast<const void**>(slot + batch_size) = caller;                                 \
            the_tap.next = slot + 1;                                                                     \
        } else if (the_tap.overflow != nullptr) {                                                        \
            when_full;                                                                                   \
            the_tap.overflow(access, caller);                                                            \
        }                                                                                                \
    } while (false)
// For where all that was recorded has happened, and all that has happened was recorded.
#define MISSMETER_DETAIL_AT_REST() (the_tap.checkpoint != nullptr ? the_tap.checkpoint() : void())
// NOLINTEND(bugprone-macro-parentheses)

[[nodiscard]] MISSMETER_DETAIL_HOT inline bool listening() noexcept {
    return __atomic_load_n(&ever_listened, __ATOMIC_RELAXED) && the_tap.overflow != nullptr;
}

MISSMETER_DETAIL_UNINSTRUMENTED inline void record_word(const void* address, word kind,
                                                        const void* caller) noexcept {
    MISSMETER_DETAIL_RECORD(reinterpret_cast<word>(address) << address_shift | kind | (sizeof(word) - 1),
                            caller, {});
}

// Longer accesses are recorded in aligned pieces of this size.
inline constexpr word piece_size = 64;

// Records the piece that starts at `address`, and returns its size.
MISSMETER_DETAIL_HOT inline word record_piece(word address, word at_most, word kind,
                                              const void* caller) noexcept {
    const word room = piece_size - address % piece_size;
    const word size = room < at_most ? room : at_most;
    MISSMETER_DETAIL_RECORD(address << address_shift | kind | (size - 1), caller, {});
    return size;
}

MISSMETER_DETAIL_UNINSTRUMENTED inline void record_range(const void* start, word size, word kind,
                                                         const void* caller) noexcept {
    for (word done = 0; done < size;) {
        done += record_piece(reinterpret_cast<word>(start) + done, size - done, kind, caller);
    }
}

// Reads one range while it reads or writes another, as a comparison or a copy does.
MISSMETER_DETAIL_UNINSTRUMENTED inline void record_pair(const void* read, const void* other, word size,
                                                        word other_kind, const void* caller) noexcept {
    for (word first = 0, second = 0; first < size;) {
        first += record_piece(reinterpret_cast<word>(read) + first, size - first, load_bit, caller);
        while (second < first) {
            second += record_piece(reinterpret_cast<word>(other) + second, size - second, other_kind, caller);
        }
    }
}

}  // namespace missmeter::detail::sim
