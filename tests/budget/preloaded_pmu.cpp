// Preloaded, this gives a program that knows nothing of the fake PMU the counters named by FAKE_COUNTERS.
#include <fakepmu/fakepmu.hpp>

#include <cerrno>
#include <cstdlib>
#include <string_view>

namespace {

fakepmu::options chosen() {
    const char* const variable = std::getenv("FAKE_COUNTERS");
    const std::string_view counters = variable != nullptr ? variable : "";
    // A test framework takes over SIGSEGV, by which the fake would answer rdpmc.
    fakepmu::options options{.scenario = fakepmu::scenario::no_rdpmc, .other_weights = 1, .ns_per_read = 100};
    if (counters == "missing") options.refusals = {{ENOENT}};
    if (counters == "never_scheduled") options.scenario = fakepmu::scenario::never;
    if (counters == "stuck_at_zero") options.other_weights = 0;
    if (counters == "far_too_low") options.ns_per_read = 20'000'000, options.divisor = 1'000'000;
    return options;
}

const fakepmu::machine machine{chosen()};

}  // namespace
