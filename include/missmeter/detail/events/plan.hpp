#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/events/machine.hpp>

#include <bit>
#include <cstdio>

// The planner's input and output, and the rules by which a PMU takes events.
namespace missmeter::detail {

MISSMETER_DETAIL_HOT constexpr bool has_bit(std::uint64_t word, std::size_t bit) noexcept {
    return (word >> bit & 1U) != 0;
}
MISSMETER_DETAIL_HOT constexpr std::uint64_t single_bit(std::size_t bit) noexcept {
    return std::uint64_t{1} << bit;
}

MISSMETER_DETAIL_BEGIN_COLD

inline bool means_one_of(const event& e, std::initializer_list<meaning> choices) noexcept {
    bool found = false;
    for (const meaning each : choices) found = found || means(e, portable(each));
    return found;
}

// PERF_COUNT_HW_* values.
inline constexpr std::uint64_t perf_cycles = 0;
inline constexpr std::uint64_t perf_instructions = 1;
inline constexpr std::uint64_t perf_branches = 4;
inline constexpr std::uint64_t perf_branch_misses = 5;
inline constexpr std::uint64_t perf_reference_cycles = 9;

// The numbering is Intel's. Arm's cycle counter is fixed_cycles.
inline constexpr counter_mask fixed_instructions{single_bit(32)};
inline constexpr counter_mask fixed_cycles{single_bit(33)};
inline constexpr counter_mask fixed_reference_cycles{single_bit(34)};

constexpr counter_mask operator|(counter_mask a, counter_mask b) noexcept {
    return counter_mask{static_cast<std::uint64_t>(a) | static_cast<std::uint64_t>(b)};
}

// What one perf_event_open asks for, and what that takes from the PMU.
struct counter_spec {
    pmu_type type = pmu_type::raw;
    privilege mode = privilege::user;  // never as_group
    std::uint64_t config = 0;          // for a breakpoint, the address
    std::uint64_t config1 = 0;

    counter_mask allowed = counter_mask::any_general;
    std::uint64_t offcore_mask = 0;  // 0 if none; events with the same mask share a register
    bool meets_smt_erratum = false;  // while it counts, Linux uses only half of the general counters

    constexpr std::uint32_t general_counters() const noexcept { return static_cast<std::uint32_t>(allowed); }
    constexpr bool may_use_a_fixed_counter() const noexcept { return allowed >= fixed_instructions; }
    friend constexpr bool operator==(const counter_spec& a, const counter_spec& b) noexcept {
        return a.type == b.type && a.mode == b.mode && a.config == b.config && a.config1 == b.config1;
    }
};

inline constexpr std::size_t max_group_counters = 16;
// The members of one kernel group, leader first.
using counter_list = bounded_vector<counter_spec, max_group_counters>;
// Bit i stands for member i of a counter_list.
using member_set = std::uint16_t;

// What a PMU has left for one thread's events.
struct pmu_room {
    counter_mask free{};
    std::size_t most_general = 0;  // fewer than `free` has, if others hold some and it is not known which
    std::size_t most_general_under_smt_erratum = 0;
    std::size_t offcore_registers = 0;
};

// The watchdog counts cycles, on the fixed counter if there is one.
constexpr pmu_room room_on(const core_type& core, bool watchdog) noexcept {
    const bool has_fixed = core.counters.fixed != 0;
    unsigned general = std::min<unsigned>(core.counters.general, 32);
    if (watchdog && !has_fixed && general != 0) --general;
    counter_mask set{single_bit(general) - 1};
    if (has_fixed && !watchdog) set = set | fixed_cycles;
    if (has_fixed && core.table->matches.vendor == cpu_vendor::intel)
        set = set | fixed_instructions | fixed_reference_cycles;
    return {set, general, general / 2, core.counters.offcore_registers};
}

// Assigns counters to events as Linux does, to find whether they fit one PMU.
class counter_assignment {
  public:
    explicit counter_assignment(const pmu_room& room) noexcept : room_(room) {}

    // Returns false if the events so far do not fit together.
    bool add(const counter_spec& added) noexcept {
        if (added.meets_smt_erratum)
            room_.most_general = std::min(room_.most_general, room_.most_general_under_smt_erratum);
        if (added.offcore_mask != 0 && !masks_.contains(added.offcore_mask))
            masks_.push_back(added.offcore_mask);
        auto untried = static_cast<std::uint64_t>(room_.free);
        if (++events_ > max_group_counters || masks_.size() > room_.offcore_registers) return false;
        return assign(static_cast<std::uint64_t>(added.allowed), untried) && general_ <= room_.most_general;
    }

    std::size_t general_counters_used() const noexcept { return general_; }

