#include <doctest/doctest.h>

#include <missmeter/missmeter.hpp>

#include <vector>

namespace mm = missmeter;

TEST_CASE("summing 32 MiB from cold misses once a line and once a page") {
    const std::vector<long> numbers(mm::mib(32).value / sizeof(long), 1);
    const mm::reading r = mm::measure([&] {
        long sum = 0;
        for (const long number : numbers) sum += number;
        return sum;
    });
    CHECK(r.simulated());
    for (const mm::event& level : {mm::l1d_misses, mm::l2_misses, mm::llc_misses}) {
        CHECK(r[level].value() == doctest::Approx(524'288).epsilon(0.001));
    }
    CHECK(r[mm::dtlb_misses].value() == doctest::Approx(8192).epsilon(0.001));
}
