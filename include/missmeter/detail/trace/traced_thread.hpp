#pragma once

#include <missmeter/detail/trace/process.hpp>

#include <cinttypes>

// The state of one thread under the model, and the causes that say why a thread is not traced.
namespace missmeter::detail::sim {
MISSMETER_DETAIL_BEGIN_COLD

inline cause why_not_traceable() noexcept {
    const os::switch_state turned_off = os::read_switch("MISSMETER_NO_TRACING");
    if (turned_off == os::switch_state::on) return reasons::tracing_off;
    if (turned_off == os::switch_state::mistaken)
        return cause(reasons::bad_tracing_switch).with(os::switch_rule);
    if (const char* const sanitizer = os::linked_sanitizer())
        return cause(reasons::sanitized).with(sanitizer);
    return os::has_shadow_stack() ? reasons::shadow_stack : cause{};
}

// Adds "libz.so.1+0x3f20", with the address that the file itself uses.
inline cause with_place(const cause& why, word pc) noexcept {
    char place[64];
    std::snprintf(place, sizeof place, "0x%" PRIx64 " (in no module)", pc);
    os::for_each_module([&](const os::loaded_module& each) {
        if (!each.range.holds(pc)) return;
        const char* const path = *each.path != '\0' ? each.path : program_invocation_name;
        const char* const slash = std::strrchr(path, '/');
        std::snprintf(place, sizeof place, "%.36s+0x%" PRIx64, slash != nullptr ? slash + 1 : path,
                      pc - each.bias);
    });
    return why.with(place);
}

// Adds an instruction as a disassembler shows it. On x86-64 its length is unknown, so five bytes are shown.
inline cause with_instruction(const cause& why, word first_bytes) noexcept {
    char text[32];
#ifdef __x86_64__
    const auto byte = [first_bytes](int at) { return static_cast<unsigned>(first_bytes >> 8 * at & 0xffU); };
    std::snprintf(text, sizeof text, "%02x %02x %02x %02x %02x...", byte(0), byte(1), byte(2), byte(3),
                  byte(4));
#else
    std::snprintf(text, sizeof text, "%08x", static_cast<unsigned>(first_bytes));
#endif
    return why.with(text);
}

inline cause cause_of(const trace::stop& stopped) noexcept {
    cause why = *stopped.why;
    if (why.is(reasons::unknown_instruction)) why = with_instruction(why, stopped.code);
    if (why.is(reasons::unfollowed_call)) why = why.with(static_cast<long long>(stopped.code));
    const bool names_place = std::strstr(stopped.why->what, "{}") != nullptr;
    return names_place ? with_place(why, stopped.pc) : why;
}

// Passes what one thread's tracer reports on to the thread's models. The thread is traced while it has a
// model or is followed, except inside the library. Every member but enter_library must be called inside the
// library.
class traced_thread final : trace::sink {
  public:
    os::call_site entered_by;  // the outermost call of the library that is in progress
    // While this is true, the models are in use by the code that a signal handler has interrupted.
    bool in_handler = false;
    word escapes = 0;                 // the times that a signal handler has jumped out of the tracer
    trace::tracer* tracer = nullptr;  // this and the record are not null while there is a model
    thread_record* record = nullptr;

    library_entry enter_library(const os::call_site& call) noexcept {
        if (tracer != nullptr && !tracer->process.is_this_process()) forget_tracer();
        // If this is false, the library has called itself, or a signal handler has interrupted it or the
        // tracer.
        const bool as_planned = !in_library_ && (tracer == nullptr || !tracer->attached());
        const os::unwind_result unwound = as_planned
                                              ? os::unwind_result::past_call
                                              : os::unwind_to(in_library_ ? entered_by : os::call_site{});
        const bool was_in_handler = in_handler;
        in_handler = unwound == os::unwind_result::through_handler;
        if (in_handler || (in_library_ && unwound == os::unwind_result::within_call))
            return {false, was_in_handler};
        in_library_ = true;
        entered_by = call;
        if (tracer == nullptr) return {true, false};
        note_handovers();
        as_planned ? note_stop() : recover();
        if (is_followed()) pause();
        return {true, false};
    }
    // The caller must call what this returns, unless it is null.
    attach_function leave_library(const library_entry& entered) noexcept {
        in_handler = entered.was_in_handler;
        if (!entered.from_program) return nullptr;
        const attach_function attach = tracer != nullptr ? resume() : nullptr;
        in_library_ = false;
        return attach;
    }

