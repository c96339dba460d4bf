#pragma once

#include <missmeter/interval.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/report.hpp>

#include <chrono>
#include <iosfwd>
#include <vector>

// Memory traffic in bytes and bytes a second, with what it leaves out. See docs/rates.md.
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
    count read_bytes() const noexcept;
    // Write-backs. Few CPUs can count them for a thread.
    count written_bytes() const noexcept;
    // Partial, and so a lower bound, if only the reads are known.
    count total_bytes() const noexcept;

    ratio read_bytes_per_second() const noexcept { return detail::per_second(read_bytes(), elapsed_); }
    ratio written_bytes_per_second() const noexcept { return detail::per_second(written_bytes(), elapsed_); }
    ratio total_bytes_per_second() const noexcept { return detail::per_second(total_bytes(), elapsed_); }

    // A phrase for each kind of traffic that these figures do not include.
    [[nodiscard]] std::vector<std::string> leaves_out() const;

    [[nodiscard]] const reading& counts() const noexcept { return counts_; }
    [[nodiscard]] bytes line_size() const noexcept;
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

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_RATES)
#include <missmeter/detail/rates/traffic.hpp>
#endif
