#pragma once

// The parts of an explanation's text that are about bytes: layouts, and the cache lines that threads contend
// for. It begins with what makes any of its tables fit the screen.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/report/text.hpp>

#include <functional>
#include <map>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

inline constexpr std::size_t widest_name = 36;

// A function loses its outer scopes before any of its own name.
inline own_string function_text(const own_string& function, std::size_t width) {
    own_string name = short_function_name(function);
    for (std::size_t scope = 0; name.size() > width && (scope = name.find("::")) != std::string::npos;)
        name.erase(0, scope + 2);
    return elided(name, width);
}

inline own_string more_text(std::size_t rows) { return grouped(rows).insert(0, "(").append(" more)"); }

// Adds a column of names, cut to the room that the screen has left, or left out.
inline text_table with_last_column(text_table table, std::string_view heading, std::vector<cell> names,
                                   decltype(elided)* fitted = elided) {
    constexpr std::size_t narrowest = 12;
    const own_string so_far = table.text();
    std::size_t used = 0;
    for (std::string_view rest = so_far; !rest.empty();)
        used = std::max(used, display_width(take_until(rest, '\n')) + 2);
    if (used + narrowest > screen_width) return table;
    for (cell& each : names) each.text = fitted(each.text, screen_width - used);
    table.add_column(heading, align::left, std::move(names));
    return table;
}

// "32 KiB", "1.25 MiB", "5.02 MiB"
inline own_string size_text(bytes size) {
    const bytes unit = size.value >= mib(1).value ? mib(1) : size.value >= kib(1).value ? kib(1) : bytes{1};
    if (size.value % unit.value == 0) return describe(size);
    return rounded(static_cast<double>(size.value) / static_cast<double>(unit.value))
        .append(unit == mib(1) ? " MiB" : " KiB");
}

struct byte_range {
    std::uint64_t first;
    std::uint64_t last;
};

inline std::vector<byte_range> ranges_of(const line_use& use, const reading& totals) {
    const std::uint64_t grain = bytes_per_bit(data_of(totals).from.model.line_size.value);
    std::vector<byte_range> ranges;
    for (std::uint64_t bit = 0; bit < 64; ++bit) {
        if ((use.bytes >> bit & 1U) == 0) continue;
        if (ranges.empty() || ranges.back().last + 1 != bit * grain) ranges.push_back({bit * grain, 0});
        ranges.back().last = (bit + 1) * grain - 1;
    }
    return ranges;
}

// "bytes 0-7, 16-23"
inline own_string bytes_text(const std::vector<byte_range>& ranges) {
    std::vector<std::string> parts;
    parts.reserve(ranges.size());
    for (const auto& [first, last] : ranges)
        parts.push_back(decimal(first) + (first == last ? "" : '-' + decimal(last)));
    return listed(parts, 4).insert(
        0, ranges.size() == 1 && ranges[0].first == ranges[0].last ? "byte " : "bytes ");
}

// Beyond `most` rows, it shows only the bytes that were never touched.
inline own_string fields_table(const data_details& data, std::size_t most, colour use) {
    row_writer rows;
    std::vector<cell> lines;
    for (const data_field& field : data.fields) {
        const bool is_touched = field.reads != 0 || field.writes != 0;
        if (is_touched && rows.size() >= most) continue;
        rows.start();
        rows.left("  bytes", joined({"  ", field.offset, field.size > 1 ? "-" : "",
                                     field.size > 1 ? decimal(field.offset + field.size - 1) : ""}));
        rows.right("reads", field.reads != 0 ? grouped(field.reads) : "");
        rows.right("writes", field.writes != 0 ? grouped(field.writes) : "");
        lines.push_back({is_touched ? listed(field.lines, 3) : "never touched"});
    }
    const std::size_t rest = data.fields.size() - rows.size();
    return with_last_column(rows.finish(), "lines", std::move(lines)).text(use) +
           (rest != 0 ? "  " + more_text(rest) + '\n' : "");
}

// Empty if there is nothing to say beyond the row of the table.
inline own_string details_text(const hotspot& row, std::size_t top, colour use) {
    const data_details& data = *row.details();
    if (row.name() == older_heap)
        return joined({older_heap, ": to get it named, allocate it in .set_up or list it in .buffers\n"});
    own_string text;
    if (data.hot) {
        const bool is_scattered = data.hot->span.value > 4 * data.hot->size.value;
        text = joined({"  ", percent(data.hot->share), " of its accesses go to ", size_text(data.hot->size),
                       is_scattered
                           ? ", spread over " + size_text(data.hot->span) + ": keep the hot elements together"
                           : " that lie together",
                       "\n"});
    }
    if (data.fields.size() > 1) text += fields_table(data, 2 * top, use);
    if (text.empty()) return {};
    std::vector<std::string> facts;
    if (data.size) facts.push_back(size_text(*data.size) + (data.blocks > 1 ? " at its peak" : ""));
    if (data.blocks > 1) facts.push_back(quantity(data.blocks, "block"));
    if (data.fields.size() > 1) facts.push_back("elements of " + quantity(data.element_size.value, "byte"));
    const own_string rest = listed(facts, facts.size()).insert(0, ": ");
    return joined({styled(elided(escaped(row.name()), screen_width - rest.size()), style::heading, use), rest,
                   "\n", text});
}

