#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/cpu_table.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/perf/kernel_group.hpp>
#include <missmeter/detail/perf/proof.hpp>
#include <missmeter/detail/perf/wall_clock.hpp>

#include <atomic>
#include <bit>

// The kernel groups behind one mm::group, and what the groups of a process know and share.
namespace missmeter::detail::perf {

// The sets that count one thread each on a core PMU. Holds the process's mutex while it lives.
//
// A thread has few counters, and the kernel would rotate sets that do not fit together, leaving every one of
// them partial. So groups share a set wherever they can, and otherwise the set in use pauses the others.
class kernel_group_list {
  public:
    // A set of the calling thread with all of these members, and as few others as possible.
    MISSMETER_DETAIL_COLD kernel_group* share(const counter_list& wanted, pmu_type pmu) noexcept {
        kernel_group* best = nullptr;
        for (kernel_group* set = first(); set != nullptr; set = set->next) {
            const counter_list& members = set->members();
            bool fits = set->shareable && set->pmu == pmu && set->owner().is_this_thread();
            for (const counter_spec& counter : wanted) fits = fits && members.contains(counter);
            if (fits && set->is_open() && (best == nullptr || members.size() < best->members().size()))
                best = set;
        }
        if (best != nullptr) ++best->users;
        return best;
    }

    // Puts one of the calling thread's sets on the PMU, pausing the least recently claimed ones if it must.
    MISSMETER_DETAIL_COLD void claim(kernel_group& set) noexcept {
        if (set.listed) unlink(set);
        set.next = first();
        process_.open_counters = &set;
        // Sets that were paused earlier may not fit beside this one: they now wait for their next region.
        for (kernel_group* other = &set; other != nullptr; other = other->next) {
            if (are_rivals(set, *other)) other->paused_by = nullptr;
        }
        while (oldest_rival(set) != nullptr && !may_run_beside_its_rivals(set)) pause_oldest_rival(set);
        if (set.is_paused()) set.resume();
        if (!set.listed) set.start();
        set.listed = true;
        // The kernel alone knows all constraints and the other users. It cannot be asked about a core type
        // that the thread is not on.
        while (oldest_rival(set) != nullptr && !set.mixed_cores && !runs_beside_its_rivals(set)) {
            pause_oldest_rival(set);
            // The kernel hands out freed counters only at its next rotation, or when an event is enabled.
            if (set.is_running()) continue;
            set.pause();
            set.resume();
        }
    }

    // From any thread of the process. The last user closes the set, and hands the PMU back.
    MISSMETER_DETAIL_COLD void release(kernel_group* set) noexcept {
        if (--set->users != 0) return;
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

    MISSMETER_DETAIL_COLD void unlink(const kernel_group& set) noexcept {
        if (first() == &set) process_.open_counters = set.next;
        for (kernel_group* other = first(); other != nullptr; other = other->next) {
            if (other->next == &set) other->next = set.next;
        }
    }

    static bool are_rivals(const kernel_group& a, const kernel_group& b) noexcept {
        return a.pmu == b.pmu && a.owner() == b.owner();
    }

    // The next set after `after` that runs on the same thread and PMU.
    static kernel_group* next_rival(const kernel_group& after) noexcept {
        kernel_group* rival = after.next;
        while (rival != nullptr && (!are_rivals(after, *rival) || rival->is_paused())) rival = rival->next;
        return rival;
    }
    MISSMETER_DETAIL_COLD static kernel_group* oldest_rival(const kernel_group& set) noexcept {
        kernel_group* oldest = nullptr;
        for (kernel_group* rival = next_rival(set); rival != nullptr; rival = next_rival(*rival))
            oldest = rival;
        return oldest;
    }
    MISSMETER_DETAIL_COLD static void pause_oldest_rival(const kernel_group& set) noexcept {
        kernel_group* const rival = oldest_rival(set);
        rival->pause();
        rival->paused_by = &set;
    }

    // What the kernel will not tell: whether the sets fit a core type, and whether one would push another
    // onto a counter that it cannot use.
    MISSMETER_DETAIL_COLD static bool may_run_beside_its_rivals(const kernel_group& set) noexcept {
        counter_assignment assigned(set.use.room);
        for (const kernel_group* each = &set; each != nullptr; each = next_rival(*each)) {
            if (each->demands_counters() || (set.mixed_cores && !assigned.add(each->use.needs))) return false;
        }
        return true;
    }

    // The snapshots are nested, or a rotation between them would show each set running in its turn.
    MISSMETER_DETAIL_COLD static bool runs_beside_its_rivals(const kernel_group& set) noexcept {
        const kernel_group* const rival = next_rival(set);
        kernel_snapshot before;
        kernel_snapshot after;
        set.read_totals(before);
        if (rival != nullptr && !runs_beside_its_rivals(*rival)) return false;
        set.read_totals(after);
        return coverage_between(before, after).state == count_state::complete;
    }

    os::process_lock lock_;
    os::process_state& process_ = *os::this_process();
};

// Gives up a set and those chained to it.
MISSMETER_DETAIL_COLD inline void release(kernel_group* set) noexcept {
    while (set != nullptr) {
        kernel_group* const next = set->next_place;
        if (set->listed && set->owner().is_this_process()) {
            kernel_group_list().release(set);
        } else if (--set->users == 0) {
            delete set;
        }
        set = next;
    }
}

// Says which members of a kernel group add up to each event, and so turns two snapshots into counts.
class member_map {
  public:
    // `of_event` holds the members of each event. An event that has none counts 0.
    MISSMETER_DETAIL_COLD member_map(const member_set* of_event, std::size_t events,
                                     std::size_t members) noexcept {
        std::size_t spare = events;
        for (std::size_t member = 0; member < members; ++member) {
            std::size_t event = 0;
            while (event < events && of_event[event] != 1U << member) ++event;
            slots_[member] = static_cast<slot>(event < events ? event : spare++);
        }
        std::size_t planned = 0;
        for (slot event = 0; event < static_cast<slot>(events); ++event) {
            unsigned rest = of_event[event];
            const auto next_term = [&] {
                const slot term = rest != 0 ? slots_[std::countr_zero(rest)] : zero;
                rest &= rest - 1;
                return term;
            };
            for (slot so_far = next_term(); so_far != event || rest != 0; so_far = event)
                additions_[planned++] = {event, so_far, next_term()};
        }
    }

