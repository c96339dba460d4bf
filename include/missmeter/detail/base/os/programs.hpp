#pragma once

// What a symbolizer needs: the files that the process was loaded from, their sections, and a way to run
// another program as a filter, with no shell between.
#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/files.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/process.hpp>
#include <missmeter/detail/base/text.hpp>

#if MISSMETER_DETAIL_LINUX

#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// Returns "" if it is not on PATH. Relative entries are skipped, since anyone may have written there.
inline std::string find_program(std::string_view name) {
    for (std::string_view rest = trusted_variable("PATH"); !rest.empty();) {
        const std::string_view folder = take_until(rest, ':');
        std::string file = std::string(folder).append("/").append(name);
        if (folder.starts_with('/') && ::access(file.c_str(), X_OK) == 0) return file;
    }
    return {};
}

// Owns a descriptor above 2, as the host may have closed 0, 1 or 2 and the child's streams replace those.
class child_stream {
  public:
    explicit child_stream(int descriptor) noexcept
        : descriptor_(descriptor < 0 ? -1 : ::fcntl(descriptor, F_DUPFD_CLOEXEC, 3)) {
        if (descriptor >= 0) ::close(descriptor);
    }
    child_stream(const child_stream&) = delete;
    child_stream& operator=(const child_stream&) = delete;
    ~child_stream() { close(); }

    void close() noexcept {
        if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
    }
    int get() const noexcept { return descriptor_; }

  private:
    int descriptor_;
};

inline child_stream make_memory_file() noexcept {
    constexpr long close_on_exec = 1;
    return child_stream(static_cast<int>(::syscall(SYS_memfd_create, "missmeter", close_on_exec)));
}

inline void wait_for_child(pid_t child) noexcept {
    while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
}

// Returns 0 on failure.
inline pid_t spawn(const std::vector<std::string>& command, int input, int output) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (const std::string& each : command) arguments.push_back(const_cast<char*>(each.c_str()));
    arguments.push_back(nullptr);
    // Other variables could send the program to the network (DEBUGINFOD_URLS), or change what it prints.
    std::vector<char*> variables;
    for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
        const std::string_view setting = *each;
        if (setting.starts_with("PATH=") || setting.starts_with("LD_LIBRARY_PATH="))
            variables.push_back(*each);
    }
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

// Returns false on an error, or if nothing arrives for `patience_ms`.
[[nodiscard]] inline bool read_to_end(int descriptor, std::string& text, int patience_ms) {
    for (;;) {
        pollfd waiting{descriptor, POLLIN, 0};
        const int ready = ::poll(&waiting, 1, patience_ms);
        char part[4096];
        const ssize_t got = ready > 0 ? ::read(descriptor, part, sizeof part) : -1;
        if (got == 0) return true;
        if (got > 0) text.append(part, static_cast<std::size_t>(got));
        if (ready == 0 || (got < 0 && errno != EINTR)) return false;
    }
}

// Returns the command's output. Its exit status is lost if the host reaps children, so the caller must judge
// by the text. The input is a file, because a pipe could deadlock or raise SIGPIPE.
inline std::optional<std::string> output_of(const std::vector<std::string>& command, std::string_view input,
                                            int patience_ms = 120'000) {
    const child_stream source = make_memory_file();
    int ends[2] = {-1, -1};
    if (::pwrite(source.get(), input.data(), input.size(), 0) != static_cast<ssize_t>(input.size()) ||
        ::pipe2(ends, O_CLOEXEC) != 0)
        return std::nullopt;
    const child_stream ours(ends[0]);
    child_stream theirs(ends[1]);
    const pid_t child = ours.get() >= 0 ? spawn(command, source.get(), theirs.get()) : 0;
    theirs.close();
    if (child == 0) return std::nullopt;

    std::string text;
    const bool finished = read_to_end(ours.get(), text, patience_ms);
    if (!finished) ::kill(child, SIGKILL);
    wait_for_child(child);
    if (!finished) return std::nullopt;
    return text;
}

// Returns the text of work(), which runs in a copy of this process. The copy runs no exit handler.
template <class Work>
std::optional<own_string> text_from_child(const Work& work) noexcept {
    const no_cancellation held;
    const child_stream answer = make_memory_file();
    // Otherwise the child might print the program's buffered text again.
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0) {
        // The last byte shows that the text is whole, even to a host that reaps children.
        write_all(answer.get(), work() + '\n');
        ::_exit(0);
    }
    if (child > 0) wait_for_child(child);
    own_string text;
    if (read_rest(answer.get(), 0, SIZE_MAX, text) != 0 || !text.ends_with('\n')) return std::nullopt;
    text.pop_back();
    return text;
}

