#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/model/address_map.hpp>
#include <missmeter/detail/model/huge_pages.hpp>
#include <missmeter/detail/model/lru_sets.hpp>

#include <bit>

// The first stage of the model, which sees every access. Later levels see only the lookups that it keeps.
namespace missmeter::detail::sim {

// The first TLB, which also finds the model's address for a real one. Nearly every lookup hits, so it is
// built for that: a table of hints leads to the way, and each way holds the time of its last use.
class first_tlb {
  public:
    struct way {
        word real_end;  // the highest packed access in the real 4 KiB page that was used last
        word shift;     // added to a real access, it gives the model's
        word used_at;
        word number;  // the model's page number
    };
    // Times are multiples of this, so that among_four can put a way's index in the low bits.
    static constexpr word tick = 4;

    static word storage_size(const tlb_level& shape) noexcept { return shape.entries * sizeof(way); }

    // The storage is zeroed, and is emptied by zeroing it again.
    first_tlb(const cache_model& model, const tlb_level& shape, void* storage, word* touched,
              const address_layout& marks) noexcept
        : first_(static_cast<way*>(storage)),
          sets_(shape.entries / shape.ways),
          ways_(shape.ways),
          page_shift_(static_cast<word>(std::countr_zero(model.page_size.value)) + address_shift),
          addresses_(model.line_size.value, model.page_size.value, marks),
          touched_(touched) {
        std::fill_n(hints_, hint_count, first_);
    }

    address_map& addresses() noexcept { return addresses_; }
    const address_map& addresses() const noexcept { return addresses_; }

    const huge_pages& huge() const noexcept { return huge_; }

    touched_pages& touched() noexcept { return touched_; }

    // Until the first call, no page is huge.
    void take_huge_pages(huge_page_finder& finder) noexcept {
        const word version = finder.version();
        if (finder_ != nullptr && version == huge_version_) return;
        finder_ = &finder;
        huge_version_ = version;
        listed_at_ = finder.list_candidates(huge_);
        for (way* each = first_; each != first_ + word{sets_} * ways_; ++each) each->real_end = 0;
    }

    // Like lru_sets::forget, for some of the model's addresses, which are the real ones plus `shift`. It
    // calls visit(number_range) with their pages, both small and huge.
    template <class Visit>
    void forget(const os::address_range& stale, word shift, Visit visit) noexcept {
        const auto forget_pages = [&](number_range pages) {
            for (std::uint32_t i = 0, sets = pages.sets_among(sets_); i != sets; ++i) {
                for (way& each : std::span(first_ + word{(pages.first + i) % sets_} * ways_, ways_)) {
                    if (pages.holds(each.number)) each.number = each.real_end = 0;
                }
            }
            visit(pages);
        };
        forget_pages(number_range::of(stale, page_shift_ - address_shift));
        for (const huge_pages::entry& each : huge_.overlapping({stale.begin - shift, stale.end - shift})) {
            const word begin = each.range.begin + shift;
            if (each.page_size != 0)
                forget_pages(
                    {huge_number(each, std::max(stale.begin - shift, each.range.begin) + shift, begin),
                     huge_number(each, std::min(stale.end - shift, each.range.end) + shift - 1, begin)});
        }
    }

    // Returns the way that now holds the access's page. A miss is added to `misses`, with its place in the
    // batch.
    MISSMETER_DETAIL_HOT const way& look_up(packed_access access, word time, word place,
                                            lookups& misses) noexcept {
        way* found = hints_[(access >> 20U) % hint_count];
        if (__builtin_expect(found->real_end != (access | within_real_page), 0))
            found = search(access, place, misses);
        found->used_at = time;
        return *found;
    }

  private:
    static constexpr word within_real_page = (word{4096} << address_shift) - 1;
    static constexpr word hint_count = 512;

