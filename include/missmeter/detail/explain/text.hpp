#pragma once

// An explanation as text for people.
#include <missmeter/detail/explain/data_text.hpp>
#include <missmeter/detail/explain/hints.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline own_string share_text(std::uint64_t part, std::uint64_t whole) {
    return whole != 0 ? percent(static_cast<double>(part) / static_cast<double>(whole)) : "";
}

enum class spot_kind : std::uint8_t { line, function, data };

inline void add_counts(text_table& table, const hotspot& spot, const explanation_data& shown,
                       spot_kind kind) {
    const reading& totals = shown.profile.totals;
    const event ranking = totals[shown.ranked_by].event();
    table.right(ranking == memory_stall_cycles ? "stall cycles" : name_with_mode(ranking),
                show(spot[ranking]).text);
    table.right("", share_text(spot[ranking].at_least(), totals[ranking].at_least()));
    const miss_figures* const known = classified(spot, ranking);
    for (const count_part& part : count_parts) {
        const own_string share = known != nullptr ? share_text(known->of[part.index], known->count()) : "";
        if (part.heading != nullptr) table.right(part.heading, share);
    }
    for (const event& each : headline_events()) {
        // Data needs the room for its size.
        if (each != ranking && !totals[each].absent() && (kind != spot_kind::data || each != l2_misses))
            table.right(name_with_mode(each), show(spot[each]).text);
    }
    for (const site_ratio& each : site_ratios) {
        const ratio share = ratio_of(spot, each);
        if (each.heading != nullptr) table.right(each.heading, share ? percent(share.value()) : "");
    }
}

inline void add_row(text_table& table, const hotspot& spot, const explanation_data& shown, spot_kind kind) {
    const char* const headings[] = {"line", "function", "data"};
    const bool is_symbol = kind == spot_kind::function && !spot.function().empty();
    table.row().left(headings[static_cast<std::size_t>(kind)],
                     (is_symbol ? function_text : elided)(spot.name(), widest_name));
    table.right("size",
                spot.details() != nullptr && spot.details()->size ? size_text(*spot.details()->size) : "");
    if (const std::optional<sampling_summary>& sampling = shown.profile.sampling) {
        const std::uint64_t samples = *spot.samples();
        table.right("samples", grouped(samples))
            .right("", share_text(samples, *shown.whole.samples() + sampling->lost));
        if (is_time(data_of(shown.ranked_by)))
            table.right("time", amount_text(samples * sampling->period, shown.ranked_by));
    } else {
        add_counts(table, spot, shown, kind);
    }
    if (kind == spot_kind::line) table.last("function", spot.function(), function_text);
    if (kind == spot_kind::function) table.last("file", base_name(spot.file()));
}

// The first few spots, then one row for all the others, so that each column still adds up.
inline own_string hotspot_table(const explanation_data& shown, std::span<const hotspot> all, spot_kind kind,
                                colour use) {
    if (kind != spot_kind::line && all.empty()) return {};
    own_vector<const hotspot*> spots;
    std::size_t with_figures = 0;
    for (const hotspot& spot : all) {
        // Code that only ran comes last, and would be a row of zeros. Its cycles belong to no data.
        const count ranking = spot[shown.ranked_by];
        const bool only_ran = data_of(spot).figures.events[0].count() == 0 && data_of(ranking).value == 0;
        if (kind == spot_kind::data && only_ran && spot.details()->kind == data_kind::other) continue;
        spots.push_back(&spot);
        if (!only_ran || kind == spot_kind::data || shown.profile.sampling) ++with_figures;
    }
    std::size_t top =
        std::min(kind == spot_kind::function ? shown.top - shown.top / 2 : shown.top, with_figures);
    if (spots.size() == top + 1) ++top;

    text_table table;
    const auto add_sum = [&](const own_string& name, const site_figures& sum) {
        add_row(table, hotspot({name, {}, sum, data_of(shown.whole).totals}), shown, kind);
    };
    site_figures rest, lost = lost_samples(shown);
    for (std::size_t i = 0; i < top; ++i) add_row(table, *spots[i], shown, kind);
    for (std::size_t i = top; i < spots.size(); ++i) rest += data_of(*spots[i]).figures;
    if (top < spots.size()) add_sum(more_text(spots.size() - top), rest);
    if (!lost.empty()) add_sum("(lost)", lost);
    if (kind == spot_kind::line) add_sum(shown.whole.name(), lost += data_of(shown.whole).figures);
    return table.text(use);
}

