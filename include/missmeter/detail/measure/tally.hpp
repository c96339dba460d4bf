#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/measure/tally_store.hpp>

// Defines mm::tally, whose slots are folded into readings only when they are asked for.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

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

// A tally's slots folded together at one moment.
class tally_summary {
  public:
    // One event, over the calls that counted it.
    struct row {
        event_sums sums;
        std::uint64_t calls = 0;
        std::uint64_t items = 0;
        std::uint64_t inner = 0;  // what a region's children counted
        bool has_silent_part = false;
        cause gap;  // why other calls did not count it
    };

    std::uint64_t calls = 0;
    std::uint64_t items = 0;
    std::uint64_t uncounted_calls = 0;
    std::uint64_t skipped_calls = 0;
    std::uint64_t calls_with_gaps = 0;  // of a region, in which a child's call was not counted
    row rows[max_events];               // in the order of a picked reading

    // A null store is that of a moved-from tally.
    explicit tally_summary(const tally_store* store) noexcept : store_(store) {
        shape_.unlisted = &reasons::no_calls;
        if (store == nullptr) return;
        calls = uncounted_calls = store->uncounted.calls;
        items = store->uncounted.items;
        if (uncounted_calls != 0) gap_ = *store->uncounted.why;
        store->first.for_each([this](const tally_slot& slot) { add(slot); });

        if (!gap_ && skipped_calls != 0) gap_ = cause(reasons::sampled).with(store->options.sample_every);
        if (!gap_) gap_ = calls == 0 ? reasons::no_calls : reasons::not_in_every_group;
    }

    // A reading of one field of each event's sums. With `is_lower_bound`, uncounted calls make it partial.
    reading pick(std::uint64_t event_sums::*field, bool is_lower_bound) const noexcept {
        reading result;
        reading_data& picked = data_of(result) = shape_;
        for (std::size_t i = 0; i < picked.size(); ++i) fill(picked[i], rows[i], field, is_lower_bound);
        return result;
    }

    row row_of(const event& e) const noexcept {
        const std::size_t index = shape_.find(e);
        return index < shape_.size() ? rows[index] : row{};
    }

    // An event's total, divided by the calls or the items that counted it.
    ratio per(std::uint64_t row::*divisor, const event& e) const noexcept {
        return pick(&event_sums::total, false)[e].per(row_of(e).*divisor);
    }

    // The smallest value that `percent` of the counted calls stay within, to the width of a bucket.
    count percentile(const event& e, double percent) const noexcept {
        count result = pick(&event_sums::total, false)[e];
        count_data& data = data_of(result);
        if (is_nan(percent) || percent < 0 || percent > 100) data.missing = reasons::bad_percentile;
        std::uint64_t buckets[histogram::buckets] = {};
        const std::uint64_t all = data.missing ? 0 : sum_histograms(data, buckets);
        if (all == 0) {
            data.set_absent(data.missing ? data.missing : reasons::no_histogram);
            return result;
        }

        std::size_t bucket = 0;
        const double wanted = percent * static_cast<double>(all);
        for (std::uint64_t within = buckets[0];
             within < all && (within == 0 || 100 * static_cast<double>(within) < wanted);)
            within += buckets[++bucket];
        data.value = std::min(histogram::highest_in(bucket), row_of(e).sums.max);
        return result;
    }

  private:
    // Why a slot's count of an event may not be added to `ours`, which is null while no call has counted it.
    // A group that opened before the event was found dead has only its zeros to add to a stand-in.
    const reason* why_apart(const tally_slot& slot, const count_data& theirs,
                            const count_data* ours) const noexcept {
        if (slot.shape.from.covers != shape_.from.covers) return &reasons::different_threads;
        const bool alike =
            ours == nullptr || (ours->source == theirs.source &&
                                ours->caveats.has(caveat::stand_in) == theirs.caveats.has(caveat::stand_in));
        return alike ? nullptr : &reasons::different_sources;
    }

    void add(const tally_slot& slot) noexcept {
        const call_totals sums = slot.sums.snapshot();
        calls += sums.calls() + sums.skipped_calls.value;
        items += sums.items.value + sums.skipped_items.value;
        skipped_calls += sums.skipped_calls.value;
        calls_with_gaps += sums.calls_with_gaps.value;
        if (!sums.consistent()) gap_ = reasons::interrupted_update;
        if (const reason* const shared = slot.sums.shared_work()) shared_work_ = shared;

        if (shape_.counts.empty()) {
            shape_ = slot.shape;
            shape_.counts.truncate(0);
            shape_.from.thread = 0;  // a slot can pass from one thread to another
        }
        bool counts_anything = false;
        for (std::size_t i = 0; i < slot.shape.size() && sums.consistent(); ++i) {
            // A group may list one event twice, as e and as e.user().
            if (slot.shape.index_of(slot.shape[i].counted) == i) counts_anything |= add_event(slot, i, sums);
        }
        if (!counts_anything) uncounted_calls += sums.calls();
    }

