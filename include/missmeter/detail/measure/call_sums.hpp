#pragma once

#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/readings.hpp>

#include <atomic>
#include <bit>
#include <cstdlib>

// ThreadSanitizer cannot see into assembly.
#ifdef __SANITIZE_THREAD__
#define MISSMETER_DETAIL_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MISSMETER_DETAIL_THREAD_SANITIZER
#endif
#endif

// The sums behind tallies and regions.
namespace missmeter::detail {

// Buckets for percentiles: one for each value below 32, then 16 for each power of two.
namespace histogram {

inline constexpr unsigned step_bits = 4;
inline constexpr std::size_t steps = std::size_t{1} << step_bits;
inline constexpr std::size_t buckets = (64 - step_bits + 1) * steps;

constexpr std::size_t bucket_of(std::uint64_t value) noexcept {
    if (value < 2 * steps) return static_cast<unsigned>(value);
    const unsigned shift = 63 - static_cast<unsigned>(std::countl_zero(value)) - step_bits;
    return shift * steps + static_cast<unsigned>(value >> shift);
}

constexpr std::uint64_t highest_in(std::size_t bucket) noexcept {
    if (bucket < 2 * steps) return bucket;
    return ((std::uint64_t{steps + bucket % steps} + 1) << (bucket / steps - 1)) - 1;
}

constexpr std::uint64_t lowest_in(std::size_t bucket) noexcept {
    return bucket == 0 ? 0 : highest_in(bucket - 1) + 1;
}

}  // namespace histogram

// A word that one thread writes and any thread may read. It is no std::atomic, because the writer's plain
// loads of `value` fold into other instructions, which saves a scope a dozen.
struct published {
    std::uint64_t value = 0;

    MISSMETER_DETAIL_HOT std::uint64_t get() const noexcept {
        return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
    }
    MISSMETER_DETAIL_HOT void set(std::uint64_t to) noexcept {
        __atomic_store_n(&value, to, __ATOMIC_RELEASE);
    }
    MISSMETER_DETAIL_HOT void add(std::uint64_t amount) noexcept {
#if defined(__x86_64__) && !defined(MISSMETER_DETAIL_THREAD_SANITIZER)
        // Compilers make three instructions of the other form. This is one, and its store is a release too.
        asm volatile("add{q %1, %0| %0, %1}" : "+m"(value) : "er"(amount) : "memory", "cc");
#else
        set(value + amount);
#endif
    }
};

// For a figure that no other thread can see. Returns false if it goes below zero.
inline bool take_away(std::uint64_t& from, std::uint64_t amount) noexcept {
    return std::exchange(from, from - amount) >= amount;
}

// One event, over some calls.
struct event_sums {
    std::uint64_t total = 0;
    std::uint64_t min = UINT64_MAX;
    std::uint64_t max = 0;
    // Once earlier calls have been subtracted, no remaining call may have reached an extreme.
    bool min_is_a_bound = false;
    bool max_is_a_bound = false;
};

// The figures of the calls that one thread has counted or skipped. What every call touches comes first.
struct call_totals {
    struct running_sums {
        published total;
        published min{UINT64_MAX};
        published spread;  // max - min, so that one comparison finds a new extreme on either side

        std::uint64_t max() const noexcept { return min.get() != UINT64_MAX ? min.get() + spread.get() : 0; }
        // For the writer.
        MISSMETER_DETAIL_HOT bool is_extreme(std::uint64_t value) const noexcept {
            return spread.value < value - min.value;
        }
        void set_extremes(std::uint64_t least, std::uint64_t most) noexcept {
            min.set(least);
            spread.set(most - std::min(least, most));
        }
        void widen(std::uint64_t least, std::uint64_t most) noexcept {
            set_extremes(std::min(min.value, least), std::max(max(), most));
        }
    };
    struct further_sums {
        published missed_calls;  // in which other events had the counters
        published missed_items;
        published inner;  // the part of the total that a region's children counted
    };

    std::size_t size = 0;
    published sequence{};  // twice the counted calls; odd during an update
    published items{};
    running_sums events[max_events]{};
    further_sums further[max_events]{};
    published skipped_calls{};
    published skipped_items{};
    published calls_with_gaps{};           // in which a child's call was not counted
    published calls_outside_histograms{};  // added from sums that have none
    published min_bounds{};                // these two are sets of events
    published max_bounds{};

    std::uint64_t calls() const noexcept { return sequence.get() / 2; }
    // Of a snapshot. It is false if a fork or a signal handler interrupted an update.
    bool consistent() const noexcept { return sequence.value % 2 == 0; }
    event_sums of(std::size_t event) const noexcept {
        return {events[event].total.value, events[event].min.value, events[event].max(),
                has_event(min_bounds.value, event), has_event(max_bounds.value, event)};
    }

    // Calls visit(ours, theirs) for each figure that adds up, but for the sequence.
    template <class Visit>
    void for_each_sum(const call_totals& other, Visit visit) noexcept {
        for (const auto sum : {&call_totals::items, &call_totals::skipped_calls, &call_totals::skipped_items,
                               &call_totals::calls_with_gaps, &call_totals::calls_outside_histograms})
            visit(this->*sum, (other.*sum).get());
        for (std::size_t i = 0; i < size; ++i) {
            visit(events[i].total, other.events[i].total.get());
            visit(further[i].missed_calls, other.further[i].missed_calls.get());
            visit(further[i].missed_items, other.further[i].missed_items.get());
            visit(further[i].inner, other.further[i].inner.get());
        }
    }

    [[gnu::noinline]] void add(const call_totals& other) noexcept {
        for_each_sum(other, [](published& ours, std::uint64_t theirs) { ours.add(theirs); });
        for (std::size_t i = 0; i < size; ++i)
            events[i].widen(other.events[i].min.get(), other.events[i].max());
        min_bounds.set(min_bounds.value | other.min_bounds.get());
        max_bounds.set(max_bounds.value | other.max_bounds.get());
    }
};

// One thread's call_totals, with their histograms. That thread writes, and any may read.
class call_sums {
  public:
    MISSMETER_DETAIL_BEGIN_COLD

    // calloc leaves the pages of unused buckets untouched.
    call_sums(std::size_t events, bool with_histograms) noexcept : live_{events} {
        if (!with_histograms) return;
        buckets_ = static_cast<published*>(std::calloc(events * histogram::buckets + 1, sizeof(published)));
        if (buckets_ != nullptr) further_work_ = for_histograms;
    }
    call_sums(const call_sums&) = delete;
    call_sums& operator=(const call_sums&) = delete;
    ~call_sums() { std::free(buckets_); }

    // Adds another thread's calls, of which `counted` is a consistent snapshot, as if this one had made them.
    void add(const call_sums& other, const call_totals& counted) noexcept {
        for_each_bucket(other, counted, [](published& ours, std::uint64_t theirs) { ours.add(theirs); });
        live_.sequence.add(1);
        live_.add(counted);
        if (other.buckets_ == nullptr) live_.calls_outside_histograms.add(counted.calls());
        live_.sequence.add(counted.sequence.value - 1);
        note_shared_work(other.shared_work());
    }

    // Takes away an earlier copy of these sums. No other thread may see either. False if it is no such copy.
    bool subtract(const call_sums& earlier) noexcept {
        bool fits = take_away(live_.sequence.value, earlier.live_.sequence.value);
        const auto take = [&](published& ours, std::uint64_t theirs) {
            fits &= take_away(ours.value, theirs);
        };
        live_.for_each_sum(earlier.live_, take);
        for_each_bucket(earlier, earlier.live_, take);
        std::uint64_t min_bounds = 0;
        std::uint64_t max_bounds = 0;
        for (std::size_t i = 0; i < live_.size; ++i) {
            const event_sums left = extremes_since(i, earlier.live_.of(i));
            live_.events[i].set_extremes(left.min, left.max);
            min_bounds |= std::uint64_t{left.min_is_a_bound} << i;
            max_bounds |= std::uint64_t{left.max_is_a_bound} << i;
        }
        live_.min_bounds.set(min_bounds);
        live_.max_bounds.set(max_bounds);
        return fits;
    }

    MISSMETER_DETAIL_END_COLD

    // For before any other thread can see the sums.
    void shrink_to(std::size_t events) noexcept { live_.size = events; }

