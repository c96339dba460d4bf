#pragma once

#include <missmeter/detail/trace/kernel_interface.hpp>
#include <missmeter/detail/trace/shared_work.hpp>
#include <missmeter/detail/trace/untraced.hpp>
#include <missmeter/detail/trace/waiting_loop.hpp>

#include <atomic>

// The tracer's main loop, which handles each exit from translated code.
namespace missmeter::detail::sim::trace {

class tracer;

// What the tracers of a process share.
struct tracer_registry {
    signal_handlers handlers;
    patched_pages patched;
    allocator_table allocators;
    std::pair<word, word> redirections[4];  // from redirect_function
    std::atomic<tracer*> first = nullptr;

    word redirected(word pc) const noexcept {
        for (const auto& [from, to] : redirections) {
            if (from == pc) return to;
        }
        return pc;
    }

    // Any thread or signal handler calls this before it unmaps, replaces or protects memory.
    inline void note_remapping(const os::address_range& range, const address_layout& marks) noexcept;
};

// Runs one thread's own machine code from a code cache, and hands its data accesses to a sink.
//
// The order of calls is start, then attach any number of times, then finish. Tracing goes on from the return
// of the function that attach gives, until the thread enters a function that has the library's mark.
//
// dispatch may interrupt malloc or the loader, so nothing that it reaches may call them.
class tracer {
    struct alignas(1 << 16) tables {
        char stack[1 << 20];
        code_cache::tables blocks;
        record_buffer::storage records;
        code_map::storage code;
        signal_delivery::storage delivery;
    };
    // The tables come first, then the tracer, its trampolines and the code cache.
    static constexpr std::size_t own_size = 1 << 16, trampolines_size = 1 << 16;

  public:
    // Returns null on failure, with errno set.
    static tracer* make(tracer_registry& registry, const address_layout& marks) noexcept {
        static_assert(sizeof(tracer) <= own_size);
        constexpr std::size_t size = sizeof(tables) + own_size + trampolines_size + code_cache::chunk_size;
        char* const memory = static_cast<char*>(os::map_with_room_to_grow(size));
        if (memory == nullptr) return nullptr;
        const word code = address_of(memory + sizeof(tables) + own_size);
        if (const word writable = os::make_executable(code, trampolines_size)) {
            auto* const made = ::new (memory + sizeof(tables))
                tracer(*reinterpret_cast<tables*>(memory), {code, writable - code}, registry, marks);
            if (made->cache_.make_executable()) return made->enlist();
        }
        const os::errno_keeper kept;
        os::unmap(memory, size);
        return nullptr;
    }

    // A tracer that is not in use can give up all its memory but itself and its trampolines, in which a new
    // thread may still be starting. The second returns false if that memory cannot be had again.
    void unmap() noexcept {
        os::unmap(&tables_, sizeof tables_);
        cache_.unmap();
    }
    [[nodiscard]] bool map_again() noexcept {
        if (!os::map_at(address_of(&tables_), sizeof tables_)) return false;
        if (cache_.map_again()) return true;
        os::unmap(&tables_, sizeof tables_);
        return false;
    }

    void start(const sink& to) noexcept {
        // Touch the tracer's stack and buffers now, so that their page faults are not counted in a region.
        constexpr std::size_t batch = (record_buffer::full + 512) * sizeof(word), stack = 32 << 10;
        os::make_resident(tables_.stack + sizeof tables_.stack - stack,
                          stack + offsetof(code_cache::tables, blocks));
        os::make_resident(tables_.records.records, batch);
        os::make_resident(tables_.records.masks, batch);
        sink_ = to;
        has_children_ = os::has_children();
        shared_.records.forget_stacks();
        recover();
    }
    void finish() noexcept {
        calls_.release();
        code_.clear();
        cache_.release();
        os::discard(&tables_, sizeof tables_);
    }

    // Returns null if the thread cannot be traced now, and take_stop() then says why.
    attach_function attach(const recording& wanted) noexcept {
        const bool may_have_peers = has_children_ || os::may_have_other_threads();
        if (wanted != shared_.records.wanted() || may_have_peers != finds_waits_) {
            deliver();
            shared_.records.restart({take_batch, this}, wanted);
            finds_waits_ = may_have_peers;
            flush_code_cache();
        }
        if (!calls_.holds_signals()) {
            if (os::cancels_asynchronously()) {
                stopped_ = {stop::kind::asynchronous_cancellation};
                return nullptr;
            }
            calls_.hold(os::cancellation);
        }
        shared_.attached = true;
        return reinterpret_cast<attach_function>(trampolines_.addresses().attach);
    }

