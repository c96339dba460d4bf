#pragma once

#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/threads.hpp>
#include <missmeter/detail/trace/tracer.hpp>

// The state that all simulated modules and threads of a process share.
namespace missmeter::detail::sim {
MISSMETER_DETAIL_BEGIN_COLD

class traced_thread;

// A tally keeps only the address of a reason, so a cause with details is written out as a reason of its own.
class interned_reasons {
  public:
    // Returns `otherwise` once the table is full.
    const reason* of(const cause& why, const reason& otherwise) noexcept {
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
    word* take(std::size_t count) noexcept {
        if (all_ == nullptr) all_ = static_cast<word*>(os::map_far(capacity * sizeof(word)));
        if (all_ == nullptr || count > capacity - taken_) return nullptr;
        return all_ + std::exchange(taken_, taken_ + count);
    }

  private:
    static constexpr std::size_t capacity = std::size_t{8} << 20U;
    word* all_ = nullptr;
    std::size_t taken_ = 0;
};

// The layout comes first, where a module of any version can read it.
struct process_header {
    static constexpr std::uint32_t current_layout = 9;
    std::uint32_t layout = current_layout;

    bool has_our_layout() const noexcept { return layout == current_layout; }
};

struct process : process_header, trace::tracer_pool {
    traced_thread& (*current_thread)() noexcept = nullptr;
    void* (*run_followed)(void* record) = nullptr;
    os::thread_slot thread_key;  // its destructor calls traced_thread::end
    interned_reasons reasons;
    thread_registry threads;
    huge_page_finder huge;
    lasting_words splits;
    recent_miss_logs miss_logs;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
