#pragma once

// Collects misses by site, for mm::explain and for a check that fails. This runs inside the tracer, so it
// takes its memory from an arena: the tracer may have interrupted malloc, and using malloc would change the
// addresses of the region's own allocations.
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/model/site_figures.hpp>
#include <missmeter/detail/model/totals.hpp>

namespace missmeter::detail::sim {

// Zeroed memory, all freed together.
class arena {
  public:
    arena() = default;
    arena(const arena&) = delete;
    arena& operator=(const arena&) = delete;
    ~arena() {
        while (slab* const last = last_) {
            last_ = last->earlier;
            os::unmap(last, last->size);
        }
    }

    // Returns null once memory has run out.
    template <class T>
    MISSMETER_DETAIL_HOT T* take(word count) noexcept {
        return static_cast<T*>(take_bytes((count * sizeof(T[1]) + alignof(slab) - 1) & ~(alignof(slab) - 1)));
    }
    // Moves the items to twice the room. Returns false, and leaves them, once memory has run out.
    template <class T>
    [[nodiscard]] bool enlarge(std::span<T>& items) noexcept {
        const std::size_t size = std::max<std::size_t>(2 * items.size(), 64);
        T* const larger = take<T>(size);
        if (larger == nullptr) return false;
        std::copy(items.begin(), items.end(), larger);
        items = {larger, size};
        return true;
    }
    MISSMETER_DETAIL_HOT bool exhausted() const noexcept { return exhausted_; }

  private:
    struct alignas(64) slab {
        slab* earlier;
        word size;
    };

    MISSMETER_DETAIL_OPTIMISED void* take_bytes(word size) noexcept {
        if (size > bytes_left_ && !exhausted_) {
            const word mapped = (size + sizeof(slab) + os::huge_page_size - 1) & ~(os::huge_page_size - 1);
            void* const added = os::map_far(mapped, os::page_kind::huge);
            exhausted_ = added == nullptr;
            if (exhausted_) return nullptr;
            os::make_resident(added, mapped);
            last_ = ::new (added) slab{last_, mapped};
            bytes_left_ = mapped - sizeof(slab);
        }
        if (exhausted_) return nullptr;
        return reinterpret_cast<char*>(last_) + last_->size - std::exchange(bytes_left_, bytes_left_ - size);
    }

    slab* last_ = nullptr;
    word bytes_left_ = 0;
    bool exhausted_ = false;
};

// A zeroed record for every line or page number. It is a radix tree with small leaves, so that scattered
// numbers take little memory.
template <class Record>
class sparse_table {
  public:
    explicit sparse_table(arena& memory) noexcept : memory_(memory), top_(memory.take<Record***>(top_size)) {}

    // Returns null once memory has run out.
    MISSMETER_DETAIL_HOT Record* find(word number) noexcept {
        Record* const* const link = link_to(number);
        return __builtin_expect(link != nullptr && *link != nullptr, 1) ? *link + number % per_leaf
                                                                        : add(number);
    }

    // The same for the lines of a part, a level at a time. The CPU can then overlap its own cache misses.
    MISSMETER_DETAIL_OPTIMISED bool find_all(const line_accesses& part, Record** found) noexcept {
        const word count = part.count;
        for (word i = 0; leaves_ > many_leaves && i != count; ++i) __builtin_prefetch(link_to(part.lines[i]));
        for (word i = 0; i != count; ++i) {
            Record* const record = found[i] = find(part.lines[i]);
            if (record == nullptr) return false;
            __builtin_prefetch(record);
        }
        return true;
    }

