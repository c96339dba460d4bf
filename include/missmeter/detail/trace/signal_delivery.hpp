#pragma once

#include <missmeter/detail/trace/code_cache.hpp>
#include <missmeter/detail/trace/system_calls.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::sim::trace {

// A signal, as the kernel passed it to a wrapper.
struct signal {
    int number;
    siginfo_t& information;
    ucontext_t& interrupted;

    [[nodiscard]] bool is_fault() const noexcept {
        return (os::set_of(number) & os::faults) != 0 && information.si_code > 0;
    }
};

// Makes a traced thread's signals look as they would natively: each has a frame that the kernel built, on the
// program's stack, with the program's registers and instruction pointer in it.
//
// A signal that arrives where those are not known is deferred. It is blocked and raised again, and the
// trampoline that leaves the tracer unblocks it.
class signal_delivery {
  public:
    // The kernel queues real-time signals, so one that is raised again would lose its turn. It is kept here
    // instead, and a placeholder is raised.
    using storage = siginfo_t[os::last_signal + 1 - os::first_real_time_signal];

    signal_delivery(isa::context& shared, isa::trampolines& trampolines, system_calls& calls,
                    storage& zeroed) noexcept
        : shared_(shared), trampolines_(trampolines), calls_(calls), kept_(zeroed) {}

    // Returns false if the signal cannot be raised again.
    [[nodiscard]] bool defer(const signal& taken) noexcept {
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
        if (is_leaving(taken)) {
            shared_.attached = true;
            isa::program_state state = isa::state_in(taken.interrupted);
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

    // Whether the thread was on its way out of the tracer.
    [[nodiscard]] bool is_leaving(const signal& taken) const noexcept {
        return trampolines_.is_leaving(isa::state_in(taken.interrupted).pc);
    }

    // Makes the frame the program's own. Returns the signals that were deferred.
    [[nodiscard]] os::signal_set show(const signal& taken, const isa::program_state& state) noexcept {
        const bool names_instruction = taken.number == SIGILL || taken.number == SIGFPE;
        if (taken.is_fault() && names_instruction)
            taken.information.si_addr = reinterpret_cast<void*>(state.pc);
        isa::put_state(taken.interrupted, state);
        const os::signal_set deferred = shared_.deferred.exchange(0);
        os::change_blocked(taken.interrupted, 0, deferred | calls_.blocked_by_holding());
        return deferred;
    }
    // They may now interrupt the handler, unless its action blocks them.
    static void unblock(os::signal_set deferred, const signal& taken) noexcept {
        if (const os::signal_set others = deferred & ~os::set_of(taken.number))
            os::change_blocked(SIG_UNBLOCK, others & ~os::exchange_action(taken.number).blocks);
    }

    // The tracer's own stack is not the alternate one. So while a traced handler is on that, the kernel could
    // take it to be free, and put another signal's frame on top of the handler's.
    void hold_if_on_alternate_stack(const signal& taken) noexcept {
        const word start = address_of(taken.interrupted.uc_stack.ss_sp);
        const os::address_range stack{start, start + taken.interrupted.uc_stack.ss_size};
        if (!stack.holds(address_of(&taken.interrupted))) return;
        alternate_stack_ = stack;
        const os::signal_set blocked = os::change_blocked(SIG_BLOCK, os::asynchronous);
        calls_.note_held(os::asynchronous,
                         blocked & ~shared_.deferred.exchange(0) & ~calls_.blocked_by_holding());
    }
    void release_if_off_alternate_stack() noexcept {
        if (alternate_stack_.end == 0 || calls_.in_progress() ||
            alternate_stack_.holds(shared_.program.stack_pointer()))
            return;
        alternate_stack_ = {};
        calls_.release(~os::cancellation);
    }

    // A handler may also have begun tracing by calling the library, and would then return into that. So the
    // frames that lead back to traced code are marked, in a field that the kernel does not use.
    static void mark_as_traced(const signal& taken) noexcept {
        taken.interrupted.uc_link = &taken.interrupted;
    }
    [[nodiscard]] bool returns_to_traced_code() const noexcept {
        const ucontext_t& resumed = isa::frame_at(shared_.program.stack_pointer());
        return resumed.uc_link == &resumed;
    }

    // Makes the pending rt_sigreturn come back to the tracer, wherever the frame says that the program goes
    // on.
    void follow_return() noexcept {
        os::change_blocked(SIG_BLOCK, os::all_signals);
        shared_.deferred = 0;
        ucontext_t& resumed = isa::frame_at(shared_.program.stack_pointer());
        isa::program_state state = isa::state_in(resumed);
        const bool nested = alternate_stack_.holds(state.registers.stack_pointer());
        calls_.note_held(nested ? os::asynchronous : os::cancellation,
                         os::change_blocked(resumed, nested ? os::asynchronous : os::cancellation, 0));
        trampolines_.go_to_signal_return(state);
        isa::put_state(resumed, state);
    }

  private:
    [[nodiscard]] siginfo_t* slot_for(int number) const noexcept {
        return number >= os::first_real_time_signal ? &kept_[number - os::first_real_time_signal] : nullptr;
    }
    [[nodiscard]] bool is_placeholder(const siginfo_t& information) const noexcept {
        return information.si_code == SI_QUEUE && information.si_value.sival_ptr == this;
    }

    isa::context& shared_;
    isa::trampolines& trampolines_;
    system_calls& calls_;
    storage& kept_;
    os::address_range alternate_stack_;  // while a traced handler is on it
};

}  // namespace missmeter::detail::sim::trace

#endif
