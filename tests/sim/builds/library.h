#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
long sum_in_c(const long* numbers, unsigned long count);
long sum_in_cxx(const long* numbers, unsigned long count);
// The target's size is known, so _FORTIFY_SOURCE checks it.
const void* copy_to_static(const void* from, unsigned long size);
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
