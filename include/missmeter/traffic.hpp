#pragma once

// Memory traffic in bytes and bytes a second, with what it leaves out. See docs/rates.md.
#include <missmeter/rates/measure_traffic.hpp>
#include <missmeter/rates/traffic_text.hpp>
#include <missmeter/report.hpp>

#include <ostream>

namespace missmeter {
inline namespace MISSMETER_DETAIL_STREAMS {

// A table, in whole lines.
inline std::ostream& operator<<(std::ostream& out, const traffic& shown) {
    return detail::write_text(out, detail::text_of(shown, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
}  // namespace missmeter
