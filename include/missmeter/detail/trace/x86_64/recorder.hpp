#pragma once

#include <missmeter/detail/model/block_summary.hpp>
#include <missmeter/detail/trace/x86_64/decoder.hpp>

#ifdef __x86_64__

#include <cpuid.h>

// Records the accesses of x86-64 instructions: by generated code, or else from the saved registers.
namespace missmeter::detail::sim::trace::x86_64 {

// Where XSAVE puts each part of the state on this CPU.
struct state_layout {
    // These are XSAVE's numbers for the state components.
    static constexpr unsigned upper_ymm = 2, masks = 5, upper_zmm = 6, high_zmm = 7, high_general = 19,
                              parts = 20;
    // All that the tracer's own code might change: x87, SSE, AVX, AVX-512 and APX.
    static constexpr unsigned saved = 0x800e7;
    static constexpr unsigned fixed_size = 576;

    struct part {
        unsigned size, offset;
        bool aligned;  // in the compacted form
    };

    state_layout() noexcept {
        unsigned size = 0, offset = 0, features = 0, unused = 0;
        __cpuid(1, size, offset, features, unused);
        if ((features & bit_OSXSAVE) == 0) return;
        asm("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
        for (unsigned i = upper_ymm; i < parts; ++i) {
            if (!has(i)) continue;
            __cpuid_count(13, i, size, offset, features, unused);
            of[i] = {size, offset, (features & 2U) != 0};
        }
    }
    bool has(unsigned number) const noexcept { return (enabled >> number & 1U) != 0; }

    unsigned enabled = 0;  // XCR0; 0 if there is only FXSAVE
    part of[parts] = {};
};

struct general_registers {
    word general[16];
    word flags;

    word& stack_pointer() noexcept { return general[rsp]; }
    word& call_number() noexcept { return general[rax]; }
    word& call_result() noexcept { return general[rax]; }
    word& call_argument(int number) noexcept {
        constexpr reg order[] = {rdi, rsi, rdx, r10, r8, r9};
        return general[order[number]];
    }
    word& function_argument(int number) noexcept {
        return number == 3 ? general[rcx] : call_argument(number);
    }
};

struct registers : general_registers {
    state_layout layout;
    alignas(64) std::uint8_t state[4096];

    word value_of(reg which) const noexcept {
        if (which < 16) return general[which];
        return read_at<word>(address_of(state) + layout.of[state_layout::high_general].offset +
                             static_cast<word>(which - 16) * 8);
    }
    // A signed element of a vector register.
    std::int64_t element(int vector, int number, int size) const noexcept {
        const auto within = static_cast<unsigned>(number * size);
        const auto n = static_cast<unsigned>(vector);
        const unsigned start = n >= 16        ? layout.of[state_layout::high_zmm].offset + (n - 16) * 64
                               : within >= 32 ? layout.of[state_layout::upper_zmm].offset + n * 32 - 32
                               : within >= 16 ? layout.of[state_layout::upper_ymm].offset + n * 16 - 16
                                              : 160 + n * 16;
        const word place = address_of(state) + start + within;
        return size == 4 ? read_at<std::int32_t>(place) : read_at<std::int64_t>(place);
    }
    word mask(int number) const noexcept {
        return read_at<word>(address_of(state) + layout.of[state_layout::masks].offset +
                             static_cast<word>(number) * 8);
    }
};

using context = basic_context<registers>;

// Records the accesses that an instruction which needs_expansion is about to make.
class expansion {
  public:
    expansion(context& shared, const instruction& i, word site) noexcept
        : i_(i), program_(shared.program), records_(shared.records), site_(site) {}

    void record() noexcept {
        if (i_.repeats()) return record_string();
        if (i_.operand_kind == 'g') return record_lanes();
        const word address = address_with(value_of(i_.operand.index));
        if (i_.indexes_bits()) return add(address + offset_of_bit(), static_cast<word>(i_.size));
        const bool is_xsave = i_.operand_kind == 'z' && (i_.opcode != 0xae || i_.extension() >= 4);
        if (is_xsave) return record_state(address);
        add(address, static_cast<word>(i_.size));
    }

