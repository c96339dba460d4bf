#pragma once

// The library's own output, which may fail but must never end the program, and its work at the process's end.
#include <missmeter/detail/base/os/process.hpp>

#include <cstdio>
#include <cstdlib>

#if MISSMETER_DETAIL_LINUX
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#elif defined(__GLIBC__)
#include <unistd.h>
#endif

namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

#if MISSMETER_DETAIL_LINUX

// A write to a closed pipe raises SIGPIPE, and one past `ulimit -f` raises SIGXFSZ. Both go to the thread
// that wrote, so it is enough to block them there, and to discard those that were not pending before.
class write_signal_guard {
  public:
    write_signal_guard() noexcept {
        sigemptyset(&to_discard_);
        for (const int number : raised_by_writes) sigaddset(&to_discard_, number);
        ::sigprocmask(SIG_BLOCK, &to_discard_, &mask_before_);
        sigset_t pending;
        ::sigpending(&pending);
        for (const int number : raised_by_writes) {
            if (sigismember(&pending, number) == 1) sigdelset(&to_discard_, number);
        }
    }
    write_signal_guard(const write_signal_guard&) = delete;
    write_signal_guard& operator=(const write_signal_guard&) = delete;
    ~write_signal_guard() {
        const timespec no_wait{};
        while (::sigtimedwait(&to_discard_, nullptr, &no_wait) > 0) {
        }
        ::sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
    }

  private:
    static constexpr int raised_by_writes[] = {SIGPIPE, SIGXFSZ};
    no_cancellation held_;
    sigset_t to_discard_{};
    sigset_t mask_before_{};
};

// These two return the errno, or 0.
inline int write_all(int descriptor, std::string_view text) noexcept {
    const write_signal_guard guard;
    while (!text.empty()) {
        const ssize_t written = ::write(descriptor, text.data(), text.size());
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return written < 0 ? errno : EIO;
        text.remove_prefix(static_cast<std::size_t>(written));
    }
    return 0;
}

[[nodiscard]] inline int write_file(const char* path, std::string_view text) noexcept {
    const no_cancellation held;
    const int descriptor = ::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) return errno;
    const int error = write_all(descriptor, text);
    return ::close(descriptor) != 0 && error == 0 ? errno : error;
}

// Flushes the program's own text first, with signals as the program set them. Our text bypasses the buffer,
// so that a later flush by the program cannot fail on it.
inline void print(std::FILE* stream, std::initializer_list<std::string_view> pieces) noexcept {
    const no_cancellation held;
    std::fflush(stream);
    const int descriptor = ::fileno(stream);
    for (const std::string_view piece : pieces) {
        if (descriptor >= 0) {
            write_all(descriptor, piece);
        } else {
            // The stream has no descriptor: the program has replaced it, for example to log to syslog.
            const write_signal_guard guard;
            std::fwrite(piece.data(), 1, piece.size(), stream);
            std::fflush(stream);
        }
    }
}

#else

inline void print(std::FILE* stream, std::initializer_list<std::string_view> pieces) noexcept {
    for (const std::string_view piece : pieces) std::fwrite(piece.data(), 1, piece.size(), stream);
}

#endif

// Makes this process exit with To where it would have exited with From, after printing `notice`. Any other
// status stands. Returns false where that cannot be done: only glibc tells an exit handler the status.
template <int From, int To>
[[nodiscard]] bool replace_exit_status([[maybe_unused]] const char* notice) noexcept {
#ifdef __GLIBC__
    static const pid_t asker = ::getpid();
    constexpr auto handler = [](int status, void* text) {
        if (status != From || ::getpid() != asker) return;
        std::fflush(stdout);
        print(stderr, {static_cast<const char*>(text)});
        // glibc carries on with the remaining handlers, so destructors, coverage and leak checks still run.
        std::exit(To);
    };
    static const bool registered = ::on_exit(handler, const_cast<char*>(notice)) == 0;
    return registered;
#else
    return false;
#endif
}

#if MISSMETER_DETAIL_LINUX

// Runs after the program's own exit handlers. This does without atexit, which now and then allocates.
MISSMETER_DETAIL_PER_MODULE inline void (*last_step)() = nullptr;

// The report of the named regions, for a process that ends without the program's static destructors.
inline void (*write_exit_report)() = nullptr;

#if MISSMETER_DETAIL_COUNTS
[[gnu::destructor]] static void take_last_step() {
    if (last_step != nullptr) std::exchange(last_step, nullptr)();
}
#endif

// For the last step: has Then(int status) called after it. Returns false without glibc, which alone tells.
template <auto Then>
[[nodiscard]] bool ask_for_exit_status() noexcept {
#ifdef __GLIBC__
    return ::on_exit([](int status, void*) { Then(status); }, nullptr) == 0;
#else
    return false;
#endif
}

[[noreturn]] inline void exit_as_failed() noexcept {
    std::fflush(nullptr);
    ::_exit(1);
}

#endif

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
