#pragma once

#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/measure/call_sums.hpp>

// Where a tally keeps each thread's sums, and how a thread finds its own.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason interrupted_update{"interrupted_update", "a fork interrupted another thread's call",
                                           "Use a new tally in the child."};
}

// Tells live threads apart. A new thread may inherit the address of one that has exited, and with it that
// thread's slots, so a tally does not grow as threads come and go.
inline const void* calling_writer() noexcept {
    static thread_local char marker = 0;
    return &marker;
}

// Whether two groups count the same things in the same order, so that their calls can be summed.
[[gnu::noinline]] inline bool same_shape(const reading_data& a, const reading_data& b) noexcept {
    bool same = a.size() == b.size() && a.from.covers == b.from.covers;
    for (std::size_t i = 0; same && i < a.size(); ++i) {
        const count_data &x = a[i], &y = b[i];
        same = x.counted == y.counted && x.planned == y.planned && x.mode == y.mode && x.source == y.source &&
               x.caveats.has(caveat::narrowed) == y.caveats.has(caveat::narrowed) &&
               x.shares[0].defined == y.shares[0].defined;
    }
    return same;
}

MISSMETER_DETAIL_BEGIN_COLD

// The calls that one thread has added to a tally from groups of one shape.
struct alignas(64) tally_slot {
    explicit tally_slot(bool with_histograms) noexcept : sums(max_events, with_histograms) {}
    ~tally_slot() {
        for (const tally_slot* branch : branches) delete branch;
    }

    MISSMETER_DETAIL_COLD void give_to_calling_thread(const reading_data& blank) noexcept {
        shape = blank;
        sums.shrink_to(blank.size());
        writer = calling_writer();
    }

    // Visits this slot and those below it.
    template <class Visit>
    void for_each(const Visit& visit) const {
        if (writer != nullptr) visit(*this);
        for (const tally_slot* branch : branches) {
            if (branch != nullptr) branch->for_each(visit);
        }
    }

    std::atomic<group_id> short_cut = group_id::none;  // the scopes of that group may come straight here
    call_sums sums;
    group_id last_group = group_id::none;

    // These have a line of their own, as other threads pass by to reach their slots.
    alignas(64) std::atomic<const void*> writer = nullptr;  // null until the shape is set
    std::atomic<tally_slot*> branches[2] = {};
    reading_data shape;  // the groups' blank reading
};

// A tally's memory: a tree with a slot for each thread and group shape, so that scopes need no lock.
struct tally_store {
    explicit tally_store(const tally_options& asked) noexcept
        : first(asked.histogram), options{std::max(asked.sample_every, 1U), asked.histogram} {}

    MISSMETER_DETAIL_END_COLD

    // The calling thread's slot for a group, or for none. Null if there is no memory.
    MISSMETER_DETAIL_HOT tally_slot* slot_for(group_id group, const reading_data& shape) noexcept {
        if (!first_taken && !first_taken.exchange(true)) first.give_to_calling_thread(shape);
        const void* const writer = calling_writer();
        // Each bit picks a branch, so a thread passes few slots however many threads there are.
        std::uint64_t path = reinterpret_cast<std::uintptr_t>(writer) * 0x9e37'79b9'7f4a'7c15;
        for (tally_slot* slot = &first; slot != nullptr; path <<= 1U) {
            if (slot->writer == writer &&
                ((group != group_id::none && slot->last_group == group) || same_shape(slot->shape, shape))) {
                slot->last_group = group;
                return slot;
            }
            std::atomic<tally_slot*>& branch = slot->branches[path >> 63U];
            if (branch == nullptr) grow(branch, shape);
            slot = branch;
        }
        return nullptr;
    }

    MISSMETER_DETAIL_BEGIN_COLD

    // These two add calls that may still be running, as if this thread had made them. The first returns their
    // slot, or null if they had to be added as uncounted ones.
    tally_slot* absorb(const call_sums& from, const reading_data& shape) noexcept {
        const call_totals counted = from.snapshot();
        if (tally_slot* const into = counted.consistent() ? slot_for(group_id::none, shape) : nullptr) {
            into->sums.add(from, counted);
            return into;
        }
        uncounted.add(counted.consistent() ? reasons::out_of_memory : reasons::interrupted_update,
                      counted.items.value + counted.skipped_items.value,
                      counted.calls() + counted.skipped_calls.value);
        return nullptr;
    }
    void absorb(const tally_store& other) noexcept {
        uncounted.add(other.uncounted);
        other.first.for_each([this](const tally_slot& from) { absorb(from.sums, from.shape); });
    }

    // As for call_sums. This thread must have filled the store.
    bool subtract(const tally_store& earlier) noexcept {
        bool fits = uncounted.subtract(earlier.uncounted);
        earlier.first.for_each([&](const tally_slot& before) {
            tally_slot* const now = slot_for(group_id::none, before.shape);
            fits = fits && now != nullptr && now->sums.subtract(before.sums);
        });
        return fits;
    }

    tally_slot first;  // here from the start, so that a tally used by one thread never allocates
    std::atomic<bool> first_taken = false;
    const tally_options options;
    uncounted_calls uncounted;

  private:
    // Another thread may fill the branch first.
    MISSMETER_DETAIL_COLD void grow(std::atomic<tally_slot*>& branch,
                                    const reading_data& shape) const noexcept {
        auto* const fresh = new (std::nothrow) tally_slot(options.histogram);
        if (fresh == nullptr) return;
        fresh->give_to_calling_thread(shape);
        if (tally_slot* vacant = nullptr; !branch.compare_exchange_strong(vacant, fresh)) delete fresh;
    }
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
