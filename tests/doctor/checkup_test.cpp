// mm::doctor as users call it.
#include <doctor/helpers.hpp>
#include <perf/helpers.hpp>
#include <missmeter/doctor.hpp>

#include <sstream>

namespace doctor_test {
namespace {

using core_test::mentions;

// Counters that count by themselves, and only 64 MiB for the self-test to fill.
fakepmu::options counting(fakepmu::options options = {}) {
    options.ns_per_read = 1000;
    options.files.insert({"/proc/meminfo", "MemAvailable: 131072 kB\n"});
    return options;
}

// With each run of white space as one space.
template <class Findings>
std::string printed(const Findings& found) {
    std::stringstream stream;
    stream << found;
    std::string text;
    for (std::string word; stream >> word;) text += word + ' ';
    return text;
}

void expect(const std::string& text, std::initializer_list<const char*> parts) {
    for (const char* part : parts)
        CHECK_MESSAGE(mentions(text, part), std::string(part), " is not in ", text);
}

}  // namespace

TEST_CASE("a working machine: its PMU, permissions, brackets and events") {
    const perf_test::cpu host(counting({.watchdog = true, .core_types = {{"cpu", PERF_TYPE_RAW, 4, true}}}),
                              "skl");
    const mm::checkup found = mm::doctor();
    CHECK((found && found.health() == mm::health::good && found.why().empty()));
    expect(printed(found),
           {"table skl: Skylake to Comet Lake, set by MISSMETER_CPU",
            "core PMU cpu, 4 general and 3 fixed counters", "NMI watchdog on",
            "kernel.perf_event_paranoid = 2, no CAP_PERFMON", "user mode allowed", "kernel mode refused",
            "`sudo sysctl kernel.perf_event_paranoid=1`", "read path direct", "read path read",
            "ns for an empty mm::scope", "llc_misses opens yes LONGEST_LAT_CACHE.MISS r412e: loads, stores",
            "errata SKL057", "dtlb_misses opens loads [1]", "re08 + re49", "memory_writes no [",
            "Health: good", "for the self-test to say"});
    expect(mm::to_json(found),
           {R"("schema": "missmeter.doctor")", R"("schema_version": 1)", R"("errata": "SKL057")",
            R"("read_path": "direct")", R"("cause": "paranoid_kernel_mode")"});
    CHECK(fakepmu::stats().descriptors == 0);
}

TEST_CASE("each failure is given its true cause and its fix") {
    const auto examine = [](const fakepmu::options& options, mm::health expected, const char* id = "zen4") {
        const perf_test::cpu host(counting(options), id);
        const mm::checkup found = mm::doctor();
        CHECK(found.health() == expected);
        return printed(found);
    };
    expect(examine({.refusals = {{ENOENT}}}, mm::health::unavailable),
           {"has no PMU", "ls_l1_d_tlb_miss.all_l2_miss", "none: no event of Zen 4", "read path none"});
    expect(examine({.paranoid = 3}, mm::health::unavailable),
           {"user mode refused", "`sudo sysctl kernel.perf_event_paranoid=2`"});
    expect(examine({.refusals = {{EPERM, fakepmu::opens::all}},
                    .files = {{"/proc/self/status", "Name:\tx\nSeccomp:\t2\n"}}},
                   mm::health::unavailable),
           {", a seccomp filter", "--cap-add PERFMON"});
    expect(examine({.scenario = fakepmu::scenario::no_rdpmc,
                    .refusals = {{EINVAL, fakepmu::opens::hardware, 0xf045}}},
                   mm::health::limited),
           {"dtlb_misses: the kernel rejects", "the kernel does not allow rdpmc. Write 1 to"});
    expect(examine({}, mm::health::unavailable,
                   "zen\x1b"
                   "4"),
           {"Did you mean zen4?", "\"zen\\x1b4\""});
    expect(examine({.scenario = fakepmu::scenario::no_rdpmc, .watchdog = true}, mm::health::good),
           {"l2_misses opens cheaper [1]"});
}

TEST_CASE("dead counters are not healthy, and fail the self-test") {
    const perf_test::cpu host(counting({.scenario = fakepmu::scenario::no_rdpmc, .other_weights = 0}));
    const mm::checkup quick = mm::doctor({.events = {mm::llc_misses}});
    CHECK(quick.health() == mm::health::unavailable);
    CHECK(mentions(quick.why(), "may be dead"));

    const mm::checkup thorough = mm::doctor({.events = {mm::llc_misses}, .self_test = true});
    CHECK(thorough.health() == mm::health::faulty);
    CHECK(mentions(thorough.why(), "llc_misses: it opens and runs, but stays at 0"));
    expect(printed(thorough),
           {"llc_misses failed [1] 0 ! 0 ! 0",
            "! llc_misses in beyond_llc: 0 for each access, outside 0.250 to 16.00",
            "page_stride was not run: the self-test needs 256 MiB for this, and can take only 64 MiB"});
    expect(mm::to_json(thorough),
           {R"("health": "faulty")", R"("cause": "dead_counter")", R"("least": 0.25)"});
}

TEST_CASE("a zero that was in doubt is healthy once the event has passed the self-test") {
    const auto health_after = [](std::vector<core_result> self_test) {
        findings found{.events = {{.asked = mm::llc_misses,
                                   .together = event_setup{mm::detail::reasons::never_counted}}},
                       .self_test = std::move(self_test)};
        decide_health(found);
        CHECK_FALSE(mentions(found.why.text(), "hypervisor"));
        return found.health;
    };
    const core_result passed{.events = {{.tested = mm::llc_misses, .result = outcome::passed}}};
    CHECK(health_after({passed}) == mm::health::good);
    const core_result untested{.events = {{.tested = mm::llc_misses, .why = mm::detail::reasons::small_l2}}};
    CHECK(health_after({passed, untested}) == mm::health::unavailable);
    CHECK(health_after({}) == mm::health::unavailable);
}

TEST_CASE("395 instructions for a whole loop fail the self-test") {
    fakepmu::options options = counting({.scenario = fakepmu::scenario::no_rdpmc, .other_weights = 1});
    options.ns_per_read = 395;
    const perf_test::cpu host(options);
    const mm::checkup found = mm::doctor({.events = {mm::instructions}, .self_test = true});
    CHECK(found.health() == mm::health::faulty);
    CHECK(mentions(found.why(), "instructions: it counts fewer than must have happened"));
}

TEST_CASE("an event that the self-test cannot judge is not called good") {
    const perf_test::cpu host(counting({.scenario = fakepmu::scenario::no_rdpmc, .other_weights = 1}));
    for (const auto& [e, why] :
         {std::pair{mm::raw(0x7701), "no loop has a known answer"}, {mm::dtlb_misses, "needs 256 MiB"}}) {
        const mm::checkup found = mm::doctor({.events = {e}, .self_test = true});
        CHECK(found.health() == mm::health::limited);
        CHECK(mentions(found.why(), why));
    }
}

TEST_CASE("a hybrid CPU shows each kind of core with its own events, and the machine's text stays text") {
    const perf_test::cpu host(
        counting({.core_types = {{"cpu_core", PERF_TYPE_RAW, 8, true}, {"cpu_atom", 10, 6, true}},
                  .files = {{"/proc/cpuinfo", "model name\t: \"Ultra\"\x1b[2J\n"}}}),
        "mtl_p");
    const mm::checkup found = mm::doctor({.events = {mm::l2_load_misses}});
    expect(printed(found),
           {"cpu_atom, 8 general and 3 fixed counters, CPUs 1", "P-core: MEM_LOAD_RETIRED.L2_MISS r10d1",
            "E-core: MEM_LOAD_UOPS_RETIRED.L2_MISS r80d1", "move between core types", "\"Ultra\"\\x1b[2J"});
    expect(mm::to_json(found), {R"("cpu": "\"Ultra\"\u001b[2J")"});
}

TEST_CASE("a table is listed by its id as typed, and a wrong id gets the nearest") {
    const mm::table_listing table(" Neoverse-N1 ");
    CHECK((table && table.error().empty()));
    expect(printed(table),
           {"neoverse_n1: Neoverse N1", "llc_misses yes yes LL_CACHE_MISS_RD r37", "l2_load_misses no [",
            "r60 BUS_ACCESS_RD (misleading", "cache-misses L1D_CACHE_REFILL"});

    const mm::table_listing wrong("skylake\n");
    CHECK_FALSE(wrong);
    CHECK(wrong.error() == "unknown CPU \"skylake\"; did you mean skl (Skylake to Comet Lake)?");
    expect(printed(wrong) + mm::to_json(wrong), {"did you mean skl", R"("error": "unknown CPU)"});
}

}  // namespace doctor_test
