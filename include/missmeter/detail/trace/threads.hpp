#pragma once

#include <missmeter/detail/base/os/signals.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/model/model.hpp>
#include <missmeter/detail/model/totals.hpp>
#include <missmeter/detail/trace/block.hpp>
#include <missmeter/detail/trace/records.hpp>

#include <atomic>
#include <cstdlib>
#include <iterator>

// The threads that a group counts. The lists that link groups and threads change only under the process's
// lock.
namespace missmeter::detail::sim {

class thread_set;
struct followed_thread;

// A phase is a part of one thread's life, and the next begins when the thread starts or joins another. Phases
// are numbered from 1 as they begin. A thread that runs alone has phase 0.
using phase = std::uint32_t;
struct phase_record {
    std::uint32_t round;   // lasts from the start of a thread until all have been joined
    phase first;           // of its thread
    phase started_in = 0;  // in a first phase: those that began with the thread's start, and with its join
    phase joined_in = 0;
};

// No thread waits for another for longer than this, in nanoseconds.
inline constexpr std::uint64_t wait_timeout = 5'000'000'000;

// The model of one followed thread in one thread_set, and its counts.
struct thread_model {
    os::task_id id;
    word order;
    followed_thread* thread;  // null once it has ended, and so is the model
    shared_model* owned;      // it has no other owner
    totals counted{};         // as of the set's latest snapshot
    totals at_begin{};
    totals at_end{};
    bool ended_unseen = false;  // by any snapshot
    observer* own_observer = nullptr;
    cause gap{};  // why some of its work was missed since the set's latest snapshot
    thread_model* next_of_thread = nullptr;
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
    // The thread has done its work, and waits for `released` before it exits.
    bool lingers = false;
    os::gate released{};

    // A snapshot waits for one of these, to be sure that the models have seen all the thread's accesses.
    std::atomic<bool> is_drained = true;
    std::atomic<word> deliveries = 0;
    std::atomic<bool> in_handler = false;  // which may never return, so being drained then proves nothing

    // The thread holds this while it runs the models. It guards the rest, and each thread_model's model and
    // gap.
    std::atomic<bool> busy = false;
    thread_model* models = nullptr;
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
    void for_each_model(Visit visit) noexcept {
        const lock locked(*this);
        for (thread_model* each = models; each != nullptr; each = each->next_of_thread) visit(*each);
    }
};

// Removes an item from a list in which `next` leads on.
template <class Item>
void unlink(Item*& first, Item& item, Item* Item::*next) noexcept {
    Item** link = &first;
    while (*link != nullptr && *link != &item) link = &((*link)->*next);
    if (*link != nullptr) *link = item.*next;
}

// Tells the other threads of groups over all threads which memory has been replaced.
class remapping_log {
  public:
    std::atomic<word> open_groups = 0;  // nothing need be added without one

    void add(os::memory_effect effect, const os::address_range& range) noexcept {
        const os::process_lock locked;
        entry& added = entries_[end_ % capacity];
        added.effect = effect;
        added.begin = range.begin;
        added.end = range.end;
        ++end_;
    }
    word end() const noexcept { return end_; }

    // Calls visit(os::memory_effect, const os::address_range&) for those entries. If they are no longer kept,
    // all memory counts as replaced.
    template <class Visit>
    void for_each(word first, word last, Visit visit) const noexcept {
        for (word at = first; at != last; ++at) {
            const entry& each = entries_[at % capacity];
            const os::memory_effect effect = each.effect;
            const os::address_range range{each.begin, each.end};
            if (end_ - at >= capacity)
                return visit(os::memory_effect::discarded, os::address_range{0, ~word{0}});
            visit(effect, range);
        }
    }

  private:
    struct entry {
        std::atomic<word> begin = 0, end = 0;
        std::atomic<os::memory_effect> effect{};
    };
    static constexpr word capacity = 65'536;

