#pragma once

#include <missmeter/detail/values/cause.hpp>

namespace missmeter::detail::reasons {

inline constexpr reason too_many_regions{"too_many_regions", "a thread holds at most 4,096 regions",
                                         "Use fewer names, or nest them in fewer ways."};
inline constexpr reason nested_too_deep{
    "nested_too_deep", "regions nest at most 128 deep",
    "Where functions call each other recursively, put a region in only one of them."};
inline constexpr reason ended_elsewhere{"ended_elsewhere",
                                        "a region ended on another thread than it began on",
                                        "End it before a coroutine suspends."};
inline constexpr reason outlived_parent{"outlived_parent", "a region ended after the one around it",
                                        "End it before a coroutine suspends."};
inline constexpr reason overlapped{"overlapped", "a region ended while one that began later was still open",
                                   "End each region before its coroutine or fiber suspends."};
inline constexpr reason inner_call_unmeasured{
    "inner_call_unmeasured", "a region within it was sampled, or was not counted",
    "Measure every call of the inner regions, or read the inclusive count."};
inline constexpr reason still_open{"still_open", "the region's first call has not ended",
                                   "Take the report after it has."};
inline constexpr reason bad_events_variable{"bad_events_variable", "MISSMETER_EVENTS is not a list of events",
                                            "Correct it as the message on standard error says, or unset it."};

}  // namespace missmeter::detail::reasons
