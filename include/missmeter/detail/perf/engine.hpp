#pragma once

#include <missmeter/detail/perf/negotiation.hpp>
#include <missmeter/detail/perf/wall_clock.hpp>

// The hardware engine: the two ends of a region, and the short paths that a scope takes through them.
namespace missmeter::detail::perf {

// Turns the values of a part's members into a difference for each event, in as few steps as it can.
class member_map {
  public:
    // read_end(take) must call take(member, value) for each member, and return whether the values are good.
    // False if they are not, or if a counter ran backwards.
    template <class ReadEnd>
    MISSMETER_DETAIL_HOT bool subtract(const kernel_snapshot& start, ReadEnd read_end,
                                       differences& counted) const noexcept {
        std::uint64_t any = start.lost;  // which is below zero if the start failed
        const auto take = [&](std::size_t member, std::uint64_t value) __attribute__((always_inline)) {
            any |= counted[slots_[member]] = value - start.totals.values[member];
        };
        if (!read_end(take) || any >= below_zero) [[unlikely]]
            return false;
        counted[zero] = 0;
        for (const addition* each = additions_; each->sum != zero; ++each)
            counted[each->sum] = counted[each->first] + counted[each->second];
        return true;
    }

    MISSMETER_DETAIL_BEGIN_COLD

    // An event that has no members counts 0.
    void describe(const group_part& part, std::size_t events) noexcept {
        std::size_t spare = events;
        for (std::size_t member = 0; member < part.counters->members().size(); ++member) {
            std::size_t event = 0;
            while (event < events && part.members[event] != single_bit(member)) ++event;
            slots_[member] = static_cast<slot>(event < events ? event : spare++);
        }
        addition* next = additions_;
        for (slot event = 0; event < static_cast<slot>(events); ++event) {
            unsigned rest = part.members[event];
            const auto next_term = [&] {
                const slot term = rest != 0 ? slots_[std::countr_zero(rest)] : zero;
                rest &= rest - 1;
                return term;
            };
            for (slot so_far = next_term(); so_far != event || rest != 0; so_far = event)
                *next++ = {event, so_far, next_term()};
        }
    }

    MISSMETER_DETAIL_END_COLD

  private:
    // The first slots of the differences are the events'. Then come the members that are no event by
    // themselves, and the last slot holds 0.
    using slot = std::uint8_t;
    static constexpr slot zero = sizeof(differences) / sizeof(std::uint64_t) - 1;
    static_assert(max_events + max_group_counters <= zero);

    struct addition {
        slot sum = zero, first = zero, second = zero;
    };

    slot slots_[max_group_counters] = {};
    addition additions_[max_events * row_parts::capacity + 1];  // they end with one that has no sum
};

// idle_engine describes the members. The engine touches its counters only for their owner.
class alignas(64) engine {
  public:
    struct mark {
        kernel_snapshot parts[max_parts];
        nanoseconds time;
    };

    bool usable_here() const noexcept { return owner_.is_this_thread(); }
    MISSMETER_DETAIL_HOT const reading& blank() const noexcept { return group_.blank; }
    static constexpr const reason* shared_work() noexcept { return nullptr; }
    // Whether another group on the thread has taken the counters. The next region takes them back.
    bool is_paused() const noexcept { return group_.core_parts() != 0 && group_.core_set().is_paused(); }

    void begin(mark& start) noexcept { begin(start, why_not_readable(), true); }

    [[gnu::noinline]] reading since(const mark& start) noexcept {
        mark end;
        return between(start, end, finish(start, end));
    }
    MISSMETER_DETAIL_HOT reading since_call(const mark& start) noexcept { return since(start); }

    [[gnu::noinline]] reading lap(mark& start) noexcept {
        mark end;
        const reason* const refused = finish(start, end);
        reading result = between(start, end, refused);
        // Other threads go on working between two snapshots, so the end must serve as the next start. The
        // caller's own counters begin afresh, which claims them again if they were paused. So do a hybrid
        // CPU's, to be read in nested order.
        const bool nested = group_.core_parts() > 1 && group_.covers().kind == target_kind::all_threads;
        if (refused == nullptr && group_.watches_others() && !nested) {
            std::copy_n(end.parts, group_.parts.size(), start.parts);
            start.time = end.time;
        } else {
            begin(start);
        }
        return result;
    }

