#pragma once

#include <missmeter/os/counter_instruction.hpp>
#include <missmeter/os/perf_event.hpp>
#include <missmeter/perf/sample.hpp>
#include <missmeter/values/unrolled.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::perf {

// Reads a kernel group's counters with no system call.
//
// The kernel raises a page's lock whenever it rewrites the page, so refresh() copies what it needs and the
// copy holds for as long as no lock moves. Locks only rise: one sum stands for all of them.
class direct_reader {
  public:
    void add(const volatile os::perf_page* page) noexcept { members_[size_++].page = page; }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] const volatile os::perf_page& page(std::size_t index) const noexcept {
        return *members_[index].page;
    }
    void forget_pages() noexcept {
        size_ = 0;
        invalidate();
    }
    void invalidate() noexcept { leader_lock_ = no_lock; }
    // After a migration, reading a counter that the new core lacks would kill the process.
    void use_common_counters_only() noexcept { common_counters_only_ = true; }

    // False when the copy is stale; `values` then holds nothing of use. Needs at least one page.
    // `Size` is a std::size_t, or a constant that lets the compiler unroll the loops.
    template <class Size>
    [[nodiscard]] MISSMETER_DETAIL_HOT bool read(std::uint64_t* values, Size size) const noexcept {
        // A group leaves the PMU as a whole, so the leader's lock alone shows that reading cannot fault.
        if (members_[0].page->lock != leader_lock_) return false;
        os::fence();
        for_each_index(
            size, [&](std::size_t i) __attribute__((always_inline)) {
                const member each = members_[i];
                // Counters start below zero, and `offset` cancels that only once the sign is extended.
                const auto raw =
                    static_cast<std::int64_t>(os::read_counter(each.counter) << each.unused_bits);
                values[i] = each.offset + static_cast<std::uint64_t>(raw >> each.unused_bits);
            });
        os::fence();
        return sum_of_locks(size) == lock_sum_;
    }

    // False when the pages say that the counters cannot be read directly just now.
    [[nodiscard]] bool refresh() noexcept {
        invalidate();
        const volatile os::perf_page& leader = page(0);
        const std::uint32_t leader_lock = leader.lock;
        lock_sum_ = sum_of_locks(size_);
        for (std::size_t i = 0; i < size_; ++i) {
            if (!copy_page(members_[i])) return false;
        }
        enabled_ = leader.time_enabled;
        gap_ = gap_between(enabled_, leader.time_running);
        capabilities_ = leader.capabilities;
        clock_ = {leader.time_offset, leader.time_cycles, leader.time_mask, leader.time_mult,
                  leader.time_shift};
        // If a lock has moved since, read() will see that and say so.
        leader_lock_ = leader_lock;
        return true;
    }

    [[nodiscard]] nanoseconds gap() const noexcept { return gap_; }
    [[nodiscard]] bool has_clock() const noexcept {
        return (capabilities_ & os::perf_capability::clock) != 0;
    }

    // The page's time enabled, brought up to now. Needs has_clock(), and holds if the next read() succeeds.
    [[nodiscard]] nanoseconds enabled_now() const noexcept {
        std::uint64_t ticks = os::read_clock();
        if ((capabilities_ & os::perf_capability::short_clock) != 0) {
            ticks = clock_.cycles + ((ticks - clock_.cycles) & clock_.mask);
        }
        __extension__ using wide = unsigned __int128;
        return enabled_ + clock_.offset +
               static_cast<std::uint64_t>(wide{ticks} * clock_.mult >> clock_.shift);
    }

  private:
    struct member {
        const volatile os::perf_page* page;
        std::uint64_t offset;
        os::counter_selector counter;
        std::uint32_t unused_bits;
    };
    struct clock_scale {
        std::uint64_t offset;
        std::uint64_t cycles;
        std::uint64_t mask;
        std::uint32_t mult;
        std::uint16_t shift;
    };
    static constexpr std::uint64_t no_lock = UINT64_MAX;  // locks have 32 bits

    template <class Size>
    [[nodiscard]] MISSMETER_DETAIL_HOT std::uint64_t sum_of_locks(Size size) const noexcept {
        std::uint64_t sum = 0;
        for_each_index(
            size, [&](std::size_t i) __attribute__((always_inline)) { sum += members_[i].page->lock; });
        return sum;
    }

    [[nodiscard]] bool copy_page(member& into) const noexcept {
        const volatile os::perf_page& from = *into.page;
        const bool steady = from.lock % 2 == 0;
        const std::uint32_t index = from.index;
        const std::uint32_t width = from.counter_width;
        if (!steady || index == 0 || (from.capabilities & os::perf_capability::direct_reads) == 0)
            return false;
        if (width == 0 || width > 64 || !os::can_select(index - 1)) return false;
        if (common_counters_only_ && !os::exists_on_every_core(index - 1)) return false;
        into.offset = from.offset;
        into.counter = os::select(index - 1);
        into.unused_bits = 64 - width;
        return true;
    }

    std::uint64_t leader_lock_ = no_lock;
    std::uint64_t lock_sum_ = 0;
    std::size_t size_ = 0;
    member members_[max_group_counters] = {};
    nanoseconds enabled_ = 0;
    nanoseconds gap_ = 0;
    std::uint64_t capabilities_ = 0;
    clock_scale clock_{};
    bool common_counters_only_ = false;
};

}  // namespace missmeter::detail::perf

#endif
