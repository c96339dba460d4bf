#pragma once

#include <missmeter/detail/sim/trace/code_writer.hpp>
#include <missmeter/detail/sim/trace/x86_64/instruction.hpp>
#include <missmeter/detail/sim/trace/x86_64/opcodes.hpp>

#include <cstdint>
#include <initializer_list>

namespace missmeter::detail::sim::trace::x86_64 {

// Finds an instruction's length, the memory that it names and where it goes next. It reads no byte past the
// instruction's end. It refuses what it cannot describe, such as FP16, AMX, APX, XOP, transactions and gs:,
// and what traps on purpose, as a handler would look for the instruction's own address.
class decoder {
  public:
    [[nodiscard]] static instruction decode(word pc) noexcept {
        decoder reading(pc);
        if (reading.read_prefixes() && reading.read_opcode() && reading.read_operands() &&
            reading.find_access() && reading.find_control() && reading.at_ - pc <= longest)
            reading.made_.length = static_cast<int>(reading.at_ - pc);
        return reading.made_;
    }

  private:
    static constexpr word longest = 15;

    explicit decoder(word pc) noexcept : at_(pc) { made_.pc = pc; }

    [[nodiscard]] int peek() const noexcept { return read_at<std::uint8_t>(at_); }
    int take() noexcept { return read_at<std::uint8_t>(at_++); }
    std::int64_t take_signed(int size) noexcept {
        word value = 0;
        for (int i = 0; i < size; ++i) value |= static_cast<word>(take()) << 8 * i;
        return size == 0 ? 0 : static_cast<std::int64_t>(value << (64 - 8 * size)) >> (64 - 8 * size);
    }

    bool read_prefixes() noexcept {
        for (; at_ - made_.pc < longest; ++at_) {
            const int byte = peek();
            switch (byte) {
                case 0x66: made_.short_operand = true; break;
                case 0x67: made_.short_address = true; break;
                case 0x64: made_.through_fs = true; break;
                case 0xf0: made_.locked = true; break;
                case 0xf2: made_.prefix = prefix::xf2; break;
                case 0xf3: made_.prefix = prefix::xf3; break;
                case 0x26:
                case 0x2e:
                case 0x36:
                case 0x3e: break;
                default:
                    if (byte >> 4 == 4) break;
                    if (made_.prefix == prefix::none && made_.short_operand) made_.prefix = prefix::x66;
                    return true;
            }
            // A REX prefix counts only if it comes last.
            rex_ = byte >> 4 == 4 ? byte : 0;
        }
        return false;
    }

    bool read_opcode() noexcept {
        if (peek() == 0xc5 || peek() == 0xc4 || peek() == 0x62) {
            if (!read_vector_prefix()) return false;
        } else if (peek() == 0x0f) {
            ++at_;
            made_.map = peek() == 0x38 ? 2 : peek() == 0x3a ? 3 : 1;
            if (made_.map != 1) ++at_;
        }
        made_.wide = (rex_ & 8) != 0;
        made_.opcode = take();
        form_ = made_.map < 2 ? forms[made_.map][made_.opcode] : made_.map == 2 ? 'm' : 'B';
        // vmread and vmwrite, and AMD's extrq and insertq.
        if (made_.is(1, 0x78, 0x79) && made_.encoding != encoding::evex) return false;
        if (made_.is_legacy(2, 0xf5, 0xf5)) return false;  // wruss
        // vzeroupper and vzeroall are the only vector instructions without ModRM.
        if (made_.encoding != encoding::legacy && !has_modrm() && !made_.is(1, 0x77)) return false;
        return form_ != '!';
    }

