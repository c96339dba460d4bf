#pragma once

#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/events/plan.hpp>

#include <cstdlib>

// What can go wrong with perf_event_open and the counters that it gives.
namespace missmeter::detail::reasons {

inline constexpr reason guest_without_pmu{
    "no_pmu", "this {} guest has no PMU",
    "Enable the virtual PMU, or link missmeter::simulated for modelled counts."};
inline constexpr reason no_pmu{
    "no_pmu", "this machine has no PMU that its kernel can drive",
    "Use a kernel that knows this CPU, or link missmeter::simulated for modelled counts."};
inline constexpr reason no_pmu_behind_paranoid{
    "no_pmu", "this machine has no PMU, so it would not help to lower kernel.perf_event_paranoid from {}",
    "Enable the virtual PMU if this is a guest, or link missmeter::simulated for modelled counts."};
inline constexpr reason paranoid{"paranoid", "kernel.perf_event_paranoid is {}, which forbids all counting",
                                 "Run `sudo sysctl kernel.perf_event_paranoid=2`."};
inline constexpr reason paranoid_kernel_mode{
    "paranoid_kernel_mode", "it needs kernel mode, which kernel.perf_event_paranoid = {} forbids",
    "Run `sudo sysctl kernel.perf_event_paranoid=1`, or grant CAP_PERFMON, or count user mode only."};
inline constexpr reason paranoid_cpu_wide{
    "paranoid_cpu_wide", "kernel.perf_event_paranoid is {}, which forbids counting a whole CPU",
    "Run `sudo sysctl kernel.perf_event_paranoid=0`, or grant CAP_PERFMON."};
inline constexpr reason security_policy{
    "security_policy", "permission was denied, although kernel.perf_event_paranoid ({}) allows it",
    "Allow perf events in the SELinux, AppArmor or lockdown policy, or link missmeter::simulated."};
inline constexpr reason permission_denied{
    "permission_denied", "permission was denied, and kernel.perf_event_paranoid cannot be read here",
    "On the host, set it to 2 (1 for kernel mode, 0 for whole CPUs), or grant CAP_PERFMON."};
inline constexpr reason seccomp{
    "seccomp", "a seccomp filter blocks perf_event_open, as Docker's default one does",
    "Start the container with `--cap-add PERFMON`, or link missmeter::simulated for modelled counts."};
inline constexpr reason no_perf_events{"no_perf_events", "this kernel, or emulator, has no perf events",
                                       "Use a kernel with CONFIG_PERF_EVENTS, or link missmeter::simulated."};
inline constexpr reason no_device{
    "no_device",
    "the kernel offers no counters here: this is a sandbox such as gVisor, or the CPU is offline",
    "Run outside the sandbox, or link missmeter::simulated for modelled counts."};
inline constexpr reason counters_reserved{"counters_reserved", "another driver has reserved the counters",
                                          "Stop the profiler that holds them, then open the group again."};
inline constexpr reason process_descriptor_limit{
    "descriptor_limit", "the process is at its limit of {} open file descriptors, and each event needs one",
    "Raise RLIMIT_NOFILE with `ulimit -n`, or open fewer groups."};
inline constexpr reason system_descriptor_limit{"descriptor_limit",
                                                "the system is at its limit of open file descriptors",
                                                "Raise fs.file-max, or open fewer groups."};
inline constexpr reason unsupported_event{
    "unsupported_event", "the kernel has no such event on this CPU",
    "Choose an event that the doctor opens, or one that `perf list` shows."};
inline constexpr reason invalid_event{
    "invalid_event", "the kernel rejects this event's encoding on this CPU",
    "Check it against `perf list --details`, and MISSMETER_CPU if that is set."};
inline constexpr reason unsupported_mode{"unsupported_mode",
                                         "the PMU cannot count this event in the privilege mode asked for",
                                         "Count user and kernel mode together, with .kernel = true."};
inline constexpr reason no_extra_register{
    "no_extra_register", "the event needs an offcore register, which most virtual machines lack",
    "Use a plain event such as llc_misses, or run on bare metal."};
inline constexpr reason group_too_big{"group_too_big", "the kernel finds the request too large",
                                      "Ask for fewer events."};
inline constexpr reason no_breakpoint_slot{"no_breakpoint_slot",
                                           "all breakpoint slots are in use (x86 has four)",
                                           "Close another breakpoint, or detach the debugger."};
inline constexpr reason needs_auxiliary_event{"needs_auxiliary_event",
                                              "the event opens only behind an auxiliary one, mem-loads-aux",
                                              "Use a portable event, or `perf mem`."};
inline constexpr reason thread_gone{"thread_gone", "the thread to be counted has exited",
                                    "Open the group again."};
inline constexpr reason interrupted{"interrupted", "signals kept interrupting the call",
                                    "Open the group again."};
inline constexpr reason bad_call{"bad_call", "the kernel was handed a bad descriptor or address",
                                 "Check that no other code closes descriptors that it does not own."};
inline constexpr reason unexpected_error{"unexpected_error", "the kernel refused the event",
                                         "Try it with `perf stat`, and report this message if that works."};
inline constexpr reason no_such_cpu{"no_such_cpu", "there is no online CPU {}",
                                    "Choose one from /sys/devices/system/cpu/online."};
inline constexpr reason cpus_changed{"cpus_changed",
                                     "a CPU has come online or gone offline since the group opened",
                                     "Open a new group or monitor."};
inline constexpr reason cannot_list{"cannot_list", "{} cannot be read", "Mount /proc and /sys."};
inline constexpr reason foreign_proc{"cannot_list",
                                     "/proc belongs to another PID namespace, and hides the threads' ids",
                                     "Mount this namespace's own /proc, or use a group on each thread."};
inline constexpr reason no_thread_inheritance{"no_thread_inheritance",
                                              "this kernel cannot follow new threads without child processes",
                                              "Use Linux 5.13 or later, or a group on each thread."};
inline constexpr reason threads_keep_starting{"threads_keep_starting",
                                              "threads kept starting while the group opened",
                                              "Open the group before they start."};

inline constexpr reason never_scheduled{"never_scheduled",
                                        "the counters opened, but the kernel never scheduled them",
                                        "Stop other perf users, then open the group again.{}"};
inline constexpr reason multiplexed{
    "multiplexed", "the kernel gave the counters to other events (multiplexing)",
    "Stop other perf users, such as `perf stat -a` or a profiler. A group that covers all threads, or a CPU, "
    "competes with every other group too."};
inline constexpr reason multiplexed_by_erratum{
    "multiplexed",
    "the kernel took the counters: it halves them while either thread of this core counts an event from 0xd0 "
    "to 0xd3 (an SMT erratum), and shares them with other events",
    "Use two counters at most, or turn SMT off; and stop other perf users."};
inline constexpr reason wrong_counter{
    "wrong_counter",
    "this kernel is older than the CPU, and put an event on a counter where it does not count",
    "Stop other perf users and open the group again, or use a newer kernel."};
inline constexpr reason doubted_counter{
    "doubted_counter", "a part of it is on the PMU's last counter, which has never counted in this guest",
    "Ask for fewer events, or set kernel.nmi_watchdog to 0 on the host, whose watchdog may have that "
    "counter."};
inline constexpr reason llc_still_warm{
    "llc_still_warm",
    "there was no memory for a sweep of twice the last-level cache, so the start was not cold",
    "Raise the memory limit, or measure with .start = mm::start::warm."};
inline constexpr reason descriptor_closed{"descriptor_closed", "the program closed the counters' descriptor",
                                          "Open groups, and enter regions, after closing all descriptors."};
inline constexpr reason other_core_type{
    "other_core_type",
    "the thread ran on a core type where the group has no counters, or they were multiplexed",
    "Set the thread's affinity before opening the group, and stop other perf users."};
inline constexpr reason paused{"paused", "another group on this thread needed the counters",
                               "Give groups that nest the same events, or fewer."};
inline constexpr reason counters_taken{
    "counters_taken", "the counters were in other use during some calls",
    "Give groups that nest the same events, or fewer; and stop other perf users."};
inline constexpr reason stopped{"stopped", "something outside missmeter stopped the counters",
                                "Do not call prctl(PR_TASK_PERF_EVENTS_DISABLE) while measuring."};
inline constexpr reason error_state{"error_state", "the kernel took the counters off the PMU",
                                    "Stop other perf users. The next region restarts the counters."};
inline constexpr reason read_failed{"read_failed", "the counters could not be read",
                                    "Check that no other code closes descriptors that it does not own."};
inline constexpr reason ran_backwards{"ran_backwards", "a counter ran backwards",
                                      "Try .force_read = true, and report this message."};

// Why a group that counts needs a system call to read.
inline constexpr reason read_forced{"read_forced", "the group was opened with .force_read",
                                    "Leave that option out."};
inline constexpr reason software_events{"software_events", "only the kernel can read software events",
                                        "Put them in a group of their own."};
inline constexpr reason other_threads{"other_threads", "only the kernel can read other threads' counters",
                                      "Use a group on each thread."};
inline constexpr reason mixed_cores{"mixed_cores", "the thread can move between core types",
                                    "On x86, pin it to one type before opening the group."};
inline constexpr reason uncommon_counter{"uncommon_counter",
                                         "it is on a counter that the other core type lacks",
                                         "Keep the thread's groups to six general counters in all."};
inline constexpr reason rdpmc_forbidden{"rdpmc_forbidden", "the kernel does not allow rdpmc",
                                        "Write 1 to /sys/bus/event_source/devices/cpu*/rdpmc as root."};
inline constexpr reason mrs_forbidden{"mrs_forbidden", "the kernel does not allow direct counter reads",
                                      "On Linux 5.17 or later, run `sudo sysctl kernel.perf_user_access=1`."};
inline constexpr reason locked_memory_limit{"locked_memory_limit",
                                            "the counters' pages would pass the locked-memory limit",
                                            "Raise kernel.perf_event_mlock_kb or `ulimit -l`."};
inline constexpr reason cannot_map{"cannot_map", "the counters' pages could not be mapped",
                                   "Check the security policy and the memory limits."};
inline constexpr reason far_too_low{
    "far_too_low", "its counter saw next to nothing of a loop that must raise it by thousands",
    "A hypervisor may be emulating this PMU: run the doctor's self-test, or link missmeter::simulated."};

}  // namespace missmeter::detail::reasons

