// Sampling on the real kernel, with the events that need no PMU.
#include <missmeter/explain.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/explain/on_hardware.hpp>
#include <missmeter/detail/perf/sampling.hpp>

#include "helpers.hpp"
#include "sampled_code.hpp"

#include <linux/perf_event.h>

#include <cstring>
#include <latch>
#include <stdexcept>
#include <thread>

using namespace explain_test;
using core_test::fresh_pages;

namespace {

std::uint64_t watched;

mm::event writes_to(const void* place) {
    return mm::event{
        {.kind = mm::detail::event_kind::breakpoint, .config = reinterpret_cast<std::uintptr_t>(place)}};
}

std::string in_sampled_code(unsigned line) { return "sampled_code.cpp:" + std::to_string(line); }

int lowest_free_descriptor() {
    const int descriptor = dup(0);
    close(descriptor);
    return descriptor;
}

}  // namespace

#define NEEDS_BREAKPOINTS() \
    if (const mm::group probe{writes_to(&watched)}; !probe) MISSMETER_SKIP(probe.why())

TEST_CASE("the library's copy of the sampling interface agrees with the kernel's header") {
    namespace os = mm::detail::os;
    static_assert(os::perf_sampling::with_code_address == PERF_SAMPLE_IP);
    static_assert(os::perf_sampling::with_data_address == PERF_SAMPLE_ADDR);
    static_assert(os::perf_sampling::read_times ==
                  (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    static_assert(os::perf_sampling::head_offset == offsetof(perf_event_mmap_page, data_head));
    perf_event_attr attr{};
    attr.precise_ip = 1;
    os::perf_attr ours;
    std::memcpy(static_cast<void*>(&ours), &attr, sizeof ours);
    CHECK(ours.flags == 1U << os::perf_sampling::precision_shift);
}

TEST_CASE("only records that the kernel marks as exact are free of skid, and losses in the PMU count") {
    std::vector<std::uint64_t> words;
    const auto add = [&words](std::uint32_t type, std::uint16_t flags, std::uint64_t first) {
        const perf_event_header header{type, flags, 16};
        std::memcpy(&words.emplace_back(), &header, sizeof header);
        words.push_back(first);
    };
    const auto parsed = [&words] {
        mm::detail::perf::overflow_log log;
        log.add(words, mm::detail::perf::any_hardware_counter);
        return log;
    };
    add(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP, 0x1234);
    add(PERF_RECORD_THROTTLE, 0, 1);
    add(PERF_RECORD_UNTHROTTLE, 0, 2);
    add(PERF_RECORD_LOST_SAMPLES, 0, 9);
    CHECK_FALSE(parsed().skid);
    add(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, ~std::uint64_t{0});
    add(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 0x5678);
    words.pop_back();
    const auto log = parsed();
    CHECK(log.skid);
    CHECK(log.throttles == 1);
    CHECK(log.lost == 9);
    REQUIRE(log.samples.size() == 2);
    CHECK(log.samples[0].code == 0x1234);
    CHECK(log.samples[1].code == mm::detail::located_code::in_kernel);
}

TEST_CASE("an event is precise only if each kind of core counts it at retirement") {
    const auto precise = [](const mm::event& e, std::initializer_list<const char*> vendor_names) {
        mm::detail::count_data sampled{.counted = e};
        mm::detail::share* part = sampled.shares;
        for (const char* name : vendor_names) {
            const mm::detail::row* const known = mm::detail::tables::spr.named(name);
            *part++ = {"a core", known != nullptr ? &known->defined : nullptr};
        }
        return mm::detail::on_hardware::can_be_precise(mm::count{sampled});
    };
    CHECK(precise(mm::l1d_load_misses, {"MEM_LOAD_RETIRED.L1_MISS"}));
    CHECK(precise(mm::instructions, {""}));
    CHECK(precise(mm::page_faults, {}));
    CHECK_FALSE(precise(mm::l1d_misses, {"L1D.REPLACEMENT"}));
    CHECK_FALSE(precise(mm::l1d_misses, {"MEM_LOAD_RETIRED.L1_MISS", "L1D.REPLACEMENT"}));
    CHECK_FALSE(precise(mm::dtlb_load_misses, {"DTLB_LOAD_MISSES.WALK_COMPLETED"}));
    CHECK_FALSE(precise(mm::cycles, {""}));
    CHECK_FALSE(precise(mm::raw(0x1234), {""}));
}

TEST_CASE("each page fault goes to its line, function and buffer") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const auto page = static_cast<std::size_t>(getpagesize());
    const fresh_pages pages(1000);
    char* const start = pages.data();
    unsigned line = 0;
    const mm::explanation found = explained({.event = mm::page_faults,
                                             .buffers = {{"head", start + page, {10 * page}},
                                                         {"all", start, {1000 * page}},
                                                         {"head", start + 900 * page, {1}}}},
                                            [&] { line = touch_pages(start, 1000); });
    CHECK(found.lines().at(0).name() == in_sampled_code(line));
    CHECK(found.lines()[0].samples() == 1000);
    CHECK(cause_of(found.lines()[0][mm::page_faults]) == "only_sampled");
    CHECK(found.functions()[0].name().starts_with("touch_pages"));
    CHECK(named(found.buffers(), "head").samples() == 11);
    CHECK(named(found.buffers(), "all").samples() == 989);

    const mm::sampling_summary sampling = found.sampling().value();
    CHECK(sampling.precise);
    CHECK(found.totals()[mm::page_faults] == sampling.samples);
    for (const auto* list : {&found.lines(), &found.functions(), &found.buffers()})
        CHECK(samples_in(*list) == sampling.samples);
    CHECK_FALSE(found.working_set());
    CHECK_FALSE(found.lines()[0].line_use());
    CHECK_FALSE(found.lines()[0].cycle_share());
    CHECK_FALSE(found.lines()[0].pattern());
    CHECK(found.lines()[0].hint(mm::dtlb_misses).empty());
}

TEST_CASE("all_threads samples the threads that were there, and those that any of them starts") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    if (const mm::group probe({mm::page_faults}, {.covers = mm::all_threads}); !probe)
        MISSMETER_SKIP(probe.why());
    const fresh_pages own(10);
    const fresh_pages old(200);
    const fresh_pages child(30);
    const fresh_pages grandchild(400);
    std::latch go(1);
    std::thread pool([&] {
        go.wait();
        touch_pages(old.data(), 200);
        std::thread([&] { touch_pages(grandchild.data(), 400); }).join();
    });
    const int free_before = lowest_free_descriptor();
    unsigned line = 0;
    const mm::bytes first_page{1};
    const mm::explanation found = explained(
        {.event = mm::page_faults, .buffers = {{"old", old.data(), first_page}}, .covers = mm::all_threads},
        [&] {
            go.count_down();
            std::thread([&] { touch_pages(child.data(), 30); }).join();
            line = touch_pages(own.data(), 10);
            pool.join();
        });
    CHECK(named(found.lines(), in_sampled_code(line)).samples() == 640);
    CHECK(named(found.buffers(), "old").samples() == 1);
    CHECK(found.totals()[mm::page_faults] == found.sampling()->samples);
    CHECK(found.totals().covers() == "all threads of the process");
    CHECK(lowest_free_descriptor() == free_before);
}

