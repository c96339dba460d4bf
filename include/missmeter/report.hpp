#pragma once

// Readings and tallies as a table for people, as JSON and as CSV.
#include <missmeter/missmeter.hpp>
#include <missmeter/reading.hpp>

#include <iosfwd>
#include <vector>

namespace missmeter {
namespace detail {
struct result;
}

// Named readings and tallies, to be printed side by side or exported together. It keeps copies.
class report {
  public:
    report() noexcept;
    report(const reading& counts);
    report(const tally& sums);
    report(const report& other);
    report(report&& other) noexcept;
    report& operator=(report other) noexcept;
    ~report();

    report& add(std::string_view name, const reading& counts);
    // With a number of items, each count is also shown per item.
    report& add(std::string_view name, const reading& counts, std::uint64_t items);
    report& add(const tally& sums);

  private:
    friend detail::access;
    std::vector<detail::result> data_;
};

// These write part of a line, with any caveat.
std::ostream& operator<<(std::ostream& out, const event& e);
std::ostream& operator<<(std::ostream& out, const count& n);
std::ostream& operator<<(std::ostream& out, const ratio& r);

// The rest take a reading or a tally too.
inline namespace MISSMETER_DETAIL_STREAMS {
// A table, in whole lines.
std::ostream& operator<<(std::ostream& out, const report& results);
}  // namespace MISSMETER_DETAIL_STREAMS

[[nodiscard]] std::string to_json(const report& results);
// A line of headings, then a line for each event of each result.
[[nodiscard]] std::string to_csv(const report& results);

}  // namespace missmeter

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/report/text.hpp>
#endif
