#pragma once

#include <missmeter/api/options.hpp>
#include <missmeter/detail/events/machine.hpp>
#include <missmeter/detail/os/files.hpp>
#include <missmeter/detail/perf/open/open_counter.hpp>
#include <missmeter/detail/perf/reasons.hpp>
#include <missmeter/detail/values/reasons.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdlib>

namespace missmeter::detail::perf {

// The threads or CPUs that a target stands for just now. For threads, the caller comes first.
class place_list {
  public:
    explicit place_list(const target_data& covers) noexcept {
        if (covers.kind == target_kind::this_thread) {
            add({});
        } else if (covers.kind == target_kind::all_threads) {
            list_threads();
        } else {
            list_cpus(covers);
        }
    }
    place_list(const place_list&) = delete;
    place_list& operator=(const place_list&) = delete;
    ~place_list() { std::free(places_); }

    [[nodiscard]] const cause& failure() const noexcept { return failure_; }
    [[nodiscard]] const place* begin() const noexcept { return places_; }
    [[nodiscard]] const place* end() const noexcept { return places_ + size_; }

    // Linux lists threads in the order of their birth, so two lists have their common places in one order.
    [[nodiscard]] bool includes(const place_list& other) const noexcept {
        const place* ours = begin();
        for (const place& theirs : other) {
            while (ours != end() && *ours != theirs) ++ours;
            if (ours == end()) return false;
        }
        return !other.failure();
    }

  private:
    MISSMETER_DETAIL_COLD void add(const place& where) noexcept {
        void* const grown = std::realloc(places_, (size_ + 1) * sizeof(place));
        if (grown == nullptr) {
            failure_ = reasons::out_of_memory;
            return;
        }
        places_ = static_cast<place*>(grown);
        places_[size_++] = where;
    }

    void list_threads() noexcept {
        const int caller = os::thread_id();
        add({0, -1, true});
        bool met_caller = false;
        const bool listed = os::for_each_entry("/proc/self/task", [&](const char* name) {
            const int thread = std::atoi(name);
            met_caller = met_caller || thread == caller;
            if (thread != caller) add({thread, -1, true});
        });
        if (!listed) return fail_to_list("/proc/self/task");
        // By another namespace's ids, every thread would seem to have exited.
        if (!met_caller) failure_ = reasons::foreign_proc;
    }

    void list_cpus(const target_data& covers) noexcept {
        const char* const path = "/sys/devices/system/cpu/online";
        const os::small_file online(path);
        if (!online) return fail_to_list(path);
        os::for_each_cpu_in(online.c_str(), [&](int cpu) {
            if (covers.kind == target_kind::whole_machine || cpu == covers.cpu) add({-1, cpu, false});
        });
        if (size_ == 0 && !failure_) failure_ = cause(reasons::no_such_cpu).with(covers.cpu);
    }

    void fail_to_list(const char* path) noexcept {
        const int error = errno;
        failure_ = error == EMFILE ? cause(reasons::process_descriptor_limit).with(os::descriptor_limit())
                                   : cause(reasons::cannot_list).with(path);
        failure_ = failure_.from("open", error);
    }

    place* places_ = nullptr;
    std::size_t size_ = 0;
    cause failure_;
};

// Whether `allows(int cpu)` is true of any CPU of this core type. A PMU with no list of CPUs serves them all.
template <class Allows>
[[nodiscard]] bool has_any_cpu(const core_type& type, Allows&& allows) noexcept {
    const os::small_file cpus({"/sys/bus/event_source/devices/", type.pmu_name, "/cpus"});
    bool found = !cpus;
    os::for_each_cpu_in(cpus.c_str(), [&](int cpu) { found = found || allows(cpu); });
    return found;
}

// Leaves out the core types on which the target cannot run. No target runs on one that has no CPUs, as when
// firmware has turned the E-cores off: Linux still lists its PMU, and answers every open there with ENOMEM.
inline void drop_unreachable_core_types(machine& host, const target_data& covers) noexcept {
    if (host.core_types.size() < 2) return;
    const os::affinity pinned;
    const auto reachable = [&](int cpu) {
        if (covers.kind == target_kind::this_thread) return pinned.allows(cpu);
        return covers.kind != target_kind::one_cpu || cpu == covers.cpu;
    };
    std::size_t kept = 0;
    for (const core_type& type : host.core_types) {
        if (has_any_cpu(type, reachable)) host.core_types[kept++] = type;
    }
    if (kept != 0) host.core_types.truncate(kept);
}

}  // namespace missmeter::detail::perf

#endif
