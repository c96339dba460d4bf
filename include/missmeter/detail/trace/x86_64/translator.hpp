#pragma once

#include <missmeter/detail/trace/x86_64/dataflow.hpp>
#include <missmeter/detail/trace/x86_64/trampolines.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)

// Finds the end of a block of x86-64 code, and writes its translation.
namespace missmeter::detail::sim::trace::x86_64 {

// Whether an instruction has the shape of the store that begins a restartable sequence.
inline bool may_begin_sequence(const instruction& i) noexcept {
    const bool stores_word = (i.is(0, 0x89) || i.is(0, 0xc7)) && i.wide && i.has_memory && !i.absolute;
    return stores_word && i.operand.base != rsp &&
           (i.through_fs || i.operand.displacement == 0 || i.operand.displacement == 8);
}

// Between blocks r10 is the cursor into the record buffer and r11 is scratch. A block that names either
// borrows another of r8 to r15 in its place.
struct block_scan : basic_block<instruction, r10, r11, 0xf300> {
    void scan(word pc, const code_traits& traits) noexcept {
        for (; count < longest; pc = end()) {
            const instruction i = decode_at(pc);
            // The tracer needs to see the registers just before these.
            const bool must_come_first =
                i.needs_expansion() || i.repeats() || may_begin_sequence(i) || i.pops_flags();
            if (i.length == 0 || !add(i, must_come_first)) return;
            if (enters_library() || i.control != control::next || i.repeats() || leaves_page(end())) return;
            if (traits.writable && (i.writes() || i.writes_rdi())) return;
        }
    }

    // The block ends with MISSMETER_DETAIL_LIBRARY_MARK.
    bool enters_library() const noexcept {
        return last().is(1, 0x1f) && last().operand.displacement == 0x7373696d;
    }
    bool loops_within() const noexcept { return last().repeats(); }
    bool records_fetch_last() const noexcept { return last().repeats() && last().compares_strings(); }

    // This goes by the opcodes of a direct and an indirect call. The page before may not be readable.
    bool may_follow_call() const noexcept {
        const word pc = first().pc;
        const auto is_at = [pc](word back, unsigned opcode) {
            return read_at<std::uint8_t>(pc - back) == opcode;
        };
        return pc % 4096 < 7 || is_at(5, 0xe8) || is_at(2, 0xff) || is_at(3, 0xff) || is_at(4, 0xff) ||
               is_at(6, 0xff) || is_at(7, 0xff);
    }

    // Part of a PLT entry: a jump through the GOT, or a push and a jump, which leads to the loader.
    bool is_binding_stub() const noexcept {
        return is_linkage_stub() && count > 1 && all[count - 2].pushes();
    }
    bool is_linkage_stub() const noexcept {
        if (count > 3 || (last().control != control::jump && last().control != control::indirect_jump))
            return false;
        return last().absolute || (count > 1 && all[count - 2].is(0, 0x68));
    }

    // Whether the block sets the flags before it uses them.
    bool flags_are_dead() const noexcept {
        for (const instruction& i : instructions()) {
            if (i.replaces_flags()) return true;
            if (i.may_read_flags()) break;
        }
        return false;
    }
};

// A translated call pushes its original return address.
class translator : public basic_translator<translator, assembler, context, block_scan> {
  public:
    translator(context& shared, code_cache& cache, const trampoline_addresses& fixed) noexcept
        : basic_translator(shared, cache, fixed, assembler(cache.hot), assembler(cache.cold)) {}

    // The place of a branch exit is the end of its jump.
    void link(word place, word code) const noexcept {
        cache_.hot.patch(place - 4, static_cast<std::uint32_t>(code - place));
    }
    // Writes a jump over the start of a block. Returns false if it cannot reach.
    bool redirect(word block, word to) const noexcept {
        cache_.hot.patch(block, std::uint8_t{0xe9});
        link(block + jump_size, to);
        return true;
    }

  private:
    friend basic_translator;
    static constexpr word jump_size = 5, instruction_alignment = 1;
    static constexpr reg cursor = r10, stack_pointer = rsp;

    void jump_unless_target_is(word pc, word to) noexcept {
        code_.load(r11, &shared_.target);
        code_.constant(rcx, 0 - pc);
        code_.lea(rcx, memory{rcx, 0, r11});
        code_.jump_unless_rcx_is_0(to);
        code_.load(rcx, &shared_.spill);
    }

    void record_argument(unsigned number, word record) noexcept {
        constexpr reg order[] = {rdi, rsi, rdx, rcx, r8};
        code_.constant(r11, record);
        code_.store(memory{r10}, r11);
        code_.store(memory{r10, record_buffer::to_mask}, order[number]);
        code_.lea(r10, memory{r10, 8});
    }

    bool begins_sequence(const instruction& i) const noexcept {
        const word value =
            i.opcode == 0xc7 ? static_cast<word>(i.immediate) : shared_.program.value_of(i.modrm_reg);
        return may_begin_sequence(i) && begins_restartable_sequence(value, i.pc);
    }

    void check_unchanged() noexcept {
        const word changed = cold_.at();
        cold_.load(rcx, &shared_.spill);
        write_cold_exit({exit_kind::changed, key_});
        code_.store(&shared_.spill, rcx);
        code_.constant(r11, key_.pc);
        cache_.add({.pc = key_.pc, .spilled = rcx});
        for (word at = key_.pc, size = 0; at != block_.end(); at += size) {
            size = std::min<word>(std::bit_floor(block_.end() - at), 4);
            const word value = size == 4   ? read_at<std::uint32_t>(at)
                               : size == 2 ? read_at<std::uint16_t>(at)
                                           : read_at<std::uint8_t>(at);
            // mov or movzx
            code_.encode(size == 4 ? 0x8b : 0x1b5 + static_cast<int>(size), rcx,
                         memory{r11, static_cast<std::int32_t>(at - key_.pc)}, false);
            code_.lea(rcx, memory{rcx, static_cast<std::int32_t>(0 - value)}, false);
            code_.jump_unless_rcx_is_0(changed);
        }
        code_.load(rcx, &shared_.spill);
    }

    // Records are not aligned, and a single step would stop in the code that makes them.
    void check_popped_flags() noexcept {
        constexpr word trap = 1U << 8U, alignment_check = 1U << 18U;
        cache_.add(origin{key_.pc});
        code_.encode(0xf7, 0, memory{rsp}, false);  // test
        code_.dword(trap | alignment_check);
        code_.jump(write_cold_exit({exit_kind::refused, key_}), assembler::not_equal);
    }

    void check_room() noexcept {
        if (block_.flags_are_dead()) {
            code_.encode(0x3b, r10, &shared_.limit);  // cmp
            return code_.jump(write_cold_exit({exit_kind::full, key_}), assembler::above_or_equal);
        }
        // The flags are live, so test without cmp.
        static_assert(record_buffer::full * sizeof(packed_access) < 1 << 16);
        const word full = cold_.at();
        cold_.move(rcx, r11);
        write_cold_exit({exit_kind::full, key_});
        code_.move(r11, rcx);
        code_.load(rcx, &shared_.limit_bias);
        code_.lea(rcx, memory{rcx, 0, r10}, false);
        code_.bytes({0x0f, 0xc9, 0x0f, 0xb7, 0xc9});  // bswap ecx; movzx ecx, cx
        code_.jump_unless_rcx_is_0(full);
        code_.move(rcx, r11);
    }

    void write_body(const code_traits& traits) noexcept {
        if (block_.first().pops_flags()) check_popped_flags();
        if (block_.records_fetch_last()) return write_string_loop();
        borrow_registers();
        const reg scratch = holder_of(r11, origin_);
        recorder accesses(cache_.hot, shared_.records, holder_of(r10, origin_), scratch,
                          traits.uncounted_slots);
        if (records_fetches()) accesses.record_fetch(key_.pc, extent_of_fetch(block_.last()));
        for (const instruction& i : block_.instructions()) {
            begin_instruction(i);
            origin_.records = accesses.pending();
            summarise(
                i, key_.silent || origin_.expanded ? access_counts{} : accesses.record(i, i.pc | site_mark_));
            if (i.control == control::next) copy(i, origin_);
            if (i.is_indirect()) load_target(i, scratch);
        }
        // A call pushes its return address once the cursor has moved.
        const origin call{origin_.pc, origin_.preceding,
                          static_cast<std::int16_t>(origin_.records - accesses.pending())};
        accesses.advance();
        give_back_registers();

        const instruction& last = block_.last();
        if (last.calls()) {
            code_.constant(r11, last.next());
            cache_.add(call);
            code_.push(r11);
        } else if (last.control == control::conditional_jump) {
            branch_to({last.target(), key_.silent}, last.opcode % 16);
        } else if (last.control == control::counted_jump) {
            // These reach only 127 bytes, so the copy targets a long jump that is otherwise skipped.
            code_.copy(last.pc, last.length - 1);
            code_.bytes({2, 0xeb, jump_size});
            branch_to({last.target(), key_.silent});
        }
    }

