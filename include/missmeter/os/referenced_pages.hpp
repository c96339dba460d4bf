#pragma once

#include <missmeter/os/address_space.hpp>
#include <missmeter/os/files.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

// The kernel's record of which pages the process has touched.
namespace missmeter::detail::os {

// Zeroed memory that for_each_touched_mapping leaves out: two harmless hints mark it, and keep the kernel
// from merging it with the program's. The first `resident` bytes will cause no page fault. Null on failure.
[[nodiscard]] inline void* map_aside(std::size_t size, std::size_t resident) noexcept {
    void* const memory =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    ::madvise(memory, size, MADV_RANDOM);
    ::madvise(memory, size, MADV_DONTDUMP);
    ::madvise(memory, size, MADV_NOHUGEPAGE);
    constexpr int populate_write = 23;  // since Linux 5.14
    if (::madvise(memory, resident, populate_write) != 0) std::memset(memory, 0, resident);
    return memory;
}

// Resident pages for forget_touches to work with: more than Linux would flush from the TLB one by one.
struct alignas(4096) spare_pages {
    char bytes[40 * 4096];
};

// False if the kernel does not offer it. This affects only which pages the kernel would reclaim first.
[[nodiscard]] inline bool forget_touches([[maybe_unused]] spare_pages& spare) noexcept {
    const int descriptor = ::open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool forgotten = ::write(descriptor, "1", 1) == 1;
    // A page that is still in the TLB is not marked when touched. Writing 4 flushes the TLB, but on x86-64 it
    // also resets the soft-dirty bits that garbage collectors use.
#ifdef __x86_64__
    ::mprotect(&spare, sizeof spare, PROT_READ);
    ::mprotect(&spare, sizeof spare, PROT_READ | PROT_WRITE);
#else
    forgotten = forgotten && ::write(descriptor, "4", 1) == 1;
#endif
    ::close(descriptor);
    return forgotten;
}

// Roughly how many pages forget_touches and for_each_touched_mapping have to visit.
[[nodiscard]] inline std::uint64_t resident_pages() noexcept {
    const small_file sizes(path{"/proc/self/statm"});
    const char* const second = std::strchr(sizes.c_str(), ' ');
    return second != nullptr ? std::strtoull(second, nullptr, 10) : 0;
}

struct touched_mapping {
    address_range range;
    std::uint64_t touched = 0;  // bytes, since forget_touches
    bool executable = false;
    bool writable = false;
    bool of_file = false;
    bool huge_pages = false;
    bool stack = false;
    char name[64] = {};  // without its directory
};

// Takes in one line of /proc/self/smaps, and returns true if that ends a mapping of the program's.
[[nodiscard]] inline bool parse_smaps_line(const char* line, touched_mapping& mapping) noexcept {
    const auto kib_after = [line](const char* key) -> std::uint64_t {
        const std::size_t length = std::strlen(key);
        return std::strncmp(line, key, length) == 0 ? std::strtoull(line + length, nullptr, 10) : 0;
    };
    switch (line[0]) {
        case 'R': mapping.touched += kib_after("Referenced:") << 10U; return false;
        case 'A': mapping.huge_pages = mapping.huge_pages || kib_after("AnonHugePages:") != 0; return false;
        case 'V': return std::strstr(line, " rr ") == nullptr || std::strstr(line, " dd ") == nullptr;
        default:
            if (line[0] >= 'A' && line[0] <= 'Z') return false;
    }
    mapping = {};
    char* rest = nullptr;
    mapping.range.begin = std::strtoull(line, &rest, 16);
    if (*rest != '-') return false;
    mapping.range.end = std::strtoull(rest + 1, &rest, 16);
    if (std::strlen(rest) < sizeof " rwxp") return false;
    mapping.writable = rest[2] == 'w';
    mapping.executable = rest[3] == 'x';
    mapping.stack = std::strstr(rest, "[stack]") != nullptr;
    if (const char* const slash = std::strrchr(rest, '/')) {
        mapping.of_file = true;
        std::snprintf(mapping.name, sizeof mapping.name, "%s", slash + 1);
    }
    return false;
}

// Calls visit(const touched_mapping&). The buffer is scratch space. False if the kernel does not say.
template <std::size_t Size, class Visit>
[[nodiscard]] bool for_each_touched_mapping(char (&buffer)[Size], Visit visit) noexcept {
    const int descriptor = ::open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    touched_mapping mapping;
    bool any = false;
    std::size_t held = 0;
    ssize_t got = 0;
    while ((got = ::read(descriptor, buffer + held, Size - held)) > 0) {
        char* line = buffer;
        const char* const end = buffer + held + got;
        while (auto* const newline =
                   static_cast<char*>(std::memchr(line, '\n', static_cast<std::size_t>(end - line)))) {
            *newline = '\0';
            if (parse_smaps_line(line, mapping) && mapping.touched != 0) {
                any = true;
                visit(mapping);
            }
            line = newline + 1;
        }
        held = static_cast<std::size_t>(end - line);
        std::memmove(buffer, line, held);
    }
    ::close(descriptor);
    return any && got == 0 && held == 0;
}

// Tells whether another thread of the process has run since note().
class company {
  public:
    // The two clocks cannot be read at once. Each order here errs towards "no".
    void note() noexcept {
        const std::uint64_t own = thread_cpu_nanoseconds();
        others_ = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - own;
    }

    [[nodiscard]] bool has_run() const noexcept {
        // The process's clock lags for a thread that is still running.
        int running = 0;
        for_each_entry("/proc/self/task", [&running](const char* thread) {
            const small_file status({"/proc/self/task/", thread, "/stat"});
            const char* const name_end = std::strrchr(status.c_str(), ')');
            if (name_end == nullptr || name_end[2] == 'R') ++running;
        });
        const std::uint64_t all = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID);
        return running > 1 || all > others_ + thread_cpu_nanoseconds();
    }

  private:
    std::uint64_t others_ = 0;
};

}  // namespace missmeter::detail::os

#endif
