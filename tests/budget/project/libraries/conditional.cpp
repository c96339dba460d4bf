#include "../sweep.hpp"

DEFINE_SWEEP(conditional)