    MISSMETER_DETAIL_HOT way* search(packed_access access, word place, lookups& misses) noexcept {
        const word shift = addresses_.span_of(access).shift;
        touched_.add((access + shift) >> address_shift);
        const auto number =
            static_cast<std::uint32_t>(__builtin_expect(huge_.empty(), 1) ? (access + shift) >> page_shift_
                                                                          : page_number(access, shift));
        const word set =
            __builtin_expect((sets_ & (sets_ - 1)) == 0, 1) ? number & (sets_ - 1) : number % sets_;
        way* const found =
            ways_ == 4 ? among_four(first_ + set * 4, number) : among(first_ + set * ways_, number);
        if (found->number != number) {
            misses.numbers[misses.count] = number;
            misses.origins[misses.count++] = lookups::origin_of(access, place);
        }
        *found = {access | within_real_page, shift, 0, number};
        return hints_[(access >> 20U) % hint_count] = found;
    }

    MISSMETER_DETAIL_OPTIMISED word page_number(packed_access access, word shift) noexcept {
        const word address = access >> address_shift, moved = (access + shift) >> address_shift;
        std::span<const huge_pages::entry> within = huge_.overlapping({address, address + 1});
        if (!within.empty() && within[0].page_size == 0) {
            finder_->confirm(huge_, listed_at_);
            within = huge_.overlapping({address, address + 1});
        }
        if (within.empty() || within[0].page_size <= word{1} << (page_shift_ - address_shift))
            return (access + shift) >> page_shift_;
        return huge_number(within[0], moved, moved - (address - within[0].range.begin));
    }
    // Huge pages have numbers of their own, above those of the others. Both addresses are the model's.
    static std::uint32_t huge_number(const huge_pages::entry& within, word address, word its_begin) noexcept {
        const word start = address - (address - its_begin) % within.page_size;
        const auto size_shift = static_cast<word>(std::countr_zero(within.page_size));
        return static_cast<std::uint32_t>(size_shift << 26U | start >> size_shift);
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
        return set + earlier(earlier(set[0].used_at, set[1].used_at + 1),
                             earlier(set[2].used_at + 2, set[3].used_at + 3)) %
                         tick;
    }

    way* first_;
    std::uint32_t sets_;
    std::uint32_t ways_;
    word page_shift_;  // turns a packed access into a page number
    way* hints_[hint_count];
    address_map addresses_;
    touched_pages touched_;
    huge_page_finder* finder_ = nullptr;
    word huge_version_ = 0;
    word listed_at_ = 0;
    huge_pages huge_;
};

// The lookups that a batch of accesses makes in the L1 cache and the second-level TLB.
struct requests {
    word accesses;  // one for each line that an access touches
    lookups lines;
    lookups pages;
    // The rest is filled only by take<true>, with an entry for each access.
    packed_access pieces[lookups::capacity];
    // The index in the batch of the access that it is a piece of. Vectors may read a little past the last.
    std::uint16_t wholes[lookups::capacity + lanes];
    std::uint32_t all_lines[lookups::capacity];
    std::uint32_t all_pages[lookups::capacity];
    std::uint8_t outcomes[lookups::capacity];

    MISSMETER_DETAIL_OPTIMISED word stores() const noexcept {
        word sum = 0;
        for (word i = 0; i != accesses; ++i) sum += pieces[i] & store_bit;
        return sum / store_bit;
    }
};

// Takes accesses through the first TLB, and turns them into lookups of lines.
class front_end {
  public:
    // Lines that share a set of the first cache agree in `set_bits`.
    front_end(const cache_model& shape, std::uint32_t set_bits, const tlb_level& tlb, void* storage,
              word* touched, const address_layout& marks) noexcept
        : line_shift_(static_cast<word>(std::countr_zero(shape.line_size.value)) + address_shift),
          class_bits_(set_bits % classes),
          tlb_(shape, tlb, storage, touched, marks) {}

    bool overflowed() const noexcept { return tlb_.addresses().overflowed() || tlb_.huge().overflowed(); }
    first_tlb& tlb() noexcept { return tlb_; }
    // The longest access spans two lines, or more if they are shorter than it is.
    unsigned most_at_once() const noexcept {
        return lookups::capacity / (line_shift_ >= usual_line_shift ? 2 : 16);
    }

    // For when a line has left the first cache by other means than a lookup.
    void forget_latest_lines() noexcept { std::memset(latest_, 0, sizeof latest_); }
    void forget() noexcept {
        forget_latest_lines();
        tlb_.addresses().forget();
    }

    template <bool Detailed>
    MISSMETER_DETAIL_HOT void take(const access_batch& batch, requests& made) noexcept {
        made.pages.count = 0;
        made.lines.detailed = made.pages.detailed = Detailed;
        line_shift_ == usual_line_shift ? find_lines<Detailed, true>(batch, made)
                                        : find_lines<Detailed, false>(batch, made);
        if constexpr (!Detailed) unpack(made.lines);
        made.lines.count_stores();
        made.pages.count_stores();
    }

  private:
    static constexpr word usual_line_shift = 6 + address_shift;
    static constexpr std::uint32_t classes = 256;

    // Drops a lookup of the line that its set saw last, which would hit and change nothing. Stores limit the
    // loop's speed, so without details it stores one word an access, which unpack() splits later.
    template <bool Detailed, bool UsualLines>
    MISSMETER_DETAIL_OPTIMISED void find_lines(access_batch batch, requests& made) noexcept {
        const word line_shift = UsualLines ? usual_line_shift : line_shift_;
        const word within_line = (word{1} << line_shift) - 1;
        const word class_bits = class_bits_;
        word time = time_;
        word kept = 0;
        word place = 0;
        for (word at = 0, count = batch.count; at != count; ++at) {
            // An access that spans lines is cut at each line's end.
            for (packed_access access = batch.accesses[at];; ++place) {
                const first_tlb::way& page =
                    tlb_.look_up(access, time += first_tlb::tick, Detailed ? place : 0, made.pages);
                const packed_access moved = access + page.shift;
                const auto line = static_cast<std::uint32_t>(moved >> line_shift);
                const word line_end = access | within_line;
                const word last_byte = access + ((access & size_bits) << address_shift);
                if constexpr (Detailed) {
                    const word beyond = (last_byte >> address_shift) - (line_end >> address_shift);
                    made.pieces[place] = last_byte > line_end ? access - beyond : access;
                    made.wholes[place] = static_cast<std::uint16_t>(at);
                    made.all_pages[place] = static_cast<std::uint32_t>(page.number);
                    made.all_lines[place] = line;
                    made.lines.numbers[kept] = line;
                    made.lines.origins[kept] = lookups::origin_of(access, place);
                } else {
                    kept_[kept] = moved;
                }
                kept += latest_[line & class_bits] != line ? 1 : 0;
                latest_[line & class_bits] = line;
                if (__builtin_expect(last_byte <= line_end, 1)) break;
                access = (line_end + 1) | (access & (store_bit | prefetch_bit)) |
                         ((last_byte - line_end - 1) >> address_shift);
            }
            ++place;
        }
        made.lines.count = static_cast<unsigned>(kept);
        made.accesses = (time - time_) / first_tlb::tick;
        time_ = time;
        if constexpr (Detailed) std::memset(made.outcomes, 0, place);
    }

    MISSMETER_DETAIL_OPTIMISED void unpack(lookups& lines) const noexcept {
        using four_words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = word;
        using four [[gnu::vector_size(16), gnu::may_alias]] = std::uint32_t;
        const word line_shift = line_shift_;
        for (word at = 0, count = lines.count; at < count; at += 4) {
            const four_words& accesses = *reinterpret_cast<const four_words*>(kept_ + at);
            *reinterpret_cast<four*>(lines.numbers + at) =
                __builtin_convertvector(accesses >> line_shift, four);
            *reinterpret_cast<four*>(lines.origins + at) = __builtin_convertvector(accesses, four) << 24U;
        }
    }

