#pragma once

#include <missmeter/detail/os/address_range.hpp>
#include <missmeter/detail/sim/trace/code_writer.hpp>
#include <missmeter/detail/sim/trace/record_buffer.hpp>

#include <cstdint>

// The types that the tracer shares with each instruction set's translator.
namespace missmeter::detail::sim::trace {

// Where a block begins. A block is a run of the program's instructions that is entered only at its start.
struct block_key {
    word pc = 0;
    // The block is in the tail of a library function, so its accesses are not recorded.
    bool silent = false;
    friend bool operator==(const block_key&, const block_key&) = default;
};

// What is known of the memory that a block's instructions are in.
struct code_traits {
    bool executable = false;
    bool may_change = false;  // without notice, so the block checks its bytes each time it runs
    bool writable = false;    // even the block's own stores may change it
    bool generated = false;   // no file is behind it
    bool runtime = false;     // libc, the loader or the C++ runtime
    bool threading = false;   // OpenMP's runtime, or the loader, where the first thread to call binds for all
    bool enters_threading = false;        // the block begins one of the threading_functions
    os::address_range uncounted_slots{};  // see landmarks; empty outside the program's own code

    // The same for each of the block's sites. Only the first call of a function goes through a binding stub.
    [[nodiscard]] word marks(bool is_stub, bool is_binding_stub) const noexcept {
        return (runtime || is_stub ? in_runtime : 0) | (threading || is_binding_stub ? in_threading : 0);
    }
};

// Why translated code has returned to the tracer.
enum class exit_kind : std::uint8_t {
    attach,       // native code wants to be traced from context::target on
    branch,       // to a block that the jump at `place` is not linked to yet
    indirect,     // to context::target, which has no entry yet
    full,         // the record buffer is full
    changed,      // the block's instructions are no longer those that were translated
    expand,       // the tracer must record the instruction at `to`, and go on at `place`
    threading,    // the block at `to` begins a threading function, and goes on at `place`
    system_call,  // the program goes on at `to` afterwards
    returned,     // from a system call
    library,      // the block begins a function of the library's, which runs natively
};

// An exit's data is stored in the code cache, right after the stub that takes it.
struct alignas(8) exit {
    exit_kind kind;
    block_key to{};
    word place = 0;
};

enum class refusal : std::uint8_t { none, unknown_instruction, restartable_sequence };

// The words that generated code shares with the tracer.
template <class Registers>
struct basic_context {
    explicit basic_context(record_buffer::storage& memory) noexcept : records(memory) {}

    const exit* taken = nullptr;
    word target = 0;      // of an indirect branch
    word trampoline = 0;  // which of the trampolines leads from the tracer to `destination`
    word destination = 0;
    word spill = 0;
    word lent[4] = {};          // the program's values of the registers that a block borrows
    bool attached = false;      // the thread runs translated code, or the tracer's
    bool synchronised = false;  // it has run an instruction that is used to talk to other threads
    record_buffer records;
    const packed_access* limit = records.begin() + record_buffer::full;
    // Holds all the program's registers while the tracer runs, and only the reserved ones in translated code.
    Registers program{};
};

struct trampoline_addresses {
    word attach;     // a function, whose caller goes on traced
    word returned;   // from the stub that makes a system call
    word to_block;   // these three lead from the tracer to context::destination
    word to_stub;    // enters native code that will come back
    word to_native;  // enters native code and ends tracing
    word to_tracer;  // from an exit
    word no_entry;   // ends each chain of entries: no entry has the indirect branch's target
};

// Whether a block that ends with `last` must check for space in the record buffer. Every loop and every page
// of straight code gets a check.
template <class Instruction>
[[nodiscard]] bool needs_room_check(word block_start, const Instruction& last) noexcept {
    const auto leaves_page = [block_start](word target) { return target / 4096 != block_start / 4096; };
    return last.is_indirect() || leaves_page(last.next()) ||
           (last.is_direct() && (last.target() <= last.pc || leaves_page(last.target())));
}

}  // namespace missmeter::detail::sim::trace
