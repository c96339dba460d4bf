#pragma once

#include <missmeter/detail/trace/block.hpp>

// A decoded x86-64 instruction, and the opcode tables that the decoder reads.
namespace missmeter::detail::sim::trace::x86_64 {

// General registers, as instructions number them. APX has 32.
using reg = int;
inline constexpr reg no_register = -1, rax = 0, rcx = 1, rdx = 2, rbx = 3, rsp = 4, rbp = 5, rsi = 6, rdi = 7,
                     r8 = 8, r9 = 9, r10 = 10, r11 = 11;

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
    bool locked = false;          // or atomic without the prefix
    bool has_rex = false;         // or REX2 or EVEX, so that it cannot name ah, ch, dh or bh
    bool high_vector_rm = false;  // EVEX.X, which adds 16 to a vector register in ModRM.rm
    int evex_options = 0;         // the last byte of EVEX

    int modrm_at = 0;  // 0 if there is none
    reg modrm_reg = 0;
    reg modrm_rm = 0;  // or the register in the opcode; bit 3 is REX.B even where that is ignored
    reg vvvv = 0;      // its low four bits
    int vector_size = 16;
    int mask = 0;  // EVEX.aaa
    // A bit for each register that it may name, modulo 16. It uses none of r8 to r15 without naming it.
    unsigned named = 0;

    bool has_memory = false;
    bool absolute = false;    // the operand is at `address`
    char operand_kind = '-';  // its letter in operand_rows, in lower case
    memory operand{};
    word address = 0;
    int size = 0;       // in a gather or scatter, of one element
    int lane_size = 0;  // not 0 if a mask chooses among the operand's lanes
    std::int64_t immediate = 0;

    word next() const noexcept { return pc + static_cast<word>(length); }
    word target() const noexcept { return next() + static_cast<word>(immediate); }
    // The part of the opcode that some instructions keep in ModRM.reg.
    int extension() const noexcept { return modrm_reg % 8; }
    // These are EVEX.ND and EVEX.NF, in a promoted instruction.
    bool has_new_destination() const noexcept { return (evex_options & 16) != 0; }
    bool has_no_flags() const noexcept { return (evex_options & 4) != 0; }
    // EVEX.V', which adds 16 to vvvv or to the index of a gather.
    reg high_vvvv() const noexcept { return encoding >= encoding::evex ? ~evex_options << 1 & 16 : 0; }

    bool is(int in_map, int first, int last) const noexcept {
        return map == in_map && opcode >= first && opcode <= last;
    }
    bool is(int in_map, int only) const noexcept { return map == in_map && opcode == only; }
    bool is_legacy() const noexcept { return encoding == encoding::legacy; }
    bool is_evex() const noexcept { return encoding == encoding::evex; }

    int operand_size() const noexcept { return wide ? 8 : short_operand ? 2 : 4; }
    // push2 and pop2 move two registers as one.
    int stack_slot_size() const noexcept { return map == 4 ? 16 : short_operand && !wide ? 2 : 8; }

    // movs, cmps, stos, lods and scas.
    bool is_string() const noexcept { return is(0, 0xa4, 0xa7) || is(0, 0xaa, 0xaf); }
    bool repeats() const noexcept { return is_string() && prefix >= prefix::xf3; }
    bool compares_strings() const noexcept { return is(0, 0xa6, 0xa7) || is(0, 0xae, 0xaf); }
    int string_element() const noexcept { return opcode % 2 == 0 ? 1 : operand_size(); }
    bool reads_rsi() const noexcept { return is(0, 0xa4, 0xa7) || is(0, 0xac, 0xad); }
    bool writes_rdi() const noexcept { return is(0, 0xa4, 0xa5) || is(0, 0xaa, 0xab); }

    bool pushes() const noexcept {
        return is(0, 0x50, 0x57) || is(0, 0x68) || is(0, 0x6a) || is(0, 0x9c) ||
               ((is(0, 0xff) || is(4, 0xff)) && extension() == 6) || calls();
    }
    bool pops() const noexcept {
        return is(0, 0x58, 0x5f) || is(0, 0x8f) || is(4, 0x8f) || pops_flags() ||
               control == control::return_from_call;
    }
    bool pops_flags() const noexcept { return is(0, 0x9d); }
    // maskmovq and maskmovdqu, which store at rdi.
    bool stores_chosen_bytes() const noexcept { return is(1, 0xf7); }
    // movdir64b, which stores its operand at the address in a register.
    bool copies_line() const noexcept { return is(2, 0xf8) || is(4, 0xf8); }
    // clzero, which stores to the line at rax.
    bool zeroes_line() const noexcept { return is(1, 0x01) && extension() == 7 && modrm_rm % 8 == 4; }
    // bt, bts, btr and btc, whose bit number may reach far past the operand.
    bool indexes_bits() const noexcept { return has_memory && map == 1 && (opcode & 0xe7) == 0xa3; }
    // Whether its accesses are too irregular for generated code to record.
    bool needs_expansion() const noexcept {
        return operand_kind == 'g' || static_cast<word>(size) > longest_access || indexes_bits() ||
               (repeats() && !compares_strings());
    }