    // If native code sees true here, a signal handler has interrupted translated code.
    bool attached() const noexcept { return shared_.attached; }
    // Whether the thread has left the tracer by being cancelled in a system call.
    bool was_cancelled() const noexcept { return calls_.in_progress() && !in_handler_; }
    // Resets the tracer and drops its records, as is needed after a signal handler has jumped out of it.
    void recover() noexcept {
        shared_.attached = in_handler_ = false;
        ++recoveries_;
        shared_.records.restart({take_batch, this}, {});
        stop_watching();
        calls_.abandon();
        calls_.release();
        flush_code_cache();
    }
    // Why the thread has run natively since the last attach, if it has.
    stop take_stop() noexcept {
        // Native code may have changed any code.
        if (stopped_.why != stop::kind::none) flush_code_cache();
        return std::exchange(stopped_, {});
    }

    void deliver() noexcept { shared_.records.deliver(); }

    const interactions& interactions_so_far() noexcept {
        if (std::exchange(shared_.waited, false)) ++interactions_.attempts;
        return interactions_;
    }
    word blocks_translated() const noexcept { return blocks_translated_; }
    // The page faults that translating has cost the thread.
    word own_faults() const noexcept { return own_faults_; }

    // A signal's wrapper tries the next three in turn, on the tracer's thread. This returns true if the
    // signal will come again.
    bool defers(const signal& taken) noexcept {
        polled_.note_signal();
        stack_.doubt();
        return is_interrupted_by(taken) && !taken.is_fault() && !is_at_rest(taken) &&
               taken.number != SIGSYS && signals_.defer(taken);
    }

    // A fault in translated code is the region's own doing, so its handler is traced. Unless this returns
    // null, the wrapper calls the result, and then the handler.
    attach_function follows(const signal& taken) noexcept {
        isa::program_state state = isa::state_in(taken.interrupted);
        const origin* const from =
            is_interrupted_by(taken) && taken.is_fault() ? cache_.origin_of(state.pc) : nullptr;
        if (from == nullptr) return nullptr;
        translator_.restore(state, *from);
        if (from->preceding != origin::none) shared_.records.shorten_fetch(from->pc, from->preceding);
        // What is left of the instruction would be counted twice.
        if (from->expanded) interactions_.hand_over(peer::kind::signal_handler, 0);
        signal_delivery::unblock(signals_.show(taken, state), taken);
        signal_delivery::mark_as_traced(taken);
        signals_.hold_if_on_alternate_stack(taken);
        return reinterpret_cast<attach_function>(trampolines_.addresses().attach);
    }

    // Any other handler runs natively. Returns false if the wrapper is still to call it.
    bool handles(const signal& taken, signal_function handler) {
        if (!is_interrupted_by(taken) || (!taken.is_fault() && !is_at_rest(taken)))
            return !signals_.run_kept(taken, handler);
        const isa::program_state interrupted = isa::state_in(taken.interrupted);
        const isa::program_state shown =
            calls_.state_in_stub(interrupted)
                .value_or(calls_.in_progress() ? calls_.before()
                                               : isa::program_state{shared_.program, next_pc_});
        const os::signal_set held = os::change_blocked(taken.interrupted, 0, 0) & calls_.blocked_by_holding();
        const word recoveries = recoveries_;
        const os::task_id thread = os::thread_id();
        set_in_handler(true);
        signal_delivery::unblock(signals_.show(taken, shown), taken);

        if (signals_.run_kept(taken, handler)) handler(taken.number, &taken.information, &taken.interrupted);

        // The handler may have forked, or have switched to a fiber that used the library.
        if (os::thread_id() != thread || recoveries_ != recoveries) return true;
        const os::errno_keeper kept;
        os::change_blocked(SIG_BLOCK, os::all_signals);
        set_in_handler(false);
        const isa::program_state wanted = isa::state_in(taken.interrupted);
        if (std::memcmp(&wanted, &shown, sizeof shown) == 0) {
            isa::put_state(taken.interrupted, interrupted);
            os::change_blocked(taken.interrupted, held, 0);
        } else {
            calls_.abandon();
            calls_.note_held(0, 0);
            note_stop({stop::kind::redirected_by_handler, shown.pc});
            shared_.attached = false;
        }
        return true;
    }

  private:
    friend tracer_registry;

