#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace missmeter {

class event;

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
    instructions,
    cycles,
    page_faults,
    context_switches,
    cpu_migrations,
    task_clock,
};
inline constexpr std::size_t meaning_count = static_cast<std::size_t>(meaning::task_clock) + 1;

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

struct event_per_item;

// The one door from the library's internals to the data behind a public value.
struct access {
    template <class Value>
    static constexpr auto& data(Value& value) noexcept {
        return value.data_;
    }
};

template <class Value>
[[nodiscard]] constexpr auto& data_of(Value& value) noexcept {
    return access::data(value);
}

}  // namespace detail

// Something to count: a portable name such as llc_misses, or a raw, generic or software event.
class event {
  public:
    constexpr explicit event(const detail::event_data& data) noexcept : data_(data) {}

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

namespace detail {

struct event_per_item {
    event counted;
    double items;  // keeps a negative or NaN argument recognisable
};

[[nodiscard]] constexpr event portable(meaning what) noexcept {
    return event{{.kind = event_kind::portable, .config = static_cast<std::uint64_t>(what)}};
}

// Only for an event of kind portable.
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

}  // namespace detail

template <class Number>
constexpr detail::event_per_item event::per(Number items) const noexcept {
    return {*this, static_cast<double>(items)};
}

}  // namespace missmeter
