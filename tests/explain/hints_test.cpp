#include "helpers.hpp"
#include "modelled_code.hpp"
#include "problems.hpp"

#include <random>

using namespace explain_test;

namespace {

std::vector<std::uint32_t> random_numbers(std::size_t count) {
    std::vector<std::uint32_t> numbers(count);
    std::generate(numbers.begin(), numbers.end(), std::mt19937(1));
    return numbers;
}

std::vector<std::uint32_t> random_places(std::size_t count, std::uint32_t limit) {
    std::vector<std::uint32_t> places = random_numbers(count);
    for (std::uint32_t& each : places) each %= limit;
    return places;
}

// Items of some lines each, linked in random order.
struct item_list {
    item_list(std::size_t count, std::size_t lines) : all(count * lines), places(count) {
        for (std::size_t i = 0; i < count; ++i) places[i] = static_cast<std::uint32_t>(i * lines);
        std::shuffle(places.begin(), places.end(), std::mt19937(1));
        for (std::size_t i = 0; i < count; ++i)
            all[places[i]] = {i + 1 < count ? &all[places[i + 1]] : nullptr, &all[places[(i + 8) % count]],
                              i};
    }
    [[nodiscard]] const item* first() const { return &all[places[0]]; }

    std::vector<item> all;
    std::vector<std::uint32_t> places;
};

// Where the line's row with this text is in the report.
std::size_t row_position(const std::string& text, unsigned line, const char* part) {
    for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
        if (text.substr(text.rfind('\n', at) + 1).starts_with(in_problems(line) + ' ')) return at;
    }
    return std::string::npos;
}

double gain_between(const mm::explanation& before, const mm::explanation& after) {
    return before.totals()[mm::cycles].per(after.totals()[mm::cycles].value()).value();
}

// Following the hint gains much, and no more than it says.
void check_promise(const mm::explanation& before, const mm::explanation& after) {
    INFO(printed(before), printed(after));
    CHECK(gain_between(before, after) > 1.3);
    CHECK(gain_between(before, after) < 1.05 * before.lines().at(0).gain().value());
}

}  // namespace

