#pragma once

#include <missmeter/detail/base/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>
#include <sys/ioctl.h>

#include <atomic>
#include <cerrno>

// The kernel's perf_event interface, and the instructions that read its counters from user mode.
namespace missmeter::detail::os {

// Names a counter to read_counter(), which faults unless a mapped perf page has just allowed it.
enum class counter_selector : std::uint64_t {};

#ifdef __x86_64__

inline constexpr bool is_arm = false;

// Bit 29 selects Intel's top-down metrics: packed fractions, which only the kernel turns into counts.
constexpr bool can_select(std::uint32_t counter) noexcept { return (counter & 1U << 29U) == 0; }
constexpr counter_selector select(std::uint32_t counter) noexcept { return counter_selector{counter}; }

// Returns a counter's bit in a mask. Bit 30 selects the fixed counters, whose bits start at 32.
constexpr unsigned bit_of_counter(std::uint32_t counter) noexcept {
    return (counter & 1U << 30U) != 0 ? 32 + counter % 32 : counter % 32;
}

// rdpmc does not wait for earlier instructions, nor later ones for it.
MISSMETER_DETAIL_HOT inline void fence() noexcept { asm volatile("lfence" : : : "memory"); }

MISSMETER_DETAIL_HOT inline std::uint64_t read_counter(counter_selector counter) noexcept {
    std::uint64_t value = 0;
    // Given the two halves, GCC often spends a move on joining them. The braces hold both assembler dialects.
    asm volatile("rdpmc; {shl $32, %%rdx; or %%rdx, %0|shl rdx, 32; or %0, rdx}"
                 : "=a"(value)
                 : "c"(counter)
                 : "rdx", "cc", "memory");
    return value;
}

// The clock of the perf pages, without waiting for earlier instructions. It ticks at 1 GHz to 5 GHz.
MISSMETER_DETAIL_HOT inline std::uint64_t read_clock_unfenced() noexcept { return __builtin_ia32_rdtsc(); }
constexpr std::uint64_t ticks_within_100_microseconds() noexcept { return 100'000; }

// Writes each line back, and removes it from every cache.
inline void flush_from_caches(const volatile unsigned char* memory, std::size_t size) noexcept {
    for (std::size_t at = 0; at < size; at += 64) asm volatile("clflush %0" : : "m"(memory[at]) : "memory");
    asm volatile("mfence" : : : "memory");
}

#else

inline constexpr bool is_arm = true;

// mrs names its register in the instruction, so read_counter() jumps into a table of them. With branch
// protection, each entry must begin with a landing pad.
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define MISSMETER_DETAIL_LANDING_PAD "hint 36\n"
inline constexpr std::uint64_t table_entry_size = 12;
#else
#define MISSMETER_DETAIL_LANDING_PAD ""
inline constexpr std::uint64_t table_entry_size = 8;
#endif

// 0 to 30 are the event counters, and 31 counts cycles.
constexpr bool can_select(std::uint32_t counter) noexcept { return counter < 32; }
constexpr counter_selector select(std::uint32_t counter) noexcept {
    return counter_selector{counter * table_entry_size};
}

constexpr unsigned bit_of_counter(std::uint32_t counter) noexcept { return counter % 32; }

MISSMETER_DETAIL_HOT inline void fence() noexcept { asm volatile("isb" : : : "memory"); }

MISSMETER_DETAIL_HOT inline std::uint64_t read_counter(counter_selector counter) noexcept {
    std::uint64_t value = 0;
    asm volatile(
        "adr %0, 1f\n"
        "add %0, %0, %1\n"
        "br %0\n"
        "1:\n"
        ".irp "
        "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30\n" MISSMETER_DETAIL_LANDING_PAD
        "mrs %0, pmevcntr\\n\\()_el0\n"
        "b 2f\n"
        ".endr\n" MISSMETER_DETAIL_LANDING_PAD
        "mrs %0, pmccntr_el0\n"
        "2:"
        : "=&r"(value)
        : "r"(counter)
        : "memory");
    return value;
}

MISSMETER_DETAIL_HOT inline std::uint64_t read_clock_unfenced() noexcept {
    std::uint64_t ticks = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
MISSMETER_DETAIL_HOT inline std::uint64_t ticks_within_100_microseconds() noexcept {
    std::uint64_t per_second = 0;
    asm("mrs %0, cntfrq_el0" : "=r"(per_second));
    return per_second / 16'384;
}

inline void flush_from_caches(const volatile unsigned char* memory, std::size_t size) noexcept {
    for (std::size_t at = 0; at < size; at += 64)
        asm volatile("dc civac, %0" : : "r"(memory + at) : "memory");
    asm volatile("dsb ish" : : : "memory");
}

#endif

// perf_event_attr as of Linux 4.8. Older kernels accept zeros in the fields that they lack. The kernel's
// layouts are spelled out here because <linux/perf_event.h> may be old or missing; a test checks that the two
// agree.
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
    std::uint64_t branch_types = 0;
    std::uint64_t user_registers = 0;
    std::uint32_t stack_bytes = 0;
    std::uint32_t unused[4] = {};
    std::uint16_t deepest_chain = 0;
    std::uint16_t reserved = 0;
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

namespace perf_capability {
inline constexpr std::uint64_t direct_reads = 1U << 2U;
inline constexpr std::uint64_t clock = 1U << 3U;
inline constexpr std::uint64_t short_clock = 1U << 5U;
}  // namespace perf_capability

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

    MISSMETER_DETAIL_HOT bool can(std::uint64_t capability) const volatile noexcept {
        return (capabilities & capability) != 0;
    }

    // Needs perf_capability::clock, and holds only if the lock does not move.
    std::uint64_t time_enabled_now() const volatile noexcept {
        fence();
        std::uint64_t ticks = read_clock_unfenced();
        if (can(perf_capability::short_clock)) ticks = time_cycles + ((ticks - time_cycles) & time_mask);
        __extension__ using wide = unsigned __int128;
        return time_enabled + time_offset + static_cast<std::uint64_t>(wide{ticks} * time_mult >> time_shift);
    }
};

// A descriptor, or the errno of the call that should have made one.
struct opened {
    int descriptor = -1;
    int error = 0;
    MISSMETER_DETAIL_HOT explicit operator bool() const noexcept { return descriptor >= 0; }
};

// Passes a copy, because the kernel writes to an attr that it rejects.
inline opened perf_event_open(const perf_attr& attr, int thread, int cpu, int leader) noexcept {
    constexpr unsigned long close_on_exec = 8;
    // Pad the struct, because an emulator or interposer may copy a newer, larger perf_event_attr.
    struct {
        perf_attr known;
        std::uint64_t zeros[16] = {};
    } padded{attr};
    const long result = ::syscall(SYS_perf_event_open, &padded, thread, cpu, leader, close_on_exec);
    return {static_cast<int>(result), result < 0 ? errno : 0};
}

// Unlike libc's function, this is not a point of cancellation.
inline void close(int descriptor) noexcept { ::syscall(SYS_close, long{descriptor}); }

// Owns the descriptor of one perf event. A daemon may close it and get the same number for a file of its own,
// so the number is used only while it still stands for the event's unique id.
class perf_descriptor {
  public:
    // Fails with EBADF once the number is not ours. Any thread may call it.
    MISSMETER_DETAIL_HOT long read(void* buffer, std::size_t size) const noexcept {
        const long got = read_once(buffer, size);
        return __builtin_expect(got >= 0, 1) ? got : read_again(buffer, size);
    }

    bool is_ours() const noexcept { return number_ >= 0 && stands_for_the_event(number_); }

    MISSMETER_DETAIL_BEGIN_COLD

    perf_descriptor() = default;
    perf_descriptor(const perf_descriptor&) = delete;
    perf_descriptor& operator=(const perf_descriptor&) = delete;
    ~perf_descriptor() {
        if (is_ours()) os::close(number_);
    }

    // Takes over the result of perf_event_open. Returns the errno, or 0.
    int adopt(const opened& event) noexcept {
        if (!event) return event.error;
        const int error = ask_id(event.descriptor, id_) ? 0 : errno;
        if (error != 0) os::close(event.descriptor);
        if (error == 0) number_ = event.descriptor;
        return error;
    }

    // read() briefly trusts the number. A program always gets the lowest free one, so reusing a high one
    // takes it hundreds of calls, and by then read() checks again.
    void move_to_a_high_number() noexcept {
        const long long limit = descriptor_limit();
        const int high = ::fcntl(number_, F_DUPFD_CLOEXEC, limit > 0 && limit < 1024 ? limit / 2 : 512);
        if (high >= 0) os::close(stands_for_the_event(high) ? std::exchange(number_, high) : high);
    }

    // -1 before adopt(). The number is not checked, so use it only right after that.
    int number() const noexcept { return number_; }

    // These act on the leader only. With PERF_IOC_FLAG_GROUP, a sibling may not count until a context switch.
    void enable() const noexcept {
        if (is_ours()) ::ioctl(number_, 0x2400, 0);
    }
    void disable() const noexcept {
        if (is_ours()) ::ioctl(number_, 0x2401, 0);
    }

  private:
    // ECHILD lasts while a thread's inherited copy of the group is being built or torn down.
    long read_again(void* buffer, std::size_t size) const noexcept {
        long got = -1;
        for (int retry = 0; retry < 10'000 && got < 0 && (errno == ECHILD || errno == EINTR); ++retry) {
            yield();
            got = read_once(buffer, size);
        }
        return got;
    }

    MISSMETER_DETAIL_END_COLD

    // Any other kind of file refuses PERF_EVENT_IOC_ID, and is not changed by it.
    [[nodiscard]] static bool ask_id(int number, std::uint64_t& id) noexcept {
        // The request is an int in musl and an unsigned long in glibc.
        const auto ask = [&]<class Request>(int (*control)(int, Request, ...)) {
            return control(number, static_cast<Request>(_IOR('$', 7, std::uint64_t*)), &id) == 0;
        };
        return ask(::ioctl);
    }
    // This is not cold, as a region counts it when read() checks.
    [[gnu::noinline]] bool stands_for_the_event(int number) const noexcept {
        std::uint64_t id = 0;
        return ask_id(number, id) && id == id_;
    }

    // Asking for the id costs a system call, so a descriptor that has answered within the last 100
    // microseconds is trusted.
    MISSMETER_DETAIL_HOT long read_once(void* buffer, std::size_t size) const noexcept {
        const std::uint64_t now = read_clock_unfenced();
        const std::uint64_t silence = now - answered_.load(std::memory_order_relaxed);
        if (silence >= ticks_within_100_microseconds() && !is_ours()) {
            errno = EBADF;
            return -1;
        }
        const long got = ::syscall(SYS_read, long{number_}, buffer, size);  // libc's can be cancelled
        answered_.store(got > 0 ? now : 0, std::memory_order_relaxed);
        return got;
    }

    int number_ = -1;
    mutable std::atomic<std::uint64_t> answered_ = 0;
    std::uint64_t id_ = 0;
};

// The pages of a group's events. They lie at a fixed stride, so that a reader needs no pointer to each.
struct perf_pages {
    static constexpr std::size_t stride = is_arm ? 65536 : 4096;  // the largest size of a page

    void* first = nullptr;
    std::size_t size = 0;

    MISSMETER_DETAIL_HOT void* address_of(std::size_t i) const noexcept {
        return static_cast<char*>(first) + i * stride;
    }
    MISSMETER_DETAIL_HOT const volatile perf_page& operator[](std::size_t i) const noexcept {
        return *static_cast<const perf_page*>(address_of(i));
    }
    // Only for after a counter or a fence, which makes the compiler load it afresh. A volatile load would
    // cost an instruction of its own.
    MISSMETER_DETAIL_HOT std::uint32_t lock_of(std::size_t i) const noexcept {
        return static_cast<const perf_page*>(address_of(i))->lock;
    }

    MISSMETER_DETAIL_BEGIN_COLD

    // Returns the errno, or 0. The descriptors must be newly adopted.
    //
    // This reserves the addresses, and frees each just before its page is mapped. With MAP_FIXED, a failure
    // would not say whether the address is still ours. If another thread takes one in between, it tries
    // again.
    [[nodiscard]] int map(const perf_descriptor* events, std::size_t count, int retries = 15) noexcept {
        first = map_memory(count * stride);
        if (first == nullptr) return errno;
        for (; size < count; ++size) {
            os::unmap(address_of(size), stride);
            void* const page =
                ::mmap(address_of(size), page_size(), PROT_READ, MAP_SHARED, events[size].number(), 0);
            if (page == address_of(size)) continue;
            const int error = page == MAP_FAILED ? errno : EAGAIN;
            if (page != MAP_FAILED) os::unmap(page, page_size());
            if (size + 1 < count) os::unmap(address_of(size + 1), (count - size - 1) * stride);
            unmap();
            return error == EAGAIN && retries != 0 ? map(events, count, retries - 1) : error;
        }
        return 0;
    }

    void unmap() noexcept {
        while (size != 0) os::unmap(address_of(--size), page_size());
    }

    MISSMETER_DETAIL_END_COLD
};

}  // namespace missmeter::detail::os

#endif
