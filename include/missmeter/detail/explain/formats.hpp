#pragma once

// An explanation for other tools: callgrind, folded stacks, JSON and a profile.
#include <missmeter/explain.hpp>
#include <missmeter/detail/explain/comparison.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/explain/text.hpp>
#include <missmeter/detail/report/fields.hpp>

#include <map>
#include <tuple>
#include <vector>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// One function of a call stack, inlined or not, and the line that it had reached.
struct stack_frame {
    std::string name{};
    std::string short_name{};
    code_place place{};
    std::size_t function = 0;  // the same for each frame of one name, file and module
};

// An explanation's call stacks by name, without missmeter's own frames.
class call_stacks {
  public:
    enum class inlined_library_code : bool { left_out, shown };

    call_stacks(const explanation_data& shown, inlined_library_code detail) : located_(*shown.stacks) {
        for (const located_code& code : located_.code.all_code()) {
            std::vector<stack_frame>& frames = frames_.emplace_back();
            if (code.frames.empty()) add(frames, code, {});
            const std::size_t innermost = detail == inlined_library_code::shown ? 0 : code.blamed;
            for (std::size_t i = code.frames.size(); i-- > innermost;) add(frames, code, code.frames[i]);
        }
    }

    std::size_t functions() const noexcept { return numbers_.size(); }

    // Calls visit(const std::vector<const stack_frame*>&, const site_figures&) for each site, with the
    // outermost frame first. A stack that was all missmeter's is empty.
    template <class Visit>
    void for_each(const Visit& visit) const {
        std::vector<const stack_frame*> stack;
        for (const region_profile::site& site : located_.sites) {
            stack.clear();
            for (std::size_t i = site.stack.size(); i-- > 0;) {
                for (const stack_frame& frame : frames_[located_.code.number_of(site.stack[i])]) {
                    // A library's functions without names cannot be told apart, so they make one frame.
                    if (frame.place.function.empty() && !stack.empty() &&
                        stack.back()->function == frame.function)
                        continue;
                    stack.push_back(&frame);
                }
            }
            visit(stack, site.figures);
        }
    }

  private:
    void add(std::vector<stack_frame>& frames, const located_code& code, const source_frame& frame) {
        code_place place = place_of(code, frame);
        std::string name = code.function_name(frame);
        std::string brief = short_function_name(place.function);
        if (is_own_header(place.file) || brief.starts_with("missmeter::")) return;
        if (brief.empty()) brief = name;
        const std::size_t number =
            numbers_.try_emplace({name, place.file, place.module}, functions()).first->second;
        frames.push_back({std::move(name), std::move(brief), std::move(place), number});
    }

    const located_sites& located_;
    std::vector<std::vector<stack_frame>> frames_;  // of each address, the outermost first
    std::map<std::tuple<std::string, std::string, std::string>, std::size_t> numbers_;
};

class callgrind_writer {
  public:
    explicit callgrind_writer(const explanation& shown) : shown_(shown) {}

    std::string file() {
        out_ = "# callgrind format\nversion: 1\ncreator: missmeter\n";
        describe_run();
        out_ += "positions: line\n";
        declare_events();
        if (columns_.empty()) return out_;
        site_figures sum = lost_samples(data_of(shown_));
        out_.append("summary:").append(costs(sum += data_of(shown_.whole()).figures)) += '\n';
        add_functions(lost_samples(data_of(shown_)));
        return out_;
    }

  private:
    struct column {
        std::size_t index;
        const count_part* part;  // null for the count itself
    };

    // The caveats travel with the numbers.
    void describe_run() {
        const std::vector<result> totals{result_of({}, shown_.totals(), std::nullopt)};
        std::string all =
            sources_of(totals, colour::off) + summary_of(shown_) + '\n' + footnotes_of(totals, colour::off);
        for (const std::string& remark : remarks_of(data_of(shown_))) all += remark + '\n';
        all += "Calls are not counted, and each shows as one.\n";
        for (std::string_view rest = all; !rest.empty();) {
            const std::string_view line = take_until(rest, '\n');
            if (!line.empty()) out_.append("desc: Note: ").append(escaped(line)) += '\n';
        }
    }

    // callgrind_annotate picks the files to show by the first column, and prints all columns before each line
    // of source. So the ranked event comes first, and only it, or else the L1 misses, has its kinds.
    void declare_events() {
        const std::size_t ranked = data_of(shown_.totals()).index_of(data_of(shown_).ranked_by);
        const event with_kinds = classified(shown_.whole(), data_of(shown_).ranked_by) != nullptr
                                     ? data_of(shown_).ranked_by
                                     : l1d_misses;
        std::string names;
        for (std::size_t turn = 0; turn < shown_.totals().size(); ++turn) {
            const std::size_t i = (ranked + turn) % shown_.totals().size();
            const count& total = shown_.totals().begin()[i];
            if (total.absent()) continue;
            std::string name = to_string(total.event());
            std::replace_if(
                name.begin(), name.end(), [](char each) { return std::strchr("-./:=,", each) != nullptr; },
                '_');
            columns_.push_back({i, nullptr});
            names.append(" ").append(name).append(shown_.sampling() ? "_samples" : "");
            for (const count_part& part : count_parts) {
                if (!part.in_callgrind || total.event() != shown_.totals()[with_kinds].event() ||
                    classified(shown_.whole(), with_kinds) == nullptr)
                    continue;
                columns_.push_back({i, &part});
                names += joined({" ", name, "_", part.key});
            }
        }
        out_.append("events:").append(names.empty() ? " not_counted" : names) += '\n';
    }

    std::string costs(const site_figures& figures) const {
        std::string text;
        for (const auto& [index, part] : columns_) {
            const miss_figures& misses = figures.events[index];
            text.append(" ").append(decimal(part != nullptr ? misses.of[part->index] : misses.count()));
        }
        return text;
    }

    // With a number of its own in front, a name that begins like one is not taken for a reference.
    void name(const char* prefix, const char* key, const std::string& text) {
        std::map<std::string, std::size_t>& known = numbers_[key];
        const auto [entry, is_new] = known.emplace(text, known.size() + 1);
        out_.append(prefix).append(key).append("=(").append(std::to_string(entry->second)).append(")");
        if (is_new) out_.append(" ").append(text.empty() ? "???" : escaped(text));
        out_ += '\n';
    }

    struct function_costs {
        const stack_frame* frame = nullptr;                                     // any one within it
        std::map<std::uint32_t, site_figures> own{};                            // by line
        std::map<std::pair<std::uint32_t, std::size_t>, site_figures> calls{};  // by line and callee
    };

    void add_functions(const site_figures& lost) {
        // Library code that was inlined is left out, so that the costs stand beside the user's lines.
        const call_stacks stacks(data_of(shown_), call_stacks::inlined_library_code::left_out);
        // Readers take a function's inclusive cost from the calls to it, so every stack needs a root.
        const stack_frame region{.name = "(region)"};
        const stack_frame unknown{.name = "(lost)"};
        std::vector<function_costs> functions(stacks.functions() + 2);
        const std::size_t root = stacks.functions();
        functions[root].frame = &region;
        if (!lost.empty()) {
            functions[root + 1] = {&unknown, {{0, lost}}};
            functions[root].calls[{0, root + 1}] = lost;
        }
        std::vector<std::size_t> last_entered_by(root);
        std::size_t stack_number = 0;
        stacks.for_each([&](const std::vector<const stack_frame*>& stack, const site_figures& figures) {
            ++stack_number;
            std::size_t caller = root;
            std::uint32_t line = 0;
            for (const stack_frame* frame : stack) {
                functions[frame->function].frame = frame;
                // A recursive call is already in the cost of the first.
                if (std::exchange(last_entered_by[frame->function], stack_number) != stack_number)
                    functions[caller].calls[{line, frame->function}] += figures;
                caller = frame->function;
                line = frame->place.line;
            }
            functions[caller].own[line] += figures;
        });
        for (const function_costs& each : functions) {
            if (each.frame != nullptr) add(each, functions);
        }
    }

    void add(const function_costs& function, const std::vector<function_costs>& all) {
        out_ += '\n';
        const code_place& place = function.frame->place;
        name("", "ob", place.module);
        name("", "fl", place.file);
        name("", "fn", function.frame->name);
        for (const auto& [line, figures] : function.own)
            out_.append(std::to_string(line)).append(costs(figures)) += '\n';
        for (const auto& [call, figures] : function.calls) {
            const stack_frame& callee = *all[call.second].frame;
            if (callee.place.module != place.module) name("c", "ob", callee.place.module);
            if (callee.place.file != place.file) name("c", "fl", callee.place.file);
            name("c", "fn", callee.name);
            out_.append("calls=1 0\n").append(std::to_string(call.first)).append(costs(figures)) += '\n';
        }
    }

    const explanation& shown_;
    std::vector<column> columns_;
    std::map<std::string, std::map<std::string, std::size_t>> numbers_;
    std::string out_;
};

// "work;std::sort<>;std::__introsort_loop<> 1234" for each stack, in alphabetical order.
inline std::string folded_stacks(const explanation& shown) {
    const explanation_data& data = data_of(shown);
    const count total = shown.totals()[data.ranked_by];
    if (total.absent()) return {};
    const std::size_t column = data_of(shown.totals()).index_of(data.ranked_by);

    const call_stacks stacks(data, call_stacks::inlined_library_code::shown);
    std::vector<std::string> names(stacks.functions());
    std::map<std::string, std::uint64_t> weights;
    stacks.for_each([&](const std::vector<const stack_frame*>& stack, const site_figures& figures) {
        if (figures.events[column].count() == 0) return;
        std::string path;
        for (const stack_frame* frame : stack) {
            std::string& name = names[frame->function];
            if (name.empty()) name = region_frame(frame->short_name);
            path.append(path.empty() ? "" : ";").append(name);
        }
        weights[path.empty() ? "(region)" : path] += figures.events[column].count();
    });
    if (shown.sampling() && shown.sampling()->lost != 0) weights["(lost)"] = shown.sampling()->lost;

    // The format has no other place for a warning.
    const char* const root = total.partial() ? "(partly counted);" : "";
    std::string out;
    for (const auto& [path, weight] : weights)
        out.append(root).append(path).append(" ").append(std::to_string(weight)) += '\n';
    return out;
}

inline std::vector<field> fields_of(const std::string& name, const code_place& place) {
    return {{"name", name},
            {"file", only_if(!place.file.empty(), place.file)},
            {"line", only_if(place.line != 0, place.line)},
            {"function", only_if(!place.function.empty(), place.function)},
            {"module", only_if(!place.module.empty(), place.module)}};
}

inline void add_count(json_writer& json, const hotspot& spot, const count& n) {
    open_fields(json, {{"event", to_string(n.event())},
                       {"value", figure_of(n)},
                       {"at_least", only_if(n.partial(), n.at_least())}});
    const miss_figures* const known = classified(spot, n.event());
    for (const count_part& part : count_parts)
        json.add(part.key, known != nullptr ? scalar(known->of[part.index]) : scalar());
    const std::string hint = spot.hint(n.event());
    json.add("hint", only_if(!hint.empty(), hint));
    json.add("gain", spot.gain(n.event()));
    json.close();
}

