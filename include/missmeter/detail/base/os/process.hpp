#pragma once

#include <missmeter/detail/base/build.hpp>

#include <cstdio>
#include <cstdlib>

#if MISSMETER_DETAIL_LINUX
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#endif

// The calling process and thread: their clocks, CPUs, memory and environment.
namespace missmeter::detail::os {

struct address_range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;

    bool holds(std::uint64_t address) const noexcept { return begin <= address && address < end; }
};

#if MISSMETER_DETAIL_LINUX

// Puts errno back, as the library's calls must not change the program's.
class errno_keeper {
  public:
    errno_keeper() = default;
    errno_keeper(const errno_keeper&) = delete;
    ~errno_keeper() { errno = kept_; }

  private:
    int kept_ = errno;
};

// Returns call(), which makes a system call, and is repeated for as long as a signal interrupts that.
template <class Call>
auto retried(const Call& call) noexcept {
    for (;;) {
        if (const auto result = call(); result >= 0 || errno != EINTR) return result;
    }
}

inline long process_id() noexcept { return ::getpid(); }
inline std::int32_t thread_id() noexcept { return static_cast<std::int32_t>(::syscall(SYS_gettid)); }

inline std::uint64_t nanoseconds_on(clockid_t clock) noexcept {
    timespec now{};
    ::clock_gettime(clock, &now);
    return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000U + static_cast<std::uint64_t>(now.tv_nsec);
}
inline std::uint64_t monotonic_nanoseconds() noexcept { return nanoseconds_on(CLOCK_MONOTONIC); }
inline std::uint64_t thread_cpu_nanoseconds() noexcept { return nanoseconds_on(CLOCK_THREAD_CPUTIME_ID); }

// Returns false if the kernel will not say.
inline bool thread_page_faults(std::uint64_t& faults) noexcept {
    rusage usage{};
    if (::getrusage(RUSAGE_THREAD, &usage) != 0) return false;
    faults = static_cast<std::uint64_t>(usage.ru_minflt + usage.ru_majflt);
    return true;
}

inline long long descriptor_limit() noexcept {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<long long>(limit.rlim_cur);
}

// The CPUs that the calling thread may run on; all of them if the kernel will not say.
struct affinity {
    cpu_set_t cpus{};
    bool known = ::sched_getaffinity(0, sizeof cpus, &cpus) == 0;

    bool allows(int cpu) const noexcept { return !known || CPU_ISSET(static_cast<std::size_t>(cpu), &cpus); }
};

// Pins the calling thread to one CPU for its own lifetime. It converts to false if the kernel refuses.
class pinned_to {
  public:
    explicit pinned_to(int cpu) noexcept {
        cpu_set_t only{};
        CPU_SET(static_cast<std::size_t>(cpu), &only);
        pinned_ = before_.known && ::sched_setaffinity(0, sizeof only, &only) == 0;
    }
    pinned_to(const pinned_to&) = delete;
    ~pinned_to() {
        if (pinned_) ::sched_setaffinity(0, sizeof before_.cpus, &before_.cpus);
    }

    explicit operator bool() const noexcept { return pinned_; }

  private:
    affinity before_;
    bool pinned_;
};

// Returns 0 if the kernel will not say.
inline int current_cpu() noexcept { return std::max(::sched_getcpu(), 0); }

inline void yield() noexcept { ::sched_yield(); }

// Whether a seccomp filter applies to the calling thread.
inline bool thread_has_seccomp_filter() noexcept {
    constexpr long get_seccomp = 21;
    return ::syscall(SYS_prctl, get_seccomp, 0, 0, 0, 0) == 2;
}

