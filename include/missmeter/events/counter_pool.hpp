#pragma once

#include <missmeter/events/machine.hpp>
#include <missmeter/events/plan.hpp>

#include <cstddef>
#include <cstdint>

// Whether some hardware events can be on one PMU at the same time.
namespace missmeter::detail {

// Intel's numbering, which also serves for Arm's cycle counter.
enum class fixed_counter : std::uint8_t { instructions, cycles, reference_cycles };

[[nodiscard]] constexpr counter_set operator|(counter_set set, fixed_counter also) noexcept {
    return static_cast<counter_set>(static_cast<std::uint64_t>(set) |
                                    std::uint64_t{1} << (32U + static_cast<unsigned>(also)));
}

// One hardware event, and what it takes from the PMU.
struct counter_need {
    counter_spec spec;
    counter_set allowed = counter_set::any_general;
    std::uint64_t offcore_mask = 0;  // if not 0; events with the same mask share a register
};

// The counters that are left for a group. The watchdog counts cycles, on the fixed counter if there is one.
[[nodiscard]] constexpr counter_set free_counters(const core_type& core, bool watchdog) noexcept {
    const bool has_fixed = core.counters.fixed != 0;
    unsigned general = core.counters.general < 32 ? core.counters.general : 32;
    if (watchdog && !has_fixed && general != 0) --general;
    auto set = static_cast<counter_set>((std::uint64_t{1} << general) - 1);
    if (has_fixed && !watchdog) set = set | fixed_counter::cycles;
    if (has_fixed && core.table->matches.vendor == cpu_vendor::intel)
        set = set | fixed_counter::instructions | fixed_counter::reference_cycles;
    return set;
}

// The hardware events that a plan may choose from, for one core type.
class counter_pool {
  public:
    // Bit i stands for the pool's event i.
    using selection = std::uint64_t;

    counter_pool(counter_set free, std::size_t offcore_registers, std::size_t most_members) noexcept
        : free_(static_cast<std::uint64_t>(free)),
          offcore_registers_(offcore_registers),
          most_members_(most_members < max_group_counters ? most_members : max_group_counters) {}

    // Equal events are stored once. Selects nothing if the pool is full.
    [[nodiscard]] selection add(const counter_need& need) noexcept {
        if (const selection known = find(need.spec)) return known;
        return needs_.push_back(need) ? bit(needs_.size() - 1) : 0;
    }
    [[nodiscard]] std::size_t size() const noexcept { return needs_.size(); }
    void truncate(std::size_t size) noexcept { needs_.truncate(size); }
    [[nodiscard]] const counter_spec& operator[](std::size_t index) const noexcept {
        return needs_[index].spec;
    }

    [[nodiscard]] static constexpr selection bit(std::size_t index) noexcept { return selection{1} << index; }

    // What must be opened for `wanted`, a part of `group`. An event for both modes needs no counter of its
    // own when the group counts each mode anyway.
    [[nodiscard]] selection to_open(selection wanted, selection group) const noexcept {
        for (std::size_t i = 0; i < size(); ++i) {
            if ((wanted & bit(i)) == 0 || needs_[i].spec.mode != privilege::user_and_kernel) continue;
            const selection user = find_in_mode(needs_[i].spec, privilege::user) & group;
            const selection kernel = find_in_mode(needs_[i].spec, privilege::kernel) & group;
            if (user != 0 && kernel != 0) wanted = (wanted & ~bit(i)) | user | kernel;
        }
        return wanted;
    }

    [[nodiscard]] bool fits(selection group) const noexcept {
        const selection opened = to_open(group, group);
        bounded_vector<std::uint64_t, max_group_counters> masks;
        const counter_need* holders[64] = {};
        std::size_t members = 0;
        for (std::size_t i = 0; i < size(); ++i) {
            if ((opened & bit(i)) == 0) continue;
            const counter_need& need = needs_[i];
            if (need.offcore_mask != 0 && !masks.contains(need.offcore_mask))
                masks.push_back(need.offcore_mask);
            std::uint64_t untried = free_;
            if (++members > most_members_ || !seat(need, holders, untried)) return false;
        }
        return masks.size() <= offcore_registers_;
    }

  private:
    [[nodiscard]] selection find(const counter_spec& spec) const noexcept {
        for (std::size_t i = 0; i < size(); ++i) {
            if (needs_[i].spec == spec) return bit(i);
        }
        return 0;
    }
    [[nodiscard]] selection find_in_mode(counter_spec spec, privilege mode) const noexcept {
        spec.mode = mode;
        return find(spec);
    }

    // Finds a counter for the event, moving its holder elsewhere if need be: bipartite matching.
    static bool seat(const counter_need& need, const counter_need* (&holders)[64],
                     std::uint64_t& untried) noexcept {
        const auto allowed = static_cast<std::uint64_t>(need.allowed);
        for (std::size_t counter = 0; (allowed & untried) != 0; ++counter) {
            if ((allowed & untried & bit(counter)) == 0) continue;
            untried &= ~bit(counter);
            if (holders[counter] != nullptr && !seat(*holders[counter], holders, untried)) continue;
            holders[counter] = &need;
            return true;
        }
        return false;
    }

    bounded_vector<counter_need, 64> needs_;
    std::uint64_t free_;
    std::size_t offcore_registers_;
    std::size_t most_members_;
};

}  // namespace missmeter::detail
