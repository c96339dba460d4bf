#include <missmeter/detail/perf/open_counter.hpp>

#include <core/helpers.hpp>

#include <cmath>
#include <limits>
#include <vector>

namespace {

using core_test::cause_of;
using core_test::mentions;

mm::count complete(std::uint64_t value, mm::detail::source_key source = 1) {
    mm::detail::count_data data{.counted = mm::llc_misses, .source = source};
    data.set_complete(value);
    return mm::count{data};
}

mm::count partial(std::uint64_t value, std::uint64_t covered, std::uint64_t whole) {
    mm::detail::count_data data{.counted = mm::llc_misses, .covered = covered, .whole = whole};
    data.set_partial(value, mm::detail::reasons::multiplexed);
    return mm::count{data};
}

template <class A, class B>
bool any_comparison_holds(const A& a, const B& b) {
    return a < b || a <= b || a == b || a >= b || a > b || b < a || b <= a || b == a || b >= a || b > a;
}

template <class A, class B>
concept has_not_equal = requires(A a, B b) {
    a != b;
};
static_assert(has_not_equal<mm::event, mm::event>);
static_assert(!has_not_equal<mm::count, int> && !has_not_equal<int, mm::count>);
static_assert(!has_not_equal<mm::count, mm::count> && !has_not_equal<mm::ratio, double>);
static_assert(!std::is_convertible_v<mm::count, bool> && !std::is_constructible_v<std::uint64_t, mm::count>);
static_assert(std::is_nothrow_move_constructible_v<mm::group> && !std::is_copy_constructible_v<mm::group>);

}  // namespace

TEST_CASE("a complete count compares as its number does") {
    const mm::count ten = complete(10);
    CHECK(ten.value() == 10);
    CHECK(ten.why().empty());
    CHECK((ten == 10 && 10 == ten && ten <= 10U && ten < 10.5 && 11L > ten && ten == 10.0));
    CHECK((ten > -1 && ten >= -1.0 && !(ten <= -1) && !(complete(0) <= std::numeric_limits<long>::min())));
    CHECK((complete(UINT64_MAX) > UINT64_MAX - 1 && !(complete(UINT64_MAX) == -1)));
    CHECK((ten < complete(11) && ten == complete(10)));
    CHECK_FALSE(any_comparison_holds(ten, std::nan("")));
}

TEST_CASE("no comparison holds of a count that is not complete") {
    for (const mm::count& missing : {mm::count{}, partial(5, 1, 2), mm::reading{}[mm::l2_misses]}) {
        CHECK_FALSE(static_cast<bool>(missing));
        for (const int limit : {-1, 0, 5, 1000}) CHECK_FALSE(any_comparison_holds(missing, limit));
        CHECK_FALSE(any_comparison_holds(missing, complete(5)));
        CHECK_FALSE(any_comparison_holds(missing, missing));
        CHECK_FALSE(any_comparison_holds(missing.per(1), 5.0));
        CHECK_FALSE(any_comparison_holds(missing.min(), 5));
        CHECK_FALSE(any_comparison_holds(missing.floor(), 0));
        CHECK_THROWS_WITH_AS(static_cast<void>(missing.value()), missing.why().c_str(), mm::not_counted);
    }
    CHECK_THROWS_AS(static_cast<void>(mm::count{}.at_least()), mm::not_counted);
}

TEST_CASE("counts from different sources neither compare nor divide") {
    CHECK_FALSE(any_comparison_holds(complete(1, 1), complete(1, 3)));
    CHECK_FALSE(any_comparison_holds(complete(1, 1).per(1), complete(1, 3).per(1)));
    CHECK(mentions((complete(1, 1) / complete(1, 3)).why(), "different CPUs"));
}

TEST_CASE("a partial count gives its coverage, and an estimate only for a long region") {
    const mm::count brief = partial(400, 4'000, 10'000);
    CHECK(brief.at_least() == 400);
    CHECK(brief.coverage().value() == doctest::Approx(0.4));
    CHECK(mentions(brief.why(), "llc_misses: partly counted (40%)"));
    CHECK(mentions(brief.estimate().why(), "too short"));
    CHECK(partial(400, 40'000'000, 100'000'000).estimate().value() == doctest::Approx(1000));
    CHECK_FALSE(static_cast<bool>(partial(400, 0, 0).coverage()));
    CHECK_FALSE(static_cast<bool>(partial(400, 0, 0).estimate()));
}

TEST_CASE("arithmetic on counts gives no NaN, infinity or wrap") {
    CHECK((complete(1) / complete(4)).value() == 0.25);
    CHECK((complete(4) + complete(1)).value() == 5);
    CHECK((complete(4) - complete(1)).value() == 3);
    CHECK(cause_of(complete(1) - complete(4)) == "below_zero");
    CHECK(mentions((complete(0) / complete(0)).why(), "divisor"));
    CHECK(mentions((complete(1) / partial(1, 1, 2)).why(), "multiplexing"));
    CHECK((partial(1, 1, 2) + complete(1)).absent());
    for (const double items : {0.0, -1.0, std::nan(""), HUGE_VAL, 1e-320}) {
        CHECK_FALSE(static_cast<bool>(complete(1).per(items)));
    }
}

TEST_CASE("a cause keeps a user's text short and printable") {
    static constexpr mm::detail::reason quoted{"quoted", "[{}] and [{}]", "Then {}."};
    const mm::detail::cause why = mm::detail::cause(quoted).with("a\x1b\nb").with(-7).with("stop");
    CHECK(why.text() == "[a\\x1b\\nb] and [-7].\n  Then stop.");
    const std::string flooded = mm::detail::cause(quoted).with(std::string(5000, 'x')).with("y").what();
    CHECK(flooded.size() < 100);
    CHECK(mentions(flooded, "xxx...]"));
}

TEST_CASE("events are named as perf spells them") {
    CHECK(to_string(mm::task_clock) == "task_clock");
    CHECK(to_string(mm::raw(0x412e).kernel()) == "r412e:k");
    CHECK(to_string(mm::raw(0x1b7, 0x10001)) == "cpu/config=0x1b7,config1=0x10001/");
    CHECK(to_string(mm::generic(3)) == "cache-misses");
    CHECK(to_string(mm::generic_cache(2, 0, 1)) == "cpu/LLC-load-misses/");
    CHECK(to_string(mm::software(99)) == "software/config=0x63/");
}

TEST_CASE("events past the limit are absent and say so, and the others count") {
    NEEDS_PERF_EVENTS();
    std::vector<mm::event> events{mm::page_faults, mm::page_faults};
    for (std::uint32_t id = 1000; id < 1040; ++id) events.push_back(mm::software(id));
    const mm::reading r = mm::group(events).measure([] {});
    CHECK(r.size() == mm::max_events);
    CHECK(r[mm::page_faults].complete());
    CHECK(cause_of(r[events[2]]) == "unsupported_event");
    CHECK(cause_of(r[events.back()]) == "too_many_events");
}

TEST_CASE("a reading that loses a count does not take that count's bytes for its threads' parts") {
    mm::reading whole;
    mm::detail::count_table& counts = mm::detail::data_of(whole).counts;
    counts.push_back(complete(5));
    counts.push_back(complete(9));
    counts.threads = 1;
    std::fill_n(counts.own_rows(), counts.words(), 5);
    REQUIRE(mm::reading(whole).thread(0)[mm::llc_misses] == 5);
    counts.truncate(1);
    CHECK(whole[mm::llc_misses] == 5);
    CHECK(whole.thread(0)[mm::llc_misses].absent());
}
