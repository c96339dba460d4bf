#pragma once

#include <missmeter/measure/tally_store.hpp>
#include <missmeter/os/platform.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace missmeter::detail {

// Stands for a region's name and options, in every file and library alike. Never 0.
enum class region_key : std::uint64_t {};

// A name that is known when compiling, so that finding its region costs one comparison.
class region_name {
  public:
    consteval region_name(const char* constant) : region_name(std::string_view(constant)) {}
    consteval region_name(std::string_view constant) : text_(constant) {
        for (const char each : constant) {
            hash_ = (hash_ ^ static_cast<unsigned char>(each)) * 0x9e3779b97f4a7c15U;
            hash_ ^= hash_ >> 29U;
        }
    }

    [[nodiscard]] MISSMETER_DETAIL_HOT constexpr std::string_view text() const noexcept { return text_; }
    [[nodiscard]] MISSMETER_DETAIL_HOT constexpr region_key key(tally_options options) const noexcept {
        const std::uint64_t variant =
            std::uint64_t{options.sample_every} << 1U | (options.histogram ? 1U : 0U);
        return region_key{(hash_ + variant * 0xbf58476d1ce4e5b9U) | std::uint64_t{1} << 63U};
    }

  private:
    std::string_view text_;
    std::uint64_t hash_ = 1;
};

}  // namespace missmeter::detail
