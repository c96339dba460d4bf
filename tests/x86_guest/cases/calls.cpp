#include <x86_guest/cases/calls.hpp>

#include <sys/syscall.h>
#include <sys/types.h>

#include <cstdarg>
#include <ctime>

namespace guest::calls {

namespace {
thread_local std::uint64_t reads = 0;
thread_local std::uint64_t clock_readings = 0;
}  // namespace

std::uint64_t to_read() { return reads; }
std::uint64_t to_the_clock() { return clock_readings; }

extern "C" {

ssize_t __real_read(int descriptor, void* buffer, size_t size);
ssize_t __wrap_read(int descriptor, void* buffer, size_t size) {
    ++reads;
    return __real_read(descriptor, buffer, size);
}

// The library reads its counters in this way, which is no point of cancellation.
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...) {
    if (number == SYS_read) ++reads;
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (long& word : words) word = va_arg(arguments, long);
    va_end(arguments);
    return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int __real_clock_gettime(clockid_t clock, timespec* time);
int __wrap_clock_gettime(clockid_t clock, timespec* time) {
    ++clock_readings;
    return __real_clock_gettime(clock, time);
}
}

}  // namespace guest::calls
