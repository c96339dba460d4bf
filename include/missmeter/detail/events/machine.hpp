#pragma once

#include <missmeter/reading.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/events/cpu_table.hpp>
#include <missmeter/detail/events/tables/amd.hpp>
#include <missmeter/detail/events/tables/arm.hpp>
#include <missmeter/detail/events/tables/intel_atom.hpp>
#include <missmeter/detail/events/tables/intel_core.hpp>

// A computer as the planner sees it: which table each kind of core has, and what its PMU offers.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

namespace tables {
// A hybrid CPU's performance cores come before its others.
// clang-format off
inline constexpr const cpu_table* all[] = {
    &core2_merom, &core2_penryn, &core2_dunnington, &nhm, &nhm_ex, &wsm, &wsm_ep, &wsm_ex,
    &snb, &snb_ep, &ivb, &ivb_ep, &hsw, &hsw_ep, &bdw, &bdw_de, &bdw_ep,
    &skl, &skx, &clx, &icl, &icx, &tgl, &rkl, &spr, &emr, &gnr, &dmr,
    &adl_p, &adl_e, &mtl_p, &mtl_e, &lnl_p, &lnl_e, &arl_p, &arl_e, &arl_lpe, &ptl_p, &ptl_e, &nvl_p, &nvl_e,
    &glm, &glp, &tnt, &grr, &srf, &cwf,
    &k8, &fam10h, &zen1, &zen2, &zen3, &zen4, &zen5, &zen6, &hygon,
    &cortex_a53, &cortex_a57, &cortex_a72, &cortex_a76, &cortex_x925,
    &neoverse_n1, &neoverse_n2, &neoverse_n3, &neoverse_v1, &neoverse_v2, &neoverse_v3,
    &cobalt_100, &olympus, &ampereone, &apple_m1,
    &intel_unknown, &amd_unknown, &armv8_common, &unknown,
};
// clang-format on
}  // namespace tables

struct cpu_identity {
    cpu_vendor vendor = cpu_vendor::other;
    unsigned family = 0;
    unsigned model = 0;
    unsigned stepping = 0;
};

// `eax` is the result of CPUID leaf 1.
constexpr cpu_identity identity_from_signature(cpu_vendor vendor, std::uint32_t eax) noexcept {
    const unsigned family = eax >> 8U & 0xfU;
    const unsigned high_model = family == 6 || family == 0xf ? eax >> 12U & 0xf0U : 0;
    return {vendor, family == 0xf ? family + (eax >> 20U & 0xffU) : family, high_model | (eax >> 4U & 0xfU),
            eax & 0xfU};
}

constexpr cpu_identity identity_from_midr(std::uint64_t midr) noexcept {
    return {cpu_vendor::arm, static_cast<unsigned>(midr >> 24U & 0xffU),
            static_cast<unsigned>(midr >> 4U & 0xfffU)};
}

constexpr bool matches(const cpu_match& match, const cpu_identity& cpu) noexcept {
    bool listed = false;
    for (const model_range& range : match.models)
        listed = listed || (range.last != 0 && range.holds(cpu.model));
    return listed && match.vendor == cpu.vendor && match.family == cpu.family &&
           match.steppings.holds(cpu.stepping);
}

// Returns a table of only the events that are the same on all of the vendor's CPUs.
constexpr const cpu_table& table_for_unknown(cpu_vendor vendor) noexcept {
    for (const cpu_table* table : tables::all) {
        if (table->is_for_unknown_cpus() && table->matches.vendor == vendor) return *table;
    }
    return tables::unknown;
}

// For a hybrid model, core_role::only picks its first table, since some are sold with one kind of core.
constexpr const cpu_table& table_for(const cpu_identity& cpu, core_role role = core_role::only) noexcept {
    for (const cpu_table* table : tables::all) {
        if (matches(table->matches, cpu) && (role == core_role::only || role == table->matches.role))
            return *table;
    }
    return table_for_unknown(cpu.vendor);
}

// The table for another kind of core in the same CPU. A uniform CPU's table is its own sibling.
constexpr const cpu_table& sibling_of(const cpu_table& table, core_role role) noexcept {
    const cpu_match& match = table.matches;
    if (match.role == core_role::only || role == core_role::only) return table;
    return table_for({match.vendor, match.family, match.models[0].first}, role);
}

constexpr const cpu_table* table_with_id(std::string_view id) noexcept {
    const folded_name typed(id);
    for (const cpu_table* table : tables::all) {
        if (typed.is(table->id)) return table;
    }
    return nullptr;
}

// People type "skylake" as readily as "skl", so the start of a table's name counts too.
inline const cpu_table& table_nearest_to(std::string_view id) noexcept {
    const folded_name typed(id);
    const cpu_table* nearest = tables::all[0];
    std::size_t least = SIZE_MAX;
    for (const cpu_table* table : tables::all) {
        const folded_name name(table->name);
        const std::size_t by_id = 2 * typed.distance_to(table->id);
        const std::size_t by_name = 2 * typed.distance_to(name.text().substr(0, typed.text().size())) + 1;
        const std::size_t distance = std::min(by_id, by_name);
        if (distance >= least) continue;
        least = distance;
        nearest = table;
    }
    return *nearest;
}

// perf_event_attr.type. A PMU that registers at run time has a number of its own, from sysfs.
enum class pmu_type : std::uint32_t {
    hardware = 0,
    software = 1,
    hardware_cache = 3,
    raw = 4,
    breakpoint = 5
};

inline constexpr const char* pmu_directory = "/sys/bus/event_source/devices/";

