#pragma once

// The values that readings are made of: safe floating point, comparisons of numbers that may be missing, a
// vector that never allocates, and what stands behind a count.
#include <missmeter/detail/base/build.hpp>

#include <compare>

namespace missmeter::detail {

// Floating point that means the same under -ffast-math. That lets a compiler assume that no number is
// infinite or NaN, and multiply by a reciprocal in place of dividing. It cannot see through a volatile.

inline constexpr std::uint64_t bits_of_infinity = std::uint64_t{0x7ff} << 52U;

// Without the sign. The numbers are passed by reference, as Clang applies its assumption to parameters.
inline std::uint64_t magnitude_bits(const double& value) noexcept {
    const volatile auto bits = __builtin_bit_cast(std::uint64_t, value);
    return bits << 1U >> 1U;
}
inline bool is_finite(const double& value) noexcept { return magnitude_bits(value) < bits_of_infinity; }
inline bool is_nan(const double& value) noexcept { return magnitude_bits(value) > bits_of_infinity; }

inline double not_a_number() noexcept {
    const volatile std::uint64_t hidden = bits_of_infinity | std::uint64_t{1} << 51U;
    const std::uint64_t bits = hidden;
    return __builtin_bit_cast(double, bits);
}

// Correctly rounded, so that 29 divided by 100 is the literal 0.29.
inline double divided(double dividend, const double& divisor) noexcept {
    const volatile double hidden = divisor;
    return dividend / hidden;
}

// Of a finite value and any limit.
template <class Real>
std::partial_ordering compared(Real value, const Real& limit) noexcept {
    return is_nan(static_cast<double>(limit)) ? std::partial_ordering::unordered : value <=> limit;
}

// The kernel writes times as plain words, in the same array as the counts.
using nanoseconds = std::uint64_t;
inline constexpr nanoseconds millisecond = 1'000'000;

template <class T>
concept number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

template <class T, class Value>
concept comparable_with = number<T> || std::is_same_v<T, Value>;

// Gives Value comparisons, with numbers and with itself, that are all false when a side is missing.
// There is no !=: it would be true of a missing number, and so pass a test that measured nothing.
template <class Value>
class like_nan {
    template <comparable_with<Value> T>
    friend std::partial_ordering operator<=>(const Value& a, const T& b) noexcept {
        return order(a, b);
    }
    template <comparable_with<Value> T>
    friend bool operator==(const Value& a, const T& b) noexcept {
        return std::is_eq(order(a, b));
    }
    template <number T>
    friend bool operator==(const T& a, const Value& b) noexcept {
        return std::is_eq(order(b, a));
    }
    // With a looser constraint here, Clang 14 would prefer the negation of the == above.
    template <number T>
    friend bool operator!=(const Value&, const T&) = delete;
    friend bool operator!=(const Value&, const Value&) = delete;
    template <number T>
    friend bool operator!=(const T&, const Value&) = delete;

    template <class T>
    static std::partial_ordering order(const Value& a, const T& b) noexcept {
        return a.compare(b);
    }
};

// Visits size - 1 down to 0, by one jump into unrolled code: a loop's own instructions would be a fifth of a
// scope's. `size` must not pass Most. Up to 16 that saves the check of its range, and the loop's registers.
template <std::size_t Most, class Visit>
[[gnu::always_inline]] inline void for_each_index(std::size_t size, Visit visit) noexcept {
    switch (size) {
        default:
            if constexpr (Most <= 16) __builtin_unreachable();
            for (std::size_t i = size; i-- > 16;) visit(i);
            [[fallthrough]];
        case 16: visit(15); [[fallthrough]];
        case 15: visit(14); [[fallthrough]];
        case 14: visit(13); [[fallthrough]];
        case 13: visit(12); [[fallthrough]];
        case 12: visit(11); [[fallthrough]];
        case 11: visit(10); [[fallthrough]];
        case 10: visit(9); [[fallthrough]];
        case 9: visit(8); [[fallthrough]];
        case 8: visit(7); [[fallthrough]];
        case 7: visit(6); [[fallthrough]];
        case 6: visit(5); [[fallthrough]];
        case 5: visit(4); [[fallthrough]];
        case 4: visit(3); [[fallthrough]];
        case 3: visit(2); [[fallthrough]];
        case 2: visit(1); [[fallthrough]];
        case 1: visit(0); [[fallthrough]];
        case 0: break;
    }
}

// A vector of trivially copyable items that never allocates. Only the part in use is ever written or
// copied, so a generous capacity costs no cache lines.
template <class T, std::size_t Capacity>
class bounded_vector {
  public:
    // NOLINTNEXTLINE(modernize-use-equals-default): that would zero the storage
    MISSMETER_DETAIL_HOT bounded_vector() noexcept {}
    bounded_vector(const bounded_vector& other) noexcept { *this = other; }
    bounded_vector& operator=(const bounded_vector& other) noexcept {
        if (this == &other) return *this;
        size_ = other.size_;
        std::memcpy(storage_, other.storage_, size_ * sizeof(T));
        return *this;
    }

