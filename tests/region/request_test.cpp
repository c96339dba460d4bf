#include <missmeter/detail/region/report_request.hpp>

#include <doctest/doctest.h>

#include <string>
#include <string_view>

namespace {

using missmeter::detail::report_format;
using sink = missmeter::detail::report_sink;

bool asks_for(std::string_view text, report_format format, sink to, std::string_view path = {}) {
    const auto request = missmeter::detail::parse_report_request(text);
    return request && request->format == format && request->sink == to && request->path == path;
}

}  // namespace

TEST_CASE("MISSMETER_REPORT is understood as people type it") {
    CHECK(asks_for("", report_format::none, sink::standard_error));
    CHECK(asks_for("Off", report_format::none, sink::standard_error));
    CHECK(asks_for(" TEXT\n", report_format::text, sink::standard_error));
    CHECK(asks_for("json:STDOUT", report_format::json, sink::standard_output));
    CHECK(asks_for("csv : My Run:1.out", report_format::csv, sink::file, "My Run:1.out"));
    CHECK(asks_for("json=/tmp/a", report_format::json, sink::file, "/tmp/a"));
    CHECK(asks_for("out/%p.JSON", report_format::json, sink::file, "out/%p.JSON"));
    for (const char* wrong : {"1", "xml", "json:", "jsno:out.json", "out.dat", ":out"}) {
        CHECK_MESSAGE(!missmeter::detail::parse_report_request(wrong), wrong);
    }
}

TEST_CASE("a second format is not taken for the name of a file") {
    for (const char* list : {"json,csv", "json csv", "JSON:Text", "json, csv, text", "json,csv:b"}) {
        CHECK_MESSAGE(!missmeter::detail::parse_report_request(list), list);
    }
    for (const std::string path : {"./csv", "csv/out", "text results.json", "n=1,m=2.json"})
        CHECK(asks_for("json:" + path, report_format::json, sink::file, path));
}