// The common events that an Arm PMU says it has: numbers 0 to 0x3f, and 0x4000 to 0x403f.
class arm_event_list {
  public:
    static constexpr bool is_common(std::uint64_t number) noexcept {
        return (number & ~std::uint64_t{0x403f}) == 0;
    }

    constexpr void add(std::uint64_t number) noexcept {
        if (is_common(number)) words_[number >> 14U] |= std::uint64_t{1} << (number & 0x3fU);
    }
    constexpr bool contains(std::uint64_t number) const noexcept {
        return is_common(number) && (words_[number >> 14U] >> (number & 0x3fU) & 1U) != 0;
    }
    // An empty list is one that could not be read.
    constexpr bool empty() const noexcept { return (words_[0] | words_[1]) == 0; }

  private:
    std::uint64_t words_[2] = {};
};

struct core_type {
    char pmu_name[48] = {};  // in pmu_directory; empty when sysfs lists no core PMU
    pmu_type type = pmu_type::raw;
    bool asks_for_direct_reads = false;  // arm64's format/rdpmc exists: set config1 bit 1 for mrs

    const cpu_table* table = &tables::unknown;     // never null
    pmu_size counters = tables::unknown.counters;  // the table's, unless the CPU says otherwise
    // Where one of these is false, Linux drops those config bits and reports no error.
    bool takes_offcore_masks = false;  // format/offcore_rsp exists
    bool takes_wide_umasks = false;    // format/umask reaches bits 40-47
    bool knows_restrictions = true;  // Linux knows which counters each event may use, unless the CPU is newer
    arm_event_list listed_events{};

    constexpr void use(const cpu_table& chosen) noexcept {
        table = &chosen;
        counters = chosen.counters;
    }
};

// Describes the table's core as it is on bare metal, under a current kernel.
constexpr core_type ideal_core(const cpu_table& table) noexcept {
    core_type core{.takes_offcore_masks = true, .takes_wide_umasks = true};
    core.use(table);
    // The table for unknown Arm cores counts only what is listed.
    for (std::uint64_t number = 0; number < 0x40 && table.is_for_unknown_cpus(); ++number) {
        core.listed_events.add(number);
        core.listed_events.add(0x4000 + number);
    }
    return core;
}

// All that planning needs to know of a computer.
struct machine {
    bounded_vector<core_type, max_core_types> core_types;  // never empty
    bool mixed_cores = false;  // true of a hybrid CPU even when core_types holds only one of its kinds
    const char* hypervisor = nullptr;  // "KVM", as static text; "virtual" if unnamed; null if none is seen
    bool nmi_watchdog = false;         // it holds a counter on every CPU
    bool smt = false;                  // each core runs two threads
    bool tables_forced = false;        // by MISSMETER_CPU
    cause wrong_cpu_id;                // set when MISSMETER_CPU names no table
};

// Why the planner leaves an event out.
namespace reasons {

inline constexpr reason wrong_cpu_id{
    "wrong_cpu_id", "MISSMETER_CPU is \"{}\", which names no table",
    "Did you mean {}? docs/cpus.md lists the ids; unset it to detect the CPU."};
inline constexpr reason unknown_cpu{"unknown_cpu",
                                    "missmeter has no table for this CPU ({}), and does not guess its events",
                                    "Give mm::raw a code from the vendor's manual for this very CPU, or link "
                                    "missmeter::simulated for modelled counts."};
inline constexpr reason no_such_event{
    "no_such_event", "no event of {} is known to count this",
    "See docs/cpus.md for what this CPU counts, or link missmeter::simulated for modelled counts."};
inline constexpr reason loads_not_apart{"loads_not_apart",
                                        "no event of {} is known to count loads and stores apart here",
                                        "Use {}, which counts both."};
inline constexpr reason shared_counter{
    "shared_counter", "{} counts this only for all cores together, never for one thread",
    "Use l2_misses: it is the thread's own, and an upper bound on what reaches the L3 and memory."};
inline constexpr reason not_in_table{
    "not_in_table", "the table for {} has no event of this name",
    "Use a portable name such as llc_misses, or mm::raw with the event's code."};
inline constexpr reason no_offcore{
    "no_offcore", "it needs an offcore response register, and sysfs shows none (format/offcore_rsp)",
    "Use a kernel that knows this CPU, with /sys mounted; virtual machines seldom have these registers."};
inline constexpr reason no_wide_umask{
    "no_wide_umask", "it needs config bits 40-47, which this kernel would drop (format/umask)",
    "Use Linux 6.11 or later, with /sys mounted."};
inline constexpr reason unlisted_event{
    "unlisted_event", "the PMU does not list event {} in sysfs, so it would open and stay at 0",
    "Choose from /sys/bus/event_source/devices/*/events, or link missmeter::simulated for modelled counts."};
inline constexpr reason ambiguous_code{
    "ambiguous_code", "this code is not known to mean the same on {} and {}",
    "Use a portable or vendor name, or pin the thread to one kind of core before opening the group."};
inline constexpr reason too_few_counters{
    "too_few_counters", "even alone it needs more counters than are free", "Stop other users of the PMU.{}"};
inline constexpr reason clock_has_no_modes{"clock_has_no_modes",
                                           "the kernel's clocks do not tell user mode from kernel mode",
                                           "Ask for the clock without a mode, or for cycles in each mode."};
inline constexpr reason not_a_counter{
    "not_a_counter", "this is read from a clock, which cannot be sampled",
    "Sample task_clock for the time on a CPU, or count wall_time with mm::measure."};
inline constexpr reason not_countable{"not_countable", "this event stands for arithmetic on other counts",
                                      "Count the events that it was made from."};

}  // namespace reasons
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