    // Call this before the thread is given a model. Returns why it cannot have one.
    cause prepare(process& shared) noexcept {
        if (in_handler) return reasons::in_signal_handler;
        if (const cause refused = tracer == nullptr ? start(shared, nullptr) : cause{}) return refused;
        tracer->deliver();
        // The program may have unmapped huge pages while it was not traced.
        shared.huge.outdate();
        return {};
    }

    // The first call of a followed thread. If it fails, the groups find an unfollowed thread.
    void follow(process& shared, thread_record& prepared) noexcept {
        if (!start(shared, &prepared)) {
            phase_ = first_phase_ = prepared.first_phase;
            find_own_memory();
            prepared.handle = os::thread_handle();
            const os::process_lock locked;
            if (shared.threads.followed.add(record)) {
                for (thread_set* const each : shared.threads.sets) each->add(prepared);
            } else {
                prepared.runs = {};
            }
        }
        shared.threads.note_start(os::thread_id(), false);
    }

    // For the destructor of the thread's key. A followed thread ends in the next round of those, so that the
    // program's own are counted.
    void end() noexcept {
        if (tracer == nullptr) return;
        if (is_followed() && !std::exchange(ending_, true) && process_->thread_key.set(this)) return;
        thread_registry& registry = process_->threads;
        {
            const os::uninterrupted_lock locked;
            while (record->models.size() != 0) record->part_from(*record->models[0]);
            if (is_followed()) linger(registry);
        }
        process_->give_back(*tracer);
        if (is_followed()) {
            // Natively, the thread would no longer be there to take a signal.
            os::change_blocked(SIG_BLOCK, os::asynchronous & ~os::libc_signals());
            while (!record->released.wait(timeout_seconds)) {
                const os::process_lock locked;
                if (record->lingers) registry.end_lingering(*record);
            }
        }
        os::destroy_far(forget_tracer());
    }

  private:
    MISSMETER_DETAIL_HOT bool is_followed() const noexcept { return record->runs.function != nullptr; }
    thread_record* forget_tracer() noexcept {
        tracer = nullptr;
        return std::exchange(record, nullptr);
    }

    // Takes over the record, if there is one.
    cause start(process& shared, thread_record* prepared) noexcept {
        const cause refused = why_not_traceable();
        record = prepared != nullptr || refused ? prepared : os::make_far<thread_record>();
        if (!refused && record != nullptr) tracer = shared.take_tracer(*this);
        if (tracer == nullptr) {
            const cause lacking = errno == ENOMEM ? reasons::out_of_memory : reasons::no_executable_memory;
            os::destroy_far(forget_tracer());
            return refused ? refused : lacking;
        }
        process_ = &shared;
        record->id = os::thread_id();
        record->tracer = tracer;
        if (const remapping_log* const log = shared.threads.remappings) remappings_seen_ = log->end();
        handovers_seen_ = tracer->interactions_so_far().handovers_beyond_threads;
        // Unlike a thread_local's destructor, a key's runs after those of the thread's own groups.
        shared.thread_key.set(this);
        return {};
    }

    attach_function resume() noexcept {
        // A followed thread records everything, since a later group may need it.
        recording wanted =
            is_followed() ? recording{true, true, true, true, true} : recording{.calls_only = true};
        bool has_work = is_followed();
        for_each_model([&](thread_model& each) {
            wanted |= each.owned->needs();
            has_work = true;
        });
        if (!has_work) {
            process_->give_back(*tracer);
            os::destroy_far(forget_tracer());
            return nullptr;
        }
        const attach_function attach = tracer->attach(wanted);
        if (!is_followed()) return attach;
        set_untraced(attach != nullptr ? cause{}
                     : cancelled_      ? reasons::cancelled
                                       : reasons::asynchronous_cancellation);
        record->is_drained = attach == nullptr;
        return attach;
    }