    // Returns false, and stores nothing, when full.
    bool push_back(const T& item) noexcept { return emplace_back(item); }
    template <class... Arguments>
    bool emplace_back(const Arguments&... arguments) noexcept {
        if (full()) return false;
        ::new (static_cast<void*>(end())) T(arguments...);
        ++size_;
        return true;
    }
    MISSMETER_DETAIL_HOT void truncate(std::size_t size) noexcept { size_ = size < size_ ? size : size_; }

    MISSMETER_DETAIL_HOT std::size_t size() const noexcept { return size_; }
    MISSMETER_DETAIL_HOT bool empty() const noexcept { return size_ == 0; }
    MISSMETER_DETAIL_HOT bool full() const noexcept { return size_ == Capacity; }
    MISSMETER_DETAIL_HOT T* begin() noexcept { return reinterpret_cast<T*>(storage_); }
    MISSMETER_DETAIL_HOT const T* begin() const noexcept { return reinterpret_cast<const T*>(storage_); }
    MISSMETER_DETAIL_HOT T* end() noexcept { return begin() + size_; }
    MISSMETER_DETAIL_HOT const T* end() const noexcept { return begin() + size_; }
    MISSMETER_DETAIL_HOT T& operator[](std::size_t index) noexcept { return begin()[index]; }
    MISSMETER_DETAIL_HOT const T& operator[](std::size_t index) const noexcept { return begin()[index]; }

    // size() when there is no such item.
    std::size_t index_of(const T& item) const noexcept {
        std::size_t index = 0;
        while (index < size_ && !(begin()[index] == item)) ++index;
        return index;
    }
    bool contains(const T& item) const noexcept { return index_of(item) < size_; }

  private:
    std::size_t size_ = 0;
    alignas(T) unsigned char storage_[Capacity * sizeof(T)];
};

// What an event includes. A trait that is left out is either excluded or unknown.
enum class traits : std::uint8_t {
    none = 0,
    loads = 1U << 0U,
    stores = 1U << 1U,
    prefetch = 1U << 2U,
    code = 1U << 3U,
    retired = 1U << 4U,
    speculative = 1U << 5U,
    trap = 1U << 6U,  // known to mislead: never chosen, and flagged when asked for by name or number
};

constexpr traits operator|(traits a, traits b) noexcept {
    return static_cast<traits>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
constexpr bool has(traits set, traits wanted) noexcept { return (set | wanted) == set; }

// What really stands behind a number. Always has static storage, so that counts can point to it.
struct definition {
    const char* name = nullptr;  // the vendor's; "A + B" for a sum
    traits includes = traits::none;
    const char* note = nullptr;    // a caveat, as a phrase
    const char* errata = nullptr;  // the vendor's ids
};

inline constexpr std::size_t max_core_types = 4;

// Bit i stands for a group's event number i.
using event_set = std::uint32_t;
MISSMETER_DETAIL_HOT constexpr bool has_event(std::uint64_t set, std::size_t bit) noexcept {
    return (set >> bit & 1U) != 0;
}

// One core type's part of a count. A uniform CPU, or the model, has one; a software event has none.
struct share {
    const char* cpu = nullptr;            // static text; null in unused shares
    const definition* defined = nullptr;  // null where the tables do not know the event
    std::uint64_t value = 0;
};

}  // namespace missmeter::detail
