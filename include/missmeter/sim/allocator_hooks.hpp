#pragma once

// What glibc's malloc touches on behalf of a block. It keeps a block's size, and some flags, in the word
// before it. With another allocator these are guesses, but harmless: no guess is ever dereferenced.

#include <missmeter/sim/fast_bins.hpp>
#include <missmeter/sim/routine.hpp>

namespace missmeter::detail::sim {

class heap_block {
  public:
    MISSMETER_DETAIL_UNINSTRUMENTED explicit heap_block(const char* start) noexcept : start_(start) {
        using any_word [[gnu::may_alias, gnu::aligned(1)]] = word;
        // The word before a page may not be mapped.
        if (reinterpret_cast<word>(start) % 4096 >= sizeof(word))
            header_ = reinterpret_cast<const any_word*>(start)[-1];
    }

    // Such a block is zeroed and moved by the kernel, which the model does not see.
    [[nodiscard]] MISSMETER_DETAIL_HOT bool has_own_mapping() const noexcept { return (header_ & 2U) != 0; }
    // From its start to the next block's size, or 0 if the header is not plausible.
    [[nodiscard]] MISSMETER_DETAIL_HOT word size() const noexcept {
        const word span = header_ & ~word{15};
        return span >= 32 && (span <= word{64} << 20U || has_own_mapping()) ? span - sizeof(word) : 0;
    }

    // Whether it is taken or given back, both sizes are visited, and a link in its first word.
    MISSMETER_DETAIL_UNINSTRUMENTED void record(word kind, const void* caller) const noexcept {
        if (start_ == nullptr) return;
        record_word(start_ - sizeof(word), kind, caller);
        if (size() != 0 && !has_own_mapping()) record_word(start_ + size(), kind, caller);
        if (kind == load_bit) record_word(start_, store_bit, caller);
        if (size() == 0) return;
        if (kind == store_bit) return the_tap.freed->allocated(size() + sizeof(word), caller);
        if (!has_own_mapping()) the_tap.freed->freed(start_, size() + sizeof(word), caller);
    }

  private:
    const char* start_;
    word header_ = 0;
};

extern "C" {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MISSMETER_DETAIL_ALLOCATES(name, parameters, arguments)                            \
    char* __real_##name parameters;                                                        \
    MISSMETER_DETAIL_HOOK char* __wrap_##name parameters {                                 \
        char* const block = __real_##name arguments;                                       \
        if (listening()) heap_block(block).record(store_bit, __builtin_return_address(0)); \
        return block;                                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)
MISSMETER_DETAIL_ALLOCATES(malloc, (word size), (size))
MISSMETER_DETAIL_ALLOCATES(_Znwm, (word size), (size))
MISSMETER_DETAIL_ALLOCATES(_Znam, (word size), (size))
MISSMETER_DETAIL_ALLOCATES(aligned_alloc, (word alignment, word size), (alignment, size))
MISSMETER_DETAIL_ALLOCATES(_ZnwmSt11align_val_t, (word size, word alignment), (size, alignment))

// clang-format off
MISSMETER_DETAIL_PRECEDE(void, _ZdlPvSt11align_val_t, (char* block, word a), (block, a),
                         heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZdlPvmSt11align_val_t, (char* block, word n, word a), (block, n, a),
                         heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, free, (char* block), (block), heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZdlPv, (char* block), (block), heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZdaPv, (char* block), (block), heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZdlPvm, (char* block, word n), (block, n), heap_block(block).record(load_bit, caller))
MISSMETER_DETAIL_PRECEDE(void, _ZdaPvm, (char* block, word n), (block, n), heap_block(block).record(load_bit, caller))

MISSMETER_DETAIL_WRAP(char*, calloc, (word count, word size), (count, size),
                      const heap_block block(result);
                      block.record(store_bit, call.caller);
                      if (block.size() != 0 && !block.has_own_mapping()) call.writes(result, count * size))
// clang-format on

char* __real_realloc(char* block, word size) noexcept;
MISSMETER_DETAIL_HOOK char* __wrap_realloc(char* block, word size) noexcept {
    if (!listening()) return __real_realloc(block, size);
    const routine call{__builtin_return_address(0)};
    const heap_block old(block);
    char* const result = __real_realloc(block, size);
    old.record(load_bit, call.caller);
    heap_block(result).record(store_bit, call.caller);
    if (result == nullptr || result == block) return result;
    const word kept = old.size() < size ? old.size() : size;
    if (old.has_own_mapping()) {
        the_tap.remapped(result, kept);
    } else {
        call.copies(result, block, kept);
    }
    return result;
}
}

}  // namespace missmeter::detail::sim
