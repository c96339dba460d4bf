#pragma once

#include <missmeter/detail/events/planner.hpp>
#include <missmeter/detail/perf/open_group.hpp>
#include <missmeter/detail/perf/survey.hpp>

// From a request to a group's running counters, and to the blank reading that says what they count.
namespace missmeter::detail::perf {
MISSMETER_DETAIL_BEGIN_COLD

// Whether a request may use the counters of the thread's other groups, and they its.
enum class counter_sharing : bool { never, allowed };

// Gets from a request to counters that really run: plans, opens, and plans again with whatever the kernel
// refused. That is how one member that cannot open leaves the others counting. It is too large for a small
// stack.
class negotiation {
  public:
    plan agreed;
    kernel_group* sets[software_part + 1] = {};  // each has at least the members of its planned group

    // Makes the first plan.
    negotiation(const request& what, const machine& host, const target_data& covers,
                counter_sharing sharing = counter_sharing::allowed) noexcept
        : request_(what), host_(host), covers_(covers), sharing_(sharing) {
        const place_list places(covers);
        limits_.no_counters = places.failure();
        for (std::size_t index = 0; index <= software_part && !places.failure(); ++index) {
            const place* first = places.begin();
            while (first != places.end() && !serves(index, *first)) ++first;
            first_places_[index] = first != places.end() ? *first : *places.begin();
        }
        make_plan(agreed, request_, host_, limits_, drafts_);
    }
    negotiation(const negotiation&) = delete;
    negotiation& operator=(const negotiation&) = delete;
    ~negotiation() {
        for (kernel_group* set : sets) release(set);
    }

    // Each step returns false once it has learnt of a limit. At worst, the last plan has nothing to open.
    void settle() noexcept {
        while (!(avoids_dead_events() && open_plan() && finds_a_pmu() && avoids_a_dead_counter() &&
                 confirm_plan() && passes_the_probe() && open_other_places()))
            make_plan(agreed, request_, host_, limits_, drafts_);
    }

    // Moves the sets to a group that has none.
    void hand_over(open_group& group, const target& covers) noexcept {
        group.blank = agreed.blank;
        source& from = data_of(group.blank).from;
        from.covers = covers;
        if (covers == this_thread) from.thread = os::thread_id();
        add_part(group, software_part);
        group.first_core_part = group.parts.size();
        for (std::size_t index = 0; index < software_part; ++index) add_part(group, index);
        for (std::size_t e = 0; e < request_.events.size(); ++e)
            group.impossible |= cannot_happen(request_.events[e], host_) ? event_set{1} << e : 0;
        group.note_unproven_events();
    }

  private:
    void add_part(open_group& group, std::size_t index) noexcept {
        if (sets[index] == nullptr) return;
        group_part part{std::exchange(sets[index], nullptr)};
        for (std::size_t e = 0; e < request_.events.size(); ++e)
            part.members[e] = agreed.groups[index].members_in(part.counters->members(), e);
        group.parts.push_back(part);
    }

    bool serves(std::size_t index, const place& where) const noexcept {
        if (index >= host_.core_types.size() || where.cpu < 0 || !host_.mixed_cores) return true;
        return can_run_on(host_.core_types[index], {target_kind::one_cpu, where.cpu});
    }
    // Whether the set counts the calling thread alone, on a core PMU.
    bool is_own(std::size_t index) const noexcept {
        return index != software_part && covers_.kind == target_kind::this_thread;
    }
    bool may_read_directly(std::size_t index) const noexcept {
        return is_own(index) && host_.core_types.size() == 1 && !(os::is_arm && host_.mixed_cores);
    }

    // For a step that has learnt of a limit.
    static bool learn(cause& limit, const cause& why) noexcept {
        limit = why;
        return false;
    }

    bool avoids_dead_events() noexcept {
        const std::size_t known = limits_.dead_events.size();
        for (std::size_t index = 0; index < software_part; ++index) {
            for (const counter_spec& counter : agreed.groups[index].members) {
                if (proof::health_of(counter) == event_health::dead && !limits_.dead_events.contains(counter))
                    limits_.dead_events.push_back(counter);
            }
        }
        return limits_.dead_events.size() == known;
    }

