// Random traces on random geometries, against the definitions written out the slow way.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/on_model.hpp>

#include "helpers.hpp"

#include <support/bare_model.hpp>

#include <algorithm>
#include <map>
#include <random>
#include <set>

using namespace explain_test;

namespace {

struct traced_access {
    // The first three are also sites. The last three are for a line, a page and a line.
    enum kinds : std::uint8_t { byte_load, word_load, word_store, flush, unmap, kernel_copy };
    std::uint32_t offset;
    kinds kind;
};

// What is unmapped keeps its place in a cache, as this.
constexpr std::uint64_t stale = ~std::uint64_t{0};

// How many others were used since `number` was; `never` if it is not there.
constexpr std::size_t never = ~std::size_t{0};
std::size_t move_to_front(std::vector<std::uint64_t>& stack, std::uint64_t number) {
    auto found = std::find(stack.begin(), stack.end(), number);
    const std::size_t depth = found != stack.end() ? static_cast<std::size_t>(found - stack.begin()) : never;
    if (depth == never) found = stack.insert(found, number);
    std::rotate(stack.begin(), found, found + 1);
    return depth;
}

struct plain_level {
    std::size_t entries;
    std::size_t ways;
    std::map<std::uint64_t, std::vector<std::uint64_t>> sets{};
    std::vector<std::uint64_t> all{};
    std::set<std::uint64_t> seen{};
    mm::miss_kinds kinds[6] = {};  // by the kind of access

    bool misses(std::uint64_t number, int by) {
        if (entries == 0) return true;
        const bool is_new = seen.insert(number).second;
        const bool fits = move_to_front(all, number) != never;
        all.resize(std::min(all.size(), entries));
        std::vector<std::uint64_t>& set = sets[number % (entries / ways)];
        if (move_to_front(set, number) != never) return false;
        set.resize(std::min(set.size(), ways));
        ++(is_new ? kinds[by].compulsory : fits ? kinds[by].conflict : kinds[by].capacity);
        return true;
    }
    void remove(std::uint64_t number, bool frees_way) {
        if (entries == 0) return;
        seen.erase(number);
        for (std::vector<std::uint64_t>* each : {&all, &sets[number % (entries / ways)]}) {
            if (frees_way) std::erase(*each, number);
            std::replace(each->begin(), each->end(), number, stale);
        }
    }
};

struct by_definition {
    std::uint64_t line_size;
    plain_level l1d, l2, llc, l1_dtlb, l2_tlb;
    std::map<std::uint64_t, std::pair<int, std::set<std::uint64_t>>> fetches{};
    std::uint64_t used[6] = {};
    std::set<std::uint64_t> touched{};
    std::vector<plain_level> curve{};  // a fully associative cache of each size

    void remove(std::uint64_t line, bool frees_way) {
        for (plain_level* each : {&l1d, &l2, &llc}) each->remove(line, frees_way);
        for (plain_level& each : curve) each.remove(line, frees_way);
    }

