#pragma once

#include <missmeter/detail/model/dataflow.hpp>
#include <missmeter/detail/trace/records.hpp>

#include <atomic>

// The types that the tracer shares with the decoder, translator and trampolines of each instruction set.
namespace missmeter::detail::sim::trace {

// Appends to executable memory, which may be writable only at another address.
class code_writer {
  public:
    code_writer() = default;
    code_writer(word start, word to_writable) noexcept : at_(start), to_writable_(to_writable) {}

    // The address at which the next byte will run.
    word at() const noexcept { return at_; }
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

inline void flush_icache(word begin, word end) noexcept {
    __builtin___clear_cache(reinterpret_cast<char*>(begin), reinterpret_cast<char*>(end));
}

// Reads the program's code or data, which need not be aligned.
template <class T>
T read_at(word address) noexcept {
    T value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
}

inline word address_of(const volatile void* place) noexcept { return reinterpret_cast<word>(place); }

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

// What the decoders of all instruction sets say of an instruction.
struct effects {
    trace::control control = control::next;
    trace::access access = access::none;        // of the memory that it names
    bool prefetches = false;                    // that memory, which is then not accessed
    bool streams = false;                       // its store goes around the caches
    std::optional<line_operation> maintains{};  // the line of that memory, which is then not accessed

    bool writes() const noexcept { return access >= access::store; }
    bool reads() const noexcept { return access == access::load || access == access::load_and_store; }
    bool calls() const noexcept { return control == control::call || control == control::indirect_call; }
    bool branches() const noexcept { return control != control::next && control != control::system_call; }
    bool is_direct() const noexcept { return control >= control::jump && control <= control::call; }
    bool is_indirect() const noexcept {
        return control >= control::indirect_jump && control <= control::return_from_call;
    }
};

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
    bool retries = false;                 // it begins another attempt at an atomic operation
    os::address_range uncounted_slots{};  // see address_layout; empty outside the program's own code
    allocator_role allocator{};           // of the function that the block begins
    bool allocates_promptly = false;      // the tracer must see that call begin, to deliver it at once
    bool checks_after_calls = false;  // so that the tracer can see such a call end before the program goes on

    // The same for each of the block's sites. Only the first call of a function goes through a binding stub.
    word marks(bool is_stub, bool is_binding_stub) const noexcept {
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
    expand,       // the tracer must record the instruction at `to`, which lies decoded at `place`
    threading,    // the block at `to` begins a threading function, and goes on at `place`
    allocator,    // the same for a function of an allocator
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
        compares_and_swaps,  // these two are atomic too
        swaps,
    };
    static constexpr word flags = word{1} << 32U;
    static word bits_of(const register_set& all) noexcept {
        return (all & register_set(~0U)).to_ullong() |
               (all[registers::flags] || all[registers::carry] ? flags : 0);
    }
    static word slot_at(std::int64_t offset) noexcept {
        return word{2} << (32 + static_cast<word>(offset) / 4 % 31);
    }

    // These make a value for `loads`, and find the registers of its address again.
    static word operand(word registers, word offset) noexcept {
        return word{1} << 63U | registers << 32U | static_cast<std::uint32_t>(offset);
    }
    static word registers_in(word loads) noexcept { return loads << 1U >> 33U; }

    kind does = kind::other;
    word reads = 0;
    word writes = 0;
    word loads = 0;  // not 0 if it reads memory, and the same for the same operand
    word next = 0;   // if not 0, the instruction to follow in place of the next one
};

}  // namespace missmeter::detail::sim::trace
