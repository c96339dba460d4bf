#pragma once

#include <missmeter/detail/sim/trace/block.hpp>
#include <missmeter/detail/sim/trace/x86_64/instruction.hpp>

#include <cstdint>
#include <initializer_list>

namespace missmeter::detail::sim::trace::x86_64 {

// The few instructions that generated code is made of. None of the named ones changes the flags.
class assembler {
  public:
    // The low bits of a conditional jump's opcode.
    static constexpr int always = -1, above_or_equal = 3, equal = 4, not_equal = 5;

    explicit assembler(code_writer& out) noexcept : out_(out) {}

    [[nodiscard]] word at() const noexcept { return out_.at(); }

    void bytes(std::initializer_list<int> all) noexcept {
        for (const int each : all) out_.put(static_cast<std::uint8_t>(each));
    }
    void copy(word from, int count) noexcept {
        for (; count > 0; --count) out_.put(read_at<std::uint8_t>(from++));
    }
    void dword(word value) noexcept { out_.put(static_cast<std::uint32_t>(value)); }

    // An opcode above 0xff begins with 0F. `field` is ModRM.reg.
    void encode(int opcode, int field, const memory& place, bool wide = true) noexcept {
        const reg base = place.base == no_register ? rbp : place.base;
        const reg index = place.index == no_register ? rsp : place.index;
        const bool is_short = place.displacement == static_cast<std::int8_t>(place.displacement);
        const int mode = place.base == no_register ? 0 : is_short ? 1 : 2;
        const bool has_sib = place.base == no_register || place.index != no_register || base % 8 == rsp;
        begin(opcode, wide, field, index, base);
        bytes({mode << 6 | field % 8 << 3 | (has_sib ? rsp : base % 8)});
        if (has_sib) bytes({place.scale << 6 | index % 8 << 3 | base % 8});
        if (mode == 1) return bytes({place.displacement});
        out_.put(place.displacement);
    }
    // The tracer's own memory lies within reach of RIP. `trailing` bytes of immediate will follow.
    void encode(int opcode, int field, const volatile void* place, bool wide = true,
                word trailing = 0) noexcept {
        begin(opcode, wide, field, 0, 0);
        bytes({field % 8 << 3 | rbp});
        dword(address_of(place) - (at() + 4 + trailing));
    }

    template <class Place>
    void load(reg to, const Place& from) noexcept {
        encode(0x8b, to, from);
    }
    template <class Place>
    void store(const Place& to, reg from) noexcept {
        encode(0x89, from, to);
    }
    template <class Place>
    void lea(reg to, const Place& place, bool wide = true) noexcept {
        encode(0x8d, to, place, wide);
    }
    void store_byte(const memory& to, unsigned value) noexcept {
        encode(0xc6, 0, to, false);
        bytes({static_cast<int>(value)});
    }
    void set(bool& flag, bool value) noexcept {
        encode(0xc6, 0, &flag, false, 1);
        bytes({value ? 1 : 0});
    }
    void move(reg to, reg from) noexcept {
        begin(0x89, true, from, 0, to);
        bytes({0xc0 | from % 8 << 3 | to % 8});
    }
    void constant(reg to, word value) noexcept {
        begin(0xb8 | to % 8, true, 0, 0, to);
        out_.put(value);
    }
    void push(reg from) noexcept { begin(0x50 | from % 8, false, 0, 0, from); }
    void pop(reg to) noexcept { begin(0x58 | to % 8, false, 0, 0, to); }

    void jump(word to, int condition = always) noexcept {
        if (condition != always) bytes({0x0f});
        bytes({condition != always ? 0x80 | condition : 0xe9});
        dword(to - (at() + 4));
    }
    void jump_through(const word& slot) noexcept { encode(0xff, 4, &slot, false); }
    void jump_unless_rcx_is_0(word to) noexcept {
        bytes({0xe3, 5});  // jrcxz
        jump(to);
    }
    // Pass the result to land() within 127 bytes, to set the jump's target.
    [[nodiscard]] word jump_ahead_if_rcx_is_0() noexcept {
        bytes({0xe3, 0});
        return at();
    }
    void land(word jump_end) noexcept {
        out_.patch(jump_end - 1, static_cast<std::uint8_t>(at() - jump_end));
    }

    // Goes to the tracer with the exit's address in r11. `resumes` sets the exit's place to what follows it.
    void leave(exit by, word to_tracer, bool resumes = false) noexcept {
        constexpr word code_size = 12;
        const word data = (at() + code_size + alignof(exit) - 1) / alignof(exit) * alignof(exit);
        lea(r11, reinterpret_cast<const void*>(data));
        jump(to_tracer);
        if (resumes) by.place = data + sizeof by;
        out_.move_to(data);
        out_.put(by);
    }

  private:
    // The registers are those that REX.R, REX.X and REX.B extend.
    void begin(int opcode, bool wide, reg r, reg x, reg b) noexcept {
        const auto high_bits = [](reg whole) { return (whole & 16) | (whole >> 3 & 1); };
        const int rex = (wide ? 8 : 0) | high_bits(r) << 2 | high_bits(x) << 1 | high_bits(b);
        if (rex > 15) return bytes({0xd5, (opcode > 0xff ? 0x80 : 0) | rex, opcode});  // REX2
        if (rex != 0) bytes({0x40 | rex});
        if (opcode > 0xff) bytes({0x0f});
        bytes({opcode});
    }

    code_writer& out_;
};

}  // namespace missmeter::detail::sim::trace::x86_64
