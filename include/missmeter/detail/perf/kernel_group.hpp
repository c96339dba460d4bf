#pragma once

#include <missmeter/detail/base/numbers.hpp>
#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/events/plan.hpp>
#include <missmeter/detail/perf/open_counter.hpp>

#include <atomic>

// One group of perf events: its descriptors and pages, its snapshots, and how much of a region it counted.
namespace missmeter::detail::perf {

// A kernel group's running totals at one moment. Nothing is initialised, and a direct read writes only the
// first three fields and the values in use.
struct kernel_snapshot {
    // What read() returns.
    struct kernel_layout {
        std::uint64_t members;
        nanoseconds enabled;
        nanoseconds running;
        std::uint64_t values[max_group_counters];
    };
    static constexpr nanoseconds failed = UINT64_MAX;

    // The time that the thread has run without these counters. It is the same at both ends of a region
    // exactly when all of the region was counted, which needs no clock.
    nanoseconds lost;
    std::uint64_t timed;  // whether `enabled` is that of this very moment
    union {
        nanoseconds paused;     // the part of `lost` that missmeter itself caused
        const reason* failure;  // when lost == failed
    };
    kernel_layout totals;
    bool some_part_ran;  // only in the first core part of a thread's group on several core types

    void fail(const reason& why) noexcept {
        lost = failed;
        failure = &why;
    }
};

// Some kernels report a running time a hair above the enabled time.
constexpr nanoseconds gap_between(nanoseconds enabled, nanoseconds running) noexcept {
    return enabled > running ? enabled - running : 0;
}

// How much of a region was counted.
struct coverage {
    count_state state = count_state::complete;
    const reason* why = nullptr;
    nanoseconds covered = 0;
    nanoseconds whole = 0;  // 0 when unknown
};

inline coverage coverage_between(const kernel_snapshot& start, const kernel_snapshot& end) noexcept {
    if (start.lost == kernel_snapshot::failed) return {count_state::absent, start.failure};
    if (end.lost == kernel_snapshot::failed) return {count_state::absent, end.failure};
    const bool timed = start.timed != 0 && end.timed != 0;
    const nanoseconds whole = timed ? gap_between(end.totals.enabled, start.totals.enabled) : 0;
    // A snapshot by system call takes time, so a clock that stands still between two has been stopped.
    if (timed && whole == 0 && start.totals.members != 0 && end.totals.members != 0) {
        return {count_state::absent, &reasons::stopped};
    }
    if (end.lost <= start.lost) return {count_state::complete, nullptr, whole, whole};
    const nanoseconds covered = gap_between(whole, end.lost - start.lost);
    const reason* const why = end.paused != start.paused ? &reasons::paused : &reasons::multiplexed;
    return {timed && covered == 0 ? count_state::absent : count_state::partial, why, covered, whole};
}

// For one thread's groups on the different core types of a hybrid CPU, of which one runs at a time. They are
// read in nested order, so the last one's interval is the region and lies within all the others. The outer
// ones' extra time could hide a short loss at either end, so the caller must know that both were counted.
inline coverage coverage_of_alternatives(const coverage* each, std::size_t count,
                                         bool ends_counted) noexcept {
    coverage sum{count_state::absent, &reasons::multiplexed, 0, each[count - 1].whole};
    bool one_ran_throughout = false;
    for (std::size_t i = 0; i < count; ++i) {
        if (each[i].state == count_state::absent && each[i].whole == 0) return each[i];  // it was not read
        one_ran_throughout = one_ran_throughout || each[i].state == count_state::complete;
        sum.covered += each[i].covered;
        if (each[i].why == &reasons::paused) sum.why = each[i].why;
    }
    const bool adds_up = sum.covered >= sum.whole;
    if (one_ran_throughout || (adds_up && ends_counted && sum.why != &reasons::paused))
        return {count_state::complete, nullptr, sum.whole, sum.whole};
    if (adds_up) sum.whole = 0;
    if (sum.covered != 0) sum.state = count_state::partial;
    return sum;
}

// For groups on different CPUs, all of which run at once.
inline coverage coverage_of_all(const coverage* each, std::size_t count) noexcept {
    coverage sum;
    for (std::size_t i = 0; i < count; ++i) {
        if (each[i].state == count_state::absent && each[i].whole == 0) return each[i];
        sum.covered += each[i].covered;
        sum.whole += each[i].whole;
        if (each[i].why != nullptr) sum.why = each[i].why;
    }
    if (sum.why != nullptr) sum.state = sum.covered != 0 ? count_state::partial : count_state::absent;
    return sum;
}

// Reads a kernel group's counters with no system call.
//
// The kernel raises a page's lock whenever it rewrites the page, so refresh() copies what it needs and the
// copy holds for as long as no lock moves. Locks only rise: one sum stands for all of them.
class direct_reader {
  public:
    os::perf_pages pages;

