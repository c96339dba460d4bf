#include <missmeter/detail/perf/open_group.hpp>

#include <core/helpers.hpp>

// The arithmetic of coverage, apart from any kernel.
namespace {

namespace perf = mm::detail::perf;
using state = mm::detail::count_state;

perf::kernel_snapshot read_at(std::uint64_t enabled, std::uint64_t running) {
    return {perf::gap_between(enabled, running), 0, 1, nullptr, true, {1, enabled, running, {}}};
}
perf::coverage covering(std::uint64_t running, std::uint64_t enabled) {
    return perf::coverage_between(read_at(50, 20), read_at(50 + enabled, 20 + running));
}

}  // namespace

TEST_CASE("coverage comes from the region's own times, not the lifetime's") {
    CHECK(covering(100, 100).state == state::complete);
    CHECK(covering(101, 100).state == state::complete);
    CHECK(covering(99, 100).state == state::partial);
    CHECK(covering(40, 100).covered == 40);
    CHECK(covering(0, 100).state == state::absent);
    CHECK(covering(0, 0).why == &mm::detail::reasons::stopped);
}

TEST_CASE("a page's stale time is never subtracted from a read's") {
    perf::kernel_snapshot direct = read_at(50, 20);
    direct.timed = 0;
    const perf::coverage seen = perf::coverage_between(direct, read_at(1000, 500));
    CHECK(seen.state == state::partial);
    CHECK(seen.whole == 0);
}

TEST_CASE("core types cover a thread together, and CPUs each on their own") {
    const perf::coverage whole[] = {covering(70, 102), covering(30, 100)};
    CHECK(perf::coverage_of_alternatives(whole, 2, true).state == state::complete);
    CHECK(perf::coverage_of_all(whole, 2).state == state::partial);
    const perf::coverage gapped[] = {covering(0, 102), covering(30, 100)};
    CHECK(perf::coverage_of_alternatives(gapped, 2, true).state == state::partial);
    CHECK(perf::coverage_of_alternatives(gapped, 2, true).covered == 30);
    const perf::coverage full[] = {covering(102, 102), covering(100, 100)};
    CHECK(perf::coverage_of_all(full, 2).state == state::complete);
}

TEST_CASE("an outer part's extra time does not stand in for a loss at a region's end") {
    const perf::coverage hidden[] = {covering(101, 120), covering(0, 100)};
    const perf::coverage seen = perf::coverage_of_alternatives(hidden, 2, false);
    CHECK((seen.state == state::partial && seen.whole == 0));
    const perf::coverage unbroken[] = {covering(120, 120), covering(0, 100)};
    CHECK(perf::coverage_of_alternatives(unbroken, 2, false).state == state::complete);
}

TEST_CASE("a counter that ran backwards on an idle core type is not taken from the other's count") {
    NEEDS_PERF_EVENTS();
    perf::open_group group;
    for (int core = 0; core < 2; ++core) {
        auto* const set = new perf::kernel_group({}, mm::detail::os::owner::calling_thread());
        group.parts.push_back({set, {1}});
        REQUIRE(set->add(perf::any_software_counter) == 0);  // any event will do
    }
    perf::kernel_snapshot start[] = {read_at(50, 20), read_at(50, 20)};
    perf::kernel_snapshot end[] = {read_at(150, 120), read_at(150, 20)};
    end[0].totals.values[0] = 70;
    start[1].totals.values[0] = 30;
    mm::detail::count_data sum;
    perf::region_counts(group, start, end).fill(sum, 0);
    CHECK(sum.missing.is(mm::detail::reasons::ran_backwards));
}
