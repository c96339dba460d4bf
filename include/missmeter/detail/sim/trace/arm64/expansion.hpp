#pragma once

#include <missmeter/detail/sim/trace/arm64/decoder.hpp>
#include <missmeter/detail/sim/trace/arm64/registers.hpp>

#if defined(__aarch64__)

#include <cstdint>

namespace missmeter::detail::sim::trace::arm64 {

// Records the accesses that an instruction is about to make, where their sizes depend on the CPU.
class expansion {
  public:
    expansion(context& shared, word pc, word site) noexcept
        : i_(decoder::decode(pc, read_at<std::uint32_t>(pc))),
          program_(shared.program),
          records_(shared.records),
          site_(site) {}

    void record() noexcept {
        if (i_.maintains) return records_.append(program_.value_of(i_.base), *i_.maintains, site_);
        if (i_.form == form::zero_block) return record_zeroing();
        if (i_.form == form::sve) return record_lanes();
        add(program_.general[i_.base] + static_cast<word>(i_.offset), i_.size);
    }

  private:
    void add(word address, word size) noexcept {
        const direction way = i_.streams    ? direction::streaming_store
                              : i_.writes() ? direction::store
                                            : direction::load;
        records_.append(address, size, way, site_);
    }

    void record_zeroing() noexcept {
        word description = 0;
        asm("mrs %0, dczid_el0" : "=r"(description));
        const word size = word{4} << (description & 15U);
        add(program_.value_of(i_.base) / size * size, size);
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
