// A small file, and what it does with the library under each macro. With none, it is the baseline.
#include <cstddef>
#include <iostream>
#include <vector>

#if defined(HAS_A_SCOPE)
#include <missmeter/missmeter.hpp>
#elif defined(DOES_ALL)
#include <missmeter/budget.hpp>
#include <missmeter/region.hpp>
#endif

long sum_of(const std::vector<long>& numbers) {
#ifdef DOES_ALL
    MISSMETER_REGION("sum", numbers.size());
#endif
    long sum = 0;
    for (const long each : numbers) sum += each;
    return sum;
}

int main(int argc, char** /*argv*/) {
    const std::vector<long> numbers(static_cast<std::size_t>(argc) << 20U, 1);
    std::cout << sum_of(numbers) << '\n';
#if defined(HAS_A_SCOPE)
    const missmeter::group counters{missmeter::l1d_misses};
    missmeter::tally sums;
    for (int call = 0; call < argc; ++call) {
        const missmeter::scope counted(counters, sums);
        missmeter::keep(sum_of(numbers));
    }
    return sums.total().complete() ? 0 : 1;
#elif defined(DOES_ALL)
    const missmeter::reading counts = missmeter::measure([&] { return sum_of(numbers); });
    const missmeter::verdict found =
        missmeter::check(counts, missmeter::l1d_misses.per(numbers.size()) <= 0.2);
    std::cout << counts << found << '\n' << missmeter::regions();
    return found.exit_status();
#endif
}
