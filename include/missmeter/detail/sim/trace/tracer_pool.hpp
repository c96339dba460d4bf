#pragma once

#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/sim/trace/tracer.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>
#include <new>

namespace missmeter::detail::sim {

// Tracers are never unmapped, so a thread reuses one that another has given back.
class tracer_pool {
  public:
    struct entry {
        trace::tracer* tracer;
        os::owner process;  // a forked child may share this code cache, so it must not use this tracer
        entry* next;
        std::atomic<bool> taken;
    };

    // Returns null on failure, with errno set.
    [[nodiscard]] entry* take(const landmarks& marks) noexcept {
        entry* const first = first_.load(std::memory_order_acquire);
        for (entry* each = first; each != nullptr; each = each->next) {
            if (each->process.is_this_process() && !each->taken.exchange(true, std::memory_order_acquire))
                return each;
        }
        void* const place = os::map_far(sizeof(entry));
        trace::tracer* const made = place != nullptr ? trace::tracer::make(marks) : nullptr;
        if (made == nullptr) {
            if (place != nullptr) os::unmap(place, sizeof(entry));
            return nullptr;
        }
        auto* const added = ::new (place) entry{made, os::owner::calling_thread(), first, true};
        while (!first_.compare_exchange_weak(added->next, added, std::memory_order_release)) {
        }
        return added;
    }
    void give_back(entry& used) noexcept { used.taken.store(false, std::memory_order_release); }

  private:
    std::atomic<entry*> first_ = nullptr;
};

}  // namespace missmeter::detail::sim

#endif
