#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/os/programs.hpp>

#if MISSMETER_DETAIL_LINUX

#include <sys/prctl.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <stdio_ext.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Runs this program again, shares a file in memory with the child, and gives the child a fresh heap.
namespace missmeter::detail::os {

// Splits strings that each end with a zero byte.
[[nodiscard]] inline std::vector<std::string> split_at_zeros(std::string_view text) {
    std::vector<std::string> pieces;
    for (std::size_t end = text.find('\0'); end != std::string_view::npos; end = text.find('\0')) {
        pieces.emplace_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    return pieces;
}

// As the kernel got it, whatever main has taken out of argv since. It is empty without /proc.
[[nodiscard]] inline std::vector<std::string> own_command() {
    std::string text;
    for_each_block("/proc/self/cmdline", [&text](std::string_view block) { text.append(block); });
    return split_at_zeros(text);
}

[[nodiscard]] inline std::vector<std::string> own_environment() {
    std::vector<std::string> settings;
    for (char** each = environ; each != nullptr && *each != nullptr; ++each) settings.emplace_back(*each);
    return settings;
}

[[nodiscard]] inline bool is_being_debugged() noexcept {
    if (trusted_variable("LD_PRELOAD").find("vgpreload") != std::string_view::npos) return true;  // Valgrind
    const small_file status("/proc/self/status");
    return status.value_after("TracerPid:").find_first_of("123456789") != std::string_view::npos;
}

// A file of `size` zeros that a child inherits.
class inherited_file {
  public:
    explicit inherited_file(std::size_t size) noexcept
        : file_(static_cast<int>(::syscall(SYS_memfd_create, "missmeter", 0L))),
          usable_(::ftruncate(file_.get(), static_cast<off_t>(size)) == 0 &&
                  ::fcntl(file_.get(), F_SETFD, 0) == 0 && ::fcntl(file_.get(), F_SETFL, O_APPEND) == 0) {}

    explicit operator bool() const noexcept { return usable_; }
    [[nodiscard]] int descriptor() const noexcept { return file_.get(); }

    [[nodiscard]] std::string contents() const {
        std::string bytes;
        if (::lseek(file_.get(), 0, SEEK_SET) != 0 || !read_to_end(file_.get(), bytes, -1)) bytes.clear();
        return bytes;
    }

  private:
    child_stream file_;
    bool usable_;
};

// Maps the start of such a file and closes it, which leaves the program its descriptors. Returns null on
// failure.
[[nodiscard]] inline void* map_inherited_file(int descriptor, std::size_t size) noexcept {
    void* const place = map_far(size);
    const bool mapped = place != nullptr && ::mmap(place, size, PROT_READ | PROT_WRITE,
                                                   MAP_SHARED | MAP_FIXED, descriptor, 0) == place;
    ::close(descriptor);
    return mapped ? place : nullptr;
}

inline void die_with_parent() noexcept { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

// The list ends with a null pointer.
[[nodiscard]] inline std::vector<char*> c_strings(std::span<const std::string> strings) {
    std::vector<char*> pointers(strings.size() + 1);
    for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
    return pointers;
}

// Neither is known if the child did not start, or if the program reaps its children itself.
struct child_ending {
    std::optional<int> status{};
    std::optional<int> signal{};
};

[[nodiscard]] inline child_ending run_self(std::span<const std::string> command,
                                           std::span<const std::string> environment) {
    std::fflush(nullptr);
    pid_t child = 0;
    if (::posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, c_strings(command).data(),
                      c_strings(environment).data()) != 0)
        return {};
    int status = 0;
    while (::waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) return {};
    }
    if (WIFEXITED(status)) return {.status = WEXITSTATUS(status)};
    return {.signal = WTERMSIG(status)};
}

// Buffered output is dropped, as the new program will write it again. Returns on failure.
inline void replace_with_self(std::span<const std::string> command,
                              std::span<const std::string> environment) {
    ::execve("/proc/self/exe", c_strings(command).data(), c_strings(environment).data());
}

// The rest makes glibc's malloc forget its history. Every free block is allocated and kept, so that later
// blocks come from unused memory, at the same offsets whatever was allocated and freed before.
#ifdef __GLIBC__

inline constexpr std::size_t smallest_block = 24;
inline constexpr std::size_t largest_cached_block = 1032;
inline constexpr std::size_t block_header = 8;

// Returns 0 on failure. The call goes through a volatile, or the compiler could leave it out.
inline std::uint64_t allocate_for_good(std::size_t size) noexcept {
    void* const volatile block = std::malloc(size);
    return reinterpret_cast<std::uint64_t>(block);
}

// Other allocators and the sanitizers round sizes differently, and other threads' arenas lie elsewhere.
[[nodiscard]] inline bool allocates_from_glibc_heap() noexcept {
    const std::uint64_t probe = allocate_for_good(1);
    return probe != 0 && probe < program_break() &&
           ::malloc_usable_size(reinterpret_cast<void*>(probe)) % 16 == block_header &&
           ::malloc_usable_size(reinterpret_cast<void*>(probe)) >= smallest_block;
}

// stdio allocates this buffer at the first output, and a smaller one for a terminal.
inline void give_stdout_a_buffer() noexcept {
    static char buffer[4096];
    if (::__fbufsize(stdout) != 0) return;
    const bool by_line = ::__flbf(stdout) != 0 || ::isatty(STDOUT_FILENO) != 0;
    std::setvbuf(stdout, buffer, by_line ? _IOLBF : _IOFBF, sizeof buffer);
}

// Freeing a mapped block raises the size from which malloc maps blocks, and nothing lowers it again. So the
// one state that every history can reach is the limit, 32 MiB.
inline void raise_mmap_threshold() noexcept {
    std::free(reinterpret_cast<void*>(allocate_for_good((std::size_t{32} << 20U) - (128U << 10U))));
}

inline void use_up_free_blocks() noexcept {
    ::malloc_trim(0);  // leaves less to use up
    const std::uint64_t old_end = program_break();
    for (std::size_t size = largest_cached_block; size >= smallest_block; size -= 16) {
        std::uint64_t block = allocate_for_good(size);
        while (block != 0 && block < old_end) block = allocate_for_good(size);
    }
}

// The stride is a multiple of the size of a way, in each cache and TLB.
inline void pad_heap(std::uint64_t origin) noexcept {
    constexpr std::uint64_t stride = std::uint64_t{2} << 20U;
    constexpr std::uint64_t piece = 64U << 10U;  // too small to be mapped
    const std::uint64_t next = allocate_for_good(smallest_block) + smallest_block + block_header;
    std::uint64_t gap = stride - (next - origin) % stride;
    if (gap < piece) gap += stride;
    for (; gap >= 2 * piece; gap -= piece) allocate_for_good(piece - block_header);
    allocate_for_good(gap - block_header);
}

// `origin` is the program break at start-up. Under another allocator, this does nothing.
inline void start_fresh_heap(std::uint64_t origin) noexcept {
    if (!allocates_from_glibc_heap()) return;
    give_stdout_a_buffer();
    raise_mmap_threshold();
    use_up_free_blocks();
    pad_heap(origin);
    ::malloc_trim(0);
}

#else

inline void start_fresh_heap(std::uint64_t /*origin*/) noexcept {}

#endif

}  // namespace missmeter::detail::os

#endif
