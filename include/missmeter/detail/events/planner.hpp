#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/events/plan.hpp>

// Chooses the counters for a request. It makes no system call: the engine tries each plan on the kernel.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline cause why_no_row(const cpu_table& table, meaning what) noexcept {
    if (table.is_for_unknown_cpus()) return cause(reasons::unknown_cpu).with(table.name);
    using enum meaning;
    for (const meaning whole : {l1d_misses, l2_misses, llc_misses, dtlb_misses}) {
        const bool is_half = what == loads_of(whole) || (what == dtlb_store_misses && whole == dtlb_misses);
        const auto serves = [&](const row& r) { return r.serves == whole && !row_parts(table, r).empty(); };
        const auto name = static_cast<std::size_t>(whole);
        if (is_half && table.find(serves) != nullptr)
            return cause(reasons::loads_not_apart).with(table.name).with(meaning_names[name]);
    }
    const bool shared =
        has_northbridge_events(table) &&
        means_one_of(portable(what), {llc_misses, llc_load_misses, llc_references, memory_reads});
    return cause(shared ? reasons::shared_counter : reasons::no_such_event).with(table.name);
}

// Makes the counter a member, unless it is one, and a part of the event. False if the group is full.
inline bool add_to_sum(planned_group& group, std::size_t event, const counter_spec& counter) noexcept {
    const std::size_t member = group.members.index_of(counter);
    if (member == group.members.size() && !group.members.push_back(counter)) return false;
    group.of_event[event] |= static_cast<member_set>(single_bit(member));
    return true;
}

// One core type's group while it is planned: the events admitted so far, each with the ways to count it.
class group_draft {
  public:
    group_draft(const machine& computer, std::size_t core_index, const kernel_limits& limits) noexcept
        : computer_(computer), core_index_(core_index), limits_(limits) {
        if (limits.last_counter_is_dead) --room_.most_general, --room_.most_general_under_smt_erratum;
        room_.most_general = std::min(room_.most_general, limits.most_general[core_index]);
    }

    // Adds the request's event number `index`, whether or not it fits. Returns a cause if it has no recipe.
    [[nodiscard]] cause add(const request& asked, std::size_t index) noexcept {
        entries_.push_back({index, mode_within(asked.events[index], asked.group_mode), pool_.size()});
        refusal_ = obstacle_ = {};
        find_recipes(data_of(asked.events[index]));
        if (asked.narrowing == narrowing::last_resort) last().recipes.truncate(1);
        if (!last().recipes.empty()) return {};
        // The kernel's refusal says more than ours, as there may be no PMU at all.
        return refusal_ ? refusal_ : obstacle_;
    }

    void remove_last() noexcept {
        pool_.truncate(last().pool_size_before);
        entries_.truncate(entries_.size() - 1);
    }

    // Chooses a recipe for each event so that all fit, giving earlier events the better ones.
    bool choose() noexcept {
        // Start from the counters that all of an event's recipes need, so that the search prunes early.
        selection certain = 0;
        for (const entry& e : entries_) {
            selection in_all = ~selection{0};
            for (const recipe& r : e.recipes) in_all &= r.counters;
            certain |= in_all;
        }
        return choose_from(0, certain);
    }

    // choose() must have accepted the events.
    void write_to(plan& result) noexcept {
        avoid_narrowing();
        selection all = 0;
        for (const entry& e : entries_) all |= e.recipes[e.chosen].counters;
        planned_group& group = result.groups[core_index_];
        list_members(to_open(all, all), group);
        for (const entry& e : entries_) {
            const recipe& chosen = e.recipes[e.chosen];
            count_data& planned = counts_of(result.blank)[e.index];
            planned.caveats |= chosen.caveats;
            planned.shares[core_index_] = {table_.name, chosen.defined};
            const selection opened = to_open(chosen.counters, all);
            for (std::size_t i = 0; i < pool_.size(); ++i) {
                if (has_bit(opened, i)) add_to_sum(group, e.index, pool_[i]);
            }
        }
    }

  private:
    // Bit i stands for pool_[i]. No recipe has all of them, so that value marks one that cannot be had.
    using selection = std::uint64_t;
    static constexpr selection unavailable = ~selection{0};

