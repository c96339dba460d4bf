#include <gtest/gtest.h>

#include <missmeter/gtest.hpp>

#define CASE(name) TEST(budget, name)
#define PLAIN_CHECK_LE EXPECT_LE
#define PLAIN_CHECK_SAME EXPECT_EQ
#include "cases.hpp"