    // Each path through a scope is a function of its own, so that none pays for the next one's registers.
    // They are tried from the cheapest on: directly, by read, slowly.
    [[gnu::noinline]] void enter(mark& start) noexcept {
        if (!direct_reader_.is_this_thread()) return enter_by_read(start);
        if (clock_.in_use()) start.time = clock_.now_for_owner();
        if (only_ != nullptr && !only_->try_directly(start.parts[0])) enter_slowly(start);
    }
    [[nodiscard, gnu::noinline]] const reason* leave(const mark& start, differences& counted) noexcept {
        if (!direct_reader_.is_this_thread()) return leave_by_read(start, counted);
        if (only_ == nullptr) {
            std::memset(counted, 0, blank().size() * sizeof *counted);
        } else if (!subtract_directly(start, counted)) {
            return leave_slowly(start, counted);
        }
        clock_.store_time_since(start.time, counted);
        return nullptr;
    }

    // The parts of those that call no function, for a scope's own ends. On false, call the whole.
    [[nodiscard]] MISSMETER_DETAIL_HOT bool try_to_enter(mark& start) noexcept {
        return __builtin_expect(untimed_reader_.is_this_thread(), 1) && only_->try_directly(start.parts[0]);
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool try_to_leave(const mark& start, differences& counted) noexcept {
        return __builtin_expect(untimed_reader_.is_this_thread(), 1) && subtract_directly(start, counted);
    }

    MISSMETER_DETAIL_BEGIN_COLD

    engine(const request& what, const group_options& how) noexcept {
        const os::owner caller = os::owner::calling_thread();
        if (!caller.exists() || !open_counters(group_, what, how)) {
            data_of(group_.blank).unlisted = &reasons::out_of_memory;
            return;
        }
        owner_ = caller;
        clock_.serve(group_.blank);
        if (group_.parts.size() == 1) {
            only_ = group_.parts[0].counters;
            map_.describe(group_.parts[0], blank().size());
        }
        weigh_sums();
        rehearse();
        group_.note_unproven_events();  // by now, most live counters have counted
        weigh_sums();
    }

    read_path path() const noexcept {
        if (group_.parts.empty()) return clock_.in_use() ? read_path::direct : read_path::none;
        if (!group_.reads_directly() || is_on_uncommon_counters()) return read_path::read;
        return group_.first_core_part == 0 ? read_path::direct : read_path::mixed;
    }

    cause why_not_direct() const noexcept {
        if (path() == read_path::direct) return {};
        if (path() == read_path::mixed) return reasons::software_events;
        if (path() == read_path::read)
            return group_.reads_directly() ? reasons::uncommon_counter : group_.why_never_direct;
        return blank().size() != 0 ? counts_of(blank())[0].missing : *data_of(blank()).unlisted;
    }

  protected:
    // Without `refused`, finish() must have taken `end`.
    reading between(const mark& start, const mark& end, const reason* refused) const noexcept {
        reading result = blank();
        if (refused != nullptr) {
            make_absent(result, *refused);
            return result;
        }
        const region_counts counted(group_, start.parts, end.parts);
        for (std::size_t event = 0; count_data & each : counts_of(result)) {
            if (clock_.serves(event)) each.set_complete(end.time - start.time);
            if (each.planned) counted.fill(each, event);
            ++event;
        }
        return result;
    }

  private:
    // Which counters the kernel gives the set depends on the thread's other groups.
    bool is_on_uncommon_counters() const noexcept {
        return owner_.is_this_process() && group_.core_set().is_on_uncommon_counters();
    }

    // Scopes have a short path for the usual group: one part at most, on the calling thread, with no counter
    // in doubt. Only the slow path notes which parts of a sum have counted, so those must be decided first.
    void weigh_sums() noexcept {
        findings_weighed_ = proof::findings.load();
        const event_health worst_part = group_.weigh_sums();
        if (direct_reader_.exists() || system_call_reader_.exists()) return;
        if (group_.parts.empty() && clock_.in_use()) direct_reader_ = owner_;
        if (only_ == nullptr || group_.watches_others() || worst_part < event_health::dead) return;
        for (std::size_t event = 0; event < blank().size(); ++event) {
            if (group_.parts[0].is_doubted(event)) return;
        }
        if (group_.reads_directly()) direct_reader_ = owner_;
        if (!clock_.in_use()) (group_.reads_directly() ? untimed_reader_ : system_call_reader_) = owner_;
    }

    // Runs each path once, so that the page faults of its code are not counted in the user's first region.
    void rehearse() noexcept {
        mark start;
        begin(start);
        delete new (std::nothrow) reading(since(start));  // a reading is too large for a small stack
        differences counted;
        enter(start);
        static_cast<void>(leave(start, counted));
        static_cast<void>(leave_slowly(start, counted));
    }

    MISSMETER_DETAIL_END_COLD

    // The time comes first, so that it holds none of the bookkeeping.
    [[gnu::noinline]] const reason* conclude_call(const mark& start, const kernel_snapshot* end,
                                                  differences& counted) noexcept {
        std::memset(counted, 0, blank().size() * sizeof *counted);
        clock_.store_time_since(start.time, counted);
        group_.note_counts(end);
        if (findings_weighed_ != proof::findings.load()) weigh_sums();
        return region_counts(group_, start.parts, end).add_to(counted);
    }

    // Takes the counters back from the thread's other groups.
    void claim_counters() noexcept {
        for (const group_part& each : group_.parts) {
            if (each.counters->is_paused()) kernel_group_list().claim(*each.counters);
        }
    }

    // Touches the stack that a region's end will use, so that its page faults are not counted in the region.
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

    [[gnu::noinline]] void begin(mark& start, const reason* refused, bool timed) noexcept {
        touch_stack();
        // The system calls of a claim are no part of the region's time.
        if (refused == nullptr) claim_counters();
        start.time = clock_.now();
        if (refused == nullptr) return group_.begin(start.parts, timed);
        for (kernel_snapshot& each : start.parts) each.fail(*refused);
    }

    [[gnu::noinline]] void enter_by_read(mark& start) noexcept {
        if (!may_take_by_read()) return enter_slowly(start);
        touch_stack();
        only_->take_by_system_call(start.parts[0]);
    }
    [[gnu::noinline]] void enter_slowly(mark& start) noexcept { begin(start, why_not_owner(), false); }

    bool may_take_by_read() const noexcept {
        return system_call_reader_.is_this_thread() && !only_->is_paused();
    }

    MISSMETER_DETAIL_HOT bool subtract_directly(const mark& start, differences& counted) const noexcept {
        const auto read_end = [&](auto take) __attribute__((always_inline)) {
            return only_->try_directly_since(start.parts[0], take);
        };
        return map_.subtract(start.parts[0], read_end, counted);
    }

    [[gnu::noinline]] const reason* leave_by_read(const mark& start, differences& counted) noexcept {
        if (!may_take_by_read()) return leave_slowly(start, counted);
        const kernel_snapshot& first = start.parts[0];
        kernel_snapshot end;
        only_->take_by_system_call(end);
        const auto read_end = [&](auto take) __attribute__((always_inline)) {
            for (std::size_t i = 0; i < end.totals.members; ++i) take(i, end.totals.values[i]);
            return true;
        };
        const bool ran_throughout =
            end.lost == first.lost && !end.failed() && end.totals.enabled != first.totals.enabled;
        if (ran_throughout && map_.subtract(first, read_end, counted)) return nullptr;
        return conclude_call(start, &end, counted);
    }

    [[gnu::noinline]] const reason* leave_slowly(const mark& start, differences& counted) noexcept {
        if (const reason* const refused = why_not_owner()) return refused;
        mark end;
        group_.end(start.parts, end.parts, false);
        return conclude_call(start, end.parts, counted);
    }

    // Each reader exists only if its path is open. A scope on the fast path reads the first three members.
    os::owner untimed_reader_;      // a direct reader with no wall_time
    kernel_group* only_ = nullptr;  // the counters of a group that has one part
    member_map map_;
    os::owner direct_reader_;
    os::owner system_call_reader_;
    os::owner owner_;
    wall_clock clock_;
    std::uint64_t findings_weighed_ = 0;

  protected:
    // Takes the snapshots of `end`, or says why that may not be done.
    [[gnu::noinline]] const reason* finish(const mark& start, mark& end) noexcept {
        if (const reason* const refused = why_not_readable()) return refused;
        group_.end(start.parts, end.parts, true);
        end.time = clock_.now();
        group_.note_counts(end.parts);
        return nullptr;
    }

    open_group group_;
};

}  // namespace missmeter::detail::perf
