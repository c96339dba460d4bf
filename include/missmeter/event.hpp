#pragma once

// What can be counted: the portable events, raw and generic ones, and lists of them.
#include <missmeter/detail/base/numbers.hpp>

namespace missmeter {
namespace detail {

// What a portable name stands for, whatever the CPU.
enum class meaning : std::uint8_t {
    l1d_misses,
    l2_misses,
    llc_misses,
    dtlb_misses,
    l1d_load_misses,
    l2_load_misses,
    llc_load_misses,
    dtlb_load_misses,
    dtlb_store_misses,
    l1_dtlb_misses,
    l1i_misses,
    itlb_misses,
    l1d_loads,
    l1d_stores,
    fill_buffer_hits,
    llc_references,
    memory_reads,
    memory_writes,
    local_dram_reads,
    remote_dram_reads,
    memory_stall_cycles,
    instructions,
    cycles,
    branches,
    branch_misses,
    page_faults,
    context_switches,
    cpu_migrations,
    task_clock,
    wall_time,
};
inline constexpr std::size_t meaning_count = static_cast<std::size_t>(meaning::wall_time) + 1;

enum class privilege : std::uint8_t { as_group, user, kernel, user_and_kernel };

enum class event_kind : std::uint8_t {
    derived,        // arithmetic on counts; no group counts it
    portable,       // config is a meaning
    vendor,         // vendor_name is looked up in each core type's table
    raw,            // config and config1 go to the core PMU as they are
    generic,        // PERF_TYPE_HARDWARE
    generic_cache,  // PERF_TYPE_HW_CACHE
    software,       // PERF_TYPE_SOFTWARE
    breakpoint,     // writes to the 8 bytes at address config: an exact oracle where there is no PMU
};

struct event_data {
    event_kind kind = event_kind::derived;
    privilege mode = privilege::as_group;
    std::uint64_t config = 0;
    std::uint64_t config1 = 0;
    std::string_view vendor_name{};  // refers to a table, never to the user's text
    friend constexpr bool operator==(const event_data&, const event_data&) = default;
};

// Whether the event's unit is the nanosecond.
[[nodiscard]] constexpr bool is_time(const event_data& e) noexcept {
    constexpr std::uint64_t last_clock = 1;  // PERF_COUNT_SW_CPU_CLOCK, then _TASK_CLOCK
    if (e.kind != event_kind::portable) return e.kind == event_kind::software && e.config <= last_clock;
    const auto what = static_cast<meaning>(e.config);
    return what == meaning::task_clock || what == meaning::wall_time;
}

// The portable branch events are perf's generic ones under another name. Returns that name, or else `e`.
[[nodiscard]] constexpr event_data synonym_of(event_data e) noexcept {
    constexpr std::uint64_t perf_branches = 4;  // PERF_COUNT_HW_BRANCH_INSTRUCTIONS, then _BRANCH_MISSES
    constexpr auto our_branches = static_cast<std::uint64_t>(meaning::branches);
    if (e.kind == event_kind::portable && e.config - our_branches < 2)
        return {event_kind::generic, e.mode, e.config - our_branches + perf_branches};
    if (e.kind == event_kind::generic && e.config - perf_branches < 2)
        return {event_kind::portable, e.mode, e.config - perf_branches + our_branches};
    return e;
}

struct event_per_item;

}  // namespace detail

// Something to count: a portable name such as llc_misses, or a raw, generic or software event.
class event {
  public:
    // The same event in one privilege mode, whatever the group's options say.
    [[nodiscard]] constexpr event user() const noexcept { return in(detail::privilege::user); }
    [[nodiscard]] constexpr event kernel() const noexcept { return in(detail::privilege::kernel); }
    [[nodiscard]] constexpr event user_and_kernel() const noexcept {
        return in(detail::privilege::user_and_kernel);
    }

    // For budgets: llc_misses.per(keys.size()) <= 1.1.
    template <class Number>
    [[nodiscard]] constexpr detail::event_per_item per(Number items) const noexcept;