#if MISSMETER_DETAIL_LINUX

// Opens one counter for a thread or a CPU, and finds out why if that fails.
namespace missmeter::detail::perf {
MISSMETER_DETAIL_BEGIN_COLD

// Whose events a descriptor counts, as perf_event_open is told it.
struct place {
    int thread = 0;  // 0 is the caller, and -1 is everyone on `cpu`
    int cpu = -1;
    bool with_new_threads = false;
    friend bool operator==(const place&, const place&) = default;
};

inline constexpr int no_leader = -1;

constexpr bool needs_pmu(const counter_spec& counter) noexcept {
    return counter.type != pmu_type::software && counter.type != pmu_type::breakpoint;
}

inline os::perf_attr attr_for(const counter_spec& counter, const place& where) noexcept {
    os::perf_attr attr;
    attr.type = static_cast<std::uint32_t>(counter.type);
    attr.config = counter.config;
    attr.config1 = counter.config1;
    if (counter.type == pmu_type::breakpoint) {
        attr.breakpoint_type = os::breakpoint_on_write;
        attr.config = 0;
        attr.config1 = counter.config;
        attr.config2 = sizeof(std::uint64_t);
    }
    attr.flags = os::perf_flag::exclude_hypervisor;
    if (counter.mode == privilege::user) attr.flags |= os::perf_flag::exclude_kernel;
    if (counter.mode == privilege::kernel) attr.flags |= os::perf_flag::exclude_user;
    // A host with KVM's mediated PMU starts no such guest while any event includes guests. Only the count of
    // a whole CPU is meant to.
    if (where.thread != -1 && needs_pmu(counter)) attr.flags |= os::perf_flag::exclude_guest;
    if (where.with_new_threads) attr.flags |= os::perf_flag::inherit | os::perf_flag::inherit_threads_only;
    return attr;
}

[[nodiscard]] inline os::opened open_attr(os::perf_attr attr, const place& where, int leader) noexcept {
    os::opened result{-1, EINTR};
    for (int attempt = 0; attempt <= 16 && result.error == EINTR; ++attempt)
        result = os::perf_event_open(attr, where.thread, where.cpu, leader);
    if (result.error != EOPNOTSUPP || (attr.flags & os::perf_flag::exclude_guest) != 0) return result;
    // Apple's PMU demands this, and so does a running mediated guest.
    attr.flags |= os::perf_flag::exclude_guest;
    return open_attr(attr, where, leader);
}

// A leader opens disabled and its siblings enabled: the kernel's check that a group fits skips disabled ones.
[[nodiscard]] inline os::opened open_counter(const counter_spec& counter, const place& where, int leader,
                                             bool ask_for_direct_reads = false) noexcept {
    constexpr std::uint64_t arm_direct_reads = 1U << 1U;
    os::perf_attr attr = attr_for(counter, where);
    attr.read_format = os::read_group_with_times;
    if (leader == no_leader) attr.flags |= os::perf_flag::disabled;
    if (ask_for_direct_reads) attr.config1 |= arm_direct_reads;
    return open_attr(attr, where, leader);
}

// The errno of opening this counter on its own, or 0.
inline int error_alone(const counter_spec& counter, const place& where = {}) noexcept {
    const os::opened trial = open_counter(counter, where, no_leader);
    if (trial) os::close(trial.descriptor);
    return trial.error;
}

inline constexpr counter_spec any_hardware_counter{pmu_type::hardware};                      // cycles
inline constexpr counter_spec any_software_counter{pmu_type::software, privilege::user, 2};  // page faults
inline constexpr long long unknown_paranoid_level = -100;

inline long long paranoid_level() noexcept {
    return os::one_line_file("/proc/sys/kernel/perf_event_paranoid").number_or(unknown_paranoid_level);
}

// Containers often have a filter that lets the call through, so it is blamed only if nothing opens.
inline bool seccomp_blocks_everything(int error) noexcept {
    const bool filtered =
        std::strstr(os::small_file("/proc/self/status").c_str(), "\nSeccomp:\t2") != nullptr ||
        os::thread_has_seccomp_filter();
    return filtered && error_alone(any_software_counter) == error;
}

inline cause why_denied(const counter_spec& counter, const place& where, const machine& host) noexcept {
    const long long level = paranoid_level();
    // A hidden sysfs says nothing either way.
    const bool sysfs_shows_no_pmu =
        host.core_types[0].pmu_name[0] == '\0' && os::one_line_file({pmu_directory, "software/type"});
    if (level > 2 && needs_pmu(counter) && sysfs_shows_no_pmu)
        return cause(reasons::no_pmu_behind_paranoid).with(level);
    if (level > 0 && where.thread == -1) return cause(reasons::paranoid_cpu_wide).with(level);
    if (level > 1 && counter.mode != privilege::user) return cause(reasons::paranoid_kernel_mode).with(level);
    if (level > 2) return cause(reasons::paranoid).with(level);
    if (seccomp_blocks_everything(EACCES)) return reasons::seccomp;
    if (level == unknown_paranoid_level) return reasons::permission_denied;
    return cause(reasons::security_policy).with(level);
}

inline cause why_not_opened(int error, const counter_spec& counter, const place& where,
                            const machine& host) noexcept {
    switch (error) {
        case EACCES: return why_denied(counter, where, host);
        case EPERM:
            return seccomp_blocks_everything(error) ? reasons::seccomp : why_denied(counter, where, host);
        case ENOSYS: return seccomp_blocks_everything(error) ? reasons::seccomp : reasons::no_perf_events;
        case ENOENT:
            if (!needs_pmu(counter) || error_alone(any_hardware_counter) != ENOENT)
                return reasons::unsupported_event;
            if (host.hypervisor == nullptr) return reasons::no_pmu;
            return cause(reasons::guest_without_pmu).with(host.hypervisor);
        case EINVAL:
            if (where.with_new_threads && error_alone(counter) == 0) return reasons::no_thread_inheritance;
            return reasons::invalid_event;
        case EOPNOTSUPP: return reasons::unsupported_mode;
        case ENXIO: return reasons::no_extra_register;
        case ENODEV: return reasons::no_device;
        case EBUSY: return reasons::counters_reserved;
        case EMFILE: return cause(reasons::process_descriptor_limit).with(os::descriptor_limit());
        case ENFILE: return reasons::system_descriptor_limit;
        case E2BIG: return reasons::group_too_big;
        case ENOSPC:
            return counter.type == pmu_type::breakpoint ? reasons::no_breakpoint_slot
                                                        : reasons::group_too_big;
        case ENODATA: return reasons::needs_auxiliary_event;
        case ESRCH: return reasons::thread_gone;
        case EBADF:
        case EFAULT: return reasons::bad_call;
        case EINTR: return reasons::interrupted;
        case ENOMEM: return reasons::out_of_memory;
        default: return reasons::unexpected_error;
    }
}

// The true cause of a failed perf_event_open. One errno has several, so this asks the kernel more.
inline cause diagnose(int error, const counter_spec& counter, const place& where,
                      const machine& host) noexcept {
    // The kernel checks permission before it looks for the PMU, so ask again for what needs least.
    const counter_spec modest{counter.type, privilege::user, counter.config, counter.config1};
    const int hidden = error == EACCES && (counter != modest || where != place{}) ? error_alone(modest) : 0;
    if (hidden != 0 && hidden != EACCES) return diagnose(hidden, modest, {}, host);
    return why_not_opened(error, counter, where, host).from("perf_event_open", error);
}

// Whether no other counter on a PMU is worth trying.
inline bool rules_out_the_pmu(const cause& why) noexcept {
    using namespace reasons;
    return why.is(no_pmu) || why.is(paranoid) || why.is(paranoid_cpu_wide) || why.is(seccomp) ||
           why.is(no_perf_events) || why.is(no_device) || why.is(counters_reserved);
}

inline constexpr const char* online_cpus = "/sys/devices/system/cpu/online";

constexpr bool is_made_of_cpus(const target_data& covers) noexcept {
    return covers.kind == target_kind::one_cpu || covers.kind == target_kind::whole_machine;
}

// Changes when one of the target's CPUs comes or goes. It is 0 for threads, and if the list cannot be read.
inline std::uint64_t digest_of_online_cpus(const target_data& covers) noexcept {
    if (!is_made_of_cpus(covers)) return 0;
    const os::small_file online(online_cpus);
    std::uint64_t digest = online ? 1 : 0;
    os::for_each_cpu_in(online.c_str(), [&](int cpu) {
        if (covers.kind == target_kind::whole_machine || cpu == covers.cpu)
            digest = digest * 1'000'003 + static_cast<std::uint64_t>(cpu) + 1;
    });
    return digest;
}

// The threads or CPUs that a target stands for just now. For threads, the caller comes first.
class place_list {
  public:
    explicit place_list(const target_data& covers) noexcept {
        if (is_made_of_cpus(covers)) {
            list_cpus(covers);
            return;
        }
        add({0, -1, covers.kind == target_kind::all_threads});
        if (covers.kind == target_kind::all_threads) list_other_threads();
    }
    place_list(const place_list&) = delete;
    place_list& operator=(const place_list&) = delete;
    ~place_list() { std::free(places_); }

    const cause& failure() const noexcept { return failure_; }
    const place* begin() const noexcept { return places_; }
    const place* end() const noexcept { return places_ + size_; }

    // Linux lists threads in the order of their birth, so two lists have their common places in one order.
    bool includes(const place_list& other) const noexcept {
        const place* ours = begin();
        for (const place& theirs : other) {
            while (ours != end() && *ours != theirs) ++ours;
        }
        return ours != end() && !other.failure();
    }

  private:
    void add(const place& where) noexcept {
        auto* const grown = static_cast<place*>(std::realloc(places_, (size_ + 1) * sizeof(place)));
        if (grown == nullptr) failure_ = reasons::out_of_memory;
        if (grown == nullptr) return;
        places_ = grown;
        places_[size_++] = where;
    }

    void list_other_threads() noexcept {
        os::directory threads("/proc/self/task");
        if (!threads) return fail_to_list("/proc/self/task", errno);
        const int caller = os::thread_id();
        bool met_caller = false;
        while (const char* const name = threads.next()) {
            const int thread = std::atoi(name);
            met_caller = met_caller || thread == caller;
            if (thread != caller) add({thread, -1, true});
        }
        // By another namespace's ids, every thread would seem to have exited.
        if (!met_caller) failure_ = reasons::foreign_proc;
    }

