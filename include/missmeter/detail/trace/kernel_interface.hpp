#pragma once

#include <missmeter/detail/base/os/signals.hpp>
#include <missmeter/detail/trace/translator.hpp>

#ifdef __x86_64__
#include <missmeter/detail/trace/x86_64/translator.hpp>
#else
#include <missmeter/detail/trace/arm64/translator.hpp>
#endif

#include <sched.h>

#include <array>
#include <atomic>

// The system calls and signals of a traced thread, which must look to the program as they do natively.
namespace missmeter::detail::sim::trace {

// The one place that picks an instruction set. Each has the same names, which the tracer uses through this.
#ifdef __x86_64__
namespace isa = x86_64;
#else
namespace isa = arm64;
#endif

using signal_function = void (*)(int, siginfo_t*, void*);

// While any thread is traced, the kernel calls a wrapper in the place of each of the program's signal
// handlers. A wrapper stands for one handler for good, so it stays right wherever its address ends up.
// Nothing here takes a lock, as a handler may install another.
class signal_handlers {
  public:
    static constexpr std::size_t capacity = 64;

    struct handler {
        signal_function function;
        bool runs_once;  // SA_RESETHAND
    };

    std::array<signal_function, capacity> wrappers{};

    // This also finds the handlers that were installed in ways that the library does not see.
    void set_wrapping(bool wanted) noexcept {
        wrapping_ = wanted;
        for (int number = 1; number <= os::last_signal; ++number) update(number);
    }

    // Whether a handler has had to go without a wrapper.
    bool overflowed() const noexcept { return overflowed_; }

    handler behind(std::size_t wrapper) const noexcept {
        const word packed = handlers_[wrapper];
        return {reinterpret_cast<signal_function>(packed & ~flag_bits), (packed & resets_bit) != 0};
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
        overflowed_ = true;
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

    // Does what the kernel would have for a handler that runs once.
    void reset(int number) const noexcept {
        os::signal_action action = for_program(os::exchange_action(number));
        action.handler = reinterpret_cast<word>(SIG_DFL);
        os::exchange_action(number, &action);
    }

  private:
    static constexpr word resets = 0x80000000;  // SA_RESETHAND, which libc may give as a negative int
    static constexpr word resets_bit = word{1} << 63U, informs_bit = word{1} << 62U;
    static constexpr word flag_bits = resets_bit | informs_bit;

    std::atomic<word> handlers_[capacity] = {};  // addresses, with the flag bits
    std::atomic<bool> wrapping_ = false;
    std::atomic<bool> overflowed_ = false;
};

// Makes the traced program's system calls. Some signals are held, which is to say blocked anywhere else: the
// one that cancels a thread always, and all that can be while the program is on its alternate signal stack.
class system_calls {
  public:
    system_calls(isa::context& shared, isa::trampolines& trampolines, signal_handlers& handlers) noexcept
        : shared_(shared), trampolines_(trampolines), handlers_(handlers) {}

    bool holds_signals() const noexcept { return held_ != 0; }
    // Those that the program has not blocked itself.
    os::signal_set blocked_by_holding() const noexcept { return to_unblock_; }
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
    bool ends_tracing() noexcept {
        const word number = shared_.program.call_number();
#ifdef __x86_64__
        constexpr word set_fs = 0x1002, enable_shadow_stack = 0x5001;
        const word request = shared_.program.call_argument(0);
        if (number == SYS_arch_prctl && (request == set_fs || request == enable_shadow_stack)) return true;
#endif
        return number == SYS_rt_sigreturn || number == SYS_exit;
    }

    system_call pending() noexcept { return describe(shared_.program); }
    bool in_progress() const noexcept { return in_progress_; }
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
    system_call finish() noexcept {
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
    word next() const noexcept { return pc_; }

    // The program as it was just before the call in progress.
    isa::program_state before() const noexcept { return {before_, pc_ - isa::trampolines::call_size}; }

    // The program's state, if a signal has interrupted the stub.
    std::optional<isa::program_state> state_in_stub(isa::program_state interrupted) const noexcept {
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

        bool runs_beside_parent() const noexcept { return (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM; }
    };

    system_call describe(isa::general_registers& call) const noexcept {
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

    isa::program_state after(word result) const noexcept {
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
    static std::optional<spawn> spawn_by(isa::general_registers& call) noexcept {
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

// A signal, as the kernel passed it to a wrapper.
struct signal {
    int number;
    siginfo_t& information;
    ucontext_t& interrupted;

    bool is_fault() const noexcept {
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
    bool is_leaving(const signal& taken) const noexcept {
        return trampolines_.is_leaving(isa::state_in(taken.interrupted).pc);
    }

    // Makes the frame the program's own. Returns the signals that were deferred.
    os::signal_set show(const signal& taken, const isa::program_state& state) noexcept {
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
    bool returns_to_traced_code() const noexcept {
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
    siginfo_t* slot_for(int number) const noexcept {
        return number >= os::first_real_time_signal ? &kept_[number - os::first_real_time_signal] : nullptr;
    }
    bool is_placeholder(const siginfo_t& information) const noexcept {
        return information.si_code == SI_QUEUE && information.si_value.sival_ptr == this;
    }

    isa::context& shared_;
    isa::trampolines& trampolines_;
    system_calls& calls_;
    storage& kept_;
    os::address_range alternate_stack_;  // while a traced handler is on it
};

}  // namespace missmeter::detail::sim::trace
