#pragma once

#include <cstdint>

// What the decoder knows of each opcode, in rows of 16 as in the vendors' opcode maps. The tests check these
// tables against Zydis, and against objdump where they are newer.
namespace missmeter::detail::sim::trace::x86_64 {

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
inline constexpr const char* operands[] = {
    // one byte
    /* 00 */ "B V b v - - - - B V b v - - - - "
    /* 10 */ "B V b v - - - - B V b v - - - - "
    /* 20 */ "B V b v - - - - B V b v - - - - "
    /* 30 */ "B V b v - - - - b v b v - - - - "
    /* 40 */ "- - - - - - - - - - - - - - - - "
    /* 50 */ "- - - - - - - - - - - - - - - - "
    /* 60 */ "- - - d - - - - - v - v - - - - "
    /* 70 */ "- - - - - - - - - - - - - - - - "
    /* 80 */ "BBBBBBBb VVVVVVVv - VVVVVVVv b v B V B V b v W - w S "
    /* 90 */ "- - - - - - - - - - - - - - - - "
    /* a0 */ "b v B V - - - - - - - - - - - - "
    /* b0 */ "- - - - - - - - - - - - - - - - "
    /* c0 */ "B V - - - - B V - - - - - - - - "
    /* d0 */ "B V B V - - - - d d-DDnwNW d dDDD-t-T q qQQQu-UW w wWWWtqTQ "
    /* e0 */ "- - - - - - - - - - - - - - - - "
    /* f0 */ "- - - - - - bbBBbbbb vvVVvvvv - - - - - - B VVq!q!s! ",
    // 0F
    /* 00 */ "! ! - - - - - - - - - - - - - - "
    /* 10 */ "xxdq XXDQ qqxl Q x x qqxq Q - - - - - - - - "
    /* 20 */ "- - - - - - - - x X qqee XXDQ qodq qodq dqdq dqdq "
    /* 30 */ "- - - - - - - - - - - - - - - - "
    /* 40 */ "v v v v v v v v v v v v v v v v "
    /* 50 */ "- xxdq xxdq xxdq x x x x xxdq xxdq hxdq x xxdq xxdq xxdq xxdq "
    /* 60 */ "dxxx dxxx dxxx m m m m m m m m m x x e m "
    /* 70 */ "m m m m m m m - xjdq xjdq -jjx -jee x x EEqq M "
    /* 80 */ "- - - - - - - - - - - - - - - - "
    /* 90 */ "B B B B B B B B B B B B B B B B "
    /* a0 */ "- - - v V V - - - - - V V V ZzdDZzZ- v "
    /* b0 */ "B V - V - - b w v - ----vVVV V v v b w "
    /* c0 */ "B V xxdq E w - x !A!!Z!!! - - - - - - - - "
    /* d0 */ "x qooo qooo qooo m m Q - m m m m m m m m "
    /* e0 */ "m qooo qooo m m m -xjx M m m m m m m m m "
    /* f0 */ "x qooo qooo qooo m m m - m m m m m m m - ",
    // 0F 38
    /* 00 */ "m m m m m m m m m m m m x x x x "
    /* 10 */ "xxHx xxKx xxIx -hH- xxKx xxHx x x d q o y m m m x "
    /* 20 */ "-hH- -kK- -iI- -hH- -kK- -hH- x x x x x x x x X X "
    /* 30 */ "-hH- -kK- -iI- -hH- -kK- -hH- x x x x x x x x x x "
    /* 40 */ "x x x e x x x x ! ! ! ! x e x e "
    /* 50 */ "x x xxx! xxx! x x ! ! d q o y ! ! ! ! "
    /* 60 */ "! ! c C x x x x x ! ! ! ! ! ! ! "
    /* 70 */ "x x x x ! x x x b w - - - x x x "
    /* 80 */ "! ! ! x ! ! ! ! c c C C x x X x "
    /* 90 */ "g g g g ! ! x x x e xxx! eee! x e x e "
    /* a0 */ "G G G G ! ! x x x e xxx! eee! x e x e "
    /* b0 */ "x w ! ! x x x x x e x e x e x e "
    /* c0 */ "! ! ! ! x ! ! ! x x x oeoo x oeoo ! x "
    /* d0 */ "! ! x x ! ! ! ! ! ! ooxx x xx!x xx!x xx!x xx!x "
    /* e0 */ "E E E E E E E E E E E E E E E E "
    /* f0 */ "vvvb VVVv e e ! e !eee e !f!! E ! ! E ! ! ! ",
    // 0F 3A
    /* 00 */ "x x x x x x x ! 1x!1 x wd!! q x x x m "
    /* 10 */ "! ! ! ! B W E D o O y Y ! H x x "
    /* 20 */ "b d e x ! x 1x!1 we!! ! ! ! ! ! ! ! ! "
    /* 30 */ "- - - - ! ! ! ! o O y Y ! ! x x "
    /* 40 */ "x x !xx! x x ! x ! ! ! x x x ! ! ! "
    /* 50 */ "x e 1x!1 we!! x e 1x!1 we!! ! ! ! ! ! ! ! ! "
    /* 60 */ "o o o o ! ! 1x!1 we!! ! ! ! ! ! ! ! ! "
    /* 70 */ "x x x x ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 80 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 90 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* a0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* b0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* c0 */ "! ! 1!w1 ! ! ! ! ! ! ! ! ! x ! x x "
    /* d0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! o x "
    /* e0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* f0 */ "e ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ",
    // map 4, where APX's EVEX has the legacy instructions
    /* 00 */ "B V b v ! ! ! ! B V b v ! ! ! ! "
    /* 10 */ "B V b v ! ! ! ! B V b v ! ! ! ! "
    /* 20 */ "B V b v V ! ! ! B V b v V ! ! ! "
    /* 30 */ "B V b v ! ! ! ! b v b v ! ! ! ! "
    /* 40 */ "vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B vv!B "
    /* 50 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 60 */ "v V ! ! ! ! !ee! ! ! v ! v ! ! ! ! "
    /* 70 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 80 */ "BBBBBBBb VVVVVVVv ! VVVVVVVv b v ! ! v ! b v ! ! ! -!!!!!!! "
    /* 90 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* a0 */ "! ! ! ! ! V ! ! ! ! ! ! ! V ! v "
    /* b0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* c0 */ "B V ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* d0 */ "B V B V ! ! ! ! ! ! ! ! ! ! ! ! "
    /* e0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* f0 */ "b!!! vv!! ! ! v v bbBBbbbb vvVVvvvv !f!! E ! ! E ! BB!!!!!! VV!!!!-! ",
    // map 5
    /* 00 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 10 */ "!!w! !!W! ! ! ! ! ! ! ! ! ! ! ! dx!! ! ! "
    /* 20 */ "! ! ! ! ! ! ! ! ! ! !!e! ! !!w! !!w! w!w! www! "
    /* 30 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 40 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 50 */ "! 11w! ! ! ! ! ! ! 11w! 11w! 4xwq x22! 11w! 11w! 11w! 11w! "
    /* 60 */ "! ! ! ! ! ! ! ! 1x!1 1x!1 1x!1 1x!1 xjdq xjdq !ww! ! "
    /* 70 */ "! ! ! ! ! ! ! ! 24w! 24w! !4!x !4e! 11!! 1 !WW! ! "
    /* 80 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 90 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* a0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* b0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* c0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* d0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* e0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* f0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ",
    // map 6
    /* 00 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 10 */ "! ! ! w2!! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 20 */ "! ! ! ! ! ! ! ! ! ! ! ! 1 w ! ! "
    /* 30 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 40 */ "! ! 1 w ! ! ! ! ! ! ! ! 1 w 1 w "
    /* 50 */ "! ! ! ! ! ! x d ! ! ! ! ! ! ! ! "
    /* 60 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 70 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 80 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* 90 */ "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w "
    /* a0 */ "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w "
    /* b0 */ "! ! ! ! ! ! 1 1 1 w 1 w 1 w 1 w "
    /* c0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* d0 */ "! ! ! ! ! ! x d ! ! ! ! ! ! ! ! "
    /* e0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! "
    /* f0 */ "! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ",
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

inline constexpr int maps = sizeof operands / sizeof *operands;

// Where each opcode's letters begin in `operands`.
inline constexpr auto operand_starts = [] {
    struct {
        std::uint16_t of[maps][257];
    } starts{};
    for (int map = 0; map < maps; ++map) {
        int opcode = 0;
        for (std::uint16_t at = 0; operands[map][at] != '\0'; ++at) {
            if (operands[map][at] == ' ') starts.of[map][++opcode] = static_cast<std::uint16_t>(at + 1);
        }
        // The trap is not a constant expression, so a map of the wrong length does not compile.
        if (opcode != 256) __builtin_trap();
    }
    return starts;
}();

}  // namespace missmeter::detail::sim::trace::x86_64
