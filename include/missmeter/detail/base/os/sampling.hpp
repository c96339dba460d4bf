#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/perf_event.hpp>

#include <atomic>
#include <vector>

// Reads the ring in which the kernel leaves an event's samples, and the unwind tables that explain their
// stacks.
namespace missmeter::detail::os {

// A test checks this layout against the kernel's.
namespace perf_sampling {
inline constexpr std::uint64_t with_code_address = 1U << 0U;  // these five are for sample_type
inline constexpr std::uint64_t with_data_address = 1U << 3U;
inline constexpr std::uint64_t with_call_chain = 1U << 5U;
inline constexpr std::uint64_t with_registers = 1U << 12U;
inline constexpr std::uint64_t with_stack = 1U << 13U;
inline constexpr unsigned precision_shift = 15;  // these two are for flags
inline constexpr std::uint64_t no_kernel_chain = 1U << 21U;
inline constexpr std::uint16_t deepest_chain = 64;
// A read returns the value, time enabled, time running and, since Linux 6.0, the records lost.
inline constexpr std::uint64_t read_times = 1U | 2U;
inline constexpr std::uint64_t read_losses = 1U << 4U;
inline constexpr std::size_t head_offset = 1024;  // of data_head, in the first page
}  // namespace perf_sampling

enum class record_type : std::uint32_t { throttle = 5, sample = 9, dropped_by_the_pmu = 13 };

struct record_header {
    record_type type;
    std::uint16_t flags;
    std::uint16_t size;

