#pragma once

#include <missmeter/sim/lookup.hpp>

// Loops come back to the same few lines again and again. This drops, several at a time, the accesses that
// cannot change an LRU cache or TLB of four ways or more. It only saves time: the counts are the same
// without.
//
// An access to a line that one of the four before it touched is a sure hit. It can go if it repeats the very
// last line, or if nothing but sure hits follow until its line is touched again.
namespace missmeter::detail::sim {

inline constexpr unsigned repeat_distance = 4;

#ifdef __x86_64__

using words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = word;
using doubles [[gnu::vector_size(32)]] = double;
#define MISSMETER_DETAIL_AT(place) (*reinterpret_cast<const words*>(place))
#define MISSMETER_DETAIL_SAME(line, place)        \
    static_cast<word>(__builtin_ia32_movmskpd256( \
        reinterpret_cast<doubles>((line) == (MISSMETER_DETAIL_AT(place) & line_bits))))

struct batch_survey {
    word stores;
    bool any_span_lines;
};

MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED inline batch_survey survey_batch(
    const packed_access* batch, unsigned count, word line_shift) noexcept {
    words stores{};
    words changed{};  // the bits in which an access's first and last address differ
    const packed_access* const end = batch + count;
    for (; end - batch >= 4; batch += 4) {
        const words access = MISSMETER_DETAIL_AT(batch);
        stores += access & store_bit;
        changed |= access ^ (access + ((access & size_bits) << address_shift));
    }
    word all_stores = stores[0] + stores[1] + stores[2] + stores[3];
    word all_changed = changed[0] | changed[1] | changed[2] | changed[3];
    for (; batch != end; ++batch) {
        all_stores += *batch & store_bit;
        all_changed |= *batch ^ (*batch + ((*batch & size_bits) << address_shift));
    }
    return {all_stores / store_bit, all_changed >> (line_shift + address_shift) != 0};
}

// Copies the accesses that matter to `kept`, and returns their number. None may span two lines.
MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED inline unsigned drop_repeats(
    const packed_access* batch, unsigned count, word line_shift, packed_access* kept) noexcept {
    const word line_bits = ~word{0} << (line_shift + address_shift);
    const packed_access* const end = batch + count;
    packed_access* next = kept;
    const packed_access* block = batch;
    while (block != end && block != batch + repeat_distance) *next++ = *block++;
    for (; end - block >= 64; block += 64) {
        word same1 = 0, same2 = 0, same3 = 0, same4 = 0;
#pragma GCC unroll 4
        for (const packed_access* at = block + 60; at >= block; at -= 4) {
            const words line = MISSMETER_DETAIL_AT(at) & line_bits;
            same1 = same1 * 16 + MISSMETER_DETAIL_SAME(line, at - 1);
            same2 = same2 * 16 + MISSMETER_DETAIL_SAME(line, at - 2);
            same3 = same3 * 16 + MISSMETER_DETAIL_SAME(line, at - 3);
            same4 = same4 * 16 + MISSMETER_DETAIL_SAME(line, at - 4);
        }
        const word sure = same1 | same2 | same3 | same4;
        const word after_three = sure >> 3U & (same4 & ~same1) >> 4U;
        const word after_two = sure >> 2U & ((same3 & ~same1) >> 3U | after_three);
        const word superseded = sure >> 1U & ((same2 & ~same1) >> 2U | after_two);
        const word dropped = same1 | (sure & superseded);
        for (word rest = ~dropped; rest != 0; rest &= rest - 1) *next++ = block[__builtin_ctzll(rest)];
    }
    while (block != end) *next++ = *block++;
    return static_cast<unsigned>(next - kept);
}

#undef MISSMETER_DETAIL_SAME
#undef MISSMETER_DETAIL_AT

#endif

}  // namespace missmeter::detail::sim