    bool open_plan() noexcept {
        for (std::size_t index = 0; index <= software_part; ++index) {
            const counter_list& wanted = agreed.groups[index].members;
            kernel_group*& set = sets[index];
            if (set != nullptr && !can_grow_into(*set, wanted)) release(std::exchange(set, nullptr));
            if (wanted.empty()) continue;
            // A plan that has just shrunk to the PMU's size may be one that another group has already.
            if (is_own(index) && sharing_ == counter_sharing::allowed) {
                kernel_group* const shared = kernel_group_list().share(wanted, host_.core_types[index].type);
                if (shared != nullptr) release(std::exchange(set, shared));
            }
            if (set == nullptr) set = new (std::nothrow) kernel_group(first_places_[index], owner_);
            if (set == nullptr) return learn(limits_.no_counters, reasons::out_of_memory);

            const bool ask = may_read_directly(index) && host_.core_types[index].asks_for_direct_reads;
            for (const counter_spec& counter : wanted) {
                const int error = set->members().contains(counter) ? 0 : set->add(counter, ask);
                if (error != 0) return learn_from_refusal(index, counter, error);
            }
        }
        return true;
    }

    // The order of the members decides which counters they get.
    static bool can_grow_into(const kernel_group& set, const counter_list& wanted) noexcept {
        const counter_list& members = set.members();
        return !set.started && !wanted.empty() && members.size() <= wanted.size() &&
               std::equal(members.begin(), members.end(), wanted.begin());
    }

    // False if the plan has no general counter to give up.
    bool plan_one_counter_fewer(std::size_t index) noexcept {
        const std::size_t used = agreed.groups[index].general_counters;
        if (used != 0) limits_.most_general[index] = used - 1;
        return used != 0;
    }

    bool learn_from_refusal(std::size_t index, const counter_spec& counter, int error) noexcept {
        const place& where = first_places_[index];
        const bool on_pmu = index != software_part;
        const bool has_siblings = !sets[index]->members().empty();
        const bool crowded = on_pmu && has_siblings && (error == EINVAL || error == ENOSPC) &&
                             error_alone(counter, where) == 0;
        if (crowded && plan_one_counter_fewer(index)) return false;
        cause why = crowded ? short_of_counters(reasons::no_free_counter, host_)
                            : diagnose(error, counter, where, host_);
        if (is_dead_counter_guard(counter)) return learn(limits_.no_pmu, why);
        // Half a group would only use up descriptors that the program itself is about to need.
        if (why.is(reasons::process_descriptor_limit)) return learn(limits_.no_counters, why);
        if (on_pmu && rules_out_the_pmu(why)) {
            if (!has_siblings) return learn(limits_.no_pmu, why);
            why = cause(reasons::unexpected_error).from("perf_event_open", error);
        }
        if (!limits_.refusals.push_back({index, counter, why})) limits_.no_counters = why;
        return false;
    }

    // When nothing was worth opening, a missing PMU is still the cause that the user needs to hear.
    bool finds_a_pmu() noexcept {
        bool in_doubt = false;
        for (const event& e : request_.events) in_doubt = in_doubt || detail::needs_pmu(e);
        if (!in_doubt || sets[0] != nullptr || limits_.no_counters || limits_.no_pmu) return true;
        const int error = error_alone(any_hardware_counter);
        const cause why = error != 0 ? diagnose(error, any_hardware_counter, {}, host_) : cause{};
        return !rules_out_the_pmu(why) || learn(limits_.no_pmu, why);
    }

    bool avoids_a_dead_counter() noexcept {
        if (sets[0] == nullptr || limits_.last_counter_is_dead) return true;
        limits_.last_counter_is_dead = last_counter::health(host_) == counter_health::dead;
        return !limits_.last_counter_is_dead;
    }

