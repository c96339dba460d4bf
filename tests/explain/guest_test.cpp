// Runs under a real arm64 kernel on QEMU's PMU, which interrupts on overflow. QEMU notices one only at
// the next exception, such as the tick every 4 million instructions. The guest has no symbolizer.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/places.hpp>

#include "helpers.hpp"

using namespace explain_test;

namespace {

// Exactly two instructions a turn.
template <int Copy>
[[gnu::noinline]] void spin(std::uint64_t turns) {
#ifdef __aarch64__
    asm volatile("1: subs %0, %0, 1; b.ne 1b; nop // %1" : "+r"(turns) : "i"(Copy) : "cc");
#else
    mm::keep(turns);
#endif
}

std::uint64_t samples_within(const mm::explanation& found, void (*function)(std::uint64_t)) {
    std::uint64_t sum = 0;
    for (const mm::hotspot& each : found.lines()) {
        if (each.name() == "(kernel)") continue;
        const std::uint64_t address = std::stoull(each.name().substr(each.name().find('+') + 1), nullptr, 16);
        if (address - reinterpret_cast<std::uintptr_t>(function) < 8) sum += each.samples().value();
    }
    return sum;
}

template <int Depth>
[[MISSMETER_DETAIL_OPAQUE]] void call_spin(std::uint64_t turns) {
    if constexpr (Depth == 0) {
        spin<1>(turns);
    } else {
        call_spin<Depth - 1>(turns);
    }
    mm::keep(turns);
}

constexpr mm::event stalls = mm::raw(0x23);  // QEMU lists it, and leaves it at 0

mm::explain_options every(std::uint64_t instructions) {
    return {.event = mm::instructions, .period = instructions, .start = mm::start::warm};
}

}  // namespace

TEST_CASE("instruction overflows divide as the work does, and times the period give the count") {
    const mm::explanation found = explained(every(10'000'000), [] {
        spin<1>(154'000'000);
        spin<2>(50'000'000);
    });
    INFO(printed(found));
    CHECK(found.totals()[mm::instructions] >= 408'000'000);
    CHECK(found.totals()[mm::instructions] <= 408'001'000);
    CHECK(found.sampling()->estimated_total == 400'000'000);
    // An interrupt that comes during the tick's own is the kernel's.
    CHECK(samples_in(found.lines()) == 40);
    CHECK(samples_within(found, spin<1>) >= 27);
    CHECK(samples_within(found, spin<1>) <= 30);
    CHECK(samples_within(found, spin<2>) >= 8);
    CHECK(samples_within(found, spin<2>) <= 10);
    CHECK_FALSE(found.sampling()->precise);
    CHECK(mentions(printed(found), "skid: "));
}

TEST_CASE("a leaf's caller comes from the link register, and the others from the frame records") {
    const mm::explanation found = explained(every(10'000'000), [] { call_spin<2>(50'000'000); });
    INFO(printed(found));
    std::uint64_t called = 0;
    for (const auto& site : mm::detail::data_of(found).stacks->sites) {
        const auto is_in = [&site](std::size_t caller, void (*function)(std::uint64_t)) {
            return caller + 1 < site.stack.size() &&
                   site.stack[caller + 1] - reinterpret_cast<std::uintptr_t>(function) < 32;
        };
        if (is_in(0, call_spin<0>) && is_in(1, call_spin<1>) && is_in(2, call_spin<2>))
            called += site.figures.events[0].count();
    }
    CHECK(called >= 7);
    CHECK_FALSE(mentions(printed(found), "callers"));
}

TEST_CASE("overflows that come too late leave events unsampled, and no estimate") {
    const mm::explanation found = explained(every(10'000), [] { spin<1>(20'000'000); });
    CHECK(found.totals()[mm::instructions] >= 40'000'000);
    CHECK_FALSE(found.sampling()->estimated_total);
    CHECK(mentions(printed(found), "unsampled: "));
}

TEST_CASE("another group of the thread gives way, and counts again afterwards") {
    const mm::event both = mm::instructions.user_and_kernel();
    const mm::group all_counters{
        both, mm::instructions.kernel(), stalls, stalls.kernel(), stalls.user_and_kernel(), mm::raw(0x24)};
    INFO(all_counters.why());
    REQUIRE(all_counters);
    CHECK(explained(every(10'000'000), [] { spin<1>(24'000'000); }).sampling()->estimated_total ==
          40'000'000);
    CHECK(all_counters.measure([] { spin<1>(1000); })[both] >= 2000);
}

TEST_CASE("an event that never counts is absent, and not an empty profile") {
    const mm::explanation found =
        explained({.event = stalls, .start = mm::start::warm}, [] { spin<1>(1000); });
    CHECK(cause_of(found.totals()[stalls]) == "never_counted");
    CHECK_FALSE(found.sampling());
}

TEST_CASE("a throttled counter gives a partial count and no estimate") {
    const mm::explanation found = explained(every(10'000), [] {
        for (int i = 0; i < 2000; ++i) spin<1>(10'000), getppid();
    });
    INFO(printed(found));
    CHECK(found.sampling()->throttles > 0);
    CHECK(cause_of(found.totals()[mm::instructions]) == "throttled");
    CHECK_FALSE(found.sampling()->estimated_total);
    CHECK(mentions(printed(found), "estimated total unknown, counted >= "));
}
