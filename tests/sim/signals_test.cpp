// Each case runs in a child, as it installs handlers.
#include "generated_code.hpp"
#include "memory.hpp"

#include <execinfo.h>
#include <pthread.h>
#include <sys/time.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

void on_signal(int number, void (*handler)(int, siginfo_t*, void*), int flags = 0) {
    struct sigaction action {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(number, &action, nullptr);
}

void interrupt_every(suseconds_t microseconds) {
    const itimerval period{{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_REAL, &period, nullptr);
}

std::atomic<int> signals_taken;
sigjmp_buf out_of_handler;

std::uint64_t format_numbers() {
    std::uint64_t hash = 0;
    for (int i = 0; i < 3000; ++i) {
        char text[64];
        hash =
            hash * 31 + static_cast<std::uint64_t>(std::snprintf(text, sizeof text, "%f", i / 3.0) + text[2]);
    }
    return hash;
}

std::uint64_t blocked_signals() { return mm::detail::os::change_blocked(SIG_BLOCK, 0); }

// Whether a thread that is cancelled in `wait`, under a measurement, runs its destructors.
bool unwinds_when_cancelled(void (*wait)(), useconds_t after) {
    static std::atomic<bool> started, destroyed;
    started = destroyed = false;
    const auto run = [](void* function) -> void* {
        const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> guard(
            &destroyed, [](auto* flag) { *flag = true; });
        static_cast<void>(mm::measure([function] {
            started = true;
            reinterpret_cast<void (*)()>(function)();
        }));
        return nullptr;
    };
    pthread_t thread;
    pthread_create(&thread, nullptr, run, reinterpret_cast<void*>(wait));
    while (!started) std::this_thread::yield();
    usleep(after);
    pthread_cancel(thread);
    void* result = nullptr;
    pthread_join(thread, &result);
    return result == PTHREAD_CANCELED && destroyed;
}

// The assembly below keeps known values in the registers that the translator reserves.
constexpr std::uint64_t first_mark = 0x1234, second_mark = 0x5678;
#pragma GCC visibility push(hidden)
extern "C" const char marked_loop[], marked_loop_end[], marked_load[], after_marked_load[];
#pragma GCC visibility pop

struct interrupted_state {
    explicit interrupted_state(void* context) : saved(static_cast<ucontext_t*>(context)->uc_mcontext) {}
#ifdef __x86_64__
    [[nodiscard]] greg_t& pc() const { return saved.gregs[REG_RIP]; }
    [[nodiscard]] greg_t& first() const { return saved.gregs[REG_R10]; }
    [[nodiscard]] greg_t second() const { return saved.gregs[REG_R11]; }
    [[nodiscard]] greg_t stack_pointer() const { return saved.gregs[REG_RSP]; }
#else
    [[nodiscard]] unsigned long long& pc() const { return saved.pc; }
    [[nodiscard]] unsigned long long& first() const { return saved.regs[14]; }
    [[nodiscard]] unsigned long long second() const { return saved.regs[15]; }
    [[nodiscard]] unsigned long long stack_pointer() const { return saved.sp; }
#endif
    [[nodiscard]] const char* code() const { return reinterpret_cast<const char*>(pc()); }
    [[nodiscard]] bool is_marked() const { return first() == first_mark && second() == second_mark; }
    // Whether the caller's frame is just below the interrupted one.
    [[nodiscard]] bool shares_stack() const {
        return static_cast<std::uintptr_t>(stack_pointer()) - reinterpret_cast<std::uintptr_t>(this) <
               1 << 16;
    }

    mcontext_t& saved;
};

// It touches no memory, so only a signal makes the tracer stop it.
[[MISSMETER_DETAIL_OPAQUE]] void run_marked_loop() {
#ifdef __x86_64__
    asm volatile(
        "mov $0x1234, %%r10\n mov $0x5678, %%r11\n marked_loop: jmp marked_loop\n marked_loop_end:" ::
            : "r10", "r11");
#else
    asm volatile("mov x14, #0x1234\n mov x15, #0x5678\n marked_loop: b marked_loop\n marked_loop_end:" ::
                     : "x14", "x15");
#endif
}

// Returns the first register, as it is after the load.
[[MISSMETER_DETAIL_OPAQUE]] std::uint64_t run_marked_load(const char* from) {
    std::uint64_t result = 0;
#ifdef __x86_64__
    asm volatile(
        "mov $0x1234, %%r10\n mov $0x5678, %%r11\n marked_load: mov (%1), %0\n after_marked_load: mov %%r10, "
        "%0"
        : "=r"(result)
        : "r"(from)
        : "r10", "r11", "memory");
#else
    asm volatile(
        "mov x14, #0x1234\n mov x15, #0x5678\n marked_load: ldr %0, [%1]\n after_marked_load: mov %0, x14"
        : "=r"(result)
        : "r"(from)
        : "x14", "x15", "memory");
#endif
    return result;
}

void use_alternate_stack() {
    static char alternate[1 << 17];
    stack_t stack{};
    stack.ss_sp = alternate;
    stack.ss_size = sizeof alternate;
    sigaltstack(&stack, nullptr);
}

// Only a handler's change to its rights lets the page be touched.
struct guarded_page {
    guarded_page() { protect(); }
    void protect() const { mprotect(memory.data(), 1, PROT_NONE); }
    void open() const { mprotect(memory.data(), 1, PROT_READ | PROT_WRITE); }
    core_test::fresh_pages memory{1};
};

}  // namespace

TEST_CASE("a handler sees the program's own stack, instruction pointer and registers, whoever installed it") {
    for (const bool by_another_thread : {false, true}) {
        CHECK(holds_in_child([by_another_thread] {
            const mm::group keeps_tracing;
            const auto install = [] {
                on_signal(SIGALRM, [](int, siginfo_t*, void* context) {
                    const interrupted_state state(context);
                    if (state.code() < marked_loop || state.code() >= marked_loop_end) {
                        if (++signals_taken == 200) _exit(2);
                        return;
                    }
                    _exit(state.is_marked() && state.shares_stack() ? 0 : 3);
                });
            };
            by_another_thread ? std::thread(install).join() : install();
            interrupt_every(5000);
            run_marked_loop();
            return false;
        }));
    }
}

TEST_CASE("no handler runs on the model's stack, or sees its code") {
    CHECK(holds_in_child([] {
        static std::atomic<int> wrong;
        static const char* stack_top;
        stack_top = static_cast<const char*>(__builtin_frame_address(0));
        on_signal(SIGALRM, [](int, siginfo_t*, void* context) {
            const interrupted_state state(context);
            const bool on_own_stack =
                static_cast<std::uintptr_t>(stack_top - reinterpret_cast<const char*>(&state)) < 1 << 20;
            const bool in_own_code =
                !mm::detail::os::far_addresses.holds(static_cast<std::uint64_t>(state.pc()));
            wrong += on_own_stack && state.shares_stack() && in_own_code ? 0 : 1;
            ++signals_taken;
        });
        const mm::group counters;
        const sweep work;
        interrupt_every(300);
        while (signals_taken < 1000) {
            static_cast<void>(counters.measure(
                [&] { return work(), format_numbers() + static_cast<unsigned>(getppid()); }));
            for (int i = 0; i < 500; ++i) mm::keep(counters.now()), mm::keep(getppid());
        }
        return wrong == 0;
    }));
}

TEST_CASE("sigaction and signal report the program's own handler, on any thread") {
    CHECK(holds_in_child([] {
        static constexpr auto handler = +[](int) { ++signals_taken; };
        struct sigaction action {};
        action.sa_handler = handler;
        action.sa_flags = static_cast<int>(SA_RESETHAND);
        sigaction(SIGUSR1, &action, nullptr);
        static_cast<void>(signal(SIGUSR2, handler));
        bool right = true;
        const auto ask = [&right] {
            struct sigaction found {};
            sigaction(SIGUSR1, nullptr, &found);
            const auto flags = static_cast<unsigned>(found.sa_flags) & (SA_RESETHAND | SA_SIGINFO);
            right = right && found.sa_handler == handler && flags == SA_RESETHAND &&
                    signal(SIGUSR2, handler) == handler;
        };
        const auto ask_kernel = [] { return mm::detail::os::exchange_action(SIGUSR1).handler; };
        const auto own = reinterpret_cast<std::uint64_t>(handler);
        static_cast<void>(mm::measure([&] {
            ask();
            std::thread(ask).join();
            right = right && ask_kernel() == own;
        }));
        right = right && ask_kernel() == own;
        static_cast<void>(mm::measure([&] {
            sigaction(SIGALRM, &action, nullptr);
            ualarm(1000, 0);
            while (signals_taken == 0) format_numbers();
            sigaction(SIGALRM, nullptr, &action);
        }));
        return right && signals_taken == 1 && action.sa_handler == SIG_DFL;
    }));
}

TEST_CASE("queued signals keep their order and their values" * doctest::test_suite("kernel")) {
    CHECK(holds_in_child([] {
        static std::atomic<int> wrong;
        on_signal(SIGRTMIN, [](int, siginfo_t* sent, void*) {
            wrong += sent->si_value.sival_int == signals_taken++ ? 0 : 1;
        });
        constexpr int count = 400;
        const mm::group keeps_tracing;
        std::thread sender([target = pthread_self()] {
            for (int i = 0; i < count; ++i) {
                if (i % 8 == 0) usleep(300);
                pthread_sigqueue(target, SIGRTMIN, {.sival_int = i});
            }
        });
        while (signals_taken < count) format_numbers();
        sender.join();
        return wrong == 0 && signals_taken == count;
    }));
}

TEST_CASE("a fault's handler sees the instruction and its registers, may change them, and is counted") {
    for (const int flags : {0, SA_ONSTACK}) {
        CHECK(holds_in_child([flags] {
            static const sweep work;
            use_alternate_stack();
            on_signal(
                SIGSEGV,
                [](int, siginfo_t*, void* context) {
                    const interrupted_state state(context);
                    if (state.code() != marked_load || !state.is_marked()) _exit(2);
                    work();
                    state.first() = 7;
                    state.pc() += static_cast<unsigned>(after_marked_load - marked_load);
                },
                flags);
            on_signal(
                SIGALRM, [](int, siginfo_t*, void*) { ++signals_taken; }, SA_ONSTACK);
            const std::uint64_t blocked = blocked_signals();
            interrupt_every(300);
            bool right = true;
            while (right && signals_taken < 100) {
                std::uint64_t sum = 0;
                const mm::reading r =
                    mm::measure([&] { sum = run_marked_load(nullptr) + run_marked_load(nullptr); });
                right = sum == 14 && sweep::is_about(r, 2);
            }
            return right && blocked_signals() == blocked;
        }));
    }
}

TEST_CASE("an instruction that faults and runs again is counted once") {
    CHECK(holds_in_child([] {
        static const guarded_page page;
        on_signal(SIGSEGV, [](int, siginfo_t*, void*) { page.open(); });
        const auto instructions = [](void (*work)()) {
            page.protect();
            return mm::measure({mm::instructions}, work)[mm::instructions].value();
        };
        instructions([] { mm::keep(+*page.memory.data()); });  // binds the functions
        // Both fault once, and the same number of instructions follow in another block or in the same.
        return instructions([] {
                   asm volatile("" ::"r"(*static_cast<volatile char*>(page.memory.data())));
                   asm volatile("nop");
               }) + 39 ==
               instructions([] {
                   asm volatile("" ::"r"(*static_cast<volatile char*>(page.memory.data())));
                   asm volatile(".rept 40\n nop\n .endr");
               });
    }));
}

TEST_CASE("a fault's handler has the native backtrace") {
    CHECK(holds_in_child([] {
        static void* frames[128];
        static int depth;
        static const guarded_page page;
        on_signal(SIGSEGV, [](int, siginfo_t*, void*) {
            depth = backtrace(frames, 128);
            page.open();
        });
        std::optional<mm::group> keeps_tracing;
        std::vector<void*> seen[2];
        for (std::atomic<int> traced = 0; traced < 2; ++traced) {
            if (traced != 0) keeps_tracing.emplace();
            page.protect();
            run_marked_load(page.memory.data());
            seen[keeps_tracing ? 1 : 0].assign(frames, frames + depth);
        }
        return seen[0].size() > 4 && seen[0] == seen[1];
    }));
}

// Clang has no -fnon-call-exceptions.
#ifndef __clang__
TEST_CASE("a fault's handler may throw, and the count stays whole") {
    CHECK(holds_in_child([] {
        const sweep work;
        on_signal(
            SIGSEGV, [](int, siginfo_t*, void*) { throw std::runtime_error("fault"); }, SA_NODEFER);
        int caught = 0;
        const mm::reading r = mm::measure([&] {
            try {
                const volatile int* volatile const nowhere = nullptr;
                caught = *nowhere;
            } catch (const std::runtime_error&) {
                ++caught;
            }
            work();
        });
        return caught == 1 && may_pass_a_budget(r) && r[mm::l1d_misses] >= sweep::lines;
    }));
}
#endif

TEST_CASE("a stack overflow reaches its handler" * doctest::test_suite("kernel")) {
    CHECK(holds_in_child([] {
        use_alternate_stack();
        on_signal(
            SIGSEGV, [](int, siginfo_t*, void*) { siglongjmp(out_of_handler, 1); }, SA_ONSTACK);
        static void (*volatile recurse)();
        recurse = [] { recurse(), mm::keep(recurse); };
        const sweep work;
        const mm::reading r = mm::measure([&] {
            if (sigsetjmp(out_of_handler, 1) == 0) recurse();
            work();
        });
        return may_pass_a_budget(r) && r[mm::l1d_misses] > 2 * sweep::lines;
    }));
}

TEST_CASE("a handler finds a fault in generated code by its address") {
    CHECK(holds_in_child([] {
        static generated_code code(PROT_NONE);
        static const guarded_page page;
        code.replace(5, 1);
        on_signal(SIGSEGV, [](int, siginfo_t*, void* context) {
            if (interrupted_state(context).code() != code.start()) _exit(2);
            page.open();
        });
        int result = 0;
        const mm::reading r = mm::measure([&] { result = code(page.memory.data()); });
        return result == 5 && may_pass_a_budget(r);
    }));
}

TEST_CASE("a timer's handler that moves the program on has its way, and the count is partial") {
    CHECK(holds_in_child([] {
        on_signal(
            SIGALRM,
            [](int, siginfo_t*, void* context) {
                const interrupted_state state(context);
                if (state.code() == marked_loop)
                    state.pc() += static_cast<unsigned>(marked_loop_end - marked_loop);
            },
            SA_RESTART);
        interrupt_every(2000);
        return says(mm::measure(run_marked_loop)[mm::l1d_misses], "changed the registers") &&
               sweep().counts_right();
    }));
}

TEST_CASE("a storm of signals changes neither a result nor a count") {
    for (const int flags : {SA_RESTART, SA_RESTART | SA_ONSTACK}) {
        CHECK(holds_in_child([flags] {
            use_alternate_stack();
            on_signal(
                SIGALRM, [](int, siginfo_t*, void*) { ++signals_taken; }, flags);
            const std::uint64_t native = format_numbers();
            std::uint64_t traced = 0;
            const auto loads = [&] {
                return mm::measure({mm::l1d_loads}, [&] { traced = format_numbers(); })[mm::l1d_loads];
            };
            const mm::count quiet = loads();
            interrupt_every(300);
            bool same = true;
            while (signals_taken < 500) same = same && loads() == quiet.value() && traced == native;
            return same;
        }));
    }
}

TEST_CASE("a fault's handler sees the address, and the region goes on after it") {
    CHECK(holds_in_child([] {
        const sweep work;
        static core_test::fresh_pages guarded(1);
        mprotect(guarded.data(), 1, PROT_NONE);
        on_signal(SIGSEGV, [](int, siginfo_t* fault, void*) {
            if (fault->si_addr != guarded.data()) _exit(2);
            mprotect(guarded.data(), 1, PROT_READ | PROT_WRITE);
        });
        return sweep::is_about(mm::measure([&] {
                                   guarded.touch(1);
                                   work();
                               }),
                               1);
    }));
}

TEST_CASE("siglongjmp out of a handler makes the count absent, and the next is right") {
    CHECK(holds_in_child([] {
        static const sweep work;
        static const mm::group counters;
        on_signal(SIGALRM, [](int, siginfo_t*, void*) { siglongjmp(out_of_handler, 1); });
        static int round;
        for (round = 0; round < 20; ++round) {
            const mm::reading interrupted = counters.measure([] {
                if (sigsetjmp(out_of_handler, 1) != 0) return;
                ualarm(3000, 0);
                for (;;) work();
            });
            if (!interrupted[mm::l1d_misses].absent() || !says(interrupted[mm::l1d_misses], "signal handler"))
                return false;
        }
        return sweep::is_about(counters.measure(work), 1) && work.counts_right();
    }));
}

TEST_CASE("siglongjmp out of the library's own code leaves the next snapshots right") {
    CHECK(holds_in_child([] {
        static const sweep work;
        static const mm::group counters;
        on_signal(SIGALRM, [](int, siginfo_t*, void*) { siglongjmp(out_of_handler, 1); });
        static int round;
        for (round = 0; round < 20; ++round) {
            if (sigsetjmp(out_of_handler, 1) == 0) {
                ualarm(2000, 0);
                for (;;) static_cast<void>(counters.measure([] {}));
            }
            const mm::snapshot start = counters.now();
            work();
            if (!sweep::is_about(counters.since(start), 1)) return false;
        }
        return true;
    }));
}

TEST_CASE("a handler that interrupts the library gets a right count or none") {
    CHECK(holds_in_child([] {
        static const sweep work;
        static const mm::group counters;
        static std::atomic<int> wrong;
        on_signal(SIGALRM, [](int, siginfo_t*, void*) {
            const mm::snapshot start = counters.now();
            work();
            const mm::reading r = counters.since(start);
            wrong += r[mm::l1d_misses].absent() || sweep::is_about(r, 1) ? 0 : 1;
            if (++signals_taken < 50) ualarm(500, 0);
        });
        ualarm(500, 0);
        while (signals_taken < 50) static_cast<void>(counters.measure([] {}));
        return wrong == 0;
    }));
}

TEST_CASE("a call through a null pointer faults as it would natively") {
    CHECK(holds_in_child([] {
        on_signal(SIGSEGV, [](int, siginfo_t* fault, void*) {
            siglongjmp(out_of_handler, fault->si_addr == nullptr ? 1 : 2);
        });
        static int jumped;
        const mm::reading r = mm::measure([] {
            void (*volatile const nothing)() = nullptr;
            jumped = sigsetjmp(out_of_handler, 1);
            if (jumped == 0) nothing();
        });
        return jumped == 1 && says(r[mm::l1d_misses], "jumped to 0x0") && sweep().counts_right();
    }));
}

TEST_CASE("a raised signal's handler has a whole backtrace, and its work does not pass unseen") {
    CHECK(holds_in_child([] {
        static void* frames[128];
        static int depth;
        on_signal(SIGUSR1, [](int, siginfo_t*, void*) { depth = backtrace(frames, 128); });
        static_cast<void>(raise(SIGUSR1));
        void* const outermost = frames[depth - 1];
        const mm::reading r = mm::measure([] { return raise(SIGUSR1); });
        return frames[depth - 1] == outermost && !may_pass_a_budget(r) &&
               says(r[mm::l1d_misses], "signal handler");
    }));
}

TEST_CASE("a region that waits for a handler does not pass") {
    CHECK(holds_in_child([] {
        on_signal(SIGALRM, [](int, siginfo_t*, void*) {});
        interrupt_every(20'000);
        return says(mm::measure(pause)[mm::l1d_misses], "a signal handler");
    }));
}

TEST_CASE("a timer's handler that measures gets no count, and leaves the region that it interrupted whole") {
    CHECK(holds_in_child([] {
        static mm::reading in_handler;
        on_signal(SIGALRM, [](int, siginfo_t*, void*) {
            in_handler = mm::measure(format_numbers);
            ++signals_taken;
        });
        const sweep work;
        std::uint64_t sweeps = 0;
        const mm::reading r = mm::measure([&] {
            for (ualarm(5000, 0); signals_taken == 0; ++sweeps) work();
        });
        return r[mm::l1d_misses].at_least() / sweep::lines == sweeps &&
               says(in_handler[mm::l1d_misses], "does not follow signal handlers");
    }));
}

TEST_CASE("the program sees the signal mask that it set, in a region and after") {
    const std::uint64_t before = blocked_signals();
    std::uint64_t inside = 0, all = 0, natively = 0;
    const auto block_all_briefly = [](std::uint64_t& seen) {
        const std::uint64_t old = mm::detail::os::change_blocked(SIG_SETMASK, ~std::uint64_t{0});
        seen = blocked_signals();
        mm::detail::os::change_blocked(SIG_SETMASK, old);
    };
    block_all_briefly(natively);
    static_cast<void>(mm::measure([&] {
        block_all_briefly(all);
        inside = blocked_signals();
    }));
    CHECK(all == natively);
    CHECK(inside == before);
    CHECK(blocked_signals() == before);
}

TEST_CASE("a cancelled thread runs its destructors" * doctest::test_suite("kernel")) {
    CHECK(unwinds_when_cancelled([] { pause(); }, 50'000));
    // Here the signal comes at any point around the calls.
    for (useconds_t delay = 0; delay < 2000; delay += 20) {
        CHECK(unwinds_when_cancelled(
            [] {
                for (char none = 0;;) mm::keep(read(-1, &none, 0));
            },
            delay));
    }
}

TEST_CASE("a followed thread that is cancelled says so" * doctest::test_suite("kernel")) {
    const mm::reading r = mm::measure({.covers = mm::all_threads}, [] {
        pthread_t thread;
        pthread_create(
            &thread, nullptr, [](void*) -> void* { return pause(), nullptr; }, nullptr);
        usleep(50'000);
        pthread_cancel(thread);
        pthread_join(thread, nullptr);
    });
    CAPTURE(r[mm::l1d_misses].why());
    CHECK(says(r[mm::l1d_misses], "a thread was cancelled"));
}

TEST_CASE("with more handlers than wrappers, the program runs natively") {
    CHECK(holds_in_child([] {
        const auto install_many = [] {
            for (std::uintptr_t i = 1; i <= 70; ++i)
                static_cast<void>(signal(SIGUSR1, reinterpret_cast<void (*)(int)>(4096 * i)));
        };
        return says(mm::measure(install_many)[mm::l1d_misses], "64 different signal handlers");
    }));
}

TEST_CASE("a thread that may be cancelled at any instruction runs natively") {
    const mm::reading r = mm::measure([] {
        int type = 0;
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
        pthread_setcanceltype(type, &type);
    });
    CHECK(says(r[mm::l1d_misses], "cancelled asynchronously"));
}
