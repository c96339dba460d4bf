#pragma once

#include <missmeter/detail/perf/engine.hpp>

// What mm::measure adds to the hardware engine: cold caches, a floor, and tests of the counters.
namespace missmeter::detail::perf {
MISSMETER_DETAIL_BEGIN_COLD

// Evicts the program's data from the caches and TLBs in the only way open to user code: by touching other
// data.
class sweep {
  public:
    sweep() = default;
    sweep(const sweep&) = delete;
    sweep& operator=(const sweep&) = delete;
    ~sweep() {
        if (buffer_ != nullptr) os::unmap(buffer_, size_);
    }

    // False if there is no memory for the buffer.
    [[nodiscard]] bool run() noexcept {
        if (buffer_ == nullptr && !allocate()) return false;
        volatile unsigned char* const buffer = buffer_;
        const std::size_t size = size_;
        // Stores give every page a frame of its own. Loads come last, to leave no write-backs for the region.
        for (std::size_t at = 0; at < size; at += line) buffer[at] = 1;
        // Out of order, so that loads miss although there are prefetchers: a prime stride visits every line.
        for (std::size_t left = size / line, at = 0; left != 0; --left) {
            [[maybe_unused]] const unsigned char loaded = buffer[at];
            at += 4099 * line;
            if (at >= size) at -= size;
        }
        return true;
    }

    bool empties_the_llc() const noexcept { return !too_small_; }

    // For the reading of a region that followed the sweep, and may have found its data in the LLC.
    void mark_lower_bounds(reading& result) const noexcept {
        for (count_data& each : counts_of(result)) {
            if (too_small_ && each.complete() && may_depend_on_the_llc(each.counted))
                each.set_partial(each.value, reasons::llc_still_warm);
        }
    }

  private:
    static constexpr std::size_t line = 64;
    static constexpr std::size_t modest_size = mib(256).value;  // fits a small container's memory

    static bool may_depend_on_the_llc(const event& e) noexcept {
        if (is_time(data_of(e))) return true;
        if (data_of(e).kind != event_kind::portable) return detail::needs_pmu(e);
        using enum meaning;
        return means_one_of(e, {llc_misses, llc_load_misses, memory_reads, memory_writes, local_dram_reads,
                                remote_dram_reads, memory_stall_cycles, cycles});
    }

    // Twice the largest cache at least. The least size covers system caches that sysfs does not list.
    bool allocate() noexcept {
        std::size_t needed = 0;
        for (const char* index : {"2", "3", "4"}) {
            const os::one_line_file cache({"/sys/devices/system/cpu/cpu0/cache/index", index, "/size"});
            needed = std::max(needed, 2 * kib(static_cast<std::uint64_t>(cache.number_or(0))).value);
        }
        size_ = needed > modest_size ? needed : std::max(std::bit_ceil(needed), mib(64).value);
        if (size_ <= modest_size || size_ <= os::memory_to_spare()) buffer_ = map_small_pages(size_);
        too_small_ = buffer_ == nullptr && size_ > modest_size;
        if (too_small_) buffer_ = map_small_pages(size_ = modest_size);
        return buffer_ != nullptr;
    }

    volatile unsigned char* buffer_ = nullptr;
    std::size_t size_ = 0;
    bool too_small_ = false;
};

// Notices a region that calls prctl to disable or enable the thread's perf events. That stops the counters'
// clocks too, so their own times do not show it. But it acts on every event that the thread has opened.
class prctl_watch {
  public:
    explicit prctl_watch(bool needed) noexcept {
        constexpr counter_spec dummy{pmu_type::software, privilege::user, 9};
        watching_ = needed && left_on_.add(dummy) == 0 && left_off_.add(dummy) == 0;
        left_on_.start();
    }

    void mark_lower_bounds(reading& result) const noexcept {
        if (!watching_ || !left_on_.owner().is_this_thread()) return;
        kernel_snapshot off;
        left_off_.read_totals(off);
        if (off.failed() || (off.totals.enabled == 0 && left_on_.is_running())) return;
        for (count_data& each : counts_of(result)) {
            if (each.complete() && !means(each.counted, wall_time))
                each.set_partial(each.value, reasons::stopped);
        }
    }

  private:
    kernel_group left_on_{{}, os::owner::calling_thread()};
    kernel_group left_off_{{}, os::owner::calling_thread()};
    bool watching_;
};

class trial_engine : public engine {
  public:
    trial_engine(const request& what, const group_options& how) noexcept : engine(what, how) {}

    template <class Region>
    reading trial(const Region& region, start caches) {
        const bool cold = caches == start::cold;
        const bool ready = !cold || !feels_the_caches() || run_sweep();
        // The first bracket brings back the library's own code and data, so that the second is like the
        // region's.
        bracket(region, region_, false);
        floor_.start = floor_.end = region_.start;
        std::uint64_t faults_before = 0;
        std::uint64_t faults_after = 0;
        bool faults_known = os::thread_page_faults(faults_before);
        kernel_snapshot early;
        note_time(early);
        bracket(region, floor_, false);
        bracket(region, region_, true);
        faults_known = faults_known && os::thread_page_faults(faults_after);

        reading result = conclude(early, ready);
        data_of(result).run.faults_known = faults_known;
        data_of(result).run.page_faults = faults_known ? faults_after - faults_before : 0;
        if (cold) sweep_.mark_lower_bounds(result);
        prctl_.mark_lower_bounds(result);
        add_floor(result);
        return result;
    }

