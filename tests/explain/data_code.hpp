#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

// Code whose data is known. A test finds each of its lines by the comment that ends it.
namespace data_code {

const char* source_file();

struct particle {
    double position;
    char name[40];
    float speeds[3];
    int id;
};
struct link {
    link* next;
    long cold[3];
    long weight;
    long visits;
};
// Its destructor makes new[] store the count.
struct session {
    ~session();
    long cold[2];
    long key;
    long tail[2];
};

struct containers {
    std::vector<long> longs;
    std::vector<double> doubles;
    std::vector<std::vector<short>> rows;
    std::map<int, long> tree;
    std::list<particle> queue;
    std::shared_ptr<particle> shared;
    std::unique_ptr<float[]> floats;
    std::unique_ptr<std::string> text;
};
void fill(containers& all);

// Each allocates `size` bytes in its own way, writes a byte of each 64, and frees them.
struct allocator_case {
    const char* comment;
    void (*run)(std::size_t size);
};
const std::vector<allocator_case>& allocator_cases();
void fail_to_allocate_then_go_on(std::size_t size);
void use_two_blocks_in_turn(std::size_t size, int times);
void use_trimmed_mapping(std::size_t size);
void use_wrapped_blocks();

void make_particles(std::vector<particle>& all, std::size_t count);
double move(std::vector<particle>& all);
double sum_unrolled(const std::vector<particle>& all);
float sum_speeds(const std::vector<particle>& all);
link* make_links(std::size_t count);
long walk(link* first);
void free_links(link* first);
long use_pool(std::size_t count);
long use_sessions(std::size_t count);
// Nine in ten reads go to `hot` elements, which are `gap` apart.
long read_skewed(std::size_t count, std::size_t hot, std::size_t gap);

extern std::uint64_t table[1 << 14];
void touch(volatile char* bytes, std::size_t size);
void touch_stack();
void touch_static();

// `first_counter` and `second_counter` share a cache line.
void count_in_global(std::size_t which);
void read_beyond_blocks(std::size_t count);
void* make_block();
void use_and_free(void* block);

}  // namespace data_code
