#pragma once

// Memory that is no part of the program's heap. Where a block of that heap lies decides its cache sets, so
// an allocation between two measurements would change the second.
#include <missmeter/detail/base/build.hpp>

#include <vector>

namespace missmeter::detail {
namespace os {

// Fails as operator new does.
void* allocate_own(std::size_t size);
void free_own(void* block, std::size_t size) noexcept;

}  // namespace os

template <class T>
struct own_allocator {
    using value_type = T;

    own_allocator() = default;
    template <class Other>
    own_allocator(const own_allocator<Other>&) noexcept {}

    T* allocate(std::size_t count) { return static_cast<T*>(os::allocate_own(count * sizeof(T))); }
    void deallocate(T* block, std::size_t count) noexcept { os::free_own(block, count * sizeof(T)); }
    friend bool operator==(const own_allocator&, const own_allocator&) = default;
};

using own_chars = std::basic_string<char, std::char_traits<char>, own_allocator<char>>;

template <class T>
concept string_like = std::is_convertible_v<const T&, std::string_view>;

// All the library's wording is built in this. It becomes a std::string only where the program asks for one.
class own_string : public own_chars {
  public:
    using own_chars::own_chars;
    template <string_like Text>
    own_string(const Text& text) : own_chars(std::string_view(text)) {}
    // Otherwise every container and struct that holds text would compile its own copies of these.
    [[gnu::noinline]] own_string(const own_string&) = default;
    [[gnu::noinline]] own_string(own_string&&) noexcept = default;
    [[gnu::noinline]] own_string& operator=(const own_string&) = default;
    [[gnu::noinline]] own_string& operator=(own_string&&) noexcept = default;
    operator std::string() const { return {data(), size()}; }

    template <class Left, class Right>
    requires std::is_same_v<std::decay_t<Left>, own_string> || std::is_same_v<std::decay_t<Right>, own_string>
    friend own_string operator+(Left&& left, Right&& right) {
        own_string sum;
        (sum += left) += right;
        return sum;
    }
};

template <class T>
using own_vector = std::vector<T, own_allocator<T>>;

}  // namespace missmeter::detail

#if MISSMETER_DETAIL_HEADER_ONLY
#include <missmeter/detail/base/os/far_memory.hpp>
#endif
