#pragma once

#include <missmeter/detail/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ctime>

// What the library needs of POSIX threads, in forms that link without -pthread on any glibc from 2.17 on.
namespace missmeter::detail::os {

#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 34

// Before glibc 2.34 these are in libpthread, and so null in a program that does not link it.
[[gnu::weakref("pthread_key_create")]] static int key_create(pthread_key_t*, void (*)(void*));
[[gnu::weakref("pthread_getspecific")]] static void* get_specific(pthread_key_t);
[[gnu::weakref("pthread_setspecific")]] static int set_specific(pthread_key_t, const void*);
[[gnu::weakref("pthread_attr_getstacksize")]] static int get_stack_size(const pthread_attr_t*, std::size_t*);
[[nodiscard]] inline bool has_thread_keys() noexcept { return key_create != nullptr; }

// pthread_atfork is in libpthread too, but it only passes its module's handle to this function of libc.
int register_at_fork(void (*)(), void (*)(), void (*)(), void*) noexcept asm("__register_atfork");
[[gnu::visibility("hidden")]] extern void* module_handle asm("__dso_handle");

inline void run_in_forked_children(void (*handler)()) noexcept {
    register_at_fork(nullptr, nullptr, handler, module_handle);
}

#else

inline constexpr auto key_create = ::pthread_key_create;
inline constexpr auto get_specific = ::pthread_getspecific;
inline constexpr auto set_specific = ::pthread_setspecific;
inline constexpr auto get_stack_size = ::pthread_attr_getstacksize;
[[nodiscard]] constexpr bool has_thread_keys() noexcept { return true; }

inline void run_in_forked_children(void (*handler)()) noexcept {
    ::pthread_atfork(nullptr, nullptr, handler);
}

#endif

// A pointer for each thread, which all modules can reach. Without a key, only the main thread has one.
class thread_slot {
  public:
    constexpr thread_slot() noexcept = default;

    // A thread that exits passes its pointer to the function, unless it is null.
    explicit thread_slot(void (*at_thread_exit)(void*)) noexcept {
        if (!has_thread_keys() || key_create(&key_, at_thread_exit) != 0) return;
        get_ = get_specific;
        set_ = set_specific;
    }

    [[nodiscard]] void* get() const noexcept {
        if (get_ != nullptr) return get_(key_);
        return on_main_thread() ? of_main_thread_ : nullptr;
    }
    // Returns false if the thread cannot have one.
    bool set(void* value) noexcept {
        if (set_ != nullptr) return set_(key_, value) == 0;
        if (!on_main_thread()) return false;
        of_main_thread_ = value;
        return true;
    }

  private:
    static bool on_main_thread() noexcept { return thread_id() == ::getpid(); }

    // These come from the module that made the key, as another module may not link libpthread.
    void* (*get_)(pthread_key_t) = nullptr;
    int (*set_)(pthread_key_t, const void*) = nullptr;
    pthread_key_t key_{};
    void* of_main_thread_ = nullptr;
};

// The calling thread's pthread_t, which is a pointer in musl.
[[nodiscard]] inline std::uint64_t thread_handle() noexcept {
    return __builtin_bit_cast(std::uint64_t, ::pthread_self());
}

struct thread_attributes {
    std::size_t stack_size = 0;
    bool detached = false;
};

// Of a thread that pthread_create is about to start. `given` may be null.
[[nodiscard]] inline thread_attributes attributes_of_thread(const pthread_attr_t* given) noexcept {
    pthread_attr_t defaults;
    ::pthread_attr_init(&defaults);
    int state = PTHREAD_CREATE_JOINABLE;
    thread_attributes found;
    ::pthread_attr_getdetachstate(given != nullptr ? given : &defaults, &state);
    get_stack_size(given != nullptr ? given : &defaults, &found.stack_size);
    found.detached = state == PTHREAD_CREATE_DETACHED;
    return found;
}

// The kernel hands such a mutex on when its owner ends.
[[nodiscard]] inline bool holds_robust_mutex() noexcept {
    void* const* list = nullptr;
    std::size_t size = 0;
    return ::syscall(SYS_get_robust_list, 0L, &list, &size) == 0 && list != nullptr && *list != list;
}

// One thread waits at it until another opens it. Waiting is not a point of cancellation.
class gate {
  public:
    void open() noexcept {
        constexpr long private_wake = 128 + 1;
        open_ = 1;
        ::syscall(SYS_futex, &open_, private_wake, 1L);
    }
    // Returns whether it is open.
    [[nodiscard]] bool wait(std::uint64_t most_nanoseconds) noexcept {
        constexpr long private_wait = 128;
        const timespec a_while{1, 0};
        const std::uint64_t deadline = monotonic_nanoseconds() + most_nanoseconds;
        while (open_ == 0 && monotonic_nanoseconds() < deadline)
            ::syscall(SYS_futex, &open_, private_wait, 0L, &a_while);
        return open_ != 0;
    }

  private:
    std::atomic<std::uint32_t> open_ = 0;
};

// Runs work once. Unlike std::call_once, it starts again in a child that was forked during the work.
class once {
  public:
    template <class Work>
    void run(Work work) noexcept {
        for (pid_t seen = 0; (seen = state_.load(std::memory_order_acquire)) != done;) {
            const pid_t self = ::getpid();
            if (seen == self) {
                const timespec moment{0, 50'000};
                ::syscall(SYS_nanosleep, &moment, nullptr);
            } else if (state_.compare_exchange_strong(seen, self, std::memory_order_acquire,
                                                      std::memory_order_relaxed)) {
                work();
                state_.store(done, std::memory_order_release);
            }
        }
    }

  private:
    static constexpr pid_t done = -1;
    std::atomic<pid_t> state_ = 0;  // the id of the process that is running the work, if any
};

}  // namespace missmeter::detail::os

#endif
