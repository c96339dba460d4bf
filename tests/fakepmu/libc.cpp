// Replaces libc's system-call wrappers. Calls that concern no fake event go on to Linux.
#include <fakepmu/kernel.hpp>

#include <dlfcn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>

namespace fakepmu::detail {

long real_syscall(long number, long a, long b, long c, long d, long e, long f) {
    asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "rm"(d), "rm"(e), "rm"(f)
                 : "rcx", "r8", "r9", "r10", "r11", "memory");
    return number;
}

void* next_definition(const char* name) { return dlsym(RTLD_NEXT, name); }

namespace {

using arguments = std::array<long, 6>;

event* event_of(const locked_kernel& k, long number, const arguments& a) {
    if (number == SYS_mmap) return (a[3] & MAP_ANONYMOUS) != 0 ? nullptr : k->find(a[4]);
    if (number != SYS_munmap) return k->find(a[0]);
    for (event& e : k->events) {
        if (e.user_page != 0 && e.user_page == a[0]) return &e;
    }
    return nullptr;
}

// Nothing if the call is for Linux, or for Linux as well.
std::optional<long> answer(long number, const arguments& a) {
    if (number == SYS_openat) return open_at(a[0], reinterpret_cast<const char*>(a[1]), a[2], a[3]);
    if (number != SYS_perf_event_open && number != SYS_read && number != SYS_ioctl && number != SYS_close &&
        number != SYS_mmap && number != SYS_munmap)
        return {};
    const locked_kernel k;
    if (!k) return {};
    if (number == SYS_perf_event_open) {
        return k->open(reinterpret_cast<const perf_event_attr*>(a[0]), static_cast<int>(a[1]),
                       static_cast<int>(a[2]), static_cast<int>(a[3]), static_cast<unsigned long>(a[4]));
    }
    event* const e = event_of(k, number, a);
    if (e == nullptr) return {};
    // The library asks for an id when real time has passed, so that must not move the fake's time.
    if (number == SYS_ioctl && static_cast<unsigned>(a[1]) == PERF_EVENT_IOC_ID) {
        *reinterpret_cast<std::uint64_t*>(a[2]) = e->id;
        return 0;
    }
    ++k->stats.syscalls;
    k->tick(*e->task);
    switch (number) {
        case SYS_read: return k->read(*e, reinterpret_cast<void*>(a[1]), static_cast<std::size_t>(a[2]));
        case SYS_ioctl: return k->ioctl(*e, static_cast<unsigned>(a[1]), a[2]);
        case SYS_mmap: return k->map(*e, a[0], static_cast<std::size_t>(a[1]), a[2], a[3], a[5]);
        case SYS_close: k->close(*e); return {};
        default:
            k->forget_mapping(*e);
            k->release_if_unused(*e);
            return {};
    }
}

long dispatch(long number, const arguments& a) {
    const std::optional<long> faked = answer(number, a);
    const long result = faked ? *faked : real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (result >= 0 || result <= -4096) return result;
    errno = static_cast<int>(-result);
    return -1;
}

long word(const void* pointer) { return reinterpret_cast<long>(pointer); }
long word(std::size_t size) { return static_cast<long>(size); }

}  // namespace

extern "C" {

long syscall(long number, ...) noexcept {
    arguments a;
    va_list list;
    va_start(list, number);
    for (long& argument : a) argument = va_arg(list, long);
    va_end(list);
    return dispatch(number, a);
}

int ioctl(int descriptor, unsigned long request, ...) noexcept {
    va_list list;
    va_start(list, request);
    const long argument = va_arg(list, long);
    va_end(list);
    return static_cast<int>(dispatch(SYS_ioctl, {descriptor, word(request), argument}));
}

ssize_t read(int descriptor, void* buffer, std::size_t size) {
    return dispatch(SYS_read, {descriptor, word(buffer), word(size)});
}

ssize_t __read_chk(int descriptor, void* buffer, std::size_t size, std::size_t room) {
    if (size > room) std::abort();
    return read(descriptor, buffer, size);
}

int close(int descriptor) { return static_cast<int>(dispatch(SYS_close, {descriptor})); }

void* mmap(void* at, std::size_t size, int protection, int flags, int descriptor, off_t offset) noexcept {
    return reinterpret_cast<void*>(
        dispatch(SYS_mmap, {word(at), word(size), protection, flags, descriptor, offset}));
}

[[gnu::alias("mmap")]] void* mmap64(void*, std::size_t, int, int, int, off64_t) noexcept;

int munmap(void* at, std::size_t size) noexcept {
    return static_cast<int>(dispatch(SYS_munmap, {word(at), word(size)}));
}

}  // extern "C"

}  // namespace fakepmu::detail
