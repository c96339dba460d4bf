#pragma once

#include <cstddef>
#include <type_traits>

// Most groups have four events, and there a loop's own instructions are a quarter of a scope's.
namespace missmeter::detail {

inline constexpr std::integral_constant<std::size_t, 4> four{};

template <class Visit>
[[gnu::always_inline]] inline void for_each_index(decltype(four) /*size*/, Visit visit) noexcept {
    visit(0);
    visit(1);
    visit(2);
    visit(3);
}

template <class Visit>
[[gnu::always_inline]] inline void for_each_index(std::size_t size, Visit visit) noexcept {
    for (std::size_t i = 0; i < size; ++i) visit(i);
}

}  // namespace missmeter::detail