    bool add_event(const tally_slot& slot, std::size_t column, const call_totals& sums) noexcept {
        count_data theirs = slot.shape[column];
        // In a group with another default mode, the same name is another event.
        if (const privilege mode = slot.shape.group_mode; mode != shape_.group_mode)
            theirs.counted = with_mode(theirs.counted, mode_within(theirs.counted, mode));
        const std::size_t index = shape_.index_of(theirs.counted);
        if (index == shape_.size() && !shape_.counts.emplace_back(theirs)) return false;

        count_data& ours = shape_[index];
        row& into = rows[index];
        if (!theirs.planned) into.gap = theirs.missing;
        if (!theirs.planned || sums.calls() == 0) return false;
        if (const reason* const apart = why_apart(slot, theirs, into.calls != 0 ? &ours : nullptr)) {
            into.gap = *apart;
            return false;
        }
        if (into.calls == 0) ours = theirs;
        ours.caveats |= theirs.caveats;
        into.has_silent_part |= theirs.evidence != nullptr && theirs.evidence->has_silent_part();
        const call_totals::further_sums& further = sums.further[column];
        if (further.missed_calls.value != 0 && !into.gap) into.gap = reasons::takes_turns;
        into.calls += sums.calls() - further.missed_calls.value;
        into.items += sums.items.value - further.missed_items.value;
        into.inner += further.inner.value;
        const event_sums more = sums.of(column);
        into.sums = {into.sums.total + more.total, std::min(into.sums.min, more.min),
                     std::max(into.sums.max, more.max), into.sums.min_is_a_bound || more.min_is_a_bound,
                     into.sums.max_is_a_bound || more.max_is_a_bound};
        return true;
    }

    void fill(count_data& data, const row& counted, std::uint64_t event_sums::*field,
              bool is_lower_bound) const noexcept {
        const cause& why = counted.gap ? counted.gap : gap_;
        if (counted.sums.total != 0) data.set_caveat(caveat::unproven_zero, false);
        data.set_shared_work(shared_work_);
        data.split_known = false;  // a tally does not keep the split between core types
        if (counted.calls == 0) return data.set_absent(why);
        if ((field == &event_sums::min && counted.sums.min_is_a_bound) ||
            (field == &event_sums::max && counted.sums.max_is_a_bound))
            return data.set_absent(reasons::extreme_before_window);
        // A zero that is known to be unproven passes no budget as it is.
        if (counted.has_silent_part && !data.caveats.has(caveat::unproven_zero))
            return data.set_partial(counted.sums.*field, reasons::silent_part);
        if (counted.calls == calls || !is_lower_bound) return data.set_complete(counted.sums.*field);
        data.set_partial(counted.sums.*field, why);
        // Only a total can be scaled to all calls.
        data.covered = counted.calls;
        data.whole = field == &event_sums::total ? calls : 0;
        data.covered_by_calls = true;
    }

    // Returns the number of calls in the buckets, or 0 if some counted call is in no histogram.
    std::uint64_t sum_histograms(const count_data& ours, std::uint64_t* buckets) const noexcept {
        const event wanted = with_mode(ours.counted, mode_within(ours.counted, shape_.group_mode));
        std::uint64_t all = 0;
        bool has_every_call = true;
        store_->first.for_each([&](const tally_slot& slot) {
            const std::size_t column = slot.shape.index_of(wanted);
            if (column == slot.shape.size()) return;
            const count_data& theirs = slot.shape[column];
            if (!theirs.planned || why_apart(slot, theirs, &ours) != nullptr) return;
            has_every_call &= slot.sums.histograms_hold_every_call();
            for (std::size_t i = 0; has_every_call && i < histogram::buckets; ++i) {
                const std::uint64_t in_bucket = slot.sums.bucket(column, i).get();
                buckets[i] += in_bucket;
                all += in_bucket;
            }
        });
        return has_every_call ? all : 0;
    }

    const tally_store* store_;
    reading_data shape_;
    const reason* shared_work_ = nullptr;
    cause gap_;  // why an event misses calls, when it has no cause of its own
};

}  // namespace detail

MISSMETER_DETAIL_INLINE tally::tally(std::string_view name, const tally_options& options)
    : name_(name), data_(new detail::tally_store(options)) {}
MISSMETER_DETAIL_INLINE tally::tally(const tally& other) : tally(other.name_, other.options()) {
    if (other.data_ != nullptr) data_->absorb(*other.data_);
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
    return data_ != nullptr ? data_->options : tally_options{};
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
    return detail::tally_summary(data_).per(&detail::tally_summary::row::calls, e);
}
MISSMETER_DETAIL_INLINE ratio tally::per_item(const event& e) const noexcept {
    return detail::tally_summary(data_).per(&detail::tally_summary::row::items, e);
}
MISSMETER_DETAIL_INLINE count tally::percentile(const event& e, double percent) const noexcept {
    return detail::tally_summary(data_).percentile(e, percent);
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
