#pragma once

#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/sim/trace/tracer.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>
#include <cstddef>
#include <utility>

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
    [[nodiscard]] entry* take(const landmarks& marks) noexcept {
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
    [[nodiscard]] trace::tracer* of_this_thread() const noexcept {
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

    [[nodiscard]] entry* find_or_make(const landmarks& marks) noexcept {
        if (spare_ != nullptr) return --spare_count_, std::exchange(spare_, spare_->next);
        while (entry* const found = unmapped_) {
            unmapped_ = found->next;
            if (found->tracer->map_again()) return found;
        }
        entry* const made = os::make_far<entry>(nullptr, process_);
        if (made == nullptr || (made->tracer = trace::tracer::make(registry, marks)) != nullptr) return made;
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

}  // namespace missmeter::detail::sim

#endif
