// Random requests on every table, checked by a search that shares no code with the planner's.
#include <events/machines.hpp>
#include <missmeter/detail/base/event_names.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <set>
#include <tuple>

namespace events_test {
namespace {

// Tries every way of giving each event a counter of its own.
bool can_assign(const std::vector<std::uint64_t>& allowed, std::size_t next, std::uint64_t free,
                std::set<std::uint64_t>& dead_ends) {
    if (next == allowed.size()) return true;
    if (!dead_ends.insert(free).second) return false;
    for (unsigned counter = 0; counter < 34; ++counter) {
        const std::uint64_t bit = std::uint64_t{1} << counter;
        if ((allowed[next] & free & bit) != 0 && can_assign(allowed, next + 1, free & ~bit, dead_ends))
            return true;
    }
    return false;
}

bool can_run(const std::vector<counter_spec>& group, const core_type& core, bool watchdog) {
    constexpr std::uint64_t general = 0xffffffff;
    constexpr std::uint64_t fixed_instructions = std::uint64_t{1} << 32U;
    constexpr std::uint64_t fixed_cycles = std::uint64_t{1} << 33U;
    const std::uint64_t fixed =
        core.counters.fixed >= 2 ? fixed_instructions | fixed_cycles : fixed_cycles * core.counters.fixed;
    std::vector<std::uint64_t> allowed;
    std::set<std::uint64_t> masks;
    if (watchdog) allowed.push_back(fixed != 0 ? fixed_cycles : general);
    for (const counter_spec& counter : group) {
        if (counter.type == pmu_type::hardware) {
            const std::uint64_t id = counter.config & 0xffU;
            allowed.push_back(general | (id == 0 ? fixed_cycles : id == 1 ? fixed_instructions : 0));
            continue;
        }
        // Instructions, cycles, and the branch events are in no table.
        if (core.table->matches.vendor == cpu_vendor::arm &&
            std::set<std::uint64_t>{0x08, 0x0c, 0x10, 0x11, 0x21}.contains(counter.config)) {
            allowed.push_back(counter.config == 0x11 ? general | fixed_cycles : general);
            continue;
        }
        const row* const known = core.table->encoded_as({counter.config, counter.config1});
        REQUIRE(known != nullptr);
        allowed.push_back(static_cast<std::uint64_t>(known->counters));
        if (counter.config1 != 0) masks.insert(counter.config1);
    }
    std::set<std::uint64_t> dead_ends;
    return masks.size() <= core.counters.offcore_registers &&
           can_assign(allowed, 0, fixed | ((std::uint64_t{1} << core.counters.general) - 1), dead_ends);
}

// Whether any choice of rows counts all the events together, in user mode.
bool some_choice_runs(std::vector<meaning> wanted, const std::vector<counter_spec>& group,
                      const machine& computer) {
    const core_type& core = computer.core_types[0];
    if (!can_run(group, core, computer.nmi_watchdog)) return false;
    if (wanted.empty()) return true;
    const meaning what = wanted.back();
    wanted.pop_back();
    bool runs = false;
    for_each_recipe(*core.table, what, [&](const row& /*sum*/, const row_parts& parts) {
        std::vector<counter_spec> larger = group;
        for (const row* part : parts) {
            const counter_spec counter{core.type, privilege::user, part->code.config, part->code.config1};
            if (std::find(larger.begin(), larger.end(), counter) == larger.end()) larger.push_back(counter);
        }
        runs = runs || some_choice_runs(wanted, larger, computer);
    });
    return runs;
}

// The counters that a planned event adds up must be those that its definition names, in its mode.
void check_sum(const plan& made, std::size_t event, std::size_t index, const core_type& core) {
    const count_data& planned = counts_of(made.blank)[event];
    const auto counters = summed(made.groups[index], event);
    REQUIRE(counters.empty() == !planned.planned);
    const definition* const defined = planned.shares[index].defined;
    if (defined == nullptr) return;
    const row* const chosen = core.table->find([&](const row& r) { return &r.defined == defined; });
    REQUIRE(chosen != nullptr);

    std::multiset<std::tuple<std::uint64_t, std::uint64_t, privilege>> named, opened;
    for (const privilege mode : {privilege::user, privilege::kernel}) {
        const auto covers = [&](privilege p) { return p == mode || p == privilege::user_and_kernel; };
        for (const row* part : row_parts(*core.table, *chosen)) {
            if (covers(planned.mode)) named.emplace(part->code.config, part->code.config1, mode);
        }
        for (const counter_spec& counter : counters) {
            if (covers(counter.mode)) opened.emplace(counter.config, counter.config1, mode);
        }
    }
    CHECK((named == opened));
}

void check_plan(const request& asked, const machine& computer, const kernel_limits& learnt) {
    const plan made = make_plan(asked, computer, learnt);
    REQUIRE(made.blank.size() == asked.events.size());
    CHECK_FALSE(why_absent(made, 0).is(reasons::no_free_counter));
    for (std::size_t index = 0; index < computer.core_types.size(); ++index) {
        const counter_list& group = made.groups[index].members;
        const core_type& core = computer.core_types[index];
        const auto on_general = std::count_if(group.begin(), group.end(), [](const counter_spec& counter) {
            return counter.type != pmu_type::hardware && counter.config != 0x11 && counter.config != 0x300;
        });
        CHECK(static_cast<std::size_t>(on_general) <= learnt.most_general[index]);
        CHECK(can_run({group.begin(), group.end()}, core, computer.nmi_watchdog));
        member_set used = 0;
        for (std::size_t event = 0; event < made.blank.size(); ++event) {
            check_sum(made, event, index, core);
            used |= made.groups[index].of_event[event];
        }
        CHECK(used == (1U << group.size()) - 1);
        for (const kernel_limits::refusal& refused : learnt.refusals)
            CHECK_FALSE((refused.core_type == index && group.contains(refused.counter)));
    }
}

event_list random_events(std::mt19937& random, std::size_t most, std::size_t meanings, unsigned modes) {
    event_list events;
    for (std::size_t left = 1 + random() % most; left != 0; --left) {
        const event e = portable(static_cast<meaning>(random() % meanings));
        events.push_back(with_mode(e, static_cast<privilege>(random() % modes)));
    }
    return events;
}

std::string listed(const event_list& events) {
    std::string text;
    for (const event& e : events) text.append(to_string(e)).append(" ");
    return text;
}

}  // namespace

TEST_CASE("every plan can run, and adds up what it says it does") {
    std::vector<machine> machines = {machine_of({"adl_p", "adl_e"}), machine_of({"ptl_p", "ptl_e"}),
                                     machine_of({"arl_p", "arl_e", "arl_lpe"}),
                                     machine_of({"cortex_a76", "cortex_a53"})};
    for (const cpu_table* cpu : tables::all) machines.push_back(machine_of({cpu->id}));
    std::mt19937 random(1);
    for (machine& computer : machines) {
        for (int round = 0; round < 16; ++round) {
            computer.nmi_watchdog = round % 2 != 0;
            const std::size_t meanings = round % 4 == 0 ? 4 : static_cast<std::size_t>(meaning::page_faults);
            const request asked{random_events(random, round == 1 ? max_events : 10, meanings, 4),
                                privilege::user,
                                round % 3 == 0 ? narrowing::last_resort : narrowing::allowed};
            INFO(std::string(computer.core_types[0].table->id), ", round ", round, ": ",
                 listed(asked.events));
            kernel_limits learnt;
            check_plan(asked, computer, learnt);

            const counter_list first = make_plan(asked, computer, learnt).groups[0].members;
            if (first.empty()) continue;
            learnt.refusals.push_back({0, first[random() % first.size()], reasons::never_measured});
            learnt.most_general[0] = random() % (first.size() + 1);
            check_plan(asked, computer, learnt);
        }
    }
}

TEST_CASE("an event is left out only if no choice of rows has room for it") {
    std::mt19937 random(2);
    int left_out = 0;
    for (const cpu_table* cpu : tables::all) {
        machine computer = machine_of({cpu->id});
        for (int round = 0; round < 8; ++round) {
            computer.nmi_watchdog = round % 2 != 0;
            const event_list events = random_events(random, 9, table_meanings().size(), 1);
            INFO(std::string(cpu->id), ", round ", round, ": ", listed(events));
            const plan made = plan_for(events, computer);
            std::vector<meaning> admitted;
            for (std::size_t i = 0; i < events.size(); ++i) {
                admitted.push_back(meaning_of(events[i]));
                if (!why_absent(made, i)) continue;
                CHECK_FALSE(some_choice_runs(admitted, {}, computer));
                left_out += why_absent(made, i).is(reasons::no_free_counter) ? 1 : 0;
                admitted.pop_back();
            }
        }
    }
    CHECK(left_out > 100);
}

}  // namespace events_test
