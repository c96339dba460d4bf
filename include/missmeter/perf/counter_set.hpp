#pragma once

#include <missmeter/os/files.hpp>
#include <missmeter/os/owner.hpp>
#include <missmeter/perf/direct_reader.hpp>
#include <missmeter/perf/open_counter.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::perf {

// One kernel group: counters that run together or not at all. Once started it is never reset or toggled for a
// region; it is only paused when another set on its thread needs the PMU.
class alignas(64) counter_set {
  public:
    counter_set(const place& where, const os::owner& opener) noexcept : where_(where), owner_(opener) {}
    counter_set(const counter_set&) = delete;
    counter_set& operator=(const counter_set&) = delete;
    ~counter_set() {
        // A forked child shares the descriptors but not the pages: an ioctl would stop the parent's counters,
        // and the pages' addresses may be in use again.
        if (owner_.is_this_process() && !members_.empty()) {
            os::disable(leader());
            unmap();
        }
        // The leader goes last, or its siblings would live on as groups of their own.
        for (std::size_t i = members_.size(); i-- > 0;) os::close(descriptors_[i]);
    }

    [[nodiscard]] const counter_list& members() const noexcept { return members_; }
    [[nodiscard]] const os::owner& owner() const noexcept { return owner_; }

    // Returns the errno, or 0.
    [[nodiscard]] int add(const counter_spec& counter, bool ask_for_direct_reads) noexcept {
        if (members_.full()) return E2BIG;
        const os::opened result =
            open_counter(counter, where_, members_.empty() ? no_leader : leader(), ask_for_direct_reads);
        if (!result) return result.error;
        descriptors_[members_.size()] = result.descriptor;
        members_.push_back(counter);
        return 0;
    }

    // Before the set first runs: mapping a running counter can publish a wrong offset.
    void map(bool mixed_cores) noexcept {
        if (mixed_cores) direct_.use_common_counters_only();
        why_not_direct_ = try_to_map();
        if (why_not_direct_) unmap();
    }
    [[nodiscard]] bool mapped() const noexcept { return direct_.size() != 0; }
    [[nodiscard]] const cause& why_not_direct() const noexcept { return why_not_direct_; }

