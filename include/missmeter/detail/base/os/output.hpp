#pragma once

// The library's own output, which may fail but must never end the program, and its work at the process's end.
#include <missmeter/detail/base/os/process.hpp>

#include <csignal>

#ifdef __GLIBC__
#include <unistd.h>
#endif

namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

// Has exit call handler(status, nullptr). Returns false without glibc, which alone tells the status.
inline bool on_exit_with_status([[maybe_unused]] void (*handler)(int, void*)) noexcept {
#ifdef __GLIBC__
    return ::on_exit(handler, nullptr) == 0;
#else
    return false;
#endif
}

#if MISSMETER_DETAIL_LINUX

// Returns write(). A write to a closed pipe raises SIGPIPE, and one past `ulimit -f` raises SIGXFSZ. Both go
// to the thread that wrote, so it is enough to block them there, and to discard those not pending before.
template <class Write>
int without_write_signals(const Write& write) noexcept {
    const no_cancellation held;
    sigset_t to_discard{}, mask_before{}, pending{};
    for (const int number : {SIGPIPE, SIGXFSZ}) sigaddset(&to_discard, number);
    ::sigprocmask(SIG_BLOCK, &to_discard, &mask_before);
    ::sigpending(&pending);
    for (const int number : {SIGPIPE, SIGXFSZ}) {
        if (sigismember(&pending, number) == 1) sigdelset(&to_discard, number);
    }
    const int error = write();
    for (const timespec no_wait{}; ::sigtimedwait(&to_discard, nullptr, &no_wait) > 0;) continue;
    ::sigprocmask(SIG_SETMASK, &mask_before, nullptr);
    return error;
}

// Returns the errno, or 0.
inline int write_all(int descriptor, std::string_view text) noexcept {
    return without_write_signals([&] {
        while (!text.empty()) {
            const ssize_t written = retried([&] { return ::write(descriptor, text.data(), text.size()); });
            if (written <= 0) return written < 0 ? errno : EIO;
            text.remove_prefix(static_cast<std::size_t>(written));
        }
        return 0;
    });
}

// Flushes the program's own text first, with signals as the program set them. Our text bypasses the buffer,
// so that a later flush by the program cannot fail on it.
inline void print(std::FILE* stream, std::initializer_list<std::string_view> pieces) noexcept {
    const no_cancellation held;
    std::fflush(stream);
    for (const std::string_view piece : pieces) {
        if (::fileno(stream) >= 0) {
            write_all(::fileno(stream), piece);
        } else {
            // The program has replaced the stream, for example to log to syslog.
            without_write_signals([&] {
                std::fwrite(piece.data(), 1, piece.size(), stream);
                return std::fflush(stream);
            });
        }
    }
}

// Runs after the program's own exit handlers. This does without atexit, which now and then allocates.
MISSMETER_DETAIL_PER_MODULE inline void (*last_step)() = nullptr;

// The report of the named regions, for a process that ends without the program's static destructors.
inline void (*write_exit_report)() = nullptr;

#if MISSMETER_DETAIL_COUNTS
[[gnu::destructor]] static void take_last_step() {
    if (last_step != nullptr) std::exchange(last_step, nullptr)();
}
#endif

#else

inline void print(std::FILE* stream, std::initializer_list<std::string_view> pieces) noexcept {
    for (const std::string_view piece : pieces) std::fwrite(piece.data(), 1, piece.size(), stream);
}

#endif

// Makes this process exit with To where it would have exited with From, after printing `notice`. Any other
// status stands. Returns false where that cannot be done.
template <int From, int To>
bool replace_exit_status([[maybe_unused]] const char* notice) noexcept {
#ifdef __GLIBC__
    static const pid_t asker = ::getpid();
    static const char* const text = notice;
    static const bool registered = on_exit_with_status([](int status, void*) {
        if (status != From || ::getpid() != asker) return;
        std::fflush(stdout);
        print(stderr, {text});
        // glibc carries on with the remaining handlers, so destructors, coverage and leak checks still run.
        std::exit(To);
    });
    return registered;
#else
    return false;
#endif
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
