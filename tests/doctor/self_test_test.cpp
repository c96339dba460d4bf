// The self-test on a fake PMU, whose counters are told what each kernel made them count.
#include <doctor/helpers.hpp>
#include <missmeter/doctor/self_test.hpp>
#include <perf/helpers.hpp>

#include <array>
#include <map>

namespace doctor_test {
namespace {

// For each access of each kernel.
using rates = std::array<double, std::size(all_kernels)>;
using silicon = std::map<std::uint64_t, rates>;

// Made up, with the extra lines that prefetchers and page walks bring.
constexpr rates l1_fills = {0.001, 0.7, 2.6, 2.9, 1.02, 2.6};
constexpr rates l2_fills = {0.001, 0.04, 3.1, 2.2, 1.3, 3.0};
constexpr rates llc_fills = {0, 0.001, 2.0, 0.6, 1.1, 2.0};
constexpr rates load_walks = {0, 0, 0.99, 0.99, 0.016, 0};
constexpr rates store_walks = {0, 0, 0, 0, 0, 0.99};
constexpr rates retired_l1_misses = {0, 0.66, 1, 1, 0.02, 0};

silicon sound_skylake() {
    return {{0x151, l1_fills},   {0x3f24, l2_fills},   {0x412e, llc_fills},
            {0xe08, load_walks}, {0xe49, store_walks}, {0x8d1, retired_l1_misses}};
}

rates scaled(rates each, double factor) {
    for (double& rate : each) rate *= factor;
    return each;
}

struct fake_arena {
    static inline std::vector<silicon> cores;  // by CPU

    explicit fake_arena(mm::bytes wanted) : size_(wanted) {}
    [[nodiscard]] mm::bytes size() const { return size_; }
    static void populate() {}
    static void run(kernel which, const capacities& /*room*/) {
        fakepmu::advance(1000);
        for (const auto& [config, each] : cores.at(static_cast<std::size_t>(sched_getcpu()) % cores.size()))
            fakepmu::add(
                config, static_cast<std::uint64_t>(each[static_cast<std::size_t>(which)] * accesses_per_run));
    }