    bool in_user_mode() const noexcept { return (flags & 7U) == 2; }
    bool has_exact_address() const noexcept { return (flags & 1U << 14U) != 0; }
};

// Calls visit(record_header, std::span<const std::uint64_t> body) for each whole record.
template <class Visit>
void for_each_record(std::span<const std::uint64_t> words, Visit&& visit) {
    while (!words.empty()) {
        const record_header header{static_cast<record_type>(words[0] & 0xffffffffU),
                                   static_cast<std::uint16_t>(words[0] >> 32U),
                                   static_cast<std::uint16_t>(words[0] >> 48U)};
        const std::size_t length = header.size / sizeof(std::uint64_t);
        if (length == 0 || length > words.size()) return;
        visit(header, words.subspan(1, length - 1));
        words = words.subspan(length);
    }
}

// perf_event_attr as of Linux 4.8, for samples with a sampled_stack.
struct stack_attr {
    perf_attr first;
    std::uint64_t branch_types = 0;
    std::uint64_t registers = is_arm ? 7U << 29U : 3U << 6U;  // those of sampled_stack
    std::uint32_t stack_bytes = 0;
    std::int32_t clock = 0;
    std::uint64_t interrupt_registers = 0;
    std::uint32_t aux_watermark = 0;
    std::uint16_t deepest_chain = perf_sampling::deepest_chain;
    std::uint16_t reserved = 0;
    std::uint64_t zeros[12] = {};  // as in perf_event_open
};

[[nodiscard]] inline opened open_with_stacks(const perf_attr& plain, int thread, int cpu, int leader,
                                             std::uint32_t stack_bytes) noexcept {
    namespace sampling = perf_sampling;
    constexpr unsigned long close_on_exec = 8;
    stack_attr attr{.first = plain, .stack_bytes = stack_bytes};
    attr.first.size = offsetof(stack_attr, zeros);
    attr.first.sample_type |= sampling::with_call_chain | sampling::with_stack | sampling::with_registers;
    attr.first.flags |= sampling::no_kernel_chain | perf_flag::exclude_guest;
    long result = ::syscall(SYS_perf_event_open, &attr, thread, cpu, leader, close_on_exec);
    if (result < 0 && errno == EOVERFLOW) {
        attr.deepest_chain = 0;  // kernel.perf_event_max_stack, which is lower
        result = ::syscall(SYS_perf_event_open, &attr, thread, cpu, leader, close_on_exec);
    }
    return {static_cast<int>(result), result < 0 ? errno : 0};
}

// The thread's user-mode stack at a sample. It points into the ring.
struct sampled_stack {
    std::span<const std::uint64_t> chain{};  // the instruction, then what the frame pointers led to
    std::span<const std::uint64_t> top{};    // the words from the stack pointer up
    std::uint64_t frame_pointer = 0;
    std::uint64_t link_register = 0;  // arm64's
    std::uint64_t stack_pointer = 0;
};

// `words` are the rest of a sample after its addresses. What is cut short is empty.
inline sampled_stack stack_in(std::span<const std::uint64_t> words) noexcept {
    const auto take = [&words](std::uint64_t wanted) {
        const auto taken = words.first(std::min<std::size_t>(wanted, words.size()));
        words = words.subspan(taken.size());
        return taken;
    };
    const auto number = [&take] {
        const auto taken = take(1);
        return taken.empty() ? 0 : taken[0];
    };
    sampled_stack stack{take(number())};
    // The first entry only says that those after it are in user mode.
    stack.chain = stack.chain.subspan(stack.chain.empty() ? 0 : 1);
    if (number() != 0) {
        stack.frame_pointer = number();
        if (is_arm) stack.link_register = number();
        stack.stack_pointer = number();
    }
    stack.top = take(number() / sizeof(std::uint64_t));
    stack.top = stack.top.first(std::min<std::size_t>(stack.top.size(), number() / sizeof(std::uint64_t)));
    return stack;
}

// Nothing is taken out while the event runs, since a reader would need a signal or a thread, and would
// disturb the caches. So no record wraps, and the kernel drops those that come after the ring is full.
class sample_ring {
  public:
    // The first event takes at most `wanted` bytes, but a page at least, and less if the limit on locked
    // memory demands it. Later ones, which must be bound to its CPU, write there too. Returns the errno, or
    // 0.
    [[nodiscard]] int attach(int descriptor, std::uint64_t wanted) noexcept {
        constexpr unsigned set_output = 0x2405;
        if (memory_ != nullptr) return ::ioctl(descriptor, set_output, long{first_}) == 0 ? 0 : errno;
        first_ = descriptor;
        std::size_t size = page_size();
        while (size <= wanted / 2) size *= 2;
        for (;; size /= 2) {
            // In a mapping that is not writable, new records would overwrite old ones unnoticed.
            void* const at =
                ::mmap(nullptr, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
            if (at != MAP_FAILED) {
                memory_ = static_cast<const std::uint64_t*>(at);
                size_ = size;
                return 0;
            }
            if ((errno != EPERM && errno != ENOMEM) || size == page_size()) return errno;
        }
    }
    // A forked child must not call this, since it does not inherit the mapping.
    void unmap() const noexcept {
        if (memory_ != nullptr) os::unmap(memory_, page_size() + size_);
    }

    std::size_t size() const noexcept { return size_; }
    std::span<const std::uint64_t> written() const noexcept {
        constexpr std::size_t word = sizeof(std::uint64_t);
        const auto* const head =
            reinterpret_cast<const std::atomic<std::uint64_t>*>(memory_ + perf_sampling::head_offset / word);
        return {memory_ + page_size() / word,
                std::min<std::size_t>(head->load(std::memory_order_acquire), size_) / word};
    }
    // Whether a record may have been dropped. The longest write is a loss record and then a throttle record.
    bool full() const noexcept { return size_ - written().size_bytes() <= 64; }

  private:
    int first_ = -1;
    const std::uint64_t* memory_ = nullptr;
    std::size_t size_ = 0;
};

// DWARF's numbers for the registers.
inline constexpr std::uint64_t frame_pointer_register = is_arm ? 29 : 6;
inline constexpr std::uint64_t stack_pointer_register = is_arm ? 31 : 7;
inline constexpr std::uint64_t return_address_register = is_arm ? 30 : 16;

// A function's frame at one instruction. The base is what DWARF calls the CFA: the caller's stack pointer.
struct frame_layout {
    std::uint64_t function = 0;  // its first address
    std::uint64_t base_register = stack_pointer_register;
    std::int64_t base_offset = 0;
    std::int64_t frame_pointer_at = 0;  // these two are from the base, and 0 if the register is not saved
    std::int64_t return_address_at = 0;
    bool is_outermost = false;  // its thread began here
};

// Runs DWARF's call frame instructions, as compilers write them in .eh_frame. It is good for one use.
class call_frame_reader {
  public:
    // `description` is the address of the function's FDE.
    std::optional<frame_layout> layout_at(std::uint64_t address, std::uint64_t function,
                                          std::uint64_t description) {
        at_ = description;
        const std::uint64_t end = description + 4 + take<std::uint32_t>();
        const std::uint64_t common = description + 4 - take<std::uint32_t>();
        at_ += 4;
        if (address - function >= take<std::uint32_t>()) return std::nullopt;
        const std::uint64_t own_instructions = at_;

        now_.function = location_ = function;
        wanted_ = address;
        if (!read_common_entry(common)) return std::nullopt;
        initial_ = now_;
        at_ = own_instructions;
        skip_block();
        if (!run_until(end) || now_.base_register == computed) return std::nullopt;
        return now_;
    }

  private:
    static constexpr std::uint64_t computed = ~std::uint64_t{0};  // in place of a register

    template <class T>
    T take() noexcept {
        T value{};
        std::memcpy(&value, reinterpret_cast<const void*>(at_), sizeof value);
        at_ += sizeof value;
        return value;
    }
    std::uint64_t take_leb128(bool is_signed = false) noexcept {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const std::uint64_t byte = take<std::uint8_t>();
            value |= (byte & 0x7fU) << shift;
            if (byte < 0x80)
                return is_signed && byte >= 0x40 ? value - (std::uint64_t{0x80} << shift) : value;
        }
        return value;
    }
    std::int64_t take_offset(bool is_signed = false) noexcept {
        return static_cast<std::int64_t>(take_leb128(is_signed));
    }
    void skip_block() noexcept {
        const std::uint64_t length = take_leb128();
        at_ += length;
    }

