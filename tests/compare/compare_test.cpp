// The rules of matching and blame, and the file format, on profiles that are made by hand.
#include <explain/helpers.hpp>
#include <missmeter/compare.hpp>
#include <missmeter/detail/explain/comparison.hpp>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

using explain_test::mentions;
using mm::detail::profile_data;

namespace {

struct frame {
    std::string function;
    std::uint32_t line;
    std::string text;
};
struct stack {
    std::vector<frame> frames;  // the outermost first
    std::uint64_t misses;
};

profile_data sketch(const std::vector<stack>& stacks) {
    profile_data made{
        .source = "simulated: a model", .ranked_by = "l1d_misses", .events = {{"l1d_misses", false}}};
    made.files.push_back({"/src/a.cpp"});
    for (const auto& [frames, misses] : stacks) {
        mm::detail::number_list places;
        for (const frame& each : frames) {
            std::size_t place = 1;
            while (place < made.places.size() && made.places[place].line != each.line) ++place;
            if (place == made.places.size()) made.places.push_back({each.function, 1, each.line, true});
            made.files[1].lines[each.line] = each.text;
            places.push_back(place);
        }
        mm::detail::add_to(made.stacks[places], {misses});
    }
    return made;
}

mm::comparison compared(profile_data before, profile_data after) {
    return mm::compare(mm::detail::profile_from(std::move(before)),
                       mm::detail::profile_from(std::move(after)));
}

// "a.cpp:3 +10; a.cpp:9 -4; "
std::string changes_in(const std::vector<mm::change>& rows) {
    std::string text;
    for (const mm::change& each : rows) {
        if (each.growth() != 0) text += each.name + ' ' + mm::detail::growth_text(each) + "; ";
    }
    return text;
}
std::string changes(const std::vector<stack>& before, const std::vector<stack>& after) {
    return changes_in(compared(sketch(before), sketch(after)).lines());
}

std::string fault_in(const std::string& document) { return mm::detail::parse_profile(document, "p").error; }

const frame in_helper{"at", 1, "return cells[i];"}, in_total{"total", 10, "s += at(i);"},
    in_choose{"choose", 20, "s ^= at(i);"};

}  // namespace

TEST_CASE("lines that moved, were indented, were edited or whose function was renamed are no change") {
    const std::vector<stack> before{{{{"f", 3, "x += a[i];"}}, 900}, {{{"f", 4, "y += b[i];"}}, 50}};
    CHECK(changes(before, {{{{"f", 14, "\tx+=a[i];"}}, 900}, {{{"f", 13, "y += b[i];"}}, 60}}) ==
          "a.cpp:13 +10; ");
    CHECK(changes(before, {{{{"f", 3, "sum += a[i];"}}, 900}, {{{"f", 4, "y += b[i];"}}, 60}}) ==
          "a.cpp:4 +10; ");
    CHECK(changes(before, {{{{"g", 3, "x += a[i];"}}, 900}, {{{"g", 4, "y += b[i];"}}, 60}}) ==
          "a.cpp:4 +10; ");
    // One line was edited and another added.
    CHECK(changes(before, {{{{"f", 2, "z = c[i];"}}, 70},
                           {{{"f", 3, "sum += a[i];"}}, 900},
                           {{{"f", 4, "y += b[i];"}}, 50}}) == "a.cpp:2 +70; ");
}

TEST_CASE("lines with one text are told apart by their order, and one that is gone says so") {
    CHECK(changes({{{{"f", 3, "x++;"}}, 10}, {{{"f", 5, "x++;"}}, 10}},
                  {{{{"f", 7, "x++;"}}, 10}, {{{"f", 9, "x++;"}}, 30}}) == "a.cpp:9 +20; ");
    const mm::comparison found =
        compared(sketch({{{in_total}, 10}, {{in_choose}, 7}}), sketch({{{in_total}, 10}}));
    CHECK(changes_in(found.functions()) == "choose -7; ");
    CHECK(found.lines().back().gone);
    CHECK_FALSE(found.lines().front().gone);
}

