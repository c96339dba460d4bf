// The program never runs a translation of code that is no longer there.
#include "generated_code.hpp"
#include "memory.hpp"

#include <atomic>
#include <csignal>
#include <thread>

namespace {

// It has a page to itself, so that changing its rights changes no other code's.
[[gnu::noinline, gnu::aligned(4096), gnu::section("patched")]] int patched_function(const void* /*unused*/) {
    asm volatile(".rept 4096 / 4\n nop\n .endr");
    return 0;
}

}  // namespace

TEST_CASE("code that a region rewrites is run as rewritten, and counted") {
    generated_code writable(PROT_READ | PROT_WRITE | PROT_EXEC);
    generated_code protectable(PROT_NONE);
    int sum = 0;
    const mm::reading r = mm::measure({mm::l1d_misses, mm::l1d_loads}, [&] {
        for (std::uint16_t round = 1; round <= 3; ++round) {
            writable.write(round, 500);
            protectable.replace(static_cast<std::uint16_t>(10 * round), 500);
            sum = sum * 100 + writable() + protectable();
        }
    });
    CHECK(sum == 11'22'33);
    CHECK(may_pass_a_budget(r));
    CHECK(r[mm::l1d_loads] >= 3000);
}

TEST_CASE("code that another thread rewrites is run as rewritten") {
    generated_code code(PROT_NONE);
    const mm::group keeps_the_translation;
    for (std::uint16_t round = 1; round <= 3; ++round) {
        std::thread([&] { code.replace(round); }).join();
        CHECK(code() == round);
    }
}

TEST_CASE("a function of the program's own may be patched, in a region or between two") {
    CHECK(holds_in_child([] {
        int (*volatile const call)(const void*) = patched_function;
        const auto patch = [&](std::uint16_t result) {
            char* const start = reinterpret_cast<char*>(call);
            mprotect(start, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
            generated_code::write_function(start, result);
            mprotect(start, 4096, PROT_READ | PROT_EXEC);
        };
        int results = 0;
        static_cast<void>(mm::measure([&] {
            results += call(nullptr);
            patch(1);
            results += call(nullptr);
        }));
        patch(20);
        static_cast<void>(mm::measure([&] { results += call(nullptr); }));
        return results == 21;
    }));
}

TEST_CASE("another thread may patch a function of the program's own") {
    CHECK(holds_in_child([] {
        int (*volatile const call)(const void*) = patched_function;
        std::atomic<int> step = 0;
        std::thread patcher([&] {
            while (step == 0) std::this_thread::yield();
            mprotect(reinterpret_cast<char*>(call), 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
            generated_code::write_function(reinterpret_cast<char*>(call), 3);
            step = 2;
        });
        const mm::group keeps_the_translation;
        const int before = call(nullptr);
        for (step = 1; step != 2;) {
        }
        const int after = call(nullptr);
        patcher.join();
        return before == 0 && after == 3;
    }));
}

TEST_CASE("code that is no longer executable faults") {
    CHECK(holds_in_child([] {
        generated_code code(PROT_NONE);
        code.replace(1);
        const mm::group keeps_the_translation;
        const int result = code();
        static_cast<void>(signal(SIGSEGV, [](int) { _exit(0); }));
        code.protect(PROT_READ);
        return result == 1 && code() == 0;
    }));
}

TEST_CASE("a change to one page keeps the translations of the others") {
    generated_code large(PROT_NONE, 1 << 17), small(PROT_NONE);
    large.replace(1, 20'000);
    const mm::group counters;
    const mm::detail::sim::trace::tracer& tracer = *mm::detail::sim::the_process().current_thread().tracer;
    std::uint64_t translated[2] = {};
    int sum = 0;
    for (std::uint64_t& each : translated) {
        const std::uint64_t before = tracer.blocks_translated;
        small.replace(static_cast<std::uint16_t>(10 * sum + 10));
        sum = large() + small();
        each = tracer.blocks_translated - before;
    }
    CHECK(sum == 121);
    CHECK(translated[0] > 300);
    CHECK(translated[1] < 30);
}

TEST_CASE("the code cache grows, and finds very many functions" * doctest::test_suite("large")) {
    constexpr std::size_t functions = 40'000, size = 32, loads = 6;
    generated_code code(PROT_READ | PROT_WRITE, functions * size);
    for (std::size_t i = 0; i < functions; ++i)
        generated_code::write_function(code.start() + i * size, static_cast<std::uint16_t>(i), loads);
    code.protect(PROT_READ | PROT_EXEC);
    const auto call_all = [start = code.start()] {
        std::size_t sum = 0;
        for (std::size_t i = 0; i < functions; ++i)
            sum += static_cast<std::size_t>(reinterpret_cast<int (*)(const void*)>(start + i * size)(start));
        return sum;
    };
    const mm::group counters({mm::l1d_loads});
    const mm::detail::sim::trace::tracer& tracer = *mm::detail::sim::the_process().current_thread().tracer;
    // The cache starts again once, with a larger table for indirect branches.
    CHECK(call_all() + call_all() == functions * (functions - 1));
    const std::uint64_t translated = tracer.blocks_translated;
    const std::size_t sum = call_all();
    CHECK(tracer.blocks_translated - translated < 100);
    CHECK(sum == functions * (functions - 1) / 2);
    const mm::reading r = counters.measure(call_all);
    CHECK(r[mm::l1d_loads] >= functions * loads);
    CHECK(r[mm::l1d_loads] <= functions * (loads + 2) + 20);
}
