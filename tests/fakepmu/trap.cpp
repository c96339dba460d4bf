// Catches the fault of an rdpmc or rdtsc, and completes the instruction.
#include <fakepmu/kernel.hpp>

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include <csignal>

namespace fakepmu::detail {
namespace {

// Test frameworks and sanitizers have SIGSEGV handlers of their own, and those get every other fault.
struct sigaction their_action;
bool trap_installed = false;
volatile std::sig_atomic_t probing = 0;

int real_sigaction(int number, const struct sigaction* action, struct sigaction* old) {
    using function = int(int, const struct sigaction*, struct sigaction*);
    return reinterpret_cast<function*>(next_definition("sigaction"))(number, action, old);
}

std::optional<std::uint64_t> emulate_rdpmc(std::uint32_t index) {
    if (probing != 0) {
        probing = 0;
        return 0;
    }
    const locked_kernel k;
    return k ? k->rdpmc(index) : std::nullopt;
}

std::uint64_t emulate_rdtsc(std::uintptr_t instruction) {
    const bool in_vdso = instruction - getauxval(AT_SYSINFO_EHDR) < 2 * page_size;
    if (!in_vdso) return tsc_at_start + 2 * locked_kernel {
            } -> calling_thread().now;
    prctl(PR_SET_TSC, PR_TSC_ENABLE);  // clock_gettime keeps real time
    const std::uint64_t ticks = __builtin_ia32_rdtsc();
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    return ticks;
}

bool complete_instruction(greg_t* registers) {
    const auto address = static_cast<std::uintptr_t>(registers[REG_RIP]);
    const auto* const code = reinterpret_cast<const unsigned char*>(address);
    if (code[0] != 0x0f) return false;
    const bool rdtscp = code[1] == 0x01 && code[2] == 0xf9;
    std::optional<std::uint64_t> value;
    if (code[1] == 0x33) value = emulate_rdpmc(static_cast<std::uint32_t>(registers[REG_RCX]));
    if (code[1] == 0x31 || rdtscp) value = emulate_rdtsc(address);
    if (!value) return false;
    registers[REG_RAX] = static_cast<greg_t>(*value & 0xffffffff);
    registers[REG_RDX] = static_cast<greg_t>(*value >> 32);
    if (rdtscp) registers[REG_RCX] = 0;
    registers[REG_RIP] += rdtscp ? 3 : 2;
    return true;
}

void on_fault(int number, siginfo_t* info, void* context) {
    const bool protection_fault = info->si_code == SI_KERNEL;
    if (protection_fault && complete_instruction(static_cast<ucontext_t*>(context)->uc_mcontext.gregs))
        return;

    const struct sigaction theirs = their_action;
    if ((static_cast<unsigned>(theirs.sa_flags) & SA_RESETHAND) != 0) their_action = {};
    if (theirs.sa_handler == SIG_DFL || theirs.sa_handler == SIG_IGN) {
        const struct sigaction by_default {};
        real_sigaction(number, &by_default, nullptr);
        raise(number);
    } else if ((theirs.sa_flags & SA_SIGINFO) != 0) {
        theirs.sa_sigaction(number, info, context);
    } else {
        theirs.sa_handler(number);
    }
}

}  // namespace

void install_trap() {
    struct sigaction ours {};
    ours.sa_sigaction = on_fault;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    real_sigaction(SIGSEGV, &ours, &their_action);
    trap_installed = true;

    probing = 1;
    asm volatile("rdpmc" : : "c"(0) : "rax", "rdx", "memory");
    if (probing != 0) die("rdpmc does not fault: this process can read a real PMU");
}

void remove_trap() {
    trap_installed = false;
    real_sigaction(SIGSEGV, &their_action, nullptr);
}

}  // namespace fakepmu::detail

extern "C" int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
    using namespace fakepmu::detail;
    if (number != SIGSEGV || !trap_installed) return real_sigaction(number, action, old);
    const struct sigaction previous = their_action;
    if (action != nullptr) their_action = *action;
    if (old != nullptr) *old = previous;
    return 0;
}

extern "C" sighandler_t signal(int number, sighandler_t handler) noexcept {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    return sigaction(number, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
}
