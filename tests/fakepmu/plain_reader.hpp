#pragma once

#include <doctest/doctest.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

// A textbook reader of a counter group, with mistakes on request. It owes nothing to the library.
namespace plain {

enum class mistake { none, no_sign_extension, no_seqlock, no_index_check };

constexpr std::size_t members = 3;

struct sample {
    std::uint64_t size = 0, enabled = 0, running = 0, values[members] = {};
};

inline perf_event_attr attr_for(std::uint64_t config, std::uint32_t type = PERF_TYPE_RAW) {
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.type = type;
    attr.config = config;
    attr.exclude_kernel = 1;
    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    return attr;
}

inline int open_event(const perf_event_attr& attr, int leader = -1) {
    return static_cast<int>(syscall(SYS_perf_event_open, &attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC));
}

// The errno of an open, or 0.
inline int open_error(const perf_event_attr& attr, int leader = -1) {
    const int descriptor = open_event(attr, leader);
    return descriptor < 0 ? errno : close(descriptor);
}

// Counts configs 0, 1 and 2 of a type.
class reader {
  public:
    explicit reader(std::uint32_t type = PERF_TYPE_HARDWARE, mistake made = mistake::none) : made_{made} {
        for (std::size_t i = 0; i < members; ++i) {
            perf_event_attr attr = attr_for(i, type);
            attr.disabled = i == 0;
            descriptors_[i] = open_event(attr, i == 0 ? -1 : leader());
            REQUIRE(descriptors_[i] >= 0);
            pages_[i] = mmap(nullptr, 4096, PROT_READ, MAP_SHARED, descriptors_[i], 0);
        }
        enable();
    }
    ~reader() {
        for (std::size_t i = 0; i < members; ++i) {
            if (pages_[i] != MAP_FAILED) munmap(pages_[i], 4096);
            close(descriptors_[i]);
        }
    }
    reader(const reader&) = delete;
    reader& operator=(const reader&) = delete;

    [[nodiscard]] int leader() const { return descriptors_[0]; }
    void enable() const { ioctl(leader(), PERF_EVENT_IOC_ENABLE, 0); }

    // Its size is 0 if read() gave nothing.
    [[nodiscard]] sample by_read() const {
        sample result;
        return read(leader(), &result, sizeof result) == sizeof result ? result : sample{};
    }

    [[nodiscard]] sample take() const {
        sample result{.size = members};
        for (std::size_t i = 0; i < members; ++i) {
            if (pages_[i] == MAP_FAILED || !from_page(i, result)) return by_read();
        }
        return result;
    }

  private:
    bool from_page(std::size_t member, sample& into) const {
        const volatile auto& page = *static_cast<const perf_event_mmap_page*>(pages_[member]);
        std::uint32_t lock = 0;
        do {
            lock = page.lock;
            const std::uint32_t index = page.index;
            if ((!page.cap_user_rdpmc || index == 0) && made_ != mistake::no_index_check) return false;
            std::uint64_t age = 0;
            if (page.cap_user_time) {
                const __uint128_t ticks = __builtin_ia32_rdtsc();
                age =
                    page.time_offset + static_cast<std::uint64_t>(ticks * page.time_mult >> page.time_shift);
            }
            into.enabled = page.time_enabled + age;
            into.running = page.time_running + age;
            const auto offset = static_cast<std::uint64_t>(page.offset);
            const int spare_bits = made_ == mistake::no_sign_extension ? 0 : 64 - page.pmc_width;
            std::uint64_t low = 0, high = 0;
            asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
            const auto raw = static_cast<std::int64_t>((high << 32 | low) << spare_bits) >> spare_bits;
            into.values[member] = offset + static_cast<std::uint64_t>(raw);
        } while (page.lock != lock && made_ != mistake::no_seqlock);
        return true;
    }

    mistake made_;
    int descriptors_[members] = {};
    void* pages_[members] = {};
};

}  // namespace plain
