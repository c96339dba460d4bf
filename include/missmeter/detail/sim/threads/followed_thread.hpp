#pragma once

#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/sim/fed_model.hpp>
#include <missmeter/detail/sim/reasons.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <atomic>
#include <iterator>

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
};

// A thread that was started under a group over all threads. It stays traced for life, so that a pool can
// serve a later group too.
struct followed_thread {
    os::task_id id;
    word handle;
    word order;
    sim::phase phase;
    os::address_range stack{}, heap{};
    bool joined = false;              // or detached
    followed_thread* next = nullptr;  // in its chain
    // It has done its work, and waits at the gate.
    bool lingers = false;
    os::gate released{};

    // A snapshot waits for one of these, to be sure that the models have seen all the thread's accesses.
    std::atomic<bool> is_drained = true;
    std::atomic<word> deliveries = 0;
    std::atomic<bool> in_handler = false;  // which may never return, so being drained then proves nothing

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

// Removes an item from a list in which `next` leads on.
template <class Item>
void unlink(Item*& first, Item& item, Item* Item::*next) noexcept {
    Item** link = &first;
    while (*link != nullptr && *link != &item) link = &((*link)->*next);
    if (*link != nullptr) *link = item.*next;
}

struct thread_registry {
    os::owner process{};
    followed_thread* chains[1024] = {};  // by handle
    word lingering = 0;
    team* teams = nullptr;
    word started = 0;
    word unjoined = 0;
    phase phases = 0;
    // A thread has been created and is yet to register, or the reverse.
    std::atomic<long> in_between = 0;

    [[nodiscard]] followed_thread*& chain_of(word handle) noexcept {
        return chains[(handle * 0x9e3779b97f4a7c15U >> 32U) % std::size(chains)];
    }
    // Lists the threads that are wanted, in the order of their starts. Returns false if there is no memory.
    template <class Wanted>
    [[nodiscard]] bool list(os::far_vector<followed_thread*>& found, Wanted is_wanted) const noexcept {
        for (followed_thread* each : chains) {
            for (; each != nullptr; each = each->next) {
                if (!is_wanted(*each)) continue;
                if (!found.make_room(1)) return false;
                found.push_back(each);
            }
        }
        std::sort(found.begin(), found.end(),
                  [](const auto* a, const auto* b) { return a->order < b->order; });
        return true;
    }

    [[nodiscard]] followed_thread* find(word handle) noexcept {
        followed_thread* found = chain_of(handle);
        while (found != nullptr && found->handle != handle) found = found->next;
        return found;
    }

    // Lets the threads that linger end, one after another, and returns when they have. This takes the
    // process's lock, which the other members need to be held.
    void end_all_lingering() noexcept {
        os::far_vector<word> handles;
        {
            const os::process_lock locked;
            forget_if_forked();
            os::far_vector<followed_thread*> waiting;
            if (lingering == 0 || !list(waiting, [](const followed_thread& each) { return each.lingers; }) ||
                !handles.make_room(waiting.size()))
                return;
            for (const followed_thread* const each : waiting) handles.push_back(each->handle);
        }
        for (const word handle : handles) {
            os::task_id id = 0;
            if (const os::process_lock locked; find(handle) != nullptr && find(handle)->lingers) {
                id = find(handle)->id;
                end_lingering(*find(handle));
            }
            const std::uint64_t deadline = os::monotonic_nanoseconds() + patience;
            while (id != 0 && os::cpu_nanoseconds_of_thread(id) != 0 &&
                   os::monotonic_nanoseconds() < deadline)
                os::yield();
        }
    }
    void end_lingering(followed_thread& thread) noexcept {
        unlink(chain_of(thread.handle), thread, &followed_thread::next);
        --lingering;
        thread.lingers = false;
        thread.released.open();
    }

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
        std::fill(std::begin(chains), std::end(chains), nullptr);
        lingering = 0;
        teams = nullptr;
        unjoined = 0;
        in_between = 0;
    }
};

}  // namespace missmeter::detail::sim

#endif
