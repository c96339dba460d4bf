#pragma once

#include <missmeter/detail/trace/threads.hpp>

#include <cstdlib>

// How a new thread comes to be counted by the groups over all threads, and when it ends.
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
    os::thread_attributes attributes;
};

// One thread's side of groups over all threads: it has the threads that it starts followed, and it runs the
// groups' models if it is followed itself.
class follower {
  public:
    bool is_followed() const noexcept { return own_ != nullptr; }
    phase current_phase() const noexcept { return phase_; }
    os::address_range stack() const noexcept { return own_ != nullptr ? own_->stack : os::address_range{}; }

    // Returns false if there is no memory.
    bool begin(thread_registry& registry, const thread_start& start) noexcept {
        own_ = os::make_far<followed_thread>(os::thread_id(), os::thread_handle(), start.order, start.phase);
        if (own_ == nullptr) return false;
        phase_ = first_phase_ = start.phase;
        own_->joined = start.attributes.detached;
        find_own_memory(start.attributes.stack_size);
        thread_set::add_thread(registry, *own_);
        return true;
    }
    // An exiting thread frees memory, which others may then allocate. So that this happens in the program's
    // order, a thread that has done its work lingers until it is joined, unless the program could tell.
    void end(thread_registry& registry) noexcept {
        const bool holds_mutex = os::holds_robust_mutex();
        const os::process_lock locked;
        thread_set::remove_thread(*own_);
        ended_ = std::exchange(own_, nullptr);
        ended_->lingers = true;
        ++registry.lingering;
        if (registry.sets == nullptr || ended_->joined || holds_mutex) registry.end_lingering(*ended_);
    }
    void wait_until_joined(thread_registry& registry) noexcept {
        // Natively, the thread would no longer be there to take a signal.
        os::change_blocked(SIG_BLOCK, os::asynchronous & ~os::libc_signals());
        while (!ended_->released.wait(wait_timeout)) {
            const os::process_lock locked;
            if (ended_->lingers) registry.end_lingering(*ended_);
        }
        os::destroy_far(std::exchange(ended_, nullptr));
    }
    void before_call(thread_registry& registry, const trace::system_call& call) noexcept {
        set_drained(true);
        if (can_find_threads(call)) registry.end_all_lingering();
    }
    void forget_after_fork() noexcept { own_ = nullptr; }

    // Returns null if there is no memory, and the thread is then not followed.
    thread_start* prepare_start(thread_registry& registry, word attributes, word routine,
                                word argument) noexcept {
        // The previous thread maps its heap first, or the places of later mappings would be left to chance.
        static_cast<void>(registry.wait_for_starts());
        const os::process_lock locked;
        if (!registry.phases.make_room(2)) return nullptr;
        if (registry.unjoined++ == 0) ++registry.rounds;
        begin_phase(registry);
        registry.phases.push_back({registry.rounds, phase_ + 1, phase_});
        const thread_routine runs{reinterpret_cast<void* (*)(void*)>(routine),
                                  reinterpret_cast<void*>(argument)};
        auto* const start = os::make_far<thread_start>(
            runs, ++registry.started, phase_ + 1,
            os::attributes_of_thread(reinterpret_cast<const pthread_attr_t*>(attributes)));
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
        followed_thread* const found = registry.find(handle);
        // A program may try to join a thread many times.
        if (found != nullptr && std::exchange(found->joined, true)) return;
        if (found != nullptr && found->lingers) registry.end_lingering(*found);
        if (!joins || registry.unjoined == 0 || !registry.phases.make_room(1)) return;
        begin_phase(registry);
        if (found != nullptr) registry.phases[found->phase - 1].joined_in = phase_;
        if (--registry.unjoined == 0 && !is_followed()) phase_ = 0;
    }

    // The rest does nothing unless the thread is followed.
    template <class Visit>
    void for_each_model(Visit visit) noexcept {
        if (own_ != nullptr)
            own_->for_each_model([&](thread_model& each) {
                running_ = true;
                visit(each.owned->model);
                running_ = false;
            });
    }
    void note_delivery() noexcept {
        if (own_ != nullptr) ++own_->deliveries;
    }
    void set_drained(bool drained) noexcept {
        if (own_ != nullptr) own_->is_drained = drained;
    }
    void note_handler(bool running) noexcept {
        if (own_ != nullptr) own_->in_handler = running;
    }
    void note_gap(const cause& why) noexcept {
        if (own_ != nullptr) own_->for_each_model([&](thread_model& each) { each.gap = why; });
    }
    // A signal handler may have jumped away while the thread held its lock.
    void recover(const cause& why) noexcept {
        if (std::exchange(running_, false)) own_->busy = false;
        note_handler(false);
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
    void begin_phase(thread_registry& registry) noexcept {
        phase_ = static_cast<phase>(registry.phases.size() + 1);
        if (first_phase_ == 0) first_phase_ = phase_;
        registry.phases.push_back({registry.rounds, first_phase_});
    }

    // Whether the call looks in /proc, signals a thread, or starts a process that might do either.
    static bool can_find_threads(const trace::system_call& call) noexcept {
        const auto is_in_proc = [](word path) {
            constexpr std::string_view proc = "/proc/";
            return os::is_readable(path) && os::is_readable(path + proc.size()) &&
                   std::string_view(reinterpret_cast<const char*>(path), proc.size()) == proc;
        };
#ifdef __x86_64__
        if (call.number == SYS_open || call.number == SYS_stat) return is_in_proc(call.arguments[0]);
#endif
        if (call.number == SYS_openat || call.number == SYS_newfstatat) return is_in_proc(call.arguments[1]);
        return call.number == SYS_tgkill || call.starts == trace::child::process;
    }

    // Which arena glibc gives a thread depends on what other threads are doing, so it is made now, uncounted.
    void find_own_memory(word stack_size) noexcept {
        void* volatile probe = std::malloc(1);
        const auto allocated = reinterpret_cast<word>(probe);
        std::free(probe);
        // Each of a thread's heaps is aligned to its size, and begins with the address of its arena, which is
        // in the first page of the first.
        constexpr word heap_size = word{64} << 20U;
        const word heap = allocated / heap_size * heap_size;
        if (allocated > os::program_break() && os::is_readable(heap) &&
            trace::read_at<word>(heap) % heap_size - 1 < 4096)
            own_->heap = {heap, heap + heap_size};
        // libc's record of the thread lies at the top of its stack.
        const word top = (reinterpret_cast<word>(__builtin_thread_pointer()) / 4096 + 1) * 4096;
        own_->stack = {top - stack_size, top};
    }

    followed_thread* own_ = nullptr;
    followed_thread* ended_ = nullptr;
    phase phase_ = 0;
    phase first_phase_ = 0;
    bool prepared_ = false;
    bool running_ = false;
};

}  // namespace missmeter::detail::sim
