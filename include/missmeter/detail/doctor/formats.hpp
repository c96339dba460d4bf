#pragma once

#include <missmeter/doctor.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/doctor/findings.hpp>
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/fields.hpp>

#include <cstdio>
#include <memory>
#include <ostream>
#include <vector>

// The doctor's findings as text and as JSON, and the definitions of doctor.hpp.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail::doctor {

constexpr const char* name_of(health state) noexcept {
    constexpr const char* names[] = {"good", "limited", "unavailable", "faulty"};
    return names[static_cast<std::size_t>(state)];
}

constexpr const char* name_of(read_path path) noexcept {
    constexpr const char* names[] = {"none", "direct", "mixed", "read", "model"};
    return names[static_cast<std::size_t>(path)];
}

constexpr const char* name_of(cpu_vendor vendor) noexcept {
    constexpr const char* names[] = {"other", "Intel", "AMD", "Arm", "Apple"};
    return names[static_cast<std::size_t>(vendor)];
}

// Numbers each cause, so that a row can point to it and it is printed once.
class cause_list {
  public:
    // "[1]"
    std::string mark(const cause& why) { return mark_of(add_once(texts_, why.text())); }

    std::string text() const {
        std::string out;
        for (std::size_t i = 0; i < texts_.size(); ++i)
            out += mark_of(i) + ' ' + escaped(texts_[i], escaping::lines) + '\n';
        return out;
    }

  private:
    static std::string mark_of(std::size_t index) {
        return std::string("[").append(std::to_string(index + 1)) + ']';
    }

    std::vector<std::string> texts_;
};

// The raw codes that are added up, as parse_events reads them.
inline std::vector<std::string> codes_of(const vendor_event& counted) {
    std::vector<std::string> codes;
    for (const row* part : rows_behind(counted.core, counted.defined))
        codes.push_back(to_string(raw(part->code.config, part->code.config1)));
    return codes;
}

inline std::string sum_of_codes(const vendor_event& counted) {
    std::string text;
    for (const std::string& code : codes_of(counted)) text.append(text.empty() ? "" : " + ").append(code);
    return text;
}

inline std::vector<std::string> names_of(const event_list& events) {
    std::vector<std::string> names;
    for (const event& e : events) names.push_back(to_string(e));
    return names;
}

// "loads, retired; errata HSD25"
inline std::string remarks_on(const definition& defined) {
    const std::string whole = describe(defined);
    const std::size_t name = std::string_view(defined.name).size();
    return whole.size() == name ? "" : whole.substr(name + 2, whole.size() - name - 3);
}

inline cell cell_of(const event_setup& placed, const char* present, cause_list& causes) {
    if (placed.absent) return {"no " + causes.mark(placed.absent), style::warning};
    if (placed.narrowed)
        return {"loads " + causes.mark(why_less_was_counted(placed.caveats, reasons::narrowed)),
                style::warning};
    if (placed.cheaper)
        return {"cheaper " + causes.mark(why_less_was_counted(placed.caveats, reasons::cheaper_event)),
                style::warning};
    return {present};
}

// `present` is the word for an event that has its full meaning.
inline own_string text_of(const std::vector<event_finding>& events, const char* present, colour use) {
    cause_list causes;
    std::vector<cell> names, alone, together, behind;
    for (const event_finding& each : events) {
        names.push_back({to_string(each.asked)});
        alone.push_back(cell_of(each.alone, present, causes));
        together.push_back(each.together ? cell_of(*each.together, "yes", causes) : cell{});
        for (const vendor_event& counted : each.alone.events) {
            const std::string core = each.alone.events.size() > 1 ? counted.core + std::string(": ") : "";
            const std::string codes = sum_of_codes(counted);
            behind.push_back({core + counted.defined->name});
            const std::string remarks = remarks_on(*counted.defined);
            behind.push_back(
                {"  " + codes + (codes.empty() || remarks.empty() ? "" : ": ") + remarks, style::faint});
        }
        if (each.table_lacks && each.table_lacks.kind() != each.alone.absent.kind())
            behind.push_back({"none: " + each.table_lacks.what(), style::faint});
        const std::size_t rows = std::max(names.size(), behind.size());
        for (std::vector<cell>* column : {&names, &alone, &together, &behind}) column->resize(rows);
    }
    text_table table;
    table.add_column("Event", align::left, names);
    table.add_column("Alone", align::left, alone);
    table.add_column("Together", align::left, together);
    table.add_column("Vendor's event, and what it counts", align::left, behind);
    return table.text(use) + causes.text();
}

