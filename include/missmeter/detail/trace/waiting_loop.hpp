#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/trace/block.hpp>
#include <missmeter/detail/trace/code_cache.hpp>
#include <missmeter/detail/trace/kernel_interface.hpp>

// Recognises the program's waits for other threads: the functions that it calls, and the loops that it runs.
namespace missmeter::detail::sim::trace {

// The functions of libc that start, wake or wait for threads. The references are weak, so that no program
// needs -pthread. They are data, as code that is not position-independent would get the addresses of stubs.
asm(".ifndef missmeter_detail_threading_functions\n"
    ".pushsection "
    ".data.missmeter_detail_threading,\"awG\",%progbits,missmeter_detail_threading_functions,comdat\n"
    ".weak missmeter_detail_threading_functions\n"
    ".hidden missmeter_detail_threading_functions\n"
    ".balign 8\n"
    "missmeter_detail_threading_functions:\n"
    ".irp name, pthread_create, pthread_join, pthread_tryjoin_np, pthread_timedjoin_np, "
    "pthread_clockjoin_np, thrd_join, pthread_detach, "
    "pthread_cond_wait, pthread_cond_timedwait, pthread_cond_clockwait, pthread_cond_signal, "
    "pthread_cond_broadcast, pthread_barrier_wait, sem_wait, sem_post, sched_yield, "
    "usleep, nanosleep, clock_nanosleep, sleep, memcmp, "
    "GOMP_parallel, __kmpc_fork_call, "
    "_ZN3tbb6detail2r116execute_and_waitERNS0_2d14taskERNS2_18task_group_contextERNS2_12wait_contextES6_, "
    "_ZN3tbb6detail2r14waitERNS0_2d112wait_contextERNS2_18task_group_contextE, "
    "_ZNSt13__future_base12_Result_baseD2Ev, "
    "_ZNSt3__117__assoc_sub_state10__sub_waitERNS_11unique_lockINS_5mutexEEE, "
    "_ZNSt3__117__assoc_sub_state4copyEv, _ZNSt3__117__assoc_sub_state4waitEv, _dl_find_object\n"
    ".weakref missmeter_detail_\\name, \\name\n"
    ".quad missmeter_detail_\\name\n"
    ".endr\n"
    ".popsection\n"
    ".endif");

struct threading_functions {
    word create;
    word joins[5];  // these two take the thread as their first argument
    word detach;
    word others[8];
    word yield;
    word sleeps[4];
    word compare;  // std::atomic's wait uses it
    // These wait for a pool of OpenMP's or TBB's, or for a future, and leave no other sign if it is done
    // first.
    word for_pools[8];
    word find_object;

    bool is_join(word pc) const noexcept { return is_among(joins, pc); }
    bool has(word pc) const noexcept {
        return pc == create || is_join(pc) || pc == detach || is_among(others, pc) || pc == yield;
    }
    bool wakes_or_waits(word pc) const noexcept {
        return is_join(pc) || is_among(others, pc) || pc == yield || is_among(for_pools, pc);
    }
    // The unwinder calls _dl_find_object, whose seqlock looks like a wait. In a static program, only the
    // address shows that this is libc's code. The function and its helpers are longer than `reach`.
    bool is_in_find_object(word pc) const noexcept {
        constexpr word reach = 1024;
        return find_object != 0 && pc - find_object < reach;
    }
    // What a call of the function means in a loop that may be waiting.
    loop_step::kind step_of(word pc) const noexcept {
        return step_of(pc == yield || is_among(sleeps, pc), pc == compare);
    }
    static loop_step::kind step_of(std::string_view name) noexcept {
        return step_of(name == "sched_yield" || name.ends_with("sleep"), name == "memcmp");
    }

  private:
    static loop_step::kind step_of(bool pauses, bool computes) noexcept {
        return pauses     ? loop_step::kind::pauses
               : computes ? loop_step::kind::computes
                          : loop_step::kind::other;
    }
    static bool is_among(std::span<const word> functions, word pc) noexcept {
        return std::find(functions.begin(), functions.end(), pc) != functions.end();
    }
};
extern "C" MISSMETER_DETAIL_PER_MODULE const threading_functions missmeter_detail_threading_functions;

// Finds whether a block tests the condition of a loop that waits for another thread. It goes by the code
// alone, because the other thread may finish first, and the loop then never goes round.
//
// A loop waits if it loads from memory, and either pauses or changes nothing from one round to the next. The
// test before an attempt to take a spin lock is left out: if the lock is held, the loop's pause is noticed.
class waiting_loop {
    using instruction = isa::instruction;
    using kind = loop_step::kind;

  public:
    explicit waiting_loop(const code_map& code) noexcept : code_(code) {}

    bool is_tested_by(std::span<const instruction> block) noexcept {
        block_ = block;
        tested_ = 0;
        for (const instruction& i : block) {
            const loop_step step = isa::step_of(i);
            if (step.does == kind::pauses && !isa::is_also_a_barrier(i)) return true;
            const bool from_frame = step.reads >= loop_step::slot_at(0);
            if (step.loads != 0 && (tested_ == 0 || !from_frame)) tested_ = step.loads;
            if (step.does == kind::atomic) tested_ = 0;
        }
        if (block.back().control != control::conditional_jump) return false;
        readable_page_ = block.back().pc / page;
        budget_ = most_instructions;
        takes_lock_ = false;
        return walk(block.back().pc, 0) && !takes_lock_;
    }

  private:
    static constexpr word page = 4096;
    static constexpr std::size_t longest_loop = 40;
    static constexpr int most_instructions = 250, deepest_call = 3;

    struct visited {
        word pc;
        loop_step step;
        bool decides;
    };

    // Returns false if there is no instruction to be had.
    [[nodiscard]] bool decode(word pc, instruction& decoded) noexcept {
        constexpr word most_bytes_decoded = 32;  // for one instruction, even an invalid one
        if (--budget_ < 0) return false;
        const address_layout::startup_module* const within =
            pc / page != readable_page_ ? code_.module_at(pc) : nullptr;
        for (const word end : {pc, pc + most_bytes_decoded}) {
            const bool known = end / page == readable_page_ || (within != nullptr && within->code.holds(end));
            if (!known && !os::is_readable(end)) return false;
        }
        decoded = isa::decode_at(pc);
        return decoded.next() != pc;
    }

    // Follows every path from `pc`, and returns whether one leads round a loop that waits.
    bool walk(word pc, std::size_t length) noexcept {
        for (instruction i; length < longest_loop; pc = i.control == control::jump ? i.target() : i.next()) {
            const visited* const again =
                std::find_if(path_, path_ + length, [pc](const visited& each) { return each.pc == pc; });
            if (again != path_ + length) return waits({again, path_ + length});
            if (!decode(pc, i)) return false;
            loop_step step = isa::step_of(i);
            if (i.calls()) step.does = call(i, 0);
            takes_lock_ = takes_lock_ || (step.does == kind::atomic && is_on_tested(i, step, length));
            if (step.does >= kind::other || (i.is_indirect() && !i.calls())) return false;
            path_[length++] = {pc, step, i.control == control::conditional_jump};
            if (i.control != control::conditional_jump) continue;
            const bool if_taken = walk(i.target(), length);
            return walk(i.next(), length) || if_taken;
        }
        return false;
    }

    // Whether an atomic operation comes right after the test, and is on the same word.
    bool is_on_tested(const instruction& i, const loop_step& step, std::size_t length) const noexcept {
        constexpr std::size_t at_once = 8;
        if (length >= at_once) return false;
        if (!i.calls()) return step.loads == tested_;
        // arm64 calls a function for it, with a copy of the address.
        const word address = loop_step::registers_in(tested_);
        const auto copies = [address](const loop_step& each) {
            return each.reads == address && each.loads == 0;
        };
        return address == 0 ||
               std::any_of(block_.begin(), block_.end(),
                           [&](const instruction& each) { return copies(isa::step_of(each)); }) ||
               std::any_of(path_, path_ + length, [&](const visited& each) { return copies(each.step); });
    }

