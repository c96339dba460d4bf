#pragma once

// Where a region's misses happened, and why.
#include <missmeter/explain/explain.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/report.hpp>
#include <missmeter/report/callgrind.hpp>
#include <missmeter/report/curve_svg.hpp>
#include <missmeter/report/explanation_text.hpp>

#include <ostream>

namespace missmeter {
inline namespace MISSMETER_DETAIL_STREAMS {

inline std::ostream& operator<<(std::ostream& out, const explanation& explained) {
    return detail::write_text(out, detail::text_of(explained, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
}  // namespace missmeter
