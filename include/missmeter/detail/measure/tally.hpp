#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/measure/tally_store.hpp>

// Defines mm::tally, whose slots are folded into readings only when they are asked for.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason no_calls{"no_calls", "no call has been measured",
                                 "Put an mm::scope around the work."};
inline constexpr reason sampled{"sampled", "only one call in {} is measured",
                                "Use the tally's per_call() or per_item(), or the count's estimate()."};
inline constexpr reason takes_turns{"takes_turns",
                                    "there are too few counters for all events, so they take turns by call",
                                    "The figures per call and per item are exact for the calls that counted "
                                    "it, and estimate() scales the total."};
inline constexpr reason not_in_every_group{"not_in_every_group", "some calls used a group without this event",
                                           "Give all groups that share a tally the same events."};
inline constexpr reason different_threads{"different_threads",
                                          "some calls used a group that covers other threads",
                                          "Give all groups that share a tally the same .covers."};
inline constexpr reason no_histogram{"no_histogram", "the tally keeps no histogram of these calls",
                                     "Construct it with {.histogram = true}."};
inline constexpr reason extreme_before_window{
    "extreme_before_window",
    "only the extremes of all calls are kept, and this one may be from before the window",
    "Give the region {.histogram = true}, and ask for percentile(event, 100) or percentile(event, 0)."};
inline constexpr reason bad_percentile{"bad_percentile", "a percentile must be from 0 to 100",
                                       "Ask for 50 to get the median, and 99 for p99."};
}  // namespace reasons

// Whether two counts of one event may be summed. A group that opened before the event was found dead has only
// its zeros to add to a stand-in.
inline bool count_alike(const count_data& a, const count_data& b) noexcept {
    return a.source == b.source && a.caveats.has(caveat::stand_in) == b.caveats.has(caveat::stand_in);
}

// A tally's slots folded together at one moment.
class tally_summary {
  public:
    // One event, over the calls that counted it.
    struct row {
        event_sums sums;
        std::uint64_t calls = 0;
        std::uint64_t items = 0;
        cause gap;  // why other calls did not count it
    };

    std::uint64_t calls = 0;
    std::uint64_t items = 0;
    std::uint64_t uncounted_calls = 0;
    std::uint64_t skipped_calls = 0;

    // A null store is that of a moved-from tally.
    explicit tally_summary(const tally_store* store) noexcept : shape_(empty_reading(reasons::no_calls)) {
        if (store == nullptr) return;
        calls = uncounted_calls = store->uncounted.calls();
        items = store->uncounted.items();
        if (uncounted_calls != 0) gap_ = store->uncounted.why();
        store->for_each_slot([this](const tally_slot& slot) { add(slot); });

        if (!gap_ && skipped_calls != 0) gap_ = cause(reasons::sampled).with(store->options().sample_every);
        if (!gap_) gap_ = calls == 0 ? reasons::no_calls : reasons::not_in_every_group;
    }

    // A reading of one field of each event's sums. With `is_lower_bound`, uncounted calls make it partial.
    reading pick(std::uint64_t event_sums::*field, bool is_lower_bound) const noexcept {
        reading result = shape_;
        for (std::size_t i = 0; i < result.size(); ++i) {
            count_data& data = data_of(data_of(result).counts[i]);
            const row& counted = rows_[i];
            const cause& why = counted.gap ? counted.gap : gap_;
            if (counted.sums.total != 0) data.set_caveat(caveat::unproven_zero, false);
            data.set_shared_work(shared_work_);
            if (counted.calls == 0) {
                data.set_absent(why);
            } else if ((field == &event_sums::min && counted.sums.min_is_a_bound) ||
                       (field == &event_sums::max && counted.sums.max_is_a_bound)) {
                data.set_absent(reasons::extreme_before_window);
            } else if (counted.calls == calls || !is_lower_bound) {
                data.set_complete(counted.sums.*field);
            } else {
                data.set_partial(counted.sums.*field, why);
                // Only a total can be scaled to all calls.
                data.covered = counted.calls;
                data.whole = field == &event_sums::total ? calls : 0;
                data.covered_by_calls = true;
            }
            // A zero that is known to be unproven passes no budget as it is.
            if (data.state != count_state::absent && has_silent_part_[i] &&
                !data.caveats.has(caveat::unproven_zero)) {
                data.set_partial(data.value, reasons::silent_part);
                data.whole = 0;
            }
            // A tally does not keep the split between core types.
            data.split_known = false;
        }
        return result;
    }

    row row_of(const event& e) const noexcept {
        const std::size_t index = data_of(shape_).index_of(shape_[e].event());
        return index < shape_.size() ? rows_[index] : row{};
    }

    event in_group_mode(const event& e) const noexcept {
        return with_mode(shape_[e].event(), mode_within(e, data_of(shape_).group_mode));
    }

    bool covers_the_same(const tally_slot& slot) const noexcept {
        return data_of(slot.shape).from.covers == data_of(shape_).from.covers;
    }

  private:
    void add(const tally_slot& slot) noexcept {
        const call_totals sums = slot.sums.totals();
        const std::uint64_t skipped = slot.sums.skipped_calls();
        calls += sums.calls + skipped;
        items += sums.items + slot.sums.skipped_items();
        skipped_calls += skipped;
        if (!sums.consistent) gap_ = reasons::interrupted_update;
        if (const reason* const shared = slot.sums.shared_work()) shared_work_ = shared;

        reading_data& shape = data_of(shape_);
        if (shape.counts.empty()) {
            shape = data_of(slot.shape);
            shape.counts.truncate(0);
            shape.from.thread = 0;  // a slot can pass from one thread to another
        }
        bool counts_anything = false;
        for (std::size_t i = 0; i < slot.shape.size() && sums.consistent; ++i) {
            // A group may list one event twice, as e and as e.user().
            if (data_of(slot.shape).index_of(slot.shape.begin()[i].event()) != i) continue;
            counts_anything = add_event(slot, i, sums) || counts_anything;
        }
        if (!counts_anything) uncounted_calls += sums.calls;
    }

    bool add_event(const tally_slot& slot, std::size_t column, const call_totals& sums) noexcept {
        const count& blank = slot.shape.begin()[column];
        count theirs = blank;
        // In a group with another default mode, the same name is another event.
        const privilege their_mode = data_of(slot.shape).group_mode;
        if (their_mode != data_of(shape_).group_mode) {
            data_of(theirs).counted = with_mode(blank.event(), mode_within(blank.event(), their_mode));
        }
        const std::size_t index = data_of(shape_).index_of(theirs.event());
        if (index == shape_.size() && !data_of(shape_).counts.push_back(theirs)) return false;

        count_data& ours = data_of(data_of(shape_).counts[index]);
        row& into = rows_[index];
        if (!is_planned(blank)) {
            into.gap = data_of(blank).missing;
        } else if (!covers_the_same(slot)) {
            if (sums.calls != 0) into.gap = reasons::different_threads;
        } else if (into.calls != 0 && !count_alike(ours, data_of(blank))) {
            if (sums.calls != 0) into.gap = reasons::different_sources;
        } else if (sums.calls != 0) {
            if (into.calls == 0) ours = data_of(theirs);
            ours.caveats |= data_of(blank).caveats;
            const sum_evidence* const evidence = data_of(blank).evidence;
            if (evidence != nullptr && evidence->has_silent_part()) has_silent_part_[index] = true;
            const event_sums& added = sums.events[column];
            if (added.missed_calls != 0 && !into.gap) into.gap = reasons::takes_turns;
            into.calls += sums.calls - added.missed_calls;
            into.items += sums.items - added.missed_items;
            into.sums += added;
            return true;
        }
        return false;
    }

    reading shape_;
    row rows_[max_events];
    bool has_silent_part_[max_events] = {};
    const reason* shared_work_ = nullptr;
    cause gap_;  // why an event misses calls, when it has no cause of its own
};

// The smallest value that `percent` of a tally's counted calls stay within, to the width of a bucket.
inline count percentile_of(const tally_store* store, const event& e, double percent) noexcept {
    const tally_summary all(store);
    count result = all.pick(&event_sums::total, false)[e];
    count_data& data = data_of(result);
    if (is_nan(percent) || percent < 0 || percent > 100) data.set_absent(reasons::bad_percentile);
    if (const cause why = data.missing) data.set_absent(why);
    if (!result) return result;

    std::uint64_t buckets[histogram::buckets] = {};
    std::uint64_t calls = 0;
    bool holds_every_call = true;
    store->for_each_slot([&](const tally_slot& slot) {
        const std::size_t column = data_of(slot.shape).index_of(all.in_group_mode(e));
        if (column == slot.shape.size() || !all.covers_the_same(slot)) return;
        const count& blank = slot.shape.begin()[column];
        if (!is_planned(blank) || !count_alike(data_of(blank), data)) return;
        if (!slot.sums.histograms_hold_every_call()) holds_every_call = false;
        for (std::size_t i = 0; holds_every_call && i < histogram::buckets; ++i) {
            const std::uint64_t in_bucket = slot.sums.calls_in(column, i);
            buckets[i] += in_bucket;
            calls += in_bucket;
        }
    });
    if (!holds_every_call || calls == 0) {
        data.set_absent(reasons::no_histogram);
        return result;
    }

    std::size_t bucket = 0;
    std::uint64_t within = buckets[0];
    while (within < calls &&
           (within == 0 || 100 * static_cast<double>(within) < percent * static_cast<double>(calls))) {
        within += buckets[++bucket];
    }
    data.value = std::min(histogram::highest_in(bucket), all.row_of(e).sums.max);
    return result;
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE tally::tally(std::string_view name, const tally_options& options)
    : name_(name), data_(new detail::tally_store(options)) {}
MISSMETER_DETAIL_INLINE tally::tally(const tally& other) : tally(other.name_, other.options()) {
    *this += other;
}
MISSMETER_DETAIL_INLINE tally::tally(tally&& other) noexcept
    : name_(std::move(other.name_)), data_(std::exchange(other.data_, nullptr)) {}
MISSMETER_DETAIL_INLINE tally::~tally() { delete data_; }

MISSMETER_DETAIL_INLINE tally& tally::operator=(tally other) noexcept {
    name_.swap(other.name_);
    std::swap(data_, other.data_);
    return *this;
}

MISSMETER_DETAIL_INLINE tally& tally::operator+=(const tally& other) noexcept {
    if (data_ == nullptr || other.data_ == nullptr) return *this;
    detail::tally_store snapshot(other.options());  // the other may be this one
    snapshot.absorb(*other.data_);
    data_->absorb(snapshot);
    return *this;
}

MISSMETER_DETAIL_INLINE tally_options tally::options() const noexcept {
    return data_ != nullptr ? data_->options() : tally_options{};
}

MISSMETER_DETAIL_INLINE std::uint64_t tally::calls() const noexcept {
    return detail::tally_summary(data_).calls;
}
MISSMETER_DETAIL_INLINE std::uint64_t tally::items() const noexcept {
    return detail::tally_summary(data_).items;
}
MISSMETER_DETAIL_INLINE std::uint64_t tally::uncounted_calls() const noexcept {
    return detail::tally_summary(data_).uncounted_calls;
}
MISSMETER_DETAIL_INLINE std::uint64_t tally::skipped_calls() const noexcept {
    return detail::tally_summary(data_).skipped_calls;
}

MISSMETER_DETAIL_INLINE reading tally::total() const noexcept {
    return detail::tally_summary(data_).pick(&detail::event_sums::total, true);
}
MISSMETER_DETAIL_INLINE reading tally::max() const noexcept {
    return detail::tally_summary(data_).pick(&detail::event_sums::max, true);
}
MISSMETER_DETAIL_INLINE reading tally::min() const noexcept {
    return detail::tally_summary(data_).pick(&detail::event_sums::min, false);
}

MISSMETER_DETAIL_INLINE ratio tally::per_call(const event& e) const noexcept {
    const detail::tally_summary all(data_);
    return all.pick(&detail::event_sums::total, false)[e].per(all.row_of(e).calls);
}

MISSMETER_DETAIL_INLINE ratio tally::per_item(const event& e) const noexcept {
    const detail::tally_summary all(data_);
    return all.pick(&detail::event_sums::total, false)[e].per(all.row_of(e).items);
}

MISSMETER_DETAIL_INLINE count tally::percentile(const event& e, double percent) const noexcept {
    return detail::percentile_of(data_, e, percent);
}

}  // namespace missmeter
