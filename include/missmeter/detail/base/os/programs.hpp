#pragma once

// What a symbolizer needs: the files that the process was loaded from, their symbols, and a way to run
// another program as a filter, with no shell between.
#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/files.hpp>

#if MISSMETER_DETAIL_LINUX

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// Returns "" if it is not on PATH. Relative entries are skipped, since anyone may have written there.
inline std::string find_program(std::string_view name) {
    for (std::string_view rest = trusted_variable("PATH"); !rest.empty();) {
        const std::string_view folder = take_until(rest, ':');
        const own_string file = joined({folder, "/", name});
        if (folder.starts_with('/') && ::access(file.c_str(), X_OK) == 0) return file;
    }
    return {};
}

// A file with no name, for a child to use. A pipe could deadlock or raise SIGPIPE. The descriptor is above 2,
// as the host may have closed 0, 1 or 2 and the child's streams replace those.
inline open_file child_stream() noexcept {
    constexpr long close_on_exec = 1;
    const open_file made(static_cast<int>(::syscall(SYS_memfd_create, "missmeter", close_on_exec)));
    return open_file(::fcntl(made.number(), F_DUPFD_CLOEXEC, 3));
}

inline void wait_for_child(pid_t child) noexcept {
    while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
}

// Returns 0 on failure.
inline pid_t spawn(const std::vector<std::string>& command, int input, int output) {
    own_vector<char*> arguments, variables;
    for (const std::string& each : command) arguments.push_back(const_cast<char*>(each.c_str()));
    // Other variables could send the program to the network (DEBUGINFOD_URLS), or change what it prints.
    for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
        const std::string_view setting = *each;
        if (setting.starts_with("PATH=") || setting.starts_with("LD_LIBRARY_PATH="))
            variables.push_back(*each);
    }
    arguments.push_back(nullptr);
    variables.push_back(nullptr);

    posix_spawn_file_actions_t streams;
    if (::posix_spawn_file_actions_init(&streams) != 0) return 0;
    pid_t child = 0;
    const bool started =
        ::posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO) == 0 &&
        ::posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO) == 0 &&
        ::posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        ::posix_spawn(&child, arguments[0], &streams, nullptr, arguments.data(), variables.data()) == 0;
    ::posix_spawn_file_actions_destroy(&streams);
    return started ? child : 0;
}

// Returns the command's output, or nothing if it writes no more for `patience_ms`. Its exit status is lost if
// the host reaps children, so the caller must judge by the text.
inline std::optional<std::string> output_of(const std::vector<std::string>& command, std::string_view input,
                                            int patience_ms = 120'000) {
    const open_file source = child_stream(), answer = child_stream();
    const bool has_input =
        write_all(source.number(), input) == 0 && ::lseek(source.number(), 0, SEEK_SET) == 0;
    const pid_t child = has_input ? spawn(command, source.number(), answer.number()) : 0;
    if (child == 0) return std::nullopt;
    off_t written = 0;
    for (int waited_ms = 0; ::waitpid(child, nullptr, WNOHANG) == 0; ::poll(nullptr, 0, 1)) {
        const off_t before = std::exchange(written, ::lseek(answer.number(), 0, SEEK_CUR));
        waited_ms = written == before ? waited_ms + 1 : 0;
        if (waited_ms <= patience_ms) continue;
        ::kill(child, SIGKILL);
        wait_for_child(child);
        return std::nullopt;
    }
    own_string text;
    if (read_rest(answer.number(), 0, SIZE_MAX, text) != 0) return std::nullopt;
    return std::string(text);
}

// Returns the text of work(), which runs in a copy of this process. The copy runs no exit handler.
template <class Work>
std::optional<own_string> text_from_child(const Work& work) noexcept {
    const no_cancellation held;
    const open_file answer = child_stream();
    // Otherwise the child might print the program's buffered text again.
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0) {
        // The last byte shows that the text is whole, even to a host that reaps children.
        write_all(answer.number(), work() + '\n');
        ::_exit(0);
    }
    if (child > 0) wait_for_child(child);
    own_string text;
    if (read_rest(answer.number(), 0, SIZE_MAX, text) != 0 || !text.ends_with('\n')) return std::nullopt;
    text.pop_back();
    return text;
}

// The sections and symbols of a module's file. It has none if the file cannot be read. This leaves the
// program's heap and the places of its later mappings alone.
class elf_file {
  public:
    explicit elf_file(const char* path) noexcept {
        const open_file file(path, O_RDONLY);
        size_ = static_cast<std::size_t>(std::max<off_t>(::lseek(file.number(), 0, SEEK_END), 0));
        start_ = size_ >= sizeof(Elf64_Ehdr) ? map_far(size_) : nullptr;
        if (start_ == nullptr ||
            ::mmap(start_, size_, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.number(), 0) != start_ ||
            std::memcmp(start_, ELFMAG, SELFMAG) != 0)
            return;
        const auto& header = *static_cast<const Elf64_Ehdr*>(start_);
        sections_ = part<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
        section_names_ = header.e_shstrndx;
    }
    elf_file(const elf_file&) = delete;
    elf_file& operator=(const elf_file&) = delete;
    ~elf_file() {
        if (start_ != nullptr) unmap(start_, size_);
    }

