#pragma once

// An explanation as text for people.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/data_text.hpp>
#include <missmeter/detail/explain/hints.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/report/text.hpp>

#include <bit>
#include <functional>
#include <map>
#include <ostream>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline own_string share_text(std::uint64_t part, std::uint64_t whole) {
    return whole != 0 ? percent(static_cast<double>(part) / static_cast<double>(whole)) : "";
}

enum class spot_kind : std::uint8_t { line, function, data };

inline void add_counts(row_writer& row, const hotspot& spot, const explanation_data& shown, spot_kind kind) {
    const reading& totals = shown.profile.totals;
    const count ranking = totals[shown.ranked_by];
    const bool of_stalls = ranking.event() == memory_stall_cycles;
    row.right(of_stalls ? "stall cycles" : to_string(ranking.event()), show(spot[ranking.event()]).text);
    row.right("", share_text(spot[ranking.event()].at_least(), ranking.at_least()));
    const miss_figures* const known = classified(spot, ranking.event());
    for (const count_part& part : count_parts) {
        if (part.heading != nullptr)
            row.right(part.heading,
                      known != nullptr ? share_text(known->of[part.index], known->count()) : "");
    }
    for (const event& each : headline_events()) {
        // Data needs the room for its size.
        if (each != ranking.event() && !totals[each].absent() &&
            (kind != spot_kind::data || each != l2_misses))
            row.right(to_string(each), show(spot[each]).text);
    }
    for (const site_ratio& each : site_ratios) {
        const ratio share = ratio_of(spot, each);
        if (each.heading != nullptr) row.right(each.heading, share ? percent(share.value()) : "");
    }
}

inline void add_samples(row_writer& row, std::uint64_t samples, const explanation_data& shown) {
    const sampling_summary& sampling = *shown.profile.sampling;
    row.right("samples", grouped(samples));
    row.right("", share_text(samples, *shown.whole.samples() + sampling.lost));
    if (is_time(data_of(shown.ranked_by)))
        row.right("time", amount_text(samples * sampling.period, shown.ranked_by));
}

// The first few spots, then one row for all the others, so that each column still adds up.
inline own_string hotspot_table(const explanation_data& shown, const std::vector<hotspot>& spots,
                                spot_kind kind, colour use) {
    const char* const headings[] = {"line", "function", "data"};
    row_writer rows;
    std::vector<cell> origins;
    const auto add_row = [&](const hotspot& spot) {
        const bool is_symbol = kind == spot_kind::function && !spot.function().empty();
        rows.start();
        rows.left(headings[static_cast<std::size_t>(kind)],
                  (is_symbol ? function_text : elided)(spot.name(), widest_name));
        if (kind == spot_kind::data) {
            const data_details* const details = spot.details();
            rows.right("size", details != nullptr && details->size ? size_text(*details->size) : "");
        }
        shown.profile.sampling ? add_samples(rows, *spot.samples(), shown)
                               : add_counts(rows, spot, shown, kind);
        origins.push_back({kind == spot_kind::line ? spot.function() : base_name(spot.file())});
    };
    const auto add_sum = [&](own_string name, const site_figures& sum) {
        add_row(hotspot({std::move(name), {}, sum, data_of(shown.whole).totals}));
    };

    // Code that only ran comes last, and would be a row of zeros.
    const auto has_figures = [&](const hotspot& spot) {
        return shown.profile.sampling || kind == spot_kind::data || spot[shown.ranked_by].at_least() != 0 ||
               data_of(spot).figures.events[0].count() != 0;
    };
    const std::size_t top =
        std::min(kind == spot_kind::function ? shown.top - shown.top / 2 : shown.top,
                 static_cast<std::size_t>(std::count_if(spots.begin(), spots.end(), has_figures)));
    const bool has_rest = spots.size() > top && spots.size() - top > 1;
    site_figures rest;
    for (std::size_t i = 0; i < spots.size(); ++i) {
        if (has_rest && i >= top)
            rest += data_of(spots[i]).figures;
        else
            add_row(spots[i]);
    }
    if (has_rest) add_sum(more_text(spots.size() - top), rest);
    site_figures lost = lost_samples(shown);
    if (!lost.empty()) add_sum("(lost)", lost);
    if (kind == spot_kind::line) add_sum(shown.whole.name(), lost += data_of(shown.whole).figures);
    if (kind == spot_kind::data) return rows.finish().text(use);
    if (kind == spot_kind::function)
        return with_last_column(rows.finish(), "file", std::move(origins)).text(use);
    return with_last_column(rows.finish(), "function", std::move(origins), function_text).text(use);
}

