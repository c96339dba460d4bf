#pragma once

#include <missmeter/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <ctime>

// What the kernel knows of the calling thread and its process.
namespace missmeter::detail::os {

[[nodiscard]] inline std::int32_t thread_id() noexcept {
    return static_cast<std::int32_t>(::syscall(SYS_gettid));
}

[[nodiscard]] inline std::uint64_t nanoseconds_on(clockid_t clock) noexcept {
    timespec now{};
    ::clock_gettime(clock, &now);
    return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000U + static_cast<std::uint64_t>(now.tv_nsec);
}
[[nodiscard]] inline std::uint64_t monotonic_nanoseconds() noexcept {
    return nanoseconds_on(CLOCK_MONOTONIC);
}
[[nodiscard]] inline std::uint64_t thread_cpu_nanoseconds() noexcept {
    return nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
}

// False if the kernel will not say.
[[nodiscard]] inline bool thread_page_faults(std::uint64_t& faults) noexcept {
    rusage usage{};
    if (::getrusage(RUSAGE_THREAD, &usage) != 0) return false;
    faults = static_cast<std::uint64_t>(usage.ru_minflt + usage.ru_majflt);
    return true;
}

[[nodiscard]] inline long long descriptor_limit() noexcept {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<long long>(limit.rlim_cur);
}

[[nodiscard]] inline std::size_t page_size() noexcept {
    return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

// Zeroed memory that leaves the program's heap as it was. Null on failure.
[[nodiscard]] inline void* map_memory(std::size_t size) noexcept {
    void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? nullptr : memory;
}

inline void unmap(const volatile void* memory, std::size_t size) noexcept {
    ::munmap(const_cast<void*>(memory), size);
}

}  // namespace missmeter::detail::os

#endif
