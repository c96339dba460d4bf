// The same cases for each framework, which defines CASE and the PLAIN_ checks. Many must fail:
// adapter_test.sh runs them and looks at what comes out.
#pragma once

#include <budget/readings.hpp>

#include <iostream>

namespace mm = missmeter;

CASE(passes) {
    MISSMETER_CHECK(readings::of(5), mm::l1d_misses <= 5, 0.5 <= mm::llc_misses.per(10) <= 1);
    MISSMETER_REQUIRE(readings::repeated(1, 5, 9), mm::l1d_misses <= 5);
}

CASE(fails_twice) {
    std::cout << "first at line " << __LINE__ + 1 << std::endl;
    MISSMETER_CHECK(readings::of(600), mm::l1d_misses <= 500);
    MISSMETER_REQUIRE(readings::of(700), mm::l1d_misses <= 500);
    std::cout << "carried on" << std::endl;
}

CASE(unmeasured) {
    MISSMETER_CHECK(readings::of(5), mm::l1d_misses <= 5);
    MISSMETER_CHECK(readings::absent(), mm::l1d_misses <= 5);
    MISSMETER_REQUIRE(readings::absent(), mm::l1d_misses <= 5);
}

CASE(fails_after_a_skip) {
    MISSMETER_CHECK(readings::absent(), mm::l1d_misses <= 5);
    PLAIN_CHECK_LE(2, 1);
}

CASE(prints_values) {
    PLAIN_CHECK_LE(readings::of(617)[mm::l1d_misses], 5);
    PLAIN_CHECK_LE(readings::of(617)[mm::l1d_misses].per(2), 5.0);
    PLAIN_CHECK_LE(readings::absent()[mm::l1d_misses], 5);
    PLAIN_CHECK_SAME(mm::llc_load_misses, mm::raw(0x412e));
}
