#pragma once

#include <missmeter/keep.hpp>
#include <missmeter/reading.hpp>
#include <missmeter/detail/measure/bracket.hpp>

// Bracket a region and read the cache and TLB misses it caused.
namespace missmeter {
inline namespace MISSMETER_DETAIL_BUILD {

// The start of a region, from group::now().
class [[nodiscard]] snapshot {
  public:
    MISSMETER_DETAIL_HOT snapshot() noexcept { data_.group = detail::group_id::none; }

  private:
    friend class group;
    detail::snapshot_data data_;
};

// Counters that open once, count the calling thread from then on, and close in the destructor.
// Opening never throws: an event that cannot be counted is absent in every reading, with its cause.
class group {
  public:
    group() noexcept;  // of the headline events
    group(std::initializer_list<event> events, const group_options& options = {}) noexcept;
    explicit group(const event_list& events, const group_options& options = {}) noexcept;
    group(group&& other) noexcept;
    group& operator=(group&& other) noexcept;
    ~group();

    // Runs region() exactly once.
    template <class Region>
    [[nodiscard]] MISSMETER_DETAIL_EDGE reading measure(Region&& region) const {
        [[maybe_unused]] const detail::untraced bookkeeping;

        return run(detail::region_ref::to(region));
    }

    snapshot now() const noexcept;
    [[nodiscard]] reading since(const snapshot& start) const noexcept;
    // Ends one region and begins the next, with nothing lost between them.
    [[nodiscard]] reading lap(snapshot& start) const noexcept;

    // Whether every event is being counted, or this one is.
    explicit operator bool() const noexcept;
    [[nodiscard]] bool counts(const event& e) const noexcept;
    // The cause and fix for the first event that is not counted; empty if there is none.
    [[nodiscard]] std::string why() const;

    [[nodiscard]] read_path path() const noexcept;
    // Why snapshots need a system call; empty if they do not.
    [[nodiscard]] std::string why_not_direct() const;

  private:
    friend detail::access;
    reading run(detail::region_ref region) const;

    detail::group_data data_;
};

}  // namespace MISSMETER_DETAIL_BUILD

// Sums the calls of one region, as mm::scope measures them. Any thread may add to it or read it at any time;
// a copy is a snapshot. A call that was not counted completely is kept apart, and enters no statistic.
class tally {
  public:
    explicit tally(std::string_view name = {}, const tally_options& options = {});
    tally(const tally& other);
    tally(tally&& other) noexcept;
    tally& operator=(tally other) noexcept;
    ~tally();

    // Adds the other's calls to this one's.
    tally& operator+=(const tally& other) noexcept;

    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    [[nodiscard]] tally_options options() const noexcept;

    // All calls and their items, counted or not.
    [[nodiscard]] std::uint64_t calls() const noexcept;
    [[nodiscard]] std::uint64_t items() const noexcept;
    // The calls that could not be counted, and those that sample_every passed over.
    [[nodiscard]] std::uint64_t uncounted_calls() const noexcept;
    [[nodiscard]] std::uint64_t skipped_calls() const noexcept;

    // The total and the largest call are partial if any call went uncounted.
    [[nodiscard]] reading total() const noexcept;
    [[nodiscard]] reading max() const noexcept;

    // These four describe the counted calls only.
    [[nodiscard]] reading min() const noexcept;
    ratio per_call(const event& e) const noexcept;
    ratio per_item(const event& e) const noexcept;
    // percent is from 0 to 100. Exact below 32; above, at most 1/16 too high.
    count percentile(const event& e, double percent) const noexcept;

  private:
    friend detail::access;
    std::string name_;
    detail::tally_store* data_;  // null once moved from
};

inline namespace MISSMETER_DETAIL_BUILD {

// Measures from here to the end of the block, however that is left, and adds the call to a tally.
// The group and the tally must outlive it.
class scope {
  public:
    [[nodiscard]] MISSMETER_DETAIL_THIN_EDGE scope(const group& counters, tally& sums,
                                                   std::uint64_t items = 1) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;

        begin_scope(data_, detail::data_of(counters), detail::data_of(sums), items);
    }
    scope(const group&&, tally&, std::uint64_t = 1) = delete;
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;
    MISSMETER_DETAIL_THIN_EDGE ~scope() {
        [[maybe_unused]] const detail::untraced bookkeeping;
        end_scope(data_);
    }

    // For when the number of items is known only once the work is done.
    MISSMETER_DETAIL_THIN_EDGE void set_items([[maybe_unused]] std::uint64_t items) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;
#ifndef MISSMETER_DISABLE
        data_.items = items;
#endif
    }

  private:
    [[no_unique_address]] detail::scope_data data_;
};

}  // namespace MISSMETER_DETAIL_BUILD

struct measure_options {
    bool kernel = false;  // these four are as in group_options
    bool force_read = false;
    target covers{};
    cache_model model{};
    missmeter::start start = missmeter::start::cold;
    detail::step set_up{};  // any callable: runs unmeasured before each run of the region
    int repeats = 1;        // each count becomes the median of this many runs
    // Lets the region run again for events that do not fit the counters together. Repeats imply it.
    bool allow_passes = false;
};

namespace detail {
inline namespace MISSMETER_DETAIL_BUILD {
reading measure_region(const event_list& events, const measure_options& options, region_ref region);
}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace detail

inline namespace MISSMETER_DETAIL_BUILD {

// For tests: fresh counters and, unless asked otherwise, cold caches and exactly one run of region().
// A hardware zero is reported only for an event that has been seen to count in this process.
template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE reading measure(const event_list& events, const measure_options& options,
                                                    Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_region(events, options, detail::region_ref::to(region));
}

template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE reading measure(const event_list& events, Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_region(events, {}, detail::region_ref::to(region));
}

// These count the headline events.
template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE reading measure(const measure_options& options, Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_region(headline_events(), options, detail::region_ref::to(region));
}

template <class Region>
[[nodiscard]] MISSMETER_DETAIL_EDGE reading measure(Region&& region) {
    [[maybe_unused]] const detail::untraced bookkeeping;

    return detail::measure_region(headline_events(), {}, detail::region_ref::to(region));
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter

#ifdef MISSMETER_ISOLATED
#include <missmeter/detail/base/os/restart.hpp>
#endif

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/measure/tally.hpp>
#endif
