#pragma once

#include <missmeter/detail/os/address_space.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string_view>

// Reads /proc for this process. Nothing here allocates or can be cancelled, so it may interrupt any code.
namespace missmeter::detail::os {

// Calls visit(std::string_view) for each piece of a file, cut to its first 128 characters. Returns false if
// the file cannot be read, or is empty.
template <class Visit>
bool for_each_piece(const char* path, char separator, Visit&& visit) noexcept {
    const long file = ::syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    char block[1024];
    char piece[128];
    std::size_t size = 0;
    bool any = false;
    for (long read = 0; file >= 0 && (read = ::syscall(SYS_read, file, block, sizeof block)) > 0;
         any = true) {
        for (const char each : std::string_view(block, static_cast<std::size_t>(read))) {
            if (each == separator) visit(std::string_view(piece, size));
            if (each != separator && size < sizeof piece) piece[size++] = each;
            if (each == separator) size = 0;
        }
    }
    if (file >= 0) ::syscall(SYS_close, file);
    return any;
}

struct mapping {
    address_range range;
    bool readable, writable, executable, shared;
    bool is_anonymous;  // not even the heap or the stack
};

// Calls visit(const mapping&) for each. Returns false if they cannot be listed.
template <class Visit>
bool for_each_mapping(Visit&& visit) noexcept {
    // "55d0c000-55d0d000 r-xp 00002000 fe:01 1234    /usr/bin/true"
    return for_each_piece("/proc/self/maps", '\n', [&visit](std::string_view line) {
        const char* const end = line.data() + line.size();
        address_range range;
        const char* const dash = std::from_chars(line.data(), end, range.begin, 16).ptr;
        const char* const flags = dash != end ? std::from_chars(dash + 1, end, range.end, 16).ptr + 1 : end;
        if (end - flags < 4) return;
        visit(mapping{range, flags[0] == 'r', flags[1] == 'w', flags[2] == 'x', flags[3] == 's',
                      line.find_first_of("/[") == line.npos});
    });
}

// The mapping that holds an address. It has no rights if there is none, and is empty if that is not known.
[[nodiscard]] inline std::optional<mapping> mapping_at(std::uint64_t address) noexcept {
    // From Linux 6.11 on, PROCMAP_QUERY finds one mapping without listing the others.
    constexpr unsigned long procmap_query = 0xc0686611;
    struct {
        std::uint64_t size, flags, address;
        address_range range{};
        std::uint64_t rights = 0, rest[7] = {};
    } query{sizeof query, 0, address};
    const long file = ::syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0) return std::nullopt;
    const bool answered = ::syscall(SYS_ioctl, file, procmap_query, &query) == 0;
    ::syscall(SYS_close, file);
    const auto has = [&query](unsigned bit) { return (query.rights >> bit & 1U) != 0; };
    mapping found{query.range, has(0), has(1), has(2), has(3), false};
    const bool known = answered || for_each_mapping([&](const mapping& each) {
                           if (each.range.holds(address)) found = each;
                       });
    return known ? std::optional(found) : std::nullopt;
}

// The kernel's id of a thread or a process.
using task_id = std::int32_t;

// Calls visit(task_id) for each thread of this process, until it returns false. Returns false if they cannot
// be listed.
template <class Visit>
bool for_each_thread(Visit&& visit) noexcept {
    const long folder =
        ::syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return false;
    constexpr long length_at = 16, name_at = 19;  // in a linux_dirent64
    alignas(8) char entries[1024];
    bool goes_on = true;
    for (long size = 0; goes_on && (size = ::syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        std::uint16_t length = 0;
        for (long at = 0; goes_on && at < size; at += length) {
            std::memcpy(&length, entries + at + length_at, sizeof length);
            task_id thread = 0;
            std::from_chars(entries + at + name_at, entries + at + length, thread);
            goes_on = thread == 0 || visit(thread);
        }
    }
    ::syscall(SYS_close, folder);
    return true;
}

// The only child process that the calling thread has started, or 0.
[[nodiscard]] inline task_id only_child() noexcept {
    task_id child = 0;
    int count = 0;
    for_each_piece("/proc/thread-self/children", ' ', [&](std::string_view number) {
        std::from_chars(number.data(), number.data() + number.size(), child);
        ++count;
    });
    return count == 1 ? child : 0;
}

// Returns 0 once the thread has ended.
[[nodiscard]] inline std::uint64_t cpu_nanoseconds_of_thread(task_id thread) noexcept {
    return nanoseconds_on(static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3U | 6U));
}

// Whether the thread has left user mode for good. One that was just joined may still be busy in the kernel.
[[nodiscard]] inline bool is_exiting(task_id thread) noexcept {
    char path[48];
    std::snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    constexpr unsigned exiting = 4;  // PF_EXITING
    unsigned flags = 0;
    // The flags are the seventh field after the name.
    for_each_piece(path, '\n', [&flags](std::string_view line) {
        std::size_t at = line.rfind(") ");
        for (int field = 0; field < 7 && at != line.npos; ++field) at = line.find(' ', at + 1);
        if (at != line.npos) std::from_chars(line.data() + at + 1, line.data() + line.size(), flags);
    });
    return (flags & exiting) != 0 || cpu_nanoseconds_of_thread(thread) == 0;
}

[[nodiscard]] inline bool has_children() noexcept {
    siginfo_t ended{};
    return ::syscall(SYS_waitid, P_ALL, 0L, &ended, WEXITED | WNOHANG | WNOWAIT, 0L) == 0;
}

// Returns false only if the process has never had a second thread.
[[nodiscard]] inline bool may_have_other_threads() noexcept {
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded == 0;
#else
    return true;
#endif
}

// A pipe, a socket, or a descriptor with no file behind it, such as an eventfd.
struct channel {
    enum class kind : std::uint8_t { none, pipe, socket, other };
    kind is = kind::none;
    std::uint64_t id = 0;  // the two ends of a pipe have the same
    friend bool operator==(const channel&, const channel&) = default;
};

[[nodiscard]] inline channel channel_of(int descriptor) noexcept {
    struct stat status {};
    if (::fstat(descriptor, &status) != 0) return {};
    if (S_ISFIFO(status.st_mode)) return {channel::kind::pipe, status.st_ino};
    if (S_ISSOCK(status.st_mode)) return {channel::kind::socket, status.st_ino};
    if ((status.st_mode & S_IFMT) != 0) return {};
    return {channel::kind::other, static_cast<std::uint64_t>(descriptor)};
}

// The process that made a socket's other end. It is 0 if that is not known, and empty if it is this one.
[[nodiscard]] inline std::optional<task_id> other_end_of(int socket) noexcept {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
    return credentials.pid != ::getpid() ? std::optional(credentials.pid) : std::nullopt;
}

}  // namespace missmeter::detail::os

#endif
