// Call stacks on the real kernel.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/perf/sampling.hpp>

#include "called_code.hpp"
#include "helpers.hpp"

#include <linux/perf_event.h>

using namespace explain_test;

namespace {

std::string in_called_code(unsigned line) { return "called_code.cpp:" + std::to_string(line); }

mm::explanation faults_below(call_lines (*outer)(char*, std::size_t), call_lines& lines,
                             mm::explain_options options = {}) {
    const core_test::fresh_pages pages(2000);
    options.event = mm::page_faults;
    return explained(options, [&] { lines = outer(pages.data(), 1000); });
}

}  // namespace

TEST_CASE("the library's request for stacks agrees with the kernel's header") {
    namespace os = mm::detail::os;
    static_assert(os::perf_sampling::with_call_chain == PERF_SAMPLE_CALLCHAIN);
    static_assert(os::perf_sampling::with_registers == PERF_SAMPLE_REGS_USER);
    static_assert(os::perf_sampling::with_stack == PERF_SAMPLE_STACK_USER);
    static_assert(offsetof(os::perf_attr, user_registers) == offsetof(perf_event_attr, sample_regs_user));
    static_assert(offsetof(os::perf_attr, stack_bytes) == offsetof(perf_event_attr, sample_stack_user));
    static_assert(offsetof(os::perf_attr, deepest_chain) == offsetof(perf_event_attr, sample_max_stack));
    const std::uint64_t cut_short[] = {9, PERF_CONTEXT_USER, 0x1234};
    CHECK(os::stack_in(cut_short).chain.size() == 1);
    CHECK(os::stack_in(cut_short).top.empty());
    CHECK(os::stack_in({}).chain.empty());
}

TEST_CASE("a sample in a function without a frame goes to the line that called it, and has every caller") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    call_lines lines;
    const mm::explanation found = faults_below(with_frame_pointers::outer, lines);
    const std::string folded = mm::to_folded(found);
    INFO(printed(found), folded);
    CHECK(named(found.lines(), in_called_code(lines.inner)).samples() >= 1000U);
    CHECK(named(found.lines(), in_called_code(lines.outer)).samples() >= 1000U);
    CHECK(weight_in(folded, "with_frame_pointers::outer;with_frame_pointers::inner;") >= 1000);
    CHECK(weight_in(folded, "with_frame_pointers::outer;touch_pages_without_lines") >= 1000);
    CHECK(weight_in(folded, "") == found.whole().samples());
    for (const char* outside : {"missmeter::", "doctest", "main;"}) CHECK_FALSE(mentions(folded, outside));
}

TEST_CASE("without frame pointers, the callers come from a copy of the stack") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    call_lines lines;
    const mm::explanation found = faults_below(without_frame_pointers::outer, lines, {.period = 100});
    const std::string folded = mm::to_folded(found);
    INFO(printed(found), folded);
    CHECK(weight_in(folded, "without_frame_pointers::outer;touch_pages_without_lines") >= 9);
    CHECK(weight_in(folded, "without_frame_pointers::outer;without_frame_pointers::inner;") >= 9);
    CHECK_FALSE(mentions(printed(found), "callers"));
}

TEST_CASE(
    "a dense sample's stack without frame pointers ends where it is still true, and the report says why") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    call_lines lines;
    const mm::explanation found = faults_below(without_frame_pointers::outer, lines);
    const std::string folded = '\n' + mm::to_folded(found);
    INFO(printed(found), folded);
    CHECK(named(found.lines(), in_called_code(lines.inner)).samples() >= 1000U);
    CHECK(weight_in(folded, "without_frame_pointers::inner;") >= 1000);
    // On arm64 the return address is at the bottom of a frame, and so within the copy.
    if (mm::detail::os::is_arm) return;
    CHECK_FALSE(mentions(folded, ";without_frame_pointers::inner"));
    CHECK(mentions(printed(found), "-fno-omit-frame-pointer"));
}

TEST_CASE("when the ring for stacks is full, the samples go on without them") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    if (getpagesize() != 4096) MISSMETER_SKIP("the smallest ring holds every stack");
    call_lines lines;
    const mm::explanation found = faults_below(with_frame_pointers::outer, lines, {.ring = mm::kib(64)});
    CHECK(found.sampling()->lost == 0);
    CHECK(found.totals()[mm::page_faults] == found.sampling()->samples);
    CHECK(named(found.lines(), in_called_code(lines.inner)).samples() >= 100U);
    CHECK(mentions(printed(found), "the ring for call stacks was full"));
}

#ifdef __x86_64__
TEST_CASE("a PLT stub has its own name, needs no debug information, and leads to its caller") {
    NEEDS_PERF_EVENTS();
    NEEDS_SYMBOLIZER();
    std::uint64_t stub = 0;
    asm("lea getppid@PLT(%%rip), %0" : "=r"(stub));
    mm::detail::region_profile profile = profile_without_sites({.event = mm::page_faults});
    profile.sites = {{{stub}, 0, mm::detail::site_figures::of_samples(7)}};
    const mm::explanation found =
        mm::detail::explanation_of(profile, {.event = mm::page_faults}, mm::detail::buffer_map({}));
    CHECK(found.functions().at(0).name() == "getppid@plt");
    CHECK_FALSE(mentions(printed(found), "-g"));

    const std::uint64_t returns_to = reinterpret_cast<std::uintptr_t>(&with_frame_pointers::outer) + 1;
    std::vector<std::uint64_t> callers;
    mm::detail::perf::unwinder stacks(reinterpret_cast<std::uintptr_t>(&without_frame_pointers::outer));
    CHECK_FALSE(stacks.follow(stub, {.chain = {&stub, 1}, .top = {&returns_to, 1}, .stack_pointer = 0x1000},
                              callers));
    CHECK(callers == std::vector{returns_to - 1});
}
#endif

TEST_CASE("the task clock gives each line its time, and a machine without a PMU says so") {
    NEEDS_PERF_EVENTS();
    const mm::explanation found = explained({.event = mm::task_clock}, [] {
        for (int i = 0; i < 10'000'000; ++i) mm::keep(i);
    });
    INFO(printed(found));
    CHECK(mentions(printed(found), "period 100 us"));
    CHECK(mentions(printed(found), " time  function"));
    CHECK(mentions(mm::to_json(found), "\"period\": 100003,"));
    const mm::explanation misses = explained({.start = mm::start::warm}, [] {});
    CHECK(mentions(printed(misses), "line profiler") ==
          (cause_of(misses.totals()[mm::l1d_misses]) == "no_pmu"));
}
