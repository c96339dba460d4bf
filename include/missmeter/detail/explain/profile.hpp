#pragma once

// A profile: counts by call stack, with the stacks' source text. This makes one, writes it and reads it. A
// check uses this too, so it includes nothing of explain but the symbolizer.
#include <missmeter/reading.hpp>
#include <missmeter/detail/base/json_reader.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>

#include <map>
#include <vector>

namespace missmeter::detail {

struct profile_data {
    using number_list = std::vector<std::uint64_t>;

    struct counted_event {
        std::string name;
        bool partial;
    };
    struct source_file {
        std::string path;
        std::map<std::uint64_t, std::string> lines{};  // those in and around the places, by number
    };
    // One line of one function. Code without lines is one place for each function.
    struct place {
        std::string function;
        std::uint64_t file;
        std::uint32_t line;
        bool is_users;
    };
    struct stack {
        number_list places;  // the outermost first; never empty
        number_list counts;  // of each event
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
    std::vector<std::string> notes{};
    std::vector<counted_event> events{};
    std::vector<source_file> files{{""}};
    std::vector<place> places{{"(region)", 0, 0, false}};
    std::vector<stack> stacks{};
    std::vector<data_row> data{};
    std::string details = "{}";  // JSON for the page alone: hints, ratios, layouts and the curve

    // events.size() if there is no such event.
    std::size_t column_of(std::string_view event) const noexcept {
        std::size_t column = 0;
        while (column < events.size() && events[column].name != event) ++column;
        return column;
    }
    std::uint64_t total(std::size_t column) const noexcept {
        std::uint64_t sum = 0;
        for (const stack& each : stacks) sum += each.counts[column];
        return sum;
    }
    // Empty if the source could not be read.
    std::string_view text_at(const place& at) const noexcept {
        const auto found = files[at.file].lines.find(at.line);
        return found != files[at.file].lines.end() ? trimmed(found->second) : std::string_view();
    }
};

// These two return what went wrong, or nothing.
inline std::string read_file(const std::string& path, [[maybe_unused]] own_string& text) {
#if MISSMETER_DETAIL_LINUX
    const own_string name(path);
    const int error = os::read_whole(name, std::size_t{1} << 30U, text);
    return std::string(file_fault("read", path, error == 0 && !os::exists(name) ? ENOENT : error));
#else
    return joined({"cannot read ", escaped(path), ": profiles need Linux on x86-64 or arm64"});
#endif
}

inline std::string write_file(const std::string& path, [[maybe_unused]] std::string_view text) {
#if MISSMETER_DETAIL_LINUX
    return std::string(file_fault("write", path, os::replace_or_write(own_string(path), text)));
#else
    return joined({"cannot write ", escaped(path), ": profiles need Linux on x86-64 or arm64"});
#endif
}

// A short name that another build would give too. Compilers number lambdas, so that a new one renames others.
inline std::string lasting_name(const located_code& code, const source_frame& frame) {
    std::string name = short_function_name(frame.function);
    for (const std::string_view mark : {"$_", "{lambda#", "'lambda"}) {
        for (std::size_t at = name.find(mark); at != name.npos; at = name.find(mark, at + 1)) {
            const std::size_t end = name.find("::", at);
            name.replace(at, end - at, "(lambda)");
        }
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
        if (part == "..") {
            plain.erase(std::min(plain.rfind('/'), plain.size()));
        } else if (!part.empty() && part != ".") {
            plain.append("/").append(part);
        }
    }
    return plain;
}

// Add the stacks, and then finish.
class profile_builder {
  public:
    using number_list = profile_data::number_list;

    profile_data made;

    explicit profile_builder(const reading& totals) {
        made.source = description_of(data_of(totals).from);
        if (!totals.simulated()) made.source += joined({", ", describe(data_of(totals).group_mode)});
    }

    std::uint64_t place_of(const located_code& code, const source_frame& frame) {
        const auto [file, is_new_file] = files_.try_emplace(frame.file, made.files.size());
        if (is_new_file) {
            made.files.push_back({without_dots(frame.file)});
            origins_.push_back({frame.file, code.module});
        }
        std::string function = lasting_name(code, frame);
        const auto [place, is_new] =
            places_.try_emplace(joined({function, "\n", frame.file, ":", frame.line}), made.places.size());
        const bool is_users = frame.line != 0 && !is_library_header(frame.file) && !code.in_system_module();
        if (is_new) made.places.push_back({std::move(function), file->second, frame.line, is_users});
        return place->second;
    }

    // `calls` is an instruction, then each call from the innermost. code_at(address) gives a located_code.
    template <class CodeAt>
    void add(std::span<const std::uint64_t> calls, const CodeAt& code_at, const number_list& counts) {
        number_list places;
        for (std::size_t i = calls.size(); i-- > 0;) {
            for (const std::uint64_t place : places_in(code_at(calls[i]))) {
                // A library's functions without names cannot be told apart, so they make one frame.
                if (places.empty() || places.back() != place || made.places[place].line != 0)
                    places.push_back(place);
            }
        }
        add(std::move(places), counts);
    }

