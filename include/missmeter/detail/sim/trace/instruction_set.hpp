#pragma once

// The one place that picks an instruction set. Each has the same few names: context, general_registers,
// program_state, trampolines, translator and expansion, and the functions of signal_frame.hpp and
// loop_steps.hpp.

#include <missmeter/detail/os/platform.hpp>

#if MISSMETER_DETAIL_LINUX && defined(__x86_64__)
#include <missmeter/detail/sim/trace/x86_64/loop_steps.hpp>
#include <missmeter/detail/sim/trace/x86_64/trampolines.hpp>
#include <missmeter/detail/sim/trace/x86_64/translator.hpp>
namespace missmeter::detail::sim::trace {
namespace isa = x86_64;
}
#elif MISSMETER_DETAIL_LINUX
#include <missmeter/detail/sim/trace/arm64/loop_steps.hpp>
#include <missmeter/detail/sim/trace/arm64/trampolines.hpp>
#include <missmeter/detail/sim/trace/arm64/translator.hpp>
namespace missmeter::detail::sim::trace {
namespace isa = arm64;
}
#endif
