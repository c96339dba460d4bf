#pragma once

#include <missmeter/options.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/perf/engine.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/perf/open_group.hpp>

#include <atomic>

// What mm::measure adds to the hardware engine: cold caches, a floor, and tests of the counters.
namespace missmeter::detail::perf {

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
        // Stores give every page a frame of its own. Loads come last, to leave no write-backs for the region.
        for (std::size_t at = 0; at < size_; at += line) buffer_[at] = 1;
        // Out of order, so that loads miss although there are prefetchers: a prime stride visits every line.
        constexpr std::size_t stride = 4099 * line;
        for (std::size_t left = size_ / line, at = 0; left != 0; --left) {
            [[maybe_unused]] const unsigned char loaded = buffer_[at];
            at += stride;
            if (at >= size_) at -= size_;
        }
        return true;
    }

    bool empties_the_llc() const noexcept { return !too_small_; }

    // For the reading of a region that followed the sweep, and may have found its data in the LLC.
    void mark_lower_bounds(reading& result) const noexcept {
        for (count& each : data_of(result).counts) {
            if (too_small_ && each.complete() && may_depend_on_the_llc(data_of(data_of(each).counted)))
                data_of(each).set_partial(data_of(each).value, reasons::llc_still_warm);
        }
    }

  private:
    static constexpr std::size_t line = 64;
    static constexpr std::size_t modest_size = mib(256).value;  // fits a small container's memory

    static bool may_depend_on_the_llc(const event_data& e) noexcept {
        if (is_time(e)) return true;
        if (e.kind != event_kind::portable)
            return e.kind != event_kind::software && e.kind != event_kind::breakpoint;
        using enum meaning;
        return is_one_of(static_cast<meaning>(e.config),
                         {llc_misses, llc_load_misses, memory_reads, memory_writes, local_dram_reads,
                          remote_dram_reads, memory_stall_cycles, cycles});
    }

    static bytes largest_cache() noexcept {
        bytes largest{};
        for (const char* index : {"2", "3", "4"}) {
            const os::one_line_file file({"/sys/devices/system/cpu/cpu0/cache/index", index, "/size"});
            const bytes cache = kib(static_cast<std::uint64_t>(file.number_or(0)));
            if (cache.value > largest.value) largest = cache;
        }
        return largest;
    }

    // Twice the largest cache at least. The floor covers system caches that sysfs does not list.
    static std::size_t size_for_this_cpu() noexcept {
        const std::size_t needed = 2 * largest_cache().value;
        std::size_t size = mib(64).value;
        while (size < needed && size < modest_size) size *= 2;
        return size < needed ? needed : size;
    }

    bool allocate() noexcept {
        size_ = size_for_this_cpu();
        void* memory =
            size_ <= modest_size || size_ <= os::memory_to_spare() ? os::map_memory(size_) : nullptr;
        too_small_ = memory == nullptr && size_ > modest_size;
        if (too_small_) memory = os::map_memory(size_ = modest_size);
        if (memory == nullptr) return false;
        os::keep_pages_small(memory, size_);  // a few huge pages would leave the TLBs as they were
        buffer_ = static_cast<unsigned char*>(memory);
        return true;
    }

    volatile unsigned char* buffer_ = nullptr;
    std::size_t size_ = 0;
    bool too_small_ = false;
};

// Some virtual PMUs count, but thousands of times too few. That passes any budget and is no zero, so the
// first sweep, which does little else than miss, doubles as a known-answer test.
class plausibility {
  public:
    bool tested() const noexcept { return tested_; }
    // A warm start needs no sweep of its own, and is spared one once any group of this process has passed.
    static bool worth_a_sweep(const reading& result) noexcept {
        if (any_passed) return false;
        bool any = false;
        for (const count& each : result) any = any || (!each.absent() && must_count(each, true));
        return any;
    }

