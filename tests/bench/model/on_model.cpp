// Prints one workload's L1 misses, LLC misses and CPU time: the region's, and all of mm::measure's.
#include "workload.hpp"

#include <missmeter/missmeter.hpp>

namespace mm = missmeter;

int main(int argc, char** argv) {
    const workload* const chosen = prepare(argc > 1 ? argv[1] : "reference");
    if (chosen == nullptr) return 0;
    const double start = cpu_milliseconds();
    double in_region = 0;
    const mm::event_list events =
        std::getenv("CACHES_ONLY") != nullptr
            ? mm::event_list{mm::l1d_misses, mm::llc_misses}
            : mm::event_list{mm::l1d_misses, mm::l2_misses, mm::llc_misses, mm::dtlb_misses};
    const mm::reading r = mm::measure(events, [&in_region, run = chosen->run] {
        const double entered = cpu_milliseconds();
        run();
        in_region = cpu_milliseconds() - entered;
    });
    const double time = cpu_milliseconds() - start;
    if (!r.complete()) {
        std::fprintf(stderr, "%s\n", r[mm::l1d_misses].why().c_str());
        return 1;
    }
    std::printf("%lu %lu %.3f %.3f\n", r[mm::l1d_misses].value(), r[mm::llc_misses].value(), in_region, time);
}
