#pragma once

#include <missmeter/missmeter.hpp>
#include <missmeter/detail/perf/open_counter.hpp>

#include <doctest/doctest.h>
#include <support/skip.hpp>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>

namespace mm = missmeter;

namespace core_test {

// Memory that has never been touched: each page's first write is exactly one fault.
class fresh_pages {
  public:
    explicit fresh_pages(std::size_t count)
        : size_(count * page_),
          memory_(static_cast<char*>(
              mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
        madvise(memory_, size_, MADV_NOHUGEPAGE);
    }
    fresh_pages(const fresh_pages&) = delete;
    fresh_pages& operator=(const fresh_pages&) = delete;
    ~fresh_pages() { munmap(memory_, size_); }

    // A sanitizer's shadow memory would fault too.
    __attribute__((no_sanitize("address", "thread", "undefined"), noinline)) void touch(std::size_t count) {
        for (; count != 0; --count, next_ += page_) static_cast<volatile char*>(memory_)[next_] = 1;
    }
    [[nodiscard]] char* data() const { return memory_; }

  private:
    std::size_t page_ = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::size_t size_;
    char* memory_;
    std::size_t next_ = 0;
};

// Equal to exactly that many page faults, unless a sanitizer's runtime may add its own, as its records grow.
struct faults {
#ifdef MISSMETER_TEST_SANITIZED
    static constexpr std::uint64_t most_added = 3;
#else
    static constexpr std::uint64_t most_added = 0;
#endif
    std::uint64_t caused;

    friend bool operator==(std::uint64_t counted, faults expected) {
        return counted >= expected.caused && counted <= expected.caused + most_added;
    }
    friend std::ostream& operator<<(std::ostream& out, faults expected) { return out << expected.caused; }
};

inline std::string cause_of(const mm::count& count) { return mm::detail::data_of(count).missing.id(); }
inline bool mentions(const std::string& text, const char* words) {
    return text.find(words) != std::string::npos;
}

// Whether body() returned true in a forked child, which neither crashed nor hung.
template <class Body>
bool holds_in_child(Body body) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(body() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

// Runs the library's code once, so that its own first page faults are behind it.
inline void warm_up(const mm::group& counters) {
    mm::tally calls;
    for (int i = 0; i < 2; ++i) {
        const mm::scope call{counters, calls};
        fresh_pages pages(1);
        static_cast<void>(counters.measure([&] { pages.touch(1); }));
    }
}

}  // namespace core_test

// The tests of a real kernel cannot run where it refuses even software events.
#define NEEDS_PERF_EVENTS()                                                         \
    if (mm::detail::perf::error_alone(mm::detail::perf::any_software_counter) != 0) \
    MISSMETER_SKIP(mm::group{mm::page_faults}.why())