    void invalidate() noexcept { leader_lock_ = no_lock; }
    // The member is read only while it is on one of these counters.
    void limit(std::size_t index, counter_mask allowed) noexcept {
        forbidden_[index] = ~static_cast<std::uint64_t>(allowed);
    }
    bool is_within_limits() const noexcept {
        bool all = true;
        for (std::size_t i = 0; i < pages.size(); ++i) all = all && allows(i, pages[i].index);
        return all;
    }

    // For a region's start. False when the copy is stale; `values` then holds nothing of use. Needs a page.
    MISSMETER_DETAIL_HOT bool read(std::uint64_t* values) const noexcept {
        const os::perf_pages mapped = pages;  // a copy stays in registers across the fences
        if (!may_read()) [[unlikely]]
            return false;
        std::uint32_t unseen_locks = lock_sum_;
        fence_around_each(
            mapped.size(), [&](std::size_t i) __attribute__((always_inline)) {
                values[i] = members_[i].value();
                unseen_locks -= lock_of(mapped[i]);
            });
        return unseen_locks == 0;
    }

    // The same for a region's end: calls take(member, value). The other pages are touched last, so that their
    // misses are not counted.
    template <class Take>
    MISSMETER_DETAIL_HOT bool read_each(Take take) const noexcept {
        const os::perf_pages mapped = pages;
        if (!may_read()) [[unlikely]]
            return false;
        fence_around_each(
            mapped.size(), [&](std::size_t i)
                               __attribute__((always_inline)) { take(i, members_[i].value()); });
        std::uint32_t unseen_locks = lock_sum_;
        for_each_index<max_group_counters>(
            mapped.size(), [&](std::size_t i)
                               __attribute__((always_inline)) { unseen_locks -= lock_of(mapped[i]); });
        return unseen_locks == 0;
    }

