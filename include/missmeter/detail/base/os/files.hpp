#pragma once

// Files that several processes read and replace, and how this process was started. Nothing here uses the
// program's heap. A function that returns int gives the errno, or 0.
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/own_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/text.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD
namespace os {

class open_file {
  public:
    open_file() = default;
    explicit open_file(int descriptor) noexcept : number_(descriptor) {}
    open_file(const own_string& path, int flags) noexcept
        : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
    open_file(open_file&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    open_file& operator=(open_file&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~open_file() {
        if (number_ >= 0) ::close(number_);
    }

    explicit operator bool() const noexcept { return number_ >= 0; }
    int number() const noexcept { return number_; }

  private:
    int number_ = -1;
};

// Changes when the file does. It is all zeros if there is no file.
struct file_version {
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t seconds = 0;
    std::int64_t nanoseconds = 0;
    friend bool operator==(const file_version&, const file_version&) = default;
};

inline file_version version_of(const own_string& path) noexcept {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return {};
    return {status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

inline bool exists(const own_string& path) noexcept { return version_of(path) != file_version{}; }

// False if the other file's time is unknown, or is the zero or one second that reproducible builds give.
inline bool is_newer(const own_string& path, const own_string& than) noexcept {
    const file_version ours = version_of(path), theirs = version_of(than);
    return theirs.seconds > 1 &&
           std::pair(ours.seconds, ours.nanoseconds) > std::pair(theirs.seconds, theirs.nanoseconds);
}

// A failure shows when a file is written there.
inline void make_folder(const own_string& path) noexcept { ::mkdir(path.c_str(), 0777); }

// For a file that may not exist, and that does no harm if it stays.
inline void remove_file(const own_string& path) noexcept { ::unlink(path.c_str()); }

// Whether the path is a pipe, a device or one of the process's descriptors, which can only be added to.
inline bool is_stream(const own_string& path) noexcept {
    for (const char* descriptors : {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"}) {
        if (path.starts_with(descriptors)) return true;
    }
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

[[nodiscard]] inline int append_to_stream(const own_string& path, std::string_view text) noexcept {
    if (path == "/dev/stdout" || path == "/dev/stderr") {
        print(path == "/dev/stdout" ? stdout : stderr, {text});
        return 0;
    }
    const open_file stream(path, O_WRONLY | O_APPEND);
    return stream ? write_all(stream.number(), text) : errno;
}

// Reads from the offset to the end. Gives ESPIPE for a stream, and EFBIG for more than `most` bytes.
[[nodiscard]] inline int read_rest(int descriptor, std::size_t offset, std::size_t most, own_string& text) {
    struct stat status {};
    if (::fstat(descriptor, &status) != 0) return errno;
    if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    const auto size = static_cast<std::size_t>(status.st_size);
    if (size > most) return EFBIG;
    text.assign(size > offset ? size - offset : 0, '\0');
    for (std::size_t done = 0; done < text.size();) {
        const ssize_t more =
            ::pread(descriptor, &text[done], text.size() - done, static_cast<off_t>(offset + done));
        if (more < 0 && errno != EINTR) return errno;
        if (more == 0) text.resize(done);
        if (more > 0) done += static_cast<std::size_t>(more);
    }
    return 0;
}

// A file that does not exist reads as empty.
[[nodiscard]] inline int read_whole(const own_string& path, std::size_t most, own_string& text) {
    text.clear();
    const open_file file(path, O_RDONLY | O_NONBLOCK);
    if (!file) return errno == ENOENT ? 0 : errno;
    return read_rest(file.number(), 0, most, text);
}

// Empty if the path is not a symbolic link.
inline own_string target_of_link(const char* path) {
    own_string target(PATH_MAX, '\0');
    const ssize_t size = ::readlink(path, target.data(), target.size());
    target.resize(size > 0 ? static_cast<std::size_t>(size) : 0);
    return target;
}

// The sole right to replace a file. Its new text goes to <file>.tmp, which is also the lock, and is then
// renamed. So a reader sees the old text or the new, even if the writer is killed.
class file_replacement {
  public:
    // Waits for any other process that has the right.
    explicit file_replacement(own_string path) : path_(std::move(path)) {
        for (int links = 0; links < 40; ++links) {
            const own_string target = target_of_link(path_.c_str());
            if (target.empty()) break;
            path_.erase(target[0] == '/' ? 0 : path_.rfind('/') + 1).append(target);
        }
        draft_path_ = joined({path_, ".tmp"});
        error_ = lock();
    }
    file_replacement(const file_replacement&) = delete;
    file_replacement& operator=(const file_replacement&) = delete;
    ~file_replacement() {
        if (error_ == 0 && !renamed_) ::unlink(draft_path_.c_str());
        // A process that another thread has forked shares the lock, so closing would not release it.
        if (draft_) ::flock(draft_.number(), LOCK_UN);
    }

    int error() const noexcept { return error_; }

    int commit(std::string_view text) noexcept {
        if (error_ != 0) return error_;
        struct stat old {};
        if (::stat(path_.c_str(), &old) == 0) {
            if (!S_ISREG(old.st_mode)) return S_ISDIR(old.st_mode) ? EISDIR : ESPIPE;
            if (::access(path_.c_str(), W_OK) != 0) return errno;
            ::fchmod(draft_.number(), old.st_mode & 0777U);
        }
        if (::ftruncate(draft_.number(), 0) != 0) return errno;
        if (const int failed = write_all(draft_.number(), text)) return failed;
        if (::fsync(draft_.number()) != 0 || std::rename(draft_path_.c_str(), path_.c_str()) != 0)
            return errno;
        renamed_ = true;
        return 0;
    }

  private:
    int lock() noexcept {
        for (;;) {
            draft_ = open_file(draft_path_, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
            if (!draft_) return errno;
            while (::flock(draft_.number(), LOCK_EX) != 0) {
                if (errno != EINTR) return errno;
            }
            // The process that we waited for has renamed or removed the file that it had locked.
            struct stat locked {};
            if (::fstat(draft_.number(), &locked) != 0) return errno;
            if (version_of(draft_path_).inode == locked.st_ino) return 0;
            ::flock(draft_.number(), LOCK_UN);
        }
    }

    own_string path_;
    own_string draft_path_;
    open_file draft_;
    int error_ = 0;
    bool renamed_ = false;
};

// Leaves the old file whole if there is no room for the new one. What can be written but not replaced is
// written in place: a stream, a mounted file, or a file in a folder that is not ours.
[[nodiscard]] inline int replace_or_write(const own_string& path, std::string_view text) {
    if (!is_stream(path)) {
        const int error = file_replacement(path).commit(text);
        if (error == 0 || error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO) return error;
    }
    return write_file(path.c_str(), text);
}

// Keeps other processes out of a file, even those that have inherited its descriptor.
class file_lock {
  public:
    explicit file_lock(int descriptor) noexcept : descriptor_(descriptor) { set(F_WRLCK); }
    file_lock(const file_lock&) = delete;
    file_lock& operator=(const file_lock&) = delete;
    ~file_lock() { set(F_UNLCK); }

  private:
    void set(short type) const noexcept {
        struct flock whole_file {};
        whole_file.l_type = type;
        while (::fcntl(descriptor_, F_SETLKW, &whole_file) != 0 && errno == EINTR) {
        }
    }
    int descriptor_;
};

// 0 if the descriptor is not open.
inline std::uint64_t inode_of(int descriptor) noexcept {
    struct stat status {};
    return ::fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

[[nodiscard]] inline int make_empty(int descriptor) noexcept {
    return ::ftruncate(descriptor, 0) == 0 ? 0 : errno;
}

// How this process was started.

inline own_string program_path() {
    own_string path = target_of_link("/proc/self/exe");
    if (path.empty()) path = program_invocation_name;
    return path;
}

// Those after the program's name, each followed by a null.
inline own_string program_arguments() {
    own_string all;
    for_each_block("/proc/self/cmdline", [&all](std::string_view block) { all.append(block); });
    return all.erase(0, all.find('\0') + 1);
}

inline own_string working_directory() {
    char path[PATH_MAX];
    return ::getcwd(path, sizeof path) != nullptr ? path : ".";
}

// The parent's id and start time, which no later process has.
inline own_string identity_of_parent() {
    constexpr int start_time = 22;
    const own_string id = joined({::getppid()});
    return joined({id, "@", stat_field({"/proc/", id.c_str(), "/stat"}, start_time)});
}

// Newer versions of CMake start a discovered test through a script.
inline bool started_by_ctest() noexcept {
    const own_string id = joined({::getppid()});
    const file_start<16> name({"/proc/", id.c_str(), "/comm"});
    return trimmed(name.c_str()) == "ctest" || trimmed(name.c_str()) == "cmake";
}

// A file with no name, which forked children inherit and can add to. Returns -1 on failure.
[[nodiscard]] inline int make_inherited_file() noexcept {
    constexpr long close_on_exec = 1;
    const auto descriptor = static_cast<int>(::syscall(SYS_memfd_create, "missmeter", close_on_exec));
    if (descriptor >= 0) ::fcntl(descriptor, F_SETFL, O_APPEND);
    return descriptor;
}

inline void close_inherited_file(int descriptor) noexcept { ::close(descriptor); }

}  // namespace os

// "cannot read a.txt: Permission denied"; empty if the error is 0.
inline own_string file_fault(const char* verb, std::string_view path, int error) {
    if (error == 0) return {};
    const char* const why = error == ESPIPE ? "it is not a regular file" : std::strerror(error);
    return joined({"cannot ", verb, " ", escaped(path), ": ", why});
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail

#endif
