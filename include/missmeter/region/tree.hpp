#pragma once

#include <missmeter/measure/tally.hpp>
#include <missmeter/region/limits.hpp>
#include <missmeter/report/report.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace missmeter {

struct region;

// Regions that have the same parent, in the order of their first calls. A plain value.
class region_tree {
  public:
    [[nodiscard]] const region* begin() const noexcept;
    [[nodiscard]] const region* end() const noexcept;
    [[nodiscard]] bool empty() const noexcept { return begin() == end(); }
    // Null if there is none of that name at this level.
    [[nodiscard]] const region* find(std::string_view name) const noexcept;

    // For <<, to_json and to_csv.
    operator report() const;

  private:
    friend detail::access;

    struct contents {
        std::vector<region> regions;
        const detail::reason* why_empty = nullptr;  // in a build that counts nothing
    } data_;
};

// One name at one place in the tree, summed over all threads.
struct region {
    tally inclusive;  // its name, calls and items, and its counts with those of its children
    reading self{};   // the total less the children's
    std::uint64_t recursive_calls = 0;  // made directly within itself; they are part of the outermost call
    region_tree children{};
};

namespace detail {

inline void add_results(std::vector<result>& results, const region_tree& level,
                        std::optional<std::size_t> parent) {
    for (const region& each : level) {
        result made = result_of(each.inclusive);
        made.parent = parent;
        made.depth = parent ? results[*parent].depth + 1 : 0;
        made.calls->recursive = each.recursive_calls;
        for (event_figures& figures : made.events) {
            figures.self = each.self[figures.total.event()];
            count_data& total = data_of(figures.total);
            if (total.missing.is(reasons::no_calls)) total.set_absent(reasons::still_open);
        }
        results.push_back(std::move(made));
        add_results(results, each.children, results.size() - 1);
    }
}

}  // namespace detail

inline const region* region_tree::begin() const noexcept { return data_.regions.data(); }
inline const region* region_tree::end() const noexcept { return begin() + data_.regions.size(); }

inline const region* region_tree::find(std::string_view name) const noexcept {
    for (const region& each : *this) {
        if (each.inclusive.name() == name) return &each;
    }
    return nullptr;
}

inline region_tree::operator report() const {
    if (data_.why_empty != nullptr) return detail::empty_reading(*data_.why_empty);
    report results;
    detail::add_results(detail::data_of(results), *this, std::nullopt);
    return results;
}

}  // namespace missmeter