    void start() const noexcept { os::enable(leader()); }
    [[nodiscard]] bool is_paused() const noexcept { return is_paused_; }
    void pause() noexcept {
        os::disable(leader());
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
    [[nodiscard]] bool is_running() const noexcept {
        sample before;
        sample after;
        read_totals(before);
        read_totals(after);
        return coverage_between(before, after).state == count_state::complete;
    }

    // The fast path, for a set of `size` members. On false, call take_directly() instead.
    template <class Size>
    [[nodiscard]] MISSMETER_DETAIL_HOT bool try_directly(sample& now, Size size) const noexcept {
        now.lost = direct_lost_;
        now.timed = 0;
        now.paused = 0;
        return direct_.read(now.totals.values, size);
    }

    // The same in two parts, for a caller that needs no sample.
    template <class Size>
    [[nodiscard]] MISSMETER_DETAIL_HOT bool read_directly(std::uint64_t* values, Size size) const noexcept {
        return direct_.read(values, size);
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT nanoseconds lost_directly() const noexcept { return direct_lost_; }

    // Falls back to a system call whenever the pages say so.
    void take_directly(sample& now, bool with_time) noexcept {
        for (int attempt = 0; attempt < 4 && !is_paused_; ++attempt) {
            const bool timed = with_time && direct_.has_clock();
            now.totals.members = 0;
            now.totals.enabled = timed ? direct_.enabled_now() + paused_ : 0;
            if (try_directly(now, direct_.size())) {
                now.paused = paused_;
                now.timed = timed ? 1 : 0;
                return;
            }
            if (!direct_.refresh()) break;
            direct_lost_ = direct_.gap() + paused_;
        }
        take_by_system_call(now);
    }
    [[nodiscard]] bool has_clock() const noexcept { return direct_.has_clock(); }

    MISSMETER_DETAIL_HOT void take_by_system_call(sample& now) noexcept {
        // Time enabled passes the page's unless something has stopped the set since that was written.
        const nanoseconds last_rewrite = mapped() && !is_paused_ ? direct_.page(0).time_enabled : 0;
        read_totals(now);
        if (__builtin_expect(
                now.lost == sample::failed || (last_rewrite != 0 && now.totals.enabled <= last_rewrite), 0)) {
            recover(now);
        } else if (__builtin_expect(paused_ != 0 || is_paused_, 0)) {
            now.paused = paused_until_now();
            now.lost += now.paused;
            now.totals.enabled += now.paused;
        }
    }

    // Changes nothing, so any thread may call it.
    MISSMETER_DETAIL_HOT void read_totals(sample& now) const noexcept {
        const std::size_t size = (3 + members_.size()) * sizeof(std::uint64_t);
        long got = os::read(leader(), &now.totals, size);
        if (__builtin_expect(got < 0, 0)) got = read_again(now, size);
        now.timed = 1;
        now.paused = 0;
        if (static_cast<std::size_t>(got) == size && now.totals.members == members_.size()) {
            now.lost = gap_between(now.totals.enabled, now.totals.running);
        } else {
            now.fail(got == 0 ? reasons::error_state : reasons::read_failed);
        }
    }

  private:
    [[nodiscard]] int leader() const noexcept { return descriptors_[0]; }

    [[nodiscard]] cause try_to_map() noexcept {
        if (os::is_arm && os::small_file("/proc/sys/kernel/perf_user_access").number_or(1) == 0) {
            return reasons::mrs_forbidden;  // the page would still claim the capability
        }
        for (std::size_t i = 0; i < members_.size(); ++i) {
            const volatile os::perf_page* const page = os::map_page(descriptors_[i]);
            if (page == nullptr) {
                const int error = errno;
                return cause(error == EPERM ? reasons::locked_memory_limit : reasons::cannot_map)
                    .from("mmap", error);
            }
            direct_.add(page);
            // This first touch also takes the page's fault now, and not inside a region.
            if ((page->capabilities & os::perf_capability::direct_reads) == 0) {
                return os::is_arm ? reasons::mrs_forbidden : reasons::rdpmc_forbidden;
            }
        }
        return {};
    }

    void unmap() noexcept {
        for (std::size_t i = 0; i < direct_.size(); ++i) os::unmap(&direct_.page(i), os::page_size());
        direct_.forget_pages();
    }

    // ECHILD lasts while a thread's inherited copy of the group is being built or torn down.
    MISSMETER_DETAIL_COLD long read_again(sample& now, std::size_t size) const noexcept {
        long got = -1;
        for (int retry = 0; retry < 10'000 && got < 0 && (errno == ECHILD || errno == EINTR); ++retry) {
            os::yield();
            got = os::read(leader(), &now.totals, size);
        }
        return got;
    }

    MISSMETER_DETAIL_COLD void recover(sample& now) noexcept {
        if (now.lost != sample::failed) now.fail(reasons::stopped);
        if (now.failure == &reasons::error_state && !is_paused_) start();
        // The kernel's clocks stood still, so tell the regions around this one in another way.
        ++paused_;
        direct_.invalidate();
    }

    // Always more than before the pause, however coarse the clock.
    [[nodiscard]] nanoseconds paused_until_now() const noexcept {
        return is_paused_ ? paused_ + os::thread_cpu_nanoseconds() - paused_since_ + 1 : paused_;
    }

    nanoseconds direct_lost_ = 0;
    direct_reader direct_;
    int descriptors_[max_group_counters] = {};
    nanoseconds paused_ = 0;
    nanoseconds paused_since_ = 0;
    bool is_paused_ = false;
    counter_list members_;
    place where_;
    os::owner owner_;
    cause why_not_direct_;
};

}  // namespace missmeter::detail::perf

#endif
