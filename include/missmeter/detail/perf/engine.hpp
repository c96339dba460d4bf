#pragma once

#include <missmeter/detail/perf/negotiation.hpp>
#include <missmeter/detail/perf/open_group.hpp>

// The hardware engine: from the snapshots at a region's two ends to its counts.
namespace missmeter::detail::perf {

// The coverage of a region by each part, and by the core parts together.
class region_coverage {
  public:
    region_coverage(const open_group& group, const kernel_snapshot* start,
                    const kernel_snapshot* end) noexcept {
        for (std::size_t i = 0; i < group.parts.size(); ++i) lanes_[i] = coverage_between(start[i], end[i]);
        if (group.first_core_part != 0) software = lanes_[0];
        const coverage* const first = lanes_ + group.first_core_part;
        const target_kind covers = data_of(data_of(group.blank).from.covers).kind;
        if (group.core_parts() == 1) {
            cores = *first;
            if (cores.why == &reasons::multiplexed) cores.why = group.why_multiplexed;
        } else if (group.core_parts() > 1 && covers == target_kind::whole_machine) {
            cores = coverage_of_all(first, group.core_parts());
        } else if (group.core_parts() > 1) {
            // Where only one part ran, no other made up for what it lost. Several threads have no one part at
            // a time, so for them that is the only sign.
            std::size_t ran = 0;
            for (std::size_t i = group.first_core_part; i < group.parts.size(); ++i)
                ran += part_ran(i) ? 1U : 0U;
            const std::size_t noted = group.first_core_part;
            const bool was_read =
                start[noted].lost != kernel_snapshot::failed && end[noted].lost != kernel_snapshot::failed;
            const bool ends_counted = covers != target_kind::this_thread ||
                                      (was_read && start[noted].some_part_ran && end[noted].some_part_ran);
            cores = coverage_of_alternatives(first, group.core_parts(), ran > 1 && ends_counted);
        }
    }

    bool part_ran(std::size_t part) const noexcept { return lanes_[part].state != count_state::absent; }

    coverage software;
    coverage cores;

  private:
    coverage lanes_[max_parts];
};

// The counts of each part.
struct part_differences {
    part_differences(const open_group& group, const kernel_snapshot* start,
                     const kernel_snapshot* end) noexcept {
        for (std::size_t i = 0; i < group.parts.size(); ++i)
            usable[i] = end[i].lost != kernel_snapshot::failed &&
                        group.parts[i].subtract(start[i], end[i], counted[i]);
    }

