#pragma once

#include <missmeter/detail/sim/access.hpp>

// The code cache has no unwind tables, so a system call is made in a stub that has them. A thread that is
// cancelled there runs its destructors.
//
// The signal that cancels a thread is blocked while it is traced. So the stub unblocks it, calls
// `instruction`, blocks it again, and jumps to `trampoline`.
namespace missmeter::detail::sim::trace {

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
