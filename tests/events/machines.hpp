#pragma once

#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/events/planner.hpp>

#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

// Machines to plan for, and ways to look at a plan.
namespace events_test {

using namespace missmeter;
using namespace missmeter::detail;

inline const cpu_table& table(const char* id) {
    const cpu_table* const found = table_with_id(id);
    if (found == nullptr) throw std::invalid_argument(id);
    return *found;
}

// Bare metal under a current kernel, with one core type for each id.
inline machine machine_of(std::initializer_list<const char*> ids) {
    machine computer;
    for (const char* id : ids) {
        core_type core = ideal_core(table(id));
        std::snprintf(core.pmu_name, sizeof core.pmu_name, "pmu_%s", id);
        core.type = static_cast<pmu_type>(4 + 6 * computer.core_types.size());
        computer.core_types.push_back(core);
    }
    computer.mixed_cores = ids.size() > 1;
    return computer;
}

inline plan plan_for(const event_list& events, const machine& computer, const kernel_limits& learnt = {}) {
    return make_plan({.events = events}, computer, learnt);
}

inline cause why_absent(const plan& made, std::size_t index) {
    const count_data& planned = counts_of(made.blank)[index];
    return planned.planned ? cause{} : planned.missing;
}

inline std::vector<counter_spec> summed(const planned_group& group, std::size_t index) {
    std::vector<counter_spec> counters;
    for (std::size_t i = 0; i < group.members.size(); ++i) {
        if (has_bit(group.of_event[index], i)) counters.push_back(group.members[i]);
    }
    return counters;
}

// "0xe08 + 0xe49", "0x1b7/0xf833", "0xe08 narrowed", or the id of the reason for its absence.
inline std::string outcome(const plan& made, std::size_t index, std::size_t core = 0) {
    const count_data& planned = counts_of(made.blank)[index];
    if (!planned.planned) return planned.missing.id();
    std::string text;
    for (const counter_spec& counter : summed(made.groups[core], index)) {
        char code[48];
        std::snprintf(code, sizeof code, counter.config1 != 0 ? "%#llx/%#llx" : "%#llx",
                      static_cast<unsigned long long>(counter.config),
                      static_cast<unsigned long long>(counter.config1));
        text.append(text.empty() ? "" : " + ").append(code);
    }
    return planned.caveats.has(caveat::narrowed) ? text + " narrowed" : text;
}

inline std::string outcomes(const event_list& events, const machine& computer,
                            const kernel_limits& learnt = {}) {
    const plan made = plan_for(events, computer, learnt);
    std::string text;
    for (std::size_t i = 0; i < events.size(); ++i) text.append(i == 0 ? "" : ", ").append(outcome(made, i));
    return text;
}

inline bool mentions(const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
}

// The portable events that the tables answer for.
inline std::vector<meaning> table_meanings() {
    std::vector<meaning> meanings(static_cast<std::size_t>(meaning::instructions));
    for (std::size_t m = 0; m < meanings.size(); ++m) meanings[m] = static_cast<meaning>(m);
    return meanings;
}

}  // namespace events_test