  private:
    word value_of(reg which) const noexcept { return which != no_register ? program_.value_of(which) : 0; }

    word address_with(word index) const noexcept {
        if (i_.absolute) return i_.address;
        const memory& place = i_.operand;
        const word address = value_of(place.base) + (index << place.scale) +
                             static_cast<word>(std::int64_t{place.displacement});
        if (i_.through_fs) return address + address_of(__builtin_thread_pointer());
        return i_.short_address ? static_cast<std::uint32_t>(address) : address;
    }

    void add(word address, word size) noexcept {
        if (i_.reads()) records_.append(address, size, direction::load, site_);
        if (i_.writes()) records_.append(address, size, direction::store, site_);
    }

    word offset_of_bit() const noexcept {
        const int unused_bits = 64 - 8 * i_.size;
        const std::int64_t bit =
            static_cast<std::int64_t>(value_of(i_.modrm_reg) << unused_bits) >> unused_bits;
        return static_cast<word>(bit >> 3 & -i_.size);
    }

    void record_lanes() noexcept {
        const int index_size = i_.opcode % 2 != 0 ? 8 : 4;
        for (int lane = 0; lane < i_.vector_size / std::max(index_size, i_.size); ++lane) {
            const bool chosen = i_.is_evex() ? (program_.mask(i_.mask) >> lane & 1U) != 0
                                             : program_.element(i_.vvvv, lane, i_.size) < 0;
            if (!chosen) continue;
            const std::int64_t index = program_.element(i_.operand.index, lane, index_size);
            add(address_with(static_cast<word>(index)), static_cast<word>(i_.size));
        }
    }

    void record_string() noexcept {
        constexpr word direction_flag = 1U << 10U;
        const bool backwards = (program_.flags & direction_flag) != 0;
        const auto element = static_cast<word>(i_.string_element());
        const word size = std::min(value_of(rcx), word{1} << 60U) * element;
        const auto lowest = [&](bool used, reg pointer) {
            return used ? std::optional(value_of(pointer) - (backwards ? size - element : 0)) : std::nullopt;
        };
        records_.append_copy(lowest(i_.reads_rsi(), rsi), lowest(i_.writes_rdi(), rdi), size, backwards,
                             direction::store, site_);
    }

    // Records every XSAVE component that eax asks for, though the CPU may skip one that is not in use.
    void record_state(word area) noexcept {
        const state_layout& layout = program_.layout;
        constexpr word format_at = 520;
        const bool compacted = i_.writes() ? i_.opcode == 0xc7 : read_at<word>(area + format_at) >> 63U != 0;
        word end = state_layout::fixed_size;
        add(area, end);
        for (unsigned number = state_layout::upper_ymm; number < state_layout::parts; ++number) {
            if (!layout.has(number) || (value_of(rax) >> number & 1U) == 0) continue;
            const state_layout::part& part = layout.of[number];
            const word start = !compacted ? part.offset : part.aligned ? (end + 63) / 64 * 64 : end;
            add(area + start, part.size);
            end = start + part.size;
        }
    }

    const instruction& i_;
    const registers& program_;
    record_buffer& records_;
    word site_;
};

// The few instructions that generated code is made of. None of the named ones changes the flags.
class assembler {
  public:
    // The low bits of a conditional jump's opcode.
    static constexpr int always = -1, above_or_equal = 3, equal = 4, not_equal = 5;

    explicit assembler(code_writer& out) noexcept : out_(out) {}

    word at() const noexcept { return out_.at(); }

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

