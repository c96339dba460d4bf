#pragma once

#include <missmeter/detail/trace/block.hpp>

// Decodes an arm64 instruction as far as its accesses, its registers and its branch.
namespace missmeter::detail::sim::trace::arm64 {

// General registers, as instructions number them. 31 is the stack pointer in an address, and otherwise zero.
using reg = unsigned;
inline constexpr reg x16 = 16, frame_pointer = 29, link = 30, sp = 31, zero = 31, no_register = 32;

// How an index is extended, as instructions number it.
inline constexpr unsigned uxtw = 2, lsl = 3, sxtw = 6;

// Some of an instruction's bits, from the highest down, in bytes. A dot or a missing one may be either.
struct pattern {
    constexpr pattern(const char* text) noexcept {
        for (std::uint32_t bit = 1U << 31U; *text != '\0'; bit >>= *text++ != ' ' ? 1U : 0U) {
            if (*text == '0' || *text == '1') mask |= bit;
            if (*text == '1') value |= bit;
        }
    }
    std::uint32_t mask = 0, value = 0;
};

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
    unsigned vectors = 1;  // that a structure or an SVE access loads or stores
    unsigned stage = 0;    // of a memory copy or set: 1 in its main instruction, and 2 in its epilogue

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
    // These are groups of Arm's manual.
    bool is_load_or_store() const noexcept { return matches(0x0a000000, 0x08000000); }
    bool is_sve_access() const noexcept { return matches(0x9e000000, 0x84000000); }
    bool copies_or_sets_memory() const noexcept { return matches(0xfb200c00, 0x19000400); }
    bool branches_on_flags() const noexcept { return matches(0xff000000, 0x54000000); }
    bool branches_on_bit() const noexcept { return matches(0x7e000000, 0x36000000); }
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

// The SVE accesses that have a predicate, but for ld1r.
namespace sve_table {

// What gives the size of a lane, and of what it stands for in memory.
enum lanes : std::uint8_t {
    plain,       // both are the size of an element
    dtype,       // the field of that name
    sized,       // bits 21 and 22 give the lane's
    structure,   // they give the number of vectors, and each has a lane for every structure
    replicated,  // it loads 16 or 32 bytes
    by_bit_30,   // these three choose between lanes of 4 and 8 bytes. The last two are set for 4
    by_bit_22,
    by_bit_21,
};
// The base, then what is added to it. The offsets in a vector have 32 or 64 bits.
enum address : std::uint8_t {
    scalar_scalar,
    scalar_immediate,
    scalar_32,
    scalar_64,
    vector_scalar,
    vector_immediate
};

struct row {
    pattern bits;
    sve_table::lanes lanes;
    sve_table::address address;
    bool prefetches = false;
    std::uint8_t element_at = 23;  // the field that has the size of an element
};

// The first row that fits counts.
// clang-format off
inline constexpr row rows[] = {
    {"10000101 11...... 0....... ...0", plain, scalar_immediate, true, 13},  // prfb, prfh, prfw and prfd
    {"1000010. .00..... 110..... ...0", plain, scalar_scalar, true},
    {"1.00010. .00..... 111..... ...0", by_bit_30, vector_immediate, true},
    {"11000100 011..... 1....... ...0", by_bit_30, scalar_64, true, 13},
    {"1.000100 0.1..... 0....... ...0", by_bit_30, scalar_32, true, 13},
    {"1010010. ........ 01", dtype, scalar_scalar},                          // ld1, ldff1
    {"1010010. ........ 101", dtype, scalar_immediate},                      // ld1, ldnf1
    {"1010010. .0...... 000", replicated, scalar_scalar},                    // ld1rq, ld1ro
    {"1010010. .0.0.... 001", replicated, scalar_immediate},
    {"1010010. ........ 110", structure, scalar_scalar},                     // ldnt1, ld2 to ld4
    {"1010010. ...0.... 111", structure, scalar_immediate},
    {"1110010. ........ 011", structure, scalar_scalar},                     // stnt1, st2 to st4
    {"1110010. ...1.... 111", structure, scalar_immediate},
    {"1110010. ........ 010", sized, scalar_scalar},                         // st1
    {"1110010. ........ 111", sized, scalar_immediate},
    {"1.00010. ........ 0", by_bit_30, scalar_32},                           // gathers
    {"1.00010. .1...... 1", by_bit_30, scalar_64},
    {"1.00010. .01..... 1", by_bit_30, vector_immediate},
    {"1100010. .00..... 1.0", by_bit_30, vector_scalar},                     // ldnt1
    {"1000010. .00..... 10", by_bit_30, vector_scalar},
    {"1110010. ........ 1.0", by_bit_22, scalar_32},                         // scatters
    {"1110010. .0...... 101", by_bit_22, scalar_64},
    {"1110010. .1...... 101", by_bit_21, vector_immediate},
    {"1110010. ..0..... 001", by_bit_22, vector_scalar},                     // stnt1
};
// clang-format on

}  // namespace sve_table

// Finds the memory that an instruction accesses, and where it goes next. It refuses what it cannot describe,
// such as SME and memory tagging, and what traps on purpose, as a handler would look for the
// instruction's own address. The groups are those of Arm's manual.
class decoder : instruction {
  public:
    static instruction decode(word at, std::uint32_t encoded) noexcept {
        decoder made;
        made.pc = at;
        made.bits = encoded;
        made.form = form::plain;
        if (!made.read()) made.form = form::refused;
        return static_cast<instruction&>(made);
    }

