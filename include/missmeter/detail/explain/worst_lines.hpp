#pragma once

// What MISSMETER_EXPLAIN adds to a check: the profile that is kept with a baseline, what has grown since, and
// without a profile the lines that missed most. It uses only the model's log, and not mm::explain.
#include <missmeter/budget.hpp>

#if MISSMETER_DETAIL_TRACES

#include <missmeter/detail/explain/block_divider.hpp>
#include <missmeter/detail/explain/comparison.hpp>
#include <missmeter/detail/trace/edge.hpp>

namespace missmeter::detail {
namespace on_model {
MISSMETER_DETAIL_BEGIN_COLD

inline constexpr const char* need_of_lines = "Source lines need -g, and llvm-symbolizer or addr2line.";
inline constexpr event logged_events[max_explained_events] = {
    l1d_misses, l2_misses, llc_misses, dtlb_misses, cycles, memory_stall_cycles, instructions};

// The column of a miss_log that stands for the event: its own, or the misses of the same level.
inline std::optional<std::size_t> column_of(const event& counted) noexcept {
    const sim::modelled_event* const modelled = sim::find_modelled(counted);
    for (std::size_t i = 0; modelled != nullptr && i < std::size(logged_events); ++i) {
        if (modelled->stage == sim::find_modelled(logged_events[i])->stage) return i;
    }
    return std::nullopt;
}

inline std::string name_of_column(std::size_t column) { return to_string(logged_events[column]); }

// The sites of all threads that counted anything, with their code located.
struct logged_sites {
    struct site {
        std::vector<std::uint64_t> stack;
        site_figures::event_counts counts;
        bool in_runtime;
    };

    logged_sites(const sim::miss_log& log, const reading& result) {
        const auto add = [this](const sim::site& of, sim::word address, const site_figures& figures) {
            all.push_back({{of.stack.begin(), of.stack.end()}, figures.counts(), of.is_in_runtime()});
            all.back().stack[0] = address;
            code.add(all.back().stack);
        };
        for (const sim::miss_log* thread = &log; thread != nullptr; thread = thread->next_thread) {
            for (const sim::site* const each : thread->sites.all()) add(*each, each->stack[0], each->figures);
        }
        const bool has_instructions = std::any_of(result.begin(), result.end(), [](const count& each) {
            return column_of(each.event()).value_or(0) == chosen_column;
        });
        divide_blocks(log, {}, has_instructions ? sim::executed : sim::issued, add);
        code.locate(true);
    }

    std::vector<site> all;
    code_map code;
};

inline std::string worst_lines_in(const logged_sites& sites, std::size_t column) {
    code_groups groups(group_by::line);
    std::vector<std::uint64_t> misses(sites.all.size());
    std::uint64_t total = 0;
    for (const logged_sites::site& each : sites.all) {
        const std::uint64_t count = each.counts[column];
        if (count == 0) continue;
        misses[groups.number_of(*sites.code.blamed(each.stack, each.in_runtime).code)] += count;
        total += count;
    }
    const std::vector<code_groups::group> lines = groups.finish();
    std::string text = joined({"the lines that ", column < cycles_column ? "missed" : "cost",
                               " most, for the check that failed:\n"});
    if (lines.empty()) return text + "none\n";

    constexpr std::size_t top = 10;
    text_table table;
    bool has_lines = true;
    while (table.size() < std::min(top, lines.size())) {
        const auto worst = std::max_element(misses.begin(), misses.end());
        const code_groups::group& line = lines[static_cast<std::size_t>(worst - misses.begin())];
        const source_frame frame = line.first->blamed_frame();
        if (table.size() == 0) has_lines = frame.line != 0;
        table.row()
            .left("line", line.name)
            .right(name_of_column(column), grouped(*worst))
            .right("", percent(static_cast<double>(*worst) / static_cast<double>(total)))
            .left("function", short_function_name(frame.function));
        *worst = 0;
    }
    return joined({text, table.text(), text_if(!has_lines, {need_of_lines, "\n"})});
}

// It has the columns that stand for the reading's events.
inline profile_data profile_of(const logged_sites& sites, const reading& result) {
    profile_builder builder(result);
    std::vector<std::size_t> columns;
    const auto add_column = [&](std::size_t column, const count& from) {
        if (add_once(columns, column) != builder.made.events.size()) return;
        builder.made.events.push_back({name_of_column(column), !from.complete()});
        if (columns.size() == 1 || column == cycles_column) builder.made.ranked_by = name_of_column(column);
    };
    for (const count& each : result) {
        const std::optional<std::size_t> column = column_of(each.event());
        if (!column || each.absent()) continue;
        add_column(*column, each);
        if (*column == cycles_column) add_column(stalls_column, each);
    }
    number_list counts(columns.size());
    for (const logged_sites::site& each : sites.all) {
        for (std::size_t i = 0; i < columns.size(); ++i) counts[i] = each.counts[columns[i]];
        builder.add(each.stack, sites.code, counts);
    }
    const auto is_users = [](const profile_data::place& each) { return each.is_users; };
    if (!sites.all.empty() && std::none_of(builder.made.places.begin(), builder.made.places.end(), is_users))
        builder.made.notes.emplace_back(need_of_lines);
    return builder.finish(3);
}

// Returns a line that says what went wrong, or nothing.
inline std::string write_in_folder(std::string_view path, const std::string& text) {
    os::make_folder(own_string(path.substr(0, path.rfind('/'))));
    const std::string fault = write_file(std::string(path), text);
    return fault.empty() ? fault : fault + ".\n";
}

// The text, a null, the line that grew or 0, a null, and that line's file. Only the first if there is no
// comparison.
inline std::string growth_to(const profile& after, const profile_request& asked, std::size_t column) {
    const profile before = profile_from(read_profile(std::string(asked.path)));
    if (before && data_of(before)->recorded.find(asked.counts) == std::string::npos)
        return "the profile is of another recording than the baseline. Record again with "
               "MISSMETER_EXPLAIN=1.\n";
    const comparison compared(compare_profiles(before, after, name_of_column(column)));
    const comparison_data& found = data_of(compared);
    if (!found.why.empty()) return text_of(found);

    std::string text = headline_of(found);
    // The event that failed may have risen while this one, which stands for it, has not.
    const bool has_grown = found.whole.growth() > 0 && (found.event == to_string(*asked.failed) ||
                                                        size_of(found.whole) > found.whole.before / 100);
    text += joined({changes_table("line", found.lines, 10), changes_table("function", found.functions, 5)});
    if (!asked.page.empty()) text += write_in_folder(asked.page, to_html(compared));
    for (const own_string& each : notes_of(found)) text += joined({escaped(each), "\n"});
    const change* const worst = has_grown && !found.lines.empty() ? found.lines.data() : nullptr;
    constexpr std::string_view null("\0", 1);
    if (worst == nullptr) return joined({text, null, "0", null});
    return joined({text, null, worst->line, null, worst->file});
}

// The worst lines if no profile is asked for, or else what comes of keeping it or comparing with it. A child
// does the work, as its allocations would move the data of the next measurement.
inline own_string text_from_log(const reading& result, const profile_request* asked, std::size_t column) {
    const os::errno_keeper kept;
    const char* const no_log =
        "MISSMETER_EXPLAIN has lines only for the latest 32 readings from measure, since or lap. Use "
        "mm::explain for this one.\n";
    if (os::this_process() == nullptr) return no_log;
    const os::process_lock locked;
    const sim::miss_log* const log = sim::the_process().miss_logs.find(data_of(result).miss_log);
    if (log == nullptr) return no_log;
    const auto work = [&] {
        const logged_sites sites(*log, result);
        if (asked == nullptr) return worst_lines_in(sites, column);
        profile_data made = profile_of(sites, asked->measured);
        if (asked->failed != nullptr) return growth_to(profile_from(std::move(made)), *asked, column);
        made.recorded = asked->counts;
        return write_in_folder(asked->path, profile_json(made));
    };
    return os::text_from_child(work).value_or("the process that finds the source lines failed.\n");
}

MISSMETER_DETAIL_END_COLD

MISSMETER_DETAIL_TRACED_EDGE inline own_string worst_lines_of(const reading& result, const event& failed) {
    const sim::untraced bookkeeping;
    const std::optional<std::size_t> column = column_of(failed);
    if (!column) {
        return "MISSMETER_EXPLAIN has lines only for the misses of the data caches, page walks, cycles, "
               "stalls and instructions. Use mm::explain for this event.\n";
    }
    return text_from_log(result, nullptr, *column);
}

MISSMETER_DETAIL_TRACED_EDGE inline own_string use_profile(const profile_request& asked) {
    const sim::untraced bookkeeping;
    if (asked.failed == nullptr) return text_from_log(asked.measured, &asked, 0);
    const std::optional<std::size_t> column = column_of(*asked.failed);
    if (!column) return {};
    if (!os::exists(own_string(asked.path)))
        return "to see what grew, record the baseline with MISSMETER_EXPLAIN=1 too.\n";
    return text_from_log(asked.measured, &asked, *column);
}

}  // namespace on_model

MISSMETER_DETAIL_INLINE own_string worst_lines_of(const reading& result, const event& failed) {
    return on_model::worst_lines_of(result, failed);
}

MISSMETER_DETAIL_INLINE own_string use_profile(const profile_request& asked) {
    return on_model::use_profile(asked);
}

}  // namespace missmeter::detail

#endif
