#pragma once

#include <missmeter/detail/trace/kernel_interface.hpp>

// Recognises the program's waits for other threads: the functions that it calls, and the loops that it runs.
namespace missmeter::detail::sim::trace {

// What a function of libc or of a pool has to do with threads. Those up to `yields` are the threading
// library, and those from `joins` to `waits_for_pool` show that work is shared.
enum class threading_role : std::uint8_t {
    creates,
    detaches,  // this and the next take the thread as their first argument
    joins,
    wakes_or_waits,
    yields,
    waits_for_pool,  // or for a future. These leave no other sign if it is done first
    sleeps,
    compares,  // std::atomic's wait uses memcmp
    none,
};

// This table has the address and the role of each. The references are weak, so that no program needs
// -pthread. They are data, as code that is not position-independent would get the addresses of stubs.
asm(".ifndef missmeter_detail_threading_functions\n"
    ".pushsection "
    ".data.missmeter_detail_threading,\"awG\",%progbits,missmeter_detail_threading_functions,comdat\n"
    ".weak missmeter_detail_threading_functions\n"
    ".hidden missmeter_detail_threading_functions\n"
    ".balign 8\n"
    "missmeter_detail_threading_functions:\n"
    ".macro missmeter_detail_role role, names:vararg\n"
    ".irp name, \\names\n"
    ".weakref missmeter_detail_\\name, \\name\n"
    ".quad missmeter_detail_\\name, \\role\n"
    ".endr\n"
    ".endm\n"
    "missmeter_detail_role 0, pthread_create\n"
    "missmeter_detail_role 1, pthread_detach\n"
    "missmeter_detail_role 2, pthread_join, pthread_tryjoin_np, pthread_timedjoin_np, pthread_clockjoin_np, "
    "thrd_join\n"
    "missmeter_detail_role 3, pthread_cond_wait, pthread_cond_timedwait, pthread_cond_clockwait, "
    "pthread_cond_signal, pthread_cond_broadcast, pthread_barrier_wait, sem_wait, sem_post\n"
    "missmeter_detail_role 4, sched_yield\n"
    "missmeter_detail_role 5, GOMP_parallel, __kmpc_fork_call, "
    "_ZN3tbb6detail2r116execute_and_waitERNS0_2d14taskERNS2_18task_group_contextERNS2_12wait_contextES6_, "
    "_ZN3tbb6detail2r14waitERNS0_2d112wait_contextERNS2_18task_group_contextE, "
    "_ZNSt13__future_base12_Result_baseD2Ev, "
    "_ZNSt3__117__assoc_sub_state10__sub_waitERNS_11unique_lockINS_5mutexEEE, "
    "_ZNSt3__117__assoc_sub_state4copyEv, _ZNSt3__117__assoc_sub_state4waitEv\n"
    "missmeter_detail_role 6, usleep, nanosleep, clock_nanosleep, sleep\n"
    "missmeter_detail_role 7, memcmp\n"
    ".quad 0, 8\n"
    ".popsection\n"
    ".endif");
struct threading_function {
    word pc;
    threading_role role;
};
extern "C" MISSMETER_DETAIL_PER_MODULE const threading_function missmeter_detail_threading_functions[];

inline threading_role threading_role_at(word pc) noexcept {
    const threading_function* each = missmeter_detail_threading_functions;
    while (each->role != threading_role::none && (each->pc != pc || pc == 0)) ++each;
    return each->role;
}

// Finds what a block has to do with a loop that waits for another thread. It goes by the code alone, because
// the other thread may finish first, and the loop then never goes round.
//
// A loop waits if it loads from memory, and either pauses or changes nothing from one round to the next.
class waiting_loop {
    using instruction = isa::instruction;
    using kind = loop_step::kind;

  public:
    // Each answers one question.
    waiting_loop(const code_map& code, std::span<const instruction> block) noexcept
        : code_(code), block_(block), readable_page_(block.back().pc / page) {}