    // Runs a sweep that has never run. False if it found no memory.
    MISSMETER_DETAIL_COLD bool test(const open_group& group, sweep& fresh) noexcept {
        tested_ = true;
        kernel_snapshot before[max_parts];
        for (std::size_t i = group.first_core_part; i < group.parts.size(); ++i)
            group.parts[i].counters->read_totals(before[i]);
        if (!fresh.run()) return false;
        bool witnessed = false;
        for (std::size_t i = group.first_core_part; i < group.parts.size(); ++i) {
            kernel_snapshot after;
            group.parts[i].counters->read_totals(after);
            // Only a counter that ran through all of the sweep, which takes milliseconds, can be judged.
            const coverage ran = coverage_between(before[i], after);
            differences counted;
            if (ran.state != count_state::complete || ran.whole < millisecond ||
                !group.parts[i].subtract(before[i], after, counted))
                continue;
            for (std::size_t e = 0; e < group.blank.size(); ++e) {
                if (group.parts[i].members[e] == 0 ||
                    !must_count(group.blank.begin()[e], fresh.empties_the_llc()))
                    continue;
                witnessed = true;
                if (counted[e] < least) too_low_ |= std::uint64_t{1} << e;
            }
        }
        if (witnessed && too_low_ == 0) any_passed = true;
        return true;
    }

    void void_failures(reading& result) const noexcept {
        for (std::size_t e = 0; e < result.size(); ++e) {
            count& each = data_of(result).counts[e];
            if ((too_low_ >> e & 1U) != 0 && !each.absent()) data_of(each).set_absent(reasons::far_too_low);
        }
    }

  private:
    static constexpr std::uint64_t least = 256;  // of two million accesses or more, half of them out of order
    static_assert(max_events <= 64);

    static bool must_count(const count& blank, bool llc_is_emptied) noexcept {
        const event_data& e = data_of(data_of(blank).counted);
        if (e.kind != event_kind::portable || data_of(blank).mode == privilege::kernel) return false;
        using enum meaning;
        const auto what = static_cast<meaning>(e.config);
        if (is_one_of(what, {llc_misses, llc_load_misses})) return llc_is_emptied;
        if (is_one_of(what, {dtlb_misses, dtlb_load_misses})) return os::page_size() == kib(4).value;
        return is_one_of(what, {l1d_misses, l1d_load_misses, l2_misses, l2_load_misses, l1d_loads, l1d_stores,
                                instructions, branches, cycles});
    }

    MISSMETER_DETAIL_SHARED static inline std::atomic<bool> any_passed = false;
    std::uint64_t too_low_ = 0;  // a bit for each event
    bool tested_ = false;
};

// Notices a region that calls prctl to disable or enable the thread's perf events. That stops the counters'
// clocks too, so their own times do not show it. But it acts on every event that the thread has opened.
class prctl_watch {
  public:
    MISSMETER_DETAIL_COLD explicit prctl_watch(bool needed) noexcept {
        constexpr counter_spec dummy{pmu_type::software, privilege::user, 9};
        watching_ = needed && left_on_.add(dummy, false) == 0 && left_off_.add(dummy, false) == 0;
        left_on_.start();
    }

    MISSMETER_DETAIL_COLD void mark_lower_bounds(reading& result) const noexcept {
        if (!watching_ || !left_on_.owner().is_this_thread()) return;
        kernel_snapshot off;
        left_off_.read_totals(off);
        if (off.lost == kernel_snapshot::failed || (off.totals.enabled == 0 && left_on_.is_running())) return;
        for (count& each : data_of(result).counts) {
            if (each.complete() && !means(each.event(), wall_time))
                data_of(each).set_partial(data_of(each).value, reasons::stopped);
        }
    }

  private:
    kernel_group left_on_{{}, os::owner::calling_thread()};
    kernel_group left_off_{{}, os::owner::calling_thread()};
    bool watching_;
};

class trial_engine : public engine {
  public:
    using engine::engine;

    template <class Region>
    reading trial(const Region& region, start caches) {
        mark start;
        mark end;
        const preparation before = prepare(region, caches, start, end);
        begin(start);
        region();
        const reason* const refused = finish(start, end);
        return conclude(before, start, end, refused);
    }

    MISSMETER_DETAIL_COLD void verify_counters(reading& result) noexcept {
        bool doubtful = false;
        for (const count& each : result) doubtful = doubtful || each.caveats().has(caveat::unproven_zero);
        if (doubtful) prove_zeros(result);
        if (can_be_tested() && plausibility::worth_a_sweep(result)) static_cast<void>(run_sweep());
        plausibility_.void_failures(result);
    }

