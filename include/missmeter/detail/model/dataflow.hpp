#pragma once

#include <missmeter/detail/base/build.hpp>

#include <bitset>

// What an instruction waits for and what waits for it, in the same terms for every instruction set.
namespace missmeter::detail::sim {

// A register has one number, whichever part of it is named. Within each kind, they are in the order in which
// instructions number them. A register that always reads as zero, and the program counter, have none.
namespace registers {
inline constexpr unsigned first_general = 0;  // with the stack pointer
inline constexpr unsigned first_vector = 32;
inline constexpr unsigned first_mask = 64;  // AVX-512's masks, or SVE's predicates
inline constexpr unsigned flags = 80;
inline constexpr unsigned carry = 81;  // x86-64 cores rename it apart from the other flags
inline constexpr unsigned x87 = 82;    // the whole stack, whose top is known only when the code runs
inline constexpr unsigned count = 83;

// The set of one register, which may be given as the first of its kind and its number within that.
template <class Number = unsigned>
std::bitset<count> one(unsigned first, Number number = 0) noexcept {
    return std::bitset<count>(1) << (first + static_cast<unsigned>(number));
}
// It is empty for a number that no general register has.
template <class Number>
std::bitset<count> general(Number number) noexcept {
    return static_cast<unsigned>(number) < first_vector ? one(first_general, number) : std::bitset<count>();
}
}  // namespace registers

using register_set = std::bitset<registers::count>;

// The work between an instruction's inputs and its results, apart from any access to memory.
enum class latency_class : std::uint8_t {
    move,      // none: a copy, a constant, a plain load or store, or a nop
    integer,   // also a branch
    multiply,  // also crc32, pdep and pext
    divide,
    vector,           // integer arithmetic, logic and shuffles
    vector_multiply,  // also dot products and cryptography
    transfer,         // from one kind of register to another
    float_add,        // also comparisons, minimum and maximum
    float_multiply,
    float_multiply_add,
    float_divide,   // also square roots
    float_convert,  // also rounding
    microcoded,     // tens of cycles, such as rdtsc or fsin
    atomic,         // or a barrier
};

struct dataflow {
    // Its accesses wait for these, and for no others. They include a mask that chooses the lanes.
    register_set address;
    // Its work waits for these, and for what it loads. A register that it writes only in part is among them.
    // One whose value cannot matter, as in xor eax, eax, is not.
    register_set reads;
    // These have the results of its work.
    register_set writes;
    // These are computed from `address` alone, and do not wait for memory: a base that is written back, or
    // the stack pointer of a push. None of them is in `writes`.
    register_set written_back;
    latency_class latency = latency_class::move;

    friend bool operator==(const dataflow&, const dataflow&) = default;
};

}  // namespace missmeter::detail::sim
