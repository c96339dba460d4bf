#pragma once

#include <missmeter/api/cache_model.hpp>
#include <missmeter/api/event.hpp>
#include <missmeter/detail/sim/model/observer.hpp>
#include <missmeter/detail/values/definition.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// How far an access went. Those from past_l1d to dirtied have the bit 1 << stage in an outcome. The next
// four are for instructions, which count as loads.
enum stage : std::uint8_t {
    issued,
    past_l1d,
    past_l2,
    past_llc,
    past_l1_dtlb,
    past_tlbs,
    dirtied,
    executed,
    branched,
    past_l1i,
    past_itlb,
    bytes_copied,  // by the kernel; no event has this
    stage_count
};

enum agent : std::uint8_t { by_load, by_store, by_prefetch, agent_count };

// A model's running counts of what came to each stage.
struct totals {
    std::uint64_t at[stage_count][agent_count];

    friend bool operator==(const totals&, const totals&) = default;
    totals& operator+=(const totals& more) noexcept {
        for (unsigned i = 0; i < stage_count; ++i) {
            for (unsigned j = 0; j < agent_count; ++j) at[i][j] += more.at[i][j];
        }
        return *this;
    }
};

struct modelled_event {
    meaning counts;
    sim::stage stage;
    definition defined;
};

inline constexpr traits any_access = traits::loads | traits::stores | traits::prefetch;

inline constexpr modelled_event modelled_events[] = {
    {meaning::l1d_misses, past_l1d, {"L1D fills", any_access}},
    {meaning::l2_misses, past_l2, {"L2 fills", any_access}},
    {meaning::llc_misses, past_llc, {"last-level fills", any_access}},
    {meaning::dtlb_misses, past_tlbs, {"page walks", any_access}},
    {meaning::l1d_load_misses, past_l1d, {"L1D fills", traits::loads}},
    {meaning::l2_load_misses, past_l2, {"L2 fills", traits::loads}},
    {meaning::llc_load_misses, past_llc, {"last-level fills", traits::loads}},
    {meaning::dtlb_load_misses, past_tlbs, {"page walks", traits::loads}},
    {meaning::dtlb_store_misses, past_tlbs, {"page walks", traits::stores}},
    {meaning::l1_dtlb_misses, past_l1_dtlb, {"L1 TLB fills", any_access}},
    {meaning::l1d_loads, issued, {"accesses", traits::loads, "one for each line touched"}},
    {meaning::l1d_stores, issued, {"accesses", traits::stores, "one for each line touched"}},
    {meaning::llc_references, past_l2, {"last-level lookups", any_access}},
    {meaning::memory_reads, past_llc, {"lines read from memory", any_access}},
    {meaning::memory_writes, dirtied, {"write-backs", traits::stores, "counted when a line becomes dirty"}},
    {meaning::instructions, executed, {"instructions", traits::retired}},
    {meaning::branches, branched, {"jumps, calls and returns", traits::retired}},
    {meaning::l1i_misses, past_l1i, {"L1I fills", traits::code}},
    {meaning::itlb_misses, past_itlb, {"page walks", traits::code}},
};

[[nodiscard]] inline const modelled_event* find_modelled(const event& e) noexcept {
    for (const modelled_event& each : modelled_events) {
        if (data_of(e).kind == event_kind::portable && meaning_of(e) == each.counts) return &each;
    }
    return nullptr;
}

// Names the level that the event needs and the model lacks, or returns null. Its last level serves as LLC.
[[nodiscard]] inline const char* level_missing_for(const modelled_event& counted,
                                                   const cache_model& model) noexcept {
    if (counted.stage == past_l2 && counted.counts != meaning::llc_references && model.l2.size.value == 0)
        return "L2";
    if (counted.stage == past_l1_dtlb && model.l1_dtlb.entries == 0) return "first-level TLB";
    if (counted.stage == past_l1i && model.l1i.size.value == 0) return "L1I";
    const bool has_tlb = model.l1_dtlb.entries != 0 || model.l2_tlb.entries != 0;
    if ((counted.stage == past_tlbs || counted.stage == past_itlb) && !has_tlb) return "TLB";
    return nullptr;
}

// Which of the totals make up an event in one geometry. The default one selects nothing.
struct selection {
    sim::stage stage = issued;
    bool agents[agent_count] = {};
    friend bool operator==(const selection&, const selection&) = default;

    [[nodiscard]] std::uint64_t of(const totals& counted) const noexcept {
        std::uint64_t sum = 0;
        for (unsigned each = 0; each < agent_count; ++each) sum += agents[each] ? counted.at[stage][each] : 0;
        return sum;
    }
};

[[nodiscard]] inline selection select(const modelled_event& counted, const cache_model& model) noexcept {
    const traits includes = counted.defined.includes;
    selection result{counted.stage,
                     {has(includes, traits::loads) || counted.stage >= executed,
                      has(includes, traits::stores), has(includes, traits::prefetch)}};
    if (counted.counts == meaning::llc_references && model.llc.size.value == 0)
        result.stage = model.l2.size.value != 0 ? past_l1d : issued;
    return result;
}

}  // namespace missmeter::detail::sim
