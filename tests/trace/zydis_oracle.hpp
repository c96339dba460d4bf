#pragma once

#include <Zydis/Zydis.h>

#include <missmeter/detail/trace/x86_64/decoder.hpp>

#include <cstdint>
#include <optional>
#include <string_view>

// Checks the x86-64 decoder against Zydis.
namespace zydis_oracle {

namespace x86 = missmeter::detail::sim::trace::x86_64;
using missmeter::detail::sim::line_operation;
using missmeter::detail::sim::trace::control;

class decoded {
  public:
    decoded(const std::uint8_t* code, std::size_t room) : pc_(reinterpret_cast<std::uint64_t>(code)) {
        ZydisDecoder decoder;
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        // MPX is gone from CPUs, which take its instructions for nops.
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
        valid = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, room, &theirs, operands)) &&
                theirs.encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX && !is_for_xeon_phi();
        if (valid) ours = x86::decoder::decode(pc_);
    }

    // Returns null if they agree, or if we refuse the instruction.
    [[nodiscard]] const char* disagreement() const {
        if (!valid || ours.length == 0) return nullptr;
        if (ours.length != theirs.length) return "length";
        // After 67 and REX.B, Zydis 4.0 takes "no base" for r13d. The manuals and the CPU do not.
        if (ours.short_address && ours.has_memory && ours.operand.base == x86::no_register) return nullptr;
        if (ours.control != their_control()) return "control";
        if (const char* const wrong = flags_disagreement()) return wrong;
        if (ours.maintains != their_line_operation()) return "line operation";
        if (streams() !=
            (ours.streams || ours.stores_chosen_bytes() || ours.copies_line() || ours.zeroes_line()))
            return "streaming";
        bool has_memory = false;
        for (int i = 0; i < theirs.operand_count; ++i) {
            const ZydisDecodedOperand& each = operands[i];
            if (each.type == ZYDIS_OPERAND_TYPE_REGISTER && !is_named(each.reg.value)) return "registers";
            if (each.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && each.imm.is_relative != 0 &&
                absolute(each) != ours.target())
                return "target";
            if (each.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
            if (!is_named(each.mem.base) || !is_named(each.mem.index)) return "registers";
            const bool hidden = each.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
            has_memory = has_memory || !hidden;
            if (const char* const wrong = hidden ? hidden_disagreement(each) : memory_disagreement(each))
                return wrong;
        }
        return has_memory != ours.has_memory ? "presence of memory" : nullptr;
    }

    [[nodiscard]] const char* mnemonic() const { return ZydisMnemonicGetString(theirs.mnemonic); }

    bool valid = false;
    ZydisDecodedInstruction theirs{};
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {};
    x86::instruction ours{};

  private:
    static int number_of(ZydisRegister which) {
        return which == ZYDIS_REGISTER_NONE ? -1 : ZydisRegisterGetId(which);
    }

    [[nodiscard]] bool is_for_xeon_phi() const {
        const std::string_view set = ZydisISASetGetString(theirs.meta.isa_set);
        return set.starts_with("KNC") || set.starts_with("AVX512_4") || set.starts_with("AVX512PF");
    }

    [[nodiscard]] std::uint64_t absolute(const ZydisDecodedOperand& operand) const {
        ZyanU64 address = 0;
        ZydisCalcAbsoluteAddress(&theirs, &operand, pc_, &address);
        return address;
    }

    // The translator must know of r8 to r15 only.
    [[nodiscard]] bool is_named(ZydisRegister which) const {
        const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, which);
        return whole < ZYDIS_REGISTER_R8 || whole > ZYDIS_REGISTER_R15 ||
               ours.control == control::system_call || (ours.named >> number_of(whole) & 1U) != 0;
    }

    [[nodiscard]] control their_control() const {
        const bool direct = operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
        switch (theirs.meta.category) {
            case ZYDIS_CATEGORY_CALL: return direct ? control::call : control::indirect_call;
            case ZYDIS_CATEGORY_UNCOND_BR: return direct ? control::jump : control::indirect_jump;
            case ZYDIS_CATEGORY_COND_BR:
                return theirs.opcode >= 0xe0 ? control::counted_jump : control::conditional_jump;
            case ZYDIS_CATEGORY_RET: return control::return_from_call;
            case ZYDIS_CATEGORY_SYSCALL: return control::system_call;
            default: return control::next;
        }
    }

    [[nodiscard]] std::optional<line_operation> their_line_operation() const {
        const std::string_view name = mnemonic();
        if (name.starts_with("clflush")) return line_operation::flush;
        if (name == "clwb") return line_operation::clean;
        if (name == "cldemote") return line_operation::demote;
        return {};
    }
    [[nodiscard]] bool streams() const {
        std::string_view name = mnemonic();
        name.remove_prefix(name.starts_with('v') ? 1 : 0);
        return (name.starts_with("movnt") && name != "movntdqa") || name.starts_with("movdir") ||
               name == "maskmovq" || name == "maskmovdqu" || name == "clzero";
    }

    [[nodiscard]] const char* flags_disagreement() const {
        constexpr unsigned arithmetic = 0x8d5;
        const ZydisAccessedFlags& flags = *theirs.cpu_flags;
        const bool reads = (flags.tested & arithmetic) != 0 && !ours.compares_strings();
        if (reads && !ours.may_read_flags()) return "flags read";
        const unsigned written = flags.modified | flags.set_0 | flags.set_1 | flags.undefined;
        return ours.replaces_flags() && (reads || (written & arithmetic) != arithmetic) ? "flags replaced"
                                                                                        : nullptr;
    }

    [[nodiscard]] const char* hidden_disagreement(const ZydisDecodedOperand& operand) const {
        const int size = operand.size / 8;
        if (ours.is_string()) return size == ours.string_element() ? nullptr : "string element";
        if (ours.copies_line())
            return number_of(operand.mem.base) == ours.modrm_reg ? nullptr : "destination";
        if (ours.stores_chosen_bytes() || ours.is(0, 0xc9)) return nullptr;
        const bool writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        return (writes ? ours.pushes() : ours.pops()) && size == ours.stack_slot_size() ? nullptr
                                                                                        : "hidden memory";
    }

    [[nodiscard]] bool accesses_nothing(const ZydisDecodedOperand& operand) const {
        for (const ZydisInstructionCategory each :
             {ZYDIS_CATEGORY_WIDENOP, ZYDIS_CATEGORY_NOP, ZYDIS_CATEGORY_PREFETCH, ZYDIS_CATEGORY_PREFETCHWT1,
              ZYDIS_CATEGORY_CLDEMOTE, ZYDIS_CATEGORY_CLFLUSHOPT, ZYDIS_CATEGORY_CLWB}) {
            if (theirs.meta.category == each) return true;
        }
        return operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN || theirs.mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
    }

    [[nodiscard]] const char* memory_disagreement(const ZydisDecodedOperand& operand) const {
        if (accesses_nothing(operand)) return ours.reads() || ours.writes() ? "access" : nullptr;
        // The size of an XSAVE area is found when the instruction runs.
        if (ours.size != operand.size / 8 && ours.operand_kind != 'z') return "size";
        if (ours.writes() != ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)) return "store";
        // xsave reads a word of its header, and a masked store is said to read what it leaves alone.
        const bool may_differ =
            ours.operand_kind == 'z' || (ours.writes() && ours.encoding != x86::encoding::legacy);
        if (!may_differ && ours.reads() != ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0))
            return "load";
        if (ours.through_fs != (operand.mem.segment == ZYDIS_REGISTER_FS)) return "segment";
        if (ours.mask != 0 && ours.operand_kind != 'g' && !has_right_lanes(operand)) return "lanes";
        if (ours.absolute) return absolute(operand) == ours.address ? nullptr : "absolute address";
        const x86::memory& place = ours.operand;
        const bool same = place.base == number_of(operand.mem.base) &&
                          place.index == number_of(operand.mem.index) &&
                          (place.index == x86::no_register || 1 << place.scale == operand.mem.scale) &&
                          place.displacement == operand.mem.disp.value;
        return same ? nullptr : "address";
    }

    // A mask keeps memory untouched where it suppresses faults, and in any store.
    [[nodiscard]] bool has_right_lanes(const ZydisDecodedOperand& operand) const {
        bool suppresses = theirs.avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID;
        for (const ZydisExceptionClass each :
             {ZYDIS_EXCEPTION_CLASS_E1NF, ZYDIS_EXCEPTION_CLASS_E2NF, ZYDIS_EXCEPTION_CLASS_E3NF,
              ZYDIS_EXCEPTION_CLASS_E4NF, ZYDIS_EXCEPTION_CLASS_E5NF, ZYDIS_EXCEPTION_CLASS_E6NF,
              ZYDIS_EXCEPTION_CLASS_E9NF, ZYDIS_EXCEPTION_CLASS_E10NF})
            suppresses = suppresses && (theirs.meta.exception_class != each || ours.writes());
        // In these, a lane of the result depends on other lanes of the operand, so all of it is recorded.
        const bool mixes_lanes = ours.is(2, 0x72) || ours.is(3, 0x42) || ours.is(3, 0xce, 0xcf);
        return ours.lane_size == (suppresses && !mixes_lanes ? operand.element_size / 8 : 0);
    }

    std::uint64_t pc_;
};

}  // namespace zydis_oracle
