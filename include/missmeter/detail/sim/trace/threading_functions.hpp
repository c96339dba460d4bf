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
    "pthread_clockjoin_np, thrd_join, pthread_detach, "
    "pthread_cond_wait, pthread_cond_timedwait, pthread_cond_clockwait, pthread_cond_signal, "
    "pthread_cond_broadcast, pthread_barrier_wait, sem_wait, sem_post, sched_yield, "
    "usleep, nanosleep, clock_nanosleep, sleep, memcmp, "
    "GOMP_parallel, __kmpc_fork_call, "
    "_ZN3tbb6detail2r116execute_and_waitERNS0_2d14taskERNS2_18task_group_contextERNS2_12wait_contextES6_, "
    "_ZN3tbb6detail2r14waitERNS0_2d112wait_contextERNS2_18task_group_contextE, "
    "_ZNSt13__future_base12_Result_baseD2Ev, "
    "_ZNSt3__117__assoc_sub_state10__sub_waitERNS_11unique_lockINS_5mutexEEE, "
    "_ZNSt3__117__assoc_sub_state4copyEv, _ZNSt3__117__assoc_sub_state4waitEv\n"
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
    word compare;  // std::atomic's wait uses it
    // These wait for a pool of OpenMP's or TBB's, or for a future, and leave no other sign if it is done
    // first.
    word for_pools[8];

    [[nodiscard]] bool is_join(word pc) const noexcept { return is_among(joins, pc); }
    [[nodiscard]] bool has(word pc) const noexcept {
        return pc == create || is_join(pc) || pc == detach || is_among(others, pc) || pc == yield;
    }
    [[nodiscard]] bool wakes_or_waits(word pc) const noexcept {
        return is_join(pc) || is_among(others, pc) || pc == yield || is_among(for_pools, pc);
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
