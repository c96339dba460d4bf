#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/measure/bracket.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

// What a region_scope holds and calls.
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

namespace missmeter::detail {

struct region_node;

// Stands for a region's name and options, in every file and library alike. Never 0.
enum class region_key : std::uint64_t {};

// Tells one call from all others of its thread's tree. Even, and never 0.
using ticket = std::uint64_t;

struct region_call {
    region_node* node;  // null if the call is not recorded
    ticket number;
    std::uint64_t items;
};

inline namespace MISSMETER_DETAIL_BUILD {

// Each module needs its own copies, which keep it loaded while the tree points to its names.
#if MISSMETER_DETAIL_COUNTS
MISSMETER_DETAIL_PER_MODULE void begin_region(region_call& call, region_key key, std::string_view name,
                                              tally_options options) noexcept;
MISSMETER_DETAIL_PER_MODULE void end_region(const region_call& call) noexcept;
#else
MISSMETER_DETAIL_HOT inline void begin_region(region_call& /*call*/, region_key /*key*/,
                                              std::string_view /*name*/, tally_options /*options*/) noexcept {
}
MISSMETER_DETAIL_HOT inline void end_region(const region_call& /*call*/) noexcept {}
#endif

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

namespace missmeter {
// These are for one thread. The same name under two parents is two regions.
inline constexpr std::size_t max_regions = 4096;
inline constexpr std::size_t max_region_depth = 128;

inline namespace MISSMETER_DETAIL_BUILD {
class region_scope;
}

// A name that is known when compiling, so that finding its region costs one comparison.
class region_name {
  public:
    consteval region_name(const char* constant) : region_name(std::string_view(constant)) {}
    consteval region_name(std::string_view constant) : text_(constant) {
        for (const char each : constant) {
            hash_ = (hash_ ^ static_cast<unsigned char>(each)) * 0x9e3779b97f4a7c15U;
            hash_ ^= hash_ >> 29U;
        }
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT constexpr std::string_view text() const noexcept { return text_; }

  private:
    friend class MISSMETER_DETAIL_BUILD::region_scope;

    [[nodiscard]] MISSMETER_DETAIL_HOT constexpr detail::region_key key(
        tally_options options) const noexcept {
        const std::uint64_t variant =
            std::uint64_t{options.sample_every} << 1U | (options.histogram ? 1U : 0U);
        return detail::region_key{(hash_ + variant * 0xbf58476d1ce4e5b9U) | std::uint64_t{1} << 63U};
    }

    std::string_view text_;
    std::uint64_t hash_ = 1;
};

inline namespace MISSMETER_DETAIL_BUILD {

// One call of a region: from here to the end of the block, however that is left. The name must be a constant.
class region_scope {
  public:
    [[nodiscard]] MISSMETER_DETAIL_THIN_EDGE explicit region_scope(region_name name, std::uint64_t items = 1,
                                                                   tally_options options = {}) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;
        call_.items = items;
        detail::begin_region(call_, name.key(options), name.text(), options);
    }
    region_scope(const region_scope&) = delete;
    region_scope& operator=(const region_scope&) = delete;
    MISSMETER_DETAIL_THIN_EDGE ~region_scope() {
        [[maybe_unused]] const detail::untraced bookkeeping;
        detail::end_region(call_);
    }

    // For when the number of items is known only once the work is done.
    MISSMETER_DETAIL_THIN_EDGE void set_items(std::uint64_t items) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;
        call_.items = items;
    }

  private:
    detail::region_call call_;
};

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter

// MISSMETER_REGION(name[, items[, tally_options]]) measures the rest of the block.
#ifdef MISSMETER_DISABLE
// The arguments are checked, and count as used, but are not evaluated.
#define MISSMETER_REGION(...) static_assert(sizeof(::missmeter::region_scope(__VA_ARGS__)) != 0)
#else
#define MISSMETER_REGION(...) \
    const ::missmeter::region_scope MISSMETER_DETAIL_NEW_REGION_VARIABLE(__VA_ARGS__)
#if defined(__clang__) && __clang_major__ >= 22  // it warns of __COUNTER__ under -Wpedantic
#define MISSMETER_DETAIL_NEW_REGION_VARIABLE                                                  \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"") \
        MISSMETER_DETAIL_REGION_VARIABLE(__COUNTER__) _Pragma("clang diagnostic pop")
#else
#define MISSMETER_DETAIL_NEW_REGION_VARIABLE MISSMETER_DETAIL_REGION_VARIABLE(__COUNTER__)
#endif
#define MISSMETER_DETAIL_REGION_VARIABLE(number) MISSMETER_DETAIL_REGION_JOIN(missmeter_region_, number)
#define MISSMETER_DETAIL_REGION_JOIN(prefix, number) prefix##number
#endif

#if MISSMETER_DETAIL_COUNTS

// region_scope.hpp and region.hpp each put one of these in the modules that include them. implementation.hpp
// includes neither, so a compiled module that has no region writes no report and can be unloaded.
namespace missmeter::detail {

// It is made before its module's other statics and destroyed after them, so the last one to go has seen every
// region of every static destructor.
struct MISSMETER_DETAIL_PER_MODULE module_lifetime {
    module_lifetime() noexcept;
    module_lifetime(const module_lifetime&) = delete;
    module_lifetime& operator=(const module_lifetime&) = delete;
    ~module_lifetime();
};

// It tells the registry how to write the report at exit.
struct MISSMETER_DETAIL_PER_MODULE exit_report_offer {
    exit_report_offer() noexcept;
};

}  // namespace missmeter::detail

#endif

// MISSMETER_REGION without the reports, for a shorter header-only build. Some file of the program includes
// region.hpp.

#if MISSMETER_DETAIL_COUNTS
namespace missmeter::detail {
MISSMETER_DETAIL_PER_MODULE [[gnu::init_priority(101)]] inline const module_lifetime the_module_lifetime;
}
#endif

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/region/registry.hpp>
#endif