    bool read_vector_prefix() noexcept {
        const int escape = take();
        const bool evex = escape == 0x62;
        // The short form stands for a long one with the map 0F and no X, B or W.
        const int first = escape == 0xc5 ? (peek() & 0x80) | 0x61 : take();
        const int second = take() & (escape == 0xc5 ? 0x7f : 0xff);
        made_.encoding = evex ? encoding::evex : encoding::vex;
        rex_ = (~first >> 5 & 7) | (second >> 4 & 8);
        made_.map = first & (evex ? 15 : 31);
        made_.prefix = static_cast<prefix>(second & 3);
        made_.vvvv = ~second >> 3 & 15;
        made_.vector_size = 16 << (second >> 2 & 1);
        if (evex) {
            const int third = take();
            made_.vector_size = 16 << (third >> 5 & 3);
            made_.mask = third & 7;
            broadcast_ = (third & 16) != 0;
            high_index_ = ~third << 1 & 16;
        }
        return made_.map >= 1 && made_.map <= 3 && (!evex || (second & 4) != 0);
    }

    [[nodiscard]] bool has_modrm() const noexcept { return form_ == 'm' || form_ == 'B' || form_ == 'Z'; }

    bool read_operands() noexcept {
        made_.modrm_rm = (made_.opcode & 7) | (rex_ << 3 & 8);
        if (has_modrm()) read_modrm();
        const memory& place = made_.operand;
        for (const reg each : {made_.modrm_reg, made_.modrm_rm, made_.vvvv, place.base, place.index}) {
            if (each != no_register) made_.named |= 1U << each % 16;
        }
        // test is the one member of its group with an immediate.
        if (made_.is(0, 0xf6, 0xf7) && made_.extension() < 2) form_ = made_.opcode == 0xf6 ? 'B' : 'Z';
        made_.immediate = take_signed(immediate_size());
        if (form_ == 'o') {
            made_.absolute = made_.has_memory = true;
            made_.address = static_cast<word>(made_.immediate);
        } else if (made_.absolute) {
            made_.address = at_ + static_cast<word>(std::int64_t{place.displacement});
        }
        return !is_refused_form();
    }

    void read_modrm() noexcept {
        made_.modrm_at = static_cast<int>(at_ - made_.pc);
        const int modrm = take();
        const int mode = modrm >> 6;
        made_.modrm_reg = (modrm >> 3 & 7) | (rex_ << 1 & 8);
        made_.modrm_rm = (modrm & 7) | (rex_ << 3 & 8);
        made_.has_memory = mode != 3;
        if (!made_.has_memory) return;

        memory& place = made_.operand;
        place.base = made_.modrm_rm;
        if (modrm % 8 == rsp) {
            const int sib = take();
            place = {(sib & 7) | (rex_ << 3 & 8), 0, (sib >> 3 & 7) | (rex_ << 2 & 8), sib >> 6};
            if ((operand_letter() | 0x20) == 'g') {
                place.index |= high_index_;
            } else if (place.index == rsp) {
                place.index = no_register;
            }
        }
        if (mode == 0 && place.base % 8 == rbp) {
            place.base = no_register;
            made_.absolute = modrm % 8 == rbp;
        }
        short_displacement_ = mode == 1;
        const int size = mode == 1 ? 1 : mode == 2 || place.base == no_register ? 4 : 0;
        place.displacement = static_cast<std::int32_t>(take_signed(size));
    }

    [[nodiscard]] int immediate_size() const noexcept {
        switch (form_ | 0x20) {
            case 'b': return 1;
            case 'w': return 2;
            case 'd': return 4;
            case 'z': return made_.operand_size() == 2 ? 2 : 4;
            case 'v': return made_.operand_size();
            case 'o': return made_.short_address ? 4 : 8;
            default: return 0;
        }
    }

    [[nodiscard]] bool is_refused_form() const noexcept {
        const instruction& i = made_;
        const bool implicit_memory =
            i.is_string() || i.stores_chosen_bytes() || i.copies_line() || i.zeroes_line();
        if (i.short_address && (i.absolute || i.through_fs || implicit_memory)) return true;
        if (i.through_fs && (i.absolute || implicit_memory)) return true;
        // xabort, xbegin and XOP, and far calls and jumps.
        if (i.is(0, 0xc6, 0xc7) || i.is(0, 0x8f)) return i.extension() != 0;
        if (i.is(0, 0xff)) return i.extension() == 3 || i.extension() == 5 || i.extension() == 7;
        if (!i.is(1, 0x01)) return false;
        // Of this group, accept only xgetbv, xtest, serialize, rdpkru, rdtscp and clzero. wrpkru could lock
        // us out.
        const int modrm = read_at<std::uint8_t>(i.pc + static_cast<word>(i.modrm_at));
        return i.prefix != prefix::none || (modrm != 0xd0 && modrm != 0xd6 && modrm != 0xe8 &&
                                            modrm != 0xee && modrm != 0xf9 && modrm != 0xfc);
    }

