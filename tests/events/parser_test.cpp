#include <events/machines.hpp>
#include <missmeter/events.hpp>
#include <missmeter/detail/events/parser.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>

namespace events_test {
namespace {

template <cpu_vendor Vendor>
pmu_format usual_format() {
    return {"", usual_fields(Vendor)};
}

// The events as to_string spells them, or the error.
std::string parsed(std::string_view text,
                   event_parser::format_source format = usual_format<cpu_vendor::intel>) {
    event_parser parser(format);
    const event_list events = parser.parse(text);
    REQUIRE(events.empty() != parser.error().empty());
    std::string names;
    for (const event& e : events) names.append(names.empty() ? "" : " ").append(to_string(e));
    return names + parser.error();
}

bool is_printable(const std::string& text) {
    return std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

TEST_CASE("parse_events gives events or an error") {
    const parsed_events good = parse_events("llc_misses, r412e:k, cpu/config=0x151/");
    REQUIRE(good);
    CHECK(good.error().empty());
    REQUIRE(good.events().size() == 3);
    CHECK(good.events()[0] == llc_misses);
    CHECK(good.events()[1] == raw(0x412e).kernel());
    CHECK(good.events()[2] == raw(0x151));

    const parsed_events bad = parse_events("l2_misses, llc_mises");
    CHECK_FALSE(bad);
    CHECK(bad.events().empty());
    CHECK(bad.error() == "unknown event \"llc_mises\"; did you mean llc_misses?");
}

TEST_CASE("case, spaces and separators make no difference") {
    CHECK(parsed(" L1D-Misses ,LLC misses,\tdtlbmisses : U,,llc_misses,") ==
          "l1d_misses llc_misses dtlb_misses:u");
    CHECK(parsed("cycles\r\ninstructions\r\n") == "cycles instructions");
    CHECK(parsed("mem-load-retired.l3-miss:ku") == "MEM_LOAD_RETIRED.L3_MISS:uk");
    CHECK(parsed("MEM_LOAD_RETIRED:L3_MISS") == "MEM_LOAD_RETIRED.L3_MISS");
    CHECK(parsed("Cache_Misses, l1-dcache-load-misses, branches, cs") ==
          "cache-misses L1-dcache-load-misses branches context_switches");
    CHECK(parsed("R412E, r0x151") == "r412e r151");
    CHECK(parsed("CPU / Event = 0X2E , UMASK = 65 / :K") == "r412e:k");
}

TEST_CASE("our names win over perf's, which cpu/.../ still reaches") {
    const parsed_events ours = parse_events("dTLB-load-misses,LLC-load-misses,page-faults");
    CHECK(std::equal(ours.events().begin(), ours.events().end(),
                     event_list{dtlb_load_misses, llc_load_misses, page_faults}.begin()));
    CHECK(ours.events().size() == 3);
    CHECK(parse_events("cpu/LLC-load-misses/u").events()[0] == generic_cache(2, 0, 1).user());
}

TEST_CASE("perf's names for time and branches are understood") {
    CHECK(parsed("duration_time,branches,branch_misses") == "wall_time branches branch_misses");
    CHECK(parsed("branch-instructions, branch-misses:u") == "branch-instructions branch-misses:u");
    CHECK(parse_events("cpu/branches/").events()[0] == generic(4));
}

TEST_CASE("a name that is near none gets no guess, but the way to give a raw code") {
    for (const char* name : {"uops_issued.any", "topdown-retiring", "system_time"}) {
        CHECK_MESSAGE(!mentions(parsed(name), "did you mean"), parsed(name));
        CHECK(mentions(parsed(name), "cpu/event=0x2e,umask=0x41/"));
    }
    CHECK(mentions(parsed("L2_RQSTS.RFO_MISS"), "raw code"));
    CHECK(parsed("br_misp_retired.all_branches").ends_with("did you mean branch_misses?"));
}

TEST_CASE("terms go where the PMU's layout puts them") {
    CHECK(parsed("cycles,cpu/event=0x2e,umask=0x41/u,cpu/r151/") == "cycles r412e:u r151");
    CHECK(parsed("cpu/event=0xa3,umask=4,cmask=4,inv,edge=0/") == "r48004a3");
    CHECK(parsed("cpu/event=0xb7,umask=1,offcore_rsp=0xf833/") == "cpu/config=0x1b7,config1=0xf833/");
    CHECK(parsed("cpu/event=0x24,umask=0x17f/") == "r10000007f24");
    CHECK(parsed("cpu/event=0x165,umask=0x48/", usual_format<cpu_vendor::amd>) == "r100004865");
    CHECK(parsed("cpu/event=0x4009/", usual_format<cpu_vendor::arm>) == "r4009");

    const auto own = [] {
        return pmu_format{"armv8_pmuv3_0", {{"event", "config:0-15\n"}, {"x", "config2:0\n"}}};
    };
    CHECK(parsed("armv8_pmuv3_0/event=3/", own) == "r3");
    CHECK(mentions(parsed("cpu/x=1/", own), "x is not in config or config1"));
}

TEST_CASE("a mistake is named, with the nearest right thing") {
    const char* const cases[][2] = {
        {"cache-mises", "did you mean cache-misses?"},
        {"MEM_LOAD_RETIRED.L3_MIS:u", "did you mean MEM_LOAD_RETIRED.L3_MISS?"},
        {"0x412e", "did you mean r412e?"},
        {"L3 misses", "did you mean llc_misses?"},
        {"PAPI_L2_DCM", "did you mean l2_misses?"},
        {"D1mr", "did you mean l1d_load_misses?"},
        {"cycles instructions", "a comma after \"cycles\""},
        {"cycles:pp", "unknown modifier \"pp\""},
        {"cpu/event=1/h", "unknown modifier \"h\""},
        {"r1ffffffffffffffff", "unknown event"},
        {"cpu/event=1,umsk=2/", "unknown term \"umsk\"; did you mean umask?"},
        {"cpu/event=0x165/", "\"0x165\" is too large for event"},
        {"cpu/event=2e/", "\"2e\" is not a 64-bit number"},
        {"cpu/event=-1/", "not a 64-bit number"},
        {"cpu/event=1,event=2/", "event is given twice"},
        {"cpu/event=1,cycles", "lacks its closing /"},
        {"cpu//", "nothing between the slashes"},
        {"amd_l3/event=4/", "never on a PMU that cores share"},
        {" , ", "the list of events is empty"},
    };
    for (const auto& mistake : cases)
        CHECK_MESSAGE(mentions(parsed(mistake[0]), mistake[1]), parsed(mistake[0]));
}

TEST_CASE("text is refused past its limits") {
    std::string text = "cycles";
    text.resize(max_event_text, ' ');
    CHECK(parsed(text) == "cycles");
    CHECK(parsed(text + ' ') == "the list of events is 4097 bytes long, and the limit is 4096");
    CHECK_FALSE(parse_events(std::string("r").append(300, '0').append("412e")));

    text.clear();
    for (std::size_t code = 0; code < max_events; ++code)
        text.append("r").append(std::to_string(code)).append(",");
    CHECK(parse_events(text).events().size() == max_events);
    CHECK(parsed(text + "cycles") == "the list has more than 32 events");
}

TEST_CASE("to_string round-trips") {
    const auto back = [](const event& e) {
        const parsed_events again = parse_events(to_string(e));
        REQUIRE_MESSAGE(again.events().size() == 1, again.error());
        return again.events()[0];
    };
    std::vector<event> events = {raw(0),      raw(~0ULL, ~0ULL), raw(0, 1),
                                 generic(77), software(11),      generic_cache(9, 9, 9)};
    // These come back under our own names, which count the same thing.
    const std::map<std::string, event> renamed = {
        {"instructions", instructions},     {"task-clock", task_clock},
        {"page-faults", page_faults},       {"context-switches", context_switches},
        {"cpu-migrations", cpu_migrations}, {"L1I_MISSES", l1i_misses}};
    for (const known_name& name : all_names()) {
        const auto ours = renamed.find(to_string(name.named));
        if (ours == renamed.end()) {
            events.push_back(name.named);
        } else {
            CHECK(back(name.named) == ours->second);
        }
    }
    unsigned mode = 0;
    for (const event& plain : events) {
        const event e = with_mode(plain, static_cast<privilege>(mode++ % 4));
        CHECK_MESSAGE(back(e) == e, to_string(e));
    }
}

TEST_CASE("whatever the text, the answer is safe to print") {
    CHECK(mentions(parsed("\x1b[2Jcycles"), "\"\\x1b[2Jcycles\""));
    CHECK(parsed(std::string(4000, 'x')).size() < 300);

    const std::string_view pieces[] = {"cpu", "/",     "/",      ",", ":",  "=",    "u",    "r",  "0x",
                                       "ff",  "event", "cycles", " ", "\n", "\x1b", "\xff", "%s", {"\0", 1}};
    std::mt19937 random(3);
    for (int round = 0; round < 200; ++round) {
        std::string text;
        for (auto left = random() % 9; left != 0; --left) text += pieces[random() % std::size(pieces)];
        CHECK(is_printable(parsed(text)));
    }
}

}  // namespace events_test
