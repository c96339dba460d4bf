// Prints what it finds in the guest, and fails.
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) {
    std::FILE* const paranoid = std::fopen("/proc/sys/kernel/perf_event_paranoid", "r");
    if (paranoid == nullptr || argc != 2) return 1;
    std::printf("uid %u, paranoid %c, %s\n", getuid(), std::fgetc(paranoid), argv[1]);
    return 3;
}
