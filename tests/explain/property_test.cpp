// Random traces on random geometries, against the definitions written out the slow way.
#include "helpers.hpp"
#include "modelled_code.hpp"

#include <algorithm>
#include <map>
#include <random>
#include <set>

using namespace explain_test;

namespace {

// How many others were used since `number` was; `never` if it is new.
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
    mm::miss_kinds kinds[3] = {};  // by the kind of access

    bool misses(std::uint64_t number, int by) {
        if (entries == 0) return true;
        const std::size_t depth = move_to_front(all, number);
        if (move_to_front(sets[number % (entries / ways)], number) < ways) return false;
        ++(depth == never     ? kinds[by].compulsory
           : depth >= entries ? kinds[by].capacity
                              : kinds[by].conflict);
        return true;
    }
};

struct by_definition {
    std::uint64_t line_size;
    plain_level l1d, l2, llc, l1_dtlb, l2_tlb;
    std::map<std::uint64_t, std::pair<int, std::set<std::uint64_t>>> fetches{};
    std::uint64_t used[3] = {};
    std::vector<std::size_t> depths{};
    std::vector<std::uint64_t> stack{};

    void see(const traced_access& access) {
        const std::uint64_t line = access.offset / line_size;
        depths.push_back(move_to_front(stack, line));
        if (l1_dtlb.misses(access.offset / 4096, access.kind))
            l2_tlb.misses(access.offset / 4096, access.kind);
        if (l1d.misses(line, access.kind)) {
            fetches[line] = {+access.kind, {}};
            if (l2.misses(line, access.kind)) llc.misses(line, access.kind);
        }
        auto& [fetcher, grains] = fetches[line];
        const std::uint64_t grain = std::max<std::uint64_t>(line_size / 64, 1);
        for (unsigned i = 0; i < (access.kind == traced_access::byte_load ? 1U : 8U); ++i)
            used[fetcher] += grains.insert((access.offset + i) / grain).second ? grain : 0;
    }
};

std::vector<traced_access> random_trace(std::mt19937& random) {
    std::vector<traced_access> trace;
    while (trace.size() < 3000) {
        const auto spread = random() % 8;
        const auto start = static_cast<std::uint32_t>(random() % (1U << 10U << spread));
        const std::uint32_t stride = 1U << random() % 13;
        const auto length = random() % 24;
        for (std::uint32_t i = 0; i < length; ++i) {
            const auto kind = static_cast<unsigned>(random() % 3);
            const std::uint32_t offset =
                (start + i * stride) & (kind == traced_access::byte_load ? ~0U : ~7U);
            trace.push_back({offset & 0xfffffU, kind & 3U});
        }
    }
    return trace;
}

// The library reads nothing of its own, so the model sees the trace and no more.
struct replayed {
    char* base;
    const traced_access* begin;
    const traced_access* end;
    [[gnu::no_sanitize_address, gnu::noinline]] void operator()() const { replay(base, begin, end); }
};

}  // namespace

TEST_CASE("kinds, line use, working set and curve match their definitions") {
    NEEDS_SYMBOLIZER();
    const core_test::fresh_pages pages(64);
    for (unsigned seed = 0; seed < 12; ++seed) {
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
        const std::vector<traced_access> trace = random_trace(random);
        for (const traced_access& each : trace) expected.see(each);
        const mm::explanation found =
            mm::explain({.model = model, .curve = true},
                        replayed{pages.data(), trace.data(), trace.data() + trace.size()});

        REQUIRE(found.functions().size() == 3);
        for (const mm::hotspot& function : found.functions()) {
            const int by = function.name().starts_with("byte_load")   ? 0
                           : function.name().starts_with("word_load") ? 1
                                                                      : 2;
            CHECK(function.kinds(mm::l1d_misses) == expected.l1d.kinds[by]);
            if (expected.l2.entries != 0) CHECK(function.kinds(mm::l2_misses) == expected.l2.kinds[by]);
            CHECK(function.kinds(mm::llc_misses) ==
                  (expected.llc.entries != 0 ? expected.llc : expected.l2).kinds[by]);
            CHECK(function.kinds(mm::dtlb_misses) ==
                  (expected.l2_tlb.entries != 0 ? expected.l2_tlb : expected.l1_dtlb).kinds[by]);
            CHECK(function.line_use() ==
                  static_cast<double>(expected.used[by]) /
                      static_cast<double>(function[mm::l1d_misses].value() * expected.line_size));
        }
        CHECK(found.working_set() == mm::bytes{expected.stack.size() * expected.line_size});
        for (const mm::curve_point& point : found.curve()) {
            const auto too_deep = [&](std::size_t depth) {
                return depth >= point.cache_size.value / expected.line_size;
            };
            CHECK(point.misses == std::count_if(expected.depths.begin(), expected.depths.end(), too_deep));
            CHECK(point.miss_ratio == static_cast<double>(point.misses) / static_cast<double>(trace.size()));
        }
        CHECK(found.curve().at(found.curve().size() - 1).misses == expected.stack.size());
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
            CHECK(map.names()[map.find()(address)] == owners[address]);
    }
}
