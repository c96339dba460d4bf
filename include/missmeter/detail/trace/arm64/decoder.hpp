#pragma once

#include <missmeter/detail/trace/block.hpp>

#include <bit>

// Decodes an arm64 instruction as far as its accesses, its registers and its branch.
namespace missmeter::detail::sim::trace::arm64 {

// General registers, as instructions number them. 31 is the stack pointer in an address, and otherwise zero.
using reg = unsigned;
inline constexpr reg x16 = 16, frame_pointer = 29, link = 30, sp = 31, zero = 31, no_register = 32;

// How an index is extended, as instructions number it.
inline constexpr unsigned uxtw = 2, lsl = 3, sxtw = 6;

enum class form : std::uint8_t {
    refused,
    plain,
    address,  // adr and adrp
    literal,  // a load from an address relative to the instruction's
    load_exclusive,
    store_exclusive,
    zero_block,  // dc zva
    sve,         // an access whose size depends on the vector length
    gather,      // or scatter
    prologue,    // of a memory copy or set, which stands for the main instruction and the epilogue too
};

// How an SVE access lies in memory.
struct sve_shape {
    static constexpr unsigned unpredicated = 16;

    unsigned predicate = unpredicated;
    unsigned lane_size = 1;      // in the register
    unsigned stored_size = 1;    // of what each lane stands for in memory
    unsigned fraction = 1;       // it uses this part of a vector: an eighth for a predicate register
    unsigned fixed_size = 0;     // or else this many bytes of one, if not 0
    bool scales_offset = false;  // by the size of the whole access
    unsigned offsets = 0;  // in a gather or scatter, the vector whose lanes are extended, shifted and added
};

struct instruction : effects {
    word pc = 0;
    std::uint32_t bits = 0;
    arm64::form form = form::refused;
    unsigned named = 0;  // a bit for each register that it may name

    // The address is base + offset + (index, extended, << shift). Without a base it is relative to pc.
    reg base = no_register;
    reg index = no_register;
    unsigned extend = lsl;
    unsigned shift = 0;
    std::int64_t offset = 0;
    unsigned size = 0;
    sve_shape sve{};
    unsigned stage = 0;  // of a memory copy or set: 1 in its main instruction, and 2 in its epilogue

    unsigned field(unsigned low, unsigned count) const noexcept { return bits >> low & ((1U << count) - 1); }
    std::int64_t signed_field(unsigned low, unsigned count) const noexcept {
        return static_cast<std::int32_t>(bits << (32 - low - count)) >> (32 - count);
    }
    bool has(unsigned bit) const noexcept { return field(bit, 1) != 0; }
    bool matches(std::uint32_t mask, std::uint32_t value) const noexcept { return (bits & mask) == value; }

    // The registers in the usual fields.
    reg rt() const noexcept { return field(0, 5); }
    reg rn() const noexcept { return field(5, 5); }
    reg rt2() const noexcept { return field(10, 5); }
    reg rm() const noexcept { return field(16, 5); }

    word next() const noexcept { return pc + 4; }
    // The target of a direct branch, of adr or adrp, or of a literal load.
    word target() const noexcept { return pc + static_cast<word>(offset); }
    // ld1 to ld4, and st1 to st4.
    bool is_structure() const noexcept { return matches(0xbe000000, 0x0c000000); }
    bool is_pair() const noexcept { return matches(0x3a000000, 0x28000000); }
    // Whether a load or store moves its base.
    bool writes_back() const noexcept {
        return is_pair() || is_structure() ? has(23) : matches(0x3b200400, 0x38000400);
    }
    bool sets_memory() const noexcept { return field(22, 2) == 3; }
    // The instruction for an earlier stage of the same memory copy or set.
    std::uint32_t bits_of_stage(unsigned earlier) const noexcept {
        return bits - ((stage - earlier) << (sets_memory() ? 14U : 22U));
    }
    bool needs_expansion() const noexcept {
        return form == form::zero_block || form == form::sve || form == form::gather ||
               form == form::prologue;
    }
};

// Finds the memory that an instruction accesses, and where it goes next. It refuses what it cannot describe,
// such as SME and memory tagging, and what traps on purpose, as a handler would look for the
// instruction's own address. The groups are those of Arm's manual.
class decoder {
  public:
    static instruction decode(word pc, std::uint32_t bits) noexcept {
        decoder reading(pc, bits);
        if (!reading.read()) reading.i_.form = form::refused;
        return reading.i_;
    }

