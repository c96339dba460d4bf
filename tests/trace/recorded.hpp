#pragma once

#include <doctest/doctest.h>

#include <support/raw_trace.hpp>

#include <span>
#include <string>

// What a region does to `watched`, as text such as "L0+8 S64+4": each load, store, prefetch and
// non-temporal store, with its offset and size. A line operation is as in "flush@64".
alignas(4096) inline thread_local char watched[8192];

template <class Region>
std::string recorded(Region region) {
    namespace sim = missmeter::detail::sim;
    struct accesses {
        sim::word start = sim::trace::address_of(watched);
        sim::packed_access kept[256];
        std::size_t count = 0;
        int misflagged = 0;
    } seen;
    const auto keep = [](void* context, const sim::access_batch& batch) {
        accesses& to = *static_cast<accesses*>(context);
        bool has_evictions = false;
        for (const sim::packed_access each : std::span(batch.accesses, batch.count)) {
            has_evictions = has_evictions || sim::is_eviction(each);
            if ((each >> sim::address_shift) - to.start < sizeof watched && to.count < 256)
                to.kept[to.count++] = each;
        }
        to.misflagged += has_evictions != batch.has_evictions ? 1 : 0;
    };
    CHECK(support::raw_tracer({keep, &seen}).run(region).why == sim::trace::stop::kind::none);
    CHECK(seen.misflagged == 0);
    std::string text;
    for (const sim::packed_access each : std::span(seen.kept, seen.count)) {
        const std::string offset = std::to_string((each >> sim::address_shift) - seen.start);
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
