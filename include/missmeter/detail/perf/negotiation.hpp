#pragma once

#include <missmeter/detail/events/planner.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/perf/open_group.hpp>
#include <missmeter/detail/perf/survey.hpp>

#include <atomic>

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
    static constexpr std::size_t software = max_core_types;  // the index after the core types'

    negotiation(const request& what, const machine& host, const place_list& places, const os::owner& owner,
                counter_sharing sharing = counter_sharing::allowed) noexcept
        : request_(what), host_(host), places_(places), owner_(owner), sharing_(sharing) {
        failure_ = places_.failure();
        do {
            // Assigning would need a temporary, which is too large for a small stack.
            ::new (static_cast<void*>(&plan_)) plan(make_plan(request_, host_, limits_, drafts_));
        } while (!failure_ && !(avoids_dead_events() && open_plan() && avoids_a_dead_counter() &&
                                confirm_plan() && passes_the_probe()));
        if (!failure_ && !pmu_failure_ && sets_[0] == nullptr) look_for_a_missing_pmu();
        for (std::size_t index = 0; index <= software && !failure_; ++index) open_other_places(index);
        if (failure_) abandon(failure_);
    }
    negotiation(const negotiation&) = delete;
    negotiation& operator=(const negotiation&) = delete;
    ~negotiation() { abandon({}); }

    const machine& host() const noexcept { return host_; }
    const plan& agreed() const noexcept { return plan_; }
    const counter_list& planned(std::size_t index) const noexcept {
        return index == software ? plan_.software_group : plan_.core_groups[index];
    }
    // A running set with at least the planned members, now the caller's; or null.
    kernel_group* take(std::size_t index) noexcept { return std::exchange(sets_[index], nullptr); }

    bool opened_any() const noexcept { return sets_[0] != nullptr || sets_[software] != nullptr; }
    bool met_a_new_thread() const noexcept { return failure_.is(reasons::threads_keep_starting); }
    // Closes everything, and makes every event absent.
    void abandon(const cause& why) noexcept {
        failure_ = why;
        for (std::size_t index = 0; index <= software; ++index) drop(index);
    }

    // What overrules the plan for an event, or else the plan's own cause.
    cause why_absent(std::size_t event) const noexcept {
        const cause& planned_cause = plan_.events[event].absent;
        if (failure_) return failure_;
        const bool overruled =
            pmu_failure_ && needs_pmu(request_.events[event]) && !planned_cause.is(reasons::wrong_cpu_id);
        return overruled ? pmu_failure_ : planned_cause;
    }

    bool may_read_directly() const noexcept {
        return *places_.begin() == place{} && host_.core_types.size() == 1 &&
               !(os::is_arm && host_.mixed_cores);
    }

  private:
    static bool needs_pmu(const event& e) noexcept {
        const event_kind kind = data_of(e).kind;
        if (kind == event_kind::portable) return meaning_of(e) < meaning::page_faults;
        return kind != event_kind::software && kind != event_kind::breakpoint;
    }

    void drop(std::size_t index) noexcept { release(std::exchange(sets_[index], nullptr)); }

    bool serves(std::size_t index, const place& where) const noexcept {
        if (index == software || where.cpu < 0 || !host_.mixed_cores) return true;
        return has_any_cpu(host_.core_types[index], [&](int cpu) { return cpu == where.cpu; });
    }
    const place& first_place(std::size_t index) const noexcept {
        for (const place& where : places_) {
            if (serves(index, where)) return where;
        }
        return *places_.begin();
    }

    // These return false once they have learnt something that calls for a new plan.
    bool open_plan() noexcept {
        for (std::size_t index = 0; index < host_.core_types.size() && !pmu_failure_; ++index) {
            if (!open_set(index)) return false;
        }
        return open_set(software);
    }

    bool open_set(std::size_t index) noexcept {
        const counter_list& wanted = planned(index);
        const place& where = first_place(index);
        kernel_group*& set = sets_[index];
        if (set != nullptr && !can_grow_into(*set, wanted)) drop(index);
        if (wanted.empty()) return true;
        // A plan that has just shrunk to the PMU's size may be one that another group has already.
        if (index != software && where == place{} && sharing_ == counter_sharing::allowed) {
            kernel_group* const shared = kernel_group_list().share(wanted, host_.core_types[index].type);
            if (shared != nullptr) release(std::exchange(set, shared));
        }
        if (set == nullptr) set = new (std::nothrow) kernel_group(where, owner_);
        if (set == nullptr) return give_up(reasons::out_of_memory);

        const bool ask =
            index != software && may_read_directly() && host_.core_types[index].asks_for_direct_reads;
        for (const counter_spec& counter : wanted) {
            if (set->members().contains(counter)) continue;
            if (const int error = set->add(counter, ask)) return learn(index, counter, error);
        }
        return true;
    }

    // The order of the members decides which counters they get.
    static bool can_grow_into(const kernel_group& set, const counter_list& wanted) noexcept {
        const counter_list& members = set.members();
        bool fits = !set.started && !wanted.empty() && members.size() <= wanted.size();
        for (std::size_t i = 0; fits && i < members.size(); ++i) fits = members[i] == wanted[i];
        return fits;
    }

    // False if the plan has no general counter to give up.
    bool plan_one_counter_fewer(std::size_t index) noexcept {
        const std::size_t used = plan_.uses[index].general_counters;
        if (used != 0) limits_.most_general[index] = used - 1;
        return used != 0;
    }

    bool learn(std::size_t index, const counter_spec& counter, int error) noexcept {
        const place& where = first_place(index);
        const std::size_t opened = sets_[index]->members().size();
        const bool may_be_crowded = index != software && opened != 0 && (error == EINVAL || error == ENOSPC);
        const bool crowded = may_be_crowded && error_alone(counter, where) == 0;
        if (crowded && plan_one_counter_fewer(index)) return false;
        cause why = crowded ? short_of_counters(reasons::no_free_counter, host_)
                            : diagnose(error, counter, where, host_);
        if (is_dead_counter_guard(counter)) return give_up_on_the_pmu(why);
        // Half a group would only use up descriptors that the program itself is about to need.
        if (why.is(reasons::process_descriptor_limit)) return give_up(why);
        if (index != software && rules_out_the_pmu(why)) {
            if (opened == 0) return give_up_on_the_pmu(why);
            why = cause(reasons::unexpected_error).from("perf_event_open", error);  // its siblings did open
        }
        return limits_.refusals.push_back({index, counter, why}) ? false : give_up(why);
    }

    bool give_up(const cause& why) noexcept {
        failure_ = why;
        return false;
    }
    bool give_up_on_the_pmu(const cause& why) noexcept {
        pmu_failure_ = why;
        for (std::size_t index = 0; index < software; ++index) drop(index);
        return false;
    }

    bool avoids_dead_events() noexcept {
        const std::size_t known = limits_.dead_events.size();
        for (const counter_list& members : plan_.core_groups) {
            for (const counter_spec& counter : members) {
                if (proof::health_of(counter) == event_health::dead && !limits_.dead_events.contains(counter))
                    limits_.dead_events.push_back(counter);
            }
        }
        return limits_.dead_events.size() == known;
    }

    bool passes_the_probe() noexcept {
        for (std::size_t index = 0; index < host_.core_types.size(); ++index) {
            if (sets_[index] != nullptr && first_place(index).thread == 0)
                probe(request_, plan_, index, *host_.core_types[index].table).run(*sets_[index]);
        }
        return avoids_dead_events();
    }

    bool avoids_a_dead_counter() noexcept {
        if (sets_[0] == nullptr || limits_.last_counter_is_dead) return true;
        last_counter_ = last_counter::health(host_, owner_);
        limits_.last_counter_is_dead = last_counter_ == counter_health::dead;
        return !limits_.last_counter_is_dead;
    }

    // In a guest whose last counter could not be tried out: the member that is on it, if any.
    member_set member_on_a_doubted_counter(const pmu_use& use) const noexcept {
        const bool fills_the_pmu = use.general_counters == use.room.most_general;
        if (last_counter_ != counter_health::unknown || host_.hypervisor == nullptr || !fills_the_pmu)
            return 0;
        std::size_t last = use.needs.size() - 1;
        while (last != 0 && host_.core_types[0].counters.fixed != 0 &&
               use.needs[last].may_use_a_fixed_counter())
            --last;
        return static_cast<member_set>(1U << last);
    }

    // The kernel checks a group against an empty PMU, so one can open and yet never run.
    bool confirm_plan() noexcept {
        bool all_shared = true;
        for (std::size_t index = 0; index <= software; ++index) {
            if (sets_[index] == nullptr) continue;
            all_shared = all_shared && (index == software || sets_[index]->started);
            start(index);
        }
        // With sysfs hidden there is one set for several core types, and the thread may be on another just
        // now.
        const bool cannot_tell = host_.mixed_cores && host_.core_types[0].pmu_name[0] == '\0';
        if (all_shared || cannot_tell || a_core_set_runs()) return true;
        for (std::size_t index = 0; index < host_.core_types.size(); ++index) {
            if (planned(index).size() <= 1 || !plan_one_counter_fewer(index))
                return give_up_on_the_pmu(short_of_counters(reasons::never_scheduled, host_));
        }
        return false;
    }

    void start(std::size_t index) noexcept {
        kernel_group& set = *sets_[index];
        if (!set.started && index != software) prepare(set, host_.core_types[index], plan_.uses[index]);
        if (index == software || first_place(index) != place{}) {
            set.start();
        } else {
            kernel_group_list().claim(set);
        }
        set.started = true;
    }

    void prepare(kernel_group& set, const core_type& core, const pmu_use& use) const noexcept {
        set.pmu = core.type;
        set.use = use;
        set.shareable = sharing_ == counter_sharing::allowed;
        set.mixed_cores = host_.mixed_cores;
        set.on_doubted_counter = member_on_a_doubted_counter(use);
        if (host_.mixed_cores) set.read_common_counters_only();
        for (std::size_t i = 0; i < use.needs.size() && !core.knows_restrictions; ++i) {
            if (use.needs[i].is_restricted()) set.demand_counters(i, use.needs[i].allowed);
        }
        if (may_read_directly()) set.map();
    }

    // Among other users' events, a group may wait for a few rotations of up to 10 ms each. The process does
    // not wait again for as many counters as it has waited for in vain.
    bool a_core_set_runs() const noexcept {
        const std::size_t wanted = plan_.uses[0].general_counters;
        const bool hopeless = wanted >= fewest_never_given;
        const nanoseconds deadline = os::thread_cpu_nanoseconds() + 30 * millisecond;
        bool runs = false;
        do {
            for (std::size_t index = 0; index < software && !runs; ++index)
                runs = sets_[index] != nullptr && sets_[index]->is_running();
        } while (!runs && !hopeless && os::thread_cpu_nanoseconds() < deadline);
        if (runs == hopeless) fewest_never_given = runs ? SIZE_MAX : wanted;
        return runs;
    }

    // When nothing was worth opening, a missing PMU is still the cause that the user needs to hear.
    void look_for_a_missing_pmu() noexcept {
        bool wanted = false;
        for (const event& e : request_.events) wanted = wanted || needs_pmu(e);
        const int error = wanted ? error_alone(any_hardware_counter) : 0;
        if (error == 0) return;
        const cause why = diagnose(error, any_hardware_counter, {}, host_);
        if (rules_out_the_pmu(why)) pmu_failure_ = why;
    }

    void open_other_places(std::size_t index) noexcept {
        kernel_group* const first = sets_[index];
        if (first == nullptr) return;
        const place done = first_place(index);
        for (const place& where : places_) {
            if (failure_ || where == done || !serves(index, where)) continue;
            kernel_group* const set = new (std::nothrow) kernel_group(where, owner_);
            if (set == nullptr) return void(give_up(reasons::out_of_memory));
            if (copy_members(*first, *set, where)) {
                set->start();
                set->next_place = first->next_place;
                first->next_place = set;
            } else {
                release(set);
            }
        }
    }

    bool copy_members(const kernel_group& from, kernel_group& to, const place& where) noexcept {
        for (const counter_spec& counter : from.members()) {
            const int error = to.add(counter, false);
            if (error == 0) continue;
            const int alone = where.thread > 0 && error != ESRCH ? error_alone(counter, where) : error;
            // A thread that has exited since it was listed has nothing more to count.
            if (where.thread > 0 && alone == ESRCH) return false;
            // The kernel swaps a thread's counters with its new child's, and then the leader takes no
            // sibling.
            if (alone == 0) return give_up(reasons::threads_keep_starting);
            return give_up(diagnose(error, counter, where, host_));
        }
        return true;
    }

    MISSMETER_DETAIL_SHARED static inline std::atomic<std::size_t> fewest_never_given = SIZE_MAX;

    const request& request_;
    const machine& host_;
    const place_list& places_;
    const os::owner& owner_;
    counter_sharing sharing_;
    counter_health last_counter_ = counter_health::untested;
    kernel_limits limits_;
    group_drafts drafts_;
    plan plan_;
    kernel_group* sets_[software + 1] = {};
    cause failure_;      // of every event
    cause pmu_failure_;  // of every event that needs a PMU
};

// A shared set has the planned members at other positions.
inline member_set locate(member_set members, const counter_list& planned, const counter_list& open) noexcept {
    unsigned located = 0;
    for (std::size_t i = 0; i < planned.size(); ++i) {
        if ((unsigned{members} >> i & 1U) != 0) located |= 1U << open.index_of(planned[i]);
    }
    return static_cast<member_set>(located);
}

inline void add_part(open_group& group, negotiation& opened, std::size_t index) noexcept {
    kernel_group* const counters = opened.take(index);
    if (counters == nullptr) return;
    const plan& agreed = opened.agreed();
    const bool is_software = index == negotiation::software;
    member_set members[max_events] = {};
    for (std::size_t e = 0; e < agreed.events.size(); ++e) {
        const planned_event& planned = agreed.events[e];
        const member_set wanted = is_software ? planned.software_members : planned.core_members[index];
        if (!opened.why_absent(e)) members[e] = locate(wanted, opened.planned(index), counters->members());
    }
    group_part added{counters, {members, agreed.events.size(), counters->members().size()}};
    std::memcpy(added.members, members, sizeof members);
    for (std::size_t e = 0; e < agreed.events.size() && !is_software; ++e) {
        if (members[e] == 0) continue;
        count_data& blank = data_of(data_of(group.blank).counts[e]);
        added.needs_no_proof[e] = cannot_happen(blank.counted, opened.host());
        blank.shares[group.core_parts()] = {agreed.cpu_names[index], agreed.events[e].defined[index]};
    }
    group.parts.push_back(added);
    if (is_software) group.first_core_part = 1;
}

