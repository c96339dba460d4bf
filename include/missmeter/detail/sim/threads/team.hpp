#pragma once

#include <missmeter/detail/sim/threads/followed_thread.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace missmeter::detail::sim {

// Makes the observer of a thread. It must not use the program's heap.
struct observer_source {
    observer (*make)(void* context, os::task_id thread) = nullptr;
    void* context = nullptr;
};

// The other threads of a group over all threads, each with a model of its own. The group's thread calls every
// member but the two static ones.
class team {
  public:
    // What is known at a snapshot. The group's own thread is not in it.
    struct mark {
        totals counted;
        word gaps;
        word unfollowed_time;
    };

    team(thread_registry& registry, const model_plan& plan, const landmarks& marks) noexcept
        : registry_(registry), plan_(plan), marks_(marks) {
        const os::process_lock locked;
        registry.forget_if_forked();
        next_ = std::exchange(registry.teams, this);
        os::far_vector<followed_thread*> working;
        if (!registry.list(working, [](const followed_thread& each) { return !each.lingers; }))
            note_gap(reasons::out_of_memory);
        for (followed_thread* const each : working) add(*each);
    }
    team(const team&) = delete;
    team& operator=(const team&) = delete;
    ~team() {
        if (!process_.is_this_process()) return;
        bool was_last = false;
        {
            const os::process_lock locked;
            unlink(registry_.teams, *this, &team::next_);
            was_last = registry_.teams == nullptr;
            for (member* const each : members_) {
                part_from_thread(*each);
                os::destroy_far(each);
            }
        }
        if (was_last) registry_.end_all_lingering();
    }

    // A new thread calls the first, and an ending one the second, which needs the process's lock to be held.
    static void enrol(thread_registry& registry, followed_thread& thread) noexcept {
        const os::process_lock locked;
        thread.next = std::exchange(registry.chain_of(thread.handle), &thread);
        for (team* each = registry.teams; each != nullptr; each = each->next_) each->add(thread);
    }
    static void dismiss(followed_thread& thread) noexcept {
        while (thread.members != nullptr) part_from_thread(*thread.members);
    }

    // Brings every member's counts up to date.
    [[nodiscard]] mark now() noexcept {
        const bool all_started = registry_.wait_for_starts();
        const std::uint64_t deadline = os::monotonic_nanoseconds() + patience;
        for (std::size_t index = 0; wait_for(index, deadline); ++index) {
        }

        const os::process_lock locked;
        if (!all_started) note_gap(reasons::unresponsive_thread);
        mark result{retired_, 0, 0};
        for (member* const each : members_) {
            update(*each);
            result.counted += each->counted;
        }
        result.unfollowed_time = unfollowed_time();
        result.gaps = gaps_;
        return result;
    }
    // Returns an empty cause if the threads' work between the two was all seen.
    [[nodiscard]] cause missed_between(const mark& start, const mark& end) const noexcept {
        if (end.gaps != start.gaps) return latest_gap_;
        return end.unfollowed_time != start.unfollowed_time ? reasons::unfollowed_thread : cause{};
    }

    // Makes the latest snapshot the start of each member's part, and forgets the threads that are gone.
    void begin_parts() noexcept {
        const os::process_lock locked;
        member** kept = members_.begin();
        for (member* const each : members_) {
            each->at_begin = each->counted;
            if (each->thread != nullptr || each->ended_unseen ||
                os::cpu_nanoseconds_of_thread(each->id) != 0) {
                *kept++ = each;
                continue;
            }
            retired_ += each->counted;
            os::destroy_far(each);
        }
        members_.erase(kept, members_.end());
    }
    // Calls visit(const member&) for each that has worked since then, in the order of their starts.
    template <class Visit>
    void for_each_part(Visit visit) const noexcept {
        for (const member* const each : members_) {
            if (!(each->counted == each->at_begin)) visit(*each);
        }
    }

    void empty_models() noexcept {
        static_cast<void>(now());
        change_models([](member& each) { each.fed->model.empty(); });
    }
    // An empty source ends the observation.
    void observe(const observer_source& source) noexcept {
        if (!process_.is_this_process()) return;
        {
            const os::process_lock locked;
            source_ = source;
        }
        change_models([this](member& each) { show(each); });
    }
    // A thread otherwise keeps its observer from one observation to the next.
    void forget_observers() noexcept {
        observe({});
        if (process_.is_this_process()) change_models([](member& each) { each.watcher = {}; });
    }

