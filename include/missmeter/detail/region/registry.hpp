#pragma once

#include <missmeter/detail/base/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/events.hpp>
#include <missmeter/detail/base/os/modules.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/measure/engine.hpp>
#include <missmeter/detail/measure/tally_store.hpp>
#include <missmeter/detail/region/report_request.hpp>
#include <missmeter/detail/region/thread_tree.hpp>

#include <atomic>
#include <cstdio>
#include <memory>

// What runs a region: the process's settings and trees, and the driver that joins a tree to an engine.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason bad_events_variable{"bad_events_variable", "MISSMETER_EVENTS is not a list of events",
                                            "Correct it as the message on standard error says, or unset it."};
}  // namespace reasons

// Whoever sets a variable has asked to hear of it. The text must be printable.
MISSMETER_DETAIL_COLD inline void complain_of(const char* variable, std::string_view problem) noexcept {
    os::print(stderr, {"missmeter: ", variable, ": ", problem, "\n"});
}

// What the environment asks of regions. Modules with different standard libraries share it, so it is plain.
struct region_settings {
    event_list events;  // as asked for
    bool events_given = false;
    bool threads_apart = false;
    const reason* refusal = nullptr;  // why no call is measured
    report_format format = report_format::none;
    report_sink sink = report_sink::standard_error;
    char directory[4097] = {};  // as it was then, if the path is relative
    char path[4096] = {};

    MISSMETER_DETAIL_COLD void read_environment() noexcept {
        const os::errno_keeper keeper;
        read_events(trimmed(os::trusted_variable("MISSMETER_EVENTS")));
        read_report(os::trusted_variable("MISSMETER_REPORT"));
        if (format == report_format::none) return;
        const os::switch_state apart = os::read_switch("MISSMETER_REPORT_THREADS");
        threads_apart = apart == os::switch_state::on;
        if (apart == os::switch_state::mistaken) complain_of("MISSMETER_REPORT_THREADS", os::switch_rule);
    }

    event_list events_on(engine_kind engine) const noexcept {
        event_list chosen = events_given ? events : headline_events();
        if (!events_given && engine == engine_kind::hardware) chosen.push_back(wall_time);
        return chosen;
    }

  private:
    // Runs work that handles the variable's text in strings. False, with a message, if there is no memory.
    template <class Work>
    static bool try_to_read(const char* variable, Work work) noexcept {
        // The parser lists the names of every table, and the heap grows in steps of 128 KiB.
        if (os::run_if_memory_allows(kib(512).value, work)) return true;
        complain_of(variable, "there was no memory to read it.");
        return false;
    }

    void read_events(std::string_view text) noexcept {
        if (text.empty()) return;
        events_given = true;
        const bool read = try_to_read("MISSMETER_EVENTS", [&] {
            const parsed_events parsed = parse_events(text);
            events = parsed.events();
            if (parsed) return;
            refusal = &reasons::bad_events_variable;
            complain_of("MISSMETER_EVENTS", escaped(parsed.error(), escaping::lines) +
                                                "\n  Regions will count their calls only.");
        });
        if (!read) refusal = &reasons::out_of_memory;
    }

    void read_report(std::string_view text) noexcept {
        const std::optional<report_request> request = parse_report_request(text);
        if (!request || request->path.size() >= sizeof path) {
            try_to_read("MISSMETER_REPORT", [&] {
                complain_of("MISSMETER_REPORT",
                            joined({"'", escaped(text.substr(0, 80)),
                                    request ? "...' is too long for a path." : "' is not understood.",
                                    "\n  Give one of text, json and csv, then optionally :stdout, :stderr or "
                                    ":PATH. The table will go to standard error."}));
            });
            format = report_format::text;
            return;
        }
        format = request->format;
        sink = request->sink;
        request->path.copy(path, sizeof path - 1);
        if (sink == report_sink::file && path[0] != '/') os::copy_working_directory(directory);
    }
};

// So many trees of exited threads are left as they are, for reports that show each thread.
inline constexpr std::size_t exited_threads_kept_apart = 64;