inline void adopt(open_group& group, negotiation& opened, const request& what,
                  const target& covers) noexcept {
    const plan& agreed = opened.agreed();
    source from{.engine = engine_kind::hardware, .covers = covers};
    if (covers == this_thread) from.thread = os::thread_id();
    for (std::size_t index = 0; index < max_core_types; ++index) from.cpus[index] = agreed.cpu_names[index];
    make_blank(group.blank, what.events, what.group_mode, from);

    add_part(group, opened, negotiation::software);
    for (std::size_t index = 0; index < max_core_types; ++index) add_part(group, opened, index);
    group.note_unproven_events();
    for (std::size_t e = 0; e < agreed.events.size(); ++e) {
        count_data& blank = data_of(data_of(group.blank).counts[e]);
        if (const cause why = opened.why_absent(e)) {
            blank.set_absent(why);
        } else {
            blank.mode = agreed.events[e].mode;
            blank.planned = true;
            blank.set_caveat(caveat::narrowed, agreed.events[e].narrowed);
            blank.set_caveat(caveat::cheaper_event, agreed.events[e].cheaper);
            blank.set_stand_in_for(agreed.events[e].dead_event);
        }
    }
}

inline cause why_never_direct(const open_group& group, const group_options& how) noexcept {
    if (how.covers != this_thread) return reasons::other_threads;
    if (group.core_parts() == 0) return reasons::software_events;
    if (how.force_read) return reasons::read_forced;
    const kernel_group& counters = *group.parts[group.first_core_part].counters;
    if (counters.mapped() && group.core_parts() == 1) return {};
    return counters.why_not_direct() ? counters.why_not_direct() : reasons::mixed_cores;
}

