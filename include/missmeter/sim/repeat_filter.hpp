#pragma once

#include <missmeter/sim/vector_rows.hpp>

// Loops come back to the same few lines again and again. This drops, several at a time, the accesses that
// cannot change an LRU cache or TLB of four ways or more. It only saves time: the counts are the same
// without.
//
// An access to a line that one of the four before it touched is a sure hit. It can go if it repeats the very
// last line, or if nothing but sure hits follow until its line is touched again.
namespace missmeter::detail::sim {

inline constexpr unsigned repeat_distance = 4;

#ifdef __x86_64__

struct filtered_batch {
    unsigned kept;
    word stores;     // before filtering
    bool any_spans;  // whether an access spans two lines
};

// Copies the accesses that matter to `kept`.
MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED inline filtered_batch drop_repeats(
    const packed_access* batch, unsigned count, word line_shift, packed_access* kept) noexcept {
    using words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = word;
    using doubles [[gnu::vector_size(32)]] = double;
#define MISSMETER_DETAIL_SIGNS(lanes) \
    static_cast<word>(__builtin_ia32_movmskpd256(reinterpret_cast<doubles>(lanes)))
#define MISSMETER_DETAIL_AT(place) (*reinterpret_cast<const words*>(place))

    const word line_bits = ~word{0} << (line_shift + address_shift);
    const packed_access* const end = batch + count;
    packed_access* next = kept;
    const packed_access* block = batch;
    word stores = 0;
    word spanned = 0;
    const auto keep_until = [&](const packed_access* stop) __attribute__((always_inline)) {
        for (; block != stop; ++block) {
            stores += *block / store_bit % 2;
            spanned |= *block ^ (*block + ((*block & size_bits) << address_shift));
            *next++ = *block;
        }
    };
    keep_until(count < repeat_distance ? end : batch + repeat_distance);
    word unsure = 0xf;  // the next block's first accesses, if one just before them may have spanned two lines
    for (; end - block >= 64; block += 64) {
        word same1 = 0, same2 = 0, same3 = 0, same4 = 0, store = 0;
        words spans{};
#pragma GCC unroll 4
        for (const packed_access* at = block + 60; at >= block; at -= 4) {
            const words access = MISSMETER_DETAIL_AT(at);
            const words line = access & line_bits;
            same1 = same1 * 16 + MISSMETER_DETAIL_SIGNS(line == (MISSMETER_DETAIL_AT(at - 1) & line_bits));
            same2 = same2 * 16 + MISSMETER_DETAIL_SIGNS(line == (MISSMETER_DETAIL_AT(at - 2) & line_bits));
            same3 = same3 * 16 + MISSMETER_DETAIL_SIGNS(line == (MISSMETER_DETAIL_AT(at - 3) & line_bits));
            same4 = same4 * 16 + MISSMETER_DETAIL_SIGNS(line == (MISSMETER_DETAIL_AT(at - 4) & line_bits));
            store = store * 16 + MISSMETER_DETAIL_SIGNS(access << 56U);
            spans |= access ^ (access + ((access & size_bits) << address_shift));
        }
        const bool any_spans = ((spans[0] | spans[1] | spans[2] | spans[3]) & line_bits) != 0;
        const word sure = any_spans ? 0 : (same1 | same2 | same3 | same4) & ~unsure;
        const word returns = sure & ~same1;
        const word superseded =
            sure >> 1U & ((returns & same2) >> 2U |
                          (sure >> 2U & ((returns & same3) >> 3U | (sure >> 3U & (returns & same4) >> 4U))));
        const word dropped = sure & (same1 | superseded);
        unsure = any_spans ? 0xf : 0;
        stores += static_cast<word>(__builtin_popcountll(store));
        if (any_spans) spanned = line_bits;
        if (dropped == 0) {
            for (unsigned i = 0; i < 64; i += 4)
                *reinterpret_cast<words*>(next + i) = MISSMETER_DETAIL_AT(block + i);
            next += 64;
        } else {
            for (word rest = ~dropped; rest != 0; rest &= rest - 1) *next++ = block[__builtin_ctzll(rest)];
        }
    }
    keep_until(end);
    return {static_cast<unsigned>(next - kept), stores, (spanned & line_bits) != 0};

#undef MISSMETER_DETAIL_AT
#undef MISSMETER_DETAIL_SIGNS
}

#endif

}  // namespace missmeter::detail::sim
