#pragma once

#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/events/plan.hpp>

#include <bit>

// Chooses the counters for a request. It makes no system call: the engine tries each plan on the kernel.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// The hardware events that a plan may choose from, for one core type.
class counter_pool {
  public:
    // Bit i stands for the pool's event i.
    using selection = std::uint64_t;

    explicit counter_pool(const pmu_room& room) noexcept : room_(room) {}
    const pmu_room& room() const noexcept { return room_; }

    // Stores equal events once. Returns an empty selection if the pool is full.
    selection add(const counter_need& need) noexcept {
        if (const selection known = find(need.spec)) return known;
        return needs_.push_back(need) ? bit(needs_.size() - 1) : 0;
    }
    std::size_t size() const noexcept { return needs_.size(); }
    void truncate(std::size_t size) noexcept { needs_.truncate(size); }
    const counter_need& operator[](std::size_t index) const noexcept { return needs_[index]; }

    static constexpr selection bit(std::size_t index) noexcept { return selection{1} << index; }

    // Returns the events to open for `wanted`, a part of `group`. An event for both modes needs no counter of
    // its own when the group counts each mode anyway.
    selection to_open(selection wanted, selection group) const noexcept {
        for (std::size_t i = 0; i < size(); ++i) {
            if ((wanted & bit(i)) == 0 || needs_[i].spec.mode != privilege::user_and_kernel) continue;
            const selection user = find_in_mode(needs_[i].spec, privilege::user) & group;
            const selection kernel = find_in_mode(needs_[i].spec, privilege::kernel) & group;
            if (user != 0 && kernel != 0) wanted = (wanted & ~bit(i)) | user | kernel;
        }
        return wanted;
    }

    bool fits(selection group) const noexcept {
        const selection opened = to_open(group, group);
        counter_assignment assigned(room_);
        for (std::size_t i = 0; i < size(); ++i) {
            if ((opened & bit(i)) != 0 && !assigned.add(needs_[i])) return false;
        }
        return true;
    }

  private:
    selection find(const counter_spec& spec) const noexcept {
        for (std::size_t i = 0; i < size(); ++i) {
            if (needs_[i].spec == spec) return bit(i);
        }
        return 0;
    }
    selection find_in_mode(counter_spec spec, privilege mode) const noexcept {
        spec.mode = mode;
        return find(spec);
    }

    bounded_vector<counter_need, 64> needs_;
    pmu_room room_;
};

// One way to count an event on one core type: a set of counters whose values are added up.
struct recipe {
    counter_pool::selection counters = 0;
    const definition* defined = nullptr;
    bool narrowed = false;
    bool cheaper = false;  // a better recipe, which sees prefetches, needs more counters or is dead
    const char* dead_event = nullptr;  // what rules out a better recipe
};

// The best recipe comes first. Each fits the PMU on its own.
using recipe_list = bounded_vector<recipe, 5>;

// Returns null if the kernel has not refused the counter.
inline const cause* refusal_of(const counter_spec& counter, std::size_t core_index,
                               const kernel_limits& limits) noexcept {
    for (const kernel_limits::refusal& refused : limits.refusals) {
        if (refused.core_type == core_index && refused.counter == counter) return &refused.why;
    }
    return nullptr;
}

inline cause why_no_row(const cpu_table& table, meaning what) noexcept {
    if (table.is_for_unknown_cpus()) return cause(reasons::unknown_cpu).with(table.name);
    const auto serves = [&table](meaning m) {
        return table.find([&](const row& r) { return r.serves == m && !row_parts(table, r).empty(); });
    };
    for (const event& both : headline_events()) {
        const meaning whole = meaning_of(both);
        const bool is_half =
            what == loads_of(whole) || (what == meaning::dtlb_store_misses && whole == meaning::dtlb_misses);
        if (is_half && serves(whole) != nullptr)
            return cause(reasons::loads_not_apart).with(table.name).with(meaning_names[data_of(both).config]);
    }
    const bool beyond_l2 = what == meaning::llc_misses || what == meaning::llc_load_misses ||
                           what == meaning::llc_references || what == meaning::memory_reads;
    const bool shared = beyond_l2 && has_northbridge_events(table);
    return cause(shared ? reasons::shared_counter : reasons::no_such_event).with(table.name);
}

