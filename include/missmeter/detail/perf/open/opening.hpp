#pragma once

#include <missmeter/detail/perf/open/negotiation.hpp>
#include <missmeter/detail/perf/open/survey.hpp>
#include <missmeter/detail/perf/open/survey_nodes.hpp>
#include <missmeter/detail/perf/read/open_group.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <iterator>
#include <memory>
#include <new>

// From a request to a group's parts, and to the blank reading that says what they count.
namespace missmeter::detail::perf {

// A shared set has the planned members at other positions.
[[nodiscard]] inline member_set locate(member_set members, const counter_list& planned,
                                       const counter_list& open) noexcept {
    unsigned located = 0;
    for (std::size_t i = 0; i < planned.size(); ++i) {
        if ((unsigned{members} >> i & 1U) != 0) located |= 1U << open.index_of(planned[i]);
    }
    return static_cast<member_set>(located);
}

MISSMETER_DETAIL_COLD inline void add_part(open_group& group, negotiation& opened,
                                           std::size_t index) noexcept {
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
    std::copy(std::begin(members), std::end(members), added.members);
    for (std::size_t e = 0; e < agreed.events.size() && !is_software; ++e) {
        if (members[e] == 0) continue;
        count_data& blank = data_of(data_of(group.blank).counts[e]);
        added.needs_no_proof[e] = cannot_happen(blank.counted, opened.host());
        blank.shares[group.core_parts()] = {agreed.cpu_names[index], agreed.events[e].defined[index]};
    }
    group.parts.push_back(added);
    if (is_software) group.first_core_part = 1;
}

MISSMETER_DETAIL_COLD inline void adopt(open_group& group, negotiation& opened, const request& what,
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
        }
    }
}

[[nodiscard]] inline cause why_never_direct(const open_group& group, const group_options& how) noexcept {
    if (how.covers != this_thread) return reasons::other_threads;
    if (group.core_parts() == 0) return reasons::software_events;
    if (how.force_read) return reasons::read_forced;
    const kernel_group& counters = *group.parts[group.first_core_part].counters;
    if (counters.mapped() && group.core_parts() == 1) return {};
    return counters.why_not_direct() ? counters.why_not_direct() : reasons::mixed_cores;
}

// False if there was no memory.
MISSMETER_DETAIL_COLD inline bool open_counters(open_group& group, const request& what,
                                                const group_options& how, const os::owner& owner) noexcept {
    const target_data& covers = data_of(how.covers);
    machine host = survey_machine();
    drop_unreachable_core_types(host, covers);
    if (host.mixed_cores && host.core_types.size() == 1) group.why_multiplexed = &reasons::other_core_type;
    if (has_smt_erratum(host)) group.why_multiplexed = &reasons::multiplexed_by_erratum;

    group.note_cpus(covers);
    bool steady = false;
    for (int attempts_left = 100; !steady; --attempts_left) {
        const place_list places(covers);
        const std::unique_ptr<negotiation> opened(new (std::nothrow) negotiation(what, host, places, owner));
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
    }
    group.clock.serve(group.blank);
    group.why_never_direct = why_never_direct(group, how);
    return true;
}

}  // namespace missmeter::detail::perf

#endif