    // Calls visit(word number, Record&) in order, for at least those that have been found.
    template <class Visit>
    MISSMETER_DETAIL_OPTIMISED void for_each(Visit visit, number_range numbers = {0, ~0U}) noexcept {
        for (word at = numbers.first; top_ != nullptr && at <= numbers.last;) {
            Record* const* const link = link_to(at);
            Record* const leaf = link != nullptr ? *link : nullptr;
            const word skipped = link != nullptr                   ? per_leaf
                                 : top_[at / per_upper] != nullptr ? per_lower
                                                                   : per_upper;
            const word next = (at | (skipped - 1)) + 1;
            for (; leaf != nullptr && at != next && at <= numbers.last; ++at) visit(at, leaf[at % per_leaf]);
            at = next;
        }
    }

  private:
    // The numbers below a node of each level.
    static constexpr word per_leaf = 8;
    static constexpr word per_lower = 64 * per_leaf;
    static constexpr word per_upper = 512 * per_lower;
    static constexpr word top_size = (word{1} << 32U) / per_upper;
    static constexpr word many_leaves = 65'536;  // their links outgrow a CPU's L2

    // Where the pointer to the number's leaf is, or null if there is no such place yet.
    MISSMETER_DETAIL_HOT Record** link_to(word number) const noexcept {
        Record*** const upper = top_[number / per_upper];
        Record** const lower = upper != nullptr ? upper[number % per_upper / per_lower] : nullptr;
        return lower != nullptr ? lower + number % per_lower / per_leaf : nullptr;
    }
    MISSMETER_DETAIL_OPTIMISED Record* add(word number) noexcept {
        ++leaves_;
        Record***& upper = top_[number / per_upper];
        if (upper == nullptr) upper = memory_.take<Record**>(per_upper / per_lower);
        if (upper == nullptr) return nullptr;
        Record**& lower = upper[number % per_upper / per_lower];
        if (lower == nullptr) lower = memory_.take<Record*>(per_lower / per_leaf);
        Record* const leaf = memory_.take<Record>(per_leaf);
        return leaf != nullptr ? (*link_to(number) = leaf) + number % per_leaf : nullptr;
    }

    arena& memory_;
    Record**** top_;
    word leaves_ = 0;
};

struct table_key {
    word code;
    word rest;
};

// A hash table of records, each with a member `table_key key`. They never move.
template <class Record>
class keyed_table {
  public:
    explicit keyed_table(arena& memory) noexcept : memory_(memory) {}

    // Returns null if there is none.
    MISSMETER_DETAIL_HOT Record* find(table_key key) noexcept { return slot_of(key); }

    // Its key must be new. Returns null once memory has run out.
    MISSMETER_DETAIL_OPTIMISED Record* add(const Record& record) noexcept {
        if (size_ == records_.size() && memory_.enlarge(records_)) {
            auto* const larger = memory_.take<Record*>(slots_per_record * records_.size());
            if (larger == nullptr) return nullptr;
            slots_ = larger;
            last_slot_ = slots_per_record * records_.size() - 1;
            for (Record* const each : all()) slot_of(each->key) = each;
        }
        auto* const added = memory_.take<Record>(1);
        if (added == nullptr) return nullptr;
        return records_[size_++] = slot_of(record.key) = ::new (added) Record(record);
    }

    // In the order in which they were added.
    MISSMETER_DETAIL_HOT std::span<Record*> all() const noexcept { return {records_.data(), size_}; }

  protected:
    arena& memory_;

  private:
    static constexpr word slots_per_record = 4;

    MISSMETER_DETAIL_HOT Record*& slot_of(table_key key) noexcept {
        for (word at = (key.code + key.rest * golden_ratio) * golden_ratio >> 36U;; ++at) {
            Record*& slot = slots_[at & last_slot_];
            if (slot == nullptr || (slot->key.code == key.code && slot->key.rest == key.rest)) return slot;
        }
    }

    Record* first_slot_ = nullptr;
    Record** slots_ = &first_slot_;
    word last_slot_ = 0;
    std::span<Record*> records_;
    std::size_t size_ = 0;
};

// The bytes of its line that an access touches. Each bit stands for 1 << grain_shift of them.
MISSMETER_DETAIL_HOT inline word bytes_of(packed_access access, word line_size, word grain_shift) noexcept {
    const word offset = access >> address_shift & (line_size - 1);
    const word first = offset >> grain_shift, last = (offset + (access & size_bits)) >> grain_shift;
    return ((word{2} << (last - first)) - 1) << first;
}

// This counts by hand, because std::popcount is a library call on x86-64 without -mpopcnt.
MISSMETER_DETAIL_HOT inline word ones_in(word bits) noexcept {
    bits -= bits >> 1U & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2U & 0x3333333333333333U);
    return ((bits + (bits >> 4U)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56U;
}

// What one instruction did to one buffer, when it was reached by one stack of calls. A basic block is a site
// too, with its size, instructions and branches in the place of the buffer.
struct site {
    table_key key;                // the code with its marks; the buffer, and in the low half the stack's node
    std::span<const word> stack;  // without marks: the instruction, then each call from the innermost
    std::uint32_t number;         // in its table
    // The latest line that it missed, and the distance from the one before.
    std::uint32_t line = 0;
    std::uint32_t step = 0;
    const site* address_from = nullptr;  // the site behind most of its chase_stalls, by a running vote
    word lead_in_vote = 0;
    site_figures figures{};

    std::size_t buffer() const noexcept { return key.rest >> 32U; }
    bool is_in_runtime() const noexcept { return (key.code & in_runtime) != 0; }

    MISSMETER_DETAIL_HOT void add_miss(std::size_t column, miss_figures::index kind,
                                       bool streaming) noexcept {
        ++figures.events[column].of[kind];
        figures.events[column].of[miss_figures::streaming] += streaming ? 1 : 0;
    }
    // For what has no kind.
    MISSMETER_DETAIL_HOT void add(std::size_t column, word amount) noexcept {
        figures.events[column].of[miss_figures::unclassified] += amount;
    }
    MISSMETER_DETAIL_HOT void add_stall(word stall) noexcept {
        add(stalls_column, stall);
        add(cycles_column, stall);
    }
};

// The columns of the headline events begin with those of the three caches.
inline constexpr std::size_t page_walks_column = all_caches;

// The site, if any, and then each call from the innermost, without marks. A copy is needed because the tree
// of calls ends with its thread. It is empty once memory has run out.
inline std::span<const word> copy_stack(arena& memory, std::optional<word> code, std::uint32_t innermost,
                                        const call_node* calls) noexcept {
    std::size_t depth = code ? 1 : 0;
    for (std::uint32_t node = innermost; node != 0; node = calls[node].caller) ++depth;
    word* const stack = memory.take<word>(depth);
    if (stack == nullptr) return {};
    word* next = stack;
    if (code) *next++ = *code & ~site_marks;
    for (std::uint32_t node = innermost; node != 0; node = calls[node].caller)
        *next++ = calls[node].site & ~site_marks;
    return {stack, depth};
}

// Each `find` adds the site if it is new, and returns null once memory has run out.
class site_table : public keyed_table<site> {
  public:
    using keyed_table::keyed_table;

    // The site of an access in a batch.
    MISSMETER_DETAIL_HOT site* find(const access_batch& batch, word at, word buffer) noexcept {
        return find(batch.sites[at], batch.stacks[at], batch.calls, buffer);
    }
    // The site of an address in a block.
    MISSMETER_DETAIL_HOT site* find(const fetch& block, word address, const call_node* calls,
                                    word buffer) noexcept {
        return find(address | (block.in_runtime ? in_runtime : 0), block.stack, calls, buffer);
    }

  private:
    MISSMETER_DETAIL_HOT site* find(word code, word stack, const call_node* calls, word buffer) noexcept {
        const table_key key{code, stack | buffer << 32U};
        site* const found = keyed_table::find(key);
        return __builtin_expect(found != nullptr, 1) ? found : add_site(key, calls);
    }
    MISSMETER_DETAIL_COLD site* add_site(table_key key, const call_node* calls) noexcept {
        return add({key, copy_stack(memory_, key.code, static_cast<std::uint32_t>(key.rest), calls),
                    static_cast<std::uint32_t>(all().size())});
    }
};

// One thread's misses and cycles by site. The first thread's log leads to the others. A check that fails uses
// it as it is, and mm::explain extends it to find out why.
class miss_log : public observer {
  public:
    arena memory;
    site_table sites{memory};
    site_table blocks{memory};  // their busy cycles, and in chosen_column how often they ran
    miss_log* next_thread = nullptr;
    std::uint32_t serial = 0;

    // Destroys the logs of all threads, which came from os::make_far<Log>.
    template <class Log>
    static void destroy(Log* first) noexcept {
        while (first != nullptr) os::destroy_far(std::exchange(first, static_cast<Log*>(first->next_thread)));
    }

    bool is_whole() const noexcept {
        const miss_log* each = this;
        while (each != nullptr && !each->memory.exhausted()) each = each->next_thread;
        return each == nullptr && !lacks_a_thread_;
    }

    observer* for_thread(os::task_id /*thread*/) noexcept override { return adopt(os::make_far<miss_log>()); }

    MISSMETER_DETAIL_OPTIMISED void see(const line_accesses& part) noexcept override {
        if (memory.exhausted() || part.batch.by_kernel) return;
        part.for_each_with(outcome::l1d_miss | outcome::dtlb_miss, [&](word at) {
            site* const by = sites.find(part.batch, part.wholes[at], 0);
            if (by == nullptr) return;
            for (unsigned cache = 0; cache != all_caches; ++cache)
                by->add(cache, part.outcomes[at] >> (past_l1d + cache) & 1U);
            by->add(page_walks_column, part.outcomes[at] >> past_tlbs & 1U);
        });
        for (const slow_access& each : part.slow) {
            site* const by = each.stall != 0 ? sites.find(part.batch, part.wholes[each.index], 0) : nullptr;
            if (by != nullptr) by->add_stall(each.stall);
        }
        count_blocks(part);
    }

  protected:
    miss_log* adopt(miss_log* of_thread) noexcept {
        lacks_a_thread_ = lacks_a_thread_ || of_thread == nullptr;
        if (of_thread != nullptr) of_thread->next_thread = std::exchange(next_thread, of_thread);
        return of_thread;
    }

    MISSMETER_DETAIL_OPTIMISED void count_blocks(const line_accesses& part) noexcept {
        const fetch* const fetches = part.batch.fetches;
        for (word i = 0, count = part.batch.fetch_count; i != count; ++i) {
            const fetch& block = fetches[i];
            if (block.threading && part.skips_threading) continue;
            const word extent = word{block.branches} << 24U | word{block.instructions} << 16U | block.size;
            site* const by = blocks.find(block, block.address, part.batch.calls, extent);
            if (by == nullptr) return;
            by->add(chosen_column, 1);
            if (part.block_timings != nullptr)
                by->add(cycles_column, static_cast<word>(part.block_timings[i].busy));
        }
    }

  private:
    bool lacks_a_thread_ = false;
};

// A reading is a plain value, so it holds only the serial number of its log. The process's lock must be held.
class recent_miss_logs {
  public:
    static constexpr std::uint32_t capacity = 32;

    // Takes the log over, and returns its serial number, which is not 0.
    std::uint32_t add(miss_log& finished) noexcept {
        finished.serial = ++latest_;
        miss_log::destroy(std::exchange(logs_[latest_ % capacity], &finished));
        return latest_;
    }
    // Returns null if it is no longer kept, or is not whole.
    miss_log* find(std::uint32_t serial) const noexcept {
        miss_log* const found = logs_[serial % capacity];
        return found != nullptr && found->serial == serial && found->is_whole() ? found : nullptr;
    }

  private:
    miss_log* logs_[capacity] = {};
    std::uint32_t latest_ = 0;
};

}  // namespace missmeter::detail::sim
