// Looks every row up in libpfm4 by its name, and compares the codes.
#include <events/cpus_page.hpp>
#include <events/machines.hpp>
#include <support/skip.hpp>
#include <missmeter/detail/base/event_names.hpp>

#include <doctest/doctest.h>

#ifdef HAVE_LIBPFM4
#include <perfmon/pfmlib.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>
#include <sstream>

namespace events_test {
namespace {

// The CPUs that libpfm4 4.13 has on x86-64, where its name for one is not our id.
std::string libpfm4_pmu(const std::string& id) {
    const std::map<std::string, std::string> renamed = {{"core2_merom", "core"},
                                                        {"core2_penryn", "core"},
                                                        {"core2_dunnington", "core"},
                                                        {"wsm_ep", "wsm_dp"},
                                                        {"wsm_ex", "wsm_dp"},
                                                        {"bdw_de", "bdw_ep"},
                                                        {"tgl", "icl"},
                                                        {"tnt", "tmt"},
                                                        {"rkl", "icl"},
                                                        {"k8", "amd64_k8_revg"},
                                                        {"zen1", "amd64_fam17h_zen1"},
                                                        {"zen2", "amd64_fam17h_zen2"},
                                                        {"zen3", "amd64_fam19h_zen3"},
                                                        {"zen4", "amd64_fam19h_zen4"},
                                                        {"fam10h", "amd64_fam10h_istanbul"}};
    if (renamed.contains(id)) return renamed.at(id);
    const std::set<std::string> same = {"nhm",    "nhm_ex", "wsm",    "snb", "snb_ep", "ivb",
                                        "ivb_ep", "hsw",    "hsw_ep", "bdw", "bdw_ep", "skl",
                                        "skx",    "clx",    "icl",    "icx", "spr",    "glm"};
    return same.contains(id) ? id : "";
}

// libpfm4's words for the vendors'. They hold no codes.
std::vector<std::string> spellings_of(const std::string& word) {
    static const std::multimap<std::string, std::string> others = {
        {"LONGEST_LAT_CACHE", "L3_LAT_CACHE"},
        {"MEM_UOPS_RETIRED", "MEM_UOP_RETIRED"},
        {"MEM_LOAD_L3_MISS_RETIRED", "MEM_LOAD_UOPS_L3_MISS_RETIRED"},
        {"OFFCORE_RESPONSE", "OFFCORE_RESPONSE_0"},
        {"ALL_LOADS", "ANY_LOADS"},
        {"ALL", "ANY"},
        {"LLC_MISS", "L3_MISS"},
        {"LLC_HIT", "L3_HIT"},
        {"DEMAND_DATA_RD", "DMND_DATA_RD"},
        {"DATA_IN", "DMND_DATA_RD:DMND_RFO:PF_DATA_RD:PF_RFO"},
        {"LS_DC_ACCESSES", "DATA_CACHE_ACCESSES"},
        {"LS_MAB_ALLOC", "MAB_ALLOCATION_BY_PIPE"},
        {"LS_REFILLS_FROM_SYS", "DATA_CACHE_REFILLS_FROM_SYSTEM"},
        {"LS_DMND_FILLS_FROM_SYS", "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM"},
        {"LS_ANY_FILLS_FROM_SYS", "ANY_DATA_CACHE_FILLS_FROM_SYSTEM"},
        {"LS_HW_PF_DC_FILL", "HARDWARE_PREFETCH_DATA_CACHE_FILLS"},
        {"LS_SW_PF_DC_FILL", "SOFTWARE_PREFETCH_DATA_CACHE_FILLS"},
        {"LS_L1_D_TLB_MISS", "L1_DTLB_MISS"},
        {"L2_REQUEST_G1", "REQUESTS_TO_L2_GROUP1"},
        {"L2_CACHE_REQ_STAT", "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS"},
        {"L2_PF_MISS_L2_HIT_L3", "L2_PREFETCH_HIT_L3"},
        {"L2_PF_MISS_L2_L3", "L2_PREFETCH_MISS_L3"},
        {"IC_CACHE_FILL_L2", "INSTRUCTION_CACHE_REFILLS_FROM_L2"},
        {"IC_CACHE_FILL_SYS", "INSTRUCTION_CACHE_REFILLS_FROM_SYSTEM"},
        {"IC_FW32_MISS", "32_BYTE_INSTRUCTION_CACHE_MISSES"},
        {"BP_L1_TLB_MISS_L2_MISS", "L1_ITLB_MISS_L2_ITLB_MISS"},
        {"BP_L1_TLB_MISS_L2_TLB_MISS", "L1_ITLB_MISS_L2_ITLB_MISS"},
        {"IC_DC_MISS_IN_L2", "IC_FILL_MISS:LS_RD_BLK_C"},
        {"ALL_L2_MISS",
         "TLB_RELOAD_4K_L2_MISS:TLB_RELOAD_COALESCED_PAGE_MISS:TLB_RELOAD_2M_L2_MISS:TLB_RELOAD_1G_L2_MISS"},
        {"LOADS", "DATA_PIPE"},
        {"STORES", "ST_PIPE"},
        {"DC_PREFETCHER", "HW_PF"},
        {"LOCAL_L2", "LCL_L2"},
        {"LS_MABRESP_RMT_CACHE", "LS_MABRESP_LCL_RMT_CACHE"},
        {"LS_MABRESP_RMT_DRAM", "LS_MABRESP_LCL_RMT_DRAM"},
        {"MEM_IO_LOCAL", "MEM_IO_LCL"},
        {"MEM_IO_REMOTE", "MEM_IO_RMT"},
        {"EXT_CACHE_LOCAL", "EXT_CACHE_LCL"},
        {"EXT_CACHE_REMOTE", "EXT_CACHE_RMT"},
        {"NEAR_CACHE", "NEAR_CACHE_NEAR_FAR"},
        {"FAR_CACHE", "FAR_CACHE_NEAR_FAR"},
        {"ALTERNATE_MEMORIES", "ALT_MEM_NEAR_FAR"},
        {"COALESCED_4K", "COALESCED4K"}};
    std::vector<std::string> words = {word};
    for (auto [other, end] = others.equal_range(word); other != end; ++other) words.push_back(other->second);
    return words;
}

// Each word in each of its spellings, joined by colons or, as in OCR:READS_TO_CORE_L3_MISS, by underscores.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the first loop changes it
std::vector<std::string> libpfm4_names(std::string name) {
    for (char& c : name) c = c == '.' || c == '|' ? ' ' : static_cast<char>(std::toupper(c));
    std::istringstream words(name);
    std::vector<std::string> names = {""};
    for (std::string word; words >> word;) {
        std::vector<std::string> longer;
        for (const std::string& start : names) {
            for (const std::string& spelling : spellings_of(word)) {
                longer.push_back(start.empty() ? spelling : start + ":" + spelling);
                if (start.starts_with("OCR:") && name.size() < 50) longer.push_back(start + "_" + spelling);
            }
        }
        names = longer;
    }
    return names;
}

std::optional<encoding> libpfm4_code(const std::string& pmu, const char* vendor_name) {
    for (const std::string& name : libpfm4_names(vendor_name)) {
        std::uint64_t codes[4] = {};
        pfm_pmu_encode_arg_t answer{
            .codes = codes, .fstr = nullptr, .size = sizeof answer, .count = 4, .idx = 0};
        if (pfm_get_os_event_encoding((pmu + "::" + name).c_str(), PFM_PLM3, PFM_OS_NONE, &answer) !=
            PFM_SUCCESS)
            continue;
        constexpr std::uint64_t mode_and_enable_bits = 0x530000;
        constexpr std::uint64_t host_and_guest_bits = 0x30000000000;
        return encoding{codes[0] & ~(mode_and_enable_bits | host_and_guest_bits),
                        answer.count > 1 ? codes[1] : 0};
    }
    return std::nullopt;
}

struct known_difference {
    const char* cpu;
    const char* name;
    const char* why;
};

constexpr const char* same_code_as_linux =
    "libpfm4 sets fewer umask bits; this is the code that Intel and Linux give";
constexpr const char* page_size_bits = "Linux sets the page-size bits on K8 too, where libpfm4 defines none";
constexpr const char* unsettled = "Linux has umask 0xff and libpfm4 0x3f; no third source settles it";
constexpr known_difference known_differences[] = {
    {"wsm_ex", "MEM_UNCORE_RETIRED.REMOTE_DRAM",
     "libpfm4 reuses Westmere-EP's table; Intel, Linux and LIKWID agree"},
    {"snb", "LONGEST_LAT_CACHE.MISS", same_code_as_linux},
    {"snb", "LONGEST_LAT_CACHE.REFERENCE", same_code_as_linux},
    {"snb_ep", "LONGEST_LAT_CACHE.MISS", same_code_as_linux},
    {"snb_ep", "LONGEST_LAT_CACHE.REFERENCE", same_code_as_linux},
    {"ivb_ep", "MEM_LOAD_UOPS_LLC_MISS_RETIRED.LOCAL_DRAM", same_code_as_linux},
    {"k8", "L1_DTLB_AND_L2_DTLB_MISS", page_size_bits},
    {"k8", "L1_DTLB_MISS_AND_L2_DTLB_HIT", page_size_bits},
    {"k8", "L1_ITLB_MISS_AND_L2_ITLB_MISS", page_size_bits},
    {"zen1", "l2_pf_miss_l2_hit_l3", unsettled},
    {"zen1", "l2_pf_miss_l2_l3", unsettled},
};

// The guest in which Linux's own PMU driver is given the table's events.
const char* guest_that_runs(const std::string& id) {
    const std::set<std::string> on_x86 = {
        "core2_penryn", "nhm",   "wsm_ep", "snb",   "snb_ep", "ivb",  "ivb_ep", "hsw",  "hsw_ep", "bdw",
        "bdw_ep",       "skl",   "skx",    "clx",   "icl",    "icx",  "tgl",    "spr",  "emr",    "gnr",
        "srf",          "adl_p", "adl_e",  "mtl_p", "mtl_e",  "zen1", "zen2",   "zen3", "zen4",   "zen5"};
    return on_x86.contains(id) ? "x86 guest" : "not run";
}

struct comparison {
    int rows = 0;
    int agree = 0;
    std::string differences;
};

comparison compare_with_libpfm4(const cpu_table& cpu) {
    comparison result;
    const std::string pmu = libpfm4_pmu(cpu.id);
    cpu.for_each_row([&](const row& r) {
        if (!r.is_hardware_event()) return;
        ++result.rows;
        const auto theirs = pmu.empty() ? std::nullopt : libpfm4_code(pmu, r.defined.name);
        if (!theirs) return;
        if (theirs->config == r.code.config && theirs->config1 == r.code.config1) {
            ++result.agree;
            return;
        }
        const auto* const known = std::find_if(
            std::begin(known_differences), std::end(known_differences), [&](const known_difference& d) {
                return std::string_view(d.cpu) == cpu.id && std::string_view(d.name) == r.defined.name;
            });
        INFO(std::string(cpu.id), " ", std::string(r.defined.name), ": libpfm4 has ",
             to_string(raw(theirs->config, theirs->config1)));
        REQUIRE(known != std::end(known_differences));
        result.differences.append(result.differences.empty() ? "" : "<br>")
            .append(known->name)
            .append(": ")
            .append(known->why);
    });
    return result;
}

}  // namespace

TEST_CASE("the codes agree with libpfm4, and docs/cpus.md says how far") {
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
    unsetenv("LIBPFM_FORCE_PMU");
    REQUIRE(pfm_initialize() == PFM_SUCCESS);
    if (!libpfm4_code("spr", "L1D.REPLACEMENT") || libpfm4_code("adl_glc", "L1D.REPLACEMENT"))
        MISSMETER_SKIP("the known differences are those of libpfm4 4.13 for x86-64, and this is another");

    std::ostringstream text;
    text << "| Id | From vendor data | Agrees with libpfm4 | Runs on Linux's driver | Self-test passed on "
            "hardware | Differs from libpfm4 |\n"
            "|---|---|---|---|---|---|\n";
    for (const cpu_table* cpu : tables::all) {
        const comparison result = compare_with_libpfm4(*cpu);
        if (result.rows == 0) continue;
        text << "| `" << cpu->id << "` | " << result.rows << " | "
             << (libpfm4_pmu(cpu->id).empty() ? "not compared" : std::to_string(result.agree)) << " | "
             << guest_that_runs(cpu->id) << " | not run | " << result.differences << " |\n";
    }
    check_generated("evidence", text.str());
    pfm_terminate();
}

}  // namespace events_test

#else

TEST_CASE("the codes agree with libpfm4, and docs/cpus.md says how far") {
    MISSMETER_SKIP("libpfm4 is not installed (Debian: libpfm4-dev)");
}

#endif
