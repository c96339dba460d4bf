#pragma once

#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/perf/open_counter.hpp>

#include <atomic>

// One group of perf events: its descriptors and pages, its snapshots, and how much of a region it counted.
namespace missmeter::detail::perf {

// A kernel group's running totals at one moment. Nothing is initialised, and a scope's direct read writes
// only the first three fields and the values in use.
struct kernel_snapshot {
    static constexpr nanoseconds unread = UINT64_MAX;

    // The time that the thread has run without these counters. It is the same at both ends of a region
    // exactly when all of the region was counted, which needs no clock.
    nanoseconds lost;
    std::uint32_t pauses;   // changes when missmeter itself takes the counters away
    std::uint32_t timed;    // whether `enabled` is that of this very moment
    const reason* failure;  // when lost == unread
    bool some_part_ran;     // only in the first core part of a thread's group on several core types
    // What read() returns.
    struct {
        std::uint64_t members;  // 0 after a direct read
        nanoseconds enabled;
        nanoseconds running;
        std::uint64_t values[max_group_counters];
    } totals;

    MISSMETER_DETAIL_HOT bool failed() const noexcept { return lost == unread; }
    MISSMETER_DETAIL_HOT void fail(const reason& why) noexcept {
        lost = unread;
        failure = &why;
    }
};

// Some kernels report a running time a hair above the enabled time.
MISSMETER_DETAIL_HOT constexpr nanoseconds gap_between(nanoseconds enabled, nanoseconds running) noexcept {
    return enabled > running ? enabled - running : 0;
}

// No real count reaches this, so a difference that does is of a counter that ran backwards.
inline constexpr std::uint64_t below_zero = single_bit(63);

// How much of a region was counted.
struct coverage {
    count_state state = count_state::complete;
    const reason* why = nullptr;
    nanoseconds covered = 0;
    nanoseconds whole = 0;  // 0 when unknown

    MISSMETER_DETAIL_HOT bool complete() const noexcept { return state == count_state::complete; }
    MISSMETER_DETAIL_HOT bool absent() const noexcept { return state == count_state::absent; }
};

// Reads a kernel group's counters with no system call.
//
// The kernel raises a page's lock whenever it rewrites the page, so refresh() copies what it needs and the
// copy holds for as long as no lock moves. Locks only rise: one sum stands for all of them.
class direct_reader {
  public:
    os::perf_pages pages;

    // For a region's start. False when the copy is stale; `values` then holds nothing of use. Needs a page.
    MISSMETER_DETAIL_HOT bool read(std::uint64_t* values) const noexcept {
        const os::perf_pages mapped = pages;  // a copy stays in registers across the fences
        std::uint32_t unseen_locks = lock_sum_;
        const auto take = [&](std::size_t i, std::uint64_t value) __attribute__((always_inline)) {
            values[i] = value;
            unseen_locks -= mapped.lock_of(i);
        };
        return read_counters(mapped, take) && unseen_locks == 0;
    }

    // The same for a region's end: calls take(member, value). The other pages are touched last, so that their
    // misses are not counted.
    template <class Take>
    MISSMETER_DETAIL_HOT bool read_each(Take take) const noexcept {
        const os::perf_pages mapped = pages;
        if (!read_counters(mapped, take)) return false;
        std::uint32_t unseen_locks = lock_sum_;
        const auto see = [&](std::size_t i) __attribute__((always_inline)) {
            unseen_locks -= mapped.lock_of(i);
        };
        for_each_index<max_group_counters>(mapped.size, see);
        return unseen_locks == 0;
    }

    void invalidate() noexcept { leader_lock_ = no_lock; }

    MISSMETER_DETAIL_BEGIN_COLD

    // False when the pages say that the counters cannot be read directly just now.
    bool refresh() noexcept {
        invalidate();
        const std::uint32_t leader_lock = pages[0].lock;
        lock_sum_ = 0;
        for (std::size_t i = 0; i < pages.size; ++i) {
            const std::uint32_t lock = pages[i].lock;
            const std::uint32_t index = pages[i].index;
            const std::uint32_t width = pages[i].counter_width;
            if (lock % 2 != 0 || index == 0 || !pages[i].can(os::perf_capability::direct_reads)) return false;
            if (width == 0 || width > 64 || !os::can_select(index - 1) || !allows(i, index)) return false;
            const std::uint64_t sign = single_bit(width - 1);
            members_[i] = {os::select(index - 1), UINT64_MAX >> (64 - width), sign, pages[i].offset - sign};
            lock_sum_ += lock;
        }
        // If a lock has moved since, the next read will see that and say so.
        leader_lock_ = leader_lock;
        return true;
    }