TEST_CASE("each typical problem gets its pattern and its hint, the largest gain first, all on one screen") {
    NEEDS_SYMBOLIZER();
    const std::vector<customer> customers(60'000);
    const std::vector<std::uint32_t> keys = random_numbers(10'000);
    std::map<std::uint32_t, int> table;
    for (const std::uint32_t key : keys) table[key] = 1;
    const core_test::fresh_pages pages(1 << 14);
    unsigned cold = 0, nodes = 0, random = 0;
    const mm::explanation found = explained({.top = 5}, [&] {
        cold = sum_balances(customers);
        nodes = look_up_all(table, keys);
        random = gather(reinterpret_cast<const std::uint64_t*>(pages.data()), 1 << 23, 50'000);
    });
    const std::string text = printed(found);
    INFO(text);
    for (const auto& [line, part] : {std::pair(cold, " stream"),
                                     {cold, "cold fields"},
                                     {nodes, " chase from problems.cpp:"},
                                     {nodes, "node-based"},
                                     {random, " overlapped gather"},
                                     {random, "already overlap: shrink the data, or reorder it"}})
        CHECK(row_position(text, line, part) != std::string::npos);
    CHECK(row_position(text, random, "prefetch") == std::string::npos);
    CHECK(row_position(text, nodes, "node-based") < row_position(text, random, "already overlap"));

    CHECK(named(found.lines(), in_problems(cold)).streaming(mm::llc_misses) >= 59'990U);
    CHECK(named(found.lines(), in_problems(random)).streaming(mm::llc_misses) <= 100U);
    CHECK(std::count(text.begin(), text.end(), '\n') <= 50);
    std::istringstream rows(text);
    for (std::string row; std::getline(rows, row);) CHECK(row.size() <= 120);
}

TEST_CASE("lines are ranked by stall cycles, and a costly one gets its hint in any order") {
    NEEDS_SYMBOLIZER();
    const item_list list(4000, 1);
    const std::vector<customer> customers(1000);
    unsigned cheap = 0;
    item_lines chase{};
    const auto region = [&] {
        for (int i = 0; i < 100; ++i) cheap = sum_balances(customers);
        chase = walk_items(list.first(), 1, prefetching::nothing);
    };
    const mm::explanation by_default = explained({}, region);
    CHECK(by_default.lines().at(0).name() == in_problems(chase.value));
    const mm::explanation by_misses = explained({.event = mm::l1d_misses, .top = 1}, region);
    INFO(printed(by_misses));
    CHECK(by_misses.lines().at(0).name() == in_problems(cheap));
    CHECK(row_position(printed(by_misses), chase.value, "prefetch") != std::string::npos);
}

TEST_CASE("a random list is a chase at every size of node, from the line that reads the link") {
    NEEDS_SYMBOLIZER();
    for (const std::size_t lines : {1U, 2U, 4U, 16U}) {
        const item_list list(2000, lines);
        item_lines at{};
        const mm::explanation found =
            explained({}, [&] { at = walk_items(list.first(), lines, prefetching::nothing); });
        INFO(printed(found));
        const mm::hotspot& worst = found.lines().at(0);
        CHECK(worst.name() == in_problems(at.value));
        CHECK(worst.pattern() == mm::access_pattern::chase);
        CHECK(worst.address_from() == in_problems(at.next));
        CHECK(worst.overlap() >= 1);
        CHECK(worst.overlap() < static_cast<double>(lines) + 0.1);
        CHECK(worst.cycle_share() > 0.9);
        if (lines < 16)
            check_promise(found, explained({}, [&] { walk_items(list.first(), lines, prefetching::ahead); }));
    }
}

TEST_CASE("prefetching the node that is about to be read gains nothing, and is named as late") {
    NEEDS_SYMBOLIZER();
    const item_list list(2000, 2);
    item_lines at{};
    const auto walk = [&](prefetching what) {
        return explained({}, [&] { at = walk_items(list.first(), 2, what); });
    };
    const mm::explanation late = walk(prefetching::this_item);
    INFO(printed(late));
    CHECK(gain_between(walk(prefetching::nothing), late) < 1.02);
    CHECK(late.lines().at(0).name() == in_problems(at.prefetch));
    CHECK(late.lines()[0].pattern() == mm::access_pattern::late_prefetch);
    CHECK(late.lines()[0].hint().starts_with("prefetch further ahead"));
    CHECK(late.lines()[0].address_from().empty());
}

TEST_CASE("a prefetch whose lines are never used is named as useless, and no other is") {
    NEEDS_SYMBOLIZER();
    const core_test::fresh_pages pages(4096);
    const std::vector<std::uint32_t> places = random_places(5000, 1 << 21);
    unsigned line = 0;
    const mm::explanation found = explained({}, [&] { line = prefetch_beside(pages.data(), places); });
    INFO(printed(found));
    CHECK(named(found.lines(), in_problems(line)).hint().starts_with("remove the prefetch"));
    CHECK(row_position(printed(found), line, "useless prefetch") != std::string::npos);

    const auto* const table = reinterpret_cast<const std::uint64_t*>(pages.data());
    CHECK_FALSE(mentions(printed(explained({}, [&] { gather_and_mix(table, places, 8); })), "useless"));
}

TEST_CASE("random accesses that overlap little, and random rows, are told to prefetch, and gain by it") {
    NEEDS_SYMBOLIZER();
    const core_test::fresh_pages pages(4096);
    const auto* const table = reinterpret_cast<const std::uint64_t*>(pages.data());
    const std::vector<std::uint32_t> places = random_places(3000, 1 << 21);
    const auto words = [&](std::size_t ahead) {
        return explained({}, [&] { gather_and_mix(table, places, ahead); });
    };
    const mm::explanation scattered = words(0);
    CHECK(scattered.lines().at(0).pattern() == mm::access_pattern::scattered);
    CHECK(scattered.lines()[0].hint().starts_with("prefetch several items"));
    check_promise(scattered, words(8));

    const item_list list(1000, 4);
    const auto rows = [&](prefetching what) {
        return explained({}, [&] { read_items(list.all.data(), list.places, 4, what); });
    };
    const mm::explanation bursts = rows(prefetching::nothing);
    CHECK(bursts.lines().at(0).pattern() == mm::access_pattern::bursts);
    CHECK(bursts.lines()[0].hint().starts_with("prefetch every line"));
    check_promise(bursts, rows(prefetching::ahead));
}

TEST_CASE("scattered stores are charged with the bandwidth that they take from a stream") {
    NEEDS_SYMBOLIZER();
    const core_test::fresh_pages pages(4096);
    const std::vector<std::uint32_t> places = random_places(20'000, 1 << 21);
    unsigned line = 0;
    const mm::explanation found =
        explained({}, [&] { line = scatter(reinterpret_cast<std::uint64_t*>(pages.data()), places); });
    INFO(printed(found));
    CHECK(found.lines().at(0).name() == in_problems(line));
    CHECK(found.lines()[0].pattern() == mm::access_pattern::gather);
}

TEST_CASE("no hint is given for under 5%, but data whose lines reach that together gets one") {
    NEEDS_SYMBOLIZER();
    const item_list list(400, 1);
    const auto walk = [&](std::size_t other_work) {
        return explained({.buffers = {{"items", list.all}}},
                         [&] { walk_from_four_lines(list.first(), other_work); });
    };
    const mm::explanation spread = walk(8000), negligible = walk(40'000);
    INFO(printed(spread), printed(negligible));
    for (const mm::explanation* each : {&spread, &negligible}) {
        CHECK(each->lines().at(0).pattern() == mm::access_pattern::chase);
        CHECK(each->lines()[0].hint().empty());
        CHECK_FALSE(each->lines()[0].gain());
    }
    CHECK(mentions(printed(spread), "\n(all that use it) "));
    CHECK(mentions(printed(spread), " data: items"));
    CHECK(mentions(printed(negligible), "no hint: "));
}

TEST_CASE("a power-of-two stride is a conflict, but random reads just past a cache and a sort are not") {
    const core_test::fresh_pages pages(512);
    const auto* const grid = reinterpret_cast<const float*>(pages.data());
    const auto columns = [=](std::size_t row_length) {
        return explained({.start = mm::start::warm, .set_up = [=] { sum_columns(grid, 64, row_length); }},
                         [=] { sum_columns(grid, 64, row_length); });
    };
    const mm::explanation crowded = columns(4096);
    CHECK(crowded.lines().at(0).pattern() == mm::access_pattern::conflict);
    CHECK(crowded.lines()[0].hint().starts_with("change the stride"));
    check_promise(crowded, columns(4096 + 16));

    const auto* const table = reinterpret_cast<const std::uint64_t*>(pages.data());
    for (const std::size_t size : {520U, 576U}) {
        const auto region = [=] { gather(table, size * 128, 200'000); };
        // On this core, only the misses of the L2 stall much.
        const mm::explanation found =
            explained({.model = {.core = {.window = 32, .l2_latency = 5, .llc_latency = 250}},
                       .start = mm::start::warm,
                       .set_up = region},
                      region);
        INFO(printed(found));
        CHECK(found.lines().at(0).kinds(mm::l2_misses)->conflict > 500);
        CHECK(found.lines()[0].pattern() == mm::access_pattern::scattered);
    }
    std::vector<std::uint32_t> numbers = random_numbers(50'000);
    CHECK(explained({}, [&] { sort_numbers(numbers); }).lines().at(0).pattern() !=
          mm::access_pattern::conflict);
}

TEST_CASE("huge pages are advised where page walks stall, and not for a stream, which hides them") {
    const core_test::fresh_pages pages(1 << 13);
    std::vector<std::uint32_t> places = random_places(20'000, 1 << 13);
    // One line of each page, in all the sets.
    for (std::uint32_t& each : places) each = each * 512 + each / 16 % 64 * 8;
    const auto* const table = reinterpret_cast<const std::uint64_t*>(pages.data());
    const auto region = [&] { gather_and_mix(table, places, 0); };
    const mm::explanation walks =
        explained({.model = {.core = {.window = 64}}, .start = mm::start::warm, .set_up = region}, region);
    INFO(printed(walks));
    CHECK(walks.lines().at(0).hint(mm::dtlb_misses).starts_with("use huge pages"));
    CHECK(walks.lines()[0].gain(mm::dtlb_misses) < walks.lines()[0].gain());

    const mm::explanation stream = explained({}, [&] { read_strided(pages.data(), 1 << 16, 64, 1); });
    CHECK(stream.lines().at(0).pattern() == mm::access_pattern::stream);
    CHECK(stream.lines()[0].hint(mm::dtlb_misses).empty());
}

TEST_CASE("a line that never misses keeps its cycles beside one that stalls") {
    NEEDS_SYMBOLIZER();
    std::vector<item_list> lists;
    lists.reserve(200);
    while (lists.size() != 200) lists.emplace_back(20, 1);
    std::uint64_t counter = 0;
    unsigned line = 0;
    const auto cycles_of_bumps = [&](bool walks) {
        const mm::explanation found = mm::explain([&] {
            for (const item_list& each : lists) {
                if (walks) walk_items(each.first(), 1, prefetching::nothing);
                line = bump(&counter, 2000);
            }
        });
        CHECK((found.whole()[mm::memory_stall_cycles].value() > 200'000) == walks);
        std::uint64_t sum = 0;
        for (const mm::hotspot& each : found.lines())
            sum += each.name() == in_problems(line) ? each[mm::cycles].value() : 0;
        return static_cast<double>(sum);
    };
    CHECK(cycles_of_bumps(true) / cycles_of_bumps(false) == doctest::Approx(1).epsilon(0.03));
}

TEST_CASE("instructions, branches and mispredictions are on the lines that ran them") {
    NEEDS_SYMBOLIZER();
    const std::vector<std::uint32_t> numbers = random_numbers(10'000);
    unsigned test = 0;
    const auto by = [&](const mm::event& wanted) {
        return explained({.event = wanted}, [&] { test = count_odd(numbers); });
    };
    const mm::explanation mispredicted = by(mm::branch_misses);
    INFO(printed(mispredicted));
    CHECK(mispredicted.lines().at(0).name() == in_problems(test));
    CHECK(mispredicted.lines()[0][mm::branch_misses] > 4000);
    CHECK(mispredicted.lines()[0][mm::branch_misses] < 6000);
    CHECK(named(by(mm::branches).lines(), in_problems(test))[mm::branches] >= 10'000);

    // A block holds the loop's instructions and the test's, and each line gets its own.
    const mm::explanation ran = by(mm::instructions);
    INFO(printed(ran));
    for (const unsigned line : {test - 1, test})
        CHECK(named(ran.lines(), in_problems(line))[mm::instructions] >= 20'000);
}

TEST_CASE("the work of std::sort is on the user's line, and every export has the callers") {
    NEEDS_SYMBOLIZER();
    std::vector<std::uint32_t> numbers = random_numbers(100'000);
    unsigned line = 0;
    const mm::explanation found = explained({.event = mm::l1d_loads}, [&] { line = sort_numbers(numbers); });
    const std::uint64_t total = found.totals()[mm::l1d_loads].value();
    const std::uint64_t sorting = found.lines().at(0)[mm::l1d_loads].value();
    const std::string folded = mm::to_folded(found);
    INFO(printed(found), folded);
    CHECK(found.lines()[0].name() == in_problems(line));
    CHECK(sorting + 100 > total);
    CHECK(mentions(found.functions().at(0).name(), "std::"));
    CHECK(weight_in(folded, "") == total);
    CHECK(weight_in(folded, "sort_numbers;std::sort<") + 10 > sorting);
    CHECK_FALSE(mentions(folded, "missmeter"));

    // The sort calls itself, and still counts once.
    const std::string table = with_single_spaces(annotated(found, "l1d_loads", true));
    if (table.empty()) MISSMETER_SKIP("callgrind_annotate is not installed");
    INFO(table);
    // The tool was run in /usr, and so gives the paths beneath that in their short form only.
    CHECK_FALSE(mentions(table, " /usr/include/"));
    for (const char* function : {"sort_numbers", "__introsort_loop"}) {
        const std::size_t row = table.rfind('\n', table.find(function, table.find("file:function")));
        CHECK(std::stoull(table.substr(row)) == weight_in(folded, function));
    }
}
