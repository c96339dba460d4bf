#pragma once

#include <core/helpers.hpp>
#include <report/samples.hpp>
#include <missmeter/interval.hpp>
#include <missmeter/traffic.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/perf/open_counter.hpp>
#include <missmeter/detail/report/columns.hpp>

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include <sstream>
#include <string>
#include <vector>

namespace rates_test {

using core_test::cause_of;
using core_test::fresh_pages;
using core_test::holds_in_child;
using core_test::mentions;
using namespace std::chrono_literals;

template <class Value>
std::string printed(const Value& value) {
    std::ostringstream out;
    out << value;
    return out.str();
}

inline std::string omissions(const mm::traffic& moved) { return mm::detail::listed(moved.leaves_out()); }

inline std::vector<int> allowed_cpus() {
    std::vector<int> cpus;
    const mm::detail::os::affinity allowed;
    for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 4; ++cpu) {
        if (allowed.allows(cpu)) cpus.push_back(cpu);
    }
    return cpus;
}

inline void move_to(int cpu) {
    cpu_set_t only{};
    CPU_SET(static_cast<std::size_t>(cpu), &only);
    REQUIRE(sched_setaffinity(0, sizeof only, &only) == 0);
}

// The kernel is the first to write to these pages, so the faults are kernel mode's.
inline void fault_in_kernel_mode(const fresh_pages& pages, std::size_t count) {
    const int zeros = open("/dev/zero", O_RDONLY);
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    for (std::size_t i = 0; i < count; ++i) syscall(SYS_read, zeros, pages.data() + i * page, 1);
    close(zeros);
}

// The kernel's own answer, asked without the library: 0, or the errno. A cpu of -1 is the calling thread.
inline int refusal_of(int cpu, bool kernel_mode) {
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_PAGE_FAULTS;
    if (!kernel_mode) attr.exclude_kernel = 1;
    const long descriptor = syscall(SYS_perf_event_open, &attr, cpu < 0 ? 0 : -1, cpu, -1, 0);
    if (descriptor < 0) return errno;
    close(static_cast<int>(descriptor));
    return 0;
}

// Whether a count is absent for that errno, and names the setting that is to blame.
inline bool explains(const mm::count& refused, int error, bool cpu_wide) {
    const std::string cause = cause_of(refused);
    if (!refused.absent() || mm::detail::data_of(refused).missing.error() != error) return false;
    const long long level = mm::detail::perf::paranoid_level();
    if (cause == "paranoid_cpu_wide") return cpu_wide && level > 0 && mentions(refused.why(), "paranoid=0");
    if (cause == "paranoid_kernel_mode")
        return !cpu_wide && level > 1 && mentions(refused.why(), "paranoid=1");
    if (refusal_of(-1, false) != 0)
        return cause == "seccomp" || cause == "paranoid" || cause == "no_perf_events";
    return level <= (cpu_wide ? 0 : 1) && (cause == "security_policy" || cause == "permission_denied");
}

// Where the kernel forbids what a case needs, the case checks the cause instead.
inline bool is_refused(const mm::count& seen, int cpu, bool kernel_mode) {
    const int error = refusal_of(cpu, kernel_mode);
    INFO(seen.why());
    CHECK((error == 0 ? seen.complete() : explains(seen, error, cpu >= 0)));
    return error != 0;
}

}  // namespace rates_test

using namespace rates_test;
