#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/report/text.hpp>

#include <report/printing.hpp>
#include <report/samples.hpp>
#include <support/skip.hpp>

#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <locale>
#include <sstream>
#include <string>

using namespace printing;
using namespace samples;

namespace {

std::string line_of(const std::string& text, const std::string& start) {
    const std::size_t begin = text.find('\n' + start);
    if (begin == std::string::npos) return {};
    std::string line;
    std::istringstream words(text.substr(begin + 1, text.find('\n', begin + 1) - begin));
    for (std::string word; words >> word;) line.append(line.empty() ? "" : " ").append(word);
    return line;
}

struct decimal_comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\1"; }
};

}  // namespace

TEST_CASE("an event, a count and a ratio print with their caveats") {
    const mm::reading r = troubled();
    CHECK(printed(mm::llc_misses.kernel()) == "llc_misses:k");
    CHECK(printed(r[mm::l1d_loads]) == "200,000");
    CHECK(printed(r[mm::l2_misses]) == ">= 4,321 (partial, 40.0% counted)");
    CHECK(printed(r[mm::itlb_misses]) == "not counted: this guest has no PMU");
    CHECK(printed(r[mm::llc_misses]) == "1,000 (narrowed)");
    CHECK(printed(repeated()[mm::l2_misses]) == "250 (simulated)");
    CHECK(printed(r[mm::llc_misses].per(8)) == "125.00 (narrowed)");
    CHECK(printed(r[mm::l2_misses].per(8)) == "no value (the counters were shared)");
}

TEST_CASE("a reading's table shows each state for what it is") {
    const std::string text = printed(mm::report{}.add("lookup", troubled(), 100));
    CHECK(text.starts_with("lookup: 100 items\nhardware: Big\ncovers thread 7 only\n"));
    CHECK(line_of(text, "l1d_load_misses ") ==
          "l1d_load_misses 25,000 ########## 250.00 12.50 12.5% of l1d_loads errata");
    CHECK(line_of(text, "l2_misses ") == "l2_misses >= 4,321 partial, 40.0% counted");
    CHECK(line_of(text, "llc_misses ") == "llc_misses 1,000 10.00 0.500 narrowed");
    CHECK(line_of(text, "dtlb_misses ") == "dtlb_misses 0 0 0 unproven zero");
    CHECK(line_of(text, "itlb_misses ") == "itlb_misses - not counted");
    CHECK(occurrences(text, "r140: misleading: REPLAYS on Big: counts each replay again.") == 1);
    CHECK(occurrences(text, "the vendor lists X12 for L1_MISS") == 1);
    CHECK(occurrences(text, "instructions: by core type: Big 1,500,000, Little 500,000") == 1);
}

TEST_CASE("a simulated result says so above the table and in it, with its spread and floor") {
    mm::reading r = repeated();
    static constexpr mm::detail::reason shared_work{"shared_work", "it shared its work", "Do not."};
    edit(r, mm::l2_misses).set_shared_work(&shared_work);
    const std::string text = printed(r);
    CHECK(text.starts_with("SIMULATED: L1D 32 KiB 8-way"));
    CHECK(occurrences(text, "cold start, median of 5 runs") == 1);
    CHECK(line_of(text, "event") == "event simulated spread floor miss ratio notes");
    CHECK(line_of(text, "l1d_misses ") == "l1d_misses 1,000 ########## 990 to 1,040 3");
    CHECK(line_of(text, "l2_misses ").ends_with("25.0% of l1d_misses shared work"));
}

TEST_CASE("a tally's averages leave out the call that was not counted") {
    const std::string text = printed(probes());
    CHECK(text.starts_with("probe: 4 calls, 40 items, 1 call not counted\n"));
    CHECK(line_of(text, "l1d_misses ") ==
          "l1d_misses >= 60 2.00 20.00 10 20 30 30 30 20.00 partial, 75.0% of calls");
}

TEST_CASE("a shared cause is printed once") {
    CHECK(occurrences(printed(without_pmu()), "no PMU") == 1);
    const std::string both = printed(mm::report{}.add("a", without_pmu()).add("b", without_pmu()));
    CHECK(occurrences(both, "no PMU") == 1);
    const std::string mixed = printed(mm::report{}.add("a", troubled()).add("b", without_pmu()));
    CHECK(occurrences(mixed, "itlb_misses in a; l1d_misses, l2_misses, llc_misses, dtlb_misses in b:") == 1);
    CHECK(occurrences(printed(mm::report{troubled()}.add("b", repeated())), "itlb_misses in (unnamed):") ==
          1);
}