    std::atomic<word> end_ = 0;
    entry entries_[capacity];
};

// The followed threads of a process, and its open groups over all threads.
struct thread_registry {
    os::owner process{};
    followed_thread* chains[1024] = {};  // by handle
    word lingering = 0;
    thread_set* sets = nullptr;
    word started = 0;
    word unjoined = 0;
    std::uint32_t rounds = 0;
    os::far_vector<phase_record> phases{};  // from phase 1 on
    // A thread has been created and is yet to register, or the reverse.
    std::atomic<long> in_between = 0;
    std::atomic<remapping_log*> remappings = nullptr;  // made by the first group over all threads

    followed_thread*& chain_of(word handle) noexcept {
        return chains[(handle * 0x9e3779b97f4a7c15U >> 32U) % std::size(chains)];
    }
    // Lists the threads that are wanted, in the order of their starts. Returns false if there is no memory.
    template <class Wanted>
    bool list(os::far_vector<followed_thread*>& found, Wanted is_wanted) const noexcept {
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

    followed_thread* find(word handle) noexcept {
        followed_thread* found = chain_of(handle);
        while (found != nullptr && found->handle != handle) found = found->next;
        return found;
    }

    // Lets the threads that linger end, one after another, and returns when they have. This takes the
    // process's lock. The other functions need it to be held.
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
            const std::uint64_t deadline = os::monotonic_nanoseconds() + wait_timeout;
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
    bool wait_for_starts() const noexcept {
        const std::uint64_t deadline = os::monotonic_nanoseconds() + wait_timeout;
        while (in_between.load() > 0 && os::monotonic_nanoseconds() < deadline) os::yield();
        return in_between.load() <= 0;
    }

    // A forked child has none of its parent's threads. The process's lock must be held.
    void forget_if_forked() noexcept {
        if (process.is_this_process()) return;
        process = os::owner::calling_thread();
        std::fill(std::begin(chains), std::end(chains), nullptr);
        lingering = 0;
        sets = nullptr;
        unjoined = 0;
        in_between = 0;
    }
};

// The threads that one group counts, each with a model of its own. The group's thread is always in the set,
// and a group over all threads adds the followed ones. Only the group's thread calls the functions that are
// not static, after it has delivered its own accesses.
class thread_set {
  public:
    // The sums over the threads at a snapshot.
    struct mark {
        totals counted;
        word gaps;             // of the other threads
        word unfollowed_time;  // the CPU time of the threads that have no model
    };

    // Takes over one reference to `own`, the model of the calling thread.
    thread_set(shared_model& own, const model_plan& plan, const address_layout& marks) noexcept
        : own_(own), plan_(plan), marks_(marks) {}
    thread_set(const thread_set&) = delete;
    thread_set& operator=(const thread_set&) = delete;
    ~thread_set() {
        if (has_others()) remove_other_threads();
        if (registry_ != nullptr) --registry_->remappings.load()->open_groups;
        // If a fiber has left the model's thread in mid-region, its observer is about to go.
        own_.model.observe(nullptr);
        own_.release();
    }

    shared_model& own() const noexcept { return own_; }

    // Adds the followed threads, and later each new one. Returns false if there is no memory.
    [[nodiscard]] bool add_other_threads(thread_registry& registry) noexcept {
        const os::process_lock locked;
        // The log needs no constructor, which would touch all its pages.
        if (registry.remappings == nullptr)
            registry.remappings = static_cast<remapping_log*>(os::map_far(sizeof(remapping_log)));
        if (registry.remappings == nullptr) return false;
        ++registry.remappings.load()->open_groups;

        registry_ = &registry;
        registry.forget_if_forked();
        next_ = std::exchange(registry.sets, this);
        os::far_vector<followed_thread*> working;
        if (!registry.list(working, [](const followed_thread& each) { return !each.lingers; }))
            note_gap(reasons::out_of_memory);
        for (followed_thread* const each : working) add(*each);
        return true;
    }
    // A new thread calls the first, and an ending one the second, which needs the process's lock to be held.
    static void add_thread(thread_registry& registry, followed_thread& thread) noexcept {
        const os::process_lock locked;
        thread.next = std::exchange(registry.chain_of(thread.handle), &thread);
        for (thread_set* each = registry.sets; each != nullptr; each = each->next_) each->add(thread);
    }
    static void remove_thread(followed_thread& thread) noexcept {
        while (thread.models != nullptr) detach(*thread.models);
    }

