#pragma once

#include "sandbox.hpp"
#include "zydis_oracle.hpp"

#include <algorithm>
#include <vector>

// Random x86-64 code that stays within the sandbox.
namespace sandbox {

namespace x86 = trace::x86_64;

class sequences {
  public:
    // An instruction, with the register values that point its operand into the data.
    struct piece {
        std::vector<std::uint8_t> bytes;
        x86::instruction decoded;
        word offset;  // from the middle of the data
    };

    explicit sequences(std::mt19937_64& random) : random_(random) {}

    // The state is valid, and the registers' contents are random.
    void prepare(state& start) const {
        start.flags = random_() & 0x8d5;
        std::memset(start.vectors, 0, 160);
        std::memset(start.vectors + 416, 0, 160);
        constexpr std::uint16_t control = 0x37f;
        constexpr std::uint32_t masked_exceptions = 0x1f80;
        const word parts = x86::state_layout().enabled & saved_parts;
        std::memcpy(start.vectors, &control, sizeof control);
        std::memcpy(start.vectors + 24, &masked_exceptions, sizeof masked_exceptions);
        std::memcpy(start.vectors + 512, &parts, sizeof parts);
    }
    // The x87 unit remembers the address of its last instruction, and the header says what the CPU finds
    // unused.
    static void clear_what_may_differ(state& end) {
        std::memset(end.vectors + 6, 0, 18);
        std::memset(end.vectors + 512, 0, 8);
    }

    [[nodiscard]] piece random_piece() const {
        for (;;) {
            std::uint8_t code[32];
            std::generate(std::begin(code), std::end(code),
                          [this] { return static_cast<std::uint8_t>(random_()); });
            write_random_prefix(code);
            const zydis_oracle::decoded both(code, 15);
            if (both.valid && both.ours.length != 0 && is_safe(both))
                return {{code, code + both.ours.length},
                        both.ours,
                        random_() % 512 * (random_() % 2 != 0 ? 64 : 1)};
        }
    }

    void write_function(trace::code_writer& out, const std::vector<piece>& pieces) const {
        memory& at = the_memory();
        x86::assembler code(out);
        constexpr x86::reg preserved[] = {3, 5, 12, 13, 14, 15};
        for (const x86::reg each : preserved) code.push(each);
        code.store(&at.callers_stack, x86::rsp);
        transfer_vectors(code, 5);
        code.encode(0xff, 6, &at.now.flags);
        code.bytes({0x9d});  // popf
        for (x86::reg each = 0; each < 16; ++each) code.load(each, &at.now.general[each]);
        code.constant(x86::rsp, at.stack_top());

        for (const piece& each : pieces)
            write_among_branches(out, each, pieces.size() > 1 ? random_() % 12 : 11);

        for (x86::reg each = 0; each < 16; ++each) code.store(&at.now.general[each], each);
        code.load(x86::rsp, &at.callers_stack);
        code.bytes({0x9c, 0xfc});  // pushf; cld
        code.encode(0x8f, 0, &at.now.flags);
        transfer_vectors(code, 4);
        code.bytes({0xdb, 0xe3});  // fninit
        for (int i = 6; i-- != 0;) code.pop(preserved[i]);
        code.bytes({0xc3});
    }

  private:
    static constexpr word saved_parts = 0xe7;

    static void transfer_vectors(x86::assembler& code, int operation) {
        code.constant(x86::rax, saved_parts);
        code.constant(x86::rdx, 0);
        code.encode(0x1ae, operation, the_memory().now.vectors);
    }

    void write_random_prefix(std::uint8_t* at) const {
        const auto put = [&at](word byte) { *at++ = static_cast<std::uint8_t>(byte); };
        const word kind = random_() % 8, map = 1 + random_() % 3;
        if (kind == 0) {
            put(0xc4), put((random_() & 0xe0) | map);
        } else if (kind == 1) {
            put(0x62), put((random_() & 0xf0) | map), put(random_() | 4);
        } else {
            if (random_() % 3 == 0) put(std::array{0x66U, 0xf2U, 0xf3U, 0xf0U}[random_() % 4]);
            if (random_() % 3 != 0) put(0x40 | random_() % 16);
            if (kind < 4) put(0x0f);
            if (kind == 2 && map > 1) put(map == 2 ? 0x38 : 0x3a);
        }
    }

