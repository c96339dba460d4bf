#include <missmeter/detail/perf/survey.hpp>

#include <perf/helpers.hpp>

using core_test::cause_of;
using perf_test::cpu;
using perf_test::exact;
using perf_test::raw_events;
using perf_test::run_for;

TEST_CASE("a dead last counter is found, and no event is put on it") {
    const cpu host({.dead_last_counter = true, .ns_per_read = 1});
    const mm::event_list events = raw_events(6);
    const mm::reading r = run_for(mm::group(events), 1000);
    for (std::size_t i = 0; i < 5; ++i) CHECK(r[events[i]] >= perf_test::expected(events[i], 1000));
    CHECK(cause_of(r[events[5]]) == "no_free_counter");
}

TEST_CASE("small groups that would reach a dead counter together take turns") {
    const cpu host({.dead_last_counter = true, .ns_per_read = 1});
    const mm::group first(raw_events(3));
    const mm::group second(raw_events(3, 0x7801));
    for (const mm::group* counters : {&first, &second, &first, &second}) {
        for (const mm::count& each : run_for(*counters, 1000))
            CHECK(each >= perf_test::expected(each.event(), 1000));
    }
}

TEST_CASE("a live last counter is used, and is tried out only once") {
    const cpu host({.ns_per_read = 1});
    CHECK(run_for(mm::group(raw_events(6)), 10).complete());
    const std::uint64_t opens = fakepmu::stats().opens;
    CHECK(run_for(mm::group(raw_events(6)), 10).complete());
    CHECK(fakepmu::stats().opens == opens + 6);
}

// Without ns_per_read the trial counts nothing on any counter, and so proves nothing.
TEST_CASE("a guest's last counter that could not be tried out must prove itself") {
    if (mm::detail::ask_cpu().hypervisor == nullptr)
        MISSMETER_SKIP("this machine is no guest, and the fake has the host's CPUID");
    const cpu host({.counters = 6, .dead_last_counter = true}, "zen2");
    mm::event_list with_sum_last = raw_events(4);
    with_sum_last.push_back(mm::llc_misses);
    const mm::group sums(with_sum_last);
    CHECK(cause_of(run_for(sums, 10)[mm::llc_misses]) == "doubted_counter");
    mm::tally calls;
    {
        const mm::scope call{sums, calls};
        fakepmu::advance(10);
    }
    CHECK(cause_of(calls.total()[mm::llc_misses]) == "doubted_counter");

    const mm::event_list events = raw_events(6, 0x7801);
    CHECK(exact(run_for(mm::group{events[5]}, 10), 10));
    CHECK(core_test::mentions(run_for(mm::group(events), 10)[events[5]].why(), "unproven"));
}
