// The time of one empty scope of four events, beside its peers in the same run.
#include <bench/scope/bare_group.hpp>
#include <missmeter/missmeter.hpp>

#ifdef WITH_PAPI
#include <papi.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace mm = missmeter;

namespace {

constexpr int brackets = 200;
constexpr int rounds = 2001;

template <class Bracket>
void repeat(Bracket& bracket) {
    for (int i = 0; i < brackets; ++i) bracket();
}

template <class Bracket>
double nanoseconds_each(Bracket bracket) {
    const auto start = std::chrono::steady_clock::now();
    repeat(bracket);
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
           brackets;
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

// Software events, which every kernel has. Short rounds alternate, so that both sides meet the same noise.
bool compare_read_path() {
    const mm::group counters{mm::software(2), mm::software(5), mm::software(6), mm::software(7)};
    if (!counters) return std::printf("read path: %s\n", counters.why().c_str()), false;
    constexpr auto software = mm::detail::pmu_type::software;
    const bare_group bare({{.type = software, .config = 2},
                           {.type = software, .config = 5},
                           {.type = software, .config = 6},
                           {.type = software, .config = 7}});
    mm::tally calls;
    std::vector<double> ours;
    std::vector<double> theirs;
    std::vector<double> ratios;
    for (int round = 0; round < rounds; ++round) {
        ours.push_back(nanoseconds_each([&] { const mm::scope call{counters, calls}; }));
        theirs.push_back(nanoseconds_each([&] { bare.read_twice(); }));
        ratios.push_back(ours.back() / theirs.back());
    }
    std::printf("read path: scope %.0f ns, two bare group reads %.0f ns, ratio %.3f\n", median(ours),
                median(theirs), median(ratios));
    return calls.total().complete();
}

// User and kernel cycles if that is permitted, or else user cycles: the line says which.
template <class Bracket>
void print_cycles(const char* name, Bracket bracket) {
    const mm::group both({mm::cycles}, {.kernel = true});
    const mm::count cycles = mm::measure(
        {mm::cycles}, {.kernel = static_cast<bool>(both), .start = mm::start::warm, .repeats = 101},
        [&] { repeat(bracket); })[mm::cycles];
    if (!cycles) return void(std::printf("%s: %s\n", name, cycles.why().c_str()));
    std::printf("%s: %.0f cycles (%s)\n", name, cycles.per(brackets).value(), cycles.meaning().c_str());
}

// Four generic events that every PMU and every PAPI has.
void compare_on_hardware() {
    {
        const mm::group counters{mm::generic(1), mm::generic(2), mm::generic(3), mm::generic(5)};
        if (!counters)
            return void(std::printf("cycles beside PAPI: not measured. %s\n", counters.why().c_str()));
        mm::tally calls;
        print_cycles(counters.path() == mm::read_path::direct ? "scope, fast path" : "scope, read path", [&] {
            const mm::scope call{counters, calls};
        });
        if (!calls.total().complete()) std::printf("  but %s\n", calls.total().begin()->why().c_str());
    }
#ifdef WITH_PAPI
    int set = PAPI_NULL;
    bool ready =
        PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && PAPI_create_eventset(&set) == PAPI_OK;
    for (const char* name :
         {"perf::INSTRUCTIONS", "perf::CACHE-REFERENCES", "perf::CACHE-MISSES", "perf::BRANCH-MISSES"}) {
        ready = ready && PAPI_add_named_event(set, name) == PAPI_OK;
    }
    if (!ready || PAPI_start(set) != PAPI_OK) return void(std::puts("PAPI: cannot count these events here"));
    long long values[4];
    print_cycles("two PAPI_read", [&] { PAPI_read(set, values), PAPI_read(set, values); });
#else
    std::puts("PAPI: not installed (libpapi-dev)");
#endif
}

}  // namespace

int main() {
    const bool measured = compare_read_path();
    compare_on_hardware();
    return measured ? 0 : 1;
}
