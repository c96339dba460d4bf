#pragma once

#include <missmeter/measure/engine.hpp>
#include <missmeter/measure/keep.hpp>

#include <type_traits>

namespace missmeter::detail {
inline namespace MISSMETER_DETAIL_BUILD {

// The user's callable, with its work held inside the bracket and its result kept.
template <class Region>
class pinned_region {
  public:
    // Once the callable's address has escaped, the bracket's memory barriers cover all that it captured.
    MISSMETER_DETAIL_EDGE explicit pinned_region(Region& region) noexcept : region_(region) {
        if constexpr (!engine::idle) asm volatile("" : : "r"(__builtin_addressof(region)) : "memory");
    }

    MISSMETER_DETAIL_EDGE void operator()() const {
        if constexpr (engine::idle || std::is_void_v<decltype(region_())>) {
            static_cast<void>(region_());
        } else {
            keep(region_());
        }
    }

  private:
    Region& region_;
};

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail
