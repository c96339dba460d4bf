// Work that is handed to another thread or process never passes a budget for one thread.
#include "memory.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <semaphore>
#include <thread>

namespace {

// One thread that runs a sweep on request. It either sleeps or spins in between.
class pool {
  public:
    explicit pool(bool spins, useconds_t delay = 0)
        : spins_(spins), delay_(delay), thread_([this] { serve(); }) {
        while (id_ == 0) std::this_thread::yield();
        usleep(20'000);
    }
    pool(const pool&) = delete;
    pool& operator=(const pool&) = delete;
    ~pool() {
        set(state::stopping);
        thread_.join();
    }

    void start() { set(state::working); }
    void wait() {
        while (spins_ && state_.load(std::memory_order_acquire) != state::idle) {
        }
        if (spins_) return;
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return state_ == state::idle; });
    }
    [[nodiscard]] bool is_idle() const { return state_.load(std::memory_order_relaxed) == state::idle; }
    [[nodiscard]] std::string name() const { return "another thread (" + std::to_string(id_) + ")"; }

  private:
    enum class state { idle, working, stopping };

    // On x86 a spinning pool has only plain loads and stores.
    void set(state to) {
        if (spins_) return state_.store(to, std::memory_order_release);
        const std::lock_guard lock(mutex_);
        state_ = to;
        changed_.notify_all();
    }
    void serve() {
        for (id_ = gettid();; set(state::idle)) {
            while (spins_ && state_ == state::idle) {
            }
            if (std::unique_lock lock(mutex_); !spins_)
                changed_.wait(lock, [this] { return state_ != state::idle; });
            if (state_ == state::stopping) return;
            usleep(delay_);
            work_();
        }
    }

    const bool spins_;
    const useconds_t delay_;
    const sweep work_;
    std::atomic<state> state_{state::idle};
    std::atomic<int> id_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
    std::thread thread_;
};

// These wait until `done` is not 0, in a loop that starts the given number of bytes before the end of a page.
// Compilers differ in where they put a loop's test, so the loops are written out.
#ifdef __x86_64__
template <int BeforePageEnd>
[[gnu::noinline]] void spin_with_jump(const int& done) {
    asm volatile(
        "jmp 1f; .p2align 12; .skip 4096 - %c1\n"
        "1: cmpl $0, (%0); jne 2f; jmp 1b; 2:"
        :
        : "r"(&done), "i"(BeforePageEnd)
        : "cc", "memory");
}
template <int BeforePageEnd>
[[gnu::noinline]] void spin_with_two_tests(const int& done) {
    asm volatile(
        "jmp 1f; .p2align 12; .skip 4096 - %c1\n"
        "1: cmpl $0, (%0); jne 2f; cmpl $2, (%0); jne 1b; 2:"
        :
        : "r"(&done), "i"(BeforePageEnd)
        : "cc", "memory");
}
#else
template <int BeforePageEnd>
[[gnu::noinline]] void spin_with_jump(const int& done) {
    asm volatile(
        "b 1f; .p2align 12; .skip 4096 - %c1\n"
        "1: ldr w9, [%0]; cbnz w9, 2f; b 1b; 2:"
        :
        : "r"(&done), "i"(BeforePageEnd)
        : "x9", "memory");
}
template <int BeforePageEnd>
[[gnu::noinline]] void spin_with_two_tests(const int& done) {
    asm volatile(
        "b 1f; .p2align 12; .skip 4096 - %c1\n"
        "1: ldr w9, [%0]; cbnz w9, 2f; cbz w9, 1b; 2:"
        :
        : "r"(&done), "i"(BeforePageEnd)
        : "x9", "memory");
}
#endif

[[gnu::always_inline]] inline void relax() {
#ifdef __x86_64__
    asm volatile("pause");
#else
    asm volatile("yield");
#endif
}

#ifdef __clang__
#define UNOPTIMISED [[clang::optnone, gnu::noinline]]
#else
#define UNOPTIMISED [[gnu::optimize("O0"), gnu::noinline]]
#endif
UNOPTIMISED bool is_set(const std::atomic<int>& flag) { return flag.load() != 0; }
UNOPTIMISED void wait_without_optimisation(const std::atomic<int>& done) {
    while (!is_set(done)) {
    }
}

UNOPTIMISED void take_without_optimisation(std::atomic<int>& done) {
    while (done.exchange(0) == 0) {
    }
}

