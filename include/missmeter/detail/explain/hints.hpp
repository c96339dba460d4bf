#pragma once

// From the figures of a place to its pattern, to what to try, and to the most that this could gain.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/places.hpp>

#include <functional>
#include <map>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// A smaller gain is within the model's error, and is not worth a change.
inline constexpr double least_gain = 1.05;

// In the order of access_pattern. What cures a stream depends on its figures.
inline constexpr struct pattern_wording {
    const char* name;
    const char* cure;
} pattern_wordings[] = {
    {"chase", "prefetch whole items ahead, interleave walks, or store items in the walk's order"},
    {"overlapped gather", "the misses already overlap: shrink the data, or reorder it to be used in order"},
    {"scattered", "prefetch several items ahead, or fetch a batch before working on it"},
    {"short random bursts", "prefetch every line of an item, several items ahead"},
    {"stream", nullptr},
    {"conflict", "change the stride: pad it off a power of two"},
    {"late prefetch", "prefetch further ahead, from an address that is known sooner"},
    {"useless prefetch", "remove the prefetch, or correct its address"}};

struct advice {
    const char* text = "";
    std::optional<double> gain{};  // absent where there is no text
};

// Judges one line, function or buffer.
class diagnosis {
  public:
    explicit diagnosis(const hotspot& spot) noexcept
        : spot_(spot), figures_(data_of(spot).figures), totals_(*data_of(spot).totals) {}

    std::optional<access_pattern> pattern() const noexcept {
        if (spot_[memory_stall_cycles].absent()) return std::nullopt;
        const miss_figures& misses = figures_.events[0];
        if (2 * figures_.of[site_figures::unused_prefetches] > misses.count())
            return access_pattern::useless_prefetch;
        const std::uint64_t* const worst = std::max_element(figures_.of + site_figures::chase_stalls,
                                                            figures_.of + site_figures::page_walk_stalls);
        if (*worst == 0) return std::nullopt;
        const auto index = worst - figures_.of;
        if (index == site_figures::stream_stalls) return access_pattern::stream;
        if (index == site_figures::conflict_stalls) return access_pattern::conflict;

        const auto all = static_cast<double>(misses.count());
        const double unforeseen = all - static_cast<double>(misses.of[miss_figures::streaming]);
        // The lines of one wide node overlap each other, and a list of such nodes is still a chase.
        if (index == site_figures::chase_stalls && !is_saturated(unforeseen / std::max(all, 1.0)))
            return access_pattern::chase;
        if (is_saturated(1)) return access_pattern::gather;
        if (index == site_figures::late_prefetch_stalls) return access_pattern::late_prefetch;
        // The first line of a burst is the one that is waited for longest.
        const bool begins_bursts =
            2 * static_cast<double>(figures_.of[site_figures::bursts_begun]) > unforeseen;
        return index == site_figures::burst_stalls || begins_bursts ? access_pattern::bursts
                                                                    : access_pattern::scattered;
    }

    advice about(const event& wanted) const noexcept {
        const event plain = with_mode(wanted, privilege::as_group);
        const bool of_pages = plain == dtlb_misses || plain == dtlb_load_misses ||
                              plain == dtlb_store_misses || plain == l1_dtlb_misses;
        return of_pages ? about_pages() : about_pattern();
    }

    advice about_pages() const noexcept {
        return saving(figures_.of[site_figures::page_walk_stalls],
                      "use huge pages (MADV_HUGEPAGE), or touch fewer pages");
    }

    advice about_pattern() const noexcept {
        const std::optional<access_pattern> found = pattern();
        if (!found) return {};
        const std::size_t saved = found == access_pattern::useless_prefetch ? cycles_column : stalls_column;
        return saving(figures_.events[saved].count(), cure_for(*found));
    }

