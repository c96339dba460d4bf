#include "memory.hpp"
#include "naive_model.hpp"

#include <support/bare_model.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <vector>

using mm::detail::os::memory_effect;

namespace {

struct planned_access {
    std::uint64_t address;
    std::uint64_t size;
    bool store;
    // At most one of these makes it something else.
    bool streams = false;
    std::optional<sim::line_operation> operation{};
    std::optional<memory_effect> effect{};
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
    const std::uint64_t base = support::unused_address();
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
                                aligned || random() % 9 != 0 ? 8 : 1 + random() % 64, random() % 3 == 0});
        }
    }
    return accesses;
}

// In some stretches only, so that batches with and without evictions take turns.
void add_evictions(std::vector<planned_access>& accesses, std::mt19937& random) {
    using enum memory_effect;
    for (std::size_t i = 1, one_in = 0; i < accesses.size(); ++i) {
        planned_access& each = accesses[i];
        if (i % 500 == 1) one_in = random() % 2 == 0 ? 0 : 2U << random() % 5;
        if (random() % 300 == 0) {
            each.effect = std::array{copied, overwritten, reprotected, discarded}[random() % 4];
            // With larger pages, the model rightly ignores a change to a part that it has not touched.
            const std::uint64_t unit = each.effect == copied || each.effect == overwritten ? 1 : 16'384;
            each.address = each.address / unit * unit;
            each.size = (random() % (each.effect == copied ? 5000 : 64U << random() % 14) / unit + 1) * unit;
        } else if (one_in != 0 && random() % one_in == 0) {
            each.streams = each.store;
            if (!each.store) each.operation = static_cast<sim::line_operation>(1 + random() % 4);
        }
    }
}

// How many line accesses had each outcome.
using outcome_counts = std::map<unsigned, std::uint64_t>;

outcome_counts naive_outcomes(naive_model& naive, const std::vector<planned_access>& accesses,
                              std::uint64_t line_size) {
    outcome_counts counts;
    for (const planned_access& each : accesses) {
        const std::uint64_t end = each.address + each.size;
        if (each.operation) {
            ++counts[naive.maintain(each.address, *each.operation)];
        } else if (each.effect && each.effect != memory_effect::copied) {
            naive.replace(each.address, end, each.effect != memory_effect::reprotected,
                          each.effect != memory_effect::overwritten);
        } else {
            for (std::uint64_t at = each.address; at < end; at = (at / line_size + 1) * line_size) {
                const unsigned result =
                    each.streams ? naive.stream(at) : naive.access(at, each.store && !each.effect);
                if (!each.effect) ++counts[result];
            }
        }
    }
    return counts;
}

// The accesses with the bit of a stage, as the model's totals have them.
void check_totals(const sim::totals& counted, const outcome_counts& counts, const mm::cache_model& shape,
                  bool all) {
    for (unsigned stage = all ? sim::issued : sim::past_l1d; stage <= sim::past_tlbs; ++stage) {
        if (stage == sim::past_l1_dtlb && shape.l1_dtlb.entries == 0) continue;
        if (stage == sim::past_tlbs && shape.l1_dtlb.entries + shape.l2_tlb.entries == 0) continue;
        std::uint64_t expected[2] = {};
        for (const auto& [result, count] : counts) {
            if (stage == sim::issued || (result >> stage & 1U) != 0)
                expected[result / naive_model::for_store] += count;
        }
        CAPTURE(stage);
        CHECK(counted.at[stage][0] == expected[0]);
        CHECK(counted.at[stage][1] == expected[1]);
    }
}

// In batches of many sizes.
void feed(sim::model& model, const std::vector<planned_access>& accesses, std::mt19937& random) {
    const std::vector<sim::word> sites(accesses.size(), 1), stacks(accesses.size());
    for (auto next = accesses.begin(); next != accesses.end();) {
        std::vector<sim::packed_access> packed;
        for (const std::size_t most = 1 + random() % 5000;
             next != accesses.end() && !next->effect && packed.size() < most; ++next) {
            using enum sim::direction;
            packed.push_back(next->operation ? sim::pack(next->address, *next->operation)
                                             : sim::pack(next->address, next->size,
                                                         next->streams ? streaming_store
                                                         : next->store ? store
                                                                       : load));
        }
        model.run({.accesses = packed.data(),
                   .sites = sites.data(),
                   .count = static_cast<unsigned>(packed.size()),
                   .stacks = stacks.data(),
                   .has_evictions = std::any_of(packed.begin(), packed.end(), sim::is_eviction)});
        for (; next != accesses.end() && next->effect; ++next)
            model.apply(*next->effect, {next->address, next->address + next->size});
    }
}

struct outcome_counter : sim::observer {
    outcome_counts counts;

    void see(const sim::line_accesses& part) noexcept override {
        for (unsigned i = 0; i < part.count && !part.batch.by_kernel; ++i) {
            const unsigned store = (part.accesses[i] & sim::store_bit) != 0 ? naive_model::for_store : 0;
            ++counts[part.outcomes[i] | store];
        }
    }
};

}  // namespace

TEST_CASE("random accesses on random geometries count as on a naive model") {
    for (unsigned seed = 1; seed <= 180; ++seed) {
        std::mt19937 random(seed);
        const mm::cache_model shape = random_geometry(random);
        // The long ones outlast the rests of the repeat filter.
        std::vector<planned_access> accesses = random_accesses(random, seed % 8 == 0 ? 60'000 : 6000);
        if (seed > 100) add_evictions(accesses, random);
        naive_model naive(shape);
        const outcome_counts expected = naive_outcomes(naive, accesses, shape.line_size.value);
        CAPTURE(seed);

        support::bare_model plain(shape);
        feed(*plain, accesses, random);
        check_totals(plain->counted(), expected, shape, false);

        support::bare_model observed(shape, {sim::issued, sim::dirtied});
        outcome_counter seen;
        observed->observe(&seen);
        feed(*observed, accesses, random);
        check_totals(observed->counted(), expected, shape, true);
        check_totals(observed->counted(), seen.counts, shape, true);
        CHECK(observed->counted().at[sim::dirtied][1] == naive.write_backs());
    }
}
