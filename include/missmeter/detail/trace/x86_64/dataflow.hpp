#pragma once

#include <missmeter/detail/trace/x86_64/decoder.hpp>

// The registers and the class of latency of each x86-64 instruction. The tests check the table against Zydis,
// and against objdump where it is newer.
namespace missmeter::detail::sim::trace::x86_64 {

// A set of the opcodes of one map, written as "63 70-7f".
struct opcode_set {
    constexpr opcode_set(const char* text) noexcept {
        const auto digit = [](char each) { return each <= '9' ? each - '0' : each - 'a' + 10; };
        for (char separator = ' '; separator != '\0'; separator = *text++) {
            const int first = digit(text[0]) * 16 + digit(text[1]);
            if (text[2] == '-') text += 3;
            const int last = digit(text[0]) * 16 + digit(text[1]);
            for (int each = first; each <= last; ++each) bits[each / 64] |= word{1} << each % 64;
            text += 2;
        }
    }
    bool has(int opcode) const noexcept { return (bits[opcode / 64] >> opcode % 64 & 1U) != 0; }

    word bits[4] = {};
};

namespace operand_table {

// A row's conditions come in groups. It needs one of those that it names in each group.
inline constexpr std::uint32_t any = 0;
inline constexpr std::uint32_t np = 1, x66 = 2, xf3 = 4, xf2 = 8, scalar = xf3 | xf2;
inline constexpr std::uint32_t legacy = 0x10, vex = 0x20, evex = 0x40;  // what is promoted counts as vex
inline constexpr std::uint32_t in_memory = 0x80, in_register = 0x100;
// The values of ModRM.reg, and of ModRM.rm.
constexpr std::uint32_t ext(unsigned first, unsigned last) noexcept {
    return (0x400U << last) - (0x200U << first);
}
constexpr std::uint32_t ext(unsigned only) noexcept { return ext(only, only); }
constexpr std::uint32_t rm(unsigned only) noexcept { return 0x20000U << only; }
inline constexpr std::uint32_t groups[] = {0xf, 0x70, 0x180, ext(0, 7), rm(8) - rm(0)};

// These are no conditions, but say more of the instruction.
inline constexpr std::uint32_t idiom = 1U << 25U;     // its first two sources cancel out if they are the same
inline constexpr std::uint32_t copies = 1U << 26U;    // to or from memory, it is a plain load or store
inline constexpr std::uint32_t in_place = 1U << 27U;  // EVEX.ND only clears the rest of its destination
inline constexpr std::uint32_t blends = 1U << 28U;    // its mask chooses between its sources

// Operands have these letters, most of them from the vendors' opcode maps. One in memory is left out.
//                  ModRM.reg   ModRM.rm   vvvv
//   general        G           E          B       g e  a byte, if the opcode is even       y  E's byte
//   vector         V           W          H       L  in the immediate       x  xmm0
//   mask           K           M          J       k  the other one of K's pair
//   H  without VEX, the destination       h  H, after F3 or F2       MMX registers count as vectors.
//   t s  the target and source among g, e and a, by the opcode's low bits       A  those of the address
//   a b c d p r  rax, rbx, rcx, rdx, rbp and r11       X  the x87 stack
//   C O F  the carry, the other flags, or both       T  the flags of the opcode's condition
struct row {
    std::uint8_t map;
    opcode_set opcodes;
    std::uint32_t when;
    char writes[5];  // the destination is first
    char reads[5];
    latency_class latency;
};

using enum latency_class;

// The first row that fits counts. Maps 4, 5 and 6 list only how they differ from maps 0, 1 and 2.
// clang-format off
inline constexpr row rows[] = {
    {0, "88-8b", any, "t", "s", move},
    {0, "10-17", any, "tF", "tsC", integer},                        // adc
    {0, "18-1f", idiom, "tF", "tsC", integer},                      // sbb
    {0, "00-27", any, "tF", "ts", integer},                         // add, or, and
    {0, "28-37", idiom, "tF", "ts", integer},                       // sub, xor
    {0, "38-3f", any, "F", "ts", integer},                          // cmp
    {0, "50-57", any, "", "E", move},                               // push
    {0, "58-5f 8c 8f b8-bf", any, "E", "", move},                   // pop, and two forms of mov
    {0, "63", copies, "G", "E", integer},                           // movsxd
    {0, "69 6b", in_place, "GF", "E", multiply},
    {0, "70-7f", any, "", "T", integer},                            // jcc
    {0, "80-83", ext(2, 3), "eF", "eC", integer},                   // adc, sbb
    {0, "80-83", ext(7), "F", "e", integer},                        // cmp
    {0, "84-85", any, "F", "eg", integer},                          // test
    {0, "86-87", in_memory, "g", "g", atomic},                      // xchg
    {0, "86-87", any, "eg", "eg", move},
    {0, "8d", any, "G", "A", integer},                              // lea
    {0, "8e", any, "", "E", microcoded},                            // to a segment register
    {0, "90", xf3, "", "", microcoded},                             // pause
    {0, "90-97", any, "Ea", "Ea", move},                            // xchg
    {0, "98", any, "a", "a", integer},                              // cdqe
    {0, "99", any, "d", "a", integer},                              // cqo
    {0, "9c", any, "", "F", move},                                  // pushf
    {0, "9d", any, "F", "", microcoded},                            // popf
    {0, "9e a8-a9 ae-af", any, "F", "a", integer},                  // sahf, test, scas
    {0, "9f", any, "a", "aF", integer},                             // lahf
    {0, "a0-a1 ac-ad", any, "a", "", move},                         // mov, lods
    {0, "a2-a3 aa-ab", any, "", "a", move},                         // mov, stos
    {0, "a6-a7", any, "F", "", integer},                            // cmps
    {0, "b0-b7", any, "y", "", move},
    {0, "c2-c3 e8-eb", any, "", "", integer},                       // ret, call, jmp
    {0, "c6-c7", any, "e", "", move},
    {0, "c9", any, "p", "", move},                                  // leave
    {0, "c0-d1", ext(2, 3), "eF", "eC", integer},                   // rcl, rcr
    {0, "80-83 c0-d1", any, "eF", "e", integer},                    // add and its kin, shifts
    {0, "d2-d3", ext(2, 3), "eF", "ecC", integer},
    {0, "d2-d3", any, "eF", "ec", integer},
    {0, "d9", in_register | ext(6, 7), "X", "X", microcoded},       // fsin, fprem and the like
    {0, "da-db", in_register | ext(0, 3), "X", "XF", move},         // fcmov
    {0, "db df", in_register | ext(5, 6), "XF", "X", float_add},    // fcomi, fcomip
    {0, "db", ext(0, 3), "X", "X", float_convert},                  // fild, fist
    {0, "dd", in_register | ext(4, 5), "X", "X", float_add},        // fucom
    {0, "dd", in_memory | ext(1), "X", "X", float_convert},         // fisttp
    {0, "df", in_register | ext(4), "aX", "aX", transfer},          // fnstsw
    {0, "df", in_memory, "X", "X", float_convert},                  // fild, fist
    {0, "d9 db dd df", any, "X", "X", move},
    {0, "d8-de", ext(1), "X", "X", float_multiply},
    {0, "d8-de", ext(6, 7), "X", "X", float_divide},
    {0, "d8-de", any, "X", "X", float_add},
    {0, "e0-e1", any, "c", "cO", integer},                          // loope
    {0, "e2", any, "c", "c", integer},                              // loop
    {0, "e3", any, "", "c", integer},                               // jrcxz
    {0, "f5", any, "C", "C", integer},                              // cmc
    {0, "f6-f7", ext(0, 1), "F", "e", integer},                     // test
    {0, "f6-f7", ext(2), "e", "e", integer},                        // not
    {0, "f6-f7", ext(3), "eF", "e", integer},                       // neg
    {0, "f6", ext(4, 5), "aF", "ae", multiply},
    {0, "f6", any, "aF", "ae", divide},
    {0, "f7", ext(4, 5), "adF", "aE", multiply},
    {0, "f7", any, "adF", "adE", divide},
    {0, "f8-f9", any, "C", "", integer},                            // clc, stc
    {0, "fe-ff", ext(0, 1), "eO", "e", integer},                    // inc, dec
    {0, "ff", ext(6), "", "E", move},                               // push
    {0, "ff", any, "", "E", integer},                               // call, jmp
    {0, "00-ff", any, "", "", move},                                // push, movs, cld

    {1, "01", ext(2) | rm(6), "F", "", microcoded},                 // xtest
    {1, "01", ext(5) | rm(0), "", "", atomic},                      // serialize
    {1, "01", ext(7) | rm(1), "acd", "", microcoded},               // rdtscp
    {1, "01", ext(7) | rm(4), "", "", move},                        // clzero
    {1, "01", ext(7), "adF", "c", microcoded},                      // rdpru
    {1, "01", any, "ad", "c", microcoded},                          // xgetbv, rdpkru
    {1, "05", any, "acr", "a", microcoded},                         // syscall
    {1, "0d 18-1f", any, "", "", move},                             // prefetch, nop
    {1, "10", scalar | in_register, "V", "HW", vector},             // movss
    {1, "10 28 6f", any, "V", "W", move},
    {1, "11", scalar | in_register, "W", "HV", vector},
    {1, "12-16", scalar | copies, "V", "W", vector},                // movddup
    {1, "13 17 e7", any, "", "V", move},                            // movlps, movhps, movntdq
    {1, "2a", scalar, "V", "HE", float_convert},                    // cvtsi2sd
    {1, "2a", np, "V", "VW", float_convert},                        // cvtpi2ps
    {1, "2a 5b e6", any, "V", "W", float_convert},
    {1, "2c-2d", scalar, "G", "W", float_convert},                  // cvtsd2si
    {1, "2c-2d", any, "V", "W", float_convert},
    {1, "2e-2f", any, "F", "VW", float_add},                        // comisd
    {1, "31", any, "ad", "", microcoded},                           // rdtsc
    {1, "40-4f", legacy, "G", "GET", integer},                      // cmov
    {1, "44", any, "K", "M", vector},                               // knot
    {1, "46-47", idiom, "K", "JM", vector},                         // kxnor, kxor
    {1, "41-4b", any, "K", "JM", vector},
    {1, "50 c5 d7", any, "G", "W", transfer},                       // movmskps, pextrw, pmovmskb
    {1, "51", any, "V", "hW", float_divide},                        // sqrt
    {1, "52-53", any, "V", "hW", float_multiply},                   // rsqrt, rcp
    {1, "59", any, "V", "HW", float_multiply},
    {1, "5a", any, "V", "hW", float_convert},
    {1, "5e", any, "V", "HW", float_divide},
    {1, "64-66 74-76", evex, "K", "HW", vector},                    // pcmpgt, pcmpeq
    {1, "55 57 64-66 74-76 df ef f8-fb", idiom, "V", "HW", vector}, // andn, xor, pcmp, psub
    {1, "6e", copies, "V", "E", transfer},                          // movd
    {1, "70", any, "V", "W", vector},                               // pshufd
    {1, "71-73", any, "H", "W", vector},                            // shifts
    {1, "77", any, "", "", move},                                   // emms, vzeroupper
    {1, "78", legacy | x66, "W", "W", vector},                      // extrq
    {1, "78-79", evex | scalar, "G", "W", float_convert},           // vcvtsd2usi
    {1, "7b", evex | scalar, "V", "HE", float_convert},             // vcvtusi2sd
    {1, "78-7b", evex, "V", "W", float_convert},
    {1, "7e", xf3, "V", "W", move},                                 // movq
    {1, "7e", copies, "E", "V", transfer},                          // movd
    {1, "80-8f", any, "", "T", integer},                            // jcc
    {1, "90-9f", legacy, "y", "T", integer},                        // setcc
    {1, "90", any, "K", "M", move},                                 // kmov
    {1, "91", any, "", "K", move},
    {1, "92", any, "K", "E", transfer},
    {1, "93", any, "G", "M", transfer},
    {1, "98-99", any, "F", "KM", transfer},                         // kortest
    {1, "a2", any, "abcd", "ac", microcoded},                       // cpuid
    {1, "a3", any, "F", "EG", integer},                             // bt
    {1, "a5 ad", any, "EF", "EGc", integer},                        // shld, shrd
    {1, "ae", np | in_memory | ext(4, 6), "", "ad", microcoded},    // xsave
    {1, "ae", in_memory, "", "", microcoded},                       // fxsave, ldmxcsr, clflush
    {1, "ae", np, "", "", atomic},                                  // fences
    {1, "ae", xf3 | ext(0, 1), "E", "", microcoded},                // rdfsbase
    {1, "ae", xf3, "", "E", microcoded},                            // wrgsbase, umonitor
    {1, "ae", any, "F", "Ead", microcoded},                         // tpause, umwait
    {1, "af", any, "GF", "GE", multiply},
    {1, "b0-b1", any, "eaF", "ega", integer},                       // cmpxchg
    {1, "b6-b7 be-bf", copies, "G", "e", integer},                  // movzx, movsx
    {1, "b8", any, "GF", "E", integer},                             // popcnt
    {1, "ba", ext(4), "F", "E", integer},                           // bt
    {1, "ba", any, "EF", "E", integer},
    {1, "a4-bb", any, "EF", "EG", integer},                         // shld, shrd, bts, btr, btc
    {1, "bc-bd", xf3, "GF", "E", integer},                          // tzcnt, lzcnt
    {1, "bc-bd", any, "GF", "GE", integer},                         // bsf and bsr keep G if E is 0
    {1, "c0-c1", any, "egF", "eg", integer},                        // xadd
    {1, "c2", evex, "K", "HW", float_add},                          // cmpps
    {1, "58-5f 7c-7d c2 d0", any, "V", "HW", float_add},            // add, sub, min, max, haddps, addsubps
    {1, "c3", any, "", "G", move},                                  // movnti
    {1, "c4", any, "V", "HE", transfer},                            // pinsrw
    {1, "c7", ext(1), "adO", "abcd", integer},                      // cmpxchg16b
    {1, "c7", in_memory, "", "ad", microcoded},                     // xsavec
    {1, "c7", xf3 | ext(6), "", "E", microcoded},                   // senduipi
    {1, "c7", xf3, "E", "", microcoded},                            // rdpid
    {1, "c7", any, "EF", "", microcoded},                           // rdrand
    {1, "c8-cf", any, "E", "E", integer},                           // bswap
    {1, "d5 e4-e5 f4-f6", any, "V", "HW", vector_multiply},         // pmul, psadbw
    {1, "d6", legacy | scalar, "V", "W", move},                     // movq2dq
    {1, "11 29-2b 7f d6", any, "W", "V", move},
    {1, "f0", any, "V", "", move},                                  // lddqu
    {1, "f7", any, "", "VW", move},                                 // maskmovdqu
    {1, "00-ff", any, "V", "HW", vector},

    {2, "10-15", legacy, "V", "VWx", vector},                       // blendv
    {2, "10-25 30-35", xf3, "W", "V", vector},                      // vpmov, which narrows
    {2, "0e-0f 17", any, "F", "VW", transfer},                      // vtestps, ptest
    {2, "13", np, "V", "HW", float_convert},                        // vcvtsh2ss, in map 6
    {2, "13 42", any, "V", "W", float_convert},                     // vcvtph2ps, vgetexp
    {2, "18-1b 58-5b 78-79", copies, "V", "W", vector},             // vbroadcast, vpbroadcast
    {2, "1c-25 30-35 54-55 62", any, "V", "W", vector},             // pabs, pmovsx, pmovzx, vpopcnt, vpexpand
    {2, "26-27 8f", any, "K", "HW", vector},                        // vptestm, vpshufbitqmb
    {2, "29 39", xf3, "K", "W", transfer},                          // vpmovb2m, vpmovd2m
    {2, "28-2a 38-3a", xf3, "V", "M", transfer},                    // vpmovm2b, vpbroadcastm
    {2, "29 37", evex, "K", "HW", vector},                          // pcmpeqq, pcmpgtq
    {2, "29 37", idiom, "V", "HW", vector},
    {2, "2a", any, "V", "", move},                                  // movntdqa
    {2, "2c-2d", evex, "V", "HW", float_multiply},                  // vscalef
    {2, "2c-2d 8c", any, "V", "H", move},                           // vmaskmov, vpmaskmov
    {2, "2e-2f 8e", any, "", "HV", move},
    {2, "43 67", any, "V", "HW", float_convert},
    {2, "41-44 88-89", any, "V", "W", vector},                      // phminposuw, vplzcnt, vexpand
    {2, "4c 4e", any, "V", "W", float_multiply},                    // vrcp14, vrsqrt14
    {2, "50-53 b4-b5", any, "V", "VHW", vector_multiply},           // dot products, vpmadd52
    {2, "64-66", blends, "V", "HW", vector},
    {2, "68", any, "Kk", "HW", vector},                             // vp2intersect
    {2, "72", xf3, "V", "W", float_convert},                        // to bfloat16
    {2, "72", xf2, "V", "HW", float_convert},
    {2, "7a-7c", any, "V", "E", transfer},
    {2, "70-7f", any, "V", "VHW", vector},                          // vpshldv, vpermi2, vpermt2
    {2, "8a-8b", legacy, "g", "", move},                            // movrs
    {2, "63 8a-8b", any, "W", "V", vector},                         // vpcompress, vcompress
    {2, "90-93", vex, "VH", "VH", vector},                          // gathers
    {2, "90-93", any, "V", "V", vector},
    {2, "a0-a3", any, "", "V", vector},                             // scatters
    {2, "b0-b1", any, "V", "", float_convert},
    {2, "96-bf", any, "V", "VHW", float_multiply_add},
    {2, "c4", any, "V", "W", vector},                               // vpconflict
    {2, "cb", legacy, "V", "VWx", vector_multiply},                 // sha256rnds2
    {2, "cb", vex, "V", "VHW", vector_multiply},                    // vsha512rnds2
    {2, "c8-cd", legacy | vex, "V", "VW", vector_multiply},
    {2, "4d-4f cb cd", any, "V", "HW", float_multiply},             // vrcp, vrsqrt
    {2, "c8-cc", any, "V", "W", float_multiply},
    {2, "da", scalar, "V", "HW", vector_multiply},                  // vsm4
    {2, "d2-da", any, "V", "VHW", vector_multiply},                 // dot products, vsm3
    {2, "db", any, "V", "W", vector_multiply},                      // aesimc
    {2, "04 0b 28 40 cf-df", any, "V", "HW", vector_multiply},      // pmul, gf2p8mulb, aes
    {2, "e0-ef", any, "GF", "GB", atomic},                          // cmpccxadd
    {2, "f0-f1", xf2, "G", "Ge", multiply},                         // crc32
    {2, "f0", any, "G", "", integer},                               // movbe
    {2, "f1", any, "", "G", integer},
    {2, "f3", any, "BF", "E", integer},                             // blsr, blsmsk, blsi
    {2, "f2-f7", vex | np, "GF", "BE", integer},                    // andn, bzhi, bextr
    {2, "f5", any, "G", "BE", multiply},                            // pext, pdep
    {2, "f6", x66, "GC", "GEC", integer},                           // adcx
    {2, "f6", xf3, "GO", "GEO", integer},                           // adox
    {2, "f6", xf2, "GB", "dE", multiply},                           // mulx
    {2, "f7", any, "G", "BE", integer},                             // shlx, sarx, shrx
    {2, "f8", any, "", "", move},                                   // movdir64b
    {2, "f9-fc", any, "", "G", move},                               // movdiri, aadd
    {2, "00-ff", any, "V", "HW", vector},

    {3, "00-01 04-05", any, "V", "W", vector},                      // vpermq, vpermilps
    {3, "08-09 26 56", any, "V", "W", float_convert},               // round, vgetmant, vreduce
    {3, "0a-0b 27 57", any, "V", "HW", float_convert},
    {3, "14-17", any, "E", "V", transfer},                          // pextr
    {3, "19 1b 39 3b", any, "W", "V", vector},                      // vextract
    {3, "1d", any, "W", "V", float_convert},
    {3, "1e-1f 3e-3f", any, "K", "HW", vector},                     // vpcmp
    {3, "20 22", any, "V", "HE", transfer},                         // pinsr
    {3, "25", any, "V", "VHW", vector},                             // vpternlog
    {3, "30-33", any, "K", "M", vector},                            // kshift
    {3, "40-42 44", any, "V", "HW", vector_multiply},               // dpps, mpsadbw, pclmulqdq
    {3, "4a-4c", any, "V", "HWL", vector},                          // vblendv
    {3, "50-53", any, "V", "HW", float_add},                        // vrange, vminmax
    {3, "54-55", any, "V", "VHW", float_convert},                   // vfixupimm
    {3, "60", any, "xF", "VWad", microcoded},                       // pcmpestrm
    {3, "61", any, "cF", "VWad", microcoded},
    {3, "62", any, "xF", "VW", transfer},                           // pcmpistrm
    {3, "63", any, "cF", "VW", transfer},
    {3, "66-67", any, "K", "W", float_add},                         // vfpclass
    {3, "c2", any, "K", "HW", float_add},                           // vcmpph
    {3, "cc-cf", any, "V", "HW", vector_multiply},                  // sha1rnds4, gf2p8affine
    {3, "de", any, "V", "VHW", vector_multiply},                    // vsm3rnds2
    {3, "df", any, "V", "W", vector_multiply},                      // aeskeygenassist
    {3, "f0", any, "G", "E", integer},                              // rorx
    {3, "00-ff", any, "V", "HW", vector},

    {4, "24 2c", any, "EF", "EG", integer},                         // shld, shrd
    {4, "38-3b", any, "F", "tsF", integer},                         // ccmp
    {4, "40-4f", xf2 | in_place, "y", "T", integer},                // setcc
    {4, "40-4f", any, "G", "GET", integer},                         // cmov
    {4, "60", any, "G", "E", integer},                              // movbe
    {4, "61", any, "E", "G", integer},
    {4, "66", x66, "GC", "GEC", integer},                           // adcx
    {4, "66", any, "GO", "GEO", integer},                           // adox
    {4, "80-83", ext(7), "F", "eF", integer},                       // ccmp
    {4, "84-85", any, "F", "egF", integer},                         // ctest
    {4, "88 f4-f5", any, "GF", "E", integer},                       // popcnt, tzcnt, lzcnt
    {4, "8f", any, "BE", "", move},                                 // pop2
    {4, "a5-ad", any, "EF", "EGc", integer},                        // shld, shrd
    {4, "af", any, "GF", "GE", multiply},
    {4, "f0-f1", any, "G", "Ge", multiply},                         // crc32
    {4, "f6-f7", ext(0, 1), "F", "eF", integer},                    // ctest
    {4, "f8", any, "", "", move},                                   // movdir64b
    {4, "f9-fc", any, "", "G", move},                               // movdiri, aadd
    {4, "ff", ext(6), "", "BE", move},                              // push2

    {5, "1d", np, "V", "HW", float_convert},
    {5, "6c-6d", scalar, "G", "W", float_convert},
    {5, "1d 68-6d 7c-7d", any, "V", "W", float_convert},
    {5, "6e", xf3, "V", "W", move},                                 // vmovw
    {5, "7e", xf3, "W", "V", move},

    {6, "56-57", any, "V", "VHW", float_multiply_add},              // complex numbers
    {6, "d6-d7", any, "V", "HW", float_multiply},
};
// clang-format on

inline constexpr row nop = {0, "90", any, "", "", move}, jmpabs = {0, "a1", any, "", "", integer};
// Without a new destination, cfcmov clears what it does not copy to. EVEX.NF turns it round.
inline constexpr row cfcmov[] = {{4, "40-4f", any, "G", "ET", integer},
                                 {4, "40-4f", any, "E", "GT", integer}};

inline const row& row_of(const instruction& i) noexcept {
    if (i.is(0, 0x90) && i.modrm_rm == rax && i.prefix != prefix::xf3) return nop;
    if (i.is(0, 0xa1) && i.control == control::jump) return jmpabs;
    if (i.is(4, 0x40, 0x4f) && i.prefix != prefix::xf2 && !i.has_new_destination())
        return cfcmov[i.has_no_flags() ? 1 : 0];
    const std::uint32_t encoded = i.is_legacy() ? legacy : i.is_evex() ? evex : vex;
    const std::uint32_t facts =
        np << static_cast<unsigned>(i.prefix) | encoded | (i.has_memory ? in_memory : in_register) |
        ext(static_cast<unsigned>(i.extension())) | rm(static_cast<unsigned>(i.modrm_rm % 8));
    // Each of the first four maps ends with a row that always fits.
    for (int map = i.map;; map -= 4) {
        for (const row& each : rows) {
            if (each.map != map || !each.opcodes.has(i.opcode)) continue;
            bool fits = true;
            for (const std::uint32_t group : groups)
                fits = fits && ((each.when & group) == 0 || (each.when & group & facts) != 0);
            if (fits) return each;
        }
    }
}

}  // namespace operand_table

// Turns the letters of an instruction's row into registers.
struct operands {
    const instruction& i;
    const operand_table::row& row = operand_table::row_of(i);

