#pragma once

#include <missmeter/event.hpp>
#include <missmeter/detail/base/numbers.hpp>

// The types and helpers in which the CPU tables are written.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// perf_event_attr's config and config1.
struct encoding {
    std::uint64_t config = 0;
    std::uint64_t config1 = 0;
    friend constexpr bool operator==(const encoding&, const encoding&) = default;
};

// Bit n is general counter n; the fixed counters start at bit 32.
enum class counter_mask : std::uint64_t { any_general = 0xffffffffU };

// One line of a table. Of several rows for one meaning, the first that can be counted is used.
struct row {
    // One hardware event.
    constexpr row(meaning purpose, const char* name, encoding encoded, counter_mask limits, traits includes,
                  const char* note = nullptr, const char* errata = nullptr) noexcept
        : defined{name, includes, note, errata}, code(encoded), counters(limits), serves(purpose) {}

    // A sum such as "A + B", or another meaning for one event. Its parts are other rows, found by name; on a
    // CPU that lacks one of them, the row does not apply.
    constexpr row(meaning purpose, const char* parts, traits includes, const char* note = nullptr,
                  const char* errata = nullptr) noexcept
        : defined{parts, includes, note, errata}, serves(purpose) {}

    constexpr bool is_hardware_event() const noexcept { return counters != counter_mask{}; }

    // The event that asks for this row by its vendor name.
    constexpr event as_event() const noexcept {
        return event{{.kind = event_kind::vendor, .vendor_name = defined.name}};
    }

    definition defined;
    encoding code{};
    counter_mask counters{};
    meaning serves;
};

// perf's generic events: a PERF_COUNT_HW_* value, or a PERF_TYPE_HW_CACHE config with bit 24 set.
enum class perf_name : std::uint32_t {
    cache_references = 2,
    cache_misses = 3,
    l1_dcache_loads = 0x1000000,
    l1_dcache_load_misses = 0x1010000,
    l1_icache_load_misses = 0x1010001,
    ll_loads = 0x1000002,
    ll_load_misses = 0x1010002,
    ll_store_misses = 0x1010102,
    data_tlb_loads = 0x1000003,
    data_tlb_load_misses = 0x1010003,
    data_tlb_store_misses = 0x1010103,
    instruction_tlb_loads = 0x1000004,
    instruction_tlb_load_misses = 0x1010004,
};

// What Linux 6.12 programs for a generic event.
struct generic_row {
    perf_name name;
    definition defined;
};

// A list of rows that several CPUs' tables may share.
template <class Row>
using block = std::initializer_list<Row>;

// The vendor whose rules the PMU follows. Every PMUv3 core is `arm`, and Hygon's cores are `amd`.
enum class cpu_vendor : std::uint8_t { other, intel, amd, arm, apple };

// Clears the mode and enable bits, which libpfm4's codes carry and Linux ignores.
constexpr encoding as_programmed(cpu_vendor vendor, encoding code) noexcept {
    if (vendor == cpu_vendor::arm) return {code.config & 0xffffU};
    return {code.config & ~std::uint64_t{0x530000}, code.config1};
}

// A core's part in one of Intel's hybrid CPUs.
enum class core_role : std::uint8_t { only, performance, efficiency, low_power };

struct model_range {
    std::uint16_t first = 0;
    std::uint16_t last = first;

    constexpr bool holds(unsigned number) const noexcept { return first <= number && number <= last; }
};

// The CPUs that a table is for. On Arm the family is MIDR's implementer, and the model its part number.
struct cpu_match {
    cpu_vendor vendor = cpu_vendor::other;
    std::uint16_t family = 0;  // 0 in the tables for unknown CPUs
    model_range models[6] = {};
    core_role role = core_role::only;
    model_range steppings = {0, 0xf};
};

struct pmu_size {
    std::uint8_t general = 0;
    std::uint8_t fixed = 0;
    std::uint8_t offcore_registers = 0;
};

struct cpu_table {
    const char* id;  // as MISSMETER_CPU takes it
    const char* name;
    cpu_match matches;
    pmu_size counters;
    block<row> blocks[8];
    block<generic_row> generic_blocks[4];

    constexpr bool is_for_unknown_cpus() const noexcept { return matches.family == 0; }

    template <class Predicate>
    constexpr const row* find(Predicate wanted) const {
        for (const block<row>& rows : blocks) {
            for (const row& r : rows) {
                if (wanted(r)) return &r;
            }
        }
        return nullptr;
    }

    template <class Visit>
    constexpr void for_each_row(Visit visit) const {
        for (const block<row>& rows : blocks) {
            for (const row& r : rows) visit(r);
        }
    }

    constexpr const row* named(std::string_view vendor_name) const noexcept {
        return find([&](const row& r) { return r.is_hardware_event() && vendor_name == r.defined.name; });
    }

    constexpr const row* encoded_as(encoding code) const noexcept {
        return find([&](const row& r) { return r.is_hardware_event() && r.code == code; });
    }

    constexpr const generic_row* generic(perf_name wanted) const noexcept {
        for (const block<generic_row>& rows : generic_blocks) {
            for (const generic_row& r : rows) {
                if (r.name == wanted) return &r;
            }
        }
        return nullptr;
    }
};

// The hardware events that a row adds up. Empty if the row does not apply to the table's CPU.
class row_parts {
  public:
    static constexpr std::size_t capacity = 4;

    // No pointer is tested for null here: under -fsanitize=undefined, GCC cannot do that in a static_assert.
    constexpr row_parts(const cpu_table& table, const row& whole) noexcept {
        if (whole.is_hardware_event()) {
            parts_[size_++] = &whole;
            return;
        }
        std::size_t wanted = 0;
        for (std::string_view rest = whole.defined.name; !rest.empty(); ++wanted) {
            std::size_t end = 0;
            while (end < rest.size() && rest[end] != ' ') ++end;
            table.for_each_row([&](const row& r) {
                if (r.is_hardware_event() && rest.substr(0, end) == r.defined.name) parts_[size_++] = &r;
            });
            rest.remove_prefix(end < rest.size() ? end + std::string_view(" + ").size() : end);
        }
        if (size_ != wanted) size_ = 0;
    }

    constexpr std::size_t size() const noexcept { return size_; }
    constexpr bool empty() const noexcept { return size_ == 0; }
    constexpr const row* const* begin() const noexcept { return parts_; }
    constexpr const row* const* end() const noexcept { return parts_ + size_; }

  private:
    const row* parts_[capacity] = {};
    std::size_t size_ = 0;
};

// The event that counts only the loads of `what`, or `what` itself.
constexpr meaning loads_of(meaning what) noexcept {
    if (what == meaning::l1d_misses) return meaning::l1d_load_misses;
    if (what == meaning::l2_misses) return meaning::l2_load_misses;
    if (what == meaning::llc_misses) return meaning::llc_load_misses;
    return what == meaning::dtlb_misses ? meaning::dtlb_load_misses : what;
}

// Whether counting `what` with this row would leave out the stores that it stands for.
constexpr bool narrows(const row& r, meaning what) noexcept {
    const bool covers_stores = loads_of(what) != what || what == meaning::l1_dtlb_misses ||
                               what == meaning::local_dram_reads || what == meaning::remote_dram_reads;
    return covers_stores && !has(r.defined.includes, traits::stores);
}

// Calls visit(row, parts) for each row that can count `what`, best first. Narrower ones come last.
template <class Visit>
constexpr void for_each_recipe(const cpu_table& table, meaning what, Visit visit) {
    const auto pass = [&](meaning purpose, bool narrower) {
        table.for_each_row([&](const row& r) {
            if (r.serves != purpose || narrows(r, what) != narrower) return;
            const row_parts parts(table, r);
            if (!parts.empty()) visit(r, parts);
        });
    };
    pass(what, false);
    pass(what, true);
    if (loads_of(what) != what) pass(loads_of(what), true);
}

MISSMETER_DETAIL_END_COLD

// The words of a row.
namespace tables {

using enum meaning;
using enum traits;
using enum perf_name;

// This meaning marks a row that can be asked for only by its vendor name.
inline constexpr auto by_name = static_cast<meaning>(meaning_count);

inline constexpr traits data = loads | stores;
inline constexpr traits retired_loads = loads | retired;
inline constexpr traits retired_stores = stores | retired;
inline constexpr traits demand_loads = loads | speculative;
inline constexpr traits demand_stores = stores | speculative;
inline constexpr traits demand_data = data | speculative;
inline constexpr traits all_data = demand_data | prefetch;
inline constexpr traits all_demand = demand_data | code;
inline constexpr traits all_requests = all_data | code;
inline constexpr traits fetches = code | speculative;

inline constexpr const char* no_note = nullptr;

inline constexpr counter_mask any_counter = counter_mask::any_general;
constexpr counter_mask on_counters(unsigned first, unsigned last) noexcept {
    return static_cast<counter_mask>((std::uint64_t{2} << last) - (std::uint64_t{1} << first));
}

// A umask above 0xff continues in bits 40-47.
constexpr encoding intel(std::uint64_t select, std::uint64_t umask) noexcept {
    return {select | (umask & 0xffU) << 8U | (umask >> 8U) << 40U};
}
// Counts the cycles in which the event occurs at least `threshold` times: Intel's counter mask.
constexpr encoding with_cmask(encoding event_code, std::uint64_t threshold) noexcept {
    return {event_code.config | threshold << 24U};
}
// The mask picks requests and responses, and goes to a register of its own.
constexpr encoding offcore(std::uint64_t select, std::uint64_t mask) noexcept {
    return {select | 0x100U, mask};
}
// An event number above 0xff continues in bits 32-35.
constexpr encoding amd(std::uint64_t select, std::uint64_t umask) noexcept {
    return {(select & 0xffU) | umask << 8U | (select >> 8U) << 32U};
}
constexpr encoding arm(std::uint64_t number) noexcept { return {number}; }

// An unknown CPU counts only instructions, cycles, and the codes that the user gives.
inline constexpr cpu_table unknown{"unknown", "unknown CPU", {}, {6}, {}, {}};

}  // namespace tables
}  // namespace missmeter::detail
