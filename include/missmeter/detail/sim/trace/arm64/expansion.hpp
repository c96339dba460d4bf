#pragma once

#include <missmeter/detail/sim/trace/arm64/decoder.hpp>
#include <missmeter/detail/sim/trace/arm64/registers.hpp>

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
