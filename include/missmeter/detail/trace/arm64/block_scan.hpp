#pragma once

#include <missmeter/detail/trace/arm64/decoder.hpp>
#include <missmeter/detail/trace/arm64/trampolines.hpp>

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

#if defined(__aarch64__)

#include <cstdint>
#include <optional>

namespace missmeter::detail::sim::trace::arm64 {

// Records the accesses that an instruction is about to make, where they depend on the CPU or are irregular.
class expansion {
  public:
    expansion(context& shared, word pc, word site) noexcept
        : i_(decoder::decode(pc, read_at<std::uint32_t>(pc))),
          program_(shared.program),
          records_(shared.records),
          site_(site) {}

    void record() noexcept {
        if (i_.form == form::zero_block) return record_zeroing();
        if (i_.form == form::sve) return record_lanes();
        if (i_.form == form::gather) return record_gather();
        record_copy_or_set();
    }

  private:
    [[nodiscard]] direction way() const noexcept {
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

}  // namespace missmeter::detail::sim::trace::arm64

#endif

#if MISSMETER_DETAIL_LINUX && defined(__aarch64__)

// What waiting_loop needs to know of the few instructions that such loops are made of, as on x86-64.
namespace missmeter::detail::sim::trace::arm64 {

// isb, which spin loops use for its delay.
[[nodiscard]] inline bool is_also_a_barrier(const instruction& i) noexcept {
    return i.matches(0xfffff0ff, 0xd50330df);
}

[[nodiscard]] inline word slot_of(const instruction& /*call*/) noexcept { return 0; }
// A PLT entry begins with adrp x16, and then loads x17.
[[nodiscard]] inline word slot_of_stub(const instruction& i) noexcept {
    if (!i.matches(0x9f00001f, 0x90000010)) return 0;
    const instruction load = decode_at(i.next());
    return load.matches(0xffc003ff, 0xf9400211) ? i.target() + static_cast<word>(load.offset) : 0;
}

[[nodiscard]] inline loop_step memory_step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    const word address = bit(i.base) | bit(i.index);
    const word loads = loop_step::operand(address, static_cast<word>(i.offset));
    if (i.access == access::load_and_store || i.form == form::load_exclusive ||
        i.form == form::store_exclusive)
        return {kind::atomic, 0, 0, loads};
    const bool is_pair = i.matches(0x3a000000, 0x28000000);
    const bool writes_back = is_pair ? i.has(23) : i.matches(0x3b200400, 0x38000400);
    if (writes_back) return {i.base == sp ? kind::moves_stack : kind::other};
    if (i.needs_expansion() || i.matches(0xbe000000, 0x0c000000)) return {};
    const bool in_frame = (i.base == sp || i.base == frame_pointer) && i.index == no_register;
    const word slot = in_frame ? loop_step::slot_at(i.offset) : 0;
    const word data = i.has(26) ? 0 : bit(i.rt()) | (is_pair ? bit(i.rt2()) : 0);
    if (i.reads()) return {kind::computes, address | slot, data, loads};
    return {in_frame ? kind::computes : kind::other, data, slot};
}

[[nodiscard]] inline loop_step step_of(const instruction& i) noexcept {
    using kind = loop_step::kind;
    const auto bit = [](reg which) { return which < zero ? word{1} << which : 0; };
    if (i.form == form::refused) return {};
    if (i.access != access::none) return memory_step_of(i);
    if (i.calls()) return {kind::computes, 0xf, 1, loop_step::operand(0, i.pc)};
    if (i.control == control::conditional_jump)
        return {kind::computes, i.matches(0xff000000, 0x54000000) ? loop_step::flags : bit(i.rt())};
    if (i.bits == 0xd503203f || i.bits == 0xd503205f || is_also_a_barrier(i))
        return {kind::pauses};  // yield, wfe
    // Hints and barriers.
    if (i.control == control::jump || i.matches(0xffffe01f, 0xd503201f)) return {kind::computes};

    const bool with_immediate = i.matches(0x1c000000, 0x10000000);
    if (!with_immediate && !i.matches(0x0e000000, 0x0a000000)) return {};
    if (i.form == form::address || i.matches(0x3f800000, 0x12800000)) return {kind::computes, 0, bit(i.rt())};
    if (i.matches(0x1f800000, 0x12800000)) return {kind::computes, bit(i.rt()), bit(i.rt())};  // movk
    // adds and subs, ands, and the conditional comparisons.
    const bool compares_if = i.matches(0x1fe00000, 0x1a400000);
    const bool sets_flags = i.matches(0x3f800000, 0x31000000) || i.matches(0x3f000000, 0x2b000000) ||
                            i.matches(0x7f800000, 0x72000000) || i.matches(0x7f000000, 0x6a000000) ||
                            compares_if;
    const word reads = bit(i.rn()) | (with_immediate || (compares_if && i.has(11)) ? 0 : bit(i.rm())) |
                       (i.matches(0x1f000000, 0x1b000000) ? bit(i.rt2()) : 0) |
                       (i.matches(0x7f800000, 0x33000000) ? bit(i.rt()) : 0) |  // bfm
                       (i.matches(0x1f000000, 0x1a000000) ? loop_step::flags : 0);
    return {kind::computes, reads, (compares_if ? 0 : bit(i.rt())) | (sets_flags ? loop_step::flags : 0)};
}

}  // namespace missmeter::detail::sim::trace::arm64

#endif
