#pragma once

// Differences and rates for one interval after another, as perf stat -I gives. See docs/rates.md.
#include <missmeter/rates/interval_csv.hpp>
#include <missmeter/rates/interval_text.hpp>
#include <missmeter/rates/monitor.hpp>
#include <missmeter/report.hpp>

#include <ostream>

namespace missmeter {

// Whole lines: one for each event, and for each CPU. Those of successive intervals line up.
inline std::ostream& operator<<(std::ostream& out, const interval& shown) {
    return detail::write_text(out, detail::text_of(shown));
}

}  // namespace missmeter
