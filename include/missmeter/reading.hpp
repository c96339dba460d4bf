#pragma once

// What a measurement gives: a reading, its counts, and the ratios that are made from them.
#include <missmeter/event.hpp>
#include <missmeter/options.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/numbers.hpp>

#include <atomic>
#include <compare>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace missmeter {
namespace detail {

enum class engine_kind : std::uint8_t { none, hardware, simulated };

// Where a reading's numbers come from, and whose work they cover.
struct source {
    engine_kind engine = engine_kind::none;
    const char* cpus[max_core_types] = {};  // hardware: the name of each core type, as static text
    cache_model model{};                    // simulated
    target covers{};
    std::int32_t thread = 0;  // the kernel's id of the one thread covered; 0 in a sum over threads
    bool uses_core = false;   // simulated: one of the counts depends on the model's core
};

// Numbers may be compared if they have the same engine, and the same CPU or cache model. Their keys are then
// equal.
using source_key = std::uint32_t;

// A key of 0 goes with any.
[[nodiscard]] constexpr bool comparable(source_key a, source_key b) noexcept {
    return a == b || a == 0 || b == 0;
}

}  // namespace detail

// What a reader must know before trusting a number that is there. With any of the first four, the true number
// may be higher, so it does not pass a budget. accept_narrowed lifts that for the first two.
enum class caveat : std::uint8_t {
    narrowed,       // only the event's loads were counted
    cheaper_event,  // the best event had no counter or is dead, and this one may miss prefetched lines
    unproven_zero,  // a hardware 0 from a counter that has never counted in this process
    shared_work,    // on the model, other threads or processes may have done part of the work
    misleading,     // the vendor's event does not count what its name says
    errata,         // the vendor lists errata for the event
    stand_in,       // the table's first choice is dead on this machine; meaning() names what was counted
};

// The caveats of a count or a ratio. A number that is made from others has all of theirs.
class caveat_set {
  public:
    constexpr caveat_set() noexcept = default;
    constexpr caveat_set(caveat only) noexcept : data_{1U << static_cast<unsigned>(only)} {}

    [[nodiscard]] constexpr bool empty() const noexcept { return data_.bits == 0; }
    [[nodiscard]] constexpr bool has(caveat wanted) const noexcept {
        return (data_.bits & caveat_set(wanted).data_.bits) != 0;
    }

    // Each caveat with its fix, on lines of its own. Empty if there is none.
    [[nodiscard]] std::string text() const;

    constexpr caveat_set& operator|=(const caveat_set& more) noexcept {
        data_.bits |= more.data_.bits;
        if (data_.shared_with == nullptr) data_.shared_with = more.data_.shared_with;
        if (data_.dead_event == nullptr) data_.dead_event = more.data_.dead_event;
        return *this;
    }
    [[nodiscard]] friend constexpr caveat_set operator|(caveat_set a, const caveat_set& b) noexcept {
        return a |= b;
    }
    [[nodiscard]] friend constexpr bool operator==(const caveat_set& a, const caveat_set& b) noexcept {
        return a.data_.bits == b.data_.bits;
    }

  private:
    friend detail::access;
    struct contents {
        unsigned bits = 0;
        const detail::reason* shared_with = nullptr;  // names whoever shared the work
        const char* dead_event = nullptr;             // the vendor's name of what has a stand-in
    } data_;
};

// Thrown by value() of a number that is not there. what() is the number's why().
class not_counted : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

namespace detail {

// This is inline in both modes, so that the caller's own flags decide whether it throws.
template <class Number>
[[noreturn]] void refuse_value(const Number& missing) {
#ifdef __cpp_exceptions
    throw not_counted(missing.why());
#else
    std::fprintf(stderr, "missmeter: %s\n", missing.why().c_str());
    std::abort();
#endif
}

enum class count_state : std::uint8_t {
    absent,
    partial,  // value is a true lower bound
    complete,
};

// What the process has learnt of a sum, with a bit for each core type. Bits are only ever set.
struct sum_evidence {
    std::atomic<std::uint8_t> proven = 0;  // every part has counted
    std::atomic<std::uint8_t> used = 0;    // some part may have

    [[nodiscard]] bool has_silent_part() const noexcept {
        const unsigned in_use = used;
        return (in_use & ~unsigned{proven}) != 0;
    }
};

// A count starts absent, and becomes complete only by being measured.
struct count_data {
    event counted{event_data{}};  // as the user asked for it
    std::uint64_t value = 0;      // the median, after repeats
    count_state state = count_state::absent;
    bool planned = false;              // it is absent for now, but an engine has counters for it
    privilege mode = privilege::user;  // as really counted
    bool simulated = false;
    source_key source = 0;
    caveat_set caveats{};                     // count::caveats() adds those of the shares' events
    cause missing = reasons::never_measured;  // empty exactly when complete

    // In a group's blank reading, for a sum of which some part had not counted when the group opened. It has
    // static storage. Tallies ask it whether that still holds.
    sum_evidence* evidence = nullptr;

    // A partial count saw `covered` of `whole`, in nanoseconds or, in a tally, calls. whole is 0 if unknown.
    std::uint64_t covered = 0;
    std::uint64_t whole = 0;
    bool covered_by_calls = false;

    // These are the complete runs of repeats, and their extremes. While max is 0, value stands for both.
    std::uint32_t runs = 1;
    std::uint64_t min = 0;
    std::uint64_t max = 0;

    std::uint64_t floor = 0;  // what an empty region counted
    bool has_floor = false;

    bool split_known = false;  // whether the shares' values add up to value
    share shares[max_core_types] = {};

    bool complete() const noexcept { return state == count_state::complete; }
    bool absent() const noexcept { return state == count_state::absent; }

    void set_complete(std::uint64_t total) noexcept { set(count_state::complete, total, {}); }
    void set_partial(std::uint64_t at_least, const cause& why) noexcept {
        set(count_state::partial, at_least, why);
    }
    void set_absent(const cause& why) noexcept { set(count_state::absent, 0, why); }

    void set_caveat(caveat which, bool applies) noexcept {
        const caveat_set only = which;
        data_of(caveats).bits &= ~data_of(only).bits;
        if (applies) caveats |= which;
    }
    // `with` is null if the work was not shared.
    void set_shared_work(const reason* with) noexcept {
        set_caveat(caveat::shared_work, with != nullptr);
        data_of(caveats).shared_with = with;
    }

  private:
    void set(count_state to, std::uint64_t amount, const cause& why) noexcept {
        state = to;
        planned = false;
        value = amount;
        missing = why;
    }
};

struct ratio_data {
    double value = 0;
    cause missing = reasons::never_measured;
    event subject{event_data{}};  // the event that the cause is about
    source_key source = 0;
    caveat_set caveats{};
    bool simulated = false;
};

}  // namespace detail

// A quotient of counts, or misses per item: finite, or absent with its cause. It compares as a count does.
class [[nodiscard]] ratio : detail::like_nan<ratio> {
  public:
    ratio() = default;

    explicit operator bool() const noexcept { return !data_.missing; }

    // Throws not_counted when absent.
    [[nodiscard]] double value() const {
        if (data_.missing) detail::refuse_value(*this);
        return data_.value;
    }

    // The caveats of the counts that it was made from.
    [[nodiscard]] caveat_set caveats() const noexcept { return data_.caveats; }
    [[nodiscard]] bool narrowed() const noexcept { return data_.caveats.has(caveat::narrowed); }
    [[nodiscard]] bool simulated() const noexcept { return data_.simulated; }

    // The cause and the fix; empty when there is a value.
    [[nodiscard]] std::string why() const;

    // For the library's own use.
    explicit ratio(const detail::ratio_data& data) noexcept : data_(data) {}

  private:
    friend detail::access;
    friend like_nan;

    template <detail::number T>
    [[nodiscard]] std::partial_ordering compare(const T& limit) const noexcept {
        if (data_.missing) return std::partial_ordering::unordered;
        return detail::compared(data_.value, static_cast<double>(limit));
    }
    [[nodiscard]] std::partial_ordering compare(const ratio& other) const noexcept {
        const bool usable = other && detail::comparable(data_.source, other.data_.source);
        return usable ? compare(other.data_.value) : std::partial_ordering::unordered;
    }

    detail::ratio_data data_;
};

// How often one event happened in one region: complete, partial or absent. Only a complete count is true,
// has a value, or makes any comparison true. There is no !=, which would be true of a missing number.
class [[nodiscard]] count : detail::like_nan<count> {
  public:
    count() = default;

    explicit operator bool() const noexcept { return complete(); }
    [[nodiscard]] bool complete() const noexcept { return data_.state == detail::count_state::complete; }
    [[nodiscard]] bool partial() const noexcept { return data_.state == detail::count_state::partial; }
    [[nodiscard]] bool absent() const noexcept { return data_.state == detail::count_state::absent; }

    [[nodiscard]] missmeter::event event() const noexcept { return data_.counted; }
    [[nodiscard]] bool simulated() const noexcept { return data_.simulated; }
    [[nodiscard]] caveat_set caveats() const noexcept;
    // Whether only the event's loads could be counted, so that a loop of stores would read as 0.
    [[nodiscard]] bool narrowed() const noexcept { return data_.caveats.has(caveat::narrowed); }

    // Throws not_counted unless complete. After repeats it is the median.
    [[nodiscard]] std::uint64_t value() const {
        if (!complete()) detail::refuse_value(*this);
        return data_.value;
    }

