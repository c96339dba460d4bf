#pragma once

#include <missmeter/detail/os/build.hpp>

#if MISSMETER_DETAIL_COUNTS

#include <missmeter/detail/os/modules.hpp>
#include <missmeter/detail/os/threads.hpp>
#include <missmeter/detail/region/settings.hpp>
#include <missmeter/detail/region/thread_tree.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace missmeter::detail {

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
    [[nodiscard]] bool has_our_layout() const noexcept { return layout_ == layout; }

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
        [[nodiscard]] bool reentered() const noexcept { return reentered_; }

        thread_tree* first = nullptr;

      private:
        os::thread_slot& slot_;
        bool reentered_;
        bool held_;
    };

    // Read from the environment by the first region, or else at exit.
    [[nodiscard]] const region_settings& settings() noexcept {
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
    [[nodiscard]] thread_tree* reuse_tree(Suits&& suits) noexcept {
        for (thread_tree* tree = trees_; tree != nullptr && spare_trees_ > 0; tree = tree->next_in_process) {
            if (tree->taken || !tree->process.is_this_process() || !suits(*tree) || !tree->try_to_take())
                continue;
            --spare_trees_;
            return tree;
        }
        return nullptr;
    }

    [[nodiscard]] bool in_forked_child() const noexcept { return !first_process_.is_this_process(); }

    void module_loaded() noexcept { ++modules_; }
    void offer_exit_report(report_writer* writer) noexcept { exit_report_ = writer; }
    // The last one writes the report.
    void module_finished() noexcept {
        if (--modules_ != 0) return;
        const thread_trees no_new_tree(*this);
        if (settings().format == report_format::none) return;
        if (report_writer* const write = exit_report_) return write(*this);
        complain_of("MISSMETER_REPORT", "there is no report, as no file includes <missmeter/region.hpp>.");
    }

    // The calls for whose tree or node there was no memory.
    [[nodiscard]] uncounted_calls& unplaced() noexcept { return unplaced_; }

  private:
    // Modules built from different releases share a registry only if this is equal. Raise the first term with
    // any change to what they share.
    static constexpr std::uint64_t layout =
        std::uint64_t{6} << 56U | sizeof(thread_tree) << 24U | sizeof(region_settings);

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

}  // namespace missmeter::detail

#endif
