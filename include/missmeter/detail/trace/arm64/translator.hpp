#pragma once

#include <missmeter/detail/trace/arm64/dataflow.hpp>
#include <missmeter/detail/trace/arm64/decoder.hpp>
#include <missmeter/detail/trace/arm64/trampolines.hpp>
#include <missmeter/detail/trace/translator.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

#include <bit>

// Finds the end of a block of arm64 code, and writes its translation.
namespace missmeter::detail::sim::trace::arm64 {

// Records the accesses that an instruction is about to make, where they depend on the CPU or are irregular.
class expansion {
  public:
    expansion(context& shared, word pc, word site) noexcept
        : i_(decode_at(pc)), program_(shared.program), records_(shared.records), site_(site) {}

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

    const instruction i_;
    const registers& program_;
    record_buffer& records_;
    word site_;
};

// Whether an instruction has the shape of the store that begins a restartable sequence.
inline bool may_begin_sequence(const instruction& i) noexcept {
    return i.matches(0xfec00000, 0xf8000000) && i.access == access::store && i.base != sp &&
           i.base != frame_pointer;
}

// A store between an exclusive load and its store could make that fail for ever. So the two stay in one
// block, and conditional branches between them become side exits.
class block_scan : public basic_block<instruction, taken_registers, spare_registers> {
  public:
    void scan(word pc, const code_traits& traits) noexcept {
        clear();
        bool exclusive = false;
        for (word at = pc; !is_full(); at = end()) {
            const instruction i = decode_at(at);
            if (i.form == form::refused || !add(i, must_come_first(i))) return;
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
    bool is_linkage_stub() const noexcept { return count_ <= 6 && last().bits == 0xd61f0220; }
    // The first entry, which pushes x16 and x30, and leads to the loader.
    bool is_binding_stub() const noexcept {
        return is_linkage_stub() && std::any_of(instructions_, instructions_ + count_,
                                                [](const instruction& i) { return i.writes(); });
    }

  private:
    // The tracer needs to see the registers just before most of these.
    static bool must_come_first(const instruction& i) noexcept {
        return i.needs_expansion() || may_begin_sequence(i) || i.form == form::load_exclusive;
    }
};

// x30 holds original addresses, so pointer authentication works unchanged. x86_64::translator describes the
// public members.
class translator : public basic_translator<translator, context, block_scan> {
  public:
    translator(context& shared, code_cache& cache, const trampoline_addresses& fixed) noexcept
        : basic_translator(shared, cache, fixed), code_(cache.hot, shared), cold_(cache.cold, shared) {}

    void write_entry(word pc) noexcept {
        std::uint32_t& first = cache_.add_entry(pc / 4);
        const word entry = code_.at();
        code_.load(scratch, &shared_.target);
        code_.constant(second_scratch, pc);
        code_.exclusive_or(scratch, scratch, second_scratch);
        code_.jump_unless_0(scratch, trampolines_.no_entry + first);
        first = static_cast<std::uint32_t>(entry - trampolines_.no_entry);
    }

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
    bool drop(const block_key& key, word block) noexcept {
        const word stub = write_cold_exit({exit_kind::changed, key});
        flush_icache(stub, cold_.at());
        return redirect(block, stub);
    }

  private:
    friend basic_translator;
    static constexpr word jump_size = 4;
    static constexpr reg first_reserved = roles::first, last_reserved = between_blocks.context();
    static constexpr reg scratch = between_blocks.scratch();
    static constexpr reg second_scratch = between_blocks.second_scratch();
    static constexpr reg cursor = between_blocks.cursor();
    static constexpr reg stack_pointer = sp;

    void write_block(const code_traits& traits) noexcept {
        skips_slot_ = traits.uncounted_slots.end != 0 && block_.is_linkage_stub();
        if (traits.waits) set(shared_.waited);
        if (traits.retries) set(shared_.records.has_special);
        if (!key_.silent) {
            if (block_.first().needs_expansion()) leave({exit_kind::expand, {key_.pc | site_mark_}}, true);
            const auto evicts = [](const instruction& i) { return i.streams || i.maintains; };
            if (std::any_of(block_.instructions().begin(), block_.instructions().end(), evicts))
                set(shared_.records.has_special);
        }
        if (!block_.records_fetch_last()) record_fetch(block_.last());
        borrow_registers();
        for (const instruction& i : block_.instructions()) write(i);
        give_back_registers();
        if (block_.last().control == control::return_from_call && !key_.silent &&
            shared_.records.wanted().sites)
            store_beside_latest_record(0);
        if (block_.records_fetch_last()) record_fetch(block_.last());
        if (block_.last().calls()) code_.constant(arm64::link, block_.end());
        write_ending();
    }

    void record_argument(unsigned number, word record) noexcept {
        code_.constant(scratch, record);
        code_.put(0xf8008400 | cursor << 5U | scratch);  // str, and advance
        store_beside_latest_record(number);
    }
    void store_beside_latest_record(reg from) noexcept {
        code_.add(scratch, cursor, record_buffer::to_mask - 8);
        code_.put(0xf9000000 | scratch << 5U | from);  // str
    }

    bool begins_sequence(const instruction& i) const noexcept {
        return may_begin_sequence(i) && begins_restartable_sequence(shared_.program.value_of(i.rt()), i.pc);
    }

    word write_cold_exit(const exit& by) noexcept {
        const word start = cold_.at();
        cold_.leave(by, trampolines_.to_tracer);
        return start;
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
            code_.constant(second_scratch, i.bits);
            code_.exclusive_or(scratch, scratch, second_scratch);
            code_.jump_unless_0(scratch, changed);
        }
        code_.load(cursor, &shared_.spill);
    }

    void check_room() noexcept {
        code_.load(scratch, &shared_.limit);
        code_.put(0xcb000000 | scratch << 16U | cursor << 5U | scratch);  // sub
        code_.put(0xb7f80040 | scratch);                                  // tbnz on the sign, over the jump
        code_.jump(write_cold_exit({exit_kind::full, key_}));
    }

    void set(const bool& flag) noexcept {
        code_.constant(scratch, 1);
        code_.store_flag(flag, scratch);
    }

    // Each reserved register that the block uses gets the program's value, and a spare takes over its role.
    void borrow_registers() noexcept {
        roles_ = between_blocks;
        unsigned in_use = block_.named();
        for (unsigned job = 0; job < 4; ++job) {
            const reg ours = between_blocks.of[job];
            if ((in_use >> ours & 1U) == 0) continue;
            const auto spare = static_cast<reg>(std::countr_zero(~in_use & spare_registers));
            in_use |= 1U << spare;
            code_.store(&shared_.lent[job], spare, roles_.context());
            code_.move(spare, ours);
            roles_.of[job] = spare;
            code_.load(ours, &shared_.program.general[ours], roles_.context());
        }
    }
    // Restores in reverse order, because the other loads and stores go through the context register.
    void give_back_registers() noexcept {
        for (unsigned job = 4; job-- != 0;) {
            const reg ours = between_blocks.of[job];
            if (roles_.of[job] == ours) continue;
            code_.store(&shared_.program.general[ours], ours,
                        job == 3 ? roles_.context() : between_blocks.context());
            code_.move(ours, roles_.of[job]);
            code_.load(roles_.of[job], &shared_.lent[job]);
        }
    }

    void write(const instruction& i) noexcept {
        // Record an exclusive store afterwards, since storing the record first could make it fail.
        records_ = 0;
        made_ = {.expanded = i.needs_expansion()};
        if (i.stage != 0 && i.pc == key_.pc) write_earlier_stages(i);
        if (i.form != form::store_exclusive) record(i);
        note_origin(i, i.pc);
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
        if (i.form == form::store_exclusive) record(i);
        summarise(i, made_);
    }

    // When a thread moves to a CPU that copies memory in another way, the kernel steps back to the prologue.
    // So a block that begins within a copy or set has the earlier instructions too, and jumps over them.
    void write_earlier_stages(const instruction& i) noexcept {
        code_.jump(code_.at() + 4 * (i.stage + 1));
        for (unsigned stage = 0; stage < i.stage; ++stage) {
            note_origin(i, i.pc - 4 * (i.stage - stage));
            code_.put(i.bits_of_stage(stage));
        }
    }

    void note_origin(const instruction& i, word pc) noexcept {
        origin from{.pc = pc,
                    .records = static_cast<std::int16_t>(-records_),
                    .expanded = i.needs_expansion() || i.stage != 0};
        if (!key_.silent && !block_.records_fetch_last())
            from.preceding = static_cast<std::uint8_t>((i.pc - key_.pc) / 4);
        for (unsigned job = 0; job < 4; ++job) {
            if (roles_.of[job] != between_blocks.of[job])
                from.stand_ins[job] = static_cast<std::uint8_t>(roles_.of[job]);
        }
        cache_.add(from);
    }

    void record(const instruction& i) noexcept {
        if (key_.silent || i.needs_expansion()) return;
        if (!shared_.records.wanted().calls_only) record_accesses(i);
        if (!shared_.records.wanted().sites) return;
        if (i.calls()) add_record(i, special::call);
        if (i.control == control::return_from_call) add_record(i, special::return_from_call);
    }
    void record_accesses(const instruction& i) noexcept {
        if (i.reads() && !skips_slot_) add_record(i, pack(0, i.size, direction::load));
        if (i.writes())
            add_record(i, i.streams ? special::streaming(i.size) : pack(0, i.size, direction::store));
        if (i.maintains) add_record(i, special::maintaining(*i.maintains));
        if (i.prefetches) add_record(i, prefetch_bit);
    }

    void add_record(const instruction& i, word kind) noexcept {
        const reg address = roles_.scratch();
        ++records_;
        const bool is_access = kind != special::call && kind != special::return_from_call;
        if (is_access) made_.add(kind);
        if (shared_.records.wanted().sites) {
            code_.constant(roles_.second_scratch(), i.pc | site_mark_);
            code_.add(address, roles_.cursor(), record_buffer::to_site);
            code_.put(0xf9000000 | address << 5U | roles_.second_scratch());  // str
        }
        if (!is_access) {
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
        code_.put(0xf8008400 | roles_.cursor() << 5U | address);  // str, and advance
    }

    // Records the block as far as `last`. No register may be borrowed.
    void record_fetch(const instruction& last) noexcept {
        if (key_.silent || !shared_.records.wanted().fetches) return;
        const std::span<const instruction> run = block_.instructions().first((last.next() - key_.pc) / 4);
        const auto branches =
            std::count_if(run.begin(), run.end(), [](const instruction& i) { return i.branches(); });
        code_.constant(second_scratch,
                       special::extent_of_fetch(4 * run.size(), run.size(), static_cast<word>(branches),
                                                rest_of_fetch()));
        code_.add(scratch, cursor, record_buffer::to_mask);
        code_.put(0xf9000000 | scratch << 5U | second_scratch);  // str
        code_.constant(scratch, key_.pc << address_shift | special::fetch);
        code_.put(0xf8008400 | cursor << 5U | scratch);  // str, and advance
    }

    void load_literal(const instruction& i) noexcept {
        if (!i.reads()) return;
        // ldr of w, x and sw; and of s, d and q.
        constexpr word loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                      {0xbd400000, 0xfd400000, 0x3dc00000}};
        code_.constant(roles_.scratch(), i.target());
        code_.put(loads[i.field(26, 1)][i.field(30, 2)] | roles_.scratch() << 5U | i.rt());
    }

    // Emits the inverted branch, which skips the code that leaves the block.
    void write_side_exit(const instruction& i) noexcept {
        const word branch = code_.at();
        code_.put(0);
        give_back_registers();
        if (block_.records_fetch_last()) record_fetch(i);
        branch_to({i.target(), key_.silent});
        const bool on_flags = i.matches(0xff000000, 0x54000000);
        const std::uint32_t distance_bits = i.matches(0x7e000000, 0x36000000) ? 0x0007ffe0 : 0x00ffffe0;
        const std::uint32_t opposite = (i.bits & ~distance_bits) ^ (on_flags ? 1U : 1U << 24U);
        cache_.hot.patch(branch, opposite | static_cast<std::uint32_t>((code_.at() - branch) / 4 << 5U));
    }

    void load_target(const instruction& i) noexcept {
        const reg target = roles_.scratch();
        const bool authenticates = i.has(11), returns = i.control == control::return_from_call;
        code_.move(target, authenticates && returns ? arm64::link : i.rn());
        // autia or autib with a register or the stack pointer, or autiza or autizb.
        const word modifier = returns ? sp << 5U : i.has(24) ? i.rt() << 5U : 0x23e0;
        if (authenticates) code_.put(0xdac11000 | i.field(10, 1) << 10U | modifier | target);
        code_.store(&shared_.target, target, roles_.context());
    }

    void branch_to(const block_key& to) noexcept {
        const word known = cache_.find(to);
        code_.jump(known != 0 && assembler::reaches(code_.at(), known)
                       ? known
                       : write_cold_exit({exit_kind::branch, to, code_.at() + 4}));
    }

    void jump_to_entries() noexcept {
        code_.load(scratch, &shared_.target);
        code_.put(0xd3420000 | (cache_.entry_bits() + 1) << 10U | scratch << 5U |
                  second_scratch);  // ubfx from bit 2
        code_.constant(scratch, address_of(cache_.entries()));
        code_.put(0xb8607800 | second_scratch << 16U | scratch << 5U |
                  second_scratch);  // ldr, 32 bits, scaled
        code_.constant(scratch, trampolines_.no_entry);
        code_.add_extended(scratch, scratch, second_scratch);
        code_.jump_to(scratch);
    }

    assembler code_;
    assembler cold_;
    roles roles_;
    int records_ = 0;          // of the instruction that is being written
    access_counts made_;       // by that instruction
    bool skips_slot_ = false;  // the block is a PLT entry, whose load is not counted
};

}  // namespace missmeter::detail::sim::trace::arm64

#endif
