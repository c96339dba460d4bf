// Runs one workload from cold caches, and prints its CPU time. Callgrind counts the region only.
#include "workload.hpp"

#include <valgrind/callgrind.h>

int main(int argc, char** argv) {
    const workload* const chosen = prepare(argc > 1 ? argv[1] : "reference");
    if (chosen == nullptr) return 0;
    CALLGRIND_START_INSTRUMENTATION;  // also empties the caches
    const double start = cpu_milliseconds();
    CALLGRIND_TOGGLE_COLLECT;
    chosen->run();
    CALLGRIND_TOGGLE_COLLECT;
    const double time = cpu_milliseconds() - start;
    CALLGRIND_STOP_INSTRUMENTATION;
    std::printf("%.3f\n", time);
}
