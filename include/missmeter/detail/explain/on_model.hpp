#pragma once

// Profiles a region by following each of its accesses through the model.
#include <missmeter/detail/explain/block_divider.hpp>
#include <missmeter/detail/explain/contention.hpp>
#include <missmeter/detail/explain/cycles.hpp>
#include <missmeter/detail/explain/reuse_distances.hpp>

#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/trace/engine.hpp>

#include <map>
#include <memory>
#include <vector>

namespace missmeter::detail {

namespace reasons {
inline constexpr reason analysis_cut_short{"analysis_cut_short",
                                           "memory ran out, so the later misses are not attributed",
                                           "Free some memory, or explain a smaller region."};
inline constexpr reason curve_of_threads{"curve_of_threads", "each thread has caches of its own",
                                         "Explain one thread's work."};
inline constexpr reason partial_curve{"partial_curve", "the model did not see all of the region's work",
                                      "Remove what made the counts partial."};
}  // namespace reasons

namespace on_model {

// What one thread did.
struct thread_analysis {
    thread_analysis(const explain_options& options, const buffer_map& buffers, data_map* map,
                    const sim::selection& chosen, os::task_id thread, thread_analysis* earlier) noexcept
        : id(thread),
          next(earlier),
          data(memory, map, buffers.find(), thread),
          misses(memory, options.model, data, chosen.stage < sim::executed ? chosen : sim::selection{}),
          stalls(memory, misses, options.model.core),
          code(memory, misses.sites(), chosen.stage, options.covers == all_threads) {
        if (options.covers == all_threads) {
            uses.emplace(memory, misses.sites(), data, options.model.line_size.value);
        } else if (options.curve) {
            reuses.emplace(memory);
        }
    }

    static bool preview(void* context, const sim::access_batch& whole) noexcept {
        return static_cast<thread_analysis*>(context)->data.preview(whole);
    }
    MISSMETER_DETAIL_OPTIMISED static void see(void* context, const sim::line_accesses& batch) noexcept {
        thread_analysis& self = *static_cast<thread_analysis*>(context);
        if (self.data.exhausted() || self.data.skips_accesses()) return;
        if (!self.memory.exhausted()) self.misses.see(batch);
        if (!self.memory.exhausted() && batch.timings != nullptr) self.stalls.see(batch);
        if (!self.memory.exhausted() && batch.timings != nullptr) self.code.see(batch);
        if (!self.memory.exhausted() && self.reuses) self.reuses->see(batch);
        if (!self.memory.exhausted() && self.uses) self.uses->see(batch);
    }
    static void see_code_miss(void* context, const sim::access_batch& batch, const sim::fetch& block,
                              word address, sim::stage missed) noexcept {
        thread_analysis& self = *static_cast<thread_analysis*>(context);
        if (!self.memory.exhausted()) self.code.see_code_miss(batch, block, address, missed);
    }
    static void forget_lines(void* context, sim::number_range stale) noexcept {
        thread_analysis& self = *static_cast<thread_analysis*>(context);
        self.misses.forget_lines(stale);
        if (self.reuses) self.reuses->forget_lines(stale);
    }
    static void forget_pages(void* context, sim::number_range stale) noexcept {
        static_cast<thread_analysis*>(context)->misses.forget_pages(stale);
    }

    // What was seen so far has only warmed the caches.
    void restart() noexcept {
        static_cast<void>(misses.settle());
        for (sim::site& each : misses.sites().all())
            each = {each.code, each.stack_and_buffer, each.stack, {}};
        code.forget();
        if (reuses) reuses->forget_counts();
        if (uses) uses->forget();
    }

    os::task_id id;
    thread_analysis* next;
    arena memory;
    data_uses data;
    classifier misses;
    stall_profile stalls;
    code_profile code;
    std::optional<reuse_distances> reuses;
    std::optional<line_uses> uses;
};

class analysis {
  public:
    analysis(const explain_options& options, const buffer_map& buffers, const sim::selection& chosen) noexcept
        : options_(options), buffers_(buffers), chosen_(chosen) {}
    analysis(const analysis&) = delete;
    analysis& operator=(const analysis&) = delete;
    ~analysis() {
        while (threads_ != nullptr) os::destroy_far(std::exchange(threads_, threads_->next));
    }