    // add, or, and, sub, xor, cmp and test.
    bool replaces_flags() const noexcept {
        if (is(0, 0x84, 0x85) || is(0, 0xa8, 0xa9) || (is(0, 0xf6, 0xf7) && extension() == 0)) return true;
        return (is(0, 0, 0x3f) || is(0, 0x80, 0x83)) && !adds_carry();
    }
    // This is conservative: it is also true of some instructions that do not.
    bool may_read_flags() const noexcept {
        const bool rotates_through_carry = (is(0, 0xc0, 0xc1) || is(0, 0xd0, 0xd3)) && extension() / 2 == 1;
        return adds_carry() || rotates_through_carry || control != control::next || is(0, 0x9c) ||
               is(0, 0x9f) || is(0, 0xda, 0xdb) || is(0, 0xf5) || is(1, 0x40, 0x4f) || is(1, 0x90, 0x9f) ||
               is(2, 0xf6) || map == 4;
    }

  private:
    // adc and sbb.
    bool adds_carry() const noexcept {
        return is(0, 0x10, 0x1f) || (is(0, 0x80, 0x83) && extension() / 2 == 1);
    }
};

// What the decoder knows of each opcode, in rows of 16 as in the vendors' opcode maps. The tests check these
// tables against Zydis, and against objdump where they are newer.

// clang-format off

// What follows the opcode, in the first two maps. The others have m, but all of 0F 3A has B.
//   .  nothing       m  ModRM       B W Z  ModRM, then b, w or z       o  an address       !  refused
//   b w d  an immediate of 1, 2 or 4 bytes       z  of 2 or 4       v  of 2, 4 or 8
inline constexpr const char* forms[] = {
    // one byte
    /* 00 */ "mmmmbz!!mmmmbz!!" "mmmmbz!!mmmmbz!!" "mmmmbz!!mmmmbz!!" "mmmmbz!!mmmmbz!!"
    /* 40 */ "!!!!!!!!!!!!!!!!" "................" "!!!m!!!!zZbB!!!!" "bbbbbbbbbbbbbbbb"
    /* 80 */ "BZ!Bmmmmmmmmmmmm" "..........!....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    /* c0 */ "BBw.!!BZ!.!!!!!!" "mmmm!!!!mmmmmmmm" "bbbb!!!!dd!b!!!!" "!!!!!.mm..!!..mm",
    // 0F
    /* 00 */ "!m!!!.!!!!!!!m!!" "mmmmmmmmmmmmmmmm" "!!!!!!!!mmmmmmmm" "!.!!!!!!!!!!!!!!"
    /* 40 */ "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.Wmmmmmmm"
    /* 80 */ "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "!!.mBm!!!!!mBmmm" "mm!m!!mmm!Bmmmmm"
    /* c0 */ "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmm!"};