// The lines that stall most, whatever their rank, and the prefetches that waste most.
inline own_string patterns_table(const explanation_data& shown, colour use) {
    if (shown.whole[cycles].absent()) return {};
    const std::uint64_t all_cycles = shown.profile.totals[cycles].at_least();
    std::multimap<std::uint64_t, const hotspot*, std::greater<>> by_stalls;
    for (const hotspot& line : shown.lines) {
        const bool wastes = line.pattern() == access_pattern::useless_prefetch;
        const std::uint64_t stalls = line[memory_stall_cycles].at_least();
        const bool matters =
            wastes ? 100 * line[l1d_misses].at_least() >= shown.profile.totals[l1d_misses].at_least()
                   : 100 * stalls >= all_cycles;
        if (line.pattern() && matters) by_stalls.emplace(stalls, &line);
    }
    text_table table;
    for (const auto& [stalls, line] : by_stalls) {
        if (table.size() == shown.top) break;
        table.row().left("line", elided(line->name(), widest_name));
        table.right("of cycles", share_text((*line)[cycles].at_least(), all_cycles));
        table.right("stalled", share_text(stalls, all_cycles));
        table.right("overlap", line->overlap() ? with_decimals(line->overlap().value(), 1) : "");
        table.left("pattern", separated(" from ", {to_string(*line->pattern()),
                                                   elided(line->address_from(), widest_name)}));
        table.last("data", data_of(*line).main_data);
    }
    return table.text(use);
}

inline own_string hints_table(const explanation_data& shown, colour use) {
    text_table table;
    std::size_t hints = 0;
    for (const auto& [gain, hint] : hints_of(shown)) {
        if (hints++ == shown.top) break;
        const hotspot& spot = *hint.place;
        const bool of_data = spot.details() != nullptr;
        table.row().left("line", of_data ? "(all that use it)" : elided(spot.name(), widest_name));
        table.right("at most", joined({rounded(gain), "x"})).left("hint", hint.text);
        const own_string data = main_data_text(of_data ? spot.name() : data_of(spot).main_data, shown);
        if (!data.empty())
            table.row().left("line", "").right("at most", "").left("hint", joined({"  ", data}));
    }
    if (hints == 0) return shown.whole[cycles] ? "no hint: none would gain the region 5%\n" : "";
    // The clock, which is mostly read over repeated runs, would not see those misses.
    const reading_data& totals = data_of(shown.profile.totals);
    const std::optional<bytes>& touched = shown.profile.working_set;
    const bool began_empty = totals.run.start == start::cold || totals.run.nothing_warmed;
    if (!began_empty || !touched || touched->value > totals.from.model.llc.size.value) return table.text(use);
    return joined({table.text(use),
                   "These gains are from empty caches. If the data stays cached between runs, ",
                   "explain with .start = warm and .set_up.\n"});
}

inline own_string threads_table(const reading& totals, std::size_t most, colour use) {
    if (totals.threads() < 2) return {};
    text_table table;
    for (std::size_t thread = 0; thread < std::min(totals.threads(), most); ++thread) {
        table.row().left("thread", decimal(thread));
        for (const count& each : totals.thread(thread))
            table.right(name_with_mode(each.event()), each.absent() ? "" : show(each).text);
    }
    return joined(
        {table.text(use), totals.threads() > most ? more_text(totals.threads() - most).append("\n") : ""});
}

struct marked_level {
    const char* name;
    bytes size;
    std::uint64_t misses;
};

inline own_vector<marked_level> levels_of(const explanation& shown) {
    const cache_model& model = data_of(shown.totals()).from.model;
    own_vector<marked_level> levels;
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
    text_table table;
    for (std::size_t i = 0; i < curve.size(); ++i) {
        const auto& [size, misses, share] = curve[i];
        std::string_view level;
        for (const marked_level& each : levels_of(shown))
            level = level.empty() && each.size == size ? each.name : level;
        const bool falls = i != 0 && 5 * misses < 4 * curve[i - 1].misses;
        if (!falls && !std::has_single_bit(size.value) && level.empty() && i + 1 != curve.size()) continue;
        table.row()
            .right("fully associative", size_text(size))
            .left("", level)
            .right("misses", grouped(misses));
        table.right("of accesses", percent(share)).bar(misses != 0 ? share / curve[0].miss_ratio : 0, 40);
    }
    return table.text(use);
}

inline whole_figure estimate_of(const sampling_summary& sampling) {
    if (!sampling.estimated_total) return std::nullopt;
    return (sampling.samples + sampling.lost) * sampling.period;
}

