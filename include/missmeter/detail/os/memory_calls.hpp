#pragma once

#include <missmeter/detail/os/far_memory.hpp>

#if MISSMETER_DETAIL_LINUX

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace missmeter::detail::os {

enum class memory_effect : std::uint8_t {
    copied,       // the kernel read or wrote it, through the CPU's caches
    overwritten,  // a device wrote it
    reprotected,  // it has the same pages, with other permissions
    discarded,    // it will have other pages, in the same mapping
    mapped,
    unmapped,
    made_huge,
    made_small,
};

// A system call that has returned.
struct finished_call {
    std::uint64_t number;
    std::span<const std::uint64_t, 6> arguments;
    long result;
    std::uint64_t earlier_break;  // for brk

    // Calls visit(memory_effect, const address_range&) for what the call did to the program's memory. It
    // leaves out structures of a fixed size, such as stat's.
    template <class Visit>
    void for_each_effect(Visit visit) const noexcept {
        if (result < 0) return;
        for_each_change_of_pages([&](memory_effect effect, std::uint64_t begin, std::uint64_t end) {
            const auto whole = [page = page_size()](std::uint64_t at) {
                return (at + page - 1) / page * page;
            };
            if (whole(begin) < whole(end)) visit(effect, address_range{whole(begin), whole(end)});
        });
        for_each_buffer([&](std::uint64_t begin, std::uint64_t size) {
            const bool direct = is_direct(size);
            if (size != 0 && (!direct || reads_file()))
                visit(direct ? memory_effect::overwritten : memory_effect::copied,
                      address_range{begin, begin + size});
        });
    }

  private:
    // Older headers lack these.
#ifdef __x86_64__
    static constexpr std::uint64_t getrandom = 318, preadv2 = 327, pwritev2 = 328, pkey_mprotect = 329;
#else
    static constexpr std::uint64_t getrandom = 278, preadv2 = 286, pwritev2 = 287, pkey_mprotect = 288;
#endif
    static constexpr std::uint64_t lazy_free = 8, page_out = 21, dont_need_locked = 24, install_guard = 102;

    template <class Visit>
    void for_each_change_of_pages(Visit visit) const noexcept {
        using enum memory_effect;
        const auto made = static_cast<std::uint64_t>(result);
        const std::uint64_t begin = arguments[0], size = arguments[1];
        switch (number) {
            case SYS_munmap: return visit(unmapped, begin, begin + size);
            case SYS_remap_file_pages: return visit(discarded, begin, begin + size);
            case SYS_mprotect:
            case pkey_mprotect: return visit(reprotected, begin, begin + size);
            case SYS_brk: visit(unmapped, made, earlier_break); return visit(mapped, earlier_break, made);
            case SYS_mmap:
                visit(mapped, made, made + size);
                if (maps_hugetlb()) visit(made_huge, made, made + size);
                return;
            case SYS_mremap: {
                const std::uint64_t kept = made == begin ? std::min(size, arguments[2]) : 0;
                visit(unmapped, begin + kept, begin + size);
                return visit(mapped, made + kept, made + arguments[2]);
            }
            // shmdt has no size, but whatever takes the segment's place is `mapped` first.
            case SYS_shmat: {
                shmid_ds segment{};
                ::syscall(SYS_shmctl, arguments[0], IPC_STAT, &segment);
                visit(mapped, made, made + segment.shm_segsz);
                if (made % huge_page_size == 0) visit(made_huge, made, made + segment.shm_segsz);
                return;
            }
            case SYS_madvise:
                switch (static_cast<std::uint32_t>(arguments[2])) {
                    case MADV_DONTNEED:
                    case MADV_REMOVE:
                    case page_out:
                    case dont_need_locked:
                    case install_guard: return visit(discarded, begin, begin + size);
                    case lazy_free: return visit(reprotected, begin, begin + size);
                    case MADV_HUGEPAGE: return visit(made_huge, begin, begin + size);
                    case MADV_NOHUGEPAGE: return visit(made_small, begin, begin + size);
                    default: return;
                }
            default: return;
        }
    }

    [[nodiscard]] bool maps_hugetlb() const noexcept {
        if ((arguments[3] & (MAP_HUGETLB | MAP_ANONYMOUS)) != 0) return (arguments[3] & MAP_HUGETLB) != 0;
        constexpr std::uint32_t hugetlbfs = 0x958458f6;
        struct statfs system {};
        return arguments[1] >= huge_page_size && ::syscall(SYS_fstatfs, arguments[4], &system) == 0 &&
               static_cast<std::uint32_t>(system.f_type) == hugetlbfs;
    }

    // Calls visit(begin, size) for each.
    template <class Visit>
    void for_each_buffer(Visit visit) const noexcept {
        const auto moved = static_cast<std::uint64_t>(result);
        const auto scattered = [&](const iovec* part, std::uint64_t parts, std::uint64_t left) {
            for (; left != 0 && parts != 0; ++part, --parts) {
                const std::uint64_t size = std::min<std::uint64_t>(part->iov_len, left);
                visit(reinterpret_cast<std::uint64_t>(part->iov_base), size);
                left -= size;
            }
        };
        const auto message = [&](const msghdr& header, std::uint64_t size) {
            scattered(header.msg_iov, static_cast<std::uint64_t>(header.msg_iovlen), size);
        };
        switch (number) {
            case SYS_read:
            case SYS_write:
            case SYS_pread64:
            case SYS_pwrite64:
            case SYS_recvfrom:
            case SYS_sendto:
            case SYS_getdents64:
            case SYS_mq_timedreceive: return visit(arguments[1], std::min(moved, arguments[2]));
            case SYS_mq_timedsend: return visit(arguments[1], arguments[2]);
            case SYS_msgsnd: return visit(arguments[1], sizeof(long) + arguments[2]);
            case SYS_msgrcv: return visit(arguments[1], sizeof(long) + moved);
            case getrandom: return visit(arguments[0], moved);
            case SYS_readv:
            case SYS_writev:
            case SYS_preadv:
            case SYS_pwritev:
            case preadv2:
            case pwritev2:
            case SYS_process_vm_readv:
            case SYS_process_vm_writev:
                return scattered(reinterpret_cast<const iovec*>(arguments[1]), arguments[2], moved);
            case SYS_recvmsg:
            case SYS_sendmsg: return message(*reinterpret_cast<const msghdr*>(arguments[1]), moved);
            case SYS_recvmmsg:
            case SYS_sendmmsg:
                for (const mmsghdr& each : std::span(reinterpret_cast<const mmsghdr*>(arguments[1]), moved))
                    message(each.msg_hdr, each.msg_len);
                return;
            default: return;
        }
    }

    [[nodiscard]] bool reads_file() const noexcept {
        return number == SYS_read || number == SYS_pread64 || number == SYS_readv || number == SYS_preadv ||
               number == preadv2;
    }
    // O_DIRECT moves whole sectors, so a smaller buffer needs no question to the kernel.
    [[nodiscard]] bool is_direct(std::uint64_t size) const noexcept {
        const bool of_file = reads_file() || number == SYS_write || number == SYS_pwrite64 ||
                             number == SYS_writev || number == SYS_pwritev || number == pwritev2;
        const long flags = of_file && size >= 512 ? ::syscall(SYS_fcntl, arguments[0], F_GETFL) : 0;
        return flags > 0 && (flags & O_DIRECT) != 0;
    }
};

}  // namespace missmeter::detail::os

#endif
