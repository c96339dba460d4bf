#pragma once

// The definitions of compare.hpp: matches the places of two profiles, blames each change, and prints them.
#include <missmeter/compare.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/explain/profile.hpp>

#include <array>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// Of `before`, then of `after`.
template <class T>
using both = std::array<T, 2>;
inline constexpr both<std::size_t> both_sides{0, 1};

using sorted_numbers = std::multimap<std::uint64_t, std::uint64_t>;

inline change line_at(const profile_data& of, std::uint64_t number, bool gone) {
    const profile_data::place& at = of.places[number];
    const profile_data::source_file& file = of.files[at.file];
    const auto text = file.lines.find(at.line);
    return {.name = at.line != 0 ? joined({base_name(file.path), ":", at.line}) : joined({at.function}),
            .function = at.function,
            .file = file.path,
            .line = at.line,
            .text = std::string(text != file.lines.end() ? trimmed(text->second) : ""),
            .gone = gone};
}

// Gives the places of both profiles numbers, so that those which are the same line have the same number.
class place_matcher {
  public:
    both<number_list> numbers;  // of each place
    std::vector<change> lines;  // by number, as the later profile that has them knows them

    place_matcher(both<const profile_data*> sides, both<std::size_t> columns) : sides_(sides) {
        for (const std::size_t side : both_sides) {
            const profile_data& of = *sides[side];
            costs_[side].resize(of.places.size());
            numbers[side].resize(of.places.size(), unmatched);
            for (const auto& [places, counts] : of.stacks) {
                for (const std::uint64_t place : places) costs_[side][place] += counts[columns[side]];
            }
            numbering file_of;
            for (const profile_data::place& each : of.places) {
                if (number_in(file_of, each.function, each.file) != each.file)
                    number_in(in_several_files_, each.function, 0);
            }
        }
        for (const likeness by : {likeness::function_and_text, likeness::text, likeness::function})
            pair_up(by);
        for (const std::size_t side : both_sides) {
            for (std::size_t place = 0; place < numbers[side].size(); ++place) {
                if (numbers[side][place] == unmatched) add_line(side, place);
            }
        }
    }

    // The name alone where that is enough, so that a function may move to another file.
    std::string function_key(const change& line) const {
        return joined(
            {line.function, "\n", in_several_files_.contains(line.function) ? base_name(line.file) : ""});
    }

  private:
    static constexpr std::uint64_t unmatched = UINT64_MAX;

    // The second finds the lines of a function that was renamed, and the third lines that were edited.
    enum class likeness : std::uint8_t { function_and_text, text, function };

    std::uint64_t add_line(std::size_t side, std::size_t place) {
        lines.push_back(line_at(*sides_[side], place, side == 0));
        return numbers[side][place] = lines.size() - 1;
    }

    void pair_up(likeness by) {
        std::map<std::string, both<sorted_numbers>> groups;
        for (const std::size_t side : both_sides) {
            for (std::size_t place = 0; place < numbers[side].size(); ++place) {
                if (numbers[side][place] != unmatched) continue;
                change line = line_at(*sides_[side], place, false);
                std::erase_if(line.text, is_space);
                if (by == likeness::text && line.text.empty()) continue;
                const std::string key = joined({by != likeness::text ? function_key(line) : "", "\n",
                                                by != likeness::function ? line.text : ""});
                groups[key][side].emplace(line.line, place);
            }
        }
        for (const auto& [key, by_line] : groups)
            by_line[0].size() == by_line[1].size() ? pair_in_order(by_line) : pair_by_cost(by_line);
    }

    void pair_in_order(const both<sorted_numbers>& group) {
        for (auto earlier = group[0].begin(); const auto& [line, place] : group[1])
            numbers[0][earlier++->second] = add_line(1, place);
    }

    // With lines added or removed, their order says nothing. Those that cost much the same are paired.
    void pair_by_cost(const both<sorted_numbers>& group) {
        sorted_numbers by_cost;
        for (const auto& [line, place] : group[0]) by_cost.emplace(costs_[0][place], place);
        for (const std::uint64_t percent : {0U, 10U}) {
            for (const auto& [line, place] : group[1]) {
                const std::uint64_t cost = costs_[1][place], margin = cost / 100 * percent;
                const auto near = by_cost.lower_bound(cost - margin);
                if (numbers[1][place] != unmatched || near == by_cost.end() || near->first > cost + margin)
                    continue;
                numbers[0][near->second] = add_line(1, place);
                by_cost.erase(near);
            }
        }
    }

    both<const profile_data*> sides_;
    both<number_list> costs_;     // of each place, with what it calls
    numbering in_several_files_;  // functions
};

// The call stacks upside down: the root's children are the lines that ran, and theirs are their callers.
class caller_tree {
  public:
    // Only the user's lines can be blamed, unless the stack has none. Recursion counts as one call.
    void add(std::size_t side, const profile_data& of, const number_list& places, const number_list& numbers,
             std::uint64_t count) {
        bool has_users = false;
        for (const std::uint64_t place : places) has_users = has_users || of.places[place].is_users;
        std::vector<std::string_view> functions;
        std::size_t at = 0;
        for (std::size_t i = places.size(); count != 0 && i-- > 0;) {
            const profile_data::place& each = of.places[places[i]];
            const std::size_t known = functions.size();
            if ((has_users && !each.is_users) || add_once(functions, each.function) != known) continue;
            const std::uint64_t line = numbers[places[i]], helper = at == 0 ? line : nodes_[at].helper;
            at = nodes_[at].callers.try_emplace(line, nodes_.size()).first->second;
            if (at == nodes_.size()) nodes_.push_back({line, helper});
            nodes_[at].counts[side] += count;
        }
    }

    // Gives each count to the line that ran, or to its callers where they differ.
    void blame(std::vector<change>& lines) const {
        number_list waiting;
        for (const auto& [line, index] : nodes_[0].callers) waiting.push_back(index);
        while (!waiting.empty()) {
            const node& blamed = nodes_[waiting.back()];
            waiting.pop_back();
            both<std::uint64_t> kept = blamed.counts;
            const node* shared = &blamed;
            while (shared->callers.size() == 1 && nodes_[shared->callers.begin()->second].counts == kept)
                shared = &nodes_[shared->callers.begin()->second];
            if (callers_differ(*shared)) {
                for (const auto& [caller, index] : shared->callers) {
                    waiting.push_back(index);
                    for (const std::size_t side : both_sides) kept[side] -= nodes_[index].counts[side];
                }
            }
            change& row = lines[blamed.line];
            row.before += kept[0];
            row.after += kept[1];
            if (blamed.line != blamed.helper && kept[0] != kept[1])
                row.helper = lines[blamed.helper].function;
        }
    }

  private:
    struct node {
        std::uint64_t line = 0;
        std::uint64_t helper = 0;  // the line that ran
        both<std::uint64_t> counts{};
        std::map<std::uint64_t, std::uint64_t> callers{};  // from the number of a line to a node

        double before() const noexcept { return static_cast<double>(counts[0]); }
        double growth() const noexcept { return static_cast<double>(counts[1]) - before(); }
    };

    // Whether some callers, with a twentieth of the count or more, had little part in its change. The change
    // is then the doing of the other callers, and not of the code that they share.
    bool callers_differ(const node& shared) const {
        double steady = 0;
        bool any_changed = false;
        for (const auto& [line, index] : shared.callers) {
            const node& caller = nodes_[index];
            any_changed = any_changed || caller.counts[0] != caller.counts[1];
            if (caller.counts[0] == 0 || caller.counts[1] == 0) continue;
            const double its_due = shared.growth() * caller.before() / shared.before();
            if (its_due == 0 || caller.growth() / its_due < 0.25) steady += caller.before();
        }
        return any_changed && steady != 0 && 20 * steady >= shared.before();
    }

    std::vector<node> nodes_{node{}};
};

// Ties keep their order.
inline std::vector<change> by_growth(const std::vector<change>& rows) {
    sorted_numbers order;
    for (std::uint64_t i = 0; i < rows.size(); ++i) {
        if (rows[i].before != 0 || rows[i].after != 0)
            order.emplace(INT64_MAX + rows[i].before - rows[i].after, i);
    }
    std::vector<change> sorted;
    for (const auto& [fall, index] : order) sorted.push_back(rows[index]);
    return sorted;
}

// Changes that are added up by a key.
struct change_sums {
    std::vector<change> rows;
    numbering numbers;

    change& of(const std::string& key, const change& if_new) {
        const std::uint64_t number = number_in(numbers, key, rows.size());
        if (number == rows.size()) rows.push_back(if_new);
        return rows[number];
    }
};

// The name of an allocation site begins with its line, and may have others. Any of them may have moved.
inline std::vector<change> data_changes(both<const profile_data*> sides, both<std::size_t> columns,
                                        const place_matcher& places) {
    change_sums sums;
    for (const std::size_t side : both_sides) {
        for (const auto& [name, place, counts] : sides[side]->data) {
            const std::uint64_t line = places.numbers[side][place];
            std::string rest = name.substr(std::min(name.find(' '), name.size()));
            std::erase_if(rest, [](char c) { return c >= '0' && c <= '9'; });
            const std::string key = place != 0 ? joined({line, "\n", rest}) : joined({name});
            change& row = sums.of(key, place != 0 ? places.lines[line] : change{});
            std::uint64_t& count = side == 0 ? row.before : row.after;
            if (count == 0) row.name = name;
            row.gone = side == 0;
            count += counts[columns[side]];
        }
    }
    return by_growth(sums.rows);
}

// Empty if they can be compared.
inline own_string why_incomparable(both<const profile_data*> sides, std::string_view event) {
    for (const std::size_t side : both_sides) {
        const profile_data& of = *sides[side];
        if (!of.error.empty()) return of.error;
        const std::size_t column = of.column_of(event);
        if (column < of.events.size() && !of.events[column].partial) continue;
        own_string why =
            joined({"the ", side == 0 ? "earlier" : "later", " profile has ",
                    column < of.events.size() ? "only a partial" : "no", " count of ", escaped(event)});
        for (const own_string& note : of.notes) add_paragraph(why, escaped(note, escaping::lines));
        return why;
    }
    if (sides[0]->source == sides[1]->source) return {};
    return joined({cause(reasons::different_sources).text(), "\n  before: ", escaped(sides[0]->source),
                   "\n  after:  ", escaped(sides[1]->source)});
}

inline comparison_data compare_profiles(const profile& before, const profile& after, std::string_view event) {
    const both<const profile_data*> sides{data_of(before).get(), data_of(after).get()};
    comparison_data made{before, after, std::string(event), why_incomparable(sides, event)};
    if (!made.why.empty()) return made;
    const both<std::size_t> columns{sides[0]->column_of(event), sides[1]->column_of(event)};
    made.whole = {"total", sides[0]->total(columns[0]), sides[1]->total(columns[1])};
    place_matcher places(sides, columns);
    if (!sides[0]->data.empty() && !sides[1]->data.empty()) made.data = data_changes(sides, columns, places);

    caller_tree callers;
    for (const std::size_t side : both_sides) {
        for (const auto& [calls, counts] : sides[side]->stacks)
            callers.add(side, *sides[side], calls, places.numbers[side], counts[columns[side]]);
    }
    callers.blame(places.lines);
    change_sums functions;
    for (const change& line : places.lines) {
        change& sum = functions.of(places.function_key(line), {});
        sum = {line.function, sum.before + line.before, sum.after + line.after, line.function, line.file};
    }
    made.lines = by_growth(places.lines);
    made.functions = by_growth(functions.rows);
    return made;
}

inline profile profile_from(profile_data made) {
    return profile(std::make_shared<const profile_data>(std::move(made)));
}

inline std::uint64_t size_of(const change& row) noexcept {
    return std::max(row.before, row.after) - std::min(row.before, row.after);
}

inline std::string growth_text(const change& row) {
    return joined({row.after > row.before ? "+" : row.after < row.before ? "-" : "", grouped(size_of(row))});
}

// "+9.1%" or "new". Empty if there is no change.
inline own_string relative_growth_text(const change& row) {
    if (row.before == 0 || row.before == row.after) return row.after != row.before ? "new" : "";
    double share = static_cast<double>(size_of(row)) / static_cast<double>(row.before);
    if (share < 0.001) return "<0.1%";
    // Only what is gone reads as -100%.
    if (row.after != 0 && row.after < row.before) share = std::min(share, 0.999);
    return joined({row.after > row.before ? "+" : "-", with_decimals(100 * share, 1), "%"});
}

inline void add_row(text_table& table, const char* heading, const change& row) {
    constexpr std::size_t widest_source = 60;
    std::string_view rest = row.text;
    own_string source;
    while (!rest.empty() && source.size() < widest_source) source += take_character(rest).bytes;
    table.row().left(heading, with_remark(row.name, row.gone ? "gone" : ""));
    table.right("change", growth_text(row)).right("", relative_growth_text(row));
    table.right("before", grouped(row.before)).right("after", grouped(row.after));
    table.left("function", joined({row.function != row.name ? row.function : "",
                                   row.helper.empty() ? "" : " -> ", row.helper}));
    table.left("source", replaced(source, "\t", " ").append(rest.empty() ? "" : "..."));
}

// The rows that changed most, then one for all the other changes.
inline own_string changes_table(const char* heading, std::span<const change> rows, std::size_t most) {
    // The rows are sorted, so the largest changes are at the two ends.
    const std::uint64_t largest = rows.empty() ? 0 : std::max(size_of(rows.front()), size_of(rows.back()));
    std::size_t first = 0, last = rows.size();
    for (; most != 0 && first != last; --most) {
        const bool takes_first = size_of(rows[first]) >= size_of(rows[last - 1]);
        if (size_of(rows[takes_first ? first : last - 1]) <= largest / 200) break;
        takes_first ? ++first : --last;
    }
    text_table table;
    change rest;
    for (std::size_t i = 0, others = 0; i < rows.size(); ++i) {
        if (i < first || i >= last) {
            add_row(table, heading, rows[i]);
        } else if (size_of(rows[i]) != 0) {
            rest = {joined({"(", grouped(++others), " more)"}), rest.before + rows[i].before,
                    rest.after + rows[i].after};
        }
    }
    if (!rest.name.empty()) add_row(table, heading, rest);
    return table.text();
}

// "l1d_misses: 360,448 -> 393,216, +32,768 (+9.1%)"
inline own_string headline_of(const comparison_data& shown) {
    const change& whole = shown.whole;
    return joined(
        {escaped(shown.event), ": ", grouped(whole.before), " -> ", grouped(whole.after), ", ",
         with_remark(size_of(whole) != 0 ? growth_text(whole) : "no change", relative_growth_text(whole)),
         "\n"});
}

// The notes of both profiles, each once.
inline text_list notes_of(const comparison_data& shown) {
    const text_list &earlier = data_of(shown.before)->notes, &later = data_of(shown.after)->notes;
    text_list notes;
    for (const own_string& each : earlier) {
        if (std::count(later.begin(), later.end(), each) == 0) notes.push_back(joined({"before: ", each}));
    }
    for (const own_string& each : later)
        notes.push_back(
            joined({std::count(earlier.begin(), earlier.end(), each) == 0 ? "after: " : "", each}));
    return notes;
}

inline own_string text_of(const comparison_data& shown) {
    if (!shown.why.empty()) return joined({"not compared: ", shown.why, "\n"});
    own_string head = joined({escaped(data_of(shown.after)->source), "\n", headline_of(shown)});
    if (head.starts_with("simulated")) head.replace(0, 9, "SIMULATED");
    own_string notes;
    for (const own_string& each : notes_of(shown)) append(notes, {escaped(each, escaping::lines), "\n"});
    return separated(
        "\n", {head, changes_table("line", shown.lines, 10), changes_table("function", shown.functions, 5),
               changes_table("data", shown.data, 5), notes});
}

// Only the rows that changed.
inline json_array json_of(const std::vector<change>& rows) {
    json_array all(json_layout::lines);
    for (const auto& [name, before, after, function, file, line, text, helper, gone] : rows) {
        if (before == after) continue;
        json_object row({{"name", name}, {"before", before}, {"after", after}}, json_layout::tight);
        all.add(row.add(
            {{"function", function}, {"file", file}, {"line", line}, {"helper", helper}, {"gone", gone}}));
    }
    return all;
}

MISSMETER_DETAIL_INLINE std::string page_input(const profile& shown) {
    const profile_data& data = *data_of(shown);
    json_object input({{"error", data.error}, {"notes", json_array(data.notes, json_layout::lines)}},
                      json_layout::lines);
    return input.add({{"column", data.column_of(data.ranked_by)}, {"after", json_of(data)}}).document();
}

MISSMETER_DETAIL_INLINE std::string page_input(const comparison& shown) {
    const comparison_data& data = data_of(shown);
    const profile_data &before = *data_of(data.before), &after = *data_of(data.after);
    json_array changes(json_layout::lines);
    for (const profile_data::counted_event& each : after.events) {
        const comparison_data found = compare_profiles(data.before, data.after, each.name);
        json_object of_event({{"why", found.why}, {"column_before", before.column_of(each.name)}},
                             json_layout::lines);
        of_event.add({{"before", found.whole.before}, {"after", found.whole.after}});
        changes.add(of_event.add({{"lines", json_of(found.lines)}, {"data", json_of(found.data)}}));
    }
    // For an event that it has, the page says why under that event.
    const std::size_t column = after.column_of(data.event);
    json_object input({{"error", column == after.events.size() ? data.why : ""}}, json_layout::lines);
    input.add({{"notes", json_array(notes_of(data), json_layout::lines)}, {"column", column}});
    return input.add({{"before", json_of(before)}, {"after", json_of(after)}, {"changes", changes}})
        .document();
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE const std::string& profile::error() const noexcept { return data_->error; }

MISSMETER_DETAIL_INLINE std::string save_profile(const profile& saved, const std::string& path) {
    if (!saved) return saved.error();
    return detail::write_file(path, detail::profile_json(*detail::data_of(saved)));
}

MISSMETER_DETAIL_INLINE profile load_profile(const std::string& path) {
    return detail::profile_from(detail::read_profile(path));
}

MISSMETER_DETAIL_INLINE comparison compare(const profile& before, const profile& after) {
    return comparison(detail::compare_profiles(before, after, detail::data_of(after)->ranked_by));
}

MISSMETER_DETAIL_INLINE comparison compare(const profile& before, const profile& after,
                                           const event& counted) {
    return comparison(detail::compare_profiles(before, after, detail::name_with_mode(counted)));
}

MISSMETER_DETAIL_INLINE std::ostream& operator<<(std::ostream& out, const comparison& shown) {
    return detail::write_text(out, detail::text_of(detail::data_of(shown)));
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
