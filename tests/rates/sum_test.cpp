#include <missmeter/detail/rates/monitor.hpp>

#include <rates/helpers.hpp>

// CPUs made by hand: the fake PMU has no CPU-wide events.
namespace {

constexpr mm::event code = mm::raw(0x412e);

mm::interval cpu_that_counted(int cpu, std::uint64_t value, const char* type = "Big",
                              const mm::detail::definition* defined = &samples::l2_fills) {
    mm::reading counts = samples::hardware({{code, value}});
    mm::detail::data_of(counts).from = {
        .engine = mm::detail::engine_kind::hardware, .cpus = {type}, .covers = mm::on_cpu(cpu)};
    samples::edit(counts, code).shares[0] = {type, defined, value};
    samples::edit(counts, code).split_known = true;
    mm::interval made;
    mm::detail::data_of(made) = {counts, 1s, 3s, {}};
    return made;
}

mm::detail::count_data& count_in(mm::interval& cpu) {
    return samples::edit(mm::detail::data_of(cpu).counts, code);
}

mm::interval machine_of(const std::vector<mm::interval>& cpus) {
    mm::interval made;
    mm::detail::data_of(made) = {mm::detail::sum_over(cpus), 1s, 3s, cpus};
    return made;
}

}  // namespace

TEST_CASE("an interval prints a line for each CPU and one for their sum") {
    const mm::interval lap = machine_of({cpu_that_counted(0, 17'600'000), cpu_that_counted(12, 0)});
    CHECK(printed(lap) ==
          "   3.000 s  CPU 0     r412e      17,600,000       8,800,000/s  one every 114 ns\n"
          "   3.000 s  CPU 12    r412e               0               0/s\n"
          "   3.000 s  all CPUs  r412e      17,600,000       8,800,000/s  one every 114 ns\n");
    const std::string csv = mm::to_csv({lap, lap});
    CHECK(csv.starts_with("start_seconds,end_seconds,cpu,per_second,schema_version,id,"));
    for (const char* line : {"\n1,3,0,8800000,1,0,", "\n1,3,12,0,1,0,", "\n1,3,,8800000,1,1,"})
        CHECK_MESSAGE(mentions(csv, line), csv);
    CHECK(std::count(csv.begin(), csv.end(), '\n') == 7);
}

TEST_CASE("a CPU that was not counted in full makes the sum a lower bound, with no rate") {
    std::vector<mm::interval> cpus = {cpu_that_counted(0, 10), cpu_that_counted(1, 20)};
    std::uint64_t seen = 10;
    SUBCASE("partial") { count_in(cpus[1]).set_partial(20, samples::shared), seen = 30; }
    SUBCASE("absent") { count_in(cpus[1]).set_absent(samples::shared); }
    const mm::interval lap = machine_of(cpus);
    CHECK((lap[code].partial() && lap[code].at_least() == seen));
    CHECK(mentions(lap.per_second(code).why(), "the counters were shared"));
    CHECK_FALSE(lap[code].estimate());
    CHECK(mentions(printed(lap), ">= "));
}

TEST_CASE("a sum is a doubtful zero only while it is zero, and keeps narrowing") {
    std::vector<mm::interval> cpus = {cpu_that_counted(0, 0), cpu_that_counted(1, 0)};
    count_in(cpus[1]).caveats = mm::caveat_set(mm::caveat::unproven_zero) | mm::caveat::narrowed;
    CHECK(mentions(machine_of(cpus)[code].why(), "unproven"));
    count_in(cpus[0]).value = 5;
    CHECK(mentions(machine_of(cpus)[code].why(), "narrowed"));
    count_in(cpus[1]).caveats = mm::caveat::cheaper_event;
    CHECK(mentions(machine_of(cpus)[code].why(), "cheaper event"));
}

TEST_CASE("core types add up, unless a raw code differs between them") {
    const mm::interval same =
        machine_of({cpu_that_counted(0, 1), cpu_that_counted(1, 20, "Small"), cpu_that_counted(2, 300)});
    CHECK(same[code] == 321);
    CHECK(same.counts().source() == "hardware: Big + Small");
    std::string split;
    same[code].for_each_core_type([&split](std::string_view core_type, const mm::count& part) {
        split.append(core_type).append(" ").append(std::to_string(part.value())).append(";");
    });
    CHECK(split == "Big 301;Small 20;");
    const mm::detail::definition* const others[] = {&samples::l1_fills, nullptr};
    for (const mm::detail::definition* other : others) {
        const mm::interval mixed =
            machine_of({cpu_that_counted(0, 1), cpu_that_counted(1, 20, "Small", other)});
        CHECK(cause_of(mixed[code]) == "ambiguous_code");
        CHECK(mentions(printed(mixed), "CPU 1 "));
    }
}
