// Built as if for a system that missmeter cannot count on.
#include <doctest/doctest.h>
#include <missmeter/missmeter.hpp>

static_assert(MISSMETER_DETAIL_LINUX == 0);

TEST_CASE("the region runs once, and its counts are absent with a cause") {
    namespace mm = missmeter;
    int runs = 0;
    mm::group counters{mm::l1d_misses, mm::page_faults};
    const mm::reading reading = counters.measure([&] { ++runs; });
    CHECK(runs == 1);
    for (const mm::event& event : {mm::l1d_misses, mm::page_faults}) {
        CHECK_FALSE(static_cast<bool>(reading[event]));
        CHECK(reading[event].why().find("Linux") != std::string::npos);
    }
}
