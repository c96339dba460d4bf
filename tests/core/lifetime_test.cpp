#include <core/helpers.hpp>

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <optional>
#include <thread>
#include <type_traits>

namespace {

// Whether a scope counts pages that are touched in it, both with this group and with one opened now.
bool scopes_count(const mm::group& older) {
    const mm::group newer{mm::page_faults};
    mm::tally calls;
    core_test::fresh_pages pages(200);
    for (const mm::group* counters : {&older, &newer}) {
        const mm::scope call{*counters, calls};
        pages.touch(100);
    }
    return calls.min()[mm::page_faults] >= 100 && calls.total()[mm::page_faults] < 300;
}

// Registered before the library's own handler, and so run before it.
void (*in_forked_child)() = nullptr;
const int registered = pthread_atfork(nullptr, nullptr, [] {
    if (in_forked_child != nullptr) in_forked_child();
});

}  // namespace

TEST_CASE("a scope refuses a temporary group, which would be gone before the region") {
    CHECK(std::is_constructible_v<mm::scope, const mm::group&, mm::tally&>);
    CHECK_FALSE(std::is_constructible_v<mm::scope, mm::group, mm::tally&>);
    CHECK_FALSE(std::is_constructible_v<mm::scope, mm::group, mm::tally&, int>);
}

TEST_CASE("scopes count while a thread exits") {
    NEEDS_PERF_EVENTS();
    struct at_thread_exit {
        bool& counted;
        mm::group counters{mm::page_faults};
        ~at_thread_exit() { counted = scopes_count(counters); }
    };
    bool counted = false;
    std::thread([&] { thread_local const at_thread_exit last{counted}; }).join();
    CHECK(counted);
}

TEST_CASE("scopes count during static destruction") {
    NEEDS_PERF_EVENTS();
    struct at_exit {
        mm::group counters{mm::page_faults};
        ~at_exit() { _exit(scopes_count(counters) ? 0 : 1); }
    };
    CHECK(core_test::holds_in_child([]() -> bool {
        static const at_exit last;
        std::exit(2);
    }));
}

TEST_CASE("a group that the program's fork handler opens belongs to the child") {
    NEEDS_PERF_EVENTS();
    REQUIRE(registered == 0);
    static std::optional<mm::group> counters;
    const auto open = [] { counters.emplace(mm::event_list{mm::page_faults}); };
    open();
    in_forked_child = open;
    CHECK(core_test::holds_in_child([] { return counters->measure([] {}).complete(); }));
    in_forked_child = nullptr;
    counters.reset();
}

TEST_CASE("a region that assigns to its own group is absent") {
    NEEDS_PERF_EVENTS();
    mm::group counters{mm::page_faults};
    CHECK(counters.measure([&] { counters = mm::group{mm::page_faults}; })[mm::page_faults].absent());
    CHECK(counters.measure([] {})[mm::page_faults].complete());
}

TEST_CASE("a request to cancel the thread waits until it has left the library") {
    NEEDS_PERF_EVENTS();
    const auto measures = [](void* counted) -> void* {
        pthread_cancel(pthread_self());
        *static_cast<bool*>(counted) =
            scopes_count(mm::group{mm::page_faults}) &&
            mm::measure({mm::task_clock}, {.covers = mm::all_threads}, [] {}).complete();
        pthread_testcancel();
        return nullptr;
    };
    bool counted = false;
    pthread_t thread{};
    void* result = nullptr;
    REQUIRE(pthread_create(&thread, nullptr, measures, &counted) == 0);
    pthread_join(thread, &result);
    CHECK((counted && result == PTHREAD_CANCELED));
}

TEST_CASE("a forked child can use the library's heap, though another thread was using it") {
    const auto allocates = [] { return mm::detail::own_string(100, 'x').back() == 'x'; };
    REQUIRE(allocates());
    std::atomic<bool> done = false;
    std::thread other([&] {
        while (!done) allocates();
    });
    bool allocated = true;
    for (int child = 0; child < 200 && allocated; ++child) allocated = core_test::holds_in_child(allocates);
    done = true;
    other.join();
    CHECK(allocated);
}

#ifdef __x86_64__
namespace {
// GCC cannot inline the library into this.
[[gnu::target("arch=core2")]] mm::reading measured_for_another_cpu() {
    return mm::measure({mm::page_faults}, [] {});
}
}  // namespace

TEST_CASE("a function that is built for a particular CPU can measure") {
    NEEDS_PERF_EVENTS();
    CHECK(measured_for_another_cpu().complete());
}
#endif