  private:
    // A zero stands if the sweep can make its counters count.
    void prove_zeros(reading& result) noexcept {
        mark now;
        begin(now);
        static_cast<void>(run_sweep());
        begin(now);
        group().note_counts(now.parts);
        for (std::size_t event = 0; event < result.size(); ++event) {
            count_data& zero = data_of(data_of(result).counts[event]);
            if (zero.state == count_state::absent || !zero.caveats.has(caveat::unproven_zero)) continue;
            zero.set_caveat(caveat::unproven_zero, false);
            for (std::size_t i = group().first_core_part; i < group().parts.size(); ++i) {
                if (part_ran_[i] && !group().parts[i].is_proven(event, &now.parts[i]))
                    zero.set_absent(reasons::never_counted);
            }
        }
    }

    struct preparation {
        bool cold = false;
        bool caches_ready = true;
        bool faults_known = false;
        std::uint64_t faults = 0;
        mark floor_start;
        mark floor_end;
        const reason* floor_refused = nullptr;
    };

    bool has_core_parts() noexcept { return group().core_parts() != 0; }

    bool feels_the_caches() noexcept {
        const auto is_timed = [](const count& each) {
            return is_planned(each) && is_time(data_of(data_of(each).counted));
        };
        return has_core_parts() || std::any_of(blank().begin(), blank().end(), is_timed);
    }
    bool can_be_tested() noexcept {
        return !plausibility_.tested() && has_core_parts() && usable_here() && !group().watches_others();
    }
    [[nodiscard]] bool run_sweep() noexcept {
        return can_be_tested() ? plausibility_.test(group(), sweep_) : sweep_.run();
    }

    template <class Region>
    [[gnu::noinline]] preparation prepare(const Region& region, start caches, mark& start,
                                          mark& end) noexcept {
        preparation before;
        before.cold = caches == start::cold;
        before.caches_ready = !before.cold || !feels_the_caches() || run_sweep();
        // The first bracket brings back the library's own code and data, so that the second is like the
        // region's.
        begin(start);
        region.rehearse();
        static_cast<void>(finish(start, end));
        before.floor_start = before.floor_end = start;
        before.faults_known = os::thread_page_faults(before.faults);
        if (has_core_parts() && usable_here()) group().note_time();
        begin(before.floor_start);
        region.rehearse();
        before.floor_refused = finish(before.floor_start, before.floor_end);
        return before;
    }

    [[gnu::noinline]] reading conclude(const preparation& before, mark& start, const mark& end,
                                       const reason* refused) noexcept {
        std::uint64_t faults = 0;
        const bool faults_known = before.faults_known && os::thread_page_faults(faults);
        if (refused == nullptr) {
            group().lend_time(start.parts);
            const region_coverage covered(group(), start.parts, end.parts);
            for (std::size_t i = 0; i < group().parts.size(); ++i)
                part_ran_[i] = part_ran_[i] || covered.part_ran(i);
        }
        reading result = between(start, end, before.caches_ready ? refused : &reasons::out_of_memory);
        data_of(result).run.faults_known = faults_known;
        data_of(result).run.page_faults = faults_known ? faults - before.faults : 0;
        if (before.cold) sweep_.mark_lower_bounds(result);
        prctl_.mark_lower_bounds(result);
        add_floor(result, before);
        return result;
    }

    [[gnu::noinline]] void add_floor(reading& result, const preparation& before) const noexcept {
        const reading floor = between(before.floor_start, before.floor_end, before.floor_refused);
        for (std::size_t i = 0; i < result.size(); ++i) {
            count_data& counted = data_of(data_of(result).counts[i]);
            counted.has_floor = floor.begin()[i].complete();
            counted.floor = data_of(floor.begin()[i]).value;
        }
    }

    sweep sweep_;
    prctl_watch prctl_{!group().parts.empty()};
    plausibility plausibility_;
    bool part_ran_[max_parts] = {};  // in any trial
};

}  // namespace missmeter::detail::perf