// "chase from list.cpp:12"
inline own_string pattern_text(const hotspot& spot) {
    const std::optional<access_pattern> pattern = spot.pattern();
    const own_string source = spot.address_from();
    return (pattern ? to_string(*pattern) : "") +
           (source.empty() ? "" : " from " + elided(source, widest_name));
}

// The lines that stall most, whatever their rank, and the prefetches that waste most.
inline own_string patterns_table(const explanation_data& shown, colour use) {
    const reading& totals = shown.profile.totals;
    if (shown.whole[cycles].absent()) return {};
    const std::uint64_t all_cycles = totals[cycles].at_least();
    std::multimap<std::uint64_t, const hotspot*, std::greater<>> by_stalls;
    for (const hotspot& line : shown.lines) {
        const std::optional<access_pattern> pattern = line.pattern();
        const event measure = pattern == access_pattern::useless_prefetch ? l1d_misses : memory_stall_cycles;
        const std::uint64_t whole = measure == l1d_misses ? totals[l1d_misses].at_least() : all_cycles;
        if (pattern && 100 * line[measure].at_least() >= whole)
            by_stalls.emplace(line[memory_stall_cycles].at_least(), &line);
    }
    row_writer rows;
    std::vector<cell> data;
    for (const auto& [stalls, line] : by_stalls) {
        if (rows.size() == shown.top) break;
        const ratio overlap = line->overlap();
        rows.start();
        rows.left("line", elided(line->name(), widest_name));
        rows.right("of cycles", share_text((*line)[cycles].at_least(), all_cycles));
        rows.right("stalled", share_text(stalls, all_cycles));
        rows.right("overlap", overlap ? formatted_number(overlap.value(), std::chars_format::fixed, 1) : "");
        rows.left("pattern", pattern_text(*line));
        data.push_back({data_of(*line).main_data});
    }
    return with_last_column(rows.finish(), "data", std::move(data)).text(use);
}

inline own_string hints_table(const explanation_data& shown, colour use) {
    const hints_by_gain hints = hints_of(shown);
    row_writer rows;
    std::size_t count = 0;
    for (const auto& [gain, hint] : hints) {
        if (count++ == shown.top) break;
        rows.start();
        const bool of_data = hint.place->details() != nullptr;
        rows.left("line", of_data ? "(all that use it)" : elided(hint.place->name(), widest_name));
        rows.right("at most", rounded(gain) + 'x');
        rows.left("hint", hint.text);
        const own_string data =
            main_data_text(of_data ? hint.place->name() : data_of(*hint.place).main_data, shown);
        if (!data.empty()) {
            rows.start();
            rows.left("line", "");
            rows.right("at most", "");
            rows.left("hint", "  " + data);
        }
    }
    if (hints.empty()) return shown.whole[cycles] ? "no hint: none would gain the region 5%\n" : "";
    const region_profile& profile = shown.profile;
    const reading_data& totals = data_of(profile.totals);
    // The clock, which is mostly read over repeated runs, would not see those misses.
    const bool could_stay_cached = (totals.run.start == start::cold || totals.run.nothing_warmed) &&
                                   profile.working_set &&
                                   profile.working_set->value <= totals.from.model.llc.size.value;
    return rows.finish().text(use) + (could_stay_cached
                                          ? "These gains are from empty caches. If the data stays cached "
                                            "between runs, explain with .start = warm and .set_up.\n"
                                          : "");
}

inline own_string threads_table(const explanation_data& shown, colour use) {
    const reading& totals = shown.profile.totals;
    if (totals.threads() < 2) return {};
    row_writer rows;
    for (std::size_t thread = 0; thread < std::min(totals.threads(), shown.top); ++thread) {
        const reading part = totals.thread(thread);
        rows.start();
        rows.left("thread", decimal(thread));
        for (const count& total : totals) {
            if (!total.absent()) rows.right(to_string(total.event()), show(part[total.event()]).text);
        }
    }
    const std::size_t rest = totals.threads() - rows.size();
    return rows.finish().text(use) + (rest != 0 ? more_text(rest) + '\n' : "");
}

