#pragma once

#include <missmeter/detail/sim/trace/block.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <span>
#include <string_view>

// The functions of libc that start, wake or wait for threads. The references are weak, so that no program
// needs -pthread. They are data, as code that is not position-independent would get the addresses of stubs.
asm(".ifndef missmeter_detail_threading_functions\n"
    ".pushsection "
    ".data.missmeter_detail_threading,\"awG\",%progbits,missmeter_detail_threading_functions,comdat\n"
    ".weak missmeter_detail_threading_functions\n"
    ".hidden missmeter_detail_threading_functions\n"
    ".balign 8\n"
    "missmeter_detail_threading_functions:\n"
    ".irp name, pthread_create, pthread_join, pthread_tryjoin_np, pthread_timedjoin_np, "
    "pthread_clockjoin_np, "
    "thrd_join, pthread_detach, pthread_cond_wait, pthread_cond_timedwait, pthread_cond_clockwait, "
    "pthread_cond_signal, pthread_cond_broadcast, pthread_barrier_wait, sem_wait, sem_post, sched_yield, "
    "usleep, nanosleep, clock_nanosleep, sleep, GOMP_parallel, __kmpc_fork_call, memcmp\n"
    ".weakref missmeter_detail_\\name, \\name\n"
    ".quad missmeter_detail_\\name\n"
    ".endr\n"
    ".popsection\n"
    ".endif");

namespace missmeter::detail::sim::trace {

struct threading_functions {
    word create;
    word joins[5];  // these two take the thread as their first argument
    word detach;
    word others[8];
    word yield;
    word sleeps[4];
    word parallel[2];  // these hand work to OpenMP's pool
    word compare;      // std::atomic's wait uses it

    [[nodiscard]] bool is_join(word pc) const noexcept { return is_among(joins, pc); }
    [[nodiscard]] bool has(word pc) const noexcept {
        return pc == create || is_join(pc) || pc == detach || is_among(others, pc) || pc == yield;
    }
    [[nodiscard]] bool wakes_or_waits(word pc) const noexcept {
        return is_join(pc) || is_among(others, pc) || pc == yield || is_among(parallel, pc);
    }
    // What a call of the function means in a loop that may be waiting.
    [[nodiscard]] loop_step::kind step_of(word pc) const noexcept {
        return step_of(pc == yield || is_among(sleeps, pc), pc == compare);
    }
    [[nodiscard]] static loop_step::kind step_of(std::string_view name) noexcept {
        return step_of(name == "sched_yield" || name.ends_with("sleep"), name == "memcmp");
    }

  private:
    [[nodiscard]] static loop_step::kind step_of(bool pauses, bool computes) noexcept {
        return pauses     ? loop_step::kind::pauses
               : computes ? loop_step::kind::computes
                          : loop_step::kind::other;
    }
    [[nodiscard]] static bool is_among(std::span<const word> functions, word pc) noexcept {
        return std::find(functions.begin(), functions.end(), pc) != functions.end();
    }
};
extern "C" MISSMETER_DETAIL_PER_MODULE const threading_functions missmeter_detail_threading_functions;

}  // namespace missmeter::detail::sim::trace

#endif
