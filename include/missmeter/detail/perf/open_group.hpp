#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/perf/proof.hpp>

// The kernel groups behind one mm::group, how a thread's groups share them, and what they count in a region.
namespace missmeter::detail::perf {
MISSMETER_DETAIL_BEGIN_COLD

// The sets that count one thread each on a core PMU. Holds the process's mutex while it lives.
//
// A thread has few counters, and the kernel would rotate sets that do not fit together, leaving every one of
// them partial. So groups share a set wherever they can, and otherwise the set in use pauses its *rivals*:
// the others that run on the same thread and PMU.
class kernel_group_list {
  public:
    // A set of the calling thread with all of these members, and as few others as possible.
    kernel_group* share(const counter_list& wanted, pmu_type pmu) noexcept {
        kernel_group* best = nullptr;
        for (kernel_group* set = first(); set != nullptr; set = set->next) {
            bool fits = set->shareable && set->pmu == pmu && set->owner().is_this_thread();
            for (const counter_spec& counter : wanted) fits = fits && set->members().contains(counter);
            const bool smaller = best == nullptr || set->members().size() < best->members().size();
            if (fits && smaller && set->leader().is_ours()) best = set;
        }
        if (best != nullptr) best->users.fetch_add(1);
        return best;
    }

    // Puts one of the calling thread's sets on the PMU, pausing the least recently claimed ones if it must.
    void claim(kernel_group& set) noexcept {
        unlink(set);
        set.next = first();
        process_.open_counters = &set;
        set.listed = true;
        // Sets that were paused earlier may not fit beside this one: they now wait for their next region.
        for (kernel_group* other = &set; other != nullptr; other = other->next) {
            if (share_a_pmu(set, *other)) other->paused_by = nullptr;
        }
        while (next_rival(set) != nullptr && !may_run_beside_its_rivals(set)) pause_oldest_rival(set);
        if (set.is_paused() || !set.started) set.resume();
        // The kernel alone knows all constraints and the other users. It cannot be asked about a core type
        // that the thread is not on.
        while (next_rival(set) != nullptr && !set.mixed_cores && !runs_beside_its_rivals(set)) {
            pause_oldest_rival(set);
            // The kernel hands out freed counters only at its next rotation, or when an event is enabled.
            if (set.is_running()) continue;
            set.pause();
            set.resume();
        }
    }

    // From any thread of the process. The last user closes the set, and hands the PMU back.
    void release(kernel_group* set) noexcept {
        if (set->users.fetch_sub(1) != 1) return;
        unlink(*set);
        const bool frees_counters = !set->is_paused() && set->owner().is_this_thread();
        if (frees_counters) set->pause();
        for (kernel_group* other = first(); other != nullptr; other = other->next) {
            if (other->paused_by != set) continue;
            other->paused_by = nullptr;
            if (frees_counters) other->resume();
        }
        delete set;
    }

  private:
    kernel_group* first() const noexcept { return static_cast<kernel_group*>(process_.open_counters); }

    void unlink(const kernel_group& set) noexcept {
        if (first() == &set) process_.open_counters = set.next;
        for (kernel_group* other = first(); other != nullptr; other = other->next) {
            if (other->next == &set) other->next = set.next;
        }
    }

    static bool share_a_pmu(const kernel_group& a, const kernel_group& b) noexcept {
        return a.pmu == b.pmu && a.owner() == b.owner();
    }
    static kernel_group* next_rival(const kernel_group& after) noexcept {
        kernel_group* rival = after.next;
        while (rival != nullptr && (!share_a_pmu(after, *rival) || rival->is_paused())) rival = rival->next;
        return rival;
    }
    static void pause_oldest_rival(kernel_group& set) noexcept {
        kernel_group* oldest = &set;
        while (kernel_group* const older = next_rival(*oldest)) oldest = older;
        oldest->pause();
        oldest->paused_by = &set;
    }

    // What the kernel will not tell: whether the sets fit a core type, and whether one would push another
    // onto a counter that it cannot use.
    static bool may_run_beside_its_rivals(const kernel_group& set) noexcept {
        counter_assignment assigned(set.room);
        for (const kernel_group* each = &set; each != nullptr; each = next_rival(*each)) {
            for (const counter_spec& member : each->members()) {
                if (each->demands_counters || (set.mixed_cores && !assigned.add(member))) return false;
            }
        }
        return true;
    }

    // The snapshots are nested, or a rotation between them would show each set running in its turn.
    static bool runs_beside_its_rivals(const kernel_group& set) noexcept {
        const kernel_group* const rival = next_rival(set);
        kernel_snapshot before;
        kernel_snapshot after;
        set.read_totals(before);
        return (rival == nullptr || runs_beside_its_rivals(*rival)) &&
               set.ran_since(before, after).complete();
    }

