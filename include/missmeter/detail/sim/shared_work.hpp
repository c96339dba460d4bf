#pragma once

#include <missmeter/detail/sim/reasons.hpp>
#include <missmeter/detail/sim/trace/contacts.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <iterator>

namespace missmeter::detail::sim {

// Finds whether others did part of a region's work. That depends only on what the region did: it started,
// woke or waited for a thread or a process.
class shared_work {
  public:
    // Returns an empty cause if the thread did all the work itself.
    [[nodiscard]] cause between(const trace::contacts& start, const trace::contacts& end) noexcept {
        return end.handovers != start.handovers ? naming(end.latest) : cause{};
    }

  private:
    [[nodiscard]] static cause naming(const trace::peer& other) noexcept {
        const cause shared(reasons::shared_work);
        if (other.is == trace::peer::kind::signal_handler) return shared.with("a signal handler");
        const char* const noun = other.is == trace::peer::kind::thread ? "thread" : "process";
        char text[48];
        std::snprintf(text, sizeof text, other.id > 0 ? "another %s (%d)" : "another %s", noun, other.id);
        return shared.with(text);
    }
};

}  // namespace missmeter::detail::sim

#endif
