#include <missmeter/detail/region/settings.hpp>

#include <doctest/doctest.h>

#include <string>
#include <string_view>

namespace {

using missmeter::detail::region_settings;
using missmeter::detail::report_format;

// The destination is "<stdout>", "<stderr>" or a path.
bool asks_for(std::string_view text, report_format format, std::string_view destination) {
    region_settings settings;
    if (!settings.read_report(text) || settings.format != format) return false;
    if (settings.path[0] != '\0') return destination == settings.path;
    return destination == (settings.to_standard_output ? "<stdout>" : "<stderr>");
}

}  // namespace

TEST_CASE("MISSMETER_REPORT names a format and a destination, in any case") {
    CHECK(asks_for("", report_format::none, "<stderr>"));
    CHECK(asks_for("Off", report_format::none, "<stderr>"));
    CHECK(asks_for(" TEXT\n", report_format::text, "<stderr>"));
    CHECK(asks_for("csv:stderr", report_format::csv, "<stderr>"));
    CHECK(asks_for("json:STDOUT", report_format::json, "<stdout>"));
    CHECK(asks_for("csv : My Run:1.out", report_format::csv, "My Run:1.out"));
    CHECK(asks_for("json=/tmp/a.json", report_format::json, "/tmp/a.json"));
    CHECK(asks_for("n=1.csv", report_format::csv, "n=1.csv"));
    CHECK(asks_for("out/%p.JSON", report_format::json, "out/%p.JSON"));
    CHECK(asks_for("out.txt", report_format::text, "out.txt"));
    for (const std::string path : {"./csv", "csv/out", "text results.json", "n=1,m=2.json"})
        CHECK(asks_for("json:" + path, report_format::json, path));
}

TEST_CASE("any other MISSMETER_REPORT is refused") {
    for (const char* wrong : {"1", "xml", "json:", "jsno:out.json", "out.dat", ":out", "json,csv", "json csv",
                              "json=", "JSON:Text", "json,csv:b"})
        CHECK_MESSAGE(!region_settings().read_report(wrong), wrong);
    CHECK(!region_settings().read_report("json:" + std::string(5'000, 'a')));
}
