#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/model/address_map.hpp>
#include <missmeter/detail/model/huge_pages.hpp>
#include <missmeter/detail/model/lru_sets.hpp>

#include <bit>

// The first stage of the model, which sees every access. Later levels see only the lookups that it keeps.
namespace missmeter::detail::sim {

// Finds the model's address of each access, takes it through the first TLB, and turns it into lookups of
// lines. Nearly every lookup of the TLB hits, so it is built for that: a table of hints leads to the way, and
// each way holds the time of its last use.
class front_end {
  public:
    struct way {
        word real_end;  // the highest packed access in the real 4 KiB page that was used last
        word shift;     // added to a real access, it gives the model's
        word used_at;
        word number;  // the model's page number
    };

    address_map addresses;
    touched_pages touched;
    // What the latest accesses ask of the L1 cache, and of the second TLB.
    lookups lines;
    lookups pages;

    // Lines that share a set of the first cache agree in `set_bits`. The ways are zeroed.
    front_end(const cache_model& shape, std::uint32_t set_bits, const tlb_level& tlb, void* ways,
              word* page_bits, const address_layout& marks) noexcept
        : addresses(shape, marks),
          touched(page_bits),
          line_shift_(static_cast<word>(std::countr_zero(shape.line_size.value)) + address_shift),
          page_shift_(static_cast<word>(std::countr_zero(shape.page_size.value))),
          class_bits_(set_bits % std::size(latest_)),
          entries_(static_cast<way*>(ways), tlb.entries),
          sets_(tlb.entries / tlb.ways),
          ways_(tlb.ways) {
        std::fill_n(hints_, hint_count, entries_.data());
    }

    bool overflowed() const noexcept { return addresses.overflowed() || huge_.overflowed(); }
    // The longest access spans two lines, or more if they are shorter than it is.
    unsigned most_at_once() const noexcept {
        return line_accesses::capacity / (line_shift_ >= usual_line_shift ? 2 : 16);
    }

    // Until the first call, no page is huge. It costs little unless the finder's version has changed.
    void take_huge_pages(huge_page_finder& finder) noexcept {
        const word version = finder.version();
        if (finder_ != nullptr && version == huge_version_) return;
        finder_ = &finder;
        huge_version_ = version;
        listed_at_ = finder.list_candidates(huge_);
        for (way& each : entries_) each.real_end = 0;
    }

    // For when a line has left the first cache by other means than a lookup.
    void forget_latest_lines() noexcept { std::memset(latest_, 0, sizeof latest_); }

    // Like lru_sets::forget, for some of the model's addresses, which are the real ones plus `shift`. It
    // calls visit(number_range) with their pages, both small and huge.
    template <class Visit>
    void forget_pages(const os::address_range& stale, word shift, Visit visit) noexcept {
        visit(forget(number_range::of(stale, page_shift_)));
        const os::address_range real{stale.begin - shift, stale.end - shift};
        for (const huge_pages::entry& each : huge_.overlapping(real)) {
            if (each.page_size == 0) continue;
            visit(forget({huge_number(each, std::max(real.begin, each.range.begin), shift),
                          huge_number(each, std::min(real.end, each.range.end) - 1, shift)}));
        }
    }

    // Sets the lookups, and the count of `made`. Only with details does it fill the arrays of `made`.
    MISSMETER_DETAIL_HOT void take(std::span<const packed_access> accesses, bool detailed,
                                   line_accesses& made) noexcept {
        pages.count = 0;
        lines.detailed = pages.detailed = detailed;
        line_shift_ != usual_line_shift ? find_lines<true, false>(accesses, made)
        : detailed                      ? find_lines<true, true>(accesses, made)
                                        : find_lines<false, true>(accesses, made);
        lines.count_stores();
        pages.count_stores();
    }

  private:
    static constexpr word usual_line_shift = 6 + address_shift;
    static constexpr word within_real_page = (word{4096} << address_shift) - 1;
    static constexpr word hint_count = 512;
    static constexpr word tick = 4;  // of time, so that among_four can put a way's index in the low bits

