// For each workload: the CPU time of mm::measure, and of mm::explain as a multiple of that. Each is the best
// of five runs, taken in turn, and each run is a process of its own. The symbolizer's time is given apart.
#include <bench/model/workload.hpp>
#include <missmeter/explain.hpp>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>

namespace mm = missmeter;

namespace {

enum method { plain, explained, with_curve, methods };

struct best_times {
    double of[methods] = {HUGE_VAL, HUGE_VAL, HUGE_VAL};
    double symbolizer = HUGE_VAL;
};

double children_milliseconds() {
    rusage used{};
    getrusage(RUSAGE_CHILDREN, &used);
    return static_cast<double>(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e3 +
           static_cast<double>(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e3;
}

bool time_once(const workload& chosen, method how, best_times& best) {
    chosen.set_up();
    const auto region = [run = chosen.run] { return run(); };
    const double start = cpu_milliseconds();
    const bool complete = how == plain
                              ? mm::measure(region).complete()
                              : mm::explain({.curve = how == with_curve}, region).totals().complete();
    best.of[how] = std::min(best.of[how], cpu_milliseconds() - start);
    if (how != plain) best.symbolizer = std::min(best.symbolizer, children_milliseconds());
    return complete;
}

}  // namespace

int main(int argc, char** argv) {
    void* const shared =
        mmap(nullptr, sizeof(best_times), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return 1;
    std::printf("%-12s %10s %8s %11s %14s\n", "workload", "measure ms", "explain", "with curve",
                "symbolizer ms");
    for (const workload& each : reference_workloads()) {
        if (argc > 1 && std::find(argv + 1, argv + argc, each.name) == argv + argc) continue;
        best_times& best = *new (shared) best_times;
        for (int run = 0; run < 5 * methods; ++run) {
            std::fflush(stdout);
            if (fork() == 0) _exit(time_once(each, static_cast<method>(run % methods), best) ? 0 : 1);
            int status = 1;
            wait(&status);
            if (status != 0)
                return std::fprintf(stderr, "%s was not counted completely\n", each.name.data()), 1;
        }
        std::printf("%-12s %10.1f %7.1fx %10.1fx %14.0f\n", each.name.data(), best.of[plain],
                    best.of[explained] / best.of[plain], best.of[with_curve] / best.of[plain],
                    best.symbolizer);
    }
}
