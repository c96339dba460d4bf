#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/signals.hpp>
#include <missmeter/detail/trace/code_cache.hpp>

#include <bit>

// The parts of a translator and its trampolines that are the same for every instruction set.
namespace missmeter::detail::sim::trace {

struct trampoline_addresses {
    word attach;     // a function, whose caller goes on traced
    word returned;   // from the stub that makes a system call
    word to_block;   // these three lead from the tracer to context::destination
    word to_stub;    // enters native code that will come back
    word to_native;  // enters native code and ends tracing
    word to_tracer;  // from an exit
    // From `leaving` to `left`, the context has the program's whole state, so that code can start again.
    word leaving;
    word delivery;  // deferred signals arrive here, with the program's stack pointer and vectors
    word left;
    word no_entry;  // ends each chain of entries: no entry has the indirect branch's target
};

// The generated code that switches between native code, translated code and the tracer. The functions whose
// names begin with go_ say where the program goes when the tracer returns.
template <class Context>
class basic_trampolines {
  public:
    const trampoline_addresses& addresses() const noexcept { return addresses_; }
    void go_to_block(word code) noexcept { go(addresses_.to_block, code); }
    void go_to_function(word pc) noexcept { go(addresses_.to_native, pc); }

  protected:
    explicit basic_trampolines(Context& shared) noexcept : shared_(shared) {}

    void go(word trampoline, word destination) noexcept {
        shared_.trampoline = trampoline;
        shared_.destination = destination;
    }

    Context& shared_;
    trampoline_addresses addresses_{};
    word resume_ = 0;  // where a traced signal handler's rt_sigreturn leads
};

// Whether a store of `value` at `pc` begins a restartable sequence. The kernel aborts one only at its
// original addresses, so a translated one would not be atomic. Such a store publishes a struct rseq_cs.
inline bool begins_restartable_sequence(word value, word pc) noexcept {
    struct descriptor {
        std::uint32_t version, flags;
        word start, length, abort;
    };
    if (value % sizeof(descriptor) != 0 || !os::is_readable(value)) return false;
    const auto sequence = read_at<descriptor>(value);
    constexpr word near = 4096;
    return sequence.version == 0 && sequence.flags < 8 && sequence.length - 1 < near &&
           sequence.start + sequence.length - pc < 2 * near && sequence.abort != 0;
}

// The instructions of one block. Generated code keeps the registers from First to Last for itself. Spare has
// a bit for each that may take over the job of one.
template <class Instruction, auto First, auto Last, unsigned Spare>
struct basic_block {
    static constexpr auto first_reserved = First, last_reserved = Last;
    static constexpr unsigned reserved = (2U << Last) - (1U << First), spare = Spare;

    std::span<const Instruction> instructions() const noexcept { return {all, count}; }
    const Instruction& first() const noexcept { return all[0]; }
    const Instruction& last() const noexcept { return all[count - 1]; }
    word end() const noexcept { return last().next(); }
    bool leaves_page(word target) const noexcept { return target / 4096 != first().pc / 4096; }

    // Whether the block must check for space in the record buffer. Every loop and every page of straight code
    // gets a check.
    bool needs_room_check() const noexcept {
        const Instruction& i = last();
        return i.is_indirect() || leaves_page(i.next()) ||
               (i.is_direct() && (i.target() <= i.pc || leaves_page(i.target())));
    }

    bool likely_jumps() const noexcept {
        const Instruction& i = last();
        return i.branches() && (i.control != control::conditional_jump || i.target() <= i.pc);
    }

    // Returns false if the instruction must begin another block, as too few spare registers may be left.
    bool add(const Instruction& i, bool must_come_first) noexcept {
        const unsigned with_it = named | i.named;
        if (std::popcount(with_it & reserved) > std::popcount(~with_it & spare)) return false;
        if (count != 0 && must_come_first) return false;
        all[count++] = i;
        named = with_it;
        return true;
    }

    static constexpr std::size_t longest = 64;
    Instruction all[longest];
    std::size_t count = 0;
    unsigned named = 0;
};

// Copies blocks into the code cache, with code that records their accesses. The program's registers, flags
// and stack are as they would be natively. This class has the order of the steps, and Isa, which derives from
// it, writes their instructions.
template <class Isa, class Assembler, class Context, class Block>
class basic_translator {
  public:
    // The span is empty if the first instruction is refused.
    auto scan(word pc, const code_traits& traits) noexcept {
        block_.count = block_.named = 0;
        block_.scan(pc, traits);
        return block_.instructions();
    }

