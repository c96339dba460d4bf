#pragma once

#include <missmeter/detail/base/os/far_memory.hpp>
#include <missmeter/detail/base/os/proc.hpp>

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/uio.h>

// What a program's system calls do, and which of its mappings have huge pages.
namespace missmeter::detail::os {
MISSMETER_DETAIL_BEGIN_COLD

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
    MISSMETER_DETAIL_HOT std::uint64_t changes() const noexcept { return changes_; }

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

// A system call that moves data through the descriptor in its first argument.
struct transfer {
    enum class buffers : std::uint8_t { one, vectors, message, messages };
    enum class descriptor : std::uint8_t { file, channel, either };

    std::uint64_t reading;  // the numbers of the two calls
    std::uint64_t writing;
    buffers in;
    descriptor through;
};

// A system call of the program's.
struct system_call {
    std::uint64_t number;
    std::uint64_t arguments[6];
    long result = 0;  // once the call has returned
    std::uint64_t earlier_break = number == SYS_brk ? program_break() : 0;

    struct child {
        bool is_thread = false;
        std::uint64_t stack_top = 0;  // 0 unless the child runs beside its parent, in the same memory
    };
    // The thread or process that the call is to make, if any.
    std::optional<child> starts() const noexcept {
        const auto cloned = [](std::uint64_t flags, std::uint64_t stack_top) {
            return child{(flags & CLONE_THREAD) != 0,
                         (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM ? stack_top : 0};
        };
        if (number == SYS_clone) return cloned(arguments[0], arguments[1]);
        if (number == clone3 && is_readable(arguments[0]) && is_readable(arguments[0] + 48)) {
            std::uint64_t fields[7];  // of a struct clone_args, up to the stack and its size
            std::memcpy(fields, pointer<void>(0), sizeof fields);
            return cloned(fields[0], fields[5] + fields[6]);
        }
#ifdef __x86_64__
        if (number == SYS_fork || number == SYS_vfork) return child{};
#endif
        return std::nullopt;
    }

    // Whether no code can be run after the call as it was before.
    bool changes_execution() const noexcept {
#ifdef __x86_64__
        constexpr std::uint64_t set_fs = 0x1002, enable_shadow_stack = 0x5001;
        if (number == SYS_arch_prctl) return arguments[0] == set_fs || arguments[0] == enable_shadow_stack;
#endif
        return number == SYS_rt_sigreturn || number == SYS_exit;
    }

    // Whether the call looks in /proc, signals a thread, or starts a process that might do either.
    bool can_find_threads() const noexcept {
        const auto is_in_proc = [this](int path) {
            return is_readable(arguments[path]) && is_readable(arguments[path] + 6) &&
                   std::string_view(pointer<char>(path), 6) == "/proc/";
        };
#ifdef __x86_64__
        if (number == SYS_open || number == SYS_stat) return is_in_proc(0);
#endif
        if (number == SYS_openat || number == SYS_newfstatat) return is_in_proc(1);
        return number == SYS_tgkill || !starts().value_or(child{true}).is_thread;
    }

    // What the call may unmap, replace or protect.
    address_range remaps() const noexcept {
        const bool may = number == SYS_munmap || number == SYS_mprotect || number == pkey_mprotect ||
                         number == SYS_mremap || (number == SYS_mmap && (arguments[3] & MAP_FIXED) != 0);
        return {arguments[0], arguments[0] + (may ? arguments[1] : 0)};
    }

    // Returns null if the call is none.
    const transfer* as_transfer() const noexcept {
        using enum transfer::buffers;
        using enum transfer::descriptor;
        static constexpr transfer all[] = {
            {SYS_read, SYS_write, one, either},           {SYS_readv, SYS_writev, vectors, either},
            {SYS_pread64, SYS_pwrite64, one, file},       {SYS_preadv, SYS_pwritev, vectors, file},
            {preadv2, pwritev2, vectors, file},           {SYS_recvfrom, SYS_sendto, one, channel},
            {SYS_recvmsg, SYS_sendmsg, message, channel}, {SYS_recvmmsg, SYS_sendmmsg, messages, channel}};
        for (const transfer& each : all) {
            if (number == each.reading || number == each.writing) return &each;
        }
        return nullptr;
    }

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
        const transfer* const moves = as_transfer();
        for_each_buffer(moves, [&](std::uint64_t begin, std::uint64_t size) {
            // O_DIRECT moves whole sectors, so a smaller buffer needs no question to the kernel.
            const bool asks =
                moves != nullptr && moves->through != transfer::descriptor::channel && size >= 512;
            const long flags = asks ? ::syscall(SYS_fcntl, arguments[0], F_GETFL) : 0;
            const bool direct = flags > 0 && (flags & O_DIRECT) != 0;
            if (size == 0 || (direct && number == moves->writing)) return;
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
    static constexpr std::uint64_t clone3 = 435;
    static constexpr std::uint64_t lazy_free = 8, page_out = 21, dont_need_locked = 24, install_guard = 102;

    template <class T>
    const T* pointer(int argument) const noexcept {
        return reinterpret_cast<const T*>(arguments[argument]);
    }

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
    void for_each_buffer(const transfer* moves, Visit visit) const noexcept {
        const auto moved = static_cast<std::uint64_t>(result);
        const auto scattered = [&](const iovec* part, auto parts, std::uint64_t left) {
            for (; left != 0 && parts != 0; ++part, --parts) {
                const std::uint64_t size = std::min<std::uint64_t>(part->iov_len, left);
                visit(reinterpret_cast<std::uint64_t>(part->iov_base), size);
                left -= size;
            }
        };
        using enum transfer::buffers;
        const auto has = [moves](transfer::buffers in) { return moves != nullptr && moves->in == in; };
        if (has(one) || number == SYS_getdents64 || number == SYS_mq_timedreceive)
            visit(arguments[1], std::min(moved, arguments[2]));
        if (has(vectors) || number == SYS_process_vm_readv || number == SYS_process_vm_writev)
            scattered(pointer<iovec>(1), arguments[2], moved);
        if (has(message)) scattered(pointer<msghdr>(1)->msg_iov, pointer<msghdr>(1)->msg_iovlen, moved);
        for (const mmsghdr& each : std::span(pointer<mmsghdr>(1), has(messages) ? moved : 0))
            scattered(each.msg_hdr.msg_iov, each.msg_hdr.msg_iovlen, each.msg_len);
        if (number == SYS_mq_timedsend) visit(arguments[1], arguments[2]);
        if (number == SYS_msgsnd) visit(arguments[1], sizeof(long) + arguments[2]);
        if (number == SYS_msgrcv) visit(arguments[1], sizeof(long) + moved);
        if (number == getrandom) visit(arguments[0], moved);
    }
};

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter::detail::os
