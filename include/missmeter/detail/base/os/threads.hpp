#pragma once

#include <missmeter/detail/base/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <pthread.h>

#include <atomic>
#include <ctime>

// What the library needs of POSIX threads, in forms that link without -pthread on any glibc from 2.17 on.
namespace missmeter::detail::os {

#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 34

// Before glibc 2.34 these are in libpthread, and so null in a program that does not link it.
[[gnu::weakref("pthread_key_create")]] static int key_create(pthread_key_t*, void (*)(void*));
[[gnu::weakref("pthread_getspecific")]] static void* get_specific(pthread_key_t);
[[gnu::weakref("pthread_setspecific")]] static int set_specific(pthread_key_t, const void*);
[[gnu::weakref("pthread_attr_getstacksize")]] static int get_stack_size(const pthread_attr_t*, std::size_t*);
[[gnu::weakref("pthread_attr_getstack")]] static int get_stack(const pthread_attr_t*, void**, std::size_t*);
[[gnu::weakref("pthread_getattr_np")]] static int get_attributes(pthread_t, pthread_attr_t*);
inline bool has_thread_keys() noexcept { return key_create != nullptr; }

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
inline constexpr auto get_stack = ::pthread_attr_getstack;
inline constexpr auto get_attributes = ::pthread_getattr_np;
constexpr bool has_thread_keys() noexcept { return true; }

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

    void* get() const noexcept {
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
inline std::uint64_t thread_handle() noexcept { return __builtin_bit_cast(std::uint64_t, ::pthread_self()); }

// Of a thread that pthread_create is about to start.
struct thread_attributes {
    std::size_t stack_size = 0;
    int state = PTHREAD_CREATE_JOINABLE;

    // `address` is the second argument of pthread_create. It may be 0, and thrd_create passes -1.
    explicit thread_attributes(std::uint64_t address) noexcept {
        pthread_attr_t defaults;
        ::pthread_attr_init(&defaults);
        const bool is_given = address != 0 && address != UINT64_MAX;
        const pthread_attr_t* const used = is_given ? reinterpret_cast<pthread_attr_t*>(address) : &defaults;
        ::pthread_attr_getdetachstate(used, &state);
        get_stack_size(used, &stack_size);
    }
};

// The stack that the calling thread began on, or all of memory if that is not known. This may allocate.
inline address_range stack_of_calling_thread() noexcept {
    const errno_keeper keeper;
    // For the first stack, libc would parse /proc/self/maps. The executable's name lies at its top.
    rlimit limit{};
    ::getrlimit(RLIMIT_STACK, &limit);
    const std::uint64_t top = ::getauxval(AT_EXECFN);
    const address_range first{top - std::min<std::uint64_t>({limit.rlim_cur, top, 1U << 30U}), top};
    if (thread_id() == ::getpid() &&
        first.holds(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0))))
        return first;

    pthread_attr_t attributes;
    if (!has_thread_keys() || get_attributes(::pthread_self(), &attributes) != 0) return {0, UINT64_MAX};
    void* lowest = nullptr;
    std::size_t size = 0;
    get_stack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
    return {reinterpret_cast<std::uintptr_t>(lowest), reinterpret_cast<std::uintptr_t>(lowest) + size};
}

// The kernel hands such a mutex on when its owner ends.
inline bool holds_robust_mutex() noexcept {
    void* const* list = nullptr;
    std::size_t size = 0;
    return ::syscall(SYS_get_robust_list, 0L, &list, &size) == 0 && list != nullptr && *list != list;
}

// Whether this process is known to have no thread with that id.
inline bool is_gone(std::int32_t thread) noexcept {
    return ::syscall(SYS_tgkill, ::getpid(), thread, 0L) != 0 && errno == ESRCH;
}

// One thread waits at it until another opens it. Waiting is not a point of cancellation.
class gate {
  public:
    void open() noexcept {
        open_ = 1;
        ::syscall(SYS_futex, &open_, private_wake, 1L);
    }
    // Returns whether it is open. A signal may end the wait early.
    [[nodiscard]] bool wait(long most_seconds) noexcept {
        const timespec longest{most_seconds, 0};
        ::syscall(SYS_futex, &open_, private_wait, 0L, &longest);
        return open_ != 0;
    }

  private:
    static constexpr long private_wait = 128, private_wake = 128 + 1;
    std::atomic<std::uint32_t> open_ = 0;
};

