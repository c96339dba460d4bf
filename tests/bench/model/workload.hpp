#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <span>
#include <string_view>

// Code that knows nothing of missmeter, so that callgrind and the model can both be run on it.
struct workload {
    std::string_view name;
    void (*set_up)();
    std::uint64_t (*run)();
};

// Those that the model was tuned on, and those written afterwards to check it.
std::span<const workload> reference_workloads();
std::span<const workload> further_workloads();

inline std::uint64_t next_random(std::uint64_t& state) {
    state ^= state << 13U;
    state ^= state >> 7U;
    state ^= state << 17U;
    return state;
}

// Page-aligned, touched and never freed.
template <class T>
T* filled(std::size_t count) {
    T* const items = static_cast<T*>(std::aligned_alloc(4096, (count * sizeof(T) + 4095) / 4096 * 4096));
    for (std::size_t i = 0; i < count; ++i) items[i] = static_cast<T>(i & 1023U);
    return items;
}

inline double cpu_milliseconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

// Sets up the workload of that name. For "reference" or "further" it lists the names, and returns null.
inline const workload* prepare(std::string_view name) {
    for (const bool reference : {true, false}) {
        for (const workload& each : reference ? reference_workloads() : further_workloads()) {
            if (name == (reference ? "reference" : "further")) std::puts(each.name.data());
            if (name != each.name) continue;
            each.set_up();
            return &each;
        }
    }
    return nullptr;
}