// The probe needs counters that follow the calling thread, which those of a CPU do not.
inline void probe_on_this_thread(const request& what, const machine& host, const os::owner& owner) noexcept {
    auto* const drafts = new (std::nothrow) group_drafts;
    const plan* const first =
        drafts != nullptr ? new (std::nothrow) plan(make_plan(what, host, {}, *drafts)) : nullptr;
    bool needed = false;
    for (std::size_t index = 0; first != nullptr && index < host.core_types.size(); ++index)
        needed = needed || probe(what, *first, index, *host.core_types[index].table).is_needed();
    delete first;
    delete drafts;
    const place_list caller({});
    if (needed) delete new (std::nothrow) negotiation(what, host, caller, owner);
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
    const place_list places({});
    const os::owner caller = os::owner::calling_thread();
    negotiation opened(what, held.host, places, caller, counter_sharing::never);
    release(opened.take(software_part));
    adopt(held, opened, what, covers);
    planned_counters counters;
    const planned_event& planned = opened.agreed().events[0];
    for (std::size_t index = 0; index <= software_part; ++index) {
        for_each_member(index == software_part ? planned.software_members : planned.core_members[index],
                        [&](std::size_t i) {
                            counters.push_back({opened.planned(index)[i], index});
                        });
    }
    return counters;
}

