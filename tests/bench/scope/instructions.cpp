// Instructions, user and kernel, for one empty bracket of four events. For the arm64 guest, where they are
// exact. A fifth event counts around 1,000 brackets.
#include <bench/scope/bare_group.hpp>
#include <missmeter/missmeter.hpp>

#include <algorithm>
#include <cstdio>

namespace mm = missmeter;

namespace {

constexpr int brackets = 1000;

// The least of several rounds, as a timer tick adds the kernel's own work to a round.
template <class Bracket>
double instructions_each(Bracket bracket) {
    const mm::event counted = mm::instructions.user_and_kernel();
    const mm::group outer{counted};
    double least = 1e9;
    for (int round = 0; round < 8; ++round) {
        const mm::reading r = outer.measure([&] {
            for (int i = 0; i < brackets; ++i) bracket();
        });
        least = std::min(least, r[counted].per(brackets).value());
    }
    return least;
}

double scope_cost(const mm::event_list& events, const mm::group_options& options = {}) {
    const mm::group counters(events, options);
    mm::tally calls;
    const double cost = instructions_each([&] { const mm::scope call{counters, calls}; });
    return calls.total().complete() ? cost : throw mm::not_counted(calls.total().begin()->why());
}

}  // namespace

int main() {
    const mm::event_list four{mm::raw(0x08), mm::raw(0x11), mm::raw(0x23), mm::raw(0x24)};
    const double direct = scope_cost(four);
    const double three = scope_cost({four[0], four[1], four[2]});
    const double five = scope_cost({four[0], four[1], four[2], four[3], mm::raw(0x101)});
    const double by_read = scope_cost(four, {.force_read = true});

    const bare_group kernel_group({{.config = 0x08}, {.config = 0x11}, {.config = 0x23}, {.config = 0x24}});
    const double bare = instructions_each([&] { kernel_group.read_twice(); });

    std::printf("scope on the fast path  %6.0f  (three events: %.0f; five: %.0f)\n", direct, three, five);
    std::printf("scope on the read path  %6.0f  (%.3f x two bare reads)\n", by_read, by_read / bare);
    std::printf("two bare group reads    %6.0f\n", bare);
}
