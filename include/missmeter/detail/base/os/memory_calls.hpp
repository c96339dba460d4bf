#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <atomic>
#include <charconv>

// What a program's system calls do to its memory, and which of its mappings have huge pages.
namespace missmeter::detail::os {

// Calls visit(const address_range&, page_size, bool is_hugetlb) for each mapping that has asked for huge
// pages, whether or not it got them. This is slow, as the kernel walks all the process's page tables for it.
template <class Visit>
void for_each_huge_mapping(Visit&& visit) noexcept {
    address_range range;
    std::uint64_t page = 0;
    for_each_piece("/proc/self/smaps", '\n', [&](std::string_view line) {
        if (line.starts_with("KernelPageSize:")) {
            line.remove_prefix(std::min(line.find_first_of("123456789"), line.size()));
            std::uint64_t number = 0;
            std::from_chars(line.data(), line.data() + line.size(), number);
            page = std::max(number << 10U, huge_page_size);
        } else if (line.starts_with("VmFlags:")) {
            const bool is_hugetlb = line.find(" ht") != line.npos;
            if ((is_hugetlb || line.find(" hg") != line.npos) && !far_addresses.holds(range.begin))
                visit(range, page, is_hugetlb);
        } else if (const std::optional<mapping> next = mapping_in(line)) {
            range = next->range;
        }
    });
}

// Whether the machine has set any pages aside for MAP_HUGETLB and hugetlbfs.
inline bool has_hugetlb_pool() noexcept {
    bool found = false;
    for_each_piece("/proc/meminfo", '\n', [&found](std::string_view line) {
        if (line.starts_with("HugePages_Total:") || line.starts_with("Hugetlb:"))
            found = found || line.find_first_of("123456789") != line.npos;
    });
    return found;
}

// The ranges for which the program has called madvise(MADV_HUGEPAGE). It may do that before any constructor,
// inside its allocator or in a signal handler, so this takes no lock and needs no set-up.
class huge_page_requests {
  public:
    // Does the work of madvise.
    int advise(void* memory, std::size_t size, int advice) noexcept {
        const auto result = static_cast<int>(::syscall(SYS_madvise, memory, size, static_cast<long>(advice)));
        const auto begin = reinterpret_cast<std::uint64_t>(memory);
        if ((advice != MADV_HUGEPAGE && advice != MADV_NOHUGEPAGE) || far_addresses.holds(begin))
            return result;
        if (advice == MADV_HUGEPAGE) {
            const std::uint64_t first = begin / unit, units = (size + unit - 1) / unit;
            if (first >> (64 - size_bits) != 0 || units >> size_bits != 0 ||
                slots_[noted_++ % capacity].exchange(first << size_bits | units) != 0)
                lost_ = true;
        }
        ++changes_;
        return result;
    }

    // Whether the program's calls of madvise come here. Another definition may have won.
    bool hears_madvise() noexcept {
        const errno_keeper kept;
        const std::uint64_t before = changes_;
        int (*const volatile call)(void*, std::size_t, int) = ::madvise;
        call(nullptr, 0, MADV_NOHUGEPAGE);
        return changes_ != before;
    }
    std::uint64_t changes() const noexcept { return changes_; }

    // Calls visit(const address_range&) for each new request. Returns false if some have been lost.
    template <class Visit>
    [[nodiscard]] bool take(Visit visit) noexcept {
        for (std::uint64_t i = 0, used = std::min<std::uint64_t>(noted_, capacity); i != used; ++i) {
            if (slots_[i].load() == 0) continue;
            const std::uint64_t request = slots_[i].exchange(0), begin = (request >> size_bits) * unit;
            visit(address_range{begin, begin + request % (1U << size_bits) * unit});
        }
        return !lost_.exchange(false);
    }

  private:
    static constexpr std::uint64_t capacity = 4096, unit = 4096, size_bits = 28;

    std::atomic<std::uint64_t> changes_ = 0;
    std::atomic<std::uint64_t> noted_ = 0;
    std::atomic<bool> lost_ = false;
    std::atomic<std::uint64_t> slots_[capacity] = {};
};

// A lock that may be taken under any other. It is free again if its holder is not in this process, as after a
// fork, or if a signal handler has made the calling thread jump away with it.
class innermost_lock {
  public:
    explicit innermost_lock(std::atomic<std::int32_t>& holder) noexcept : holder_(holder) {
        const std::int32_t own = thread_id();
        for (std::int32_t found = 0; !holder.compare_exchange_strong(found, own) && found != own;) {
            if (found != 0 && ::syscall(SYS_tgkill, ::getpid(), found, 0L) != 0 && errno == ESRCH) continue;
            found = 0;
            yield();
        }
    }
    innermost_lock(const innermost_lock&) = delete;
    innermost_lock& operator=(const innermost_lock&) = delete;
    ~innermost_lock() { holder_ = 0; }

  private:
    std::atomic<std::int32_t>& holder_;
};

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

    bool maps_hugetlb() const noexcept {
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

    bool reads_file() const noexcept {
        return number == SYS_read || number == SYS_pread64 || number == SYS_readv || number == SYS_preadv ||
               number == preadv2;
    }
    // O_DIRECT moves whole sectors, so a smaller buffer needs no question to the kernel.
    bool is_direct(std::uint64_t size) const noexcept {
        const bool of_file = reads_file() || number == SYS_write || number == SYS_pwrite64 ||
                             number == SYS_writev || number == SYS_pwritev || number == pwritev2;
        const long flags = of_file && size >= 512 ? ::syscall(SYS_fcntl, arguments[0], F_GETFL) : 0;
        return flags > 0 && (flags & O_DIRECT) != 0;
    }
};

}  // namespace missmeter::detail::os