// Lists the recipes of one event on one core type.
class recipe_finder {
  public:
    recipe_finder(const machine& computer, std::size_t core_index, const kernel_limits& limits,
                  counter_pool& pool, recipe_list& found) noexcept
        : computer_(computer),
          core_index_(core_index),
          core_(computer.core_types[core_index]),
          table_(*core_.table),
          limits_(limits),
          pool_(pool),
          found_(found) {}

    // Fills the list. If it stays empty, the result says why.
    cause find(const event_data& wanted, privilege mode) noexcept {
        mode_ = mode;
        const bool needs_table = wanted.kind == event_kind::portable || wanted.kind == event_kind::vendor;
        if (needs_table && computer_.wrong_cpu_id) return computer_.wrong_cpu_id;
        switch (wanted.kind) {
            case event_kind::portable: find_portable(static_cast<meaning>(wanted.config)); break;
            case event_kind::vendor: find_vendor(wanted.vendor_name); break;
            case event_kind::raw: find_raw({wanted.config, wanted.config1}); break;
            case event_kind::generic: find_generic(wanted.config); break;
            case event_kind::generic_cache: find_generic_cache(wanted.config); break;
            case event_kind::software:
            case event_kind::breakpoint:
            case event_kind::derived: fail(reasons::not_countable);
        }
        return found_.empty() ? why_not_ : cause{};
    }

  private:
    static constexpr encoding arm_instructions{0x08};
    static constexpr encoding arm_pc_writes{0x0c};
    static constexpr encoding arm_branch_misses{0x10};
    static constexpr encoding arm_cycles{0x11};
    static constexpr encoding arm_branches{0x21};

    // Only from Linux 6.6 on can a generic event name one of Arm's clusters.
    void find_on_any_pmu(std::uint64_t generic_id, encoding on_arm) noexcept {
        if (computer_.mixed_cores && table_.matches.vendor == cpu_vendor::arm) return find_raw(on_arm);
        find_generic(generic_id);
    }

    void find_portable(meaning what) noexcept {
        if (what == meaning::cycles) return find_on_any_pmu(perf_cycles, arm_cycles);
        if (what == meaning::instructions) return find_on_any_pmu(perf_instructions, arm_instructions);
        if (what == meaning::branch_misses) return find_on_any_pmu(perf_branch_misses, arm_branch_misses);
        if (what == meaning::branches) {
            // Linux makes the same choice for a core that lacks BR_RETIRED.
            const bool lacking = static_cast<bool>(obstacle_to(arm_branches, core_));
            return find_on_any_pmu(perf_branches, lacking ? arm_pc_writes : arm_branches);
        }
        // On an unknown Arm core, an event is trusted only if the PMU lists it.
        const bool unconfirmed = table_.matches.vendor == cpu_vendor::arm && table_.is_for_unknown_cpus() &&
                                 core_.listed_events.empty();
        if (!unconfirmed) find_rows(what, true);
        // A zero that passes no budget is better than nothing, and the event may yet come to life.
        if (found_.empty() && passed_over_ != nullptr) find_rows(what, false);
        if (found_.empty()) fail(why_no_row(table_, what));
    }

    void find_rows(meaning what, bool avoid_dead_events) noexcept {
        passed_over_ = nullptr;
        dead_event_ = nullptr;
        better_sees_prefetches_ = false;
        for_each_recipe(table_, what, [&](const row& r, const row_parts& parts) {
            begin(&r.defined, narrows(r, what));
            const char* dead = nullptr;
            for (const row* part : parts) {
                add_code(part->code, part->counters);
                if (limits_.dead_events.contains(spec_of(part->code))) dead = part->defined.name;
            }
            if (!avoid_dead_events || dead == nullptr) return finish();
            if (!found_.empty()) return;
            // The rows after a sum have fewer of its parts.
            if (parts.size() > 1 && sees_prefetches(&r.defined)) better_sees_prefetches_ = true;
            if (passed_over_ != nullptr) return;
            passed_over_ = &r.defined;
            dead_event_ = dead;
        });
    }

