#pragma once

#include <missmeter/detail/trace/arm64/dataflow.hpp>
#include <missmeter/detail/trace/arm64/trampolines.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

// Finds the end of a block of arm64 code, and writes its translation.
namespace missmeter::detail::sim::trace::arm64 {

// Records the accesses that an instruction is about to make, where they depend on the CPU or are irregular.
class expansion {
  public:
    expansion(context& shared, const instruction& i, word site) noexcept
        : i_(i), program_(shared.program), records_(shared.records), site_(site) {}

    void record() noexcept {
        if (i_.form == form::zero_block) return record_zeroing();
        if (i_.form == form::sve) return record_lanes();
        if (i_.form == form::gather) return record_gather();
        record_copy_or_set();
    }

  private:
    direction way() const noexcept {
        return i_.streams ? direction::streaming_store : i_.writes() ? direction::store : direction::load;
    }
    void add(word address, word size) noexcept {
        i_.prefetches ? records_.append_prefetch(address, size, site_)
                      : records_.append(address, size, way(), site_);
    }

    void record_zeroing() noexcept {
        word description = 0;
        asm("mrs %0, dczid_el0" : "=r"(description));
        const word size = word{4} << (description & 15U);
        add(program_.value_of(i_.base) / size * size, size);
    }

    void record_copy_or_set() noexcept {
        const word to = program_.value_of(i_.rt()), from = program_.value_of(i_.rm()),
                   size = program_.value_of(i_.rn());
        // cpy may choose its direction, unless the destination begins within the source.
        const bool backwards = i_.has(26) && to > from && to - from < size;
        records_.append_copy(i_.sets_memory() ? std::nullopt : std::optional(from), to, size, backwards,
                             way(), site_);
    }

    void record_gather() noexcept {
        const sve_shape& shape = i_.sve;
        const word start =
            (i_.base != no_register ? program_.general[i_.base] : program_.value_of(i_.index)) +
            static_cast<word>(i_.offset);
        for (word byte = 0; byte < program_.vector_size; byte += shape.lane_size) {
            if (!program_.is_active(shape.predicate, byte)) continue;
            word offset = program_.element(shape.offsets, byte, i_.extend == lsl ? shape.lane_size : 4);
            if (i_.extend == sxtw)
                offset = static_cast<word>(std::int64_t{static_cast<std::int32_t>(offset)});
            add(start + (offset << i_.shift), shape.stored_size);
        }
    }

    // One access for each run of active lanes.
    void record_lanes() noexcept {
        const sve_shape& shape = i_.sve;
        const word lanes =
            (shape.fixed_size != 0 ? shape.fixed_size : program_.vector_size / shape.fraction) /
            shape.lane_size;
        const word start =
            program_.general[i_.base] + (program_.value_of(i_.index) << i_.shift) +
            static_cast<word>(i_.offset) * (shape.scales_offset ? lanes * shape.stored_size : 1);
        word first = 0;
        for (word lane = 0; lane <= lanes; ++lane) {
            if (lane != lanes && (shape.predicate == sve_shape::unpredicated ||
                                  program_.is_active(shape.predicate, lane * shape.lane_size)))
                continue;
            add(start + first * shape.stored_size, (lane - first) * shape.stored_size);
            first = lane + 1;
        }
    }

    const instruction& i_;
    const registers& program_;
    record_buffer& records_;
    word site_;
};

// Whether an instruction has the shape of the store that begins a restartable sequence.
inline bool may_begin_sequence(const instruction& i) noexcept {
    return i.matches(0xfec00000, 0xf8000000) && i.access == access::store && i.base != sp &&
           i.base != frame_pointer;
}

// x0 to x11 and x19 to x28, which no instruction uses without naming them.
inline constexpr unsigned spare_registers = 0x1ff80fff;

// A store between an exclusive load and its store could make that fail for ever. So the two stay in one
// block, and conditional branches between them become side exits.
struct block_scan : basic_block<instruction, second_scratch, context_pointer, spare_registers> {
    void scan(word pc, const code_traits& traits) noexcept {
        for (bool exclusive = false; count < longest; pc = end()) {
            const instruction i = decode_at(pc);
            // The tracer needs to see the registers just before most of these.
            const bool must_come_first =
                i.needs_expansion() || may_begin_sequence(i) || i.form == form::load_exclusive;
            if (i.form == form::refused || !add(i, must_come_first)) return;
            if (i.access != access::none) exclusive = i.form == form::load_exclusive;
            if (exclusive && (i.control == control::next || i.control == control::conditional_jump)) continue;
            if (enters_library() || i.control != control::next || (traits.writable && i.writes())) return;
            if (leaves_page(end())) return;
        }
    }