    bool have(std::uint32_t trait) const noexcept { return (row.when & trait) != 0; }
    bool is_byte(char letter) const noexcept {
        return letter == 'y' ||
               (i.opcode % 2 == 0 && std::string_view("getsa").find(letter) != std::string_view::npos);
    }
    // A write of 8 or 16 bits keeps the rest of a general register. In a vector instruction or a special one,
    // the prefix 66 does not set the size.
    bool is_partial(char letter) const noexcept {
        return is_byte(letter) || (i.operand_size() == 2 && std::strpbrk(row.reads, "VW") == nullptr &&
                                   std::strchr(i.map % 4 == 0 ? "GgEetad" : "GgEe", letter) != nullptr);
    }

    register_set operator[](char letter) const noexcept {
        using namespace sim::registers;
        const auto named = [&](reg number) {
            return general(is_byte(letter) && !i.has_rex ? number % 4 : number);
        };
        const bool on_rax = (i.opcode & 4) != 0, to_modrm_reg = (i.opcode & 2) != 0;
        if (i.has_memory && std::strchr("EeyWM", letter) != nullptr) return {};
        switch (letter) {
            case 'G':
            case 'g': return named(i.modrm_reg);
            case 'E':
            case 'e':
            case 'y': return named(i.modrm_rm);
            case 'B': return general(i.vvvv | i.high_vvvv());
            case 't': return (*this)[on_rax ? 'a' : to_modrm_reg ? 'g' : 'e'];
            case 's': return on_rax ? register_set() : (*this)[to_modrm_reg ? 'e' : 'g'];
            case 'V': return one(first_vector, i.modrm_reg);
            case 'W': return one(first_vector, i.modrm_rm % 16 + (i.high_vector_rm ? 16 : 0));
            case 'H':
                if (i.is_legacy()) return (*this)[row.writes[0] == 'V' ? 'V' : 'W'];
                return one(first_vector, i.vvvv | i.high_vvvv());
            case 'h': return i.prefix >= prefix::xf3 ? (*this)['H'] : register_set();
            case 'L': return one(first_vector, i.immediate >> 4 & 15);
            case 'x': return one(first_vector);
            case 'K': return one(first_mask, i.modrm_reg % 8);
            case 'k': return one(first_mask, (i.modrm_reg ^ 1) % 8);
            case 'M': return one(first_mask, i.modrm_rm % 8);
            case 'J': return one(first_mask, i.vvvv % 8);
            case 'A':
                return general(i.operand.base) | (i.operand_kind == 'g' ? one(first_vector, i.operand.index)
                                                                        : general(i.operand.index));
            case 'X': return one(x87);
            case 'C': return one(carry);
            case 'O': return one(flags);
            case 'F': return one(carry) | one(flags);
            case 'T': return (*this)["OCOFOOOO"[i.opcode % 16 / 2]];
            default: return general(std::string_view("acdb.p.....r").find(letter));
        }
    }
    register_set all(const char* letters) const noexcept {
        register_set found;
        for (; *letters != '\0'; ++letters) found |= (*this)[*letters];
        return found;
    }