// The process's trees, for all its modules and both engines. It has no lock, so fork and exit can come at any
// moment, and it is never destroyed, so regions work in any destructor.
class region_registry {
  public:
    using report_writer = void(region_registry&) noexcept;

    // The first module's copy serves them all.
    MISSMETER_DETAIL_PER_MODULE static region_registry& instance() noexcept {
        return os::shared_by_modules<region_registry>(&os::anchor::regions, [] {
            static region_registry own;
            return &own;
        });
    }
    bool has_our_layout() const noexcept { return layout_ == layout; }

    // Marks the calling thread while it takes or gives up a tree: that calls the program's allocator, which
    // may have regions of its own.
    class thread_trees {
      public:
        explicit thread_trees(region_registry& registry) noexcept : slot_(registry.first_on_thread_) {
            void* const value = slot_.get();
            reentered_ = value == &registry;
            held_ = !reentered_ && slot_.set(&registry);
            if (held_) first = static_cast<thread_tree*>(value);
        }
        thread_trees(const thread_trees&) = delete;
        thread_trees& operator=(const thread_trees&) = delete;
        ~thread_trees() {
            if (held_) slot_.set(first);
        }

        explicit operator bool() const noexcept { return held_; }
        bool reentered() const noexcept { return reentered_; }

        thread_tree* first = nullptr;

      private:
        os::thread_slot& slot_;
        bool reentered_;
        bool held_;
    };

    // Read from the environment by the first region, or else at exit.
    const region_settings& settings() noexcept {
        settings_once_.run([this] { settings_.read_environment(); });
        return settings_;
    }

    void add(thread_tree& tree) noexcept {
        while (!trees_.compare_exchange_weak(tree.next_in_process, &tree)) {
        }
    }

    // Newest first. After a fork, the parent's trees are left out.
    template <class Visit>
    void for_each_tree(Visit&& visit) const {
        for (thread_tree* tree = trees_; tree != nullptr; tree = tree->next_in_process) {
            if (tree->process.is_this_process()) visit(*tree);
        }
    }

    // Takes a tree that an exited thread has left, and of which `suits` is true. Null if there is none.
    template <class Suits>
    thread_tree* reuse_tree(Suits&& suits) noexcept {
        for (thread_tree* tree = trees_; tree != nullptr && spare_trees_ > 0; tree = tree->next_in_process) {
            if (tree->taken || !tree->process.is_this_process() || !suits(*tree) || !tree->try_to_take())
                continue;
            --spare_trees_;
            return tree;
        }
        return nullptr;
    }

    bool in_forked_child() const noexcept { return !first_process_.is_this_process(); }

    void module_loaded() noexcept { ++modules_; }
    void offer_exit_report(report_writer* writer) noexcept { exit_report_ = writer; }
    // The last one writes the report.
    void module_finished() noexcept {
        if (--modules_ == 0) report_at_exit();
    }
    void report_at_exit() noexcept {
        const thread_trees no_new_tree(*this);
        if (settings().format == report_format::none) return;
        if (report_writer* const write = exit_report_) return write(*this);
        complain_of("MISSMETER_REPORT", "there is no report, as no file includes <missmeter/region.hpp>.");
    }

    // The calls for whose tree or node there was no memory.
    uncounted_calls& unplaced() noexcept { return unplaced_; }

  private:
    // Modules built from different releases share a registry only if this is equal. Raise the first term with
    // any change to what they share.
    static constexpr std::uint64_t layout =
        std::uint64_t{8} << 56U | sizeof(thread_tree) << 24U | sizeof(region_settings);

    region_registry() noexcept { os::run_in_forked_children(after_fork); }

    // A later destructor that has a region takes a tree again, and the C library then calls this again.
    static void at_thread_exit(void* first) noexcept {
        const thread_trees leaving(instance());
        for (auto* tree = static_cast<thread_tree*>(first); tree != nullptr;) {
            instance().retire(*std::exchange(tree, tree->next_on_thread));
        }
    }

