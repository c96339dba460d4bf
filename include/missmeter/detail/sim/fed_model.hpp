#pragma once

#include <missmeter/detail/os/far_memory.hpp>
#include <missmeter/detail/sim/model/model.hpp>
#include <missmeter/detail/sim/model_plan.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>
#include <new>

namespace missmeter::detail::sim {

// A model in a mapping of its own. Its group and its thread each hold a reference, as either may end first.
struct fed_model {
    sim::model model;
    std::size_t mapped_size;
    fed_model* next = nullptr;
    std::atomic<int> holders = 2;

    // Returns null if there is no memory.
    [[nodiscard]] static fed_model* make(const model_plan& plan, const landmarks& marks) noexcept {
        const auto in_lines = [](std::size_t size) { return (size + 63) / 64 * 64; };
        const bool write_backs = plan.counts(dirtied, dirtied), fetches = plan.counts(executed, past_itlb);
        const std::size_t storage_at = in_lines(sizeof(fed_model));
        const std::size_t fetches_at = storage_at + in_lines(model::storage_size(plan.shape));
        const std::size_t fetch_storage_at = fetches_at + in_lines(sizeof(fetch_model));
        const std::size_t in_use =
            fetches ? fetch_storage_at + in_lines(fetch_model::storage_size(plan.shape)) : fetches_at;
        const std::size_t bits_at = (in_use / touched_pages::page + 1) * touched_pages::page;
        const std::size_t size = bits_at + model::bits_size(write_backs);
        char* const memory = static_cast<char*>(os::map_far(size));
        if (memory == nullptr) return nullptr;
        os::make_resident(memory, in_use);

        auto* const bits = reinterpret_cast<word*>(memory + bits_at);
        auto* const made = ::new (memory)
            fed_model{sim::model(plan.shape, marks, memory + storage_at, bits, write_backs), size};
        if (fetches)
            made->model.count_fetches_in(*::new (memory + fetches_at)
                                             fetch_model(plan.shape, marks, memory + fetch_storage_at));
        for (std::size_t i = 0; i < plan.events; ++i) made->model.count(plan.selections[i]);
        if (plan.all_threads) made->model.skip_threading();
        return made;
    }

    [[nodiscard]] bool has_both_holders() const noexcept {
        return holders.load(std::memory_order_acquire) == 2;
    }
    void let_go() noexcept {
        if (holders.fetch_sub(1, std::memory_order_acq_rel) == 1) os::unmap(this, mapped_size);
    }
};

}  // namespace missmeter::detail::sim

#endif
