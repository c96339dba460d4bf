#pragma once

#include <missmeter/detail/base/os/perf_event.hpp>
#include <missmeter/detail/base/os/programs.hpp>
#include <missmeter/detail/base/os/threads.hpp>

// Reads the ring in which the kernel leaves an event's samples, and the unwind tables that explain their
// stacks.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// A test checks this layout against the kernel's.
namespace perf_sampling {
inline constexpr std::uint64_t with_code_address = 1U << 0U;  // these five are for sample_type
inline constexpr std::uint64_t with_data_address = 1U << 3U;
inline constexpr std::uint64_t with_call_chain = 1U << 5U;
inline constexpr std::uint64_t with_registers = 1U << 12U;
inline constexpr std::uint64_t with_stack = 1U << 13U;
inline constexpr unsigned precision_shift = 15;  // these two are for flags
inline constexpr std::uint64_t no_kernel_chain = 1U << 21U;
inline constexpr std::uint64_t stack_registers = is_arm ? 7U << 29U : 3U << 6U;  // those of sampled_stack
// A read returns the value, time enabled, time running and, since Linux 6.0, the records lost.
inline constexpr std::uint64_t read_times = 1U | 2U;
inline constexpr std::uint64_t read_losses = 1U << 4U;
inline constexpr std::size_t head_offset = 1024;  // of data_head, in the first page
}  // namespace perf_sampling

// Removes as many of the first words as there are, up to `wanted`, and returns them.
inline std::span<const std::uint64_t> take_words(std::span<const std::uint64_t>& words,
                                                 std::uint64_t wanted) noexcept {
    const auto taken = words.first(std::min<std::size_t>(wanted, words.size()));
    words = words.subspan(taken.size());
    return taken;
}
// Returns 0 at the end.
inline std::uint64_t take_word(std::span<const std::uint64_t>& words) noexcept {
    return words.empty() ? 0 : take_words(words, 1)[0];
}

enum class record_type : std::uint32_t { throttle = 5, sample = 9, dropped_by_the_pmu = 13 };

struct perf_record {
    record_type type;
    bool in_user_mode;
    bool has_exact_address;
    std::span<const std::uint64_t> body;  // empty unless the record is whole
};

inline perf_record take_record(std::span<const std::uint64_t>& words) noexcept {
    const std::uint64_t header = take_word(words), flags = header >> 32U,
                        length = (header >> 48U) / sizeof header - 1;
    const auto body = take_words(words, length);
    return {static_cast<record_type>(header & 0xffffffffU), (flags & 7U) == 2, (flags & 1U << 14U) != 0,
            body.first(body.size() == length ? length : 0)};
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
    sampled_stack stack{take_words(words, take_word(words))};
    take_word(stack.chain);  // the first entry only says that those after it are in user mode
    if (take_word(words) != 0) {
        stack.frame_pointer = take_word(words);
        if (is_arm) stack.link_register = take_word(words);
        stack.stack_pointer = take_word(words);
    }
    auto room = take_words(words, take_word(words) / sizeof(std::uint64_t));
    stack.top = take_words(room, take_word(words) / sizeof(std::uint64_t));
    return stack;
}

// Nothing is taken out while the event runs, since a reader would need a signal or a thread, and would
// disturb the caches. So no record wraps, and the kernel drops those that come after the ring is full.
class sample_ring {
  public:
    sample_ring() = default;
    sample_ring(const sample_ring&) = delete;
    sample_ring& operator=(const sample_ring&) = delete;
    ~sample_ring() {
        // A forked child does not inherit the mapping.
        if (memory_ != nullptr && owner_.is_this_process()) unmap(memory_, page_size() + size_);
    }

    // The first event takes at most `wanted` bytes, but a page at least, and less if the limit on locked
    // memory demands it. Later ones, which must be bound to its CPU, write there too. Returns the errno, or
    // 0.
    [[nodiscard]] int attach(int descriptor, std::uint64_t wanted) noexcept {
        constexpr unsigned set_output = 0x2405;
        if (memory_ != nullptr) return ::ioctl(descriptor, set_output, long{first_}) == 0 ? 0 : errno;
        first_ = descriptor;
        for (size_ = std::max(std::bit_floor(wanted), page_size());; size_ /= 2) {
            // In a mapping that is not writable, new records would overwrite old ones unnoticed.
            void* const at =
                ::mmap(nullptr, page_size() + size_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
            if (at != MAP_FAILED) memory_ = static_cast<const std::uint64_t*>(at);
            if (at != MAP_FAILED) return 0;
            if ((errno != EPERM && errno != ENOMEM) || size_ == page_size()) return errno;
        }
    }

    std::span<const std::uint64_t> written() const noexcept {
        constexpr std::size_t word = sizeof(std::uint64_t);
        const std::uint64_t head =
            __atomic_load_n(memory_ + perf_sampling::head_offset / word, __ATOMIC_ACQUIRE);
        return {memory_ + page_size() / word, std::min(head, size_) / word};
    }
    // Whether a record may have been dropped. The longest write is a loss record and then a throttle record.
    bool full() const noexcept { return size_ - written().size_bytes() <= 64; }

  private:
    owner owner_ = owner::calling_thread();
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

// Reads the numbers of .eh_frame.
struct dwarf_cursor {
    std::uint64_t at;

    std::uint64_t take(std::size_t size) noexcept {
        std::uint64_t value = 0;
        std::memcpy(&value, reinterpret_cast<const void*>(std::exchange(at, at + size)), size);
        return value;
    }
    std::uint64_t take_leb128(bool is_signed = false) noexcept {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const std::uint64_t byte = take(1);
            value |= (byte & 0x7fU) << shift;
            if (byte < 0x80)
                return is_signed && byte >= 0x40 ? value - (std::uint64_t{0x80} << shift) : value;
        }
        return value;
    }
    // Returns the end of what follows a length.
    std::uint64_t after(std::uint64_t length) const noexcept { return at + length; }
};

// Runs DWARF's call frame instructions, as compilers write them, up to one address.
struct call_frame_machine {
    static constexpr std::uint64_t computed = ~std::uint64_t{0};  // in place of a register

