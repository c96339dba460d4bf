#pragma once

#include <missmeter/detail/sim/reasons.hpp>
#include <missmeter/detail/sim/trace/contacts.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstdio>
#include <optional>

namespace missmeter::detail::sim {

// Finds whether others did part of a region's work. That depends on what the region did: it started, woke or
// waited for a thread, a process or a signal handler. What the others were doing meanwhile does not matter.
class shared_work {
    using kind = trace::peer::kind;

  public:
    // Returns an empty cause if the thread did all the work itself.
    [[nodiscard]] cause between(const trace::contacts& start, const trace::contacts& end) const noexcept {
        const trace::peer& latest = end.latest;
        const bool handed_over = end.handovers != start.handovers;
        if (handed_over && (latest.id != 0 || latest.is == kind::signal_handler)) return naming(latest);
        const bool polled = end.foreign_writes != start.foreign_writes;
        if (!handed_over && !polled && end.attempts == start.attempts) return {};

        const os::errno_keeper kept;
        if (handed_over && latest.is == kind::process) return naming({kind::process, os::only_child()});
        if (const std::optional<trace::peer> thread = other_thread()) return naming(*thread);
        if (handed_over || had_other_threads_) return naming({kind::thread});
        if (os::has_children()) return naming({kind::process, os::only_child()});
        return polled ? cause(reasons::shared_work).with("a signal handler or another process") : cause{};
    }

  private:
    // It has an id if it is the only one.
    [[nodiscard]] static std::optional<trace::peer> other_thread() noexcept {
        const os::errno_keeper kept;
        std::optional<trace::peer> found;
        const auto visit = [&found, own = os::thread_id()](os::task_id thread) {
            if (thread != own && !os::is_exiting(thread)) found = {kind::thread, found ? 0 : thread};
            return !found || found->id != 0;
        };
        if (os::may_have_other_threads() && !os::for_each_thread(visit)) found = {kind::thread};
        return found;
    }

    [[nodiscard]] static cause naming(const trace::peer& other) noexcept {
        const cause shared(reasons::shared_work);
        if (other.is == kind::signal_handler) return shared.with("a signal handler");
        const char* const noun = other.is == kind::thread ? "thread" : "process";
        char text[48];
        std::snprintf(text, sizeof text, other.id > 0 ? "another %s (%d)" : "another %s", noun, other.id);
        return shared.with(text);
    }

    // A thread may have done its part, and have ended, by the end of the region.
    bool had_other_threads_ = other_thread().has_value();
};

}  // namespace missmeter::detail::sim

#endif