    differences counted[max_parts];
    bool usable[max_parts];
};

inline void fill_count(count_data& result, std::size_t event, const open_group& group,
                       const region_coverage& covered, const part_differences& parts,
                       const kernel_snapshot* end) noexcept {
    const bool is_software = group.first_core_part != 0 && group.parts[0].members[event] != 0;
    const coverage& seen = is_software ? covered.software : covered.cores;
    result.set_caveat(caveat::unproven_zero, false);
    if (seen.state == count_state::absent) return result.set_absent(*seen.why);
    std::uint64_t sum = 0;
    bool proven = true;
    bool doubted = false;
    bool silent_part = false;
    bool narrowed = false;
    for (std::size_t i = 0; i < group.parts.size(); ++i) {
        const bool has_members = group.parts[i].members[event] != 0;
        if (has_members && !parts.usable[i]) return result.set_absent(reasons::ran_backwards);
        const std::uint64_t part = has_members ? parts.counted[i][event] : 0;
        sum += part;
        if (i < group.first_core_part) continue;
        share& of_core = result.shares[i - group.first_core_part];
        of_core.value = part;
        proven = (group.parts[i].is_proven(event, &end[i]) || !covered.part_ran(i)) && proven;
        silent_part = silent_part || (result.evidence != nullptr && covered.part_ran(i) &&
                                      group.parts[i].health_of(event).only_some_alive());
        doubted = doubted || group.parts[i].is_on_a_doubted_counter(event, &end[i]);
        narrowed = narrowed || (covered.part_ran(i) && (of_core.defined == nullptr ||
                                                        !has(of_core.defined->includes, traits::stores)));
    }
    // A core type that can count only loads narrows only the regions that ran on it.
    if (group.core_parts() > 1 && !narrowed) result.set_caveat(caveat::narrowed, false);
    result.split_known = !is_software;
    if (seen.state == count_state::complete && doubted && sum != 0) {
        result.set_partial(sum, reasons::doubted_counter);
    } else if (silent_part && sum != 0) {
        result.set_partial(sum, reasons::silent_part);
    } else if (seen.state == count_state::complete) {
        result.set_complete(sum);
        result.set_caveat(caveat::unproven_zero, sum == 0 && !proven);
    } else {
        result.set_partial(sum, *seen.why);
        result.covered = seen.covered;
        result.whole = seen.whole;
    }
}

// `result` must hold the group's blank reading.
inline void fill_reading(reading& result, const open_group& group, const kernel_snapshot* start,
                         const kernel_snapshot* end, nanoseconds elapsed) noexcept {
    const region_coverage covered(group, start, end);
    const part_differences parts(group, start, end);
    group.note_counts(end);
    for (std::size_t event = 0; event < result.size(); ++event) {
        count& each = data_of(result).counts[event];
        if (group.clock.serves(event)) {
            data_of(each).set_complete(elapsed);
        } else if (is_planned(each)) {
            fill_count(data_of(each), event, group, covered, parts, end);
        }
    }
}

// For a scope: why the call was not counted completely, or else null and a difference for each event.
[[gnu::noinline]] inline const reason* fill_differences(differences& counted, const open_group& group,
                                                        const kernel_snapshot* start,
                                                        const kernel_snapshot* end) noexcept {
    const region_coverage covered(group, start, end);
    for (const coverage* seen : {&covered.cores, &covered.software}) {
        // A scope's start does not record who had the counters.
        if (seen->why == &reasons::paused || seen->why == &reasons::multiplexed)
            return &reasons::counters_taken;
        if (seen->why != nullptr) return seen->why;
    }
    const part_differences parts(group, start, end);
    for (std::size_t event = 0; event < group.blank.size(); ++event) {
        counted[event] = 0;
        for (std::size_t i = 0; i < group.parts.size(); ++i) {
            if (!parts.usable[i]) return &reasons::ran_backwards;
            const std::uint64_t part = parts.counted[i][event];
            if (part != 0 && group.parts[i].is_on_a_doubted_counter(event, &end[i]))
                return &reasons::doubted_counter;
            counted[event] += part;
        }
    }
    return nullptr;
}

// idle_engine describes the members. The engine touches its counters only for their owner.
class alignas(64) engine {
  public:
    struct mark {
        kernel_snapshot parts[max_parts];
        nanoseconds time;
    };

    MISSMETER_DETAIL_COLD engine(const request& what, const group_options& how) noexcept {
        const os::owner caller = os::owner::calling_thread();
        if (!caller.exists() || !open_counters(group_, what, how, caller)) {
            data_of(group_.blank).unlisted = &reasons::out_of_memory;
            return;
        }
        owner_ = caller;
        // Only the slow path notes which parts of a sum have counted.
        awaits_proof_ = group_.weigh_sums();
        if (!awaits_proof_) choose_reader();
        rehearse();
        group_.note_unproven_events();  // by now, most live counters have counted
    }

    bool usable_here() const noexcept { return owner_.is_this_thread(); }
    const reading& blank() const noexcept { return group_.blank; }
    static constexpr const reason* shared_work() noexcept { return nullptr; }

    // Whether another group on the thread has taken the counters. The next region takes them back.
    bool is_paused() const noexcept {
        return group_.core_parts() != 0 && group_.parts[group_.first_core_part].counters->is_paused();
    }

    read_path path() const noexcept {
        if (group_.parts.empty()) return group_.clock.in_use() ? read_path::direct : read_path::none;
        if (group_.why_not_direct()) return read_path::read;
        return group_.first_core_part == 0 ? read_path::direct : read_path::mixed;
    }

    cause why_not_direct() const noexcept {
        if (path() == read_path::direct) return {};
        if (path() == read_path::mixed) return reasons::software_events;
        if (path() != read_path::none) return group_.why_not_direct();
        return blank().size() != 0 ? data_of(*blank().begin()).missing : *data_of(blank()).unlisted;
    }

    [[gnu::noinline]] void begin(mark& start) noexcept { begin(start, why_not_readable(), true); }

