#pragma once

#include <missmeter/detail/sim/trace/arm64/instruction.hpp>
#include <missmeter/detail/sim/trace/block.hpp>

#include <cstdint>

namespace missmeter::detail::sim::trace::arm64 {

struct general_registers {
    word general[32];  // the last is the stack pointer
    word flags;

    [[nodiscard]] word& stack_pointer() noexcept { return general[sp]; }
    [[nodiscard]] word& call_number() noexcept { return general[8]; }
    [[nodiscard]] word& call_result() noexcept { return general[0]; }
    [[nodiscard]] word& call_argument(int number) noexcept { return general[number]; }
    [[nodiscard]] word& function_argument(int number) noexcept { return general[number]; }
    // Reads register 31 as zero, as every operand but an address does.
    [[nodiscard]] word value_of(reg which) const noexcept { return which < zero ? general[which] : 0; }
};

struct registers : general_registers {
    word float_status;
    word vector_size;  // 0 without SVE
    // 32 vectors, of 16 bytes without SVE. With it, 16 predicates and the first-fault register follow.
    alignas(16) std::uint8_t vectors[32 * 256 + 17 * 32];

    [[nodiscard]] word element(unsigned vector, word byte, unsigned size) const noexcept {
        const word place = address_of(vectors) + vector * vector_size + byte;
        return size == 4 ? read_at<std::uint32_t>(place) : read_at<word>(place);
    }
    [[nodiscard]] bool is_active(unsigned predicate, word byte) const noexcept {
        return (vectors[32 * vector_size + predicate * vector_size / 8 + byte / 8] >> byte % 8 & 1U) != 0;
    }
};

using context = basic_context<registers>;

}  // namespace missmeter::detail::sim::trace::arm64
