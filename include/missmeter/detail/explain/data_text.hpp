#pragma once

// The parts of an explanation's text that are about bytes: layouts, and the cache lines that threads contend
// for.
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/report/text.hpp>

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

    own_string text() const { return joined({first, text_if(first != last, {"-", last})}); }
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
    text_list parts;
    for (const byte_range& each : ranges) parts.push_back(each.text());
    return joined(
        {ranges.size() == 1 && ranges[0].first == ranges[0].last ? "byte " : "bytes ", listed(parts, 4)});
}

inline byte_range range_of(const data_field& part) noexcept {
    return {part.offset, part.offset + part.size - 1};
}

// A table's text, and then how many of its rows are missing.
inline own_string with_rest(const text_table& table, std::size_t rows, colour use) {
    return table.text(use) + text_if(rows > table.size(), {"  ", more_text(rows - table.size()), "\n"});
}

// Beyond `most` rows, it shows only the bytes that were never touched.
inline own_string fields_table(const data_details& data, std::size_t most, colour use) {
    text_table table;
    bool has_estimates = false;
    for (const data_field& each : data.fields) {
        if (!each.lines.empty() && table.size() >= most) continue;
        const char* const mark = each.is_estimate ? "~" : "";
        has_estimates = has_estimates || each.is_estimate;
        table.row()
            .left("  bytes", "  " + range_of(each).text())
            .right("reads", text_if(each.reads != 0, {mark, grouped(each.reads)}))
            .right("writes", text_if(each.writes != 0, {mark, grouped(each.writes)}))
            .last("lines", !each.lines.empty() ? listed(each.lines, 3) : "never touched");
    }
    return with_rest(table, data.fields.size(), use) +
           text_if(has_estimates,
                   {"  ~ an estimate: accesses were shared evenly among the bytes that they may reach\n"});
}

// Empty if there is nothing to say beyond the row of the table.
inline own_string details_text(const hotspot& row, std::size_t top, colour use) {
    const data_details& data = *row.details();
    if (row.name() == older_heap)
        return joined({older_heap, ": to get it named, allocate it in .set_up or list it in .buffers\n"});
    const bool has_fields = data.fields.size() > 1;
    if (!data.hot && !has_fields) return {};
    const own_string facts =
        separated(", ", {data.size ? size_text(*data.size) + text_if(data.blocks > 1, {" at its peak"}) : "",
                         text_if(data.blocks > 1, {quantity(data.blocks, "block")}),
                         text_if(has_fields, {"elements of ", quantity(data.element_size.value, "byte")})});
    const own_string name = elided(escaped(row.name()), screen_width - 2 - facts.size());
    own_string text = joined({styled(name, style::heading, use), ": ", facts, "\n"});
    if (data.hot) {
        const auto& [size, span, share] = *data.hot;
        append(text, {"  ", percent(share), " of its accesses go to ", size_text(size),
                      span.value <= 4 * size.value ? " that lie together\n"
                                                   : joined({", spread over ", size_text(span),
                                                             ": keep the hot elements together\n"})});
    }
    return has_fields ? text + fields_table(data, 2 * top, use) : text;
}

// What a hint is about: "data: rank.cpp:40 <node>; never touched: bytes 8-47". It may be empty.
inline own_string main_data_text(std::string_view name, const explanation_data& shown) {
    for (const hotspot& row : shown.data) {
        if (row.name() != name) continue;
        std::vector<byte_range> cold;
        for (const data_field& each : row.details()->fields) {
            if (each.lines.empty()) cold.push_back(range_of(each));
        }
        return joined({"data: ", elided(name, widest_name),
                       text_if(!cold.empty(), {"; never touched: ", bytes_text(cold)})});
    }
    return {};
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
        described += more.empty() ? 0U : 1U;
        add_paragraph(text, more);
    }
    return text;
}

inline own_string uses_table(const contention& found, const explanation_data& shown) {
    std::multimap<std::uint64_t, const line_use*> busiest, by_thread;
    bool has_other_data = false;
    for (const line_use& use : found.uses) {
        // An increment both reads and writes, and the write says it all.
        const auto covers_it = [&use](const line_use& other) {
            return other.writes && other.thread == use.thread && other.name == use.name &&
                   (use.bytes & ~other.bytes) == 0;
        };
        if (use.writes || std::none_of(found.uses.begin(), found.uses.end(), covers_it))
            busiest.emplace(~use.accesses, &use);
        has_other_data = has_other_data || use.data != found.buffer;
    }
    const std::size_t all = busiest.size(),
                      most = std::max<std::size_t>(shown.top / (found.is_false ? 1 : 2), 2);
    // The busiest may all be one thread's reads, so a writer and another thread come first.
    while (by_thread.size() < most && !busiest.empty()) {
        auto next = std::find_if(busiest.begin(), busiest.end(), [&](const auto& each) {
            return by_thread.empty() ? each.second->writes
                                     : by_thread.size() > 1 || !by_thread.contains(each.second->thread);
        });
        if (next == busiest.end()) next = busiest.begin();
        by_thread.emplace(next->second->thread, next->second);
        busiest.erase(next);
    }

    text_table table;
    for (const auto& [thread, use] : by_thread) {
        const own_string used = bytes_text(ranges_of(*use, shown.profile.totals));
        table.row()
            .left("", joined({"  thread ", thread, use->writes ? " wrote " : " read ", used}))
            .left(" ", text_if(has_other_data && !use->data.empty(), {"of ", elided(use->data, widest_name)}))
            .right(" ", quantity(use->accesses, "time"))
            .left(" ", elided(use->name, widest_name))
            .last(" ", use->place.function, function_text);
    }
    return with_rest(table, all, colour::off);
}

inline own_string contention_text(const contention& found, const explanation_data& shown, colour use) {
    const own_string offset = found.offset ? joined({*found.offset < 0 ? "" : "+", *found.offset}) : "";
    return joined(
        {found.is_false ? styled("false sharing", style::warning, use)
                        : styled("true sharing", style::heading, use),
         " of the cache line at ", hexadecimal(found.worst_line),
         text_if(!found.buffer.empty(), {" (", elided(escaped(found.buffer), widest_name), offset, ")"}),
         text_if(found.lines > 1, {" and ", grouped(found.lines - 1), " more"}), ": up to ",
         quantity(found.transfers, "transfer"), "\n", uses_table(found, shown)});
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
