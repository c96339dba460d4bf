#pragma once

#include <missmeter/detail/os/far_memory.hpp>
#include <missmeter/detail/os/proc.hpp>

#if MISSMETER_DETAIL_LINUX

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace missmeter::detail::os {

// Calls visit(const address_range&, page_size, bool is_hugetlb) for each mapping that has asked for huge
// pages, whether or not it got them. This is slow, as the kernel walks all the process's page tables for it.
template <class Visit>
void for_each_huge_mapping(Visit&& visit) noexcept {
    address_range range;
    std::uint64_t page = 0;
    for_each_piece("/proc/self/smaps", '\n', [&](std::string_view line) {
        const char* const end = line.data() + line.size();
        std::uint64_t number = 0;
        if (line.starts_with("KernelPageSize:")) {
            std::from_chars(line.data() + std::min(line.find_first_of("123456789"), line.size()), end,
                            number);
            page = std::max(number << 10U, huge_page_size);
        } else if (line.starts_with("VmFlags:")) {
            const bool is_hugetlb = line.find(" ht") != line.npos;
            if ((is_hugetlb || line.find(" hg") != line.npos) && !far_addresses.holds(range.begin))
                visit(range, page, is_hugetlb);
        } else if (const char* const dash = std::from_chars(line.data(), end, number, 16).ptr;
                   dash != end && *dash == '-') {
            range.begin = number;
            std::from_chars(dash + 1, end, range.end, 16);
        }
    });
}

// Whether the machine has set any pages aside for MAP_HUGETLB and hugetlbfs.
[[nodiscard]] inline bool has_hugetlb_pool() noexcept {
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
    [[nodiscard]] bool hears_madvise() noexcept {
        const errno_keeper kept;
        const std::uint64_t before = changes_;
        int (*const volatile call)(void*, std::size_t, int) = ::madvise;
        call(nullptr, 0, MADV_NOHUGEPAGE);
        return changes_ != before;
    }
    [[nodiscard]] std::uint64_t changes() const noexcept { return changes_; }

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

}  // namespace missmeter::detail::os

#endif
