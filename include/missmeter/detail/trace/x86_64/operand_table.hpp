#pragma once

#include <missmeter/detail/model/dataflow.hpp>
#include <missmeter/detail/trace/x86_64/instruction.hpp>

#include <iterator>

// The registers and the class of latency of each x86-64 instruction. The tests check the table against Zydis,
// and against objdump where it is newer.
namespace missmeter::detail::sim::trace::x86_64::operand_table {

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
    std::uint8_t map, first, last;
    std::uint32_t when;
    char writes[5];  // the destination is first
    char reads[5];
    latency_class latency;
};

using enum latency_class;

// The first row that fits counts. Maps 4, 5 and 6 list only how they differ from maps 0, 1 and 2.
// clang-format off
inline constexpr row rows[] = {
    {0, 0x88, 0x8b, any, "t", "s", move},
    {0, 0x10, 0x17, any, "tF", "tsC", integer},                             // adc
    {0, 0x18, 0x1f, idiom, "tF", "tsC", integer},                           // sbb
    {0, 0x00, 0x27, any, "tF", "ts", integer},                              // add, or, and
    {0, 0x28, 0x37, idiom, "tF", "ts", integer},                            // sub, xor
    {0, 0x38, 0x3f, any, "F", "ts", integer},                               // cmp
    {0, 0x50, 0x57, any, "", "E", move},                                    // push
    {0, 0x58, 0x5f, any, "E", "", move},                                    // pop
    {0, 0x63, 0x63, copies, "G", "E", integer},                             // movsxd
    {0, 0x69, 0x69, in_place, "GF", "E", multiply},
    {0, 0x6b, 0x6b, in_place, "GF", "E", multiply},
    {0, 0x70, 0x7f, any, "", "T", integer},                                 // jcc
    {0, 0x80, 0x83, ext(2, 3), "eF", "eC", integer},                        // adc, sbb
    {0, 0x80, 0x83, ext(7), "F", "e", integer},                             // cmp
    {0, 0x80, 0x83, any, "eF", "e", integer},
    {0, 0x84, 0x85, any, "F", "eg", integer},                               // test
    {0, 0x86, 0x87, in_memory, "g", "g", atomic},                           // xchg
    {0, 0x86, 0x87, any, "eg", "eg", move},
    {0, 0x8c, 0x8c, any, "E", "", move},                                    // from a segment register
    {0, 0x8d, 0x8d, any, "G", "A", integer},                                // lea
    {0, 0x8e, 0x8e, any, "", "E", microcoded},                              // to a segment register
    {0, 0x8f, 0x8f, any, "E", "", move},                                    // pop
    {0, 0x90, 0x90, xf3, "", "", microcoded},                               // pause
    {0, 0x90, 0x97, any, "Ea", "Ea", move},                                 // xchg
    {0, 0x98, 0x98, any, "a", "a", integer},                                // cdqe
    {0, 0x99, 0x99, any, "d", "a", integer},                                // cqo
    {0, 0x9c, 0x9c, any, "", "F", move},                                    // pushf
    {0, 0x9d, 0x9d, any, "F", "", microcoded},                              // popf
    {0, 0x9e, 0x9e, any, "F", "a", integer},                                // sahf
    {0, 0x9f, 0x9f, any, "a", "aF", integer},                               // lahf
    {0, 0xa0, 0xa1, any, "a", "", move},
    {0, 0xa2, 0xa3, any, "", "a", move},
    {0, 0xa6, 0xa7, any, "F", "", integer},                                 // cmps
    {0, 0xa8, 0xa9, any, "F", "a", integer},                                // test
    {0, 0xaa, 0xab, any, "", "a", move},                                    // stos
    {0, 0xac, 0xad, any, "a", "", move},                                    // lods
    {0, 0xae, 0xaf, any, "F", "a", integer},                                // scas
    {0, 0xb0, 0xb7, any, "y", "", move},
    {0, 0xb8, 0xbf, any, "E", "", move},
    {0, 0xc2, 0xc3, any, "", "", integer},                                  // ret
    {0, 0xc6, 0xc7, any, "e", "", move},
    {0, 0xc9, 0xc9, any, "p", "", move},                                    // leave
    {0, 0xc0, 0xd1, ext(2, 3), "eF", "eC", integer},                        // rcl, rcr
    {0, 0xc0, 0xd1, any, "eF", "e", integer},                               // shifts
    {0, 0xd2, 0xd3, ext(2, 3), "eF", "ecC", integer},
    {0, 0xd2, 0xd3, any, "eF", "ec", integer},
    {0, 0xd9, 0xd9, in_register | ext(6, 7), "X", "X", microcoded},         // fsin, fprem and the like
    {0, 0xd9, 0xd9, any, "X", "X", move},
    {0, 0xda, 0xdb, in_register | ext(0, 3), "X", "XF", move},              // fcmov
    {0, 0xdb, 0xdb, in_register | ext(5, 6), "XF", "X", float_add},         // fcomi
    {0, 0xdb, 0xdb, ext(0, 3), "X", "X", float_convert},                    // fild, fist
    {0, 0xdb, 0xdb, any, "X", "X", move},
    {0, 0xdd, 0xdd, in_register | ext(4, 5), "X", "X", float_add},          // fucom
    {0, 0xdd, 0xdd, in_memory | ext(1), "X", "X", float_convert},           // fisttp
    {0, 0xdd, 0xdd, any, "X", "X", move},
    {0, 0xdf, 0xdf, in_register | ext(4), "aX", "aX", transfer},            // fnstsw
    {0, 0xdf, 0xdf, in_register | ext(5, 6), "XF", "X", float_add},         // fcomip
    {0, 0xdf, 0xdf, in_memory, "X", "X", float_convert},                    // fild, fist
    {0, 0xd8, 0xde, ext(1), "X", "X", float_multiply},
    {0, 0xd8, 0xde, ext(6, 7), "X", "X", float_divide},
    {0, 0xd8, 0xde, any, "X", "X", float_add},
    {0, 0xdf, 0xdf, any, "X", "X", move},
    {0, 0xe0, 0xe1, any, "c", "cO", integer},                               // loope
    {0, 0xe2, 0xe2, any, "c", "c", integer},                                // loop
    {0, 0xe3, 0xe3, any, "", "c", integer},                                 // jrcxz
    {0, 0xe8, 0xeb, any, "", "", integer},                                  // call, jmp
    {0, 0xf5, 0xf5, any, "C", "C", integer},                                // cmc
    {0, 0xf6, 0xf7, ext(0, 1), "F", "e", integer},                          // test
    {0, 0xf6, 0xf7, ext(2), "e", "e", integer},                             // not
    {0, 0xf6, 0xf7, ext(3), "eF", "e", integer},                            // neg
    {0, 0xf6, 0xf6, ext(4, 5), "aF", "ae", multiply},
    {0, 0xf6, 0xf6, any, "aF", "ae", divide},
    {0, 0xf7, 0xf7, ext(4, 5), "adF", "aE", multiply},
    {0, 0xf7, 0xf7, any, "adF", "adE", divide},
    {0, 0xf8, 0xf9, any, "C", "", integer},                                 // clc, stc
    {0, 0xfe, 0xff, ext(0, 1), "eO", "e", integer},                         // inc, dec
    {0, 0xff, 0xff, ext(6), "", "E", move},                                 // push
    {0, 0xff, 0xff, any, "", "E", integer},                                 // call, jmp
    {0, 0x00, 0xff, any, "", "", move},                                     // push, movs, cld

    {1, 0x01, 0x01, ext(2) | rm(6), "F", "", microcoded},                   // xtest
    {1, 0x01, 0x01, ext(5) | rm(0), "", "", atomic},                        // serialize
    {1, 0x01, 0x01, ext(7) | rm(1), "acd", "", microcoded},                 // rdtscp
    {1, 0x01, 0x01, ext(7) | rm(4), "", "", move},                          // clzero
    {1, 0x01, 0x01, ext(7), "adF", "c", microcoded},                        // rdpru
    {1, 0x01, 0x01, any, "ad", "c", microcoded},                            // xgetbv, rdpkru
    {1, 0x05, 0x05, any, "acr", "a", microcoded},                           // syscall
    {1, 0x0d, 0x0d, any, "", "", move},                                     // prefetchw
    {1, 0x10, 0x10, scalar | in_register, "V", "HW", vector},               // movss
    {1, 0x10, 0x10, any, "V", "W", move},
    {1, 0x11, 0x11, scalar | in_register, "W", "HV", vector},
    {1, 0x11, 0x11, any, "W", "V", move},
    {1, 0x12, 0x16, scalar | copies, "V", "W", vector},                     // movddup
    {1, 0x13, 0x13, any, "", "V", move},                                    // movlps
    {1, 0x17, 0x17, any, "", "V", move},                                    // movhps
    {1, 0x18, 0x1f, any, "", "", move},                                     // prefetch, nop
    {1, 0x28, 0x28, any, "V", "W", move},
    {1, 0x2a, 0x2a, scalar, "V", "HE", float_convert},                      // cvtsi2sd
    {1, 0x2a, 0x2a, np, "V", "VW", float_convert},                          // cvtpi2ps
    {1, 0x2a, 0x2a, any, "V", "W", float_convert},
    {1, 0x29, 0x2b, any, "W", "V", move},
    {1, 0x2c, 0x2d, scalar, "G", "W", float_convert},                       // cvtsd2si
    {1, 0x2c, 0x2d, any, "V", "W", float_convert},
    {1, 0x2e, 0x2f, any, "F", "VW", float_add},                             // comisd
    {1, 0x31, 0x31, any, "ad", "", microcoded},                             // rdtsc
    {1, 0x40, 0x4f, legacy, "G", "GET", integer},                           // cmov
    {1, 0x44, 0x44, any, "K", "M", vector},                                 // knot
    {1, 0x46, 0x47, idiom, "K", "JM", vector},                              // kxnor, kxor
    {1, 0x41, 0x4b, any, "K", "JM", vector},
    {1, 0x50, 0x50, any, "G", "W", transfer},                               // movmskps
    {1, 0x51, 0x51, any, "V", "hW", float_divide},                          // sqrt
    {1, 0x52, 0x53, any, "V", "hW", float_multiply},                        // rsqrt, rcp
    {1, 0x55, 0x55, idiom, "V", "HW", vector},                              // andnps
    {1, 0x57, 0x57, idiom, "V", "HW", vector},                              // xorps
    {1, 0x59, 0x59, any, "V", "HW", float_multiply},
    {1, 0x5a, 0x5a, any, "V", "hW", float_convert},
    {1, 0x5b, 0x5b, any, "V", "W", float_convert},
    {1, 0x5e, 0x5e, any, "V", "HW", float_divide},
    {1, 0x58, 0x5f, any, "V", "HW", float_add},                             // add, sub, min, max
    {1, 0x64, 0x66, evex, "K", "HW", vector},                               // pcmpgt
    {1, 0x64, 0x66, idiom, "V", "HW", vector},
    {1, 0x6e, 0x6e, copies, "V", "E", transfer},                            // movd
    {1, 0x6f, 0x6f, any, "V", "W", move},
    {1, 0x70, 0x70, any, "V", "W", vector},                                 // pshufd
    {1, 0x71, 0x73, any, "H", "W", vector},                                 // shifts
    {1, 0x74, 0x76, evex, "K", "HW", vector},                               // pcmpeq
    {1, 0x74, 0x76, idiom, "V", "HW", vector},
    {1, 0x77, 0x77, any, "", "", move},                                     // emms, vzeroupper
    {1, 0x78, 0x78, legacy | x66, "W", "W", vector},                        // extrq
    {1, 0x78, 0x79, evex | scalar, "G", "W", float_convert},                // vcvtsd2usi
    {1, 0x7b, 0x7b, evex | scalar, "V", "HE", float_convert},               // vcvtusi2sd
    {1, 0x78, 0x7b, evex, "V", "W", float_convert},
    {1, 0x7c, 0x7d, any, "V", "HW", float_add},                             // haddps
    {1, 0x7e, 0x7e, xf3, "V", "W", move},                                   // movq
    {1, 0x7e, 0x7e, copies, "E", "V", transfer},                            // movd
    {1, 0x7f, 0x7f, any, "W", "V", move},
    {1, 0x80, 0x8f, any, "", "T", integer},                                 // jcc
    {1, 0x90, 0x9f, legacy, "y", "T", integer},                             // setcc
    {1, 0x90, 0x90, any, "K", "M", move},                                   // kmov
    {1, 0x91, 0x91, any, "", "K", move},
    {1, 0x92, 0x92, any, "K", "E", transfer},
    {1, 0x93, 0x93, any, "G", "M", transfer},
    {1, 0x98, 0x99, any, "F", "KM", transfer},                              // kortest
    {1, 0xa2, 0xa2, any, "abcd", "ac", microcoded},                         // cpuid
    {1, 0xa3, 0xa3, any, "F", "EG", integer},                               // bt
    {1, 0xa5, 0xa5, any, "EF", "EGc", integer},                             // shld
    {1, 0xad, 0xad, any, "EF", "EGc", integer},                             // shrd
    {1, 0xae, 0xae, np | in_memory | ext(4, 6), "", "ad", microcoded},      // xsave
    {1, 0xae, 0xae, in_memory, "", "", microcoded},                         // fxsave, ldmxcsr, clflush
    {1, 0xae, 0xae, np, "", "", atomic},                                    // fences
    {1, 0xae, 0xae, xf3 | ext(0, 1), "E", "", microcoded},                  // rdfsbase
    {1, 0xae, 0xae, xf3, "", "E", microcoded},                              // wrgsbase, umonitor
    {1, 0xae, 0xae, any, "F", "Ead", microcoded},                           // tpause, umwait
    {1, 0xaf, 0xaf, any, "GF", "GE", multiply},
    {1, 0xb0, 0xb1, any, "eaF", "ega", integer},                            // cmpxchg
    {1, 0xb6, 0xb7, copies, "G", "e", integer},                             // movzx
    {1, 0xb8, 0xb8, any, "GF", "E", integer},                               // popcnt
    {1, 0xba, 0xba, ext(4), "F", "E", integer},                             // bt
    {1, 0xba, 0xba, any, "EF", "E", integer},
    {1, 0xa4, 0xbb, any, "EF", "EG", integer},                              // shld, shrd, bts, btr, btc
    {1, 0xbc, 0xbd, xf3, "GF", "E", integer},                               // tzcnt, lzcnt
    {1, 0xbc, 0xbd, any, "GF", "GE", integer},                              // bsf and bsr keep G if E is 0
    {1, 0xbe, 0xbf, copies, "G", "e", integer},                             // movsx
    {1, 0xc0, 0xc1, any, "egF", "eg", integer},                             // xadd
    {1, 0xc2, 0xc2, evex, "K", "HW", float_add},                            // cmpps
    {1, 0xc2, 0xc2, any, "V", "HW", float_add},
    {1, 0xc3, 0xc3, any, "", "G", move},                                    // movnti
    {1, 0xc4, 0xc4, any, "V", "HE", transfer},                              // pinsrw
    {1, 0xc5, 0xc5, any, "G", "W", transfer},                               // pextrw
    {1, 0xc7, 0xc7, ext(1), "adO", "abcd", integer},                        // cmpxchg16b
    {1, 0xc7, 0xc7, in_memory, "", "ad", microcoded},                       // xsavec
    {1, 0xc7, 0xc7, xf3 | ext(6), "", "E", microcoded},                     // senduipi
    {1, 0xc7, 0xc7, xf3, "E", "", microcoded},                              // rdpid
    {1, 0xc7, 0xc7, any, "EF", "", microcoded},                             // rdrand
    {1, 0xc8, 0xcf, any, "E", "E", integer},                                // bswap
    {1, 0xd0, 0xd0, any, "V", "HW", float_add},                             // addsubps
    {1, 0xd5, 0xd5, any, "V", "HW", vector_multiply},
    {1, 0xd6, 0xd6, legacy | scalar, "V", "W", move},                       // movq2dq
    {1, 0xd6, 0xd6, any, "W", "V", move},                                   // movq
    {1, 0xd7, 0xd7, any, "G", "W", transfer},                               // pmovmskb
    {1, 0xdf, 0xdf, idiom, "V", "HW", vector},                              // pandn
    {1, 0xe4, 0xe5, any, "V", "HW", vector_multiply},
    {1, 0xe6, 0xe6, any, "V", "W", float_convert},
    {1, 0xe7, 0xe7, any, "", "V", move},                                    // movntdq
    {1, 0xef, 0xef, idiom, "V", "HW", vector},                              // pxor
    {1, 0xf0, 0xf0, any, "V", "", move},                                    // lddqu
    {1, 0xf4, 0xf6, any, "V", "HW", vector_multiply},                       // and psadbw
    {1, 0xf7, 0xf7, any, "", "VW", move},                                   // maskmovdqu
    {1, 0xf8, 0xfb, idiom, "V", "HW", vector},                              // psub
    {1, 0x00, 0xff, any, "V", "HW", vector},

    {2, 0x04, 0x04, any, "V", "HW", vector_multiply},
    {2, 0x0b, 0x0b, any, "V", "HW", vector_multiply},
    {2, 0x0e, 0x0f, any, "F", "VW", transfer},                              // vtestps
    {2, 0x10, 0x15, legacy, "V", "VWx", vector},                            // blendv
    {2, 0x10, 0x25, xf3, "W", "V", vector},                                 // vpmov, which narrows
    {2, 0x13, 0x13, np, "V", "HW", float_convert},                          // vcvtsh2ss, in map 6
    {2, 0x13, 0x13, any, "V", "W", float_convert},
    {2, 0x17, 0x17, any, "F", "VW", transfer},                              // ptest
    {2, 0x18, 0x1b, copies, "V", "W", vector},                              // vbroadcast
    {2, 0x1c, 0x25, any, "V", "W", vector},                                 // pabs, pmovsx
    {2, 0x26, 0x27, any, "K", "HW", vector},                                // vptestm
    {2, 0x29, 0x29, xf3, "K", "W", transfer},                               // vpmovb2m
    {2, 0x28, 0x2a, xf3, "V", "M", transfer},                               // vpmovm2b, vpbroadcastm
    {2, 0x28, 0x28, any, "V", "HW", vector_multiply},
    {2, 0x29, 0x29, evex, "K", "HW", vector},                               // pcmpeqq
    {2, 0x29, 0x29, idiom, "V", "HW", vector},
    {2, 0x2a, 0x2a, any, "V", "", move},                                    // movntdqa
    {2, 0x2c, 0x2d, evex, "V", "HW", float_multiply},                       // vscalef
    {2, 0x2c, 0x2d, any, "V", "H", move},                                   // vmaskmov
    {2, 0x2e, 0x2f, any, "", "HV", move},
    {2, 0x30, 0x35, xf3, "W", "V", vector},                                 // vpmov
    {2, 0x30, 0x35, any, "V", "W", vector},                                 // pmovzx
    {2, 0x37, 0x37, evex, "K", "HW", vector},                               // pcmpgtq
    {2, 0x37, 0x37, idiom, "V", "HW", vector},
    {2, 0x39, 0x39, xf3, "K", "W", transfer},                               // vpmovd2m
    {2, 0x38, 0x3a, xf3, "V", "M", transfer},
    {2, 0x40, 0x40, any, "V", "HW", vector_multiply},
    {2, 0x42, 0x42, any, "V", "W", float_convert},                          // vgetexp
    {2, 0x43, 0x43, any, "V", "HW", float_convert},
    {2, 0x41, 0x44, any, "V", "W", vector},                                 // phminposuw, vplzcnt
    {2, 0x4c, 0x4c, any, "V", "W", float_multiply},                         // vrcp14, vrsqrt14
    {2, 0x4e, 0x4e, any, "V", "W", float_multiply},
    {2, 0x4d, 0x4f, any, "V", "HW", float_multiply},
    {2, 0x50, 0x53, any, "V", "VHW", vector_multiply},                      // dot products
    {2, 0x54, 0x55, any, "V", "W", vector},                                 // vpopcnt
    {2, 0x58, 0x5b, copies, "V", "W", vector},                              // vpbroadcast
    {2, 0x62, 0x62, any, "V", "W", vector},                                 // vpexpand
    {2, 0x63, 0x63, any, "W", "V", vector},                                 // vpcompress
    {2, 0x64, 0x66, blends, "V", "HW", vector},
    {2, 0x67, 0x67, any, "V", "HW", float_convert},
    {2, 0x68, 0x68, any, "Kk", "HW", vector},                               // vp2intersect
    {2, 0x72, 0x72, xf3, "V", "W", float_convert},                          // to bfloat16
    {2, 0x72, 0x72, xf2, "V", "HW", float_convert},
    {2, 0x78, 0x79, copies, "V", "W", vector},                              // vpbroadcast
    {2, 0x7a, 0x7c, any, "V", "E", transfer},
    {2, 0x70, 0x7f, any, "V", "VHW", vector},                               // vpshldv, vpermi2, vpermt2
    {2, 0x88, 0x89, any, "V", "W", vector},                                 // vexpand
    {2, 0x8a, 0x8b, legacy, "g", "", move},                                 // movrs
    {2, 0x8a, 0x8b, any, "W", "V", vector},                                 // vcompress
    {2, 0x8c, 0x8c, any, "V", "H", move},                                   // vpmaskmov
    {2, 0x8e, 0x8e, any, "", "HV", move},
    {2, 0x8f, 0x8f, any, "K", "HW", vector},                                // vpshufbitqmb
    {2, 0x90, 0x93, vex, "VH", "VH", vector},                               // gathers
    {2, 0x90, 0x93, any, "V", "V", vector},
    {2, 0xa0, 0xa3, any, "", "V", vector},                                  // scatters
    {2, 0xb0, 0xb1, any, "V", "", float_convert},
    {2, 0xb4, 0xb5, any, "V", "VHW", vector_multiply},                      // vpmadd52
    {2, 0x96, 0xbf, any, "V", "VHW", float_multiply_add},
    {2, 0xc4, 0xc4, any, "V", "W", vector},                                 // vpconflict
    {2, 0xcb, 0xcb, legacy, "V", "VWx", vector_multiply},                   // sha256rnds2
    {2, 0xcb, 0xcb, vex, "V", "VHW", vector_multiply},                      // vsha512rnds2
    {2, 0xc8, 0xcd, legacy | vex, "V", "VW", vector_multiply},
    {2, 0xcb, 0xcb, any, "V", "HW", float_multiply},                        // vrcp28, vrsqrt28
    {2, 0xc8, 0xcc, any, "V", "W", float_multiply},
    {2, 0xcd, 0xcd, any, "V", "HW", float_multiply},
    {2, 0xda, 0xda, scalar, "V", "HW", vector_multiply},                    // vsm4
    {2, 0xd2, 0xda, any, "V", "VHW", vector_multiply},                      // dot products, vsm3
    {2, 0xdb, 0xdb, any, "V", "W", vector_multiply},                        // aesimc
    {2, 0xcf, 0xdf, any, "V", "HW", vector_multiply},                       // gf2p8mulb, aes
    {2, 0xe0, 0xef, any, "GF", "GB", atomic},                               // cmpccxadd
    {2, 0xf0, 0xf1, xf2, "G", "Ge", multiply},                              // crc32
    {2, 0xf0, 0xf0, any, "G", "", integer},                                 // movbe
    {2, 0xf1, 0xf1, any, "", "G", integer},
    {2, 0xf3, 0xf3, any, "BF", "E", integer},                               // blsr, blsmsk, blsi
    {2, 0xf2, 0xf7, vex | np, "GF", "BE", integer},                         // andn, bzhi, bextr
    {2, 0xf5, 0xf5, any, "G", "BE", multiply},                              // pext, pdep
    {2, 0xf6, 0xf6, x66, "GC", "GEC", integer},                             // adcx
    {2, 0xf6, 0xf6, xf3, "GO", "GEO", integer},                             // adox
    {2, 0xf6, 0xf6, xf2, "GB", "dE", multiply},                             // mulx
    {2, 0xf7, 0xf7, any, "G", "BE", integer},                               // shlx, sarx, shrx
    {2, 0xf8, 0xf8, any, "", "", move},                                     // movdir64b
    {2, 0xf9, 0xfc, any, "", "G", move},                                    // movdiri, aadd
    {2, 0x00, 0xff, any, "V", "HW", vector},

    {3, 0x00, 0x01, any, "V", "W", vector},                                 // vpermq
    {3, 0x04, 0x05, any, "V", "W", vector},                                 // vpermilps
    {3, 0x08, 0x09, any, "V", "W", float_convert},                          // round
    {3, 0x0a, 0x0b, any, "V", "HW", float_convert},
    {3, 0x14, 0x17, any, "E", "V", transfer},                               // pextr
    {3, 0x19, 0x19, any, "W", "V", vector},                                 // vextract
    {3, 0x1b, 0x1b, any, "W", "V", vector},
    {3, 0x1d, 0x1d, any, "W", "V", float_convert},
    {3, 0x1e, 0x1f, any, "K", "HW", vector},                                // vpcmp
    {3, 0x20, 0x20, any, "V", "HE", transfer},                              // pinsr
    {3, 0x22, 0x22, any, "V", "HE", transfer},
    {3, 0x25, 0x25, any, "V", "VHW", vector},                               // vpternlog
    {3, 0x26, 0x26, any, "V", "W", float_convert},                          // vgetmant
    {3, 0x27, 0x27, any, "V", "HW", float_convert},
    {3, 0x30, 0x33, any, "K", "M", vector},                                 // kshift
    {3, 0x39, 0x39, any, "W", "V", vector},                                 // vextract
    {3, 0x3b, 0x3b, any, "W", "V", vector},
    {3, 0x3e, 0x3f, any, "K", "HW", vector},                                // vpcmp
    {3, 0x40, 0x42, any, "V", "HW", vector_multiply},                       // dpps, mpsadbw
    {3, 0x44, 0x44, any, "V", "HW", vector_multiply},                       // pclmulqdq
    {3, 0x4a, 0x4c, any, "V", "HWL", vector},                               // vblendv
    {3, 0x50, 0x53, any, "V", "HW", float_add},                             // vrange, vminmax
    {3, 0x54, 0x55, any, "V", "VHW", float_convert},                        // vfixupimm
    {3, 0x56, 0x56, any, "V", "W", float_convert},                          // vreduce
    {3, 0x57, 0x57, any, "V", "HW", float_convert},
    {3, 0x60, 0x60, any, "xF", "VWad", microcoded},                         // pcmpestrm
    {3, 0x61, 0x61, any, "cF", "VWad", microcoded},
    {3, 0x62, 0x62, any, "xF", "VW", transfer},                             // pcmpistrm
    {3, 0x63, 0x63, any, "cF", "VW", transfer},
    {3, 0x66, 0x67, any, "K", "W", float_add},                              // vfpclass
    {3, 0xc2, 0xc2, any, "K", "HW", float_add},                             // vcmpph
    {3, 0xcc, 0xcf, any, "V", "HW", vector_multiply},                       // sha1rnds4, gf2p8affine
    {3, 0xde, 0xde, any, "V", "VHW", vector_multiply},                      // vsm3rnds2
    {3, 0xdf, 0xdf, any, "V", "W", vector_multiply},                        // aeskeygenassist
    {3, 0xf0, 0xf0, any, "G", "E", integer},                                // rorx
    {3, 0x00, 0xff, any, "V", "HW", vector},

    {4, 0x24, 0x24, any, "EF", "EG", integer},                              // shld
    {4, 0x2c, 0x2c, any, "EF", "EG", integer},                              // shrd
    {4, 0x38, 0x3b, any, "F", "tsF", integer},                              // ccmp
    {4, 0x40, 0x4f, xf2 | in_place, "y", "T", integer},                     // setcc
    {4, 0x40, 0x4f, any, "G", "GET", integer},                              // cmov
    {4, 0x60, 0x60, any, "G", "E", integer},                                // movbe
    {4, 0x61, 0x61, any, "E", "G", integer},
    {4, 0x66, 0x66, x66, "GC", "GEC", integer},                             // adcx
    {4, 0x66, 0x66, any, "GO", "GEO", integer},                             // adox
    {4, 0x80, 0x83, ext(7), "F", "eF", integer},                            // ccmp
    {4, 0x84, 0x85, any, "F", "egF", integer},                              // ctest
    {4, 0x88, 0x88, any, "GF", "E", integer},                               // popcnt
    {4, 0x8f, 0x8f, any, "BE", "", move},                                   // pop2
    {4, 0xa5, 0xad, any, "EF", "EGc", integer},                             // shld, shrd
    {4, 0xaf, 0xaf, any, "GF", "GE", multiply},
    {4, 0xf0, 0xf1, any, "G", "Ge", multiply},                              // crc32
    {4, 0xf4, 0xf5, any, "GF", "E", integer},                               // tzcnt, lzcnt
    {4, 0xf6, 0xf7, ext(0, 1), "F", "eF", integer},                         // ctest
    {4, 0xf8, 0xf8, any, "", "", move},                                     // movdir64b
    {4, 0xf9, 0xfc, any, "", "G", move},                                    // movdiri, aadd
    {4, 0xff, 0xff, ext(6), "", "BE", move},                                // push2

    {5, 0x1d, 0x1d, np, "V", "HW", float_convert},
    {5, 0x1d, 0x1d, any, "V", "W", float_convert},
    {5, 0x6c, 0x6d, scalar, "G", "W", float_convert},
    {5, 0x68, 0x6d, any, "V", "W", float_convert},
    {5, 0x6e, 0x6e, xf3, "V", "W", move},                                   // vmovw
    {5, 0x7c, 0x7d, any, "V", "W", float_convert},
    {5, 0x7e, 0x7e, xf3, "W", "V", move},

    {6, 0x56, 0x57, any, "V", "VHW", float_multiply_add},                   // complex numbers
    {6, 0xd6, 0xd7, any, "V", "HW", float_multiply},
};
// clang-format on