    os::process_lock lock_;
    os::process_state& process_ = *os::this_process();
};

// Gives up a set and those chained to it.
inline void release(kernel_group* set) noexcept {
    while (set != nullptr) {
        kernel_group* const done = std::exchange(set, set->next_place);
        if (done->listed && done->owner().is_this_process()) {
            kernel_group_list().release(done);
        } else if (done->users.fetch_sub(1) == 1) {
            delete done;
        }
    }
}

MISSMETER_DETAIL_END_COLD

inline constexpr std::size_t max_parts = 1 + max_core_types;

// A group has a part for its software events, and one for each core type.
struct group_part {
    kernel_group* counters;
    member_set members[max_events] = {};  // for each event, the members whose sum it is

    // The least that is known of these members.
    event_health health_of(unsigned chosen) const noexcept {
        return proof::worst_of(counters->members(), chosen & ~counters->counted.load());
    }
    // Whether some of the event's members have counted in this process, and others never.
    bool has_silent_part(std::size_t event) const noexcept {
        if (health_of(members[event]) == event_health::alive) return false;
        for (unsigned rest = members[event]; rest != 0; rest &= rest - 1) {
            if (health_of(1U << std::countr_zero(rest)) == event_health::alive) return true;
        }
        return false;
    }
    // Whether a part of the event is on a counter that may be dead.
    bool is_doubted(std::size_t event) const noexcept {
        return (members[event] & counters->on_doubted_counter) != 0 &&
               last_counter::known != counter_health::alive;
    }
};

// All that a group has opened, and the snapshots of it. A region begins with the parts in order and ends with
// them in reverse, so that the system call for software events stays outside the hardware bracket.
class open_group {
  public:
    bounded_vector<group_part, max_parts> parts;
    std::size_t first_core_part = 0;  // 1 if there is a software part
    cause why_never_direct;           // about the core parts
    event_set impossible = 0;         // nothing on this machine can cause these, so their zeros need no proof
    std::uint64_t cpus_at_opening = 0;
    reading blank;
    machine host;

    MISSMETER_DETAIL_HOT std::size_t core_parts() const noexcept { return parts.size() - first_core_part; }
    MISSMETER_DETAIL_HOT kernel_group& core_set() const noexcept { return *parts[first_core_part].counters; }
    MISSMETER_DETAIL_HOT const target_data& covers() const noexcept {
        return data_of(data_of(blank).from.covers);
    }
    MISSMETER_DETAIL_HOT bool watches_others() const noexcept {
        return covers().kind != target_kind::this_thread;
    }
    MISSMETER_DETAIL_HOT bool reads_directly() const noexcept { return !why_never_direct; }

    // With `timed`, a region that turns out partial can say by how much.
    void begin(kernel_snapshot* start, bool timed) noexcept {
        // The kernel writes a snapshot after it has read the counters, too late to take a page fault.
        for (std::size_t i = 0; i < parts.size(); ++i)
            start[i].lost = start[i].totals.values[parts[i].counters->members().size() - 1] = 0;
        // Where the page has no clock only a system call has the time, so pay for one while there is
        // contention.
        const bool by_system_call = timed && timed_starts_ != 0 && !core_set().has_clock();
        if (by_system_call) --timed_starts_;
        for (std::size_t i = 0; i < parts.size(); ++i) take(i, start[i], timed, by_system_call);
        if (follows_migrations()) start[first_core_part].some_part_ran = some_part_runs(start, start);
    }

    void end(const kernel_snapshot* start, kernel_snapshot* end, bool timed) noexcept {
        for (std::size_t i = parts.size(); i-- > 0;) {
            take(i, end[i], false, false);
            if (!timed || !is_direct(i) || end[i].lost == start[i].lost) continue;
            timed_starts_ = 64;
            if (end[i].timed == 0) take(i, end[i], true, !core_set().has_clock());
        }
        kernel_snapshot later[max_parts];
        if (follows_migrations()) end[first_core_part].some_part_ran = some_part_runs(end, later);
    }

    // Whether every counter behind an event has been seen to count in this process.
    bool is_proven(const group_part& part, std::size_t event) const noexcept {
        return has_bit(impossible, event) ||
               (part.health_of(part.members[event]) == event_health::alive && !part.is_doubted(event));
    }

    [[gnu::noinline]] void note_counts(const kernel_snapshot* now) const noexcept {
        for (std::size_t i = first_core_part; i < parts.size(); ++i)
            proof::note_counts(*parts[i].counters, now[i]);
    }

    MISSMETER_DETAIL_BEGIN_COLD

    open_group() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero the blank reading
    open_group(const open_group&) = delete;
    open_group& operator=(const open_group&) = delete;
    ~open_group() {
        for (const group_part& each : parts) release(each.counters);
    }

    // Brings the evidence of the blank reading's sums up to date. Returns the least that is known of a part.
    event_health weigh_sums() const noexcept {
        event_health worst = event_health::alive;
        for (std::size_t event = 0; event < blank.size(); ++event) {
            sum_evidence* const evidence = counts_of(blank)[event].evidence;
            for (std::size_t core = 0; evidence != nullptr && core < core_parts(); ++core) {
                const group_part& part = parts[first_core_part + core];
                const event_health health = part.health_of(part.members[event]);
                const auto bit = static_cast<std::uint8_t>(single_bit(core));
                if (health == event_health::alive && evidence != &never_proven)
                    evidence->proven.fetch_or(bit);
                // The fast path would not notice a first count. It serves only groups on one core type.
                if (core_parts() == 1 || part.has_silent_part(event)) evidence->used.fetch_or(bit);
                worst = std::min(worst, health);
            }
        }
        return worst;
    }

    // For tallies, which know only the blank reading. Other threads may read that once the group is open.
    void note_unproven_events() noexcept {
        for (std::size_t event = 0; event < blank.size(); ++event) {
            bool proven = true;
            bool is_sum = false;
            std::uint64_t key = 1;
            for (std::size_t core = 0; core < core_parts(); ++core) {
                const group_part& part = parts[first_core_part + core];
                proven = proven && is_proven(part, event);
                is_sum = is_sum || std::popcount(part.members[event]) > 1;
                for (std::size_t i = 0; i < max_group_counters; ++i) {
                    if (has_bit(part.members[event], i))
                        key = proof::key_of(part.counters->members()[i], key + core);
                }
            }
            count_data& planned = counts_of(blank)[event];
            planned.set_caveat(caveat::unproven_zero, !proven);
            if (proven || !is_sum) continue;
            proof::record* const known = proof::record_of(key, true);
            planned.evidence = known != nullptr ? &known->sum : &never_proven;
        }
    }

  private:
    // For a set that follows other threads or CPUs. Any thread may call it.
    void take_all_places(const kernel_group& first, kernel_snapshot& sum) noexcept {
        first.read_totals(sum);
        for (const kernel_group* set = first.next_place; set != nullptr && !sum.failed();
             set = set->next_place) {
            kernel_snapshot part;
            set->read_totals(part);
            if (part.failed()) {
                sum.fail(*part.failure);
                break;
            }
            sum.lost += part.lost;
            sum.totals.enabled += part.totals.enabled;
            for (std::size_t i = 0; i < sum.totals.members; ++i)
                sum.totals.values[i] += part.totals.values[i];
        }
        if (covers().kind == target_kind::all_threads) return;
        // A CPU that comes online has no counters, even if it had some before.
        const std::uint64_t cpus = digest_of_online_cpus(covers());
        if (cpus != 0 && cpus != cpus_at_opening) cpus_changed_ = true;
        if (cpus_changed_) sum.fail(reasons::cpus_changed);
    }

    MISSMETER_DETAIL_END_COLD

    bool is_direct(std::size_t part) const noexcept { return part == first_core_part && reads_directly(); }
    bool follows_migrations() const noexcept { return core_parts() > 1 && !watches_others(); }

    // Whether some core part lost no time between its last snapshot and `now`.
    bool some_part_ran_until(const kernel_snapshot* now) noexcept {
        bool ran = false;
        for (std::size_t i = first_core_part; i < parts.size(); ++i)
            ran |= std::exchange(last_lost_[i], now[i].lost) == now[i].lost;
        return ran;
    }
    // If none did, this reads them `again`.
    [[gnu::noinline]] bool some_part_runs(const kernel_snapshot* now, kernel_snapshot* again) noexcept {
        if (some_part_ran_until(now)) return true;
        for (std::size_t i = first_core_part; i < parts.size(); ++i) take(i, again[i], false, false);
        return some_part_ran_until(again);
    }

    [[gnu::noinline]] void take(std::size_t part, kernel_snapshot& now, bool timed,
                                bool by_system_call) noexcept {
        kernel_group& counters = *parts[part].counters;
        if (watches_others()) return take_all_places(counters, now);
        if (!is_direct(part) || by_system_call || !counters.take_directly(now, timed))
            counters.take_by_system_call(now);
    }

    static inline sum_evidence never_proven;  // for the sums that the table of proofs has no room for

