#pragma once

// The miss-ratio curve. A reuse distance is how many other lines were touched since an access's line last
// was. A fully associative LRU cache hits just when it holds more lines than that, so one pass gives the
// misses at every size.
#include <missmeter/detail/explain/data_map.hpp>

namespace missmeter::detail::on_model {

class reuse_distances {
  public:
    explicit reuse_distances(arena& memory) noexcept
        : memory_(memory), last_use_(memory), found_(memory.take<word*>(sim::line_accesses::capacity)) {}

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& batch) noexcept {
        if (span_ - now_ <= batch.count && !renumber()) return;
        if (!last_use_.find_all(batch, found_)) return;
        for (unsigned i = 0; i < batch.count; ++i) {
            __builtin_prefetch(vacated_bits_ + *found_[i] / 64);
            __builtin_prefetch(sums_[0] + *found_[i] / 64);
        }
        const word counts = batch.batch.by_kernel ? 0 : 1;
        for (unsigned i = 0; i < batch.count; ++i) {
            word& last_use = *found_[i];
            if ((batch.outcomes[i] & sim::outcome::eviction) != 0) {
                if (last_use != 0 && sim::caches_left_by(batch.accesses[i], 0) != 0)
                    add_hole(std::exchange(last_use, 0));
            } else if (last_use == now_ && last_use != 0) {
                reuses_[0] += counts;
            } else {
                (last_use == 0 ? first_uses_ : reuses_[bin_of(now_ - vacated_ - rank_of(last_use))]) +=
                    counts;
                close_gap(std::exchange(last_use, ++now_));
            }
        }
    }
    // The old lines keep their places in the stack, as in sim::lru_sets::forget.
    void forget_lines(sim::number_range stale) noexcept {
        last_use_.for_each([](word /*number*/, word& last_use) { last_use = 0; }, stale);
    }

    void forget_counts() noexcept {
        first_uses_ = 0;
        std::fill_n(reuses_, bins, 0);
    }

    // The curve runs from 16 lines until only first uses miss, and at least to `reaching`.
    MISSMETER_DETAIL_COLD std::vector<curve_point> curve(bytes line_size, bytes reaching) const {
        word all = first_uses_;
        for (const word each : reuses_) all += each;
        std::vector<curve_point> points;
        word misses = all;
        for (word bin = 0; all != 0 && bin + 1 < bins; ++bin) {
            misses -= reuses_[bin];
            const word lines = least_in(bin + 1);
            if (lines < 16) continue;
            points.push_back(
                {{lines * line_size.value}, misses, static_cast<double>(misses) / static_cast<double>(all)});
            if (misses == first_uses_ && lines * line_size.value >= reaching.value) break;
        }
        return points;
    }

  private:
    // There are four bins for each power of two.
    static constexpr word bins = 4 * 48;
    MISSMETER_DETAIL_HOT static word bin_of(word distance) noexcept {
        if (distance < 4) return distance;
        const auto shift = static_cast<word>(61 - __builtin_clzll(distance));
        return 4 * shift + (distance >> shift);
    }
    static word least_in(word bin) noexcept { return bin < 4 ? bin : (4 + bin % 4) << (bin / 4 - 1); }

    // Time runs from 1. Each time has a place in the LRU stack until it is vacated. The vacated ones are
    // counted in a tree, whose nodes are as large as a cache line: each has, for each child, the count under
    // the children before it.
    static constexpr word children = 8, most_levels = 12;

    MISSMETER_DETAIL_HOT void vacate(word time) noexcept {
        vacated_bits_[time / 64] |= word{1} << time % 64;
        ++vacated_;
        using two [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = word;
        static constexpr word steps[2 * children] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
        for (word level = 0, levels = levels_, at = time / 64; level != levels; ++level, at /= children) {
            two* const node = reinterpret_cast<two*>(sums_[level] + at / children * children);
            const two* const added = reinterpret_cast<const two*>(steps + children - 1 - at % children);
#pragma GCC unroll 4
            for (word i = 0; i != children / 2; ++i) node[i] += added[i];
        }
    }
    // The place in the stack, from 1 at the bottom.
    MISSMETER_DETAIL_HOT word rank_of(word time) const noexcept {
        word rank = time - sim::ones_in(vacated_bits_[time / 64] << (63 - time % 64));
        for (word level = 0, at = time / 64; level != levels_; ++level, at /= children)
            rank -= sums_[level][at];
        return rank;
    }

    // An evicted line leaves a hole. A line that comes to the top pushes others down only as far as the
    // topmost hole, since every cache that misses and has that hole fills it. The hole moves to the line's
    // place.
    MISSMETER_DETAIL_HOT void close_gap(word last_use) noexcept {
        if (hole_count_ == 0 || holes_[0] < last_use) {
            if (last_use != 0) vacate(last_use);
            return;
        }
        vacate(holes_[0]);
        std::pop_heap(holes_.data(), holes_.data() + hole_count_--);
        if (last_use != 0) add_hole(last_use);
    }
    MISSMETER_DETAIL_OPTIMISED void add_hole(word time) noexcept {
        if (hole_count_ == holes_.size() && !memory_.enlarge(holes_)) return;
        holes_[hole_count_++] = time;
        std::push_heap(holes_.data(), holes_.data() + hole_count_);
    }

    // Drops the vacated times, so that memory grows with the lines and not the accesses.
    MISSMETER_DETAIL_OPTIMISED bool renumber() noexcept {
        last_use_.for_each([this](word /*number*/, word& time) { time = time != 0 ? rank_of(time) : 0; });
        for (word& time : holes_.first(hole_count_)) time = rank_of(time);
        now_ -= std::exchange(vacated_, 0);
        // The bits come first, and the tree's levels need less than twice as much again.
        if (span_ <= 16 * now_) {
            span_ = std::max(2 * span_, word{1} << 18U);
            vacated_bits_ = memory_.take<word>(3 * span_ / 64);
        }
        if (vacated_bits_ == nullptr) return false;
        word* end = vacated_bits_ + span_ / 64;
        for (levels_ = 0; span_ / 64 >> 3 * levels_ > 1; ++levels_)
            sums_[levels_] = std::exchange(end, end + std::max(span_ / 64 >> 3 * levels_, children));
        std::fill(vacated_bits_, end, 0);
        return true;
    }

    arena& memory_;
    sparse_table<word> last_use_;  // 0 if the next use is a first one
    word** found_;                 // for each access of a batch
    word* vacated_bits_ = nullptr;
    word* sums_[most_levels] = {};
    word levels_ = 0;
    word span_ = 0;  // the times that there is room for
    word now_ = 0;
    word vacated_ = 0;
    std::span<word> holes_;  // room for a heap of times
    word hole_count_ = 0;
    word first_uses_ = 0;
    word reuses_[bins] = {};
};

}  // namespace missmeter::detail::on_model
