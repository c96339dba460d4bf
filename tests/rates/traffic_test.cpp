#include <rates/helpers.hpp>

#include <events/machines.hpp>

TEST_CASE("traffic is lines times their size, and that over the time") {
    mm::reading counts = samples::hardware({{mm::memory_reads, 2'000'000}, {mm::memory_writes, 1'000'000}});
    samples::edit(counts, mm::memory_reads).min = 1'000'000;
    samples::edit(counts, mm::memory_reads).max = 3'000'000;
    const mm::traffic moved(counts, 500ms);
    CHECK(moved.read_bytes() == 128'000'000);
    CHECK((moved.read_bytes().min() == 64'000'000 && moved.read_bytes().max() == 192'000'000));
    CHECK(moved.written_bytes() == 64'000'000);
    CHECK(moved.total_bytes() == 192'000'000);
    CHECK(moved.read_bytes_per_second() == 256e6);
    CHECK(moved.written_bytes_per_second() == 128e6);
    CHECK(moved.total_bytes_per_second() == 384e6);
    CHECK(mentions(printed(moved), "total    192,000,000  384.00\n"));

    for (const mm::traffic& untimed :
         {mm::traffic(counts), mm::traffic(counts, 0s), mm::traffic(counts, -1s)}) {
        CHECK(mentions(untimed.total_bytes_per_second().why(), "no time above zero"));
        CHECK_FALSE(mentions(printed(untimed), "MB/s"));
    }
}

TEST_CASE("traffic is never made from loads alone") {
    mm::reading counts = samples::hardware({{mm::llc_load_misses, 134'642'063}});
    SUBCASE("demand-load misses") {}
    SUBCASE("narrowed LLC misses") {
        counts = samples::hardware({{mm::llc_misses, 5}});
        samples::edit(counts, mm::llc_misses).caveats |= mm::caveat::narrowed;
    }
    SUBCASE("an event without stores on one core type") {
        counts = samples::hardware({{mm::memory_reads, 5}});
        samples::edit(counts, mm::memory_reads).shares[0] = {"Big", &samples::l2_fills};
        samples::edit(counts, mm::memory_reads).shares[1] = {"Small", &samples::load_misses};
    }
    const mm::traffic moved(counts, 3s);
    CHECK((moved.read_bytes().absent() && moved.total_bytes().absent()));
    CHECK(mentions(moved.total_bytes_per_second().why(), "only loads were counted"));
    CHECK(mentions(printed(moved), "only loads were counted"));
}

TEST_CASE("a partial side makes the total a lower bound, with its cause") {
    mm::reading counts = samples::hardware({{mm::memory_reads, 2}, {mm::memory_writes, 1}});
    SUBCASE("reads") { samples::edit(counts, mm::memory_reads).set_partial(2, samples::shared); }
    SUBCASE("writes") { samples::edit(counts, mm::memory_writes).set_partial(1, samples::shared); }
    const mm::count total = mm::traffic(counts, 1s).total_bytes();
    CHECK((total.partial() && total.at_least() == 192 && cause_of(total) == "multiplexed"));
}

TEST_CASE("on every CPU, memory_reads has stores and prefetch, and the fallback costs it nothing") {
    using mm::detail::traits;
    int with_reads = 0;
    for (const mm::detail::cpu_table* table : mm::detail::tables::all) {
        CAPTURE(table->id);
        table->for_each_row([](const mm::detail::row& each) {
            if (each.serves == mm::detail::meaning::memory_reads)
                CHECK(has(each.defined.includes, traits::loads | traits::stores | traits::prefetch));
        });
        for (const bool watchdog : {false, true}) {
            mm::detail::machine computer = events_test::machine_of({table->id});
            computer.nmi_watchdog = watchdog;
            const mm::detail::plan all = events_test::plan_for(mm::traffic_events(), computer);
            const mm::detail::plan bare =
                events_test::plan_for({mm::memory_reads, mm::memory_writes}, computer);
            for (const std::size_t i : {0U, 1U})
                CHECK(events_test::outcome(all, i) == events_test::outcome(bare, i));
            with_reads += mm::detail::is_planned(*all.blank.begin()) ? 1 : 0;
        }
    }
    CHECK(with_reads > 50);
}
