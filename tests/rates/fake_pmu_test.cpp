#include <rates/helpers.hpp>

#include <perf/helpers.hpp>

namespace {

// A PMU on which only what a test adds is counted.
fakepmu::options quiet_pmu(bool offcore_registers = true) {
    fakepmu::options options{.scenario = fakepmu::scenario::no_rdpmc, .other_weights = 0, .paranoid = 1};
    options.core_types = {{}};
    if (offcore_registers)
        options.files["/sys/bus/event_source/devices/cpu/format/offcore_rsp"] = "config1:0-63\n";
    return options;
}

// 1,000 lines for each counter with this config, in a second.
mm::traffic traffic_of(std::uint64_t config) {
    const mm::group counters(mm::traffic_events());
    return mm::traffic(counters.measure([config] { fakepmu::add(config, 1'000); }), 1s);
}

}  // namespace

TEST_CASE("a hardware event is counted in each mode and in both at once") {
    const perf_test::cpu skylake(quiet_pmu(), "skl");
    const mm::event e = mm::llc_misses;
    const mm::reading r = mm::group{e.user(), e.kernel(), e.user_and_kernel()}.measure([] {
        fakepmu::add(0x412e, 7);
        fakepmu::add(0x412e, 6'400, fakepmu::mode::kernel);
    });
    CHECK((r[e.user()] == 7 && r[e.kernel()] == 6'400 && r[e.user_and_kernel()] == 6'407));
}

TEST_CASE("r412e is counted for each interval, and a misleading event is flagged on its line") {
    const perf_test::cpu nehalem(quiet_pmu(), "nhm");
    mm::monitor watch{mm::raw(0x412e), mm::raw(0x140)};
    for (const std::uint64_t misses : {900U, 200U}) {
        fakepmu::add(0x412e, misses);
        fakepmu::add(0x140, 1);
        const mm::interval lap = watch.lap();
        CHECK(lap[mm::raw(0x412e)] == misses);
        CHECK(printed(lap).ends_with("  misleading\n"));
        CHECK(mentions(printed(lap.counts()), "L1D_CACHE_LD.I_STATE on Nehalem: overcounts"));
    }
}

TEST_CASE("a Xeon 5600's traffic has stores and prefetch, and names the write-backs that it lacks") {
    const perf_test::cpu westmere(quiet_pmu(), "wsm_ep");
    const mm::traffic moved = traffic_of(0x1b7);
    const auto calls = fakepmu::open_calls();
    CHECK(std::any_of(calls.begin(), calls.end(),
                      [](const auto& call) { return call.attr.config1 == 0xf833; }));
    CHECK(moved.read_bytes_per_second() == 64'000);
    CHECK(moved.written_bytes().absent());
    CHECK((moved.total_bytes().partial() && moved.total_bytes().at_least() == 64'000));
    CHECK(mentions(moved.total_bytes_per_second().why(), "write-backs were not counted"));
    for (const char* words : {"write-backs: ", "streaming stores", "kernel mode", "other threads"})
        CHECK_MESSAGE(mentions(omissions(moved), words), words);
    CHECK_FALSE(mentions(omissions(moved), "prefetches"));
    CHECK(mentions(printed(moved), "total    >= 64,000  >= 0.064  partial\n"));
}

TEST_CASE("a server that counts write-backs has a complete total") {
    const perf_test::cpu sapphire_rapids(quiet_pmu(), "spr");
    const mm::traffic moved = traffic_of(0x12a);
    CHECK(moved.total_bytes_per_second() == 128'000);
    CHECK_FALSE(mentions(omissions(moved), "write-backs"));
    CHECK(mentions(omissions(moved), "prefetches into the L3 alone"));
}

TEST_CASE("without memory_reads, LLC misses give only a lower bound") {
    const perf_test::cpu guest(quiet_pmu(false), "wsm_ep");
    const mm::traffic moved = traffic_of(0x412e);
    CHECK((moved.read_bytes().partial() && moved.read_bytes().at_least() == 64'000));
    CHECK(mentions(moved.read_bytes_per_second().why(), "only LLC misses"));
    CHECK(mentions(omissions(moved), "prefetches, which"));
    CHECK(mentions(omissions(moved), "offcore response register"));
}

TEST_CASE("with no PMU there is no traffic figure") {
    const perf_test::cpu none({.refusals = {{ENOENT}}});
    int runs = 0;
    const mm::traffic moved = mm::measure_traffic([&] { ++runs; });
    CHECK(runs == 1);
    CHECK((cause_of(moved.total_bytes()) == "no_pmu" && !moved.total_bytes_per_second()));
    CHECK(mentions(printed(moved), "PMU"));
}

TEST_CASE("measure_traffic times each run of the region, and a monitor's interval will do too") {
    const perf_test::cpu skylake(quiet_pmu(), "skl");
    const auto stream = [] {
        fakepmu::add(0x412e, 1'000, fakepmu::mode::kernel);
        std::this_thread::sleep_for(5ms);
    };
    const mm::traffic moved =
        mm::measure_traffic({.kernel = true, .start = mm::start::warm, .repeats = 3}, stream);
    CHECK((moved.read_bytes() == 64'000 && moved.read_bytes().runs() == 3));
    CHECK(moved.elapsed() >= 5ms);
    CHECK(moved.read_bytes_per_second() <= 64'000 / 0.005);
    CHECK_FALSE(mentions(omissions(moved), "kernel mode"));
    CHECK_FALSE(mm::measure_traffic({.repeats = 0}, stream).elapsed());

    mm::monitor watch(mm::traffic_events(), {.kernel = true});
    stream();
    const mm::interval lap = watch.lap();
    CHECK(mm::traffic(lap).read_bytes_per_second().value() ==
          doctest::Approx(64 * lap.per_second(mm::memory_reads).value()));
}
