#pragma once

#include <missmeter/detail/explain/classifier.hpp>

#if MISSMETER_DETAIL_LINUX

#include <bit>
#include <cstdint>

namespace missmeter::detail::on_model {

// The bytes of each cache line that each instruction of one thread read or wrote, while other threads lived.
class line_uses {
  public:
    struct use {
        word line;  // its real address
        word code;
        word bytes;
        word accesses;
        use* next;           // of the same line
        std::uint32_t site;  // of the first access, for its callers
        std::uint32_t phase;
        bool writes;
    };

    line_uses(arena& memory, site_table& sites, buffer_map::finder buffers, word line_size) noexcept
        : memory_(memory),
          sites_(sites),
          buffers_(buffers),
          lines_(memory),
          line_size_(line_size),
          grain_shift_(line_size > 64 ? static_cast<word>(std::countr_zero(line_size / 64)) : 0) {}

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& seen) noexcept {
        for (word at = 0; at != seen.count && seen.batch.phase != 0; ++at) {
            const sim::packed_access access = seen.accesses[at];
            if ((access & sim::prefetch_bit) != 0 && !sim::is_streaming_store(access)) continue;
            use* const found = find(seen, at);
            if (found == nullptr) return;
            const word first = access >> sim::address_shift & (line_size_ - 1);
            found->bytes |=
                bits_from(first >> grain_shift_, (first + (access & sim::size_bits)) >> grain_shift_);
            ++found->accesses;
        }
    }

    // Calls visit(const use&) for each.
    template <class Visit>
    void for_each(Visit visit) noexcept {
        lines_.for_each([&](word /*number*/, const use* each) {
            for (; each != nullptr; each = each->next) visit(*each);
        });
    }
    void forget() noexcept {
        lines_.for_each([](word /*number*/, use*& first) { first = nullptr; });
    }

  private:
    // Returns null once memory has run out.
    MISSMETER_DETAIL_HOT use* find(const sim::line_accesses& seen, word at) noexcept {
        use** const first = lines_.find(seen.lines[at]);
        if (first == nullptr) return nullptr;
        const word code = seen.batch.sites[seen.wholes[at]];
        const bool writes = (seen.accesses[at] & sim::store_bit) != 0;
        for (use** link = first; *link != nullptr && (*link)->phase == seen.batch.phase;
             link = &(*link)->next) {
            use* const found = *link;
            if (found->code != code || found->writes != writes) continue;
            // A line of the stack has many uses, so the latest goes first.
            *link = found->next;
            found->next = *first;
            return *first = found;
        }
        const word address = seen.accesses[at] >> sim::address_shift;
        const std::uint32_t site = sites_.find(seen.batch, seen.wholes[at], buffers_(address));
        use* const added = memory_.take<use>(1);
        if (added == nullptr) return nullptr;
        *added = {address / line_size_ * line_size_, code, 0, 0, *first, site, seen.batch.phase, writes};
        return *first = added;
    }

    arena& memory_;
    site_table& sites_;
    buffer_map::finder buffers_;
    sparse_table<use*> lines_;
    word line_size_;
    word grain_shift_;
};

}  // namespace missmeter::detail::on_model

#endif
