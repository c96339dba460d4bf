#include "memory.hpp"

#include <support/unknown_instruction.hpp>

#include <threads.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <latch>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace {

// One thread that runs a sweep each time that it is asked to.
class sweeping_pool {
  public:
    explicit sweeping_pool(const sweep& work) : thread_([this, &work] { serve(work); }) {}
    sweeping_pool(const sweeping_pool&) = delete;
    sweeping_pool& operator=(const sweeping_pool&) = delete;
    ~sweeping_pool() {
        set(state::ending);
        thread_.join();
    }

    void run() {
        set(state::asked);
        std::unique_lock locked(mutex_);
        changed_.wait(locked, [this] { return state_ == state::idle; });
    }

  private:
    enum class state : std::uint8_t { idle, asked, ending };

    void set(state to) {
        const std::lock_guard locked(mutex_);
        state_ = to;
        changed_.notify_all();
    }
    void serve(const sweep& work) {
        for (std::unique_lock locked(mutex_);; changed_.notify_all()) {
            changed_.wait(locked, [this] { return state_ != state::idle; });
            if (state_ == state::ending) return;
            work();
            state_ = state::idle;
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    state state_ = state::idle;
    std::thread thread_;
};

}  // namespace

TEST_CASE("all_threads gives each thread caches of its own, and the same counts on every run" *
          doctest::test_suite("kernel")) {
    const buffer memory(mm::mib(1));
    const auto divided = [&] {
        std::thread threads[3];
        for (std::uint64_t i = 0; i < 3; ++i)
            threads[i] = std::thread(load_every, memory.data(), 64, 4096 * (i + 1), 1);
        for (std::thread& each : threads) each.join();
    };
    const mm::reading counted = mm::measure({.covers = mm::all_threads}, divided);
    REQUIRE(may_pass_a_budget(counted));
    REQUIRE(counted.threads() == 4);
    std::uint64_t sum = counted.thread(0)[mm::llc_misses].value();
    CHECK(sum < 400);
    for (std::uint64_t i = 1; i < 4; ++i) {
        const std::uint64_t part = counted.thread(i)[mm::llc_misses].value();
        CHECK(part >= 4096 * i);
        CHECK(part < 4096 * i + 100);
        sum += part;
    }
    CHECK(counted[mm::llc_misses] == sum);
    CHECK(counted.thread(4)[mm::llc_misses].absent());
    CHECK(mm::measure({.covers = mm::all_threads, .repeats = 2}, divided).threads() == 0);
}

TEST_CASE("a pool that a set-up step started is followed, in later measurements too" *
          doctest::test_suite("kernel")) {
    const sweep work;
    std::optional<sweeping_pool> pool;
    const auto twice = [&] { pool->run(), pool->run(); };
    const auto start = [&] {
        pool.emplace(work);
        pool->run();
    };
    CHECK(sweep::is_about(mm::measure({.covers = mm::all_threads, .set_up = start}, twice), 2));
    const mm::reading later = mm::measure({.covers = mm::all_threads}, twice);
    CHECK(sweep::is_about(later, 2));
    CHECK(later[mm::llc_misses] < sweep::lines + 200);
    CHECK_FALSE(may_pass_a_budget(mm::measure(twice)));
}

TEST_CASE("a followed thread that takes its work by plain loads, and spins, is counted" *
          doctest::test_suite("kernel")) {
    const sweep work;
    std::atomic<int> step = 0;
    std::thread spinner;
    const auto spin_until = [&step](int wanted) {
        while (step.load(std::memory_order_relaxed) != wanted) {
        }
    };
    const auto start = [&] {
        spinner = std::thread([&] {
            spin_until(1);
            work();
            step.store(2, std::memory_order_relaxed);
            spin_until(3);
        });
    };
    const mm::reading counted = mm::measure({.covers = mm::all_threads, .set_up = start}, [&] {
        step.store(1, std::memory_order_relaxed);
        spin_until(2);
    });
    step = 3;
    spinner.join();
    CHECK(sweep::is_about(counted, 1));
}

TEST_CASE("a thread that ran unfollowed makes the count partial" * doctest::test_suite("kernel")) {
    const sweep work;
    sweeping_pool pool(work);
    const mm::reading counted = mm::measure({.covers = mm::all_threads}, [&] { pool.run(); });
    CHECK(counted[mm::l1d_misses].partial());
    CHECK(says(counted[mm::l1d_misses], "does not follow"));
    CHECK(says(counted[mm::l1d_misses], "starts its pool before main"));

    // Once it has gone to sleep, it does no harm.
    bool passed = false;
    for (int tries = 0; tries < 100 && !passed; ++tries)
        passed = sweep::is_about(mm::measure({.covers = mm::all_threads}, work), 1);
    CHECK(passed);
}

TEST_CASE("a thread of C11 is followed, and keeps its result" * doctest::test_suite("kernel")) {
    static const sweep work;
    int result = 0;
    const mm::reading counted = mm::measure({.covers = mm::all_threads}, [&result] {
        const thrd_start_t routine = [](void*) {
            work();
            return 7;
        };
        thrd_t thread;
        if (thrd_create(&thread, routine, nullptr) == thrd_success) thrd_join(thread, &result);
    });
    CHECK(result == 7);
    CHECK(sweep::is_about(counted, 1));
}

TEST_CASE("a thread that has done its work holds up no call that keeps it from exiting" *
          doctest::test_suite("kernel")) {
    const auto is_prompt = [](void (*call)(pthread_t)) {
        std::chrono::steady_clock::duration taken{};
        static_cast<void>(mm::measure({.covers = mm::all_threads}, [&] {
            std::thread done([] {});
            usleep(100'000);
            const auto start = std::chrono::steady_clock::now();
            call(done.native_handle());
            taken = std::chrono::steady_clock::now() - start;
            done.join();
        }));
        return taken < std::chrono::seconds(4);
    };
    CHECK(is_prompt([](pthread_t) { holds_in_child([] { return true; }); }));
    CHECK(is_prompt([](pthread_t done) { pthread_kill(done, SIGURG); }));
    CHECK(is_prompt([](pthread_t) { CHECK(setgid(getgid()) == 0); }));
}

TEST_CASE("a thread that pthread_create gives up on is not waited for" * doctest::test_suite("kernel")) {
    cpu_set_t no_cpu{};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof no_cpu, &no_cpu);
    const sweep work;
    int error = 0;
    const mm::reading counted = mm::measure({.covers = mm::all_threads}, [&] {
        pthread_t refused;
        error = pthread_create(
            &refused, &attributes, [](void* unused) { return unused; }, nullptr);
        std::thread(std::cref(work)).join();
    });
    pthread_attr_destroy(&attributes);
    CHECK(error == EINVAL);
    CHECK(sweep::is_about(counted, 1));
}

TEST_CASE("work that leaves a followed thread's sight makes the count partial" *
          doctest::test_suite("kernel")) {
    const auto on_a_thread = [](auto work) {
        return mm::measure({.covers = mm::all_threads}, [work] { std::thread(work).join(); })[mm::l1d_misses];
    };
    CHECK(on_a_thread([] {}).complete());
    CHECK(says(on_a_thread([] { support::run_unknown_instruction(); }), "another thread's code"));
    CHECK(says(on_a_thread([] { holds_in_child([] { return true; }); }), "another process"));
    CHECK(on_a_thread([] {}).complete());
}

TEST_CASE("followed threads end when the program could tell that they had not" *
          doctest::test_suite("kernel")) {
    const auto is_soon_gone = [](const std::atomic<int>& id, bool asks_proc) {
        while (id == 0) usleep(1000);
        const std::string path = "/proc/self/task/" + std::to_string(id);
        struct stat status {};
        // A thread would linger for longer than this.
        for (int tries = 0; tries < 300; ++tries, usleep(10'000)) {
            if (asks_proc ? stat(path.c_str(), &status) != 0
                          : mm::detail::os::cpu_nanoseconds_of_thread(id) == 0)
                return true;
        }
        return false;
    };
    static_cast<void>(mm::measure({.covers = mm::all_threads}, [&] {
        static std::atomic<int> ids[3];
        pthread_attr_t detached;
        pthread_attr_init(&detached);
        pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
        pthread_t first;
        pthread_create(
            &first, &detached, [](void*) -> void* { return ids[0] = gettid(), nullptr; }, nullptr);
        CHECK(is_soon_gone(ids[0], false));

        std::thread joinable([] { ids[1] = gettid(); });
        CHECK(is_soon_gone(ids[1], true));
        joinable.join();

        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_t mutex;
        pthread_mutex_init(&mutex, &robust);
        std::thread owner([&] { pthread_mutex_lock(&mutex), ids[2] = gettid(); });
        CHECK(is_soon_gone(ids[2], false));
        CHECK(pthread_mutex_trylock(&mutex) == EOWNERDEAD);
        pthread_mutex_unlock(&mutex);
        owner.join();
    }));
}

TEST_CASE("threads that have ended give the model's memory back" * doctest::test_suite("kernel")) {
    const auto mapped_far = [] {
        std::uint64_t sum = 0;
        mm::detail::os::for_each_mapping([&sum](const mm::detail::os::mapping& each) {
            if (mm::detail::os::far_addresses.holds(each.range.begin))
                sum += each.range.end - each.range.begin;
        });
        return sum;
    };
    const auto run_at_once = [](int count) {
        return mm::measure({.covers = mm::all_threads}, [count] {
            std::latch all_running(count);
            std::vector<std::thread> threads;
            threads.reserve(static_cast<std::size_t>(count));
            for (int i = 0; i < count; ++i) threads.emplace_back([&] { all_running.arrive_and_wait(); });
            for (std::thread& each : threads) each.join();
        });
    };
    CHECK(run_at_once(8).complete());
    const std::uint64_t before = mapped_far();
    CHECK(run_at_once(40).complete());
    CHECK(run_at_once(40).complete());
    CHECK(mapped_far() < before + 32 * mm::kib(256).value);
}