    word line_shift_;  // turns a packed access into a line number
    std::uint32_t class_bits_;
    word time_ = 0;
    std::uint32_t latest_[classes] = {};
    packed_access kept_[lookups::capacity + 4] = {};
    first_tlb tlb_;
};

// Loops come back to the same few lines again and again. This drops accesses that would hit in the first
// cache and TLB, and leave them as they would be anyway. It only saves time: the counts are the same without.
//
// An access to a line that one of the four before it touched is a sure hit. It is dropped if it repeats the
// previous access's line, or if nothing but sure hits follow until its line comes again.
class repeat_filter {
  public:
    static constexpr unsigned capacity = lookups::capacity / 2;

    // Whether four accesses cannot fill a set, though each may span two lines or pages.
    static constexpr bool suits(const tlb_level& level) noexcept {
        return level.ways >= (level.entries == level.ways ? 8 : 4);
    }

    // Lines must be 64 bytes long, and the batch must have at most `capacity` accesses.
    MISSMETER_DETAIL_HOT access_batch filter(const access_batch& batch) noexcept {
        if (!has_avx2() || batch.count < block || (batches_to_skip_ != 0 && --batches_to_skip_ != 0))
            return batch;
        const unsigned kept = drop_repeats(batch.accesses, batch.count);
        // If few accesses were dropped, filtering does not pay, so skip it for some batches.
        if (kept > batch.count / 4 * 3) batches_to_skip_ = 16;
        return {kept_, nullptr, kept};
    }

  private:
    static constexpr unsigned block = 64;
    static constexpr word distance = 4;

#ifdef __x86_64__
    using words [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = long long;
    using doubles [[gnu::vector_size(32)]] = double;

    // For each 4-bit mask, the permutation of 32-bit lanes that moves the chosen words to the front.
    alignas(32) static constexpr auto orders = [] {
        struct {
            int of[16][lanes];
        } table{};
        for (int choice = 0; choice < 16; ++choice) {
            for (int half = 0, kept = 0; half < 8; ++half) {
                if ((choice >> half / 2 & 1) != 0) table.of[choice][kept++] = half;
            }
        }
        return table;
    }();

    // An access that spans lines gets a unique id, so that it never counts as a repeat.
    MISSMETER_DETAIL_AVX2 void find_line_ids(const packed_access* accesses, word count) noexcept {
        words unique = {1, 2, 3, 4};
#pragma GCC unroll 2
        for (word at = 0; at != count; at += 4, unique += 4) {
            const words access = *reinterpret_cast<const words*>(accesses + at);
            const words spans = (access + (access << address_shift & 0x3f00)) ^ access;
            *reinterpret_cast<words*>(lines_ + distance + at) =
                reinterpret_cast<words>(__builtin_ia32_blendvpd256(reinterpret_cast<doubles>(access | 0x3fff),
                                                                   reinterpret_cast<doubles>(unique),
                                                                   reinterpret_cast<doubles>(spans << 49)));
        }
    }

    MISSMETER_DETAIL_AVX2 unsigned drop_repeats(const packed_access* accesses, unsigned count) noexcept {
        const word whole = count / block * block;
        find_line_ids(accesses, whole);
        word kept = 0;
        for (word first = 0; first != whole; first += block) {
            // Bit i of same[2] says that access i is to the line of the second before it.
            word same[distance + 1];
#pragma GCC unroll 4
            for (word back = 1; back <= distance; ++back) {
                same[back] = 0;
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
                *reinterpret_cast<ints*>(kept_ + kept) = __builtin_ia32_permvarsi256(
                    MISSMETER_DETAIL_INTS(accesses + first + at), MISSMETER_DETAIL_INTS(orders.of[choice]));
                kept += static_cast<word>(__builtin_popcountll(choice));
            }
        }
        for (word at = whole; at != count; ++at) kept_[kept++] = accesses[at];
        return static_cast<unsigned>(kept);
    }
#else
    static unsigned drop_repeats(const packed_access* /*accesses*/, unsigned /*count*/) noexcept { return 0; }
#endif

    alignas(32) word lines_[distance + capacity] = {};
    packed_access kept_[capacity + 4] = {};
    unsigned batches_to_skip_ = 0;
};

}  // namespace missmeter::detail::sim
