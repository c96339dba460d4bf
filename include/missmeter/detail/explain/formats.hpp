#pragma once

#include <missmeter/explain.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/explain/places.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>
#include <missmeter/detail/explain/text.hpp>
#include <missmeter/detail/report/columns.hpp>
#include <missmeter/detail/report/fields.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <map>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace missmeter::detail {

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
        for (const located_code& code : located_.all_code()) {
            std::vector<stack_frame>& frames = frames_.emplace_back();
            if (code.frames.empty()) add(frames, {code.module, code.offset}, code.address);
            const std::size_t innermost = detail == inlined_library_code::shown ? 0 : code.blamed;
            for (std::size_t i = code.frames.size(); i-- > innermost;) {
                const source_frame& each = code.frames[i];
                add(frames, {code.module, code.offset, each.function, each.file, each.line}, code.address);
            }
        }
    }

    [[nodiscard]] std::size_t functions() const noexcept { return numbers_.size(); }

    // Calls visit(const std::vector<const stack_frame*>&, const blamed_figures&) for each site, with the
    // outermost frame first. A stack that was all missmeter's is empty.
    template <class Visit>
    void for_each(const Visit& visit) const {
        std::vector<const stack_frame*> stack;
        for (const region_profile::site& site : located_.sites()) {
            stack.clear();
            for (std::size_t i = site.callers.size() + 1; i-- > 0;) {
                for (const stack_frame& frame :
                     frames_[located_.number_of(i == 0 ? site.code : site.callers[i - 1])]) {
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
    void add(std::vector<stack_frame>& frames, code_place place, std::uint64_t address) {
        std::string name = function_name(place, address);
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

    [[nodiscard]] std::string file() {
        out_ = "# callgrind format\nversion: 1\ncreator: missmeter\n";
        describe_run();
        out_ += "positions: line\n";
        declare_events();
        blamed_figures sum = data_of(shown_.whole()).figures;
        const std::uint64_t lost = shown_.sampling() ? shown_.sampling()->lost : 0;
        sum.counts[0] += lost;
        if (!columns_.empty()) out_.append("summary:").append(costs(sum)) += '\n';
        if (!columns_.empty()) add_functions(lost);
        return out_;
    }

  private:
    struct column {
        std::size_t index;
        std::uint64_t miss_kinds::*kind;  // null for the count itself
    };

    // The caveats travel with the numbers.
    void describe_run() {
        const std::vector<result> totals{result_of({}, shown_.totals(), std::nullopt)};
        std::string all =
            sources_of(totals, colour::off) + summary_of(shown_) + '\n' + footnotes_of(totals, colour::off);
        for (const std::string& remark : remarks_of(data_of(shown_))) all += remark + '\n';
        all += "Calls are not counted, and each shows as one.\n";
        for (std::string_view rest = all; !rest.empty();) {
            const std::string_view line = take_line(rest);
            if (!line.empty()) out_.append("desc: Note: ").append(printable(line)) += '\n';
        }
    }

    void declare_events() {
        std::string names;
        for (std::size_t i = 0; i < shown_.totals().size(); ++i) {
            const count& total = shown_.totals().begin()[i];
            if (total.absent()) continue;
            std::string name = to_string(total.event());
            std::replace_if(
                name.begin(), name.end(), [](char each) { return std::strchr("-./:=,", each) != nullptr; },
                '_');
            columns_.push_back({i, nullptr});
            names.append(" ").append(name).append(shown_.sampling() ? "_samples" : "");
            if (!shown_.whole().kinds(total.event())) continue;
            for (const auto& [suffix, kind] : miss_kind_names) {
                columns_.push_back({i, kind});
                names.append(" ").append(name).append("_").append(suffix);
            }
        }
        out_.append("events:").append(names.empty() ? " not_counted" : names) += '\n';
    }

    [[nodiscard]] std::string costs(const blamed_figures& figures) const {
        std::string text;
        for (const auto& [index, kind] : columns_)
            text.append(" ").append(
                std::to_string(kind != nullptr ? figures.kinds[index].*kind : figures.counts[index]));
        return text;
    }

    // With a number of its own in front, a name that begins like one is not taken for a reference.
    void name(const char* prefix, const char* key, const std::string& text) {
        std::map<std::string, std::size_t>& known = numbers_[key];
        const auto [entry, is_new] = known.emplace(text, known.size() + 1);
        out_.append(prefix).append(key).append("=(").append(std::to_string(entry->second)).append(")");
        if (is_new) out_.append(" ").append(text.empty() ? "???" : printable(text));
        out_ += '\n';
    }

    struct function_costs {
        const stack_frame* frame = nullptr;                                       // any one within it
        std::map<std::uint32_t, blamed_figures> own{};                            // by line
        std::map<std::pair<std::uint32_t, std::size_t>, blamed_figures> calls{};  // by line and callee
    };

    void add_functions(std::uint64_t lost) {
        // Library code that was inlined is left out, so that the costs stand beside the user's lines.
        const call_stacks stacks(data_of(shown_), call_stacks::inlined_library_code::left_out);
        // Readers take a function's inclusive cost from the calls to it, so every stack needs one caller
        // more.
        const stack_frame region{.name = "(region)"};
        const stack_frame unknown{.name = "(lost)"};
        std::vector<function_costs> functions(stacks.functions() + 2);
        const std::size_t root = stacks.functions();
        functions[root].frame = &region;
        if (lost != 0) {
            functions[root + 1] = {&unknown, {{0, {.counts = {lost}}}}};
            functions[root].calls[{0, root + 1}].counts[0] = lost;
        }
        std::vector<std::size_t> last_entered_by(root);
        std::size_t stack_number = 0;
        stacks.for_each([&](const std::vector<const stack_frame*>& stack, const blamed_figures& figures) {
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
[[nodiscard]] inline std::string folded_stacks(const explanation& shown) {
    const explanation_data& data = data_of(shown);
    const count total = shown.totals()[data.ranked_by];
    if (total.absent()) return {};
    const std::size_t column = data_of(shown.totals()).index_of(data.ranked_by);

    const call_stacks stacks(data, call_stacks::inlined_library_code::shown);
    std::vector<std::string> names(stacks.functions());
    std::map<std::string, std::uint64_t> weights;
    stacks.for_each([&](const std::vector<const stack_frame*>& stack, const blamed_figures& figures) {
        if (figures.counts[column] == 0) return;
        std::string path;
        for (const stack_frame* frame : stack) {
            std::string& name = names[frame->function];
            if (name.empty()) name = region_frame(frame->short_name);
            path.append(path.empty() ? "" : ";").append(name);
        }
        weights[path.empty() ? "(region)" : path] += figures.counts[column];
    });
    if (shown.sampling() && shown.sampling()->lost != 0) weights["(lost)"] = shown.sampling()->lost;

    // The format has no other place for a warning.
    const char* const root = total.partial() ? "(partly counted);" : "";
    std::string out;
    for (const auto& [path, weight] : weights)
        out.append(root).append(path).append(" ").append(std::to_string(weight)) += '\n';
    return out;
}

// An explanation as JSON. Within a version, fields are only ever added.

class explanation_json {
  public:
    explicit explanation_json(const explanation& shown) : shown_(shown), data_(data_of(shown)) {}

    [[nodiscard]] std::string text() {
        json_.add("schema", "missmeter.explanation");
        json_.add("schema_version", 1);
        json_.add("ranked_by", to_string(data_.ranked_by));
        json_.open_array("totals");
        add_result(json_, result_of({}, shown_.totals(), std::nullopt), 0);
        json_.close();
        json_.open_array("remarks");
        for (const std::string& each : remarks_of(data_)) json_.add({}, each);
        json_.close();
        add_spots("lines", shown_.lines());
        add_spots("functions", shown_.functions());
        add_spots("buffers", shown_.buffers());
        add_sharing();
        const std::optional<bytes> touched = shown_.working_set();
        json_.add("working_set", touched ? scalar(touched->value) : scalar());
        add_curve();
        add_sampling();
        return json_.finish();
    }

  private:
    void add_place(const std::string& name, const code_place& place) {
        json_.add("name", name);
        json_.add("file", only_if(!place.file.empty(), place.file));
        json_.add("line", only_if(place.line != 0, place.line));
        json_.add("function", only_if(!place.function.empty(), place.function));
        json_.add("module", only_if(!place.module.empty(), place.module));
    }

    void add_count(const hotspot& spot, const count& part) {
        json_.open_object();
        json_.add("event", to_string(part.event()));
        json_.add("value", figure_of(part));
        json_.add("at_least", only_if(part.partial(), part.at_least()));
        const std::optional<miss_kinds> kinds = spot.kinds(part.event());
        for (const auto& [name, kind] : miss_kind_names)
            json_.add(name, kinds ? scalar(*kinds.*kind) : scalar());
        json_.add("streaming", spot.streaming(part.event()));
        const std::string hint = spot.hint(part.event());
        json_.add("hint", only_if(!hint.empty(), hint));
        json_.close();
    }

    void add_spots(const char* key, const std::vector<hotspot>& spots) {
        json_.open_array(key);
        for (const hotspot& each : spots) {
            json_.open_object();
            add_place(each.name(), data_of(each).place);
            json_.add("samples", each.samples());
            json_.add("line_use", figure_of(each.line_use()));
            json_.open_array("counts");
            for (const count& total : shown_.totals()) {
                if (const count part = each[total.event()]; !part.absent()) add_count(each, part);
            }
            json_.close();
            json_.close();
        }
        json_.close();
    }

    void add_use(const shared_lines::use& use) {
        json_.open_object();
        json_.add("thread", use.thread);
        json_.add("writes", use.writes);
        json_.add("accesses", use.accesses);
        add_place(use.name, use.place);
        json_.open_array("bytes");
        for (const byte_range& range : ranges_of(use, shown_.totals())) {
            json_.open_object();
            json_.add("first", range.first);
            json_.add("last", range.last);
            json_.close();
        }
        json_.close();
        json_.close();
    }

    void add_sharing() {
        json_.add("falsely_shared_lines", shown_.falsely_shared_lines());
        json_.open_array("sharing");
        for (const shared_lines& each : data_.sharing) {
            json_.open_object();
            json_.add("is_false", each.is_false);
            json_.add("lines", each.lines);
            json_.add("transfers", each.transfers);
            json_.add("address", hexadecimal(each.worst_line));
            json_.add("buffer", only_if(!each.buffer.empty(), each.buffer));
            json_.add("offset", only_if(!each.buffer.empty(), each.offset));
            json_.open_array("uses");
            for (const shared_lines::use& use : each.uses) add_use(use);
            json_.close();
            json_.close();
        }
        json_.close();
    }

    void add_curve() {
        json_.open_array("curve");
        for (const curve_point& point : shown_.curve()) {
            json_.open_object();
            json_.add("cache_size", point.cache_size.value);
            json_.add("misses", point.misses);
            json_.add("miss_ratio", point.miss_ratio);
            json_.close();
        }
        json_.close();
    }

    void add_sampling() {
        const std::optional<sampling_summary>& sampling = shown_.sampling();
        if (!sampling) return json_.add("sampling", {});
        json_.open_object("sampling");
        json_.add("period", sampling->period);
        json_.add("samples", sampling->samples);
        json_.add("lost", sampling->lost);
        json_.add("throttles", sampling->throttles);
        json_.add("precise", sampling->precise);
        json_.add("estimated_total", estimate_of(*sampling));
        json_.close();
    }

    const explanation& shown_;
    const explanation_data& data_;
    json_writer json_;
};

[[nodiscard]] inline std::string xml_text(std::string_view text) {
    std::string out;
    for_each_character(printable(text), [&out](const character& each) {
        if (each.code == 0xfffe || each.code == 0xffff) {
            out += escaped_code(each.code, false).text();  // XML has no way to hold these two
        } else {
            out += each.code == '<'   ? "&lt;"
                   : each.code == '>' ? "&gt;"
                   : each.code == '&' ? "&amp;"
                                      : each.bytes;
        }
    });
    return out;
}

// Misses against cache size, which is on a log scale. As shares, curves of unequal accesses would not
// compare.
class curve_chart {
  public:
    explicit curve_chart(std::span<const named_curve> curves) : curves_(curves) {
        double highest = 5;
        for (const named_curve& each : curves) {
            for (const curve_point& point : each.explained.curve()) {
                least_ = std::min(least_, std::bit_floor(point.cache_size.value));
                most_ = std::max(most_, std::bit_ceil(point.cache_size.value));
                highest = std::max(highest, static_cast<double>(point.misses));
            }
            if (each.explained.curve().empty()) continue;
            for (const marked_level& level : levels_of(each.explained)) {
                least_ = std::min(least_, std::bit_floor(level.size.value));
                most_ = std::max(most_, std::bit_ceil(level.size.value));
                highest = std::max(highest, static_cast<double>(level.misses));
            }
        }
        const double decade = std::pow(10, std::floor(std::log10(highest / 5)));
        for (const double multiple : {10, 5, 2, 1}) {
            if (5 * multiple * decade >= highest) step_ = multiple * decade;
        }
        steps_ = static_cast<int>(std::ceil(highest / step_));
    }

    [[nodiscard]] std::string svg() {
        const std::string height = number(bottom + 66 + 20 * static_cast<double>(curves_.size()));
        out_ = R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" width="760" height=")" + height +
               R"(" viewBox="0 0 760 )" + height +
               R"(" font-family="sans-serif" font-size="13" fill="#333">)" +
               "\n<title>Miss-ratio curve</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n";
        text(left, 26, "Misses by cache size", R"(font-size="16" font-weight="bold")");
        text(left, 45, "Simulated. Lines: a fully associative LRU cache. Dots: the model's own caches.",
             R"(fill="#666")");
        if (least_ < most_) draw_axes();
        for (std::size_t i = 0; i < curves_.size(); ++i) draw_curve(i);
        return out_ + "</svg>\n";
    }

  private:
    static constexpr double left = 104, right = 724, top = 78, bottom = 330;

    [[nodiscard]] static std::string number(double value) {
        return digits_of(value, std::chars_format::fixed, 1);
    }
    [[nodiscard]] double x_of(std::uint64_t size) const {
        const auto octaves = [this](std::uint64_t to) {
            return std::log2(static_cast<double>(to) / static_cast<double>(least_));
        };
        return left + (right - left) * octaves(size) / std::max(octaves(most_), 1.0);
    }
    [[nodiscard]] double y_of(double misses) const {
        return bottom - (bottom - top) * misses / (step_ * steps_);
    }

    void text(double x, double y, std::string_view words, std::string_view look) {
        out_.append("<text x=\"")
            .append(number(x))
            .append("\" y=\"")
            .append(number(y))
            .append("\" ")
            .append(look);
        out_.append(">").append(xml_text(words)).append("</text>\n");
    }
    void path(const std::string& points, std::string_view look) {
        out_.append("<polyline fill=\"none\" points=\"")
            .append(points)
            .append("\" ")
            .append(look)
            .append("/>\n");
    }
    [[nodiscard]] static std::string at(double x, double y) { return number(x) + ',' + number(y) + ' '; }

    void draw_axes() {
        for (int i = 0; i <= steps_; ++i) {
            const double y = y_of(i * step_);
            path(at(left, y) + at(right, y), i == 0 ? R"(stroke="#333")" : R"(stroke="#e4e4e4")");
            text(left - 8, y + 4, grouped(static_cast<std::uint64_t>(i * step_)), R"(text-anchor="end")");
        }
        const int octaves_a_label = 1 + std::countr_zero(most_ / least_) / 10;
        for (std::uint64_t size = least_; size <= most_; size *= 2) {
            path(at(x_of(size), bottom) + at(x_of(size), bottom + 5), R"(stroke="#333")");
            if (std::countr_zero(size / least_) % octaves_a_label == 0)
                text(x_of(size), bottom + 21, size_text({size}), R"(text-anchor="middle")");
        }
        text((left + right) / 2, bottom + 42, "cache size", R"(text-anchor="middle" fill="#666")");
        const auto drawn = std::find_if(curves_.begin(), curves_.end(), [](const named_curve& each) {
            return !each.explained.curve().empty();
        });
        for (const marked_level& level : levels_of(drawn->explained)) {
            const double x = x_of(level.size.value);
            path(at(x, top - 6) + at(x, bottom), R"(stroke="#999" stroke-dasharray="3 4")");
            text(x, top - 11, level.name, R"(text-anchor="middle" fill="#666")");
        }
    }

    void draw_curve(std::size_t index) {
        const char* const colours[] = {"#c2410c", "#0369a1", "#15803d", "#7e22ce", "#333"};
        const char* const dashes[] = {"none", "9 3", "2 3"};
        const std::string look = std::string(R"(stroke-width="2.5" stroke-linejoin="round" stroke=")") +
                                 colours[index % 5] + R"(" stroke-dasharray=")" + dashes[index % 3] + '"';
        const auto& [name, explained] = curves_[index];
        const double y = bottom + 66 + 20 * static_cast<double>(index);
        std::string label = std::string(name).append(name.empty() ? "" : ": ");
        if (explained.curve().empty())
            return text(left, y, label + "no curve: " + why_none(explained), R"(fill="#b91c1c")");

        std::string points;
        for (const curve_point& point : explained.curve())
            points += at(x_of(point.cache_size.value), y_of(static_cast<double>(point.misses)));
        // From its last point on, only first uses miss.
        path(points + at(right, y_of(static_cast<double>(explained.curve().back().misses))), look);
        // Each curve's dots are smaller than those before, so that none hides another.
        const double radius =
            3.5 + 2.5 * static_cast<double>(curves_.size() - 1 - index) / static_cast<double>(curves_.size());
        for (const marked_level& level : levels_of(explained)) {
            out_ += R"(<circle cx=")" + number(x_of(level.size.value)) + R"(" cy=")" +
                    number(y_of(static_cast<double>(level.misses))) + R"(" r=")" + number(radius) +
                    R"(" fill=")" + colours[index % 5] + R"("><title>)" + level.name + ": " +
                    grouped(level.misses) + " misses</title></circle>\n";
        }
        path(at(left, y - 4) + at(left + 32, y - 4), look);
        label += "working set " + size_text(*explained.working_set());
        for (const note& each : caveats_of(explained.totals()[l1d_misses]))
            label.append(", ").append(each.label);
        text(left + 42, y, label, R"(text-anchor="start")");
    }

    [[nodiscard]] static std::string why_none(const explanation& explained) {
        const explanation_data& data = data_of(explained);
        if (!data.curve_wanted) return "give mm::explain .curve = true";
        if (data.profile.no_curve) return data.profile.no_curve.what();
        const count total = explained.totals()[data.ranked_by];
        return total.absent() ? data_of(total).missing.what() : "the region accessed no memory";
    }

    std::span<const named_curve> curves_;
    std::uint64_t least_ = ~std::uint64_t{0};
    std::uint64_t most_ = 0;
    double step_ = 20;  // misses between grid lines
    int steps_ = 5;
    std::string out_;
};

}  // namespace missmeter::detail

namespace missmeter {
inline namespace MISSMETER_DETAIL_STREAMS {

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const explanation& explained) {
    return detail::write_text(out, detail::text_of(explained, detail::colour_of(out)));
}

}  // namespace MISSMETER_DETAIL_STREAMS

MISSMETER_DETAIL_INLINE std::string to_callgrind(const explanation& explained) {
    return detail::callgrind_writer(explained).file();
}

MISSMETER_DETAIL_INLINE std::string to_folded(const explanation& explained) {
    return detail::folded_stacks(explained);
}

MISSMETER_DETAIL_INLINE std::string to_json(const explanation& explained) {
    return detail::explanation_json(explained).text();
}

MISSMETER_DETAIL_INLINE std::string to_svg(const std::vector<named_curve>& curves) {
    return detail::curve_chart(curves).svg();
}
MISSMETER_DETAIL_INLINE std::string to_svg(const explanation& explained) { return to_svg({{"", explained}}); }

}  // namespace missmeter