TEST_CASE("another thread's call stacks go back to its start") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const fresh_pages pages(4'000);
    const mm::explanation found =
        explained({.event = mm::page_faults, .period = 100, .covers = mm::all_threads},
                  [&] { std::thread(touch_pages, pages.data(), 4'000U).join(); });
    if (!*found.totals().begin()) MISSMETER_SKIP(found.totals().begin()->why());
    CHECK(weight_in(mm::to_folded(found), ";touch_pages") >= 30);
    CHECK_FALSE(mentions(printed(found), "outer callers"));
}

TEST_CASE("sampling all threads leaves half of the descriptors to the program") {
    NEEDS_PERF_EVENTS();
    std::latch done(1);
    std::vector<std::thread> idle(40);
    for (std::thread& each : idle) each = std::thread([&done] { done.wait(); });
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit low{64, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    const mm::explanation found = explained({.event = mm::page_faults, .covers = mm::all_threads}, [] {});
    setrlimit(RLIMIT_NOFILE, &limit);
    done.count_down();
    for (std::thread& each : idle) each.join();
    CHECK(mentions(found.totals()[mm::page_faults].why(), "over half of the limit"));
}

TEST_CASE("samples times period is the count, to within a period") {
    NEEDS_PERF_EVENTS();
    fresh_pages pages(2050);
    const mm::explanation found =
        explained({.event = mm::page_faults, .period = 100}, [&] { pages.touch(2050); });
    CHECK(found.totals()[mm::page_faults] >= 2050);
    CHECK(found.sampling()->estimated_total == 2000);
    CHECK(mentions(printed(found),
                   "page_faults: 20 samples, 0 lost, period 100, estimated total 2,000, counted 2,0"));
    CHECK(mentions(printed(found), "few samples"));
}

TEST_CASE("samples that a full ring loses are counted, printed and exported") {
    NEEDS_PERF_EVENTS();
    const auto room = static_cast<std::size_t>(getpagesize()) / 16;
    fresh_pages pages(4 * room);
    const mm::explanation found =
        explained({.event = mm::page_faults, .ring = {1}}, [&] { pages.touch(4 * room); });
    const mm::sampling_summary sampling = found.sampling().value();
    CHECK(sampling.samples == room - 1);
    CHECK(found.totals()[mm::page_faults] == sampling.samples + sampling.lost);
    CHECK(sampling.estimated_total == sampling.samples + sampling.lost);
    CHECK(mentions(printed(found), "\n(lost) "));
    CHECK(mentions(printed(found), "lost samples: "));

    const std::string table = annotated(found, "page_faults_samples");
    if (table.empty()) MISSMETER_SKIP("callgrind_annotate is not installed");
    CHECK(mentions(table, (std::to_string(sampling.lost) + "  ???:(lost)").c_str()));
    CHECK(mentions(table, (std::to_string(sampling.lost + sampling.samples) + "  PROGRAM TOTALS").c_str()));
}

TEST_CASE("a hardware breakpoint's samples go to the line that wrote, and not the next") {
    NEEDS_BREAKPOINTS();
    NEEDS_SYMBOLIZER();
    unsigned line = 0;
    const mm::explanation found =
        explained({.event = writes_to(&watched), .period = 7}, [&] { line = write_often(&watched, 705); });
    CHECK(*found.totals().begin() == 705);
    CHECK(found.sampling()->estimated_total == 700);
    REQUIRE(found.lines().size() == 1);
    CHECK(found.lines()[0].name() == in_sampled_code(line));
    CHECK(found.lines()[0].samples() == 100);
}

TEST_CASE("a clock's time in the kernel shows as unsampled") {
    NEEDS_PERF_EVENTS();
    const mm::explanation found = explained({.event = mm::task_clock}, [] { fresh_pages(8000).touch(8000); });
    CHECK(found.sampling()->period == 100'003);
    CHECK(mentions(printed(found), "unsampled: "));
    CHECK_FALSE(found.sampling()->estimated_total);
}

TEST_CASE("what cannot be sampled runs once, and says why") {
    NEEDS_PERF_EVENTS();
    const auto refusal = [](mm::explain_options options) {
        std::string order;
        options.set_up = [&order] { order += 's'; };
        const mm::explanation found = explained(options, [&order] { order += 'r'; });
        CHECK(order == "sr");
        CHECK_FALSE(found.sampling());
        CHECK_FALSE(found.whole().samples());
        CHECK(found.lines().empty());
        CHECK(mentions(printed(found), "not counted: "));
        CHECK(mentions(mm::to_callgrind(found), "events: not_counted\n"));
        CHECK(mm::to_folded(found).empty());
        CHECK(mentions(mm::to_json(found), "\"sampling\": null"));
        return cause_of(*found.totals().begin());
    };
    CHECK(refusal({.event = mm::page_faults, .period = 0}) == "bad_period");
    CHECK(refusal({.event = mm::page_faults, .period = std::uint64_t(-5)}) == "bad_period");
    CHECK(refusal({.event = mm::task_clock, .period = 9999}) == "bad_period");
    CHECK(refusal({.event = mm::page_faults, .ring = mm::mib(1025)}) == "bad_ring");
    CHECK(refusal({.event = mm::page_faults, .covers = mm::whole_machine}) == "samples_own_threads");
    CHECK(refusal({.event = mm::wall_time}) == "not_a_counter");
    CHECK(refusal({.event = mm::software(999)}) == "unsupported_event");
    if (const mm::count counted =
            mm::measure({mm::l1d_misses}, {.start = mm::start::warm}, [] {})[mm::l1d_misses];
        counted.absent())
        CHECK(refusal({}) == cause_of(counted));
}

TEST_CASE("a region that throws or forks leaves nothing open, and the parent's samples intact") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    const int free_before = lowest_free_descriptor();
    CHECK_THROWS_AS(explained({.event = mm::page_faults}, [] { throw std::runtime_error("out"); }),
                    std::runtime_error);

    fresh_pages pages(500);
    unsigned line = 0;
    pid_t child = -1;
    int status = -1;
    const mm::explanation found = explained({.event = mm::page_faults}, [&] {
        child = fork();
        if (child != 0) waitpid(child, &status, 0);
        line = touch_pages(pages.data(), 500);
    });
    if (child == 0) _exit(cause_of(found.totals()[mm::page_faults]) == "forked" ? 0 : 1);
    CHECK(status == 0);
    CHECK(named(found.lines(), in_sampled_code(line)).samples() == 500);
    CHECK(lowest_free_descriptor() == free_before);
}

TEST_CASE("without privilege the ring shrinks to the limit on locked memory") {
    NEEDS_PERF_EVENTS();
    if (mm::detail::perf::paranoid_level() > 2) MISSMETER_SKIP("only root may sample here");
    CHECK(core_test::holds_in_child([] {
        const rlimit nothing{0, 0};
        if (setrlimit(RLIMIT_MEMLOCK, &nothing) != 0 || (geteuid() == 0 && setuid(65534) != 0)) return false;
        fresh_pages pages(300);
        return explained({.event = mm::page_faults, .ring = mm::mib(1024)}, [&] { pages.touch(300); })
                   .whole()
                   .samples() >= 300U;
    }));
}

TEST_CASE("on hardware, a page-stride loop is where the L1 misses are") {
    NEEDS_SYMBOLIZER();
    const fresh_pages pages(4096);
    const unsigned line = touch_pages(pages.data(), 4096);
    const mm::explanation found = explained({.period = 1009}, [&] {
        for (int i = 0; i < 100; ++i) touch_pages(pages.data(), 4096);
    });
    const mm::count total = found.totals()[mm::l1d_misses];
    if (!total || total.narrowed()) MISSMETER_SKIP(total.why());
    CHECK(found.lines().at(0).name() == in_sampled_code(line));
    CHECK(found.sampling()->estimated_total >= total.value() * 9 / 10);
}
