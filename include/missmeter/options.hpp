#pragma once

// The options of groups and tallies, and the machine that is modelled.
#include <missmeter/event.hpp>

namespace missmeter {

struct bytes {
    std::uint64_t value = 0;
    friend constexpr bool operator==(bytes, bytes) = default;
};

[[nodiscard]] constexpr bytes kib(std::uint64_t n) noexcept { return {n << 10U}; }
[[nodiscard]] constexpr bytes mib(std::uint64_t n) noexcept { return {n << 20U}; }

// A size of 0 leaves the level out.
struct cache_level {
    bytes size{};
    std::uint32_t ways = 0;
    friend constexpr bool operator==(const cache_level&, const cache_level&) = default;
};

// 0 entries leave the level out.
struct tlb_level {
    std::uint32_t entries = 0;
    std::uint32_t ways = 0;
    friend constexpr bool operator==(const tlb_level&, const tlb_level&) = default;
};

// The out-of-order core behind the estimates of cycles and memory_stall_cycles. It moves no other count. The
// defaults are round figures for a server core of about 2020.
struct core_model {
    std::uint16_t width = 5;          // instructions dispatched in a cycle
    std::uint16_t window = 256;       // instructions in flight
    std::uint16_t store_queue = 64;   // stores that may wait for their lines
    std::uint16_t fill_buffers = 16;  // loads and software prefetches in flight beyond the L2
    // In cycles. The first four are the whole latency of a load from that level, and a TLB miss adds to them.
    std::uint16_t l1_latency = 4;
    std::uint16_t l2_latency = 14;
    std::uint16_t llc_latency = 50;
    std::uint16_t memory_latency = 300;
    std::uint16_t l2_tlb_latency = 7;
    std::uint16_t page_walk_latency = 40;
    std::uint16_t store_forwarding_latency = 4;
    std::uint16_t branch_miss_penalty = 16;
    // What one core can read from each level.
    std::uint16_t l2_bytes_per_cycle = 32;
    std::uint16_t llc_bytes_per_cycle = 16;
    std::uint16_t memory_bytes_per_cycle = 6;
    // How many lines the prefetchers can run ahead of neighbouring lines, and of one instruction's stride.
    std::uint16_t stream_distance = 32;
    std::uint16_t stride_distance = 8;
    bytes longest_stride = kib(2);
    // What makes conflicts slow: the lines that one set of the L1 can wait for at once, and the cycles for
    // which a dirty line keeps it busy.
    std::uint16_t fills_per_set = 4;
    std::uint16_t write_back_latency = 14;
    friend constexpr bool operator==(const core_model&, const core_model&) = default;
};

// The machine that missmeter::simulated models: LRU and write-allocate. The defaults never depend on the
// host.
struct cache_model {
    cache_level l1d{kib(32), 8};
    cache_level l2{kib(512), 8};
    cache_level llc{mib(8), 16};
    bytes line_size{64};
    tlb_level l1_dtlb{64, 4};
    tlb_level l2_tlb{1536, 12};
    bytes page_size = kib(4);
    bool prefetch = false;  // next-line and stride prefetchers hide streaming misses from the load events
    cache_level l1i{kib(32), 8};
    core_model core{};
    friend constexpr bool operator==(const cache_model&, const cache_model&) = default;
};

namespace detail {

enum class target_kind : std::uint8_t { this_thread, all_threads, one_cpu, whole_machine };

struct target_data {
    target_kind kind = target_kind::this_thread;
    int cpu = -1;
    friend constexpr bool operator==(const target_data&, const target_data&) = default;
};

}  // namespace detail

// Whose work a group counts.
class target {
  public:
    constexpr target() noexcept = default;
    constexpr explicit target(const detail::target_data& data) noexcept : data_(data) {}
    friend constexpr bool operator==(const target&, const target&) = default;

  private:
    friend detail::access;
    detail::target_data data_;
};

inline constexpr target this_thread{};
// The process's threads: those that exist when the group opens, and those that they start later.
inline constexpr target all_threads{{detail::target_kind::all_threads}};
// Everything that runs on any CPU, or on one. These need kernel.perf_event_paranoid <= 0, or CAP_PERFMON.
inline constexpr target whole_machine{{detail::target_kind::whole_machine}};
[[nodiscard]] constexpr target on_cpu(int cpu) noexcept {
    return target{{detail::target_kind::one_cpu, cpu}};
}

struct group_options {
    bool kernel = false;      // count kernel mode as well as user mode
    bool force_read = false;  // use the read system call even where rdpmc is allowed
    target covers{};
    cache_model model{};  // only missmeter::simulated uses it
};

struct tally_options {
    std::uint32_t sample_every = 1;  // measure one call in this many, on each thread
    bool histogram = false;          // keep what percentile() needs
};

// How a group gets its numbers.
enum class read_path : std::uint8_t {
    none,    // nothing is counted
    direct,  // rdpmc or mrs: no system call
    mixed,   // hardware events directly, software events by a system call
    read,    // a read system call for each snapshot
    model,   // missmeter::simulated
};

// The state of the caches and TLBs when mm::measure starts the region.
enum class start : std::uint8_t {
    cold,  // emptied, as far as user code can do that
    warm,  // as the set-up step, or the previous repeat, left them
};

namespace detail {
[[nodiscard]] constexpr privilege mode_of(const group_options& options) noexcept {
    return options.kernel ? privilege::user_and_kernel : privilege::user;
}
}  // namespace detail

}  // namespace missmeter
