#pragma once

#include <missmeter/detail/os/far_memory.hpp>
#include <missmeter/detail/sim/trace/code_map.hpp>
#include <missmeter/detail/sim/trace/system_calls.hpp>
#include <missmeter/detail/sim/trace/threading_functions.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdint>
#include <new>
#include <utility>

namespace missmeter::detail::sim::trace {

// Why a thread that should be traced runs natively.
struct stop {
    enum class kind : std::uint8_t {
        none,
        unknown_instruction,
        restartable_sequence,
        no_code,
        inspected_code,
        asynchronous_cancellation,
        system_call,
    };
    kind why = kind::none;
    word pc = 0;
    word code = 0;  // the first bytes of an unknown instruction, or the number of a system call
};

// Runs one thread's own machine code from a code cache, and hands its data accesses to a sink.
//
// The order of calls is start, then attach any number of times, then finish. Tracing goes on from the return
// of the function that attach gives, until the thread enters a function that has the library's mark.
//
// dispatch may interrupt malloc or the loader, so nothing that it reaches may call them.
class tracer {
    struct alignas(1 << 16) tables {
        char stack[2 << 20];  // a signal handler may need it too
        code_cache::tables blocks;
        record_buffer::storage records;
        code_map::storage code;
    };

  public:
    using attach_function = void (*)();

    // Returns null on failure, with errno set. It is never unmapped: a new thread starts in its trampolines.
    [[nodiscard]] static tracer* make(const landmarks& marks) noexcept {
        constexpr std::size_t own_size = 1 << 16;
        static_assert(sizeof(tracer) <= own_size);
        constexpr std::size_t size = sizeof(tables) + own_size + code_cache::size;
        char* const memory = static_cast<char*>(os::map_far(size));
        if (memory == nullptr) return nullptr;
        char* const code = memory + size - code_cache::size;
        void* const writable = os::make_executable(code, code_cache::size);
        if (writable != nullptr)
            return ::new (code - own_size) tracer(*reinterpret_cast<tables*>(memory), address_of(code),
                                                  address_of(writable) - address_of(code), marks);
        const os::errno_keeper kept;
        os::unmap(memory, size);
        return nullptr;
    }

    void start(const sink& to) noexcept {
        // Touch the tracer's stack and buffers now, so that their page faults are not counted in a region.
        constexpr std::size_t batch = (record_buffer::full + 512) * sizeof(word), stack = 32 << 10;
        os::make_resident(tables_.stack + sizeof tables_.stack - stack,
                          stack + offsetof(code_cache::tables, blocks));
        os::make_resident(tables_.records.records, batch);
        os::make_resident(tables_.records.masks, batch);
        sink_ = to;
        shared_.records.forget_stacks();
        recover();
    }
    void finish() noexcept {
        calls_.release_cancellation();
        os::discard(&tables_, sizeof tables_);
        os::discard(reinterpret_cast<void*>(cache_.start() + code_cache::trampolines_size),
                    code_cache::size - code_cache::trampolines_size);
    }

    // Returns null if the thread cannot be traced now, and take_stop() then says why.
    [[nodiscard]] attach_function attach(const recording& wanted) noexcept {
        if (wanted != shared_.records.wanted()) {
            deliver();
            shared_.records.restart(sink_, wanted);
            flush_code_cache();
        }
        if (!calls_.holds_cancellation()) {
            if (os::cancels_asynchronously()) {
                stopped_ = {stop::kind::asynchronous_cancellation};
                return nullptr;
            }
            calls_.hold_cancellation();
        }
        shared_.attached = true;
        return reinterpret_cast<attach_function>(trampolines_.addresses().attach);
    }

    // If native code sees true here, a signal handler has interrupted translated code.
    [[nodiscard]] bool attached() const noexcept { return shared_.attached; }
    // Whether the thread has left the tracer by being cancelled in a system call.
    [[nodiscard]] bool was_cancelled() const noexcept { return attached() && os::cancels_asynchronously(); }
    // Resets the tracer and drops its records, as is needed after a signal handler has jumped out of it.
    void recover() noexcept {
        shared_.attached = false;
        shared_.records.restart(sink_, {});
        calls_.release_cancellation();
        flush_code_cache();
    }
    // Why the thread has run natively since the last attach, if it has.
    [[nodiscard]] stop take_stop() noexcept {
        // Native code may have changed any code.
        if (stopped_.why != stop::kind::none) flush_code_cache();
        return std::exchange(stopped_, {});
    }

    void deliver() noexcept { shared_.records.deliver(); }

    [[nodiscard]] const contacts& contacts_so_far() noexcept {
        if (std::exchange(shared_.synchronised, false)) ++contacts_.synchronisations;
        return contacts_;
    }
    // The page faults that translating has cost the thread.
    [[nodiscard]] word own_faults() const noexcept { return own_faults_; }

  private:
    tracer(tables& memory, word code, word to_writable, const landmarks& marks) noexcept
        : shared_(memory.records),
          tables_(memory),
          cache_(code, to_writable, memory.blocks),
          trampolines_(shared_, cache_.hot, reinterpret_cast<word>(&on_exit), address_of(this),
                       address_of(memory.stack + sizeof memory.stack)),
          translator_(shared_, cache_, trampolines_.addresses()),
          calls_(shared_, trampolines_),
          code_(memory.code, marks) {
        flush_icache(code, cache_.hot.at());
    }

