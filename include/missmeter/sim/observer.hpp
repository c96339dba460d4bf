#pragma once

#include <missmeter/os/platform.hpp>

#include <cstddef>
#include <cstdint>

namespace missmeter::detail::sim {

// The bits of line_access::outcome. A cache that the model leaves out misses whenever it is reached.
namespace outcome {
inline constexpr unsigned store = 1U << 0U;
inline constexpr unsigned l1d_miss = 1U << 1U;
inline constexpr unsigned l2_miss = 1U << 2U;
inline constexpr unsigned llc_miss = 1U << 3U;
inline constexpr unsigned l1_dtlb_miss = 1U << 4U;
inline constexpr unsigned dtlb_miss = 1U << 5U;
inline constexpr unsigned write_back = 1U << 6U;  // only if the group counts memory_writes
}  // namespace outcome

// The part of a load or store that lies in one line.
struct line_access {
    const void* caller;     // a return address in the code that made it, or that called memcpy or the like
    std::uint64_t address;  // the real one
    std::uint64_t line;     // the model's; modulo the number of sets, it is the set
    std::uint64_t page;
    std::uint32_t size;
    std::uint32_t outcome;
};

// Is shown every access of a measured region, in order and in batches. Its own accesses are not modelled.
struct observer {
    void (*see)(void* context, const line_access* accesses, std::size_t count) = nullptr;
    void* context = nullptr;
};

// An observer adds the page faults of its own memory here, or the audit would take them for unseen work.
MISSMETER_DETAIL_SHARED inline thread_local std::uint64_t faults_of_observers = 0;

}  // namespace missmeter::detail::sim
