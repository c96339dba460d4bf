#include <missmeter/missmeter.hpp>

// This links only if the library has the same std::string.
int main() { return missmeter::to_string(missmeter::l1d_misses) == "l1d_misses" ? 0 : 1; }
