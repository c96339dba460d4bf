// Boehm's collector stops each thread with a signal, and scans the registers and the stack that its handler
// sees.
#define GC_THREADS

#include <doctest/doctest.h>
#include <gc.h>

#include <missmeter/missmeter.hpp>
#include <missmeter/region.hpp>

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <new>

namespace {

struct node {
    node* next;
    long value;
};

std::atomic<int> collections = 0;

// Only this thread's registers and stack hold a list.
bool lists_stay_whole() {
    constexpr long length = 5000;
    for (const int last = collections + 20; collections < last;) {
        node* list = nullptr;
        for (long i = 0; i < length; ++i) list = new (GC_MALLOC(sizeof(node))) node{list, i};
        long left = length;
        for (; list != nullptr && list->value == left - 1; list = list->next) --left;
        if (left != 0) return false;
    }
    return true;
}

void check_beside_collections(bool (*work)()) {
    GC_INIT();
    struct job {
        bool (*work)();
        bool result = false;
        std::atomic<bool> done = false;
    } given{work};
    const auto run = [](void* argument) -> void* {
        job& own = *static_cast<job*>(argument);
        own.result = own.work();
        own.done = true;
        return nullptr;
    };
    pthread_t worker{};
    REQUIRE(GC_pthread_create(&worker, nullptr, run, &given) == 0);
    for (; !given.done; ++collections) {
        GC_gcollect();
        usleep(2000);
    }
    GC_pthread_join(worker, nullptr);
    CHECK(given.result);
}

}  // namespace

TEST_CASE("a collector finds the roots of a thread that has had a region") {
    check_beside_collections([] {
        { MISSMETER_REGION("start-up"); }
        return lists_stay_whole();
    });
}

TEST_CASE("a collector finds the roots of a thread that is being measured") {
    check_beside_collections([] {
        bool whole = false;
        missmeter::keep(missmeter::measure([&] { whole = lists_stay_whole(); }));
        return whole;
    });
}