// The memory operand: one letter, or four (by prefix: none, 66, F3, F2), or eight (by ModRM.reg).
// A capital is written.
//   b w d q t o y f  1, 2, 4, 8, 10, 16, 32 or 64 bytes    v  the operand size       s  a stack slot
//   e  4 or 8 bytes, by W       a  8 or 16, by W       n u z  the x87 environment, its state, an XSAVE area
//   x  a vector       h k i  its half, quarter or eighth       m  MMX or a vector       j  half, unless EVEX.W
//   l  movddup's       c  a vector, compressed       g  gathered or scattered       -  none       !  refused
//   1 2 4  a vector of 16-bit floats, its half or its quarter
// Each row begins with its map and its first opcode. A missing row is all !, which in the first two maps
// refuses only what has an operand in memory.
inline constexpr struct operand_row {
    int first;
    const char* letters;
} operand_rows[] = {
    // one byte
    {0x000, "B V b v - - - - B V b v - - - -"},
    {0x010, "B V b v - - - - B V b v - - - -"},
    {0x020, "B V b v - - - - B V b v - - - -"},
    {0x030, "B V b v - - - - b v b v - - - -"},
    {0x060, "- - - d - - - - - v - v - - - -"},
    {0x080, "BBBBBBBb VVVVVVVv - VVVVVVVv b v B V B V b v W - w S"},
    {0x0a0, "b v B V - - - - - - - - - - - -"},
    {0x0c0, "B V - - - - B V - - - - - - - -"},
    {0x0d0, "B V B V - - - - d d-DDnwNW d dDDD-t-T q qQQQu-UW w wWWWtqTQ"},
    {0x0f0, "- - - - - - bbBBbbbb vvVVvvvv - - - - - - B VVq!q!s!"},
    // 0F
    {0x100, "! ! - - - - - - - - - - - - - -"},
    {0x110, "xxdq XXDQ qqxl Q x x qqxq Q - - - - - - - -"},
    {0x120, "- - - - - - - - x X qqee XXDQ qodq qodq dqdq dqdq"},
    {0x140, "v v v v v v v v v v v v v v v v"},
    {0x150, "- xxdq xxdq xxdq x x x x xxdq xxdq hxdq x xxdq xxdq xxdq xxdq"},
    {0x160, "dxxx dxxx dxxx m m m m m m m m m x x e m"},
    {0x170, "m m m m m m m - xjdq xjdq -jjx -jee x x EEqq M"},
    {0x190, "B B B B B B B B B B B B B B B B"},
    {0x1a0, "- - - v V V - - - - - V V V ZzdDZzZ- v"},
    {0x1b0, "B V - V - - b w v - ----vVVV V v v b w"},
    {0x1c0, "B V xxdq E w - x !A!!Z!!! - - - - - - - -"},
    {0x1d0, "x qooo qooo qooo m m Q - m m m m m m m m"},
    {0x1e0, "m qooo qooo m m m -xjx M m m m m m m m m"},
    {0x1f0, "x qooo qooo qooo m m m - m m m m m m m -"},
    // 0F 38
    {0x200, "m m m m m m m m m m m m x x x x"},
    {0x210, "xxHx xxKx xxIx -hH- xxKx xxHx x x d q o y m m m x"},
    {0x220, "-hH- -kK- -iI- -hH- -kK- -hH- x x x x x x x x X X"},
    {0x230, "-hH- -kK- -iI- -hH- -kK- -hH- x x x x x x x x x x"},
    {0x240, "x x x e x x x x ! ! ! ! x e x e"},
    {0x250, "x x xxx! xxx! x x ! ! d q o y ! ! ! !"},
    {0x260, "! ! c C x x x x x ! ! ! ! ! ! !"},
    {0x270, "x x x x ! x x x b w - - - x x x"},
    {0x280, "! ! ! x ! ! ! ! c c C C x x X x"},
    {0x290, "g g g g ! ! x x x e xxx! eee! x e x e"},
    {0x2a0, "G G G G ! ! x x x e xxx! eee! x e x e"},
    {0x2b0, "x w ! ! x x x x x e x e x e x e"},
    {0x2c0, "! ! ! ! x ! ! ! x x x oeoo x oeoo ! x"},
    {0x2d0, "! ! x x ! ! ! ! ! ! ooxx x xx!x xx!x xx!x xx!x"},
    {0x2e0, "E E E E E E E E E E E E E E E E"},
    {0x2f0, "vvvb VVVv e e ! e !eee e !f!! E ! ! E ! ! !"},
    // 0F 3A
    {0x300, "x x x x x x x ! 1x!1 x wd!! q x x x m"},
    {0x310, "! ! ! ! B W E D o O y Y ! H x x"},
    {0x320, "b d e x ! x 1x!1 we!! ! ! ! ! ! ! ! !"},
    {0x330, "- - - - ! ! ! ! o O y Y ! ! x x"},
    {0x340, "x x !xx! x x ! x ! ! ! x x x ! ! !"},
    {0x350, "x e 1x!1 we!! x e 1x!1 we!! ! ! ! ! ! ! ! !"},
    {0x360, "o o o o ! ! 1x!1 we!! ! ! ! ! ! ! ! !"},
    {0x370, "x x x x ! ! ! ! ! ! ! ! ! ! ! !"},
    {0x3c0, "! ! 1!w1 ! ! ! ! ! ! ! ! ! x ! x x"},
    {0x3d0, "! ! ! ! ! ! ! ! ! ! ! ! ! ! o x"},
    {0x3f0, "e ! ! ! ! ! ! ! ! ! ! ! ! ! ! !"},
    // map 4, where APX's EVEX has the legacy instructions
    {0x400, "B V b v ! ! ! ! B V b v ! ! ! !"},
    {0x410, "B V b v ! ! ! ! B V b v ! ! ! !"},
    {0x420, "B V b v V ! ! ! B V b v V ! ! !"},
    {0x430, "B V b v ! ! ! ! b v b v ! ! ! !"},
    {0x440, "vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B"},
    {0x460, "v V ! ! ! ! !ee! ! ! v ! v ! ! ! !"},
    {0x480, "BBBBBBBb VVVVVVVv ! VVVVVVVv b v ! ! v ! b v ! ! ! -!!!!!!!"},
    {0x4a0, "! ! ! ! ! V ! ! ! ! ! ! ! V ! v"},
    {0x4c0, "B V ! ! ! ! ! ! ! ! ! ! ! ! ! !"},
    {0x4d0, "B V B V ! ! ! ! ! ! ! ! ! ! ! !"},
    {0x4f0, "b!!! vv!! ! ! v v bbBBbbbb vvVVvvvv !f!! E ! ! E ! BB!!!!!! VV!!!!-!"},
    // map 5
    {0x510, "!!w! !!W! ! ! ! ! ! ! ! ! ! ! ! dx!! ! !"},
    {0x520, "! ! ! ! ! ! ! ! ! ! !!e! ! !!w! !!w! w!w! www!"},
    {0x550, "! 11w! ! ! ! ! ! ! 11w! 11w! 4xwq x22! 11w! 11w! 11w! 11w!"},
    {0x560, "! ! ! ! ! ! ! ! 1x!1 1x!1 1x!1 1x!1 xjdq xjdq !ww! !"},
    {0x570, "! ! ! ! ! ! ! ! 24w! 24w! !4!x !4e! 11!! 1 !WW! !"},
    // map 6
    {0x610, "! ! ! w2!! ! ! ! ! ! ! ! ! ! ! ! !"},
    {0x620, "! ! ! ! ! ! ! ! ! ! ! ! 1 w ! !"},
    {0x640, "! ! 1 w ! ! ! ! ! ! ! ! 1 w 1 w"},
    {0x650, "! ! ! ! ! ! x d ! ! ! ! ! ! ! !"},
    {0x690, "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w"},
    {0x6a0, "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w"},
    {0x6b0, "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w"},
    {0x6d0, "! ! ! ! ! ! x d ! ! ! ! ! ! ! !"},
};

