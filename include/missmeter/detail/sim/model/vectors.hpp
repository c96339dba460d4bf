#pragma once

#include <missmeter/detail/os/cpuid.hpp>
#include <missmeter/detail/sim/model/lookup.hpp>

#include <atomic>

// Helpers for the model's AVX2 loops. Each loop has a scalar version that gives the same counts.
//
// No loop that reads a table also stores to an address that depends on what it read: the CPU would make each
// read wait for the one before. So one loop marks the misses, and a second one compacts them.
namespace missmeter::detail::sim {

// The answer is kept, as cpuid traps in a guest. __builtin_cpu_supports does not link with GCC's LTO and
// gold.
[[nodiscard]] MISSMETER_DETAIL_PER_MODULE inline bool has_avx2() noexcept {
    static constinit std::atomic<int> answer = -1;
    if (answer.load(std::memory_order_relaxed) < 0) answer = os::runs_avx2_and_bmi2() ? 1 : 0;
    return answer.load(std::memory_order_relaxed) != 0;
}

#ifdef __x86_64__

#define MISSMETER_DETAIL_AVX2 [[gnu::target("avx2,bmi,bmi2,popcnt")]] MISSMETER_DETAIL_OPTIMISED

using ints [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = int;
using floats [[gnu::vector_size(32)]] = float;

// For each choice of lanes, their indices, four bits each.
inline constexpr auto chosen_lanes = [] {
    struct {
        std::uint32_t of[1U << lanes];
    } table{};
    for (unsigned choice = 0; choice < 1U << lanes; ++choice) {
        for (unsigned lane = lanes; lane-- != 0;) {
            if ((choice >> lane & 1U) != 0) table.of[choice] = table.of[choice] << 4U | lane;
        }
    }
    return table;
}();

// These are macros because unoptimised Clang copies the arguments of even an inlined function.
#define MISSMETER_DETAIL_INTS(place) (*reinterpret_cast<const ints*>(place))
#define MISSMETER_DETAIL_SIGNS(vector) \
    static_cast<unsigned>(__builtin_ia32_movmskps256(reinterpret_cast<floats>(vector)))

// Keeps the lookups whose bits are set in `chosen`, which this may change.
MISSMETER_DETAIL_AVX2 inline void compact(lookups& wanted, unsigned char* chosen) noexcept {
    const word count = wanted.count;
    const bool with_origins = wanted.stores != 0 || wanted.detailed;
    chosen[count / lanes] &= static_cast<unsigned char>((1U << count % lanes) - 1);
    word kept = 0;
    unsigned stores = 0;
#pragma GCC unroll 2
    for (word at = 0; at < count; at += lanes) {
        const unsigned choice = *chosen++;
        const ints order =
            (ints{} + static_cast<int>(chosen_lanes.of[choice])) >> ints{0, 4, 8, 12, 16, 20, 24, 28};
        *reinterpret_cast<ints*>(wanted.numbers + kept) =
            __builtin_ia32_permvarsi256(MISSMETER_DETAIL_INTS(wanted.numbers + at), order);
        if (with_origins) {
            const ints origins = MISSMETER_DETAIL_INTS(wanted.origins + at);
            *reinterpret_cast<ints*>(wanted.origins + kept) = __builtin_ia32_permvarsi256(origins, order);
            stores += static_cast<unsigned>(__builtin_popcount(choice & MISSMETER_DETAIL_SIGNS(origins)));
        }
        kept += static_cast<unsigned>(__builtin_popcount(choice));
    }
    wanted.count = static_cast<unsigned>(kept);
    wanted.stores = stores;
}

#endif

// What one pass over the lookups leaves for the next.
struct scratch {
    alignas(32) std::uint32_t found[lookups::capacity + lanes];
    alignas(32) std::uint32_t offsets[lookups::capacity + lanes];
    alignas(8) unsigned char chosen[lookups::capacity / lanes + 16];
};

}  // namespace missmeter::detail::sim
