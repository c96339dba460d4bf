#pragma once

#include <missmeter/explain/buffer_map.hpp>
#include <missmeter/explain/shadow_cache.hpp>
#include <missmeter/explain/site_table.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>

namespace missmeter::detail::on_model {

struct footprint {
    word lines = 0;
    word pages = 0;
};

// Gives each miss to its site, with its kind. Each level's shadow is shown just the accesses that reach it.
class classifier {
  public:
    // The model must be possible. With `hits_too`, every access is given to its site.
    classifier(arena& memory, const cache_model& shape, buffer_map::finder buffers, bool hits_too) noexcept
        : sites_(memory),
          lines_(memory),
          pages_(memory),
          l1d_(memory, shape.l1d.size.value / shape.line_size.value),
          l2_(memory, shape.l2.size.value / shape.line_size.value),
          llc_(memory, shape.llc.size.value / shape.line_size.value),
          tlb_(memory, shape.l2_tlb.entries != 0 ? shape.l2_tlb.entries : shape.l1_dtlb.entries),
          buffers_(buffers),
          line_size_(shape.line_size.value),
          lines_a_page_(shape.page_size.value / line_size_),
          grain_shift_(line_size_ > 64 ? static_cast<word>(__builtin_ctzll(line_size_ / 64)) : 0),
          tlb_sees_all_(shape.l2_tlb.entries == 0 || shape.l1_dtlb.entries == 0),
          hits_too_(hits_too) {}

    MISSMETER_DETAIL_UNINSTRUMENTED void see(const sim::line_access* accesses, std::size_t count) noexcept {
        const unsigned always = hits_too_ || tlb_sees_all_ ? ~0U : 0;
        const word offset_bits = line_size_ - 1;
        const word grain_shift = grain_shift_;
        for (const sim::line_access* each = accesses; each != accesses + count; ++each) {
            line_record* const line = lines_.find(each->line);
            if (line == nullptr) return;
            const bool shadow_hit = l1d_.touch(line->in_l1d);
            if ((each->outcome | always) > sim::outcome::store && !blame(*each, *line, shadow_hit)) return;
            const word offset = each->address & offset_bits;
            line->used |= (word{2} << ((offset + each->size - 1) >> grain_shift)) -
                          (word{1} << (offset >> grain_shift));
        }
    }

    // Credits the lines that are still in use to the sites that fetched them. Accesses after this find the
    // caches as they were, and no line touched.
    [[nodiscard]] footprint settle() noexcept {
        footprint touched;
        word last_page = ~word{0};
        lines_.for_each_block([&](word number, line_record* begin, line_record* end) {
            settle(number, begin, end, touched, last_page);
        });
        return touched;
    }

    [[nodiscard]] site_table& sites() noexcept { return sites_; }

  private:
    struct line_record {
        word used;              // a bit for each byte, or each 64th of the line, touched since it was fetched
        std::uint32_t fetcher;  // the site that last brought it into L1
        std::uint32_t in_l1d;
        std::uint32_t in_l2;
        std::uint32_t in_llc;
    };
    struct page_record {
        std::uint32_t in_tlb;
        bool seen;
    };

    [[nodiscard]] MISSMETER_DETAIL_HOT static miss_kind kind_of(bool seen, bool shadow_hit) noexcept {
        return !seen ? compulsory : shadow_hit ? conflict : capacity;
    }

    MISSMETER_DETAIL_HOT void credit(line_record& line) noexcept {
        if (line.fetcher >= site_table::first)
            sites_[line.fetcher].bytes_used += static_cast<word>(__builtin_popcountll(line.used))
                                               << grain_shift_;
        line.used = 0;
    }

    // False once memory has run out.
    MISSMETER_DETAIL_HOT bool blame(const sim::line_access& access, line_record& line,
                                    bool shadow_hit) noexcept {
        const unsigned outcome = access.outcome;
        const std::uint32_t number = sites_.find(access.caller, buffers_(access.address));
        if (number == site_table::none) return false;
        site& blamed = sites_[number];
        const unsigned store = outcome & sim::outcome::store;

        if (tlb_sees_all_ ? tlb_.exists() : (outcome & sim::outcome::l1_dtlb_miss) != 0) {
            page_record* const page = pages_.find(access.page);
            if (page == nullptr) return false;
            const miss_kind kind = kind_of(page->seen, tlb_.touch(page->in_tlb));
            page->seen = true;
            blamed.at[sim::past_l1_dtlb][store][0] += (outcome & sim::outcome::l1_dtlb_miss) != 0 ? 1 : 0;
            blamed.at[sim::past_tlbs][store][kind] += (outcome & sim::outcome::dtlb_miss) != 0 ? 1 : 0;
        }
        if (hits_too_) ++blamed.at[sim::issued][store][0];
        if ((outcome & sim::outcome::write_back) != 0) ++blamed.at[sim::dirtied][store][0];
        if ((outcome & sim::outcome::l1d_miss) == 0) return true;

        // A line is never used between leaving L1 and its next miss, so this is as good as at its eviction.
        const bool seen = line.fetcher != site_table::none;
        if (seen) credit(line);
        line.fetcher = number;
        ++blamed.at[sim::past_l1d][store][kind_of(seen, shadow_hit)];
        // A level that the model leaves out passes on the misses of the one before.
        if (l2_.exists()) shadow_hit = l2_.touch(line.in_l2);
        if ((outcome & sim::outcome::l2_miss) == 0) return true;
        ++blamed.at[sim::past_l2][store][kind_of(seen, shadow_hit)];
        if (llc_.exists()) shadow_hit = llc_.touch(line.in_llc);
        if ((outcome & sim::outcome::llc_miss) != 0)
            ++blamed.at[sim::past_llc][store][kind_of(seen, shadow_hit)];
        return true;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void settle(word number, line_record* line, const line_record* end,
                                                footprint& touched, word& last_page) noexcept {
        for (; line != end; ++line, ++number) {
            if (line->used == 0) continue;
            credit(*line);
            line->fetcher = site_table::set_up;
            const word page = number & ~(lines_a_page_ - 1);
            ++touched.lines;
            touched.pages += page != last_page ? 1 : 0;
            last_page = page;
        }
    }

    site_table sites_;
    sparse_table<line_record> lines_;
    sparse_table<page_record> pages_;
    shadow_cache l1d_;
    shadow_cache l2_;
    shadow_cache llc_;
    shadow_cache tlb_;  // of the last level
    buffer_map::finder buffers_;
    word line_size_;
    word lines_a_page_;
    word grain_shift_;
    bool tlb_sees_all_;
    bool hits_too_;
};

}  // namespace missmeter::detail::on_model

#endif
