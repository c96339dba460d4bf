#pragma once

#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/measure/bracket.hpp>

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
    const std::size_t shift = bucket / steps - 1;
    return ((std::uint64_t{steps + bucket % steps} + 1) << shift) - 1;
}

constexpr std::uint64_t lowest_in(std::size_t bucket) noexcept {
    return bucket == 0 ? 0 : highest_in(bucket - 1) + 1;
}

}  // namespace histogram

// A word that one thread writes and any thread may read. It is no std::atomic, because the writer's plain
// loads save a scope a dozen instructions.
class published {
  public:
    constexpr explicit published(std::uint64_t value = 0) noexcept : value_(value) {}
    // For the writer only. A plain load, so that the compiler can fold it into another instruction.
    MISSMETER_DETAIL_HOT std::uint64_t own() const noexcept { return value_; }
    MISSMETER_DETAIL_HOT std::uint64_t peek() const noexcept {
        return __atomic_load_n(&value_, __ATOMIC_RELAXED);
    }
    std::uint64_t get() const noexcept { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }
    MISSMETER_DETAIL_HOT void set(std::uint64_t value) noexcept {
        __atomic_store_n(&value_, value, __ATOMIC_RELEASE);
    }
    // False, with no change, if that would go below zero.
    [[nodiscard]] bool subtract(std::uint64_t amount) noexcept {
        if (amount > own()) return false;
        set(own() - amount);
        return true;
    }
    MISSMETER_DETAIL_HOT void add(std::uint64_t amount) noexcept {
#if defined(__x86_64__) && !defined(MISSMETER_DETAIL_THREAD_SANITIZER)
        // Compilers make three instructions of the other form. This is one, and its store is a release too.
        asm volatile("add{q %1, %0| %0, %1}" : "+m"(value_) : "er"(amount) : "memory", "cc");
#else
        set(own() + amount);
#endif
    }

  private:
    std::uint64_t value_;
};

struct event_sums {
    std::uint64_t total = 0;
    std::uint64_t min = UINT64_MAX;
    std::uint64_t max = 0;
    // Once earlier calls have been subtracted, no remaining call may have reached an extreme.
    bool min_is_a_bound = false;
    bool max_is_a_bound = false;
    // The counted calls in which other events had the counters, and their items.
    std::uint64_t missed_calls = 0;
    std::uint64_t missed_items = 0;

    event_sums& operator+=(const event_sums& more) noexcept {
        return *this = {total + more.total,
                        std::min(min, more.min),
                        std::max(max, more.max),
                        min_is_a_bound || more.min_is_a_bound,
                        max_is_a_bound || more.max_is_a_bound,
                        missed_calls + more.missed_calls,
                        missed_items + more.missed_items};
    }
};

// A call_sums at one moment.
struct call_totals {
    bool consistent = false;  // false if a fork or a signal handler interrupted an update
    std::uint64_t calls = 0;
    std::uint64_t items = 0;
    event_sums events[max_events];
};

// The calls that one thread has counted or skipped. That thread writes, and any may read. What a call touches
// comes first.
class call_sums {
  public:
    // There are histograms for at most `events` events. calloc leaves the pages of unused buckets untouched.
    call_sums(std::size_t events, bool with_histograms) noexcept
        : size_(events),
          buckets_(with_histograms ? static_cast<published*>(
                                         std::calloc(events * histogram::buckets + 1, sizeof(published)))
                                   : nullptr) {}
    call_sums(const call_sums&) = delete;
    call_sums& operator=(const call_sums&) = delete;
    ~call_sums() {
        std::free(buckets_);
        delete[] missed_.load();
    }

    MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return size_; }
    // For before any other thread can see the sums.
    void shrink_to(std::size_t events) noexcept { size_ = events; }

    // A reader sees what `also` writes together with the call, or not at all.
    template <class Also>
    MISSMETER_DETAIL_HOT void add_call(const differences& counted, std::uint64_t items, Also also) noexcept {
        // The histograms come first, so that a reader never finds fewer calls in them than in the sums.
        if (buckets_ != nullptr) [[unlikely]]
            add_to_histograms(counted);
        sequence_.add(1);
        also();
        items_.add(items);
        for_each_index<max_events>(
            size_, [&](std::size_t i) __attribute__((always_inline)) { events_[i].add(counted[i]); });
        sequence_.add(1);
    }
    MISSMETER_DETAIL_HOT void add_call(const differences& counted, std::uint64_t items) noexcept {
        add_call(counted, items, [] {});
    }

    // The same for a call that counted only some events. There must be room for turns.
    template <class Also>
    void add_turn(const differences& counted, std::uint64_t items, event_set left_out, Also also) noexcept {
        const auto was_counted = [left_out](std::size_t i) { return (left_out >> i & 1U) == 0; };
        for (std::size_t i = 0; i < size_ && has_histograms(); ++i) {
            if (was_counted(i)) add_to_histogram(i, counted[i]);
        }
        sequence_.add(1);
        also();
        items_.add(items);
        for (std::size_t i = 0; i < size_; ++i) {
            if (was_counted(i)) {
                events_[i].add(counted[i]);
            } else {
                missed(i).calls.add(1);
                missed(i).items.add(items);
            }
        }
        sequence_.add(1);
    }
    bool takes_turns() const noexcept { return missed_ != nullptr; }
    [[nodiscard]] bool make_room_for_turns() noexcept {
        if (!takes_turns()) missed_ = new (std::nothrow) missed_turns[size_];
        return takes_turns();
    }

    // These two are for the writer.
    std::uint64_t calls() const noexcept { return sequence_.own() / 2; }
    std::uint64_t most_calls_missed_by(event_set events) const noexcept {
        std::uint64_t most = 0;
        for (; events != 0 && takes_turns(); events &= events - 1)
            most = std::max(most, missed(static_cast<std::size_t>(std::countr_zero(events))).calls.own());
        return most;
    }

    void skip_call(std::uint64_t items) noexcept {
        skipped_calls_.add(1);
        skipped_items_.add(items);
    }

    // Keeps why others may have done part of a counted call's work, unless that is null.
    MISSMETER_DETAIL_HOT void note_shared_work(const reason* why) noexcept {
        if (why != nullptr) shared_work_.store(why, std::memory_order_release);
    }

    // Adds another thread's calls, of which `counted` is a consistent copy, as if this thread had made them.
    // If those take turns, these must have room for that.
    void add(const call_sums& other, const call_totals& counted) noexcept {
        if (has_histograms() && other.has_histograms()) {
            for (std::size_t i = 0; i < size_; ++i) {
                for_each_bucket(i, counted.events[i], [&](std::size_t at) {
                    if (const std::uint64_t calls = other.buckets_[at].get()) buckets_[at].add(calls);
                });
            }
        }
        calls_outside_histograms_.add(other.has_histograms() ? other.calls_outside_histograms_.get()
                                                             : counted.calls);
        const std::uint64_t before = sequence_.own();
        sequence_.set(before + 1);
        items_.add(counted.items);
        for (std::size_t i = 0; i < size_; ++i) set(i, get(i) += counted.events[i]);
        sequence_.set(before + 2 * counted.calls);
        skipped_calls_.add(other.skipped_calls());
        skipped_items_.add(other.skipped_items());
        note_shared_work(other.shared_work());
    }

    // Takes away an earlier copy of these sums. No other thread may see either. False if it is no such copy.
    [[nodiscard]] bool subtract(const call_sums& earlier) noexcept {
        const call_totals before = earlier.totals();
        bool fits = sequence_.subtract(2 * before.calls) && items_.subtract(before.items) &&
                    skipped_calls_.subtract(earlier.skipped_calls()) &&
                    skipped_items_.subtract(earlier.skipped_items());
        for (std::size_t i = 0; fits && before.calls != 0 && i < size_; ++i) {
            fits = events_[i].total.subtract(before.events[i].total);
            if (fits && before.events[i].missed_calls != 0) {
                fits = takes_turns() && missed(i).calls.subtract(before.events[i].missed_calls) &&
                       missed(i).items.subtract(before.events[i].missed_items);
            }
            if (has_histograms() && earlier.has_histograms()) {
                for_each_bucket(i, before.events[i], [&](std::size_t at) {
                    fits = fits && buckets_[at].subtract(earlier.buckets_[at].get());
                });
            }
            set(i, extremes_since(i, before.events[i]));
        }
        return fits;
    }

    // Any thread may call the rest. `also` copies what add_call's wrote.
    template <class Also>
    call_totals totals(Also also) const noexcept {
        call_totals copy;
        nanoseconds deadline = 0;
        for (std::uint32_t attempt = 1; !copy.consistent; ++attempt) {
            if (attempt % 4096 == 0 && !wait_for_writer(deadline)) break;
            const std::uint64_t before = sequence_.get();
            copy.calls = before / 2;
            copy.items = items_.get();
            if (before % 2 != 0) continue;
            for (std::size_t i = 0; i < size_; ++i) copy.events[i] = get(i);
            also();
            copy.consistent = sequence_.get() == before;
        }
        return copy;
    }
    call_totals totals() const noexcept {
        return totals([] {});
    }

    bool has_counted(std::size_t event) const noexcept { return events_[event].total.get() != 0; }
    std::uint64_t skipped_calls() const noexcept { return skipped_calls_.get(); }
    std::uint64_t skipped_items() const noexcept { return skipped_items_.get(); }
    const reason* shared_work() const noexcept { return shared_work_.load(std::memory_order_acquire); }
    bool has_histograms() const noexcept { return buckets_ != nullptr; }
    bool histograms_hold_every_call() const noexcept {
        return has_histograms() && calls_outside_histograms_.get() == 0;
    }
    std::uint64_t calls_in(std::size_t event, std::size_t bucket) const noexcept {
        return buckets_[event * histogram::buckets + bucket].get();
    }

  private:
    struct published_sums {
        published total;
        published min{UINT64_MAX};
        published spread;  // max - min, so that one comparison finds a new extreme on either side

        // The value is passed by reference so that the usual path need not keep a copy.
        MISSMETER_DETAIL_HOT void add(const std::uint64_t& value) noexcept {
            const std::uint64_t copy = value;
            total.add(copy);
            if (__builtin_expect(copy - min.own() > spread.own(), 0)) widen(value);
        }
        MISSMETER_DETAIL_HOT void widen(std::uint64_t value) noexcept {
            const std::uint64_t least = min.peek();
            set_extremes(std::min(least, value), std::max(max(least, spread.peek()), value));
        }
        MISSMETER_DETAIL_HOT void set_extremes(std::uint64_t least, std::uint64_t most) noexcept {
            min.set(least);
            spread.set(most - std::min(least, most));
        }
        MISSMETER_DETAIL_HOT static std::uint64_t max(std::uint64_t least, std::uint64_t above) noexcept {
            return least != UINT64_MAX ? least + above : 0;
        }
    };

    // The writer may have been preempted in mid-update, and need this very CPU. False once it seems to be
    // gone.
    [[nodiscard]] static bool wait_for_writer([[maybe_unused]] nanoseconds& deadline) noexcept {
#if MISSMETER_DETAIL_LINUX
        if (deadline == 0) deadline = os::monotonic_nanoseconds() + 2'000 * millisecond;
        os::yield();
        return os::monotonic_nanoseconds() < deadline;
#else
        return false;
#endif
    }

    struct missed_turns {
        published calls;
        published items;
    };
    missed_turns& missed(std::size_t event) const noexcept { return missed_.load()[event]; }

    event_sums get(std::size_t event) const noexcept {
        const published_sums& from = events_[event];
        const std::uint64_t bounds = bounds_.get() >> 2 * event;
        const std::uint64_t min = from.min.get();
        event_sums sums{from.total.get(), min, published_sums::max(min, from.spread.get()),
                        (bounds & 1U) != 0, (bounds & 2U) != 0};
        if (takes_turns()) {
            sums.missed_calls = missed(event).calls.get();
            sums.missed_items = missed(event).items.get();
        }
        return sums;
    }
    void set(std::size_t event, const event_sums& to) noexcept {
        events_[event].total.set(to.total);
        events_[event].set_extremes(to.min, to.max);
        if (takes_turns()) {
            missed(event).calls.set(to.missed_calls);
            missed(event).items.set(to.missed_items);
        }
        const std::uint64_t bounds = (to.min_is_a_bound ? 1U : 0U) | (to.max_is_a_bound ? 2U : 0U);
        bounds_.set((bounds_.own() & ~(std::uint64_t{3} << 2 * event)) | bounds << 2 * event);
    }

    // Visits the places in buckets_ that calls within these extremes can have reached.
    template <class Visit>
    static void for_each_bucket(std::size_t event, const event_sums& within, Visit visit) noexcept {
        const std::size_t last = histogram::bucket_of(within.max);
        for (std::size_t bucket = histogram::bucket_of(within.min); bucket <= last; ++bucket)
            visit(event * histogram::buckets + bucket);
    }

    // An event's sums once `before` has been taken from all but their extremes. An extreme stands if it is a
    // new record. Otherwise it is a bound, which a histogram narrows to one bucket.
    event_sums extremes_since(std::size_t event, const event_sums& before) const noexcept {
        event_sums left = get(event);
        const std::uint64_t calls = sequence_.get() / 2 - left.missed_calls;
        if (calls <= 1) {
            return {left.total,
                    calls == 0 ? UINT64_MAX : left.total,
                    left.total,
                    false,
                    false,
                    left.missed_calls,
                    left.missed_items};
        }
        left.min_is_a_bound = left.min_is_a_bound || before.min <= left.min;
        left.max_is_a_bound = left.max_is_a_bound || before.max >= left.max;
        if (histograms_hold_every_call()) {
            std::size_t low = histogram::bucket_of(left.min);
            std::size_t high = histogram::bucket_of(left.max);
            while (low < high && calls_in(event, low) == 0) ++low;
            while (low < high && calls_in(event, high) == 0) --high;
            if (calls_in(event, high) == 0) return left;
            left.min = std::max(left.min, histogram::lowest_in(low));
            left.max = std::min(left.max, histogram::highest_in(high));
            if (left.min == histogram::highest_in(low)) left.min_is_a_bound = false;
            if (left.max == histogram::lowest_in(high)) left.max_is_a_bound = false;
        }
        if (left.min == left.max) left.min_is_a_bound = left.max_is_a_bound = false;
        return left;
    }

    // A call would make every scope save registers, with or without histograms.
    MISSMETER_DETAIL_HOT void add_to_histograms(const differences& counted) const noexcept {
        for (std::size_t i = 0; i < size_; ++i) add_to_histogram(i, counted[i]);
    }
    MISSMETER_DETAIL_HOT void add_to_histogram(std::size_t event, std::uint64_t value) const noexcept {
        buckets_[event * histogram::buckets + histogram::bucket_of(value)].add(1);
    }

    published sequence_;  // twice the counted calls; odd during an update
    published items_;
    std::size_t size_;
    published* buckets_;
    published_sums events_[max_events];
    published skipped_calls_;
    published skipped_items_;
    published calls_outside_histograms_;  // added from sums that have none
    static_assert(2 * max_events <= 64);
    published bounds_;  // for each event, min_is_a_bound and max_is_a_bound
    std::atomic<const reason*> shared_work_ = nullptr;
    std::atomic<missed_turns*> missed_ = nullptr;  // for each event; null unless calls take turns
};

