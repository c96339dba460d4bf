// remote_dram_reads, on a PMU where no event ever counts.
#include <perf/helpers.hpp>
#include <missmeter/budget.hpp>
#include <missmeter/detail/perf/negotiation.hpp>

namespace {

perf_test::cpu with_nodes(const char* online) {
    return perf_test::cpu({.other_weights = 0, .files = {{"/sys/devices/system/node/online", online}}},
                          "zen4");
}

bool passes_with_none(const mm::reading& counted, const mm::event& e) {
    return mm::check(counted, e <= 0).passed();
}

void idle() { fakepmu::advance(100); }

}  // namespace

TEST_CASE("on one NUMA node, no remote reads is a true zero, unless in a guest") {
    const perf_test::cpu host = with_nodes("0\n");
    const mm::event_list events{mm::remote_dram_reads, mm::local_dram_reads};
    const mm::group counters(events);
    mm::tally calls;
    {
        const mm::scope call(counters, calls);
        idle();
    }
    for (const mm::reading& counted : {counters.measure(idle), calls.total(), mm::measure(events, idle)}) {
        CHECK(passes_with_none(counted, mm::remote_dram_reads) ==
              (mm::detail::ask_cpu().hypervisor == nullptr));
        CHECK_FALSE(passes_with_none(counted, mm::local_dram_reads));
    }
    mm::detail::machine bare_metal = mm::detail::survey_machine();
    bare_metal.hypervisor = nullptr;
    CHECK(mm::detail::perf::cannot_happen(mm::remote_dram_reads, bare_metal));
    // Firmware may show several sockets as one node, and then the counter has the last word.
    CHECK(counters.measure([] { fakepmu::add(0x4043, 5); })[mm::remote_dram_reads] == 5);
}

TEST_CASE("on several NUMA nodes, or unlisted ones, a zero of remote reads needs proof") {
    for (const char* online : {"0-1\n", "0,2\n", ""}) {
        const perf_test::cpu host = with_nodes(online);
        CHECK(core_test::cause_of(mm::measure({mm::remote_dram_reads}, idle)[mm::remote_dram_reads]) ==
              "never_counted");
    }
}
