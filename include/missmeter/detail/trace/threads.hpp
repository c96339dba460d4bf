#pragma once

#include <missmeter/detail/model/model.hpp>
#include <missmeter/detail/trace/tracer.hpp>

// The threads that groups count. A thread_model joins one thread_record to one thread_set. Either may end
// first, and then parts the two under the process's lock.
namespace missmeter::detail::sim {
MISSMETER_DETAIL_BEGIN_COLD

// A phase is a part of one thread's life, and the next begins when the thread starts or joins another. Phases
// are numbered from 1 as they begin. A thread that runs alone has phase 0.
using phase = std::uint32_t;
struct phase_record {
    std::uint32_t round;   // lasts from the start of a thread until all have been joined
    phase first;           // of its thread
    phase started_in = 0;  // in a first phase: those that began with the thread's start, and with its join
    phase joined_in = 0;
    bool has_ended = false;  // in a first phase: the thread has done its work
};

// No thread waits for another for longer than this.
inline constexpr std::uint32_t timeout_seconds = 5;

// Returns false if the time ran out.
template <class Condition>
bool wait_until(Condition holds) noexcept {
    const word deadline = os::monotonic_nanoseconds() + timeout_seconds * word{1'000'000'000};
    while (!holds()) {
        if (os::monotonic_nanoseconds() > deadline) return false;
        os::yield();
    }
    return true;
}

struct thread_record;

struct thread_model {
    os::task_id id = 0;
    thread_record* thread = nullptr;  // null once the two have parted, and the model has gone
    model* owned = nullptr;
    bool of_own_group = false;  // the thread opened the group itself
    totals counted{};           // as of the set's latest snapshot
    totals at_begin{};
    totals at_end{};
    observer* own_observer = nullptr;
    cause gap{};                    // why some of the thread's work was missed since that snapshot
    std::optional<word> awaited{};  // a snapshot waits for the thread's deliveries to differ from this
};

struct thread_routine {
    void* (*function)(void*);
    void* argument;
};

// What other threads know of a traced one. A thread is followed if it was started under a group over all
// threads. It then stays traced for life, so that a pool can serve a later group too.
struct thread_record {
    thread_routine runs{};  // only a followed thread has one
    phase first_phase = 0;
    bool joined = false;  // or detached
    word stack_size = 0;

    os::task_id id = 0;
    const trace::tracer* tracer = nullptr;  // the thread's own, for as long as it has a model
    word handle = 0;                        // a followed thread's pthread_t
    os::address_range stack{}, heap{};
    // The thread has done its work, and waits for `released` before it exits.
    bool lingers = false;
    os::gate released{};

    // A snapshot waits for one of these, to be sure that the models have seen all the thread's accesses.
    std::atomic<bool> is_drained = true;
    std::atomic<word> deliveries = 0;

    // The holder of an os::innermost_lock, which guards the rest, and each thread_model's model and gap.
    std::atomic<os::task_id> holder = 0;
    thread_model* first_models[16] = {};
    os::far_vector<thread_model*> models{first_models};
    cause untraced{};  // why a followed thread runs natively now, if it does

    // The process's lock must be held.
    void part_from(thread_model& leaving) noexcept {
        const os::innermost_lock locked(holder);
        models.erase(&leaving);
        leaving.thread = nullptr;
        leaving.at_end = leaving.owned->counted();
        if (leaving.owned->overflowed()) leaving.gap = reasons::too_scattered;
        leaving.owned->destroy();
    }
};

// Tells the other threads of groups over all threads which memory has been replaced.
class remapping_log {
  public:
    void add(os::memory_effect effect, const os::address_range& range) noexcept {
        const os::process_lock locked;
        entry& added = entries_[end_ % capacity];
        added.effect = effect;
        added.begin = range.begin;
        added.end = range.end;
        ++end_;
    }
    word end() const noexcept { return end_; }

    // If those entries are no longer kept, all memory counts as replaced.
    void apply(word first, word last, model& to) const noexcept {
        for (word at = first; at != last; ++at) {
            const entry& each = entries_[at % capacity];
            const os::memory_effect effect = each.effect;
            const os::address_range range{each.begin, each.end};
            if (end_ - at >= capacity) return to.apply(os::memory_effect::discarded, {0, ~word{0}});
            to.apply(effect, range);
        }
    }

  private:
    struct entry {
        std::atomic<word> begin, end;
        std::atomic<os::memory_effect> effect;
    };
    static constexpr word capacity = 65'536;

    std::atomic<word> end_;
    entry entries_[capacity];
};

class thread_set;

// The followed threads of a process, and its open groups over all threads. The process's lock guards all that
// is not atomic.
struct thread_registry {
    os::owner process{};
    os::far_vector<thread_record*> followed{};  // in the order of their starts
    os::far_vector<thread_set*> sets{};
    os::far_vector<phase_record> phases{};  // from phase 1 on
    std::uint32_t rounds = 0;
    word unjoined = 0;
    // The threads that have been created and are yet to register, and those that were quicker than that.
    os::far_vector<os::task_id> starting{}, early{};
    std::atomic<remapping_log*> remappings = nullptr;  // made by the first group over all threads
    word* splits = nullptr;  // the rows that were too many for their readings; never freed
    std::size_t split_values = 0;

    // A forked child has none of its parent's threads.
    void forget_if_forked() noexcept {
        if (process.is_this_process()) return;
        process = os::owner::calling_thread();
        followed.clear();
        sets.clear();
        starting.clear();
        early.clear();
        unjoined = 0;
    }
    thread_record* find(word handle) const noexcept {
        for (thread_record* const each : followed) {
            if (each->handle == handle) return each;
        }
        return nullptr;
    }
    // Returns the thread's id.
    os::task_id end_lingering(thread_record& thread) noexcept {
        const os::task_id id = thread.id;
        followed.erase(&thread);
        thread.lingers = false;
        thread.released.open();
        return id;
    }

    // The process's lock must not be held for the rest. This lets the threads that linger end, one after
    // another, and waits until they have.
    void end_all_lingering() noexcept {
        const auto end_first = [this] {
            const os::process_lock locked;
            forget_if_forked();
            for (thread_record* const each : followed) {
                if (each->lingers) return end_lingering(*each);
            }
            return 0;
        };
        while (const os::task_id id = end_first()) {
            // One that stays asleep needs a lock that the caller holds, as in fork, setuid or pthread_kill.
            const word overdue = os::monotonic_nanoseconds() + 20'000'000;
            wait_until([id, overdue] {
                return os::cpu_nanoseconds_of_thread(id) == 0 ||
                       (os::monotonic_nanoseconds() > overdue && os::is_asleep(id));
            });
        }
    }
    // A new thread and its creator each call this once, in either order.
    void note_start(os::task_id thread, bool by_creator) noexcept {
        const os::process_lock locked;
        os::far_vector<os::task_id>& other_side = by_creator ? early : starting;
        const std::size_t before = other_side.size();
        other_side.erase(thread);
        if (other_side.size() == before) static_cast<void>((by_creator ? starting : early).add(thread));
    }
    // Returns false if a thread that has been created is still not followed.
    bool wait_for_starts() noexcept {
        return wait_until([this] {
            const os::process_lock locked;
            // A thread ends without registering if pthread_create cannot give it its priority or its CPUs.
            starting.erase_if(os::is_gone);
            return starting.size() == 0;
        });
    }
};

// The threads that one group counts, each with a model of its own. The group's thread comes first, and a
// group over all threads adds the followed ones. The group's thread delivers its own accesses before each
// call.
class thread_set {
  public:
    // A snapshot.
    struct mark {
        totals counted;
        word gaps;  // the times that work was missed
    };

    thread_set(const model_plan& plan, const address_layout& marks, thread_registry& registry) noexcept
        : plan_(plan), marks_(marks), registry_(registry) {}
    thread_set(const thread_set&) = delete;
    thread_set& operator=(const thread_set&) = delete;
    ~thread_set() {
        // In a forked child, the lists may be half changed.
        if (!process_.is_this_process()) return;
        bool was_last = false;
        {
            const os::uninterrupted_lock locked;
            for (thread_model* const each : threads_) {
                if (each->thread != nullptr) each->thread->part_from(*each);
                if (each != &own_) os::destroy_far(each);
            }
            if (!plan_.all_threads) return;
            registry_.sets.erase(this);
            was_last = registry_.sets.size() == 0;
        }
        if (was_last) registry_.end_all_lingering();
    }

    // Returns false if there is no memory.
    [[nodiscard]] bool open(thread_record& own) noexcept {
        if (!join(own_, own)) return false;
        if (!plan_.all_threads) return true;
        const os::process_lock locked;
        registry_.forget_if_forked();
        // The log needs no constructor, which would touch all its pages.
        if (registry_.remappings == nullptr)
            registry_.remappings = static_cast<remapping_log*>(os::map_far(sizeof(remapping_log)));
        if (registry_.remappings == nullptr || !registry_.sets.add(this)) return false;
        for (thread_record* const each : registry_.followed) {
            if (each != &own && !each->lingers) add(*each);
        }
        return true;
    }
    // Adds a followed thread. The process's lock must be held.
    void add(thread_record& thread) noexcept {
        auto* const added = os::make_far<thread_model>();
        if (added != nullptr && join(*added, thread)) return;
        // The thread now counts as unfollowed.
        os::destroy_far(added);
        note_gap(reasons::out_of_memory);
    }

    MISSMETER_DETAIL_HOT bool own_thread_has_ended() const noexcept { return own_.thread == nullptr; }
    MISSMETER_DETAIL_HOT model& own_model() const noexcept { return *own_.owned; }

    // Brings every thread's counts up to date.
    MISSMETER_DETAIL_HOT mark now() noexcept {
        if (plan_.all_threads) return of_all_threads();
        if (own_.gap) note_gap(std::exchange(own_.gap, {}));
        return {own_model().counted(), gaps_};
    }
    // Stores each event's count between two snapshots.
    MISSMETER_DETAIL_HOT void subtract(const totals& before, const totals& after,
                                       word* counts) const noexcept {
        for (std::size_t i = 0; i < plan_.events; ++i)
            counts[i] = plan_.selections[i].of(after) - plan_.selections[i].of(before);
    }
    cause latest_gap() const noexcept {
        const os::process_lock locked;
        return latest_gap_;
    }

    // Makes the latest snapshot the start of each thread's part, and forgets the threads that are gone.
    void begin_parts() noexcept {
        if (!plan_.all_threads) return;
        const os::process_lock locked;
        threads_.erase_if([this](thread_model* each) {
            each->at_begin = each->counted;
            const bool is_settled = each->thread == nullptr && each->counted == each->at_end && !each->gap;
            if (!is_settled || os::cpu_nanoseconds_of_thread(each->id) != 0) return false;
            retired_ += each->counted;
            os::destroy_far(each);
            return true;
        });
    }
    // Gives the counts a row for the group's thread, and for each other that has worked since begin_parts, in
    // the order of their starts. There are none if they fit neither the reading nor the registry's 64 MiB.
    void split(count_table& counts) const noexcept {
        constexpr std::size_t capacity = std::size_t{8} << 20U;
        const os::process_lock locked;
        const auto has_row = [this](const thread_model* each) {
            return each == &own_ || each->counted != each->at_begin;
        };
        for (const thread_model* const each : threads_) counts.threads += has_row(each) ? 1U : 0U;
        word* row = counts.own_rows();
        if (!counts.has_room_for_rows()) {
            if (registry_.splits == nullptr)
                registry_.splits = static_cast<word*>(os::map_far(capacity * sizeof(word)));
            if (registry_.splits == nullptr || counts.words() > capacity - registry_.split_values) {
                counts.threads = 0;
                return;
            }
            counts.far_rows = row = registry_.splits + registry_.split_values;
            registry_.split_values += counts.words();
        }
        for (const thread_model* const each : threads_) {
            if (!has_row(each)) continue;
            row[0] = static_cast<word>(each->id);
            subtract(each->at_begin, each->counted, row + 1);
            row += 1 + counts.size();
        }
    }

    void empty_models() noexcept {
        now();
        change_each([](thread_model& each) { each.owned->empty(); });
    }
    // Shows the accesses of the group's thread to `own`, and those of each other thread to an observer that
    // `own` makes for it. Null ends the observation. A thread keeps its observer unless that `forgets`.
    void observe(observer* own, bool forgets) noexcept {
        change_each([&](thread_model& each) {
            source_ = own;
            if (forgets) each.own_observer = nullptr;
            show(each);
        });
    }

  private:
    [[nodiscard]] bool join(thread_model& added, thread_record& thread) noexcept {
        model* const owned = threads_.make_room(1) ? model::make(plan_, marks_) : nullptr;
        if (owned == nullptr) return false;
        added = {thread.id, &thread, owned, &added == &own_};
        if (!added.of_own_group) {
            owned->set_apart(thread.stack);
            owned->set_apart(thread.heap);
            show(added);
        }
        const os::innermost_lock locked(thread.holder);
        const bool joined = thread.models.add(&added);
        joined ? threads_.push_back(&added) : owned->destroy();
        return joined;
    }

    void show(thread_model& each) const noexcept {
        if (source_ == nullptr || each.of_own_group) return each.owned->observe(source_);
        if (each.own_observer == nullptr) each.own_observer = source_->for_thread(each.id);
        each.owned->observe(each.own_observer);
    }

    // Visits the threads that still have models, while those stand still.
    template <class Change>
    void change_each(Change change) noexcept {
        if (!plan_.all_threads) return change(own_);
        const os::process_lock locked;
        for (thread_model* const each : threads_) {
            if (each->thread == nullptr) continue;
            const os::innermost_lock still(each->thread->holder, own_.id);
            change(*each);
        }
    }

    mark of_all_threads() noexcept {
        const os::errno_keeper kept;
        const bool all_started = registry_.wait_for_starts();
        const bool all_delivered = wait_for_deliveries();
        const os::process_lock locked;
        find_unfollowed_work();
        if (!all_started || !all_delivered) note_gap(reasons::unresponsive_thread);
        totals sum = retired_;
        // The gap of the group's own thread says the most, so it comes last.
        for (std::size_t i = threads_.size(); i-- != 0;) sum += update(*threads_[i]);
        return {sum, gaps_};
    }

    // A thread may need the process's lock, or may end, meanwhile.
    bool wait_for_deliveries() noexcept {
        bool asked = false;
        return wait_until([&] {
            const os::process_lock locked;
            bool all_delivered = true;
            for (thread_model* const each : threads_) {
                const thread_record* const thread = each->thread;
                if (thread == nullptr || each == &own_) continue;
                const word so_far = thread->deliveries;
                if (!asked) each->awaited = so_far;
                // A handler may never return, so being drained proves nothing while one runs.
                if ((thread->is_drained && !thread->tracer->in_handler) || each->awaited != so_far)
                    each->awaited.reset();
                all_delivered = all_delivered && !each->awaited;
            }
            asked = true;
            return all_delivered;
        });
    }

    const totals& update(thread_model& each) noexcept {
        if (each.thread == nullptr) {
            note_gap(std::exchange(each.gap, {}));
            return each.counted = each.at_end;
        }
        const os::innermost_lock still(each.thread->holder, own_.id);
        const cause untraced = each.of_own_group ? cause{} : each.thread->untraced;
        if (each.owned->overflowed()) note_gap(reasons::too_scattered);
        note_gap(std::exchange(each.gap, untraced));
        note_gap(untraced);
        return each.counted = each.owned->counted();
    }
    void note_gap(const cause& why) noexcept {
        if (!why) return;
        ++gaps_;
        latest_gap_ = why;
    }

    // A thread without a model has worked if its CPU time has grown.
    void find_unfollowed_work() noexcept {
        os::far_vector<os::task_id> ids;
        if (!ids.make_room(threads_.size())) return note_gap(reasons::out_of_memory);
        for (const thread_model* const each : threads_)
            ids.insert(std::lower_bound(ids.begin(), ids.end(), each->id), each->id);
        word time = 0;
        const bool listed = os::for_each_thread([&](os::task_id thread) {
            if (!std::binary_search(ids.begin(), ids.end(), thread) && !os::is_exiting(thread))
                time += os::cpu_nanoseconds_of_thread(thread);
            return true;
        });
        if (std::exchange(unfollowed_time_, time) != time) note_gap(reasons::unfollowed_thread);
        if (!listed && os::may_have_other_threads()) note_gap(reasons::unlisted_threads);
    }

    const model_plan plan_;  // a copy, as longjmp may leave the frame of the group
    const address_layout& marks_;
    thread_registry& registry_;
    const os::owner process_ = os::owner::calling_thread();
    thread_model own_;
    thread_model* first_threads_[64] = {};
    os::far_vector<thread_model*> threads_{first_threads_};  // in the order of their starts
    totals retired_{};                                       // of the threads that begin_parts has forgotten
    word unfollowed_time_ = 0;
    word gaps_ = 0;
    cause latest_gap_;
    observer* source_ = nullptr;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
