#pragma once

#include <missmeter/os/files.hpp>
#include <missmeter/os/process.hpp>
#include <missmeter/values/light.hpp>
#include <missmeter/values/units.hpp>

#if MISSMETER_DETAIL_LINUX

#include <cstddef>
#include <utility>

namespace missmeter::detail::perf {

// Evicts the program's data from the caches and TLBs in the only way open to user code: by touching other
// data.
class sweep {
  public:
    sweep() = default;
    sweep(sweep&& other) noexcept { *this = std::move(other); }
    sweep& operator=(sweep&& other) noexcept {
        swap_values(buffer_, other.buffer_);
        swap_values(size_, other.size_);
        return *this;
    }
    ~sweep() {
        if (buffer_ != nullptr) os::unmap(buffer_, size_);
    }

    // False if there is no memory for the buffer.
    [[nodiscard]] bool run() noexcept {
        if (buffer_ == nullptr && !allocate()) return false;
        // Stores give every page a frame of its own. Loads come last, to leave no write-backs for the region.
        for (std::size_t at = 0; at < size_; at += line) buffer_[at] = 1;
        // Out of order, so that loads miss although there are prefetchers: an odd stride visits every line.
        for (std::size_t i = 0; i < size_ / line; ++i) {
            [[maybe_unused]] const unsigned char loaded = buffer_[i * 4099 * line & (size_ - 1)];
        }
        return true;
    }

    // Whether the ceiling leaves the buffer at twice the largest cache.
    [[nodiscard]] static bool exceeds_caches() noexcept {
        return size_for_this_cpu() >= 2 * largest_cache().value;
    }

  private:
    static constexpr std::size_t line = 64;

    [[nodiscard]] static bytes largest_cache() noexcept {
        bytes largest{};
        for (const char* index : {"2", "3", "4"}) {
            const os::small_file file({"/sys/devices/system/cpu/cpu0/cache/index", index, "/size"});
            const bytes cache = kib(static_cast<std::uint64_t>(file.number_or(0)));
            if (cache.value > largest.value) largest = cache;
        }
        return largest;
    }

    // Twice the largest cache, as a power of two. The floor covers system caches that sysfs does not list,
    // and the ceiling keeps a test within a small container's memory.
    [[nodiscard]] static std::size_t size_for_this_cpu() noexcept {
        std::size_t size = mib(64).value;
        for (const bytes cache = largest_cache(); size < 2 * cache.value && size < mib(256).value;) size *= 2;
        return size;
    }

    [[nodiscard]] bool allocate() noexcept {
        size_ = size_for_this_cpu();
        void* const memory = os::map_memory(size_);
        if (memory == nullptr) return false;
        os::keep_pages_small(memory, size_);  // a few huge pages would leave the TLBs as they were
        buffer_ = static_cast<unsigned char*>(memory);
        return true;
    }

    volatile unsigned char* buffer_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace missmeter::detail::perf

#endif
