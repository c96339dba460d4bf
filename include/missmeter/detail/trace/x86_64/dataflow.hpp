#pragma once

#include <missmeter/detail/model/dataflow.hpp>
#include <missmeter/detail/trace/x86_64/decoder.hpp>
#include <missmeter/detail/trace/x86_64/operand_table.hpp>

namespace missmeter::detail::sim::trace::x86_64 {

// Turns the letters of an instruction's row into registers.
class dataflow_finder {
  public:
    explicit dataflow_finder(const instruction& i) noexcept : i_(i), row_(operand_table::row_of(i)) {}

    dataflow find() noexcept {
        found_.latency = i_.locked                                    ? latency_class::atomic
                         : i_.has_memory && is(operand_table::copies) ? latency_class::move
                                                                      : row_.latency;
        find_reads();
        find_writes();
        find_address();
        if (i_.mask != 0) apply_mask();
        found_.written_back &= ~found_.writes;
        return found_;
    }

  private:
    bool is(std::uint32_t trait) const noexcept { return (row_.when & trait) != 0; }

    static register_set general(reg number) noexcept {
        return number == no_register ? register_set() : registers::one(registers::first_general, number);
    }
    static register_set vector(reg number) noexcept {
        return registers::one(registers::first_vector, number);
    }
    static register_set mask(reg number) noexcept {
        return registers::one(registers::first_mask, number % 8);
    }

    bool is_byte(char letter) const noexcept {
        return letter == 'y' ||
               (i_.opcode % 2 == 0 && std::string_view("getsa").find(letter) != std::string_view::npos);
    }
    register_set general(reg number, char letter) const noexcept {
        return general(is_byte(letter) && !i_.has_rex ? number % 4 : number);
    }

    register_set operand(char letter) const noexcept {
        const register_set none, carry = registers::one(registers::carry),
                                 others = registers::one(registers::flags);
        const reg vvvv = i_.vvvv | (i_.encoding >= encoding::evex ? ~i_.evex_options << 1 & 16 : 0);
        const bool on_rax = (i_.opcode & 4) != 0, to_modrm_reg = (i_.opcode & 2) != 0;
        const int condition = i_.opcode % 16 / 2;
        switch (letter) {
            case 'G':
            case 'g': return general(i_.modrm_reg, letter);
            case 'E':
            case 'e':
            case 'y': return i_.has_memory ? none : general(i_.modrm_rm, letter);
            case 'B': return general(vvvv);
            case 't': return operand(on_rax ? 'a' : to_modrm_reg ? 'g' : 'e');
            case 's': return on_rax ? none : operand(to_modrm_reg ? 'e' : 'g');
            case 'V': return vector(i_.modrm_reg);
            case 'W': return i_.has_memory ? none : vector(i_.modrm_rm % 16 + (i_.high_vector_rm ? 16 : 0));
            case 'H':
                return i_.encoding != encoding::legacy ? vector(vvvv)
                                                       : operand(row_.writes[0] == 'V' ? 'V' : 'W');
            case 'h': return i_.prefix >= prefix::xf3 ? operand('H') : none;
            case 'L': return vector(static_cast<reg>(i_.immediate >> 4 & 15));
            case 'x': return vector(0);
            case 'K': return mask(i_.modrm_reg);
            case 'k': return mask(i_.modrm_reg ^ 1);
            case 'M': return i_.has_memory ? none : mask(i_.modrm_rm);
            case 'J': return mask(vvvv);
            case 'A':
                return general(i_.operand.base) |
                       (i_.operand_kind == 'g' ? vector(i_.operand.index) : general(i_.operand.index));
            case 'a': return general(rax);
            case 'b': return general(rbx);
            case 'c': return general(rcx);
            case 'd': return general(rdx);
            case 'p': return general(rbp);
            case 'r': return general(r11);
            case 'X': return registers::one(registers::x87);
            case 'C': return carry;
            case 'O': return others;
            case 'F': return carry | others;
            case 'T': return operand("OCOFOOOO"[condition]);
            default: return none;
        }
    }

    void find_reads() noexcept {
        std::string_view letters = row_.reads;
        // al and ah are in one register, but are not the same.
        if (is(operand_table::idiom) && !is_byte(letters[0]) && operand(letters[0]).any() &&
            operand(letters[0]) == operand(letters[1])) {
            letters.remove_prefix(2);
            if (letters.empty()) found_.latency = latency_class::move;
        }
        for (const char letter : letters) found_.reads |= operand(letter);
    }

    // A write of 8 or 16 bits keeps the rest of a general register. In a vector instruction or a special one,
    // the prefix 66 does not set the size.
    bool is_partial(char letter) const noexcept {
        const bool is_sized =
            std::string_view(i_.map % 4 == 0 ? "GgEetad" : "GgEe").find(letter) != std::string_view::npos &&
            std::string_view(row_.reads).find_first_of("VW") == std::string_view::npos;
        return is_byte(letter) || (is_sized && i_.operand_size() == 2);
    }

    void find_writes() noexcept {
        std::string_view letters = row_.writes;
        // In ccmp and ctest, which write only flags, these two bits of EVEX mean something else.
        const bool is_promoted = i_.encoding == encoding::promoted && !letters.empty() && letters[0] != 'F';
        if (is_promoted && i_.has_no_flags() && letters.find_last_of("FO") != std::string_view::npos)
            letters.remove_suffix(1);
        if (is_promoted && i_.has_new_destination()) {
            found_.writes = operand(is(operand_table::in_place) ? letters[0] : 'B');
            letters.remove_prefix(1);
        }
        for (const char letter : letters) {
            found_.writes |= operand(letter);
            if (is_partial(letter)) found_.reads |= operand(letter);
        }
    }

    void find_address() noexcept {
        register_set& address = found_.address;
        if (i_.pushes() || i_.pops()) address = general(rsp);
        if (i_.is_string()) {
            if (i_.reads_rsi()) address |= general(rsi);
            if (i_.writes_rdi() || i_.compares_strings()) address |= general(rdi);
            if (i_.repeats()) address |= general(rcx);
        }
        // Where a repeated comparison stops depends on the memory.
        (i_.repeats() && i_.compares_strings() ? found_.writes : found_.written_back) |= address;
        if (i_.is(0, 0xc9)) {  // leave
            address = general(rbp);
            found_.written_back = general(rsp);
        }
        if (i_.access != access::none || i_.prefetches || i_.maintains) address |= operand('A');
        if (i_.stores_chosen_bytes()) address |= general(rdi) | operand('W');
        if (i_.copies_line() || i_.indexes_bits()) address |= operand('G');
        if (i_.zeroes_line()) address |= general(rax);
        if (i_.encoding == encoding::vex && (i_.lane_size != 0 || i_.operand_kind == 'g'))
            address |= operand('H');
    }

    void apply_mask() noexcept {
        const bool gathers = i_.operand_kind == 'g', zeroes = (i_.evex_options & 0x80) != 0;
        found_.reads |= mask(i_.mask);
        if (!zeroes && !is(operand_table::blends) && row_.writes[0] != 'K') found_.reads |= found_.writes;
        if (i_.lane_size != 0 || gathers) found_.address |= mask(i_.mask);
        if (gathers) found_.writes |= mask(i_.mask);
    }

    const instruction& i_;
    const operand_table::row& row_;
    dataflow found_;
};

// The instruction must be one that the decoder accepts.
inline dataflow dataflow_of(const instruction& i) noexcept { return dataflow_finder(i).find(); }

}  // namespace missmeter::detail::sim::trace::x86_64
