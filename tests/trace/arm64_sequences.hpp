#pragma once

#include "sandbox.hpp"

#include <sys/auxv.h>

#include <vector>

// Random arm64 code that stays within the sandbox.
namespace sandbox {

namespace arm = trace::arm64;

class sequences {
  public:
    // An instruction, with the register values that point its operand into the data.
    struct piece {
        arm::instruction decoded;
        word offset;  // from the middle of the data
    };

    explicit sequences(std::mt19937_64& random) : random_(random) {}

    void prepare(state& start) const { start.flags = random_() & 0xf0000000; }
    static void clear_what_may_differ(state& /*end*/) {}

    [[nodiscard]] piece random_piece() const {
        // Any, loads and stores, atomics, and SVE's accesses.
        constexpr std::uint32_t kinds[][2] = {{0, 0},
                                              {0, 0},
                                              {0x0a000000, 0x08000000},
                                              {0x3f200c00, 0x38200000},
                                              {0x3f000000, 0x08000000},
                                              {0xbe000000, 0xa4000000}};
        for (;;) {
            const auto& [fixed, value] = kinds[random_() % std::size(kinds)];
            auto bits = (static_cast<std::uint32_t>(random_()) & ~fixed) | value;
            // The translator's own registers are the interesting ones.
            if (random_() % 2 != 0) bits = (bits & ~(0x1cU << random_() % 2 * 5)) | 0x18c;
            const arm::instruction i = arm::decoder::decode(0, bits);
            if (is_safe(i)) return {i, random_() % 512 * (random_() % 2 != 0 ? 64 : 1)};
        }
    }

    void write_function(trace::code_writer& out, const std::vector<piece>& pieces) const {
        memory& at = the_memory();
        arm::assembler code(out, unused_);
        transfer_preserved(code, 0xa9000000, 0x6d000000);
        code.add(1, arm::sp, 0);
        code.constant(0, trace::address_of(&at.callers_stack));
        code.put(0xf9000001);  // str x1, [x0]
        transfer_state(code, false);

        for (const piece& each : pieces)
            write_among_branches(out, each, pieces.size() > 1 ? random_() % 14 : 13);

        transfer_state(code, true);
        code.constant(0, trace::address_of(&at.callers_stack));
        code.put(0xf9400001);  // ldr x1, [x0]
        code.add(arm::sp, 1, 0);
        transfer_preserved(code, 0xa9400000, 0x6d400000);
        code.return_to(arm::link);
    }

  private:
    static bool has(unsigned capability) { return (getauxval(AT_HWCAP) >> capability & 1U) != 0; }

    // Saves or restores the registers, with stp or ldp.
    static void transfer_preserved(arm::assembler& code, word general, word vector) {
        const bool saves = general == 0xa9000000;
        if (saves) code.add(arm::sp, arm::sp, -160);
        for (word i = 0; i < 12; i += 2)
            code.put(general | i << 15U | (20 + i) << 10U | arm::sp << 5U | (19 + i));
        for (word i = 0; i < 8; i += 2)
            code.put(vector | (12 + i) << 15U | (9 + i) << 10U | arm::sp << 5U | (8 + i));
        if (!saves) code.add(arm::sp, arm::sp, 160);
    }

    // The stack pointer points at the state while the pieces run.
    static void transfer_state(arm::assembler& code, bool saves) {
        const word general = saves ? 0xf9000000 : 0xf9400000;
        const auto transfer = [&](word slot, word which) {
            code.put(general | slot << 10U | arm::sp << 5U | which);
        };
        const auto transfer_general = [&] {
            for (word i = 0; i < 31; ++i) transfer(i, i);
        };
        if (saves) transfer_general();
        code.constant(0, trace::address_of(&the_memory().now));
        code.add(arm::sp, 0, 0);
        if (saves) code.put(0xd53b4200);  // mrs x0, nzcv
        transfer(32, 0);
        if (!saves) code.put(0xd51b4200);
        code.constant(0, trace::address_of(the_memory().now.vectors));
        const bool sve = has(22);
        for (word i = 0; i < 32 && !sve; ++i) code.put((saves ? 0x3d800000 : 0x3dc00000) | i << 10U | i);
        for (word i = 0; i < 48 && sve; ++i) {
            const word place = i < 32 ? i : i - 32;
            if (i == 32) code.add(0, 0, 3072);
            code.put((saves ? 0xe5800000 : 0x85800000) | (i < 32 ? 1U << 14U : 0) | place / 8 << 16U |
                     place % 8 << 10U | place);
        }
        if (sve) code.put(0x252c9000);  // setffr
        if (!saves) transfer_general();
    }