    // The member is read only while it is on one of these counters.
    void limit(std::size_t index, counter_mask allowed) noexcept {
        forbidden_[index] = ~static_cast<std::uint64_t>(allowed);
    }
    bool is_within_limits() const noexcept {
        bool all = true;
        for (std::size_t i = 0; i < pages.size; ++i) all = all && allows(i, pages[i].index);
        return all;
    }

    MISSMETER_DETAIL_END_COLD

  private:
    struct member {
        os::counter_selector counter;
        std::uint64_t mask;
        std::uint64_t sign;
        std::uint64_t offset_less_sign;
    };
    static constexpr std::uint64_t no_lock = UINT64_MAX;  // locks have 32 bits

    template <class Take>
    MISSMETER_DETAIL_HOT bool read_counters(const os::perf_pages& mapped, Take take) const noexcept {
        // A group leaves the PMU as a whole, so the leader's lock alone shows that reading cannot fault.
        if (mapped[0].lock != leader_lock_) [[unlikely]]
            return false;
        const auto read_one = [&](std::size_t i) __attribute__((always_inline)) {
            // arm64 loads a copy in pairs, and x86 needs no load of its own for an operand.
            std::conditional_t<os::is_arm, const member, const member&> each = members_[i];
            // Counters start below zero, and the page's offset cancels that only once the sign is extended.
            const std::uint64_t raw = os::read_counter(each.counter);
            take(i, ((raw & each.mask) ^ each.sign) + each.offset_less_sign);
        };
        os::fence();
        for_each_index<max_group_counters>(mapped.size, read_one);
        os::fence();
        return true;
    }

    // A page's index is its counter plus 1, or 0 while it has none.
    bool allows(std::size_t member_index, std::uint32_t page_index) const noexcept {
        return page_index == 0 || !has_bit(forbidden_[member_index], os::bit_of_counter(page_index - 1));
    }

    std::uint64_t leader_lock_ = no_lock;
    std::uint32_t lock_sum_ = 0;
    member members_[max_group_counters] = {};
    std::uint64_t forbidden_[max_group_counters] = {};
};

inline coverage coverage_between(const kernel_snapshot& start, const kernel_snapshot& end) noexcept {
    if (start.failed() || end.failed()) return {count_state::absent, (start.failed() ? start : end).failure};
    const bool timed = start.timed != 0 && end.timed != 0;
    const nanoseconds whole = timed ? gap_between(end.totals.enabled, start.totals.enabled) : 0;
    // A snapshot by system call takes time, so a clock that stands still between two has been stopped.
    if (timed && whole == 0 && start.totals.members != 0 && end.totals.members != 0)
        return {count_state::absent, &reasons::stopped};
    if (end.lost <= start.lost) return {count_state::complete, nullptr, whole, whole};
    const nanoseconds covered = gap_between(whole, end.lost - start.lost);
    const reason* const why = end.pauses != start.pauses ? &reasons::paused : &reasons::multiplexed;
    return {timed && covered == 0 ? count_state::absent : count_state::partial, why, covered, whole};
}

// What these members counted. Neither snapshot may have failed.
inline std::uint64_t sum_between(const kernel_snapshot& start, const kernel_snapshot& end,
                                 std::uint64_t members) noexcept {
    std::uint64_t sum = 0;
    for (; members != 0; members &= members - 1)
        sum += end.totals.values[std::countr_zero(members)] - start.totals.values[std::countr_zero(members)];
    return sum;
}

// For groups on different CPUs, all of which run at once.
inline coverage coverage_of_all(const coverage* each, std::size_t count) noexcept {
    coverage sum;
    for (std::size_t i = 0; i < count; ++i) {
        if (each[i].absent() && each[i].whole == 0) return each[i];  // it was not read
        sum.covered += each[i].covered;
        sum.whole += each[i].whole;
        if (each[i].why != nullptr && sum.why != &reasons::paused) sum.why = each[i].why;
    }
    if (sum.why != nullptr) sum.state = sum.covered != 0 ? count_state::partial : count_state::absent;
    return sum;
}

// For one thread's groups on the different core types of a hybrid CPU, of which one runs at a time. They are
// read in nested order, so the last one's interval is the region and lies within all the others. The outer
// ones' extra time could hide a short loss at either end, so the caller must know that both were counted.
inline coverage coverage_of_alternatives(const coverage* each, std::size_t count,
                                         bool ends_counted) noexcept {
    coverage sum = coverage_of_all(each, count);
    if (sum.absent() && sum.whole == 0) return sum;
    sum.whole = each[count - 1].whole;
    const bool adds_up = sum.covered >= sum.whole;
    bool complete = adds_up && ends_counted && sum.why != &reasons::paused;
    for (std::size_t i = 0; i < count; ++i) complete = complete || each[i].complete();
    if (complete) return {count_state::complete, nullptr, sum.whole, sum.whole};
    if (adds_up) sum.whole = 0;
    return sum;
}

// A set of counters that run together or not at all. Once started it is never reset or toggled for a region.
// It is only paused when another set on its thread needs the PMU.
class alignas(64) kernel_group {
  public:
    // The fast path, for a mapped set. On false, call take_directly() instead.
    MISSMETER_DETAIL_HOT bool try_directly(kernel_snapshot& now) const noexcept {
        now.lost = direct_lost_;
        now.pauses = now.timed = 0;
        return direct_.read(now.totals.values);
    }
    // The same for the end of a region, which must have been counted completely.
    template <class Take>
    MISSMETER_DETAIL_HOT bool try_directly_since(const kernel_snapshot& start, Take take) const noexcept {
        return direct_.read_each(take) && direct_lost_ == start.lost;
    }