    // Takes a snapshot, which brings every thread's counts up to date.
    mark now() noexcept {
        mark result{own_.model.counted(), 0, 0};
        if (registry_ == nullptr) return result;

        const os::errno_keeper kept;
        const bool all_started = registry_->wait_for_starts();
        const std::uint64_t deadline = os::monotonic_nanoseconds() + wait_timeout;
        for (std::size_t index = 0; wait_for(index, deadline); ++index) {
        }

        const os::process_lock locked;
        if (!all_started) note_gap(reasons::unresponsive_thread);
        result.counted += retired_;
        for (thread_model* const each : others_) {
            update(*each);
            result.counted += each->counted;
        }
        result.unfollowed_time = unfollowed_time();
        result.gaps = gaps_;
        return result;
    }
    // Returns an empty cause if the threads' work between the two was all seen.
    cause missed_between(const mark& start, const mark& end) const noexcept {
        if (end.gaps != start.gaps) return latest_gap_;
        return end.unfollowed_time != start.unfollowed_time ? reasons::unfollowed_thread : cause{};
    }

    // Makes the latest snapshot the start of each thread's part, and forgets the threads that are gone.
    void begin_parts() noexcept {
        if (registry_ == nullptr) return;
        own_at_begin_ = own_.model.counted();
        const os::process_lock locked;
        thread_model** kept = others_.begin();
        for (thread_model* const each : others_) {
            each->at_begin = each->counted;
            if (each->thread != nullptr || each->ended_unseen ||
                os::cpu_nanoseconds_of_thread(each->id) != 0) {
                *kept++ = each;
                continue;
            }
            retired_ += each->counted;
            os::destroy_far(each);
        }
        others_.erase(kept, others_.end());
    }
    // Calls visit(os::task_id, const totals& before, const totals& after) for the group's thread, and then
    // for each other that has worked since begin_parts, in the order of their starts. The process's lock must
    // be held.
    template <class Visit>
    void for_each_part(Visit visit) const noexcept {
        visit(own_id_, own_at_begin_, own_.model.counted());
        for (const thread_model* const each : others_) {
            if (each->counted != each->at_begin) visit(each->id, each->at_begin, each->counted);
        }
    }

    void empty_models() noexcept {
        static_cast<void>(now());
        own_.model.empty();
        change_others([](thread_model& each) { each.owned->model.empty(); });
    }
    // Shows the accesses of the group's thread to `own`, and those of each other thread to an observer that
    // `own` makes. Null ends the observation.
    void observe(observer* own) noexcept {
        own_.model.observe(own);
        if (!has_others()) return;
        {
            const os::process_lock locked;
            source_ = own;
        }
        change_others([this](thread_model& each) { show(each); });
    }
    // Without this, a thread keeps its observer from one observation to the next.
    void forget_observers() noexcept {
        observe(nullptr);
        change_others([](thread_model& each) { each.own_observer = nullptr; });
    }

  private:
    // A forked child has none of its parent's threads.
    bool has_others() const noexcept { return registry_ != nullptr && process_.is_this_process(); }

    void remove_other_threads() noexcept {
        bool was_last = false;
        {
            const os::process_lock locked;
            unlink(registry_->sets, *this, &thread_set::next_);
            was_last = registry_->sets == nullptr;
            for (thread_model* const each : others_) {
                detach(*each);
                os::destroy_far(each);
            }
        }
        if (was_last) registry_->end_all_lingering();
    }

    void add(followed_thread& thread) noexcept {
        if (thread.id == own_id_) return;
        shared_model* const owned = others_.make_room(1) ? shared_model::make(plan_, marks_) : nullptr;
        thread_model* const added =
            owned != nullptr ? os::make_far<thread_model>(thread.id, thread.order, &thread, owned) : nullptr;
        if (added == nullptr) {
            // The thread now counts as unfollowed.
            if (owned != nullptr) os::unmap(owned, owned->mapped_size);
            return note_gap(reasons::out_of_memory);
        }
        owned->model.set_apart(thread.stack);
        owned->model.set_apart(thread.heap);
        show(*added);
        others_.insert(
            std::partition_point(others_.begin(), others_.end(),
                                 [&](const thread_model* each) { return each->order < added->order; }),
            added);
        const followed_thread::lock locked(thread);
        added->next_of_thread = std::exchange(thread.models, added);
    }

