#pragma once

// Files that several processes read and replace, and how this process was started. Nothing here uses the
// program's heap. A function that returns int gives the errno, or 0.
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/text.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sys/file.h>

#include <climits>

namespace missmeter::detail {
MISSMETER_DETAIL_BEGIN_COLD
namespace os {

// Changes when the file does. It is all zeros if there is no file.
struct file_version {
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::pair<std::int64_t, std::int64_t> time{};  // seconds and nanoseconds
    friend bool operator==(const file_version&, const file_version&) = default;
};

inline file_version version_of(const own_string& path) noexcept {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return {};
    return {status.st_ino, status.st_size, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

inline bool exists(const own_string& path) noexcept { return version_of(path) != file_version{}; }

// False if the other file's time is unknown, or is the zero or one second that reproducible builds give.
inline bool is_newer(const own_string& path, const own_string& than) noexcept {
    return version_of(than).time.first > 1 && version_of(path).time > version_of(than).time;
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

inline int unless_regular(const struct stat& status) noexcept {
    return S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
}

// Reads from the offset to the end. Gives ESPIPE for a stream, and EFBIG for more than `most` bytes.
inline int read_rest(int descriptor, std::size_t offset, std::size_t most, own_string& text) {
    struct stat status {};
    if (const int error = ::fstat(descriptor, &status) != 0 ? errno : unless_regular(status)) return error;
    const auto size = static_cast<std::size_t>(status.st_size);  // 0 in /proc
    if (size > most) return EFBIG;
    text.erase().reserve(size - std::min(size, offset));
    for (char block[4096];;) {
        const auto from = static_cast<off_t>(offset + text.size());
        const ssize_t more = retried([&] { return ::pread(descriptor, block, sizeof block, from); });
        if (more <= 0) return more == 0 ? 0 : errno;
        text.append(block, static_cast<std::size_t>(more));
    }
}

// A file that does not exist reads as empty.
inline int read_whole(const own_string& path, std::size_t most, own_string& text) {
    text.clear();
    const open_file file(path.c_str(), O_RDONLY | O_NONBLOCK);
    return file ? read_rest(file.number(), 0, most, text) : errno == ENOENT ? 0 : errno;
}

// Empty if the path is not a symbolic link.
inline own_string target_of_link(const char* path) {
    char target[PATH_MAX];
    return {target, static_cast<std::size_t>(std::max<ssize_t>(::readlink(path, target, sizeof target), 0))};
}

// 0 if the descriptor is not open.
inline std::uint64_t inode_of(const open_file& file) noexcept {
    struct stat status {};
    return ::fstat(file.number(), &status) == 0 ? status.st_ino : 0;
}

// The sole right to replace a file. Its new text goes to <file>.tmp, which is also the lock, and is then
// renamed. So a reader sees the old text or the new, even if the writer is killed.
class file_replacement {
  public:
    // Waits for any other process that has the right.
    explicit file_replacement(own_string path) : path_(std::move(path)) {
        own_string target;
        for (int links = 0; links < 40 && !(target = target_of_link(path_.c_str())).empty(); ++links)
            path_.erase(target[0] == '/' ? 0 : path_.rfind('/') + 1).append(target);
        draft_path_ = joined({path_, ".tmp"});
        // A process that we wait for will rename or remove the file that it has locked.
        while (error_ == 0 && !holds_draft()) {
            if (draft_) ::flock(draft_.number(), LOCK_UN);
            draft_ = open_file(draft_path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
            if (!draft_ || retried([this] { return ::flock(draft_.number(), LOCK_EX); }) != 0) error_ = errno;
        }
    }
    ~file_replacement() {
        if (error_ == 0 && holds_draft()) ::unlink(draft_path_.c_str());
        // A process that another thread has forked shares the lock, so closing would not release it.
        if (draft_) ::flock(draft_.number(), LOCK_UN);
    }

    int error() const noexcept { return error_; }

    int commit(std::string_view text) noexcept {
        if (error_ != 0) return error_;
        if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) {
            if (const int error = unless_regular(old)) return error;
            if (::access(path_.c_str(), W_OK) != 0) return errno;
            ::fchmod(draft_.number(), old.st_mode & 0777U);
        }
        if (const int error = ::ftruncate(draft_.number(), 0) != 0 ? errno : write_all(draft_.number(), text))
            return error;
        return ::fsync(draft_.number()) == 0 && ::rename(draft_path_.c_str(), path_.c_str()) == 0 ? 0 : errno;
    }

  private:
    bool holds_draft() const noexcept { return draft_ && version_of(draft_path_).inode == inode_of(draft_); }

    own_string path_;
    own_string draft_path_;
    open_file draft_;
    int error_ = 0;
};

// Leaves the old file whole if there is no room for the new one. What can be written but not replaced is
// written in place: a stream, a mounted file, or a file in a folder that is not ours.
inline int replace_or_write(const own_string& path, std::string_view text) {
    const no_cancellation held;
    if (path == "/dev/stdout" || path == "/dev/stderr") {
        std::fflush(path == "/dev/stdout" ? stdout : stderr);
        return write_all(path == "/dev/stdout" ? STDOUT_FILENO : STDERR_FILENO, text);
    }
    if (!is_stream(path)) {
        const int error = file_replacement(path).commit(text);
        if (error == 0 || error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO) return error;
    }
    open_file file(path.c_str(), O_WRONLY | O_CREAT | (is_stream(path) ? O_APPEND : O_TRUNC));
    const int error = file ? write_all(file.number(), text) : errno;
    return error != 0 || file.close() ? error : errno;
}

// F_WRLCK keeps other processes out of a file until F_UNLCK, even those that have inherited its descriptor.
inline void set_lock(const open_file& file, short type) noexcept {
    struct flock whole_file {};
    whole_file.l_type = type;
    retried([&] { return ::fcntl(file.number(), F_SETLKW, &whole_file); });
}

// Empties a file that does not begin with this text.
inline int clear_unless_it_begins(const open_file& file, std::string_view start) {
    own_string text;
    set_lock(file, F_WRLCK);
    int error = read_rest(file.number(), 0, SIZE_MAX, text);
    if (!text.starts_with(start) && ::ftruncate(file.number(), 0) != 0) error = errno;
    set_lock(file, F_UNLCK);
    return error;
}

// A file with no name, which forked children inherit and can add to.
inline open_file make_inherited_file() noexcept {
    constexpr long close_on_exec = 1;
    open_file file(static_cast<int>(::syscall(SYS_memfd_create, "missmeter", close_on_exec)));
    if (file) ::fcntl(file.number(), F_SETFL, O_APPEND);
    return file;
}

// How this process was started.

inline own_string program_path() {
    const own_string path = target_of_link("/proc/self/exe");
    return path.empty() ? program_invocation_name : path.c_str();
}

// Those after the program's name, each followed by a null.
inline own_string program_arguments() {
    own_string all;
    return read_whole("/proc/self/cmdline", SIZE_MAX, all) == 0 ? all.substr(all.find('\0') + 1) : "";
}

inline own_string working_directory() {
    char path[PATH_MAX];
    return ::getcwd(path, sizeof path) != nullptr ? path : ".";
}

inline own_string absolute(std::string_view path) {
    return joined({text_if(!path.empty() && path[0] != '/', {working_directory(), "/"}), path});
}

// The parent's id and start time, which no later process has.
inline own_string identity_of_parent() {
    constexpr int start_time = 22;
    return joined({::getppid(), "@", stat_field({"/proc/", ::getppid(), "/stat"}, start_time), " "});
}

// Newer versions of CMake start a discovered test through a script.
inline bool started_by_ctest() noexcept {
    const one_line_file name({"/proc/", ::getppid(), "/comm"});
    return name.text() == "ctest\n" || name.text() == "cmake\n";
}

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
