#pragma once

#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/threads.hpp>

// The state that all simulated modules and threads of a process share.
namespace missmeter::detail::sim {
MISSMETER_DETAIL_BEGIN_COLD

// Gives each thread a tracer, which a later thread reuses.
class tracer_pool : public trace::common_state {
  public:
    // Returns null on failure, with errno set.
    trace::tracer* take_tracer(trace::sink& to) noexcept {
        trace::tracer* const taken = find_or_make();
        if (taken != nullptr) taken->start(to);
        return taken;
    }
    // The thread that took it calls this.
    void give_back(trace::tracer& used) noexcept {
        used.finish();
        const os::uninterrupted_lock locked;
        by_thread_[os::thread_id()] = nullptr;
        if (--taken_ == 0) handlers.set_wrapping(false);
        used.next_spare = std::exchange(first_spare_, &used);
        // Only the latest four keep their memory.
        trace::tracer* surplus = &used;
        for (int i = 0; i < 4 && surplus != nullptr; ++i) surplus = surplus->next_spare;
        if (surplus != nullptr) surplus->unmap();
    }

    // Any thread or signal handler may call the next two. A thread-local variable would not do for the first,
    // as its first use may allocate, and a child of vfork shares it.
    trace::tracer* own_tracer() const noexcept {
        trace::tracer* const* const all = by_thread_;
        trace::tracer* const found = all != nullptr ? all[os::thread_id()] : nullptr;
        return found != nullptr && found->process.is_this_process() ? found : nullptr;
    }
    // Call this before memory is unmapped, replaced or protected.
    void note_remapping(const os::address_range& range) noexcept {
        if (range.begin >= range.end || !patched.add(range, marks)) return;
        for (trace::tracer* each = first_; each != nullptr; each = each->next) each->interrupt();
    }

  private:
    static constexpr std::size_t most_threads = std::size_t{1} << 22U;  // Linux's PID_MAX_LIMIT

    trace::tracer* find_or_make() noexcept {
        const os::uninterrupted_lock locked;
        if (!process_.is_this_process()) {
            process_ = os::owner::calling_thread();
            first_spare_ = nullptr;
            taken_ = 0;
        }
        if (by_thread_ == nullptr)
            by_thread_ = static_cast<trace::tracer**>(os::map_far(most_threads * sizeof(void*)));
        if (by_thread_ == nullptr) return nullptr;
        while (first_spare_ != nullptr && !first_spare_->map_again()) first_spare_ = first_spare_->next_spare;
        if (first_spare_ == nullptr) {
            first_spare_ = trace::tracer::make(*this);
            if (first_spare_ == nullptr) return nullptr;
            first_spare_->next = first_;
            first_ = first_spare_;
        }
        by_thread_[os::thread_id()] = first_spare_;
        ++taken_;
        handlers.set_wrapping(true);
        return std::exchange(first_spare_, first_spare_->next_spare);
    }

    os::owner process_;
    std::atomic<trace::tracer**> by_thread_ = nullptr;
    std::atomic<trace::tracer*> first_ = nullptr;
    trace::tracer* first_spare_ = nullptr;
    std::size_t taken_ = 0;
};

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

// The layout comes first, where a module of any version can read it.
struct process_header {
    static constexpr std::uint32_t current_layout = 9;
    std::uint32_t layout = current_layout;

    bool has_our_layout() const noexcept { return layout == current_layout; }
};

struct process : process_header, tracer_pool {
    traced_thread& (*current_thread)() noexcept = nullptr;
    void* (*run_followed)(void* record) = nullptr;
    os::thread_slot thread_key;  // its destructor calls traced_thread::end
    interned_reasons reasons;
    thread_registry threads;
    huge_page_finder huge;
    recent_miss_logs miss_logs;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