    static bool sees_prefetches(const definition* defined) noexcept {
        return defined != nullptr && has(defined->includes, traits::prefetch);
    }

    void find_vendor(std::string_view name) noexcept {
        const row* const r = table_.named(name);
        if (r == nullptr) return fail(cause(reasons::not_in_table).with(table_.name));
        begin(&r->defined);
        add_code(r->code, r->counters);
        finish();
    }

    void find_raw(encoding given) noexcept {
        const encoding code = as_programmed(table_.matches.vendor, given);
        const row* const known = table_.encoded_as(code);
        for (const core_type& other : computer_.core_types) {
            if (other.table == &table_ || is_architectural(table_.matches.vendor, code)) continue;
            if (!same_event(known, other.table->encoded_as(code)))
                return fail(cause(reasons::ambiguous_code).with(table_.name).with(other.table->name));
        }
        begin(known != nullptr ? &known->defined : nullptr);
        add_code(given, known != nullptr ? known->counters : counters_for(code, table_));
        finish();
    }

    static bool same_event(const row* a, const row* b) noexcept {
        if (a == nullptr || b == nullptr) return false;
        return std::string_view(a->defined.name) == b->defined.name ||
               (a->serves == b->serves && a->serves != tables::by_name);
    }

    void find_generic(std::uint64_t id) noexcept {
        counter_mask allowed = counter_mask::any_general;
        if (id == perf_cycles) allowed = allowed | fixed_counter::cycles;
        if (id == perf_instructions) allowed = allowed | fixed_counter::instructions;
        if (id == perf_reference_cycles) allowed = allowed | fixed_counter::reference_cycles;
        const generic_row* const known = id <= 0xff ? table_.generic(static_cast<perf_name>(id)) : nullptr;
        begin(known != nullptr ? &known->defined : nullptr);
        add({generic_spec(pmu_type::hardware, id), allowed});
        finish();
    }

    void find_generic_cache(std::uint64_t config) noexcept {
        constexpr std::uint64_t last_level = 2;
        constexpr std::uint64_t node = 6;
        const std::uint64_t cache = config & 0xffU;
        if (cache == node && has_northbridge_events(table_))
            return fail(cause(reasons::shared_counter).with(table_.name));

        const generic_row* const known = table_.generic(static_cast<perf_name>(config | 1U << 24U));
        counter_need need{generic_spec(pmu_type::hardware_cache, config)};
        const row* like = known != nullptr ? table_.named(known->defined.name) : nullptr;
        if ((cache == last_level || cache == node) && core_.counters.offcore_registers != 0) {
            need.offcore_mask = ~config;  // the kernel's own mask, which differs for each of these events
            like = table_.find([](const row& r) { return is_offcore(cpu_vendor::intel, r.code); });
        }
        if (like != nullptr) {
            need.allowed = like->counters;
            need.meets_smt_erratum = meets_smt_erratum(like->code, computer_);
        }
        begin(known != nullptr ? &known->defined : nullptr);
        add(need);
        finish();
    }

    // On mixed cores, a generic event names its PMU in the high half of config.
    counter_spec generic_spec(pmu_type type, std::uint64_t config) const noexcept {
        if (computer_.mixed_cores && core_.pmu_name[0] != '\0')
            config |= std::uint64_t{static_cast<std::uint32_t>(core_.type)} << 32U;
        return {type, mode_, config};
    }

    void begin(const definition* defined, bool narrowed = false) noexcept {
        const bool loses_prefetches =
            better_sees_prefetches_ || (sees_prefetches(passed_over_) && !sees_prefetches(defined));
        recipe_ = {0, defined, narrowed, loses_prefetches && !narrowed, dead_event_};
        recipe_failed_ = false;
    }

    counter_spec spec_of(encoding code) const noexcept {
        return {core_.type, mode_, code.config, code.config1};
    }

    void add_code(encoding given, counter_mask allowed) noexcept {
        const encoding code = as_programmed(table_.matches.vendor, given);
        if (const cause obstacle = obstacle_to(code, core_)) return fail(obstacle);
        const bool offcore = is_offcore(table_.matches.vendor, code);
        add({spec_of(given), allowed, offcore ? code.config1 : 0, meets_smt_erratum(code, computer_)});
    }

