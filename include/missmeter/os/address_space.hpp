#pragma once

#include <missmeter/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <link.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

// The parts of the address space that the kernel places at random, each as a whole.
namespace missmeter::detail::os {

struct address_range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
};

// Calls visit(address_range, const char* path) for the program, whose path is empty, and each library.
template <class Visit>
void for_each_module(Visit visit) noexcept {
    const auto each = [](dl_phdr_info* module, std::size_t /*size*/, void* context) {
        address_range range{~std::uint64_t{0}, 0};
        for (const auto* part = module->dlpi_phdr; part != module->dlpi_phdr + module->dlpi_phnum; ++part) {
            if (part->p_type != PT_LOAD) continue;
            const std::uint64_t begin = module->dlpi_addr + part->p_vaddr;
            if (begin < range.begin) range.begin = begin;
            if (begin + part->p_memsz > range.end) range.end = begin + part->p_memsz;
        }
        if (range.end != 0) (*static_cast<Visit*>(context))(range, module->dlpi_name);
        return 0;
    };
    ::dl_iterate_phdr(each, &visit);
}

[[nodiscard]] inline std::uint64_t program_break() noexcept {
    return static_cast<std::uint64_t>(::syscall(SYS_brk, 0));
}

// Reads up to 8 bytes that may have been unmapped. False if they cannot be read.
[[nodiscard]] inline bool peek(std::uint64_t address, std::size_t size, std::uint64_t& value) noexcept {
    struct {
        void* start;
        std::size_t size;
    } const to{&value, size}, from{reinterpret_cast<void*>(address), size};
    value = 0;
    const int error = errno;
    const long read = ::syscall(SYS_process_vm_readv, ::getpid(), &to, 1L, &from, 1L, 0L);
    errno = error;
    return read == static_cast<long>(size);
}

// The kernel and malloc align some mappings, which leaves holes of random size that later mappings may or may
// not fit. This fills the holes with inaccessible mappings, down to an aligned address that it returns: all
// later mappings lie at the same distances below that on every run. Returns 0 if mappings do not grow down.
[[nodiscard]] inline std::uint64_t level_mappings() noexcept {
    constexpr std::uint64_t alignment = std::uint64_t{64} << 20U;  // of glibc's arenas
    const auto reserve = [](std::uint64_t size) {
        void* const at = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return at == MAP_FAILED ? 0 : reinterpret_cast<std::uint64_t>(at);
    };
    const auto release = [](std::uint64_t at, std::uint64_t size) {
        if (at != 0) unmap(reinterpret_cast<void*>(at), size);
    };
    const std::uint64_t upper = reserve(alignment);
    const std::uint64_t lower = reserve(alignment);
    release(lower, alignment);
    if (lower == 0 || lower > upper) {
        release(upper, alignment);
        return 0;
    }
    const std::uint64_t level = (upper + alignment - 1) / alignment * alignment;
    release(upper, level - upper);
    for (std::uint64_t size = alignment / 2; size >= page_size(); size /= 2) {
        std::uint64_t filler = reserve(size);
        while (filler >= level) filler = reserve(size);
        release(filler, size);
    }
    return level;
}

}  // namespace missmeter::detail::os

#endif