    // al and ah are in one register, but are not the same.
    bool cancel_out() const noexcept {
        return have(operand_table::idiom) && (*this)[row.reads[0]].any() &&
               (*this)[row.reads[0]] == (*this)[row.reads[1]] &&
               (!is_byte(row.reads[0]) || i.modrm_reg == i.modrm_rm);
    }
};

// The instruction must be one that the decoder accepts.
inline dataflow dataflow_of(const instruction& i) noexcept {
    using sim::registers::general;
    const operands operand{i};
    const operand_table::row& row = operand.row;
    const bool cancels = operand.cancel_out() && !operand.is_byte(row.reads[0]);
    const bool only_moves =
        (cancels && row.reads[2] == '\0') || (i.has_memory && operand.have(operand_table::copies));
    dataflow flow;
    flow.latency = i.locked ? latency_class::atomic : only_moves ? latency_class::move : row.latency;
    flow.reads = operand.all(row.reads + (cancels ? 2 : 0));

    std::string_view written = row.writes;
    // In ccmp and ctest, which write only flags, these two bits of EVEX mean something else.
    if (i.encoding == encoding::promoted && !written.empty() && written[0] != 'F') {
        if (i.has_no_flags() && std::strpbrk(row.writes, "FO") != nullptr) written.remove_suffix(1);
        if (i.has_new_destination()) {
            flow.writes = operand[operand.have(operand_table::in_place) ? written[0] : 'B'];
            written.remove_prefix(1);
        }
    }
    for (const char letter : written) {
        flow.writes |= operand[letter];
        if (operand.is_partial(letter)) flow.reads |= operand[letter];
    }

    register_set& address = flow.address;
    if (i.pushes() || i.pops()) address = general(rsp);
    if (i.reads_rsi()) address |= general(rsi);
    if (i.writes_rdi() || i.compares_strings()) address |= general(rdi);
    if (i.repeats()) address |= general(rcx);
    // Where a repeated comparison stops depends on the memory.
    (i.repeats() && i.compares_strings() ? flow.writes : flow.written_back) |= address;
    if (i.is(0, 0xc9)) {  // leave
        address = general(rbp);
        flow.written_back = general(rsp);
    }
    const bool gathers = i.operand_kind == 'g', chooses_lanes = gathers || i.lane_size != 0;
    if (i.access != access::none || i.prefetches || i.maintains) address |= operand['A'];
    if (i.stores_chosen_bytes()) address |= general(rdi) | operand['W'];
    if (i.copies_line() || i.indexes_bits()) address |= operand['G'];
    if (i.zeroes_line()) address |= general(rax);
    if (i.encoding == encoding::vex && chooses_lanes) address |= operand['H'];

    if (i.mask != 0) {
        const register_set mask = sim::registers::one(sim::registers::first_mask, i.mask);
        const bool zeroes = (i.evex_options & 0x80) != 0;
        flow.reads |= mask;
        if (!zeroes && !operand.have(operand_table::blends) && row.writes[0] != 'K')
            flow.reads |= flow.writes;
        if (chooses_lanes) address |= mask;
        if (gathers) flow.writes |= mask;
    }
    flow.written_back &= ~flow.writes;
    return flow;
}

// What waiting_loop needs to know of the few instructions that such loops are made of.

inline bool is_also_a_barrier(const instruction& /*pause*/) noexcept { return false; }

// The slot of the GOT that a call goes through, or that a PLT entry which begins here jumps through, or 0.
inline word slot_of(const instruction& i) noexcept { return i.absolute ? i.address : 0; }
inline word slot_of_stub(const instruction& i) noexcept {
    return i.control == control::indirect_jump ? slot_of(i) : 0;
}

// Moves, simple arithmetic, comparisons and direct jumps.
inline bool only_computes(const instruction& i) noexcept {
    static constexpr opcode_set in_map[] = {"00-3f 63 70-85 88-8b 8d 98 a8-a9 b0-c1 c6-c7 d0-d1",
                                            "80-9f b6-b7 be-bf"};
    const int extension = i.extension();
    // ccmp and ctest.
    if (i.map == 4)
        return i.is(4, 0x38, 0x3b) || i.is(4, 0x84, 0x85) || (i.is(4, 0x80, 0x83) && extension == 7);
    // After the jumps come test, inc and dec, and bt.
    return (i.is_legacy() && i.map < 2 && in_map[i.map].has(i.opcode)) || i.control == control::jump ||
           (i.is(0, 0xf6, 0xf7) && extension == 0) || (i.is(0, 0xfe, 0xff) && extension < 2) ||
           (i.is_legacy() && i.is(1, 0xba) && extension == 4);
}

inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which == no_register ? 0 : word{1} << which; };
    const memory& place = i.operand;
    const word address = bit(place.base) | bit(place.index);
    const word offset = i.absolute ? i.address : static_cast<word>(place.displacement);
    const word loads = i.reads() ? loop_step::operand(address, offset) : 0;
    const bool in_frame =
        place.index == no_register && (place.base == rsp || (place.base == rbp && place.displacement < 0));
    const word slot = in_frame ? loop_step::slot_at(place.displacement) : 0;
    const kind does = i.writes() && !in_frame ? kind::other : kind::computes;
    const word named = bit(i.modrm_reg);

    if (i.locked && i.is(1, 0xb0, 0xb1))
        return {kind::compares_and_swaps, named | bit(rax) | address, bit(rax) | loop_step::flags, loads};
    if (i.is(0, 0x86, 0x87) && i.has_memory) return {kind::swaps, named | address, named, loads};
    if (i.locked) return {kind::atomic, 0, 0, loads};
    if (i.calls())
        return {kind::computes, bit(rdi) | bit(rsi) | bit(rdx) | bit(rcx), bit(rax),
                loop_step::operand(0, i.pc)};
    if (i.is(1, 0x10, 0x11) || i.is(1, 0x28, 0x29) || i.is(1, 0x6f) || i.is(1, 0x7f))  // vector moves
        return {does, 0, i.writes() ? slot : 0};
    if (i.is(0, 0x90) && i.prefix == prefix::xf3) return {kind::pauses};
    if (i.is(0, 0x90) || (i.is_legacy() && i.is(1, 0x1e, 0x1f))) return {kind::computes};
    if (i.is(0, 0x50, 0x5f) || i.is(0, 0xc9)) return {kind::moves_stack};
    if (!only_computes(i)) return {};
    // A write of part of a register counts as one of all, or "sete al" would depend on the round before.
    const operands operand{i};
    const word reads = loop_step::bits_of(operand.all(operand.row.reads + (operand.cancel_out() ? 2 : 0)));
    return {does, reads | address | (i.reads() ? slot : 0),
            loop_step::bits_of(operand.all(operand.row.writes)) | (i.writes() ? slot : 0), loads};
}

}  // namespace missmeter::detail::sim::trace::x86_64
