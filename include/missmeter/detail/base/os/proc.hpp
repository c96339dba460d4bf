#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <array>
#include <charconv>

// Reads /sys and /proc. Nothing here allocates or can be cancelled, so it may interrupt any code.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// Owns a descriptor. It converts to false, with errno set, if the file could not be opened.
class open_file {
  public:
    explicit open_file(int descriptor = -1) noexcept : number_(descriptor) {}
    explicit open_file(const char* path, long flags = O_RDONLY) noexcept
        : number_(static_cast<int>(::syscall(SYS_openat, long{AT_FDCWD}, path, flags | O_CLOEXEC, 0666L))) {}
    open_file(open_file&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    open_file& operator=(open_file&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~open_file() { close(); }

    explicit operator bool() const noexcept { return number_ >= 0; }
    int number() const noexcept { return number_; }
    bool close() noexcept {
        return number_ >= 0 && ::syscall(SYS_close, long{std::exchange(number_, -1)}) == 0;
    }

    // Returns the number of bytes read, which is 0 at the end, or -1.
    long read(char* buffer, std::size_t size) const noexcept {
        return number_ >= 0 ? ::syscall(SYS_read, long{number_}, buffer, size) : -1;
    }

  private:
    int number_;
};

// A path of up to three pieces, without allocation. It is empty if they do not fit.
class path {
  public:
    path(const char* first, std::string_view second = "", const char* third = "") noexcept {
        const int middle = static_cast<int>(second.size());
        if (std::snprintf(text_, sizeof text_, "%s%.*s%s", first, middle, second.data(), third) >= 256)
            text_[0] = '\0';
    }
    path(const char* first, int second, const char* third) noexcept {
        std::snprintf(text_, sizeof text_, "%s%d%s", first, second, third);
    }
    const char* c_str() const noexcept { return text_; }

  private:
    char text_[256];
};

// Reads the first bytes of a file. It converts to false if the file cannot be read.
template <std::size_t Size>
class file_start {
  public:
    explicit file_start(const path& where) noexcept {
        size_ = open_file(where.c_str()).read(text_, Size - 1);
        text_[std::max(size_, 0L)] = '\0';
    }

    explicit operator bool() const noexcept { return size_ >= 0; }
    const char* c_str() const noexcept { return text_; }
    std::string_view text() const noexcept { return text_; }

    // The decimal or 0x number that the file starts with.
    long long number_or(long long otherwise) const noexcept {
        char* end = nullptr;
        const long long number = std::strtoll(text_, &end, 0);
        return end == text_ ? otherwise : number;
    }

    // The rest of the first line that holds `key`; empty if there is none.
    std::string_view value_after(std::string_view key) const noexcept {
        const std::size_t found = text().find(key);
        const std::string_view rest = found != key.npos ? text().substr(found + key.size()) : "";
        return rest.substr(0, rest.find('\n'));
    }

  private:
    char text_[Size];
    long size_;
};

// A page holds all of any sysfs attribute. Most are one short line, and need less of the stack.
using small_file = file_start<4096>;
using one_line_file = file_start<64>;

// Lists a directory. It converts to false if that cannot be done.
class directory {
  public:
    explicit directory(const char* path) noexcept : file_(path, O_DIRECTORY) {}
    explicit operator bool() const noexcept { return bool{file_}; }

    // The name of the next entry that is not hidden, or null at the end.
    const char* next() noexcept {
        constexpr long length_at = 16, name_at = 19;  // in a linux_dirent64
        for (;;) {
            if (at_ >= size_) {
                at_ = 0;
                size_ =
                    file_ ? ::syscall(SYS_getdents64, long{file_.number()}, entries_, sizeof entries_) : 0;
                if (size_ <= 0) return nullptr;
            }
            const char* const entry = entries_ + at_;
            std::uint16_t length = 0;
            std::memcpy(&length, entry + length_at, sizeof length);
            at_ += length;
            if (entry[name_at] != '.') return entry + name_at;
        }
    }

  private:
    open_file file_;
    long at_ = 0;
    long size_ = 0;
    alignas(8) char entries_[1024];
};

// Calls visit(const char* name) for each entry that is not hidden.
template <class Visit>
void for_each_entry(const path& where, Visit&& visit) {
    directory entries(where.c_str());
    while (const char* const name = entries.next()) visit(name);
}

// Calls visit(int cpu) for each CPU of a kernel list such as "0-3,8".
template <class Visit>
void for_each_cpu_in(const char* list, Visit&& visit) {
    for (char* end = nullptr; *list >= '0' && *list <= '9'; list = *end == ',' ? end + 1 : end) {
        const long first = std::strtol(list, &end, 10);
        const long last = *end == '-' ? std::strtol(end + 1, &end, 10) : first;
        for (long cpu = first; cpu <= last; ++cpu) visit(static_cast<int>(cpu));
    }
}

// Calls visit(std::string_view) for each block of a file. Returns false if the file cannot be read, or is
// empty.
template <class Visit>
bool for_each_block(const char* path, Visit&& visit) {
    const open_file file(path);
    char block[1024];
    bool any = false;
    for (long size = 0; (size = file.read(block, sizeof block)) > 0; any = true)
        visit(std::string_view(block, static_cast<std::size_t>(size)));
    return any;
}

// The same for each piece that ends with the separator, cut to its first 128 characters.
template <class Visit>
bool for_each_piece(const char* path, char separator, Visit&& visit) {
    char piece[128];
    std::size_t size = 0;
    return for_each_block(path, [&](std::string_view block) {
        for (const char each : block) {
            if (each == separator) visit(std::string_view(piece, std::exchange(size, 0)));
            if (each != separator && size < sizeof piece) piece[size++] = each;
        }
    });
}

// A number in the `stat` file of a process or thread, by its position in proc(5), from 4 on. Returns 0 if the
// file cannot be read.
inline std::uint64_t stat_field(const path& where, int position) noexcept {
    const file_start<1024> file(where);
    const char* space = std::strrchr(file.c_str(), ')');  // ends field 2, a name that may hold anything
    for (int field = 2; field < position && space != nullptr; ++field) space = std::strchr(space + 1, ' ');
    return space != nullptr ? std::strtoull(space, nullptr, 10) : 0;
}

struct mapping {
    address_range range;
    bool readable, writable, executable, shared;
    bool is_anonymous;  // not even the heap or the stack
};

// Parses a line of `maps`, such as "55d0c000-55d0d000 r-xp 00002000 fe:01 1234    /usr/bin/true". The result
// is empty for the other lines of `smaps`.
inline std::optional<mapping> mapping_in(std::string_view line) noexcept {
    const char* const end = line.data() + line.size();
    address_range range;
    const char* const dash = std::from_chars(line.data(), end, range.begin, 16).ptr;
    if (dash == end || *dash != '-') return std::nullopt;
    const char* const flags = std::from_chars(dash + 1, end, range.end, 16).ptr + 1;
    if (end - flags < 4) return std::nullopt;
    const bool is_anonymous = line.find_first_of("/[") == line.npos;
    return mapping{range, flags[0] == 'r', flags[1] == 'w', flags[2] == 'x', flags[3] == 's', is_anonymous};
}

// Calls visit(const mapping&) for each. Returns false if they cannot be listed.
template <class Visit>
bool for_each_mapping(Visit&& visit) noexcept {
    return for_each_piece("/proc/self/maps", '\n', [&visit](std::string_view line) {
        if (const std::optional<mapping> each = mapping_in(line)) visit(*each);
    });
}

// The mapping that holds an address. It has no rights if there is none, and is empty if that is not known.
inline std::optional<mapping> mapping_at(std::uint64_t address) noexcept {
    // From Linux 6.11 on, PROCMAP_QUERY finds one mapping without listing the others.
    constexpr unsigned long procmap_query = 0xc0686611;
    struct {
        std::uint64_t size, flags, address;
        address_range range{};
        std::uint64_t rights = 0, rest[7] = {};
    } query{sizeof query, 0, address};
    const bool answered =
        ::syscall(SYS_ioctl, long{open_file("/proc/self/maps").number()}, procmap_query, &query) == 0;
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
    directory threads("/proc/self/task");
    while (const char* const name = threads.next()) {
        if (!visit(task_id{std::atoi(name)})) break;
    }
    return bool{threads};
}

// The only child process that the calling thread has started, or 0.
inline task_id only_child() noexcept {
    const one_line_file list("/proc/thread-self/children");  // a space follows each
    return list.text().find(' ') == list.text().rfind(' ') ? static_cast<task_id>(list.number_or(0)) : 0;
}

// Returns 0 once the thread has ended.
inline std::uint64_t cpu_nanoseconds_of_thread(task_id thread) noexcept {
    return nanoseconds_on(static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3U | 6U));
}

// Whether the thread has left user mode for good. One that was just joined may still be busy in the kernel.
inline bool is_exiting(task_id thread) noexcept {
    constexpr int flags = 9;
    constexpr unsigned exiting = 4;  // PF_EXITING
    return (stat_field({"/proc/self/task/", thread, "/stat"}, flags) & exiting) != 0 ||
           cpu_nanoseconds_of_thread(thread) == 0;
}

// Whether the thread is known to wait for something other than a CPU.
inline bool is_asleep(task_id thread) noexcept {
    constexpr int wait_channel = 35;
    return stat_field({"/proc/self/task/", thread, "/stat"}, wait_channel) != 0;
}

// What pthread_setname_np sets, with a null at the end.
using thread_name = std::array<char, 16>;

inline thread_name name_of_calling_thread() noexcept {
    constexpr long get_name = 16;
    thread_name name{};
    ::syscall(SYS_prctl, get_name, name.data(), 0, 0, 0);
    return name;
}

// Empty once the thread has ended.
inline thread_name name_of_thread(task_id thread) noexcept {
    const one_line_file line({"/proc/self/task/", thread, "/comm"});
    thread_name name{};
    line.text().substr(0, line.text().rfind('\n')).copy(name.data(), name.size() - 1);
    return name;
}

// The name of every thread that was not given one: the start of the executable's.
inline std::string_view default_thread_name() noexcept {
    const auto* const started_as = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
    const std::string_view file = started_as != nullptr ? started_as : "";
    return file.substr(file.rfind('/') + 1, sizeof(thread_name) - 1);
}

inline bool has_children() noexcept {
    siginfo_t ended{};
    return ::syscall(SYS_waitid, P_ALL, 0L, &ended, WEXITED | WNOHANG | WNOWAIT, 0L) == 0;
}

// Returns false only if the process has never had a second thread.
inline bool may_have_other_threads() noexcept {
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

inline channel channel_of(int descriptor) noexcept {
    struct stat status {};
    if (::fstat(descriptor, &status) != 0) return {};
    if (S_ISFIFO(status.st_mode)) return {channel::kind::pipe, status.st_ino};
    if (S_ISSOCK(status.st_mode)) return {channel::kind::socket, status.st_ino};
    if ((status.st_mode & S_IFMT) != 0) return {};
    return {channel::kind::other, static_cast<std::uint64_t>(descriptor)};
}

// The process that made a socket's other end. It is 0 if that is not known, and empty if it is this one.
inline std::optional<task_id> other_end_of(int socket) noexcept {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
    return credentials.pid != ::getpid() ? std::optional(credentials.pid) : std::nullopt;
}

// Returns 0 if the file has no such line.
inline std::uint64_t number_after(const path& where, std::string_view key) noexcept {
    const small_file file(where);
    const std::string_view value = file.value_after(key);
    return value.empty() ? 0 : std::strtoull(value.data(), nullptr, 10);
}

// Returns half of the bytes that the machine and the cgroups have free, to stay clear of the OOM killer.
inline std::uint64_t memory_to_spare() noexcept {
    // For each version of cgroups: its key in /proc/self/cgroup, its root, the file of a group's limit, and
    // the key of its use in memory.stat. The page cache is reclaimable, so that is not counted.
    constexpr const char* versions[][4] = {
        {"0::", "/sys/fs/cgroup", "/memory.max", "anon "},
        {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss "}};
    const std::uint64_t available = number_after("/proc/meminfo", "MemAvailable:") * 1024;
    std::uint64_t room = available != 0 ? available : UINT64_MAX;
    const small_file groups("/proc/self/cgroup");
    for (const auto& [key, root, limit_file, use] : versions) {
        // The process's group, and then each ancestor.
        for (std::string_view group = groups.value_after(key);; group = group.substr(0, group.rfind('/'))) {
            if (const std::uint64_t limit = number_after({root, group, limit_file}, ""))
                room =
                    std::min(room, limit - std::min(limit, number_after({root, group, "/memory.stat"}, use)));
            if (group.find('/') == group.npos) break;
        }
    }
    return room / 2;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os

#endif
