#pragma once

#include <missmeter/report/result.hpp>

#include <cstdint>
#include <string_view>
#include <vector>

namespace missmeter {

// Named readings and tallies, to be printed side by side or exported together. It keeps copies.
class report {
  public:
    report() = default;
    report(const reading& counts) { add({}, counts); }
    report(const tally& sums) { add(sums); }

    report& add(std::string_view name, const reading& counts) {
        data_.push_back(detail::result_of(name, counts, std::nullopt));
        return *this;
    }
    // With a number of items, each count is also shown per item.
    report& add(std::string_view name, const reading& counts, std::uint64_t items) {
        data_.push_back(detail::result_of(name, counts, items));
        return *this;
    }
    report& add(const tally& sums) {
        data_.push_back(detail::result_of(sums));
        return *this;
    }

  private:
    friend detail::access;

    std::vector<detail::result> data_;
};

}  // namespace missmeter
