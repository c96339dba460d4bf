#pragma once

#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/doctor/findings.hpp>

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
    // "no [1]"
    own_string marked(std::string_view word, const cause& why) {
        return why ? joined({word, " [", 1 + add_once(texts_, why.own_text()), "]"}) : own_string(word);
    }

    own_string text() const {
        own_string out;
        for (std::size_t i = 0; i < texts_.size(); ++i)
            append(out, {"[", i + 1, "] ", escaped(texts_[i], escaping::lines), "\n"});
        return out;
    }

  private:
    text_list texts_;
};

// The raw codes that are added up, as parse_events reads them.
inline text_list codes_of(const share& counted) {
    text_list codes;
    for (const row* part : rows_behind(counted))
        codes.push_back(name_with_mode(raw(part->code.config, part->code.config1)));
    return codes;
}

inline own_string sum_of_codes(const share& counted) {
    own_string text;
    for (const own_string& code : codes_of(counted)) add_item(text, " + ", code);
    return text;
}

inline text_list names_of(const event_list& events) {
    text_list names;
    for (const event& e : events) names.push_back(name_with_mode(e));
    return names;
}

// "loads, retired; errata HSD25"
inline own_string remarks_on(const definition& defined) {
    const own_string whole = describe(defined);
    const std::size_t name = std::strlen(defined.name);
    return whole.size() == name ? "" : whole.substr(name + 2, whole.size() - name - 3);
}

inline own_string heading(std::string_view text, colour use, bool warns = false) {
    return joined({styled(text, warns ? style::warning : style::heading, use), "\n"});
}

// `present` is the word for an event that has its full meaning.
inline own_string text_of(const std::vector<event_finding>& events, const char* present, colour use) {
    cause_list causes;
    text_table table;
    const auto add_setup = [&](const char* column, const event_setup* setup, const char* word) {
        const cause why = setup == nullptr ? cause{} : setup->absent ? setup->absent : setup->why_less();
        if (why) word = setup->absent ? "no" : setup->narrowed() ? "loads" : "cheaper";
        table.left(column, setup != nullptr ? causes.marked(word, why) : "",
                   why ? style::warning : style::plain);
    };
    for (const event_finding& each : events) {
        table.row().left("Event", name_with_mode(each.asked));
        add_setup("Alone", &each.alone, present);
        add_setup("Together", each.together ? &*each.together : nullptr, "yes");
        bool is_first = true;
        const auto add_line = [&](std::string_view text, style look) {
            if (!std::exchange(is_first, false)) table.row().left("", "").left("", "").left("", "");
            table.left("Vendor's event, and what it counts", text, look);
        };
        for (const share& counted : each.alone.events) {
            const own_string core = text_if(each.alone.events.size() > 1, {counted.cpu, ": "});
            add_line(joined({core, counted.defined->name}), style::plain);
            add_line("  " + separated(": ", {sum_of_codes(counted), remarks_on(*counted.defined)}),
                     style::faint);
        }
        if (each.table_lacks && each.table_lacks.kind() != each.alone.absent.kind())
            add_line("none: " + each.table_lacks.what(), style::faint);
    }
    return table.text(use) + causes.text();
}

// A line for each event.
inline own_string definitions_of(const std::vector<event_finding>& events, const char* title, colour use) {
    own_string out = text_if(!events.empty(), {"\n", heading(title, use)});
    for (const event_finding& each : events) {
        const definition& defined = *each.alone.events[0].defined;
        own_string key = sum_of_codes(each.alone.events[0]);
        if (key.empty()) key = name_with_mode(each.asked);
        key.append(key.size() < 22 ? 24 - key.size() : 2, ' ');
        const style look = has(defined.includes, traits::trap) ? style::warning : style::plain;
        append(out, {"  ", key, styled(describe(defined), look, use), "\n"});
    }
    return out;
}

// The bounds that an event broke, and its parts that stayed at 0.
inline own_string remarks_on(const event_result& test) {
    own_string out;
    for (const check& made : test.checks) {
        if (made.result() != outcome::failed) continue;
        append(out, {"! ", name_with_mode(test.tested), " in ", name_of(made.loop), ": ", rounded(*made.seen),
                     " for each access, outside ", rounded(made.expected.least), " to ",
                     rounded(made.expected.most), "\n"});
    }
    for (const sum_part& part : test.parts) {
        const bool off = part.needs == stimulus::prefetcher && test.result == outcome::passed;
        out +=
            text_if(part.counted == false,
                    {name_with_mode(test.tested), ": its part ", part.name(), " stayed at 0",
                     off ? ", and the sum is right without it: that prefetcher seems to be off.\n" : ".\n"});
    }
    return out;
}

