#include <perf/helpers.hpp>

#include <random>
#include <thread>

namespace {

using core_test::cause_of;
using core_test::mentions;
using fakepmu::scenario;
using perf_test::cpu;
using perf_test::exact;
using perf_test::expected;
using perf_test::raw_events;
using perf_test::run_for;

// Brackets of random length by every route. Each must be exact, if it is complete at all.
void check_brackets(const mm::group_options& options, bool must_be_complete) {
    const mm::event_list events = raw_events(4);
    const mm::group counters(events, options);
    std::mt19937 random(7);
    mm::tally calls;
    std::uint64_t counted_ns = 0;
    for (int round = 0; round < 12; ++round) {
        const std::uint64_t ns = 2 + random() % 5000;
        const mm::reading r = run_for(counters, ns);
        REQUIRE(exact(r, ns) == must_be_complete);
        for (const mm::count& each : r) {
            REQUIRE(each.complete() == must_be_complete);
            if (each.partial()) REQUIRE(each.at_least() <= expected(each.event(), ns));
        }
        const mm::scope call{counters, calls};
        fakepmu::advance(ns);
        counted_ns += ns;
    }
    CHECK(calls.uncounted_calls() == (must_be_complete ? 0 : 12));
    CHECK(exact(calls.total(), counted_ns) == must_be_complete);
}

}  // namespace

TEST_CASE("in every scenario, with the race at every member, a count is exact or not complete") {
    for (const scenario which :
         {scenario::normal, scenario::wrap, scenario::race, scenario::race_out, scenario::descheduled,
          scenario::no_rdpmc, scenario::multiplex, scenario::never}) {
        const bool races = which == scenario::race || which == scenario::race_out;
        for (int race_at = 1; race_at <= (races ? 8 : 1); ++race_at) {
            for (const int variant : {0, 1, 2}) {
                CAPTURE(static_cast<int>(which));
                CAPTURE(race_at);
                CAPTURE(variant);
                const cpu host({.scenario = which, .race_at = race_at, .user_time = variant == 1});
                check_brackets({.force_read = variant == 2},
                               which != scenario::multiplex && which != scenario::never);
                CHECK((fakepmu::stats().races != 0) == (races && variant != 2));
                CHECK(fakepmu::stats().descriptors + fakepmu::stats().mappings == 0);
            }
        }
    }
}

TEST_CASE("the difference is exact at every counter width, across a wrap and a change of path") {
    for (const unsigned width : {32U, 40U, 48U, 64U}) {
        for (const scenario which : {scenario::wrap, scenario::descheduled, scenario::race}) {
            const cpu host({.scenario = which, .width = width});
            check_brackets({}, true);
        }
    }
}

TEST_CASE("Intel's fixed counters are read directly") {
    const cpu host({.counters = 4, .fixed_counters = true}, "skl");
    mm::event_list events = raw_events(4);
    events.push_back(mm::instructions);
    events.push_back(mm::cycles);
    const mm::group counters(events);
    const std::uint64_t before = fakepmu::stats().syscalls;
    const mm::reading r = run_for(counters, 100);
    CHECK((r.complete() && r[mm::cycles] == 100 && r[mm::instructions] == 200));
    CHECK(fakepmu::stats().syscalls == before);
}

