#pragma once

// A profile: counts by call stack, with the stacks' source text. This makes one, writes it and reads it. A
// check uses this too, so it includes nothing of explain but the symbolizer.
#include <missmeter/detail/base/json.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

using number_list = std::vector<std::uint64_t>;

inline void add_to(number_list& sums, const number_list& more) {
    sums.resize(more.size());
    for (std::size_t i = 0; i < more.size(); ++i) sums[i] += more[i];
}

// The files of this feature use few kinds of container, as each takes long to compile.
using numbering = std::map<std::string, std::uint64_t>;

// Returns `next` if the key is new.
inline std::uint64_t number_in(numbering& known, const std::string& key, std::uint64_t next) {
    return known.try_emplace(key, next).first->second;
}

struct profile_data {
    struct counted_event {
        std::string name;
        bool partial;
    };
    struct source_file {
        std::string path;
        std::map<std::uint64_t, std::string> lines{};  // those in and around the places, by number
        std::string module{};                          // not saved
    };
    // One line of one function. Code without lines is one place for each function.
    struct place {
        std::string function;
        std::uint64_t file;
        std::uint32_t line;
        bool is_users;
        bool has_symbol = true;  // not saved
    };
    struct data_row {
        std::string name;
        std::uint64_t place;  // where it was allocated, or 0
        number_list counts;
    };

    std::string error{};
    std::string source{};  // only profiles with the same source can be compared
    std::string ranked_by{};
    bool sampled = false;    // each count is samples times period
    std::string recorded{};  // of a check: the counts that went into the baseline file with it
    text_list notes{};
    std::vector<counted_event> events{};
    std::vector<source_file> files{{""}};
    std::vector<place> places{{"(region)", 0, 0, false}};
    // From places, of which there is at least one and the outermost is first, to the count of each event.
    std::map<number_list, number_list> stacks{};
    std::vector<data_row> data{};
    std::string details = "{}";  // JSON for the page alone: hints, ratios, layouts and the curve

    // events.size() if there is no such event. A name without a mode has that of the whole profile.
    std::size_t column_of(std::string_view event) const noexcept {
        const std::string_view mode = source.ends_with(describe(privilege::user_and_kernel)) ? ":uk" : ":u";
        const auto plain = [mode](std::string_view name) {
            return name.substr(0, name.ends_with(mode) ? name.rfind(':') : name.npos);
        };
        std::size_t column = 0;
        while (column < events.size() && plain(events[column].name) != plain(event)) ++column;
        return column;
    }
    std::uint64_t total(std::size_t column) const noexcept {
        std::uint64_t sum = 0;
        for (const auto& [calls, counts] : stacks) sum += counts[column];
        return sum;
    }
};

// These two return what went wrong, or nothing.
inline own_string read_file(const own_string& path, [[maybe_unused]] own_string& text) {
#if MISSMETER_DETAIL_LINUX
    const int error = os::read_whole(path, std::size_t{1} << 30U, text);
    return file_fault("read", path, error == 0 && !os::exists(path) ? ENOENT : error);
#else
    return joined({"cannot read ", escaped(path), ": profiles need Linux on x86-64 or arm64"});
#endif
}

inline own_string write_file(const own_string& path, [[maybe_unused]] std::string_view text) {
#if MISSMETER_DETAIL_LINUX
    return file_fault("write", path, os::replace_or_write(path, text));
#else
    return joined({"cannot write ", escaped(path), ": profiles need Linux on x86-64 or arm64"});
#endif
}

// A short name that another build would give too. Compilers number lambdas, so that a new one renames others.
inline std::string lasting_name(const located_code& code, const source_frame& frame) {
    std::string name = short_function_name(frame.function);
    for (const std::string_view mark : {"$_", "{lambda#", "'lambda"}) {
        for (std::size_t at = name.find(mark); at != name.npos; at = name.find(mark, at + 1))
            name.replace(at, name.find("::", at) - at, "(lambda)");
    }
    if (!name.empty()) return name;
    return code.module.empty() && code.address > located_code::unattributed ? "(generated code)"
                                                                            : code.function_name(frame);
}

// "/a/build/../b.cpp" becomes "/a/b.cpp", which is how a repository knows the file.
inline std::string without_dots(std::string_view path) {
    if (!path.starts_with('/')) return std::string(path);
    std::string plain;
    while (!path.empty()) {
        const std::string_view part = take_until(path, '/');
        if (part == "..") plain.erase(std::min(plain.rfind('/'), plain.size()));
        if (!part.empty() && part != "." && part != "..") plain.append("/").append(part);
    }
    return plain;
}

// Which frames a stack keeps of the functions that were inlined, and how they are named.
enum class frames_for : std::uint8_t {
    profile,      // the user's, by their lasting names
    callgrind,    // from the user's innermost on, so that costs stand beside the user's lines; by full names
    flame_graph,  // all, by their short names
};

// Turns call stacks of addresses into stacks of places, without missmeter's own. Add them, and then finish.
class profile_builder {
  public:
    profile_data made;

    explicit profile_builder(const reading& totals, frames_for use = frames_for::profile) : use_(use) {
        const reading_data& data = data_of(totals);
        made.source =
            separated(", ", {description_of(data.from), totals.simulated() ? "" : describe(data.group_mode)});
    }

    std::uint64_t place_of(const located_code& code, const source_frame& frame) {
        const std::string file_key =
            joined({frame.file, "\n", use_ == frames_for::callgrind ? code.module : ""});
        const std::uint64_t file = number_in(numbers_, file_key, made.files.size());
        if (file == made.files.size()) made.files.push_back({frame.file, {}, code.module});

        std::string name = use_ == frames_for::profile       ? lasting_name(code, frame)
                           : use_ == frames_for::flame_graph ? short_function_name(frame.function)
                                                             : "";
        if (name.empty()) name = code.function_name(frame);
        const std::string key = joined({file_key, "\n", name, ":", frame.line});
        const std::uint64_t place = number_in(numbers_, key, made.places.size());
        const bool is_users = frame.line != 0 && !is_library_header(frame.file) && !code.in_system_module();
        if (place == made.places.size())
            made.places.push_back({name, file, frame.line, is_users, !frame.function.empty()});
        return place;
    }

    void add(code_map::call_stack calls, const code_map& code, const number_list& counts) {
        number_list places;
        for (std::size_t i = calls.size(); i-- > 0;) {
            for (const std::uint64_t place : places_in(code, calls[i])) {
                // A library's functions without names cannot be told apart, so they make one frame.
                if (places.empty() || places.back() != place || made.places[place].has_symbol)
                    places.push_back(place);
            }
        }
        add_to(made.stacks[places.empty() ? number_list{0} : places], counts);
    }

    // Keeps so many lines of source on each side of a place.
    profile_data finish(std::uint32_t context) {
        for (const profile_data::place& each : made.places) {
            for (std::uint64_t line = std::max(each.line, context + 1) - context;
                 each.is_users && line <= each.line + context; ++line)
                made.files[each.file].lines[line];
        }
        for (profile_data::source_file& file : made.files) {
            if (!file.lines.empty()) read_lines(file);
            file.path = without_dots(file.path);
        }
        return std::move(made);
    }

  private:
    // The outermost first.
    const number_list& places_in(const code_map& all, std::uint64_t address) {
        const auto [entry, is_new] = by_address_.try_emplace(address);
        number_list& places = entry->second;
        if (!is_new) return places;
        const located_code& code = all.at(address);
        if (code.frames.empty()) places.push_back(place_of(code, {}));
        const std::size_t innermost = use_ == frames_for::flame_graph ? 0 : code.blamed;
        for (std::size_t i = code.frames.size(); i-- > innermost;) {
            const source_frame& frame = code.frames[i];
            const bool is_between = i != innermost && i + 1 != code.frames.size();
            if (use_ == frames_for::profile && is_between && is_library_header(frame.file)) continue;
            if (!is_own_header(frame.file) && !short_function_name(frame.function).starts_with("missmeter::"))
                places.push_back(place_of(code, frame));
        }
        return places;
    }

    void read_lines(profile_data::source_file& file) {
        constexpr std::size_t longest_line = 400;
        own_string whole;
        own_string fault = read_file(file.path, whole);
#if MISSMETER_DETAIL_LINUX
        if (os::is_newer(own_string(file.path), own_string(file.module)))
            fault = joined({escaped(file.path), " has changed since the program was built"});
#endif
        if (!fault.empty()) made.notes.push_back(joined({"no source text: ", fault, "."}));
        std::uint64_t number = 1;
        for (std::string_view rest = whole; fault.empty() && !rest.empty(); ++number) {
            std::string_view line = take_until(rest, '\n');
            if (line.ends_with('\r')) line.remove_suffix(1);
            if (file.lines.contains(number)) file.lines[number] = line.substr(0, longest_line);
        }
        file.lines.erase(file.lines.lower_bound(number), file.lines.end());
    }

    frames_for use_;
    numbering numbers_{{"\n", 0}};  // of files and of places
    std::map<std::uint64_t, number_list> by_address_;
};

inline constexpr std::string_view profile_schema = "missmeter.profile";
inline constexpr std::uint64_t profile_version = 1;

// Within a version, fields are only ever added. Each record has a line, so that a fault can be found.
inline json_object json_of(const profile_data& saved) {
    constexpr json_layout lines = json_layout::lines, tight = json_layout::tight;
    json_array events(lines), files(lines), places(lines), stacks(lines), data(lines);
    for (std::size_t column = 0; const auto& [name, partial] : saved.events)
        events.add(
            json_object({{"name", name}, {"partial", partial}, {"total", saved.total(column++)}}, tight));
    for (const profile_data::source_file& file : saved.files) {
        json_array texts(lines);
        for (const auto& [line, text] : file.lines)
            texts.add(json_object({{"line", line}, {"text", text}}, tight));
        files.add(json_object({{"path", file.path}, {"lines", texts}}, tight));
    }
    for (const auto& [function, file, line, is_users, has_symbol] : saved.places)
        places.add(json_object(
            {{"function", function}, {"file", file}, {"line", line}, {"is_users", is_users}}, tight));
    for (const auto& [calls, counts] : saved.stacks)
        stacks.add(json_object({{"places", json_array(calls, tight)}, {"counts", json_array(counts, tight)}},
                               tight));
    for (const auto& [name, place, counts] : saved.data)
        data.add(
            json_object({{"name", name}, {"place", place}, {"counts", json_array(counts, tight)}}, tight));
    return json_object({{"schema", profile_schema},
                        {"schema_version", profile_version},
                        {"source", saved.source},
                        {"ranked_by", saved.ranked_by},
                        {"sampled", saved.sampled},
                        {"recorded", saved.recorded},
                        {"notes", json_array(saved.notes, lines)},
                        {"events", events},
                        {"files", files},
                        {"places", places},
                        {"stacks", stacks},
                        {"data", data},
                        {"details", json_value::verbatim(saved.details)}},
                       lines);
}

inline own_string profile_json(const profile_data& saved) { return json_of(saved).document(); }

// Checks every index and every sum, so that what it gives needs no more care than a profile that was made.
inline profile_data profile_in(const json_input& root) {
    root["schema"].require(root["schema"].text() == profile_schema,
                           "this is not a profile, as mm::save_profile writes it");
    const json_input& version = root["schema_version"];
    version.require(version.whole_number() == profile_version,
                    "this missmeter reads only version 1 of the format. Upgrade missmeter");
    profile_data read{.source = root["source"].text(),
                      .ranked_by = root["ranked_by"].text(),
                      .sampled = root["sampled"].boolean(),
                      .recorded = root["recorded"].text(),
                      .files = {},
                      .places = {}};
    const auto index_in = [](const json_input& index, std::size_t size) {
        index.require(index.whole_number() < size, "this refers to a file or a place that the profile lacks");
        return index.whole_number();
    };
    const auto counts_in = [&read](const json_input& record) {
        number_list counts;
        for (const json_input& each : record["counts"].items())
            counts.push_back(each.whole_number(INT64_MAX));
        record.require(counts.size() == read.events.size(), "this lacks one count for each event");
        return counts;
    };

    for (const json_input& each : root["notes"].items()) read.notes.push_back(each.text());
    for (const json_input& each : root["events"].items())
        read.events.push_back({each["name"].text(), each["partial"].boolean()});
    for (const json_input& file : root["files"].items()) {
        read.files.push_back({file["path"].text()});
        for (const json_input& each : file["lines"].items())
            read.files.back().lines[each["line"].whole_number()] = each["text"].text();
    }
    for (const json_input& each : root["places"].items()) {
        const auto line = static_cast<std::uint32_t>(each["line"].whole_number(UINT32_MAX));
        read.places.push_back({each["function"].text(), index_in(each["file"], read.files.size()), line,
                               each["is_users"].boolean()});
    }
    for (const json_input& stack : root["stacks"].items()) {
        number_list places;
        for (const json_input& each : stack["places"].items())
            places.push_back(index_in(each, read.places.size()));
        stack.require(!places.empty(), "this stack has no place");
        add_to(read.stacks[places], counts_in(stack));
    }
    for (const json_input& each : root["data"].items())
        read.data.push_back(
            {each["name"].text(), index_in(each["place"], read.places.size()), counts_in(each)});
    for (std::size_t column = 0; const json_input& each : root["events"].items()) {
        each["total"].require(each["total"].whole_number(INT64_MAX) == read.total(column++),
                              "the stacks' counts do not add up to this total");
    }
    read.details = root["details"].source();
    return read;
}

// `name` goes before the line of a fault.
inline profile_data parse_profile(std::string_view text, std::string_view name) {
    json_input::document whole{text};
    profile_data read = profile_in(json_input(whole));
    return whole.fault.empty() ? std::move(read) : profile_data{joined({escaped(name), ":", whole.fault})};
}

inline profile_data read_profile(std::string_view path) {
    own_string text;
    const own_string fault = read_file(path, text);
    return fault.empty() ? parse_profile(text, path) : profile_data{fault};
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail
