#pragma once

#include <missmeter/detail/os/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/api/report_formats.hpp>
#include <missmeter/detail/os/modules.hpp>
#include <missmeter/detail/os/shared_file.hpp>
#include <missmeter/detail/os/spare_memory.hpp>
#include <missmeter/detail/os/surroundings.hpp>
#include <missmeter/detail/region/merge.hpp>
#include <missmeter/detail/region/module_lifetime.hpp>
#include <missmeter/detail/report/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <string>

// The report that MISSMETER_REPORT asks for.
namespace missmeter::detail {

[[nodiscard]] inline std::string formatted(const report& results, report_format format, colour use) {
    if (format == report_format::text) return text_of(results, use);
    return format == report_format::json ? to_json(results) : to_csv(results);
}

// %p becomes the process id. A forked child that has none adds its own, so as to spare its parent's file.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string report_path(const region_settings& settings,
                                                                   bool in_forked_child) {
    const std::string id = std::to_string(os::process_id());
    std::string path = settings.path;
    if (in_forked_child && path.find("%p") == std::string::npos && !path.starts_with("/dev/")) path += ".%p";
    for (std::size_t at = 0; (at = path.find("%p", at)) != std::string::npos;) path.replace(at, 2, id);
    return settings.directory + path;
}

MISSMETER_DETAIL_COLD inline void write_report(region_registry& registry) {
    const region_settings& settings = registry.settings();
    const region_tree tree = merge_regions(registry, settings.threads_apart);
    if (tree.empty() && registry.in_forked_child()) return;
    const report results = tree;

    if (settings.sink == report_sink::file) {
        const std::string path = report_path(settings, registry.in_forked_child());
        const int error =
            os::replace_or_write(own_string(path), formatted(results, settings.format, colour::off));
        if (error == 0) return;
        complain_of("MISSMETER_REPORT", "cannot write " + printable(path) + ": " + std::strerror(error) +
                                            ". The report follows.");
    }
    std::FILE* const stream = settings.sink == report_sink::standard_output ? stdout : stderr;
    os::print(stream, {formatted(results, settings.format, colour_for(stream))});
}

// A generous estimate. Threads mostly have the same regions, so the largest tree stands for the merged one.
[[nodiscard]] inline std::size_t memory_for_report(region_registry& registry) noexcept {
    std::size_t largest = 0;
    std::size_t all = 0;
    registry.for_each_tree([&](const thread_tree& tree) {
        std::size_t size = 0;
        tree.for_each_node([&](const region_node& node) {
            size += kib(48 + 8 * tree.shape.size() + (node.spec.options.histogram ? 256 : 0)).value;
        });
        largest = std::max(largest, size);
        all += size;
    });
    return kib(256).value + (registry.settings().threads_apart ? all : largest);
}

inline void write_exit_report(region_registry& registry) noexcept {
    if (!os::run_if_memory_allows(memory_for_report(registry), [&registry] { write_report(registry); }))
        complain_of("MISSMETER_REPORT", "there was no memory for the report.");
}

MISSMETER_DETAIL_INLINE exit_report_offer::exit_report_offer() noexcept {
    region_registry::instance().offer_exit_report(write_exit_report);
}

}  // namespace missmeter::detail

#endif
