#pragma once

#include <missmeter/options.hpp>

// What region_scope.hpp and region.hpp call. Their definitions include this header and not region_scope.hpp,
// so that a compiled module with no region writes no report and can be unloaded.
namespace missmeter::detail {

inline constexpr std::size_t regions_per_thread = 4096;
inline constexpr std::size_t deepest_region = 128;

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

// This is made before its module's other statics and destroyed after them, so the last one to go has seen
// every region of every static destructor.
struct MISSMETER_DETAIL_PER_MODULE module_lifetime {
    module_lifetime() noexcept;
    module_lifetime(const module_lifetime&) = delete;
    module_lifetime& operator=(const module_lifetime&) = delete;
    ~module_lifetime();
};

// Tells the registry how to write the report at exit.
struct MISSMETER_DETAIL_PER_MODULE exit_report_offer {
    exit_report_offer() noexcept;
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