  private:
    // Finds a counter for an event, moving another event if necessary (bipartite matching). The fixed
    // counters have the highest numbers, and are tried first.
    bool assign(std::uint64_t allowed, std::uint64_t& untried) noexcept {
        while ((allowed & untried) != 0) {
            const auto counter = static_cast<std::size_t>(63 - std::countl_zero(allowed & untried));
            untried &= ~single_bit(counter);
            if (holders_[counter] != 0 && !assign(holders_[counter], untried)) continue;
            if (holders_[counter] == 0 && counter < 32) ++general_;
            holders_[counter] = allowed;
            return true;
        }
        return false;
    }

    pmu_room room_;
    std::uint64_t holders_[64] = {};  // the counters that the event on each may use; 0 while it is free
    bounded_vector<std::uint64_t, max_group_counters> masks_;
    std::size_t events_ = 0;
    std::size_t general_ = 0;
};

enum class narrowing : bool {
    allowed,     // to fit more events into one pass
    last_resort  // the caller will run further passes: narrow only what cannot be counted fully even alone
};

struct request {
    event_list events;
    privilege group_mode = privilege::user;
    detail::narrowing narrowing = narrowing::allowed;
    event_set first = 0;  // these get their counters before the others
};
static_assert(max_events <= 32);

// A plan has a group for each of machine::core_types, and at this index one for software events.
inline constexpr std::size_t software_part = max_core_types;

// The limits that the engine found when it tried to open earlier plans for the same request.
struct kernel_limits {
    struct refusal {
        std::size_t core_type;  // or software_part
        counter_spec counter;
        cause why;
    };
    cause no_counters;  // why nothing at all can be counted
    cause no_pmu;       // why only software events can
    // These are not planned again. An event with no other recipe is absent, with the refusal's cause.
    bounded_vector<refusal, 96> refusals;
    // A core type's events may take at most this many general counters.
    std::size_t most_general[max_core_types] = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};
    bool last_counter_is_dead = false;
    // These open and stay at 0. They are planned only for an event that has no recipe without them.
    bounded_vector<counter_spec, 64> dead_events;

    cause refusal_of(const counter_spec& counter, std::size_t core_type) const noexcept {
        for (const refusal& each : refusals) {
            if (each.core_type == core_type && each.counter == counter) return each.why;
        }
        return {};
    }
};

struct planned_group {
    counter_list members;
    member_set of_event[max_events] = {};  // an event's count is the sum of these members, over all groups
    pmu_room room;
    std::size_t general_counters = 0;  // that the members take

    // An event's members in a kernel group that has all of these, perhaps at other positions.
    member_set members_in(const counter_list& open, std::size_t event) const noexcept {
        std::uint64_t found = 0;
        for (std::size_t i = 0; i < members.size(); ++i)
            found |= has_bit(of_event[event], i) ? single_bit(open.index_of(members[i])) : 0;
        return static_cast<member_set>(found);
    }
};

struct plan {
    // Each count is absent: planned, with its mode, caveats and vendor's events, or else with its cause.
    reading blank;
    planned_group groups[software_part + 1];
};

// What makes a part of a sum count.
enum class stimulus : std::uint8_t {
    loops,         // any that miss
    prefetcher,    // firmware may have turned it off
    another_core,  // the library's own loops run on one
};

inline stimulus stimulus_of(const definition& defined) noexcept {
    if (defined.includes == traits::prefetch) return stimulus::prefetcher;
    return std::strstr(defined.name, "OTHER_CORE") != nullptr ? stimulus::another_core : stimulus::loops;
}

// Linux assigns counters in group order, so an unused last member (the guard) keeps the others off a last
// counter that always reads 0. Its config1, which Linux ignores, tells it from any user's event.
constexpr bool is_dead_counter_guard(const counter_spec& counter) noexcept {
    return counter.type == pmu_type::hardware && counter.config1 == 1;
}

// Linux schedules last the events that could also use a fixed counter. If a member is one of those, the guard
// counts the same event, finds the fixed counter taken, and so gets the last general one.
inline counter_spec dead_counter_guard(const counter_list& members) noexcept {
    std::uint64_t counted = perf_branches;
    for (const counter_spec& member : members) {
        if (member.allowed == (counter_mask::any_general | fixed_cycles)) counted = perf_cycles;
        if (member.allowed == (counter_mask::any_general | fixed_instructions)) counted = perf_instructions;
    }
    return {pmu_type::hardware, privilege::user, counted, 1};
}

// From Sandy Bridge to Haswell, events 0xd0 to 0xd3 corrupt the counters of the core's other thread (errata
// BJ122, BV98 and HSD29). While either thread counts one, Linux gives each only half of its general counters.
inline bool has_smt_erratum(const machine& computer) noexcept {
    const std::string_view family = std::string_view(computer.core_types[0].table->id).substr(0, 3);
    return computer.smt && (family == "snb" || family == "ivb" || family == "hsw");
}
inline bool meets_smt_erratum(encoding code, const machine& computer) noexcept {
    return (code.config & 0xfcU) == 0xd0 && has_smt_erratum(computer);
}

// Adds the advice that holds on this machine to a reason for which counters ran short.
inline cause short_of_counters(const reason& why, const machine& computer) noexcept {
    if (has_smt_erratum(computer))
        return cause(why).with(" With SMT on, an erratum halves the counters beside events 0xd0-0xd3.");
    return cause(why).with(computer.nmi_watchdog ? " `sysctl kernel.nmi_watchdog=0` frees a counter." : "");
}

constexpr bool is_offcore(cpu_vendor vendor, encoding code) noexcept {
    const std::uint64_t event = code.config & 0xffffU;
    return vendor == cpu_vendor::intel && code.config1 != 0 &&
           (event == 0x1b7 || event == 0x2b7 || event == 0x1bb || event == 0x12a || event == 0x12b);
}

// Before Zen, AMD's core PMU also reaches the northbridge, which all cores share.
constexpr bool has_northbridge_events(const cpu_table& table) noexcept {
    return table.matches.vendor == cpu_vendor::amd && !table.is_for_unknown_cpus() &&
           table.matches.family <= 0x10;
}

// Codes that the architecture fixes for every core.
constexpr bool is_architectural(cpu_vendor vendor, encoding code) noexcept {
    const std::uint64_t c = code.config;
    if (vendor == cpu_vendor::arm) return arm_event_list::is_common(c);
    return vendor == cpu_vendor::intel &&
           (c == 0x3c || c == 0x13c || c == 0xc0 || c == 0xc4 || c == 0xc5 || c == 0x412e || c == 0x4f2e);
}

// Arm's optional events cannot be discovered, but each is a part of a common event, which can.
inline std::uint64_t arm_parent_of(std::uint64_t number) noexcept {
    static constexpr std::uint8_t families[][3] = {
        {0x40, 0x41, 0x04}, {0x42, 0x45, 0x03}, {0x46, 0x48, 0x15}, {0x4c, 0x4d, 0x05}, {0x4e, 0x4f, 0x25},
        {0x50, 0x51, 0x16}, {0x52, 0x53, 0x17}, {0x56, 0x58, 0x18}, {0x5c, 0x5d, 0x2d}, {0x5e, 0x5f, 0x2f},
        {0x60, 0x65, 0x19}, {0x66, 0x6a, 0x13}, {0x70, 0x77, 0x1b}, {0xa0, 0xa1, 0x2b}, {0xa2, 0xa3, 0x2a}};
    for (const auto& [first, last, parent] : families) {
        if (first <= number && number <= last) return parent;
    }
    return number;
}

// Linux opens nearly any code. Returns a cause if this one would then count something else, or nothing.
inline cause obstacle_to(encoding code, const core_type& core) noexcept {
    const cpu_table& table = *core.table;
    const cpu_vendor vendor = table.matches.vendor;
    if (is_offcore(vendor, code) && !core.takes_offcore_masks) return reasons::no_offcore;
    if (vendor == cpu_vendor::intel && (code.config >> 40U & 0xffU) != 0 && !core.takes_wide_umasks)
        return reasons::no_wide_umask;
    if (has_northbridge_events(table) && (code.config & 0xe0U) == 0xe0U)
        return cause(reasons::shared_counter).with(table.name);
    if (vendor != cpu_vendor::arm || core.listed_events.empty()) return {};

    const std::uint64_t parent = arm_parent_of(code.config);
    if (!arm_event_list::is_common(parent) || core.listed_events.contains(parent)) return {};
    char number[24];
    std::snprintf(number, sizeof number, "0x%02x", static_cast<unsigned>(parent));
    return cause(reasons::unlisted_event).with(number);
}

// Counter constraints depend on the event number, so an unlisted code takes those of a row with its number.
// Those of an event with a counter mask depend on its umask too.
inline counter_mask counters_for(encoding code, const cpu_table& table) noexcept {
    constexpr counter_mask any = counter_mask::any_general;
    const cpu_vendor vendor = table.matches.vendor;
    if (vendor != cpu_vendor::intel)
        return vendor == cpu_vendor::arm && code.config == 0x11 ? any | fixed_cycles : any;
    if (code.config == 0xc0) return any | fixed_instructions;
    if (code.config == 0x3c) return any | fixed_cycles;
    if (code.config == 0x300) return fixed_reference_cycles;
    const row* const relative = table.find([&](const row& r) {
        const std::uint64_t deciding_bits = (r.code.config >> 24U & 0xffU) != 0 ? 0xffffU : 0xffU;
        return r.is_hardware_event() && ((r.code.config ^ code.config) & deciding_bits) == 0;
    });
    return relative != nullptr ? relative->counters : any;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