    void see(const traced_access& access) {
        const std::uint64_t line = access.offset / line_size, page = access.offset / 4096;
        if (access.kind == traced_access::unmap) {
            for (std::uint64_t i = 0; i < 4096 / line_size; ++i) remove(page * 4096 / line_size + i, false);
            for (plain_level* each : {&l1_dtlb, &l2_tlb}) each->remove(page, false);
            return;
        }
        if (l1_dtlb.misses(page, access.kind)) l2_tlb.misses(page, access.kind);
        if (access.kind == traced_access::flush) return remove(line, true);
        for (plain_level& each : curve) each.misses(line, access.kind);
        if (l1d.misses(line, access.kind)) {
            fetches[line] = {+access.kind, {}};
            if (l2.misses(line, access.kind)) llc.misses(line, access.kind);
        }
        if (access.kind == traced_access::kernel_copy) return;
        touched.insert(line);
        auto& [fetcher, grains] = fetches[line];
        const std::uint64_t grain = std::max<std::uint64_t>(line_size / 64, 1);
        for (unsigned i = 0; i < (access.kind == traced_access::byte_load ? 1U : 8U); ++i)
            used[fetcher] += grains.insert((access.offset + i) / grain).second ? grain : 0;
    }
};

std::vector<traced_access> random_trace(std::mt19937& random, bool evicts) {
    std::vector<traced_access> trace;
    while (trace.size() < 3000) {
        const auto spread = random() % 8;
        const auto start = static_cast<std::uint32_t>(random() % (1U << 10U << spread));
        const std::uint32_t stride = 1U << random() % 13;
        const auto length = random() % 24;
        for (std::uint32_t i = 0; i < length; ++i) {
            auto kind = static_cast<traced_access::kinds>(random() % 3);
            if (evicts && !trace.empty() && random() % 5 == 0)
                kind = random() % 20 == 0  ? traced_access::unmap
                       : random() % 3 == 0 ? traced_access::kernel_copy
                                           : traced_access::flush;
            const std::uint32_t offset =
                (start + i * stride) & (kind == traced_access::byte_load ? ~0U : ~7U);
            trace.push_back({offset & 0xfffffU, kind});
        }
    }
    return trace;
}

// Feeds a trace to a model and an analysis, with each kind of access as a site of its own. Running it as code
// would add the accesses that read it.
mm::detail::region_profile analysed(const std::vector<traced_access>& trace, const mm::cache_model& shape) {
    namespace sim = mm::detail::sim;
    const mm::detail::buffer_map buffers({});
    const mm::explain_options options{.model = shape, .curve = true, .find_data = false};
    mm::detail::on_model::analysis seen({options.model, false, options.curve, buffers.all(), nullptr, {}}, 1);
    support::bare_model model(shape);
    model->observe(&seen);
    std::vector<sim::packed_access> accesses;
    std::vector<sim::word> sites;
    const std::vector<sim::word> stacks(trace.size());
    const auto deliver = [&] {
        model->run({.accesses = accesses.data(),
                    .sites = sites.data(),
                    .count = static_cast<unsigned>(accesses.size()),
                    .stacks = stacks.data(),
                    .has_evictions = std::any_of(accesses.begin(), accesses.end(), sim::is_eviction)});
        accesses.clear();
        sites.clear();
    };
    for (const traced_access& each : trace) {
        using mm::detail::os::memory_effect;
        const std::uint64_t address = support::unused_address() + each.offset, page = address / 4096 * 4096;
        if (each.kind > traced_access::flush) {
            deliver();
            each.kind == traced_access::unmap ? model->apply(memory_effect::unmapped, {page, page + 4096})
                                              : model->apply(memory_effect::copied, {address, address + 1});
            continue;
        }
        accesses.push_back(each.kind == traced_access::flush
                               ? sim::pack(address, sim::line_operation::flush)
                               : sim::pack(address, each.kind == traced_access::byte_load ? 1 : 8,
                                           each.kind == traced_access::word_store ? sim::direction::store
                                                                                  : sim::direction::load));
        sites.push_back(each.kind);
    }
    deliver();
    mm::detail::region_profile profile;
    profile.totals = mm::measure({.model = shape}, [] {});
    seen.conclude(profile);
    return profile;
}

}  // namespace

