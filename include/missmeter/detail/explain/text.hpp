#pragma once

#include <missmeter/event.hpp>
#include <missmeter/explain.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/text.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What to try about the misses of one place.
namespace missmeter::detail {

enum class miss_level : std::uint8_t { l1d, l2, llc, tlb };

// Of an event whose misses have kinds.
[[nodiscard]] inline miss_level level_of(const event& e) noexcept {
    const event plain = with_mode(e, privilege::as_group);
    if (plain == l1d_misses || plain == l1d_load_misses) return miss_level::l1d;
    if (plain == l2_misses || plain == l2_load_misses) return miss_level::l2;
    return counts_pages(e) ? miss_level::tlb : miss_level::llc;
}

// Roughly what a miss adds to the wait, in tens of cycles.
[[nodiscard]] constexpr double weight_of(miss_level level) noexcept {
    return level == miss_level::l1d ? 1 : level == miss_level::llc ? 20 : 3;
}

// Fewer misses than this are not worth a change.
[[nodiscard]] constexpr bool matters(std::uint64_t misses, std::uint64_t of_all) noexcept {
    return misses >= 256 && misses >= of_all / 100;
}

struct advice {
    const char* text = "";
    std::uint64_t misses = 0;  // those that it is about
    double cost = 0;
    bool is_about_conflicts = false;
};

// A cache that is nearly big enough also has conflict misses, from random accesses too, and no padding
// removes them. A bad stride is told by how fast it evicts: L1 lines leave before much of them is used, and a
// lower level fails a good share of the lookups that reach it.
[[nodiscard]] inline bool thrashes(const hotspot_data& spot, std::size_t column, miss_level level) noexcept {
    const blamed_figures& figures = spot.figures;
    const miss_kinds& kinds = figures.kinds[column];
    if (kinds.conflict <= kinds.compulsory || kinds.conflict < 4 * kinds.capacity) return false;
    if (level == miss_level::l1d) return 2 * figures.bytes_used <= figures.bytes_fetched;
    const event before = level == miss_level::llc ? l2_misses : l1d_misses;
    return 4 * kinds.conflict >= figures.counts[data_of(*spot.totals).index_of(before)];
}

// `column` is the index in the totals of an event whose misses have kinds.
[[nodiscard]] inline advice advice_for(const hotspot_data& spot, std::size_t column) noexcept {
    const blamed_figures& figures = spot.figures;
    const count& total = spot.totals->begin()[column];
    const std::uint64_t misses = figures.counts[column];
    if (!matters(misses, total.at_least())) return {};

    const miss_level level = level_of(total.event());
    const auto about = [level](const char* text, std::uint64_t some) {
        return advice{text, some, static_cast<double>(some) * weight_of(level)};
    };
    if (thrashes(spot, column, level)) {
        advice found =
            about("change the stride: pad it off a power of two (conflicts)", figures.kinds[column].conflict);
        found.is_about_conflicts = true;
        return found;
    }

    const std::uint64_t waited_for = misses - figures.streaming[column];
    const bool scattered = 2 * waited_for > misses;
    if (level == miss_level::tlb)
        return about("use huge pages (MADV_HUGEPAGE), or touch fewer pages", waited_for);
    if (scattered && 2 * figures.bytes_of_nodes > figures.bytes_fetched)
        return about("node-based container: use a flat map or a sorted vector", waited_for);
    if (scattered && level != miss_level::l1d)
        return about("scattered: prefetch items ahead, or go in memory order", waited_for);

    // L1 may fetch a line many times, for another part each time. A lower level then wastes none of it.
    const std::uint64_t fetched = misses * data_of(*spot.totals).from.model.line_size.value;
    const bool first_use = 2 * figures.kinds[column].compulsory > misses;
    if (figures.bytes_fetched == 0 || 2 * figures.bytes_used >= fetched) {
        return about(first_use ? "first use: only less data would miss less"
                               : "shrink the working set: work in blocks that fit",
                     waited_for);
    }
    advice found = about(first_use ? "first use, of part of each line: split off cold fields"
                                   : "shrink the working set: split cold fields, or go in order",
                         waited_for);
    // A stream is not waited for, but its unused bytes still take bandwidth.
    found.misses = misses;
    found.cost += static_cast<double>(figures.streaming[column]) * weight_of(level) / 16;
    return found;
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE count hotspot::operator[](const event& wanted) const noexcept {
    count result = (*data_.totals)[wanted];
    if (result.absent()) return result;
    detail::count_data& part = detail::data_of(result);
    part.value = part.shares[0].value = data_.figures.counts[detail::data_of(*data_.totals).index_of(wanted)];
    part.has_floor = false;
    if (!part.simulated) part.set_absent(detail::reasons::only_sampled);
    return result;
}

MISSMETER_DETAIL_INLINE std::optional<miss_kinds> hotspot::kinds(const event& wanted) const noexcept {
    const count misses = (*this)[wanted];
    if (misses.absent()) return std::nullopt;
    const miss_kinds& split = data_.figures.kinds[detail::data_of(*data_.totals).index_of(wanted)];
    if (split.compulsory + split.capacity + split.conflict != detail::data_of(misses).value)
        return std::nullopt;
    return split;
}

MISSMETER_DETAIL_INLINE std::optional<std::uint64_t> hotspot::streaming(const event& wanted) const noexcept {
    if (!kinds(wanted)) return std::nullopt;
    return data_.figures.streaming[detail::data_of(*data_.totals).index_of(wanted)];
}

MISSMETER_DETAIL_INLINE ratio hotspot::line_use() const noexcept {
    count used = (*this)[l1d_misses];
    detail::data_of(used).value = data_.figures.bytes_used;
    if (!data_.totals->simulated()) detail::data_of(used).set_absent(detail::reasons::needs_model);
    return used.per(data_.figures.bytes_fetched);
}

MISSMETER_DETAIL_INLINE std::string hotspot::hint(const event& wanted) const {
    if (!kinds(wanted)) return {};
    return detail::advice_for(data_, detail::data_of(*data_.totals).index_of(wanted)).text;
}

MISSMETER_DETAIL_INLINE std::optional<std::uint64_t> hotspot::samples() const noexcept {
    const reading& totals = *data_.totals;
    if (totals.simulated() || totals.size() == 0 || totals.begin()->absent()) return std::nullopt;
    return data_.figures.counts[0];
}

}  // namespace missmeter

// An explanation's lines, functions and buffers as tables.
namespace missmeter::detail {

inline constexpr std::size_t screen_width = 120;
inline constexpr std::size_t widest_name = 36;

// Keeps the end, which is the part that tells paths and functions apart.
[[nodiscard]] inline std::string elided(const std::string& text, std::size_t width) {
    if (text.size() <= width) return text;
    std::size_t start = text.size() - width + 3;
    while (start < text.size() && (static_cast<unsigned char>(text[start]) & 0xc0U) == 0x80) ++start;
    return text.substr(start).insert(0, "...");
}

[[nodiscard]] inline std::string more_text(std::size_t rows) {
    return grouped(rows).insert(0, "(").append(" more)");
}

// The first few, then one row for all the others, so that the column still adds up.
[[nodiscard]] inline std::vector<hotspot> worst_of(const std::vector<hotspot>& spots, std::size_t top) {
    if (spots.empty() || spots.size() - 1 <= top) return spots;
    std::vector<hotspot> rows(spots.begin(), spots.begin() + static_cast<std::ptrdiff_t>(top));
    hotspot_data rest{.name = more_text(spots.size() - top), .totals = data_of(spots[0]).totals};
    for (std::size_t i = top; i < spots.size(); ++i) rest.figures += data_of(spots[i]).figures;
    rows.emplace_back(rest);
    return rows;
}

template <class Row, class Text>
void add_column(text_table& table, std::string_view heading, align side, const std::vector<Row>& rows,
                const Text& text_of) {
    std::vector<cell> cells;
    cells.reserve(rows.size());
    for (const Row& each : rows) cells.push_back({text_of(each)});
    table.add_column(heading, side, std::move(cells));
}

// A column of names, cut to the room that the screen has left, or left out.
template <class Row, class Text>
void add_last_column(text_table& table, std::string_view heading, const std::vector<Row>& rows,
                     const Text& text_of) {
    constexpr std::size_t narrowest = 12;
    const std::string so_far = table.text();
    std::size_t used = 0;
    for (std::string_view rest = so_far; !rest.empty();)
        used = std::max(used, display_width(take_line(rest)) + 2);
    if (used + narrowest > screen_width) return;
    const std::size_t room = screen_width - used;
    add_column(table, heading, align::left, rows, [&](const Row& row) { return elided(text_of(row), room); });
}

[[nodiscard]] inline std::string share_text(std::uint64_t part, std::uint64_t whole) {
    return whole != 0 ? percent(static_cast<double>(part) / static_cast<double>(whole)) : "";
}

[[nodiscard]] inline std::string streaming_text(const hotspot& row, const event& counted) {
    const std::optional<std::uint64_t> streaming = row.streaming(counted);
    return streaming ? share_text(*streaming, row[counted].at_least()) : "";
}

inline void add_model_columns(text_table& table, const explanation_data& shown,
                              const std::vector<hotspot>& rows) {
    for (const count& total : shown.profile.totals) {
        const event counted = total.event();
        if (total.absent()) continue;
        add_column(table, to_string(counted), align::right, rows,
                   [&](const hotspot& row) { return show(row[counted]).text; });
        if (counted != shown.profile.totals[shown.ranked_by].event()) continue;
        add_column(table, "", align::right, rows,
                   [&](const hotspot& row) { return share_text(row[counted].at_least(), total.at_least()); });
        // An event that is no miss has no streaming part, so the L1 misses stand in.
        const event missed = shown.whole.kinds(counted) ? counted : l1d_misses;
        add_column(table, missed == counted ? "streaming" : "L1 streaming", align::right, rows,
                   [&](const hotspot& row) { return streaming_text(row, missed); });
    }
    add_column(table, "line use", align::right, rows,
               [](const hotspot& row) { return row.line_use() ? percent(row.line_use().value()) : ""; });
}

enum class spot_kind : std::uint8_t { line, function, buffer };

[[nodiscard]] inline std::string hotspot_table(const explanation_data& shown, spot_kind kind, colour use) {
    const std::vector<hotspot>& spots = kind == spot_kind::line       ? shown.lines
                                        : kind == spot_kind::function ? shown.functions
                                                                      : shown.buffers;
    std::vector<hotspot> rows =
        worst_of(spots, kind == spot_kind::function ? shown.top - shown.top / 2 : shown.top);
    const std::uint64_t lost = shown.profile.sampling ? shown.profile.sampling->lost : 0;
    hotspot whole = shown.whole;
    data_of(whole).figures.counts[0] += lost;
    if (lost != 0) rows.emplace_back(hotspot_data{"(lost)", {}, {.counts = {lost}}, data_of(whole).totals});
    if (kind == spot_kind::line) rows.push_back(whole);

    text_table table;
    const char* const headings[] = {"line", "function", "buffer"};
    add_column(table, headings[static_cast<std::size_t>(kind)], align::left, rows, [&](const hotspot& row) {
        const bool is_symbol = kind == spot_kind::function && !row.function().empty();
        return elided(is_symbol ? short_function_name(row.name()) : row.name(), widest_name);
    });
    if (shown.profile.sampling) {
        add_column(table, "samples", align::right, rows,
                   [](const hotspot& row) { return grouped(*row.samples()); });
        add_column(table, "", align::right, rows,
                   [&](const hotspot& row) { return share_text(*row.samples(), *whole.samples()); });
        if (is_time(data_of(shown.ranked_by))) {
            add_column(table, "time", align::right, rows, [&](const hotspot& row) {
                return amount_text(*row.samples() * shown.profile.sampling->period, shown.ranked_by);
            });
        }
    } else {
        add_model_columns(table, shown, rows);
    }
    add_last_column(table, kind == spot_kind::line ? "function" : "file", rows, [&](const hotspot& row) {
        return kind == spot_kind::line ? short_function_name(row.function()) : base_name(row.file());
    });
    return table.text(use);
}

inline constexpr std::pair<const char*, std::uint64_t miss_kinds::*> miss_kind_names[] = {
    {"compulsory", &miss_kinds::compulsory},
    {"capacity", &miss_kinds::capacity},
    {"conflict", &miss_kinds::conflict}};

struct line_hint {
    const hotspot* line = nullptr;
    event counted = l1d_misses;
    advice found{};
};

// At most one for the line's caches and one for its TLB.
inline void add_hints(std::vector<line_hint>& hints, const hotspot& line, const reading& totals,
                      double least) {
    // A bad stride is behind the line's other misses too, and is the easiest to mend.
    const auto merit = [](const advice& found) { return found.cost * (found.is_about_conflicts ? 4 : 1); };
    line_hint best[2];
    for (std::size_t i = 0; i < totals.size(); ++i) {
        const count& total = totals.begin()[i];
        if (!line.kinds(total.event())) continue;
        const advice found = advice_for(data_of(line), i);
        line_hint& rival = best[counts_pages(total.event()) ? 1 : 0];
        const bool is_worth_a_row =
            matters(found.misses, total.at_least()) &&
            static_cast<double>(found.misses) * weight_of(level_of(total.event())) >= least;
        if (is_worth_a_row && merit(found) > merit(rival.found)) rival = {&line, total.event(), found};
    }
    if (best[0].line != nullptr) hints.push_back(best[0]);
    if (best[1].line != nullptr && std::string_view(best[1].found.text) != best[0].found.text)
        hints.push_back(best[1]);
}

// The costliest first, whatever their rank among the lines.
[[nodiscard]] inline std::string hints_table(const explanation_data& shown, colour use) {
    std::vector<line_hint> rows;
    double all_waits = 0;
    for (const event& each : {l1d_misses, l2_misses, llc_misses, dtlb_misses}) {
        if (const std::optional<std::uint64_t> streaming = shown.whole.streaming(each))
            all_waits +=
                static_cast<double>(shown.whole[each].at_least() - *streaming) * weight_of(level_of(each));
    }
    // The threshold falls as more rows are asked for. It is 0.2% by default.
    const double least = all_waits / 50 / static_cast<double>(std::max<std::size_t>(shown.top, 1));
    for (const hotspot& line : shown.lines) add_hints(rows, line, shown.profile.totals, least);
    sort_by<std::greater<>>(rows, [](const line_hint& row) { return row.found.cost; });
    // A bad stride also evicts the data of innocent lines, which then have a few conflicts of their own.
    double worst_stride = 0;
    for (const line_hint& row : rows)
        worst_stride = std::max(worst_stride, row.found.is_about_conflicts ? row.found.cost : 0);
    std::erase_if(rows, [worst_stride](const line_hint& row) {
        return row.found.is_about_conflicts && 10 * row.found.cost < worst_stride;
    });
    rows.resize(std::min(rows.size(), shown.top));

    text_table table;
    add_column(table, "line", align::left, rows,
               [](const line_hint& row) { return elided(row.line->name(), widest_name); });
    add_column(table, "event", align::left, rows,
               [](const line_hint& row) { return to_string(row.counted); });
    add_column(table, "misses", align::right, rows,
               [](const line_hint& row) { return show((*row.line)[row.counted]).text; });
    add_column(table, "streaming", align::right, rows,
               [](const line_hint& row) { return streaming_text(*row.line, row.counted); });
    add_column(table, "hint, the costliest first", align::left, rows,
               [](const line_hint& row) { return row.found.text; });
    return table.text(use);
}

// What an explanation of several threads adds to the text.

struct byte_range {
    std::uint64_t first;
    std::uint64_t last;
};

[[nodiscard]] inline std::vector<byte_range> ranges_of(const shared_lines::use& use, const reading& totals) {
    const std::uint64_t grain = bytes_for_each_bit(data_of(totals).from.model);
    std::vector<byte_range> ranges;
    for (std::uint64_t bit = 0; bit < 64; ++bit) {
        if ((use.bytes >> bit & 1U) == 0) continue;
        if (ranges.empty() || ranges.back().last + 1 != bit * grain) ranges.push_back({bit * grain, 0});
        ranges.back().last = (bit + 1) * grain - 1;
    }
    return ranges;
}

// "bytes 0-7, 16-23"
[[nodiscard]] inline std::string bytes_text(const std::vector<byte_range>& ranges) {
    std::vector<std::string> parts;
    parts.reserve(ranges.size());
    for (const auto& [first, last] : ranges)
        parts.push_back(std::to_string(first) + (first == last ? "" : '-' + std::to_string(last)));
    return listed(parts, 4).insert(
        0, ranges.size() == 1 && ranges[0].first == ranges[0].last ? "byte " : "bytes ");
}

[[nodiscard]] inline std::string uses_table(const shared_lines& found, const explanation_data& shown) {
    // An increment both reads and writes, and the write says it all.
    std::vector<shared_lines::use> rows;
    for (const shared_lines::use& use : found.uses) {
        const auto covers_it = [&use](const shared_lines::use& other) {
            return other.writes && other.thread == use.thread && other.name == use.name &&
                   (use.bytes & ~other.bytes) == 0;
        };
        if (use.writes || std::none_of(found.uses.begin(), found.uses.end(), covers_it)) rows.push_back(use);
    }
    const std::size_t all = rows.size();
    sort_by<std::greater<>>(rows, [](const auto& row) { return row.accesses; });
    rows.resize(std::min(all, std::max<std::size_t>(found.is_false ? shown.top : shown.top / 2, 2)));
    sort_by(rows, [](const auto& row) { return row.thread; });

    text_table table;
    add_column(table, "", align::left, rows, [&](const shared_lines::use& use) {
        return "  thread " + std::to_string(use.thread) + (use.writes ? " wrote " : " read ") +
               bytes_text(ranges_of(use, shown.profile.totals));
    });
    add_column(table, " ", align::right, rows,
               [](const shared_lines::use& use) { return quantity(use.accesses, "time"); });
    add_column(table, " ", align::left, rows,
               [](const shared_lines::use& use) { return elided(use.name, widest_name); });
    add_last_column(table, " ", rows,
                    [](const shared_lines::use& use) { return short_function_name(use.place.function); });
    const std::string text = table.text();
    return text.substr(text.find('\n') + 1) +
           (all > rows.size() ? "  " + more_text(all - rows.size()) + '\n' : "");
}

[[nodiscard]] inline std::string contention_text(const shared_lines& found, const explanation_data& shown,
                                                 colour use) {
    std::string text = found.is_false ? styled("false sharing", style::warning, use)
                                      : styled("true sharing", style::heading, use);
    text += " of the cache line at " + hexadecimal(found.worst_line);
    if (!found.buffer.empty()) {
        text += " (" + elided(printable(found.buffer), widest_name) + (found.offset < 0 ? "" : "+") +
                std::to_string(found.offset) + ')';
    }
    if (found.lines > 1) text += " and " + grouped(found.lines - 1) + " more";
    return text + ": up to " + quantity(found.transfers, "transfer") + '\n' + uses_table(found, shown);
}

// The worst few of each kind.
[[nodiscard]] inline std::string sharing_text(const explanation_data& shown, colour use) {
    const std::size_t threads = shown.profile.totals.threads();
    if (shown.profile.sharing_known && shown.sharing.empty() && threads > 1)
        return "the " + grouped(threads) + " threads contend for no cache line\n";
    std::string text;
    for (const bool is_false : {true, false}) {
        const std::size_t most = std::max<std::size_t>(shown.top / (is_false ? 3 : 10), 1);
        std::size_t cases = 0;
        for (const shared_lines& each : shown.sharing) {
            if (each.is_false == is_false && ++cases <= most) text += contention_text(each, shown, use);
        }
        if (cases > most) text += "  (" + quantity(cases - most, "lesser case") + " of this kind)\n";
        if (cases == 0 || !is_false) continue;
        text += "  Give each thread's data a cache line of its own, with alignas(" +
                std::to_string(data_of(shown.profile.totals).from.model.line_size.value) +
                "), or keep it in a local.\n";
    }
    return text;
}

[[nodiscard]] inline std::string threads_table(const explanation_data& shown, colour use) {
    const reading& totals = shown.profile.totals;
    if (totals.threads() < 2) return {};
    std::vector<std::size_t> rows;
    while (rows.size() < std::min(totals.threads(), shown.top)) rows.push_back(rows.size());
    text_table table;
    add_column(table, "thread", align::left, rows, [](std::size_t row) { return std::to_string(row); });
    for (const count& total : totals) {
        if (total.absent()) continue;
        add_column(table, to_string(total.event()), align::right, rows,
                   [&](std::size_t row) { return show(totals.thread(row)[total.event()]).text; });
    }
    const std::size_t rest = totals.threads() - rows.size();
    return table.text(use) + (rest != 0 ? more_text(rest) + '\n' : "");
}

// The miss-ratio curve as a table.

// "32 KiB", "1.25 MiB", "5.02 MiB"
[[nodiscard]] inline std::string size_text(bytes size) {
    const bytes unit = size.value >= mib(1).value ? mib(1) : size.value >= kib(1).value ? kib(1) : bytes{1};
    if (size.value % unit.value == 0) return describe(size);
    return rounded(static_cast<double>(size.value) / static_cast<double>(unit.value))
        .append(unit == mib(1) ? " MiB" : " KiB");
}

struct marked_level {
    const char* name;
    bytes size;
    std::uint64_t misses;
};

[[nodiscard]] inline std::vector<marked_level> levels_of(const explanation& shown) {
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
[[nodiscard]] inline std::string curve_table(const explanation& shown, colour use) {
    const std::vector<curve_point>& curve = shown.curve();
    const auto level_at = [levels = levels_of(shown)](const curve_point& point) {
        for (const marked_level& level : levels) {
            if (level.size == point.cache_size) return level.name;
        }
        return "";
    };
    std::vector<curve_point> rows;
    std::vector<cell> bars;
    for (std::size_t i = 0; i < curve.size(); ++i) {
        const curve_point& point = curve[i];
        const bool falls = i != 0 && 5 * point.misses < 4 * curve[i - 1].misses;
        if (!falls && !std::has_single_bit(point.cache_size.value) && *level_at(point) == '\0' &&
            i + 1 != curve.size())
            continue;
        rows.push_back(point);
        bars.push_back(bar(point.misses != 0 ? point.miss_ratio / curve[0].miss_ratio : 0, 40));
    }
    text_table table;
    add_column(table, "fully associative", align::right, rows,
               [](const curve_point& row) { return size_text(row.cache_size); });
    add_column(table, "", align::left, rows, level_at);
    add_column(table, "misses", align::right, rows,
               [](const curve_point& row) { return grouped(row.misses); });
    add_column(table, "of accesses", align::right, rows,
               [](const curve_point& row) { return percent(row.miss_ratio); });
    table.add_column("", align::left, std::move(bars));
    return table.text(use);
}

// An explanation as text for people.

[[nodiscard]] inline whole_figure estimate_of(const sampling_summary& sampling) {
    return sampling.estimated_total ? whole_figure((sampling.samples + sampling.lost) * sampling.period)
                                    : std::nullopt;
}

// Empty where neither applies.
[[nodiscard]] inline std::string summary_of(const explanation& shown) {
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

[[nodiscard]] inline std::vector<std::string> sampling_remarks(const region_profile& profile) {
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
[[nodiscard]] inline std::vector<std::string> remarks_of(const explanation_data& shown) {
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
[[nodiscard]] inline std::string fitted(std::string_view text) {
    std::string out;
    while (!text.empty()) {
        const std::string_view line = take_line(text);
        const std::size_t comma = line.size() > screen_width ? line.rfind(", ", screen_width - 1) : line.npos;
        out.append(line) += '\n';
        if (comma != line.npos) out.insert(out.size() - line.size() + comma, "\n ");
    }
    return out;
}

[[nodiscard]] inline std::string text_of(const explanation& shown, colour use) {
    const explanation_data& data = data_of(shown);
    if (shown.totals().size() == 0) return "nothing measured\n";
    const std::vector<result> totals{result_of({}, shown.totals(), std::nullopt)};
    std::string text = fitted(sources_of(totals, use));
    if (const std::string summary = summary_of(shown); !summary.empty()) text += printable(summary) + '\n';

    std::vector<std::string> parts;
    if (!shown.totals()[data.ranked_by].absent())
        parts = {sharing_text(data, use), hotspot_table(data, spot_kind::line, use), hints_table(data, use)};
    if (!shown.functions().empty()) parts.push_back(hotspot_table(data, spot_kind::function, use));
    if (!shown.buffers().empty()) parts.push_back(hotspot_table(data, spot_kind::buffer, use));
    parts.push_back(threads_table(data, use));
    parts.push_back(curve_table(shown, use));
    parts.push_back(footnotes_of(totals, use));
    for (const std::string& remark : remarks_of(data)) parts.back() += printable(remark, true) + '\n';
    if (std::any_of(parts.begin(), parts.end(),
                    [](const std::string& part) { return holds_any(part, {" more)"}); }))
        parts.back() +=
            styled("Raise .top for more rows; mm::to_json has them all.", style::faint, use) + '\n';
    for (const std::string& part : parts) text.append(part.empty() || text.empty() ? "" : "\n").append(part);
    return text;
}

}  // namespace missmeter::detail
