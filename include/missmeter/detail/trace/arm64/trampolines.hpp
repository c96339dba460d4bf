#pragma once

#include <missmeter/detail/trace/arm64/decoder.hpp>
#include <missmeter/detail/trace/translator.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

// How a thread passes between native code, translated code, the tracer and the kernel, on arm64.
namespace missmeter::detail::sim::trace::arm64 {

struct general_registers {
    word general[32];  // the last is the stack pointer
    word flags;

    word& stack_pointer() noexcept { return general[sp]; }
    word& call_number() noexcept { return general[8]; }
    word& call_result() noexcept { return general[0]; }
    word& call_argument(int number) noexcept { return general[number]; }
    word& function_argument(int number) noexcept { return general[number]; }
    // Reads register 31 as zero, as every operand but an address does.
    word value_of(reg which) const noexcept { return which < zero ? general[which] : 0; }
};

struct registers : general_registers {
    word float_status;
    word vector_size;  // 0 without SVE
    // 32 vectors, of 16 bytes without SVE. With it, 16 predicates and the first-fault register follow.
    alignas(16) std::uint8_t vectors[32 * 256 + 17 * 32];

    word element(unsigned vector, word byte, unsigned size) const noexcept {
        const word place = address_of(vectors) + vector * vector_size + byte;
        return size == 4 ? read_at<std::uint32_t>(place) : read_at<word>(place);
    }
    bool is_active(unsigned predicate, word byte) const noexcept {
        return (vectors[32 * vector_size + predicate * vector_size / 8 + byte / 8] >> byte % 8 & 1U) != 0;
    }
};

using context = basic_context<registers>;

MISSMETER_DETAIL_BEGIN_COLD

// The registers reserved for generated code. If a block uses one, a spare register takes over its job.
inline constexpr reg second_scratch = 12, scratch = 13, cursor = 14, context_pointer = 15;
inline constexpr reg reserved[] = {second_scratch, scratch, cursor, context_pointer};

// The few instructions that generated code is made of. None of them changes the flags.
class assembler {
  public:
    assembler(code_writer& out, const context& shared) noexcept : out_(out), shared_(shared) {}

    word at() const noexcept { return out_.at(); }
    void put(word bits) noexcept { out_.put(static_cast<std::uint32_t>(bits)); }

    // These reach the context's members through the register that holds its address.
    reg base = context_pointer;
    void load(reg to, const volatile void* member) noexcept {
        put(0xf9400000 | offset_of(member) / 8 << 10U | base << 5U | to);
    }
    void store(const volatile void* member, reg from) noexcept {
        put(0xf9000000 | offset_of(member) / 8 << 10U | base << 5U | from);
    }
    void set(const bool& member, bool value) noexcept {
        if (value) constant(scratch, 1);
        put(0x39000000 | offset_of(&member) << 10U | base << 5U | (value ? scratch : zero));
    }
    void find(reg to, const volatile void* member) noexcept {
        add(to, base, static_cast<std::int64_t>(offset_of(member)));
    }
    // Gives the job of a reserved register to another.
    void move_job(reg job, reg to, reg from) noexcept {
        move(to, from);
        if (job == context_pointer) base = to;
    }

    // These store at the address in a register. The second then advances it.
    void store_at(reg address, reg from) noexcept { put(0xf9000000 | address << 5U | from); }
    void append_at(reg address, reg from) noexcept { put(0xf8008400 | address << 5U | from); }
    void constant(reg to, word value) noexcept {
        put(0xd2800000 | (value & 0xffffU) << 5U | to);  // movz
        for (word part = 1; part < 4; ++part) {
            const word bits = value >> 16 * part & 0xffffU;
            if (bits != 0) put(0xf2800000 | part << 21U | bits << 5U | to);  // movk
        }
    }
    void move(reg to, reg from) noexcept { put(0xaa0003e0 | from << 16U | to); }
    // Either register may be the stack pointer. The number is within 24 bits.
    void add(reg to, reg from, std::int64_t number) noexcept {
        const word operation = number < 0 ? 0xd1000000 : 0x91000000;
        const auto size = static_cast<word>(number < 0 ? -number : number);
        put(operation | size % 4096 << 10U | from << 5U | to);
        if (size >= 4096) put(operation | 1U << 22U | size / 4096 << 10U | to << 5U | to);
    }
    void add_extended(reg to, reg from, reg index, unsigned extend = lsl, unsigned shift = 0) noexcept {
        put(0x8b200000 | index << 16U | extend << 13U | shift << 10U | from << 5U | to);
    }

    static std::uint32_t jump_bits(word from, word to) noexcept {
        return 0x14000000 | static_cast<std::uint32_t>((to - from) >> 2U & 0x3ffffffU);
    }
    static bool reaches(word from, word to) noexcept {
        constexpr word reach = (word{128} << 20U) - 64;
        return to - from + reach < 2 * reach;
    }
    // Only a jump between blocks can be so far that it needs the second scratch register.
    void jump(word to) noexcept {
        if (reaches(at(), to)) return put(jump_bits(at(), to));
        constant(second_scratch, to);
        jump_to(second_scratch);
    }
    void jump_to(reg target) noexcept { put(0xd61f0000 | target << 5U); }
    // Jumps with ret, which needs no BTI landing pad in the program's code.
    void return_to(reg target) noexcept { put(0xd65f0000 | target << 5U); }
    // Compares the scratch register, and clobbers both. A conditional branch has a short range, so this emits
    // one that skips an unconditional branch.
    void jump_unless_scratch_is(word value, word to) noexcept {
        constant(second_scratch, value);
        put(0xca000000 | second_scratch << 16U | scratch << 5U | scratch);  // eor
        const word branch = at();
        put(0);
        jump(to);
        out_.patch(branch,
                   static_cast<std::uint32_t>(0xb4000000 | (at() - branch) / 4 << 5U | scratch));  // cbz
    }

    // Goes to the tracer with the exit's address in the scratch register. `resumes` sets the exit's place to
    // what follows it.
    void leave(exit by, word to_tracer, bool resumes = false) noexcept {
        const word code_size = reaches(at() + 4, to_tracer) ? 8 : 24;
        const word data = (at() + code_size + alignof(exit) - 1) / alignof(exit) * alignof(exit);
        put(0x10000000 | (data - at()) / 4 << 5U | scratch);  // adr
        jump(to_tracer);
        if (resumes) by.place = data + sizeof by;
        out_.move_to(data);
        out_.put(by);
    }

  private:
    word offset_of(const volatile void* member) const noexcept {
        return address_of(member) - address_of(&shared_);
    }

    code_writer& out_;
    const context& shared_;
};

// The registers in the frame that the kernel builds for a signal handler.
struct program_state {
    general_registers registers;
    word pc;
};

inline constexpr word condition_flags = 0xf0000000;

inline program_state state_in(const ucontext_t& frame) noexcept {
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

inline ucontext_t& frame_at(word stack_pointer) noexcept {
    return *reinterpret_cast<ucontext_t*>(stack_pointer + sizeof(siginfo_t));
}

// Longer vectors do not fit in a signal frame's fixed part. No CPU has them.
inline constexpr word longest_vector = 64;

// Makes what the kernel restores a thread from when a signal handler returns. Any far branch needs a
// register, so this is the one way to go to an address with every register as the program left it.
inline void fill_frame(ucontext_t& frame, const registers& program, word to,
                       os::signal_set blocked) noexcept {
    std::memset(&frame, 0, sizeof frame);
    os::read_alternate_stack(frame.uc_stack);
    os::change_blocked(frame, blocked, 0);
    put_state(frame, {program, to});

    // Each record begins with a magic number and its size. Zeros end the list.
    code_writer records(address_of(frame.uc_mcontext.__reserved), 0);
    word float_control = 0;
    asm("mrs %0, fpcr" : "=r"(float_control));
    records.put(0x46508001 | word{16 + 32 * 16} << 32U);
    records.put(program.float_status | float_control << 32U);
    const word size = program.vector_size, all = 32 * size + 17 * size / 8;
    for (word half = 0; half < 64; ++half)
        records.put(
            read_at<word>(address_of(program.vectors) + half / 2 * std::max<word>(size, 16) + half % 2 * 8));
    if (size == 0) return;
    records.put(0x53564501 | (16 + all + 15) / 16 * 16 << 32U);
    records.put(size);
    std::memcpy(reinterpret_cast<void*>(records.at()), program.vectors, all);
}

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

// x86_64::trampolines describes the members. A switch to native code clobbers x16, as a linker's veneer may
// at any call.
class trampolines : public basic_trampolines<context> {
  public:
    static constexpr word call_size = 4;
    static constexpr word pkey_mprotect = 288;

    trampolines(context& shared, code_writer& out, word dispatch, word tracer, word stack_top) noexcept
        : basic_trampolines(shared) {
        assembler code(out, shared);
        write_to_tracer(code, dispatch, tracer, stack_top);

        addresses_.to_block = code.at();
        code.load(cursor, &shared.records.cursor);
        code.load(scratch, &shared.destination);
        code.jump_to(scratch);
        addresses_.to_native = code.at();
        code.set(shared.attached, false);
        addresses_.to_stub = code.at();
        code.load(x16, &shared.destination);
        for (const reg ours : reserved) code.load(ours, &shared.program.general[ours]);
        code.return_to(x16);

        spawn_ = code.at();
        through_x16(code).load(x16, &shared.target);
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

    void go_native(word pc, word spare_stack) noexcept {
        registers& program = shared_.program;
        if (program.vector_size > longest_vector) return go_to_function(pc);
        // Deferred signals arrive once the program's state has been restored.
        const os::signal_set blocked = os::change_blocked(SIG_BLOCK, os::all_signals);
        fill_frame(frame_at(spare_stack), program, pc, blocked & ~shared_.deferred.exchange(0));
        program.stack_pointer() = spare_stack;
        program.call_number() = SYS_rt_sigreturn;
        go(addresses_.to_native, plain_call_);
    }
    void go_to_signal_return(program_state& resumed) noexcept {
        word* const general = resumed.registers.general;
        // The trampolines load these once more, but rt_sigreturn has no use for them.
        for (const reg ours : reserved) shared_.program.general[ours] = general[ours];
        general[context_pointer] = address_of(&shared_);
        general[cursor] = address_of(shared_.records.cursor);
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

    bool is_leaving(word pc) const noexcept { return pc >= addresses_.leaving && pc < addresses_.left; }
    void leave_again(program_state& interrupted) const noexcept {
        interrupted.pc = addresses_.leaving;
        interrupted.registers.general[context_pointer] = address_of(&shared_);
    }

    static bool is_plain_return(word pc) noexcept { return read_at<std::uint32_t>(pc) == 0xd65f03c0; }
    static void finish_call(general_registers& /*program*/, word /*pc*/) noexcept {}

  private:
    static constexpr word system_call = 0xd4000001;  // svc #0

    void write_to_tracer(assembler& code, word dispatch, word tracer, word stack_top) noexcept {
        // mrs; with this bit clear, msr.
        constexpr word flags = 0xd53b4200, float_status = 0xd53b4420, reads = 1U << 21U;
        registers& program = shared_.program;
        addresses_.to_tracer = code.at();
        for (reg each = 0; each < sp; ++each) {
            if (each < second_scratch || each > context_pointer) code.store(&program.general[each], each);
        }
        code.store(&shared_.records.cursor, cursor);
        code.store(&shared_.taken, scratch);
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
        code.constant(context_pointer, address_of(&shared_));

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
        code.find(1, &shared_.deferred);
        code.constant(2, 0);
        code.constant(3, sizeof(os::signal_set));
        code.put(system_call);
        addresses_.delivery = code.at();
        code.store(&shared_.deferred, zero);
        code.load(0, &program.flags);
        code.put(flags & ~reads);
        for (reg each = 0; each < sp; ++each) {
            if (each < second_scratch || each > context_pointer) code.load(each, &program.general[each]);
        }
        code.load(scratch, &shared_.trampoline);
        code.jump_to(scratch);
    }

    // Saves or restores the vector registers, and clobbers x0.
    void write_vector_transfer(assembler& code, bool saves) const noexcept {
        const bool sve = os::has_sve();
        if (sve && saves) {
            code.put(0x04bf5020);  // rdvl x0, 1
            code.store(&shared_.program.vector_size, 0);
        }
        code.find(0, shared_.program.vectors);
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

    // Native code has its own value in context_pointer.
    assembler through_x16(assembler code) const noexcept {
        code.constant(code.base = x16, address_of(&shared_));
        return code;
    }
    void write_from_native(const assembler& out, exit_kind kind) const noexcept {
        assembler code = through_x16(out);
        for (const reg ours : reserved) code.store(&shared_.program.general[ours], ours);
        code.move_job(context_pointer, context_pointer, x16);
        code.store(&shared_.target, link);
        code.load(cursor, &shared_.records.cursor);
        code.leave({kind}, addresses_.to_tracer);
    }

    word spawn_ = 0;
    word plain_call_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim::trace::arm64

#endif
