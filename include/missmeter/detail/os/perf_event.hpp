#pragma once

#include <missmeter/detail/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sys/ioctl.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

// The kernel's perf_event interface. Its layout is spelled out here because <linux/perf_event.h> may be old
// or missing; a test checks that the two agree.
namespace missmeter::detail::os {

// The first 72 bytes of perf_event_attr, which every kernel accepts.
struct perf_attr {
    std::uint32_t type = 0;
    std::uint32_t size = sizeof(perf_attr);
    std::uint64_t config = 0;
    std::uint64_t sample_period = 0;
    std::uint64_t sample_type = 0;
    std::uint64_t read_format = 0;
    std::uint64_t flags = 0;
    std::uint32_t wakeup_events = 0;
    std::uint32_t breakpoint_type = 0;
    std::uint64_t config1 = 0;  // a breakpoint's address
    std::uint64_t config2 = 0;  // a breakpoint's length
};

namespace perf_flag {
inline constexpr std::uint64_t disabled = 1U << 0U;
inline constexpr std::uint64_t inherit = 1U << 1U;
inline constexpr std::uint64_t exclude_user = 1U << 4U;
inline constexpr std::uint64_t exclude_kernel = 1U << 5U;
inline constexpr std::uint64_t exclude_hypervisor = 1U << 6U;
inline constexpr std::uint64_t exclude_guest = 1U << 20U;
inline constexpr std::uint64_t inherit_threads_only = std::uint64_t{1} << 35U;
}  // namespace perf_flag

// A read returns the number of members, time enabled, time running, then each member's value.
inline constexpr std::uint64_t read_group_with_times = 1U | 2U | 8U;
inline constexpr std::uint32_t breakpoint_on_write = 2;

// The head of perf_event_mmap_page.
struct perf_page {
    std::uint32_t version;
    std::uint32_t compat_version;
    std::uint32_t lock;   // odd during a rewrite
    std::uint32_t index;  // the hardware counter plus 1; 0 when it cannot be read directly
    std::uint64_t offset;
    std::uint64_t time_enabled;
    std::uint64_t time_running;
    std::uint64_t capabilities;
    std::uint16_t counter_width;
    std::uint16_t time_shift;
    std::uint32_t time_mult;
    std::uint64_t time_offset;
    std::uint64_t time_zero;
    std::uint32_t size;
    std::uint32_t reserved;
    std::uint64_t time_cycles;
    std::uint64_t time_mask;
};

namespace perf_capability {
inline constexpr std::uint64_t direct_reads = 1U << 2U;
inline constexpr std::uint64_t clock = 1U << 3U;
inline constexpr std::uint64_t short_clock = 1U << 5U;
}  // namespace perf_capability

// A descriptor, or the errno of the call that should have made one.
struct opened {
    int descriptor = -1;
    int error = 0;
    explicit operator bool() const noexcept { return descriptor >= 0; }
};

// Passes a copy, because the kernel writes to an attr that it rejects.
[[nodiscard]] inline opened perf_event_open(const perf_attr& attr, int thread, int cpu, int leader) noexcept {
    constexpr unsigned long close_on_exec = 8;
    // Pad the struct, because an emulator or interposer may copy a newer, larger perf_event_attr.
    struct {
        perf_attr known;
        std::uint64_t zeros[16] = {};
    } padded{attr};
    const long result = ::syscall(SYS_perf_event_open, &padded, thread, cpu, leader, close_on_exec);
    return {static_cast<int>(result), result < 0 ? errno : 0};
}

// These act on the leader only. With PERF_IOC_FLAG_GROUP, a sibling may not count until a context switch.
inline void enable(int leader) noexcept { ::ioctl(leader, 0x2400, 0); }
inline void disable(int leader) noexcept { ::ioctl(leader, 0x2401, 0); }

// Unlike libc's function, this is not a point of cancellation.
inline void close(int descriptor) noexcept { ::syscall(SYS_close, long{descriptor}); }

// Returns null on failure, with errno set.
[[nodiscard]] inline const volatile perf_page* map_page(int descriptor) noexcept {
    void* const page = ::mmap(nullptr, page_size(), PROT_READ, MAP_SHARED, descriptor, 0);
    return page == MAP_FAILED ? nullptr : static_cast<const volatile perf_page*>(page);
}

}  // namespace missmeter::detail::os

#endif
