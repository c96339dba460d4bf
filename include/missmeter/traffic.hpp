#pragma once

#include <missmeter/interval.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/report.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

// From counts of lines to counts of bytes, and which counts are fit for that.
namespace missmeter::detail {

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

// Every CPU that has memory_reads has such lines. Where they are longer, a lower bound stays one.
inline constexpr bytes hardware_line_size{64};

[[nodiscard]] inline bytes line_size_of(const reading& counts) noexcept {
    return counts.simulated() ? data_of(counts).from.model.line_size : hardware_line_size;
}

// Whether the event has the trait on every core type.
[[nodiscard]] inline bool includes(const count& n, traits wanted) noexcept {
    const auto& shares = data_of(n).shares;
    return std::all_of(std::begin(shares), std::end(shares), [wanted](const share& part) {
        return part.cpu == nullptr || (part.defined != nullptr && has(part.defined->includes, wanted));
    });
}

// memory_reads or, failing that, llc_misses as a lower bound. Never a count that has no stores.
[[nodiscard]] inline count lines_read(const reading& counts) noexcept {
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

[[nodiscard]] inline count in_bytes(count lines, bytes line_size) noexcept {
    count_data& data = data_of(lines);
    for (std::uint64_t* figure : {&data.value, &data.min, &data.max, &data.floor}) *figure *= line_size.value;
    for (share& part : data.shares) part.value *= line_size.value;
    return lines;
}

// Unlike read + written, this keeps a lower bound when a side is not complete.
[[nodiscard]] inline count both_ways(const count& read, const count& written) noexcept {
    count sum = read + written;
    if (sum || read.absent()) return read.absent() ? read : sum;
    count_data& data = data_of(sum);
    data.counted = event{event_data{}};
    data.set_partial(data_of(read).value + data_of(written).value,
                     read && written.absent() ? reasons::no_write_backs : data.missing);
    return sum;
}

// What a figure for memory traffic does not include.

// Each CPU's event has gaps of its own, which its table records.
inline void add_gaps_of_event(std::vector<std::string>& omissions, const count& read) {
    if (!includes(read, traits::prefetch))
        omissions.emplace_back("prefetches, which bring in most lines of a stream");
    for (const share& part : data_of(read).shares) {
        if (part.defined != nullptr && part.defined->note != nullptr)
            omissions.push_back(std::string("on ") + part.cpu + ": " + part.defined->note);
    }
}

[[nodiscard]] inline const char* others_than(const target& covers) noexcept {
    switch (data_of(covers).kind) {
        case target_kind::this_thread: return "other threads, and devices";
        case target_kind::all_threads: return "other processes, and devices";
        case target_kind::one_cpu: return "other CPUs, and devices";
        case target_kind::whole_machine: break;
    }
    return "devices";
}

[[nodiscard]] inline std::vector<std::string> omissions_of(const reading& counts) {
    const count read = lines_read(counts);
    const count written = counts[memory_writes];
    std::vector<std::string> omissions;
    if (read.absent()) omissions.push_back("reads: " + data_of(read).missing.what());
    if (written.absent()) omissions.push_back("write-backs: " + data_of(written).missing.what());
    if (read.absent() && written.absent()) return omissions;

    if (counts.simulated()) {
        omissions.emplace_back("prefetches, code and page tables: the model has none");
    } else if (!read.absent()) {
        add_gaps_of_event(omissions, read);
    }
    if (const count best = counts[memory_reads]; best.absent() && !read.absent())
        omissions.push_back("whatever memory_reads would add: " + data_of(best).missing.what());
    if (data_of(read.absent() ? written : read).mode == privilege::user)
        omissions.emplace_back("kernel mode, in which pages are cleared and files are copied");
    omissions.emplace_back(others_than(data_of(counts).from.covers));
    return omissions;
}

}  // namespace missmeter::detail

namespace missmeter {

// What a group or a monitor must count for a traffic figure.
[[nodiscard]] inline event_list traffic_events() noexcept {
    return {memory_reads, memory_writes, llc_misses};
}

// The bytes that crossed between the last-level cache and what lies beyond it. A plain value.
// It is never made from a count of loads alone.
class traffic {
  public:
    explicit traffic(const reading& counts, std::optional<std::chrono::nanoseconds> elapsed = {}) noexcept
        : counts_(counts), elapsed_(counts.simulated() ? std::nullopt : elapsed) {}
    explicit traffic(const interval& lap) noexcept : traffic(lap.counts(), lap.length()) {}

    // For loads, for stores, which fetch a line before they change it, and for prefetch.
    count read_bytes() const noexcept { return detail::in_bytes(detail::lines_read(counts_), line_size()); }
    // Write-backs. Few CPUs can count them for a thread.
    count written_bytes() const noexcept { return detail::in_bytes(counts_[memory_writes], line_size()); }
    // Partial, and so a lower bound, if only the reads are known.
    count total_bytes() const noexcept { return detail::both_ways(read_bytes(), written_bytes()); }

    ratio read_bytes_per_second() const noexcept { return detail::per_second(read_bytes(), elapsed_); }
    ratio written_bytes_per_second() const noexcept { return detail::per_second(written_bytes(), elapsed_); }
    ratio total_bytes_per_second() const noexcept { return detail::per_second(total_bytes(), elapsed_); }

    // A phrase for each kind of traffic that these figures do not include.
    [[nodiscard]] std::vector<std::string> leaves_out() const { return detail::omissions_of(counts_); }

    [[nodiscard]] const reading& counts() const noexcept { return counts_; }
    [[nodiscard]] bytes line_size() const noexcept { return detail::line_size_of(counts_); }
    // Wall-clock time. The model has none.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> elapsed() const noexcept { return elapsed_; }

  private:
    reading counts_;
    std::optional<std::chrono::nanoseconds> elapsed_;
};

namespace detail {
inline namespace MISSMETER_DETAIL_BUILD {
traffic measure_traffic_of(const measure_options& options, region_ref region);
}
}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

// mm::measure of traffic_events(), with the time of the region alone. After repeats both are medians.
template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE traffic measure_traffic(const measure_options& options, Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_traffic_of(options, detail::region_ref::to(region));
}

template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE traffic measure_traffic(Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_traffic_of({}, detail::region_ref::to(region));
}

}  // namespace MISSMETER_DETAIL_BUILD
inline namespace MISSMETER_DETAIL_STREAMS {
// A table, in whole lines.
std::ostream& operator<<(std::ostream& out, const traffic& shown);
}  // namespace MISSMETER_DETAIL_STREAMS

}  // namespace missmeter

// Memory traffic in bytes and bytes a second, with what it leaves out. See docs/rates.md.

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/rates/traffic.hpp>
#endif