    std::atomic<bool> cpus_changed_ = false;
    int timed_starts_ = 0;
    nanoseconds last_lost_[max_parts] = {};
};

// What a group counted between two snapshots of its parts.
class region_counts {
  public:
    [[gnu::noinline]] region_counts(const open_group& group, const kernel_snapshot* start,
                                    const kernel_snapshot* end) noexcept
        : group_(group), start_(start), end_(end) {
        for (std::size_t i = 0; i < group.parts.size(); ++i)
            parts_[i] = group.parts[i].counters->coverage_of(start[i], end[i]);
        if (group.first_core_part != 0) software_ = parts_[0];
        if (group.core_parts() != 0) cores_ = coverage_of_cores();
    }

    bool part_ran(std::size_t part) const noexcept { return !parts_[part].absent(); }

    // For a scope: why the call was not counted completely, or else null, having added each event's count.
    const reason* add_to(differences& counted) const noexcept {
        const reason* const why = cores_.why != nullptr ? cores_.why : software_.why;
        if (why == &reasons::paused || why == &reasons::multiplexed) return &reasons::counters_taken;
        if (why != nullptr) return why;
        for (std::size_t i = 0; i < group_.parts.size(); ++i) {
            for (std::size_t event = 0; event < group_.blank.size(); ++event) {
                const std::uint64_t value = value_of(i, event);
                if (value != 0 && group_.parts[i].is_doubted(event)) return &reasons::doubted_counter;
                counted[event] += value;
            }
        }
        return nullptr;
    }

    // `result` must hold the event's planned count.
    void fill(count_data& result, std::size_t event) const noexcept {
        const std::size_t first = group_.first_core_part;
        const bool is_software = first != 0 && group_.parts[0].members[event] != 0;
        const coverage& seen = is_software ? software_ : cores_;
        result.set_caveat(caveat::unproven_zero, false);
        if (seen.absent()) return result.set_absent(*seen.why);

        std::uint64_t sum = is_software ? value_of(0, event) : 0;
        for (std::size_t i = first; !is_software && i < group_.parts.size(); ++i)
            sum += result.shares[i - first].value = value_of(i, event);

        bool proven = true;
        bool narrowed = false;
        const reason* too_low = nullptr;
        for (std::size_t i = first; !is_software && i < group_.parts.size(); ++i) {
            const group_part& part = group_.parts[i];
            if (sum != 0 && seen.complete() && part.is_doubted(event)) too_low = &reasons::doubted_counter;
            if (!part_ran(i)) continue;
            if (sum == 0) {
                proven = proven && group_.is_proven(part, event);
            } else if (too_low == nullptr && result.evidence != nullptr && part.has_silent_part(event)) {
                too_low = &reasons::silent_part;
            }
            const definition* const defined = result.shares[i - first].defined;
            narrowed = narrowed || defined == nullptr || !has(defined->includes, traits::stores);
        }
        // A core type that can count only loads narrows only the regions that ran on it.
        if (group_.core_parts() > 1 && !narrowed) result.set_caveat(caveat::narrowed, false);
        result.split_known = !is_software;
        if (too_low != nullptr) return result.set_partial(sum, *too_low);
        if (seen.complete()) {
            result.set_complete(sum);
            return result.set_caveat(caveat::unproven_zero, !proven);
        }
        result.set_partial(sum, *seen.why);
        result.covered = seen.covered;
        result.whole = seen.whole;
    }

  private:
    std::uint64_t value_of(std::size_t part, std::size_t event) const noexcept {
        return sum_between(start_[part], end_[part], group_.parts[part].members[event]);
    }

    coverage coverage_of_cores() const noexcept {
        const std::size_t first = group_.first_core_part;
        if (group_.core_parts() == 1) {
            // Say what else may take the counters on this machine.
            coverage only = parts_[first];
            if (only.why != &reasons::multiplexed) return only;
            if (group_.host.mixed_cores) only.why = &reasons::other_core_type;
            if (has_smt_erratum(group_.host)) only.why = &reasons::multiplexed_by_erratum;
            return only;
        }
        if (group_.covers().kind == target_kind::whole_machine)
            return coverage_of_all(parts_ + first, group_.core_parts());
        // Where only one part ran, no other made up for what it lost. Several threads have no one part at a
        // time, so for them that is the only sign.
        std::size_t ran = 0;
        for (std::size_t i = first; i < group_.parts.size(); ++i) ran += part_ran(i) ? 1U : 0U;
        const auto was_counted = [](const kernel_snapshot& now) {
            return !now.failed() && now.some_part_ran;
        };
        const bool ends_counted =
            group_.watches_others() || (was_counted(start_[first]) && was_counted(end_[first]));
        return coverage_of_alternatives(parts_ + first, group_.core_parts(), ran > 1 && ends_counted);
    }

    const open_group& group_;
    const kernel_snapshot* start_;
    const kernel_snapshot* end_;
    coverage parts_[max_parts];
    coverage software_;
    coverage cores_;  // of the core parts together
};

}  // namespace missmeter::detail::perf