// The bytes of memory that each bit of an EVEX mask stands for, in the maps 0F, 0F 38 and 0F 3A.
//   1 2 4 8  that many       e  4 or 8, by W       f  1 or 2, by W       -  the mask does not apply to memory
//   m  f after F2, or else e       n  by prefix and opcode
inline constexpr const char* lanes[] = {
    // 0F
    /* 00 */ "----------------" "ee--------------" "--------ee------" "----------------"
    /* 40 */ "----------------" "-e--eeeeeeeeeeee" "----124--------m" "-2e8124-eeee---m"
    /* 80 */ "----------------" "----------------" "----------------" "----------------"
    /* c0 */ "--e-------------" "----82--121e121e" "1--222e-122e122e" "----8---1248124-",
    // 0F 38
    /* 00 */ "-----------2----" "nnn2nn------1248" "111224fe88--ee--" "111224-81e2e1e2e"
    /* 40 */ "e-eeeeee----eeee" "4444fe----------" "--ffeef---------" "2e-e------------"
    /* 80 */ "--------eeee---1" "------eeeeeeeeee" "------eeeeeeeeee" "----88eeeeeeeeee"
    /* c0 */ "--------e-eeee-1" "--44------------" "----------------" "----------------",
    // 0F 3A
    /* 00 */ "--------eeee----" "---------e-e-2ee" "-----eee--------" "---------e-e--ff"
    /* 40 */ "----------------" "eeeeeeee--------" "------ee--------" "2e2e------------"
    /* 80 */ "----------------" "----------------" "----------------" "----------------"
    /* c0 */ "----------------" "----------------" "----------------" "----------------"};

// clang-format on

static_assert([] {
    for (const operand_row& row : operand_rows) {
        int opcodes = 1;
        for (const char* each = row.letters; *each != '\0'; ++each) opcodes += *each == ' ' ? 1 : 0;
        if (opcodes != 16) return false;
    }
    return true;
}());

}  // namespace missmeter::detail::sim::trace::x86_64
