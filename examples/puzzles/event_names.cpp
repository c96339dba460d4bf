// Puzzle 2. Which of a CPU's events are its L1, L2 and TLB misses? And do 1,000 samples, one every 10,000
// events, mean 10,000,000 events? A portable name answers the first, and says what it chose.
#include <missmeter/events.hpp>

#include "claims.hpp"
#include "pages.hpp"

int main() {
    claims puzzle("Which events are the misses, and what is a sample worth?");
    constexpr std::size_t count = 16'384;
    pages memory(count);
    memory.store_every(64);

    const mm::reading here = mm::measure({.allow_passes = true}, [&] { memory.load_every(64); });
    for (const mm::count& each : here) {
        std::cout << each.event() << "\n  AMD K8: " << mm::look_up("k8", each.event()).name()
                  << "\n  here:   ";
        if (!each.absent()) std::cout << each.meaning() << ": ";
        std::cout << each << '\n';
    }
    // The manual calls this one "refills from L2".
    const mm::table_entry refills = mm::look_up("k8", mm::raw(0x1e42));
    std::cout << "On K8, " << refills.name() << " counts " << refills.note() << ".\n\n";
    puzzle.check("K8's refills from L2 are not what l2_misses counts there",
                 refills && mm::look_up("k8", mm::l2_misses)[0] != refills[0]);
    return puzzle.exit_status();
}