    [[nodiscard]] char operand_letter() const noexcept {
        const instruction& i = made_;
        const int pp = static_cast<int>(i.prefix);
        if (i.encoding == encoding::evex && i.is(2, 0x2d)) return 'e';                          // vscalefss
        if (i.encoding == encoding::evex && i.map == 3 && i.prefix != prefix::x66) return '!';  // FP16
        // After a prefix this group has clwb and clflushopt, and ptwrite and clrssbsy.
        if (i.is(1, 0xae) && i.prefix != prefix::none) return i.prefix == prefix::x66 ? '-' : '!';
        if (i.encoding == encoding::vex && i.is(1, 0x90, 0x91))  // kmov
            return "wqbdWQBD"[i.opcode % 2 * 4 + pp % 2 * 2 + (i.wide ? 1 : 0)];
        const std::uint16_t* const start = &operand_starts.of[i.map][i.opcode];
        const int letters = start[1] - start[0] - 1;
        return operands[i.map][start[0] + (letters == 8 ? i.extension() : letters == 4 ? pp : 0)];
    }

    // wrfsbase and mov to FS move the thread-local storage, which the tracer uses too.
    [[nodiscard]] bool moves_thread_pointer() const noexcept {
        const instruction& i = made_;
        return (i.is(1, 0xae) && !i.has_memory && i.extension() == 2) ||
               (i.is(0, 0x8e) && i.extension() == 4);
    }

    bool find_access() noexcept {
        if (moves_thread_pointer()) return false;
        const char letter = operand_letter();
        if (letter == '!') return !made_.has_memory && made_.map < 2;
        if (!made_.has_memory) return true;
        find_cache_control();
        if (letter == '-') return true;
        made_.operand_kind = static_cast<char>(letter | 0x20);
        made_.size = broadcast_ ? (made_.wide ? 8 : 4) : operand_size();
        made_.access = letter == made_.operand_kind ? access::load
                       : updates_in_place()         ? access::load_and_store
                                                    : access::store;
        made_.lane_size = lane_size();
        // EVEX counts a short displacement in operands, or in elements where they are compressed.
        if (made_.encoding == encoding::evex && short_displacement_)
            made_.operand.displacement *= made_.operand_kind == 'c' ? evex_lane_size() : made_.size;
        // A gather needs an index, and a record can describe at most 64 bytes.
        if (made_.operand_kind == 'g' && made_.modrm_rm % 8 != rsp) return false;
        return made_.vector_size <= 64;
    }

    void find_cache_control() noexcept {
        instruction& i = made_;
        // movntps and its kin, movnti, movntq and movntdq, and movdiri.
        i.streams = i.is(1, 0x2b) || i.is(1, 0xc3) || i.is(1, 0xe7) || i.is(2, 0xf9);
        if (i.encoding != encoding::legacy) return;
        // The other members of these groups prefetch code, or do nothing.
        i.prefetches = (i.is(1, 0x18) && i.extension() < 4) || (i.is(1, 0x0d) && i.extension() < 3);
        // clflush and clflushopt, clwb, and cldemote.
        if (i.is(1, 0xae) && i.extension() == 7) i.maintains = line_operation::flush;
        if (i.is(1, 0xae) && i.extension() == 6 && i.prefix == prefix::x66)
            i.maintains = line_operation::clean;
        if (i.is(1, 0x1c) && i.extension() == 0 && i.prefix == prefix::none)
            i.maintains = line_operation::demote;
    }

