#pragma once

#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/base/os/signals.hpp>

#ifdef __x86_64__
#include <missmeter/detail/trace/x86_64/translator.hpp>
#else
#include <missmeter/detail/trace/arm64/translator.hpp>
#endif

// The system calls and signals of a traced thread, which must look to the program as they do natively.
namespace missmeter::detail::sim::trace {

// The one place that picks an instruction set. Each has the same names, which the tracer uses through this.
#ifdef __x86_64__
namespace isa = x86_64;
#else
namespace isa = arm64;
#endif

MISSMETER_DETAIL_BEGIN_COLD

using signal_function = void (*)(int, siginfo_t*, void*);

// While any thread is traced, the kernel calls a wrapper in the place of each of the program's signal
// handlers. A wrapper stands for one handler for good, so it stays right wherever its address ends up.
// Nothing here takes a lock, as a handler may install another.
class signal_handlers {
  public:
    static constexpr std::size_t capacity = 64;

    std::array<signal_function, capacity> wrappers{};
    std::atomic<bool> overflowed = false;  // a handler has had to go without a wrapper

    // This also finds the handlers that were installed in ways that the library does not see.
    void set_wrapping(bool wanted) noexcept {
        wrapping_ = wanted;
        for (int number = 1; number <= os::last_signal; ++number) update(number);
    }

    // Returns the handler that a wrapper is about to call, and does what the kernel would have for one that
    // runs once.
    signal_function take(std::size_t wrapper, int number) const noexcept {
        const word packed = handlers_[wrapper];
        if ((packed & resets_bit) != 0) {
            os::signal_action action = for_program(os::exchange_action(number));
            action.handler = reinterpret_cast<word>(SIG_DFL);
            os::exchange_action(number, &action);
        }
        return reinterpret_cast<signal_function>(packed & ~flag_bits);
    }

    // Turns the program's action for a signal into the one that the kernel is to have.
    os::signal_action for_kernel(int number, os::signal_action action) noexcept {
        action = for_program(action);
        // libc's own handlers are safe anywhere, but for the one that cancels, which the tracer holds back.
        const bool is_libcs =
            number < 1 || number > os::last_signal || (os::set_of(number) & os::libc_signals()) != 0;
        if (!wrapping_ || is_libcs || action.handler <= reinterpret_cast<word>(SIG_IGN)) return action;
        const word packed = action.handler | ((action.flags & resets) != 0 ? resets_bit : 0) |
                            ((action.flags & SA_SIGINFO) != 0 ? informs_bit : 0);
        for (std::size_t i = 0; i < capacity; ++i) {
            word known = 0;
            if (!handlers_[i].compare_exchange_strong(known, packed) && known != packed) continue;
            // A deferred signal reaches the wrapper twice, so the wrapper does the resetting.
            return {reinterpret_cast<word>(wrappers[i]), (action.flags | SA_SIGINFO) & ~resets,
                    action.restorer, action.blocks};
        }
        overflowed = true;
        return action;
    }

    // The reverse.
    os::signal_action for_program(os::signal_action action) const noexcept {
        for (std::size_t i = 0; i < capacity && handlers_[i] != 0; ++i) {
            if (action.handler != reinterpret_cast<word>(wrappers[i])) continue;
            const word packed = handlers_[i];
            action.handler = packed & ~flag_bits;
            if ((packed & resets_bit) != 0) action.flags |= resets;
            if ((packed & informs_bit) == 0) action.flags &= ~word{SA_SIGINFO};
            break;
        }
        return action;
    }

    // Wraps or unwraps the handler that is installed.
    void update(int number) noexcept {
        os::signal_action installed = os::exchange_action(number);
        for (os::signal_action wanted = for_kernel(number, installed); wanted != installed;) {
            const os::signal_action replaced = os::exchange_action(number, &wanted);
            if (replaced == installed) return;
            // Another thread has installed one meanwhile, which must be put back.
            installed = wanted;
            wanted = for_kernel(number, replaced);
        }
    }

  private:
    static constexpr word resets = 0x80000000;  // SA_RESETHAND, which libc may give as a negative int
    static constexpr word resets_bit = word{1} << 63U, informs_bit = word{1} << 62U;
    static constexpr word flag_bits = resets_bit | informs_bit;

    std::atomic<word> handlers_[capacity] = {};  // addresses, with the flag bits
    std::atomic<bool> wrapping_ = false;
};

// A signal, as the kernel passed it to a wrapper.
struct signal {
    int number;
    siginfo_t& information;
    ucontext_t& interrupted;

    bool is_fault() const noexcept {
        return (os::set_of(number) & os::faults) != 0 && information.si_code > 0;
    }
    isa::program_state state() const noexcept { return isa::state_in(interrupted); }
};

// Makes a traced thread's system calls, and gives each of its signals a frame that the kernel built, on the
// program's stack, with the program's registers and instruction pointer in it.
//
// A signal that arrives where those are not known is deferred. It is blocked and raised again, and the
// trampoline that leaves the tracer unblocks it.
//
// Some signals are held, which is to say blocked except in system calls: the one that cancels a thread
// always, and all that can be while the program is on its alternate signal stack.
class kernel_interface {
  public:
    // The kernel queues real-time signals, so one that is raised again would lose its turn. It is kept here
    // instead, and a placeholder is raised.
    using storage = siginfo_t[os::last_signal + 1 - os::first_real_time_signal];