  private:
    decoder(word pc, std::uint32_t bits) noexcept {
        i_.pc = pc;
        i_.bits = bits;
        i_.form = form::plain;
    }

    // Notes the registers as used. It always returns true, so that callers can return its result.
    bool names(std::initializer_list<reg> all) noexcept {
        for (const reg each : all) i_.named |= each < zero ? 1U << each : 0;
        return true;
    }
    bool accesses(access kind, unsigned size, std::int64_t offset = 0) noexcept {
        i_.access = kind;
        i_.size = size;
        i_.base = i_.rn();
        i_.offset = offset;
        return names({i_.base});
    }
    static access load_if(bool loads) noexcept { return loads ? access::load : access::store; }

    bool read() noexcept {
        if (i_.matches(0x1f000000, 0x10000000)) return read_address();
        if (i_.matches(0x1f800000, 0x12800000)) return names({i_.rt()});  // movz, movn and movk
        if (i_.matches(0x1f800000, 0x13800000)) return names({i_.rt(), i_.rn(), i_.rm()});  // extr
        if (i_.matches(0x1c000000, 0x10000000)) return names({i_.rt(), i_.rn()});
        if (i_.matches(0x1c000000, 0x14000000))
            return read_branch() || read_indirect_branch() || read_system();
        if (i_.matches(0x0a000000, 0x08000000)) return read_load_or_store();
        if (i_.matches(0x1f000000, 0x1b000000)) return names({i_.rt(), i_.rn(), i_.rm(), i_.rt2()});
        if (i_.matches(0x0e000000, 0x0a000000)) return names({i_.rt(), i_.rn(), i_.rm()});
        if (i_.matches(0x0e000000, 0x0e000000)) return names({i_.rt(), i_.rn()});  // SIMD and floating point
        if (i_.matches(0xff20c000, 0x25204000)) names({12 + i_.field(16, 2)});     // psel, among others
        if (i_.matches(0x9e000000, 0x04000000)) return names({i_.rt(), i_.rn(), i_.rm()});  // SVE
        return i_.matches(0x9e000000, 0x84000000) && read_sve_access();
    }

    bool read_address() noexcept {
        i_.form = form::address;
        i_.offset = i_.signed_field(5, 19) * 4 + i_.field(29, 2);
        if (i_.has(31)) i_.offset = i_.offset * 4096 - static_cast<std::int64_t>(i_.pc % 4096);
        return names({i_.rt()});
    }

    bool read_branch() noexcept {
        if (i_.matches(0x7c000000, 0x14000000)) {
            i_.control = i_.has(31) ? control::call : control::jump;
            i_.offset = i_.signed_field(0, 26) * 4;
            return true;
        }
        const bool on_flags = i_.matches(0xff000000, 0x54000000);
        const bool on_bit = i_.matches(0x7e000000, 0x36000000);
        if (!on_flags && !on_bit && !i_.matches(0x7e000000, 0x34000000)) return false;
        const bool always = on_flags && i_.field(1, 3) == 7;
        i_.control = always ? control::jump : control::conditional_jump;
        i_.offset = i_.signed_field(5, on_bit ? 14 : 19) * 4;
        return on_flags || names({i_.rt()});
    }

    // br, blr and ret, and the forms that authenticate their target.
    bool read_indirect_branch() noexcept {
        const unsigned operation = i_.field(21, 2);
        if (!i_.matches(0xfe9ff000, 0xd61f0000) || operation == 3) return false;
        const bool plain = i_.matches(0x01000c1f, 0);
        const bool zero_modifier = i_.matches(0x0100081f, 0x0000081f) && (operation != 2 || i_.rn() == zero);
        const bool register_modifier = i_.matches(0x01000800, 0x01000800) && operation != 2;
        if (!plain && !zero_modifier && !register_modifier) return false;
        i_.control = operation == 0   ? control::indirect_jump
                     : operation == 1 ? control::indirect_call
                                      : control::return_from_call;
        return names({i_.rn(), register_modifier ? i_.rt() : no_register});
    }

