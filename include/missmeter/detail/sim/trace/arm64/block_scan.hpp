#pragma once

#include <missmeter/detail/sim/trace/arm64/assembler.hpp>
#include <missmeter/detail/sim/trace/arm64/decoder.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>

namespace missmeter::detail::sim::trace::arm64 {

[[nodiscard]] inline instruction decode_at(word pc) noexcept {
    return decoder::decode(pc, read_at<std::uint32_t>(pc));
}

// Whether an instruction has the shape of the store that begins a restartable sequence.
[[nodiscard]] inline bool may_begin_sequence(const instruction& i) noexcept {
    return i.matches(0xfec00000, 0xf8000000) && i.access == access::store && i.base != sp &&
           i.base != frame_pointer;
}

// The instructions of one block. A store between an exclusive load and its store could make that fail for
// ever. So the two stay in one block, and conditional branches between them become side exits.
class block_scan {
  public:
    void scan(word pc, const code_traits& traits) noexcept {
        count_ = 0;
        named_ = 0;
        enters_library_ = false;
        bool exclusive = false;
        for (word at = pc; count_ < most; at += 4) {
            const instruction i = decode_at(at);
            const unsigned named = named_ | i.named;
            const bool lacks_spares =
                std::popcount(named & taken_registers) > std::popcount(~named & spare_registers);
            if (i.form == form::refused || lacks_spares || (count_ != 0 && must_come_first(i))) return;
            instructions_[count_++] = i;
            named_ = named;
            enters_library_ = i.bits == 0xf28dad3f;
            if (i.access != access::none) exclusive = i.form == form::load_exclusive;
            if (exclusive && (i.control == control::next || i.control == control::conditional_jump)) continue;
            if (enters_library_ || i.control != control::next || (traits.writable && i.writes())) return;
            if (i.next() / 4096 != pc / 4096) return;
        }
    }

    // The span is empty if the first instruction is refused.
    [[nodiscard]] std::span<const instruction> instructions() const noexcept {
        return {instructions_, count_};
    }
    [[nodiscard]] const instruction& last() const noexcept { return instructions_[count_ - 1]; }
    [[nodiscard]] unsigned named() const noexcept { return named_; }
    [[nodiscard]] bool enters_library() const noexcept { return enters_library_; }

    // A PLT entry, which ends with br x17.
    [[nodiscard]] bool is_linkage_stub() const noexcept { return count_ <= 6 && last().bits == 0xd61f0220; }
    // The first entry, which pushes x16 and x30, and leads to the loader.
    [[nodiscard]] bool is_binding_stub() const noexcept {
        return is_linkage_stub() && std::any_of(instructions_, instructions_ + count_,
                                                [](const instruction& i) { return i.writes(); });
    }

  private:
    static constexpr std::size_t most = 64;

    // The tracer needs to see the registers just before most of these.
    static bool must_come_first(const instruction& i) noexcept {
        return i.needs_expansion() || may_begin_sequence(i) || i.form == form::load_exclusive;
    }

    instruction instructions_[most];
    std::size_t count_ = 0;
    unsigned named_ = 0;
    bool enters_library_ = false;
};

}  // namespace missmeter::detail::sim::trace::arm64

#endif