TEST_CASE("a miss ratio appears only where the misses are among the accesses") {
    const auto has_ratio = [](const mm::reading& r) { return occurrences(printed(r), "miss ratio") != 0; };
    mm::reading loads = hardware({{mm::l1d_load_misses, 10}, {mm::l1d_loads, 100}});
    CHECK_FALSE(has_ratio(loads));  // nothing is known of the events
    define(loads, mm::l1d_load_misses, load_misses);
    define(loads, mm::l1d_loads, all_loads);
    CHECK(has_ratio(loads));

    SUBCASE("other kinds of access") { define(loads, mm::l1d_load_misses, l1_fills); }
    SUBCASE("one event under two names") { define(loads, mm::l1d_load_misses, all_loads); }
    SUBCASE("narrowed") { edit(loads, mm::l1d_load_misses).caveats |= mm::caveat::narrowed; }
    SUBCASE("partial") { count_only_40_percent(loads, mm::l1d_loads); }
    SUBCASE("more misses than accesses") { edit(loads, mm::l1d_load_misses).value = 101; }
    SUBCASE("different runs") { detail::data_of(loads).run.passes = 2; }
    SUBCASE("another mode") { edit(loads, mm::l1d_loads).counted = mm::l1d_loads.kernel(); }
    SUBCASE("the L2's own prefetches") {
        loads = hardware({{mm::l1d_misses, 100}, {mm::l2_misses, 10}});
        define(loads, mm::l1d_misses, l1_fills);
        define(loads, mm::l2_misses, l2_fills);
    }
    CHECK_FALSE(has_ratio(loads));
}

