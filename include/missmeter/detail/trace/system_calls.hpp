#pragma once

#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/base/os/signals.hpp>
#include <missmeter/detail/trace/signal_handlers.hpp>

// The one place that picks an instruction set. Each has the same few names: context, general_registers,
// program_state, trampolines, translator and expansion, and the functions of signal_frame.hpp and
// loop_steps.hpp.

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)
#include <missmeter/detail/trace/x86_64/decoder.hpp>
#include <missmeter/detail/trace/x86_64/trampolines.hpp>
#include <missmeter/detail/trace/x86_64/translator.hpp>
namespace missmeter::detail::sim::trace {
namespace isa = x86_64;
}
#elif MISSMETER_DETAIL_LINUX
#include <missmeter/detail/trace/arm64/block_scan.hpp>
#include <missmeter/detail/trace/arm64/trampolines.hpp>
#include <missmeter/detail/trace/arm64/translator.hpp>
namespace missmeter::detail::sim::trace {
namespace isa = arm64;
}
#endif

#if MISSMETER_DETAIL_LINUX

#include <sched.h>

#include <cstring>
#include <optional>

namespace missmeter::detail::sim::trace {

// Makes the traced program's system calls. Some signals are held, which is to say blocked anywhere else: the
// one that cancels a thread always, and all that can be while the program is on its alternate signal stack.
class system_calls {
  public:
    system_calls(isa::context& shared, isa::trampolines& trampolines, signal_handlers& handlers) noexcept
        : shared_(shared), trampolines_(trampolines), handlers_(handlers) {}

    [[nodiscard]] bool holds_signals() const noexcept { return held_ != 0; }
    // Those that the program has not blocked itself.
    [[nodiscard]] os::signal_set blocked_by_holding() const noexcept { return to_unblock_; }
    void hold(os::signal_set more) noexcept {
        to_unblock_ |= more & ~os::change_blocked(SIG_BLOCK, more);
        held_ |= more;
    }
    void release(os::signal_set these = os::all_signals) noexcept {
        held_ &= ~these;
        const os::signal_set blocked = to_unblock_ & these;
        to_unblock_ &= ~these;
        if (blocked != 0) os::change_blocked(SIG_UNBLOCK, blocked);
    }
    // For signals that have been blocked in some other way.
    void note_held(os::signal_set these, os::signal_set blocked_by_program) noexcept {
        held_ = these;
        to_unblock_ = these & ~blocked_by_program;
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

    [[nodiscard]] system_call pending() noexcept { return describe(shared_.program); }
    [[nodiscard]] bool in_progress() const noexcept { return in_progress_; }
    void abandon() noexcept { in_progress_ = false; }

    // `pc` is where the program goes on.
    void begin(word pc) noexcept {
        before_ = shared_.program;
        pc_ = pc;
        frame_ = nullptr;
        in_progress_ = true;
        to_hold_ = held_;
        if (const std::optional<spawn> found = spawn_by(before_)) {
            release();
            return trampolines_.go_to_spawn(pc, found->runs_beside_parent() ? found->stack_top : 0);
        }
        word& stack_pointer = shared_.program.stack_pointer();
        stack_pointer -= call_frame_depth;
        frame_ = reinterpret_cast<call_frame*>(stack_pointer);
        *frame_ = {to_unblock_, held_, 0, before_.call_number(), {}, 0, trampolines_.addresses().returned,
                   pc,          0};
        for (int i = 0; i < 4; ++i) frame_->arguments[i] = before_.call_argument(i);
        if (before_.call_number() == SYS_rt_sigaction) wrap_action(frame_->arguments[1]);
        // musl, and glibc from 2.41, cancel a thread only at the address of their own instruction, which a
        // return follows. So such an instruction is used where it is.
        frame_->instruction = isa::trampolines::is_plain_return(pc)
                                  ? pc - isa::trampolines::call_size
                                  : reinterpret_cast<word>(&missmeter_detail_call_instruction);
        trampolines_.go_to_stub(*frame_);
    }

    // Returns the call, and leaves the program's registers as it would have.
    [[nodiscard]] system_call finish() noexcept {
        const word result = frame_ != nullptr ? frame_->number : shared_.program.call_result();
        frame_ != nullptr ? note_held(to_hold_, frame_->was_blocked) : hold(to_hold_);
        static_cast<isa::general_registers&>(shared_.program) = after(result).registers;
        in_progress_ = false;

        system_call made = describe(before_);
        made.result = static_cast<long>(result);
        made.made_thread = made.starts == child::thread && made.result > 0;
        if (made.number == SYS_rt_sigaction && result == 0 && made.arguments[2] != 0) {
            const os::signal_action own =
                handlers_.for_program(read_at<os::signal_action>(made.arguments[2]));
            std::memcpy(reinterpret_cast<void*>(made.arguments[2]), &own, sizeof own);
        }
        return made;
    }
    [[nodiscard]] word next() const noexcept { return pc_; }

    // The program as it was just before the call in progress.
    [[nodiscard]] isa::program_state before() const noexcept {
        return {before_, pc_ - isa::trampolines::call_size};
    }

    // The program's state, if a signal has interrupted the stub.
    [[nodiscard]] std::optional<isa::program_state> state_in_stub(
        isa::program_state interrupted) const noexcept {
        if (!in_progress_ || frame_ == nullptr) return std::nullopt;
        const word pc = interrupted.pc;
        if (pc == frame_->instruction || (pc >= stub_ && pc < stub_return_)) return before();
        if (pc == frame_->instruction + isa::trampolines::call_size || pc == stub_return_)
            return after(interrupted.registers.call_result());
        return pc > stub_return_ && pc < stub_end_ ? std::optional(after(frame_->number)) : std::nullopt;
    }

  private:
    struct spawn {
        word flags = 0;
        word stack_top = 0;

        [[nodiscard]] bool runs_beside_parent() const noexcept {
            return (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM;
        }
    };

    [[nodiscard]] system_call describe(isa::general_registers& call) const noexcept {
        system_call made{
            call.call_number(), {}, 0, {}, child::none, false, shared_.records.in_threading_call()};
        for (int i = 0; i < 6; ++i) made.arguments[i] = call.call_argument(i);
        if (const std::optional<spawn> found = spawn_by(call))
            made.starts = (found->flags & CLONE_THREAD) != 0 ? child::thread : child::process;
        const bool remaps = made.number == SYS_munmap || made.number == SYS_mprotect ||
                            made.number == isa::trampolines::pkey_mprotect || made.number == SYS_mremap ||
                            (made.number == SYS_mmap && (made.arguments[3] & MAP_FIXED) != 0);
        made.remapped = {made.arguments[0], made.arguments[0] + (remaps ? made.arguments[1] : 0)};
        return made;
    }

    [[nodiscard]] isa::program_state after(word result) const noexcept {
        isa::program_state state{before_, pc_};
        state.registers.call_result() = result;
        isa::trampolines::finish_call(state.registers, pc_);
        return state;
    }

    void wrap_action(word& address) noexcept {
        if (!os::is_readable(address) || !os::is_readable(address + sizeof action_ - 1)) return;
        action_ = handlers_.for_kernel(static_cast<int>(before_.call_argument(0)),
                                       read_at<os::signal_action>(address));
        address = address_of(&action_);
    }

    // The thread or process that the call makes, if any.
    [[nodiscard]] static std::optional<spawn> spawn_by(isa::general_registers& call) noexcept {
        constexpr word clone3 = 435;
        const word number = call.call_number();
        const word first = call.call_argument(0);
        if (number == SYS_clone) return spawn{first, call.call_argument(1)};
        // A struct clone_args has the flags first, and the stack and its size at 40.
        if (number == clone3 && os::is_readable(first) && os::is_readable(first + 48))
            return spawn{read_at<word>(first), read_at<word>(first + 40) + read_at<word>(first + 48)};
#ifdef __x86_64__
        if (number == SYS_fork || number == SYS_vfork) return spawn{};
#endif
        return std::nullopt;
    }

    isa::context& shared_;
    isa::trampolines& trampolines_;
    signal_handlers& handlers_;
    // Each module has a stub of its own, and another's code may ask about this one.
    word stub_ = reinterpret_cast<word>(&missmeter_detail_call_stub);
    word stub_return_ = reinterpret_cast<word>(&missmeter_detail_call_return);
    word stub_end_ = reinterpret_cast<word>(&missmeter_detail_call_instruction);
    os::signal_set held_ = 0;
    os::signal_set to_unblock_ = 0;
    // These describe the call in progress.
    bool in_progress_ = false;
    isa::general_registers before_{};
    word pc_ = 0;
    call_frame* frame_ = nullptr;  // null for a spawn
    os::signal_set to_hold_ = 0;
    os::signal_action action_{};
};

}  // namespace missmeter::detail::sim::trace

#endif
