#include "workload.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>

using u64 = std::uint64_t;
using u32 = std::uint32_t;

namespace {

constexpr std::size_t mib = 1 << 20;
u64 *words, *words2;
double *first, *second, *third;
std::vector<u32> keys;
std::unordered_map<u32, u32> hashed;
std::map<u32, u32> tree;
std::vector<std::string> strings;
volatile std::size_t copy_bytes = 16 * mib;

void words_setup() { words = filled<u64>(16 * mib / 8); }
u64 seq_sum() {
    u64 s = 0;
    const u64* p = words;
    for (std::size_t i = 0; i < 16 * mib / 8; ++i) s += p[i];
    return s;
}
u64 page_stride() {
    u64 s = 0;
    const u64* p = words;
    for (std::size_t r = 0; r < 256; ++r)
        for (std::size_t i = 0; i < 4096; ++i) s = s * 3 + p[i * 512];
    return s;
}

void chase_setup() {  // Sattolo: one cycle through every line of 16 MiB
    words_setup();
    constexpr std::size_t n = 16 * mib / 64;
    u64 r = 1;
    for (std::size_t i = 0; i < n; ++i) words[i * 8] = i * 8;
    for (std::size_t i = n - 1; i > 0; --i) std::swap(words[i * 8], words[next_random(r) % i * 8]);
}
u64 chase() {
    u64 i = 0;
    const u64* p = words;
    for (int k = 0; k < 1 << 20; ++k) i = p[i];
    return i;
}

constexpr std::size_t side = 1024;
u64 rows() {
    u64 s = 0;
    const u64* p = words;
    for (std::size_t i = 0; i < side; ++i)
        for (std::size_t j = 0; j < side; ++j) s += p[i * side + j];
    return s;
}
u64 cols() {
    u64 s = 0;
    const u64* p = words;
    for (std::size_t j = 0; j < side; ++j)
        for (std::size_t i = 0; i < side; ++i) s += p[i * side + j];
    return s;
}

constexpr std::size_t order = 240, tile = 24;

void mat_setup() {
    first = filled<double>(order * order);
    second = filled<double>(order * order);
    third = filled<double>(order * order);
}
u64 mm_naive() {
    const double* __restrict a = first, * __restrict b = second;
    double* __restrict c = third;
    for (std::size_t i = 0; i < order; ++i)
        for (std::size_t j = 0; j < order; ++j) {
            double s = 0;
            for (std::size_t k = 0; k < order; ++k) s += a[i * order + k] * b[k * order + j];
            c[i * order + j] = s;
        }
    return u64(c[7]);
}
u64 mm_blocked() {
    const double* __restrict a = first, * __restrict b = second;
    double* __restrict c = third;
    for (std::size_t i0 = 0; i0 < order; i0 += tile)
        for (std::size_t k0 = 0; k0 < order; k0 += tile)
            for (std::size_t j0 = 0; j0 < order; j0 += tile)
                for (std::size_t i = i0; i < i0 + tile; ++i)
                    for (std::size_t k = k0; k < k0 + tile; ++k) {
                        const double x = a[i * order + k];
                        for (std::size_t j = j0; j < j0 + tile; ++j) c[i * order + j] += x * b[k * order + j];
                    }
    return u64(c[7]);
}

void random_keys(std::size_t n) {
    u64 r = 7;
    keys.resize(n);
    for (auto& k : keys) k = u32(next_random(r));
}

void sort_setup() { random_keys(1 << 18); }
u64 sort_run() {
    std::sort(keys.begin(), keys.end());
    return keys[9];
}

void hash_setup() {
    random_keys(1 << 18);
    for (u32 k : keys) hashed[k] = k;
    std::sort(keys.begin(), keys.end());
}
u64 hash_find() {
    u64 s = 0;
    for (u32 k : keys) s += hashed.find(k)->second;
    return s;
}

void map_setup() {
    random_keys(1 << 16);
    for (u32 k : keys) tree[k] = k;
}
u64 map_find() {
    u64 s = 0;
    for (u32 k : keys) s += tree.find(k)->second;
    return s;
}

void bound_setup() {
    keys.resize(1 << 22);
    std::iota(keys.begin(), keys.end(), 0U);
}
u64 bound_run() {
    u64 s = 0, r = 3;
    for (int i = 0; i < 1 << 16; ++i)
        s += *std::lower_bound(keys.begin(), keys.end(), u32(next_random(r) % (1 << 22)));
    return s;
}

void copy_setup() {
    words_setup();
    words2 = filled<u64>(16 * mib / 8);
}
u64 copy_run() {
    std::memcpy(words2, words, copy_bytes);
    return words2[5];
}

void triad_setup() {
    first = filled<double>(mib);
    second = filled<double>(mib);
    third = filled<double>(mib);
}
u64 triad() {
    double* __restrict a = first;
    const double* __restrict b = second, * __restrict c = third;
    for (std::size_t i = 0; i < mib; ++i) a[i] = b[i] + 3.0 * c[i];
    return u64(a[5]);
}

// These spend part of the region inside libstdc++.so or libc.
u64 map_iterate() {
    u64 s = 0;
    for (auto& kv : tree) s += kv.second;
    return s;
}

void insert_setup() { random_keys(1 << 16); }
u64 map_insert() {
    for (u32 k : keys) tree[k] = k;
    return tree.size();
}

void string_setup() {
    u64 r = 5;
    for (int i = 0; i < 1 << 15; ++i)
        strings.push_back(std::string(24, 'k') + std::to_string(next_random(r)));
}
u64 string_sort() {
    std::sort(strings.begin(), strings.end());
    return strings[3].size();
}

// These use a large stack array and a constant table.
void nothing() {}
u64 stack_hist() {
    u32 h[16384];
    u64 r = 9, s = 0;
    for (u32 i = 0; i < 16384; ++i) h[i] = i;
    for (int i = 0; i < 1 << 19; ++i) ++h[next_random(r) % 16384];
    for (u32 v : h) s = s * 3 + v;
    return s;
}
struct squares {
    u32 v[32768];
    constexpr squares() : v{} {
        for (u32 i = 0; i < 32768; ++i) v[i] = i * i;
    }
};
constexpr squares table;
u64 const_table() {
    u64 r = 9, s = 0;
    for (int i = 0; i < 1 << 19; ++i) s += table.v[next_random(r) % 32768];
    return s;
}

const workload all[] = {{"seq_sum", words_setup, seq_sum},
                        {"page_stride", words_setup, page_stride},
                        {"chase", chase_setup, chase},
                        {"rows", words_setup, rows},
                        {"cols", words_setup, cols},
                        {"mm_naive", mat_setup, mm_naive},
                        {"mm_blocked", mat_setup, mm_blocked},
                        {"sort", sort_setup, sort_run},
                        {"hash_find", hash_setup, hash_find},
                        {"map_find", map_setup, map_find},
                        {"lower_bound", bound_setup, bound_run},
                        {"memcpy", copy_setup, copy_run},
                        {"triad", triad_setup, triad},
                        {"map_iterate", map_setup, map_iterate},
                        {"map_insert", insert_setup, map_insert},
                        {"string_sort", string_setup, string_sort},
                        {"stack_hist", nothing, stack_hist},
                        {"const_table", nothing, const_table}};

}  // namespace

std::span<const workload> reference_workloads() { return all; }
