#pragma once

#include <missmeter/detail/sim/trace/block.hpp>
#include <missmeter/detail/sim/trace/x86_64/decoder.hpp>

// What waiting_loop needs to know of the few instructions that such loops are made of.
namespace missmeter::detail::sim::trace::x86_64 {

[[nodiscard]] inline instruction decode_at(word pc) noexcept { return decoder::decode(pc); }
[[nodiscard]] inline bool is_also_a_barrier(const instruction& /*pause*/) noexcept { return false; }

// The slot of the GOT that a call goes through, or that a PLT entry which begins here jumps through, or 0.
[[nodiscard]] inline word slot_of(const instruction& i) noexcept { return i.absolute ? i.address : 0; }
[[nodiscard]] inline word slot_of_stub(const instruction& i) noexcept {
    return i.control == control::indirect_jump ? slot_of(i) : 0;
}

[[nodiscard]] inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which == no_register ? 0 : word{1} << which; };
    const memory& place = i.operand;
    const bool in_frame = i.has_memory && place.index == no_register &&
                          (place.base == rsp || (place.base == rbp && place.displacement < 0));
    const word address = i.has_memory ? bit(place.base) | bit(place.index) : 0;
    const word named = bit(i.modrm_reg);
    const word operand = in_frame       ? loop_step::slot_at(place.displacement)
                         : i.has_memory ? 0
                                        : bit(i.modrm_rm);
    const word offset = i.absolute ? i.address : static_cast<word>(place.displacement);
    const word loads = i.reads() ? loop_step::operand(address, offset) : 0;
    const auto computes = [&](word reads, word writes) {
        return loop_step{i.writes() && !in_frame ? kind::other : kind::computes, reads | address, writes,
                         loads};
    };
    // add, or, adc, sbb, and, sub, xor and cmp.
    const auto arithmetic = [&](int operation, word target, word source) {
        const bool clears = operation == 6 && target == source;
        return computes(clears ? 0 : target | source, loop_step::flags | (operation == 7 ? 0 : target));
    };

    if (i.locked || (i.is(0, 0x86, 0x87) && i.has_memory)) return {kind::atomic, 0, 0, loads};
    if (i.calls())
        return {kind::computes, bit(rdi) | bit(rsi) | bit(rdx) | bit(rcx), bit(rax),
                loop_step::operand(0, i.pc)};
    if (i.control == control::conditional_jump) return computes(loop_step::flags, 0);
    if (i.control == control::jump) return computes(0, 0);
    if (i.is(1, 0x10, 0x11) || i.is(1, 0x28, 0x29) || i.is(1, 0x6f) || i.is(1, 0x7f))  // vector moves
        return {i.writes() && !in_frame ? kind::other : kind::computes, 0, i.writes() ? operand : 0};
    if (i.is(4, 0x38, 0x3b) || i.is(4, 0x84, 0x85) ||
        (i.is(4, 0x80, 0x83) && i.extension() == 7))  // ccmp and ctest
        return computes(named | operand | loop_step::flags, loop_step::flags);
    if (i.encoding != encoding::legacy) return {};
    if (i.is(0, 0x90) && i.prefix == prefix::xf3) return {kind::pauses};
    if (i.is(0, 0x90) || i.is(1, 0x1e, 0x1f)) return {kind::computes};
    if (i.is(0, 0x50, 0x5f) || i.is(0, 0xc9)) return {kind::moves_stack};
    if (i.is(0, 0, 0x3f) && i.opcode % 8 >= 4) return arithmetic(i.opcode / 8, bit(rax), 0);
    if (i.is(0, 0, 0x3f))
        return i.opcode % 8 < 2 ? arithmetic(i.opcode / 8, operand, named)
                                : arithmetic(i.opcode / 8, named, operand);
    if (i.is(0, 0x80, 0x83)) return arithmetic(i.extension(), operand, 0);
    if (i.is(0, 0x84, 0x85)) return computes(named | operand, loop_step::flags);
    if (i.is(0, 0xa8, 0xa9)) return computes(bit(rax), loop_step::flags);
    if ((i.is(0, 0xf6, 0xf7) && i.extension() == 0) || (i.is(1, 0xba) && i.extension() == 4))  // test and bt
        return computes(operand, loop_step::flags);
    if (i.is(0, 0xc0, 0xc1) || i.is(0, 0xd0, 0xd1) || (i.is(0, 0xfe, 0xff) && i.extension() < 2))
        return computes(operand, operand | loop_step::flags);
    if (i.is(0, 0x88, 0x89)) return computes(named, operand);
    if (i.is(0, 0x8a, 0x8b) || i.is(0, 0x63) || i.is(1, 0xb6, 0xb7) || i.is(1, 0xbe, 0xbf))
        return computes(operand, named);
    if (i.is(0, 0x8d)) return computes(0, named);
    if (i.is(0, 0xb0, 0xbf) || i.is(0, 0xc6, 0xc7)) return computes(0, operand);
    if (i.is(0, 0x98)) return computes(bit(rax), bit(rax));
    if (i.is(1, 0x90, 0x9f)) return computes(loop_step::flags, operand);
    return {};
}

}  // namespace missmeter::detail::sim::trace::x86_64
