#pragma once

#include <missmeter/detail/trace/block.hpp>
#include <missmeter/detail/trace/x86_64/instruction.hpp>

#include <iterator>

namespace missmeter::detail::sim::trace::x86_64 {

// Finds an instruction's length, the memory that it names and where it goes next. It reads no byte past the
// instruction's end. It refuses what it cannot describe, such as AMX, FP8, XOP, transactions and gs:,
// and what traps on purpose, as a handler would look for the instruction's own address.
class decoder {
  public:
    static instruction decode(word pc) noexcept {
        decoder reading(pc);
        if (reading.read_prefixes() && reading.read_opcode() && reading.read_operands() &&
            reading.find_access() && reading.find_control() && reading.at_ - pc <= longest)
            reading.made_.length = static_cast<int>(reading.at_ - pc);
        return reading.made_;
    }

  private:
    static constexpr word longest = 15;

    explicit decoder(word pc) noexcept : at_(pc) { made_.pc = pc; }

    int peek() const noexcept { return read_at<std::uint8_t>(at_); }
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
            made_.has_rex = byte >> 4 == 4;
            rex_ = made_.has_rex ? byte & 15 : 0;
        }
        return false;
    }

    bool read_opcode() noexcept {
        const bool rex2 = peek() == 0xd5;
        if (peek() == 0xc5 || peek() == 0xc4 || peek() == 0x62) {
            if (!read_vector_prefix()) return false;
        } else if (rex2) {
            ++at_;
            rex_ = take();
            made_.has_rex = true;
            made_.map = rex_ >> 7;
        } else if (peek() == 0x0f) {
            ++at_;
            made_.map = peek() == 0x38 ? 2 : peek() == 0x3a ? 3 : 1;
            if (made_.map != 1) ++at_;
        }
        made_.wide = (rex_ & 8) != 0;
        made_.opcode = take();
        if (made_.encoding == encoding::evex) read_evex_options();
        jumps_absolutely_ = rex2 && made_.is(0, 0xa1) && !made_.wide && at_ - made_.pc == 3;
        form_ = form();
        // REX2 has no meaning in these rows. It would also hide the start of a system call that must be
        // restarted.
        const int closed_rows = made_.map == 0 ? 0x4490 : 0x0108;
        if (rex2 && !jumps_absolutely_ && ((closed_rows >> made_.opcode / 16 & 1) != 0 || made_.is(1, 0x05)))
            return false;
        if (made_.is_legacy(1, 0x78, 0x79) && made_.prefix == prefix::none)
            return false;                                  // vmread and vmwrite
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
        made_.map = first & (evex ? 7 : 31);
        made_.prefix = static_cast<prefix>(second & 3);
        made_.vvvv = ~second >> 3 & 15;
        if (evex) {
            rex_ |= (~first << 2 & 0x40) | (~second << 3 & 0x20) | (first << 1 & 0x10);
            made_.has_rex = true;
            made_.high_vector_rm = (rex_ & 2) != 0;
            made_.evex_options = take();
        } else {
            made_.vector_size = 16 << (second >> 2 & 1);
        }
        return made_.map >= 1 && made_.map < (evex ? maps : 4);
    }

    // What the last byte of EVEX means depends on the opcode.
    void read_evex_options() noexcept {
        instruction& i = made_;
        if (i.map == 4) i.short_operand = i.prefix == prefix::x66;
        // kmov, then cmpccxadd and the BMI instructions.
        if (i.map == 4 || i.is(1, 0x90, 0x93) || i.is(2, 0xe0, 0xff) || i.is(3, 0xf0)) {
            i.encoding = encoding::promoted;
            return;
        }
        i.vector_size = 16 << (made_.evex_options >> 5 & 3);
        i.mask = made_.evex_options & 7;
        broadcast_ = (made_.evex_options & 16) != 0;
    }

    char form() const noexcept {
        const instruction& i = made_;
        if (jumps_absolutely_) return 'q';
        // Only extrq and insertq have the immediates.
        if (i.is(1, 0x78) && i.encoding != encoding::legacy) return 'm';
        if (i.map < 2) return forms[i.map][i.opcode];
        if (i.map != 4) return i.map == 3 ? 'B' : 'm';
        // Map 4 has the immediates of the first map, and those of shld and shrd.
        const char legacy = i.opcode == 0x24 || i.opcode == 0x2c ? 'B' : forms[0][i.opcode];
        return legacy == 'B' || legacy == 'Z' ? legacy : 'm';
    }
    bool has_modrm() const noexcept { return form_ == 'm' || form_ == 'B' || form_ == 'W' || form_ == 'Z'; }

    // Completes a register's three bits. `bit` is 0 for B, 1 for X and 2 for R.
    reg extended(int low_bits, int bit) const noexcept {
        return (low_bits & 7) | (rex_ >> bit & 1) << 3 | (rex_ >> bit & 16);
    }

    bool read_operands() noexcept {
        made_.modrm_rm = extended(made_.opcode, 0);
        if (has_modrm()) read_modrm();
        const memory& place = made_.operand;
        for (const reg each : {made_.modrm_reg, made_.modrm_rm, made_.vvvv, place.base, place.index}) {
            if (each != no_register) made_.named |= 1U << each % 16;
        }
        // test is the one member of its group with an immediate.
        if ((made_.is(0, 0xf6, 0xf7) || made_.is(4, 0xf6, 0xf7)) && made_.extension() < 2)
            form_ = made_.opcode == 0xf6 ? 'B' : 'Z';
        made_.immediate = take_signed(immediate_size());
        if (jumps_absolutely_) {
            made_.immediate = static_cast<std::int64_t>(static_cast<word>(made_.immediate) - at_);
        } else if (form_ == 'o') {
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
        made_.modrm_reg = extended(modrm >> 3, 2);
        made_.modrm_rm = extended(modrm, 0);
        made_.has_memory = mode != 3;
        if (!made_.has_memory) return;

        memory& place = made_.operand;
        place.base = made_.modrm_rm;
        if (modrm % 8 == rsp) {
            const int sib = take();
            place = {extended(sib, 0), 0, extended(sib >> 3, 1), sib >> 6};
            if ((operand_letter() | 0x20) == 'g') {
                place.index =
                    place.index % 16 | (made_.encoding == encoding::evex ? ~made_.evex_options << 1 & 16 : 0);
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

    int immediate_size() const noexcept {
        switch (form_ | 0x20) {
            case 'b': return 1;
            case 'w': return 2;
            case 'd': return 4;
            case 'q': return 8;
            case 'z': return made_.operand_size() == 2 ? 2 : 4;
            case 'v': return made_.operand_size();
            case 'o': return made_.short_address ? 4 : 8;
            default: return 0;
        }
    }

    bool is_refused_form() const noexcept {
        const instruction& i = made_;
        const bool implicit_memory =
            i.is_string() || i.stores_chosen_bytes() || i.copies_line() || i.zeroes_line();
        if (i.short_address && (i.absolute || i.through_fs || implicit_memory)) return true;
        if (i.through_fs && (i.absolute || implicit_memory)) return true;
        // The translator has no stand-in for RIP above r15. No assembler sets that bit, which means nothing
        // here.
        if (i.absolute && i.modrm_rm >= 16) return true;
        if (i.has_memory && i.map == 4 && (i.pushes() || i.pops())) return true;
        // xabort, xbegin and XOP, and far calls and jumps.
        if (i.is(0, 0xc6, 0xc7) || i.is(0, 0x8f)) return i.extension() != 0;
        if (i.is(0, 0xff)) return i.extension() == 3 || i.extension() == 5 || i.extension() == 7;
        if (!i.is(1, 0x01)) return false;
        // Of this group, accept only xgetbv, xtest, serialize, rdpkru, rdtscp, clzero and rdpru. wrpkru could
        // lock us out.
        const int modrm = read_at<std::uint8_t>(i.pc + static_cast<word>(i.modrm_at));
        constexpr int accepted[] = {0xd0, 0xd6, 0xe8, 0xee, 0xf9, 0xfc, 0xfd};
        return i.prefix != prefix::none ||
               std::find(std::begin(accepted), std::end(accepted), modrm) == std::end(accepted);
    }

    char operand_letter() const noexcept {
        const instruction& i = made_;
        const int pp = static_cast<int>(i.prefix);
        if (i.encoding == encoding::evex && i.is(2, 0x2d)) return 'e';        // vscalefss
        if (i.is_legacy(2, 0x8a, 0x8b)) return i.opcode == 0x8a ? 'b' : 'v';  // movrs
        // AVX10.2 has a vmovd in the place of each vmovq.
        if (i.encoding == encoding::evex && i.is(1, 0xd6)) return 'E';
        if (i.encoding == encoding::evex && i.is(1, 0x7e) && i.prefix == prefix::xf3) return 'e';
        if (is_conditionally_faulting() && !made_.has_new_destination() && made_.has_no_flags()) return 'V';
        // After a prefix this group has clwb and clflushopt, and ptwrite and clrssbsy.
        if (i.is(1, 0xae) && i.prefix != prefix::none)
            return i.prefix == prefix::x66 && i.extension() >= 6 ? '-' : '!';
        if (i.encoding != encoding::legacy && i.is(1, 0x90, 0x91))  // kmov
            return "wqbdWQBD"[i.opcode % 2 * 4 + pp % 2 * 2 + (i.wide ? 1 : 0)];
        const std::uint16_t* const start = &operand_starts.of[i.map][i.opcode];
        const int letters = start[1] - start[0] - 1;
        // Each new vector instruction in 0F 3A has taken another prefix of an old one.
        if (i.encoding == encoding::evex && i.map == 3 && letters == 1 && i.prefix != prefix::x66) return '!';
        return operands[i.map][start[0] + (letters == 8 ? i.extension() : letters == 4 ? pp : 0)];
    }

    // cfcmov, which leaves its operand alone unless its condition holds.
    bool is_conditionally_faulting() const noexcept {
        return made_.is(4, 0x40, 0x4f) && made_.prefix <= prefix::x66 &&
               (!made_.has_new_destination() || made_.has_no_flags());
    }

    // wrfsbase and mov to FS move the thread-local storage, which the tracer uses too.
    bool moves_thread_pointer() const noexcept {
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
        made_.size = !broadcast_ ? operand_size() : has_16_bit_floats() ? 2 : made_.wide ? 8 : 4;
        made_.locked = made_.locked || is_atomic();
        made_.access = letter == made_.operand_kind ? access::load
                       : !updates_in_place()        ? access::store
                       : made_.map == 4 && made_.has_new_destination() && !is_atomic()
                           ? access::load
                           : access::load_and_store;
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
        i.streams = i.is(1, 0x2b) || i.is(1, 0xc3) || i.is(1, 0xe7) || i.is(2, 0xf9) || i.is(4, 0xf9);
        if (i.encoding != encoding::legacy) return;
        // The other members of these groups prefetch code, or do nothing.
        i.prefetches = (i.is(1, 0x18) && i.extension() < 5) || (i.is(1, 0x0d) && i.extension() < 3);
        // clflush and clflushopt, clwb, and cldemote.
        if (i.is(1, 0xae) && i.extension() == 7) i.maintains = line_operation::flush;
        if (i.is(1, 0xae) && i.extension() == 6 && i.prefix == prefix::x66)
            i.maintains = line_operation::clean;
        if (i.is(1, 0x1c) && i.extension() == 0 && i.prefix == prefix::none)
            i.maintains = line_operation::demote;
    }

    int operand_size() const noexcept {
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
            case '2':
            case 'h': return i.vector_size / 2;
            case '4':
            case 'k': return i.vector_size / 4;
            case 'i': return i.vector_size / 8;
            case 'm': return i.prefix == prefix::none ? 8 : i.vector_size;
            case 'j': return i.encoding == encoding::evex && i.wide ? i.vector_size : i.vector_size / 2;
            case 'l': return i.vector_size == 16 ? 8 : i.vector_size;
            default: return i.vector_size;
        }
    }

    bool has_16_bit_floats() const noexcept {
        return made_.operand_kind <= '4' || (made_.operand_kind == 'w' && made_.map >= 3);
    }
    // cmpccxadd, and aadd and its kin.
    bool is_atomic() const noexcept {
        return made_.is(2, 0xe0, 0xef) || made_.is(2, 0xfc) || made_.is(4, 0xfc);
    }

    // Whether an instruction that writes its operand also reads it.
    bool updates_in_place() const noexcept {
        const instruction& i = made_;
        if (i.map == 4) return !i.is(4, 0x40, 0x61) && !i.streams;
        return is_atomic() || i.is(0, 0, 0x87) || i.is(0, 0xc0, 0xc1) || i.is(0, 0xd0, 0xd3) ||
               i.is(0, 0xf6, 0xff) || (i.is_legacy(1, 0xa4, 0xc1) && i.opcode != 0xae) ||
               (i.is(1, 0xc7) && i.extension() == 1);
    }

    int lane_size() const noexcept {
        const instruction& i = made_;
        if (i.encoding == encoding::evex) return i.mask != 0 && !broadcast_ ? evex_lane_size() : 0;
        if (i.encoding != encoding::vex) return is_conditionally_faulting() ? i.size : 0;
        // vmaskmov and vpmaskmov.
        if (i.is(2, 0x2c, 0x2f)) return 4 << i.opcode % 2;
        return i.is(2, 0x8c) || i.is(2, 0x8e) ? (i.wide ? 8 : 4) : 0;
    }

    int evex_lane_size() const noexcept {
        const instruction& i = made_;
        const int by_width = i.wide ? 8 : 4;
        if (has_16_bit_floats()) return 2;
        if (i.map > 3) return by_width;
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
        if (i.is(0, 0xe9) || i.is(0, 0xeb) || jumps_absolutely_) i.control = control::jump;
        if (i.is(0, 0xc2, 0xc3)) i.control = control::return_from_call;
        if (i.is(0, 0xff) && i.extension() == 2) i.control = control::indirect_call;
        if (i.is(0, 0xff) && i.extension() == 4) i.control = control::indirect_jump;
        if (i.is(1, 0x05)) i.control = control::system_call;
        // The vendors disagree on what 66 does to a branch, and lock makes one trap.
        return i.control == control::next || (i.operand_size() != 2 && !i.locked);
    }

    instruction made_;
    word at_;
    int rex_ = 0;  // as in REX2: R4, X4, B4, W, R3, X3 and B3
    char form_ = '!';
    bool jumps_absolutely_ = false;  // jmpabs
    bool broadcast_ = false;
    bool short_displacement_ = false;
};

// What waiting_loop needs to know of the few instructions that such loops are made of.

inline instruction decode_at(word pc) noexcept { return decoder::decode(pc); }
inline bool is_also_a_barrier(const instruction& /*pause*/) noexcept { return false; }

// The slot of the GOT that a call goes through, or that a PLT entry which begins here jumps through, or 0.
inline word slot_of(const instruction& i) noexcept { return i.absolute ? i.address : 0; }
inline word slot_of_stub(const instruction& i) noexcept {
    return i.control == control::indirect_jump ? slot_of(i) : 0;
}

inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which == no_register ? 0 : word{1} << which; };
    const memory& place = i.operand;
    const bool in_frame = i.has_memory && place.index == no_register &&
                          (place.base == rsp || (place.base == rbp && place.displacement < 0));
    const word address = i.has_memory ? bit(place.base) | bit(place.index) : 0;
    const word named = bit(i.modrm_reg);
    const word operand = in_frame       ? loop_step::slot_at(place.displacement)
                         : i.has_memory ? 0
                                        : bit(i.modrm_rm);
    const word offset = i.absolute ? i.address : static_cast<word>(place.displacement);
    const word loads = i.reads() ? loop_step::operand(address, offset) : 0;
    const auto computes = [&](word reads, word writes) {
        return loop_step{i.writes() && !in_frame ? kind::other : kind::computes, reads | address, writes,
                         loads};
    };
    // add, or, adc, sbb, and, sub, xor and cmp.
    const auto arithmetic = [&](int operation, word target, word source) {
        const bool clears = operation == 6 && target == source;
        return computes(clears ? 0 : target | source, loop_step::flags | (operation == 7 ? 0 : target));
    };

    if (i.locked && i.is(1, 0xb0, 0xb1))
        return {kind::compares_and_swaps, named | bit(rax) | address, bit(rax) | loop_step::flags, loads};
    if (i.is(0, 0x86, 0x87) && i.has_memory) return {kind::swaps, named | address, named, loads};
    if (i.locked) return {kind::atomic, 0, 0, loads};
    if (i.calls())
        return {kind::computes, bit(rdi) | bit(rsi) | bit(rdx) | bit(rcx), bit(rax),
                loop_step::operand(0, i.pc)};
    if (i.control == control::conditional_jump) return computes(loop_step::flags, 0);
    if (i.control == control::jump) return computes(0, 0);
    if (i.is(1, 0x10, 0x11) || i.is(1, 0x28, 0x29) || i.is(1, 0x6f) || i.is(1, 0x7f))  // vector moves
        return {i.writes() && !in_frame ? kind::other : kind::computes, 0, i.writes() ? operand : 0};
    if (i.is(4, 0x38, 0x3b) || i.is(4, 0x84, 0x85) ||
        (i.is(4, 0x80, 0x83) && i.extension() == 7))  // ccmp and ctest
        return computes(named | operand | loop_step::flags, loop_step::flags);
    if (i.encoding != encoding::legacy) return {};
    if (i.is(0, 0x90) && i.prefix == prefix::xf3) return {kind::pauses};
    if (i.is(0, 0x90) || i.is(1, 0x1e, 0x1f)) return {kind::computes};
    if (i.is(0, 0x50, 0x5f) || i.is(0, 0xc9)) return {kind::moves_stack};
    if (i.is(0, 0, 0x3f) && i.opcode % 8 >= 4) return arithmetic(i.opcode / 8, bit(rax), 0);
    if (i.is(0, 0, 0x3f))
        return i.opcode % 8 < 2 ? arithmetic(i.opcode / 8, operand, named)
                                : arithmetic(i.opcode / 8, named, operand);
    if (i.is(0, 0x80, 0x83)) return arithmetic(i.extension(), operand, 0);
    if (i.is(0, 0x84, 0x85)) return computes(named | operand, loop_step::flags);
    if (i.is(0, 0xa8, 0xa9)) return computes(bit(rax), loop_step::flags);
    if ((i.is(0, 0xf6, 0xf7) && i.extension() == 0) || (i.is(1, 0xba) && i.extension() == 4))  // test and bt
        return computes(operand, loop_step::flags);
    if (i.is(0, 0xc0, 0xc1) || i.is(0, 0xd0, 0xd1) || (i.is(0, 0xfe, 0xff) && i.extension() < 2))
        return computes(operand, operand | loop_step::flags);
    if (i.is(0, 0x88, 0x89)) return computes(named, operand);
    if (i.is(0, 0x8a, 0x8b) || i.is(0, 0x63) || i.is(1, 0xb6, 0xb7) || i.is(1, 0xbe, 0xbf))
        return computes(operand, named);
    if (i.is(0, 0x8d)) return computes(0, named);
    if (i.is(0, 0xb0, 0xbf) || i.is(0, 0xc6, 0xc7)) return computes(0, operand);
    if (i.is(0, 0x98)) return computes(bit(rax), bit(rax));
    if (i.is(1, 0x90, 0x9f)) return computes(loop_step::flags, operand);
    return {};
}

}  // namespace missmeter::detail::sim::trace::x86_64
