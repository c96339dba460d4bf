#pragma once

#include <missmeter/detail/trace/x86_64/instruction.hpp>

namespace missmeter::detail::sim::trace::x86_64 {

// Finds an instruction's length, the memory that it names and where it goes next. It reads no byte past the
// instruction's end. It refuses what it cannot describe, such as AMX, FP8, XOP, transactions and gs:,
// and what traps on purpose, as a handler would look for the instruction's own address.
class decoder : instruction {
  public:
    static instruction decode(word start) noexcept {
        decoder made;
        made.pc = made.at_ = start;
        if (made.read_prefixes() && made.read_opcode() && made.read_operands() && made.find_access() &&
            made.find_control() && made.at_ - start <= longest)
            made.length = static_cast<int>(made.at_ - start);
        return static_cast<instruction&>(made);
    }

  private:
    static constexpr word longest = 15;

    int peek() const noexcept { return read_at<std::uint8_t>(at_); }
    int take() noexcept { return read_at<std::uint8_t>(at_++); }
    std::int64_t take_signed(int bytes) noexcept {
        word value = 0;
        for (int i = 0; i < bytes; ++i) value |= static_cast<word>(take()) << 8 * i;
        return bytes == 0 ? 0 : static_cast<std::int64_t>(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
    }

    bool read_prefixes() noexcept {
        for (; at_ - pc < longest; ++at_) {
            const int byte = peek();
            switch (byte) {
                case 0x66: short_operand = true; break;
                case 0x67: short_address = true; break;
                case 0x64: through_fs = true; break;
                case 0xf0: locked = true; break;
                case 0xf2: prefix = prefix::xf2; break;
                case 0xf3: prefix = prefix::xf3; break;
                default:
                    if (byte >> 4 == 4 || (byte & 0xe7) == 0x26) break;  // REX, or es:, cs:, ss: or ds:
                    if (prefix == prefix::none && short_operand) prefix = prefix::x66;
                    return true;
            }
            // A REX prefix counts only if it comes last.
            has_rex = byte >> 4 == 4;
            rex_ = has_rex ? byte & 15 : 0;
        }
        return false;
    }

    bool read_opcode() noexcept {
        const int escape = opcode = take();
        const bool rex2 = escape == 0xd5;
        if (escape == 0xc5 || escape == 0xc4 || escape == 0x62) {
            if (!read_vector_prefix(escape)) return false;
        } else if (rex2) {
            rex_ = take();
            has_rex = true;
            map = rex_ >> 7;
        } else if (escape == 0x0f) {
            map = peek() == 0x38 ? 2 : peek() == 0x3a ? 3 : 1;
            if (map != 1) ++at_;
        }
        if (rex2 || map != 0) opcode = take();
        wide = (rex_ & 8) != 0;
        if (is_evex()) read_evex_options();
        form_ = rex2 && is(0, 0xa1) && !wide && at_ - pc == 3 ? jmpabs : form();
        // REX2 has no meaning in these rows. It would also hide the start of a system call that must be
        // restarted.
        const int closed_rows = map == 0 ? 0x4490 : 0x0108;
        if (rex2 && form_ != jmpabs && ((closed_rows >> opcode / 16 & 1) != 0 || is(1, 0x05))) return false;
        // vzeroupper and vzeroall are the only vector instructions without ModRM.
        if (!is_legacy()) return has_modrm() || is(1, 0x77);
        // vmread and vmwrite, and wruss.
        return form_ != '!' && !(is(1, 0x78, 0x79) && prefix == prefix::none) && !is(2, 0xf5);
    }

    bool read_vector_prefix(int escape) noexcept {
        encoding = escape == 0x62 ? encoding::evex : encoding::vex;
        // The short form stands for a long one with the map 0F and no X, B or W.
        const int first = escape == 0xc5 ? (peek() & 0x80) | 0x61 : take();
        const int second = take() & (escape == 0xc5 ? 0x7f : 0xff);
        rex_ = (~first >> 5 & 7) | (second >> 4 & 8);
        map = first & (is_evex() ? 7 : 31);
        prefix = static_cast<x86_64::prefix>(second & 3);
        vvvv = ~second >> 3 & 15;
        if (is_evex()) {
            rex_ |= (~first << 2 & 0x40) | (~second << 3 & 0x20) | (first << 1 & 0x10);
            has_rex = true;
            high_vector_rm = (rex_ & 2) != 0;
            evex_options = take();
        } else {
            vector_size = 16 << (second >> 2 & 1);
        }
        return map >= 1 && map <= (is_evex() ? 6 : 3);
    }

    // What the last byte of EVEX means depends on the opcode.
    void read_evex_options() noexcept {
        if (map == 4) short_operand = prefix == prefix::x66;
        // kmov, then cmpccxadd and the BMI instructions.
        if (map == 4 || is(1, 0x90, 0x93) || is(2, 0xe0, 0xff) || is(3, 0xf0)) {
            encoding = encoding::promoted;
        } else {
            vector_size = 16 << (evex_options >> 5 & 3);
            mask = evex_options & 7;
        }
    }
    bool broadcasts() const noexcept { return is_evex() && (evex_options & 16) != 0; }

    char form() const noexcept {
        // Only extrq and insertq have the immediates.
        if (is(1, 0x78) && !is_legacy()) return 'm';
        if (map < 2) return forms[map][opcode];
        if (map != 4) return map == 3 ? 'B' : 'm';
        // Map 4 has the immediates of the first map, and those of shld and shrd.
        const char legacy = opcode == 0x24 || opcode == 0x2c ? 'B' : forms[0][opcode];
        return legacy == 'B' || legacy == 'Z' ? legacy : 'm';
    }
    bool has_modrm() const noexcept { return form_ == 'm' || form_ == 'B' || form_ == 'W' || form_ == 'Z'; }

    // Completes a register's three bits. `bit` is 0 for B, 1 for X and 2 for R.
    reg extended(int low_bits, int bit) const noexcept {
        return (low_bits & 7) | (rex_ >> bit & 1) << 3 | (rex_ >> bit & 16);
    }

    bool read_operands() noexcept {
        modrm_rm = extended(opcode, 0);
        if (has_modrm()) read_modrm();
        for (const reg each : {modrm_reg, modrm_rm, vvvv, operand.base, operand.index}) {
            if (each != no_register) named |= 1U << each % 16;
        }
        // test is the one member of its group with an immediate.
        if ((is(0, 0xf6, 0xf7) || is(4, 0xf6, 0xf7)) && extension() < 2) form_ = opcode == 0xf6 ? 'B' : 'Z';
        immediate = take_signed(immediate_size());
        if (form_ == jmpabs) immediate = static_cast<std::int64_t>(static_cast<word>(immediate) - at_);
        if (absolute) address = at_ + static_cast<word>(std::int64_t{operand.displacement});
        if (form_ == 'o') {
            absolute = has_memory = true;
            address = static_cast<word>(immediate);
        }
        return !is_refused_form();
    }

    void read_modrm() noexcept {
        modrm_at = static_cast<int>(at_ - pc);
        modrm_ = take();
        const int mode = modrm_ >> 6;
        modrm_reg = extended(modrm_ >> 3, 2);
        modrm_rm = extended(modrm_, 0);
        has_memory = mode != 3;
        if (!has_memory) return;

        operand.base = modrm_rm;
        if (modrm_ % 8 == rsp) {
            const int sib = take();
            operand = {extended(sib, 0), 0, extended(sib >> 3, 1), sib >> 6};
            if (is(2, 0x90, 0x93) || is(2, 0xa0, 0xa3)) {  // gathers and scatters
                operand.index = operand.index % 16 | high_vvvv();
            } else if (operand.index == rsp) {
                operand.index = no_register;
            }
        }
        if (mode == 0 && operand.base % 8 == rbp) {
            operand.base = no_register;
            absolute = modrm_ % 8 == rbp;
        }
        const int bytes = mode == 1 ? 1 : mode == 2 || operand.base == no_register ? 4 : 0;
        operand.displacement = static_cast<std::int32_t>(take_signed(bytes));
    }

    int immediate_size() const noexcept {
        const char letter = static_cast<char>(form_ | 0x20);
        if (letter == 'z') return operand_size() == 2 ? 2 : 4;
        if (letter == 'o') return short_address ? 4 : 8;
        return letter == 'm' || letter == '.' ? 0 : size_of(letter);
    }

    bool is_refused_form() const noexcept {
        const bool implicit_memory = is_string() || stores_chosen_bytes() || copies_line() || zeroes_line();
        if (short_address && through_fs) return true;
        if ((short_address || through_fs) && (absolute || implicit_memory)) return true;
        // The translator has no stand-in for RIP above r15. No assembler sets that bit, which means nothing
        // here.
        if (absolute && modrm_rm >= 16) return true;
        if (has_memory && map == 4 && (pushes() || pops())) return true;
        // xabort, xbegin and XOP, and far calls and jumps.
        if (is(0, 0xc6, 0xc7) || is(0, 0x8f)) return extension() != 0;
        if (is(0, 0xff)) return extension() == 3 || extension() == 5 || extension() == 7;
        // wrfsbase and mov to FS move the thread-local storage, which the tracer uses too.
        if (is(1, 0xae)) return !has_memory && extension() == 2;
        if (is(0, 0x8e)) return extension() == 4;
        // Of this group, accept only xgetbv, xtest, serialize, rdpkru, rdtscp, clzero and rdpru. wrpkru could
        // lock us out.
        constexpr std::uint8_t accepted[] = {0xd0, 0xd6, 0xe8, 0xee, 0xf9, 0xfc, 0xfd};
        return is(1, 0x01) && (prefix != prefix::none || !std::memchr(accepted, modrm_, sizeof accepted));
    }

    char operand_letter() const noexcept {
        const int pp = static_cast<int>(prefix);
        if (is_evex() && is(2, 0x2d)) return 'e';                                 // vscalefss
        if (is_legacy() && is(2, 0x8a, 0x8b)) return opcode == 0x8a ? 'b' : 'v';  // movrs
        // AVX10.2 has a vmovd in the place of each vmovq.
        if (is_evex() && is(1, 0xd6)) return 'E';
        if (is_evex() && is(1, 0x7e) && prefix == prefix::xf3) return 'e';
        if (is_conditionally_faulting() && !has_new_destination() && has_no_flags()) return 'V';
        // After a prefix this group has clwb and clflushopt, and ptwrite and clrssbsy.
        if (is(1, 0xae) && prefix != prefix::none)
            return prefix == prefix::x66 && extension() >= 6 ? '-' : '!';
        if (!is_legacy() && is(1, 0x90, 0x91))
            return "wqbdWQBD"[opcode % 2 * 4 + pp % 2 * 2 + (wide ? 1 : 0)];  // kmov

        // No row lies later than it would if none were missing.
        const int first = map * 256 + opcode / 16 * 16;
        const operand_row* row = &operand_rows[std::min<int>(first / 16, std::size(operand_rows) - 1)];
        while (row->first > first) --row;
        if (row->first != first) return '!';
        const char* letters = row->letters;
        for (int before = opcode % 16; before != 0; ++letters) before -= *letters == ' ' ? 1 : 0;
        const std::size_t count = std::strcspn(letters, " ");
        // Each new vector instruction in 0F 3A has taken another prefix of an old one.
        if (is_evex() && map == 3 && count == 1 && prefix != prefix::x66) return '!';
        return letters[count == 8 ? extension() : count == 4 ? pp : 0];
    }

    // cfcmov, which leaves its operand alone unless its condition holds.
    bool is_conditionally_faulting() const noexcept {
        return is(4, 0x40, 0x4f) && prefix <= prefix::x66 && (!has_new_destination() || has_no_flags());
    }

    bool find_access() noexcept {
        if (!has_memory) return map < 2 || operand_letter() != '!';
        const char letter = operand_letter();
        find_cache_control();
        if (letter == '!' || letter == '-') return letter == '-';
        operand_kind = static_cast<char>(letter | 0x20);
        size = !broadcasts() ? size_of(operand_kind) : has_16_bit_floats() ? 2 : size_of('e');
        locked = locked || is_atomic();
        const bool only_reads = map == 4 && has_new_destination() && !is_atomic();
        access = letter == operand_kind ? access::load
                 : !updates_in_place()  ? access::store
                 : only_reads           ? access::load
                                        : access::load_and_store;
        lane_size = masked_lane_size();
        // EVEX counts a short displacement in operands, or in elements where they are compressed.
        if (is_evex() && modrm_ >> 6 == 1)
            operand.displacement *= operand_kind == 'c' ? evex_lane_size() : size;
        // A gather needs an index, and a record can describe at most 64 bytes.
        return (operand_kind != 'g' || modrm_rm % 8 == rsp) && vector_size <= 64;
    }

    void find_cache_control() noexcept {
        // movntps and its kin, movnti, movntq and movntdq, and movdiri.
        streams = is(1, 0x2b) || is(1, 0xc3) || is(1, 0xe7) || is(2, 0xf9) || is(4, 0xf9);
        if (!is_legacy()) return;
        // The other members of these groups prefetch code, or do nothing.
        prefetches = (is(1, 0x18) && extension() < 5) || (is(1, 0x0d) && extension() < 3);
        // clflush and clflushopt, clwb, and cldemote.
        if (is(1, 0xae) && extension() == 7) maintains = line_operation::flush;
        if (is(1, 0xae) && extension() == 6 && prefix == prefix::x66) maintains = line_operation::clean;
        if (is(1, 0x1c) && extension() == 0 && prefix == prefix::none) maintains = line_operation::demote;
    }

    // The letter is one of those in operand_rows.
    int size_of(char letter) const noexcept {
        static constexpr char powers_of_2[] = "bwdqoyf..z";
        if (const char* const found = std::strchr(powers_of_2, letter)) return 1 << (found - powers_of_2);
        switch (letter) {
            case 't': return 10;
            case 'n': return operand_size() == 2 ? 14 : 28;
            case 'u': return operand_size() == 2 ? 94 : 108;
            case 'a': return wide ? 16 : 8;
            case 'v': return operand_size();
            case 's': return stack_slot_size();
            case 'e':
            case 'g': return wide ? 8 : 4;
            case '2':
            case 'h': return vector_size / 2;
            case '4':
            case 'k': return vector_size / 4;
            case 'i': return vector_size / 8;
            case 'm': return prefix == prefix::none ? 8 : vector_size;
            case 'j': return is_evex() && wide ? vector_size : vector_size / 2;
            case 'l': return vector_size == 16 ? 8 : vector_size;
            default: return vector_size;
        }
    }

    bool has_16_bit_floats() const noexcept {
        return operand_kind <= '4' || (operand_kind == 'w' && map >= 3);
    }
    // cmpccxadd, and aadd and its kin.
    bool is_atomic() const noexcept { return is(2, 0xe0, 0xef) || is(2, 0xfc) || is(4, 0xfc); }

    // Whether an instruction that writes its operand also reads it.
    bool updates_in_place() const noexcept {
        if (map == 4) return !is(4, 0x40, 0x61) && !streams;
        return is_atomic() || is(0, 0, 0x87) || is(0, 0xc0, 0xc1) || is(0, 0xd0, 0xd3) || is(0, 0xf6, 0xff) ||
               (is_legacy() && is(1, 0xa4, 0xc1) && opcode != 0xae) || (is(1, 0xc7) && extension() == 1);
    }

    int masked_lane_size() const noexcept {
        if (is_evex()) return mask != 0 && !broadcasts() ? evex_lane_size() : 0;
        if (encoding != encoding::vex) return is_conditionally_faulting() ? size : 0;
        // vmaskmov and vpmaskmov.
        if (is(2, 0x2c, 0x2f)) return 4 << opcode % 2;
        return is(2, 0x8c) || is(2, 0x8e) ? size_of('e') : 0;
    }

    int evex_lane_size() const noexcept {
        const int by_width = size_of('e');
        if (has_16_bit_floats()) return 2;
        switch (const char letter = map > 3 ? 'e' : lanes[map - 1][opcode]) {
            case '-': return 0;
            case 'e': return by_width;
            case 'f': return by_width / 4;
            case 'm': return prefix == prefix::xf2 ? by_width / 4 : by_width;
            // Stores that narrow each lane share these opcodes with shifts and rotations.
            case 'n':
                if (prefix == prefix::xf3) return opcode < 0x14 ? 1 : opcode == 0x14 ? 2 : 4;
                return opcode < 0x14 ? 2 : by_width;
            default: return letter - '0';
        }
    }

    bool find_control() noexcept {
        if (is(0, 0x70, 0x7f) || is(1, 0x80, 0x8f)) control = control::conditional_jump;
        if (is(0, 0xe0, 0xe3)) control = control::counted_jump;
        if (is(0, 0xe8)) control = control::call;
        if (is(0, 0xe9) || is(0, 0xeb) || form_ == jmpabs) control = control::jump;
        if (is(0, 0xc2, 0xc3)) control = control::return_from_call;
        if (is(0, 0xff) && extension() == 2) control = control::indirect_call;
        if (is(0, 0xff) && extension() == 4) control = control::indirect_jump;
        if (is(1, 0x05)) control = control::system_call;
        // The vendors disagree on what 66 does to a branch, and lock makes one trap.
        return control == control::next || (operand_size() != 2 && !locked);
    }

    static constexpr char jmpabs = 'q';  // no other form has an immediate of 8 bytes alone

    word at_ = 0;
    int rex_ = 0;  // as in REX2: R4, X4, B4, W, R3, X3 and B3
    int modrm_ = 0;
    char form_ = '!';
};

inline instruction decode_at(word pc) noexcept { return decoder::decode(pc); }

}  // namespace missmeter::detail::sim::trace::x86_64
