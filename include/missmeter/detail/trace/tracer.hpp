#pragma once

#include <missmeter/detail/trace/shared_work.hpp>
#include <missmeter/detail/trace/untraced.hpp>
#include <missmeter/detail/trace/waiting_loop.hpp>

// The tracer's main loop, which handles each exit from translated code.
namespace missmeter::detail::sim::trace {
MISSMETER_DETAIL_BEGIN_COLD

// Where a tracer reports. The last three need recording::threading.
class sink {
  public:
    virtual void take(access_batch& batch) noexcept = 0;
    // Every earlier access has been taken before a system call is reported.
    virtual void before_call(const os::system_call& /*call*/) noexcept {}
    virtual void after_call(const os::system_call& /*call*/, bool /*made_thread*/) noexcept {}
    // The thread is about to run natively.
    virtual void stop() noexcept {}
    // It may replace the last two arguments of pthread_create.
    virtual void start_thread(word /*attributes*/, word& /*routine*/, word& /*argument*/) noexcept {}
    // The program is about to join or detach this pthread_t.
    virtual void release_thread(word /*handle*/, bool /*joins*/) noexcept {}

  protected:
    ~sink() = default;
};

// Why a thread that should be traced runs natively.
struct stop {
    const reason* why = nullptr;  // null if it does not
    word pc = 0;
    word code = 0;  // the first bytes of an unknown instruction, or the number of a system call
};

// What the tracers of a process share.
struct common_state {
    address_layout marks;
    signal_handlers handlers;
    patched_pages patched;
    allocator_table allocators;
    std::pair<word, word> redirections[4];  // from redirect_function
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
        kernel_interface::storage kept_signals;
    };
    // The tracer comes first, then its trampolines, its tables and the code cache.
    static constexpr std::size_t own_size = 1 << 16, trampolines_size = 1 << 16;
    static constexpr std::size_t rest_size = sizeof(tables) + code_cache::chunk_size;

  public:
    // A forked child may share the code cache, so it must not use this tracer.
    const os::owner process = os::owner::calling_thread();
    word blocks_translated = 0;
    word own_faults = 0;                            // the page faults that translating has cost the thread
    std::atomic<bool> in_handler = false;           // a signal handler runs natively, or has jumped away
    tracer *next = nullptr, *next_spare = nullptr;  // in the tracer_pool

    // Returns null on failure, with errno set.
    static tracer* make(common_state& common) noexcept {
        static_assert(sizeof(tracer) <= own_size);
        constexpr std::size_t size = own_size + trampolines_size + rest_size;
        char* const memory = static_cast<char*>(os::map_with_room_to_grow(size));
        if (memory == nullptr) return nullptr;
        const word code = address_of(memory + own_size);
        if (const word writable = os::make_executable(code, trampolines_size)) {
            auto* const made = ::new (memory)
                tracer(*reinterpret_cast<tables*>(code + trampolines_size), {code, writable - code}, common);
            if (made->cache_.open()) return made;
        }
        const os::errno_keeper kept;
        os::unmap(memory, size);
        return nullptr;
    }
    // A tracer that is not in use can give up all its memory but itself and its trampolines, in which a new
    // thread may still be starting. The second returns false if that memory cannot be had again.
    void unmap() noexcept {
        if (!std::exchange(mapped_, false)) return;
        os::unmap(&tables_, sizeof tables_);
        cache_.shrink_to(0);
    }
    [[nodiscard]] bool map_again() noexcept {
        if (mapped_) return true;
        mapped_ = os::map_at(address_of(&tables_), rest_size);
        if (mapped_ && !cache_.open()) unmap();
        return mapped_;
    }

    void start(sink& to) noexcept {
        // Touch the tracer's stack and buffers now, so that their page faults are not counted in a region.
        constexpr std::size_t batch = (record_buffer::full + 512) * sizeof(word), stack = 32 << 10;
        os::make_resident(tables_.stack + sizeof tables_.stack - stack,
                          stack + offsetof(code_cache::tables, blocks));
        os::make_resident(tables_.records.records, batch);
        os::make_resident(tables_.records.masks, batch);
        sink_ = &to;
        watch_.has_children = os::has_children();
        recover();
    }
    void finish() noexcept {
        kernel_.release();
        cache_.release();
        os::discard(&tables_, sizeof tables_);
    }

    // Returns null if the thread cannot be traced now, and take_stop() then says why.
    attach_function attach(const recording& wanted) noexcept {
        const bool may_have_peers = watch_.has_children || os::may_have_other_threads();
        if (wanted != shared_.records.wanted() || may_have_peers != finds_waits_) {
            deliver();
            shared_.records.restart(wanted);
            finds_waits_ = may_have_peers;
            flush_code_cache();
        }
        if (kernel_.held == 0) {
            if (os::cancels_asynchronously()) {
                stopped_ = {&reasons::asynchronous_cancellation};
                return nullptr;
            }
            kernel_.hold(os::cancellation);
        }
        shared_.attached = true;
        return reinterpret_cast<attach_function>(trampolines_.addresses().attach);
    }