    bool read_common_entry(std::uint64_t entry) {
        at_ = entry;
        const std::uint64_t end = entry + 4 + take<std::uint32_t>();
        const std::string_view augmentation = reinterpret_cast<const char*>(entry + 9);
        at_ = entry + 10 + augmentation.size();
        if (!augmentation.starts_with('z') || !augmentation.ends_with('R')) return false;
        code_unit_ = take_leb128();
        data_unit_ = take_offset(true);
        take_leb128();
        skip_block();
        // The last byte says how the FDE gives its addresses, which was taken to be in four bytes.
        --at_;
        return take<std::uint8_t>() == 0x1b && run_until(end);
    }

    void save(std::uint64_t saved, std::int64_t offset) noexcept {
        if (saved == frame_pointer_register) now_.frame_pointer_at = offset;
        if (saved == return_address_register) now_.return_address_at = offset;
    }
    void restore(std::uint64_t saved) noexcept {
        save(saved, saved == frame_pointer_register ? initial_.frame_pointer_at : initial_.return_address_at);
    }

    bool run_until(std::uint64_t end) {
        while (at_ < end && location_ <= wanted_) {
            const unsigned operation = take<std::uint8_t>();
            const unsigned operand = operation & 0x3fU;
            switch (operation >> 6U) {
                case 1: location_ += operand * code_unit_; break;
                case 2: save(operand, take_offset() * data_unit_); break;
                case 3: restore(operand); break;
                default:
                    if (!run(operation)) return false;
            }
        }
        return true;
    }

    // False for an instruction that puts a followed register where frame_layout cannot say.
    bool run(unsigned operation) {
        switch (operation) {
            case 0x00:               // nop
            case 0x2d: return true;  // arm64's negate_ra_state
            case 0x02: location_ += take<std::uint8_t>() * code_unit_; return true;
            case 0x03: location_ += take<std::uint16_t>() * code_unit_; return true;
            case 0x04: location_ += take<std::uint32_t>() * code_unit_; return true;
            case 0x05:    // offset_extended
            case 0x11: {  // the same, signed
                const std::uint64_t saved = take_leb128();
                save(saved, take_offset(operation == 0x11) * data_unit_);
                return true;
            }
            case 0x06: restore(take_leb128()); return true;
            case 0x07: {  // undefined
                const std::uint64_t lost = take_leb128();
                if (lost == return_address_register) now_.is_outermost = true;
                return lost != frame_pointer_register;
            }
            case 0x08: save(take_leb128(), 0); return true;  // same_value
            case 0x0a: remembered_.push_back(now_); return true;
            case 0x0b:
                if (remembered_.empty()) return false;
                now_ = remembered_.back();
                remembered_.pop_back();
                return true;
            case 0x0c: now_.base_register = take_leb128(); [[fallthrough]];
            case 0x0e: now_.base_offset = take_offset(); return true;
            case 0x0d: now_.base_register = take_leb128(); return true;
            case 0x0f:  // def_cfa_expression
                now_.base_register = computed;
                skip_block();
                return true;
            case 0x2e: take_leb128(); return true;  // GNU_args_size
            default: return false;
        }
    }

    std::uint64_t at_ = 0;
    std::uint64_t location_ = 0;
    std::uint64_t wanted_ = 0;
    std::uint64_t code_unit_ = 1;
    std::int64_t data_unit_ = 1;
    frame_layout now_;
    frame_layout initial_;
    std::vector<frame_layout> remembered_;
};

struct unwind_bases {
    std::uint64_t text;
    std::uint64_t data;
    std::uint64_t function;
};

// libgcc and libunwind both have this. It gets another name here, as their headers disagree on its type.
[[gnu::visibility("default")]] const void* find_frame_description(
    std::uint64_t address, unwind_bases* bases) asm("_Unwind_Find_FDE");

// Finds the frame of any loaded instruction in the tables that are there for exceptions. It is absent for
// what is not code, and for a frame that the tables do not describe in the usual way.
inline std::optional<frame_layout> frame_layout_at(std::uint64_t address) {
    unwind_bases bases{};
    const void* const description = find_frame_description(address, &bases);
    if (description == nullptr) return std::nullopt;
    return call_frame_reader().layout_at(address, bases.function,
                                         reinterpret_cast<std::uintptr_t>(description));
}

// An x86-64 PLT stub has a table of an unusual form, or none. It has pushed nothing when it jumps.
inline std::optional<frame_layout> stub_layout_at(std::uint64_t instruction) noexcept {
    constexpr std::size_t longest = 7;
    if (is_arm || !is_readable(instruction) || !is_readable(instruction + longest)) return std::nullopt;
    std::string_view code(reinterpret_cast<const char*>(instruction), longest);
    for (const std::string_view prefix : {"\xf3\x0f\x1e\xfa", "\xf2"})
        code.remove_prefix(code.starts_with(prefix) ? prefix.size() : 0);
    if (!code.starts_with("\xff\x25")) return std::nullopt;
    return frame_layout{.function = instruction, .base_offset = 8, .return_address_at = -8};
}

}  // namespace missmeter::detail::os