    // Whether the call that now begins is one to measure. Any other must be skipped.
    bool is_due(std::uint32_t sample_every) noexcept {
        if (calls_to_skip_-- != 0) return false;
        calls_to_skip_ = std::max(sample_every, 1U) - 1;
        return true;
    }
    void skip_call(std::uint64_t items) noexcept {
        live_.skipped_calls.add(1);
        live_.skipped_items.add(items);
    }

    // These four are about the call that is open, and take effect with add_call. The differences of the
    // events that it missed, as others had the counters, must be 0.
    void miss_events(event_set missed) noexcept { further_work_ |= missed; }
    void miss_child_call() noexcept { further_work_ |= for_a_gap; }
    MISSMETER_DETAIL_HOT void add_child_call(const differences& counted) noexcept {
        further_work_ |= for_children;
        for_each_index<max_events>(
            live_.size, [&](std::size_t i) __attribute__((always_inline)) { of_children_[i] += counted[i]; });
    }
    void forget_open_call() noexcept {
        const std::uint64_t work = std::exchange(further_work_, further_work_ & for_histograms);
        if ((work & for_children) != 0) std::memset(of_children_, 0, live_.size * sizeof of_children_[0]);
    }

    MISSMETER_DETAIL_HOT void add_call(const differences& counted, std::uint64_t items) noexcept {
        live_.sequence.add(1);
        live_.items.add(items);
        std::uint64_t work = further_work_;
        for_each_index<max_events>(
            live_.size, [&](std::size_t i) __attribute__((always_inline)) {
                const std::uint64_t value = counted[i];
                live_.events[i].total.add(value);
                work += live_.events[i].is_extreme(value) ? 1U : 0U;
            });
        if (work != 0) [[unlikely]]
            return finish_call(counted, items, work != further_work_);
        live_.sequence.add(1);
    }

    // Keeps why others may have done part of a counted call's work, unless that is null.
    MISSMETER_DETAIL_HOT void note_shared_work(const reason* why) noexcept {
        if (why != nullptr) shared_work_.store(why, std::memory_order_release);
    }

    // Any thread may call the rest. Each of the live figures is true, but only a snapshot's agree.
    const call_totals& live() const noexcept { return live_; }
    call_totals snapshot() const noexcept {
        call_totals copy{live_.size};
        nanoseconds deadline = 0;
        for (std::uint32_t attempt = 1;; ++attempt, copy = {live_.size}) {
            copy.sequence.value = live_.sequence.get();
            copy.add(live_);
            if (live_.sequence.get() != copy.sequence.value) copy.sequence.value |= 1U;
            if (copy.consistent() || (attempt % 1024 == 0 && !wait_for_writer(deadline))) return copy;
        }
    }

    const reason* shared_work() const noexcept { return shared_work_.load(std::memory_order_acquire); }
    bool histograms_hold_every_call() const noexcept {
        return buckets_ != nullptr && live_.calls_outside_histograms.get() == 0;
    }
    published& bucket(std::size_t event, std::size_t index) const noexcept {
        return buckets_[event * histogram::buckets + index];
    }

  private:
    // The bits of further_work_. Those below them are the events that the open call missed.
    static constexpr std::uint64_t for_children = std::uint64_t{1} << max_events;
    static constexpr std::uint64_t for_a_gap = for_children << 1U;
    static constexpr std::uint64_t for_histograms = for_children << 2U;

    [[gnu::noinline]] void finish_call(const differences& counted, std::uint64_t items,
                                       bool has_new_extreme) noexcept {
        const std::uint64_t work = std::exchange(further_work_, further_work_ & for_histograms);
        const std::size_t size = live_.size;
        if (has_new_extreme || work % for_children != 0) {
            for (std::size_t i = 0; i < size; ++i) {
                if (has_event(work, i)) {
                    live_.further[i].missed_calls.add(1);
                    live_.further[i].missed_items.add(items);
                } else {
                    if (live_.events[i].is_extreme(counted[i])) live_.events[i].widen(counted[i], counted[i]);
                    if ((work & for_histograms) != 0) bucket(i, histogram::bucket_of(counted[i])).add(1);
                }
            }
        } else if ((work & for_histograms) != 0) {  // the same, for the usual call
            for_each_index<max_events>(
                size, [&, all = buckets_ ](std::size_t i) __attribute__((always_inline)) {
                    all[i * histogram::buckets + histogram::bucket_of(counted[i])].add(1);
                });
        }
        for (std::size_t i = 0; (work & for_children) != 0 && i < size; ++i)
            live_.further[i].inner.add(std::exchange(of_children_[i], 0));
        if ((work & for_a_gap) != 0) live_.calls_with_gaps.add(1);
        live_.sequence.add(1);
    }

