#pragma once

// A compiled module must not offer a report only because it holds these definitions.
#define MISSMETER_DETAIL_DECLARATIONS_ONLY
#include <missmeter/region.hpp>
#undef MISSMETER_DETAIL_DECLARATIONS_ONLY

#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/region/prometheus.hpp>
#include <missmeter/detail/region/registry.hpp>
#include <missmeter/detail/report/text.hpp>

#if MISSMETER_DETAIL_COUNTS
#include <missmeter/detail/base/os/files.hpp>
#endif

#include <map>
#include <tuple>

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

// A region's thread, name and source tell it from its siblings. Counts from two sources must not be added up.
using region_identity = std::tuple<int, std::string_view, source_key>;
using identity_map = std::map<region_identity, std::size_t>;

// Works out a region's total, less what its children counted.
inline void set_self(region& whole) noexcept {
    const tally_summary sums(data_of(whole.inclusive));
    whole.self = sums.pick(&event_sums::total, true);
    reading_data& counts = data_of(whole.self);
    counts.from.thread = whole.thread;
    for (std::size_t i = 0; i < counts.size(); ++i) {
        count_data& self = counts[i];
        if (self.missing.is(reasons::no_calls)) self.set_absent(reasons::still_open);
        if (!self.absent() && sums.calls_with_gaps != 0) self.set_absent(reasons::inner_call_unmeasured);
        if (!self.absent() && !take_away(self.value, sums.rows[i].inner))
            self.set_absent(reasons::below_zero);
    }
}

// Takes an earlier state of the same regions from a copy of them. False if it is no such state.
inline bool subtract(std::vector<region>& level, const region_tree& earlier) {
    const auto identity_of = [](int thread, const region& each) {
        return region_identity{thread, each.inclusive.name(), key_of(data_of(each.self).from)};
    };
    identity_map later;
    for (std::size_t i = 0; i < level.size(); ++i) later[identity_of(level[i].thread, level[i])] = i;
    for (const region& before : earlier) {
        auto found = later.find(identity_of(before.thread, before));
        // The calls of a thread that has exited may since have joined the sum over other threads.
        if (found == later.end()) found = later.find(identity_of(0, before));
        if (found == later.end()) return false;
        region& now = level[found->second];
        if (!take_away(now.recursive_calls, before.recursive_calls) ||
            !data_of(now.inclusive)->subtract(*data_of(before.inclusive)) ||
            !subtract(data_of(now.children).regions, before.children))
            return false;
    }
    return true;
}

// After a subtraction: drops the regions that are left with no call, and gives the others their self counts.
inline void settle_window(std::vector<region>& level) {
    for (region& each : level) {
        settle_window(data_of(each.children).regions);
        set_self(each);
    }
    std::erase_if(level, [](const region& each) {
        return each.children.empty() && each.recursive_calls == 0 && each.inclusive.calls() == 0;
    });
}

#if MISSMETER_DETAIL_COUNTS

// Sums the threads' trees, which may still be growing, into one.
class region_merger {
  public:
    static region_tree merge(const region_registry& registry, bool threads_apart) {
        region_merger merger;
        node_list roots;
        registry.for_each_tree([&](const thread_tree& tree) {
            roots.push_back(&tree.root);
            merger.note_what_counts(tree);
        });
        std::reverse(roots.begin(), roots.end());

        region_tree all;
        std::vector<region>& level = data_of(all).regions;
        merger.add_children(level, threads_apart ? merger.add_each_thread(level, roots) : roots);
        if (registry.unplaced.calls != 0) {
            level.push_back({tally("(out of memory)")});
            data_of(level.back().inclusive)->uncounted.add(registry.unplaced);
        }
        return all;
    }

  private:
    using node_list = std::vector<const region_node*>;

    // A list for each identity, in the order of their first nodes.
    struct node_groups {
        identity_map places;
        std::vector<node_list> lists;

        void add(const region_identity& identity, const region_node* node) {
            std::size_t& place = places[identity];
            if (place == 0) lists.resize(place = places.size());
            lists[place - 1].push_back(node);
        }
    };

    // An event that has counted in any region is alive, and its zeros in the others are true.
    void note_what_counts(const thread_tree& tree) {
        std::size_t& alive = alive_[{0, {}, tree.source}];
        tree.root.for_each_below([&alive, events = tree.shape.size()](const region_node& node) {
            for (std::size_t i = 0; i < events; ++i) {
                if (!has_event(alive, i) && node.sums.live().events[i].total.get() != 0)
                    alive |= std::size_t{1} << i;
            }
        });
    }

    // Returns the roots of the trees that are no one thread's.
    node_list add_each_thread(std::vector<region>& level, const node_list& roots) {
        // One id can have several trees: for two engines, from a thread's destructors, or as the kernel
        // reuses it.
        node_groups threads;
        for (const region_node* root : roots) threads.add({root->tree->only_thread, {}, 0}, root);
        node_list others;
        for (const node_list& own : threads.lists) {
            const std::size_t before = level.size();
            thread_ = own.back()->tree->only_thread;
            if (thread_ != 0) {
                thread_name_ = own.back()->tree->name_of(thread_).data();
                if (thread_name_ == os::default_thread_name()) thread_name_.clear();
                add_children(level, own);
            }
            // Another thread may have taken a tree over while it was read.
            const auto is_shared = [](const region_node* root) { return root->tree->only_thread == 0; };
            if (std::none_of(own.begin(), own.end(), is_shared)) continue;
            while (level.size() > before) level.pop_back();
            for (const region_node* root : own) others.push_back(root);
        }
        thread_ = 0;
        thread_name_.clear();
        return others;
    }

    // `parents` are the nodes that make one region.
    void add_children(std::vector<region>& level, const node_list& parents) {
        node_groups children;
        for (const region_node* parent : parents) {
            for (const region_node* child = parent->first_child; child != nullptr;
                 child = child->next_sibling)
                children.add({0, child->name, child->tree->source}, child);
        }
        if (level.empty()) level.reserve(children.lists.size());
        for (const node_list& nodes : children.lists)
            add_children(data_of(add_region(level, nodes).children).regions, nodes);
    }

    // This is apart from the recursion, whose stack frames a region would make large.
    [[gnu::noinline]] region& add_region(std::vector<region>& level, const node_list& nodes) {
        const region_node& first = *nodes.front();
        level.push_back({tally(first.name, first.options), {}, 0, {}, thread_, thread_name_});
        region& sum = level.back();
        const std::size_t alive = alive_[{0, {}, first.tree->source}];
        tally_store& store = *data_of(sum.inclusive);
        for (const tally_slot* known = nullptr; const region_node* node : nodes) {
            store.uncounted.add(node->uncounted);
            sum.recursive_calls += node->recursive_calls.get();
            tally_slot* const slot = store.absorb(node->sums, node->tree->shape);
            if (slot == nullptr || slot == std::exchange(known, slot)) continue;
            for (std::size_t i = 0; i < slot->shape.size(); ++i) {
                if (has_event(alive, i)) slot->shape[i].set_caveat(caveat::unproven_zero, false);
            }
        }
        set_self(sum);
        return sum;
    }

    identity_map alive_;  // a set of events for each source
    int thread_ = 0;      // that the nodes in hand belong to; 0 in a sum
    std::string thread_name_;
};

inline void write_report(region_registry& registry) {
    const region_settings& settings = registry.settings();
    const bool in_forked_child = !registry.first_process.is_this_process();
    const region_tree tree = region_merger::merge(registry, settings.threads_apart);
    if (tree.empty() && in_forked_child) return;
    const auto formatted = [&settings, results = report(tree)](colour use) -> own_string {
        if (settings.format == report_format::text) return text_of(results, use);
        return settings.format == report_format::json ? to_json(results) : to_csv(results);
    };

    if (own_string path = settings.path; !path.empty()) {
        // A forked child adds its process id, so as to spare its parent's file.
        if (in_forked_child && path.find("%p") == path.npos && !path.starts_with("/dev/")) path += ".%p";
        path = joined({settings.directory, replaced(path, "%p", decimal(os::process_id()))});
        const int error = os::replace_or_write(path, formatted(colour::off));
        if (error == 0) return;
        complain_of("MISSMETER_REPORT", joined({"cannot write ", escaped(path), ": ", std::strerror(error),
                                                ". The report follows."}));
    }
    std::FILE* const stream = settings.to_standard_output ? stdout : stderr;
    os::print(stream, {formatted(colour_for(stream))});
}

// Writes the report that MISSMETER_REPORT asks for, if a generous estimate of its memory is free. Threads
// mostly have the same regions, so the largest tree stands for their sum.
inline void write_exit_report(region_registry& registry) noexcept {
    std::size_t need = 0;
    registry.for_each_tree([&](const thread_tree& tree) {
        std::size_t size = 0;
        tree.root.for_each_below([&](const region_node& node) {
            size += kib(48 + 8 * tree.shape.size() + (node.options.histogram ? 256 : 0)).value;
        });
        need = registry.settings().threads_apart ? need + size : std::max(need, size);
    });
    if (!os::run_if_memory_allows(kib(256).value + need, [&registry] { write_report(registry); }))
        complain_of("MISSMETER_REPORT", "there was no memory for the report.");
}

MISSMETER_DETAIL_INLINE exit_report_offer::exit_report_offer() noexcept {
    region_registry::instance().write_report = write_exit_report;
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
    return region_merger::merge(region_registry::instance(), threads_apart);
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
    if (!detail::subtract(window.data_.regions, earlier)) window.data_ = {{}, &detail::reasons::not_earlier};
    detail::settle_window(window.data_.regions);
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