    sim::observer_source observers() noexcept { return {add_thread, this}; }
    void begin_finding_data(data_map::stage first) {
        map_.emplace(buffers_, options_.covers == all_threads).now = first;
    }
    void end_set_up() {
        if (map_ && map_->now.exchange(data_map::stage::measuring) != data_map::stage::measuring)
            map_->add_modules();
    }

    void restart() noexcept {
        for (thread_analysis* each = threads_; each != nullptr; each = each->next) each->restart();
    }

    void conclude(region_profile& profile) {
        footprint touched;
        site_figures sum;
        for (thread_analysis* each = threads_; each != nullptr; each = each->next) {
            cut_short_ = cut_short_ || each->data.exhausted();
            touched = each->misses.settle();
            for (sim::site& logged : each->misses.sites().all()) {
                fit_to_totals(logged.figures, profile.totals);
                sum += logged.figures;
                if (logged.figures.empty()) continue;
                profile.sites.push_back(copy_of(logged));
                if (logged.address_from == site_table::none) continue;
                const std::span<const word> source = each->misses.sites()[logged.address_from].stack;
                profile.sites.back().address_from.assign(source.begin(), source.end());
            }
        }
        if (map_) collect_data(profile);
        if (cut_short_) return add_remainder(profile, sum);
        add_code(profile, sum);
        if (options_.covers == all_threads) {
            profile.no_curve = reasons::curve_of_threads;
            return find_sharing(profile);
        }

        const cache_model& shape = options_.model;
        profile.working_set = bytes{touched.lines * shape.line_size.value};
        profile.pages = touched.pages;
        if (!profile.totals[l1d_misses]) {
            profile.no_curve = reasons::partial_curve;
        } else if (threads_->reuses) {
            const word largest = std::max({shape.l1d.size.value, shape.l2.size.value, shape.llc.size.value});
            profile.curve = threads_->reuses->curve(shape.line_size, {2 * largest});
        }
    }

  private:
    static sim::observer add_thread(void* context, os::task_id thread) noexcept {
        analysis& self = *static_cast<analysis*>(context);
        data_map* const map = self.map_ ? &*self.map_ : nullptr;
        // The calling thread asks again after a set-up step.
        if (self.threads_ != nullptr && self.options_.covers != all_threads)
            return self.observer_of(*self.threads_);
        auto* const added = os::make_far<thread_analysis>(self.options_, self.buffers_, map, self.chosen_,
                                                          thread, self.threads_);
        self.cut_short_ = self.cut_short_ || added == nullptr;
        if (added == nullptr) return {};
        // The first is the calling thread's, and is made on its own stack.
        if (map != nullptr && self.threads_ == nullptr) added->data.set_stack(map->own_stack());
        return self.observer_of(*(self.threads_ = added));
    }
    sim::observer observer_of(thread_analysis& thread) const noexcept {
        // The other threads of a group over all keep one observer.
        if (thread.data.skips_accesses() && options_.covers != all_threads)
            return {.context = &thread, .preview = thread_analysis::preview};
        const bool sees_code_misses = chosen_.stage == sim::past_l1i || chosen_.stage == sim::past_itlb;
        return {thread_analysis::see,
                &thread,
                thread_analysis::forget_lines,
                thread_analysis::forget_pages,
                map_ ? thread_analysis::preview : nullptr,
                sees_code_misses ? thread_analysis::see_code_miss : nullptr};
    }

    // Drops the figures of events that the totals lack, and the kinds of those that are no misses.
    void fit_to_totals(site_figures& figures, const reading& totals) const noexcept {
        figures.of[site_figures::bytes_fetched] = figures.events[0].count() * options_.model.line_size.value;
        for (std::size_t i = 0; i < max_explained_events; ++i) {
            if (i >= totals.size() || totals.begin()[i].absent()) {
                figures.events[i] = {};
                continue;
            }
            const sim::modelled_event& modelled = *sim::find_modelled(totals.begin()[i].event());
            const bool has_kinds = modelled.counts != meaning::llc_references &&
                                   modelled.stage != sim::issued && modelled.stage != sim::past_l1_dtlb &&
                                   modelled.stage < sim::dirtied;
            if (!has_kinds) figures.events[i] = miss_figures::without_kinds(figures.events[i].count());
        }
    }