    // The block ends with MISSMETER_DETAIL_LIBRARY_MARK.
    bool enters_library() const noexcept { return last().bits == 0xf28dad3f; }
    bool loops_within() const noexcept { return first().form == form::load_exclusive; }
    // A block that may leave early records its fetch as it leaves, since a store could fail its exclusive
    // one.
    bool records_fetch_last() const noexcept { return loops_within(); }

    // The page before may not be readable.
    bool may_follow_call() const noexcept {
        return first().pc % 4096 == 0 || decode_at(first().pc - 4).calls();
    }

    // A PLT entry, which ends with br x17.
    bool is_linkage_stub() const noexcept { return count <= 6 && last().bits == 0xd61f0220; }
    // The first entry, which pushes x16 and x30, and leads to the loader.
    bool is_binding_stub() const noexcept {
        return is_linkage_stub() &&
               std::any_of(all, all + count, [](const instruction& i) { return i.writes(); });
    }
};

// x30 holds original addresses, so pointer authentication works unchanged. x86_64::translator describes the
// public members.
class translator : public basic_translator<translator, assembler, context, block_scan> {
  public:
    translator(context& shared, code_cache& cache, const trampoline_addresses& fixed) noexcept
        : basic_translator(shared, cache, fixed, {cache.hot, shared}, {cache.cold, shared}) {}

    void link(word place, word code) const noexcept {
        if (redirect(place - 4, code)) return;
        // The exit that the jump leads to has room for a long jump.
        code_writer stub = cache_.cold;
        stub.move_to(decode_at(place - 4).target());
        const word start = stub.at();
        assembler(stub, shared_).jump(code);
        flush_icache(start, stub.at());
    }
    bool redirect(word block, word to) const noexcept {
        if (!assembler::reaches(block, to)) return false;
        cache_.hot.patch(block, assembler::jump_bits(block, to));
        flush_icache(block, block + 4);
        return true;
    }

  private:
    friend basic_translator;
    static constexpr word jump_size = 4, instruction_alignment = 4;
    static constexpr reg cursor = arm64::cursor, stack_pointer = sp;

    void jump_unless_target_is(word pc, word to) noexcept {
        code_.load(scratch, &shared_.target);
        code_.jump_unless_scratch_is(pc, to);
    }

    void write_body(const code_traits& traits) noexcept {
        const instruction& last = block_.last();
        skips_slot_ = traits.uncounted_slots.end != 0 && block_.is_linkage_stub();
        const auto evicts = [](const instruction& i) { return i.streams || i.maintains; };
        if (!key_.silent && std::any_of(block_.all, block_.all + block_.count, evicts))
            code_.set(shared_.records.has_special, true);
        if (!block_.records_fetch_last()) record_fetch(last);
        borrow_registers();
        for (const instruction& i : block_.instructions()) write(i);
        give_back_registers();
        if (last.control == control::return_from_call && !key_.silent && shared_.records.wanted().sites)
            store_beside_latest_record(0);
        if (block_.records_fetch_last()) record_fetch(last);
        if (last.calls()) code_.constant(arm64::link, block_.end());
    }

    void record_argument(unsigned number, word record) noexcept {
        code_.constant(scratch, record);
        code_.append_at(cursor, scratch);
        store_beside_latest_record(number);
    }
    void store_beside_latest_record(reg from) noexcept {
        code_.add(scratch, cursor, record_buffer::to_mask - 8);
        code_.store_at(scratch, from);
    }