// The calls that could not be counted. Any thread may add to them.
class uncounted_calls {
  public:
    MISSMETER_DETAIL_COLD void add(const reason& why, std::uint64_t items, std::uint64_t calls = 1) noexcept {
        why_.store(&why, std::memory_order_relaxed);
        items_.fetch_add(items, std::memory_order_relaxed);
        calls_.fetch_add(calls, std::memory_order_release);
    }
    void add(const uncounted_calls& other) noexcept {
        if (const std::uint64_t more = other.calls()) add(other.why(), other.items(), more);
    }
    // As for call_sums.
    [[nodiscard]] bool subtract(const uncounted_calls& earlier) noexcept {
        return calls_.fetch_sub(earlier.calls()) >= earlier.calls() &&
               items_.fetch_sub(earlier.items()) >= earlier.items();
    }
    void clear() noexcept { calls_ = items_ = 0; }

    std::uint64_t calls() const noexcept { return calls_.load(std::memory_order_acquire); }
    std::uint64_t items() const noexcept { return items_.load(std::memory_order_relaxed); }
    // Of the latest call. There must be one.
    const reason& why() const noexcept { return *why_.load(std::memory_order_relaxed); }

  private:
    std::atomic<std::uint64_t> calls_ = 0;
    std::atomic<std::uint64_t> items_ = 0;
    std::atomic<const reason*> why_ = nullptr;
};

}  // namespace missmeter::detail