    // The threads' instructions get the cycles that their accesses have left.
    void add_code(region_profile& profile, const site_figures& of_accesses) const {
        const count all = profile.totals[cycles];
        if (all.absent()) return;
        block_divider divider(all.at_least() - of_accesses.events[cycles_column].count(), chosen_.stage);
        const auto add = [&profile](const sim::site& block, word address, const site_figures& figures) {
            profile.sites.push_back({{block.stack.begin(), block.stack.end()},
                                     buffer_map::no_address,
                                     figures,
                                     block.is_in_runtime()});
            profile.sites.back().stack[0] = address;
        };
        for (thread_analysis* each = threads_; each != nullptr; each = each->next)
            divider.expect(each->code.blocks());
        for (thread_analysis* each = threads_; each != nullptr; each = each->next)
            divider.divide(each->code.blocks(), add);
    }

    void collect_data(region_profile& profile) const {
        std::vector<os::task_id> ids;
        for (std::size_t number = 0; options_.covers == all_threads && number < profile.totals.threads();
             ++number) {
            const reading part = profile.totals.thread(number);
            ids.push_back(data_of(part).from.thread);
        }
        data_collector collector(*map_, buffers_, ids);
        for (const thread_analysis* each = threads_; each != nullptr; each = each->next)
            collector.add(each->data);
        profile.data = collector.found();
    }

    void find_sharing(region_profile& profile) const {
        std::map<os::task_id, line_uses*> by_id;
        for (thread_analysis* each = threads_; each != nullptr; each = each->next)
            by_id.emplace(each->id, &*each->uses);
        profile.sharing = contention_finder(by_id, profile.totals).results();
        profile.sharing_known = static_cast<bool>(profile.totals[l1d_misses]);
    }

    static void add_remainder(region_profile& profile, const site_figures& attributed) {
        site_figures rest;
        for (std::size_t i = 0; i < profile.totals.size(); ++i) {
            const std::uint64_t total = data_of(profile.totals.begin()[i]).value;
            rest.events[i] = miss_figures::without_kinds(total - attributed.events[i].count());
        }
        // How much of a line was used is no longer known.
        for (region_profile::site& each : profile.sites)
            each.figures.of[site_figures::bytes_fetched] = each.figures.of[site_figures::bytes_used] = 0;
        profile.sites.push_back({{located_code::unattributed}, buffer_map::no_address, rest});
        profile.caveats.emplace_back(reasons::analysis_cut_short);
        profile.no_curve = reasons::out_of_memory;
    }

    const explain_options& options_;
    const buffer_map& buffers_;
    sim::selection chosen_;
    std::optional<data_map> map_;
    thread_analysis* threads_ = nullptr;
    bool cut_short_ = false;
};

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

    const auto seen = std::make_unique<analysis>(
        options, buffers, modelled != nullptr ? sim::select(*modelled, options.model) : sim::selection{});
    sim::engine counters({events, mode}, how);
    const bool observes = is_planned(counters.blank()[l1d_misses]);
    using enum data_map::stage;
    if (observes && options.find_data)
        seen->begin_finding_data(warmed ? warming : finds_blocks ? allocating : measuring);
    if (observes) counters.observe(seen->observers());

    if (warmed) {
        static_cast<void>(counters.trial(set_up, start::warm));
        seen->restart();
    } else if (finds_blocks) {
        static_cast<void>(counters.trial(set_up, start::warm));
    } else if (options.covers == all_threads) {
        set_up();
    }
    seen->end_set_up();
    if (observes && finds_blocks && options.covers != all_threads) counters.observe(seen->observers());
    region_profile profile;
    profile.totals = counters.trial(region, warmed ? start::warm : start::cold);
    if (observes && !profile.totals[l1d_misses].absent()) seen->conclude(profile);
    return profile;
}

}  // namespace on_model
}  // namespace missmeter::detail
