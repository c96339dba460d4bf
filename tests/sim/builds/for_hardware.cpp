#include <missmeter/missmeter.hpp>

bool other_file_is_simulated() {
    return missmeter::group{missmeter::page_faults}.measure([] {}).simulated();
}
