#pragma once

#include <missmeter/sim/address_map.hpp>
#include <missmeter/sim/observer.hpp>
#include <missmeter/sim/repeat_filter.hpp>
#include <missmeter/values/cache_model.hpp>

namespace missmeter::detail::sim {

// What a batch asks of the first cache and the first TLB.
struct requests {
    word accesses;  // one for each line that an access touches
    word stores;
    lookups lines;
    lookups pages;
    // Filled only on request. It points into the batch, or into the arrays below.
    line_accesses details;
    packed_access pieces[lookups::capacity];
    const void* callers[lookups::capacity];
    std::uint32_t all_lines[lookups::capacity];
    std::uint8_t outcomes[lookups::capacity];
};

// Turns accesses into lookups, less most of those that cannot matter.
class front_end {
  public:
    // The first levels' numbers agree in `line_bits` and `page_bits` if they share a set.
    front_end(const cache_model& shape, std::uint32_t line_bits, std::uint32_t page_bits,
              std::uint32_t fewest_ways) noexcept
        : line_shift_(static_cast<unsigned>(__builtin_ctzll(shape.line_size.value))),
          line_to_page_(static_cast<unsigned>(__builtin_ctzll(shape.page_size.value)) - line_shift_),
          drops_repeats_(fewest_ways >= repeat_distance),
          line_filter_(line_bits),
          page_filter_(page_bits),
          addresses_(shape.line_size.value, shape.page_size.value) {}

    [[nodiscard]] MISSMETER_DETAIL_HOT const address_map& addresses() const noexcept { return addresses_; }
    // An access spans two lines at most, or else as many as a piece does.
    [[nodiscard]] MISSMETER_DETAIL_HOT unsigned most_at_once() const noexcept {
        return lookups::capacity / (line_shift_ >= 5 ? 2 : 8);
    }

    void forget_pages() noexcept { page_filter_.forget(); }
    void forget() noexcept {
        line_filter_.forget();
        forget_pages();
        addresses_.forget();
    }

    // Fills in the details too, unless `callers` is null.
    MISSMETER_DETAIL_HOT void take(const packed_access* batch, const void* const* callers, unsigned count,
                                   requests& made, scratch& work) noexcept {
        const bool at_once = has_avx2() && number_at_once(batch, count, made.lines);
        if (!at_once && callers != nullptr) split<true>(batch, callers, count, made);
        if (!at_once && callers == nullptr) split<false>(batch, callers, count, made);
        if (callers != nullptr)
            note_details(at_once ? batch : made.pieces, at_once ? callers : made.callers, made);
        made.accesses = made.lines.count;
        made.stores = made.lines.stores;
        made.lines.detailed = made.pages.detailed = callers != nullptr;
        // What cannot matter to the cache among the last four lines cannot matter to the TLB either.
        if (drops_repeats_) line_filter_.drop_near(made.lines, work);
        find_pages(made.lines, made.pages);
        if (drops_repeats_) page_filter_.drop_near(made.pages, work);
        line_filter_.drop_latest(made.lines, work);
        page_filter_.drop_latest(made.pages, work);
    }

  private:
    template <bool Detailed>
    MISSMETER_DETAIL_UNINSTRUMENTED void split(const packed_access* batch,
                                               [[maybe_unused]] const void* const* callers, unsigned count,
                                               requests& made) noexcept {
        const word line_shift = line_shift_;
        std::uint32_t lines = 0, stores = 0;
        for (const packed_access* at = batch; at != batch + count; ++at) {
            const word first = (*at + addresses_.span_of(*at).shift) >> address_shift;
            const word end = first + (*at & size_bits) + 1;
            const auto store = static_cast<std::uint32_t>(*at / store_bit % 2);
            for (word address = first, next = 0; address < end; address = next) {
                const auto line = static_cast<std::uint32_t>(address >> line_shift);
                made.lines.numbers[lines] = line;
                made.lines.origins[lines] = store * lookups::for_store;
                next = ((address >> line_shift) + 1) << line_shift;
                if constexpr (Detailed) {
                    const word size = (next < end ? next : end) - address;
                    made.pieces[lines] =
                        (*at & ~size_bits) + ((address - first) << address_shift) + (size - 1);
                    made.callers[lines] = callers[at - batch];
                }
                ++lines;
                stores += store;
            }
        }
        made.lines.count = lines;
        made.lines.stores = stores;
    }

