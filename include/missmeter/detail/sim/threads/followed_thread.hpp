#pragma once

#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/sim/fed_model.hpp>
#include <missmeter/detail/sim/reasons.hpp>

#if MISSMETER_DETAIL_LINUX

#include <atomic>

// The records through which a group over all threads and those threads reach each other. Their lists change
// only under the process's lock.
namespace missmeter::detail::sim {

class team;
struct followed_thread;

// Threads that cannot have run at the same time have different phases. A phase lasts from the start of a
// thread until all have been joined, and between phases it is 0.
using phase = std::uint32_t;

// No thread waits for another for longer than this, in nanoseconds.
inline constexpr std::uint64_t patience = 5'000'000'000;

// One thread's part in one team.
struct member {
    os::task_id id;
    word order;
    followed_thread* thread;  // null once it has ended, and so is the model
    fed_model* fed;
    totals counted{};  // as of the team's latest snapshot
    totals at_begin{};
    totals at_end{};
    bool ended_unseen = false;  // by any snapshot
    observer watcher{};
    cause gap{};  // why some of its work was missed since the team's latest snapshot
    member* next_of_thread = nullptr;
    member* next_in_team = nullptr;
};

// A thread that was started under a group over all threads. It stays traced for life, so that a pool can
// serve a later group too.
struct followed_thread {
    os::task_id id;
    word handle;
    word order;
    sim::phase phase;
    os::address_range stack{}, heap{};
    followed_thread* next = nullptr;
    bool joined = false;   // or detached
    bool lingers = false;  // it has done its work, and waits at the gate
    os::gate released{};

    // A snapshot waits for one of these, to be sure that the models have seen all the thread's accesses.
    std::atomic<bool> is_drained = true;
    std::atomic<word> deliveries = 0;

    // The thread holds this while it runs the models. It guards the rest, and each member's model and gap.
    std::atomic<bool> busy = false;
    member* members = nullptr;
    cause untraced{};  // why it runs natively now, if it does

    class lock {
      public:
        explicit lock(followed_thread& locked) noexcept : busy_(locked.busy) {
            while (busy_.exchange(true, std::memory_order_acquire)) os::yield();
        }
        lock(const lock&) = delete;
        lock& operator=(const lock&) = delete;
        ~lock() { busy_.store(false, std::memory_order_release); }

      private:
        std::atomic<bool>& busy_;
    };

    template <class Visit>
    void for_each_member(Visit visit) noexcept {
        const lock locked(*this);
        for (member* each = members; each != nullptr; each = each->next_of_thread) visit(*each);
    }
};

struct thread_registry {
    os::owner process{};
    followed_thread* threads = nullptr;
    team* teams = nullptr;
    word started = 0;
    word unjoined = 0;
    phase phases = 0;
    // A thread has been created and is yet to register, or the reverse.
    std::atomic<long> in_between = 0;

    // Returns false if a thread that has been created is still not followed.
    [[nodiscard]] bool wait_for_starts() const noexcept {
        const std::uint64_t deadline = os::monotonic_nanoseconds() + patience;
        while (in_between.load() > 0 && os::monotonic_nanoseconds() < deadline) os::yield();
        return in_between.load() <= 0;
    }

    // A forked child has none of its parent's threads. The process's lock must be held.
    void forget_if_forked() noexcept {
        if (process.is_this_process()) return;
        process = os::owner::calling_thread();
        threads = nullptr;
        teams = nullptr;
        unjoined = 0;
        in_between = 0;
    }
};

// Removes an item from a list in which `next` leads on.
template <class Item>
void unlink(Item*& first, Item& item, Item* Item::*next) noexcept {
    Item** link = &first;
    while (*link != nullptr && *link != &item) link = &((*link)->*next);
    if (*link != nullptr) *link = item.*next;
}

}  // namespace missmeter::detail::sim

#endif
