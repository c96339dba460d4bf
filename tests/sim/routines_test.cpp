#include "memory.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cwchar>
#include <functional>
#include <list>
#include <mutex>
#include <random>
#include <set>
#include <string_view>
#include <vector>

TEST_CASE("libc's routines touch what they must, and give the real result") {
    constexpr std::size_t lines = 4096;
    volatile std::size_t opaque = lines * 64 - 1;
    const std::size_t n = opaque;
    const buffer first(mm::mib(1));
    const buffer second(mm::mib(1));
    char* const a = first.data();
    char* const b = second.data();
    auto* const wide_a = reinterpret_cast<wchar_t*>(a);
    auto* const wide_b = reinterpret_cast<wchar_t*>(b);

    // Each starts with two equal texts of n letters, with a ! near the middle.
    const auto check = [&](const char* name, std::size_t read, std::size_t written,
                           const std::function<bool()>& call) {
        for (char* const text : {a, b}) {
            std::memset(text, 'x', n);
            std::memset(text + n, 0, 5);
            text[n / 2] = '!';
        }
        bool right = false;
        const mm::reading r =
            mm::measure({mm::llc_load_misses, mm::llc_misses, mm::l1d_misses}, [&] { right = call(); });
        INFO(std::string(name));
        CHECK(right);
        check_about(r[mm::llc_load_misses], read);
        check_about(r[mm::llc_misses], read + written);
        check_about(r[mm::l1d_misses], read + written);
    };
    // NOLINTBEGIN(bugprone-not-null-terminated-result)
    check("memcpy", lines, lines, [=] { return std::memcpy(a, b, n) == a; });
    check("memmove", lines, 0, [=] { return std::memmove(a, a + 8, n - 8) == a; });
    check("memmove backwards", lines, 0, [=] { return std::memmove(a + 8, a, n - 8) == a + 8; });
    check("memcpy unaligned", lines, lines - 1, [=] { return std::memcpy(a, b + 48, n - 63) == a; });
    check("mempcpy", lines, lines, [=] { return mempcpy(a, b, n) == a + n; });
    check("memccpy", lines / 2, lines / 2, [=] { return memccpy(a, b, '!', n) == a + n / 2 + 1; });
    check("memset", 0, lines, [=] { return std::memset(a, 0, n) == a; });
    check("memcmp equal", 2 * lines, 0, [=] { return std::memcmp(a, b, n) == 0; });
    check("memcmp unequal", lines, 0, [=] { return std::memcmp(a, b + 64, n - 64) > 0; });
    check("memchr", lines / 2, 0, [=] { return std::memchr(a, '!', n) == a + n / 2; });
    check("memrchr", lines / 2, 0, [=] { return memrchr(a, '!', n) == a + n / 2; });
    check("memmem", lines / 2, 0, [=] { return memmem(a, n, "!x", 2) == a + n / 2; });
    check("strlen", lines, 0, [=] { return std::strlen(a) == n; });
    check("strnlen", lines / 4, 0, [=] { return strnlen(a, n / 4) == n / 4; });
    check("strchr", lines, 0, [=] { return std::strchr(a, '?') == nullptr; });
    check("strrchr", lines, 0, [=] { return std::strrchr(a, '!') == a + n / 2; });
    check("strstr", lines / 2, 0, [=] { return std::strstr(a, "!x") == a + n / 2; });
    check("strpbrk", lines / 2, 0, [=] { return std::strpbrk(a, "?!") == a + n / 2; });
    check("strspn", lines / 2, 0, [=] { return std::strspn(a, "xy") == n / 2; });
    check("strcspn", lines / 2, 0, [=] { return std::strcspn(a, "?!") == n / 2; });
    check("strcmp", 2 * lines, 0, [=] { return std::strcmp(a, b) == 0; });
    check("strncmp", lines / 2, 0, [=] { return std::strncmp(a, b, n / 4) == 0; });
    check("strcasecmp", 2 * lines, 0, [=] { return strcasecmp(a, b) == 0; });
    check("strcpy", lines, lines, [=] { return std::strcpy(a, b) == a; });
    check("strncpy", lines, 2 * lines, [=] { return std::strncpy(a, b, 2 * n) == a; });
    check("strcat", 2 * lines, lines, [=] { return std::strcat(a, b) == a; });
    check("stpncpy", lines, lines, [=] { return stpncpy(a, b, n) == a + n; });
    check("strcasestr", lines / 2, 0, [=] { return strcasestr(a, "!X") == a + n / 2; });
    check("strcoll", 2 * lines, 0, [=] { return std::strcoll(a, b) == 0; });
    check("strtok", lines / 2, 0, [=] { return std::strtok(a, "!") == a; });
    check("wmemcpy", lines, lines, [=] { return std::wmemcpy(wide_a, wide_b, n / 4) == wide_a; });
    check("wcslen", lines, 0, [=] { return std::wcslen(wide_a) == n / 4 + 1; });
    // NOLINTEND(bugprone-not-null-terminated-result)
}