    bool read_system() noexcept {
        if (i_.bits == 0xd4000001) i_.control = control::system_call;
        if (i_.bits == 0xd4000001) return true;
        // smstart and smstop, in both spellings.
        if (i_.matches(0xfffff0ff, 0xd503407f) || i_.matches(0xffffffe0, 0xd51b4240)) return false;
        // msr tpidr_el0 moves the thread-local storage, which the tracer uses too.
        if (i_.matches(0xffffffe0, 0xd51bd040)) return false;
        if (i_.matches(0xfffff000, 0xd50b7000)) return read_cache_maintenance();
        const bool hint_or_barrier = i_.matches(0xfff80000, 0xd5000000);
        return (hint_or_barrier || i_.matches(0xffd00000, 0xd5100000)) && names({i_.rt()});
    }

    // dc and ic. The model has no use for dc cvau, nor for those that act on tags alone, whose op2 is 3.
    bool read_cache_maintenance() noexcept {
        const unsigned crm = i_.field(8, 4), op2 = i_.field(5, 3);
        i_.base = i_.rt();
        if (crm == 4 && (op2 == 1 || op2 == 4)) {  // zva and gzva
            i_.form = form::zero_block;
            i_.access = access::store;
        }
        if (crm == 5 && op2 == 1) i_.maintains = line_operation::invalidate_code;
        // cvac, cvaoc, cvap and cvadp; then civac and civaoc.
        if (crm >= 10 && op2 != 3 && (crm != 11 || op2 != 1))
            i_.maintains = crm < 14 ? line_operation::clean : line_operation::flush;
        return crm != 7 && names({i_.rt()});  // the guarded control stack's pushes and pops
    }

    bool read_load_or_store() noexcept {
        if (i_.is_structure()) return read_structure();
        if (i_.matches(0xfb200c00, 0x19000400)) return read_memory_copy_or_set();
        if (!i_.has(26)) names({i_.rt()});
        if (i_.matches(0x3f000000, 0x08000000)) return read_exclusive();
        if (i_.matches(0x3b000000, 0x18000000)) return read_literal();
        if (i_.is_pair()) return read_pair();
        if (i_.matches(0x3a000000, 0x38000000)) return read_single();
        // ldapur and stlur.
        return i_.matches(0x3f200c00, 0x19000000) &&
               accesses(load_if(i_.field(22, 2) != 0), 1U << i_.field(30, 2), i_.signed_field(12, 9));
    }

    // cpyf, cpy and set. Only the prologue's registers mean the same on every CPU, so it has all the
    // accesses.
    bool read_memory_copy_or_set() noexcept {
        const bool sets = i_.sets_memory();
        i_.stage = i_.field(sets ? 14 : 22, 2);
        if (i_.stage == 0) {
            i_.form = form::prologue;
            i_.access = access::store;
            i_.streams = i_.has(sets ? 13 : 14);
        }
        const bool sets_tags = sets && i_.has(26);
        return i_.stage != 3 && !sets_tags && names({i_.rt(), i_.rn(), i_.rm()});
    }

    bool read_structure() noexcept {
        names({i_.rm()});
        if (!i_.has(24)) {
            constexpr unsigned registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
            return accesses(load_if(i_.has(22)), registers[i_.field(12, 4)] * (i_.has(30) ? 16 : 8)) &&
                   i_.size != 0;
        }
        const unsigned scale = i_.field(14, 2);
        const unsigned element_shift = scale == 3   ? i_.field(10, 2)
                                       : scale == 2 ? 2 + i_.field(10, 1)
                                                    : scale;
        return accesses(load_if(i_.has(22)), (i_.field(13, 1) * 2 + i_.field(21, 1) + 1) << element_shift);
    }

    // Also ldar, stlr, cas and casp.
    bool read_exclusive() noexcept {
        const unsigned size = 1U << i_.field(30, 2);
        const bool ordered = i_.has(23), second = i_.has(21), loads = i_.has(22);
        names({i_.rm(), i_.rt2()});
        if (ordered) return accesses(second ? access::load_and_store : load_if(loads), size);
        if (second && size < 4)
            return names({i_.rm() + 1, i_.rt() + 1}) && accesses(access::load_and_store, size * 8);
        i_.form = loads ? form::load_exclusive : form::store_exclusive;
        return accesses(load_if(loads), second ? 2 * size : size);
    }

    bool read_literal() noexcept {
        const unsigned operation = i_.field(30, 2);
        i_.form = form::literal;
        i_.offset = i_.signed_field(5, 19) * 4;
        i_.prefetches = operation == 3 && !i_.has(3);
        if (operation == 3) return !i_.has(26);  // prfm
        i_.access = access::load;
        i_.size = i_.has(26) ? 4U << operation : operation == 1 ? 8 : 4;
        return true;
    }

    bool read_pair() noexcept {
        const unsigned operation = i_.field(30, 2);
        const bool vector = i_.has(26), post_indexed = i_.field(23, 2) == 1;
        if (operation == 3 || (operation == 1 && !vector && !i_.has(22))) return false;  // stgp
        const unsigned element = vector ? 4U << operation : operation == 2 ? 8 : 4;
        if (!vector) names({i_.rt2()});
        i_.streams = i_.field(22, 3) == 0;  // stnp
        return accesses(load_if(i_.has(22)), 2 * element,
                        post_indexed ? 0 : i_.signed_field(15, 7) * element);
    }

    bool read_single() noexcept {
        const unsigned operation = i_.field(22, 2), mode = i_.field(10, 2);
        const bool vector = i_.has(26), by_register = !i_.has(24) && i_.has(21);
        if (by_register && mode != 2) return mode == 0 && !vector && read_atomic();
        const unsigned scale = vector && operation >= 2 ? 4 : i_.field(30, 2);
        const bool prefetches = !vector && scale == 3 && operation == 2;
        // Only pld and pst prefetch data. The other operations are pli, and ranges.
        i_.prefetches = prefetches && !i_.has(3);
        const access kind = prefetches ? access::none : load_if(vector ? operation % 2 != 0 : operation != 0);
        if (i_.has(24)) return accesses(kind, 1U << scale, i_.field(10, 12) << scale);
        if (!by_register) return accesses(kind, 1U << scale, mode == 1 ? 0 : i_.signed_field(12, 9));
        i_.index = i_.rm();
        i_.extend = i_.field(13, 3);
        i_.shift = i_.has(12) ? scale : 0;
        return i_.has(14) && names({i_.index}) && accesses(kind, 1U << scale);
    }

    // ldadd and its kin, swp, and ldapr.
    bool read_atomic() noexcept {
        const unsigned operation = i_.field(12, 4);
        return (operation <= 8 || operation == 12) && names({i_.rm()}) &&
               accesses(operation == 12 ? access::load : access::load_and_store, 1U << i_.field(30, 2));
    }

    bool read_sve_access() noexcept {
        names({i_.rn(), i_.rm()});
        const bool loads = !i_.matches(0x60000000, 0x60000000);
        accesses(load_if(loads), 0);
        i_.form = form::sve;
        // ldr and str of a vector or a predicate.
        if (i_.matches(0xffc0a000, 0x85800000) || i_.matches(0xffc0a000, 0xe5800000)) {
            i_.sve = {.fraction = i_.has(14) ? 1U : 8U, .scales_offset = true};
            i_.offset = i_.signed_field(16, 6) * 8 + i_.field(10, 3);
            return true;
        }
        i_.sve.predicate = i_.field(10, 3);
        if (read_sve_prefetch()) return true;
        // ld1r loads one element.
        if (i_.matches(0xfe408000, 0x84408000)) {
            set_loaded_sizes(i_.field(23, 2), i_.field(13, 2));
            i_.form = form::plain;
            return accesses(access::load, i_.sve.stored_size, i_.field(16, 6) * i_.sve.stored_size);
        }
        if (i_.matches(0xfe000000, 0xa4000000)) return read_sve_load();
        if (!i_.has(29)) return read_gather();
        const unsigned operation = i_.field(13, 3);
        return operation == 1 || (operation >= 4 && operation <= 6) ? read_scatter() : read_sve_store();
    }

    // prfb, prfh, prfw and prfd, which lie among the gathers.
    bool read_sve_prefetch() noexcept {
        const bool by_immediate = i_.matches(0xffc08010, 0x85c00000),
                   by_register = i_.matches(0xfe60e010, 0x8400c000);
        const bool vector_base = i_.matches(0xbe60e010, 0x8400e000);
        const bool long_offsets = i_.matches(0xffe08010, 0xc4608000);
        if (!by_immediate && !by_register && !vector_base && !long_offsets &&
            !i_.matches(0xbfa08010, 0x84200000))
            return false;
        i_.access = access::none;
        i_.prefetches = true;
        const unsigned scale = i_.field(by_register || vector_base ? 23 : 13, 2);
        if (by_immediate || by_register) {
            i_.sve.lane_size = i_.sve.stored_size = 1U << scale;
            set_sve_address(by_register, i_.sve.lane_size);
            if (by_immediate) i_.offset = i_.signed_field(16, 6);
            return true;
        }
        set_lane_sizes(i_.has(30), scale);
        return vector_base ? set_vector_base(false)
                           : set_vector_offsets(scale, long_offsets ? lsl
                                                       : i_.has(22) ? sxtw
                                                                    : uxtw);
    }

