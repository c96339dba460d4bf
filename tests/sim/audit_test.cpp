#include "memory.hpp"
#include "prebuilt.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <future>
#include <list>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {
// With huge pages, the audit sees no finer than 2 MiB.
void use_small_pages(const buffer& memory, mm::bytes size) {
    madvise(memory.data(), size.value, MADV_DONTNEED);
    madvise(memory.data(), size.value, MADV_NOHUGEPAGE);
    std::memset(memory.data(), 1, size.value);
}
}  // namespace

TEST_CASE("work in a prebuilt library makes counts partial, and the library is named") {
    const buffer memory(mm::mib(16));
    const auto blind = [&] { return prebuilt_sum(memory.data(), mm::mib(16).value); };
    for (const mm::reading& r : {mm::measure(blind), mm::group{}.measure(blind)}) {
        CHECK(r[mm::llc_misses].partial());
        CHECK(says(r[mm::llc_misses], "libsim_prebuilt.so"));
    }
}

TEST_CASE("blind work is noticed when it is small, warm in the machine's TLB, or a quarter of the whole") {
    const buffer memory(mm::mib(4));
    use_small_pages(memory, mm::mib(4));
    const auto small = [&] { return prebuilt_sum(memory.data(), 16 * mm::detail::os::page_size()); };
    CHECK(mm::measure({.set_up = small}, small)[mm::l1d_misses].partial());

    const mm::count mixed = mm::measure([&] {
        load_every(memory.data() + mm::mib(1).value, 64, 49'152);
        return prebuilt_sum(memory.data(), mm::mib(1).value);
    })[mm::l1d_misses];
    CHECK(mixed.partial());
    CHECK(mixed.at_least() >= 49'152);
}

TEST_CASE("blind work is noticed on memory that the region itself fills, and reads afterwards") {
    const buffer memory(mm::mib(4));
    use_small_pages(memory, mm::mib(4));
    for (const std::uint64_t lines : {20'000U, 30'000U, 65'536U}) {
        CAPTURE(lines);
        const auto misses = [&](bool by_memset, bool blind) {
            return mm::measure([&] {
                by_memset ? mm::keep(std::memset(memory.data(), 2, 64 * lines))
                          : store_every(memory.data(), 64, lines);
                if (blind) mm::keep(prebuilt_sum(memory.data(), 64 * lines));
                load_every(memory.data(), 64, lines);
            })[mm::l1d_misses];
        };
        for (const bool by_memset : {false, true}) {
            CHECK(says(misses(by_memset, true), "libsim_prebuilt.so"));
            CHECK(audited(misses(by_memset, false)));
        }
    }
}

TEST_CASE("a large qsort is blind work, and a small one is not") {
    std::vector<int> numbers(100'000, 1);
    const auto sorting = [&](std::size_t count) {
        return mm::measure([&] {
            std::qsort(numbers.data(), count, sizeof(int), [](const void* a, const void* b) {
                return *static_cast<const int*>(a) - *static_cast<const int*>(b);
            });
        })[mm::l1d_misses];
    };
    CHECK(says(sorting(numbers.size()), "qsort"));
    CHECK(audited(sorting(1000)));
}

TEST_CASE("blind work on memory that is unmapped again is noticed") {
    CHECK(mm::measure([] { prebuilt_scratch(mm::mib(16).value); })[mm::llc_misses].partial());
}

TEST_CASE("an inner audit does not hide the outer region's blind work, or take the blame") {
    const buffer memory(mm::mib(16));
    bool inner_audited = false;
    const mm::reading outer = mm::measure([&] {
        mm::keep(prebuilt_sum(memory.data(), mm::mib(16).value));
        inner_audited = audited(mm::measure([&] { load_every(memory.data(), 64, 1000); })[mm::llc_misses]);
    });
    CHECK(inner_audited);
    CHECK(outer[mm::llc_misses].partial());
}

TEST_CASE("ordinary regions raise no alarm") {
    const auto check = [](const char* name, auto region) {
        const mm::count misses = mm::measure(region)[mm::llc_misses];
        INFO(std::string(name), ": ", misses.why());
        CHECK(audited(misses));
    };
    check("an exception and a stream", [] {
        try {
            throw std::runtime_error("caught");
        } catch (const std::exception& error) {
            mm::keep((std::ostringstream() << error.what() << 1.5).str());
        }
    });
    std::vector<long> kept;
    check("fresh memory", [&] { kept.assign(1 << 21, 3); });
    check("fresh memory, freed", [] {
        std::vector<long> grown;
        // NOLINTNEXTLINE(performance-inefficient-vector-operation): growth is what is tested
        for (long i = 0; i < 1 << 20; ++i) grown.push_back(i);
        mm::keep(grown);
    });
    char* grown = nullptr;
    check("a block that the kernel moves", [&] {
        for (std::size_t size = 1U << 25U; size <= 1U << 27U; size *= 2) {
            grown = static_cast<char*>(std::realloc(grown, size));
            store_every(grown + size / 2, 4096, 1000);
        }
    });
    std::free(grown);
    std::map<int, std::unique_ptr<char[]>> blocks;
    check("many allocations", [&] {
        for (int i = 0; i < 5000; ++i) blocks[i].reset(new char[5000]);
    });
    check("freeing them", [&] { blocks.clear(); });
}

TEST_CASE("blocks that were freed before a region raise no alarm in it") {
    {
        const std::list<int> earlier(50'000);
        mm::keep(earlier);
    }
    const mm::count misses = mm::measure([] { mm::keep(std::vector<int>(16'000, 1)); })[mm::l1d_misses];
    CHECK_MESSAGE(misses.complete(), misses.why());
}

TEST_CASE("sparse accesses to huge pages raise no alarm") {
    const buffer memory(mm::mib(64));
    madvise(memory.data(), mm::mib(64).value, MADV_DONTNEED);
    madvise(memory.data(), mm::mib(64).value, MADV_HUGEPAGE);
    CHECK(audited(mm::measure([&] { store_every(memory.data(), mm::mib(2).value, 32); })[mm::llc_misses]));
}

TEST_CASE("a region that another thread works for is unaudited, but an idle thread changes nothing") {
    const buffer memory(mm::mib(16));
    const auto work = [&] { return prebuilt_sum(memory.data(), mm::mib(16).value); };
    const mm::reading delegated = mm::measure([&] { std::thread(work).join(); });
    CHECK(delegated.complete());
    CHECK_FALSE(audited(delegated[mm::llc_misses]));
    CHECK(delegated.covers().ends_with(" only"));

    std::promise<void> done;
    std::thread idle([&] { done.get_future().wait(); });
    CHECK(audited(mm::measure([&] { load_every(memory.data(), 64, 100'000); })[mm::llc_misses]));
    done.set_value();
    idle.join();
}

TEST_CASE("counts are unaudited after since, and when the kernel's marks cannot be read") {
    const mm::group counters{mm::llc_misses};
    CHECK_FALSE(audited(counters.since(counters.now())[mm::llc_misses]));

    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{0, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    const mm::reading r = counters.measure([] {});
    setrlimit(RLIMIT_NOFILE, &usual);
    CHECK(r.complete());
    CHECK_FALSE(audited(r[mm::llc_misses]));
}