  private:
    // Notes the registers as used. It always returns true, so that callers can return its result.
    bool names(std::initializer_list<reg> all) noexcept {
        for (const reg each : all) named |= each < zero ? 1U << each : 0;
        return true;
    }
    bool accesses(trace::access kind, unsigned bytes, std::int64_t from_base = 0) noexcept {
        access = kind;
        size = bytes;
        base = rn();
        offset = from_base;
        return names({base});
    }
    static trace::access load_if(bool loads) noexcept { return loads ? access::load : access::store; }

    bool read() noexcept {
        if (matches(0x1f000000, 0x10000000)) return read_address();
        if (matches(0x1f800000, 0x12800000)) return names({rt()});              // movz, movn and movk
        if (matches(0x1f800000, 0x13800000)) return names({rt(), rn(), rm()});  // extr
        if (matches(0x1c000000, 0x10000000)) return names({rt(), rn()});
        if (matches(0x1c000000, 0x14000000)) return read_branch() || read_indirect_branch() || read_system();
        if (is_load_or_store()) return read_load_or_store();
        if (matches(0x1f000000, 0x1b000000)) return names({rt(), rn(), rm(), rt2()});
        if (matches(0x0e000000, 0x0a000000)) return names({rt(), rn(), rm()});
        if (matches(0x0e000000, 0x0e000000)) return names({rt(), rn()});        // SIMD and floating point
        if (matches(0xff20c000, 0x25204000)) names({12 + field(16, 2)});        // psel, among others
        if (matches(0x9e000000, 0x04000000)) return names({rt(), rn(), rm()});  // SVE
        return is_sve_access() && read_sve_access();
    }

    bool read_address() noexcept {
        form = form::address;
        offset = signed_field(5, 19) * 4 + field(29, 2);
        if (has(31)) offset = offset * 4096 - static_cast<std::int64_t>(pc % 4096);
        return names({rt()});
    }

    bool read_branch() noexcept {
        if (matches(0x7c000000, 0x14000000)) {
            control = has(31) ? control::call : control::jump;
            offset = signed_field(0, 26) * 4;
            return true;
        }
        if (!branches_on_flags() && !matches(0x7c000000, 0x34000000)) return false;
        const bool always = branches_on_flags() && field(1, 3) == 7;
        control = always ? control::jump : control::conditional_jump;
        offset = signed_field(5, branches_on_bit() ? 14 : 19) * 4;
        return branches_on_flags() || names({rt()});
    }

    // br, blr and ret, and the forms that authenticate their target.
    bool read_indirect_branch() noexcept {
        const unsigned operation = field(21, 2);
        if (!matches(0xfe9ff000, 0xd61f0000) || operation == 3) return false;
        const bool plain = matches(0x01000c1f, 0);
        const bool zero_modifier = matches(0x0100081f, 0x0000081f) && (operation != 2 || rn() == zero);
        const bool register_modifier = matches(0x01000800, 0x01000800) && operation != 2;
        if (!plain && !zero_modifier && !register_modifier) return false;
        control = operation == 0   ? control::indirect_jump
                  : operation == 1 ? control::indirect_call
                                   : control::return_from_call;
        return names({rn(), register_modifier ? rt() : no_register});
    }

