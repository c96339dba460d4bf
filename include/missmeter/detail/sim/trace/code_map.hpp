#pragma once

#include <missmeter/detail/os/far_memory.hpp>
#include <missmeter/detail/os/proc.hpp>
#include <missmeter/detail/sim/landmarks.hpp>
#include <missmeter/detail/sim/trace/block.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace missmeter::detail::sim::trace {

// The pages of the startup modules' code that the program has remapped or protected, as it does to patch
// them. Distant pages share a bit, which costs only speed. Any thread or signal handler may use this.
class patched_pages {
  public:
    // Returns whether any of the pages is new.
    bool add(const os::address_range& range, const landmarks& marks) noexcept {
        bool added = false;
        for (const landmarks::startup_module& each : marks.modules()) {
            const word end = std::min(range.end, each.code.end);
            for (word at = std::max(range.begin, each.code.begin / page * page); at < end; at += page)
                added = (bits_[index_of(at)].fetch_or(bit_of(at)) & bit_of(at)) == 0 || added;
        }
        if (added) ++version_;
        return added;
    }
    [[nodiscard]] bool has(word pc) const noexcept { return (bits_[index_of(pc)] & bit_of(pc)) != 0; }
    [[nodiscard]] word version() const noexcept { return version_; }

    // Whether the library's mprotect is the one that the program calls. Otherwise changes go unnoticed.
    bool sees_every_change = false;

  private:
    static constexpr word page = 4096;
    static constexpr word size = 256;
    static word index_of(word address) noexcept { return address / page / 64 % size; }
    static word bit_of(word address) noexcept { return word{1} << address / page % 64; }

    std::atomic<word> bits_[size] = {};
    std::atomic<word> version_ = 0;
};

// The executable memory that a thread has run. Only the unpatched code of a module that the program started
// with is taken to stay as it is: another thread may unload or rewrite any other without our seeing it.
class code_map {
  public:
    struct stretch {
        os::address_range range;
        bool writable;
    };
    using storage = stretch[256];

    code_map(storage& memory, const landmarks& marks, const patched_pages& patched) noexcept
        : stretches_(memory), marks_(marks), patched_(patched) {}

    void clear() noexcept { stretches_.clear(); }
    [[nodiscard]] bool make_room() noexcept { return stretches_.make_room(1); }

    // Returns null if no module that the program started with holds the address.
    [[nodiscard]] const landmarks::startup_module* module_at(word address) const noexcept {
        for (const landmarks::startup_module& each : marks_.modules()) {
            if (each.range.holds(address)) return &each;
        }
        return nullptr;
    }

    // Room must have been made.
    [[nodiscard]] code_traits traits_at(word pc) noexcept {
        const landmarks::startup_module* const startup = module_at(pc);
        const bool in_code = startup != nullptr && startup->code.holds(pc);
        // A block can reach into the next page.
        const bool fixed = in_code && !patched_.has(pc) && !patched_.has(pc + longest_reach);
        code_traits traits{.executable = true, .may_change = !fixed};
        if (!fixed || !patched_.sees_every_change) {
            const stretch* const found = find(pc);
            traits.executable = found != nullptr;
            traits.writable = found != nullptr && found->writable;
            traits.may_change = !fixed || traits.writable;
        }
        traits.runtime = in_code && startup->is_runtime;
        traits.threading = in_code && startup->is_threading;
        // The PLT may be in another segment than the rest of the code.
        if (startup != nullptr && startup->range.holds(marks_.uncounted_slots.begin))
            traits.uncounted_slots = marks_.uncounted_slots;
        return traits;
    }

    // Assumes the worst of the stretch that holds an address, which may have been mapped anew.
    void doubt(word pc) noexcept {
        stretch* const found = first_ending_above(pc);
        if (found != stretches_.end() && found->range.holds(pc)) found->writable = true;
    }

    // Forgets what is known of a range, and calls drop(const os::address_range&) for each part of it that may
    // have been run. Room must have been made.
    template <class Drop>
    void forget(const os::address_range& range, Drop drop) noexcept {
        stretch* first = first_ending_above(range.begin);
        while (first != stretches_.end() && first->range.begin < range.end) {
            const stretch whole = *first;
            drop({std::max(whole.range.begin, range.begin), std::min(whole.range.end, range.end)});
            stretches_.erase(first, first + 1);
            if (whole.range.begin < range.begin)
                stretches_.insert(first++, {{whole.range.begin, range.begin}, whole.writable});
            if (range.end < whole.range.end)
                stretches_.insert(first++, {{range.end, whole.range.end}, whole.writable});
        }
    }

  private:
    static constexpr word page = 4096;
    static constexpr word longest_reach = 1024;

    [[nodiscard]] stretch* first_ending_above(word address) const noexcept {
        return std::partition_point(stretches_.begin(), stretches_.end(),
                                    [address](const stretch& each) { return each.range.end <= address; });
    }

    // Returns null if no code can be read there.
    [[nodiscard]] const stretch* find(word pc) noexcept {
        stretch* const place = first_ending_above(pc);
        if (place != stretches_.end() && place->range.holds(pc)) return place;
        // Without /proc, assume the worst: that any readable page is writable code.
        const word start = pc / page * page;
        const os::mapping found = os::mapping_at(pc).value_or(
            os::mapping{{start, start + page}, os::is_readable(pc), true, true, false, false});
        if (!found.readable || !found.executable) return nullptr;
        const word begin = std::max(found.range.begin, place != stretches_.begin() ? place[-1].range.end : 0);
        const word end =
            place != stretches_.end() ? std::min(found.range.end, place->range.begin) : found.range.end;
        stretches_.insert(place, {{begin, end}, found.writable || found.shared});
        return place;
    }

    os::far_vector<stretch> stretches_;  // by address
    const landmarks& marks_;
    const patched_pages& patched_;
};

}  // namespace missmeter::detail::sim::trace

#endif
