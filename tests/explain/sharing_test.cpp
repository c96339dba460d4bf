#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/places.hpp>

#include "helpers.hpp"
#include "problems.hpp"

#include <csetjmp>
#include <thread>

using namespace explain_test;

namespace {

using contention = mm::detail::region_profile::contention;

// Two threads' uses of the line at 0x1040, by the first instruction of a function.
mm::explanation with_sharing(std::uint64_t second_bytes) {
    const mm::explain_options options{.buffers = {{"all", reinterpret_cast<void*>(0x1000), mm::kib(1)},
                                                  {"hits\x1b", reinterpret_cast<void*>(0x1030), {32}}}};
    mm::detail::region_profile profile = profile_without_sites(options);
    const mm::detail::buffer_map buffers(options.buffers);
    const mm::detail::region_profile::site by{{reinterpret_cast<std::uintptr_t>(&bump)},
                                              mm::detail::buffer_map::at(buffers.all(), 0x1040).buffer};
    profile.sharing = {contention{true,
                                  3,
                                  2000,
                                  0x1040,
                                  {{1, true, 0x0f, 600, by, 0x1030},
                                   {1, true, 0xf0, 400, by},
                                   {1, false, 0xff, 1000, by},
                                   {2, false, second_bytes, 70, by}}}};
    return mm::detail::explanation_of(profile, options, buffers);
}

alignas(64) std::uint64_t counters[2048];

mm::explanation on_two_threads(const thread_work& work,
                               void (*start)(std::size_t, const thread_work&) = on_new_threads) {
    return explained({.buffers = {{"counters", counters}}, .covers = mm::all_threads},
                     [&] { start(2, work); });
}

// The paragraph about sharing.
std::string sharing_in(const mm::explanation& found) {
    const std::string text = with_single_spaces(printed(found));
    const std::size_t start = text.find(" sharing of ");
    if (start == std::string::npos) return {};
    const std::size_t first = text.rfind('\n', start) + 1;
    return text.substr(first, text.find("\n\n", start) + 1 - first);
}

}  // namespace

TEST_CASE("two counters in one line are false sharing, alike on every run, with std::thread and OpenMP") {
    NEEDS_SYMBOLIZER();
    std::uint64_t alone = 0;
    const std::string where = " 5,000 times " + in_problems(bump(&alone, 1)) + " bump\n";
    for (const auto start : {on_new_threads, on_openmp_threads}) {
        // The thread that opens a parallel region works in it.
        const int first = start == on_new_threads ? 1 : 0;
        for (int run = 0; run < 3; ++run) {
            const mm::explanation found =
                on_two_threads([](std::size_t i) { bump(&counters[i], 5000); }, start);
            INFO(printed(found));
            CHECK(found.falsely_shared_lines() == 1U);
            CHECK(sharing_in(found).starts_with(
                "false sharing of the cache line at " +
                mm::detail::hexadecimal(reinterpret_cast<std::uintptr_t>(counters)) +
                " (counters+0): up to 5,000 transfers\n thread " + std::to_string(first) +
                " wrote bytes 0-7" + where + " thread " + std::to_string(first + 1) + " wrote bytes 8-15" +
                where + " Give each"));
            CHECK_FALSE(mentions(printed(found), "run_followed"));
        }
    }
}

TEST_CASE("a reader beside a writer is false sharing, and one counter for both is true sharing") {
    const mm::explanation apart =
        on_two_threads([](std::size_t i) { i == 0 ? bump(&counters[0], 5000) : watch(&counters[7], 5000); });
    CHECK(apart.falsely_shared_lines() == 1U);
    CHECK(mentions(sharing_in(apart), "thread 2 read bytes 56-63 5,000 times"));

    const mm::explanation same = on_two_threads([](std::size_t /*thread*/) { bump(counters, 5000); });
    CHECK(same.falsely_shared_lines() == 0U);
    CHECK(sharing_in(same).starts_with("true sharing"));
    CHECK_FALSE(mentions(printed(same) + mm::to_json(same), "false sharing"));
}

TEST_CASE("padded counters, an array's halves and threads that take turns are not contention") {
    const auto in_turn = [](std::size_t count, const thread_work& work) {
        for (std::size_t i = 0; i < count; ++i) on_new_threads(1, [&](std::size_t /*only*/) { work(i); });
    };
    for (const mm::explanation& found :
         {on_two_threads([](std::size_t i) { bump(&counters[8 * i], 5000); }),
          on_two_threads([](std::size_t i) { bump_each(&counters[1004 * i], 1004, 1, 300); }),
          on_two_threads([](std::size_t i) { bump(&counters[i], 5000); }, in_turn)}) {
        CHECK(found.falsely_shared_lines() == 0U);
        CHECK(sharing_in(found) == "");
        CHECK(mentions(printed(found), "\nthe 3 threads contend for no cache line\n"));
    }
    // Taking alternate items is, and so is a slice of a few items.
    CHECK(on_two_threads([](std::size_t i) { bump_each(&counters[i], 2048, 2, 2); }).falsely_shared_lines() ==
          256U);
    CHECK(on_two_threads([](std::size_t i) {
              bump_each(&counters[20 * i], 20, 1, 300);
          }).falsely_shared_lines() == 1U);
}

