#pragma once

#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/measure/bracket.hpp>
#include <missmeter/detail/measure/call_sums.hpp>
#include <missmeter/detail/region/call.hpp>

// One thread's regions: their tree, the calls that are open, and the sums of those that have ended.
namespace missmeter::detail {

namespace reasons {
inline constexpr reason too_many_regions{"too_many_regions", "a thread holds at most 4,096 regions",
                                         "Use fewer names, or nest them in fewer ways."};
inline constexpr reason nested_too_deep{
    "nested_too_deep", "regions nest at most 128 deep",
    "Where functions call each other recursively, put a region in only one of them."};
inline constexpr reason ended_elsewhere{"ended_elsewhere",
                                        "a region ended on another thread than it began on",
                                        "End it before a coroutine suspends."};
inline constexpr reason outlived_parent{"outlived_parent", "a region ended after the one around it",
                                        "End it before a coroutine suspends."};
inline constexpr reason overlapped{"overlapped", "a region ended while one that began later was still open",
                                   "End each region before its coroutine or fiber suspends."};
inline constexpr reason suspended{
    "suspended", "the thread left a region's fiber while the region was open",
    "End each region before its fiber suspends. On a fiber, keep nested regions within 12 KiB of stack."};
}  // namespace reasons

struct thread_tree;

inline constexpr ticket ticket_step = 2;
// Added to the open call's ticket for a call that is part of it, and is not measured by itself.
inline constexpr ticket folded = 1;

// This is the key of the one child that takes all the calls that a limit refuses.
inline constexpr region_key stand_in_key{1};

struct region_spec {
    region_key key{};
    std::string_view name{};  // static text
    tally_options options{};
    const reason* refusal = nullptr;  // why no call is measured
};

// What becomes of a region's open call.
enum class treatment : std::uint8_t { measured, in_turn, passed_over };

// One place in one thread's tree. It is never freed, so a call can end after its thread has.
struct alignas(64) region_node : region_spec {
    region_node(const region_spec& spec, thread_tree& owner, region_node* outer, std::size_t events) noexcept
        : region_spec(spec), tree(&owner), parent(outer), sums(events, spec.options.histogram) {}

    thread_tree* const tree;
    region_node* const parent;
    region_node* same_bucket = nullptr;
    std::size_t number = 0;  // among the thread's regions
    const std::uint32_t depth = parent != nullptr ? parent->depth + 1 : 0;
    bool measures_every_call = true;  // with all its events

    // These are of the open call. Another thread may clear the ticket, by ending that call.
    treatment open_call = treatment::measured;
    std::atomic<ticket> open = 0;
    std::uint64_t open_recursive_calls = 0;
    std::uint64_t frame = 0;  // where on a stack it began
    mark_storage start{};

    call_sums sums;
    const reason* why_closed_early = &reasons::outlived_parent;  // the latest call that was, before its end
    published recursive_calls;
    uncounted_calls uncounted;
    // The children, in the order of their first calls.
    std::atomic<region_node*> first_child = nullptr;
    std::atomic<region_node*> next_sibling = nullptr;
    region_node* last_child = nullptr;

    MISSMETER_DETAIL_HOT ticket open_ticket() const noexcept { return open.load(std::memory_order_relaxed); }

    template <class Visit>
    void for_each_below(const Visit& visit) const {
        for (const region_node* child = first_child; child != nullptr; child = child->next_sibling) {
            visit(*child);
            child->for_each_below(visit);
        }
    }
};

// One module's thread-local short cut to the calling thread's tree.
struct tree_cache {
    thread_tree* tree;
    tree_cache* next;
};

// The regions of one thread. Once the thread has exited a new one may carry on with its tree, so no count is
// lost and memory follows the number of threads that live at once.
struct thread_tree {
    // Every module drives a tree through the functions of the module that made it, as only those are sure to
    // see the engine's own globals.
    struct operations {
        void (*enter)(region_call&, region_key, std::string_view, tally_options, thread_tree&) noexcept;
        void (*leave)(const region_call&, region_node&) noexcept;
        void (*close_engine)(void*) noexcept;
        engine_kind kind;  // regions share a tree only if they can share an engine
    };

    MISSMETER_DETAIL_COLD thread_tree(const operations& driver, const reading_data& blank,
                                      bool takes_turns) noexcept
        : drive(driver), in_turns(takes_turns), shape(blank) {
        root.open = last_ticket;
    }

    // Null if the region has no such child.
    MISSMETER_DETAIL_HOT region_node* child_of(const region_node& outer, region_key key) noexcept {
        region_node* node = bucket_for(outer, key);
        while (node != nullptr && __builtin_expect(node->key != key || node->parent != &outer, 0))
            node = node->same_bucket;
        return node;
    }

    MISSMETER_DETAIL_HOT void open(region_call& call, region_node& node, std::uint64_t frame) noexcept {
        node.frame = frame;
        node.open.store(call.number = last_ticket += ticket_step, std::memory_order_relaxed);
        call.node = current = &node;
    }
    MISSMETER_DETAIL_HOT void close(region_node& innermost) noexcept {
        innermost.open.store(0, std::memory_order_relaxed);
        current = innermost.parent;
    }

    // Closes the innermost call without counting it.
    void abandon(region_node& innermost) noexcept {
        close(innermost);
        innermost.open_recursive_calls = 0;
        innermost.parent->sums.miss_child_call();
        innermost.sums.forget_open_call();
    }
    // These two do the same for a call that has ended.
    void pass_over(region_node& innermost, std::uint64_t items) noexcept {
        if (innermost.refusal != nullptr) return refuse(innermost, *innermost.refusal, items);
        innermost.sums.skip_call(items);
        abandon(innermost);
    }
    [[gnu::noinline]] void refuse(region_node& innermost, const reason& why, std::uint64_t items) noexcept {
        innermost.uncounted.add(why, items);
        abandon(innermost);
    }
    void abandon_down_to(const region_node& outer) noexcept {
        while (current != &outer) close_early(reasons::outlived_parent);
    }

