// Named regions that nest into one tree for the whole process, and its reports. See docs/regions.md.
#ifndef MISSMETER_DETAIL_REGION_DECLARED
#define MISSMETER_DETAIL_REGION_DECLARED

#include <missmeter/missmeter.hpp>
#include <missmeter/report.hpp>
#include <missmeter/detail/base/cause.hpp>

#include <vector>

namespace missmeter {

struct region;

// Regions that have the same parent, in the order of their first calls. A plain value.
class region_tree {
  public:
    [[nodiscard]] const region* begin() const noexcept;
    [[nodiscard]] const region* end() const noexcept;
    [[nodiscard]] bool empty() const noexcept { return begin() == end(); }
    // Null if there is none of that name at this level.
    [[nodiscard]] const region* find(std::string_view name) const noexcept;

    // The calls that ended after `earlier` was taken, without the regions that had none. Both must come from
    // regions(), or both from regions_by_thread(). Otherwise the result is empty, and its report says why.
    [[nodiscard]] region_tree since(const region_tree& earlier) const;

    // For <<, to_json and to_csv.
    operator report() const;

  private:
    friend detail::access;

    struct contents {
        std::vector<region> regions;
        const detail::reason* why_empty = nullptr;  // in a build that counts nothing, or after a misuse
    } data_;
};

// One name at one place in the tree.
struct region {
    tally inclusive;  // its name, calls and items, and its counts with those of its children
    reading self{};   // the total less the children's
    std::uint64_t recursive_calls = 0;  // made directly within itself; they are part of the outermost call
    region_tree children{};
    int thread = 0;  // the kernel's id of the thread that made the calls; 0 in a sum over threads
    std::string
        thread_name{};  // what that thread is called now, or was at its exit; empty if it was never named
};

// Folded stacks for flame graphs: a line for each region, with its self count of one event. That is by
// default the first event that was counted. A region without such a count has no line.
[[nodiscard]] std::string to_folded(const region_tree& tree);
[[nodiscard]] std::string to_folded(const region_tree& tree, const event& weight);

// Prometheus's text format, with a counter for each region's calls, items and events.
[[nodiscard]] std::string to_prometheus(const region_tree& tree);

inline const region* region_tree::begin() const noexcept { return data_.regions.data(); }
inline const region* region_tree::end() const noexcept { return begin() + data_.regions.size(); }

inline const region* region_tree::find(std::string_view name) const noexcept {
    for (const region& each : *this) {
        if (each.inclusive.name() == name) return &each;
    }
    return nullptr;
}

inline namespace MISSMETER_DETAIL_BUILD {

// The calls that have ended so far, on all threads, living or not. Any thread may ask at any time.
[[nodiscard]] region_tree regions();

// The same calls, with each thread's regions apart, one thread after another. Once 64 threads have exited,
// later ones may be summed, and come last.
[[nodiscard]] region_tree regions_by_thread();

}  // namespace MISSMETER_DETAIL_BUILD
}  // namespace missmeter

#endif

// The rest makes a module write the report at exit. implementation.hpp takes only the declarations above, and
// its file may still include this header afterwards: hence two guards, in place of #pragma once.
#if !defined(MISSMETER_DETAIL_DECLARATIONS_ONLY) && !defined(MISSMETER_DETAIL_REGION_USED)
#define MISSMETER_DETAIL_REGION_USED

#include <missmeter/region_scope.hpp>

#if MISSMETER_DETAIL_COUNTS
namespace missmeter::detail {
MISSMETER_DETAIL_PER_MODULE [[gnu::init_priority(101)]] inline const exit_report_offer the_exit_report_offer;
}
#endif

#if MISSMETER_DETAIL_HEADER_ONLY || defined(MISSMETER_DETAIL_INLINE_REGIONS)
#include <missmeter/detail/region/regions.hpp>
#endif

#endif
