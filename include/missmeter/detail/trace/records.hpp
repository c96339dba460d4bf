#pragma once

#include <missmeter/detail/model/access.hpp>

#include <bit>

// The records that translated code writes, and how they become batches of accesses with call stacks.
namespace missmeter::detail::sim::trace {

// The calls in progress, and a number for each distinct stack of them. Frames are matched by stack pointer,
// which also removes those that an exception or longjmp has skipped.
class call_stack {
    struct frame {
        word stack_pointer;  // the caller's
        std::uint32_t node;
        bool threading;  // the runtime's code in this call works for the threading library
    };
    struct edge {
        word site;
        std::uint32_t caller;
        std::uint32_t leads_to;
        std::uint32_t next;  // in its chain
    };
    // Beyond this depth, the outermost frames are overwritten.
    static constexpr std::size_t deepest = 4096;
    static constexpr std::uint32_t most_edges = 1 << 18, chains = 1 << 14;

  public:
    // With zeros in it, it knows no stack.
    struct storage {
        frame frames[deepest];
        std::uint32_t edge_count, node_count;
        std::uint32_t first_edges[chains];
        edge edges[most_edges];  // the first is not used
        call_node nodes[most_edges];
    };

    frame innermost;

    // The calls that were made before tracing began may work for the threading library.
    call_stack(storage& memory, bool threading) noexcept
        : innermost{0, 0, threading}, memory_(&memory), outermost_(innermost) {}

    MISSMETER_DETAIL_HOT void call(word stack_pointer, word site) noexcept {
        return_to(stack_pointer);
        const bool threading = (marked(site) & in_threading) != 0;
        innermost = {stack_pointer, node_after_call(innermost.node, site), threading};
        memory_->frames[++top_ % deepest] = innermost;
        if (depth_ < deepest) ++depth_;
    }
    MISSMETER_DETAIL_HOT void return_to(word stack_pointer) noexcept {
        for (; depth_ != 0 && top().stack_pointer <= stack_pointer; --top_) --depth_;
        innermost = depth_ != 0 ? top() : outermost_;
    }
    // The innermost call has turned out to be of a function that starts, wakes or waits for threads.
    MISSMETER_DETAIL_HOT void enter_threading() noexcept {
        top().threading = innermost.threading = depth_ != 0;
    }

    // It must see the sites in order.
    MISSMETER_DETAIL_HOT word marked(word site) noexcept {
        if (__builtin_expect(!innermost.threading, 1)) return site;
        if ((site & site_marks) != 0) return site | in_threading;
        // The program's code has been called back, and what it tail-calls is its own work too.
        top().threading = innermost.threading = false;
        return site;
    }

  private:
    MISSMETER_DETAIL_HOT frame& top() const noexcept { return memory_->frames[top_ % deepest]; }

    // Once the tree is full, a new call stays in its caller's node.
    MISSMETER_DETAIL_HOT std::uint32_t node_after_call(std::uint32_t caller, word site) const noexcept {
        std::uint32_t& first = memory_->first_edges[(site * 31 + caller) % chains];
        for (std::uint32_t at = first; at != 0; at = memory_->edges[at].next) {
            const edge& known = memory_->edges[at];
            if (known.site == site && known.caller == caller) return known.leads_to;
        }
        return memory_->edge_count + 1 == most_edges ? caller : add_edge(*memory_, first, caller, site);
    }
    // A recursive call goes back to the node of its first occurrence, or a walk of a tree would have a stack
    // for each of its leaves.
    MISSMETER_DETAIL_OPTIMISED static std::uint32_t add_edge(storage& tree, std::uint32_t& first,
                                                             std::uint32_t caller, word site) noexcept {
        std::uint32_t node = caller;
        while (node != 0 && tree.nodes[node].site != site) node = tree.nodes[node].caller;
        if (node == 0) tree.nodes[node = ++tree.node_count] = {site, caller};
        tree.edges[++tree.edge_count] = {site, caller, node, first};
        first = tree.edge_count;
        return node;
    }

    storage* memory_;
    frame outermost_;
    std::size_t top_ = 0;
    std::size_t depth_ = 0;
};

// Translated code writes a record for each access. Most are packed accesses. Any other has the prefetch
// bit, and low bits that say what it is:
//   a masked access  bit 5: the lanes are packed together; bits 2 to 4: log2 of the lanes; bits 0 and 1: log2
//                    of a lane's size. Its mask is in the array beside the records.
//   an eviction      has the codes of packed lanes that would make up less than a vector.
//   a call, a return the address is the caller's stack pointer. These are written only along with sites.
//                    The array beside the records has a return's result.
//   an argument      of an allocator, the first one last. Its value is in that array too.
//   a fetch          the array beside the records has the rest of it.
//   a retry          the next atomic exchange is in a loop that repeats it until it succeeds.
namespace special {
inline constexpr unsigned bit = prefetch_bit;
inline constexpr unsigned packed = 0x20;
inline constexpr unsigned call = bit | 0x1c;
inline constexpr unsigned return_from_call = bit | 0x1d;
inline constexpr unsigned fetch = bit | 0x1e;
inline constexpr unsigned enter_threading = bit | 0x1f;
inline constexpr unsigned argument = store_bit | call;
inline constexpr unsigned retry = store_bit | return_from_call;
// A streaming store of the bytes that its mask chooses.
inline constexpr unsigned streaming_bytes = store_bit | bit | packed;

// The size is a power of two from 4 to 64.
constexpr unsigned streaming(unsigned size) noexcept {
    return streaming_bytes | static_cast<unsigned>(std::countr_zero(size));
}
constexpr unsigned maintaining(line_operation operation) noexcept {
    return bit | packed | static_cast<unsigned>(operation);
}
constexpr bool is_eviction(word record) noexcept { return (record & size_bits) - packed < 7; }

// `rest` has the marks of the block's sites, and the place of its summary from this bit on.
inline constexpr word summary_shift = 32;
constexpr word extent_of_fetch(word size, word instructions, word branches, word rest) noexcept {
    return size | instructions << 16U | branches << 24U | rest;
}

constexpr word argument_of(allocator_role role, word number) noexcept {
    return (static_cast<word>(role) << 8U | number) << address_shift | argument;
}

constexpr unsigned masked(unsigned size, unsigned lane_size) noexcept {
    return bit | static_cast<unsigned>(std::countr_zero(size / lane_size) << 2 | std::countr_zero(lane_size));
}
}  // namespace special

// The records that have yet to become a batch. Translated code uses the public members.
class record_buffer {
  public:
    // Translated code checks for space only where it branches backwards or to another page. Between two
    // checks it can run through two pages of code, at three records a byte.
    static constexpr std::size_t full = 4096;
    static constexpr std::size_t capacity = full + 2 * 4096 * 3;
    // From a record to its mask and its site, in bytes.
    static constexpr int to_mask = capacity * sizeof(word);
    static constexpr int to_site = 2 * to_mask;

    struct storage {
        packed_access records[capacity];
        word masks[capacity];  // once resolved, the stacks
        word sites[capacity];
        fetch fetches[capacity];
        allocator_event allocator_events[capacity];
        call_stack::storage calls;
    };

    explicit record_buffer(storage& memory) noexcept
        : cursor(memory.records), memory_(memory), calls_(memory.calls, false) {}

    packed_access* cursor;
    bool has_special = false;  // whoever writes a masked access, an eviction or a retry sets this
    // The functions that append call this when the buffer is full. It must take a batch.
    void (*when_full)(void* context) = nullptr;
    void* context = nullptr;

    packed_access* begin() const noexcept { return memory_.records; }
    std::size_t size() const noexcept { return static_cast<std::size_t>(cursor - begin()); }
    bool is_full() const noexcept { return size() >= full; }
    bool in_threading_call() const noexcept { return calls_.innermost.threading; }
    const recording& wanted() const noexcept { return wanted_; }

    // Whether the call of an allocator whose start was in a batch goes on, by the records from `first` on.
    bool stays_in_allocator(std::size_t first) const noexcept {
        for (const packed_access* each = begin() + first; each < cursor; ++each) {
            const bool has_frame =
                (*each & 0xffU) == special::call || (*each & 0xffU) == special::return_from_call;
            if (has_frame && *each >> address_shift >= allocator_frame_) return false;
        }
        return allocator_frame_ != no_frame;
    }

    // Drops the records.
    void restart(const recording& details) noexcept {
        cursor = begin();
        wanted_ = details;
        calls_ = {memory_.calls, details.whole_thread};
        allocator_frame_ = no_frame;
    }

    // Records an access that translated code cannot record inline. A long one is split at line boundaries.
    void append(word address, word size, direction way, word site) noexcept {
        for (const word end = address + size; address != end;) {
            const word room = size <= longest_access ? size : longest_access - address % longest_access;
            const word piece = room < end - address ? room : end - address;
            if (way == direction::streaming_store) {
                memory_.masks[cursor - begin()] = ~word{0} >> (64 - piece);
                has_special = true;
                add(address << address_shift | special::streaming_bytes, site);
            } else {
                add(pack(address, piece, way), site);
            }
            address += piece;
        }
    }
    void append_prefetch(word address, word size, word site) noexcept {
        for (const word end = address + size; address < end; address = address / 64 * 64 + 64)
            add(address << address_shift | prefetch_bit, site);
    }

    // Records a copy a line at a time, as a CPU makes it. Either end may be missing. Both are lowest
    // addresses.
    void append_copy(std::optional<word> from, std::optional<word> to, word size, bool backwards,
                     direction store, word site) noexcept {
        // A size beyond the address space will fault, so record nothing rather than loop for hours.
        if (size >> 40U != 0) return;
        const auto append_piece = [&](word start, word done, direction way) {
            const word edge = backwards ? start + size - done : start + done;
            const word piece = std::min(backwards ? (edge - 1) % 64 + 1 : 64 - edge % 64, size - done);
            append(backwards ? edge - piece : edge, piece, way, site);
            return piece;
        };
        for (word read = from ? 0 : size, written = to ? 0 : size; read < size || written < size;) {
            if (read <= written) {
                read += append_piece(*from, read, direction::load);
            } else {
                written += append_piece(*to, written, store);
            }
        }
    }

    // Removes the last record if it is a call, and the store of its return address, if any.
    void forget_call(word stack_pointer) noexcept {
        if (cursor != begin() && (cursor[-1] & 0xff) == special::call) --cursor;
        if (cursor != begin() && cursor[-1] == pack(stack_pointer, sizeof(word), direction::store)) --cursor;
    }

    // After a fault, only the first instructions of the latest block have run.
    void shorten_fetch(word end, word instructions) noexcept {
        for (packed_access* each = cursor; wanted_.fetches && each-- != begin();) {
            if ((*each & 0xff) != special::fetch) continue;
            word& extent = memory_.masks[each - begin()];
            const word size = std::max<word>(end - (*each >> address_shift), 1);
            extent = special::extent_of_fetch(size, instructions, 0,
                                              extent >> special::summary_shift << special::summary_shift);
            return;
        }
    }

    // Empties the buffer. The batch lasts until the next record is written.
    access_batch take_batch() noexcept {
        access_batch batch{.accesses = begin(),
                           .sites = wanted_.sites ? memory_.sites : nullptr,
                           .count = static_cast<unsigned>(size()),
                           .stacks = memory_.masks,
                           .calls = memory_.calls.nodes,
                           .fetches = memory_.fetches};
        cursor = begin();
        if (std::exchange(has_special, false) || wanted_.sites) {
            resolve(batch);
        } else if (wanted_.fetches) {
            take_out_fetches(batch);
        }
        return batch;
    }

  private:
    static constexpr word no_frame = ~word{0};

    MISSMETER_DETAIL_HOT void note_argument(access_batch& batch, std::size_t accesses, word which, word value,
                                            const call_stack& calls) noexcept {
        if (allocator_frame_ != no_frame) return;
        allocator_event& start = memory_.allocator_events[batch.allocator_event_count];
        start.values[which & 0xffU] = value;
        if ((which & 0xffU) != 0) return;
        start.role = static_cast<allocator_role>(which >> 8U);
        start.accesses_before = static_cast<std::uint16_t>(accesses);
        start.stack = calls.innermost.node;
        ++batch.allocator_event_count;
        allocator_frame_ = calls.innermost.stack_pointer;
    }
    // For a call or a return. A call's result is `thrown`, as only an exception leads there from an
    // allocator.
    MISSMETER_DETAIL_HOT void note_frame(access_batch& batch, std::size_t accesses, word stack_pointer,
                                         word result) noexcept {
        if (__builtin_expect(stack_pointer < allocator_frame_, 1)) return;
        memory_.allocator_events[batch.allocator_event_count++] = {
            allocator_role::none,
            static_cast<std::uint16_t>(accesses),
            0,
            {stack_pointer == allocator_frame_ ? result : allocator_event::thrown}};
        allocator_frame_ = no_frame;
    }

    void add(word record, word site) noexcept {
        if (wanted_.sites) memory_.sites[cursor - begin()] = site;
        *cursor++ = record;
        if (is_full()) when_full(context);
    }

    // Returns the model's form of an eviction, or 0 if it stores no byte.
    static packed_access eviction(word record, word mask) noexcept {
        const word address = record >> address_shift, code = record & 7U;
        if ((record & store_bit) == 0) return pack(address, static_cast<line_operation>(code));
        // clzero takes any address in its line. The other stores of that size must be aligned.
        if (code == 6) return pack(address / 64 * 64, 64, direction::streaming_store);
        if (code != 0) return pack(address, word{1} << code, direction::streaming_store);
        const word bytes = narrowed(address << address_shift | special::masked(64, 1), mask);
        return bytes == 0 ? 0 : bytes | static_cast<word>(direction::streaming_store);
    }

