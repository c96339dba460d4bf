// The library's definitions: all of them under the CMake option MISSMETER_COMPILED, and one part at a time
// for missmeter_add_test.
#include <missmeter/implementation.hpp>

// A test asks the linker for each of its parts by this name.
#ifdef MISSMETER_DETAIL_PART
extern "C" const bool MISSMETER_DETAIL_PART = true;
#endif
