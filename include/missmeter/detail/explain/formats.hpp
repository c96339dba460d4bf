#pragma once

// An explanation for other tools: callgrind, folded stacks, JSON and a profile.
#include <missmeter/detail/explain/comparison.hpp>
#include <missmeter/detail/explain/text.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// One number that an export takes from the figures of each place.
struct export_column {
    std::size_t event;                 // an index into the totals
    const count_part* part = nullptr;  // null for the count itself
    std::uint64_t scale = 1;
};

inline number_list counts_of(const site_figures& figures, std::span<const export_column> columns) {
    number_list counts;
    for (const auto& [index, part, scale] : columns)
        counts.push_back(scale * (part != nullptr ? figures.events[index].of[part->index]
                                                  : figures.events[index].count()));
    return counts;
}

// The call stacks of all the sites. A profile has none for the samples that were lost, and is partial
// instead.
inline profile_builder stacks_of(const explanation_data& shown, std::span<const export_column> columns,
                                 frames_for use) {
    profile_builder builder(shown.profile.totals, use);
    if (shown.stacks == nullptr) return builder;
    const code_map code = shown.stacks->code.with_runtime();
    for (const region_profile::site& each : shown.stacks->sites) {
        const number_list counts = counts_of(each.figures, columns);
        if (use != frames_for::flame_graph || counts[0] != 0) builder.add(each.stack, code, counts);
    }
    if (use != frames_for::profile && !lost_samples(shown).empty())
        builder.made.stacks[{builder.place_of({}, {"(lost)"})}] = counts_of(lost_samples(shown), columns);
    return builder;
}

// "work;std::sort<>;std::__introsort_loop<> 1234" for each stack, in alphabetical order.
inline own_string folded_stacks(const explanation_data& shown) {
    const export_column ranking{data_of(shown.profile.totals).index_of(shown.ranked_by)};
    const profile_data found = stacks_of(shown, {&ranking, 1}, frames_for::flame_graph).made;
    text_list frames;
    for (const profile_data::place& each : found.places) frames.push_back(region_frame(each.function));
    std::map<std::string, std::uint64_t> weights;
    for (const auto& [places, counts] : found.stacks) {
        // The format has no other place for a warning.
        own_string path = shown.profile.totals[shown.ranked_by].partial() ? "(partly counted)" : "";
        for (const std::uint64_t place : places) add_item(path, ";", frames[place]);
        weights[path] += counts[0];
    }
    own_string out;
    for (const auto& [path, weight] : weights) append(out, {path, " ", weight, "\n"});
    return out;
}

// Has the counts of each {function, callee, line}. A function goes by the number of its first place. Readers
// take its inclusive cost from the calls to it, so place 0 calls every stack. A callee of 0 marks a line's
// own cost.
inline std::map<number_list, number_list> costs_by_function(const profile_data& found) {
    numbering first_places;
    number_list functions;  // of each place
    for (const profile_data::place& each : found.places)
        functions.push_back(
            number_in(first_places, joined({each.file, " ", each.function}), functions.size()));
    std::map<number_list, number_list> costs;
    for (const auto& [places, counts] : found.stacks) {
        number_list entered{0};
        std::uint64_t caller = 0;
        for (const std::uint64_t place : places) {
            // A recursive call is already in the cost of the first.
            if (const std::size_t known = entered.size(); add_once(entered, functions[place]) == known)
                add_to(costs[{functions[caller], functions[place], found.places[caller].line}], counts);
            caller = place;
        }
        add_to(costs[{functions[caller], 0, found.places[caller].line}], counts);
    }
    return costs;
}

