#pragma once

#include <missmeter/detail/values/cause.hpp>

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
