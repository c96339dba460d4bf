#pragma once

#include <missmeter/detail/trace/translator.hpp>
#include <missmeter/detail/trace/x86_64/dataflow.hpp>
#include <missmeter/detail/trace/x86_64/recorder.hpp>
#include <missmeter/detail/trace/x86_64/trampolines.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)

#include <bit>

// Finds the end of a block of x86-64 code, and writes its translation.
namespace missmeter::detail::sim::trace::x86_64 {

// Between blocks r10 is the cursor into the record buffer and r11 is scratch. A block that names either
// borrows another of r8 to r15 in its place.
inline constexpr unsigned taken_registers = 1U << r10 | 1U << r11;
inline constexpr unsigned spare_registers = 0xff00 & ~taken_registers;

// Whether an instruction has the shape of the store that begins a restartable sequence.
inline bool may_begin_sequence(const instruction& i) noexcept {
    const bool stores_word = (i.is(0, 0x89) || i.is(0, 0xc7)) && i.wide && i.has_memory && !i.absolute;
    return stores_word && i.operand.base != rsp &&
           (i.through_fs || i.operand.displacement == 0 || i.operand.displacement == 8);
}

class block_scan : public basic_block<instruction, taken_registers, spare_registers> {
  public:
    void scan(word pc, const code_traits& traits) noexcept {
        clear();
        for (word at = pc; !is_full(); at = end()) {
            const instruction i = decoder::decode(at);
            if (i.length == 0 || !add(i, must_come_first(i))) return;
            if (enters_library() || must_come_last(i, traits) || leaves_page(end())) return;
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
        return is_linkage_stub() && count_ > 1 && instructions_[count_ - 2].pushes();
    }
    bool is_linkage_stub() const noexcept {
        if (count_ > 3 || (last().control != control::jump && last().control != control::indirect_jump))
            return false;
        return last().absolute || (count_ > 1 && instructions_[count_ - 2].is(0, 0x68));
    }

    // Whether the block sets the flags before it uses them.
    bool flags_are_dead() const noexcept {
        for (const instruction& i : instructions()) {
            if (i.replaces_flags()) return true;
            if (i.may_read_flags()) break;
        }
        return false;
    }

  private:
    // The tracer needs to see the registers just before these.
    static bool must_come_first(const instruction& i) noexcept {
        return needs_expansion(i) || i.repeats() || may_begin_sequence(i) || i.pops_flags();
    }
    static bool must_come_last(const instruction& i, const code_traits& traits) noexcept {
        return i.control != control::next || i.repeats() ||
               (traits.writable && (i.writes() || i.writes_rdi()));
    }
};

// A translated call pushes its original return address.
class translator : public basic_translator<translator, context, block_scan> {
  public:
    translator(context& shared, code_cache& cache, const trampoline_addresses& fixed) noexcept
        : basic_translator(shared, cache, fixed), code_(cache.hot) {}

    // An entry compares an indirect branch's target with `pc`. Its block must come next, or a jump to it.
    void write_entry(word pc) noexcept {
        std::uint32_t& first = cache_.add_entry(pc);
        const word entry = code_.at();
        code_.load(r11, &shared_.target);
        code_.constant(rcx, 0 - pc);
        code_.lea(rcx, memory{rcx, 0, r11});
        code_.jump_unless_rcx_is_0(trampolines_.no_entry + first);
        code_.load(rcx, &shared_.spill);
        first = static_cast<std::uint32_t>(entry - trampolines_.no_entry);
    }

    // The place of a branch exit is the end of its jump.
    void link(word place, word code) const noexcept {
        cache_.hot.patch(place - 4, static_cast<std::uint32_t>(code - place));
    }

    // These two write a jump over the start of a block, and return false if it cannot reach.
    bool redirect(word block, word to) const noexcept {
        cache_.hot.patch(block, std::uint8_t{0xe9});
        link(block + jump_size, to);
        return true;
    }
    bool drop(const block_key& key, word block) noexcept {
        return redirect(block, write_cold_exit({exit_kind::changed, key}));
    }

  private:
    friend basic_translator;
    static constexpr word jump_size = 5;
    static constexpr reg first_reserved = r10, last_reserved = r11, cursor = r10, stack_pointer = rsp;

