#pragma once

#include <missmeter/explain.hpp>
#include <missmeter/detail/base/build.hpp>
#include <missmeter/detail/explain/symbolizer.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace missmeter::detail {

// Items with equal keys keep their order. With libstdc++ 12, std::stable_sort would make newer Clangs warn in
// the user's build.
template <class Order = std::less<>, class Item, class Key>
void sort_by(std::vector<Item>& items, Key key) {
    std::multimap<decltype(key(items.front())), Item*, Order> order;
    for (Item& each : items) order.emplace(key(each), &each);
    std::vector<Item> sorted;
    sorted.reserve(items.size());
    for (const auto& each : order) sorted.push_back(std::move(*each.second));
    items = std::move(sorted);
}

// Maps a data address to the index of the buffer name that the user gave it.
class buffer_map {
  public:
    static constexpr std::size_t elsewhere = 0;
    static constexpr std::size_t no_address = 1;

    // The address space in stretches, each of which reaches to the start of the next.
    struct stretch {
        std::uint64_t start;
        std::size_t buffer;
    };
    struct finder {
        const stretch* stretches;
        std::size_t size;

        [[nodiscard]] MISSMETER_DETAIL_HOT std::size_t operator()(std::uint64_t address) const noexcept {
            const stretch* found = stretches;
            for (std::size_t left = size; left > 1; left -= left / 2)
                found += found[left / 2].start <= address ? left / 2 : 0;
            return found->buffer;
        }
    };

    explicit buffer_map(const std::vector<named_buffer>& buffers) {
        std::multimap<std::uint64_t, const named_buffer*, std::greater<>> largest_first;
        for (const named_buffer& each : buffers) largest_first.emplace(data_of(each).size.value, &each);
        std::map<std::string, std::size_t> numbers;
        std::map<std::uint64_t, std::size_t> starts{{0, elsewhere}};
        for (const auto& each : largest_first) {
            const auto& [name, start, size] = data_of(*each.second);
            const auto [entry, is_new] = numbers.emplace(name, names_.size());
            if (is_new) names_.push_back(name);
            const std::uint64_t end = start + std::min(size.value, ~start);
            if (end == start) continue;
            const std::size_t beyond = std::prev(starts.upper_bound(end))->second;
            starts.erase(starts.lower_bound(start), starts.upper_bound(end));
            starts[start] = entry->second;
            starts[end] = beyond;
        }
        for (const auto& [start, buffer] : starts) stretches_.push_back({start, buffer});
    }

    [[nodiscard]] finder find() const noexcept { return {stretches_.data(), stretches_.size()}; }
    [[nodiscard]] const std::vector<std::string>& names() const noexcept { return names_; }
    [[nodiscard]] bool empty() const noexcept { return names_.size() == no_address + 1; }

  private:
    std::vector<std::string> names_{"(other memory)", "(no address)"};
    std::vector<stretch> stretches_;
};

// From addresses and call stacks to lists of lines and functions, worst first.

// Ties go by the other events, and then keep their order.
inline void rank(std::vector<hotspot>& spots, std::size_t column) {
    sort_by<std::greater<>>(spots, [column](const hotspot& each) {
        const auto& counts = data_of(each).figures.counts;
        return std::pair(counts[column], counts);
    });
}

[[nodiscard]] inline std::string line_name(const code_place& place, std::uint64_t address) {
    if (place.line != 0) return base_name(place.file).append(":").append(std::to_string(place.line));
    if (place.function == thread_runtime) return place.function;
    if (!place.module.empty()) return base_name(place.module).append("+").append(hexadecimal(place.offset));
    if (address == region_profile::in_kernel) return "(kernel)";
    return address == region_profile::unattributed ? "(not attributed)" : hexadecimal(address);
}

[[nodiscard]] inline std::string function_name(const code_place& place, std::uint64_t address) {
    if (!place.function.empty()) return place.function;
    return place.module.empty() ? line_name(place, address)
                                : base_name(place.module).insert(0, "(in ").append(")");
}

// Two files of one name are told apart by their paths.
inline void tell_apart(std::vector<hotspot>& lines) {
    std::map<std::string, std::map<std::string, bool>> paths;
    for (const hotspot& each : lines) paths[base_name(each.file())][each.file()] = true;
    for (hotspot& each : lines) {
        if (paths[base_name(each.file())].size() > 1)
            data_of(each).name = each.file() + ':' + std::to_string(each.line());
    }
}

// Sites whose addresses have each been looked up once.
class located_sites {
  public:
    using site = region_profile::site;

    // `others` are located too, but add to no list.
    located_sites(std::vector<site> sites, bool is_modelled, const std::vector<site>& others = {})
        : sites_(std::move(sites)), runtime_is_named_(!is_modelled) {
        for (const site& each : sites_) add(each);
        for (const site& each : others) add(each);
#if MISSMETER_DETAIL_LINUX
        // The model blames the runtime's callers, so its large debug files are left until an export needs
        // them.
        if (!code_.empty())
            locate_code(code_, is_modelled ? which_modules::all_but_runtime : which_modules::all);
#endif
    }

    [[nodiscard]] const std::vector<site>& sites() const noexcept { return sites_; }
    [[nodiscard]] std::size_t number_of(std::uint64_t address) const {
        return numbers_.find(address)->second;
    }
    [[nodiscard]] const located_code& operator[](std::uint64_t address) const {
        return code_[number_of(address)];
    }

    // By number_of, with names in the runtime too.
    [[nodiscard]] std::vector<located_code> all_code() const {
        std::vector<located_code> code = code_;
#if MISSMETER_DETAIL_LINUX
        if (!runtime_is_named_) locate_code(code, which_modules::runtime);
#endif
        return code;
    }

    // The code that ran, or the caller that stands for the runtime.
    [[nodiscard]] const located_code& running(const site& each) const {
        for (std::size_t i = 0; each.in_runtime && i < each.callers.size(); ++i) {
            if (const located_code& caller = (*this)[each.callers[i]]; !caller.in_runtime) return caller;
        }
        return (*this)[each.code];
    }

    struct blame {
        const located_code* code;
        bool in_node_container;
    };
    // The innermost line of the stack that is the user's, or else the code that ran.
    [[nodiscard]] blame blamed(const site& each) const {
        bool in_node_container = false;
        for (std::size_t i = 0; i <= each.callers.size(); ++i) {
            const located_code& code = (*this)[i == 0 ? each.code : each.callers[i - 1]];
            in_node_container = in_node_container || code.in_node_container;
            if (code.is_users) return {&code, in_node_container};
        }
        return {&running(each), in_node_container};
    }

    // `column` is the index in `totals` of the event to rank by.
    [[nodiscard]] std::vector<hotspot> lines(const std::shared_ptr<const reading>& totals,
                                             std::size_t column) const {
        std::vector<hotspot> spots = listed(true, totals, column);
        tell_apart(spots);
        return spots;
    }
    [[nodiscard]] std::vector<hotspot> functions(const std::shared_ptr<const reading>& totals,
                                                 std::size_t column) const {
        return listed(false, totals, column);
    }

    // Why lines are missing, once for each module. A system library's do not matter below a line of the
    // user's.
    [[nodiscard]] std::vector<cause> missing_lines() const {
        std::map<std::string_view, cause> by_module;
        for (const site& each : sites_) {
            const located_code& code = running(each);
            if (!code.no_lines || by_module.contains(code.module)) continue;
            if (!code.in_system_module() || !blamed(each).code->is_users)
                by_module.emplace(code.module, code.no_lines);
        }
        std::vector<cause> causes;
        causes.reserve(by_module.size());
        for (const auto& each : by_module) causes.push_back(each.second);
        return causes;
    }

  private:
    void add(const site& each) {
        const auto add_address = [this](std::uint64_t address) {
            if (numbers_.try_emplace(address, code_.size()).second) code_.push_back({address});
        };
        add_address(each.code);
        for (const std::uint64_t caller : each.callers) add_address(caller);
    }

    [[nodiscard]] std::vector<hotspot> listed(bool by_line, const std::shared_ptr<const reading>& totals,
                                              std::size_t column) const {
        std::vector<hotspot> spots;
        std::map<std::string, std::size_t> spot_named;
        // Many sites share an address, and a name is made only for the first.
        std::unordered_map<const located_code*, std::size_t> spot_at;
        for (const site& each : sites_) {
            const blame found = by_line ? blamed(each) : blame{&running(each), false};
            const auto [entry, is_new] = spot_at.try_emplace(found.code);
            if (is_new) {
                code_place place = found.code->place();
                std::string name = (by_line ? line_name : function_name)(place, found.code->address);
                const std::string key = (place.line != 0 ? place.file : place.module) + '\n' + name;
                entry->second = spot_named.emplace(key, spots.size()).first->second;
                if (!by_line) place.line = 0;
                if (entry->second == spots.size())
                    spots.emplace_back(hotspot_data{std::move(name), std::move(place), {}, totals});
            }
            blamed_figures& sum = data_of(spots[entry->second]).figures;
            sum += each.figures;
            if (found.in_node_container) sum.bytes_of_nodes += each.figures.bytes_fetched;
        }
        rank(spots, column);
        return spots;
    }

    std::vector<site> sites_;
    std::vector<located_code> code_;
    std::unordered_map<std::uint64_t, std::size_t> numbers_;
    bool runtime_is_named_;
};

// The lines that the sites are blamed on, worst first by `ranked_by`, which `totals` must have. The sites'
// figures run beside the counts of `totals`.
[[nodiscard]] inline std::vector<hotspot> blamed_lines(std::vector<region_profile::site> sites,
                                                       const reading& totals, const event& ranked_by) {
    return located_sites(std::move(sites), totals.simulated())
        .lines(std::make_shared<reading>(totals), data_of(totals).index_of(ranked_by));
}

// From a profile to an explanation.

// Names the buffer and the source lines, and adds up the instructions of one line.
[[nodiscard]] inline shared_lines named(const region_profile::contention& found, const located_sites& code,
                                        const explain_options& options) {
    shared_lines made{found.is_false, found.lines, found.transfers, found.worst_line};
    std::map<std::tuple<std::size_t, bool, std::string>, shared_lines::use> uses;
    std::uint64_t all_bytes = 0;
    for (const region_profile::line_use& each : found.uses) {
        const located_code& blamed = *code.blamed(each.by).code;
        const code_place place = blamed.place();
        const std::string name = line_name(place, blamed.address);
        const shared_lines::use first{each.thread, each.writes, 0, 0, name, place};
        shared_lines::use& sum = uses.try_emplace({each.thread, !each.writes, name}, first).first->second;
        sum.bytes |= each.bytes;
        sum.accesses += each.accesses;
        all_bytes |= each.bytes;
    }
    for (const auto& each : uses) made.uses.push_back(each.second);

    const std::uint64_t grain = bytes_for_each_bit(options.model);
    const std::uint64_t first_used =
        found.worst_line + static_cast<std::uint64_t>(std::countr_zero(all_bytes) % 64) * grain;
    std::uint64_t smallest = ~std::uint64_t{0};
    for (const named_buffer& each : options.buffers) {
        const auto& [name, start, size] = data_of(each);
        if (first_used - start >= size.value || size.value >= smallest) continue;
        smallest = size.value;
        made.buffer = name;
        made.offset = static_cast<std::int64_t>(found.worst_line - start);
    }
    return made;
}

inline void rank_code(explanation_data& made, const explain_options& options, std::size_t column) {
    region_profile& profile = made.profile;
    std::vector<region_profile::site> sharers;
    for (const region_profile::contention& each : profile.sharing) {
        for (const region_profile::line_use& use : each.uses) sharers.push_back(use.by);
    }
    made.stacks = std::make_shared<located_sites>(std::exchange(profile.sites, {}),
                                                  profile.totals.simulated(), sharers);
    made.lines = made.stacks->lines(data_of(made.whole).totals, column);
    made.functions = made.stacks->functions(data_of(made.whole).totals, column);
    for (const cause& why : made.stacks->missing_lines()) profile.caveats.push_back(why);
    for (const region_profile::contention& each : std::exchange(profile.sharing, {}))
        made.sharing.push_back(named(each, *made.stacks, options));
}

inline void rank_buffers(explanation_data& made, const buffer_map& buffers, std::size_t column) {
    std::vector<blamed_figures> sums(buffers.names().size());
    for (const region_profile::site& each : made.profile.sites) sums[each.buffer] += each.figures;
    for (std::size_t i = 0; i < sums.size(); ++i) {
        // With samples that have no address, a buffer's 0 would mean nothing.
        const bool known_zero = i > buffer_map::no_address && sums[buffer_map::no_address].counts[0] == 0;
        if (known_zero || sums[i].counts != blamed_figures{}.counts)
            made.buffers.emplace_back(
                hotspot_data{buffers.names()[i], {}, sums[i], data_of(made.whole).totals});
    }
    rank(made.buffers, column);
}

[[nodiscard]] inline explanation explanation_of(region_profile profile, const explain_options& options,
                                                const buffer_map& buffers) {
    explanation result;
    explanation_data& made = data_of(result);
    made.profile = std::move(profile);
    const reading& totals = made.profile.totals;
    made.ranked_by = totals.simulated() && totals[options.event].absent() ? l1d_misses : options.event;
    made.top = options.top;
    made.curve_wanted = options.curve;
    hotspot_data& whole = data_of(made.whole);
    whole = {.name = "total", .totals = std::make_shared<reading>(totals)};
    if (totals[made.ranked_by].absent()) return result;

    for (const region_profile::site& each : made.profile.sites) whole.figures += each.figures;
    const std::size_t column = data_of(totals).index_of(made.ranked_by);
    if (!buffers.empty()) rank_buffers(made, buffers, column);
    rank_code(made, options, column);
    return result;
}

}  // namespace missmeter::detail