    // Returns the access from the first active lane to the last, or 0 if no lane is active.
    static packed_access narrowed(word record, word mask) noexcept {
        const word lane_shift = record & 3U;
        mask &= ~word{0} >> (64 - (1U << (record >> 2U & 7U)));
        if (mask == 0) return 0;
        const bool packed = (record & special::packed) != 0;
        const auto first = static_cast<word>(packed ? 0 : std::countr_zero(mask));
        const auto end = static_cast<word>(packed ? std::popcount(mask) : 64 - std::countl_zero(mask));
        return pack((record >> address_shift) + (first << lane_shift), (end - first) << lane_shift,
                    static_cast<direction>(record & store_bit));
    }

    MISSMETER_DETAIL_HOT static void set(fetch& made, word record, word extent, word accesses_before,
                                         word stack) noexcept {
        made.address = record >> address_shift;
        std::memcpy(reinterpret_cast<char*>(&made) + offsetof(fetch, size), &extent, sizeof extent);
        made.accesses_before = static_cast<std::uint32_t>(accesses_before);
        made.stack = static_cast<std::uint32_t>(stack);
    }

    // The same as resolve, for when fetches are the only special records.
    MISSMETER_DETAIL_OPTIMISED void take_out_fetches(access_batch& batch) noexcept {
        storage& memory = memory_;
        fetch* next = memory.fetches;
        std::size_t kept = 0;
        for (std::size_t i = 0, count = batch.count; i != count; ++i) {
            const word record = memory.records[i];
            if ((record & 0xffU) == special::fetch) {
                set(*next++, record, memory.masks[i], kept, 0);
            } else {
                memory.records[kept++] = record;
            }
        }
        batch.count = static_cast<unsigned>(kept);
        batch.fetch_count = static_cast<unsigned>(next - memory.fetches);
    }

    // Turns masked records and evictions into packed accesses, and consumes the other special ones.
    MISSMETER_DETAIL_OPTIMISED void resolve(access_batch& batch) noexcept {
        const std::size_t count = batch.count;
        const bool with_sites = wanted_.sites;
        storage& memory = memory_;
        call_stack calls = calls_;  // a copy can stay in registers
        std::size_t kept = 0;
        unsigned fetches = 0;
        // Nothing moves until the first special record, and a loop without calls has none.
        if (with_sites && !calls.innermost.threading) {
            const word node = calls.innermost.node;
            while (kept != count && (memory.records[kept] & special::bit) == 0) memory.masks[kept++] = node;
        }
        for (std::size_t i = kept; i != count; ++i) {
            word record = memory.records[i];
            if ((record & special::bit) != 0) {
                const word address = record >> address_shift;
                switch (record & 0xffU) {
                    case prefetch_bit: break;
                    case special::call:
                        note_frame(batch, kept, address, allocator_event::thrown);
                        calls.call(address, memory.sites[i]);
                        continue;
                    case special::return_from_call:
                        // arm64's unwinder enters a handler by a return, from calls that are still in
                        // progress.
                        note_frame(batch, kept, address,
                                   calls.innermost.stack_pointer == address ? memory.masks[i]
                                                                            : allocator_event::thrown);
                        calls.return_to(address);
                        continue;
                    case special::argument:
                        note_argument(batch, kept, address, memory.masks[i], calls);
                        continue;
                    case special::enter_threading: calls.enter_threading(); continue;
                    case special::retry: continue;
                    case special::fetch:
                        set(memory.fetches[fetches++], record, calls.marked(memory.masks[i]), kept,
                            calls.innermost.node);
                        continue;
                    default:
                        record = special::is_eviction(record) ? eviction(record, memory.masks[i])
                                                              : narrowed(record, memory.masks[i]);
                        batch.has_evictions = batch.has_evictions || is_eviction(record);
                }
                if (record == 0) continue;
            }
            if (with_sites) {
                memory.sites[kept] = calls.marked(memory.sites[i]);
                memory.masks[kept] = calls.innermost.node;
            }
            memory.records[kept++] = record;
        }
        calls_ = calls;
        batch.count = static_cast<unsigned>(kept);
        batch.fetch_count = fetches;
        batch.allocator_events = memory.allocator_events;
    }

    storage& memory_;
    call_stack calls_;
    recording wanted_;
    word allocator_frame_ = no_frame;  // the stack pointer of the code that has called an allocator
};

}  // namespace missmeter::detail::sim::trace
