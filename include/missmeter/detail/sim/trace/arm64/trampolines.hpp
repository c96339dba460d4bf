#pragma once

#include <missmeter/detail/sim/trace/arm64/assembler.hpp>
#include <missmeter/detail/sim/trace/arm64/signal_frame.hpp>
#include <missmeter/detail/sim/trace/call_frame.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

#include <sys/auxv.h>

#include <cstdint>
#include <utility>

// x30 may hold the program's own return address, so the unwinder takes this frame's from x15.
asm(MISSMETER_DETAIL_BEGIN_STUB
    ".cfi_startproc\n"
    ".cfi_return_column 15\n"
    ".cfi_def_cfa_offset 224\n"
    ".cfi_offset 15, 80 - 224\n"
    ".cfi_offset 30, 88 - 224\n"
    "mov x8, #135\n"  // SYS_rt_sigprocmask
    "mov x0, #1\n"    // SIG_UNBLOCK
    "mov x1, sp\n"
    "mov x2, #0\n"
    "mov x3, #8\n"
    "svc #0\n"
    "ldp x8, x0, [sp, #24]\n"
    "ldp x1, x2, [sp, #40]\n"
    "ldp x3, x16, [sp, #56]\n"
    "adr x30, 1f\n"
    "ret x16\n"  // a call that needs no landing pad
    "missmeter_detail_call_return:\n"
    "1: str x0, [sp, #24]\n"
    "mov x8, #135\n"
    "mov x0, #0\n"  // SIG_BLOCK
    "add x1, sp, #8\n"
    "add x2, sp, #16\n"
    "mov x3, #8\n"
    "svc #0\n"
    "ldr x16, [sp, #72]\n"
    "br x16\n"
    ".cfi_endproc\n"
    "missmeter_detail_call_instruction:\n"
    ".cfi_startproc\n"
    "svc #0\n"
    "ret\n"
    ".cfi_endproc\n" MISSMETER_DETAIL_END_STUB);

namespace missmeter::detail::sim::trace::arm64 {

// The generated code that switches between native code, translated code and the tracer. x86_64::trampolines
// describes the members. A switch to native code clobbers x16, as a linker's veneer may at any call.
class trampolines {
  public:
    static constexpr word call_size = 4;
    static constexpr word pkey_mprotect = 288;

    trampolines(context& shared, code_writer& out, word dispatch, word tracer, word stack_top) noexcept
        : shared_(shared) {
        assembler code(out, shared);
        write_to_tracer(code, dispatch, tracer, stack_top);

        addresses_.to_block = code.at();
        code.load(between_blocks.cursor(), &shared.records.cursor);
        code.load(between_blocks.scratch(), &shared.destination);
        code.jump_to(between_blocks.scratch());
        addresses_.to_native = code.at();
        code.store_flag(shared.attached, zero);
        addresses_.to_stub = code.at();
        code.load(x16, &shared.destination);
        for (const reg ours : between_blocks.of) code.load(ours, &shared.program.general[ours]);
        code.return_to(x16);

        spawn_ = code.at();
        code.constant(x16, address_of(&shared));
        code.load(x16, &shared.target, x16);
        code.put(system_call);
        addresses_.left = code.at();
        code.put(0xb5000040);  // cbnz x0, over the child's way out
        code.return_to(x16);

        addresses_.returned = code.at();
        write_from_native(code, exit_kind::returned);
        addresses_.attach = code.at();
        write_from_native(code, exit_kind::attach);
        resume_ = code.at();
        code.leave({exit_kind::resumed}, addresses_.to_tracer);
        plain_call_ = code.at();
        code.put(system_call);

        addresses_.no_entry = code.at();
        code.leave({exit_kind::indirect}, addresses_.to_tracer);
    }

    [[nodiscard]] const trampoline_addresses& addresses() const noexcept { return addresses_; }

    void go_to_block(word code) noexcept { go(addresses_.to_block, code); }
    void go_to_function(word pc) noexcept { go(addresses_.to_native, pc); }
    void go_native(word pc, word spare_stack) noexcept {
        registers& program = shared_.program;
        if (program.vector_size > signal_frame::longest_vector) return go_to_function(pc);
        // Deferred signals arrive once the program's state has been restored.
        const os::signal_set blocked = os::change_blocked(SIG_BLOCK, os::all_signals);
        reinterpret_cast<signal_frame*>(spare_stack)
            ->fill(program, pc, blocked & ~shared_.deferred.exchange(0));
        program.stack_pointer() = spare_stack;
        program.call_number() = SYS_rt_sigreturn;
        go(addresses_.to_native, plain_call_);
    }
    void go_to_signal_return(program_state& resumed) noexcept {
        word* const general = resumed.registers.general;
        // The trampolines load these once more, but rt_sigreturn has no use for them.
        for (const reg ours : between_blocks.of) shared_.program.general[ours] = general[ours];
        general[between_blocks.context()] = address_of(&shared_);
        general[between_blocks.cursor()] = address_of(shared_.records.cursor);
        shared_.target = std::exchange(resumed.pc, resume_);
        go(addresses_.to_stub, plain_call_);
    }
    void go_to_stub(call_frame& frame) noexcept {
        frame.link = shared_.program.general[link];
        go(addresses_.to_stub, reinterpret_cast<word>(&missmeter_detail_call_stub));
    }
    // Any child finds `pc` in x16.
    void go_to_spawn(word pc, word /*thread_stack*/) noexcept {
        shared_.target = pc;
        go(addresses_.to_stub, spawn_);
    }

    [[nodiscard]] bool is_leaving(word pc) const noexcept {
        return pc >= addresses_.leaving && pc < addresses_.left;
    }
    void leave_again(program_state& interrupted) const noexcept {
        interrupted.pc = addresses_.leaving;
        interrupted.registers.general[between_blocks.context()] = address_of(&shared_);
    }

    [[nodiscard]] static bool is_plain_return(word pc) noexcept {
        return read_at<std::uint32_t>(pc) == 0xd65f03c0;
    }
    static void finish_call(general_registers& /*program*/, word /*pc*/) noexcept {}

  private:
    static constexpr word system_call = 0xd4000001;  // svc #0

    void go(word trampoline, word destination) noexcept {
        shared_.trampoline = trampoline;
        shared_.destination = destination;
    }

    void write_to_tracer(assembler& code, word dispatch, word tracer, word stack_top) noexcept {
        // mrs; with this bit clear, msr.
        constexpr word flags = 0xd53b4200, float_status = 0xd53b4420, reads = 1U << 21U;
        registers& program = shared_.program;
        addresses_.to_tracer = code.at();
        for (reg each = 0; each < sp; ++each) {
            if ((taken_registers >> each & 1U) == 0) code.store(&program.general[each], each);
        }
        code.store(&shared_.records.cursor, between_blocks.cursor());
        code.store(&shared_.taken, between_blocks.scratch());
        code.add(0, sp, 0);
        code.store(&program.general[sp], 0);
        code.put(flags);
        code.store(&program.flags, 0);
        code.put(float_status);
        code.store(&program.float_status, 0);
        write_vector_transfer(code, true);

        code.constant(0, stack_top);
        code.add(sp, 0, 0);
        code.constant(0, tracer);
        code.constant(x16, dispatch);
        code.put(0xd63f0000 | x16 << 5U);  // blr
        code.constant(between_blocks.context(), address_of(&shared_));

        write_vector_transfer(code, false);
        code.load(0, &program.float_status);
        code.put(float_status & ~reads);

        addresses_.leaving = code.at();
        code.load(0, &program.general[sp]);
        code.add(sp, 0, 0);
        code.load(0, &shared_.deferred);
        code.put(0xb4000100);  // cbz x0, over the next seven
        code.constant(8, SYS_rt_sigprocmask);
        code.constant(0, SIG_UNBLOCK);
        code.add(1, between_blocks.context(), static_cast<std::int64_t>(code.offset_of(&shared_.deferred)));
        code.constant(2, 0);
        code.constant(3, sizeof(os::signal_set));
        code.put(system_call);
        addresses_.delivery = code.at();
        code.store(&shared_.deferred, zero);
        code.load(0, &program.flags);
        code.put(flags & ~reads);
        for (reg each = 0; each < sp; ++each) {
            if ((taken_registers >> each & 1U) == 0) code.load(each, &program.general[each]);
        }
        code.load(between_blocks.scratch(), &shared_.trampoline);
        code.jump_to(between_blocks.scratch());
    }

    // Saves or restores the vector registers, and clobbers x0.
    void write_vector_transfer(assembler& code, bool saves) const noexcept {
        constexpr unsigned long has_sve = 1U << 22U;
        const bool sve = (::getauxval(AT_HWCAP) & has_sve) != 0;
        if (sve && saves) {
            code.put(0x04bf5020);  // rdvl x0, 1
            code.store(&shared_.program.vector_size, 0);
        }
        code.add(0, between_blocks.context(),
                 static_cast<std::int64_t>(code.offset_of(shared_.program.vectors)));
        if (!sve) {
            for (word i = 0; i < 32; ++i)
                code.put((saves ? 0x3d800000 : 0x3dc00000) | i << 10U | i);  // str or ldr
            return;
        }
        // str or ldr of a predicate or, with bit 14, a vector, at a multiple of its own size.
        const auto transfer = [&](word number, word place) {
            code.put((saves ? 0xe5800000 : 0x85800000) | place / 8 << 16U | place % 8 << 10U | number);
        };
        for (word i = 0; i < 32; ++i) transfer(1U << 14U | i, i);
        code.put(0x04205200);  // addvl x0, x0, 16
        code.put(0x04205200);
        // The first-fault register can be copied only through a predicate, here p0.
        if (!saves) transfer(0, 16);
        if (!saves) code.put(0x25289000);  // wrffr p0.b
        for (word i = 0; i < 16; ++i) transfer(i, i);
        if (saves) code.put(0x2519f000);  // rdffr p0.b
        if (saves) transfer(0, 16);
    }

    void write_from_native(assembler& code, exit_kind kind) const noexcept {
        code.constant(x16, address_of(&shared_));
        for (const reg ours : between_blocks.of) code.store(&shared_.program.general[ours], ours, x16);
        code.move(between_blocks.context(), x16);
        code.store(&shared_.target, link);
        code.load(between_blocks.cursor(), &shared_.records.cursor);
        code.leave({kind}, addresses_.to_tracer);
    }

    context& shared_;
    trampoline_addresses addresses_{};
    word spawn_ = 0;
    word resume_ = 0;
    word plain_call_ = 0;
};

}  // namespace missmeter::detail::sim::trace::arm64

#endif