    void copy(const instruction& i, origin from) noexcept {
        if (!i.absolute || i.modrm_at == 0) {
            cache_.add(from);
            return code_.copy(i.pc, i.length);
        }
        // The code cache is out of RIP's reach, so rdi, rsi or rbp stands in, or r15 to r13 after REX.B.
        reg base = rdi | (i.modrm_rm & 8);
        while (base == i.modrm_reg || base == i.vvvv) --base;
        code_.store(&shared_.spill, base);
        code_.constant(base, i.address);
        from.spilled = static_cast<std::uint8_t>(base);
        cache_.add(from);
        code_.copy(i.pc, i.modrm_at);
        code_.bytes({0x80 | i.extension() << 3 | base % 8});
        code_.dword(0);
        code_.copy(i.pc + static_cast<word>(i.modrm_at) + 5, i.length - i.modrm_at - 5);
        code_.load(base, &shared_.spill);
    }

    // Leaves the branch's target in the scratch register and in the context.
    void load_target(const instruction& i, reg scratch) noexcept {
        cache_.add(origin_);
        if (i.control == control::return_from_call) {
            code_.pop(scratch);
            if (i.immediate != 0) code_.lea(rsp, memory{rsp, static_cast<std::uint16_t>(i.immediate)});
        } else if (!i.has_memory) {
            code_.move(scratch, i.modrm_rm);
        } else {
            if (i.absolute) code_.constant(scratch, i.address);
            if (i.through_fs) code_.bytes({0x64});
            if (i.short_address) code_.bytes({0x67});
            code_.load(scratch, i.absolute ? memory{scratch} : i.operand);
        }
        code_.store(&shared_.target, scratch);
    }

    void branch_to(const block_key& to, int condition = assembler::always) noexcept {
        const word known = cache_.find(to);
        const word end = code_.at() + jump_size + (condition != assembler::always ? 1 : 0);
        code_.jump(known != 0 ? known : write_cold_exit({exit_kind::branch, to, end}), condition);
    }

    void jump_to_entries() noexcept {
        static_assert(code_cache::few_entry_bits + 2 == 16 && code_cache::many_entry_bits + 2 == 24);
        if (block_.last().calls() || (block_.named >> r11 & 1U) != 0) code_.load(r11, &shared_.target);
        code_.store(&shared_.spill, rcx);
        code_.lea(rcx, memory{no_register, 0, r11, 2}, false);
        const void* const no_entry = reinterpret_cast<const void*>(trampolines_.no_entry);
        if (cache_.entry_bits() == code_cache::few_entry_bits) {
            code_.bytes({0x0f, 0xb7, 0xc9});  // movzx ecx, cx
            code_.lea(r11, no_entry);
            const auto to_table =
                static_cast<std::int32_t>(address_of(cache_.entries()) - trampolines_.no_entry);
            code_.encode(0x8b, rcx, memory{r11, to_table, rcx}, false);
        } else {
            code_.bytes({0x0f, 0xc9, 0xb1, 0, 0x0f, 0xc9});  // bswap ecx; mov cl, 0; bswap ecx
            code_.constant(r11, address_of(cache_.entries()));
            code_.encode(0x8b, rcx, memory{r11, 0, rcx}, false);
            code_.lea(r11, no_entry);
        }
        code_.lea(rcx, memory{rcx, 0, r11});
        code_.bytes({0xff, 0xe1});  // jmp rcx
    }

    // A comparison's length is known only afterwards, so it becomes a loop of single steps.
    void write_string_loop() noexcept {
        const instruction& i = block_.last();
        const word to_end = code_.jump_ahead_if_rcx_is_0();
        recorder accesses(cache_.hot, shared_.records, r10, r11);
        if (!key_.silent) accesses.record(i, i.pc | site_mark_);
        const origin from{.pc = i.pc, .records = static_cast<std::int16_t>(-accesses.pending())};
        accesses.advance();
        cache_.add(from);
        if (i.operand_size() != 4) code_.bytes({i.wide ? 0x48 : 0x66});
        code_.bytes({i.opcode});
        code_.lea(rcx, memory{rcx, -1});
        branch_to(key_, i.prefix == prefix::xf3 ? assembler::equal : assembler::not_equal);
        code_.land(to_end);
        if (records_fetches()) accesses.record_fetch(i.pc, extent_of_fetch(i));
        accesses.advance();
    }
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
