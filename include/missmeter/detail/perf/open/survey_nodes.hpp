#pragma once

#include <missmeter/api/event.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/os/files.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::perf {

// False too where sysfs is hidden, or the kernel knows nothing of NUMA.
[[nodiscard]] inline bool has_one_numa_node() noexcept {
    int nodes = 0;
    os::for_each_cpu_in(os::small_file("/sys/devices/system/node/online").c_str(), [&](int) { ++nodes; });
    return nodes == 1;
}

// Whether nothing on this machine can cause the event. Its zero is then true, and could never be proven by
// making it count. A guest's one node may span several of its host's.
[[nodiscard]] inline bool cannot_happen(const event& e, const machine& host) noexcept {
    return data_of(e).kind == event_kind::portable && meaning_of(e) == meaning::remote_dram_reads &&
           host.hypervisor == nullptr && has_one_numa_node();
}

}  // namespace missmeter::detail::perf

#endif
