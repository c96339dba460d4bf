#pragma once

#include <missmeter/os/address_space.hpp>
#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

#ifdef __clang__
inline constexpr bool compiler_hides_stores = false;
#else
inline constexpr bool compiler_hides_stores = true;
#endif

// GCC does not report a store to a place that it has just reported a load from, as in x += 1 or a swap. That
// costs no miss, but a write-back. This samples the load that begins each batch, and sees whether its bytes
// have changed by the end of the batch with no store to explain it.
class store_probe {
  public:
    // Short batches come first, for the sake of short regions. The lengths keep out of step with loops.
    [[nodiscard]] unsigned next_batch_length() noexcept {
        ++batches_;
        return batches_ < batch_size / 2 ? static_cast<unsigned>(2 * batches_ + 1)
                                         : batch_size - static_cast<unsigned>(batches_ % 13);
    }

    // The access has not happened yet.
    void begin_batch(packed_access first) noexcept {
        address_ = first >> address_shift;
        size_ = (first & size_bits) < sizeof before_ ? (first & size_bits) + 1 : sizeof before_;
        if ((first & store_bit) != 0 || !os::peek(address_, size_, before_)) size_ = 0;
    }

    MISSMETER_DETAIL_UNINSTRUMENTED void end_batch(const packed_access* batch, unsigned count) noexcept {
        const word size = size_;
        size_ = 0;
        word after = 0;
        if (size == 0 || !os::peek(address_, size, after)) return;
        ++samples_;
        if (after == before_) return;
        for (const packed_access* at = batch; at != batch + count; ++at) {
            if ((*at & store_bit) != 0 && (*at >> address_shift) / piece_size == address_ / piece_size)
                return;
        }
        ++unexplained_;
    }

    // A few are to be expected, from malloc.
    [[nodiscard]] bool stores_were_hidden() const noexcept { return unexplained_ * 50 > samples_; }

  private:
    word batches_ = 0;
    word address_ = 0;
    word size_ = 0;  // 0 if this batch has no sample
    word before_ = 0;
    word samples_ = 0;
    word unexplained_ = 0;
};

}  // namespace missmeter::detail::sim
