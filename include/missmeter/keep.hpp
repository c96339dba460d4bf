#pragma once

#include <missmeter/detail/base/build.hpp>

#include <type_traits>

namespace missmeter {

// Makes the compiler produce `value`, and whatever it points to, right here. A variable is also taken
// to have changed, so keeping an input holds the work that uses it inside the region.
template <class T>
MISSMETER_DETAIL_HOT inline void keep(T&& value) noexcept {
    using type = std::remove_reference_t<T>;
    constexpr bool fits_a_register =
        (std::is_integral_v<type> || std::is_pointer_v<type> || std::is_enum_v<type>);
    if constexpr (fits_a_register && std::is_lvalue_reference_v<T> && !std::is_volatile_v<type>) {
        // To Clang, the clobbers below cover only memory whose address has escaped, so it would drop the
        // stores to a fresh array. A whole object does not escape here, so that a variable can stay in its
        // register.
        if (__builtin_object_size(__builtin_addressof(value), 0) != sizeof(type))
            asm volatile("" : : "r"(__builtin_addressof(value)));
    }
    if constexpr (!fits_a_register || std::is_volatile_v<type>) {
        asm volatile("" : : "r"(__builtin_addressof(value)) : "memory");
    } else if constexpr (std::is_lvalue_reference_v<T> && !std::is_const_v<type>) {
        asm volatile("" : "+r"(value) : : "memory");
    } else {
        asm volatile("" : : "r"(value) : "memory");
    }
}

}  // namespace missmeter
