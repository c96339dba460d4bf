#pragma once

#include <missmeter/detail/base/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/detail/base/os/modules.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/tally_store.hpp>
#include <missmeter/detail/region/settings.hpp>
#include <missmeter/detail/region/thread_tree.hpp>

// What runs a region: the process's trees, and the driver that joins a tree to an engine.
namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD

// So many trees of exited threads are left as they are, for reports that show each thread.
inline constexpr std::size_t exited_threads_kept_apart = 64;

// The process's trees, for all its modules and both engines. It has no lock, so fork and exit can come at any
// moment, and it is never destroyed, so regions work in any destructor.
class region_registry {
    // Modules built from different releases share a registry only if this is equal. Raise the first term with
    // any change to what they share.
    static constexpr std::uint64_t layout =
        std::uint64_t{9} << 56U | sizeof(thread_tree) << 24U | sizeof(region_settings);
    const std::uint64_t layout_ = layout;  // first in every release

  public:
    // The first module's copy serves them all.
    MISSMETER_DETAIL_PER_MODULE static region_registry& instance() noexcept {
        return os::shared_by_modules<region_registry>(&os::anchor::regions, [] {
            static region_registry own;
            return &own;
        });
    }
    bool has_our_layout() const noexcept { return layout_ == layout; }

    // The calling thread's list of trees. It marks the thread while that takes or gives up a tree, which
    // calls the program's allocator, which may have regions of its own.
    struct thread_trees {
        thread_trees() = default;
        thread_trees(const thread_trees&) = delete;
        ~thread_trees() {
            if (held) registry.first_on_thread_.set(first);
        }

        region_registry& registry = instance();
        const bool reentered = registry.first_on_thread_.get() == &registry;
        thread_tree* first = reentered ? nullptr : static_cast<thread_tree*>(registry.first_on_thread_.get());
        const bool held = !reentered && registry.first_on_thread_.set(&registry);
    };

    // Read from the environment by the first region, or else at exit.
    const region_settings& settings() noexcept {
        settings_once_.run([this] { settings_.read_environment(); });
        return settings_;
    }

    // Newest first. After a fork, the parent's trees are left out.
    template <class Visit>
    void for_each_tree(Visit&& visit) const {
        for (thread_tree* tree = trees_; tree != nullptr; tree = tree->next_in_process) {
            if (tree->process.is_this_process()) visit(*tree);
        }
    }

    // Takes a suitable tree that an exited thread has left, or else makes one. Null if there is no memory.
    thread_tree* take_tree(const thread_tree::operations& drive, const reading_data& shape,
                           bool in_turns) noexcept {
        for (thread_tree* tree = trees_; tree != nullptr && spare_trees_ > 0; tree = tree->next_in_process) {
            if (tree->taken || !tree->process.is_this_process() || tree->drive.enter != drive.enter ||
                tree->in_turns != in_turns || !same_shape(tree->shape, shape) || tree->taken.exchange(true))
                continue;
            --spare_trees_;
            tree->only_thread = 0;
            return tree;
        }
        if (!os::owner::calling_thread().exists()) return nullptr;
        auto* const tree = new (std::nothrow) thread_tree(drive, shape, in_turns);
        while (tree != nullptr && !trees_.compare_exchange_weak(tree->next_in_process, tree)) {
        }
        return tree;
    }

    void report_at_exit() noexcept {
        const thread_trees no_new_tree;
        if (settings().format == report_format::none) return;
        if (const auto write = write_report.load()) return write(*this);
        complain_of("MISSMETER_REPORT", "there is no report, as no file includes <missmeter/region.hpp>.");
    }

    const os::owner first_process = os::owner::calling_thread();
    uncounted_calls unplaced;  // the calls for whose tree or node there was no memory
    std::atomic<std::size_t> modules = 0;
    std::atomic<void (*)(region_registry&) noexcept> write_report = nullptr;

  private:
    region_registry() noexcept { os::run_in_forked_children(after_fork); }

    // A later destructor that has a region takes a tree again, and the C library then calls this again.
    static void at_thread_exit(void* first) noexcept {
        const thread_trees leaving;
        for (auto* next = static_cast<thread_tree*>(first); next != nullptr;) {
            thread_tree& tree = *std::exchange(next, next->next_on_thread);
            tree.give_up();
            if (!tree.process.is_this_process()) continue;
            if (tree.only_thread != 0 && instance().exited_threads_++ < exited_threads_kept_apart) continue;
            ++instance().spare_trees_;
            tree.taken = false;
        }
    }

    static void after_fork() noexcept {
        instance().unplaced.calls = instance().unplaced.items = 0;
        instance().exited_threads_ = instance().spare_trees_ = 0;
        const thread_trees inherited;
        for (thread_tree* tree = inherited.first; tree != nullptr; tree = tree->next_on_thread)
            tree->clear_caches();
    }

    os::thread_slot first_on_thread_{at_thread_exit};
    std::atomic<thread_tree*> trees_ = nullptr;
    std::atomic<std::size_t> exited_threads_ = 0;
    std::atomic<std::size_t> spare_trees_ = 0;
    os::once settings_once_;
    region_settings settings_;
};

MISSMETER_DETAIL_INLINE module_lifetime::module_lifetime() noexcept {
    // Results point to the module's names and causes, and threads to its code.
    os::keep_this_module_loaded();
    ++region_registry::instance().modules;
}

// The last module writes the report.
MISSMETER_DETAIL_INLINE module_lifetime::~module_lifetime() {
    if (--region_registry::instance().modules == 0) region_registry::instance().report_at_exit();
}

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_PER_MODULE inline constinit thread_local tree_cache the_tree_cache{};

// Opens an engine for the calling thread, and puts it in a tree. Null if there is no memory.
MISSMETER_DETAIL_PER_MODULE inline thread_tree* open_tree(region_registry& registry,
                                                          const thread_tree::operations& drive) noexcept {
    const region_settings& settings = registry.settings();
    const event_list events = settings.events_on(drive.kind);
    auto* const counters =
        new (std::nothrow) engine({settings.refusal == nullptr ? events : event_list{}}, {});
    if (counters == nullptr) return nullptr;
    const reading* const in_turns = counters->open_turns();
    // A reading is too large for a small stack.
    auto* const shape = settings.refusal != nullptr
                            ? new (std::nothrow)
                                  reading(refused_reading(events, privilege::user, *settings.refusal))
                            : new (std::nothrow) reading(in_turns != nullptr ? *in_turns : counters->blank());
    thread_tree* const tree =
        shape != nullptr ? registry.take_tree(drive, data_of(*shape), in_turns != nullptr) : nullptr;
    delete shape;
    if (tree == nullptr) {
        delete counters;
        return nullptr;
    }
    tree->counters = counters;
    tree->refusal = settings.refusal;
    tree->own_stack = os::stack_of_calling_thread();
    tree->stack_clear_of_fibers = 0;
    return tree;
}

// Points this module's cache to the calling thread's tree, which another module may have given it already.
MISSMETER_DETAIL_PER_MODULE inline void find_tree(const thread_tree::operations& drive) noexcept {
    region_registry::thread_trees own;
    if (own.reentered) return;
    while (own.first != nullptr && !own.first->process.is_this_process())
        std::exchange(own.first, own.first->next_on_thread)->give_up();
    thread_tree* tree = own.first;
    while (tree != nullptr && tree->drive.kind != drive.kind) tree = tree->next_on_thread;
    if (tree == nullptr) {
        tree = own.held ? open_tree(own.registry, drive) : nullptr;
        if (tree == nullptr) return own.registry.unplaced.add(reasons::out_of_memory, 1);
        tree->next_on_thread = std::exchange(own.first, tree);
    }
    the_tree_cache = {tree, std::exchange(tree->caches, &the_tree_cache)};
}

}  // namespace MISSMETER_DETAIL_BUILD
MISSMETER_DETAIL_END_COLD

inline namespace MISSMETER_DETAIL_BUILD {

// Joins a thread's tree to an engine. All of this runs untraced.
class MISSMETER_DETAIL_PER_MODULE region_driver {
  public:
    MISSMETER_DETAIL_COLD static void begin_on_new_thread(region_call& call, region_key key,
                                                          std::string_view name,
                                                          tally_options options) noexcept {
        call.node = nullptr;
        find_tree({enter, leave, [](void* counters) noexcept { delete static_cast<engine*>(counters); },
                   MISSMETER_DETAIL_TRACES ? engine_kind::simulated : engine_kind::hardware});
        if (thread_tree* const tree = the_tree_cache.tree) tree->drive.enter(call, key, name, options, *tree);
    }

  private:
    MISSMETER_DETAIL_HOT static engine& engine_of(thread_tree& tree) noexcept {
        return *static_cast<engine*>(tree.counters);
    }

    // Of the function that this is inlined into. A local's address would not do: a sanitizer may move it.
    MISSMETER_DETAIL_HOT static std::uint64_t this_frame() noexcept {
        return reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
    }

    static void enter(region_call& call, region_key key, std::string_view name, tally_options options,
                      thread_tree& tree) noexcept {
        const region_node& outer = *tree.current;
        region_node* const node = tree.child_of(outer, key);
        if (node == nullptr || outer.open_ticket() == 0 || !tree.is_clear_of_fibers(this_frame()))
            [[unlikely]]
            return enter_slowly(call, key, name, options, tree);
        open(call, tree, *node);
    }

    [[gnu::noinline]] static void enter_slowly(region_call& call, region_key key, std::string_view name,
                                               tally_options options, thread_tree& tree) noexcept {
        call.node = nullptr;
        if (tree.growing) return;
        tree.follow_stack(this_frame());
        region_node* const node = tree.place_for({key, name, options, tree.refusal});
        if (node == nullptr) {
            tree.current->sums.miss_child_call();
            region_registry::instance().unplaced.add(reasons::out_of_memory, 1);
        } else if (node == tree.current) {
            call.node = node;
            call.number = node->open_ticket() + folded;
            ++node->open_recursive_calls;
        } else {
            open(call, tree, *node);
        }
    }

    MISSMETER_DETAIL_HOT static void open(region_call& call, thread_tree& tree, region_node& node) noexcept {
        tree.open(call, node, this_frame());
        if (!node.measures_every_call) [[unlikely]] {
            node.open_call = treatment::passed_over;
            if (!node.sums.is_due(node.options.sample_every) || node.refusal != nullptr) return;
            node.open_call = tree.in_turns ? treatment::in_turn : treatment::measured;
            if (tree.in_turns)
                return engine_of(tree).enter_turn(mark_in(node.start), node.sums, node.depth == 1);
        }
        enter_call(engine_of(tree), mark_in(node.start));
    }

    MISSMETER_DETAIL_HOT static bool is_innermost(const region_call& call, const region_node& node) noexcept {
        return the_tree_cache.tree == node.tree && node.tree->current == &node &&
               node.open_ticket() == call.number && node.open_recursive_calls == 0;
    }

    static void leave(const region_call& call, region_node& node) noexcept {
        if (!is_innermost(call, node)) [[unlikely]]
            return leave_out_of_order(call, node);
        if (node.open_call == treatment::passed_over) return node.tree->pass_over(node, call.items);
        count(node, call.items);
    }

    // A child and its parent are both counted only if they had one turn, so what the children counted stays a
    // part of the parent's total.
    [[gnu::noinline]] static void count(region_node& node, std::uint64_t items) noexcept {
        differences counted;
        engine& counters = engine_of(*node.tree);
        const bool in_turn = node.open_call == treatment::in_turn;
        if (in_turn || !counters.try_to_leave(mark_in(node.start), counted)) {
            if (const reason* const why =
                    leave_call(counters, mark_in(node.start), in_turn, node.sums, counted))
                return node.tree->refuse(node, *why, items);
        }
        node.tree->close(node);
        if (node.depth > 1) node.parent->sums.add_child_call(counted);
        node.sums.add_call(counted, items);
    }

    [[gnu::noinline]] static void leave_out_of_order(const region_call& call, region_node& node) noexcept {
        if (the_tree_cache.tree != nullptr) the_tree_cache.tree->follow_stack(this_frame());
        if (is_innermost(call, node)) return leave(call, node);
        if (the_tree_cache.tree == node.tree) return node.tree->end_out_of_order(call, node);
        // The tree's own thread sees the cleared ticket at its next region, and tidies up.
        ticket still_open = call.number;
        node.open.compare_exchange_strong(still_open, 0, std::memory_order_relaxed);
        node.uncounted.add(reasons::ended_elsewhere, call.items);
    }
};

// These are never inlined, because in a coroutine a compiler may keep a thread-local's address across a
// change of thread.
MISSMETER_DETAIL_INLINE void begin_region(region_call& call, region_key key, std::string_view name,
                                          tally_options options) noexcept {
    thread_tree* const tree = the_tree_cache.tree;
    if (tree == nullptr) [[unlikely]]
        return region_driver::begin_on_new_thread(call, key, name, options);
    tree->drive.enter(call, key, name, options, *tree);
}

MISSMETER_DETAIL_INLINE void end_region(const region_call& call) noexcept {
    if (call.node != nullptr) call.node->tree->drive.leave(call, *call.node);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

#endif
