#pragma once

#include <missmeter/detail/sim/trace/instruction_kinds.hpp>

#include <cstdint>

namespace missmeter::detail::sim::trace::arm64 {

// General registers, as instructions number them. 31 is the stack pointer in an address, and otherwise zero.
using reg = unsigned;
inline constexpr reg x16 = 16, frame_pointer = 29, link = 30, sp = 31, zero = 31, no_register = 32;

// How an index is extended, as instructions number it.
inline constexpr unsigned uxtw = 2, lsl = 3, sxtw = 6;

enum class form : std::uint8_t {
    refused,
    plain,
    address,  // adr and adrp
    literal,  // a load from an address relative to the instruction's
    load_exclusive,
    store_exclusive,
    zero_block,  // dc zva
    sve,         // an access whose size depends on the vector length
    gather,      // or scatter
    prologue,    // of a memory copy or set, which stands for the main instruction and the epilogue too
};

// How an SVE access lies in memory.
struct sve_shape {
    static constexpr unsigned unpredicated = 16;

    unsigned predicate = unpredicated;
    unsigned lane_size = 1;      // in the register
    unsigned stored_size = 1;    // of what each lane stands for in memory
    unsigned fraction = 1;       // it uses this part of a vector: an eighth for a predicate register
    unsigned fixed_size = 0;     // or else this many bytes of one, if not 0
    bool scales_offset = false;  // by the size of the whole access
    unsigned offsets = 0;  // in a gather or scatter, the vector whose lanes are extended, shifted and added
};

struct instruction : effects {
    word pc = 0;
    std::uint32_t bits = 0;
    arm64::form form = form::refused;
    unsigned named = 0;  // a bit for each register that it may name

    // The address is base + offset + (index, extended, << shift). Without a base it is relative to pc.
    reg base = no_register;
    reg index = no_register;
    unsigned extend = lsl;
    unsigned shift = 0;
    std::int64_t offset = 0;
    unsigned size = 0;
    sve_shape sve{};
    unsigned stage = 0;  // of a memory copy or set: 1 in its main instruction, and 2 in its epilogue

    [[nodiscard]] unsigned field(unsigned low, unsigned count) const noexcept {
        return bits >> low & ((1U << count) - 1);
    }
    [[nodiscard]] std::int64_t signed_field(unsigned low, unsigned count) const noexcept {
        return static_cast<std::int32_t>(bits << (32 - low - count)) >> (32 - count);
    }
    [[nodiscard]] bool has(unsigned bit) const noexcept { return field(bit, 1) != 0; }
    [[nodiscard]] bool matches(std::uint32_t mask, std::uint32_t value) const noexcept {
        return (bits & mask) == value;
    }

    // The registers in the usual fields.
    [[nodiscard]] reg rt() const noexcept { return field(0, 5); }
    [[nodiscard]] reg rn() const noexcept { return field(5, 5); }
    [[nodiscard]] reg rt2() const noexcept { return field(10, 5); }
    [[nodiscard]] reg rm() const noexcept { return field(16, 5); }

    [[nodiscard]] word next() const noexcept { return pc + 4; }
    // The target of a direct branch, of adr or adrp, or of a literal load.
    [[nodiscard]] word target() const noexcept { return pc + static_cast<word>(offset); }
    [[nodiscard]] bool sets_memory() const noexcept { return field(22, 2) == 3; }
    // The instruction for an earlier stage of the same memory copy or set.
    [[nodiscard]] std::uint32_t bits_of_stage(unsigned earlier) const noexcept {
        return bits - ((stage - earlier) << (sets_memory() ? 14U : 22U));
    }
    [[nodiscard]] bool needs_expansion() const noexcept {
        return form == form::zero_block || form == form::sve || form == form::gather ||
               form == form::prologue;
    }
};

}  // namespace missmeter::detail::sim::trace::arm64