    tracer(tables& memory, code_writer fixed, tracer_registry& registry, const address_layout& marks) noexcept
        : shared_(memory.records),
          tables_(memory),
          registry_(registry),
          marks_(marks),
          cache_(fixed.at() + trampolines_size, memory.blocks),
          trampolines_(shared_, fixed, reinterpret_cast<word>(&on_exit), address_of(this),
                       address_of(memory.stack + sizeof memory.stack)),
          translator_(shared_, cache_, trampolines_.addresses()),
          calls_(shared_, trampolines_, registry.handlers),
          signals_(shared_, trampolines_, calls_, memory.delivery),
          code_(memory.code, marks, registry.patched),
          waiting_loop_(code_) {
        flush_icache(trampolines_.addresses().to_tracer, fixed.at());
    }
    tracer* enlist() noexcept {
        next_ = registry_.first;
        while (!registry_.first.compare_exchange_weak(next_, this)) {
        }
        return this;
    }

    static void on_exit(tracer* self) noexcept {
        const os::errno_keeper kept;
        self->signals_.release_if_off_alternate_stack();
        self->dispatch(*self->shared_.taken);
    }

    // The exit is a copy, as the code cache may be cleared.
    void dispatch(const exit taken) noexcept {
        next_pc_ = taken.to.pc & ~site_marks;
        switch (taken.kind) {
            case exit_kind::attach:
                stack_.start_at(shared_.program.stack_pointer());
                return go_to({shared_.target, true});
            case exit_kind::resumed: return go_to({shared_.target});
            case exit_kind::branch: return translate(taken.to, taken);
            case exit_kind::indirect: return translate({shared_.target}, taken);
            case exit_kind::full:
                shared_.allow_records(record_buffer::full);
                if (shared_.records.is_full()) deliver(polled_words::ending::full);
                if (awaits_allocator_) step_through_allocator();
                return go_to(taken.to);
            case exit_kind::changed: return translate(taken.to, taken);
            case exit_kind::expand:
                isa::expansion(shared_, next_pc_, taken.to.pc).record();
                // The records may have been delivered before the instruction has run.
                stack_.doubt();
                return trampolines_.go_to_block(taken.place);
            case exit_kind::threading:
                enter_threading(taken.to.pc);
                return trampolines_.go_to_block(taken.place);
            case exit_kind::allocator:
                enter_allocator(registry_.allocators.role_at(taken.to.pc));
                return trampolines_.go_to_block(taken.place);
            case exit_kind::system_call: return call_system(taken.to.pc);
            case exit_kind::returned: return finish_call();
            case exit_kind::refused: return refuse({stop::kind::unknown_instruction, taken.to.pc});
            case exit_kind::library:
                shared_.records.forget_call(shared_.program.stack_pointer());
                // The library's stores have no records.
                if (polled_.watching() || stack_.watching()) deliver();
                stop_watching();
                return trampolines_.go_to_function(taken.to.pc);
        }
    }

    void go_to(const block_key& key) noexcept {
        next_pc_ = key.pc;
        if (registry_.handlers.overflowed()) return go_native({stop::kind::too_many_handlers, key.pc});
        if (patches_seen_ != code_version()) flush_code_cache();
        const word code = cache_.find(key);
        return code != 0 ? trampolines_.go_to_block(code) : translate(key, {exit_kind::attach});
    }

    // Goes to a block, translating it if necessary, and links the exit to it so that it is not taken again.
    void translate(const block_key& target, exit from) noexcept {
        const block_key key{registry_.redirected(target.pc), target.silent};
        next_pc_ = key.pc;
        word faults_before = 0, faults_after = 0;
        const bool faults_known = os::thread_page_faults(faults_before);
        if (!make_room() ||
            (from.kind == exit_kind::changed && !translator_.redirect(cache_.find(key), cache_.hot.at()))) {
            flush_code_cache();
            from = {exit_kind::attach};
        }
        // Another thread may have mapped something else there.
        if (from.kind == exit_kind::changed && !cache_.is_dropped(key)) code_.doubt(key.pc);
        word code = from.kind != exit_kind::changed ? cache_.find(key) : 0;
        const bool falls_through =
            from.kind == exit_kind::branch && code == 0 && translator_.take_back_jump(from.place);
        const word hot_start = cache_.hot.at();
        const word cold_start = cache_.cold.at();
        if (from.kind == exit_kind::indirect) {
            translator_.write_entry(target.pc);
            if (code != 0) translator_.write_jump(code);
        }
        if (code == 0) code = translate_new(key);
        if (code != 0) {
            if (from.kind == exit_kind::branch && !falls_through) translator_.link(from.place, code);
            flush_icache(hot_start, cache_.hot.at());
            flush_icache(cold_start, cache_.cold.at());
            trampolines_.go_to_block(code);
        }
        if (faults_known && os::thread_page_faults(faults_after)) own_faults_ += faults_after - faults_before;
    }

