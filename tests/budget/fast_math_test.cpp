// Built with -O2 -ffast-math.
#include <budget/readings.hpp>
#include <missmeter/budget.hpp>
#include <missmeter/detail/base/table.hpp>

#include <doctest/doctest.h>

#include <cstdlib>
#include <string>

namespace {

namespace mm = missmeter;

// At run time, as a limit from a file would come. Under these flags, a constant would be undefined.
double parsed(const char* text) { return std::strtod(text, nullptr); }

bool is_invalid(const mm::budget& limits) {
    const mm::verdict found = mm::check(readings::of(29), limits);
    return found.failed() && found.text().find("invalid budget") != std::string::npos;
}

}  // namespace

TEST_CASE("a limit or a number of items that is not finite is invalid") {
    for (const std::string text : {"inf", "-inf", "nan", "-nan"}) {
        CAPTURE(text);
        const double number = parsed(text.c_str());
        CHECK(is_invalid(mm::l1d_misses <= number));
        CHECK(is_invalid(mm::l1d_misses >= number));
        CHECK(is_invalid(mm::l1d_misses.per(number) <= 1));
        CHECK(is_invalid(mm::l1d_misses <= readings::of(29) * number));
        CHECK_FALSE(readings::of(29)[mm::l1d_misses].per(number));
        CHECK(mm::detail::json_value(number).json() == "null");
    }
    CHECK(is_invalid(mm::l1d_misses <= readings::of(29) / 0));
}

TEST_CASE("no comparison with NaN is true") {
    const auto any_holds = [](const auto& value, double limit) {
        return value < limit || value <= limit || value == limit || value >= limit || value > limit;
    };
    const mm::count misses = readings::of(29)[mm::l1d_misses];
    CHECK_FALSE(any_holds(misses, parsed("nan")));
    CHECK_FALSE(any_holds(misses.per(2), parsed("nan")));
    CHECK((misses < parsed("inf") && misses.per(2) > parsed("-inf")));
    CHECK(mm::tally{}.percentile(mm::l1d_misses, parsed("nan")).why().find("from 0 to 100") !=
          std::string::npos);
    CHECK(mm::detail::is_nan(mm::detail::not_a_number()));
}

TEST_CASE("a figure per item meets the limit that it equals") {
    const mm::reading counted = readings::of(static_cast<std::uint64_t>(parsed("35")));
    CHECK(counted[mm::l1d_misses].per(100) == parsed("0.35"));
    CHECK(mm::check(counted, mm::l1d_misses.per(100) <= 0.35).passed());
}
