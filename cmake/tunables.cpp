// missmeter_add_test links this into a simulated test. Its GLIBC_TUNABLES come ahead of the user's, but of
// two lists of CPU features glibc heeds only the last. So a program that finds two starts again with them
// joined.
#include <cstring>

#if defined(__linux__) && defined(__GLIBC__)

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>

namespace {

// Turns "glibc.cpu.hwcaps=a:other=1:glibc.cpu.hwcaps=b" into "glibc.cpu.hwcaps=a,b:other=1".
bool join_first_two_lists(char* tunables) {
    const char* const name = "glibc.cpu.hwcaps=";
    char* const first = std::strstr(tunables, name);
    char* const second = first != nullptr ? std::strstr(first + 1, name) : nullptr;
    if (second == nullptr || second[-1] != ':') return false;
    char* const end_of_first = std::strchr(first, ':');
    const char* const features = second + std::strlen(name);
    std::memmove(second, features, std::strlen(features) + 1);
    second[-1] = ',';
    std::rotate(end_of_first, second - 1, second + std::strcspn(second, ":"));
    return true;
}

void restart_with_one_list(int /*count*/, char** arguments, char** environment) {
    bool joined = false;
    for (char** each = environment; *each != nullptr; ++each) {
        if (std::strstr(*each, "GLIBC_TUNABLES=") != *each) continue;
        while (join_first_two_lists(*each)) joined = true;
    }
    if (joined) ::execve(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)), arguments, environment);
}

// This runs before any constructor, so none runs twice.
[[gnu::used, gnu::section(".preinit_array")]] auto* const at_start = restart_with_one_list;

}  // namespace

#endif
