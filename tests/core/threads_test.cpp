#include <missmeter/detail/measure/tally_store.hpp>

#include <core/helpers.hpp>

#include <sched.h>

#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

namespace {

using core_test::cause_of;
using core_test::fresh_pages;

template <class Body>
void on_another_thread(Body body) {
    std::thread(body).join();
}

void touch_fresh(std::size_t count) { fresh_pages(count).touch(count); }

}  // namespace

TEST_CASE("a group gives no number to another thread") {
    NEEDS_PERF_EVENTS();
    const mm::group counters{mm::page_faults};
    const mm::snapshot ours = counters.now();
    mm::snapshot theirs;
    int runs = 0;
    on_another_thread([&] {
        theirs = counters.now();
        CHECK(cause_of(counters.since(ours)[mm::page_faults]) == "foreign_thread");
        CHECK(cause_of(counters.measure([&] { ++runs; })[mm::page_faults]) == "foreign_thread");
    });
    CHECK(runs == 1);
    CHECK(cause_of(counters.since(theirs)[mm::page_faults]) == "foreign_thread");
    CHECK(counters.since(ours)[mm::page_faults].complete());
}

TEST_CASE("a new thread does not inherit the group of one that has exited") {
    NEEDS_PERF_EVENTS();
    std::unique_ptr<mm::group> orphan;
    on_another_thread([&] { orphan = std::make_unique<mm::group>(mm::event_list{mm::page_faults}); });
    on_another_thread([&] { CHECK(cause_of(orphan->measure([] {})[mm::page_faults]) == "foreign_thread"); });
}

TEST_CASE("a scope that ends on another thread is uncounted, while its own thread carries on") {
    NEEDS_PERF_EVENTS();
    const mm::group counters{mm::task_clock};
    mm::tally calls;
    std::vector<std::unique_ptr<mm::scope>> suspended(200);
    for (auto& each : suspended) each = std::make_unique<mm::scope>(counters, calls);
    std::thread resumer([&] { suspended.clear(); });
    for (int i = 0; i < 200; ++i) const mm::scope call{counters, calls};
    resumer.join();
    CHECK(calls.calls() == 400);
    CHECK(calls.uncounted_calls() == 200);
    CHECK(cause_of(calls.total()[mm::task_clock]) == "foreign_thread");
}

TEST_CASE("threads can share a tally, and it can be read while they add to it") {
    NEEDS_PERF_EVENTS();
    mm::tally calls;
    std::atomic<int> running = 4;
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i) {
        threads.emplace_back([&] {
            const mm::group counters{mm::task_clock};
            for (int n = 0; n < 2000; ++n) const mm::scope call{counters, calls, 3};
            --running;
        });
    }
    bool consistent = true;
    while (running != 0) {
        // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the copy is what holds still
        const mm::tally snapshot = calls;
        consistent = consistent && snapshot.items() == 3 * snapshot.calls();
    }
    for (std::thread& each : threads) each.join();
    CHECK(consistent);
    CHECK(calls.calls() == 8000);
    CHECK(calls.total()[mm::task_clock].complete());

    {
        const mm::group counters{mm::task_clock};
        const mm::scope call{counters, calls};
    }
    const mm::tally& itself = calls;
    calls += itself;
    CHECK(calls.calls() == 2 * 8001);
}

TEST_CASE("a tally does not grow as 1,000 threads come and go") {
    NEEDS_PERF_EVENTS();
    mm::tally calls;
    for (int i = 0; i < 1000; ++i) {
        on_another_thread([&] {
            const mm::group counters{mm::task_clock};
            const mm::scope call{counters, calls};
        });
    }
    CHECK((calls.calls() == 1000 && calls.total()[mm::task_clock].complete()));
    int slots = 0;
    mm::detail::data_of(calls)->first.for_each([&](const auto& /*slot*/) { ++slots; });
    CHECK(slots < 20);
}

TEST_CASE("a tally does not add up calls that cover different threads") {
    NEEDS_PERF_EVENTS();
    const mm::group own{mm::page_faults};
    const mm::group all({mm::page_faults}, {.covers = mm::all_threads});
    mm::tally calls;
    for (const mm::group* counters : {&own, &all, &all}) {
        const mm::scope call{*counters, calls};
        on_another_thread([] { touch_fresh(2000); });
    }
    CHECK(calls.total().covers() == "each call's own thread only");
    CHECK(cause_of(calls.total()[mm::page_faults]) == "different_threads");
    CHECK(calls.total()[mm::page_faults].at_least() < 2000);
    CHECK(calls.uncounted_calls() == 2);
}

TEST_CASE("all_threads counts an existing pool and later threads, but no child process") {
    NEEDS_PERF_EVENTS();
    std::latch go(1);
    std::thread pool([&] { go.wait(), touch_fresh(10'000); });
    const mm::group all({mm::page_faults, mm::task_clock}, {.covers = mm::all_threads});
    const mm::group own{mm::page_faults};
    const mm::snapshot all_start = all.now();
    const mm::snapshot own_start = own.now();
    go.count_down();
    pool.join();
    on_another_thread([] { on_another_thread([] { touch_fresh(20'000); }); });
    CHECK(core_test::holds_in_child([] { return touch_fresh(40'000), true; }));

    // Starting threads, and a sanitizer's bookkeeping, fault too.
    CHECK(own.since(own_start)[mm::page_faults].value() < 5'000);
    on_another_thread([&] {
        const mm::reading r = all.since(all_start);
        CHECK(r[mm::page_faults].value() >= 30'000);
        CHECK(r[mm::page_faults].value() < 39'000);
        CHECK(r.covers() == "all threads of the process");
    });
}

TEST_CASE("all_threads stays exact while threads start and exit around it") {
    NEEDS_PERF_EVENTS();
    std::atomic<bool> done = false;
    std::thread churn([&] {
        while (!done) on_another_thread([] { usleep(300); });
    });
    for (int i = 0; i < 600; ++i) {
        const mm::group all({mm::page_faults, mm::task_clock}, {.covers = mm::all_threads});
        const mm::count faults =
            all.measure([] { on_another_thread([] { touch_fresh(50); }); })[mm::page_faults];
        CHECK_MESSAGE((faults >= 50), faults.why());
    }
    done = true;
    churn.join();
}

TEST_CASE("all_threads gives no number where /proc lists the threads by another namespace's ids") {
    NEEDS_PERF_EVENTS();
    const auto isolate = [] {
        return unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0;
    };
    if (!core_test::holds_in_child(isolate)) MISSMETER_SKIP("no PID namespace can be made here");
    const auto refused = [] {
        const mm::group all({mm::page_faults}, {.covers = mm::all_threads});
        return core_test::mentions(all.why(), "PID namespace");
    };
    CHECK(core_test::holds_in_child([&] { return isolate() && core_test::holds_in_child(refused); }));
}
