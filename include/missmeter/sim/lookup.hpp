#pragma once

#include <missmeter/sim/tap.hpp>

#include <cstdint>

namespace missmeter::detail::sim {

// A request to one level of cache or TLB.
struct [[gnu::may_alias]] alignas(8) lookup {
    std::uint32_t number;  // of the line or page; never 0
    std::uint32_t origin;  // tells whether it is for a store, and where wanted, for which access
};

// Each set is a row of numbers, the most recently used first, padded with zeros to a multiple of this.
inline constexpr unsigned lanes = 8;
// Wide rows are followed by an unused one after this many. That keeps a stride that conflicts in the model
// from conflicting in the machine's own caches.
inline constexpr word sets_per_gap = 64;

struct set_layout {
    std::uint32_t* slots = nullptr;
    std::uint32_t sets = 0;
    std::uint32_t ways = 0;
};

#ifdef __x86_64__
#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2,bmi,bmi2")]]

[[nodiscard]] MISSMETER_DETAIL_HOT inline bool has_avx2() noexcept {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}
#endif

}  // namespace missmeter::detail::sim
