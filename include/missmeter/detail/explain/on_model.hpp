#pragma once

// Profiles a region by following each of its accesses through the model.
#include <missmeter/detail/explain/block_divider.hpp>
#include <missmeter/detail/explain/contention.hpp>
#include <missmeter/detail/explain/cycles.hpp>
#include <missmeter/detail/explain/reuse_distances.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/trace/engine.hpp>

namespace missmeter::detail {

namespace reasons {
inline constexpr reason analysis_cut_short{"analysis_cut_short",
                                           "memory ran out, so the later misses are not attributed",
                                           "Free some memory, or explain a smaller region."};
inline constexpr reason curve_of_threads{"curve_of_threads", "each thread has caches of its own",
                                         "Explain one thread's work."};
inline constexpr reason partial_curve{"partial_curve", "the model did not see all of the region's work",
                                      "Remove what made the counts partial."};
inline constexpr reason unjoined_thread{
    "unjoined_thread",
    "the threads that falsely share a line may not have run together: one ended without a join",
    "Join each thread within the region."};
}  // namespace reasons

namespace on_model {

// A miss_log that also finds the kinds of misses, their data, the patterns of stalls, and reuse or sharing.
class analysis final : public sim::miss_log {
  public:
    // Nothing here may refer to the stack, as the analysis goes on if longjmp leaves mm::explain.
    struct settings {
        cache_model shape;
        bool finds_sharing;
        bool finds_curve;
        buffer_map::stretches buffers;
        data_map* map;          // may be null
        sim::selection chosen;  // empty if it is a headline event
    };

    MISSMETER_DETAIL_COLD analysis(const settings& how, os::task_id thread) noexcept
        : how_(how), id_(thread) {
        if (how.finds_sharing) {
            uses_.emplace(memory, sites, data_, how.shape.line_size.value);
        } else if (how.finds_curve) {
            reuses_.emplace(memory);
        }
    }

    observer* for_thread(os::task_id thread) noexcept override {
        return adopt(os::make_far<analysis>(how_, thread));
    }
    // Followed threads are recorded in full anyway.
    bool wants_calls_only() const noexcept override { return !uses_ && data_.skips_accesses(); }
    bool preview(const sim::access_batch& whole) noexcept override {
        return how_.map == nullptr || data_.preview(whole);
    }

    MISSMETER_DETAIL_OPTIMISED void see(const sim::line_accesses& part) noexcept override {
        if (data_.exhausted() || data_.skips_accesses()) return;
        misses_.see(part);
        if (memory.exhausted()) return;
        stalls_.see(part);
        count_blocks(part);
        for (word i = 0; how_.chosen.stage == sim::mispredicted && i != part.batch.fetch_count; ++i) {
            const sim::fetch& block = part.batch.fetches[i];
            if (block.threading && part.skips_threading) continue;
            if (part.block_timings[i].mispredicted)
                see_code_event(sim::mispredicted, previous_, previous_.address + previous_.size - 1,
                               part.batch.calls);
            previous_ = block;
        }
        if (reuses_) reuses_->see(part);
        if (uses_) uses_->see(part);
    }
    void see_code_event(sim::stage counted, const sim::fetch& block, word address,
                        const sim::call_node* calls) noexcept override {
        if (counted != how_.chosen.stage) return;
        if (sim::site* const by = sites.find(block, address, calls, buffer_map::no_address))
            by->add(chosen_column, 1);
    }
    void forget_lines(sim::number_range stale) noexcept override {
        misses_.forget_lines(stale);
        if (reuses_) reuses_->forget_lines(stale);
    }
    void forget_pages(sim::number_range stale) noexcept override { misses_.forget_pages(stale); }

    // These two act for all threads. After the first, what was seen so far has only warmed the caches.
    void restart() noexcept;
    void conclude(region_profile& profile);

  private:
    analysis* next() const noexcept { return static_cast<analysis*>(next_thread); }
    void find_sharing(region_profile& profile);

    const settings how_;
    os::task_id id_;
    data_uses data_{memory, how_.map, how_.buffers, id_};
    classifier misses_{*this, how_.shape, data_, how_.chosen};
    stall_profile stalls_{memory, misses_, how_.shape.core};
    std::optional<reuse_distances> reuses_;
    std::optional<line_uses> uses_;
    sim::fetch previous_{};
};

MISSMETER_DETAIL_BEGIN_COLD

inline void analysis::restart() noexcept {
    for (analysis* each = this; each != nullptr; each = each->next()) {
        each->misses_.settle();
        for (const site_table* const table : {&each->sites, &each->blocks}) {
            for (sim::site* const site : table->all())
                *site = {site->key, site->stack, site->number, site->line, site->step};
        }
        if (each->reuses_) each->reuses_->forget_counts();
        if (each->uses_) each->uses_->forget();
    }
}

// Drops the figures of events that the totals lack, and the kinds of those that are no misses.
inline void fit_to_totals(site_figures& figures, const reading& totals) noexcept {
    const std::span<const count_data> counts = counts_of(totals);
    for (std::size_t i = 0; i < max_explained_events; ++i) {
        if (i >= counts.size() || counts[i].absent()) {
            figures.events[i] = {};
            continue;
        }
        const sim::modelled_event& modelled = *sim::find_modelled(counts[i].counted);
        const bool has_kinds = modelled.counts != meaning::llc_references && modelled.stage != sim::issued &&
                               modelled.stage != sim::past_l1_dtlb && modelled.stage < sim::dirtied;
        if (!has_kinds) figures.events[i] = miss_figures::without_kinds(figures.events[i].count());
    }
}

// For when memory has run out.
inline void add_remainder(region_profile& profile, const site_figures& attributed) {
    site_figures rest;
    for (std::size_t i = 0; i < profile.totals.size(); ++i)
        rest.events[i] =
            miss_figures::without_kinds(counts_of(profile.totals)[i].value - attributed.events[i].count());
    // How much of a line was used is no longer known.
    for (region_profile::site& each : profile.sites)
        each.figures.of[site_figures::bytes_fetched] = each.figures.of[site_figures::bytes_used] = 0;
    profile.sites.push_back({{located_code::unattributed}, buffer_map::no_address, rest});
    profile.caveats.emplace_back(reasons::analysis_cut_short);
    profile.no_curve = reasons::out_of_memory;
}

inline void analysis::conclude(region_profile& profile) {
    const cache_model& shape = how_.shape;
    std::pair<word, word> touched;
    site_figures sum;
    for (analysis* each = this; each != nullptr; each = each->next()) {
        touched = each->misses_.settle();
        for (sim::site* const site : each->sites.all()) {
            site->figures.of[site_figures::bytes_fetched] =
                site->figures.events[0].count() * shape.line_size.value;
            fit_to_totals(site->figures, profile.totals);
            sum += site->figures;
            if (site->figures.empty()) continue;
            profile.sites.push_back(copy_of(*site));
            if (site->address_from != nullptr)
                profile.sites.back().address_from = copy_of(*site->address_from).stack;
        }
    }
    if (how_.map != nullptr) how_.map->name_data(profile.totals);
    if (!is_whole() || data_.exhausted()) return add_remainder(profile, sum);

    // The instructions get the cycles that their accesses have left.
    const auto add = [&profile](const sim::site& block, word address, const site_figures& figures) {
        profile.sites.push_back(
            {copy_of(block).stack, buffer_map::no_address, figures, block.is_in_runtime()});
        profile.sites.back().stack[0] = address;
    };
    if (const count all = profile.totals[cycles]; !all.absent())
        divide_blocks(*this, all.at_least() - sum.events[cycles_column].count(), how_.chosen.stage, add);
    if (uses_) {
        profile.no_curve = reasons::curve_of_threads;
        return find_sharing(profile);
    }

    profile.working_set = bytes{touched.first * shape.line_size.value};
    profile.pages = touched.second;
    if (!profile.totals[l1d_misses]) {
        profile.no_curve = reasons::partial_curve;
    } else if (reuses_) {
        const word largest = std::max({shape.l1d.size.value, shape.l2.size.value, shape.llc.size.value});
        profile.curve = reuses_->curve(shape.line_size, {2 * largest});
    }
}

inline void analysis::find_sharing(region_profile& profile) {
    std::map<os::task_id, line_uses*> by_id;
    for (analysis* each = this; each != nullptr; each = each->next()) by_id.emplace(each->id_, &*each->uses_);
    profile.sharing = contention_finder(by_id, profile.totals).results();
    const bool is_doubtful =
        std::any_of(profile.sharing.begin(), profile.sharing.end(),
                    [](const contention& each) { return each.is_false && each.is_doubtful; });
    if (is_doubtful) profile.caveats.emplace_back(reasons::unjoined_thread);
    profile.sharing_known = profile.totals[l1d_misses] && !is_doubtful;
}

template <class Region>
region_profile profile_of(const Region& region, const explain_options& options, const buffer_map& buffers) {
    const group_options how{.kernel = options.kernel, .covers = options.covers, .model = options.model};
    const privilege mode = mode_of(how);
    const event chosen = options.event.value_or(default_event(true));
    event_list events = headline_events();
    // In the group's own mode, e.user() is e.
    for (const event& each : {cycles, memory_stall_cycles, chosen})
        events.push_back(mode_within(each, mode) == mode ? with_mode(each, privilege::as_group) : each);
    const sim::modelled_event* const modelled =
        events.size() > chosen_column ? sim::find_modelled(chosen) : nullptr;

    // The set-up step need not be traced unless it warms the caches, allocates data, or starts the threads.
    const Region set_up = Region::to(options.set_up);
    const bool warmed = options.start == start::warm && options.set_up;
    const bool finds_blocks = options.find_data && options.set_up;
    if (!warmed && !finds_blocks && options.covers != all_threads) set_up();

    // Neither of these may be on the stack, which longjmp may leave. They outlive the engine.
    std::shared_ptr<data_map> map;
    std::unique_ptr<analysis, void (*)(analysis*)> seen(nullptr, analysis::destroy<analysis>);
    sim::engine counters({events, mode}, how);
    using enum data_map::stage;
    if (is_planned(counters.blank()[l1d_misses])) {
        if (options.find_data) map = std::make_shared<data_map>(buffers, options.covers == all_threads);
        if (map) map->now = warmed ? warming : finds_blocks ? allocating : measuring;
        const sim::selection counted =
            modelled != nullptr ? sim::select(*modelled, options.model) : sim::selection{};
        const analysis::settings wanted{
            options.model, options.covers == all_threads, options.curve, buffers.all(), map.get(), counted};
        seen.reset(os::make_far<analysis>(wanted, os::thread_id()));
    }
    if (seen) counters.observe(*seen);

    if (warmed || finds_blocks) {
        static_cast<void>(counters.trial(set_up, start::warm));
    } else if (options.covers == all_threads) {
        set_up();
    }
    if (warmed && seen) seen->restart();
    if (map && map->now.exchange(measuring) != measuring) map->add_modules();
    region_profile profile;
    profile.data = map;
    profile.totals = counters.trial(region, warmed ? start::warm : start::cold);
    if (!profile.totals[l1d_misses].absent()) seen ? seen->conclude(profile) : add_remainder(profile, {});
    return profile;
}

MISSMETER_DETAIL_END_COLD
}  // namespace on_model
}  // namespace missmeter::detail
