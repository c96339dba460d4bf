// What cannot be followed runs natively, and the count says why.
#include "memory.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include <support/unknown_instruction.hpp>

#include <csignal>
#include <cstddef>

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

namespace {

// Makes the kernel answer one system call with `action`, where an argument has all of `bits`.
void filter_call(std::uint32_t number, unsigned argument, std::uint32_t bits, std::uint32_t action) {
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, unsigned{offsetof(seccomp_data, args)} + 8 * argument),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(steps), steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(2);
}

// No machine that runs the tests has one, so a handler answers the question for the kernel.
void pretend_to_have_a_shadow_stack() {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO;
#ifdef __x86_64__
    action.sa_sigaction = [](int, siginfo_t*, void* caller) {
        *reinterpret_cast<std::uint64_t*>(static_cast<ucontext_t*>(caller)->uc_mcontext.gregs[REG_RSI]) = 1;
    };
    filter_call(SYS_arch_prctl, 0, 0x5005, SECCOMP_RET_TRAP);
#else
    action.sa_sigaction = [](int, siginfo_t*, void* caller) {
        *reinterpret_cast<std::uint64_t*>(static_cast<ucontext_t*>(caller)->uc_mcontext.regs[1]) = 1;
    };
    filter_call(SYS_prctl, 0, 74, SECCOMP_RET_TRAP);
#endif
    sigaction(SIGSYS, &action, nullptr);
}

bool runs_once_and_is_absent(const char* cause) {
    int runs = 0;
    const mm::count misses = mm::measure([&] { ++runs; })[mm::l1d_misses];
    return runs == 1 && misses.absent() && says(misses, cause);
}

}  // namespace

TEST_CASE("an unknown instruction is named with its module, and the program goes on") {
    const sweep work;
    const mm::group counters;
    double kept = 1.5;
    const mm::count misses = counters.measure([&] {
        work();
        mm::keep(kept);
        const double held = kept * 3;
        support::run_unknown_instruction();
        kept = held + 1;
        work();
    })[mm::l1d_misses];
    CHECK(kept == 5.5);
    CHECK(misses.partial());
    CHECK((misses.at_least() >= sweep::lines && misses.at_least() < sweep::lines + 50));
    CHECK(says(misses, support::unknown_instruction_text));
    CHECK(says(misses, (std::string(program_invocation_short_name) + "+0x").c_str()));
    CHECK(sweep::is_about(counters.measure(work), 1));

    mm::tally calls;
    {
        const mm::scope call{counters, calls};
        support::run_unknown_instruction();
    }
    CHECK(calls.uncounted_calls() == 1);
    CHECK(says(calls.total()[mm::l1d_misses], support::unknown_instruction_text));
}

#ifdef __x86_64__
TEST_CASE("a program that turns on the CPU's alignment checks goes on natively") {
    const auto flip = [](std::uint32_t flag) {
        return mm::measure([flag] {
            asm volatile(
                "sub $128, %%rsp\n pushf\n pushf\n xor %0, (%%rsp)\n popf\n push %%rax\n pop %%rax\n popf\n "
                "add $128, %%rsp"
                :
                : "r"(flag)
                : "cc", "memory");
        })[mm::l1d_misses];
    };
    CHECK(flip(1).complete());
    CHECK(says(flip(1U << 18U), "instruction 9d "));
}
#endif

TEST_CASE("MISSMETER_NO_TRACING turns tracing off") {
    setenv("MISSMETER_NO_TRACING", " Yes", 1);
    CHECK(runs_once_and_is_absent("MISSMETER_NO_TRACING is set"));
    setenv("MISSMETER_NO_TRACING", "please", 1);
    CHECK(runs_once_and_is_absent("MISSMETER_NO_TRACING must be 1, on"));
    setenv("MISSMETER_NO_TRACING", "0", 1);
    CHECK(sweep().counts_right());
}

TEST_SUITE_BEGIN("kernel");

TEST_CASE("where no memory may be both writable and executable, two views serve, also after a fork") {
    CHECK(holds_in_child([] {
        filter_call(SYS_mprotect, 2, PROT_WRITE | PROT_EXEC, SECCOMP_RET_ERRNO | EACCES);
        const sweep work;
        const mm::group counters;
        return holds_in_child([&] { return work.counts_right(); }) &&
               sweep::is_about(counters.measure(work), 1);
    }));
}

TEST_CASE("without executable memory the count is absent") {
    CHECK(holds_in_child([] {
        filter_call(SYS_mprotect, 2, PROT_EXEC, SECCOMP_RET_ERRNO | EACCES);
        filter_call(SYS_mmap, 2, PROT_EXEC, SECCOMP_RET_ERRNO | EACCES);
        return runs_once_and_is_absent("refused executable memory");
    }));
}

TEST_CASE("without /proc the count is the same") {
    CHECK(holds_in_child([] {
        filter_call(SYS_openat, 0, 0, SECCOMP_RET_ERRNO | ENOENT);
        return sweep().counts_right();
    }));
}

TEST_CASE("with a shadow stack the count is absent") {
    CHECK(holds_in_child([] {
        pretend_to_have_a_shadow_stack();
        return runs_once_and_is_absent("shadow stack");
    }));
}

#if __has_include(<sys/rseq.h>)

namespace {

// A restartable sequence that spins for long enough to be interrupted. True if the kernel aborted it.
[[gnu::noinline]] bool is_aborted() {
    auto* const area =
        reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
    long aborted = 0;
#define DESCRIPTOR ".pushsection .data\n .balign 32\n 3: .long 0, 0\n .quad 1f, 2f - 1f, 4f\n .popsection\n"
#ifdef __x86_64__
    asm volatile(DESCRIPTOR
                 "lea 3b(%%rip), %%rax\n mov %%rax, %1\n"
                 "1: mov $3000000, %%ecx\n 5: dec %%ecx\n jnz 5b\n"
                 "2: jmp 6f\n .long 0x53053053\n 4: inc %0\n 6:"
                 : "+r"(aborted), "=m"(area->rseq_cs)
                 :
                 : "rax", "rcx", "cc");
#else
    asm volatile(DESCRIPTOR
                 "adrp x16, 3b\n add x16, x16, :lo12:3b\n mov x17, #7\n str x16, %1\n"
                 "1: mov x9, #0x300000\n 5: subs x9, x9, #1\n b.ne 5b\n"
                 "2: b 6f\n .long 0xd428bc00\n 4: adrp x9, 3b\n add x9, x9, :lo12:3b\n"
                 "cmp x9, x16\n cset %0, eq\n 6:"  // x16 must have come through unchanged
                 : "+r"(aborted), "=m"(area->rseq_cs)
                 :
                 : "x9", "x16", "x17", "cc");
#endif
#undef DESCRIPTOR
    return aborted != 0;
}

}  // namespace

TEST_CASE("a restartable sequence is still aborted") {
    if (__rseq_size == 0) MISSMETER_SKIP("this kernel has no rseq");
    CHECK(holds_in_child([] {
        static_cast<void>(signal(SIGVTALRM, [](int) {}));
        const itimerval period{{0, 200}, {0, 200}};
        setitimer(ITIMER_VIRTUAL, &period, nullptr);
        bool aborted = false;
        const mm::reading r = mm::measure([&] {
            for (int i = 0; i < 2000 && !aborted; ++i) aborted = is_aborted();
        });
        return aborted && says(r[mm::l1d_misses], "restartable sequence");
    }));
}

#endif

TEST_SUITE_END();