    // Which arena glibc gives a thread depends on what other threads are doing, so it is made now, uncounted.
    void find_own_memory() noexcept {
        void* volatile probe = std::malloc(1);
        const auto allocated = reinterpret_cast<word>(probe);
        std::free(probe);
        // Each of a thread's heaps is aligned to its size, and begins with the address of its arena, which is
        // in the first page of the first.
        constexpr word heap_size = word{64} << 20U;
        const word heap = allocated / heap_size * heap_size;
        if (allocated > os::program_break() && os::is_readable(heap) &&
            trace::read_at<word>(heap) % heap_size - 1 < 4096)
            record->heap = {heap, heap + heap_size};
        // libc's record of the thread lies at the top of its stack.
        const word top = (reinterpret_cast<word>(__builtin_thread_pointer()) / 4096 + 1) * 4096;
        record->stack = {top - record->stack_size, top};
    }
    // An exiting thread frees memory, which others may then allocate. So that this happens in the program's
    // order, a thread that has done its work lingers until it is joined, unless the program could tell.
    void linger(thread_registry& registry) noexcept {
        record->lingers = registry.phases[first_phase_ - 1].has_ended = true;
        if (registry.sets.size() == 0 || record->joined || os::holds_robust_mutex())
            registry.end_lingering(*record);
    }

    template <class Visit>
    MISSMETER_DETAIL_HOT void for_each_model(Visit visit) noexcept {
        const os::innermost_lock locked(record->holder, record->id);
        for (thread_model* const each : record->models) visit(*each);
    }
    // The same, after applying other threads' changes of the address space to each model.
    template <class Visit>
    void for_each_current_model(Visit visit) noexcept {
        const remapping_log* const log = process_->threads.remappings;
        const word first = std::exchange(remappings_seen_, log != nullptr ? log->end() : 0);
        for_each_model([&](thread_model& each) {
            model& caches = *each.owned;
            if (log != nullptr && caches.covers_all_threads()) log->apply(first, remappings_seen_, caches);
            caches.take_huge_pages(process_->huge);
            visit(caches);
        });
    }
    // The thread is about to run no code of the program's for a while.
    void pause() noexcept {
        tracer->deliver();
        record->is_drained = true;
    }

    // Tells the groups over all threads that work was missed.
    void note_gap(const cause& why) noexcept {
        for_each_model([&](thread_model& each) {
            if (each.owned->covers_all_threads()) each.gap = why;
        });
    }
    // An empty cause says that the thread is traced again.
    void set_untraced(const cause& why) noexcept {
        if (why) note_gap(why);
        const os::innermost_lock locked(record->holder, record->id);
        record->untraced = why;
    }
    void note_handovers() noexcept {
        const word handovers = tracer->interactions_so_far().handovers_beyond_threads;
        if (std::exchange(handovers_seen_, handovers) != handovers) note_gap(reasons::shared_beyond_threads);
    }
    void note_stop() noexcept {
        const trace::stop stopped = tracer->take_stop();
        if (stopped.why == nullptr) return;
        const cause why = cancelled_ ? reasons::cancelled : cause_of(stopped);
        for_each_model([&](thread_model& each) {
            if (each.of_own_group) each.gap = why;
        });
    }
    // Restores a valid state after a signal handler has jumped out of the tracer or the library.
    void recover() noexcept {
        cancelled_ = tracer->was_cancelled();
        if (!cancelled_) ++escapes;
        tracer->recover();
        for_each_model([&](thread_model& each) {
            each.gap = cancelled_ ? reasons::cancelled : reasons::left_by_handler;
            // The jump may have left it half updated.
            each.owned->empty();
        });
    }

    void take(access_batch& batch) noexcept override {
        batch.phase = phase_;
        batch.followed_stack = record->stack;
        for_each_current_model([&](model& each) { each.run(batch); });
        if (is_followed()) ++record->deliveries;
    }
    void before_call(const os::system_call& call) noexcept override {
        process_->note_remapping(call.remaps());
        record->is_drained = true;
        if (call.can_find_threads()) process_->threads.end_all_lingering();
    }
    void after_call(const os::system_call& call, bool made_thread) noexcept override {
        follow_memory(call);
        if (made_thread && !starts_followed_) note_gap(reasons::unfollowed_thread);
        if (made_thread && std::exchange(starts_followed_, false))
            process_->threads.note_start(static_cast<os::task_id>(call.result), true);
        note_handovers();
        record->is_drained = false;
    }
    void stop() noexcept override {
        set_untraced(reasons::unfollowed_code_of_thread);
        pause();
    }