    // Translates the block that was scanned last, which must not be empty. It must be about to run, as this
    // looks at the registers. Returns false if it begins a restartable sequence.
    bool translate(const block_key& key, const code_traits& traits) noexcept {
        if (isa().begins_sequence(block_.first())) return false;
        key_ = key;
        site_mark_ = traits.marks(block_.is_linkage_stub(), block_.is_binding_stub());
        cache_.add(key);
        if (traits.may_change) isa().check_unchanged();
        if (block_.enters_library()) {
            leave({exit_kind::library, key});
            return true;
        }
        const bool may_end_call = traits.checks_after_calls && block_.may_follow_call();
        if (!key.silent && (block_.loops_within() || block_.needs_room_check() || may_end_call))
            isa().check_room();
        if (traits.retries) isa().record_argument(0, special::retry);
        if (traits.enters_threading) leave({exit_kind::threading, key}, true);
        if (traits.allocator != allocator_role::none) {
            for (unsigned number = arguments_of(traits.allocator); number-- != 0;)
                isa().record_argument(number, special::argument_of(traits.allocator, number));
            if (traits.allocates_promptly) leave({exit_kind::allocator, key}, true);
        }
        if (traits.waits) code_.set(shared_.waited, true);
        if (traits.retries) code_.set(shared_.records.has_special, true);
        if (!key.silent && block_.first().needs_expansion()) {
            leave({exit_kind::expand, {key.pc | site_mark_}}, true);
            cache_.hot.put(block_.first());  // so that it is not decoded each time
        }
        summarises_ = shared_.records.wanted().summaries && !key.silent && !block_.records_fetch_last();
        if (summarises_) summariser_.begin(cache_.summaries.end(), Isa::stack_pointer);
        isa().write_body(traits);
        write_ending();
        if (summarises_) cache_.summaries.grow_by(summariser_.finish(block_.likely_jumps()));
        return true;
    }

    // An entry compares an indirect branch's target with `pc`. Its block must come next, or a jump to it.
    void write_entry(word pc) noexcept {
        std::uint32_t& first = cache_.add_entry(pc / Isa::instruction_alignment);
        const auto entry = static_cast<std::uint32_t>(code_.at() - trampolines_.no_entry);
        isa().jump_unless_target_is(pc, trampolines_.no_entry + std::exchange(first, entry));
    }
    void write_jump(word code) noexcept { code_.jump(code); }
    // Removes the jump that ends at `place` if it came last, so that the next block takes its place.
    bool take_back_jump(word place) noexcept {
        // Each block must keep room for the jump that redirect() writes.
        if (place != cache_.hot.at() || place < cache_.latest_block() + 2 * Isa::jump_size) return false;
        cache_.hot.move_to(place - Isa::jump_size);
        return true;
    }
    // Writes a jump to the tracer over the start of a block. Returns false if it cannot reach.
    bool drop(const block_key& key, word block) noexcept {
        const word stub = write_cold_exit({exit_kind::changed, key});
        flush_icache(stub, cold_.at());
        return isa().redirect(block, stub);
    }

    // Turns the state at a fault in translated code into the program's, and saves the cursor.
    template <class State>
    void restore(State& state, const origin& from) const noexcept {
        word* const general = state.registers.general;
        if (from.spilled != origin::none) general[from.spilled] = shared_.spill;
        const word records = general[holder_of(Isa::cursor, from)];
        shared_.records.cursor = reinterpret_cast<packed_access*>(records) + from.records;
        for (reg ours = first_reserved; ours <= Block::last_reserved; ++ours) {
            const reg holder = holder_of(ours, from);
            general[holder] =
                holder == ours ? shared_.program.general[ours] : shared_.lent[ours - first_reserved];
        }
        state.pc = from.pc;
    }

  private:
    friend Isa;
    using reg = std::remove_const_t<decltype(Block::first_reserved)>;
    static constexpr reg first_reserved = Block::first_reserved;

    basic_translator(Context& shared, code_cache& cache, const trampoline_addresses& fixed, Assembler hot,
                     Assembler cold) noexcept
        : shared_(shared), cache_(cache), trampolines_(fixed), code_(hot), cold_(cold) {}

    Isa& isa() noexcept { return static_cast<Isa&>(*this); }

    // With `resumes`, the tracer comes back to the code that follows.
    void leave(const exit& by, bool resumes = false) noexcept {
        code_.leave(by, trampolines_.to_tracer, resumes);
    }
    // Returns the address of the stub.
    word write_cold_exit(const exit& by) noexcept {
        const word start = cold_.at();
        cold_.leave(by, trampolines_.to_tracer);
        return start;
    }

    // The register that does the job of a reserved one.
    static reg holder_of(reg ours, const origin& at) noexcept {
        const std::uint8_t spare = at.stand_ins[ours - first_reserved];
        return spare != origin::none ? spare : ours;
    }
    // Each reserved register that the block uses gets the program's value, and a spare takes over its job.
    void borrow_registers() noexcept {
        origin_ = {};
        unsigned in_use = block_.named;
        for (reg ours = first_reserved; ours <= Block::last_reserved; ++ours) {
            if ((in_use >> ours & 1U) == 0) continue;
            const auto spare = static_cast<std::uint8_t>(std::countr_zero(~in_use & Block::spare));
            in_use |= 1U << spare;
            origin_.stand_ins[ours - first_reserved] = spare;
            code_.store(&shared_.lent[ours - first_reserved], spare);
            code_.move_job(ours, spare, ours);
            code_.load(ours, &shared_.program.general[ours]);
        }
    }
    void give_back_registers() noexcept {
        for (reg ours = first_reserved; ours <= Block::last_reserved; ++ours) {
            const reg spare = holder_of(ours, origin_);
            if (spare == ours) continue;
            code_.store(&shared_.program.general[ours], ours);
            code_.move_job(ours, ours, spare);
            code_.load(spare, &shared_.lent[ours - first_reserved]);
        }
    }

