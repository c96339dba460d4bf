#pragma once

#include <missmeter/detail/os/far_memory.hpp>
#include <missmeter/detail/sim/model/lookup.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstddef>
#include <cstdint>

// Code that runs inside the tracer allocates here. It may have interrupted malloc, and using malloc would
// change the addresses of the region's own allocations.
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
    [[nodiscard]] MISSMETER_DETAIL_HOT T* take(word count) noexcept {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some tables hold pointers
        return static_cast<T*>(take_bytes((count * sizeof(T) + alignof(slab) - 1) & ~(alignof(slab) - 1)));
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool exhausted() const noexcept { return exhausted_; }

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
    [[nodiscard]] MISSMETER_DETAIL_HOT Record* find(word number) noexcept {
        Record*** const upper = top_[number / per_upper];
        Record** const lower = upper != nullptr ? upper[number % per_upper / per_lower] : nullptr;
        Record* const leaf = lower != nullptr ? lower[number % per_lower / per_leaf] : nullptr;
        return __builtin_expect(leaf != nullptr, 1) ? leaf + number % per_leaf : add(number);
    }

    // The same for many, a level at a time. The CPU can then overlap its cache misses in a large table.
    [[nodiscard]] MISSMETER_DETAIL_OPTIMISED bool find_all(const std::uint32_t* numbers, word count,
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
            const word next = (at | ((upper == nullptr   ? per_upper
                                      : lower == nullptr ? per_lower
                                                         : per_leaf) -
                                     1)) +
                              1;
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
[[nodiscard]] MISSMETER_DETAIL_HOT inline word ones_in(word bits) noexcept {
    bits -= bits >> 1U & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2U & 0x3333333333333333U);
    return ((bits + (bits >> 4U)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56U;
}

}  // namespace missmeter::detail::sim

#endif