    // The two halves of "dtype". Those that extend a sign count down from the largest.
    void set_loaded_sizes(unsigned stored, unsigned lane) noexcept {
        i_.sve.stored_size = 1U << (lane >= stored ? stored : 3 - stored);
        i_.sve.lane_size = 1U << (lane >= stored ? lane : 3 - lane);
    }
    // A structure has one lane in each of several registers.
    void set_structure_sizes(unsigned registers) noexcept {
        i_.sve.lane_size = 1U << i_.field(23, 2);
        i_.sve.stored_size = i_.sve.lane_size * registers;
    }
    bool set_sve_address(bool by_register, unsigned element) noexcept {
        i_.sve.scales_offset = !by_register;
        i_.offset = by_register ? 0 : i_.signed_field(16, 4);
        i_.index = by_register ? i_.rm() : no_register;
        i_.shift = static_cast<unsigned>(std::countr_zero(element));
        return true;
    }

    bool read_sve_load() noexcept {
        const unsigned operation = i_.field(13, 3);
        // ld1, ldff1 and ldnf1.
        if (operation == 2 || operation == 3 || operation == 5) {
            set_loaded_sizes(i_.field(23, 2), i_.field(21, 2));
            return set_sve_address(operation != 5, i_.sve.stored_size);
        }
        // ldnt1 and ld2 to ld4; or ld1rq and ld1ro, which load 16 or 32 bytes.
        const bool replicates = operation < 2;
        if (operation == 4 || (replicates && i_.has(22)) || (operation % 2 != 0 && i_.has(20))) return false;
        set_structure_sizes(replicates ? 1 : i_.field(21, 2) + 1);
        i_.sve.fixed_size = replicates ? 16U << i_.field(21, 1) : 0;
        return set_sve_address(operation % 2 == 0, i_.sve.lane_size);
    }

    bool read_sve_store() noexcept {
        const unsigned operation = i_.field(13, 3);
        // stnt1, and st2 to st4.
        if (operation == 3 || (operation == 7 && i_.has(20))) {
            i_.streams = i_.field(21, 2) == 0;
            set_structure_sizes(i_.field(21, 2) + 1);
            return set_sve_address(operation == 3, i_.sve.lane_size);
        }
        i_.sve.stored_size = 1U << i_.field(23, 2);
        i_.sve.lane_size = 1U << i_.field(21, 2);
        return (operation == 2 || operation == 7) && i_.sve.lane_size >= i_.sve.stored_size &&
               set_sve_address(operation == 2, i_.sve.stored_size);
    }

    void set_lane_sizes(bool wide, unsigned scale) noexcept {
        i_.form = form::gather;
        i_.sve.stored_size = 1U << scale;
        i_.sve.lane_size = wide ? 8 : 4;
    }
    // "Scalar plus vector", and then "vector plus scalar" and "vector plus immediate".
    bool set_vector_offsets(unsigned shift, unsigned extend) noexcept {
        i_.sve.offsets = i_.rm();
        i_.extend = extend;
        i_.shift = shift;
        return true;
    }
    bool set_vector_base(bool by_register) noexcept {
        i_.sve.offsets = i_.rn();
        i_.base = no_register;
        i_.index = by_register ? i_.rm() : no_register;
        i_.offset = by_register ? 0 : i_.field(16, 5) * i_.sve.stored_size;
        return true;
    }

    // ld1, ldff1 and ldnt1.
    bool read_gather() noexcept {
        const bool wide = i_.has(30);
        const unsigned scale = i_.field(23, 2), shift = i_.has(21) ? scale : 0;
        set_lane_sizes(wide, scale);
        if (i_.sve.stored_size > i_.sve.lane_size) return false;
        if (!i_.has(15)) return set_vector_offsets(shift, i_.has(22) ? sxtw : uxtw);
        if (i_.has(22)) return set_vector_offsets(shift, lsl);
        if (i_.has(21)) return set_vector_base(false);
        return !i_.has(wide ? 13 : 14) && set_vector_base(true);
    }

    // st1 and stnt1.
    bool read_scatter() noexcept {
        const unsigned operation = i_.field(13, 3), scale = i_.field(23, 2);
        const bool by_immediate = operation == 5 && i_.has(22);
        set_lane_sizes(!i_.has(by_immediate ? 21 : 22), scale);
        i_.streams = operation == 1;
        if (i_.sve.stored_size > i_.sve.lane_size) return false;
        if (i_.streams) return !i_.has(21) && set_vector_base(true);
        if (by_immediate) return set_vector_base(false);
        return set_vector_offsets(i_.has(21) ? scale : 0, operation == 4   ? uxtw
                                                          : operation == 5 ? lsl
                                                                           : sxtw);
    }

    instruction i_;
};

inline instruction decode_at(word pc) noexcept { return decoder::decode(pc, read_at<std::uint32_t>(pc)); }

// What waiting_loop needs to know of the few instructions that such loops are made of, as on x86-64.

// isb, which spin loops use for its delay.
inline bool is_also_a_barrier(const instruction& i) noexcept { return i.matches(0xfffff0ff, 0xd50330df); }

inline word slot_of(const instruction& /*call*/) noexcept { return 0; }
// A PLT entry begins with adrp x16, and then loads x17.
inline word slot_of_stub(const instruction& i) noexcept {
    if (!i.matches(0x9f00001f, 0x90000010)) return 0;
    const instruction load = decode_at(i.next());
    return load.matches(0xffc003ff, 0xf9400211) ? i.target() + static_cast<word>(load.offset) : 0;
}

inline loop_step memory_step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    const word address = bit(i.base) | bit(i.index);
    const word loads = loop_step::operand(address, static_cast<word>(i.offset));
    if (i.access == access::load_and_store || i.form == form::load_exclusive ||
        i.form == form::store_exclusive)
        return {kind::atomic, 0, 0, loads};
    if (i.needs_expansion() || i.is_structure()) return {};
    if (i.writes_back()) return {i.base == sp ? kind::moves_stack : kind::other};
    const bool in_frame = (i.base == sp || i.base == frame_pointer) && i.index == no_register;
    const word slot = in_frame ? loop_step::slot_at(i.offset) : 0;
    const word data = i.has(26) ? 0 : bit(i.rt()) | (i.is_pair() ? bit(i.rt2()) : 0);
    if (i.reads()) return {kind::computes, address | slot, data, loads};
    return {in_frame ? kind::computes : kind::other, data, slot};
}

inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    if (i.form == form::refused) return {};
    if (i.access != access::none) return memory_step_of(i);
    if (i.calls()) return {kind::computes, 0xf, 1, loop_step::operand(0, i.pc)};
    if (i.control == control::conditional_jump)
        return {kind::computes, i.matches(0xff000000, 0x54000000) ? loop_step::flags : bit(i.rt())};
    if (i.bits == 0xd503203f || i.bits == 0xd503205f || is_also_a_barrier(i))
        return {kind::pauses};  // yield, wfe
    // Hints and barriers.
    if (i.control == control::jump || i.matches(0xffffe01f, 0xd503201f)) return {kind::computes};

    const bool with_immediate = i.matches(0x1c000000, 0x10000000);
    if (!with_immediate && !i.matches(0x0e000000, 0x0a000000)) return {};
    if (i.form == form::address || i.matches(0x3f800000, 0x12800000)) return {kind::computes, 0, bit(i.rt())};
    if (i.matches(0x1f800000, 0x12800000)) return {kind::computes, bit(i.rt()), bit(i.rt())};  // movk
    // adds and subs, ands, and the conditional comparisons.
    const bool compares_if = i.matches(0x1fe00000, 0x1a400000);
    const bool sets_flags = i.matches(0x3f800000, 0x31000000) || i.matches(0x3f000000, 0x2b000000) ||
                            i.matches(0x7f800000, 0x72000000) || i.matches(0x7f000000, 0x6a000000) ||
                            compares_if;
    const word reads = bit(i.rn()) | (with_immediate || (compares_if && i.has(11)) ? 0 : bit(i.rm())) |
                       (i.matches(0x1f000000, 0x1b000000) ? bit(i.rt2()) : 0) |
                       (i.matches(0x7f800000, 0x33000000) ? bit(i.rt()) : 0) |  // bfm
                       (i.matches(0x1f000000, 0x1a000000) ? loop_step::flags : 0);
    return {kind::computes, reads, (compares_if ? 0 : bit(i.rt())) | (sets_flags ? loop_step::flags : 0)};
}

}  // namespace missmeter::detail::sim::trace::arm64