class elf_file {
  public:
    explicit elf_file(const std::string& path) : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
        const auto header = read<Elf64_Ehdr>(0);
        names_ = header.e_shstrndx;
        for (std::size_t i = 0; i < header.e_shnum; ++i)
            sections_.push_back(read<Elf64_Shdr>(header.e_shoff + i * sizeof(Elf64_Shdr)));
    }

    bool has_section(std::string_view name) const {
        return std::any_of(sections_.begin(), sections_.end(),
                           [&](const Elf64_Shdr& each) { return text_in(names_, each.sh_name) == name; });
    }

    // "memcmp@plt", or empty if the address is not in the PLT. Its stubs have no symbols, so a symbolizer
    // takes them for the function before.
    std::string stub_at(std::uint64_t address) const {
        for (const Elf64_Shdr& table : sections_) {
            if ((table.sh_flags & SHF_EXECINSTR) == 0 || address - table.sh_addr >= table.sh_size) continue;
            const std::string name = text_in(names_, table.sh_name);
            if (!name.starts_with(".plt") && name != ".iplt") continue;
            const std::string target = symbol_for(slot_of(table, address - table.sh_addr));
            // A mangled name would be of less use than the caller's line.
            return target.empty() || target.starts_with("_Z") ? "(PLT stub)" : target + "@plt";
        }
        return {};
    }

  private:
    // What cannot be read is zero.
    template <class T>
    T read(std::uint64_t position) const noexcept {
        T value{};
        return ::pread(file_.get(), &value, sizeof value, static_cast<off_t>(position)) > 0 ? value : T{};
    }
    Elf64_Shdr section(std::size_t index) const noexcept {
        return index < sections_.size() ? sections_[index] : Elf64_Shdr{};
    }
    std::string text_in(std::size_t strings, std::uint64_t position) const {
        struct piece {
            char text[256];
        };
        const auto found = read<piece>(section(strings).sh_offset + position);
        return {found.text, ::strnlen(found.text, sizeof found.text)};
    }

    // The GOT entry that an x86-64 stub jumps through, or 0. An endbr64 and a bnd prefix may come first.
    std::uint64_t slot_of(const Elf64_Shdr& table, std::uint64_t within) const noexcept {
        constexpr std::uint16_t jump_through_memory = 0x25ff;
        const std::uint64_t stub = within - within % (table.sh_entsize == 8 ? 8 : 16);
        for (const std::uint64_t jump : {stub, stub + 4, stub + 5}) {
            if (read<std::uint16_t>(table.sh_offset + jump) != jump_through_memory) continue;
            const std::int64_t distance = read<std::int32_t>(table.sh_offset + jump + 2);
            return table.sh_addr + jump + 6 + static_cast<std::uint64_t>(distance);
        }
        return 0;
    }

    std::string symbol_for(std::uint64_t slot) const {
        for (const Elf64_Shdr& table : sections_) {
            // The PLT's own relocations are the ones that name the section that they apply to.
            if (slot == 0 || table.sh_type != SHT_RELA || table.sh_info == 0) continue;
            for (std::uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Rela)) {
                const auto relocation = read<Elf64_Rela>(table.sh_offset + at);
                if (relocation.r_offset == 0) break;
                if (relocation.r_offset != slot) continue;
                const Elf64_Shdr symbols = section(table.sh_link);
                const std::uint64_t entry = ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym);
                return text_in(symbols.sh_link, read<Elf64_Sym>(symbols.sh_offset + entry).st_name);
            }
        }
        return {};
    }

    child_stream file_;
    std::vector<Elf64_Shdr> sections_;
    std::size_t names_ = 0;  // the section that holds the names of sections
};

