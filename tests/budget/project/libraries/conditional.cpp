#include "../sweep.hpp"

DEFINE_SWEEP(conditional)

#include <string>

// Before C++20, this calls the copy in the C++ library.
bool has_digit(const std::string& text) { return text.find_last_of("0123456789") != std::string::npos; }
