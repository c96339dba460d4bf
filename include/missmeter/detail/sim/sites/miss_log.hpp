#pragma once

#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/sites/site_table.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
#include <iterator>
#include <utility>

namespace missmeter::detail::sim {

// The misses of one region by site, so that a check that fails later can say where they were.
struct miss_log {
    arena memory{};
    site_table sites{memory};
    std::uint32_t serial = 0;
    miss_log* next_thread = nullptr;  // owned
    bool lacks_a_thread = false;

    // An observer_source for the region's other threads. The process's lock must be held.
    static observer add_thread(void* context, os::task_id /*thread*/) noexcept {
        miss_log& first = *static_cast<miss_log*>(context);
        auto* const added = os::make_far<miss_log>();
        first.lacks_a_thread = first.lacks_a_thread || added == nullptr;
        if (added == nullptr) return {};
        added->next_thread = std::exchange(first.next_thread, added);
        return {see, added};
    }
    static void destroy(miss_log* first) noexcept {
        while (first != nullptr) os::destroy_far(std::exchange(first, first->next_thread));
    }

    [[nodiscard]] bool is_whole() const noexcept {
        const miss_log* each = this;
        while (each != nullptr && !each->memory.exhausted()) each = each->next_thread;
        return each == nullptr && !lacks_a_thread;
    }

    MISSMETER_DETAIL_OPTIMISED static void see(void* context, const line_accesses& seen) noexcept {
        miss_log& self = *static_cast<miss_log*>(context);
        if (self.memory.exhausted() || seen.batch.by_kernel) return;
        for_each_with(outcome::l1d_miss | outcome::dtlb_miss, seen.outcomes, seen.count, [&](word at) {
            const std::uint32_t number = self.sites.find(seen.batch, seen.wholes[at], 0);
            if (number == site_table::none) return;
            auto& counted = self.sites[number].counted;
            for (unsigned level = 0; level < std::size(counted.caches); ++level)
                counted.caches[level].of_kind[0] += seen.outcomes[at] >> (past_l1d + level) & 1U;
            counted.walks.of_kind[0] += seen.outcomes[at] >> past_tlbs & 1U;
        });
    }
};

// A reading is a plain value, so it holds only the serial number of its log. The process's lock must be held.
class recent_miss_logs {
  public:
    static constexpr std::uint32_t capacity = 32;

    // Takes the log over, and returns its serial number, which is not 0.
    std::uint32_t add(miss_log& finished) noexcept {
        finished.serial = ++latest_;
        miss_log::destroy(std::exchange(logs_[latest_ % capacity], &finished));
        return latest_;
    }
    // Returns null if it is no longer kept, or is not whole.
    [[nodiscard]] miss_log* find(std::uint32_t serial) const noexcept {
        miss_log* const found = logs_[serial % capacity];
        return found != nullptr && found->serial == serial && found->is_whole() ? found : nullptr;
    }

  private:
    miss_log* logs_[capacity] = {};
    std::uint32_t latest_ = 0;
};

}  // namespace missmeter::detail::sim

#endif
