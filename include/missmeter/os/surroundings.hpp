#pragma once

#include <missmeter/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX

#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>

// How the process was started.
namespace missmeter::detail::os {

// Empty if it is unset, and in a set-user-id program, whose caller must not choose a file for it to write.
[[nodiscard]] inline std::string_view trusted_variable(const char* name) noexcept {
    const char* const value = ::secure_getenv(name);
    return value != nullptr ? value : "";
}

// With its final slash; empty if it is not known.
[[nodiscard]] inline std::string working_directory() {
    char name[PATH_MAX];
    return ::getcwd(name, sizeof name) != nullptr ? std::string(name) + '/' : std::string();
}

[[nodiscard]] inline long process_id() noexcept { return ::getpid(); }

}  // namespace missmeter::detail::os

#endif
