#pragma once

#include <missmeter/detail/base/os/own_memory.hpp>
#include <missmeter/detail/base/os/threads.hpp>

#include <bit>

// Maps the library's memory far from the program's mappings, so that it does not change their addresses.
namespace missmeter::detail::os {

#if MISSMETER_DETAIL_LINUX

inline constexpr std::uint64_t huge_page_size = std::uint64_t{2} << 20U;

enum class page_kind : std::uint8_t { small, huge };

inline constexpr std::uint64_t terabyte = std::uint64_t{1} << 40U;
inline constexpr address_range far_addresses{32 * terabyte, 64 * terabyte};

// Returns zeroed memory that is backed only once it is touched, or null on failure. The kernel may ignore the
// hint.
inline void* map_near(std::uint64_t hint, std::size_t size, page_kind pages = page_kind::small) noexcept {
    void* const memory = ::mmap(reinterpret_cast<void*>(hint), size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    ::madvise(memory, size, MADV_DONTDUMP);
    ::madvise(memory, size, pages == page_kind::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return memory;
}
// Returns false if the addresses are taken.
[[nodiscard]] inline bool map_at(std::uint64_t start, std::size_t size) noexcept {
    void* const memory = map_near(start, size);
    if (memory != nullptr && memory != reinterpret_cast<void*>(start)) unmap(memory, size);
    return memory == reinterpret_cast<void*>(start);
}

inline constexpr std::uint64_t growing_addresses = far_addresses.begin + 8 * terabyte;

inline void* map_far(std::size_t size, page_kind pages = page_kind::small) noexcept {
    static constinit std::atomic<std::uint64_t> used = 0;
    // Leave an unmapped guard gap after each mapping.
    const std::uint64_t step = (size / huge_page_size + 2) * huge_page_size;
    const std::uint64_t offset = used.fetch_add(step, std::memory_order_relaxed);
    return map_near(far_addresses.begin + offset % (growing_addresses - far_addresses.begin), size, pages);
}

// The same, with unused addresses above that map_at can add. Those are not reserved, and so cost nothing.
inline constexpr std::uint64_t room_to_grow = std::uint64_t{4} << 30U;
inline void* map_with_room_to_grow(std::size_t size) noexcept {
    static constinit std::atomic<std::uint64_t> used = 0;
    const std::uint64_t offset = used.fetch_add(room_to_grow, std::memory_order_relaxed);
    return map_near(growing_addresses + offset % (far_addresses.end - growing_addresses), size);
}

// Like new and delete. The first returns null on failure.
template <class T, class... Arguments>
T* make_far(Arguments&&... arguments) noexcept {
    void* const place = map_far(sizeof(T));
    return place != nullptr ? ::new (place) T{std::forward<Arguments>(arguments)...} : nullptr;
}
template <class T>
void destroy_far(T* made) noexcept {
    if (made == nullptr) return;
    made->~T();
    unmap(made, sizeof(T));
}

// Takes the page faults of zeroed memory now, so that they are not counted in a region.
inline void make_resident(void* zeroed, std::size_t size) noexcept {
    constexpr int populate_write = 23;  // since Linux 5.14
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(zeroed) % page_size();
    if (::madvise(static_cast<char*>(zeroed) - lead, lead + size, populate_write) != 0)
        std::memset(zeroed, 0, size);
}

// Gives whole pages back to the kernel. They stay mapped.
inline void discard(void* memory, std::size_t size) noexcept { ::madvise(memory, size, MADV_DONTNEED); }

// Makes part of a mapping executable, and returns where it can be written. If W^X is enforced, that is a
// second view of the same memory, half the room to grow above it if that is free. Returns 0 on failure, with
// errno set.
inline std::uint64_t make_executable(std::uint64_t start, std::size_t size) noexcept {
    void* const memory = reinterpret_cast<void*>(start);
    if (::mprotect(memory, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0) return start;
    constexpr long close_on_exec = 1;
    const auto file = static_cast<int>(::syscall(SYS_memfd_create, "missmeter", close_on_exec));
    if (file < 0) return 0;
    void* const view = map_near(start + room_to_grow / 2, size);
    const bool mapped =
        view != nullptr && ::ftruncate(file, static_cast<off_t>(size)) == 0 &&
        ::mmap(memory, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, file, 0) == memory &&
        ::mmap(view, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == view;
    ::syscall(SYS_close, file);
    if (!mapped && view != nullptr) unmap(view, size);
    return mapped ? reinterpret_cast<std::uint64_t>(view) : 0;
}

// An array of plain values that grows in far memory. It may begin in storage that is lent to it.
template <class T>
class far_vector {
  public:
    far_vector() = default;
    explicit far_vector(std::span<T> lent) noexcept : lent_(lent) {}
    far_vector(const far_vector&) = delete;
    far_vector& operator=(const far_vector&) = delete;
    ~far_vector() { clear(); }

    MISSMETER_DETAIL_HOT T* begin() const noexcept { return data_; }
    MISSMETER_DETAIL_HOT T* end() const noexcept { return begin() + size_; }
    MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return size_; }
    MISSMETER_DETAIL_HOT T& operator[](std::size_t index) const noexcept { return begin()[index]; }

    // Returns false if there is no memory.
    [[nodiscard]] bool make_room(std::size_t more) noexcept {
        if (size_ + more <= capacity_) return true;
        const std::size_t count = 4 * (size_ + more) + 256;
        T* const larger = static_cast<T*>(map_far(count * sizeof(T[1])));
        if (larger == nullptr) return false;
        std::copy(begin(), end(), larger);
        use({larger, count});
        return true;
    }

    // Returns false if there is no memory.
    [[nodiscard]] bool add(const T& value) noexcept {
        if (!make_room(1)) return false;
        push_back(value);
        return true;
    }

    // These four need the room to have been made. The first takes in what was written past the end.
    void grow_by(std::size_t count) noexcept { size_ += count; }
    void push_back(const T& value) noexcept { begin()[size_++] = value; }
    void insert(T* before, const T& value) noexcept {
        std::copy_backward(before, end(), end() + 1);
        *before = value;
        ++size_;
    }
    void assign(std::size_t count, const T& value) noexcept { std::fill_n(begin(), size_ = count, value); }

    void erase(T* first, T* last) noexcept {
        size_ = static_cast<std::size_t>(std::copy(last, end(), first) - begin());
    }
    // std::remove_if would be unrolled, which makes each use slow to compile.
    template <class Predicate>
    void erase_if(Predicate is_unwanted) noexcept {
        T* kept = data_;
        for (const T& each : *this) {
            if (!is_unwanted(each)) *kept++ = each;
        }
        size_ = static_cast<std::size_t>(kept - data_);
    }
    void erase(const T& unwanted) noexcept {
        erase_if([&unwanted](const T& each) { return each == unwanted; });
    }
    // This also gives back the memory that is not lent.
    void clear() noexcept {
        use(lent_);
        size_ = 0;
    }

  private:
    void use(std::span<T> storage) noexcept {
        if (begin() != lent_.data()) unmap(begin(), capacity_ * sizeof(T[1]));
        data_ = storage.data();
        capacity_ = storage.size();
    }

    std::span<T> lent_;
    T* data_ = lent_.data();
    std::size_t capacity_ = lent_.size();
    std::size_t size_ = 0;
};

// Small blocks come in powers of two, and are reused but never unmapped. A large one is a mapping.
class own_heap {
  public:
    void* allocate(std::size_t size) {
        if (size > largest_small) return mapping_of(size);
        const std::size_t order = order_of(size);
        const std::size_t rounded = std::size_t{1} << order;
        const mutex_lock lock(mutex_);
        if (free_[order] != nullptr) return std::exchange(free_[order], free_[order]->next);
        if (left_ < rounded) {
            void* const slab = map_far(slab_size);
            // A message matters more than a steady heap when nothing more can be mapped.
            if (slab == nullptr) return ::operator new(rounded);
            unused_ = static_cast<char*>(slab);
            left_ = slab_size;
        }
        left_ -= rounded;
        return std::exchange(unused_, unused_ + rounded);
    }

    void release(void* block, std::size_t size) noexcept {
        if (size > largest_small) return unmap(block, size);
        const mutex_lock lock(mutex_);
        free_block*& first = free_[order_of(size)];
        first = ::new (block) free_block{first};
    }

  private:
    struct free_block {
        free_block* next;
    };
    static constexpr std::size_t largest_order = 16;
    static constexpr std::size_t largest_small = std::size_t{1} << largest_order;
    static constexpr std::size_t slab_size = 16 * largest_small;

    static std::size_t order_of(std::size_t size) noexcept {
        return static_cast<std::size_t>(std::countr_zero(std::bit_ceil(size < 16 ? 16 : size)));
    }
    static void* mapping_of(std::size_t size) {
        if (void* const memory = map_far(size)) return memory;
#ifdef __cpp_exceptions
        throw std::bad_alloc();
#else
        std::abort();
#endif
    }

    pthread_mutex_t mutex_{};
    free_block* free_[largest_order + 1] = {};
    char* unused_ = nullptr;
    std::size_t left_ = 0;
};

inline constinit own_heap the_own_heap;

MISSMETER_DETAIL_INLINE void* allocate_own(std::size_t size) {
    // Another thread may hold the lock at a fork, so a child starts afresh. Its old blocks stay valid.
    static constinit std::atomic<bool> ready_for_fork = false;
    if (!ready_for_fork.exchange(true)) run_in_forked_children([] { ::new (&the_own_heap) own_heap; });
    return the_own_heap.allocate(size);
}
MISSMETER_DETAIL_INLINE void free_own(void* block, std::size_t size) noexcept {
    the_own_heap.release(block, size);
}

#else

MISSMETER_DETAIL_INLINE void* allocate_own(std::size_t size) { return ::operator new(size); }
MISSMETER_DETAIL_INLINE void free_own(void* block, std::size_t) noexcept { ::operator delete(block); }

#endif

}  // namespace missmeter::detail::os
