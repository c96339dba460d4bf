#pragma once

#include <missmeter/detail/os/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/api/region_name.hpp>
#include <missmeter/detail/os/owner.hpp>
#include <missmeter/detail/os/process.hpp>
#include <missmeter/detail/region/node.hpp>
#include <missmeter/detail/region/reasons.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace missmeter::detail {

// So many trees of exited threads are left as they are, for reports that show each thread.
inline constexpr std::size_t exited_threads_kept_apart = 64;

// One module's thread-local short cut to the calling thread's tree.
struct tree_cache {
    thread_tree* tree;
    tree_cache* next;
};

// The regions of one thread, less the engine. Once the thread has exited a new one may carry on with its
// tree, so no count is lost and memory follows the number of threads that live at once.
//
// Every module drives a tree through the functions of the module that made it, as only those are sure to see
// the engine's own globals.
struct thread_tree {
    struct operations {
        void (*enter)(region_call&, thread_tree&, region_key, std::string_view, tally_options) noexcept;
        region_node* (*new_node)(thread_tree&, region_node& parent, const region_spec&) noexcept;
        void (*close_engine)(thread_tree&) noexcept;
    };

    thread_tree(const operations& driver, engine_kind engine, const reading& blank,
                const reason* no_measuring) noexcept
        : drive(driver),
          current(&root),
          kind(engine),
          refusal(no_measuring),
          root(*this, nullptr, nullptr, {}, 0),
          shape(blank) {
        root.set_open(last_ticket);
    }

    MISSMETER_DETAIL_HOT void open(region_call& call, region_node& node) noexcept {
        node.set_open(call.number = last_ticket += ticket_step);
        call.node = current = &node;
    }
    MISSMETER_DETAIL_HOT void close(region_node& node) noexcept {
        node.set_open(0);
        current = node.parent;
    }

    // Closes the innermost call without counting it.
    MISSMETER_DETAIL_HOT void abandon(region_node& innermost) noexcept {
        close(innermost);
        innermost.parent->inner.miss_child_call();
        innermost.inner.drop(shape.size());
    }
    void abandon_down_to(const region_node& outer) noexcept {
        while (current != &outer) abandon(*current);
    }

    // Where a call goes that the current region has no child for: `current` itself if the call is part of
    // that one. Null if there is no memory.
    [[nodiscard]] region_node* place_for(const region_spec& wanted) noexcept {
        while (current->open() == 0) abandon(*current);
        if (region_node* const known = current->children.find(wanted.key)) return known;
        if (current->spec.key == wanted.key || current->spec.is_stand_in()) return current;
        if (current->depth < max_region_depth && regions < max_regions) return add_child(wanted);

        if (region_node* const known = current->children.find(stand_in_key)) return known;
        const reason& limit =
            current->depth < max_region_depth ? reasons::too_many_regions : reasons::nested_too_deep;
        return add_child({stand_in_key, "(over the limit)", {}, &limit});
    }

    // Ends the innermost call, which was not measured.
    void pass_over(region_node& innermost, std::uint64_t items) noexcept {
        if (innermost.spec.refusal != nullptr) {
            innermost.uncounted.add(*innermost.spec.refusal, items);
        } else {
            innermost.sums.skip_call(items);
        }
        abandon(innermost);
    }

    // Ends a call before one that began later. They took turns on the thread, so the count would hold both.
    void end_overlapped(region_node& outer, std::uint64_t items) noexcept {
        abandon_down_to(outer);
        outer.uncounted.add(reasons::overlapped, items);
        abandon(outer);
    }

    // Ends, on this tree's thread, a call that is no longer open or that is part of another.
    static void end_unopened(region_node& node, ticket call, std::uint64_t items) noexcept {
        if (node.spec.is_stand_in()) {
            node.uncounted.add(*node.spec.refusal, items);
        } else if (node.open() + folded == call) {
            node.recursive_calls.add(1);
        } else {
            node.uncounted.add(reasons::outlived_parent, items);
        }
    }

    // The tree's own thread sees the cleared ticket at its next region, and tidies up.
    static void end_elsewhere(region_node& node, ticket call, std::uint64_t items) noexcept {
        node.close_if_open(call);
        node.uncounted.add(reasons::ended_elsewhere, items);
    }

    // Makes the thread look its tree up afresh.
    void clear_caches() noexcept {
        for (; caches != nullptr; caches = caches->next) caches->tree = nullptr;
    }

    [[nodiscard]] bool try_to_take() noexcept {
        if (taken.exchange(true)) return false;
        only_thread = 0;
        return true;
    }
    void give_up() noexcept {
        clear_caches();
        abandon_down_to(root);
        drive.close_engine(*this);
    }

    // From any thread.
    template <class Visit>
    void for_each_node(Visit&& visit) const {
        for (const region_node* node = root.next; node != nullptr; node = node->next) visit(*node);
    }

    const operations drive;
    region_node* current;
    ticket last_ticket = ticket_step;

    const engine_kind kind;  // regions share a tree only if they can share an engine
    const os::owner process = os::owner::calling_thread();
    const reason* const refusal;  // why no call is measured
    std::atomic<bool> taken = true;
    std::atomic<int> only_thread = os::thread_id();  // 0 once a second thread has taken the tree
    bool growing = false;
    std::size_t regions = 0;
    tree_cache* caches = nullptr;
    thread_tree* next_on_thread = nullptr;
    thread_tree* next_in_process = nullptr;
    region_node* last = &root;
    region_node root;
    const reading shape;

  private:
    [[nodiscard]] region_node* add_child(const region_spec& spec) noexcept {
        // The program's allocator may have regions of its own.
        growing = true;
        region_node* const child =
            current->children.make_room() ? drive.new_node(*this, *current, spec) : nullptr;
        growing = false;
        if (child == nullptr) return nullptr;
        current->children.insert(spec.key, *child);
        if (!spec.is_stand_in()) ++regions;
        last->next = child;
        return last = child;
    }
};

}  // namespace missmeter::detail

#endif
