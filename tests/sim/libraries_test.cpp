// Large programs that were built elsewhere give their native results, and can be budgeted. tests/bench/model
// holds such counts against callgrind's. OpenBLAS keeps a pool of threads alive beside every case.
#include "memory.hpp"

#include <absl/container/flat_hash_map.h>
#include <bzlib.h>
#include <luajit-2.1/lua.hpp>
#include <lzma.h>
#include <sqlite3.h>
#include <zlib.h>
#include <zstd.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <atomic>
#include <random>
#include <regex>
#include <sstream>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): BLAS has this name
extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*);
extern "C" void openblas_set_num_threads(int);

namespace {

std::string words(std::size_t size) {
    std::mt19937 random(1);
    std::string text;
    while (text.size() < size)
        text.append("word")
            .append(std::to_string(random() % 5000))
            .append(random() % 8 != 0 ? " " : "@host.org\n");
    return text;
}

// The work must miss the L1 at least `least` times.
template <class Work>
void check_as_natively(std::uint64_t least, Work work) {
    const auto native = work();
    std::remove_const_t<decltype(native)> traced{};
    const mm::reading r = mm::measure([&] { traced = work(); });
    CAPTURE(r[mm::l1d_misses].why());
    CHECK((native == traced && native != decltype(traced){}));
    CHECK(may_pass_a_budget(r));
    CHECK(mm::check(r, mm::l1d_misses <= static_cast<double>(least)).failed());
}

// `pack` takes the output and its size, and returns the size that it used.
template <class Pack>
void check_packing(std::uint64_t least, Pack pack) {
    check_as_natively(least, [&] {
        std::string packed(1 << 20, '\0');
        packed.resize(pack(reinterpret_cast<unsigned char*>(packed.data()), packed.size()));
        return packed;
    });
}

std::vector<double> square_a_matrix() {
    const int side = 200;
    const double one = 1;
    std::vector<double> matrix(std::size_t{side} * side);
    std::iota(matrix.begin(), matrix.end(), 0.5);
    std::vector<double> product(matrix.size());
    dgemm_("N", "N", &side, &side, &side, &one, matrix.data(), &side, matrix.data(), &side, &one,
           product.data(), &side);
    return product;
}

}  // namespace

TEST_CASE("SQLite") {
    check_as_natively(20'000, [] {
        sqlite3* database = nullptr;
        sqlite3_open(":memory:", &database);
        std::string rows;
        const auto add_row = [](void* to, int count, char** values, char** /*names*/) {
            for (int i = 0; i < count; ++i) static_cast<std::string*>(to)->append(values[i]) += ' ';
            return 0;
        };
        sqlite3_exec(
            database,
            "create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 5000)"
            "  select i * 7919 % 5003 as k, printf('%x %.3f', i, i / 7.0) as v from n;"
            "create index by_v on t(v);"
            "select a.k % 13, count(*), sum(b.k), max(a.v) from t a join t b on a.k = b.rowid group by 1",
            add_row, &rows, nullptr);
        sqlite3_close(database);
        return rows;
    });
}

TEST_CASE("zlib, bzip2, xz and zstd") {
    std::string text = words(200'000);
    const auto* const input = reinterpret_cast<const unsigned char*>(text.data());
    check_packing(500'000, [&](unsigned char* to, uLongf size) {
        compress2(to, &size, input, text.size(), 6);
        return size;
    });
    check_packing(200'000, [&](unsigned char* to, std::size_t room) {
        auto size = static_cast<unsigned>(room);
        BZ2_bzBuffToBuffCompress(reinterpret_cast<char*>(to), &size, text.data(),
                                 static_cast<unsigned>(text.size()), 9, 0, 0);
        return size;
    });
    check_packing(500'000, [&](unsigned char* to, std::size_t room) {
        std::size_t size = 0;
        lzma_easy_buffer_encode(6, LZMA_CHECK_CRC64, nullptr, input, text.size(), to, &size, room);
        return size;
    });
    check_packing(50'000, [&](unsigned char* to, std::size_t room) {
        return ZSTD_compress(to, room, input, text.size(), 3);
    });
}

TEST_CASE("std::regex, and PCRE2 with and without its JIT compiler") {
    const std::string text = words(100'000);
    const char* const pattern = "([a-z]+[0-9]+)@([a-z]+)\\.org";
    check_as_natively(1500, [&] { return std::regex_replace(text, std::regex(pattern), "$2:$1"); });
    for (const bool compiles : {false, true}) {
        check_packing(1500, [&](unsigned char* to, PCRE2_SIZE size) {
            int error = 0;
            PCRE2_SIZE where = 0;
            pcre2_code* const code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern),
                                                   PCRE2_ZERO_TERMINATED, 0, &error, &where, nullptr);
            if (compiles && pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) != 0) return PCRE2_SIZE{0};
            pcre2_substitute(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                             PCRE2_SUBSTITUTE_GLOBAL, nullptr, nullptr, reinterpret_cast<PCRE2_SPTR>("$2:$1"),
                             5, to, &size);
            pcre2_code_free(code);
            return size;
        });
    }
}

TEST_CASE("OpenBLAS on one thread") {
    openblas_set_num_threads(1);
    check_as_natively(15'000, square_a_matrix);
}

TEST_CASE("work that OpenBLAS hands to its pool is shared, and other work beside the pool is not") {
    openblas_set_num_threads(2);
    const sweep unrelated;
    std::atomic<int> calls = 0;
    for (int round = 0; round < 5; ++round) {
        CHECK_FALSE(may_pass_a_budget(mm::measure(square_a_matrix)));
        // The pool now spins for a while.
        const mm::reading beside = mm::measure([&] {
            ++calls;
            for (int i = 0; i < 10; ++i) unrelated();
        });
        CHECK(sweep::is_about(beside, 10));
    }
}

TEST_CASE("LuaJIT, with and without its compiler") {
    for (const std::string mode : {"jit.off()", "jit.on()"}) {
        const std::string script = mode + R"(
            local sum = 0
            for k = 1, 200 do
                sum = sum + loadstring('local s = 0 for i = 1, 500 do s = s + i * ' .. k .. ' end return s')()
            end
            return sum)";
        check_as_natively(1000, [&] {
            lua_State* const lua = luaL_newstate();
            luaL_openlibs(lua);
            const double sum = luaL_dostring(lua, script.c_str()) ? 0 : lua_tonumber(lua, -1);
            lua_close(lua);
            return sum;
        });
    }
}

TEST_CASE("Abseil's hash map, and streams") {
    const std::string text = words(400'000);
    check_as_natively(40'000, [&] {
        absl::flat_hash_map<std::string, int> counts;
        std::istringstream stream(text);
        for (std::string each; stream >> each;) ++counts[each];
        return std::pair(counts.size(), counts["word7"]);
    });
}