    os::signal_set held = 0;
    os::signal_set held_only = 0;  // those that the program has not blocked itself
    bool in_call = false;

    kernel_interface(isa::context& shared, isa::trampolines& trampolines, signal_handlers& handlers,
                     storage& zeroed) noexcept
        : shared_(shared), trampolines_(trampolines), handlers_(handlers), kept_(zeroed) {}

    void hold(os::signal_set more) noexcept {
        held_only |= more & ~os::change_blocked(SIG_BLOCK, more);
        held |= more;
    }
    void release(os::signal_set these = os::all_signals) noexcept {
        held &= ~these;
        const os::signal_set blocked = held_only & these;
        held_only &= ~these;
        if (blocked != 0) os::change_blocked(SIG_UNBLOCK, blocked);
    }

    // Makes the call, after which the program goes on at `pc`.
    void begin_call(const os::system_call& call, word pc) noexcept {
        before_ = {shared_.program, pc - isa::trampolines::call_size};
        frame_ = nullptr;
        in_call = true;
        to_hold_ = held;
        if (const std::optional<os::system_call::child> child = call.starts()) {
            release();
            return trampolines_.go_to_spawn(pc, child->stack_top);
        }
        frame_ = reinterpret_cast<call_frame*>(shared_.program.stack_pointer() -= call_frame_depth);
        // musl, and glibc from 2.41, cancel a thread only at the address of their own instruction, which a
        // return follows. So such an instruction is used where it is.
        const word instruction = isa::trampolines::is_plain_return(pc) ? before_.pc : stub_end_;
        *frame_ = {held_only, held, 0, call.number, {}, instruction, trampolines_.addresses().returned,
                   pc,        0};
        std::copy_n(call.arguments, 4, frame_->arguments);
        const word action = call.number == SYS_rt_sigaction ? call.arguments[1] : 0;
        if (action != 0 && os::is_readable(action) && os::is_readable(action + sizeof action_ - 1)) {
            action_ =
                handlers_.for_kernel(static_cast<int>(call.arguments[0]), read_at<os::signal_action>(action));
            frame_->arguments[1] = address_of(&action_);
        }
        trampolines_.go_to_stub(*frame_);
    }
    // Sets the call's result, leaves the registers as it would have, and returns where the program goes on.
    word finish_call(os::system_call& call) noexcept {
        const word result = frame_ != nullptr ? frame_->number : shared_.program.call_result();
        frame_ != nullptr ? note_held(to_hold_, frame_->was_blocked) : hold(to_hold_);
        const isa::program_state state = after(result);
        static_cast<isa::general_registers&>(shared_.program) = state.registers;
        in_call = false;
        call.result = static_cast<long>(result);
        if (call.number == SYS_rt_sigaction && result == 0 && call.arguments[2] != 0) {
            const os::signal_action own =
                handlers_.for_program(read_at<os::signal_action>(call.arguments[2]));
            std::memcpy(reinterpret_cast<void*>(call.arguments[2]), &own, sizeof own);
        }
        return state.pc;
    }

    // Whether the program's whole state is known where the signal arrived.
    bool is_at_rest(const signal& taken) const noexcept {
        return taken.state().pc == trampolines_.addresses().delivery || state_in_stub(taken);
    }
    // That state. Outside a system call, the program is at `pc`.
    isa::program_state state_at(const signal& taken, word pc) const noexcept {
        return state_in_stub(taken).value_or(in_call ? before_ : isa::program_state{shared_.program, pc});
    }

    // Returns false if the signal cannot be raised again.
    bool defer(const signal& taken) noexcept {
        const os::signal_set itself = os::set_of(taken.number);
        os::change_blocked(SIG_BLOCK, itself);
        siginfo_t again = taken.information;
        siginfo_t* const slot = slot_for(taken.number);
        const bool keeps = slot != nullptr && slot->si_signo == 0 && !is_placeholder(again);
        if (keeps) {
            again.si_code = SI_QUEUE;
            again.si_value.sival_ptr = this;
        }
        if (!os::raise_again(again)) return false;
        if (keeps) *slot = taken.information;
        os::change_blocked(taken.interrupted, itself, 0);
        shared_.deferred |= itself;
        shared_.allow_records(0);
        if (isa::program_state state = taken.state(); trampolines_.is_leaving(state.pc)) {
            shared_.attached = true;
            trampolines_.leave_again(state);
            isa::put_state(taken.interrupted, state);
        }
        return true;
    }
    // Calls the handler for a kept signal, if there is one, and returns whether this one is the program's
    // too.
    [[nodiscard]] bool run_kept(const signal& taken, signal_function handler) {
        siginfo_t* const slot = slot_for(taken.number);
        if (slot != nullptr && slot->si_signo != 0) {
            siginfo_t earlier = *slot;
            slot->si_signo = 0;
            handler(taken.number, &earlier, &taken.interrupted);
        }
        return !is_placeholder(taken.information);
    }

    // Makes the frame the program's own.
    void show(const signal& taken, const isa::program_state& state) noexcept {
        if (taken.is_fault() && (taken.number == SIGILL || taken.number == SIGFPE))
            taken.information.si_addr = reinterpret_cast<void*>(state.pc);
        isa::put_state(taken.interrupted, state);
        const os::signal_set deferred = shared_.deferred.exchange(0);
        os::change_blocked(taken.interrupted, 0, deferred | held_only);
        // The other deferred signals may now interrupt the handler, unless its action blocks them.
        if (const os::signal_set others = deferred & ~os::set_of(taken.number))
            os::change_blocked(SIG_UNBLOCK, others & ~os::exchange_action(taken.number).blocks);
    }

    // Prepares for a handler that is to be traced.
    void follow_handler(const signal& taken) noexcept {
        // A handler may also begin tracing by calling the library, and would then return into that. So the
        // frames that lead back to traced code are marked, in a field that the kernel does not use.
        taken.interrupted.uc_link = &taken.interrupted;
        // The tracer's own stack is not the alternate one. So while a traced handler is on that, the kernel
        // could take it to be free, and put another signal's frame on top of the handler's.
        const word start = address_of(taken.interrupted.uc_stack.ss_sp);
        const os::address_range stack{start, start + taken.interrupted.uc_stack.ss_size};
        if (!stack.holds(address_of(&taken.interrupted))) return;
        alternate_stack_ = stack;
        const os::signal_set blocked = os::change_blocked(SIG_BLOCK, os::asynchronous);
        note_held(os::asynchronous, blocked & ~shared_.deferred.exchange(0) & ~held_only);
    }
    MISSMETER_DETAIL_HOT void release_if_off_alternate_stack() noexcept {
        if (alternate_stack_.end == 0 || in_call || alternate_stack_.holds(shared_.program.stack_pointer()))
            return;
        alternate_stack_ = {};
        release(~os::cancellation);
    }
    // Makes the pending rt_sigreturn come back to the tracer, wherever the frame says that the program goes
    // on. Returns false if the frame is not of a traced handler.
    [[nodiscard]] bool follow_return() noexcept {
        ucontext_t& resumed = isa::frame_at(shared_.program.stack_pointer());
        if (resumed.uc_link != &resumed) return false;
        os::change_blocked(SIG_BLOCK, os::all_signals);
        shared_.deferred = 0;
        isa::program_state state = isa::state_in(resumed);
        const os::signal_set to_hold =
            alternate_stack_.holds(state.registers.stack_pointer()) ? os::asynchronous : os::cancellation;
        note_held(to_hold, os::change_blocked(resumed, to_hold, 0));
        trampolines_.go_to_signal_return(state);
        isa::put_state(resumed, state);
        return true;
    }

  private:
    // For signals that have been blocked in some other way.
    void note_held(os::signal_set these, os::signal_set blocked_by_program) noexcept {
        held = these;
        held_only = these & ~blocked_by_program;
    }

    isa::program_state after(word result) const noexcept {
        isa::program_state state{before_.registers, before_.pc + isa::trampolines::call_size};
        state.registers.call_result() = result;
        isa::trampolines::finish_call(state.registers, state.pc);
        return state;
    }
    // The program's state, if the signal has interrupted the stub that makes a system call.
    std::optional<isa::program_state> state_in_stub(const signal& taken) const noexcept {
        if (!in_call || frame_ == nullptr) return std::nullopt;
        auto [registers, pc] = taken.state();
        if (pc == frame_->instruction || (pc >= stub_ && pc < stub_return_)) return before_;
        if (pc == frame_->instruction + isa::trampolines::call_size || pc == stub_return_)
            return after(registers.call_result());
        return pc > stub_return_ && pc < stub_end_ ? std::optional(after(frame_->number)) : std::nullopt;
    }

    siginfo_t* slot_for(int number) const noexcept {
        return number >= os::first_real_time_signal ? &kept_[number - os::first_real_time_signal] : nullptr;
    }
    bool is_placeholder(const siginfo_t& information) const noexcept {
        return information.si_code == SI_QUEUE && information.si_value.sival_ptr == this;
    }

    isa::context& shared_;
    isa::trampolines& trampolines_;
    signal_handlers& handlers_;
    storage& kept_;
    // Each module has a stub of its own, and another's code may ask about this one.
    word stub_ = reinterpret_cast<word>(&missmeter_detail_call_stub);
    word stub_return_ = reinterpret_cast<word>(&missmeter_detail_call_return);
    word stub_end_ = reinterpret_cast<word>(&missmeter_detail_call_instruction);
    os::address_range alternate_stack_;  // while a traced handler is on it
    // These describe the call in progress.
    isa::program_state before_{};
    call_frame* frame_ = nullptr;  // null if it starts a child
    os::signal_set to_hold_ = 0;
    os::signal_action action_{};
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim::trace
