#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace missmeter {

// Thrown by value() of a number that is not there. what() is the number's why().
class not_counted : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

namespace detail {

[[noreturn]] inline void refuse_value(const std::string& why) {
#ifdef __cpp_exceptions
    throw not_counted(why);
#else
    std::fprintf(stderr, "missmeter: %s\n", why.c_str());
    std::abort();
#endif
}

}  // namespace detail
}  // namespace missmeter
