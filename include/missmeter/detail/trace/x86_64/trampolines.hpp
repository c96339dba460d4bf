#pragma once

#include <missmeter/detail/trace/translator.hpp>
#include <missmeter/detail/trace/x86_64/recorder.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)

// How a thread passes between native code, translated code, the tracer and the kernel, on x86-64.
namespace missmeter::detail::sim::trace::x86_64 {
MISSMETER_DETAIL_BEGIN_COLD

// The registers in the frame that the kernel builds for a signal handler.
struct program_state {
    general_registers registers;
    word pc;
};

// Where the frame has each general register.
inline constexpr int in_frame[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

inline program_state state_in(const ucontext_t& frame) noexcept {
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
inline ucontext_t& frame_at(word stack_pointer) noexcept {
    return *reinterpret_cast<ucontext_t*>(stack_pointer);
}

// The stub is written in bytes, so that it assembles under -masm=intel too.
asm(MISSMETER_DETAIL_BEGIN_STUB
    ".cfi_startproc\n"
    ".cfi_def_cfa_offset 224\n"
    ".cfi_offset 16, 80 - 224\n"
    ".byte 0xb8, 14, 0, 0, 0\n"           // mov eax, SYS_rt_sigprocmask
    ".byte 0xbf, 1, 0, 0, 0\n"            // mov edi, SIG_UNBLOCK
    ".byte 0x48, 0x89, 0xe6\n"            // mov rsi, rsp
    ".byte 0xba, 0, 0, 0, 0\n"            // mov edx, 0
    ".byte 0x41, 0xba, 8, 0, 0, 0\n"      // mov r10d, 8
    ".byte 0x0f, 0x05\n"                  // syscall
    ".byte 0x48, 0x8b, 0x44, 0x24, 24\n"  // mov rax, [rsp + 24]
    ".byte 0x48, 0x8b, 0x7c, 0x24, 32\n"  // mov rdi, [rsp + 32]
    ".byte 0x48, 0x8b, 0x74, 0x24, 40\n"  // mov rsi, [rsp + 40]
    ".byte 0x48, 0x8b, 0x54, 0x24, 48\n"  // mov rdx, [rsp + 48]
    ".byte 0x4c, 0x8b, 0x54, 0x24, 56\n"  // mov r10, [rsp + 56]
    ".byte 0xff, 0x54, 0x24, 64\n"        // call [rsp + 64]
    "missmeter_detail_call_return:\n"
    ".byte 0x48, 0x89, 0x44, 0x24, 24\n"  // mov [rsp + 24], rax
    ".byte 0xb8, 14, 0, 0, 0\n"           // mov eax, SYS_rt_sigprocmask
    ".byte 0xbf, 0, 0, 0, 0\n"            // mov edi, SIG_BLOCK
    ".byte 0x48, 0x8d, 0x74, 0x24, 8\n"   // lea rsi, [rsp + 8]
    ".byte 0x48, 0x8d, 0x54, 0x24, 16\n"  // lea rdx, [rsp + 16]
    ".byte 0x41, 0xba, 8, 0, 0, 0\n"      // mov r10d, 8
    ".byte 0x0f, 0x05\n"                  // syscall
    ".byte 0xff, 0x64, 0x24, 72\n"        // jmp [rsp + 72]
    ".cfi_endproc\n"
    "missmeter_detail_call_instruction:\n"
    ".cfi_startproc\n"
    ".byte 0x0f, 0x05, 0xc3\n"  // syscall; ret
    ".cfi_endproc\n" MISSMETER_DETAIL_END_STUB);

class trampolines : public basic_trampolines<context> {
  public:
    static constexpr word call_size = 2;        // of the instruction that makes a system call
    static constexpr word pkey_mprotect = 329;  // which older headers lack

    // `dispatch` is called with `tracer`, on a stack of its own.
    trampolines(context& shared, code_writer& out, word dispatch, word tracer, word stack_top) noexcept
        : basic_trampolines(shared) {
        assembler code(out);
        write_to_tracer(code, dispatch, tracer, stack_top);

        addresses_.to_block = code.at();
        code.load(r10, &shared.records.cursor);
        code.jump_through(shared.destination);
        addresses_.to_native = code.at();
        code.set(shared.attached, false);
        addresses_.to_stub = code.at();
        code.jump_through(shared.destination);
        addresses_.left = code.at();

        addresses_.attach = code.at();
        code.bytes({0xf3, 0x0f, 0x1e, 0xfa});  // endbr64
        code.encode(0x8f, 0, &shared.target);  // pop
        write_from_native(code, exit_kind::attach);
        addresses_.returned = code.at();
        write_from_native(code, exit_kind::returned);
        resume_ = code.at();
        write_from_native(code, exit_kind::resumed);

        spawn_process_ = write_spawn(code, &shared.target);
        spawn_thread_ = write_spawn(code, memory{rsp, -8});

        addresses_.no_entry = code.at();
        code.load(rcx, &shared.spill);
        code.leave({exit_kind::indirect}, addresses_.to_tracer);
    }

    void go_native(word pc, word /*spare_stack*/) noexcept { go_to_function(pc); }
    // Makes the pending rt_sigreturn, and changes the state that it restores so as to enter the tracer.
    void go_to_signal_return(program_state& resumed) noexcept {
        shared_.target = std::exchange(resumed.pc, resume_);
        go(addresses_.to_stub, reinterpret_cast<word>(&missmeter_detail_call_instruction));
    }
    void go_to_stub(call_frame& /*frame*/) noexcept {
        go(addresses_.to_stub, reinterpret_cast<word>(&missmeter_detail_call_stub));
    }
    // Makes a system call that creates a child, which continues natively at `pc`. A new thread runs at the
    // same time as its parent, so it gets `pc` on its own stack. For any other child, `thread_stack` is 0.
    void go_to_spawn(word pc, word thread_stack) noexcept {
        *(thread_stack != 0 ? reinterpret_cast<word*>(thread_stack) - 1 : &shared_.target) = pc;
        go(addresses_.to_stub, thread_stack != 0 ? spawn_thread_ : spawn_process_);
    }

    // Whether a thread at `pc` has left the tracer's C++, and can still be sent to do so again.
    bool is_leaving(word pc) const noexcept {
        return (pc >= addresses_.leaving && pc < addresses_.left) || pc == spawn_process_ ||
               pc == spawn_thread_;
    }
    void leave_again(program_state& interrupted) const noexcept { interrupted.pc = addresses_.leaving; }

    static bool is_plain_return(word pc) noexcept { return read_at<std::uint8_t>(pc) == 0xc3; }
    // Sets rcx and r11 as the syscall instruction does.
    static void finish_call(general_registers& program, word pc) noexcept {
        program.general[rcx] = pc;
        program.general[r11] = program.flags;
    }

  private:
    void write_to_tracer(assembler& code, word dispatch, word tracer, word stack_top) noexcept {
        registers& program = shared_.program;
        addresses_.to_tracer = code.at();
        for (reg each = 0; each < 16; ++each) {
            if (each != r10 && each != r11) code.store(&program.general[each], each);
        }
        code.store(&shared_.records.cursor, r10);
        code.store(&shared_.taken, r11);
        code.constant(rsp, stack_top);
        code.bytes({0x9c, 0xfc});  // pushf; cld
        code.encode(0x8f, 0, &program.flags);
        write_state_transfer(code, true);
        if (program.layout.has(state_layout::upper_ymm)) code.bytes({0xc5, 0xf8, 0x77});  // vzeroupper
        code.constant(rdi, tracer);
        code.constant(rax, dispatch);
        code.bytes({0xff, 0xd0});  // call rax
        write_state_transfer(code, false);

        addresses_.leaving = code.at();
        code.load(rcx, &shared_.deferred);
        const word none_deferred = code.jump_ahead_if_rcx_is_0();
        code.load(rsp, &program.general[rsp]);
        code.constant(rax, SYS_rt_sigprocmask);
        code.constant(rdi, SIG_UNBLOCK);
        code.lea(rsi, &shared_.deferred);
        code.constant(rdx, 0);
        code.constant(r10, sizeof(os::signal_set));
        code.bytes({0x0f, 0x05});  // syscall
        addresses_.delivery = code.at();
        code.store(&shared_.deferred, rdx);
        code.land(none_deferred);
        code.constant(rsp, stack_top);
        code.encode(0xff, 6, &program.flags);
        code.bytes({0x9d});  // popf
        for (reg each = 0; each < 16; ++each) code.load(each, &program.general[each]);
        code.jump_through(shared_.trampoline);
    }

    // xsave and xrstor, or fxsave and fxrstor.
    void write_state_transfer(assembler& code, bool saves) const noexcept {
        code.constant(rax, state_layout::saved);
        code.constant(rdx, 0);
        code.encode(0x1ae, (shared_.program.layout.enabled != 0 ? 4 : 0) + (saves ? 0 : 1),
                    shared_.program.state);
    }

    void write_from_native(assembler& code, exit_kind kind) const noexcept {
        code.store(&shared_.program.general[r10], r10);
        code.store(&shared_.program.general[r11], r11);
        code.load(r10, &shared_.records.cursor);
        code.leave({kind}, addresses_.to_tracer);
    }

    word write_spawn(assembler& code, const auto& childs_pc) const noexcept {
        const word start = code.at();
        code.bytes({0x0f, 0x05});  // syscall
        code.move(rcx, rax);
        code.jump_unless_rcx_is_0(addresses_.returned);
        code.load(rcx, childs_pc);
        code.bytes({0xff, 0xe1});  // jmp rcx
        return start;
    }

    word spawn_process_ = 0;
    word spawn_thread_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim::trace::x86_64

#endif
