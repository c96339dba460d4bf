#pragma once

#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>

// A group's wall_time, and a way to read the monotonic clock in a dozen instructions.
namespace missmeter::detail::perf {

struct time_stamp {
    std::uint64_t ticks = 0;
    std::uint32_t cpu = 0;  // whose counter it is
};

// The machine's two clocks. Tests put others in their place.
struct machine_clocks {
    // The kernel keeps time by the time-stamp counter only if that ticks at one rate, and in idle states too.
    // Other architectures stay with the vDSO, which is cheaper there and knows their timers' errata.
    MISSMETER_DETAIL_COLD static bool counter_is_trusted() noexcept {
        const os::one_line_file chosen("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        // For a moment after booting, its name is tsc-early.
        return chosen.text().starts_with("tsc") && has_bit(os::cpuid(0x80000001).edx, 27);  // rdtscp
    }

    // rdtscp waits for earlier instructions, and Linux gives each CPU its own value for the third result.
    MISSMETER_DETAIL_HOT static time_stamp counter() noexcept {
        std::uint64_t low = 0;
        std::uint64_t high = 0;
        std::uint32_t cpu = 0;
#ifdef __x86_64__
        asm volatile("rdtscp" : "=a"(low), "=d"(high), "=c"(cpu) : : "memory");
#endif
        return {high << 32U | low, cpu};
    }

    static nanoseconds monotonic() noexcept { return os::monotonic_nanoseconds(); }
};

// The monotonic clock, for one thread. It reads the real clock together with the time-stamp counter, and for
// the next millisecond on the same CPU it adds the counter's ticks to that *anchor*. So the counters of two
// CPUs need not agree, and no error builds up. The rate is that between the last two anchors.
template <class Clocks>
class extrapolated_clock {
  public:
    void start() noexcept { trusted_ = Clocks::counter_is_trusted(); }

    MISSMETER_DETAIL_HOT nanoseconds now() noexcept {
        if (__builtin_expect(ticks_allowed_ != 0, 1)) {
            const time_stamp stamp = Clocks::counter();
            const std::uint64_t ticks = stamp.ticks - anchor_.ticks;  // huge if the counter went back
            if (__builtin_expect(ticks < ticks_allowed_ && stamp.cpu == anchor_.cpu, 1))
                return anchor_time_ + (ticks * rate_ >> rate_bits);
        }
        return read_real_clock();
    }

  private:
    static constexpr nanoseconds anchor_life = 1'000'000;
    static constexpr unsigned rate_bits = 32;  // of the fraction
    static constexpr double rate_unit = std::uint64_t{1} << rate_bits;

    [[gnu::noinline]] nanoseconds read_real_clock() noexcept {
        if (!trusted_) return Clocks::monotonic();
        const time_stamp before = Clocks::counter();
        const nanoseconds time = Clocks::monotonic();
        const time_stamp after = Clocks::counter();
        // A cache miss or an interrupt between the three reads would make a poor anchor.
        constexpr std::uint64_t most_ticks_apart = 512;
        const std::uint64_t apart = after.ticks - before.ticks;
        if (apart <= most_ticks_apart && after.cpu == before.cpu)
            set_anchor({before.ticks + apart / 2, before.cpu}, time);
        return time;
    }

    MISSMETER_DETAIL_BEGIN_COLD

    void set_anchor(const time_stamp& stamp, nanoseconds time) noexcept {
        const auto elapsed = static_cast<double>(time - anchor_time_);
        const auto ticks = static_cast<double>(stamp.ticks - anchor_.ticks);
        // A counter that has stopped, jumped or changed its rate is not used again. NTP's corrections, and
        // the error of two anchors, are well within this.
        const double error = ticks * static_cast<double>(rate_) / rate_unit - elapsed;
        if (rate_ != 0 && __builtin_fabs(error) > 2'000 + elapsed / 500) return distrust();

        if (anchor_time_ != 0 && time - anchor_time_ >= anchor_life / 2) {
            // No real counter is outside 100 MHz to 100 GHz.
            if (elapsed > 10 * ticks || ticks > 100 * elapsed) return distrust();
            // The first rate is only used to check the second.
            if (rate_ != 0) ticks_allowed_ = static_cast<std::uint64_t>(anchor_life * ticks / elapsed);
            rate_ = static_cast<std::uint64_t>(rate_unit * elapsed / ticks);
        } else if (anchor_time_ != 0 && ticks_allowed_ == 0) {
            return;  // the old anchor must stay until it is old enough to give a rate
        }
        anchor_ = stamp;
        anchor_time_ = time;
    }

    void distrust() noexcept {
        trusted_ = false;
        ticks_allowed_ = 0;
    }

    MISSMETER_DETAIL_END_COLD

    std::uint64_t ticks_allowed_ = 0;  // since the anchor; 0 while the counter is not used
    time_stamp anchor_;
    nanoseconds anchor_time_ = 0;
    std::uint64_t rate_ = 0;  // nanoseconds a tick; 0 until it is known
    bool trusted_ = false;
};

// A group's wall_time. It needs no descriptor or permission, and no system call where the vDSO has the clock.
// The engine reads it outside the counters' bracket, so that asking for time changes no other count.
class wall_clock {
  public:
    bool in_use() const noexcept { return events_ != 0; }
    bool serves(std::size_t event) const noexcept { return has_bit(events_, event); }

    // From any thread.
    nanoseconds now() const noexcept { return in_use() ? os::monotonic_nanoseconds() : 0; }

    // These two are for the scopes of the group's own thread.
    MISSMETER_DETAIL_HOT nanoseconds now_for_owner() noexcept { return owners_clock_.now(); }
    MISSMETER_DETAIL_HOT void store_time_since(const nanoseconds& start, differences& counted) noexcept {
        if (!in_use()) return;
        // A new anchor can set the clock back by its error.
        const nanoseconds end = now_for_owner();
        const nanoseconds elapsed = end > start ? end - start : 0;
        event_set rest = events_;
        do {
            counted[__builtin_ctz(rest)] = elapsed;
        } while ((rest &= rest - 1) != 0);
    }

    MISSMETER_DETAIL_BEGIN_COLD

    // Plans each wall_time of a blank reading, whatever became of the counters.
    void serve(reading& blank) noexcept {
        for (std::size_t event = 0; event < blank.size(); ++event) {
            count_data& time = counts_of(blank)[event];
            if (!means(time.counted, wall_time)) continue;
            const bool in_one_mode = time.counted == wall_time.user() || time.counted == wall_time.kernel();
            time.set_absent(in_one_mode ? reasons::clock_has_no_modes : reasons::never_measured);
            if (in_one_mode) continue;
            time.planned = true;
            time.mode = privilege::user_and_kernel;
            events_ |= event_set{1} << event;
        }
        if (in_use()) owners_clock_.start();
    }

    MISSMETER_DETAIL_END_COLD

  private:
    event_set events_ = 0;
    extrapolated_clock<machine_clocks> owners_clock_;
};

}  // namespace missmeter::detail::perf