    [[nodiscard]] bool make_room() noexcept {
        const bool made = cache_.make_room() && code_.make_room();
        shared_.records.summaries = cache_.summaries.begin();
        return made;
    }

    // Returns 0 if the thread is to go on natively.
    word translate_new(const block_key& key) noexcept {
        const word code = cache_.hot.at();
        ++blocks_translated_;
        code_traits traits = code_.traits_at(key.pc);
        stop refused{.pc = key.pc};
        if (!traits.executable) {
            refused.why = stop::kind::no_code;
        } else if (key.pc == reinterpret_cast<word>(&::pthread_setcanceltype)) {
            refused.why = stop::kind::asynchronous_cancellation;
        } else {
            const std::span<const isa::instruction> block = translator_.scan(key.pc, traits);
            traits.enters_threading = shared_.records.wanted().threading && !key.silent &&
                                      missmeter_detail_threading_functions.has(key.pc);
            traits.checks_after_calls = shared_.records.wanted().sites && registry_.allocators.is_in_use();
            if (traits.checks_after_calls && !key.silent)
                traits.allocator = registry_.allocators.role_at(key.pc);
            traits.allocates_promptly =
                shared_.records.wanted().threading || traits.allocator == allocator_role::allocates_at_first;
            traits.waits = finds_waits_ && !key.silent && !block.empty() && waits(block, traits);
            refused.why = translator_.translate(key, traits);
            if (refused.why == stop::kind::none) return code;
        }
        refuse(refused);
        return 0;
    }
    void refuse(stop why) noexcept {
        if (why.why == stop::kind::unknown_instruction && os::is_readable(why.pc + sizeof(word) - 1))
            why.code = read_at<word>(why.pc);
        go_native(why);
    }

    bool waits(std::span<const isa::instruction> block, const code_traits& traits) noexcept {
        const word pc = block.front().pc;
        if (missmeter_detail_threading_functions.wakes_or_waits(pc)) return true;
        if (missmeter_detail_threading_functions.is_in_find_object(pc)) return false;
        // The vDSO waits only for the kernel to set its clock.
        const address_layout::startup_module* const within = code_.module_at(pc);
        const bool in_vdso = within != nullptr && within->range.begin == os::vdso_address();
        return !traits.runtime && !in_vdso && waiting_loop_.is_tested_by(block);
    }

    void call_system(word next) noexcept {
        next_pc_ = next - isa::trampolines::call_size;
        const system_call call = calls_.pending();
        if (call.number == SYS_rt_sigreturn && signals_.returns_to_traced_code())
            return signals_.follow_return();
        if (calls_.ends_tracing()) return go_native({stop::kind::system_call, next_pc_, call.number});
        const bool sleeps = call.number == SYS_nanosleep || call.number == SYS_clock_nanosleep;
        deliver(sleeps ? polled_words::ending::sleep : polled_words::ending::other);
        if (call.remapped.begin < call.remapped.end) drop_code(call.remapped);
        if (sink_.calls_system != nullptr) sink_.calls_system(sink_.context, calls_.pending());
        calls_.begin(next);
    }

    void finish_call() noexcept {
        const system_call made = calls_.finish();
        stack_.doubt();
        if (made.starts == child::none) {
            finder_.note(made, interactions_);
        } else if (made.result > 0) {
            has_children_ = has_children_ || !made.made_thread;
            interactions_.hand_over(made.made_thread ? peer::kind::thread : peer::kind::process,
                                    static_cast<word>(made.result));
        }
        if (sink_.called_system != nullptr) sink_.called_system(sink_.context, made);
        go_to({calls_.next()});
    }

    void drop_code(const os::address_range& range) noexcept {
        registry_.note_remapping(range, marks_);
        bool dropped = code_.make_room();
        const auto drop = [this](const block_key& key, word code) { return translator_.drop(key, code); };
        if (dropped)
            code_.forget(
                range, [&](const os::address_range& part) { dropped = dropped && cache_.drop(part, drop); });
        if (!dropped) flush_code_cache();
    }

    void enter_threading(word function) noexcept {
        deliver();
        shared_.records.note_threading();
        isa::general_registers& call = shared_.program;
        if (function == missmeter_detail_threading_functions.create)
            sink_.starts_thread(sink_.context, call.function_argument(1), call.function_argument(2),
                                call.function_argument(3));
        const bool joins = missmeter_detail_threading_functions.is_join(function);
        if (joins || function == missmeter_detail_threading_functions.detach)
            sink_.releases_thread(sink_.context, call.function_argument(0), joins);
    }

