#pragma once

#include <missmeter/detail/os/address_range.hpp>
#include <missmeter/detail/sim/trace/x86_64/assembler.hpp>
#include <missmeter/detail/sim/trace/x86_64/registers.hpp>

#if defined(__x86_64__)

#include <cstdint>
#include <span>

namespace missmeter::detail::sim::trace::x86_64 {

// Writes the code that records a block's accesses. That code changes only its two registers.
class recorder {
  public:
    recorder(code_writer& out, record_buffer& records, reg cursor, reg scratch,
             os::address_range uncounted = {}) noexcept
        : code_(out), records_(records), cursor_(cursor), scratch_(scratch), uncounted_(uncounted) {}

    // The code that this emits must come before the instruction.
    void record(const instruction& i, word site) noexcept {
        site_ = site;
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
        if (i.is_string()) add_string_element(i);
        if (i.stores_chosen_bytes()) add_chosen_bytes(i);
        if (!records_.wanted().sites) return;
        if (i.calls()) add_stack_pointer(0, special::call);
        if (i.control == control::return_from_call) add_stack_pointer(8, special::return_from_call);
    }

    void record_fetch(std::span<const instruction> block, word marks) noexcept {
        if (!records_.wanted().fetches) return;
        const word start = block.front().pc;
        code_.constant(scratch_, start << address_shift | special::fetch);
        code_.store(memory{cursor_, pending_}, scratch_);
        code_.constant(scratch_, special::extent_of_fetch(block.back().next() - start, block.size(),
                                                          block.back().branches() ? 1 : 0, marks));
        code_.store(memory{cursor_, pending_ + record_buffer::to_mask}, scratch_);
        pending_ += 8;
    }

    // The records that lie past the cursor.
    [[nodiscard]] unsigned pending() const noexcept { return static_cast<unsigned>(pending_) / 8; }

    // Moves the cursor past the records so far.
    void advance() noexcept {
        if (pending_ != 0) code_.lea(cursor_, memory{cursor_, pending_});
        pending_ = 0;
    }

  private:
    static unsigned kind_of(int size, direction way) noexcept {
        return static_cast<unsigned>(pack(0, static_cast<word>(size), way));
    }

    // The address is stored one byte up, which shifts it and leaves the flags alone.
    void add_address_in(reg from, unsigned kind) noexcept {
        code_.store(memory{cursor_, pending_ + 1}, from);
        code_.store_byte({cursor_, pending_}, kind);
        finish_record();
    }
    void finish_record() noexcept {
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
    void add_stack_pointer(std::int32_t offset, unsigned kind) noexcept {
        add_address_in(find_address({rsp, offset}), kind);
    }

    void add_operand(const instruction& i, direction way) noexcept {
        unsigned kind = kind_of(i.size, way);
        if (i.lane_size != 0) {
            load_mask(i);
            kind =
                with_mask(special::masked(static_cast<unsigned>(i.size), static_cast<unsigned>(i.lane_size)) |
                          static_cast<unsigned>(way) | (i.operand_kind == 'c' ? special::packed : 0));
        }
        add_operand(i, kind);
    }
    void add_operand(const instruction& i, unsigned kind) noexcept {
        if (i.absolute) {
            if (uncounted_.holds(i.address)) return;
            code_.constant(scratch_, i.address << address_shift | kind);
            code_.store(memory{cursor_, pending_}, scratch_);
            return finish_record();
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
        if (i.encoding == encoding::evex) {
            // kmovq, or kmovw where that is enough, as not every CPU with masks has the first.
            const bool is_long = i.size / i.lane_size > 16;
            return code_.bytes({0xc4, 0x61, is_long ? 0xfb : 0x78, 0x93, to_scratch | i.mask});
        }
        // vmovmskps or vmovmskpd
        code_.bytes({0xc4, i.vvvv < 8 ? 0x61 : 0x41, 0x78 | (i.vector_size == 32 ? 4 : 0) | i.lane_size / 8,
                     0x50, to_scratch | i.vvvv % 8});
    }
    // These two prepare for a special record, and return its kind. The mask is in the scratch register.
    unsigned with_mask(unsigned kind) noexcept {
        code_.store(memory{cursor_, pending_ + record_buffer::to_mask}, scratch_);
        return noted(kind);
    }
    unsigned noted(unsigned kind) noexcept {
        code_.set(records_.has_special, true);
        return kind;
    }

    void add_chosen_bytes(const instruction& i) noexcept {
        const bool mmx = i.prefix == prefix::none;
        if (!mmx) code_.bytes({0x66});
        // pmovmskb
        code_.bytes({mmx || i.modrm_rm % 16 < 8 ? 0x44 : 0x45, 0x0f, 0xd7,
                     0xc0 | scratch_ % 8 << 3 | i.modrm_rm % 8});
        add_address_in(rdi, with_mask(special::streaming_bytes));
    }

    void add_string_element(const instruction& i) noexcept {
        if (i.reads_rsi()) add({rsi}, i.string_element(), direction::load);
        if (i.compares_strings()) add({rdi}, i.string_element(), direction::load);
        if (i.writes_rdi()) add({rdi}, i.string_element(), direction::store);
    }

    assembler code_;
    record_buffer& records_;
    reg cursor_;
    reg scratch_;
    os::address_range uncounted_;
    word site_ = 0;
    std::int32_t pending_ = 0;  // bytes of records past the cursor
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