inline own_string text_of(const core_result& core, colour use) {
    const own_string title =
        joined({"Self-test on ", core.core, core.cpu ? joined({", CPU ", *core.cpu}) : ""});
    cause_list causes;
    text_table table;
    own_string remarks;
    bool ran = false;
    for (const event_result& test : core.events) {
        table.row().left("Event", name_with_mode(test.tested));
        table.left("Result", causes.marked(name_of(test.result), test.why),
                   test.result == outcome::failed ? style::warning : style::plain);
        // The checks are in the order of the loops.
        for (auto made = test.checks.begin(); const test_loop which : all_loops) {
            const bool has_check = made != test.checks.end() && made->loop == which;
            const bool failed = has_check && made->result() == outcome::failed;
            const own_string figure = !has_check ? "" : made->seen ? rounded(*made->seen) : "?";
            table.right(name_of(which), failed ? "! " + figure : figure,
                        failed ? style::warning : style::plain);
            if (has_check) ++made;
        }
        remarks += remarks_on(test);
        ran = ran || !test.checks.empty();
    }
    if (!ran)
        return joined({heading(title + ": not run", use, true), "  ",
                       escaped(core.events[0].why.own_text(), escaping::lines), "\n"});
    for (const test_loop which : all_loops) {
        if (const cause obstacle = obstacle_to(which, core.room))
            append(remarks, {name_of(which), " was not run: ", obstacle.own_text(), "\n"});
    }
    return joined(
        {heading(title + ": events for each access", use), table.text(use), remarks, causes.text()});
}

// "  CPU          AMD EPYC"
inline void add_line(own_string& out, std::string_view label, std::initializer_list<text_part> value) {
    append(out, {"  ", label, own_string(14 - label.size(), ' '), escaped(joined(value)), "\n"});
}

inline own_string describe_counters(const pmu_size& size) {
    return joined({size.general, " general and ", size.fixed, " fixed counters"});
}

inline own_string text_of(const host_findings& host, colour use) {
    own_string out = heading("Machine", use);
    const cpu_identity& cpu = host.identity;
    const char* const hypervisor = host.surveyed.hypervisor;
    char numbers[80];
    std::snprintf(
        numbers, sizeof numbers,
        cpu.vendor == cpu_vendor::arm ? " (implementer 0x%x, part 0x%x)" : " (family 0x%x, model 0x%x)",
        cpu.family, cpu.model);
    add_line(out, "CPU",
             {host.cpu_name.empty() ? name_of(cpu.vendor) : host.cpu_name, cpu.family != 0 ? numbers : "",
              hypervisor != nullptr ? joined({", ", hypervisor, " guest"}) : ""});
    for (const auto& [kind, cpus] : host.cores) {
        add_line(out, "table",
                 {kind.table->id, ": ", kind.table->name,
                  host.surveyed.tables_forced ? ", set by MISSMETER_CPU" : "",
                  kind.table->is_for_unknown_cpus() ? ", so only the events that are safe on any" : ""});
        add_line(out, "core PMU",
                 {kind.pmu_name[0] != '\0' ? joined({kind.pmu_name, ", ", describe_counters(kind.counters)})
                                           : "none in sysfs",
                  text_if(!cpus.empty(), {", CPUs ", cpus})});
    }
    add_line(out, "all PMUs", {host.pmus.empty() ? "none in sysfs" : listed(host.pmus, 10)});
    add_line(
        out, "NMI watchdog",
        {host.surveyed.nmi_watchdog ? "on: it holds a counter (`sudo sysctl kernel.nmi_watchdog=0` frees it)"
                                    : "off"});

    append(out, {"\n", heading("Permissions", use)});
    add_line(
        out, "settings",
        {"kernel.perf_event_paranoid ", host.paranoid ? joined({"= ", *host.paranoid}) : "cannot be read",
         host.has_perfmon ? ", CAP_PERFMON" : ", no CAP_PERFMON",
         host.has_seccomp_filter ? ", a seccomp filter" : ", no seccomp filter"});
    for (const permission& each : host.permissions) {
        add_line(out, each.label, {each.refused ? "refused: " + each.refused.what() + '.' : "allowed"});
        if (each.refused) add_line(out, "", {each.refused.fix()});
    }
    return out;
}