    MISSMETER_DETAIL_BEGIN_COLD

    // The writer may have been preempted in mid-update, and need this very CPU. False once it seems to be
    // gone.
    static bool wait_for_writer([[maybe_unused]] nanoseconds& deadline) noexcept {
#if MISSMETER_DETAIL_LINUX
        if (deadline == 0) deadline = os::monotonic_nanoseconds() + 2'000 * millisecond;
        os::yield();
        return os::monotonic_nanoseconds() < deadline;
#else
        return false;
#endif
    }

    // Calls visit(ours, theirs) for each of the other's buckets that holds calls within these extremes.
    template <class Visit>
    void for_each_bucket(const call_sums& other, const call_totals& within, Visit visit) const noexcept {
        for (std::size_t i = 0; buckets_ != nullptr && other.buckets_ != nullptr && i < live_.size; ++i) {
            const std::size_t last = histogram::bucket_of(within.events[i].max());
            for (std::size_t at = histogram::bucket_of(within.events[i].min.value); at <= last; ++at) {
                if (const std::uint64_t calls = other.bucket(i, at).get()) visit(bucket(i, at), calls);
            }
        }
    }

    // An event's extremes once `before` has been taken from its other sums. An extreme stands if it is a new
    // record. Otherwise it is a bound, which a histogram narrows to one bucket.
    event_sums extremes_since(std::size_t event, const event_sums& before) const noexcept {
        event_sums left = live_.of(event);
        const std::uint64_t calls = live_.calls() - live_.further[event].missed_calls.value;
        if (calls <= 1) return {left.total, calls == 0 ? UINT64_MAX : left.total, left.total};
        left.min_is_a_bound |= before.min <= left.min;
        left.max_is_a_bound |= before.max >= left.max;
        if (histograms_hold_every_call()) {
            std::size_t low = histogram::bucket_of(left.min);
            std::size_t high = histogram::bucket_of(left.max);
            while (low < high && bucket(event, low).value == 0) ++low;
            while (low < high && bucket(event, high).value == 0) --high;
            if (bucket(event, high).value == 0) return left;
            left.min = std::max(left.min, histogram::lowest_in(low));
            left.max = std::min(left.max, histogram::highest_in(high));
            left.min_is_a_bound &= left.min != histogram::highest_in(low);
            left.max_is_a_bound &= left.max != histogram::lowest_in(high);
        }
        return left.min == left.max ? event_sums{left.total, left.min, left.max} : left;
    }

    MISSMETER_DETAIL_END_COLD

    std::uint64_t further_work_ = 0;  // that the open call needs, beyond its totals
    call_totals live_;
    published* buckets_ = nullptr;
    std::uint32_t calls_to_skip_ = 0;
    std::atomic<const reason*> shared_work_ = nullptr;
    std::uint64_t of_children_[max_events] = {};  // of a region's open call
};

// The calls that could not be counted. Any thread may add to them.
struct uncounted_calls {
    std::atomic<std::uint64_t> calls = 0;
    std::atomic<std::uint64_t> items = 0;
    std::atomic<const reason*> why = nullptr;  // of the latest call

    MISSMETER_DETAIL_COLD void add(const reason& latest, std::uint64_t more_items,
                                   std::uint64_t more_calls = 1) noexcept {
        why.store(&latest, std::memory_order_relaxed);
        items += more_items;
        calls += more_calls;
    }
    void add(const uncounted_calls& other) noexcept {
        if (const std::uint64_t more = other.calls) add(*other.why, other.items, more);
    }
    // As for call_sums.
    bool subtract(const uncounted_calls& earlier) noexcept {
        return calls.fetch_sub(earlier.calls) >= earlier.calls &&
               items.fetch_sub(earlier.items) >= earlier.items;
    }
};

}  // namespace missmeter::detail
