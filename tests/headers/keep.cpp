// Stores to memory that nothing reads must still happen. Each first store to a page is a page fault.
#include <missmeter/keep.hpp>

#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstddef>
#include <cstdio>
#include <utility>

namespace {

constexpr std::size_t pages = 32;
constexpr std::size_t largest_page = 65536;
constexpr std::size_t stride = largest_page / sizeof(long);

long faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

struct record {
    int* pointer;
    char rest[largest_page];
};

[[gnu::noinline]] void on_the_heap(std::size_t size) {
    long* const cells = new long[size];
    for (std::size_t i = 0; i < size; i += stride) missmeter::keep(cells[i] = 7);
    delete[] cells;
}
[[gnu::noinline]] void as_constants(std::size_t size) {
    long* const cells = new long[2 * size];
    for (std::size_t i = 0; i < size; i += stride) missmeter::keep(std::as_const(cells[i] = 7));
    delete[] cells;
}
[[gnu::noinline]] void in_members(std::size_t size) {
    auto* const records = new record[4 * size / stride];
    for (std::size_t i = 0; i < size / stride; ++i) missmeter::keep(records[i].pointer = nullptr);
    delete[] records;
}
[[gnu::noinline]] void on_the_stack(std::size_t size) {
    long cells[pages * stride];
    for (std::size_t i = 0; i < size; i += stride) missmeter::keep(cells[i] = 7);
}

}  // namespace

int main() {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    std::size_t size = pages * stride;
    missmeter::keep(size);
    int status = 0;
    // Each array is larger than the last, so that malloc maps a fresh one.
    for (const auto& [name, stores] : {std::pair{"heap", &on_the_heap},
                                       {"constants", as_constants},
                                       {"members", in_members},
                                       {"stack", on_the_stack}}) {
        const long before = faults();
        stores(size);
        const long taken = faults() - before;
        std::printf("%s: %ld page faults\n", name, taken);
        if (taken < long{pages} - 2) status = 1;
    }
    return status;
}
