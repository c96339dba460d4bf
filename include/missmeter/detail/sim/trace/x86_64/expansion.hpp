#pragma once

#include <missmeter/detail/sim/trace/x86_64/decoder.hpp>
#include <missmeter/detail/sim/trace/x86_64/registers.hpp>

#if defined(__x86_64__)

#include <algorithm>
#include <cstdint>
#include <optional>

namespace missmeter::detail::sim::trace::x86_64 {

// Whether an instruction's accesses are too irregular for generated code to record.
[[nodiscard]] inline bool needs_expansion(const instruction& i) noexcept {
    return i.operand_kind == 'g' || static_cast<word>(i.size) > longest_access || i.indexes_bits() ||
           (i.repeats() && !i.compares_strings());
}

// Records the accesses that such an instruction is about to make.
class expansion {
  public:
    expansion(context& shared, word pc, word site) noexcept
        : i_(decoder::decode(pc)), program_(shared.program), records_(shared.records), site_(site) {}

    void record() noexcept {
        if (i_.repeats()) return record_string();
        if (i_.operand_kind == 'g') return record_lanes();
        const word address = address_with(i_.operand.index == no_register ? 0 : value_of(i_.operand.index));
        if (i_.indexes_bits()) return add(address + offset_of_bit(), static_cast<word>(i_.size));
        const bool is_xsave = i_.operand_kind == 'z' && (i_.opcode != 0xae || i_.extension() >= 4);
        if (is_xsave) return record_state(address);
        add(address, static_cast<word>(i_.size));
    }

  private:
    [[nodiscard]] word value_of(reg which) const noexcept { return program_.value_of(which); }

    [[nodiscard]] word address_with(word index) const noexcept {
        if (i_.absolute) return i_.address;
        const memory& place = i_.operand;
        const word address = (place.base == no_register ? 0 : value_of(place.base)) + (index << place.scale) +
                             static_cast<word>(std::int64_t{place.displacement});
        if (i_.through_fs) return address + address_of(__builtin_thread_pointer());
        return i_.short_address ? static_cast<std::uint32_t>(address) : address;
    }

    void add(word address, word size) noexcept {
        if (i_.reads()) records_.append(address, size, direction::load, site_);
        if (i_.writes()) records_.append(address, size, direction::store, site_);
    }

    [[nodiscard]] word offset_of_bit() const noexcept {
        const int unused_bits = 64 - 8 * i_.size;
        const std::int64_t bit =
            static_cast<std::int64_t>(value_of(i_.modrm_reg) << unused_bits) >> unused_bits;
        return static_cast<word>(bit >> 3 & -i_.size);
    }

    void record_lanes() noexcept {
        const int index_size = i_.opcode % 2 != 0 ? 8 : 4;
        for (int lane = 0; lane < i_.vector_size / std::max(index_size, i_.size); ++lane) {
            const bool chosen = i_.encoding == encoding::evex ? (program_.mask(i_.mask) >> lane & 1U) != 0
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

    const instruction i_;
    const registers& program_;
    record_buffer& records_;
    word site_;
};

}  // namespace missmeter::detail::sim::trace::x86_64

#endif
