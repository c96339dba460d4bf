#pragma once

#include <missmeter/detail/os/no_cancellation.hpp>

#if MISSMETER_DETAIL_LINUX

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

// Reads of /sys and /proc. They go through libc's open and opendir, which is where tests replace them.
namespace missmeter::detail::os {

// A path of up to three pieces, without allocation.
class path {
  public:
    path(const char* first, const char* second = "", const char* third = "") noexcept {
        if (std::snprintf(text_, sizeof text_, "%s%s%s", first, second, third) >= int{sizeof text_})
            text_[0] = '\0';
    }
    [[nodiscard]] const char* c_str() const noexcept { return text_; }

  private:
    char text_[256];
};

// Reads the first bytes of a file. It converts to false if the file cannot be read.
template <std::size_t Size>
class file_start {
  public:
    explicit file_start(const path& where) noexcept {
        const no_cancellation held;
        text_[0] = '\0';
        const int descriptor = ::open(where.c_str(), O_RDONLY | O_CLOEXEC);
        if (descriptor < 0) return;
        const ssize_t size = ::read(descriptor, text_, sizeof text_ - 1);
        ::close(descriptor);
        readable_ = size >= 0;
        if (readable_) text_[size] = '\0';
    }

    explicit operator bool() const noexcept { return readable_; }
    [[nodiscard]] const char* c_str() const noexcept { return text_; }
    [[nodiscard]] std::string_view text() const noexcept { return text_; }

    // The decimal or 0x number that the file starts with.
    [[nodiscard]] long long number_or(long long otherwise) const noexcept {
        char* end = nullptr;
        const long long number = std::strtoll(text_, &end, 0);
        return end == text_ ? otherwise : number;
    }

    // The rest of the first line that holds `key`; empty if there is none.
    [[nodiscard]] std::string_view value_after(std::string_view key) const noexcept {
        const std::size_t found = text().find(key);
        if (found == std::string_view::npos) return {};
        const std::string_view rest = text().substr(found + key.size());
        return rest.substr(0, rest.find('\n'));
    }

  private:
    char text_[Size];
    bool readable_ = false;
};

// A page holds all of any sysfs attribute. Most are one short line, and need less of the stack.
using small_file = file_start<4096>;
using one_line_file = file_start<64>;

// Calls visit(const char* name) for each entry that is not hidden. Returns false if they cannot be listed.
template <class Visit>
bool for_each_entry(const path& directory, Visit&& visit) {
    const no_cancellation held;
    DIR* const stream = ::opendir(directory.c_str());
    if (stream == nullptr) return false;
    while (const dirent* entry = ::readdir(stream)) {
        if (entry->d_name[0] != '.') visit(static_cast<const char*>(entry->d_name));
    }
    ::closedir(stream);
    return true;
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

}  // namespace missmeter::detail::os

#endif