    bool waits(std::span<const visited> loop) const noexcept {
        const auto has = [loop](auto is_wanted) { return std::any_of(loop.begin(), loop.end(), is_wanted); };
        if (has([](const visited& each) { return each.step.does == kind::moves_stack; })) return false;
        // A compiler may copy the loop's first test to before the loop.
        const bool is_own_test = loop.data() == path_;
        if (!is_own_test &&
            !has([this](const visited& each) { return tested_ != 0 && each.step.loads == tested_; }))
            return false;

        // What is in `carried` depends on an earlier round, and what is in `loaded` on memory.
        word carried = 0, loaded = 0;
        for (const visited& each : loop) carried |= each.step.writes;
        for (int round = 0; round < 3; ++round) {
            for (const visited& each : loop) pass_on(each.step, carried, loaded);
        }
        bool any_polls = false, all_poll = true;
        int tests = 0;
        for (const visited& each : loop) {
            any_polls = any_polls || (each.decides && (each.step.reads & loaded) != 0);
            tests += each.decides ? 1 : 0;
            all_poll = all_poll && (!each.decides || (each.step.reads & loaded) != 0);
            pass_on(each.step, carried, loaded);
        }
        const bool pauses = has([](const visited& each) { return each.step.does == kind::pauses; });
        // A path through many tests may be one that no values lead along.
        return any_polls && (pauses || (all_poll && tests <= 2 && carried == 0));
    }
    static void pass_on(const loop_step& step, word& carried, word& loaded) noexcept {
        carried = (step.reads & carried) != 0 ? carried | step.writes : carried & ~step.writes;
        loaded = (step.reads & loaded) != 0 || step.loads != 0 ? loaded | step.writes : loaded & ~step.writes;
    }

    // What a call comes to. A function that only computes is an accessor, as unoptimised code has many of.
    kind call(const instruction& i, int depth) noexcept {
        if (i.control == control::indirect_call) return through(isa::slot_of(i));
        return depth < deepest_call ? function(i.target(), depth + 1) : kind::other;
    }

    kind function(word pc, int depth) noexcept {
        kind result = kind::computes;
        for (instruction i; decode(pc, i); pc = i.control == control::jump ? i.target() : i.next()) {
            if (const kind known = missmeter_detail_threading_functions.step_of(pc); known != kind::other)
                return std::max(result, known);
            if (const word slot = isa::slot_of_stub(i)) return std::max(result, through(slot));
            if (i.control == control::return_from_call) return result;
            const kind does = i.calls() ? call(i, depth) : isa::step_of(i).does;
            result = std::max(result, does);
            if (i.control == control::conditional_jump)
                result = std::max(result, i.target() > pc ? function(i.target(), depth) : kind::other);
            if (result >= kind::other) return result;
            if (i.is_indirect() && !i.calls()) break;
        }
        return kind::other;
    }

    // A call through a slot of the GOT, which the loader may not have bound yet.
    kind through(word slot) const noexcept {
        const address_layout::startup_module* const within = code_.module_at(slot);
        if (within == nullptr && !os::is_readable(slot)) return kind::other;
        const word target = read_at<word>(slot);
        const kind known = missmeter_detail_threading_functions.step_of(target);
        if (known != kind::other || within == nullptr || !within->range.holds(target)) return known;
        return threading_functions::step_of(os::dynamic_section(within->range.begin).function_for(slot));
    }

    const code_map& code_;
    std::span<const instruction> block_;
    word readable_page_ = 0;
    word tested_ = 0;  // the block's last load, and from outside the stack frame if there is one
    int budget_ = 0;
    bool takes_lock_ = false;
    visited path_[longest_loop] = {};
};

}  // namespace missmeter::detail::sim::trace
