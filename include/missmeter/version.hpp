#pragma once

// Every header comes here first. A file that is not found ends the compilation, so no other errors follow.
#if __cplusplus < 202002L && (!defined(_MSVC_LANG) || _MSVC_LANG < 202002L)
#error "missmeter needs C++20: compile with -std=c++20"
#include <stopped here: see the line above>
#endif

#define MISSMETER_VERSION_MAJOR 0
#define MISSMETER_VERSION_MINOR 1
#define MISSMETER_VERSION_PATCH 0

// One number to compare: 0.1.0 is 100, and 1.2.3 is 10203.
#define MISSMETER_VERSION \
    (MISSMETER_VERSION_MAJOR * 10000 + MISSMETER_VERSION_MINOR * 100 + MISSMETER_VERSION_PATCH)