    void follow_memory(const os::system_call& call) noexcept {
        using enum os::memory_effect;
        huge_page_finder& huge = process_->huge;
        // Which stacks libc maps, reuses or frees depends on scheduling.
        const bool for_threading = tracer->in_threading_call();
        call.for_each_effect([&](os::memory_effect effect, const os::address_range& range) {
            bool others_count = false;
            for_each_current_model([&](model& each) {
                if (!for_threading || !each.covers_all_threads()) each.apply(effect, range);
                others_count = others_count || (!for_threading && each.covers_all_threads());
            });
            // An unmapped range may already be another thread's, so it is logged only when it is mapped
            // again.
            if (others_count &&
                (effect == mapped || effect == discarded || effect == reprotected || effect == overwritten))
                process_->threads.remappings.load()->add(effect, range);

            if (effect == mapped || effect == made_small) huge.withdraw(range);
            // A traced madvise may be malloc's. noting_madvise notes the program's own calls, where it
            // replaces libc's.
            if (effect == made_huge && (call.number != SYS_madvise || !huge.sees_requests()))
                huge.note_request(range);
        });
        if (call.number != SYS_mremap || call.result < 0) return;
        const auto moved_to = static_cast<word>(call.result);
        if (huge.withdraw({call.arguments[0], call.arguments[0] + call.arguments[1]}))
            huge.note_request({moved_to, moved_to + call.arguments[2]});
    }

    // If there is no memory, the new thread is not followed.
    void start_thread(word attributes, word& routine, word& argument) noexcept override {
        thread_registry& registry = process_->threads;
        // The previous thread maps its heap first, or the places of later mappings would be left to chance.
        registry.wait_for_starts();
        const os::process_lock locked;
        if (!registry.phases.make_room(2)) return;
        if (registry.unjoined++ == 0) ++registry.rounds;
        begin_phase(registry);
        registry.phases.push_back({registry.rounds, phase_ + 1, phase_});
        const thread_routine runs{reinterpret_cast<void* (*)(void*)>(routine),
                                  reinterpret_cast<void*>(argument)};
        const os::thread_attributes asked(attributes);
        const auto* const prepared = os::make_far<thread_record>(
            runs, phase_ + 1, asked.state == PTHREAD_CREATE_DETACHED, asked.stack_size);
        starts_followed_ = prepared != nullptr;
        if (prepared == nullptr) return;
        routine = reinterpret_cast<word>(process_->run_followed);
        argument = reinterpret_cast<word>(prepared);
    }
    void release_thread(word handle, bool joins) noexcept override {
        thread_registry& registry = process_->threads;
        registry.wait_for_starts();
        const os::process_lock locked;
        thread_record* const found = registry.find(handle);
        // A program may try to join a thread many times.
        if (found != nullptr && std::exchange(found->joined, true)) return;
        if (joins && registry.unjoined != 0 && registry.phases.make_room(1)) {
            begin_phase(registry);
            if (found != nullptr) registry.phases[found->first_phase - 1].joined_in = phase_;
            if (--registry.unjoined == 0 && !is_followed()) phase_ = 0;
        }
        if (found != nullptr && found->lingers) registry.end_lingering(*found);
    }
    void begin_phase(thread_registry& registry) noexcept {
        phase_ = static_cast<phase>(registry.phases.size() + 1);
        if (first_phase_ == 0) first_phase_ = phase_;
        registry.phases.push_back({registry.rounds, first_phase_});
    }

    process* process_ = nullptr;
    bool in_library_ = false;
    bool ending_ = false;
    bool cancelled_ = false;
    bool starts_followed_ = false;  // the thread that pthread_create is making
    phase phase_ = 0;
    phase first_phase_ = 0;
    word remappings_seen_ = 0;
    word handovers_seen_ = 0;
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim
