#include <missmeter/detail/measure/call_sums.hpp>

#include <perf/helpers.hpp>

#include <random>
#include <stdexcept>

namespace {

using core_test::cause_of;

constexpr std::uint64_t tallied_code = 0x7701;
constexpr mm::event tallied = mm::raw(tallied_code);

void call_counting(const mm::group& counters, mm::tally& calls, std::uint64_t amount) {
    const mm::scope call{counters, calls, 10};
    fakepmu::add(tallied_code, amount);
}

}  // namespace

TEST_CASE("a tally keeps calls, items, and each event's total and extremes") {
    const perf_test::cpu host;
    const mm::group counters{tallied};
    mm::tally calls{std::string("pro") + "be"};
    CHECK(cause_of(calls.total()[tallied]) == "no_calls");
    for (const unsigned amount : {5U, 2U, 11U}) call_counting(counters, calls, amount);
    CHECK(calls.name() == "probe");
    CHECK(calls.calls() == 3);
    CHECK(calls.items() == 30);
    CHECK(calls.uncounted_calls() == 0);
    CHECK(calls.total()[tallied].value() == 18);
    CHECK(calls.min()[tallied].value() == 2);
    CHECK(calls.max()[tallied].value() == 11);
    CHECK(calls.per_call(tallied).value() == 6);
    CHECK(calls.per_item(tallied).value() == 0.6);
    CHECK(cause_of(calls.total()[mm::cycles]) == "not_in_group");
    CHECK(cause_of(calls.percentile(tallied, 50)) == "no_histogram");

    mm::tally copy = calls;
    call_counting(counters, calls, 1);
    CHECK(copy.calls() == 3);
    copy += calls;
    CHECK(copy.total()[tallied].value() == 37);
    CHECK(copy.min()[tallied].value() == 1);
}

TEST_CASE("scopes nest, and survive exceptions") {
    const perf_test::cpu host;
    const mm::group counters{tallied};
    mm::tally outer;
    mm::tally inner;
    try {
        mm::scope call{counters, outer};
        call_counting(counters, inner, 40);
        fakepmu::add(tallied_code, 1000);
        call.set_items(7);
        throw std::runtime_error("leaves the block");
    } catch (const std::runtime_error&) {
    }
    CHECK(inner.total()[tallied].value() == 40);
    CHECK(outer.total()[tallied].value() == 1040);
    CHECK(outer.items() == 7);
}

TEST_CASE("an uncounted call makes the total partial, and dilutes no average") {
    const perf_test::cpu host;
    mm::group counters{tallied};
    mm::tally calls;
    for (int i = 0; i < 3; ++i) call_counting(counters, calls, 4);
    {
        const mm::scope call{counters, calls, 1000};
        counters = mm::group{tallied};
    }
    CHECK(calls.calls() == 4);
    CHECK(calls.uncounted_calls() == 1);
    const mm::count total = calls.total()[tallied];
    CHECK((total.partial() && total.at_least() == 12 && total.coverage() == 0.75));
    CHECK(calls.max()[tallied].partial());
    CHECK(calls.per_call(tallied).value() == 4);
    CHECK(calls.per_item(tallied).value() == 0.4);
}

TEST_CASE("groups with different events can share a tally") {
    const perf_test::cpu host;
    const mm::group fewer{tallied};
    const mm::group more{mm::raw(0x7702), tallied, tallied.user(), mm::software(999)};
    mm::tally calls;
    for (const mm::group* counters : {&fewer, &more, &fewer}) call_counting(*counters, calls, 5);
    CHECK(calls.total()[tallied].value() == 15);
    CHECK(cause_of(calls.total()[mm::raw(0x7702)]) == "not_in_every_group");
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

TEST_CASE("a tally's zero is proven by what its counter saw before the group was ready") {
    const perf_test::cpu host({.other_weights = 0});
    const mm::event e = mm::raw(0x7b01);
    const auto why_zero = [&e](const mm::group& counters) {
        mm::tally calls;
        { const mm::scope call{counters, calls}; }
        return calls.total()[e].why();
    };
    const mm::group early{e};
    CHECK(core_test::mentions(why_zero(early), "unproven"));
    fakepmu::add(0x7b01, 1);
    CHECK(why_zero(mm::group{e}).empty());
}

TEST_CASE("sampling measures one call in N, and says that the total is partial") {
    const perf_test::cpu host;
    const mm::group counters{tallied};
    mm::tally calls{"sampled", {.sample_every = 10}};
    for (int i = 0; i < 100; ++i) call_counting(counters, calls, 3);
    CHECK(calls.calls() == 100);
    CHECK(calls.items() == 1000);
    CHECK(calls.skipped_calls() == 90);
    CHECK(calls.uncounted_calls() == 0);
    const mm::count total = calls.total()[tallied];
    CHECK(core_test::mentions(total.why(), "one call in 10"));
    CHECK((total.at_least() == 30 && total.estimate() == 300));
    CHECK(calls.per_call(tallied).value() == 3);
}

TEST_CASE("a histogram gives percentiles") {
    const perf_test::cpu host;
    const mm::group counters{tallied};
    mm::tally calls{"spiky", {.histogram = true}};
    for (int i = 0; i < 100; ++i) call_counting(counters, calls, i < 50 ? 1 : i < 99 ? 3 : 333);
    const mm::tally copy = calls;
    CHECK(copy.percentile(tallied, 0).value() == 1);
    CHECK(copy.percentile(tallied, 50).value() == 1);
    CHECK(copy.percentile(tallied, 99).value() == 3);
    CHECK(copy.percentile(tallied, 100).value() == 333);
    CHECK(cause_of(copy.percentile(tallied, 101)) == "bad_percentile");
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
