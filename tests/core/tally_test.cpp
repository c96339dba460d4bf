#include <core/helpers.hpp>

#include <random>
#include <stdexcept>

namespace {

using core_test::cause_of;
using core_test::fresh_pages;
using core_test::warm_up;

void call_touching(const mm::group& counters, mm::tally& calls, fresh_pages& pages, std::size_t count) {
    const mm::scope call{counters, calls, 10};
    pages.touch(count);
}

// A group whose scopes, as call_touching makes them, take no page fault of their own.
mm::group warm_fault_counter() {
    mm::group counters{mm::page_faults};
    warm_up(counters);
    mm::tally scratch;
    fresh_pages pages(2);
    for (int i = 0; i < 2; ++i) call_touching(counters, scratch, pages, 1);
    return counters;
}

}  // namespace

TEST_CASE("a tally keeps calls, items, and each event's total and extremes") {
    NEEDS_PERF_EVENTS();
    const mm::group counters = warm_fault_counter();
    mm::tally calls{std::string("pro") + "be"};
    CHECK(cause_of(calls.total()[mm::page_faults]) == "no_calls");
    fresh_pages pages(100);
    for (const std::size_t count : {5U, 2U, 11U}) call_touching(counters, calls, pages, count);
    CHECK(calls.name() == "probe");
    CHECK(calls.calls() == 3);
    CHECK(calls.items() == 30);
    CHECK(calls.uncounted_calls() == 0);
    CHECK(calls.total()[mm::page_faults].value() == 18);
    CHECK(calls.min()[mm::page_faults].value() == 2);
    CHECK(calls.max()[mm::page_faults].value() == 11);
    CHECK(calls.per_call(mm::page_faults).value() == 6);
    CHECK(calls.per_item(mm::page_faults).value() == 0.6);
    CHECK(cause_of(calls.total()[mm::cycles]) == "not_in_group");
    CHECK(cause_of(calls.percentile(mm::page_faults, 50)) == "no_histogram");

    mm::tally copy = calls;
    call_touching(counters, calls, pages, 1);
    CHECK(copy.calls() == 3);
    copy += calls;
    CHECK(copy.total()[mm::page_faults].value() == 37);
    CHECK(copy.min()[mm::page_faults].value() == 1);
}

TEST_CASE("scopes nest, and survive exceptions") {
    NEEDS_PERF_EVENTS();
    const mm::group counters = warm_fault_counter();
    mm::tally outer;
    mm::tally inner;
    fresh_pages pages(2000);
    try {
        mm::scope call{counters, outer};
        call_touching(counters, inner, pages, 40);
        pages.touch(1000);
        call.set_items(7);
        throw std::runtime_error("leaves the block");
    } catch (const std::runtime_error&) {
    }
    CHECK(inner.total()[mm::page_faults].value() == 40);
    CHECK(outer.total()[mm::page_faults].value() >= 1040);
    CHECK(outer.items() == 7);
}

TEST_CASE("an uncounted call makes the total partial, and dilutes no average") {
    NEEDS_PERF_EVENTS();
    mm::group counters = warm_fault_counter();
    mm::tally calls;
    fresh_pages pages(100);
    for (int i = 0; i < 3; ++i) call_touching(counters, calls, pages, 4);
    {
        const mm::scope call{counters, calls, 1000};
        counters = mm::group{mm::page_faults};
    }
    CHECK(calls.calls() == 4);
    CHECK(calls.uncounted_calls() == 1);
    const mm::count total = calls.total()[mm::page_faults];
    CHECK((total.partial() && total.at_least() == 12 && total.coverage() == 0.75));
    CHECK(calls.max()[mm::page_faults].partial());
    CHECK(calls.per_call(mm::page_faults).value() == 4);
    CHECK(calls.per_item(mm::page_faults).value() == 0.4);
}

TEST_CASE("groups with different events can share a tally") {
    NEEDS_PERF_EVENTS();
    const mm::group faults = warm_fault_counter();
    const mm::group more{mm::task_clock, mm::page_faults, mm::page_faults.user(), mm::software(999)};
    warm_up(more);
    mm::tally calls;
    fresh_pages pages(100);
    for (const mm::group* counters : {&faults, &more, &faults}) call_touching(*counters, calls, pages, 5);
    CHECK(calls.total()[mm::page_faults].value() == 15);
    CHECK(cause_of(calls.total()[mm::task_clock]) == "not_in_every_group");
    CHECK(cause_of(calls.total()[mm::software(999)]) == "unsupported_event");
}

TEST_CASE("calls with a group that counts nothing are uncounted, and never 0") {
    const mm::group counters{mm::software(999)};
    mm::tally calls;
    for (int i = 0; i < 3; ++i) const mm::scope call{counters, calls};
    CHECK(calls.uncounted_calls() == 3);
    CHECK(calls.total()[mm::software(999)].why() == counters.why());
    CHECK(calls.min()[mm::software(999)].absent());
    CHECK_FALSE(static_cast<bool>(calls.per_call(mm::software(999))));
}

TEST_CASE("sampling measures one call in N, and says that the total is partial") {
    NEEDS_PERF_EVENTS();
    const mm::group counters = warm_fault_counter();
    mm::tally calls{"sampled", {.sample_every = 10}};
    fresh_pages pages(300);
    for (int i = 0; i < 100; ++i) call_touching(counters, calls, pages, 3);
    CHECK(calls.calls() == 100);
    CHECK(calls.items() == 1000);
    CHECK(calls.skipped_calls() == 90);
    CHECK(calls.uncounted_calls() == 0);
    const mm::count total = calls.total()[mm::page_faults];
    CHECK(core_test::mentions(total.why(), "one call in 10"));
    CHECK((total.at_least() == 30 && total.estimate() == 300));
    CHECK(calls.per_call(mm::page_faults).value() == 3);
}

TEST_CASE("a histogram gives percentiles") {
    NEEDS_PERF_EVENTS();
    const mm::group counters = warm_fault_counter();
    mm::tally calls{"spiky", {.histogram = true}};
    fresh_pages pages(1000);
    for (int i = 0; i < 100; ++i) call_touching(counters, calls, pages, i < 50 ? 1 : i < 99 ? 3 : 333);
    const mm::tally copy = calls;
    CHECK(copy.percentile(mm::page_faults, 0).value() == 1);
    CHECK(copy.percentile(mm::page_faults, 50).value() == 1);
    CHECK(copy.percentile(mm::page_faults, 99).value() == 3);
    CHECK(copy.percentile(mm::page_faults, 100).value() == 333);
    CHECK(cause_of(copy.percentile(mm::page_faults, 101)) == "bad_percentile");
}

TEST_CASE("a histogram's bucket is never below its value, and at most 1/16 above") {
    namespace histogram = mm::detail::histogram;
    std::mt19937_64 random(1);
    for (unsigned i = 0; i < 6400; ++i) {
        const std::uint64_t value = i == 0 ? UINT64_MAX : random() >> (i % 64);
        const std::size_t bucket = histogram::bucket_of(value);
        const std::uint64_t edge = histogram::highest_in(bucket);
        REQUIRE((bucket < histogram::buckets && edge >= value && edge - value <= value / 16));
    }
}
