#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/report.hpp>

#include <chrono>
#include <iosfwd>
#include <vector>

// Differences and rates for one interval after another, as perf stat -I gives. See docs/rates.md.
namespace missmeter {

class interval;

namespace detail {
struct interval_data {
    reading counts;
    std::chrono::nanoseconds start{};
    std::chrono::nanoseconds end{};
    std::vector<interval> cpus;
};

[[nodiscard]] inline double in_seconds(std::chrono::nanoseconds time) noexcept {
    return std::chrono::duration<double>(time).count();
}

[[nodiscard]] ratio per_second(const count& n, std::optional<std::chrono::nanoseconds> time) noexcept;
}  // namespace detail

// What happened between two laps of a monitor: differences, never running totals. A plain value.
class interval {
  public:
    count operator[](const event& wanted) const noexcept { return data_.counts[wanted]; }
    // By the time that really passed, not by the period that was asked for. Absent on the model.
    ratio per_second(const event& wanted) const noexcept {
        return detail::per_second(data_.counts[wanted], length());
    }
    [[nodiscard]] const reading& counts() const noexcept { return data_.counts; }

    // Wall-clock time since the monitor opened. Each interval starts where the one before it ended.
    [[nodiscard]] std::chrono::nanoseconds start() const noexcept { return data_.start; }
    [[nodiscard]] std::chrono::nanoseconds end() const noexcept { return data_.end; }
    [[nodiscard]] std::chrono::nanoseconds length() const noexcept { return data_.end - data_.start; }

    // With each_cpu: the parts that this interval is the sum of, in the order of their CPUs. Otherwise empty.
    [[nodiscard]] const std::vector<interval>& cpus() const noexcept { return data_.cpus; }
    // The kernel's number for the CPU, if the interval covers just one.
    [[nodiscard]] std::optional<int> cpu() const noexcept {
        const detail::target_data& covered = detail::data_of(detail::data_of(data_.counts).from.covers);
        return covered.kind == detail::target_kind::one_cpu ? std::optional(covered.cpu) : std::nullopt;
    }

  private:
    friend detail::access;

    detail::interval_data data_;
};

// Whose work a monitor counts: any target, or each_cpu.
class monitor_target {
  public:
    constexpr monitor_target(const target& covers = this_thread) noexcept : data_{covers, false} {}

  private:
    friend detail::access;
    struct {
        target whole;
        bool cpus_apart;
    } data_;
};

// The whole machine, and each of its CPUs apart. It needs what whole_machine needs.
inline constexpr monitor_target each_cpu = [] {
    monitor_target cpus = whole_machine;
    detail::data_of(cpus).cpus_apart = true;
    return cpus;
}();

struct monitor_options {
    bool kernel = false;      // count kernel mode as well as user mode
    monitor_target covers{};  // this_thread, all_threads, on_cpu(n), whole_machine or each_cpu
    cache_model model{};      // only missmeter::simulated uses it
};

inline namespace MISSMETER_DETAIL_BUILD {

// Counts from its construction on, and cuts that time into intervals. It starts no thread.
// An event that cannot be counted is absent in every interval, with its cause.
class monitor {
  public:
    monitor(std::initializer_list<event> events, const monitor_options& options = {})
        : monitor(event_list(events), options) {}
    explicit monitor(const event_list& events, const monitor_options& options = {});

    // Ends the interval now, and begins the next.
    [[nodiscard]] interval lap();
    // First sleeps until the monitor's age is a multiple of `period`, so that a loop does not drift.
    [[nodiscard]] interval next(std::chrono::nanoseconds period);

    // Whether every event is being counted, on every CPU.
    explicit operator bool() const { return why().empty(); }
    // The cause and fix for the first event that is not; empty if there is none.
    [[nodiscard]] std::string why() const;

  private:
    struct watch {
        group counters;
        snapshot start{};
        std::chrono::nanoseconds started{};
    };

    // The first argument keeps a model from seeing the members' initialisers.
    monitor(const detail::untraced& opening, const event_list& events, const monitor_options& options);

    [[nodiscard]] std::chrono::nanoseconds age() const { return std::chrono::steady_clock::now() - opened_; }
    void read(watch& from, interval& into) const;

    std::vector<watch> watches_;
    bool cpus_apart_ = false;
    std::chrono::steady_clock::time_point opened_;
};

}  // namespace MISSMETER_DETAIL_BUILD

// Whole lines: one for each event, and for each CPU. Those of successive intervals line up.
std::ostream& operator<<(std::ostream& out, const interval& shown);

// A line of headings, then a line for each event of each CPU, and of their sum, in each interval.
[[nodiscard]] std::string to_csv(const std::vector<interval>& series);

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_RATES)
#include <missmeter/detail/rates/monitor.hpp>
#endif
