#pragma once

#include <missmeter/detail/base/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/reading.hpp>
#include <missmeter/detail/base/cause.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/os/threads.hpp>
#include <missmeter/detail/measure/call_sums.hpp>
#include <missmeter/detail/region/call.hpp>

#include <atomic>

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

// A region's children by key: open addressing, at most half full. Like its node, it is never destroyed.
class child_table {
  public:
    child_table() = default;
    child_table(const child_table&) = delete;
    child_table& operator=(const child_table&) = delete;

    // Null if there is none.
    MISSMETER_DETAIL_HOT region_node* find(region_key key) const noexcept { return place_of(key).child; }

    // False if there is no memory for one more.
    [[nodiscard]] bool make_room() noexcept {
        if (2 * size_ < mask_) return true;
        const std::size_t capacity = mask_ + 1;
        auto* const larger = new (std::nothrow) entry[4 * capacity]();
        if (larger == nullptr) return false;
        entry* const old = std::exchange(entries_, larger);
        mask_ = 4 * capacity - 1;
        for (const entry* each = old; each != old + capacity; ++each) {
            if (each->child != nullptr) place_of(each->key) = *each;
        }
        if (old != first_entries_) delete[] old;
        return true;
    }

    void insert(region_key key, region_node& child) noexcept {
        place_of(key) = {key, &child};
        ++size_;
    }

  private:
    struct entry {
        region_key key;
        region_node* child;
    };

    MISSMETER_DETAIL_HOT entry& place_of(region_key key) const noexcept {
        for (auto index = static_cast<std::size_t>(key);; ++index) {
            entry& each = entries_[index & mask_];
            if (__builtin_expect(each.key == key, 1) || each.child == nullptr) return each;
        }
    }

    entry* entries_ = first_entries_;
    std::size_t mask_ = 1;
    std::size_t size_ = 0;
    entry first_entries_[2] = {};
};

// The part of a region's counts that its children counted. The region's thread writes, and any may read.
class inner_counts {
  public:
    struct totals {
        std::uint64_t events[max_events] = {};
        std::uint64_t calls_with_gaps = 0;  // in which a child's call was not counted
    };

    // These two are for a child of the open call, which was counted or was not.
    MISSMETER_DETAIL_HOT void add_child_call(const differences& counted, std::size_t events) noexcept {
        pending_ |= some_counted;
        for (std::size_t i = 0; i < events; ++i) open_[i] += counted[i];
    }
    void miss_child_call() noexcept { pending_ |= some_missed; }

    // These two end the open call. The first must run within the update of the region's own sums.
    MISSMETER_DETAIL_HOT void commit(std::size_t events) noexcept {
        if (pending_ != 0) add_open_call(events);
    }
    void drop(std::size_t events) noexcept {
        if (std::exchange(pending_, 0) != 0) std::fill_n(open_, events, 0);
    }

    void copy_to(totals& copy, std::size_t events) const noexcept {
        copy.calls_with_gaps = calls_with_gaps_.get();
        for (std::size_t i = 0; i < events; ++i) copy.events[i] = ended_[i].get();
    }

  private:
    static constexpr unsigned some_counted = 1;
    static constexpr unsigned some_missed = 2;

    [[gnu::noinline]] void add_open_call(std::size_t events) noexcept {
        if ((std::exchange(pending_, 0) & some_missed) != 0) calls_with_gaps_.add(1);
        for (std::size_t i = 0; i < events; ++i) ended_[i].add(std::exchange(open_[i], 0));
    }

    unsigned pending_ = 0;
    std::uint64_t open_[max_events] = {};
    published ended_[max_events];
    published calls_with_gaps_;
};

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
    bool in_turns = false;            // the events do not fit the counters together

    bool is_stand_in() const noexcept { return key == stand_in_key; }
    bool measures_every_call() const noexcept {
        return options.sample_every <= 1 && refusal == nullptr && !in_turns;
    }
};

// One place in one thread's tree. It is never freed, so a call can end after its thread has.
struct alignas(64) region_node {
    using leave_function = void(region_node&, ticket, std::uint64_t items) noexcept;

    region_node(thread_tree& owner, leave_function* how_to_leave, region_node* outer, const region_spec& what,
                std::size_t events) noexcept
        : leave(how_to_leave),
          tree(&owner),
          parent(outer),
          depth(outer != nullptr ? outer->depth + 1 : 0),
          measures_every_call(what.measures_every_call()),
          sums(events, what.options.histogram),
          spec(what) {}

    // The open call's ticket, or 0. Another thread may clear it, by ending that call.
    MISSMETER_DETAIL_HOT ticket open() const noexcept { return open_.load(std::memory_order_relaxed); }
    MISSMETER_DETAIL_HOT void set_open(ticket call) noexcept { open_.store(call, std::memory_order_relaxed); }
    void close_if_open(ticket call) noexcept {
        open_.compare_exchange_strong(call, 0, std::memory_order_relaxed);
    }