    bool read_system() noexcept {
        if (bits == 0xd4000001) control = control::system_call;
        if (bits == 0xd4000001) return true;
        // smstart and smstop, in both spellings.
        if (matches(0xfffff0ff, 0xd503407f) || matches(0xffffffe0, 0xd51b4240)) return false;
        // msr tpidr_el0 moves the thread-local storage, which the tracer uses too.
        if (matches(0xffffffe0, 0xd51bd040)) return false;
        if (matches(0xfffff000, 0xd50b7000)) return read_cache_maintenance();
        const bool hint_or_barrier = matches(0xfff80000, 0xd5000000);
        return (hint_or_barrier || matches(0xffd00000, 0xd5100000)) && names({rt()});
    }

    // dc and ic. The model has no use for dc cvau, nor for those that act on tags alone, whose op2 is 3.
    bool read_cache_maintenance() noexcept {
        const unsigned crm = field(8, 4), op2 = field(5, 3);
        base = rt();
        if (crm == 4 && (op2 == 1 || op2 == 4)) {  // zva and gzva
            form = form::zero_block;
            access = access::store;
        }
        if (crm == 5 && op2 == 1) maintains = line_operation::invalidate_code;
        // cvac, cvaoc, cvap and cvadp; then civac and civaoc.
        if (crm >= 10 && op2 != 3 && (crm != 11 || op2 != 1))
            maintains = crm < 14 ? line_operation::clean : line_operation::flush;
        return crm != 7 && names({rt()});  // the guarded control stack's pushes and pops
    }

    bool read_load_or_store() noexcept {
        if (is_structure()) return read_structure();
        if (copies_or_sets_memory()) return read_memory_copy_or_set();
        if (!has(26)) names({rt()});
        if (matches(0x3f000000, 0x08000000)) return read_exclusive();
        if (matches(0x3b000000, 0x18000000)) return read_literal();
        if (is_pair()) return read_pair();
        if (matches(0x3a000000, 0x38000000)) return read_single();
        // ldapur and stlur.
        return matches(0x3f200c00, 0x19000000) &&
               accesses(load_if(field(22, 2) != 0), 1U << field(30, 2), signed_field(12, 9));
    }

    // cpyf, cpy and set. Only the prologue's registers mean the same on every CPU, so it has all the
    // accesses.
    bool read_memory_copy_or_set() noexcept {
        stage = field(sets_memory() ? 14 : 22, 2);
        if (stage == 0) {
            form = form::prologue;
            access = access::store;
            streams = has(sets_memory() ? 13 : 14);
        }
        const bool sets_tags = sets_memory() && has(26);
        return stage != 3 && !sets_tags && names({rt(), rn(), rm()});
    }

