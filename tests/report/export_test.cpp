#include <report/printing.hpp>
#include <report/samples.hpp>

#include <doctest/doctest.h>

#include <sstream>
#include <string>

using namespace printing;
using namespace samples;

namespace {

// A later writer may add lines to a version's JSON, and must keep all that were there.
std::string first_line_lost(const std::string& stored, const std::string& written) {
    const auto next = [](std::istream& lines, std::string& line) {
        if (!std::getline(lines, line)) return false;
        if (line.ends_with(',')) line.pop_back();
        return true;
    };
    std::istringstream old_lines(stored);
    std::istringstream new_lines(written);
    for (std::string wanted, line; next(old_lines, wanted);) {
        do {
            if (!next(new_lines, line)) return wanted;
        } while (line != wanted);
    }
    return {};
}

}  // namespace

TEST_CASE("JSON keeps to the version 1 sample") {
    const std::string stored = contents_of(SAMPLES_FOLDER "/version_1.json");
    REQUIRE(stored.size() > 1'000);
    CHECK(first_line_lost(stored, mm::to_json(one_of_each())) == "");
}

TEST_CASE("CSV keeps to the version 1 sample") {
    // A later writer may add columns at the end, and must keep all that were there in their places.
    std::istringstream stored(contents_of(SAMPLES_FOLDER "/version_1.csv"));
    std::string written = mm::to_csv(one_of_each());
    for (std::string line; std::getline(stored, line);) {
        REQUIRE(written.starts_with(line));
        written.erase(0, written.find('\n', line.size()) + 1);
    }
    CHECK(written.empty());
}

TEST_CASE("a partial count is never in the field of a value, nor in any figure made from one") {
    mm::reading r = hardware({{mm::l2_misses, 4'321}, {mm::instructions, 1'000}});
    count_only_40_percent(r, mm::l2_misses);
    const std::string json = mm::to_json(mm::report{}.add("x", r, 1));
    CHECK(occurrences(json, "4321") == 1);
    CHECK(occurrences(json,
                      "\"value\": null,\n          \"at_least\": 4321,\n          \"coverage\": 0.4,") == 1);
    CHECK(occurrences(mm::to_csv(r), "4321") == 1);
    CHECK(occurrences(mm::to_csv(r), "l2_misses,partial,,4321,0.4,") == 1);
}

TEST_CASE("an absent count is null or empty, with its cause") {
    const std::string json = mm::to_json(without_pmu());
    CHECK(occurrences(json, "\"value\": null") == 4);
    CHECK(occurrences(json, "\"cause\": \"no_pmu\"") == 4);
    CHECK(occurrences(mm::to_csv(without_pmu()), "absent,,,,") == 4);
    CHECK(occurrences(mm::to_csv(without_pmu()), "no_pmu,\"this guest has no PMU\"") == 4);
}

TEST_CASE("a result with no events still gives its cause") {
    CHECK(occurrences(mm::to_json(mm::tally{"idle"}), "\"id\": \"no_calls\"") == 1);
    CHECK(occurrences(mm::to_csv(mm::tally{"idle"}), "no call has been measured") == 1);
    CHECK(occurrences(mm::to_json(mm::report{}), "\"results\": []") == 1);
}

TEST_CASE("no items and no instructions give no ratio") {
    const mm::reading r = hardware({{mm::l2_misses, 5}, {mm::instructions, 0}});
    const std::string json = mm::to_json(mm::report{}.add("x", r, 0));
    CHECK(occurrences(json, "\"per_item\": null") == 2);
    CHECK(occurrences(json, "\"per_1000_instructions\": null") == 2);
}

TEST_CASE("a name stays text in every format") {
    const mm::tally named{"=a\"\n\x1b[0m\xff"};
    CHECK(occurrences(mm::to_json(named), R"("name": "=a\"\n\u001b[0m\ufffd")") == 1);
    CHECK(occurrences(mm::to_csv(named), ",\"'=a\"\"\n\\x1b[0m\\xff\",") == 1);
    CHECK(printed(named).starts_with("=a\"\\n\\x1b[0m\\xff: 0 calls\n"));
    CHECK(occurrences(printed(mm::report{named}.add(probes())), "\x1b") == 0);
}

TEST_CASE("a few page faults in many calls are not taken for first touch") {
    const auto notes_after = [](int calls) {
        mm::tally sums;
        mm::reading shape = hardware({{mm::page_faults, 0}});
        edit(shape, mm::page_faults).planned = true;
        mm::detail::tally_slot& slot =
            *mm::detail::data_of(sums)->slot_for(mm::detail::group_id::none, mm::detail::data_of(shape));
        for (int call = 0; call < calls; ++call) slot.sums.add_call({call < 63 ? 1U : 0U}, 1);
        return occurrences(printed(sums), "first touch");
    };
    CHECK(notes_after(100) == 1);
    CHECK(notes_after(20'000) == 0);
}