    // Other threads must learn of a block before they use it, and of its end before its memory is reused. A
    // result that is stored must be read before it is overwritten. So both ends of such a call are delivered.
    void enter_allocator(allocator_role role) noexcept {
        if (role != allocator_role::allocates_at_first && !os::may_have_other_threads()) return;
        if (awaits_allocator_ && shared_.records.stays_in_allocator(records_stepped_)) return;
        deliver();
        awaits_allocator_ = role != allocator_role::frees;
        if (awaits_allocator_) step_through_allocator();
    }
    // Comes back at each check for room, until the call has ended.
    void step_through_allocator() noexcept {
        awaits_allocator_ = shared_.records.stays_in_allocator(records_stepped_);
        if (!awaits_allocator_) return deliver();
        records_stepped_ = shared_.records.size();
        shared_.allow_records(std::min(records_stepped_ + 1, record_buffer::full));
    }

    void deliver(polled_words::ending why) noexcept {
        ending_ = why;
        deliver();
    }
    void stop_watching() noexcept {
        polled_.forget();
        stack_.start_at(0);
    }
    static void take_batch(void* context, const access_batch& batch) noexcept {
        tracer& self = *static_cast<tracer*>(context);
        const polled_words::ending why = std::exchange(self.ending_, {});
        self.records_stepped_ = 0;
        const word stack_pointer = self.shared_.program.stack_pointer();
        if (self.polled_.see(batch, why, stack_pointer)) ++self.interactions_.foreign_writes;
        // A region that fills no batch is not worth a copy of the stack.
        const bool watches = self.stack_.watching() || why == polled_words::ending::full;
        if (self.finds_waits_ && watches && self.stack_.see(batch, stack_pointer))
            ++self.interactions_.foreign_writes;
        self.sink_.take(self.sink_.context, batch);
    }

    bool is_interrupted_by(const signal& taken) const noexcept {
        return !in_handler_ && (shared_.attached || signals_.is_leaving(taken));
    }
    // Whether the program's whole state is known where the signal arrived.
    bool is_at_rest(const signal& taken) const noexcept {
        const isa::program_state interrupted = isa::state_in(taken.interrupted);
        return interrupted.pc == trampolines_.addresses().delivery || calls_.state_in_stub(interrupted);
    }
    void set_in_handler(bool running) noexcept {
        in_handler_ = running;
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (sink_.runs_handler != nullptr) sink_.runs_handler(sink_.context, running);
    }

    void note_stop(const stop& why) noexcept {
        stopped_ = why;
        stop_watching();
        if (shared_.records.wanted().threading) sink_.stops(sink_.context);
    }
    void go_native(const stop& why) noexcept {
        note_stop(why);
        calls_.release();
        trampolines_.go_native(why.pc, address_of(tables_.stack + sizeof tables_.stack / 2));
    }

    // When this changes, the translations are out of date.
    word code_version() const noexcept {
        return registry_.patched.version() +
               (shared_.records.wanted().sites ? registry_.allocators.version() : 0);
    }
    void flush_code_cache() noexcept {
        if (shared_.records.wanted().summaries) deliver();
        patches_seen_ = code_version();
        cache_.clear();
        shared_.records.summaries = cache_.summaries.begin();
        code_.clear();
    }

    isa::context shared_;
    tables& tables_;
    tracer_registry& registry_;
    const address_layout& marks_;
    tracer* next_ = nullptr;  // in the registry
    code_cache cache_;
    isa::trampolines trampolines_;
    isa::translator translator_;
    system_calls calls_;
    signal_delivery signals_;
    code_map code_;
    waiting_loop waiting_loop_;
    sink sink_;
    stop stopped_;
    word next_pc_ = 0;  // where the program is while the tracer runs
    word patches_seen_ = 0;
    word recoveries_ = 0;
    word blocks_translated_ = 0;
    word own_faults_ = 0;
    bool in_handler_ = false;  // one runs natively, or has jumped away

    interactions interactions_;
    interaction_finder finder_;
    polled_words polled_;
    shared_stack stack_;
    polled_words::ending ending_{};  // of the batch that is being delivered
    bool awaits_allocator_ = false;
    std::size_t records_stepped_ = 0;  // those in which the allocator's call is known to go on
    bool has_children_ = false;
    bool finds_waits_ = false;  // in the code that is translated
};

inline void tracer_registry::note_remapping(const os::address_range& range,
                                            const address_layout& marks) noexcept {
    if (!patched.add(range, marks)) return;
    for (tracer* each = first; each != nullptr; each = each->next_) each->shared_.allow_records(0);
}

}  // namespace missmeter::detail::sim::trace