struct marked_level {
    const char* name;
    bytes size;
    std::uint64_t misses;
};

inline std::vector<marked_level> levels_of(const explanation& shown) {
    const cache_model& model = data_of(shown.totals()).from.model;
    std::vector<marked_level> levels;
    const auto add = [&levels](const char* name, bytes size, const count& misses) {
        if (size.value != 0 && !misses.absent()) levels.push_back({name, size, misses.at_least()});
    };
    add("L1D", model.l1d.size, shown.totals()[l1d_misses]);
    add("L2", model.l2.size, shown.totals()[l2_misses]);
    add("LLC", model.llc.size, shown.totals()[llc_misses]);
    return levels;
}

// The powers of two, the model's sizes, and each size at which a fifth or more of the misses go away.
inline own_string curve_table(const explanation& shown, colour use) {
    const std::vector<curve_point>& curve = shown.curve();
    const std::vector<marked_level> levels = levels_of(shown);
    row_writer rows;
    for (std::size_t i = 0; i < curve.size(); ++i) {
        const curve_point& point = curve[i];
        const auto level = std::find_if(levels.begin(), levels.end(), [&](const marked_level& each) {
            return each.size == point.cache_size;
        });
        const bool falls = i != 0 && 5 * point.misses < 4 * curve[i - 1].misses;
        if (!falls && !std::has_single_bit(point.cache_size.value) && level == levels.end() &&
            i + 1 != curve.size())
            continue;
        rows.start();
        rows.right("fully associative", size_text(point.cache_size));
        rows.left("", level != levels.end() ? level->name : "");
        rows.right("misses", grouped(point.misses));
        rows.right("of accesses", percent(point.miss_ratio));
        rows.add("", align::left, bar(point.misses != 0 ? point.miss_ratio / curve[0].miss_ratio : 0, 40));
    }
    return rows.finish().text(use);
}

inline whole_figure estimate_of(const sampling_summary& sampling) {
    return sampling.estimated_total ? whole_figure((sampling.samples + sampling.lost) * sampling.period)
                                    : std::nullopt;
}

// Empty where neither applies.
inline own_string summary_of(const explanation& shown) {
    if (const std::optional<sampling_summary>& sampling = shown.sampling()) {
        const count& total = *shown.totals().begin();
        const whole_figure estimate = estimate_of(*sampling);
        return to_string(total.event()) + ": " + quantity(sampling->samples, "sample") + ", " +
               grouped(sampling->lost) + " lost, period " + amount_text(sampling->period, total.event()) +
               ", " +
               (sampling->throttles != 0 ? "throttled " + quantity(sampling->throttles, "time") + ", " : "") +
               "estimated total " + (estimate ? amount_text(*estimate, total.event()) : "unknown") +
               ", counted " + show(total).text;
    }
    if (!shown.working_set()) return {};
    const region_profile& profile = data_of(shown).profile;
    const bytes size = *shown.working_set();
    return "working set " + size_text(size) + ": " +
           quantity(size.value / data_of(profile.totals).from.model.line_size.value, "line") + " on " +
           quantity(profile.pages, "page");
}

// Empty where the model has not estimated the cycles.
inline own_string cycles_text(const reading& totals) {
    const count all = totals[cycles];
    const count stalls = totals[memory_stall_cycles];
    if (!totals.simulated() || all.absent() || all.at_least() == 0) return {};
    return joined({"estimated: ", show(all).text, " cycles, of which ", show(stalls).text,
                   " are memory_stall_cycles (", share_text(stalls.at_least(), all.at_least()), ")\n"});
}

inline std::vector<std::string> sampling_remarks(const region_profile& profile) {
    std::vector<std::string> remarks;
    const sampling_summary& sampling = *profile.sampling;
    if (sampling.lost != 0) {
        remarks.emplace_back(
            "lost samples: a full ring drops the end of the region, so the shares favour its start.\n"
            "  Raise .period or .ring; the kernel caps the ring by kernel.perf_event_mlock_kb and `ulimit "
            "-l`.");
    }
    // The summary shows a smaller gap well enough.
    if (profile.unsampled > profile.totals.begin()->at_least() / 50) {
        const event sampled = profile.totals.begin()->event();
        remarks.push_back(
            "unsampled: " +
            (is_time(data_of(sampled)) ? amount_text(profile.unsampled, sampled)
                                       : quantity(profile.unsampled, "event")) +
            " beyond samples times period, which belong to no line.\n"
            "  Raise .period. A clock also runs in the kernel, which only .kernel = true samples.");
    }
    if (!sampling.precise) {
        remarks.emplace_back(
            "skid: the PMU does not place this event exactly, so a sample may lie some instructions after "
            "its cause.\n"
            "  Look at the lines just before, too. On Intel, load events such as l1d_load_misses can be "
            "exact.");
    }
    if (sampling.period > 1 && sampling.samples < 100 && !(*profile.totals.begin() == 0)) {
        remarks.emplace_back(
            "few samples: the shares are rough.\n  Lower .period, or explain a longer region.");
    }
    return remarks;
}

// What a reader must know, beyond the caveats of the totals.
inline std::vector<std::string> remarks_of(const explanation_data& shown) {
    std::vector<std::string> remarks;
    if (shown.profile.sampling) remarks = sampling_remarks(shown.profile);
    for (const cause& each : shown.profile.caveats) add_once(remarks, each.text());
    const count total = shown.profile.totals[shown.ranked_by];
    if (std::string_view(data_of(total).missing.id()) == "no_pmu")
        remarks.emplace_back(
            "mm::explain({.event = mm::task_clock}, ...) is a line profiler that needs no PMU.");
    if (shown.curve_wanted && shown.profile.no_curve)
        remarks.push_back("no curve: " + shown.profile.no_curve.text());
    return remarks;
}

// Breaks each line that is too long for the screen, after a comma.
inline own_string fitted(std::string_view text) {
    own_string out;
    while (!text.empty()) {
        const std::string_view line = take_until(text, '\n');
        const std::size_t comma = line.size() > screen_width ? line.rfind(", ", screen_width - 1) : line.npos;
        out.append(line) += '\n';
        if (comma != line.npos) out.insert(out.size() - line.size() + comma, "\n ");
    }
    return out;
}

inline own_string text_of(const explanation& shown, colour use) {
    const explanation_data& data = data_of(shown);
    if (shown.totals().size() == 0) return "nothing measured\n";
    const std::vector<result> totals{result_of({}, shown.totals(), std::nullopt)};
    own_string text = fitted(sources_of(totals, use));
    if (const own_string summary = summary_of(shown); !summary.empty()) text += escaped(summary) + '\n';
    text += cycles_text(shown.totals());

    std::vector<std::string> parts;
    if (!shown.totals()[data.ranked_by].absent())
        parts = {sharing_text(data, use), hotspot_table(data, data.lines, spot_kind::line, use),
                 patterns_table(data, use), hints_table(data, use)};
    if (!shown.functions().empty())
        parts.push_back(hotspot_table(data, data.functions, spot_kind::function, use));
    if (!shown.data().empty()) {
        // The cycles of instructions belong to no data.
        std::vector<hotspot> rows = data.data;
        std::erase_if(rows, [&data](const hotspot& each) {
            return each.details()->kind == data_kind::other && data_of(each).figures.events[0].count() == 0 &&
                   each[data.ranked_by].at_least() == 0;
        });
        parts.push_back(hotspot_table(data, rows, spot_kind::data, use));
        parts.push_back(layouts_text(data, use));
    }
    parts.push_back(threads_table(data, use));
    parts.push_back(curve_table(shown, use));
    parts.push_back(footnotes_of(totals, use));
    for (const std::string& remark : remarks_of(data))
        parts.back() += escaped(remark, escaping::lines) + '\n';
    if (std::any_of(parts.begin(), parts.end(),
                    [](const own_string& part) { return holds_any(part, {" more)"}); }))
        parts.back() +=
            styled("Raise .top for more rows; mm::to_json has them all.", style::faint, use) + '\n';
    for (const std::string& part : parts) text.append(part.empty() || text.empty() ? "" : "\n").append(part);
    return text;
}

}  // namespace missmeter::detail

namespace missmeter {
inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const explanation& explained) {
    return detail::write_text(out, detail::text_of(explained, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
