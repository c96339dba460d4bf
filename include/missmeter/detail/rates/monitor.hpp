#pragma once

#include <missmeter/interval.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/report/text.hpp>

#include <cerrno>
#include <thread>

// The monitor, the sum over its CPUs, and an interval as text and as CSV.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

namespace reasons {
inline constexpr reason model_has_no_clock{
    "model_has_no_clock", "the cache model has no clock, and slows the program down",
    "Compare counts for each item, or link missmeter::missmeter for rates."};
inline constexpr reason not_timed{"not_timed", "no time above zero was given with these counts",
                                  "Pass the region's time too, or use mm::measure_traffic or mm::monitor."};
}  // namespace reasons

MISSMETER_DETAIL_INLINE ratio per_second(const count& n,
                                         std::optional<std::chrono::nanoseconds> time) noexcept {
    const double seconds = time ? in_seconds(*time) : 0;
    ratio rate = n.per(seconds);
    if (n && seconds <= 0) data_of(rate).missing = reasons::not_timed;
    if (n && n.simulated()) data_of(rate).missing = reasons::model_has_no_clock;
    return rate;
}

inline bool same_text(const char* a, const char* b) noexcept {
    return a != nullptr && b != nullptr && std::string_view(a) == b;
}

// Adds one CPU's count to a sum, which has a share for each core type. Returns why they cannot be added, if
// so: one raw code may be a hit on one core type, and a miss on another.
inline cause add_cpu(count_data& sum, const count_data& part) noexcept {
    sum.value += part.value;
    sum.mode = part.mode;
    sum.caveats |= part.caveats;
    sum.split_known &= part.split_known;
    const share& added = part.shares[0];
    if (added.cpu == nullptr) return {};
    share* const place = std::find_if(sum.shares, std::end(sum.shares), [&added](const share& known) {
        return known.cpu == nullptr || same_text(known.cpu, added.cpu);
    });
    if (place == std::end(sum.shares)) {
        sum.split_known = false;
    } else {
        *place = {added.cpu, place->cpu != nullptr ? place->defined : added.defined,
                  place->value + added.value};
    }
    const share& first = sum.shares[0];
    const bool same_event = first.defined != nullptr && added.defined != nullptr &&
                            same_text(first.defined->name, added.defined->name);
    if (data_of(sum.counted).kind != event_kind::raw || place == &first || same_event) return {};
    return cause(reasons::ambiguous_code).with(first.cpu).with(added.cpu);
}

// Partial if any CPU's count is not complete, and absent if all are absent.
inline count_data sum_over(const std::vector<interval>& cpus, const count_data& first) noexcept {
    count_data sum{.counted = first.counted, .mode = first.mode, .split_known = true};
    cause gap;
    cause ambiguous;
    bool any_counted = false;
    for (const interval& cpu : cpus) {
        const count part = cpu[first.counted];
        if (!gap) gap = data_of(part).missing;
        if (part.absent()) continue;
        any_counted = true;
        if (const cause why = add_cpu(sum, data_of(part)); !ambiguous) ambiguous = why;
    }
    if (sum.value != 0) sum.set_caveat(caveat::unproven_zero, false);
    // A partial sum has no coverage: one CPU says nothing of another.
    gap ? sum.set_partial(sum.value, gap) : sum.set_complete(sum.value);
    if (ambiguous || !any_counted) sum.set_absent(ambiguous ? ambiguous : gap);
    return sum;
}

// The whole machine's reading, from those of at least one CPU. A second, machine-wide group would need twice
// the counters.
inline reading sum_over(const std::vector<interval>& cpus) noexcept {
    reading sum = cpus.front().counts();
    source& from = data_of(sum).from;
    from.covers = whole_machine;
    // Each CPU's group knew of its own core type only.
    for (const interval& cpu : cpus) {
        const char* const core_type = data_of(cpu.counts()).from.cpus[0];
        for (const char*& known : from.cpus) {
            if (known == nullptr) known = core_type;
            if (same_text(known, core_type)) break;
        }
    }
    for (count_data& each : counts_of(sum)) {
        if (!means(each.counted, wall_time)) each = sum_over(cpus, each);  // the CPUs share one clock
        each.source = key_of(from);
    }
    return sum;
}

