#pragma once

// The definitions of compare.hpp: matches the places of two profiles, blames each change, and prints them.
#include <missmeter/compare.hpp>
#include <missmeter/detail/base/event_names.hpp>
#include <missmeter/detail/base/table.hpp>
#include <missmeter/detail/base/text.hpp>
#include <missmeter/detail/explain/profile.hpp>

#include <array>
#include <charconv>
#include <map>
#include <memory>
#include <ostream>
#include <set>
#include <vector>

namespace missmeter::detail {

// Of `before`, then of `after`.
template <class T>
using both = std::array<T, 2>;

// Gives the places of both profiles numbers, so that those which are the same line have the same number.
class place_matcher {
  public:
    struct match {
        std::size_t side;  // the later one that has the place
        std::size_t place;
    };

    place_matcher(both<const profile_data*> sides, both<std::size_t> columns) : sides_(sides) {
        for (const std::size_t side : {0U, 1U}) {
            const profile_data& of = *sides[side];
            costs_[side].resize(of.places.size());
            numbers_[side].assign(of.places.size(), unmatched);
            for (const profile_data::stack& each : of.stacks) {
                for (const std::uint64_t place : each.places)
                    costs_[side][place] += each.counts[columns[side]];
            }
            std::map<std::string, std::uint64_t> file_of;
            for (const profile_data::place& each : of.places) {
                if (file_of.try_emplace(each.function, each.file).first->second != each.file)
                    in_several_files_.insert(each.function);
            }
        }
        for (const likeness by : {likeness::function_and_text, likeness::text, likeness::function})
            pair_up(by);
        for (const std::size_t side : {0U, 1U}) {
            for (std::size_t place = 0; place < numbers_[side].size(); ++place) {
                if (numbers_[side][place] == unmatched) numbers_[side][place] = add({side, place});
            }
        }
    }

    std::size_t number_of(std::size_t side, std::uint64_t place) const { return numbers_[side][place]; }
    const std::vector<match>& matches() const noexcept { return matches_; }

    // The name alone where that is enough, so that a function may move to another file.
    std::string function_key(std::size_t side, const profile_data::place& at) const {
        const bool needs_file = in_several_files_.contains(at.function);
        return joined({at.function, "\n", needs_file ? base_name(sides_[side]->files[at.file].path) : ""});
    }

  private:
    static constexpr std::size_t unmatched = SIZE_MAX;

    // The second finds the lines of a function that was renamed, and the third lines that were edited.
    enum class likeness : std::uint8_t { function_and_text, text, function };
    using places_by_number = std::multimap<std::uint64_t, std::size_t>;

    void pair_up(likeness by) {
        std::map<std::string, both<places_by_number>> groups;
        for (const std::size_t side : {0U, 1U}) {
            for (std::size_t i = 0; i < numbers_[side].size(); ++i) {
                if (numbers_[side][i] != unmatched) continue;
                const profile_data::place& place = sides_[side]->places[i];
                std::string text(by != likeness::function ? sides_[side]->text_at(place) : "");
                std::erase_if(text, is_space);
                if (by == likeness::text && text.empty()) continue;
                const std::string function = by != likeness::text ? function_key(side, place) : "";
                groups[joined({function, "\n", text})][side].emplace(place.line, i);
            }
        }
        for (const auto& [key, by_line] : groups) {
            if (by_line[0].size() != by_line[1].size()) {
                pair_by_cost(by_line);
                continue;
            }
            auto earlier = by_line[0].begin();
            for (const auto& later : by_line[1]) pair(earlier++->second, later.second);
        }
    }

    // With lines added or removed, their order says nothing. Those that cost much the same are paired.
    void pair_by_cost(const both<places_by_number>& group) {
        places_by_number by_cost;
        for (const auto& [line, place] : group[0]) by_cost.emplace(costs_[0][place], place);
        for (const std::uint64_t percent : {0U, 10U}) {
            for (const auto& [line, place] : group[1]) {
                const std::uint64_t cost = costs_[1][place], margin = cost / 100 * percent;
                const auto near = by_cost.lower_bound(cost - margin);
                if (numbers_[1][place] != unmatched || near == by_cost.end() || near->first > cost + margin)
                    continue;
                pair(near->second, place);
                by_cost.erase(near);
            }
        }
    }