TEST_CASE("growth in a shared helper goes to the caller that grew, unless the helper itself got worse") {
    const auto with = [](std::uint64_t of_total, std::uint64_t of_choose) {
        return std::vector<stack>{{{in_total, in_helper}, of_total}, {{in_choose, in_helper}, of_choose}};
    };
    const mm::comparison found = compared(sketch(with(1000, 100)), sketch(with(1000, 200)));
    CHECK(changes_in(found.lines()) == "a.cpp:20 +100; ");
    CHECK(found.lines()[0].helper == "at");
    CHECK(changes_in(found.functions()) == "choose +100; ");
    CHECK(changes(with(1000, 0), with(1000, 200)) == "a.cpp:20 +200; ");
    CHECK(changes(with(1000, 100), with(900, 200)) == "a.cpp:20 +100; a.cpp:10 -100; ");
    CHECK(changes(with(300, 100), with(600, 210)) == "a.cpp:1 +410; ");
    // A caller with next to no misses shows nothing.
    CHECK(changes(with(500, 2), with(900, 2)) == "a.cpp:1 +400; ");
}

TEST_CASE("blame passes through a helper's helper, and recursion is one call") {
    const frame inner{"load", 30, "return *p;"}, again{"at", 2, "return at(i / 2);"};
    CHECK(changes({{{in_total, in_helper, inner}, 500}, {{in_choose, in_helper, inner}, 100}},
                  {{{in_total, in_helper, inner}, 500}, {{in_choose, in_helper, inner}, 300}}) ==
          "a.cpp:20 +200; ");
    CHECK(changes({{{in_total, in_helper}, 100}, {{in_total, again, in_helper}, 100}},
                  {{{in_total, in_helper}, 100}, {{in_total, again, in_helper}, 300}}) == "a.cpp:1 +200; ");
}

TEST_CASE("data is matched by the text of the line that allocates it, or else by name") {
    profile_data before = sketch({{{{"f", 3, "new int[n];"}}, 90}}),
                 after = sketch({{{{"f", 8, "new int[n];"}}, 95}});
    before.data = {{"a.cpp:3 <int>", 1, {60}}, {"grid", 0, {30}}};
    after.data = {{"a.cpp:8 <int>", 1, {60}}, {"grid", 0, {35}}};
    CHECK(changes_in(compared(before, after).data()) == "grid +5; ");
    before.data.clear();
    CHECK(compared(before, after).data().empty());
}

TEST_CASE("whatever the stacks, each list adds up, and a profile equals itself") {
    std::mt19937 random(22);
    const auto any_stacks = [&random] {
        std::vector<stack> stacks(1 + random() % 12);
        for (stack& each : stacks) {
            each.misses = random() % 1000;
            for (std::size_t depth = 1 + random() % 4; depth != 0; --depth) {
                const auto line = static_cast<std::uint32_t>(1 + random() % 12);
                each.frames.push_back({std::to_string(line / 3), line, std::to_string(random() % 5)});
            }
        }
        return sketch(stacks);
    };
    for (int round = 0; round < 300; ++round) {
        const profile_data before = any_stacks(), after = any_stacks();
        const mm::comparison found = compared(before, after);
        for (const std::vector<mm::change>* rows : {&found.lines(), &found.functions()}) {
            std::uint64_t sums[2] = {};
            for (const mm::change& each : *rows) sums[0] += each.before, sums[1] += each.after;
            CHECK(sums[0] == before.total(0));
            CHECK(sums[1] == after.total(0));
        }
        CHECK(changes_in(compared(after, after).lines()).empty());
    }
}

TEST_CASE("a count that is absent or partial, or of another model, is not compared") {
    const profile_data whole = sketch({{{in_total}, 10}});
    profile_data other = whole;
    other.events[0].partial = true;
    CHECK(compared(other, whole).why() == "the earlier profile has only a partial count of l1d_misses");
    CHECK(compared(whole, other).lines().empty());
    CHECK_THROWS_AS((void)compared(whole, other).whole(), mm::not_counted);
    other = whole;
    other.source = "hardware: Zen 5";
    CHECK(mentions(compared(whole, other).why(), "after:  hardware: Zen 5"));
    const mm::profile same = mm::detail::profile_from(whole);
    CHECK(mentions(mm::compare(same, same, mm::llc_misses).why(), "no count of llc_misses"));
    CHECK_FALSE(mm::compare(mm::explanation{}, mm::explanation{}));
}

TEST_CASE("an event is found with or without the mode of its profile, and in no other mode") {
    profile_data plain = sketch({{{in_total}, 10}}), marked = sketch({{{in_total}, 15}});
    marked.ranked_by = marked.events[0].name = "l1d_misses:u";
    const auto compares = [](const profile_data& both, const mm::event& counted) {
        const mm::profile same = mm::detail::profile_from(both);
        return static_cast<bool>(mm::compare(same, same, counted));
    };
    CHECK(compares(plain, mm::l1d_misses.user()));
    CHECK(compares(marked, mm::l1d_misses));
    CHECK(changes_in(compared(plain, marked).lines()) == "a.cpp:10 +5; ");
    CHECK_FALSE(compares(plain, mm::l1d_misses.kernel()));
    plain.source = marked.source = "hardware: Zen 5, user and kernel mode";
    CHECK_FALSE(compares(plain, mm::l1d_misses.user()));
    CHECK_FALSE(compares(marked, mm::l1d_misses));
}

TEST_CASE("the text sums up small changes, and keeps source as text") {
    std::ostringstream out;
    out << compared(sketch({{{{"f", 1, "a\x1b[2J"}}, 4000},
                            {{{"f", 2, "b"}}, 10},
                            {{{"f", 3, "c"}}, 10},
                            {{{"f", 4, "d"}}, 900}}),
                    sketch({{{{"f", 1, "a\x1b[2J"}}, 6000},
                            {{{"f", 2, "b"}}, 11},
                            {{{"f", 3, "c"}}, 12},
                            {{{"f", 4, "d"}}, 450}}));
    CHECK(explain_test::with_single_spaces(out.str()).starts_with(
        "SIMULATED: a model\nl1d_misses: 4,920 -> 6,473, +1,553 (+31.6%)\n\n"
        "line change before after function source\na.cpp:1 +2,000 +50.0% 4,000 6,000 f a\\x1b[2J\n"
        "a.cpp:4 -450 -50.0% 900 450 f d\n(2 more) +3 +15.0% 20 23\n"));
}

TEST_CASE("a profile is loaded as it was saved") {
    const profile_data saved =
        sketch({{{{"f\"\\\n", 3, "\t\x01 caf\xc3\xa9 \xe2\x80\xae \xf0\x9f\x98\x80"}}, INT64_MAX}});
    explain_test::scratch_folder folder;
    const std::string path = folder.file("p");
    REQUIRE(mm::save_profile(mm::detail::profile_from(saved), path).empty());
    const mm::profile loaded = mm::load_profile(path);
    REQUIRE(loaded);
    CHECK(mm::detail::data_of(loaded)->files[1].lines == saved.files[1].lines);
    CHECK(profile_json(*mm::detail::data_of(loaded)) == profile_json(saved));
    // Another tool may have spelled it otherwise.
    mm::detail::json_input::document spelled{R"( "\u00e9\ud83d\ude00\/\t" )"};
    CHECK(mm::detail::json_input(spelled).text() == "\xc3\xa9\xf0\x9f\x98\x80/\t");
}

TEST_CASE("a profile of version 1 still opens whole") {
    const mm::profile stored = mm::load_profile(STORED_PROFILE);
    REQUIRE(stored.error() == "");
    std::ostringstream text;
    text << std::ifstream(STORED_PROFILE).rdbuf();
    CHECK(profile_json(*mm::detail::data_of(stored)) == text.str().c_str());
    const mm::comparison found = mm::compare(stored, stored);
    const auto worst =
        std::max_element(found.lines().begin(), found.lines().end(),
                         [](const mm::change& a, const mm::change& b) { return a.after < b.after; });
    CHECK(worst->name == "job.hpp:15");
    CHECK(mentions(worst->text, "return cells[i];"));
}

