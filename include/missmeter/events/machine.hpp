#pragma once

#include <missmeter/events/counter_spec.hpp>
#include <missmeter/values/bounded_vector.hpp>
#include <missmeter/values/count_data.hpp>

namespace missmeter::detail {

// One kind of core, with its PMU.
struct core_type {
    char pmu_name[48] = {};  // under /sys/bus/event_source/devices; empty when sysfs lists no core PMU
    pmu_type type = pmu_type::raw;
    bool asks_for_direct_reads = false;  // arm64's format/rdpmc exists: set config1 bit 1 for mrs
};

// All that planning needs to know of a computer.
struct machine {
    bounded_vector<core_type, max_core_types> core_types;  // never empty
    bool mixed_cores = false;  // true of a hybrid CPU even when core_types holds only one of its kinds
    const char* hypervisor = nullptr;  // "KVM", as static text; "virtual" if unnamed; null if none is seen
};

}  // namespace missmeter::detail