    // Call these two for each instruction of the block, in order.
    template <class Instruction>
    void begin_instruction(const Instruction& i) noexcept {
        origin_.pc = i.pc;
        origin_.expanded = i.needs_expansion();
        if (!key_.silent && !block_.records_fetch_last())
            origin_.preceding = static_cast<std::uint8_t>(&i - block_.all);
    }
    template <class Instruction>
    void summarise(const Instruction& i, access_counts made) noexcept {
        if (!summarises_) return;
        const bool conditional = i.control == control::conditional_jump || i.control == control::counted_jump;
        const bool indirect = i.is_indirect() && i.control != control::return_from_call;
        made.expanded = i.needs_expansion();
        summariser_.add(dataflow_of(i), made,
                        conditional ? branch_kind::conditional
                        : indirect  ? branch_kind::indirect
                                    : branch_kind::none);
    }

    // The second word of the record of a fetch, for the block as far as `last`.
    template <class Instruction>
    word extent_of_fetch(const Instruction& last) const noexcept {
        word count = 0, branches = 0;
        for (; block_.all + count <= &last; ++count) branches += block_.all[count].branches() ? 1U : 0U;
        const word summary = summarises_ ? cache_.summaries.size() << special::summary_shift : 0;
        return special::extent_of_fetch(last.next() - key_.pc, count, branches, site_mark_ | summary);
    }
    bool records_fetches() const noexcept { return !key_.silent && shared_.records.wanted().fetches; }

    // Writes the way to the next block. A conditional branch has been written as far as it is taken, and a
    // call has saved its return address.
    void write_ending() noexcept {
        const auto& i = block_.last();
        if (i.is_indirect()) return isa().jump_to_entries();
        if (i.control == control::system_call) return leave({exit_kind::system_call, {i.next()}});
        if (i.control == control::call) return isa().branch_to({i.target()});
        isa().branch_to({i.control == control::jump ? i.target() : i.next(), key_.silent});
    }

    Context& shared_;
    code_cache& cache_;
    const trampoline_addresses& trampolines_;
    Assembler code_, cold_;
    Block block_;
    block_key key_;
    origin origin_{};  // of the code that is being written
    word site_mark_ = 0;
    bool summarises_ = false;
    summariser summariser_;
};

// The code cache has no unwind tables, so a system call is made in a stub that has them. A thread that is
// cancelled there runs its destructors.
//
// The signal that cancels a thread is blocked while it is traced. So the stub unblocks it, calls
// `instruction`, blocks it again, and jumps to `trampoline`.

// This frame lies on the program's stack, below the red zone. The stubs hard-code these offsets.
struct call_frame {
    word to_unblock;    // 0
    word to_block;      // 8
    word was_blocked;   // 16
    word number;        // 24; afterwards the result
    word arguments[4];  // 32
    word instruction;   // 64: a system call, and then a return
    word trampoline;    // 72
    word pc;            // 80: where the program goes on
    word link;          // 88: arm64's x30
};
// The distance from the frame to the program's stack pointer, in bytes.
inline constexpr word call_frame_depth = 224;
static_assert(call_frame_depth == sizeof(call_frame) + 128);

}  // namespace missmeter::detail::sim::trace

// These enclose the stub. The linker keeps one copy of it, and .ifndef does so when LTO merges files.
#define MISSMETER_DETAIL_BEGIN_STUB                                                                         \
    ".ifndef missmeter_detail_call_stub\n"                                                                  \
    ".pushsection .text.missmeter_detail_call_stub,\"axG\",%progbits,missmeter_detail_call_stub,comdat\n"   \
    ".weak missmeter_detail_call_stub, missmeter_detail_call_return, missmeter_detail_call_instruction\n"   \
    ".hidden missmeter_detail_call_stub, missmeter_detail_call_return, missmeter_detail_call_instruction\n" \
    ".type missmeter_detail_call_stub, %function\n"                                                         \
    ".balign 16\n"                                                                                          \
    "missmeter_detail_call_stub:\n"
#define MISSMETER_DETAIL_END_STUB                                        \
    ".size missmeter_detail_call_stub, . - missmeter_detail_call_stub\n" \
    ".popsection\n"                                                      \
    ".endif\n"

extern "C" {
[[gnu::visibility("hidden")]] void missmeter_detail_call_stub();
[[gnu::visibility("hidden")]] void missmeter_detail_call_return();  // where the stub stores the result
[[gnu::visibility("hidden")]] void missmeter_detail_call_instruction();
}