    // Any thread may call this, to make the tracer look at what has changed.
    void interrupt() noexcept { shared_.allow_records(0); }
    // If native code sees true here, a signal handler has interrupted translated code.
    MISSMETER_DETAIL_HOT bool attached() const noexcept { return shared_.attached; }
    // Whether the thread has left the tracer by being cancelled in a system call.
    bool was_cancelled() const noexcept { return kernel_.in_call && !in_handler; }
    // Resets the tracer and drops its records, as is needed after a signal handler has jumped out of it.
    void recover() noexcept {
        shared_.attached = in_handler = kernel_.in_call = false;
        ++recoveries_;
        shared_.records.restart({});
        watch_.stop();
        kernel_.release();
        flush_code_cache();
    }
    // Why the thread has run natively since the last attach, if it has.
    stop take_stop() noexcept {
        // Native code may have changed any code.
        if (stopped_.why != nullptr) flush_code_cache();
        return std::exchange(stopped_, {});
    }

    void deliver(batch_end why = batch_end::other) noexcept {
        record_buffer& records = shared_.records;
        watch_.preview(records);
        access_batch batch = records.take_batch();
        if (records.wanted().summaries) batch.summaries = cache_.summaries.begin();
        records_stepped_ = 0;
        watch_.see(batch, why, shared_.program.stack_pointer(), finds_waits_);
        sink_->take(batch);
    }
    // Whether the latest batch ended in a function that starts, wakes or waits for threads.
    bool in_threading_call() const noexcept { return shared_.records.in_threading_call(); }

    MISSMETER_DETAIL_HOT const interactions& interactions_so_far() noexcept {
        if (std::exchange(shared_.waited, false)) ++watch_.found.attempts;
        return watch_.found;
    }

    // A signal's wrapper tries the next three in turn, on the tracer's thread. This returns true if the
    // signal will come again.
    bool defers(const signal& taken) noexcept {
        const os::errno_keeper kept;
        watch_.note_signal();
        return is_interrupted_by(taken) && !taken.is_fault() && !kernel_.is_at_rest(taken) &&
               taken.number != SIGSYS && kernel_.defer(taken);
    }

    // A fault in translated code is the region's own doing, so its handler is traced. Unless this returns
    // null, the wrapper calls the result, and then the handler.
    attach_function follows(const signal& taken) noexcept {
        isa::program_state state = taken.state();
        const origin* const from =
            is_interrupted_by(taken) && taken.is_fault() ? cache_.origin_of(state.pc) : nullptr;
        if (from == nullptr) return nullptr;
        translator_.restore(state, *from);
        if (from->preceding != origin::none) shared_.records.shorten_fetch(from->pc, from->preceding);
        // What is left of the instruction would be counted twice.
        if (from->expanded) watch_.found.hand_over(peer::kind::signal_handler, 0);
        kernel_.show(taken, state);
        kernel_.follow_handler(taken);
        return reinterpret_cast<attach_function>(trampolines_.addresses().attach);
    }

    // Any other handler runs natively. Returns false if the wrapper is still to call it.
    bool handles(const signal& taken, signal_function handler) {
        if (!is_interrupted_by(taken) || (!taken.is_fault() && !kernel_.is_at_rest(taken)))
            return !kernel_.run_kept(taken, handler);
        const isa::program_state interrupted = taken.state(), shown = kernel_.state_at(taken, next_pc_);
        const os::signal_set held = os::change_blocked(taken.interrupted, 0, 0) & kernel_.held_only;
        const word recoveries = recoveries_;
        const os::task_id thread = os::thread_id();
        in_handler = true;
        kernel_.show(taken, shown);

        if (kernel_.run_kept(taken, handler)) handler(taken.number, &taken.information, &taken.interrupted);

        // The handler may have forked, or have switched to a fiber that used the library.
        if (os::thread_id() != thread || recoveries_ != recoveries) return true;
        const os::errno_keeper kept;
        os::change_blocked(SIG_BLOCK, os::all_signals);
        in_handler = false;
        const isa::program_state wanted = taken.state();
        if (std::memcmp(&wanted, &shown, sizeof shown) == 0) {
            isa::put_state(taken.interrupted, interrupted);
            os::change_blocked(taken.interrupted, held, 0);
        } else {
            kernel_.in_call = false;
            kernel_.held = kernel_.held_only = 0;
            note_stop({&reasons::redirected_by_handler, shown.pc});
            shared_.attached = false;
        }
        return true;
    }

