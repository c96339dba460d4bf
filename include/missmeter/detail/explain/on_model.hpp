#pragma once

#include <missmeter/detail/explain/contention.hpp>
#include <missmeter/detail/explain/reuse_distances.hpp>

#if MISSMETER_DETAIL_LINUX

#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/trace/engine.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace missmeter::detail::reasons {
inline constexpr reason analysis_cut_short{"analysis_cut_short",
                                           "memory ran out, so the later misses are not attributed",
                                           "Free some memory, or explain a smaller region."};
inline constexpr reason not_attributed{"not_attributed", "the model finds the lines of data accesses only",
                                       "Count this event with mm::measure."};
inline constexpr reason curve_of_threads{"curve_of_threads", "each thread has caches of its own",
                                         "Explain one thread's work."};
inline constexpr reason partial_curve{"partial_curve", "the model did not see all of the region's work",
                                      "Remove what made the counts partial."};
}  // namespace missmeter::detail::reasons

// Profiles a region by following each of its accesses through the model.
namespace missmeter::detail::on_model {

// What one thread did.
struct thread_analysis {
    thread_analysis(const explain_options& options, const buffer_map& buffers, const sim::selection& chosen,
                    os::task_id thread, thread_analysis* earlier) noexcept
        : id(thread), next(earlier), misses(memory, options.model, buffers.find(), chosen) {
        if (options.covers == all_threads) {
            uses.emplace(memory, misses.sites(), buffers.find(), options.model.line_size.value);
        } else if (options.curve) {
            reuses.emplace(memory);
        }
    }

    MISSMETER_DETAIL_OPTIMISED static void see(void* context, const sim::line_accesses& batch) noexcept {
        thread_analysis& self = *static_cast<thread_analysis*>(context);
        if (!self.memory.exhausted()) self.misses.see(batch);
        if (!self.memory.exhausted() && self.reuses) self.reuses->see(batch);
        if (!self.memory.exhausted() && self.uses) self.uses->see(batch);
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
        for (sim::site& each : misses.sites().all()) each.counted = {};
        if (reuses) reuses->forget_counts();
        if (uses) uses->forget();
    }

    os::task_id id;
    thread_analysis* next;
    arena memory;
    classifier misses;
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

    [[nodiscard]] sim::observer_source observers() noexcept { return {add_thread, this}; }

    void restart() noexcept {
        for (thread_analysis* each = threads_; each != nullptr; each = each->next) each->restart();
    }

    void conclude(region_profile& profile) {
        footprint touched;
        blamed_figures sum;
        for (thread_analysis* each = threads_; each != nullptr; each = each->next) {
            cut_short_ = cut_short_ || each->memory.exhausted();
            touched = each->misses.settle();
            for (const sim::site& logged : each->misses.sites().all()) {
                const blamed_figures figures = figures_of(logged, profile.totals);
                sum += figures;
                if (figures.counts == blamed_figures{}.counts) continue;
                profile.sites.push_back(place_of(logged));
                profile.sites.back().figures = figures;
            }
        }
        if (cut_short_) return add_remainder(profile, sum);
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
        auto* const added =
            os::make_far<thread_analysis>(self.options_, self.buffers_, self.chosen_, thread, self.threads_);
        self.cut_short_ = self.cut_short_ || added == nullptr;
        if (added == nullptr) return {};
        return {thread_analysis::see, self.threads_ = added, thread_analysis::forget_lines,
                thread_analysis::forget_pages};
    }

    // The totals have the headline events, and perhaps the chosen one after them.
    [[nodiscard]] blamed_figures figures_of(const sim::site& logged, const reading& totals) const noexcept {
        const auto& counted = logged.counted;
        const sim::site_misses* const of_event[max_explained_events] = {
            &counted.caches[0], &counted.caches[1], &counted.caches[2], &counted.walks, &counted.chosen};
        blamed_figures figures;
        for (std::size_t i = 0; i < totals.size(); ++i) {
            if (totals.begin()[i].absent()) continue;
            const sim::modelled_event& modelled = *sim::find_modelled(totals.begin()[i].event());
            const sim::site_misses& misses = *of_event[i];
            figures.counts[i] = misses.all();
            const bool has_kinds = modelled.counts != meaning::llc_references &&
                                   modelled.stage != sim::issued && modelled.stage != sim::past_l1_dtlb &&
                                   modelled.stage != sim::dirtied;
            if (!has_kinds) continue;
            figures.kinds[i] = {misses.of_kind[sim::compulsory], misses.of_kind[sim::capacity],
                                misses.of_kind[sim::conflict]};
            figures.streaming[i] = misses.streaming;
        }
        figures.bytes_fetched = counted.caches[0].all() * options_.model.line_size.value;
        figures.bytes_used = counted.bytes_used;
        return figures;
    }

    void find_sharing(region_profile& profile) const {
        std::vector<thread_use> uses;
        std::map<os::task_id, thread_analysis*> by_id;
        for (thread_analysis* each = threads_; each != nullptr; each = each->next)
            by_id.emplace(each->id, each);
        for (std::size_t number = 0; number < profile.totals.threads(); ++number) {
            const reading part = profile.totals.thread(number);
            thread_analysis* const found = by_id[data_of(part).from.thread];
            if (found == nullptr || !found->uses) continue;
            found->uses->for_each([&](const line_uses::use& each) {
                uses.push_back({number, &each, &found->misses.sites()[each.site]});
            });
        }
        profile.sharing = contention_finder::among(std::move(uses), options_.model.line_size.value);
        profile.sharing_known = static_cast<bool>(profile.totals[l1d_misses]);
    }

    static void add_remainder(region_profile& profile, const blamed_figures& attributed) {
        blamed_figures rest;
        for (std::size_t i = 0; i < profile.totals.size(); ++i)
            rest.counts[i] = data_of(profile.totals.begin()[i]).value - attributed.counts[i];
        // How much of a line was used is no longer known.
        for (region_profile::site& each : profile.sites)
            each.figures.bytes_fetched = each.figures.bytes_used = 0;
        profile.sites.push_back({region_profile::unattributed, buffer_map::no_address, rest});
        profile.caveats.emplace_back(reasons::analysis_cut_short);
        profile.no_curve = reasons::out_of_memory;
    }

    const explain_options& options_;
    const buffer_map& buffers_;
    sim::selection chosen_;
    thread_analysis* threads_ = nullptr;
    bool cut_short_ = false;
};

template <class Region>
[[nodiscard]] region_profile profile_of(const Region& region, const explain_options& options,
                                        const buffer_map& buffers) {
    const group_options how{.kernel = options.kernel, .covers = options.covers, .model = options.model};
    event_list events = headline_events();
    const privilege mode = mode_of(how);
    // In the group's own mode, e.user() is e.
    events.push_back(mode_within(options.event, mode) == mode ? with_mode(options.event, privilege::as_group)
                                                              : options.event);
    const sim::modelled_event* const modelled =
        events.size() == max_explained_events ? sim::find_modelled(options.event) : nullptr;
    const bool of_code = modelled != nullptr && modelled->stage >= sim::executed;

    // The set-up step need not be traced unless it warms the caches, or may start the threads.
    const Region set_up = Region::to(options.set_up);
    const bool warmed = options.start == start::warm && options.set_up;
    if (!warmed && options.covers != all_threads) set_up();

    const auto seen = std::make_unique<analysis>(
        options, buffers,
        modelled != nullptr && !of_code ? sim::select(*modelled, options.model) : sim::selection{});
    sim::engine counters({events, mode}, how);
    const bool observes = is_planned(counters.blank()[l1d_misses]);
    if (observes) counters.observe(seen->observers());

    if (warmed) {
        static_cast<void>(counters.trial(set_up, start::warm));
        seen->restart();
    } else if (options.covers == all_threads) {
        set_up();
    }
    region_profile profile;
    profile.totals = counters.trial(region, warmed ? start::warm : start::cold);
    if (of_code)
        data_of(data_of(profile.totals).counts[max_explained_events - 1]).set_absent(reasons::not_attributed);
    if (observes && !profile.totals[l1d_misses].absent()) seen->conclude(profile);
    return profile;
}

}  // namespace missmeter::detail::on_model

#endif