    // What was seen of a partial count, never scaled. Throws not_counted when absent.
    [[nodiscard]] std::uint64_t at_least() const {
        if (absent()) detail::refuse_value(*this);
        return data_.value;
    }

    // The share of the region that was counted, from 0 to 1.
    ratio coverage() const noexcept;
    // A partial count scaled to the whole region, as perf stat does unasked.
    ratio estimate() const noexcept;

    template <detail::number T>
    ratio per(T items) const noexcept {
        return quotient(static_cast<double>(data_.value), static_cast<double>(items), data_.missing);
    }

    // The runs of mm::measure that counted this event completely, and their extremes.
    [[nodiscard]] std::uint32_t runs() const noexcept { return complete() ? data_.runs : 0; }
    count min() const noexcept;
    count max() const noexcept;
    // What an empty region counted in mm::measure. It is never subtracted for you.
    count floor() const noexcept;

    // The cause and the fix. For a complete count it is empty, unless a caveat says that it may be too low.
    [[nodiscard]] std::string why() const;
    // What stands behind the number: "L1D.REPLACEMENT (loads, stores, prefetch) on Skylake, user mode".
    [[nodiscard]] std::string meaning() const;

    // On a CPU with several core types, calls visit(std::string_view core_type, count part) for each.
    // The split is known for a single run of a region, and not for a median or a tally.
    template <class Visit>
    void for_each_core_type(Visit&& visit) const {
        for (const detail::share& part : data_.shares) {
            if (part.cpu == nullptr || !data_.split_known) continue;
            count alone = only(part);
            visit(std::string_view(part.cpu), alone);
        }
    }

    // These are absent if either side is not complete. A difference below zero is absent too.
    friend ratio operator/(const count& a, const count& b) noexcept;
    friend count operator+(const count& a, const count& b) noexcept;
    friend count operator-(const count& a, const count& b) noexcept;

    // For the library's own use.
    explicit count(const detail::count_data& data) noexcept : data_(data) {}

  private:
    friend detail::access;
    friend like_nan;

    template <detail::number T>
    [[nodiscard]] std::partial_ordering compare(const T& limit) const noexcept {
        if (!complete()) return std::partial_ordering::unordered;
        if constexpr (std::is_floating_point_v<T>) {
            return detail::compared(static_cast<long double>(data_.value), static_cast<long double>(limit));
        } else {
            if constexpr (std::is_signed_v<T>) {
                if (limit < 0) return std::partial_ordering::greater;
            }
            return data_.value <=> static_cast<std::uint64_t>(limit);
        }
    }
    [[nodiscard]] std::partial_ordering compare(const count& other) const noexcept {
        const bool usable = other && detail::comparable(data_.source, other.data_.source);
        return usable ? compare(other.data_.value) : std::partial_ordering::unordered;
    }

    [[nodiscard]] detail::cause why_unscalable() const noexcept;
    ratio quotient(double dividend, double divisor, const detail::cause& refused) const noexcept;
    count with_value(std::uint64_t value) const noexcept;
    count only(const detail::share& part) const noexcept;
    count joined_with(const count& other) const noexcept;

    detail::count_data data_;
};

namespace detail {

// How mm::measure ran the region. A group's own readings have runs == 0.
struct procedure {
    std::uint32_t runs = 0;  // of each pass
    std::uint32_t passes = 0;
    missmeter::start start = missmeter::start::cold;
    bool nothing_warmed = false;  // a warm start on the model with no set-up step: the first run was cold
    bool faults_known = false;
    std::uint64_t page_faults = 0;       // in the run that had most: a hint of first touch
    std::uint64_t copied_by_kernel = 0;  // bytes, likewise; a group's own readings on the model have it too
};

// A reading's counts, and a row for each thread that has a part in them: its id, then a value for each count.
// A reading has no destructor, which a model would count. So the rows lie in the room that the counts leave,
// and only if they do not fit there, in memory that is never freed.
struct count_table : bounded_vector<count, max_events> {
    MISSMETER_DETAIL_HOT count_table() noexcept {}  // NOLINT(modernize-use-equals-default): as for its base
    count_table(const count_table& other) noexcept : bounded_vector(other) { copy_rows(other); }
    count_table& operator=(const count_table& other) noexcept {
        if (this == &other) return *this;
        bounded_vector::operator=(other);
        copy_rows(other);
        return *this;
    }
    void copy_rows(const count_table& other) noexcept {
        threads = other.threads;
        far_rows = other.far_rows;
        if (threads != 0 && has_room_for_rows()) std::copy_n(other.rows(), words(), own_rows());
    }

    // The rows are found by the number of counts, so they cannot outlast a change of it.
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the base's would leave them
    void truncate(std::size_t most) noexcept {
        if (most < size()) threads = 0;
        bounded_vector::truncate(most);
    }