TEST_CASE("beside a thread that is never joined, only those that ran together contend") {
    const auto falsely_shared = [](const mm::detail::step& work) {
        return explained({.covers = mm::all_threads},
                         [&] {
                             on_openmp_threads(2, [](std::size_t /*thread*/) {});
                             work();
                         })
            .falsely_shared_lines();
    };
    const auto on_one_thread = [](std::size_t counter) {
        on_new_threads(1, [counter](std::size_t /*only*/) { bump(&counters[counter], 5000); });
    };
    CHECK(falsely_shared([&] {
              bump(&counters[0], 5000);
              on_one_thread(1);
              on_new_threads(1, [&](std::size_t /*only*/) { on_one_thread(2); });
              bump(&counters[3], 5000);
          }) == 0U);
    CHECK(falsely_shared([] { on_new_threads(2, [](std::size_t i) { bump(&counters[i], 5000); }); }) == 1U);
    CHECK(falsely_shared([&] {
              on_one_thread(2);
              on_openmp_threads(2, [](std::size_t i) { bump(&counters[i], 5000); });
          }) == 1U);
}

TEST_CASE("false sharing with a thread that ended without a join is shown, but has no count") {
    namespace os = mm::detail::os;
    const auto after_detached_thread = [](const mm::detail::step& work) {
        return explained({.covers = mm::all_threads}, [&] {
            std::atomic<os::task_id> id = 0;
            std::thread([&id] {
                bump(&counters[0], 5000);
                id = os::thread_id();
            }).detach();
            while (id == 0 || os::cpu_nanoseconds_of_thread(id) != 0) usleep(1000);
            work();
        });
    };
    for (const mm::explanation& found :
         {after_detached_thread([] { bump(&counters[1], 5000); }), after_detached_thread([] {
              on_new_threads(1, [](std::size_t /*only*/) { bump(&counters[1], 5000); });
          })}) {
        INFO(printed(found));
        CHECK_FALSE(found.falsely_shared_lines());
        CHECK(mentions(printed(found), "false sharing of the cache line"));
        CHECK(mentions(printed(found), "may not have run together"));
    }
    // The lines of other threads are still counted.
    const thread_work next_line = [](std::size_t i) { bump(&counters[8 + i], 5000); };
    CHECK(after_detached_thread([&] { on_new_threads(2, next_line); }).falsely_shared_lines() == 1U);
    CHECK(after_detached_thread([&] {
              on_new_threads(1, next_line);
              next_line(1);
          }).falsely_shared_lines() == 0U);
}

TEST_CASE("a line that one set of threads after another contends for counts once") {
    const auto thrice = [](std::size_t count, const thread_work& work) {
        for (int round = 0; round < 3; ++round) on_new_threads(count, work);
    };
    // The second time, there is a thread that is never joined.
    for (int time = 0; time < 2; ++time) {
        const mm::explanation found = on_two_threads([](std::size_t i) { bump(&counters[i], 500); }, thrice);
        CHECK(found.falsely_shared_lines() == 1U);
        CHECK(mentions(sharing_in(found), "(counters+0): up to 1,500 transfers"));
        on_two_threads([](std::size_t /*thread*/) {}, on_openmp_threads);
    }
}

TEST_CASE("each thread has its own counts, which add up to the lines'") {
    const mm::explanation found =
        on_two_threads([](std::size_t i) { bump_each(&counters[512 * i], 512 + 1024 * i, 8, 1); });
    const auto misses = [&](std::size_t thread) {
        return found.totals().thread(thread)[mm::llc_misses].value();
    };
    REQUIRE(found.totals().threads() == 3);
    CHECK(named(found.buffers(), "counters")[mm::llc_misses] == 256);
    CHECK(misses(2) > misses(1) + 100);
    CHECK(found.whole()[mm::llc_misses] == misses(0) + misses(1) + misses(2));
    CHECK(mentions(with_single_spaces(printed(found)), "\nthread l1d_misses "));
}

TEST_CASE("false sharing has its cache line, buffer, bytes and source lines") {
    NEEDS_SYMBOLIZER();
    const mm::explanation found = with_sharing(0x800000000000ff00);
    const std::string text = with_single_spaces(printed(found));
    INFO(text);
    CHECK(mentions(
        text,
        "\nfalse sharing of the cache line at 0x1040 (hits\\x1b+16) and 2 more: up to 2,000 transfers\n"
        " thread 1 wrote bytes 0-7 1,000 times problems.cpp:"));
    CHECK(mentions(text, " bump\n thread 2 read bytes 8-15, 63 70 times problems.cpp:"));
    CHECK_FALSE(mentions(text, "thread 1 read"));
    CHECK_FALSE(mentions(text, "true sharing"));
    CHECK(mentions(with_single_spaces(mm::to_json(found)), "\"first\": 8,\n \"last\": 15\n"));
}

TEST_CASE("threads can start after longjmp has left an explanation of all threads") {
    CHECK(core_test::holds_in_child([] {
        static std::jmp_buf back;
        const auto leave = []() __attribute__((noinline)) {
            static_cast<void>(mm::explain({.buffers = {{"counters", counters}}, .covers = mm::all_threads},
                                          [] { std::longjmp(back, 1); }));
        };
        const auto go_on = []() __attribute__((noinline)) {
            char over_its_frames[200'000];
            std::memset(over_its_frames, 0x55, sizeof over_its_frames);
            mm::keep(over_its_frames);
            on_new_threads(2, [](std::size_t i) { bump(&counters[i], 5000); });
        };
        if (setjmp(back) == 0) leave();
        go_on();
        return true;
    }));
}

TEST_CASE("sharing that was not looked for is absent, and not 0") {
    CHECK_FALSE(explained({}, [] {}).falsely_shared_lines());
}
