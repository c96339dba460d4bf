#pragma once

#include <missmeter/detail/base/os/address_space.hpp>
#include <missmeter/detail/base/os/output.hpp>
#include <missmeter/detail/base/os/proc.hpp>
#include <missmeter/detail/base/text.hpp>

#include <sys/prctl.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <stdio_ext.h>
#endif

// Forks a process for a test case, and gives it a fresh heap.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

inline bool is_being_debugged() noexcept {
    if (trusted_variable("LD_PRELOAD").find("vgpreload") != std::string_view::npos) return true;  // Valgrind
    const small_file status("/proc/self/status");
    return status.value_after("TracerPid:").find_first_of("123456789") != std::string_view::npos;
}

// Whether a forked child would lack a thread. A trial fork lets a pool such as OpenBLAS's stop its own.
inline bool threads_prevent_fork() noexcept {
    const auto is_alone = [] { return stat_field({"/proc/self/stat"}, 20) <= 1; };
    if (is_alone()) return false;
    const pid_t child = ::fork();
    if (child == 0) ::_exit(0);
    if (child > 0) ::waitpid(child, nullptr, 0);
    // A thread is still listed for a moment after it has been joined.
    for (int tries = 0; tries < 100 && !is_alone(); ++tries) ::usleep(1000);
    return !is_alone();
}

// A forked child, and a socket between it and its parent. Each of the two has this object.
class case_process {
  public:
    case_process() noexcept {
        int ends[2] = {-1, -1};
        if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) id_ = ::fork();
        error_ = errno;
        socket_ = open_file(ends[id_ == 0 ? 1 : 0]);
        ::close(ends[id_ == 0 ? 0 : 1]);
        if (id_ != 0) return;
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        id_ = ::getpid();
    }

    bool is_this_process() const noexcept { return id_ == ::getpid(); }

    void send(std::string_view bytes) const noexcept {
        while (!bytes.empty()) {
            const ssize_t sent = ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
            if (sent < 0 && errno != EINTR) return;
            bytes.remove_prefix(sent < 0 ? 0 : static_cast<std::size_t>(sent));
        }
    }

    // Returns false if the other process ends before it has sent that much.
    bool receive(void* bytes, std::size_t size) const noexcept {
        for (std::size_t done = 0; done < size;) {
            const ssize_t more = ::recv(socket_.number(), static_cast<char*>(bytes) + done, size - done, 0);
            if (more == 0 || (more < 0 && errno != EINTR)) return false;
            done += more < 0 ? 0 : static_cast<std::size_t>(more);
        }
        return true;
    }

    // Waits for the child. Returns nothing after an exit with 0, or if the program reaps its children itself.
    own_string wait() const {
        if (id_ < 0) return joined({"could not be started: ", std::strerror(error_)});
        ::shutdown(socket_.number(), SHUT_RDWR);
        int status = 0;
        retried([&] { return ::waitpid(id_, &status, 0); });
        if (WIFSIGNALED(status)) return joined({"was killed by signal ", WTERMSIG(status)});
        return text_if(status != 0, {"exited with status ", WEXITSTATUS(status)});
    }

  private:
    pid_t id_ = -1;
    open_file socket_;
    int error_ = 0;
};

[[gnu::weakref("__gcov_exit")]] static void write_gcc_coverage();
[[gnu::weakref("__llvm_profile_write_file")]] static int write_clang_coverage();

// A program that is built for coverage would write its counts in one of the handlers that a child skips.
inline void write_coverage() noexcept {
    if (write_gcc_coverage != nullptr) write_gcc_coverage();
    if (write_clang_coverage != nullptr) write_clang_coverage();
}

// Makes exit stop once it has run the handlers and destructors that are registered after this call. The
// earlier ones are the parent's. Last(status) gives the status to exit with.
template <int (*Last)(int)>
void exit_without_parents_handlers() noexcept {
    constexpr auto stop = [](int status, void*) {
        write_coverage();
        if (write_exit_report != nullptr) write_exit_report();
        ::_exit(Last(status));
    };
    if (!on_exit_with_status(stop)) std::atexit([] { decltype(stop){}(1, nullptr); });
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
inline bool allocates_from_glibc_heap() noexcept {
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
    // Large blocks come first, so that few pages are touched.
    for (std::size_t size = largest_cached_block << 10U; size >= smallest_block;) {
        std::uint64_t block = allocate_for_good(size);
        while (block != 0 && block < old_end) block = allocate_for_good(size);
        size = size > largest_cached_block ? size >> 5U : size - 16;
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

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
