#include <doctest/doctest.h>

#include <missmeter/doctest.hpp>

#define CASE(name) TEST_CASE(#name)
#define PLAIN_CHECK_LE(a, b) CHECK((a) <= (b))
#define PLAIN_CHECK_SAME(a, b) CHECK((a) == (b))
#include "cases.hpp"
