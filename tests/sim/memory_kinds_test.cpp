// The count does not depend on where memory came from, or on what becomes of it.
#include "memory.hpp"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <support/bare_model.hpp>
#include <support/skip.hpp>
#include <missmeter/report.hpp>

#include <cstdio>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t scanned_size = 4 << 20;

// libc reads it all.
void scan(const void* start) { mm::keep(std::memchr(start, 9, scanned_size)); }

void check_scans(const mm::reading& r, std::uint64_t times) {
    CAPTURE(r[mm::l1d_misses].why());
    CHECK(may_pass_a_budget(r));
    CHECK(r[mm::l1d_misses] >= times * scanned_size / 64);
    CHECK(r[mm::l1d_misses] <= times * scanned_size / 64 + 1500);
}

char* mapped(std::size_t size, int flags, int file = -1) {
    return static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0));
}

[[gnu::noinline]] int descend(int depth) {
    volatile char frame[200];
    frame[0] = 1;
    mm::keep(frame);  // or Clang keeps only the byte in use
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

// It fits the L2 and the TLBs.
constexpr std::size_t window = 256 << 10;
constexpr std::uint64_t window_lines = window / 64, window_pages = window / 4096;

char* fresh_window() { return mapped(window, MAP_PRIVATE | MAP_ANONYMOUS); }
void read_window(const char* start) { load_every(start, 64, window_lines); }

// Checks which misses a second reading of a window has again, after `change`.
template <class Change>
void check_second_reading(const char* name, const char* start, bool lines, bool pages, Change change) {
    CAPTURE(std::string(name));
    const mm::group counters{mm::llc_misses, mm::dtlb_misses};
    read_window(start);
    change();
    const mm::reading again = counters.measure([start] { read_window(start); });
    check_about(again[mm::llc_misses], lines ? window_lines : 0);
    check_about(again[mm::dtlb_misses], pages ? window_pages : 0);
}

int file_of(std::size_t size) {
    const auto file = static_cast<int>(syscall(SYS_memfd_create, "data", 0));
    REQUIRE(ftruncate(file, static_cast<off_t>(size)) == 0);
    return file;
}

void flush(const char* line) {
#ifdef __x86_64__
    asm volatile("clflush %0" : : "m"(*line));
#else
    asm volatile("dc civac, %0" : : "r"(line));
#endif
}

}  // namespace

TEST_CASE("memory that the region frees, or maps and unmaps, is counted") {
    std::vector<char> consumed(scanned_size, 1);
    check_scans(mm::measure([&] { scan(std::vector<char>(std::move(consumed)).data()); }), 1);

    std::FILE* const file = std::tmpfile();
    REQUIRE(ftruncate(fileno(file), scanned_size) == 0);
    check_scans(mm::measure([descriptor = fileno(file)] {
                    char* const view = mapped(scanned_size, MAP_PRIVATE, descriptor);
                    scan(view);
                    munmap(view, scanned_size);
                }),
                1);
    static_cast<void>(std::fclose(file));
}

TEST_CASE("huge pages, shared memory, static data and a sparse arena are counted") {
    const buffer huge(mm::mib(4));
    madvise(huge.data(), scanned_size, MADV_HUGEPAGE);
    static char in_static[scanned_size];
    mm::keep(in_static);
    for (const char* const start :
         {huge.data(), &in_static[0], mapped(scanned_size, MAP_SHARED | MAP_ANONYMOUS),
          mapped(256 << 20, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)}) {
        check_scans(mm::measure([start] {
                        for (int i = 0; i < 3; ++i) scan(start);
                    }),
                    3);
    }
}

TEST_CASE("call frames are counted") {
    CHECK(mm::measure([] { return descend(5000); })[mm::llc_misses] >= 5000);
}

TEST_CASE("libc's parsing and clearing touch each line") {
    std::vector<std::array<char, 128>> records(8192, {"12345"});
    const mm::reading parsing = mm::measure([&] {
        for (const auto& each : records) mm::keep(std::strtol(each.data(), nullptr, 10));
    });
    CHECK((parsing[mm::llc_misses] >= 8192 && parsing[mm::llc_misses] <= 8192 + 500));
    const buffer cleared(mm::mib(4));
    check_scans(mm::measure([start = cleared.data()] { return std::memset(start, 0, scanned_size); }), 1);
}

TEST_CASE("a flushed line misses again, and a flush is no load") {
    const char* const start = fresh_window();
    const auto flush_all = [start] {
        const char* const first = start;  // or Clang loads the capture again after each flush
        for (std::size_t at = 0; at < window; at += 64) flush(first + at);
    };
    check_second_reading("flush", start, true, false, flush_all);
    const mm::reading alone = mm::measure({mm::l1d_loads, mm::l1d_misses, mm::dtlb_load_misses}, flush_all);
    for (const mm::count& each : alone) check_about(each, 0);
}

