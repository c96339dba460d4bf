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
enum class counter_selector : std::uint32_t {};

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
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(counter) : "memory");
    return high << 32U | low;
}

inline std::uint64_t read_clock() noexcept {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return high << 32U | low;
}

// Reads the same clock without waiting, which is enough for a rough interval. It ticks at 1 GHz to 5 GHz.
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
inline constexpr std::uint32_t table_entry_size = 12;
#else
#define MISSMETER_DETAIL_LANDING_PAD ""
inline constexpr std::uint32_t table_entry_size = 8;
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
        "add %0, %0, %w1, uxtw\n"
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

inline std::uint64_t read_clock() noexcept {
    std::uint64_t ticks = 0;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
    return ticks;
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

// The first 72 bytes of perf_event_attr, which every kernel accepts. The kernel's layouts are spelled out
// here because <linux/perf_event.h> may be old or missing; a test checks that the two agree.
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

// These act on the leader only. With PERF_IOC_FLAG_GROUP, a sibling may not count until a context switch.
inline void enable(int leader) noexcept { ::ioctl(leader, 0x2400, 0); }
inline void disable(int leader) noexcept { ::ioctl(leader, 0x2401, 0); }

// Unlike libc's function, this is not a point of cancellation.
inline void close(int descriptor) noexcept { ::syscall(SYS_close, long{descriptor}); }

// Owns the descriptor of one perf event. A daemon may close it and get the same number for a file of its own,
// so the number is used only while it still stands for the event's unique id.
class perf_descriptor {
  public:
    perf_descriptor() = default;
    perf_descriptor(const perf_descriptor&) = delete;
    perf_descriptor& operator=(const perf_descriptor&) = delete;
    ~perf_descriptor() {
        if (is_ours()) os::close(number_);
    }

    // Takes over the result of perf_event_open. Returns the errno, or 0.
    int adopt(const opened& event) noexcept {
        if (!event) return event.error;
        if (!ask_id(event.descriptor, id_)) {
            const int error = errno;
            os::close(event.descriptor);
            return error;
        }
        number_ = event.descriptor;
        return 0;
    }

    // read() briefly trusts the number. A program always gets the lowest free one, so reusing a high one
    // takes it hundreds of calls, and by then read() checks again.
    MISSMETER_DETAIL_COLD void move_to_a_high_number() noexcept {
        const long long limit = descriptor_limit();
        const int high = ::fcntl(number_, F_DUPFD_CLOEXEC, limit > 0 && limit < 1024 ? limit / 2 : 512);
        if (high < 0) return;
        const bool moved = stands_for_the_event(high);
        os::close(moved ? number_ : high);
        if (moved) number_ = high;
    }

    [[gnu::noinline]] bool is_ours() const noexcept { return number_ >= 0 && stands_for_the_event(number_); }
    // The number is not checked, so use it only right after adopt().
    int number() const noexcept { return number_; }

    void enable() const noexcept {
        if (is_ours()) os::enable(number_);
    }
    void disable() const noexcept {
        if (is_ours()) os::disable(number_);
    }

    // Fails with EBADF once the number is not ours. Asking costs a system call, so a descriptor that has
    // answered within the last 100 microseconds is trusted. Any thread may call it.
    MISSMETER_DETAIL_HOT long read(void* buffer, std::size_t size) const noexcept {
        const std::uint64_t now = read_clock_unfenced();
        const bool trusted =
            now - answered_.load(std::memory_order_relaxed) < ticks_within_100_microseconds();
        if (!trusted && !is_ours()) {
            errno = EBADF;
            return -1;
        }
        // libc's read is a point of cancellation.
        const long got = ::syscall(SYS_read, long{number_}, buffer, size);
        answered_.store(got > 0 ? now : 0, std::memory_order_relaxed);
        return got;
    }

  private:
    // Any other kind of file refuses PERF_EVENT_IOC_ID, and is not changed by it.
    [[nodiscard]] static bool ask_id(int number, std::uint64_t& id) noexcept {
        // The request is an int in musl and an unsigned long in glibc.
        const auto ask = [&]<class Request>(int (*control)(int, Request, ...)) {
            return control(number, static_cast<Request>(_IOR('$', 7, std::uint64_t*)), &id) == 0;
        };
        return ask(::ioctl);
    }
    bool stands_for_the_event(int number) const noexcept {
        std::uint64_t id = 0;
        return ask_id(number, id) && id == id_;
    }

    int number_ = -1;
    mutable std::atomic<std::uint64_t> answered_ = 0;
    std::uint64_t id_ = 0;
};

// The pages of a group's events. They lie side by side, so that a reader needs no pointer to each.
class perf_pages {
  public:
    perf_pages() = default;
    perf_pages(perf_page* first, std::size_t count) noexcept : first_(first), size_(count) {}

    // Returns the errno, or 0. The descriptors must be newly adopted.
    [[nodiscard]] MISSMETER_DETAIL_COLD int map(const perf_descriptor* events, std::size_t count) noexcept {
        int error = EAGAIN;
        for (int attempt = 0; attempt < 16 && error == EAGAIN; ++attempt) error = try_to_map(events, count);
        return error;
    }
    MISSMETER_DETAIL_COLD void unmap() noexcept {
        while (size_ != 0) os::unmap(address_of(--size_), stride());
    }

    MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return size_; }
    MISSMETER_DETAIL_HOT const volatile perf_page& operator[](std::size_t i) const noexcept {
        return *static_cast<const perf_page*>(address_of(i));
    }

  private:
    MISSMETER_DETAIL_HOT void* address_of(std::size_t i) const noexcept {
        return static_cast<char*>(first_) + i * stride();
    }
    MISSMETER_DETAIL_HOT std::size_t stride() const noexcept { return is_arm ? page_size_ : 4096; }

    // Reserves the addresses, and frees each just before its page is mapped. With MAP_FIXED, a failure would
    // not say whether the address is still ours. EAGAIN means that another thread took one in between.
    [[nodiscard]] MISSMETER_DETAIL_COLD int try_to_map(const perf_descriptor* events,
                                                       std::size_t count) noexcept {
        page_size_ = page_size();
        first_ = map_memory(count * stride());
        if (first_ == nullptr) return errno;
        for (; size_ < count; ++size_) {
            void* const wanted = address_of(size_);
            os::unmap(wanted, stride());
            void* const page = ::mmap(wanted, stride(), PROT_READ, MAP_SHARED, events[size_].number(), 0);
            if (page == wanted) continue;
            const int error = page == MAP_FAILED ? errno : EAGAIN;
            if (page != MAP_FAILED) os::unmap(page, stride());
            if (size_ + 1 < count) os::unmap(address_of(size_ + 1), (count - size_ - 1) * stride());
            unmap();
            return error;
        }
        return 0;
    }

    void* first_ = nullptr;
    std::size_t size_ = 0;
    std::size_t page_size_ = 0;
};

}  // namespace missmeter::detail::os

#endif