// A line for each event.
inline std::string definitions_of(const std::vector<event_finding>& events, const char* heading, colour use) {
    std::string out = styled(heading, style::heading, use) + '\n';
    for (const event_finding& each : events) {
        const vendor_event& counted = each.alone.events.front();
        std::string key = sum_of_codes(counted);
        if (key.empty()) key = to_string(each.asked);
        const bool trap = has(counted.defined->includes, traits::trap);
        out.append("  ").append(key).append(key.size() < 22 ? 24 - key.size() : 2, ' ');
        out.append(styled(describe(*counted.defined), trap ? style::warning : style::plain, use)) += '\n';
    }
    return out;
}

// "llc_misses in beyond_llc: 0.0010 for each access, outside 0.484 to 16.00"
inline own_string text_of(const check& made, const event& tested) {
    const std::string subject = to_string(tested) + " in " + name_of(made.loop) + ": ";
    if (!made.seen) return subject + made.unseen.text();
    return subject + rounded(*made.seen) + " for each access, " +
           (made.result() == outcome::passed ? "within " : "outside ") + rounded(made.expected.least) +
           " to " + rounded(made.expected.most);
}

// Of a part that stayed at 0.
inline own_string text_of(const sum_part& part, const event_result& test) {
    const bool off = part.needs == stimulus::prefetcher && test.result == outcome::passed;
    return joined({to_string(test.tested), ": its part ", part.name(), " stayed at 0",
                   off ? ", and the sum is right without it: that prefetcher seems to be off.\n" : ".\n"});
}

inline std::vector<cell> cells_of(test_loop which, const std::vector<event_result>& tests) {
    std::vector<cell> cells(tests.size());
    for (std::size_t row = 0; row < tests.size(); ++row) {
        for (const check& made : tests[row].checks) {
            if (made.loop != which) continue;
            const std::string figure = made.seen ? rounded(*made.seen) : "?";
            cells[row] =
                made.result() == outcome::failed ? cell{"! " + figure, style::warning} : cell{figure};
        }
    }
    return cells;
}

// The self-test as a table, with each broken bound spelt out beneath.
inline own_string text_of(const core_result& core, colour use) {
    std::string title = std::string("Self-test on ") + core.core;
    if (core.cpu) title.append(", CPU ").append(std::to_string(*core.cpu));
    const bool ran = std::any_of(core.events.begin(), core.events.end(),
                                 [](const event_result& test) { return !test.checks.empty(); });
    if (!ran)
        return styled(title + ": not run", style::warning, use) + "\n  " +
               escaped(core.events.front().why.text(), escaping::lines) + '\n';

    cause_list causes;
    std::vector<cell> names, results;
    std::string remarks;
    for (const event_result& test : core.events) {
        names.push_back({to_string(test.tested)});
        const std::string mark = test.why ? ' ' + causes.mark(test.why) : "";
        results.push_back(
            {name_of(test.result) + mark, test.result == outcome::failed ? style::warning : style::plain});
        for (const check& made : test.checks) {
            if (made.result() == outcome::failed)
                remarks.append("! ").append(text_of(made, test.tested)) += '\n';
        }
        for (const sum_part& part : test.parts) {
            if (part.counted == false) remarks += text_of(part, test);
        }
    }
    text_table table;
    table.add_column("Event", align::left, names);
    table.add_column("Result", align::left, results);
    for (const test_loop which : all_loops) {
        table.add_column(name_of(which), align::right, cells_of(which, core.events));
        if (const cause obstacle = obstacle_to(which, core.room))
            remarks.append(name_of(which)).append(" was not run: ").append(obstacle.text()) += '\n';
    }
    return styled(title + ": events for each access", style::heading, use) + '\n' + table.text(use) +
           remarks + causes.text();
}

// "  CPU          AMD EPYC"
inline std::string labelled(std::string label, const std::string& value) {
    label.resize(14, ' ');
    return "  " + label + escaped(value) + '\n';
}

inline std::string describe_counters(const pmu_size& size) {
    return std::to_string(size.general) + " general and " + std::to_string(size.fixed) + " fixed counters";
}

