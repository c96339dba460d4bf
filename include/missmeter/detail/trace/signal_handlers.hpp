#pragma once

#include <missmeter/detail/base/os/signals.hpp>
#include <missmeter/detail/model/access.hpp>

#if MISSMETER_DETAIL_LINUX

#include <array>
#include <atomic>
#include <cstddef>

namespace missmeter::detail::sim::trace {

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
    [[nodiscard]] bool overflowed() const noexcept { return overflowed_; }

    [[nodiscard]] handler behind(std::size_t wrapper) const noexcept {
        const word packed = handlers_[wrapper];
        return {reinterpret_cast<signal_function>(packed & ~flag_bits), (packed & resets_bit) != 0};
    }

    // Turns the program's action for a signal into the one that the kernel is to have.
    [[nodiscard]] os::signal_action for_kernel(int number, os::signal_action action) noexcept {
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
    [[nodiscard]] os::signal_action for_program(os::signal_action action) const noexcept {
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

}  // namespace missmeter::detail::sim::trace

#endif
