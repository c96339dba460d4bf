#pragma once

#include <missmeter/detail/os/thread_control.hpp>
#include <missmeter/detail/sim/trace/contacts.hpp>
#include <missmeter/detail/sim/trace/instruction_set.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sched.h>

namespace missmeter::detail::sim::trace {

// Makes the traced program's system calls, and keeps it from being cancelled anywhere else.
class system_calls {
  public:
    system_calls(isa::context& shared, isa::trampolines& trampolines) noexcept
        : shared_(shared), trampolines_(trampolines) {}

    [[nodiscard]] bool holds_cancellation() const noexcept { return holding_; }
    void hold_cancellation() noexcept { note_held(os::change_blocked(SIG_BLOCK, os::cancellation)); }
    void release_cancellation() noexcept {
        if (holding_) os::change_blocked(SIG_UNBLOCK, to_unblock_);
        holding_ = false;
    }

    // Whether the tracer could not continue after the pending system call.
    [[nodiscard]] bool ends_tracing() noexcept {
        const word number = shared_.program.call_number();
#ifdef __x86_64__
        constexpr word set_fs = 0x1002, enable_shadow_stack = 0x5001;
        const word request = shared_.program.call_argument(0);
        if (number == SYS_arch_prctl && (request == set_fs || request == enable_shadow_stack)) return true;
#endif
        return number == SYS_rt_sigreturn || number == SYS_exit;
    }

    // Returns the range that the pending call may unmap, replace or protect. It is empty for other calls.
    [[nodiscard]] os::address_range remapped() noexcept { return remapped_by(shared_.program); }
    [[nodiscard]] static os::address_range remapped_by(isa::general_registers& call) noexcept {
        const word number = call.call_number();
        const bool remaps = number == SYS_munmap || number == SYS_mprotect ||
                            number == isa::trampolines::pkey_mprotect || number == SYS_mremap ||
                            (number == SYS_mmap && (call.call_argument(3) & MAP_FIXED) != 0);
        const word start = call.call_argument(0);
        return {start, start + (remaps ? call.call_argument(1) : 0)};
    }

    // `pc` is where the program goes on.
    void begin(word pc) noexcept {
        before_ = shared_.program;
        pc_ = pc;
        frame_ = nullptr;
        if (find_spawn()) {
            release_cancellation();
            return trampolines_.go_to_spawn(pc, spawn_.runs_beside_parent() ? spawn_.stack_top : 0);
        }
        word& stack_pointer = shared_.program.stack_pointer();
        stack_pointer -= call_frame_depth;
        frame_ = reinterpret_cast<call_frame*>(stack_pointer);
        *frame_ = {to_unblock_,
                   os::cancellation,
                   0,
                   before_.call_number(),
                   {},
                   0,
                   trampolines_.addresses().returned,
                   pc,
                   0};
        for (int i = 0; i < 4; ++i) frame_->arguments[i] = before_.call_argument(i);
        // musl, and glibc from 2.41, cancel a thread only at the address of their own instruction, which a
        // return follows. So such an instruction is used where it is.
        frame_->instruction = isa::trampolines::is_plain_return(pc)
                                  ? pc - isa::trampolines::call_size
                                  : reinterpret_cast<word>(&missmeter_detail_call_instruction);
        trampolines_.go_to_stub(*frame_);
    }

    // Returns where the program goes on.
    [[nodiscard]] word finish(contacts& found) noexcept {
        const word result = frame_ != nullptr ? frame_->number : shared_.program.call_result();
        if (frame_ != nullptr) {
            note_held(frame_->was_blocked);
            finder_.note(before_.call_number(), before_.call_argument(0), before_.call_argument(1),
                         static_cast<long>(result), found);
        } else {
            hold_cancellation();
            if (static_cast<long>(result) > 0)
                found.hand_over((spawn_.flags & CLONE_THREAD) != 0 ? peer::kind::thread : peer::kind::process,
                                result);
        }
        isa::general_registers& program = shared_.program;
        program = before_;
        program.call_result() = result;
        isa::trampolines::finish_call(program, pc_);
        return pc_;
    }

    [[nodiscard]] system_call pending() noexcept { return describe(shared_.program); }
    // The call that has just finished.
    [[nodiscard]] system_call latest() noexcept {
        system_call made = describe(before_);
        made.result = static_cast<long>(shared_.program.call_result());
        made.made_thread = frame_ == nullptr && made.result > 0 && (spawn_.flags & CLONE_THREAD) != 0;
        return made;
    }

  private:
    [[nodiscard]] system_call describe(isa::general_registers& call) const noexcept {
        system_call made{call.call_number(), {},    0,
                         remapped_by(call),  false, shared_.records.in_threading_call()};
        for (int i = 0; i < 6; ++i) made.arguments[i] = call.call_argument(i);
        return made;
    }

    struct spawn {
        word flags = 0;
        word stack_top = 0;

        [[nodiscard]] bool runs_beside_parent() const noexcept {
            return (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM;
        }
    };

    // The program may have blocked the signal itself.
    void note_held(os::signal_set before) noexcept {
        holding_ = true;
        to_unblock_ = os::cancellation & ~before;
    }

    // Whether the call makes a thread or a process.
    bool find_spawn() noexcept {
        constexpr word clone3 = 435;
        const word number = before_.call_number();
        const word first = before_.call_argument(0);
        spawn_ = {};
        if (number == SYS_clone) spawn_ = {first, before_.call_argument(1)};
        // A struct clone_args has the flags first, and the stack and its size at 40.
        if (number == clone3 && os::is_readable(first) && os::is_readable(first + 48))
            spawn_ = {read_at<word>(first), read_at<word>(first + 40) + read_at<word>(first + 48)};
#ifdef __x86_64__
        if (number == SYS_fork || number == SYS_vfork) return true;
#endif
        return number == SYS_clone || number == clone3;
    }

    isa::context& shared_;
    isa::trampolines& trampolines_;
    bool holding_ = false;
    os::signal_set to_unblock_ = 0;
    // These describe the call in progress.
    isa::general_registers before_{};
    word pc_ = 0;
    call_frame* frame_ = nullptr;  // null for a spawn
    spawn spawn_;
    contact_finder finder_;
};

}  // namespace missmeter::detail::sim::trace

#endif
