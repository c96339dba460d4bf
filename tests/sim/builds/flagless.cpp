#include <missmeter/missmeter.hpp>

bool other_file_is_simulated();

int main() {
    const missmeter::count misses = missmeter::measure([] {})[missmeter::llc_misses];
    const bool explained = misses.why().find("instrumentation does not reach") != std::string::npos;
    return misses.absent() && misses.simulated() && explained && !other_file_is_simulated() ? 0 : 1;
}
