#include "problems.hpp"

#include <missmeter/keep.hpp>

#include <algorithm>
#include <thread>

// What GCC makes of `#pragma omp parallel`. Called by name, it needs no OpenMP in the compiler.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
extern "C" int omp_get_thread_num();

using missmeter::keep;

unsigned sum_balances(const std::vector<customer>& customers) {
    for (const customer& each : customers) keep(each.balance + 1);
    return __LINE__ - 1;
}

unsigned look_up_all(const std::map<std::uint32_t, int>& table, const std::vector<std::uint32_t>& keys) {
    for (const std::uint32_t key : keys) keep(table.count(key));
    return __LINE__ - 1;
}

unsigned sum_columns(const float* grid, std::size_t rows, std::size_t columns) {
    for (std::size_t column = 0; column < columns; ++column)
        for (std::size_t row = 0; row < rows; ++row) keep(grid[row * columns + column] + 1);
    return __LINE__ - 1;
}

unsigned gather(const std::uint64_t* table, std::size_t size, std::size_t times) {
    for (std::uint64_t state = 1; times != 0; --times) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        keep(table[(state >> 32U) * size >> 32U] + 1);
    }
    return __LINE__ - 2;
}

unsigned sort_numbers(std::vector<std::uint32_t>& numbers) {
    std::sort(numbers.begin(), numbers.end());
    keep(numbers);
    return __LINE__ - 2;
}

unsigned bump(volatile std::uint64_t* counter, int times) {
    // Unrolled, the accesses of one line come from several instructions.
#pragma GCC unroll 4
    while (times-- != 0) *counter = *counter + 1;
    return __LINE__ - 1;
}

unsigned watch(const volatile std::uint64_t* counter, int times) {
    while (times-- != 0) keep(*counter + 1);
    return __LINE__ - 1;
}

unsigned bump_each(volatile std::uint64_t* counters, std::size_t count, std::size_t step, int rounds) {
    while (rounds-- != 0)
        for (std::size_t i = 0; i < count; i += step) counters[i] = counters[i] + 1;
    return __LINE__ - 1;
}

void on_new_threads(std::size_t count, const thread_work& work) {
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (std::size_t i = 0; i < count; ++i) threads.emplace_back(work, i);
    for (std::thread& each : threads) each.join();
}

void on_openmp_threads(std::size_t count, const thread_work& work) {
    const thread_work* shared = &work;
    const auto body = [](void* data) {
        (**static_cast<const thread_work**>(data))(static_cast<std::size_t>(omp_get_thread_num()));
    };
    GOMP_parallel(body, static_cast<void*>(&shared), static_cast<unsigned>(count), 0);
}