#ifdef __x86_64__
TEST_CASE("streaming stores evict their own lines only, and write each once") {
    const auto stream = [](char* start, std::size_t size) {
        for (std::size_t at = 0; at < size; at += 8)
            asm volatile("movnti %1, %0" : "=m"(start[at]) : "r"(at));
    };
    char* const start = fresh_window();
    check_second_reading("its own", start, true, false, [&] { stream(start, window); });
    const mm::reading beside =
        mm::measure({mm::l2_misses, mm::memory_writes, mm::l1d_stores, mm::dtlb_store_misses},
                    [&, to = mapped(scanned_size, MAP_PRIVATE | MAP_ANONYMOUS)] {
                        read_window(start);
                        stream(to, scanned_size);
                        read_window(start);
                    });
    check_about(beside[mm::l2_misses], window_lines);
    check_about(beside[mm::memory_writes], scanned_size / 64);
    check_about(beside[mm::l1d_stores], scanned_size / 8);
    check_about(beside[mm::dtlb_store_misses], scanned_size / 4096);
}
#endif

TEST_CASE("code leaves the L1I when it is flushed, and the TLB too when it is unmapped") {
    namespace sim = mm::detail::sim;
    const std::uint64_t code = support::unused_address();
    support::bare_model model({}, {sim::past_l1i, sim::past_itlb});

    // The code runs before each of these, and after the last.
    using enum sim::line_operation;
    const sim::packed_access between[] = {sim::pack(code, flush), sim::pack(code, clean),
                                          sim::pack(code, invalidate_code)};
    std::vector<sim::fetch> runs;
    for (std::uint16_t i = 0; i <= 3; ++i) runs.push_back({code, 16, 4, 1, 0, false, false, i});
    model->run({.accesses = between,
                .sites = nullptr,
                .count = 3,
                .fetches = runs.data(),
                .fetch_count = 4,
                .has_evictions = true});
    CHECK(model->counted().at[sim::past_l1i][0] == 3);
    CHECK(model->counted().at[sim::past_itlb][0] == 1);

    model->apply(mm::detail::os::memory_effect::unmapped, {code, code + 4096});
    model->run({.accesses = nullptr, .sites = nullptr, .count = 0, .fetches = runs.data(), .fetch_count = 1});
    CHECK(model->counted().at[sim::past_l1i][0] == 4);
    CHECK(model->counted().at[sim::past_itlb][0] == 2);
}

TEST_CASE("what is unmapped or replaced leaves the caches and TLBs" * doctest::test_suite("kernel")) {
    char* const start = fresh_window();
    const auto map_there = [start](int flags) {
        REQUIRE(mmap(start, window, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0) == start);
    };
    check_second_reading("nothing", start, false, false, [&] { madvise(start, window, MADV_WILLNEED); });
    check_second_reading("a call that fails", start, false, false, [&] { munmap(start + 1, window); });
    check_second_reading("another mapping", start, false, false, [] { munmap(fresh_window(), window); });
    check_second_reading("mprotect", start, false, true, [&] { mprotect(start, window, PROT_READ); });
    check_second_reading("MADV_DONTNEED", start, true, true, [&] { madvise(start, window, MADV_DONTNEED); });
    check_second_reading("MAP_FIXED", start, true, true, [&] { map_there(MAP_FIXED); });
    check_second_reading("munmap", start, true, true, [&] {
        munmap(start, window);
        map_there(0);
    });
    check_second_reading("mremap", start, true, true, [&] {
        mremap(fresh_window(), window, window, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    });
    check_second_reading("mremap in place", start, false, false, [&] { mremap(start, window, window, 0); });
    if (const int segment = shmget(IPC_PRIVATE, window, 0600); segment >= 0) {
        check_second_reading("shmat", start, true, true, [&] { shmat(segment, start, SHM_REMAP); });
        shmctl(segment, IPC_RMID, nullptr);
    }

    // malloc may move the break too, so nothing allocates while it is lowered.
    const auto top = static_cast<std::uint64_t>(syscall(SYS_brk, 0) + 4095) / 4096 * 4096;
    const mm::reading twice = mm::measure([top, before = syscall(SYS_brk, 0)] {
        for (int i = 0; i < 2; ++i) {
            syscall(SYS_brk, top + window);
            read_window(reinterpret_cast<const char*>(top));
            syscall(SYS_brk, before);
        }
    });
    check_about(twice[mm::llc_misses], 2 * window_lines);
}

TEST_CASE("memory that one thread replaces leaves the caches of the others" * doctest::test_suite("kernel")) {
    char* const start = fresh_window();
    constexpr std::uint64_t rounds = 10;
    // More remappings than the log keeps may not hide the one that matters.
    for (const int others : {0, 70'000}) {
        const mm::reading all = mm::measure({.covers = mm::all_threads}, [&, unread = fresh_window()] {
            pthread_barrier_t turn;
            pthread_barrier_init(&turn, nullptr, 2);
            std::thread reader([&] {
                for (std::uint64_t i = 0; i < rounds; ++i) {
                    read_window(start);
                    pthread_barrier_wait(&turn);
                    pthread_barrier_wait(&turn);
                }
            });
            for (std::uint64_t i = 0; i < rounds; ++i) {
                pthread_barrier_wait(&turn);
                madvise(start, window, MADV_DONTNEED);
                for (int j = 0; i == 0 && j < others; ++j) madvise(unread, 4096, MADV_DONTNEED);
                pthread_barrier_wait(&turn);
            }
            reader.join();
        });
        check_about(all.thread(1)[mm::llc_misses], rounds * window_lines);
    }
}

TEST_CASE("the kernel's copies warm and evict, and are in no count") {
    char* const start = fresh_window();
    const int file = file_of(mm::mib(16).value);
    iovec halves[] = {{start, window / 2}, {start + window / 2, window / 2}};
    int sockets[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0);
    const auto by_messages = [&](bool sends) {
        static char elsewhere[4096];
        for (std::size_t at = 0; at < window; at += sizeof elsewhere) {
            iovec from{sends ? start + at : elsewhere, sizeof elsewhere};
            msghdr message{};
            message.msg_iov = &from;
            message.msg_iovlen = 1;
            sendmsg(sockets[0], &message, 0);
            recv(sockets[1], sends ? elsewhere : start + at, sizeof elsewhere, 0);
        }
    };
    const std::function<void()> copies[] = {[&] { mm::keep(pread(file, start, window, 0)); },
                                            [&] { mm::keep(write(file, start, window)); },
                                            [&] { mm::keep(preadv(file, halves, 2, 0)); },
                                            [&] { by_messages(true); }, [&] { by_messages(false); }};
    for (const auto& copy : copies) {
        CAPTURE(&copy - copies);
        CHECK(mm::measure([&] {
                  copy();
                  read_window(start);
              })[mm::llc_misses] < window_lines / 10);
    }

    char* const large = mapped(mm::mib(16).value, MAP_PRIVATE | MAP_ANONYMOUS);
    check_second_reading("a large read", start, true, true,
                         [&] { mm::keep(pread(file, large, mm::mib(16).value, 0)); });
    // Only the bytes that were read are warm.
    const mm::reading at_end = mm::measure([&] {
        mm::keep(pread(file, start, window, mm::mib(16).value - window / 2));
        read_window(start);
    });
    CHECK((at_end[mm::llc_misses] >= window_lines / 2 && at_end[mm::llc_misses] < window_lines * 3 / 4));
    for (const int each : {file, sockets[0], sockets[1]}) close(each);
}

TEST_CASE("a read with O_DIRECT evicts its buffer" * doctest::test_suite("disk")) {
    const int file = open("/proc/self/exe", O_RDONLY | O_DIRECT);
    char* const start = fresh_window();
    if (pread(file, start, window, 0) != window) MISSMETER_SKIP("the file system has no O_DIRECT");
    check_second_reading("O_DIRECT", start, true, false, [&] { mm::keep(pread(file, start, window, 0)); });
    close(file);
}

TEST_CASE("reports and checks name a large copy" * doctest::test_suite("kernel")) {
    const buffer target(mm::mib(4));
    const int file = file_of(scanned_size);
    for (const std::size_t size : {std::size_t{4096}, scanned_size}) {
        const auto copy = [&] { mm::keep(pread(file, target.data(), size, 0)); };
        for (const mm::reading& r :
             {mm::measure(copy), mm::group{mm::llc_misses}.measure(copy),
              mm::measure({.covers = mm::all_threads}, [&] { std::thread(copy).join(); })}) {
            const mm::verdict checked = mm::check(r, mm::llc_misses <= 1000);
            CHECK(checked.passed());
            CHECK((checked.remarks().find("They copied 4194304 bytes") != std::string::npos) ==
                  (size == scanned_size));
            CHECK((mm::to_json(r).find("kernel_copy") != std::string::npos) == (size == scanned_size));
        }
    }
    close(file);
}