TEST_CASE("a damaged profile gets an error with its line") {
    const std::string good = profile_json(sketch({{{in_total, in_helper}, 1234}}));
    const auto check = [&good](const std::string& part, const char* damaged, const char* what,
                               const char* at = nullptr) {
        const auto start = static_cast<std::ptrdiff_t>(good.find(at != nullptr ? at : part));
        const auto line = 1 + std::count(good.begin(), good.begin() + start, '\n');
        const std::string fault = fault_in(std::string(good).replace(good.find(part), part.size(), damaged));
        INFO(fault);
        CHECK(fault.starts_with("p:" + std::to_string(line) + ": " + what));
    };
    check("\"schema_version\": 1", "\"schema_version\": 2", "this missmeter reads only version 1");
    check("missmeter.profile", "missmeter.explanation", "this is not a profile");
    check("[1234]", "[-1]", "this is not a whole number");
    check("[1234]", "[1234, 5]", "this lacks one count");
    check("[1234]", "[1235]", "the stacks' counts do not add up", "\"total\": 1234");
    check("[1, 2]", "[1, 3]", "this refers to");
    check("[1, 2]", "[]", "this stack has no place");
    check("\"is_users\": true", "\"users\": true", "this object lacks \"is_users\"");
    check("\"places\": [1", "<<<<<<< HEAD", "a key in quotes was expected");
    CHECK(fault_in("") == "p:1: the file is cut off here");
    CHECK(fault_in(std::string(100'000, '[')) == "p:1: this is nested too deeply");
    CHECK(mentions(fault_in(good + good), "more text after the end"));

    for (std::size_t size = 0; size + 1 < good.size(); ++size)
        CHECK_FALSE(fault_in(good.substr(0, size)).empty());
    // Whatever is accepted must be safe to use.
    for (std::size_t at = 0; at < good.size(); ++at) {
        for (const char byte : {'0', '9', '"', '\\', ']', ','}) {
            std::string damaged = good;
            damaged[at] = byte;
            const profile_data read = mm::detail::parse_profile(damaged, "p");
            CHECK(changes_in(compared(read, read).lines()).empty());
        }
    }
}

TEST_CASE("names and paths are the same in another build") {
    const auto name_of = [](const char* function) { return mm::detail::lasting_name({}, {function}); };
    CHECK(name_of("main::{lambda(int)#2}::operator()(int) const") == "main::(lambda)::operator()");
    CHECK(name_of("main::$_13::operator()() const") == "main::(lambda)::operator()");
    CHECK(name_of("main::'lambda0'()::operator()() const") == "main::(lambda)::operator()");
    CHECK(mm::detail::without_dots("/a/build/.././src//b.cpp") == "/a/src/b.cpp");
}

TEST_CASE("source that was edited after the build is not shown") {
    explain_test::scratch_folder folder;
    const mm::detail::located_code code{.module = folder.file("program", "")};
    const std::string source = folder.file("a.cpp", "one\r\ntwo\r\n");
    const auto profile_at = [&](time_t edited) {
        const timespec times[2] = {{edited, 0}, {edited, 0}};
        utimensat(AT_FDCWD, source.c_str(), times, 0);
        mm::detail::profile_builder builder{mm::reading{}};
        builder.place_of(code, {"f", source, 2});
        return builder.finish(1);
    };
    CHECK(profile_at(1000).files[1].lines ==
          decltype(profile_data::source_file::lines){{1, "one"}, {2, "two"}});
    const profile_data stale = profile_at(time(nullptr) + 100);
    CHECK(stale.files[1].lines.empty());
    CHECK(mentions(stale.notes.at(0), "has changed since the program was built"));
}
