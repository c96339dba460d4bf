// Decides which event has which counter.
#include <fakepmu/kernel.hpp>

namespace fakepmu::detail {
namespace {

std::optional<unsigned> fixed_slot_for(const perf_event_attr& attr) {
    if (attr.type == PERF_TYPE_HW_CACHE) return {};
    const bool generic = attr.type == PERF_TYPE_HARDWARE;
    if (attr.config == (generic ? std::uint64_t{PERF_COUNT_HW_INSTRUCTIONS} : 0xc0)) return instructions_slot;
    if (attr.config == (generic ? std::uint64_t{PERF_COUNT_HW_CPU_CYCLES} : 0x3c)) return cycles_slot;
    return {};
}

// The counters as a group finds them, with those that others hold marked as taken.
slot_owners with_held_counters(const options& config, const thread& t) {
    static event someone_else;
    const core_type& core = config.core_types[t.core];
    slot_owners owners = t.owners;
    unsigned held = config.held_counters;
    if (config.watchdog && core.fixed_counters) owners[cycles_slot] = &someone_else;
    if (config.watchdog && !core.fixed_counters) ++held;
    for (unsigned slot = 0; slot < held && slot < core.counters; ++slot) owners[slot] = &someone_else;
    return owners;
}

}  // namespace

std::optional<unsigned> kernel::claim_slot(slot_owners& owners, unsigned first, event& e) const {
    const core_type& core = config.core_types[*e.core];
    std::optional<unsigned> slot = core.fixed_counters ? fixed_slot_for(e.attr) : std::nullopt;
    for (unsigned tried = 0; !slot || owners[*slot] != nullptr; ++tried) {
        if (tried == core.counters) return {};
        slot = (first + tried) % core.counters;
    }
    owners[*slot] = &e;
    return slot;
}

// group_sched_in: all members or none.
bool kernel::schedule_in(event& leader) {
    thread& t = *leader.task;
    slot_owners trial = with_held_counters(config, t);
    for (event& e : events) {
        if (e.leader != &leader || !e.is_on() || !e.core) continue;
        if (t.counters_taken || config.scenario == scenario::never) return false;
        if (!claim_slot(trial, t.first_slot, e)) return false;
    }
    for (unsigned slot = 0; slot < trial.size(); ++slot) {
        if (trial[slot] == nullptr || trial[slot]->leader != &leader) continue;
        t.owners[slot] = trial[slot];
        trial[slot]->slot = slot;
    }
    for (event& e : events) {
        if (e.leader != &leader || !e.is_on()) continue;
        e.state = event_state::active;
        if (e.slot) program(e);
        publish(e);
    }
    return true;
}

void kernel::schedule_out(event& e) const {
    if (e.state != event_state::active) return;
    collect(e);
    if (e.slot) e.task->owners[*e.slot] = nullptr;
    e.slot.reset();
    e.state = event_state::inactive;
    publish(e);
}

// ctx_resched and merge_sched_in: pinned groups go first, and a group that does not fit blocks later ones.
// Groups for another core type are not visited, so they raise no error and their pages go stale.
void kernel::reschedule(thread& t) {
    for (event& e : events) {
        if (e.task == &t) schedule_out(e);
    }
    std::vector<event*> flexible;
    for (event& e : events) {
        if (e.task != &t || e.leader != &e || !e.is_on() || !e.is_on_its_core()) continue;
        if (!e.attr.pinned) {
            flexible.push_back(&e);
        } else if (!schedule_in(e)) {
            e.state = event_state::error;
        }
    }
    bool room = true;
    for (std::size_t i = 0; i < flexible.size(); ++i) {
        event& leader = *flexible[(i + t.rotation) % flexible.size()];
        room = room && schedule_in(leader);
        for (const event& e : events) {
            if (!room && e.leader == &leader) publish(e);
        }
    }
}

void kernel::take_counters(thread& t, bool taken) {
    if (t.counters_taken == taken) return;
    t.counters_taken = taken;
    reschedule(t);
}

void kernel::migrate(thread& t, std::size_t core) {
    t.core = core;
    reschedule(t);
}

// Preempted just before rdpmc: the events come back on other counters with other offsets, or not at all.
void kernel::race(thread& t) {
    ++stats.races;
    t.counters_taken = config.scenario == scenario::race_out;
    for (event& e : events) {
        if (e.task != &t) continue;
        schedule_out(e);
        const std::uint64_t arbitrary = stats.races * 1'000'003 * e.id % (mask() >> 2);
        e.period_left = max_period() - static_cast<std::int64_t>(arbitrary);
    }
    ++t.first_slot;
    if (config.scenario == scenario::race_migrate) {
        do t.core = (t.core + 1) % config.core_types.size();
        while (!t.may_run_on(t.core));
    }
    reschedule(t);
}

// An event lives until both its descriptor and its mapping are gone.
void kernel::release_if_unused(event& e) {
    if (e.descriptor >= 0 || e.user_page != 0) return;
    thread& t = *e.task;
    schedule_out(e);
    for (event& sibling : events) {  // perf_group_detach
        if (sibling.leader == &e) sibling.leader = &sibling;
    }
    events.remove_if([gone = &e](const event& other) { return &other == gone; });
    reschedule(t);
}

}  // namespace fakepmu::detail
