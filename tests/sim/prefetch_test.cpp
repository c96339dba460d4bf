#include "memory.hpp"

#include <sys/mman.h>

#include <support/skip.hpp>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr mm::cache_model with_prefetchers{.prefetch = true};
const mm::event_list all_and_demand{mm::llc_misses, mm::llc_load_misses, mm::dtlb_misses,
                                    mm::dtlb_load_misses, mm::l1d_load_misses};

// Every line of 16 MiB, in a random order.
struct scattered_lines {
    static constexpr std::uint64_t count = 1 << 18, distance = 8;
    // The order is read too, as a stream.
    static constexpr std::uint64_t index_lines = count * sizeof(std::uint32_t) / 64;

    scattered_lines() {
        std::iota(order.begin(), order.end() - distance, 0U);
        std::shuffle(order.begin(), order.end() - distance, std::mt19937(1));
    }
    template <bool Prefetches>
    void walk() const {
        const volatile char* const start = memory.data();
        for (const std::uint32_t *at = order.data(), *const end = at + count; at != end; ++at) {
            if (Prefetches)
                __builtin_prefetch(const_cast<const char*>(start) + std::uint64_t{at[distance]} * 64);
            mm::keep(+start[std::uint64_t{*at} * 64]);
        }
    }

    buffer memory{mm::mib(16)};
    std::vector<std::uint32_t> order = std::vector<std::uint32_t>(count + distance);
};

constexpr std::size_t mapping_size = 16 << 20, mapping_pages = mapping_size / 4096;

char* map_at(void* place) {
    const int fixed = place != nullptr ? MAP_FIXED : 0;
    return static_cast<char*>(
        mmap(place, mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | fixed, -1, 0));
}
// The model sees it made, and so drops the requests that earlier cases made for its addresses.
char* new_mapping() {
    const mm::group watching{mm::l1d_misses};
    return map_at(nullptr);
}

}  // namespace

TEST_CASE("a software prefetch takes the miss, and the load then hits") {
    const scattered_lines data;
    const std::uint64_t all = scattered_lines::count + scattered_lines::index_lines;
    const mm::reading plain = mm::measure(all_and_demand, [&] { data.walk<false>(); });
    check_about(plain[mm::llc_misses], all);
    check_about(plain[mm::llc_load_misses], all);

    const mm::reading ahead = mm::measure(all_and_demand, [&] { data.walk<true>(); });
    check_about(ahead[mm::llc_misses], all);
    check_about(ahead[mm::llc_load_misses], scattered_lines::index_lines);
    CHECK(ahead[mm::dtlb_misses] > scattered_lines::count / 2);
    CHECK(ahead[mm::dtlb_load_misses] < 300);
    // The headline events alone take a shorter way through the model.
    check_about(mm::measure([&] { data.walk<true>(); })[mm::llc_misses], all);
    check_about(mm::measure({mm::l1d_loads}, [&] { data.walk<true>(); })[mm::l1d_loads],
                3 * scattered_lines::count);
}

TEST_CASE("prefetches of wild addresses leave the count complete") {
    const mm::reading counted = mm::measure([] {
        for (std::uintptr_t i = 0; i < 1000; ++i)
            __builtin_prefetch(reinterpret_cast<const void*>(i * 0x9e3779b97f4a7c15U));
    });
    REQUIRE(counted.complete());
    CHECK(counted[mm::l1d_misses] <= 70);
}

TEST_CASE("hardware prefetchers hide streams and short strides from the load events, and nothing else") {
    const scattered_lines data;
    const auto demand_misses = [&](std::uint64_t stride) {
        const mm::reading counted = mm::measure(all_and_demand, {.model = with_prefetchers},
                                                [&] { load_every(data.memory.data(), stride, 3000); });
        check_about(counted[mm::llc_misses], 3000);
        return counted[mm::llc_load_misses].value();
    };
    CHECK(demand_misses(64) < 30);
    CHECK(demand_misses(200) < 30);
    CHECK(demand_misses(2048) < 30);
    CHECK(demand_misses(4096) >= 3000);

    const mm::reading random =
        mm::measure(all_and_demand, {.model = with_prefetchers}, [&] { data.walk<false>(); });
    CHECK(random[mm::llc_load_misses] > scattered_lines::count * 99 / 100);
    CHECK(random[mm::llc_load_misses] < scattered_lines::count * 101 / 100);
    CHECK(random.source().find("prefetchers") != std::string::npos);
    CHECK(says(random[mm::llc_misses] - mm::measure([] {})[mm::llc_misses], "different"));
}

TEST_CASE("a mapping that asked for huge pages gets them" * doctest::test_suite("kernel")) {
    const scattered_lines data;
    const auto walks = [&] { return mm::measure([&] { data.walk<false>(); })[mm::dtlb_misses].value(); };
    const auto advise = [&](int advice) { return ::madvise(data.memory.data(), mm::mib(16).value, advice); };
    const std::uint64_t small = walks();
    CHECK(small > scattered_lines::count / 2);

    // The memory is resident in small pages, so the kernel has not yet given it any huge one.
    REQUIRE(advise(MADV_HUGEPAGE) == 0);
    const std::uint64_t index_pages = scattered_lines::index_lines / 64;
    CHECK(walks() >= index_pages + 8);
    CHECK(walks() <= index_pages + 8 + 6);
    REQUIRE(advise(MADV_NOHUGEPAGE) == 0);
    CHECK(walks() == small);

    const mm::reading within = mm::measure([&] {
        data.walk<false>();
        advise(MADV_HUGEPAGE);
        data.walk<false>();
    });
    CHECK(within[mm::dtlb_misses] > small);
    CHECK(within[mm::dtlb_misses] < small + 2 * index_pages);
}

TEST_CASE("huge pages follow the program's own requests, and not malloc's" * doctest::test_suite("kernel")) {
    char* const start = new_mapping();
    const auto walk = [start] { load_every(start, 4096, mapping_pages); };
    const auto walks = [&] { return mm::measure(walk)[mm::dtlb_misses]; };
    const auto as_malloc_does = [start] { syscall(SYS_madvise, start, mapping_size, MADV_HUGEPAGE); };

    as_malloc_does();
    check_about(walks(), mapping_pages);
    check_about(mm::measure([&] { as_malloc_does(), walk(); })[mm::dtlb_misses], mapping_pages);

    // Another thread asks for half, while a group is open.
    const mm::group counters{mm::dtlb_misses};
    std::thread([start] { madvise(start, mapping_size / 2, MADV_HUGEPAGE); }).join();
    check_about(counters.measure(walk)[mm::dtlb_misses], mapping_pages / 2 + 4);
    const mm::reading all = mm::measure({.covers = mm::all_threads}, [&] { std::thread(walk).join(); });
    CHECK(all.thread(1)[mm::dtlb_misses] >= mapping_pages / 2);
    CHECK(all.thread(1)[mm::dtlb_misses] <= mapping_pages / 2 + 30);

    // A request ends with its mapping, whether the model sees that or not.
    check_about(mm::measure([&] { map_at(start), as_malloc_does(), walk(); })[mm::dtlb_misses],
                mapping_pages);
    madvise(start, mapping_size, MADV_HUGEPAGE);
    check_about(walks(), 8);
    std::thread(map_at, start).join();
    check_about(walks(), mapping_pages);

    // It moves with its mapping, and a huge page that is replaced leaves the TLB.
    const mm::reading moved = mm::measure([&, from = new_mapping()] {
        madvise(from, mapping_size, MADV_HUGEPAGE);
        mremap(from, mapping_size, mapping_size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
        for (int i = 0; i < 10; ++i) walk(), madvise(start, mapping_size, MADV_DONTNEED);
    });
    CHECK(moved[mm::dtlb_misses] >= 80);
    CHECK(moved[mm::dtlb_misses] <= 80 + 60);  // the loader may have to bind mremap
    munmap(start, mapping_size);
}

TEST_CASE("more requests for huge pages than are kept lose none" * doctest::test_suite("kernel")) {
    char *const first = new_mapping(), *const other = new_mapping();
    madvise(first, mapping_size, MADV_HUGEPAGE);
    for (int i = 0; i < 5000; ++i) madvise(other, mapping_size, MADV_HUGEPAGE);
    check_about(mm::measure([first] { load_every(first, 4096, mapping_pages); })[mm::dtlb_misses], 8);
    for (char* const each : {first, other}) munmap(each, mapping_size);
}

TEST_CASE("a region that touches only ordinary memory surveys no mappings" * doctest::test_suite("kernel")) {
    if (mm::detail::os::has_hugetlb_pool()) MISSMETER_SKIP("any file may be on hugetlbfs");
    const auto reads = [] {
        std::uint64_t calls = 0;
        std::ifstream accounts("/proc/thread-self/io");
        for (std::string name; accounts >> name >> calls && name != "syscr:";) {
        }
        return calls;
    };
    if (reads() == 0) MISSMETER_SKIP("the kernel does not count reads");
    char *const huge = new_mapping(), *const ordinary = new_mapping();
    madvise(huge, mapping_size, MADV_HUGEPAGE);
    const mm::group keeps_tracer{mm::l1d_misses};
    const auto reads_of = [&](const char* start) {
        const auto region = [start] { load_every(start, 4096, mapping_pages); };
        mm::keep(mm::measure(region));
        const std::uint64_t before = reads();
        mm::keep(mm::measure(region));
        return reads() - before;
    };
    // The one is for /proc/thread-self/io.
    CHECK(reads_of(ordinary) == 1);
    CHECK(reads_of(huge) > 1);
    munmap(huge, mapping_size);
}