inline std::string describe_cpu(const host_findings& host) {
    const cpu_identity& cpu = host.identity;
    char numbers[80];
    std::snprintf(numbers, sizeof numbers,
                  cpu.vendor == cpu_vendor::arm ? "implementer 0x%x, part 0x%x" : "family 0x%x, model 0x%x",
                  cpu.family, cpu.model);
    std::string text = host.cpu_name.empty() ? name_of(cpu.vendor) : host.cpu_name;
    if (cpu.family != 0) text.append(" (").append(numbers).append(")");
    if (host.surveyed.hypervisor != nullptr)
        text.append(", ").append(host.surveyed.hypervisor).append(" guest");
    return text;
}

inline own_string text_of(const host_findings& host, colour use) {
    std::string out = styled("Machine", style::heading, use) + '\n' + labelled("CPU", describe_cpu(host));
    for (const auto& [kind, cpus] : host.cores) {
        const bool listed_pmu = kind.pmu_name[0] != '\0';
        std::string table = std::string(kind.table->id) + ": " + kind.table->name;
        if (host.surveyed.tables_forced) table += ", set by MISSMETER_CPU";
        if (kind.table->is_for_unknown_cpus()) table += ", so only the events that are safe on any";
        std::string pmu =
            listed_pmu ? kind.pmu_name + (", " + describe_counters(kind.counters)) : "none in sysfs";
        if (!cpus.empty()) pmu += ", CPUs " + cpus;
        out += labelled("table", table) + labelled("core PMU", pmu);
    }
    out += labelled("all PMUs", host.pmus.empty() ? "none in sysfs" : listed(host.pmus, 10));
    out +=
        labelled("NMI watchdog", host.surveyed.nmi_watchdog
                                     ? "on: it holds a counter (`sudo sysctl kernel.nmi_watchdog=0` frees it)"
                                     : "off");

    out += '\n' + styled("Permissions", style::heading, use) + '\n';
    out +=
        labelled("settings", "kernel.perf_event_paranoid " +
                                 (host.paranoid ? "= " + std::to_string(*host.paranoid) : "cannot be read") +
                                 (host.has_perfmon ? ", CAP_PERFMON" : ", no CAP_PERFMON") +
                                 (host.has_seccomp_filter ? ", a seccomp filter" : ", no seccomp filter"));
    for (const permission& each : host.permissions) {
        out += labelled(each.label, each.refused ? "refused: " + each.refused.what() + '.' : "allowed");
        if (each.refused) out += labelled("", each.refused.fix());
    }
    return out + '\n';
}

inline own_string text_of(const bracket_cost& cost) {
    const char* const paths[] = {"none: nothing is counted", "direct: no system call",
                                 "mixed: direct, and a system call for software events",
                                 "read: a system call at each end", "model"};
    std::string out = "  " + escaped(listed(names_of(cost.events), 6)) + '\n' +
                      labelled("  read path", paths[static_cast<std::size_t>(cost.path)]);
    if (cost.path == read_path::none) return out;
    if (const cause& why = cost.why_not_direct) {
        out += labelled("  because", why.what() + '.');
        // The doctor chose these two itself.
        const std::string_view id = why.id();
        if (id != "software_events" && id != "read_forced") out += labelled("", why.fix());
    }
    if (!cost.nanoseconds) return out + labelled("  cost", "not timed: the calls were not counted");
    return out + labelled("  cost", formatted_number(*cost.nanoseconds, std::chars_format::fixed, 0) +
                                        " ns for an empty mm::scope");
}

// "llc_misses: this KVM guest has no PMU ..."; empty when the health is good.
inline std::string why_not_good(const findings& found) {
    return (found.culprit ? to_string(*found.culprit) + ": " : "") + found.why.text();
}

inline std::string verdict_of(const findings& found, colour use) {
    std::vector<std::string> names;
    for (const event_finding& each : found.events) {
        if (each.together) names.push_back(to_string(each.asked));
    }
    std::string out = styled(std::string("Health: ") + name_of(found.health),
                             found.why ? style::warning : style::heading, use) +
                      '\n';
    if (found.why) return out + "  " + escaped(why_not_good(found), escaping::lines) + '\n';
    out += "  Counting together: " + escaped(listed(names)) + ".\n";
    return out + (found.self_test.empty() ? "  Whether the counts are right is for the self-test to say.\n"
                                          : "  Each passed the self-test.\n");
}

inline own_string text_of(const findings& found, colour use) {
    std::string out = found.host
                          ? text_of(*found.host, use)
                          : styled("Engine", style::heading, use) + "\n  " + describe(found.from) + "\n\n";
    out += styled("Brackets", style::heading, use) + '\n';
    for (const bracket_cost& each : found.brackets) out += text_of(each);
    out += '\n' + text_of(found.events, "opens", use);
    for (const core_result& core : found.self_test) out += '\n' + text_of(core, use);
    return out + '\n' + verdict_of(found, use);
}