    // Whether the block tests the loop's condition. The test before an attempt to take a spin lock is left
    // out: if the lock is held, the loop's pause is noticed.
    bool is_tested() noexcept {
        for (const instruction& i : block_) {
            const loop_step step = isa::step_of(i);
            if (step.does == kind::pauses && !isa::is_also_a_barrier(i)) return true;
            const bool from_frame = step.reads >= loop_step::slot_at(0);
            if (step.loads != 0 && (tested_ == 0 || !from_frame)) tested_ = step.loads;
            if (step.does >= kind::atomic) tested_ = 0;
        }
        return block_.back().control == control::conditional_jump && walk(block_.back().pc, 0) &&
               !takes_lock_;
    }

    // Whether the block makes an atomic exchange that the loop repeats until it succeeds. A spin lock does
    // that too, so the rest is for taken_words to say.
    bool is_retried() noexcept {
        allows_exchanges_ = true;
        for (const instruction& i : block_) {
            const loop_step step = step_of(i);
            tested_ = step.loads;
            if (step.does > kind::atomic) return walk(i.pc, 0);
        }
        return false;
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

    loop_step step_of(const instruction& i) noexcept {
        loop_step step = isa::step_of(i);
        if (i.calls()) step.does = call(i, 0);
        return step;
    }

    // Follows every path from `pc`, and returns whether one leads round a loop that waits.
    bool walk(word pc, std::size_t length) noexcept {
        for (instruction i; length < longest_loop;) {
            for (std::size_t first = 0; first != length; ++first) {
                if (path_[first].pc == pc) return waits({path_ + first, length - first});
            }
            if (!decode(pc, i)) return false;
            const loop_step step = step_of(i);
            takes_lock_ = takes_lock_ || (step.does >= kind::atomic && is_on_tested(i, step, length));
            const bool may_be_in_loop =
                step.does < kind::other || (allows_exchanges_ && step.does > kind::atomic);
            if (!may_be_in_loop || (i.is_indirect() && !i.calls())) return false;
            path_[length++] = {pc, step, i.control == control::conditional_jump};
            pc = step.next != 0 ? step.next : i.control == control::jump ? i.target() : i.next();
            if (i.control != control::conditional_jump) continue;
            const bool if_taken = walk(i.target(), length);
            return walk(pc, length) || if_taken;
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
        bool copied = address == 0;
        for (const instruction& each : block_) copied = copied || copies(isa::step_of(each));
        for (std::size_t at = 0; at != length; ++at) copied = copied || copies(path_[at].step);
        return copied;
    }

    bool waits(std::span<const visited> loop) const noexcept {
        // What is in `carried` depends on an earlier round, in `loaded` on memory, and in `exchanged` on an
        // exchange.
        word carried = 0, loaded = 0, exchanged = 0;
        bool has_test = loop.data() == path_, pauses = false;
        for (const visited& each : loop) {
            if (each.step.does == kind::moves_stack) return false;
            // A compiler may copy the loop's first test to before the loop.
            has_test = has_test || (tested_ != 0 && each.step.loads == tested_);
            pauses = pauses || each.step.does == kind::pauses;
            carried |= each.step.writes;
        }
        if (!has_test) return false;

        int tests = 0, polls = 0;
        bool retries = false;
        for (int round = 0; round < 4; ++round) {
            tests = polls = 0;
            for (const auto& [pc, step, decides] : loop) {
                tests += decides ? 1 : 0;
                polls += decides && (step.reads & loaded) != 0 ? 1 : 0;
                retries = retries || (decides && (step.reads & exchanged) != 0);
                // To store what depends on an earlier load is to update the word, as a counter does.
                if (step.does == kind::compares_and_swaps && (values_of(step) & loaded) != 0) return false;
                carried = pass_on(step, (step.reads & carried) != 0, carried);
                loaded = pass_on(step, (step.reads & loaded) != 0 || step.loads != 0, loaded);
                exchanged =
                    pass_on(step, (step.reads & exchanged) != 0 || step.does > kind::atomic, exchanged);
            }
        }
        if (retries != allows_exchanges_ || polls == 0) return false;
        // A path through many tests may be one that no values lead along.
        return pauses || (polls == tests && tests <= 2 && carried == 0 && !is_validated(loop));
    }
    static word pass_on(const loop_step& step, bool depends, word dependent) noexcept {
        return depends ? dependent | step.writes : dependent & ~step.writes;
    }
    static word values_of(const loop_step& step) noexcept {
        return step.reads & ~loop_step::registers_in(step.loads) & ~loop_step::flags;
    }

    // Whether a round loads one word twice, and compares the two, as the reader of a seqlock does. Such a
    // loop ends unless another thread writes, so it waits for none.
    static bool is_validated(std::span<const visited> loop) noexcept {
        for (std::size_t start = 0; start != loop.size(); ++start) {
            const loop_step& load = loop[start].step;
            word first = load.loads != 0 ? load.writes : 0, second = 0;
            for (std::size_t i = 1; i < loop.size() && first != 0; ++i) {
                const loop_step& step = loop[(start + i) % loop.size()].step;
                const bool has_first = (values_of(step) & first) != 0;
                const bool has_second = (values_of(step) & second) != 0 || step.loads == load.loads;
                if (has_first && has_second && (step.writes & loop_step::flags) != 0) return true;
                if (((step.writes | load.writes) & loop_step::registers_in(load.loads)) != 0) break;
                first = pass_on(step, has_first && step.loads == 0, first);
                second = pass_on(step, step.loads == 0 ? has_second : step.loads == load.loads, second);
            }
        }
        return false;
    }

    // What a call comes to. A function that only computes is an accessor, as unoptimised code has many of.
    kind call(const instruction& i, int depth) noexcept {
        if (i.control == control::indirect_call) return through(isa::slot_of(i));
        return depth < deepest_call ? function(i.target(), depth + 1) : kind::other;
    }

    kind function(word pc, int depth) noexcept {
        kind result = kind::computes;
        bool may_begin = true;  // a function, at `pc`
        for (instruction i; decode(pc, i); pc = i.control == control::jump ? i.target() : i.next()) {
            const kind known = std::exchange(may_begin, false) ? kind_of(threading_role_at(pc)) : kind::other;
            if (known != kind::other) return std::max(result, known);
            may_begin = i.control == control::jump;
            if (const word slot = isa::slot_of_stub(i)) return std::max(result, through(slot));
            if (i.control == control::return_from_call) return result;
            const kind does = i.calls() ? call(i, depth) : isa::step_of(i).does;
            result = std::max(result, does);
            if (i.control == control::conditional_jump)
                result = std::max(result, i.target() > pc ? function(i.target(), depth) : kind::other);
            if (does >= kind::other || result == kind::other) return result;
            if (i.is_indirect() && !i.calls()) break;
        }
        return std::max(result, kind::other);
    }

    // A call through a slot of the GOT, which the loader may not have bound yet.
    kind through(word slot) const noexcept {
        const address_layout::startup_module* const within = code_.module_at(slot);
        if (within == nullptr && !os::is_readable(slot)) return kind::other;
        const word target = read_at<word>(slot);
        const kind known = kind_of(threading_role_at(target));
        if (known != kind::other || within == nullptr || !within->range.holds(target)) return known;
        const std::string_view name = os::dynamic_section(within->range.begin).function_for(slot);
        if (name == "sched_yield" || name.ends_with("sleep")) return kind::pauses;
        return name == "memcmp" ? kind::computes : kind::other;
    }
    static kind kind_of(threading_role role) noexcept {
        if (role == threading_role::yields || role == threading_role::sleeps) return kind::pauses;
        return role == threading_role::compares ? kind::computes : kind::other;
    }

    const code_map& code_;
    std::span<const instruction> block_;
    word readable_page_;
    word tested_ = 0;  // the block's last load, and from outside the stack frame if there is one
    int budget_ = most_instructions;
    bool allows_exchanges_ = false;
    bool takes_lock_ = false;
    visited path_[longest_loop];
};

}  // namespace missmeter::detail::sim::trace