    void add(const counter_need& need) noexcept {
        if (const cause* refused = refusal_of(need.spec, core_index_, limits_)) {
            // Report the kernel's refusal in preference to ours, as there may be no PMU at all.
            if (!kernel_refused_) why_not_ = *refused;
            kernel_refused_ = recipe_failed_ = true;
            return;
        }
        const counter_pool::selection counter = pool_.add(need);
        if (counter == 0) fail(reasons::no_free_counter);
        recipe_.counters |= counter;
    }

    void finish() noexcept {
        if (recipe_failed_) return;
        if (sees_prefetches(recipe_.defined)) better_sees_prefetches_ = true;
        if (!pool_.fits(recipe_.counters))
            return fail(short_of_counters(reasons::too_few_counters, computer_));
        found_.push_back(recipe_);
    }

    void fail(const cause& why) noexcept {
        if (!why_not_) why_not_ = why;
        recipe_failed_ = true;
    }

    const machine& computer_;
    std::size_t core_index_;
    const core_type& core_;
    const cpu_table& table_;
    const kernel_limits& limits_;
    counter_pool& pool_;
    recipe_list& found_;
    privilege mode_ = privilege::user;
    recipe recipe_;
    bool recipe_failed_ = false;
    const definition* passed_over_ = nullptr;  // the best row, if it has a dead event
    const char* dead_event_ = nullptr;
    bool better_sees_prefetches_ = false;
    bool kernel_refused_ = false;
    cause why_not_;
};

// One core type's group while it is planned: the events admitted so far, each with its recipes.
class group_draft {
  public:
    group_draft(const machine& computer, std::size_t core_index, const kernel_limits& limits) noexcept
        : computer_(&computer),
          limits_(&limits),
          core_index_(core_index),
          pool_(room_after(limits, computer, core_index)) {}

    // Adds the request's event number `index`, whether or not it fits. Returns a cause if it has no recipe.
    [[nodiscard]] cause add(const request& asked, std::size_t index, privilege mode) noexcept {
        entries_.push_back({index, pool_.size(), {}, 0});
        recipe_list& recipes = entries_[entries_.size() - 1].recipes;
        const cause why_not = recipe_finder(*computer_, core_index_, *limits_, pool_, recipes)
                                  .find(data_of(asked.events[index]), mode);
        if (asked.narrowing == narrowing::last_resort) recipes.truncate(1);
        return why_not;
    }

    void remove_last() noexcept {
        pool_.truncate(entries_[entries_.size() - 1].pool_size_before);
        entries_.truncate(entries_.size() - 1);
    }

    // Chooses a recipe for each event so that all fit, giving earlier events the better ones.
    bool choose() noexcept {
        // Start from the counters that all of an event's recipes need, so that the search prunes early.
        counter_pool::selection certain = 0;
        for (const entry& e : entries_) {
            counter_pool::selection in_all = ~counter_pool::selection{0};
            for (const recipe& r : e.recipes) in_all &= r.counters;
            certain |= in_all;
        }
        return choose_from(0, certain);
    }

    // Writes the group into the plan. choose() must have accepted its events.
    void write_to(plan& result) noexcept {
        avoid_narrowing();
        counter_pool::selection group = 0;
        for (const entry& e : entries_) group |= e.recipes[e.chosen].counters;

        counter_list& members = result.core_groups[core_index_];
        list_members(pool_.to_open(group, group), members, result.uses[core_index_]);
        for (const entry& e : entries_) {
            const recipe& chosen = e.recipes[e.chosen];
            planned_event& planned = result.events[e.index];
            planned.narrowed = planned.narrowed || chosen.narrowed;
            planned.cheaper = planned.cheaper || chosen.cheaper;
            if (planned.dead_event == nullptr) planned.dead_event = chosen.dead_event;
            planned.defined[core_index_] = chosen.defined;
            const counter_pool::selection opened = pool_.to_open(chosen.counters, group);
            for (std::size_t i = 0; i < pool_.size(); ++i) {
                if ((opened & counter_pool::bit(i)) != 0)
                    join(members, pool_[i].spec, planned.core_members[core_index_]);
            }
        }
    }

    // Makes the counter a member, unless it is one, and adds it to `sum`. Returns false if the group is full.
    static bool join(counter_list& members, const counter_spec& counter, member_set& sum) noexcept {
        const std::size_t place = members.index_of(counter);
        if (place == members.size() && !members.push_back(counter)) return false;
        sum = static_cast<member_set>(sum | 1U << place);
        return true;
    }

  private:
    struct entry {
        std::size_t index;  // in the request
        std::size_t pool_size_before;
        recipe_list recipes;
        std::size_t chosen;
    };

    static pmu_room room_after(const kernel_limits& limits, const machine& computer,
                               std::size_t core_index) noexcept {
        pmu_room room = room_on(computer.core_types[core_index], computer.nmi_watchdog);
        if (limits.last_counter_is_dead) --room.most_general, --room.most_general_under_smt_erratum;
        room.most_general = std::min(room.most_general, limits.most_general[core_index]);
        return room;
    }

    // List restricted events first, as a kernel that does not know their limits assigns counters in order.
    void list_members(counter_pool::selection left, counter_list& members, pmu_use& use) const noexcept {
        const auto reach = [this](std::size_t i) { return general_counters_of(pool_[i].allowed); };
        while (left != 0) {
            auto next = static_cast<std::size_t>(std::countr_zero(left));
            for (std::size_t i = next; i < pool_.size(); ++i) {
                if ((left & counter_pool::bit(i)) != 0 && reach(i) < reach(next)) next = i;
            }
            left &= ~counter_pool::bit(next);
            use.needs.push_back(pool_[next]);
        }
        use.room = pool_.room();
        counter_assignment assigned(use.room);
        static_cast<void>(assigned.add(use.needs));
        use.general_counters = assigned.general_counters_used();
        if (limits_->last_counter_is_dead && !use.needs.empty())
            use.needs.push_back({dead_counter_guard(use.needs)});
        for (const counter_need& need : use.needs) members.push_back(need.spec);
    }

    bool choose_from(std::size_t first, counter_pool::selection group) noexcept {
        if (first == entries_.size()) return true;
        entry& e = entries_[first];
        for (e.chosen = 0; e.chosen < e.recipes.size(); ++e.chosen) {
            const counter_pool::selection larger = group | e.recipes[e.chosen].counters;
            if (pool_.fits(larger) && choose_from(first + 1, larger)) return true;
            if (larger == group) break;  // this recipe added no counter, so no other can fit better
        }
        return false;
    }

    // Prefers recipes that count stores, even if an earlier event must then leave out some prefetches.
    void avoid_narrowing() noexcept {
        for (entry& e : entries_) {
            const recipe_list all = e.recipes;
            std::size_t full = 0;
            while (full < all.size() && !all[full].narrowed) ++full;
            if (full == 0 || full == all.size()) continue;
            e.recipes.truncate(full);
            if (!choose()) e.recipes = all;
        }
        static_cast<void>(choose());
    }