    // False if the pages say that it takes a system call. The page's times hold if the next read succeeds.
    [[nodiscard, gnu::noinline]] bool take_directly(kernel_snapshot& now, bool with_time) noexcept {
        const volatile os::perf_page& page = direct_.pages[0];
        for (int attempt = 0; attempt < 4 && !is_paused_; ++attempt) {
            const bool timed = with_time && has_clock();
            now.totals.members = 0;
            now.totals.enabled = timed ? page.time_enabled_now() + paused_ : 0;
            if (try_directly(now)) {
                now.pauses = static_cast<std::uint32_t>(paused_);
                now.timed = timed ? 1 : 0;
                return true;
            }
            if (!direct_.refresh()) break;
            direct_lost_ = gap_between(page.time_enabled, page.time_running) + paused_;
        }
        return false;
    }

    [[gnu::noinline]] void take_by_system_call(kernel_snapshot& now) noexcept {
        // Time enabled passes the page's unless something has stopped the set since that was written.
        const nanoseconds last_rewrite = mapped() && !is_paused_ ? direct_.pages[0].time_enabled : 0;
        read_totals(now);
        if (now.failed() || (last_rewrite != 0 && now.totals.enabled <= last_rewrite)) return recover(now);
        if (demands_counters && !direct_.is_within_limits()) return now.fail(reasons::wrong_counter);
        if (!is_paused_ && paused_ == 0) return;
        const nanoseconds paused = is_paused_ ? paused_until_now() : paused_;
        now.pauses = static_cast<std::uint32_t>(paused);
        now.lost += paused;
        now.totals.enabled += paused;
    }

    // Changes nothing, so any thread may call it.
    void read_totals(kernel_snapshot& now) const noexcept {
        const std::size_t size = (3 + members_.size()) * sizeof(std::uint64_t);
        const long got = leader().read(&now.totals, size);
        if (static_cast<std::size_t>(got) != size || now.totals.members != members_.size()) [[unlikely]]
            return now.fail(why_unread(got));
        now.lost = gap_between(now.totals.enabled, now.totals.running);
        now.pauses = 0;
        now.timed = 1;
    }

    // How much of the time between two of its snapshots the set counted.
    [[gnu::noinline]] coverage coverage_of(const kernel_snapshot& start,
                                           const kernel_snapshot& end) const noexcept {
        const std::size_t size = start.failed() || end.failed() ? 0 : members_.size();
        std::uint64_t any = 0;
        for (std::size_t i = 0; i < size; ++i) any |= end.totals.values[i] - start.totals.values[i];
        return any < below_zero ? coverage_between(start, end)
                                : coverage{count_state::absent, &reasons::ran_backwards};
    }

    MISSMETER_DETAIL_HOT const counter_list& members() const noexcept { return members_; }
    MISSMETER_DETAIL_HOT const os::owner& owner() const noexcept { return owner_; }
    MISSMETER_DETAIL_HOT const os::perf_descriptor& leader() const noexcept { return descriptors_[0]; }
    MISSMETER_DETAIL_HOT bool mapped() const noexcept { return direct_.pages.size != 0; }
    bool has_clock() const noexcept { return direct_.pages[0].can(os::perf_capability::clock); }
    MISSMETER_DETAIL_HOT bool is_paused() const noexcept { return is_paused_; }

    MISSMETER_DETAIL_BEGIN_COLD

    kernel_group(const place& where, const os::owner& opener) noexcept : where_(where), owner_(opener) {}
    kernel_group(const kernel_group&) = delete;
    kernel_group& operator=(const kernel_group&) = delete;
    ~kernel_group() {
        // A forked child shares the descriptors but not the pages: an ioctl would stop the parent's counters,
        // and the pages' addresses may be in use again.
        if (!owner_.is_this_process()) return;
        leader().disable();
        direct_.pages.unmap();
    }

    // Returns the errno, or 0.
    [[nodiscard]] int add(const counter_spec& counter, bool ask_for_direct_reads = false) noexcept {
        if (members_.full()) return E2BIG;
        os::perf_descriptor& added = descriptors_[members_.size()];
        const int error = added.adopt(open_counter(counter, where_, leader().number(), ask_for_direct_reads));
        if (error != 0) return error;
        if (members_.empty()) added.move_to_a_high_number();
        members_.push_back(counter);
        return 0;
    }

