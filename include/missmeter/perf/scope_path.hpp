#pragma once

#include <missmeter/perf/lanes.hpp>

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::perf {

// The short way through a scope, for the usual group: one set of counters, on the calling thread.
// Whatever it declines is left to the general code.
class scope_path {
  public:
    scope_path() = default;
    explicit scope_path(const open_counters& group) noexcept {
        if (group.lanes.size() != 1 || data_of(group.blank).from.covers != this_thread) return;
        counter_set& counters = group.lanes[0].set->counters;
        set_ = &counters;
        members_ = static_cast<std::uint8_t>(counters.members().size());
        events_ = static_cast<std::uint8_t>(group.blank.size());
        direct_members_ = group.why_not_direct ? 0 : members_;
        bool one_to_one = members_ == events_;
        for (std::size_t i = 0; i < events_; ++i)
            one_to_one = one_to_one && group.lanes[0].members[i] == 1U << i;
        if (!one_to_one) sums_ = group.lanes[0].members;
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT bool enter_directly(sample& start) const noexcept {
        if (direct_members_ == four) return set_->try_directly(start, four);
        return direct_members_ != 0 && set_->try_directly(start, std::size_t{direct_members_});
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool leave_directly(const sample& start,
                                                           std::uint64_t* differences) const noexcept {
        if (direct_members_ == four) return leave_directly(start, differences, four);
        return direct_members_ != 0 && leave_directly(start, differences, std::size_t{direct_members_});
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT bool take_by_system_call(sample& now) const noexcept {
        if (direct_members_ != 0 || set_ == nullptr || set_->is_paused()) return false;
        set_->take_by_system_call(now);
        return true;
    }
    [[nodiscard]] MISSMETER_DETAIL_HOT bool is_plain_difference(const sample& start, const sample& end,
                                                                std::uint64_t* differences) const noexcept {
        if (end.lost != start.lost || end.lost == sample::failed ||
            end.totals.enabled == start.totals.enabled)
            return false;
        return members_ == four ? subtract(start, end.totals.values, differences, four)
                                : subtract(start, end.totals.values, differences, std::size_t{members_});
    }

  private:
    template <class Size>
    MISSMETER_DETAIL_HOT bool leave_directly(const sample& start, std::uint64_t* differences,
                                             Size members) const noexcept {
        const counter_set& counters = *set_;
        std::uint64_t end[max_group_counters];
        return counters.read_directly(end, members) && counters.lost_directly() == start.lost &&
               subtract(start, end, differences, members);
    }

    // False if a counter ran backwards.
    template <class Size>
    MISSMETER_DETAIL_HOT bool subtract(const sample& start, const std::uint64_t* end,
                                       std::uint64_t* differences, Size members) const noexcept {
        std::uint64_t any = 0;
        for_each_index(
            members, [&](std::size_t i) __attribute__((always_inline)) {
                any |= differences[i] = end[i] - start.totals.values[i];
            });
        if (sums_ != nullptr) add_up_events(differences);
        return (any & lane::ran_backwards) == 0;
    }

    // From a difference for each member to one for each event.
    [[gnu::noinline]] void add_up_events(std::uint64_t* differences) const noexcept {
        std::uint64_t events[max_events];
        for (std::size_t event = 0; event < events_; ++event) {
            events[event] = 0;
            for (unsigned rest = sums_[event]; rest != 0; rest &= rest - 1)
                events[event] += differences[__builtin_ctz(rest)];
        }
        // volatile, or this becomes a call of memcpy, which costs more than the few words.
        for (std::size_t event = 0; event < events_; ++event)
            static_cast<volatile std::uint64_t*>(differences)[event] = events[event];
    }

    counter_set* set_ = nullptr;
    const member_set* sums_ = nullptr;  // null when each event is the member in its own position
    std::uint8_t direct_members_ = 0;   // 0 if the set is not read directly
    std::uint8_t members_ = 0;
    std::uint8_t events_ = 0;
};

}  // namespace missmeter::detail::perf

#endif
