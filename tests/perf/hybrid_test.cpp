#include <missmeter/detail/perf/kernel_group.hpp>

#include <perf/helpers.hpp>

#include <sched.h>

namespace {

using core_test::cause_of;
using perf_test::cpu;
using perf_test::run_for;

fakepmu::options hybrid(fakepmu::scenario scenario = fakepmu::scenario::normal) {
    return {.scenario = scenario,
            .core_types = {{"cpu_core", PERF_TYPE_RAW, 8, true}, {"cpu_atom", 10, 6, true}}};
}

void allow_cpus(std::initializer_list<std::size_t> cpus) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (const std::size_t each : cpus) CPU_SET(each, &allowed);
    REQUIRE(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
}

}  // namespace

TEST_CASE("a hybrid CPU adds each core type's raw count, with its own encoding, and reports the split") {
    const cpu host(hybrid(), "mtl_p");
    const mm::group counters{mm::l1d_load_misses};
    const auto run = [&](std::uint64_t on_big, std::uint64_t on_small) {
        fakepmu::move_to(on_big != 0 ? 0 : 1);
        return counters.measure([&] {
            if (on_big != 0) fakepmu::add(0x08d1, on_big), fakepmu::add(0x40d1, 999), fakepmu::advance(0);
            if (on_small != 0) fakepmu::move_to(1), fakepmu::add(0x40d1, on_small), fakepmu::add(0x08d1, 999);
        })[mm::l1d_load_misses];
    };
    CHECK(run(70, 0).value() == 70);
    CHECK(run(0, 30).value() == 30);
    std::vector<std::uint64_t> split;
    const mm::count both = run(70, 30);
    both.for_each_core_type(
        [&](std::string_view /*name*/, const mm::count& part) { split.push_back(part.value()); });
    CHECK(both.value() == 100);
    CHECK(split == std::vector<std::uint64_t>{70, 30});
    CHECK(counters.path() == mm::read_path::read);
    CHECK(fakepmu::stats().rdpmc == 0);
}

TEST_CASE("big.LITTLE adds each cluster's own event") {
    const std::string midr = "/regs/identification/midr_el1";
    const cpu host({.core_types = {{"armv8_cortex_a53", 8}, {"armv8_cortex_a76", 9}},
                    .files = {{"/sys/devices/system/cpu/cpu0" + midr, "0x410fd034"},
                              {"/sys/devices/system/cpu/cpu1" + midr, "0x414fd0b0"}}},
                   "");
    const mm::count seen = mm::group{mm::llc_misses}.measure([] {
        fakepmu::add(0x17, 30), fakepmu::add(0x37, 999), fakepmu::move_to(1);
        fakepmu::add(0x37, 70), fakepmu::add(0x17, 999);
    })[mm::llc_misses];
    CHECK(seen.value() == 100);
    CHECK(core_test::mentions(seen.meaning(), "on Cortex-A53 + LL_CACHE_MISS_RD"));
    CHECK(fakepmu::stats().rdpmc == 0);
}

TEST_CASE("multiplexing on a hybrid CPU is still seen") {
    const cpu host(hybrid(fakepmu::scenario::multiplex), "adl_p");
    CHECK(run_for(mm::group{mm::llc_misses}, 10'000)[mm::llc_misses].coverage().value() ==
          doctest::Approx(0.5).epsilon(0.01));
}

TEST_CASE("two full groups take turns on either core type") {
    const cpu host(hybrid(), "adl_p");
    const mm::group a{mm::llc_misses, mm::l1d_loads, mm::l1d_stores, mm::llc_references, mm::l1d_load_misses};
    const mm::group b{mm::l2_load_misses, mm::dtlb_load_misses, mm::dtlb_store_misses, mm::itlb_misses};
    for (const std::size_t core : {0U, 1U}) {
        fakepmu::move_to(core);
        CHECK((run_for(a, 100).complete() && run_for(b, 100).complete()));
    }
}

TEST_CASE("a thread pinned to one core type reads directly, and survives being moved") {
    const cpu host(hybrid(fakepmu::scenario::race_migrate), "adl_p");
    allow_cpus({0});
    const mm::group few{mm::llc_misses, mm::instructions};
    CHECK(few.path() == mm::read_path::direct);
    CHECK(run_for(few, 10)[mm::instructions].value() == 20);
    CHECK(fakepmu::stats().rdpmc != 0);

    // Counters 6 and 7 exist on the big cores only: reading one after a migration would be fatal.
    const mm::group many(perf_test::raw_events(8));
    CHECK(perf_test::exact(run_for(many, 10), 10));
    allow_cpus({0, 1});
    for (int i = 0; i < 4; ++i) {
        for (const mm::group* counters : {&many, &few}) {
            for (const mm::count& each : run_for(*counters, 10))
                CHECK((each || cause_of(each) == "other_core_type"));
        }
    }
    allow_cpus({1});
    CHECK(cause_of(run_for(few, 10)[mm::instructions]) == "other_core_type");
}

TEST_CASE("big.LITTLE counts instructions and cycles on kernels that route no generic event to a cluster") {
    const std::string midr = "/regs/identification/midr_el1";
    fakepmu::options old_kernel{.core_types = {{"armv8_cortex_a53", 8}, {"armv8_cortex_a76", 9}},
                                .files = {{"/sys/devices/system/cpu/cpu0" + midr, "0x410fd034"}}};
    for (const std::uint64_t config : {0x8'0000'0000U, 0x8'0000'0001U, 0x9'0000'0000U, 0x9'0000'0001U})
        old_kernel.refusals.push_back({.error = ENOENT, .config = config});
    const cpu host(old_kernel, "");
    const mm::reading r = mm::group{mm::instructions, mm::cycles}.measure([] {
        fakepmu::add(0x08, 30), fakepmu::add(0x11, 3), fakepmu::move_to(1);
        fakepmu::add(0x08, 70), fakepmu::add(0x11, 7);
    });
    CHECK((r[mm::instructions] == 100 && r[mm::cycles] == 10));
}

TEST_CASE("a rotation at any point of a hybrid group's snapshots leaves no complete count too low") {
    int complete = 0;
    for (int nth = 1; nth <= 8; ++nth) {
        CAPTURE(nth);
        fakepmu::options slow_reads = hybrid();
        slow_reads.ns_per_read = 100;
        const cpu host(slow_reads, "adl_p");
        const mm::group counters{mm::instructions, mm::llc_misses};
        mm::detail::perf::kernel_group rival({}, mm::detail::os::owner::calling_thread());
        for (std::uint64_t i = 0; i < 8; ++i) REQUIRE(rival.add({.config = 0x7801 + i}, false) == 0);
        rival.start();
        fakepmu::rotate_before_read(nth);
        const mm::count seen = counters.measure([] { fakepmu::add(1, 1'000'000); })[mm::instructions];
        CHECK((!seen || seen >= 1'000'000));
        complete += seen ? 1 : 0;
    }
    CHECK(complete != 0);
}

TEST_CASE("a loss that is shorter than a hybrid group's snapshots is not taken for a migration") {
    fakepmu::options slow_reads = hybrid();
    slow_reads.ns_per_read = 100;
    const cpu host(slow_reads, "adl_p");
    const mm::group counters{mm::instructions, mm::llc_misses};
    mm::detail::perf::kernel_group rival({}, mm::detail::os::owner::calling_thread());
    for (std::uint64_t i = 0; i < 8; ++i) REQUIRE(rival.add({.config = 0x7801 + i}, false) == 0);
    rival.start();
    const auto rotate = [&] {
        mm::detail::perf::kernel_snapshot ignored;
        fakepmu::rotate_before_read(1);
        rival.read_totals(ignored);
    };
    const mm::reading seen = counters.measure([&] { rotate(), fakepmu::add(1, 1'000'000), rotate(); });
    CHECK(seen[mm::instructions].partial());
}

TEST_CASE("groups that fit a core type together do not pause each other") {
    const cpu host(hybrid(), "mtl_p");
    const mm::group outer;
    const mm::group inner{mm::instructions};
    CHECK(outer.measure([&] { CHECK(run_for(inner, 10).complete()); }).complete());
}

TEST_CASE("a pinned group on a counter that the other core type lacks says that it needs read") {
    const cpu host(hybrid(), "adl_p");
    allow_cpus({0});
    CHECK(mm::group(perf_test::raw_events(6)).path() == mm::read_path::direct);
    const mm::group seven(perf_test::raw_events(7));
    CHECK(seven.path() == mm::read_path::read);
    CHECK(core_test::mentions(seven.why_not_direct(), "the other core type lacks"));
}