    // read_end(take) must call take(member, value) for each member, and return whether the values are good.
    // False if they are not, or if a counter ran backwards.
    template <class ReadEnd>
    MISSMETER_DETAIL_HOT bool subtract(const kernel_snapshot& start, ReadEnd read_end,
                                       differences& counted) const noexcept {
        std::uint64_t any = start.lost;  // which has the top bit if the start failed
        const bool read =
            read_end([&](std::size_t member, std::uint64_t value) __attribute__((always_inline)) {
                any |= counted[slots_[member]] = value - start.totals.values[member];
            });
        if (!read || (any & top_bit) != 0) [[unlikely]]
            return false;
        counted[zero] = 0;
        for (const addition* each = additions_; each->sum != zero; ++each)
            counted[each->sum] = counted[each->first] + counted[each->second];
        return true;
    }

  private:
    // No real count reaches this.
    static constexpr std::uint64_t top_bit = std::uint64_t{1} << 63U;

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

enum class counter_health : std::uint8_t { untested, unknown, alive, dead };

// An x86 hypervisor may offer all of the CPU's counters although the host's watchdog has one. The guest's
// last counter then opens and runs like the others, and stays at 0.
class last_counter {
  public:
    // The first call in a process tries the counter out. It must come before the process's own groups run.
    static counter_health health(const machine& host, const os::owner& caller) noexcept {
        if (os::is_arm || host.mixed_cores) return counter_health::alive;
        if (known() == counter_health::untested) note(test(host, caller));
        return known();
    }

    static counter_health known() noexcept { return strongest_finding; }

    // Threads may race, so a finding replaces only a weaker one.
    static void note(counter_health found) noexcept { raise_to(strongest_finding, found); }

  private:
    // Counts instructions on every counter that is free. Other users have the lowest ones, so the largest
    // group that runs at once reaches the last.
    MISSMETER_DETAIL_COLD static counter_health test(const machine& host, const os::owner& caller) noexcept {
        constexpr counter_spec instructions{pmu_type::hardware, privilege::user, 1};
        const core_type& core = host.core_types[0];
        const std::size_t on_fixed = core.counters.fixed != 0 ? 1 : 0;
        for (std::size_t general = room_on(core, host.nmi_watchdog).most_general; general >= 2; --general) {
            kernel_group trial({}, caller);
            int error = 0;
            while (error == 0 && trial.members().size() < on_fixed + general)
                error = trial.add(instructions, false);
            if (error == EINVAL) continue;
            if (error != 0) break;

            trial.start();
            kernel_snapshot before;
            kernel_snapshot after;
            trial.read_totals(before);
            trial.read_totals(after);
            if (coverage_between(before, after).state != count_state::complete) continue;
            const auto counted = [&](std::size_t i) {
                return after.totals.values[i] != before.totals.values[i];
            };
            const std::size_t last = trial.members().size() - 1;
            if (counted(last)) return counter_health::alive;
            return counted(last - 1) ? counter_health::dead : counter_health::unknown;
        }
        return counter_health::unknown;
    }

