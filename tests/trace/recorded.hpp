#pragma once

#include <doctest/doctest.h>

#include <support/raw_trace.hpp>

#include <span>
#include <string>

namespace sim = missmeter::detail::sim;

// What a region does to `watched`, as text such as "L0+8 S64+4": each load, store, prefetch and
// non-temporal store, with its offset and size. A line operation is as in "flush@64".
alignas(4096) inline thread_local char watched[8192];

class watched_accesses {
  public:
    static void take(void* self, const sim::access_batch& batch) {
        watched_accesses& to = *static_cast<watched_accesses*>(self);
        bool has_evictions = false;
        for (const sim::packed_access each : std::span(batch.accesses, batch.count)) {
            has_evictions = has_evictions || sim::is_eviction(each);
            if ((each >> sim::address_shift) - to.start_ < sizeof watched && to.count_ < 256)
                to.kept_[to.count_++] = each;
        }
        to.misflagged_ += has_evictions != batch.has_evictions ? 1 : 0;
    }

    [[nodiscard]] std::string text() const {
        CHECK(misflagged_ == 0);
        std::string text;
        for (const sim::packed_access each : std::span(kept_, count_)) {
            const std::string offset = std::to_string((each >> sim::address_shift) - start_);
            const sim::word low = each & sim::size_bits;
            constexpr const char* operations[] = {"flush@", "clean@", "demote@", "invalidate_code@"};
            text.append(text.empty() ? "" : " ");
            if (sim::is_eviction(each) && (each & sim::store_bit) == 0) {
                text.append(operations[low - 1]).append(offset);
            } else {
                text.append(1, "LPSN"[each >> 6U & 3U])
                    .append(offset)
                    .append("+")
                    .append(std::to_string(low + 1));
            }
        }
        return text;
    }

  private:
    sim::word start_ = sim::trace::address_of(watched);
    sim::packed_access kept_[256] = {};
    std::size_t count_ = 0;
    int misflagged_ = 0;
};

template <class Region>
std::string recorded(Region region) {
    watched_accesses seen;
    CHECK(support::raw_tracer({watched_accesses::take, &seen}).run(region).why == nullptr);
    return seen.text();
}
