#pragma once

#include <missmeter/detail/os/files.hpp>
#include <missmeter/detail/perf/read/group_part.hpp>
#include <missmeter/detail/perf/read/wall_clock.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>

namespace missmeter::detail::perf {

// All that a group has opened, and the snapshots of it. A region begins with the parts in order and ends with
// them in reverse, so that the system call for software events stays outside the hardware bracket.
class open_group {
  public:
    bounded_vector<group_part, max_parts> parts;
    std::size_t first_core_part = 0;                        // 1 if there is a software part
    const reason* why_multiplexed = &reasons::multiplexed;  // what else may take the counters on this machine
    cause why_never_direct;                                 // about the core parts
    wall_clock clock;
    reading blank;

    open_group() = default;
    open_group(const open_group&) = delete;
    open_group& operator=(const open_group&) = delete;
    ~open_group() {
        for (const group_part& each : parts) release(each.counters);
    }

    [[nodiscard]] std::size_t core_parts() const noexcept { return parts.size() - first_core_part; }

    // For tallies, which know only the blank reading. Other threads may read that once the group is open.
    void note_unproven_events() noexcept {
        for (std::size_t event = 0; event < blank.size(); ++event) {
            bool proven = true;
            for (std::size_t i = first_core_part; i < parts.size(); ++i)
                proven = proven && parts[i].is_proven(event, nullptr);
            data_of(data_of(blank).counts[event]).set_caveat(caveat::unproven_zero, !proven);
        }
    }

    [[nodiscard]] bool reads_directly() const noexcept { return !why_never_direct; }
    // Which counters the kernel gives the set depends on the thread's other groups.
    [[nodiscard]] cause why_not_direct() const noexcept {
        const bool uncommon =
            reads_directly() && core_set().owner().is_this_process() && core_set().is_on_uncommon_counters();
        return uncommon ? reasons::uncommon_counter : why_never_direct;
    }
    [[nodiscard]] bool watches_others() const noexcept { return data_of(blank).from.covers != this_thread; }

    // Call this before the CPUs are listed.
    void note_cpus(const target_data& covers) noexcept { cpus_at_opening_ = digest_of_online_cpus(covers); }

    // With `timed`, a region that turns out partial can say by how much.
    void begin(kernel_snapshot* start, bool timed) noexcept {
        for (const group_part& each : parts) {
            if (each.counters->is_paused()) kernel_group_list().claim(*each.counters);
        }
        // The kernel writes a snapshot after it has read the counters, too late to take a page fault.
        for (std::size_t i = 0; i < parts.size(); ++i) {
            start[i].lost = start[i].totals.values[parts[i].counters->members().size() - 1] = 0;
        }
        // Where the page has no clock only a system call has the time, so pay for one while there is
        // contention.
        const bool by_system_call = timed && timed_starts_ != 0 && !core_set().has_clock();
        if (by_system_call) --timed_starts_;
        for (std::size_t i = 0; i < parts.size(); ++i) take(i, start[i], timed, by_system_call);
        if (!follows_migrations()) return;
        const bool ran = some_part_ran_until(start) || read_core_parts_again(start);
        start[first_core_part].some_part_ran = ran;
    }

    void end(const kernel_snapshot* start, kernel_snapshot* end, bool timed) noexcept {
        for (std::size_t i = parts.size(); i-- > 0;) {
            take(i, end[i], false, false);
            if (!timed || !is_direct(i) || end[i].lost == start[i].lost) continue;
            timed_starts_ = 64;
            if (end[i].timed == 0) take(i, end[i], true, !core_set().has_clock());
        }
        if (!follows_migrations()) return;
        kernel_snapshot later[max_parts];
        end[first_core_part].some_part_ran = some_part_ran_until(end) || read_core_parts_again(later);
    }

    // Makes the next start a timed one at no cost to its region, by reading the time a moment early.
    void note_time() noexcept {
        early_.lost = kernel_snapshot::failed;
        if (reads_directly() && !core_set().has_clock()) core_set().take_by_system_call(early_);
    }
    void lend_time(kernel_snapshot* start) const noexcept {
        kernel_snapshot& core = start[first_core_part];
        if (!reads_directly() || core.timed != 0 || core.lost != early_.lost) return;
        core.timed = 1;
        core.totals.enabled = early_.totals.enabled;
    }

  private:
    [[nodiscard]] kernel_group& core_set() const noexcept { return *parts[first_core_part].counters; }
    [[nodiscard]] bool is_direct(std::size_t part) const noexcept {
        return part == first_core_part && reads_directly();
    }

    [[nodiscard]] bool follows_migrations() const noexcept { return core_parts() > 1 && !watches_others(); }

    // Whether some core part has lost no time between its last snapshot and this one.
    [[nodiscard]] bool some_part_ran_until(const kernel_snapshot* now) noexcept {
        bool any = false;
        for (std::size_t i = first_core_part; i < parts.size(); ++i) {
            any = any || now[i].lost == last_lost_[i];
            last_lost_[i] = now[i].lost;
        }
        return any;
    }
    [[nodiscard]] bool read_core_parts_again(kernel_snapshot* now) noexcept {
        for (std::size_t i = first_core_part; i < parts.size(); ++i) take(i, now[i], false, false);
        return some_part_ran_until(now);
    }

    void take(std::size_t part, kernel_snapshot& now, bool timed, bool by_system_call) const noexcept {
        kernel_group& counters = *parts[part].counters;
        if (is_direct(part) && !by_system_call) {
            counters.take_directly(now, timed);
        } else if (watches_others()) {
            parts[part].take_all_places(now);
            // It is 0 also when the program has no descriptor to spare.
            const std::uint64_t cpus = digest_of_online_cpus(data_of(data_of(blank).from.covers));
            if (cpus != 0 && cpus != cpus_at_opening_) cpus_changed_ = true;
            if (cpus_changed_) now.fail(reasons::cpus_changed);
        } else {
            counters.take_by_system_call(now);
        }
    }

    // A CPU that comes online has no counters, even if it had some before.
    [[nodiscard]] static std::uint64_t digest_of_online_cpus(const target_data& covers) noexcept {
        std::uint64_t digest = 0;
        if (covers.kind == target_kind::this_thread || covers.kind == target_kind::all_threads) return digest;
        const os::small_file online("/sys/devices/system/cpu/online");
        digest = online ? 1 : 0;
        os::for_each_cpu_in(online.c_str(), [&](int cpu) {
            if (covers.kind == target_kind::whole_machine || cpu == covers.cpu)
                digest = digest * 1'000'003 + static_cast<std::uint64_t>(cpu) + 1;
        });
        return digest;
    }

    std::uint64_t cpus_at_opening_ = 0;
    mutable std::atomic<bool> cpus_changed_ = false;
    int timed_starts_ = 0;
    kernel_snapshot early_{};
    nanoseconds last_lost_[max_parts] = {};
};

}  // namespace missmeter::detail::perf

#endif
