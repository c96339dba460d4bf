#pragma once

#include <missmeter/options.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/region/call.hpp>

// MISSMETER_REGION without the reports, for a shorter header-only build. Some file of the program includes
// region.hpp. See docs/regions.md.
namespace missmeter {

// A thread has at most 4,096 regions, nested 128 deep. The same name under two parents is two regions.
inline constexpr std::size_t max_regions = detail::regions_per_thread;
inline constexpr std::size_t max_region_depth = detail::deepest_region;

inline namespace MISSMETER_DETAIL_BUILD {
class region_scope;
}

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

  private:
    friend class MISSMETER_DETAIL_BUILD::region_scope;

    [[nodiscard]] MISSMETER_DETAIL_HOT constexpr detail::region_key key(
        tally_options options) const noexcept {
        const std::uint64_t variant =
            std::uint64_t{options.sample_every} << 1U | (options.histogram ? 1U : 0U);
        return detail::region_key{(hash_ + variant * 0xbf58476d1ce4e5b9U) | std::uint64_t{1} << 63U};
    }

    std::string_view text_;
    std::uint64_t hash_ = 1;
};

inline namespace MISSMETER_DETAIL_BUILD {

// One call of a region: from here to the end of the block, however that is left. The name must be a constant.
class region_scope {
  public:
    [[nodiscard]] MISSMETER_DETAIL_THIN_EDGE explicit region_scope(region_name name, std::uint64_t items = 1,
                                                                   tally_options options = {}) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;
        call_.items = items;
        detail::begin_region(call_, name.key(options), name.text(), options);
    }
    region_scope(const region_scope&) = delete;
    region_scope& operator=(const region_scope&) = delete;
    MISSMETER_DETAIL_THIN_EDGE ~region_scope() {
        [[maybe_unused]] const detail::untraced bookkeeping;
        detail::end_region(call_);
    }

    // For when the number of items is known only once the work is done.
    MISSMETER_DETAIL_THIN_EDGE void set_items(std::uint64_t items) noexcept {
        [[maybe_unused]] const detail::untraced bookkeeping;
        call_.items = items;
    }

  private:
    detail::region_call call_;
};

}  // namespace MISSMETER_DETAIL_BUILD

#if MISSMETER_DETAIL_COUNTS
namespace detail {
MISSMETER_DETAIL_PER_MODULE [[gnu::init_priority(101)]] inline const module_lifetime the_module_lifetime;
}
#endif

}  // namespace missmeter

// MISSMETER_REGION(name[, items[, tally_options]]) measures the rest of the block.
#ifdef MISSMETER_DISABLE
// The arguments are checked, and count as used, but are not evaluated.
#define MISSMETER_REGION(...) static_assert(sizeof(::missmeter::region_scope(__VA_ARGS__)) != 0)
#else
#define MISSMETER_REGION(...) \
    const ::missmeter::region_scope MISSMETER_DETAIL_NEW_REGION_VARIABLE(__VA_ARGS__)
#if defined(__clang__) && __clang_major__ >= 22  // it warns of __COUNTER__ under -Wpedantic
#define MISSMETER_DETAIL_NEW_REGION_VARIABLE                                                  \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"") \
        MISSMETER_DETAIL_REGION_VARIABLE(__COUNTER__) _Pragma("clang diagnostic pop")
#else
#define MISSMETER_DETAIL_NEW_REGION_VARIABLE MISSMETER_DETAIL_REGION_VARIABLE(__COUNTER__)
#endif
#define MISSMETER_DETAIL_REGION_VARIABLE(number) MISSMETER_DETAIL_REGION_JOIN(missmeter_region_, number)
#define MISSMETER_DETAIL_REGION_JOIN(prefix, number) prefix##number
#endif

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_REGIONS)
#include <missmeter/detail/region/registry.hpp>
#endif