    // Whether a call that begins at this frame can skip follow_stack.
    MISSMETER_DETAIL_HOT bool is_clear_of_fibers(std::uint64_t frame) const noexcept {
        return frame - own_stack.begin < stack_clear_of_fibers;
    }

    // The thread is at this frame. Closes the calls that have ended on other threads, and those whose fiber
    // has been suspended: they would count the work of other fibers. A call on the thread's own stack stays
    // open, as it may well be meant to hold the fibers that it runs.
    [[gnu::noinline]] void follow_stack(std::uint64_t frame) noexcept {
        // A fiber's stack has no known bounds. The usual ones have 16 KiB or more.
        constexpr std::uint64_t reach = kib(12).value;
        const bool on_fiber = !own_stack.holds(frame);
        while (current != &root) {
            const bool nearby = on_fiber && frame - current->frame + reach < 2 * reach;
            if (current->open_ticket() != 0 && (own_stack.holds(current->frame) || nearby)) break;
            close_early(reasons::suspended);
        }
        stack_clear_of_fibers = on_fiber ? 0 : own_stack.end - own_stack.begin;
    }

    // Where a call goes: `current` itself if the call is part of that one. Null if there is no memory.
    region_node* place_for(region_spec wanted) noexcept {
        if (region_node* const known = child_of(*current, wanted.key)) return known;
        if (current->key == wanted.key || current->key == stand_in_key) return current;
        if (current->depth < deepest_region && regions < regions_per_thread) return add_child(wanted);

        if (region_node* const known = child_of(*current, stand_in_key)) return known;
        const reason& limit =
            current->depth < deepest_region ? reasons::too_many_regions : reasons::nested_too_deep;
        return add_child({stand_in_key, "(over the limit)", {}, &limit});
    }

    // Ends, on this tree's thread, a call that is not the innermost open one.
    void end_out_of_order(const region_call& call, region_node& node) noexcept {
        if (node.open_ticket() == call.number) {
            // A later call took turns with it on the thread, so the count would hold both.
            abandon_down_to(node);
            node.why_closed_early = &reasons::overlapped;  // for its own calls within it
            return refuse(node, reasons::overlapped, call.items);
        }
        const bool is_recursive = node.open_ticket() + folded == call.number;
        if (is_recursive) --node.open_recursive_calls;
        if (node.key == stand_in_key) return node.uncounted.add(*node.refusal, call.items);
        is_recursive ? node.recursive_calls.add(1) : node.uncounted.add(*node.why_closed_early, call.items);
    }

    // Makes the thread look its tree up afresh.
    void clear_caches() noexcept {
        for (; caches != nullptr; caches = caches->next) caches->tree = nullptr;
    }

    MISSMETER_DETAIL_COLD void give_up() noexcept {
        clear_caches();
        abandon_down_to(root);
        drive.close_engine(std::exchange(counters, nullptr));
        if (only_thread == 0) return;
        last_name = os::name_of_calling_thread();
        has_last_name = true;
    }

    // For any thread. `thread` is what only_thread has been.
    os::thread_name name_of(int thread) const noexcept {
        const os::thread_name living = has_last_name ? os::thread_name{} : os::name_of_thread(thread);
        // The thread may have exited meanwhile.
        return has_last_name ? last_name : living;
    }

    const operations drive;
    void* counters = nullptr;  // the engine, while a thread has the tree
    region_node* current = &root;
    ticket last_ticket = ticket_step;
    std::uint64_t stack_clear_of_fibers = 0;  // the size of own_stack; 0 while a fiber's call may be open
    os::address_range own_stack;

    const bool in_turns;  // the events do not fit the counters together
    const os::owner process = os::owner::calling_thread();
    const reason* refusal = nullptr;  // why no call is measured
    std::atomic<bool> taken = true;
    std::atomic<int> only_thread = os::thread_id();  // 0 once a second thread has taken the tree
    os::thread_name last_name{};                     // of that thread, when it exited
    std::atomic<bool> has_last_name = false;
    bool growing = false;
    std::size_t regions = 0;
    tree_cache* caches = nullptr;
    thread_tree* next_on_thread = nullptr;
    thread_tree* next_in_process = nullptr;
    region_node root{{}, *this, nullptr, 0};
    const reading_data shape;
    const source_key source = key_of(shape.from);

  private:
    MISSMETER_DETAIL_HOT region_node*& bucket_for(const region_node& outer, region_key key) noexcept {
        return buckets_[(static_cast<std::size_t>(key) + outer.number) % std::size(buckets_)];
    }

    void close_early(const reason& why) noexcept {
        current->why_closed_early = &why;
        abandon(*current);
    }

    MISSMETER_DETAIL_COLD region_node* add_child(const region_spec& spec) noexcept {
        // The program's allocator may have regions of its own.
        growing = true;
        auto* const child = new (std::nothrow) region_node(spec, *this, current, shape.size());
        growing = false;
        if (child == nullptr) return nullptr;
        child->measures_every_call = spec.options.sample_every <= 1 && spec.refusal == nullptr && !in_turns;
        child->number = spec.key != stand_in_key ? ++regions : 0;
        child->same_bucket = std::exchange(bucket_for(*current, spec.key), child);
        (current->last_child != nullptr ? current->last_child->next_sibling : current->first_child) = child;
        return current->last_child = child;
    }

    region_node* buckets_[regions_per_thread / 2] = {};  // a hash table of the nodes, by parent and key
};

}  // namespace missmeter::detail
