#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/model/access.hpp>
#include <missmeter/detail/trace/records.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

namespace missmeter::detail::sim::trace {

// Appends to executable memory, which may be writable only at another address.
class code_writer {
  public:
    code_writer() = default;
    code_writer(word start, word to_writable) noexcept : at_(start), to_writable_(to_writable) {}

    // The address at which the next byte will run.
    [[nodiscard]] word at() const noexcept { return at_; }
    void move_to(word address) noexcept { at_ = address; }

    template <class T>
    void put(const T& value) noexcept {
        patch(at_, value);
        at_ += sizeof value;
    }
    template <class T>
    void patch(word address, const T& value) const noexcept {
        std::memcpy(reinterpret_cast<void*>(address + to_writable_), &value, sizeof value);
    }

  private:
    word at_ = 0;
    word to_writable_ = 0;
};

// Reads the program's code or data, which need not be aligned.
template <class T>
[[nodiscard]] T read_at(word address) noexcept {
    T value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
}

[[nodiscard]] inline word address_of(const volatile void* place) noexcept {
    return reinterpret_cast<word>(place);
}

// What the decoders of all instruction sets say of an instruction.

enum class access : std::uint8_t { none, load, store, load_and_store };

enum class control : std::uint8_t {
    next,
    jump,
    conditional_jump,
    counted_jump,  // x86's loop and jrcxz
    call,
    indirect_jump,
    indirect_call,
    return_from_call,
    system_call,
};

struct effects {
    trace::control control = control::next;
    trace::access access = access::none;        // of the memory that it names
    bool prefetches = false;                    // that memory, which is then not accessed
    bool streams = false;                       // its store goes around the caches
    std::optional<line_operation> maintains{};  // the line of that memory, which is then not accessed

    [[nodiscard]] bool writes() const noexcept { return access >= access::store; }
    [[nodiscard]] bool reads() const noexcept {
        return access == access::load || access == access::load_and_store;
    }
    [[nodiscard]] bool calls() const noexcept {
        return control == control::call || control == control::indirect_call;
    }
    [[nodiscard]] bool branches() const noexcept {
        return control != control::next && control != control::system_call;
    }
    [[nodiscard]] bool is_direct() const noexcept {
        return control >= control::jump && control <= control::call;
    }
    [[nodiscard]] bool is_indirect() const noexcept {
        return control >= control::indirect_jump && control <= control::return_from_call;
    }
};

// The types that the tracer shares with each instruction set's translator.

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
    bool runtime = false;     // libc, the loader or the C++ runtime
    bool threading = false;   // OpenMP's runtime, or the loader, where the first thread to call binds for all
    bool enters_threading = false;        // the block begins one of the threading_functions
    bool waits = false;                   // the block wakes or waits for others, if there are any
    os::address_range uncounted_slots{};  // see address_layout; empty outside the program's own code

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
    full,         // the record buffer is full, or the tracer has something to attend to
    changed,      // the block's instructions may no longer be those that were translated
    expand,       // the tracer must record the instruction at `to`, and go on at `place`
    threading,    // the block at `to` begins a threading function, and goes on at `place`
    system_call,  // the program goes on at `to` afterwards
    returned,     // from a system call
    resumed,      // a signal handler has returned to context::target
    refused,      // the instruction at `to` cannot be followed this time
    library,      // the block begins a function of the library's, which runs natively
};

// An exit's data is stored in the code cache, right after the stub that takes it.
struct alignas(8) exit {
    exit_kind kind;
    block_key to{};
    word place = 0;
};

enum class refusal : std::uint8_t { none, unknown_instruction, restartable_sequence };

// What translated code stands for, where it can fault.
struct origin {
    static constexpr std::uint8_t none = 0xff;

    word pc;  // of the program's instruction
    // The instructions before it in its block, or none if the block's fetch has not been recorded.
    std::uint8_t preceding = none;
    std::int16_t records = 0;     // from the cursor to the end of the earlier instructions' records
    std::uint8_t spilled = none;  // the register whose value is in context::spill
    // The register that does the job of each reserved one, if not that one itself.
    std::uint8_t stand_ins[4] = {none, none, none, none};
    bool expanded = false;   // the tracer has recorded all its accesses beforehand
    std::uint32_t code = 0;  // its offset in the code cache
};

// The words that generated code shares with the tracer.
template <class Registers>
struct basic_context {
    explicit basic_context(record_buffer::storage& memory) noexcept : records(memory) {
        allow_records(record_buffer::full);
    }

    // Translated code comes back to the tracer at the first check that finds so many records. Every loop has
    // a check, so 0 makes it come back soon. Any thread or signal handler may ask for that.
    void allow_records(std::size_t count) noexcept {
        limit = address_of(records.begin() + count);
        limit_bias = (word{1} << 16U) - limit;
    }