  private:
    // Whether that share of its overlap keeps most fill buffers busy. An earlier start would then gain
    // little.
    bool is_saturated(double share) const noexcept {
        const ratio overlap = spot_.overlap();
        return overlap && share * overlap.value() >= 0.75 * data_of(totals_).from.model.core.fill_buffers;
    }

    const char* cure_for(access_pattern found) const noexcept {
        const bool is_random = found == access_pattern::chase || found == access_pattern::gather ||
                               found == access_pattern::scattered;
        if (is_random &&
            2 * figures_.of[site_figures::bytes_of_nodes] > figures_.of[site_figures::bytes_fetched])
            return "node-based container: use a flat map or a vector";
        if (const char* const cure = pattern_wordings[static_cast<std::size_t>(found)].cure) return cure;
        if (spot_.line_use() <= 0.5)
            return "it uses little of each line: split off cold fields, or go in memory order";
        const miss_figures& misses = figures_.events[0];
        return 2 * misses.of[miss_figures::compulsory] > misses.count()
                   ? "first use, at the memory's bandwidth: only less data would help"
                   : "shrink the working set: fuse the passes, or work in blocks that fit";
    }

    // A region that was counted in part has no known gain.
    advice saving(std::uint64_t saved, const char* text) const noexcept {
        const count total = totals_[cycles];
        if (!total) return {};
        const auto before = static_cast<double>(total.at_least());
        const double gain = before / std::max(before - static_cast<double>(saved), 1.0);
        return gain >= least_gain ? advice{text, gain} : advice{};
    }

    const hotspot& spot_;
    const site_figures& figures_;
    const reading& totals_;
};

struct placed_hint {
    const hotspot* place;  // a line, some data, or the whole
    const char* text;
};
using hints_by_gain = std::multimap<double, placed_hint, std::greater<>>;

inline hints_by_gain hints_of(const explanation_data& shown) {
    hints_by_gain hints;
    const auto add = [&hints](const hotspot& spot, const advice& found) {
        if (found.gain) hints.emplace(*found.gain, placed_hint{&spot, found.text});
    };
    double best_of_pages = 1;
    std::map<std::string_view, double> best_by_data;
    for (const hotspot& line : shown.lines) {
        const advice pattern = diagnosis(line).about_pattern(), pages = diagnosis(line).about_pages();
        add(line, pattern);
        add(line, pages);
        best_of_pages = std::max(best_of_pages, pages.gain.value_or(1));
        double& best = best_by_data[data_of(line).main_data];
        best = std::max(best, pattern.gain.value_or(1));
    }
    // One change to some data, or to the pages of a whole heap, may pay where no line alone would.
    for (const hotspot& data : shown.data) {
        const advice pattern = diagnosis(data).about_pattern();
        if (data.details() != nullptr && data.details()->size &&
            pattern.gain >= best_by_data[data.name()] * least_gain)
            add(data, pattern);
    }
    if (const advice pages = diagnosis(shown.whole).about_pages(); pages.gain >= best_of_pages * least_gain)
        add(shown.whole, pages);
    return hints;
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE std::string to_string(access_pattern pattern) {
    const auto index = static_cast<std::size_t>(pattern);
    return index < std::size(detail::pattern_wordings) ? detail::pattern_wordings[index].name : "";
}

MISSMETER_DETAIL_INLINE std::optional<access_pattern> hotspot::pattern() const noexcept {
    return detail::diagnosis(*this).pattern();
}

MISSMETER_DETAIL_INLINE std::string hotspot::address_from() const {
    return pattern() == access_pattern::chase ? data_.address_from : std::string();
}

MISSMETER_DETAIL_INLINE std::string hotspot::hint(const event& wanted) const {
    const std::string text = detail::diagnosis(*this).about(wanted).text;
    return text.empty() || data_.main_data.empty() ? text : text + " (data: " + data_.main_data + ')';
}

MISSMETER_DETAIL_INLINE std::optional<double> hotspot::gain(const event& wanted) const noexcept {
    return detail::diagnosis(*this).about(wanted).gain;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
