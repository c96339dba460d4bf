#pragma once

#include <missmeter/detail/sim/trace/x86_64/expansion.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)

#include <bit>
#include <span>

namespace missmeter::detail::sim::trace::x86_64 {

// Between blocks r10 is the cursor into the record buffer and r11 is scratch. A block that names either
// borrows another of r8 to r15 in its place.
inline constexpr unsigned taken_registers = 1U << r10 | 1U << r11;
inline constexpr unsigned spare_registers = 0xff00 & ~taken_registers;

// Whether an instruction has the shape of the store that begins a restartable sequence.
[[nodiscard]] inline bool may_begin_sequence(const instruction& i) noexcept {
    const bool stores_word = (i.is(0, 0x89) || i.is(0, 0xc7)) && i.wide && i.has_memory && !i.absolute;
    return stores_word && i.operand.base != rsp &&
           (i.through_fs || i.operand.displacement == 0 || i.operand.displacement == 8);
}

class block_scan {
  public:
    void scan(word pc, const code_traits& traits) noexcept {
        count_ = 0;
        named_ = 0;
        enters_library_ = false;
        while (count_ < most) {
            const instruction i = decoder::decode(count_ == 0 ? pc : end());
            const unsigned named = named_ | i.named;
            const bool lacks_spares =
                std::popcount(named & taken_registers) > std::popcount(~named & spare_registers);
            if (i.length == 0 || lacks_spares || (count_ != 0 && must_come_first(i))) return;
            instructions_[count_++] = i;
            named_ = named;
            enters_library_ = is_library_mark(i);
            if (enters_library_ || must_come_last(i, traits) || i.next() / 4096 != pc / 4096) return;
        }
    }

    // The span is empty if the first instruction is refused.
    [[nodiscard]] std::span<const instruction> instructions() const noexcept {
        return {instructions_, count_};
    }
    [[nodiscard]] const instruction& last() const noexcept { return instructions_[count_ - 1]; }
    [[nodiscard]] word end() const noexcept { return last().next(); }
    [[nodiscard]] unsigned named() const noexcept { return named_; }
    [[nodiscard]] bool enters_library() const noexcept { return enters_library_; }

    // Part of a PLT entry: a jump through the GOT, or a push and a jump, which leads to the loader.
    [[nodiscard]] bool is_binding_stub() const noexcept {
        return is_linkage_stub() && count_ > 1 && instructions_[count_ - 2].pushes();
    }
    [[nodiscard]] bool is_linkage_stub() const noexcept {
        if (count_ > 3 || (last().control != control::jump && last().control != control::indirect_jump))
            return false;
        return last().absolute || (count_ > 1 && instructions_[count_ - 2].is(0, 0x68));
    }

    // Whether the block sets the flags before it uses them.
    [[nodiscard]] bool flags_are_dead() const noexcept {
        for (const instruction& i : instructions()) {
            if (i.replaces_flags()) return true;
            if (i.may_read_flags()) break;
        }
        return false;
    }

  private:
    static constexpr std::size_t most = 64;

    static bool is_library_mark(const instruction& i) noexcept {
        return i.is(1, 0x1f) && i.operand.displacement == 0x7373696d;
    }
    // The tracer needs to see the registers just before these.
    static bool must_come_first(const instruction& i) noexcept {
        return needs_expansion(i) || i.repeats() || may_begin_sequence(i) || i.pops_flags();
    }
    static bool must_come_last(const instruction& i, const code_traits& traits) noexcept {
        return i.control != control::next || i.repeats() ||
               (traits.writable && (i.writes() || i.writes_rdi()));
    }

    instruction instructions_[most];
    std::size_t count_ = 0;
    unsigned named_ = 0;
    bool enters_library_ = false;
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
