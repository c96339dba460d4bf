#pragma once

#include <missmeter/values/light.hpp>
#include <missmeter/values/named_events.hpp>

#include <cstdio>
#include <string>

namespace missmeter {
namespace detail {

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

template <class T, std::size_t Size>
[[nodiscard]] constexpr std::size_t length_of(const T (&/*array*/)[Size]) noexcept {
    return Size;
}

[[nodiscard]] inline std::string name_without_mode(const event_data& e) {
    const auto config = static_cast<unsigned long long>(e.config);
    const auto config1 = static_cast<unsigned long long>(e.config1);
    const char* pmu = "cpu";
    switch (e.kind) {
        case event_kind::derived: return "derived";
        case event_kind::portable: return meaning_names[e.config];
        case event_kind::vendor: return {e.vendor_name.data(), e.vendor_name.size()};
        case event_kind::raw: break;
        case event_kind::breakpoint: pmu = "breakpoint"; break;
        case event_kind::generic:
            if (e.config < length_of(generic_names)) return generic_names[e.config];
            pmu = "generic";
            break;
        case event_kind::software:
            if (e.config < length_of(software_names)) return software_names[e.config];
            pmu = "software";
            break;
        case event_kind::generic_cache: {
            const std::uint64_t cache = e.config & 0xffU;
            const std::uint64_t operation = e.config >> 8U & 0xffU;
            const std::uint64_t result = e.config >> 16U;
            if (cache < length_of(generic_cache_names) && operation < 3 && result < 2) {
                // Bare, these three would read as our portable names, which mean other vendor events.
                const bool clashes = e.config == 0x10002 || e.config == 0x10003 || e.config == 0x10103;
                return concat({clashes ? "cpu/" : "", generic_cache_names[cache],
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

}  // namespace detail

// As perf would spell it: "llc_misses", "r412e", "cache-misses:k".
[[nodiscard]] inline std::string to_string(const event& e) {
    const char* const suffixes[] = {"", ":u", ":k", ":uk"};
    const detail::event_data& data = detail::data_of(e);
    return detail::concat({detail::name_without_mode(data), suffixes[static_cast<std::size_t>(data.mode)]});
}

}  // namespace missmeter
