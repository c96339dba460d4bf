#pragma once

#include <missmeter/os/platform.hpp>

// 1 where regions are recorded. Elsewhere they compile to nothing.
#if MISSMETER_DETAIL_LINUX && !defined(MISSMETER_DISABLE)
#define MISSMETER_DETAIL_REGIONS 1
#else
#define MISSMETER_DETAIL_REGIONS 0
#endif