    void list_cpus(const target_data& covers) noexcept {
        const os::small_file online(online_cpus);
        if (!online) return fail_to_list(online_cpus, errno);
        os::for_each_cpu_in(online.c_str(), [&](int cpu) {
            if (covers.kind == target_kind::whole_machine || cpu == covers.cpu) add({-1, cpu, false});
        });
        if (size_ == 0 && !failure_) failure_ = cause(reasons::no_such_cpu).with(covers.cpu);
    }

    void fail_to_list(const char* path, int error) noexcept {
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
bool has_any_cpu(const core_type& type, Allows&& allows) noexcept {
    const os::small_file cpus({pmu_directory, type.pmu_name, "/cpus"});
    bool found = !cpus;
    os::for_each_cpu_in(cpus.c_str(), [&](int cpu) { found = found || allows(cpu); });
    return found;
}

// No target runs on a core type that has no CPUs, as when firmware has turned the E-cores off: Linux still
// lists its PMU, and answers every open there with ENOMEM.
inline bool can_run_on(const core_type& type, const target_data& covers) noexcept {
    const os::affinity pinned;
    return has_any_cpu(type, [&](int cpu) {
        if (covers.kind == target_kind::this_thread) return pinned.allows(cpu);
        return covers.kind != target_kind::one_cpu || cpu == covers.cpu;
    });
}

inline void drop_unreachable_core_types(machine& host, const target_data& covers) noexcept {
    std::size_t kept = 0;
    for (const core_type& type : host.core_types) {
        if (host.core_types.size() > 1 && can_run_on(type, covers)) host.core_types[kept++] = type;
    }
    if (kept != 0) host.core_types.truncate(kept);
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::perf

#endif
