#pragma once

// Readings and tallies as a table for people, as JSON and as CSV.
#include <missmeter/report/csv.hpp>
#include <missmeter/report/json.hpp>
#include <missmeter/report/report.hpp>
#include <missmeter/report/stream.hpp>
#include <missmeter/report/text.hpp>

#include <ostream>

namespace missmeter {

// Part of a line, with any caveat.
inline std::ostream& operator<<(std::ostream& out, const event& e) {
    return detail::write_text(out, to_string(e));
}
inline std::ostream& operator<<(std::ostream& out, const count& n) {
    return detail::write_text(out, detail::text_of(n));
}
inline std::ostream& operator<<(std::ostream& out, const ratio& r) {
    return detail::write_text(out, detail::text_of(r));
}

inline namespace MISSMETER_DETAIL_STREAMS {

// A table, in whole lines. Takes a reading or a tally too.
inline std::ostream& operator<<(std::ostream& out, const report& results) {
    return detail::write_text(out, detail::text_of(results, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS
}  // namespace missmeter
