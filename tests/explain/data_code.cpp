#include "data_code.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <random>
#include <utility>

// The assembler, unlike a compiler, keeps these two side by side.
asm(".pushsection .data\n"
    ".balign 64\n"
    ".type first_counter, %object\n.size first_counter, 4\nfirst_counter: .zero 4\n"
    ".type second_counter, %object\n.size second_counter, 4\nsecond_counter: .zero 60\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] volatile int first_counter;
extern "C" [[gnu::visibility("hidden")]] volatile int second_counter;

namespace data_code {
namespace {

template <class T>
T* escaped(T* block) {
    asm volatile("" : "+r"(block) : : "memory");
    return block;
}
void* used(void* block, std::size_t size) {
    touch(static_cast<char*>(escaped(block)), size);
    return block;
}
void* map(std::size_t size) {
    return escaped(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));  // mmap
}
[[gnu::noinline]] void* checked(std::size_t size) {
    void* const block = std::malloc(size);  // wrapper
    if (block == nullptr) std::abort();
    return block;
}

constexpr std::size_t handed_size = 1024;

}  // namespace

const char* source_file() { return __FILE__; }
session::~session() { asm volatile(""); }
alignas(64) std::uint64_t table[1 << 14];

[[gnu::noinline]] void touch(volatile char* bytes, std::size_t size) {
    for (std::size_t at = 0; at < size; at += 64) bytes[at] = 1;  // touch
}
void touch_stack() {
    char bytes[1 << 16];
    touch(bytes, sizeof bytes);
}
void touch_static() {
    static char cache[1 << 16];
    touch(cache, sizeof cache);
}

void fill(containers& all) {
    all.longs.resize(4096);                                 // longs
    all.doubles.resize(4096);                               // doubles
    all.rows.assign(64, std::vector<short>(512));           // rows
    for (int i = 0; i < 500; ++i) all.tree[i] = i;          // tree
    for (int i = 0; i < 500; ++i) all.queue.push_back({});  // queue
    all.shared = std::make_shared<particle>();              // shared
    all.floats = std::make_unique<float[]>(4096);           // floats
    all.text = std::make_unique<std::string>(5000, 'x');    // text
}

const std::vector<allocator_case>& allocator_cases() {
    using std::size_t;
    constexpr std::align_val_t line{64};
    // clang-format off
    static const std::vector<allocator_case> all{
        {"malloc", [](size_t n) { free(used(malloc(n), n)); }},  // malloc
        {"calloc", [](size_t n) { free(used(calloc(n / 8, 8), n)); }},  // calloc
        {"realloc", [](size_t n) { free(used(realloc(escaped(malloc(8)), n), n)); }},  // realloc
        {"aligned_alloc", [](size_t n) { free(used(aligned_alloc(64, n), n)); }},  // aligned_alloc
        {"memalign", [](size_t n) { free(used(memalign(4096, n), n)); }},  // memalign
        {"posix_memalign", [](size_t n) { if (void* p = nullptr; posix_memalign(&p, 64, n) == 0) free(used(p, n)); }},  // posix_memalign
        {"new", [](size_t n) { operator delete(used(operator new(n), n)); }},  // new
        {"new[]", [](size_t n) { delete[] static_cast<char*>(used(new (std::nothrow) char[n], n)); }},  // new[]
        {"aligned new", [](size_t n) { operator delete(used(operator new(n, line), n), line); }},  // aligned new
        {"mmap", [](size_t n) { munmap(used(map(n), n), n); }},
        {"mremap", [](size_t n) { munmap(used(mremap(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096, n, MREMAP_MAYMOVE), n), n); }}};  // mremap
    // clang-format on
    return all;
}

void fail_to_allocate_then_go_on(std::size_t size) {
    const volatile std::size_t too_much = std::size_t{1} << 60U;
    std::free(escaped(std::malloc(too_much)));  // null
    try {
        operator delete(escaped(operator new(too_much)));  // throws
    } catch (const std::bad_alloc&) {
        asm volatile("");
    }
    std::free(used(std::malloc(size), size));  // after failure
}

void use_two_blocks_in_turn(std::size_t size, int times) {
    for (int i = 0; i < times; ++i) {
        std::free(used(std::malloc(size), size));      // first in turn
        std::free(used(std::malloc(size), size / 2));  // second in turn
    }
}

void use_trimmed_mapping(std::size_t size) {
    for (int i = 0; i < 2; ++i) {
        char* const start = static_cast<char*>(map(3 * size));
        munmap(start, size);
        munmap(start + 2 * size, size);
        munmap(used(start + size, size), size);
    }
}

void use_wrapped_blocks() {
    void* const small = used(checked(1 << 16), 1 << 16);  // small wrapped
    void* const large = used(checked(1 << 18), 1 << 18);  // large wrapped
    std::free(small);
    std::free(large);
}

void make_particles(std::vector<particle>& all, std::size_t count) {
    all.resize(count);  // particles
    // A tail call would leave no trace of that line.
    escaped(&all);
}
double move(std::vector<particle>& all) {
    double sum = 0;
    const volatile int axes = 3;
    for (volatile particle& each : all) {
        sum += each.position;  // position
#pragma GCC unroll 1
        for (int axis = 0; axis < axes; ++axis) each.speeds[axis] = 1;  // speeds
    }
    return sum;
}
double sum_unrolled(const std::vector<particle>& all) {
    double sum = 0;
    for (const volatile particle *each = all.data(), *const end = each + all.size(); each != end; each += 4)
        sum += each[0].position + each[1].position + each[2].position + each[3].position;  // unrolled
    return sum;
}

float sum_speeds(const std::vector<particle>& all) {
    float sum = 0;
#pragma GCC unroll 1
    for (std::size_t i = 0; i < all.size(); ++i) sum += *escaped(&all[i].speeds[i % 4 == 3 ? 2 : 0]);
    return sum;
}

link* make_links(std::size_t count) {
    link* first = nullptr;
    while (count-- != 0) first = new link{first, {}, 1, 0};  // links
    return first;
}
long walk(link* first) {
    long sum = 0;
    for (volatile link* each = first; each != nullptr; each = each->next) {  // next
        sum += each->weight;                                                 // weight
        each->visits = sum;                                                  // visits
    }
    return sum;
}
void free_links(link* first) {
    while (first != nullptr) delete std::exchange(first, first->next);
}

long use_pool(std::size_t count) {
    // The block is no whole number of links.
    auto* const pool = static_cast<link*>(escaped(std::calloc(count * sizeof(link) + 8, 1)));  // pool
#pragma GCC unroll 1
    for (std::size_t i = 0; i + 1 < count; ++i) pool[i].next = escaped(&pool[i + 1]);
    const long sum = walk(pool);
    std::free(pool);
    return sum;
}

long use_sessions(std::size_t count) {
    const std::unique_ptr<session[]> all(escaped(new session[count]));  // sessions
#pragma GCC unroll 1
    for (std::size_t i = 0; i < count; ++i) escaped(&all[i])->key = 1;  // key
    return all[0].key;
}

long read_skewed(std::size_t count, std::size_t hot, std::size_t gap) {
    auto* const all = static_cast<long*>(escaped(std::calloc(count, sizeof(long))));  // skewed
    std::minstd_rand random(1);
    long sum = 0;
    for (std::size_t i = 0; i < 200'000; ++i)
        sum += all[i % 10 != 0 ? random() % hot * gap : random() % count];
    std::free(all);
    return sum;
}

void count_in_global(std::size_t which) {
    volatile int* const counter = escaped(which == 0 ? &first_counter : &second_counter);
#pragma GCC unroll 1
    for (int i = 0; i < 5000; ++i) *counter = i;
}

// String functions read like this.
void read_beyond_blocks(std::size_t count) {
    while (count-- != 0) {
        void* const block = escaped(std::malloc(4));                      // short
        static_cast<void>(*static_cast<volatile std::uint64_t*>(block));  // wide
        std::free(block);
    }
}

void* make_block() {
    return escaped(std::malloc(handed_size));  // handed
}
void use_and_free(void* block) { std::free(used(block, handed_size)); }

}  // namespace data_code
