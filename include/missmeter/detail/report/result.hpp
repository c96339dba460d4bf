#pragma once

// All the figures that a report shows of a reading or a tally, worked out once for the table, JSON and CSV.
#include <missmeter/report.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/measure/tally.hpp>

#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

struct miss_ratio {
    double share;    // from 0 to 1
    std::string of;  // the events that it is a share of
};

inline bool is_time_or_work(const event& e) noexcept {
    return means(e, instructions) || means(e, cycles) || is_time(data_of(e));
}

// The count of `e` in the privilege mode that `like` was counted in.
inline count in_mode_of(const count& like, const event& e, const reading& counts) noexcept {
    return counts[with_mode(e, data_of(like).mode)];
}

// Whether every miss is also one of the accesses. On hardware that takes two different events that see the
// same kinds of access at the same stage of the pipeline. A level's own prefetcher misses there without an
// access from the level above, so prefetch is allowed only if the accesses are counted at that level too.
inline bool is_subset(const count& misses, const count& accesses, bool same_level) noexcept {
    if (!misses || !accesses || misses.narrowed() || accesses.narrowed()) return false;
    if (misses.simulated()) return true;
    for (std::size_t i = 0; i < max_core_types; ++i) {
        if (i != 0 && data_of(misses).shares[i].cpu == nullptr) continue;
        const definition* const part = data_of(misses).shares[i].defined;
        const definition* const whole = data_of(accesses).shares[i].defined;
        if (part == nullptr || whole == nullptr || std::string_view(part->name) == whole->name) return false;
        if (part->includes != whole->includes || part->includes == traits::none) return false;
        if (has(part->includes, traits::trap) || (has(part->includes, traits::prefetch) && !same_level))
            return false;
    }
    return true;
}

// Empty unless both counts are sure, and saw the same runs.
inline std::optional<double> sure_ratio(const count& dividend, const count& divisor, const reading& counts) {
    const ratio quotient = dividend / divisor;
    if (!quotient || quotient.caveats().has(caveat::unproven_zero) || data_of(counts).run.passes > 1)
        return std::nullopt;
    return quotient.value();
}

inline std::optional<double> instructions_per_cycle(const reading& counts) {
    for (const count& each : counts) {
        if (!means(each.event(), instructions)) continue;
        if (const auto found = sure_ratio(each, in_mode_of(each, cycles, counts), counts)) return found;
    }
    return std::nullopt;
}

// Either event may have been asked for by perf's name.
inline std::optional<miss_ratio> branch_miss_ratio(const count& misses, const reading& counts) {
    for (const event& name : {branches, event{synonym_of(data_of(branches))}}) {
        const count all = in_mode_of(misses, name, counts);
        const std::optional<double> share = sure_ratio(misses, all, counts);
        if (share && *share <= 1) return miss_ratio{*share, to_string(all.event())};
    }
    return std::nullopt;
}

inline std::optional<miss_ratio> miss_ratio_of(const count& misses, const reading& counts) {
    struct pair {
        event misses;
        event accesses;
    };
    static constexpr pair pairs[] = {
        {l1d_load_misses, l1d_loads},  {l2_load_misses, l1d_load_misses}, {llc_load_misses, l2_load_misses},
        {l2_misses, l1d_misses},       {llc_misses, llc_references},      {llc_misses, l2_misses},
        {dtlb_load_misses, l1d_loads}, {dtlb_store_misses, l1d_stores},   {dtlb_misses, l1_dtlb_misses}};
    const auto share_of = [&misses](const count& accesses,
                                    const std::string& name) -> std::optional<miss_ratio> {
        const ratio share = misses / accesses;
        if (share <= 1) return miss_ratio{share.value(), name};
        return std::nullopt;
    };

    if (means(misses.event(), branch_misses) ||
        means(misses.event(), event{synonym_of(data_of(branch_misses))}))
        return branch_miss_ratio(misses, counts);

    const reading_data& data = data_of(counts);
    // Events of different passes saw different runs. A model that lacks a level counts the one before twice.
    const cache_model& model = data.from.model;
    const bool lacks_a_level = model.l2.size.value == 0 || model.llc.size.value == 0;
    if (data.run.passes > 1 || (misses.simulated() && lacks_a_level)) return std::nullopt;

    if (misses.simulated() && (means(misses.event(), l1d_misses) || means(misses.event(), dtlb_misses))) {
        return share_of(in_mode_of(misses, l1d_loads, counts) + in_mode_of(misses, l1d_stores, counts),
                        "l1d_loads + l1d_stores");
    }
    for (const pair& each : pairs) {
        if (!means(misses.event(), each.misses)) continue;
        const count accesses = in_mode_of(misses, each.accesses, counts);
        if (is_subset(misses, accesses, each.accesses == llc_references)) {
            return share_of(accesses, to_string(accesses.event()));
        }
    }
    return std::nullopt;
}

using whole_figure = std::optional<std::uint64_t>;
using real_figure = std::optional<double>;

inline whole_figure figure_of(const count& n) { return n ? whole_figure(n.value()) : std::nullopt; }
inline real_figure figure_of(const ratio& r) { return r ? real_figure(r.value()) : std::nullopt; }

struct core_type_part {
    std::string_view name;
    std::uint64_t value;
};

// Empty unless the CPU has several core types, and the split is known.
inline std::vector<core_type_part> split_of(const count& total) {
    std::vector<core_type_part> parts;
    if (total.absent()) return parts;
    total.for_each_core_type([&parts](std::string_view name, const count& part) {
        parts.push_back({name, part.at_least()});
    });
    if (parts.size() == 1) parts.clear();
    return parts;
}

// One event of a result.
struct event_figures {
    count total{};
    // In a tally, these are over the calls that counted the event.
    real_figure per_item{};
    real_figure per_1000_instructions{};
    std::optional<miss_ratio> missed{};
    whole_figure counted_calls{};
    real_figure per_call{};
    whole_figure call_min{};
    whole_figure call_p50{};
    whole_figure call_p99{};
    whole_figure call_p999{};
    whole_figure call_max{};
    whole_figure call_max_at_most{};  // in place of call_max, where a window does not know that
    std::optional<count> self{};      // of a region
};

struct call_figures {
    std::uint64_t all = 0;
    std::uint64_t uncounted = 0;
    std::uint64_t skipped = 0;
    std::uint64_t recursive = 0;  // of a region; not among `all`
};

// A reading, a tally or a region.
struct result {
    std::string name{};
    source from{};
    procedure run{};
    whole_figure items{};
    std::optional<call_figures> calls{};
    whole_figure page_faults{};
    cause left_out{};  // why there are no events, or fewer than were asked for
    std::vector<event_figures> events{};
    std::optional<std::size_t> parent{};  // of a region: an index into the same report
    std::size_t depth = 0;
    bool is_region = false;
    real_figure instructions_per_cycle{};
    std::vector<result> threads{};  // of a reading that is split between several
    std::string thread_name{};      // of one thread's region

    bool simulated() const noexcept { return from.engine == engine_kind::simulated; }
    bool is_one_threads_region() const noexcept { return is_region && from.thread != 0; }
    // "4711", or "4711 worker0"
    std::string thread_label() const {
        return joined({std::to_string(from.thread), thread_name.empty() ? "" : " ", thread_name});
    }
    std::string name_in_notes() const {
        return is_one_threads_region() ? name + " on thread " + thread_label() : name;
    }
    const event_figures* find(const event& e) const noexcept {
        for (const event_figures& each : events) {
            if (each.total.event() == e) return &each;
        }
        return nullptr;
    }
};

// `basis` holds the counts that ratios may be taken of.
inline void add_ratios(event_figures& figures, const reading& basis) {
    const count misses = basis[figures.total.event()];
    figures.missed = miss_ratio_of(misses, basis);
    const real_figure share = figure_of(misses / in_mode_of(misses, instructions, basis));
    if (share && !is_time_or_work(misses.event())) figures.per_1000_instructions = 1000 * *share;
}

inline result result_of(std::string_view name, const reading& counts, whole_figure items) {
    const reading_data& data = data_of(counts);
    result made{.name = std::string(name), .from = data.from, .run = data.run, .items = items};
    made.page_faults = data.run.faults_known ? data.run.page_faults : figure_of(counts[page_faults]);
    if (!cause(*data.unlisted).is(reasons::not_in_group)) made.left_out = *data.unlisted;
    for (const count& each : counts) {
        event_figures& figures = made.events.emplace_back(event_figures{.total = each});
        if (items) figures.per_item = figure_of(each.per(*items));
        add_ratios(figures, counts);
    }
    made.instructions_per_cycle = instructions_per_cycle(counts);
    for (std::size_t i = 0; counts.threads() > 1 && i < counts.threads(); ++i)
        made.threads.push_back(result_of("thread " + std::to_string(i), counts.thread(i), std::nullopt));
    return made;
}

inline result result_of(const tally& live) {
    const tally sums = live;  // NOLINT(performance-unnecessary-copy-initialization): other threads may add
    const tally_summary summary(data_of(sums));
    result made = result_of(sums.name(), sums.total(), summary.items);
    made.calls = {summary.calls, summary.uncounted_calls, summary.skipped_calls};
    const reading counted = summary.pick(&event_sums::total, false);

    // Only events that missed no measured call are sure to cover the same ones.
    reading same_calls = counted;
    for (count& each : data_of(same_calls).counts) {
        if (summary.row_of(each.event()).calls + summary.uncounted_calls + summary.skipped_calls !=
            summary.calls)
            data_of(each).set_absent(reasons::not_in_every_group);
    }
    made.instructions_per_cycle = instructions_per_cycle(same_calls);

    for (event_figures& figures : made.events) {
        const event e = figures.total.event();
        const tally_summary::row row = summary.row_of(e);
        figures.counted_calls = row.calls;
        if (!counted[e]) continue;  // no call counted it, or all counted only a part of its sum
        figures.per_item = figure_of(counted[e].per(row.items));
        figures.per_call = figure_of(counted[e].per(row.calls));
        if (!row.sums.min_is_a_bound) figures.call_min = row.sums.min;
        (row.sums.max_is_a_bound ? figures.call_max_at_most : figures.call_max) = row.sums.max;
        if (sums.options().histogram) {
            figures.call_p50 = figure_of(sums.percentile(e, 50));
            figures.call_p99 = figure_of(sums.percentile(e, 99));
            figures.call_p999 = figure_of(sums.percentile(e, 99.9));
        }
        add_ratios(figures, same_calls);
    }
    return made;
}

// The caveats of a number that is there, whole or in part.
inline std::vector<note> caveats_of(const count& n) {
    return notes_of(n.caveats(), std::span(data_of(n).shares, n.absent() ? 0 : max_core_types));
}

// The same, after the cause of any gap.
inline std::vector<note> notes_of(const count& n) {
    std::vector<note> notes = caveats_of(n);
    if (!n.complete()) {
        notes.insert(notes.begin(),
                     note_of(n.absent() ? "not counted" : "partly counted", data_of(n).missing));
    }
    return notes;
}

inline std::vector<note> notes_of(const result& whole) {
    std::vector<note> notes;
    if (whole.left_out) notes.push_back(note_of("not counted", whole.left_out));
    const event_figures* const llc = whole.find(llc_misses);
    const count llc_lines = llc != nullptr ? llc->total : count{};
    // Faults that cleared less than a line for each call are a long run's warm-up.
    const std::uint64_t least_faults = whole.calls ? whole.calls->all / 64 : 0;
    if (whole.page_faults >= least_faults && suggests_first_touch(*whole.page_faults, llc_lines))
        notes.push_back(note_of("first touch", reasons::first_touch));
    if (is_large_copy(whole.run, llc_lines)) notes.push_back(note_of("kernel copy", reasons::kernel_copy));
    if (whole.run.nothing_warmed) notes.push_back(note_of("nothing warmed", reasons::nothing_warmed));
    return notes;
}

}  // namespace missmeter::detail

namespace missmeter {

// GCC refuses attributes against inlining on a defaulted member.
// NOLINTBEGIN(modernize-use-equals-default)
MISSMETER_DETAIL_INLINE report::report() noexcept : data_() {}
MISSMETER_DETAIL_INLINE report::report(const reading& counts) { add({}, counts); }
MISSMETER_DETAIL_INLINE report::report(const tally& sums) { add(sums); }
MISSMETER_DETAIL_INLINE report::report(const report& other) : data_(other.data_) {}
MISSMETER_DETAIL_INLINE report::report(report&& other) noexcept : data_(std::move(other.data_)) {}
MISSMETER_DETAIL_INLINE report::~report() {}
// NOLINTEND(modernize-use-equals-default)

MISSMETER_DETAIL_INLINE report& report::operator=(report other) noexcept {
    data_.swap(other.data_);
    return *this;
}

MISSMETER_DETAIL_INLINE report& report::add(std::string_view name, const reading& counts) {
    data_.push_back(detail::result_of(name, counts, std::nullopt));
    return *this;
}

MISSMETER_DETAIL_INLINE report& report::add(std::string_view name, const reading& counts,
                                            std::uint64_t items) {
    data_.push_back(detail::result_of(name, counts, items));
    return *this;
}

MISSMETER_DETAIL_INLINE report& report::add(const tally& sums) {
    data_.push_back(detail::result_of(sums));
    return *this;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
