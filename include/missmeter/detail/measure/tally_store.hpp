#pragma once

#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/measure/call_sums.hpp>

#include <atomic>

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
inline bool same_shape(const reading& a, const reading& b) noexcept {
    bool same = a.size() == b.size() && data_of(a).from.covers == data_of(b).from.covers;
    for (std::size_t i = 0; same && i < a.size(); ++i) {
        const count_data& x = data_of(a.begin()[i]);
        const count_data& y = data_of(b.begin()[i]);
        same = x.counted == y.counted && x.planned == y.planned && x.mode == y.mode &&
               x.caveats.has(caveat::narrowed) == y.caveats.has(caveat::narrowed) && x.source == y.source &&
               x.shares[0].defined == y.shares[0].defined;
    }
    return same;
}

// The calls that one thread has added to a tally from groups of one shape.
struct alignas(64) tally_slot {
    explicit tally_slot(bool with_histograms) noexcept : sums(max_events, with_histograms) {}

    // The scopes of this group may then come straight here.
    void open_short_cut(group_id group) noexcept { short_cut.set(static_cast<std::uint64_t>(group)); }
    MISSMETER_DETAIL_HOT bool is_short_cut_for(group_id group) const noexcept {
        return group_id{short_cut.peek()} == group;
    }

    published short_cut;
    call_sums sums;
    std::uint32_t calls_to_skip = 0;
    group_id last_group = group_id::none;

    // These are fixed once `bound` is set. They have a line of their own, as other threads pass by to reach
    // theirs.
    alignas(64) std::atomic<bool> bound = false;
    const void* writer = nullptr;
    tally_slot* next = nullptr;
    std::atomic<tally_slot*> branches[2] = {};  // of a tree from the first slot, searched by path_of
    reading shape;                              // the groups' blank reading
};

// A tally's memory: a slot for each thread and group shape, so that scopes need no lock.
class tally_store {
  public:
    explicit tally_store(const tally_options& options) noexcept
        : first_(options.histogram), options_(options) {
        if (options_.sample_every == 0) options_.sample_every = 1;
    }
    tally_store(const tally_store&) = delete;
    tally_store& operator=(const tally_store&) = delete;
    ~tally_store() {
        for (tally_slot* slot = others_; slot != nullptr;) delete std::exchange(slot, slot->next);
    }

    const tally_options& options() const noexcept { return options_; }
    MISSMETER_DETAIL_HOT tally_slot& first() noexcept { return first_; }

    template <class Visit>
    void for_each_slot(Visit&& visit) const {
        if (first_.bound) visit(first_);
        for (const tally_slot* slot = others_; slot != nullptr; slot = slot->next) visit(*slot);
    }

    // The calling thread's slot for a group, or for none. Null if there is no memory.
    tally_slot* slot_for(group_id group, const reading& shape) noexcept {
        tally_slot* slot = find(group, shape);
        if (slot == nullptr) slot = create(shape);
        if (slot != nullptr) slot->last_group = group;
        return slot;
    }

    // These two add calls that may still be running, as if this thread had made them.
    void absorb(const tally_store& other) noexcept {
        uncounted.add(other.uncounted);
        other.for_each_slot(
            [this](const tally_slot& from) { absorb(from.sums, from.sums.totals(), from.shape); });
    }
    // False if the calls had to be added as uncounted ones.
    bool absorb(const call_sums& from, const call_totals& counted, const reading& shape) noexcept {
        tally_slot* into = counted.consistent ? slot_for(group_id::none, shape) : nullptr;
        if (into != nullptr && from.takes_turns() && !into->sums.make_room_for_turns()) into = nullptr;
        if (into != nullptr) {
            into->sums.add(from, counted);
        } else {
            uncounted.add(counted.consistent ? reasons::out_of_memory : reasons::interrupted_update,
                          counted.items + from.skipped_items(), counted.calls + from.skipped_calls());
        }
        return into != nullptr;
    }

    // As for call_sums. This thread must have filled the store.
    [[nodiscard]] bool subtract(const tally_store& earlier) noexcept {
        bool fits = uncounted.subtract(earlier.uncounted);
        earlier.for_each_slot([&](const tally_slot& before) {
            tally_slot* const now = find(group_id::none, before.shape);
            fits = fits && now != nullptr && now->sums.subtract(before.sums);
        });
        return fits;
    }

  private:
    // Each bit picks a branch, from the highest, so a thread passes few slots however many threads there are.
    static std::uint64_t path_of(const void* writer) noexcept {
        return reinterpret_cast<std::uintptr_t>(writer) * 0x9e37'79b9'7f4a'7c15;
    }

    tally_slot* find(group_id group, const reading& shape) noexcept {
        const void* const writer = calling_writer();
        const auto fits = [&](const tally_slot& slot) {
            return slot.writer == writer &&
                   ((group != group_id::none && slot.last_group == group) || same_shape(slot.shape, shape));
        };
        if (first_.bound && fits(first_)) return &first_;
        tally_slot* slot = &first_;
        std::uint64_t path = path_of(writer);
        do {
            slot = slot->branches[path >> 63U];
            path <<= 1U;
        } while (slot != nullptr && !fits(*slot));
        return slot;
    }

    MISSMETER_DETAIL_COLD tally_slot* create(const reading& shape) noexcept {
        const bool is_first = !first_taken_.exchange(true);
        tally_slot* const slot = is_first ? &first_ : new (std::nothrow) tally_slot(options_.histogram);
        if (slot == nullptr) return nullptr;
        slot->writer = calling_writer();
        slot->shape = shape;
        slot->sums.shrink_to(shape.size());
        slot->bound = true;
        if (is_first) return slot;
        while (!others_.compare_exchange_weak(slot->next, slot)) {
        }
        tally_slot* parent = &first_;
        for (std::uint64_t path = path_of(slot->writer); parent != nullptr; path <<= 1U) {
            // This leaves `parent` null if the branch was free, and otherwise moves it down.
            std::atomic<tally_slot*>& branch = std::exchange(parent, nullptr)->branches[path >> 63U];
            branch.compare_exchange_strong(parent, slot);
        }
        return slot;
    }

    tally_slot first_;  // here from the start, so that a tally used by one thread never allocates
    std::atomic<tally_slot*> others_ = nullptr;
    tally_options options_;
    std::atomic<bool> first_taken_ = false;

  public:
    uncounted_calls uncounted;
};

}  // namespace missmeter::detail