    // One way to count an event: counters whose values are added up.
    struct recipe {
        selection counters = 0;
        const definition* defined = nullptr;
        caveat_set caveats{};
    };
    struct entry {
        std::size_t index;  // in the request
        privilege mode;
        std::size_t pool_size_before;
        bounded_vector<recipe, 5> recipes{};  // the best first; each fits the PMU on its own
        std::size_t chosen = 0;
    };

    entry& last() noexcept { return entries_[entries_.size() - 1]; }

    // These list the last entry's recipes.

    void find_recipes(const event_data& wanted) noexcept {
        const bool needs_table = wanted.kind == event_kind::portable || wanted.kind == event_kind::vendor;
        obstacle_ = needs_table && computer_.wrong_cpu_id ? computer_.wrong_cpu_id : limits_.no_pmu;
        if (obstacle_) return;
        if (wanted.kind == event_kind::portable) return find_portable(static_cast<meaning>(wanted.config));
        if (wanted.kind == event_kind::raw) return find_raw({wanted.config, wanted.config1});
        if (wanted.kind == event_kind::generic) return find_generic(wanted.config);
        if (wanted.kind == event_kind::generic_cache) return find_generic_cache(wanted.config);
        if (wanted.kind != event_kind::vendor) return fail(reasons::not_countable);
        const row* const named = table_.named(wanted.vendor_name);
        if (named == nullptr) return fail(cause(reasons::not_in_table).with(table_.name));
        offer({counter_for(named->code, named->counters), &named->defined});
    }

    void find_portable(meaning what) noexcept {
        if (what == meaning::cycles) return find_on_any_pmu(perf_cycles, {0x11});
        if (what == meaning::instructions) return find_on_any_pmu(perf_instructions, {0x08});
        if (what == meaning::branch_misses) return find_on_any_pmu(perf_branch_misses, {0x10});
        // Linux too takes PC_WRITE_RETIRED on a core that lacks BR_RETIRED.
        if (what == meaning::branches)
            return find_on_any_pmu(perf_branches, {obstacle_to({0x21}, core_) ? 0x0cU : 0x21U});

        // On an unknown Arm core, an event is trusted only if the PMU lists it.
        const bool unconfirmed =
            vendor_ == cpu_vendor::arm && table_.is_for_unknown_cpus() && core_.listed_events.empty();
        const bool met_a_dead_event = !unconfirmed && find_rows(what, true);
        // A zero that passes no budget is better than nothing, and the event may yet come to life.
        if (last().recipes.empty() && met_a_dead_event) find_rows(what, false);
        if (last().recipes.empty()) fail(why_no_row(table_, what));
    }

    // Only from Linux 6.6 on can a generic event name one of Arm's clusters.
    void find_on_any_pmu(std::uint64_t generic_id, encoding on_arm) noexcept {
        if (computer_.mixed_cores && vendor_ == cpu_vendor::arm) return find_raw(on_arm);
        find_generic(generic_id);
    }

    // Returns whether the best row was passed over for a dead event.
    bool find_rows(meaning what, bool avoid_dead_events) noexcept {
        caveat_set stand_in;
        bool best_sees_prefetches = false;  // of that row
        bool better_sees_prefetches = false;
        for_each_recipe(table_, what, [&](const row& r, const row_parts& parts) {
            const bool sees_prefetches = has(r.defined.includes, traits::prefetch);
            recipe next{0, &r.defined, stand_in};
            if (narrows(r, what)) {
                next.caveats |= caveat::narrowed;
            } else if (better_sees_prefetches || (best_sees_prefetches && !sees_prefetches)) {
                next.caveats |= caveat::cheaper_event;
            }
            const char* dead = nullptr;
            for (const row* part : parts) {
                next.counters |= counter_for(part->code, part->counters);
                if (limits_.dead_events.contains(spec_of(part->code))) dead = part->defined.name;
            }
            if (!avoid_dead_events || dead == nullptr) {
                if (sees_prefetches && next.counters != unavailable) better_sees_prefetches = true;
                return offer(next);
            }
            if (!last().recipes.empty()) return;
            // The rows after a sum have fewer of its parts.
            if (sees_prefetches && parts.size() > 1) better_sees_prefetches = true;
            if (!stand_in.empty()) return;
            stand_in = caveat::stand_in;
            data_of(stand_in).dead_event = dead;
            best_sees_prefetches = sees_prefetches;
        });
        return !stand_in.empty();
    }

    void find_raw(encoding given) noexcept {
        const encoding code = as_programmed(vendor_, given);
        const row* const known = table_.encoded_as(code);
        for (const core_type& other : computer_.core_types) {
            if (other.table == &table_ || is_architectural(vendor_, code)) continue;
            if (!same_event(known, other.table->encoded_as(code)))
                return fail(cause(reasons::ambiguous_code).with(table_.name).with(other.table->name));
        }
        if (known == nullptr) return offer({counter_for(given, counters_for(code, table_))});
        offer({counter_for(given, known->counters), &known->defined});
    }

    static bool same_event(const row* a, const row* b) noexcept {
        if (a == nullptr || b == nullptr) return false;
        return std::strcmp(a->defined.name, b->defined.name) == 0 ||
               (a->serves == b->serves && a->serves != tables::by_name);
    }

    void find_generic(std::uint64_t id) noexcept {
        counter_spec counter{pmu_type::hardware, last().mode, id};
        if (id == perf_cycles) counter.allowed = counter.allowed | fixed_cycles;
        if (id == perf_instructions) counter.allowed = counter.allowed | fixed_instructions;
        if (id == perf_reference_cycles) counter.allowed = counter.allowed | fixed_reference_cycles;
        offer_generic(counter, id <= 0xff ? table_.generic(static_cast<perf_name>(id)) : nullptr);
    }

    void find_generic_cache(std::uint64_t config) noexcept {
        constexpr std::uint64_t last_level = 2;
        constexpr std::uint64_t node = 6;
        const std::uint64_t cache = config & 0xffU;
        if (cache == node && has_northbridge_events(table_))
            return fail(cause(reasons::shared_counter).with(table_.name));

        counter_spec counter{pmu_type::hardware_cache, last().mode, config};
        const generic_row* const known = table_.generic(static_cast<perf_name>(config | 1U << 24U));
        const row* like = known != nullptr ? table_.named(known->defined.name) : nullptr;
        if ((cache == last_level || cache == node) && core_.counters.offcore_registers != 0) {
            counter.offcore_mask = ~config;  // the kernel's own mask, which differs for each of these events
            like = table_.find([](const row& r) { return is_offcore(cpu_vendor::intel, r.code); });
        }
        if (like != nullptr) counter.allowed = like->counters;
        counter.meets_smt_erratum = like != nullptr && meets_smt_erratum(like->code, computer_);
        offer_generic(counter, known);
    }

    // On mixed cores, a generic event names its PMU in the high half of config.
    void offer_generic(counter_spec counter, const generic_row* known) noexcept {
        if (computer_.mixed_cores && core_.pmu_name[0] != '\0')
            counter.config |= static_cast<std::uint64_t>(core_.type) << 32U;
        offer({add_to_pool(counter), known != nullptr ? &known->defined : nullptr});
    }

    counter_spec spec_of(encoding code) noexcept {
        return {core_.type, last().mode, code.config, code.config1};
    }

    selection counter_for(encoding given, counter_mask allowed) noexcept {
        const encoding code = as_programmed(vendor_, given);
        const cause obstacle = obstacle_to(code, core_);
        fail(obstacle);
        counter_spec counter = spec_of(given);
        counter.allowed = allowed;
        counter.offcore_mask = is_offcore(vendor_, code) ? code.config1 : 0;
        counter.meets_smt_erratum = meets_smt_erratum(code, computer_);
        return obstacle ? unavailable : add_to_pool(counter);
    }

    selection add_to_pool(const counter_spec& counter) noexcept {
        const cause refused = limits_.refusal_of(counter, core_index_);
        if (!refusal_) refusal_ = refused;
        if (refused) return unavailable;
        if (pool_.contains(counter) || pool_.push_back(counter)) return in_pool(counter, counter.mode);
        fail(reasons::no_free_counter);
        return unavailable;
    }

    void offer(const recipe& found) noexcept {
        if (found.counters == unavailable) return;
        if (!fits(found.counters)) return fail(short_of_counters(reasons::too_few_counters, computer_));
        last().recipes.push_back(found);
    }

    void fail(const cause& why) noexcept {
        if (!obstacle_) obstacle_ = why;
    }

    // These choose among the recipes.

    selection in_pool(counter_spec counter, privilege mode) const noexcept {
        counter.mode = mode;
        const std::size_t index = pool_.index_of(counter);
        return index < pool_.size() ? single_bit(index) : 0;
    }

    // Returns the counters to open for `wanted`, a part of `group`. An event for both modes needs no counter
    // of its own when the group counts each mode anyway.
    selection to_open(selection wanted, selection group) const noexcept {
        for (std::size_t i = 0; i < pool_.size(); ++i) {
            if (!has_bit(wanted, i) || pool_[i].mode != privilege::user_and_kernel) continue;
            const selection user = in_pool(pool_[i], privilege::user) & group;
            const selection kernel = in_pool(pool_[i], privilege::kernel) & group;
            if (user != 0 && kernel != 0) wanted = (wanted & ~single_bit(i)) | user | kernel;
        }
        return wanted;
    }

    bool fits(selection group) const noexcept {
        const selection opened = to_open(group, group);
        counter_assignment assigned(room_);
        for (std::size_t i = 0; i < pool_.size(); ++i) {
            if (has_bit(opened, i) && !assigned.add(pool_[i])) return false;
        }
        return true;
    }

    bool choose_from(std::size_t first, selection group) noexcept {
        if (first == entries_.size()) return true;
        entry& e = entries_[first];
        for (e.chosen = 0; e.chosen < e.recipes.size(); ++e.chosen) {
            const selection larger = group | e.recipes[e.chosen].counters;
            if (fits(larger) && choose_from(first + 1, larger)) return true;
            if (larger == group) break;  // this recipe added no counter, so no other can fit better
        }
        return false;
    }

    // Prefers recipes that count stores, even if an earlier event must then leave out some prefetches.
    void avoid_narrowing() noexcept {
        for (entry& e : entries_) {
            const auto all = e.recipes;
            std::size_t full = 0;
            while (full < all.size() && !all[full].caveats.has(caveat::narrowed)) ++full;
            if (full == 0 || full == all.size()) continue;
            e.recipes.truncate(full);
            if (!choose()) e.recipes = all;
        }
        choose();
    }

    // Lists restricted events first, as a kernel that does not know their limits assigns counters in order.
    void list_members(selection left, planned_group& group) const noexcept {
        counter_assignment assigned(room_);
        while (left != 0) {
            auto next = static_cast<std::size_t>(std::countr_zero(left));
            for (std::size_t i = next; i < pool_.size(); ++i) {
                if (has_bit(left, i) && pool_[i].general_counters() < pool_[next].general_counters())
                    next = i;
            }
            left &= ~single_bit(next);
            group.members.push_back(pool_[next]);
            assigned.add(pool_[next]);
        }
        group.room = room_;
        group.general_counters = assigned.general_counters_used();
        if (limits_.last_counter_is_dead && !group.members.empty())
            group.members.push_back(dead_counter_guard(group.members));
    }

    const machine& computer_;
    std::size_t core_index_;
    const kernel_limits& limits_;
    const core_type& core_ = computer_.core_types[core_index_];
    const cpu_table& table_ = *core_.table;
    cpu_vendor vendor_ = table_.matches.vendor;
    pmu_room room_ = room_on(core_, computer_.nmi_watchdog);
    bounded_vector<counter_spec, 64> pool_;  // the counters of all recipes, each once
    bounded_vector<entry, max_events> entries_;
    cause refusal_;   // the kernel's first, of a counter for the last entry
    cause obstacle_;  // and the planner's own
};

// The PERF_COUNT_SW_* values that the planner treats specially.
enum class software_event : std::uint64_t {
    cpu_clock = 0,
    task_clock = 1,
    page_faults = 2,
    context_switches = 3,
    cpu_migrations = 4,
    cgroup_switches = 11,
};