// A report's columns come last, since more may be added to them.
inline field_list csv_row(const interval& part, const result& whole, std::size_t id,
                          const event_figures& figures) {
    return csv_row(whole, id, figures,
                   field_list().add({{"start_seconds", in_seconds(part.start())},
                                     {"end_seconds", in_seconds(part.end())},
                                     {"cpu", part.cpu()},
                                     {"per_second", figure_of(per_second(figures.total, part.length()))}}));
}

inline void append_csv_lines(std::string& out, const interval& part, std::size_t id) {
    result whole = result_of({}, part.counts());
    // An interval with no events still gets a line, to carry the cause.
    if (whole.events.empty()) whole.events.push_back({.total = part[event{event_data{}}]});
    for (const event_figures& figures : whole.events) out += csv_row(part, whole, id, figures).values;
}

// The spaces that make a text so wide.
inline own_string padding(std::string_view text, std::size_t width) {
    return own_string(width - std::min(width, text.size()), ' ');
}
inline own_string right_aligned(std::string_view text, std::size_t width) {
    return joined({padding(text, width), text});
}

// The rate in a form that can be held against a latency, or against the number of CPUs.
inline own_string gloss_of(const interval& part, const event& e, double per_second) {
    if (!is_time(data_of(e)))
        return per_second > 0 ? joined({"one every ", duration_text(1e9 / per_second)}) : "";
    const bool of_cpus = part.cpu() || data_of(part.counts()).from.covers == whole_machine;
    return joined({with_decimals(per_second / 1e9, 2), of_cpus ? " CPUs, idle or not" : " CPUs"});
}

// "  CPU 0     r412e        8,800,123        8,799,243/s  one every 114 ns"
inline own_string line_of(const interval& part, const event& e, std::size_t name_width) {
    const target& covers = data_of(part.counts()).from.covers;
    own_string place = covers == whole_machine ? "all CPUs" : covers == all_threads ? "process" : "thread";
    if (const auto cpu = part.cpu()) place = joined({"CPU ", *cpu});
    const own_string name = name_with_mode(e);
    const count n = part[e];
    own_string line = joined({"  ", place, padding(place, 10), name, padding(name, name_width), " ",
                              right_aligned(show(n).text, 15), " "});
    if (const ratio rate = part.per_second(e); rate && !means(e, wall_time)) {
        line += right_aligned(joined({amount_text(rate.value(), e), "/s"}), 17);
        add_item(line, "  ", gloss_of(part, e, rate.value()));
    }
    if (n.simulated()) line += "  SIMULATED";
    add_item(line, "  ", n.absent() ? text_of(n) : labels_of(n));
    line.erase(line.find_last_not_of(' ') + 1);
    return line;
}

// Lines that need no heading. The columns have fixed widths, since later lines are not known.
inline own_string text_of(const interval& whole) {
    const int decimals = whole.length() < std::chrono::milliseconds(5) ? 6 : 3;
    const own_string time =
        right_aligned(joined({with_decimals(in_seconds(whole.end()), decimals), " s"}), 10);
    std::size_t name_width = 0;
    for (const count& total : whole.counts())
        name_width = std::max(name_width, name_with_mode(total.event()).size());

    own_string text;
    for (const count& total : whole.counts()) {
        // The time, or a cause that all the CPUs share, is given once.
        const event e = total.event();
        const auto differs = [&e](const interval& cpu) { return !cpu[e].absent() && !means(e, wall_time); };
        if (std::any_of(whole.cpus().begin(), whole.cpus().end(), differs)) {
            for (const interval& cpu : whole.cpus()) append(text, {time, line_of(cpu, e, name_width), "\n"});
        }
        append(text, {time, line_of(whole, e, name_width), "\n"});
    }
    const cause left_out = *data_of(whole.counts()).unlisted;
    if (text.empty() || left_out.is(reasons::too_many_events))
        append(text, {time, "  not counted: ", left_out.what(), "\n"});
    return text;
}

inline namespace MISSMETER_DETAIL_BUILD {

// Empty if they cannot be listed, or this build cannot count them.
inline std::vector<target> online_cpus() {
    std::vector<target> cpus;
#if MISSMETER_DETAIL_COUNTS && !MISSMETER_DETAIL_TRACES
    const perf::place_list online(data_of(whole_machine));
    if (online.failure()) return cpus;
    for (const perf::place& each : online) cpus.push_back(on_cpu(each.cpu));
#endif
    return cpus;
}

inline bool ran_out_of_descriptors(const group& counters) noexcept {
    const engine* const opened = engine_of(data_of(counters));
    if (opened == nullptr) return false;
    const reading& blank = opened->blank();
    return std::any_of(blank.begin(), blank.end(),
                       [](const count& n) { return data_of(n).missing.error() == EMFILE; });
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_INLINE monitor::monitor(const detail::untraced& /*opening*/, const event_list& events,
                                         const monitor_options& options) {
    const auto add = [&](const target& covers) {
        const group_options how{.kernel = options.kernel, .covers = covers, .model = options.model};
        watches_.push_back({group(events, how)});
    };
    if (detail::data_of(options.covers).cpus_apart) {
        for (const target& cpu : detail::online_cpus()) add(cpu);
    }
    // Some of the CPUs would only use up descriptors that the program itself is about to need.
    if (std::any_of(watches_.begin(), watches_.end(),
                    [](const watch& each) { return detail::ran_out_of_descriptors(each.counters); }))
        watches_.clear();
    cpus_apart_ = !watches_.empty();
    // If the CPUs were wanted apart, this group finds the cause.
    if (!cpus_apart_) add(detail::data_of(options.covers).whole);

    opened_ = std::chrono::steady_clock::now();
    for (watch& each : watches_) {
        each.start = each.counters.now();
        if (&each != &watches_.front()) each.started = age();
    }
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE monitor::monitor(const event_list& events,
                                                               const monitor_options& options)
    : monitor(detail::untraced(), events, options) {}

// The CPUs are read in turn, so each has its own times.
MISSMETER_DETAIL_INLINE void monitor::read(watch& from, interval& into) const {
    detail::interval_data& data = detail::data_of(into);
    data.counts = from.counters.lap(from.start);
    data.end = age();
    data.start = std::exchange(from.started, data.end);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE interval monitor::lap() {
    [[maybe_unused]] const detail::untraced bookkeeping;
    interval result;
    detail::interval_data& data = detail::data_of(result);
    if (watches_.empty()) {
        data.counts = detail::empty_reading(detail::reasons::moved_from);
    } else if (!cpus_apart_) {
        read(watches_.front(), result);
    } else {
        data.cpus.resize(watches_.size());
        for (std::size_t i = 0; i < watches_.size(); ++i) read(watches_[i], data.cpus[i]);
        data.counts = detail::sum_over(data.cpus);
        data.start = data.cpus.front().start();
        data.end = data.cpus.front().end();
    }
    return result;
}

MISSMETER_DETAIL_INLINE interval monitor::next(std::chrono::nanoseconds period) {
    if (period.count() > 0) std::this_thread::sleep_for(period - age() % period);
    return lap();
}

MISSMETER_DETAIL_INLINE std::string monitor::why() const {
    for (const watch& each : watches_) {
        if (!each.counters) return each.counters.why();
    }
    return watches_.empty() ? detail::cause(detail::reasons::moved_from).text() : std::string();
}

}  // namespace MISSMETER_DETAIL_BUILD

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const interval& shown) {
    return detail::write_text(out, detail::text_of(shown));
}

MISSMETER_DETAIL_INLINE std::string to_csv(const std::vector<interval>& series) {
    std::string out = detail::csv_row(interval{}, {}, 0, {}).headings;
    for (std::size_t id = 0; id < series.size(); ++id) {
        for (const interval& cpu : series[id].cpus()) detail::append_csv_lines(out, cpu, id);
        detail::append_csv_lines(out, series[id], id);
    }
    return out;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