    const exit* taken = nullptr;
    word target = 0;      // of an indirect branch
    word trampoline = 0;  // which of the trampolines leads from the tracer to `destination`
    word destination = 0;
    word spill = 0;
    word lent[4] = {};                 // the program's values of the registers that a block borrows
    std::atomic<word> limit = 0;       // of the cursor
    std::atomic<word> limit_bias = 0;  // added to the cursor, it gives less than 2^16 until the limit
    std::atomic<word> deferred = 0;    // the signals that are blocked until the program's state is whole
    bool attached = false;             // the thread runs translated code, or the tracer's
    bool waited = false;               // it has run a block that waits
    record_buffer records;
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
    // From `leaving` to `left`, the context has the program's whole state, so that code can start again.
    word leaving;
    word delivery;  // deferred signals arrive here, with the program's stack pointer and vectors
    word left;
    word no_entry;  // ends each chain of entries: no entry has the indirect branch's target
};

// What an instruction does, as far as that matters to a loop that waits. Each bit stands for a register, the
// flags, or some of the stack frame's slots.
struct loop_step {
    // A function comes to the highest of its instructions' kinds.
    enum class kind : std::uint8_t {
        moves_stack,
        computes,
        pauses,
        other,  // it may change something that lasts
        atomic,
    };
    static constexpr word flags = word{1} << 32U;
    [[nodiscard]] static word slot_at(std::int64_t offset) noexcept {
        return word{2} << (32 + static_cast<word>(offset) / 4 % 31);
    }

    // These make a value for `loads`, and find the registers of its address again.
    [[nodiscard]] static word operand(word registers, word offset) noexcept {
        return word{1} << 63U | registers << 32U | static_cast<std::uint32_t>(offset);
    }
    [[nodiscard]] static word registers_in(word loads) noexcept { return loads << 1U >> 33U; }

    kind does = kind::other;
    word reads = 0;
    word writes = 0;
    word loads = 0;  // not 0 if it reads memory, and the same for the same operand
};

// Whether a block that ends with `last` must check for space in the record buffer. Every loop and every page
// of straight code gets a check.
template <class Instruction>
[[nodiscard]] bool needs_room_check(word block_start, const Instruction& last) noexcept {
    const auto leaves_page = [block_start](word target) { return target / 4096 != block_start / 4096; };
    return last.is_indirect() || leaves_page(last.next()) ||
           (last.is_direct() && (last.target() <= last.pc || leaves_page(last.target())));
}

// The code cache has no unwind tables, so a system call is made in a stub that has them. A thread that is
// cancelled there runs its destructors.
//
// The signal that cancels a thread is blocked while it is traced. So the stub unblocks it, calls
// `instruction`, blocks it again, and jumps to `trampoline`.

// This frame lies on the program's stack, below the red zone. The stubs hard-code these offsets.
struct call_frame {
    word to_unblock;    // 0
    word to_block;      // 8
    word was_blocked;   // 16
    word number;        // 24; afterwards the result
    word arguments[4];  // 32
    word instruction;   // 64: a system call, and then a return
    word trampoline;    // 72
    word pc;            // 80: where the program goes on
    word link;          // 88: arm64's x30
};
// The distance from the frame to the program's stack pointer, in bytes.
inline constexpr word call_frame_depth = 224;
static_assert(call_frame_depth == sizeof(call_frame) + 128);

}  // namespace missmeter::detail::sim::trace

// These enclose the stub. The linker keeps one copy of it, and .ifndef does so when LTO merges files.
#define MISSMETER_DETAIL_BEGIN_STUB                                                                         \
    ".ifndef missmeter_detail_call_stub\n"                                                                  \
    ".pushsection .text.missmeter_detail_call_stub,\"axG\",%progbits,missmeter_detail_call_stub,comdat\n"   \
    ".weak missmeter_detail_call_stub, missmeter_detail_call_return, missmeter_detail_call_instruction\n"   \
    ".hidden missmeter_detail_call_stub, missmeter_detail_call_return, missmeter_detail_call_instruction\n" \
    ".type missmeter_detail_call_stub, %function\n"                                                         \
    ".balign 16\n"                                                                                          \
    "missmeter_detail_call_stub:\n"
#define MISSMETER_DETAIL_END_STUB                                        \
    ".size missmeter_detail_call_stub, . - missmeter_detail_call_stub\n" \
    ".popsection\n"                                                      \
    ".endif\n"

extern "C" {
[[gnu::visibility("hidden")]] void missmeter_detail_call_stub();
[[gnu::visibility("hidden")]] void missmeter_detail_call_return();  // where the stub stores the result
[[gnu::visibility("hidden")]] void missmeter_detail_call_instruction();
}

#if MISSMETER_DETAIL_LINUX

namespace missmeter::detail::sim::trace {

// Whether a store of `value` at `pc` begins a restartable sequence. The kernel aborts one only at its
// original addresses, so a translated one would not be atomic. Such a store publishes a struct rseq_cs.
[[nodiscard]] inline bool begins_restartable_sequence(word value, word pc) noexcept {
    struct descriptor {
        std::uint32_t version, flags;
        word start, length, abort;
    };
    if (value % sizeof(descriptor) != 0 || !os::is_readable(value)) return false;
    const auto sequence = read_at<descriptor>(value);
    constexpr word near = 4096;
    return sequence.version == 0 && sequence.flags < 8 && sequence.length - 1 < near &&
           sequence.start + sequence.length - pc < 2 * near && sequence.abort != 0;
}

}  // namespace missmeter::detail::sim::trace

#endif