    void write_block(const code_traits& traits) noexcept {
        if (block_.first().pops_flags()) check_popped_flags();
        if (traits.waits) code_.set(shared_.waited, true);
        if (traits.retries) code_.set(shared_.records.has_special, true);
        if (block_.records_fetch_last()) return write_string_loop();
        write_body(traits);
        write_branch(block_.last());
        write_ending();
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

    // Returns the exit stub's address. With `restores_rcx`, the stub reloads rcx from the spill slot.
    word write_cold_exit(const exit& by, bool restores_rcx = false) noexcept {
        assembler cold(cache_.cold);
        const word start = cold.at();
        if (restores_rcx) cold.load(rcx, &shared_.spill);
        cold.leave(by, trampolines_.to_tracer);
        return start;
    }

    void check_unchanged() noexcept {
        const word changed = write_cold_exit({exit_kind::changed, key_}, true);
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
        const word full = cache_.cold.at();
        assembler(cache_.cold).move(rcx, r11);
        write_cold_exit({exit_kind::full, key_});
        code_.move(r11, rcx);
        code_.load(rcx, &shared_.limit_bias);
        code_.lea(rcx, memory{rcx, 0, r10}, false);
        code_.bytes({0x0f, 0xc9, 0x0f, 0xb7, 0xc9});  // bswap ecx; movzx ecx, cx
        code_.jump_unless_rcx_is_0(full);
        code_.move(rcx, r11);
    }

    void write_body(const code_traits& traits) noexcept {
        const bool expands = needs_expansion(block_.first()) && !key_.silent;
        if (expands) leave({exit_kind::expand, {key_.pc | site_mark_}}, true);
        unsigned in_use = block_.named();
        const reg own_cursor = stand_in_for(r10, in_use);
        const reg scratch = stand_in_for(r11, in_use);
        recorder accesses(cache_.hot, shared_.records, own_cursor, scratch, traits.uncounted_slots);
        if (!key_.silent) accesses.record_fetch(block_.instructions(), rest_of_fetch());
        origin from{key_.pc};
        if (own_cursor != r10) from.stand_ins[0] = static_cast<std::uint8_t>(own_cursor);
        if (scratch != r11) from.stand_ins[1] = static_cast<std::uint8_t>(scratch);
        for (const instruction& i : block_.instructions()) {
            from.pc = i.pc;
            from.expanded = needs_expansion(i);
            from.records = static_cast<std::int16_t>(accesses.pending());
            if (!key_.silent) from.preceding = static_cast<std::uint8_t>(&i - block_.instructions().data());
            if (!key_.silent)
                summarise(i, from.expanded ? access_counts{.expanded = true}
                                           : accesses.record(i, i.pc | site_mark_));
            if (i.control == control::next) copy(i, from);
            if (i.is_indirect()) {
                cache_.add(from);
                load_target(i, scratch);
            }
        }
        // A call pushes its return address once the cursor has moved.
        call_ = {from.pc, from.preceding,
                 static_cast<std::int16_t>(from.records - static_cast<int>(accesses.pending()))};
        accesses.advance();
        give_back(r10, own_cursor);
        give_back(r11, scratch);
    }

    // If the block uses `ours`, gives it the program's value. Returns the register that now has its role.
    reg stand_in_for(reg ours, unsigned& in_use) noexcept {
        if ((in_use >> ours & 1U) == 0) return ours;
        const reg spare = std::countr_zero(~in_use & spare_registers);
        in_use |= 1U << spare;
        code_.store(&shared_.lent[ours - r10], spare);
        if (ours == r10) code_.move(spare, ours);
        code_.load(ours, &shared_.program.general[ours]);
        return spare;
    }
    void give_back(reg ours, reg spare) noexcept {
        if (spare == ours) return;
        code_.store(&shared_.program.general[ours], ours);
        if (ours == r10) code_.move(ours, spare);
        code_.load(spare, &shared_.lent[ours - r10]);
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

    // The part of the last instruction that write_ending leaves out.
    void write_branch(const instruction& i) noexcept {
        if (i.calls()) {
            code_.constant(r11, i.next());
            cache_.add(call_);
            code_.push(r11);
        } else if (i.control == control::conditional_jump) {
            branch_to({i.target(), key_.silent}, i.opcode % 16);
        } else if (i.control == control::counted_jump) {
            // These reach only 127 bytes, so the copy targets a long jump that is otherwise skipped.
            code_.copy(i.pc, i.length - 1);
            code_.bytes({2, 0xeb, jump_size});
            branch_to({i.target(), key_.silent});
        }
    }

    void branch_to(const block_key& to, int condition = assembler::always) noexcept {
        const word known = cache_.find(to);
        const word end = code_.at() + jump_size + (condition != assembler::always ? 1 : 0);
        code_.jump(known != 0 ? known : write_cold_exit({exit_kind::branch, to, end}), condition);
    }

    void jump_to_entries() noexcept {
        static_assert(code_cache::few_entry_bits + 2 == 16 && code_cache::many_entry_bits + 2 == 24);
        if (block_.last().calls() || (block_.named() >> r11 & 1U) != 0) code_.load(r11, &shared_.target);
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
        const auto records = static_cast<int>(accesses.pending());
        accesses.advance();
        cache_.add({.pc = i.pc, .records = static_cast<std::int16_t>(-records)});
        if (i.operand_size() != 4) code_.bytes({i.wide ? 0x48 : 0x66});
        code_.bytes({i.opcode});
        code_.lea(rcx, memory{rcx, -1});
        branch_to(key_, i.prefix == prefix::xf3 ? assembler::equal : assembler::not_equal);
        code_.land(to_end);
        if (!key_.silent) accesses.record_fetch(block_.instructions(), rest_of_fetch());
        accesses.advance();
        branch_to({i.next(), key_.silent});
    }

    assembler code_;
    origin call_{};
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