inline own_string callgrind_functions(const profile_data& found) {
    numbering numbers;
    // With a number of its own in front, a name that begins like one is not taken for a reference.
    const auto name = [&numbers](const char* key, const std::string& text) {
        const auto [entry, is_new] = numbers.try_emplace(joined({key, text}), numbers.size() + 1);
        return joined({key, "=(", entry->second, ")",
                       text_if(is_new, {" ", text.empty() ? "???" : escaped(text)}), "\n"});
    };
    own_string out;
    const profile_data::place* function = nullptr;
    for (const auto& [key, counts] : costs_by_function(found)) {
        const profile_data::place &caller = found.places[key[0]], &callee = found.places[key[1]];
        const profile_data::source_file &from = found.files[caller.file], &to = found.files[callee.file];
        if (std::exchange(function, &caller) != &caller)
            append(out, {"\n", name("ob", from.module), name("fl", from.path), name("fn", caller.function)});
        if (key[1] != 0) {
            if (to.module != from.module) append(out, {"c", name("ob", to.module)});
            // callgrind_annotate cuts its working folder from a path in fl but not in cfl, and would then
            // list the callee under both. Without a cfl, readers take the callee to be in the current file.
            if (to.path != from.path) out += name("fl", to.path);
            append(out, {"c", name("fn", callee.function), to.path != from.path ? name("fl", from.path) : "",
                         "calls=1 0\n"});
        }
        out += decimal(key[2]);
        for (const std::uint64_t each : counts) append(out, {" ", each});
        out += '\n';
    }
    return out;
}

inline own_string callgrind_file(const explanation& shown) {
    const explanation_data& data = data_of(shown);
    const reading& totals = shown.totals();
    // The caveats travel with the numbers.
    const own_string notes =
        joined({sources_of(results_of(data), colour::off), summary_of(shown), notes_text(data, colour::off),
                "Calls are not counted, and each shows as one."});
    own_string out = "# callgrind format\nversion: 1\ncreator: missmeter\n";
    for (std::string_view rest = notes; !rest.empty();)
        append(out, {"desc: Note: ", escaped(take_until(rest, '\n')), "\n"});

    // callgrind_annotate picks the files to show by the first column, and prints all columns before each line
    // of source. So the ranked event comes first, and only it, or else the L1 misses, has its kinds.
    const event with_kinds =
        classified(shown.whole(), data.ranked_by) != nullptr ? data.ranked_by : l1d_misses;
    own_vector<export_column> columns;
    out += "positions: line\nevents:";
    for (std::size_t turn = 0; turn < totals.size(); ++turn) {
        const std::size_t i = (data_of(totals).index_of(data.ranked_by) + turn) % totals.size();
        if (totals.begin()[i].absent()) continue;
        own_string name = name_with_mode(totals.begin()[i].event());
        for (const char* mark : {"-", ".", "/", ":", "=", ","}) name = replaced(name, mark, "_");
        columns.push_back({i});
        append(out, {" ", name, shown.sampling() ? "_samples" : ""});
        if (i != data_of(totals).index_of(with_kinds) || classified(shown.whole(), with_kinds) == nullptr)
            continue;
        for (const count_part& part : count_parts) {
            if (!part.in_callgrind) continue;
            columns.push_back({i, &part});
            append(out, {" ", name, "_", part.key});
        }
    }
    if (columns.empty()) return joined({out, " not_counted\n"});
    out += "\nsummary:";
    site_figures sum = lost_samples(data);
    for (const std::uint64_t each : counts_of(sum += data_of(shown.whole()).figures, columns))
        append(out, {" ", each});
    return joined({out, "\n", callgrind_functions(stacks_of(data, columns, frames_for::callgrind).made)});
}

inline json_object with_place(json_object object, std::string_view name, const code_place& place) {
    return object.add({{"name", name},
                       {"file", or_null(place.file)},
                       {"line", or_null(place.line)},
                       {"function", or_null(place.function)},
                       {"module", or_null(place.module)}});
}

inline json_object json_of(const hotspot& spot, const count& n) {
    json_object out({{"event", name_with_mode(n.event())},
                     {"value", figure_of(n)},
                     {"at_least", null_unless(n.partial(), n.at_least())}});
    const miss_figures* const known = classified(spot, n.event());
    for (const count_part& part : count_parts)
        out.add({{part.key, known != nullptr ? known->of[part.index] : json_value()}});
    return out.add({{"hint", or_null(spot.hint(n.event()))}, {"gain", spot.gain(n.event())}});
}

inline void add_details(json_object& out, const data_details& details) {
    const char* const kinds[] = {"allocated", "global", "stack", "mapped_file", "buffer", "other"};
    const json_array fields(details.fields, [](const data_field& each) {
        return json_object({{"offset", each.offset},
                            {"size", each.size},
                            {"reads", each.reads},
                            {"writes", each.writes},
                            {"lines", json_array(each.lines, json_layout::tight)},
                            {"is_estimate", each.is_estimate}});
    });
    const auto [size, span, share] = details.hot.value_or(hot_part{});
    const json_object hot({{"size", size.value}, {"span", span.value}, {"share", share}});
    out.add({{"kind", kinds[static_cast<std::size_t>(details.kind)]},
             {"type", or_null(details.type)},
             {"size", details.size ? details.size->value : json_value()},
             {"blocks", or_null(details.blocks)},
             {"element_size", or_null(details.element_size.value)},
             {"fields", fields},
             {"hot", null_unless(details.hot.has_value(), hot)}});
}

inline json_array json_of(std::span<const hotspot> spots, std::size_t most) {
    json_array all;
    for (const hotspot& spot : spots.first(std::min(most, spots.size()))) {
        json_object out = with_place({}, spot.name(), data_of(spot).place).add({{"samples", spot.samples()}});
        for (const site_ratio& each : site_ratios) out.add({{each.key, figure_of(ratio_of(spot, each))}});
        out.add({{"cycle_share", figure_of(spot.cycle_share())},
                 {"pattern", or_null(spot.pattern() ? to_string(*spot.pattern()) : "")},
                 {"address_from", or_null(spot.address_from())},
                 {"main_data", or_null(data_of(spot).main_data)}});
        if (spot.details() != nullptr) add_details(out, *spot.details());
        json_array counts;
        for (const count& total : *data_of(spot).totals) {
            if (const count n = spot[total.event()]; !n.absent()) counts.add(json_of(spot, n));
        }
        all.add(out.add({{"counts", counts}}));
    }
    return all;
}

inline json_object json_of(const contention& found, const reading& totals) {
    json_array uses;
    for (const line_use& use : found.uses) {
        json_array ranges;
        for (const auto& [first, last] : ranges_of(use, totals))
            ranges.add(json_object({{"first", first}, {"last", last}}));
        const json_object access(
            {{"thread", use.thread}, {"writes", use.writes}, {"accesses", use.accesses}});
        uses.add(with_place(access, use.name, use.place).add({{"bytes", ranges}}));
    }
    return json_object({{"is_false", found.is_false},
                        {"lines", found.lines},
                        {"transfers", found.transfers},
                        {"address", hexadecimal(found.worst_line)},
                        {"buffer", or_null(found.buffer)},
                        {"offset", found.offset},
                        {"uses", uses}});
}

// Within a version, fields are only ever added. `most` is the longest that a list of hotspots may be.
inline own_string explanation_json(const explanation& shown, std::size_t most) {
    const explanation_data& data = data_of(shown);
    json_array hints, sharing, curve, levels;
    for (const auto& [gain, hint] : hints_of(data))
        hints.add(with_place({}, hint.place->name(), data_of(*hint.place).place)
                      .add({{"hint", hint.text}, {"gain", gain}}));
    for (const contention& each : data.profile.sharing) sharing.add(json_of(each, shown.totals()));
    for (const auto& [size, misses, share] : shown.curve())
        curve.add(json_object({{"cache_size", size.value}, {"misses", misses}, {"miss_ratio", share}}));
    for (const auto& [name, size, misses] : levels_of(shown))
        levels.add(json_object({{"name", name}, {"cache_size", size.value}, {"misses", misses}}));
    const sampling_summary taken = shown.sampling().value_or(sampling_summary{});
    const json_object sampling({{"period", taken.period},
                                {"samples", taken.samples},
                                {"lost", taken.lost},
                                {"throttles", taken.throttles},
                                {"precise", taken.precise},
                                {"estimated_total", estimate_of(taken)}});
    const json_object all({{"schema", "missmeter.explanation"},
                           {"schema_version", 1},
                           {"ranked_by", name_with_mode(data.ranked_by)},
                           {"totals", json_of(results_of(data))},
                           {"remarks", json_array(remarks_of(data), json_layout::indented)},
                           {"hints", hints},
                           {"lines", json_of(data.lines, most)},
                           {"functions", json_of(data.functions, most)},
                           {"buffers", json_of(data.buffers, most)},
                           {"data", json_of(data.data, most)},
                           {"falsely_shared_lines", shown.falsely_shared_lines()},
                           {"sharing", sharing},
                           {"working_set", shown.working_set() ? shown.working_set()->value : json_value()},
                           {"curve", curve},
                           {"levels", levels},
                           {"sampling", null_unless(shown.sampling().has_value(), sampling)}});
    return all.document();
}

// A line for each object is enough to find a fault by, and is half the size.
inline own_string without_indents(std::string_view json) {
    own_string out;
    while (!json.empty()) {
        const std::string_view line = trimmed(take_until(json, '\n'));
        add_item(out, line == "{" ? "\n" : "", line);
    }
    return out;
}

inline profile_data profile_of(const explanation& shown) {
    const explanation_data& data = data_of(shown);
    const reading& totals = shown.totals();
    own_vector<export_column> columns;
    for (std::size_t i = 0; i < totals.size() && data.stacks != nullptr; ++i) {
        if (!totals.begin()[i].absent())
            columns.push_back({i, nullptr, shown.sampling() ? shown.sampling()->period : 1});
    }
    profile_builder builder = stacks_of(data, columns, frames_for::profile);
    profile_data& made = builder.made;
    for (const export_column& each : columns) {
        const count& total = totals.begin()[each.event];
        made.events.push_back(
            {name_with_mode(total.event()), total.partial() || !lost_samples(data).empty()});
    }
    for (const hotspot& each : shown.data()) {
        const auto& [module, function, file, line] = data_of(each).place;
        const std::uint64_t place =
            line != 0 ? builder.place_of({.module = module}, {function, file, line}) : 0;
        made.data.push_back({each.name(), place, counts_of(data_of(each).figures, columns)});
    }
    made.ranked_by = name_with_mode(totals[data.ranked_by].event());
    made.sampled = shown.sampling().has_value();
    made.details = without_indents(explanation_json(shown, 1000));

    const own_string caveats = trimmed(footnotes_of(results_of(data), colour::off));
    if (!caveats.empty()) made.notes.push_back(caveats);
    for (const own_string& each : remarks_of(data)) made.notes.push_back(each);
    const char* const unit = is_time(data_of(data.ranked_by)) ? ", in nanoseconds" : "";
    if (made.sampled)
        made.notes.push_back(
            joined({"sampled: each figure is samples times period", unit, ". Small ones are noise."}));
    return builder.finish(6);
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE profile::profile(const explanation& explained)
    : profile(detail::profile_from(detail::profile_of(explained))) {}

MISSMETER_DETAIL_INLINE std::string to_callgrind(const explanation& explained) {
    return detail::callgrind_file(explained);
}

MISSMETER_DETAIL_INLINE std::string to_folded(const explanation& explained) {
    return folded_stacks(detail::data_of(explained));
}

MISSMETER_DETAIL_INLINE std::string to_json(const explanation& explained) {
    return detail::explanation_json(explained, SIZE_MAX);
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