    // A safe instruction leaves the stack pointer and the control words alone, and is deterministic.
    static bool is_safe(const zydis_oracle::decoded& both) {
        const x86::instruction& i = both.ours;
        const x86::memory& place = i.operand;
        const bool unrepeatable = i.is(1, 0x01) || i.is(1, 0x31) || i.is(1, 0xa2) || i.is(1, 0xae) ||
                                  i.is(1, 0x1e) || (i.is(1, 0xc7) && i.extension() != 1) ||
                                  i.operand_kind == 'n' || i.operand_kind == 'u';
        const bool hard_to_aim =
            i.through_fs || i.short_address || i.operand_kind == 'g' || i.indexes_bits() || i.copies_line() ||
            (i.has_memory && !i.absolute && (place.base == x86::no_register || place.base == place.index));
        const bool divides = i.is(0, 0xf6, 0xf7) && i.extension() >= 6;
        const bool sets_control_word = i.is(0, 0xd9) && i.extension() == 5;
        for (int n = 0; n < both.theirs.operand_count; ++n) {
            const ZydisDecodedOperand& each = both.operands[n];
            const ZydisRegister used = each.type == ZYDIS_OPERAND_TYPE_MEMORY     ? each.mem.base
                                       : each.type == ZYDIS_OPERAND_TYPE_REGISTER ? each.reg.value
                                                                                  : ZYDIS_REGISTER_NONE;
            if (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, used) == ZYDIS_REGISTER_RSP)
                return false;
        }
        return i.control == trace::control::next && !unrepeatable && !hard_to_aim && !divides &&
               !sets_control_word;
    }

    static void write_piece(trace::code_writer& out, const piece& next) {
        x86::assembler code(out);
        const x86::instruction& i = next.decoded;
        const word address = the_memory().middle() + next.offset;
        if (i.is_string() || i.stores_chosen_bytes()) {
            code.constant(x86::rdi, address);
            code.constant(x86::rsi, address + 3000);
            code.constant(x86::rcx, next.offset % 200);
        } else if (i.has_memory && !i.absolute) {
            const word index = i.operand.index != x86::no_register ? 8 : 0;
            if (index != 0) code.constant(i.operand.index, index);
            code.constant(i.operand.base,
                          address - (index << i.operand.scale) - static_cast<word>(i.operand.displacement));
        }
        const word start = out.at();
        for (const std::uint8_t byte : next.bytes) out.put(byte);
        if (i.absolute && i.modrm_at == 0) out.patch(out.at() - 8, address);
        if (i.absolute && i.modrm_at != 0)
            out.patch(start + static_cast<word>(i.modrm_at) + 1,
                      static_cast<std::uint32_t>(address - out.at()));
    }

    void write_among_branches(trace::code_writer& out, const piece& next, word kind) const {
        x86::assembler code(out);
        auto any = static_cast<x86::reg>(random_() % 15);
        any += any >= x86::rsp ? 1 : 0;
        const auto patch_to_here = [&out](word end) {
            out.patch(end - 4, static_cast<std::uint32_t>(out.at() - end));
        };
        if (kind == 0) code.jump(0, static_cast<int>(random_() % 16));
        if (kind == 1 || kind == 2) code.jump(0);
        if (kind == 3) code.push(any);
        const word start = out.at();
        write_piece(out, next);
        if (kind == 0) patch_to_here(start);
        if (kind == 1 || kind == 2) {  // it is a function, which is called directly or through a register
            code.bytes({0xc3});
            patch_to_here(start);
            if (kind == 1) code.bytes({0xe8}), code.dword(start - out.at() - 4);
            if (kind == 2) code.constant(any, start), code.bytes({0x40 | any / 8, 0xff, 0xd0 | any % 8});
        }
        if (kind == 3) code.pop(static_cast<x86::reg>(8 + random_() % 8));
        if (kind == 4) {  // a loop that fills the record buffer, with live flags and a word in the red zone
            code.store(x86::memory{x86::rsp, -128}, any);
            code.constant(x86::rcx, 5000);
            const word top = out.at();
            code.load(any == x86::rcx ? x86::r10 : any, x86::memory{x86::rsp, -128});
            code.bytes({0xe2, static_cast<int>(top - out.at() - 2)});
        }
    }

    std::mt19937_64& random_;
};

}  // namespace sandbox
