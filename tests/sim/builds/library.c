#include "library.h"

long sum_in_c(const long* numbers, unsigned long count) {
    long sum = 0;
    while (count-- != 0) sum += *numbers++;
    return sum;
}
