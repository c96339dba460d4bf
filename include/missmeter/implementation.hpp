#pragma once

// With MISSMETER_COMPILED, one file of each executable or shared library includes this, once for each engine.
// missmeter_add_test compiles the parts one by one instead, and only those that its tests need.
#include <missmeter/detail/base/build.hpp>

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_ENGINE)
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/measure/group.hpp>
#include <missmeter/detail/measure/tally.hpp>
#if MISSMETER_DETAIL_TRACES
#include <missmeter/detail/explain/worst_lines.hpp>
#include <missmeter/detail/isolation/isolation_impl.hpp>
#endif
#endif

// Both engines share this part, so nothing in it may depend on the engine.
#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_CHECKS)
#include <missmeter/detail/base/cause_text.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/check/verdict.hpp>
#include <missmeter/detail/events/presets.hpp>
#include <missmeter/detail/report/text.hpp>
#endif

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_EVENTS)
#include <missmeter/detail/perf/parse_events.hpp>
#endif

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_EXPLAIN)
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/comparison.hpp>
#include <missmeter/detail/explain/curve_chart.hpp>
#include <missmeter/detail/explain/explain.hpp>
#include <missmeter/detail/explain/formats.hpp>
#endif

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_REGIONS)
#include <missmeter/detail/region/regions.hpp>
#include <missmeter/detail/region/registry.hpp>
#endif

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_RATES)
#include <missmeter/detail/rates/monitor.hpp>
#include <missmeter/detail/rates/traffic.hpp>
#endif

#if !defined(MISSMETER_DETAIL_PART) || defined(MISSMETER_DETAIL_PART_DOCTOR)
#include <missmeter/detail/doctor/formats.hpp>
#endif