    // The kernel checks a group against an empty PMU, so one can open and yet never run.
    bool confirm_plan() noexcept {
        bool all_shared = true;
        for (std::size_t index = 0; index <= software_part; ++index) {
            if (sets[index] == nullptr) continue;
            if (index != software_part && !sets[index]->started) {
                prepare(index);
                all_shared = false;
            }
            if (is_own(index)) kernel_group_list().claim(*sets[index]);
            if (!sets[index]->started) sets[index]->start();
        }
        // With sysfs hidden there is one set for several core types, and the thread may be on another just
        // now.
        const bool cannot_tell = host_.mixed_cores && host_.core_types[0].pmu_name[0] == '\0';
        if (all_shared || cannot_tell || a_core_set_runs()) return true;
        for (std::size_t index = 0; index < host_.core_types.size(); ++index) {
            if (agreed.groups[index].members.size() <= 1 || !plan_one_counter_fewer(index))
                return learn(limits_.no_pmu, short_of_counters(reasons::never_scheduled, host_));
        }
        return false;
    }

    void prepare(std::size_t index) const noexcept {
        const core_type& core = host_.core_types[index];
        const planned_group& planned = agreed.groups[index];
        kernel_group& set = *sets[index];
        set.pmu = core.type;
        set.room = planned.room;
        set.shareable = sharing_ == counter_sharing::allowed;
        set.mixed_cores = host_.mixed_cores;
        set.limit_counters(core);
        if (may_read_directly(index)) set.map();

        // In a guest whose last counter could not be tried out, find the member that is on it.
        if (host_.hypervisor == nullptr || last_counter::health(host_) != counter_health::unknown) return;
        if (planned.general_counters != planned.room.most_general) return;
        std::size_t last = planned.members.size() - 1;
        while (last != 0 && core.counters.fixed != 0 && planned.members[last].may_use_a_fixed_counter())
            --last;
        set.on_doubted_counter = static_cast<member_set>(single_bit(last));
    }

    // Among other users' events, a group may wait for a few rotations of up to 10 ms each. The process does
    // not wait again for as many counters as it has waited for in vain.
    bool a_core_set_runs() const noexcept {
        const std::size_t wanted = agreed.groups[0].general_counters;
        const bool hopeless = wanted >= fewest_never_given.load();
        const nanoseconds deadline = os::thread_cpu_nanoseconds() + 30 * millisecond;
        bool runs = false;
        do {
            for (std::size_t index = 0; index < software_part && !runs; ++index)
                runs = sets[index] != nullptr && sets[index]->is_running();
        } while (!runs && !hopeless && os::thread_cpu_nanoseconds() < deadline);
        if (runs == hopeless) fewest_never_given.store(runs ? SIZE_MAX : wanted);
        return runs;
    }

    bool passes_the_probe() noexcept {
        for (std::size_t index = 0; index < host_.core_types.size(); ++index) {
            if (sets[index] != nullptr && first_places_[index].thread == 0)
                probe(agreed, index).run(*sets[index], *host_.core_types[index].table);
        }
        return avoids_dead_events();
    }

    // A thread that starts meanwhile may or may not inherit the counters, so that calls for another attempt.
    bool open_other_places() noexcept {
        if (sets[0] == nullptr && sets[software_part] == nullptr) return true;
        for (int attempt = 0; attempt <= 100; ++attempt) {
            const place_list places(covers_);
            cause why = places.failure();
            for (std::size_t index = 0; index <= software_part; ++index) {
                for (const place& where : places) why = why ? why : copy_set(index, where);
            }
            if (!why && (covers_.kind != target_kind::all_threads || places.includes(place_list(covers_))))
                return true;
            if (why && !why.is(reasons::threads_keep_starting)) return learn(limits_.no_counters, why);
            for (kernel_group* set : sets) {
                if (set != nullptr) release(std::exchange(set->next_place, nullptr));
            }
        }
        return learn(limits_.no_counters, reasons::threads_keep_starting);
    }