inline own_string text_of(const table_findings& found, colour use) {
    const cpu_table& table = *found.table;
    std::string out = styled(std::string(table.id) + ": " + table.name, style::heading, use) + '\n';
    out += "  " + describe_counters(table.counters) + ". This is the table alone: nothing was opened.\n\n";
    out += text_of(found.portable, "yes", use);
    if (!found.by_name.empty()) out += '\n' + definitions_of(found.by_name, "By vendor's name", use);
    if (!found.generic.empty()) out += '\n' + definitions_of(found.generic, "perf's generic name", use);
    return out;
}

// Within a version of the JSON, fields are only ever added.
inline constexpr int schema_version = 1;

// Adds an array with an object for each item, whose members come from add(item).
template <class Items, class Add>
void add_objects(json_writer& json, std::string_view key, const Items& items, Add add) {
    json.open_array(key);
    for (const auto& item : items) {
        json.open_object();
        add(item);
        json.close();
    }
    json.close();
}

inline void add_texts(json_writer& json, std::string_view key, const std::vector<std::string>& texts) {
    json.open_array(key);
    for (const std::string& text : texts) json.add({}, text);
    json.close();
}

inline void add_cause(json_writer& json, const cause& why) {
    json.add("cause", only_if(bool{why}, why.id()));
    json.add("why", only_if(bool{why}, why.what()));
    json.add("fix", only_if(bool{why}, why.fix()));
}

inline void add_setup(json_writer& json, std::string_view key, const event_setup& setup) {
    json.open_object(key);
    json.add("available", !setup.absent);
    json.add("narrowed", setup.narrowed);
    json.add("cheaper", setup.cheaper);
    add_cause(json, setup.absent);
    add_objects(json, "vendor_events", setup.events, [&](const vendor_event& counted) {
        json.add("core", counted.core);
        json.add("name", counted.defined->name);
        add_texts(json, "codes", codes_of(counted));
        json.add("counts", describe(counted.defined->includes));
        json.add("misleading", has(counted.defined->includes, traits::trap));
        json.add("note", counted.defined->note);
        json.add("errata", counted.defined->errata);
    });
    json.close();
}

inline void add_events(json_writer& json, std::string_view key, const std::vector<event_finding>& events) {
    add_objects(json, key, events, [&](const event_finding& each) {
        json.add("event", to_string(each.asked));
        json.add("table_lacks", only_if(bool{each.table_lacks}, each.table_lacks.id()));
        add_setup(json, "alone", each.alone);
        each.together ? add_setup(json, "together", *each.together) : json.add("together", {});
    });
}

inline void add_table(json_writer& json, const cpu_table& table, const pmu_size& counters) {
    json.add("table", table.id);
    json.add("name", table.name);
    json.add("known", !table.is_for_unknown_cpus());
    json.add("general_counters", counters.general);
    json.add("fixed_counters", counters.fixed);
}

inline void add_host(json_writer& json, const host_findings& host) {
    const bool identified = host.identity.family != 0;
    json.open_object("host");
    json.add("cpu", only_if(!host.cpu_name.empty(), host.cpu_name));
    json.add("vendor", name_of(host.identity.vendor));
    json.add("family", only_if(identified, host.identity.family));
    json.add("model", only_if(identified, host.identity.model));
    json.add("hypervisor", host.surveyed.hypervisor);
    json.add("tables_forced", host.surveyed.tables_forced);
    add_objects(json, "cores", host.cores, [&](const core_finding& core) {
        add_table(json, *core.kind.table, core.kind.counters);
        json.add("pmu", only_if(core.kind.pmu_name[0] != '\0', core.kind.pmu_name));
        json.add("cpus", only_if(!core.cpus.empty(), core.cpus));
    });
    add_texts(json, "pmus", host.pmus);
    json.add("nmi_watchdog", host.surveyed.nmi_watchdog);
    json.add("perf_event_paranoid", host.paranoid);
    json.add("cap_perfmon", host.has_perfmon);
    json.add("seccomp_filter", host.has_seccomp_filter);
    add_objects(json, "permissions", host.permissions, [&](const permission& each) {
        json.add("to_count", each.id);
        json.add("allowed", !each.refused);
        add_cause(json, each.refused);
    });
    json.close();
}

