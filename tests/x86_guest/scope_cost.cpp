// Usage: scope_cost [LIMIT [REGION_LIMIT]]
// Prints the user-mode instructions of an empty mm::scope over the default events, and fails above LIMIT.
// It does the same for a MISSMETER_REGION, which also has wall_time.
#include <x86_guest/request.hpp>

#include <missmeter/missmeter.hpp>
#include <missmeter/region.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace mm = missmeter;

namespace {

// The least of several rounds, as the first sets things up. The loop's own instructions are included.
template <class Bracket>
std::uint64_t cost_of(const char* name, Bracket bracket) {
    constexpr std::uint64_t calls = 1000;
    std::uint64_t instructions = UINT64_MAX;
    std::uint64_t counter_reads = 0;
    for (int round = 0; round < 4; ++round) {
        guest::span loop;
        loop.start.read();
        for (std::uint64_t i = 0; i < calls; ++i) bracket();
        loop.end.read();
        instructions = std::min(instructions, loop.in_user_mode(guest::only(total_instructions)) / calls);
        counter_reads = loop.in_user_mode(guest::only(total_rdpmc)) / calls;
    }
    std::printf("an empty %s takes %lu user-mode instructions, %lu of them rdpmc\n", name, instructions,
                counter_reads);
    return instructions;
}

}  // namespace

int main(int argc, char** argv) {
    const mm::group counters;
    if (counters.path() != mm::read_path::direct)
        std::printf("not on the fast path: %s\n", counters.why_not_direct().c_str());
    mm::tally calls;
    const std::uint64_t scope = cost_of("scope", [&] { const mm::scope call{counters, calls}; });
    const std::uint64_t region = cost_of("region", [] { MISSMETER_REGION("empty"); });
    if (!calls.total().complete()) {
        std::printf("not every call was counted: %s\n", calls.total().begin()->why().c_str());
        return 1;
    }
    if (!mm::regions().begin()->inclusive.total().complete()) {
        std::printf("not every call of the region was counted\n");
        return 1;
    }
    const auto limit = [&](int at) { return at < argc ? std::strtoull(argv[at], nullptr, 10) : UINT64_MAX; };
    return scope > limit(1) || region > limit(2) ? 1 : 0;
}
