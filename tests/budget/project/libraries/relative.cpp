#include "../sweep.hpp"

#ifdef BYSTANDER
#if defined(FOR_THIS_FILE) || defined(MISSMETER_SIMULATED)
#error the copy changed a real target
#endif
#else
#include <generated.hpp>
static_assert(FOR_THIS_FILE == 1 && sizeof QUOTED == sizeof "a, b>c", "a flag of the original is missing");
DEFINE_SWEEP(relative)
#endif