    // With bit 24, it has one element of each vector.
    bool read_structure() noexcept {
        constexpr unsigned whole_vectors[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
        const unsigned scale = field(14, 2);
        const unsigned element_shift = scale == 3 ? field(10, 2) : scale == 2 ? 2 + field(10, 1) : scale;
        vectors = has(24) ? field(13, 1) * 2 + field(21, 1) + 1 : whole_vectors[field(12, 4)];
        return vectors != 0 && names({rm()}) &&
               accesses(load_if(has(22)), vectors << (has(24) ? element_shift : 3 + field(30, 1)));
    }

    // Also ldar, stlr, cas and casp.
    bool read_exclusive() noexcept {
        const unsigned bytes = 1U << field(30, 2);
        const bool ordered = has(23), second = has(21), loads = has(22);
        names({rm(), rt2()});
        if (ordered) return accesses(second ? access::load_and_store : load_if(loads), bytes);
        if (second && bytes < 4)
            return names({rm() + 1, rt() + 1}) && accesses(access::load_and_store, bytes * 8);
        form = loads ? form::load_exclusive : form::store_exclusive;
        return accesses(load_if(loads), second ? 2 * bytes : bytes);
    }

    bool read_literal() noexcept {
        const unsigned operation = field(30, 2);
        form = form::literal;
        offset = signed_field(5, 19) * 4;
        prefetches = operation == 3 && !has(3);
        if (operation == 3) return !has(26);  // prfm
        access = access::load;
        size = has(26) ? 4U << operation : operation == 1 ? 8 : 4;
        return true;
    }

    bool read_pair() noexcept {
        const unsigned operation = field(30, 2);
        const bool vector = has(26), post_indexed = field(23, 2) == 1;
        if (operation == 3 || (operation == 1 && !vector && !has(22))) return false;  // stgp
        const unsigned element = vector ? 4U << operation : operation == 2 ? 8 : 4;
        if (!vector) names({rt2()});
        streams = field(22, 3) == 0;  // stnp
        return accesses(load_if(has(22)), 2 * element, post_indexed ? 0 : signed_field(15, 7) * element);
    }

    bool read_single() noexcept {
        const unsigned operation = field(22, 2), mode = field(10, 2);
        const bool vector = has(26), by_register = !has(24) && has(21);
        if (by_register && mode != 2) return mode == 0 && !vector && read_atomic();
        const unsigned scale = vector && operation >= 2 ? 4 : field(30, 2);
        const bool is_prfm = !vector && scale == 3 && operation == 2;
        // Only pld and pst prefetch data. The other operations are pli, and ranges.
        prefetches = is_prfm && !has(3);
        const trace::access kind = is_prfm ? access::none : load_if(vector ? has(22) : operation != 0);
        if (has(24)) return accesses(kind, 1U << scale, field(10, 12) << scale);
        if (!by_register) return accesses(kind, 1U << scale, mode == 1 ? 0 : signed_field(12, 9));
        index = rm();
        extend = field(13, 3);
        shift = has(12) ? scale : 0;
        return has(14) && names({index}) && accesses(kind, 1U << scale);
    }

    // ldadd and its kin, swp, and ldapr.
    bool read_atomic() noexcept {
        const unsigned operation = field(12, 4);
        return (operation <= 8 || operation == 12) && names({rm()}) &&
               accesses(operation == 12 ? access::load : access::load_and_store, 1U << field(30, 2));
    }

    bool read_sve_access() noexcept {
        names({rm()});
        accesses(load_if(field(29, 2) != 3), 0);
        form = form::sve;
        // ldr and str of a vector or a predicate.
        if (matches(0xffc0a000, 0x85800000) || matches(0xffc0a000, 0xe5800000)) {
            sve = {.fraction = has(14) ? 1U : 8U, .scales_offset = true};
            offset = signed_field(16, 6) * 8 + field(10, 3);
            return true;
        }
        sve.predicate = field(10, 3);
        // ld1r loads one element.
        if (matches(0xfe408000, 0x84408000)) {
            read_dtype(field(13, 2));
            form = form::plain;
            return accesses(access::load, sve.stored_size, field(16, 6) * sve.stored_size);
        }
        for (const sve_table::row& row : sve_table::rows) {
            if (matches(row.bits.mask, row.bits.value)) return read_sve_access(row);
        }
        return false;
    }
    // Returns log2 of an element's size. Those that extend a sign count down from the largest.
    unsigned read_dtype(unsigned lane) noexcept {
        const unsigned high = field(23, 2), scale = lane >= high ? high : 3 - high;
        sve.stored_size = 1U << scale;
        sve.lane_size = 1U << (lane >= high ? lane : 3 - lane);
        return scale;
    }

    bool read_sve_access(const sve_table::row& row) noexcept {
        using namespace sve_table;
        unsigned scale = field(row.element_at, 2);
        if (row.lanes == structure) vectors = field(21, 2) + 1;
        sve.stored_size = vectors << scale;
        sve.lane_size = 1U << (row.lanes == sized ? field(21, 2) : scale);
        if (row.lanes == dtype) scale = read_dtype(field(21, 2));
        if (row.lanes == replicated) sve.fixed_size = 16U << field(21, 1);
        if (row.lanes >= by_bit_30) {
            form = form::gather;
            sve.lane_size =
                (row.lanes == by_bit_30 ? has(30) : !has(row.lanes == by_bit_22 ? 22 : 21)) ? 8 : 4;
            sve.offsets = row.address >= vector_scalar ? rn() : rm();
        }
        prefetches = row.prefetches;
        if (prefetches) access = access::none;
        streams = writes() && ((row.lanes == structure && vectors == 1) || row.address == vector_scalar);

        sve.scales_offset = row.address == scalar_immediate;
        if (row.address <= scalar_immediate || (row.address <= scalar_64 && has(21))) shift = scale;
        if (row.address == scalar_immediate) offset = signed_field(16, prefetches ? 6 : 4);
        if (row.address == scalar_32) extend = has(writes() ? 14 : 22) ? sxtw : uxtw;
        if (row.address == scalar_scalar || row.address == vector_scalar) index = rm();
        if (row.address == vector_immediate) offset = field(16, 5) << scale;
        if (row.address >= vector_scalar) base = no_register;
        return prefetches || 1U << scale <= sve.lane_size;
    }
};

inline instruction decode_at(word pc) noexcept { return decoder::decode(pc, read_at<std::uint32_t>(pc)); }

}  // namespace missmeter::detail::sim::trace::arm64