    void retire(thread_tree& tree) noexcept {
        tree.give_up();
        if (!tree.process.is_this_process()) return;
        if (tree.only_thread != 0 && exited_threads_++ < exited_threads_kept_apart) return;
        ++spare_trees_;
        tree.taken = false;
    }

    static void after_fork() noexcept {
        instance().unplaced_.clear();
        instance().exited_threads_ = instance().spare_trees_ = 0;
        const thread_trees inherited(instance());
        for (thread_tree* tree = inherited.first; tree != nullptr; tree = tree->next_on_thread)
            tree->clear_caches();
    }

    const std::uint64_t layout_ = layout;  // first in every release
    uncounted_calls unplaced_;
    const os::owner first_process_ = os::owner::calling_thread();
    os::thread_slot first_on_thread_{at_thread_exit};
    std::atomic<std::size_t> modules_ = 0;
    std::atomic<report_writer*> exit_report_ = nullptr;
    std::atomic<thread_tree*> trees_ = nullptr;
    std::atomic<std::size_t> exited_threads_ = 0;
    std::atomic<std::size_t> spare_trees_ = 0;
    os::once settings_once_;
    region_settings settings_;
};

MISSMETER_DETAIL_INLINE module_lifetime::module_lifetime() noexcept {
    // Results point to the module's names and causes, and threads to its code.
    os::keep_this_module_loaded();
    region_registry::instance().module_loaded();
}

MISSMETER_DETAIL_INLINE module_lifetime::~module_lifetime() { region_registry::instance().module_finished(); }

