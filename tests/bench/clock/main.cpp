// usage: clock_bench MODEL [PART OF A NAME]
// Times each change natively, counts it on the model, and prints a Markdown table of whether the two agree.
// Outside a measurement a simulated program runs natively, so both see the same machine code and data.
#include "pairs.hpp"
#include "rule.hpp"

#include <missmeter/explain.hpp>
#include <missmeter/missmeter.hpp>
#include <missmeter/models.hpp>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <limits>
#include <optional>
#include <stdexcept>

namespace mm = missmeter;

namespace {

double milliseconds(clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

constexpr std::size_t timed_runs = 11;

// The least is the least disturbed. Short work runs for a second, to outlast a busy spell of the machine.
double time_one_thread(const job& work) {
    double least = std::numeric_limits<double>::infinity();
    double spent = 0;
    for (std::size_t run = 0; run < timed_runs || spent < 1000; ++run) {
        const double start = milliseconds(CLOCK_THREAD_CPUTIME_ID);
        work();
        const double time = milliseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        least = std::min(least, time);
        spent += time;
    }
    return least;
}

// Threads that take turns do not contend, so this is the median wall time of runs in which they overlapped.
// A busy machine may give too few of those.
std::optional<double> time_two_threads(const job& work) {
    std::vector<double> times;
    for (int tries = 0; tries < 500 && times.size() < timed_runs; ++tries) {
        const double cpu_start = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
        const double start = milliseconds(CLOCK_MONOTONIC);
        work();
        const double time = milliseconds(CLOCK_MONOTONIC) - start;
        if (milliseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start > 1.6 * time) times.push_back(time);
    }
    if (times.size() < timed_runs) return std::nullopt;
    std::sort(times.begin(), times.end());
    return times[timed_runs / 2];
}

double false_transfers(const job& work) {
    const mm::explanation found = mm::explain({.covers = mm::all_threads}, work);
    if (!found.falsely_shared_lines()) throw std::runtime_error("the model did not follow every thread");
    std::uint64_t transfers = 0;
    for (const auto& lines : mm::detail::data_of(found).profile.sharing)
        transfers += lines.is_false ? lines.transfers : 0;
    return static_cast<double>(transfers);
}

// The timed runs follow one another, so the model is warmed by a run too.
model_counts count_on_model(const job& work, bool threaded, mm::cache_model model) {
    model.prefetch = true;
    const mm::reading counted = mm::measure({mm::l1d_load_misses, mm::l2_load_misses, mm::llc_load_misses,
                                             mm::dtlb_misses, mm::llc_misses, mm::instructions},
                                            {.covers = threaded ? mm::all_threads : mm::this_thread,
                                             .model = model,
                                             .start = mm::start::warm,
                                             .set_up = [&] { work(); }},
                                            work);
    const auto of = [&](mm::event event) { return static_cast<double>(counted[event].value()); };
    return {of(mm::l1d_load_misses),
            of(mm::l2_load_misses),
            of(mm::llc_load_misses),
            of(mm::dtlb_misses),
            threaded ? false_transfers(work) : 0,
            of(mm::llc_misses),
            of(mm::instructions)};
}

struct outcome {
    std::uint64_t checksum;
    std::optional<double> time;
    model_counts counts;
};

outcome try_out(const job& work, bool threaded, const mm::cache_model& model) {
    return {work(), threaded ? time_two_threads(work) : time_one_thread(work),
            count_on_model(work, threaded, model)};
}

struct score {
    int judged = 0;
    int agreed = 0;
    int level = 0;       // timed, and too close to judge
    int overstated = 0;  // of those, the pairs whose costs differ as much as judged times do
};

void compare(const change& tried, const mm::cache_model& model, score& total) {
    const outcome before = try_out(tried.before(), tried.threaded, model);
    const outcome after = try_out(tried.after(), tried.threaded, model);
    if (before.checksum != after.checksum) throw std::logic_error(tried.name + ": the two results differ");

    const double cost_before = cost_of(before.counts);
    const double cost_after = cost_of(after.counts);
    const bool timed = before.time && after.time;
    const direction clock =
        timed ? direction_of(*before.time, *after.time, least_time_ratio) : direction::neither;
    const bool agrees = direction_of(cost_before, cost_after, least_cost_ratio) == clock;
    const char* verdict = "-";
    if (clock != direction::neither) {
        ++total.judged;
        total.agreed += agrees ? 1 : 0;
        verdict = agrees ? "yes" : "**no**";
    } else if (timed) {
        ++total.level;
        const bool promised = direction_of(cost_before, cost_after, least_time_ratio) != direction::neither;
        total.overstated += promised ? 1 : 0;
    }

    std::printf("| %s |", tried.name.c_str());
    if (timed)
        std::printf(" %.1f → %.1f | %.3g |", *before.time, *after.time, *before.time / *after.time);
    else
        std::printf(" no two free CPUs | |");
    std::printf(" %.3g |", cost_before / cost_after);
    for (const auto misses : {&model_counts::l1d_load_misses, &model_counts::l2_load_misses,
                              &model_counts::llc_load_misses, &model_counts::dtlb_misses})
        std::printf(" %.0f → %.0f |", before.counts.*misses / 1000, after.counts.*misses / 1000);
    std::printf(" %s |\n", verdict);
    std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 2 || argc > 3) throw std::invalid_argument("usage: clock_bench MODEL [PART OF A NAME]");
    const mm::parsed_model preset = mm::parse_model(argv[1]);
    if (!preset) throw std::invalid_argument(preset.error());
    const std::string wanted = argc > 2 ? argv[2] : "";
    std::vector<change> changes = all_changes();
    std::erase_if(changes, [&](const change& each) { return each.name.find(wanted) == std::string::npos; });
    if (changes.empty()) throw std::invalid_argument("no change has \"" + wanted + "\" in its name");

    std::puts("| Change | Time, ms | Gain by clock | Gain by model | L1D | L2 | LLC | TLB | Agree |");
    std::puts("|---|--:|--:|--:|--:|--:|--:|--:|---|");
    score total;
    for (const change& each : changes) compare(each, preset.model(), total);
    std::printf(
        "\nThe times differ by %.1fx or more in %d of %zu pairs. The model points the same way in %d.\n",
        least_time_ratio, total.judged, changes.size(), total.agreed);
    std::printf("Of the %d pairs with closer times, the model's costs differ by %.1fx or more in %d.\n",
                total.level, least_time_ratio, total.overstated);
    return total.judged > 0 && 10 * total.agreed >= 9 * total.judged ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "clock_bench: %s\n", error.what());
    return 2;
}
