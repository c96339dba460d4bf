#include "../sweep.hpp"

DEFINE_SWEEP(passed_on)