    std::uint64_t wanted;
    std::uint64_t location;
    std::uint64_t code_unit;
    std::uint64_t data_unit;
    frame_layout now{location};
    own_vector<frame_layout> remembered{};

    void save(std::uint64_t saved, std::uint64_t offset) noexcept {
        if (saved == frame_pointer_register) now.frame_pointer_at = static_cast<std::int64_t>(offset);
        if (saved == return_address_register) now.return_address_at = static_cast<std::int64_t>(offset);
    }

    // False for an instruction that puts a followed register where frame_layout cannot say.
    bool run(dwarf_cursor in, std::uint64_t end) {
        const frame_layout initial = now;
        while (in.at < end && location <= wanted) {
            const std::uint64_t byte = in.take(1), operation = byte < 0x40 ? byte : byte & 0xc0U;
            const bool has_register =
                (byte >= 0x05 && byte <= 0x08) || byte == 0x0c || byte == 0x0d || byte == 0x11;
            const std::uint64_t operand = has_register ? in.take_leb128() : byte & 0x3fU;
            switch (operation) {
                case 0x00:         // nop
                case 0x2d: break;  // arm64's negate_ra_state
                case 0x40: location += operand * code_unit; break;
                case 0x02:
                case 0x03:
                case 0x04: location += in.take(std::size_t{1} << (operation - 2)) * code_unit; break;
                case 0x80:  // offset, and its longer forms
                case 0x05:
                case 0x11: save(operand, in.take_leb128(operation == 0x11) * data_unit); break;
                case 0xc0:  // restore
                case 0x06:
                    if (operand == frame_pointer_register) now.frame_pointer_at = initial.frame_pointer_at;
                    if (operand == return_address_register) now.return_address_at = initial.return_address_at;
                    break;
                case 0x07:  // undefined
                    if (operand == frame_pointer_register) return false;
                    if (operand == return_address_register) now.is_outermost = true;
                    break;
                case 0x08: save(operand, 0); break;  // same_value
                case 0x0a: remembered.push_back(now); break;
                case 0x0b:
                    if (remembered.empty()) return false;
                    now = remembered.back();
                    remembered.pop_back();
                    break;
                case 0x0c: now.base_register = operand; [[fallthrough]];
                case 0x0e: now.base_offset = static_cast<std::int64_t>(in.take_leb128()); break;
                case 0x0d: now.base_register = operand; break;
                case 0x0f:  // def_cfa_expression
                    now.base_register = computed;
                    in.at = in.after(in.take_leb128());
                    break;
                case 0x2e: in.take_leb128(); break;  // GNU_args_size
                default: return false;
            }
        }
        return true;
    }
};

// libgcc and libunwind both have this. It gets another name here, as their headers disagree on its type. The
// last of the three bases is the function's first address.
[[gnu::visibility("default")]] std::uint64_t find_frame_description(
    std::uint64_t address, std::uint64_t* bases) asm("_Unwind_Find_FDE");

// Finds the frame of any loaded instruction in the tables that are there for exceptions. It is absent for
// what is not code, and for a frame that the tables do not describe in the usual way.
inline std::optional<frame_layout> frame_layout_at(std::uint64_t address) {
    std::uint64_t bases[3] = {};
    dwarf_cursor own{find_frame_description(address, bases)};
    if (own.at == 0) return std::nullopt;
    const std::uint64_t own_end = own.after(own.take(4));
    dwarf_cursor common{own.at};
    common.at -= own.take(4);
    own.at += 4;
    if (address - bases[2] >= own.take(4)) return std::nullopt;
    own.at = own.after(own.take_leb128());

    const std::uint64_t common_end = common.after(common.take(4));
    const std::string_view augmentation = reinterpret_cast<const char*>(common.at + 5);
    if (!augmentation.starts_with('z') || !augmentation.ends_with('R')) return std::nullopt;
    common.at += 6 + augmentation.size();
    call_frame_machine machine{address, bases[2], common.take_leb128(), common.take_leb128(true)};
    common.take_leb128();
    // The last byte of the augmentation says how the FDE gives addresses, which was taken to be in four
    // bytes.
    common.at = common.after(common.take_leb128()) - 1;
    const bool is_usual =
        common.take(1) == 0x1b && machine.run(common, common_end) && machine.run(own, own_end);
    if (!is_usual || machine.now.base_register == machine.computed) return std::nullopt;
    return machine.now;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