// What a hint is about: "data: rank.cpp:40 <node>, of which bytes 8-47 are never touched". It may be empty.
inline own_string main_data_text(const own_string& name, const explanation_data& shown) {
    const auto row = std::find_if(shown.data.begin(), shown.data.end(), [&name](const hotspot& each) {
        return each.name() == std::string_view(name);
    });
    if (row == shown.data.end()) return {};
    std::vector<byte_range> cold;
    for (const data_field& each : row->details()->fields) {
        if (each.reads == 0 && each.writes == 0) cold.push_back({each.offset, each.offset + each.size - 1});
    }
    return joined({"data: ", elided(row->name(), widest_name),
                   cold.empty() ? "" : "; never touched: " + bytes_text(cold)});
}

// For the worst few rows that matter.
inline own_string layouts_text(const explanation_data& shown, colour use) {
    const std::uint64_t least =
        shown.whole[shown.ranked_by].at_least() / 5 / std::max<std::size_t>(shown.top, 1);
    own_string text;
    std::size_t described = 0;
    for (const hotspot& row : shown.data) {
        if (row[shown.ranked_by].at_least() < least || 2 * described >= shown.top) break;
        // So few misses are not worth a change.
        if (data_of(row).figures.events[0].count() < 256) continue;
        const own_string more = details_text(row, shown.top, use);
        if (more.empty()) continue;
        text.append(described++ != 0 ? "\n" : "").append(more);
    }
    return text;
}

inline own_string uses_table(const contention& found, const explanation_data& shown) {
    std::multimap<std::uint64_t, const line_use*, std::greater<>> busiest;
    for (const line_use& use : found.uses) {
        // An increment both reads and writes, and the write says it all.
        const auto covers_it = [&use](const line_use& other) {
            return other.writes && other.thread == use.thread && other.name == use.name &&
                   (use.bytes & ~other.bytes) == 0;
        };
        if (use.writes || std::none_of(found.uses.begin(), found.uses.end(), covers_it))
            busiest.emplace(use.accesses, &use);
    }
    const std::size_t most = std::max<std::size_t>(found.is_false ? shown.top : shown.top / 2, 2);
    // The busiest may all be one thread's reads, so a writer and another thread come first.
    const line_use *writer = nullptr, *other = nullptr;
    for (const auto& [accesses, use] : busiest) writer = writer == nullptr && use->writes ? use : writer;
    for (const auto& [accesses, use] : busiest)
        other = other == nullptr && writer != nullptr && use->thread != writer->thread ? use : other;
    std::multimap<std::uint64_t, const line_use*> by_thread;
    for (const line_use* const use : {writer, other}) {
        if (use != nullptr) by_thread.emplace(use->thread, use);
    }
    for (const auto& [accesses, use] : busiest) {
        if (by_thread.size() < most && use != writer && use != other) by_thread.emplace(use->thread, use);
    }

    row_writer rows;
    std::vector<cell> functions;
    const bool has_other_data =
        std::any_of(found.uses.begin(), found.uses.end(),
                    [&found](const line_use& use) { return use.data != found.buffer; });
    for (const auto& [thread, use] : by_thread) {
        rows.start();
        rows.left("", joined({"  thread ", thread, use->writes ? " wrote " : " read ",
                              bytes_text(ranges_of(*use, shown.profile.totals))}));
        if (has_other_data) rows.left(" ", use->data.empty() ? "" : "of " + elided(use->data, widest_name));
        rows.right(" ", quantity(use->accesses, "time"));
        rows.left(" ", elided(use->name, widest_name));
        functions.push_back({use->place.function});
    }
    const own_string text = with_last_column(rows.finish(), " ", std::move(functions), function_text).text();
    return text.substr(text.find('\n') + 1) +
           (busiest.size() > most ? "  " + more_text(busiest.size() - most) + '\n' : "");
}

inline own_string contention_text(const contention& found, const explanation_data& shown, colour use) {
    own_string text = found.is_false ? styled("false sharing", style::warning, use)
                                     : styled("true sharing", style::heading, use);
    text += " of the cache line at " + hexadecimal(found.worst_line);
    if (!found.buffer.empty()) {
        const own_string offset =
            !found.offset ? "" : (*found.offset < 0 ? "" : "+") + decimal(*found.offset);
        text += " (" + elided(escaped(found.buffer), widest_name) + offset + ')';
    }
    if (found.lines > 1) text += " and " + grouped(found.lines - 1) + " more";
    return text + ": up to " + quantity(found.transfers, "transfer") + '\n' + uses_table(found, shown);
}

// The worst few of each kind.
inline own_string sharing_text(const explanation_data& shown, colour use) {
    const std::size_t threads = shown.profile.totals.threads();
    if (shown.profile.sharing_known && shown.profile.sharing.empty() && threads > 1)
        return "the " + grouped(threads) + " threads contend for no cache line\n";
    own_string text;
    for (const bool is_false : {true, false}) {
        const std::size_t most = std::max<std::size_t>(shown.top / (is_false ? 3 : 10), 1);
        std::size_t cases = 0;
        for (const contention& each : shown.profile.sharing) {
            if (each.is_false == is_false && ++cases <= most) text += contention_text(each, shown, use);
        }
        if (cases > most) text += "  (" + quantity(cases - most, "lesser case") + " of this kind)\n";
        if (cases == 0 || !is_false) continue;
        text += "  Give each thread's data a cache line of its own, with alignas(" +
                decimal(data_of(shown.profile.totals).from.model.line_size.value) +
                "), or keep it in a local.\n";
    }
    return text;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
