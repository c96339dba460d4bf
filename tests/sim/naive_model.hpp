#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/model/totals.hpp>

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <set>

namespace sim = missmeter::detail::sim;
namespace outcome = sim::outcome;

// The model as the manual describes it, written to be plainly right.
class naive_model {
  public:
    static constexpr unsigned for_store = 256;  // a bit that no outcome of the model has

    explicit naive_model(const missmeter::cache_model& shape) : shape_(shape) {}

    // Returns the outcome bits of an access within one line.
    unsigned access(std::uint64_t address, bool store) {
        const std::uint64_t line = address / shape_.line_size.value;
        unsigned result = translate(address, store);
        if (misses(0, line)) result |= outcome::l1d_miss;
        if ((result & outcome::l1d_miss) != 0 && misses(1, line)) result |= outcome::l2_miss;
        if ((result & outcome::l2_miss) != 0 && misses(2, line)) result |= outcome::llc_miss;
        std::replace(combining_.begin(), combining_.end(), line, nothing);
        if (store) dirty_.insert(line);
        return result;
    }
    unsigned stream(std::uint64_t address) {
        const std::uint64_t line = address / shape_.line_size.value;
        evict(line, 3);
        if (std::count(combining_.begin(), combining_.end(), line) == 0) {
            ++written_;
            combining_.pop_front();
            combining_.push_back(line);
        }
        return translate(address, true);
    }
    unsigned maintain(std::uint64_t address, sim::line_operation operation) {
        using enum sim::line_operation;
        const std::uint64_t line = address / shape_.line_size.value;
        if (operation == flush) evict(line, 3);
        if (operation == demote)
            evict(line, level_shape(2).entries != 0 ? 2 : level_shape(1).entries != 0 ? 1 : 0);
        if (operation == flush || operation == clean) {
            written_ += dirty_.erase(line);
            std::replace(combining_.begin(), combining_.end(), line, nothing);
        }
        return translate(address, false);
    }

    // What was there keeps its way, but can never hit.
    void replace(std::uint64_t begin, std::uint64_t end, bool lines, bool pages) {
        for (auto& [place, set] : sets_) {
            const bool of_lines = place.first < 3;
            const std::uint64_t size = (of_lines ? shape_.line_size : shape_.page_size).value;
            for (std::uint64_t& each : set) {
                if (!(of_lines ? lines : pages) || each < begin / size || each > (end - 1) / size) continue;
                if (of_lines) drop_copy(each);
                each = nothing;
            }
        }
    }

    // Those of lines that left the last cache that held them, and those still to come.
    [[nodiscard]] std::uint64_t write_backs() const { return written_ + dirty_.size(); }

  private:
    static constexpr std::uint64_t nothing = 0;

    [[nodiscard]] missmeter::tlb_level level_shape(int level) const {
        if (level >= 3) return level == 3 ? shape_.l1_dtlb : shape_.l2_tlb;
        const missmeter::cache_level& cache = level == 0 ? shape_.l1d : level == 1 ? shape_.l2 : shape_.llc;
        return {static_cast<std::uint32_t>(cache.size.value / shape_.line_size.value), cache.ways};
    }
    std::list<std::uint64_t>& set_of(int level, std::uint64_t number) {
        return sets_[{level, number % (level_shape(level).entries / level_shape(level).ways)}];
    }

    unsigned translate(std::uint64_t address, bool store) {
        const std::uint64_t page = address / shape_.page_size.value;
        const unsigned result = store ? for_store : 0;
        if (!misses(3, page)) return result;
        return result | outcome::l1_dtlb_miss | (misses(4, page) ? outcome::dtlb_miss : 0);
    }

    bool misses(int level, std::uint64_t number) {
        if (level_shape(level).entries == 0) return true;
        std::list<std::uint64_t>& set = set_of(level, number);
        const bool missing = set.remove(number) == 0;
        set.push_front(number);
        if (missing && level < 3) ++copies_[number];
        if (set.size() > level_shape(level).ways) {
            if (level < 3) drop_copy(set.back());
            set.pop_back();
        }
        return missing;
    }
    void evict(std::uint64_t line, int caches) {
        for (int level = 0; level < caches; ++level) {
            if (level_shape(level).entries != 0 && set_of(level, line).remove(line) != 0) drop_copy(line);
        }
    }
    void drop_copy(std::uint64_t line) {
        if (--copies_[line] == 0) written_ += dirty_.erase(line);
    }

    missmeter::cache_model shape_;
    std::map<std::pair<int, std::uint64_t>, std::list<std::uint64_t>> sets_;
    std::map<std::uint64_t, int> copies_;
    std::set<std::uint64_t> dirty_;
    std::list<std::uint64_t> combining_ = std::list<std::uint64_t>(8, nothing);
    std::uint64_t written_ = 0;
};
