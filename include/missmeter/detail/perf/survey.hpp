#pragma once

#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/events/plan.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdio>
#include <cstdlib>

// Finds out what the planner needs to know of this computer.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// What the CPU itself says, without the kernel's help.
struct cpu_report {
    cpu_identity identity;
    bool hybrid = false;
    bool on_efficiency_core = false;
    pmu_size counters{};  // general is 0 when the CPU does not say
    const char* hypervisor = nullptr;
};

inline bool spells(const char* text, std::uint32_t first, std::uint32_t second,
                   std::uint32_t third) noexcept {
    const std::uint32_t words[] = {first, second, third};
    return std::memcmp(words, text, std::strlen(text)) == 0;
}

inline const char* hypervisor_named(const os::cpuid_registers& leaf) noexcept {
    static constexpr const char* known[][2] = {{"KVMKVMKVM", "KVM"},       {"Microsoft Hv", "Hyper-V"},
                                               {"VMwareVMware", "VMware"}, {"XenVMMXenVMM", "Xen"},
                                               {"TCGTCGTCGTCG", "QEMU"},   {"VBoxVBoxVBox", "VirtualBox"},
                                               {"bhyve bhyve ", "bhyve"}};
    for (const auto& [signature, name] : known) {
        if (spells(signature, leaf.ebx, leaf.ecx, leaf.edx)) return name;
    }
    return "virtual";
}

// cpuid(leaf) gives os::cpuid_registers.
template <class Cpuid>
cpu_report report_from_cpuid(Cpuid cpuid) noexcept {
    const os::cpuid_registers top = cpuid(0);
    const os::cpuid_registers features = cpuid(1);
    cpu_report report;
    if (has_bit(features.ecx, 31)) report.hypervisor = hypervisor_named(cpuid(0x40000000));

    if (spells("GenuineIntel", top.ebx, top.edx, top.ecx)) {
        report.identity = identity_from_signature(cpu_vendor::intel, features.eax);
        report.hybrid = top.eax >= 7 && has_bit(cpuid(7).edx, 15);
        report.on_efficiency_core = top.eax >= 0x1a && cpuid(0x1a).eax >> 24U == 0x20;
        const os::cpuid_registers pmu = top.eax >= 0xa ? cpuid(0xa) : os::cpuid_registers{};
        report.counters.general = static_cast<std::uint8_t>(pmu.eax >> 8U);
        report.counters.fixed = static_cast<std::uint8_t>(pmu.edx & 0x1fU);
    } else if (spells("AuthenticAMD", top.ebx, top.edx, top.ecx) ||
               spells("HygonGenuine", top.ebx, top.edx, top.ecx)) {
        report.identity = identity_from_signature(cpu_vendor::amd, features.eax);
        // As Linux finds them: four without PerfCtrCore, which guests often lack, and with it six, or what
        // PerfMonV2 says.
        const auto v2 = cpuid(0x80000000).eax >= 0x80000022 ? cpuid(0x80000022) : os::cpuid_registers{};
        report.counters.general = static_cast<std::uint8_t>(has_bit(v2.eax, 0) ? v2.ebx & 0xfU : 6);
        if (!has_bit(cpuid(0x80000001).ecx, 23)) report.counters.general = 4;
    }
    return report;
}

inline cpu_report ask_cpu() noexcept {
    return os::is_arm ? cpu_report{.identity = identity_from_midr(os::midr())} : report_from_cpuid(os::cpuid);
}

constexpr core_role role_of_pmu(std::string_view name) noexcept {
    if (name == "cpu_core") return core_role::performance;
    if (name == "cpu_atom") return core_role::efficiency;
    return name == "cpu_lowpower" ? core_role::low_power : core_role::only;
}
constexpr bool is_pmuv3(std::string_view name) noexcept {
    return name.starts_with("armv8_") || name.starts_with("armv9_");
}

inline arm_event_list read_listed_events(const char* pmu) noexcept {
    arm_event_list listed;
    const os::path directory(pmu_directory, pmu, "/events/");
    for (os::directory events(directory.c_str()); const char* const name = events.next();) {
        constexpr std::string_view key = "event=";
        const os::one_line_file file({directory.c_str(), name});
        if (file.text().starts_with(key)) listed.add(std::strtoull(file.c_str() + key.size(), nullptr, 0));
    }
    return listed;
}

// Adds a core PMU, keeping the list in the order of the types: a directory has no order.
inline void add_pmu(machine& computer, const char* name) noexcept {
    const std::string_view pmu = name;
    if (pmu != "cpu" && role_of_pmu(pmu) == core_role::only && !is_pmuv3(pmu) && !pmu.starts_with("apple_"))
        return;
    const auto file = [name](const char* attribute) {
        return os::one_line_file({pmu_directory, name, attribute});
    };
    core_type core;
    const long long type = file("/type").number_or(-1);
    if (type < 0 || pmu.size() >= sizeof core.pmu_name) return;
    pmu.copy(core.pmu_name, pmu.size());
    core.type = static_cast<pmu_type>(type);
    core.asks_for_direct_reads = bool{file("/format/rdpmc")};
    core.takes_offcore_masks = bool{file("/format/offcore_rsp")};
    core.takes_wide_umasks = std::strstr(file("/format/umask").c_str(), "40-47") != nullptr;
    core.knows_restrictions = !file("/caps/pmu_name").text().starts_with("generic_arch");
    if (is_pmuv3(pmu)) core.listed_events = read_listed_events(name);

    for (core_type& earlier : computer.core_types) {
        if (earlier.type > core.type) std::swap(earlier, core);
    }
    computer.core_types.push_back(core);
}

inline const cpu_table* table_of_arm_cpu(int cpu) noexcept {
    char path[80];
    std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
    const auto midr = static_cast<std::uint64_t>(os::one_line_file(path).number_or(0));
    return midr != 0 ? &table_for(identity_from_midr(midr)) : nullptr;
}

// Firmware may put unlike cores under one PMU, so both ends of its CPU list must agree.
inline const cpu_table& table_of_arm_pmu(const char* pmu, const cpu_report& cpu, bool mixed_cores) noexcept {
    const cpu_table* first = nullptr;
    int last_cpu = 0;
    os::for_each_cpu_in(os::small_file({pmu_directory, pmu, "/cpus"}).c_str(), [&](int number) {
        if (first == nullptr) first = table_of_arm_cpu(number);  // an offline CPU has no registers
        last_cpu = number;
    });
    const cpu_table& common = table_for_unknown(cpu_vendor::arm);
    if (first == nullptr)
        return mixed_cores || cpu.identity.vendor != cpu_vendor::arm ? common : table_for(cpu.identity);
    const cpu_table* const last = table_of_arm_cpu(last_cpu);
    return last == nullptr || last == first ? *first : common;
}

inline const cpu_table& detect_table(const core_type& core, const cpu_report& cpu,
                                     bool mixed_cores) noexcept {
    const std::string_view pmu = core.pmu_name;
    if (is_pmuv3(pmu)) return table_of_arm_pmu(core.pmu_name, cpu, mixed_cores);
    if (pmu.starts_with("apple_"))
        return table_for({cpu_vendor::apple, cpu.identity.family, cpu.identity.model});
    if (role_of_pmu(pmu) != core_role::only) return table_for(cpu.identity, role_of_pmu(pmu));
    // A kernel that does not know a hybrid CPU sends each code to every kind of core, where codes collide.
    if (cpu.hybrid) return pmu.empty() ? table_for(cpu.identity) : table_for_unknown(cpu.identity.vendor);
    return sibling_of(table_for(cpu.identity),
                      cpu.on_efficiency_core ? core_role::efficiency : core_role::only);
}

// `forced_id` is MISSMETER_CPU's value.
inline machine survey_machine(const cpu_report& cpu, std::string_view forced_id) noexcept {
    machine computer;
    computer.hypervisor = cpu.hypervisor;
    computer.nmi_watchdog = os::one_line_file("/proc/sys/kernel/nmi_watchdog").number_or(0) == 1;
    computer.smt = os::one_line_file("/sys/devices/system/cpu/smt/active").number_or(0) == 1;
    const cpu_table* const forced = table_with_id(forced_id);
    computer.tables_forced = forced != nullptr;
    if (forced == nullptr && !folded_name(forced_id).text().empty()) {
        computer.wrong_cpu_id =
            cause(reasons::wrong_cpu_id).with(forced_id.substr(0, 40)).with(table_nearest_to(forced_id).id);
    }

    for (os::directory pmus(pmu_directory); const char* const name = pmus.next();) add_pmu(computer, name);
    computer.mixed_cores = computer.core_types.size() > 1;
    if (computer.core_types.empty()) {
        // Containers hide sysfs. On a hybrid CPU, PERF_TYPE_RAW reaches the performance cores only.
        computer.core_types.push_back({});
        const core_role role = forced != nullptr ? forced->matches.role : core_role::only;
        computer.mixed_cores =
            role == core_role::performance || (cpu.hybrid && (forced == nullptr || role != core_role::only));
    }

    for (core_type& core : computer.core_types) {
        if (forced != nullptr) {
            const bool hidden_hybrid = computer.mixed_cores && core.pmu_name[0] == '\0';
            core.use(
                sibling_of(*forced, hidden_hybrid ? core_role::performance : role_of_pmu(core.pmu_name)));
            continue;
        }
        core.use(detect_table(core, cpu, computer.mixed_cores));
        // A hybrid CPU reports the least of its kinds. A guest may report 0, and the open will say why.
        if (cpu.counters.general != 0 && !computer.mixed_cores && !is_pmuv3(core.pmu_name)) {
            core.counters.general = cpu.counters.general;
            core.counters.fixed = cpu.counters.fixed;
        }
    }
    return computer;
}

inline machine survey_machine() noexcept {
    const char* const forced_id = std::getenv("MISSMETER_CPU");
    return survey_machine(ask_cpu(), forced_id != nullptr ? forced_id : "");
}

namespace perf {

// Whether nothing on this machine can cause the event. Its zero is then true, and could never be proven by
// making it count. A guest's one node may span several of its host's.
inline bool cannot_happen(const event& e, const machine& host) noexcept {
    if (!means(e, remote_dram_reads) || host.hypervisor != nullptr) return false;
    const os::one_line_file nodes("/sys/devices/system/node/online");  // such as "0" or "0-1,4"
    return nodes.number_or(-1) >= 0 && std::strpbrk(nodes.c_str(), "-,") == nullptr;
}

}  // namespace perf
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail

#endif
