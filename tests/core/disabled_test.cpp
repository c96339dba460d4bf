#include <missmeter/missmeter.hpp>

#include <doctest/doctest.h>

#include <type_traits>

namespace mm = missmeter;

TEST_CASE("with MISSMETER_DISABLE regions still run, and every count is absent") {
    static_assert(std::is_empty_v<mm::scope> && sizeof(mm::group) == 1);
    const mm::group counters({mm::page_faults}, {.kernel = true});
    mm::tally calls;
    int runs = 0;
    {
        const mm::scope call{counters, calls};
        ++runs;
    }
    for (const mm::reading& r :
         {counters.measure([&] { ++runs; }), counters.since(counters.now()), mm::measure([&] { ++runs; })}) {
        CHECK(r[mm::page_faults].why().find("MISSMETER_DISABLE") != std::string::npos);
        CHECK_FALSE(r.complete());
    }
    CHECK(runs == 3);
    CHECK(calls.total()[mm::page_faults].absent());
}
