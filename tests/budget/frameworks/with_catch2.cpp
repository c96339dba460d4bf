// The adapter includes whichever version of Catch2 is on the include path.
#include <missmeter/catch2.hpp>

#define CASE(name) TEST_CASE(#name)
#define PLAIN_CHECK_LE(a, b) CHECK((a) <= (b))
#define PLAIN_CHECK_SAME(a, b) CHECK((a) == (b))
#include "cases.hpp"