    [[nodiscard]] int operand_size() const noexcept {
        const instruction& i = made_;
        switch (i.operand_kind) {
            case 'b': return 1;
            case 'w': return 2;
            case 'd': return 4;
            case 'q': return 8;
            case 't': return 10;
            case 'o': return 16;
            case 'y': return 32;
            case 'f': return 64;
            case 'n': return i.operand_size() == 2 ? 14 : 28;
            case 'u': return i.operand_size() == 2 ? 94 : 108;
            case 'z': return 512;
            case 'a': return i.wide ? 16 : 8;
            case 'v': return i.operand_size();
            case 's': return i.stack_slot_size();
            case 'e':
            case 'g': return i.wide ? 8 : 4;
            case 'h': return i.vector_size / 2;
            case 'k': return i.vector_size / 4;
            case 'i': return i.vector_size / 8;
            case 'm': return i.prefix == prefix::none ? 8 : i.vector_size;
            case 'j': return i.encoding == encoding::evex && i.wide ? i.vector_size : i.vector_size / 2;
            case 'l': return i.vector_size == 16 ? 8 : i.vector_size;
            default: return i.vector_size;
        }
    }

    // Whether an instruction that writes its operand also reads it.
    [[nodiscard]] bool updates_in_place() const noexcept {
        const instruction& i = made_;
        return i.is(0, 0, 0x87) || i.is(0, 0xc0, 0xc1) || i.is(0, 0xd0, 0xd3) || i.is(0, 0xf6, 0xff) ||
               (i.is_legacy(1, 0xa4, 0xc1) && i.opcode != 0xae) || (i.is(1, 0xc7) && i.extension() == 1);
    }

    [[nodiscard]] int lane_size() const noexcept {
        const instruction& i = made_;
        if (i.encoding == encoding::evex) return i.mask != 0 && !broadcast_ ? evex_lane_size() : 0;
        if (i.encoding == encoding::legacy) return 0;
        // vmaskmov and vpmaskmov.
        if (i.is(2, 0x2c, 0x2f)) return 4 << i.opcode % 2;
        return i.is(2, 0x8c) || i.is(2, 0x8e) ? (i.wide ? 8 : 4) : 0;
    }

    [[nodiscard]] int evex_lane_size() const noexcept {
        const instruction& i = made_;
        const int by_width = i.wide ? 8 : 4;
        switch (const char letter = lanes[i.map - 1][i.opcode]) {
            case '-': return 0;
            case 'e': return by_width;
            case 'f': return by_width / 4;
            case 'm': return i.prefix == prefix::xf2 ? by_width / 4 : by_width;
            // Stores that narrow each lane share these opcodes with shifts and rotations.
            case 'n':
                if (i.prefix == prefix::xf3) return i.opcode < 0x14 ? 1 : i.opcode == 0x14 ? 2 : 4;
                return i.opcode < 0x14 ? 2 : by_width;
            default: return letter - '0';
        }
    }

    bool find_control() noexcept {
        instruction& i = made_;
        if (i.is(0, 0x70, 0x7f) || i.is(1, 0x80, 0x8f)) i.control = control::conditional_jump;
        if (i.is(0, 0xe0, 0xe3)) i.control = control::counted_jump;
        if (i.is(0, 0xe8)) i.control = control::call;
        if (i.is(0, 0xe9) || i.is(0, 0xeb)) i.control = control::jump;
        if (i.is(0, 0xc2, 0xc3)) i.control = control::return_from_call;
        if (i.is(0, 0xff) && i.extension() == 2) i.control = control::indirect_call;
        if (i.is(0, 0xff) && i.extension() == 4) i.control = control::indirect_jump;
        if (i.is(1, 0x05)) i.control = control::system_call;
        // The vendors disagree on what 66 does to a branch, and lock makes one trap.
        return i.control == control::next || (i.operand_size() != 2 && !i.locked);
    }

    instruction made_;
    word at_;
    int rex_ = 0;
    int high_index_ = 0;
    char form_ = '!';
    bool broadcast_ = false;
    bool short_displacement_ = false;
};

}  // namespace missmeter::detail::sim::trace::x86_64
