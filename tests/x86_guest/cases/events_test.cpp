// Each event counts what it says, and plans fit the PMU.
#include <x86_guest/cases/requests.hpp>
#include <x86_guest/cases/rival.hpp>
#include <x86_guest/cases/work.hpp>

#include <cpuid.h>
#include <missmeter/budget.hpp>

namespace guest {

// Loads and stores go apart, so that neither can stand in for the other.
void require_true_of_each_workload(const mm::group& counters, const conflicting_lines& memory) {
    require_complete_and_true(counters, observe(counters, [&] { memory.load(30); }));
    require_complete_and_true(counters, observe(counters, [&] { memory.store(30); }));
    require_complete_and_true(counters, observe(counters, [] { stream(1000); }));
}

void require_the_path_to_be_true(const mm::group& counters) {
    const std::uint64_t before = calls::to_read();
    const observed seen = observe(counters, [] {});
    const std::uint64_t reads = calls::to_read() - before;
    const bool direct = counters.path() == mm::read_path::direct;
    INFO(counters.why_not_direct());
    REQUIRE(direct == (reads == 0));
    REQUIRE(direct == (seen.outside.in_user_mode(only(total_rdpmc)) != 0));
    REQUIRE(direct == counters.why_not_direct().empty());
}

bool has_hypervisor() {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __cpuid(1, eax, ebx, ecx, edx);
    return ecx >> 31U != 0;
}

TEST_SUITE_BEGIN("counting");

TEST_CASE("the headline events are right by both read paths") {
    const conflicting_lines memory;
    on_each_core_type([&](int cpu) {
        for (const bool force_read : {false, true}) {
            CAPTURE(force_read);
            const bool all_fit = general_counters(cpu) >= (is_intel() || !watchdog_is_on() ? 4U : 5U);
            const mm::group counters(mm::headline_events(), {.force_read = force_read});
            INFO(counters.why());
            REQUIRE(bool{counters} == all_fit);
            REQUIRE(counters.path() == (force_read ? mm::read_path::read : mm::read_path::direct));
            require_true_of_each_workload(counters, memory);
            require_the_path_to_be_true(counters);
        }
    });
}

TEST_CASE("each portable event is right alone") {
    const conflicting_lines memory;
    on_each_core_type([&](int /*cpu*/) {
        int counted = 0;
        for (const definition& each : definitions) {
            const mm::group counters{each.event};
            if (!counters) continue;
            ++counted;
            require_true_of_each_workload(counters, memory);
        }
        CHECK(counted >= 12);
    });
}

TEST_CASE("random requests open at once and count completely, by the path that they claim") {
    const conflicting_lines memory;
    on_each_core_type([&](int /*cpu*/) {
        std::mt19937 random(1);
        for (std::size_t i = 0; i < 60; ++i) {
            const mm::event_list events = random_events(random, 2 + i % 10);
            INFO(names_of(events));
            const mm::group counters = open_without_waiting(events);
            if (!counts_any(counters, events)) {
                for (const mm::event& each : events) REQUIRE_FALSE(bool{mm::group{each}});
                continue;
            }
            require_complete_and_true(counters, observe(counters, [&] { memory.load_and_store(10); }));
            require_the_path_to_be_true(counters);
        }
    });
}

// A P-core has more counters than its hybrid's cpuid admits to.
TEST_CASE("a group of every event fills the PMU, by the path that it claims") {
    mm::event_list events;
    for (const definition& each : definitions) events.push_back(each.event);
    const conflicting_lines memory;
    on_each_core_type([&](int /*cpu*/) {
        const mm::group counters = open_without_waiting(events);
        require_true_of_each_workload(counters, memory);
        require_the_path_to_be_true(counters);
    });
}

TEST_CASE("a second open of the default group takes no busy wait") {
    const auto open_twice = [](int /*cpu*/) {
        static_cast<void>(mm::group{});
        const mm::group again = open_without_waiting(mm::headline_events());
        require_complete_and_true(again, observe(again, [] { spin(100); }));
    };
    open_twice(any_cpu);
    on_each_core_type(open_twice);
}

TEST_CASE("remote_dram_reads is a true zero on one node of bare metal") {
    pin(0);
    if (!mm::group{mm::remote_dram_reads}) return;
    const conflicting_lines memory;
    const mm::reading counts =
        mm::measure({mm::remote_dram_reads}, {.start = mm::start::warm}, [&] { memory.load(30); });
    INFO(counts[mm::remote_dram_reads].why());
    // A guest's one node may span several of its host's.
    const bool bare_metal = !has_hypervisor();
    CHECK(bool{counts[mm::remote_dram_reads] == 0} == bare_metal);
    CHECK(mm::check(counts, mm::accept_narrowed(mm::remote_dram_reads <= 0)).passed() == bare_metal);
}

TEST_CASE("a tally of scopes holds their calls and little else") {
    on_each_core_type([](int /*cpu*/) {
        const mm::group counters(usual_events());
        mm::tally calls;
        for (int i = 0; i < 1000; ++i) {
            const mm::scope call{counters, calls};
            spin(1000);
        }
        CHECK(calls.uncounted_calls() == 0);
        CHECK(calls.min()[mm::instructions].value() >= 3000);
        CHECK(calls.total()[mm::instructions].value() <= 1000 * 3300);
    });
}

TEST_CASE("user mode and kernel mode are counted apart") {
    const mm::group counters{mm::instructions.user(), mm::instructions.kernel()};
    const observed seen = observe(counters, [] {
        for (int i = 0; i < 1000; ++i) getppid();
    });
    const total_set instructions = only(total_instructions);
    const std::uint64_t user = seen.counts[mm::instructions.user()].value();
    const std::uint64_t kernel = seen.counts[mm::instructions.kernel()].value();
    CHECK(user >= seen.inside.in_user_mode(instructions));
    CHECK(user <= seen.outside.in_user_mode(instructions));
    CHECK(kernel >= 50'000);
    CHECK(user + kernel <= seen.outside.instructions_in_both_modes());
}

TEST_SUITE_END();

}  // namespace guest
