// MAJOR, MINOR and PATCH come from CMakeLists.txt.
#include <missmeter/version.hpp>

static_assert(MISSMETER_VERSION_MAJOR == MAJOR);
static_assert(MISSMETER_VERSION_MINOR == MINOR);
static_assert(MISSMETER_VERSION_PATCH == PATCH);
static_assert(MISSMETER_VERSION == MAJOR * 10000 + MINOR * 100 + PATCH);
