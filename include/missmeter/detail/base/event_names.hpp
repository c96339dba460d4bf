#pragma once

// The names of events, as perf would spell them.
#include <missmeter/event.hpp>
#include <missmeter/detail/base/text.hpp>

#include <cstdio>
#include <iterator>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// In the order of the enum.
inline constexpr const char* meaning_names[meaning_count] = {
    "l1d_misses",          "l2_misses",        "llc_misses",       "dtlb_misses",       "l1d_load_misses",
    "l2_load_misses",      "llc_load_misses",  "dtlb_load_misses", "dtlb_store_misses", "l1_dtlb_misses",
    "l1i_misses",          "itlb_misses",      "l1d_loads",        "l1d_stores",        "fill_buffer_hits",
    "llc_references",      "memory_reads",     "memory_writes",    "local_dram_reads",  "remote_dram_reads",
    "memory_stall_cycles", "instructions",     "cycles",           "branches",          "branch_misses",
    "page_faults",         "context_switches", "cpu_migrations",   "task_clock",        "wall_time"};

// perf's own spellings, by PERF_COUNT_* value.
inline constexpr const char* generic_names[] = {"cpu-cycles",
                                                "instructions",
                                                "cache-references",
                                                "cache-misses",
                                                "branch-instructions",
                                                "branch-misses",
                                                "bus-cycles",
                                                "stalled-cycles-frontend",
                                                "stalled-cycles-backend",
                                                "ref-cycles"};
inline constexpr const char* software_names[] = {"cpu-clock",        "task-clock",       "page-faults",
                                                 "context-switches", "cpu-migrations",   "minor-faults",
                                                 "major-faults",     "alignment-faults", "emulation-faults"};
inline constexpr const char* generic_cache_names[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                                      "iTLB",      "branch",    "node"};
inline constexpr const char* generic_cache_suffixes[][2] = {
    {"-loads", "-load-misses"}, {"-stores", "-store-misses"}, {"-prefetches", "-prefetch-misses"}};

inline own_string name_without_mode(const event_data& e) {
    const auto config = static_cast<unsigned long long>(e.config);
    const auto config1 = static_cast<unsigned long long>(e.config1);
    const char* pmu = "cpu";
    switch (e.kind) {
        case event_kind::derived: return "derived";
        case event_kind::portable: return meaning_names[e.config];
        case event_kind::vendor: return own_string(e.vendor_name);
        case event_kind::raw: break;
        case event_kind::breakpoint: pmu = "breakpoint"; break;
        case event_kind::generic:
            if (e.config < std::size(generic_names)) return generic_names[e.config];
            pmu = "generic";
            break;
        case event_kind::software:
            if (e.config < std::size(software_names)) return software_names[e.config];
            pmu = "software";
            break;
        case event_kind::generic_cache: {
            const std::uint64_t cache = e.config & 0xffU;
            const std::uint64_t operation = e.config >> 8U & 0xffU;
            const std::uint64_t result = e.config >> 16U;
            if (cache < std::size(generic_cache_names) && operation < 3 && result < 2) {
                // Bare, these three would read as our portable names, which mean other vendor events.
                const bool clashes = e.config == 0x10002 || e.config == 0x10003 || e.config == 0x10103;
                return joined({clashes ? "cpu/" : "", generic_cache_names[cache],
                               generic_cache_suffixes[operation][result], clashes ? "/" : ""});
            }
            pmu = "generic_cache";
        }
    }
    char text[80];
    if (config1 != 0) {
        std::snprintf(text, sizeof text, "%s/config=%#llx,config1=%#llx/", pmu, config, config1);
    } else if (e.kind == event_kind::raw) {
        std::snprintf(text, sizeof text, "r%llx", config);
    } else {
        std::snprintf(text, sizeof text, "%s/config=%#llx/", pmu, config);
    }
    return text;
}

inline own_string name_with_mode(const event& e) {
    const char* const suffixes[] = {"", ":u", ":k", ":uk"};
    return joined({name_without_mode(data_of(e)), suffixes[static_cast<std::size_t>(data_of(e).mode)]});
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::string to_string(const event& e) {
    return std::string(detail::name_with_mode(e));
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
