#pragma once

#include <missmeter/explain.hpp>
#include <missmeter/region.hpp>