    mm::bytes size_;
};

fakepmu::options with_caches(fakepmu::options options, const std::vector<int>& cpus) {
    const char* const caches[][3] = {{"1", "Data", "32K"},
                                     {"1", "Instruction", "64K"},
                                     {"2", "Unified", "2560K"},
                                     {"3", "Unified", "61440K"}};
    for (const int cpu : cpus) {
        int index = 0;
        for (const auto& [level, type, size] : caches) {
            const std::string at = "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache/index" +
                                   std::to_string(index++);
            options.files.insert({{at + "/level", level}, {at + "/type", type}, {at + "/size", size}});
        }
    }
    options.other_weights = 0;
    return options;
}

core_result on_skylake(const silicon& counters, const fakepmu::options& options = {.counters = 4}) {
    const int cpu = sched_getcpu();
    const mm::detail::os::pinned_to pinned(cpu);
    const perf_test::cpu host(with_caches(options, {cpu}), "skl");
    fake_arena::cores = {counters};
    return self_test<fake_arena>({mm::l1d_misses, mm::l2_misses, mm::llc_misses, mm::dtlb_misses,
                                  mm::l1d_load_misses, mm::page_faults})
        .at(0);
}

std::string with_fault(const mm::event& e, std::uint64_t config, const rates& instead) {
    silicon counters = sound_skylake();
    counters[config] = instead;
    return summary(on_skylake(counters), e);
}

}  // namespace

TEST_CASE("sound counters pass, each event with its full meaning, however few the counters") {
    for (const unsigned counters : {4U, 2U}) {
        const core_result core = on_skylake(sound_skylake(), {.counters = counters});
        for (const mm::event& e : mm::headline_events()) CHECK(summary(core, e) == "passed");
        CHECK(summary(core, mm::l1d_load_misses) == "passed");
        CHECK(summary(core, mm::page_faults) == "untested no_known_answer");
        CHECK(test_of(core, mm::dtlb_misses).checks.back().expected.least > 0);
        CHECK(core.room.l1 == mm::kib(32));
        CHECK(core.room.all_caches == mm::kib(32 + 2560 + 61440));
    }
}

TEST_CASE("a dead counter fails, and so does a dead part of a sum") {
    CHECK(with_fault(mm::llc_misses, 0x412e, {}) == "failed dead_counter beyond_llc stores_only");
    CHECK(with_fault(mm::dtlb_misses, 0xe49, {}) == "failed counts_too_few stores_only");
    CHECK(with_fault(mm::l2_misses, 0x412e, {}) == "passed");
}

TEST_CASE("a counter that counts far too few, or far too many, fails") {
    CHECK(with_fault(mm::l2_misses, 0x3f24, scaled(l2_fills, 0.001)) ==
          "failed counts_too_few beyond_llc stores_only");
    CHECK(with_fault(mm::l1d_load_misses, 0x8d1, scaled(retired_l1_misses, 0.4)) ==
          "failed counts_too_few in_l2 beyond_llc");
    CHECK(with_fault(mm::l1d_load_misses, 0x8d1, scaled(retired_l1_misses, 2)) ==
          "failed counts_too_many in_l2 beyond_llc");
}

TEST_CASE("a counter that counts the wrong thing fails") {
    CHECK(with_fault(mm::llc_misses, 0x412e, l1_fills) == "failed counts_too_many in_l2");
    CHECK(with_fault(mm::l1d_misses, 0x151, l2_fills) == "failed counts_too_few in_l2");
    CHECK(with_fault(mm::l1d_misses, 0x151, retired_l1_misses) ==
          "failed counts_too_few loads_only stores_only");
    CHECK(with_fault(mm::l1d_misses, 0x151, {1, 1, 1, 1, 1, 1}) == "failed counts_too_many in_l1");
    CHECK(with_fault(mm::dtlb_misses, 0xe08, llc_fills) == "failed counts_too_many loads_only");
}

TEST_CASE("what was counted in part, or not at all, does not pass") {
    CHECK(summary(on_skylake(sound_skylake(), {.scenario = fakepmu::scenario::multiplex}), mm::llc_misses) ==
          "untested multiplexed");
    CHECK(summary(on_skylake(sound_skylake(), {.refusals = {{ENOENT}}}), mm::llc_misses) ==
          "untested no_pmu");
}

TEST_CASE("each kind of core is tested apart, and the thread gets its affinity back") {
    const perf_test::cpu host(
        with_caches({.core_types = {{"cpu_core", PERF_TYPE_RAW, 8, true}, {"cpu_atom", 10, 6, true}}},
                    {0, 1}),
        "lnl_p");
    fake_arena::cores = {{{0x412e, llc_fills}, {0x451, l1_fills}}, {{0x40d1, retired_l1_misses}}};
    const std::vector<core_result> cores = self_test<fake_arena>({mm::llc_misses, mm::l1d_misses});
    REQUIRE(cores.size() == 2);
    CHECK(summary(cores[0], mm::llc_misses) == "passed");
    CHECK(summary(cores[1], mm::llc_misses) == "failed dead_counter beyond_llc stores_only");
    // An efficiency core is not asked for the stores that it cannot count.
    CHECK(summary(cores[1], mm::l1d_misses) == "passed");
    CHECK((cores[0].room.l1 == mm::kib(192) && cores[1].room.l1 == mm::kib(32)));
    const mm::detail::os::affinity after;
    CHECK((after.allows(0) && after.allows(1)));
}

TEST_CASE("the self-test takes half of the memory that the machine and its control groups allow") {
    const auto spare = [](std::map<std::string, std::string> files) {
        files.insert({{"/proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8388608 kB\n"},
                      {"/proc/self/cgroup", "0::/a/b\n"},
                      {"/sys/fs/cgroup/memory.max", "max\n"},
                      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}});
        const fakepmu::machine host({.files = files});
        return memory_to_spare();
    };
    CHECK(spare({}) == mm::mib(1024));
    CHECK(spare({{"/proc/meminfo", "MemAvailable:   204800 kB\n"}}) == mm::mib(100));
    CHECK(spare({{"/sys/fs/cgroup/a/memory.max", "67108864\n"}}) == mm::mib(32));
    CHECK(spare({{"/proc/self/cgroup", "4:memory:/c\n"},
                 {"/sys/fs/cgroup/memory/c/memory.limit_in_bytes", "33554432\n"}}) == mm::mib(16));
}

}  // namespace doctor_test
