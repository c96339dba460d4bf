#pragma once

#include <missmeter/report.hpp>
#include <missmeter/traffic.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/report/text.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace missmeter::detail {

// In millions of bytes, as STREAM and memory's makers count. A lower bound on bytes is one on the rate.
[[nodiscard]] inline std::string megabytes_a_second(const count& moved, const traffic& whole) {
    const double seconds = whole.elapsed() ? in_seconds(*whole.elapsed()) : 0;
    if (moved.absent() || seconds <= 0) return "";
    return (moved ? "" : ">= ") + rounded(static_cast<double>(moved.at_least()) / seconds / 1e6);
}

[[nodiscard]] inline std::string table_of(const traffic& whole, colour use) {
    std::vector<cell> sizes, rates, labels;
    for (const count& moved : {whole.read_bytes(), whole.written_bytes(), whole.total_bytes()}) {
        sizes.push_back({show(moved).text});
        rates.push_back({megabytes_a_second(moved, whole)});
        labels.push_back({labels_of(moved), style::warning});
    }
    text_table table;
    table.add_column("memory", align::left, {{"read"}, {"written"}, {"total"}});
    table.add_column("bytes", align::right, std::move(sizes));
    table.add_column("MB/s", align::right, std::move(rates));
    table.add_column("notes", align::left, std::move(labels));
    return table.text(use);
}

[[nodiscard]] inline std::string text_of(const traffic& whole, colour use) {
    // The footnotes are about the counts that were used, and no others.
    std::vector<result> used = {result_of({}, whole.counts(), std::nullopt)};
    used.front().events = {{.total = lines_read(whole.counts())}, {.total = whole.counts()[memory_writes]}};
    std::string text = sources_of(used, use) + table_of(whole, use) + footnotes_of(used, use);
    if (whole.read_bytes().absent() && whole.written_bytes().absent()) return text;
    text += "leaves out:\n";
    for (const std::string& omission : whole.leaves_out()) text += "  " + omission + '\n';
    return text;
}

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_INLINE traffic measure_traffic_of(const measure_options& options, region_ref region) {
    const event_list events = traffic_events();
    if constexpr (MISSMETER_DETAIL_TRACES) return traffic(measure_region(events, options, region));
    std::vector<std::chrono::nanoseconds> times;
    const int runs = std::clamp(options.repeats, 1, max_repeats);
    times.reserve(static_cast<std::size_t>(runs) * events.size());  // at worst a pass for each event
    const auto timed = [&] {
        const auto start = std::chrono::steady_clock::now();
        region();
        times.push_back(std::chrono::steady_clock::now() - start);
    };
    region.rehearse();
    const reading counts = measure_region(events, options, region_ref::to(timed));
    if (times.empty()) return traffic(counts);
    std::sort(times.begin(), times.end());
    return traffic(counts, times[times.size() / 2]);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

namespace missmeter {

inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const traffic& shown) {
    return detail::write_text(out, detail::text_of(shown, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
}  // namespace missmeter