    // Whether this call is one to measure, in a region that does not measure them all.
    MISSMETER_DETAIL_HOT bool is_due() noexcept {
        measuring = calls_to_skip-- == 0 && spec.refusal == nullptr;
        if (measuring) calls_to_skip = std::max(spec.options.sample_every, 1U) - 1;
        return measuring;
    }

    leave_function* const leave;
    thread_tree* const tree;
    region_node* const parent;
    std::atomic<ticket> open_ = 0;
    const std::uint32_t depth;
    const bool measures_every_call;
    bool measuring = true;  // these three are of the open call
    std::uint32_t open_recursive_calls = 0;
    std::uint64_t frame = 0;  // where on a stack it began
    child_table children;
    call_sums sums;
    inner_counts inner;

    const region_spec spec;
    std::uint32_t calls_to_skip = 0;
    const reason* why_closed_early = &reasons::outlived_parent;  // the latest call that was, before its end

    published recursive_calls;
    uncounted_calls uncounted;
    std::atomic<region_node*> next = nullptr;  // in the order of their first calls, so parents come first
};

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

    MISSMETER_DETAIL_HOT void open(region_call& call, region_node& node, std::uint64_t frame) noexcept {
        node.frame = frame;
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
        innermost.open_recursive_calls = 0;
        innermost.parent->inner.miss_child_call();
        innermost.inner.drop(shape.size());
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
    void follow_stack(std::uint64_t frame) noexcept {
        // A fiber's stack has no known bounds. The usual ones have 16 KiB or more.
        constexpr std::uint64_t reach = kib(12).value;
        const bool on_fiber = !own_stack.holds(frame);
        while (current != &root) {
            const bool nearby = on_fiber && frame - current->frame + reach < 2 * reach;
            if (current->open() != 0 && (own_stack.holds(current->frame) || nearby)) break;
            close_early(reasons::suspended);
        }
        stack_clear_of_fibers = on_fiber ? 0 : own_stack.end - own_stack.begin;
    }

    // Where a call goes that the current region has no child for: `current` itself if the call is part of
    // that one. Null if there is no memory.
    region_node* place_for(const region_spec& wanted) noexcept {
        if (region_node* const known = current->children.find(wanted.key)) return known;
        if (current->spec.key == wanted.key || current->spec.is_stand_in()) return current;
        if (current->depth < deepest_region && regions < regions_per_thread) return add_child(wanted);

        if (region_node* const known = current->children.find(stand_in_key)) return known;
        const reason& limit =
            current->depth < deepest_region ? reasons::too_many_regions : reasons::nested_too_deep;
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
        outer.why_closed_early = &reasons::overlapped;  // for its own calls within it
        outer.uncounted.add(reasons::overlapped, items);
        abandon(outer);
    }

    // Ends, on this tree's thread, a call that is no longer open or that is part of another.
    static void end_unopened(region_node& node, ticket call, std::uint64_t items) noexcept {
        const bool is_recursive = node.open() + folded == call;
        if (is_recursive) --node.open_recursive_calls;
        if (node.spec.is_stand_in()) {
            node.uncounted.add(*node.spec.refusal, items);
        } else if (is_recursive) {
            node.recursive_calls.add(1);
        } else {
            node.uncounted.add(*node.why_closed_early, items);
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
        own_stack = os::stack_of_calling_thread();
        stack_clear_of_fibers = 0;
        return true;
    }
    void give_up() noexcept {
        clear_caches();
        abandon_down_to(root);
        drive.close_engine(*this);
        if (only_thread == 0) return;
        last_name = os::name_of_calling_thread();
        has_last_name = true;
    }

    // The rest is for any thread. `thread` is what only_thread has been.
    os::thread_name name_of(int thread) const noexcept {
        const os::thread_name living = has_last_name ? os::thread_name{} : os::name_of_thread(thread);
        // The thread may have exited meanwhile.
        return has_last_name ? last_name : living;
    }

    template <class Visit>
    void for_each_node(Visit&& visit) const {
        for (const region_node* node = root.next; node != nullptr; node = node->next) visit(*node);
    }

    const operations drive;
    region_node* current;
    ticket last_ticket = ticket_step;
    std::uint64_t stack_clear_of_fibers = 0;  // the size of own_stack; 0 while a fiber's call may be open
    os::address_range own_stack = os::stack_of_calling_thread();

    const engine_kind kind;  // regions share a tree only if they can share an engine
    const os::owner process = os::owner::calling_thread();
    const reason* const refusal;  // why no call is measured
    std::atomic<bool> taken = true;
    std::atomic<int> only_thread = os::thread_id();  // 0 once a second thread has taken the tree
    os::thread_name last_name{};                     // of that thread, when it exited
    std::atomic<bool> has_last_name = false;
    bool growing = false;
    std::size_t regions = 0;
    tree_cache* caches = nullptr;
    thread_tree* next_on_thread = nullptr;
    thread_tree* next_in_process = nullptr;
    region_node* last = &root;
    region_node root;
    const reading shape;

  private:
    void close_early(const reason& why) noexcept {
        current->why_closed_early = &why;
        abandon(*current);
    }

    region_node* add_child(const region_spec& spec) noexcept {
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
