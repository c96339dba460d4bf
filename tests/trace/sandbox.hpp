#pragma once

#include <missmeter/detail/trace/edge.hpp>

#include <support/raw_trace.hpp>

#include <sys/mman.h>

#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <random>

// Runs generated instructions from a known state of all registers, and keeps the state that they leave.
namespace sandbox {

namespace sim = missmeter::detail::sim;
namespace trace = sim::trace;
using sim::word;

struct state {
    word general[32];
    word flags;
    alignas(64) std::uint8_t vectors[4096];
    alignas(4096) std::uint8_t data[3 << 16];  // any offset from its middle stays within
    std::uint8_t stack[4096];
};

// Everything is in one mapping, so that the code can reach the rest by relative addresses.
struct memory {
    alignas(1 << 16) std::uint8_t code[1 << 16];
    state now;
    word callers_stack;

    [[nodiscard]] word middle() const { return trace::address_of(now.data) + (1 << 16); }
    [[nodiscard]] word stack_top() const { return trace::address_of(now.stack) + sizeof now.stack / 2; }
};

inline memory& the_memory() {
    static memory& mapped = *static_cast<memory*>(missmeter::detail::os::map_far(sizeof(memory)));
    return mapped;
}

// Calls write(trace::code_writer&) to make the function that `run` runs.
template <class Write>
void generate(Write write) {
    auto* const code = reinterpret_cast<char*>(the_memory().code);
    mprotect(code, sizeof memory::code, PROT_READ | PROT_WRITE);
    trace::code_writer out(trace::address_of(code), 0);
    write(out);
    mprotect(code, sizeof memory::code, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, reinterpret_cast<char*>(out.at()));
}

inline void run() { reinterpret_cast<void (*)()>(the_memory().code)(); }

// Returns false if it faults.
inline bool runs_natively() {
    static sigjmp_buf back;
    static char stack[1 << 17];
    static const bool installed = [] {
        stack_t alternate{};
        alternate.ss_sp = stack;
        alternate.ss_size = sizeof stack;
        return sigaltstack(&alternate, nullptr) == 0;
    }();
    struct sigaction action {
    }, before[4];
    action.sa_handler = [](int) { siglongjmp(back, 1); };
    action.sa_flags = SA_ONSTACK;
    constexpr int faults[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE};
    for (int i = 0; i < 4; ++i) sigaction(faults[i], &action, &before[i]);
    volatile bool finished = false;
    if (sigsetjmp(back, 1) == 0) {
        run();
        finished = true;
    }
    for (int i = 0; i < 4; ++i) sigaction(faults[i], &before[i], nullptr);
    return installed && finished;
}

}  // namespace sandbox
