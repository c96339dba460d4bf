// What differs on arm64: the hooks, the plain form of the LRU sets, and the audit's TLB flush.
#include "memory.hpp"

#include <map>

namespace {
[[gnu::no_sanitize_address, gnu::noinline]] void load_unseen(const volatile char* start, std::uint64_t size) {
    for (std::uint64_t i = 0; i < size; i += 64) mm::keep(+start[i]);
}
}  // namespace

TEST_CASE("known counts, and blind work") {
    const buffer memory(mm::mib(16));
    const mm::reading sweeps = mm::measure([&] { load_every(memory.data(), 64, 16'384, 2); });
    check_about(sweeps[mm::l2_misses], 32'768);
    check_about(sweeps[mm::llc_misses], 16'384);
    check_about(sweeps[mm::dtlb_misses], 256);
    CHECK(audited(sweeps[mm::llc_misses]));

    for (const mm::count& each : mm::measure([&] { load_every(memory.data(), mm::kib(512).value, 32, 100); }))
        check_about(each, 3200);
    for (const mm::count& each : mm::measure({mm::l1d_loads, mm::l1d_stores}, [] {})) CHECK(each == 0);
    check_about(mm::measure([&] { return std::memset(memory.data(), 0, mm::mib(1).value); })[mm::llc_misses],
                16'384);

    std::map<int, int> tree;
    CHECK(mm::measure([&] {
              for (int i = 0; i < 4000; ++i) tree[i] = i;
          })[mm::llc_misses] >= 3000);

    CHECK(mm::measure([&] { load_unseen(memory.data(), mm::mib(16).value); })[mm::llc_misses].partial());
}
