#pragma once

#include <missmeter/detail/sim/access.hpp>

#include <cstdint>
#include <optional>

// What the decoders of all instruction sets say of an instruction.
namespace missmeter::detail::sim::trace {

enum class access : std::uint8_t { none, load, store, load_and_store };

enum class control : std::uint8_t {
    next,
    jump,
    conditional_jump,
    counted_jump,  // x86's loop and jrcxz
    call,
    indirect_jump,
    indirect_call,
    return_from_call,
    system_call,
};

struct effects {
    trace::control control = control::next;
    trace::access access = access::none;        // of the memory that it names
    bool prefetches = false;                    // that memory, which is then not accessed
    bool streams = false;                       // its store goes around the caches
    std::optional<line_operation> maintains{};  // the line of that memory, which is then not accessed

    [[nodiscard]] bool writes() const noexcept { return access >= access::store; }
    [[nodiscard]] bool reads() const noexcept {
        return access == access::load || access == access::load_and_store;
    }
    [[nodiscard]] bool calls() const noexcept {
        return control == control::call || control == control::indirect_call;
    }
    [[nodiscard]] bool branches() const noexcept {
        return control != control::next && control != control::system_call;
    }
    [[nodiscard]] bool is_direct() const noexcept {
        return control >= control::jump && control <= control::call;
    }
    [[nodiscard]] bool is_indirect() const noexcept {
        return control >= control::indirect_jump && control <= control::return_from_call;
    }
};

}  // namespace missmeter::detail::sim::trace