inline bool needs_pmu(const event& e) noexcept {
    const event_kind kind = data_of(e).kind;
    if (kind == event_kind::portable) return meaning_of(e) < meaning::page_faults;
    return kind != event_kind::software && kind != event_kind::breakpoint;
}

// Plans an event that needs no PMU. Returns a cause if it cannot be counted.
inline cause plan_software(plan& result, std::size_t index, const kernel_limits& limits) noexcept {
    count_data& planned = counts_of(result.blank)[index];
    const event_data& e = data_of(planned.counted);
    if (means(planned.counted, wall_time)) return reasons::not_a_counter;  // an engine reads the clock itself
    auto id = static_cast<software_event>(e.config);
    if (means(planned.counted, page_faults)) id = software_event::page_faults;
    if (means(planned.counted, context_switches)) id = software_event::context_switches;
    if (means(planned.counted, cpu_migrations)) id = software_event::cpu_migrations;
    if (means(planned.counted, task_clock)) id = software_event::task_clock;
    const pmu_type type = e.kind == event_kind::breakpoint ? pmu_type::breakpoint : pmu_type::software;
    counter_spec counter{type, planned.mode, static_cast<std::uint64_t>(id), e.config1};

    // These events happen in kernel mode, so a user-mode counter would open and read 0.
    const bool in_kernel = id == software_event::context_switches || id == software_event::cpu_migrations ||
                           id == software_event::cgroup_switches;
    if (type == pmu_type::software && in_kernel && counter.mode == privilege::user)
        counter.mode = privilege::user_and_kernel;
    // The clocks run in both modes whatever is excluded, so they need no privilege either.
    if (is_time(e) && (e.mode == privilege::user || e.mode == privilege::kernel))
        return reasons::clock_has_no_modes;
    if (is_time(e)) counter.mode = privilege::user;

    if (const cause refused = limits.refusal_of(counter, software_part)) return refused;
    if (!add_to_sum(result.groups[software_part], index, counter)) return reasons::no_free_counter;
    planned.mode = is_time(e) ? privilege::user_and_kernel : counter.mode;
    return {};
}

using group_drafts = bounded_vector<group_draft, max_core_types>;

// Adds a hardware event to every core type's group, or to none: a thread may run on any of them.
inline cause admit(group_drafts& drafts, const request& asked, std::size_t index,
                   const machine& computer) noexcept {
    cause why_not;
    for (group_draft& draft : drafts) {
        const cause here = draft.add(asked, index);
        if (!why_not) why_not = here;
    }
    for (group_draft& draft : drafts) {
        if (!why_not && !draft.choose()) why_not = short_of_counters(reasons::no_free_counter, computer);
    }
    if (!why_not) return {};
    for (group_draft& draft : drafts) draft.remove_last();
    return why_not;
}

// Events are admitted in order; each may push earlier ones to a cheaper recipe, but never out of the group.
// `drafts` is working space. It and the result are too large for a small stack.
inline void make_plan(plan& result, const request& asked, const machine& computer,
                      const kernel_limits& limits, group_drafts& drafts) noexcept {
    source from{.engine = engine_kind::hardware};
    drafts.truncate(0);
    for (std::size_t core = 0; core < computer.core_types.size(); ++core) {
        drafts.emplace_back(computer, core, limits);
        from.cpus[core] = computer.core_types[core].table->name;
    }
    make_blank(result.blank, asked.events, asked.group_mode, from);
    for (planned_group& group : result.groups) group = {};
    for (const bool first : {true, false}) {
        for (std::size_t index = 0; index < asked.events.size(); ++index) {
            if (has_bit(asked.first, index) != first) continue;
            const cause why_not = limits.no_counters               ? limits.no_counters
                                  : needs_pmu(asked.events[index]) ? admit(drafts, asked, index, computer)
                                                                   : plan_software(result, index, limits);
            count_data& counted = counts_of(result.blank)[index];
            counted.planned = true;
            if (why_not) counted.set_absent(why_not);
        }
    }
    for (group_draft& draft : drafts) draft.write_to(result);
}

inline plan make_plan(const request& asked, const machine& computer, const kernel_limits& limits) noexcept {
    group_drafts drafts;
    plan result;
    make_plan(result, asked, computer, limits, drafts);
    return result;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