inline namespace MISSMETER_DETAIL_BUILD {

MISSMETER_DETAIL_PER_MODULE inline constinit thread_local tree_cache the_tree_cache{};

// Joins a thread's tree to an engine. All of this runs untraced.
class MISSMETER_DETAIL_PER_MODULE region_driver {
  public:
    MISSMETER_DETAIL_HOT static void begin(region_call& call, region_key key, std::string_view name,
                                           tally_options options) noexcept {
        thread_tree* const tree = the_tree_cache.tree;
        if (tree == nullptr) [[unlikely]]
            return begin_on_new_thread(call, key, name, options);
        tree->drive.enter(call, *tree, key, name, options);
    }

  private:
    struct measured_node : region_node {
        using region_node::region_node;
        engine::mark start;
        call_turn turn;
    };
    struct measured_tree : thread_tree {
        using thread_tree::thread_tree;
        std::unique_ptr<engine> counters;
        bool in_turns = false;
    };

    MISSMETER_DETAIL_HOT static engine& engine_of(thread_tree& tree) noexcept {
        return *static_cast<measured_tree&>(tree).counters;
    }
    MISSMETER_DETAIL_HOT static engine::mark& start_of(region_node& node) noexcept {
        return static_cast<measured_node&>(node).start;
    }

    // Of the function that this is inlined into. A local's address would not do: a sanitizer may move it.
    MISSMETER_DETAIL_HOT static std::uint64_t this_frame() noexcept {
        return reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
    }

    static void enter(region_call& call, thread_tree& tree, region_key key, std::string_view name,
                      tally_options options) noexcept {
        const region_node& outer = *tree.current;
        region_node* const node = outer.children.find(key);
        if (__builtin_expect(node == nullptr || outer.open() == 0 || !tree.is_clear_of_fibers(this_frame()),
                             0))
            return enter_slowly(call, tree, key, name, options);
        open(call, tree, *node);
    }

    MISSMETER_DETAIL_HOT static void open(region_call& call, thread_tree& tree, region_node& node) noexcept {
        tree.open(call, node, this_frame());
        if (!node.measures_every_call && !node.is_due()) return;
#if MISSMETER_DETAIL_HAS_PMU
        if (!node.measures_every_call && node.spec.in_turns) return enter_in_turn(node);
#endif
        engine_of(tree).enter(start_of(node));
    }

#if MISSMETER_DETAIL_HAS_PMU
    [[gnu::noinline]] static void enter_in_turn(region_node& node) noexcept {
        turns& counters = engine_of(*node.tree).open_turns();
        if (node.depth == 1) counters.forget_open_calls();
        counters.enter(node.sums, start_of(node), static_cast<measured_node&>(node).turn);
    }

    // A child and its parent are both counted only if they had one turn, so the inner counts stay a part of
    // the parent's.
    static void leave_in_turn(region_node& node, std::uint64_t items) noexcept {
        thread_tree& tree = *node.tree;
        const call_turn& turn = static_cast<measured_node&>(node).turn;
        const std::size_t events = node.sums.size();
        differences counted;
        const reason* why = engine_of(tree).open_turns().leave(start_of(node), turn, counted);
        if (why != nullptr) {
            node.uncounted.add(*why, items);
            return tree.abandon(node);
        }
        node.sums.add_turn(counted, items, turn.missed, [&] { node.inner.commit(events); });
        tree.close(node);
        if (node.depth > 1) node.parent->inner.add_child_call(counted, events);
    }
#endif

    [[gnu::noinline]] static void enter_slowly(region_call& call, thread_tree& tree, region_key key,
                                               std::string_view name, tally_options options) noexcept {
        call.node = nullptr;
        if (tree.growing) return;
        tree.follow_stack(this_frame());
        region_node* const node = tree.place_for({key, name, options, tree.refusal});
        if (node == nullptr) {
            tree.current->inner.miss_child_call();
            add_unplaced_call();
        } else if (node == tree.current) {
            call.node = node;
            call.number = node->open() + folded;
            ++node->open_recursive_calls;
        } else {
            open(call, tree, *node);
        }
    }

    MISSMETER_DETAIL_HOT static bool is_innermost(const region_node& node, ticket call) noexcept {
        return __builtin_expect(the_tree_cache.tree == node.tree && node.tree->current == &node &&
                                    node.open() == call && node.open_recursive_calls == 0,
                                1);
    }

    // For a region that does not measure every call, or not every event in each.
    static void leave_or_pass_over(region_node& node, ticket call, std::uint64_t items) noexcept {
        if (!is_innermost(node, call)) return leave_out_of_order(node, call, items);
        if (!node.measuring) return node.tree->pass_over(node, items);
#if MISSMETER_DETAIL_HAS_PMU
        if (node.spec.in_turns) return leave_in_turn(node, items);
#endif
        leave(node, call, items);
    }

    [[gnu::noinline]] static void leave(region_node& node, ticket call, std::uint64_t items) noexcept {
        thread_tree& tree = *node.tree;
        if (!is_innermost(node, call)) return leave_out_of_order(node, call, items);
        differences counted;
        if (const reason* const why = engine_of(tree).leave(start_of(node), counted)) {
            node.uncounted.add(*why, items);
            return tree.abandon(node);
        }
        tree.close(node);
        if (node.depth > 1) node.parent->inner.add_child_call(counted, node.sums.size());
        node.sums.add_call(
            counted, items, [&]() __attribute__((always_inline)) { node.inner.commit(node.sums.size()); });
        node.sums.note_shared_work(engine_of(tree).shared_work());
    }

    [[gnu::noinline]] static void leave_out_of_order(region_node& node, ticket call,
                                                     std::uint64_t items) noexcept {
        thread_tree& tree = *node.tree;
        if (the_tree_cache.tree != nullptr) the_tree_cache.tree->follow_stack(this_frame());
        if (the_tree_cache.tree != &tree) return thread_tree::end_elsewhere(node, call, items);
        if (node.open() != call) return thread_tree::end_unopened(node, call, items);
        if (tree.current != &node || node.open_recursive_calls != 0) return tree.end_overlapped(node, items);
        node.leave(node, call, items);
    }

    static region_node* new_node(thread_tree& tree, region_node& parent, const region_spec& wanted) noexcept {
        region_spec spec = wanted;
        spec.in_turns = static_cast<measured_tree&>(tree).in_turns;
        std::unique_ptr<measured_node> node(new (std::nothrow) measured_node(
            tree, spec.measures_every_call() ? leave : leave_or_pass_over, &parent, spec, tree.shape.size()));
        // Only now is the program's allocator kept from beginning regions of its own.
        if (node != nullptr && spec.in_turns && !node->sums.make_room_for_turns()) return nullptr;
        return node.release();
    }

    static void close_engine(thread_tree& tree) noexcept {
        static_cast<measured_tree&>(tree).counters.reset();
    }

    static void add_unplaced_call() noexcept {
        region_registry::instance().unplaced().add(reasons::out_of_memory, 1);
    }

    static constexpr engine_kind kind =
        MISSMETER_DETAIL_TRACES ? engine_kind::simulated : engine_kind::hardware;

    MISSMETER_DETAIL_COLD static void begin_on_new_thread(region_call& call, region_key key,
                                                          std::string_view name,
                                                          tally_options options) noexcept {
        call.node = nullptr;
        thread_tree* tree = nullptr;
        {
            region_registry::thread_trees own(region_registry::instance());
            if (own.reentered()) return;
            if (own) tree = find_tree(own.first);
        }
        if (tree == nullptr) return add_unplaced_call();
        the_tree_cache = {tree, std::exchange(tree->caches, &the_tree_cache)};
        tree->drive.enter(call, *tree, key, name, options);
    }

    // Another module may have given the thread a tree already.
    static thread_tree* find_tree(thread_tree*& first_on_thread) noexcept {
        while (first_on_thread != nullptr && !first_on_thread->process.is_this_process()) {
            std::exchange(first_on_thread, first_on_thread->next_on_thread)->give_up();
        }
        for (thread_tree* tree = first_on_thread; tree != nullptr; tree = tree->next_on_thread) {
            if (tree->kind == kind) return tree;
        }
        thread_tree* const tree = take_tree();
        if (tree != nullptr) tree->next_on_thread = std::exchange(first_on_thread, tree);
        return tree;
    }

    MISSMETER_DETAIL_COLD static thread_tree* take_tree() noexcept {
        region_registry& registry = region_registry::instance();
        const region_settings& settings = registry.settings();
        std::unique_ptr<engine> counters(new (std::nothrow) engine({settings.events_on(kind)}, {}));
        if (counters == nullptr) return nullptr;
        // A reading is too large for a small stack.
        const std::unique_ptr<reading> refused(
            settings.refusal != nullptr
                ? new (std::nothrow)
                      reading(refused_reading(headline_events(), privilege::user, *settings.refusal))
                : nullptr);
        const reading* in_turns = nullptr;
#if MISSMETER_DETAIL_HAS_PMU
        if (const turns* const crowded = counters->in_turns()) in_turns = &crowded->blank();
#endif
        const reading& shape = refused != nullptr    ? *refused
                               : in_turns != nullptr ? *in_turns
                                                     : counters->blank();

        thread_tree* tree = registry.reuse_tree([&](const thread_tree& each) {
            return each.drive.enter == enter && same_shape(each.shape, shape) &&
                   static_cast<const measured_tree&>(each).in_turns == (in_turns != nullptr);
        });
        if (tree == nullptr && os::owner::calling_thread().exists()) {
            auto* const fresh = new (std::nothrow)
                measured_tree({enter, new_node, close_engine}, kind, shape, settings.refusal);
            if (fresh == nullptr) return nullptr;
            fresh->in_turns = in_turns != nullptr;
            registry.add(*(tree = fresh));
        }
        if (tree != nullptr) static_cast<measured_tree*>(tree)->counters = std::move(counters);
        return tree;
    }
};

// These are never inlined, because in a coroutine a compiler may keep a thread-local's address across a
// change of thread.
MISSMETER_DETAIL_INLINE void begin_region(region_call& call, region_key key, std::string_view name,
                                          tally_options options) noexcept {
    region_driver::begin(call, key, name, options);
}

MISSMETER_DETAIL_INLINE void end_region(const region_call& call) noexcept {
    if (call.node != nullptr) call.node->leave(*call.node, call.number, call.items);
}

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter::detail

#endif
