#pragma once

#include <missmeter/detail/sim/threads/team.hpp>
#include <missmeter/detail/sim/trace/sink.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace missmeter::detail::sim {

struct thread_routine {
    void* (*function)(void*);
    void* argument;
};

// What a new thread needs to begin as a followed one.
struct thread_start {
    thread_routine runs;
    word order;
    sim::phase phase;
};

// One thread's side of groups over all threads: it has the threads that it starts followed, and it feeds the
// groups' models if it is followed itself.
class follower {
  public:
    [[nodiscard]] bool is_followed() const noexcept { return own_ != nullptr; }
    [[nodiscard]] phase current_phase() const noexcept { return own_ != nullptr ? own_->phase : phase_; }

    // Returns false if there is no memory.
    bool begin(thread_registry& registry, const thread_start& start) noexcept {
        own_ = os::make_far<followed_thread>(os::thread_id(), os::thread_handle(), start.order, start.phase);
        if (own_ == nullptr) return false;
        find_own_memory();
        team::enrol(registry, *own_);
        return true;
    }
    // An exiting thread frees memory, which others may then allocate. So that this happens in the program's
    // order, it first waits to be joined, though none of the program's code is left for it to run.
    void end(thread_registry& registry) noexcept {
        bool measured = false;
        {
            const os::process_lock locked;
            own_->lingers = measured = registry.teams != nullptr;
        }
        if (measured) own_->released.wait(patience);
        team::dismiss(registry, *own_);
        os::destroy_far(std::exchange(own_, nullptr));
    }
    void wait_until_joined(thread_registry& /*registry*/) noexcept {}
    void before_call(thread_registry& /*registry*/, const trace::system_call& /*call*/) noexcept {
        set_drained(true);
    }
    void note_handler(bool /*running*/) noexcept {}
    void forget_after_fork() noexcept { own_ = nullptr; }

    // Returns null if there is no memory, and the thread is then not followed.
    [[nodiscard]] thread_start* prepare_start(thread_registry& registry, word /*attributes*/, word routine,
                                              word argument) noexcept {
        // The previous thread maps its heap first, or the places of later mappings would be left to chance.
        static_cast<void>(registry.wait_for_starts());
        const os::process_lock locked;
        if (registry.unjoined++ == 0) ++registry.phases;
        phase_ = registry.phases;
        const thread_routine runs{reinterpret_cast<void* (*)(void*)>(routine),
                                  reinterpret_cast<void*>(argument)};
        auto* const start = os::make_far<thread_start>(runs, ++registry.started, phase_);
        prepared_ = start != nullptr;
        return start;
    }
    // After the system call that made a thread. Returns whether that will be followed.
    [[nodiscard]] bool note_start(thread_registry& registry) noexcept {
        if (prepared_) ++registry.in_between;
        return std::exchange(prepared_, false);
    }
    void release(thread_registry& registry, word handle, bool joins) noexcept {
        static_cast<void>(registry.wait_for_starts());
        const os::process_lock locked;
        followed_thread* found = registry.threads;
        while (found != nullptr && found->handle != handle) found = found->next;
        // A program may try to join a thread many times.
        if (found != nullptr && std::exchange(found->joined, true)) return;
        if (found != nullptr) found->released.open();
        if (joins && registry.unjoined != 0 && --registry.unjoined == 0) phase_ = 0;
    }

    // The rest does nothing unless the thread is followed.
    template <class Visit>
    void for_each_model(Visit visit) noexcept {
        if (own_ != nullptr)
            own_->for_each_member([&](member& each) {
                running_ = true;
                visit(each.fed->model);
                running_ = false;
            });
    }
    void note_delivery() noexcept {
        if (own_ != nullptr) ++own_->deliveries;
    }
    void set_drained(bool drained) noexcept {
        if (own_ != nullptr) own_->is_drained = drained;
    }
    void note_gap(const cause& why) noexcept {
        if (own_ != nullptr) own_->for_each_member([&](member& each) { each.gap = why; });
    }
    // A signal handler may have jumped away while the thread held its lock.
    void recover(const cause& why) noexcept {
        if (std::exchange(running_, false)) own_->busy = false;
        note_gap(why);
    }
    // An empty cause says that the thread is traced again.
    void set_untraced(const cause& why) noexcept {
        if (own_ == nullptr) return;
        if (why) note_gap(why);
        const followed_thread::lock locked(*own_);
        own_->untraced = why;
    }

  private:
    // Which arena glibc gives a thread depends on what other threads are doing, so it is made now, uncounted.
    void find_own_memory() noexcept {
        void* volatile probe = std::malloc(1);
        const auto allocated = reinterpret_cast<word>(probe);
        std::free(probe);
        constexpr word arena_size = word{64} << 20U;
        const auto frame = reinterpret_cast<word>(__builtin_frame_address(0));
        // libc's record of the thread lies at the top of its stack.
        const word top = (reinterpret_cast<word>(__builtin_thread_pointer()) / 4096 + 1) * 4096;
        os::for_each_mapping([&](const os::mapping& each) {
            if (each.range.holds(frame) && each.range.holds(top - 1)) own_->stack = {each.range.begin, top};
            if (each.range.holds(allocated) && each.range.begin == allocated / arena_size * arena_size)
                own_->heap = {each.range.begin, each.range.begin + arena_size};
        });
    }

    followed_thread* own_ = nullptr;
    phase phase_ = 0;
    bool prepared_ = false;
    bool running_ = false;
};

}  // namespace missmeter::detail::sim

#endif
