#pragma once

#include <missmeter/detail/os/signals.hpp>
#include <missmeter/detail/sim/trace/arm64/registers.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

#include <csignal>
#include <cstdint>
#include <cstring>

namespace missmeter::detail::sim::trace::arm64 {

// The functions beside this are as on x86-64.
struct program_state {
    general_registers registers;
    word pc;
};

inline constexpr word condition_flags = 0xf0000000;

[[nodiscard]] inline program_state state_in(const ucontext_t& frame) noexcept {
    program_state state{{}, frame.uc_mcontext.pc};
    std::memcpy(state.registers.general, frame.uc_mcontext.regs, sizeof frame.uc_mcontext.regs);
    state.registers.stack_pointer() = frame.uc_mcontext.sp;
    state.registers.flags = frame.uc_mcontext.pstate & condition_flags;
    return state;
}

inline void put_state(ucontext_t& frame, const program_state& state) noexcept {
    // These say that an indirect branch has just been taken, which would call for a landing pad.
    constexpr word branch_type = 0xc00;
    std::memcpy(frame.uc_mcontext.regs, state.registers.general, sizeof frame.uc_mcontext.regs);
    frame.uc_mcontext.sp = state.registers.general[sp];
    frame.uc_mcontext.pc = state.pc;
    frame.uc_mcontext.pstate =
        (frame.uc_mcontext.pstate & ~(condition_flags | branch_type)) | state.registers.flags;
}

[[nodiscard]] inline ucontext_t& frame_at(word stack_pointer) noexcept {
    return *reinterpret_cast<ucontext_t*>(stack_pointer + sizeof(siginfo_t));
}

// What the kernel restores a thread from when a signal handler returns. Any far branch needs a register, so
// this is the one way to go to an address with every register as the program left it.
struct signal_frame {
    // Longer vectors do not fit. No CPU has them.
    static constexpr word longest_vector = 64;

    void fill(const registers& program, word to, os::signal_set to_block) noexcept {
        std::memset(this, 0, sizeof *this);
        ::sigaltstack(nullptr, &alternate_stack);
        blocked = to_block;
        std::memcpy(general, program.general, sizeof general);
        pc = to;
        state = program.flags;

        word float_control = 0;
        asm("mrs %0, fpcr" : "=r"(float_control));
        simd = {0x46508001,
                sizeof simd,
                static_cast<std::uint32_t>(program.float_status),
                static_cast<std::uint32_t>(float_control),
                {}};
        const word size = program.vector_size;
        for (word i = 0; i < 32; ++i)
            std::memcpy(simd.vectors[i], program.vectors + i * (size != 0 ? size : 16), 16);
        if (size == 0) return;
        const word all = 32 * size + 17 * size / 8;
        sve = {0x53564501, static_cast<std::uint32_t>((16 + all + 15) / 16 * 16), size, {}};
        std::memcpy(sve.registers, program.vectors, all);
    }

    char information[128];
    word flags, next_context;
    stack_t alternate_stack;
    os::signal_set blocked;
    char unused[120];
    alignas(16) word fault_address;
    word general[32];
    word pc, state;
    alignas(16) struct {
        std::uint32_t magic, size, status, control;
        std::uint8_t vectors[32][16];
    } simd;
    // A zeroed header ends the kernel's list of records: this one without SVE, or else the next.
    struct {
        std::uint32_t magic, size;
        word vector_size;
        std::uint8_t registers[4096 - 528 - 16];
    } sve;
};

}  // namespace missmeter::detail::sim::trace::arm64

#endif
