#include "workload.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace {

using u64 = std::uint64_t;
using u32 = std::uint32_t;

std::vector<u32> values;
std::string document;

void make_values() {
    u64 state = 17;
    values.resize(1 << 17);
    for (u32& value : values) value = static_cast<u32>(next_random(state));
}
void make_document() {
    make_values();
    for (const u32 value : values) document.append(std::to_string(value)).append(".25 ");
}

struct cell {
    cell* next;
    u64 payload[7];
};
u64 c_list() {
    cell* head = nullptr;
    for (const u32 value : values) {
        auto* const made = static_cast<cell*>(std::malloc(sizeof(cell)));
        made->next = head;
        made->payload[0] = value;
        head = made;
    }
    u64 sum = 0;
    while (cell* const first = head) {
        sum += first->payload[0];
        head = first->next;
        std::free(first);
    }
    return sum;
}
u64 c_buckets() {
    static u32* buckets[64];
    static std::size_t sizes[64];
    for (const u32 value : values) {
        u32*& bucket = buckets[value % 64];
        std::size_t& size = sizes[value % 64];
        if (size % 256 == 0) bucket = static_cast<u32*>(std::realloc(bucket, (size + 256) * sizeof value));
        bucket[size++] = value;
    }
    return buckets[3][5];
}
u64 c_tables() {
    u64 sum = 0;
    for (std::size_t round = 0; round < 256; ++round) {
        auto* const counts = static_cast<u32*>(std::calloc(25'000, sizeof(u32)));
        for (std::size_t i = 0; i < 512; ++i) sum += ++counts[values[round * 512 + i] % 25'000];
        std::free(counts);
    }
    return sum;
}
u64 c_churn() {
    static char* blocks[5000];
    for (const u32 value : values) {
        char*& block = blocks[value % 5000];
        std::free(block);
        block = static_cast<char*>(std::malloc(16 + (value >> 16U) % 2000));
        *block = 1;
    }
    return blocks[7] != nullptr ? 1 : 0;
}
u64 c_sort() {
    std::qsort(values.data(), values.size(), sizeof(u32), [](const void* a, const void* b) {
        const u32 x = *static_cast<const u32*>(a), y = *static_cast<const u32*>(b);
        return x < y ? -1 : (x > y ? 1 : 0);
    });
    return values[4];
}
u64 c_numbers() {
    double sum = 0;
    char* at = document.data();
    for (std::size_t i = 0; i < values.size(); ++i) sum += std::strtod(at, &at);
    return static_cast<u64>(sum);
}
u64 c_tokens() {
    u64 tokens = 0;
    char* rest = nullptr;
    for (char* at = document.data(); strtok_r(at, " ", &rest) != nullptr; at = nullptr) ++tokens;
    return tokens;
}

u64 stable_sort() {
    std::stable_sort(values.begin(), values.end());
    return values[4];
}
u64 hash_churn() {
    std::unordered_set<u32> recent;
    for (std::size_t i = 0; i < values.size(); ++i) {
        recent.insert(values[i]);
        if (i >= 30'000) recent.erase(values[i - 30'000]);
    }
    return recent.size();
}
u64 lru_cache() {
    std::list<u32> order;
    std::unordered_map<u32, std::list<u32>::iterator> places;
    for (const u32 value : values) {
        const auto [place, added] = places.try_emplace(value % 20'000);
        if (added) place->second = order.insert(order.begin(), place->first);
        order.splice(order.begin(), order, place->second);
    }
    return order.back();
}
u64 word_count() {
    std::unordered_map<std::string, u32> counts;
    for (std::size_t i = 0; i < 50'000; ++i) ++counts[document.substr(i * 20, 16 + values[i] % 40)];
    return counts.size();
}
u64 map_copy() {
    std::multimap<u32, u32> original;
    for (std::size_t i = 0; i < 30'000; ++i) original.emplace(values[i] % 5000, values[i]);
    const std::multimap<u32, u32> copy = original;
    original.clear();
    return copy.count(7);
}
u64 graph_search() {
    constexpr u32 nodes = 1 << 15;
    std::vector<std::vector<u32>> edges(nodes);
    for (const u32 value : values) edges[value % nodes].push_back(value >> 17U);
    std::vector<bool> seen(nodes);
    std::vector<u32> queue{0, 1, 2};
    for (std::size_t i = 0; i < queue.size(); ++i) {
        for (const u32 next : edges[queue[i]]) {
            if (!seen[next]) queue.push_back(next);
            seen[next] = true;
        }
    }
    return queue.size();
}

struct shape {
    virtual ~shape() = default;
    [[nodiscard]] virtual u64 area() const { return sides[0] * sides[5]; }
    u64 sides[6] = {1, 2, 3, 4, 5, 6};
};
u64 shared_objects() {
    std::vector<std::shared_ptr<shape>> shapes(40'000);
    for (auto& each : shapes) each = std::make_shared<shape>();
    u64 sum = 0;
    for (const u32 value : values) sum += shapes[value % shapes.size()]->area();
    return sum;
}
u64 record_sort() {
    struct record {
        u64 key, rest[15];
    };
    std::vector<record> records(30'000);
    for (std::size_t i = 0; i < records.size(); ++i) records[i].key = values[i];
    std::sort(records.begin(), records.end(), [](const record& a, const record& b) { return a.key < b.key; });
    return records[5].key;
}
u64 stencil() {
    constexpr std::size_t side = 600;
    std::vector<double> now(side * side, 1), next(side * side);
    for (int step = 0; step < 3; ++step, now.swap(next)) {
        for (std::size_t i = side + 1; i < side * side - side - 1; ++i)
            next[i] = (now[i - 1] + now[i + 1] + now[i - side] + now[i + side]) / 4;
    }
    return static_cast<u64>(now[side * 7 + 7]);
}
u64 string_edit() {
    for (std::size_t i = 0; i < 20; ++i) document.replace(document.find(' ', i * 50'000), 1, ", ");
    return document.substr(1000).rfind("x1") + document.size();
}
u64 stream_lines() {
    std::istringstream in(document);
    u64 longest = 0;
    for (std::string token; std::getline(in, token, ' ');) longest = std::max<u64>(longest, token.size());
    return longest;
}

const workload all[] = {{"c_list", make_values, c_list},
                        {"c_buckets", make_values, c_buckets},
                        {"c_tables", make_values, c_tables},
                        {"c_churn", make_values, c_churn},
                        {"c_sort", make_values, c_sort},
                        {"c_numbers", make_document, c_numbers},
                        {"c_tokens", make_document, c_tokens},
                        {"stable_sort", make_values, stable_sort},
                        {"hash_churn", make_values, hash_churn},
                        {"lru_cache", make_values, lru_cache},
                        {"word_count", make_document, word_count},
                        {"map_copy", make_values, map_copy},
                        {"graph_search", make_values, graph_search},
                        {"shared_objects", make_values, shared_objects},
                        {"record_sort", make_values, record_sort},
                        {"stencil", make_values, stencil},
                        {"string_edit", make_document, string_edit},
                        {"stream_lines", make_document, stream_lines}};

}  // namespace

std::span<const workload> application_workloads() { return all; }
