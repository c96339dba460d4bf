#include <perf/helpers.hpp>

#include <memory>
#include <thread>

using core_test::cause_of;
using perf_test::cpu;
using perf_test::exact;
using perf_test::expected;
using perf_test::raw_events;
using perf_test::run_for;

TEST_CASE("groups with the same events, or some of them, share counters") {
    const cpu host({.counters = 4});
    auto first = std::make_unique<mm::group>(raw_events(4));
    const mm::snapshot start = first->now();
    const mm::group same(raw_events(4), {.force_read = true});
    const mm::group some{mm::raw(0x7703), mm::raw(0x7701)};
    CHECK(fakepmu::stats().descriptors == 4);

    mm::tally calls;
    const mm::reading outer = same.measure([&] {
        const mm::scope call{some, calls};
        CHECK(exact(run_for(some, 10), 10));
    });
    CHECK((exact(outer, 10) && exact(calls.total(), 10) && exact(first->since(start), 10)));
    first.reset();
    CHECK(exact(run_for(some, 5), 5));
}

TEST_CASE("different groups that fit together both count") {
    const cpu host({.counters = 4});
    const mm::group outer(raw_events(2));
    CHECK(exact(outer.measure([] { CHECK(exact(run_for(mm::group(raw_events(2, 0x7801)), 10), 10)); }), 10));
}

TEST_CASE("groups that do not fit together take turns, and each region is exact") {
    const cpu host({.counters = 4});
    const mm::group a(raw_events(4));
    const mm::group b(raw_events(3, 0x7801), {.force_read = true});
    mm::tally in_a;
    mm::tally in_b;
    for (int turn = 0; turn < 3; ++turn) {
        CHECK(exact(run_for(a, 10), 10));
        CHECK(exact(run_for(b, 20), 20));
        for (const auto& [counters, calls] : {std::pair{&a, &in_a}, std::pair{&b, &in_b}}) {
            const mm::scope call{*counters, *calls};
            fakepmu::advance(7);
        }
    }
    CHECK((exact(in_a.total(), 21) && exact(in_b.total(), 21)));
}

TEST_CASE("a rotation during a handover does not make rivals seem to fit together") {
    for (int nth = 1; nth <= 6; ++nth) {
        CAPTURE(nth);
        const cpu host({.counters = 4});
        const mm::group a(raw_events(4));
        const mm::group b(raw_events(3, 0x7801));
        CHECK(exact(run_for(a, 10), 10));
        fakepmu::rotate_before_read(nth);
        for (const mm::group* counters : {&b, &b, &a, &a}) CHECK(exact(run_for(*counters, 10), 10));
    }
}

TEST_CASE("mm::measure pauses another group if it must, and then hands the counters back") {
    const cpu host({.counters = 4});
    const mm::event_list events = raw_events(4);
    const mm::group outer(events);
    mm::tally calls;
    const mm::reading interrupted = outer.measure([&] {
        const mm::scope call{outer, calls};
        fakepmu::advance(1);
        CHECK(exact(
            mm::measure(raw_events(4, 0x7801), {.start = mm::start::warm}, [] { fakepmu::advance(50); }),
            50));
        fakepmu::advance(2);
    });
    CHECK(cause_of(interrupted[events[0]]) == "paused");
    CHECK(interrupted[events[0]].at_least() == expected(events[0], 3));
    CHECK(cause_of(calls.total()[events[0]]) == "counters_taken");
    CHECK(exact(run_for(outer, 10), 10));
}

TEST_CASE("counters are not handed back to a group that no longer fits") {
    const cpu host({.counters = 4});
    const mm::group first(raw_events(3));
    auto second = std::make_unique<mm::group>(raw_events(2, 0x7801));
    const mm::group third(raw_events(2, 0x7a01));
    second.reset();
    for (const mm::group* counters : {&third, &third, &first, &third})
        CHECK(exact(run_for(*counters, 10), 10));
}

TEST_CASE("a region that ends while its group is paused is not complete") {
    const cpu host({.counters = 4});
    for (const bool force_read : {false, true}) {
        const mm::group a(raw_events(4), {.force_read = force_read});
        const mm::snapshot start = a.now();
        const mm::group b(raw_events(4, 0x7801));
        fakepmu::advance(10);
        CHECK(cause_of(*a.since(start).begin()) == "paused");
    }
}

TEST_CASE("threads do not share counters, and may close each other's groups") {
    const cpu host({.counters = 4});
    const mm::group ours(raw_events(4));
    const mm::snapshot start = ours.now();
    std::unique_ptr<mm::group> theirs;
    std::thread([&] {
        theirs = std::make_unique<mm::group>(raw_events(4));
        CHECK(exact(run_for(*theirs, 10), 10));
    }).join();
    CHECK(fakepmu::stats().descriptors == 8);
    theirs.reset();
    CHECK(fakepmu::stats().descriptors == 4);
    CHECK(exact(ours.since(start), 0));
}
