// usage: model_bench SET, to list its workloads; or model_bench WORKLOAD HOW, to run one from cold caches.
//   callgrind  prints the region's CPU time, and has callgrind count the region only
//   rule       prints the L1 and LLC misses of the traced accesses, as callgrind would count them, and then
//              how many of each were streaming stores, which the model does not count
//   model      prints the model's L1 and LLC misses, the region's CPU time, and all of mm::measure's
//   code       prints the model's L1I misses
//   cycles     prints the region's CPU time while the model counts cycles
// These two use warm caches:
//   clock            prints the least CPU time of many runs
//   estimate PRESET  prints the model's cycles, and those of gungraun's formula
#include "plain_cache.hpp"
#include "workload.hpp"

#include <valgrind/callgrind.h>

#include <support/gungraun.hpp>
#include <support/raw_trace.hpp>
#include <missmeter/budget.hpp>
#include <missmeter/models.hpp>

#include <future>

namespace mm = missmeter;
namespace sim = mm::detail::sim;

namespace {

// Callgrind has no L2, and evicts only to make room. It ignores prefetches and flushes, and takes a streaming
// store for a plain one.
struct callgrind_rule {
    plain_cache<64, 8> l1;
    plain_cache<8192, 16> llc;
    std::uint64_t l1_misses = 0;
    std::uint64_t llc_misses = 0;
    std::uint64_t l1_streamed = 0;
    std::uint64_t llc_streamed = 0;

    static void take(void* context, const sim::access_batch& batch) {
        callgrind_rule& self = *static_cast<callgrind_rule*>(context);
        for (const sim::packed_access access : std::span(batch.accesses, batch.count)) {
            if ((access & sim::prefetch_bit) != 0 && !sim::is_streaming_store(access)) continue;
            const std::uint64_t address = access >> sim::address_shift;
            const std::uint64_t first = address / 64, last = (address + (access & sim::size_bits)) / 64;
            if (!self.l1.misses(first, last)) continue;
            const bool streams = sim::is_streaming_store(access);
            ++(streams ? self.l1_streamed : self.l1_misses);
            if (self.llc.misses(first, last)) ++(streams ? self.llc_streamed : self.llc_misses);
        }
    }
};

int on_callgrind(const workload& chosen) {
    CALLGRIND_START_INSTRUMENTATION;  // also empties the caches
    const double start = cpu_milliseconds();
    CALLGRIND_TOGGLE_COLLECT;
    run_on_aligned_stack(chosen.run);
    CALLGRIND_TOGGLE_COLLECT;
    const double time = cpu_milliseconds() - start;
    CALLGRIND_STOP_INSTRUMENTATION;
    std::printf("%.3f\n", time);
    return 0;
}

int under_rule(const workload& chosen) {
    static callgrind_rule caches;
    const sim::trace::stop stopped =
        support::raw_tracer({callgrind_rule::take, &caches}).run([run = chosen.run] {
            run_on_aligned_stack(run);
        });
    std::printf("%lu %lu %lu %lu\n", caches.l1_misses + caches.l1_streamed,
                caches.llc_misses + caches.llc_streamed, caches.l1_streamed, caches.llc_streamed);
    return stopped.why == nullptr ? 0 : 1;
}

int on_model(const workload& chosen) {
    const double start = cpu_milliseconds();
    double in_region = 0;
    const mm::reading r = mm::measure([&in_region, run = chosen.run] {
        const double entered = cpu_milliseconds();
        run_on_aligned_stack(run);
        in_region = cpu_milliseconds() - entered;
    });
    const double time = cpu_milliseconds() - start;
    if (const mm::verdict generous = mm::check(r, mm::l1d_misses <= 1e15); !generous.passed()) {
        std::fprintf(stderr, "%s\n", r[mm::l1d_misses].why().c_str());
        return 1;
    }
    std::printf("%lu %lu %.3f %.3f\n", r[mm::l1d_misses].value(), r[mm::llc_misses].value(), in_region, time);
    return 0;
}

int of_code(const workload& chosen) {
    const mm::count misses =
        mm::measure({mm::l1i_misses}, [run = chosen.run] { run_on_aligned_stack(run); })[mm::l1i_misses];
    if (misses) std::printf("%lu\n", misses.value());
    return misses ? 0 : 1;
}

double milliseconds_of(const workload& chosen) {
    const double start = cpu_milliseconds();
    run_on_aligned_stack(chosen.run);
    return cpu_milliseconds() - start;
}

int counting_cycles(const workload& chosen) {
    double time = 0;
    const mm::reading r = mm::measure({mm::cycles, mm::memory_stall_cycles, mm::branch_misses},
                                      [&] { time = milliseconds_of(chosen); });
    std::printf("%.3f\n", time);
    return r[mm::cycles] ? 0 : 1;
}

int on_clock(const workload& chosen) {
    milliseconds_of(chosen);
    double least = milliseconds_of(chosen);
    for (int run = 1; run < 9; ++run) least = std::min(least, milliseconds_of(chosen));
    std::printf("%.4f\n", least);
    return 0;
}

int estimate(const workload& chosen, const mm::parsed_model& preset) {
    if (!preset) return std::fprintf(stderr, "%s\n", preset.error().c_str()), 2;
    const auto region = [run = chosen.run] { run_on_aligned_stack(run); };
    region();
    const mm::reading r =
        mm::measure({mm::cycles, mm::instructions, mm::l1d_loads, mm::l1d_stores, mm::l1d_misses,
                     mm::l1i_misses, mm::llc_misses},
                    {.model = preset.model(), .start = mm::start::warm, .set_up = region}, region);
    std::printf("%lu %.0f\n", r[mm::cycles].value(), support::gungraun_cycles(r));
    return 0;
}

int run(int argc, char** argv) {
    const workload* const chosen = prepare(argc > 1 ? argv[1] : "reference");
    if (chosen == nullptr) return argc > 2 ? 2 : 0;
    const std::string_view how = argc > 2 ? argv[2] : "model";
    return how == "callgrind"  ? on_callgrind(*chosen)
           : how == "rule"     ? under_rule(*chosen)
           : how == "cycles"   ? counting_cycles(*chosen)
           : how == "clock"    ? on_clock(*chosen)
           : how == "estimate" ? estimate(*chosen, mm::parse_model(argc > 3 ? argv[3] : "default"))
           : how == "code"     ? of_code(*chosen)
                               : on_model(*chosen);
}

}  // namespace

// Valgrind moves the first thread's thread-local data within its page, and limits its heap. Either would
// change which lines share a set.
int main(int argc, char** argv) { return std::async(std::launch::async, run, argc, argv).get(); }