    // Before any lookup is dropped: keeps their lines, and gives each its place among them.
    MISSMETER_DETAIL_UNINSTRUMENTED static void note_details(const packed_access* accesses,
                                                             const void* const* callers,
                                                             requests& made) noexcept {
        using four [[gnu::vector_size(16), gnu::may_alias]] = std::uint32_t;
        const unsigned count = made.lines.count;
        made.details = {accesses, callers, made.all_lines, made.outcomes, count};
        __builtin_memcpy(made.all_lines, made.lines.numbers, count * sizeof *made.all_lines);
        __builtin_memset(made.outcomes, 0, count);
        four places = {0, 1, 2, 3};
        for (unsigned at = 0; at < count; at += 4, places += 4) {
            four& origins = *reinterpret_cast<four*>(made.lines.origins + at);
            origins = (origins & lookups::for_store) | places;
        }
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void find_pages(const lookups& lines, lookups& pages) const noexcept {
        using four [[gnu::vector_size(16), gnu::may_alias]] = std::uint32_t;
        const word count = pages.count = lines.count;
        const unsigned shift = line_to_page_;
        pages.stores = lines.stores;
#pragma GCC unroll 4
        for (word at = 0; at < count; at += 4)
            *reinterpret_cast<four*>(pages.numbers + at) =
                *reinterpret_cast<const four*>(lines.numbers + at) >> shift;
        if (lines.stores != 0 || lines.detailed)
            __builtin_memcpy(pages.origins, lines.origins, count * sizeof *lines.origins);
    }

#ifdef __x86_64__
    // Does the work of split, unless an access spans two lines.
    MISSMETER_DETAIL_AVX2 bool number_at_once(const packed_access* batch, word count,
                                              lookups& lines) noexcept {
        if (count % lanes != 0) return false;
        const address_map::span guess = addresses_.span_of(*batch);
        const word shift = line_shift_ + address_shift;
        const ints in_line = ints{} + static_cast<int>((1U << line_shift_) - 1);
        const words moved = words{} + guess.shift, shifts = words{} + shift;
        ints last_bytes{}, stores{};
        for (word at = 0; at != count; at += lanes) {
            const words low = *reinterpret_cast<const words*>(batch + at);
            const words high = *reinterpret_cast<const words*>(batch + at + lanes / 2);
            const ints tails = MISSMETER_DETAIL_NARROW(low, high);
            const ints origins = tails << 24;
            *reinterpret_cast<ints*>(lines.origins + at) = origins;
            stores -= origins >> 31;
            last_bytes |= (tails >> address_shift & in_line) + (tails & static_cast<int>(size_bits));

            const word end = guess.begin + guess.size - 1;
            const words outside = (low - guess.begin) | (high - guess.begin) | (end - low) | (end - high);
            if ((MISSMETER_DETAIL_SIGNS(outside) & 0xaaU) == 0) {
                *reinterpret_cast<ints*>(lines.numbers + at) =
                    MISSMETER_DETAIL_NARROW((low + moved) >> shifts, (high + moved) >> shifts);
                continue;
            }
#pragma GCC unroll 8
            for (word i = 0; i != lanes; ++i) {
                const packed_access access = batch[at + i];
                lines.numbers[at + i] =
                    static_cast<std::uint32_t>((access + addresses_.span_of(access).shift) >> shift);
            }
        }
        lines.count = static_cast<unsigned>(count);
        lines.stores = 0;
        for (unsigned lane = 0; lane < lanes; ++lane) lines.stores += static_cast<unsigned>(stores[lane]);
        return MISSMETER_DETAIL_SIGNS(last_bytes > in_line) == 0;
    }
#else
    static bool number_at_once(const packed_access* /*batch*/, word /*count*/, lookups& /*lines*/) noexcept {
        return false;
    }
#endif

    unsigned line_shift_;
    unsigned line_to_page_;
    bool drops_repeats_;
    repeat_filter line_filter_;
    repeat_filter page_filter_;
    address_map addresses_;
};

}  // namespace missmeter::detail::sim
