#include <missmeter/missmeter.hpp>

bool library_counts_on_the_model() {
    return missmeter::measure([] {}).simulated();
}