    static void detach(thread_model& leaving) noexcept {
        if (leaving.thread == nullptr) return;
        const followed_thread::lock locked(*leaving.thread);
        unlink(std::exchange(leaving.thread, nullptr)->models, leaving, &thread_model::next_of_thread);
        leaving.at_end = leaving.owned->model.counted();
        leaving.ended_unseen = true;
        if (leaving.owned->model.overflowed()) leaving.gap = reasons::too_scattered;
        os::unmap(leaving.owned, leaving.owned->mapped_size);
    }

    void show(thread_model& each) const noexcept {
        if (source_ != nullptr && each.own_observer == nullptr)
            each.own_observer = source_->for_thread(each.id);
        each.owned->model.observe(source_ != nullptr ? each.own_observer : nullptr);
    }

    template <class Change>
    void change_others(Change change) noexcept {
        if (!has_others()) return;
        const os::process_lock locked;
        for (thread_model* const each : others_) {
            if (each->thread == nullptr) continue;
            const followed_thread::lock still(*each->thread);
            change(*each);
        }
    }

    // Waits for another thread to deliver its accesses, and returns false if there is none. The thread may
    // need the process's lock, or may end, meanwhile. A new thread only moves others to later indices.
    bool wait_for(std::size_t index, std::uint64_t deadline) noexcept {
        const thread_model* wanted = nullptr;
        word deliveries = 0;
        do {
            const os::process_lock locked;
            if (index == others_.size()) return false;
            const followed_thread* const thread = others_[index]->thread;
            if (thread == nullptr) break;
            const word so_far = thread->deliveries;
            if (std::exchange(wanted, others_[index]) != others_[index]) deliveries = so_far;
            if ((thread->is_drained && !thread->in_handler) || so_far != deliveries) break;
        } while (!gives_up(deadline));
        return true;
    }
    bool gives_up(std::uint64_t deadline) noexcept {
        os::yield();
        if (os::monotonic_nanoseconds() < deadline) return false;
        const os::process_lock locked;
        note_gap(reasons::unresponsive_thread);
        return true;
    }

    void update(thread_model& each) noexcept {
        if (each.thread == nullptr) {
            each.counted = each.at_end;
            each.ended_unseen = false;
            return note_gap(std::exchange(each.gap, {}));
        }
        const followed_thread::lock still(*each.thread);
        each.counted = each.owned->model.counted();
        note_gap(each.owned->model.overflowed() ? reasons::too_scattered : cause{});
        note_gap(std::exchange(each.gap, each.thread->untraced));
        note_gap(each.thread->untraced);
    }
    void note_gap(const cause& why) noexcept {
        if (!why) return;
        ++gaps_;
        latest_gap_ = why;
    }

    word unfollowed_time() noexcept {
        os::far_vector<os::task_id> followed;
        if (!followed.make_room(others_.size() + 1)) return note_gap(reasons::out_of_memory), 0;
        followed.push_back(own_id_);
        for (const thread_model* const each : others_) followed.push_back(each->id);
        std::sort(followed.begin(), followed.end());
        word time = 0;
        const bool listed = os::for_each_thread([&](os::task_id thread) {
            if (!std::binary_search(followed.begin(), followed.end(), thread) && !os::is_exiting(thread))
                time += os::cpu_nanoseconds_of_thread(thread);
            return true;
        });
        if (!listed && os::may_have_other_threads()) note_gap(reasons::unlisted_threads);
        return time;
    }

    shared_model& own_;
    const model_plan& plan_;
    const address_layout& marks_;
    os::owner process_ = os::owner::calling_thread();
    os::task_id own_id_ = os::thread_id();
    thread_registry* registry_ = nullptr;  // null if the set has one thread, which then needs no lock
    totals own_at_begin_{};
    thread_set* next_ = nullptr;
    os::far_vector<thread_model*> others_;  // by their order
    totals retired_{};                      // of the threads that begin_parts has forgotten
    word gaps_ = 0;
    cause latest_gap_;
    observer* source_ = nullptr;
};

}  // namespace missmeter::detail::sim
