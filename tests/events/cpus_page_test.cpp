// Writes the tables of docs/cpus.md.
#include <events/cpus_page.hpp>
#include <events/machines.hpp>
#include <missmeter/events.hpp>
#include <missmeter/detail/base/readings.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <sstream>

namespace events_test {
namespace {

std::string matched_by(const cpu_match& match) {
    if (match.family == 0) return "any other";
    std::ostringstream text;
    text << std::hex << std::showbase << match.family << ":";
    for (const model_range& range : match.models) {
        if (range.last == 0) continue;
        text << ' ' << range.first;
        if (range.last != range.first) text << '-' << range.last;
    }
    if (match.steppings.last - match.steppings.first != 0xf)
        text << ", steppings " << std::dec << match.steppings.first << '-' << match.steppings.last;
    return text.str();
}

std::string names_where(const cpu_table& cpu, bool (*wanted)(const table_entry&)) {
    std::string text;
    for (const meaning what : table_meanings()) {
        if (wanted(look_up(cpu.id, portable(what))))
            text.append(text.empty() ? "" : ", ").append(to_string(portable(what)));
    }
    return text;
}

std::string cpu_list() {
    std::ostringstream text;
    text << "| Id | CPU | Family: models | Counters | Only loads | Absent |\n|---|---|---|---|---|---|\n";
    for (const cpu_table* cpu : tables::all) {
        const std::string present = names_where(*cpu, [](const table_entry& e) { return bool{e}; });
        const std::string absent = names_where(*cpu, [](const table_entry& e) { return !e; });
        text << "| `" << cpu->id << "` | " << cpu->name << " | " << matched_by(cpu->matches) << " | "
             << int{cpu->counters.general} << " + " << int{cpu->counters.fixed} << " | "
             << names_where(*cpu, [](const table_entry& e) { return e.narrowed(); }) << " | "
             << (absent.size() <= 4 * present.size() ? absent
                 : present.empty()                   ? "all"
                                                     : "all but " + present)
             << " |\n";
    }
    return text.str();
}

// CPUs that count the event in the same way share a line.
std::string rows_for(const event& e) {
    std::vector<std::pair<std::string, std::string>> lines;
    for (const cpu_table* cpu : tables::all) {
        const plan made = plan_for({e}, machine_of({cpu->id}));
        if (why_absent(made, 0)) continue;
        std::string how;
        for (const char c : describe(*counts_of(made.blank)[0].shares[0].defined))
            how.append(c == '|' ? "\\" : "").push_back(c);
        how.append(" | ").append(outcome(made, 0));
        const auto same =
            std::find_if(lines.begin(), lines.end(), [&](const auto& line) { return line.first == how; });
        if (same == lines.end()) {
            lines.emplace_back(how, cpu->id);
        } else {
            same->second.append(" ").append(cpu->id);
        }
    }
    std::ostringstream text;
    text << "\n### " << to_string(e) << "\n\n| CPUs | Vendor's event | Code |\n|---|---|---|\n";
    for (const auto& [how, cpus] : lines) text << "| " << cpus << " | " << how << " |\n";
    return text.str();
}

}  // namespace

TEST_CASE("docs/cpus.md shows the tables as they are") {
    check_generated("cpus", cpu_list());
    std::string rows;
    for (const event& e : {l1d_misses, l2_misses, llc_misses, dtlb_misses, memory_reads, memory_stall_cycles})
        rows += rows_for(e);
    check_generated("events", rows);
}

}  // namespace events_test
