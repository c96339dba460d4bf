// disabled_test.sh compiles this with and without the lines that end in "// measured".
#include <missmeter/missmeter.hpp>  // measured
#include <missmeter/region.hpp>     // measured

int next_batch();
extern missmeter::tally probes;  // measured

int work(int items) {
    MISSMETER_REGION("work");                                                     // measured
    MISSMETER_REGION("batch", next_batch() != 0 ? 2U : 1U, {.sample_every = 4});  // measured
    missmeter::region_scope late("late");                                         // measured
    late.set_items(3);                                                            // measured
    const missmeter::group counters{missmeter::l2_misses};                        // measured
    const missmeter::scope probe{counters, probes};                               // measured
    return items * next_batch();
}