TEST_CASE("kinds, line use, working set and curve match their definitions") {
    for (unsigned seed = 0; seed < 24; ++seed) {
        CAPTURE(seed);
        std::mt19937 random(seed);
        const auto level = [&random](std::size_t sets, bool present) {
            const std::size_t ways = 1 + random() % 4;
            return plain_level{present ? ways * (sets << random() % 3) : 0, ways};
        };
        by_definition expected{32U << seed % 3,          level(2, true),          level(8, seed % 4 != 1),
                               level(32, seed % 4 != 2), level(1, seed % 5 != 1), level(2, seed % 5 != 2)};
        const auto tlb = [](const plain_level& of) {
            return mm::tlb_level{static_cast<std::uint32_t>(of.entries), static_cast<std::uint32_t>(of.ways)};
        };
        const auto cache = [&](const plain_level& of) {
            return mm::cache_level{{of.entries * expected.line_size}, tlb(of).ways};
        };
        const mm::cache_model model{cache(expected.l1d),  cache(expected.l2),    cache(expected.llc),
                                    {expected.line_size}, tlb(expected.l1_dtlb), tlb(expected.l2_tlb)};
        const std::vector<traced_access> trace = random_trace(random, seed >= 12);
        const mm::detail::region_profile found = analysed(trace, model);
        for (std::size_t i = 0; i < found.curve.size(); i += 3) {
            const std::size_t lines = found.curve[i].cache_size.value / expected.line_size;
            expected.curve.push_back({lines, lines});
        }
        for (const traced_access& each : trace) expected.see(each);

        // A flush has misses only in the TLBs.
        REQUIRE(found.sites.size() == (seed >= 12 ? 4 : 3));
        for (const mm::detail::region_profile::site& each : found.sites) {
            // In the order of the headline events.
            std::vector<mm::miss_kinds> kinds;
            for (const mm::detail::miss_figures& misses : each.figures.events) {
                using figures = mm::detail::miss_figures;
                kinds.push_back({misses.of[figures::compulsory], misses.of[figures::capacity],
                                 misses.of[figures::conflict]});
            }
            const std::uint64_t by = each.stack.at(0);
            CHECK(kinds[0] == expected.l1d.kinds[by]);
            if (expected.l2.entries != 0) CHECK(kinds[1] == expected.l2.kinds[by]);
            CHECK(kinds[2] == (expected.llc.entries != 0 ? expected.llc : expected.l2).kinds[by]);
            CHECK(kinds[3] == (expected.l2_tlb.entries != 0 ? expected.l2_tlb : expected.l1_dtlb).kinds[by]);
            CHECK(each.figures.of[mm::detail::site_figures::bytes_used] == expected.used[by]);
            CHECK(each.figures.of[mm::detail::site_figures::bytes_fetched] ==
                  each.figures.events[0].count() * expected.line_size);
        }
        CHECK(found.working_set == mm::bytes{expected.touched.size() * expected.line_size});
        const auto counted = std::count_if(trace.begin(), trace.end(), [](const traced_access& each) {
            return each.kind < traced_access::flush;
        });
        for (std::size_t i = 0; i < expected.curve.size(); ++i) {
            std::uint64_t misses = 0, first_uses = 0;
            for (const mm::miss_kinds& each : std::span(expected.curve[i].kinds, traced_access::flush)) {
                misses += each.compulsory + each.capacity;
                first_uses += each.compulsory;
            }
            CHECK(found.curve[3 * i].misses == misses);
            CHECK(found.curve[3 * i].miss_ratio ==
                  static_cast<double>(misses) / static_cast<double>(counted));
            CHECK(found.curve.back().misses == first_uses);
        }
        CHECK(!expected.curve.empty());
    }
}

TEST_CASE("the curve stays exact over long traces of few lines and of many") {
    // Each round reads all the lines, and then flushes the first 10.
    for (const std::uint32_t lines : {100U, 40'000U}) {
        const std::uint64_t rounds = 1'200'000 / lines;
        std::vector<traced_access> trace;
        for (std::uint32_t i = 0; i < (lines + 10) * rounds; ++i) {
            const std::uint32_t step = i % (lines + 10);
            trace.push_back(
                {step % lines * 64, step < lines ? traced_access::word_load : traced_access::flush});
        }
        const mm::detail::region_profile found = analysed(trace, {});
        REQUIRE(!found.curve.empty());
        for (const mm::curve_point& point : found.curve)
            CHECK(point.misses ==
                  (point.cache_size.value / 64 < lines ? lines * rounds : lines + 10 * (rounds - 1)));
    }
}

TEST_CASE("an address belongs to the smallest buffer that holds it") {
    std::mt19937 random(1);
    for (int round = 0; round < 50; ++round) {
        std::vector<mm::named_buffer> buffers;
        std::vector<std::string> owners(200, "(other memory)");
        for (std::size_t size = 100; size > 0; size = random() % size) {
            const std::size_t start = random() % 100;
            buffers.emplace_back(std::to_string(size % 5), reinterpret_cast<const void*>(start),
                                 mm::bytes{size});
            std::fill_n(owners.begin() + static_cast<std::ptrdiff_t>(start), size, std::to_string(size % 5));
        }
        std::shuffle(buffers.begin(), buffers.end(), random);
        const mm::detail::buffer_map map(buffers);
        for (std::size_t address = 0; address < owners.size(); ++address)
            CHECK(map.data[mm::detail::buffer_map::at(map.all(), address).buffer].name == owners[address]);
    }
}