  private:
    void add(followed_thread& thread) noexcept {
        if (thread.id == own_) return;
        fed_model* const fed = members_.make_room(1) ? fed_model::make(plan_, marks_) : nullptr;
        member* const added =
            fed != nullptr ? os::make_far<member>(thread.id, thread.order, &thread, fed) : nullptr;
        if (added == nullptr) {
            // The thread now counts as unfollowed.
            if (fed != nullptr) os::unmap(fed, fed->mapped_size);
            return note_gap(reasons::out_of_memory);
        }
        fed->model.set_apart(thread.stack);
        fed->model.set_apart(thread.heap);
        show(*added);
        members_.insert(std::partition_point(members_.begin(), members_.end(),
                                             [&](const member* each) { return each->order < added->order; }),
                        added);
        const followed_thread::lock locked(thread);
        added->next_of_thread = std::exchange(thread.members, added);
    }

    static void part_from_thread(member& leaving) noexcept {
        if (leaving.thread == nullptr) return;
        const followed_thread::lock locked(*leaving.thread);
        unlink(std::exchange(leaving.thread, nullptr)->members, leaving, &member::next_of_thread);
        leaving.at_end = leaving.fed->model.counted();
        leaving.ended_unseen = true;
        if (leaving.fed->model.overflowed()) leaving.gap = reasons::too_scattered;
        os::unmap(leaving.fed, leaving.fed->mapped_size);
    }

    void show(member& each) const noexcept {
        if (source_.make != nullptr && each.watcher.see == nullptr)
            each.watcher = source_.make(source_.context, each.id);
        each.fed->model.observe(source_.make != nullptr ? each.watcher : observer{});
    }

    template <class Change>
    void change_models(Change change) noexcept {
        const os::process_lock locked;
        for (member* const each : members_) {
            if (each->thread == nullptr) continue;
            const followed_thread::lock still(*each->thread);
            change(*each);
        }
    }

    // Waits for a member to deliver its accesses, and returns false if there is none. The thread may need the
    // process's lock, or may end, meanwhile. A new member only moves others to later indices.
    bool wait_for(std::size_t index, std::uint64_t deadline) noexcept {
        const member* wanted = nullptr;
        word deliveries = 0;
        do {
            const os::process_lock locked;
            if (index == members_.size()) return false;
            const followed_thread* const thread = members_[index]->thread;
            if (thread == nullptr) break;
            const word so_far = thread->deliveries;
            if (std::exchange(wanted, members_[index]) != members_[index]) deliveries = so_far;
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

    void update(member& each) noexcept {
        if (each.thread == nullptr) {
            each.counted = each.at_end;
            each.ended_unseen = false;
            return note_gap(std::exchange(each.gap, {}));
        }
        const followed_thread::lock still(*each.thread);
        each.counted = each.fed->model.counted();
        note_gap(each.fed->model.overflowed() ? reasons::too_scattered : cause{});
        note_gap(std::exchange(each.gap, each.thread->untraced));
        note_gap(each.thread->untraced);
    }
    void note_gap(const cause& why) noexcept {
        if (!why) return;
        ++gaps_;
        latest_gap_ = why;
    }

    [[nodiscard]] word unfollowed_time() noexcept {
        os::far_vector<os::task_id> followed;
        if (!followed.make_room(members_.size() + 1)) return note_gap(reasons::out_of_memory), 0;
        followed.push_back(own_);
        for (const member* const each : members_) followed.push_back(each->id);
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

    thread_registry& registry_;
    const model_plan& plan_;
    const landmarks& marks_;
    os::owner process_ = os::owner::calling_thread();
    os::task_id own_ = os::thread_id();
    team* next_ = nullptr;
    os::far_vector<member*> members_;  // by their order
    totals retired_{};
    word gaps_ = 0;
    cause latest_gap_;
    observer_source source_;
};

}  // namespace missmeter::detail::sim

#endif
