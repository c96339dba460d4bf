#pragma once

#include <missmeter/detail/os/signals.hpp>
#include <missmeter/detail/sim/trace/x86_64/registers.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)

// The registers in the frame that the kernel builds for a signal handler.
namespace missmeter::detail::sim::trace::x86_64 {

struct program_state {
    general_registers registers;
    word pc;
};

// Where the frame has each general register.
inline constexpr int in_frame[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

[[nodiscard]] inline program_state state_in(const ucontext_t& frame) noexcept {
    const auto* const saved = frame.uc_mcontext.gregs;
    program_state state{{}, static_cast<word>(saved[REG_RIP])};
    for (reg each = 0; each < 16; ++each)
        state.registers.general[each] = static_cast<word>(saved[in_frame[each]]);
    state.registers.flags = static_cast<word>(saved[REG_EFL]);
    return state;
}

inline void put_state(ucontext_t& frame, const program_state& state) noexcept {
    auto* const saved = frame.uc_mcontext.gregs;
    for (reg each = 0; each < 16; ++each)
        saved[in_frame[each]] = static_cast<greg_t>(state.registers.general[each]);
    saved[REG_EFL] = static_cast<greg_t>(state.registers.flags);
    saved[REG_RIP] = static_cast<greg_t>(state.pc);
}

// The frame that rt_sigreturn restores from.
[[nodiscard]] inline ucontext_t& frame_at(word stack_pointer) noexcept {
    return *reinterpret_cast<ucontext_t*>(stack_pointer);
}

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
