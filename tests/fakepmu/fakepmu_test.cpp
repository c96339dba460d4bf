#include <fakepmu/fakepmu.hpp>
#include <fakepmu/plain_reader.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <string>
#include <thread>

namespace {

using fakepmu::scenario;
using plain::mistake;

// How many of ten regions the reader gets wrong, given that its events run for `ran` of each 1000 ns.
int wrong_regions(const fakepmu::options& options, mistake made = mistake::none, std::uint64_t ran = 1000) {
    const fakepmu::machine machine{options};
    int wrong = 0;
    {
        const plain::reader reader{PERF_TYPE_HARDWARE, made};
        for (int region = 0; region < 10; ++region) {
            const plain::sample start = reader.take();
            fakepmu::advance(1000);
            const plain::sample end = reader.take();
            bool right = !options.user_time || (end.enabled - start.enabled - 1000 <= 1 &&  // read() adds 1
                                                end.running - start.running - ran <= 1);
            for (std::size_t i = 0; i < plain::members; ++i)
                right = right && end.values[i] - start.values[i] == ran * (i + 1);
            if (!right) ++wrong;
        }
    }
    CHECK(fakepmu::stats().descriptors == 0);
    CHECK(fakepmu::stats().mappings == 0);
    return wrong;
}

template <class Action>
bool segfaults(Action action) {
    const pid_t child = fork();
    if (child == 0) {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        std::signal(SIGSEGV, SIG_DFL);
        action();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

std::string content_of(const char* path) {
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0) return "missing";
    char text[100];
    const ssize_t size = read(descriptor, text, sizeof text);
    close(descriptor);
    return {text, static_cast<std::size_t>(size)};
}

fakepmu::options hybrid(scenario chosen = scenario::normal) {
    return {.scenario = chosen,
            .race_at = 3,
            .core_types = {{"cpu_core", PERF_TYPE_RAW, 8}, {"cpu_atom", 10, 3}}};
}

}  // namespace

TEST_CASE("a correct reader is exact in every scenario and at every width") {
    for (const scenario chosen :
         {scenario::normal, scenario::wrap, scenario::race, scenario::race_out, scenario::descheduled,
          scenario::no_rdpmc, scenario::multiplex, scenario::never}) {
        const std::uint64_t ran = chosen == scenario::never ? 0 : chosen == scenario::multiplex ? 500 : 1000;
        for (const unsigned width : {32U, 40U, 48U, 64U}) {
            CAPTURE(chosen);
            CAPTURE(width);
            CHECK(wrong_regions({.scenario = chosen, .width = width}, mistake::none, ran) == 0);
        }
        CHECK(wrong_regions({.scenario = chosen, .fixed_counters = true, .race_at = 3, .user_time = true},
                            mistake::none, ran) == 0);
    }
    CHECK(wrong_regions({.scenario = scenario::multiplex, .lost_percent = 60}, mistake::none, 400) == 0);
    CHECK(wrong_regions({.mmap_error = EPERM, .mmaps_before_error = 1}) == 0);
}

TEST_CASE("each classic mistake of a reader is caught") {
    CHECK(wrong_regions({.scenario = scenario::wrap}, mistake::no_sign_extension) > 0);
    CHECK(wrong_regions({.scenario = scenario::descheduled}, mistake::no_sign_extension) > 0);
    CHECK(wrong_regions({.scenario = scenario::race}, mistake::no_seqlock) > 0);
    CHECK(wrong_regions({.scenario = scenario::race_out, .race_at = 3}, mistake::no_seqlock) > 0);
    for (const scenario chosen : {scenario::descheduled, scenario::no_rdpmc}) {
        const fakepmu::machine machine{{.scenario = chosen}};
        CHECK(segfaults([] {
            const plain::reader reader{PERF_TYPE_HARDWARE, mistake::no_index_check};
            fakepmu::advance(1);
            (void)reader.take();
        }));
    }
}

TEST_CASE("the fast path is counted as rdpmc, and a failed mmap as read") {
    for (const int mmap_error : {0, EPERM}) {
        const fakepmu::machine machine{{.mmap_error = mmap_error}};
        const plain::reader reader;
        const std::uint64_t before = fakepmu::stats().syscalls;
        (void)reader.take();
        CHECK(fakepmu::stats().rdpmc == (mmap_error == 0 ? 3 : 0));
        CHECK(fakepmu::stats().syscalls - before == (mmap_error == 0 ? 0 : 1));
    }
}

TEST_CASE("a group that needs a held counter opens and never runs") {
    CHECK(wrong_regions({.counters = 4, .watchdog = true}) == 0);
    CHECK(wrong_regions({.counters = 3, .watchdog = true}, mistake::none, 0) == 0);
    CHECK(wrong_regions({.counters = 1, .fixed_counters = true, .watchdog = true}, mistake::none, 0) == 0);
    CHECK(wrong_regions({.counters = 4, .held_counters = 2}, mistake::none, 0) == 0);
}

TEST_CASE("events count what the test says") {
    const fakepmu::machine machine{
        {.width = 32, .weights = {{0, 0}, {1, 50}}, .other_weights = 7, .divisor = 10}};
    const plain::reader reader;
    fakepmu::advance(5);
    fakepmu::advance(95);
    fakepmu::add(2, 1'000'000'000'000);
    fakepmu::add(1, 1, fakepmu::mode::kernel);
    for (const plain::sample& sample : {reader.take(), reader.by_read()}) {
        CHECK(sample.values[0] == 0);
        CHECK(sample.values[1] == 500);
        CHECK(sample.values[2] == 1'000'000'000'070);
    }
}

TEST_CASE("reads can let time pass, and running can exceed enabled") {
    const fakepmu::machine machine{{.ns_per_read = 10, .running_exceeds_enabled = true}};
    const plain::reader reader;
    CHECK(reader.by_read().values[1] == 20);
    fakepmu::advance(1);
    for (const plain::sample& sample : {reader.take(), reader.by_read()})
        CHECK(sample.running == sample.enabled + 1);
}

TEST_CASE("in the error state, read returns nothing until the next enable") {
    const fakepmu::machine machine;
    const plain::reader reader;
    fakepmu::enter_error_state();
    fakepmu::advance(100);
    CHECK(reader.take().size == 0);
    reader.enable();
    fakepmu::advance(7);
    CHECK(reader.take().values[0] == 7);
}

TEST_CASE("opens fail as the test chooses, and are logged") {
    const perf_event_attr raw = plain::attr_for(0x2e);
    const perf_event_attr software = plain::attr_for(PERF_COUNT_SW_PAGE_FAULTS, PERF_TYPE_SOFTWARE);
    perf_event_attr with_kernel = raw;
    with_kernel.exclude_kernel = 0;
    perf_event_attr without_guest = raw;
    without_guest.exclude_guest = 1;
    const auto error = [](const perf_event_attr& attr, const fakepmu::options& options) {
        const fakepmu::machine machine{options};
        return plain::open_error(attr);
    };
    CHECK(error(raw, {.refusals = {{ENOENT}}}) == ENOENT);
    CHECK(error(software, {.refusals = {{ENXIO}}}) != ENXIO);
    CHECK(error(software, {.refusals = {{EPERM, fakepmu::opens::all}}}) == EPERM);
    CHECK(error(raw, {.refusals = {{.error = ENXIO, .config = 0x2e}}}) == ENXIO);
    CHECK(error(raw, {.refusals = {{.error = ENXIO, .config = 0x2f}}}) == 0);
    CHECK(error(with_kernel, {.refusals = {{ENOENT}}}) == EACCES);
    CHECK(error(with_kernel, {.paranoid = 1}) == 0);
    CHECK(error(with_kernel, {.paranoid = 1, .refusals = {{EPERM, fakepmu::opens::kernel_mode}}}) == EPERM);
    CHECK(error(software, {.paranoid = 3}) == EACCES);
    CHECK(error(raw, {.needs_exclude_guest = true}) == EOPNOTSUPP);
    CHECK(error(without_guest, {.needs_exclude_guest = true}) == 0);

    const fakepmu::machine machine{{.counters = 3, .refusals = {{.error = EMFILE, .after = 4}}}};
    const plain::reader reader;
    CHECK(plain::open_error(raw, reader.leader()) == EINVAL);
    CHECK(plain::open_error(raw) == EMFILE);
    REQUIRE(fakepmu::open_calls().size() == 5);
    CHECK(fakepmu::open_calls()[3].attr.config == 0x2e);
    CHECK(fakepmu::open_calls()[3].result == -EINVAL);
}

TEST_CASE("each core type counts only while the thread is on it") {
    const fakepmu::machine machine{hybrid()};
    const plain::reader big{PERF_TYPE_RAW}, little{10};
    CHECK(plain::open_error(plain::attr_for(std::uint64_t{10} << 32, PERF_TYPE_HARDWARE), big.leader()) ==
          EINVAL);
    CHECK(plain::open_error(plain::attr_for(1, 11)) == ENOENT);
    const plain::sample start = little.take();
    fakepmu::advance(700);
    fakepmu::move_to(1);
    fakepmu::advance(300);
    const plain::sample end = little.by_read();
    CHECK(sched_getcpu() == 1);
    CHECK(big.take().values[0] == 700 * fakepmu::weight(PERF_TYPE_RAW, 0));
    CHECK(end.values[0] == 300 * fakepmu::weight(10, 0));
    CHECK(end.enabled - start.enabled == 1001);
    CHECK(end.running - start.running == 301);
    CHECK(content_of("/sys/bus/event_source/devices/cpu_atom/cpus") == "1\n");
}

TEST_CASE("a migration to a core that lacks the counter makes rdpmc fatal, unless the thread is confined") {
    fakepmu::options options = hybrid(scenario::race_migrate);
    options.core_types[1].counters = 2;
    const fakepmu::machine machine{options};
    const auto raced_read = [] {
        const plain::reader reader;
        fakepmu::advance(1);
        (void)reader.take();
    };
    CHECK(segfaults(raced_read));
    CHECK_FALSE(segfaults([&] {
        cpu_set_t first{};
        CPU_SET(0, &first);
        sched_setaffinity(0, sizeof first, &first);
        raced_read();
    }));
}

TEST_CASE("another thread reads a wrong number, and a forked child has no page") {
    const fakepmu::machine machine;
    const plain::reader reader;
    fakepmu::advance(5);
    std::thread{[&] { CHECK(reader.take().values[0] != 5); }}.join();
    CHECK(fakepmu::stats().stray_rdpmc == 3);
    CHECK(segfaults([&] { (void)reader.take(); }));
    CHECK(reader.take().values[0] == 5);
}

TEST_CASE("only the test's files exist, and only while the machine does") {
    const char* const online = "/sys/devices/system/cpu/online";
    const std::string real = content_of(online);
    {
        const fakepmu::machine machine{
            {.watchdog = true, .files = {{"/sys/devices/system/cpu/cpu7/id", "x"}}}};
        CHECK(content_of("/sys/devices/system/cpu/cpu7/id") == "x");
        CHECK(content_of("/proc/sys/kernel/nmi_watchdog") == "1\n");
        CHECK(content_of(online) == "missing");
        CHECK(opendir("/sys/bus/event_source/devices") == nullptr);
        DIR* const folder = opendir("/sys/devices/system/cpu");
        REQUIRE(folder != nullptr);
        std::string names;
        while (const dirent* entry = readdir(folder)) names += entry->d_name[0] == '.' ? "" : entry->d_name;
        closedir(folder);
        CHECK(names == "cpu7");
    }
    CHECK(content_of(online) == real);
}
