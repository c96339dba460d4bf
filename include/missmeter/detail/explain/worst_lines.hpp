#pragma once

// What MISSMETER_EXPLAIN prints for a check that failed. Every simulated check compiles this, so it uses only
// the model's log and the symbolizer.
#include <missmeter/budget.hpp>

#if MISSMETER_DETAIL_TRACES

#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/programs.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>
#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/edge.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace missmeter::detail {
namespace on_model {

// The headline event that counts the misses of the same level, as an index.
[[nodiscard]] inline std::optional<std::size_t> column_of(const event& counted) noexcept {
    const sim::modelled_event* const modelled = sim::find_modelled(counted);
    for (std::size_t i = 0; modelled != nullptr && i < std::size(sim::headline_stages); ++i) {
        if (modelled->stage == sim::headline_stages[i]) return i;
    }
    return std::nullopt;
}

[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string worst_lines_in(sim::miss_log& log,
                                                                      std::size_t column) {
    std::vector<const sim::site*> sites;
    code_map code;
    for (sim::miss_log* of_thread = &log; of_thread != nullptr; of_thread = of_thread->next_thread) {
        for (const sim::site& each : of_thread->sites.all()) {
            if (each.figures.events[column].count() == 0) continue;
            sites.push_back(&each);
            code.add(each.stack);
        }
    }
    std::string text = "missmeter: the lines that missed most, for the check that failed:\n";
    if (sites.empty()) return text + "none\n";
    code.locate(true);

    code_groups groups(group_by::line);
    std::vector<std::uint64_t> misses(sites.size());
    std::uint64_t total = 0;
    for (const sim::site* each : sites) {
        const std::uint64_t count = each->figures.events[column].count();
        misses[groups.number_of(*code.blamed(each->stack, each->is_in_runtime()).code)] += count;
        total += count;
    }
    const std::vector<code_groups::group> lines = groups.finish();

    constexpr std::size_t top = 10;
    std::vector<cell> names, counts, shares, functions;
    bool has_lines = true;
    for (std::size_t row = 0; row < std::min(top, lines.size()); ++row) {
        const auto worst = std::max_element(misses.begin(), misses.end());
        const code_groups::group& line = lines[static_cast<std::size_t>(worst - misses.begin())];
        const source_frame frame = line.first->blamed_frame();
        if (row == 0) has_lines = frame.line != 0;
        names.push_back({line.name});
        counts.push_back({grouped(*worst)});
        shares.push_back({percent(static_cast<double>(*worst) / static_cast<double>(total))});
        functions.push_back({short_function_name(frame.function)});
        *worst = 0;
    }
    text_table table;
    table.add_column("line", align::left, std::move(names));
    table.add_column(to_string(headline_events().begin()[column]), align::right, std::move(counts));
    table.add_column("", align::right, std::move(shares));
    table.add_column("function", align::left, std::move(functions));
    return text.append(table.text())
        .append(has_lines ? "" : "Source lines need -g, and llvm-symbolizer or addr2line.\n");
}

MISSMETER_DETAIL_TRACED_EDGE inline void print_worst_lines(const reading& result,
                                                           const event& failed) noexcept {
    const sim::untraced bookkeeping;
    const os::errno_keeper kept;
    const std::optional<std::size_t> column = column_of(failed);
    if (!column)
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
    os::run_in_child([&] { os::print(stdout, {worst_lines_in(*log, *column)}); });
}

}  // namespace on_model

MISSMETER_DETAIL_INLINE void print_worst_lines(const reading& result, const event& failed) noexcept {
    on_model::print_worst_lines(result, failed);
}

}  // namespace missmeter::detail

#endif
