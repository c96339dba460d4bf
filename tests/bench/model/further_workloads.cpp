#include "workload.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <queue>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

using u64 = std::uint64_t;

std::vector<u64> numbers;
std::vector<std::string> names;
std::set<u64> ordered;
std::list<u64> linked;
std::string text;

void make_numbers(std::size_t count) {
    u64 state = 11;
    numbers.resize(count);
    for (u64& number : numbers) number = next_random(state);
}
void few_numbers() { make_numbers(1 << 16); }
void many_numbers() { make_numbers(1 << 19); }

void make_names() {
    few_numbers();
    for (const u64 number : numbers)
        names.push_back(std::string(10 + number % 60, 'n') + std::to_string(number));
}
void make_set() {
    few_numbers();
    ordered.insert(numbers.begin(), numbers.end());
}
void make_list() {
    few_numbers();
    linked.assign(numbers.begin(), numbers.end());
}
void make_text() {
    u64 state = 5;
    text.resize(6 << 20);
    for (char& c : text) c = next_random(state) % 200 == 0 ? '\n' : static_cast<char>('a' + state % 23);
}

u64 set_erase() {
    for (const u64 number : numbers) ordered.erase(number);
    return ordered.size();
}
u64 set_reverse() {
    u64 sum = 0;
    // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot compile libstdc++'s views
    for (auto each = ordered.rbegin(); each != ordered.rend(); ++each) sum += *each;
    return sum;
}
u64 list_sort() {
    linked.sort();
    linked.reverse();
    return linked.front();
}
u64 list_filter() {
    return linked.remove_if([](u64 number) { return number % 3 == 0; });
}

u64 name_index() {
    static std::unordered_map<std::string, u64> index;
    for (const std::string& name : names) ++index[name];
    return index.size();
}
u64 name_tree() {
    static std::map<std::string, u64> index;
    for (const std::string& name : names) ++index[name];
    return index.size();
}
u64 name_strcmp() {
    u64 state = 3;
    u64 before = 0;
    for (const std::string& name : names) {
        before += std::strcmp(name.c_str(), names[next_random(state) % names.size()].c_str()) < 0 ? 1U : 0U;
    }
    return before;
}
u64 name_join() {
    for (const std::string& name : names) text.append(name).push_back(',');
    return text.size();
}
u64 text_lines() {
    u64 lines = 0;
    for (const char* at = text.c_str(); (at = std::strchr(at, '\n')) != nullptr; ++at) ++lines;
    return lines + text.find("xyz") + std::strlen(text.c_str());
}

u64 sorted_insert() {
    static std::vector<u64> sorted;
    for (std::size_t i = 0; i < 12'000; ++i)
        sorted.insert(std::lower_bound(sorted.begin(), sorted.end(), numbers[i]), numbers[i]);
    return sorted[7];
}
u64 heap_drain() {
    std::priority_queue<u64> heap(std::less<u64>{}, std::move(numbers));
    for (int i = 0; i < 100'000; ++i) heap.pop();
    return heap.top();
}
u64 deque_window() {
    std::deque<u64> window;
    u64 sum = 0;
    for (const u64 number : numbers) {
        window.push_back(number);
        if (window.size() < 20'000) continue;
        sum += window.front();
        window.pop_front();
    }
    return sum;
}
u64 transpose() {
    constexpr std::size_t side = 700;
    u64* const cells = numbers.data();
    for (std::size_t row = 0; row < side; ++row) {
        for (std::size_t column = 0; column < row; ++column)
            std::swap(cells[row * side + column], cells[column * side + row]);
    }
    return cells[1];
}
u64 radix_pass() {
    std::vector<u64> out(numbers.size());
    std::size_t next[1025] = {};
    for (const u64 number : numbers) ++next[number % 1024 + 1];
    for (std::size_t i = 1; i < 1025; ++i) next[i] += next[i - 1];
    for (const u64 number : numbers) out[next[number % 1024]++] = number;
    return out[9];
}

const workload all[] = {
    {"set_erase", make_set, set_erase},       {"set_reverse", make_set, set_reverse},
    {"list_sort", make_list, list_sort},      {"list_filter", make_list, list_filter},
    {"name_index", make_names, name_index},   {"name_tree", make_names, name_tree},
    {"name_strcmp", make_names, name_strcmp}, {"name_join", make_names, name_join},
    {"text_lines", make_text, text_lines},    {"sorted_insert", few_numbers, sorted_insert},
    {"heap_drain", many_numbers, heap_drain}, {"deque_window", many_numbers, deque_window},
    {"transpose", many_numbers, transpose},   {"radix_pass", many_numbers, radix_pass}};

}  // namespace

std::span<const workload> further_workloads() { return all; }
