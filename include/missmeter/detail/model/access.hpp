#pragma once

#include <missmeter/detail/base/os/process.hpp>

// The model's loops are optimised even in a Debug build, where the compiler allows that.
#if defined(__clang__) || defined(__OPTIMIZE__)
#define MISSMETER_DETAIL_OPTIMISED [[gnu::noinline]]
#else
#define MISSMETER_DETAIL_OPTIMISED [[gnu::noinline, gnu::optimize("O2")]]
#endif

// What a model takes in: accesses, fetches and calls of allocators, in batches.
namespace missmeter::detail::sim {

using word = std::uint64_t;

// Fibonacci hashing: the highest bits of a product with one of these are well mixed.
inline constexpr word golden_ratio = 0x9e3779b97f4a7c15U;
inline constexpr std::uint32_t short_golden_ratio = 0x9e3779b1U;

// One load or store in a word: the address, then a bit for a store, a bit for a software prefetch, and the
// size less one. Code that ignores the second bit sees a prefetch as a load of one byte.
//
// An access with the prefetch bit and any other low bit is an eviction. With the store bit, it is a streaming
// store. Without, it is a line_operation, which stands in the place of the size.
using packed_access = word;
inline constexpr word store_bit = 0x80;
inline constexpr word prefetch_bit = 0x40;
inline constexpr word size_bits = 0x3f;
inline constexpr word address_shift = 8;
inline constexpr word longest_access = size_bits + 1;

enum class direction : std::uint8_t {
    load = 0,
    store = store_bit,
    streaming_store = store_bit | prefetch_bit
};

enum class line_operation : std::uint8_t {
    flush = 1,        // the line leaves every cache
    clean,            // it is written back, and stays
    demote,           // it leaves all but the last cache
    invalidate_code,  // it leaves the L1I
};

constexpr packed_access pack(word address, word size, direction way) noexcept {
    return address << address_shift | static_cast<word>(way) | (size - 1);
}

// The address is rounded down to the shortest line, so that the operation's number spans no two lines.
constexpr packed_access pack(word address, line_operation operation) noexcept {
    return address / 8 * 8 << address_shift | prefetch_bit | static_cast<word>(operation);
}
constexpr bool is_load(packed_access access) noexcept { return (access & (store_bit | prefetch_bit)) == 0; }
constexpr bool is_eviction(packed_access access) noexcept {
    return (access & prefetch_bit) != 0 && (access & (store_bit | size_bits)) != 0;
}
constexpr bool is_streaming_store(packed_access access) noexcept {
    return (access & (store_bit | prefetch_bit)) == (store_bit | prefetch_bit);
}
constexpr bool is(line_operation operation, packed_access access) noexcept {
    return (access & 0xffU) == (prefetch_bit | static_cast<word>(operation));
}

// A site is the address of an instruction, with these two bits.
inline constexpr word in_runtime = word{1} << 63U;  // it is in libc, the C++ runtime or a PLT stub
// It starts, wakes or waits for threads, so what it does depends on scheduling.
inline constexpr word in_threading = word{1} << 62U;
inline constexpr word site_marks = in_runtime | in_threading;

// A call, in the tree of all the stacks seen. Node 0 is the empty stack.
struct call_node {
    word site;
    std::uint32_t caller;
};

// Instructions that ran one after another.
struct fetch {
    word address;
    // The next eight bytes are written by translated code, as special::extent_of_fetch makes them.
    std::uint16_t size;
    std::uint8_t instructions;
    std::uint8_t branches;
    std::uint32_t summary : 30;  // where it begins in the batch's summaries; 0 is an empty one
    bool threading : 1;
    bool in_runtime : 1;
    std::uint32_t accesses_before = 0;  // in its batch
    std::uint32_t stack = 0;            // the node of the innermost call, if sites are recorded
};

// What a function of an allocator does, and its first arguments.
enum class allocator_role : std::uint8_t {
    none,
    allocates,           // size
    allocates_array,     // size; the elements may follow their count
    allocates_aligned,   // alignment, size
    allocates_zeroed,    // count, size
    allocates_at_first,  // where to store the block's address, alignment, size
    reallocates,         // block, size
    frees,               // block
    maps,                // those of mmap
    remaps,              // block, its size, the new size
    unmaps,              // block, size
};
constexpr unsigned arguments_of(allocator_role role) noexcept {
    using enum allocator_role;
    if (role == allocates || role == allocates_array || role == frees) return 1;
    return role == maps ? 5 : role == remaps || role == allocates_at_first ? 3 : 2;
}

// The start of a call of an allocator, or with no role its end. The calls that it makes itself have none.
struct allocator_event {
    allocator_role role;
    std::uint16_t accesses_before;  // in its batch
    std::uint32_t stack;            // the node of the call
    word values[5];                 // the arguments, or the result: `thrown` if it did not return

    static constexpr word thrown = ~word{0};
};

union summary_part;

// What must be recorded besides the accesses. Each makes tracing slower.
struct recording {
    bool sites = false;  // with their call stacks
    bool fetches = false;
    bool threading = false;     // needs sites
    bool whole_thread = false;  // the outermost code is the runtime's, which starts and ends the thread
    bool summaries = false;     // needs fetches
    bool calls_only = false;    // the accesses may be left out, which makes tracing faster
    friend bool operator==(const recording&, const recording&) = default;

    recording& operator|=(const recording& more) noexcept {
        return *this = {sites || more.sites,         fetches || more.fetches,
                        threading || more.threading, whole_thread || more.whole_thread,
                        summaries || more.summaries, calls_only && more.calls_only};
    }
};

// Accesses in the order in which they were made.
struct access_batch {
    const packed_access* accesses;
    const word* sites;  // null, or one for each access
    unsigned count;
    const word* stacks = nullptr;  // beside the sites: the node of the innermost call
    const call_node* calls = nullptr;
    const fetch* fetches = nullptr;
    unsigned fetch_count = 0;
    std::uint32_t phase = 0;  // threads that cannot have run at the same time have different ones
    bool has_evictions = false;
    bool by_kernel = false;  // they move lines like any others, but are in no count and have no sites
    const summary_part* summaries = nullptr;
    // Only a whole batch has these. The events need sites, and an allocator_table that is in use.
    const allocator_event* allocator_events = nullptr;
    unsigned allocator_event_count = 0;
    os::address_range followed_stack{};  // the thread's stack, if the thread is followed
};

// Numbers of lines or pages, from the first to the last.
struct number_range {
    std::uint32_t first;
    std::uint32_t last;

    // Those of some addresses, where a number is an address shifted right.
    static number_range of(const os::address_range& range, word shift) noexcept {
        return {static_cast<std::uint32_t>(range.begin >> shift),
                static_cast<std::uint32_t>((range.end - 1) >> shift)};
    }
    // How many of a level's sets they fall into.
    std::uint32_t sets_among(std::uint32_t sets) const noexcept {
        return last - first < sets ? last - first + 1 : sets;
    }
};

}  // namespace missmeter::detail::sim