// A lock that may be taken under any other. It is free again if its holder is not in this process, as after a
// fork, or if a signal handler has made the calling thread jump away with it.
class innermost_lock {
  public:
    explicit innermost_lock(std::atomic<std::int32_t>& holder, std::int32_t own = thread_id()) noexcept
        : holder_(holder) {
        for (std::int32_t found = 0; !holder.compare_exchange_strong(found, own) && found != own;) {
            if (found != 0 && is_gone(found)) continue;
            found = 0;
            yield();
        }
    }
    innermost_lock(const innermost_lock&) = delete;
    innermost_lock& operator=(const innermost_lock&) = delete;
    ~innermost_lock() { holder_.store(0, std::memory_order_release); }

  private:
    std::atomic<std::int32_t>& holder_;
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

// A forked child sees this page zeroed, and so gets a new identity, an unlocked mutex and an empty list.
struct process_state {
    std::atomic<std::uint64_t> identity;
    std::atomic<std::uint64_t> last_serial;
    pthread_mutex_t mutex;
    void* open_counters;
};

MISSMETER_DETAIL_SHARED inline constinit std::atomic<process_state*> the_process_state = nullptr;
MISSMETER_DETAIL_SHARED inline thread_local std::uint64_t the_thread_identity = 0;

inline constexpr unsigned time_bits = 42;  // of an identity; a thread id takes the other 22

// The kernel reuses thread ids, but not within the same nanosecond.
inline std::uint64_t new_identity() noexcept {
    return static_cast<std::uint64_t>(thread_id()) << time_bits |
           (monotonic_nanoseconds() & ((std::uint64_t{1} << time_bits) - 1));
}

// The program's own fork handlers may have run first and set up the child's state, which must be kept.
inline void reset_after_fork() noexcept {
    process_state* const state = the_process_state.load(std::memory_order_relaxed);
    if (state->identity.load(std::memory_order_relaxed) >> time_bits !=
        static_cast<std::uint64_t>(thread_id()))
        std::memset(static_cast<void*>(state), 0, sizeof(process_state));
}

// Returns null only if a page cannot be mapped.
[[gnu::noinline]] inline process_state* this_process() noexcept {
    process_state* state = the_process_state.load(std::memory_order_acquire);
    if (state == nullptr) {
        auto* const fresh = static_cast<process_state*>(map_memory(page_size()));
        if (fresh == nullptr) return nullptr;
        // MADV_WIPEONFORK also covers a raw clone. The fork handler is for kernels before 4.14.
        constexpr int wipe_on_fork = 18;
        ::madvise(fresh, page_size(), wipe_on_fork);
        if (the_process_state.compare_exchange_strong(state, fresh, std::memory_order_acq_rel)) {
            run_in_forked_children(reset_after_fork);
            state = fresh;
        } else {
            unmap(fresh, page_size());
        }
    }
    std::uint64_t identity = state->identity.load(std::memory_order_relaxed);
    if (identity == 0)
        state->identity.compare_exchange_strong(identity, new_identity(), std::memory_order_relaxed);
    return state;
}

// Holds the process's one mutex. this_process() must have succeeded.
struct process_lock : mutex_lock {
    process_lock() noexcept : mutex_lock(this_process()->mutex) {}
};

// The thread and process that an object belongs to. Checking either needs no system call.
class owner {
  public:
    owner() = default;

    static owner calling_thread() noexcept {
        owner result;
        const process_state* const process = this_process();
        if (process == nullptr) return result;
        if (the_thread_identity == 0) the_thread_identity = new_identity();
        result.live_process_ = &process->identity;
        result.process_ = process->identity.load(std::memory_order_relaxed);
        result.thread_ = the_thread_identity;
        return result;
    }

    // Returns a number that is never 0, and that no other call in this process or its forks returns.
    std::uint64_t new_serial() const noexcept {
        process_state* const process = this_process();
        if (process == nullptr) return 1;
        return process_ * 0x9e3779b97f4a7c15U + process->last_serial.fetch_add(1, std::memory_order_relaxed) +
               1;
    }

    bool exists() const noexcept { return process_ != no_process; }
    // Returns false in a forked child.
    MISSMETER_DETAIL_HOT bool is_this_process() const noexcept {
        return live_process_->load(std::memory_order_relaxed) == process_;
    }
    MISSMETER_DETAIL_HOT bool is_this_thread() const noexcept {
        return thread_ == the_thread_identity && is_this_process();
    }

    friend bool operator==(const owner&, const owner&) = default;

  private:
    // These differ, so an owner that does not exist never matches the calling process.
    static constexpr std::uint64_t no_process = 1;
    static constexpr std::atomic<std::uint64_t> no_live_process{0};

    const std::atomic<std::uint64_t>* live_process_ = &no_live_process;
    std::uint64_t process_ = no_process;
    std::uint64_t thread_ = 0;
};

}  // namespace missmeter::detail::os

#endif