    // False when the pages say that the counters cannot be read directly just now.
    bool refresh() noexcept {
        invalidate();
        const volatile os::perf_page& leader = pages[0];
        const std::uint32_t leader_lock = leader.lock;
        lock_sum_ = 0;
        for (std::size_t i = 0; i < pages.size(); ++i) lock_sum_ += pages[i].lock;
        for (std::size_t i = 0; i < pages.size(); ++i) {
            if (!copy_page(i)) return false;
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

    nanoseconds gap() const noexcept { return gap_; }
    bool has_clock() const noexcept { return (capabilities_ & os::perf_capability::clock) != 0; }

    // The page's time enabled, brought up to now. Needs has_clock(), and holds if the next read() succeeds.
    nanoseconds enabled_now() const noexcept {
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
        os::counter_selector counter;
        std::uint64_t mask;
        std::uint64_t sign;
        std::uint64_t offset_less_sign;

        // Counters start below zero, and the page's offset cancels that only once the sign is extended.
        MISSMETER_DETAIL_HOT std::uint64_t value() const noexcept {
            return ((os::read_counter(counter) & mask) ^ sign) + offset_less_sign;
        }
    };
    struct clock_scale {
        std::uint64_t offset;
        std::uint64_t cycles;
        std::uint64_t mask;
        std::uint32_t mult;
        std::uint16_t shift;
    };
    static constexpr std::uint64_t no_lock = UINT64_MAX;  // locks have 32 bits

    // Only for after a counter or a fence, which makes the compiler load it afresh. A volatile load would
    // cost an instruction of its own.
    MISSMETER_DETAIL_HOT static std::uint32_t lock_of(const volatile os::perf_page& page) noexcept {
        return const_cast<const os::perf_page&>(page).lock;
    }

    // A group leaves the PMU as a whole, so the leader's lock alone shows that reading cannot fault.
    MISSMETER_DETAIL_HOT bool may_read() const noexcept { return pages[0].lock == leader_lock_; }

    template <class Visit>
    MISSMETER_DETAIL_HOT static void fence_around_each(std::size_t members, Visit visit) noexcept {
        os::fence();
        for_each_index<max_group_counters>(members, visit);
        os::fence();
    }

    // A page's index is its counter plus 1, or 0 while it has none.
    bool allows(std::size_t member_index, std::uint32_t page_index) const noexcept {
        return page_index == 0 || (forbidden_[member_index] >> os::bit_of_counter(page_index - 1) & 1U) == 0;
    }

    [[nodiscard]] bool copy_page(std::size_t member_index) noexcept {
        member& into = members_[member_index];
        const volatile os::perf_page& from = pages[member_index];
        const bool steady = from.lock % 2 == 0;
        const std::uint32_t index = from.index;
        const std::uint32_t width = from.counter_width;
        if (!steady || index == 0 || (from.capabilities & os::perf_capability::direct_reads) == 0)
            return false;
        if (width == 0 || width > 64 || !os::can_select(index - 1) || !allows(member_index, index))
            return false;
        into.counter = os::select(index - 1);
        into.mask = UINT64_MAX >> (64 - width);
        into.sign = std::uint64_t{1} << (width - 1);
        into.offset_less_sign = from.offset - into.sign;
        return true;
    }

    std::uint64_t leader_lock_ = no_lock;
    std::uint32_t lock_sum_ = 0;
    member members_[max_group_counters] = {};
    nanoseconds enabled_ = 0;
    nanoseconds gap_ = 0;
    std::uint64_t capabilities_ = 0;
    clock_scale clock_{};
    std::uint64_t forbidden_[max_group_counters] = {};
};

// A set of counters that run together or not at all. Once started it is never reset or toggled for a region.
// It is only paused when another set on its thread needs the PMU.
class alignas(64) kernel_group {
  public:
    MISSMETER_DETAIL_COLD kernel_group(const place& where, const os::owner& opener) noexcept
        : where_(where), owner_(opener) {}
    kernel_group(const kernel_group&) = delete;
    kernel_group& operator=(const kernel_group&) = delete;
    MISSMETER_DETAIL_COLD ~kernel_group() {
        // A forked child shares the descriptors but not the pages: an ioctl would stop the parent's counters,
        // and the pages' addresses may be in use again.
        if (!owner_.is_this_process()) return;
        leader().disable();
        direct_.pages.unmap();
    }

    const counter_list& members() const noexcept { return members_; }
    const os::owner& owner() const noexcept { return owner_; }

    // Returns the errno, or 0.
    [[nodiscard]] MISSMETER_DETAIL_COLD int add(const counter_spec& counter,
                                                bool ask_for_direct_reads) noexcept {
        if (members_.full()) return E2BIG;
        const int leads = members_.empty() ? no_leader : leader().number();
        os::perf_descriptor& added = descriptors_[members_.size()];
        if (const int error = added.adopt(open_counter(counter, where_, leads, ask_for_direct_reads)))
            return error;
        if (members_.empty()) added.move_to_a_high_number();
        members_.push_back(counter);
        return 0;
    }
    // False once the program has closed the set's descriptor.
    bool is_open() const noexcept { return leader().is_ours(); }

    // Before the set first runs: mapping a running counter can publish a wrong offset.
    MISSMETER_DETAIL_COLD void map() noexcept {
        why_not_direct_ = try_to_map();
        if (why_not_direct_) direct_.pages.unmap();
    }
    bool mapped() const noexcept { return direct_.pages.size() != 0; }
    const cause& why_not_direct() const noexcept { return why_not_direct_; }

    // After a migration, reading a counter that the new core lacks would kill the process. Every core of a
    // hybrid x86 CPU has six general counters and three fixed ones.
    MISSMETER_DETAIL_COLD void read_common_counters_only() noexcept {
        constexpr counter_mask common = tables::on_counters(0, 5) | fixed_counter::instructions |
                                        fixed_counter::cycles | fixed_counter::reference_cycles;
        for (std::size_t i = 0; i < members_.size(); ++i) direct_.limit(i, common);
    }
    // For a kernel that may put the member on a counter where it does not count. A snapshot then fails.
    void demand_counters(std::size_t member, counter_mask allowed) noexcept {
        direct_.limit(member, allowed);
        demands_counters_ = true;
    }
    bool demands_counters() const noexcept { return demands_counters_; }
    bool is_on_uncommon_counters() const noexcept {
        return !demands_counters_ && !direct_.is_within_limits();
    }

    void start() const noexcept { leader().enable(); }
    bool is_paused() const noexcept { return is_paused_; }
    void pause() noexcept {
        leader().disable();
        direct_.invalidate();
        is_paused_ = true;
        paused_since_ = os::thread_cpu_nanoseconds();
    }
    void resume() noexcept {
        start();
        paused_ = paused_until_now();
        is_paused_ = false;
    }

    // Whether the kernel has the set on the PMU just now.
    MISSMETER_DETAIL_COLD bool is_running() const noexcept {
        kernel_snapshot before;
        kernel_snapshot after;
        read_totals(before);
        read_totals(after);
        return coverage_between(before, after).state == count_state::complete;
    }

    // The fast path, for a mapped set. On false, call take_directly() instead.
    MISSMETER_DETAIL_HOT bool try_directly(kernel_snapshot& now) const noexcept {
        now.lost = direct_lost_;
        now.timed = 0;
        now.paused = 0;
        return direct_.read(now.totals.values);
    }
    // The same for the end of a region, which must have been counted completely. It calls take(member,
    // value).
    template <class Take>
    MISSMETER_DETAIL_HOT bool try_directly_since(const kernel_snapshot& start, Take take) const noexcept {
        return direct_.read_each(take) && direct_lost_ == start.lost;
    }

    // False if the pages say that it takes a system call.
    [[nodiscard]] bool take_directly(kernel_snapshot& now, bool with_time) noexcept {
        for (int attempt = 0; attempt < 4 && !is_paused_; ++attempt) {
            const bool timed = with_time && direct_.has_clock();
            now.totals.members = 0;
            now.totals.enabled = timed ? direct_.enabled_now() + paused_ : 0;
            if (try_directly(now)) {
                now.paused = paused_;
                now.timed = timed ? 1 : 0;
                return true;
            }
            if (!direct_.refresh()) break;
            direct_lost_ = direct_.gap() + paused_;
        }
        return false;
    }
    bool has_clock() const noexcept { return direct_.has_clock(); }

    MISSMETER_DETAIL_HOT void take_by_system_call(kernel_snapshot& now) noexcept {
        // Time enabled passes the page's unless something has stopped the set since that was written.
        const nanoseconds last_rewrite = mapped() && !is_paused_ ? direct_.pages[0].time_enabled : 0;
        read_totals_in_line(now);
        if (__builtin_expect(now.lost == kernel_snapshot::failed ||
                                 (last_rewrite != 0 && now.totals.enabled <= last_rewrite),
                             0)) {
            recover(now);
        } else if (__builtin_expect(demands_counters_, 0) && !direct_.is_within_limits()) {
            now.fail(reasons::wrong_counter);
        } else if (__builtin_expect(paused_ != 0 || is_paused_, 0)) {
            now.paused = paused_until_now();
            now.lost += now.paused;
            now.totals.enabled += now.paused;
        }
    }

    // Changes nothing, so any thread may call it.
    [[gnu::noinline]] void read_totals(kernel_snapshot& now) const noexcept { read_totals_in_line(now); }

  private:
    MISSMETER_DETAIL_HOT const os::perf_descriptor& leader() const noexcept { return descriptors_[0]; }

    MISSMETER_DETAIL_HOT void read_totals_in_line(kernel_snapshot& now) const noexcept {
        const std::size_t size = (3 + members_.size()) * sizeof(std::uint64_t);
        long got = leader().read(&now.totals, size);
        if (__builtin_expect(got < 0, 0)) got = read_again(now, size);
        now.timed = 1;
        now.paused = 0;
        if (static_cast<std::size_t>(got) == size && now.totals.members == members_.size()) {
            now.lost = gap_between(now.totals.enabled, now.totals.running);
        } else {
            now.fail(why_unread(got));
        }
    }

    MISSMETER_DETAIL_COLD const reason& why_unread(long got) const noexcept {
        if (!is_open()) return reasons::descriptor_closed;
        return got == 0 ? reasons::error_state : reasons::read_failed;
    }

    [[nodiscard]] MISSMETER_DETAIL_COLD cause try_to_map() noexcept {
        if (os::is_arm && os::one_line_file("/proc/sys/kernel/perf_user_access").number_or(1) == 0) {
            return reasons::mrs_forbidden;  // the page would still claim the capability
        }
        if (const int error = direct_.pages.map(descriptors_, members_.size()))
            return cause(error == EPERM ? reasons::locked_memory_limit : reasons::cannot_map)
                .from("mmap", error);
        for (std::size_t i = 0; i < members_.size(); ++i) {
            // This first touch also takes the page's fault now, and not inside a region.
            if ((direct_.pages[i].capabilities & os::perf_capability::direct_reads) == 0) {
                return os::is_arm ? reasons::mrs_forbidden : reasons::rdpmc_forbidden;
            }
        }
        return {};
    }

    // ECHILD lasts while a thread's inherited copy of the group is being built or torn down.
    MISSMETER_DETAIL_COLD long read_again(kernel_snapshot& now, std::size_t size) const noexcept {
        long got = -1;
        for (int retry = 0; retry < 10'000 && got < 0 && (errno == ECHILD || errno == EINTR); ++retry) {
            os::yield();
            got = leader().read(&now.totals, size);
        }
        return got;
    }

    MISSMETER_DETAIL_COLD void recover(kernel_snapshot& now) noexcept {
        if (now.lost != kernel_snapshot::failed) now.fail(reasons::stopped);
        if (now.failure == &reasons::error_state && !is_paused_) start();
        // The kernel's clocks stood still, so tell the regions around this one in another way.
        ++paused_;
        direct_.invalidate();
    }

    // Always more than before the pause, however coarse the clock.
    nanoseconds paused_until_now() const noexcept {
        return is_paused_ ? paused_ + os::thread_cpu_nanoseconds() - paused_since_ + 1 : paused_;
    }

    nanoseconds direct_lost_ = 0;
    direct_reader direct_;
    nanoseconds paused_ = 0;
    nanoseconds paused_since_ = 0;
    bool is_paused_ = false;
    bool demands_counters_ = false;
    // The leader is first, and so closes last: its siblings would live on as groups of their own.
    os::perf_descriptor descriptors_[max_group_counters];
    counter_list members_;
    place where_;
    os::owner owner_;
    cause why_not_direct_;

  public:
    kernel_group* next_place = nullptr;  // the same members, on another thread or CPU
    bool started = false;
    member_set on_doubted_counter = 0;  // the member on the last counter, if that could not be tried out
    std::atomic<std::size_t> users = 1;

    // The rest is for kernel_group_list, and is guarded by the process's mutex.
    bool listed = false;
    bool shareable = true;
    bool mixed_cores = false;
    pmu_use use;
    pmu_type pmu{};
    kernel_group* next = nullptr;  // most recently claimed first
    const kernel_group* paused_by = nullptr;
};

}  // namespace missmeter::detail::perf
