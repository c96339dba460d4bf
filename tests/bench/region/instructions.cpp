// The instructions of one empty four-event region, beside an mm::scope. For the arm64 guest, which counts
// them exactly.
#include <missmeter/missmeter.hpp>
#include <missmeter/region_scope.hpp>

#include <cstdio>
#include <cstdlib>

namespace mm = missmeter;

namespace {

// Per call, once the first calls are over.
template <class Call>
double instructions_of(const mm::group& meter, Call call) {
    constexpr int calls = 1'000;
    const auto all = [&call] {
        for (int i = 0; i < calls; ++i) call();
    };
    all();
    return meter.measure(all)[mm::raw(0x08)].per(calls).value();
}

}  // namespace

int main() {
    ::setenv("MISSMETER_EVENTS", "r08,r11,r23,r24", 1);
    const mm::group meter({mm::raw(0x08)}, {.kernel = true});
    const mm::group counters{mm::raw(0x08), mm::raw(0x11), mm::raw(0x23), mm::raw(0x24)};
    mm::tally sums;

    const double scope = instructions_of(meter, [&] { const mm::scope call{counters, sums}; });
    const auto show = [scope](const char* what, double instructions) {
        std::printf("%-28s %6.0f instructions, %.2f of a scope\n", what, instructions, instructions / scope);
    };
    show("mm::scope", scope);
    show("region", instructions_of(meter, [] { MISSMETER_REGION("alone"); }));
    show("region, one call in 1,000",
         instructions_of(meter, [] { MISSMETER_REGION("sampled", 1, {.sample_every = 1'000}); }));
    MISSMETER_REGION("outer");
    show("region within another", instructions_of(meter, [] { MISSMETER_REGION("inner"); }));
}