inline own_string text_of(const bracket_cost& cost) {
    const char* const paths[] = {"none: nothing is counted", "direct: no system call",
                                 "mixed: direct, and a system call for software events",
                                 "read: a system call at each end", "model"};
    own_string out = joined({"  ", escaped(listed(names_of(cost.events), 6)), "\n"});
    add_line(out, "  read path", {paths[static_cast<std::size_t>(cost.path)]});
    if (cost.path == read_path::none) return out;
    if (const cause& why = cost.why_not_direct) {
        add_line(out, "  because", {why.what(), "."});
        // The doctor chose these two itself.
        const std::string_view id = why.id();
        if (id != "software_events" && id != "read_forced") add_line(out, "", {why.fix()});
    }
    add_line(out, "  cost",
             {cost.nanoseconds ? with_decimals(*cost.nanoseconds, 0) + " ns for an empty mm::scope"
                               : "not timed: the calls were not counted"});
    return out;
}

// "llc_misses: this KVM guest has no PMU ..."; empty when the health is good.
inline own_string why_not_good(const findings& found) {
    return separated(": ", {found.culprit ? name_with_mode(*found.culprit) : "", found.why.own_text()});
}

inline own_string text_of(const findings& found, colour use) {
    own_string out = found.host ? text_of(*found.host, use)
                                : joined({heading("Engine", use), "  ", describe(found.from), "\n"});
    append(out, {"\n", heading("Brackets", use)});
    for (const bracket_cost& each : found.brackets) out += text_of(each);
    append(out, {"\n", text_of(found.events, "opens", use)});
    for (const core_result& core : found.self_test) append(out, {"\n", text_of(core, use)});

    append(out, {"\n", heading(joined({"Health: ", name_of(found.health)}), use, bool{found.why}), "  "});
    if (found.why) return joined({out, escaped(why_not_good(found), escaping::lines), "\n"});
    event_list together;
    for (const event_finding& each : found.events) {
        if (each.together) together.push_back(each.asked);
    }
    return joined({out, "Counting together: ", escaped(listed(names_of(together))), ".\n  ",
                   found.self_test.empty() ? "Whether the counts are right is for the self-test to say.\n"
                                           : "Each passed the self-test.\n"});
}

inline own_string text_of(const table_findings& found, colour use) {
    const cpu_table& table = *found.table;
    return joined({heading(joined({table.id, ": ", table.name}), use), "  ",
                   describe_counters(table.counters), ". This is the table alone: nothing was opened.\n\n",
                   text_of(found.portable, "yes", use),
                   definitions_of(found.by_name, "By vendor's name", use),
                   definitions_of(found.generic, "perf's generic name", use)});
}

// Within a version of the JSON, fields are only ever added.
inline constexpr int schema_version = 1;

inline json_object with_cause(json_members members, const cause& why) {
    return json_object(members).add({{"cause", or_null(why.id())},
                                     {"why", or_null(why.what())},
                                     {"fix", null_unless(bool{why}, why.fix())}});
}

inline json_object json_of(const event_setup& setup) {
    const json_array events(setup.events, [](const share& counted) {
        const definition& defined = *counted.defined;
        return json_object({{"core", counted.cpu},
                            {"name", defined.name},
                            {"codes", json_array(codes_of(counted), json_layout::indented)},
                            {"counts", describe(defined.includes)},
                            {"misleading", has(defined.includes, traits::trap)},
                            {"note", defined.note},
                            {"errata", defined.errata}});
    });
    return with_cause(
               {{"available", !setup.absent}, {"narrowed", setup.narrowed()}, {"cheaper", setup.cheaper()}},
               setup.absent)
        .add({{"vendor_events", events}});
}

inline json_array json_of(const std::vector<event_finding>& events) {
    return {events, [](const event_finding& each) {
                return json_object(
                    {{"event", name_with_mode(each.asked)},
                     {"table_lacks", or_null(each.table_lacks.id())},
                     {"alone", json_of(each.alone)},
                     {"together", each.together ? json_value(json_of(*each.together)) : json_value()}});
            }};
}