    void add(number_list places, const number_list& counts) {
        if (places.empty()) places.push_back(0);
        number_list& sums = stacks_[std::move(places)];
        sums.resize(counts.size());
        for (std::size_t i = 0; i < counts.size(); ++i) sums[i] += counts[i];
    }

    // Keeps so many lines of source on each side of a place.
    MISSMETER_DETAIL_COLD profile_data finish(std::uint32_t context) {
        for (const auto& [places, counts] : stacks_) made.stacks.push_back({places, counts});
        for (const profile_data::place& each : made.places) {
            if (!each.is_users) continue;
            for (std::uint64_t line = each.line - std::min(context, each.line - 1);
                 line <= each.line + context; ++line)
                made.files[each.file].lines[line];
        }
        for (std::size_t i = 1; i < made.files.size(); ++i) {
            if (!made.files[i].lines.empty()) read_lines(origins_[i], made.files[i].lines);
        }
        return std::move(made);
    }

  private:
    struct origin {
        std::string file;
        std::string module;
    };

    // The outermost first. Library code that was inlined is part of the frame around it.
    const number_list& places_in(const located_code& code) {
        const auto [entry, is_new] = by_address_.try_emplace(code.address);
        number_list& places = entry->second;
        if (is_new && code.frames.empty()) places.push_back(place_of(code, {}));
        for (std::size_t i = code.frames.size(); is_new && i-- > code.blamed;) {
            const source_frame& frame = code.frames[i];
            if (i != code.blamed && i + 1 != code.frames.size() && is_library_header(frame.file)) continue;
            if (!is_own_header(frame.file) && !short_function_name(frame.function).starts_with("missmeter::"))
                places.push_back(place_of(code, frame));
        }
        return places;
    }

    void read_lines(const origin& from, std::map<std::uint64_t, std::string>& wanted) {
        constexpr std::size_t longest_line = 400;
        own_string whole;
        std::string fault = read_file(from.file, whole);
#if MISSMETER_DETAIL_LINUX
        if (os::is_newer(own_string(from.file), own_string(from.module)))
            fault = joined({escaped(from.file), " has changed since the program was built"});
#endif
        if (!fault.empty()) made.notes.push_back(joined({"no source text: ", fault, "."}));
        std::string_view rest = fault.empty() ? std::string_view(whole) : "";
        std::uint64_t number = 1;
        for (; !rest.empty(); ++number) {
            std::string_view line = take_until(rest, '\n');
            if (line.ends_with('\r')) line.remove_suffix(1);
            if (const auto found = wanted.find(number); found != wanted.end())
                found->second = line.substr(0, longest_line);
        }
        wanted.erase(wanted.lower_bound(number), wanted.end());
    }

    std::map<std::string, std::uint64_t> files_{{"", 0}};
    std::map<std::string, std::uint64_t> places_;
    std::vector<origin> origins_{{}};  // of each file
    std::map<std::uint64_t, number_list> by_address_;
    std::map<number_list, number_list> stacks_;
};

inline constexpr std::string_view profile_schema = "missmeter.profile";
inline constexpr std::uint64_t profile_version = 1;

[[gnu::noinline]] inline void add_numbers(json_writer& json, std::string_view key,
                                          std::span<const std::uint64_t> numbers) {
    json.open_array(key, json_layout::tight);
    for (const std::uint64_t each : numbers) json.add({}, each);
    json.close();
}

inline void add_texts(json_writer& json, const char* key, const std::vector<std::string>& texts,
                      json_layout layout = json_layout::lines) {
    json.open_array(key, layout);
    for (const std::string& each : texts) json.add({}, each);
    json.close();
}

// Within a version, fields are only ever added. Each record has a line, so that a fault can be found.
MISSMETER_DETAIL_COLD inline std::string profile_json(const profile_data& saved) {
    json_writer json(json_layout::lines);
    json.add("schema", profile_schema);
    json.add("schema_version", profile_version);
    json.add("source", saved.source);
    json.add("ranked_by", saved.ranked_by);
    json.add("sampled", saved.sampled);
    json.add("recorded", saved.recorded);
    add_texts(json, "notes", saved.notes);
    const auto add_records = [&json](const char* key, const auto& records, const auto& add_fields) {
        json.open_array(key, json_layout::lines);
        for (const auto& each : records) {
            json.open_object("", json_layout::tight);
            add_fields(each);
            json.close();
        }
        json.close();
    };
    add_records("events", saved.events, [&](const profile_data::counted_event& each) {
        json.add("name", each.name);
        json.add("partial", each.partial);
        json.add("total", saved.total(static_cast<std::size_t>(&each - saved.events.data())));
    });
    add_records("files", saved.files, [&](const profile_data::source_file& each) {
        json.add("path", each.path);
        add_records("lines", each.lines, [&](const auto& line) {
            json.add("line", line.first);
            json.add("text", line.second);
        });
    });
    add_records("places", saved.places, [&](const profile_data::place& each) {
        json.add("function", each.function);
        json.add("file", each.file);
        json.add("line", each.line);
        json.add("is_users", each.is_users);
    });
    add_records("stacks", saved.stacks, [&](const profile_data::stack& each) {
        add_numbers(json, "places", each.places);
        add_numbers(json, "counts", each.counts);
    });
    add_records("data", saved.data, [&](const profile_data::data_row& each) {
        json.add("name", each.name);
        json.add("place", each.place);
        add_numbers(json, "counts", each.counts);
    });
    json.add("details", scalar::verbatim(saved.details));
    return json.finish();
}

// Checks every index and every sum, so that what it gives needs no more care than a profile that was made.
class profile_reader {
  public:
    explicit profile_reader(std::string_view document) : json_(document) {}

    // `name` goes before the line of a fault.
    MISSMETER_DETAIL_COLD profile_data read(std::string_view name) {
        const value root = json_.root();
        if (text(root, "schema") != profile_schema)
            json_.fail(json_.member(root, "schema"), "this is not a profile, as mm::save_profile writes it");
        if (number(root, "schema_version") != profile_version) {
            json_.fail(json_.member(root, "schema_version"),
                       "this missmeter reads only version 1 of the format. Upgrade missmeter");
        }
        read_.source = text(root, "source");
        read_.ranked_by = text(root, "ranked_by");
        read_.sampled = json_.boolean(json_.member(root, "sampled"));
        read_.recorded = text(root, "recorded");
        for_each(root, "notes", [&](value each) { read_.notes.emplace_back(json_.text(each)); });
        read_places(root);
        read_counts(root);
        read_.details = json_.member(root, "details");
        if (json_.fault().empty()) return std::move(read_);
        return {joined({escaped(name), ":", json_.fault()})};
    }

  private:
    using value = json_reader::value;

    void read_places(value root) {
        read_.files.clear();
        for_each(root, "files", [&](value file) {
            read_.files.push_back({text(file, "path")});
            for_each(file, "lines", [&](value each) {
                read_.files.back().lines[number(each, "line")] = text(each, "text");
            });
        });
        read_.places.clear();
        for_each(root, "places", [&](value each) {
            read_.places.push_back({text(each, "function"),
                                    index(json_.member(each, "file"), read_.files.size()),
                                    static_cast<std::uint32_t>(number(each, "line", UINT32_MAX)),
                                    json_.boolean(json_.member(each, "is_users"))});
        });
    }

    void read_counts(value root) {
        std::vector<value> totals;
        for_each(root, "events", [&](value each) {
            read_.events.push_back({text(each, "name"), json_.boolean(json_.member(each, "partial"))});
            totals.push_back(json_.member(each, "total"));
        });
        for_each(root, "stacks", [&](value stack) {
            profile_data::number_list places;
            for_each(stack, "places",
                     [&](value each) { places.push_back(index(each, read_.places.size())); });
            if (places.empty()) json_.fail(stack, "this stack has no place");
            read_.stacks.push_back({std::move(places), counts(stack)});
        });
        for_each(root, "data", [&](value each) {
            read_.data.push_back(
                {text(each, "name"), index(json_.member(each, "place"), read_.places.size()), counts(each)});
        });
        for (std::size_t i = 0; i < totals.size() && json_.fault().empty(); ++i) {
            if (json_.whole_number(totals[i], INT64_MAX) != read_.total(i))
                json_.fail(totals[i], "the stacks' counts do not add up to this total");
        }
    }

    [[gnu::noinline]] profile_data::number_list counts(value record) {
        profile_data::number_list found;
        for_each(record, "counts", [&](value each) { found.push_back(json_.whole_number(each, INT64_MAX)); });
        if (found.size() != read_.events.size()) json_.fail(record, "this lacks one count for each event");
        return found;
    }

    template <class Visit>
    void for_each(value object, const char* key, const Visit& visit) {
        json_.for_each(json_.member(object, key), visit);
    }
    [[gnu::noinline]] std::string text(value object, const char* key) {
        return std::string(json_.text(json_.member(object, key)));
    }
    std::uint64_t number(value object, const char* key, std::uint64_t most = UINT64_MAX) {
        return json_.whole_number(json_.member(object, key), most);
    }
    std::uint64_t index(value at, std::size_t size) {
        const std::uint64_t found = json_.whole_number(at);
        if (found >= size) json_.fail(at, "this refers to a file or a place that the profile lacks");
        return found;
    }

    json_reader json_;
    profile_data read_;
};

inline profile_data read_profile(const std::string& path) {
    own_string text;
    std::string fault = read_file(path, text);
    return fault.empty() ? profile_reader(text).read(path) : profile_data{std::move(fault)};
}

}  // namespace missmeter::detail
