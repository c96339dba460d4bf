#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>

#include <doctest/doctest.h>

#include <cstdint>
#include <cstdlib>
#include <limits>
#include <random>
#include <string>

using namespace missmeter::detail;

TEST_CASE("a terminal gets no control character, reordering mark or broken UTF-8") {
    CHECK(escaped("a\x1b[2J\n\r\t\x7f") == "a\\x1b[2J\\n\\x0d\\x09\\x7f");
    CHECK(escaped(std::string("a\0b", 3)) == "a\\x00b");
    CHECK(escaped("\xc2\x9b") == "\\u009b");
    CHECK(escaped(std::string{'\xe2', '\x80', '\xae'}) == "\\u202e");
    CHECK(escaped("größe 节点 🚀") == "größe 节点 🚀");
    CHECK(escaped("\xff") == "\\xff");
    CHECK(escaped("\xe8\x8a") == "\\xe8\\x8a");                    // cut short
    CHECK(escaped("\xe0\x80\x8a") == "\\xe0\\x80\\x8a");           // an overlong newline
    CHECK(escaped("\xed\xa0\x80") == "\\xed\\xa0\\x80");           // a surrogate
    CHECK(escaped("\xf4\x90\x80\x80") == "\\xf4\\x90\\x80\\x80");  // past U+10FFFF
}

TEST_CASE("JSON strings") {
    CHECK(json_value("say \"hi\"\\\n").json() == R"("say \"hi\"\\\n")");
    CHECK(json_value("\x1b\xff节").json() == "\"\\u001b\\ufffd节\"");
    CHECK(json_value("").json() == "\"\"");
    CHECK(json_value(std::numeric_limits<double>::infinity()).json() == "null");
    CHECK(json_value(std::numeric_limits<double>::quiet_NaN()).csv().empty());
    CHECK(json_value(UINT64_MAX).json() == "18446744073709551615");
}

TEST_CASE("CSV fields are quoted, and never start a formula") {
    CHECK(csv_field("plain") == "plain");
    CHECK(csv_field("a,\"b\"\nc") == "\"a,\"\"b\"\"\nc\"");
    CHECK(csv_field("=1+1") == "'=1+1");
    CHECK(csv_field("+x") == "'+x");
    CHECK(csv_field("-x") == "'-x");
    CHECK(csv_field("@x") == "'@x");
    CHECK(csv_field(" =x") == "\"' =x\"");
    CHECK(csv_field("\t=x") == "\\x09=x");
    CHECK(csv_field("a;=x") == "\"a;=x\"");
    CHECK(csv_field("a-b") == "a-b");
}

TEST_CASE("random bytes come out as valid UTF-8 without controls") {
    std::mt19937 random(1);
    for (int i = 0; i < 2'000; ++i) {
        std::string text(random() % 12, ' ');
        for (char& each : text) each = static_cast<char>(random());
        bool clean = true;
        for_each_character(joined({escaped(text), json_value(text).json()}), [&](const character& each) {
            clean = clean && each.valid && !is_control(each.code);
        });
        REQUIRE(clean);
    }
}

TEST_CASE("columns line up by display width, and empty ones are left out") {
    text_table table;
    table.row().left("name", "节点表").left("unused", "").right("n", "1");
    table.row().left("name", "e\xcc\x81").left("unused", "").right("n", "200");
    table.row().left("name", "a\n");
    CHECK(table.text() == "name      n\n节点表    1\ne\xcc\x81       200\na\\n\n");
}

TEST_CASE("widths come from the C library, and leave the program's locale alone") {
    CHECK(display_width("\U0001f004") == 2);    // a mahjong tile
    CHECK(display_width("\U0001f321") == 1);    // a thermometer, which is narrow among wide emoji
    CHECK(display_width("\u0b95\u0bcd") == 1);  // a Tamil letter with a combining mark
    CHECK(uselocale(nullptr) == LC_GLOBAL_LOCALE);
    CHECK(MB_CUR_MAX == 1);
}

TEST_CASE("one very long cell does not widen every row") {
    text_table table;
    table.row().left("name", std::string(100'000, 'x')).right("n", "1");
    table.row().left("name", "y").right("n", "2");
    CHECK(table.text().size() < 101'000);
    CHECK(table.text().find("x 1\n") != std::string::npos);
}

TEST_CASE("rounding never turns a little into nothing, or most into all") {
    CHECK(grouped(1'234'567) == "1,234,567");
    CHECK(grouped(999) == "999");
    CHECK(rounded(0) == "0");
    CHECK(rounded(0.00003) == "3.0e-05");
    CHECK(rounded(0.002) == "0.0020");
    CHECK(rounded(12.345678) == "12.35");
    CHECK(rounded(999.999) == "1,000");
    CHECK(percent(0.99999) == ">99.9%");
    CHECK(percent(0.00001) == "<0.1%");
    CHECK(percent(1) == "100.0%");
}
