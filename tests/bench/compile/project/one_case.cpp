#include <missmeter/doctest.hpp>

#include <vector>

namespace mm = missmeter;

TEST_CASE("a sum reads each line once") {
    const std::vector<long> numbers(1 << 16, 1);
    const mm::reading counts = mm::measure([&] {
        long sum = 0;
        for (const long each : numbers) sum += each;
        return sum;
    });
    MISSMETER_CHECK(counts, mm::l1d_misses.per(numbers.size()) <= 0.2);
}
