#pragma once

#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/os/threads.hpp>
#include <missmeter/detail/sim/sites/miss_log.hpp>
#include <missmeter/detail/sim/threads/followed_thread.hpp>
#include <missmeter/detail/sim/trace/tracer_pool.hpp>
#include <missmeter/detail/values/cause.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

namespace missmeter::detail::sim {

class feed;

// A tally keeps only the address of a reason, so a cause with details is written out as a reason of its own.
class interned_reasons {
  public:
    // Returns `otherwise` once the table is full.
    [[nodiscard]] const reason* of(const cause& why, const reason& otherwise) noexcept {
        const os::process_lock locked;
        for (std::size_t i = 0; i < count_; ++i) {
            if (entries_[i].original == why) return &entries_[i].written;
        }
        if (count_ == capacity) return &otherwise;
        entry& added = entries_[count_++];
        added.original = why;
        why.write_what(added.text, sizeof added.text);
        added.written = {why.id(), added.text, why.kind()->fix};
        return &added.written;
    }

  private:
    struct entry {
        cause original;
        reason written{};
        char text[200] = {};
    };
    static constexpr std::size_t capacity = 32;

    entry entries_[capacity];
    std::size_t count_ = 0;
};

// Memory that is never freed, so that a plain value can point into it. The process's lock must be held.
class lasting_words {
  public:
    // Returns null once 64 MiB have been taken.
    [[nodiscard]] word* take(std::size_t count) noexcept {
        if (all_ == nullptr) all_ = static_cast<word*>(os::map_far(capacity * sizeof(word)));
        if (all_ == nullptr || count > capacity - taken_) return nullptr;
        return all_ + std::exchange(taken_, taken_ + count);
    }

  private:
    static constexpr std::size_t capacity = std::size_t{8} << 20U;
    word* all_ = nullptr;
    std::size_t taken_ = 0;
};

// What all simulated modules of a process share.
struct process {
    static constexpr std::uint32_t current_layout = 5;
    [[nodiscard]] bool has_our_layout() const noexcept { return layout == current_layout; }

    std::uint32_t layout = 0;
    feed& (*feed_of_this_thread)() noexcept = nullptr;
    void* (*run_followed)(void* start) = nullptr;
    os::thread_slot feed_to_end;
    landmarks marks;
    tracer_pool tracers;
    interned_reasons reasons;
    thread_registry threads;
    std::atomic<word> remappings = 0;  // that may have changed which pages are huge
    shared_huge_pages huge;
    lasting_words splits;
    recent_miss_logs miss_logs;
};

}  // namespace missmeter::detail::sim

#endif
