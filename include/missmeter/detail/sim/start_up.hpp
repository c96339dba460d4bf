#pragma once

#include <missmeter/detail/sim/edge.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sys/auxv.h>

#include <cstdint>

// C++ cannot name main. The reference is weak, as a shared library may be linked without one.
asm(".ifndef missmeter_detail_main\n"
    ".pushsection .data.rel.ro.missmeter_detail_main,\"awG\",%progbits,missmeter_detail_main,comdat\n"
    ".weakref missmeter_detail_weak_main, main\n"
    ".weak missmeter_detail_main\n"
    ".hidden missmeter_detail_main\n"
    ".balign 8\n"
    "missmeter_detail_main: .quad missmeter_detail_weak_main\n"
    ".popsection\n"
    ".endif");

// The kernel starts the stack at an offset that depends on chance and on the environment's size. Calling main
// from a page boundary puts every local variable in the same cache set on every run.
//
// libc holds main's address while it runs the program's constructors. So one of those looks for it, in the
// registers and on the stack, and puts main_on_aligned_stack in its place.
namespace missmeter::detail::sim {

extern "C" MISSMETER_DETAIL_PER_MODULE int (*const missmeter_detail_main)(int, char**, char**);

MISSMETER_DETAIL_PER_MODULE inline int main_on_aligned_stack(int count, char** arguments,
                                                             char** environment) {
    void* const padding = __builtin_alloca(reinterpret_cast<word>(__builtin_frame_address(0)) % 4096 + 16);
    the_process().marks.stack = reinterpret_cast<word>(padding);
    const int status = missmeter_detail_main(count, arguments, environment);
    asm volatile("" : : "r"(padding) : "memory");
    return status;
}

[[nodiscard]] MISSMETER_DETAIL_PER_MODULE inline bool leads_to_main(
    word address, [[maybe_unused]] const os::address_range& code) noexcept {
#ifdef __aarch64__
    // A program that is not position-independent starts with a stub: one hint, and a branch to main.
    if (address % 4 == 0 && code.holds(address) && code.holds(address + 4)) {
        const bool hint = (trace::read_at<std::uint32_t>(address) & 0xfffff01f) == 0xd503201f;
        const word distance = reinterpret_cast<word>(missmeter_detail_main) - (address + 4);
        if (hint && trace::read_at<std::uint32_t>(address + 4) == (0x14000000 | (distance >> 2U & 0x3ffffff)))
            return true;
    }
#endif
    // A test framework's main may be in a shared library.
    return address != 0 && address == reinterpret_cast<word>(missmeter_detail_main);
}

// Replaces main's address wherever it is saved in the callers' stack frames.
[[gnu::noinline]] MISSMETER_DETAIL_PER_MODULE inline void redirect_main(const landmarks& marks) noexcept {
    const os::address_range& code = marks.modules().front().code;
    const word first = reinterpret_cast<word>(__builtin_frame_address(0));
    const word last = ::getauxval(AT_RANDOM);  // lies above the first frame
    const auto replacement = reinterpret_cast<word>(&main_on_aligned_stack);
    if (!code.holds(replacement) || last - first > word{8} << 20U) return;
    for (word at = first; at + sizeof(word) < last; at += sizeof(word)) {
        volatile word& saved = *reinterpret_cast<word*>(at);
        if (leads_to_main(saved, code)) saved = replacement;
    }
}

MISSMETER_DETAIL_PER_MODULE inline constinit os::huge_page_requests own_huge_page_requests;

// This takes the place of libc's madvise, which glibc's own malloc does not go through.
[[gnu::visibility("default")]] inline int noting_madvise(void* memory, std::size_t size, int advice) noexcept
    asm("madvise");
[[MISSMETER_DETAIL_EMITTED]] inline int noting_madvise(void* memory, std::size_t size, int advice) noexcept {
    return own_huge_page_requests.advise(memory, size, advice);
}

// Only the executable's madvise is sure to come before libc's for every module.
MISSMETER_DETAIL_PER_MODULE inline void listen_to_madvise(process& shared) noexcept {
    if (shared.marks.modules().front().range.holds(reinterpret_cast<word>(&own_huge_page_requests)) &&
        own_huge_page_requests.hears_madvise())
        shared.huge.listen_to(own_huge_page_requests);
}

[[gnu::constructor(101), gnu::used]] MISSMETER_DETAIL_PER_MODULE inline void start_up() noexcept {
    // Spill libc's callee-saved registers, so that redirect_main can change them on the stack.
    __builtin_unwind_init();
    static bool done = false;
    if (!done && os::linked_sanitizer() == nullptr) {
        listen_to_madvise(the_process());
        redirect_main(the_process().marks);
    }
    done = true;
    asm volatile("" ::: "memory");
}

}  // namespace missmeter::detail::sim

#endif
