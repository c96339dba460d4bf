#pragma once

#include <missmeter/explain/hotspot.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace missmeter {

struct sampling_summary {
    std::uint64_t period = 0;
    std::uint64_t samples = 0;    // those that were kept: the lines' samples add up to this
    std::uint64_t lost = 0;       // taken, but with no room in the ring
    std::uint64_t throttles = 0;  // times that the kernel stopped the counter for sampling too fast
    bool precise = false;         // no sample can be off by skid
    // (samples + lost) * period. Absent if the counter did not run throughout, or its count belies this.
    ratio estimated_total{};
};

// The misses of a fully associative LRU cache of one size.
struct curve_point {
    bytes cache_size{};
    std::uint64_t misses = 0;
    double miss_ratio = 0;  // of all accesses
};

namespace detail {

// What either engine learns of a region, before any address has a name.
struct region_profile {
    struct site {
        std::uint64_t code = 0;  // an address within the instruction, or one of the values below
        std::size_t buffer = 0;  // as buffer_map numbers them
        blamed_figures figures{};
    };
    static constexpr std::uint64_t in_kernel = 0;
    static constexpr std::uint64_t unattributed = 1;

    reading totals;
    std::vector<site> sites;
    std::optional<sampling_summary> sampling;
    std::uint64_t unsampled = 0;  // events that the estimate falls short by, beyond its rounding
    std::optional<bytes> working_set;
    std::uint64_t pages = 0;
    std::vector<curve_point> curve;
    cause no_curve;
    std::vector<cause> caveats;
};

struct explanation_data {
    region_profile profile;  // without its sites
    event ranked_by = l1d_misses;
    std::size_t top = 0;
    bool curve_wanted = false;
    hotspot whole{{.totals = std::make_shared<reading>()}};
    std::vector<hotspot> places;  // one for each line of each function
    std::vector<hotspot> lines;
    std::vector<hotspot> functions;
    std::vector<hotspot> buffers;
};

}  // namespace detail

// Where a region's misses happened, and why. A plain value.
class explanation {
  public:
    // Exact counts, on hardware too. What is missing from them says why.
    [[nodiscard]] const reading& totals() const noexcept { return data_.profile.totals; }

    // Worst first. Each list adds up to whole(); buffers() is empty unless some were named.
    [[nodiscard]] const std::vector<hotspot>& lines() const noexcept { return data_.lines; }
    [[nodiscard]] const std::vector<hotspot>& functions() const noexcept { return data_.functions; }
    [[nodiscard]] const std::vector<hotspot>& buffers() const noexcept { return data_.buffers; }
    [[nodiscard]] const hotspot& whole() const noexcept { return data_.whole; }

    // On hardware, if the event could be sampled.
    [[nodiscard]] const std::optional<sampling_summary>& sampling() const noexcept {
        return data_.profile.sampling;
    }
    // On the model: the size of all the lines that the region touched. Absent if some work went unseen.
    [[nodiscard]] std::optional<bytes> working_set() const noexcept {
        return totals()[l1d_misses] ? data_.profile.working_set : std::nullopt;
    }
    // On the model, with .curve = true: by rising size. Empty if some work went unseen.
    [[nodiscard]] const std::vector<curve_point>& curve() const noexcept { return data_.profile.curve; }

  private:
    friend detail::access;

    detail::explanation_data data_;
};

}  // namespace missmeter
