// On a machine with several core types, libc's view of where the calling thread runs.
#include <fakepmu/kernel.hpp>

#include <cerrno>

namespace fakepmu::detail {
namespace {

bool fakes_affinity(const locked_kernel& k) { return k && k->config.core_types.size() > 1; }

template <class Function>
Function* libc_function(const char* name) {
    return reinterpret_cast<Function*>(next_definition(name));
}

}  // namespace

extern "C" {

int sched_getcpu() noexcept {
    if (const locked_kernel k; fakes_affinity(k)) return static_cast<int>(k->calling_thread().core);
    return libc_function<int()>("sched_getcpu")();
}

int sched_getaffinity(pid_t pid, std::size_t size, cpu_set_t* cpus) noexcept {
    if (const locked_kernel k; pid == 0 && fakes_affinity(k)) {
        CPU_ZERO_S(size, cpus);
        for (std::size_t core = 0; core < k->config.core_types.size(); ++core) {
            if (k->calling_thread().may_run_on(core)) CPU_SET_S(core, size, cpus);
        }
        return 0;
    }
    return libc_function<int(pid_t, std::size_t, cpu_set_t*)>("sched_getaffinity")(pid, size, cpus);
}

int sched_setaffinity(pid_t pid, std::size_t size, const cpu_set_t* cpus) noexcept {
    if (const locked_kernel k; pid == 0 && fakes_affinity(k)) {
        std::uint64_t allowed = 0;
        for (std::size_t core = 0; core < k->config.core_types.size(); ++core) {
            if (CPU_ISSET_S(core, size, cpus)) allowed |= std::uint64_t{1} << core;
        }
        if (allowed == 0) {
            errno = EINVAL;
            return -1;
        }
        thread& t = k->calling_thread();
        t.allowed_cores = allowed;
        if (!t.may_run_on(t.core)) k->migrate(t, static_cast<std::size_t>(__builtin_ctzll(allowed)));
        return 0;
    }
    return libc_function<int(pid_t, std::size_t, const cpu_set_t*)>("sched_setaffinity")(pid, size, cpus);
}

}  // extern "C"

}  // namespace fakepmu::detail
