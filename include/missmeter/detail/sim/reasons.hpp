#pragma once

#include <missmeter/detail/values/reasons.hpp>

// Why the model has no number, or only part of one.
namespace missmeter::detail::reasons {

inline constexpr reason not_modelled{"not_modelled", "the cache model does not have this event",
                                     "Link missmeter::missmeter to count it on the machine itself."};
inline constexpr reason kernel_not_modelled{"kernel_not_modelled", "the cache model sees user mode only",
                                            "Count user mode, or link missmeter::missmeter."};
inline constexpr reason target_not_modelled{
    "target_not_modelled", "the cache model sees this process's threads only",
    "Use mm::this_thread or mm::all_threads, or link missmeter::missmeter."};
inline constexpr reason level_not_modelled{"level_not_modelled", "this cache model has no {}",
                                           "Give the .model option that level."};
inline constexpr reason impossible_model{"impossible_model", "the cache model is impossible: {} {}",
                                         "Correct the .model option."};
inline constexpr reason too_scattered{
    "too_scattered", "the accesses were spread over more GiBs or huge mappings than the model can number",
    "Keep to 250 GiBs (with 64-byte lines) and 1,024 such mappings, or open a new group."};

inline constexpr reason tracing_off{"tracing_off", "MISSMETER_NO_TRACING is set", "Unset it."};
inline constexpr reason bad_tracing_switch{"bad_tracing_switch", "MISSMETER_NO_TRACING {}",
                                           "Correct or unset it."};
inline constexpr reason sanitized{"sanitized",
                                  "the program runs under {}, whose own accesses would be counted",
                                  "Count in a build without that sanitizer."};
inline constexpr reason shadow_stack{
    "shadow_stack", "the thread has a shadow stack, which translated code would unbalance",
    "Turn it off for this program, as with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK."};
inline constexpr reason no_executable_memory{
    "no_executable_memory", "the model was refused executable memory for its translated code",
    "Allow memory that is writable and executable, or an executable mapping of a memfd."};

// After one of these, the thread runs natively until it next calls the library.
inline constexpr reason unknown_instruction{
    "unknown_instruction", "the model cannot follow the instruction {} at {}, and missed what came after it",
    "`objdump -d` names it. Move it out of the region, or build that code for an older CPU."};
inline constexpr reason restartable_sequence{
    "restartable_sequence",
    "the model cannot follow the restartable sequence (rseq) at {}, and missed what came after it",
    "Move it out of the region, or turn off that library's per-CPU caches."};
inline constexpr reason no_code{"no_code", "the region jumped to {}, where the model can read no code",
                                "Move that jump out of the region."};
inline constexpr reason redirected_by_handler{
    "redirected_by_handler",
    "a signal handler changed the registers at {}, and the model missed what came after it",
    "Block that signal during the region."};
inline constexpr reason too_many_handlers{"too_many_handlers",
                                          "the program has had more than 64 different signal handlers",
                                          "Measure in a process that installs fewer."};
inline constexpr reason asynchronous_cancellation{
    "asynchronous_cancellation", "the model cannot follow a thread that may be cancelled asynchronously",
    "Keep pthread_setcanceltype out of the region, and the type deferred."};
inline constexpr reason cancelled{"cancelled", "a thread was cancelled, and the model missed its clean-up",
                                  "Let the thread return from its function instead."};
inline constexpr reason unfollowed_call{
    "unfollowed_call", "the model cannot follow system call {} at {}, and missed what came after it",
    "Move it out of the region."};
inline constexpr reason left_by_handler{
    "left_by_handler", "a signal handler jumped out of the code that the model was following",
    "Let the handler return, or begin the region after the jump."};
inline constexpr reason in_signal_handler{"in_signal_handler", "the model does not follow signal handlers",
                                          "Measure that code outside the handler."};
inline constexpr reason unfollowed_code{"unfollowed_code",
                                        "the model could not follow all of the region's code",
                                        "Run it under mm::measure, which names the place."};
inline constexpr reason thread_ended{"thread_ended", "the group's thread is exiting",
                                     "Measure before the thread's own function returns."};

inline constexpr reason unfollowed_thread{
    "unfollowed_thread", "a thread ran that the model does not follow",
    "Start it, or first use its pool, in the region or the .set_up step of a measurement with "
    "mm::all_threads.\n"
    "  If a library starts its pool before main, load it there with dlopen, or turn the pool off, as\n"
    "  OPENBLAS_NUM_THREADS=1 does."};
inline constexpr reason unresponsive_thread{
    "unresponsive_thread", "a thread did not pass its accesses to the model within 5 seconds",
    "Let each thread wait or end before the region does."};
inline constexpr reason unfollowed_code_of_thread{
    "unfollowed_code", "the model could not follow all of another thread's code",
    "Run that code under mm::measure on the calling thread, which names the place."};
inline constexpr reason shared_beyond_threads{
    "shared_work", "the region shared its work with another process or a signal handler",
    "Do the work in this process's threads."};
inline constexpr reason unlisted_threads{"unlisted_threads", "the process's threads cannot be listed",
                                         "Mount /proc."};

inline constexpr reason shared_work{"shared_work", "the region shared its work with {}", how_to_keep_work};
}  // namespace missmeter::detail::reasons
