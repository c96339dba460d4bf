#pragma once

// Memory that is no part of the program's heap. Where a block of that heap lies decides its cache sets, so
// an allocation between two measurements would change the second.
#include <missmeter/detail/base/build.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace missmeter::detail {
namespace os {

// Fails as operator new does.
[[nodiscard]] void* allocate_own(std::size_t size);
void free_own(void* block, std::size_t size) noexcept;

}  // namespace os

template <class T>
struct own_allocator {
    using value_type = T;

    own_allocator() = default;
    template <class Other>
    own_allocator(const own_allocator<Other>&) noexcept {}

    [[nodiscard]] T* allocate(std::size_t count) {
        return static_cast<T*>(os::allocate_own(count * sizeof(T)));
    }
    void deallocate(T* block, std::size_t count) noexcept { os::free_own(block, count * sizeof(T)); }
    friend bool operator==(const own_allocator&, const own_allocator&) = default;
};

using own_string = std::basic_string<char, std::char_traits<char>, own_allocator<char>>;

template <class T>
using own_vector = std::vector<T, own_allocator<T>>;

}  // namespace missmeter::detail

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/base/os/far_memory.hpp>
#endif
