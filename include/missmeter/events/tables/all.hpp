#pragma once

#include <missmeter/events/tables/amd_zen.hpp>
#include <missmeter/events/tables/arm.hpp>
#include <missmeter/events/tables/intel_golden_cove.hpp>
#include <missmeter/events/tables/intel_skylake.hpp>
#include <missmeter/events/tables/unknown.hpp>

namespace missmeter::detail::tables {

// A hybrid CPU's performance cores come before its others.
// clang-format off
inline constexpr const cpu_table* all[] = {
    &skl, &skx, &clx, &icl, &icx, &tgl, &rkl, &spr, &emr, &gnr,
    &adl_p, &mtl_p, &lnl_p, &arl_p, &ptl_p,
    &zen1, &zen2, &zen3, &zen4, &zen5,
    &cortex_a53, &cortex_a57, &cortex_a72, &cortex_a76,
    &neoverse_n1, &neoverse_n2, &neoverse_n3, &neoverse_v1, &neoverse_v2, &neoverse_v3,
    &intel_unknown, &amd_unknown, &armv8_common, &unknown,
};
// clang-format on

}  // namespace missmeter::detail::tables