// The symbols of a module's file, or those that it exports if it has been stripped. Unlike elf_file, this
// leaves the program's heap and the places of its later mappings alone.
class symbol_table {
  public:
    explicit symbol_table(const char* path) noexcept {
        const input_file file(path);
        const long size = file ? ::syscall(SYS_lseek, file.number(), 0L, SEEK_END) : 0;
        void* const place = size > 0 ? map_far(static_cast<std::size_t>(size)) : nullptr;
        if (place == nullptr) return;
        const std::string_view whole(static_cast<char*>(place), static_cast<std::size_t>(size));
        if (::mmap(place, whole.size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, static_cast<int>(file.number()),
                   0) == place)
            file_ = whole;
        else
            unmap(place, whole.size());
    }
    symbol_table(symbol_table&& other) noexcept : file_(std::exchange(other.file_, {})) {}
    symbol_table& operator=(symbol_table&&) = delete;
    ~symbol_table() {
        if (!file_.empty()) unmap(file_.data(), file_.size());
    }

    // Calls visit(std::string_view name, const Elf64_Sym&) for each that the module defines. The names last
    // as long as the table.
    template <class Visit>
    void for_each(Visit visit) const {
        if (!file_.starts_with(ELFMAG) || file_.size() < sizeof(Elf64_Ehdr)) return;
        const Elf64_Ehdr& header = part<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
        const auto sections = part<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
        const Elf64_Shdr* table = nullptr;
        for (const Elf64_Shdr& each : sections) {
            if (each.sh_type == SHT_SYMTAB || (each.sh_type == SHT_DYNSYM && table == nullptr)) table = &each;
        }
        if (table == nullptr || table->sh_link >= sections.size()) return;
        const auto names = part<char>(sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
        if (names.empty() || names.back() != '\0') return;
        for (const Elf64_Sym& each : part<Elf64_Sym>(table->sh_offset, table->sh_size)) {
            if (each.st_shndx != SHN_UNDEF && each.st_name < names.size()) visit(&names[each.st_name], each);
        }
    }

  private:
    // It is empty unless the file has all of it.
    template <class T>
    std::span<const T> part(std::uint64_t offset, std::uint64_t size) const noexcept {
        if (offset > file_.size() || size > file_.size() - offset || offset % alignof(T) != 0) return {};
        return {static_cast<const T*>(static_cast<const void*>(file_.data() + offset)), size / sizeof(T)};
    }

    std::string_view file_;
};

// The result lies in `room`, and is empty if the path is not known. This allocates nothing.
inline std::string_view path_of_descriptor(int descriptor, std::span<char> room) noexcept {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const ssize_t size = ::readlink(link, room.data(), room.size());
    return {room.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

// Executable memory, and the file from which it was loaded.
struct code_segment {
    address_range range;
    std::uint64_t bias = 0;  // subtract this from an address to get the one in the file
    std::string path{};
    std::string readable_at{};  // empty if there is no such file, or it has been replaced since it was loaded
};

// Takes the path from /proc/self/maps, as the loader's may be relative to an earlier working directory.
inline void take_name_from(std::string_view maps, code_segment& code) {
    while (!maps.empty()) {
        const std::string_view line = take_until(maps, '\n');
        const std::optional<mapping> mapped = mapping_in(line);
        if (!mapped || !mapped->range.holds(code.range.begin)) continue;
        if (line.find('/') == std::string_view::npos) return;

        constexpr std::string_view gone = " (deleted)";
        const bool is_program = code.path.empty();
        code.readable_at = code.path = line.substr(line.find('/'));
        if (!line.ends_with(gone)) return;
        code.path.resize(code.path.size() - gone.size());
        code.readable_at = is_program ? std::to_string(process_id()).insert(0, "/proc/").append("/exe") : "";
        return;
    }
}

inline std::vector<code_segment> loaded_code() {
    std::vector<code_segment> segments;
    const auto add = [](dl_phdr_info* module, std::size_t /*size*/, void* list) {
        for (const auto* part = module->dlpi_phdr; part != module->dlpi_phdr + module->dlpi_phnum; ++part) {
            if (part->p_type != PT_LOAD || (part->p_flags & PF_X) == 0) continue;
            const std::uint64_t begin = module->dlpi_addr + part->p_vaddr;
            const char* const name = module->dlpi_name != nullptr ? module->dlpi_name : "";
            static_cast<std::vector<code_segment>*>(list)->push_back(
                {{begin, begin + part->p_memsz}, module->dlpi_addr, name});
        }
        return 0;
    };
    ::dl_iterate_phdr(add, &segments);

    std::string maps;
    for_each_block("/proc/self/maps", [&maps](std::string_view block) { maps.append(block); });
    for (code_segment& each : segments) {
        take_name_from(maps, each);
        if (each.path.empty()) each.path = "program";
    }
    return segments;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os

#endif
