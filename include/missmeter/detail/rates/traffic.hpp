#pragma once

#include <missmeter/traffic.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/report/text.hpp>

// From counts of lines to counts of bytes, which counts are fit for that, and what they leave out.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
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
    const bool misses_stand_in = counts[memory_reads].absent() && !counts[llc_misses].absent();
    count lines = counts[misses_stand_in ? llc_misses : memory_reads];
    count_data& data = data_of(lines);
    if (misses_stand_in) {
        data.set_partial(data.value, reasons::only_llc_misses);
        data.covered = data.whole = 0;
    }
    if (lines.absent() ? data.missing.is(reasons::not_in_group) && counts[llc_load_misses]
                       : lines.narrowed() || !includes(lines, traits::stores))
        data.set_absent(reasons::only_demand_loads);
    return lines;
}

inline count in_bytes(count lines, bytes line_size) noexcept {
    count_data& data = data_of(lines);
    for (std::uint64_t* figure : {&data.value, &data.min, &data.max, &data.floor}) *figure *= line_size.value;
    for (share& part : data.shares) part.value *= line_size.value;
    return lines;
}

inline own_string text_of(const traffic& whole, colour use) {
    text_table table;
    const double seconds = whole.elapsed() ? in_seconds(*whole.elapsed()) : 0;
    const auto add_row = [&](const char* name, const count& moved) {
        // In millions of bytes, as STREAM and memory's makers count. A lower bound on bytes is one on the
        // rate.
        own_string rate;
        if (!moved.absent() && seconds > 0)
            rate =
                joined({moved ? "" : ">= ", rounded(static_cast<double>(moved.at_least()) / seconds / 1e6)});
        table.row().left("memory", name).right("bytes", show(moved).text).right("MB/s", rate);
        table.left("notes", labels_of(moved), style::warning);
    };
    add_row("read", whole.read_bytes());
    add_row("written", whole.written_bytes());
    add_row("total", whole.total_bytes());

    // The footnotes are about the counts that were used, and no others.
    std::vector<result> used = {result_of({}, whole.counts())};
    used.front().events = {{.total = lines_read(whole.counts())}, {.total = whole.counts()[memory_writes]}};
    own_string text = joined({sources_of(used, use), table.text(use), footnotes_of(used, use)});
    if (whole.read_bytes().absent() && whole.written_bytes().absent()) return text;
    text += "leaves out:\n";
    for (const std::string& omission : whole.leaves_out()) append(text, {"  ", omission, "\n"});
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
    using namespace detail;
    std::vector<std::string> omissions;
    const auto add = [&](std::initializer_list<text_part> parts) { omissions.push_back(joined(parts)); };
    const count read = lines_read(counts_);
    const count written = counts_[memory_writes];
    if (read.absent()) add({"reads: ", data_of(read).missing.what()});
    if (written.absent()) add({"write-backs: ", data_of(written).missing.what()});
    if (read.absent() && written.absent()) return omissions;

    if (counts_.simulated()) {
        add({"prefetches, code and page tables: the model has none"});
    } else if (!read.absent()) {
        // Each CPU's event has gaps of its own, which its table records.
        if (!includes(read, traits::prefetch)) add({"prefetches, which bring in most lines of a stream"});
        for (const share& part : data_of(read).shares) {
            if (part.defined != nullptr && part.defined->note != nullptr)
                add({"on ", part.cpu, ": ", part.defined->note});
        }
    }
    if (const count best = counts_[memory_reads]; best.absent() && !read.absent())
        add({"whatever memory_reads would add: ", data_of(best).missing.what()});
    if (data_of(read.absent() ? written : read).mode == privilege::user)
        add({"kernel mode, in which pages are cleared and files are copied"});
    const target& covers = data_of(counts_).from.covers;
    const char* const others = covers == this_thread   ? "threads"
                               : covers == all_threads ? "processes"
                                                       : "CPUs";
    add({text_if(covers != whole_machine, {"other ", others, ", and "}), "devices"});
    return omissions;
}

inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const traffic& shown) {
    return detail::write_text(out, detail::text_of(shown, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
