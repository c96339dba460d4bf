// The self-test on a fake PMU, whose counters are told what each loop made them count.
#include <doctor/helpers.hpp>
#include <perf/helpers.hpp>
#include <missmeter/detail/doctor/formats.hpp>
#include <missmeter/detail/doctor/self_test.hpp>

#include <array>
#include <map>

namespace doctor_test {
namespace {

// For each access of each loop.
using rates = std::array<double, std::size(all_loops)>;
using silicon = std::map<std::uint64_t, rates>;

// Made up, with the extra lines that prefetchers and page walks bring.
constexpr rates l1_fills = {0.001, 0.7, 2.6, 2.9, 1.02, 2.6, 1.01};
constexpr rates l2_fills = {0.001, 0.04, 3.1, 2.2, 1.3, 3.0, 1.1};
constexpr rates llc_fills = {0, 0.001, 2.0, 0.6, 1.1, 2.0, 0.01};
constexpr rates load_walks = {0, 0, 0.99, 0.99, 0.016, 0, 0.01};
constexpr rates store_walks = {0, 0, 0, 0, 0, 0.99, 0};
constexpr rates retired_l1_misses = {0, 0.66, 1, 1, 0.02, 0, 0.02};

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
    static void run(test_loop which, const capacities& /*room*/) {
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

core_result on_cpu(const char* id, const mm::event_list& events, const silicon& counters,
                   const fakepmu::options& options) {
    const int cpu = sched_getcpu();
    const mm::detail::os::pinned_to pinned(cpu);
    const perf_test::cpu host(with_caches(options, {cpu}), id);
    // These counters count no instructions, which is how the last one would be tried out.
    mm::detail::perf::last_counter::note(mm::detail::perf::counter_health::alive);
    fake_arena::cores = {counters};
    return self_test<fake_arena>(events).at(0);
}

core_result on_skylake(const silicon& counters, const fakepmu::options& options = {.counters = 4}) {
    return on_cpu("skl",
                  {mm::l1d_misses, mm::l2_misses, mm::llc_misses, mm::dtlb_misses, mm::l1d_load_misses,
                   mm::page_faults},
                  counters, options);
}

// Zen 3's parts of l2_misses and llc_misses. `prefetched` is the share of a stream that the L2 prefetcher
// takes.
constexpr std::uint64_t prefetch_from_l3 = 0x1f71;
constexpr std::uint64_t prefetch_from_memory = 0x1f72;
silicon zen3(double prefetched) {
    return {{0x964, {0, 0, 1, 1, 1 - prefetched, 1, 1 - prefetched}},
            {0x5c44, {0, 0, 1, 0.5, 1 - prefetched, 1, 0}},
            {prefetch_from_l3, {0, 0, 0, 0, 0, 0, prefetched}},
            {prefetch_from_memory, {0, 0, 0, 0, prefetched, 0, 0}}};
}

core_result on_zen3(silicon counters, std::uint64_t dead = 0) {
    counters.erase(dead);
    return on_cpu("zen3", {mm::l2_misses, mm::llc_misses}, counters, {});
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

TEST_CASE("a stream finds the dead prefetch part of a sum, and lets a prefetcher be off") {
    for (const double prefetched : {0.95, 0.0}) {
        const core_result sound = on_zen3(zen3(prefetched));
        CHECK(summary(sound, mm::l2_misses) == "passed");
        CHECK(summary(sound, mm::llc_misses) == "passed");
        CHECK(core_test::mentions(text_of(sound, mm::detail::colour::off), "seems to be off") ==
              (prefetched == 0));
    }
    const core_result far = on_zen3(zen3(0.95), prefetch_from_memory);
    CHECK(summary(far, mm::llc_misses) == "failed counts_too_few loads_only");
    CHECK(core_test::mentions(test_of(far, mm::llc_misses).why.what(), "part l2_pf_miss_l2_l3 stays at 0"));
    const core_result near = on_zen3(zen3(0.95), prefetch_from_l3);
    CHECK(summary(near, mm::l2_misses) == "failed counts_too_few stream");
    CHECK(summary(near, mm::llc_misses) == "passed");
}

TEST_CASE("a dead part fails its sum, even if the sum keeps its bounds") {
    silicon counters = sound_skylake();
    const auto tested = [&counters] {
        return on_cpu("skl", {mm::l1_dtlb_misses}, counters, {.counters = 4});
    };
    counters[0x2008] = {0, 0, 0.01, 0.01, 0, 0, 0};
    const core_result core = tested();
    CHECK(summary(core, mm::l1_dtlb_misses) == "failed counts_too_few");
    CHECK(core_test::mentions(core.events[0].why.what(), "DTLB_STORE_MISSES.STLB_HIT"));
    counters[0x2049] = {0, 0, 0, 0, 0, 0.01, 0};
    CHECK(summary(tested(), mm::l1_dtlb_misses) == "passed");
}

TEST_CASE("a part that only another core can raise may stay at 0") {
    const silicon nehalem = {{0x2cb, {0, 0.66, 0, 0, 0, 0, 0}},
                             {0x4cb, {0, 0, 0.01, 0, 0, 0, 0}},
                             {0x10cb, {0, 0, 0.99, 1, 0, 0, 0}}};
    CHECK(summary(on_cpu("nhm", {mm::l1d_load_misses}, nehalem, {.counters = 4}), mm::l1d_load_misses) ==
          "passed");
}

TEST_CASE("a hypervisor is suspected only in a guest") {
    for (const bool guest : {false, true}) {
        for (const double seen : {0.0, 0.1}) {
            event_result test{.tested = mm::llc_misses, .checks = {{test_loop::beyond_llc, {0.5, 16}, seen}}};
            conclude(test, {.in_a_guest = guest});
            CHECK(core_test::mentions(test.why.fix(), "hypervisor") == guest);
        }
    }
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
          "failed counts_too_few loads_only stores_only stream");
    CHECK(with_fault(mm::l1d_misses, 0x151, {1, 1, 1, 1, 1, 1, 1}) == "failed counts_too_many in_l1");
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
