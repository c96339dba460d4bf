#pragma once

#include <missmeter/detail/sim/trace/instruction_kinds.hpp>

#include <cstdint>

namespace missmeter::detail::sim::trace::x86_64 {

// General registers, as instructions number them. APX has 32.
using reg = int;
inline constexpr reg no_register = -1, rax = 0, rcx = 1, rdx = 2, rsp = 4, rbp = 5, rsi = 6, rdi = 7, r8 = 8,
                     r9 = 9, r10 = 10, r11 = 11;

// base + (index << scale) + displacement
struct memory {
    reg base = no_register;
    std::int32_t displacement = 0;
    reg index = no_register;  // a vector register in a gather or scatter
    int scale = 0;
};

// REX2 is legacy. `promoted` is APX's EVEX form of a legacy or VEX instruction, which has no mask or
// broadcast.
enum class encoding : std::uint8_t { legacy, vex, evex, promoted };
// In the order of VEX.pp.
enum class prefix : std::uint8_t { none, x66, xf3, xf2 };

struct instruction : effects {
    word pc = 0;
    int length = 0;  // 0 if it is refused
    x86_64::encoding encoding = encoding::legacy;
    x86_64::prefix prefix = prefix::none;
    int map = 0;  // 0, then 0F, 0F 38 and 0F 3A, then those of EVEX alone
    int opcode = 0;
    bool wide = false;           // REX.W
    bool short_operand = false;  // 66
    bool short_address = false;  // 67
    bool through_fs = false;
    bool locked = false;  // or atomic without the prefix

    int modrm_at = 0;  // 0 if there is none
    reg modrm_reg = 0;
    reg modrm_rm = 0;  // or the register in the opcode; bit 3 is REX.B even where that is ignored
    reg vvvv = 0;      // its low four bits
    int vector_size = 16;
    int mask = 0;  // EVEX.aaa
    unsigned named =
        0;  // a bit for each register that it may name, modulo 16; it uses none of r8 to r15 unnamed

    bool has_memory = false;
    bool absolute = false;    // the operand is at `address`
    char operand_kind = '-';  // its letter in opcodes.hpp, in lower case
    memory operand{};
    word address = 0;
    int size = 0;       // in a gather or scatter, of one element
    int lane_size = 0;  // not 0 if a mask chooses among the operand's lanes
    std::int64_t immediate = 0;

    [[nodiscard]] word next() const noexcept { return pc + static_cast<word>(length); }
    [[nodiscard]] word target() const noexcept { return next() + static_cast<word>(immediate); }
    // The part of the opcode that some instructions keep in ModRM.reg.
    [[nodiscard]] int extension() const noexcept { return modrm_reg % 8; }

    [[nodiscard]] bool is(int in_map, int first, int last) const noexcept {
        return map == in_map && opcode >= first && opcode <= last;
    }
    [[nodiscard]] bool is(int in_map, int only) const noexcept { return is(in_map, only, only); }
    [[nodiscard]] bool is_legacy(int in_map, int first, int last) const noexcept {
        return encoding == encoding::legacy && is(in_map, first, last);
    }

    [[nodiscard]] int operand_size() const noexcept { return wide ? 8 : short_operand ? 2 : 4; }
    // push2 and pop2 move two registers as one.
    [[nodiscard]] int stack_slot_size() const noexcept {
        return map == 4 ? 16 : short_operand && !wide ? 2 : 8;
    }

    // movs, cmps, stos, lods and scas.
    [[nodiscard]] bool is_string() const noexcept { return is(0, 0xa4, 0xa7) || is(0, 0xaa, 0xaf); }
    [[nodiscard]] bool repeats() const noexcept { return is_string() && prefix >= prefix::xf3; }
    [[nodiscard]] bool compares_strings() const noexcept { return is(0, 0xa6, 0xa7) || is(0, 0xae, 0xaf); }
    [[nodiscard]] int string_element() const noexcept { return opcode % 2 == 0 ? 1 : operand_size(); }
    [[nodiscard]] bool reads_rsi() const noexcept { return is(0, 0xa4, 0xa7) || is(0, 0xac, 0xad); }
    [[nodiscard]] bool writes_rdi() const noexcept { return is(0, 0xa4, 0xa5) || is(0, 0xaa, 0xab); }

    [[nodiscard]] bool pushes() const noexcept {
        return is(0, 0x50, 0x57) || is(0, 0x68) || is(0, 0x6a) || is(0, 0x9c) ||
               ((is(0, 0xff) || is(4, 0xff)) && extension() == 6) || calls();
    }
    [[nodiscard]] bool pops() const noexcept {
        return is(0, 0x58, 0x5f) || is(0, 0x8f) || is(4, 0x8f) || pops_flags() ||
               control == control::return_from_call;
    }
    [[nodiscard]] bool pops_flags() const noexcept { return is(0, 0x9d); }
    // maskmovq and maskmovdqu, which store at rdi.
    [[nodiscard]] bool stores_chosen_bytes() const noexcept { return is(1, 0xf7); }
    // movdir64b, which stores its operand at the address in a register.
    [[nodiscard]] bool copies_line() const noexcept { return is(2, 0xf8) || is(4, 0xf8); }
    // clzero, which stores to the line at rax.
    [[nodiscard]] bool zeroes_line() const noexcept {
        return is(1, 0x01) && extension() == 7 && modrm_rm % 8 == 4;
    }
    // bt, bts, btr and btc, whose bit number may reach far past the operand.
    [[nodiscard]] bool indexes_bits() const noexcept {
        return has_memory && map == 1 && (opcode & 0xe7) == 0xa3;
    }

    // add, or, and, sub, xor, cmp and test.
    [[nodiscard]] bool replaces_flags() const noexcept {
        if (is(0, 0x84, 0x85) || is(0, 0xa8, 0xa9) || (is(0, 0xf6, 0xf7) && extension() == 0)) return true;
        return (is(0, 0, 0x3f) || is(0, 0x80, 0x83)) && !adds_carry();
    }
    // This is conservative: it is also true of some instructions that do not.
    [[nodiscard]] bool may_read_flags() const noexcept {
        const bool rotates_through_carry = (is(0, 0xc0, 0xc1) || is(0, 0xd0, 0xd3)) && extension() / 2 == 1;
        return adds_carry() || rotates_through_carry || control != control::next || is(0, 0x9c) ||
               is(0, 0x9f) || is(0, 0xda, 0xdb) || is(0, 0xf5) || is(1, 0x40, 0x4f) || is(1, 0x90, 0x9f) ||
               is(2, 0xf6) || map == 4;
    }

  private:
    // adc and sbb.
    [[nodiscard]] bool adds_carry() const noexcept {
        return is(0, 0x10, 0x1f) || (is(0, 0x80, 0x83) && extension() / 2 == 1);
    }
};

}  // namespace missmeter::detail::sim::trace::x86_64