void check_shared(const mm::reading& r, const std::string& with) {
    CAPTURE(r[mm::l1d_misses].why());
    CHECK_FALSE(may_pass_a_budget(r));
    CHECK(says(r[mm::l1d_misses], with.c_str()));
}

}  // namespace

TEST_CASE("a new thread or process is named") {
    const sweep work;
    int other = 0;
    const mm::reading with_thread = mm::measure([&] {
        work();
        std::thread([&] { other = gettid(); }).detach();
        while (__atomic_load_n(&other, __ATOMIC_RELAXED) == 0) {
        }
    });
    check_shared(with_thread, "another thread (" + std::to_string(other) + ")");
    CHECK(mm::check(with_thread, mm::l1d_misses <= 1000).failed());

    const mm::reading with_child = mm::measure([&] {
        other = fork();
        if (other == 0) _exit(0);
    });
    waitpid(other, nullptr, 0);
    check_shared(with_child, "another process (" + std::to_string(other) + ")");
}

TEST_SUITE_BEGIN("kernel");

TEST_CASE("a thread that was joined, and is still exiting, costs no pass" * doctest::test_suite("kernel")) {
    const mm::group counters;
    // The kernel frees the thread's own file after it has woken whoever joins it, and that takes a while.
    std::thread([] {
        REQUIRE(unshare(CLONE_FILES) == 0);
        REQUIRE(fallocate(memfd_create("slow to free", 0), 0, 0, 128 << 20) == 0);
    }).join();
    const mm::reading r = counters.measure([] { usleep(5'000); });
    CAPTURE(r[mm::l1d_misses].why());
    CHECK(may_pass_a_budget(r));
}

TEST_CASE("a pool that is given work is named, and an idle one costs no pass") {
    const sweep work;
    for (const bool spins : {false, true}) {
        CAPTURE(spins);
        pool workers(spins);
        CHECK(work.counts_right());
        check_shared(mm::measure([&] {
                         workers.start();
                         workers.wait();
                     }),
                     workers.name());
        // The worker may well finish first, so that there is no waiting.
        check_shared(mm::measure([&] {
                         workers.start();
                         for (int i = 0; i < 30; ++i) work();
                         workers.wait();
                     }),
                     workers.name());
        CHECK(work.counts_right());
    }
}

TEST_CASE("waiting for a spinning pool is noticed whatever the loop looks like") {
    pool workers(true, 50'000);
    bool (*volatile const is_idle)(const pool&) = [](const pool& asked) { return asked.is_idle(); };
    check_shared(mm::measure([&] {
                     workers.start();
                     while (!is_idle(workers)) {
                         mm::keep(std::chrono::steady_clock::now());
                     }
                 }),
                 workers.name());
}

TEST_CASE("a spin loop is noticed even if its first test ends it, anywhere in a page") {
    const pool workers(true);
    for (void (*const spin)(const int&) :
         {spin_with_jump<64>, spin_with_jump<8>, spin_with_jump<4>, spin_with_two_tests<64>,
          spin_with_two_tests<8>, spin_with_two_tests<4>}) {
        check_shared(mm::measure([&] { spin(1); }), workers.name());
    }
}

#ifdef __x86_64__
TEST_CASE("a spin loop is noticed if it tests ah, which has the number of rsp") {
    const pool workers(true);
    const int flags = 0x100;
    const auto spin = [&] {
        asm volatile("1: movl (%0), %%eax; testb $1, %%ah; je 1b" : : "r"(&flags) : "eax", "cc", "memory");
    };
    check_shared(mm::measure(spin), workers.name());
}
#endif

TEST_CASE("a wait that is over before it begins is noticed, as the compiler lays it out") {
    const pool workers(true);
    static std::atomic<int> done{1};
    static std::condition_variable changed;
    void (*const waits[])() = {
        [] {
            while (done == 0) std::this_thread::yield();
        },
        [] {
            while (done == 0) usleep(100);
        },
        [] {
            while (done == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        },
        [] {
            for (int tries = 0; done == 0; ++tries) tries < 100 ? relax() : std::this_thread::yield();
        },
        [] { wait_without_optimisation(done); },
        [] { done.wait(0); },
        [] { changed.notify_one(); },
    };
    for (const auto& wait : waits) {
        CAPTURE(&wait - waits);
        check_shared(mm::measure(wait), workers.name());
    }
}

TEST_CASE("a wait by an atomic exchange is noticed, whether or not its loop goes round") {
    static std::atomic<int> done;
    void (*const waits[])() = {
        [] {
            while (done.exchange(0) == 0) {
            }
        },
        [] {
            while (done.exchange(0) == 0) relax();
        },
        [] {
            while (done.load() == 0 || done.exchange(0) == 0) {
            }
        },
        [] {
            for (int expected = 1; !done.compare_exchange_strong(expected, 0);) expected = 1;
        },
        [] { take_without_optimisation(done); },
    };
    const pool workers(true);
    for (const auto& wait : waits) {
        CAPTURE(&wait - waits);
        done = 1;
        check_shared(mm::measure(wait), workers.name());
    }

    // Here the word ends as a lock that is held, so only the rounds show the wait.
    static std::atomic<bool> busy;
    std::thread worker([] {
        while (!busy) usleep(1000);
        usleep(50'000);
        busy = false;
    });
    check_shared(mm::measure([] {
                     busy = true;
                     while (busy.exchange(true)) {
                     }
                 }),
                 "another thread");
    worker.join();
}

TEST_CASE("loops that only another thread can make go round cost no pass") {
    const pool workers(true);
    static std::atomic<int> taken, is_free{1}, counter, version, data;
    static std::atomic<int*> source{nullptr}, hazard;
    void (*const steps[])() = {
        [] {
            while (taken.exchange(1) != 0) {
            }
            ++counter;
            taken.store(0, std::memory_order_release);
        },
        [] {
            while (is_free.exchange(0) == 0) relax();
            is_free = 1;
        },
        [] {
            for (int expected = 0; !taken.compare_exchange_strong(expected, 1);) expected = 0;
            taken = 0;
        },
        [] { mm::keep(counter.exchange(0)); },
        [] {
            int expected = taken = 1;
            mm::keep(taken.compare_exchange_strong(expected, 0));
        },
        [] {
            for (counter = 3; --counter != 0;) {
            }
        },
        [] {
            for (int old = counter; !counter.compare_exchange_weak(old, old ^ 1);) old = counter;
        },
        [] {
            for (int *seen = source, *again = nullptr; hazard = seen, (again = source) != seen;) seen = again;
        },
        [] {  // the reader of a seqlock
            int before = 0;
            do before = version, mm::keep(data.load());
            while (before != version);
        },
    };
    for (const auto& step : steps) {
        CAPTURE(&step - steps);
        CHECK(may_pass_a_budget(mm::measure([&] {
            for (int i = 0; i < 5000; ++i) step();
        })));
    }
    CHECK(may_pass_a_budget(mm::measure([] {
        while (taken.exchange(1) != 0) {
        }
    })));
}

TEST_CASE("a semaphore or a future that is ready in time is noticed") {
    const sweep work;
    std::atomic<std::function<void()>*> job{nullptr};
    std::atomic<bool> stop{false};
    std::atomic<int> jobs_done{0};
    std::thread worker([&] {
        while (!stop) {
            if (const auto* const taken = job.exchange(nullptr)) usleep(5000), (*taken)(), ++jobs_done;
        }
    });
    // Asking in this way is no waiting loop.
    const auto work_until_done = [&](int count) {
        do work();
        while (jobs_done.fetch_add(0) != count);
        work();
    };
    check_shared(mm::measure([&] {
                     std::binary_semaphore done(0);
                     std::function<void()> release = [&done] { done.release(); };
                     job = &release;
                     work_until_done(1);
                     done.acquire();
                 }),
                 "another thread");
    check_shared(mm::measure([&] {
                     const auto promise = std::make_unique<std::promise<void>>();
                     std::function<void()> keep = [&promise] { promise->set_value(); };
                     job = &keep;
                     work_until_done(2);
                     promise->get_future().get();
                 }),
                 "another thread");
    stop = true;
    worker.join();
}

TEST_CASE("without another thread, a wait costs no pass") {
    CHECK(holds_in_child([] {
        std::thread([] {}).join();
        return may_pass_a_budget(mm::measure([] { spin_with_jump<64>(1), std::this_thread::yield(); }));
    }));
}

TEST_CASE("polling under a lock is noticed, with or without a sleep") {
    for (const bool sleeps : {false, true}) {
        std::mutex guard;
        std::atomic<int> polls{0};
        bool done = false;
        std::thread worker([&] {
            while (polls < (sleeps ? 3 : 5000)) usleep(1000);
            const std::lock_guard locked(guard);
            done = true;
        });
        const mm::reading r = mm::measure([&] {
            for (bool seen = false; !seen; ++polls) {
                if (sleeps) usleep(20'000);
                if (guard.try_lock()) seen = done, guard.unlock();
            }
        });
        worker.join();
        CHECK(says(r[mm::l1d_misses], "shared its work"));
    }
}

TEST_CASE("what unrelated threads do meanwhile costs no pass") {
    std::atomic<bool> stop{false};
    std::atomic<long> counter{0};
    std::thread busy([&] {
        while (!stop) ++counter;
    });
    static std::atomic<bool> spin_lock;
    const sweep work;
    const auto passes = [](auto region) { return may_pass_a_budget(mm::measure(region)); };
    CHECK(passes([&] {
        for (int i = 0; i < 100'000; ++i) ++counter, mm::keep(std::to_string(i));
    }));
    CHECK(passes([&] {
        while (spin_lock.load(std::memory_order_relaxed) || spin_lock.exchange(true)) relax();
        work();
        spin_lock = false;
    }));
    CHECK(passes([&] { ++counter, usleep(2000), ++counter; }));
    CHECK(passes([] {
        const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
        while (std::chrono::steady_clock::now() < end) {
        }
    }));
    stop = true;
    busy.join();
}

TEST_CASE("a thread that is given work through a socket is named") {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    std::thread echo([&] {
        char byte = 0;
        while (read(ends[1], &byte, 1) == 1) mm::keep(write(ends[1], &byte, 1));
    });
    char byte = 0;
    check_shared(mm::measure([&] { return write(ends[0], &byte, 1) + read(ends[0], &byte, 1); }),
                 "another thread (");
    close(ends[0]);
    echo.join();
}

TEST_CASE("atomics, locks, sleep and a pipe to oneself cost no pass while the others sleep") {
    const pool idle(false);
    std::atomic<int> counter{0};
    std::mutex own;
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    CHECK(may_pass_a_budget(mm::measure([&] {
        const std::lock_guard lock(own);
        ++counter;
        usleep(1000);
        char byte = 0;
        mm::keep(write(ends[1], &byte, 1) + read(ends[0], &byte, 1));
    })));
}

TEST_CASE("a scope that shares its work keeps its count, which cannot pass") {
    const sweep work;
    pool workers(false);
    const mm::group counters;
    mm::tally calls;
    {
        const mm::scope call{counters, calls};
        work();
        workers.start();
        workers.wait();
    }
    const mm::tally copy = calls;
    CHECK(copy.total()[mm::l1d_misses] >= sweep::lines);
    check_shared(copy.total(), workers.name());
}

TEST_CASE("a process that is given work through a pipe or a socket is named") {
    for (const bool by_socket : {false, true}) {
        int requests[2], answers[2];
        REQUIRE((by_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, requests) : pipe(requests)) == 0);
        REQUIRE(pipe(answers) == 0);
        char byte = 0;
        const pid_t worker = fork();
        while (worker == 0) {
            if (read(requests[0], &byte, 1) != 1 || write(answers[1], &byte, 1) != 1) _exit(0);
        }
        check_shared(mm::measure([&] { return write(requests[1], &byte, 1) + read(answers[0], &byte, 1); }),
                     "another process (" + std::to_string(worker) + ")");
        usleep(20'000);
        CHECK(sweep().counts_right());
        kill(worker, SIGKILL);
        waitpid(worker, nullptr, 0);
    }
}

TEST_CASE("a process that polls shared memory for work is named") {
    auto& job = *static_cast<std::atomic<int>*>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const sweep work;
    const pid_t worker = fork();
    if (worker == 0) {
        while (job == 0) usleep(1000);
        for (int i = 0; i < 20; ++i) work();
        job = 2;
        pause();
    }
    check_shared(mm::measure([&] {
                     for (job = 1; job != 2;) usleep(5000);
                 }),
                 "another process (" + std::to_string(worker) + ")");
    kill(worker, SIGKILL);
    waitpid(worker, nullptr, 0);
}

TEST_CASE("another thread's measurement changes nothing") {
    const sweep work;
    std::atomic<bool> inside{false};
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    char byte = 0;
    std::thread other([&] {
        static_cast<void>(mm::measure([&] {
            inside = true;
            mm::keep(read(ends[0], &byte, 1));
        }));
    });
    while (!inside) std::this_thread::yield();
    CHECK(work.counts_right());
    mm::keep(write(ends[1], "x", 1));
    other.join();
}

TEST_SUITE_END();