    const machine* computer_;
    const kernel_limits* limits_;
    std::size_t core_index_;
    counter_pool pool_;
    bounded_vector<entry, max_events> entries_;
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

// Replaces a portable name that stands for a software event with that event.
constexpr event_data with_software_resolved(const event& e) noexcept {
    const auto as = [&e](software_event id) {
        return event_data{
            .kind = event_kind::software, .mode = data_of(e).mode, .config = static_cast<std::uint64_t>(id)};
    };
    if (means(e, page_faults)) return as(software_event::page_faults);
    if (means(e, context_switches)) return as(software_event::context_switches);
    if (means(e, cpu_migrations)) return as(software_event::cpu_migrations);
    return means(e, task_clock) ? as(software_event::task_clock) : data_of(e);
}

// Plans a software event or a breakpoint. Returns a cause if it cannot be counted.
inline cause plan_software(const event_data& e, const kernel_limits& limits, counter_list& group,
                           planned_event& planned) noexcept {
    const auto is = [&e](software_event id) {
        return e.kind == event_kind::software && e.config == static_cast<std::uint64_t>(id);
    };
    // These events happen in kernel mode, so a user-mode counter would open and read 0.
    const bool in_kernel = is(software_event::context_switches) || is(software_event::cpu_migrations) ||
                           is(software_event::cgroup_switches);
    if (in_kernel && planned.mode == privilege::user) planned.mode = privilege::user_and_kernel;
    counter_spec counter{e.kind == event_kind::software ? pmu_type::software : pmu_type::breakpoint,
                         planned.mode, e.config, e.config1};

    // The clocks run in both modes whatever is excluded, so they need no privilege either.
    if (is(software_event::task_clock) || is(software_event::cpu_clock)) {
        if (e.mode == privilege::user || e.mode == privilege::kernel) return reasons::clock_has_no_modes;
        counter.mode = privilege::user;
        planned.mode = privilege::user_and_kernel;
    }

    if (const cause* refused = refusal_of(counter, max_core_types, limits)) return *refused;
    return group_draft::join(group, counter, planned.software_members) ? cause{} : reasons::no_free_counter;
}

using group_drafts = bounded_vector<group_draft, max_core_types>;

// Adds a hardware event to every core type's group, or to none: a thread may run on any of them.
inline cause admit(group_drafts& drafts, const request& asked, std::size_t index, privilege mode,
                   const machine& computer) noexcept {
    cause why_not;
    for (group_draft& draft : drafts) {
        const cause here = draft.add(asked, index, mode);
        if (!why_not) why_not = here;
    }
    for (group_draft& draft : drafts) {
        if (!why_not && !draft.choose()) why_not = short_of_counters(reasons::no_free_counter, computer);
    }
    if (why_not) {
        for (group_draft& draft : drafts) draft.remove_last();
    }
    return why_not;
}

// Chooses the counters for a request. Events are admitted in order; each may push earlier ones to a cheaper
// recipe, but never out of the group. `drafts` is working space, too large for a small stack.
inline plan make_plan(const request& asked, const machine& computer, const kernel_limits& limits,
                      group_drafts& drafts) noexcept {
    plan result;
    drafts.truncate(0);
    for (std::size_t core = 0; core < computer.core_types.size(); ++core) {
        drafts.emplace_back(computer, core, limits);
        result.cpu_names[core] = computer.core_types[core].table->name;
    }
    const std::size_t events = asked.events.size();
    while (result.events.size() < events) result.events.emplace_back();
    for (std::size_t step = 0; step < 2 * events; ++step) {
        const std::size_t index = step % events;
        if (((asked.first >> index & 1U) != 0) != (step < events)) continue;
        const event_data wanted = with_software_resolved(asked.events[index]);
        planned_event& planned = result.events[index];
        planned.mode = mode_within(asked.events[index], asked.group_mode);
        const bool in_software = wanted.kind == event_kind::software || wanted.kind == event_kind::breakpoint;
        if (means(asked.events[index], wall_time)) {
            planned.absent = reasons::not_a_counter;  // an engine reads the clock itself
        } else if (in_software) {
            planned.absent = plan_software(wanted, limits, result.software_group, planned);
        } else {
            planned.absent = admit(drafts, asked, index, planned.mode, computer);
        }
    }
    for (group_draft& draft : drafts) draft.write_to(result);
    return result;
}

inline plan make_plan(const request& asked, const machine& computer, const kernel_limits& limits) noexcept {
    group_drafts drafts;
    plan made = make_plan(asked, computer, limits, drafts);
    for (std::size_t e = 0; e < made.events.size(); ++e) {
        const planned_event& planned = made.events[e];
        count_data blank{.counted = asked.events[e], .planned = !planned.absent, .mode = planned.mode};
        if (planned.absent) blank.set_absent(planned.absent);
        blank.set_caveat(caveat::narrowed, planned.narrowed);
        blank.set_caveat(caveat::cheaper_event, planned.cheaper);
        for (std::size_t core = 0; core < max_core_types; ++core) {
            if (planned.core_members[core] != 0)
                blank.shares[core] = {made.cpu_names[core], planned.defined[core]};
        }
        data_of(made.blank).counts.emplace_back(blank);
    }
    return made;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