inline void add_self_test(json_writer& json, const core_result& core) {
    json.add("core", core.core);
    json.add("cpu", core.cpu);
    add_objects(json, "kernels", all_loops, [&](test_loop which) {
        json.add("kernel", name_of(which));
        json.add("bytes", pattern_of(which, core.room).span().value);
        json.add("accesses", accesses_per_run);
        add_cause(json, obstacle_to(which, core.room));
    });
    add_objects(json, "events", core.events, [&](const event_result& test) {
        json.add("event", to_string(test.tested));
        json.add("result", name_of(test.result));
        add_cause(json, test.why);
        add_objects(json, "checks", test.checks, [&](const check& made) {
            json.add("kernel", name_of(made.loop));
            json.add("result", name_of(made.result()));
            json.add("per_access", made.seen);
            json.add("least", made.expected.least);
            json.add("most", made.expected.most);
        });
        add_objects(json, "parts", test.parts, [&](const sum_part& part) {
            json.add("name", part.name());
            json.add("counted", part.counted);
        });
    });
}

inline std::string json_of(const findings& found) {
    const char* const engines[] = {nullptr, "hardware", "simulated"};
    json_writer json;
    json.add("schema", "missmeter.doctor");
    json.add("schema_version", schema_version);
    json.add("health", name_of(found.health));
    json.add("event", found.culprit ? scalar(to_string(*found.culprit)) : scalar());
    add_cause(json, found.why);
    json.add("engine", engines[static_cast<std::size_t>(found.from.engine)]);
    json.add("source", describe(found.from));
    found.host ? add_host(json, *found.host) : json.add("host", {});
    add_objects(json, "brackets", found.brackets, [&](const bracket_cost& cost) {
        add_texts(json, "events", names_of(cost.events));
        json.add("read_path", name_of(cost.path));
        json.add("nanoseconds", cost.nanoseconds);
        add_cause(json, cost.why_not_direct);
    });
    add_events(json, "events", found.events);
    add_objects(json, "self_test", found.self_test,
                [&](const core_result& core) { add_self_test(json, core); });
    return json.finish();
}

// `error` is empty if there is a table.
inline std::string json_of(const table_findings& found, const std::string& error) {
    json_writer json;
    json.add("schema", "missmeter.table");
    json.add("schema_version", schema_version);
    json.add("error", only_if(!error.empty(), error));
    if (found.table == nullptr) return json.finish();
    add_table(json, *found.table, found.table->counters);
    add_events(json, "events", found.portable);
    add_events(json, "by_name", found.by_name);
    add_events(json, "generic", found.generic);
    return json.finish();
}

}  // namespace detail::doctor

MISSMETER_DETAIL_INLINE checkup::checkup(detail::doctor::findings data)
    : data_(std::make_shared<detail::doctor::findings>(std::move(data))) {}
MISSMETER_DETAIL_INLINE health checkup::health() const noexcept { return data_->health; }
MISSMETER_DETAIL_INLINE std::string checkup::why() const { return detail::doctor::why_not_good(*data_); }

MISSMETER_DETAIL_INLINE table_listing::table_listing(std::string_view cpu_id) {
    using detail::doctor::table_findings;
    const detail::cpu_table* const table = detail::table_with_id(cpu_id);
    data_ = std::make_shared<table_findings>(table != nullptr ? detail::doctor::examine_table(*table)
                                                              : table_findings{});
    if (table != nullptr) return;
    const detail::cpu_table& nearest = detail::table_nearest_to(cpu_id);
    error_ = "unknown CPU " + detail::quotation_of(cpu_id) + "; did you mean " + nearest.id + " (" +
             nearest.name + ")?";
}

MISSMETER_DETAIL_INLINE std::string to_json(const checkup& found) {
    return detail::doctor::json_of(*detail::data_of(found));
}
MISSMETER_DETAIL_INLINE std::string to_json(const table_listing& table) {
    return detail::doctor::json_of(*detail::data_of(table), table.error());
}

inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const checkup& found) {
    return detail::write_text(out, detail::doctor::text_of(*detail::data_of(found), detail::colour_of(out)));
}
MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const table_listing& table) {
    if (!table) return detail::write_text(out, table.error() + '\n');
    return detail::write_text(out, detail::doctor::text_of(*detail::data_of(table), detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_INLINE checkup doctor(const doctor_options& options) {
    return checkup(detail::doctor::examine(options.events, options.self_test, options.model));
}

}  // namespace MISSMETER_DETAIL_BUILD
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
