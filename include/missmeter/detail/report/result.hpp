#pragma once

// All the figures that a report shows of a reading or a tally, worked out once for the table, JSON and CSV.
#include <missmeter/report.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/measure/tally.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

using whole_figure = std::optional<std::uint64_t>;
using real_figure = std::optional<double>;

inline whole_figure figure_of(const count& n) { return n ? whole_figure(n.value()) : std::nullopt; }
inline real_figure figure_of(const ratio& r) { return r ? real_figure(r.value()) : std::nullopt; }

// One event of a result.
struct event_figures {
    count total{};
    // In a tally, these are over the calls that counted the event.
    real_figure per_item{}, per_call{}, per_1000_instructions{};
    whole_figure counted_calls{}, call_min{}, call_p50{}, call_p99{}, call_p999{}, call_max{};
    whole_figure call_max_at_most{};  // in place of call_max, where a window does not know that
    real_figure miss_ratio{};         // from 0 to 1
    event accesses{event_data{}};     // that miss_ratio is a share of; derived for all loads and stores
    std::optional<count> self{};      // of a region

    own_string accesses_name() const {
        return data_of(accesses).kind == event_kind::derived ? "l1d_loads + l1d_stores"
                                                             : name_with_mode(accesses);
    }
};

struct call_figures {
    std::uint64_t all = 0;
    std::uint64_t uncounted = 0;
    std::uint64_t skipped = 0;
    std::uint64_t recursive = 0;  // of a region; not among `all`
};

// A reading, a tally or a region.
struct result {
    own_string name{};
    source from{};
    procedure run{};
    whole_figure items{};
    std::optional<call_figures> calls{};
    whole_figure page_faults{};
    real_figure instructions_per_cycle{};
    cause left_out{};  // why there are no events, or fewer than were asked for
    own_vector<event_figures> events{};
    std::vector<result> threads{};  // of a reading that is split between several
    bool is_region = false;
    std::optional<std::size_t> parent{};  // of a region: an index into the same report
    std::size_t depth = 0;
    own_string thread_name{};  // of one thread's region

    bool simulated() const noexcept { return from.engine == engine_kind::simulated; }
    bool is_one_threads_region() const noexcept { return is_region && from.thread != 0; }
    // "4711", or "4711 worker0"
    own_string thread_label() const { return separated(" ", {from.thread, thread_name}); }
    own_string shown_name() const { return name.empty() ? "(unnamed)" : name; }
    own_string name_in_notes() const {
        return joined({shown_name(), text_if(is_one_threads_region(), {" on thread ", thread_label()})});
    }
    const event_figures* find(const event& e) const noexcept {
        for (const event_figures& each : events) {
            if (each.total.event() == e) return &each;
        }
        return nullptr;
    }
};

// Whether every miss is also one of the accesses. On hardware that takes two different events that see the
// same kinds of access at the same stage of the pipeline. A level's own prefetcher misses there without an
// access from the level above, so prefetch is allowed only if the accesses are counted at that level too.
inline bool is_subset(const count& misses, const count& accesses, bool same_level) noexcept {
    if (!misses || !accesses || misses.narrowed() || accesses.narrowed()) return false;
    for (std::size_t i = 0; i < max_core_types && !misses.simulated(); ++i) {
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

inline real_figure sure_ratio(const count& dividend, const count& divisor) {
    const ratio quotient = dividend / divisor;
    return quotient.caveats().has(caveat::unproven_zero) ? std::nullopt : figure_of(quotient);
}

// Adds the ratios between events, which are taken of the counts in `basis`.
inline void add_ratios(result& whole, event_figures& figures, const reading& basis) {
    const count n = basis[figures.total.event()];
    const auto is = [&n](const event& e) { return means(n.event(), e); };
    const auto in_same_mode = [&](const event& e) { return basis[with_mode(e, data_of(n).mode)]; };
    const auto offer = [&figures](const real_figure& share, const count& accesses) {
        if (figures.miss_ratio || !share || *share > 1) return;
        figures.miss_ratio = share;
        figures.accesses = accesses.event();
    };

    const real_figure per_instruction = figure_of(n / in_same_mode(instructions));
    if (per_instruction && !is(instructions) && !is(cycles) && !is_time(data_of(data_of(n).counted)))
        figures.per_1000_instructions = 1000 * *per_instruction;

    // Events of different passes saw different runs.
    if (data_of(basis).run.passes > 1) return;
    if (is(instructions) && !whole.instructions_per_cycle)
        whole.instructions_per_cycle = sure_ratio(n, in_same_mode(cycles));
    // Either event may have been asked for by perf's name.
    if (is(branch_misses) || is(event{synonym_of(data_of(branch_misses))})) {
        for (const event& all : {branches, event{synonym_of(data_of(branches))}})
            offer(sure_ratio(n, in_same_mode(all)), in_same_mode(all));
    }

    // A model that lacks a level counts the one before twice.
    const cache_model& model = data_of(basis).from.model;
    if (n.simulated() && (model.l2.size.value == 0 || model.llc.size.value == 0)) return;
    if (n.simulated() && (is(l1d_misses) || is(dtlb_misses)))
        return offer(figure_of(n / (in_same_mode(l1d_loads) + in_same_mode(l1d_stores))), count{});
    static constexpr event pairs[][2] = {
        {l1d_load_misses, l1d_loads},  {l2_load_misses, l1d_load_misses}, {llc_load_misses, l2_load_misses},
        {l2_misses, l1d_misses},       {llc_misses, llc_references},      {llc_misses, l2_misses},
        {dtlb_load_misses, l1d_loads}, {dtlb_store_misses, l1d_stores},   {dtlb_misses, l1_dtlb_misses}};
    for (const auto& [misses, among] : pairs) {
        if (!is(misses)) continue;
        const count accesses = in_same_mode(among);
        if (is_subset(n, accesses, among == llc_references)) return offer(figure_of(n / accesses), accesses);
    }
}

// Without the figures that are made from the counts.
inline result totals_of(std::string_view name, const reading& counts, whole_figure items) {
    const reading_data& data = data_of(counts);
    result made{.name = name, .from = data.from, .run = data.run, .items = items};
    made.page_faults = data.run.faults_known ? data.run.page_faults : figure_of(counts[page_faults]);
    if (!cause(*data.unlisted).is(reasons::not_in_group)) made.left_out = *data.unlisted;
    for (const count& each : counts) made.events.push_back({.total = each});
    return made;
}

inline result result_of(std::string_view name, const reading& counts, whole_figure items = {}) {
    result made = totals_of(name, counts, items);
    for (event_figures& figures : made.events) {
        if (items) figures.per_item = figure_of(figures.total.per(*items));
        add_ratios(made, figures, counts);
    }
    for (std::size_t i = 0; counts.threads() > 1 && i < counts.threads(); ++i)
        made.threads.push_back(result_of(joined({"thread ", i}), counts.thread(i)));
    return made;
}

inline result result_of(const tally& live) {
    const tally sums = live;  // NOLINT(performance-unnecessary-copy-initialization): other threads may add
    const tally_summary summary(data_of(sums));
    result made = totals_of(sums.name(), sums.total(), summary.items);
    made.calls = {summary.calls, summary.uncounted_calls, summary.skipped_calls};
    const reading counted = summary.pick(&event_sums::total, false);

    // Only events that missed no measured call are sure to cover the same ones.
    const std::uint64_t measured_calls = summary.calls - summary.uncounted_calls - summary.skipped_calls;
    reading same_calls = counted;
    for (count& each : data_of(same_calls).counts) {
        if (summary.row_of(each.event()).calls != measured_calls)
            data_of(each).set_absent(reasons::not_in_every_group);
    }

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
        add_ratios(made, figures, same_calls);
    }
    return made;
}

// Empty unless the CPU has several core types, and the split is known.
inline bounded_vector<share, max_core_types> split_of(const count& total) noexcept {
    bounded_vector<share, max_core_types> parts;
    for (const share& part : data_of(total).shares) {
        if (part.cpu != nullptr && data_of(total).split_known && !total.absent()) parts.push_back(part);
    }
    if (parts.size() == 1) parts.truncate(0);
    return parts;
}

using note_list = decltype(notes_of(caveat_set{}));

// The caveats of a number that is there, whole or in part.
inline note_list caveats_of(const count& n) {
    return notes_of(n.caveats(), std::span(data_of(n).shares, n.absent() ? 0 : max_core_types));
}

inline note_list notes_of(const result& whole) {
    note_list notes;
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
    data_.push_back(detail::result_of(name, counts));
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