TEST_CASE("first touch is suggested only when the faults could explain the misses") {
    const auto suggests = [](std::uint64_t faults, std::uint64_t misses) {
        return occurrences(printed(hardware({{mm::page_faults, faults}, {mm::llc_misses, misses}})),
                           "first touch") == 1;
    };
    CHECK(suggests(20'000, 34'000));
    CHECK_FALSE(suggests(3, 10));
    CHECK_FALSE(suggests(100, 50'000'000));

    mm::reading measured = hardware({{mm::llc_misses, 1'000}});
    detail::data_of(measured).run = {.runs = 1, .passes = 1, .faults_known = true, .page_faults = 2'048};
    CHECK(printed(measured).starts_with("2,048 page faults\n"));
    CHECK(occurrences(printed(measured), "first touch") == 1);
}

TEST_CASE("readings side by side") {
    const std::string text =
        printed(mm::report{}
                    .add("flat", simulated({{mm::l1d_misses, 1'000}, {mm::llc_misses, 0}}), 1'000)
                    .add("nodes", simulated({{mm::l1d_misses, 8'000}, {mm::llc_misses, 50}}), 2'000));
    CHECK(
        text.ends_with("per item (simulated)  items  l1d_misses   change  llc_misses  change\n"
                       "flat                  1,000        1.00                    0\n"
                       "nodes                 2,000        4.00  +300.0%       0.025  from 0\n"));
}

TEST_CASE("a change is shown only between figures that mean the same") {
    const mm::reading before = hardware({{mm::l1d_misses, 1'000}});
    mm::reading after = hardware({{mm::l1d_misses, 875}});
    const auto has_change = [&] {
        return occurrences(printed(mm::report{}.add("a", before).add("b", after)), "-12.5%") == 1;
    };
    CHECK(has_change());
    CHECK(occurrences(printed(mm::report{}.add("a", before).add("b", after, 10)), "change") == 0);

    SUBCASE("narrowed") { edit(after, mm::l1d_misses).caveats |= mm::caveat::narrowed; }
    SUBCASE("partial") { count_only_40_percent(after, mm::l1d_misses); }
    SUBCASE("the model") { after = simulated({{mm::l1d_misses, 875}}); }
    SUBCASE("other threads") { detail::data_of(after).from.covers = mm::all_threads; }
    CHECK_FALSE(has_change());
}

TEST_CASE("amounts are written so that they can be compared") {
    CHECK(detail::decimal_text(0.00098) == "0.00098");
    CHECK(detail::decimal_text(3.1e-7) == "0.00000031");
    CHECK(detail::decimal_text(0.9999) == "1.00");
    CHECK(detail::duration_text(0) == "0 ns");
    CHECK(detail::duration_text(0.25) == "0.250 ns");
    CHECK(detail::duration_text(999) == "999 ns");
    CHECK(detail::duration_text(999'999) == "1.00 ms");
    CHECK(detail::duration_text(12'340) == "12.3 us");
    CHECK(detail::duration_text(7.2e12) == "7,200 s");
    CHECK(detail::change_text(410, 10) == "41x less");
    CHECK(detail::change_text(1, 2'000) == "2,000x more");
    CHECK(detail::change_text(3, 3) == "same");
}

TEST_CASE("time has units in a table, and is plain nanoseconds in JSON and CSV") {
    const mm::report timed =
        mm::report{}.add("x", hardware({{mm::wall_time, 2'500'000}, {mm::task_clock, 1'250}}), 1'000);
    CHECK(line_of(printed(timed), "wall_time ") == "wall_time 2.50 ms 2.50 us");
    CHECK(line_of(printed(timed), "task_clock ") == "task_clock 1.25 us 1.25 ns");
    CHECK(occurrences(mm::to_json(timed), "\"value\": 2500000,") == 1);
    CHECK(occurrences(mm::to_csv(timed), ",wall_time,complete,2500000,") == 1);
}

TEST_CASE("instructions a cycle and the branch-miss ratio appear where their parts are there") {
    mm::reading r = hardware(
        {{mm::instructions, 3'000}, {mm::cycles, 2'000}, {mm::branches, 400}, {mm::branch_misses, 10}});
    const auto ratios_in = [](const std::string& text) {
        return occurrences(text, "1.50") + occurrences(text, "2.5% of branch");
    };
    CHECK(occurrences(printed(r), "\n1.50 instructions a cycle\n") == 1);
    CHECK(ratios_in(printed(r)) == 2);
    CHECK(ratios_in(printed(mm::report{}.add("a", r).add("b", r))) == 4);
    CHECK(ratios_in(printed(hardware({{mm::generic(4), 400}, {mm::generic(5), 10}}))) == 1);
    CHECK(occurrences(mm::to_json(r), "\"instructions_per_cycle\": 1.5,") == 1);

    SUBCASE("different runs") { detail::data_of(r).run.passes = 2; }
    SUBCASE("partial") {
        count_only_40_percent(r, mm::cycles);
        count_only_40_percent(r, mm::branches);
    }
    SUBCASE("another mode") {
        edit(r, mm::cycles).counted = mm::cycles.kernel();
        edit(r, mm::branches).counted = mm::branches.kernel();
    }
    CHECK(ratios_in(printed(r)) == 0);
}

TEST_CASE("a reading that is split between threads shows each") {
    mm::reading r = simulated({{mm::l1d_misses, 900}, {mm::llc_misses, 30}});
    const std::uint64_t split[] = {71, 100, 30, 72, 800, 0};
    detail::data_of(r).counts.far_rows = split;
    detail::data_of(r).counts.threads = 2;
    CHECK(line_of(printed(r), "l1d_misses ").starts_with("l1d_misses 900"));
    CHECK(line_of(printed(r), "thread 0 ") == "thread 0 100 # 30 ########");
    CHECK(line_of(printed(r), "thread 1 ") == "thread 1 800 ######## 0");
    // They are within the reading's own result, so a sum over the results is still right.
    CHECK(occurrences(mm::to_json(r), "\n          \"name\": \"thread 1\",") == 1);
    CHECK(occurrences(mm::to_json(r), "\"value\": 800,") == 1);
    CHECK(occurrences(mm::to_csv(r), "\n") == 3);

    detail::data_of(r).counts.threads = 1;
    CHECK(occurrences(printed(r), "thread 0") == 0);
}

TEST_CASE("hardware and the model side by side are labelled row by row, and share no scale") {
    const std::string text = printed(mm::report{}
                                         .add("real", hardware({{mm::l1d_misses, 10}}))
                                         .add("model", simulated({{mm::l1d_misses, 9'000}})));
    CHECK(line_of(text, "real ") == "real hardware 10 ########");
    CHECK(line_of(text, "model ") == "model simulated 9,000 ########");
}

TEST_CASE("the locale and the stream's flags change nothing, and are left as they were") {
    const auto all_formats = [](std::ostream& out) {
        out << one_of_each() << troubled()[mm::l1d_loads] << troubled()[mm::l1d_loads].per(7'000)
            << mm::to_json(one_of_each()) << mm::to_csv(one_of_each());
    };
    std::ostringstream plain;
    all_formats(plain);
    const std::locale before = std::locale::global(std::locale(std::locale::classic(), new decimal_comma));
    std::ostringstream odd;
    odd << std::hex << std::showpos << std::scientific << std::setprecision(1) << std::setfill('!')
        << std::setw(99'999);
    const std::ios::fmtflags flags = odd.flags();
    all_formats(odd);
    std::locale::global(before);
    CHECK(odd.str() == plain.str());
    CHECK(odd.flags() == flags);
}

TEST_CASE("colour goes only to a terminal, and not with NO_COLOR") {
    const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0) MISSMETER_SKIP("there is no pseudo-terminal");
    const auto coloured = [](int descriptor) {
        const int saved = ::dup(STDERR_FILENO);
        ::dup2(descriptor, STDERR_FILENO);
        const detail::colour use = detail::colour_of(std::cerr);
        ::dup2(saved, STDERR_FILENO);
        ::close(saved);
        return use == detail::colour::on;
    };
    ::setenv("TERM", "xterm", 1);
    ::unsetenv("NO_COLOR");
    CHECK(coloured(terminal));

    int ends[2] = {};
    REQUIRE(::pipe(ends) == 0);
    CHECK_FALSE(coloured(ends[1]));

    std::stringbuf captured;
    std::streambuf* const original = std::cerr.rdbuf(&captured);
    const bool when_captured = coloured(terminal);
    std::cerr.rdbuf(original);
    CHECK_FALSE(when_captured);

    ::setenv("NO_COLOR", "1", 1);
    CHECK_FALSE(coloured(terminal));
    CHECK(detail::text_of(repeated(), detail::colour::on).starts_with("\x1b[1;33mSIMULATED\x1b[0m"));
}