    // Keeps direct reads to the counters on which the members count, and which every core has.
    void limit_counters(const core_type& core) noexcept {
        // After a migration, reading a counter that the new core lacks would kill the process. Every core of
        // a hybrid x86 CPU has six general counters and three fixed ones.
        constexpr counter_mask common =
            tables::on_counters(0, 5) | fixed_instructions | fixed_cycles | fixed_reference_cycles;
        for (std::size_t i = 0; i < members_.size(); ++i) {
            if (mixed_cores) direct_.limit(i, common);
            if (core.knows_restrictions || members_[i].general_counters() == UINT32_MAX) continue;
            direct_.limit(i, members_[i].allowed);
            demands_counters = true;
        }
    }
    bool is_on_uncommon_counters() const noexcept { return !demands_counters && !direct_.is_within_limits(); }

    // Call this before the set first runs: mapping a running counter can publish a wrong offset.
    void map() noexcept {
        why_unmapped = try_to_map();
        if (why_unmapped) direct_.pages.unmap();
    }

    void resume() noexcept {
        leader().enable();
        if (is_paused_) paused_ = paused_until_now();
        is_paused_ = false;
        started = true;
    }
    void start() noexcept { resume(); }
    void pause() noexcept {
        leader().disable();
        direct_.invalidate();
        is_paused_ = true;
        paused_since_ = os::thread_cpu_nanoseconds();
    }

    // Takes `now`, and says how much of the time since `start` the set has run.
    coverage ran_since(const kernel_snapshot& start, kernel_snapshot& now) const noexcept {
        read_totals(now);
        return coverage_of(start, now);
    }
    // Whether the kernel has the set on the PMU just now.
    bool is_running() const noexcept {
        kernel_snapshot before;
        kernel_snapshot after;
        read_totals(before);
        return ran_since(before, after).complete();
    }

  private:
    const reason& why_unread(long got) const noexcept {
        if (!leader().is_ours()) return reasons::descriptor_closed;
        return got == 0 ? reasons::error_state : reasons::read_failed;
    }

    [[nodiscard]] cause try_to_map() noexcept {
        const reason& forbidden = os::is_arm ? reasons::mrs_forbidden : reasons::rdpmc_forbidden;
        // Without this sysctl, the page would still claim the capability.
        if (os::is_arm && os::one_line_file("/proc/sys/kernel/perf_user_access").number_or(1) == 0)
            return forbidden;
        if (const int error = direct_.pages.map(descriptors_, members_.size()))
            return cause(error == EPERM ? reasons::locked_memory_limit : reasons::cannot_map)
                .from("mmap", error);
        // This first touch also takes each page's fault now, and not inside a region.
        for (std::size_t i = 0; i < members_.size(); ++i) {
            if (!direct_.pages[i].can(os::perf_capability::direct_reads)) return forbidden;
        }
        return {};
    }

    void recover(kernel_snapshot& now) noexcept {
        if (!now.failed()) now.fail(reasons::stopped);
        if (now.failure == &reasons::error_state && !is_paused_) leader().enable();
        // The kernel's clocks stood still, so tell the regions around this one in another way.
        ++paused_;
        direct_.invalidate();
    }

    // Always more than before the pause, however coarse the clock.
    nanoseconds paused_until_now() const noexcept {
        return paused_ + os::thread_cpu_nanoseconds() - paused_since_ + 1;
    }

    MISSMETER_DETAIL_END_COLD

    direct_reader direct_;
    nanoseconds direct_lost_ = 0;
    nanoseconds paused_ = 0;  // the part of the lost time that missmeter itself caused
    nanoseconds paused_since_ = 0;
    bool is_paused_ = false;
    // The leader is first, and so closes last: its siblings would live on as groups of their own.
    os::perf_descriptor descriptors_[max_group_counters];
    counter_list members_;
    place where_;
    os::owner owner_;

  public:
    bool started = false;
    bool mixed_cores = false;
    bool demands_counters = false;  // the kernel may put a member where it does not count
    cause why_unmapped;
    member_set on_doubted_counter = 0;   // the member on the last counter, if that could not be tried out
    std::atomic<unsigned> counted = 0;   // the members that have been seen to count here
    kernel_group* next_place = nullptr;  // the same members, on another thread or CPU
    std::atomic<std::size_t> users = 1;

    // The rest is for kernel_group_list, and is guarded by the process's mutex.
    bool listed = false;
    bool shareable = true;
    pmu_type pmu{};
    pmu_room room;
    kernel_group* next = nullptr;  // most recently claimed first
    const kernel_group* paused_by = nullptr;
};

}  // namespace missmeter::detail::perf
