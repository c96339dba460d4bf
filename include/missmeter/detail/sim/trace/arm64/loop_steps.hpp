#pragma once

#include <missmeter/detail/sim/trace/arm64/block_scan.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

// What waiting_loop needs to know of the few instructions that such loops are made of, as on x86-64.
namespace missmeter::detail::sim::trace::arm64 {

// isb, which spin loops use for its delay.
[[nodiscard]] inline bool is_also_a_barrier(const instruction& i) noexcept {
    return i.matches(0xfffff0ff, 0xd50330df);
}

[[nodiscard]] inline word slot_of(const instruction& /*call*/) noexcept { return 0; }
// A PLT entry begins with adrp x16, and then loads x17.
[[nodiscard]] inline word slot_of_stub(const instruction& i) noexcept {
    if (!i.matches(0x9f00001f, 0x90000010)) return 0;
    const instruction load = decode_at(i.next());
    return load.matches(0xffc003ff, 0xf9400211) ? i.target() + static_cast<word>(load.offset) : 0;
}

[[nodiscard]] inline loop_step memory_step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    const word address = bit(i.base) | bit(i.index);
    const word loads = loop_step::operand(address, static_cast<word>(i.offset));
    if (i.access == access::load_and_store || i.form == form::load_exclusive ||
        i.form == form::store_exclusive)
        return {kind::atomic, 0, 0, loads};
    const bool is_pair = i.matches(0x3a000000, 0x28000000);
    const bool writes_back = is_pair ? i.has(23) : i.matches(0x3b200400, 0x38000400);
    if (writes_back) return {i.base == sp ? kind::moves_stack : kind::other};
    if (i.needs_expansion() || i.matches(0xbe000000, 0x0c000000)) return {};
    const bool in_frame = (i.base == sp || i.base == frame_pointer) && i.index == no_register;
    const word slot = in_frame ? loop_step::slot_at(i.offset) : 0;
    const word data = i.has(26) ? 0 : bit(i.rt()) | (is_pair ? bit(i.rt2()) : 0);
    if (i.reads()) return {kind::computes, address | slot, data, loads};
    return {in_frame ? kind::computes : kind::other, data, slot};
}

[[nodiscard]] inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    if (i.form == form::refused) return {};
    if (i.access != access::none) return memory_step_of(i);
    if (i.calls()) return {kind::computes, 0xf, 1, loop_step::operand(0, i.pc)};
    if (i.control == control::conditional_jump)
        return {kind::computes, i.matches(0xff000000, 0x54000000) ? loop_step::flags : bit(i.rt())};
    if (i.bits == 0xd503203f || i.bits == 0xd503205f || is_also_a_barrier(i))
        return {kind::pauses};  // yield, wfe
    // Hints and barriers.
    if (i.control == control::jump || i.matches(0xffffe01f, 0xd503201f)) return {kind::computes};

    const bool with_immediate = i.matches(0x1c000000, 0x10000000);
    if (!with_immediate && !i.matches(0x0e000000, 0x0a000000)) return {};
    if (i.form == form::address || i.matches(0x3f800000, 0x12800000)) return {kind::computes, 0, bit(i.rt())};
    if (i.matches(0x1f800000, 0x12800000)) return {kind::computes, bit(i.rt()), bit(i.rt())};  // movk
    // adds and subs, ands, and the conditional comparisons.
    const bool compares_if = i.matches(0x1fe00000, 0x1a400000);
    const bool sets_flags = i.matches(0x3f800000, 0x31000000) || i.matches(0x3f000000, 0x2b000000) ||
                            i.matches(0x7f800000, 0x72000000) || i.matches(0x7f000000, 0x6a000000) ||
                            compares_if;
    const word reads = bit(i.rn()) | (with_immediate || (compares_if && i.has(11)) ? 0 : bit(i.rm())) |
                       (i.matches(0x1f000000, 0x1b000000) ? bit(i.rt2()) : 0) |
                       (i.matches(0x7f800000, 0x33000000) ? bit(i.rt()) : 0) |  // bfm
                       (i.matches(0x1f000000, 0x1a000000) ? loop_step::flags : 0);
    return {kind::computes, reads, (compares_if ? 0 : bit(i.rt())) | (sets_flags ? loop_step::flags : 0)};
}

}  // namespace missmeter::detail::sim::trace::arm64

#endif