    void load(reg to, const auto& from) noexcept { encode(0x8b, to, from); }
    void store(const auto& to, reg from) noexcept { encode(0x89, from, to); }
    void lea(reg to, const auto& place, bool wide = true) noexcept { encode(0x8d, to, place, wide); }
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
    // Gives the job of a reserved register to another. Only the cursor has a value to take along.
    void move_job(reg job, reg to, reg from) noexcept {
        if (job == r10) move(to, from);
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
    word jump_ahead_if_rcx_is_0() noexcept {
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

// Writes the code that records a block's accesses. That code changes only its two registers.
class recorder {
  public:
    recorder(code_writer& out, record_buffer& records, reg cursor, reg scratch,
             os::address_range uncounted = {}) noexcept
        : code_(out), records_(records), cursor_(cursor), scratch_(scratch), uncounted_(uncounted) {}

    // The code that this emits must come before the instruction.
    access_counts record(const instruction& i, word site) noexcept {
        site_ = site;
        made_ = {};
        if (!records_.wanted().calls_only) record_accesses(i);
        const access_counts accesses = made_;
        if (!records_.wanted().sites) return accesses;
        if (i.calls()) add_address_in(rsp, special::call);
        if (i.control != control::return_from_call) return accesses;
        store_beside(rax);
        add_address_in(find_address({rsp, 8}), special::return_from_call);
        return accesses;
    }
    void record_fetch(word pc, word extent) noexcept {
        code_.constant(scratch_, pc << address_shift | special::fetch);
        code_.store(memory{cursor_, pending_}, scratch_);
        code_.constant(scratch_, extent);
        store_beside(scratch_);
        pending_ += 8;
    }

    // The records that lie past the cursor.
    std::int16_t pending() const noexcept { return static_cast<std::int16_t>(pending_ / 8); }

    // Moves the cursor past the records so far.
    void advance() noexcept {
        if (pending_ != 0) code_.lea(cursor_, memory{cursor_, pending_});
        pending_ = 0;
    }

  private:
    void record_accesses(const instruction& i) noexcept {
        if (i.pops()) add({rsp}, i.stack_slot_size(), direction::load);
        if (i.reads()) add_operand(i, direction::load);
        if (i.writes() && !i.streams) add_operand(i, direction::store);
        if (i.streams) add_operand(i, noted(special::streaming(static_cast<unsigned>(i.size))));
        if (i.maintains) add_operand(i, noted(special::maintaining(*i.maintains)));
        if (i.copies_line()) add_address_in(i.modrm_reg, noted(special::streaming(64)));
        if (i.zeroes_line()) add_address_in(rax, noted(special::streaming(64)));
        if (i.prefetches) add_operand(i, prefetch_bit);
        if (i.pushes()) add({rsp, -i.stack_slot_size()}, i.stack_slot_size(), direction::store);
        if (i.is(0, 0xc9)) add({rbp}, i.stack_slot_size(), direction::load);  // leave
        if (i.reads_rsi()) add({rsi}, i.string_element(), direction::load);
        if (i.compares_strings()) add({rdi}, i.string_element(), direction::load);
        if (i.writes_rdi()) add({rdi}, i.string_element(), direction::store);
        if (i.stores_chosen_bytes()) add_chosen_bytes(i);
    }

    // Stores in the array beside the records, where the next one has its mask.
    void store_beside(reg from) noexcept {
        code_.store(memory{cursor_, pending_ + record_buffer::to_mask}, from);
    }
    // Call this before a special record is added. It returns the same kind.
    unsigned noted(unsigned kind) noexcept {
        code_.set(records_.has_special, true);
        return kind;
    }
    static unsigned kind_of(int size, direction way) noexcept {
        return static_cast<unsigned>(pack(0, static_cast<word>(size), way));
    }

    // The address is stored one byte up, which shifts it and leaves the flags alone.
    void add_address_in(reg from, unsigned kind) noexcept {
        code_.store(memory{cursor_, pending_ + 1}, from);
        code_.store_byte({cursor_, pending_}, kind);
        finish_record(kind);
    }
    void finish_record(unsigned kind) noexcept {
        made_.add(kind);
        if (records_.wanted().sites) {
            code_.constant(scratch_, site_);
            code_.store(memory{cursor_, pending_ + record_buffer::to_site}, scratch_);
        }
        pending_ += 8;
    }

    // Returns a register that holds the address.
    reg find_address(const memory& place) noexcept {
        if (place.base != no_register && place.index == no_register && place.displacement == 0)
            return place.base;
        code_.lea(scratch_, place);
        return scratch_;
    }
    void add(const memory& place, int size, direction way) noexcept {
        add_address_in(find_address(place), kind_of(size, way));
    }

    void add_operand(const instruction& i, direction way) noexcept {
        if (i.lane_size == 0) return add_operand(i, kind_of(i.size, way));
        load_mask(i);
        store_beside(scratch_);
        const unsigned kind =
            special::masked(static_cast<unsigned>(i.size), static_cast<unsigned>(i.lane_size));
        add_operand(i,
                    noted(kind | static_cast<unsigned>(way) | (i.operand_kind == 'c' ? special::packed : 0)));
    }
    void add_operand(const instruction& i, unsigned kind) noexcept {
        if (i.absolute) {
            if (uncounted_.holds(i.address)) return;
            code_.constant(scratch_, i.address << address_shift | kind);
            code_.store(memory{cursor_, pending_}, scratch_);
            return finish_record(kind);
        }
        memory place = i.operand;
        // A pop to memory finds its address after it has moved the stack pointer.
        if (i.pops() && place.base == rsp) place.displacement += i.stack_slot_size();
        if (i.through_fs) {
            // The first word of a thread's block holds the block's address.
            code_.bytes({0x64});
            code_.load(scratch_, memory{});
            if (place.base != no_register) code_.lea(scratch_, memory{place.base, 0, scratch_});
            place.base = scratch_;
        }
        if (!i.short_address) return add_address_in(find_address(place), kind);
        code_.lea(scratch_, place, false);
        add_address_in(scratch_, kind);
    }

    // The scratch register is always one of r8 to r15.
    void load_mask(const instruction& i) noexcept {
        // The mask of cfcmov is its condition, which setcc reads.
        if (i.encoding == encoding::promoted)
            return code_.bytes({0x41, 0x0f, 0x90 | i.opcode % 16, 0xc0 | scratch_ % 8});
        const int to_scratch = 0xc0 | scratch_ % 8 << 3;
        if (i.is_evex()) {
            // kmovq, or kmovw where that is enough, as not every CPU with masks has the first.
            const bool is_long = i.size / i.lane_size > 16;
            return code_.bytes({0xc4, 0x61, is_long ? 0xfb : 0x78, 0x93, to_scratch | i.mask});
        }
        // vmovmskps or vmovmskpd
        code_.bytes({0xc4, i.vvvv < 8 ? 0x61 : 0x41, 0x78 | (i.vector_size == 32 ? 4 : 0) | i.lane_size / 8,
                     0x50, to_scratch | i.vvvv % 8});
    }

    void add_chosen_bytes(const instruction& i) noexcept {
        const bool mmx = i.prefix == prefix::none;
        if (!mmx) code_.bytes({0x66});
        // pmovmskb
        code_.bytes({mmx || i.modrm_rm % 16 < 8 ? 0x44 : 0x45, 0x0f, 0xd7,
                     0xc0 | scratch_ % 8 << 3 | i.modrm_rm % 8});
        store_beside(scratch_);
        add_address_in(rdi, noted(special::streaming_bytes));
    }

    assembler code_;
    record_buffer& records_;
    reg cursor_;
    reg scratch_;
    os::address_range uncounted_;
    word site_ = 0;
    access_counts made_;
    std::int32_t pending_ = 0;  // bytes of records past the cursor
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