inline json_object with_table(json_object json, const cpu_table& table, const pmu_size& counters) {
    return json.add({{"table", table.id},
                     {"name", table.name},
                     {"known", !table.is_for_unknown_cpus()},
                     {"general_counters", counters.general},
                     {"fixed_counters", counters.fixed}});
}

inline json_object json_of(const host_findings& host) {
    const json_array cores(host.cores, [](const core_finding& core) {
        return with_table({}, *core.kind.table, core.kind.counters)
            .add({{"pmu", or_null(core.kind.pmu_name)}, {"cpus", or_null(core.cpus)}});
    });
    const json_array permissions(host.permissions, [](const permission& each) {
        return with_cause({{"to_count", each.id}, {"allowed", !each.refused}}, each.refused);
    });
    return json_object({{"cpu", or_null(host.cpu_name)},
                        {"vendor", name_of(host.identity.vendor)},
                        {"family", or_null(host.identity.family)},
                        {"model", null_unless(host.identity.family != 0, host.identity.model)},
                        {"hypervisor", host.surveyed.hypervisor},
                        {"tables_forced", host.surveyed.tables_forced},
                        {"cores", cores},
                        {"pmus", json_array(host.pmus, json_layout::indented)},
                        {"nmi_watchdog", host.surveyed.nmi_watchdog},
                        {"perf_event_paranoid", host.paranoid},
                        {"cap_perfmon", host.has_perfmon},
                        {"seccomp_filter", host.has_seccomp_filter},
                        {"permissions", permissions}});
}

inline json_object json_of(const event_result& test) {
    const json_array checks(test.checks, [](const check& made) {
        return json_object({{"kernel", name_of(made.loop)},
                            {"result", name_of(made.result())},
                            {"per_access", made.seen},
                            {"least", made.expected.least},
                            {"most", made.expected.most}});
    });
    const json_array parts(test.parts, [](const sum_part& part) {
        return json_object({{"name", part.name()}, {"counted", part.counted}});
    });
    return with_cause({{"event", name_with_mode(test.tested)}, {"result", name_of(test.result)}}, test.why)
        .add({{"checks", checks}, {"parts", parts}});
}

inline json_object json_of(const core_result& core) {
    const json_array loops(all_loops, [&](test_loop which) {
        return with_cause({{"kernel", name_of(which)},
                           {"bytes", pattern_of(which, core.room).span().value},
                           {"accesses", accesses_per_run}},
                          obstacle_to(which, core.room));
    });
    const json_array events(core.events, [](const event_result& test) { return json_of(test); });
    return json_object({{"core", core.core}, {"cpu", core.cpu}, {"kernels", loops}, {"events", events}});
}

inline json_object json_of(const findings& found) {
    const char* const engines[] = {nullptr, "hardware", "simulated"};
    const json_array brackets(found.brackets, [](const bracket_cost& cost) {
        return with_cause({{"events", json_array(names_of(cost.events), json_layout::indented)},
                           {"read_path", name_of(cost.path)},
                           {"nanoseconds", cost.nanoseconds}},
                          cost.why_not_direct);
    });
    const json_array tests(found.self_test, [](const core_result& core) { return json_of(core); });
    return with_cause({{"schema", "missmeter.doctor"},
                       {"schema_version", schema_version},
                       {"health", name_of(found.health)},
                       {"event", or_null(found.culprit ? name_with_mode(*found.culprit) : "")}},
                      found.why)
        .add({{"engine", engines[static_cast<std::size_t>(found.from.engine)]},
              {"source", describe(found.from)},
              {"host", found.host ? json_value(json_of(*found.host)) : json_value()},
              {"brackets", brackets},
              {"events", json_of(found.events)},
              {"self_test", tests}});
}

// `error` is empty if there is a table.
inline json_object json_of(const table_findings& found, const std::string& error) {
    json_object json(
        {{"schema", "missmeter.table"}, {"schema_version", schema_version}, {"error", or_null(error)}});
    if (found.table == nullptr) return json;
    return with_table(json, *found.table, found.table->counters)
        .add({{"events", json_of(found.portable)},
              {"by_name", json_of(found.by_name)},
              {"generic", json_of(found.generic)}});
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
    return detail::doctor::json_of(*detail::data_of(found)).document();
}
MISSMETER_DETAIL_INLINE std::string to_json(const table_listing& table) {
    return detail::doctor::json_of(*detail::data_of(table), table.error()).document();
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
