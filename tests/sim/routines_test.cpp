#include "memory.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cwchar>
#include <functional>
#include <list>
#include <random>
#include <set>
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
        const mm::reading r = mm::measure({mm::llc_load_misses, mm::llc_misses}, [&] { right = call(); });
        INFO(std::string(name));
        CHECK(right);
        check_about(r[mm::llc_load_misses], read);
        check_about(r[mm::llc_misses], read + written);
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
    check("wmemcpy", lines, lines, [=] { return std::wmemcpy(wide_a, wide_b, n / 4) == wide_a; });
    check("wcslen", lines, 0, [=] { return std::wcslen(wide_a) == n / 4 + 1; });
    // NOLINTEND(bugprone-not-null-terminated-result)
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
