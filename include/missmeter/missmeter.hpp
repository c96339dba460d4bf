#pragma once

// Bracket a region and read the cache and TLB misses it caused.
#include <missmeter/measure/group.hpp>
#include <missmeter/measure/keep.hpp>
#include <missmeter/measure/measure.hpp>
#include <missmeter/measure/scope.hpp>
#include <missmeter/measure/tally.hpp>
