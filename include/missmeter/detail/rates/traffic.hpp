#pragma once

#include <missmeter/report.hpp>
#include <missmeter/traffic.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/report/text.hpp>

#include <chrono>
#include <iterator>
#include <ostream>
#include <vector>

// From counts of lines to counts of bytes, which counts are fit for that, and what they leave out.
namespace missmeter {
namespace detail {

namespace reasons {
inline constexpr reason only_llc_misses{
    "only_llc_misses", "only LLC misses were counted, and they may leave out lines that were prefetched",
    "Take at_least() as a lower bound, which is far too low for streams. A full figure needs memory_reads, "
    "which docs/cpus.md lists for each CPU, or missmeter::simulated."};
inline constexpr reason only_demand_loads{
    "only_demand_loads", "only loads were counted, and their misses are not memory traffic",
    "Count mm::traffic_events() with no other events, or link missmeter::simulated."};
inline constexpr reason no_write_backs{
    "no_write_backs", "write-backs were not counted, so only the reads are known",
    "Use the figures for reads, which include the lines that stores fetch; or link missmeter::simulated."};
}  // namespace reasons

// Whether the event has the trait on every core type.
inline bool includes(const count& n, traits wanted) noexcept {
    const auto& shares = data_of(n).shares;
    return std::all_of(std::begin(shares), std::end(shares), [wanted](const share& part) {
        return part.cpu == nullptr || (part.defined != nullptr && has(part.defined->includes, wanted));
    });
}

// memory_reads or, failing that, llc_misses as a lower bound. Never a count that has no stores.
inline count lines_read(const reading& counts) noexcept {
    const auto has_stores = [](const count& n) { return !n.narrowed() && includes(n, traits::stores); };
    count lines = counts[memory_reads];
    if (const count misses = counts[llc_misses]; lines.absent() && !misses.absent()) {
        lines = misses;
        data_of(lines).set_partial(misses.at_least(), reasons::only_llc_misses);
        data_of(lines).covered = data_of(lines).whole = 0;
    }
    const bool loads_instead = data_of(lines).missing.is(reasons::not_in_group) && counts[llc_load_misses];
    if (lines.absent() ? loads_instead : !has_stores(lines))
        data_of(lines).set_absent(reasons::only_demand_loads);
    return lines;
}

inline count in_bytes(count lines, bytes line_size) noexcept {
    count_data& data = data_of(lines);
    for (std::uint64_t* figure : {&data.value, &data.min, &data.max, &data.floor}) *figure *= line_size.value;
    for (share& part : data.shares) part.value *= line_size.value;
    return lines;
}

// Each CPU's event has gaps of its own, which its table records.
inline void add_gaps_of_event(std::vector<std::string>& omissions, const count& read) {
    if (!includes(read, traits::prefetch))
        omissions.emplace_back("prefetches, which bring in most lines of a stream");
    for (const share& part : data_of(read).shares) {
        if (part.defined != nullptr && part.defined->note != nullptr)
            omissions.push_back(std::string("on ") + part.cpu + ": " + part.defined->note);
    }
}

inline const char* others_than(const target& covers) noexcept {
    switch (data_of(covers).kind) {
        case target_kind::this_thread: return "other threads, and devices";
        case target_kind::all_threads: return "other processes, and devices";
        case target_kind::one_cpu: return "other CPUs, and devices";
        case target_kind::whole_machine: break;
    }
    return "devices";
}

// In millions of bytes, as STREAM and memory's makers count. A lower bound on bytes is one on the rate.
inline std::string megabytes_a_second(const count& moved, const traffic& whole) {
    const double seconds = whole.elapsed() ? in_seconds(*whole.elapsed()) : 0;
    if (moved.absent() || seconds <= 0) return "";
    return (moved ? "" : ">= ") + rounded(static_cast<double>(moved.at_least()) / seconds / 1e6);
}

inline std::string table_of(const traffic& whole, colour use) {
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

inline std::string text_of(const traffic& whole, colour use) {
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
}  // namespace detail

// Every CPU that has memory_reads has lines of 64 bytes. Where they are longer, a lower bound stays one.
MISSMETER_DETAIL_INLINE bytes traffic::line_size() const noexcept {
    return counts_.simulated() ? detail::data_of(counts_).from.model.line_size : bytes{64};
}

MISSMETER_DETAIL_INLINE count traffic::read_bytes() const noexcept {
    return detail::in_bytes(detail::lines_read(counts_), line_size());
}

MISSMETER_DETAIL_INLINE count traffic::written_bytes() const noexcept {
    return detail::in_bytes(counts_[memory_writes], line_size());
}

// Unlike read + written, this keeps a lower bound when a side is not complete.
MISSMETER_DETAIL_INLINE count traffic::total_bytes() const noexcept {
    const count read = read_bytes();
    if (read.absent()) return read;
    const count written = written_bytes();
    count sum = read + written;
    if (sum) return sum;
    detail::count_data& data = detail::data_of(sum);
    data.counted = event{detail::event_data{}};
    data.set_partial(detail::data_of(read).value + detail::data_of(written).value,
                     read && written.absent() ? detail::reasons::no_write_backs : data.missing);
    return sum;
}

MISSMETER_DETAIL_INLINE std::vector<std::string> traffic::leaves_out() const {
    const count read = detail::lines_read(counts_);
    const count written = counts_[memory_writes];
    std::vector<std::string> omissions;
    if (read.absent()) omissions.push_back("reads: " + detail::data_of(read).missing.what());
    if (written.absent()) omissions.push_back("write-backs: " + detail::data_of(written).missing.what());
    if (read.absent() && written.absent()) return omissions;

    if (counts_.simulated()) {
        omissions.emplace_back("prefetches, code and page tables: the model has none");
    } else if (!read.absent()) {
        detail::add_gaps_of_event(omissions, read);
    }
    if (const count best = counts_[memory_reads]; best.absent() && !read.absent())
        omissions.push_back("whatever memory_reads would add: " + detail::data_of(best).missing.what());
    if (detail::data_of(read.absent() ? written : read).mode == detail::privilege::user)
        omissions.emplace_back("kernel mode, in which pages are cleared and files are copied");
    omissions.emplace_back(detail::others_than(detail::data_of(counts_).from.covers));
    return omissions;
}

inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const traffic& shown) {
    return detail::write_text(out, detail::text_of(shown, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
}  // namespace missmeter
