#pragma once

#include <missmeter/detail/trace/arm64/decoder.hpp>

// The registers and the class of latency of each arm64 instruction. The tests check them against objdump.
// There are no idioms: eor x0, x1, x1 must wait for x1, as programs order their loads that way.
namespace missmeter::detail::sim::trace::arm64 {

namespace operand_table {

// Operands have these letters.
//                  bits 0-4   5-9   10-14   16-20
//   general        d          n     a       m       where 31 is zero
//                  s          b             r       where 31 is the stack pointer
//   vector         D          N     A       M       O  the one after N       T  the table that begins at N
//   predicate      P          Q     H       R       G  bits 10-12
//   3 4  M in so many bits       I  4 for halfwords, or else M       J  4 for doublewords, or else 3
//   0 8 x y l k  x0, x8, x16, x17, x30 and sp       w  one of w12 to w15       F  the flags
struct row {
    pattern bits;
    char writes[3];
    char reads[5];
    latency_class latency;
};

using enum latency_class;

// All but the loads and stores, in the groups of Arm's manual. The first row that fits counts.
// clang-format off
inline constexpr row rows[] = {
    // Integers, with an immediate.
    {"...10000", "d", "", move},                                            // adr
    {"..110001 0", "dF", "b", integer},                                     // adds
    {"...10001 11", "d", "n", integer},                                     // smax
    {"...10001", "s", "b", integer},                                        // add
    {".1110010 0", "dF", "n", integer},                                     // ands
    {".0110010 0....... ......11 111", "s", "", move},
    {"...10010 0", "s", "n", integer},                                      // and, orr, eor
    {".1110010 1", "d", "d", integer},                                      // movk
    {"...10010 1", "d", "", move},
    {".0110011 0", "d", "dn", integer},                                     // bfm
    {"...10011 0", "d", "n", integer},                                      // shifts and extensions
    {"...10011 1", "d", "nm", integer},                                     // extr

    // Integers, in registers.
    {".0101010 000..... 00000011 111", "d", "m", move},
    {".1101010", "dF", "nm", integer},                                      // ands
    {"...01010", "d", "nm", integer},
    {"..001011 ..1", "s", "bm", integer},                                   // add, extended
    {"..101011 ..1", "dF", "bm", integer},
    {"..001011", "d", "nm", integer},                                       // add, shifted
    {"..101011", "dF", "nm", integer},
    {"..011010 000", "d", "nmF", integer},                                  // adc
    {"..111010 000..... 000000", "dF", "nmF", integer},
    {"...11010 010..... ....0", "F", "nmF", integer},                       // ccmp
    {"...11010 0", "F", "nF", integer},                                     // and rmif, setf
    {"...11010 10", "d", "nmF", integer},                                   // csel
    {".1011010 11000001 000", "d", "db", integer},                          // pacia
    {".1011010 11000001", "d", "d", integer},
    {".1011010 11", "d", "n", integer},                                     // rev, clz
    {"...11010 110..... 00001", "d", "nm", divide},
    {"...11010 110..... 010", "d", "nm", multiply},                         // crc32
    {"..011010 110..... 000000", "d", "br", integer},                       // subp
    {"..111010 110..... 000000", "dF", "br", integer},
    {"...11010 110..... 000100", "s", "bm", integer},                       // irg
    {"...11010 110..... 000101", "d", "bm", integer},                       // gmi
    {"...11010 110..... 001100", "d", "nr", integer},                       // pacga
    {"...11010", "d", "nm", integer},                                       // shifts
    {"...11011 .10", "d", "nm", multiply},                                  // umulh
    {"...11011", "d", "nma", multiply},

    // Branches and the system.
    {"000101", "", "", integer},                                            // b
    {"100101", "l", "", integer},                                           // bl
    {"01010100", "", "F", integer},
    {".01101", "", "d", integer},                                           // cbz, tbz
    {"11010110 010..... ....1", "", "lk", integer},                         // retaa
    {"11010110 001", "l", "n", integer},                                    // blr
    {"11010110", "", "n", integer},
    {"11010111 001", "l", "ns", integer},                                   // blraa
    {"11010111", "", "ns", integer},
    {"11010100", "0", "8", microcoded},                                     // svc
    {"11010101 00000011 00100000 11111111", "l", "l", integer},             // xpaclri
    {"11010101 00000011 00100001 ..011111", "y", "xy", integer},            // pacia1716
    {"11010101 00000011 00100011 ..011111", "l", "l", integer},             // paciaz
    {"11010101 00000011 00100011 ..111111", "l", "lk", integer},            // paciasp
    {"11010101 00000011 0010.... ...11111", "", "", move},                  // nop and other hints
    {"11010101 00000011 0011.... ...11111", "", "", atomic},                // barriers
    {"11010101 00000000 01000000 0..11111", "F", "F", integer},             // cfinv
    {"11010101 00011011 01000010 000", "F", "d", integer},                  // msr nzcv
    {"11010101 00111011 01000010 000", "d", "F", integer},
    {"11010101 00111011 11010000 010", "d", "", move},                      // mrs tpidr_el0
    {"11010101 001", "d", "", microcoded},
    {"11010101 00001", "", "", microcoded},                                 // dc, ic
    {"11010101", "", "d", microcoded},

    // Scalar floating point.
    {".0.11111", "D", "NMA", float_multiply_add},
    {".0.11110 ..0...1", "D", "n", float_convert},                          // fixed point
    {".0.11110 ..0", "d", "N", float_convert},
    {".0.11110 ..1..01. 000000", "D", "n", float_convert},                  // scvtf
    {".0.11110 ..111110 000000", "dF", "N", float_convert},                 // fjcvtzs
    {".0.11110 ..1..110 000000", "d", "N", transfer},                       // fmov
    {".0.11110 ..101111 000000", "D", "Dn", transfer},
    {".0.11110 ..1..111 000000", "D", "n", transfer},
    {".0.11110 ..1..... 000000", "d", "N", float_convert},
    {".0.11110 ..100000 010000", "D", "N", move},
    {".0.11110 ..100001 110000", "D", "N", float_divide},                   // fsqrt
    {".0.11110 ..10000. .10000", "D", "N", vector},                         // fabs, fneg
    {".0.11110 ..1..... .10000", "D", "N", float_convert},
    {".0.11110 ..1..... ..1000.. ....1", "F", "N", float_add},              // fcmp
    {".0.11110 ..1..... ..1000", "F", "NM", float_add},
    {".0.11110 ..1..... ....00", "D", "", move},
    {".0.11110 ..1..... ....01", "F", "NMF", float_add},                    // fccmp
    {".0.11110 ..1..... ....11", "D", "NMF", vector},                       // fcsel
    {".0.11110 ..1..... .00010", "D", "NM", float_multiply},
    {".0.11110 ..1..... 000110", "D", "NM", float_divide},
    {".0.11110", "D", "NM", float_add},

    // Cryptography.
    {"01001110 ..101000 010.10", "D", "DN", vector_multiply},               // aese
    {"01001110 ..101000 011.10", "D", "N", vector_multiply},
    {"01011110 ..0..... 0...00", "D", "DNM", vector_multiply},              // sha1, sha256
    {"01011110 ..101000 000010", "D", "N", vector_multiply},
    {"01011110 ..101000 00..10", "D", "DN", vector_multiply},
    {"11001110 00", "D", "NMA", vector},                                    // eor3, bcax
    {"11001110 010..... 0", "D", "NMA", vector_multiply},                   // sm3ss1
    {"11001110 011..... 100011", "D", "NM", vector},                        // rax1
    {"11001110 011..... 110010", "D", "NM", vector_multiply},               // sm4ekey
    {"11001110 01", "D", "DNM", vector_multiply},                           // sha512, sm3
    {"11001110 10", "D", "NM", vector},                                     // xar
    {"11001110", "D", "DN", vector_multiply},

    // Advanced SIMD, where bit 28 makes the scalar form. First come copies and permutations.
    {"0.001110 000..... 0..000", "D", "TM", vector},                        // tbl
    {"0.001110 000..... 0..100", "D", "DTM", vector},                       // tbx
    {"0...1110 ..0..... 0....0", "D", "NM", vector},                        // zip, ext
    {"0.1.1110 000..... 0....1", "D", "DN", vector},                        // ins
    {"0...1110 000..... 000001", "D", "N", vector},                         // dup
    {"0...1110 000..... 000011", "D", "n", transfer},
    {"0...1110 000..... 000111", "D", "Dn", transfer},                      // ins
    {"0...1110 000..... 0....1", "d", "N", transfer},                       // umov
    // Three registers of different sizes. What narrows into the upper half keeps the lower.
    {"01..1110 ..1..... 01.000", "D", "DNM", vector},                       // addhn2
    {"0...1110 ..1..... 010100", "D", "DNM", vector},                       // sabal
    {"0...1110 ..1..... 10..00", "D", "DNM", vector_multiply},              // smlal
    {"0...1110 ..1..... 11..00", "D", "NM", vector_multiply},
    {"0...1110 ..1..... ....00", "D", "NM", vector},
    // Two registers.
    {"0...1110 ..110000 11..10", "D", "N", float_add},                      // fmaxv, faddp
    {"0...1110 ..11000. ....10", "D", "N", vector},                         // addv
    {"0...1110 ..1....0 001110", "D", "DN", vector},                        // suqadd
    {"0...1110 ..1....0 011010", "D", "DN", vector},                        // sadalp
    {"0...1110 ..1....0 111110", "D", "N", vector},                         // fabs
    {"0...1110 ..1....0 11..10", "D", "N", float_add},                      // fcmeq
    {"01.01110 ..1....1 001010", "D", "DN", vector},                        // xtn2
    {"01.01110 ..1....1 010010", "D", "DN", vector},
    {"01.01110 ..1....1 011010", "D", "DN", float_convert},                 // fcvtn2
    {"0.1.1110 1.1....1 111110", "D", "N", float_divide},                   // fsqrt
    {"0...1110 1.1....1 110.10", "D", "N", float_multiply},                 // frecpe
    {"0...1110 ..1....1 011.10", "D", "N", float_convert},
    {"0...1110 ..1....1 1...10", "D", "N", float_convert},
    {"0...1110 ........ ....10", "D", "N", vector},
    // Three registers of one size.
    {"0...1110 ..0..... 10...1", "D", "DNM", vector_multiply},              // sdot, sqrdmlah
    {"0...1110 ..0..... 111.01", "D", "NM", float_add},                     // fcadd
    {"0...1110 ..0..... 1....1", "D", "DNM", float_multiply_add},           // fcmla, bfdot
    {"0.101110 011..... 000111", "D", "DNM", vector},                       // bsl
    {"0.101110 1.1..... 000111", "D", "DNM", vector},                       // bit, bif
    {"0...1110 ..1..... 011111", "D", "DNM", vector},                       // saba
    {"0...1110 ..1..... 100101", "D", "DNM", vector_multiply},              // mla
    {"0...1110 ..1..... 100111", "D", "NM", vector_multiply},
    {"0...1110 ..1..... 101101", "D", "NM", vector_multiply},               // sqdmulh
    {"0...1110 ..1..... 0....1", "D", "NM", vector},
    {"0...1110 ..1..... 10...1", "D", "NM", vector},
    {"0...1110 ........ ..0011", "D", "DNM", float_multiply_add},
    {"0.0.1110 ........ ..1011", "D", "DNM", float_multiply_add},           // fmlal
    {"0...1110 ........ ..0111", "D", "NM", float_multiply},
    {"0.0.1110 ........ ..1111", "D", "NM", float_multiply_add},            // frecps
    {"0.1.1110 ........ ..1111", "D", "NM", float_divide},
    {"0...1110", "D", "NM", float_add},
    // Immediates, then shifts.
    {"0..01111 00000... 0..1.1", "D", "D", vector},                         // orr, bic
    {"0..01111 00000... 10.1.1", "D", "D", vector},
    {"0..01111 00000... .....1", "D", "", move},
    {"0...1111 ........ 00.101", "D", "DN", vector},                        // ssra
    {"0.1.1111 ........ 010.01", "D", "DN", vector},                        // sri, sli
    {"01.01111 ........ 100..1", "D", "DN", vector},                        // shrn2
    {"0...1111 ........ 111..1", "D", "N", float_convert},
    {"0...1111 ........ .....1", "D", "N", vector},
    // By element.
    {"0...1111 00...... 1001", "D", "N4", float_multiply},
    {"0...1111 ........ 1001", "D", "NM", float_multiply},
    {"0.0.1111 00...... 0.01", "D", "DN4", float_multiply_add},
    {"0.0.1111 ........ 0.01", "D", "DNM", float_multiply_add},
    {"0.1.1111 ........ 0..1", "D", "DNM", float_multiply_add},             // fcmla
    {"0.0.1111 ........ 0.00", "D", "DN4", float_multiply_add},             // fmlal
    {"0.1.1111 ........ 1.00", "D", "DN4", float_multiply_add},
    {"0.0.1111 01...... 1111", "D", "DNM", float_multiply_add},             // bfdot
    {"0.0.1111 11...... 1111", "D", "DN4", float_multiply_add},             // bfmlal
    {"0...1111 ........ 10", "D", "NI", vector_multiply},
    {"0.0.1111 ........ 110", "D", "NI", vector_multiply},                  // sqdmulh
    {"0...1111", "D", "DNI", vector_multiply},

    // SVE's integers. A predicated instruction keeps the lanes of D that are not active.
    {"00000100 ..0100.. 000", "D", "DNG", vector_multiply},
    {"00000100 ..0101.. 000", "D", "DNG", divide},
    {"00000100 ..010001 001", "D", "DNG", move},                            // movprfx
    {"00000100 ..010000 001", "D", "NG", move},
    {"00000100 ..0..... 001", "D", "NG", vector},                           // reductions
    {"00000100 ..0..... .1", "D", "DNMG", vector_multiply},                 // mla, mad
    {"00000100 ..00.... 100", "D", "DG", vector},                           // shifts
    {"00000100 ..0", "D", "DNG", vector},
    {"00000100 ..1..... 001101", "D", "DN", vector},                        // xar
    {"00000100 ..1..... 00111", "D", "DNM", vector},                        // eor3, bsl
    {"00000100 ..1..... 010000", "D", "", vector},                          // index
    {"00000100 ..1..... 010001", "D", "n", transfer},
    {"00000100 ..1..... 010010", "D", "m", transfer},
    {"00000100 ..1..... 010011", "D", "nm", transfer},
    {"00000100 0.1..... 0101", "s", "r", integer},                          // addvl
    {"00000100 1.1..... 0101", "d", "", integer},                           // rdvl
    {"00000100 ..1..... 011", "D", "NM", vector_multiply},
    {"00000100 ..1..... 101111", "D", "N", move},                           // movprfx
    {"00000100 ..1..... 101110", "D", "N", vector},                         // fexpa
    {"00000100 ..1..... 1001", "D", "N", vector},                           // shifts
    {"00000100 ..1..... 110", "D", "D", vector},                            // incw
    {"00000100 ..10.... 1110", "d", "", integer},                           // cntw
    {"00000100 ..1..... 111", "d", "d", integer},                           // incw
    {"00000100", "D", "NM", vector},

    // Its copies and permutations.
    {"00000101 1100", "D", "", move},                                       // dupm
    {"00000101 ..00", "D", "D", vector},                                    // orr
    {"00000101 ..01.... 00", "D", "R", vector},                             // cpy
    {"00000101 ..01", "D", "DR", vector},
    {"00000101 001..... 000", "D", "DN", vector},                           // ext
    {"00000101 011..... 000", "D", "NO", vector},
    {"00000101 ..1..... 001000", "D", "N", vector},                         // dup
    {"00000101 ..1..... 001010", "D", "NOM", vector},                       // tbl
    {"00000101 ..1..... 001011", "D", "DNM", vector},                       // tbx
    {"00000101 ..100000 001110", "D", "b", transfer},                       // dup
    {"00000101 ..100100 001110", "D", "Dn", transfer},                      // insr
    {"00000101 ..110100 001110", "D", "DN", vector},
    {"00000101 ..1..... 001110", "D", "N", vector},                         // rev, unpk
    {"00000101 ..10.... 010", "P", "QR", vector},                           // zip
    {"00000101 ..11.... 010", "P", "Q", vector},                            // rev, punpk
    {"00000101 ..100001 100", "D", "NG", vector},                           // compact
    {"00000101 ..10001. 100", "D", "NG", vector},                           // lasta
    {"00000101 ..101101 100", "D", "NOG", vector},                          // splice
    {"00000101 ..1..... 100", "D", "DNG", vector},
    {"00000101 ..10000. 101", "d", "NG", transfer},                         // lasta
    {"00000101 ..101000 101", "D", "DbG", transfer},                        // cpy
    {"00000101 ..1..... 101", "d", "dNG", transfer},                        // clasta
    {"00000101 ..1..... 11", "D", "NMH", vector},                           // sel
    {"00000101", "D", "NM", vector},

    // Its comparisons and predicates. The first-fault register is not followed.
    {"00100100 ..0", "PF", "NMG", vector},
    {"00100100", "PF", "NG", vector},
    {"00100101 ..0..... .0", "PF", "NG", vector},
    {"00100101 .000", "P", "QRH", vector},                                  // and, sel, brkpa
    {"00100101 .100", "PF", "QRH", vector},
    {"00100101 .0011000 01", "P", "PQH", vector},                           // brkn
    {"00100101 .1011000 01", "PF", "PQH", vector},
    {"00100101 .001.... 01...... ...1", "P", "PQH", vector},                // brka
    {"00100101 .001.... 01", "P", "QH", vector},
    {"00100101 .101.... 01", "PF", "QH", vector},
    {"00100101 ..010000 11", "F", "QH", vector},                            // ptest
    {"00100101 ..01.... 110", "PF", "PQ", vector},                          // pfirst, pnext
    {"00100101 ..01...1 1110", "PF", "", vector},                           // ptrues
    {"00100101 0001...0 1111", "P", "Q", vector},                           // rdffr
    {"00100101 0101...0 1111", "PF", "Q", vector},
    {"00100101 ..01", "P", "", vector},                                     // ptrue
    {"00100101 ..1..... 0010", "F", "nmF", integer},                        // ctermeq
    {"00100101 ..1..... 00", "PF", "nm", transfer},                         // whilelo
    {"00100101 ..1..... 01", "P", "QHw", transfer},                         // psel
    {"00100101 ..100... 10", "d", "QH", transfer},                          // cntp
    {"00100101 ..101... 10000", "D", "DQ", vector},                         // incp
    {"00100101 ..101... 10001", "d", "dQ", transfer},
    {"00100101 ..1010.. 10", "", "Q", vector},                              // wrffr
    {"00100101 ..1..... 10", "", "", vector},                               // setffr
    {"00100101 ..111", "D", "", move},                                      // dup
    {"00100101 ..110", "D", "D", vector_multiply},
    {"00100101", "D", "D", vector},

    // SVE2's integers.
    {"01000100 ..0..... 0", "D", "DNM", vector_multiply},                   // sdot, smlalb
    {"01000100 ..00000. 101", "D", "DNG", float_multiply},                  // urecpe
    {"01000100 ..0..... 10", "D", "DNG", vector},
    {"01000100 ..0", "D", "DNM", vector},                                   // sclamp
    {"01000100 ..1..... 11", "D", "NJ", vector_multiply},
    {"01000100", "D", "DNJ", vector_multiply},
    {"01000101 ..0..... 011", "D", "NM", vector_multiply},                  // smullb
    {"01000101 ..0..... 10010", "D", "DNM", vector},                        // eorbt
    {"01000101 ..0..... 10011", "D", "DNM", vector_multiply},               // smmla
    {"01000101 ..0..... 1010", "D", "N", vector},                           // sshllb
    {"01000101 ..0..... 11011", "D", "DN", vector},                         // cadd
    {"01000101 ..0..... 11111", "D", "DNM", vector},                        // saba
    {"01000101 ..0..... 111", "D", "DN", vector},                           // ssra, sri
    {"01000101 ..0..... 110", "D", "DNM", vector},                          // sabalb, adclb
    {"01000101 ..1..... 011..1", "D", "DNM", vector},                       // addhnt
    {"01000101 ..1..... 011..0", "D", "NM", vector},
    {"01000101 ..1..... 0....1", "D", "DN", vector},                        // shrnt
    {"01000101 ..1..... 0....0", "D", "N", vector},
    {"01000101 ..1..... 100", "PF", "NMG", vector},                         // match
    {"01000101 ..1..... 110", "D", "NMG", vector},                          // histcnt
    {"01000101 ..100000 1110", "D", "D", vector_multiply},                  // aesmc
    {"01000101 ..1..... 1110", "D", "DN", vector_multiply},                 // aese
    {"01000101 ..1..... 111100", "D", "NM", vector_multiply},               // sm4ekey
    {"01000101", "D", "NM", vector},

    // SVE's floating point.
    {"01100100 ..0..... 0", "D", "DNMG", float_multiply_add},               // fcmla
    {"01100100 ..0..... 100", "D", "DNG", float_add},                       // fcadd, faddp
    {"01100100 ..0", "D", "DNG", float_convert},
    {"01100100 ..1..... 001001", "D", "DNM", float_add},                    // fclamp
    {"01100100 ..1..... 001", "D", "NJ", float_multiply},
    {"01100100 ..1..... 00", "D", "DNJ", float_multiply_add},
    {"01100100 ..1..... 01", "D", "DN3", float_multiply_add},               // fmlalb
    {"01100100", "D", "DNM", float_multiply_add},
    {"01100101 ..1", "D", "DNMG", float_multiply_add},
    {"01100101 ........ .1", "P", "NMG", float_add},                        // fcmeq
    {"01100101 ........ 00000", "D", "NM", float_add},
    {"01100101 ........ 00001", "D", "NM", float_multiply},
    {"01100101 ........ 000", "D", "NM", float_multiply_add},               // frecps
    {"01100101 ...00... 001", "D", "NG", float_add},                        // reductions
    {"01100101 ...01... 001", "D", "N", float_multiply},                    // frecpe
    {"01100101 ...10... 001", "P", "NG", float_add},                        // fcmeq
    {"01100101 ...00010 100", "D", "DNG", float_multiply},
    {"01100101 ...01001 100", "D", "DNG", float_multiply},                  // fscale
    {"01100101 ...01010 100", "D", "DNG", float_multiply},                  // fmulx
    {"01100101 ...0110. 100", "D", "DNG", float_divide},
    {"01100101 ...10... 100", "D", "DN", float_multiply_add},               // ftmad
    {"01100101 ...11010 100", "D", "DG", float_multiply},
    {"01100101 ...11... 100", "D", "DG", float_add},
    {"01100101 ...01101 101", "D", "DNG", float_divide},                    // fsqrt
    {"01100101 ........ 101", "D", "DNG", float_convert},
    {"01100101", "D", "DNG", float_add},

    {"", "", "", move},                                                     // undefined, so it traps
};
// clang-format on

}  // namespace operand_table

// A list of vectors goes on from the last to the first.
inline register_set vector_list(unsigned first, unsigned count = 1) noexcept {
    register_set all;
    for (unsigned n = 0; n < count; ++n)
        all |= sim::registers::one(sim::registers::first_vector, (first + n) % 32);
    return all;
}

inline register_set operand(const instruction& i, char letter) noexcept {
    using namespace sim::registers;
    // These are the four rows of the legend above.
    if (const std::size_t at = std::string_view("dnamsb.rDNAMPQHR").find(letter); at < 16) {
        constexpr unsigned fields[] = {0, 5, 10, 16};
        const unsigned number = i.field(fields[at % 4], 5);
        if (at >= 8) return at < 12 ? vector_list(number) : one(first_mask, number % 16);
        return general(at < 4 && number == zero ? no_register : number);
    }
    switch (letter) {
        case 'O': return vector_list(i.rn() + 1);
        case 'T': return vector_list(i.rn(), i.field(13, 2) + 1);
        case '3': return vector_list(i.field(16, 3));
        case '4': return vector_list(i.field(16, 4));
        case 'I': return operand(i, i.field(22, 2) == 1 ? '4' : 'M');
        case 'J': return operand(i, i.field(22, 2) == 3 ? '4' : '3');
        case 'G': return one(first_mask, i.field(10, 3));
        case '0': return general(0);
        case '8': return general(8);
        case 'x': return general(x16);
        case 'y': return general(x16 + 1);
        case 'l': return general(link);
        case 'k': return general(sp);
        case 'w': return general(12 + i.field(16, 2));
        default: return one(flags);
    }
}
inline register_set operands(const instruction& i, const char* letters) noexcept {
    register_set all;
    for (; *letters != '\0'; ++letters) all |= operand(i, *letters);
    return all;
}

// A load or store needs no row, as the decoder has found most of what it uses.
inline dataflow dataflow_of_access(const instruction& i) noexcept {
    using namespace sim::registers;
    dataflow flow;
    flow.address = general(i.base) | operands(i, i.index != no_register ? "m" : "");
    if (i.form == form::gather) flow.address |= vector_list(i.sve.offsets);
    if (i.sve.predicate != sve_shape::unpredicated) flow.address |= operand(i, 'G');
    if (i.writes_back()) flow.written_back = general(i.base);
    // The register that is added afterwards counts as part of the address, as the base waits for it.
    if (i.writes_back() && i.is_structure()) flow.address |= operand(i, 'm');

    if (i.access == access::load_and_store) {
        const bool compares = !i.has(29), pairs = compares && !i.has(23);
        const auto from = [pairs](reg first) {
            return (general(first) | general(pairs ? first + 1 : sp)) & ~general(sp);
        };
        flow.reads = from(i.rm()) | (compares ? from(i.rt()) : register_set());
        flow.writes = from(compares ? i.rm() : i.rt());
    } else if (i.access != access::none) {
        const bool has_two = i.is_pair() || i.matches(0xbfa00000, 0x88200000);  // or ldxp and stxp
        (i.reads() ? flow.writes : flow.reads) = i.sve.fraction != 1 ? operand(i, 'P')
                                                 : has_two           ? operands(i, i.has(26) ? "DA" : "da")
                                                 : i.has(26)         ? vector_list(i.rt(), i.vectors)
                                                                     : operand(i, 'd');
    }
    // A load of one element keeps the others, unless it replicates.
    if (i.is_structure() && i.has(24) && i.field(14, 2) != 3) flow.reads |= flow.writes;
    if (i.form == form::store_exclusive) flow.writes = operand(i, 'm');
    if (i.form == form::store_exclusive || i.access == access::load_and_store)
        flow.latency = latency_class::atomic;
    flow.written_back &= ~flow.writes;
    return flow;
}

// The instruction must be one that the decoder accepts.
inline dataflow dataflow_of(const instruction& i) noexcept {
    if (i.copies_or_sets_memory()) {
        const register_set moved = operands(i, i.sets_memory() ? "dn" : "dnm");
        return {moved, operands(i, i.sets_memory() ? "m" : ""), {}, moved};
    }
    if (i.is_load_or_store() || i.is_sve_access()) return dataflow_of_access(i);
    const operand_table::row* row = operand_table::rows;
    while ((i.bits & row->bits.mask) != row->bits.value) ++row;
    // A vector is copied by orr with itself.
    const bool is_vector_orr = i.matches(0xbfe0fc00, 0x0ea01c00) || i.matches(0xffe0fc00, 0x04603000);
    const bool has_address = i.base != no_register;  // as dc and ic have
    return {operands(i, has_address ? "d" : ""),
            operands(i, row->reads),
            operands(i, row->writes),
            {},
            is_vector_orr && i.rn() == i.rm() ? latency_class::move : row->latency};
}

// What waiting_loop needs to know of the few instructions that such loops are made of, as on x86-64.

// isb, which spin loops use for its delay.
inline bool is_also_a_barrier(const instruction& i) noexcept { return i.matches(0xfffff0ff, 0xd50330df); }

inline word slot_of(const instruction& /*call*/) noexcept { return 0; }
// A PLT entry begins with adrp x16, and then loads x17.
inline word slot_of_stub(const instruction& i) noexcept {
    if (!i.matches(0x9f00001f, 0x90000010)) return 0;
    const instruction load = decode_at(i.next());
    return load.matches(0xffc003ff, 0xf9400211) ? i.target() + static_cast<word>(load.offset) : 0;
}

// Where the program goes on once this exclusive store has succeeded. To try a failed one again is no wait.
inline word after_success_of(const instruction& store) noexcept {
    const instruction test = decode_at(store.next());
    if (!test.matches(0x7e00001f, 0x34000000 | store.rm())) return 0;  // cbz or cbnz on its status
    return test.has(24) ? test.next() : test.target();
}

// An exclusive load stands for the whole atomic operation that it begins, as swp or cas would.
inline loop_step operation_of(instruction i, loop_step load) noexcept {
    using kind = loop_step::kind;
    constexpr int longest_operation = 8;
    word loaded = load.writes, written = load.writes;
    bool compares = false;
    for (int count = 0; count < longest_operation && i.control != control::jump; ++count) {
        i = decode_at(i.next());
        const bool stores = i.form == form::store_exclusive;
        if (i.form == form::refused || (i.access != access::none && !stores) || i.calls() || i.is_indirect())
            break;
        const dataflow flow = dataflow_of(i);
        const word reads = loop_step::bits_of(flow.reads), writes = loop_step::bits_of(flow.writes);
        load.reads |= reads & ~written;
        if (stores) {
            load.does = (reads & loaded) != 0 ? kind::atomic
                        : compares            ? kind::compares_and_swaps
                                              : kind::swaps;
            return load;
        }
        compares = compares || i.control == control::conditional_jump;
        loaded = (reads & loaded) != 0 ? loaded | writes : loaded & ~writes;
        written |= writes;
    }
    // The store may lie where the branch leads.
    if (compares) load.does = kind::compares_and_swaps;
    return load;
}

inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    if (i.form == form::refused) return {};
    if (i.calls()) return {kind::computes, 0xf, 1, loop_step::operand(0, i.pc)};
    if (i.bits == 0xd503203f || i.bits == 0xd503205f || is_also_a_barrier(i))
        return {kind::pauses};  // yield, wfe
    // Hints and barriers.
    if (i.control == control::jump || i.matches(0xffffe01f, 0xd503201f)) return {kind::computes};
    const bool on_integers = i.matches(0x1c000000, 0x10000000) || i.matches(0x0e000000, 0x0a000000);
    if (i.access == access::none && i.control != control::conditional_jump && !on_integers) return {};
    if (i.needs_expansion() || i.is_structure()) return {};
    if (i.writes_back()) return {i.base == sp ? kind::moves_stack : kind::other};

