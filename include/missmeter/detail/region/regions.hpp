#pragma once

// A compiled module must not offer a report only because it holds these definitions.
#define MISSMETER_DETAIL_DECLARATIONS_ONLY
#include <missmeter/region.hpp>
#undef MISSMETER_DETAIL_DECLARATIONS_ONLY

#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/tally.hpp>
#include <missmeter/detail/region/registry.hpp>
#include <missmeter/detail/report/fields.hpp>
#include <missmeter/detail/report/result.hpp>
#include <missmeter/detail/report/text.hpp>

#if MISSMETER_DETAIL_COUNTS
#include <missmeter/detail/base/os/files.hpp>
#endif

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

// From the threads' trees to a region_tree, and from that to a report.
namespace missmeter {
namespace detail {

namespace reasons {
inline constexpr reason inner_call_unmeasured{
    "inner_call_unmeasured", "a region within it was sampled, or was not counted",
    "Measure every call of the inner regions, or read the inclusive count."};
inline constexpr reason still_open{"still_open", "the region's first call has not ended",
                                   "Take the report after it has."};
}  // namespace reasons

#if MISSMETER_DETAIL_COUNTS

// Sums the threads' trees, which may still be growing, into one.
class region_merger {
  public:
    using tree_list = std::vector<const thread_tree*>;

    MISSMETER_DETAIL_COLD explicit region_merger(const tree_list& all) {
        for (const thread_tree* tree : all) note_what_counts(*tree);
    }

    // `thread` is the one that all these trees belong to, or 0.
    [[nodiscard]] MISSMETER_DETAIL_COLD std::vector<region> merge(const tree_list& trees, int thread) {
        root_ = {{tally{}}};
        all_.clear();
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

    MISSMETER_DETAIL_COLD void add(const thread_tree& tree) {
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

    MISSMETER_DETAIL_COLD static void add(place& into, const region_node& node, const reading& shape) {
        tally_store& store = *data_of(into.merged.inclusive);
        store.uncounted.add(node.uncounted);
        into.merged.recursive_calls += node.recursive_calls.get();
        inner_counts::totals inner;
        const call_totals counted = node.sums.totals([&] { node.inner.copy_to(inner, shape.size()); });
        if (!store.absorb(node.sums, counted, shape)) return;
        into.inner.known = into.inner.known && inner.known;
        for (std::size_t i = 0; i < shape.size(); ++i) into.inner.events[i] += inner.events[i];
    }

    static reading self_of(const place& from) noexcept {
        reading self = from.merged.inclusive.total();
        for (count& each : data_of(self).counts) {
            count_data& data = data_of(each);
            if (data.missing.is(reasons::no_calls)) data.set_absent(reasons::still_open);
            if (each.absent()) continue;
            const std::uint64_t inner = from.inner.events[data_of(*from.shape).index_of(each.event())];
            if (from.inner.known && inner <= data.value) {
                data.value -= inner;
            } else {
                data.set_absent(from.inner.known ? reasons::below_zero : reasons::inner_call_unmeasured);
            }
        }
        return self;
    }

    MISSMETER_DETAIL_COLD static region_tree children_of(place& parent, int thread) {
        region_tree level;
        data_of(level).regions.reserve(parent.children.size());
        for (place* child : parent.children) {
            child->merged.self = self_of(*child);
            child->merged.children = children_of(*child, thread);
            data_of(child->merged.self).from.thread = child->merged.thread = thread;
            data_of(level).regions.push_back(std::move(child->merged));
        }
        return level;
    }

    place root_{{tally{}}};
    std::map<place_key, place> all_;
    std::map<source_key, std::bitset<max_events>> alive_;
};

[[nodiscard]] MISSMETER_DETAIL_COLD inline region_tree merge_regions(region_registry& registry,
                                                                     bool threads_apart) {
    region_merger::tree_list trees;
    registry.for_each_tree([&trees](const thread_tree& tree) { trees.push_back(&tree); });
    std::reverse(trees.begin(), trees.end());
    region_merger merger(trees);
    region_tree all;
    const auto append = [&all](std::vector<region> more) {
        for (region& each : more) data_of(all).regions.push_back(std::move(each));
    };

    region_merger::tree_list summed;
    for (const thread_tree* tree : trees) {
        const int thread = threads_apart ? tree->only_thread.load() : 0;
        std::vector<region> own = thread != 0 ? merger.merge({tree}, thread) : std::vector<region>();
        // Another thread may have taken the tree over while it was read.
        if (thread != 0 && tree->only_thread == thread) {
            append(std::move(own));
        } else {
            summed.push_back(tree);
        }
    }
    append(merger.merge(summed, 0));

    tally unplaced("(out of memory)");
    data_of(unplaced)->uncounted.add(registry.unplaced());
    if (unplaced.calls() != 0) data_of(all).regions.push_back({std::move(unplaced)});
    return all;
}

[[nodiscard]] inline std::string formatted(const report& results, report_format format, colour use) {
    if (format == report_format::text) return text_of(results, use);
    return format == report_format::json ? to_json(results) : to_csv(results);
}

// %p becomes the process id. A forked child that has none adds its own, so as to spare its parent's file.
[[nodiscard]] MISSMETER_DETAIL_COLD inline std::string report_path(const region_settings& settings,
                                                                   bool in_forked_child) {
    const std::string id = std::to_string(os::process_id());
    std::string path = settings.path;
    if (in_forked_child && path.find("%p") == std::string::npos && !path.starts_with("/dev/")) path += ".%p";
    for (std::size_t at = 0; (at = path.find("%p", at)) != std::string::npos;) path.replace(at, 2, id);
    return settings.directory + path;
}

MISSMETER_DETAIL_COLD inline void write_report(region_registry& registry) {
    const region_settings& settings = registry.settings();
    const region_tree tree = merge_regions(registry, settings.threads_apart);
    if (tree.empty() && registry.in_forked_child()) return;
    const report results = tree;

    if (settings.sink == report_sink::file) {
        const std::string path = report_path(settings, registry.in_forked_child());
        const int error =
            os::replace_or_write(own_string(path), formatted(results, settings.format, colour::off));
        if (error == 0) return;
        complain_of("MISSMETER_REPORT", "cannot write " + printable(path) + ": " + std::strerror(error) +
                                            ". The report follows.");
    }
    std::FILE* const stream = settings.sink == report_sink::standard_output ? stdout : stderr;
    os::print(stream, {formatted(results, settings.format, colour_for(stream))});
}

// A generous estimate. Threads mostly have the same regions, so the largest tree stands for the merged one.
[[nodiscard]] inline std::size_t memory_for_report(region_registry& registry) noexcept {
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
}

#endif

inline void add_results(std::vector<result>& results, const region_tree& level,
                        std::optional<std::size_t> parent) {
    for (const region& each : level) {
        result made = result_of(each.inclusive);
        made.is_region = true;
        made.from.thread = each.thread;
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

[[nodiscard]] inline region_tree regions_so_far([[maybe_unused]] bool threads_apart) {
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
}  // namespace missmeter