    static void on_exit(tracer* self) noexcept {
        const os::errno_keeper kept;
        self->dispatch(*self->shared_.taken);
    }

    // The exit is a copy, as the code cache may be cleared.
    void dispatch(const exit taken) noexcept {
        switch (taken.kind) {
            case exit_kind::attach: return go_to({shared_.target, true});
            case exit_kind::branch: return translate(taken.to, taken);
            case exit_kind::indirect: return translate({shared_.target}, taken);
            case exit_kind::full: deliver(); return go_to(taken.to);
            case exit_kind::changed: flush_code_cache(); return go_to(taken.to);
            case exit_kind::expand:
                isa::expansion(shared_, taken.to.pc & ~site_marks, taken.to.pc).record();
                return trampolines_.go_to_block(taken.place);
            case exit_kind::threading:
                enter_threading(taken.to.pc);
                return trampolines_.go_to_block(taken.place);
            case exit_kind::system_call: return call_system(taken.to.pc);
            case exit_kind::returned: return finish_call();
            case exit_kind::library:
                shared_.records.forget_call(shared_.program.stack_pointer());
                return trampolines_.go_to_function(taken.to.pc);
        }
    }

    void go_to(const block_key& key) noexcept {
        const word code = cache_.find(key);
        return code != 0 ? trampolines_.go_to_block(code) : translate(key, {exit_kind::attach});
    }

    // Goes to a block, translating it if necessary, and links the exit to it so that it is not taken again.
    void translate(const block_key& key, exit from) noexcept {
        word faults_before = 0, faults_after = 0;
        const bool faults_known = os::thread_page_faults(faults_before);
        if (cache_.is_full()) {
            flush_code_cache();
            from = {exit_kind::attach};
        }
        word code = cache_.find(key);
        const bool falls_through =
            from.kind == exit_kind::branch && code == 0 && translator_.take_back_jump(from.place);
        const word hot_start = cache_.hot.at();
        const word cold_start = cache_.cold.at();
        if (from.kind == exit_kind::indirect) {
            translator_.write_entry(key.pc);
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

    // Returns 0 if the thread is to go on natively.
    [[nodiscard]] word translate_new(const block_key& key) noexcept {
        const word code = cache_.hot.at();
        code_traits traits = code_.traits_at(key.pc);
        traits.enters_threading = shared_.records.wanted().threading && !key.silent &&
                                  missmeter_detail_threading_functions.has(key.pc);
        stop refused{.pc = key.pc};
        if (!traits.executable) {
            refused.why = stop::kind::no_code;
        } else if (traits.generated && os::inspects_faults()) {
            // A JIT runtime looks up its faults by code address, and would not recognise a translated one.
            refused.why = stop::kind::inspected_code;
        } else if (key.pc == reinterpret_cast<word>(&::pthread_setcanceltype)) {
            refused.why = stop::kind::asynchronous_cancellation;
        } else if (const refusal result = translator_.translate(key, traits); result == refusal::none) {
            return code;
        } else {
            refused.why = result == refusal::unknown_instruction ? stop::kind::unknown_instruction
                                                                 : stop::kind::restartable_sequence;
            if (os::is_readable(key.pc + sizeof(word) - 1)) refused.code = read_at<word>(key.pc);
        }
        go_native(refused);
        return 0;
    }

    void call_system(word next) noexcept {
        if (calls_.ends_tracing())
            return go_native(
                {stop::kind::system_call, next - isa::trampolines::call_size, shared_.program.call_number()});
        const os::address_range remapped = calls_.remapped();
        if (remapped.end != remapped.begin && code_.overlaps(remapped.begin, remapped.end - remapped.begin))
            flush_code_cache();
        deliver();
        if (sink_.calls_system != nullptr) sink_.calls_system(sink_.context, calls_.pending());
        calls_.begin(next);
    }

    void finish_call() noexcept {
        const word next = calls_.finish(contacts_);
        if (sink_.called_system != nullptr) sink_.called_system(sink_.context, calls_.latest());
        go_to({next});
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

    void go_native(const stop& why) noexcept {
        stopped_ = why;
        if (shared_.records.wanted().threading) sink_.stops(sink_.context);
        calls_.release_cancellation();
        trampolines_.go_native(why.pc, address_of(tables_.stack + sizeof tables_.stack / 2));
    }

    void flush_code_cache() noexcept {
        cache_.clear();
        code_.clear();
    }

    static void flush_icache(word begin, word end) noexcept {
        __builtin___clear_cache(reinterpret_cast<char*>(begin), reinterpret_cast<char*>(end));
    }

    isa::context shared_;
    tables& tables_;
    code_cache cache_;
    isa::trampolines trampolines_;
    isa::translator translator_;
    system_calls calls_;
    code_map code_;
    sink sink_;
    stop stopped_;
    contacts contacts_;
    word own_faults_ = 0;
};

}  // namespace missmeter::detail::sim::trace

#endif
