#pragma once

#include <missmeter/detail/events/cpu_table.hpp>

// The 64-bit Arm cores.
// clang-format off
namespace missmeter::detail::tables {

// Arm's Cortex-A and Neoverse cores, and others' designs. From L2 on, a "read" includes the line that a store
// must own, so there is no load-only event for L2 or the LLC.

inline constexpr block<row> armv8_0 = {
    {l1d_misses,     "L1D_CACHE_REFILL", arm(0x03), any_counter, demand_data, "some cores leave out prefetches"},
    {l2_misses,      "L2D_CACHE_REFILL", arm(0x17), any_counter, all_demand},
    {l1_dtlb_misses, "L1D_TLB_REFILL",   arm(0x05), any_counter, demand_data, "every first-level miss, with or without a walk"},
    {l1i_misses,     "L1I_CACHE_REFILL", arm(0x01), any_counter, fetches},
    {by_name,        "L1D_CACHE_WB",     arm(0x15), any_counter, none, "lines written back from L1D"},
    {by_name,        "L2D_CACHE_WB",     arm(0x18), any_counter, none, "lines written back from L2, not to memory"},
    {by_name,        "L2D_CACHE",        arm(0x16), any_counter, all_demand | trap, "accesses, not misses"},
    {by_name,        "L1D_CACHE",        arm(0x04), any_counter, demand_data | trap, "loads and stores together"},
    {by_name,        "MEM_ACCESS",       arm(0x13), any_counter, demand_data | trap, "loads and stores, hit or miss; not memory traffic"},
    {by_name,        "L1I_TLB_REFILL",   arm(0x02), any_counter, fetches | trap, "first-level misses, not walks"},
};

inline constexpr block<row> armv8_2 = {
    {llc_misses,     "LL_CACHE_MISS_RD", arm(0x37), any_counter, demand_data, "the system cache if firmware says so, else the core's last level"},
    {llc_references, "LL_CACHE_RD",      arm(0x36), any_counter, demand_data, "the system cache if firmware says so, else the core's last level"},
    {by_name,        "REMOTE_ACCESS",    arm(0x31), any_counter, demand_data, "another socket, whether cache or memory"},
};

inline constexpr block<row> arm_walks = {
    {dtlb_misses, "DTLB_WALK",      arm(0x34), any_counter, demand_data},
    {itlb_misses, "ITLB_WALK",      arm(0x35), any_counter, fetches},
    {by_name,     "L2D_TLB_REFILL", arm(0x2d), any_counter, all_demand},
};

inline constexpr block<row> arm_cluster_l3 = {
    {llc_misses,     "L3D_CACHE_REFILL", arm(0x2a), any_counter, demand_data, "the cluster's L3, not a system cache"},
    {llc_references, "L3D_CACHE",        arm(0x2b), any_counter, demand_data, "the cluster's L3, not a system cache"},
};

inline constexpr block<row> arm_stalls = {
    {memory_stall_cycles, "STALL_BACKEND_MEM", arm(0x4005), any_counter, loads, "cycles in which the back end took nothing while a load waited for a line that missed the core's last cache; waits for hits in L2 are left out"},
};

inline constexpr block<row> arm_without_l3 = {
    {llc_misses, "L2D_CACHE_REFILL", all_demand, "L2 is the cluster's last level; a system cache is not seen"},
};

// The rest are optional, and so only for cores that are known to have them.
inline constexpr block<row> arm_reads_and_writes = {
    {l1d_loads,  "L1D_CACHE_RD",        arm(0x40), any_counter, demand_loads},
    {l1d_stores, "L1D_CACHE_WR",        arm(0x41), any_counter, demand_stores},
    {by_name,    "L2D_CACHE_REFILL_RD", arm(0x52), any_counter, demand_data, "includes lines read for stores"},
    {by_name,    "BUS_ACCESS_RD",       arm(0x60), any_counter, trap, "bus transfers, not lines"},
};

inline constexpr block<row> arm_l1_refills = {
    {l1d_load_misses, "L1D_CACHE_REFILL_RD", arm(0x42), any_counter, demand_loads, "once for each line; some cores add table walks"},
    {by_name,         "L1D_CACHE_REFILL_WR", arm(0x43), any_counter, demand_stores},
    {by_name,         "L1D_TLB_REFILL_RD",   arm(0x4c), any_counter, demand_loads | trap, "first-level misses, not walks"},
    {by_name,         "L1D_TLB_REFILL_WR",   arm(0x4d), any_counter, demand_stores | trap, "first-level misses, not walks"},
};

inline constexpr block<row> arm_l2_tlb_refills = {
    {dtlb_load_misses,  "L2D_TLB_REFILL_RD", arm(0x5c), any_counter, demand_loads},
    {dtlb_store_misses, "L2D_TLB_REFILL_WR", arm(0x5d), any_counter, demand_stores},
};

inline constexpr block<row> cortex_a53_rows = {
    {l1d_loads, "LD_RETIRED",    arm(0x06), any_counter, retired_loads},
    {by_name,   "BUS_ACCESS_RD", arm(0x60), any_counter, trap, "bus transfers, not lines"},
};

inline constexpr block<row> arm_l1_long_misses = {
    {l1d_load_misses, "L1D_CACHE_LMISS_RD", arm(0x39), any_counter, demand_loads, "reads that waited for a miss"},
};

inline constexpr block<row> ampereone_rows = {
    {l1d_load_misses, "L1D_CACHE_REFILL_RD", arm(0x42), any_counter, demand_loads, "once for each line"},
};

// Its L3 events count the system cache.
inline constexpr block<row> olympus_rows = {
    {llc_misses,   "L3D_CACHE_REFILL", arm(0x2a), any_counter, all_requests},
    {memory_reads, "L3D_CACHE_REFILL", all_requests, "approximate: lines from another socket's caches count too; streaming stores are left out"},
};

inline constexpr block<generic_row> arm_generic = {
    {cache_references,            {"L1D_CACHE", demand_data | trap, "accesses to L1D, not to the LLC"}},
    {cache_misses,                {"L1D_CACHE_REFILL", demand_data | trap, "L1D misses, not LLC misses"}},
    {l1_dcache_loads,             {"L1D_CACHE", demand_data | trap, "stores too"}},
    {l1_dcache_load_misses,       {"L1D_CACHE_REFILL", demand_data | trap, "stores too"}},
    {l1_icache_load_misses,       {"L1I_CACHE_REFILL", fetches}},
    {ll_loads,                    {"LL_CACHE_RD", demand_data}},
    {ll_load_misses,              {"LL_CACHE_MISS_RD", demand_data}},
    {data_tlb_load_misses,        {"L1D_TLB_REFILL", demand_data | trap, "first-level misses, of stores too"}},
    {instruction_tlb_load_misses, {"L1I_TLB_REFILL", fetches | trap, "first-level misses, not walks"}},
};

inline constexpr cpu_table cortex_a53{"cortex_a53", "Cortex-A53", {cpu_vendor::arm, 0x41, {{0xd03}}}, {6, 1},
    {armv8_0, arm_without_l3, cortex_a53_rows}, {arm_generic}};
inline constexpr cpu_table cortex_a57{"cortex_a57", "Cortex-A57", {cpu_vendor::arm, 0x41, {{0xd07}}}, {6, 1},
    {armv8_0, arm_without_l3, arm_reads_and_writes, arm_l1_refills}, {arm_generic}};
inline constexpr cpu_table cortex_a72{"cortex_a72", "Cortex-A72", {cpu_vendor::arm, 0x41, {{0xd08}}}, {6, 1},
    {armv8_0, arm_without_l3, arm_reads_and_writes, arm_l1_refills}, {arm_generic}};
inline constexpr cpu_table cortex_a76{"cortex_a76", "Cortex-A76", {cpu_vendor::arm, 0x41, {{0xd0b}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills}, {arm_generic}};
inline constexpr cpu_table neoverse_n1{"neoverse_n1", "Neoverse N1", {cpu_vendor::arm, 0x41, {{0xd0c}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills}, {arm_generic}};
inline constexpr cpu_table neoverse_n2{"neoverse_n2", "Neoverse N2", {cpu_vendor::arm, 0x41, {{0xd49}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
inline constexpr cpu_table neoverse_n3{"neoverse_n3", "Neoverse N3", {cpu_vendor::arm, 0x41, {{0xd8e}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_long_misses, arm_stalls}, {arm_generic}};
inline constexpr cpu_table neoverse_v1{"neoverse_v1", "Neoverse V1", {cpu_vendor::arm, 0x41, {{0xd40}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
inline constexpr cpu_table neoverse_v2{"neoverse_v2", "Neoverse V2", {cpu_vendor::arm, 0x41, {{0xd4f}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
inline constexpr cpu_table neoverse_v3{"neoverse_v3", "Neoverse V3 and V3AE", {cpu_vendor::arm, 0x41, {{0xd83, 0xd84}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
// A Neoverse N2 under Microsoft's own id.
inline constexpr cpu_table cobalt_100{"cobalt_100", "Cobalt 100", {cpu_vendor::arm, 0x6d, {{0xd49}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
// No list was found for it, so it has only the common events, which Linux says that it has or lacks.
inline constexpr cpu_table cortex_x925{"cortex_x925", "Cortex-X925", {cpu_vendor::arm, 0x41, {{0xd85}}}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_l1_long_misses, arm_stalls}, {arm_generic}};
inline constexpr cpu_table olympus{"olympus", "NVIDIA Olympus", {cpu_vendor::arm, 0x4e, {{0x010}}}, {6, 1},
    {olympus_rows, armv8_0, armv8_2, arm_walks, arm_reads_and_writes, arm_l1_refills, arm_l2_tlb_refills, arm_stalls}, {arm_generic}};
// None of its events sees the system cache, which is its last level.
inline constexpr cpu_table ampereone{"ampereone", "AmpereOne", {cpu_vendor::arm, 0xc0, {{0xac3, 0xac4}}}, {6, 1},
    {armv8_0, arm_walks, arm_reads_and_writes, ampereone_rows, arm_stalls}, {arm_generic}};

// Each of these is used only if the PMU lists it.
inline constexpr cpu_table armv8_common{"armv8_common", "unknown Arm core", {cpu_vendor::arm}, {6, 1},
    {armv8_0, armv8_2, arm_walks, arm_cluster_l3, arm_stalls}, {arm_generic}};

// Apple's M1 and M2, both kinds of core. No event of theirs sees the L2 or the system cache. Apple's counters
// 0 and 1 are the fixed ones, so its counters 5 to 7 are 3 to 5 here.

inline constexpr const char* accesses_not_lines = "each access that missed, not each line";

constexpr encoding apple(std::uint64_t number) noexcept { return {number}; }

inline constexpr block<row> apple_m1_rows = {
    {l1d_misses,      "L1D_CACHE_MISS_LD_NONSPEC + L1D_CACHE_MISS_ST_NONSPEC", data | retired, accesses_not_lines},
    {l1d_load_misses, "L1D_CACHE_MISS_LD_NONSPEC", apple(0xbf), on_counters(3, 5), retired_loads, accesses_not_lines},
    {by_name,         "L1D_CACHE_MISS_ST_NONSPEC", apple(0xc0), on_counters(3, 5), retired_stores, accesses_not_lines},
    {dtlb_misses,     "L2_TLB_MISS_DATA",          apple(0x0b), any_counter, demand_data},
    {l1_dtlb_misses,  "L1D_TLB_MISS",              apple(0xa1), any_counter, demand_data, "every first-level miss, with or without a walk"},
    {l1i_misses,      "L1I_CACHE_MISS_DEMAND",     apple(0xdb), any_counter, fetches},
    {itlb_misses,     "L2_TLB_MISS_INSTRUCTION",   apple(0x0a), any_counter, fetches},
    {by_name,         "L1D_CACHE_WRITEBACK",       apple(0xa8), any_counter, none, "lines written back from L1D"},
    {by_name,         "MMU_TABLE_WALK_DATA",       apple(0x08), any_counter, demand_data | trap, "the memory requests of walks, not walks"},
};

inline constexpr cpu_table apple_m1{"apple_m1", "Apple M1 and M2", {cpu_vendor::apple, 0x61, {{0x22, 0x25}, {0x28, 0x29}, {0x32, 0x35}, {0x38, 0x39}}}, {8, 2},
    {apple_m1_rows}, {}};

}  // namespace missmeter::detail::tables
// clang-format on