    const dataflow flow = dataflow_of(i);
    const auto bits_of = [](const register_set& all) { return loop_step::bits_of(all) & ~(word{1} << sp); };
    const word address = bits_of(flow.address),
               loads = loop_step::operand(address, static_cast<word>(i.offset));
    if (i.access == access::load_and_store && (!i.has(29) || i.field(12, 4) == 8)) {  // cas, swp
        return {i.has(29) ? kind::swaps : kind::compares_and_swaps, bits_of(flow.reads) | address,
                bits_of(flow.writes), loads};
    }
    if (i.form == form::load_exclusive)
        return operation_of(i, {kind::atomic, address, bits_of(flow.writes), loads});
    if (i.form == form::store_exclusive)
        return {kind::computes, 0, bits_of(flow.writes), 0, after_success_of(i)};
    if (flow.latency == latency_class::atomic) return {kind::atomic, 0, 0, loads};
    const bool in_frame = (i.base == sp || i.base == frame_pointer) && i.index == no_register;
    const word slot = in_frame ? loop_step::slot_at(i.offset) : 0;
    if (i.writes()) return {in_frame ? kind::computes : kind::other, bits_of(flow.reads), slot};
    return {kind::computes, bits_of(flow.reads) | address | slot, bits_of(flow.writes),
            i.reads() ? loads : 0};
}

}  // namespace missmeter::detail::sim::trace::arm64
