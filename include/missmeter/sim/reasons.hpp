#pragma once

#include <missmeter/values/cause.hpp>

// Why the model has no number, or only part of one.
namespace missmeter::detail::reasons {

inline constexpr reason not_modelled{"not_modelled", "the cache model does not have this event",
                                     "Link missmeter::missmeter to count it on the machine itself."};
inline constexpr reason kernel_not_modelled{"kernel_not_modelled", "the cache model sees user mode only",
                                            "Count user mode, or link missmeter::missmeter."};
inline constexpr reason target_not_modelled{"target_not_modelled",
                                            "the cache model sees the calling thread only",
                                            "Give each thread its own group, or link missmeter::missmeter."};
inline constexpr reason level_not_modelled{"level_not_modelled", "this cache model has no {}",
                                           "Give the .model option that level."};
inline constexpr reason impossible_model{"impossible_model", "the cache model is impossible: {} {}",
                                         "Correct the .model option."};
inline constexpr reason too_scattered{"too_scattered",
                                      "the accesses were spread over more GiBs than the model can number",
                                      "Keep to 250 of them (with 64-byte lines), or open a new group."};
inline constexpr reason not_instrumented{
    "not_instrumented", "the compiler's instrumentation does not reach the model",
    "Compile and link with all the flags of missmeter::simulated (GCC's LTO needs them at the link too), and "
    "without -fsanitize=address."};
inline constexpr reason blind_work{"blind_work",
                                   "the model saw work on {} KiB of pages, and missed work on {} KiB more",
                                   "That work is not instrumented; look at {}. Build such code with "
                                   "missmeter::simulated, link it before any "
                                   "plain copy of its inline functions, or move the work out of the region."};
inline constexpr reason hidden_stores{
    "hidden_stores", "the region updates memory in place, and GCC reports such a store as a load only",
    "Build with Clang to count stores and write-backs. The miss counts are not affected."};

}  // namespace missmeter::detail::reasons