// A line on the samples or the working set, or nothing.
inline own_string summary_of(const explanation& shown) {
    if (const std::optional<sampling_summary>& sampling = shown.sampling()) {
        const count& total = *shown.totals().begin();
        const event e = total.event();
        return joined(
            {escaped(name_with_mode(e)), ": ", quantity(sampling->samples, "sample"), ", ",
             grouped(sampling->lost), " lost, period ", amount_text(sampling->period, e),
             text_if(sampling->throttles != 0, {", throttled ", quantity(sampling->throttles, "time")}),
             ", estimated total ",
             sampling->estimated_total ? show(estimate_of(*sampling), e).text : "unknown", ", counted ",
             show(total).text, "\n"});
    }
    const std::optional<bytes> size = shown.working_set();
    if (!size) return {};
    const std::uint64_t lines = size->value / data_of(shown.totals()).from.model.line_size.value;
    return joined({"working set ", size_text(*size), ": ", quantity(lines, "line"), " on ",
                   quantity(data_of(shown).profile.pages, "page"), "\n"});
}

// Empty where the model has not estimated the cycles.
inline own_string cycles_text(const reading& totals) {
    const count all = totals[cycles], stalls = totals[memory_stall_cycles];
    if (!totals.simulated() || all.absent() || all.at_least() == 0) return {};
    return joined({"estimated: ", show(all).text, " cycles, of which ", show(stalls).text,
                   " are memory_stall_cycles (", share_text(stalls.at_least(), all.at_least()), ")\n"});
}

// What a reader must know, beyond the caveats of the totals.
inline text_list remarks_of(const explanation_data& shown) {
    const region_profile& profile = shown.profile;
    const count total = profile.totals[shown.ranked_by];
    text_list remarks;
    const auto add_if = [&remarks](bool applies, std::initializer_list<text_part> parts) {
        if (applies) add_once(remarks, joined(parts));
    };
    if (const std::optional<sampling_summary>& sampling = profile.sampling) {
        add_if(sampling->lost != 0,
               {"lost samples: a full ring drops the end of the region, so the shares favour its start.\n"
                "  Raise .period or .ring; the kernel caps the ring by kernel.perf_event_mlock_kb and ",
                "`ulimit -l`."});
        // The summary shows a smaller gap well enough.
        const own_string gap = is_time(data_of(shown.ranked_by))
                                   ? amount_text(profile.unsampled, total.event())
                                   : quantity(profile.unsampled, "event");
        add_if(profile.unsampled > data_of(total).value / 50,
               {"unsampled: ", gap, " beyond samples times period, which belong to no line.\n",
                "  Raise .period. A clock also runs in the kernel, which only .kernel = true samples."});
        add_if(!sampling->precise,
               {"skid: the PMU does not place this event exactly, so a sample may lie some instructions ",
                "after its cause.\n  Look at the lines just before, too. ",
                "On Intel, load events such as l1d_load_misses can be exact."});
        add_if(sampling->period > 1 && sampling->samples < 100 && !(total == 0),
               {"few samples: the shares are rough.\n  Lower .period, or explain a longer region."});
    }
    for (const cause& each : profile.caveats) add_once(remarks, each.text());
    add_if(std::string_view(data_of(total).missing.id()) == "no_pmu",
           {"mm::explain({.event = mm::task_clock}, ...) is a line profiler that needs no PMU."});
    add_if(shown.curve_wanted && profile.no_curve, {"no curve: ", profile.no_curve.text()});
    return remarks;
}

inline std::vector<result> results_of(const explanation_data& shown) {
    return {result_of({}, shown.profile.totals)};
}

// The caveats of the totals, then the remarks.
inline own_string notes_text(const explanation_data& shown, colour use) {
    own_string notes = footnotes_of(results_of(shown), use);
    for (const own_string& remark : remarks_of(shown))
        append(notes, {escaped(remark, escaping::lines), "\n"});
    return notes;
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
    own_string text =
        joined({fitted(sources_of(results_of(data), use)), summary_of(shown), cycles_text(shown.totals())});
    if (!shown.totals()[data.ranked_by].absent()) {
        text = separated(
            "\n", {text, sharing_text(data, use), hotspot_table(data, data.lines, spot_kind::line, use),
                   patterns_table(data, use), hints_table(data, use),
                   hotspot_table(data, data.functions, spot_kind::function, use),
                   hotspot_table(data, data.data, spot_kind::data, use),
                   data.data.empty() ? "" : layouts_text(data, use)});
    }
    text = separated("\n", {text, threads_table(shown.totals(), data.top, use), curve_table(shown, use)});
    own_string notes = notes_text(data, use);
    if (text.find(" more)") != text.npos)
        append(notes,
               {styled("Raise .top for more rows; mm::to_json has them all.", style::faint, use), "\n"});
    return separated("\n", {text, notes});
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