  private:
    tracer(tables& memory, code_writer fixed, common_state& common) noexcept
        : shared_(memory.records),
          tables_(memory),
          common_(common),
          cache_(address_of(&memory + 1), memory.blocks),
          trampolines_(shared_, fixed, reinterpret_cast<word>(&on_exit), address_of(this),
                       address_of(memory.stack + sizeof memory.stack)),
          translator_(shared_, cache_, trampolines_.addresses()),
          kernel_(shared_, trampolines_, common.handlers, memory.kept_signals),
          code_(common.marks, common.patched) {
        flush_icache(trampolines_.addresses().to_tracer, fixed.at());
        shared_.records.when_full = [](void* self) { static_cast<tracer*>(self)->deliver(); };
        shared_.records.context = this;
    }

    static void on_exit(tracer* self) noexcept {
        const os::errno_keeper kept;
        self->kernel_.release_if_off_alternate_stack();
        self->dispatch(*self->shared_.taken);
    }

    // The exit is a copy, as the code cache may be cleared.
    void dispatch(const exit taken) noexcept {
        next_pc_ = taken.to.pc & ~site_marks;
        switch (taken.kind) {
            case exit_kind::attach:
                watch_.stack.start_at(shared_.program.stack_pointer());
                return go_to({shared_.target, true});
            case exit_kind::resumed: return go_to({shared_.target});
            case exit_kind::changed:
            case exit_kind::branch: return translate(taken.to, taken);
            case exit_kind::indirect: return translate({shared_.target}, taken);
            case exit_kind::full:
                shared_.allow_records(record_buffer::full);
                if (shared_.records.is_full()) deliver(batch_end::full);
                if (awaits_allocator_) step_through_allocator();
                return go_to(taken.to);
            case exit_kind::expand:
                isa::expansion(shared_, *reinterpret_cast<const isa::instruction*>(taken.place), taken.to.pc)
                    .record();
                // The records may have been delivered before the instruction has run.
                watch_.stack.doubt();
                return trampolines_.go_to_block(taken.place + sizeof(isa::instruction));
            case exit_kind::threading:
                enter_threading(taken.to.pc);
                return trampolines_.go_to_block(taken.place);
            case exit_kind::allocator:
                enter_allocator(common_.allocators.role_at(taken.to.pc));
                return trampolines_.go_to_block(taken.place);
            case exit_kind::system_call: return call_system(taken.to.pc);
            case exit_kind::returned: return finish_call();
            case exit_kind::refused: return go_native({&reasons::unknown_instruction, taken.to.pc});
            case exit_kind::library:
                shared_.records.forget_call(shared_.program.stack_pointer());
                // The library's stores have no records.
                if (watch_.is_watching() || shared_.records.has_special) deliver();
                watch_.stop();
                return trampolines_.go_to_function(taken.to.pc);
        }
    }

    void go_to(const block_key& key) noexcept {
        next_pc_ = key.pc;
        if (common_.handlers.overflowed) return go_native({&reasons::too_many_handlers, key.pc});
        if (patches_seen_ != code_version()) flush_code_cache();
        const word code = cache_.find(key);
        return code != 0 ? trampolines_.go_to_block(code) : translate(key, {exit_kind::attach});
    }