    void pair(std::size_t earlier, std::size_t later) {
        numbers_[0][earlier] = numbers_[1][later] = add({1, later});
    }
    std::size_t add(match found) {
        matches_.push_back(found);
        return matches_.size() - 1;
    }

    both<const profile_data*> sides_;
    both<std::vector<std::uint64_t>> costs_;  // of each place, with what it calls
    both<std::vector<std::size_t>> numbers_;
    std::vector<match> matches_;
    std::set<std::string> in_several_files_;  // functions
};

// Fills the lists of a comparison.
class change_finder {
  public:
    change_finder(both<const profile_data*> sides, std::string_view event)
        : sides_(sides),
          columns_{sides[0]->column_of(event), sides[1]->column_of(event)},
          places_(sides, columns_) {}

    MISSMETER_DETAIL_COLD void fill(comparison_data& made) {
        for (const std::size_t side : {0U, 1U}) {
            for (const profile_data::stack& each : sides_[side]->stacks) add_stack(side, each);
        }
        made.whole = {"total", nodes_[0].counts[0], nodes_[0].counts[1]};
        std::vector<change> lines;
        lines.reserve(places_.matches().size());
        for (std::size_t i = 0; i < places_.matches().size(); ++i) lines.push_back(row_for(i));
        blame(lines);

        std::map<std::string, change> functions;
        for (std::size_t i = 0; i < lines.size(); ++i) {
            const change& line = lines[i];
            change& sum = functions[places_.function_key(places_.matches()[i].side, place_at(i))];
            sum = {line.function, sum.before + line.before, sum.after + line.after, line.function, line.file};
        }
        made.lines = by_growth(std::move(lines));
        made.functions = by_growth(values_of(std::move(functions)));
        if (!sides_[0]->data.empty() && !sides_[1]->data.empty()) made.data = by_growth(data_rows());
    }

  private:
    // The call stacks upside down: the root's children are the lines that ran, and theirs are their callers.
    struct node {
        std::size_t place = 0;
        both<std::uint64_t> counts{};
        std::map<std::size_t, std::size_t> callers{};  // by place

        double growth() const noexcept {
            return static_cast<double>(counts[1]) - static_cast<double>(counts[0]);
        }
    };

    // Only the user's lines can be blamed, unless the stack has none. Recursion counts as one call.
    void add_stack(std::size_t side, const profile_data::stack& added) {
        const std::uint64_t count = added.counts[columns_[side]];
        if (count == 0) return;
        const auto is_users = [&](std::uint64_t place) { return sides_[side]->places[place].is_users; };
        const bool has_users = std::any_of(added.places.begin(), added.places.end(), is_users);
        std::vector<std::string_view> functions;
        std::size_t at = 0;
        nodes_[0].counts[side] += count;
        for (std::size_t i = added.places.size(); i-- > 0;) {
            const std::uint64_t each = added.places[i];
            const std::string_view function = sides_[side]->places[each].function;
            if ((has_users && !is_users(each)) ||
                std::count(functions.begin(), functions.end(), function) != 0)
                continue;
            functions.push_back(function);
            const std::size_t place = places_.number_of(side, each);
            at = nodes_[at].callers.try_emplace(place, nodes_.size()).first->second;
            if (at == nodes_.size()) nodes_.push_back({place});
            nodes_[at].counts[side] += count;
        }
    }

    // Whether some callers, with a twentieth of the count or more, had little part in its change. The change
    // is then the doing of the other callers, and not of the code that they share.
    bool callers_differ(const node& shared) const {
        const auto before = static_cast<double>(shared.counts[0]);
        double steady = 0;
        bool any_changed = false;
        for (const auto& [place, index] : shared.callers) {
            const node& caller = nodes_[index];
            any_changed = any_changed || caller.counts[0] != caller.counts[1];
            if (caller.counts[0] == 0 || caller.counts[1] == 0) continue;
            const auto part = static_cast<double>(caller.counts[0]);
            const double its_due = shared.growth() * part / before;
            if (its_due == 0 || caller.growth() / its_due < 0.25) steady += part;
        }
        return any_changed && steady != 0 && 20 * steady >= before;
    }

    // Gives each count to the line that ran, or to its callers where they differ.
    void blame(std::vector<change>& lines) const {
        struct task {
            std::size_t node;
            std::size_t helper;  // the place that ran
        };
        std::vector<task> tasks;
        for (const auto& [place, index] : nodes_[0].callers) tasks.push_back({index, place});
        while (!tasks.empty()) {
            const task next = tasks.back();
            tasks.pop_back();
            const node& blamed = nodes_[next.node];
            const node* shared = &blamed;
            while (shared->callers.size() == 1 &&
                   nodes_[shared->callers.begin()->second].counts == blamed.counts)
                shared = &nodes_[shared->callers.begin()->second];
            change& row = lines[blamed.place];
            both<std::uint64_t> kept = blamed.counts;
            if (callers_differ(*shared)) {
                for (const auto& [place, index] : shared->callers) {
                    tasks.push_back({index, next.helper});
                    for (const std::size_t side : {0U, 1U}) kept[side] -= nodes_[index].counts[side];
                }
            }
            row.before += kept[0];
            row.after += kept[1];
            if (blamed.place != next.helper && kept[0] != kept[1])
                row.helper = place_at(next.helper).function;
        }
    }

    const profile_data::place& place_at(std::size_t number) const {
        return sides_[places_.matches()[number].side]->places[places_.matches()[number].place];
    }

    change row_for(std::size_t number) const {
        const profile_data& of = *sides_[places_.matches()[number].side];
        const profile_data::place& place = place_at(number);
        const std::string& file = of.files[place.file].path;
        return {
            .name = place.line != 0 ? joined({base_name(file), ":", place.line}) : joined({place.function}),
            .function = place.function,
            .file = file,
            .line = place.line,
            .text = std::string(of.text_at(place)),
            .gone = places_.matches()[number].side == 0};
    }

    // The name of an allocation site begins with its line, and may have others. Any of them may have moved.
    std::vector<change> data_rows() const {
        std::map<std::string, change> rows;
        for (const std::size_t side : {0U, 1U}) {
            for (const profile_data::data_row& each : sides_[side]->data) {
                const std::size_t place = places_.number_of(side, each.place);
                std::string key = each.name;
                if (each.place != 0) {
                    std::erase_if(key, [](char c) { return c >= '0' && c <= '9'; });
                    key = joined({place, "\n", key.substr(std::min(key.find(' '), key.size()))});
                }
                change& row =
                    rows.try_emplace(key, each.place != 0 ? row_for(place) : change{}).first->second;
                std::uint64_t& count = side == 0 ? row.before : row.after;
                if (count == 0) row.name = each.name;
                row.gone = side == 0;
                count += each.counts[columns_[side]];
            }
        }
        return values_of(std::move(rows));
    }

    static std::vector<change> values_of(std::map<std::string, change> rows) {
        std::vector<change> values;
        values.reserve(rows.size());
        for (auto& each : rows) values.push_back(std::move(each.second));
        return values;
    }

    // Ties keep their order.
    static std::vector<change> by_growth(std::vector<change> rows) {
        std::multimap<std::int64_t, std::size_t> order;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            if (rows[i].before != 0 || rows[i].after != 0)
                order.emplace(static_cast<std::int64_t>(rows[i].before - rows[i].after), i);
        }
        std::vector<change> sorted;
        sorted.reserve(order.size());
        for (const auto& each : order) sorted.push_back(std::move(rows[each.second]));
        return sorted;
    }

    both<const profile_data*> sides_;
    both<std::size_t> columns_;
    place_matcher places_;
    std::vector<node> nodes_{{}};
};

// Empty if they can be compared.
MISSMETER_DETAIL_COLD inline std::string why_incomparable(both<const profile_data*> sides,
                                                          std::string_view event) {
    for (const std::size_t side : {0U, 1U}) {
        const profile_data& of = *sides[side];
        if (!of.error.empty()) return of.error;
        const std::size_t column = of.column_of(event);
        if (column < of.events.size() && !of.events[column].partial) continue;
        std::string why =
            joined({"the ", side == 0 ? "earlier" : "later", " profile has ",
                    column < of.events.size() ? "only a partial" : "no", " count of ", escaped(event)});
        for (const std::string& note : of.notes) why += joined({"\n", escaped(note, escaping::lines)});
        return why;
    }
    if (sides[0]->source == sides[1]->source) return {};
    return joined({cause(reasons::different_sources).text(), "\n  before: ", escaped(sides[0]->source),
                   "\n  after:  ", escaped(sides[1]->source)});
}

inline comparison_data compare_profiles(const profile& before, const profile& after, std::string_view event) {
    const both<const profile_data*> sides{data_of(before).get(), data_of(after).get()};
    comparison_data made{before, after, std::string(event), why_incomparable(sides, event)};
    if (made.why.empty()) change_finder(sides, event).fill(made);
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
inline std::string relative_growth_text(const change& row) {
    if (row.before == 0 || row.before == row.after) return row.after != row.before ? "new" : "";
    double share = static_cast<double>(size_of(row)) / static_cast<double>(row.before);
    if (share < 0.001) return "<0.1%";
    // Only what is gone reads as -100%.
    if (row.after != 0 && row.after < row.before) share = std::min(share, 0.999);
    return joined({row.after > row.before ? "+" : "-",
                   formatted_number(100 * share, std::chars_format::fixed, 1), "%"});
}

// The rows that changed most, then one for all the other changes.
MISSMETER_DETAIL_COLD inline std::string changes_table(const char* heading, std::span<const change> rows,
                                                       std::size_t most) {
    // The rows are sorted, so the largest changes are at the two ends.
    const std::uint64_t largest = rows.empty() ? 0 : std::max(size_of(rows.front()), size_of(rows.back()));
    std::size_t first = 0, last = rows.size();
    for (; most != 0 && first != last; --most) {
        const bool takes_first = size_of(rows[first]) >= size_of(rows[last - 1]);
        if (size_of(rows[takes_first ? first : last - 1]) <= largest / 200) break;
        takes_first ? ++first : --last;
    }

    enum column : std::uint8_t { name, growth, share, before, after, function, source, columns };
    std::vector<cell> cells[columns];
    const auto add = [&cells](const change& row) {
        constexpr std::size_t widest_source = 60;
        std::size_t end = 0;
        while (end < std::min(row.text.size(), widest_source))
            end += first_character(std::string_view(row.text).substr(end)).bytes.size();
        std::string text = joined({row.text.substr(0, end), end < row.text.size() ? "..." : ""});
        std::replace(text.begin(), text.end(), '\t', ' ');
        cells[name].push_back({joined({row.name, row.gone ? " (gone)" : ""})});
        cells[growth].push_back({growth_text(row)});
        cells[share].push_back({relative_growth_text(row)});
        cells[before].push_back({grouped(row.before)});
        cells[after].push_back({grouped(row.after)});
        cells[function].push_back({joined(
            {row.function != row.name ? row.function : "", row.helper.empty() ? "" : " -> ", row.helper})});
        cells[source].push_back({std::move(text)});
    };
    change rest;
    std::uint64_t others = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
        if (i < first || i >= last) {
            add(rows[i]);
        } else if (size_of(rows[i]) != 0) {
            rest = {joined({"(", grouped(++others), " more)"}), rest.before + rows[i].before,
                    rest.after + rows[i].after};
        }
    }
    if (others != 0) add(rest);
    const char* const headings[columns] = {heading, "change", "", "before", "after", "function", "source"};
    text_table table;
    for (std::size_t i = 0; i < columns; ++i)
        table.add_column(headings[i], i == name || i >= function ? align::left : align::right,
                         std::move(cells[i]));
    return table.text();
}

// "l1d_misses: 360,448 -> 393,216, +32,768 (+9.1%)"
inline std::string headline_of(const comparison_data& shown) {
    const std::string share = relative_growth_text(shown.whole);
    return joined({escaped(shown.event), ": ", grouped(shown.whole.before), " -> ",
                   grouped(shown.whole.after), ", ",
                   share.empty() ? "no change" : joined({growth_text(shown.whole), " (", share, ")"}), "\n"});
}

// The notes of both profiles, each once.
inline std::vector<std::string> notes_of(const comparison_data& shown) {
    const std::vector<std::string>& earlier = data_of(shown.before)->notes;
    const std::vector<std::string>& later = data_of(shown.after)->notes;
    std::vector<std::string> notes;
    for (const std::string& each : earlier) {
        if (std::count(later.begin(), later.end(), each) == 0) notes.push_back(joined({"before: ", each}));
    }
    for (const std::string& each : later)
        notes.push_back(
            joined({std::count(earlier.begin(), earlier.end(), each) == 0 ? "after: " : "", each}));
    return notes;
}

MISSMETER_DETAIL_COLD inline std::string text_of(const comparison_data& shown) {
    if (!shown.why.empty()) return joined({"not compared: ", shown.why, "\n"});
    std::string text = joined({escaped(data_of(shown.after)->source), "\n", headline_of(shown)});
    if (text.starts_with("simulated")) text.replace(0, 9, "SIMULATED");
    std::string notes;
    for (const std::string& each : notes_of(shown)) notes += joined({escaped(each, escaping::lines), "\n"});
    for (const std::string& part :
         {changes_table("line", shown.lines, 10), changes_table("function", shown.functions, 5),
          changes_table("data", shown.data, 5), notes})
        text += joined({part.empty() ? "" : "\n", part});
    return text;
}

// Only the rows that changed.
inline void add_changes(json_writer& json, const char* key, const std::vector<change>& rows) {
    json.open_array(key, json_layout::lines);
    for (const change& each : rows) {
        if (each.before == each.after) continue;
        json.open_object("", json_layout::tight);
        json.add("name", each.name);
        json.add("before", each.before);
        json.add("after", each.after);
        json.add("function", each.function);
        json.add("file", each.file);
        json.add("line", each.line);
        json.add("helper", each.helper);
        json.add("gone", each.gone);
        json.close();
    }
    json.close();
}

MISSMETER_DETAIL_INLINE std::string page_input(const profile& shown) {
    json_writer json(json_layout::lines);
    json.add("error", shown.error());
    add_texts(json, "notes", data_of(shown)->notes);
    json.add("after", scalar::verbatim(profile_json(*data_of(shown))));
    return json.finish();
}

MISSMETER_DETAIL_INLINE std::string page_input(const comparison& shown) {
    const comparison_data& data = data_of(shown);
    profile_data after = *data_of(data.after);
    after.ranked_by = data.event;
    json_writer json(json_layout::lines);
    // For an event that it has, the page says why under that event.
    json.add("error", after.column_of(data.event) == after.events.size() ? data.why : "");
    add_texts(json, "notes", notes_of(data));
    json.add("before", scalar::verbatim(profile_json(*data_of(data.before))));
    json.add("after", scalar::verbatim(profile_json(after)));
    json.open_array("changes", json_layout::lines);
    for (const profile_data::counted_event& each : after.events) {
        const comparison_data found = compare_profiles(data.before, data.after, each.name);
        json.open_object("", json_layout::lines);
        json.add("why", found.why);
        json.add("before", found.whole.before);
        json.add("after", found.whole.after);
        add_changes(json, "lines", found.lines);
        add_changes(json, "data", found.data);
        json.close();
    }
    return json.finish();
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE const std::string& profile::error() const noexcept { return data_->error; }

MISSMETER_DETAIL_INLINE std::string save_profile(const profile& saved, const std::string& path) {
    return saved ? detail::write_file(path, detail::profile_json(*detail::data_of(saved))) : saved.error();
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

}  // namespace missmeter
