#pragma once

#include <missmeter/detail/base/build.hpp>

#if MISSMETER_DETAIL_TRACES

#include <missmeter/explain.hpp>
#include <missmeter/detail/base/os/programs.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/explain/contention.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>
#include <missmeter/detail/trace/edge.hpp>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <utility>
#include <vector>

// What MISSMETER_EXPLAIN prints for a check that failed.
namespace missmeter::detail {
namespace on_model {

// The log has every miss of these levels, which is what the headline events count.
struct logged_level {
    sim::stage stage;
    event counted;
};
inline constexpr logged_level logged_levels[] = {{sim::past_l1d, l1d_misses},
                                                 {sim::past_l2, l2_misses},
                                                 {sim::past_llc, llc_misses},
                                                 {sim::past_tlbs, dtlb_misses}};

// Returns null if the event counts no misses of a logged level.
[[nodiscard]] inline const logged_level* level_of(const event& counted) noexcept {
    const sim::modelled_event* const modelled = sim::find_modelled(counted);
    for (const logged_level& each : logged_levels) {
        if (modelled != nullptr && modelled->stage == each.stage) return &each;
    }
    return nullptr;
}

[[nodiscard]] inline std::string worst_lines_in(sim::miss_log& log, const logged_level& level) {
    const event& ranked_by = level.counted;
    std::vector<region_profile::site> sites;
    std::uint64_t total = 0;
    for (sim::miss_log* of_thread = &log; of_thread != nullptr; of_thread = of_thread->next_thread) {
        for (const sim::site& each : of_thread->sites.all()) {
            const sim::site_misses& misses = level.stage == sim::past_tlbs
                                                 ? each.counted.walks
                                                 : each.counted.caches[level.stage - sim::past_l1d];
            if (misses.all() == 0) continue;
            sites.push_back(place_of(each));
            total += sites.back().figures.counts[0] = misses.all();
        }
    }
    reading totals;
    make_blank(totals, {ranked_by}, privilege::user, {.engine = engine_kind::simulated});
    const std::vector<hotspot> lines = blamed_lines(std::move(sites), totals, ranked_by);

    constexpr std::size_t top = 10;
    std::vector<cell> names, counts, shares, functions;
    for (const hotspot& each : std::span(lines).first(std::min(top, lines.size()))) {
        const std::uint64_t misses = data_of(each).figures.counts[0];
        names.push_back({each.name()});
        counts.push_back({grouped(misses)});
        shares.push_back({percent(static_cast<double>(misses) / static_cast<double>(total))});
        functions.push_back({short_function_name(each.function())});
    }
    text_table table;
    table.add_column("line", align::left, std::move(names));
    table.add_column(to_string(ranked_by), align::right, std::move(counts));
    table.add_column("", align::right, std::move(shares));
    table.add_column("function", align::left, std::move(functions));
    const bool has_lines = lines.empty() || lines.front().line() != 0;
    return "missmeter: the lines that missed most, for the check that failed:\n" +
           (lines.empty() ? "none\n" : table.text()) +
           (has_lines ? "" : "Source lines need -g, and llvm-symbolizer or addr2line.\n");
}

MISSMETER_DETAIL_TRACED_EDGE inline void print_worst_lines(const reading& result,
                                                           const event& failed) noexcept {
    const sim::untraced bookkeeping;
    const os::errno_keeper kept;
    const logged_level* const level = level_of(failed);
    if (level == nullptr)
        return os::print(stdout, {"missmeter: MISSMETER_EXPLAIN has lines only for the misses of the data "
                                  "caches and for page walks. Use mm::explain for this event.\n"});
    if (os::this_process() == nullptr) return;
    const os::process_lock locked;
    sim::miss_log* const log = sim::the_process().miss_logs.find(data_of(result).miss_log);
    if (log == nullptr)
        return os::print(stdout,
                         {"missmeter: MISSMETER_EXPLAIN has lines only for the latest 32 readings from "
                          "measure, since or lap. Use mm::explain for this one.\n"});
    // A child does the work, as its allocations would move the data of the next measurement.
    os::run_in_child([&] { os::print(stdout, {worst_lines_in(*log, *level)}); });
}

}  // namespace on_model

MISSMETER_DETAIL_INLINE void print_worst_lines(const reading& result, const event& failed) noexcept {
    on_model::print_worst_lines(result, failed);
}

}  // namespace missmeter::detail

#endif
