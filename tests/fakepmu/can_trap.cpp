// Run by CMake: succeeds where rdpmc faults in the way that the fake PMU needs.
#include <unistd.h>

#include <csignal>

int main() {
#if defined(__x86_64__) && defined(__GLIBC__)
    struct sigaction action {};
    action.sa_sigaction = [](int, siginfo_t* info, void*) { _exit(info->si_code == SI_KERNEL ? 0 : 1); };
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    asm volatile("rdpmc" : : "c"(0) : "rax", "rdx");
#endif
    return 1;
}
