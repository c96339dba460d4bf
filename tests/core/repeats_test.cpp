#include <missmeter/detail/measure/group.hpp>

#include <core/helpers.hpp>

#include <string>

TEST_CASE("repeats give the minimum, median and maximum, and the set-up step is not measured") {
    NEEDS_PERF_EVENTS();
    core_test::fresh_pages pages(10'000);
    const std::size_t faults[] = {100, 500, 300, 900, 200};
    std::size_t run = 0;
    const auto region = [&] { pages.touch(faults[run++ % 5]); };
    const mm::measure_options options{.set_up = [&] { pages.touch(77); }, .repeats = 5};
    static_cast<void>(mm::measure({mm::page_faults}, options, region));
    const mm::reading r = mm::measure({mm::page_faults}, options, region);
    CHECK(run == 10);
    const mm::count seen = r[mm::page_faults];
    CHECK(seen.runs() == 5);
    CHECK(seen.min().value() == core_test::faults{100});
    CHECK(seen.value() == core_test::faults{300});
    CHECK(seen.max().value() == core_test::faults{900});
    CHECK(seen.floor().value() == core_test::faults{0});
    CHECK(mm::detail::data_of(r).run.page_faults >= 900);
}

TEST_CASE("each run has its own set-up, and one run is the default") {
    std::string order;
    const auto region = [&] { order += 'r'; };
    static_cast<void>(mm::measure({mm::task_clock}, {.set_up = [&] { order += 's'; }, .repeats = 2}, region));
    static_cast<void>(mm::measure(region));
    CHECK(order == "srsrr");
}

TEST_CASE("a number of repeats out of range is refused") {
    for (const int repeats : {0, -3, 10'001}) {
        bool ran = false;
        const mm::reading r = mm::measure({.repeats = repeats}, [&] { ran = true; });
        CHECK_FALSE(ran);
        CHECK(core_test::cause_of(r[mm::l1d_misses]) == "bad_repeats");
    }
}

TEST_CASE("a partial run enters no median, but can raise the maximum") {
    const auto run = [](std::uint64_t value, bool complete) {
        mm::reading r;
        mm::detail::make_blank(r, {mm::llc_misses}, mm::detail::privilege::user, {});
        mm::detail::count_data& only = mm::detail::data_of(mm::detail::data_of(r).counts[0]);
        complete ? only.set_complete(value) : only.set_partial(value, mm::detail::reasons::multiplexed);
        return r;
    };
    mm::detail::repeats runs(4);
    for (const mm::reading& each : {run(1, false), run(10, true), run(99, false), run(12, true)})
        runs.add(each);
    const mm::count folded = runs.result()[mm::llc_misses];
    CHECK(folded.runs() == 2);
    CHECK(folded.min().value() == 10);
    CHECK(folded.value() == 12);
    CHECK(folded.max().value() == 99);
}

TEST_CASE("a median is narrowed if any of its runs was, as on a hybrid CPU's small cores") {
    mm::detail::repeats runs(3);
    for (const std::uint64_t value : {0U, 1000U, 0U}) {
        mm::reading r;
        mm::detail::make_blank(r, {mm::dtlb_misses}, mm::detail::privilege::user, {});
        mm::detail::count_data& only = mm::detail::data_of(mm::detail::data_of(r).counts[0]);
        only.set_complete(value);
        only.set_caveat(mm::caveat::narrowed, value == 0);
        runs.add(r);
    }
    const mm::count folded = runs.result()[mm::dtlb_misses];
    CHECK((folded == 0 && folded.narrowed()));
}