    [[nodiscard]] cause copy_set(std::size_t index, const place& where) noexcept {
        if (sets[index] == nullptr || where == first_places_[index] || !serves(index, where)) return {};
        auto* const copy = new (std::nothrow) kernel_group(where, owner_);
        if (copy == nullptr) return reasons::out_of_memory;
        for (const counter_spec& counter : sets[index]->members()) {
            const int error = copy->add(counter);
            if (error == 0) continue;
            const int alone = where.thread > 0 && error != ESRCH ? error_alone(counter, where) : error;
            release(copy);
            // A thread that has exited since it was listed has nothing more to count.
            if (where.thread > 0 && alone == ESRCH) return {};
            // The kernel swaps a thread's counters with its new child's, and then the leader takes no
            // sibling.
            return alone == 0 ? reasons::threads_keep_starting : diagnose(error, counter, where, host_);
        }
        copy->start();
        copy->next_place = std::exchange(sets[index]->next_place, copy);
        return {};
    }

    MISSMETER_DETAIL_SHARED static inline std::atomic<std::size_t> fewest_never_given = SIZE_MAX;

    const request& request_;
    const machine& host_;
    target_data covers_;
    counter_sharing sharing_;
    os::owner owner_ = os::owner::calling_thread();
    place first_places_[software_part + 1];  // where each set is tried out, before it is copied to the others
    kernel_limits limits_;
    group_drafts drafts_;
};

// The probe needs counters that follow the calling thread, which those of a CPU do not.
inline void probe_on_this_thread(const request& what, const machine& host) noexcept {
    auto* const own = new (std::nothrow) negotiation(what, host, {});
    bool needed = false;
    for (std::size_t index = 0; own != nullptr && index < host.core_types.size(); ++index)
        needed = needed || probe(own->agreed, index).is_needed();
    if (needed) own->settle();
    delete own;
}

inline cause why_never_direct(const open_group& group, const group_options& how) noexcept {
    if (group.watches_others()) return reasons::other_threads;
    if (group.core_parts() == 0) return reasons::software_events;
    if (how.force_read) return reasons::read_forced;
    if (group.core_set().mapped() && group.core_parts() == 1) return {};
    return group.core_set().why_unmapped ? group.core_set().why_unmapped : reasons::mixed_cores;
}

// False if there was no memory.
[[nodiscard]] inline bool open_counters(open_group& group, const request& what,
                                        const group_options& how) noexcept {
    const target_data& covers = data_of(how.covers);
    group.host = survey_machine();
    drop_unreachable_core_types(group.host, covers);
    if (is_made_of_cpus(covers)) probe_on_this_thread(what, group.host);
    group.cpus_at_opening = digest_of_online_cpus(covers);
    auto* const opened = new (std::nothrow) negotiation(what, group.host, covers);
    if (opened == nullptr) return false;
    opened->settle();
    opened->hand_over(group, how.covers);
    delete opened;
    group.why_never_direct = why_never_direct(group, how);
    return true;
}

struct planned_counter {
    counter_spec counter;
    std::size_t core_type;  // an index into machine::core_types, or software_part
};
using planned_counters = bounded_vector<planned_counter, max_core_types * row_parts::capacity>;

// Counts an event on the calling thread, which finds counters that work and makes the thread's other groups
// give way. Returns those counters. `held` gets only the core parts.
inline planned_counters open_for_sampling(open_group& held, const event& sampled, privilege mode,
                                          const target& covers) noexcept {
    held.host = survey_machine();
    drop_unreachable_core_types(held.host, data_of(covers));
    const request what{{sampled}, mode, narrowing::last_resort};
    negotiation opened(what, held.host, {}, counter_sharing::never);
    opened.settle();
    release(std::exchange(opened.sets[software_part], nullptr));
    opened.hand_over(held, covers);
    planned_counters counters;
    for (std::size_t index = 0; index <= software_part; ++index) {
        for (const counter_spec& counter : opened.agreed.groups[index].members) {
            if (!is_dead_counter_guard(counter)) counters.push_back({counter, index});
        }
    }
    return counters;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf
