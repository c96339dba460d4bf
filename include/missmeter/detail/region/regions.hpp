#pragma once

// A compiled module must not offer a report only because it holds these definitions.
#define MISSMETER_DETAIL_DECLARATIONS_ONLY
#include <missmeter/region.hpp>
#undef MISSMETER_DETAIL_DECLARATIONS_ONLY

#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/tally.hpp>
#include <missmeter/detail/region/prometheus.hpp>
#include <missmeter/detail/region/registry.hpp>
#include <missmeter/detail/report/fields.hpp>
#include <missmeter/detail/report/result.hpp>
#include <missmeter/detail/report/text.hpp>

#if MISSMETER_DETAIL_COUNTS
#include <missmeter/detail/base/os/files.hpp>
#endif

#include <bitset>
#include <cstdio>
#include <map>
#include <tuple>
#include <vector>

// From the threads' trees to a region_tree, and from that to a report.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD
namespace detail {

namespace reasons {
inline constexpr reason inner_call_unmeasured{
    "inner_call_unmeasured", "a region within it was sampled, or was not counted",
    "Measure every call of the inner regions, or read the inclusive count."};
inline constexpr reason still_open{"still_open", "the region's first call has not ended",
                                   "Take the report after it has."};
inline constexpr reason not_earlier{
    "not_earlier", "since() was given a tree that is no earlier state of this one",
    "Call later.since(earlier), with both from this process's mm::regions(), or both from "
    "mm::regions_by_thread().",
    origin::program};
}  // namespace reasons

// A region's total, less what its children counted.
inline reading self_of(const region& whole) noexcept {
    const auto& children = data_of(whole.children);
    reading self = whole.inclusive.total();
    data_of(self).from.thread = whole.thread;
    for (std::size_t i = 0; i < self.size(); ++i) {
        count_data& data = data_of(data_of(self).counts[i]);
        if (data.missing.is(reasons::no_calls)) data.set_absent(reasons::still_open);
        if (data.state == count_state::absent) continue;
        if (children.calls_with_gaps != 0) {
            data.set_absent(reasons::inner_call_unmeasured);
        } else if (children.within_parent[i] > data.value) {
            data.set_absent(reasons::below_zero);
        } else {
            data.value -= children.within_parent[i];
        }
    }
    return self;
}

// Takes an earlier state of the same regions from a copy of them. False if it is no such state.
[[nodiscard]] inline bool subtract(region_tree& level, const region_tree& earlier) {
    using identity = std::tuple<int, std::string_view, source_key>;
    const auto identity_of = [](const region& each) {
        return identity{each.thread, each.inclusive.name(), key_of(data_of(each.self).from)};
    };
    std::map<identity, region*> later;
    for (region& each : data_of(level).regions) later.emplace(identity_of(each), &each);

    const auto take = [](std::uint64_t& from, std::uint64_t amount) {
        return std::exchange(from, from - amount) >= amount;
    };
    bool fits = take(data_of(level).calls_with_gaps, data_of(earlier).calls_with_gaps);
    const std::vector<std::uint64_t>& within = data_of(earlier).within_parent;
    fits = fits && within.size() <= data_of(level).within_parent.size();
    for (std::size_t i = 0; fits && i < within.size(); ++i)
        fits = take(data_of(level).within_parent[i], within[i]);

    for (const region& before : earlier) {
        identity wanted = identity_of(before);
        // The calls of a thread that has exited may since have joined the sum over other threads.
        if (!later.contains(wanted)) std::get<int>(wanted) = 0;
        const auto now = later.find(wanted);
        fits = fits && now != later.end() && take(now->second->recursive_calls, before.recursive_calls) &&
               data_of(now->second->inclusive)->subtract(*data_of(before.inclusive)) &&
               subtract(now->second->children, before.children);
    }
    return fits;
}

// After a subtraction: drops the regions that are left with no call, and gives the others their self counts.
inline void settle_window(region_tree& level) {
    for (region& each : data_of(level).regions) {
        settle_window(each.children);
        each.self = self_of(each);
    }
    std::erase_if(data_of(level).regions, [](const region& each) {
        return each.children.empty() && each.recursive_calls == 0 && each.inclusive.calls() == 0;
    });
}

#if MISSMETER_DETAIL_COUNTS

// Sums the threads' trees, which may still be growing, into one.
class region_merger {
  public:
    using tree_list = std::vector<const thread_tree*>;

    explicit region_merger(const tree_list& all) {
        for (const thread_tree* tree : all) note_what_counts(*tree);
    }

    // `thread` is the one that all these trees belong to, or 0.
    std::vector<region> merge(const tree_list& trees, int thread) {
        root_ = {{tally{}}};
        all_.clear();
        const os::thread_name name = thread != 0 ? trees.back()->name_of(thread) : os::thread_name{};
        thread_name_ = name.data() != os::default_thread_name() ? name.data() : "";
        for (const thread_tree* tree : trees) add(*tree);
        region_tree merged = children_of(root_, thread);
        return std::move(data_of(merged).regions);
    }

  private:
    struct place {
        region merged;
        const reading* shape = nullptr;  // every tree has the same events, in the same order
        inner_counts::totals inner{};
        std::vector<place*> children{};  // in the order of their first calls
    };
    using place_key = std::tuple<const place*, std::string_view, source_key>;  // parent, name and source

    // An event that has counted in any region is alive, and its zeros in the others are true.
    void note_what_counts(const thread_tree& tree) {
        std::bitset<max_events>& alive = alive_[key_of(data_of(tree.shape).from)];
        tree.for_each_node([&](const region_node& node) {
            for (std::size_t i = 0; i < tree.shape.size(); ++i)
                alive[i] = alive[i] || node.sums.has_counted(i);
        });
    }

    void add(const thread_tree& tree) {
        const source_key from = key_of(data_of(tree.shape).from);
        reading shape = tree.shape;
        for (std::size_t i = 0; i < shape.size(); ++i) {
            if (alive_[from][i]) data_of(data_of(shape).counts[i]).set_caveat(caveat::unproven_zero, false);
        }
        std::map<const region_node*, place*> places{{&tree.root, &root_}};
        tree.for_each_node([&](const region_node& node) {
            place& parent = *places[node.parent];
            // Counts from different engines must not be added up.
            const place_key key{&parent, node.spec.name, from};
            auto same = all_.find(key);
            if (same == all_.end()) {
                place fresh{{tally(node.spec.name, node.spec.options)}, &tree.shape};
                same = all_.emplace(key, std::move(fresh)).first;
                parent.children.push_back(&same->second);
            }
            add(same->second, node, shape);
            places[&node] = &same->second;
        });
    }

    static void add(place& into, const region_node& node, const reading& shape) {
        tally_store& store = *data_of(into.merged.inclusive);
        store.uncounted.add(node.uncounted);
        into.merged.recursive_calls += node.recursive_calls.get();
        inner_counts::totals inner;
        const call_totals counted = node.sums.totals([&] { node.inner.copy_to(inner, shape.size()); });
        if (!store.absorb(node.sums, counted, shape)) return;
        into.inner.calls_with_gaps += inner.calls_with_gaps;
        for (std::size_t i = 0; i < shape.size(); ++i) into.inner.events[i] += inner.events[i];
    }

    region_tree children_of(place& parent, int thread) {
        region_tree level;
        data_of(level).calls_with_gaps = parent.inner.calls_with_gaps;
        // A total lists an event once, though the group may have it twice.
        for (const count& each : parent.merged.inclusive.total())
            data_of(level).within_parent.push_back(
                parent.inner.events[data_of(*parent.shape).index_of(each.event())]);
        data_of(level).regions.reserve(parent.children.size());
        for (place* child : parent.children) {
            child->merged.children = children_of(*child, thread);
            child->merged.thread = thread;
            child->merged.thread_name = thread_name_;
            child->merged.self = self_of(child->merged);
            data_of(level).regions.push_back(std::move(child->merged));
        }
        return level;
    }

    place root_{{tally{}}};
    std::string thread_name_;
    std::map<place_key, place> all_;
    std::map<source_key, std::bitset<max_events>> alive_;
};

inline region_tree merge_regions(region_registry& registry, bool threads_apart) {
    region_merger::tree_list trees;
    registry.for_each_tree([&trees](const thread_tree& tree) { trees.push_back(&tree); });
    std::reverse(trees.begin(), trees.end());
    region_merger merger(trees);
    region_tree all;
    const auto append = [&all](std::vector<region> more) {
        for (region& each : more) data_of(all).regions.push_back(std::move(each));
    };

    // One id can have several trees: for two engines, from a thread's destructors, or as the kernel reuses
    // it.
    std::map<int, region_merger::tree_list> by_thread;
    std::vector<int> threads;
    for (const thread_tree* tree : trees) {
        const int thread = threads_apart ? tree->only_thread.load() : 0;
        if (thread != 0 && !by_thread.contains(thread)) threads.push_back(thread);
        by_thread[thread].push_back(tree);
    }
    region_merger::tree_list& summed = by_thread[0];
    for (const int thread : threads) {
        const region_merger::tree_list& own = by_thread[thread];
        std::vector<region> merged = merger.merge(own, thread);
        // Another thread may have taken a tree over while it was read.
        if (std::all_of(own.begin(), own.end(),
                        [thread](const thread_tree* tree) { return tree->only_thread == thread; })) {
            append(std::move(merged));
        } else {
            summed.insert(summed.end(), own.begin(), own.end());
        }
    }
    append(merger.merge(summed, 0));

    tally unplaced("(out of memory)");
    data_of(unplaced)->uncounted.add(registry.unplaced());
    if (unplaced.calls() != 0) data_of(all).regions.push_back({std::move(unplaced)});
    return all;
}

inline std::string formatted(const report& results, report_format format, colour use) {
    if (format == report_format::text) return text_of(results, use);
    return format == report_format::json ? to_json(results) : to_csv(results);
}

// %p becomes the process id. A forked child that has none adds its own, so as to spare its parent's file.
inline std::string report_path(const region_settings& settings, bool in_forked_child) {
    const std::string id = std::to_string(os::process_id());
    std::string path = settings.path;
    if (in_forked_child && path.find("%p") == std::string::npos && !path.starts_with("/dev/")) path += ".%p";
    for (std::size_t at = 0; (at = path.find("%p", at)) != std::string::npos;) path.replace(at, 2, id);
    return settings.directory + path;
}

inline void write_report(region_registry& registry) {
    const region_settings& settings = registry.settings();
    const region_tree tree = merge_regions(registry, settings.threads_apart);
    if (tree.empty() && registry.in_forked_child()) return;
    const report results = tree;

    if (settings.sink == report_sink::file) {
        const std::string path = report_path(settings, registry.in_forked_child());
        const int error =
            os::replace_or_write(own_string(path), formatted(results, settings.format, colour::off));
        if (error == 0) return;
        complain_of("MISSMETER_REPORT",
                    "cannot write " + escaped(path) + ": " + std::strerror(error) + ". The report follows.");
    }
    std::FILE* const stream = settings.sink == report_sink::standard_output ? stdout : stderr;
    os::print(stream, {formatted(results, settings.format, colour_for(stream))});
}

// A generous estimate. Threads mostly have the same regions, so the largest tree stands for the merged one.
inline std::size_t memory_for_report(region_registry& registry) noexcept {
    std::size_t largest = 0;
    std::size_t all = 0;
    registry.for_each_tree([&](const thread_tree& tree) {
        std::size_t size = 0;
        tree.for_each_node([&](const region_node& node) {
            size += kib(48 + 8 * tree.shape.size() + (node.spec.options.histogram ? 256 : 0)).value;
        });
        largest = std::max(largest, size);
        all += size;
    });
    return kib(256).value + (registry.settings().threads_apart ? all : largest);
}

// Writes the report that MISSMETER_REPORT asks for.
inline void write_exit_report(region_registry& registry) noexcept {
    if (!os::run_if_memory_allows(memory_for_report(registry), [&registry] { write_report(registry); }))
        complain_of("MISSMETER_REPORT", "there was no memory for the report.");
}

MISSMETER_DETAIL_INLINE exit_report_offer::exit_report_offer() noexcept {
    region_registry::instance().offer_exit_report(write_exit_report);
    os::write_exit_report = [] { region_registry::instance().report_at_exit(); };
}

#endif

inline void add_results(std::vector<result>& results, const region_tree& level,
                        std::optional<std::size_t> parent) {
    for (const region& each : level) {
        result made = result_of(each.inclusive);
        made.is_region = true;
        made.from.thread = each.thread;
        made.thread_name = each.thread_name;
        made.parent = parent;
        made.depth = parent ? results[*parent].depth + 1 : 0;
        made.calls->recursive = each.recursive_calls;
        for (event_figures& figures : made.events) {
            figures.self = each.self[figures.total.event()];
            count_data& total = data_of(figures.total);
            if (total.missing.is(reasons::no_calls)) total.set_absent(reasons::still_open);
        }
        results.push_back(std::move(made));
        add_results(results, each.children, results.size() - 1);
    }
}

inline namespace MISSMETER_DETAIL_BUILD {

inline region_tree regions_so_far([[maybe_unused]] bool threads_apart) {
#if MISSMETER_DETAIL_COUNTS
    return merge_regions(region_registry::instance(), threads_apart);
#else
    region_tree none;
    data_of(none).why_empty = &engine::why;
    return none;
#endif
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace detail

MISSMETER_DETAIL_INLINE region_tree::operator report() const {
    if (data_.why_empty != nullptr) return detail::empty_reading(*data_.why_empty);
    report results;
    detail::add_results(detail::data_of(results), *this, std::nullopt);
    return results;
}

MISSMETER_DETAIL_INLINE region_tree region_tree::since(const region_tree& earlier) const {
    region_tree window = *this;
    if (!detail::subtract(window, earlier)) window.data_ = {{}, &detail::reasons::not_earlier, {}, 0};
    detail::settle_window(window);
    return window;
}

MISSMETER_DETAIL_INLINE std::string to_prometheus(const region_tree& tree) {
    return detail::prometheus_writer(tree).text();
}

MISSMETER_DETAIL_INLINE std::string to_folded(const region_tree& tree) {
    const report results = tree;
    return folded_regions(detail::data_of(results), std::nullopt);
}

MISSMETER_DETAIL_INLINE std::string to_folded(const region_tree& tree, const event& weight) {
    const report results = tree;
    return folded_regions(detail::data_of(results), weight);
}

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE region_tree regions() {
    [[maybe_unused]] const detail::untraced bookkeeping;
    return detail::regions_so_far(false);
}

MISSMETER_DETAIL_EDGE MISSMETER_DETAIL_INLINE region_tree regions_by_thread() {
    [[maybe_unused]] const detail::untraced bookkeeping;
    return detail::regions_so_far(true);
}

}  // namespace MISSMETER_DETAIL_BUILD
MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
