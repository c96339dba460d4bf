#pragma once

// With MISSMETER_COMPILED, one file of each executable or shared library includes this, once for each engine.
#include <missmeter/detail/base/cause_text.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/check/verdict.hpp>
#include <missmeter/detail/doctor/formats.hpp>
#include <missmeter/detail/events/presets.hpp>
#include <missmeter/detail/explain/explain.hpp>
#include <missmeter/detail/explain/formats.hpp>
#include <missmeter/detail/explain/worst_lines.hpp>
#include <missmeter/detail/isolation/isolation_impl.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/measure/tally.hpp>
#include <missmeter/detail/perf/parse_events.hpp>
#include <missmeter/detail/rates/monitor.hpp>
#include <missmeter/detail/rates/traffic.hpp>
#include <missmeter/detail/region/regions.hpp>
#include <missmeter/detail/region/registry.hpp>
#include <missmeter/detail/report/text.hpp>