inline void add_details(json_writer& json, const data_details& details) {
    const char* const kinds[] = {"allocated", "global", "stack", "mapped_file", "buffer", "other"};
    json.add("kind", kinds[static_cast<std::size_t>(details.kind)]);
    json.add("type", only_if(!details.type.empty(), details.type));
    json.add("size", details.size ? scalar(details.size->value) : scalar());
    json.add("blocks", only_if(details.blocks != 0, details.blocks));
    json.add("element_size", only_if(details.element_size.value != 0, details.element_size.value));
    json.open_array("fields");
    for (const data_field& each : details.fields) {
        open_fields(
            json,
            {{"offset", each.offset}, {"size", each.size}, {"reads", each.reads}, {"writes", each.writes}});
        add_texts(json, "lines", each.lines, json_layout::tight);
        json.close();
    }
    json.close();
    if (!details.hot) return json.add("hot", {});
    json.open_object("hot");
    json.add("size", details.hot->size.value);
    json.add("span", details.hot->span.value);
    json.add("share", details.hot->share);
    json.close();
}

inline void add_spots(json_writer& json, const char* key, std::span<const hotspot> spots, std::size_t most) {
    json.open_array(key);
    for (const hotspot& spot : spots.first(std::min(most, spots.size()))) {
        open_fields(json, fields_of(spot.name(), data_of(spot).place));
        json.add("samples", spot.samples());
        for (const site_ratio& each : site_ratios) json.add(each.key, figure_of(ratio_of(spot, each)));
        const std::optional<access_pattern> pattern = spot.pattern();
        const std::string& main_data = data_of(spot).main_data;
        json.add("cycle_share", figure_of(spot.cycle_share()));
        json.add("pattern", pattern ? scalar(to_string(*pattern)) : scalar());
        json.add("address_from", only_if(!spot.address_from().empty(), spot.address_from()));
        json.add("main_data", only_if(!main_data.empty(), main_data));
        if (spot.details() != nullptr) add_details(json, *spot.details());
        json.open_array("counts");
        for (const count& total : *data_of(spot).totals) {
            if (const count n = spot[total.event()]; !n.absent()) add_count(json, spot, n);
        }
        json.close();
        json.close();
    }
    json.close();
}

inline void add_contention(json_writer& json, const contention& found, const reading& totals) {
    open_fields(json, {{"is_false", found.is_false},
                       {"lines", found.lines},
                       {"transfers", found.transfers},
                       {"address", hexadecimal(found.worst_line)},
                       {"buffer", only_if(!found.buffer.empty(), found.buffer)},
                       {"offset", found.offset}});
    json.open_array("uses");
    for (const line_use& use : found.uses) {
        open_fields(json, {{"thread", use.thread}, {"writes", use.writes}, {"accesses", use.accesses}});
        for (const field& each : fields_of(use.name, use.place)) json.add(each.key, each.value);
        json.open_array("bytes");
        for (const byte_range& range : ranges_of(use, totals))
            add_fields(json, {{"first", range.first}, {"last", range.last}});
        json.close();
        json.close();
    }
    json.close();
    json.close();
}

// Within a version, fields are only ever added. `most` is the longest that a list of hotspots may be.
inline std::string explanation_json(const explanation& shown, std::size_t most) {
    const explanation_data& data = data_of(shown);
    json_writer json;
    json.add("schema", "missmeter.explanation");
    json.add("schema_version", 1);
    json.add("ranked_by", to_string(data.ranked_by));
    json.open_array("totals");
    add_result(json, result_of({}, shown.totals(), std::nullopt), 0);
    json.close();
    add_texts(json, "remarks", remarks_of(data), json_layout::indented);
    json.open_array("hints");
    for (const auto& [gain, hint] : hints_of(data)) {
        open_fields(json, fields_of(hint.place->name(), data_of(*hint.place).place));
        json.add("hint", hint.text);
        json.add("gain", gain);
        json.close();
    }
    json.close();
    add_spots(json, "lines", shown.lines(), most);
    add_spots(json, "functions", shown.functions(), most);
    add_spots(json, "buffers", shown.buffers(), most);
    add_spots(json, "data", shown.data(), most);
    json.add("falsely_shared_lines", shown.falsely_shared_lines());
    json.open_array("sharing");
    for (const contention& each : data.profile.sharing) add_contention(json, each, shown.totals());
    json.close();
    const std::optional<bytes> touched = shown.working_set();
    json.add("working_set", touched ? scalar(touched->value) : scalar());
    json.open_array("curve");
    for (const auto& [size, misses, share] : shown.curve())
        add_fields(json, {{"cache_size", size.value}, {"misses", misses}, {"miss_ratio", share}});
    json.close();
    json.open_array("levels");
    for (const auto& [name, size, misses] : levels_of(shown))
        add_fields(json, {{"name", name}, {"cache_size", size.value}, {"misses", misses}});
    json.close();
    if (const std::optional<sampling_summary>& sampling = shown.sampling()) {
        json.open_object("sampling");
        json.add("period", sampling->period);
        json.add("samples", sampling->samples);
        json.add("lost", sampling->lost);
        json.add("throttles", sampling->throttles);
        json.add("precise", sampling->precise);
        json.add("estimated_total", estimate_of(*sampling));
    } else {
        json.add("sampling", {});
    }
    return json.finish();
}

// A line for each object is enough to find a fault by, and is half the size.
inline std::string without_indents(std::string_view json) {
    std::string out;
    while (!json.empty()) {
        const std::string_view line = trimmed(take_until(json, '\n'));
        out.append(line == "{" && !out.empty() ? "\n" : "").append(line);
    }
    return out;
}

inline profile_data profile_of(const explanation& shown) {
    const explanation_data& data = data_of(shown);
    const reading& totals = shown.totals();
    profile_builder builder(totals);
    profile_data& made = builder.made;
    made.ranked_by = to_string(totals[data.ranked_by].event());
    made.sampled = shown.sampling().has_value();
    made.notes = remarks_of(data);
    if (made.sampled)
        made.notes.push_back(
            joined({"sampled: each figure is samples times period",
                    is_time(data_of(data.ranked_by)) ? ", in nanoseconds" : "", ". Small ones are noise."}));
    const std::string caveats = footnotes_of({result_of({}, totals, std::nullopt)}, colour::off);
    if (!trimmed(caveats).empty()) made.notes.emplace(made.notes.begin(), trimmed(caveats));
    made.details = without_indents(explanation_json(shown, 1000));
    if (data.stacks == nullptr) return builder.finish(0);

    std::vector<std::size_t> columns;
    const bool lost_some = !lost_samples(data).empty();
    for (const count& total : totals) {
        if (total.absent()) continue;
        columns.push_back(static_cast<std::size_t>(&total - totals.begin()));
        made.events.push_back({to_string(total.event()), total.partial() || lost_some});
    }
    const auto counts_of = [&](const site_figures& figures) {
        profile_data::number_list counts;
        for (const std::size_t column : columns)
            counts.push_back(figures.events[column].count() * (made.sampled ? shown.sampling()->period : 1));
        return counts;
    };
    const std::vector<located_code> code = data.stacks->code.all_code();
    const auto code_at = [&](std::uint64_t address) -> const located_code& {
        return code[data.stacks->code.number_of(address)];
    };
    for (const region_profile::site& each : data.stacks->sites)
        builder.add(each.stack, code_at, counts_of(each.figures));
    for (const hotspot& each : shown.data()) {
        const code_place& at = data_of(each).place;
        const std::uint64_t place =
            at.line != 0 ? builder.place_of({.module = at.module}, {at.function, at.file, at.line}) : 0;
        made.data.push_back({each.name(), place, counts_of(data_of(each).figures)});
    }
    return builder.finish(6);
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE profile::profile(const explanation& explained)
    : profile(detail::profile_from(detail::profile_of(explained))) {}

MISSMETER_DETAIL_INLINE std::string to_callgrind(const explanation& explained) {
    return detail::callgrind_writer(explained).file();
}

MISSMETER_DETAIL_INLINE std::string to_folded(const explanation& explained) {
    return detail::folded_stacks(explained);
}

MISSMETER_DETAIL_INLINE std::string to_json(const explanation& explained) {
    return detail::explanation_json(explained, SIZE_MAX);
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
