#pragma once

#include <missmeter/detail/os/address_range.hpp>
#include <missmeter/detail/os/process.hpp>

#if MISSMETER_DETAIL_LINUX

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>

// Finds the parts of the address space that ASLR moves.
namespace missmeter::detail::os {

// The program, whose path is empty, or a library.
struct loaded_module {
    address_range range;
    address_range code;
    address_range thread_locals;  // the calling thread's; empty if it has none yet
    std::uint64_t bias;           // subtract this from an address to get the one in the file
    const char* path;
};

// Calls visit(const loaded_module&) for each, the program first.
template <class Visit>
void for_each_module(Visit visit) noexcept {
    const auto each = [](dl_phdr_info* loaded, std::size_t /*size*/, void* context) {
        constexpr address_range none{~std::uint64_t{0}, 0};
        loaded_module found{
            none, none, {}, loaded->dlpi_addr, loaded->dlpi_name != nullptr ? loaded->dlpi_name : ""};
        for (const auto* part = loaded->dlpi_phdr; part != loaded->dlpi_phdr + loaded->dlpi_phnum; ++part) {
            const auto locals = reinterpret_cast<std::uint64_t>(loaded->dlpi_tls_data);
            if (part->p_type == PT_TLS && locals != 0) found.thread_locals = {locals, locals + part->p_memsz};
            if (part->p_type != PT_LOAD) continue;
            const std::uint64_t begin = loaded->dlpi_addr + part->p_vaddr;
            found.range.begin = std::min(found.range.begin, begin);
            found.range.end = std::max<std::uint64_t>(found.range.end, begin + part->p_memsz);
            if ((part->p_flags & PF_X) != 0) found.code = {begin, begin + part->p_memsz};
        }
        if (found.range.end != 0) (*static_cast<Visit*>(context))(found);
        return 0;
    };
    ::dl_iterate_phdr(each, &visit);
}

[[nodiscard]] inline std::uint64_t program_break() noexcept {
    return static_cast<std::uint64_t>(::syscall(SYS_brk, 0));
}

// Where a recent glibc uses huge pages, it ends the heap on one. The room left then depends on where the heap
// began, and decides which blocks are mapped instead. In a static program, the heap is in use before this can
// be called.
inline void align_unused_heap() noexcept {
    constexpr std::uint64_t huge_page = std::uint64_t{2} << 20U;
    const std::uint64_t gap = -program_break() % huge_page / page_size() * page_size();
    if (::getauxval(AT_BASE) != 0 && gap != 0) static_cast<void>(::sbrk(static_cast<std::intptr_t>(gap)));
}

// Probes with a futex call that reads the word and wakes nobody, so a bad address cannot cause a signal.
[[nodiscard]] inline bool is_readable(std::uint64_t address) noexcept {
    constexpr long private_compare_and_requeue = 128 + 4;
    std::uint32_t other = 0;
    return ::syscall(SYS_futex, address / 4 * 4, private_compare_and_requeue, 0L, 0L, &other, 0L) == 0 ||
           errno == EAGAIN;
}

// The kernel and malloc align some mappings, which leaves holes of random size that later mappings may or may
// not fit. This fills the holes with inaccessible mappings, down to an aligned address that it returns: all
// later mappings lie at the same distances below that on every run. Returns 0 if mappings do not grow down.
[[nodiscard]] inline std::uint64_t fill_mapping_holes(std::uint64_t alignment) noexcept {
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