    [[gnu::noinline]] reading since(const mark& start) noexcept {
        mark end;
        const reason* const refused = finish(start, end);
        return between(start, end, refused);
    }

    [[gnu::noinline]] reading lap(mark& start) noexcept {
        mark end;
        const reason* const refused = finish(start, end);
        reading result = between(start, end, refused);
        // Other threads go on working between two snapshots, so the end must serve as the next start. The
        // caller's own counters begin afresh, which claims them again if they were paused. So do a hybrid
        // CPU's, to be read in nested order.
        const bool nested = group_.core_parts() > 1 && data_of(result).from.covers == all_threads;
        if (refused == nullptr && group_.watches_others() && !nested) {
            std::copy_n(end.parts, group_.parts.size(), start.parts);
            start.time = end.time;
        } else {
            begin(start);
        }
        return result;
    }

    MISSMETER_DETAIL_HOT reading since_call(const mark& start) noexcept { return since(start); }

    MISSMETER_DETAIL_HOT void enter(mark& start) noexcept {
        if (!try_to_enter(start)) [[unlikely]]
            enter_with_clock(start);
    }
    // The part of enter() that calls no function. On false, call enter().
    [[nodiscard]] MISSMETER_DETAIL_HOT bool try_to_enter(mark& start) noexcept {
        return direct_reader_.is_this_thread() && only().counters->try_directly(start.parts[0]);
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT const reason* leave(const mark& start, differences& counted) noexcept {
        return __builtin_expect(try_to_leave(start, counted), 1) ? nullptr : leave_with_clock(start, counted);
    }
    // The part of leave() that calls no function. On false, call leave().
    [[nodiscard]] MISSMETER_DETAIL_HOT bool try_to_leave(const mark& start, differences& counted) noexcept {
        return __builtin_expect(direct_reader_.is_this_thread(), 1) && subtract_directly(start, counted);
    }

  protected:
    open_group& group() noexcept { return group_; }

    // Takes the snapshots of `end`, or says why that may not be done.
    [[gnu::noinline]] const reason* finish(const mark& start, mark& end) noexcept {
        if (const reason* const refused = why_not_readable()) return refused;
        group_.end(start.parts, end.parts, true);
        end.time = group_.clock.now();
        return nullptr;
    }

    [[gnu::noinline]] reading between(const mark& start, const mark& end,
                                      const reason* refused) const noexcept {
        reading result = blank();
        if (refused != nullptr) {
            make_absent(result, *refused);
        } else {
            fill_reading(result, group_, start.parts, end.parts, end.time - start.time);
        }
        return result;
    }

  private:
    MISSMETER_DETAIL_COLD void choose_reader() noexcept {
        if (!group_.clock.in_use()) {
            if (has_short_path()) (group_.reads_directly() ? direct_reader_ : system_call_reader_) = owner_;
        } else if (group_.parts.empty() || (has_short_path() && group_.reads_directly())) {
            clock_reader_ = owner_;
        }
    }

    MISSMETER_DETAIL_COLD void prove_sums(const mark& end) noexcept {
        group_.note_counts(end.parts);
        if (!group_.weigh_sums() && std::exchange(awaits_proof_, false)) choose_reader();
    }

    // Scopes have a short path for the usual group: one part, on the calling thread, with no counter in
    // doubt.
    MISSMETER_DETAIL_COLD bool has_short_path() const noexcept {
        bool usual = group_.parts.size() == 1 && !group_.watches_others();
        for (std::size_t event = 0; usual && event < blank().size(); ++event)
            usual = !only().is_on_a_doubted_counter(event, nullptr);
        return usual;
    }
    MISSMETER_DETAIL_HOT const group_part& only() const noexcept { return group_.parts[0]; }

    MISSMETER_DETAIL_HOT bool subtract_directly(const mark& start, differences& counted) const noexcept {
        const auto read_end = [&](auto take) __attribute__((always_inline)) {
            return only().counters->try_directly_since(start.parts[0], take);
        };
        return only().map.subtract(start.parts[0], read_end, counted);
    }

    // Run each path once, so that the page faults of its code are not counted in the user's first region.
    MISSMETER_DETAIL_COLD void rehearse() noexcept {
        mark start;
        begin(start);
        // A reading is too large for a small stack.
        delete new (std::nothrow) reading(since(start));
        differences counted;
        enter_with_clock(start);
        static_cast<void>(leave_with_clock(start, counted));
        static_cast<void>(leave_slowly(start, counted));
    }

    // Touch the stack that a region's end will use, so that its page faults are not counted in the region.
    [[gnu::noinline]] static void touch_stack() noexcept {
        [[maybe_unused]] volatile char below[3 * sizeof(mark)];
        below[0] = 0;
    }

    const reason* why_not_owner() const noexcept {
        if (owner_.is_this_thread()) return nullptr;
        if (!owner_.exists()) return &reasons::out_of_memory;
        return owner_.is_this_process() ? &reasons::foreign_thread : &reasons::forked;
    }

    // A group that watches other threads may be read from any of them.
    const reason* why_not_readable() const noexcept {
        const reason* const why = why_not_owner();
        return why == &reasons::foreign_thread && group_.watches_others() ? nullptr : why;
    }

    void begin(mark& start, const reason* refused, bool timed) noexcept {
        touch_stack();
        // The system calls of a claim are no part of the region's time.
        if (refused == nullptr) group_.claim_counters();
        start.time = group_.clock.now();
        if (refused == nullptr) return group_.begin(start.parts, timed);
        for (kernel_snapshot& each : start.parts) each.fail(*refused);
    }

    MISSMETER_DETAIL_HOT bool take_by_system_call(kernel_snapshot& now) const noexcept {
        if (!system_call_reader_.is_this_thread() || only().counters->is_paused()) return false;
        only().counters->take_by_system_call(now);
        return true;
    }

    // Each path through a scope is a function of its own, so that none pays for the next one's registers.
    // They are tried from the cheapest on: with the clock, by read, slowly.
    [[gnu::noinline]] void enter_by_read(mark& start) noexcept {
        touch_stack();
        if (!take_by_system_call(start.parts[0])) enter_slowly(start);
    }
    [[gnu::noinline]] void enter_with_clock(mark& start) noexcept {
        if (!clock_reader_.is_this_thread()) return enter_by_read(start);
        start.time = group_.clock.now_for_owner();
        if (!group_.parts.empty() && !only().counters->try_directly(start.parts[0])) enter_slowly(start);
    }
    [[gnu::noinline]] void enter_slowly(mark& start) noexcept { begin(start, why_not_owner(), false); }

    [[gnu::noinline]] const reason* leave_by_read(const mark& start, differences& counted) noexcept {
        kernel_snapshot end;
        if (!take_by_system_call(end)) return leave_slowly(start, counted);
        const kernel_snapshot& first = start.parts[0];
        const bool ran_throughout = end.lost == first.lost && end.lost != kernel_snapshot::failed &&
                                    end.totals.enabled != first.totals.enabled;
        if (ran_throughout && only().subtract(first, end, counted)) return nullptr;
        return fill_differences(counted, group_, start.parts, &end);
    }
    [[gnu::noinline]] const reason* leave_with_clock(const mark& start, differences& counted) noexcept {
        if (!clock_reader_.is_this_thread()) return leave_by_read(start, counted);
        if (group_.parts.empty()) {
            std::fill_n(counted, blank().size(), 0);
        } else if (!subtract_directly(start, counted)) {
            return leave_slowly(start, counted);
        }
        group_.clock.store_time_since(start.time, counted);
        return nullptr;
    }

    [[gnu::noinline]] const reason* leave_slowly(const mark& start, differences& counted) noexcept {
        if (const reason* const refused = why_not_owner()) return refused;
        mark end;
        group_.end(start.parts, end.parts, false);
        const reason* const why = fill_differences(counted, group_, start.parts, end.parts);
        if (group_.clock.in_use()) group_.clock.store_time_since(start.time, counted);
        if (awaits_proof_ || group_.has_unproven_sum()) prove_sums(end);
        return why;
    }

    // A scope on the fast path reads this, and the start of the first part, which follows it.
    os::owner direct_reader_;
    open_group group_;
    os::owner system_call_reader_;  // at most one of the three readers exists
    os::owner clock_reader_;        // for wall_time, alone or with counters that are read directly
    os::owner owner_;
    bool awaits_proof_ = false;
};

}  // namespace missmeter::detail::perf
