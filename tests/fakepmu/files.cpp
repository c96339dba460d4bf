// Writes the fake /sys and /proc into a temporary folder, and sends every way to open them there.
#include <fakepmu/kernel.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace fakepmu::detail {
namespace {

std::map<std::string, std::string> with_implied_files(const options& chosen) {
    std::map<std::string, std::string> files = chosen.files;
    const auto imply = [&](const std::string& path, const std::string& line) {
        files.emplace(path, line + '\n');
    };
    imply("/proc/sys/kernel/perf_event_paranoid", std::to_string(chosen.paranoid));
    imply("/proc/sys/kernel/nmi_watchdog", chosen.watchdog ? "1" : "0");
    imply("/proc/self/status", "Name:\ttest\nCapEff:\t0000000000000000\nSeccomp:\t0");

    const std::size_t cores = chosen.core_types.size();
    for (std::size_t core = 0; core < cores; ++core) {
        const std::string pmu = "/sys/bus/event_source/devices/" + chosen.core_types[core].name;
        imply(pmu + "/type", std::to_string(chosen.core_types[core].type));
        if (cores > 1) imply(pmu + "/cpus", std::to_string(core));
    }
    if (cores > 1) imply("/sys/devices/system/cpu/online", "0-" + std::to_string(cores - 1));
    return files;
}

class redirected {
  public:
    explicit redirected(const char* path) : path_{path} {
        const locked_kernel k;
        if (!k || !is_faked(path, k->config)) return;
        std::snprintf(buffer_, sizeof buffer_, "%s%s", k->file_root.c_str(), path);
        path_ = buffer_;
    }
    [[nodiscard]] const char* c_str() const { return path_; }

  private:
    static bool is_faked(std::string_view path, const options& config) {
        for (const char* root : {"/sys/bus/event_source", "/sys/devices/cpu", "/sys/devices/system/cpu",
                                 "/proc/sys/kernel", "/proc/self/status"}) {
            if (path.starts_with(root)) return true;
        }
        for (const auto& file : config.files) {
            if (file.first == path) return true;
        }
        return false;
    }

    const char* path_;
    char buffer_[PATH_MAX];
};

}  // namespace

std::string write_files(const options& chosen) {
    namespace fs = std::filesystem;
    std::string root = fs::temp_directory_path() / "fakepmu-XXXXXX";
    if (mkdtemp(root.data()) == nullptr) die("cannot create a temporary folder");
    fs::permissions(root, fs::perms::others_exec, fs::perm_options::add);  // for tests that drop privileges
    for (const auto& [path, content] : with_implied_files(chosen)) {
        fs::create_directories(fs::path{root + path}.parent_path());
        std::ofstream{root + path} << content;
    }
    return root;
}

long open_at(long folder, const char* path, long flags, long permissions) {
    return real_syscall(SYS_openat, folder, reinterpret_cast<long>(redirected{path}.c_str()), flags,
                        permissions);
}

extern "C" {

int open(const char* path, int flags, ...) {
    va_list list;
    va_start(list, flags);
    const mode_t permissions = va_arg(list, mode_t);  // ignored unless a file is created
    va_end(list);
    return openat(AT_FDCWD, redirected{path}.c_str(), flags, permissions);
}

[[gnu::alias("open")]] int open64(const char*, int, ...);

int __open_2(const char* path, int flags) { return open(path, flags, 0); }

DIR* opendir(const char* path) {
    return reinterpret_cast<DIR* (*)(const char*)>(next_definition("opendir"))(redirected{path}.c_str());
}

}  // extern "C"

}  // namespace fakepmu::detail