inline constexpr row nop = {0, 0x90, 0x90, any, "", "", move}, jmpabs = {0, 0xa1, 0xa1, any, "", "", integer};
// Without a new destination, cfcmov clears what it does not copy to. EVEX.NF turns it round.
inline constexpr row cfcmov[] = {{4, 0x40, 0x4f, any, "G", "ET", integer},
                                 {4, 0x40, 0x4f, any, "E", "GT", integer}};

inline const row& row_of(const instruction& i) noexcept {
    if (i.is(0, 0x90) && i.modrm_rm == rax && i.prefix != prefix::xf3) return nop;
    if (i.is(0, 0xa1) && i.control == control::jump) return jmpabs;
    if (i.is(4, 0x40, 0x4f) && i.prefix != prefix::xf2 && !i.has_new_destination())
        return cfcmov[i.has_no_flags() ? 1 : 0];
    const std::uint32_t facts = np << static_cast<unsigned>(i.prefix) |
                                (i.encoding == encoding::legacy ? legacy
                                 : i.encoding == encoding::evex ? evex
                                                                : vex) |
                                (i.has_memory ? in_memory : in_register) |
                                ext(static_cast<unsigned>(i.extension())) |
                                rm(static_cast<unsigned>(i.modrm_rm % 8));
    // Each of the first four maps ends with a row that always fits.
    for (int map = i.map;; map -= 4) {
        for (const row& each : rows) {
            const auto holds = [&](std::uint32_t group) {
                return (each.when & group) == 0 || (each.when & group & facts) != 0;
            };
            if (each.map == map && i.opcode >= each.first && i.opcode <= each.last &&
                std::all_of(std::begin(groups), std::end(groups), holds))
                return each;
        }
    }
}

}  // namespace missmeter::detail::sim::trace::x86_64::operand_table
