// Hybrid CPUs whose firmware has turned a kind of core off.
#include <perf/helpers.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/perf/survey.hpp>

#include <cerrno>
#include <string>

TEST_CASE("a core type that has no CPUs is left out, whoever is counted") {
    constexpr std::uint64_t on_big_cores = 0x08d1;
    constexpr std::uint64_t on_small_cores = 0x40d1;
    const perf_test::cpu host(
        {.refusals = {{.error = ENOMEM, .config = on_small_cores}},
         .core_types = {{"cpu_core", PERF_TYPE_RAW, 8, true}, {"cpu_atom", 10, 6, true}},
         .files = {{"/sys/bus/event_source/devices/cpu_atom/cpus", "\n"}}},
        "mtl_p");
    for (const mm::target& covers : {mm::this_thread, mm::all_threads}) {
        const mm::group counters({mm::l1d_load_misses}, {.covers = covers});
        const mm::count seen = counters.measure([] { fakepmu::add(on_big_cores, 70); })[mm::l1d_load_misses];
        CHECK_MESSAGE(seen == 70, std::string(seen.why()));
    }
}

TEST_CASE("all threads are counted on core types that the caller may not use") {
    const perf_test::cpu host(
        {.core_types = {{"cpu_core", PERF_TYPE_RAW, 8, true}, {"cpu_atom", 10, 6, true}}}, "mtl_p");
    const mm::detail::os::pinned_to pinned(0);
    mm::detail::machine computer = mm::detail::survey_machine();
    mm::detail::perf::drop_unreachable_core_types(computer, mm::detail::data_of(mm::all_threads));
    CHECK(computer.core_types.size() == 2);
    mm::detail::perf::drop_unreachable_core_types(computer, {});
    CHECK(computer.core_types.size() == 1);
}

TEST_CASE("a CPU that comes online, or goes and comes back, leaves the groups that cover it without counts") {
    const char* const online = "/sys/devices/system/cpu/online";
    const perf_test::cpu host({.paranoid = 0, .files = {{online, "0\n"}}});
    const auto set_online = [online](const char* cpus) {
        const mm::detail::os::open_file file(online, O_WRONLY | O_TRUNC);
        REQUIRE(mm::detail::os::write_all(file.number(), cpus) == 0);
    };
    const mm::event_list events{mm::page_faults};
    const mm::group machine(events, {.covers = mm::whole_machine});
    const mm::group first(events, {.covers = mm::on_cpu(0)});
    const auto cause_in = [](const mm::group& counters) {
        return core_test::cause_of(*perf_test::run_for(counters, 100).begin());
    };
    if (!perf_test::run_for(machine, 100).complete()) MISSMETER_SKIP("counting a CPU is not allowed here");
    set_online("0-1\n");
    CHECK(cause_in(machine) == "cpus_changed");
    CHECK(perf_test::run_for(first, 100).complete());
    for (const char* cpus : {"1\n", "0\n"}) {
        set_online(cpus);
        CHECK(cause_in(first) == "cpus_changed");
    }
}
