#include <events/machines.hpp>

#include <doctest/doctest.h>

namespace events_test {
namespace {

constexpr event cache_misses = generic(3);
constexpr event llc_load_misses_of_perf = generic_cache(2, 0, 1);
constexpr reason kernel_said_no{"refused", "the kernel refused", ""};

constexpr event vendor_event(std::string_view name) {
    return event{{.kind = event_kind::vendor, .vendor_name = name}};
}

machine with_watchdog(machine computer) {
    computer.nmi_watchdog = true;
    return computer;
}

kernel_limits refusing(std::initializer_list<encoding> codes) {
    kernel_limits learnt;
    for (const encoding& code : codes)
        learnt.refusals.push_back(
            {0, {pmu_type::raw, privilege::user, code.config, code.config1}, kernel_said_no});
    return learnt;
}

definition defined(const event& e, const char* id) {
    const plan made = plan_for({e}, machine_of({id}));
    const definition* const found = counts_of(made.blank)[0].shares[0].defined;
    return found != nullptr ? *found : definition{"none"};
}

bool flagged(const event& e, const char* id) { return has(defined(e, id).includes, traits::trap); }

}  // namespace

TEST_CASE("the headline events on well-known CPUs") {
    const auto headline = [](const char* id) { return outcomes(headline_events(), machine_of({id})); };
    CHECK(headline("skl") == "0x151, 0x3f24, 0x412e, 0xe08 narrowed");
    CHECK(headline("spr") == "0x151, 0x3f24, 0x412e, 0xe12 + 0xe13");
    CHECK(headline("zen3") == "0x5f44, 0x964 + 0x1f71 + 0x1f72, 0x1f72 + 0x5c44, 0xf045");
    CHECK(headline("neoverse_n1") == "0x3, 0x17, 0x37, 0x34");
    CHECK(headline("core2_penryn") == "0xf45, 0x7024, 0x7024, no_free_counter");
}

TEST_CASE("the headline events share one group on every CPU with four free counters") {
    const std::string lacking =
        "dmr l1d_misses, dmr l2_misses, dmr dtlb_misses, nvl_e l1d_misses, nvl_e l2_misses, "
        "glm dtlb_misses, fam10h llc_misses, hygon l1d_misses, hygon l2_misses, hygon llc_misses, "
        "cortex_a53 dtlb_misses, cortex_a57 dtlb_misses, cortex_a72 dtlb_misses, ampereone llc_misses, "
        "apple_m1 l2_misses, apple_m1 llc_misses, ";
    for (const bool watchdog : {false, true}) {
        std::string absent;
        for (const cpu_table* cpu : tables::all) {
            if (cpu->is_for_unknown_cpus() || cpu->counters.general < 4) continue;
            machine computer = machine_of({cpu->id});
            computer.nmi_watchdog = watchdog;
            const plan made = plan_for(headline_events(), computer);
            for (std::size_t i = 0; i < 4; ++i) {
                if (why_absent(made, i))
                    absent.append(cpu->id).append(" ").append(meaning_names[i]).append(", ");
            }
        }
        CHECK(absent == lacking);
    }
}

TEST_CASE("an event is narrowed only to make room") {
    machine skylake = machine_of({"skl"});
    CHECK(outcomes({dtlb_misses}, skylake) == "0xe08 + 0xe49");
    CHECK(outcomes({dtlb_misses, l1d_misses, l2_misses, llc_misses}, skylake) ==
          "0xe08 narrowed, 0x151, 0x3f24, 0x412e");
    CHECK(outcomes({dtlb_misses, l1d_misses, l2_misses, llc_misses, l1i_misses}, skylake) ==
          "0xe08 narrowed, 0x151, 0x3f24, 0x412e, no_free_counter");

    SUBCASE("and not when further passes will follow") {
        const plan made =
            make_plan({headline_events(), privilege::user, narrowing::last_resort}, skylake, {});
        CHECK(outcome(made, 3) == "no_free_counter");
    }
    SUBCASE("nor when SMT is off and there are eight counters") {
        skylake.core_types[0].counters.general = 8;
        CHECK(outcome(plan_for(headline_events(), skylake), 3) == "0xe08 + 0xe49");
    }
    SUBCASE("nor when an earlier event can do without its L3 prefetches") {
        CHECK(outcomes({memory_reads, l1d_misses, dtlb_misses}, machine_of({"spr"})) ==
              "0x12a/0x3f3fc04477, 0x151, 0xe12 + 0xe13");
    }
}

TEST_CASE("an event that gives up prefetches for want of counters says so") {
    const auto cheaper = [](const event_list& events, const machine& computer,
                            const kernel_limits& learnt = {}) {
        std::string names;
        const plan made = plan_for(events, computer, learnt);
        for (std::size_t i = 0; i < events.size(); ++i) {
            if (counts_of(made.blank)[i].caveats.has(caveat::cheaper_event))
                names += to_string(events[i]) + ' ';
        }
        return names;
    };
    CHECK(cheaper(headline_events(), machine_of({"zen4"})).empty());
    CHECK(cheaper(headline_events(), with_watchdog(machine_of({"zen4"}))) == "l2_misses ");
    CHECK(cheaper({memory_reads, l1d_misses, dtlb_misses}, machine_of({"spr"})) == "memory_reads ");

    kernel_limits one_counter;
    one_counter.most_general[0] = 1;
    CHECK(cheaper({llc_misses}, machine_of({"zen2"}), one_counter) == "llc_misses ");
    // More counters would bring no prefetches to these.
    CHECK(cheaper({l1i_misses}, machine_of({"zen2"}), one_counter).empty());
    CHECK(cheaper({memory_reads}, machine_of({"spr"}), refusing({{0x12a, 0x3f3fc04477}})).empty());
}

TEST_CASE("events keep to the counters that can count them") {
    CHECK(outcomes({l1d_load_misses, l2_load_misses, l1d_misses}, machine_of({"core2_merom"})) ==
          "0x2cb, no_free_counter, 0xf45");
    CHECK(outcomes({l1d_load_misses, l2_load_misses, llc_load_misses, l1d_loads, raw(0x41d0), llc_misses},
                   machine_of({"spr"})) == "0x8d1, 0x10d1, 0x20d1, 0x81d0, no_free_counter, 0x412e");
}

TEST_CASE("the watchdog takes the cycle counter, or a general one on AMD") {
    const event_list six = {l1d_misses, l2_misses, llc_misses, l1i_misses, instructions, cycles};
    CHECK(outcome(plan_for(six, machine_of({"skl"})), 5) == "0");
    CHECK(outcome(plan_for(six, with_watchdog(machine_of({"skl"}))), 4) == "0x1");
    CHECK(outcome(plan_for(six, with_watchdog(machine_of({"skl"}))), 5) == "no_free_counter");

    CHECK(outcomes(headline_events(), with_watchdog(machine_of({"zen4"}))) ==
          "0xdf44, 0x964 + 0x1f72, 0x1f72 + 0xdc44, 0xf045");

    const event_list seven = {raw(1), raw(2), raw(3), raw(4), raw(5), raw(6), cycles};
    CHECK(outcome(plan_for(seven, machine_of({"neoverse_v2"})), 6) == "0");
    CHECK(outcome(plan_for(seven, with_watchdog(machine_of({"neoverse_v2"}))), 6) == "no_free_counter");
}

TEST_CASE("equal counters are shared, and both modes are the sum of each") {
    const plan made =
        plan_for({llc_misses.user_and_kernel(), llc_misses.user(), llc_misses.kernel(), raw(0x412e)},
                 machine_of({"skl"}));
    CHECK(made.groups[0].members.size() == 2);
    CHECK(made.groups[0].of_event[0] == (made.groups[0].of_event[1] | made.groups[0].of_event[2]));
    CHECK(made.groups[0].of_event[3] == made.groups[0].of_event[1]);
    CHECK(counts_of(made.blank)[0].mode == privilege::user_and_kernel);
}

TEST_CASE("offcore events need a register each, and a kernel that programs it") {
    machine server = machine_of({"spr"});
    CHECK(outcomes({memory_reads}, server) == "0x12a/0x3f3fc04477 + 0x12a/0x94002380");
    CHECK(outcomes({memory_reads, memory_writes}, server) == "0x12a/0x3f3fc04477, 0x12a/0xfbff80822");
    CHECK(outcomes({memory_writes, llc_load_misses_of_perf, raw(0x12a, 0x10001)}, server) ==
          "0x12a/0xfbff80822, 0x10002, no_free_counter");

    SUBCASE("a guest's kernel refuses them") {
        const kernel_limits learnt = refusing({{0x12a, 0x3f3fc04477}, {0x12a, 0xfbff80822}});
        CHECK(outcomes({memory_reads, memory_writes}, server, learnt) == "0x412e, refused");
    }
    SUBCASE("an old kernel would ignore the mask") {
        server.core_types[0].takes_offcore_masks = false;
        CHECK(outcomes({memory_reads, memory_writes, raw(0x12a, 0x10001)}, server) ==
              "0x412e, no_offcore, no_offcore");
    }
}

TEST_CASE("a umask that the kernel would cut is not used") {
    machine computer = machine_of({"cwf"});
    computer.core_types[0].takes_wide_umasks = false;
    CHECK(outcomes({l2_misses, raw(0x10000007f24)}, computer) == "0x80d1 narrowed, no_wide_umask");
}

TEST_CASE("the kernel's kernel_limits lead to the next recipe, and then to its own cause") {
    const machine skylake = machine_of({"skl"});
    CHECK(outcomes({dtlb_misses}, skylake, refusing({{0xe49}})) == "0xe08 narrowed");
    CHECK(outcomes({dtlb_misses, l2_misses}, skylake, refusing({{0xe08}})) == "refused, 0x3f24");

    kernel_limits learnt;
    learnt.most_general[0] = 2;
    CHECK(outcomes({l1d_misses, l2_misses, llc_misses, instructions}, skylake, learnt) ==
          "0x151, 0x3f24, no_free_counter, 0x1");
    CHECK(outcomes({l1d_load_misses}, machine_of({"nhm"}), learnt) == "too_few_counters");
}

TEST_CASE("each core type gets its own codes") {
    const machine hybrid = machine_of({"mtl_p", "mtl_e"});
    const plan made = plan_for({l2_load_misses, instructions, l1d_misses, memory_writes}, hybrid);
    CHECK(outcome(made, 0, 0) == "0x10d1");
    CHECK(outcome(made, 0, 1) == "0x80d1");
    CHECK(outcome(made, 1, 0) == "0x400000001");
    CHECK(outcome(made, 1, 1) == "0xa00000001");
    CHECK(outcome(made, 2, 0) == "0x151 narrowed");
    CHECK(outcome(made, 2, 1) == "0x40d1 narrowed");
    CHECK(made.groups[1].members[0].type == pmu_type{10});
    CHECK(std::string(data_of(made.blank).from.cpus[1]) == "Meteor Lake E-core");

    SUBCASE("an event that one kind lacks takes no counter on the other") {
        const plan lacking = plan_for({fill_buffer_hits}, machine_of({"adl_p", "adl_e"}));
        CHECK(mentions(why_absent(lacking, 0).what(), "E-core"));
        CHECK(lacking.groups[0].members.empty());
    }
}

TEST_CASE("a raw code goes to mixed cores only if it means the same on all") {
    machine hybrid = machine_of({"mtl_p", "mtl_e"});
    CHECK(outcomes({raw(0x412e), raw(0xc5), raw(0x81d0), raw(0x40d1), raw(0x1a3)}, hybrid) ==
          "0x412e, 0xc5, 0x81d0, ambiguous_code, ambiguous_code");
    hybrid.core_types.truncate(1);
    CHECK(outcomes({raw(0x40d1), cycles}, hybrid) == "0x40d1, 0x400000000");
    CHECK(outcomes({raw(0x3), raw(0x42), raw(0x5c)}, machine_of({"cortex_a76", "cortex_a57"})) ==
          "0x3, 0x42, ambiguous_code");
}

TEST_CASE("on Arm, what sysfs does not list is absent") {
    machine emulated = machine_of({"neoverse_n1"});
    emulated.core_types[0].listed_events.add(0x08);
    emulated.core_types[0].listed_events.add(0x11);
    CHECK(outcomes({l1d_misses, l1d_load_misses, raw(0x17), raw(0x52), raw(0x4009), raw(0x8), cycles},
                   emulated) ==
          "unlisted_event, unlisted_event, unlisted_event, unlisted_event, unlisted_event, 0x8, 0");
    emulated.core_types[0].listed_events.add(0x03);
    emulated.core_types[0].listed_events.add(0x2a);
    CHECK(outcomes({l1d_load_misses, llc_misses}, emulated) == "0x42, 0x2a");
}

TEST_CASE("an unknown CPU gets only what is safe, and is told so") {
    const event_list events = {l1d_misses, llc_misses, l1d_load_misses, instructions, raw(0x151)};
    CHECK(outcomes(events, machine_of({"intel_unknown"})) == "unknown_cpu, 0x412e, unknown_cpu, 0x1, 0x151");
    CHECK(outcomes(events, machine_of({"amd_unknown"})) ==
          "unknown_cpu, unknown_cpu, unknown_cpu, 0x1, 0x151");
    machine arm = machine_of({"armv8_common"});
    CHECK(outcomes(events, arm) == "0x3, 0x37, unknown_cpu, 0x1, 0x151");
    arm.core_types[0].listed_events = {};
    CHECK(outcomes(events, arm) == "unknown_cpu, unknown_cpu, unknown_cpu, 0x1, 0x151");
}

TEST_CASE("a wrong MISSMETER_CPU stops only what needs a table") {
    machine computer = machine_of({"skl"});
    computer.wrong_cpu_id = reasons::wrong_cpu_id;
    const plan made =
        plan_for({l1d_misses, vendor_event("L1D.REPLACEMENT"), raw(0x151), page_faults}, computer);
    CHECK(outcome(made, 0) == "wrong_cpu_id");
    CHECK(outcome(made, 1) == "wrong_cpu_id");
    CHECK(outcome(made, 2) == "0x151");
    CHECK(made.groups[software_part].of_event[3] == 1);
}

TEST_CASE("LLC misses on AMD are the thread's own, or absent") {
    for (const char* id : {"zen1", "zen2", "zen3", "zen4", "zen5"}) {
        CAPTURE(std::string(id));
        const std::string name = defined(llc_misses, id).name;
        CHECK((mentions(name, "fill") || mentions(name, "REFILLS")));
        CHECK(flagged(cache_misses, id));
    }
    const event_list shared = {llc_misses, raw(0x40000f7e1), generic_cache(6, 0, 1)};
    CHECK(outcomes(shared, machine_of({"fam10h"})) == "shared_counter, shared_counter, shared_counter");
    CHECK(mentions(why_absent(plan_for(shared, machine_of({"fam10h"})), 0).fix(), "l2_misses"));
}

TEST_CASE("where one event counts loads and stores, the split is unavailable") {
    CHECK(mentions(why_absent(plan_for({l1d_load_misses}, machine_of({"cortex_a53"})), 0).fix(),
                   "Use l1d_misses"));
    CHECK(outcomes({l2_load_misses, llc_load_misses}, machine_of({"neoverse_n1"})) ==
          "loads_not_apart, loads_not_apart");
    CHECK(outcomes({dtlb_load_misses, dtlb_store_misses, memory_writes}, machine_of({"zen4"})) ==
          "loads_not_apart, loads_not_apart, no_such_event");
}

TEST_CASE("an event asked for by name or number says what it is") {
    CHECK(std::string(defined(raw(0x412e), "skl").errata) == "SKL057");
    CHECK(std::string(defined(raw(0x53412e), "skl").name) == "LONGEST_LAT_CACHE.MISS");
    CHECK(std::string(defined(raw(0x1234), "skl").name) == "none");
    CHECK(std::string(defined(cache_misses, "neoverse_n1").name) == "L1D_CACHE_REFILL");
    CHECK(flagged(generic_cache(0, 0, 1), "skl"));
    CHECK_FALSE(flagged(generic_cache(0, 0, 1), "spr"));

    CHECK(flagged(raw(0x140), "nhm"));
    CHECK(flagged(vendor_event("L1D_CACHE_LD.I_STATE"), "nhm"));
    CHECK_FALSE(flagged(vendor_event("L1D_CACHE_LD.I_STATE"), "core2_penryn"));
    CHECK(outcomes({vendor_event("L1D_CACHE_LD.I_STATE")}, machine_of({"nhm"})) == "0x140");
    CHECK(outcomes({vendor_event("L1D_CACHE_LD.I_STATE")}, machine_of({"zen4"})) == "not_in_table");
}

TEST_CASE("software events are planned in a mode that tells the truth") {
    const plan made = plan_for({page_faults, software(2), context_switches, software(4), software(11),
                                task_clock, task_clock.kernel()},
                               machine_of({"unknown"}));
    CHECK(made.groups[0].members.empty());
    REQUIRE(made.groups[software_part].members.size() == 5);
    CHECK(made.groups[software_part].members[0] == counter_spec{pmu_type::software, privilege::user, 2});
    for (std::size_t i = 1; i <= 3; ++i) {
        CHECK(made.groups[software_part].members[i].mode == privilege::user_and_kernel);
        CHECK(counts_of(made.blank)[i + 1].mode == privilege::user_and_kernel);
    }
    CHECK(made.groups[software_part].members[4].mode == privilege::user);
    CHECK(counts_of(made.blank)[5].mode == privilege::user_and_kernel);
    CHECK(outcome(made, 6) == "clock_has_no_modes");
}

TEST_CASE("a software event that is refused, or one too many, is absent") {
    event_list events;
    for (std::uint32_t id = 20; id < 38; ++id) events.push_back(software(id));
    kernel_limits learnt;
    learnt.refusals.push_back({max_core_types, {pmu_type::software, privilege::user, 20}, kernel_said_no});
    const plan made = plan_for(events, machine_of({"skl"}), learnt);
    CHECK(outcome(made, 0) == "refused");
    CHECK(made.groups[software_part].of_event[16] == 0x8000);
    CHECK(outcome(made, 17) == "no_free_counter");
}

TEST_CASE("branches are generic events, except on Arm's clusters, which need their codes") {
    CHECK(outcomes({branches, branch_misses}, machine_of({"skl"})) == "0x4, 0x5");
    CHECK(outcomes({branches, branch_misses}, machine_of({"cortex_a76", "cortex_a53"})) == "0x21, 0x10");
}

}  // namespace events_test
