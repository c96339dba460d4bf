#pragma once

#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/model/sites.hpp>
#include <missmeter/detail/trace/threads.hpp>
#include <missmeter/detail/trace/tracer.hpp>

#include <atomic>

// The state that all simulated modules and threads of a process share.
namespace missmeter::detail::sim {

// Gives each thread a tracer, which a later thread reuses.
class tracer_pool {
  public:
    struct entry {
        trace::tracer* tracer;
        os::owner process;  // a forked child may share this code cache, so it must not use this tracer
        entry* next = nullptr;
    };

    trace::tracer_registry registry;

    // Returns null on failure, with errno set.
    entry* take(const address_layout& marks) noexcept {
        const lock locked;
        if (!process_.is_this_process()) {
            process_ = os::owner::calling_thread();
            spare_ = unmapped_ = nullptr;
            spare_count_ = taken_count_ = 0;
        }
        if (by_thread_ == nullptr)
            by_thread_ = static_cast<entry**>(os::map_far(most_threads * sizeof(void*)));
        entry* const taken = by_thread_ != nullptr ? find_or_make(marks) : nullptr;
        if (taken == nullptr) return nullptr;
        by_thread_[os::thread_id()] = taken;
        ++taken_count_;
        registry.handlers.set_wrapping(true);
        return taken;
    }

    // The thread that took it calls this.
    void give_back(entry& used) noexcept {
        const lock locked;
        by_thread_[os::thread_id()] = nullptr;
        if (--taken_count_ == 0) registry.handlers.set_wrapping(false);
        const bool keeps = spare_count_ < most_spare;
        keeps ? static_cast<void>(++spare_count_) : used.tracer->unmap();
        used.next = std::exchange(keeps ? spare_ : unmapped_, &used);
    }

    // A signal handler may call this. A thread-local variable would not do, as its first use may allocate,
    // and a child of vfork shares it.
    trace::tracer* of_this_thread() const noexcept {
        entry* const* const all = by_thread_;
        const entry* const found = all != nullptr ? all[os::thread_id()] : nullptr;
        return found != nullptr && found->process.is_this_process() ? found->tracer : nullptr;
    }

  private:
    static constexpr std::size_t most_threads = std::size_t{1} << 22U;  // Linux's PID_MAX_LIMIT
    static constexpr std::size_t most_spare = 4;

    // No signal handler can jump away while this is held.
    class lock {
        struct signals_blocked {
            os::signal_set before = os::change_blocked(SIG_BLOCK, os::asynchronous);
            ~signals_blocked() { os::change_blocked(SIG_SETMASK, before); }
        } blocked_;
        os::process_lock locked_;
    };

    entry* find_or_make(const address_layout& marks) noexcept {
        if (spare_ != nullptr) return --spare_count_, std::exchange(spare_, spare_->next);
        while (entry* const found = unmapped_) {
            unmapped_ = found->next;
            if (found->tracer->map_again()) return found;
        }
        entry* const made = os::make_far<entry>(nullptr, process_);
        if (made == nullptr) return nullptr;
        made->tracer = trace::tracer::make(registry, marks);
        if (made->tracer != nullptr) return made;
        const os::errno_keeper kept;
        os::destroy_far(made);
        return nullptr;
    }

    os::owner process_;
    std::atomic<entry**> by_thread_ = nullptr;
    entry* spare_ = nullptr;
    entry* unmapped_ = nullptr;
    std::size_t spare_count_ = 0;
    std::size_t taken_count_ = 0;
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

struct process {
    static constexpr std::uint32_t current_layout = 8;
    bool has_our_layout() const noexcept { return layout == current_layout; }

    std::uint32_t layout = 0;
    traced_thread& (*current_thread)() noexcept = nullptr;
    void* (*run_followed)(void* start) = nullptr;
    os::thread_slot thread_key;  // its destructor calls traced_thread::end_thread
    address_layout marks;
    tracer_pool tracers;
    interned_reasons reasons;
    thread_registry threads;
    huge_page_finder huge;
    lasting_words splits;
    recent_miss_logs miss_logs;
};

}  // namespace missmeter::detail::sim
