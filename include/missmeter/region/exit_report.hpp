#pragma once

#include <missmeter/region/build.hpp>

#if MISSMETER_DETAIL_REGIONS

#include <missmeter/os/modules.hpp>
#include <missmeter/os/surroundings.hpp>
#include <missmeter/region/merge.hpp>
#include <missmeter/region/module_lifetime.hpp>
#include <missmeter/report/csv.hpp>
#include <missmeter/report/json.hpp>
#include <missmeter/report/text.hpp>

#include <cerrno>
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
[[nodiscard]] inline std::string report_path(const region_settings& settings, bool in_forked_child) {
    const std::string id = std::to_string(os::process_id());
    std::string path = settings.path;
    if (in_forked_child && path.find("%p") == std::string::npos && !path.starts_with("/dev/")) path += ".%p";
    for (std::size_t at = 0; (at = path.find("%p", at)) != std::string::npos;) path.replace(at, 2, id);
    return settings.directory + path;
}

inline bool write_all(std::FILE* file, const std::string& text) noexcept {
    return std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

inline void write_exit_report(region_registry& registry) {
    const region_settings& settings = registry.settings();
    const region_tree tree = merge_regions(registry);
    if (tree.empty() && registry.in_forked_child()) return;
    const report results = tree;

    if (settings.sink == report_sink::file) {
        const std::string text = formatted(results, settings.format, colour::off);
        const std::string path = report_path(settings, registry.in_forked_child());
        std::FILE* const file = std::fopen(path.c_str(), "we");
        const bool written = file != nullptr && write_all(file, text);
        const int error = errno;
        if (file != nullptr && std::fclose(file) == 0 && written) return;
        complain_of("MISSMETER_REPORT", "cannot write " + printable(path) + ": " +
                                            std::strerror(written ? errno : error) + ". The report follows.");
    }
    std::FILE* const stream = settings.sink == report_sink::standard_output ? stdout : stderr;
    write_all(stream, formatted(results, settings.format, colour_for(stream)));
}

struct exit_report_offer {
    exit_report_offer() noexcept { region_registry::instance().offer_exit_report(write_exit_report); }
};

MISSMETER_DETAIL_PER_MODULE [[gnu::init_priority(101)]] inline const exit_report_offer the_exit_report_offer;

}  // namespace missmeter::detail

#endif
