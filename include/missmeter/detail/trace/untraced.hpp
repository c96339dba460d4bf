#pragma once

#include <missmeter/detail/base/build.hpp>

// This no-op begins each library function that traced code can call. The block_scan of each instruction set
// knows it, and the tracer then runs the function natively.
#ifdef __x86_64__
#define MISSMETER_DETAIL_LIBRARY_MARK() \
    asm volatile(".byte 0x0f, 0x1f, 0x80, 0x6d, 0x69, 0x73, 0x73" ::: "memory")
#else
#define MISSMETER_DETAIL_LIBRARY_MARK() asm volatile("movk xzr, #0x6d69" ::: "memory")
#endif

// How a thread passes between the program and the library. edge.hpp has the definitions.
namespace missmeter::detail::sim {

// The state that a library function must restore when it returns to its caller.
struct library_entry {
    bool from_program;
    bool was_in_handler;
};

using attach_function = void (*)();

// The arguments describe the call of the library: the caller's stack pointer, and the return address.
MISSMETER_DETAIL_PER_MODULE library_entry enter_library(std::uintptr_t frame,
                                                        std::uintptr_t returns_to) noexcept;
MISSMETER_DETAIL_PER_MODULE attach_function leave_library(library_entry entered) noexcept;

// Makes traced code that calls the first function call the second, which must be an edge. That runs natively,
// so it can call the first. Call this before a group is opened. There is room for four.
MISSMETER_DETAIL_PER_MODULE void redirect_function(std::uintptr_t from, std::uintptr_t to) noexcept;

// If tracing resumes, it records again once the calling function has returned.
MISSMETER_DETAIL_HOT inline void return_to_caller(library_entry entered) noexcept {
    if (const attach_function attach = leave_library(entered)) attach();
    // A tail call would return too early.
    asm volatile("" ::: "memory");
}

// While one lives, the thread runs natively, and no model sees its accesses.
class untraced {
  public:
    MISSMETER_DETAIL_HOT untraced() noexcept {
        MISSMETER_DETAIL_LIBRARY_MARK();
#if defined(__clang__) && defined(__aarch64__)
        void* const callers_stack = __builtin_sponentry();  // here __builtin_dwarf_cfa is the frame pointer
#else
        void* const callers_stack = __builtin_dwarf_cfa();
#endif
        entered_ = enter_library(reinterpret_cast<std::uintptr_t>(callers_stack),
                                 reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)));
    }
    MISSMETER_DETAIL_HOT ~untraced() { return_to_caller(entered_); }
    untraced(const untraced&) = delete;
    untraced& operator=(const untraced&) = delete;

  private:
    library_entry entered_;
};

// The reverse, for the library's calls of the user's code.
class traced {
  public:
    MISSMETER_DETAIL_PER_MODULE traced() noexcept;
    MISSMETER_DETAIL_PER_MODULE ~traced();
    traced(const traced&) = delete;
    traced& operator=(const traced&) = delete;

  private:
    // These describe the call of the library that was in progress.
    std::uintptr_t outer_frame_;
    std::uintptr_t outer_return_;
    bool in_handler_;
};

}  // namespace missmeter::detail::sim