// False if there was no memory.
inline bool open_counters(open_group& group, const request& what, const group_options& how,
                          const os::owner& owner) noexcept {
    const target_data& covers = data_of(how.covers);
    machine host = survey_machine();
    drop_unreachable_core_types(host, covers);
    if (host.mixed_cores && host.core_types.size() == 1) group.why_multiplexed = &reasons::other_core_type;
    if (has_smt_erratum(host)) group.why_multiplexed = &reasons::multiplexed_by_erratum;

    if (covers.kind == target_kind::one_cpu || covers.kind == target_kind::whole_machine)
        probe_on_this_thread(what, host, owner);
    group.note_cpus(covers);
    bool steady = false;
    for (int attempts_left = 100; !steady; --attempts_left) {
        const place_list places(covers);
        auto* const opened = new (std::nothrow) negotiation(what, host, places, owner);
        if (opened == nullptr) return false;
        // A thread that started meanwhile may or may not have inherited the counters, so start again.
        steady =
            !opened->met_a_new_thread() && (covers.kind != target_kind::all_threads || places.failure() ||
                                            !opened->opened_any() || places.includes(place_list(covers)));
        if (!steady && attempts_left == 0) {
            opened->abandon(reasons::threads_keep_starting);
            steady = true;
        }
        if (steady) adopt(group, *opened, what, how.covers);
        delete opened;
    }
    group.clock.serve(group.blank);
    group.why_never_direct = why_never_direct(group, how);
    return true;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf
