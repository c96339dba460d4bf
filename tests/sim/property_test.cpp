#include "memory.hpp"
#include "naive_model.hpp"

#include <cstdint>
#include <map>
#include <random>
#include <vector>

namespace sim = mm::detail::sim;

namespace {

struct planned_access {
    std::uint64_t address;
    std::uint64_t size;
    bool store;
};

// The hooks never touch what they are told of, so the addresses need not be mapped. The audit
// rightly notices that the plan is read unseen, which makes the counts partial.
MISSMETER_DETAIL_UNINSTRUMENTED void replay(const planned_access* each, const planned_access* end) {
    for (; each != end; ++each) {
        void* const address = reinterpret_cast<void*>(each->address);
        if (each->size == 8) {
            (each->store ? sim::__asan_store8_noabort : sim::__asan_load8_noabort)(address);
        } else {
            (each->store ? sim::__asan_storeN_noabort : sim::__asan_loadN_noabort)(
                address, static_cast<long>(each->size));
        }
    }
}

struct replayed {
    const planned_access* begin;
    const planned_access* end;
    MISSMETER_DETAIL_UNINSTRUMENTED void operator()() const { replay(begin, end); }
};

mm::cache_model random_geometry(std::mt19937& random) {
    const auto pick = [&random](std::initializer_list<std::uint32_t> choices) {
        return choices.begin()[random() % choices.size()];
    };
    const auto ways = [&] { return pick({1, 2, 3, 4, 4, 4, 8, 8, 11, 12, 16, 20}); };
    mm::cache_model shape;
    shape.line_size.value = pick({8, 32, 64, 64, 64, 128});
    shape.page_size = mm::kib(pick({4, 4, 4, 16}));
    const auto cache = [&](std::uint32_t sets) {
        const std::uint32_t count = ways();
        return mm::cache_level{{sets * count * shape.line_size.value}, count};
    };
    const auto tlb = [&](std::uint32_t sets) {
        const std::uint32_t count = ways();
        return mm::tlb_level{sets * count, count};
    };
    shape.l1d = cache(pick({1, 2, 3, 8, 64}));
    shape.l2 = cache(pick({0, 6, 16, 128}));
    shape.llc = cache(pick({0, 48, 256, 300}));
    shape.l1_dtlb = tlb(pick({0, 1, 1, 2, 4}));
    shape.l2_tlb = tlb(pick({0, 3, 8, 8}));
    return shape;
}

// Bursts of loops over a few strided streams, and of random accesses.
std::vector<planned_access> random_accesses(std::mt19937& random, std::size_t total) {
    const std::uint64_t base = sim::the_landmarks.mappings_end - mm::mib(512).value;
    std::vector<planned_access> accesses;
    while (accesses.size() < total) {
        const std::uint64_t spread = std::uint64_t{256} << random() % 13;
        const bool aligned = random() % 4 != 0;
        const bool shuffled = random() % 3 == 0;
        std::vector<std::uint64_t> cursors(1 + random() % 6);
        const std::uint64_t strides[] = {0, 8, 8, 8, 24, 64, 4096};
        const std::uint64_t stride = strides[random() % std::size(strides)];
        for (std::uint64_t& cursor : cursors)
            cursor = random() % spread / (aligned ? 256 : 1) * (aligned ? 256 : 1);
        for (std::size_t i = 0, length = random() % (total / 12); i < length; ++i) {
            std::uint64_t& cursor = cursors[(shuffled ? random() : i) % cursors.size()];
            cursor += random() % 50 == 0 ? random() % spread / 8 * 8 : (shuffled && stride > 8 ? 0 : stride);
            accesses.push_back({base + cursor % mm::mib(2).value,
                                aligned || random() % 9 != 0 ? 8 : 1 + random() % 200, random() % 3 == 0});
        }
    }
    return accesses;
}

// How many line accesses had each outcome.
using outcome_counts = std::map<unsigned, std::uint64_t>;

outcome_counts naive_outcomes(naive_model& naive, const std::vector<planned_access>& accesses,
                              std::uint64_t line_size) {
    // A long access comes in pieces of 64 bytes, however long the lines are.
    outcome_counts counts;
    for (const planned_access& each : accesses) {
        const std::uint64_t unit = each.size == 8 ? line_size : std::min<std::uint64_t>(line_size, 64);
        for (std::uint64_t at = each.address; at < each.address + each.size; at = (at / unit + 1) * unit) {
            ++counts[naive.access(at, each.store)];
        }
    }
    return counts;
}

void check_against(const mm::reading& r, const outcome_counts& counts) {
    namespace bit = sim::outcome;
    const struct {
        mm::event event;
        unsigned set, clear;
    } meanings[] = {{mm::l1d_loads, 0, bit::store},
                    {mm::l1d_stores, bit::store, 0},
                    {mm::l1d_misses, bit::l1d_miss, 0},
                    {mm::l2_misses, bit::l2_miss, 0},
                    {mm::llc_misses, bit::llc_miss, 0},
                    {mm::memory_reads, bit::llc_miss, 0},
                    {mm::l1d_load_misses, bit::l1d_miss, bit::store},
                    {mm::l2_load_misses, bit::l2_miss, bit::store},
                    {mm::llc_load_misses, bit::llc_miss, bit::store},
                    {mm::l1_dtlb_misses, bit::l1_dtlb_miss, 0},
                    {mm::dtlb_misses, bit::dtlb_miss, 0},
                    {mm::dtlb_load_misses, bit::dtlb_miss, bit::store},
                    {mm::dtlb_store_misses, bit::dtlb_miss | bit::store, 0}};
    for (const auto& meaning : meanings) {
        if (mm::detail::data_of(r.begin()[mm::detail::data_of(r).index_of(meaning.event)])
                .missing.is(mm::detail::reasons::level_not_modelled))
            continue;
        std::uint64_t expected = 0;
        for (const auto& [outcome, count] : counts) {
            if ((outcome & (meaning.set | meaning.clear)) == meaning.set) expected += count;
        }
        CAPTURE(to_string(meaning.event));
        CHECK(r[meaning.event].at_least() == expected);
    }
}

mm::event_list events_but_write_backs() {
    return {mm::l1d_loads,        mm::l1d_stores,     mm::l1d_misses,      mm::l2_misses,
            mm::llc_misses,       mm::memory_reads,   mm::l1d_load_misses, mm::l2_load_misses,
            mm::llc_load_misses,  mm::l1_dtlb_misses, mm::dtlb_misses,     mm::dtlb_load_misses,
            mm::dtlb_store_misses};
}

void count_outcomes(void* context, const sim::line_accesses& batch) {
    for (unsigned i = 0; i < batch.count; ++i) {
        const unsigned store = (batch.accesses[i] & sim::store_bit) != 0 ? sim::outcome::store : 0;
        ++(*static_cast<outcome_counts*>(context))[batch.outcomes[i] | store];
    }
}

}  // namespace

TEST_CASE("random accesses on random geometries count as on a naive model") {
    for (unsigned seed = 1; seed <= 80; ++seed) {
        std::mt19937 random(seed);
        const mm::cache_model shape = random_geometry(random);
        // The long ones outlast the rests of the repeat filter.
        const std::vector<planned_access> accesses = random_accesses(random, seed % 8 == 0 ? 60'000 : 6000);
        const replayed region{accesses.data(), accesses.data() + accesses.size()};
        naive_model naive(shape);
        const outcome_counts expected = naive_outcomes(naive, accesses, shape.line_size.value);
        CAPTURE(seed);

        mm::event_list events = events_but_write_backs();
        check_against(mm::measure(events, {.model = shape}, region), expected);

        events.push_back(mm::memory_writes);
        mm::detail::engine observed({events}, {.model = shape});
        outcome_counts seen;
        observed.observe({count_outcomes, &seen});
        const mm::reading r = observed.trial(region, mm::start::cold);
        check_against(r, expected);
        check_against(r, seen);
        CHECK(r[mm::memory_writes].at_least() == naive.write_backs());
    }
}
