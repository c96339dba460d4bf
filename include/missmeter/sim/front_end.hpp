#pragma once

#include <missmeter/sim/address_map.hpp>
#include <missmeter/sim/observer.hpp>
#include <missmeter/sim/repeat_filter.hpp>
#include <missmeter/values/cache_model.hpp>

#include <cstring>

namespace missmeter::detail::sim {

// What a batch asks of the first cache and the first TLB.
struct requests {
    static constexpr unsigned capacity = 2 * batch_size;
    // Where a packed access has its store bit, once rotated by the usual line and page sizes.
    static constexpr std::uint32_t line_store = store_bit << (32 - 14);
    static constexpr std::uint32_t page_store = store_bit << (32 - 20);
    // With details, the rest of a lookup's origin is its place among them.
    static constexpr std::uint32_t place_bits = page_store - 1;

    word accesses;  // one for each line that an access touches
    word stores;
    unsigned line_count;
    unsigned page_count;
    lookup lines[capacity];
    lookup pages[capacity];
    line_access details[capacity];
};

// Turns accesses into lookups. It leaves out those for the line, or the page, that its set saw last: they
// hit, and change nothing.
class front_end {
  public:
    // The first levels' numbers agree in `line_bits` and `page_bits` if they share a set.
    front_end(const cache_model& shape, std::uint32_t line_bits, std::uint32_t page_bits,
              std::uint32_t fewest_ways) noexcept
        : line_shift_(static_cast<word>(__builtin_ctzll(shape.line_size.value))),
          page_shift_(static_cast<word>(__builtin_ctzll(shape.page_size.value))),
          line_bits_(line_bits % classes),
          page_bits_(page_bits % classes),
          drops_repeats_(fewest_ways >= repeat_distance),
          addresses_(shape.line_size.value, shape.page_size.value) {}

    [[nodiscard]] MISSMETER_DETAIL_HOT const address_map& addresses() const noexcept { return addresses_; }
    // An access spans two lines at most, or else as many as a piece does.
    [[nodiscard]] MISSMETER_DETAIL_HOT unsigned most_at_once() const noexcept {
        return requests::capacity / (line_shift_ >= 5 ? 2 : 8);
    }

    void forget_pages() noexcept { std::memset(last_page_, 0, sizeof last_page_); }
    void forget() noexcept {
        std::memset(last_line_, 0, sizeof last_line_);
        forget_pages();
        addresses_.forget();
    }

    MISSMETER_DETAIL_HOT void take(const packed_access* batch, unsigned count, requests& made) noexcept {
#ifdef __x86_64__
        const batch_survey survey =
            has_avx2() ? survey_batch(batch, count, line_shift_) : batch_survey{0, true};
        if (!survey.any_span_lines) {
            // Where it finds little, the filter rests for a few batches.
            unsigned kept = count;
            if (drops_repeats_ && (resting_ == 0 || --resting_ == 0)) {
                kept = drop_repeats(batch, count, line_shift_, kept_);
                batch = kept_;
                if (kept > count - count / 3) resting_ = 8;
            }
            if (line_shift_ == 6 && page_shift_ == 12) {
                take_usual(batch, kept, made);
            } else {
                take_any<false>(batch, nullptr, kept, made);
            }
            made.accesses = count;
            made.stores = survey.stores;
            return;
        }
#endif
        take_any<false>(batch, nullptr, count, made);
    }

    template <bool Detailed>
    MISSMETER_DETAIL_UNINSTRUMENTED void take_any(const packed_access* batch,
                                                  [[maybe_unused]] const void* const* callers, unsigned count,
                                                  requests& made) noexcept {
        const word line_shift = line_shift_, page_shift = page_shift_;
        const word line_bits = line_bits_, page_bits = page_bits_;
        unsigned lines = 0, pages = 0;
        std::uint32_t accesses = 0, stores = 0;
        for (const packed_access* at = batch; at != batch + count; ++at) {
            const word first = addresses_.translate(*at) >> address_shift;
            const word end = first + (*at & size_bits) + 1;
            const auto store = static_cast<std::uint32_t>(*at / store_bit % 2);
            for (word address = first, next = 0; address < end; address = next) {
                const auto line = static_cast<std::uint32_t>(address >> line_shift);
                const auto page = static_cast<std::uint32_t>(address >> page_shift);
                const std::uint32_t origin =
                    store * (requests::line_store | requests::page_store) + (Detailed ? accesses : 0);
                made.lines[lines] = {line, origin};
                made.pages[pages] = {page, origin};
                lines += last_line_[line & line_bits] != line ? 1 : 0;
                pages += last_page_[page & page_bits] != page ? 1 : 0;
                last_line_[line & line_bits] = line;
                last_page_[page & page_bits] = page;
                next = ((address >> line_shift) + 1) << line_shift;
                if constexpr (Detailed) {
                    made.details[accesses] = {callers[at - batch],
                                              (*at >> address_shift) + (address - first),
                                              line,
                                              page,
                                              static_cast<std::uint32_t>((next < end ? next : end) - address),
                                              store};
                }
                ++accesses;
                stores += store;
            }
        }
        made.accesses = accesses;
        made.stores = stores;
        made.line_count = lines;
        made.page_count = pages;
    }

  private:
    static constexpr std::uint32_t classes = 256;

#ifdef __x86_64__
    // The same for 64-byte lines, 4 KiB pages, and accesses that each lie in one line. A rotation makes a
    // lookup.
    MISSMETER_DETAIL_AVX2 MISSMETER_DETAIL_UNINSTRUMENTED void take_usual(const packed_access* batch,
                                                                          unsigned count,
                                                                          requests& made) noexcept {
        using whole_lookup [[gnu::may_alias]] = word;
        const word line_bits = line_bits_, page_bits = page_bits_;
        auto* const lines = reinterpret_cast<whole_lookup*>(made.lines);
        auto* const pages = reinterpret_cast<whole_lookup*>(made.pages);
        word line_count = 0, page_count = 0;
#pragma GCC unroll 2
        for (const packed_access* const end = batch + count; batch != end; ++batch) {
            const packed_access access = addresses_.translate(*batch);
            const word line = lines[line_count] = access >> 14U | access << 50U;
            const word page = pages[page_count] = access >> 20U | access << 44U;
            line_count += last_line_[line & line_bits] != static_cast<std::uint32_t>(line) ? 1 : 0;
            page_count += last_page_[page & page_bits] != static_cast<std::uint32_t>(page) ? 1 : 0;
            last_line_[line & line_bits] = static_cast<std::uint32_t>(line);
            last_page_[page & page_bits] = static_cast<std::uint32_t>(page);
        }
        made.line_count = static_cast<unsigned>(line_count);
        made.page_count = static_cast<unsigned>(page_count);
    }

    unsigned resting_ = 0;
    packed_access kept_[batch_size];
#endif

    word line_shift_;
    word page_shift_;
    word line_bits_;
    word page_bits_;
    [[maybe_unused]] bool drops_repeats_;
    std::uint32_t last_line_[classes] = {};
    std::uint32_t last_page_[classes] = {};
    address_map addresses_;
};

}  // namespace missmeter::detail::sim
