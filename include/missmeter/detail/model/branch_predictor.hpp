#pragma once

#include <missmeter/detail/model/access.hpp>

namespace missmeter::detail::sim {

// A small TAGE: each branch has a prediction of its own, which tables with histories of growing length may
// overrule. Blocks are numbered in the order of their first run, and tables are indexed by those numbers. So
// which branches collide does not depend on where the code was loaded.
class branch_predictor {
  public:
    // From the highest bits: a tag, the outcome, and how often that has been right. The outcome is whether
    // the branch is taken, or the number of an indirect one's target.
    using prediction = std::uint32_t;

    struct block {
        word address;
        std::uint16_t number;
        std::uint8_t tables;  // how many of the tables its branch has needed
        std::uint8_t doubt;   // they are used until its own prediction has been right so many times in turn
        prediction own;
    };

    void forget() noexcept {
        forget_blocks();
        std::memset(tables_, 0, sizeof tables_);
        history_ = 0;
    }

    // When there are too many blocks, all are forgotten, and `latest` becomes null.
    MISSMETER_DETAIL_HOT block& block_at(word address, block*& latest) noexcept {
        for (word at = first_slot_of(address);; at = (at + 1) % std::size(blocks_)) {
            if (__builtin_expect(blocks_[at].address == address, 1)) return blocks_[at];
            if (blocks_[at].address != 0) continue;
            if (count_ == most_blocks) {
                forget_blocks();
                latest = nullptr;
                at = first_slot_of(address);
            }
            return blocks_[at] = {address, ++count_, 0, 0, 0};
        }
    }

    // These two return whether the branch that ends a block was predicted, and learn from it.
    MISSMETER_DETAIL_HOT bool predicts_direction(block& from, bool taken) noexcept {
        const bool right = predicts(from, taken ? 1 : 0);
        history_ = history_ << 1U | (taken ? 1U : 0U);
        return right;
    }
    MISSMETER_DETAIL_HOT bool predicts_target(block& from, const block& to) noexcept {
        const bool right = predicts(from, to.number);
        history_ = history_ << 3U ^ to.number * golden_ratio >> 60U;
        return right;
    }

  private:
    static constexpr unsigned block_bits = 14, most_blocks = 1U << (block_bits - 1);
    static constexpr unsigned table_count = 4, index_bits = 13;
    static constexpr word histories[table_count] = {0x1f, 0xfff, 0xfff'ffff, ~word{0}};
    static constexpr std::uint8_t long_run = 64;
    static constexpr prediction tag_bits = 0xffff0000, confidence = 3, outcome_unit = confidence + 1;

    MISSMETER_DETAIL_HOT static word first_slot_of(word address) noexcept {
        return address * golden_ratio >> (64 - block_bits);
    }
    MISSMETER_DETAIL_OPTIMISED void forget_blocks() noexcept {
        std::memset(blocks_, 0, sizeof blocks_);
        count_ = 0;
    }

    struct candidate {
        prediction& entry;
        prediction tag;
    };
    MISSMETER_DETAIL_HOT candidate candidate_for(const block& from, word table) noexcept {
        const word hash = ((history_ & histories[table]) + from.number * golden_ratio) * 0xd6e8feb86659fd93U;
        return {tables_[table][hash >> (64 - index_bits)],
                static_cast<prediction>(hash >> (32 - index_bits)) & tag_bits};
    }

    // `right` is what the entry should have been, with no confidence. Returns whether it was.
    MISSMETER_DETAIL_HOT static bool train(prediction& entry, prediction right) noexcept {
        const prediction before = entry;
        if (__builtin_expect(before == right + confidence, 1)) return true;
        const bool was_right = (before & ~confidence) == right;
        entry = was_right ? before + 1 : (before & confidence) != 0 ? before - 1 : right;
        return was_right;
    }

    MISSMETER_DETAIL_HOT bool predicts(block& from, prediction outcome) noexcept {
        outcome *= outcome_unit;
        if (from.own != outcome + confidence) {
            from.doubt = long_run;
        } else if (from.doubt == 0) {
            return true;
        } else {
            --from.doubt;
        }
        // The longest history decides, among those that have been right.
        for (word table = from.tables; table-- != 0;) {
            const auto [entry, tag] = candidate_for(from, table);
            if ((entry & tag_bits) != tag) continue;
            const bool decides = (entry & confidence) != 0, right = train(entry, tag | outcome);
            if (decides) return right || lengthen(from, table + 1, outcome);
        }
        return train(from.own, outcome) || lengthen(from, 0, outcome);
    }

    // Gives a mispredicted branch an entry with a longer history, and returns false.
    MISSMETER_DETAIL_OPTIMISED bool lengthen(block& from, word first_table, prediction outcome) noexcept {
        for (word table = first_table; table != table_count; ++table) {
            const auto [entry, tag] = candidate_for(from, table);
            if (from.tables <= table) from.tables = static_cast<std::uint8_t>(table + 1);
            if ((entry & tag_bits) == tag) continue;
            if ((entry & confidence) == 0) return entry = tag | outcome, false;
            --entry;
        }
        return false;
    }

    word history_ = 0;
    std::uint16_t count_ = 0;
    block blocks_[1U << block_bits] = {};
    prediction tables_[table_count][1U << index_bits] = {};
};

}  // namespace missmeter::detail::sim
