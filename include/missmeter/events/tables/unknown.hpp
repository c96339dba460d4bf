#pragma once

#include <missmeter/events/cpu_table.hpp>

namespace missmeter::detail::tables {

// Only instructions, cycles, and what the user spells out.
inline constexpr cpu_table unknown{"unknown", "unknown CPU", {}, {6}, {}, {}};

}  // namespace missmeter::detail::tables
