#pragma once

#include <missmeter/detail/sim/trace/block.hpp>
#include <missmeter/detail/sim/trace/x86_64/instruction.hpp>

#if defined(__x86_64__)

#include <cpuid.h>

#include <cstdint>

namespace missmeter::detail::sim::trace::x86_64 {

// Where XSAVE puts each part of the state on this CPU.
struct state_layout {
    // These are XSAVE's numbers for the state components.
    static constexpr unsigned upper_ymm = 2, masks = 5, upper_zmm = 6, high_zmm = 7, high_general = 19,
                              parts = 20;
    // All that the tracer's own code might change: x87, SSE, AVX, AVX-512 and APX.
    static constexpr unsigned saved = 0x800e7;
    static constexpr unsigned fixed_size = 576;

    struct part {
        unsigned size, offset;
        bool aligned;  // in the compacted form
    };

    state_layout() noexcept {
        unsigned size = 0, offset = 0, features = 0, unused = 0;
        __cpuid(1, size, offset, features, unused);
        if ((features & bit_OSXSAVE) == 0) return;
        asm("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
        for (unsigned i = upper_ymm; i < parts; ++i) {
            if (!has(i)) continue;
            __cpuid_count(13, i, size, offset, features, unused);
            of[i] = {size, offset, (features & 2U) != 0};
        }
    }
    [[nodiscard]] bool has(unsigned number) const noexcept { return (enabled >> number & 1U) != 0; }

    unsigned enabled = 0;  // XCR0; 0 if there is only FXSAVE
    part of[parts] = {};
};

struct general_registers {
    word general[16];
    word flags;

    [[nodiscard]] word& stack_pointer() noexcept { return general[rsp]; }
    [[nodiscard]] word& call_number() noexcept { return general[rax]; }
    [[nodiscard]] word& call_result() noexcept { return general[rax]; }
    [[nodiscard]] word& call_argument(int number) noexcept {
        constexpr reg order[] = {rdi, rsi, rdx, r10, r8, r9};
        return general[order[number]];
    }
    [[nodiscard]] word& function_argument(int number) noexcept {
        return number == 3 ? general[rcx] : call_argument(number);
    }
};

struct registers : general_registers {
    state_layout layout;
    alignas(64) std::uint8_t state[4096];

    [[nodiscard]] word value_of(reg which) const noexcept {
        if (which < 16) return general[which];
        return read_at<word>(address_of(state) + layout.of[state_layout::high_general].offset +
                             static_cast<word>(which - 16) * 8);
    }
    // A signed element of a vector register.
    [[nodiscard]] std::int64_t element(int vector, int number, int size) const noexcept {
        const auto within = static_cast<unsigned>(number * size);
        const auto n = static_cast<unsigned>(vector);
        const unsigned start = n >= 16        ? layout.of[state_layout::high_zmm].offset + (n - 16) * 64
                               : within >= 32 ? layout.of[state_layout::upper_zmm].offset + n * 32 - 32
                               : within >= 16 ? layout.of[state_layout::upper_ymm].offset + n * 16 - 16
                                              : 160 + n * 16;
        const word place = address_of(state) + start + within;
        return size == 4 ? read_at<std::int32_t>(place) : read_at<std::int64_t>(place);
    }
    [[nodiscard]] word mask(int number) const noexcept {
        return read_at<word>(address_of(state) + layout.of[state_layout::masks].offset +
                             static_cast<word>(number) * 8);
    }
};

using context = basic_context<registers>;

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
