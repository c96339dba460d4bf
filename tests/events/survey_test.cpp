// The survey, on made-up CPUID answers and sysfs trees.
#include <events/machines.hpp>
#include <fakepmu/fakepmu.hpp>
#include <missmeter/events.hpp>
#include <missmeter/detail/perf/survey.hpp>

#include <doctest/doctest.h>

#include <map>

namespace events_test {
namespace {

using file_tree = std::map<std::string, std::string>;
using cpuid_leaves = std::map<std::uint32_t, os::cpuid_registers>;

// Paths that do not start with a slash are a PMU's.
fakepmu::options showing(const file_tree& files) {
    fakepmu::options chosen;
    for (const auto& [path, line] : files)
        chosen.files[path[0] == '/' ? path : pmu_directory + path] = line + '\n';
    return chosen;
}

machine surveyed(const cpu_report& cpu, const file_tree& files, std::string_view forced_id = "") {
    const fakepmu::machine fake(showing(files));
    return survey_machine(cpu, forced_id);
}

// "cpu_core=4:adl_p cpu_atom=10:adl_e mixed"
std::string summary(const machine& computer) {
    std::string text;
    for (const core_type& core : computer.core_types) {
        text.append(text.empty() ? "" : " ").append(core.pmu_name).append("=");
        text.append(std::to_string(static_cast<unsigned>(core.type))).append(":").append(core.table->id);
    }
    return computer.mixed_cores ? text + " mixed" : text;
}

cpu_report answering(cpuid_leaves leaves) {
    return report_from_cpuid([&](std::uint32_t leaf) { return leaves[leaf]; });
}

cpu_report intel_cpu(std::uint32_t signature, cpuid_leaves leaves = {}) {
    leaves[0] = {0x20, 0x756e6547, 0x6c65746e, 0x49656e69};
    leaves[1].eax = signature;
    return answering(leaves);
}

cpu_report skylake(std::uint32_t counters) {
    return intel_cpu(0x506e3, {{0xa, {counters << 8U | 4U, 0, 0, 3}}});
}
cpu_report alder_lake() { return intel_cpu(0x90672, {{7, {0, 0, 0, 1U << 15U}}, {0xa, {0x605, 0, 0, 3}}}); }

file_tree hybrid_pmus() {
    return {{"cpu_atom/type", "10"}, {"cpu_core/type", "4"}, {"uncore_imc_0/type", "12"}};
}

std::string midr_of(int cpu) {
    return "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/regs/identification/midr_el1";
}

}  // namespace

TEST_CASE("a uniform x86 CPU") {
    const machine computer = surveyed(skylake(8), {{"cpu/type", "4"},
                                                   {"cpu/format/offcore_rsp", "config1:0-63"},
                                                   {"cpu/format/umask", "config:8-15"},
                                                   {"software/type", "1"},
                                                   {"/proc/sys/kernel/nmi_watchdog", "1"}});
    CHECK(summary(computer) == "cpu=4:skl");
    const core_type& core = computer.core_types[0];
    CHECK(core.counters.general == 8);
    CHECK(core.takes_offcore_masks);
    CHECK_FALSE(core.takes_wide_umasks);
    CHECK_FALSE(core.asks_for_direct_reads);
    CHECK(computer.nmi_watchdog);
    CHECK(computer.hypervisor == nullptr);
}

TEST_CASE("a guest that reports no counters still gets a plan, so that the open can say why") {
    const cpu_report guest =
        intel_cpu(0x806f8, {{1, {0, 0, 1U << 31U, 0}}, {0x40000000, {0, 0x4b4d564b, 0x564b4d56, 0x4d}}});
    const machine computer = surveyed(guest, {});
    CHECK(summary(computer) == "=4:spr");
    CHECK(std::string(computer.hypervisor) == "KVM");
    CHECK_FALSE(computer.nmi_watchdog);
    CHECK(outcomes({l1d_misses, memory_reads}, computer) == "0x151, 0x412e");
    CHECK(std::string(intel_cpu(0x806f8, {{1, {0, 0, 1U << 31U, 0}}}).hypervisor) == "virtual");
}

TEST_CASE("AMD's counter count is taken from CPUID") {
    cpuid_leaves leaves = {
        {0, {0x10, 0x68747541, 0x444d4163, 0x69746e65}}, {1, {0xa10f11}}, {0x80000022, {1, 5}}};
    CHECK_MESSAGE(surveyed(answering(leaves), {}).core_types[0].counters.general == 4, "without PerfCtrCore");
    leaves[0x80000001].ecx = 1U << 23U;
    CHECK(surveyed(answering(leaves), {}).core_types[0].counters.general == 6);
    leaves[0x80000000].eax = 0x80000028;
    const machine computer = surveyed(answering(leaves), {});
    CHECK(summary(computer) == "=4:zen4");
    CHECK(computer.core_types[0].counters.general == 5);
}

TEST_CASE("Hygon has a table of its own, and AMD's rules") {
    const cpu_report hygon = answering(
        {{0, {0xd, 0x6f677948, 0x656e6975, 0x6e65476e}}, {1, {0x900f01}}, {0x80000001, {0, 0, 1U << 23U}}});
    CHECK(outcomes(headline_events(), surveyed(hygon, {})) ==
          "no_such_event, no_such_event, no_such_event, 0xf045");
}

TEST_CASE("hybrid Intel") {
    file_tree files = hybrid_pmus();
    files["cpu_atom/format/umask"] = "config:8-15,40-47";
    const machine computer = surveyed(alder_lake(), files);
    CHECK(summary(computer) == "cpu_core=4:adl_p cpu_atom=10:adl_e mixed");
    CHECK(computer.core_types[0].counters.general == 8);
    CHECK(computer.core_types[1].takes_wide_umasks);

    CHECK(summary(surveyed(alder_lake(), {})) == "=4:adl_p mixed");
    CHECK_MESSAGE(summary(surveyed(alder_lake(), {{"cpu/type", "4"}})) == "cpu=4:intel_unknown",
                  "a kernel that cannot tell the cores apart");
    CHECK_MESSAGE(summary(surveyed(intel_cpu(0x90675), {{"cpu/type", "4"}})) == "cpu=4:adl_p",
                  "a part without efficiency cores");
    CHECK(summary(surveyed(intel_cpu(0x906a4, {{0x1a, {0x20000001}}}), {{"cpu/type", "4"}})) ==
          "cpu=4:adl_e");
}

TEST_CASE("Arm cores are told by the MIDR of each PMU's CPUs") {
    file_tree files = {{"armv8_pmuv3_0/type", "9"},
                       {"armv8_pmuv3_0/cpus", "0-3"},
                       {"armv8_pmuv3_0/format/rdpmc", "config1:1"},
                       {"armv8_pmuv3_0/events/l1d_cache_refill", "event=0x0003"},
                       {"armv8_pmuv3_0/events/l2d_cache_lmiss_rd", "event=0x4009"},
                       {"arm_dsu_0/type", "7"},
                       {midr_of(1), "0x00000000410fd034"}};
    const machine little = surveyed({}, files);
    CHECK(summary(little) == "armv8_pmuv3_0=9:cortex_a53");
    CHECK(little.core_types[0].asks_for_direct_reads);
    CHECK(outcomes({l1d_misses, l2_misses, raw(0x4009), raw(0x9)}, little) ==
          "0x3, unlisted_event, 0x4009, unlisted_event");

    SUBCASE("big.LITTLE") {
        files.insert(
            {{"armv8_cortex_a76/type", "8"}, {"armv8_cortex_a76/cpus", "4-5"}, {midr_of(4), "0x414fd0b0"}});
        CHECK(summary(surveyed({}, files)) ==
              "armv8_cortex_a76=8:cortex_a76 armv8_pmuv3_0=9:cortex_a53 mixed");
    }
    SUBCASE("unlike cores under one PMU") {
        files[midr_of(3)] = "0x414fd0b0";
        CHECK(summary(surveyed({}, files)) == "armv8_pmuv3_0=9:armv8_common");
    }
    SUBCASE("no registers in sysfs") {
        files.erase(midr_of(1));
        cpu_report cpu;
        cpu.identity = identity_from_midr(0x413fd0c1);
        CHECK(summary(surveyed(cpu, files)) == "armv8_pmuv3_0=9:neoverse_n1");
        CHECK(summary(surveyed(cpu, {})) == "=4:neoverse_n1");
    }
    SUBCASE("Apple's PMU is not Arm's") {
        const file_tree pmus = {{"apple_firestorm_pmu/type", "8"}, {"apple_icestorm_pmu/type", "9"}};
        cpu_report cpu;
        cpu.identity = identity_from_midr(0x611f0231);
        CHECK(outcomes({l1d_misses, llc_misses, dtlb_misses, cycles}, surveyed(cpu, pmus)) ==
              "0xbf + 0xc0, no_such_event, 0xb, 0x800000000");
        cpu.identity = identity_from_midr(0x611f0531);  // a later part, whose codes may differ
        CHECK(summary(surveyed(cpu, pmus)) ==
              "apple_firestorm_pmu=8:unknown apple_icestorm_pmu=9:unknown mixed");
    }
}

TEST_CASE("MISSMETER_CPU picks the table, whatever the CPU says") {
    const machine forced = surveyed(skylake(2), {}, "Zen-4");
    CHECK(summary(forced) == "=4:zen4");
    CHECK(forced.core_types[0].counters.general == 6);
    CHECK(forced.tables_forced);
    CHECK(summary(surveyed(skylake(4), hybrid_pmus(), "mtl_e")) ==
          "cpu_core=4:mtl_p cpu_atom=10:mtl_e mixed");
    CHECK(summary(surveyed(skylake(4), {}, "adl_p")) == "=4:adl_p mixed");
    CHECK(summary(surveyed(alder_lake(), {}, "adl_e")) == "=4:adl_p mixed");
    CHECK_FALSE(surveyed(skylake(4), {}, " ").wrong_cpu_id);
}

TEST_CASE("a wrong MISSMETER_CPU gets the nearest id") {
    const fakepmu::machine fake;
    setenv("MISSMETER_CPU", "skylake\x1b", 1);
    const std::string text = survey_machine().wrong_cpu_id.text();
    CHECK(mentions(text, "MISSMETER_CPU is \"skylake\\x1b\""));
    CHECK(mentions(text, "Did you mean skl?"));
    CHECK(mentions(survey_machine({}, "zen3" + std::string(9000, '-') + "x").wrong_cpu_id.fix(),
                   "Did you mean zen3?"));
    unsetenv("MISSMETER_CPU");
}

TEST_CASE("text goes through the PMU's format files, or else the CPU's usual layout") {
    const auto code_of = [](const char* text, const file_tree& files) {
        const fakepmu::machine fake(showing(files));
        const parsed_events parsed = parse_events(text);
        return parsed ? to_string(parsed.events()[0]) : parsed.error();
    };
    setenv("MISSMETER_CPU", "zen5", 1);
    CHECK(code_of("cpu/event=0x165,umask=0x48/", {}) == "r100004865");
    CHECK(code_of("cpu/event=0x165/", {{"cpu/type", "4"}, {"cpu/format/event", "config:4-7,16-23"}}) ==
          "r160050");
    CHECK(mentions(code_of("cpu_core/event=1/", hybrid_pmus()), "write cpu/.../"));
    unsetenv("MISSMETER_CPU");
}

}  // namespace events_test
