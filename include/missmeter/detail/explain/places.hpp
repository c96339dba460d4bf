#pragma once

// From a profile to its hotspots: lines, functions and data, worst first, with their figures.
#include <missmeter/detail/base/readings.hpp>
#include <missmeter/detail/explain/data_rows.hpp>

#include <bit>
#include <functional>
#include <tuple>

namespace missmeter::detail {

namespace reasons {
inline constexpr reason only_sampled{"only_sampled", "hardware gives samples of a line, and no count",
                                     "Use samples(), or link missmeter::simulated for exact counts."};
inline constexpr reason needs_model{"needs_model", "only the cache model knows this",
                                    "Link missmeter::simulated."};
}  // namespace reasons

using line_use = region_profile::line_use;
using contention = region_profile::contention;

// Maps a data address to the number of the buffer name that the user gave it.
class buffer_map {
  public:
    static constexpr std::size_t elsewhere = 0;
    static constexpr std::size_t no_address = 1;

    // The address space in stretches, each of which reaches to the start of the next.
    struct stretch {
        std::uint64_t start = 0;
        std::uint64_t end = ~std::uint64_t{0};
        std::size_t buffer = elsewhere;
        std::uint64_t origin = 0;  // these two are of the named range that it is a part of
        std::uint64_t size = 0;
    };

    // The buffers must outlive the map.
    MISSMETER_DETAIL_COLD explicit buffer_map(const std::vector<named_buffer>& buffers) {
        std::map<std::string, std::size_t> numbers;
        std::map<std::uint64_t, stretch> starts{{0, {}}};
        const auto split_at = [&starts](std::uint64_t address) {
            return starts.try_emplace(address, std::prev(starts.upper_bound(address))->second).first;
        };
        for (const named_buffer& each : buffers) {
            const auto& [name, start, given_size, element_size] = data_of(each);
            const std::size_t number = numbers.try_emplace(name, data.size()).first->second;
            if (number == data.size())
                data.push_back({.kind = data_kind::buffer,
                                .name = name,
                                .has_layout = true,
                                .element_size = element_size.value});
            if (data[number].element_size != element_size.value) data[number].element_size = 0;
            const std::uint64_t size = std::min(given_size.value, ~start);
            if (size != 0) data[number].sizes += block_sizes::of_one(size);
            for (auto part = split_at(start), end = split_at(start + size); part != end; ++part) {
                if (part->second.size == 0 || part->second.size >= size)
                    part->second = {.buffer = number, .origin = start, .size = size};
            }
        }
        for (const auto& [start, each] : starts) {
            if (!stretches_.empty()) stretches_.back().end = start;
            stretches_.emplace_back(each).start = start;
        }
    }

    // These lie on the heap, and so outlast a longjmp that leaves the map behind.
    using stretches = std::span<const stretch>;
    stretches all() const noexcept { return stretches_; }

    MISSMETER_DETAIL_HOT static const stretch& at(stretches among, std::uint64_t address) noexcept {
        const stretch* found = among.data();
        for (std::size_t left = among.size(); left > 1; left -= left / 2)
            found += found[left / 2].start <= address ? left / 2 : 0;
        return *found;
    }
    bool empty() const noexcept { return data.size() == no_address + 1; }

    std::vector<datum> data{{.name = "(other memory)"}, {.name = "(no address)"}};

  private:
    std::vector<stretch> stretches_;
};

MISSMETER_DETAIL_BEGIN_COLD

struct located_sites {
    std::vector<region_profile::site> sites;
    code_map code;
};

// Worst first. Ties go by the other events, and then keep their order.
inline std::vector<hotspot> ranked(std::vector<hotspot_data> spots, const explanation_data& made) {
    const std::size_t column = data_of(made.profile.totals).index_of(made.ranked_by);
    std::multimap<std::pair<std::uint64_t, site_figures::event_counts>, hotspot_data*, std::greater<>> order;
    for (hotspot_data& each : spots) {
        each.totals = data_of(made.whole).totals;
        order.emplace(std::pair(each.figures.events[column].count(), each.figures.counts()), &each);
    }
    std::vector<hotspot> worst_first;
    worst_first.reserve(spots.size());
    for (const auto& each : order) worst_first.emplace_back(std::move(*each.second));
    return worst_first;
}

inline std::vector<hotspot_data> sums_by_code(const located_sites& all, group_by by, const data_rows& data) {
    code_groups groups(by);
    std::vector<hotspot_data> spots;
    std::map<std::size_t, const region_profile::site*> worst_chases;     // by the number of the spot
    std::map<std::pair<std::size_t, std::size_t>, site_figures> by_row;  // of each spot and row of data
    for (const region_profile::site& each : all.sites) {
        const code_map::blame found =
            by == group_by::line ? all.code.blamed(each.stack, each.in_runtime)
                                 : code_map::blame{&all.code.running(each.stack, each.in_runtime), false};
        const std::size_t number = groups.number_of(*found.code);
        if (number == spots.size())
            spots.push_back({.place = place_of(*found.code, found.code->blamed_frame())});
        spots[number].figures += each.figures;
        if (each.buffer > buffer_map::no_address) by_row[{number, data.row_of[each.buffer]}] += each.figures;
        if (found.in_node_container)
            spots[number].figures.of[site_figures::bytes_of_nodes] +=
                each.figures.of[site_figures::bytes_fetched];
        if (each.address_from.empty()) continue;
        const region_profile::site*& worst = worst_chases.try_emplace(number, &each).first->second;
        if (each.figures.of[site_figures::chase_stalls] > worst->figures.of[site_figures::chase_stalls])
            worst = &each;
    }
    for (const auto& [number, worst] : worst_chases)
        spots[number].address_from = all.code.blamed(worst->address_from, true).code->name;
    for (const auto& [numbers, part] : by_row) {
        hotspot_data& spot = spots[numbers.first];
        const std::size_t column = spot.figures.events[stalls_column].count() != 0 ? stalls_column : 0;
        if (2 * part.events[column].count() > spot.figures.events[column].count())
            spot.main_data = data.rows[numbers.second].name;
    }
    std::vector<code_groups::group> names = groups.finish();
    for (std::size_t i = 0; i < spots.size(); ++i) {
        spots[i].name = std::move(names[i].name);
        if (by == group_by::function) spots[i].place.line = 0;
    }
    return spots;
}

// Fills in explanation::data, and explanation::buffers, which has one row for all that the options do not
// name.
inline void rank_data(explanation_data& made, const data_rows& data, const buffer_map& buffers) {
    std::vector<hotspot_data> spots = data.rows,
                              by_buffer{{std::string(buffers.data[buffer_map::elsewhere].name)}};
    for (const region_profile::site& each : made.stacks->sites)
        spots[data.row_of[each.buffer]].figures += each.figures;
    for (std::size_t row = 0; row < spots.size(); ++row) {
        if (row >= buffer_map::no_address && row < buffers.data.size())
            by_buffer.push_back(spots[row]);
        else
            by_buffer[0].figures += spots[row].figures;
    }
    // With samples that have no address, a buffer's 0 would mean nothing.
    const bool zeros_are_known = spots[buffer_map::no_address].figures.events[0].count() == 0;
    for (std::vector<hotspot_data>* const list : {&spots, &by_buffer}) {
        std::erase_if(*list, [zeros_are_known](const hotspot_data& each) {
            return each.figures.empty() &&
                   !(zeros_are_known && each.details && each.details->kind == data_kind::buffer);
        });
    }
    made.data = ranked(std::move(spots), made);
    if (!buffers.empty()) made.buffers = ranked(std::move(by_buffer), made);
}

// Says why lines are missing, once for each module. A system library's do not matter below a line of the
// user's.
inline void note_missing_lines(const located_sites& all, std::vector<cause>& caveats) {
    std::map<std::string_view, cause> by_module;
    for (const region_profile::site& each : all.sites) {
        const located_code& code = all.code.running(each.stack, each.in_runtime);
        if (!code.no_lines || by_module.contains(code.module)) continue;
        if (!code.in_system_module() || !all.code.blamed(each.stack, each.in_runtime).code->is_users)
            by_module.emplace(code.module, code.no_lines);
    }
    for (const auto& each : by_module) caveats.push_back(each.second);
}

// Names the data and the source lines, and adds up the instructions of one line.
inline void add_names(contention& found, const code_map& code, const data_rows& data) {
    std::map<std::tuple<std::size_t, bool, std::string, std::string>, line_use> by_line;
    const line_use* first_in_line = &found.uses.front();
    for (line_use& each : found.uses) {
        const located_code& blamed = *code.blamed(each.by.stack, each.by.in_runtime).code;
        each.name = blamed.name;
        each.place = place_of(blamed, blamed.blamed_frame());
        if (each.by.buffer != buffer_map::elsewhere) each.data = data.rows[data.row_of[each.by.buffer]].name;
        if (std::countr_zero(each.bytes) < std::countr_zero(first_in_line->bytes)) first_in_line = &each;
        const auto [sum, is_new] =
            by_line.try_emplace({each.thread, !each.writes, each.name, each.data}, each);
        if (is_new) continue;
        sum->second.bytes |= each.bytes;
        sum->second.accesses += each.accesses;
    }
    found.buffer = first_in_line->data;
    // A stack has no start that would mean anything.
    if (first_in_line->origin != 0 &&
        data.rows[data.row_of[first_in_line->by.buffer]].details->kind != data_kind::stack)
        found.offset = static_cast<std::int64_t>(found.worst_line - first_in_line->origin);
    found.uses.clear();
    for (const auto& each : by_line) found.uses.push_back(each.second);
}

constexpr event default_event(bool simulated) noexcept {
    return simulated ? memory_stall_cycles : l1d_misses;
}

inline explanation explanation_of(region_profile profile, const explain_options& options,
                                  const buffer_map& buffers) {
    // The result must not keep this, as the tracer watches allocators for as long as it lives.
    const std::shared_ptr<const found_data> of_model = std::move(profile.data);
    explanation result;
    explanation_data& made = data_of(result);
    made.profile = std::move(profile);
    const reading& totals = made.profile.totals;
    made.ranked_by = options.event.value_or(default_event(totals.simulated()));
    if (totals.simulated() && totals[made.ranked_by].absent()) made.ranked_by = l1d_misses;
    made.top = options.top;
    made.curve_wanted = options.curve;
    hotspot_data& whole = data_of(made.whole);
    whole = {.name = "total", .totals = std::make_shared<reading>(totals)};
    if (totals[made.ranked_by].absent()) return result;

    const auto all = std::make_shared<located_sites>();
    all->sites.swap(made.profile.sites);
    for (const region_profile::site& each : all->sites) {
        whole.figures += each.figures;
        all->code.add(each.stack);
        all->code.add(each.address_from);
    }
    for (const contention& each : made.profile.sharing) {
        for (const line_use& use : each.uses) all->code.add(use.by.stack);
    }
    // The model's list lacks even the named buffers if memory ran out at its start.
    const bool has_list = of_model != nullptr && of_model->data.size() >= buffers.data.size();
    const found_data found = has_list ? *of_model : found_data{buffers.data};
    for (const datum& each : found.data) {
        all->code.add(each.calls);
        for (const data_use* used = each.uses; used != nullptr; used = used->next) all->code.add(used->stack);
    }
    all->code.locate(totals.simulated());
    const data_rows data(found, all->code);
    made.stacks = all;
    made.lines = ranked(sums_by_code(*all, group_by::line, data), made);
    made.functions = ranked(sums_by_code(*all, group_by::function, data), made);
    if (of_model != nullptr || !buffers.empty()) rank_data(made, data, buffers);
    note_missing_lines(*all, made.profile.caveats);
    for (contention& each : made.profile.sharing) add_names(each, all->code, data);
    return result;
}

// The samples that belong to no place, as the ring had no room for them.
inline site_figures lost_samples(const explanation_data& shown) noexcept {
    return site_figures::of_samples(shown.profile.sampling ? shown.profile.sampling->lost : 0);
}

// Returns null unless the model knows the kind of each of the spot's misses.
inline const miss_figures* classified(const hotspot& spot, const event& wanted) noexcept {
    if (spot[wanted].absent()) return nullptr;
    const hotspot_data& data = data_of(spot);
    const miss_figures& misses = data.figures.events[data_of(*data.totals).index_of(wanted)];
    return misses.of[miss_figures::unclassified] == 0 ? &misses : nullptr;
}

inline ratio ratio_of(const hotspot& spot, const site_ratio& wanted) noexcept {
    const hotspot_data& data = data_of(spot);
    count part = spot[l1d_misses];
    data_of(part).value = data.figures.of[wanted.part];
    if (!data.totals->simulated()) data_of(part).set_absent(reasons::needs_model);
    return part.per(data.figures.of[wanted.whole]);
}

}  // namespace missmeter::detail

namespace missmeter {

MISSMETER_DETAIL_INLINE count hotspot::operator[](const event& wanted) const noexcept {
    count result = (*data_.totals)[wanted];
    if (result.absent()) return result;
    detail::count_data& part = detail::data_of(result);
    const std::size_t column = detail::data_of(*data_.totals).index_of(wanted);
    part.value = part.shares[0].value = data_.figures.events[column].count();
    part.has_floor = false;
    if (!part.simulated) part.set_absent(detail::reasons::only_sampled);
    return result;
}

MISSMETER_DETAIL_INLINE std::optional<miss_kinds> hotspot::kinds(const event& wanted) const noexcept {
    using detail::miss_figures;
    const miss_figures* const known = detail::classified(*this, wanted);
    if (known == nullptr) return std::nullopt;
    return miss_kinds{known->of[miss_figures::compulsory], known->of[miss_figures::capacity],
                      known->of[miss_figures::conflict]};
}

MISSMETER_DETAIL_INLINE std::optional<std::uint64_t> hotspot::streaming(const event& wanted) const noexcept {
    const detail::miss_figures* const known = detail::classified(*this, wanted);
    if (known == nullptr) return std::nullopt;
    return known->of[detail::miss_figures::streaming];
}

MISSMETER_DETAIL_INLINE ratio hotspot::line_use() const noexcept {
    return detail::ratio_of(*this, detail::line_use_ratio);
}

MISSMETER_DETAIL_INLINE ratio hotspot::overlap() const noexcept {
    return detail::ratio_of(*this, detail::overlap_ratio);
}

MISSMETER_DETAIL_INLINE ratio hotspot::cycle_share() const noexcept {
    count part = (*this)[cycles];
    if (!data_.totals->simulated()) detail::data_of(part).set_absent(detail::reasons::needs_model);
    const count whole = (*data_.totals)[cycles];
    return part.per(detail::data_of(whole).value);
}

MISSMETER_DETAIL_INLINE std::optional<std::uint64_t> hotspot::samples() const noexcept {
    const reading& totals = *data_.totals;
    if (totals.simulated() || totals.size() == 0 || totals.begin()->absent()) return std::nullopt;
    return data_.figures.events[0].count();
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
