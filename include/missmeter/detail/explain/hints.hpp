#pragma once

// From the figures of a place to its pattern, to what to try, and to the most that this could gain.
#include <missmeter/detail/explain/places.hpp>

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

// A region that was counted in part has no known gain.
inline advice saving(const hotspot& spot, std::uint64_t saved, const char* text) noexcept {
    const count total = (*data_of(spot).totals)[cycles];
    if (!total) return {};
    const auto before = static_cast<double>(total.at_least());
    const double gain = before / std::max(before - static_cast<double>(saved), 1.0);
    return gain >= least_gain ? advice{text, gain} : advice{};
}

inline const char* cure_for(const hotspot& spot, access_pattern found) noexcept {
    const site_figures& figures = data_of(spot).figures;
    const bool is_random = found == access_pattern::chase || found == access_pattern::gather ||
                           found == access_pattern::scattered;
    if (is_random && 2 * figures.of[site_figures::bytes_of_nodes] > figures.of[site_figures::bytes_fetched])
        return "node-based container: use a flat map or a vector";
    if (const char* const cure = pattern_wordings[static_cast<std::size_t>(found)].cure) return cure;
    if (spot.line_use() <= 0.5)
        return "it uses little of each line: split off cold fields, or go in memory order";
    return 2 * figures.events[0].of[miss_figures::compulsory] > figures.events[0].count()
               ? "first use, at the memory's bandwidth: only less data would help"
               : "shrink the working set: fuse the passes, or work in blocks that fit";
}

inline advice about_pattern(const hotspot& spot) noexcept {
    const std::optional<access_pattern> found = spot.pattern();
    if (!found) return {};
    const std::size_t saved = found == access_pattern::useless_prefetch ? cycles_column : stalls_column;
    return saving(spot, data_of(spot).figures.events[saved].count(), cure_for(spot, *found));
}

inline advice about_pages(const hotspot& spot) noexcept {
    return saving(spot, data_of(spot).figures.of[site_figures::page_walk_stalls],
                  "use huge pages (MADV_HUGEPAGE), or touch fewer pages");
}

inline advice about_event(const hotspot& spot, const event& wanted) noexcept {
    const event plain = with_mode(wanted, privilege::as_group);
    const bool of_pages = plain == dtlb_misses || plain == dtlb_load_misses || plain == dtlb_store_misses ||
                          plain == l1_dtlb_misses;
    return of_pages ? about_pages(spot) : about_pattern(spot);
}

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
        const advice pattern = about_pattern(line), pages = about_pages(line);
        add(line, pattern);
        add(line, pages);
        best_of_pages = std::max(best_of_pages, pages.gain.value_or(1));
        double& best = best_by_data[data_of(line).main_data];
        best = std::max(best, pattern.gain.value_or(1));
    }
    // One change to some data, or to the pages of a whole heap, may pay where no line alone would.
    for (const hotspot& data : shown.data) {
        const advice pattern = about_pattern(data);
        if (data.details() != nullptr && data.details()->size &&
            pattern.gain >= best_by_data[data.name()] * least_gain)
            add(data, pattern);
    }
    if (const advice pages = about_pages(shown.whole); pages.gain >= best_of_pages * least_gain)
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
    using detail::miss_figures, detail::site_figures;
    if ((*this)[memory_stall_cycles].absent()) return std::nullopt;
    const miss_figures& misses = data_.figures.events[0];
    const std::uint64_t* const of = data_.figures.of;
    if (2 * of[site_figures::unused_prefetches] > misses.count()) return access_pattern::useless_prefetch;
    const auto worst =
        std::max_element(of + site_figures::chase_stalls, of + site_figures::page_walk_stalls) - of;
    if (of[worst] == 0) return std::nullopt;
    if (worst == site_figures::stream_stalls) return access_pattern::stream;
    if (worst == site_figures::conflict_stalls) return access_pattern::conflict;

    // With most fill buffers busy, an earlier start would gain little.
    const double saturated = 0.75 * detail::data_of(*data_.totals).from.model.core.fill_buffers;
    const double in_flight = overlap() ? overlap().value() : 0;
    const auto all = static_cast<double>(misses.count());
    const double unforeseen = all - static_cast<double>(misses.of[miss_figures::streaming]);
    // The lines of one wide node overlap each other, and a list of such nodes is still a chase.
    if (worst == site_figures::chase_stalls && unforeseen / std::max(all, 1.0) * in_flight < saturated)
        return access_pattern::chase;
    if (in_flight >= saturated) return access_pattern::gather;
    if (worst == site_figures::late_prefetch_stalls) return access_pattern::late_prefetch;
    // The first line of a burst is the one that is waited for longest.
    const bool begins_bursts = 2 * static_cast<double>(of[site_figures::bursts_begun]) > unforeseen;
    return worst == site_figures::burst_stalls || begins_bursts ? access_pattern::bursts
                                                                : access_pattern::scattered;
}

MISSMETER_DETAIL_INLINE std::string hotspot::address_from() const {
    return pattern() == access_pattern::chase ? data_.address_from : std::string();
}

MISSMETER_DETAIL_INLINE std::string hotspot::hint(const event& wanted) const {
    const std::string text = detail::about_event(*this, wanted).text;
    return text.empty() || data_.main_data.empty() ? text : text + " (data: " + data_.main_data + ')';
}

MISSMETER_DETAIL_INLINE std::optional<double> hotspot::gain(const event& wanted) const noexcept {
    return detail::about_event(*this, wanted).gain;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