    // Goes to a block, translating it if necessary, and links the exit to it so that it is not taken again.
    void translate(const block_key& target, exit from) noexcept {
        block_key key = target;
        for (const auto& [function, replacement] : common_.redirections) {
            if (function == target.pc) key.pc = replacement;
        }
        next_pc_ = key.pc;
        word faults_before = 0, faults_after = 0;
        const bool faults_known = os::thread_page_faults(faults_before);
        if (!cache_.make_room() ||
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
        const reason* refusal = nullptr;
        if (code == 0) {
            code = cache_.hot.at();
            refusal = translate_new(key);
        }
        if (refusal != nullptr) {
            go_native({refusal, key.pc});
        } else {
            if (from.kind == exit_kind::branch && !falls_through) translator_.link(from.place, code);
            flush_icache(hot_start, cache_.hot.at());
            flush_icache(cold_start, cache_.cold.at());
            trampolines_.go_to_block(code);
        }
        if (faults_known && os::thread_page_faults(faults_after)) own_faults += faults_after - faults_before;
    }

    // Returns why the thread must go on natively, or null.
    const reason* translate_new(const block_key& key) noexcept {
        ++blocks_translated;
        if (key.pc == reinterpret_cast<word>(&::pthread_setcanceltype))
            return &reasons::asynchronous_cancellation;
        code_traits traits = code_.traits_at(key.pc);
        if (!traits.executable) return &reasons::no_code;
        const std::span<const isa::instruction> block = translator_.scan(key.pc, traits);
        if (block.empty()) return &reasons::unknown_instruction;
        traits.checks_after_calls = shared_.records.wanted().sites && common_.allocators.is_in_use();
        if (!key.silent) find_roles(block, traits);
        return translator_.translate(key, traits) ? nullptr : &reasons::restartable_sequence;
    }
    void find_roles(std::span<const isa::instruction> block, code_traits& traits) noexcept {
        const word pc = block.front().pc;
        const bool follows_threads = shared_.records.wanted().threading;
        const threading_role role = threading_role_at(pc);
        traits.enters_threading = follows_threads && role <= threading_role::yields;
        if (traits.checks_after_calls) traits.allocator = common_.allocators.role_at(pc);
        traits.allocates_promptly = follows_threads || traits.allocator == allocator_role::allocates_at_first;
        if (!finds_waits_) return;
        traits.waits = role >= threading_role::joins && role <= threading_role::waits_for_pool;
        // The vDSO waits only for the kernel to set its clock.
        const address_layout::startup_module* const within = code_.module_at(pc);
        if (traits.runtime || (within != nullptr && within->range.begin == os::vdso_address())) return;
        traits.waits = traits.waits || waiting_loop(code_, block).is_tested();
        traits.retries = waiting_loop(code_, block).is_retried();
        watch_.may_retry = watch_.may_retry || traits.retries;
    }

    void call_system(word next_pc) noexcept {
        next_pc_ = next_pc - isa::trampolines::call_size;
        call_ = {shared_.program.call_number(), {}};
        for (int i = 0; i < 6; ++i) call_.arguments[i] = shared_.program.call_argument(i);
        if (call_.number == SYS_rt_sigreturn && kernel_.follow_return()) return;
        if (call_.changes_execution()) return go_native({&reasons::unfollowed_call, next_pc_, call_.number});
        const bool sleeps = call_.number == SYS_nanosleep || call_.number == SYS_clock_nanosleep;
        deliver(sleeps ? batch_end::sleep : batch_end::other);
        if (const os::address_range range = call_.remaps(); range.begin < range.end) drop_code(range);
        sink_->before_call(call_);
        kernel_.begin_call(call_, next_pc);
    }
    void finish_call() noexcept {
        const word pc = kernel_.finish_call(call_);
        const bool made_thread = watch_.note(call_);
        sink_->after_call(call_, made_thread);
        go_to({pc});
    }

    void drop_code(const os::address_range& range) noexcept {
        code_.forget(range);
        const auto drop = [this](const block_key& key, word code) { return translator_.drop(key, code); };
        if (!cache_.drop(range, drop)) flush_code_cache();
    }

    void enter_threading(word function) noexcept {
        deliver();
        *shared_.records.cursor++ = special::enter_threading;
        const threading_role role = threading_role_at(function);
        isa::general_registers& call = shared_.program;
        if (role == threading_role::creates)
            sink_->start_thread(call.function_argument(1), call.function_argument(2),
                                call.function_argument(3));
        if (role == threading_role::joins || role == threading_role::detaches)
            sink_->release_thread(call.function_argument(0), role == threading_role::joins);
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

    bool is_interrupted_by(const signal& taken) const noexcept {
        return !in_handler && (shared_.attached || trampolines_.is_leaving(taken.state().pc));
    }

    void note_stop(const stop& at) noexcept {
        stopped_ = at;
        if (cause(*at.why).is(reasons::unknown_instruction) && os::is_readable(at.pc + sizeof(word) - 1))
            stopped_.code = read_at<word>(at.pc);
        watch_.stop();
        if (shared_.records.wanted().threading) sink_->stop();
    }
    void go_native(const stop& at) noexcept {
        note_stop(at);
        kernel_.release();
        trampolines_.go_native(at.pc, address_of(tables_.stack + sizeof tables_.stack / 2));
    }

    // When this changes, the translations are out of date.
    word code_version() const noexcept {
        return common_.patched.version +
               (shared_.records.wanted().sites ? common_.allocators.version.load() : 0);
    }
    void flush_code_cache() noexcept {
        if (shared_.records.wanted().summaries) deliver();
        patches_seen_ = code_version();
        cache_.clear();
        code_.clear();
    }

    isa::context shared_;
    tables& tables_;
    common_state& common_;
    bool mapped_ = true;
    code_cache cache_;
    isa::trampolines trampolines_;
    isa::translator translator_;
    kernel_interface kernel_;
    code_map code_;
    interaction_watch watch_;
    sink* sink_ = nullptr;
    os::system_call call_{};  // the latest
    stop stopped_;
    word next_pc_ = 0;  // where the program is while the tracer runs
    word patches_seen_ = 0;
    word recoveries_ = 0;
    bool finds_waits_ = false;  // in the code that is translated
    bool awaits_allocator_ = false;
    std::size_t records_stepped_ = 0;  // those in which the allocator's call is known to go on
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::sim::trace