    bool begins_sequence(const instruction& i) const noexcept {
        return may_begin_sequence(i) && begins_restartable_sequence(shared_.program.value_of(i.rt()), i.pc);
    }

    void check_unchanged() noexcept {
        const word changed = cold_.at();
        cold_.load(cursor, &shared_.spill);
        write_cold_exit({exit_kind::changed, key_});
        code_.store(&shared_.spill, cursor);
        code_.constant(cursor, key_.pc);
        cache_.add({.pc = key_.pc, .spilled = cursor});
        for (const instruction& i : block_.instructions()) {
            code_.put(0xb9400000 | (i.pc - key_.pc) / 4 << 10U | cursor << 5U | scratch);  // ldr, 32 bits
            code_.jump_unless_scratch_is(i.bits, changed);
        }
        code_.load(cursor, &shared_.spill);
    }

    void check_room() noexcept {
        code_.load(scratch, &shared_.limit);
        code_.put(0xcb000000 | scratch << 16U | cursor << 5U | scratch);  // sub
        code_.put(0xb7f80040 | scratch);                                  // tbnz on the sign, over the jump
        code_.jump(write_cold_exit({exit_kind::full, key_}));
    }

    void write(const instruction& i) noexcept {
        begin_instruction(i);
        origin_.records = 0;
        origin_.expanded = origin_.expanded || i.stage != 0;
        if (i.stage != 0 && i.pc == key_.pc) write_earlier_stages(i);
        // Record an exclusive store afterwards, since storing the record first could make it fail.
        access_counts made = i.form != form::store_exclusive ? record(i) : access_counts{};
        cache_.add(origin_);
        if (i.form == form::address) {
            code_.constant(i.rt(), i.target());
        } else if (i.form == form::literal) {
            load_literal(i);
        } else if (i.control == control::conditional_jump) {
            write_side_exit(i);
        } else if (i.is_indirect()) {
            load_target(i);
        } else if (i.control == control::next) {
            code_.put(i.bits);
        }
        if (i.form == form::store_exclusive) made = record_if_stored(i);
        summarise(i, made);
    }

    // A failed exclusive store has stored nothing, and its retry must not look like a second round of a wait.
    // A block that has a summary must always make the same records.
    access_counts record_if_stored(const instruction& i) noexcept {
        if (!block_.loops_within()) return record(i);
        const word branch = code_.at();
        code_.put(0);
        const access_counts made = record(i);
        const word over_record = 0x35000000 | (code_.at() - branch) / 4 << 5U | i.rm();  // cbnz
        cache_.hot.patch(branch, static_cast<std::uint32_t>(over_record));
        return made;
    }

    // When a thread moves to a CPU that copies memory in another way, the kernel steps back to the prologue.
    // So a block that begins within a copy or set has the earlier instructions too, and jumps over them.
    void write_earlier_stages(const instruction& i) noexcept {
        code_.jump(code_.at() + 4 * (i.stage + 1));
        for (unsigned stage = 0; stage < i.stage; ++stage) {
            origin earlier = origin_;
            earlier.pc -= 4 * (i.stage - stage);
            cache_.add(earlier);
            code_.put(i.bits_of_stage(stage));
        }
    }

    access_counts record(const instruction& i) noexcept {
        access_counts made;
        if (key_.silent || i.needs_expansion()) return made;
        const auto add_access = [&](word kind) {
            if (shared_.records.wanted().calls_only) return;
            made.add(kind);
            add_record(i, kind);
        };
        if (i.reads() && !skips_slot_) add_access(pack(0, i.size, direction::load));
        if (i.writes())
            add_access(i.streams ? special::streaming(i.size) : pack(0, i.size, direction::store));
        if (i.maintains) add_access(special::maintaining(*i.maintains));
        if (i.prefetches) add_access(prefetch_bit);
        if (shared_.records.wanted().sites && (i.calls() || i.control == control::return_from_call))
            add_record(i, i.calls() ? special::call : special::return_from_call);
        return made;
    }