inline std::size_t page_size() noexcept { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

// Maps zeroed memory, so that the program's heap is not disturbed. Returns null on failure.
inline void* map_memory(std::size_t size) noexcept {
    void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? nullptr : memory;
}

inline void keep_pages_small(void* memory, std::size_t size) noexcept {
    ::madvise(memory, size, MADV_NOHUGEPAGE);
}

inline void unmap(const volatile void* memory, std::size_t size) noexcept {
    ::munmap(const_cast<void*>(memory), size);
}

// What the CPU says of itself. Each function returns zeros on the other architecture.
struct cpuid_registers {
    std::uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

inline cpuid_registers cpuid([[maybe_unused]] std::uint32_t leaf) noexcept {
    cpuid_registers r;
#ifdef __x86_64__
    asm volatile("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(0));
#endif
    return r;
}

// The CPU must have the instructions, and the kernel must save their registers.
inline bool runs_avx2_and_bmi2() noexcept {
    constexpr std::uint32_t osxsave = 1U << 27U;
    constexpr std::uint32_t bmi_avx2_bmi2 = 1U << 3U | 1U << 5U | 1U << 8U;
    constexpr std::uint32_t xmm_and_ymm = 6;
    if (cpuid(0).eax < 7 || (cpuid(1).ecx & osxsave) == 0) return false;
    std::uint32_t saved = 0;
#ifdef __x86_64__
    asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#endif
    return (saved & xmm_and_ymm) == xmm_and_ymm && (cpuid(7).ebx & bmi_avx2_bmi2) == bmi_avx2_bmi2;
}

#ifdef __aarch64__
inline bool has_sve() noexcept {
    constexpr unsigned long hwcap_sve = 1UL << 22U;
    return (::getauxval(AT_HWCAP) & hwcap_sve) != 0;
}
#endif

// Identifies the current core. The read traps, so it is made only if the kernel offers to emulate it.
inline std::uint64_t midr() noexcept {
    std::uint64_t value = 0;
#ifdef __aarch64__
    constexpr unsigned long hwcap_cpuid = 1UL << 11U;
    if ((::getauxval(AT_HWCAP) & hwcap_cpuid) != 0) asm volatile("mrs %0, midr_el1" : "=r"(value));
#endif
    return value;
}

// std::lock_guard, without the compile time of <mutex>. A mutex of zeros is unlocked.
class mutex_lock {
  public:
    explicit mutex_lock(pthread_mutex_t& mutex) noexcept : mutex_(mutex) { ::pthread_mutex_lock(&mutex_); }
    mutex_lock(const mutex_lock&) = delete;
    ~mutex_lock() { ::pthread_mutex_unlock(&mutex_); }

  private:
    pthread_mutex_t& mutex_;
};

// While one lives, pthread_cancel waits. It unwinds the thread, which would end the process in a noexcept
// function.
class no_cancellation {
  public:
    no_cancellation() noexcept { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
    no_cancellation(const no_cancellation&) = delete;
    ~no_cancellation() { ::pthread_setcancelstate(before_, &before_); }

  private:
    int before_ = PTHREAD_CANCEL_ENABLE;
};

// Returns "" if it is unset, or the program is set-user-id: its caller must not choose a file to write.
inline std::string_view trusted_variable(const char* name) noexcept {
    const char* const value = ::secure_getenv(name);
    return value != nullptr ? value : "";
}

// The name ends with a slash, or is empty if the directory is not known.
template <std::size_t Size>
void copy_working_directory(char (&name)[Size]) noexcept {
    const bool known = ::getcwd(name, Size - 1) != nullptr;
    std::size_t end = known ? std::string_view(name).size() : 0;
    if (known) name[end++] = '/';
    name[end] = '\0';
}

inline bool is_terminal(std::FILE* file) noexcept { return ::isatty(::fileno(file)) == 1; }

// Ends the process without its remaining exit handlers.
[[noreturn]] inline void exit_as_failed() noexcept {
    std::fflush(nullptr);
    ::_exit(1);
}

#else

inline bool is_terminal(std::FILE* /*file*/) noexcept { return false; }

#endif

enum class switch_state : std::uint8_t { off, on, mistaken };

inline constexpr const char* switch_rule = "must be 1, on, yes or true, or else 0, off, no or false";

// An environment variable that is on or off. Letter case and spaces make no difference, and unset is off.
inline switch_state read_switch(const char* variable) noexcept {
    char letters[8];
    std::size_t size = 0;
    for (const char* at = std::getenv(variable); at != nullptr && *at != '\0' && size < sizeof letters;
         ++at) {
        if (static_cast<unsigned char>(*at) <= ' ') continue;
        letters[size++] = *at >= 'A' && *at <= 'Z' ? static_cast<char>(*at - 'A' + 'a') : *at;
    }
    const std::string_view word(letters, size);
    if (word == "1" || word == "on" || word == "yes" || word == "true") return switch_state::on;
    const bool off = word.empty() || word == "0" || word == "off" || word == "no" || word == "false";
    return off ? switch_state::off : switch_state::mistaken;
}

// Runs work that allocates about `need` bytes at most. Returns false if there was no memory for it. A trial
// allocation comes first, because a failed allocation is fatal without exceptions, and in a program whose
// new-handler aborts.
template <class Work>
bool run_if_memory_allows(std::size_t need, Work work) noexcept {
    void* volatile const room = std::malloc(need);  // a compiler may assume that an unused malloc succeeds
    const bool enough = room != nullptr;
    std::free(room);
    if (!enough) return false;
#ifdef __cpp_exceptions
    try {
        work();
    } catch (const std::bad_alloc&) {
        return false;
    }
#else
    work();
#endif
    return true;
}

}  // namespace missmeter::detail::os
