#pragma once

#include <missmeter/detail/os/counter_instruction.hpp>
#include <missmeter/detail/os/perf_event.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace missmeter::detail::os {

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
    [[nodiscard]] int adopt(const opened& event) noexcept {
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
    void move_to_a_high_number() noexcept {
        const long long limit = descriptor_limit();
        const int high = ::fcntl(number_, F_DUPFD_CLOEXEC, limit > 0 && limit < 1024 ? limit / 2 : 512);
        if (high < 0) return;
        const bool moved = stands_for_the_event(high);
        os::close(moved ? number_ : high);
        if (moved) number_ = high;
    }

    [[nodiscard]] bool is_ours() const noexcept { return number_ >= 0 && stands_for_the_event(number_); }
    // The number is not checked, so use it only right after adopt().
    [[nodiscard]] int number() const noexcept { return number_; }

    void enable() const noexcept {
        if (is_ours()) os::enable(number_);
    }
    void disable() const noexcept {
        if (is_ours()) os::disable(number_);
    }

    // Fails with EBADF once the number is not ours. Asking costs a system call, so a descriptor that has
    // answered within the last 100 microseconds is trusted. Any thread may call it.
    [[nodiscard]] MISSMETER_DETAIL_HOT long read(void* buffer, std::size_t size) const noexcept {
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
    [[nodiscard]] bool stands_for_the_event(int number) const noexcept {
        std::uint64_t id = 0;
        return ask_id(number, id) && id == id_;
    }

    int number_ = -1;
    mutable std::atomic<std::uint64_t> answered_ = 0;
    std::uint64_t id_ = 0;
};

}  // namespace missmeter::detail::os

#endif
