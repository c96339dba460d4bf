#pragma once

#include <missmeter/sim/tap.hpp>

namespace missmeter::detail::sim {

// Compiled like the user's code.
[[gnu::noinline]] inline char load_as_user(const volatile char* place) noexcept { return *place; }

// False if the flags did not take effect, or a sanitizer's runtime has taken the hooks' place. Called
// backstage.
[[nodiscard]] MISSMETER_DETAIL_UNINSTRUMENTED inline bool instrumentation_works() noexcept {
    constexpr unsigned room = 8;
    packed_access caught[room];
    packed_access* const next = the_tap.next;
    the_tap.next = caught;
    the_tap.limit = caught + room;
    // Through a volatile pointer, or the compiler would prove the load safe, or the tap untouched.
    char (*volatile const load)(const volatile char*) noexcept = load_as_user;
    load("");
    const bool works = the_tap.next != caught;
    the_tap.limit = nullptr;
    the_tap.next = next;
    return works;
}

}  // namespace missmeter::detail::sim
