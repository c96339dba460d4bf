#pragma once

#include <missmeter/values/count_data.hpp>
#include <missmeter/values/light.hpp>
#include <missmeter/values/options.hpp>

#include <cstdint>
#include <string>

namespace missmeter::detail {

enum class engine_kind : std::uint8_t { none, hardware, simulated };

// Where a reading's numbers come from, and whose work they cover.
struct source {
    engine_kind engine = engine_kind::none;
    const char* cpus[max_core_types] = {};  // hardware: the name of each core type, as static text
    cache_model model{};                    // simulated
    target covers{};
    std::int32_t thread = 0;  // the kernel's id of the one thread covered; 0 in a sum over threads
};

[[nodiscard]] inline source_key key_of(const source& from) noexcept {
    if (from.engine == engine_kind::none) return 0;
    std::uint64_t hash = static_cast<std::uint64_t>(from.engine);
    const auto mix = [&hash](std::uint64_t value) {
        hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29U;
    };
    if (from.engine == engine_kind::simulated) {
        const cache_model& m = from.model;
        for (const cache_level& level : {m.l1d, m.l2, m.llc}) mix(level.size.value), mix(level.ways);
        for (const tlb_level& level : {m.l1_dtlb, m.l2_tlb}) mix(level.entries), mix(level.ways);
        mix(m.line_size.value);
        mix(m.page_size.value);
    }
    for (const char* cpu : from.cpus) {
        for (; cpu != nullptr && *cpu != '\0'; ++cpu) mix(static_cast<unsigned char>(*cpu));
    }
    return static_cast<source_key>(hash >> 32U) | 1U;
}

// "32 KiB"; only exact multiples get a unit, so that a geometry is never rounded.
[[nodiscard]] inline std::string describe(bytes size) {
    if (size.value != 0 && size.value % mib(1).value == 0)
        return concat({std::to_string(size.value >> 20U), " MiB"});
    if (size.value != 0 && size.value % kib(1).value == 0)
        return concat({std::to_string(size.value >> 10U), " KiB"});
    return concat({std::to_string(size.value), " B"});
}

[[nodiscard]] inline std::string describe(const cache_model& model) {
    std::string text;
    const auto level = [&text](const char* name, const std::string& size, std::uint32_t ways) {
        text = concat({text, name, size, " ", std::to_string(ways), "-way, "});
    };
    if (model.l1d.size.value != 0) level("L1D ", describe(model.l1d.size), model.l1d.ways);
    if (model.l2.size.value != 0) level("L2 ", describe(model.l2.size), model.l2.ways);
    if (model.llc.size.value != 0) level("LLC ", describe(model.llc.size), model.llc.ways);
    text = concat({text, describe(model.line_size), " lines, "});
    if (model.l1_dtlb.entries != 0)
        level("L1 TLB ", std::to_string(model.l1_dtlb.entries), model.l1_dtlb.ways);
    if (model.l2_tlb.entries != 0) level("L2 TLB ", std::to_string(model.l2_tlb.entries), model.l2_tlb.ways);
    return concat({text, describe(model.page_size), " pages"});
}

// "hardware: Zen 4", or "simulated: L1D 32 KiB 8-way, ..."
[[nodiscard]] inline std::string describe(const source& from) {
    if (from.engine == engine_kind::none) return "nothing measured";
    if (from.engine == engine_kind::simulated) return concat({"simulated: ", describe(from.model)});
    std::string text = "hardware";
    const char* separator = ": ";
    for (const char* cpu : from.cpus) {
        if (cpu == nullptr) continue;
        text = concat({text, separator, cpu});
        separator = " + ";
    }
    return text;
}

// "thread 4711 only", "all threads of the process", ...
[[nodiscard]] inline std::string describe_threads(const source& from) {
    const target_data& covered = data_of(from.covers);
    switch (covered.kind) {
        case target_kind::all_threads: return "all threads of the process";
        case target_kind::one_cpu: return concat({"everything on CPU ", std::to_string(covered.cpu)});
        case target_kind::whole_machine: return "everything on all CPUs";
        case target_kind::this_thread: break;
    }
    if (from.thread == 0) return "each call's own thread only";
    return concat({"thread ", std::to_string(from.thread), " only"});
}

}  // namespace missmeter::detail