TEST_CASE("short operations that a compiler expands in place are seen") {
    constexpr std::size_t places = 2000;
    const buffer memory(mm::mib(1));
    const auto check = [start = memory.data()](const char* name, auto operation) {
        const mm::reading r = mm::measure([=] {
            for (std::size_t i = 0; i < places; ++i) mm::keep(operation(start + 256 * i));
        });
        INFO(std::string(name));
        check_about(r[mm::l1d_misses], places);
    };
    check("memcmp", [](const char* at) { return std::memcmp(at, "ab", 2) == 0; });
    check("string_view", [](const char* at) { return std::string_view(at, 5) == "hello"; });
    check("strcmp", [](const char* at) { return std::strcmp(at, "a") == 0; });
    check("strtol", [](const char* at) { return std::strtol(at, nullptr, 10); });
    check("memset", [](char* at) { return std::memset(at, 0, 40); });
    check("mempcpy", [](char* at) { return mempcpy(at, "a text of some 24 bytes", 24); });
    check("atomic add",
          [](char* at) { return __atomic_fetch_add(reinterpret_cast<long*>(at), 1, __ATOMIC_SEQ_CST); });
    check("compare and swap",
          [](char* at) { return __sync_bool_compare_and_swap(reinterpret_cast<long*>(at), 0, 1); });
}

TEST_CASE("a large assignment counts once") {
    struct large {
        char bytes[1 << 16];
    };
    const buffer memory(mm::mib(1));
    auto* const items = reinterpret_cast<large*>(memory.data());
    check_about(mm::measure([=] { items[0] = items[1]; })[mm::l1d_misses], 2048);
    check_about(mm::measure([=] { items[0] = {}; })[mm::l1d_misses], 1024);
}

TEST_CASE("locking a mutex fetches its line") {
    struct alignas(64) lock {
        std::mutex mutex;
    };
    std::vector<lock> locks(4000);
    const mm::reading r = mm::measure([&] {
        for (lock& each : locks) const std::lock_guard held(each.mutex);
    });
    check_about(r[mm::l1d_misses], 4000);
}

TEST_CASE("calloc and realloc touch a block from the heap, and not one with a mapping of its own") {
    const auto misses = [](auto region) { return mm::measure(region)[mm::l1d_misses]; };
    void* block = nullptr;
    check_about(misses([&] { block = std::calloc(1000, 64); }), 1000);
    // Only a block that moves is copied.
    const auto before = reinterpret_cast<std::uintptr_t>(block);
    void* const obstacle = std::malloc(64'000);
    mm::keep(obstacle);
    const mm::count growing = misses([&] { block = std::realloc(block, 100'000); });
    CHECK(reinterpret_cast<std::uintptr_t>(block) != before);
    check_about(growing, 2000);
    std::free(obstacle);
    std::free(block);
    check_about(misses([&] { block = std::calloc(1U << 20U, 64); }), 0);
    check_about(misses([&] { block = std::realloc(block, 1U << 28U); }), 0);
    std::free(block);
}

TEST_CASE("trees and lists work as ever under random changes") {
    std::mt19937 random(1);
    std::set<unsigned> tree;
    std::list<unsigned> list;
    std::vector<bool> present(300);
    const mm::group counters;
    for (int step = 0; step < 60'000; ++step) {
        const auto key = static_cast<unsigned>(random() % static_cast<unsigned>(1 + step % 3000 / 10));
        present[key] = step % 6000 < 3000 ? random() % 3 != 0 : random() % 8 == 0;
        if (present[key] && tree.insert(key).second) list.push_front(key);
        if (!present[key] && tree.erase(key) != 0) list.remove(key);
        if (step % 100 != 0) continue;
        list.reverse();
        list.sort();
        REQUIRE(std::equal(tree.rbegin(), tree.rend(), list.rbegin(), list.rend()));
        REQUIRE(std::equal(tree.begin(), tree.end(), list.begin(), list.end()));
    }
}

TEST_CASE("stepping through a tree fetches every node") {
    std::set<std::array<long, 11>> tree;  // with malloc's header, two lines a node
    for (long i = 0; i < 4096; ++i) tree.insert({i});
    const mm::reading r = mm::measure([&] { return std::distance(tree.begin(), tree.end()); });
    CHECK(r[mm::llc_misses] >= 4096);
    CHECK(r[mm::llc_misses] <= 2 * 4096 + 8);
}