    MISSMETER_DETAIL_SHARED static inline std::atomic<counter_health> strongest_finding =
        counter_health::untested;
};

inline constexpr std::size_t max_parts = 1 + max_core_types;

// A group has a part for its software events, and one for each core type.
struct group_part {
    kernel_group* counters;
    member_map map;
    member_set members[max_events] = {};   // for each event, the members whose sum it is
    bool needs_no_proof[max_events] = {};  // nothing on this machine can cause the event

    // For a set that follows other threads or CPUs. It changes nothing, so any thread may call it.
    void take_all_places(kernel_snapshot& sum) const noexcept {
        counters->read_totals(sum);
        for (const kernel_group* other = counters->next_place;
             other != nullptr && sum.lost != kernel_snapshot::failed; other = other->next_place) {
            kernel_snapshot part;
            other->read_totals(part);
            if (part.lost == kernel_snapshot::failed) return sum.fail(*part.failure);
            sum.lost += part.lost;
            sum.totals.enabled += part.totals.enabled;
            for (std::size_t i = 0; i < sum.totals.members; ++i)
                sum.totals.values[i] += part.totals.values[i];
        }
    }

    // False if a counter ran backwards.
    MISSMETER_DETAIL_HOT bool subtract(const kernel_snapshot& start, const kernel_snapshot& end,
                                       differences& counted) const noexcept {
        const auto read_end = [&](auto take) __attribute__((always_inline)) {
            for (std::size_t i = 0, size = counters->members().size(); i < size; ++i)
                take(i, end.totals.values[i]);
            return true;
        };
        return map.subtract(start, read_end, counted);
    }

    proof::health_range health_of(std::size_t event) const noexcept {
        return {counters->members(), members[event]};
    }
    bool has_silent_part(std::size_t event) const noexcept { return health_of(event).only_some_alive(); }
    // Whether every counter behind an event has been seen to count in this process.
    bool is_proven(std::size_t event, const kernel_snapshot* now) const noexcept {
        return needs_no_proof[event] ||
               (health_of(event).all_alive() && !is_on_a_doubted_counter(event, now));
    }

    // Whether a part of the event is on a counter that may be dead. Any count from it ends the doubt.
    bool is_on_a_doubted_counter(std::size_t event, const kernel_snapshot* now) const noexcept {
        const unsigned doubted = counters->on_doubted_counter;
        if (doubted == 0) return false;
        if (now != nullptr && now->lost != kernel_snapshot::failed &&
            now->totals.values[std::countr_zero(doubted)] != 0)
            last_counter::note(counter_health::alive);
        return (members[event] & doubted) != 0 && last_counter::known() != counter_health::alive;
    }
};

// All that a group has opened, and the snapshots of it. A region begins with the parts in order and ends with
// them in reverse, so that the system call for software events stays outside the hardware bracket.
class open_group {
  public:
    bounded_vector<group_part, max_parts> parts;
    std::size_t first_core_part = 0;                        // 1 if there is a software part
    const reason* why_multiplexed = &reasons::multiplexed;  // what else may take the counters on this machine
    cause why_never_direct;                                 // about the core parts
    wall_clock clock;
    machine host;
    reading blank;

    open_group() = default;
    open_group(const open_group&) = delete;
    open_group& operator=(const open_group&) = delete;
    ~open_group() {
        for (const group_part& each : parts) release(each.counters);
    }

    std::size_t core_parts() const noexcept { return parts.size() - first_core_part; }

    // For tallies, which know only the blank reading. Other threads may read that once the group is open.
    MISSMETER_DETAIL_COLD void note_unproven_events() noexcept {
        for (std::size_t event = 0; event < blank.size(); ++event) {
            bool proven = true;
            bool is_sum = false;
            std::uint64_t key = 1;
            for (std::size_t i = first_core_part; i < parts.size(); ++i) {
                const group_part& part = parts[i];
                proven = proven && part.is_proven(event, nullptr);
                is_sum = is_sum || std::popcount(part.members[event]) > 1;
                for_each_member(part.members[event], [&](std::size_t member) {
                    key = proof::key_of(part.counters->members()[member], key + i - first_core_part);
                });
            }
            count_data& planned = data_of(data_of(blank).counts[event]);
            planned.set_caveat(caveat::unproven_zero, !proven);
            if (proven || !is_sum) continue;
            proof::record* const known = proof::record_of(key, true);
            planned.evidence = known != nullptr ? &known->sum : &never_proven;
        }
        static_cast<void>(weigh_sums());
    }

    void note_counts(const kernel_snapshot* now) const noexcept {
        for (std::size_t i = first_core_part; i < parts.size(); ++i)
            proof::note_counts(parts[i].counters->members(), now[i]);
    }

    // Brings the evidence of the blank reading's sums up to date. Returns whether a sum still has a part that
    // is not known to be alive or dead.
    [[gnu::noinline]] bool weigh_sums() const noexcept {
        bool undecided = false;
        for (std::size_t event = 0; event < blank.size(); ++event) {
            sum_evidence* const evidence = data_of(blank.begin()[event]).evidence;
            for (std::size_t i = first_core_part; evidence != nullptr && i < parts.size(); ++i) {
                const proof::health_range health = parts[i].health_of(event);
                const auto bit = static_cast<std::uint8_t>(1U << (i - first_core_part));
                if (health.all_alive() && evidence != &never_proven) evidence->proven |= bit;
                // The fast path would not notice a first count. It serves only groups on one core type.
                if (health.only_some_alive() || core_parts() == 1) evidence->used |= bit;
                undecided = undecided || health.worst < event_health::dead;
            }
        }
        return undecided;
    }
    bool has_unproven_sum() const noexcept {
        return std::any_of(blank.begin(), blank.end(), [this](const count& each) {
            const sum_evidence* const evidence = data_of(each).evidence;
            return evidence != nullptr && (evidence->proven == 0 || core_parts() > 1);
        });
    }

    bool reads_directly() const noexcept { return !why_never_direct; }
    // Which counters the kernel gives the set depends on the thread's other groups.
    cause why_not_direct() const noexcept {
        const bool uncommon =
            reads_directly() && core_set().owner().is_this_process() && core_set().is_on_uncommon_counters();
        return uncommon ? reasons::uncommon_counter : why_never_direct;
    }
    bool watches_others() const noexcept { return data_of(blank).from.covers != this_thread; }

    // Call this before the CPUs are listed.
    void note_cpus(const target_data& covers) noexcept { cpus_at_opening_ = digest_of_online_cpus(covers); }

    // Takes the counters back from the thread's other groups.
    void claim_counters() noexcept {
        for (const group_part& each : parts) {
            if (each.counters->is_paused()) kernel_group_list().claim(*each.counters);
        }
    }

    // With `timed`, a region that turns out partial can say by how much.
    void begin(kernel_snapshot* start, bool timed) noexcept {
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
        if (reads_directly() && !core_set().has_clock()) take(first_core_part, early_, true, true);
    }
    void lend_time(kernel_snapshot* start) const noexcept {
        kernel_snapshot& core = start[first_core_part];
        if (!reads_directly() || core.timed != 0 || core.lost != early_.lost) return;
        core.timed = 1;
        core.totals.enabled = early_.totals.enabled;
    }

  private:
    kernel_group& core_set() const noexcept { return *parts[first_core_part].counters; }
    bool is_direct(std::size_t part) const noexcept { return part == first_core_part && reads_directly(); }

    bool follows_migrations() const noexcept { return core_parts() > 1 && !watches_others(); }

    // Whether some core part has lost no time between its last snapshot and this one.
    bool some_part_ran_until(const kernel_snapshot* now) noexcept {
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
        if (is_direct(part) && !by_system_call && counters.take_directly(now, timed)) return;
        if (watches_others()) {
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
    static std::uint64_t digest_of_online_cpus(const target_data& covers) noexcept {
        if (covers.kind == target_kind::this_thread || covers.kind == target_kind::all_threads) return 0;
        std::uint64_t digest = 1;
        const auto add = [&](int cpu) { digest = digest * 1'000'003 + static_cast<std::uint64_t>(cpu) + 1; };
        return for_each_online_cpu(covers, add) ? digest : 0;
    }

    static inline sum_evidence never_proven;  // for the sums that the table of proofs has no room for

    std::uint64_t cpus_at_opening_ = 0;
    mutable std::atomic<bool> cpus_changed_ = false;
    int timed_starts_ = 0;
    kernel_snapshot early_{};
    nanoseconds last_lost_[max_parts] = {};
};

}  // namespace missmeter::detail::perf
