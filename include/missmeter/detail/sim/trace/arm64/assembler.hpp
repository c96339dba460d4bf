#pragma once

#include <missmeter/detail/sim/trace/arm64/registers.hpp>

#include <cstdint>

namespace missmeter::detail::sim::trace::arm64 {

// The registers reserved for generated code. If a block uses one, a spare register takes over its role.
struct roles {
    static constexpr reg first = 12;
    reg of[4] = {12, 13, 14, 15};

    [[nodiscard]] constexpr reg second_scratch() const noexcept { return of[0]; }
    [[nodiscard]] constexpr reg scratch() const noexcept { return of[1]; }
    [[nodiscard]] constexpr reg cursor() const noexcept { return of[2]; }
    [[nodiscard]] constexpr reg context() const noexcept { return of[3]; }
};
inline constexpr roles between_blocks{};
inline constexpr unsigned taken_registers = 0xfU << roles::first;
// x0 to x11 and x19 to x28, which no instruction uses without naming them.
inline constexpr unsigned spare_registers = 0x1ff80fff;

// The few instructions that generated code is made of. None of them changes the flags.
class assembler {
  public:
    assembler(code_writer& out, const context& shared) noexcept : out_(out), shared_(shared) {}

    [[nodiscard]] word at() const noexcept { return out_.at(); }
    void put(word bits) noexcept { out_.put(static_cast<std::uint32_t>(bits)); }

    // These three reach the context's members through the register that holds its address.
    void load(reg to, const volatile void* member, reg base = between_blocks.context()) noexcept {
        put(0xf9400000 | offset_of(member) / 8 << 10U | base << 5U | to);
    }
    void store(const volatile void* member, reg from, reg base = between_blocks.context()) noexcept {
        put(0xf9000000 | offset_of(member) / 8 << 10U | base << 5U | from);
    }
    void store_flag(const bool& member, reg from) noexcept {
        put(0x39000000 | offset_of(&member) << 10U | between_blocks.context() << 5U | from);
    }
    [[nodiscard]] word offset_of(const volatile void* member) const noexcept {
        return address_of(member) - address_of(&shared_);
    }

    void constant(reg to, word value) noexcept {
        put(0xd2800000 | (value & 0xffffU) << 5U | to);  // movz
        for (word part = 1; part < 4; ++part) {
            const word bits = value >> 16 * part & 0xffffU;
            if (bits != 0) put(0xf2800000 | part << 21U | bits << 5U | to);  // movk
        }
    }
    void move(reg to, reg from) noexcept { put(0xaa0003e0 | from << 16U | to); }
    void exclusive_or(reg to, reg left, reg right) noexcept {
        put(0xca000000 | right << 16U | left << 5U | to);
    }
    // Either register may be the stack pointer. The number is within 24 bits.
    void add(reg to, reg from, std::int64_t number) noexcept {
        const word operation = number < 0 ? 0xd1000000 : 0x91000000;
        const auto size = static_cast<word>(number < 0 ? -number : number);
        put(operation | size % 4096 << 10U | from << 5U | to);
        if (size >= 4096) put(operation | 1U << 22U | size / 4096 << 10U | to << 5U | to);
    }
    void add_extended(reg to, reg from, reg index, unsigned extend = 3, unsigned shift = 0) noexcept {
        put(0x8b200000 | index << 16U | extend << 13U | shift << 10U | from << 5U | to);
    }

    [[nodiscard]] static std::uint32_t jump_bits(word from, word to) noexcept {
        return 0x14000000 | static_cast<std::uint32_t>((to - from) >> 2U & 0x3ffffffU);
    }
    [[nodiscard]] static bool reaches(word from, word to) noexcept {
        constexpr word reach = (word{128} << 20U) - 64;
        return to - from + reach < 2 * reach;
    }
    // Only a jump between blocks can be so far that it needs the second scratch register.
    void jump(word to) noexcept {
        if (reaches(at(), to)) return put(jump_bits(at(), to));
        constant(between_blocks.second_scratch(), to);
        jump_to(between_blocks.second_scratch());
    }
    void jump_to(reg target) noexcept { put(0xd61f0000 | target << 5U); }
    // Jumps with ret, which needs no BTI landing pad in the program's code.
    void return_to(reg target) noexcept { put(0xd65f0000 | target << 5U); }
    // A conditional branch has a short range, so this emits one that skips an unconditional branch.
    void jump_unless_0(reg tested, word to) noexcept {
        const word branch = at();
        put(0);
        jump(to);
        out_.patch(branch,
                   static_cast<std::uint32_t>(0xb4000000 | (at() - branch) / 4 << 5U | tested));  // cbz
    }

    // Goes to the tracer with the exit's address in the scratch register. `resumes` sets the exit's place to
    // what follows it.
    void leave(exit by, word to_tracer, bool resumes = false) noexcept {
        const word code_size = reaches(at() + 4, to_tracer) ? 8 : 24;
        const word data = (at() + code_size + alignof(exit) - 1) / alignof(exit) * alignof(exit);
        put(0x10000000 | (data - at()) / 4 << 5U | between_blocks.scratch());  // adr
        jump(to_tracer);
        if (resumes) by.place = data + sizeof by;
        out_.move_to(data);
        out_.put(by);
    }

  private:
    code_writer& out_;
    const context& shared_;
};

}  // namespace missmeter::detail::sim::trace::arm64