    void add_record(const instruction& i, word kind) noexcept {
        const reg address = holder_of(scratch, origin_), site = holder_of(second_scratch, origin_);
        --origin_.records;
        if (shared_.records.wanted().sites) {
            code_.constant(site, i.pc | site_mark_);
            code_.add(address, holder_of(cursor, origin_), record_buffer::to_site);
            code_.store_at(address, site);
        }
        if (i.branches()) {
            code_.add(address, sp, 0);
        } else if (i.form == form::literal) {
            code_.constant(address, i.target());
        } else if (i.index != no_register) {
            code_.add_extended(address, i.base, i.index, i.extend, i.shift);
        } else {
            code_.add(address, i.base, i.offset);
        }
        code_.put(0xd378dc00 | address << 5U | address);  // lsl 8
        code_.add(address, address, static_cast<std::int64_t>(kind));
        code_.append_at(holder_of(cursor, origin_), address);
    }

    // Records the block as far as `last`. No register may be borrowed.
    void record_fetch(const instruction& last) noexcept {
        if (!records_fetches()) return;
        code_.constant(second_scratch, extent_of_fetch(last));
        code_.add(scratch, cursor, record_buffer::to_mask);
        code_.store_at(scratch, second_scratch);
        code_.constant(scratch, key_.pc << address_shift | special::fetch);
        code_.append_at(cursor, scratch);
    }

    void load_literal(const instruction& i) noexcept {
        if (!i.reads()) return;
        // ldr of w, x and sw; and of s, d and q.
        constexpr word loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                      {0xbd400000, 0xfd400000, 0x3dc00000}};
        code_.constant(holder_of(scratch, origin_), i.target());
        code_.put(loads[i.field(26, 1)][i.field(30, 2)] | holder_of(scratch, origin_) << 5U | i.rt());
    }

    // Emits the inverted branch, which skips the code that leaves the block.
    void write_side_exit(const instruction& i) noexcept {
        const word branch = code_.at();
        code_.put(0);
        give_back_registers();
        if (block_.records_fetch_last()) record_fetch(i);
        branch_to({i.target(), key_.silent});
        code_.base = holder_of(context_pointer, origin_);
        const std::uint32_t distance_bits = i.branches_on_bit() ? 0x0007ffe0 : 0x00ffffe0;
        const std::uint32_t opposite = (i.bits & ~distance_bits) ^ (i.branches_on_flags() ? 1U : 1U << 24U);
        cache_.hot.patch(branch, opposite | static_cast<std::uint32_t>((code_.at() - branch) / 4 << 5U));
    }

    void load_target(const instruction& i) noexcept {
        const reg target = holder_of(scratch, origin_);
        const bool authenticates = i.has(11), returns = i.control == control::return_from_call;
        code_.move(target, authenticates && returns ? arm64::link : i.rn());
        // autia or autib with a register or the stack pointer, or autiza or autizb.
        const word modifier = returns ? sp << 5U : i.has(24) ? i.rt() << 5U : 0x23e0;
        if (authenticates) code_.put(0xdac11000 | i.field(10, 1) << 10U | modifier | target);
        code_.store(&shared_.target, target);
    }

    void branch_to(const block_key& to) noexcept {
        const word known = cache_.find(to);
        code_.jump(known != 0 && assembler::reaches(code_.at(), known)
                       ? known
                       : write_cold_exit({exit_kind::branch, to, code_.at() + 4}));
    }

    void jump_to_entries() noexcept {
        code_.load(scratch, &shared_.target);
        code_.put(0xd3420000 | (cache_.entry_bits() + 1) << 10U | scratch << 5U | second_scratch);  // ubfx 2
        code_.constant(scratch, address_of(cache_.entries()));
        code_.put(0xb8607800 | second_scratch << 16U | scratch << 5U | second_scratch);  // ldr, 32 bits
        code_.constant(scratch, trampolines_.no_entry);
        code_.add_extended(scratch, scratch, second_scratch);
        code_.jump_to(scratch);
    }

    bool skips_slot_ = false;  // the block is a PLT entry, whose load is not counted
};

}  // namespace missmeter::detail::sim::trace::arm64

#endif