    // It is all zeros if there is none.
    Elf64_Shdr section(std::string_view name) const noexcept {
        for (const Elf64_Shdr& each : sections_) {
            if (text_in(section_names_, each.sh_name) == name) return each;
        }
        return {};
    }

    // Calls visit(std::string_view name, const Elf64_Sym&) for each that the module defines, or for each that
    // it exports if it has been stripped. The names last as long as this object.
    template <class Visit>
    void for_each_symbol(Visit visit) const {
        const Elf64_Shdr table = section(section(".symtab").sh_size != 0 ? ".symtab" : ".dynsym");
        for (const Elf64_Sym& each : part<Elf64_Sym>(table.sh_offset, table.sh_size)) {
            if (each.st_shndx != SHN_UNDEF) visit(text_in(table.sh_link, each.st_name), each);
        }
    }

  private:
    // It is empty unless the file has all of it.
    template <class T>
    std::span<const T> part(std::uint64_t offset, std::uint64_t size) const noexcept {
        if (offset > size_ || size > size_ - offset || offset % alignof(T) != 0) return {};
        return {reinterpret_cast<const T*>(reinterpret_cast<std::uintptr_t>(start_) + offset),
                size / sizeof(T)};
    }
    std::string_view text_in(std::size_t table, std::size_t position) const noexcept {
        if (table >= sections_.size()) return {};
        const std::span<const char> all = part<char>(sections_[table].sh_offset, sections_[table].sh_size);
        return position < all.size() && all.back() == '\0' ? &all[position] : "";
    }

    void* start_ = nullptr;
    std::size_t size_ = 0;
    std::span<const Elf64_Shdr> sections_;
    std::size_t section_names_ = 0;
};

// The GOT entry that an x86-64 PLT stub jumps through, or 0. An endbr64 and a bnd prefix may come first.
inline std::uint64_t slot_of_stub(std::uint64_t stub) noexcept {
    constexpr std::size_t longest = 11;
    if (!is_readable(stub) || !is_readable(stub + longest)) return 0;
    std::string_view code(reinterpret_cast<const char*>(stub), longest);
    for (const std::string_view prefix : {"\xf3\x0f\x1e\xfa", "\xf2"})
        code.remove_prefix(code.starts_with(prefix) ? prefix.size() : 0);
    if (!code.starts_with("\xff\x25")) return 0;
    std::int32_t distance = 0;
    std::memcpy(&distance, &code[2], sizeof distance);
    return reinterpret_cast<std::uint64_t>(&code[5]) + 1 + static_cast<std::uint64_t>(distance);
}

// The result lies in `room`, and is empty if the path is not known. This allocates nothing.
inline std::string_view path_of_descriptor(int descriptor, std::span<char> room) noexcept {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const ssize_t size = ::readlink(link, room.data(), room.size());
    return {room.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

struct named_mapping {
    address_range range;
    own_string name;  // a path, something like "[stack]", or empty
};

inline own_vector<named_mapping> named_mappings() {
    own_string maps;
    for_each_block("/proc/self/maps", [&maps](std::string_view block) { maps.append(block); });
    own_vector<named_mapping> all;
    for (std::string_view rest = maps; !rest.empty();) {
        const std::string_view line = take_until(rest, '\n');
        if (const std::optional<mapping> each = mapping_in(line))
            all.push_back({each->range, line.substr(std::min(line.find_first_of("/["), line.size()))});
    }
    return all;
}

struct module_file {
    address_range range;
    std::uint64_t bias;
    own_string path;
    own_string readable_at{};  // empty if there is no such file, or it has been replaced since it was loaded
};

// Takes the path from the mappings, as the loader's may be relative to an earlier working directory.
inline module_file file_of(const loaded_module& loaded, const own_vector<named_mapping>& mappings) {
    constexpr std::string_view gone = " (deleted)";
    const bool is_program = *loaded.path == '\0';
    for (const auto& [range, name] : mappings) {
        if (!range.holds(loaded.range.begin) || !name.starts_with('/')) continue;
        if (!name.ends_with(gone)) return {loaded.range, loaded.bias, name, name};
        return {loaded.range, loaded.bias, name.substr(0, name.size() - gone.size()),
                text_if(is_program, {"/proc/", process_id(), "/exe"})};
    }
    return {loaded.range, loaded.bias, is_program ? "program" : loaded.path};
}

inline own_vector<module_file> module_files() {
    const own_vector<named_mapping> mappings = named_mappings();
    own_vector<module_file> files;
    for_each_module([&](const loaded_module& each) { files.push_back(file_of(each, mappings)); });
    return files;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os

#endif