    // Drops a lookup of the line that its set saw last, which would hit and change nothing. Stores limit the
    // loop's speed, so without details it stores one word an access, and splits those afterwards. A shift
    // that is not constant would cost a tenth of the model's speed.
    template <bool Detailed, bool UsualLines>
    MISSMETER_DETAIL_OPTIMISED void find_lines(std::span<const packed_access> accesses,
                                               line_accesses& made) noexcept {
        const word line_shift = UsualLines ? usual_line_shift : line_shift_;
        const word within_line = (word{1} << line_shift) - 1;
        const word class_bits = class_bits_;
        word time = time_, kept = 0, piece = 0;
        const packed_access* const wholes = accesses.data();
        for (word at = 0, count = accesses.size(); at != count; ++at, ++piece) {
            // An access that spans lines is cut at each line's end.
            for (packed_access access = wholes[at];; ++piece) {
                way* page = hints_[(access >> 20U) % hint_count];
                if (__builtin_expect(page->real_end != (access | within_real_page), 0))
                    page = search(access, Detailed ? piece : 0);
                page->used_at = time += tick;
                const packed_access moved = access + page->shift;
                const auto line = static_cast<std::uint32_t>(moved >> line_shift);
                const word line_end = access | within_line;
                const word last_byte = access + ((access & size_bits) << address_shift);
                if constexpr (Detailed) {
                    made.accesses[piece] = access;
                    made.wholes[piece] = static_cast<std::uint16_t>(at);
                    made.pages[piece] = static_cast<std::uint32_t>(page->number);
                    made.lines[piece] = line;
                    lines.set(kept, line, access, piece);
                } else {
                    kept_[kept] = moved;
                }
                kept += latest_[line & class_bits] != line ? 1 : 0;
                latest_[line & class_bits] = line;
                if (__builtin_expect(last_byte <= line_end, 1)) break;
                const word beyond = (last_byte - line_end - 1) >> address_shift;  // less one
                if constexpr (Detailed) made.accesses[piece] -= beyond + 1;
                access = (line_end + 1) | (access & (store_bit | prefetch_bit)) | beyond;
            }
        }
        lines.count = static_cast<unsigned>(kept);
        made.count = static_cast<unsigned>((time - std::exchange(time_, time)) / tick);
        if constexpr (Detailed) std::memset(made.outcomes, 0, piece);
        using four_words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = word;
        for (word at = 0; !Detailed && at < kept; at += 4) {
            const four_words& moved = *reinterpret_cast<const four_words*>(kept_ + at);
            *reinterpret_cast<four_numbers*>(lines.numbers + at) =
                __builtin_convertvector(moved >> line_shift, four_numbers);
            *reinterpret_cast<four_numbers*>(lines.origins + at) =
                __builtin_convertvector(moved, four_numbers) << 24U;
        }
    }

    // Returns the way that now holds the access's page. A miss is added to `pages`.
    MISSMETER_DETAIL_HOT way* search(packed_access access, word piece) noexcept {
        const word shift = addresses.span_of(access).shift, moved = (access + shift) >> address_shift;
        touched.add(moved);
        const std::uint32_t number = __builtin_expect(huge_.empty(), 1)
                                         ? static_cast<std::uint32_t>(moved >> page_shift_)
                                         : page_number(access >> address_shift, moved);
        const word set =
            __builtin_expect((sets_ & (sets_ - 1)) == 0, 1) ? number & (sets_ - 1) : number % sets_;
        way* const found = ways_ == 4 ? among_four(entries_.data() + set * 4, number)
                                      : among(entries_.data() + set * ways_, number);
        if (found->number != number) pages.set(pages.count++, number, access, piece);
        *found = {access | within_real_page, shift, 0, number};
        return hints_[(access >> 20U) % hint_count] = found;
    }

    // These two return the way that holds the page, or else the one that was used longest ago.
    MISSMETER_DETAIL_HOT way* among(way* set, word number) const noexcept {
        way* oldest = set;
        word earliest = set->used_at;
        for (way* each = set; each != set + ways_; ++each) {
            if (each->number == number) return each;
            oldest = each->used_at < earliest ? each : oldest;
            earliest = each->used_at < earliest ? each->used_at : earliest;
        }
        return oldest;
    }
    // This does not branch on which way is the oldest, as that cannot be predicted.
    MISSMETER_DETAIL_HOT static way* among_four(way* set, word number) noexcept {
#pragma GCC unroll 4
        for (way* each = set; each != set + 4; ++each) {
            if (__builtin_expect(each->number == number, 0)) return each;
        }
        const auto earlier = [](word a, word b) { return a < b ? a : b; };
        const word of_front = earlier(set[0].used_at, set[1].used_at + 1);
        return set + earlier(of_front, earlier(set[2].used_at + 2, set[3].used_at + 3)) % tick;
    }

    MISSMETER_DETAIL_OPTIMISED std::uint32_t page_number(word real, word moved) noexcept {
        std::span<const huge_pages::entry> within = huge_.overlapping({real, real + 1});
        if (!within.empty() && within[0].page_size == 0) {
            finder_->confirm(huge_, listed_at_);
            within = huge_.overlapping({real, real + 1});
        }
        if (within.empty() || within[0].page_size <= word{1} << page_shift_)
            return static_cast<std::uint32_t>(moved >> page_shift_);
        return huge_number(within[0], real, moved - real);
    }
    // Huge pages have numbers of their own, above those of the others.
    static std::uint32_t huge_number(const huge_pages::entry& within, word real, word shift) noexcept {
        const word start = real + shift - (real - within.range.begin) % within.page_size;
        const auto size_shift = static_cast<word>(std::countr_zero(within.page_size));
        return static_cast<std::uint32_t>(size_shift << 26U | start >> size_shift);
    }