    void verify_counters(reading& result) noexcept {
        bool doubtful = false;
        bool testable = false;
        for (const count_data& each : counts_of(result))
            doubtful = doubtful || (!each.absent() && each.caveats.has(caveat::unproven_zero));
        if (doubtful) prove_zeros(result);
        // A warm start needs no sweep of its own, and is spared one once any group of this process has
        // passed.
        for (const count_data& each : counts_of(result))
            testable = testable || (!each.absent() && must_count(each));
        if (testable && can_be_tested() && !any_passed) static_cast<void>(run_sweep());
        for (std::size_t event = 0; event < result.size(); ++event) {
            count_data& each = counts_of(result)[event];
            if (has_bit(too_low_, event) && !each.absent()) each.set_absent(reasons::far_too_low);
        }
    }

  private:
    struct region_ends {
        mark start;
        mark end;
        const reason* refused;
    };

    template <class Region>
    void bracket(const Region& region, region_ends& ends, bool call) {
        begin(ends.start);
        call ? region() : region.rehearse();
        ends.refused = finish(ends.start, ends.end);
    }

    bool feels_the_caches() const noexcept {
        bool timed = false;
        for (const count_data& each : counts_of(blank()))
            timed = timed || (each.planned && is_time(data_of(each.counted)));
        return timed || group_.core_parts() != 0;
    }

    // Where the page has no clock, this reads the time a moment early, at no cost to the region.
    void note_time(kernel_snapshot& early) noexcept {
        early.lost = kernel_snapshot::unread;
        if (usable_here() && group_.reads_directly() && !group_.core_set().has_clock())
            group_.core_set().take_by_system_call(early);
    }

    reading conclude(const kernel_snapshot& early, bool ready) noexcept {
        if (region_.refused == nullptr) {
            kernel_snapshot& core = region_.start.parts[group_.first_core_part];
            if (!early.failed() && core.lost == early.lost && core.timed == 0) {
                core.timed = 1;
                core.totals.enabled = early.totals.enabled;
            }
            const region_counts counted(group_, region_.start.parts, region_.end.parts);
            for (std::size_t i = 0; i < group_.parts.size(); ++i)
                part_ran_[i] = part_ran_[i] || counted.part_ran(i);
        }
        return between(region_.start, region_.end, ready ? region_.refused : &reasons::out_of_memory);
    }

    [[gnu::noinline]] void add_floor(reading& result) const noexcept {
        const reading floor = between(floor_.start, floor_.end, floor_.refused);
        for (std::size_t event = 0; event < result.size(); ++event) {
            counts_of(result)[event].has_floor = counts_of(floor)[event].complete();
            counts_of(result)[event].floor = counts_of(floor)[event].value;
        }
    }

    // A zero stands if the sweep can make its counters count.
    void prove_zeros(reading& result) noexcept {
        begin(floor_.start);
        static_cast<void>(run_sweep());
        static_cast<void>(finish(floor_.start, floor_.end));  // which notes the counters that have counted
        for (std::size_t event = 0; event < result.size(); ++event) {
            count_data& zero = counts_of(result)[event];
            if (zero.absent() || !zero.caveats.has(caveat::unproven_zero)) continue;
            zero.set_caveat(caveat::unproven_zero, false);
            for (std::size_t i = group_.first_core_part; i < group_.parts.size(); ++i) {
                if (part_ran_[i] && !group_.is_proven(group_.parts[i], event))
                    zero.set_absent(reasons::never_counted);
            }
        }
    }

    bool can_be_tested() const noexcept {
        return !tested_ && group_.core_parts() != 0 && usable_here() && !group_.watches_others();
    }

    // Whether a sweep must raise the count by thousands.
    bool must_count(const count_data& planned) const noexcept {
        using enum meaning;
        const event& e = planned.counted;
        if (planned.mode == privilege::kernel) return false;
        if (means_one_of(e, {llc_misses, llc_load_misses})) return sweep_.empties_the_llc();
        if (means_one_of(e, {dtlb_misses, dtlb_load_misses})) return os::page_size() == kib(4).value;
        return means_one_of(e, {l1d_misses, l1d_load_misses, l2_misses, l2_load_misses, l1d_loads, l1d_stores,
                                instructions, branches, cycles});
    }

    // Some virtual PMUs count, but thousands of times too few. That passes any budget and is no zero, so the
    // first sweep, which does little else than miss, doubles as a known-answer test. False if it found no
    // memory.
    [[nodiscard]] bool run_sweep() noexcept {
        constexpr std::uint64_t least = 256;  // of two million accesses or more, half of them out of order
        if (!can_be_tested()) return sweep_.run();
        tested_ = true;
        kernel_snapshot before[max_parts];
        for (std::size_t i = group_.first_core_part; i < group_.parts.size(); ++i)
            group_.parts[i].counters->read_totals(before[i]);
        if (!sweep_.run()) return false;
        bool witnessed = false;
        for (std::size_t i = group_.first_core_part; i < group_.parts.size(); ++i) {
            const group_part& part = group_.parts[i];
            // Only a counter that ran through all of the sweep, which takes milliseconds, can be judged.
            kernel_snapshot after;
            const coverage ran = part.counters->ran_since(before[i], after);
            for (std::size_t e = 0; ran.complete() && ran.whole >= millisecond && e < blank().size(); ++e) {
                if (part.members[e] == 0 || !must_count(counts_of(blank())[e])) continue;
                witnessed = true;
                if (sum_between(before[i], after, part.members[e]) < least) too_low_ |= event_set{1} << e;
            }
        }
        if (witnessed && too_low_ == 0) any_passed = true;
        return true;
    }

    MISSMETER_DETAIL_SHARED static inline std::atomic<bool> any_passed = false;

    sweep sweep_;
    prctl_watch prctl_{!group_.parts.empty()};
    region_ends floor_;
    region_ends region_;
    bool part_ran_[max_parts] = {};  // in any trial
    bool tested_ = false;
    event_set too_low_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf
