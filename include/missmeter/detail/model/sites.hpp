#pragma once

// Collects misses by site, for mm::explain and for a check that fails. This runs inside the tracer, so it
// takes its memory from an arena: the tracer may have interrupted malloc, and using malloc would change the
// addresses of the region's own allocations.
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/model/access.hpp>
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
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some tables hold pointers
        return static_cast<T*>(take_bytes((count * sizeof(T) + alignof(slab) - 1) & ~(alignof(slab) - 1)));
    }
    MISSMETER_DETAIL_HOT bool exhausted() const noexcept { return exhausted_; }

  private:
    struct alignas(64) slab {
        slab* earlier;
        word size;
    };

    MISSMETER_DETAIL_OPTIMISED void* take_bytes(word size) noexcept {
        if (size > bytes_left_ && !exhausted_) grow(size);
        if (exhausted_) return nullptr;
        bytes_left_ -= size;
        return reinterpret_cast<char*>(last_) + last_->size - bytes_left_ - size;
    }

    void grow(word at_least) noexcept {
        const word size =
            (at_least + sizeof(slab) + os::huge_page_size - 1) / os::huge_page_size * os::huge_page_size;
        auto* const added = static_cast<slab*>(os::map_far(size, os::page_kind::huge));
        exhausted_ = added == nullptr;
        if (exhausted_) return;
        os::make_resident(added, size);
        *added = {last_, size};
        last_ = added;
        bytes_left_ = size - sizeof(slab);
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
        Record*** const upper = top_[number / per_upper];
        Record** const lower = upper != nullptr ? upper[number % per_upper / per_lower] : nullptr;
        Record* const leaf = lower != nullptr ? lower[number % per_lower / per_leaf] : nullptr;
        return __builtin_expect(leaf != nullptr, 1) ? leaf + number % per_leaf : add(number);
    }

    // The same for many, a level at a time. The CPU can then overlap its cache misses in a large table.
    MISSMETER_DETAIL_OPTIMISED bool find_all(const std::uint32_t* numbers, word count,
                                             Record** found) noexcept {
        for (word i = 0; leaves_ > many_leaves && i != count; ++i) {
            Record*** const upper = top_[numbers[i] / per_upper];
            Record** const lower = upper != nullptr ? upper[numbers[i] % per_upper / per_lower] : nullptr;
            if (lower != nullptr) __builtin_prefetch(lower + numbers[i] % per_lower / per_leaf);
        }
        for (word i = 0; i != count; ++i) {
            Record* const record = found[i] = find(numbers[i]);
            if (record == nullptr) return false;
            __builtin_prefetch(record);
        }
        return true;
    }

    // Calls visit(word number, Record&) in order, for at least those that have been found.
    template <class Visit>
    MISSMETER_DETAIL_OPTIMISED void for_each(number_range numbers, Visit visit) noexcept {
        for (word at = numbers.first; top_ != nullptr && at <= numbers.last;) {
            Record*** const upper = top_[at / per_upper];
            Record** const lower = upper != nullptr ? upper[at % per_upper / per_lower] : nullptr;
            Record* const leaf = lower != nullptr ? lower[at % per_lower / per_leaf] : nullptr;
            const word skipped = upper == nullptr ? per_upper : lower == nullptr ? per_lower : per_leaf;
            const word next = (at | (skipped - 1)) + 1;
            for (; leaf != nullptr && at != next && at <= numbers.last; ++at) visit(at, leaf[at % per_leaf]);
            at = next;
        }
    }
    template <class Visit>
    void for_each(Visit visit) noexcept {
        for_each({0, ~std::uint32_t{0}}, visit);
    }

  private:
    // The numbers below a node of each level.
    static constexpr word per_leaf = 8;
    static constexpr word per_lower = 64 * per_leaf;
    static constexpr word per_upper = 512 * per_lower;
    static constexpr word top_size = (word{1} << 32U) / per_upper;
    static constexpr word many_leaves = 65'536;  // their links outgrow a CPU's L2

    template <class Child>
    Child* node(Child*& link, word children) noexcept {
        return link != nullptr ? link : link = memory_.take<Child>(children);
    }
    MISSMETER_DETAIL_OPTIMISED Record* add(word number) noexcept {
        ++leaves_;
        Record*** const upper = node(top_[number / per_upper], per_upper / per_lower);
        Record** const lower =
            upper != nullptr ? node(upper[number % per_upper / per_lower], per_lower / per_leaf) : nullptr;
        Record* const leaf =
            lower != nullptr ? node(lower[number % per_lower / per_leaf], per_leaf) : nullptr;
        return leaf != nullptr ? leaf + number % per_leaf : nullptr;
    }

    arena& memory_;
    Record**** top_;
    word leaves_ = 0;
};

// This counts by hand, because std::popcount is a library call on x86-64 without -mpopcnt.
MISSMETER_DETAIL_HOT inline word ones_in(word bits) noexcept {
    bits -= bits >> 1U & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2U & 0x3333333333333333U);
    return ((bits + (bits >> 4U)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56U;
}

// The stages that the headline events count, in the order of site_figures::events.
inline constexpr stage headline_stages[] = {past_l1d, past_l2, past_llc, past_tlbs};

// What one instruction did to one buffer, when it was reached by one stack of calls.
struct site {
    word code;  // with its marks
    word stack_and_buffer;
    std::span<const word> stack;  // without marks: the instruction, then each call from the innermost
    site_figures figures;
    std::uint32_t address_from = 0;  // the site behind most of its chase_stalls, by a running vote
    word lead_in_vote = 0;

    std::size_t buffer() const noexcept { return stack_and_buffer >> 32U; }
    bool is_in_runtime() const noexcept { return (code & in_runtime) != 0; }

    MISSMETER_DETAIL_HOT void add(std::size_t column, miss_figures::index kind, bool streaming) noexcept {
        ++figures.events[column].of[kind];
        figures.events[column].of[miss_figures::streaming] += streaming ? 1 : 0;
    }
    // For an event that is no miss.
    MISSMETER_DETAIL_HOT void add(std::size_t column, word amount) noexcept {
        figures.events[column].of[miss_figures::unclassified] += amount;
    }
    // Adds one access to each headline event that its outcome counts for. kind_at(stage) gives the kind of
    // the miss there. It is called once for each miss, and for the caches from the first on.
    template <class KindAt>
    MISSMETER_DETAIL_HOT void add_misses(unsigned went, bool streaming, KindAt kind_at) noexcept {
        if ((went & outcome::dtlb_miss) != 0) add(3, kind_at(past_tlbs), streaming);
        if ((went & outcome::l1d_miss) == 0) return;
        add(0, kind_at(past_l1d), streaming);
        if ((went & outcome::l2_miss) == 0) return;
        add(1, kind_at(past_l2), streaming);
        if ((went & outcome::llc_miss) != 0) add(2, kind_at(past_llc), streaming);
    }
};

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

// One thread's sites.
class site_table {
  public:
    // The numbers below `first` stand for no site.
    static constexpr std::uint32_t none = 0;
    static constexpr std::uint32_t set_up = 1;
    static constexpr std::uint32_t first = 2;

    explicit site_table(arena& memory) noexcept : memory_(memory) { grow(); }

    // The site of an access in a batch. Returns `none` once memory has run out.
    MISSMETER_DETAIL_HOT std::uint32_t find(const access_batch& batch, word at, word buffer) noexcept {
        return find(batch.sites[at], batch.stacks[at], batch.calls, buffer);
    }
    // The same for any code, with its marks and its node among `calls`.
    MISSMETER_DETAIL_HOT std::uint32_t find(word code, word stack, const call_node* calls,
                                            word buffer) noexcept {
        const word rest = stack | buffer << 32U;
        const std::uint32_t found = slot_of(code, rest);
        return __builtin_expect(found != none, 1) ? found : add(code, rest, calls);
    }

    // The same for a basic block. It has no buffer, so its instructions and its size take that place.
    MISSMETER_DETAIL_HOT std::uint32_t find(const fetch& block, const call_node* calls) noexcept {
        return find(block.address | (block.in_runtime ? in_runtime : 0), block.stack, calls,
                    word{block.instructions} << 16U | block.size);
    }

    MISSMETER_DETAIL_HOT site& operator[](std::uint32_t number) noexcept { return sites_[number]; }
    std::span<site> all() noexcept { return {sites_ + (size_ > first ? first : 0), size_ - first}; }

  private:
    static constexpr word slots_per_site = 8;

    MISSMETER_DETAIL_HOT std::uint32_t& slot_of(word code, word rest) noexcept {
        for (word at = (code + (rest << 16U)) * 0x9e3779b97f4a7c15U >> 40U;; ++at) {
            std::uint32_t& slot = slots_[at & (capacity_ * slots_per_site - 1)];
            if (slot == none || (sites_[slot].code == code && sites_[slot].stack_and_buffer == rest))
                return slot;
        }
    }

    MISSMETER_DETAIL_OPTIMISED std::uint32_t add(word code, word rest, const call_node* calls) noexcept {
        if (size_ == capacity_ && !grow()) return none;
        const std::span<const word> stack =
            copy_stack(memory_, code, static_cast<std::uint32_t>(rest), calls);
        if (memory_.exhausted()) return none;
        sites_[size_] = {code, rest, stack, {}};
        return slot_of(code, rest) = size_++;
    }

    MISSMETER_DETAIL_OPTIMISED bool grow() noexcept {
        const word larger = capacity_ != 0 ? 2 * capacity_ : 64;
        site* const sites = memory_.take<site>(larger);
        auto* const table = memory_.take<std::uint32_t>(larger * slots_per_site);
        if (memory_.exhausted()) return false;
        for (std::uint32_t i = first; i < size_; ++i) sites[i] = sites_[i];
        sites_ = sites;
        slots_ = table;
        capacity_ = larger;
        for (std::uint32_t i = first; i < size_; ++i) slot_of(sites[i].code, sites[i].stack_and_buffer) = i;
        return true;
    }

    arena& memory_;
    site* sites_ = nullptr;
    std::uint32_t* slots_ = nullptr;
    word capacity_ = 0;
    std::uint32_t size_ = first;
};

// The misses of one region by site, so that a check that fails later can say where they were.
struct miss_log {
    arena memory{};
    site_table sites{memory};
    site_table blocks{memory};  // their busy cycles, and in chosen_column their instructions
    std::uint32_t serial = 0;
    miss_log* next_thread = nullptr;  // owned
    bool lacks_a_thread = false;

    // An observer_source for the region's other threads. The process's lock must be held.
    static observer add_thread(void* context, os::task_id /*thread*/) noexcept {
        miss_log& first = *static_cast<miss_log*>(context);
        auto* const added = os::make_far<miss_log>();
        first.lacks_a_thread = first.lacks_a_thread || added == nullptr;
        if (added == nullptr) return {};
        added->next_thread = std::exchange(first.next_thread, added);
        return added->as_observer();
    }
    static void destroy(miss_log* first) noexcept {
        while (first != nullptr) os::destroy_far(std::exchange(first, first->next_thread));
    }

    bool is_whole() const noexcept {
        const miss_log* each = this;
        while (each != nullptr && !each->memory.exhausted()) each = each->next_thread;
        return each == nullptr && !lacks_a_thread;
    }

    observer as_observer() noexcept { return {.see = see, .context = this, .preview = see_blocks}; }

    MISSMETER_DETAIL_HOT void add_block(const access_batch& batch, const fetch& block, std::size_t column,
                                        word amount) noexcept {
        if (amount == 0 || memory.exhausted()) return;
        const std::uint32_t number = blocks.find(block, batch.calls);
        if (number != site_table::none) blocks[number].add(column, amount);
    }
    MISSMETER_DETAIL_OPTIMISED static bool see_blocks(void* context, const access_batch& whole) noexcept {
        for (const fetch& each : std::span(whole.fetches, whole.sites != nullptr ? whole.fetch_count : 0))
            static_cast<miss_log*>(context)->add_block(whole, each, chosen_column,
                                                       each.threading ? 0 : each.instructions);
        return true;
    }

    MISSMETER_DETAIL_OPTIMISED static void see(void* context, const line_accesses& seen) noexcept {
        miss_log& self = *static_cast<miss_log*>(context);
        if (self.memory.exhausted() || seen.batch.by_kernel) return;
        const auto no_kind = [](stage /*missed*/) { return miss_figures::unclassified; };
        for_each_with(outcome::l1d_miss | outcome::dtlb_miss, seen.outcomes, seen.count, [&](word at) {
            const std::uint32_t number = self.sites.find(seen.batch, seen.wholes[at], 0);
            if (number != site_table::none) self.sites[number].add_misses(seen.outcomes[at], false, no_kind);
        });
        for (word at = 0; seen.timings != nullptr && at != seen.count; ++at) {
            if (seen.timings[at].stall == 0) continue;
            const std::uint32_t number = self.sites.find(seen.batch, seen.wholes[at], 0);
            if (number == site_table::none) return;
            self.sites[number].add(stalls_column, seen.timings[at].stall);
            self.sites[number].add(cycles_column, seen.timings[at].stall);
        }
        for (word at = 0; seen.timings != nullptr && at != seen.batch.fetch_count; ++at)
            self.add_block(seen.batch, seen.batch.fetches[at], cycles_column,
                           static_cast<word>(seen.block_timings[at].busy));
    }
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