    MISSMETER_DETAIL_OPTIMISED number_range forget(number_range stale) noexcept {
        for (std::uint32_t i = 0, sets = stale.sets_among(sets_); i != sets; ++i) {
            for (way& each : entries_.subspan(word{(stale.first + i) % sets_} * ways_, ways_)) {
                if (each.number >= stale.first && each.number <= stale.last) each.number = each.real_end = 0;
            }
        }
        return stale;
    }

    word line_shift_;  // turns a packed access into a line number
    word page_shift_;  // turns an address into a page number
    word class_bits_;
    word time_ = 0;
    std::uint32_t latest_[256] = {};  // by the class bits of a line
    packed_access kept_[lookups::room];
    std::span<way> entries_;
    std::uint32_t sets_;
    std::uint32_t ways_;
    way* hints_[hint_count];
    huge_page_finder* finder_ = nullptr;
    word huge_version_ = 0;
    word listed_at_ = 0;
    huge_pages huge_;
};

// Loops come back to the same few lines again and again. This drops accesses that would hit in the first
// cache and TLB, and leave them as they would be anyway. It only saves time: the counts are the same without.
//
// An access to a line that one of the four before it touched is a sure hit. It is dropped if it repeats the
// previous access's line, or if nothing but sure hits follow until its line comes again.
class repeat_filter {
  public:
    // Whether four accesses cannot fill a set, though each may span two lines or pages.
    static constexpr bool suits(const tlb_level& level) noexcept {
        return level.ways >= (level.entries == level.ways ? 8 : 4);
    }

    // Lines must be 64 bytes long, and the front end must be able to take the accesses at once.
    MISSMETER_DETAIL_HOT std::span<const packed_access> filter(std::span<const packed_access> all) noexcept {
#ifdef __x86_64__
        if (!has_avx2() || all.size() < block || (batches_to_skip_ != 0 && --batches_to_skip_ != 0))
            return all;
        const word kept = drop_repeats(all.data(), all.size());
        // If few accesses were dropped, filtering does not pay, so skip it for some batches.
        if (kept > all.size() / 4 * 3) batches_to_skip_ = 16;
        all = {kept_, kept};
#endif
        return all;
    }

#ifdef __x86_64__
  private:
    static constexpr word capacity = line_accesses::capacity / 2, block = 64, distance = 4;
    using words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = long long;
    using doubles [[gnu::vector_size(32)]] = double;

    MISSMETER_DETAIL_AVX2 word drop_repeats(const packed_access* accesses, word count) noexcept {
        const word whole = count / block * block;
        // An access that spans lines gets a unique id in place of its line, so that it is never a repeat.
        words unique = {1, 2, 3, 4};
#pragma GCC unroll 2
        for (word at = 0; at != whole; at += 4, unique += 4) {
            const words access = *reinterpret_cast<const words*>(accesses + at);
            const words spans = (access + (access << address_shift & 0x3f00)) ^ access;
            *reinterpret_cast<words*>(lines_ + distance + at) = spans << 49 < 0 ? unique : access | 0x3fff;
        }
        word kept = 0;
        for (word first = 0; first != whole; first += block) {
            // Bit i of same[2] says that access i is to the line of the second before it.
            word same[distance + 1] = {};
            // With the loops the other way round, GCC runs out of vector registers.
#pragma GCC unroll 4
            for (word back = 1; back <= distance; ++back) {
#pragma GCC unroll 16
                for (word at = 0; at != block; at += 4) {
                    const word* const line = lines_ + distance + first + at;
                    const words equal =
                        *reinterpret_cast<const words*>(line) == *reinterpret_cast<const words*>(line - back);
                    same[back] |=
                        static_cast<word>(__builtin_ia32_movmskpd256(reinterpret_cast<doubles>(equal))) << at;
                }
            }
            const word sure = same[1] | same[2] | same[3] | same[4];
            const word after_three = sure >> 3U & (same[4] & ~same[1]) >> 4U;
            const word after_two = sure >> 2U & ((same[3] & ~same[1]) >> 3U | after_three);
            const word superseded = sure >> 1U & ((same[2] & ~same[1]) >> 2U | after_two);
            const word chosen = ~(same[1] | (sure & superseded));
#pragma GCC unroll 16
            for (word at = 0; at != block; at += 4) {
                const word choice = chosen >> at & 15U;
                *reinterpret_cast<ints*>(kept_ + kept) =
                    __builtin_ia32_permvarsi256(MISSMETER_DETAIL_INTS(accesses + first + at),
                                                MISSMETER_DETAIL_INTS(chosen_first<4>.of[choice]));
                kept += static_cast<word>(__builtin_popcountll(choice));
            }
        }
        for (word at = whole; at != count; ++at) kept_[kept++] = accesses[at];
        return kept;
    }

    alignas(32) word lines_[distance + capacity] = {};
    packed_access kept_[capacity + 4] = {};
    unsigned batches_to_skip_ = 0;
#endif
};

}  // namespace missmeter::detail::sim