TEST_CASE("a region that was counted for 40% is partial, with that coverage") {
    for (const bool clock : {true, false}) {
        const cpu host({.scenario = scenario::multiplex, .lost_percent = 60, .user_time = clock});
        const mm::event e = mm::raw(0x7701);
        const mm::group counters{e};
        // Without a clock in the page, the first contended region cannot know its length.
        CHECK(static_cast<bool>(run_for(counters, 100'000)[e].coverage()) == clock);
        for (const mm::count& seen :
             {run_for(counters, 100'000)[e], run_for(counters, 100'000)[e],
              mm::measure({e}, {.start = mm::start::warm}, [] { fakepmu::advance(100'000); })[e]}) {
            CHECK(seen.at_least() == expected(e, 40'000));
            CHECK(seen.coverage().value() == doctest::Approx(0.4).epsilon(0.001));
            CHECK((mentions(seen.why(), "multiplexing") && mentions(seen.why(), "covers all threads")));
        }
    }
}

TEST_CASE("a running time above the enabled time is full coverage") {
    const cpu host({.running_exceeds_enabled = true});
    check_brackets({.force_read = true}, true);
    check_brackets({}, true);
}

TEST_CASE("a group in the error state is not counted, and the next region works") {
    const cpu host;
    const mm::group counters(raw_events(2), {.force_read = true});
    const mm::snapshot outer = counters.now();
    const mm::reading r = counters.measure([] { fakepmu::enter_error_state(), fakepmu::advance(10); });
    CHECK(cause_of(*r.begin()) == "error_state");
    CHECK(exact(run_for(counters, 10), 10));
    CHECK_FALSE(counters.since(outer).begin()->complete());
}

TEST_CASE("a group that never runs says so") {
    const cpu host({.scenario = scenario::never});
    const mm::group counters{mm::llc_misses, mm::dtlb_misses};
    for (const mm::count& each : run_for(counters, 10)) CHECK(cause_of(each) == "never_scheduled");
    CHECK(fakepmu::stats().descriptors == 0);
}

TEST_CASE("Zen's LLC misses are the thread's own by name, although sysfs offers the shared L3 counters") {
    const cpu host({.core_types = {{}}, .files = {{"/sys/bus/event_source/devices/amd_l3/type", "11\n"}}});
    const mm::count seen = mm::group{mm::llc_misses}.measure([] {
        fakepmu::add(0xdc44, 5), fakepmu::add(0x1f72, 2);
        std::thread([] { fakepmu::add(0xdc44, 1000); }).join();
    })[mm::llc_misses];
    CHECK(seen.value() == 7);
    CHECK(mentions(seen.meaning(), "ls_any_fills_from_sys"));
    for (const fakepmu::open_call& call : fakepmu::open_calls())
        CHECK((call.attr.type != 11 && call.cpu == -1));
}

TEST_CASE("with too few counters the last events are absent, and the others exact") {
    for (const fakepmu::options& options : {fakepmu::options{.counters = 3},
                                            {.counters = 4, .watchdog = true},
                                            {.counters = 6, .held_counters = 3}}) {
        const cpu host(options);
        const mm::event_list events = raw_events(5);
        const mm::reading r = run_for(mm::group(events), 10);
        for (std::size_t i = 0; i < 3; ++i) CHECK(r[events[i]].value() == expected(events[i], 10));
        for (std::size_t i = 3; i < 5; ++i) CHECK(cause_of(r[events[i]]) == "no_free_counter");
    }
}

TEST_CASE("neither a forked child nor another thread executes rdpmc or touches the pages") {
    const cpu host;
    std::optional<mm::group> counters(std::in_place, raw_events(4));
    const mm::snapshot start = counters->now();
    const auto refused_as = [&](const char* cause) {
        const std::uint64_t before = fakepmu::stats().rdpmc + fakepmu::stats().syscalls;
        mm::tally calls;
        { const mm::scope call{*counters, calls}; }
        return cause_of(*counters->since(start).begin()) == cause &&
               cause_of(*run_for(*counters, 1).begin()) == cause &&
               cause_of(*calls.total().begin()) == cause &&
               fakepmu::stats().rdpmc + fakepmu::stats().syscalls == before;
    };
    std::thread([&] { CHECK(refused_as("foreign_thread")); }).join();
    CHECK(core_test::holds_in_child([&] {
        const bool refused = refused_as("forked");
        const std::uint64_t ioctls = fakepmu::stats().ioctls;
        counters.reset();
        return refused && fakepmu::stats().ioctls == ioctls && exact(run_for(mm::group(raw_events(4)), 9), 9);
    }));
    CHECK(exact(run_for(*counters, 5), 5));
}
