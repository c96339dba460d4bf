#pragma once

#include <missmeter/events.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/events/parser.hpp>
#include <missmeter/detail/perf/survey.hpp>

// Defines mm::parse_events, which needs to know the PMU of this computer.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// The core PMU's own layout if sysfs has it, and otherwise the usual one for the CPU.
inline pmu_format survey_format() {
#if MISSMETER_DETAIL_LINUX
    const machine computer = survey_machine();
    const core_type& core = computer.core_types[0];
    pmu_format format{computer.mixed_cores ? "" : core.pmu_name, {}};
    const os::path directory(pmu_directory, core.pmu_name, "/format/");
    os::for_each_entry(directory, [&](const char* name) {
        format.fields.push_back({name, os::one_line_file({directory.c_str(), name}).c_str()});
    });
    if (format.fields.empty()) format.fields = usual_fields(core.table->matches.vendor);
    return format;
#else
    return {"", usual_fields(cpu_vendor::intel)};  // nothing counts here, but the same text should parse
#endif
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE parsed_events parse_events(std::string_view text) {
    detail::event_parser parser(detail::survey_format);
    const event_list events = parser.parse(text);
    return {events, parser.error()};
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