    friend constexpr bool operator==(const event&, const event&) = default;

    // For the library's own use.
    constexpr explicit event(const detail::event_data& data) noexcept : data_(data) {}

  private:
    friend detail::access;

    [[nodiscard]] constexpr event in(detail::privilege mode) const noexcept {
        event result = *this;
        result.data_.mode = mode;
        return result;
    }

    detail::event_data data_;
};

// A perf `config` value for the core PMU: raw(0x412e) is perf's r412e.
[[nodiscard]] constexpr event raw(std::uint64_t config, std::uint64_t config1 = 0) noexcept {
    return event{{.kind = detail::event_kind::raw, .config = config, .config1 = config1}};
}

// One of the kernel's PERF_COUNT_HW_* events.
[[nodiscard]] constexpr event generic(std::uint32_t id) noexcept {
    return event{{.kind = detail::event_kind::generic, .config = id}};
}

// A PERF_COUNT_HW_CACHE_* cache, operation and result.
[[nodiscard]] constexpr event generic_cache(std::uint8_t cache, std::uint8_t operation,
                                            std::uint8_t result) noexcept {
    const std::uint64_t config = cache | std::uint64_t{operation} << 8U | std::uint64_t{result} << 16U;
    return event{{.kind = detail::event_kind::generic_cache, .config = config}};
}

// One of the kernel's PERF_COUNT_SW_* events.
[[nodiscard]] constexpr event software(std::uint32_t id) noexcept {
    return event{{.kind = detail::event_kind::software, .config = id}};
}

// As perf would spell it: "llc_misses", "r412e", "cache-misses:k".
[[nodiscard]] std::string to_string(const event& e);

namespace detail {

struct event_per_item {
    event counted;
    double items;  // keeps a negative or NaN argument recognisable
};

[[nodiscard]] constexpr event portable(meaning what) noexcept {
    return event{{.kind = event_kind::portable, .config = static_cast<std::uint64_t>(what)}};
}

// The event must be a portable one.
[[nodiscard]] constexpr meaning meaning_of(const event& portable_event) noexcept {
    return static_cast<meaning>(data_of(portable_event).config);
}

[[nodiscard]] constexpr event with_mode(event e, privilege mode) noexcept {
    data_of(e).mode = mode;
    return e;
}

[[nodiscard]] constexpr privilege mode_within(const event& e, privilege group_mode) noexcept {
    return data_of(e).mode == privilege::as_group ? group_mode : data_of(e).mode;
}

// Whether `e` is that portable event, in any privilege mode.
[[nodiscard]] constexpr bool means(const event& e, const event& portable_event) noexcept {
    return with_mode(e, privilege::as_group) == portable_event;
}

}  // namespace detail

template <class Number>
constexpr detail::event_per_item event::per(Number items) const noexcept {
    return {*this, static_cast<double>(items)};
}

// The headline events: lines fetched into a level for loads and stores, with prefetch where the CPU can count
// it, and data accesses that missed every TLB level.
inline constexpr event l1d_misses = detail::portable(detail::meaning::l1d_misses);
inline constexpr event l2_misses = detail::portable(detail::meaning::l2_misses);
inline constexpr event llc_misses = detail::portable(detail::meaning::llc_misses);
inline constexpr event dtlb_misses = detail::portable(detail::meaning::dtlb_misses);

// Demand loads only.
inline constexpr event l1d_load_misses = detail::portable(detail::meaning::l1d_load_misses);
inline constexpr event l2_load_misses = detail::portable(detail::meaning::l2_load_misses);
inline constexpr event llc_load_misses = detail::portable(detail::meaning::llc_load_misses);
inline constexpr event dtlb_load_misses = detail::portable(detail::meaning::dtlb_load_misses);

// Stores that missed every TLB level, and data accesses that missed the first.
inline constexpr event dtlb_store_misses = detail::portable(detail::meaning::dtlb_store_misses);
inline constexpr event l1_dtlb_misses = detail::portable(detail::meaning::l1_dtlb_misses);

// Instruction fetch.
inline constexpr event l1i_misses = detail::portable(detail::meaning::l1i_misses);
inline constexpr event itlb_misses = detail::portable(detail::meaning::itlb_misses);

// Accesses, hit or miss; loads that joined a fill already under way; requests that reached the LLC.
inline constexpr event l1d_loads = detail::portable(detail::meaning::l1d_loads);
inline constexpr event l1d_stores = detail::portable(detail::meaning::l1d_stores);
inline constexpr event fill_buffer_hits = detail::portable(detail::meaning::fill_buffer_hits);
inline constexpr event llc_references = detail::portable(detail::meaning::llc_references);

// Lines read from beyond the LLC, for stores and prefetch too, and lines written back there.
inline constexpr event memory_reads = detail::portable(detail::meaning::memory_reads);
inline constexpr event memory_writes = detail::portable(detail::meaning::memory_writes);

// Demand accesses served by this NUMA node's memory, and by another's.
inline constexpr event local_dram_reads = detail::portable(detail::meaning::local_dram_reads);
inline constexpr event remote_dram_reads = detail::portable(detail::meaning::remote_dram_reads);

inline constexpr event instructions = detail::portable(detail::meaning::instructions);
inline constexpr event cycles = detail::portable(detail::meaning::cycles);

// Cycles in which the core waited for data that missed. CPUs differ in which waits they count, and the
// count's meaning() says which.
inline constexpr event memory_stall_cycles = detail::portable(detail::meaning::memory_stall_cycles);

// Branch instructions, and those that were mispredicted.
inline constexpr event branches = detail::portable(detail::meaning::branches);
inline constexpr event branch_misses = detail::portable(detail::meaning::branch_misses);

// Counted by the kernel, with or without a PMU. task_clock is in nanoseconds.
inline constexpr event page_faults = detail::portable(detail::meaning::page_faults);
inline constexpr event context_switches = detail::portable(detail::meaning::context_switches);
inline constexpr event cpu_migrations = detail::portable(detail::meaning::cpu_migrations);
inline constexpr event task_clock = detail::portable(detail::meaning::task_clock);

// Nanoseconds on the monotonic clock, waiting included. It needs no PMU and no permission. The model has no
// time.
inline constexpr event wall_time = detail::portable(detail::meaning::wall_time);

// Events past this many in one group are absent, and say so.
inline constexpr std::size_t max_events = 32;

// parse_events refuses longer text unread.
inline constexpr std::size_t max_event_text = 4096;

// The events of a group, in order and each once. Made from a braced list or any range of events.
class event_list {
  public:
    event_list() = default;
    event_list(std::initializer_list<event> events) noexcept {
        for (const event& e : events) push_back(e);
    }
    template <class Range>
    requires requires(const Range& range) { event{*range.begin()}; }
    event_list(const Range& events) {
        for (const event& e : events) push_back(e);
    }

    void push_back(const event& e) noexcept {
        if (!events_.contains(e) && !events_.push_back(e)) overflowed_ = true;
    }

    [[nodiscard]] std::size_t size() const noexcept { return events_.size(); }
    [[nodiscard]] bool empty() const noexcept { return events_.empty(); }
    [[nodiscard]] const event* begin() const noexcept { return events_.begin(); }
    [[nodiscard]] const event* end() const noexcept { return events_.end(); }
    [[nodiscard]] const event& operator[](std::size_t index) const noexcept { return events_[index]; }

    // Whether events were turned away because the list held max_events.
    [[nodiscard]] bool overflowed() const noexcept { return overflowed_; }

  private:
    detail::bounded_vector<event, max_events> events_;
    bool overflowed_ = false;
};

[[nodiscard]] inline event_list headline_events() noexcept {
    return {l1d_misses, l2_misses, llc_misses, dtlb_misses};
}

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/base/event_names.hpp>
#endif