    std::size_t words() const noexcept { return threads * (1 + size()); }
    bool has_room_for_rows() const noexcept {
        return words() * sizeof(std::uint64_t) <= (max_events - size()) * sizeof(count);
    }
    std::uint64_t* own_rows() noexcept { return reinterpret_cast<std::uint64_t*>(end()); }
    const std::uint64_t* rows() const noexcept {
        return far_rows != nullptr ? far_rows : reinterpret_cast<const std::uint64_t*>(end());
    }

    std::size_t threads = 0;
    const std::uint64_t* far_rows = nullptr;
};

struct reading_data {
    source from;
    privilege group_mode = privilege::user;
    const reason* unlisted = &reasons::never_measured;  // why any other event is absent
    procedure run;
    // With MISSMETER_EXPLAIN, the model's serial number for where the misses were.
    std::uint32_t miss_log = 0;
    count_table counts;

    MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return counts.size(); }
    MISSMETER_DETAIL_HOT count_data& operator[](std::size_t i) noexcept { return data_of(counts[i]); }
    MISSMETER_DETAIL_HOT const count_data& operator[](std::size_t i) const noexcept {
        return data_of(counts[i]);
    }

    bool lists_all_events() const noexcept {
        return !counts.empty() && !cause(*unlisted).is(reasons::too_many_events);
    }

    // counts.size() if the event is not here. In a user-mode group, e and e.user() are the same event.
    [[gnu::noinline]] std::size_t index_of(const event& wanted) const noexcept {
        const auto resolved = [this](const event& e) { return with_mode(e, mode_within(e, group_mode)); };
        std::size_t index = 0;
        while (index < counts.size() && resolved(counts[index].event()) != resolved(wanted)) ++index;
        return index;
    }
    // The same, but that the event's other name will do.
    std::size_t find(const event& wanted) const noexcept {
        const std::size_t index = index_of(wanted);
        return index < size() ? index : index_of(event{synonym_of(data_of(wanted))});
    }
};

// Faults may be first touches once there are more than code and stack pages explain, and once their pages
// hold a tenth of the lines that missed the LLC.
[[nodiscard]] inline bool suggests_first_touch(std::uint64_t page_faults, const count& llc_lines) noexcept {
    constexpr std::uint64_t lines_a_page = 64;
    return page_faults >= 32 && page_faults * lines_a_page >= data_of(llc_lines).value / 10;
}

// A copy is held to the same bounds, by the pages that it would fill.
[[nodiscard]] inline bool is_large_copy(const procedure& run, const count& llc_lines) noexcept {
    return suggests_first_touch(run.copied_by_kernel / 4096, llc_lines);
}

}  // namespace detail

// The counts of one region, with where they came from. A plain value: it outlives its group.
class reading {
  public:
    reading() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero the unused counts

    // Absent for an event that was not in the group.
    count operator[](const event& wanted) const noexcept;

    [[nodiscard]] bool simulated() const noexcept {
        return data_.from.engine == detail::engine_kind::simulated;
    }
    // Whether there are counts, and all of them are complete.
    [[nodiscard]] bool complete() const noexcept;

    // The engine, and the CPU or the model's geometry.
    [[nodiscard]] std::string source() const;
    // Whose work was counted.
    [[nodiscard]] std::string covers() const;

    // On the model, with all_threads: each thread's part. The calling thread is 0, and the others follow in
    // the order that they were started. There are none for any other reading, or for a median.
    [[nodiscard]] std::size_t threads() const noexcept { return data_.counts.threads; }
    [[nodiscard]] reading thread(std::size_t number) const noexcept;

    // The counts, in the order that their events were asked for.
    [[nodiscard]] MISSMETER_DETAIL_HOT const count* begin() const noexcept { return data_.counts.begin(); }
    [[nodiscard]] MISSMETER_DETAIL_HOT const count* end() const noexcept { return data_.counts.end(); }
    [[nodiscard]] MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return data_.counts.size(); }

  private:
    friend detail::access;

    detail::reading_data data_;
};

namespace detail {

// The library works on a reading's counts as plain data. A count is nothing but its data.
MISSMETER_DETAIL_HOT inline std::span<const count_data> counts_of(const reading& whole) noexcept {
    static_assert(std::is_standard_layout_v<count> && sizeof(count) == sizeof(count_data));
    return {reinterpret_cast<const count_data*>(whole.begin()), whole.size()};
}
MISSMETER_DETAIL_HOT inline std::span<count_data> counts_of(reading& whole) noexcept {
    return {reinterpret_cast<count_data*>(data_of(whole).counts.begin()), whole.size()};
}

}  // namespace detail
}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/base/readings.hpp>
#endif