    // A safe instruction leaves the stack pointer alone, and gives the same result each time.
    static bool is_safe(const arm::instruction& i) {
        const bool system = i.matches(0x1c000000, 0x14000000);
        const bool exclusive = i.form == arm::form::load_exclusive || i.form == arm::form::store_exclusive;
        const bool random_tag = i.matches(0xffe0fc00, 0x9ac01000);
        const bool aimed = i.base == arm::no_register || (i.base != arm::sp && i.base != i.index);
        const bool irregular = i.form == arm::form::gather || i.form == arm::form::prologue || i.stage != 0;
        return i.form != arm::form::refused && !irregular && !system && !exclusive && !random_tag && aimed &&
               i.rt() != arm::sp;
    }

    void write_piece(trace::code_writer& out, const piece& next) const {
        arm::assembler code(out, unused_);
        const arm::instruction& i = next.decoded;
        const word address = the_memory().middle() + next.offset;
        if (i.index < arm::zero) code.constant(i.index, 16);
        if (i.base != arm::no_register) code.constant(i.base, address);
        const word distance = (address - out.at()) / 4 << 5U;
        code.put(i.form == arm::form::literal ? (i.bits & 0xff00001f) | distance : i.bits);
    }

    void write_among_branches(trace::code_writer& out, const piece& next, word kind) const {
        arm::assembler code(out, unused_);
        const auto any = static_cast<arm::reg>(10 + random_() % 8);
        const word branch = out.at();
        const auto patch_to_here = [&](word bits, unsigned shift) {
            out.patch(branch, static_cast<std::uint32_t>(bits | (out.at() - branch) / 4 << shift));
        };
        if (kind < 6) code.put(0);
        write_piece(out, next);
        if (kind == 0) patch_to_here(0x54000000 | random_() % 16, 5);                  // b.cond
        if (kind == 1) patch_to_here(0x34000000 | (random_() & 0x81000000) | any, 5);  // cbz, cbnz
        if (kind == 2) patch_to_here(0x36000000 | (random_() & 0x81f80000) | any, 5);  // tbz, tbnz
        if (kind >= 3 && kind < 6) {
            code.constant(arm::link, out.at() + 64);
            const bool signs = kind == 5 && has(30);
            code.put(signs ? 0xd503233f : 0xd503201f);  // paciasp or nop
            const word landing = out.at() - 4;
            code.put(signs ? 0xd65f0bff : 0xd65f03c0);  // retaa or ret
            patch_to_here(0x14000000, 0);
            write_call(out, kind, any, branch + 4, landing);
        }
        if (kind == 6) write_exclusive_loop(code, any);
        if (kind == 7) {
            code.constant(any, the_memory().middle() + next.offset);
            code.put(0xd50b7420 | any);  // dc zva
        }
    }

    // The function has set x30 for itself, to 64 bytes past the start of that.
    void write_call(trace::code_writer& out, word kind, arm::reg through, word function, word landing) const {
        arm::assembler code(out, unused_);
        word returns_to = 0;
        for (word at = landing; returns_to == 0; at -= 4) {
            if ((trace::read_at<std::uint32_t>(at) & 0xffe0001f) == (0xd2800000 | arm::link))
                returns_to = at + 64;
        }
        if (kind == 3) {
            code.put(0x80000000 | arm::assembler::jump_bits(out.at(), function));  // bl
        } else {
            code.constant(through, function);
            const bool signs = kind == 5 && has(30);
            if (signs) code.put(0xdac123e0 | through);                    // paciza
            code.put((signs ? 0xd63f081f : 0xd63f0000) | through << 5U);  // blraaz or blr
        }
        while (out.at() != returns_to) code.put(0);
    }

    // Compare and swap, 3,000 times, so that it fills the record buffer.
    static void write_exclusive_loop(arm::assembler& code, arm::reg first) {
        const word address = first, value = first + 1, status = first + 2, rounds = first + 3;
        code.constant(first, the_memory().middle());
        code.constant(first + 3, 3000);
        code.put(0xc85ffc00 | address << 5U | value);                  // ldaxr
        code.put(0xb4000080 | rounds);                                 // cbz, over three
        code.put(0x91000400 | value << 5U | value);                    // add 1
        code.put(0xc800fc00 | status << 16U | address << 5U | value);  // stlxr
        code.put(0x35ffff80 | status);                                 // cbnz, to the load
        code.put(0xd1000400 | rounds << 5U | rounds);                  // sub 1
        code.put(0xb6ffff40 | rounds);                                 // tbz on the sign, to the load
        code.put(0xd5033f5f);                                          // clrex
    }

    static inline trace::record_buffer::storage storage;
    const arm::context unused_{storage};
    std::mt19937_64& random_;
};

}  // namespace sandbox
