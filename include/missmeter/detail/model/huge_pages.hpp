#pragma once

#include <missmeter/detail/base/os/memory_calls.hpp>
#include <missmeter/detail/model/access.hpp>

#include <atomic>

// Which of the program's memory the model's TLBs map with huge pages.
namespace missmeter::detail::sim {

// Ranges that the model gives huge pages. Those begin at the start of the range, as its real alignment may
// change from run to run.
class huge_pages {
  public:
    struct entry {
        os::address_range range;
        word page_size;  // 0 for a candidate, which the kernel has yet to confirm

        bool is_large() const noexcept { return range.end - range.begin >= os::huge_page_size; }
    };

    MISSMETER_DETAIL_HOT bool empty() const noexcept { return count_ == 0; }
    MISSMETER_DETAIL_HOT bool overflowed() const noexcept { return overflowed_; }
    std::span<const entry> all() const noexcept { return {entries_, count_}; }

    std::span<const entry> overlapping(const os::address_range& range) const noexcept {
        const entry* const end = entries_ + count_;
        const entry* const first = std::partition_point(
            +entries_, end, [&](const entry& each) { return each.range.end <= range.begin; });
        const entry* last = first;
        while (last != end && last->range.begin < range.end) ++last;
        return {first, last};
    }

    void clear() noexcept {
        count_ = 0;
        overflowed_ = false;
    }
    void copy_large(const huge_pages& from) noexcept {
        overflowed_ = from.overflowed_;
        count_ = 0;
        for (const entry& each : from.all()) {
            if (each.is_large()) entries_[count_++] = each;
        }
    }
    // Joins it to any neighbour with the same size of page.
    MISSMETER_DETAIL_COLD void add(entry added) noexcept {
        for (const entry& each :
             overlapping({std::max<word>(added.range.begin, 1) - 1, added.range.end + 1})) {
            if (each.page_size == added.page_size)
                added.range = {std::min(added.range.begin, each.range.begin),
                               std::max(added.range.end, each.range.end)};
        }
        remove(added.range);
        insert(added);
    }
    // Returns whether any of the range was here.
    MISSMETER_DETAIL_OPTIMISED bool remove(const os::address_range& range) noexcept {
        const std::span<const entry> found = overlapping(range);
        if (found.empty()) return false;
        const entry first = found.front(), last = found.back();
        entry* const place = entries_ + (found.data() - entries_);
        std::copy(place + found.size(), entries_ + count_, place);
        count_ -= found.size();
        insert({{first.range.begin, range.begin}, first.page_size});
        insert({{range.end, last.range.end}, last.page_size});
        return true;
    }

  private:
    static constexpr std::size_t capacity = 1024;

    MISSMETER_DETAIL_COLD void insert(const entry& added) noexcept {
        if (added.range.begin >= added.range.end) return;
        overflowed_ = overflowed_ || count_ == capacity;
        if (count_ == capacity) return;
        entry* const place = entries_ + (overlapping(added.range).data() - entries_);
        std::copy_backward(place, entries_ + count_, entries_ + count_ + 1);
        *place = added;
        ++count_;
    }

    std::size_t count_ = 0;
    bool overflowed_ = false;
    entry entries_[capacity] = {};  // by rising address
};

MISSMETER_DETAIL_BEGIN_COLD

// Finds the process's huge pages. Only smaps says which mappings have asked for them, but it is slow, and it
// does not say whether the program asked or glibc's malloc. So the program's own requests are the candidates,
// and smaps is read only when a model touches one, which may have been unmapped since. Any thread may call.
class huge_page_finder {
  public:
    // Without this, every large mapping is a candidate.
    void listen_to(os::huge_page_requests& requests) noexcept { requests_ = &requests; }

    // A model must take the candidates again when this changes.
    word version() const noexcept {
        const os::huge_page_requests* const requests = requests_;
        return changes_ + (requests != nullptr ? requests->changes() : 0);
    }
    // Mappings may have changed unseen, so later models must not rely on what has been read so far.
    void outdate() noexcept { ++outdated_; }

    // These two are for what a traced thread does.
    void note_request(const os::address_range& range) noexcept {
        const os::innermost_lock locked(holder_);
        candidates_.add({range, 0});
        ++changes_;
    }
    // Returns whether any of the range was a candidate.
    bool withdraw(const os::address_range& range) noexcept {
        const os::innermost_lock locked(holder_);
        take_requests();
        const bool found = candidates_.remove(range);
        if (found) ++changes_;
        return found;
    }
    bool sees_requests() const noexcept { return requests_ != nullptr; }

    // Returns the time to pass to `confirm`.
    word list_candidates(huge_pages& into) noexcept {
        const os::innermost_lock locked(holder_);
        const word time = now();
        take_requests();
        if (!has_pool_) has_pool_ = os::has_hugetlb_pool();
        if (listed_at_ < time && (*has_pool_ || !knows_requests())) add_large_mappings();
        listed_at_ = time;
        into.copy_large(candidates_);
        if (candidates_.overflowed()) {
            into.clear();
            into.add({{0, ~word{0} >> address_shift}, 0});
        }
        return time;
    }
    // Leaves no candidate in the list. Threads that ask at about the same time share one reading of smaps.
    void confirm(huge_pages& into, word listed_at) noexcept {
        const os::innermost_lock locked(holder_);
        if (confirmed_at_ < listed_at) read_smaps();
        into.copy_large(confirmed_);
    }

  private:
    word now() const noexcept { return 1 + version() + outdated_; }
    bool knows_requests() const noexcept { return sees_requests() && !lost_ && !candidates_.overflowed(); }

    void take_requests() noexcept {
        os::huge_page_requests* const requests = requests_;
        if (requests == nullptr || taken_ == requests->changes()) return;
        taken_ = requests->changes();
        if (!requests->take([this](const os::address_range& each) { candidates_.add({each, 0}); }))
            lost_ = true;
    }

    void add_large_mappings() noexcept {
        const bool all = !knows_requests();
        const word heap = os::program_break() - 1;
        os::for_each_mapping([&](const os::mapping& each) {
            const huge_pages::entry found{each.range, 0};
            const bool may_be_hugetlb =
                !each.is_anonymous && !each.range.holds(heap) && each.range.begin % os::huge_page_size == 0;
            if ((all || may_be_hugetlb) && found.is_large() && !os::far_addresses.holds(each.range.begin))
                candidates_.add(found);
        });
    }

    void read_smaps() noexcept {
        const word time = now();
        take_requests();
        const bool known = knows_requests();
        confirmed_.clear();
        os::for_each_huge_mapping([&](const os::address_range& range, word page_size, bool is_hugetlb) {
            if (is_hugetlb || !known) return confirmed_.add({range, page_size});
            for (const huge_pages::entry& each : candidates_.overlapping(range))
                confirmed_.add(
                    {{std::max(each.range.begin, range.begin), std::min(each.range.end, range.end)},
                     page_size});
        });
        candidates_.clear();
        for (const huge_pages::entry& each : confirmed_.all()) candidates_.add({each.range, 0});
        lost_ = confirmed_.overflowed();
        confirmed_at_ = time;
    }

    std::atomic<os::huge_page_requests*> requests_ = nullptr;
    std::atomic<word> changes_ = 0;
    std::atomic<word> outdated_ = 0;
    std::atomic<std::int32_t> holder_ = 0;  // of the lock, which guards the rest
    word taken_ = 0;
    word listed_at_ = 0;
    word confirmed_at_ = 0;
    bool lost_ = false;
    std::optional<bool> has_pool_;
    huge_pages candidates_;
    huge_pages confirmed_;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
